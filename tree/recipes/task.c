/* A task's life: its start, its time-out, its end, and the tidying after it. A task is never ended
 * while a write is open, so the host hears "outcome unknown" only when that cannot be found out. */
#include "tree/recipes/task.h"

#include "tree/session/path.h"

#include <inttypes.h>
#include <stdio.h>

static void advance(zab_task *task);

static void free_parts(void *arg)
{
    zab_task *task = arg;
    zab_buf_free(&task->item);
    zab_buf_free(&task->prune.paths);
    zab_buf_free(&task->prune.stack);
    zab_buf_free(&task->prune.names);
    zab_free(&task->recipe.env, task->outcome);
    zab_free(&task->recipe.env, task->fence.path);
}

/* This frees a task that the host has given up, if `attachment` is ZAB_RECIPE_DETACHED. */
static void set_attachment(zab_task *task, zab_attachment attachment)
{
    pthread_mutex_lock(&task->recipe.lock);
    task->recipe.attachment = attachment;
    zab_recipe_unlock(&task->recipe);
}

static bool is_passing(int error)
{
    return error == ZAB_EUNKNOWN || error == ZAB_EUNAVAILABLE || error == ZAB_EEXPIRED ||
           error == ZAB_EBUSY || error == ZAB_ENOMEM || error == ZAB_EMOVED || error == ZAB_ECLOSED;
}

static void take_error(zab_task *task, int error)
{
    if (is_passing(error)) {
        task->stalled = true;
    } else if (error != ZAB_OK) {
        zab_task_end(task, error);
    }
}

static void on_result(void *arg, const zab_result *result)
{
    zab_task *task = arg;
    task->recipe.open--;
    if (task->stage == ZAB_TASK_RUNNING) {
        take_error(task, zab_task_take_result(task, result));
    } else if (result->type == ZAB_REMOVE_WATCH) {
        set_attachment(task, ZAB_RECIPE_DRAINING);
    } else if (task->step == ZAB_TASK_STEP_TIDY) {
        task->stalled = task->has_receipt = is_passing(result->error);
    }
    /* A rider that is to stop can do so only between its carrier's writes. */
    zab_link *next = task->stage == ZAB_TASK_RUNNING ? task->add.riders.first : NULL;
    while (next != NULL) {
        zab_task *rider = ZAB_ITEM(next, zab_task, add.in_riders);
        next = next->next;
        rider->add.is_aboard &= task->unsure;
        advance(rider);
    }
    advance(task);
}

static void on_event(void *arg, const zab_event *event)
{
    zab_task *task = arg;
    task->stalled = false;
    if (event->type == ZAB_EVENT_CLOSED) {
        set_attachment(task, ZAB_RECIPE_DRAINING);
        task->closed = true;
    } else if (event->type == ZAB_EVENT_TIMER && task->add.back_off_ms != 0 &&
               task->options.timeout_ms != 0 && task->stage == ZAB_TASK_RUNNING) {
        (void)zab_task_set_timer(task, UINT32_MAX); /* the back-off had replaced the deadline's */
    } else if (event->type == ZAB_EVENT_DELETED && zab_task_is(task, ZAB_TASK_PASS)) {
        zab_task_end(task, ZAB_OK); /* even if the barrier has been set again since */
    } else if (task->step == ZAB_TASK_STEP_REST &&
               (event->path != NULL || event->type == ZAB_EVENT_EXPIRED)) {
        task->step = zab_task_is(task, ZAB_TASK_PASS) ? ZAB_TASK_STEP_SYNC : ZAB_TASK_STEP_READ;
    }
    advance(task);
}

static void on_turn_change(void *arg, const zab_grant *grant)
{
    zab_task *task = arg;
    task->stalled = false;
    task->closed |= grant->error == ZAB_ECLOSED;
    advance(task);
}

static void on_turn_released(void *arg, int error)
{
    zab_task *task = arg;
    task->turn_count--;
    task->closed |= error == ZAB_ECLOSED;
    advance(task);
}

static void leave_line(zab_task *task)
{
    if (task->turn != NULL && zab_claim_release(task->turn, on_turn_released) != ZAB_OK) {
        task->turn_count--;
    }
    task->turn = NULL;
}

