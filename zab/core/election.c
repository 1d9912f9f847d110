/* Election and discovery. There are no ballots to lose or repeat: after every input a member
 * decides afresh from the latest advert of each peer that it hears. */
#include "zab/core/steps.h"

static bool outranks(const zab_peer *a, const zab_peer *b)
{
    return a->advert.last != b->advert.last ? a->advert.last > b->advert.last : a->id > b->id;
}

/* A member whose ensemble is settled takes no history from outside it. */
static bool may_follow(const zab_peer *follower, const zab_peer *leader)
{
    return !follower->advert.bound || follower->advert.ensemble == leader->advert.ensemble;
}

/* Discovery's rule: only for a candidate whose log is at least as recent. */
static bool may_promise(const zab_peer *voter, const zab_peer *candidate)
{
    return zab_peer_counts(voter) && may_follow(voter, candidate) &&
           candidate->advert.last >= voter->advert.last;
}

static uint32_t highest_promise(const zab_core *core)
{
    uint32_t highest = 0;
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->peers[i].known && core->peers[i].advert.promised > highest) {
            highest = core->peers[i].advert.promised;
        }
    }
    return highest;
}

/* Voters that have promised this member its epoch and still stand by it, itself included. */
static uint32_t count_attached(const zab_core *core)
{
    uint32_t count = 0;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_peer *peer = &core->peers[i];
        count += zab_peer_counts(peer) && (peer == core->self || peer->progress.attached);
    }
    return count;
}

/* Voters that have promised this candidate or still can, itself included. */
static uint32_t count_hopes(const zab_core *core)
{
    uint32_t count = 0;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_advert *advert = &core->peers[i].advert;
        bool open = advert->promised < core->state.promised && advert->phase == ZAB_PHASE_LOOKING;
        bool mine = advert->promised == core->state.promised && advert->leader == core->self->id;
        count += may_promise(&core->peers[i], core->self) && (open || mine);
    }
    return count;
}

static bool role_holds(const zab_core *core)
{
    const zab_peer *leader = core->leader;
    if (leader != core->self) {
        return leader->known && leader->advert.leader == leader->id &&
               leader->advert.promised == core->state.promised;
    }
    /* A peer with a higher promise could never follow, so a higher epoch must start. */
    if (core->self->advert.stalled || highest_promise(core) > core->state.promised) {
        return false;
    }
    uint32_t support = core->phase == ZAB_PHASE_LEADER ? count_attached(core) : count_hopes(core);
    return support >= zab_core_quorum(core);
}

/* The leader or candidate, if any, that this member should turn to. */
static zab_peer *find_better_leader(zab_core *core)
{
    bool has_leader = core->leader != NULL && core->leader->advert.phase == ZAB_PHASE_LEADER;
    uint64_t floor = (uint64_t)core->state.promised + has_leader;
    zab_peer *leader = NULL;
    zab_peer *candidate = NULL;
    for (size_t i = 0; i < core->peer_count; i++) {
        zab_peer *peer = &core->peers[i];
        const zab_advert *advert = &peer->advert;
        if (peer == core->self || !peer->known) {
            continue;
        }
        if (advert->phase == ZAB_PHASE_LEADER && advert->promised >= floor &&
            may_follow(core->self, peer)) {
            leader = peer;
            floor = advert->promised;
        } else if (advert->phase == ZAB_PHASE_CANDIDATE && peer->voter &&
                   advert->promised > core->state.promised && may_promise(core->self, peer)) {
            candidate = candidate == NULL || outranks(peer, candidate) ? peer : candidate;
        }
    }
    /* A member that hears a working leader does not help to unseat it. */
    return leader != NULL || has_leader ? leader : candidate;
}

static void promise_epoch(zab_core *core, zab_peer *leader, uint32_t epoch)
{
    zab_core_look(core);
    core->leader = leader;
    core->phase = leader == core->self ? ZAB_PHASE_CANDIDATE : ZAB_PHASE_PROMISING;
    if (epoch != core->state.promised) {
        core->state.promised = epoch;
        zab_core_save_state(core);
    }
}

/* Whether a quorum is free, in reach, and has no later log than this member's. */
static bool is_viable(const zab_core *core)
{
    uint32_t free_voters = 0;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_peer *peer = &core->peers[i];
        bool is_free = peer == core->self || peer->advert.phase == ZAB_PHASE_LOOKING;
        free_voters += is_free && may_promise(peer, core->self);
    }
    return zab_peer_counts(core->self) && free_voters >= zab_core_quorum(core);
}

/* A better peer goes first if it can win, and gets a heartbeat to find out whether it can. */
static uint64_t campaign_due_us(const zab_core *core)
{
    uint64_t due_us = core->viable_since_us;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_peer *peer = &core->peers[i];
        /* A founder lets the others drop their marks, or they would start out as recovering. */
        if (core->history.last == 0 && peer->known && peer->voter && peer->advert.lost != 0) {
            due_us = zab_max(due_us, core->viable_since_us + 2 * core->timeout_us);
        }
        if (!zab_peer_counts(peer) || !outranks(peer, core->self) ||
            !may_follow(core->self, peer)) {
            continue;
        }
        if (peer->advert.viable || peer->advert.phase == ZAB_PHASE_CANDIDATE) {
            return ZAB_NEVER;
        }
        due_us = zab_max(due_us, core->viable_since_us + zab_core_heartbeat_us(core));
    }
    return zab_max(due_us, core->rest_until_us);
}

static void consider_campaign(zab_core *core)
{
    core->campaign_due_us = ZAB_NEVER;
    if (core->phase != ZAB_PHASE_LOOKING || !is_viable(core)) {
        core->viable_since_us = ZAB_NEVER;
        return;
    }
    core->viable_since_us = zab_min(core->viable_since_us, core->now_us);
    core->campaign_due_us = campaign_due_us(core);
    if (core->now_us < core->campaign_due_us) {
        return;
    }
    core->viable_since_us = core->campaign_due_us = ZAB_NEVER;
    uint32_t highest = highest_promise(core);
    if (highest == UINT32_MAX) {
        zab_core_fail(core, ZAB_ETOOBIG, "the ensemble has used up its epochs");
        return;
    }
    promise_epoch(core, core->self, highest + 1);
}

void zab_election_decide(zab_core *core)
{
    if (core->leader != NULL && !role_holds(core)) {
        if (core->phase == ZAB_PHASE_CANDIDATE) {
            /* Rivals that cannot hear each other must not retry in step. */
            core->rest_until_us =
                core->now_us + zab_prng_below(&core->prng, zab_core_heartbeat_us(core) / 4);
        }
        zab_core_look(core);
    }
    zab_peer *better = find_better_leader(core);
    if (better != NULL) {
        promise_epoch(core, better, better->advert.promised);
    }
    consider_campaign(core);

    /* Nothing rests on a promise, or on the log's end, until both are durable. */
    if (core->writes_pending > 0) {
        return;
    }
    if (core->phase == ZAB_PHASE_PROMISING) {
        zab_follower_promise(core);
    } else if (core->phase == ZAB_PHASE_CANDIDATE &&
               count_attached(core) >= zab_core_quorum(core)) {
        zab_leader_begin(core);
    }
}
