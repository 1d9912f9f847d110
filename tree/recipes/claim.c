/* A claim's handle: what the host asks, on any thread, and what it is told. */
#include "tree/recipes/claim.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

static void free_claim(zab_claim *claim)
{
    zab_env env = claim->env;
    pthread_cond_destroy(&claim->changed);
    pthread_mutex_destroy(&claim->lock);
    zab_free(&env, claim);
}

static void unlock_or_free(zab_claim *claim)
{
    bool unused = claim->released && claim->detached && claim->waiters == 0;
    pthread_mutex_unlock(&claim->lock);
    if (unused) {
        free_claim(claim);
    }
}

/* 0 unless it is held. A grant is only as good as the session in which its znode was seen, not any
 * later one of the handle. */
static uint64_t held_until(const zab_claim *claim)
{
    if (!claim->verified || claim->resigning || zab_claim_is_out(claim)) {
        return 0;
    }
    zab_session_info info;
    zab_session_get_info(claim->session, &info);
    bool held = info.id == claim->session_id && info.now_us < info.held_until_us;
    return held ? info.held_until_us : 0;
}

static void copy_grant(const zab_claim *claim, uint64_t until_us, zab_grant *grant)
{
    if (grant == NULL) {
        return;
    }
    bool held = until_us != 0;
    grant->held = held;
    grant->error = claim->error;
    grant->token = held ? claim->token : 0;
    grant->held_until_us = claim->options.kind != ZAB_CLAIM_OBSERVER ? until_us : 0;
    const char *path = held ? claim->own.path : "";
    const char *name = held ? claim->name : "";
    memcpy(grant->path, path, strlen(path) + 1);
    memcpy(grant->name, name, strlen(name) + 1);
}

/* A callback may release or resign, which is one more change to tell of. */
static void tell_host(zab_claim *claim)
{
    while (claim->options.on_change != NULL) {
        void (*on_change)(void *, const zab_grant *) = claim->options.on_change;
        uint64_t until_us = held_until(claim);
        zab_zxid token = until_us != 0 ? claim->token : 0;
        if (token == claim->told_token && claim->error == claim->told_error) {
            break;
        }
        zab_grant grant;
        copy_grant(claim, until_us, &grant);
        claim->told_token = token;
        claim->told_error = claim->error;
        claim->calling = true;
        claim->caller = pthread_self();
        pthread_mutex_unlock(&claim->lock);
        on_change(claim->options.arg, &grant);
        pthread_mutex_lock(&claim->lock);
        claim->calling = false;
    }
}

/* Ends a callback of the session, and unlocks the claim. */
static void end_turn(zab_claim *claim, bool last)
{
    void (*done)(void *, int) = last ? claim->done : NULL;
    void *arg = claim->options.arg;
    int error = claim->release_error;
    claim->detached = last;
    claim->closed |= last;
    pthread_cond_broadcast(&claim->changed);
    unlock_or_free(claim);
    if (done != NULL) {
        done(arg, error);
    }
}

static void lose_session(zab_claim *claim)
{
    zab_claim_reserve_name(claim, false);
    claim->closed = true;
    claim->release_error = ZAB_ECLOSED;
    claim->error = zab_claim_is_out(claim) ? claim->error : ZAB_ECLOSED;
}

static bool is_final(int error)
{
    return error == ZAB_ENOAUTH || error == ZAB_EINVAL || error == ZAB_EEPHEMERAL ||
           error == ZAB_ETOOBIG || error == ZAB_EUNSUPPORTED || error == ZAB_ENONODE ||
           error == ZAB_EQUOTA || error == ZAB_EREADONLY || error == ZAB_ELOST;
}

void zab_claim_on_result(void *arg, const zab_result *result)
{
    zab_claim *claim = arg;
    pthread_mutex_lock(&claim->lock);
    if (claim->step == ZAB_STEP_STOP_LISTENING || claim->closed) {
        end_turn(claim, true);
        return;
    }
    int error = zab_claim_take_result(claim, result);
    claim->busy = false;
    claim->outdated |= error != ZAB_OK;
    if (is_final(error)) {
        zab_claim_fail(claim, error);
    }
    tell_host(claim);
    /* Any other failure is tried again at the session's next event, so that it cannot spin. */
    if (error == ZAB_OK || is_final(error) || zab_claim_is_gone(claim)) {
        zab_claim_advance(claim);
    }
    end_turn(claim, false);
}

void zab_claim_on_event(void *arg, const zab_event *event)
{
    zab_claim *claim = arg;
    pthread_mutex_lock(&claim->lock);
    if (event->type == ZAB_EVENT_CLOSED) {
        lose_session(claim);
    } else {
        zab_claim_take_event(claim, event);
    }
    tell_host(claim);
    if (!claim->closed) {
        zab_claim_advance(claim);
    }
    end_turn(claim, claim->closed && !claim->busy);
}

/* Has the driving thread plan again. If this is refused, the session's next event does. */
static void wake(zab_claim *claim)
{
    claim->outdated = true;
    if (!claim->busy && !claim->closed) {
        claim->step = ZAB_STEP_LISTEN;
        (void)zab_claim_submit(claim);
    }
    pthread_cond_broadcast(&claim->changed);
}

