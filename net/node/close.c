/* The two ways to end a node. zab_close drains it on the calling thread, and then frees it.
 * zab_shutdown takes the waits beforehand, in the node's own loop. */
#include "net/node/node.h"

/* Services outlive the tree, whose last callbacks they receive. */
void zab_node_free(zab_node *node)
{
    node->entered = true;
    (void)zab_node_start_services(node, 0);
    zab_remote_close(node->remote);
    (void)(node->tree != NULL ? zab_tree_close(node->tree) : zab_broadcast_close(node->broadcast));
    (void)zab_node_start_services(node, 0);
    while (node->services != NULL) {
        zab_service *service = node->services;
        node->services = service->next;
        zab_loop_remove_hook(node->loop, &service->hook);
        service->close(service->self);
    }
    zab_loop_close(node->loop);
    zab_env env = node->env;
    zab_free(&env, node->folder);
    zab_free(&env, node);
}

static void on_settled(void *arg, int error, zab_zxid zxid)
{
    (void)error, (void)zxid;
    ((zab_node *)arg)->settled = true;
}

/* A graceful close calls this, and then turns the loop until the node is drained. */
static void start_drain(zab_node *node)
{
    if (node->broadcast != NULL) {
        zab_broadcast_end_lease(node->broadcast);
    }
    node->settled =
        node->remote != NULL || zab_broadcast_barrier(node->broadcast, on_settled, node) != ZAB_OK;
}

/* The first call ends the host's sessions. */
static bool is_drained(const zab_node *node)
{
    if (node->remote != NULL) {
        return zab_remote_drain(node->remote);
    }
    return (node->tree == NULL || zab_tree_drain(node->tree)) && node->settled;
}

/* Drives the node on the calling thread until what it was given is done. */
static int drain(zab_node *node, uint32_t grace_ms)
{
    uint64_t end_us = zab_now_us(&node->env) + UINT64_C(1000) * grace_ms;
    node->entered = true;
    start_drain(node);
    for (int wait_ms = 0; !is_drained(node);) {
        uint64_t now_us = zab_now_us(&node->env);
        if (now_us >= end_us) {
            return ZAB_ETIMEDOUT;
        }
        wait_ms = zab_loop_turn(node->loop,
                                (int)zab_min((uint64_t)wait_ms, (end_us - now_us) / 1000 + 1));
    }
    return ZAB_OK;
}

int zab_close(zab_node *node, uint32_t grace_ms)
{
    if (node == NULL) {
        return ZAB_OK;
    }
    if (zab_node_is_inherited(node)) {
        return ZAB_EFORKED;
    }
    if (node->entered || (node->has_thread && zab_node_is_driver(node))) {
        return ZAB_EDEADLOCK;
    }
    if (node->has_thread) {
        node->stopping = true;
        zab_loop_wake(node->loop);
        pthread_join(node->thread, NULL);
    }
    bool has_shut_down = node->wind_down.closer.started;
    int error = grace_ms > 0 && !has_shut_down ? drain(node, grace_ms) : ZAB_OK;
    zab_node_free(node);
    return error;
}

/* zab_shutdown: the waits of zab_close, taken a turn of the loop at a time. As a service it can be
 * started from any thread, and hears of a close that comes first. */

static void tell_host(zab_wind_down *state, int error)
{
    void (*done)(void *, int) = state->done;
    state->done = NULL;
    if (done != NULL) {
        done(state->arg, error);
    }
}

static void start(void *node, zab_loop *loop)
{
    (void)node, (void)loop; /* the node may be closing, so the work waits for a turn */
}

static uint64_t after_turn(void *arg, uint64_t now_us)
{
    zab_node *node = arg;
    zab_wind_down *state = &node->wind_down;
    if (state->stage == ZAB_WIND_DOWN_ASKED) {
        start_drain(node);
        state->stage = ZAB_WIND_DOWN_DRAINING;
    }
    if (state->stage == ZAB_WIND_DOWN_DRAINING) {
        bool is_done = is_drained(node);
        if (!is_done && now_us < state->end_us) {
            return state->end_us;
        }
        state->error = is_done ? ZAB_OK : ZAB_ETIMEDOUT;
        state->stage = ZAB_WIND_DOWN_CLOSING;
    }
    if (zab_closer_run(&state->closer)) {
        tell_host(state, state->error);
    }
    return ZAB_NEVER;
}

static void on_close(void *arg)
{
    zab_node *node = arg;
    tell_host(&node->wind_down, ZAB_ECLOSED);
}

int zab_shutdown(zab_node *node, uint32_t grace_ms, void (*done)(void *arg, int error), void *arg)
{
    if (zab_node_is_inherited(node)) {
        return ZAB_EFORKED;
    }
    if (node == NULL) {
        return ZAB_EINVAL;
    }
    zab_wind_down *state = &node->wind_down;
    if (atomic_exchange(&state->asked, true)) {
        return ZAB_ECLOSED;
    }
    state->stage = grace_ms > 0 ? ZAB_WIND_DOWN_ASKED : ZAB_WIND_DOWN_CLOSING;
    state->end_us = zab_now_us(&node->env) + UINT64_C(1000) * grace_ms;
    state->done = done;
    state->arg = arg;
    state->service =
        (zab_service){.self = node, .start = start, .after_turn = after_turn, .close = on_close};
    zab_node_add_service(node, &state->service);
    return ZAB_OK;
}
