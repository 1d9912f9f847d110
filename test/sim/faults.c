/* One seed's run: a storm of faults, then a healed quorum that must make progress, then a healed
 * ensemble that must converge, and on some seeds slowness that never heals. Each seed draws its own
 * mix, since faults that all happen at once hide each other. */
#include "test/sim/damage.h"
#include "test/sim/liveness.h"

#include <inttypes.h>

enum { PROGRESS_TIMEOUTS = 12, SETTLE_TIMEOUTS = 30, STEPS_MIN = 100, STEPS_MAX = 520 };
enum {
    OUTSTAY_RARITY = 800,
    SLOW_STAGE_RARITY = 5,
    DAMAGE_STAGE_RARITY = 3,
    HOARD_RARITY = 12,
    SETTLING_STAGE_TIMEOUTS = 10, /* of a change of members */
    PRIORITY_RARITY = 4,
    UPGRADE_RARITY = 5,
    PROGRESS_FLUSHES = 48
};

static uint64_t timeout_us(const sim *s)
{
    return s->config.timeout_ms * MS;
}

/* As likely to be microseconds as milliseconds or seconds. */
static uint64_t any_scale(sim *s, uint64_t max)
{
    return 1 + sim_below(s, zab_max(max >> sim_below(s, 13), 1));
}

static uint64_t a_while_us(sim *s)
{
    return sim_one_in(s, 3) ? sim_below(s, 5 * timeout_us(s)) : any_scale(s, 4 * timeout_us(s));
}

static sim_member *any_member(sim *s)
{
    return &s->members[1 + sim_below(s, s->count)];
}

void sim_mark_hurt(sim_member *m)
{
    m->hurt = m->damaged = true;
    m->hurt_in_run = m->run;
}

void sim_wipe(sim_member *m)
{
    sim_kill(m);
    sim_note(m->sim, m->id, "its folder is emptied");
    zab_sim_disk_wipe(m->server.disk);
    sim_mark_hurt(m);
}

bool sim_damage(sim_member *m, zab_sim_damage damage, const char *file_prefix)
{
    zab_reason where;
    if (!zab_sim_disk_damage(m->server.disk, damage, file_prefix, &where)) {
        return false;
    }
    sim_note(m->sim, m->id, "its disk is damaged: %s", where.text);
    sim_mark_hurt(m);
    m->may_halt |= m->broadcast != NULL;
    return true;
}

/* No protocol keeps data of which a majority of the copies are gone. */
static bool may_hurt(const sim_member *m)
{
    return sim_hurt_are_few(m->sim, 1U << m->id);
}

static void restart_later(sim_member *m)
{
    m->server.restart_us = m->sim->world.now_us + a_while_us(m->sim);
}

static void crash(sim_member *m)
{
    (sim_one_in(m->sim, 2) ? sim_kill : sim_lose_power)(m);
    restart_later(m);
}

static void crash_all(sim_member *m)
{
    for (uint32_t id = 1; id <= m->sim->count; id++) {
        crash(&m->sim->members[id]);
    }
}

static void crash_inside_a_request(sim_member *m)
{
    sim_note(m->sim, m->id, "will die in a disk operation");
    m->may_halt = true; /* it may die while it loads */
    zab_sim_disk_die_after(m->server.disk, any_scale(m->sim, 200));
}

static void pause_member(sim_member *m)
{
    m->server.paused_until_us =
        m->sim->world.now_us + a_while_us(m->sim) * (sim_one_in(m->sim, 4) ? 3 : 1);
    sim_note(m->sim, m->id, "is paused until %" PRIu64 " ms", m->server.paused_until_us / MS);
}

static void stall_disk(sim_member *m)
{
    m->server.stalled_until_us = m->sim->world.now_us + a_while_us(m->sim);
    sim_note(m->sim, m->id, "its disk stalls until %" PRIu64 " ms",
             m->server.stalled_until_us / MS);
}

