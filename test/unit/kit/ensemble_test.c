/* The simulated ensemble of <zab/sim.h>, as a host uses it. */
#include "test/unit/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zab/claim.h>
#include <zab/sim.h>

typedef struct service {
    zab_sim_member *member;
    zab_session *session;
    int events;
    uint64_t total; /* of the counting machine */
} service;

static struct {
    zab_sim *sim;
    test_heap heap;
    zab_env env;
    int starts, stops, restores, statuses;
    int start_error;
    bool start_waits;
    int errors[4]; /* that callbacks got */
    uint64_t acknowledged, proposed;
    char trace[1 << 20];
    size_t trace_size;
} t;

static void keep_line(void *arg, const char *line)
{
    (void)arg;
    size_t room = sizeof t.trace - t.trace_size;
    size_t size = (size_t)snprintf(t.trace + t.trace_size, room, "%s\n", line);
    t.trace_size += size < room ? size : 0;
}

static service *service_of(uint32_t id)
{
    return zab_sim_get(t.sim, id)->service;
}

static int call(uint32_t id, zab_op_type type, const char *path)
{
    return zab_call(service_of(id)->session, &(zab_op){.type = type, .path = path}, NULL);
}

static void count_event(void *arg, const zab_event *event)
{
    (void)event;
    ((service *)arg)->events++;
}

static int start(void *arg, zab_sim_member *member)
{
    (void)arg;
    t.starts++;
    ck_assert_ptr_null(member->service);
    service *self = member->service = calloc(1, sizeof *self);
    self->member = member;
    zab_session_options options = {sizeof options, .timeout_ms = 3000, count_event, self};
    int error = zab_tree_open_session(member->tree, &options, &self->session);
    if (error == ZAB_OK && t.start_waits) {
        error = call(member->id, ZAB_SYNC, NULL);
    }
    return error != ZAB_OK ? error : t.start_error;
}

static void stop(void *arg, zab_sim_member *member)
{
    (void)arg;
    t.stops += member->service != NULL;
    ck_assert(member->crashed && member->broadcast == NULL);
    free(member->service);
}

static int try_open(zab_sim_options options, zab_reason *why)
{
    t.env = test_env(&t.heap);
    options.size = sizeof options;
    options.env = &t.env;
    options.start = options.machine == NULL ? start : NULL;
    options.stop = stop;
    options.trace = keep_line;
    return zab_sim_open(&options, &t.sim, why);
}

static bool has_leader(void *arg)
{
    uint32_t leader = zab_sim_leader(t.sim);
    return leader != 0 && (arg == NULL || leader != *(uint32_t *)arg);
}

static uint32_t open_led(uint64_t seed)
{
    assert_ok(try_open((zab_sim_options){.seed = seed}, NULL));
    for (uint32_t id = 1; id <= 3; id++) {
        assert_ok(call(id, ZAB_SYNC, NULL));
    }
    return zab_sim_leader(t.sim);
}

static void finish(void)
{
    assert_ok(zab_sim_close(t.sim));
    ck_assert_int_eq(t.starts, t.stops);
    ck_assert_int_eq(t.heap.live, 0);
    memset(&t, 0, sizeof t);
}

TEST_EACH(blocking_calls_run_the_ensemble, 0, 2)
{
    t.start_waits = _i == 1;
    open_led(1);
    assert_ok(call(1, ZAB_CREATE, "/a"));
    assert_error(call(2, ZAB_CREATE, "/a"), ZAB_EEXISTS);
    uint64_t before_us = zab_sim_now_us(t.sim);
    assert_ok(zab_sim_run(t.sim, 250, NULL, NULL));
    ck_assert_uint_eq(zab_sim_now_us(t.sim), before_us + 250000);
    uint32_t leader = zab_sim_leader(t.sim);
    assert_error(zab_sim_run(t.sim, 5000, has_leader, &leader), ZAB_ETIMEDOUT);
}

TEST(a_wait_for_a_claim_takes_virtual_time)
{
    open_led(1);
    zab_claim_options options = {sizeof options, ZAB_CLAIM_LOCK, .path = "/lock"};
    zab_claim *first;
    zab_claim *second;
    assert_ok(zab_claim_start(service_of(1)->session, &options, &first));
    assert_ok(zab_claim_wait(first, 0, NULL));
    assert_ok(zab_claim_start(service_of(2)->session, &options, &second));
    uint64_t before_us = zab_sim_now_us(t.sim);
    assert_error(zab_claim_wait(second, 600000, NULL), ZAB_ETIMEDOUT);
    ck_assert_uint_eq((zab_sim_now_us(t.sim) - before_us) / 1000, 600000);
    assert_ok(zab_sim_crash(t.sim, 1, ZAB_SIM_CRASH));
    assert_error(zab_claim_release(first, NULL), ZAB_ECLOSED);
    assert_ok(zab_claim_wait(second, 0, NULL));
    assert_ok(zab_claim_release_wait(second, 0));
}

