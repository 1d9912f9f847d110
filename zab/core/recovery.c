/* When a member that is new, or that lost data, may count in quorums. */
#include "zab/core/steps.h"

static bool is_blank(const zab_advert *advert)
{
    return advert->ensemble == 0 && (advert->lost & ZAB_LOST_LOG) == 0;
}

/* If no other voter has any history but a seed, nothing that this member may have forgotten
 * survives. */
static bool may_found(const zab_core *core)
{
    uint32_t blank = 1;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_peer *peer = &core->peers[i];
        if (peer == core->self || !peer->known) {
            continue;
        }
        if (!is_blank(&peer->advert)) {
            return false;
        }
        blank += peer->voter;
    }
    /* A member that is catching up may be at an old roster, in which it was the only voter. */
    return core->state.lost == ZAB_LOST_PROMISE && !core->joins &&
           zab_roster_digest(&core->roster) == core->listed_digest &&
           blank >= (core->found_with_majority ? core->voters / 2 + 1 : core->voters);
}

static bool heard_every_voter(const zab_core *core)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        if (zab_seating_is_or_was_voter(core, &core->peers[i]) && !core->peers[i].heard_once) {
            return false;
        }
    }
    return true;
}

/* Any promise that this member forgot is known to the candidate that got it. */
static void adopt_highest_promise(zab_core *core)
{
    if (core->highest_heard > core->state.promised) {
        zab_core_look(core);
        core->state.promised = core->highest_heard;
        zab_core_save_state(core);
    }
}

void zab_recovery_decide(zab_core *core)
{
    if (core->state.lost == 0) {
        return;
    }
    bool founding = core->self->voter && may_found(core);
    bool forgot = (core->state.lost & ZAB_LOST_PROMISE) != 0;
    if (forgot && zab_seating_is_or_was_voter(core, core->self)) {
        if (!founding && !heard_every_voter(core)) {
            return;
        }
        adopt_highest_promise(core);
    } else if (forgot && !core->vouched) {
        return; /* a deposed leader may not know that this member has become a voter */
    }
    /* The leader's log, as it was at SYNC, has all that this member once vouched for. */
    bool repaired = core->phase == ZAB_PHASE_FOLLOWER && core->durable >= core->repair_end;
    for (size_t i = 0; founding && i < core->peer_count; i++) {
        core->state.seed =
            zab_max(core->state.seed,
                    core->peers[i].known && core->peers[i].voter ? core->peers[i].advert.last : 0);
    }
    if (founding || repaired) {
        core->state.lost = 0;
        zab_core_save_state(core);
        core->unmarking_writes = core->writes_pending;
    }
}