static void jump_wall_clock(sim_member *m)
{
    sim_set_wall_offset(m, (int64_t)sim_below(m->sim, 200000000) - 100000000);
}

static void slow_down_disk(sim_member *m)
{
    sim_set_flush_time(m,
                       sim_one_in(m->sim, 4) ? ZAB_NEVER : zab_sim_draw_flush_us(&m->sim->world));
}

static void slow_down_machine(sim_member *m)
{
    sim_set_apply_time(m, any_scale(m->sim, 10 * MS));
}

static void spoil_link(sim_member *m)
{
    uint32_t other = sim_one_in(m->sim, 2) ? 0 : any_member(m->sim)->id;
    sim_shape_link(m->sim, m->id, other, zab_sim_draw_shape(&m->sim->world));
}

static void flip_bit(sim_member *m)
{
    uint32_t other = any_member(m->sim)->id;
    sim_flip_bit(m->sim, m->id, other, any_scale(m->sim, 200));
}

static void isolate(sim_member *m)
{
    sim_cut(m->sim, m->id, 0, true);
}

static void cut_one_link(sim_member *m)
{
    sim_cut(m->sim, m->id, any_member(m->sim)->id, true);
}

static void split(sim_member *m)
{
    sim *s = m->sim;
    uint64_t group = zab_prng_next(&s->world.prng);
    for (uint32_t a = 1; a <= s->count; a++) {
        for (uint32_t b = 1; b < a; b++) {
            if (((group >> a ^ group >> b) & 1) != 0) {
                sim_cut(s, a, b, true);
            }
        }
    }
}

static void cut_one_way(sim_member *m)
{
    sim *s = m->sim;
    bool deaf = sim_one_in(s, 2);
    for (uint32_t id = 1; id <= s->count; id++) {
        if (id != m->id && sim_one_in(s, 2)) {
            sim_note(s, deaf ? id : m->id, "is not heard by m%" PRIu32, deaf ? m->id : id);
            zab_sim_net_block(s->world.net, deaf ? id : m->id, deaf ? m->id : id, true);
        }
    }
}

static void break_link(sim_member *m)
{
    uint32_t other = any_member(m->sim)->id;
    if (other != m->id) {
        sim_note(m->sim, m->id, "its link to m%" PRIu32 " breaks", other);
        zab_sim_net_break(m->sim->world.net, m->id, other);
    }
}

/* The others know at once that its links are gone, and it does not. */
static void abandon(sim_member *m)
{
    sim_note(m->sim, m->id, "its links are left half open");
    for (uint32_t id = 1; id <= m->sim->count; id++) {
        if (id != m->id) {
            zab_sim_net_block(m->sim->world.net, id, m->id, true);
            zab_sim_net_break(m->sim->world.net, id, m->id);
        }
    }
}

static void fail_disk(sim_member *m)
{
    sim_note(m->sim, m->id, "will meet an I/O error");
    m->may_halt = true;
    zab_sim_disk_fail_after(m->server.disk, any_scale(m->sim, 200));
}

static void fill_disk(sim_member *m)
{
    sim_note(m->sim, m->id, "its disk is nearly full");
    m->sim->has_filled_disk = true;
    m->may_halt = true;
    uint64_t bytes = zab_sim_disk_used_bytes(m->server.disk) + any_scale(m->sim, 20000);
    zab_sim_disk_set_capacity(m->server.disk, zab_min(bytes, m->disk_bytes));
}

static void fail_allocation(sim_member *m)
{
    m->may_halt = true;
    m->failing_allocation = m->allocations + any_scale(m->sim, 1000);
}

/* Damage to the very last flush, before it is sealed, cannot be told from a torn write. */
static void rot(sim_member *m)
{
    if (!may_hurt(m) || m->damaged || !sim_is_sealed(m)) {
        return;
    }
    if (!sim_one_in(m->sim, 3)) {
        crash(m);
    }
    sim_damage(m, (zab_sim_damage)sim_below(m->sim, ZAB_SIM_UNREADABLE + 1), "");
}

