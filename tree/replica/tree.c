/* Opens and closes a tree, and follows the role of its broadcast. */
#include "tree/replica/replica.h"

#include "tree/store/trust.h"
#include "zab/base/memory.h"
#include "zab/base/vtables.h"

/* The events of one write take at most one of so many shares of memory. */
enum { EVENT_SHARES = 15, EVENT_MIN_BYTES = 1 << 20 };

static void begin_host_call(void *arg)
{
    zab_tree_begin_callback(arg);
}

static void end_host_call(void *arg)
{
    zab_tree_end_callback(arg);
}

static void on_status(void *arg, const zab_status *status)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    tree->has_leader = status->leader != 0;
    tree->leader = status->leader;
    bool starts_to_serve = tree->has_leader && !tree->has_served;
    if (starts_to_serve) {
        zab_warn_if_root_stays_open(tree);
    }
    tree->has_served |= tree->has_leader;
    tree->leading_epoch = status->role == ZAB_LEADING ? status->epoch : 0;
    tree->halted |= status->role == ZAB_HALTED;
    tree->removed = status->role == ZAB_REMOVED;
    zab_expiry_restart_all(tree);
    zab_lease_restart(tree);
    tree->caching.drop_due_us = 0;
    if (tree->on_status != NULL) {
        zab_tree_begin_callback(tree);
        tree->on_status(tree->arg, status);
        zab_tree_end_callback(tree);
    }
    zab_lock_release(&tree->lock);
}

static void wake(void *arg)
{
    const zab_tree *tree = arg;
    if (tree->wake != NULL) {
        tree->wake(tree->arg);
    }
}

static void destroy(zab_tree *tree)
{
    zab_env env = tree->env;
    for (zab_handle *handle; (handle = zab_tree_next_handle(tree, NULL)) != NULL;) {
        (void)zab_watch_free_dropped(&handle->life.watchers, SIZE_MAX);
        (void)zab_continuous_free_dropped(handle, SIZE_MAX);
        zab_handle_free(handle);
    }
    zab_window_trim(&tree->window, &tree->store, 0);
    zab_lines_clear(tree);
    zab_host_machine_free(&tree->host);
    zab_store_free(&tree->store);
    (void)zab_audit_run(tree, ZAB_NEVER);
    zab_buf_free(&tree->audit.scratch);
    zab_free(&env, tree->guesses);
    zab_free(&env, tree->settings.sasl_super_users);
    zab_free(&env, tree->settings.super_digest);
    zab_buf_free(&tree->watches.notices);
    zab_buf_free(&tree->watches.paths);
    zab_buf_free(&tree->continuous.due);
    zab_buf_free(&tree->config);
    zab_buf_free(&tree->changes);
    zab_buf_free(&tree->payload);
    zab_buf_free(&tree->output);
    zab_lock_destroy(&tree->lock);
    zab_fork_guard_close(tree->fork_guard);
    zab_free(&env, tree);
}

static int create(const zab_broadcast_options *options, const zab_tree_options *settings,
                  zab_tree **created, zab_reason *why)
{
    zab_env env;
    uint64_t token;
    int error = zab_env_init(&env, options->env, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (env.random(env.arg, &token, sizeof token) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EIO, "the source of randomness failed");
    }
    zab_tree *tree = zab_alloc(&env, sizeof *tree);
    if (tree == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    const zab_buf scratch = {.env = &tree->env};
    *tree = (zab_tree){.env = env,
                       .on_status = options->on_status,
                       .wake = options->wake,
                       .arg = options->arg,
                       .token = zab_token_make(options->id, token),
                       .throttle = zab_throttle_start(),
                       .watches = {.table = {.env = &tree->env, .drops_later = true},
                                   .notices = scratch,
                                   .paths = scratch},
                       .continuous.due = scratch,
                       .audit.scratch = scratch,
                       .config = scratch,
                       .changes = scratch,
                       .payload = scratch,
                       .output = scratch};
    zab_lock_init(&tree->lock);
    error = zab_store_init(&tree->store, &tree->env, zab_tree_observer(tree)) != ZAB_OK
                ? ZAB_FAIL(why, ZAB_ENOMEM, "out of memory")
                : zab_settings_copy(&tree->settings, settings, &tree->env, why);
    if (error == ZAB_OK) {
        zab_host_calls calls = {tree, begin_host_call, end_host_call};
        error = zab_host_machine_init(&tree->host, &tree->store, options->machine, calls, why);
    }
    if (error == ZAB_OK) {
        error = zab_fork_guard_open(&env, &tree->fork_guard, why);
    }
    if (error != ZAB_OK) {
        destroy(tree);
        return error;
    }
    tree->window.bytes_max = tree->settings.history_bytes;
    tree->watches.event_bytes_max =
        (size_t)zab_memory_share(&env, EVENT_SHARES, EVENT_MIN_BYTES, ZAB_EVENT_BYTES_MAX);
    *created = tree;
    return ZAB_OK;
}

int zab_tree_open(const zab_broadcast_options *broadcast, const zab_tree_options *options,
                  zab_tree **tree, zab_reason *why)
{
    zab_broadcast_options own;
    zab_tree *opened = NULL;
    *tree = NULL;
    int error = zab_options_copy(&own, sizeof own, broadcast, "zab_broadcast_options", why);
    if (error == ZAB_OK) {
        error = create(&own, options, &opened, why);
    }
    own.size = sizeof own;
    if (error != ZAB_OK) {
        zab_close_vtables(own.transport, own.storage);
        return error;
    }
    zab_machine machine = zab_tree_machine(opened, own.machine != NULL);
    own.machine = &machine;
    own.on_status = on_status;
    own.wake = wake;
    own.arg = opened;
    error = zab_broadcast_open(&own, &opened->broadcast, why);
    if (error != ZAB_OK) {
        destroy(opened);
        return error;
    }
    *tree = opened;
    return ZAB_OK;
}

/* A drain waits only for the ends of the host's own sessions, and a halted tree ends none. */
static bool is_drained(const zab_handle *handle)
{
    if (handle->client || handle->life.end.type != ZAB_END || handle->tree->halted) {
        return true;
    }
    return handle->life.state == ZAB_LIFE_RELEASED && handle->fence == 0 && !handle->control_open;
}

bool zab_tree_drain(zab_tree *tree)
{
    if (zab_is_inherited(tree->fork_guard)) {
        return true;
    }
    bool drained = true;
    zab_lock_take(&tree->lock);
    tree->draining = true;
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        if (!handle->client && handle->life.end.type == 0) {
            handle->life.end.type = ZAB_END;
            zab_handle_schedule(handle);
        }
        drained &= is_drained(handle);
    }
    zab_lock_release(&tree->lock);
    return drained;
}

/* The last callbacks run first, while everything that they may touch is still there. */
int zab_tree_close(zab_tree *tree)
{
    if (tree == NULL) {
        return ZAB_OK;
    }
    if (zab_is_inherited(tree->fork_guard)) {
        return ZAB_EFORKED;
    }
    zab_lock_take(&tree->lock);
    if (tree->in_callback) {
        zab_lock_release(&tree->lock);
        return ZAB_EDEADLOCK;
    }
    tree->closing = true;
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        if (handle->life.state != ZAB_LIFE_RELEASED) {
            zab_handle_release(handle, handle->closing ? ZAB_EUNKNOWN : ZAB_ECLOSED);
        }
    }
    zab_lock_release(&tree->lock);
    (void)zab_broadcast_close(tree->broadcast);
    destroy(tree);
    return ZAB_OK;
}

zab_broadcast *zab_tree_broadcast(zab_tree *tree)
{
    return tree->broadcast;
}
