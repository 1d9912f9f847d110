/* What the files of the core share. */
#ifndef ZAB_CORE_STEPS_H
#define ZAB_CORE_STEPS_H

#include "zab/core/core.h"

/* The first record of every epoch: NEWLEADER. */
static inline zab_zxid zab_core_epoch_start(const zab_core *core)
{
    return zab_zxid_of(core->state.promised, 0);
}

/* core.c */
void zab_core_act(zab_core *core, zab_action action);
void zab_core_send(zab_core *core, zab_peer *peer, zab_message message);
void zab_core_write(zab_core *core, zab_action action);
/* These two work whether or not the other end is this member. */
void zab_core_tell_leader(zab_core *core, const zab_input *input);
void zab_core_answer(zab_core *core, zab_peer *peer, zab_message answer);
void zab_core_save_state(zab_core *core);
void zab_core_commit(zab_core *core, zab_zxid commit);
void zab_core_fail(zab_core *core, int error, const char *cause);
/* Gives up the present role, if any, and looks for a leader. */
void zab_core_look(zab_core *core);

/* seating.c: who the peers are, and what makes a quorum of them. */
typedef uint64_t zab_measure_fn(const zab_core *core, const zab_peer *peer);
/* The highest measure that a quorum of sound voters has reached. With truths for measures, whether
 * they hold for a quorum. */
uint64_t zab_quorum_measure(const zab_core *core, zab_measure_fn *measure);
/* Call whenever `rosters` has changed. */
void zab_seating_update(zab_core *core);
/* `record` is a valid roster, perhaps followed by more, that the log now holds. */
void zab_seating_take(zab_core *core, zab_bytes record);
/* False if `roster` is malformed. */
bool zab_seating_take_hint(zab_core *core, zab_bytes roster);
/* Whether a member votes, or did until a change that may still be open. */
bool zab_seating_is_or_was_voter(const zab_core *core, const zab_peer *peer);

/* change.c: the leader's changes of members, leases and leader. */
bool zab_change_receive(zab_core *core, zab_peer *peer, const zab_message *message);
void zab_change_decide(zab_core *core);
/* Appends `roster` at `zxid`. */
void zab_change_log(zab_core *core, const zab_roster *roster, zab_zxid zxid);

/* pace.c: slow and stalled disks, and the rate of heartbeats. */
void zab_pace_judge(zab_core *core);
/* The follower to which a slow leader should hand over now, or NULL. */
zab_peer *zab_pace_choose_successor(zab_core *core);

/* read_lease.c */
void zab_read_lease_decide(zab_core *core);
void zab_read_lease_take(zab_core *core, const zab_message *grant);
/* These are the leader's. The first returns whether to grant one when the round has passed. */
bool zab_read_lease_consider(zab_core *core, zab_peer *peer);
void zab_read_lease_inherit(zab_core *core);
zab_zxid zab_read_lease_commit_limit(zab_core *core);

/* election.c: election and discovery, from the adverts alone. */
void zab_election_decide(zab_core *core);

/* recovery.c */
void zab_recovery_decide(zab_core *core);

/* leader.c and follower.c. A `receive` returns false for a message that cannot be legal. */
void zab_leader_begin(zab_core *core);
void zab_leader_detach(zab_core *core, zab_peer *peer);
bool zab_leader_receive(zab_core *core, const zab_input *input);
void zab_leader_advance(zab_core *core);
void zab_leader_append(zab_core *core, zab_zxid zxid, zab_bytes record);
/* Whether the epoch has `count` zxids left. If not, the leader steps down. */
bool zab_leader_has_room(zab_core *core, uint32_t count);
void zab_follower_promise(zab_core *core);
bool zab_follower_receive(zab_core *core, const zab_message *message);
void zab_follower_forget_transfer(zab_core *core);
void zab_follower_acknowledge(zab_core *core);

#endif
