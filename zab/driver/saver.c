/* Takes snapshots, one piece in each turn, and purges what they make needless. */
#include "zab/driver/driver.h"

static void on_stored(zab_broadcast *broadcast, zab_job *job)
{
    zab_saver *saver = &broadcast->saver;
    if (job->request.op == ZAB_STORE_SNAPSHOT_SAVE && !saver->abandoned) {
        memmove(saver->saved + 1, saver->saved, sizeof saver->saved - sizeof saver->saved[0]);
        saver->saved[0] = saver->zxid;
        saver->newest_bytes = saver->bytes;
        broadcast->metrics.snapshots_taken++;
    }
}

static void submit(zab_broadcast *broadcast, zab_job *job, zab_storage_request request)
{
    job->done = on_stored;
    job->request = request;
    zab_driver_submit(broadcast, job);
}

static void write_piece(zab_broadcast *broadcast, zab_job *job, const zab_buf *piece)
{
    zab_saver *saver = &broadcast->saver;
    if (piece->failed) {
        zab_driver_out_of_memory(broadcast);
    }
    saver->bytes += piece->size;
    submit(broadcast, job,
           (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_WRITE,
                                 .zxid = saver->zxid,
                                 .bytes = zab_buf_bytes(piece),
                                 .first = job == &saver->head_job});
}

/* Even an abandoned snapshot is run to its last piece, so that machines need not know the case. */
static void save_piece(zab_broadcast *broadcast, bool first)
{
    zab_saver *saver = &broadcast->saver;
    zab_piece piece = {.first = first, .last = true};
    int error = broadcast->machine.save(broadcast->machine.arg, &piece);
    if (error == ZAB_OK && piece.size > ZAB_PAYLOAD_MAX) {
        error = ZAB_ETOOBIG;
    }
    if (error != ZAB_OK) {
        zab_driver_halt(broadcast, error, "the state machine failed to save a snapshot: %s",
                        zab_error_text(error));
        return;
    }
    saver->stage = piece.last ? ZAB_SAVER_COMMIT : ZAB_SAVER_PIECES;
    if (!saver->abandoned) {
        saver->piece.size = 0;
        zab_put_raw(&saver->piece, piece.data, piece.size);
        write_piece(broadcast, &saver->job, &saver->piece);
    }
}

static bool is_due(const zab_broadcast *broadcast)
{
    const zab_saver *saver = &broadcast->saver;
    bool grown =
        saver->log_bytes >= zab_max(broadcast->options.snapshot_bytes, saver->newest_bytes);
    /* Storage has room for one unfinished snapshot, and the leader's comes first. */
    bool replacing = broadcast->applier.in_snapshot || broadcast->core.following.snapshot != 0 ||
                     broadcast->core.phase == ZAB_PHASE_RECEIVING || broadcast->writer.pieces > 0;
    /* One taken while it starts or catches up would only delay its service. */
    bool behind =
        !zab_driver_has_leader(broadcast) && broadcast->applied < broadcast->core.log.commit;
    bool wanted =
        broadcast->backup.stage == ZAB_BACKUP_SAVING && saver->saved[0] < broadcast->backup.zxid;
    bool between_records = broadcast->applying.zxid == 0;
    return (wanted || (grown && !behind)) && !replacing && between_records &&
           broadcast->applied > saver->saved[0];
}

static void begin(zab_broadcast *broadcast)
{
    zab_saver *saver = &broadcast->saver;
    saver->zxid = broadcast->applied;
    saver->abandoned = false;
    saver->log_bytes = 0;
    saver->bytes = saver->head.size = 0;
    zab_put_raw(&saver->head, broadcast->shared.config.data, broadcast->shared.config.size);
    zab_put_origins(&saver->head, &broadcast->origins);
    write_piece(broadcast, &saver->head_job, &saver->head);
    save_piece(broadcast, true); /* in the same turn, so that both show one point in time */
}

/* The snapshot before the newest stays, with the log since, so that a follower that was briefly
 * away gets a DIFF. A follower that is catching up pins more, also between links, but not without
 * bound. */
static void purge(zab_broadcast *broadcast)
{
    zab_saver *saver = &broadcast->saver;
    for (size_t i = 0; i < broadcast->core.peer_count; i++) {
        const zab_feed *feed = &broadcast->feeds[i];
        if (feed->active && feed->replay.position < saver->saved[ZAB_SNAPSHOTS_PINNED - 1]) {
            zab_driver_step(broadcast,
                            &(zab_input){.type = ZAB_IN_DROP, .peer = &broadcast->core.peers[i]});
        }
    }
    zab_zxid zxid = zab_min(saver->saved[1], zab_feed_floor(broadcast));
    zxid =
        zab_min(zxid, zab_feed_forget_transfers(broadcast, saver->saved[ZAB_SNAPSHOTS_PINNED - 1]));
    if (broadcast->backup.stage == ZAB_BACKUP_READING || broadcast->backup.replay.job.busy) {
        zxid = zab_min(zxid, broadcast->backup.replay.job.request.zxid);
    }
    if (zxid > broadcast->core.history.base) {
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_PURGED, .receipt.zxid = zxid});
        submit(broadcast, &saver->job, (zab_storage_request){.op = ZAB_STORE_PURGE, .zxid = zxid});
    }
}

void zab_saver_pump(zab_broadcast *broadcast)
{
    zab_saver *saver = &broadcast->saver;
    if (saver->job.busy || saver->head_job.busy) {
        return;
    }
    switch (saver->stage) {
    case ZAB_SAVER_IDLE:
        if (is_due(broadcast)) {
            begin(broadcast);
        }
        return;
    case ZAB_SAVER_PIECES:
        save_piece(broadcast, false);
        break;
    case ZAB_SAVER_COMMIT:
        zab_buf_free(&saver->piece);
        saver->stage = ZAB_SAVER_PURGE;
        if (!saver->abandoned) {
            submit(broadcast, &saver->job,
                   (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_SAVE, .zxid = saver->zxid});
        }
        break;
    case ZAB_SAVER_PURGE:
        saver->stage = ZAB_SAVER_IDLE;
        if (!saver->abandoned) {
            purge(broadcast);
        }
        break;
    }
    broadcast->again |= !saver->job.busy;
}

void zab_saver_note_piece(zab_saver *saver, const zab_message *message)
{
    saver->abandoned = true;
    saver->received_bytes =
        (message->piece.first ? 0 : saver->received_bytes) + message->payload.size;
    if (message->piece.last) {
        memset(saver->saved, 0, sizeof saver->saved);
        saver->saved[0] = message->piece.zxid;
        saver->newest_bytes = saver->received_bytes;
        saver->log_bytes = 0;
    }
}
