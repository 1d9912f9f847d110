/* The duties of a healing storage after damage. The check cannot know what the damage touched, so
 * it asks that every loss is shown, that loads and reads agree, and that the damage can be healed.
 */
#include "test/kit/storage_trial.h"

#include <inttypes.h>
#include <string.h>

/* What the first load after the damage gave. */
typedef struct survivors {
    zab_stored stored;
    bool given[ZAB_TRIAL_RECORDS_MAX]; /* for each of the model's records */
} survivors;

static void match_records(zab_storage_trial *t, survivors *found)
{
    const zab_model *model = &t->model;
    for (size_t i = 0; i < t->log.count; i++) {
        zab_digest got = t->log.items[i];
        size_t count = zab_model_count_through(model, got.zxid);
        bool is_in_order = i == 0 || t->log.items[i - 1].zxid < got.zxid;
        if (count == 0 || !is_in_order ||
            memcmp(&got, &model->records[count - 1], sizeof got) != 0) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_FAITHFUL,
                      "after damage, `load` gave record %" PRIu64 " after %" PRIu64
                      ", which is not as it was appended",
                      got.zxid, got.previous);
            return;
        }
        found->given[count - 1] = true;
    }
}

static void check_losses_are_shown(zab_storage_trial *t, const survivors *found,
                                   const zab_reason *why)
{
    const zab_model *model = &t->model;
    const zab_stored *stored = &found->stored;
    zab_zxid last = zab_model_last(model);
    zab_zxid hole_end = 0;
    for (size_t i = zab_model_count_through(model, stored->snapshot); i < model->count; i++) {
        bool is_hole = !found->given[i] && model->records[i].zxid <= stored->last;
        hole_end = is_hole ? model->records[i].zxid : hole_end;
    }
    zab_zxid given = t->log.count > 0 ? t->log.items[t->log.count - 1].zxid : 0;
    bool has_snapshot = stored->snapshot != 0;
    if (has_snapshot && (stored->snapshot != model->newest.zxid || t->head.count != 1 ||
                         !zab_digest_same_bytes(t->head.items[0], model->newest.pieces[0]))) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_FAITHFUL, "after damage, `load` gave another snapshot");
    } else if (stored->state_size > 0 && !zab_model_holds_state(model, stored)) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_FAITHFUL, "after damage, `load` gave another state");
    } else if (stored->last > last || stored->last < zab_max(given, stored->snapshot)) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_LAST, "after damage, `last` is %" PRIu64 ", not %" PRIu64,
                  stored->last, last);
    } else if ((stored->last < last && !stored->end_lost) || stored->worn < hole_end) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_FAITHFUL,
                  "after damage, records are lost, and neither `end_lost` nor `worn` covers them");
    } else if (zab_stored_has_damage(stored) && why->text[0] == '\0') {
        ZAB_BROKE(&t->trial, ZAB_DUTY_WHY, "after damage, it was empty");
    }
}

/* A READ from the model's record `first` on gives the same run of records as the load did. */
static void check_read(zab_storage_trial *t, const survivors *found, size_t first)
{
    const zab_model *model = &t->model;
    size_t run = 0;
    while (first + run < model->count && found->given[first + run]) {
        run++;
    }
    zab_storage_request read = {ZAB_STORE_READ, .zxid = model->records[first].previous,
                                .sink = zab_taken_sink(&t->log, 0), .scrub = first % 2 == 0};
    int error = zab_trial_attempt(t, read)->error;
    if (error != (run > 0 ? ZAB_OK : ZAB_ECORRUPT) || t->log.count != run ||
        memcmp(t->log.items, &model->records[first], run * sizeof(zab_digest)) != 0) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_READ_TO_DAMAGE,
                  "a READ after %" PRIu64 " gave %zu records and %s, where `load` gave %zu",
                  read.zxid, t->log.count, zab_error_name(error), run);
    }
    if (error != ZAB_OK) {
        zab_trial_demand(t, (zab_storage_request){ZAB_STORE_STATE, .bytes = {"s", 1}},
                         ZAB_DUTY_GO_ON);
    }
}

static void reload(zab_storage_trial *t, const char *after)
{
    zab_reason why;
    zab_trial_close(t, t->check.lose_power != NULL);
    if (zab_trial_open(t, false, &why) != ZAB_OK) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_HOLES, "after damage and %s, %s", after, why.text);
    }
}

/* Cuts the log, perhaps in a hole, and covers it with a snapshot. */
static void heal(zab_storage_trial *t, const zab_stored *stored)
{
    zab_zxid end =
        zab_min(zab_model_draw_zxid(&t->model, &t->trial.prng, stored->snapshot), stored->last);
    zab_record record = {zab_model_last(&t->model) + 1, end, {"r", 1}};
    t->records[0] = record;
    const zab_storage_request steps[] = {
        {ZAB_STORE_TRUNCATE, .zxid = end},
        {ZAB_STORE_APPEND, .records = t->records, .record_count = 1},
        {ZAB_STORE_SNAPSHOT_WRITE, .first = true, .zxid = record.zxid, .bytes = {"p", 1}},
        {ZAB_STORE_SNAPSHOT_SAVE, .zxid = record.zxid},
        {ZAB_STORE_PURGE, .zxid = record.zxid},
    };
    for (size_t i = 0; i < ZAB_COUNT_OF(steps); i++) {
        zab_trial_demand(t, steps[i], ZAB_DUTY_HOLES);
    }
    reload(t, "healing");
    if (t->stored.end_lost) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_END_LOST, "`end_lost` outlived a TRUNCATE");
    } else if (t->stored.worn != 0 || t->stored.snapshot != record.zxid) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_WORN, "damage outlived a SAVE and a PURGE at the log's end");
    }
}

void zab_trial_check_healing(zab_storage_trial *t, const zab_reason *why)
{
    const zab_model *model = &t->model;
    survivors found = {.stored = t->stored};
    match_records(t, &found);
    check_losses_are_shown(t, &found, why);
    size_t end = zab_model_count_through(model, found.stored.last);
    for (size_t i = zab_model_count_through(model, found.stored.snapshot); i < end; i++) {
        check_read(t, &found, i);
    }
    if (found.stored.snapshot != 0) {
        zab_trial_check_snapshot(t, &model->newest, ZAB_DUTY_SNAPSHOT_READ, "damage");
    }
    reload(t, "a restart");
    if (t->stored.last != found.stored.last) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_LAST, "after damage, a second `load` gave another end");
    } else if (t->stored.end_lost != found.stored.end_lost) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_END_LOST, "a second `load` did not agree with the first");
    } else if (t->stored.worn != found.stored.worn) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_WORN, "a second `load` did not agree with the first");
    }
    heal(t, &found.stored);
}