static void wipe(sim_member *m)
{
    if (may_hurt(m)) {
        sim_wipe(m);
        restart_later(m);
    }
}

/* A member forgets the new leader while the old one, which is all that it reaches, still leads. */
static void wipe_beside_the_deposed(sim_member *m)
{
    sim *s = m->sim;
    sim_member *other = any_member(s);
    abandon(m);
    sim_run(s, any_scale(s, timeout_us(s)));
    if (other != m && may_hurt(other)) {
        sim_wipe(other);
        isolate(other);
        sim_cut(s, other->id, m->id, false);
        other->server.restart_us = s->world.now_us;
    }
}

static void act_often(sim_member *m, uint64_t count)
{
    for (; count > 0 && sim_is_awake(m); count--) {
        m->sim->config.workload->act(m, false);
    }
}

/* A member's requests get out and it hears nothing, while the others move far ahead. So it may
 * learn what became of them only from a snapshot. */
static void leave_behind(sim_member *m)
{
    sim *s = m->sim;
    sim_member *leader = sim_leader(s);
    if (leader == NULL || leader == m) {
        return;
    }
    uint64_t round_us = 2 * (s->config.disk_max_us + s->config.delays.message_max_us);
    sim_note(s, leader->id, "is not heard by m%" PRIu32, m->id);
    zab_sim_net_block(s->world.net, leader->id, m->id, true);
    act_often(m, 12);
    sim_run(s, round_us);
    zab_sim_net_break(s->world.net, leader->id, m->id);
    for (int i = 0; i < 8; i++) {
        act_often(leader, 3);
        sim_run(s, round_us);
    }
    sim_cut(s, m->id, leader->id, false);
}

static void (*const faults[])(sim_member *) = {
    crash,
    crash_all,
    crash_inside_a_request,
    pause_member,
    stall_disk,
    jump_wall_clock,
    isolate,
    split,
    cut_one_link,
    cut_one_way,
    break_link,
    fail_disk,
    fill_disk,
    rot,
    fail_allocation,
    wipe,
    abandon,
    wipe_beside_the_deposed,
    sim_hand_over_somewhere,
    slow_down_disk,
    slow_down_machine,
    spoil_link,
    flip_bit,
    leave_behind,
    damage_all,
    damage_put_back,
};

/* What an operator would do: end the member's own troubles, and start it if it is not running. */
static void nurse(sim_member *m)
{
    m->server.paused_until_us = m->server.stalled_until_us = 0;
    if (m->broadcast == NULL || m->may_halt) {
        sim_kill(m);
        zab_sim_disk_set_capacity(m->server.disk, m->disk_bytes);
        m->failing_allocation = 0;
        m->may_halt = false;
        sim_start(m);
    }
}

static void mend_something(sim *s)
{
    sim_member *m = any_member(s);
    bool stuck =
        m->status.role == ZAB_HALTED || (m->broadcast == NULL && m->server.restart_us == ZAB_NEVER);
    if (stuck) {
        nurse(m);
    } else if (sim_one_in(s, 4)) {
        sim_note(s, m->id, "is slow no more");
        sim_end_slowness(m, UINT32_MAX);
    } else {
        sim_cut(s, m->id, sim_one_in(s, 2) ? 0 : any_member(s)->id, false);
    }
}

static void act_somewhere(sim *s, uint64_t burst_max)
{
    sim_member *m = any_member(s);
    act_often(m, 1 + sim_below(s, burst_max));
}

static uint64_t election_activity(sim *s)
{
    uint64_t sum = 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        const zab_broadcast *broadcast = s->members[id].broadcast;
        sum = sum * 8 + (broadcast != NULL ? broadcast->core.phase : 0);
    }
    return sum;
}

static bool a_phase_changed(sim *s)
{
    return election_activity(s) != s->phases;
}

static bool a_stage_is_open(sim *s)
{
    const sim_member *leader = sim_leader(s);
    return leader != NULL && leader->broadcast->core.config.stage >= ZAB_STAGE_JOINT &&
           leader->broadcast->core.config.since > s->committed;
}

