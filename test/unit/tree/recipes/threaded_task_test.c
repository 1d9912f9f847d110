/* Tasks on real threads and clocks: on an embedded node, or on the servers in ZAB_TEST_SERVERS. */
#include "test/unit/tree/recipes/threaded_rig.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 12 };

static zab_task_options job(zab_task_kind kind)
{
    return (zab_task_options){sizeof(zab_task_options), kind, rig_path, .timeout_ms = PATIENCE_MS};
}

static int run(zab_task_options options)
{
    return zab_task_run(rig_sessions[0], &options, NULL);
}

static void expect_no_orphans(void)
{
    for (size_t i = 0; i < THREADS; i++) {
        rig_await_ephemerals(i, 0);
    }
}

static _Atomic int seen[THREADS * ROUNDS];

static void *add(void *session)
{
    zab_task_options options = job(ZAB_TASK_ADD);
    options.amount = 1;
    for (int i = 0; i < ROUNDS; i++) {
        zab_task_result *result;
        assert_ok(zab_task_run(*(zab_session **)session, &options, &result));
        ck_assert_int_eq(seen[result->count - 1]++, 0);
        zab_task_result_free(result);
    }
    return NULL;
}

TEST(each_add_gets_a_count_of_its_own)
{
    memset(seen, 0, sizeof seen);
    rig_run_threads(add);
    zab_task_options options = job(ZAB_TASK_COUNT);
    zab_task_result *result;
    assert_ok(zab_task_run(rig_sessions[0], &options, &result));
    ck_assert_int_eq(result->count, (int64_t)THREADS * ROUNDS);
    zab_task_result_free(result);
    expect_no_orphans();
}

/* The first two threads put, and the others take. */
static void *put_or_take(void *session)
{
    int thread = (int)((zab_session **)session - rig_sessions);
    int last[] = {-1, -1};
    for (int i = 0; i < ROUNDS; i++) {
        int item = thread * ROUNDS + i;
        zab_task_options options = job(thread < 2 ? ZAB_TASK_PUT : ZAB_TASK_TAKE);
        options.data = (zab_bytes){&item, thread < 2 ? sizeof item : 0};
        zab_task_result *result;
        assert_ok(zab_task_run(rig_sessions[thread], &options, &result));
        if (thread >= 2) {
            ck_assert_uint_eq(result->item.size, sizeof item);
            memcpy(&item, result->item.data, sizeof item);
            ck_assert_int_eq(seen[item]++, 0);
            ck_assert_int_gt(item, last[item / ROUNDS]);
            last[item / ROUNDS] = item;
        }
        zab_task_result_free(result);
    }
    return NULL;
}

TEST(each_item_is_taken_once_and_in_order)
{
    memset(seen, 0, sizeof seen);
    rig_run_threads(put_or_take);
    zab_task_options more = job(ZAB_TASK_TAKE);
    more.timeout_ms = BRIEF_MS;
    assert_error(run(more), ZAB_ETIMEDOUT);
    expect_no_orphans();
}

static void *create_branch(void *session)
{
    char path[128];
    zab_task_options options = job(ZAB_TASK_CREATE);
    options.path = path;
    for (int i = 0; i < ROUNDS; i++) {
        (void)snprintf(path, sizeof path, "%s/%d/x/%td", rig_path, i,
                       (zab_session **)session - rig_sessions);
        assert_ok(zab_task_run(*(zab_session **)session, &options, NULL));
    }
    return NULL;
}

static void *delete_all(void *session)
{
    zab_task_options options = job(ZAB_TASK_DELETE);
    assert_ok(zab_task_run(*(zab_session **)session, &options, NULL));
    assert_error(zab_call(*(zab_session **)session, &(zab_op){ZAB_EXISTS, .path = rig_path}, NULL),
                 ZAB_ENONODE);
    return NULL;
}

TEST(creates_share_their_parents_and_deletes_their_work)
{
    rig_run_threads(create_branch);
    assert_error(run(job(ZAB_TASK_CREATE)), ZAB_EEXISTS);
    rig_run_threads(delete_all);
}

static zab_claim *win(zab_claim_kind kind, const char *name, zab_grant *grant)
{
    char path[128];
    (void)snprintf(path, sizeof path, "%s-claim", rig_path);
    zab_claim_options options = {.size = sizeof options, .kind = kind, .path = path, .name = name};
    zab_claim *claim;
    assert_ok(zab_claim_start(rig_sessions[1], &options, &claim));
    assert_ok(zab_claim_wait(claim, PATIENCE_MS, grant));
    return claim;
}

