/* Slow is a fault too. A settled ensemble is given troubles that never heal: some that all members
 * share, and one that a victim has alone. Its leader may be killed too. A quorum always remains, so
 * it must elect in a time that follows its flush time, keep that leader, and serve every healthy
 * member. */
#include "test/sim/liveness.h"

#include <inttypes.h>

enum {
    /* A write may wait for a sync of its session. Each of the two may wait for a flush that is
     * under way, and a new segment costs the leader and a follower four more each. */
    WRITE_FLUSHES = 14,
    ELECTION_FLUSHES = 16, /* a promise takes two, after what was under way */
    HANG_WRITES = 8,       /* of the slowest lately, until a disk is known to hang */
    ELECTION_TIMEOUTS = 4,
    CLEARLY_SLOWER = 16,
    BURST_WRITES = 120,
    BURST_US = 3000000, /* that a burst takes on a thin link */
    BALLAST_PIECES = 48
};

typedef struct trial {
    sim *sim;
    liveness owed;
    uint64_t common_flush_us;
    uint64_t burst_us; /* that the burst may add to a write; 0 if there is none */
    uint64_t election_us;
    bool candidate_hangs; /* and `election_us` allows for that */
    uint64_t leaders_max;
    uint32_t epoch;                           /* of the leader at the last step, or 0 */
    uint64_t changed_us;                      /* when that last changed */
    uint64_t asked_us[SIM_MEMBERS_MAX + 1];   /* the member's oldest write since it had an answer */
    uint64_t retried_us[SIM_MEMBERS_MAX + 1]; /* and its latest */
} trial;

static bool has(uint32_t set, uint32_t id)
{
    return (set >> id & 1) != 0;
}

static bool is_quorum(const sim *s, uint32_t set)
{
    return 2 * __builtin_popcount(set & s->voters_now) > __builtin_popcount(s->voters_now);
}

static sim_member *draw_member(sim *s, uint32_t among)
{
    uint32_t id;
    do {
        id = 1 + (uint32_t)sim_below(s, s->count);
    } while (!has(among, id));
    return &s->members[id];
}

/* The longest time from a write's submission to its answer, if no disk is slow. */
static uint64_t round_trips_us(const sim *s)
{
    /* Shrunken limits may let only one write through at a time, and each member has some open. */
    uint64_t trips = s->config.tight ? 16 * (uint64_t)s->count : 16;
    return 2 * (uint64_t)LIVENESS_STEP_US +
           trips * (s->config.delays.message_max_us + s->config.disk_max_us);
}

/* The bursts here are small, so the links' windows are made small too. */
static void thin_links(sim_member *m)
{
    enum { WINDOW_BYTES = 512 };
    uint64_t burst_bytes = BURST_WRITES * (200 + (uint64_t)m->sim->config.payload_max);
    sim_shape_link(m->sim, m->id, 0,
                   (zab_sim_shape){.bytes_per_s = burst_bytes * SECONDS / BURST_US});
    if (m->broadcast == NULL) {
        return;
    }
    m->broadcast->limits.link_window_min_bytes = WINDOW_BYTES;
    for (size_t i = 0; i < m->broadcast->core.peer_count; i++) {
        zab_flow *flow = &m->broadcast->channels.of[i].flow;
        flow->window_bytes = WINDOW_BYTES;
        flow->flying_bytes = zab_flow_is_probing(flow) ? flow->probed_bytes : 0;
    }
}

static void trouble_everyone(trial *t)
{
    sim *s = t->sim;
    /* Shrunken limits let little through in each flush or round trip, so no bound would hold. */
    uint64_t kind = s->config.tight ? UINT64_MAX : sim_below(s, 8);
    if (kind < 4) {
        t->common_flush_us = zab_sim_draw_flush_us(&s->world);
        for (uint32_t id = 1; id <= s->count; id++) {
            sim_set_flush_time(&s->members[id], t->common_flush_us);
        }
    } else if (kind == 4) {
        sim_set_apply_time(sim_leader(s), MS + sim_below(s, 9 * MS));
        t->burst_us = 2 * sim_leader(s)->apply_us * BURST_WRITES;
    } else if (kind == 5) {
        t->burst_us = 3 * (uint64_t)BURST_US;
        t->owed.links_are_thin = true;
        for (uint32_t id = 1; id <= s->count; id++) {
            thin_links(&s->members[id]);
        }
    }
}

/* No ensemble keeps a leader whose links keep failing, so only others get such links. */
static void trouble_victim(trial *t, bool leader_lives)
{
    sim *s = t->sim;
    sim_member *leader = sim_leader(s);
    sim_member *m = leader_lives && sim_one_in(s, 2) ? leader : draw_member(s, t->owed.healthy);
    bool dispensable = is_quorum(s, t->owed.healthy & ~(1U << m->id));
    uint64_t kind = sim_below(s, 4);
    if (!dispensable && s->config.tight) {
        return;
    }
    if (!dispensable || kind == 0) {
        sim_set_flush_time(m, zab_max(zab_sim_draw_flush_us(&s->world), t->common_flush_us));
    } else if (kind == 1 || m == leader || !leader_lives) {
        sim_set_flush_time(m, ZAB_NEVER);
    } else {
        sim_shape_link(s, m->id, 0, zab_sim_draw_shape(&s->world));
    }
    t->owed.healthy &= dispensable ? ~(1U << m->id) : UINT32_MAX;
}

