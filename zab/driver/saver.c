/* Takes snapshots, one piece in each turn, and purges what they make needless.
 *
 * One is due when the log since the last is as large as the host allows and as that snapshot, so
 * saving never costs much more than logging did. Nothing is purged that a feed or a backup reads.
 */
#include "zab/driver/saver.h"

static void on_stored(zab_job *job)
{
    zab_saver *saver = job->owner;
    if (job->request.op == ZAB_STORE_SNAPSHOT_SAVE && !saver->abandoned) {
        memmove(saver->saved + 1, saver->saved, sizeof saver->saved - sizeof saver->saved[0]);
        saver->saved[0] = saver->zxid;
        saver->context->metrics.snapshot_bytes = saver->bytes;
        saver->context->metrics.snapshots_taken++;
    }
}

void zab_saver_resume(zab_saver *saver, const zab_stored *stored)
{
    saver->saved[0] = stored->snapshot;
    saver->context->metrics.snapshot_bytes = stored->snapshot_bytes;
    saver->context->metrics.log_bytes = stored->log_bytes;
}

static void submit(zab_saver *saver, zab_job *job, zab_storage_request request)
{
    *job = (zab_job){.request = request, .background = true, .done = on_stored, .owner = saver};
    zab_jobs_submit(saver->jobs, job);
}

static void write_piece(zab_saver *saver, zab_job *job, const zab_buf *piece)
{
    zab_context_check_buf(saver->context, piece);
    saver->bytes += piece->size;
    submit(saver, job,
           (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_WRITE,
                                 .zxid = saver->zxid,
                                 .bytes = zab_buf_bytes(piece),
                                 .first = job == &saver->head_job});
}

/* Even an abandoned snapshot is run to its last piece, so that machines need not know the case. */
static void save_piece(zab_saver *saver, bool first)
{
    zab_piece piece = {.first = first, .last = true};
    int error = saver->context->machine->save(saver->context->machine->arg, &piece);
    if (error == ZAB_OK && piece.size > ZAB_PAYLOAD_MAX) {
        error = ZAB_ETOOBIG;
    }
    if (error != ZAB_OK) {
        zab_context_halt(saver->context, error, "the state machine failed to save a snapshot: %s",
                         zab_error_text(error));
        return;
    }
    saver->stage = piece.last ? ZAB_SAVER_COMMIT : ZAB_SAVER_PIECES;
    if (!saver->abandoned) {
        saver->piece.size = 0;
        zab_put_raw(&saver->piece, piece.data, piece.size);
        write_piece(saver, &saver->job, &saver->piece);
    }
}

static bool is_due(const zab_saver *saver, bool queued)
{
    const zab_context *context = saver->context;
    uint64_t due_bytes = zab_max(context->options->snapshot_bytes, context->metrics.snapshot_bytes);
    bool grown = context->metrics.log_bytes >= due_bytes;
    /* Storage has room for one unfinished snapshot, and the leader's comes first. */
    bool replacing = zab_applier_is_restoring(saver->applier) ||
                     context->core->following.snapshot != 0 ||
                     context->core->phase == ZAB_PHASE_RECEIVING || queued;
    /* One taken while it starts or catches up would only delay its service. */
    bool behind = !zab_context_has_leader(context) && context->applied < context->core->log.commit;
    bool wanted = saver->saved[0] < zab_backup_awaited(saver->backup);
    bool can_begin = !replacing && saver->applier->applying.zxid == 0; /* between two records */
    return (wanted || (grown && !behind)) && can_begin && context->applied > saver->saved[0];
}

static void begin(zab_saver *saver)
{
    saver->zxid = saver->context->applied;
    saver->abandoned = false;
    saver->context->metrics.log_bytes = 0;
    saver->bytes = saver->head.size = 0;
    zab_bytes config = zab_buf_bytes(&saver->applier->members->shared.config);
    zab_put_snapshot_head(&saver->head, config, &saver->applier->origins);
    write_piece(saver, &saver->head_job, &saver->head);
    save_piece(saver, true); /* in the same turn, so that both show one point in time */
}

/* The snapshot before the newest stays, with the log since, so that a follower that was briefly
 * away gets a DIFF. A follower that is catching up pins more, also between links, but not without
 * bound. */
static void purge(zab_saver *saver)
{
    zab_zxid oldest_pinned = saver->saved[ZAB_SNAPSHOTS_PINNED - 1];
    zab_feeds_drop_before(saver->feeds, oldest_pinned);
    zab_zxid zxid = zab_min(saver->saved[1], zab_feeds_floor(saver->feeds));
    zxid = zab_min(zxid, zab_feeds_forget_transfers(saver->feeds, oldest_pinned));
    zxid = zab_min(zxid, zab_backup_floor(saver->backup));
    if (zxid > saver->context->core->history.base) {
        zab_context_step(saver->context, &(zab_input){.type = ZAB_IN_PURGED, .receipt.zxid = zxid});
        submit(saver, &saver->job, (zab_storage_request){.op = ZAB_STORE_PURGE, .zxid = zxid});
    }
}

void zab_saver_pump(zab_saver *saver, bool queued)
{
    if (saver->job.busy || saver->head_job.busy) {
        return;
    }
    switch (saver->stage) {
    case ZAB_SAVER_IDLE:
        if (is_due(saver, queued)) {
            begin(saver);
        }
        return;
    case ZAB_SAVER_PIECES:
        save_piece(saver, false);
        break;
    case ZAB_SAVER_COMMIT:
        zab_buf_free(&saver->piece);
        saver->stage = ZAB_SAVER_PURGE;
        if (!saver->abandoned) {
            submit(saver, &saver->job,
                   (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_SAVE, .zxid = saver->zxid});
        }
        break;
    case ZAB_SAVER_PURGE:
        saver->stage = ZAB_SAVER_IDLE;
        if (!saver->abandoned) {
            purge(saver);
        }
        break;
    }
    saver->context->again |= !saver->job.busy;
}

void zab_saver_note_piece(zab_saver *saver, const zab_message *message)
{
    saver->abandoned = true;
    saver->received_bytes =
        (message->piece.first ? 0 : saver->received_bytes) + message->payload.size;
    if (message->piece.last) {
        memset(saver->saved, 0, sizeof saver->saved);
        saver->saved[0] = message->piece.zxid;
        saver->context->metrics.snapshot_bytes = saver->received_bytes;
        saver->context->metrics.log_bytes = 0;
    }
}

zab_zxid zab_saver_note_clear(zab_saver *saver)
{
    zab_zxid snapshot = saver->saved[0];
    saver->saved[0] = saver->context->metrics.snapshot_bytes = 0;
    return snapshot;
}
