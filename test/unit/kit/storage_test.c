/* zab_check_storage passes our storages, and names the duty that a planted fault breaks. */
#include "log/request.h"
#include "test/kit/duties.h"
#include "test/unit/log/rig.h"
#include "test/unit/net/support.h"

#include <unistd.h>
#include <zab/sim.h>

typedef enum fault {
    NONE,
    FLUSHES_STATE_ON_CLOSE,
    FORGETS_THE_COMMIT_POINT,
    COMPLETES_BACKWARDS,
    COMPLETES_TWICE,
    NEVER_COMPLETES,
    HURRIES_AN_INSTALL,
    ALTERS_RECORDS,
    ALTERS_PIECES,
    HIDES_DAMAGE,
    RECOVERS_FROM_A_FAILURE,
    BLOCKS,
    NEVER_WAKES,
    IGNORES_THE_SINKS_ERROR,
    GIVES_NO_HEAD,
    TEARS_THE_STATE,
    DROPS_A_RECORD,
    REPORTS_NO_SIZE,
    IGNORES_TRUNCATE,
    READS_ON,
    IGNORES_FIRST,
    IGNORES_SAVE,
    IGNORES_INSTALL,
    ENDS_A_SNAPSHOT_EARLY,
    PURGES_TOO_MUCH,
    IGNORES_CLEAR,
    MEASURES_NOTHING,
    MISPLACES_THE_END,
    EXPLAINS_NOTHING,
    FORGETS_A_LOST_END,
    STAYS_WORN,
    READS_NOTHING_AT_A_HOLE,
    FAILS_AFTER_A_HOLE,
    DOES_NOT_HEAL, /* no fault: a storage as they were before healing */
    HIDES_DAMAGE_AND_DOES_NOT_HEAL,
    FAULTS
} fault;

static const char *const duties[FAULTS] = {
    [FLUSHES_STATE_ON_CLOSE] = ZAB_DUTY_DURABLE,
    [FORGETS_THE_COMMIT_POINT] = ZAB_DUTY_DURABLE,
    [COMPLETES_BACKWARDS] = ZAB_DUTY_ORDER,
    [COMPLETES_TWICE] = ZAB_DUTY_ORDER,
    [NEVER_COMPLETES] = ZAB_DUTY_ORDER,
    [HURRIES_AN_INSTALL] = ZAB_DUTY_BARRIER,
    [ALTERS_RECORDS] = ZAB_DUTY_FAITHFUL,
    [ALTERS_PIECES] = ZAB_DUTY_FAITHFUL,
    [HIDES_DAMAGE] = ZAB_DUTY_FAITHFUL,
    [RECOVERS_FROM_A_FAILURE] = ZAB_DUTY_STAY_FAILED,
    [BLOCKS] = ZAB_DUTY_ONLY_LOAD_BLOCKS,
    [NEVER_WAKES] = ZAB_DUTY_WAKE_FOR_COMPLETION,
    [IGNORES_THE_SINKS_ERROR] = ZAB_DUTY_SINK,
    [GIVES_NO_HEAD] = ZAB_DUTY_LOAD,
    [TEARS_THE_STATE] = ZAB_DUTY_STATE,
    [DROPS_A_RECORD] = ZAB_DUTY_APPEND,
    [REPORTS_NO_SIZE] = ZAB_DUTY_STORED_BYTES,
    [IGNORES_TRUNCATE] = ZAB_DUTY_TRUNCATE,
    [READS_ON] = ZAB_DUTY_READ,
    [IGNORES_FIRST] = ZAB_DUTY_SNAPSHOT_WRITE,
    [IGNORES_SAVE] = ZAB_DUTY_SNAPSHOT_SAVE,
    [IGNORES_INSTALL] = ZAB_DUTY_SNAPSHOT_INSTALL,
    [ENDS_A_SNAPSHOT_EARLY] = ZAB_DUTY_SNAPSHOT_READ,
    [PURGES_TOO_MUCH] = ZAB_DUTY_PURGE,
    [IGNORES_CLEAR] = ZAB_DUTY_CLEAR,
    [MEASURES_NOTHING] = ZAB_DUTY_RESERVE,
    [MISPLACES_THE_END] = ZAB_DUTY_LAST,
    [EXPLAINS_NOTHING] = ZAB_DUTY_WHY,
    [FORGETS_A_LOST_END] = ZAB_DUTY_END_LOST,
    [STAYS_WORN] = ZAB_DUTY_WORN,
    [READS_NOTHING_AT_A_HOLE] = ZAB_DUTY_READ_TO_DAMAGE,
    [FAILS_AFTER_A_HOLE] = ZAB_DUTY_GO_ON,
    [HIDES_DAMAGE_AND_DOES_NOT_HEAL] = ZAB_DUTY_FAITHFUL,
};

