/* Sends each follower the history from where it stands. Catching up and keeping up are the same
 * loop, so nothing can fall between them. A loan is that loop too, with an end. */
#include "zab/driver/feed.h"

typedef struct zab_feed {
    zab_replay replay;
    enum {
        FEED_IDLE,
        FEED_FOLLOWER,
        FEED_LOAN,
        FEED_LOAN_OVER /* FETCHED is to follow what is still going out */
    } stage;
    zab_fetch loan;
    uint64_t sent_bytes;
    /* The last snapshot begun, until the follower has it: so that a new link can go on with it. */
    struct {
        uint64_t number; /* 0 for none */
        zab_zxid zxid;
        zab_buf cursors; /* of each piece that was sent, and of the next */
    } transfer;
} zab_feed;

bool zab_feeds_init(zab_feeds *feeds, zab_context *context, zab_channels *channels,
                    zab_replay replay)
{
    zab_feed *of = zab_alloc(context->env, ZAB_PEERS_MAX * sizeof *of);
    for (size_t i = 0; of != NULL && i < ZAB_PEERS_MAX; i++) {
        of[i] = (zab_feed){.replay = replay, .transfer.cursors.env = context->env};
    }
    *feeds = (zab_feeds){.context = context, .channels = channels, .of = of};
    return of != NULL;
}

void zab_feeds_free(zab_feeds *feeds)
{
    for (size_t i = 0; i < feeds->context->core->peer_count; i++) {
        zab_replay_free(&feeds->of[i].replay);
        zab_buf_free(&feeds->of[i].transfer.cursors);
    }
    zab_free(feeds->context->env, feeds->of);
}

static zab_feed *feed_of(const zab_feeds *feeds, const zab_peer *peer)
{
    return &feeds->of[peer - feeds->context->core->peers];
}

static bool is_reading(const zab_feed *feed)
{
    return feed->stage == FEED_FOLLOWER || feed->stage == FEED_LOAN;
}

static void forget_transfer(zab_feed *feed)
{
    feed->transfer.number = 0;
    zab_buf_free(&feed->transfer.cursors);
}

/* Snapshots at one zxid may be cut differently, so a transfer resumes only with the very same one.
 */
static bool resume_transfer(zab_feed *feed, zab_transfer received)
{
    zab_buf *cursors = &feed->transfer.cursors;
    if (feed->transfer.number == 0 || feed->transfer.number != received.number ||
        received.pieces >= cursors->size / sizeof(uint64_t)) {
        return false;
    }
    zab_replay_seek(&feed->replay, feed->transfer.zxid, true);
    feed->replay.pieces = received.pieces;
    feed->replay.cursor = zab_load_u64(cursors->data + received.pieces * sizeof(uint64_t));
    cursors->size = ((size_t)received.pieces + 1) * sizeof(uint64_t);
    return true;
}

static void note_cursor(zab_feeds *feeds, zab_feed *feed)
{
    zab_put_u64(&feed->transfer.cursors, feed->replay.cursor);
    zab_context_check_buf(feeds->context, &feed->transfer.cursors);
}

static void begin_transfer(zab_feeds *feeds, zab_feed *feed, zab_zxid snapshot)
{
    forget_transfer(feed);
    feed->transfer.number = ++feeds->last_transfer << 1 | 1; /* never 0 */
    feed->transfer.zxid = snapshot;
    zab_replay_seek(&feed->replay, feed->transfer.zxid, true);
    note_cursor(feeds, feed);
}

void zab_feed_start(zab_feeds *feeds, const zab_action *action, zab_zxid snapshot)
{
    zab_feed *feed = feed_of(feeds, action->peer);
    zab_channel_abandon(feeds->channels, action->peer, false);
    feed->stage = FEED_FOLLOWER;
    feed->sent_bytes = 0;
    if (!action->message.sync.snapshot) {
        forget_transfer(feed);
        zab_replay_seek(&feed->replay, action->message.sync.shared, false);
    } else if (!resume_transfer(feed, action->peer->progress.transfer)) {
        begin_transfer(feeds, feed, snapshot);
    }
}

