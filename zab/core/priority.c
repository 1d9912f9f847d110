/* Priorities: a leader hands over to the best member that outranks it and has proved to be fit.
 * They are not in the paper, and do not bear on safety, since a hand-over is only an election.
 *
 * Each member judges its own fitness, since only it knows what its machine has applied, and tells
 * it in its adverts. The others time how long that lasts.
 *
 * Leadership must not flap between a sound member and a preferred one that keeps failing. Whether
 * the fault is a crash loop, a bad link or a disk, it shows as a setback: the member loses the
 * lead, or does not take it when it is offered. Each setback makes its next trial longer, until it
 * no longer stays fit for that long. Every member counts them, because any may lead next, and the
 * one that crashes cannot remember. */
#include "zab/core/steps.h"

enum {
    TRIAL_TIMEOUTS = 5,
    TRIAL_FACTOR = 4, /* for each setback after the first, which may be a planned restart */
    SETBACKS_MAX = 4,
    PARDON_TIMEOUTS = 600, /* of being fit, after which a member's setbacks are forgotten */
    TRAILING_WRITES = 4    /* that a member may trail its leader by, beyond a time-out */
};

/* This member's own fitness. */

/* The goal is a zxid that the leader has committed. Once the machine has it, the latest is the next
 * goal. A member keeps up while it reaches each one in time. */
static void follow_goal(zab_core *core)
{
    zab_fitness *own = &core->fitness;
    if (core->phase != ZAB_PHASE_FOLLOWER && core->phase != ZAB_PHASE_LEADER) {
        own->keeps_up = false;
        own->goal = own->goal_due_us = 0;
        return;
    }
    bool is_in_time = core->now_us < own->goal_due_us;
    if (own->applied < own->goal) {
        own->keeps_up &= is_in_time;
        return;
    }
    own->keeps_up = is_in_time;
    own->goal = zab_max(core->ready, core->log.commit);
    if (core->phase == ZAB_PHASE_FOLLOWER) {
        own->goal = zab_max(own->goal, core->following.commit);
    }
    own->goal_due_us = core->now_us + core->settings.timeout_us +
                       UINT64_C(1000) * TRAILING_WRITES * core->pace.disk.recent_ms;
}

static uint8_t count_reach(const zab_core *core)
{
    uint8_t count = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        count += peer->known;
    }
    return count;
}

static void judge_self(zab_core *core)
{
    follow_goal(core);
    bool has_quorum = core->pace.quorum_ms != UINT32_MAX;
    bool has_good_disk = !core->pace.slow && !core->pace.disk.overdue;
    core->fitness.is_fit = core->fitness.keeps_up && has_quorum && has_good_disk;
    core->fitness.reach = count_reach(core);
}

/* What it remembers of the others. */

static void add_setback(zab_repute *repute)
{
    repute->setbacks = (uint8_t)zab_min(repute->setbacks + 1U, SETBACKS_MAX);
}

/* A leader that steps down on request, or for a better member, has not failed. That counts as a
 * first setback and never as a further one, so that it does not take the lead straight back. */
static void follow_term(const zab_core *core, zab_peer *peer)
{
    zab_repute *repute = &peer->repute;
    const zab_advert *advert = &peer->advert;
    bool makes_way = peer->known && advert->successor != 0 && !advert->slow;
    if (repute->led_epoch != 0 && makes_way) {
        repute->setbacks = (uint8_t)zab_max(repute->setbacks, 1);
        repute->led_epoch = 0;
    } else if (repute->led_epoch != 0 && core->state.accepted_epoch > repute->led_epoch) {
        add_setback(repute);
        repute->led_epoch = 0;
    }
    if (peer == core->leader && advert->phase == ZAB_PHASE_LEADER) {
        repute->led_epoch = core->state.accepted_epoch;
        repute->has_open_offer = false;
    }
}

static void follow_fitness(const zab_core *core, zab_peer *peer)
{
    zab_repute *repute = &peer->repute;
    bool is_fit = zab_peer_counts(peer) && peer->advert.fit;
    if (!is_fit || !repute->is_fit) {
        repute->fit_since_us = core->now_us;
    }
    repute->is_fit = is_fit;
    if (core->now_us >= repute->fit_since_us + PARDON_TIMEOUTS * core->settings.timeout_us) {
        repute->setbacks = 0;
        repute->has_open_offer = false;
    }
}

void zab_priority_judge(zab_core *core)
{
    if (core->settings.priority != 0) { /* else it outranks nobody, and so is never chosen */
        judge_self(core);
    }
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->advert.priority > core->settings.priority) {
            follow_term(core, peer);
            follow_fitness(core, peer);
        }
    }
}

/* The leader's choice. */

/* If so, the leader would fall with that peer anyway, and risks nothing by making way for it. */
static bool is_indispensable(const zab_core *core, const zab_peer *needed)
{
    uint32_t others = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        others += peer != needed && zab_peer_counts(peer) && zab_peer_is_attached(core, peer);
    }
    return 2 * others <= core->voter_count;
}

/* For how long a peer must have been fit. */
static uint64_t trial_us(const zab_core *core, const zab_peer *peer)
{
    const zab_repute *repute = &peer->repute;
    bool is_harmless = repute->setbacks == 0 || is_indispensable(core, peer);
    if (core->settings.priority == 0 && is_harmless && !repute->has_open_offer) {
        return 0;
    }
    uint64_t setbacks = zab_min((uint64_t)repute->setbacks + repute->has_open_offer, SETBACKS_MAX);
    uint64_t duration_us = TRIAL_TIMEOUTS * core->settings.timeout_us;
    for (; setbacks > 1; setbacks--) {
        duration_us *= TRIAL_FACTOR;
    }
    return duration_us;
}

/* One that hears fewer members than this leader does would leave some without a leader. */
static bool could_take_over(const zab_core *core, const zab_peer *peer)
{
    return peer->advert.priority > core->settings.priority && peer->repute.is_fit &&
           peer->progress.durable >= zab_core_epoch_start(core) &&
           peer->advert.reach >= count_reach(core);
}

/* After an election, members become fit one after another. */
static bool better_may_soon_be_fit(const zab_core *core, const zab_peer *best)
{
    bool found = false;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        found |= zab_peer_counts(peer) && peer->advert.priority > best->advert.priority;
    }
    return found && core->now_us < best->repute.fit_since_us + core->settings.timeout_us;
}

/* A better member that is about to qualify is waited for, to save an election. */
zab_peer *zab_priority_choose_successor(zab_core *core)
{
    zab_peer *best = NULL;
    uint64_t best_due_us = ZAB_NEVER;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (!could_take_over(core, peer)) {
            continue;
        }
        uint64_t due_us = peer->repute.fit_since_us + trial_us(core, peer);
        bool is_near = due_us <= core->now_us + core->settings.timeout_us;
        if (is_near && (best == NULL || peer->advert.priority > best->advert.priority)) {
            best = peer;
            best_due_us = due_us;
        }
    }
    if (best == NULL || core->now_us < best_due_us || better_may_soon_be_fit(core, best)) {
        return NULL;
    }
    if (best->repute.has_open_offer) {
        add_setback(&best->repute);
    }
    best->repute.has_open_offer = true;
    return best;
}
