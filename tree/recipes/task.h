/* A task's state. task.c is its life, and calls task_steps.c for the recipes, which calls
 * task_delete.c for the one that makes many requests at once, and task_add.c to combine adds. Other
 * threads see only the atomic fields, and the recipe's lifetime under its lock. The rest is the
 * driving thread's.
 *
 * A write that must apply once creates an ephemeral receipt in the same multi. For as long as the
 * session lives, the receipt tells whether a write whose reply was lost took effect. */
#ifndef TREE_RECIPES_TASK_H
#define TREE_RECIPES_TASK_H

#include "tree/recipes/recipe.h"
#include "zab/base/list.h"

#include <zab/claim.h>
#include <zab/task.h>

typedef enum zab_task_step {
    ZAB_TASK_STEP_LISTEN,
    ZAB_TASK_STEP_MAKE, /* the first `made_size` bytes of `path` */
    ZAB_TASK_STEP_SYNC,
    ZAB_TASK_STEP_READ,
    ZAB_TASK_STEP_CHECK_ROOM,   /* for another number in a queue */
    ZAB_TASK_STEP_CHECK_SERVER, /* for whether its numbers go past 2^31 */
    ZAB_TASK_STEP_COUNT_TAKERS,
    ZAB_TASK_STEP_LIST_ITEMS,
    ZAB_TASK_STEP_READ_ITEM,
    ZAB_TASK_STEP_WRITE,
    ZAB_TASK_STEP_CHECK_RECEIPT,
    ZAB_TASK_STEP_PRUNE,
    ZAB_TASK_STEP_REST,
    ZAB_TASK_STEP_TIDY /* after the end: deletes the receipt, and then removes the watches */
} zab_task_step;

/* A task goes through these in order. It has its outcome once ENDED, and the host once TOLD. */
typedef enum zab_task_stage { ZAB_TASK_RUNNING, ZAB_TASK_ENDED, ZAB_TASK_TOLD } zab_task_stage;

/* A recursive delete. */
typedef struct zab_prune {
    zab_buf stack;   /* of the znodes that are yet to be deleted */
    zab_buf names;   /* of those */
    zab_buf paths;   /* of the last request */
    size_t floor;    /* the lowest place on the stack that is in this round */
    size_t answered; /* the lowest place that a result was for */
    bool lists;      /* the round lists, and does not delete */
} zab_prune;

/* An add's part in combining. */
typedef struct zab_add {
    zab_task *carrier;    /* the add that works on the counter, which may be this one; or NULL */
    zab_map_link by_path; /* a carrier's, in the session */
    zab_list riders;
    zab_link in_riders;
    bool is_aboard; /* its amount was in the carrier's last write */
    uint32_t back_off_ms;
} zab_add;

/* The znode on which a task's writes depend. */
typedef struct zab_fence {
    char *path;     /* NULL if it has none */
    zab_zxid czxid; /* 0 if no other znode can have that path */
} zab_fence;

/* Allocated ahead, so that no item is taken and then lost for want of memory. */
typedef struct zab_task_outcome {
    zab_task_result result;
    zab_env env;
    char item[];
} zab_task_outcome;

struct zab_task {
    zab_recipe recipe;
    zab_task_options options;
    zab_task_fn *done;
    void *arg;
    uint64_t deadline_us;
    zab_task_outcome *outcome;
    zab_fence fence;

    _Atomic zab_task_stage stage;
    zab_task_step step;
    _Atomic bool cancelled;
    bool stalled; /* until the next event, so that a failure cannot spin */
    bool closed;  /* the session has closed; a taker may hear so from its claim first */

    bool unsure; /* of a write whose reply was lost */
    uint32_t losses;
    bool has_receipt; /* or may have */
    uint64_t session_id;
    int32_t version; /* of the counter or item that was read */
    zab_zxid czxid;  /* of that item */

    /* An add first tries ZAB_ADD, and a take first tries to skip the line of takers. This says that
     * the short way has failed. */
    bool goes_long_way;
    zab_add add;

    zab_claim *turn;     /* a taker's place in line */
    uint32_t turn_count; /* of claims whose release has not completed */

    zab_buf item; /* the path of the item to take */
    zab_prune prune;

    char receipt[ZAB_CLAIM_PATH_MAX + 32];
    size_t made_size;
    char path[]; /* the options', or a queue's folder of items; then the options' data */
};

static inline bool zab_task_is(const zab_task *task, zab_task_kind kind)
{
    return task->options.kind == kind;
}

/* Has the session send an event after `ms`, or at the task's deadline if that is sooner. */
static inline int zab_task_set_timer(zab_task *task, uint32_t ms)
{
    uint64_t now_us = zab_now_us(&task->recipe.env);
    uint64_t left_ms = (zab_max(task->deadline_us, now_us) - now_us) / 1000 + 1;
    return zab_recipe_set_timer(&task->recipe, (uint32_t)zab_min(ms, left_ms));
}

/* task_steps.c */
/* Gives the task its outcome, unless it has one. Returns ZAB_OK, for a step to pass on. */
int zab_task_end(zab_task *task, int error);
void zab_task_takers_path(const zab_task *task, char path[ZAB_CLAIM_PATH_MAX]);
/* `turn` is a taker's grant. */
int zab_task_submit_step(zab_task *task, const zab_grant *turn);
/* Chooses the next step or ends the task, or else returns an error that the step did not expect. */
int zab_task_take_result(zab_task *task, const zab_result *result);

/* task_fence.c */
/* `grant` may be NULL. Errors: ZAB_EINVAL, ZAB_ELOST, ZAB_ENOMEM. */
int zab_task_set_fence(zab_task *task, const zab_grant *grant);
/* Submits a write that does the task's job, under any fence. Of a lone write's result, only the
 * error may be used. */
int zab_task_write(zab_task *task, zab_op op);

/* task_add.c */
/* Makes the task its counter's carrier and returns true, or else a rider of the one that is. */
bool zab_add_take_turn(zab_task *task);
/* Gives each rider its count, following the carrier's own, and returns the last. */
uint64_t zab_add_board(zab_task *carrier);
void zab_add_leave(zab_task *task);
void zab_add_back_off(zab_task *task);

/* task_delete.c. The delete is complete when a result leaves the stack empty. */
int zab_prune_submit(zab_task *task);
int zab_prune_take_result(zab_prune *prune, const zab_result *result);

#endif