/* Returns ZAB_OK if it is this taker's turn, and ZAB_EBUSY if it is to wait. */
static int await_turn(zab_task *task, zab_grant *grant)
{
    if (task->turn != NULL) {
        if (zab_claim_held(task->turn, grant)) {
            return ZAB_OK;
        }
        if (grant->error != ZAB_ELOST) {
            return grant->error != ZAB_OK ? grant->error : ZAB_EBUSY;
        }
        leave_line(task);
    }
    char path[ZAB_CLAIM_PATH_MAX];
    zab_task_takers_path(task, path);
    zab_claim_options line = {sizeof line,
                              ZAB_CLAIM_LOCK,
                              path,
                              .on_change = on_turn_change,
                              .arg = task,
                              .acl = task->recipe.acl,
                              .acl_count = task->recipe.acl_count};
    int error = zab_claim_start(task->recipe.session, &line, &task->turn);
    task->turn_count += error == ZAB_OK;
    return error != ZAB_OK ? error : ZAB_EBUSY;
}

/* If a request is refused, the session's next event tries again. */
static void tidy(zab_task *task)
{
    task->step = ZAB_TASK_STEP_TIDY;
    if (task->has_receipt) {
        (void)zab_recipe_submit(&task->recipe, (zab_op){ZAB_DELETE, .path = task->receipt});
        return;
    }
    set_attachment(task, ZAB_RECIPE_LEAVING);
    (void)zab_recipe_watch(&task->recipe, (zab_op){.type = ZAB_REMOVE_WATCH});
}

static void tell_host(zab_task *task)
{
    pthread_mutex_lock(&task->recipe.lock);
    task->stage = ZAB_TASK_TOLD;
    pthread_cond_broadcast(&task->recipe.changed); /* for zab_task_run */
    pthread_mutex_unlock(&task->recipe.lock);
    if (task->done != NULL) {
        task->done(task->arg, &task->outcome->result);
    }
}

/* Whether it is about to learn what became of its write. */
static bool awaits_outcome(const zab_task *task)
{
    bool writes = task->step == ZAB_TASK_STEP_WRITE || task->step == ZAB_TASK_STEP_PRUNE ||
                  task->step == ZAB_TASK_STEP_MAKE || task->unsure;
    bool will_check = task->step == ZAB_TASK_STEP_CHECK_RECEIPT && !task->stalled && !task->closed;
    return will_check || (writes && task->recipe.open > 0);
}

static int reason_to_stop(const zab_task *task)
{
    if (task->closed) {
        return ZAB_ECLOSED;
    }
    if (task->cancelled) {
        return ZAB_ECANCELLED;
    }
    return zab_now_us(&task->recipe.env) >= task->deadline_us ? ZAB_ETIMEDOUT : ZAB_OK;
}

/* Ends the task if it is to stop. A rider's write is that of its carrier. */
static void stop_if_due(zab_task *task)
{
    const zab_task *writer = task->add.is_aboard ? task->add.carrier : task;
    if (awaits_outcome(writer)) {
        return;
    }
    int reason = reason_to_stop(task);
    if (reason != ZAB_OK) {
        zab_task_end(task, writer->unsure ? ZAB_EUNKNOWN : reason);
    }
}

/* Those that were aboard share the outcome of the carrier's write. The others go on without it. */
static void drop_off_riders(zab_task *task, int error)
{
    zab_add_leave(task);
    while (task->add.riders.first != NULL) {
        zab_task *rider = ZAB_ITEM(task->add.riders.first, zab_task, add.in_riders);
        if (rider->add.is_aboard && (error == ZAB_OK || error == ZAB_EUNKNOWN)) {
            zab_task_end(rider, error);
        }
        zab_add_leave(rider);
        rider->closed |= task->closed;
        advance(rider);
    }
}

static int submit_in_turn(zab_task *task)
{
    zab_grant turn;
    bool needs_turn = task->goes_long_way && !task->unsure;
    /* A fence binds only its own add, so that one neither carries others nor rides. */
    bool combines = zab_task_is(task, ZAB_TASK_ADD) && task->fence.path == NULL;
    if (needs_turn && combines && !zab_add_take_turn(task)) {
        return ZAB_OK;
    }
    int error = needs_turn && zab_task_is(task, ZAB_TASK_TAKE) ? await_turn(task, &turn) : ZAB_OK;
    return error == ZAB_OK ? zab_task_submit_step(task, &turn) : error;
}

