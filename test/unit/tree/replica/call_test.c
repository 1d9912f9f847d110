/* Blocking calls from several threads, and a replica whose allocations fail. */
#include "test/unit/tree/replica/solo.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <zab/claim.h>

enum { CALLERS = 3, THREADS_MAX = 12, ROUNDS = 300 };

static tree_solo solo;
static solo_user a;
static atomic_int running;

/* Runs `work` on `count` threads while this one drives the tree. */
static void drive_threads(void *(*work)(void *arg), size_t count)
{
    pthread_t threads[THREADS_MAX];
    running = (int)count;
    for (size_t i = 0; i < count; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, NULL), 0);
    }
    while (running > 0) {
        zab_broadcast_process(zab_tree_broadcast(solo.tree));
        sched_yield();
    }
    for (size_t i = 0; i < count; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    }
}

static zab_result *kept[3];

static void *collect_results(void *arg)
{
    const zab_op ops[] = {{ZAB_CREATE, 0, "/b", "value", .size = 5}, {ZAB_CREATE, .path = "/a"}};
    assert_ok(zab_call(a.session, &(zab_op){ZAB_MULTI, .ops = ops, .op_count = 2}, &kept[0]));
    assert_ok(zab_call(a.session, &(zab_op){ZAB_GET_CHILDREN, .path = "/"}, &kept[1]));
    assert_ok(zab_call(a.session, &(zab_op){ZAB_GET_ACL, .path = "/a"}, &kept[2]));
    assert_error(zab_call(a.session, &ops[0], NULL), ZAB_EEXISTS);
    running--;
    return arg;
}

static void *read_once(void *arg)
{
    zab_result *result;
    assert_ok(zab_call(a.session, &(zab_op){ZAB_GET_DATA, .path = "/b"}, &result));
    ck_assert_mem_eq(result->data, "value", 5);
    zab_result_free(result);
    return arg;
}

TEST(results_are_copied_and_a_read_needs_no_driver)
{
    pthread_t reader;
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    drive_threads(collect_results, 1);
    ck_assert_int_eq(pthread_create(&reader, NULL, read_once, NULL), 0);
    ck_assert_int_eq(pthread_join(reader, NULL), 0);
    assert_ok(zab_tree_close(solo.tree));
    ck_assert_str_eq(kept[0]->results[1].path, "/a");
    ck_assert_uint_eq(kept[1]->child_count, 3);
    ck_assert_str_eq(kept[1]->children[1], "b");
    ck_assert_str_eq(kept[2]->acl[0].id, "anyone");
    for (size_t i = 0; i < 3; i++) {
        zab_result_free(kept[i]);
    }
    ck_assert_int_eq(solo.heap.live, 0);
}

static void *read_past_the_write(void *arg)
{
    zab_op exists = {ZAB_EXISTS, .path = "/x"};
    assert_error(zab_call(a.session, &exists, NULL), ZAB_ENONODE);
    assert_ok(zab_call(a.session, &(zab_op){ZAB_GET_RANGE, .path = "/"}, NULL));
    assert_ok(zab_call(a.session, &(zab_op){ZAB_MULTI_READ, .ops = &exists, .op_count = 1}, NULL));
    return arg;
}

static void *read_own_writes(void *arg)
{
    for (int i = 0; i < ROUNDS; i++) {
        char path[48];
        (void)snprintf(path, sizeof path, "/%p-%d", (void *)path, i);
        assert_ok(zab_submit(a.session, &(zab_op){ZAB_CREATE, .path = path}, NULL, NULL));
        assert_ok(zab_call(a.session, &(zab_op){ZAB_EXISTS, .path = path}, NULL));
    }
    running--;
    return arg;
}

TEST(a_read_waits_for_the_requests_of_its_own_thread_alone)
{
    pthread_t reader;
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    ck_assert_int_eq(pthread_create(&reader, NULL, read_past_the_write, NULL), 0);
    ck_assert_int_eq(pthread_join(reader, NULL), 0);
    drive_threads(read_own_writes, THREADS_MAX);
    solo_close(&solo);
}

