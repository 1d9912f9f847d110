/* A claim's handle: what the host asks, on any thread, and what it is told.
 *
 * Whether a claim is held is worked out from the session's "held until" at each asking, so the
 * answer is right even if the driving thread is stuck. The host's calls only note a wish, and wake
 * that thread to act on it. */
#include "tree/recipes/claim.h"

#include <stdio.h>

#undef zab_claim_held
#undef zab_claim_wait

/* Returns 0 unless the claim is held. A grant holds only in the session in which its znode was
 * seen, and not in one that has replaced it after an expiry. */
static uint64_t held_until(const zab_claim *claim)
{
    bool seen =
        claim->standing == ZAB_STANDING_HOLDING || claim->standing == ZAB_STANDING_OBSERVING;
    if (!seen || zab_claim_is_leaving(claim)) {
        return 0;
    }
    zab_session_info info = zab_recipe_session_info(&claim->recipe);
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

/* The parent holds the claim, if anyone does. */
static void deny_grant(zab_grant *grant)
{
    if (grant != NULL) {
        *grant = (zab_grant){.error = ZAB_EFORKED};
    }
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
        zab_recipe_begin_call(&claim->recipe);
        on_change(claim->options.arg, &grant);
        zab_recipe_end_call(&claim->recipe);
    }
}

/* A claim that only tries may end as it advances. The callback for that may release it. */
static void advance(zab_claim *claim)
{
    int error = claim->error;
    zab_claim_advance(claim);
    if (claim->error != error) {
        tell_host(claim);
    }
}

/* Ends a callback of the session, and unlocks the claim. */
static void end_callback(zab_claim *claim, bool last)
{
    void (*done)(void *, int) = last ? claim->done : NULL;
    void *arg = claim->options.arg;
    int error = claim->release_error;
    if (last) {
        claim->recipe.attachment = ZAB_RECIPE_DETACHED;
    }
    pthread_cond_broadcast(&claim->recipe.changed);
    zab_recipe_unlock(&claim->recipe);
    if (done != NULL) {
        done(arg, error);
    }
}

static bool is_final(int error)
{
    return error == ZAB_ENOAUTH || error == ZAB_EBADACL || error == ZAB_EINVAL ||
           error == ZAB_EEPHEMERAL || error == ZAB_ETOOBIG || error == ZAB_EUNSUPPORTED ||
           error == ZAB_ENONODE || error == ZAB_EQUOTA || error == ZAB_EFULL ||
           error == ZAB_EREADONLY || error == ZAB_ELOST;
}

/* Any verdict settles, even a refusal. */
static int take_settled(zab_claim *claim, int error)
{
    claim->is_unsettled = error != ZAB_OK && !is_final(error);
    claim->step = ZAB_STEP_PLAN;
    return claim->is_unsettled ? error : ZAB_OK;
}

static void on_result(void *arg, const zab_result *result)
{
    zab_claim *claim = arg;
    pthread_mutex_lock(&claim->recipe.lock);
    if (claim->step == ZAB_STEP_STOP_LISTENING || !zab_recipe_is_attached(&claim->recipe)) {
        end_callback(claim, true);
        return;
    }
    /* No result tells the host of an ancestor, so a claim may end with that unknown. */
    claim->is_unsettled |= result->error == ZAB_EUNKNOWN && claim->step != ZAB_STEP_CREATE_ANCESTOR;
    int error = claim->step == ZAB_STEP_SETTLE ? take_settled(claim, result->error)
                                               : zab_claim_take_result(claim, result);
    claim->recipe.open--;
    claim->outdated |= error != ZAB_OK;
    if (is_final(error)) {
        zab_claim_fail(claim, error);
    }
    tell_host(claim);
    /* Any other failure is tried again at the session's next event, so that it cannot spin. */
    if (error == ZAB_OK || is_final(error) || zab_claim_is_gone(claim)) {
        advance(claim);
    }
    end_callback(claim, false);
}

