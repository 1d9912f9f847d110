/* Claims on real threads and clocks: on an embedded node, or on the servers in ZAB_TEST_SERVERS. */
#include "test/unit/tree/recipes/threaded_rig.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

enum { ROUNDS = 8 };

static zab_claim *start(size_t session, zab_claim_options options)
{
    zab_claim *claim;
    options.size = sizeof options;
    options.path = rig_path;
    assert_ok(zab_claim_start(rig_sessions[session], &options, &claim));
    return claim;
}

static zab_claim *take(size_t session, zab_claim_options options, zab_grant *grant)
{
    zab_claim *claim = start(session, options);
    assert_ok(zab_claim_wait(claim, PATIENCE_MS, grant));
    return claim;
}

static void give_back(zab_claim *claim)
{
    assert_ok(zab_claim_release_wait(claim, PATIENCE_MS));
}

static int fence(const zab_grant *grant)
{
    zab_op ops[] = {{ZAB_CHECK, .path = grant->path}, {ZAB_SET_DATA, .path = rig_path}};
    return zab_call(rig_sessions[0], &(zab_op){ZAB_MULTI, .ops = ops, .op_count = 2}, NULL);
}

static void run_threads(void *(*run)(void *session))
{
    rig_run_threads(run);
    for (size_t i = 0; i < THREADS; i++) {
        ck_assert_uint_eq(rig_count_ephemerals(i), 0);
    }
}

static const zab_claim_options contested[] = {{.kind = ZAB_CLAIM_LEADER},
                                              {.kind = ZAB_CLAIM_LOCK},
                                              {.kind = ZAB_CLAIM_WRITE},
                                              {.kind = ZAB_CLAIM_PERMIT, .count = 1},
                                              {.kind = ZAB_CLAIM_MEMBER, .name = "m"},
                                              {.kind = ZAB_CLAIM_PERMIT, .count = 2}};

enum { CONTESTED = sizeof contested / sizeof *contested, EXCLUSIVE = CONTESTED - 1 };

static zab_claim_options contest;
static _Atomic uint32_t holders;
static _Atomic uint32_t readers;
static _Atomic zab_zxid last_token;

static void *contend(void *session)
{
    size_t self = (size_t)((zab_session **)session - rig_sessions);
    bool reads = contest.kind == ZAB_CLAIM_WRITE && self % 2 == 0;
    for (int round = 0; round < ROUNDS; round++) {
        zab_grant grant;
        zab_claim *claim =
            take(self, reads ? (zab_claim_options){.kind = ZAB_CLAIM_READ} : contest, &grant);
        _Atomic uint32_t *own = reads ? &readers : &holders;
        ++*own;
        assert_ok(fence(&grant));
        ck_assert_uint_le(holders, reads ? 0 : (contest.count == 2 ? 2 : 1));
        ck_assert(reads || readers == 0);
        ck_assert(contest.count == 2 || grant.token > last_token);
        if (!reads) {
            last_token = grant.token;
        }
        --*own;
        give_back(claim);
        if (contest.kind != ZAB_CLAIM_MEMBER) {
            assert_error(fence(&grant), ZAB_ENONODE);
        }
    }
    return NULL;
}

TEST_EACH(holders_exclude_each_other_and_all_are_served, 0, CONTESTED)
{
    contest = contested[_i];
    last_token = 0;
    run_threads(contend);
}

TEST_EACH(a_wait_and_a_claim_time_out, 0, EXCLUSIVE)
{
    zab_claim *holder = take(0, contested[_i], NULL);
    zab_claim *patient = start(1, contested[_i]);
    assert_error(zab_claim_wait(patient, BRIEF_MS, NULL), ZAB_ETIMEDOUT);
    zab_claim_options options = contested[_i];
    options.timeout_ms = BRIEF_MS;
    zab_claim *hasty = start(2, options);
    zab_grant grant;
    assert_error(zab_claim_wait(hasty, 0, &grant), ZAB_ETIMEDOUT);
    assert_error(grant.error, ZAB_ETIMEDOUT);
    give_back(hasty);
    ck_assert_uint_eq(rig_count_ephemerals(2), 0);
    give_back(holder);
    assert_ok(zab_claim_wait(patient, PATIENCE_MS, NULL));
    give_back(patient);
}

static void *wait_in_vain(void *claim)
{
    static int error;
    error = zab_claim_wait(claim, 0, NULL);
    return &error;
}

