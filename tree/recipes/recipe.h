/* What claims, caches and tasks share: a lock, requests to a session, waiting, and a lifetime.
 *
 * A recipe has two owners. The host may call it on any thread until it releases it, and the session
 * calls it back on the driving thread until it has detached. Either may end first, so whoever
 * unlocks it last frees it. */
#ifndef TREE_RECIPES_RECIPE_H
#define TREE_RECIPES_RECIPE_H

#include "tree/session/session.h"

#include <pthread.h>

/* How far a recipe has parted from its session. It only moves down this list, and may skip. */
typedef enum zab_attachment {
    ZAB_RECIPE_ATTACHED,
    ZAB_RECIPE_LEAVING,  /* it is removing its watches, and must set no more */
    ZAB_RECIPE_DRAINING, /* no more events come, but requests may still be open */
    ZAB_RECIPE_DETACHED  /* the session's last callback has ended */
} zab_attachment;

/* Each function gets the claim, cache or task. */
typedef struct zab_recipe_ops {
    zab_done_fn *on_result; /* must count `open` down */
    void (*on_event)(void *arg, const zab_event *event);
    void (*free_parts)(void *arg); /* may be NULL */
} zab_recipe_ops;

/* The first field of a claim, a cache and a task. */
typedef struct zab_recipe {
    const zab_recipe_ops *ops;
    zab_env env;                /* a copy, as the recipe may outlive the session */
    zab_fork_guard *fork_guard; /* a share of the session's, for the same reason */
    zab_session *session;
    uint32_t open; /* requests that await their results */
    zab_acl *acl;  /* of the znodes that it creates, in one block with its texts; or NULL */
    size_t acl_count;

    pthread_mutex_t lock; /* taken before the session's, and never held in the host's callbacks */
    pthread_cond_t changed;
    zab_attachment attachment;
    bool released;
    uint32_t waiters;
    bool calling; /* the host's callback runs, on the thread `caller` */
    pthread_t caller;
} zab_recipe;

static inline bool zab_recipe_is_attached(const zab_recipe *recipe)
{
    return recipe->attachment == ZAB_RECIPE_ATTACHED;
}

static inline bool zab_recipe_is_inherited(const zab_recipe *recipe)
{
    return zab_is_inherited(recipe->fork_guard);
}

/* Checks the arguments that every start has, and copies the host's options. */
int zab_recipe_copy_options(zab_session *session, void *copy, size_t size, const void *given);
/* Returns `size` cleared bytes that begin with a recipe, or NULL if memory ran out. */
void *zab_recipe_make(zab_session *session, const zab_recipe_ops *ops, size_t size);
/* Copies the host's ACL, if there is one. Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_recipe_set_acl(zab_recipe *recipe, const zab_acl *acl, size_t count);
void zab_recipe_free(zab_recipe *recipe);
/* Unlocks the recipe, and frees it if it is released and detached, and has no waiter. */
void zab_recipe_unlock(zab_recipe *recipe);

/* Both send the result to `on_result`. The second sends the watch's events to `on_event`. Every
 * create gets the recipe's ACL. */
int zab_recipe_submit(zab_recipe *recipe, zab_op op);
int zab_recipe_watch(zab_recipe *recipe, zab_op op);
/* As zab_recipe_submit, but the result goes to `done`, which must pass it on to `on_result`. */
int zab_recipe_submit_to(zab_recipe *recipe, zab_op op, zab_done_fn *done);
/* Has the session send an event after `ms`. It takes no result, and `open` does not count it. */
int zab_recipe_set_timer(zab_recipe *recipe, uint32_t ms);

/* Each is ZAB_NEVER for 0. The first is on the session's clock, the second for zab_recipe_wait. */
uint64_t zab_recipe_deadline_us(const zab_recipe *recipe, uint32_t timeout_ms);
uint64_t zab_recipe_wait_end_us(const zab_recipe *recipe, uint32_t timeout_ms);

zab_session_info zab_recipe_session_info(const zab_recipe *recipe);

/* The rest need the recipe locked. */

/* These go around a callback of the host, which runs unlocked. */
void zab_recipe_begin_call(zab_recipe *recipe);
void zab_recipe_end_call(zab_recipe *recipe);
/* Waits until the host's callback has returned, unless this thread is the one that runs it. */
void zab_recipe_await_call(zab_recipe *recipe);
/* Whether this is the driving thread, on which a wait could never end. */
bool zab_recipe_would_deadlock(const zab_recipe *recipe);
/* Waits for `changed`, or drives the replica for a while if that is the host's job. It may return
 * with nothing changed. Returns false once `end_us` has passed. */
bool zab_recipe_wait(zab_recipe *recipe, uint64_t end_us);

#endif