static void end_loan(zab_feed *feed)
{
    feed->stage = FEED_LOAN_OVER;
    zab_replay_seek(&feed->replay, 0, false);
}

void zab_feed_lend(zab_feeds *feeds, const zab_action *action, zab_zxid snapshot)
{
    zab_feed *feed = feed_of(feeds, action->peer);
    const zab_fetch *fetch = &action->message.fetch;
    zab_channel_abandon(feeds->channels, action->peer, false);
    feed->stage = FEED_LOAN;
    feed->loan = *fetch;
    feed->sent_bytes = 0;
    if (!fetch->snapshot) {
        zab_replay_seek(&feed->replay, fetch->hole.after, false);
        feed->replay.is_placed_by_peer = true;
    } else if (snapshot < fetch->hole.through || snapshot == feeds->context->worn_snapshot) {
        feeds->wanted_snapshot = zab_max(feeds->wanted_snapshot, fetch->hole.through);
        end_loan(feed);
    } else if (!resume_transfer(feed, fetch->transfer)) {
        begin_transfer(feeds, feed, snapshot);
    }
}

void zab_feeds_end_loans(zab_feeds *feeds)
{
    for (zab_feed *feed = feeds->of; feed < feeds->of + feeds->context->core->peer_count; feed++) {
        if (feed->stage == FEED_LOAN) {
            end_loan(feed);
        }
    }
}

void zab_feed_stop(zab_feeds *feeds, const zab_peer *peer)
{
    zab_feed *feed = feed_of(feeds, peer);
    feed->stage = FEED_IDLE;
    zab_replay_seek(&feed->replay, 0, false);
    zab_channel_abandon(feeds->channels, peer, false);
}

static bool next_piece(zab_feeds *feeds, zab_feed *feed, zab_message *message)
{
    zab_replay *replay = &feed->replay;
    zab_piece piece;
    if (!zab_replay_piece(replay, &piece)) {
        return false;
    }
    zab_piece_head head = {.zxid = replay->position,
                           .transfer = feed->transfer.number,
                           .index = replay->pieces - 1,
                           .first = piece.first,
                           .last = piece.last};
    *message = zab_core_piece(feeds->context->core, head, (zab_bytes){piece.data, piece.size});
    if (!piece.last) {
        note_cursor(feeds, feed);
    }
    return true;
}

static bool next_record(zab_feeds *feeds, zab_feed *feed, zab_message *message)
{
    const zab_core *core = feeds->context->core;
    bool is_loan = feed->stage == FEED_LOAN;
    zab_zxid limit = is_loan ? feed->loan.hole.through : core->history.last;
    zab_record record;
    if (!zab_replay_record(&feed->replay, limit, &record)) {
        return false;
    }
    zab_propose head = {.zxid = record.zxid, .previous = record.previous};
    *message = zab_core_proposal(core, head, record.bytes);
    message->type = is_loan ? ZAB_MSG_COPY : message->type;
    return true;
}

/* One window is for what the follower has yet to store, the other for what has yet to reach it. */
static void send_history(zab_feeds *feeds, zab_feed *feed, const zab_peer *peer)
{
    uint64_t bytes_max = peer->progress.stored_bytes + feeds->context->limits->window_bytes;
    zab_message message;
    while (feed->sent_bytes < bytes_max && zab_channel_has_room(feeds->channels, peer) &&
           (feed->replay.in_snapshot ? next_piece : next_record)(feeds, feed, &message)) {
        feed->sent_bytes += zab_window_cost(message.payload);
        zab_channel_send_bulk(feeds->channels, peer, &message);
    }
}

/* A follower that damage holds up waits for the fresh snapshot, and the purge then ends its link.
 * But no snapshot can cover a record that is not committed. */
