/* The leader's side of synchronisation and broadcast. */
#include "zab/core/steps.h"

void zab_leader_append(zab_core *core, zab_zxid zxid, zab_bytes record)
{
    zab_message message = {.zxid = zxid, .previous = core->history.last, .payload = record};
    zab_history_end_at(&core->history, zxid);
    zab_core_write(core, (zab_action){.type = ZAB_DO_APPEND,
                                      .message = message,
                                      .receipt.bytes = zab_window_cost(record)});
}

static void send_commit(zab_core *core, zab_peer *peer)
{
    zab_core_send(
        core, peer,
        (zab_message){.type = ZAB_MSG_COMMIT, .commit = core->commit, .number = core->round});
}

static void broadcast_commit(zab_core *core)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->peers[i].progress.attached) {
            send_commit(core, &core->peers[i]);
        }
    }
}

/* DIFF and TRUNC are one case: the peer cuts whatever it has after `shared`. */
static void synchronise(zab_core *core, zab_peer *peer)
{
    zab_message sync = {
        .type = ZAB_MSG_SYNC,
        .ensemble = core->ensemble,
        .zxid = peer->progress.shared,
        .end = core->history.last,
        .commit = core->commit,
        .snapshot = peer->progress.shared < core->history.base,
    };
    zab_core_send(core, peer, sync);
    send_commit(core, peer); /* so that it answers a round that is already open */
    zab_core_act(core, (zab_action){.type = ZAB_DO_FEED, .peer = peer, .message = sync});
}

void zab_leader_begin(zab_core *core)
{
    zab_roster roster = core->roster;
    if (core->rosters.size == 0) { /* a founder that died may have told it an id */
        core->ensemble = core->ensemble != 0 ? core->ensemble : zab_prng_next(&core->prng) | 1;
        roster.ensemble = core->ensemble;
        roster.since = roster.version = zab_core_epoch_start(core);
    }
    core->phase = ZAB_PHASE_LEADER;
    core->ready = zab_core_epoch_start(core);
    core->round = core->successor = 0;
    zab_follower_forget_transfer(core);
    for (size_t i = 0; i < core->peer_count; i++) {
        core->peers[i].logged = (zab_origin){0};
    }
    zab_read_lease_inherit(core);
    zab_change_log(core, &roster, zab_core_epoch_start(core));
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->peers[i].progress.attached) {
            synchronise(core, &core->peers[i]);
        }
    }
}

void zab_leader_detach(zab_core *core, zab_peer *peer)
{
    if (peer->progress.attached) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_STOP_FEED, .peer = peer});
    }
    peer->progress = (struct zab_progress){0};
}

static bool attach(zab_core *core, zab_peer *peer, const zab_message *follow)
{
    if (peer->progress.attached) {
        return false;
    }
    /* Equal zxids mean equal records only within one ensemble. */
    bool related = follow->ensemble == core->ensemble && core->ensemble != 0;
    peer->progress.attached = true;
    peer->progress.transfer = (zab_transfer){.number = follow->number, .pieces = follow->bytes};
    peer->leased_until_us = 0;
    peer->progress.shared = related ? zab_history_shared(&core->history, follow->payload) : 0;
    if (core->phase == ZAB_PHASE_LEADER) {
        synchronise(core, peer);
    }
    return true;
}

static uint64_t durable_of(const zab_core *core, const zab_peer *peer)
{
    (void)core;
    return peer->progress.durable;
}

static uint64_t round_of(const zab_core *core, const zab_peer *peer)
{
    (void)core;
    return peer->progress.round;
}

static void confirm_rounds(zab_core *core)
{
    uint64_t round = zab_quorum_measure(core, round_of);
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        for (zab_purpose purpose = 0; purpose < ZAB_PURPOSES; purpose++) {
            struct zab_ask *ask = &peer->progress.asks[purpose];
            if (ask->number != 0 && ask->round <= round && ask->zxid <= core->commit) {
                zab_core_answer(core, peer,
                                (zab_message){.type = ZAB_MSG_CONFIRMED,
                                              .number = ask->number,
                                              .bytes = purpose,
                                              .zxid = ask->zxid});
                ask->number = 0;
            }
        }
    }
}

/* Followers alone can commit a record, and its origin then sends more. So a leader whose own disk
 * has fallen far behind waits for it, or its queue would grow without bound. One that is handing
 * over takes no more, and need not wait. */
