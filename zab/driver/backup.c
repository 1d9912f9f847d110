/* Gives the host a fresh snapshot as a backup, a piece for each call.
 *
 * A backup begins with a barrier, and then waits for a snapshot that reaches it. So it holds every
 * write that was acknowledged before the first call. */
#include "zab/driver/backup.h"

#include "zab/driver/archive.h"

enum { PATIENCE_TIMEOUTS = 30 };

int zab_backup_ask(zab_backup *backup, bool first, zab_backup_fn *take, void *arg)
{
    int error = ZAB_OK;
    zab_context_lock(backup->context);
    if (backup->context->shared.closed) {
        error = ZAB_ECLOSED;
    } else if (backup->shared.take != NULL || (first && backup->shared.busy)) {
        error = ZAB_EBUSY;
    } else if (take == NULL) {
        backup->shared.is_cancelled |= backup->shared.busy && arg == backup->shared.arg;
    } else {
        backup->shared.busy |= first;
        backup->shared.first = first;
        backup->shared.arg = arg;
        backup->shared.take = take;
    }
    return zab_context_unlock_and_wake(backup->context, &backup->context->shared.woken, error);
}

uint64_t zab_backup_deadline(const zab_backup *backup)
{
    bool waits_for_host = backup->stage >= ZAB_BACKUP_READING && backup->shared.take == NULL;
    return waits_for_host ? backup->drop_due_us : ZAB_NEVER;
}

zab_zxid zab_backup_awaited(const zab_backup *backup)
{
    return backup->stage == ZAB_BACKUP_SAVING ? backup->zxid : 0;
}

zab_zxid zab_backup_floor(const zab_backup *backup)
{
    bool reads = backup->stage == ZAB_BACKUP_READING || backup->replay.job.busy;
    return reads ? backup->replay.job.request.zxid : UINT64_MAX;
}

static void end(zab_backup *backup, int error)
{
    backup->stage = ZAB_BACKUP_IDLE;
    zab_replay_seek(&backup->replay, 0, false);
    zab_context_lock(backup->context);
    bool had_begun = backup->shared.busy;
    backup->shared.busy = false;
    backup->shared.is_cancelled = false;
    zab_context_unlock(backup->context);
    if (had_begun) {
        zab_context_log_command(backup->context, "a backup", error);
    }
}

void zab_backup_drop(zab_backup *backup)
{
    if (backup->stage >= ZAB_BACKUP_READING) {
        end(backup, ZAB_ECANCELLED);
    }
}

/* Completes the open call. An answer with no bytes ends the backup. */
static void answer(zab_backup *backup, int error)
{
    zab_bytes bytes = {backup->bytes.data, error == ZAB_OK ? backup->bytes.size : 0};
    if (bytes.size == 0) {
        end(backup, error);
    }
    zab_context_lock(backup->context);
    zab_backup_fn *take = backup->shared.take;
    void *arg = backup->shared.arg;
    backup->shared.take = (zab_backup_fn *)NULL;
    zab_context_unlock(backup->context);
    backup->drop_due_us =
        backup->context->now_us + PATIENCE_TIMEOUTS * backup->context->core->settings.timeout_us;
    take(arg, error, bytes);
    zab_buf_free(&backup->bytes);
}

void zab_backup_close(zab_backup *backup)
{
    if (backup->shared.take != NULL) {
        answer(backup, ZAB_ECLOSED);
    }
}

static void on_caught_up(void *arg, int error, zab_zxid zxid)
{
    zab_backup *backup = arg;
    backup->stage = ZAB_BACKUP_SAVING;
    backup->zxid = error == ZAB_OK ? zxid : 0;
    backup->context->again = true;
}

/* The first piece is the driver's own, and ties the snapshot to this ensemble. A backup keeps only
 * its level. Returns whether it could be read. */
static bool put_head(zab_backup *backup, const zab_piece *piece)
{
    zab_config config;
    zab_origins origins;
    zab_bytes head = {piece->data, piece->size};
    if (zab_parse_snapshot_head(head, &config, &origins, &(zab_bytes){0}) != ZAB_OK) {
        return false;
    }
    zab_seed seed = {.zxid = backup->replay.position, .level = config.level};
    zab_put_archive_head(&backup->bytes, &backup->crc, &seed);
    return true;
}

static void read_on(zab_backup *backup)
{
    zab_piece piece;
    while (zab_replay_piece(&backup->replay, &piece)) {
        if (piece.first && !put_head(backup, &piece)) {
            answer(backup, ZAB_EUNAVAILABLE);
            return;
        }
        if (piece.first) {
            continue;
        }
        zab_put_archive_piece(&backup->bytes, &backup->crc, &piece);
        backup->stage = piece.last ? ZAB_BACKUP_READ : backup->stage;
        answer(backup, backup->bytes.failed ? ZAB_ENOMEM : ZAB_OK);
        return;
    }
    if (backup->replay.is_blocked) {
        answer(backup, ZAB_EUNAVAILABLE);
    }
}

void zab_backup_pump(zab_backup *backup, zab_zxid snapshot, bool restoring)
{
    if (backup->shared.take == NULL) {
        if (backup->shared.is_cancelled) {
            end(backup, ZAB_ECANCELLED);
        } else if (backup->context->now_us >= zab_backup_deadline(backup)) {
            end(backup, ZAB_ETIMEDOUT);
        }
        return;
    }
    if (backup->stage == ZAB_BACKUP_SAVING && snapshot >= backup->zxid && !restoring) {
        backup->stage = ZAB_BACKUP_READING;
        zab_buf_free(&backup->bytes);
        zab_replay_seek(&backup->replay, snapshot, true);
    }
    if (backup->stage == ZAB_BACKUP_READING) {
        read_on(backup);
    } else if (backup->stage == ZAB_BACKUP_READ) {
        answer(backup, ZAB_OK);
    } else if (backup->stage == ZAB_BACKUP_IDLE) {
        int error = backup->shared.first ? zab_outbox_barrier(backup->outbox, on_caught_up, backup)
                                         : ZAB_EUNAVAILABLE;
        backup->shared.first = false;
        backup->stage = ZAB_BACKUP_CATCHING_UP;
        if (error != ZAB_OK) {
            answer(backup, error);
        }
    }
}
