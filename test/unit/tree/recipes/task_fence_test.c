/* Tasks with a fence. Host a holds the claim, and b does the tasks. */
#include "test/unit/tree/recipes/hosts.h"

#include <string.h>
#include <zab/task.h>

TEST_FIXTURE(hosts_open, hosts_close)

static const zab_task_options writers[] = {{.kind = ZAB_TASK_CREATE, .path = "/x/y/z"},
                                           {.kind = ZAB_TASK_ADD, .path = "/count", .amount = 1},
                                           {.kind = ZAB_TASK_PUT, .path = "/queue"},
                                           {.kind = ZAB_TASK_PUT, .path = "/queue"},
                                           {.kind = ZAB_TASK_TAKE, .path = "/queue"},
                                           {.kind = ZAB_TASK_DELETE, .path = "/x"},
                                           {.kind = ZAB_TASK_CREATE, .path = "/w/v"}};

static int outcome;
static int64_t count;

static void on_done(void *arg, const zab_task_result *result)
{
    *(int *)arg = result->error;
    count = result->count != 0 ? result->count : count;
}

static int start(zab_task_options options, const zab_grant *fence, int *error)
{
    options.size = sizeof options;
    options.fence = fence;
    *error = ZAB_EBUSY;
    return zab_task_start(b.user.session, &options, on_done, error, NULL);
}

static int run(zab_task_options options, const zab_grant *fence)
{
    assert_ok(start(options, fence, &outcome));
    solo_run(&solo, 1000);
    return outcome;
}

static zab_tree_counts counts(void)
{
    zab_tree_counts now;
    solo_run(&solo, 0);
    zab_tree_count(solo.tree, &now);
    return now;
}

/* A named member has the same path when it registers again. */
static const zab_claim_options claims[] = {{.kind = ZAB_CLAIM_LEADER},
                                           {.kind = ZAB_CLAIM_MEMBER},
                                           {.kind = ZAB_CLAIM_MEMBER, .name = "ann"}};

TEST_EACH(a_fenced_task_writes_only_until_the_claim_has_passed_on, 0, 3)
{
    host_start(&a, claims[_i]);
    zab_grant old = a.grant;
    for (size_t i = 0; i < ZAB_COUNT_OF(writers); i++) {
        assert_ok(run(writers[i], &old));
    }
    ck_assert_int_eq(count, 1);
    zab_claim_resign(a.claim);
    zab_tree_counts before = counts();
    ck_assert_uint_gt(a.grant.token, old.token);
    for (size_t i = 0; i < ZAB_COUNT_OF(writers); i++) {
        zab_task_options options = writers[i];
        options.path = options.kind == ZAB_TASK_DELETE ? "/w" : options.path;
        assert_error(run(options, &old), ZAB_ELOST);
        ck_assert_uint_eq(counts().znodes, before.znodes);
    }
    assert_ok(run(writers[1], &a.grant));
    ck_assert_int_eq(count, 2);
}

TEST(a_taker_that_was_deposed_while_it_waited_leaves_the_item)
{
    int waiter;
    host_start(&a, claims[0]);
    assert_ok(start(writers[4], &a.grant, &waiter));
    solo_run(&solo, 0);
    host_release(&a);
    assert_ok(run(writers[2], NULL));
    assert_error(waiter, ZAB_ELOST);
    assert_ok(run(writers[4], NULL));
}

TEST(a_write_that_applied_is_found_though_the_claim_has_passed_on_since)
{
    host_start(&a, claims[0]);
    assert_ok(run(writers[1], NULL));
    b.applies = true;
    b.failing_request = b.requests + 2; /* after its watch of the session */
    assert_ok(start(writers[1], &a.grant, &outcome));
    while (outcome == ZAB_EBUSY && b.requests < b.failing_request) {
        (void)zab_broadcast_process(zab_tree_broadcast(solo.tree));
    }
    assert_ok(zab_submit(b.session, &(zab_op){ZAB_DELETE, .path = a.grant.path}, NULL, NULL));
    solo_run(&solo, 1000);
    ck_assert(b.done != NULL);
    assert_ok(outcome);
    ck_assert_int_eq(count, 2);
}

/* An add that overflows reads the counter and writes it back, and such adds are combined. */
TEST(a_fenced_add_does_not_ride_with_another)
{
    host_start(&a, claims[0]);
    zab_grant old = a.grant;
    zab_task_options add = {.kind = ZAB_TASK_ADD, .path = "/count", .amount = INT64_MAX};
    assert_ok(run(add, NULL));
    int errors[2];
    assert_ok(start(add, NULL, &errors[0]));
    assert_ok(start(add, &old, &errors[1]));
    size_t first = b.requests;
    while (b.requests < first + 2) { /* until both have tried the short way */
        (void)zab_broadcast_process(zab_tree_broadcast(solo.tree));
    }
    assert_ok(zab_submit(b.session, &(zab_op){ZAB_DELETE, .path = old.path}, NULL, NULL));
    solo_run(&solo, 1000);
    assert_ok(errors[0]);
    assert_error(errors[1], ZAB_ELOST);
}

/* It may also be refused at its start, and the tree may halt. */
TEST_EACH(a_fenced_add_applies_once_whichever_allocation_fails, 1, 60)
{
    host_start(&a, claims[2]);
    solo.heap.fail_at = solo.heap.made + _i;
    int error = start(writers[1], &a.grant, &outcome);
    solo_run(&solo, 2000);
    solo.heap.fail_at = 0;
    zab_status status;
    zab_broadcast_status(zab_tree_broadcast(solo.tree), &status);
    if (error != ZAB_OK || status.role == ZAB_HALTED) {
        assert_error(error != ZAB_OK ? error : status.error, ZAB_ENOMEM);
        return;
    }
    assert_ok(outcome);
    ck_assert_int_eq(count, 1);
}

TEST(a_fence_that_cannot_work_is_refused)
{
    host_start(&a, claims[0]);
    zab_task_options reader = {.kind = ZAB_TASK_COUNT, .path = "/count"};
    assert_error(start(reader, &a.grant, &outcome), ZAB_EINVAL);
    assert_error(start(writers[0], &(zab_grant){.held = false}, &outcome), ZAB_ELOST);
    assert_error(start(writers[0], &(zab_grant){.held = true}, &outcome), ZAB_EINVAL);
}
