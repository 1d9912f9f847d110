/* Writes and parses what the driver stores; docs/formats.md gives the bytes. Each format begins
 * with its version, so that data of a later release is told from damage. */
#include "zab/driver/format.h"

enum { ORIGIN_OFFSET = 2, STAMP_BYTES = 18 }; /* in a batch's head, which the stamp ends */

static int get_version(zab_reader *reader, uint8_t latest)
{
    uint8_t version = zab_get_u8(reader);
    if (version > latest) {
        return ZAB_EUNSUPPORTED;
    }
    return version != 0 ? ZAB_OK : ZAB_ECORRUPT;
}

static int finish(const zab_reader *reader, int error)
{
    return error != ZAB_OK || zab_reader_done(reader) ? error : ZAB_ECORRUPT;
}

void zab_put_state(zab_buf *buf, const zab_state *state)
{
    zab_put_u8(buf, ZAB_STATE_VERSION);
    zab_put_u8(buf, state->recovering);
    zab_put_u32(buf, state->accepted_epoch);
    zab_put_u64(buf, state->ensemble);
    zab_put_u64(buf, state->seed);
    for (size_t i = 0; i < ZAB_VOTERS_MAX && state->smaller_voters[i].id != 0; i++) {
        zab_put_u32(buf, state->smaller_voters[i].id);
        zab_put_u64(buf, state->smaller_voters[i].bytes);
    }
}