static void misbehave(void *arg, const zab_result *result)
{
    (void)arg, (void)result;
    t.errors[0] = call(1, ZAB_SYNC, NULL);
    t.errors[1] = zab_sim_run(t.sim, 1, NULL, NULL);
    t.errors[2] = zab_sim_crash(t.sim, 1, ZAB_SIM_CRASH);
    t.errors[3] = zab_sim_close(t.sim);
}

TEST(a_callback_cannot_wait_or_kill_its_own_member)
{
    open_led(2);
    assert_ok(zab_submit(service_of(1)->session, &(zab_op){.type = ZAB_SYNC}, misbehave, NULL));
    assert_ok(call(1, ZAB_SYNC, NULL));
    for (size_t i = 0; i < 4; i++) {
        assert_error(t.errors[i], ZAB_EDEADLOCK);
    }
}

TEST_EACH(the_majority_goes_on_and_the_rest_does_not, 0, 2)
{
    uint32_t old = open_led(3);
    uint32_t other = old % 3 + 1;
    if (_i == 0) {
        assert_ok(zab_sim_partition(t.sim, &old, 1));
    } else {
        assert_ok(zab_sim_cut(t.sim, other, old));
        assert_ok(zab_sim_cut(t.sim, other % 3 + 1, old));
    }
    assert_error(call(old, ZAB_CREATE, "/lonely"), ZAB_EUNKNOWN);
    assert_ok(zab_sim_run(t.sim, 10000, has_leader, &old));
    assert_ok(zab_sim_run(t.sim, 5000, NULL, NULL));
    assert_ok(call(other, ZAB_CREATE, "/a"));
    zab_sim_heal(t.sim);
    assert_ok(zab_sim_run(t.sim, 5000, NULL, NULL));
    assert_ok(call(old, ZAB_EXISTS, "/a"));
}

TEST(a_paused_member_hears_nothing)
{
    uint32_t old = open_led(4);
    int events = service_of(old)->events;
    assert_ok(zab_sim_pause(t.sim, old, 60000));
    assert_ok(zab_sim_run(t.sim, 10000, NULL, NULL));
    ck_assert(has_leader(&old));
    ck_assert_int_eq(service_of(old)->events, events);
    assert_ok(zab_sim_pause(t.sim, old, 0));
    assert_ok(zab_sim_run(t.sim, 1, NULL, NULL));
    ck_assert_int_gt(service_of(old)->events, events);
}

static void write_from_the_grave(void *arg, const zab_result *result)
{
    service *self = arg;
    t.errors[0] = result->error;
    t.errors[1] = self->member->crashed;
    (void)zab_submit(self->session, &(zab_op){.type = ZAB_CREATE, .path = "/ghost"}, NULL, NULL);
    (void)zab_submit(self->session, &(zab_op){.type = ZAB_END}, NULL, NULL);
}

TEST_EACH(a_dead_process_does_nothing_more, 0, 2)
{
    uint32_t old = open_led(5);
    uint32_t other = old % 3 + 1;
    service *self = service_of(old);
    zab_op create = {.type = ZAB_CREATE, .path = "/mine", .flags = ZAB_EPHEMERAL};
    assert_ok(zab_call(self->session, &create, NULL));
    create.path = "/unsent";
    assert_ok(zab_submit(self->session, &create, write_from_the_grave, self));
    assert_ok(zab_sim_crash(t.sim, old, _i == 0 ? ZAB_SIM_CRASH : ZAB_SIM_POWER_LOSS));
    ck_assert(t.errors[0] != ZAB_OK && t.errors[1] && t.stops == 1);
    ck_assert(zab_sim_get(t.sim, old) == NULL && zab_sim_leader(t.sim) == 0);
    /* Closed links start an election at once; silence takes the time-out. */
    assert_error(zab_sim_run(t.sim, 500, has_leader, NULL), _i == 0 ? ZAB_OK : ZAB_ETIMEDOUT);
    assert_ok(call(other, ZAB_SYNC, NULL));
    assert_ok(call(other, ZAB_EXISTS, "/mine"));
    assert_error(call(other, ZAB_EXISTS, "/unsent"), ZAB_ENONODE);
    assert_ok(zab_sim_restart(t.sim, old));
    assert_ok(zab_sim_run(t.sim, 10000, NULL, NULL));
    assert_error(call(old, ZAB_EXISTS, "/mine"), ZAB_ENONODE);
    assert_error(call(old, ZAB_EXISTS, "/ghost"), ZAB_ENONODE);
}

