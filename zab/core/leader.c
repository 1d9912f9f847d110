/* The leader's side of synchronisation and broadcast. */
#include "zab/core/steps.h"

/* The first record of every epoch: NEWLEADER. */
static zab_zxid epoch_start(const zab_core *core)
{
    return zab_zxid_of(core->state.promised, 0);
}

static void append(zab_core *core, zab_zxid zxid, zab_bytes record)
{
    zab_message message = {.zxid = zxid, .previous = core->history.last, .payload = record};
    zab_history_end_at(&core->history, zxid);
    zab_core_write(core, (zab_action){.type = ZAB_DO_APPEND, .message = message});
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
    if (core->history.last == 0) {
        core->ensemble = zab_prng_next(&core->prng) | 1;
    }
    core->phase = ZAB_PHASE_LEADER;
    core->ready = epoch_start(core);
    core->round = 0;
    append(core, epoch_start(core), (zab_bytes){NULL, 0});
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
    bool related = follow->ensemble == core->ensemble;
    peer->progress.attached = true;
    peer->progress.shared = related ? zab_history_shared(&core->history, follow->payload) : 0;
    if (core->phase == ZAB_PHASE_LEADER) {
        synchronise(core, peer);
    }
    return true;
}

/* The highest value that a quorum has reached. */
static uint64_t quorum_value(const zab_core *core, uint64_t (*value_of)(const zab_peer *))
{
    uint64_t descending[ZAB_MEMBERS_MAX] = {0};
    size_t count = 0;
    for (size_t i = 0; i < core->peer_count; i++) {
        if (!zab_peer_counts(&core->peers[i])) {
            continue;
        }
        uint64_t value = value_of(&core->peers[i]);
        size_t at = count++;
        for (; at > 0 && descending[at - 1] < value; at--) {
            descending[at] = descending[at - 1];
        }
        descending[at] = value;
    }
    return descending[zab_core_quorum(core) - 1];
}

static uint64_t durable_of(const zab_peer *peer)
{
    return peer->progress.durable;
}

static uint64_t round_of(const zab_peer *peer)
{
    return peer->progress.round;
}

static void confirm_barriers(zab_core *core)
{
    uint64_t round = quorum_value(core, round_of);
    for (size_t i = 0; i < core->peer_count; i++) {
        zab_peer *peer = &core->peers[i];
        struct zab_progress *progress = &peer->progress;
        if (progress->barrier.number == 0 || progress->barrier.round > round ||
            progress->barrier.zxid > core->commit) {
            continue;
        }
        zab_message confirmed = {.type = ZAB_MSG_CONFIRMED,
                                 .number = progress->barrier.number,
                                 .zxid = progress->barrier.zxid};
        progress->barrier.number = 0;
        if (peer == core->self) {
            zab_core_act(core, (zab_action){.type = ZAB_DO_CONFIRM, .message = confirmed});
        } else {
            zab_core_send(core, peer, confirmed);
        }
    }
}

void zab_leader_advance(zab_core *core)
{
    core->self->progress.durable = core->durable;
    core->self->progress.round = core->round;
    /* Inherited records commit with NEWLEADER, never by their own count. */
    zab_zxid commit = quorum_value(core, durable_of);
    if (commit > core->commit && commit >= epoch_start(core)) {
        zab_core_commit(core, commit);
        broadcast_commit(core);
    }
    confirm_barriers(core);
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

static void propose(zab_core *core, zab_bytes batch, uint32_t count)
{
    if ((uint64_t)zab_zxid_counter(core->history.last) + count > core->counter_max) {
        zab_core_look(core); /* the origin sends the batch again in the next epoch */
        return;
    }
    append(core, core->history.last + count, batch);
}

/* Only a round that starts after the request shows that this member still led when it was made. */
static void open_barrier(zab_core *core, zab_peer *peer, uint64_t number)
{
    peer->progress.barrier.number = number;
    peer->progress.barrier.round = ++core->round;
    peer->progress.barrier.zxid = core->history.last;
    broadcast_commit(core);
    zab_leader_advance(core);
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
    switch (message->type) {
    case ZAB_MSG_ACK:
        return take_ack(core, peer, message);
    case ZAB_MSG_FORWARD:
        propose(core, message->payload, input->count);
        return true;
    case ZAB_MSG_BARRIER:
        open_barrier(core, peer, message->number);
        return true;
    case ZAB_MSG_NOTE:
        zab_core_act(core, (zab_action){.type = ZAB_DO_DELIVER, .peer = peer, .message = *message});
        return true;
    default:
        return false;
    }
}
