/* Runs the file store on an overlay of the folder, so that even its recovery changes no file. */
#include "log/peek.h"

#include "log/file_store.h"

enum { SEGMENT_BYTES = 1 << 20 }; /* of the one that recovery begins */

typedef struct peek {
    zab_file_store store;
    zab_storage_request *done;
} peek;

typedef struct older_check {
    const zab_folder *folder;
    zab_name loaded;
    int error;
    zab_reason *why;
} older_check;

static void check_older_snapshot(void *arg, zab_name name)
{
    older_check *self = arg;
    bool is_older = name.kind == ZAB_FILE_SNAPSHOT && name.number == self->loaded.number &&
                    name.zxid < self->loaded.zxid;
    if (!is_older || self->error != ZAB_OK) {
        return;
    }
    zab_reason reason;
    int error = zab_snapshot_verify(self->folder, name, &(uint64_t){0}, &reason);
    if (error == ZAB_ECORRUPT) {
        zab_log(&self->folder->env, ZAB_LOG_WARNING, "%s; a newer snapshot is intact", reason.text);
    } else if (error != ZAB_OK) {
        self->error = ZAB_FAIL(self->why, error, "%s", reason.text);
    }
}

/* A member leaves its older snapshots to the scrub, but nothing scrubs a stopped one's. */
static int load(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    zab_file_store *store = &((peek *)self)->store;
    int error = zab_file_store_load(store, head, log, stored, why);
    if (error != ZAB_OK) {
        return error;
    }
    older_check check = {
        .folder = &store->folder,
        .loaded = zab_snapshot_name(store->manifest.first_segment, stored->snapshot),
        .why = why,
    };
    error = zab_folder_list(&store->folder, check_older_snapshot, &check, why);
    return error != ZAB_OK ? error : check.error;
}

static void submit(void *self, zab_storage_request *request)
{
    request->error = zab_file_store_execute(&((peek *)self)->store, request);
    ((peek *)self)->done = request;
}

static zab_storage_request *next(void *self)
{
    zab_storage_request *done = ((peek *)self)->done;
    ((peek *)self)->done = NULL;
    return done;
}

static void close_peek(void *self)
{
    zab_env env = ((peek *)self)->store.folder.env;
    zab_file_store_close(&((peek *)self)->store);
    zab_free(&env, self);
}

static void note_file(void *found, zab_name name)
{
    *(bool *)found |= name.kind != ZAB_FILE_STATE_TEMPORARY; /* a crash in the very first start */
}

static int find_owner(zab_folder *folder, zab_reason *why)
{
    bool found = false;
    int error = zab_folder_list(folder, note_file, &found, why);
    if (error == ZAB_OK && !found) {
        return ZAB_FAIL(why, ZAB_EINVAL, "%s holds none of libzab's files", folder->disk.path);
    }
    if (error == ZAB_OK) {
        error = zab_manifest_owner(folder, &folder->id, why);
    }
    if (error != ZAB_ECORRUPT) {
        return error;
    }
    folder->id = 0;
    error = zab_segment_find_owner(folder, &folder->id, why);
    if (error == ZAB_OK && folder->id == 0) {
        return ZAB_FAIL(why, ZAB_ECORRUPT, "no state file or segment in %s has an intact header",
                        folder->disk.path);
    }
    return error;
}

int zab_storage_peek(const zab_env *env, const char *path, zab_zxid until, zab_storage *storage,
                     uint32_t *id, zab_reason *why)
{
    zab_folder folder = {.env = *env, .disk.path = path};
    int error =
        zab_folder_result(&folder, zab_overlay_disk_open(env, path, &folder.disk), "read", why);
    if (error != ZAB_OK) {
        return error;
    }
    error = find_owner(&folder, why);
    peek *self = error == ZAB_OK ? zab_zalloc(env, sizeof *self) : NULL;
    if (self == NULL) {
        folder.disk.ops->release(folder.disk.self);
        return error != ZAB_OK ? error : zab_out_of_memory(why);
    }
    error = zab_file_store_open(&self->store, &folder, SEGMENT_BYTES, why);
    if (error != ZAB_OK) {
        close_peek(self);
        return error;
    }
    self->store.until = until;
    *id = folder.id;
    *storage = (zab_storage){sizeof *storage, self, load, submit, next, close_peek};
    return ZAB_OK;
}
