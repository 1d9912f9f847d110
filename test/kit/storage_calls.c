/* The storage check's calls to the storage, each watched by the trial, and its reads against the
 * model. */
#include "test/kit/storage_trial.h"

#include <inttypes.h>

static const struct {
    const char *name;
    const char *duty;
} ops[] = {
    [ZAB_STORE_STATE] = {"STATE", ZAB_DUTY_STATE},
    [ZAB_STORE_APPEND] = {"APPEND", ZAB_DUTY_APPEND},
    [ZAB_STORE_TRUNCATE] = {"TRUNCATE", ZAB_DUTY_TRUNCATE},
    [ZAB_STORE_READ] = {"READ", ZAB_DUTY_READ},
    [ZAB_STORE_SNAPSHOT_WRITE] = {"SNAPSHOT_WRITE", ZAB_DUTY_SNAPSHOT_WRITE},
    [ZAB_STORE_SNAPSHOT_SAVE] = {"SNAPSHOT_SAVE", ZAB_DUTY_SNAPSHOT_SAVE},
    [ZAB_STORE_SNAPSHOT_INSTALL] = {"SNAPSHOT_INSTALL", ZAB_DUTY_SNAPSHOT_INSTALL},
    [ZAB_STORE_SNAPSHOT_READ] = {"SNAPSHOT_READ", ZAB_DUTY_SNAPSHOT_READ},
    [ZAB_STORE_PURGE] = {"PURGE", ZAB_DUTY_PURGE},
    [ZAB_STORE_CLEAR] = {"CLEAR", ZAB_DUTY_CLEAR},
    [ZAB_STORE_RESERVE] = {"RESERVE", ZAB_DUTY_RESERVE},
};

const char *zab_trial_op_name(zab_storage_op op)
{
    return op >= ZAB_STORE_STATE && op <= ZAB_STORE_RESERVE ? ops[op].name : "a request";
}

const char *zab_trial_op_duty(zab_storage_op op)
{
    return ops[op].duty;
}

static int explain(zab_reason *why, const char *call, int error)
{
    return ZAB_FAIL(why, error, "`%s` failed: %s", call,
                    why->text[0] != '\0' ? why->text : zab_error_text(error));
}

int zab_trial_open(zab_storage_trial *t, bool empty, zab_reason *why)
{
    zab_storage *storage = &t->storage;
    const char *call = empty ? "open" : "reopen";
    *why = (zab_reason){""};
    if (t->trial.failed || !zab_trial_enter(&t->trial, call, true)) {
        return ZAB_ECLOSED;
    }
    *storage = (zab_storage){0};
    zab_storage_factory *factory = empty ? t->check.open : t->check.reopen;
    int error = factory(t->check.arg, zab_trial_waker(&t->due), storage, why);
    zab_trial_leave(&t->trial);
    t->open = error == ZAB_OK;
    if (error != ZAB_OK) {
        explain(why, call, error);
        if (empty) {
            zab_trial_fail(&t->trial, error, NULL, "%s", why->text);
        }
        return error;
    }
    if (storage->size == 0 || !storage->load || !storage->submit || !storage->next) {
        zab_trial_fail(&t->trial, ZAB_EINVAL, NULL, "a storage needs size, load, submit and next");
        return ZAB_EINVAL;
    }
    if (!zab_trial_enter(&t->trial, "load", true)) {
        return ZAB_ECLOSED;
    }
    t->stored = (zab_stored){0};
    *why = (zab_reason){""};
    error = storage->load(storage->self, zab_taken_sink(&t->head, 0), zab_taken_sink(&t->log, 0),
                          &t->stored, why);
    zab_trial_leave(&t->trial);
    return error != ZAB_OK ? explain(why, "load", error) : ZAB_OK;
}

void zab_trial_close(zab_storage_trial *t, bool lose_power)
{
    lose_power = lose_power && !t->trial.failed;
    if (t->open && zab_trial_enter(&t->trial, lose_power ? "lose_power" : "close", true)) {
        if (lose_power) {
            t->check.lose_power(t->check.arg, &t->storage);
        } else if (t->storage.close != NULL) {
            t->storage.close(t->storage.self);
        }
        zab_trial_leave(&t->trial);
    }
    t->open = false;
}

