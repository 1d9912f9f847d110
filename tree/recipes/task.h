/* A task's parts. task.c is its life, task_steps.c has the recipes, and task_delete.c the one that
 * makes many requests at once. All but the fields under `lock` belong to the driving thread.
 *
 * A write that must apply once creates an ephemeral receipt in the same multi. For as long as the
 * session lives, the receipt tells whether a write whose reply was lost took effect. */
#ifndef TREE_RECIPES_TASK_H
#define TREE_RECIPES_TASK_H

#include "zab/base/codec.h"

#include <pthread.h>
#include <zab/claim.h>
#include <zab/task.h>

typedef enum zab_task_step {
    ZAB_TASK_STEP_LISTEN,
    ZAB_TASK_STEP_MAKE, /* the first `made_size` bytes of `path` */
    ZAB_TASK_STEP_SYNC,
    ZAB_TASK_STEP_READ,
    ZAB_TASK_STEP_CHECK_ROOM,   /* for another number in a queue */
    ZAB_TASK_STEP_CHECK_SERVER, /* for whether its numbers go past 2^31 */
    ZAB_TASK_STEP_LIST_ITEMS,
    ZAB_TASK_STEP_READ_ITEM,
    ZAB_TASK_STEP_WRITE,
    ZAB_TASK_STEP_CHECK_RECEIPT,
    ZAB_TASK_STEP_PRUNE,
    ZAB_TASK_STEP_REST
} zab_task_step;

/* Allocated ahead, so that no item is taken and then lost for want of memory. */
typedef struct zab_task_outcome {
    zab_task_result result;
    zab_env env;
    char item[];
} zab_task_outcome;

struct zab_task {
    pthread_mutex_t lock;
    uint32_t owners; /* the session, and the host if it has the handle */
    bool cancelled;
    bool leaving; /* nothing more may be submitted */

    zab_env env; /* a copy, as the handle may outlive the session */
    zab_session *session;
    zab_task_options options;
    zab_task_fn *done;
    void *arg;
    uint64_t deadline_us;
    zab_task_outcome *outcome;

    zab_task_step step;
    uint32_t open; /* requests */
    bool stalled;  /* until the next event, so that a failure cannot spin */
    bool ended;
    bool told;
    bool closed;
    bool detached; /* the session will send no more events */

    bool unsure; /* of a write whose reply was lost */
    uint32_t losses;
    bool has_receipt; /* or may have */
    uint64_t session_id;
    int32_t version; /* of the counter or item that was read */

    zab_claim *turn;     /* a taker's place in line */
    uint32_t turn_count; /* of claims whose release has not completed */

    zab_buf cursor; /* a path: the item to take, or where a delete has got to */
    zab_buf doomed; /* a delete's stack, and the names in it */
    zab_buf names;
    size_t answered; /* the entry on the stack that the last result was for */

    char receipt[ZAB_CLAIM_PATH_MAX + 32];
    size_t made_size;
    char path[]; /* the options', or a queue's folder of items; then the options' data */
};

static inline bool zab_task_is(const zab_task *task, zab_task_kind kind)
{
    return task->options.kind == kind;
}

/* task.c */
int zab_task_submit(zab_task *task, const zab_op *op);
void zab_task_end(zab_task *task, int error);
void zab_task_on_event(void *arg, const zab_event *event);
/* ZAB_OK if it is this taker's turn; ZAB_EBUSY if it is to wait. */
int zab_task_await_turn(zab_task *task, zab_grant *grant);

/* task_steps.c and task_delete.c. One that takes a result chooses the next step or ends the task,
 * or else returns an error that the step did not expect. */
int zab_task_submit_step(zab_task *task);
int zab_task_take_result(zab_task *task, const zab_result *result);
int zab_prune_submit(zab_task *task);
int zab_prune_take_result(zab_task *task, const zab_result *result);

#endif