/* Other faults mostly mend before a host's session can expire, with all that it holds. */
static void outstay_session(sim_member *m)
{
    sim *s = m->sim;
    uint64_t duration_us = MS * s->config.session_timeout_ms + 2 * timeout_us(s);
    if (sim_one_in(s, 2)) {
        sim_note(s, m->id, "is paused for longer than its sessions last");
        m->server.paused_until_us = s->world.now_us + duration_us;
    } else {
        sim_note(s, m->id, "is cut from all for longer than its sessions last");
        sim_cut(s, m->id, 0, true);
    }
    sim_run(s, duration_us);
    sim_cut(s, m->id, 0, false);
}

/* The operator is careless: raises come at any time, and so do steps back. On half of the seeds one
 * member is forgotten. */
static void go_on_with_upgrade(sim_member *m)
{
    uint64_t step = sim_below(m->sim, 12);
    bool raises = step < 3 && m->sim->config.seed % 3 != 0;
    bool is_forgotten = m->sim->config.seed / 3 % (2 * (uint64_t)m->sim->count) + 1 == m->id;
    uint8_t highest_level = step == 3 || is_forgotten ? ZAB_LEVEL_FIRST : SIM_NEXT_LEVEL;
    if (raises && sim_is_awake(m)) {
        (void)sim_raise(m);
    } else if (m->highest_level != highest_level) {
        crash(m);
        sim_note(m->sim, m->id, "gets a release of level %d", highest_level);
        m->highest_level = highest_level;
    }
}

static void storm(sim *s, uint64_t steps)
{
    size_t enabled[ZAB_COUNT_OF(faults)];
    size_t count = 0;
    for (size_t i = 0; i < ZAB_COUNT_OF(faults); i++) {
        enabled[count] = i;
        count += sim_one_in(s, 3);
    }
    uint64_t fault_rarity = 2 + sim_below(s, 20);
    uint64_t mend_rarity = 1 + sim_below(s, fault_rarity / 3);
    uint64_t burst_max = 1 + sim_below(s, 5);
    uint64_t gap_max_us = timeout_us(s) >> sim_below(s, 3);
    bool ambush = sim_one_in(s, 2); /* faults that strike in the middle of elections */
    uint64_t ambush_rarity = 3 + sim_below(s, 12);
    uint64_t change_rarity = 3 + sim_below(s, 30);
    for (; steps > 0 && !sim_failed(s); steps--) {
        s->phases = election_activity(s);
        bool electing = sim_run_until(s, ambush ? a_phase_changed : NULL, any_scale(s, gap_max_us));
        if (!electing) {
            act_somewhere(s, burst_max);
        }
        if (s->config.spares > 0 && sim_one_in(s, change_rarity)) {
            sim_change_something(any_member(s));
            sim_run_until(s, a_stage_is_open, any_scale(s, timeout_us(s)));
        }
        if (s->config.upgrades && sim_one_in(s, 4)) {
            go_on_with_upgrade(any_member(s));
        }
        /* So that a fault finds messages and writes on their way. */
        sim_run(s, any_scale(s, 2 * (s->config.disk_max_us + s->config.delays.message_max_us)));
        if (count > 0 && sim_one_in(s, electing ? ambush_rarity : fault_rarity)) {
            sim_member *leader = sim_one_in(s, 2) ? sim_leader(s) : NULL;
            faults[enabled[sim_below(s, count)]](leader != NULL ? leader : any_member(s));
        }
        if (sim_one_in(s, mend_rarity)) {
            mend_something(s);
        }
        if (s->config.workload == &sim_clients && sim_one_in(s, OUTSTAY_RARITY)) {
            outstay_session(any_member(s));
        }
    }
}

/* Epochs too short for one batch would be a fault that never heals. */
static void widen_counters(sim *s)
{
    s->config.counter_max = UINT32_MAX;
    for (uint32_t id = 1; id <= s->count; id++) {
        if (s->members[id].broadcast != NULL) {
            s->members[id].broadcast->core.settings.counter_max = UINT32_MAX;
        }
    }
}