static struct {
    fault fault;
    rig_kind kind;
    uint64_t seed;
    log_rig *rig;     /* holds the medium and the storage on it */
    zab_storage bare; /* that storage, when the check has it without the wrapper */
    uint64_t now_us;
    int damages;
    int loads_since_damage; /* 0 if this medium has had none */
} t;

/* The wrapper, which runs each request on the rig's storage as it is submitted. */
static struct {
    zab_requests completed;
    zab_storage_request *repeat;
    zab_sink sink;
    zab_storage_op op;
    uint8_t state[ZAB_STATE_MAX];
    size_t state_size;
    zab_zxid unfinished;
    zab_zxid newest;
    bool shown;
    bool met_hole;
} w;

static int discard(void *arg, const zab_record *record)
{
    (void)arg, (void)record;
    return ZAB_OK;
}

static int wrap_load(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    (void)self;
    head.take = t.fault == GIVES_NO_HEAD ? discard : head.take;
    int error = t.rig->storage.load(t.rig->storage.self, head, log, stored, why);
    t.loads_since_damage += t.loads_since_damage > 0;
    if (t.fault == DOES_NOT_HEAL || t.fault == HIDES_DAMAGE_AND_DOES_NOT_HEAL) {
        stored->damaged = zab_stored_has_damage(stored) && t.fault == DOES_NOT_HEAL;
        stored->heals = false;
    }
    if (t.fault == HIDES_DAMAGE || !stored->heals) {
        stored->worn = stored->end_lost = 0;
    }
    if (t.fault == EXPLAINS_NOTHING) {
        why->text[0] = '\0';
    }
    stored->last += t.fault == MISPLACES_THE_END && stored->last > 0;
    stored->end_lost |= t.fault == FORGETS_A_LOST_END && t.loads_since_damage == 2 && stored->worn;
    stored->worn |= t.fault == STAYS_WORN && t.loads_since_damage > 3;
    stored->committed = t.fault == FORGETS_THE_COMMIT_POINT ? 0 : stored->committed;
    return error;
}

static int wrap_take(void *arg, const zab_record *record)
{
    (void)arg;
    zab_record given = *record;
    uint8_t zeros[100] = {0};
    if (t.fault == (w.op == ZAB_STORE_READ ? ALTERS_RECORDS : ALTERS_PIECES) &&
        given.bytes.size <= sizeof zeros) {
        given.bytes.data = zeros;
    }
    int answer = w.sink.take(w.sink.arg, &given);
    bool ignored = t.fault == (answer == ZAB_EBUSY ? READS_ON : IGNORES_THE_SINKS_ERROR);
    return ignored ? ZAB_OK : answer;
}

static void store_state(size_t size)
{
    (void)rig_run(t.rig, &(zab_storage_request){ZAB_STORE_STATE, .bytes = {w.state, size}});
}

