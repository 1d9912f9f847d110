/* Every queue of a member, and every turn, stays within its bound. The bounds follow the driver's
 * limits, so they bite on the seeds that shrink those. */
#include "test/sim/sim.h"

#include <inttypes.h>

enum {
    ENTRY_OVERHEAD_BYTES = 400, /* the most that a workload adds to two payloads */
    CONTROL_BYTES = 64 << 10,   /* for the small messages that gather until a dead link ends */
    TURNS_PER_TIMEOUT = 10
};

static void check_within(sim_member *m, const char *what, uint64_t amount, uint64_t bound)
{
    SIM_CHECK(m, amount <= bound, "%s has grown to %" PRIu64 ", over its bound of %" PRIu64, what,
              amount, bound);
}

static uint64_t unflushed_bytes(const zab_broadcast *broadcast)
{
    uint64_t bytes = 0;
    for (zab_link *link = broadcast->writer.queue.first; link != NULL; link = link->next) {
        const zab_write *write = ZAB_ITEM(link, zab_write, link);
        bytes += write->op == ZAB_STORE_APPEND ? zab_window_cost(write->record.bytes) : 0;
    }
    return bytes;
}

static void check_outbox(sim_member *m)
{
    sim *s = m->sim;
    uint64_t count = 0;
    m->open_bytes = 0;
    for (zab_link *link = m->broadcast->outbox.batches.first; link != NULL; link = link->next) {
        const zab_open_batch *batch = ZAB_ITEM(link, zab_open_batch, link);
        count += batch->head.count;
        m->open_bytes += zab_window_cost(zab_buf_bytes(&batch->bytes));
    }
    check_within(m, "the outbox", count, m->broadcast->limits.open_count);
    uint64_t everyones_bytes = 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        everyones_bytes += s->members[id].open_bytes;
    }
    s->most_open_bytes = zab_max(s->most_open_bytes, everyones_bytes);
}

void sim_check_bounds(sim_member *m)
{
    const sim *s = m->sim;
    const zab_broadcast *broadcast = m->broadcast;
    const zab_limits *limits = &broadcast->limits;
    if (m->turn_entries > 1) {
        check_within(m, "a turn's time in us", (m->turn_entries - 1) * m->apply_us,
                     MS * broadcast->options.timeout_ms / TURNS_PER_TIMEOUT);
    }
    if (!s->config.tight) {
        return;
    }
    uint64_t entry_bytes = 2 * (uint64_t)s->config.payload_max + ENTRY_OVERHEAD_BYTES;
    uint64_t window_bytes = SIM_TIGHT_WINDOW_BYTES_MAX + SIM_TIGHT_BATCH_MAX * entry_bytes;
    check_outbox(m);
    /* A leader takes all that is open anywhere, and may still have what was open before a crash. */
    uint64_t queue_bytes = window_bytes + 2 * s->most_open_bytes;
    check_within(m, "the writer's queue", unflushed_bytes(broadcast), queue_bytes);
    check_within(m, "the tail", broadcast->tail.bytes, limits->tail_max_bytes + queue_bytes);
    for (uint32_t id = 1; id <= s->count; id++) {
        check_within(m, "a link's backlog", zab_sim_net_backlog_bytes(s->world.net, m->id, id),
                     window_bytes + limits->open_count * entry_bytes + CONTROL_BYTES);
    }
}
