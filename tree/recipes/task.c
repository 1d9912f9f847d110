/* A task's life: its start, its time-out, its end, and the tidying after it. */
#include "tree/recipes/task.h"

#include "tree/session/path.h"
#include "zab/base/await.h"

#include <inttypes.h>
#include <stdio.h>

static void advance(zab_task *task);

static void free_task(zab_task *task)
{
    zab_env env = task->env;
    pthread_mutex_destroy(&task->lock);
    zab_buf_free(&task->cursor);
    zab_buf_free(&task->doomed);
    zab_buf_free(&task->names);
    zab_free(&env, task->outcome);
    zab_free(&env, task);
}

static void disown_and_unlock(zab_task *task)
{
    bool unused = --task->owners == 0;
    pthread_mutex_unlock(&task->lock);
    if (unused) {
        free_task(task);
    }
}

static void set_leaving(zab_task *task, bool leaving)
{
    pthread_mutex_lock(&task->lock);
    task->leaving = leaving;
    pthread_mutex_unlock(&task->lock);
}

void zab_task_end(zab_task *task, int error)
{
    if (task->ended) {
        return;
    }
    zab_task_result *result = &task->outcome->result;
    task->ended = true;
    task->stalled = false;
    result->error = task->unsure ? ZAB_EUNKNOWN : error;
    result->count = result->error == ZAB_OK ? result->count : 0;
    if (result->error != ZAB_OK && !task->unsure) {
        result->item = (zab_bytes){0};
    }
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
    task->open--;
    if (!task->ended) {
        take_error(task, zab_task_take_result(task, result));
    }
    advance(task);
}

int zab_task_submit(zab_task *task, const zab_op *op)
{
    int error = zab_submit(task->session, op, on_result, task);
    task->open += error == ZAB_OK;
    return error;
}