static int run_fenced(zab_task_kind kind, const zab_grant *grant)
{
    zab_task_options options = job(kind);
    options.fence = grant;
    options.amount = kind == ZAB_TASK_ADD;
    return run(options);
}

TEST(a_fenced_task_writes_only_while_the_claim_is_held)
{
    static const zab_task_kind kinds[] = {ZAB_TASK_CREATE, ZAB_TASK_DELETE, ZAB_TASK_ADD,
                                          ZAB_TASK_PUT,    ZAB_TASK_PUT,    ZAB_TASK_TAKE};
    zab_grant grant;
    zab_claim *claim = win(ZAB_CLAIM_LOCK, NULL, &grant);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        assert_ok(run_fenced(kinds[i], &grant));
    }
    assert_error(run_fenced(ZAB_TASK_CREATE, &grant), ZAB_EEXISTS);
    assert_ok(zab_claim_release_wait(claim, PATIENCE_MS));
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        assert_error(run_fenced(kinds[i], &grant), ZAB_ELOST);
    }
    assert_ok(run(job(ZAB_TASK_TAKE)));
    expect_no_orphans();
}

/* Its path recurs, and ZooKeeper cannot check which znode has it. */
TEST(a_named_member_is_fenced_off_by_its_next_registration)
{
    bool is_refused = getenv("ZAB_TEST_ZOOKEEPER") != NULL;
    zab_grant old;
    zab_grant new;
    assert_ok(zab_claim_release_wait(win(ZAB_CLAIM_MEMBER, "ann", &old), PATIENCE_MS));
    zab_claim *claim = win(ZAB_CLAIM_MEMBER, "ann", &new);
    assert_error(run_fenced(ZAB_TASK_ADD, &old), is_refused ? ZAB_EUNSUPPORTED : ZAB_ELOST);
    assert_error(run_fenced(ZAB_TASK_ADD, &new), is_refused ? ZAB_EUNSUPPORTED : ZAB_OK);
    assert_ok(zab_claim_release_wait(claim, PATIENCE_MS));
}

enum { RUNNING = 1 };
static _Atomic int outcome;

static void keep_error(void *arg, const zab_task_result *result)
{
    assert_error(run(job(ZAB_TASK_COUNT)), ZAB_EDEADLOCK);
    (void)arg;
    outcome = result->error;
}

static int await_outcome(void)
{
    while (outcome == RUNNING) {
        sched_yield();
    }
    return outcome;
}

TEST(a_barrier_holds_until_it_is_deleted)
{
    zab_task_options pass = job(ZAB_TASK_PASS);
    outcome = RUNNING;
    assert_ok(run(job(ZAB_TASK_CREATE)));
    assert_ok(zab_task_start(rig_sessions[1], &pass, keep_error, NULL, NULL));
    pass.timeout_ms = BRIEF_MS;
    assert_error(run(pass), ZAB_ETIMEDOUT);
    ck_assert_int_eq(outcome, RUNNING);
    assert_ok(run(job(ZAB_TASK_DELETE)));
    assert_ok(await_outcome());
}

TEST(a_cancelled_taker_leaves_the_line)
{
    zab_task_options take = job(ZAB_TASK_TAKE);
    for (int i = 0; i < ROUNDS; i++) {
        outcome = RUNNING;
        zab_task *task;
        assert_ok(zab_task_start(rig_sessions[1], &take, keep_error, NULL, &task));
        if (i % 2 == 1) {
            rig_await_ephemerals(1, 1);
        }
        zab_task_cancel(task);
        assert_error(await_outcome(), ZAB_ECANCELLED);
        expect_no_orphans();
    }
    assert_ok(run(job(ZAB_TASK_PUT)));
    assert_ok(run(take));
}

TEST_FIXTURE(rig_open_node, rig_close_node)

static _Atomic int ending;

static void keep_ending(void *arg, const zab_task_result *result)
{
    (void)arg;
    ending = result->error;
}

TEST_EACH(a_release_frees_the_handle_and_stops_nothing, 0, 2)
{
    enum { OPEN = 1 };
    ending = OPEN;
    zab_task_options take = job(ZAB_TASK_TAKE);
    zab_task *task;
    assert_ok(zab_task_start(rig_sessions[1], &take, keep_ending, NULL, &task));
    zab_task_release(_i == 0 ? task : NULL);
    assert_ok(run(job(ZAB_TASK_PUT)));
    while (ending == OPEN) {
        sched_yield();
    }
    assert_ok(ending);
    zab_task_release(_i == 1 ? task : NULL);
}
