/* Disks, links and machines that are slow and never fail.
 *
 * Nobody can tell how often a storage request will flush until it has run. So it runs at once, and
 * then its lane stays busy, and its completion is held back, for the time of those flushes. */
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
    m->flush_us = flush_us;
}

void sim_set_apply_time(sim_member *m, uint64_t apply_us)
{
    sim_note(m->sim, m->id, "its machine takes %" PRIu64 " us for an entry", apply_us);
    m->apply_us = apply_us;
}

void sim_set_wall_offset(sim_member *m, int64_t offset_ms)
{
    sim_note(m->sim, m->id, "its wall clock is off by %" PRId64 " ms", offset_ms);
    m->wall_offset_ms = offset_ms;
    m->wall_set_us = m->sim->now_us;
}

void sim_shape_link(sim *s, uint32_t a, uint32_t b, zab_sim_shape shape)
{
    sim_note(s, a,
             "its link to %s%.0" PRIu32 " has %" PRIu64 " bytes/s, is silent for %" PRIu64
             " in %" PRIu64 " ms, and is reset every %" PRIu64 " ms",
             b != 0 ? "m" : "all", b, shape.bytes_per_s, shape.silent_us / MS,
             shape.silent_every_us / MS, shape.reset_every_us / MS);
    for (uint32_t other = 1; other <= s->count; other++) {
        if (b == 0 || other == b) {
            zab_sim_net_shape(s->net, a, other, shape);
        }
    }
}

void sim_flip_bit(sim *s, uint32_t from, uint32_t to, size_t min_bytes)
{
    sim_note(s, from, "a bit will flip on its way to m%" PRIu32, to);
    zab_sim_net_flip(s->net, from, to, min_bytes);
}

void sim_end_slowness(sim_member *m, uint32_t among)
{
    m->flush_us = m->apply_us = 0;
    for (uint32_t id = 1; id <= m->sim->count; id++) {
        if ((among >> id & 1) != 0) {
            zab_sim_net_shape(m->sim->net, m->id, id, (zab_sim_shape){0});
            zab_sim_net_flip(m->sim->net, m->id, id, 0);
        }
    }
}

uint64_t sim_draw_flush_us(sim *s)
{
    return 100 * MS + sim_below(s, 4900 * MS >> sim_below(s, 5));
}

zab_sim_shape sim_draw_shape(sim *s)
{
    uint64_t period_us = 2 * SECONDS + sim_below(s, 6 * SECONDS);
    switch (sim_below(s, 3)) {
    case 0:
        return (zab_sim_shape){.bytes_per_s = UINT64_C(2000) << sim_below(s, 6)};
    case 1:
        return (zab_sim_shape){.silent_us = sim_below(s, period_us / 2),
                               .silent_every_us = period_us};
    default:
        return (zab_sim_shape){.reset_every_us = period_us / 2};
    }
}

static zab_lane other_lane(zab_lane lane)
{
    return lane == ZAB_LANE_LOG ? ZAB_LANE_SNAPSHOT : ZAB_LANE_LOG;
}

/* The order that the file storage keeps between its lanes. */
static bool must_follow(const zab_storage_request *later, const zab_storage_request *earlier)
{
    return earlier->op == ZAB_STORE_SNAPSHOT_INSTALL || earlier->op == ZAB_STORE_CLEAR ||
           later->op == ZAB_STORE_SNAPSHOT_INSTALL || later->op == ZAB_STORE_CLEAR ||
           later->op == ZAB_STORE_SNAPSHOT_SAVE || later->op == ZAB_STORE_PURGE;
}

uint64_t sim_lane_due_us(const sim_member *m, zab_lane lane)
{
    const sim_flushing *work = &m->flushing[lane];
    if (work->request == NULL) {
        return zab_max(m->lane_us[lane], m->stalled_until_us);
    }
    if (work->follows_other || (work->flushes > 0 && m->flush_us == ZAB_NEVER)) {
        return ZAB_NEVER;
    }
    return work->since_us + work->flushes * m->flush_us;
}

static void complete(sim_member *m, zab_lane lane)
{
    sim_flushing *other = &m->flushing[other_lane(lane)];
    zab_requests_push(&m->completed, m->flushing[lane].request);
    m->flushing[lane].request = NULL;
    if (other->follows_other) {
        other->follows_other = false;
        other->since_us = m->sim->now_us;
    }
}

void sim_run_lane(sim_member *m, zab_lane lane)
{
    if (m->flushing[lane].request != NULL) {
        complete(m, lane);
        sim_wake(m);
        return;
    }
    uint64_t flushes_before = zab_sim_disk_flushes(m->disk);
    m->lane_us[lane] = ZAB_NEVER;
    if (!zab_file_storage_run(&m->files, lane) || m->unmonitored) {
        return;
    }
    zab_storage_request *request = m->files.next(m->files.self);
    const zab_storage_request *earlier = m->flushing[other_lane(lane)].request;
    m->flushing[lane] =
        (sim_flushing){.request = request,
                       .since_us = m->sim->now_us,
                       .flushes = zab_sim_disk_flushes(m->disk) - flushes_before,
                       .follows_other = earlier != NULL && must_follow(request, earlier)};
    if (sim_lane_due_us(m, lane) <= m->sim->now_us) {
        complete(m, lane);
    }
}