static _Atomic zab_zxid last_heard;

static void hear(void *arg, const zab_event *event)
{
    (void)arg;
    sched_yield(); /* invites a read to overtake the event */
    last_heard = event->zxid;
}

static void *increment(void *arg)
{
    for (int done = 0; done < ROUNDS;) {
        zab_result *read;
        assert_ok(zab_call(a.session, &(zab_op){ZAB_EXISTS, .path = "/"}, &read));
        ck_assert_uint_ge(last_heard, read->stat.mzxid);
        zab_op set = {ZAB_SET_DATA, ZAB_IF_VERSION, "/", .version = read->stat.version};
        done += zab_call(a.session, &set, NULL) == ZAB_OK;
        zab_result_free(read);
    }
    running--;
    return arg;
}

TEST(no_thread_sees_a_change_before_its_event)
{
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    solo_submit(&a, ZAB_ADD_WATCH, .path = "/", .watch = hear);
    drive_threads(increment, CALLERS);
    solo_submit(&a, ZAB_SET_DATA, ZAB_IF_VERSION, "/", .version = CALLERS * ROUNDS);
    solo_expect(&solo, "a=ok a=ok");
    solo_close(&solo);
}

enum { LINES = 24, CONTENDERS = 40, PATH_SIZE = 32 };

static void join_line(const char *folder)
{
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/lock-", folder);
    assert_ok(
        zab_submit(a.session, &(zab_op){ZAB_CREATE, ZAB_SEQUENTIAL, .path = path}, NULL, NULL));
}

static void make_long_line(const char *folder)
{
    for (int i = 0; i < CONTENDERS; i++) {
        join_line(folder);
    }
    solo_run(&solo, 0);
}

/* The first read of a long line sorts it, so this one changes the replica. */
static void read_line(const char *folder)
{
    zab_result *line;
    zab_range ahead = {.from = "lock-0000000020", .limit = 1};
    zab_op read = {ZAB_GET_RANGE, ZAB_SEQUENTIAL, folder, .range = &ahead};
    assert_ok(zab_call(a.session, &read, &line));
    bool is_whole = line->path == NULL;
    ck_assert_uint_eq(line->child_count, is_whole ? line->stat.child_count : 2);
    ck_assert_str_eq(line->children[is_whole ? 19 : 1], "lock-0000000019");
    zab_result_free(line);
}

static void read_in_every_way(const char *folder)
{
    zab_op reads[] = {{ZAB_GET_DATA, .path = folder},
                      {ZAB_GET_CHILDREN, .path = folder},
                      {ZAB_EXISTS, ZAB_LINEARIZABLE, .path = folder},
                      {ZAB_GET_ACL, .path = folder},
                      {ZAB_COUNT_BELOW, .path = folder},
                      {ZAB_GET_RANGE, ZAB_WITH_VALUES, .path = folder},
                      {ZAB_MULTI_READ, .ops = reads, .op_count = 2},
                      {.type = ZAB_WHO_AM_I}};
    read_line(folder);
    for (size_t i = 0; i < sizeof reads / sizeof *reads; i++) {
        assert_ok(zab_call(a.session, &reads[i], NULL));
    }
}

/* Readers on one processor share a slot of the lock, and so would never run at once. */
static void move_to_next_processor(void)
{
    static atomic_int turn;
    cpu_set_t set;
    ck_assert_int_eq(sched_getaffinity(0, sizeof set, &set), 0);
    int chosen = turn++ % CPU_COUNT(&set);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &set) && chosen-- != 0) {
            CPU_CLR(cpu, &set);
        }
    }
    ck_assert_int_eq(sched_setaffinity(0, sizeof set, &set), 0);
}

