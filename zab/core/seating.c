/* Gives each member of the latest roster a place among the peers, and measures quorums of them. */
#include "zab/core/steps.h"

uint64_t zab_quorum_measure(const zab_core *core, zab_measure_fn *measure)
{
    uint64_t reached = UINT64_MAX;
    for (int side = 0; side < ZAB_SIDES && reached > 0; side++) {
        uint64_t descending[ZAB_VOTERS_MAX] = {0};
        size_t count = 0;
        if (core->side_voters[side] == 0) {
            continue;
        }
        for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
            if ((peer->votes >> side & 1) == 0 || !zab_peer_is_sound(peer)) {
                continue;
            }
            uint64_t value = measure(core, peer);
            size_t at = count++;
            for (; at > 0 && descending[at - 1] < value; at--) {
                descending[at] = descending[at - 1];
            }
            descending[at] = value;
        }
        reached = zab_min(reached, descending[core->side_voters[side] / 2]);
    }
    return reached;
}

zab_bytes zab_core_address(const zab_core *core, const zab_seat *seat, int side)
{
    const zab_seat *listed = zab_roster_seat(&core->listed, seat->id);
    side = seat->sides[side].standing != ZAB_ABSENT ? side : !side;
    return (seat->sides[side].founder && listed != NULL ? listed->sides[0] : seat->sides[side])
        .address;
}

bool zab_seating_is_or_was_voter(const zab_core *core, const zab_peer *peer)
{
    if (peer->voter || core->roster.stage != ZAB_STAGE_SETTLING) {
        return peer->voter;
    }
    const zab_seat *seat = zab_roster_seat(&core->roster, peer->id);
    return seat != NULL && seat->sides[ZAB_BEFORE].standing == ZAB_VOTER;
}

void zab_core_hint(const zab_core *core, zab_roster *hint)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&core->hint));
    hint->count = hint->since = 0;
    if (reader.left > 0) {
        zab_get_roster(&reader, hint);
    }
}

/* A member that is catching up passes through old rosters, which may lack even its leader. */
static bool is_needed(const zab_core *core, const zab_roster *hint, const zab_peer *peer)
{
    return peer == core->self || peer == core->leader || zab_roster_seat(hint, peer->id) != NULL ||
           zab_roster_seat(&core->roster, peer->id) != NULL ||
           (!core->introduced && zab_roster_seat(&core->listed, peer->id) != NULL);
}

static zab_peer *find_place(zab_core *core, uint32_t id)
{
    zab_peer *peer = zab_core_peer(core, id);
    for (size_t i = 0; peer == NULL && i < ZAB_PEERS_MAX; i++) {
        if (core->peers[i].id == 0) {
            peer = &core->peers[i];
            peer->id = id;
            core->peer_count = zab_max(core->peer_count, i + 1);
        }
    }
    return peer;
}

static uint8_t votes_of(const zab_roster *roster, const zab_seat *seat)
{
    bool before = seat->sides[ZAB_BEFORE].standing == ZAB_VOTER && roster->stage <= ZAB_STAGE_JOINT;
    bool after = seat->sides[ZAB_AFTER].standing == ZAB_VOTER && roster->stage >= ZAB_STAGE_JOINT;
    return (uint8_t)(before << ZAB_BEFORE | after << ZAB_AFTER);
}

void zab_seating_update(zab_core *core)
{
    zab_reader latest = zab_reader_of(zab_rosters_at(&core->rosters, UINT64_MAX));
    if (latest.left > 0) {
        zab_get_roster(&latest, &core->roster);
    } else {
        core->roster = core->listed;
    }
    zab_roster hint;
    zab_core_hint(core, &hint);
    /* Those that only a hint or the host names come last, so that they cannot crowd out a member.
     */
    size_t room = ZAB_PEERS_MAX - 2 - core->roster.count;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        bool extra = peer != core->self && peer != core->leader &&
                     zab_roster_seat(&core->roster, peer->id) == NULL;
        if (peer->id != 0 && (!is_needed(core, &hint, peer) || (extra && room == 0))) {
            zab_leader_detach(core, peer);
            *peer = (zab_peer){0};
        }
        room -= extra && peer->id != 0;
        peer->votes = peer->voter = false;
    }
    core->voters = core->side_voters[ZAB_BEFORE] = core->side_voters[ZAB_AFTER] = 0;
    for (const zab_seat *seat = core->roster.seats; seat < core->roster.seats + core->roster.count;
         seat++) {
        zab_peer *peer = find_place(core, seat->id);
        peer->votes = votes_of(&core->roster, seat);
        peer->voter = peer->votes != 0;
        core->voters += peer->voter;
        core->side_voters[ZAB_BEFORE] += peer->votes >> ZAB_BEFORE & 1;
        core->side_voters[ZAB_AFTER] += peer->votes >> ZAB_AFTER & 1;
    }
    for (size_t i = 0; i < hint.count; i++) {
        find_place(core, hint.seats[i].id);
    }
    for (size_t i = 0; i < core->listed.count && !core->introduced; i++) {
        find_place(core, core->listed.seats[i].id);
    }
    zab_core_act(core, (zab_action){.type = ZAB_DO_RELINK});
}

void zab_seating_take(zab_core *core, zab_bytes record)
{
    zab_roster roster;
    zab_reader reader = zab_reader_of(record);
    zab_get_roster(&reader, &roster);
    if (zab_rosters_add(&core->rosters, roster.since,
                        (zab_bytes){record.data, record.size - reader.left})) {
        zab_seating_update(core);
    }
}

/* Without it, a member that missed a change or lost its log would refuse the calls of the leader.
 */
bool zab_seating_take_hint(zab_core *core, zab_bytes roster)
{
    zab_roster hint;
    zab_core_hint(core, &hint);
    zab_zxid known = zab_max(hint.since, core->roster.since);
    zab_reader reader = zab_reader_of(roster);
    zab_get_roster(&reader, &hint);
    if (zab_reader_done(&reader) && hint.since > known && core->phase == ZAB_PHASE_LOOKING) {
        zab_buf_rewind(&core->hint, 0);
        zab_put_raw(&core->hint, roster.data, roster.size);
        core->introduced = false;
        zab_seating_update(core);
    }
    return zab_reader_done(&reader);
}
