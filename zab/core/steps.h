/* What the files of the core offer each other. Each file calls only those listed above it, and
 * core.c calls them all. A function that takes a message returns false if no correct member could
 * have sent it, and the link then ends. */
#ifndef ZAB_CORE_STEPS_H
#define ZAB_CORE_STEPS_H

#include "zab/core/core.h"

/* actions.c: how a step asks for something to be done. */
void zab_core_act(zab_core *core, zab_action action);
void zab_core_send(zab_core *core, zab_peer *peer, zab_message message);
void zab_core_write(zab_core *core, zab_action action);
/* Writes the payload of a PROPOSE or PIECE. */
void zab_core_store(zab_core *core, zab_storage_op op, const zab_message *message);
void zab_core_save_state(zab_core *core);
void zab_core_fail(zab_core *core, int error, const char *cause);

/* invariants.c */
typedef struct zab_before_step {
    zab_advert advert; /* as the peers were last told */
    uint32_t accepted_epoch;
    zab_zxid commit;
} zab_before_step;
/* Returns the cause with which to halt, or NULL. */
const char *zab_invariants_find_broken(const zab_core *core, const zab_before_step *before);

/* phase.c */
void zab_core_enter(zab_core *core, zab_phase phase);
/* Gives up the present role, if any, and looks for a leader. */
void zab_core_look(zab_core *core);
void zab_leader_detach(zab_core *core, zab_peer *peer);

/* observers.c. These are for a peer that is `observer_only`. */
/* Takes out of its advert whatever could move this member. */
void zab_observer_discount_advert(const zab_core *core, zab_advert *advert);
/* Fits this member's own advert to be sent to it. */
void zab_observer_hide_campaign(zab_advert *advert);
bool zab_observer_may_send(zab_message_type type);

/* quorum.c */
typedef uint64_t zab_measure_fn(const zab_core *core, const zab_peer *peer);
/* The highest value that all of some quorum have reached, or 0 if there is no quorum. */
uint64_t zab_quorum_measure(const zab_core *core, zab_measure_fn *measure);
/* Whether `test`, which gives 1 or 0, holds for a quorum. */
bool zab_quorum_holds(const zab_core *core, zab_measure_fn *test);
/* Whether a quorum is attached to this candidate or leader. */
bool zab_quorum_is_attached(const zab_core *core);
/* Sets who votes, by the latest configuration. Each of its members must be a peer. */
void zab_quorum_count_voters(zab_core *core);
/* Whether a member votes, or did until a change that may still be open. */
bool zab_peer_is_or_was_voter(const zab_core *core, const zab_peer *peer);

/* peers.c. Call the first whenever the log's configurations have changed. */
void zab_peers_update(zab_core *core);
/* `record` starts with a valid configuration, which the log now holds. */
void zab_peers_take_config(zab_core *core, zab_bytes record);
bool zab_peers_take_hint(zab_core *core, zab_bytes config);
void zab_peers_end_introduction(zab_core *core);

/* pace.c */
void zab_pace_judge(zab_core *core);
/* The follower to which a slow leader should hand over now, or NULL. */
zab_peer *zab_pace_choose_successor(zab_core *core);
/* Call when this leader begins to hand over for its links. */
void zab_pace_note_congestion(zab_core *core);

/* congestion.c */
/* The leader has opened a round, or a quorum has echoed all up to `echoed`. */
void zab_congestion_note_round(zab_core *core);
void zab_congestion_note_echo(zab_core *core, uint64_t echoed);
/* Returns whether the message is an offer to lead that this leader should take. */
bool zab_congestion_receive(zab_core *core, zab_peer *peer, const zab_message *message);

/* priority.c */
void zab_priority_judge(zab_core *core);
/* The follower to which this leader should give way now, or NULL. It counts as having been offered
 * the lead. */
zab_peer *zab_priority_choose_successor(zab_core *core);

/* capacity.c */
void zab_capacity_remember(zab_core *core);

/* agreement.c */
void zab_agreement_take_advert(zab_core *core, const zab_peer *peer);
void zab_agreement_take_digest(zab_core *core, uint64_t digest);
uint64_t zab_agreement_deadline(const zab_core *core);
void zab_agreement_decide(zab_core *core);

/* recovery.c */
void zab_recovery_start(zab_core *core, bool has_state);
void zab_recovery_note_vouched(const zab_core *core, zab_peer *peer, zab_zxid vouched);
/* Acts if the peer's advert shows that either of the two has forgotten what it vouched for. */
void zab_recovery_take_advert(zab_core *core, zab_peer *peer);
void zab_recovery_decide(zab_core *core);

/* read_lease.c. The first two are the holder's, and the rest the leader's. */
bool zab_read_lease_should_ask(zab_core *core);
void zab_read_lease_take(zab_core *core, const zab_barrier *grant);
/* Returns whether to grant one once the round has passed. */
bool zab_read_lease_consider(zab_core *core, zab_peer *peer);
void zab_read_lease_inherit(zab_core *core);
zab_zxid zab_read_lease_commit_limit(zab_core *core);