static bool may_submit(const zab_task *task)
{
    return task->recipe.open == 0 && !task->stalled && !task->closed &&
           task->recipe.attachment != ZAB_RECIPE_DRAINING;
}

/* Ends every callback, and may free the task. */
static void advance(zab_task *task)
{
    stop_if_due(task);
    if (task->stage == ZAB_TASK_RUNNING && may_submit(task)) {
        take_error(task, submit_in_turn(task));
        stop_if_due(task);
    }
    if (task->stage == ZAB_TASK_RUNNING) {
        return;
    }
    /* This comes before the host hears, so that whatever it submits next finds no receipt. */
    if (may_submit(task)) {
        tidy(task);
    }
    leave_line(task);
    if (task->stage == ZAB_TASK_ENDED) {
        int error = task->outcome->result.error; /* the host may take the outcome away */
        tell_host(task);
        drop_off_riders(task, error);
    }
    bool awaits_callback = task->recipe.open > 0 || task->turn_count > 0;
    if (task->recipe.attachment == ZAB_RECIPE_DRAINING && !awaits_callback) {
        set_attachment(task, ZAB_RECIPE_DETACHED);
    }
}

static const zab_recipe_ops task_ops = {on_result, on_event, free_parts};

/* Returns the reason to refuse the options, or NULL. */
static const char *find_mistake(const zab_task_options *options)
{
    zab_task_kind kind = options->kind;
    bool creates = kind == ZAB_TASK_CREATE;
    uint32_t flags = options->flags;
    bool takes_data = creates || kind == ZAB_TASK_PUT;
    if (kind < ZAB_TASK_CREATE || kind > ZAB_TASK_PASS) {
        return "`kind` is not a zab_task_kind";
    }
    if (options->path == NULL || strcmp(options->path, "/") == 0) {
        return "a task needs a `path` other than the root";
    }
    if (options->amount != 0 && kind != ZAB_TASK_ADD) {
        return "only ZAB_TASK_ADD takes an `amount`";
    }
    if (flags != 0 && (!creates || (flags != ZAB_EPHEMERAL && flags != ZAB_CONTAINER))) {
        return "only ZAB_TASK_CREATE takes `flags`: either ZAB_EPHEMERAL or ZAB_CONTAINER";
    }
    if (options->data.size > 0 && (options->data.data == NULL || !takes_data)) {
        return "only ZAB_TASK_CREATE and ZAB_TASK_PUT take `data`, and with a size it must not be "
               "NULL";
    }
    return NULL;
}

static int check_options(zab_session *session, const zab_task_options *options)
{
    const char *mistake = find_mistake(options);
    if (mistake != NULL) {
        return zab_session_refuse(session, mistake);
    }
    zab_session_note_data(session, options->data);
    zab_task_kind kind = options->kind;
    bool any_path = kind == ZAB_TASK_CREATE || kind == ZAB_TASK_DELETE || kind == ZAB_TASK_PASS;
    if (options->data.size > ZAB_DATA_MAX ||
        (!any_path && strlen(options->path) > ZAB_TASK_PATH_MAX)) {
        return ZAB_ETOOBIG;
    }
    return zab_session_check_path(session, options->path);
}