/* Returns a quorum of every electorate, with sound disks, as bits by id; or 0 if there is none, as
 * when the founding is unfinished. */
static uint32_t draw_quorum(sim *s)
{
    uint32_t quorum = 0;
    uint32_t start = (uint32_t)sim_below(s, s->count);
    for (const uint32_t *voters = s->electorates; voters < s->electorates + SIM_ELECTORATES;
         voters++) {
        int wanted = *voters != 0 ? __builtin_popcount(*voters) / 2 + 1 : 0;
        for (uint32_t i = 0; i < s->count && __builtin_popcount(quorum & *voters) < wanted; i++) {
            uint32_t id = 1 + (start + i) % s->count;
            quorum |= s->members[id].hurt ? 0 : *voters & 1U << id;
        }
        if (__builtin_popcount(quorum & *voters) < wanted) {
            return 0;
        }
    }
    return s->committed != 0 ? quorum : 0;
}

static void heal(sim_member *m, uint32_t among)
{
    if (m->broadcast != NULL && m->sim->electorates[0] != m->sim->electorates[1] &&
        m->broadcast->core.config.stage == ZAB_STAGE_STABLE) {
        sim_kill(m); /* it missed the start of a change, and needs the new list */
    }
    nurse(m);
    sim_finish_upgrade(m);
    sim_end_slowness(m, among);
    for (uint32_t id = 1; id <= m->sim->count; id++) {
        if ((among >> id & 1) != 0 && id < m->id) {
            sim_cut(m->sim, m->id, id, false);
        }
    }
}

/* Faults that always heal hide livelocks, so here all outside the quorum stay for good. */
static void demand_progress(sim *s)
{
    uint32_t quorum = draw_quorum(s);
    bool some_disk_hangs = false;
    sim_note(s, 0, "a quorum is healed: bits %" PRIx32, quorum);
    for (uint32_t id = 1; id <= s->count && quorum != 0; id++) {
        sim_member *m = &s->members[id];
        if ((quorum >> id & 1) != 0) {
            heal(m, quorum);
            continue;
        }
        m->server.restart_us = ZAB_NEVER;
        m->server.paused_until_us = m->server.paused_until_us > s->world.now_us ? ZAB_NEVER : 0;
        m->server.stalled_until_us = m->server.stalled_until_us > s->world.now_us ? ZAB_NEVER : 0;
        some_disk_hangs |=
            m->server.stalled_until_us == ZAB_NEVER || m->server.flush_us == ZAB_NEVER;
    }
    /* The leader may be a slow one outside the quorum, and it takes writes to find that out. */
    uint64_t healed_us = s->world.now_us;
    uint64_t bound_us =
        PROGRESS_TIMEOUTS * sim_longest_timeout_us(s) + PROGRESS_FLUSHES * s->slowest_flush_us;
    uint64_t patience_us = 0;
    while (quorum != 0 && !sim_failed(s)) {
        for (uint32_t id = 1; id <= s->count; id++) {
            if ((quorum >> id & 1) == 0) {
                continue;
            }
            if (s->acknowledged_submit_us[id] > healed_us) {
                return;
            }
            s->config.workload->act(&s->members[id], true);
        }
        sim_run(s, timeout_us(s) / 3);
        if (some_disk_hangs) {
            patience_us = zab_max(patience_us, liveness_patience_us(s));
        }
        if (s->world.now_us > healed_us + bound_us + patience_us) {
            sim_fail(s, 0, "a healed quorum commits nothing");
        }
    }
}

static bool is_settled(sim *s)
{
    sim_tidy_members(s);
    return sim_converged(s) && s->change_requests == 0 &&
           sim_leader(s)->broadcast->core.config.stage == ZAB_STAGE_STABLE &&
           s->config.workload->unsettled(s) == NULL;
}

/* A damaged log may have held history, so nobody founds beside it until an operator has emptied it.
 */
