/* The election recipe on a tree of one member. */
#include "test/unit/tree_solo.h"

#include <regex.h>
#include <stdio.h>
#include <zab/election.h>

typedef struct host {
    solo_user user;
    zab_election *election;
    zab_zxid token;
    char path[128];
    bool leaves_on_winning;
} host;

static tree_solo solo;
static host a;
static host b;
static host c;

static void open_solo(void)
{
    solo_open(&solo);
    a = b = c = (host){0};
    solo_connect(&solo, &a.user, "a");
    solo_connect(&solo, &b.user, "b");
    solo_connect(&solo, &c.user, "c");
}

static void close_solo(void)
{
    solo_close(&solo);
}

static void on_left(void *arg)
{
    solo_note(&solo, "%s:left", ((host *)arg)->user.name);
}

static void on_change(void *arg, const zab_grant *grant)
{
    host *self = arg;
    const char *verdict = grant->error != ZAB_OK ? zab_error_name(grant->error) : "lost";
    solo_note(&solo, "%s:%s", self->user.name, grant->held ? "won" : verdict);
    if (grant->held) {
        ck_assert_uint_gt(grant->held_until_us, solo.now_us);
        self->token = grant->token;
        (void)snprintf(self->path, sizeof self->path, "%s", grant->path);
        if (self->leaves_on_winning) {
            zab_election_leave(self->election, on_left);
        }
    }
}

static void join(host *self, const char *path)
{
    assert_ok(zab_election_join(self->user.session, path, self->user.name, on_change, self,
                                &self->election));
    solo_run(&solo, 0);
}

static void join_all(void)
{
    join(&a, "/app/vote");
    join(&b, "/app/vote");
    join(&c, "/app/vote");
    solo_expect(&solo, "a:won");
}

START_TEST(the_znode_is_curators_and_fences_writes)
{
    join(&a, "/app/deep/vote");
    regex_t layout;
    ck_assert_int_eq(regcomp(&layout,
                             "^/app/deep/vote/_c_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
                             "-latch-0000000000$",
                             REG_EXTENDED),
                     0);
    ck_assert_int_eq(regexec(&layout, a.path, 0, NULL, 0), 0);
    regfree(&layout);
    zab_op check = {ZAB_CHECK, ZAB_IF_CZXID, .path = a.path, .czxid = a.token};
    solo_submit(&b.user, ZAB_GET_DATA, .path = a.path);
    solo_submit(&b.user, ZAB_MULTI, .ops = &check, .op_count = 1);
    check.czxid--;
    solo_submit(&b.user, ZAB_MULTI, .ops = &check, .op_count = 1);
    solo_expect(&solo, "a:won b=ok(a) b=ok b=ZAB_EBADVERSION");
}
END_TEST

START_TEST(leadership_passes_down_the_line)
{
    zab_tree_counts counts;
    join_all();
    zab_tree_count(solo.tree, &counts);
    ck_assert_uint_eq(counts.watches, 5); /* each its own, and two the one ahead */
    ck_assert(zab_election_held(a.election, NULL) && !zab_election_held(b.election, NULL));
    zab_election_leave(b.election, on_left);
    solo_expect(&solo, "b:left");
    c.leaves_on_winning = true;
    zab_election_leave(a.election, on_left);
    solo_expect(&solo, "a:lost a:left c:won c:lost c:left");
    ck_assert_uint_gt(c.token, a.token);
    zab_tree_count(solo.tree, &counts);
    ck_assert_uint_eq(counts.watches, 0);
}
END_TEST

START_TEST(a_leader_whose_znode_is_deleted_goes_to_the_back)
{
    join_all();
    solo_submit(&c.user, ZAB_DELETE, .path = a.path);
    solo_expect(&solo, "a:lost c=ok b:won");
    solo_submit(&b.user, .type = ZAB_END);
    solo_expect(&solo, "b:closed b:lost b=ok c:won");
    zab_election_leave(c.election, NULL);
    solo_expect(&solo, "c:lost a:won");
}
END_TEST

