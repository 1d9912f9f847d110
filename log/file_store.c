/* Carries out each storage request on the manifest, the log and the snapshot files.
 *
 * The manifest says which files count. Any other is left over from a step that was replaced or
 * never took effect, so it is safe to remove once the manifest is durable. */
#include "log/file_store.h"

#include "log/request.h"

typedef struct listing {
    uint64_t first_segment; /* given: the log whose snapshots count */
    bool any_data;
    uint64_t highest_number;
    zab_zxid snapshot;
} listing;

static bool is_temporary(const void *arg, zab_name name)
{
    (void)arg;
    return name.kind == ZAB_FILE_STATE_TEMPORARY || name.kind == ZAB_FILE_SNAPSHOT_TEMPORARY;
}

static void count_file(void *arg, zab_name name)
{
    listing *found = arg;
    found->any_data = found->any_data || !is_temporary(NULL, name);
    found->highest_number = zab_max(found->highest_number, name.number);
    if (name.kind == ZAB_FILE_SNAPSHOT && name.number == found->first_segment) {
        found->snapshot = zab_max(found->snapshot, name.zxid);
    }
}

/* Replaced by an INSTALL or a CLEAR, or made by a step that never took effect. */
static bool is_disowned(const void *arg, zab_name name)
{
    const zab_manifest *manifest = arg;
    return (name.kind == ZAB_FILE_SEGMENT || name.kind == ZAB_FILE_SNAPSHOT) &&
           (name.number < manifest->first_segment || name.number > manifest->last_segment);
}

static void notice_zookeeper(void *found, const char *name)
{
    if (strncmp(name, "snapshot.", strlen("snapshot.")) == 0 ||
        strncmp(name, "log.", strlen("log.")) == 0) {
        *(bool *)found = true;
    }
}

static int refuse_zookeeper(const zab_folder *folder, zab_reason *why)
{
    bool found = false;
    int number = folder->disk.ops->list(folder->disk.self, "version-2", notice_zookeeper, &found);
    if (found) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "%s/version-2 holds ZooKeeper's data, which must be imported into a new "
                        "folder; to start with no data, choose another folder",
                        folder->disk.path);
    }
    return zab_folder_result(folder, number, "list version-2 in", why);
}

/* With no manifest to say whose the folder is, a segment can. */
static int check_owner(const zab_folder *folder, uint64_t number, zab_reason *why)
{
    zab_segment segment;
    uint32_t id = 0;
    int error = zab_segment_read_header(&segment, folder, number, &id, why);
    if (error == ZAB_OK) {
        return zab_folder_check_id(folder, id, why);
    }
    return error == ZAB_ECORRUPT ? ZAB_OK : error;
}

