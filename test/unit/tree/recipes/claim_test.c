/* Claims on a tree of one member, on a clock that the test moves. */
#include "test/unit/tree/recipes/hosts.h"

#include <regex.h>
#include <stdio.h>
#include <string.h>

#define UUID "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"

/* Each kind that excludes others, with what makes it do so. */
static const struct {
    zab_claim_options options;
    const char *layout;
    bool stands_again;
} exclusive[] = {
    {{.kind = ZAB_CLAIM_LEADER}, "^/app/x/_c_" UUID "-latch-0{10}$", true},
    {{.kind = ZAB_CLAIM_LOCK}, "^/app/x/_c_" UUID "-lock-0{10}$", false},
    {{.kind = ZAB_CLAIM_WRITE}, "^/app/x/_c_" UUID "-__WRIT__0{10}$", false},
    {{.kind = ZAB_CLAIM_PERMIT, .count = 1}, "^/app/x/leases/_c_" UUID "-lease-0{10}$", false},
    {{.kind = ZAB_CLAIM_MEMBER, .name = "m"}, "^/app/x/m$", true},
};

enum { EXCLUSIVE = sizeof exclusive / sizeof *exclusive, IN_LINE = EXCLUSIVE - 1 };

static void start_all(int i)
{
    host_start(&a, exclusive[i].options);
    host_start(&b, exclusive[i].options);
    host_start(&c, exclusive[i].options);
    solo_expect(&solo, "a:won");
}

TEST_EACH(the_znode_is_curators_and_fences_writes, 0, EXCLUSIVE)
{
    host_start(&a, exclusive[_i].options);
    regex_t layout;
    ck_assert_int_eq(regcomp(&layout, exclusive[_i].layout, REG_EXTENDED), 0);
    ck_assert_msg(regexec(&layout, a.grant.path, 0, NULL, 0) == 0, "%s", a.grant.path);
    regfree(&layout);
    zab_grant old = a.grant;
    zab_op check = {ZAB_CHECK, _i < IN_LINE ? 0 : ZAB_IF_CZXID, old.path,
                    .czxid = _i < IN_LINE ? 0 : old.token};
    solo_submit(&b.user, ZAB_MULTI, .ops = &check, .op_count = 1);
    solo_expect(&solo, "a:won b=ok");
    host_release(&a);
    solo_expect(&solo, "a:lost a:left");

    solo_run(&solo, 180000); /* the containers go, and the numbers start again */
    solo_submit(&b.user, ZAB_EXISTS, .path = "/app");
    solo_expect(&solo, "b=ZAB_ENONODE");
    host_start(&a, exclusive[_i].options);
    ck_assert_uint_gt(a.grant.token, old.token);
    solo_submit(&b.user, ZAB_MULTI, .ops = &check, .op_count = 1);
    solo_expect(&solo, _i < IN_LINE ? "a:won b=ZAB_ENONODE" : "a:won b=ZAB_EBADVERSION");
}

TEST_EACH(it_passes_down_the_line, 0, EXCLUSIVE)
{
    start_all(_i);
    ck_assert(zab_claim_held(a.claim, NULL) && !zab_claim_held(b.claim, NULL));
    host_release(&b);
    solo_expect(&solo, "b:left");
    c.releases_on_winning = true;
    host_release(&a);
    solo_run(&solo, 0);
    ck_assert_ptr_nonnull(strstr(solo.trace, "c:won c:lost c:left"));
    ck_assert_ptr_eq(strstr(solo.trace, "a:lost"), solo.trace);
    ck_assert_uint_gt(c.grant.token, a.grant.token);
    hosts_expect_nothing_left();
}

TEST_EACH(a_release_costs_the_same_however_many_wait, 0, IN_LINE)
{
    enum { WAITERS = 40 };
    zab_claim *claims[WAITERS];
    zab_claim_options options = exclusive[_i].options;
    options.size = sizeof options;
    options.path = "/app/x";
    for (size_t i = 0; i < WAITERS; i++) {
        assert_ok(zab_claim_start(a.user.session, &options, &claims[i]));
        solo_run(&solo, 0);
    }
    for (size_t i = 0; i < WAITERS; i++) {
        ck_assert(zab_claim_held(claims[i], NULL));
        ck_assert(i + 1 == WAITERS || !zab_claim_held(claims[i + 1], NULL));
        a.requests = 0;
        assert_ok(zab_claim_release(claims[i], NULL));
        solo_run(&solo, 0);
        ck_assert_uint_le(a.requests, options.kind == ZAB_CLAIM_PERMIT ? 11 : 5);
    }
    hosts_expect_nothing_left();
}

