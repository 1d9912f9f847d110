/* The lifetime, requests and waits of a claim, a cache or a task. A waiter counts as an owner, so a
 * recipe that another thread releases is not freed under it. */
#include "tree/recipes/recipe.h"

#include <string.h>
#include <time.h>

int zab_recipe_copy_options(zab_session *session, void *copy, size_t size, const void *given)
{
    if (session != NULL && zab_is_inherited(session->fork_guard)) {
        return ZAB_EFORKED;
    }
    if (session == NULL || zab_options_copy(copy, size, given, "options", NULL) != ZAB_OK) {
        return zab_session_refuse(
            session,
            "set `size` in the options to their sizeof, and no field that libzab " ZAB_VERSION
            " lacks");
    }
    return ZAB_OK;
}

void *zab_recipe_make(zab_session *session, const zab_recipe_ops *ops, size_t size)
{
    const zab_env *env = zab_session_env(session);
    zab_recipe *recipe = zab_zalloc(env, size);
    if (recipe == NULL) {
        return NULL;
    }
    *recipe = (zab_recipe){.ops = ops, .env = *env, .session = session};
    recipe->fork_guard = zab_fork_guard_share(session->fork_guard);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&recipe->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&recipe->lock, NULL);
    return recipe;
}

/* A scheme or id that is NULL counts as empty, as it does in a request. */
static const char *or_empty(const char *text)
{
    return text != NULL ? text : "";
}

static const char *append_text(char **end, const char *text)
{
    char *start = *end;
    *end = stpcpy(start, or_empty(text)) + 1;
    return start;
}

int zab_recipe_set_acl(zab_recipe *recipe, const zab_acl *acl, size_t count)
{
    if (acl == NULL && count == 0) {
        return ZAB_OK;
    }
    if (acl == NULL || count == 0) {
        return zab_session_refuse(recipe->session, "set both `acl` and `acl_count`, or neither");
    }
    if (count > ZAB_ACL_MAX) {
        return ZAB_ETOOBIG;
    }
    size_t bytes = count * sizeof *acl;
    for (size_t i = 0; i < count; i++) {
        bytes += strlen(or_empty(acl[i].scheme)) + 1 + strlen(or_empty(acl[i].id)) + 1;
    }
    if (bytes > ZAB_REQUEST_MAX) {
        return ZAB_ETOOBIG;
    }
    recipe->acl = zab_alloc(&recipe->env, bytes);
    if (recipe->acl == NULL) {
        return ZAB_ENOMEM;
    }
    recipe->acl_count = count;
    char *end = (char *)(recipe->acl + count);
    for (size_t i = 0; i < count; i++) {
        recipe->acl[i].permissions = acl[i].permissions;
        recipe->acl[i].scheme = append_text(&end, acl[i].scheme);
        recipe->acl[i].id = append_text(&end, acl[i].id);
    }
    return ZAB_OK;
}

void zab_recipe_free(zab_recipe *recipe)
{
    zab_env env = recipe->env;
    if (recipe->ops->free_parts != NULL) {
        recipe->ops->free_parts(recipe);
    }
    zab_free(&env, recipe->acl);
    pthread_cond_destroy(&recipe->changed);
    pthread_mutex_destroy(&recipe->lock);
    zab_fork_guard_close(recipe->fork_guard);
    zab_free(&env, recipe);
}

void zab_recipe_unlock(zab_recipe *recipe)
{
    bool unused =
        recipe->released && recipe->attachment == ZAB_RECIPE_DETACHED && recipe->waiters == 0;
    pthread_mutex_unlock(&recipe->lock);
    if (unused) {
        zab_recipe_free(recipe);
    }
}

static zab_op with_acl(const zab_recipe *recipe, zab_op op)
{
    if (op.type == ZAB_CREATE) {
        op.acl = recipe->acl;
        op.acl_count = recipe->acl_count;
    }
    return op;
}

