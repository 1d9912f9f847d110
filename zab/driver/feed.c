/* Sends each follower the history from where it stands. Catching up and keeping up are the same
 * loop, so nothing can fall between them. */
#include "zab/driver/driver.h"

static zab_feed *feed_of(const zab_broadcast *broadcast, const zab_peer *peer)
{
    return &broadcast->feeds[peer - broadcast->core.peers];
}

static void forget_transfer(zab_feed *feed)
{
    feed->transfer.number = 0;
    zab_buf_free(&feed->transfer.cursors);
}

/* Snapshots at one zxid may be cut differently, so only the very same one can be gone on with. */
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

static void note_cursor(zab_broadcast *broadcast, zab_feed *feed)
{
    zab_put_u64(&feed->transfer.cursors, feed->replay.cursor);
    if (feed->transfer.cursors.failed) {
        zab_driver_out_of_memory(broadcast);
    }
}

static void begin_transfer(zab_broadcast *broadcast, zab_feed *feed)
{
    forget_transfer(feed);
    /* Random for each run, so that no other leader takes the number for its own. */
    feed->transfer.number =
        (broadcast->outbox.origin.incarnation + ++broadcast->transfers) << 1 | 1;
    feed->transfer.zxid = broadcast->saver.saved[0];
    feed->transfer.cursors.env = &broadcast->env;
    zab_replay_seek(&feed->replay, feed->transfer.zxid, true);
    note_cursor(broadcast, feed);
}

void zab_feed_start(zab_broadcast *broadcast, const zab_action *action)
{
    zab_feed *feed = feed_of(broadcast, action->peer);
    feed->active = true;
    feed->sent_bytes = 0;
    if (!action->message.sync.snapshot) {
        forget_transfer(feed);
        zab_replay_seek(&feed->replay, action->message.sync.shared, false);
    } else if (!resume_transfer(feed, action->peer->progress.transfer)) {
        begin_transfer(broadcast, feed);
    }
}

void zab_feed_stop(zab_broadcast *broadcast, const zab_peer *peer)
{
    zab_feed *feed = feed_of(broadcast, peer);
    feed->active = false;
    zab_replay_seek(&feed->replay, 0, false);
    zab_channel_abandon(broadcast, peer, false);
}

static bool next_piece(zab_broadcast *broadcast, zab_feed *feed, zab_message *message)
{
    zab_replay *replay = &feed->replay;
    zab_piece piece;
    if (!zab_replay_piece(broadcast, replay, &piece)) {
        return false;
    }
    zab_piece_head head = {.zxid = replay->position,
                           .transfer = feed->transfer.number,
                           .index = replay->pieces - 1,
                           .first = piece.first,
                           .last = piece.last};
    *message = zab_core_piece(&broadcast->core, head, (zab_bytes){piece.data, piece.size});
    if (!piece.last) {
        note_cursor(broadcast, feed);
    }
    return true;
}

static bool next_record(zab_broadcast *broadcast, zab_feed *feed, zab_message *message)
{
    zab_record record;
    if (!zab_replay_record(broadcast, &feed->replay, broadcast->core.history.last, &record)) {
        return false;
    }
    zab_propose head = {.zxid = record.zxid, .previous = record.previous};
    *message = zab_core_proposal(&broadcast->core, head, record.bytes);
    return true;
}

/* One window is for what the follower has yet to store, the other for what has yet to reach it. */
static bool has_room(const zab_broadcast *broadcast, const zab_feed *feed, const zab_peer *peer)
{
    return feed->sent_bytes < peer->progress.stored_bytes + broadcast->limits.window_bytes &&
           zab_channel_has_room(broadcast, peer);
}

void zab_feed_pump(zab_broadcast *broadcast)
{
    for (size_t i = 0; i < broadcast->core.peer_count; i++) {
        zab_feed *feed = &broadcast->feeds[i];
        const zab_peer *peer = &broadcast->core.peers[i];
        if (feed->transfer.number != 0 && peer->progress.durable >= feed->transfer.zxid) {
            forget_transfer(feed);
        }
        zab_message message;
        while (feed->active && has_room(broadcast, feed, peer) &&
               (feed->replay.in_snapshot ? next_piece : next_record)(broadcast, feed, &message)) {
            feed->sent_bytes += zab_window_cost(message.payload);
            zab_channel_send_bulk(broadcast, peer, &message);
        }
    }
}

zab_zxid zab_feed_forget_transfers(zab_broadcast *broadcast, zab_zxid zxid)
{
    zab_zxid lowest = UINT64_MAX;
    for (zab_feed *feed = broadcast->feeds; feed < broadcast->feeds + broadcast->core.peer_count;
         feed++) {
        if (feed->transfer.zxid < zxid) {
            forget_transfer(feed);
        } else if (feed->transfer.number != 0) {
            lowest = zab_min(lowest, feed->transfer.zxid);
        }
    }
    return lowest;
}

zab_zxid zab_feed_floor(const zab_broadcast *broadcast)
{
    zab_zxid floor = UINT64_MAX;
    for (size_t i = 0; i < broadcast->core.peer_count; i++) {
        const zab_feed *feed = &broadcast->feeds[i];
        if (feed->active) {
            floor = zab_min(floor, feed->replay.position);
        }
        if (feed->replay.job.busy) {
            floor = zab_min(floor, feed->replay.job.request.zxid);
        }
    }
    return floor;
}
