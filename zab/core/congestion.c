/* A leader whose links are far worse than those among the others makes way. It is not in the paper,
 * and does not bear on safety.
 *
 *   leader                  voter                             the other voters
 *     | its rounds are slow   |                                 |
 *     | -- ASK -------------> | -- PING (time, ballast) ------> |
 *     |                       | <---------------- PONG (time) - |  soon, from a quorum
 *     | <------------ OFFER - |
 *     | hands over            |
 *
 * A leader's links are busy and the others idle, so a bare ping would flatter them. It carries as
 * much as a link may always hold of records (zab/driver/channel.c). If all links are thin or long,
 * no offer comes and the leader stays. While rounds are quick, nothing is sent at all.
 *
 * Pings cost thin links much, and can mislead if the load follows the role. So every member that
 * sends or gets a question waits twice as long before it asks the next, in whatever epoch. */
#include "zab/core/steps.h"

enum {
    SLOW_ROUNDS_PER_TIMEOUT = 4,
    QUICK_PINGS_PER_TIMEOUT = 16, /* and as many quick rounds */
    /* The leader asks after this many slow rounds, and this long, with no quick one and no pause
       between. */
    SLOW_ROUNDS = 3,
    SLOW_TIMEOUTS = 2,
    BALLAST_BYTES = 8 << 10,
    /* Between questions, in time-outs. After twice the longest, all is forgotten. */
    FIRST_REST = 4,
    REST_AFTER_OFFER = 30,
    LONGEST_REST = 600
};

static void send_step(zab_core *core, zab_peer *peer, zab_compare_step step, uint64_t time_us)
{
    static const uint8_t ballast[BALLAST_BYTES];
    zab_message message = {.type = ZAB_MSG_COMPARE,
                           .compare = {.step = step, .time_us = time_us},
                           .payload = {ballast, step == ZAB_COMPARE_PING ? sizeof ballast : 0}};
    zab_core_send(core, peer, message);
}

/* To the voters other than this member and its leader. */
static void send_to_others(zab_core *core, zab_compare_step step)
{
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer != core->self && peer != core->leader && zab_peer_counts(peer)) {
            send_step(core, peer, step, core->now_us);
        }
    }
}

static void rest(zab_core *core, uint64_t least_timeouts)
{
    zab_congestion *own = &core->congestion;
    uint64_t timeout_us = core->settings.timeout_us;
    bool is_recent = core->now_us < own->ask_due_us + LONGEST_REST * timeout_us;
    uint64_t doubled = is_recent ? zab_min(2 * own->rest_timeouts, LONGEST_REST) : 0;
    own->rest_timeouts = zab_max(doubled, least_timeouts);
    own->ask_due_us = core->now_us + own->rest_timeouts * timeout_us;
}

/* The leader. */

static bool is_congested(const zab_core *core)
{
    const zab_congestion *own = &core->congestion;
    return core->phase == ZAB_PHASE_LEADER && own->slow_rounds >= SLOW_ROUNDS &&
           core->now_us >= own->slow_since_us + SLOW_TIMEOUTS * core->settings.timeout_us &&
           core->now_us >= core->pace.yield_due_us;
}

static void end_timed_round(zab_core *core)
{
    zab_congestion *own = &core->congestion;
    uint64_t took_us = core->now_us - own->round_since_us;
    if (own->round_since_us > own->slow_until_us + SLOW_TIMEOUTS * core->settings.timeout_us) {
        own->slow_rounds = 0;
    }
    if (own->slow_rounds == 0) {
        own->slow_since_us = own->round_since_us;
    }
    bool is_slow = took_us > core->settings.timeout_us / SLOW_ROUNDS_PER_TIMEOUT;
    if (is_slow) {
        own->slow_rounds++;
        own->slow_until_us = core->now_us;
    } else if (took_us <= core->settings.timeout_us / QUICK_PINGS_PER_TIMEOUT) {
        own->slow_rounds = 0;
    }
    own->round = 0;
    if (is_slow && is_congested(core) && core->now_us >= own->ask_due_us) {
        rest(core, FIRST_REST);
        send_to_others(core, ZAB_COMPARE_ASK);
    }
}

void zab_congestion_note_round(zab_core *core)
{
    zab_congestion *own = &core->congestion;
    if (own->epoch != core->state.accepted_epoch) {
        own->epoch = core->state.accepted_epoch;
        own->round = own->slow_rounds = 0;
    }
    if (own->round == 0) {
        own->round = core->leading.round;
        own->round_since_us = core->now_us;
    }
}

void zab_congestion_note_echo(zab_core *core, uint64_t echoed)
{
    const zab_congestion *own = &core->congestion;
    if (own->epoch == core->state.accepted_epoch && own->round != 0 && own->round <= echoed) {
        end_timed_round(core);
    }
}

/* A voter. */

static uint64_t has_answered_soon(const zab_core *core, const zab_peer *peer)
{
    return peer == core->self ||
           (peer != core->leader && peer->ponged_us == core->congestion.pinged_us);
}

static void take_pong(zab_core *core, zab_peer *peer, uint64_t time_us)
{
    bool is_soon = core->now_us - time_us <= core->settings.timeout_us / QUICK_PINGS_PER_TIMEOUT;
    if (core->phase != ZAB_PHASE_FOLLOWER || time_us == 0 ||
        time_us != core->congestion.pinged_us || !is_soon) {
        return;
    }
    peer->ponged_us = time_us;
    if (zab_quorum_holds(core, has_answered_soon)) {
        core->congestion.pinged_us = 0;
        rest(core, REST_AFTER_OFFER);
        send_step(core, core->leader, ZAB_COMPARE_OFFER, 0);
    }
}

/* A slow disk would only trade one fault for another. */
static bool would_lead_well(const zab_core *core)
{
    return core->phase == ZAB_PHASE_FOLLOWER && zab_peer_counts(core->self) && !core->pace.slow &&
           !core->pace.disk.overdue;
}

bool zab_congestion_receive(zab_core *core, zab_peer *peer, const zab_message *message)
{
    uint64_t step = message->compare.step;
    if (!peer->voter || message->epoch != core->state.accepted_epoch) {
        return false;
    }
    if (step == ZAB_COMPARE_ASK && peer == core->leader && would_lead_well(core)) {
        core->congestion.pinged_us = core->now_us;
        rest(core, FIRST_REST);
        send_to_others(core, ZAB_COMPARE_PING);
    } else if (step == ZAB_COMPARE_PING) {
        send_step(core, peer, ZAB_COMPARE_PONG, message->compare.time_us);
    } else if (step == ZAB_COMPARE_PONG) {
        take_pong(core, peer, message->compare.time_us);
    }
    return step == ZAB_COMPARE_OFFER && core->congestion.epoch == message->epoch &&
           is_congested(core);
}