/* The first thread to come is the writer. */
static void *read_or_write(void *arg)
{
    static atomic_flag has_writer = ATOMIC_FLAG_INIT;
    bool reads = atomic_flag_test_and_set(&has_writer);
    move_to_next_processor();
    for (int i = 0; i < ROUNDS; i++) {
        char folder[PATH_SIZE / 2];
        (void)snprintf(folder, sizeof folder, "/%d", i % LINES);
        if (reads) {
            read_in_every_way(folder);
        } else {
            join_line(folder);
            assert_ok(zab_call(a.session, &(zab_op){ZAB_SET_DATA, .path = folder}, NULL));
        }
    }
    running--;
    return arg;
}

TEST(threads_read_beside_each_other_and_a_writer)
{
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    for (int i = 0; i < LINES; i++) {
        char folder[PATH_SIZE / 2];
        (void)snprintf(folder, sizeof folder, "/%d", i);
        assert_ok(zab_submit(a.session, &(zab_op){ZAB_CREATE, .path = folder}, NULL, NULL));
        make_long_line(folder);
    }
    drive_threads(read_or_write, CALLERS);
    solo_close(&solo);
}

static void expect_newest(void *arg, const zab_result *line)
{
    ck_assert_uint_eq(line->child_count, 2);
    ck_assert_str_eq(line->children[0], arg);
}

TEST(the_line_of_the_root_stays_current_under_its_empty_path)
{
    static char newest[] = "lock-0000000042";
    zab_range ahead = {.from = newest, .limit = 1};
    zab_op read = {ZAB_GET_RANGE, ZAB_SEQUENTIAL, "", .range = &ahead};
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    make_long_line("");
    solo_submit(&a, ZAB_GET_RANGE, ZAB_SEQUENTIAL, .path = "");
    solo_expect(&solo, "a=ok");
    make_long_line("");
    assert_ok(zab_submit(a.session, &read, expect_newest, newest));
    solo_run(&solo, 0);
    solo_close(&solo);
}

static long open_requests;

static void count_done(void *arg, const zab_result *result)
{
    (void)arg;
    (void)result;
    open_requests--;
}

static void submit_counted(zab_op op)
{
    open_requests += zab_submit(a.session, &op, count_done, NULL) == ZAB_OK;
}

/* Whatever fails on the way, a replica that has not halted ends with no session left. */
static void use_and_end_a_session(void)
{
    zab_claim *claim;
    zab_claim_options vote = {sizeof vote, ZAB_CLAIM_LEADER, .path = "/v"};
    if (solo_start(&solo, &a, "a", NULL) != ZAB_OK) {
        return;
    }
    submit_counted((zab_op){ZAB_AUTH, .path = "digest", .data = "u:p", .size = 3});
    submit_counted((zab_op){ZAB_EXISTS, .path = "/e", .watch = solo_on_event, .watch_arg = &a});
    submit_counted((zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e"});
    submit_counted((zab_op){.type = ZAB_SYNC});
    submit_counted((zab_op){ZAB_GET_CHILDREN, .path = "/"});
    submit_counted((zab_op){ZAB_GET_ACL, .path = "/"});
    bool joined = zab_claim_start(a.session, &vote, &claim) == ZAB_OK;
    solo_run(&solo, SOLO_TIMEOUT_MS);
    bool leads = joined && zab_claim_held(claim, NULL);
    zab_claim_release(claim, NULL);
    assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_END}, count_done, NULL));
    open_requests++;
    solo_run(&solo, SOLO_TIMEOUT_MS);
    zab_status status;
    zab_tree_counts counts;
    zab_broadcast_status(zab_tree_broadcast(solo.tree), &status);
    zab_tree_count(solo.tree, &counts);
    ck_assert_int_eq(open_requests, 0);
    ck_assert(status.role == ZAB_HALTED || (counts.sessions == 0 && leads == joined));
}

TEST(any_allocation_may_fail)
{
    long fail_at = 0;
    do {
        memset(&solo, 0, sizeof solo);
        solo.heap.fail_at = ++fail_at;
        int error = solo_try_open(&solo);
        if (error == ZAB_OK) {
            use_and_end_a_session();
        } else {
            assert_error(error, ZAB_ENOMEM);
        }
        solo_close(&solo);
    } while (solo.heap.made >= fail_at);
    ck_assert_int_gt(fail_at, 100);
}