TEST_EACH(a_holder_whose_znode_is_deleted_is_told, 0, IN_LINE)
{
    start_all(_i);
    solo_submit(&c.user, ZAB_DELETE, .path = a.grant.path);
    bool again = exclusive[_i].stands_again;
    solo_expect(&solo, again ? "a:lost c=ok b:won" : "a:ZAB_ELOST c=ok b:won");
    solo_submit(&b.user, .type = ZAB_END);
    solo_expect(&solo, "b:closed b:ZAB_ECLOSED b=ok c:won");
    assert_error(zab_claim_release(b.claim, NULL), ZAB_ECLOSED);
    b.claim = NULL;
    host_release(&c);
    solo_expect(&solo, again ? "c:lost c:left a:won" : "c:lost c:left");
}

TEST_EACH(a_grant_is_suspended_in_doubt, 0, EXCLUSIVE)
{
    start_all(_i);
    zab_zxid token = a.grant.token;
    solo.stalled = true;
    assert_ok(zab_submit(c.user.session, &(zab_op){ZAB_CREATE, .path = "/x"}, NULL, NULL));
    solo_run(&solo, SOLO_TIMEOUT_MS * 2 / 3);
    solo_expect(&solo, "a:in-doubt a:lost b:in-doubt c:in-doubt");
    solo.stalled = false;
    hosts_expect("a:connected a:won b:connected c:connected");
    ck_assert_uint_eq(a.grant.token, token);
}

TEST_EACH(after_expiry_a_lock_is_lost_but_its_waiters_go_on, 0, EXCLUSIVE)
{
    host_start(&a, exclusive[_i].options);
    zab_grant grant;
    ck_assert(zab_claim_held(a.claim, &grant));
    ck_assert_str_eq(grant.path, a.grant.path);
    if (!exclusive[_i].stands_again) {
        host_start(&b, exclusive[_i].options);
    }
    solo_expect(&solo, "a:won");
    solo.now_us = grant.held_until_us;
    ck_assert(!zab_claim_held(a.claim, NULL));
    solo.now_us += 1000 * (uint64_t)SOLO_TIMEOUT_MS;
    solo_expect(&solo, exclusive[_i].stands_again
                           ? "a:in-doubt a:lost b:in-doubt c:in-doubt a:expired b:expired "
                             "c:expired a:connected b:connected c:connected a:won"
                           : "a:in-doubt a:lost b:in-doubt c:in-doubt a:expired a:ZAB_ELOST "
                             "b:expired c:expired a:connected b:connected c:connected b:won");
    ck_assert_uint_gt((exclusive[_i].stands_again ? a : b).grant.token, grant.token);
}

TEST_EACH(a_time_out_comes_on_time_and_leaves_the_line, 0, EXCLUSIVE)
{
    zab_claim_options brief = exclusive[_i].options;
    brief.timeout_ms = 101;
    host_start(&a, brief);
    host_start(&b, brief);
    host_start(&c, exclusive[_i].options);
    solo_run(&solo, 100);
    solo_expect(&solo, "a:won");
    solo_run(&solo, 1);
    solo_expect(&solo, "b:ZAB_ETIMEDOUT");
    host_release(&a);
    solo_expect(&solo, "a:lost a:left c:won");
}

TEST(a_time_out_needs_no_quorum)
{
    solo.stalled = true;
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_LOCK, .timeout_ms = 7});
    solo_run(&solo, 7);
    solo_expect(&solo, "a:ZAB_ETIMEDOUT");
    solo.stalled = false;
    host_release(&a);
    solo_expect(&solo, "a:left");
    hosts_expect_nothing_left();
}

TEST(a_leader_resigns_and_an_observer_follows)
{
    host_start(&c, (zab_claim_options){.kind = ZAB_CLAIM_OBSERVER});
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_LEADER, .name = "ann"});
    host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_LEADER, .name = "bo"});
    hosts_expect("a:won c:won");
    ck_assert_str_eq(c.grant.name, "ann");
    ck_assert_uint_eq(c.grant.token, a.grant.token);
    zab_claim_resign(a.claim);
    ck_assert(!zab_claim_held(a.claim, NULL));
    hosts_expect("a:lost b:won c:won");
    ck_assert_str_eq(c.grant.name, "bo");
    ck_assert_str_eq(c.grant.path, b.grant.path);
    host_release(&b);
    hosts_expect("a:won b:lost b:left c:won");
    host_release(&a);
    hosts_expect("a:lost a:left c:lost");
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_LEADER});
    hosts_expect("a:won c:won");
}

