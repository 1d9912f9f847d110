/* Queues the file storage's requests in two lanes, and runs them on threads or on demand. */
#include "log/file_storage.h"

#include "log/file_store.h"
#include "log/request.h"
#include "zab/base/thread.h"
#include "zab/base/vtables.h"

enum { SEGMENT_BYTES_DEFAULT = 16 << 20, SEGMENT_BYTES_MAX = 1 << 30 };

typedef struct file_storage file_storage;

typedef struct worker {
    file_storage *owner;
    zab_lane lane;
    bool started;
    pthread_t thread;
    pthread_cond_t roused;
} worker;

struct file_storage {
    zab_file_store store;
    void (*wake)(void *arg);
    void *wake_arg;
    worker workers[ZAB_LANES];

    pthread_mutex_t lock; /* guards the fields below */
    zab_requests pending; /* as submitted; a request stays here while it runs */
    zab_requests completed;
    bool closing;
    int error; /* of the first failure */
    zab_reason why;
};

static zab_lane lane_of(zab_storage_op op)
{
    bool snapshot = op == ZAB_STORE_SNAPSHOT_WRITE || op == ZAB_STORE_SNAPSHOT_SAVE ||
                    op == ZAB_STORE_SNAPSHOT_READ || op == ZAB_STORE_PURGE ||
                    op == ZAB_STORE_RESERVE;
    return snapshot ? ZAB_LANE_SNAPSHOT : ZAB_LANE_LOG;
}

static zab_storage_request *runnable(const file_storage *self, zab_lane lane)
{
    for (zab_storage_request *request = self->pending.first; request != NULL;
         request = request->next) {
        if (lane_of(request->op) == lane) {
            return request == self->pending.first || !zab_op_passes_nothing(request->op) ? request
                                                                                         : NULL;
        }
        if (zab_op_is_barrier(request->op)) {
            break;
        }
    }
    return NULL;
}

static void rouse_workers(file_storage *self)
{
    for (zab_lane lane = 0; lane < ZAB_LANES; lane++) {
        if (self->workers[lane].started && (self->closing || runnable(self, lane) != NULL)) {
            pthread_cond_signal(&self->workers[lane].roused);
        }
    }
}

static void note_failure(file_storage *self, int error, const zab_reason *why)
{
    if (error != ZAB_OK && self->error == ZAB_OK) {
        self->error = error;
        self->why = *why;
    }
}

static bool met_damage(const zab_storage_request *request)
{
    bool changes_nothing = request->op == ZAB_STORE_READ ||
                           request->op == ZAB_STORE_SNAPSHOT_READ ||
                           request->op == ZAB_STORE_SNAPSHOT_SAVE;
    return changes_nothing && request->error == ZAB_ECORRUPT;
}

/* Runs the lane's next request, if it may run. The caller holds the lock, which is released while
 * the request runs. */
static bool run_one(file_storage *self, zab_lane lane)
{
    zab_storage_request *request = runnable(self, lane);
    if (request == NULL) {
        return false;
    }
    if (self->error == ZAB_OK) {
        pthread_mutex_unlock(&self->lock);
        request->error = zab_file_store_execute(&self->store, request);
        pthread_mutex_lock(&self->lock);
        if (!met_damage(request)) {
            note_failure(self, request->error, &request->why);
        }
    } else {
        request->error = self->error;
        request->why = self->why;
    }
    zab_requests_remove(&self->pending, request);
    zab_requests_push(&self->completed, request);
    rouse_workers(self);
    if (self->wake != NULL) {
        pthread_mutex_unlock(&self->lock);
        self->wake(self->wake_arg);
        pthread_mutex_lock(&self->lock);
    }
    return true;
}

bool zab_file_storage_runnable(const zab_storage *storage, zab_lane lane)
{
    return runnable(storage->self, lane) != NULL;
}

bool zab_file_storage_run(const zab_storage *storage, zab_lane lane)
{
    file_storage *self = storage->self;
    pthread_mutex_lock(&self->lock);
    bool ran = run_one(self, lane);
    pthread_mutex_unlock(&self->lock);
    return ran;
}