static int check_options(const zab_claim_options *options)
{
    zab_claim_kind kind = options->kind;
    const char *path = options->path;
    const char *name = options->name;
    bool counts = kind == ZAB_CLAIM_PERMIT || kind == ZAB_CLAIM_BARRIER;
    bool member = kind == ZAB_CLAIM_MEMBER;
    if (kind < ZAB_CLAIM_LEADER || kind > ZAB_CLAIM_OBSERVER || counts != (options->count > 0) ||
        path == NULL || path[0] != '/' ||
        (path[strlen(path) - 1] == '/' && (path[1] != '\0' || kind == ZAB_CLAIM_BARRIER)) ||
        (options->data.size > 0 && (!member || options->data.data == NULL)) ||
        (options->delay_ms > 0 && zab_line_marker(kind) == NULL) ||
        (member && name != NULL && (name[0] == '\0' || strchr(name, '/') != NULL))) {
        return ZAB_EINVAL;
    }
    bool fits = strlen(path) <= ZAB_CLAIM_PATH_MAX && options->data.size <= ZAB_DATA_MAX &&
                options->delay_ms <= ZAB_DELAY_MAX_MS &&
                (name == NULL || strlen(name) <= ZAB_CLAIM_NAME_MAX);
    return fits ? ZAB_OK : ZAB_ETOOBIG;
}

static void lay_out(zab_place *place, const char *path, const char *below, const char *marker)
{
    int size = snprintf(place->path, sizeof place->path, "%s%s", path[1] ? path : "", below);
    place->folder_size = (size_t)size;
    place->marker = marker;
}

static zab_claim *make_claim(zab_session *session, const zab_claim_options *options)
{
    const zab_env *env = zab_session_env(session);
    const char *name = options->name != NULL ? options->name : "";
    zab_claim_kind kind = options->kind;
    zab_bytes value = kind == ZAB_CLAIM_MEMBER ? options->data : (zab_bytes){name, strlen(name)};
    zab_claim *claim = zab_zalloc(env, sizeof *claim + value.size);
    if (claim == NULL) {
        return NULL;
    }
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&claim->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&claim->lock, NULL);
    claim->env = *env;
    claim->session = session;
    claim->options = (zab_claim_options){.kind = kind,
                                         .count = options->count,
                                         .timeout_ms = options->timeout_ms,
                                         .on_change = options->on_change,
                                         .arg = options->arg,
                                         .delay_ms = options->delay_ms};
    memcpy(claim->name, name, strlen(name) + 1);
    if (value.size > 0) {
        memcpy(claim->value, value.data, value.size);
    }
    claim->value_size = value.size;
    claim->at = &claim->own;
    lay_out(&claim->own, options->path, kind == ZAB_CLAIM_PERMIT ? "/leases" : "",
            zab_line_marker(kind));
    lay_out(&claim->gate, options->path, "/locks", zab_line_marker(ZAB_CLAIM_LOCK));
    return claim;
}

static int share_place(zab_claim *claim, zab_claim *outer)
{
    zab_claim_kind kind = claim->options.kind;
    size_t folder_size = claim->own.folder_size;
    pthread_mutex_lock(&outer->lock);
    bool allowed = (kind == ZAB_CLAIM_LOCK || kind == ZAB_CLAIM_READ || kind == ZAB_CLAIM_WRITE) &&
                   (kind == outer->options.kind ||
                    (kind == ZAB_CLAIM_READ && outer->options.kind == ZAB_CLAIM_WRITE)) &&
                   outer->session == claim->session && outer->own.folder_size == folder_size &&
                   memcmp(outer->own.path, claim->own.path, folder_size) == 0;
    bool has_place = outer->was_held && !zab_claim_is_out(outer);
    memcpy(claim->outer, outer->own.path, sizeof claim->outer);
    claim->token = outer->token;
    claim->options.delay_ms = zab_max(claim->options.delay_ms, outer->options.delay_ms);
    pthread_mutex_unlock(&outer->lock);
    return !allowed ? ZAB_EINVAL : (has_place ? ZAB_OK : ZAB_ELOST);
}

/* The timer only brings an event; the deadline is what counts. */
static int start_timer(zab_claim *claim, zab_done_fn *done)
{
    uint64_t timeout_ms = claim->options.timeout_ms;
    claim->deadline_us = timeout_ms != 0 ? zab_now_us(&claim->env) + 1000 * timeout_ms : ZAB_NEVER;
    zab_op op = {ZAB_ADD_WATCH, .ttl_ms = timeout_ms, .watch = zab_claim_on_event,
                 .watch_arg = claim};
    return zab_submit(claim->session, &op, done, claim);
}