static void on_event(void *arg, const zab_event *event)
{
    zab_claim *claim = arg;
    pthread_mutex_lock(&claim->recipe.lock);
    if (event->type == ZAB_EVENT_CLOSED) {
        zab_claim_reserve_name(claim, false);
        claim->recipe.attachment = ZAB_RECIPE_DRAINING;
        claim->release_error = ZAB_ECLOSED;
        claim->error = zab_claim_is_out(claim) ? claim->error : ZAB_ECLOSED;
    } else {
        zab_claim_take_event(claim, event);
    }
    tell_host(claim);
    if (zab_recipe_is_attached(&claim->recipe)) {
        advance(claim);
    }
    end_callback(claim, !zab_recipe_is_attached(&claim->recipe) && claim->recipe.open == 0);
}

static const zab_recipe_ops claim_ops = {.on_result = on_result, .on_event = on_event};

/* Has the driving thread plan again. If this is refused, the session's next event does. */
static void wake(zab_claim *claim)
{
    claim->outdated = true;
    if (claim->recipe.open == 0 && zab_recipe_is_attached(&claim->recipe)) {
        claim->step = ZAB_STEP_LISTEN;
        (void)zab_recipe_watch(&claim->recipe, (zab_op){.type = ZAB_ADD_WATCH});
    }
    pthread_cond_broadcast(&claim->recipe.changed);
}

/* Returns the reason to refuse the options, or NULL. */
static const char *find_mistake(const zab_claim_options *options)
{
    zab_claim_kind kind = options->kind;
    const char *path = options->path;
    const char *name = options->name;
    bool counts = kind == ZAB_CLAIM_PERMIT || kind == ZAB_CLAIM_BARRIER;
    bool member = kind == ZAB_CLAIM_MEMBER;
    if (kind < ZAB_CLAIM_LEADER || kind > ZAB_CLAIM_OBSERVER) {
        return "`kind` is not a zab_claim_kind";
    }
    if (path == NULL || path[0] != '/' || (path[1] != '\0' && path[strlen(path) - 1] == '/')) {
        return ZAB_BAD_PATH;
    }
    if (kind == ZAB_CLAIM_BARRIER && path[1] == '\0') {
        return "a barrier deletes its `path`, so that cannot be the root";
    }
    if (counts != (options->count > 0)) {
        return "a permit or a barrier needs a `count`, and no other claim takes one";
    }
    if (options->data.size > 0 && (!member || options->data.data == NULL)) {
        return "only a member takes `data`, and with a size it must not be NULL";
    }
    if (options->delay_ms > 0 && zab_line_marker(kind) == NULL) {
        return "a member, a barrier or an observer takes no `delay_ms`";
    }
    if (member && name != NULL && (name[0] == '\0' || strchr(name, '/') != NULL)) {
        return "a member's `name` is not empty, and has no slash";
    }
    if (options->no_wait && (kind == ZAB_CLAIM_BARRIER || kind == ZAB_CLAIM_OBSERVER)) {
        return "a barrier or an observer takes no `no_wait`";
    }
    return NULL;
}

static int check_options(zab_session *session, const zab_claim_options *options)
{
    const char *path = options->path;
    const char *name = options->name;
    const char *mistake = find_mistake(options);
    if (mistake != NULL) {
        return zab_session_refuse(session, mistake);
    }
    zab_session_note_data(session, options->data);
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
    const char *name = options->name != NULL ? options->name : "";
    zab_claim_kind kind = options->kind;
    zab_bytes value = kind == ZAB_CLAIM_MEMBER ? options->data : (zab_bytes){name, strlen(name)};
    zab_claim *claim = zab_recipe_make(session, &claim_ops, sizeof *claim + value.size);
    if (claim == NULL) {
        return NULL;
    }
    claim->options = (zab_claim_options){.kind = kind,
                                         .count = options->count,
                                         .timeout_ms = options->timeout_ms,
                                         .delay_ms = options->delay_ms,
                                         .no_wait = options->no_wait,
                                         .on_change = options->on_change,
                                         .arg = options->arg};
    memcpy(claim->name, name, strlen(name) + 1);
    if (value.size > 0) {
        memcpy(claim->value, value.data, value.size);
    }
    claim->value_size = value.size;
    claim->at = &claim->own;
    lay_out(&claim->own, options->path, kind == ZAB_CLAIM_PERMIT ? "/leases" : "",
            zab_line_marker(kind));
    lay_out(&claim->waiting, options->path, "/locks", zab_line_marker(ZAB_CLAIM_LOCK));
    return claim;
}

