/* Partitions and pauses, and the faults that the seed picks. */
#include "test/kit/ensemble.h"

#include <inttypes.h>
#include <stdio.h>

enum { INTERVAL_DEFAULT_MS = 5000, LONGEST_INTERVALS = 4, LENGTH_SCALES = 6, FAULT_KINDS = 4 };

static void cut_until(zab_sim *sim, uint32_t from, uint32_t to, uint64_t end_us)
{
    sim->cuts[from][to] = zab_max(sim->cuts[from][to], end_us);
    sim->heal_us = zab_min(sim->heal_us, end_us);
    zab_sim_net_block(sim->net, from, to, true);
}

/* Ends the cuts that are due to end by `by_us`. */
static void heal_by(zab_sim *sim, uint64_t by_us)
{
    size_t healed = 0;
    size_t left = 0;
    sim->heal_us = ZAB_NEVER;
    for (uint32_t from = 1; from <= sim->options.members; from++) {
        for (uint32_t to = 1; to <= sim->options.members; to++) {
            uint64_t *end_us = &sim->cuts[from][to];
            if (*end_us > by_us) {
                sim->heal_us = zab_min(sim->heal_us, *end_us);
                left++;
            } else if (*end_us != 0) {
                *end_us = 0;
                zab_sim_net_block(sim->net, from, to, false);
                healed++;
            }
        }
    }
    if (healed > 0) {
        zab_sim_note(sim, 0, "the network heals%s", left > 0 ? " in part" : "");
    }
}

/* `side` has a bit for each id. */
static void partition_until(zab_sim *sim, uint32_t side, uint64_t end_us)
{
    char names[2][4 * ZAB_SIM_IDS] = {"", ""};
    int used[2] = {0, 0};
    for (uint32_t from = 1; from <= sim->options.members; from++) {
        uint32_t in = side >> from & 1;
        used[in] += snprintf(names[in] + used[in], 4, " m%c", (char)('0' + from));
        for (uint32_t to = 1; to <= sim->options.members; to++) {
            if (in != (side >> to & 1)) {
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
        return ZAB_EINVAL;
    }
    uint32_t side = 0;
    for (size_t i = 0; i < count; i++) {
        if (zab_sim_host_of(sim, ids[i]) == NULL) {
            return ZAB_EINVAL;
        }
        side |= 1U << ids[i];
    }
    partition_until(sim, side, ZAB_NEVER);
    return ZAB_OK;
}

int zab_sim_cut(zab_sim *sim, uint32_t from, uint32_t to)
{
    if (zab_sim_host_of(sim, from) == NULL || zab_sim_host_of(sim, to) == NULL || from == to) {
        return ZAB_EINVAL;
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
    zab_sim_host *host = zab_sim_host_of(sim, id);
    if (zab_sim_get(sim, id) == NULL) {
        return host == NULL ? ZAB_EINVAL : ZAB_ECLOSED;
    }
    if (duration_ms > 0) {
        zab_sim_note(sim, id, "pauses for %" PRIu32 " ms", duration_ms);
    }
    if (duration_ms > 0 || host->resume_us != 0) {
        host->resume_us = sim->now_us + (uint64_t)duration_ms * ZAB_SIM_US_PER_MS;
    }
    host->paused_by_seed = false;
    return ZAB_OK;
}

static void plan_fault(zab_sim *sim)
{
    sim->fault_us =
        sim->faults != 0 ? sim->now_us + 1 + zab_sim_below(sim, 2 * sim->interval_us) : ZAB_NEVER;
}

static void end_injected_faults(zab_sim *sim)
{
    heal_by(sim, ZAB_NEVER - 1);
    for (uint32_t id = 1; id <= sim->options.members; id++) {
        zab_sim_host *host = &sim->hosts[id];
        if (host->start_us != ZAB_NEVER) {
            host->start_us = sim->now_us;
        }
        if (host->paused_by_seed) {
            (void)zab_sim_pause(sim, id, 0);
        }
    }
}

int zab_sim_inject(zab_sim *sim, uint32_t faults, uint32_t interval_ms)
{
    if (sim == NULL || (faults & ~(uint32_t)ZAB_SIM_ALL_FAULTS) != 0) {
        return ZAB_EINVAL;
    }
    sim->faults = faults;
    sim->interval_us =
        (uint64_t)(interval_ms != 0 ? interval_ms : INTERVAL_DEFAULT_MS) * ZAB_SIM_US_PER_MS;
    plan_fault(sim);
    if (faults == 0) {
        end_injected_faults(sim);
    }
    return ZAB_OK;
}

static void inject_partition(zab_sim *sim, uint32_t victim, uint64_t end_us)
{
    uint32_t count = sim->options.members;
    if (count == 1) {
        return;
    }
    uint32_t other = (victim + (uint32_t)zab_sim_below(sim, count - 1)) % count + 1;
    uint32_t company = (uint32_t)zab_sim_below(sim, 1U << count) << 1 & ~(1U << other);
    switch (zab_sim_below(sim, 4)) {
    case 0:
        cut_one_way(sim, victim, other, end_us);
        break;
    case 1:
        cut_one_way(sim, other, victim, end_us);
        break;
    case 2:
        partition_until(sim, 1U << victim, end_us);
        break;
    default:
        partition_until(sim, 1U << victim | company, end_us);
    }
}

/* Most faults are short, and the leader is hit more often than its share. */
static void inject_one(zab_sim *sim)
{
    uint32_t fault = 0;
    while ((fault & sim->faults) == 0) {
        fault = 1U << zab_sim_below(sim, FAULT_KINDS);
    }
    uint32_t victim = zab_sim_leader(sim);
    if (victim == 0 || zab_sim_below(sim, 3) > 0) {
        victim = 1 + (uint32_t)zab_sim_below(sim, sim->options.members);
    }
    zab_sim_host *host = &sim->hosts[victim];
    uint64_t longest_us = LONGEST_INTERVALS * sim->interval_us >> zab_sim_below(sim, LENGTH_SCALES);
    uint64_t length_us = 1 + zab_sim_below(sim, longest_us);
    if (fault == ZAB_SIM_PARTITION) {
        inject_partition(sim, victim, sim->now_us + length_us);
    } else if (fault != ZAB_SIM_PAUSE) {
        if (zab_sim_crash(sim, victim, (zab_sim_fault)fault) == ZAB_OK) {
            host->start_us = sim->now_us + length_us;
        }
    } else if (host->resume_us == 0) {
        uint32_t length_ms = (uint32_t)zab_min(length_us / ZAB_SIM_US_PER_MS, UINT32_MAX);
        host->paused_by_seed = zab_sim_pause(sim, victim, length_ms) == ZAB_OK;
    }
}

uint64_t zab_sim_faults_due_us(const zab_sim *sim)
{
    return zab_min(sim->heal_us, sim->fault_us);
}

void zab_sim_faults_run(zab_sim *sim)
{
    if (sim->heal_us <= sim->now_us) {
        heal_by(sim, sim->now_us);
    } else {
        plan_fault(sim);
        inject_one(sim);
    }
}
