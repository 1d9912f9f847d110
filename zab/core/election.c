/* Election and discovery. There are no ballots to lose or repeat: after every input a member
 * decides afresh from the latest advert of each peer that it hears. */
#include "zab/core/steps.h"

/* The member for which a leader has just made way, or 0. */
static uint32_t find_successor(const zab_core *core)
{
    uint32_t successor = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        successor =
            peer->known && peer->advert.successor > successor ? peer->advert.successor : successor;
    }
    return successor;
}

/* Among equal logs: the successor, then a member that is not slow, then the higher id. */
static bool outranks(const zab_core *core, const zab_peer *a, const zab_peer *b)
{
    uint32_t successor = find_successor(core);
    /* A successor that has yet to notice last told of its log a while ago. */
    bool stale = a->id == successor && a->advert.phase == ZAB_PHASE_FOLLOWER;
    if (a->advert.last != b->advert.last && !stale) {
        return a->advert.last > b->advert.last;
    }
    if (a->id == successor || b->id == successor) {
        return b->id != successor;
    }
    return a->advert.slow != b->advert.slow ? b->advert.slow : a->id > b->id;
}

/* A member whose ensemble is settled takes no history from outside it. */
static bool may_follow(const zab_peer *follower, const zab_peer *leader)
{
    return !follower->advert.bound || follower->advert.ensemble == leader->advert.ensemble;
}

/* Discovery's rule: only for a candidate whose log is at least as recent. Whose promises count is
 * for the candidate to know, since its roster is the later one. */
static bool may_promise(const zab_peer *voter, const zab_peer *candidate)
{
    return zab_peer_is_sound(voter) && may_follow(voter, candidate) &&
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

/* Whether it has promised this member its epoch and still stands by it. */
static uint64_t is_attached(const zab_core *core, const zab_peer *peer)
{
    return peer == core->self || peer->progress.attached;
}

/* Whether it has promised this candidate or still can. */
static uint64_t gives_hope(const zab_core *core, const zab_peer *peer)
{
    const zab_advert *advert = &peer->advert;
    bool open = advert->promised < core->state.promised && advert->phase == ZAB_PHASE_LOOKING;
    bool mine = advert->promised == core->state.promised && advert->leader == core->self->id;
    return may_promise(peer, core->self) && (open || mine);
}

/* A voter on its way out may be the only one that has the roster which says so. */
static bool may_lead(const zab_core *core)
{
    return zab_peer_is_sound(core->self) && core->history.last >= core->state.seed &&
           (core->self->voter ||
            (core->commit < core->roster.version && zab_seating_is_or_was_voter(core, core->self)));
}

static bool role_holds(const zab_core *core)
{
    const zab_peer *leader = core->leader;
    if (leader != core->self) {
        return leader->known && leader->advert.leader == leader->id &&
               leader->advert.promised == core->state.promised;
    }
    /* A peer with a higher promise could never follow, so a higher epoch must start. */
    if (!may_lead(core) || highest_promise(core) > core->state.promised) {
        return false;
    }
    return zab_quorum_measure(core, core->phase == ZAB_PHASE_LEADER ? is_attached : gives_hope) !=
           0;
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
        } else if (advert->phase == ZAB_PHASE_CANDIDATE &&
                   advert->promised > core->state.promised && may_promise(core->self, peer) &&
                   advert->last >= core->state.seed) {
            candidate = candidate == NULL || outranks(core, peer, candidate) ? peer : candidate;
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

/* Whether it is free, and has no later log than this member's. */
static uint64_t would_promise(const zab_core *core, const zab_peer *peer)
{
    return (peer == core->self || peer->advert.phase == ZAB_PHASE_LOOKING) &&
           may_promise(peer, core->self);
}

/* A better peer goes first if it can win, and gets a heartbeat to find out whether it can. */
static uint64_t campaign_due_us(const zab_core *core)
{
    uint64_t due_us = core->viable_since_us;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_peer *peer = &core->peers[i];
        /* A founder lets the others drop their marks, or they would start out as recovering. */
        if (core->ensemble == 0 && peer->known && peer->voter && peer->advert.lost != 0) {
            due_us = zab_max(due_us, core->viable_since_us + 2 * core->timeout_us);
        }
        if (!zab_peer_is_sound(peer) || !outranks(core, peer, core->self) ||
            !may_follow(core->self, peer)) {
            continue;
        }
        if (peer->advert.viable || peer->advert.phase == ZAB_PHASE_CANDIDATE) {
            return ZAB_NEVER;
        }
        if (peer->voter) {
            due_us = zab_max(due_us, core->viable_since_us + zab_core_heartbeat_us(core));
        }
    }
    return zab_max(due_us, core->rest_until_us);
}

static void consider_campaign(zab_core *core)
{
    core->campaign_due_us = ZAB_NEVER;
    if (core->phase != ZAB_PHASE_LOOKING || !may_lead(core) ||
        zab_quorum_measure(core, would_promise) == 0) {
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
    bool seeded = core->ensemble == 0 && core->history.last != 0;
    promise_epoch(core, core->self, (uint32_t)zab_max(highest + 1, seeded ? core->seed_epoch : 0));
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
    } else if (core->phase == ZAB_PHASE_CANDIDATE && zab_quorum_measure(core, is_attached) != 0) {
        zab_leader_begin(core);
    }
}