static void feed_follower(zab_feeds *feeds, zab_feed *feed, const zab_peer *peer)
{
    const zab_replay *replay = &feed->replay;
    send_history(feeds, feed, peer);
    if (replay->is_blocked && !replay->in_snapshot &&
        replay->position >= feeds->context->core->log.commit) {
        zab_jobs_halt_on_damage(replay->jobs, replay->job.request.why.text);
    }
}

static void lend(zab_feeds *feeds, zab_feed *feed, const zab_peer *peer)
{
    const zab_replay *replay = &feed->replay;
    send_history(feeds, feed, peer);
    bool is_whole = !replay->in_snapshot && replay->position >= feed->loan.hole.through;
    if (is_whole) {
        forget_transfer(feed);
    }
    if (is_whole || replay->is_blocked ||
        feed->sent_bytes >= feeds->context->limits->window_bytes) {
        end_loan(feed);
    }
}

void zab_feeds_pump(zab_feeds *feeds, bool is_restoring)
{
    /* Nobody is served until the leader has restored its machine. So once a quorum has the log, the
     * snapshots of others do not compete for its disk. */
    const zab_core *core = feeds->context->core;
    bool holds_snapshots = is_restoring && core->log.commit >= core->ready;
    for (size_t i = 0; i < core->peer_count; i++) {
        zab_feed *feed = &feeds->of[i];
        const zab_peer *peer = &core->peers[i];
        if (feed->transfer.number != 0 && peer->progress.durable >= feed->transfer.zxid) {
            forget_transfer(feed);
        }
        if (feed->stage != FEED_IDLE && !peer->linked) {
            zab_feed_stop(feeds, peer);
        } else if (feed->stage == FEED_FOLLOWER && !(holds_snapshots && feed->replay.in_snapshot)) {
            feed_follower(feeds, feed, peer);
        } else if (feed->stage == FEED_LOAN) {
            lend(feeds, feed, peer);
        }
        if (feed->stage == FEED_LOAN_OVER && !zab_channel_is_sending(feeds->channels, peer)) {
            zab_message over = {.type = ZAB_MSG_FETCHED, .fetch = feed->loan};
            zab_channel_send(feeds->channels, peer, &over);
            feed->stage = FEED_IDLE;
        }
    }
}

void zab_feeds_drop_before(zab_feeds *feeds, zab_zxid zxid, bool inclusive)
{
    zab_core *core = feeds->context->core;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_replay *replay = &feeds->of[i].replay;
        bool is_in_it = inclusive && replay->in_snapshot && replay->position == zxid;
        if (is_reading(&feeds->of[i]) && (replay->position < zxid || is_in_it)) {
            zab_context_step(feeds->context,
                             &(zab_input){.type = ZAB_IN_DROP, .peer = &core->peers[i]});
            zab_feed_stop(feeds, &core->peers[i]);
        }
    }
}

zab_zxid zab_feeds_forget_transfers(zab_feeds *feeds, zab_zxid zxid)
{
    zab_zxid lowest = UINT64_MAX;
    for (zab_feed *feed = feeds->of; feed < feeds->of + feeds->context->core->peer_count; feed++) {
        if (feed->transfer.zxid < zxid) {
            forget_transfer(feed);
        } else if (feed->transfer.number != 0) {
            lowest = zab_min(lowest, feed->transfer.zxid);
        }
    }
    return lowest;
}

zab_zxid zab_feeds_floor(const zab_feeds *feeds)
{
    zab_zxid floor = UINT64_MAX;
    for (size_t i = 0; i < feeds->context->core->peer_count; i++) {
        const zab_feed *feed = &feeds->of[i];
        if (is_reading(feed)) {
            floor = zab_min(floor, feed->replay.position);
        }
        if (feed->replay.job.busy) {
            floor = zab_min(floor, feed->replay.job.request.zxid);
        }
    }
    return floor;
}