TEST(a_lock_that_resigns_has_ended)
{
    start_all(1);
    zab_claim_resign(b.claim);
    zab_claim_resign(a.claim);
    hosts_expect("a:ZAB_ELOST b:ZAB_ELOST c:won");
}

TEST(readers_share_and_do_not_pass_a_waiting_writer)
{
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_READ});
    host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_READ});
    host_start(&c, (zab_claim_options){.kind = ZAB_CLAIM_WRITE});
    host_release(&b);
    hosts_expect("a:won b:won b:lost b:left");
    ck_assert_ptr_nonnull(strstr(a.grant.path, "-__READ__0000000000"));
    host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_READ});
    host_release(&a);
    hosts_expect("a:lost a:left c:won");
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_READ});
    host_release(&c);
    hosts_expect("a:won b:won c:lost c:left");
}

TEST_EACH(a_lock_is_entered_again_past_its_waiters, 0, 8)
{
    static const zab_claim_kind kinds[][3] = {{ZAB_CLAIM_LOCK, ZAB_CLAIM_LOCK, ZAB_CLAIM_LOCK},
                                              {ZAB_CLAIM_WRITE, ZAB_CLAIM_WRITE, ZAB_CLAIM_READ},
                                              {ZAB_CLAIM_WRITE, ZAB_CLAIM_READ, ZAB_CLAIM_WRITE},
                                              {ZAB_CLAIM_READ, ZAB_CLAIM_READ, ZAB_CLAIM_WRITE}};
    host_start(&a, (zab_claim_options){.kind = kinds[_i / 2][0]});
    host_start(&c, (zab_claim_options){.kind = kinds[_i / 2][2]});
    b.user.session = a.user.session;
    host_start(&b, (zab_claim_options){.kind = kinds[_i / 2][1], .within = a.claim});
    hosts_expect("a:won b:won");
    ck_assert_uint_eq(b.grant.token, a.grant.token);
    host_release(_i % 2 ? &a : &b);
    hosts_expect(_i % 2 ? "a:lost a:left" : "b:lost b:left");
    host_release(_i % 2 ? &b : &a);
    hosts_expect(_i % 2 ? "b:lost b:left c:won" : "a:lost a:left c:won");
    ck_assert_uint_gt(c.grant.token, a.grant.token);
}

TEST(a_lock_that_has_gone_cannot_be_entered_again)
{
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_LOCK});
    solo_submit(&a.user, ZAB_DELETE, .path = a.grant.path);
    b.user.session = a.user.session;
    host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_LOCK, .within = a.claim});
    solo_expect(&solo, "a:won a:ZAB_ELOST a=ok b:ZAB_ELOST");
    zab_claim_options again = {sizeof again, ZAB_CLAIM_LOCK, "/app/x", .within = a.claim};
    assert_error(zab_claim_start(a.user.session, &again, &c.claim), ZAB_ELOST);
}

TEST_EACH(any_permit_that_is_returned_serves_the_next, 0, 2)
{
    zab_claim_options permit = {.kind = ZAB_CLAIM_PERMIT, .count = 2};
    host_start(&a, permit);
    host_start(&b, permit);
    host_start(&c, permit);
    hosts_expect("a:won b:won");
    host_release(_i ? &a : &b);
    hosts_expect(_i ? "a:lost a:left c:won" : "b:lost b:left c:won");
    solo_submit(&a.user, ZAB_GET_CHILDREN, .path = "/app/x/locks");
    solo_expect(&solo, "a=ok(0)");
}

TEST(a_group_lists_its_members_and_their_data)
{
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_MEMBER, .name = "a", .data = {"v", 1}});
    host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_MEMBER});
    solo_submit(&c.user, ZAB_GET_CHILDREN, .path = "/app/x");
    solo_submit(&c.user, ZAB_GET_DATA, .path = "/app/x/a");
    solo_expect(&solo, "a:won b:won c=ok(2) c=ok(v)");
}

static const zab_claim_options trio = {.kind = ZAB_CLAIM_BARRIER, .count = 3};

static void enter_all(void)
{
    host_start(&a, trio);
    host_start(&b, trio);
    hosts_expect("");
    host_start(&c, trio);
    hosts_expect("a:won b:won c:won");
}

TEST(a_barrier_is_entered_and_left_together_round_after_round)
{
    for (int round = 0; round < 12; round++) { /* the names, and so who stays last, are random */
        zab_zxid token = a.grant.token;
        enter_all();
        ck_assert(a.grant.token > token && a.grant.token == c.grant.token);
        host_release(&a);
        host_release(&b);
        hosts_expect("a:lost b:lost");
        host_release(&c);
        hosts_expect("a:left b:left c:lost c:left");
        hosts_expect_nothing_left();
    }
}

