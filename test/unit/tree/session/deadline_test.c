/* Deadlines of a member's sessions, on the kit's virtual time. */
#include "test/unit/tree/session/diary.h"

#include <stdio.h>
#include <zab/sim.h>
#include <zab/zab.h>

enum { CALL_MS = 300, SETTLE_MS = 4000 };

static zab_sim *sim;
static zab_session *session;
static test_diary diary = TEST_DIARY;

#define SUBMIT(...) assert_ok(zab_submit(session, OP(__VA_ARGS__), test_note_result, &diary))
#define expect(text) test_diary_check(&diary, text, __LINE__)

static void start(uint64_t seed, uint32_t flush_ms)
{
    zab_sim_options options = {sizeof options, seed, .flush_ms = flush_ms};
    zab_session_options terms = {sizeof terms, .timeout_ms = 30000, .call_timeout_ms = CALL_MS};
    assert_ok(zab_sim_open(&options, &sim, NULL));
    assert_ok(zab_tree_open_session(zab_sim_get(sim, 1)->tree, &terms, &session));
}

static void run(uint32_t ms)
{
    assert_ok(zab_sim_run(sim, ms, NULL, NULL));
}

static void cut_off(void)
{
    assert_ok(zab_sim_partition(sim, &(uint32_t){1}, 1));
}

static void heal(void)
{
    zab_sim_heal(sim);
    run(SETTLE_MS);
}

TEST(a_write_that_was_never_sent_is_never_applied)
{
    start(1, 0);
    cut_off();
    uint64_t start_us = zab_sim_now_us(sim);
    assert_error(zab_put(session, "/a", "1", 1), ZAB_ETIMEDOUT);
    ck_assert_uint_eq((zab_sim_now_us(sim) - start_us) / 1000, CALL_MS);
    assert_error(zab_create(session, "/a", "1", 1, 0, NULL), ZAB_ETIMEDOUT);
    SUBMIT(ZAB_EXISTS, .path = "/b", WATCH(&diary), .timeout_ms = 10);
    SUBMIT(ZAB_CREATE, .path = "/b");
    heal();
    expect("ZAB_ETIMEDOUT; ZAB_OK; ");
    assert_error(zab_get(session, "/a", NULL), ZAB_ENONODE);
    assert_ok(zab_sim_close(sim));
}

TEST(a_write_that_was_sent_is_unknown_and_keeps_its_place)
{
    start(1, 0);
    run(SETTLE_MS);
    cut_off();
    SUBMIT(ZAB_CREATE, .path = "/patient");
    SUBMIT(ZAB_SYNC, .timeout_ms = 200);
    SUBMIT(ZAB_CREATE, .path = "/a", .timeout_ms = 100);
    run(150);
    expect("ZAB_EUNKNOWN; ");
    run(100);
    expect("ZAB_ETIMEDOUT; ");
    assert_error(zab_get(session, "/a", NULL), ZAB_ETIMEDOUT);
    heal();
    expect("ZAB_OK; ");
    assert_ok(zab_get(session, "/a", NULL));
    assert_ok(zab_sim_close(sim));
}

TEST(a_small_put_is_one_write)
{
    start(1, 0);
    zab_result *first;
    zab_result *second;
    assert_ok(zab_put(session, "/a", "1", 1));
    assert_ok(zab_put(session, "/b", "1", 1));
    assert_ok(zab_get(session, "/a", &first));
    assert_ok(zab_get(session, "/b", &second));
    ck_assert_uint_eq(second->stat.czxid, first->stat.czxid + 1);
    zab_result_free(first);
    zab_result_free(second);
    assert_ok(zab_sim_close(sim));
}

TEST(a_try_lock_with_no_quorum_ends_and_leaves_nothing)
{
    start(1, 0);
    run(SETTLE_MS);
    cut_off();
    zab_claim *claim;
    assert_error(zab_try_lock(session, "/lock", &claim), ZAB_ETIMEDOUT);
    zab_claim_options lock = {sizeof lock, ZAB_CLAIM_LOCK, "/lock", .no_wait = true};
    assert_ok(zab_claim_start(session, &lock, &claim));
    assert_error(zab_claim_wait(claim, 0, NULL), ZAB_EUNAVAILABLE);
    assert_ok(zab_claim_release(claim, NULL));
    assert_error(zab_try_lock(session, "/lock", &claim), ZAB_EUNAVAILABLE);
    heal();
    assert_ok(zab_try_lock(session, "/lock", &claim));
    assert_ok(zab_claim_release(claim, NULL));
    assert_ok(zab_sim_close(sim));
}

TEST(a_try_lock_on_a_member_that_trails_takes_a_free_lock)
{
    start(1, 0);
    run(SETTLE_MS);
    zab_session *other;
    zab_claim *claim;
    assert_ok(zab_tree_open_session(zab_sim_get(sim, 2)->tree, NULL, &other));
    assert_ok(zab_try_lock(other, "/lock", &claim));
    run(SETTLE_MS);
    cut_off();
    assert_ok(zab_claim_release_wait(claim, 0));
    zab_claim_options lock = {sizeof lock, ZAB_CLAIM_LOCK, "/lock", .no_wait = true};
    assert_ok(zab_claim_start(session, &lock, &claim));
    run(CALL_MS);
    heal();
    ck_assert(zab_claim_held(claim, NULL));
    assert_ok(zab_claim_release(claim, NULL));
    assert_ok(zab_sim_close(sim));
}

enum { WRITES = 200, OPEN = 1 };

static void keep_outcome(void *outcome, const zab_result *result)
{
    ck_assert_int_eq(*(int *)outcome, OPEN);
    *(int *)outcome = result->error;
}

TEST_EACH(under_faults_only_an_unknown_write_may_go_either_way, 1, 11)
{
    int outcomes[WRITES];
    char paths[WRITES][16];
    start((uint64_t)_i, 5);
    assert_ok(zab_sim_inject(sim, ZAB_SIM_PARTITION, 1000));
    for (size_t i = 0; i < WRITES; i++) {
        (void)snprintf(paths[i], sizeof paths[i], "/%zu", i);
        zab_op create = {ZAB_CREATE, .path = paths[i], .timeout_ms = 1 + i * 7 % 40};
        outcomes[i] = OPEN;
        if (i % 3 == 0) { /* a write waits unsent behind a credential */
            (void)zab_submit(session, OP(ZAB_AUTH, .path = "digest", TEXT("a:b")), NULL, NULL);
        }
        int error = zab_submit(session, &create, keep_outcome, &outcomes[i]);
        outcomes[i] = error == ZAB_OK ? OPEN : error;
        run(i % 4 == 0 ? 100 : 1);
    }
    run(41);
    for (size_t i = 0; i < WRITES; i++) {
        ck_assert_int_ne(outcomes[i], OPEN);
    }
    assert_ok(zab_sim_inject(sim, 0, 0));
    run(2 * SETTLE_MS);
    for (size_t i = 0; i < WRITES; i++) {
        if (outcomes[i] != ZAB_EUNKNOWN) {
            assert_error(zab_get(session, paths[i], NULL),
                         outcomes[i] == ZAB_OK ? ZAB_OK : ZAB_ENONODE);
        }
    }
    assert_ok(zab_sim_close(sim));
}
