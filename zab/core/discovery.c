/* Discovery, the paper's phase 1: a candidate gets a quorum to promise it a new epoch.
 *
 *   candidate                                       voter
 *     | <------------ ADVERT (accepted epoch, last zxid) - |  the paper's CEPOCH
 *     | takes an epoch above all that it hears             |
 *     | -- ADVERT (candidate, that epoch, last zxid) ----> |  the paper's NEWEPOCH
 *     |                                                    | stores the epoch
 *     | <------------- FOLLOW (the end of each epoch) ---- |  the paper's ACK-E, from a quorum
 *
 * A voter promises at most one candidate in each epoch (find_candidate, in election.c), and two
 * quorums share a voter. So an epoch has at most one leader. From then on the voter takes nothing
 * from an earlier epoch, so the old leader can commit nothing that this quorum has not seen.
 *
 * The new leader lacks no committed record, if no earlier leader did. A quorum flushed that record,
 * in logs that had reached the epoch that committed it, and no leader since has had it cut. One of
 * those members is in the new quorum, and promised only because the candidate's last zxid was at
 * least its own. If the two logs end in one epoch, they came from one leader, and the candidate's
 * is at least as long. If the candidate's ends in a later epoch, it holds that epoch's first
 * record, and before it all that its leader inherited, which includes the record.
 *
 * Where we differ: the paper lets any member lead, and has it fetch the best history in its quorum.
 * As in ZooKeeper, only a member that already has it can win, so history flows one way. */
#include "zab/core/steps.h"

/* A member takes no history that it cannot read, nor any from outside the ensemble to which it is
 * bound. */
bool zab_may_follow(const zab_peer *follower, const zab_peer *leader)
{
    return zab_peer_speaks_level_of(follower, leader) &&
           (!follower->advert.bound || follower->advert.ensemble == leader->advert.ensemble);
}

/* A voter promises only a candidate whose log is at least as recent as its own. Whose promises
 * count is for the candidate to know, since its configuration is the later one. */
bool zab_may_promise(const zab_peer *voter, const zab_peer *candidate)
{
    return zab_peer_is_sound(voter) && zab_may_follow(voter, candidate) &&
           candidate->advert.last >= voter->advert.last;
}

uint32_t zab_highest_accepted_epoch(const zab_core *core)
{
    uint32_t highest = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->known && peer->advert.accepted_epoch > highest) {
            highest = peer->advert.accepted_epoch;
        }
    }
    return highest;
}

static void accept_epoch(zab_core *core, zab_peer *leader, uint32_t epoch)
{
    zab_core_look(core);
    core->leader = leader;
    zab_core_enter(core, leader == core->self ? ZAB_PHASE_CANDIDATE : ZAB_PHASE_PROMISING);
    if (epoch != core->state.accepted_epoch) {
        core->state.accepted_epoch = epoch;
        zab_core_save_state(core);
    }
}

/* The candidate promises itself. Its next advert asks the others. */
void zab_candidate_begin(zab_core *core)
{
    uint32_t highest = zab_highest_accepted_epoch(core);
    if (highest == UINT32_MAX) {
        zab_core_fail(core, ZAB_ETOOBIG, "the ensemble has used up its epochs");
        return;
    }
    uint32_t epoch = highest + 1;
    bool founds_from_seed = core->log.ensemble == 0 && core->history.last != 0;
    if (founds_from_seed) {
        epoch = (uint32_t)zab_max(epoch, core->settings.seed_epoch);
    }
    accept_epoch(core, core->self, epoch);
}

/* A member that comes late joins a leader that is already elected in the same way. */
void zab_follower_promise(zab_core *core, zab_peer *leader)
{
    accept_epoch(core, leader, leader->advert.accepted_epoch);
}

static void send_follow(zab_core *core)
{
    zab_core_enter(core, ZAB_PHASE_PROMISED);
    core->following.round = core->following.stored_bytes = 0;
    zab_follow follow = {.ensemble = core->log.ensemble, .transfer = core->following.transfer};
    zab_bytes ends = zab_history_ends_from(&core->history, core->log.commit);
    zab_core_send(core, core->leader,
                  (zab_message){.type = ZAB_MSG_FOLLOW, .follow = follow, .payload = ends});
}

bool zab_leader_take_follow(zab_core *core, zab_peer *peer, const zab_message *message)
{
    if (peer->progress.attached) {
        return false;
    }
    /* Equal zxids mean equal records only within one ensemble. */
    bool is_related = message->follow.ensemble == core->log.ensemble && core->log.ensemble != 0;
    peer->progress.attached = true;
    peer->progress.shared = is_related ? zab_history_shared(&core->history, message->payload) : 0;
    peer->progress.is_vague = !zab_history_reaches(&core->history, message->payload);
    peer->progress.transfer = message->follow.transfer;
    peer->leased_until_us = 0; /* it gave up any read lease when it left its last leader */
    if (core->phase == ZAB_PHASE_LEADER) {
        zab_leader_send_sync(core, peer);
    }
    return true;
}

/* Nothing may rest on a promise, or on the log's end, until both are durable. */
void zab_discovery_decide(zab_core *core)
{
    if (core->log.writes_pending > 0) {
        return;
    }
    if (core->phase == ZAB_PHASE_PROMISING) {
        send_follow(core);
    } else if (core->phase == ZAB_PHASE_CANDIDATE && zab_quorum_is_attached(core)) {
        zab_leader_begin(core);
    }
}
