/* Holds what a storage gives against the model. */
#include "test/kit/storage_trial.h"
#include "zab/base/crc32c.h"

#include <inttypes.h>

zab_digest zab_digest_of(const zab_record *record)
{
    size_t size = zab_min(record->bytes.size, ZAB_RECORD_MAX + 1);
    bool readable = record->bytes.data != NULL && size <= ZAB_RECORD_MAX;
    return (zab_digest){record->zxid, record->previous, (uint32_t)size,
                        readable ? zab_crc32c(0, record->bytes.data, size) : 0};
}

static bool same_bytes(zab_digest a, zab_digest b)
{
    return a.size == b.size && a.crc == b.crc;
}

zab_zxid zab_model_zxid_before(const zab_model *model, size_t index)
{
    return index > 0 ? model->records[index - 1].zxid : model->base;
}

size_t zab_model_count_through(const zab_model *model, zab_zxid zxid)
{
    size_t count = 0;
    while (count < model->count && model->records[count].zxid <= zxid) {
        count++;
    }
    return count;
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
        if (!same_bytes(got, expected[i])) {
            return ZAB_FAIL(seen, ZAB_DUTY_FAITHFUL,
                            "record %" PRIu64 " came back as %" PRIu32 " other bytes", got.zxid,
                            got.size);
        }
    }
    return taken->count != count
               ? ZAB_FAIL(seen, duty, "%zu records came, not %zu", taken->count, count)
               : NULL;
}

void zab_model_check_log(zab_storage_trial *t, zab_zxid from, size_t enough, const char *duty,
                         const char *after)
{
    if (t->trial.failed) {
        return;
    }
    zab_sink sink = zab_trial_sink(&t->log, enough);
    zab_trial_demand(t, (zab_storage_request){ZAB_STORE_READ, .zxid = from, .sink = sink}, duty);
    if (t->trial.failed) {
        return;
    }
    size_t first = zab_model_count_through(&t->model, from);
    size_t count = zab_min(t->model.count - first, enough > 0 ? enough : SIZE_MAX);
    zab_reason seen;
    duty = judge_records(&t->log, t->model.records + first, count, duty, &seen);
    if (duty != NULL) {
        ZAB_BROKE(&t->trial, duty, "after %s, in a READ after %" PRIu64 ", %s", after, from,
                  seen.text);
    }
}

void zab_model_check_snapshot(zab_storage_trial *t, const zab_model_snapshot *snapshot,
                              const char *duty, const char *after)
{
    zab_storage_request read = {ZAB_STORE_SNAPSHOT_READ, .zxid = snapshot->zxid};
    for (size_t i = 0; i < snapshot->count && !t->trial.failed; i++) {
        read.sink = zab_trial_sink(&t->head, 0);
        const zab_storage_request *done =
            duty != NULL ? zab_trial_demand(t, read, duty) : zab_trial_attempt(t, read);
        if (done->error != ZAB_OK) {
            return;
        }
        zab_digest got = t->head.items[0];
        zab_digest expected = snapshot->pieces[i];
        read.cursor = done->cursor;
        zab_reason where;
        zab_explain(&where, "after %s, for piece %zu of %zu of snapshot %" PRIu64, after, i + 1,
                    snapshot->count, snapshot->zxid);
        if (t->head.count != 1) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_SNAPSHOT_READ, "%s, %zu pieces came", where.text,
                      t->head.count);
        } else if (i > 0 && !same_bytes(got, expected) &&
                   same_bytes(got, snapshot->pieces[i - 1])) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_SNAPSHOT_READ, "%s, the one before came", where.text);
        } else if (!same_bytes(got, expected)) {
            ZAB_BROKE(&t->trial,
                      got.size == expected.size || duty == NULL ? ZAB_DUTY_FAITHFUL
                                                                : ZAB_DUTY_SNAPSHOT_WRITE,
                      "%s, %" PRIu32 " other bytes came in place of %" PRIu32, where.text, got.size,
                      expected.size);
        } else if (done->last != (i + 1 == snapshot->count)) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_SNAPSHOT_READ, "%s, `last` was %s", where.text,
                      done->last ? "true" : "false");
        }
    }
}

const char *zab_model_judge_load(const zab_storage_trial *t, const zab_model *model,
                                 const char *duty, zab_reason *seen)
{
    const zab_stored *stored = &t->stored;
    zab_zxid snapshot = model->newest.zxid;
    zab_record state = {.bytes = {stored->state, zab_min(stored->state_size, ZAB_STATE_MAX)}};
    if (stored->damaged) {
        return ZAB_FAIL(seen, duty, "it reported damage");
    }
    if (stored->state_size > ZAB_STATE_MAX || !same_bytes(zab_digest_of(&state), model->state)) {
        return ZAB_FAIL(seen, duty, "the state, of %zu bytes, is not the last one stored",
                        stored->state_size);
    }
    if (stored->snapshot != snapshot) {
        return ZAB_FAIL(seen, duty, "the newest snapshot is %" PRIu64 ", not %" PRIu64,
                        stored->snapshot, snapshot);
    }
    if (t->head.count != (snapshot != 0) ||
        (snapshot != 0 && !same_bytes(t->head.items[0], model->newest.pieces[0]))) {
        return ZAB_FAIL(seen, ZAB_DUTY_LOAD, "`head` got %zu pieces, and not just the first",
                        t->head.count);
    }
    size_t first = zab_model_count_through(model, model->purged);
    if (t->log.count > 0) {
        first = zab_min(first, zab_model_count_through(model, t->log.items[0].previous));
    }
    const char *broken =
        judge_records(&t->log, model->records + first, model->count - first, duty, seen);
    if (broken == NULL &&
        zab_max(stored->committed, snapshot) != zab_max(model->committed, snapshot)) {
        return ZAB_FAIL(seen, duty, "the commit point is %" PRIu64 ", not %" PRIu64,
                        stored->committed, model->committed);
    }
    return broken;
}
