/* The effect of each storage request, as <zab/storage.h> states it. Bytes are kept as their size
 * and checksum, so the largest record costs the model no more than the smallest. */
#include "test/kit/storage_model.h"

#include "test/kit/duties.h"
#include "zab/base/crc32c.h"
#include "zab/base/env.h"

#include <inttypes.h>

zab_digest zab_digest_of(const zab_record *record)
{
    size_t size = zab_min(record->bytes.size, ZAB_RECORD_MAX + 1);
    bool readable = record->bytes.data != NULL && size <= ZAB_RECORD_MAX;
    return (zab_digest){record->zxid, record->previous, (uint32_t)size,
                        readable ? zab_crc32c(0, record->bytes.data, size) : 0};
}

bool zab_digest_same_bytes(zab_digest a, zab_digest b)
{
    return a.size == b.size && a.crc == b.crc;
}

static int take(void *arg, const zab_record *record)
{
    zab_taken *taken = arg;
    if (taken->refusal != ZAB_OK || taken->count == ZAB_COUNT_OF(taken->items)) {
        return taken->refusal != ZAB_OK ? taken->refusal : ZAB_ETOOBIG;
    }
    taken->items[taken->count++] = zab_digest_of(record);
    return taken->enough > 0 && taken->count >= taken->enough ? ZAB_EBUSY : ZAB_OK;
}

zab_sink zab_taken_sink(zab_taken *taken, size_t enough)
{
    taken->count = 0;
    taken->refusal = ZAB_OK;
    taken->enough = enough;
    return (zab_sink){take, taken};
}

static zab_zxid zxid_before(const zab_model *model, size_t index)
{
    return index > 0 ? model->records[index - 1].zxid : model->base;
}

zab_zxid zab_model_last(const zab_model *model)
{
    return zxid_before(model, model->count);
}

size_t zab_model_count_through(const zab_model *model, zab_zxid zxid)
{
    size_t count = 0;
    while (count < model->count && model->records[count].zxid <= zxid) {
        count++;
    }
    return count;
}

zab_zxid zab_model_draw_zxid(const zab_model *model, zab_prng *prng, zab_zxid lowest)
{
    size_t first = zab_model_count_through(model, lowest);
    return zxid_before(model, first + (size_t)zab_prng_below(prng, model->count - first + 1));
}

static void empty_log(zab_model *model, zab_zxid base)
{
    model->count = 0;
    model->committed = 0;
    model->base = model->purged = base;
    model->newest = model->older = (zab_model_snapshot){0};
}

void zab_model_apply(zab_model *model, const zab_storage_request *request)
{
    zab_digest bytes = zab_digest_of(&(zab_record){.bytes = request->bytes});
    switch (request->op) {
    case ZAB_STORE_STATE:
        model->state = bytes;
        break;
    case ZAB_STORE_APPEND:
        for (size_t i = 0; i < request->record_count; i++) {
            model->records[model->count++] = zab_digest_of(&request->records[i]);
        }
        model->committed = zab_max(model->committed, request->zxid);
        break;
    case ZAB_STORE_TRUNCATE:
        model->count = zab_model_count_through(model, request->zxid);
        break;
    case ZAB_STORE_SNAPSHOT_WRITE:
        if (request->first) {
            model->written = (zab_model_snapshot){.zxid = request->zxid};
        }
        model->written.pieces[model->written.count++] = bytes;
        break;
    case ZAB_STORE_SNAPSHOT_SAVE:
        if (model->newest.zxid != model->written.zxid) {
            model->older = model->newest;
        }
        model->newest = model->written;
        break;
    case ZAB_STORE_SNAPSHOT_INSTALL:
        empty_log(model, request->zxid);
        model->newest = model->written;
        break;
    case ZAB_STORE_PURGE:
        model->purged = zab_max(model->purged, request->zxid);
        if (model->older.zxid < request->zxid) {
            model->older = (zab_model_snapshot){0};
        }
        break;
    case ZAB_STORE_CLEAR:
        empty_log(model, 0);
        break;
    default: /* a read, or RESERVE */
        break;
    }
}

static const char *judge_records(const zab_taken *taken, const zab_digest *expected, size_t count,
                                 const char *duty, zab_reason *seen)
{
    for (size_t i = 0; i < zab_min(taken->count, count); i++) {
        zab_digest got = taken->items[i];
        if (got.zxid != expected[i].zxid || got.previous != expected[i].previous) {
            return ZAB_FAIL(seen, duty,
                            "record %" PRIu64 " after %" PRIu64 " came in place of %" PRIu64
                            " after %" PRIu64,
                            got.zxid, got.previous, expected[i].zxid, expected[i].previous);
        }
        if (!zab_digest_same_bytes(got, expected[i])) {
            return ZAB_FAIL(seen, ZAB_DUTY_FAITHFUL,
                            "record %" PRIu64 " came back as %" PRIu32 " other bytes", got.zxid,
                            got.size);
        }
    }
    return taken->count != count
               ? ZAB_FAIL(seen, duty, "%zu records came, not %zu", taken->count, count)
               : NULL;
}

const char *zab_model_judge_read(const zab_model *model, zab_zxid from, const zab_taken *taken,
                                 const char *duty, zab_reason *seen)
{
    size_t first = zab_model_count_through(model, from);
    size_t count = zab_min(model->count - first, taken->enough > 0 ? taken->enough : SIZE_MAX);
    return judge_records(taken, model->records + first, count, duty, seen);
}

bool zab_model_holds_state(const zab_model *model, const zab_stored *stored)
{
    zab_record state = {.bytes = {stored->state, stored->state_size}};
    return stored->state_size <= ZAB_STATE_MAX &&
           zab_digest_same_bytes(zab_digest_of(&state), model->state);
}

const char *zab_model_judge_history(const zab_model *model, const zab_stored *stored,
                                    const zab_taken *head, const zab_taken *log, const char *duty,
                                    zab_reason *seen)
{
    zab_zxid snapshot = model->newest.zxid;
    if (stored->snapshot != snapshot) {
        return ZAB_FAIL(seen, duty, "the newest snapshot is %" PRIu64 ", not %" PRIu64,
                        stored->snapshot, snapshot);
    }
    if (head->count != (snapshot != 0) ||
        (snapshot != 0 && !zab_digest_same_bytes(head->items[0], model->newest.pieces[0]))) {
        return ZAB_FAIL(seen, ZAB_DUTY_LOAD, "`head` got %zu pieces, and not just the first",
                        head->count);
    }
    zab_zxid from = log->count > 0 ? zab_min(model->purged, log->items[0].previous) : model->purged;
    return zab_model_judge_read(model, from, log, duty, seen);
}
