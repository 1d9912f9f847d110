/* Installs a backup in an empty storage, as the seed from which a new ensemble is founded. The
 * snapshot appears only with the last request, so after a crash the work can simply be repeated. */
#include "zab/base/vtables.h"
#include "zab/driver/archive.h"

#include <time.h>
#include <zab/backup.h>

enum { POLL_NS = 100000 };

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

static int copy_snapshot(const zab_storage *storage, zab_archive_reader *reader, zab_reason *why)
{
    uint8_t memory[ZAB_SEED_HEAD_BYTES];
    zab_buf head = zab_buf_over(memory, sizeof memory);
    zab_put_seed_head(&head, &reader->seed);
    zab_storage_request write = {.op = ZAB_STORE_SNAPSHOT_WRITE,
                                 .first = true,
                                 .zxid = reader->seed.zxid,
                                 .bytes = zab_buf_bytes(&head)};
    int error = store(storage, write, why);
    write.first = false;
    for (zab_piece piece = {0}; error == ZAB_OK && !piece.last;) {
        error = zab_archive_read(reader, &piece, why);
        if (error == ZAB_OK) {
            write.bytes = (zab_bytes){piece.data, piece.size};
            error = store(storage, write, why);
        }
    }
    zab_storage_request install = {.op = ZAB_STORE_SNAPSHOT_INSTALL, .zxid = reader->seed.zxid};
    return error == ZAB_OK ? store(storage, install, why) : error;
}

static int seed_if_empty(const zab_storage *storage, zab_archive_reader *reader, zab_reason *why)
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
    if (!used && stored.snapshot == reader->seed.zxid) {
        return ZAB_OK; /* a crash came just after the last try */
    }
    if (used || stored.snapshot != 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "%s cannot be installed over other data; use a new folder",
                        reader->path);
    }
    return copy_snapshot(storage, reader, why);
}

static int seed_from(const zab_storage *storage, const char *backup, const zab_env *given_env,
                     zab_reason *why)
{
    if (backup == NULL || storage->load == NULL || storage->submit == NULL ||
        storage->next == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "seeding needs a backup, and a storage with load, submit and next");
    }
    zab_env env;
    int error = zab_env_init(&env, given_env, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_archive_reader reader;
    error = zab_archive_open(&reader, &env, backup, why);
    if (error == ZAB_OK) {
        error = seed_if_empty(storage, &reader, why);
    }
    zab_archive_close(&reader);
    return error;
}

int zab_storage_seed(const zab_storage *storage, const char *backup, const zab_env *env,
                     zab_reason *why)
{
    zab_storage own;
    int error = zab_options_copy(&own, sizeof own, storage, "zab_storage", why);
    if (error == ZAB_OK) {
        error = seed_from(&own, backup, env, why);
    }
    zab_close_vtables(NULL, &own);
    return error;
}
