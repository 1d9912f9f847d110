/* Carries out each storage request on the manifest, the log and the snapshot files.
 *
 * The manifest says which files count. Any other is left over from a step that was replaced or
 * never took effect, so it is safe to remove once the manifest is durable. */
#include "log/file_store.h"

#include "log/recovery.h"
#include "log/request.h"
#include "log/scan.h"

enum { SPARES_IDLE_US = 10000000 };

typedef struct listing {
    bool any_data;
    uint64_t highest_number;
    uint64_t newest_log; /* the highest first segment in a snapshot's name */
} listing;

static bool is_temporary(const void *arg, zab_name name)
{
    (void)arg;
    return name.kind == ZAB_FILE_STATE_TEMPORARY || name.kind == ZAB_FILE_SNAPSHOT_TEMPORARY;
}

static void count_file(void *arg, zab_name name)
{
    listing *found = arg;
    bool is_data = !is_temporary(NULL, name) && name.kind != ZAB_FILE_RESERVE;
    found->any_data = found->any_data || is_data;
    found->highest_number = zab_max(found->highest_number, name.number);
    if (name.kind == ZAB_FILE_SNAPSHOT) {
        found->newest_log = zab_max(found->newest_log, name.number);
    }
}

/* Made by a step that never took effect, or replaced by an INSTALL or a CLEAR. While the end is
 * lost, the range may be only inferred, and so nothing is taken to be replaced. */