int zab_parse_state(zab_bytes bytes, zab_state *state)
{
    zab_reader reader = zab_reader_of(bytes);
    int error = get_version(&reader, ZAB_STATE_VERSION);
    state->recovering = zab_get_u8(&reader);
    state->accepted_epoch = zab_get_u32(&reader);
    state->ensemble = zab_get_u64(&reader);
    state->seed = zab_get_u64(&reader);
    for (size_t i = 0; i < ZAB_VOTERS_MAX && reader.left > 0; i++) {
        state->smaller_voters[i].id = zab_get_u32(&reader);
        state->smaller_voters[i].bytes = zab_get_u64(&reader);
    }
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

static void put_stamp(zab_buf *buf, const zab_stamp *stamp)
{
    zab_put_u64(buf, (uint64_t)stamp->time_ms);
    zab_put_u64(buf, stamp->limit_bytes);
    zab_put_u8(buf, stamp->trust);
    zab_put_u8(buf, stamp->flags);
}

static void get_stamp(zab_reader *reader, zab_stamp *stamp)
{
    stamp->time_ms = (int64_t)zab_get_u64(reader);
    stamp->limit_bytes = zab_get_u64(reader);
    stamp->trust = zab_get_u8(reader);
    stamp->flags = zab_get_u8(reader);
}

void zab_put_batch_head(zab_buf *buf, const zab_batch *batch)
{
    zab_put_u8(buf, ZAB_BATCH_VERSION);
    zab_put_u8(buf, ZAB_RECORD_BATCH);
    put_origin(buf, &batch->origin);
    zab_put_u32(buf, batch->epoch);
    zab_put_u32(buf, batch->count);
    put_stamp(buf, &batch->stamp);
}

uint32_t zab_batch_member(const uint8_t *encoded)
{
    return zab_load_u32(encoded + ORIGIN_OFFSET);
}

bool zab_batch_has_stamp(const uint8_t *encoded)
{
    return encoded[0] > 1;
}

void zab_stamp_batch(uint8_t *encoded, const zab_stamp *stamp)
{
    zab_buf place = zab_buf_over(encoded + ZAB_BATCH_HEAD_BYTES - STAMP_BYTES, STAMP_BYTES);
    put_stamp(&place, stamp);
}

int zab_parse_batch(zab_bytes bytes, zab_batch *batch)
{
    zab_reader reader = zab_reader_of(bytes);
    int error = get_version(&reader, ZAB_BATCH_VERSION);
    batch->has_stamp = error == ZAB_OK && zab_batch_has_stamp(bytes.data);
    uint8_t kind = zab_get_u8(&reader);
    get_origin(&reader, &batch->origin);
    batch->epoch = zab_get_u32(&reader);
    batch->count = zab_get_u32(&reader);
    batch->stamp = (zab_stamp){.limit_bytes = UINT64_MAX, .trust = ZAB_TRUST_FULL};
    if (batch->has_stamp) {
        get_stamp(&reader, &batch->stamp);
    }
    batch->payloads = reader;
    reader.failed |= kind != ZAB_RECORD_BATCH || batch->count == 0 || bytes.size > ZAB_RECORD_MAX;
    for (uint32_t i = 0; i < batch->count && !reader.failed; i++) {
        zab_get_bytes(&reader);
    }
    return finish(&reader, error);
}

static int get_logged_config(zab_reader *reader, zab_config *config)
{
    int error = get_version(&(zab_reader){reader->at, reader->left, false}, ZAB_FORMAT_VERSION);
    zab_get_config(reader, config);
    reader->failed |= config->level < ZAB_LEVEL_FIRST || config->ensemble == 0 ||
                      config->version == 0 || config->version > config->since;
    return error;
}

void zab_put_seed_head(zab_buf *buf, const zab_seed *seed)
{
    zab_put_u8(buf, ZAB_FORMAT_VERSION);
    zab_put_u8(buf, ZAB_RECORD_SEED);
    zab_put_u8(buf, seed->level);
    zab_put_u32(buf, seed->after_epoch);
}

bool zab_parse_seed_head(zab_bytes bytes, zab_seed *seed)
{
    zab_reader reader = zab_reader_of(bytes);
    uint8_t version = zab_get_u8(&reader);
    if (version == 0 || version > ZAB_FORMAT_VERSION || zab_get_u8(&reader) != ZAB_RECORD_SEED) {
        return false;
    }
    seed->level = version > 1 ? zab_get_u8(&reader) : ZAB_LEVEL_FIRST;
    seed->after_epoch = version > 1 ? zab_get_u32(&reader) : 0;
    return zab_reader_done(&reader) && seed->level >= ZAB_LEVEL_FIRST;
}

void zab_put_snapshot_head(zab_buf *buf, zab_bytes config, const zab_origins *origins,
                           const zab_history *history, zab_zxid zxid)
{
    zab_put_raw(buf, config.data, config.size);
    zab_put_u8(buf, (uint8_t)origins->count);
    for (size_t i = 0; i < origins->count; i++) {
        put_origin(buf, &origins->of[i]);
    }
    zab_history_put_ends(history, zxid, buf);
}

int zab_parse_snapshot_head(zab_bytes bytes, zab_config *config, zab_origins *origins,
                            zab_bytes *ends)
{
    zab_reader reader = zab_reader_of(bytes);
    *ends = (zab_bytes){0};
    zab_seed seed;
    if (zab_parse_seed_head(bytes, &seed)) {
        config->level = seed.level;
        config->count = origins->count = 0;
        config->since = 0;
        return ZAB_OK;
    }
    int error = get_logged_config(&reader, config);
    origins->count = zab_get_u8(&reader);
    for (size_t i = 0; i < origins->count; i++) {
        get_origin(&reader, &origins->of[i]);
    }
    *ends = zab_get_raw(&reader, reader.left - reader.left % ZAB_END_BYTES);
    return finish(&reader, error);
}

int zab_parse_record(zab_zxid zxid, zab_zxid previous, zab_bytes bytes, zab_batch *batch,
                     zab_config *config)
{
    *batch = (zab_batch){0};
    config->count = config->level = 0;
    if (!zab_zxid_follows(zxid, previous)) {
        return ZAB_ECORRUPT;
    }
    bool opens_epoch = zab_zxid_counter(zxid) == 0;
    if (opens_epoch || zab_is_config(bytes)) {
        zab_reader reader = zab_reader_of(bytes);
        int error = get_logged_config(&reader, config);
        bool fits = config->since == zxid ? opens_epoch || zxid == previous + 1
                                          : opens_epoch && config->since <= previous;
        reader.failed |= !fits;
        if (opens_epoch && reader.left > 0) {
            zab_get_u64(&reader); /* the epoch's mark */
        }
        return finish(&reader, error);
    }
    int error = zab_parse_batch(bytes, batch);
    return error == ZAB_OK && zxid - previous != batch->count ? ZAB_ECORRUPT : error;
}