static int make_task(zab_session *session, const zab_task_options *options, zab_task **made)
{
    const zab_env *env = zab_session_env(session);
    uint64_t id[2];
    int error = env->random(env->arg, id, sizeof id);
    if (error != ZAB_OK) {
        return error;
    }
    bool queue = options->kind == ZAB_TASK_PUT || options->kind == ZAB_TASK_TAKE;
    const char *below = queue ? "/items" : "";
    size_t path_size = strlen(options->path) + strlen(below) + 1;
    zab_task *task =
        zab_recipe_make(session, &task_ops, sizeof *task + path_size + options->data.size);
    if (task == NULL) {
        return ZAB_ENOMEM;
    }
    task->item.env = task->prune.paths.env = task->prune.stack.env = task->prune.names.env =
        &task->recipe.env;
    task->outcome = zab_zalloc(env, sizeof *task->outcome);
    if (task->outcome == NULL) {
        zab_recipe_free(&task->recipe);
        return ZAB_ENOMEM;
    }
    task->outcome->env = *env;
    task->options = *options;
    error = zab_recipe_set_acl(&task->recipe, options->acl, options->acl_count);
    if (error == ZAB_OK) {
        error = zab_task_set_fence(task, options->fence);
    }
    if (error != ZAB_OK) {
        zab_recipe_free(&task->recipe);
        return error;
    }
    task->options.fence = NULL;
    task->options.path = NULL;
    task->options.acl = NULL;
    if (options->data.data != NULL) {
        task->options.data.data =
            memcpy(task->path + path_size, options->data.data, options->data.size);
    }
    (void)snprintf(task->path, path_size, "%s%s", options->path, below);
    (void)snprintf(task->receipt, sizeof task->receipt, "%.*s/receipt-%016" PRIx64 "%016" PRIx64,
                   ZAB_TASK_PATH_MAX, options->path, id[0], id[1]);
    task->made_size = path_size - 1;
    task->deadline_us = zab_recipe_deadline_us(&task->recipe, options->timeout_ms);
    *made = task;
    return ZAB_OK;
}

int zab_task_start(zab_session *session, const zab_task_options *options, zab_task_fn *done,
                   void *arg, zab_task **task)
{
    zab_task *unwanted;
    zab_task **made = task != NULL ? task : &unwanted;
    *made = NULL;
    zab_task_options copy;
    int error = zab_recipe_copy_options(session, &copy, sizeof copy, options);
    if (error != ZAB_OK || (error = check_options(session, &copy)) != ZAB_OK ||
        (error = make_task(session, &copy, made)) != ZAB_OK) {
        return error;
    }
    zab_recipe *recipe = &(*made)->recipe;
    (*made)->done = done;
    (*made)->arg = arg;
    recipe->released = task == NULL;
    error = zab_recipe_watch(recipe, (zab_op){ZAB_ADD_WATCH, .ttl_ms = copy.timeout_ms});
    if (error != ZAB_OK) {
        *made = NULL;
        zab_recipe_free(recipe);
    }
    return error;
}

void zab_task_release(zab_task *task)
{
    if (task != NULL && !zab_recipe_is_inherited(&task->recipe)) {
        pthread_mutex_lock(&task->recipe.lock);
        task->recipe.released = true;
        zab_recipe_unlock(&task->recipe);
    }
}

void zab_task_cancel(zab_task *task)
{
    if (task == NULL || zab_recipe_is_inherited(&task->recipe)) {
        return;
    }
    pthread_mutex_lock(&task->recipe.lock);
    task->cancelled = task->recipe.released = true;
    if (zab_recipe_is_attached(&task->recipe)) {
        /* This wakes the driving thread. If it is refused, the session's next event does. */
        (void)zab_recipe_set_timer(&task->recipe, 1);
    }
    zab_recipe_unlock(&task->recipe);
}

int zab_task_run(zab_session *session, const zab_task_options *options, zab_task_result **result)
{
    if (result != NULL) {
        *result = NULL;
    }
    if (session == NULL) {
        return ZAB_EINVAL;
    }
    zab_session_info info;
    zab_session_get_info(session, &info);
    if (info.is_driver) {
        return ZAB_EDEADLOCK;
    }
    zab_task *task;
    int error = zab_task_start(session, options, NULL, NULL, &task);
    if (error != ZAB_OK) {
        return error;
    }
    pthread_mutex_lock(&task->recipe.lock);
    while (task->stage != ZAB_TASK_TOLD) {
        (void)zab_recipe_wait(&task->recipe, ZAB_NEVER);
    }
    error = task->outcome->result.error;
    if (result != NULL) {
        *result = &task->outcome->result;
        task->outcome = NULL;
    }
    task->recipe.released = true;
    zab_recipe_unlock(&task->recipe);
    return error;
}

void zab_task_result_free(zab_task_result *result)
{
    if (result != NULL) {
        zab_env env = ((zab_task_outcome *)result)->env;
        zab_free(&env, result);
    }
}