/* Members crash under the test's blocking calls, and while their own `start` waits. */
static void write_under_faults(uint64_t seed)
{
    t.start_waits = seed % 2 == 1;
    open_led(seed);
    assert_ok(zab_sim_inject(t.sim, ZAB_SIM_ALL_FAULTS, 700));
    bool written[100] = {false};
    char path[16];
    for (uint32_t i = 0; i < 100; i++) {
        (void)snprintf(path, sizeof path, "/%u", i);
        written[i] = zab_sim_get(t.sim, i % 3 + 1) && call(i % 3 + 1, ZAB_CREATE, path) == ZAB_OK;
        t.acknowledged += written[i];
        assert_ok(zab_sim_run(t.sim, 200, NULL, NULL));
    }
    assert_ok(zab_sim_inject(t.sim, 0, 0));
    assert_ok(zab_sim_run(t.sim, 10000, NULL, NULL));
    ck_assert(t.acknowledged > 10 && t.starts - t.stops == 3 && t.stops > 0);
    for (uint32_t i = 0; i < 100; i++) {
        (void)snprintf(path, sizeof path, "/%u", i);
        ck_assert(!written[i] || call((i + 1) % 3 + 1, ZAB_EXISTS, path) == ZAB_OK);
    }
}

TEST_EACH(acknowledged_writes_outlive_injected_faults, 0, 20)
{
    write_under_faults((uint64_t)_i);
}

TEST(a_seed_gives_one_run)
{
    write_under_faults(7);
    char *first = strdup(t.trace);
    const char *const lines[] = {
        "   1.000000 m1 starts\n", " leads epoch 1\n", " crashes\n",
        " loses power\n",          " pauses for ",     " resumes\n",
        "-- partition: m",         "-- cut: from m",   "-- the network heals\n"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        ck_assert_msg(strstr(first, lines[i]) != NULL, "no \"%s\" in the trace", lines[i]);
    }
    for (uint64_t seed = 7; seed <= 9; seed += 2) {
        finish();
        write_under_faults(seed);
        ck_assert((strcmp(first, t.trace) == 0) == (seed == 7));
    }
    free(first);
}

TEST(observers_follow_and_make_no_quorum)
{
    assert_ok(try_open((zab_sim_options){.members = 2, .observers = ZAB_MEMBERS_MAX - 2}, NULL));
    uint32_t last = ZAB_MEMBERS_MAX;
    assert_ok(call(last, ZAB_CREATE, "/a"));
    assert_ok(zab_sim_partition(t.sim, &last, 1));
    ck_assert_ptr_nonnull(strstr(t.trace, "partition: m32 | m1 m2 m3"));
    assert_ok(call(3, ZAB_CREATE, "/b"));
    assert_ok(zab_sim_crash(t.sim, 1, ZAB_SIM_CRASH));
    assert_ok(zab_sim_run(t.sim, 3000, NULL, NULL));
    ck_assert_uint_eq(zab_sim_leader(t.sim), 0);
}

TEST_EACH(a_read_lease_holds_until_its_member_is_cut_off, 0, 2)
{
    assert_ok(try_open((zab_sim_options){.read_lease_ms = _i == 1 ? 500 : 0}, NULL));
    assert_ok(zab_sim_run(t.sim, 5000, NULL, NULL));
    uint32_t follower = zab_sim_leader(t.sim) % 3 + 1;
    zab_broadcast *broadcast = zab_sim_get(t.sim, follower)->broadcast;
    ck_assert(zab_broadcast_is_current(broadcast) == (_i == 1));
    assert_ok(zab_sim_partition(t.sim, &follower, 1));
    assert_ok(zab_sim_run(t.sim, 500, NULL, NULL));
    ck_assert(!zab_broadcast_is_current(broadcast));
}

static uint64_t time_write_us(const char *path)
{
    uint64_t before_us = zab_sim_now_us(t.sim);
    assert_ok(call(1, ZAB_CREATE, path));
    return zab_sim_now_us(t.sim) - before_us;
}

TEST(a_write_waits_for_a_slow_flush)
{
    assert_ok(try_open((zab_sim_options){.flush_ms = 80}, NULL));
    assert_ok(zab_sim_run(t.sim, 5000, NULL, NULL));
    ck_assert_uint_ge(time_write_us("/a"), 80000);
}