int zab_claim_start(zab_session *session, const zab_claim_options *options, zab_claim **claim)
{
    if (claim == NULL) {
        return ZAB_EINVAL;
    }
    *claim = NULL;
    zab_claim_options copy;
    int error = session != NULL ? zab_options_copy(&copy, sizeof copy, options, "options", NULL)
                                : ZAB_EINVAL;
    error = error == ZAB_OK ? check_options(&copy) : error;
    if (error != ZAB_OK) {
        return error;
    }
    zab_claim *made = make_claim(session, &copy);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    error = copy.within != NULL ? share_place(made, copy.within) : ZAB_OK;
    if (error == ZAB_OK) {
        *claim = made;
        made->busy = true;
        error = start_timer(made, zab_claim_on_result);
    }
    if (error != ZAB_OK) {
        *claim = NULL;
        free_claim(made);
    }
    return error;
}

bool zab_claim_held(zab_claim *claim, zab_grant *grant)
{
    pthread_mutex_lock(&claim->lock);
    uint64_t until_us = held_until(claim);
    copy_grant(claim, until_us, grant);
    pthread_mutex_unlock(&claim->lock);
    return until_us != 0;
}

static bool on_driving_thread(const zab_claim *claim)
{
    zab_session_info info = {.is_driver =
                                 claim->calling && pthread_equal(claim->caller, pthread_self())};
    if (!claim->closed) {
        zab_session_get_info(claim->session, &info);
    }
    return info.is_driver;
}

/* On the clock by which await_change waits. */
static uint64_t time_after(const zab_claim *claim, uint32_t ms)
{
    if (ms == 0) {
        return ZAB_NEVER;
    }
    if (claim->env.drive != NULL) {
        return zab_now_us(&claim->env) + UINT64_C(1000) * ms;
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000 + UINT64_C(1000) * ms;
}

/* Returns false once `end_us` has passed. */
static bool await_change(zab_claim *claim, uint64_t end_us)
{
    bool in_time;
    claim->waiters++;
    if (claim->env.drive != NULL) {
        pthread_mutex_unlock(&claim->lock);
        claim->env.drive(claim->env.arg);
        pthread_mutex_lock(&claim->lock);
        in_time = zab_now_us(&claim->env) < end_us;
    } else if (end_us == ZAB_NEVER) {
        in_time = pthread_cond_wait(&claim->changed, &claim->lock) == 0;
    } else {
        struct timespec end = {(time_t)(end_us / 1000000), (long)(end_us % 1000000) * 1000};
        in_time = pthread_cond_timedwait(&claim->changed, &claim->lock, &end) == 0;
    }
    claim->waiters--;
    return in_time;
}

int zab_claim_wait(zab_claim *claim, uint32_t timeout_ms, zab_grant *grant)
{
    uint64_t end_us = time_after(claim, timeout_ms);
    pthread_mutex_lock(&claim->lock);
    int error = on_driving_thread(claim) ? ZAB_EDEADLOCK : ZAB_OK;
    uint64_t until_us = 0;
    bool in_time = true;
    while (error == ZAB_OK && (until_us = held_until(claim)) == 0) {
        if (zab_claim_is_out(claim)) {
            error = claim->error != ZAB_OK ? claim->error : ZAB_ELOST;
        } else if (in_time) {
            in_time = await_change(claim, end_us);
        } else {
            error = ZAB_ETIMEDOUT;
        }
    }
    copy_grant(claim, until_us, grant);
    unlock_or_free(claim);
    return error;
}

void zab_claim_resign(zab_claim *claim)
{
    pthread_mutex_lock(&claim->lock);
    if (!zab_claim_is_out(claim)) {
        claim->resigning = zab_claim_stands_again(claim);
        claim->error = claim->resigning ? ZAB_OK : ZAB_ELOST;
        wake(claim);
    }
    pthread_mutex_unlock(&claim->lock);
}

static void begin_release(zab_claim *claim)
{
    claim->deadline_us = ZAB_NEVER;
    if (zab_barrier_awaits_others(claim) && !claim->closed) {
        (void)start_timer(claim, NULL);
    }
    claim->released = true;
    wake(claim);
}

int zab_claim_release(zab_claim *claim, void (*done)(void *arg, int error))
{
    if (claim == NULL) {
        return ZAB_OK;
    }
    pthread_mutex_lock(&claim->lock);
    int error = claim->detached ? ZAB_ECLOSED : ZAB_OK;
    claim->done = done;
    begin_release(claim);
    unlock_or_free(claim);
    return error;
}

int zab_claim_release_wait(zab_claim *claim, uint32_t timeout_ms)
{
    if (claim == NULL) {
        return ZAB_OK;
    }
    uint64_t end_us = time_after(claim, timeout_ms);
    pthread_mutex_lock(&claim->lock);
    if (on_driving_thread(claim)) {
        pthread_mutex_unlock(&claim->lock);
        return ZAB_EDEADLOCK;
    }
    begin_release(claim);
    while (!claim->detached && await_change(claim, end_us)) {
    }
    claim->options.on_change = NULL;
    while (claim->calling) {
        (void)await_change(claim, ZAB_NEVER);
    }
    int error = claim->detached ? claim->release_error : ZAB_ETIMEDOUT;
    unlock_or_free(claim);
    return error;
}