/* Nests the claim within one that has had its turn, and whose rights include its own. */
static int share_place(zab_claim *claim, zab_claim *outer)
{
    if (zab_recipe_is_inherited(&outer->recipe)) {
        return ZAB_EFORKED;
    }
    zab_claim_kind kind = claim->options.kind;
    size_t folder_size = claim->own.folder_size;
    pthread_mutex_lock(&outer->recipe.lock);
    bool allowed = (kind == ZAB_CLAIM_LOCK || kind == ZAB_CLAIM_READ || kind == ZAB_CLAIM_WRITE) &&
                   (kind == outer->options.kind ||
                    (kind == ZAB_CLAIM_READ && outer->options.kind == ZAB_CLAIM_WRITE)) &&
                   outer->recipe.session == claim->recipe.session &&
                   outer->own.folder_size == folder_size &&
                   memcmp(outer->own.path, claim->own.path, folder_size) == 0;
    bool has_place = zab_claim_was_held(outer) && !zab_claim_is_out(outer);
    memcpy(claim->outer, outer->own.path, sizeof claim->outer);
    claim->token = outer->token;
    claim->options.delay_ms = zab_max(claim->options.delay_ms, outer->options.delay_ms);
    pthread_mutex_unlock(&outer->recipe.lock);
    if (!allowed) {
        return zab_session_refuse(
            claim->recipe.session,
            "`within` must be a lock of the same session, path and kind, or a write around a read");
    }
    return has_place ? ZAB_OK : ZAB_ELOST;
}

int zab_claim_start(zab_session *session, const zab_claim_options *options, zab_claim **claim)
{
    if (claim == NULL) {
        return zab_session_refuse(session, "`claim` is NULL");
    }
    *claim = NULL;
    zab_claim_options copy;
    int error = zab_recipe_copy_options(session, &copy, sizeof copy, options);
    if (error != ZAB_OK || (error = check_options(session, &copy)) != ZAB_OK) {
        return error;
    }
    zab_claim *made = make_claim(session, &copy);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    error = zab_recipe_set_acl(&made->recipe, copy.acl, copy.acl_count);
    if (error == ZAB_OK && copy.within != NULL) {
        error = share_place(made, copy.within);
    }
    if (error == ZAB_OK) {
        *claim = made;
        made->deadline_us = zab_recipe_deadline_us(&made->recipe, copy.timeout_ms);
        error = zab_recipe_watch(&made->recipe, (zab_op){ZAB_ADD_WATCH, .ttl_ms = copy.timeout_ms});
    }
    if (error != ZAB_OK) {
        *claim = NULL;
        zab_recipe_free(&made->recipe);
    }
    return error;
}

bool zab_claim_held(zab_claim *claim, zab_grant *grant)
{
    if (zab_recipe_is_inherited(&claim->recipe)) {
        deny_grant(grant);
        return false;
    }
    pthread_mutex_lock(&claim->recipe.lock);
    uint64_t until_us = held_until(claim);
    copy_grant(claim, until_us, grant);
    pthread_mutex_unlock(&claim->recipe.lock);
    return until_us != 0;
}

bool zab_claim_held_sized(size_t size, zab_claim *claim, zab_grant *grant)
{
    if (size == sizeof *grant) { /* a grant is large, and a holder asks before every act */
        return zab_claim_held(claim, grant);
    }
    zab_grant own;
    bool held = zab_claim_held(claim, grant != NULL ? &own : NULL);
    zab_output_copy(grant, size, &own, sizeof own);
    return held;
}