static bool is_disowned(const void *arg, zab_name name)
{
    const zab_manifest *manifest = arg;
    bool is_replaced = name.number < manifest->first_segment && !manifest->end_lost;
    return (name.kind == ZAB_FILE_SEGMENT || name.kind == ZAB_FILE_SNAPSHOT) &&
           (is_replaced || name.number > manifest->last_segment);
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

/* An INSTALL or a CLEAR removes the files that it replaces before anything is appended. So all that
 * are left are of one log, or else a snapshot's name says where the newest log starts. */
static int infer_range(zab_file_store *store, const listing *found, zab_reason *why)
{
    zab_manifest *manifest = &store->manifest;
    manifest->first_segment = zab_max(found->newest_log, 1);
    manifest->last_segment = zab_max(found->highest_number, store->end.segment);
    manifest->end_lost = store->manifest_lost = true;
    uint32_t id = store->folder.id;
    int error = zab_segment_find_owner(&store->folder, &id, why);
    return error != ZAB_OK ? error : zab_folder_check_id(&store->folder, id, why);
}

static int find_manifest(zab_file_store *store, zab_reason *why)
{
    zab_manifest *manifest = &store->manifest;
    listing found = {0};
    int error = zab_folder_list(&store->folder, count_file, &found, why);
    if (error == ZAB_OK) {
        error = zab_manifest_read(manifest, &store->folder, why);
    }
    if (error == ZAB_OK) {
        error = zab_end_file_read(&store->end, &store->folder, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    if (!found.any_data) {
        manifest->first_segment = 1;
        return refuse_zookeeper(&store->folder, why);
    }
    /* A crash leaves files at most one number ahead, and the end file never ahead. */
    bool is_outdated = found.highest_number > manifest->last_segment + 1 ||
                       store->end.segment > manifest->last_segment;
    if (is_outdated) {
        *manifest = (zab_manifest){.sequence = manifest->sequence};
    }
    return manifest->first_segment == 0 ? infer_range(store, &found, why) : ZAB_OK;
}

static bool make_room(void *arg, uint64_t bytes)
{
    zab_file_store *store = arg;
    return zab_file_log_drop_spares(&store->log, 0) || zab_reserve_release(&store->reserve, bytes);
}

int zab_file_store_open(zab_file_store *store, const zab_folder *given, size_t segment_bytes,
                        zab_reason *why)
{
    *store = (zab_file_store){.folder = *given};
    store->folder.make_room = make_room;
    store->folder.make_room_arg = store;
    const zab_folder *folder = &store->folder;
    zab_reserve_init(&store->reserve, folder);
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

/* If this fails, the next load takes the stop for a crash. */
void zab_file_store_finish(zab_file_store *store)
{
    if (store->loaded) {
        (void)zab_file_log_record_end(&store->log, true, NULL);
    }
}

void zab_file_store_close(zab_file_store *store)
{
    const zab_disk *disk = &store->folder.disk;
    zab_file_close(&store->writer.file);
    zab_file_log_free(&store->log);
    zab_reserve_free(&store->reserve);
    if (store->locked) {
        disk->ops->unlock(disk->self);
    }
    disk->ops->release(disk->self);
}

typedef struct measurement {
    zab_file_store *store;
    zab_room *room;
    int error;
    zab_reason *why;
} measurement;

static void measure_file(void *arg, zab_name name)
{
    measurement *self = arg;
    if (self->error != ZAB_OK) {
        return;
    }
    zab_file file;
    int error = zab_file_open(&file, &self->store->folder, name, self->why);
    zab_file_close(&file);
    self->error = error == ZAB_ECORRUPT ? ZAB_OK : error; /* the other lane has just renamed it */
    bool is_spare =
        name.kind == ZAB_FILE_SEGMENT && zab_file_log_is_spare(&self->store->log, name.number);
    if (is_spare || name.kind == ZAB_FILE_RESERVE) {
        self->room->free_bytes += file.size;
    } else {
        self->room->used_bytes += file.size;
    }
}

static int measure(zab_file_store *store, zab_room *room, zab_reason *why)
{
    measurement self = {.store = store, .room = room, .why = why};
    room->used_bytes = 0;
    int error = zab_folder_free_bytes(&store->folder, &room->free_bytes, why);
    if (error == ZAB_OK) {
        error = zab_folder_list(&store->folder, measure_file, &self, why);
    }
    uint64_t unused_bytes = zab_min(store->log.unused_bytes, room->used_bytes);
    room->used_bytes -= unused_bytes;
    room->free_bytes += unused_bytes;
    store->log.volume_bytes = room->used_bytes + room->free_bytes;
    return error != ZAB_OK ? error : self.error;
}

typedef struct snapshot_search {
    zab_name above;
    zab_zxid found;
} snapshot_search;

static void consider_snapshot(void *arg, zab_name name)
{
    snapshot_search *search = arg;
    if (name.kind == ZAB_FILE_SNAPSHOT && name.number == search->above.number &&
        name.zxid < search->above.zxid) {
        search->found = zab_max(search->found, name.zxid);
    }
}

/* Takes the newest snapshot that is intact, if any is. */
static int choose_snapshot(zab_file_store *store, zab_recovery *recovery, zab_reason *why)
{
    zab_stored *stored = recovery->stored;
    for (zab_name name = zab_snapshot_name(store->manifest.first_segment, UINT64_MAX);;) {
        snapshot_search search = {.above = name};
        int error = zab_folder_list(&store->folder, consider_snapshot, &search, why);
        if (error != ZAB_OK || search.found == 0) {
            return error;
        }
        name.zxid = search.found;
        if (store->until != 0 && name.zxid > store->until) {
            stored->worn = zab_max(stored->worn, name.zxid); /* it still proves the log's length */
            continue;
        }
        uint64_t bytes = 0;
        error = zab_snapshot_verify(&store->folder, name, &bytes, why);
        if (error != ZAB_ECORRUPT) {
            stored->snapshot = name.zxid;
            stored->snapshot_bytes = bytes;
            return error;
        }
        zab_recovery_note_damage(recovery, why);
        stored->worn = store->damaged_snapshot = zab_max(stored->worn, name.zxid);
    }
}

int zab_file_store_load(zab_file_store *store, zab_sink head, zab_sink log, zab_stored *stored,
                        zab_reason *why)
{
    *stored = (zab_stored){.heals = true, .state_size = store->manifest.state_size};
    memcpy(stored->state, store->manifest.state, store->manifest.state_size);
    zab_recovery recovery = {.log = &store->log, .end = store->end, .stored = stored};
    if (store->manifest_lost) {
        zab_explain(&recovery.damage,
                    "both zab-state.a and zab-state.b in %s were missing, damaged or out of date, "
                    "so the log may be incomplete",
                    store->folder.disk.path);
    }
    int error = measure(store, &(zab_room){0}, why);
    if (error == ZAB_OK) {
        error = choose_snapshot(store, &recovery, why);
    }
    if (error == ZAB_OK && stored->snapshot != 0) {
        zab_storage_request read = {.zxid = stored->snapshot, .sink = head};
        error = zab_snapshot_read(&store->folder, store->manifest.first_segment, &read);
        *why = read.why;
    }
    if (error == ZAB_OK) {
        error = zab_recovery_run(&recovery, log, why);
    }
    if (error == ZAB_OK) {
        store->loaded = true;
        *why = recovery.damage;
    }
    return error;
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

static bool is_snapshot_after(const void *zxid, zab_name name)
{
    return name.kind == ZAB_FILE_SNAPSHOT && name.zxid > *(const zab_zxid *)zxid;
}

/* A damaged snapshot after `zxid` goes first, or the next load would take it for proof that the log
 * is longer. */
static int truncate_log(zab_file_store *store, zab_zxid zxid, zab_reason *why)
{
    int error = zab_scan_check_zxid(&store->log, zxid, why);
    if (error == ZAB_OK && store->damaged_snapshot > zxid) {
        store->damaged_snapshot = zxid;
        error = zab_folder_remove_if(&store->folder, is_snapshot_after, &zxid, why);
    }
    return error != ZAB_OK ? error : zab_file_log_truncate(&store->log, zxid, why);
}

static int read_log(zab_file_store *store, zab_storage_request *request)
{
    int error = request->scrub ? zab_manifest_scrub(&store->manifest, &store->folder, &request->why)
                               : ZAB_OK;
    return error != ZAB_OK ? error : zab_scan_read(&store->log, request);
}

static int reset(zab_file_store *store, zab_zxid previous, zab_reason *why)
{
    store->damaged_snapshot = 0;
    int error = zab_file_log_reset(&store->log, previous, why);
    if (error == ZAB_OK) {
        error = zab_folder_remove_if(&store->folder, is_disowned, &store->manifest, why);
    }
    return error != ZAB_OK ? error : zab_folder_flush(&store->folder, why);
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

static int keep_reserve(zab_file_store *store, zab_room *room, zab_reason *why)
{
    zab_file_log_drop_spares(&store->log, SPARES_IDLE_US);
    zab_reserve_keep(&store->reserve, room->reserve_bytes);
    return measure(store, room, why);
}

int zab_file_store_execute(zab_file_store *store, zab_storage_request *request)
{
    zab_reason *why = &request->why;
    int error = zab_request_check(request, ZAB_STORE_RESERVE);
    if (error != ZAB_OK) {
        return error;
    }
    if (!store->loaded) {
        return ZAB_FAIL(why, ZAB_EINVAL, "the log in %s is not loaded", store->folder.disk.path);
    }
    switch (request->op) {
    case ZAB_STORE_STATE:
        return store_state(store, request->bytes, why);
    case ZAB_STORE_APPEND:
        return zab_file_log_append(&store->log, request);
    case ZAB_STORE_TRUNCATE:
        return truncate_log(store, request->zxid, why);
    case ZAB_STORE_READ:
        return read_log(store, request);
    case ZAB_STORE_SNAPSHOT_WRITE:
        return zab_snapshot_write(&store->writer, &store->folder, store->log.volume_bytes, request);
    case ZAB_STORE_SNAPSHOT_SAVE:
        return save(store, why);
    case ZAB_STORE_SNAPSHOT_INSTALL:
        return install(store, why);
    case ZAB_STORE_SNAPSHOT_READ:
        return zab_snapshot_read(&store->folder, store->manifest.first_segment, request);
    case ZAB_STORE_PURGE:
        return purge(store, request->zxid, why);
    case ZAB_STORE_CLEAR:
        return reset(store, 0, why);
    default: /* RESERVE, since the check refuses any other */
        return keep_reserve(store, &request->room, why);
    }
}