TEST(injected_slowness_delays_writes_until_it_ends)
{
    assert_ok(try_open((zab_sim_options){.members = 1}, NULL));
    assert_ok(call(1, ZAB_SYNC, NULL));
    assert_ok(zab_sim_inject(t.sim, ZAB_SIM_SLOW_DISK, 1000));
    uint64_t longest_us = 0;
    for (int i = 0; i < 100; i++) {
        char path[16];
        (void)snprintf(path, sizeof path, "/%d", i);
        uint64_t took_us = time_write_us(path);
        longest_us = took_us > longest_us ? took_us : longest_us;
        assert_ok(zab_sim_run(t.sim, 100, NULL, NULL));
    }
    ck_assert_uint_ge(longest_us, 100000);
    assert_ok(zab_sim_inject(t.sim, 0, 0));
    assert_ok(zab_sim_run(t.sim, 100, NULL, NULL));
    ck_assert_uint_lt(time_write_us("/last"), 10000);
}

static void keep_outcome(void *arg, int error, const char *why)
{
    (void)why;
    *(int *)arg = error;
}

/* Makes the `count` members from `first` on the only ones, all voters. */
static void change_to(uint32_t first, uint32_t count)
{
    zab_member members[ZAB_VOTERS_MAX];
    for (uint32_t i = 0; i < count; i++) {
        members[i] = (zab_member){.id = first + i};
    }
    int outcome = ZAB_EUNKNOWN;
    zab_broadcast *broadcast = zab_sim_get(t.sim, zab_sim_leader(t.sim))->broadcast;
    assert_ok(zab_broadcast_change(broadcast, members, count, 0, keep_outcome, &outcome, NULL));
    assert_ok(zab_sim_run(t.sim, 10000, NULL, NULL));
    assert_ok(outcome);
}

/* From one founder or three, the ensemble grows by three spares, and then keeps only those. */
TEST_EACH(spares_take_the_founders_places, 0, 4)
{
    uint32_t founders = _i % 2 == 0 ? 1 : 3;
    uint32_t last = founders + 3;
    assert_ok(
        try_open((zab_sim_options){.seed = (uint64_t)_i, .members = founders, .spares = 3}, NULL));
    assert_ok(call(1, ZAB_CREATE, "/a"));
    change_to(1, last);
    assert_ok(zab_sim_inject(t.sim, ZAB_SIM_ALL_FAULTS | ZAB_SIM_SLOWNESS, 300));
    assert_ok(zab_sim_run(t.sim, 20000, NULL, NULL));
    assert_ok(zab_sim_inject(t.sim, 0, 0));
    assert_ok(zab_sim_run(t.sim, 20000, NULL, NULL));
    ck_assert(strstr(t.trace, " has slow links\n") && strstr(t.trace, " is slow no more\n"));
    assert_ok(call(1, ZAB_EXISTS, "/a"));
    change_to(founders + 1, 3);
    for (uint32_t id = 1; id <= last; id++) {
        assert_ok(zab_sim_crash(t.sim, id, ZAB_SIM_POWER_LOSS));
    }
    assert_ok(zab_sim_restart(t.sim, last - 1));
    assert_ok(zab_sim_restart(t.sim, last));
    assert_ok(call(last, ZAB_EXISTS, "/a"));
}

static int count_apply(void *arg, const zab_entry *entry)
{
    ((service *)arg)->total++;
    return entry->size == 1 ? ZAB_ECORRUPT : ZAB_OK;
}

static int count_save(void *arg, zab_piece *piece)
{
    piece->data = &((service *)arg)->total;
    piece->size = sizeof(uint64_t);
    return ZAB_OK;
}

static int count_restore(void *arg, const zab_piece *piece)
{
    t.restores++;
    memcpy(&((service *)arg)->total, piece->data, sizeof(uint64_t));
    return ZAB_OK;
}

static int make_counter(void *arg, zab_sim_member *member, zab_machine *machine)
{
    (void)arg;
    t.starts++;
    member->service = calloc(1, sizeof(service));
    ((service *)member->service)->member = member;
    *machine = (zab_machine){sizeof *machine, member->service, .apply = count_apply, count_save,
                             count_restore};
    return ZAB_OK;
}

static void count_status(void *arg, const zab_status *status)
{
    t.statuses += ((service *)arg)->member->id == status->id;
}

static void count_done(void *arg, int error, zab_zxid zxid)
{
    (void)arg, (void)zxid;
    t.acknowledged += error == ZAB_OK;
}

