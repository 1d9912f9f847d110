/* zab_check_storage: puts a storage through seeded requests, restarts and faults, and after each
 * holds what it gives back against the model. */
#include "test/kit/storage_trial.h"
#include "zab/base/codec.h"

#include <inttypes.h>

#undef zab_check_storage

enum { STEPS = 120, DAMAGE_ROUNDS = 16, BATCH_MAX = 5, SMALL_BYTES_MAX = 600 };
enum { RESERVE_BYTES = 64 << 10 };

/* What follows each request. */
typedef enum sequel { READ_BACK, REOPEN, LOSE_POWER, INTERRUPT } sequel;

static size_t draw(zab_storage_trial *t, size_t bound)
{
    return (size_t)zab_prng_below(&t->trial.prng, bound);
}

/* Every request's bytes lie in one buffer, so a storage that keeps a pointer is found out. */
static zab_bytes draw_bytes(zab_storage_trial *t, size_t offset, size_t size)
{
    uint8_t *bytes = t->trial.scratch + offset;
    for (size_t i = 0; i < size; i += 8) {
        zab_store_u64(bytes + i, zab_prng_next(&t->trial.prng));
    }
    return (zab_bytes){size > 0 ? bytes : NULL, size};
}

static zab_zxid draw_zxid(zab_storage_trial *t, zab_zxid lowest)
{
    return zab_model_draw_zxid(&t->model, &t->trial.prng, lowest);
}

/* Each plan function changes the model, and returns the request that must do the same. */
static zab_storage_request plan(zab_storage_trial *t, zab_storage_request request)
{
    zab_model_apply(&t->model, &request);
    return request;
}

static zab_storage_request plan_state(zab_storage_trial *t, size_t size)
{
    return plan(t, (zab_storage_request){ZAB_STORE_STATE, .bytes = draw_bytes(t, 0, size)});
}

static zab_storage_request plan_append(zab_storage_trial *t, size_t count, size_t size,
                                       zab_zxid committed)
{
    count = zab_min(count, ZAB_TRIAL_RECORDS_MAX - t->model.count);
    zab_zxid last = zab_model_last(&t->model);
    for (size_t i = 0; i < count; i++) {
        zab_zxid zxid = draw(t, 16) == 0 ? ((last >> 32) + 1) << 32 : last + 1 + draw(t, 2);
        t->records[i] = (zab_record){zxid, last, draw_bytes(t, i * (size + 8), size)};
        last = zxid;
    }
    return plan(t, (zab_storage_request){ZAB_STORE_APPEND, .zxid = committed, .records = t->records,
                                         .record_count = count});
}

static void write_piece(zab_storage_trial *t, zab_zxid zxid, size_t size, bool first)
{
    if (!t->trial.failed) {
        zab_storage_request write = {ZAB_STORE_SNAPSHOT_WRITE, first, zxid,
                                     .bytes = draw_bytes(t, 0, size)};
        zab_trial_demand(t, plan(t, write), ZAB_DUTY_SNAPSHOT_WRITE);
    }
}

/* Writes the pieces at once, at times after a snapshot that is given up. */
static zab_storage_request plan_snapshot(zab_storage_trial *t, zab_storage_op op, zab_zxid zxid,
                                         size_t head_bytes)
{
    if (draw(t, 3) == 0) {
        write_piece(t, zxid, SMALL_BYTES_MAX + 1, true);
    }
    for (size_t i = 0, count = 1 + draw(t, ZAB_MODEL_PIECES_MAX); i < count; i++) {
        write_piece(t, zxid, i == 0 ? head_bytes : draw(t, 3) * 70, i == 0);
    }
    return plan(t, (zab_storage_request){op, .zxid = zxid});
}

static zab_storage_request plan_purge(zab_storage_trial *t)
{
    t->before.purged = zab_min(t->model.newest.zxid, draw_zxid(t, t->model.purged));
    return plan(t, (zab_storage_request){ZAB_STORE_PURGE, .zxid = t->before.purged});
}

