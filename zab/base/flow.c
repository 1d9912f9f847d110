/* Sizes a window by how long its bytes took. */
#include "zab/base/flow.h"

enum {
    /* In multiples of the least window. */
    WINDOW_AT_FIRST = 4,
    WINDOW_MAX = 1024,
    ROUND_TRIPS = 3
};

zab_flow zab_flow_start(uint64_t least_bytes)
{
    return (zab_flow){.window_bytes = WINDOW_AT_FIRST * least_bytes,
                      .probe_sent_us = ZAB_NEVER,
                      .round_trip_us = ZAB_NEVER};
}

void zab_flow_begin_probe(zab_flow *flow, uint64_t now_us)
{
    flow->probed_bytes = flow->flying_bytes;
    flow->probe_sent_us = now_us;
}

/* A window grows only if it was used up, since a trickle says nothing of what the path can take. */
void zab_flow_end_probe(zab_flow *flow, uint64_t now_us, uint64_t delay_us, uint64_t least_bytes)
{
    uint64_t took_us = now_us - flow->probe_sent_us;
    flow->round_trip_us = zab_min(flow->round_trip_us, took_us);
    uint64_t aim_us = delay_us + ROUND_TRIPS * flow->round_trip_us;
    uint64_t fitting_bytes = flow->probed_bytes * aim_us / zab_max(took_us, 1);
    if (took_us > aim_us) {
        flow->window_bytes = zab_max(zab_min(flow->window_bytes, fitting_bytes), least_bytes);
    } else if (!zab_flow_has_room(flow)) {
        uint64_t most_bytes = zab_min(2 * flow->window_bytes, WINDOW_MAX * least_bytes);
        flow->window_bytes = zab_max(flow->window_bytes, zab_min(fitting_bytes, most_bytes));
    }
    flow->flying_bytes -= flow->probed_bytes;
    flow->probe_sent_us = ZAB_NEVER;
}
