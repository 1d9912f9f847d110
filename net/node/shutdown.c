/* zab_shutdown: the waits of zab_close, taken a turn of the loop at a time. As a service it can be
 * started from any thread, and hears of a close that comes first. */
#include "net/node/node.h"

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

static uint64_t after_turn(void *node, uint64_t now_us)
{
    zab_wind_down *state = zab_node_wind_down(node);
    if (state->stage == ZAB_WIND_DOWN_ASKED) {
        zab_node_start_drain(node);
        state->stage = ZAB_WIND_DOWN_DRAINING;
    }
    if (state->stage == ZAB_WIND_DOWN_DRAINING) {
        bool is_drained = zab_node_is_drained(node);
        if (!is_drained && now_us < state->end_us) {
            return state->end_us;
        }
        state->error = is_drained ? ZAB_OK : ZAB_ETIMEDOUT;
        state->stage = ZAB_WIND_DOWN_CLOSING;
    }
    if (zab_closer_run(&state->closer)) {
        tell_host(state, state->error);
    }
    return ZAB_NEVER;
}

static void on_close(void *node)
{
    tell_host(zab_node_wind_down(node), ZAB_ECLOSED);
}

int zab_shutdown(zab_node *node, uint32_t grace_ms, void (*done)(void *arg, int error), void *arg)
{
    if (zab_node_is_inherited(node)) {
        return ZAB_EFORKED;
    }
    if (node == NULL) {
        return ZAB_EINVAL;
    }
    zab_wind_down *state = zab_node_wind_down(node);
    if (atomic_exchange(&state->asked, true)) {
        return ZAB_ECLOSED;
    }
    state->stage = grace_ms > 0 ? ZAB_WIND_DOWN_ASKED : ZAB_WIND_DOWN_CLOSING;
    state->end_us = zab_now_us(zab_node_env(node)) + UINT64_C(1000) * grace_ms;
    state->done = done;
    state->arg = arg;
    state->service =
        (zab_service){.self = node, .start = start, .after_turn = after_turn, .close = on_close};
    zab_node_add_service(node, &state->service);
    return ZAB_OK;
}
