/* Election: who stands as a candidate, whom a member follows, and when either gives up.
 *
 *   every member                                   every peer
 *     | -- ADVERT (looking, last zxid, viable) ----> |  on each change, and as a heartbeat
 *     | the best viable member begins discovery      |
 *
 * The paper leaves this to an oracle, and ZooKeeper exchanges ballots. Here there is no election
 * message to lose, repeat or get out of turn: after every input a member decides afresh from the
 * latest advert of each peer that it hears.
 *
 * A member is viable if a quorum is looking, is in reach, and would promise it. It lets a better
 * viable peer go first. So if some quorum can talk among itself a leader is elected, whatever the
 * other links do, and a member that is cut off never raises the epoch. Two candidates at once cost
 * time and nothing else, since discovery lets at most one lead an epoch. */
#include "zab/core/steps.h"

/* The member to which a leader has just handed over, or 0. An earlier leader may still speak for
 * its own successor, so the latest one rules. That is the one with the latest epoch, and within an
 * epoch the one that has yet to promise anybody. */
static uint32_t find_successor(const zab_core *core)
{
    uint32_t successor = 0;
    uint64_t latest = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        const zab_advert *advert = &peer->advert;
        uint64_t recency =
            2 * (uint64_t)advert->accepted_epoch + (advert->phase == ZAB_PHASE_LOOKING);
        if (peer->known && advert->successor != 0 && recency > latest) {
            successor = advert->successor;
            latest = recency;
        }
    }
    return successor;
}

/* The later log goes first. Among equal logs it is a successor, then a member that is not slow,
 * then the higher priority, and then the higher id. */
static bool outranks(const zab_core *core, const zab_peer *a, const zab_peer *b)
{
    uint32_t successor = find_successor(core);
    /* A successor that has yet to notice the hand-over last told of its log a while ago. */
    bool is_stale = a->id == successor && a->advert.phase == ZAB_PHASE_FOLLOWER;
    if (a->advert.last != b->advert.last && !is_stale) {
        return a->advert.last > b->advert.last;
    }
    if (a->id == successor || b->id == successor) {
        return b->id != successor;
    }
    if (a->advert.slow != b->advert.slow) {
        return b->advert.slow;
    }
    if (a->advert.priority != b->advert.priority) {
        return a->advert.priority > b->advert.priority;
    }
    return a->id > b->id;
}

static bool may_lead(const zab_core *core)
{
    /* A voter on its way out may be the only one that has the configuration which says so. */
    bool is_leaving_voter =
        core->log.commit < core->config.version && zab_peer_is_or_was_voter(core, core->self);
    return zab_peer_is_sound(core->self) && core->history.last >= core->state.seed &&
           (core->self->voter || is_leaving_voter);
}

/* Giving up a role. */

/* Whether a voter has promised this candidate, or is free to. One that follows an earlier candidacy
 * of this member has yet to hear of this one. To give up for that would repeat itself for as long
 * as the link stays one candidacy behind. */
static uint64_t can_still_promise(const zab_core *core, const zab_peer *peer)
{
    const zab_advert *advert = &peer->advert;
    uint32_t epoch = core->state.accepted_epoch;
    bool is_free = advert->accepted_epoch < epoch && advert->phase == ZAB_PHASE_LOOKING;
    bool is_own = advert->accepted_epoch <= epoch && advert->leader == core->self->id;
    return zab_may_promise(peer, core->self) && (is_free || is_own);
}

static bool role_holds(const zab_core *core)
{
    const zab_peer *leader = core->leader;
    if (leader != core->self) {
        return leader->known && leader->advert.leader == leader->id &&
               leader->advert.accepted_epoch == core->state.accepted_epoch;
    }
    /* A peer that has accepted a later epoch could never follow, so a still later one must start.
     */
    if (!may_lead(core) || zab_highest_accepted_epoch(core) > core->state.accepted_epoch) {
        return false;
    }
    if (core->phase == ZAB_PHASE_CANDIDATE) {
        return zab_quorum_holds(core, can_still_promise);
    }
    return zab_quorum_is_attached(core);
}

static void give_up_role(zab_core *core)
{
    if (core->phase == ZAB_PHASE_CANDIDATE) {
        /* Rivals that cannot hear each other must not try again in step. */
        uint64_t rest_us = zab_prng_below(&core->election.prng, zab_core_heartbeat_us(core) / 4);
        core->election.rest_until_us = core->now_us + rest_us;
    }
    zab_core_look(core);
}

