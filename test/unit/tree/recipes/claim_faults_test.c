/* Every kind of claim, with each of its requests, replies and allocations lost in turn. */
#include "test/unit/tree/recipes/hosts.h"

#include <string.h>

static const zab_claim_options kinds[] = {
    {.kind = ZAB_CLAIM_LEADER},
    {.kind = ZAB_CLAIM_LOCK},
    {.kind = ZAB_CLAIM_READ},
    {.kind = ZAB_CLAIM_WRITE},
    {.kind = ZAB_CLAIM_PERMIT, .count = 1},
    {.kind = ZAB_CLAIM_LOCK, .delay_ms = 60000},
    {.kind = ZAB_CLAIM_PERMIT, .count = 1, .delay_ms = 60000},
    {.kind = ZAB_CLAIM_MEMBER, .name = "m"},
    {.kind = ZAB_CLAIM_MEMBER},
    {.kind = ZAB_CLAIM_BARRIER, .count = 2},
};

enum { KINDS = ZAB_COUNT_OF(kinds), RETRY_MS = SOLO_TIMEOUT_MS / 2 };

typedef enum story { SERVED, CANCELLED, TIMED_OUT, STORIES } story;

static uint64_t count_ephemerals(void)
{
    zab_tree_counts counts;
    zab_tree_count(solo.tree, &counts);
    return counts.ephemerals;
}

static void release_and_wait(host *self)
{
    if (self->claim != NULL) {
        host_release(self);
    }
    solo_run(&solo, RETRY_MS);
}

/* Host a makes the parents and is first; or it is second, and gives up. */
static void play(zab_claim_options options, story which)
{
    bool barrier = options.kind == ZAB_CLAIM_BARRIER;
    uint64_t held = options.delay_ms > 0 ? 2 : 1; /* the znodes of one holder */
    if (which == SERVED) {
        host_start(&a, options);
        solo_run(&solo, RETRY_MS);
        ck_assert_uint_eq(count_ephemerals(), held);
        host_start(&b, options);
        solo_run(&solo, RETRY_MS);
        ck_assert(zab_claim_held(a.claim, NULL));
        release_and_wait(&a);
        ck_assert(zab_claim_held(b.claim, NULL));
    } else {
        options.count += barrier;
        host_start(&b, options);
        options.timeout_ms = which == TIMED_OUT;
        host_start(&a, options);
        solo_run(&solo, which == TIMED_OUT ? RETRY_MS : 0);
        ck_assert(which != TIMED_OUT || zab_claim_held(a.claim, NULL) ||
                  count_ephemerals() == held);
        release_and_wait(&a);
        ck_assert_uint_eq(count_ephemerals(), held);
    }
    release_and_wait(&b);
    hosts_sort_trace();
    ck_assert_msg(strstr(solo.trace, "a:left b") && !strstr(solo.trace, "left("), "%s", solo.trace);
    hosts_expect_nothing_left();
}

TEST_EACH(any_request_or_reply_may_be_lost, 0, 2 * KINDS * STORIES)
{
    size_t failing = 0;
    do {
        hosts_open();
        a.failing_request = ++failing;
        a.applies = _i % 2 != 0;
        play(kinds[_i / 2 % KINDS], (story)(_i / 2 / KINDS));
        hosts_close();
    } while (a.requests >= failing);
    ck_assert_uint_gt(failing, 4);
}

TEST_EACH(a_nested_claim_survives_a_lost_reply, 0, 2)
{
    size_t failing = 0;
    do {
        hosts_open();
        host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_WRITE});
        b.user.session = a.user.session;
        a.requests = 0;
        a.failing_request = ++failing;
        a.applies = _i != 0;
        host_start(&b, (zab_claim_options){.kind = ZAB_CLAIM_READ, .within = a.claim});
        solo_run(&solo, RETRY_MS);
        hosts_expect("a:won b:won");
        ck_assert_uint_eq(count_ephemerals(), 2);
        hosts_close();
    } while (a.requests >= failing);
}

TEST_EACH(a_lost_reply_of_the_session_itself_leaves_no_twin_and_no_orphan, 0, 2)
{
    hosts_open();
    solo_submit(&a.user, ZAB_CREATE, .path = "/vote");
    solo_run(&solo, 0);
    solo.stalled = true;
    host_start(&a, (zab_claim_options){.kind = ZAB_CLAIM_LEADER, .path = "/vote"});
    solo_run(&solo, SOLO_TIMEOUT_MS * 2 / 3);
    if (_i == 1) {
        host_release(&a);
    }
    solo_expect(&solo, "a=ok(/vote) a:in-doubt b:in-doubt c:in-doubt");
    solo.stalled = false;
    hosts_expect(_i == 1 ? "a:connected a:left b:connected c:connected"
                         : "a:connected a:won b:connected c:connected");
    ck_assert_uint_eq(count_ephemerals(), _i != 1);
    hosts_close();
}

/* Unless the replica halts, a claim that was accepted is served, and leaves nothing. */
TEST_EACH(any_allocation_may_fail, 0, KINDS)
{
    zab_claim_options options = kinds[_i];
    options.size = sizeof options;
    options.path = "/app/x";
    options.count = options.count != 0;
    options.timeout_ms = 100 * SOLO_TIMEOUT_MS;
    long failing = 0;
    long served = 0;
    do {
        hosts_open();
        solo.heap.fail_at = solo.heap.made + ++failing;
        int error = zab_claim_start(a.user.session, &options, &a.claim);
        ck_assert(error == ZAB_OK || (error == ZAB_ENOMEM && a.claim == NULL));
        solo_run(&solo, SOLO_TIMEOUT_MS);
        bool held = error == ZAB_OK && zab_claim_held(a.claim, NULL);
        (void)zab_claim_release(a.claim, NULL);
        a.claim = NULL;
        solo_run(&solo, SOLO_TIMEOUT_MS);
        zab_status status;
        zab_broadcast_status(zab_tree_broadcast(solo.tree), &status);
        ck_assert(status.role == ZAB_HALTED ||
                  (held == (error == ZAB_OK) && count_ephemerals() == 0));
        served += held && solo.heap.made >= solo.heap.fail_at;
        hosts_close();
    } while (solo.heap.made >= solo.heap.fail_at);
    ck_assert_int_gt(served, 0);
}

/* The second loses each reply in turn, and then gives up or waits for its turn. */
TEST_EACH(a_member_never_takes_the_znode_of_a_namesake_in_its_own_session, 0, 8)
{
    zab_claim_options options = {.size = sizeof options, ZAB_CLAIM_MEMBER, "/app/x", .name = "m"};
    zab_claim *second;
    hosts_open();
    host_start(&a, options);
    a.failing_request = a.requests + 1 + (size_t)_i / 2;
    a.applies = true;
    assert_ok(zab_claim_start(a.user.session, &options, &second));
    solo_run(&solo, RETRY_MS);
    ck_assert(zab_claim_held(a.claim, NULL) && !zab_claim_held(second, NULL));
    a.failing_request = 0;
    if (_i % 2 == 0) {
        host_release(&a);
        solo_run(&solo, 0);
        ck_assert(zab_claim_held(second, NULL));
    }
    assert_ok(zab_claim_release(second, NULL));
    solo_run(&solo, RETRY_MS);
    hosts_expect(_i % 2 == 0 ? "a:won a:lost a:left" : "a:won");
    hosts_close();
}
