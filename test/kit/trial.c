/* Runs a check on a thread of its own, while the caller's thread watches each call to the backend.
 * A call that never returns cannot be cancelled, so then the thread and its memory are left behind.
 */
#include "test/kit/trial.h"

#include "zab/base/thread.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum { PATIENCE_DEFAULT_MS = 10000, IDLE_NS = 200000, WATCH_NS = 2000000 };

int zab_trial_new(const zab_env *given, size_t bytes, size_t scratch_bytes, zab_trial **trial,
                  zab_reason *why)
{
    zab_env env;
    int error = zab_env_init(&env, given, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_trial *fresh = zab_zalloc(&env, bytes);
    uint8_t *scratch = fresh != NULL ? zab_alloc(&env, scratch_bytes) : NULL;
    if (scratch == NULL) {
        zab_free(&env, fresh);
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the check");
    }
    *fresh = (zab_trial){.env = env, .scratch = scratch, .lock = PTHREAD_MUTEX_INITIALIZER};
    *trial = fresh;
    return zab_env_init(&fresh->real, NULL, why);
}

/* Called with the lock. */
static void settle(zab_trial *trial, int error, const char *duty, const char *seen)
{
    if (!trial->failed) {
        trial->error = error;
        trial->verdict.duty = duty;
        zab_explain(&trial->verdict.seen, "%s", seen);
        trial->failed = true;
    }
}

void zab_trial_fail(zab_trial *trial, int error, const char *duty, const char *format, ...)
{
    zab_reason seen;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(seen.text, sizeof seen.text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&trial->lock);
    settle(trial, error, duty, seen.text);
    pthread_mutex_unlock(&trial->lock);
}

bool zab_trial_enter(zab_trial *trial, const char *call, bool may_block)
{
    pthread_mutex_lock(&trial->lock);
    bool allowed = !trial->abandoned;
    trial->call = call;
    trial->may_block = may_block;
    trial->call_us = zab_now_us(&trial->real);
    pthread_mutex_unlock(&trial->lock);
    return allowed;
}

void zab_trial_leave(zab_trial *trial)
{
    (void)zab_trial_enter(trial, NULL, false);
}

zab_deadline zab_trial_deadline(const zab_trial *trial)
{
    if (trial->failed) { /* the env may be gone */
        return (zab_deadline){0, 0};
    }
    return (zab_deadline){zab_now_us(&trial->env) + trial->patience_us,
                          zab_now_us(&trial->real) + trial->patience_us};
}

bool zab_trial_goes_on(const zab_trial *trial, zab_deadline deadline)
{
    return !trial->failed && zab_now_us(&trial->env) < deadline.env_us &&
           zab_now_us(&trial->real) < deadline.real_us;
}

void zab_trial_idle(zab_trial *trial)
{
    if (trial->drive == NULL) {
        nanosleep(&(struct timespec){.tv_nsec = IDLE_NS}, NULL);
    } else if (!trial->failed && zab_trial_enter(trial, "drive", true)) {
        trial->drive(trial->arg);
        zab_trial_leave(trial);
    }
}

static void set_flag(void *flag)
{
    *(atomic_bool *)flag = true;
}

zab_waker zab_trial_waker(atomic_bool *flag)
{
    return (zab_waker){set_flag, flag};
}

bool zab_trial_is_due(const zab_trial *trial, atomic_bool *flag)
{
    return atomic_exchange(flag, false) || trial->drive != NULL;
}

static void *work(void *arg)
{
    zab_trial *trial = arg;
    trial->body(trial);
    pthread_mutex_lock(&trial->lock);
    trial->finished = true;
    pthread_mutex_unlock(&trial->lock);
    return NULL;
}

/* Whether there is nothing more to wait for. */
static bool watch(zab_trial *trial)
{
    pthread_mutex_lock(&trial->lock);
    if (trial->call != NULL && zab_now_us(&trial->real) > trial->call_us + trial->patience_us) {
        zab_reason seen;
        zab_explain(&seen, "`%s` has not returned after %" PRIu64 " ms", trial->call,
                    trial->patience_us / 1000);
        settle(trial, trial->may_block ? ZAB_ETIMEDOUT : ZAB_EDUTY,
               trial->may_block ? NULL : trial->no_blocking, seen.text);
        trial->abandoned = true;
    }
    bool over = trial->finished || trial->abandoned;
    pthread_mutex_unlock(&trial->lock);
    return over;
}

int zab_trial_run(zab_trial *trial, void (*body)(zab_trial *trial), uint32_t patience_ms,
                  zab_verdict *verdict)
{
    pthread_t thread;
    trial->body = body;
    trial->patience_us = (patience_ms != 0 ? patience_ms : PATIENCE_DEFAULT_MS) * UINT64_C(1000);
    if (zab_thread_start(&thread, work, trial) == 0) {
        while (!watch(trial)) {
            nanosleep(&(struct timespec){.tv_nsec = WATCH_NS}, NULL);
        }
        (void)(trial->abandoned ? pthread_detach(thread) : pthread_join(thread, NULL));
    } else {
        zab_trial_fail(trial, ZAB_ENOMEM, NULL, "cannot start the check's thread");
    }
    int error = trial->error;
    *verdict = trial->verdict;
    if (!trial->abandoned) {
        zab_env env = trial->env;
        pthread_mutex_destroy(&trial->lock);
        zab_free(&env, trial->scratch);
        zab_free(&env, trial);
    }
    return error;
}