/* Choosing whom to follow. */

/* The elected leader with the latest epoch, if that is at least `least_epoch`; else NULL. */
static zab_peer *find_leader(zab_core *core, uint64_t least_epoch)
{
    zab_peer *best = NULL;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        bool leads = peer != core->self && peer->known && peer->advert.phase == ZAB_PHASE_LEADER;
        if (leads && peer->advert.accepted_epoch >= least_epoch &&
            zab_may_follow(core->self, peer)) {
            best = peer;
            least_epoch = peer->advert.accepted_epoch;
        }
    }
    return best;
}

/* The best candidate that this member may promise, or NULL. Its epoch must be above the accepted
 * one, which is what keeps a member from promising one epoch twice. */
static zab_peer *find_candidate(zab_core *core)
{
    zab_peer *best = NULL;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        bool stands =
            peer != core->self && peer->known && peer->advert.phase == ZAB_PHASE_CANDIDATE;
        bool is_new_epoch = peer->advert.accepted_epoch > core->state.accepted_epoch;
        bool qualifies = stands && is_new_epoch && zab_may_promise(core->self, peer) &&
                         peer->advert.last >= core->state.seed;
        if (qualifies && (best == NULL || outranks(core, peer, best))) {
            best = peer;
        }
    }
    return best;
}

/* A member that has a working leader leaves it only for one of a later epoch. It helps no
 * candidate, so a peer with a bad link cannot depose that leader. */
static zab_peer *find_better_leader(zab_core *core)
{
    uint64_t accepted_epoch = core->state.accepted_epoch;
    if (core->leader != NULL && core->leader->advert.phase == ZAB_PHASE_LEADER) {
        return find_leader(core, accepted_epoch + 1);
    }
    zab_peer *leader = find_leader(core, accepted_epoch);
    bool is_listening = core->recovery.listen_until_us != 0;
    return leader != NULL || is_listening ? leader : find_candidate(core);
}

/* Standing as a candidate. */

static uint64_t would_promise(const zab_core *core, const zab_peer *peer)
{
    return (peer == core->self || peer->advert.phase == ZAB_PHASE_LOOKING) &&
           zab_may_promise(peer, core->self);
}

/* A better peer goes first if it can win, and gets a heartbeat to find out whether it can. */
static uint64_t campaign_due_us(const zab_core *core)
{
    uint64_t since_us = core->election.viable_since_us;
    uint64_t due_us = zab_max(since_us, core->election.rest_until_us);
    due_us = zab_max(due_us, core->recovery.listen_until_us);
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        /* A founder waits for the others to found too, or they would start out as recovering. */
        if (core->log.ensemble == 0 && peer->known && peer->voter && peer->advert.recovering != 0) {
            due_us = zab_max(due_us, since_us + 2 * core->settings.timeout_us);
        }
        if (!zab_peer_is_sound(peer) || !outranks(core, peer, core->self) ||
            !zab_may_follow(core->self, peer)) {
            continue;
        }
        if (peer->advert.viable || peer->advert.phase == ZAB_PHASE_CANDIDATE) {
            return ZAB_NEVER;
        }
        if (peer->voter) {
            due_us = zab_max(due_us, since_us + zab_core_heartbeat_us(core));
        }
    }
    return due_us;
}

static void consider_campaign(zab_core *core)
{
    zab_election *election = &core->election;
    bool is_viable =
        core->phase == ZAB_PHASE_LOOKING && may_lead(core) && zab_quorum_holds(core, would_promise);
    if (is_viable) {
        election->viable_since_us = zab_min(election->viable_since_us, core->now_us);
        election->campaign_due_us = campaign_due_us(core);
        if (core->now_us < election->campaign_due_us) {
            return;
        }
        zab_candidate_begin(core);
    }
    election->viable_since_us = election->campaign_due_us = ZAB_NEVER;
}

void zab_election_decide(zab_core *core)
{
    if (core->leader != NULL && !role_holds(core)) {
        give_up_role(core);
    }
    zab_peer *better = zab_core_is_mending(core) ? NULL : find_better_leader(core);
    if (better != NULL) {
        zab_follower_promise(core, better);
    }
    consider_campaign(core);
}
