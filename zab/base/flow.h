/* Flow control for a link. It limits the bytes in flight to what the path can carry in a set time,
 * so a message that must queue behind them waits no longer than that. One probe at a time measures
 * how long they take to arrive. */
#ifndef ZAB_BASE_FLOW_H
#define ZAB_BASE_FLOW_H

#include "zab/base/env.h"

typedef struct zab_flow {
    uint64_t window_bytes;
    uint64_t flying_bytes;  /* sent, and not known to have arrived; the owner adds to it */
    uint64_t probed_bytes;  /* those of them that went before the open probe */
    uint64_t probe_sent_us; /* ZAB_NEVER if no probe is open */
    uint64_t round_trip_us; /* the shortest that a probe has taken */
} zab_flow;

/* The window stays between `least_bytes` and 1,024 times that. */
zab_flow zab_flow_start(uint64_t least_bytes);

static inline bool zab_flow_has_room(const zab_flow *flow)
{
    return flow->flying_bytes < flow->window_bytes;
}

static inline bool zab_flow_is_probing(const zab_flow *flow)
{
    return flow->probe_sent_us != ZAB_NEVER;
}

void zab_flow_begin_probe(zab_flow *flow, uint64_t now_us);
/* All that went before the probe has arrived. Sizes the window for a queue of `delay_us`, beside
 * the few round trips that keep the path full. */
void zab_flow_end_probe(zab_flow *flow, uint64_t now_us, uint64_t delay_us, uint64_t least_bytes);

#endif