static uint64_t slowest_flush_us(const sim *s, uint32_t among)
{
    uint64_t slowest_us = 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        if (has(among, id) && s->members[id].server.flush_us != ZAB_NEVER) {
            slowest_us = zab_max(slowest_us, s->members[id].server.flush_us);
        }
    }
    return slowest_us;
}

uint64_t liveness_patience_us(const sim *s)
{
    uint64_t slowest_us = 3 * slowest_flush_us(s, UINT32_MAX);
    for (const sim_member *m = &s->members[1]; m <= &s->members[s->count]; m++) {
        if (m->broadcast != NULL) {
            slowest_us = zab_max(slowest_us, m->broadcast->writer.stopwatch.peak_us);
        }
    }
    return HANG_WRITES * slowest_us;
}

/* A write may wait for the leader's disk, and for any holder of a read lease. */
static uint64_t write_bound_us(const trial *t, const sim_member *leader)
{
    const sim *s = t->sim;
    uint32_t awaited = s->config.lease_ms != 0 ? UINT32_MAX : t->owed.healthy | 1U << leader->id;
    return round_trips_us(s) + WRITE_FLUSHES * slowest_flush_us(s, awaited) + t->burst_us +
           2 * MS * s->config.lease_ms;
}

/* If so, that member may lead, now or after an election, and then hand over. */
static bool has_slower_disk(const trial *t)
{
    bool found = false;
    for (uint32_t id = 1; id <= t->sim->count; id++) {
        found |= t->sim->members[id].server.flush_us > t->common_flush_us;
    }
    return found;
}

static void begin_trial(trial *t)
{
    sim *s = t->sim;
    sim_member *leader = sim_leader(s);
    uint32_t survivors = s->members_now & ~(1U << leader->id);
    trouble_everyone(t);
    bool kills = t->burst_us == 0 && is_quorum(s, survivors) && sim_one_in(s, 3);
    t->owed.healthy = kills ? survivors : s->members_now;
    if (t->burst_us == 0 && !sim_one_in(s, 4)) {
        trouble_victim(t, !kills);
    }
    /* With priorities, the winner of each election may hand over to a better member. */
    uint64_t elections = (uint64_t)kills + has_slower_disk(t);
    t->leaders_max = s->established + (sim_has_priorities(s) ? 2 * elections : elections);
    t->election_us = ELECTION_TIMEOUTS * sim_longest_timeout_us(s) +
                     ELECTION_FLUSHES * slowest_flush_us(s, UINT32_MAX) +
                     (leader->server.flush_us == ZAB_NEVER ? liveness_patience_us(s) : 0) +
                     write_bound_us(t, leader);
    t->epoch = leader->status.epoch;
    t->changed_us = s->world.now_us;
    t->owed.steady_us = has(t->owed.healthy, leader->id) ? s->world.now_us : ZAB_NEVER;
    if (kills) {
        (sim_one_in(s, 2) ? sim_kill : sim_lose_power)(leader);
    }
}

/* Each healthy member has one write open. It is made again now and then, since a session that
 * falls in doubt fails its writes. */
static void keep_writing(trial *t, sim_member *m)
{
    sim *s = t->sim;
    bool answered = s->acknowledged_submit_us[m->id] >= t->asked_us[m->id];
    if (answered || s->world.now_us > t->retried_us[m->id] + t->owed.write_us / 4) {
        t->asked_us[m->id] = answered ? s->world.now_us : t->asked_us[m->id];
        t->retried_us[m->id] = s->world.now_us;
        s->config.workload->act(m, true);
    }
    uint64_t waited_us = s->world.now_us - t->asked_us[m->id];
    bool steady = t->asked_us[m->id] >= t->owed.steady_us;
    SIM_CHECK(m, waited_us <= (steady ? t->owed.write_us : t->election_us),
              "has had no write committed for %" PRIu64 " ms %s", waited_us / MS,
              steady ? "under a steady leader" : "though a stable quorum could elect");
}

/* A leader that is worse off than a quorum may go at any moment, so it is steady only once it is
 * clear that it need not. */
static bool should_yield(const trial *t, const sim_member *leader)
{
    const sim *s = t->sim;
    uint64_t others_us = t->common_flush_us + s->config.disk_max_us;
    return !has(t->owed.healthy, leader->id) &&
           leader->server.flush_us / CLEARLY_SLOWER > others_us &&
           leader->server.flush_us > MS * sim_timeout_ms(leader) / 10;
}