/* Changes a request on its way in, and returns whether to run it. */
static bool spoil(zab_storage_request *request)
{
    switch (request->op) {
    case ZAB_STORE_STATE:
        w.state_size = request->bytes.size;
        memcpy(w.state, request->bytes.data, w.state_size);
        return t.fault != FLUSHES_STATE_ON_CLOSE;
    case ZAB_STORE_APPEND:
        request->record_count -= t.fault == DROPS_A_RECORD && request->record_count > 2;
        return true;
    case ZAB_STORE_TRUNCATE:
        return t.fault != IGNORES_TRUNCATE;
    case ZAB_STORE_SNAPSHOT_WRITE:
        request->first &= t.fault != IGNORES_FIRST || w.unfinished != request->zxid;
        w.unfinished = request->zxid;
        return true;
    case ZAB_STORE_SNAPSHOT_SAVE:
    case ZAB_STORE_SNAPSHOT_INSTALL:
        w.unfinished = 0;
        w.newest = request->zxid;
        return t.fault != (request->op == ZAB_STORE_SNAPSHOT_SAVE ? IGNORES_SAVE : IGNORES_INSTALL);
    case ZAB_STORE_PURGE:
        request->zxid = t.fault == PURGES_TOO_MUCH ? w.newest : request->zxid;
        return true;
    case ZAB_STORE_CLEAR:
        return t.fault != IGNORES_CLEAR;
    default:
        return true;
    }
}

static void wrap_submit(void *self, zab_storage_request *request)
{
    (void)self;
    while (t.fault == BLOCKS) {
        pause();
    }
    w.op = request->op;
    w.sink = request->sink;
    w.shown = false;
    request->sink.take = wrap_take;
    if (spoil(request) && rig_run(t.rig, request) != ZAB_OK && t.fault == RECOVERS_FROM_A_FAILURE &&
        request->op != ZAB_STORE_READ) {
        request->error = ZAB_OK;
    }
    if (t.fault == FAILS_AFTER_A_HOLE && w.met_hole) {
        request->error = ZAB_ECORRUPT;
    }
    w.met_hole = request->error == ZAB_ECORRUPT;
    if (t.fault == READS_NOTHING_AT_A_HOLE && w.met_hole) {
        request->error = ZAB_OK;
    }
    ck_assert(t.fault != DOES_NOT_HEAL || request->op != ZAB_STORE_RESERVE);
    request->room.free_bytes *= t.fault != MEASURES_NOTHING;
    request->last |= t.fault == ENDS_A_SNAPSHOT_EARLY;
    request->stored_bytes *= t.fault != REPORTS_NO_SIZE;
    if (w.completed.first != NULL &&
        (t.fault == COMPLETES_BACKWARDS ||
         (t.fault == HURRIES_AN_INSTALL && request->op == ZAB_STORE_SNAPSHOT_INSTALL))) {
        request->next = w.completed.first;
        w.completed.first = request;
    } else if (t.fault != NEVER_COMPLETES) {
        zab_requests_push(&w.completed, request);
    }
}

static zab_storage_request *wrap_next(void *self)
{
    (void)self;
    if (t.fault == NEVER_WAKES && !w.shown) {
        w.shown = true;
        return NULL;
    }
    zab_storage_request *request = w.repeat != NULL ? w.repeat : zab_requests_shift(&w.completed);
    w.repeat = t.fault == COMPLETES_TWICE && w.repeat == NULL ? request : NULL;
    return request;
}

static void wrap_close(void *self)
{
    (void)self;
    if (t.fault == FLUSHES_STATE_ON_CLOSE && w.state_size > 0) {
        store_state(w.state_size);
    }
    rig_close(t.rig);
}

static int reopen(void *arg, zab_waker waker, zab_storage *storage, zab_reason *why)
{
    (void)arg;
    t.rig->options.wake = waker.wake;
    t.rig->options.wake_arg = waker.arg;
    int error = rig_open(t.rig);
    *why = t.rig->why;
    memset(&w, 0, sizeof w);
    *storage = (zab_storage){sizeof *storage, NULL, wrap_load, wrap_submit, wrap_next, wrap_close};
    if (t.fault == NONE) {
        *storage = t.rig->storage;
        t.rig->storage.self = NULL; /* the check closes it */
        t.bare = *storage;
    }
    return error;
}

static int open_empty(void *arg, zab_waker waker, zab_storage *storage, zab_reason *why)
{
    if (t.rig != NULL) {
        rig_free(t.rig);
    }
    t.rig = rig_new(t.kind, t.seed++);
    t.loads_since_damage = 0;
    return reopen(arg, waker, storage, why);
}