START_TEST(a_grant_is_suspended_in_doubt)
{
    join_all();
    zab_zxid token = a.token;
    solo.stalled = true;
    assert_ok(zab_submit(c.user.session, &(zab_op){ZAB_CREATE, .path = "/x"}, NULL, NULL));
    solo_run(&solo, SOLO_TIMEOUT_MS * 2 / 3);
    solo_expect(&solo, "a:in-doubt a:lost b:in-doubt c:in-doubt");
    solo.stalled = false;
    solo_expect(&solo, "a:connected b:connected c:connected a:won");
    ck_assert_uint_eq(a.token, token);
}
END_TEST

START_TEST(a_paused_leader_can_tell_and_stands_again)
{
    join_all();
    zab_grant grant;
    ck_assert(zab_election_held(a.election, &grant));
    solo.now_us = grant.held_until_us;
    ck_assert(!zab_election_held(a.election, NULL));
    solo.now_us += 1000 * (uint64_t)SOLO_TIMEOUT_MS;
    solo_expect(&solo, "a:in-doubt a:lost b:in-doubt c:in-doubt a:expired b:expired c:expired "
                       "a:connected b:connected c:connected a:won");
    ck_assert_uint_gt(a.token, grant.token);
}
END_TEST

START_TEST(a_create_with_no_answer_leaves_no_twin_and_no_orphan)
{
    solo_submit(&a.user, ZAB_CREATE, .path = "/vote");
    solo_expect(&solo, "a=ok(/vote)");
    solo.stalled = true;
    join(&a, "/vote");
    solo_run(&solo, SOLO_TIMEOUT_MS * 2 / 3);
    if (_i == 1) {
        zab_election_leave(a.election, on_left);
    }
    solo_expect(&solo, "a:in-doubt b:in-doubt c:in-doubt");
    solo.stalled = false;
    solo_expect(&solo, _i == 1 ? "a:connected b:connected c:connected a:left"
                               : "a:connected b:connected c:connected a:won");
    solo_submit(&b.user, ZAB_GET_CHILDREN, .path = "/vote");
    solo_expect(&solo, _i == 1 ? "b=ok(0)" : "b=ok(1)");
}
END_TEST

START_TEST(a_refused_request_is_tried_again)
{
    join_all();
    while (zab_submit(a.user.session, &(zab_op){.type = ZAB_PING}, NULL, NULL) == ZAB_OK) {
    }
    zab_election_leave(a.election, on_left);
    solo_expect(&solo, "");
    solo_run(&solo, SOLO_TIMEOUT_MS / 8);
    solo_expect(&solo, "a:lost a:left b:won");
}
END_TEST

START_TEST(a_path_that_cannot_work_is_reported)
{
    const zab_acl read_only = {ZAB_MAY_READ, "world", "anyone"};
    solo_submit(&a.user, ZAB_CREATE, .path = "/closed", .acl = &read_only, .acl_count = 1);
    join(&a, "/closed/vote");
    join(&b, "/x//y");
    join(&c, "/");
    solo_expect(&solo, "a=ok(/closed) a:ZAB_ENOAUTH b:ZAB_EINVAL c:won");
    zab_election_leave(a.election, on_left);
    solo_expect(&solo, "a:left");
    assert_error(zab_election_join(a.user.session, "/x/", NULL, NULL, NULL, &a.election),
                 ZAB_EINVAL);
    ck_assert_ptr_null(a.election);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, open_solo, close_solo);
    tcase_add_test(tests, the_znode_is_curators_and_fences_writes);
    tcase_add_test(tests, leadership_passes_down_the_line);
    tcase_add_test(tests, a_leader_whose_znode_is_deleted_goes_to_the_back);
    tcase_add_test(tests, a_grant_is_suspended_in_doubt);
    tcase_add_test(tests, a_paused_leader_can_tell_and_stands_again);
    tcase_add_loop_test(tests, a_create_with_no_answer_leaves_no_twin_and_no_orphan, 0, 2);
    tcase_add_test(tests, a_refused_request_is_tried_again);
    tcase_add_test(tests, a_path_that_cannot_work_is_reported);
}
