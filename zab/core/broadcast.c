/* Broadcast, the paper's phase 3: the leader orders records, and commits each once a quorum has
 * flushed it, along with the first record of this epoch.
 *
 *   origin                 leader                         follower
 *     | -- FORWARD (batch) -> | gives it zxids, appends      |
 *     |                       | -- PROPOSE (zxid) ---------> | appends, flushes
 *     |                       | <----------- ACK (durable) - |  from a quorum
 *     |                       | -- COMMIT (zxid) ----------> | applies
 *
 * Where we differ:
 * - ACK and COMMIT are cumulative. Links keep their order and logs have no gaps, so one of each
 *   stands for all the records before it, and one flush serves many.
 * - The leader writes its own log while it proposes, and counts itself only once that is flushed.
 * - PROPOSE also carries the records that a follower missed, so catching up is no special case.
 *   The driver reads them from the log and sends them as fast as that follower stores them. */
#include "zab/core/steps.h"

/* The leader proposes. */

bool zab_leader_has_room(zab_core *core, uint32_t count)
{
    if ((uint64_t)zab_zxid_counter(core->history.last) + count > core->settings.counter_max) {
        zab_core_look(core); /* the origin asks again in the next epoch */
    }
    return core->phase == ZAB_PHASE_LEADER;
}

zab_message zab_core_proposal(const zab_core *core, zab_propose head, zab_bytes record)
{
    return (zab_message){.type = ZAB_MSG_PROPOSE,
                         .epoch = core->state.accepted_epoch,
                         .propose = head,
                         .payload = record};
}

/* The leader stores its proposal as a follower would. Each follower's feed then finds it there. */
void zab_leader_propose(zab_core *core, zab_zxid zxid, zab_bytes record)
{
    zab_propose head = {.zxid = zxid, .previous = core->history.last};
    zab_message proposal = zab_core_proposal(core, head, record);
    zab_history_add(&core->history, zxid, zab_record_mark(record));
    zab_core_store(core, ZAB_STORE_APPEND, &proposal);
}

/* A batch takes one zxid for each of its proposals, and its record has the last. An origin sends
 * its open batches again on each new link. To log them each time would let a link that keeps
 * breaking fill the leader's queue. */
void zab_leader_take_forward(zab_core *core, const zab_input *input)
{
    zab_origin *logged = &input->peer->logged;
    bool is_repeat = input->origin.incarnation == logged->incarnation &&
                     input->origin.sequence <= logged->sequence;
    if (!is_repeat && zab_leader_has_room(core, input->count)) {
        *logged = input->origin;
        zab_leader_propose(core, core->history.last + input->count, input->message->payload);
    }
}

/* The follower stores, and acknowledges. */

bool zab_follower_take_proposal(zab_core *core, const zab_message *proposal)
{
    const zab_propose *head = &proposal->propose;
    bool is_next =
        head->previous == core->history.last && zab_zxid_follows(head->zxid, head->previous);
    if (!is_next || zab_zxid_epoch(head->zxid) > proposal->epoch) {
        return false;
    }
    zab_history_add(&core->history, head->zxid, zab_record_mark(proposal->payload));
    zab_core_store(core, ZAB_STORE_APPEND, proposal);
    if (zab_is_config(proposal->payload)) {
        zab_peers_take_config(core, proposal->payload);
    }
    zab_follower_advance(core);
    return true;
}

/* An ACK vouches only for what is flushed, and only once the log is a prefix of the leader's. */
void zab_follower_acknowledge(zab_core *core)
{
    zab_ack ack = {.durable = core->phase == ZAB_PHASE_FOLLOWER ? core->log.durable : 0,
                   .round = core->following.round,
                   .stored_bytes = core->following.stored_bytes};
    zab_core_send(core, core->leader, (zab_message){.type = ZAB_MSG_ACK, .ack = ack});
}

/* The leader commits. */

bool zab_leader_take_ack(zab_core *core, zab_peer *peer, const zab_ack *ack)
{
    if (ack->durable > core->history.last || ack->durable < peer->progress.durable ||
        ack->round > core->leading.round) {
        return false;
    }
    if (ack->durable >= zab_core_epoch_start(core)) {
        zab_recovery_note_vouched(core, peer, ack->durable);
    }
    peer->progress.durable = ack->durable;
    peer->progress.round = ack->round;
    peer->progress.stored_bytes = ack->stored_bytes;
    zab_leader_advance(core);
    return true;
}

/* A member's first commit also binds it to its ensemble for good. */
void zab_core_commit(zab_core *core, zab_zxid commit)
{
    core->log.commit = zab_max(core->log.commit, commit);
    if (core->log.commit != 0 && core->state.ensemble == 0) {
        core->state.ensemble = core->log.ensemble;
        zab_core_save_state(core);
    }
}

static uint64_t durable_of(const zab_core *core, const zab_peer *peer)
{
    (void)core;
    return peer->progress.durable;
}

/* Followers alone can commit a record, and its origin then sends more. So a leader whose own disk
 * has fallen far behind waits for it, or its queue would grow without bound. One that is handing
 * over takes no more, and need not wait. */
static zab_zxid backlog_commit_limit(const zab_core *core)
{
    bool must_wait =
        core->log.backlog_bytes > core->settings.backlog_max_bytes && core->leading.successor == 0;
    return must_wait ? core->log.durable : UINT64_MAX;
}

void zab_leader_advance(zab_core *core)
{
    core->self->progress.durable = core->log.durable;
    core->self->progress.round = core->leading.round;
    zab_zxid commit = zab_quorum_measure(core, durable_of);
    commit = zab_min(commit, zab_read_lease_commit_limit(core));
    commit = zab_min(commit, backlog_commit_limit(core));
    /* A record of an earlier epoch is not safe just because a quorum has it: a member whose log
     * ends in an epoch between the two could still win, and cut it. It commits with NEWLEADER. */
    if (commit > core->log.commit && commit >= zab_core_epoch_start(core)) {
        zab_core_commit(core, commit);
        zab_leader_send_commit_to_all(core);
    }
    zab_leader_confirm_rounds(core);
}

void zab_leader_send_commit(zab_core *core, zab_peer *peer)
{
    zab_commit_head commit = {.zxid = core->log.commit, .round = core->leading.round};
    zab_core_send(core, peer, (zab_message){.type = ZAB_MSG_COMMIT, .commit = commit});
}

void zab_leader_send_commit_to_all(zab_core *core)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->peers[i].progress.attached) {
            zab_leader_send_commit(core, &core->peers[i]);
        }
    }
}

/* The follower commits. */

/* A COMMIT may overtake the records that it covers, so a follower commits no more than it holds. */
void zab_follower_advance(zab_core *core)
{
    if (core->phase == ZAB_PHASE_FOLLOWER) {
        zab_core_commit(core, zab_min(core->following.commit, core->history.last));
    }
}

void zab_follower_take_commit(zab_core *core, const zab_commit_head *commit)
{
    core->following.commit = zab_max(core->following.commit, commit->zxid);
    zab_follower_advance(core);
    if (commit->round > core->following.round) {
        core->following.round = commit->round;
        zab_follower_acknowledge(core);
    }
}