/* A candidate whose disk hangs is waited for as long as such a leader is. */
static void allow_for_hung_candidate(trial *t)
{
    const sim *s = t->sim;
    for (const sim_member *m = &s->members[1]; m <= &s->members[s->count]; m++) {
        bool stands = m->broadcast != NULL && m->broadcast->core.phase == ZAB_PHASE_CANDIDATE;
        if (stands && m->server.flush_us == ZAB_NEVER && !t->candidate_hangs) {
            t->candidate_hangs = true;
            t->election_us += liveness_patience_us(s);
        }
    }
}

static void follow_leadership(trial *t)
{
    sim *s = t->sim;
    allow_for_hung_candidate(t);
    sim_member *leader = sim_leader(s);
    uint32_t epoch = leader != NULL ? leader->status.epoch : 0;
    if (epoch != t->epoch) {
        t->epoch = epoch;
        t->changed_us = s->world.now_us;
        t->owed.steady_us = ZAB_NEVER;
    }
    if (s->established > t->leaders_max) {
        sim_fail(s, 0, "a stable quorum does not keep its leader");
    }
    if (leader == NULL) {
        return;
    }
    t->owed.write_us = write_bound_us(t, leader);
    bool serves_all = !should_yield(t, leader);
    /* One that handed over in the storm, and won again, rests before it tries once more. */
    const zab_core *core = &leader->broadcast->core;
    bool rests =
        core->pace.yield_due_us != 0 && core->now_us <= core->pace.yield_due_us + t->election_us;
    SIM_CHECK(leader, serves_all || rests || s->world.now_us <= t->changed_us + t->election_us,
              "keeps leading though a quorum is far faster");
    for (uint32_t id = 1; id <= s->count; id++) {
        serves_all &= !has(t->owed.healthy, id) || s->acknowledged_submit_us[id] >= t->changed_us;
    }
    if (serves_all && t->owed.steady_us == ZAB_NEVER) {
        sim_note(s, leader->id, "is a steady leader");
        t->owed.steady_us = s->world.now_us;
        t->owed.is_new = true;
    }
}

void liveness_demand_service(sim *s)
{
    bool has_tree = s->config.workload == &sim_clients;
    sim_note(s, 0, "things become slow for good");
    if (has_tree) {
        witnesses_open(s);
    }
    if (sim_leader(s) == NULL) {
        sim_fail(s, 0, "a healed ensemble loses its leader");
        return;
    }
    trial t = {.sim = s};
    begin_trial(&t);
    for (int i = 0; i < BURST_WRITES && t.burst_us != 0; i++) {
        s->config.workload->act(i % 2 == 0 ? sim_leader(s) : draw_member(s, t.owed.healthy), true);
    }
    for (bool seen_enough = false; !seen_enough && !sim_failed(s);) {
        follow_leadership(&t);
        for (uint32_t id = 1; id <= s->count; id++) {
            if (has(t.owed.healthy, id)) {
                keep_writing(&t, &s->members[id]);
            }
        }
        seen_enough = !has_tree || witnesses_check(s, &t.owed);
        seen_enough &= t.owed.steady_us != ZAB_NEVER &&
                       s->world.now_us > t.owed.steady_us + t.owed.write_us + 3 * SECONDS;
        sim_run(s, LIVENESS_STEP_US);
    }
    if (has_tree) {
        witnesses_close(s);
    }
}

static bool needs_big_snapshot(sim *s, zab_zxid before)
{
    const sim_member *leader = sim_leader(s);
    return leader != NULL && leader->broadcast->core.history.base != 0 &&
           leader->broadcast->saver.saved[0] > before;
}

/* No link lasts for more than a third of the snapshot, so a transfer must go on where it stopped.
 */
void liveness_demand_catch_up(sim *s)
{
    sim_member *leader = sim_leader(s);
    uint32_t others = s->members_now & ~(1U << leader->id);
    sim_member *m = others != 0 ? draw_member(s, others) : NULL;
    if (m == NULL || !sim_hurt_are_few(s, 1U << m->id)) {
        return;
    }
    sim_wipe(m);
    s->ballast_pieces = BALLAST_PIECES;
    zab_zxid before = leader->broadcast->context.applied;
    for (int i = 0; i < 200 && !needs_big_snapshot(s, before); i++) {
        s->config.workload->act(leader, true);
        sim_run(s, 2 * (s->config.disk_max_us + s->config.delays.message_max_us));
    }
    zab_sim_shape shape = {.bytes_per_s = BALLAST_PIECES * SIM_BALLAST_BYTES / 6};
    if (sim_one_in(s, 2)) {
        shape.reset_every_us = 2 * SECONDS;
    } else {
        shape.silent_us = sim_longest_timeout_us(s) * 5 / 4;
        shape.silent_every_us = shape.silent_us + 2 * SECONDS;
    }
    sim_shape_link(s, m->id, 0, shape);
    sim_start(m);
    if (!sim_run_until(s, sim_converged, 20 * (shape.silent_us + 2 * SECONDS))) {
        sim_fail(s, m->id, "never catches up over a link that keeps breaking");
    }
    s->ballast_pieces = 0;
}
