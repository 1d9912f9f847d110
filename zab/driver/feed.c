/* Sends each follower the history from where it stands. Catching up and keeping up are the same
 * loop, so nothing can fall between them. */
#include "zab/driver/feed.h"

typedef struct zab_feed {
    zab_replay replay;
    bool active;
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
    cursors->size = (received.pieces + 1) * sizeof(uint64_t);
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
    feed->active = true;
    feed->sent_bytes = 0;
    if (!action->message.sync.snapshot) {
        forget_transfer(feed);
        zab_replay_seek(&feed->replay, action->message.sync.shared, false);
    } else if (!resume_transfer(feed, action->peer->progress.transfer)) {
        begin_transfer(feeds, feed, snapshot);
    }
}

void zab_feed_stop(zab_feeds *feeds, const zab_peer *peer)
{
    zab_feed *feed = feed_of(feeds, peer);
    feed->active = false;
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
    zab_record record;
    if (!zab_replay_record(&feed->replay, feeds->context->core->history.last, &record)) {
        return false;
    }
    zab_propose head = {.zxid = record.zxid, .previous = record.previous};
    *message = zab_core_proposal(feeds->context->core, head, record.bytes);
    return true;
}

/* One window is for what the follower has yet to store, the other for what has yet to reach it. */
static bool has_room(const zab_feeds *feeds, const zab_feed *feed, const zab_peer *peer)
{
    return feed->sent_bytes < peer->progress.stored_bytes + feeds->context->limits->window_bytes &&
           zab_channel_has_room(feeds->channels, peer);
}

void zab_feeds_pump(zab_feeds *feeds)
{
    for (size_t i = 0; i < feeds->context->core->peer_count; i++) {
        zab_feed *feed = &feeds->of[i];
        const zab_peer *peer = &feeds->context->core->peers[i];
        if (feed->transfer.number != 0 && peer->progress.durable >= feed->transfer.zxid) {
            forget_transfer(feed);
        }
        zab_message message;
        while (feed->active && has_room(feeds, feed, peer) &&
               (feed->replay.in_snapshot ? next_piece : next_record)(feeds, feed, &message)) {
            feed->sent_bytes += zab_window_cost(message.payload);
            zab_channel_send_bulk(feeds->channels, peer, &message);
        }
    }
}

void zab_feeds_drop_before(zab_feeds *feeds, zab_zxid zxid)
{
    zab_core *core = feeds->context->core;
    for (size_t i = 0; i < core->peer_count; i++) {
        if (feeds->of[i].active && feeds->of[i].replay.position < zxid) {
            zab_context_step(feeds->context,
                             &(zab_input){.type = ZAB_IN_DROP, .peer = &core->peers[i]});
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
        if (feed->active) {
            floor = zab_min(floor, feed->replay.position);
        }
        if (feed->replay.job.busy) {
            floor = zab_min(floor, feed->replay.job.request.zxid);
        }
    }
    return floor;
}
