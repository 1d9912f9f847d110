/* The leader's side of a change of members, and of a hand-over. All that it needs to go on with a
 * change is in the roster, so a new leader finishes what the last one began. */
#include "zab/core/steps.h"

#include "zab/base/map.h"

enum { PATIENCE_TIMEOUTS = 10 };

void zab_change_log(zab_core *core, const zab_roster *roster, zab_zxid zxid)
{
    zab_buf_rewind(&core->made, 0);
    zab_put_roster(&core->made, roster);
    if (core->made.failed) {
        return;
    }
    zab_leader_append(core, zxid, zab_buf_bytes(&core->made));
    zab_seating_take(core, zab_buf_bytes(&core->made));
    core->catch_up_mark = zxid;
    core->patience_due_us = core->roster.stage != ZAB_STAGE_STABLE
                                ? core->now_us + PATIENCE_TIMEOUTS * core->timeout_us
                                : ZAB_NEVER;
}

static void log_next(zab_core *core, zab_roster *next, zab_stage stage)
{
    if (zab_leader_has_room(core, 1)) {
        next->since = core->history.last + 1;
        next->version =
            stage == ZAB_STAGE_SETTLING && next->stage != stage ? next->since : next->version;
        next->stage = stage;
        zab_change_log(core, next, next->since);
    }
}

/* Makes `side` both sides. A member that leaves keeps its seat while it may hold a lease. */
static void keep_side(zab_core *core, zab_roster *roster, int side)
{
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        zab_seat seat = roster->seats[i];
        bool stays = seat.sides[side].standing != ZAB_ABSENT;
        seat.sides[ZAB_BEFORE] = seat.sides[ZAB_AFTER] = seat.sides[stays ? side : !side];
        if (!stays) {
            seat.sides[ZAB_BEFORE].standing = seat.sides[ZAB_AFTER].standing = ZAB_ABSENT;
        }
        roster->seats[kept] = seat;
        kept += stays || zab_core_peer(core, seat.id)->leased_until_us > core->now_us;
    }
    roster->count = kept;
}

static bool is_present(const zab_core *core, const zab_peer *peer)
{
    return peer != NULL && (peer == core->self || peer->progress.attached);
}

/* The voter for want of which the side after cannot take over, or 0. A voter that was away would
 * not know a new one, and refuse its calls, so to admit one takes them all. With `hopeful`, joiners
 * are taken to come and all to catch up. */
static uint32_t find_unready(zab_core *core, const zab_roster *roster, bool hopeful)
{
    uint32_t unready = 0;
    int margin = 0;
    bool admits = false;
    for (const zab_seat *seat = roster->seats; seat < roster->seats + roster->count; seat++) {
        const zab_peer *peer = zab_core_peer(core, seat->id);
        if (seat->sides[ZAB_AFTER].standing != ZAB_VOTER) {
            continue;
        }
        bool is_new = seat->sides[ZAB_BEFORE].standing != ZAB_VOTER;
        bool ready = hopeful ? is_new || is_present(core, peer)
                             : is_present(core, peer) && zab_peer_is_sound(peer) &&
                                   peer->progress.durable >= core->catch_up_mark;
        admits |= is_new;
        margin += ready ? 1 : -1;
        unready = ready || (unready != 0 && is_present(core, peer)) ? unready : seat->id;
    }
    return admits || margin <= 0 ? unready : 0;
}

static bool changes_voters(const zab_roster *roster)
{
    for (const zab_seat *seat = roster->seats; seat < roster->seats + roster->count; seat++) {
        if ((seat->sides[ZAB_BEFORE].standing == ZAB_VOTER) !=
            (seat->sides[ZAB_AFTER].standing == ZAB_VOTER)) {
            return true;
        }
    }
    return false;
}

static bool has_moved(const zab_core *core, const zab_seat *seat)
{
    return seat->sides[ZAB_BEFORE].standing != ZAB_ABSENT &&
           zab_compare_bytes(zab_core_address(core, seat, ZAB_BEFORE),
                             seat->sides[ZAB_AFTER].address) != 0;
}

/* The standing links say nothing of a new address, so a quorum must stay where it is. Returns a
 * voter that moves if too many do. */
