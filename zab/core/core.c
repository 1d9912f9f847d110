/* Dispatches inputs, and keeps links, adverts and the account of pending writes. */
#include "zab/core/steps.h"

void zab_core_fail(zab_core *core, int error, const char *cause)
{
    core->error = error;
    core->cause = cause;
}

void zab_core_act(zab_core *core, zab_action action)
{
    zab_put_raw(&core->actions, &action, sizeof action);
}

void zab_core_send(zab_core *core, zab_peer *peer, zab_message message)
{
    message.epoch = core->state.promised;
    zab_core_act(core, (zab_action){.type = ZAB_DO_SEND, .peer = peer, .message = message});
}

void zab_core_tell_leader(zab_core *core, const zab_input *input)
{
    if (core->phase == ZAB_PHASE_LEADER) {
        zab_leader_receive(core, input);
    } else if (core->phase == ZAB_PHASE_FOLLOWER) {
        zab_core_send(core, core->leader, *input->message);
    }
}

void zab_core_answer(zab_core *core, zab_peer *peer, zab_message answer)
{
    if (peer != core->self) {
        zab_core_send(core, peer, answer);
    } else if (answer.type == ZAB_MSG_REFUSED) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_REFUSE, .message = answer});
    } else if (answer.bytes == ZAB_FOR_BARRIER || answer.bytes == ZAB_FOR_NOTES) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_CONFIRM, .message = answer});
    } else if (answer.bytes == ZAB_FOR_LEASE) {
        zab_read_lease_take(core, &answer);
    } else {
        core->vouched = true;
    }
}

void zab_core_write(zab_core *core, zab_action action)
{
    core->writes_pending++;
    core->backlog_bytes += action.receipt.bytes;
    action.receipt.zxid = core->history.last;
    action.receipt.generation = core->generation;
    zab_core_act(core, action);
}

void zab_core_save_state(zab_core *core)
{
    zab_core_write(core, (zab_action){.type = ZAB_DO_SAVE_STATE, .state = core->state});
}

void zab_core_commit(zab_core *core, zab_zxid commit)
{
    core->commit = zab_max(core->commit, commit);
    if (core->commit != 0 && core->state.ensemble == 0) {
        core->state.ensemble = core->ensemble;
        zab_core_save_state(core);
    }
}

void zab_core_look(zab_core *core)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        zab_leader_detach(core, &core->peers[i]);
    }
    core->phase = ZAB_PHASE_LOOKING;
    core->leader = NULL;
    core->lease_until_us = 0;
    core->vouched = false;
}

zab_peer *zab_core_peer(zab_core *core, uint32_t id)
{
    for (size_t i = 0; i < core->peer_count && id != 0; i++) {
        if (core->peers[i].id == id) {
            return &core->peers[i];
        }
    }
    return NULL;
}

static void describe_self(zab_core *core)
{
    core->self->advert = (zab_advert){
        .phase = core->phase,
        .leader = core->leader != NULL ? core->leader->id : 0,
        .promised = core->state.promised,
        .roster = core->listed_digest,
        .lease_ms = core->lease_ms,
        .successor = core->phase != ZAB_PHASE_LEADER ? core->successor : 0,
        .last = core->history.last,
        .ensemble = core->state.ensemble != 0 ? core->state.ensemble : core->ensemble,
        /* Or a crash could take away a vote that a change of members has counted on. */
        .lost = core->unmarking_writes > 0 ? core->self->advert.lost : core->state.lost,
        .bound = core->state.ensemble != 0,
        .viable = core->viable_since_us != ZAB_NEVER,
        .timeout_ms = (uint32_t)(core->timeout_us / 1000),
        .disk_ms = core->disk.recent_ms,
        .quorum_ms = core->quorum_ms,
        .overdue = core->disk.overdue,
        .slow = core->slow,
    };
}

/* The log's end is left out: it moves only under a leader, and matters only without one. The times
 * of disks can wait for the next heartbeat. */
static bool advert_changed(const zab_advert *a, const zab_advert *b)
{
    return a->phase != b->phase || a->leader != b->leader || a->promised != b->promised ||
           a->ensemble != b->ensemble || a->lost != b->lost || a->bound != b->bound ||
           a->overdue != b->overdue || a->slow != b->slow || a->viable != b->viable ||
           a->successor != b->successor || a->lease_ms != b->lease_ms;
}

