/* Gives the host a fresh snapshot as a backup, a piece at a time, and installs one as a seed. */
#include "zab/driver/driver.h"

#include "zab/driver/archive.h"

#include <time.h>

enum { PATIENCE_TIMEOUTS = 30, POLL_NS = 100000 };

int zab_broadcast_backup(zab_broadcast *broadcast, bool first, zab_backup_fn *take, void *arg)
{
    if (take == NULL) {
        return ZAB_EINVAL;
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    bool busy = broadcast->shared.backup_take != NULL || (first && broadcast->shared.backing_up);
    int error = broadcast->shared.closed ? ZAB_ECLOSED : busy ? ZAB_EBUSY : ZAB_OK;
    if (error == ZAB_OK) {
        broadcast->shared.backing_up |= first;
        broadcast->shared.backup_first = first;
        broadcast->shared.backup_arg = arg;
        broadcast->shared.backup_take = take;
    }
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (error == ZAB_OK) {
        zab_broadcast_wake(broadcast);
    }
    return error;
}

void zab_backup_drop(zab_broadcast *broadcast)
{
    zab_backup *backup = &broadcast->backup;
    if (backup->stage >= ZAB_BACKUP_READING) {
        backup->stage = ZAB_BACKUP_IDLE;
        zab_replay_seek(&backup->replay, 0, false);
        pthread_mutex_lock(&broadcast->shared.lock);
        broadcast->shared.backing_up = false;
        pthread_mutex_unlock(&broadcast->shared.lock);
    }
}

static void answer(zab_broadcast *broadcast, int error)
{
    zab_backup *backup = &broadcast->backup;
    zab_bytes bytes = {backup->bytes.data, error == ZAB_OK ? backup->bytes.size : 0};
    if (bytes.size == 0) {
        backup->stage = ZAB_BACKUP_READ;
        zab_backup_drop(broadcast);
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    zab_backup_fn *take = broadcast->shared.backup_take;
    void *arg = broadcast->shared.backup_arg;
    broadcast->shared.backup_take = (zab_backup_fn *)NULL;
    pthread_mutex_unlock(&broadcast->shared.lock);
    backup->drop_due_us =
        broadcast->now_us + PATIENCE_TIMEOUTS * broadcast->core.settings.timeout_us;
    take(arg, error, bytes);
    zab_buf_free(&backup->bytes);
}

void zab_backup_close(zab_broadcast *broadcast)
{
    if (broadcast->shared.backup_take != NULL) {
        answer(broadcast, ZAB_ECLOSED);
    }
}

static void on_caught_up(void *arg, int error, zab_zxid zxid)
{
    zab_broadcast *broadcast = arg;
    broadcast->backup.stage = ZAB_BACKUP_SAVING;
    broadcast->backup.zxid = error == ZAB_OK ? zxid : 0;
    broadcast->again = true;
}

static void read_on(zab_broadcast *broadcast)
{
    zab_backup *backup = &broadcast->backup;
    zab_piece piece;
    while (zab_replay_piece(broadcast, &backup->replay, &piece)) {
        if (piece.first) { /* the driver's own, which ties it to this ensemble */
            zab_put_archive_head(&backup->bytes, &backup->crc, backup->replay.position);
            continue;
        }
        zab_put_archive_piece(&backup->bytes, &backup->crc, &piece);
        backup->stage = piece.last ? ZAB_BACKUP_READ : backup->stage;
        answer(broadcast, backup->bytes.failed ? ZAB_ENOMEM : ZAB_OK);
        return;
    }
}

void zab_backup_pump(zab_broadcast *broadcast)
{
    zab_backup *backup = &broadcast->backup;
    if (broadcast->shared.backup_take == NULL) {
        if (broadcast->now_us >= backup->drop_due_us) {
            zab_backup_drop(broadcast);
        }
        return;
    }
    /* Storage has a snapshot from the leader only once the applier has read it. */
    if (backup->stage == ZAB_BACKUP_SAVING && broadcast->saver.saved[0] >= backup->zxid &&
        !broadcast->applier.in_snapshot) {
        backup->stage = ZAB_BACKUP_READING;
        zab_buf_free(&backup->bytes);
        zab_replay_seek(&backup->replay, broadcast->saver.saved[0], true);
    }
    if (backup->stage == ZAB_BACKUP_READING) {
        read_on(broadcast);
    } else if (backup->stage == ZAB_BACKUP_READ) {
        answer(broadcast, ZAB_OK);
    } else if (backup->stage == ZAB_BACKUP_IDLE) {
        int error = broadcast->shared.backup_first
                        ? zab_broadcast_barrier(broadcast, on_caught_up, broadcast)
                        : ZAB_EUNAVAILABLE;
        broadcast->shared.backup_first = false;
        backup->stage = ZAB_BACKUP_CATCHING_UP;
        if (error != ZAB_OK) {
            answer(broadcast, error);
        }
    }
}

static int note_record(void *arg, const zab_record *record)
{
    (void)record;
    *(bool *)arg = true;
    return ZAB_OK;
}

static int store(const zab_storage *storage, zab_storage_request request, zab_reason *why)
{
    storage->submit(storage->self, &request);
    while (storage->next(storage->self) == NULL) {
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    }
    return request.error == ZAB_OK ? ZAB_OK : ZAB_FAIL(why, request.error, "%s", request.why.text);
}

static int install(const zab_storage *storage, zab_archive_reader *reader, zab_reason *why)
{
    zab_stored stored = {0};
    bool has_records = false;
    zab_reason cause = {""};
    zab_sink sink = {note_record, &(bool){false}};
    int error =
        storage->load(storage->self, sink, (zab_sink){note_record, &has_records}, &stored, &cause);
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "%s", cause.text);
    }
    bool used = has_records || stored.damaged || stored.state_size > 0;
    if (used || stored.snapshot != 0) { /* unless a crash came just after the last try */
        return !used && stored.snapshot == reader->zxid
                   ? ZAB_OK
                   : ZAB_FAIL(why, ZAB_EINVAL,
                              "%s cannot be installed over other data; use a new folder",
                              reader->path);
    }
    zab_storage_request write = {ZAB_STORE_SNAPSHOT_WRITE, true, reader->zxid,
                                 .bytes = {zab_seed_head, sizeof zab_seed_head}};
    error = store(storage, write, why);
    write.first = false;
    for (zab_piece piece = {0}; error == ZAB_OK && !piece.last;) {
        error = zab_archive_read(reader, &piece, why);
        write.bytes = (zab_bytes){piece.data, piece.size};
        error = error != ZAB_OK ? error : store(storage, write, why);
    }
    return error != ZAB_OK
               ? error
               : store(storage,
                       (zab_storage_request){ZAB_STORE_SNAPSHOT_INSTALL, .zxid = reader->zxid},
                       why);
}

int zab_storage_seed(const zab_storage *storage, const char *backup, const zab_env *given_env,
                     zab_reason *why)
{
    zab_env env;
    zab_storage own = {0};
    zab_archive_reader reader = {.fd = -1};
    int error = zab_options_copy(&own, sizeof own, storage, "zab_storage", why);
    if (error == ZAB_OK &&
        (backup == NULL || own.load == NULL || own.submit == NULL || own.next == NULL)) {
        error = ZAB_FAIL(why, ZAB_EINVAL,
                         "seeding needs a backup, and a storage with load, submit and next");
    }
    error = error != ZAB_OK ? error : zab_env_init(&env, given_env, why);
    error = error != ZAB_OK ? error : zab_archive_open(&reader, &env, backup, why);
    error = error != ZAB_OK ? error : install(&own, &reader, why);
    zab_archive_close(&reader);
    if (own.close != NULL) {
        own.close(own.self);
    }
    return error;
}