/* Runs one request of the bare storage on the simulated disk. */
static void drive(void *arg)
{
    (void)arg;
    zab_lane lane = (zab_lane)zab_prng_below(&t.rig->prng, ZAB_LANES);
    (void)(zab_file_storage_run(&t.bare, lane) || zab_file_storage_run(&t.bare, (zab_lane)!lane));
}

static void lose_power(void *arg, const zab_storage *storage)
{
    if (t.fault == NONE) {
        zab_sim_disk_die_after(t.rig->disk, zab_prng_below(&t.rig->prng, 8));
        drive(arg);
        storage->close(storage->self);
    } else if (t.fault == TEARS_THE_STATE && w.completed.first != NULL && w.op == ZAB_STORE_STATE) {
        store_state(w.state_size / 2);
    }
    rig_close(t.rig);
    zab_sim_disk_lose_power(t.rig->disk);
}

static void damage(void *arg)
{
    (void)arg;
    zab_reason where;
    t.loads_since_damage = 1;
    t.damages += zab_sim_disk_damage(t.rig->disk, (zab_sim_damage)(t.damages % 5), "", &where);
}

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return t.now_us += 10000;
}

static void expect(zab_storage_check check, const char *duty)
{
    test_heap heap = {0};
    zab_env env = test_env(&heap);
    env.now_us = t.fault != NONE ? read_clock : env.now_us;
    check.size = sizeof check;
    check.open = open_empty;
    check.env = &env;
    check.patience_ms = t.fault == BLOCKS ? 3000 : 30000;
    zab_verdict verdict;
    int error = zab_check_storage(&check, &verdict);
    ck_assert_msg(error == (duty != NULL ? ZAB_EDUTY : ZAB_OK), "%d: %s", error, verdict.seen.text);
    ck_assert_msg(duty == NULL || strcmp(verdict.duty, duty) == 0, "%s %s", verdict.duty,
                  verdict.seen.text);
    rig_free(t.rig);
    ck_assert(heap.live == 0 || t.fault == BLOCKS);
    memset(&t, 0, sizeof t);
}

TEST(the_memory_storage_passes)
{
    t.kind = RIG_MEMORY;
    expect((zab_storage_check){0}, NULL);
    t.kind = RIG_MEMORY;
    expect((zab_storage_check){.reopen = reopen}, ZAB_DUTY_DURABLE);
}

TEST(the_file_storage_passes_on_a_real_folder)
{
    t.kind = RIG_REAL;
    expect((zab_storage_check){.reopen = reopen}, NULL);
}

TEST_EACH(the_file_storage_passes_through_power_losses_and_damage, 0, 4)
{
    t.kind = RIG_SIMULATED;
    t.seed = (uint64_t)_i * 100;
    expect((zab_storage_check){.reopen = reopen, lose_power, damage, drive}, NULL);
}

TEST_EACH(each_fault_is_named, NONE + 1, FAULTS)
{
    t.kind = RIG_SIMULATED;
    t.fault = (fault)_i;
    expect((zab_storage_check){.reopen = reopen, lose_power, damage}, duties[_i]);
}

static int refuse(void *arg, zab_waker waker, zab_storage *storage, zab_reason *why)
{
    (void)waker, (void)storage;
    return arg == NULL ? ZAB_FAIL(why, ZAB_EIO, "no\ndisk") : ZAB_OK;
}

TEST(bad_input_is_refused)
{
    zab_verdict verdict;
    assert_error(zab_check_storage(NULL, NULL), ZAB_EINVAL);
    zab_storage_check check = {sizeof check, .open = refuse};
    assert_error(zab_check_storage(&check, &verdict), ZAB_EIO);
    ck_assert_str_eq(verdict.seen.text, "`open` failed: no?disk");
    check.arg = &check;
    assert_error(zab_check_storage(&check, &verdict), ZAB_EINVAL);
    assert_says(verdict.seen.text, "a storage needs");
    check.damage = damage;
    assert_error(zab_check_storage(&check, &verdict), ZAB_EINVAL);
    assert_says(verdict.seen.text, "need `reopen`");
}
