/* Sends each follower the history from where it stands. Catching up and keeping up are the same
 * loop, so nothing can fall between them. */
#include "zab/driver.h"

static zab_feed *feed_of(const zab_broadcast *broadcast, const zab_peer *peer)
{
    return &broadcast->feeds[peer - broadcast->core.peers];
}

void zab_feed_start(zab_broadcast *broadcast, const zab_action *action)
{
    zab_feed *feed = feed_of(broadcast, action->peer);
    bool snapshot = action->message.snapshot;
    feed->active = true;
    feed->sent_bytes = 0;
    zab_replay_seek(&feed->replay, snapshot ? broadcast->saver.saved[0] : action->message.zxid,
                    snapshot);
}

void zab_feed_stop(zab_broadcast *broadcast, const zab_peer *peer)
{
    zab_feed *feed = feed_of(broadcast, peer);
    feed->active = false;
    zab_replay_seek(&feed->replay, 0, false);
}

static bool next_message(zab_broadcast *broadcast, zab_replay *replay, zab_message *message)
{
    *message = (zab_message){.epoch = broadcast->core.state.promised, .zxid = replay->position};
    zab_piece piece;
    zab_record record;
    if (replay->in_snapshot) {
        if (!zab_replay_piece(broadcast, replay, &piece)) {
            return false;
        }
        message->type = ZAB_MSG_PIECE;
        message->first = piece.first;
        message->last = piece.last;
        message->payload = (zab_bytes){piece.data, piece.size};
        return true;
    }
    if (!zab_replay_record(broadcast, replay, broadcast->core.history.last, &record)) {
        return false;
    }
    message->type = ZAB_MSG_PROPOSE;
    message->zxid = record.zxid;
    message->previous = record.previous;
    message->payload = record.bytes;
    return true;
}

void zab_feed_pump(zab_broadcast *broadcast)
{
    for (size_t i = 0; i < broadcast->core.peer_count; i++) {
        zab_feed *feed = &broadcast->feeds[i];
        const zab_peer *peer = &broadcast->core.peers[i];
        zab_message message;
        while (feed->active &&
               feed->sent_bytes < peer->progress.stored_bytes + broadcast->limits.window_bytes &&
               next_message(broadcast, &feed->replay, &message)) {
            feed->sent_bytes += zab_window_cost(message.payload);
            zab_driver_send(broadcast, peer, &message);
        }
    }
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