static bool clear_way_for_founding(sim *s)
{
    bool cleared = false;
    for (sim_member *m = &s->members[1]; m <= &s->members[s->count] && s->committed == 0; m++) {
        if (m->broadcast != NULL && m->broadcast->core.log.damaged) {
            sim_wipe(m);
            cleared = sim_start(m);
        }
    }
    return cleared;
}

static void demand_convergence(sim *s)
{
    sim_note(s, 0, "everything is healed");
    for (uint32_t id = 1; id <= s->count; id++) {
        heal(&s->members[id], UINT32_MAX);
    }
    uint64_t bound_us =
        SETTLE_TIMEOUTS * sim_longest_timeout_us(s) + 4 * MS * s->config.session_timeout_ms;
    uint64_t end_us = s->world.now_us + bound_us;
    bool has_awaited_leavers = false;
    while (!is_settled(s) && !sim_failed(s)) {
        sim_run(s, timeout_us(s) / 3);
        if (s->world.now_us > end_us && clear_way_for_founding(s)) {
            end_us += bound_us;
        } else if (s->world.now_us > end_us && sim_only_leavers_remain(s) && !has_awaited_leavers) {
            end_us += SETTLING_STAGE_TIMEOUTS * sim_longest_timeout_us(s);
            has_awaited_leavers = true;
        } else if (s->world.now_us > end_us && !is_settled(s)) {
            const char *cause =
                sim_converged(s) ? s->config.workload->unsettled(s) : "the members differ";
            sim_fail(s, 0, "never settles: %s", cause != NULL ? cause : "a change is open");
        }
    }
}

static sim_config draw_config(uint64_t seed)
{
    static const uint32_t voters[] = {1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5, 5, 5, 5, 7};
    zab_prng prng = {~seed};
    sim_config config = {.seed = seed};
    config.workload = zab_prng_below(&prng, 2) == 0 ? &sim_ledger : &sim_clients;
    config.voters = voters[zab_prng_below(&prng, ZAB_COUNT_OF(voters))];
    config.voters = zab_prng_below(&prng, 100) == 0 ? ZAB_VOTERS_MAX : config.voters;
    config.observers = zab_prng_below(&prng, 4) == 0 ? 1 + (uint32_t)zab_prng_below(&prng, 2) : 0;
    config.timeout_ms = 1000;
    config.tight = zab_prng_below(&prng, 2) == 0;
    config.found_with_majority = zab_prng_below(&prng, 8) == 0;
    config.session_timeout_ms = 1500 + (uint32_t)zab_prng_below(&prng, 6000);
    config.snapshot_bytes = (uint64_t)256 << zab_prng_below(&prng, 10);
    config.segment_bytes = (size_t)1024 << zab_prng_below(&prng, 5);
    config.counter_max = zab_prng_below(&prng, 8) == 0 ? 30U << zab_prng_below(&prng, 4) : 0;
    config.payload_max = 8U << zab_prng_below(&prng, 7);
    config.disk_max_us = (uint64_t)50 << zab_prng_below(&prng, 10);
    config.drift_ppm = (uint32_t)zab_prng_below(&prng, 40000);
    uint64_t delay_us = (uint64_t)50 << zab_prng_below(&prng, 10);
    config.delays = (zab_sim_delays){10, delay_us, 100, delay_us << zab_prng_below(&prng, 5)};
    if (config.voters <= 5 && zab_prng_below(&prng, 3) == 0) {
        config.spares = 1 + (uint32_t)zab_prng_below(&prng, 3);
    }
    config.lease_ms = zab_prng_below(&prng, 5) == 0 ? 1000U << zab_prng_below(&prng, 3) : 0;
    if (config.spares == 0 && seed % 2 == 0) { /* the members never change */
        config.observer_trust = ZAB_TRUST_CLIENTS;
        config.observers_only = true;
    }
    config.mixed_timeouts = zab_prng_below(&prng, 3) == 0;
    config.secrets = zab_prng_below(&prng, 3) == 0;
    config.blocking = zab_prng_below(&prng, 3) == 0;
    config.extra_ephemerals = zab_prng_below(&prng, 4) == 0 ? 2 : 0;
    if (zab_prng_below(&prng, HOARD_RARITY) == 0) {
        config.workload = &sim_hoard;
        config.tight = true; /* the default limits are too large for its memories */
        config.payload_max = 1024;
        config.snapshot_bytes <<= 4;
    }
    bool has_priorities = zab_prng_below(&prng, PRIORITY_RARITY) == 0;
    for (uint32_t id = 1; id <= SIM_MEMBERS_MAX && has_priorities; id++) {
        config.priorities[id] = (uint32_t)zab_prng_below(&prng, 4);
    }
    config.upgrades = zab_prng_below(&prng, UPGRADE_RARITY) == 0;
    /* The checks of secrets take an ACL as it is when a result comes, so none may be delayed. */
    config.consistent_caches = !config.secrets && zab_prng_below(&prng, 2) == 0;
    return config;
}