TEST(a_hosts_own_machine_is_restored_and_may_halt)
{
    assert_ok(try_open(
        (zab_sim_options){.members = 5, .machine = make_counter, .on_status = count_status}, NULL));
    assert_ok(zab_sim_inject(t.sim, ZAB_SIM_POWER_LOSS | ZAB_SIM_PARTITION, 500));
    for (uint32_t i = 0; i < 500; i++) {
        const zab_sim_member *member = zab_sim_get(t.sim, i % 5 + 1);
        t.proposed += member != NULL && zab_broadcast_propose(member->broadcast, t.trace, 100, 0,
                                                              count_done, NULL) == ZAB_OK;
        assert_ok(zab_sim_run(t.sim, 30, NULL, NULL));
    }
    assert_ok(zab_sim_inject(t.sim, 0, 0));
    assert_ok(zab_sim_run(t.sim, 10000, NULL, NULL));
    uint64_t total = service_of(1)->total;
    ck_assert(t.acknowledged > 0 && t.acknowledged <= total && total <= t.proposed);
    ck_assert(t.restores > 0 && t.statuses > 5);
    for (uint32_t id = 2; id <= 5; id++) {
        ck_assert_uint_eq(service_of(id)->total, total);
    }
    assert_ok(zab_broadcast_propose(zab_sim_get(t.sim, 1)->broadcast, "!", 1, 0, NULL, NULL));
    assert_error(zab_sim_run(t.sim, 1000, NULL, NULL), ZAB_ECORRUPT);
}

TEST(bad_input_is_refused)
{
    zab_reason why;
    assert_error(try_open((zab_sim_options){.members = 10}, &why), ZAB_EINVAL);
    ck_assert_str_eq(why.text, "a simulation has at most 9 members, not 10");
    assert_error(try_open((zab_sim_options){.observers = 20, .spares = 10}, &why), ZAB_EINVAL);
    assert_error(try_open((zab_sim_options){.spares = UINT32_MAX}, &why), ZAB_EINVAL);
    assert_error(try_open((zab_sim_options){.read_lease_ms = 1}, &why), ZAB_EINVAL);
    assert_error(try_open((zab_sim_options){.timeout_ms = 1}, &why), ZAB_EINVAL);
    ck_assert_ptr_nonnull(strstr(why.text, "time-out"));
    t.start_error = ZAB_EIO;
    assert_error(try_open((zab_sim_options){0}, &why), ZAB_EIO);
    ck_assert(t.sim == NULL && strstr(why.text, "member 1 cannot start: `start` failed") != NULL);
    t.start_error = ZAB_OK;
    open_led(6);
    assert_error(zab_sim_partition(t.sim, (uint32_t[]){1, 4}, 2), ZAB_EINVAL);
    assert_error(zab_sim_cut(t.sim, 1, 1), ZAB_EINVAL);
    assert_error(zab_sim_pause(t.sim, 0, 1), ZAB_EINVAL);
    assert_error(zab_sim_inject(t.sim, 64, 0), ZAB_EINVAL);
    assert_error(zab_sim_crash(t.sim, 1, ZAB_SIM_PAUSE), ZAB_EINVAL);
    assert_error(zab_sim_restart(t.sim, 1), ZAB_EINUSE);
    assert_ok(zab_sim_crash(t.sim, 1, ZAB_SIM_CRASH));
    assert_error(zab_sim_crash(t.sim, 1, ZAB_SIM_CRASH), ZAB_ECLOSED);
    assert_error(zab_sim_pause(t.sim, 1, 1), ZAB_ECLOSED);
    t.start_error = ZAB_EIO;
    assert_error(zab_sim_restart(t.sim, 1), ZAB_EIO);
    ck_assert_ptr_null(zab_sim_get(t.sim, 1));
}

TEST(each_allocation_of_an_opening_may_fail)
{
    for (long failing = 1;; failing++) {
        t.heap.fail_at = failing;
        int error = try_open((zab_sim_options){.members = 2}, NULL);
        if (t.heap.made < failing) {
            assert_ok(error);
            break;
        }
        /* The network dials again, and to a disk its memory is the medium. */
        if (error == ZAB_OK) {
            error = zab_sim_run(t.sim, 1000, has_leader, NULL);
        }
        ck_assert(error == ZAB_OK || error == ZAB_ENOMEM || error == ZAB_EIO);
        finish();
    }
}

TEST(a_result_outlives_the_simulation)
{
    zab_session *session;
    zab_result *result;
    assert_ok(zab_sim_open(NULL, &t.sim, NULL));
    assert_ok(zab_tree_open_session(zab_sim_get(t.sim, 3)->tree, NULL, &session));
    assert_ok(zab_call(session, &(zab_op){.type = ZAB_CREATE, .path = "/a"}, &result));
    finish();
    ck_assert_str_eq(result->path, "/a");
    zab_result_free(result);
}

TEST_FIXTURE(NULL, finish)