static void *work(void *arg)
{
    worker *me = arg;
    file_storage *self = me->owner;
    pthread_mutex_lock(&self->lock);
    while (!self->closing) {
        if (!run_one(self, me->lane)) {
            pthread_cond_wait(&me->roused, &self->lock);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static int file_load(void *arg, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    file_storage *self = arg;
    zab_reason reason = {""};
    int error = zab_file_store_load(&self->store, head, log, stored, &reason);
    pthread_mutex_lock(&self->lock);
    note_failure(self, error, &reason);
    pthread_mutex_unlock(&self->lock);
    if (reason.text[0] != '\0') {
        zab_explain(why, "%s", reason.text);
    }
    return error;
}

static void file_submit(void *arg, zab_storage_request *request)
{
    file_storage *self = arg;
    pthread_mutex_lock(&self->lock);
    zab_requests_push(&self->pending, request);
    pthread_mutex_unlock(&self->lock);
    /* After unlocking, or the worker would wake only to wait for the lock. */
    pthread_cond_signal(&self->workers[lane_of(request->op)].roused);
}

static zab_storage_request *file_next(void *arg)
{
    file_storage *self = arg;
    pthread_mutex_lock(&self->lock);
    zab_storage_request *request = zab_requests_shift(&self->completed);
    pthread_mutex_unlock(&self->lock);
    return request;
}

static void file_close(void *arg)
{
    file_storage *self = arg;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    rouse_workers(self);
    pthread_mutex_unlock(&self->lock);
    for (zab_lane lane = 0; lane < ZAB_LANES; lane++) {
        if (self->workers[lane].started) {
            pthread_join(self->workers[lane].thread, NULL);
        }
    }
    for (zab_lane lane = 0; lane < ZAB_LANES; lane++) {
        pthread_cond_destroy(&self->workers[lane].roused);
    }
    pthread_mutex_destroy(&self->lock);
    zab_env env = self->store.folder.env;
    if (self->error == ZAB_OK) {
        zab_file_store_finish(&self->store);
    }
    zab_file_store_close(&self->store);
    zab_free(&env, self);
}

static int read_options(zab_file_storage_options *options, zab_env *env,
                        const zab_file_storage_options *given, zab_reason *why)
{
    int error = zab_options_copy(options, sizeof *options, given, "zab_file_storage_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options->id == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "the file storage needs a member `id` other than 0");
    }
    if (options->segment_bytes > SEGMENT_BYTES_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`segment_bytes` is %zu, over the limit of %d",
                        options->segment_bytes, SEGMENT_BYTES_MAX);
    }
    if (options->segment_bytes == 0) {
        options->segment_bytes = SEGMENT_BYTES_DEFAULT;
    }
    return zab_env_init(env, options->env, why);
}

int zab_file_storage_open_on(const zab_file_storage_options *given, zab_disk disk,
                             zab_storage *storage, zab_reason *why)
{
    zab_file_storage_options options;
    zab_folder folder = {.disk = disk};
    int error = read_options(&options, &folder.env, given, why);
    file_storage *self = error == ZAB_OK ? zab_alloc(&folder.env, sizeof *self) : NULL;
    if (self == NULL) {
        disk.ops->release(disk.self);
        return error != ZAB_OK ? error : zab_out_of_memory(why);
    }
    *self = (file_storage){
        .wake = options.wake, .wake_arg = options.wake_arg, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (zab_lane lane = 0; lane < ZAB_LANES; lane++) {
        self->workers[lane] =
            (worker){.owner = self, .lane = lane, .roused = PTHREAD_COND_INITIALIZER};
    }
    folder.id = options.id;
    error = zab_file_store_open(&self->store, &folder, options.segment_bytes, why);
    if (error != ZAB_OK) {
        file_close(self);
        return error;
    }
    *storage = (zab_storage){sizeof *storage, self, file_load, file_submit, file_next, file_close};
    return ZAB_OK;
}

/* Closes the storage if it fails. */
static int start_workers(file_storage *self, zab_reason *why)
{
    for (zab_lane lane = 0; lane < ZAB_LANES; lane++) {
        int number = zab_thread_start(&self->workers[lane].thread, work, &self->workers[lane]);
        if (number != 0) {
            file_close(self);
            zab_explain_errno(why, number, "cannot start the file storage's threads");
            return ZAB_ENOMEM;
        }
        self->workers[lane].started = true;
    }
    return ZAB_OK;
}

int(zab_file_storage_open)(const zab_file_storage_options *given, zab_storage *storage,
                           zab_reason *why)
{
    zab_file_storage_options options;
    zab_env env;
    int error = read_options(&options, &env, given, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options.folder == NULL || options.folder[0] == '\0' || storage == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "the file storage needs a `folder`, and a zab_storage to fill in");
    }
    zab_disk disk;
    zab_storage opened;
    error = zab_posix_disk_open(&env, options.folder, &disk, why);
    if (error == ZAB_OK) {
        error = zab_file_storage_open_on(&options, disk, &opened, why);
    }
    if (error == ZAB_OK) {
        error = start_workers(opened.self, why);
    }
    if (error == ZAB_OK) {
        *storage = opened;
    }
    return error;
}

int zab_file_storage_open_sized(size_t size, const zab_file_storage_options *options,
                                zab_storage *storage, zab_reason *why)
{
    zab_storage own = {0};
    int error = (zab_file_storage_open)(options, storage != NULL ? &own : NULL, why);
    if (error == ZAB_OK) {
        zab_storage_copy_out(storage, size, own);
    }
    return error;
}