static void advertise(zab_core *core, zab_peer *peer)
{
    zab_core_send(core, peer, (zab_message){.type = ZAB_MSG_ADVERT, .advert = core->self->advert});
}

/* Whatever passed between the two starts over on their next link. */
static void forget_link(zab_core *core, zab_peer *peer)
{
    peer->linked = peer->known = peer->foreign = false;
    zab_leader_detach(core, peer);
    if (core->leader == peer) {
        zab_core_look(core);
    }
}

static void end_link(zab_core *core, zab_peer *peer)
{
    if (peer->linked) {
        forget_link(core, peer);
        zab_core_act(core, (zab_action){.type = ZAB_DO_RESET, .peer = peer});
    }
}

static void take_advert(zab_core *core, zab_peer *peer, const zab_advert *advert)
{
    bool other_ensemble =
        advert->bound && core->state.ensemble != 0 && advert->ensemble != core->state.ensemble;
    peer->advert = *advert;
    /* Founders must agree on who they are. From then on the log says it. */
    bool founders = advert->ensemble == 0 && core->self->advert.ensemble == 0;
    peer->foreign = other_ensemble || (founders && advert->roster != core->listed_digest);
    peer->known = !peer->foreign;
    if (peer->known && !peer->heard_once) {
        peer->heard_once = true;
        core->highest_heard = (uint32_t)zab_max(core->highest_heard, advert->promised);
    }
    if (advert->leader != core->self->id || advert->promised != core->state.promised) {
        zab_leader_detach(core, peer);
    } else if (core->phase == ZAB_PHASE_LEADER) {
        peer->leased_until_us = advert->lease_ms != 0 ? peer->leased_until_us : 0;
        zab_leader_advance(core); /* what it holds may count from now on */
    }
    if (peer->known && advert->phase == ZAB_PHASE_LOOKING && advert->last < core->roster.since) {
        zab_core_send(core, peer,
                      (zab_message){.type = ZAB_MSG_HINT,
                                    .payload = zab_rosters_at(&core->rosters, UINT64_MAX)});
    }
}

static void take_message(zab_core *core, const zab_input *input)
{
    zab_peer *peer = input->peer;
    const zab_message *message = input->message;
    if (peer == core->self) {
        zab_core_tell_leader(core, input);
        return;
    }
    if (!peer->linked) {
        return;
    }
    peer->heard_us = core->now_us;
    bool legal = true;
    if (message->type == ZAB_MSG_ADVERT) {
        take_advert(core, peer, &message->advert);
    } else if (message->type == ZAB_MSG_HINT) {
        legal = !peer->known || zab_seating_take_hint(core, message->payload);
    } else if (!peer->known || message->epoch != core->state.promised) {
        /* Meant for a role that this member has left. */
    } else if (core->leader == core->self) {
        legal = zab_leader_receive(core, input);
    } else if (core->leader == peer) {
        legal = zab_follower_receive(core, message);
    }
    if (!legal) {
        end_link(core, peer);
    }
}

static void take_stored(zab_core *core, const zab_input *input)
{
    core->writes_pending -= input->count;
    core->unmarking_writes -= (uint32_t)zab_min(core->unmarking_writes, input->count);
    core->backlog_bytes -= input->receipt.bytes;
    core->stored_bytes += input->receipt.bytes;
    if (input->receipt.generation == core->generation) {
        core->durable = input->receipt.zxid;
    }
    if (core->phase == ZAB_PHASE_LEADER) {
        zab_leader_advance(core);
    } else if (core->phase == ZAB_PHASE_RECEIVING || core->phase == ZAB_PHASE_FOLLOWER) {
        zab_follower_acknowledge(core);
    }
}

static void end_silent_links(zab_core *core)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->now_us >= core->peers[i].heard_us + core->timeout_us) {
            end_link(core, &core->peers[i]);
        }
    }
}

static void note_introduction(zab_core *core)
{
    bool up_to_date = core->commit >= core->ready && core->state.lost == 0 &&
                      (core->phase == ZAB_PHASE_LEADER ||
                       (core->phase == ZAB_PHASE_FOLLOWER && core->durable >= core->repair_end));
    if (up_to_date && !core->introduced) {
        core->introduced = true;
        core->hint.size = 0;
        zab_seating_update(core);
    }
}