static zab_zxid backlog_commit_limit(const zab_core *core)
{
    bool must_wait = core->backlog_bytes > core->backlog_max_bytes && core->successor == 0;
    return must_wait ? core->durable : UINT64_MAX;
}

void zab_leader_advance(zab_core *core)
{
    core->self->progress.durable = core->durable;
    core->self->progress.round = core->round;
    /* Inherited records commit with NEWLEADER, never by their own count. */
    zab_zxid commit =
        zab_min(zab_quorum_measure(core, durable_of), zab_read_lease_commit_limit(core));
    commit = zab_min(commit, backlog_commit_limit(core));
    if (commit > core->commit && commit >= zab_core_epoch_start(core)) {
        zab_core_commit(core, commit);
        broadcast_commit(core);
    }
    confirm_rounds(core);
}

static bool take_ack(zab_core *core, zab_peer *peer, const zab_message *ack)
{
    if (ack->zxid > core->history.last || ack->zxid < peer->progress.durable ||
        ack->number > core->round) {
        return false;
    }
    peer->progress.durable = ack->zxid;
    peer->progress.round = ack->number;
    peer->progress.stored_bytes = ack->bytes;
    zab_leader_advance(core);
    return true;
}

bool zab_leader_has_room(zab_core *core, uint32_t count)
{
    if ((uint64_t)zab_zxid_counter(core->history.last) + count > core->counter_max) {
        zab_core_look(core); /* the origin asks again in the next epoch */
    }
    return core->phase == ZAB_PHASE_LEADER;
}

/* An origin sends its open batches again on each new link. To log them each time would let a link
 * that keeps breaking fill the leader's queue. */
static void take_forward(zab_core *core, const zab_input *input)
{
    zab_origin *logged = &input->peer->logged;
    bool is_repeat = input->origin.incarnation == logged->incarnation &&
                     input->origin.sequence <= logged->sequence;
    if (!is_repeat && zab_leader_has_room(core, input->count)) {
        *logged = input->origin;
        zab_leader_append(core, core->history.last + input->count, input->message->payload);
    }
}

/* Only a round that starts after the request shows that this member still led when it was made. */
static void open_round(zab_core *core, zab_peer *peer, zab_purpose purpose, uint64_t number)
{
    if (purpose != ZAB_FOR_LEASE || zab_read_lease_consider(core, peer)) {
        zab_zxid to_commit = purpose != ZAB_FOR_NOTES ? core->history.last : 0;
        peer->progress.asks[purpose] = (struct zab_ask){number, ++core->round, to_commit};
        broadcast_commit(core);
        zab_leader_advance(core);
    }
}

/* A leader that is making way takes no more proposals, nor anything that must come after them. */
static bool passes_in_hand_over(const zab_message *message)
{
    return message->type == ZAB_MSG_ACK || message->type == ZAB_MSG_NOTE ||
           (message->type == ZAB_MSG_BARRIER && message->bytes == ZAB_FOR_NOTES);
}

bool zab_leader_receive(zab_core *core, const zab_input *input)
{
    zab_peer *peer = input->peer;
    const zab_message *message = input->message;
    if (message->type == ZAB_MSG_FOLLOW) {
        return attach(core, peer, message);
    }
    if (core->phase != ZAB_PHASE_LEADER || (peer != core->self && !peer->progress.attached)) {
        return false;
    }
    if (core->successor != 0 && !passes_in_hand_over(message)) {
        return true;
    }
    switch (message->type) {
    case ZAB_MSG_ACK:
        return take_ack(core, peer, message);
    case ZAB_MSG_FORWARD:
        take_forward(core, input);
        return true;
    case ZAB_MSG_BARRIER:
        if (message->bytes < ZAB_PURPOSES) {
            open_round(core, peer, (zab_purpose)message->bytes, message->number);
        }
        return message->bytes < ZAB_PURPOSES;
    case ZAB_MSG_CHANGE:
    case ZAB_MSG_HAND_OVER:
        return zab_change_receive(core, peer, message);
    case ZAB_MSG_NOTE:
        zab_core_act(core, (zab_action){.type = ZAB_DO_DELIVER, .peer = peer, .message = *message});
        return true;
    default:
        return false;
    }
}
