/* Hand-over: a leader makes way for a chosen successor, on request, because its disk or links are
 * slow, or because that member has a higher priority. It is not in the paper, and is only an
 * election that has been prepared.
 *
 *   asker                 leader                                successor
 *     | -- HAND_OVER ------> | takes no more proposals             |
 *     |                      | <-------------- ACK (whole log) --- |
 *     |                      | -- ADVERT (looking, successor) ---> | wins the tie, and stands
 *
 * Origins send their open proposals again, as after any election. */
#include "zab/core/steps.h"

static int begin_hand_over(zab_core *core, uint64_t id)
{
    const zab_peer *peer = id <= UINT32_MAX ? zab_core_peer(core, (uint32_t)id) : NULL;
    if (peer == NULL || !peer->voter) {
        return ZAB_EINVAL;
    }
    if (!zab_peer_is_attached(core, peer) || !zab_peer_is_sound(peer) ||
        peer->progress.durable < zab_core_epoch_start(core)) {
        return ZAB_ENOQUORUM;
    }
    if (peer != core->self) {
        core->leading.successor = peer->id;
        core->leading.successor_durable = 0;
    }
    return ZAB_OK;
}

void zab_leader_take_hand_over(zab_core *core, zab_peer *peer, const zab_change_head *request)
{
    int error = begin_hand_over(core, request->member);
    if (error != ZAB_OK) {
        zab_leader_refuse(core, peer, *request, error);
    }
}

static void yield_if_slow(zab_core *core)
{
    zab_peer *successor = zab_pace_choose_successor(core);
    if (successor != NULL && begin_hand_over(core, successor->id) == ZAB_OK) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_YIELD, .peer = successor});
    }
}

void zab_leader_yield_for_links(zab_core *core, zab_peer *successor)
{
    bool is_free = core->leading.successor == 0 && zab_leader_has_committed_config(core);
    /* Writes stop until it has the whole log, and that must cross the slow link. */
    bool is_up_to_date = successor->progress.durable >= core->log.commit;
    if (is_free && is_up_to_date && begin_hand_over(core, successor->id) == ZAB_OK) {
        zab_pace_note_congestion(core);
        zab_core_act(core, (zab_action){.type = ZAB_DO_YIELD_FOR_LINKS, .peer = successor});
    }
}

/* A change of members goes first, since the next leader would have to begin its stage again. */
static void give_way_if_outranked(zab_core *core)
{
    if (core->leading.successor != 0 || zab_config_is_changing(&core->config)) {
        return;
    }
    zab_peer *successor = zab_priority_choose_successor(core);
    if (successor != NULL && begin_hand_over(core, successor->id) == ZAB_OK) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_GIVE_WAY, .peer = successor});
    }
}

/* To step down before the successor has the whole log would only elect this member again. So it
 * waits for as long as the successor gets on. */
static void await_successor(zab_core *core)
{
    zab_leading *leading = &core->leading;
    const zab_peer *peer = zab_core_peer(core, leading->successor);
    bool is_able = zab_peer_is_attached(core, peer) && zab_peer_is_sound(peer);
    if (is_able && peer->progress.durable > leading->successor_durable) {
        leading->successor_durable = peer->progress.durable;
        zab_leader_renew_patience(core);
    }
    bool has_all =
        is_able && zab_min(peer->progress.durable, core->log.commit) == core->history.last;
    if (has_all || !is_able || core->now_us >= leading->patience_due_us) {
        zab_core_look(core);
        leading->patience_due_us = core->now_us + core->settings.timeout_us;
    }
}

/* A former leader speaks for its successor until it follows somebody, or for one time-out. */
static void forget_successor_in_time(zab_core *core)
{
    zab_leading *leading = &core->leading;
    if (leading->successor == 0 || core->phase == ZAB_PHASE_FOLLOWER ||
        core->now_us >= leading->patience_due_us) {
        leading->successor = 0;
        leading->patience_due_us = ZAB_NEVER;
    }
}

void zab_hand_over_decide(zab_core *core)
{
    if (core->phase != ZAB_PHASE_LEADER) {
        forget_successor_in_time(core);
    } else if (core->leading.successor != 0) {
        await_successor(core);
    } else if (zab_leader_has_committed_config(core)) {
        yield_if_slow(core);
        give_way_if_outranked(core);
    }
}
