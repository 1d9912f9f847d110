/* The lock delay, on a clock that the test moves. */
#include "test/unit/tree/recipes/classic_session.h"
#include "test/unit/tree/recipes/hosts.h"

#include <string.h>

enum { DELAY_MS = 10 * SOLO_TIMEOUT_MS, EXPIRY_MS = 2 * SOLO_TIMEOUT_MS, MARGIN_MS = 10 };

static const zab_claim_options delayed[] = {
    {.kind = ZAB_CLAIM_LEADER, .delay_ms = DELAY_MS},
    {.kind = ZAB_CLAIM_LOCK, .delay_ms = DELAY_MS},
    {.kind = ZAB_CLAIM_WRITE, .delay_ms = DELAY_MS},
    {.kind = ZAB_CLAIM_PERMIT, .count = 1, .delay_ms = DELAY_MS},
};

enum { KINDS = ZAB_COUNT_OF(delayed) };

static bool holds(const host *self)
{
    return zab_claim_held(self->claim, NULL);
}

/* Returns at the moment at which its session has expired. */
static void abandon(host *self)
{
    zab_tree_counts before;
    zab_tree_counts now;
    zab_tree_count(solo.tree, &before);
    assert_ok(zab_submit(self->session, &(zab_op){.type = ZAB_DETACH}, NULL, NULL));
    now = before;
    for (int ms = 0; now.sessions == before.sessions; ms++) {
        ck_assert_int_lt(ms, EXPIRY_MS);
        solo_run(&solo, 1);
        zab_tree_count(solo.tree, &now);
    }
    solo.trace[0] = '\0';
}

static void expire_all(void)
{
    solo.now_us += UINT64_C(1000) * EXPIRY_MS;
    solo_run(&solo, 0);
    ck_assert_ptr_nonnull(strstr(solo.trace, "a:expired"));
}

static void expect_win_after_delay(const host *self)
{
    solo_run(&solo, DELAY_MS - MARGIN_MS);
    ck_assert(!holds(self));
    solo_run(&solo, UINT64_C(2) * MARGIN_MS);
    ck_assert(holds(self));
}

TEST_EACH(an_expired_holder_keeps_others_out_and_is_fenced, 0, KINDS)
{
    host_start(&a, delayed[_i]);
    zab_claim_options plain = delayed[_i];
    plain.delay_ms = 0;
    host_start(&b, plain);
    abandon(&a);
    zab_op check = {ZAB_CHECK, .path = a.grant.path};
    solo_submit(&c.user, ZAB_MULTI, .ops = &check, .op_count = 1);
    solo_expect(&solo, "c=ZAB_ENONODE");
    expect_win_after_delay(&b);
    ck_assert_uint_gt(b.grant.token, a.grant.token);
}

TEST_EACH(a_release_a_resignation_or_an_end_frees_it_at_once, 0, 3 * KINDS)
{
    host_start(&a, delayed[_i % KINDS]);
    host_start(&b, delayed[_i % KINDS]);
    solo_expect(&solo, "a:won");
    if (_i / KINDS == 0) {
        host_release(&a);
    } else if (_i / KINDS == 1) {
        zab_claim_resign(a.claim);
    } else {
        assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_END}, NULL, NULL));
    }
    solo_run(&solo, 0);
    ck_assert(holds(&b));
    (void)zab_claim_release(a.claim, NULL);
    a.claim = NULL;
    host_release(&b);
    hosts_expect_nothing_left();
}

TEST_EACH(an_expired_waiter_holds_nobody_up, 0, KINDS)
{
    host_start(&a, delayed[_i]);
    host_start(&b, delayed[_i]);
    host_start(&c, delayed[_i]);
    abandon(&b);
    host_release(&a);
    hosts_expect("a:lost a:left c:won");
}

TEST_EACH(a_holder_that_comes_back_waits_out_its_own_delay, 0, KINDS)
{
    host_start(&a, delayed[_i]);
    zab_zxid token = a.grant.token;
    expire_all();
    if (delayed[_i].kind != ZAB_CLAIM_LEADER) {
        host_release(&a);
        solo_run(&solo, 0);
        ck_assert_ptr_nonnull(strstr(solo.trace, "a:left"));
        host_start(&a, delayed[_i]);
    }
    expect_win_after_delay(&a);
    ck_assert_uint_gt(a.grant.token, token);
    host_release(&a);
    hosts_expect_nothing_left();
}

