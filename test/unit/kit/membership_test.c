/* Priorities and the removal of a member, as a host meets them in the test kit. */
#include "test/unit/test.h"

#include <zab/claim.h>
#include <zab/sim.h>

enum { MEMBERS = 3, SESSION_MS = 6000 };

static zab_sim *sim;
static zab_session *sessions[MEMBERS + 1];
static int change_error;
static bool is_changed;

static int start(void *arg, zab_sim_member *member)
{
    (void)arg;
    zab_session_options options = {.size = sizeof options, .timeout_ms = SESSION_MS};
    return zab_tree_open_session(member->tree, &options, &sessions[member->id]);
}

static void run(uint32_t duration_ms)
{
    assert_ok(zab_sim_run(sim, duration_ms, NULL, NULL));
}

/* Member 1 is preferred, and member 3 is an arbiter. */
static void set_up(void)
{
    zab_sim_options options = {.size = sizeof options, .start = start, .priorities = {2, 1, 0}};
    assert_ok(zab_sim_open(&options, &sim, NULL));
    run(1000);
}

static void tear_down(void)
{
    assert_ok(zab_sim_close(sim));
}

TEST_FIXTURE(set_up, tear_down)

static zab_status status_of(uint32_t id)
{
    zab_status status;
    zab_broadcast_status(zab_sim_get(sim, id)->broadcast, &status);
    return status;
}

static void on_changed(void *arg, int error, const char *why)
{
    (void)why;
    change_error = error;
    *(bool *)arg = true;
}

static bool is_set(void *flag)
{
    return *(bool *)flag;
}

/* A voter on its way out must not pass for an observer, however briefly. */
static bool is_out(void *id)
{
    zab_role role = status_of(*(uint32_t *)id).role;
    ck_assert_int_ne(role, ZAB_OBSERVING);
    return role == ZAB_REMOVED;
}

/* Makes all but `absent` the members. */
static void change(uint32_t absent)
{
    zab_member members[MEMBERS];
    size_t count = 0;
    for (uint32_t id = 1; id <= MEMBERS; id++) {
        if (id != absent) {
            members[count++] = (zab_member){.id = id};
        }
    }
    is_changed = false;
    assert_ok(zab_broadcast_change(zab_sim_get(sim, 3)->broadcast, members, count, 0, on_changed,
                                   &is_changed, NULL));
    if (absent != 0) {
        assert_ok(zab_sim_run(sim, 10000, is_out, &absent));
    }
    assert_ok(zab_sim_run(sim, 10000, is_set, &is_changed));
    assert_ok(change_error);
    run(50);
}

static zab_claim *claim(uint32_t id, zab_claim_kind kind)
{
    zab_claim *started;
    zab_claim_options options = {.size = sizeof options, .kind = kind, .path = "/x"};
    assert_ok(zab_claim_start(sessions[id], &options, &started));
    run(50);
    return started;
}

static void expect_lost_and_release(zab_claim *lost, int error)
{
    zab_grant grant;
    ck_assert(!zab_claim_held(lost, &grant));
    ck_assert_int_eq(grant.error, error);
    assert_ok(zab_claim_release(lost, NULL));
}

TEST(the_lead_follows_the_priorities_through_a_partition)
{
    ck_assert_uint_eq(zab_sim_leader(sim), 1);
    assert_ok(zab_sim_partition(sim, (uint32_t[]){1}, 1));
    run(2000);
    ck_assert_uint_eq(zab_sim_leader(sim), 2);
    assert_ok(zab_call(sessions[2], &(zab_op){.type = ZAB_CREATE, .path = "/a"}, NULL));
    zab_sim_heal(sim);
    run(8000);
    ck_assert_uint_eq(zab_sim_leader(sim), 1);
    ck_assert_uint_eq(status_of(1).epoch, 3);
}

/* The member is the leader or a follower. */
TEST_EACH(a_removed_member_says_so_and_its_claims_end_at_once, 0, 4)
{
    uint32_t id = 1 + (uint32_t)_i % 2;
    zab_claim_kind kind = _i < 2 ? ZAB_CLAIM_LEADER : ZAB_CLAIM_LOCK;
    zab_claim *held = claim(id, kind);
    zab_claim *next = claim(3, kind);
    zab_claim *waiting = claim(id, kind);
    zab_grant promised;
    ck_assert(zab_claim_held(held, &promised));

    change(id);
    zab_status status = status_of(id);
    ck_assert(status.role == ZAB_REMOVED && !status.serves && !status.votes && status.leader == 0);
    ck_assert_str_eq(zab_role_name(status.role), "removed");
    int error = kind == ZAB_CLAIM_LOCK ? ZAB_ELOST : ZAB_OK;
    expect_lost_and_release(held, error);
    expect_lost_and_release(waiting, error);
    expect_lost_and_release(claim(id, kind), ZAB_OK); /* a later one only waits */

    assert_ok(zab_claim_wait(next, SESSION_MS * 9 / 8, NULL));
    ck_assert_uint_ge(zab_sim_now_us(sim), promised.held_until_us);
    assert_ok(zab_claim_release(next, NULL));
    run(15000);
    ck_assert_int_eq(status_of(id).role, ZAB_REMOVED);
    assert_ok(zab_sim_crash(sim, id, ZAB_SIM_CRASH));
    assert_ok(zab_sim_restart(sim, id));
    run(1000);
    ck_assert_int_eq(status_of(id).role, ZAB_REMOVED);
}

TEST_EACH(a_removed_member_passes_its_claims_on_by_ending_their_session, 1, 3)
{
    uint32_t id = (uint32_t)_i;
    zab_claim *held = claim(id, ZAB_CLAIM_LOCK);
    zab_claim *next = claim(3, ZAB_CLAIM_LOCK);
    change(id);
    expect_lost_and_release(held, ZAB_ELOST);
    assert_ok(zab_submit(sessions[id], &(zab_op){.type = ZAB_END}, NULL, NULL));
    assert_ok(zab_claim_wait(next, 50, NULL));
    assert_ok(zab_claim_release(next, NULL));
}

/* Its session has expired by then, or has not. */
TEST_EACH(a_removed_member_that_is_added_again_serves, 0, 2)
{
    zab_claim *held = claim(2, ZAB_CLAIM_LOCK);
    change(2);
    expect_lost_and_release(held, ZAB_ELOST);
    run(_i == 0 ? 0 : 20000);
    change(0);
    run(1000);
    ck_assert_int_eq(status_of(2).role, ZAB_FOLLOWING);
    held = claim(2, ZAB_CLAIM_LOCK);
    assert_ok(zab_claim_wait(held, 1000, NULL));
    assert_ok(zab_claim_release(held, NULL));
}