TEST(a_barrier_bounds_both_waits)
{
    zab_claim_options brief = trio;
    brief.timeout_ms = 50;
    host_start(&a, brief);
    solo_run(&solo, 50);
    host_release(&a);
    hosts_expect("a:ZAB_ETIMEDOUT a:left");
    host_start(&b, trio);
    host_start(&c, trio);
    hosts_expect("");
    host_start(&a, brief);
    solo_run(&solo, 70);
    host_release(&a);
    solo_run(&solo, 49);
    hosts_expect("a:won a:lost b:won c:won");
    solo_run(&solo, 1);
    hosts_expect("a:left(ZAB_ETIMEDOUT)");
}

TEST(a_round_in_which_all_died_opens_no_later_one)
{
    solo_submit(&a.user, ZAB_CREATE, .path = "/app");
    solo_submit(&a.user, ZAB_CREATE, .path = "/app/x");
    solo_submit(&a.user, ZAB_CREATE, .path = "/app/x/ready");
    solo_expect(&solo, "a=ok(/app) a=ok(/app/x) a=ok(/app/x/ready)");
    enter_all();
}

TEST_EACH(a_refused_request_is_tried_again, 0, IN_LINE)
{
    start_all(_i);
    while (zab_submit(a.user.session, &(zab_op){.type = ZAB_PING}, NULL, NULL) == ZAB_OK) {
    }
    host_release(&a);
    solo_expect(&solo, "");
    solo_run(&solo, SOLO_TIMEOUT_MS / 8);
    hosts_expect("a:lost a:left b:won");
}

TEST(what_the_tree_refuses_is_reported)
{
    const zab_acl read_only = {ZAB_MAY_READ, "world", "anyone"};
    solo_submit(&a.user, ZAB_CREATE, .path = "/closed", .acl = &read_only, .acl_count = 1);
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_LOCK, .path = "/closed/x"});
    host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_LOCK, .path = "/x//y"});
    host_start(&c, (zab_claim_options){.kind = ZAB_CLAIM_LOCK, .path = "/"});
    solo_expect(&solo, "a=ok(/closed) a:ZAB_ENOAUTH b:ZAB_EINVAL c:won");
    solo_submit(&a.user, ZAB_SET_ACL, .path = "/", .acl = &read_only, .acl_count = 1);
    solo_expect(&solo, "a=ok");
    host_release(&a);
    host_release(&c);
    hosts_expect("a:left c:lost c:left(ZAB_ENOAUTH)");
}

TEST(bad_options_are_refused_and_the_longest_good_ones_work)
{
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_READ});
    const size_t size = sizeof(zab_claim_options);
    const zab_claim_options bad[] = {
        {0, ZAB_CLAIM_LOCK, .path = "/x"},
        {size, .path = "/x"},
        {size, .kind = ZAB_CLAIM_LOCK},
        {size, ZAB_CLAIM_LOCK, .path = "x"},
        {size, ZAB_CLAIM_LOCK, .path = "/x/"},
        {size, ZAB_CLAIM_LOCK, "/x", .count = 2},
        {size, ZAB_CLAIM_LOCK, "/x", .data = {"v", 1}},
        {size, ZAB_CLAIM_PERMIT, .path = "/x"},
        {size, ZAB_CLAIM_BARRIER, "/", .count = 2},
        {size, ZAB_CLAIM_MEMBER, "/x", .name = "a/b"},
        {size, ZAB_CLAIM_WRITE, "/app/x", .within = a.claim},
        {size, ZAB_CLAIM_READ, "/app/y", .within = a.claim},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_error(zab_claim_start(a.user.session, &bad[i], &b.claim), ZAB_EINVAL);
        ck_assert_ptr_null(b.claim);
    }
    char path[ZAB_CLAIM_PATH_MAX + 2] = "/";
    char name[ZAB_CLAIM_NAME_MAX + 1] = "";
    memset(path + 1, 'p', ZAB_CLAIM_PATH_MAX);
    memset(name, 'n', ZAB_CLAIM_NAME_MAX);
    zab_claim_options longest = {size, ZAB_CLAIM_MEMBER, path, .name = name};
    assert_error(zab_claim_start(b.user.session, &longest, &b.claim), ZAB_ETOOBIG);
    path[ZAB_CLAIM_PATH_MAX] = '\0';
    host_start(&b, longest);
    hosts_expect("a:won b:won");
    ck_assert_uint_eq(strlen(b.grant.path), sizeof b.grant.path - 1);
}

TEST_FIXTURE(hosts_open, hosts_close)