void zab_trial_submit(zab_storage_trial *t, zab_storage_request *request)
{
    t->due = true;
    if (!t->trial.failed && zab_trial_enter(&t->trial, "submit", false)) {
        t->storage.submit(t->storage.self, request);
        zab_trial_leave(&t->trial);
    }
}

static const zab_storage_request *take_completion(zab_storage_trial *t)
{
    if (t->trial.failed || !zab_trial_enter(&t->trial, "next", false)) {
        return NULL;
    }
    const zab_storage_request *request = t->storage.next(t->storage.self);
    zab_trial_leave(&t->trial);
    return request;
}

static void blame_silence(zab_storage_trial *t, unsigned open)
{
    const char *name = zab_trial_op_name(t->requests[__builtin_ctz(open)].op);
    if (t->trial.drive == NULL && !t->due && take_completion(t) != NULL) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_WAKE_FOR_COMPLETION, "%s completed, and nobody was woken",
                  name);
    }
    ZAB_BROKE(&t->trial, ZAB_DUTY_ORDER, "%s never completed", name);
}

size_t zab_trial_await(zab_storage_trial *t, unsigned open)
{
    const zab_storage_request *request = NULL;
    for (zab_deadline deadline = zab_trial_deadline(&t->trial); request == NULL;) {
        if (!zab_trial_goes_on(&t->trial, deadline)) {
            blame_silence(t, open);
            return 0;
        }
        request = zab_trial_is_due(&t->trial, &t->due) ? take_completion(t) : NULL;
        if (request == NULL) {
            zab_trial_idle(&t->trial);
        }
    }
    t->due = true;
    for (size_t i = 0; i < ZAB_TRIAL_REQUESTS_MAX; i++) {
        if (request == &t->requests[i] && (open >> i & 1) != 0) {
            if (open == 1U << i && take_completion(t) != NULL) {
                break;
            }
            return i;
        }
    }
    ZAB_BROKE(&t->trial, ZAB_DUTY_ORDER, "`next` gave a request twice, or one never submitted");
    return 0;
}

const zab_storage_request *zab_trial_attempt(zab_storage_trial *t, zab_storage_request request)
{
    static const zab_storage_request void_request = {.error = ZAB_ECLOSED};
    if (!t->trial.failed) {
        t->requests[0] = request;
        zab_trial_submit(t, &t->requests[0]);
        zab_trial_await(t, 1);
    }
    return t->trial.failed ? &void_request : &t->requests[0];
}

const zab_storage_request *zab_trial_demand(zab_storage_trial *t, zab_storage_request request,
                                            const char *duty)
{
    const zab_storage_request *done = zab_trial_attempt(t, request);
    if (done->error != ZAB_OK) {
        ZAB_BROKE(&t->trial, duty, "%s failed with %s: %.*s", zab_trial_op_name(request.op),
                  zab_error_name(done->error), (int)sizeof done->why.text, done->why.text);
    }
    return done;
}

void zab_trial_check_log(zab_storage_trial *t, zab_zxid from, size_t enough, const char *duty,
                         const char *after)
{
    if (t->trial.failed) {
        return;
    }
    zab_sink sink = zab_taken_sink(&t->log, enough);
    zab_trial_demand(t, (zab_storage_request){ZAB_STORE_READ, .zxid = from, .sink = sink}, duty);
    if (t->trial.failed) {
        return;
    }
    zab_reason seen;
    duty = zab_model_judge_read(&t->model, from, &t->log, duty, &seen);
    if (duty != NULL) {
        ZAB_BROKE(&t->trial, duty, "after %s, in a READ after %" PRIu64 ", %s", after, from,
                  seen.text);
    }
}

void zab_trial_check_snapshot(zab_storage_trial *t, const zab_model_snapshot *snapshot,
                              const char *duty, const char *after)
{
    zab_storage_request read = {ZAB_STORE_SNAPSHOT_READ, .zxid = snapshot->zxid};
    for (size_t i = 0; i < snapshot->count && !t->trial.failed; i++) {
        read.sink = zab_taken_sink(&t->head, 0);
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
        } else if (i > 0 && !zab_digest_same_bytes(got, expected) &&
                   zab_digest_same_bytes(got, snapshot->pieces[i - 1])) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_SNAPSHOT_READ, "%s, the one before came", where.text);
        } else if (!zab_digest_same_bytes(got, expected)) {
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
