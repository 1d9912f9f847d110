/* The metrics' values: exactly, on a lone member whose clock and disk the test runs, and across
 * faults on a simulated ensemble. */
#include "test/unit/test.h"
#include "zab/base/histogram.h"
#include "zab/driver/driver.h"

#include <zab/sim.h>

enum { STATE_BYTES = 1000 };

static struct {
    test_heap heap;
    zab_env env;
    uint64_t now_us;
    uint64_t clock_reads;
    zab_storage memory;
    bool disk_busy;
    uint64_t stored_bytes;
    zab_broadcast *lone;
    zab_sim *sim;
} t;

static uint64_t read_clock(void *arg)
{
    (void)arg;
    t.clock_reads++;
    return t.now_us;
}

static zab_storage_request *next_unless_busy(void *self)
{
    zab_storage_request *request = t.disk_busy ? NULL : t.memory.next(self);
    if (request != NULL && request->op == ZAB_STORE_APPEND) {
        t.stored_bytes += request->stored_bytes;
    }
    return request;
}

static int apply(void *arg, const zab_entry *entry)
{
    (void)arg, (void)entry;
    return ZAB_OK;
}

static int save(void *arg, zab_piece *piece)
{
    static const char state[STATE_BYTES];
    (void)arg;
    piece->data = state;
    piece->size = sizeof state;
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    (void)arg, (void)piece;
    return ZAB_OK;
}

static const zab_machine idle_machine = {sizeof idle_machine, .apply = apply, save, restore};

static zab_metrics metrics_of(zab_broadcast *broadcast)
{
    zab_metrics metrics;
    zab_broadcast_metrics(broadcast, &metrics);
    return metrics;
}

static zab_metrics settle(void)
{
    while (zab_broadcast_process(t.lone) <= t.now_us) {
    }
    return metrics_of(t.lone);
}

/* Leaves it leading, with its log sealed. */
static zab_metrics open_lone(void)
{
    t.env = test_env(&t.heap);
    t.env.now_us = read_clock;
    assert_ok(zab_memory_storage_open(&t.env, &t.memory));
    zab_storage storage = t.memory;
    storage.next = next_unless_busy;
    zab_broadcast_options options = {sizeof options,
                                     &t.env,
                                     .id = 1,
                                     &(zab_member){.id = 1},
                                     1,
                                     .storage = &storage,
                                     &idle_machine,
                                     .snapshot_bytes = 50000};
    assert_ok(zab_broadcast_open(&options, &t.lone, NULL));
    for (int i = 0; i < 3; i++) {
        t.now_us += 1000000;
        settle();
    }
    return metrics_of(t.lone);
}

static void propose(zab_broadcast *broadcast, int count, size_t size, uint32_t epoch)
{
    static const char payload[1000];
    for (int i = 0; i < count; i++) {
        assert_ok(zab_broadcast_propose(broadcast, payload, size, epoch, NULL, NULL));
    }
}

static void finish(void)
{
    assert_ok(zab_broadcast_close(t.lone));
    assert_ok(zab_sim_close(t.sim));
    ck_assert_int_eq(t.heap.live, 0);
    memset(&t, 0, sizeof t);
}

TEST(a_duration_falls_in_the_first_bucket_that_holds_it)
{
    const uint64_t cases[][2] = {{0, 0},  {32, 0},       {33, 1},       {64, 1},
                                 {65, 2}, {8388608, 18}, {8388609, 19}, {UINT64_C(1) << 50, 19}};
    for (size_t i = 0; i < ZAB_COUNT_OF(cases); i++) {
        zab_histogram histogram = {0};
        zab_histogram_add(&histogram, cases[i][0], 3);
        ck_assert_uint_eq(histogram.buckets[cases[i][1]], 3);
        ck_assert_uint_eq(histogram.count, 3);
        ck_assert_uint_eq(histogram.total_us, 3 * cases[i][0]);
    }
}

TEST(a_commit_is_timed_from_the_proposal_and_a_flush_from_the_append)
{
    zab_metrics before = open_lone();
    ck_assert_uint_eq(before.elections, 1);
    ck_assert_uint_eq(before.proposals + before.applied + before.commits.count, 0);
    t.disk_busy = true;
    propose(t.lone, 5, 100, 0);
    t.now_us += 3000;
    zab_metrics now = settle();
    ck_assert_uint_eq(now.proposals, 5);
    ck_assert_uint_eq(now.open_proposals, 5);
    ck_assert_uint_eq(now.applied, 0);

    t.now_us += 2000;
    t.disk_busy = false;
    now = settle();
    ck_assert_uint_eq(now.open_proposals, 0);
    ck_assert_uint_eq(now.applied, 5);
    ck_assert_uint_eq(now.commits.total_us, 25000);
    ck_assert_uint_eq(now.commits.buckets[8], 5); /* up to 8,192 us */
    ck_assert_uint_eq(now.flushes.count, before.flushes.count + 1);
    ck_assert_uint_eq(now.flushes.total_us, 2000);
    ck_assert_uint_eq(now.flushes.buckets[6], 1); /* up to 2,048 us */
    ck_assert_uint_gt(now.logged_bytes, before.logged_bytes + 500);
    ck_assert_uint_eq(now.logged_bytes, t.stored_bytes);
    ck_assert_uint_eq(now.log_bytes, t.stored_bytes);
}

