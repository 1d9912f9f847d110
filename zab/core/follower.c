/* A follower's or observer's side of synchronisation and broadcast. */
#include "zab/core/steps.h"

void zab_follower_promise(zab_core *core)
{
    core->phase = ZAB_PHASE_PROMISED;
    core->round = core->stored_bytes = 0;
    zab_core_send(core, core->leader,
                  (zab_message){.type = ZAB_MSG_FOLLOW,
                                .ensemble = core->ensemble,
                                .number = core->transfer.number,
                                .bytes = core->transfer.pieces,
                                .payload = zab_history_ends_from(&core->history, core->commit)});
}

void zab_follower_acknowledge(zab_core *core)
{
    /* Until a snapshot replaces it, the log is not the leader's. */
    zab_zxid durable = core->phase == ZAB_PHASE_FOLLOWER ? core->durable : 0;
    zab_core_send(core, core->leader,
                  (zab_message){.type = ZAB_MSG_ACK,
                                .zxid = durable,
                                .number = core->round,
                                .bytes = core->stored_bytes});
}

static void advance_commit(zab_core *core)
{
    if (core->phase == ZAB_PHASE_FOLLOWER) {
        zab_core_commit(core, zab_min(core->leader_commit, core->history.last));
    }
}

/* Committed records are never given up. Only a broken storage or leader can ask for that. */
static bool keeps_commits(zab_core *core, zab_zxid end)
{
    if (end < core->commit) {
        zab_core_fail(core, ZAB_ECORRUPT, "the leader lacks records that this member committed");
    }
    return core->error == ZAB_OK;
}

/* Starts the log anew after `base`, by CLEAR or INSTALL. */
static void replace_log(zab_core *core, zab_action_type type, zab_zxid base)
{
    zab_history_reset(&core->history, base);
    core->rosters.size = 0;
    if (type == ZAB_DO_INSTALL && zab_is_roster(zab_buf_bytes(&core->made))) {
        zab_seating_take(core, zab_buf_bytes(&core->made));
    }
    zab_seating_update(core);
    core->generation++;
    core->durable = 0;
    core->log_damaged = false;
    zab_core_write(core, (zab_action){.type = type});
}

static void truncate_log(zab_core *core, zab_zxid shared)
{
    zab_history_end_at(&core->history, shared);
    zab_rosters_cut(&core->rosters, shared);
    zab_seating_update(core);
    core->generation++;
    core->durable = zab_min(core->durable, shared);
    zab_core_write(core, (zab_action){.type = ZAB_DO_TRUNCATE});
}

void zab_follower_forget_transfer(zab_core *core)
{
    core->receiving = 0;
    core->transfer = (zab_transfer){0};
}

static void become_follower(zab_core *core)
{
    core->phase = ZAB_PHASE_FOLLOWER;
    zab_follower_forget_transfer(core);
    core->ensemble = core->leader_ensemble;
    advance_commit(core);
    if ((core->state.lost & ZAB_LOST_PROMISE) != 0) {
        zab_core_send(core, core->leader,
                      (zab_message){.type = ZAB_MSG_BARRIER, .number = 1, .bytes = ZAB_FOR_REPAIR});
    }
}

static bool take_sync(zab_core *core, const zab_message *sync)
{
    bool other_ensemble = core->state.ensemble != 0 && core->state.ensemble != sync->ensemble;
    if (other_ensemble || sync->ensemble == 0 || sync->zxid > core->history.last ||
        zab_zxid_epoch(sync->end) != sync->epoch) {
        return false;
    }
    core->leader_ensemble = sync->ensemble;
    core->leader_commit = sync->commit;
    core->repair_end = sync->end;
    core->ready = zab_max(zab_zxid_of(sync->epoch, 0), sync->commit);
    if (sync->snapshot) {
        core->phase = ZAB_PHASE_RECEIVING;
        return true;
    }
    if (!keeps_commits(core, sync->zxid)) {
        return true;
    }
    if (core->log_damaged || (sync->zxid == 0 && core->history.last != 0)) {
        replace_log(core, ZAB_DO_CLEAR, 0);
    } else if (sync->zxid < core->history.last) {
        truncate_log(core, sync->zxid);
    }
    become_follower(core);
    zab_follower_acknowledge(core); /* it may hold all there is already */
    return true;
}

static void store(zab_core *core, zab_action_type type, const zab_message *message)
{
    zab_core_write(core, (zab_action){.type = type,
                                      .message = *message,
                                      .receipt.bytes = zab_window_cost(message->payload)});
}

static bool take_piece(zab_core *core, const zab_message *piece)
{
    bool is_next = piece->zxid == core->receiving && piece->number == core->transfer.number &&
                   piece->bytes == core->transfer.pieces;
    if (piece->zxid == 0 || zab_zxid_epoch(piece->zxid) > piece->epoch ||
        !(piece->first || is_next)) {
        return false;
    }
    if (!keeps_commits(core, piece->zxid)) {
        return true;
    }
    core->receiving = piece->zxid;
    core->transfer = (zab_transfer){.number = piece->number, .pieces = piece->bytes + 1};
    if (piece->first) {
        zab_buf_rewind(&core->made, 0);
        zab_put_raw(&core->made, piece->payload.data, piece->payload.size);
    }
    store(core, ZAB_DO_WRITE_PIECE, piece);
    if (piece->last && !core->made.failed) {
        /* The leader's log starts after the last shared record, so none here is worth keeping. */
        replace_log(core, ZAB_DO_INSTALL, piece->zxid);
        if (core->rosters.size > 0) { /* a seed commits only with the first epoch */
            core->leader_commit = zab_max(core->leader_commit, piece->zxid);
        }
        become_follower(core);
    }
    return true;
}

static bool take_proposal(zab_core *core, const zab_message *proposal)
{
    if (proposal->previous != core->history.last ||
        zab_zxid_epoch(proposal->zxid) > proposal->epoch ||
        !zab_zxid_follows(proposal->zxid, proposal->previous)) {
        return false;
    }
    zab_history_end_at(&core->history, proposal->zxid);
    store(core, ZAB_DO_APPEND, proposal);
    if (zab_is_roster(proposal->payload)) {
        zab_seating_take(core, proposal->payload);
    }
    advance_commit(core);
    return true;
}

static void take_commit(zab_core *core, const zab_message *commit)
{
    core->leader_commit = zab_max(core->leader_commit, commit->commit);
    advance_commit(core);
    if (commit->number > core->round) {
        core->round = commit->number;
        zab_follower_acknowledge(core);
    }
}

bool zab_follower_receive(zab_core *core, const zab_message *message)
{
    if (core->phase == ZAB_PHASE_PROMISING) {
        return false;
    }
    if (core->phase == ZAB_PHASE_PROMISED) {
        return message->type == ZAB_MSG_SYNC && take_sync(core, message);
    }
    switch (message->type) {
    case ZAB_MSG_PIECE:
        return core->phase == ZAB_PHASE_RECEIVING && take_piece(core, message);
    case ZAB_MSG_PROPOSE:
        return core->phase == ZAB_PHASE_FOLLOWER && take_proposal(core, message);
    case ZAB_MSG_COMMIT:
        take_commit(core, message);
        return true;
    case ZAB_MSG_CONFIRMED:
    case ZAB_MSG_REFUSED:
        zab_core_answer(core, core->self, *message);
        return true;
    case ZAB_MSG_NOTE:
        zab_core_act(
            core, (zab_action){.type = ZAB_DO_DELIVER, .peer = core->leader, .message = *message});
        return true;
    default:
        return false;
    }
}