void zab_task_on_event(void *arg, const zab_event *event)
{
    zab_task *task = arg;
    task->stalled = false;
    if (event->type == ZAB_EVENT_CLOSED) {
        set_leaving(task, true);
        task->closed = task->detached = true;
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

int zab_task_await_turn(zab_task *task, zab_grant *grant)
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
    int size = (int)(strrchr(task->path, '/') - task->path);
    (void)snprintf(path, sizeof path, "%.*s/takers", size, task->path);
    zab_claim_options line = {sizeof line, ZAB_CLAIM_LOCK, path, .on_change = on_turn_change,
                              .arg = task};
    int error = zab_claim_start(task->session, &line, &task->turn);
    task->turn_count += error == ZAB_OK;
    return error != ZAB_OK ? error : ZAB_EBUSY;
}

static void on_tidied(void *arg, const zab_result *result)
{
    zab_task *task = arg;
    task->open--;
    if (result->type == ZAB_REMOVE_WATCH) {
        task->detached = true;
    } else {
        task->stalled = task->has_receipt = is_passing(result->error);
    }
    advance(task);
}

static void tidy(zab_task *task)
{
    zab_op op = {ZAB_DELETE, .path = task->receipt};
    if (!task->has_receipt) {
        op = (zab_op){ZAB_REMOVE_WATCH, .watch = zab_task_on_event, .watch_arg = task};
        set_leaving(task, true);
    }
    task->open += zab_submit(task->session, &op, on_tidied, task) == ZAB_OK;
}

/* Ends the task if it is to stop, unless it is about to learn what became of its write. */
static void stop_if_due(zab_task *task)
{
    pthread_mutex_lock(&task->lock);
    bool cancelled = task->cancelled;
    pthread_mutex_unlock(&task->lock);
    bool writes = task->step == ZAB_TASK_STEP_WRITE || task->step == ZAB_TASK_STEP_PRUNE ||
                  task->step == ZAB_TASK_STEP_MAKE || task->unsure;
    bool will_check = task->step == ZAB_TASK_STEP_CHECK_RECEIPT && !task->stalled && !task->closed;
    if (will_check || (writes && task->open > 0)) {
        return;
    }
    if (task->closed) {
        zab_task_end(task, ZAB_ECLOSED);
    } else if (cancelled || zab_now_us(&task->env) >= task->deadline_us) {
        zab_task_end(task, cancelled ? ZAB_ECANCELLED : ZAB_ETIMEDOUT);
    }
}

/* Ends every callback, and may free the task. */
static void advance(zab_task *task)
{
    stop_if_due(task);
    if (!task->ended && task->open == 0 && !task->stalled && !task->closed) {
        take_error(task, zab_task_submit_step(task));
        stop_if_due(task);
    }
    if (!task->ended) {
        return;
    }
    /* Before the host hears, so that whatever it submits next finds no receipt. */
    if (task->open == 0 && !task->stalled && !task->closed && !task->detached) {
        tidy(task);
    }
    leave_line(task);
    if (!task->told && task->done != NULL) {
        task->told = true;
        task->done(task->arg, &task->outcome->result);
    }
    if (task->detached && task->open == 0 && task->turn_count == 0) {
        pthread_mutex_lock(&task->lock);
        disown_and_unlock(task);
    }
}

static int check_options(const zab_task_options *options)
{
    zab_task_kind kind = options->kind;
    bool creates = kind == ZAB_TASK_CREATE;
    uint32_t flags = options->flags;
    if (kind < ZAB_TASK_CREATE || kind > ZAB_TASK_PASS || options->path == NULL ||
        strcmp(options->path, "/") == 0 || (options->amount != 0 && kind != ZAB_TASK_ADD) ||
        (flags != 0 && (!creates || (flags != ZAB_EPHEMERAL && flags != ZAB_CONTAINER))) ||
        (options->data.size > 0 &&
         (options->data.data == NULL || (!creates && kind != ZAB_TASK_PUT)))) {
        return ZAB_EINVAL;
    }
    bool any_path = creates || kind == ZAB_TASK_DELETE || kind == ZAB_TASK_PASS;
    if (options->data.size > ZAB_DATA_MAX ||
        (!any_path && strlen(options->path) > ZAB_TASK_PATH_MAX)) {
        return ZAB_ETOOBIG;
    }
    return zab_path_check(zab_text(options->path));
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
    zab_task *task = zab_zalloc(env, sizeof *task + path_size + options->data.size);
    zab_task_outcome *outcome = task != NULL ? zab_zalloc(env, sizeof *outcome) : NULL;
    if (outcome == NULL) {
        zab_free(env, task);
        return ZAB_ENOMEM;
    }
    pthread_mutex_init(&task->lock, NULL);
    task->env = outcome->env = *env;
    task->cursor.env = task->doomed.env = task->names.env = &task->env;
    task->session = session;
    task->outcome = outcome;
    task->options = *options;
    task->options.path = NULL;
    if (options->data.data != NULL) {
        task->options.data.data =
            memcpy(task->path + path_size, options->data.data, options->data.size);
    }
    (void)snprintf(task->path, path_size, "%s%s", options->path, below);
    (void)snprintf(task->receipt, sizeof task->receipt, "%.*s/receipt-%016" PRIx64 "%016" PRIx64,
                   ZAB_TASK_PATH_MAX, options->path, id[0], id[1]);
    task->made_size = path_size - 1;
    uint64_t timeout_us = UINT64_C(1000) * options->timeout_ms;
    task->deadline_us = timeout_us != 0 ? zab_now_us(env) + timeout_us : ZAB_NEVER;
    *made = task;
    return ZAB_OK;
}

int zab_task_start(zab_session *session, const zab_task_options *options, zab_task_fn *done,
                   void *arg, zab_task **task)
{
    zab_task *made = NULL;
    zab_task_options copy;
    int error = session != NULL ? zab_options_copy(&copy, sizeof copy, options, "options", NULL)
                                : ZAB_EINVAL;
    error = error == ZAB_OK ? check_options(&copy) : error;
    error = error == ZAB_OK ? make_task(session, &copy, &made) : error;
    if (task != NULL) {
        *task = made;
    }
    if (error != ZAB_OK) {
        return error;
    }
    made->done = done;
    made->arg = arg;
    made->owners = task != NULL ? 2 : 1;
    made->open = 1;
    zab_op listen = {ZAB_ADD_WATCH, .ttl_ms = copy.timeout_ms, .watch = zab_task_on_event,
                     .watch_arg = made};
    error = zab_submit(session, &listen, on_result, made);
    if (error != ZAB_OK) {
        free_task(made);
        if (task != NULL) {
            *task = NULL;
        }
    }
    return error;
}

void zab_task_cancel(zab_task *task)
{
    if (task == NULL) {
        return;
    }
    pthread_mutex_lock(&task->lock);
    task->cancelled = true;
    if (!task->leaving) {
        /* Reaches the driving thread. If it is refused, the session's next event does. */
        zab_op wake = {ZAB_ADD_WATCH, .ttl_ms = 1, .watch = zab_task_on_event, .watch_arg = task};
        (void)zab_submit(task->session, &wake, NULL, NULL);
    }
    disown_and_unlock(task);
}

typedef struct runner {
    sem_t done;
    zab_task *task;
    zab_task_outcome *outcome;
} runner;

static void end_run(void *arg, const zab_task_result *result)
{
    (void)result;
    runner *run = arg;
    run->outcome = run->task->outcome;
    run->task->outcome = NULL;
    sem_post(&run->done);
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
    const zab_env env = *zab_session_env(session);
    runner run = {0};
    sem_init(&run.done, 0, 0);
    int error = zab_task_start(session, options, end_run, &run, &run.task);
    if (error == ZAB_OK) {
        zab_await(&env, &run.done);
        pthread_mutex_lock(&run.task->lock);
        disown_and_unlock(run.task);
        error = run.outcome->result.error;
        if (result != NULL) {
            *result = &run.outcome->result;
        } else {
            zab_free(&env, run.outcome);
        }
    }
    sem_destroy(&run.done);
    return error;
}

void zab_task_result_free(zab_task_result *result)
{
    if (result != NULL) {
        zab_env env = ((zab_task_outcome *)result)->env;
        zab_free(&env, result);
    }
}
