#include "zab/format.h"

#include <zab/broadcast.h>

static int get_version(zab_reader *reader)
{
    uint8_t version = zab_get_u8(reader);
    if (version > ZAB_FORMAT_VERSION) {
        return ZAB_EUNSUPPORTED;
    }
    return version == ZAB_FORMAT_VERSION ? ZAB_OK : ZAB_ECORRUPT;
}

static int finish(const zab_reader *reader, int error)
{
    return error != ZAB_OK || zab_reader_done(reader) ? error : ZAB_ECORRUPT;
}

static uint32_t roster_part(uint32_t id, bool observer)
{
    zab_prng mixer = {(uint64_t)id << 1 | observer};
    return (uint32_t)zab_prng_next(&mixer);
}

uint32_t zab_roster_of(const zab_member *members, size_t count)
{
    uint32_t roster = 0;
    for (size_t i = 0; i < count; i++) {
        roster += roster_part(members[i].id, members[i].observer);
    }
    return roster;
}

void zab_put_state(zab_buf *buf, const zab_state *state)
{
    zab_put_u8(buf, ZAB_FORMAT_VERSION);
    zab_put_u8(buf, state->lost);
    zab_put_u32(buf, state->promised);
    zab_put_u64(buf, state->ensemble);
}

int zab_parse_state(zab_bytes bytes, zab_state *state)
{
    zab_reader reader = zab_reader_of(bytes);
    int error = get_version(&reader);
    state->lost = zab_get_u8(&reader);
    state->promised = zab_get_u32(&reader);
    state->ensemble = zab_get_u64(&reader);
    return finish(&reader, error);
}

static void put_origin(zab_buf *buf, const zab_origin *origin)
{
    zab_put_u32(buf, origin->id);
    zab_put_u64(buf, origin->incarnation);
    zab_put_u64(buf, origin->sequence);
}

static void get_origin(zab_reader *reader, zab_origin *origin)
{
    origin->id = zab_get_u32(reader);
    origin->incarnation = zab_get_u64(reader);
    origin->sequence = zab_get_u64(reader);
}

void zab_put_batch_head(zab_buf *buf, const zab_batch *batch)
{
    zab_put_u8(buf, ZAB_FORMAT_VERSION);
    put_origin(buf, &batch->origin);
    zab_put_u32(buf, batch->epoch);
    zab_put_u32(buf, batch->count);
}

int zab_parse_batch(zab_bytes bytes, zab_batch *batch)
{
    zab_reader reader = zab_reader_of(bytes);
    int error = get_version(&reader);
    get_origin(&reader, &batch->origin);
    batch->epoch = zab_get_u32(&reader);
    batch->count = zab_get_u32(&reader);
    batch->payloads = reader;
    reader.failed |= batch->count == 0 || bytes.size > ZAB_RECORD_MAX;
    for (uint32_t i = 0; i < batch->count && !reader.failed; i++) {
        zab_get_bytes(&reader);
    }
    return finish(&reader, error);
}

void zab_put_membership(zab_buf *buf, uint64_t ensemble, const zab_member *members, size_t count)
{
    zab_put_u8(buf, ZAB_FORMAT_VERSION);
    zab_put_u64(buf, ensemble);
    zab_put_u8(buf, (uint8_t)count);
    for (size_t i = 0; i < count; i++) {
        zab_put_u32(buf, members[i].id);
        zab_put_u8(buf, members[i].observer);
        zab_put_bytes(buf, members[i].address, strlen(members[i].address));
    }
}

static int get_membership(zab_reader *reader, zab_membership *membership)
{
    int error = get_version(reader);
    *membership = (zab_membership){.ensemble = zab_get_u64(reader)};
    uint8_t count = zab_get_u8(reader);
    reader->failed |= membership->ensemble == 0 || count > ZAB_MEMBERS_MAX;
    for (uint8_t i = 0; i < count; i++) {
        uint32_t id = zab_get_u32(reader);
        membership->roster += roster_part(id, zab_get_u8(reader) != 0);
        zab_get_bytes(reader); /* the host's own list says where to dial */
    }
    return error;
}

static int parse_membership(zab_bytes bytes, zab_membership *membership)
{
    zab_reader reader = zab_reader_of(bytes);
    int error = get_membership(&reader, membership);
    reader.failed |= bytes.size > ZAB_RECORD_MAX;
    return finish(&reader, error);
}

void zab_put_origins(zab_buf *buf, const zab_origins *origins)
{
    zab_put_u8(buf, (uint8_t)origins->count);
    for (size_t i = 0; i < origins->count; i++) {
        put_origin(buf, &origins->of[i]);
    }
}

int zab_parse_snapshot_head(zab_bytes bytes, zab_membership *membership, zab_origins *origins)
{
    zab_reader reader = zab_reader_of(bytes);
    int error = get_membership(&reader, membership);
    uint8_t count = zab_get_u8(&reader);
    reader.failed |= count > ZAB_MEMBERS_MAX;
    origins->count = reader.failed ? 0 : count;
    for (size_t i = 0; i < origins->count; i++) {
        get_origin(&reader, &origins->of[i]);
    }
    return finish(&reader, error);
}

int zab_parse_record(zab_zxid zxid, zab_zxid previous, zab_bytes bytes, zab_batch *batch,
                     zab_membership *membership)
{
    *batch = (zab_batch){0};
    *membership = (zab_membership){0};
    if (!zab_zxid_follows(zxid, previous)) {
        return ZAB_ECORRUPT;
    }
    if (zab_zxid_counter(zxid) == 0) {
        return parse_membership(bytes, membership);
    }
    int error = zab_parse_batch(bytes, batch);
    return error == ZAB_OK && zxid - previous != batch->count ? ZAB_ECORRUPT : error;
}
