/* Synchronisation, the paper's phase 2: the new leader makes each follower's log a prefix of its
 * own, and then commits all that it inherited.
 *
 *   leader                                     follower
 *     | appends NEWLEADER, at zxid (epoch, 0)     |
 *     | -- SYNC (last shared record) -----------> | TRUNC: cuts what it has after that
 *     | -- PIECE, PIECE, ... -------------------> | SNAP: replaces its log with a snapshot
 *     | -- PROPOSE, ..., PROPOSE (NEWLEADER) ---> | DIFF: appends what it lacks
 *     | <------------------------ ACK (durable) - |  the paper's ACK-LD, from a quorum
 *     | -- COMMIT ------------------------------> |  the paper's COMMIT-LD
 *
 * TRUNC is needed when a follower holds records that the leader lacks: an earlier leader proposed
 * them, and fell before it could commit them. Had they been committed, this leader would hold them
 * too (discovery.c), so it is safe to cut them. To keep them would put writes into one history that
 * are in no other. SNAP is needed when the leader has purged the records after the shared one.
 *
 * Where we differ:
 * - The paper sends the whole history. As ZooKeeper does, we send only what differs.
 * - In the paper a follower stores the history and its current epoch in one atomic step, which a
 *   disk does not offer. Here NEWLEADER is a record, so the current epoch is that of the last zxid,
 *   and cannot reach the disk before the history does. */
#include "zab/core/steps.h"

/* The leader's side. */

/* NEWLEADER repeats the configuration. The very first one founds the ensemble, and gives it an id.
 */
static void propose_new_leader(zab_core *core)
{
    zab_config config = core->config;
    if (core->log.configs.size == 0) {
        if (core->log.ensemble == 0) { /* else a founder that has died told it one */
            core->log.ensemble = zab_prng_next(&core->election.prng) | 1;
        }
        config.ensemble = core->log.ensemble;
        config.level = zab_founding_level(core);
        config.since = config.version = zab_core_epoch_start(core);
    }
    zab_leader_propose_config(core, &config, zab_core_epoch_start(core));
}

void zab_leader_begin(zab_core *core)
{
    zab_core_enter(core, ZAB_PHASE_LEADER);
    core->ready = zab_core_epoch_start(core);
    core->leading.round = core->leading.successor = 0;
    core->leading.is_change_wanted = false;
    zab_snapshot_forget(core);
    for (size_t i = 0; i < core->peer_count; i++) {
        core->peers[i].logged = (zab_origin){0};
    }
    zab_read_lease_inherit(core);
    propose_new_leader(core);
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->peers[i].progress.attached) {
            zab_leader_send_sync(core, &core->peers[i]);
        }
    }
}

/* To the leader DIFF and TRUNC are one case: the follower cuts whatever it has after `shared`. */
void zab_leader_send_sync(zab_core *core, zab_peer *peer)
{
    zab_message sync = {.type = ZAB_MSG_SYNC,
                        .sync = {.ensemble = core->log.ensemble,
                                 .shared = peer->progress.shared,
                                 .end = core->history.last,
                                 .commit = core->log.commit,
                                 .snapshot = peer->progress.shared < core->history.base,
                                 .is_vague = peer->progress.is_vague}};
    zab_core_send(core, peer, sync);
    zab_leader_send_commit(core, peer); /* so that it echoes a quorum round that is already open */
    zab_core_act(core, (zab_action){.type = ZAB_DO_FEED, .peer = peer, .message = sync});
}

zab_message zab_core_piece(const zab_core *core, zab_piece_head head, zab_bytes piece)
{
    return (zab_message){.type = ZAB_MSG_PIECE,
                         .epoch = core->state.accepted_epoch,
                         .piece = head,
                         .payload = piece};
}

/* The follower's side. */

static void become_follower(zab_core *core)
{
    zab_core_enter(core, ZAB_PHASE_FOLLOWER);
    zab_snapshot_forget(core);
    core->log.ensemble = core->following.ensemble;
    zab_follower_advance(core);
    if ((core->state.recovering & ZAB_LOST_EPOCH) != 0) { /* recovery.c waits for the answer */
        zab_barrier request = {.number = 1, .purpose = ZAB_FOR_REPAIR};
        zab_core_send(core, core->leader,
                      (zab_message){.type = ZAB_MSG_BARRIER, .barrier = request});
    }
}

bool zab_follower_take_sync(zab_core *core, const zab_sync *sync)
{
    bool is_foreign = core->state.ensemble != 0 && core->state.ensemble != sync->ensemble;
    if (is_foreign || sync->ensemble == 0 || sync->shared > core->history.last ||
        zab_zxid_epoch(sync->end) != core->state.accepted_epoch) {
        return false;
    }
    core->following.ensemble = sync->ensemble;
    core->following.commit = sync->commit;
    core->following.sync_end = sync->end;
    core->ready = zab_max(zab_core_epoch_start(core), sync->commit);
    if (!(sync->snapshot && sync->is_vague) && !zab_log_keeps_commits(core, sync->shared)) {
        return true;
    }
    if (sync->snapshot) {
        zab_core_enter(core, ZAB_PHASE_RECEIVING);
        return true;
    }
    bool must_cut = core->log.damaged || sync->shared < core->history.last;
    if (must_cut && sync->shared == 0) {
        zab_log_replace(core, ZAB_STORE_CLEAR, 0);
        zab_peers_update(core);
    } else if (must_cut) {
        zab_log_truncate(core, sync->shared);
    }
    become_follower(core);
    zab_follower_acknowledge(core); /* it may hold all there is already */
    return true;
}

/* The leader's log starts after the last shared record, so no record here is worth keeping. */
bool zab_follower_take_piece(zab_core *core, const zab_input *input)
{
    const zab_piece_head *piece = &input->message->piece;
    if (!zab_snapshot_take_piece(core, input)) {
        return false;
    }
    if (!piece->last || core->error != ZAB_OK || core->log.scratch.failed) {
        return true;
    }
    zab_snapshot_install(core);
    bool is_seed = core->log.configs.size == 0; /* which commits only with the first epoch */
    if (!is_seed) {
        core->following.commit = zab_max(core->following.commit, piece->zxid);
    }
    become_follower(core);
    return true;
}