TEST_EACH(another_thread_ends_a_wait, 0, 2)
{
    zab_claim *holder = take(0, contested[1], NULL);
    zab_claim *waiter = start(1, contested[1]);
    pthread_t thread;
    void *error;
    ck_assert_int_eq(pthread_create(&thread, NULL, wait_in_vain, waiter), 0);
    rig_await_ephemerals(1, 1);
    if (_i == 0) {
        zab_claim_resign(waiter);
    } else {
        assert_ok(zab_close(rig_node, 0));
        rig_node = NULL;
    }
    ck_assert_int_eq(pthread_join(thread, &error), 0);
    assert_error(*(int *)error, _i == 0 ? ZAB_ELOST : ZAB_ECLOSED);
    ck_assert(zab_claim_held(holder, NULL) == (_i == 0));
    assert_error(zab_claim_release_wait(waiter, 0), _i == 0 ? ZAB_OK : ZAB_ECLOSED);
    assert_error(zab_claim_release_wait(holder, 0), _i == 0 ? ZAB_OK : ZAB_ECLOSED);
}

TEST(a_downgrade_lets_no_writer_in)
{
    zab_grant written;
    zab_grant read;
    zab_claim *writer = take(0, (zab_claim_options){.kind = ZAB_CLAIM_WRITE}, &written);
    zab_claim *rival = start(1, (zab_claim_options){.kind = ZAB_CLAIM_WRITE});
    rig_await_ephemerals(1, 1);
    zab_claim *reader =
        take(0, (zab_claim_options){.kind = ZAB_CLAIM_READ, .within = writer}, &read);
    ck_assert_uint_eq(read.token, written.token);
    give_back(writer);
    assert_error(zab_claim_wait(rival, BRIEF_MS, NULL), ZAB_ETIMEDOUT);
    assert_ok(fence(&read));
    give_back(reader);
    assert_ok(zab_claim_wait(rival, PATIENCE_MS, NULL));
    give_back(rival);
}

TEST(a_release_frees_a_lock_with_a_delay_at_once)
{
    zab_claim_options delayed = {.kind = ZAB_CLAIM_LOCK, .delay_ms = ZAB_DELAY_MAX_MS};
    int offered = zab_call(rig_sessions[0], &(zab_op){ZAB_GET_RANGE, .path = "/"}, NULL);
    for (size_t i = 0; i < 2; i++) {
        zab_claim *claim = start(i, delayed);
        assert_error(zab_claim_wait(claim, PATIENCE_MS, NULL), offered);
        give_back(claim);
        ck_assert_uint_eq(rig_count_ephemerals(i), 0);
    }
}

static void await_leader(zab_claim *observer, const char *name)
{
    zab_grant grant;
    do {
        sched_yield();
        assert_ok(zab_claim_wait(observer, PATIENCE_MS, &grant));
    } while (strcmp(grant.name, name) != 0);
}

TEST(an_observer_sees_a_resignation_and_the_end_of_a_session)
{
    zab_claim *observer = start(0, (zab_claim_options){.kind = ZAB_CLAIM_OBSERVER});
    zab_claim *first = take(1, (zab_claim_options){.kind = ZAB_CLAIM_LEADER, .name = "1"}, NULL);
    zab_claim *second = start(2, (zab_claim_options){.kind = ZAB_CLAIM_LEADER, .name = "2"});
    await_leader(observer, "1");
    rig_await_ephemerals(2, 1);
    zab_claim_resign(first);
    await_leader(observer, "2");
    assert_ok(zab_call(rig_sessions[2], &(zab_op){.type = ZAB_END}, NULL));
    await_leader(observer, "1");
    assert_error(zab_claim_release(second, NULL), ZAB_ECLOSED);
    give_back(first);
    give_back(observer);
}

static _Atomic int entered;
static _Atomic int leaving;

static void *march(void *session)
{
    size_t self = (size_t)((zab_session **)session - rig_sessions);
    for (int round = 1; round <= ROUNDS; round++) {
        entered++;
        zab_claim *claim =
            take(self, (zab_claim_options){.kind = ZAB_CLAIM_BARRIER, .count = THREADS}, NULL);
        ck_assert_int_eq(entered, (intmax_t)round * THREADS);
        leaving++;
        give_back(claim);
        ck_assert_int_ge(leaving, (intmax_t)round * THREADS);
    }
    return NULL;
}