static uint32_t find_rash_move(const zab_core *core, const zab_roster *roster)
{
    uint32_t moved = 0;
    int margin = 0;
    int voters = 0;
    for (const zab_seat *seat = roster->seats; seat < roster->seats + roster->count; seat++) {
        if (seat->sides[ZAB_AFTER].standing == ZAB_VOTER) {
            bool moves = has_moved(core, seat);
            moved = moves ? seat->id : moved;
            margin += moves ? -1 : 1;
            voters++;
        }
    }
    return margin <= 0 && voters > 1 ? moved : 0;
}

/* Makes `wanted` the side after. False if the seats run out. */
static bool merge(const zab_core *core, zab_roster *roster, const zab_roster *wanted)
{
    for (size_t i = 0; i < roster->count; i++) {
        roster->seats[i].sides[ZAB_AFTER].standing = ZAB_ABSENT;
    }
    for (const zab_seat *seat = wanted->seats; seat < wanted->seats + wanted->count; seat++) {
        const zab_seat *old = zab_roster_seat(roster, seat->id);
        size_t at = old != NULL ? (size_t)(old - roster->seats) : roster->count;
        if (at == ZAB_MEMBERS_MAX) {
            return false;
        }
        if (old == NULL) {
            roster->seats[roster->count++] = (zab_seat){.id = seat->id};
        }
        roster->seats[at].sides[ZAB_AFTER] = seat->sides[ZAB_AFTER];
        roster->seats[at].sides[ZAB_AFTER].founder =
            old != NULL && old->sides[ZAB_BEFORE].founder && !has_moved(core, old);
    }
    return true;
}

static bool is_settled(const zab_core *core)
{
    return core->commit >= zab_max(core->roster.since, zab_core_epoch_start(core));
}

static int begin_change(zab_core *core, const zab_roster *wanted, uint64_t number,
                        uint32_t *concerned)
{
    zab_roster next = core->roster;
    bool under_way = next.stage == ZAB_STAGE_PREPARING || next.stage == ZAB_STAGE_JOINT ||
                     core->commit < zab_max(next.version, zab_core_epoch_start(core));
    if (under_way || wanted->version != next.version) {
        return under_way ? ZAB_ECHANGING : ZAB_EBADVERSION;
    }
    keep_side(core, &next, zab_roster_side(&next));
    if (!merge(core, &next, wanted)) {
        return ZAB_ETOOBIG;
    }
    *concerned = find_unready(core, &next, true);
    *concerned = *concerned != 0 ? *concerned : find_rash_move(core, &next);
    if (*concerned != 0) {
        return ZAB_ENOQUORUM;
    }
    next.change = number;
    next.unready = 0;
    next.stage = ZAB_STAGE_STABLE;
    log_next(core, &next, changes_voters(&next) ? ZAB_STAGE_PREPARING : ZAB_STAGE_SETTLING);
    return ZAB_OK;
}

/* From here on the leader takes nothing new; origins send it again to the successor. */
static int begin_hand_over(zab_core *core, uint64_t id)
{
    const zab_peer *peer = id <= UINT32_MAX ? zab_core_peer(core, (uint32_t)id) : NULL;
    if (peer == NULL || !peer->voter) {
        return ZAB_EINVAL;
    }
    if (!is_present(core, peer) || !zab_peer_is_sound(peer) ||
        peer->progress.durable < zab_core_epoch_start(core)) {
        return ZAB_ENOQUORUM;
    }
    if (peer != core->self) {
        core->successor = peer->id;
        core->successor_durable = 0;
    }
    return ZAB_OK;
}

bool zab_change_receive(zab_core *core, zab_peer *peer, const zab_message *message)
{
    uint32_t concerned = (uint32_t)message->bytes;
    int error = ZAB_OK;
    if (message->type == ZAB_MSG_HAND_OVER) {
        error = begin_hand_over(core, message->bytes);
    } else if (message->number != core->roster.change) { /* else it was sent again */
        zab_roster wanted;
        zab_reader reader = zab_reader_of(message->payload);
        zab_get_roster(&reader, &wanted);
        if (!zab_reader_done(&reader) || wanted.stage != ZAB_STAGE_STABLE) {
            return false;
        }
        error = begin_change(core, &wanted, message->number, &concerned);
    }
    if (error != ZAB_OK) {
        zab_core_answer(core, peer,
                        (zab_message){.type = ZAB_MSG_REFUSED,
                                      .number = message->number,
                                      .end = (uint64_t)-error,
                                      .bytes = concerned});
    }
    return true;
}

