/* Hands each message to its step of the protocol, if this member's epoch and phase allow it.
 *
 * A message from another epoch is dropped, which is how a promise is kept: the old leader's
 * proposals no longer reach the log. Only ADVERT, HINT and those of mending pass between epochs. */
#include "zab/core/steps.h"

static void give_note(zab_core *core, zab_peer *from, const zab_message *note)
{
    zab_core_act(core, (zab_action){.type = ZAB_DO_GIVE_NOTE, .peer = from, .message = *note});
}

static bool take_barrier(zab_core *core, zab_peer *peer, const zab_barrier *request)
{
    if (request->purpose >= ZAB_PURPOSES) {
        return false;
    }
    if (zab_leader_open_round(core, peer, request)) {
        zab_leader_send_commit_to_all(core);
        zab_leader_advance(core); /* a sole voter needs no echo */
    }
    return true;
}

/* A leader that is handing over takes no more proposals, nor anything that must come after them. */
static bool passes_in_hand_over(const zab_message *message)
{
    return message->type == ZAB_MSG_ACK || message->type == ZAB_MSG_NOTE ||
           (message->type == ZAB_MSG_BARRIER && message->barrier.purpose == ZAB_FOR_NOTES);
}

static bool receive_as_leader(zab_core *core, const zab_input *input)
{
    zab_peer *peer = input->peer;
    const zab_message *message = input->message;
    if (message->type == ZAB_MSG_FOLLOW) { /* the one message that a candidate takes */
        return zab_leader_take_follow(core, peer, message);
    }
    if (core->phase != ZAB_PHASE_LEADER || !zab_peer_is_attached(core, peer)) {
        return false;
    }
    if (core->leading.successor != 0 && !passes_in_hand_over(message)) {
        return true;
    }
    bool manages = message->type == ZAB_MSG_CHANGE || message->type == ZAB_MSG_HAND_OVER;
    /* A voter that has asked to become an observer may ask again, after an election. */
    bool has_begun = message->type == ZAB_MSG_CHANGE && !message->change.only_lines &&
                     message->change.level == 0 && message->change.number == core->config.change;
    if (manages && !has_begun && !zab_leader_trusts(core, peer)) {
        zab_leader_refuse(core, peer, message->change, ZAB_ENOAUTH);
        return true;
    }
    switch (message->type) {
    case ZAB_MSG_FORWARD:
        zab_leader_take_forward(core, input);
        return true;
    case ZAB_MSG_ACK:
        return zab_leader_take_ack(core, peer, &message->ack);
    case ZAB_MSG_BARRIER:
        return take_barrier(core, peer, &message->barrier);
    case ZAB_MSG_CHANGE:
        if (message->change.level != 0) {
            zab_leader_take_raise(core, peer, message->change);
            return true;
        }
        return zab_leader_take_change(core, peer, message);
    case ZAB_MSG_HAND_OVER:
        zab_leader_take_hand_over(core, peer, &message->change);
        return true;
    case ZAB_MSG_NOTE:
        give_note(core, peer, message);
        return true;
    default:
        return false;
    }
}

static bool receive_as_follower(zab_core *core, const zab_input *input)
{
    const zab_message *message = input->message;
    if (core->phase == ZAB_PHASE_PROMISING) {
        return false;
    }
    if (core->phase == ZAB_PHASE_PROMISED) {
        return message->type == ZAB_MSG_SYNC && zab_follower_take_sync(core, &message->sync);
    }
    switch (message->type) {
    case ZAB_MSG_PIECE:
        return core->phase == ZAB_PHASE_RECEIVING && zab_follower_take_piece(core, input);
    case ZAB_MSG_PROPOSE:
        return core->phase == ZAB_PHASE_FOLLOWER && zab_follower_take_proposal(core, message);
    case ZAB_MSG_COMMIT:
        zab_follower_take_commit(core, &message->commit);
        return true;
    case ZAB_MSG_CONFIRMED:
        zab_barrier_take_confirmation(core, message);
        return true;
    case ZAB_MSG_REFUSED:
        zab_core_act(core, (zab_action){.type = ZAB_DO_REFUSE, .message = *message});
        return true;
    case ZAB_MSG_NOTE:
        give_note(core, core->leader, message);
        return true;
    default:
        return false;
    }
}

static bool receive_from_peer(zab_core *core, const zab_input *input)
{
    zab_peer *peer = input->peer;
    const zab_message *message = input->message;
    if (message->type == ZAB_MSG_ADVERT) {
        zab_link_take_advert(core, peer, &message->advert);
        return true;
    }
    if (!peer->known || (peer->observer_only && !zab_observer_may_send(message->type))) {
        return true;
    }
    if (message->type == ZAB_MSG_HINT) {
        return zab_peers_take_hint(core, message->payload);
    }
    if (message->type == ZAB_MSG_COMPARE) {
        if (zab_congestion_receive(core, peer, message)) {
            zab_leader_yield_for_links(core, peer);
        }
        return true;
    }
    bool is_lent_piece = message->type == ZAB_MSG_PIECE && core->phase == ZAB_PHASE_LOOKING;
    if (message->type >= ZAB_MSG_FETCH || is_lent_piece) {
        return zab_mending_receive(core, input);
    }
    if (message->epoch != core->state.accepted_epoch) {
        return true;
    }
    if (core->leader == core->self) {
        return receive_as_leader(core, input);
    }
    return core->leader != peer || receive_as_follower(core, input);
}

/* What this member asks of the leader takes the same way whether or not it is the leader. With no
 * leader the request is dropped, and the driver makes it again for the next one. */
static void pass_to_leader(zab_core *core, const zab_input *input)
{
    if (core->phase == ZAB_PHASE_LEADER) {
        receive_as_leader(core, input);
    } else if (core->phase == ZAB_PHASE_FOLLOWER) {
        zab_core_send(core, core->leader, *input->message);
    }
}

void zab_core_receive(zab_core *core, const zab_input *input)
{
    if (input->peer == core->self) {
        pass_to_leader(core, input);
    } else if (input->peer->linked) {
        input->peer->heard_us = core->now_us;
        if (!receive_from_peer(core, input)) {
            zab_link_end(core, input->peer);
        }
    }
}