static void slow_stage(sim *s)
{
    if (s->config.workload == &sim_ledger && s->config.snapshot_bytes <= 4096 && sim_one_in(s, 3)) {
        liveness_demand_catch_up(s);
    } else {
        liveness_demand_service(s);
    }
}

/* In a storm the members are seldom all sound and at rest, as these faults need them to be. */
static void damage_stage(sim *s)
{
    if (sim_one_in(s, 3)) {
        damage_demand_agreement(s);
    } else {
        sim_member *laggard = any_member(s);
        isolate(laggard);
        for (uint64_t i = sim_below(s, 30); i > 0; i--) {
            act_somewhere(s, 3);
            sim_run(s, any_scale(s, timeout_us(s) / 4));
        }
        damage_all(laggard);
        sim_cut(s, laggard->id, 0, false);
        storm(s, sim_below(s, STEPS_MIN / 2));
    }
    demand_convergence(s);
}

static void preference_stage(sim *s, bool may_flap)
{
    preference_demand_best_leader(s);
    if (may_flap && !sim_failed(s)) {
        preference_demand_no_flapping(s);
    }
    demand_convergence(s);
}

sim *sim_run_seed(uint64_t seed, sim_tracing tracing)
{
    sim_config config = draw_config(seed);
    config.tracing = tracing;
    /* Workloads pick by the seed's remainders, so this goes by a hash of it. */
    bool ends_slow = zab_prng_below(&(zab_prng){seed * 31}, SLOW_STAGE_RARITY) == 0 &&
                     config.workload != &sim_hoard;
    if (ends_slow) {
        config.segment_bytes = 16384; /* or one write would flush many segments */
    }
    sim *s = sim_new(config);
    sim_note(s, 0, "seed %" PRIu64 ": %s on %" PRIu32 " voters and %" PRIu32 " observers", seed,
             config.workload->name, config.voters, config.observers);
    for (uint32_t id = sim_one_in(s, 2) ? s->count : 0; id > 0; id--) {
        sim_set_wall_offset(&s->members[id], (int64_t)sim_below(s, 200000) - 100000);
    }
    sim_start_all(s);
    if (!sim_one_in(s, 4)) { /* else the faults strike during the founding too */
        sim_run_until(s, sim_converged, SETTLE_TIMEOUTS * timeout_us(s));
    }
    uint64_t steps = STEPS_MIN + sim_below(s, STEPS_MAX - STEPS_MIN);
    storm(s, ends_slow ? steps / 4 : steps);
    widen_counters(s);
    demand_progress(s);
    demand_convergence(s);
    if (sim_has_priorities(s) && !sim_failed(s)) {
        preference_stage(s, !ends_slow);
    }
    if (ends_slow && !sim_failed(s)) {
        slow_stage(s);
        demand_convergence(s);
    } else if (sim_one_in(s, DAMAGE_STAGE_RARITY) && !sim_failed(s)) {
        damage_stage(s);
    }
    return s;
}
