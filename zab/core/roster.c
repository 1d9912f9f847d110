#include "zab/core/roster.h"

#include "zab/base/prng.h"

void zab_roster_make(zab_roster *roster, const zab_member *members, size_t count)
{
    *roster = (zab_roster){.count = count};
    for (size_t i = 0; i < count; i++) {
        struct zab_side side = {members[i].observer ? ZAB_OBSERVER : ZAB_VOTER,
                                true,
                                {members[i].address, strlen(members[i].address)},
                                {members[i].note, strlen(members[i].note)}};
        roster->seats[i] = (zab_seat){members[i].id, 0, {side, side}};
    }
}

const zab_seat *zab_roster_seat(const zab_roster *roster, uint32_t id)
{
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->seats[i].id == id) {
            return &roster->seats[i];
        }
    }
    return NULL;
}

uint32_t zab_roster_digest(const zab_roster *roster)
{
    uint32_t digest = 0;
    for (const zab_seat *seat = roster->seats; seat < roster->seats + roster->count; seat++) {
        zab_standing standing = seat->sides[zab_roster_side(roster)].standing;
        zab_prng mixer = {(uint64_t)seat->id << 2 | standing};
        digest += standing != ZAB_ABSENT ? (uint32_t)zab_prng_next(&mixer) : 0;
    }
    return digest;
}

static int sides_stored(const zab_roster *roster)
{
    return roster->stage == ZAB_STAGE_STABLE ? 1 : ZAB_SIDES;
}

void zab_put_roster(zab_buf *buf, const zab_roster *roster)
{
    zab_put_u8(buf, ZAB_FORMAT_VERSION);
    zab_put_u8(buf, ZAB_RECORD_ROSTER);
    zab_put_u64(buf, roster->ensemble);
    zab_put_u64(buf, roster->since);
    zab_put_u64(buf, roster->version);
    zab_put_u64(buf, roster->change);
    zab_put_u32(buf, roster->unready);
    zab_put_u8(buf, (uint8_t)roster->stage);
    zab_put_u8(buf, (uint8_t)roster->count);
    for (const zab_seat *seat = roster->seats; seat < roster->seats + roster->count; seat++) {
        zab_put_u32(buf, seat->id);
        zab_put_u32(buf, seat->lease_ms);
        for (const struct zab_side *side = seat->sides; side < seat->sides + sides_stored(roster);
             side++) {
            zab_put_u8(buf, (uint8_t)side->standing);
            zab_put_u8(buf, side->founder);
            zab_put_bytes(buf, side->address.data, side->address.size);
            zab_put_bytes(buf, side->note.data, side->note.size);
        }
    }
}

static struct zab_side get_side(zab_reader *reader)
{
    struct zab_side side = {.standing = zab_get_u8(reader)};
    side.founder = zab_get_u8(reader) != 0;
    side.address = zab_get_bytes(reader);
    side.note = zab_get_bytes(reader);
    reader->failed |=
        side.standing > ZAB_VOTER || zab_max(side.address.size, side.note.size) >= ZAB_ADDRESS_MAX;
    return side;
}

void zab_get_roster(zab_reader *reader, zab_roster *roster)
{
    uint8_t version = zab_get_u8(reader);
    uint8_t kind = zab_get_u8(reader);
    roster->ensemble = zab_get_u64(reader);
    roster->since = zab_get_u64(reader);
    roster->version = zab_get_u64(reader);
    roster->change = zab_get_u64(reader);
    roster->unready = zab_get_u32(reader);
    roster->stage = zab_get_u8(reader);
    size_t count = zab_get_u8(reader);
    bool valid = version == ZAB_FORMAT_VERSION && kind == ZAB_RECORD_ROSTER &&
                 roster->stage <= ZAB_STAGE_SETTLING && count <= ZAB_MEMBERS_MAX;
    size_t voters[ZAB_SIDES] = {0};
    for (roster->count = 0; valid && roster->count < count; roster->count++) {
        zab_seat seat = {.id = zab_get_u32(reader)};
        seat.lease_ms = zab_get_u32(reader);
        for (int side = 0; side < ZAB_SIDES; side++) {
            seat.sides[side] =
                side < sides_stored(roster) ? get_side(reader) : seat.sides[ZAB_BEFORE];
            voters[side] += seat.sides[side].standing == ZAB_VOTER;
        }
        valid = seat.id != 0 && seat.lease_ms <= ZAB_LEASE_MAX_MS &&
                zab_roster_seat(roster, seat.id) == NULL;
        roster->seats[roster->count] = seat;
    }
    reader->failed |= !valid || zab_min(voters[0], voters[1]) == 0 ||
                      zab_max(voters[0], voters[1]) > ZAB_VOTERS_MAX;
}

/* Sets `*start` and `*end` to the place of the one in force at `zxid`; both 0 if there is none. */
static zab_bytes find(const zab_buf *rosters, zab_zxid zxid, size_t *start, size_t *end)
{
    zab_bytes found = {NULL, 0};
    *start = *end = 0;
    zab_reader reader = zab_reader_of(zab_buf_bytes(rosters));
    while (reader.left > 0 && zab_get_u64(&reader) <= zxid) {
        found = zab_get_bytes(&reader);
        *start = *end;
        *end = rosters->size - reader.left;
    }
    return found;
}

bool zab_rosters_add(zab_buf *rosters, zab_zxid since, zab_bytes encoded)
{
    size_t start;
    size_t end;
    find(rosters, since - 1, &start, &end);
    if (end < rosters->size ||
        !zab_buf_reserve(rosters, sizeof since + sizeof(uint32_t) + encoded.size)) {
        return false;
    }
    zab_put_u64(rosters, since);
    zab_put_bytes(rosters, encoded.data, encoded.size);
    return true;
}

void zab_rosters_cut(zab_buf *rosters, zab_zxid last)
{
    size_t end;
    find(rosters, last, &(size_t){0}, &end);
    rosters->size = end;
}

bool zab_rosters_trim(zab_buf *rosters, zab_zxid zxid)
{
    size_t start;
    find(rosters, zxid, &start, &(size_t){0});
    zab_buf_consume(rosters, start);
    return start > 0;
}

zab_bytes zab_rosters_at(const zab_buf *rosters, zab_zxid zxid)
{
    return find(rosters, zxid, &(size_t){0}, &(size_t){0});
}