/* Any request that the library could send now. */
static zab_storage_request plan_any(zab_storage_trial *t)
{
    zab_model *model = &t->model;
    zab_zxid settled = draw_zxid(t, zab_max(model->committed, model->newest.zxid));
    uint64_t choice = model->count > 0 ? draw(t, 20) : 19;
    if (choice < 2) {
        return plan_state(t, choice == 0 ? ZAB_STATE_MAX : 1 + draw(t, ZAB_STATE_MAX));
    }
    if (choice < 4) {
        return plan(t, (zab_storage_request){ZAB_STORE_TRUNCATE, .zxid = settled});
    }
    bool may_replace = t->stored.heals && settled != 0;
    if (choice < 7 && (settled > model->newest.zxid || may_replace)) {
        return plan_snapshot(t, ZAB_STORE_SNAPSHOT_SAVE, settled, 1 + draw(t, SMALL_BYTES_MAX));
    }
    if (choice < 10 && model->newest.zxid != 0) {
        return plan_purge(t);
    }
    if (choice == 10) {
        return plan_snapshot(t, ZAB_STORE_SNAPSHOT_INSTALL, settled + 1 + draw(t, 3),
                             1 + draw(t, SMALL_BYTES_MAX));
    }
    if (choice == 11) {
        return plan(t, (zab_storage_request){.op = ZAB_STORE_CLEAR});
    }
    if (choice == 12 && t->stored.heals) {
        uint64_t bytes = draw(t, 3) * RESERVE_BYTES;
        return (zab_storage_request){ZAB_STORE_RESERVE, .room.reserve_bytes = bytes};
    }
    size_t count = draw(t, BATCH_MAX + 1);
    size_t size = draw(t, 4) == 0 ? 0 : draw(t, SMALL_BYTES_MAX);
    return plan_append(t, count, size, draw(t, 3) == 0 ? settled : model->committed);
}

static void perform(zab_storage_trial *t, zab_storage_request request)
{
    bool has_bytes = request.record_count > 0 && request.records[0].bytes.size > 0;
    const zab_storage_request *done = zab_trial_demand(t, request, zab_trial_op_duty(request.op));
    if (has_bytes && done->stored_bytes == 0) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_STORED_BYTES, "it was 0 after an APPEND of %zu records",
                  request.record_count);
    }
    if (request.op == ZAB_STORE_RESERVE && done->room.free_bytes == 0) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_RESERVE, "`free_bytes` was 0");
    }
    if (!t->trial.failed) {
        memset(t->trial.scratch, 0, SMALL_BYTES_MAX);
    }
}

static void read_back(zab_storage_trial *t, const char *duty, const char *after)
{
    const zab_model *model = &t->model;
    zab_trial_check_log(t, model->purged, 0, duty, after);
    zab_trial_check_snapshot(t, &model->newest, duty, after);
    zab_trial_check_snapshot(t, &model->older, duty, after);
    zab_zxid from = draw_zxid(t, model->purged);
    zab_trial_check_log(t, from, draw(t, 4), ZAB_DUTY_READ, after);
}

/* Returns the duty that the last load breaks if `model` is right, with `seen`, or NULL. */
static const char *judge_load(const zab_storage_trial *t, const zab_model *model, const char *duty,
                              zab_reason *seen)
{
    const zab_stored *stored = &t->stored;
    if (zab_stored_has_damage(stored)) {
        return ZAB_FAIL(seen, duty, "it reported damage");
    }
    if (!zab_model_holds_state(model, stored)) {
        return ZAB_FAIL(seen, duty, "the state, of %zu bytes, is not the last one stored",
                        stored->state_size);
    }
    const char *broken = zab_model_judge_history(model, stored, &t->head, &t->log, duty, seen);
    if (broken == NULL && stored->heals && stored->last != zab_model_last(model)) {
        return ZAB_FAIL(seen, ZAB_DUTY_LAST, "`last` is %" PRIu64 ", not %" PRIu64, stored->last,
                        zab_model_last(model));
    }
    if (broken == NULL && zab_max(stored->committed, stored->snapshot) !=
                              zab_max(model->committed, stored->snapshot)) {
        return ZAB_FAIL(seen, duty, "the commit point is %" PRIu64 ", not %" PRIu64,
                        stored->committed, model->committed);
    }
    return broken;
}