/* Draws the conclusions from whatever changed, and tells the peers. `told` is what they know. */
static void settle(zab_core *core, const zab_advert *told)
{
    describe_self(core);
    zab_pace_judge(core);
    zab_recovery_decide(core);
    zab_change_decide(core);
    note_introduction(core);
    describe_self(core);
    zab_election_decide(core);
    zab_read_lease_decide(core);
    describe_self(core);
    if (advert_changed(told, &core->self->advert) || core->now_us >= core->heartbeat_due_us) {
        core->heartbeat_due_us = core->now_us + zab_core_heartbeat_us(core);
        for (size_t i = 0; i < core->peer_count; i++) {
            if (core->peers[i].linked) {
                advertise(core, &core->peers[i]);
            }
        }
    }
    if (core->actions.failed || core->history.ends.failed || core->rosters.failed ||
        core->made.failed || core->hint.failed) {
        zab_core_fail(core, ZAB_ENOMEM, "out of memory");
    }
}

void zab_core_step(zab_core *core, const zab_input *input, uint64_t now_us)
{
    zab_advert told = core->self->advert;
    core->now_us = now_us;
    core->actions.size = 0;
    switch (input->type) {
    case ZAB_IN_TICK:
        end_silent_links(core);
        if (core->phase == ZAB_PHASE_LEADER) {
            zab_leader_advance(core); /* a lease may have run out */
        }
        break;
    case ZAB_IN_APPLIED:
        if (zab_rosters_trim(&core->rosters, input->receipt.zxid)) {
            zab_seating_update(core);
        }
        break;
    case ZAB_IN_LINK_UP:
        forget_link(core, input->peer);
        input->peer->linked = true;
        input->peer->heard_us = now_us;
        advertise(core, input->peer);
        break;
    case ZAB_IN_LINK_DOWN:
        forget_link(core, input->peer);
        break;
    case ZAB_IN_PROGRESS:
        input->peer->heard_us = now_us;
        break;
    case ZAB_IN_DROP:
        end_link(core, input->peer);
        break;
    case ZAB_IN_MESSAGE:
        take_message(core, input);
        break;
    case ZAB_IN_STORED:
        take_stored(core, input);
        break;
    case ZAB_IN_DISK:
        core->disk = input->disk;
        break;
    case ZAB_IN_END_LEASE:
        core->lease_until_us = core->self->leased_until_us = core->lease_ms = 0;
        break;
    case ZAB_IN_PURGED:
        zab_history_purge(&core->history, input->receipt.zxid);
        break;
    }
    settle(core, &told);
}

void zab_core_start(zab_core *core, bool has_state, uint64_t now_us)
{
    core->now_us = now_us;
    core->durable = core->history.last;
    core->viable_since_us = core->campaign_due_us = core->patience_due_us = ZAB_NEVER;
    core->self->known = core->self->heard_once = true;
    core->listed_digest = zab_roster_digest(&core->listed);
    zab_seating_update(core);

    uint8_t lost = core->state.lost;
    if (!has_state) {
        core->state.promised = zab_zxid_epoch(core->history.last);
        lost |= ZAB_LOST_PROMISE;
    }
    if (core->log_damaged) {
        lost |= ZAB_LOST_LOG;
    }
    if (lost != core->state.lost) {
        core->state.lost = lost;
        zab_core_save_state(core);
    }
    zab_core_commit(core, core->commit);
    settle(core, &(zab_advert){0});
}

uint64_t zab_core_deadline(const zab_core *core)
{
    uint64_t deadline = zab_min(core->campaign_due_us, core->lease_due_us);
    if (core->patience_due_us > core->now_us) {
        deadline = zab_min(deadline, core->patience_due_us);
    }
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->peers[i].leased_until_us != 0 && core->phase == ZAB_PHASE_LEADER) {
            deadline = zab_min(deadline, core->peers[i].leased_until_us);
        }
        if (core->peers[i].linked) {
            deadline = zab_min(deadline, core->heartbeat_due_us);
            deadline = zab_min(deadline, core->peers[i].heard_us + core->timeout_us);
        }
    }
    return deadline;
}
