/* The phases of one member, and the only ways between them.
 *
 *            +--> CANDIDATE --> LEADER
 *   LOOKING -+
 *            +--> PROMISING --> PROMISED --+--> FOLLOWER
 *                                          |       ^
 *                                          +--> RECEIVING
 *
 * Every phase can also fall back to LOOKING, and that is the only way out of a role. So whatever
 * belongs to a role is dropped in one place. */
#include "zab/core/steps.h"

static const bool is_legal[ZAB_PHASES][ZAB_PHASES] = {
    [ZAB_PHASE_LOOKING][ZAB_PHASE_CANDIDATE] = true,  /* it stands for a new epoch */
    [ZAB_PHASE_CANDIDATE][ZAB_PHASE_LEADER] = true,   /* a quorum has promised */
    [ZAB_PHASE_LOOKING][ZAB_PHASE_PROMISING] = true,  /* it has chosen another member */
    [ZAB_PHASE_PROMISING][ZAB_PHASE_PROMISED] = true, /* the promise is durable */
    [ZAB_PHASE_PROMISED][ZAB_PHASE_FOLLOWER] = true,  /* SYNC calls for DIFF or TRUNC */
    [ZAB_PHASE_PROMISED][ZAB_PHASE_RECEIVING] = true, /* SYNC calls for SNAP */
    [ZAB_PHASE_RECEIVING][ZAB_PHASE_FOLLOWER] = true, /* the last piece has come */
};

void zab_core_enter(zab_core *core, zab_phase phase)
{
    if (!is_legal[core->phase][phase]) {
        zab_core_fail(core, ZAB_ECORRUPT, "an invariant is broken: phases come in their order");
    }
    core->phase = phase;
}

void zab_leader_detach(zab_core *core, zab_peer *peer)
{
    if (peer->progress.attached) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_STOP_FEED, .peer = peer});
    }
    peer->progress = (zab_progress){0};
}

void zab_core_look(zab_core *core)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        zab_leader_detach(core, &core->peers[i]);
    }
    core->phase = ZAB_PHASE_LOOKING;
    core->leader = NULL;
    core->lease.until_us = 0;
    core->agreement.next_checkpoint = 0;
    core->recovery.leader_confirmed = false;
}
