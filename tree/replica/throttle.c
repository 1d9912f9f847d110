/* Keeps the writes of this replica's sessions from piling up in the broadcast.
 *
 * The log is one queue, so an expiry or a new session commits only after all that was proposed
 * before it. Hence writes are proposed only as fast as they commit, and wait in their sessions. */
#include "tree/replica/replica.h"

enum {
    WINDOW_MIN_BYTES = 128 << 10,
    /* The queue to aim for: this time, and as many of a quorum's writes as keep its disks busy. */
    DELAY_US = 250000,
    DELAY_WRITES = 4
};

zab_throttle zab_throttle_start(void)
{
    return (zab_throttle){.flow = zab_flow_start(WINDOW_MIN_BYTES)};
}

/* Starts to time the open writes, unless some are being timed. The probe ends when the newest of
 * them is done. */
static void probe(zab_tree *tree)
{
    zab_throttle *throttle = &tree->throttle;
    if (throttle->open > 0 && !zab_flow_is_probing(&throttle->flow)) {
        throttle->probed = throttle->open;
        zab_flow_begin_probe(&throttle->flow, zab_now_us(&tree->env));
    }
}

void zab_throttle_note_sent(zab_tree *tree, size_t bytes)
{
    tree->throttle.flow.flying_bytes += bytes;
    tree->throttle.open++;
    probe(tree);
}

void zab_throttle_note_done(zab_tree *tree)
{
    zab_throttle *throttle = &tree->throttle;
    throttle->open--;
    if (--throttle->probed == 0) {
        uint64_t delay_us = DELAY_US + UINT64_C(1000) * DELAY_WRITES * tree->lease.quorum_write_ms;
        zab_flow_end_probe(&throttle->flow, zab_now_us(&tree->env), delay_us, WINDOW_MIN_BYTES);
        probe(tree);
    }
}
