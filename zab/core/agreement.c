/* Agreement: members prove to each other that equal histories have given them equal states.
 *
 *   leader                                          every member
 *     | -- ADVERT (next checkpoint) -----------------> |  about once in each time-out
 *     |                                                |  takes its machine's digest at that zxid
 *     | <-------------- ADVERT (checkpoint, digest) -> |  to all the others
 *
 * The protocol cannot make states differ, but a bug or a bad bit in memory can. The checkpoint is
 * the end of the leader's log, and the advert goes out ahead of any later record, so no follower
 * has applied past it. A member that sees a quorum agree on another digest than its own has
 * diverged. It leaves its role, and so serves nobody, until it has a snapshot from one of them
 * (mending.c). Where no quorum agrees, nobody can tell who is right, and all go on. */
#include "zab/core/steps.h"

static uint64_t has_compared_digest(const zab_core *core, const zab_peer *peer)
{
    const zab_agreement *own = &core->agreement;
    if (peer == core->self) {
        return own->digest == own->compared;
    }
    return peer->advert.figures.checkpoint == own->checkpoint &&
           peer->advert.figures.digest == own->compared;
}

static void diverge(zab_core *core)
{
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        peer->is_witness = has_compared_digest(core, peer) != 0;
    }
    zab_core_look(core);
    core->mending.has_diverged = true;
    zab_core_act(core,
                 (zab_action){.type = ZAB_DO_DIVERGED, .receipt.zxid = core->agreement.checkpoint});
    core->agreement.checkpoint = core->agreement.digest = 0;
}

static void compare(zab_core *core, uint64_t digest)
{
    zab_agreement *own = &core->agreement;
    bool has_role = core->phase == ZAB_PHASE_LEADER || core->phase == ZAB_PHASE_FOLLOWER;
    if (own->checkpoint == 0 || own->is_agreed || !has_role || core->state.recovering != 0) {
        return;
    }
    own->compared = digest;
    if (!zab_quorum_holds(core, has_compared_digest)) {
        return;
    }
    own->is_agreed = digest == own->digest;
    if (!own->is_agreed) {
        diverge(core);
    }
}

void zab_agreement_take_advert(zab_core *core, const zab_peer *peer)
{
    if (peer == core->leader && core->settings.has_digest) {
        core->agreement.next_checkpoint = peer->advert.figures.next_checkpoint;
    }
    compare(core, peer->advert.figures.digest);
}

void zab_agreement_take_digest(zab_core *core, uint64_t digest)
{
    core->agreement.checkpoint = core->agreement.next_checkpoint;
    core->agreement.digest = digest;
    core->agreement.is_agreed = false;
    compare(core, digest);
    for (size_t i = 0; i < core->peer_count; i++) {
        compare(core, core->peers[i].advert.figures.digest);
    }
}

/* A leader names the next checkpoint only once it has passed the last, and its log has grown. */
uint64_t zab_agreement_deadline(const zab_core *core)
{
    const zab_agreement *own = &core->agreement;
    bool is_open = own->next_checkpoint != 0 && own->next_checkpoint != own->checkpoint;
    bool names = core->phase == ZAB_PHASE_LEADER && core->settings.has_digest && !is_open &&
                 own->next_checkpoint != core->history.last;
    return names ? own->due_us : ZAB_NEVER;
}

void zab_agreement_decide(zab_core *core)
{
    if (core->now_us >= zab_agreement_deadline(core)) {
        core->agreement.next_checkpoint = core->history.last;
        core->agreement.due_us = core->now_us + core->settings.timeout_us;
    }
}
