/* The rules that one member can check of itself, after every step and in every build. A broken one
 * means a bug or damaged memory, so the replica halts with the rule's name before the step's
 * actions reach a disk or a peer.
 *
 * The rules that span members, such as one leader in an epoch and one committed history, are
 * checked from outside by the simulator (test/sim/monitor.c). */
#include "zab/core/steps.h"

#define BROKEN "an invariant is broken: "

const char *zab_invariants_find_broken(const zab_core *core, const zab_before_step *before)
{
    uint32_t last_epoch = zab_zxid_epoch(core->history.last);
    bool stands_itself = core->phase == ZAB_PHASE_CANDIDATE || core->phase == ZAB_PHASE_LEADER;
    if (core->state.accepted_epoch < before->accepted_epoch) {
        return BROKEN "the accepted epoch never falls";
    }
    if (core->log.commit < before->commit) {
        return BROKEN "the commit point never moves back";
    }
    if (core->log.commit > zab_core_intact_end(core)) {
        return BROKEN "the log holds every committed record";
    }
    if (core->log.durable > core->history.last) {
        return BROKEN "only records in the log are durable";
    }
    if ((core->leader == NULL) != (core->phase == ZAB_PHASE_LOOKING) ||
        (core->leader == core->self) != stands_itself) {
        return BROKEN "a member's phase agrees with its choice of leader";
    }
    if (zab_core_is_mending(core) && core->phase != ZAB_PHASE_LOOKING) {
        return BROKEN "a member that is mending has no role";
    }
    if (stands_itself && core->state.recovering != 0) {
        return BROKEN "a recovering member never leads";
    }
    if (core->phase == ZAB_PHASE_LEADER && last_epoch != core->state.accepted_epoch) {
        return BROKEN "a leader's log ends in its own epoch";
    }
    if (core->phase == ZAB_PHASE_FOLLOWER && last_epoch > core->state.accepted_epoch) {
        return BROKEN "a follower has no record from after its leader's epoch";
    }
    return NULL;
}