TEST_EACH(a_holder_whose_znode_is_deleted_leaves_no_delay, 0, KINDS)
{
    host_start(&a, delayed[_i]);
    host_start(&b, delayed[_i]);
    solo_submit(&c.user, ZAB_DELETE, .path = a.grant.path);
    solo_run(&solo, 0);
    ck_assert(!holds(&a) && holds(&b));
}

TEST(a_permit_counts_once_whether_held_or_delayed)
{
    zab_claim_options two = {.kind = ZAB_CLAIM_PERMIT, .count = 2, .delay_ms = DELAY_MS};
    host_start(&a, two);
    host_start(&b, two);
    host_start(&c, two);
    solo_expect(&solo, "a:won b:won");
    abandon(&a);
    expect_win_after_delay(&c);
}

TEST(a_downgrade_keeps_the_delay_for_writers_only)
{
    host_start(&a, delayed[2]);
    zab_claim *writer = a.claim;
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_READ, .within = writer});
    assert_ok(zab_claim_release(writer, NULL));
    solo_run(&solo, 0);
    ck_assert(holds(&a));
    abandon(&a);
    host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_READ});
    host_release(&b);
    host_start(&c, delayed[2]);
    hosts_expect("b:won b:lost b:left");
    expect_win_after_delay(&c);
}

TEST(an_observer_sees_no_leader_during_the_delay)
{
    host_start(&a, delayed[0]);
    host_start(&b, delayed[0]);
    host_start(&c, (zab_claim_options){.kind = ZAB_CLAIM_OBSERVER});
    ck_assert_uint_eq(c.grant.token, a.grant.token);
    abandon(&a);
    expect_win_after_delay(&c);
    ck_assert_uint_eq(c.grant.token, b.grant.token);
}

TEST_EACH(zookeeper_refuses_it_even_to_a_waiter, 0, KINDS)
{
    static classic_session classic;
    zab_claim_options plain = delayed[_i];
    plain.delay_ms = 0;
    host_start(&a, plain);
    b.user.session = classic_wrap(&classic, b.session);
    host_start(&b, delayed[_i]);
    solo_expect(&solo, "a:won b:ZAB_EUNSUPPORTED");
    host_release(&a);
    host_release(&b);
    hosts_expect("a:lost a:left b:left");
    hosts_expect_nothing_left();
}

TEST(bad_delays_are_refused)
{
    zab_claim_options options = {sizeof options, ZAB_CLAIM_MEMBER, "/x", .delay_ms = 1};
    for (; options.kind <= ZAB_CLAIM_OBSERVER; options.kind++) {
        options.count = options.kind == ZAB_CLAIM_BARRIER;
        assert_error(zab_claim_start(a.user.session, &options, &a.claim), ZAB_EINVAL);
    }
    options.kind = ZAB_CLAIM_LOCK;
    options.delay_ms = ZAB_DELAY_MAX_MS + 1;
    assert_error(zab_claim_start(a.user.session, &options, &a.claim), ZAB_ETOOBIG);
    options.delay_ms--;
    host_start(&a, options);
    solo_expect(&solo, "a:won");
}

static zab_zxid count_writes_to_win(zab_claim_options options, size_t lost_reply)
{
    zab_status status;
    hosts_close();
    hosts_open();
    a.failing_request = lost_reply;
    a.applies = true;
    host_start(&a, options);
    solo_run(&solo, SOLO_TIMEOUT_MS);
    ck_assert(holds(&a));
    zab_broadcast_status(zab_tree_broadcast(solo.tree), &status);
    return status.applied;
}

/* The last two requests make the twin, and watch the claim's own znode. A lost reply costs one
 * more entry, the check that settles it, and a second twin would cost two. */
TEST(a_twin_whose_reply_is_lost_is_not_made_again)
{
    zab_zxid writes = count_writes_to_win(delayed[0], 0);
    ck_assert_uint_eq(count_writes_to_win(delayed[0], a.requests - 1), writes + 1);
}

TEST_FIXTURE(hosts_open, hosts_close)
