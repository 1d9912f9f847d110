/* Tasks: recipes that do one job and end. docs/recipes.md has the layouts and an example.
 *
 * A task goes on through elections, lost connections and expiry. After a lost reply it finds out
 * what happened, so an add, a put or a take applies once. It gives ZAB_EUNKNOWN only if the reply
 * was lost and then the session ended, or was out of reach when the task had to stop; or if a
 * create lost its reply and then found the znode there, whoever made it.
 *
 * Any other error means that the job was not done. Parents that were made stay, though, and a
 * delete may have removed any part of its subtree. Tasks that run side by side have no order.
 *
 * A task takes no fence: it goes on even if a claim of its caller has passed on. */
#ifndef ZAB_TASK_H
#define ZAB_TASK_H

#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ZAB_TASK_PATH_MAX = 1000 }; /* bytes in the path of a counter or a queue */

typedef struct zab_task zab_task;

typedef enum zab_task_kind {
    /*                      Takes        Does */
    ZAB_TASK_CREATE = 1, /* data, flags  creates the znode and its parents; ZAB_EEXISTS if it is */
    ZAB_TASK_DELETE,     /*              deletes the znode, if it exists, and all below it */
    ZAB_TASK_ADD,        /* amount       adds to a counter, which wraps; gives the new `count` */
    ZAB_TASK_COUNT,      /*              syncs, and gives a counter's `count`; 0 if it is missing */
    ZAB_TASK_PUT,        /* data         puts an item at the back of a queue */
    ZAB_TASK_TAKE,       /*              waits in line, removes the oldest `item`, and gives it */
    ZAB_TASK_PASS        /*              syncs, and waits at a barrier: until the znode is gone */
} zab_task_kind;

typedef struct zab_task_options {
    size_t size;
    zab_task_kind kind;
    const char *path; /* not the root */
    zab_bytes data;
    int64_t amount;
    uint32_t flags; /* ZAB_EPHEMERAL or ZAB_CONTAINER; parents are plain znodes */
    /* Then it ends with ZAB_ETIMEDOUT. A write that is on its way is awaited first, at most until
     * the session falls in doubt, and may yet succeed. Default: no limit. */
    uint32_t timeout_ms;
} zab_task_options;

typedef struct zab_task_result {
    /* Also ZAB_ECLOSED with the session, ZAB_ECORRUPT if a counter's value is not one,
     * ZAB_EUNAVAILABLE if its write was lost eight times, or what the tree refused it with. */
    int error;
    int64_t count;
    /* With ZAB_EUNKNOWN too: the item that was either removed, or left in the queue. */
    zab_bytes item;
} zab_task_result;

typedef void zab_task_fn(void *arg, const zab_task_result *result);

/* Starts a task and returns at once. `done`, which may be NULL, runs once, on the driving thread.
 * If `task` is not NULL it is set, before any callback, to a handle or to NULL. The caller must
 * pass that to zab_task_cancel once, even after the task has ended. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EBUSY, ZAB_ECLOSED. */
ZAB_API int zab_task_start(zab_session *session, const zab_task_options *options, zab_task_fn *done,
                           void *arg, zab_task **task);

/* Starts a task, waits, and returns its error. If `result` is not NULL, it is set to a result for
 * the caller to free, or to NULL if the task was refused. Any thread but the driving one.
 * Errors: those of zab_task_start and of the task, and ZAB_EDEADLOCK. */
ZAB_API int zab_task_run(zab_session *session, const zab_task_options *options,
                         zab_task_result **result);

/* Frees a result of zab_task_run, even after its session. NULL is ignored. Any thread; never
 * fails. */
ZAB_API void zab_task_result_free(zab_task_result *result);

/* Gives up the handle. A task that has not ended stops as on a time-out, but with ZAB_ECANCELLED;
 * `done` still runs, and may tell of success. NULL is ignored. Any thread; never fails. */
ZAB_API void zab_task_cancel(zab_task *task);

#ifdef __cplusplus
}
#endif
#endif