static void start_empty(zab_storage_trial *t)
{
    zab_reason why;
    zab_trial_close(t, false);
    t->model = (zab_model){0};
    if (zab_trial_open(t, true, &why) != ZAB_OK ||
        judge_load(t, &t->model, ZAB_DUTY_LOAD, &why) != NULL) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_LOAD, "in a storage that should be empty, %s", why.text);
    }
}

/* A request that was cut short leaves what was there before or after it. The log may also end
 * anywhere between, with either commit point. */
static void assume_what_was_loaded(zab_storage_trial *t, zab_storage_op op)
{
    zab_model *model = &t->model;
    if (op == ZAB_STORE_APPEND || op == ZAB_STORE_TRUNCATE) {
        size_t least = zab_min(model->count, t->before.count);
        *model = op == ZAB_STORE_TRUNCATE ? t->before : *model;
        zab_zxid last = t->log.count > 0 ? t->log.items[t->log.count - 1].zxid : 0;
        model->count = zab_max(least, zab_model_count_through(model, last));
        if (t->stored.committed != model->committed) {
            model->committed = t->before.committed;
        }
    } else if (judge_load(t, &t->before, ZAB_DUTY_LOAD, NULL) == NULL) {
        *model = t->before;
    }
}

/* `cut_short` is the request that may be under way, or 0. */
static void restart(zab_storage_trial *t, bool lose_power, zab_storage_op cut_short,
                    const char *duty, const char *after)
{
    zab_reason seen;
    zab_reason what;
    zab_explain(&what, "%s %s a %s", after, cut_short != 0 ? "was cut short by" : "and",
                lose_power ? "power loss" : "reopening");
    zab_trial_close(t, lose_power);
    int error = zab_trial_open(t, false, &seen);
    if (error == ZAB_OK && cut_short != 0) {
        assume_what_was_loaded(t, cut_short);
    }
    const char *broken = error == ZAB_OK ? judge_load(t, &t->model, duty, &seen) : duty;
    if (broken != NULL) {
        ZAB_BROKE(&t->trial, broken, "after %s, %s", what.text, seen.text);
    }
    t->model.older = (zab_model_snapshot){0};
    read_back(t, duty, what.text);
}

static void check_requests(zab_storage_trial *t, sequel then)
{
    start_empty(t);
    for (int i = 0; i < STEPS && !t->trial.failed; i++) {
        t->before = t->model;
        zab_storage_request request = plan_any(t);
        const char *name = zab_trial_op_name(request.op);
        const char *duty = zab_trial_op_duty(request.op);
        if (then == INTERRUPT && draw(t, 2) == 0 && !t->trial.failed) {
            t->requests[0] = request;
            zab_trial_submit(t, &t->requests[0]);
            restart(t, true, request.op, duty, name);
            continue;
        }
        perform(t, request);
        if (then == REOPEN || then == LOSE_POWER) {
            restart(t, then == LOSE_POWER, 0, ZAB_DUTY_DURABLE, name);
        } else {
            read_back(t, duty, name);
        }
    }
}

static void check_limits(zab_storage_trial *t)
{
    start_empty(t);
    perform(t, plan_append(t, ZAB_TRIAL_RECORDS_MAX - 1, 1, 0));
    perform(t, plan_append(t, 1, ZAB_RECORD_MAX, 0));
    read_back(t, ZAB_DUTY_APPEND, "the largest record");
    perform(t,
            plan_snapshot(t, ZAB_STORE_SNAPSHOT_SAVE, zab_model_last(&t->model), ZAB_RECORD_MAX));
    read_back(t, ZAB_DUTY_SNAPSHOT_SAVE, "the largest piece");
    if (t->check.reopen != NULL) {
        restart(t, false, 0, ZAB_DUTY_DURABLE, "the largest record and piece");
    }
}

static bool is_barrier(zab_storage_op op)
{
    return op == ZAB_STORE_SNAPSHOT_INSTALL || op == ZAB_STORE_CLEAR;
}

static bool may_stray(zab_storage_op op)
{
    return op == ZAB_STORE_SNAPSHOT_WRITE || op == ZAB_STORE_SNAPSHOT_READ;
}

