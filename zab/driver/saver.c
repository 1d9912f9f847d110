/* Takes snapshots, one piece in each turn, and purges what they make needless.
 *
 * An ordinary purge keeps the older snapshot, and all that a feed or a backup reads. A *compaction*
 * keeps only the newest.
 *
 *   when                                                      it takes a snapshot     and then
 *   the log has outgrown the host's size and the snapshot     yes                     purges
 *   a backup or a peer needs one, or there is no older one    yes                     purges
 *   the log has taken its share of the disk                   yes                     purges
 *   the disk has no room to keep an older snapshot            no                      compacts
 *   storage is worn, which is to say damaged somewhere        unless one covers it    compacts
 *   the machine has shrunk                                    unless one shows it     compacts
 *
 * The first row keeps saving from ever costing much more than logging did. */
#include "zab/driver/saver.h"

static void call_off_purge(zab_saver *saver)
{
    if (saver->stage > ZAB_SAVER_COMMIT) {
        saver->stage = ZAB_SAVER_IDLE;
    }
}

static void on_stored(zab_job *job)
{
    zab_saver *saver = job->owner;
    if (job->request.error != ZAB_OK) {
        zab_log(saver->context->env, ZAB_LOG_ERROR, "%s; the snapshot will be taken again",
                job->request.why.text);
        saver->context->metrics.damage_found++;
        saver->wants_another = true;
        call_off_purge(saver);
        return;
    }
    /* A later one from another member may have taken its place meanwhile. */
    if (job->request.op == ZAB_STORE_SNAPSHOT_SAVE && saver->zxid >= saver->saved[0]) {
        if (saver->saved[0] != saver->zxid) {
            memmove(saver->saved + 1, saver->saved, sizeof saver->saved - sizeof saver->saved[0]);
        }
        saver->saved[0] = saver->zxid;
        saver->context->worn_snapshot = 0;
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

/* Storage has room for one unfinished snapshot, and another member's comes first. */
static bool awaits_snapshot(const zab_saver *saver)
{
    const zab_core *core = saver->context->core;
    return core->following.snapshot != 0 || core->phase == ZAB_PHASE_RECEIVING ||
           core->mending.has_diverged || saver->writer->pieces > 0;
}

static bool newest_is_worn(const zab_saver *saver)
{
    return saver->saved[0] != 0 && saver->saved[0] == saver->context->worn_snapshot;
}

/* Whether a snapshot of the machine as it is now would cover all the damage. */
static bool can_heal(const zab_saver *saver)
{
    const zab_context *context = saver->context;
    return newest_is_worn(saver) || (context->worn != 0 && context->applied >= context->worn);
}

/* Whether there is a reason to compact for which the newest snapshot will do. */
static bool can_compact_now(const zab_saver *saver)
{
    const zab_context *context = saver->context;
    if (saver->saved[0] > context->core->log.durable) {
        return false; /* it came from another member, and is not stored yet */
    }
    if (newest_is_worn(saver)) {
        return saver->purged < saver->saved[0] && !zab_gauge_snapshot_fits(saver->gauge);
    }
    bool covers_damage = context->worn != 0 && context->worn <= saver->saved[0];
    bool is_small = zab_gauge_has_shrunk(saver->gauge) && context->applied == saver->saved[0];
    /* A follower that is catching up may go on until its room is needed. The next snapshot needs
     * slack too, since the log grows beside it. */
    bool may_wait = zab_feeds_floor(saver->feeds) < saver->saved[0] && !saver->writer->lacks_room &&
                    zab_gauge_spare_bytes(saver->gauge, 0) > 0;
    bool frees_room = is_small || (zab_gauge_is_tight(saver->gauge) && !may_wait);
    return covers_damage || (frees_room && saver->purged < saver->saved[0]);
}

/* A snapshot waits for the records that could be applied when it fell due. An earlier one would
 * delay a member that starts or catches up, and take room on the disk while it frees little. This
 * notes which record is awaited, and returns whether the wait is over. */
static bool await_records(zab_saver *saver)
{
    const zab_context *context = saver->context;
    uint64_t due_bytes = zab_max(context->options->snapshot_bytes, context->metrics.snapshot_bytes);
    bool grown = context->metrics.log_bytes >= due_bytes || saver->wants_another;
    bool needs_room = saver->writer->lacks_room || zab_gauge_log_is_full(saver->gauge) ||
                      zab_gauge_has_shrunk(saver->gauge);
    if (!grown && !needs_room) {
        saver->awaited = 0;
        return false;
    }
    zab_zxid ready = zab_context_last_applicable(context);
    bool has_leader = zab_context_has_leader(context);
    if (saver->awaited <= saver->saved[0] || !has_leader) {
        saver->awaited = ready;
    }
    bool is_catching_up = !has_leader && ready < context->core->log.commit;
    return saver->awaited != 0 && saver->awaited <= context->applied &&
           (needs_room || !is_catching_up);
}

static bool is_due(zab_saver *saver)
{
    zab_zxid applied = saver->context->applied;
    bool is_ripe = await_records(saver);
    zab_zxid wanted = zab_max(zab_backup_awaited(saver->backup), saver->feeds->wanted_snapshot);
    bool is_wanted = saver->saved[0] < wanted && wanted <= applied;
    return (is_wanted || is_ripe) && applied > saver->saved[0];
}

static void begin(zab_saver *saver)
{
    zab_context *context = saver->context;
    saver->zxid = context->applied;
    saver->abandoned = saver->wants_another = false;
    context->metrics.log_bytes = 0;
    saver->bytes = saver->head.size = 0;
    zab_put_snapshot_head(&saver->head, zab_buf_bytes(&saver->applier->members->shared.config),
                          &saver->applier->origins, &context->core->history, saver->zxid);
    write_piece(saver, &saver->head_job, &saver->head);
    save_piece(saver, true); /* in the same turn, so that both show one point in time */
}

static void begin_if_due(zab_saver *saver)
{
    const zab_applier *applier = saver->applier;
    /* A snapshot is of the state between two records, and needs a configuration for its head. */
    bool can_begin = applier->applying.zxid == 0 && applier->members->shared.config.size > 0 &&
                     !zab_applier_is_restoring(applier) && !awaits_snapshot(saver) &&
                     zab_gauge_snapshot_fits(saver->gauge);
    if (can_compact_now(saver)) {
        saver->stage = ZAB_SAVER_FORGET;
        saver->compacts = true;
    } else if (can_begin && (can_heal(saver) || is_due(saver))) {
        saver->compacts = can_heal(saver) || zab_gauge_has_shrunk(saver->gauge);
        begin(saver);
    }
}

/* Snapshots at one zxid may be cut differently, so nobody may go on in one that is replaced. */
static void commit(zab_saver *saver)
{
    if (saver->zxid == saver->saved[0]) {
        zab_feeds_drop_before(saver->feeds, saver->zxid, true);
        (void)zab_feeds_forget_transfers(saver->feeds, UINT64_MAX);
        zab_backup_drop(saver->backup);
    }
    submit(saver, &saver->job,
           (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_SAVE, .zxid = saver->zxid});
}

static zab_zxid choose_compaction(zab_saver *saver)
{
    zab_zxid zxid = saver->saved[0];
    zab_feeds_drop_before(saver->feeds, zxid, false);
    (void)zab_feeds_forget_transfers(saver->feeds, zxid);
    if (zab_backup_floor(saver->backup) < zxid) {
        zab_backup_drop(saver->backup);
    }
    memset(saver->saved + 1, 0, sizeof saver->saved - sizeof saver->saved[0]);
    saver->wants_another = !zab_gauge_is_tight(saver->gauge);
    zab_gauge_note_compaction(saver->gauge);
    if (saver->context->worn <= zxid && !newest_is_worn(saver)) {
        saver->context->worn = 0;
    }
    return zxid;
}

/* The snapshot before the newest stays, with the log since, so that a follower that was briefly
 * away gets a DIFF. A follower that is catching up pins more, also between links, but not without
 * bound. */
static zab_zxid choose_purge(zab_saver *saver)
{
    zab_zxid oldest_pinned = saver->saved[ZAB_SNAPSHOTS_PINNED - 1];
    zab_feeds_drop_before(saver->feeds, oldest_pinned, false);
    zab_zxid zxid = zab_min(saver->saved[1], zab_feeds_floor(saver->feeds));
    zxid = zab_min(zxid, zab_feeds_forget_transfers(saver->feeds, oldest_pinned));
    return zab_min(zxid, zab_backup_floor(saver->backup));
}

static void forget(zab_saver *saver)
{
    saver->zxid = saver->compacts ? choose_compaction(saver) : choose_purge(saver);
    bool frees_any = saver->compacts || saver->zxid > saver->context->core->history.base;
    saver->stage = frees_any ? ZAB_SAVER_PURGE : ZAB_SAVER_IDLE;
    zab_context_step(saver->context,
                     &(zab_input){.type = ZAB_IN_PURGED, .receipt.zxid = saver->zxid});
}

/* A purge may run ahead of a read, so it waits for those that are still out. */
static bool is_being_read(const zab_saver *saver)
{
    const zab_job *scrub = &saver->scrub->replay.job;
    return zab_feeds_floor(saver->feeds) < saver->zxid ||
           zab_backup_floor(saver->backup) < saver->zxid ||
           (scrub->busy && scrub->request.zxid < saver->zxid);
}

void zab_saver_pump(zab_saver *saver)
{
    if (saver->job.busy || saver->head_job.busy) {
        return;
    }
    switch (saver->stage) {
    case ZAB_SAVER_IDLE:
        zab_buf_free(&saver->piece);
        if (zab_gauge_is_fresh(saver->gauge)) {
            begin_if_due(saver);
        }
        break;
    case ZAB_SAVER_PIECES:
        save_piece(saver, false);
        break;
    case ZAB_SAVER_COMMIT:
        saver->stage = saver->abandoned ? ZAB_SAVER_IDLE : ZAB_SAVER_FORGET;
        if (!saver->abandoned) {
            commit(saver);
        }
        break;
    case ZAB_SAVER_FORGET:
        forget(saver);
        break;
    case ZAB_SAVER_PURGE:
        if (is_being_read(saver)) {
            return;
        }
        saver->stage = ZAB_SAVER_IDLE;
        saver->purged = saver->zxid;
        submit(saver, &saver->job,
               (zab_storage_request){.op = ZAB_STORE_PURGE, .zxid = saver->zxid});
        break;
    }
    saver->context->again |= saver->stage != ZAB_SAVER_IDLE && !saver->job.busy;
}

uint64_t zab_saver_spare_bytes(const zab_saver *saver)
{
    return zab_gauge_spare_bytes(saver->gauge, saver->stage != ZAB_SAVER_IDLE ? saver->bytes : 0);
}

/* A snapshot that has yet to begin counts too, unless it needs records that are still to come. */
bool zab_saver_is_making_room(const zab_saver *saver)
{
    const zab_core *core = saver->context->core;
    bool is_under_way =
        saver->stage != ZAB_SAVER_IDLE || saver->job.busy || !zab_gauge_is_fresh(saver->gauge);
    bool can_begin = zab_context_last_applicable(saver->context) > saver->saved[0] &&
                     !awaits_snapshot(saver) && zab_gauge_snapshot_fits(saver->gauge);
    bool can_compact = saver->purged < saver->saved[0] && saver->saved[0] <= core->log.durable &&
                       zab_gauge_is_tight(saver->gauge) && !newest_is_worn(saver);
    return is_under_way || can_begin || can_compact;
}

void zab_saver_note_piece(zab_saver *saver, const zab_message *message)
{
    saver->abandoned = true;
    saver->received_bytes =
        (message->piece.first ? 0 : saver->received_bytes) + message->payload.size;
    if (message->piece.last) {
        call_off_purge(saver);
        memset(saver->saved, 0, sizeof saver->saved);
        saver->saved[0] = message->piece.zxid;
        saver->context->metrics.snapshot_bytes = saver->received_bytes;
        saver->context->metrics.log_bytes = saver->context->worn_snapshot = 0;
    }
}

zab_zxid zab_saver_note_clear(zab_saver *saver)
{
    zab_zxid snapshot = saver->saved[0];
    call_off_purge(saver);
    saver->saved[0] = saver->purged = saver->context->metrics.snapshot_bytes = 0;
    return snapshot;
}
