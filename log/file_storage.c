/* Queues the file storage's requests in two lanes, and runs them on threads or on demand.
 *
 * A lane's thread starts when it has a request to run, and ends soon after the last. So an idle
 * storage has no thread, and a process can hold many. */
#include "log/file_storage.h"

#include "log/file_store.h"
#include "log/request.h"
#include "zab/base/fork_guard.h"
#include "zab/base/thread.h"
#include "zab/base/vtables.h"

#include <time.h>

#undef zab_file_storage_open

enum { SEGMENT_BYTES_DEFAULT = 16 << 20, SEGMENT_BYTES_MAX = 1 << 30 };
enum { LINGER_NS = 50000000, SECOND_NS = 1000000000 };

typedef struct file_storage file_storage;

typedef struct worker {
    file_storage *owner;
    zab_lane lane;
    bool is_serving;  /* a thread is sure to look at the lane again */
    bool is_joinable; /* `thread` is running, or has ended and is yet to be joined */
    pthread_t thread;
    pthread_cond_t roused;
} worker;

struct file_storage {
    zab_file_store store;
    void (*wake)(void *arg);
    void *wake_arg;
    bool has_threads;           /* or else the caller runs the requests */
    zab_fork_guard *fork_guard; /* with threads */
    zab_requests refused;       /* in a forked child, which cannot take the lock */

    pthread_mutex_t lock; /* guards the fields below */
    worker workers[ZAB_LANES];
    zab_requests pending; /* as submitted; a request stays here while it runs */
    zab_requests completed;
    bool closing;
    bool has_lacked_thread; /* which is logged once */
    int error;              /* of the first failure */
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

static void *work(void *arg);

static bool start_thread(worker *idle)
{
    if (idle->is_joinable) {
        pthread_join(idle->thread, NULL);
    }
    int number = zab_thread_start(&idle->thread, work, idle);
    file_storage *self = idle->owner;
    if (number != 0 && !self->has_lacked_thread) {
        self->has_lacked_thread = true;
        zab_reason why;
        zab_explain_errno(&why, number,
                          "the driving thread may block on the data folder %s, which cannot start "
                          "a thread",
                          self->store.folder.disk.path);
        zab_log(&self->store.folder.env, ZAB_LOG_WARNING, "%s", why.text);
    }
    idle->is_joinable = idle->is_serving = number == 0;
    return idle->is_serving;
}

/* Sees to it that every request that may run does. If no thread can be had, the caller runs the
 * request itself, since a slow member is better than a halted one. The caller holds the lock. */
static void rouse_workers(file_storage *self)
{
    for (bool ran = self->has_threads; ran;) {
        ran = false;
        for (zab_lane lane = 0; lane < ZAB_LANES && !self->closing; lane++) {
            worker *other = &self->workers[lane];
            if (runnable(self, lane) == NULL) {
                continue;
            }
            if (other->is_serving) {
                pthread_cond_signal(&other->roused);
            } else if (!start_thread(other)) {
                other->is_serving = true;
                ran = run_one(self, lane);
                other->is_serving = false;
            }
        }
    }
}

/* Waits a moment for a request. Returns false if none has come. */
static bool linger(worker *me)
{
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += (end.tv_nsec + LINGER_NS) / SECOND_NS;
    end.tv_nsec = (end.tv_nsec + LINGER_NS) % SECOND_NS;
    return pthread_cond_timedwait(&me->roused, &me->owner->lock, &end) == 0 ||
           runnable(me->owner, me->lane) != NULL;
}

static void *work(void *arg)
{
    worker *me = arg;
    file_storage *self = me->owner;
    pthread_mutex_lock(&self->lock);
    while (!self->closing) {
        if (run_one(self, me->lane)) {
            rouse_workers(self);
        } else if (!linger(me)) {
            break;
        }
    }
    me->is_serving = false;
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static int file_load(void *arg, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    file_storage *self = arg;
    if (zab_is_inherited(self->fork_guard)) {
        return zab_refuse_inherited(why);
    }
    zab_reason reason = {""};
    int error = zab_file_store_load(&self->store, head, log, stored, &reason);
    if (self->has_threads) {
        zab_posix_disk_wait_for_descriptors(&self->store.folder.disk, true);
    }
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
    if (zab_is_inherited(self->fork_guard)) {
        request->error = zab_refuse_inherited(&request->why);
        zab_requests_push(&self->refused, request);
        return;
    }
    worker *own = &self->workers[lane_of(request->op)];
    pthread_mutex_lock(&self->lock);
    zab_requests_push(&self->pending, request);
    if (!own->is_serving) {
        rouse_workers(self);
    }
    pthread_mutex_unlock(&self->lock);
    /* After unlocking, or the worker would wake only to wait for the lock. */
    pthread_cond_signal(&own->roused);
}

static zab_storage_request *file_next(void *arg)
{
    file_storage *self = arg;
    if (zab_is_inherited(self->fork_guard)) {
        return zab_requests_shift(&self->refused);
    }
    pthread_mutex_lock(&self->lock);
    zab_storage_request *request = zab_requests_shift(&self->completed);
    pthread_mutex_unlock(&self->lock);
    return request;
}

static void file_close(void *arg)
{
    file_storage *self = arg;
    if (zab_is_inherited(self->fork_guard)) {
        return; /* or it would mark the end of the parent's log, and unlock its folder */
    }
    if (self->has_threads) {
        zab_posix_disk_wait_for_descriptors(&self->store.folder.disk, false);
    }
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_mutex_unlock(&self->lock);
    for (zab_lane lane = 0; lane < ZAB_LANES; lane++) {
        if (self->workers[lane].is_joinable) {
            pthread_cond_signal(&self->workers[lane].roused);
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
    zab_fork_guard_close(self->fork_guard);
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
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    for (zab_lane lane = 0; lane < ZAB_LANES; lane++) {
        self->workers[lane] = (worker){.owner = self, .lane = lane};
        pthread_cond_init(&self->workers[lane].roused, &monotonic);
    }
    pthread_condattr_destroy(&monotonic);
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
static int use_threads(file_storage *self, zab_reason *why)
{
    self->has_threads = true;
    int error = zab_fork_guard_open(&self->store.folder.env, &self->fork_guard, why);
    if (error != ZAB_OK) {
        file_close(self);
    }
    return error;
}

int zab_file_storage_open(const zab_file_storage_options *given, zab_storage *storage,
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
        error = use_threads(opened.self, why);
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
    int error = zab_file_storage_open(options, storage != NULL ? &own : NULL, why);
    if (error == ZAB_OK) {
        zab_storage_copy_out(storage, size, own);
    }
    return error;
}