TEST(a_barrier_keeps_threads_in_step)
{
    entered = leaving = 0;
    run_threads(march);
    assert_ok(zab_call(rig_sessions[0], &(zab_op){.type = ZAB_SYNC}, NULL));
    assert_error(zab_call(rig_sessions[0], &(zab_op){ZAB_EXISTS, .path = rig_path}, NULL),
                 ZAB_ENONODE);
}

TEST(a_release_goes_on_after_its_wait_has_timed_out)
{
    zab_claim_options pair = {.kind = ZAB_CLAIM_BARRIER, .count = 2};
    zab_claim *first = start(0, pair);
    zab_claim *second = take(1, pair, NULL);
    assert_ok(zab_claim_wait(first, PATIENCE_MS, NULL));
    assert_error(zab_claim_release_wait(first, BRIEF_MS), ZAB_ETIMEDOUT);
    give_back(second);
    rig_await_ephemerals(0, 0);
}

TEST_FIXTURE(rig_open_node, rig_close_node)

TEST(a_try_lock_takes_a_free_lock_and_leaves_a_held_one_as_it_was)
{
    zab_claim *first;
    zab_claim *second;
    for (size_t holder = 0; holder < 2; holder++) {
        assert_ok(zab_try_lock(rig_sessions[holder], rig_path, &first));
        ck_assert(zab_claim_held(first, NULL));
        assert_error(zab_try_lock(rig_sessions[1 - holder], rig_path, &second), ZAB_ETAKEN);
        ck_assert_ptr_null(second);
        ck_assert_uint_eq(rig_count_ephemerals(1 - holder), 0);
        give_back(first);
    }
    assert_error(zab_try_lock(rig_sessions[0], "lock", &first), ZAB_EINVAL);
}

static _Atomic int told;

static void keep_error(void *arg, const zab_grant *grant)
{
    (void)arg;
    told = grant->error;
}

TEST_EACH(a_claim_that_only_tries_never_waits, 0, CONTESTED)
{
    zab_claim_options options = contested[_i];
    options.no_wait = true;
    zab_claim *first = take(0, options, NULL);
    zab_claim *second = options.count == 2 ? take(1, options, NULL) : NULL;
    told = ZAB_OK;
    options.on_change = keep_error;
    zab_claim *late = start(2, options);
    while (told == ZAB_OK) {
        sched_yield();
    }
    assert_error(told, ZAB_ETAKEN);
    rig_await_ephemerals(2, 0);
    give_back(late);
    give_back(second);
    give_back(first);
}

/* A znode of a failing try would make others fail too, even once the lock was free. */
TEST(a_try_of_a_held_lock_never_joins_the_line)
{
    zab_claim *first = take(0, (zab_claim_options){.kind = ZAB_CLAIM_LOCK}, NULL);
    zab_claim *second;
    assert_error(zab_try_lock(rig_sessions[1], rig_path, &second), ZAB_ETAKEN);
    zab_result *line;
    assert_ok(zab_get_children(rig_sessions[1], rig_path, &line));
    ck_assert_int_eq(line->stat.cversion, 1);
    zab_result_free(line);
    assert_ok(zab_claim_release(first, NULL));
    assert_ok(zab_try_lock(rig_sessions[0], rig_path, &second));
    give_back(second);
}

TEST(readers_that_only_try_share)
{
    zab_claim_options read = {.kind = ZAB_CLAIM_READ, .no_wait = true};
    zab_claim *claims[] = {take(0, read, NULL), take(1, read, NULL), NULL};
    claims[2] = start(2, (zab_claim_options){.kind = ZAB_CLAIM_WRITE, .no_wait = true});
    assert_error(zab_claim_wait(claims[2], PATIENCE_MS, NULL), ZAB_ETAKEN);
    for (size_t i = 0; i < 3; i++) {
        give_back(claims[i]);
    }
}

static zab_claim *tries[THREADS];

static void *try_once(void *session)
{
    size_t self = (size_t)((zab_session **)session - rig_sessions);
    int error = zab_try_lock(rig_sessions[self], rig_path, &tries[self]);
    ck_assert(error == ZAB_OK || error == ZAB_ETAKEN);
    ck_assert_uint_eq(rig_count_ephemerals(self), error == ZAB_OK);
    return NULL;
}

TEST(of_those_that_race_for_a_free_lock_one_wins)
{
    for (int round = 0; round < ROUNDS; round++) {
        rig_run_threads(try_once);
        size_t winners = 0;
        for (size_t i = 0; i < THREADS; i++) {
            winners += tries[i] != NULL;
            give_back(tries[i]);
        }
        ck_assert_uint_eq(winners, 1);
    }
}
