/* Partitions and pauses in a host's simulation, and the faults that its seed picks.
 *
 * Every fault has a time at which it ends, so faults may overlap, and one that the seed picked
 * never ends a cut that the host made. */
#include "test/kit/ensemble.h"

#include <inttypes.h>
#include <stdio.h>

enum { INTERVAL_DEFAULT_MS = 5000, LONGEST_INTERVALS = 4, LENGTH_SCALES = 6, FAULT_KINDS = 6 };

static void cut_until(zab_sim *sim, uint32_t from, uint32_t to, uint64_t end_us)
{
    sim->cuts[from][to] = zab_max(sim->cuts[from][to], end_us);
    sim->heal_us = zab_min(sim->heal_us, end_us);
    zab_sim_net_block(sim->world.net, from, to, true);
}

/* Ends the cuts that are due to end by `by_us`. */
static void heal_by(zab_sim *sim, uint64_t by_us)
{
    size_t healed = 0;
    size_t left = 0;
    sim->heal_us = ZAB_NEVER;
    for (uint32_t from = 1; from <= sim->world.count; from++) {
        for (uint32_t to = 1; to <= sim->world.count; to++) {
            uint64_t *end_us = &sim->cuts[from][to];
            if (*end_us > by_us) {
                sim->heal_us = zab_min(sim->heal_us, *end_us);
                left++;
            } else if (*end_us != 0) {
                *end_us = 0;
                zab_sim_net_block(sim->world.net, from, to, false);
                healed++;
            }
        }
    }
    if (healed > 0) {
        zab_sim_note(sim, 0, "the network heals%s", left > 0 ? " in part" : "");
    }
}

/* `group` has a bit for each id. */
static void partition_until(zab_sim *sim, uint64_t group, uint64_t end_us)
{
    char names[2][4 * ZAB_SIM_IDS] = {"", ""};
    int used[2] = {0, 0};
    for (uint32_t from = 1; from <= sim->world.count; from++) {
        uint64_t in = group >> from & 1;
        used[in] += snprintf(names[in] + used[in], sizeof " m32", " m%" PRIu32, from % 100);
        for (uint32_t to = 1; to <= sim->world.count; to++) {
            if (in != (group >> to & 1)) {
                cut_until(sim, from, to, end_us);
            }
        }
    }
    zab_sim_note(sim, 0, "partition:%s |%s", names[1], names[0]);
}

static void cut_one_way(zab_sim *sim, uint32_t from, uint32_t to, uint64_t end_us)
{
    zab_sim_note(sim, 0, "cut: from m%" PRIu32 " to m%" PRIu32, from, to);
    cut_until(sim, from, to, end_us);
}

int zab_sim_partition(zab_sim *sim, const uint32_t *ids, size_t count)
{
    if (ids == NULL || count == 0) {
        return zab_sim_refuse(sim, "a partition needs at least one id");
    }
    uint64_t group = 0;
    for (size_t i = 0; i < count; i++) {
        if (zab_sim_process_of(sim, ids[i]) == NULL) {
            return zab_sim_refuse(sim, "no member has this id");
        }
        group |= UINT64_C(1) << ids[i];
    }
    partition_until(sim, group, ZAB_NEVER);
    return ZAB_OK;
}

int zab_sim_cut(zab_sim *sim, uint32_t from, uint32_t to)
{
    if (zab_sim_process_of(sim, from) == NULL || zab_sim_process_of(sim, to) == NULL ||
        from == to) {
        return zab_sim_refuse(sim, "a cut needs the ids of two members");
    }
    cut_one_way(sim, from, to, ZAB_NEVER);
    return ZAB_OK;
}

void zab_sim_heal(zab_sim *sim)
{
    heal_by(sim, ZAB_NEVER);
}

int zab_sim_pause(zab_sim *sim, uint32_t id, uint32_t duration_ms)
{
    zab_sim_process *process = zab_sim_process_of(sim, id);
    if (zab_sim_get(sim, id) == NULL) {
        return process == NULL ? zab_sim_refuse(sim, "no member has this id") : ZAB_ECLOSED;
    }
    if (duration_ms > 0) {
        zab_sim_note(sim, id, "pauses for %" PRIu32 " ms", duration_ms);
    }
    if (duration_ms > 0 || process->server.paused_until_us != 0) {
        process->server.paused_until_us = sim->world.now_us + duration_ms * ZAB_SIM_MS;
    }
    process->paused_by_seed = false;
    return ZAB_OK;
}

static void plan_fault(zab_sim *sim)
{
    sim->fault_us = sim->faults != 0
                        ? sim->world.now_us + 1 + zab_sim_below(&sim->world, 2 * sim->interval_us)
                        : ZAB_NEVER;
}

static void end_injected_faults(zab_sim *sim)
{
    heal_by(sim, ZAB_NEVER - 1);
    for (uint32_t id = 1; id <= sim->world.count; id++) {
        zab_sim_process *process = &sim->processes[id];
        if (process->server.restart_us != ZAB_NEVER) {
            process->server.restart_us = sim->world.now_us;
        }
        process->slow_until_us = zab_min(process->slow_until_us, sim->world.now_us);
        if (process->paused_by_seed) {
            (void)zab_sim_pause(sim, id, 0);
        }
    }
}

