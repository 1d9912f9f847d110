/* What the files of the core share. */
#ifndef ZAB_CORE_STEPS_H
#define ZAB_CORE_STEPS_H

#include "zab/core/core.h"

static inline uint32_t zab_core_quorum(const zab_core *core)
{
    return core->voters / 2 + 1;
}

/* core.c */
void zab_core_act(zab_core *core, zab_action action);
void zab_core_send(zab_core *core, zab_peer *peer, zab_message message);
void zab_core_write(zab_core *core, zab_action action);
void zab_core_save_state(zab_core *core);
void zab_core_commit(zab_core *core, zab_zxid commit);
void zab_core_fail(zab_core *core, int error, const char *cause);
/* Gives up the present role, if any, and looks for a leader. */
void zab_core_look(zab_core *core);

/* election.c: election and discovery, from the adverts alone. */
void zab_election_decide(zab_core *core);

/* recovery.c */
void zab_recovery_decide(zab_core *core);

/* leader.c and follower.c. A `receive` returns false for a message that cannot be legal. */
void zab_leader_begin(zab_core *core);
void zab_leader_detach(zab_core *core, zab_peer *peer);
bool zab_leader_receive(zab_core *core, const zab_input *input);
void zab_leader_advance(zab_core *core);
void zab_follower_promise(zab_core *core);
bool zab_follower_receive(zab_core *core, const zab_message *message);
void zab_follower_acknowledge(zab_core *core);

#endif