static int find_manifest(zab_file_store *store, zab_reason *why)
{
    zab_manifest *manifest = &store->manifest;
    listing found = {0};
    int error = zab_folder_list(&store->folder, count_file, &found, why);
    if (error == ZAB_OK) {
        error = zab_manifest_read(manifest, &store->folder, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    if (!found.any_data) {
        manifest->first_segment = 1;
        return refuse_zookeeper(&store->folder, why);
    }
    /* A crash leaves files at most one number ahead. More, and this manifest is an old one. */
    if (manifest->sequence == 0 || found.highest_number > manifest->last_segment + 1) {
        *manifest =
            (zab_manifest){.sequence = manifest->sequence, .last_segment = found.highest_number};
        return check_owner(&store->folder, found.highest_number, why);
    }
    return ZAB_OK;
}

int zab_file_store_open(zab_file_store *store, const zab_folder *given, size_t segment_bytes,
                        zab_reason *why)
{
    *store = (zab_file_store){.folder = *given};
    const zab_folder *folder = &store->folder;
    zab_file_log_init(&store->log, folder, &store->manifest, segment_bytes);
    int error = zab_folder_result(folder, folder->disk.ops->lock(folder->disk.self), "lock", why);
    if (error != ZAB_OK) {
        return error;
    }
    store->locked = true;
    error = find_manifest(store, why);
    if (error == ZAB_OK) {
        error = zab_folder_remove_if(folder, is_temporary, NULL, why);
    }
    /* Repairs either copy, and makes every name that a crashed process left durable, before
     * anything is removed or reported on the strength of them. */
    if (error == ZAB_OK) {
        error = zab_manifest_write(&store->manifest, folder, why);
    }
    return error != ZAB_OK ? error
                           : zab_folder_remove_if(folder, is_disowned, &store->manifest, why);
}

void zab_file_store_close(zab_file_store *store)
{
    const zab_disk *disk = &store->folder.disk;
    zab_file_close(&store->writer.file);
    zab_file_log_free(&store->log);
    if (store->locked) {
        disk->ops->unlock(disk->self);
    }
    disk->ops->release(disk->self);
}

static int recover(zab_file_store *store, zab_stored *stored, zab_reason *why)
{
    listing found = {.first_segment = store->manifest.first_segment};
    if (found.first_segment == 0) {
        return ZAB_FAIL(why, ZAB_ECORRUPT,
                        "both zab-state.a and zab-state.b in %s were missing, damaged or out of "
                        "date, so the log may be incomplete",
                        store->folder.disk.path);
    }
    int error = zab_folder_list(&store->folder, count_file, &found, why);
    stored->snapshot = found.snapshot;
    if (error == ZAB_OK && found.snapshot != 0) {
        zab_name name = zab_snapshot_name(found.first_segment, found.snapshot);
        error = zab_snapshot_verify(&store->folder, name, &stored->snapshot_bytes, why);
    }
    return error != ZAB_OK ? error : zab_file_log_recover(&store->log, stored, why);
}

int zab_file_store_load(zab_file_store *store, zab_sink head, zab_sink log, zab_stored *stored,
                        zab_reason *why)
{
    int error = recover(store, stored, why);
    if (error == ZAB_ECORRUPT) {
        *stored = (zab_stored){.damaged = true};
    }
    memcpy(stored->state, store->manifest.state, store->manifest.state_size);
    stored->state_size = store->manifest.state_size;
    if (error != ZAB_OK) {
        return stored->damaged ? ZAB_OK : error;
    }
    store->sound = true;
    why->text[0] = '\0';
    if (stored->snapshot != 0) {
        zab_storage_request read = {.zxid = stored->snapshot, .sink = head};
        error = zab_snapshot_read(&store->folder, store->manifest.first_segment, &read);
        *why = read.why;
    }
    return error != ZAB_OK
               ? error
               : zab_file_log_read(&store->log, zab_file_log_start(&store->log), log, why);
}

static int store_state(zab_file_store *store, zab_bytes state, zab_reason *why)
{
    zab_buf into = zab_buf_over(store->manifest.state, ZAB_STATE_MAX);
    zab_put_raw(&into, state.data, state.size);
    store->manifest.state_size = into.size;
    return zab_manifest_write(&store->manifest, &store->folder, why);
}

static int save(zab_file_store *store, zab_reason *why)
{
    int error = zab_snapshot_finish(&store->writer, store->manifest.first_segment, why);
    return error != ZAB_OK ? error : zab_folder_flush(&store->folder, why);
}

static int reset(zab_file_store *store, zab_zxid previous, zab_reason *why)
{
    int error = zab_file_log_reset(&store->log, previous, why);
    store->sound = error == ZAB_OK;
    return error != ZAB_OK
               ? error
               : zab_folder_remove_if(&store->folder, is_disowned, &store->manifest, why);
}

/* The snapshot is named for the log that the reset starts, so both take effect together. */
static int install(zab_file_store *store, zab_reason *why)
{
    int error = zab_snapshot_finish(&store->writer, store->manifest.last_segment + 1, why);
    return error != ZAB_OK ? error : reset(store, store->writer.header.zxid, why);
}

static bool is_before(const void *arg, zab_name name)
{
    const zab_name *kept = arg;
    return (name.kind == ZAB_FILE_SEGMENT && name.number < kept->number) ||
           (name.kind == ZAB_FILE_SNAPSHOT && name.zxid < kept->zxid);
}

/* Needs no flush: whichever files a power loss brings back, they are only more history. */
static int purge(zab_file_store *store, zab_zxid zxid, zab_reason *why)
{
    zab_name kept = {.number = zab_file_log_forget(&store->log, zxid), .zxid = zxid};
    return zab_folder_remove_if(&store->folder, is_before, &kept, why);
}

/* A damaged log may only be replaced, and the state may always be stored. */
static bool needs_sound_log(zab_storage_op op)
{
    return op != ZAB_STORE_STATE && op != ZAB_STORE_SNAPSHOT_WRITE && !zab_op_is_barrier(op);
}

int zab_file_store_execute(zab_file_store *store, zab_storage_request *request)
{
    zab_reason *why = &request->why;
    int error = zab_request_check(request);
    if (error != ZAB_OK) {
        return error;
    }
    if (!store->sound && needs_sound_log(request->op)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "the log in %s is damaged or not loaded",
                        store->folder.disk.path);
    }
    switch (request->op) {
    case ZAB_STORE_STATE:
        return store_state(store, request->bytes, why);
    case ZAB_STORE_APPEND:
        return zab_file_log_append(&store->log, request);
    case ZAB_STORE_TRUNCATE:
        return zab_file_log_truncate(&store->log, request->zxid, why);
    case ZAB_STORE_READ:
        return zab_file_log_read(&store->log, request->zxid, request->sink, why);
    case ZAB_STORE_SNAPSHOT_WRITE:
        return zab_snapshot_write(&store->writer, &store->folder, request);
    case ZAB_STORE_SNAPSHOT_SAVE:
        return save(store, why);
    case ZAB_STORE_SNAPSHOT_INSTALL:
        return install(store, why);
    case ZAB_STORE_SNAPSHOT_READ:
        return zab_snapshot_read(&store->folder, store->manifest.first_segment, request);
    case ZAB_STORE_PURGE:
        return purge(store, request->zxid, why);
    default: /* CLEAR, since the check refuses any other */
        return reset(store, 0, why);
    }
}