int zab_sim_inject(zab_sim *sim, uint32_t faults, uint32_t interval_ms)
{
    if (sim == NULL || (faults & ~(uint32_t)(ZAB_SIM_ALL_FAULTS | ZAB_SIM_SLOWNESS)) != 0) {
        return zab_sim_refuse(sim, "`faults` is not a set of zab_sim_fault");
    }
    sim->faults = faults;
    sim->interval_us = (interval_ms != 0 ? interval_ms : INTERVAL_DEFAULT_MS) * ZAB_SIM_MS;
    plan_fault(sim);
    if (faults == 0) {
        end_injected_faults(sim);
    }
    return ZAB_OK;
}

static void inject_partition(zab_sim *sim, uint32_t victim, uint64_t end_us)
{
    uint32_t count = sim->world.count;
    if (count < 2) {
        return;
    }
    uint32_t other = (victim + (uint32_t)zab_sim_below(&sim->world, count - 1)) % count + 1;
    uint64_t company =
        zab_sim_below(&sim->world, UINT64_C(1) << count) << 1 & ~(UINT64_C(1) << other);
    switch (zab_sim_below(&sim->world, 4)) {
    case 0:
        cut_one_way(sim, victim, other, end_us);
        break;
    case 1:
        cut_one_way(sim, other, victim, end_us);
        break;
    case 2:
        partition_until(sim, UINT64_C(1) << victim, end_us);
        break;
    default:
        partition_until(sim, UINT64_C(1) << victim | company, end_us);
    }
}

static void inject_slowness(zab_sim *sim, uint32_t victim, uint32_t fault, uint64_t end_us)
{
    zab_sim_process *process = &sim->processes[victim];
    process->slow_until_us = zab_max(process->slow_until_us, end_us);
    if (fault == ZAB_SIM_SLOW_DISK) {
        process->server.flush_us =
            sim->options.flush_ms * ZAB_SIM_MS + zab_sim_draw_flush_us(&sim->world);
        zab_sim_note(sim, victim, "takes %" PRIu64 " ms for a flush",
                     process->server.flush_us / ZAB_SIM_MS);
    } else {
        zab_sim_shape_links(&sim->world, victim, 0, zab_sim_draw_shape(&sim->world));
        zab_sim_note(sim, victim, "has slow links");
    }
}

/* Most faults are short, and the leader is hit more often than its share. */
static void inject_one(zab_sim *sim)
{
    uint32_t fault = 0;
    while ((fault & sim->faults) == 0) {
        fault = 1U << zab_sim_below(&sim->world, FAULT_KINDS);
    }
    uint32_t victim = zab_sim_leader(sim);
    if (victim == 0 || zab_sim_below(&sim->world, 3) > 0) {
        victim = 1 + (uint32_t)zab_sim_below(&sim->world, sim->world.count);
    }
    zab_sim_process *process = &sim->processes[victim];
    uint64_t longest_us =
        LONGEST_INTERVALS * sim->interval_us >> zab_sim_below(&sim->world, LENGTH_SCALES);
    uint64_t length_us = 1 + zab_sim_below(&sim->world, longest_us);
    if (fault == ZAB_SIM_PARTITION) {
        inject_partition(sim, victim, sim->world.now_us + length_us);
    } else if ((fault & ZAB_SIM_SLOWNESS) != 0) {
        inject_slowness(sim, victim, fault, sim->world.now_us + length_us);
    } else if (fault != ZAB_SIM_PAUSE) {
        if (zab_sim_crash(sim, victim, (zab_sim_fault)fault) == ZAB_OK) {
            process->server.restart_us = sim->world.now_us + length_us;
        }
    } else if (process->server.paused_until_us == 0) {
        uint32_t length_ms = (uint32_t)zab_min(length_us / ZAB_SIM_MS, UINT32_MAX);
        process->paused_by_seed = zab_sim_pause(sim, victim, length_ms) == ZAB_OK;
    }
}

/* The end of a pause or of slowness, which is 0 while there is none. */
static uint64_t end_or_never(uint64_t end_us)
{
    return end_us != 0 ? end_us : ZAB_NEVER;
}

uint64_t zab_sim_faults_due_us(const zab_sim *sim)
{
    uint64_t due_us = zab_min(sim->heal_us, sim->fault_us);
    for (uint32_t id = 1; id <= sim->world.count; id++) {
        due_us = zab_min(due_us, end_or_never(sim->processes[id].server.paused_until_us));
        due_us = zab_min(due_us, end_or_never(sim->processes[id].slow_until_us));
    }
    return due_us;
}

void zab_sim_faults_run(zab_sim *sim)
{
    for (uint32_t id = 1; id <= sim->world.count; id++) {
        zab_sim_process *process = &sim->processes[id];
        if (end_or_never(process->server.paused_until_us) <= sim->world.now_us) {
            process->server.paused_until_us = 0;
            zab_sim_note(sim, id, "resumes");
        }
        if (end_or_never(process->slow_until_us) <= sim->world.now_us) {
            process->slow_until_us = 0;
            process->server.flush_us = sim->options.flush_ms * ZAB_SIM_MS;
            zab_sim_shape_links(&sim->world, id, 0, (zab_sim_shape){0});
            zab_sim_note(sim, id, "is slow no more");
        }
    }
    if (sim->heal_us <= sim->world.now_us) {
        heal_by(sim, sim->world.now_us);
    }
    if (sim->fault_us <= sim->world.now_us) {
        plan_fault(sim);
        inject_one(sim);
    }
}