/* barrier.c. The first returns whether it opened a round. */
bool zab_leader_open_round(zab_core *core, zab_peer *peer, const zab_barrier *request);
void zab_leader_confirm_rounds(zab_core *core);
void zab_barrier_take_confirmation(zab_core *core, const zab_message *confirmed);

/* broadcast.c: the paper's phase 3. */
void zab_core_commit(zab_core *core, zab_zxid commit);
/* Whether the epoch has `count` zxids left. If not, the leader steps down. */
bool zab_leader_has_room(zab_core *core, uint32_t count);
void zab_leader_propose(zab_core *core, zab_zxid zxid, zab_bytes record);
void zab_leader_take_forward(zab_core *core, const zab_input *input);
bool zab_follower_take_proposal(zab_core *core, const zab_message *proposal);
void zab_follower_acknowledge(zab_core *core);
bool zab_leader_take_ack(zab_core *core, zab_peer *peer, const zab_ack *ack);
/* Commits what it may, and confirms the rounds that have passed. */
void zab_leader_advance(zab_core *core);
void zab_leader_send_commit(zab_core *core, zab_peer *peer);
void zab_leader_send_commit_to_all(zab_core *core);
void zab_follower_take_commit(zab_core *core, const zab_commit_head *commit);
void zab_follower_advance(zab_core *core);

/* reconfiguration.c. The first proposes `config` at `zxid`. */
void zab_leader_propose_config(zab_core *core, const zab_config *config, zab_zxid zxid);
bool zab_leader_take_change(zab_core *core, zab_peer *peer, const zab_message *request);
void zab_leader_refuse(zab_core *core, zab_peer *peer, zab_change_head request, int error);
/* Gives the present stage of a change, or a hand-over, its full time from now. */
void zab_leader_renew_patience(zab_core *core);
/* Whether it has committed its epoch and its latest configuration. */
bool zab_leader_has_committed_config(const zab_core *core);
/* Whether it has committed its epoch and its members, and no change of them is under way. */
bool zab_leader_may_change(const zab_core *core);
void zab_reconfiguration_decide(zab_core *core);

/* levels.c */
uint8_t zab_founding_level(const zab_core *core);
void zab_leader_take_raise(zab_core *core, zab_peer *peer, zab_change_head request);

/* hand_over.c */
void zab_leader_take_hand_over(zab_core *core, zab_peer *peer, const zab_change_head *request);
void zab_leader_yield_for_links(zab_core *core, zab_peer *successor);
void zab_hand_over_decide(zab_core *core);

/* log.c. The first stores a piece of another member's snapshot, unless it is not the next
 * one. The others use the snapshot once its last piece is stored. */
bool zab_snapshot_take_piece(zab_core *core, const zab_input *input);
/* In place of the whole log. */
void zab_snapshot_install(zab_core *core);
/* In place of the log up to it, which is a record of this log. */
void zab_snapshot_save(zab_core *core);
void zab_snapshot_forget(zab_core *core);
void zab_log_truncate(zab_core *core, zab_zxid last);
/* Leaves the log empty, after `base`, and whole. `op` is the write that does so in storage. */
void zab_log_replace(zab_core *core, zab_storage_op op, zab_zxid base);
/* Halts, because another member's history lacks a record that is committed here. */
void zab_log_fail_in_conflict(zab_core *core);
/* Halts, and returns false, if a log that ends at `new_end` lacks a committed record. */
bool zab_log_keeps_commits(zab_core *core, zab_zxid new_end);

/* mending.c */
bool zab_mending_receive(zab_core *core, const zab_input *input);
void zab_mending_decide(zab_core *core);

/* synchronisation.c: the paper's phase 2. */
void zab_leader_begin(zab_core *core);
void zab_leader_send_sync(zab_core *core, zab_peer *peer);
bool zab_follower_take_sync(zab_core *core, const zab_sync *sync);
bool zab_follower_take_piece(zab_core *core, const zab_input *input);

/* discovery.c: the paper's phase 1. */
bool zab_may_follow(const zab_peer *follower, const zab_peer *leader);
bool zab_may_promise(const zab_peer *voter, const zab_peer *candidate);
/* Among this member and the peers that it hears. */
uint32_t zab_highest_accepted_epoch(const zab_core *core);
void zab_candidate_begin(zab_core *core);
void zab_follower_promise(zab_core *core, zab_peer *leader);
bool zab_leader_take_follow(zab_core *core, zab_peer *peer, const zab_message *message);
void zab_discovery_decide(zab_core *core);

/* election.c, which the paper leaves to an oracle. */
void zab_election_decide(zab_core *core);

/* links.c */
void zab_link_begin(zab_core *core, zab_peer *peer);
void zab_link_forget(zab_core *core, zab_peer *peer);
void zab_link_end(zab_core *core, zab_peer *peer);
void zab_links_end_silent(zab_core *core);
void zab_link_take_advert(zab_core *core, zab_peer *peer, const zab_advert *advert);
/* Brings this member's own advert up to date, without sending it. */
void zab_describe_self(zab_core *core);
/* Sends that advert if it differs from `told`, or if a heartbeat is due. */
void zab_links_advertise(zab_core *core, const zab_advert *told);

/* receive.c */
void zab_core_receive(zab_core *core, const zab_input *input);

#endif