static void await_joiners(zab_core *core)
{
    uint32_t unready = find_unready(core, &core->roster, false);
    const zab_peer *peer = zab_core_peer(core, unready);
    /* One that has caught up and is still recovering waits for something else. */
    if (is_present(core, peer) && !peer->stalled &&
        peer->progress.durable <
            (peer->advert.lost == 0 ? core->catch_up_mark : core->roster.since)) {
        core->patience_due_us = core->now_us + PATIENCE_TIMEOUTS * core->timeout_us;
    }
    if (unready == 0 || core->now_us >= core->patience_due_us) {
        zab_roster next = core->roster;
        next.unready = unready;
        if (unready != 0) {
            keep_side(core, &next, ZAB_BEFORE);
        }
        log_next(core, &next, unready == 0 ? ZAB_STAGE_JOINT : ZAB_STAGE_STABLE);
    } else if (core->now_us >= core->heartbeat_due_us) {
        core->catch_up_mark = core->history.last;
    }
}

/* A seat covers every lease that its member may hold: it grows before a grant, and shrinks once the
 * member has started again wanting less, or is gone and waited out. */
static void fit_leases(zab_core *core)
{
    for (size_t i = 0; i < core->roster.count; i++) {
        const zab_seat *seat = &core->roster.seats[i];
        const zab_peer *peer = zab_core_peer(core, seat->id);
        bool wants = is_present(core, peer) && seat->sides[ZAB_AFTER].standing != ZAB_ABSENT;
        uint32_t lease_ms = wants ? (uint32_t)zab_min(peer->advert.lease_ms, ZAB_LEASE_MAX_MS) : 0;
        if (lease_ms > seat->lease_ms ||
            (lease_ms < seat->lease_ms && peer->leased_until_us <= core->now_us)) {
            zab_roster next = core->roster;
            next.seats[i].lease_ms = lease_ms;
            log_next(core, &next, next.stage);
            return;
        }
    }
}

static void yield_if_slow(zab_core *core)
{
    zab_peer *successor = zab_pace_choose_successor(core);
    if (successor != NULL && begin_hand_over(core, successor->id) == ZAB_OK) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_YIELD, .peer = successor});
    }
}

/* To step down before the successor has the whole log would only elect this member again. So it
 * waits for as long as the successor gets on. */
static void follow_hand_over(zab_core *core)
{
    const zab_peer *peer = zab_core_peer(core, core->successor);
    bool is_able = is_present(core, peer) && zab_peer_is_sound(peer);
    if (is_able && peer->progress.durable > core->successor_durable) {
        core->successor_durable = peer->progress.durable;
        core->patience_due_us = core->now_us + PATIENCE_TIMEOUTS * core->timeout_us;
    }
    if (!is_able || core->now_us >= core->patience_due_us ||
        zab_min(peer->progress.durable, core->commit) == core->history.last) {
        zab_core_look(core);
        core->patience_due_us = core->now_us + core->timeout_us;
    }
}

void zab_change_decide(zab_core *core)
{
    if (core->phase != ZAB_PHASE_LEADER) {
        if (core->successor == 0 || core->now_us >= core->patience_due_us ||
            core->phase == ZAB_PHASE_FOLLOWER) {
            core->successor = 0;
            core->patience_due_us = ZAB_NEVER;
        }
    } else if (core->successor != 0) {
        follow_hand_over(core);
    } else if (!is_settled(core)) {
        return;
    } else if (core->roster.stage == ZAB_STAGE_PREPARING) {
        await_joiners(core);
    } else if (core->roster.stage == ZAB_STAGE_JOINT) {
        zab_roster next = core->roster;
        log_next(core, &next, ZAB_STAGE_SETTLING);
    } else if (core->roster.stage == ZAB_STAGE_SETTLING && core->now_us >= core->patience_due_us) {
        zab_roster next = core->roster;
        keep_side(core, &next, ZAB_AFTER);
        log_next(core, &next, ZAB_STAGE_STABLE);
    } else {
        fit_leases(core);
    }
    if (core->phase == ZAB_PHASE_LEADER && core->successor == 0 && is_settled(core)) {
        yield_if_slow(core);
    }
}
