/* A task is a recipe that does one job and ends. docs/recipes.md has the layouts and an example.
 *
 * A task goes on through elections, lost connections and expiry. After a lost reply it finds out
 * what happened, so an add, a put or a take applies once. It gives ZAB_EUNKNOWN only in these
 * cases:
 * - A reply was lost, and then the session ended.
 * - A reply was lost, and the session was out of reach when the task had to stop.
 * - A create lost its reply and then found the znode there, and cannot tell who made it.
 * - A create lost its reply, and its `fence` stopped it from trying again.
 *
 * Any other error means that the job was not done. Parents that were made stay, though, and a
 * delete may have removed any part of its subtree. Tasks that run side by side have no order.
 *
 * Unless it is given a `fence`, a task goes on even if its caller has lost a lock or leadership
 * meanwhile. */
#ifndef ZAB_TASK_H
#define ZAB_TASK_H

#include <zab/claim.h>
#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ZAB_TASK_PATH_MAX = 1000 }; /* bytes in the path of a counter or a queue */

typedef struct zab_task zab_task;

typedef enum zab_task_kind {
    /* Every kind takes `path`. Each comment names the other options that it takes. */
    /* Creates the znode, with `data` and `flags`, and its missing parents. Fails with ZAB_EEXISTS
     * if the znode exists. */
    ZAB_TASK_CREATE = 1,
    /* Deletes the znode, if it exists, and all below it. */
    ZAB_TASK_DELETE,
    /* Adds `amount` to a counter, which wraps on overflow, and gives the new `count`. */
    ZAB_TASK_ADD,
    /* Syncs, and then gives a counter's `count`, which is 0 if the counter is missing. */
    ZAB_TASK_COUNT,
    /* Puts `data` as an item at the back of a queue. */
    ZAB_TASK_PUT,
    /* Waits its turn at a queue, then removes the oldest item and gives it as `item`. */
    ZAB_TASK_TAKE,
    /* Syncs, and then waits until the znode, which serves as a barrier, is gone. */
    ZAB_TASK_PASS
} zab_task_kind;

typedef struct zab_task_options {
    size_t size;
    zab_task_kind kind;
    const char *path; /* not the root */
    zab_bytes data;
    int64_t amount;
    uint32_t flags; /* ZAB_EPHEMERAL or ZAB_CONTAINER; parents are plain znodes */
    /* After this time the task ends with ZAB_ETIMEDOUT. If it has a write on its way, it first
     * waits for that write, which may yet succeed, at most until the session falls in doubt.
     * Default: no limit. */
    uint32_t timeout_ms;
    /* The ACL of every znode that it creates, missing parents too; it is copied. Default: open to
     * all. Everyone who uses the same path needs to read, write, create and delete. */
    const zab_acl *acl;
    size_t acl_count;
    /* The grant of a claim; it is copied. Each write of the task applies only if that claim has not
     * passed on, and otherwise the task ends with ZAB_ELOST. A count and a pass take none. */
    const zab_grant *fence;
} zab_task_options;

typedef struct zab_task_result {
    /* Besides the errors named above, this is ZAB_ECLOSED if the session closed, ZAB_ECORRUPT if a
     * counter's znode does not hold a counter, ZAB_EUNAVAILABLE if the task's write was lost eight
     * times, or the error with which the tree refused it. */
    int error;
    int64_t count;
    /* The item that was taken. It is set with ZAB_EUNKNOWN too, and then may have been removed or
     * may still be in the queue. */
    zab_bytes item;
} zab_task_result;

typedef void zab_task_fn(void *arg, const zab_task_result *result);

/* Starts a task and returns at once. `done`, which may be NULL, runs once, on the driving thread.
 * If `task` is not NULL it is set, before any callback, to a handle or to NULL. The caller must
 * pass that once to zab_task_release or zab_task_cancel, even after the task has ended. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EBUSY, ZAB_ECLOSED, and ZAB_ELOST if `fence` is
 * not held. */
ZAB_API int zab_task_start(zab_session *session, const zab_task_options *options, zab_task_fn *done,
                           void *arg, zab_task **task);

/* Starts a task, waits, and returns its error. If `result` is not NULL, it is set to a result for
 * the caller to free, or to NULL if the task was refused. Any thread but the driving one.
 * Errors: those of zab_task_start and of the task, and ZAB_EDEADLOCK. */
ZAB_API int zab_task_run(zab_session *session, const zab_task_options *options,
                         zab_task_result **result);

/* Frees a result of zab_task_run, even after its session is gone. NULL is ignored. Any thread;
 * never fails. */
ZAB_API void zab_task_result_free(zab_task_result *result);

/* Gives up the handle. A task that has not ended goes on, and `done` still runs. NULL is ignored.
 * Any thread, and `done` itself; never fails. */
ZAB_API void zab_task_release(zab_task *task);

/* As zab_task_release, but a task that has not ended stops as on a time-out, with ZAB_ECANCELLED.
 * `done` may still tell of success. */
ZAB_API void zab_task_cancel(zab_task *task);

#ifdef __cplusplus
}
#endif
#endif