static void await_in_order(zab_storage_trial *t, const zab_storage_request *sent, size_t count)
{
    for (unsigned open = (1U << count) - 1; open != 0 && !t->trial.failed;) {
        size_t done = zab_trial_await(t, open);
        open &= ~(1U << done);
        zab_storage_op op = sent[done].op;
        for (size_t i = 0; i < done; i++) {
            bool barred = is_barrier(op) || is_barrier(sent[i].op);
            if ((open >> i & 1) != 0 && (barred || may_stray(op) == may_stray(sent[i].op))) {
                ZAB_BROKE(&t->trial, barred ? ZAB_DUTY_BARRIER : ZAB_DUTY_ORDER,
                          "%s completed before an earlier %s", zab_trial_op_name(op),
                          zab_trial_op_name(sent[i].op));
            }
        }
        if (!t->trial.failed && t->requests[done].error != ZAB_OK) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_ORDER, "%s failed with %s among other requests",
                      zab_trial_op_name(op), zab_error_name(t->requests[done].error));
        }
    }
}

static void check_order(zab_storage_trial *t)
{
    static const zab_record records[] = {{1, 0, {"a", 1}}, {2, 1, {"b", 1}}, {10, 9, {"c", 1}}};
    start_empty(t);
    if (t->trial.failed) {
        return;
    }
    const zab_storage_request sent[ZAB_TRIAL_REQUESTS_MAX] = {
        {ZAB_STORE_SNAPSHOT_WRITE, .first = true, .zxid = 9, .bytes = {"s", 1}},
        {ZAB_STORE_APPEND, .records = &records[0], .record_count = 1},
        {ZAB_STORE_STATE, .bytes = {"t", 1}},
        {ZAB_STORE_READ, .sink = zab_taken_sink(&t->log, 0)},
        {ZAB_STORE_APPEND, .records = &records[1], .record_count = 1},
        {ZAB_STORE_SNAPSHOT_INSTALL, .zxid = 9},
        {ZAB_STORE_SNAPSHOT_READ, .zxid = 9, .sink = zab_taken_sink(&t->head, 0)},
        {ZAB_STORE_APPEND, .records = &records[2], .record_count = 1},
        {.op = ZAB_STORE_CLEAR},
        {ZAB_STORE_SNAPSHOT_WRITE, .first = true, .zxid = 20, .bytes = {"u", 1}},
    };
    for (size_t i = 0; i < ZAB_COUNT_OF(sent); i++) {
        t->requests[i] = sent[i];
        zab_trial_submit(t, &t->requests[i]);
    }
    await_in_order(t, sent, ZAB_COUNT_OF(sent));
    if (!t->trial.failed && t->log.count != 1) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_ORDER, "a READ between two APPENDs gave %zu records, not 1",
                  t->log.count);
    }
    /* The close that follows finds these under way. */
    for (size_t i = 0; i < ZAB_COUNT_OF(sent) && !t->trial.failed; i++) {
        t->requests[i] = (zab_storage_request){.op = ZAB_STORE_APPEND};
        zab_trial_submit(t, &t->requests[i]);
    }
}

/* A sink's error is the one failure that any storage can be made to have. */
static void check_failure(zab_storage_trial *t)
{
    start_empty(t);
    perform(t, plan_append(t, BATCH_MAX, 100, 0));
    if (t->trial.failed) {
        return;
    }
    zab_storage_request read = {ZAB_STORE_READ, .sink = zab_taken_sink(&t->log, 0)};
    t->log.refusal = ZAB_ENOMEM;
    if (zab_trial_attempt(t, read)->error == ZAB_OK) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_SINK, "a READ succeeded though its sink gave ZAB_ENOMEM");
    }
    const zab_storage_request later[] = {{ZAB_STORE_STATE, .bytes = {"t", 1}},
                                         {ZAB_STORE_SNAPSHOT_WRITE, .first = true, .zxid = 1},
                                         {.op = ZAB_STORE_CLEAR}};
    for (size_t i = 0; i < ZAB_COUNT_OF(later); i++) {
        if (zab_trial_attempt(t, later[i])->error == ZAB_OK) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_STAY_FAILED, "%s succeeded after a READ had failed",
                      zab_trial_op_name(later[i].op));
        }
    }
    if (t->check.reopen != NULL) {
        restart(t, false, 0, ZAB_DUTY_STAY_FAILED, "requests that failed");
    }
}