/* This is the one place where the ACL is set, so that no znode of a recipe can be left open. */
static int submit_with_acl(zab_recipe *recipe, zab_op op, zab_done_fn *done)
{
    zab_op *parts = NULL;
    if (recipe->acl != NULL && op.op_count > 0) {
        parts = zab_alloc(&recipe->env, op.op_count * sizeof *parts);
        if (parts == NULL) {
            return ZAB_ENOMEM;
        }
        for (size_t i = 0; i < op.op_count; i++) {
            parts[i] = with_acl(recipe, op.ops[i]);
        }
        op.ops = parts;
    }
    op = with_acl(recipe, op);
    zab_env env = recipe->env; /* once the request is in, another thread may free the recipe */
    zab_submission submission = {.op = &op, .done = done, .arg = recipe};
    int error = zab_session_submit(recipe->session, &submission);
    zab_free(&env, parts);
    return error;
}

/* A request is counted first, because its result may come before zab_submit has returned. */
int zab_recipe_submit_to(zab_recipe *recipe, zab_op op, zab_done_fn *done)
{
    recipe->open++;
    int error = submit_with_acl(recipe, op, done);
    if (error != ZAB_OK) {
        recipe->open--;
    }
    return error;
}

int zab_recipe_submit(zab_recipe *recipe, zab_op op)
{
    return zab_recipe_submit_to(recipe, op, recipe->ops->on_result);
}

int zab_recipe_watch(zab_recipe *recipe, zab_op op)
{
    op.watch = recipe->ops->on_event;
    op.watch_arg = recipe;
    return zab_recipe_submit(recipe, op);
}

int zab_recipe_set_timer(zab_recipe *recipe, uint32_t ms)
{
    zab_op op = {ZAB_ADD_WATCH, .ttl_ms = ms, .watch = recipe->ops->on_event, .watch_arg = recipe};
    return zab_submit(recipe->session, &op, NULL, NULL);
}

uint64_t zab_recipe_deadline_us(const zab_recipe *recipe, uint32_t timeout_ms)
{
    return timeout_ms != 0 ? zab_now_us(&recipe->env) + UINT64_C(1000) * timeout_ms : ZAB_NEVER;
}

/* A condition variable waits by the system's clock, whichever clock the host has supplied. */
uint64_t zab_recipe_wait_end_us(const zab_recipe *recipe, uint32_t timeout_ms)
{
    if (timeout_ms == 0 || recipe->env.drive != NULL) {
        return zab_recipe_deadline_us(recipe, timeout_ms);
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((uint64_t)now.tv_sec * 1000 + timeout_ms) * 1000 + (uint64_t)now.tv_nsec / 1000;
}

zab_session_info zab_recipe_session_info(const zab_recipe *recipe)
{
    zab_session_info info;
    zab_session_get_info(recipe->session, &info);
    return info;
}

void zab_recipe_begin_call(zab_recipe *recipe)
{
    recipe->calling = true;
    recipe->caller = pthread_self();
    pthread_mutex_unlock(&recipe->lock);
}

void zab_recipe_end_call(zab_recipe *recipe)
{
    pthread_mutex_lock(&recipe->lock);
    recipe->calling = false;
}

static bool is_caller(const zab_recipe *recipe)
{
    return recipe->calling && pthread_equal(recipe->caller, pthread_self());
}

void zab_recipe_await_call(zab_recipe *recipe)
{
    recipe->waiters++;
    while (recipe->calling && !is_caller(recipe)) {
        pthread_cond_wait(&recipe->changed, &recipe->lock);
    }
    recipe->waiters--;
}

/* A session that has closed cannot be asked. */
bool zab_recipe_would_deadlock(const zab_recipe *recipe)
{
    return zab_recipe_is_attached(recipe) ? zab_recipe_session_info(recipe).is_driver
                                          : is_caller(recipe);
}

bool zab_recipe_wait(zab_recipe *recipe, uint64_t end_us)
{
    bool in_time;
    recipe->waiters++;
    if (recipe->env.drive != NULL) {
        pthread_mutex_unlock(&recipe->lock);
        recipe->env.drive(recipe->env.arg);
        pthread_mutex_lock(&recipe->lock);
        in_time = zab_now_us(&recipe->env) < end_us;
    } else if (end_us == ZAB_NEVER) {
        in_time = pthread_cond_wait(&recipe->changed, &recipe->lock) == 0;
    } else {
        struct timespec end = {(time_t)(end_us / 1000000), (long)(end_us % 1000000) * 1000};
        in_time = pthread_cond_timedwait(&recipe->changed, &recipe->lock, &end) == 0;
    }
    recipe->waiters--;
    return in_time;
}