int zab_claim_wait(zab_claim *claim, uint32_t timeout_ms, zab_grant *grant)
{
    if (zab_recipe_is_inherited(&claim->recipe)) {
        deny_grant(grant);
        return ZAB_EFORKED;
    }
    uint64_t end_us = zab_recipe_wait_end_us(&claim->recipe, timeout_ms);
    pthread_mutex_lock(&claim->recipe.lock);
    int error = zab_recipe_would_deadlock(&claim->recipe) ? ZAB_EDEADLOCK : ZAB_OK;
    uint64_t until_us = 0;
    bool in_time = true;
    while (error == ZAB_OK && (until_us = held_until(claim)) == 0) {
        if (zab_claim_is_out(claim)) {
            error = claim->error != ZAB_OK ? claim->error : ZAB_ELOST;
        } else if (in_time) {
            in_time = zab_recipe_wait(&claim->recipe, end_us);
        } else {
            error = ZAB_ETIMEDOUT;
        }
    }
    copy_grant(claim, until_us, grant);
    zab_recipe_unlock(&claim->recipe);
    return error;
}

int zab_claim_wait_sized(size_t size, zab_claim *claim, uint32_t timeout_ms, zab_grant *grant)
{
    zab_grant own;
    int error = zab_claim_wait(claim, timeout_ms, &own);
    zab_output_copy(grant, size, &own, sizeof own);
    return error;
}

void zab_claim_resign(zab_claim *claim)
{
    if (zab_recipe_is_inherited(&claim->recipe)) {
        return;
    }
    pthread_mutex_lock(&claim->recipe.lock);
    if (!zab_claim_is_out(claim)) {
        claim->resigning = zab_claim_stands_again(claim);
        claim->error = claim->resigning ? ZAB_OK : ZAB_ELOST;
        wake(claim);
    }
    pthread_mutex_unlock(&claim->recipe.lock);
}

static void begin_release(zab_claim *claim)
{
    claim->deadline_us = ZAB_NEVER;
    if (zab_barrier_awaits_others(claim) && zab_recipe_is_attached(&claim->recipe)) {
        claim->deadline_us = zab_recipe_deadline_us(&claim->recipe, claim->options.timeout_ms);
        (void)zab_recipe_set_timer(&claim->recipe, claim->options.timeout_ms);
    }
    claim->recipe.released = true;
    wake(claim);
}

int zab_claim_release(zab_claim *claim, void (*done)(void *arg, int error))
{
    if (claim == NULL) {
        return ZAB_OK;
    }
    if (zab_recipe_is_inherited(&claim->recipe)) {
        return ZAB_EFORKED;
    }
    pthread_mutex_lock(&claim->recipe.lock);
    int error = claim->recipe.attachment == ZAB_RECIPE_DETACHED ? ZAB_ECLOSED : ZAB_OK;
    claim->done = done;
    begin_release(claim);
    zab_recipe_unlock(&claim->recipe);
    return error;
}

int zab_claim_release_wait(zab_claim *claim, uint32_t timeout_ms)
{
    if (claim == NULL) {
        return ZAB_OK;
    }
    if (zab_recipe_is_inherited(&claim->recipe)) {
        return ZAB_EFORKED;
    }
    uint64_t end_us = zab_recipe_wait_end_us(&claim->recipe, timeout_ms);
    pthread_mutex_lock(&claim->recipe.lock);
    if (zab_recipe_would_deadlock(&claim->recipe)) {
        pthread_mutex_unlock(&claim->recipe.lock);
        return ZAB_EDEADLOCK;
    }
    begin_release(claim);
    while (claim->recipe.attachment != ZAB_RECIPE_DETACHED &&
           zab_recipe_wait(&claim->recipe, end_us)) {
    }
    claim->options.on_change = NULL;
    zab_recipe_await_call(&claim->recipe);
    int error =
        claim->recipe.attachment == ZAB_RECIPE_DETACHED ? claim->release_error : ZAB_ETIMEDOUT;
    zab_recipe_unlock(&claim->recipe);
    return error;
}