TEST(a_proposal_that_fails_is_no_commit)
{
    open_lone();
    propose(t.lone, 2, 1, 99);
    zab_metrics now = settle();
    ck_assert_uint_eq(now.proposals, 2);
    ck_assert_uint_eq(now.applied + now.commits.count + now.open_proposals, 0);
}

TEST(the_clock_is_read_for_a_batch_and_not_for_each_proposal)
{
    open_lone();
    t.clock_reads = 0;
    propose(t.lone, 1280, 1, 0);
    ck_assert_uint_eq(t.clock_reads, 10);
    ck_assert_uint_eq(settle().commits.count, 1280);
    /* The budget of a turn takes one more for each entry that is applied. */
    ck_assert_uint_lt(t.clock_reads - 1280, 50);
}

TEST(a_snapshot_restarts_the_size_of_the_log)
{
    open_lone();
    propose(t.lone, 40, 1000, 0);
    zab_metrics now = settle();
    ck_assert_uint_eq(now.snapshots_taken + now.snapshot_bytes, 0);
    propose(t.lone, 20, 1000, 0);
    now = settle();
    ck_assert_uint_eq(now.snapshots_taken, 1);
    ck_assert_uint_eq(now.log_bytes, 0);
    ck_assert_uint_gt(now.logged_bytes, 60000);
    ck_assert_uint_eq(now.snapshot_bytes, STATE_BYTES + t.lone->saver.head.size);
}

static int make_machine(void *arg, zab_sim_member *member, zab_machine *machine)
{
    (void)arg, (void)member;
    *machine = idle_machine;
    return ZAB_OK;
}

static zab_broadcast *member(uint32_t id)
{
    return zab_sim_get(t.sim, id)->broadcast;
}

static void run(uint32_t duration_ms)
{
    assert_ok(zab_sim_run(t.sim, duration_ms, NULL, NULL));
}

static uint32_t open_ensemble(zab_sim_options options)
{
    t.env = test_env(&t.heap);
    options.size = sizeof options;
    options.env = &t.env;
    assert_ok(zab_sim_open(&options, &t.sim, NULL));
    run(5000);
    return zab_sim_leader(t.sim);
}

TEST(an_election_is_told_from_a_lost_link)
{
    uint32_t leader = open_ensemble((zab_sim_options){.machine = make_machine});
    uint32_t follower = leader % 3 + 1;
    assert_ok(zab_sim_partition(t.sim, &follower, 1));
    run(3000);
    propose(member(follower), 1, 1, 0);
    run(9000);
    zab_sim_heal(t.sim);
    run(5000);
    zab_metrics now = metrics_of(member(follower));
    ck_assert_uint_eq(now.elections, 1);
    ck_assert_uint_eq(now.leader_losses, 1);
    ck_assert_uint_eq(now.commits.buckets[ZAB_BUCKETS - 1], 1);
    now = metrics_of(member(leader));
    ck_assert_uint_eq(now.leader_losses + now.proposals + now.commits.count, 0);
    ck_assert_uint_eq(now.applied, 1);

    assert_ok(zab_sim_crash(t.sim, leader, ZAB_SIM_CRASH));
    run(5000);
    now = metrics_of(member(follower));
    ck_assert_uint_eq(now.elections, 2);
    ck_assert_uint_eq(now.leader_losses, 2);
}

TEST(a_member_that_was_long_away_receives_a_snapshot)
{
    uint32_t leader = open_ensemble((zab_sim_options){.machine = make_machine});
    uint32_t follower = leader % 3 + 1;
    assert_ok(zab_sim_crash(t.sim, follower, ZAB_SIM_CRASH));
    for (int i = 0; i < 6; i++) {
        propose(member(leader), 20, 1000, 0);
        run(1000);
    }
    assert_ok(zab_sim_restart(t.sim, follower));
    run(5000);
    zab_metrics sent = metrics_of(member(leader));
    zab_metrics got = metrics_of(member(follower));
    ck_assert_uint_eq(sent.snapshots_taken, 6);
    ck_assert_uint_eq(sent.snapshots_received, 0);
    ck_assert_uint_eq(got.snapshots_received, 1);
    ck_assert_uint_eq(got.snapshot_bytes, sent.snapshot_bytes);
}

TEST(requests_count_where_they_are_accepted)
{
    open_ensemble((zab_sim_options){0});
    zab_session *session;
    assert_ok(zab_tree_open_session(zab_sim_get(t.sim, 1)->tree, NULL, &session));
    assert_ok(zab_call(session, &(zab_op){.type = ZAB_CREATE, .path = "/a"}, NULL));
    assert_ok(zab_call(session, &(zab_op){.type = ZAB_GET_DATA, .path = "/a"}, NULL));
    assert_error(zab_call(session, &(zab_op){.type = ZAB_GET_DATA, .path = "/b"}, NULL),
                 ZAB_ENONODE);
    zab_tree_counts counts;
    zab_tree_count(zab_sim_get(t.sim, 1)->tree, &counts);
    ck_assert_uint_eq(counts.requests, 3);
    zab_tree_count(zab_sim_get(t.sim, 2)->tree, &counts);
    ck_assert_uint_eq(counts.requests, 0);
}

TEST_FIXTURE(NULL, finish)