/* It may refuse to open or read, report the damage or give up the state. All else must be right. */
static void check_damage(zab_storage_trial *t)
{
    start_empty(t);
    perform(t, plan_state(t, ZAB_STATE_MAX));
    for (int i = 0; i < BATCH_MAX && !t->trial.failed; i++) {
        perform(t, plan_append(t, BATCH_MAX, SMALL_BYTES_MAX, zab_model_last(&t->model)));
    }
    zab_zxid zxid = t->model.records[draw(t, (size_t)BATCH_MAX * BATCH_MAX)].zxid;
    perform(t, plan_snapshot(t, ZAB_STORE_SNAPSHOT_SAVE, zxid, 100));
    if (draw(t, 2) == 0) {
        perform(t, plan_purge(t));
    }
    perform(t, plan_append(t, 0, 0, t->model.committed));
    zab_trial_close(t, false);
    if (!t->trial.failed && zab_trial_enter(&t->trial, "damage", true)) {
        t->check.damage(t->check.arg);
        zab_trial_leave(&t->trial);
    }
    zab_reason seen;
    if (zab_trial_open(t, false, &seen) != ZAB_OK || t->stored.damaged) {
        return;
    }
    if (t->stored.heals) {
        zab_trial_check_healing(t, &seen);
        return;
    }
    t->model.state = t->stored.state_size > 0 ? t->model.state : (zab_digest){0};
    /* No history is lost while the snapshot, if one is left, and the log still meet. */
    t->model.newest = t->stored.snapshot != 0 ? t->model.newest : (zab_model_snapshot){0};
    t->model.purged = t->model.newest.zxid;
    t->model.committed = zab_min(t->model.committed, t->stored.committed);
    if (judge_load(t, &t->model, ZAB_DUTY_FAITHFUL, &seen) != NULL) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_FAITHFUL, "`load` reported no damage, yet %s", seen.text);
    }
    zab_trial_check_snapshot(t, &t->model.newest, NULL, "damage");
}

static void run(zab_trial *trial)
{
    zab_storage_trial *t = (zab_storage_trial *)trial;
    check_requests(t, READ_BACK);
    if (t->check.reopen != NULL) {
        check_requests(t, REOPEN);
    }
    if (t->check.lose_power != NULL) {
        check_requests(t, LOSE_POWER);
        check_requests(t, INTERRUPT);
    }
    check_limits(t);
    check_order(t);
    check_failure(t);
    for (int i = 0; i < DAMAGE_ROUNDS && t->check.damage != NULL; i++) {
        check_damage(t);
    }
    zab_trial_close(t, false);
}

int zab_check_storage(const zab_storage_check *check, zab_verdict *verdict)
{
    zab_verdict unused;
    verdict = verdict != NULL ? verdict : &unused;
    *verdict = (zab_verdict){0};
    zab_storage_check own;
    int error = zab_options_copy(&own, sizeof own, check, "zab_storage_check", &verdict->seen);
    if (error != ZAB_OK) {
        return error;
    }
    if (own.open == NULL) {
        return ZAB_FAIL(&verdict->seen, ZAB_EINVAL, "the check needs `open`");
    }
    if (own.reopen == NULL && (own.lose_power || own.damage)) {
        return ZAB_FAIL(&verdict->seen, ZAB_EINVAL, "`lose_power` and `damage` need `reopen`");
    }
    zab_trial *trial;
    error =
        zab_trial_new(own.env, sizeof(zab_storage_trial), ZAB_RECORD_MAX, &trial, &verdict->seen);
    if (error != ZAB_OK) {
        return error;
    }
    ((zab_storage_trial *)trial)->check = own;
    trial->drive = own.drive;
    trial->arg = own.arg;
    trial->no_blocking = ZAB_DUTY_ONLY_LOAD_BLOCKS;
    return zab_trial_run(trial, run, own.patience_ms, verdict);
}

int zab_check_storage_sized(size_t size, const zab_storage_check *check, zab_verdict *verdict)
{
    zab_verdict own;
    int error = zab_check_storage(check, &own);
    zab_output_copy(verdict, size, &own, sizeof own);
    return error;
}
