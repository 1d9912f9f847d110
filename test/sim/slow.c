/* Makes disks, links and machines slow without failing them, and says so in the trace. */
#include "test/sim/sim.h"

#include <inttypes.h>

void sim_set_flush_time(sim_member *m, uint64_t flush_us)
{
    if (flush_us == ZAB_NEVER) {
        sim_note(m->sim, m->id, "its flushes hang");
    } else {
        sim_note(m->sim, m->id, "its flushes take %" PRIu64 " ms", flush_us / MS);
        m->sim->slowest_flush_us = zab_max(m->sim->slowest_flush_us, flush_us);
    }
    m->server.flush_us = flush_us;
}

void sim_set_apply_time(sim_member *m, uint64_t apply_us)
{
    sim_note(m->sim, m->id, "its machine takes %" PRIu64 " us for an entry", apply_us);
    m->apply_us = apply_us;
}

void sim_set_wall_offset(sim_member *m, int64_t offset_ms)
{
    sim_note(m->sim, m->id, "its wall clock is off by %" PRId64 " ms", offset_ms);
    m->server.wall_offset_ms = offset_ms;
    m->wall_set_us = m->sim->world.now_us;
}

void sim_shape_link(sim *s, uint32_t a, uint32_t b, zab_sim_shape shape)
{
    sim_note(s, a,
             "its link to %s%.0" PRIu32 " has %" PRIu64 " bytes/s, is silent for %" PRIu64
             " in %" PRIu64 " ms, and is reset every %" PRIu64 " ms",
             b != 0 ? "m" : "all", b, shape.bytes_per_s, shape.silent_us / MS,
             shape.silent_every_us / MS, shape.reset_every_us / MS);
    zab_sim_shape_links(&s->world, a, b, shape);
}

void sim_flip_bit(sim *s, uint32_t from, uint32_t to, size_t min_bytes)
{
    sim_note(s, from, "a bit will flip on its way to m%" PRIu32, to);
    zab_sim_net_flip(s->world.net, from, to, min_bytes);
}

void sim_end_slowness(sim_member *m, uint32_t among)
{
    m->server.flush_us = m->apply_us = 0;
    for (uint32_t id = 1; id <= m->sim->count; id++) {
        if ((among >> id & 1) != 0) {
            zab_sim_net_shape(m->sim->world.net, m->id, id, (zab_sim_shape){0});
            zab_sim_net_flip(m->sim->world.net, m->id, id, 0);
        }
    }
}
