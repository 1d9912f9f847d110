/* Tasks on a clock that the test drives. */
#include "test/unit/tree/replica/solo.h"

#include "zab/base/env.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <zab/recipes.h>

enum { DOUBT_MS = SOLO_TIMEOUT_MS * 3 / 4 };

static tree_solo solo;
static solo_user a;
static solo_user b;

static void begin(void)
{
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    solo_connect(&solo, &b, "b");
}

static void end(void)
{
    solo_close(&solo);
}

static void on_done(void *arg, const zab_task_result *result)
{
    const solo_user *user = arg;
    const char *error = result->error != ZAB_OK ? zab_error_name(result->error) : "ok";
    if (result->item.size > 0) {
        solo_note(&solo, "%s=%s(%.*s)", user->name, error, (int)result->item.size,
                  (const char *)result->item.data);
    } else if (result->count != 0) {
        solo_note(&solo, "%s=%s(%" PRId64 ")", user->name, error, result->count);
    } else {
        solo_note(&solo, "%s=%s", user->name, error);
    }
}

#define OPTIONS(...) (&(zab_task_options){.size = sizeof(zab_task_options), __VA_ARGS__})
#define start(user, ...)                                                                           \
    assert_ok(zab_task_start((user)->session, OPTIONS(__VA_ARGS__), on_done, user, NULL))

static void put(const char *text)
{
    assert_ok(zab_task_start(a.session, OPTIONS(ZAB_TASK_PUT, "/q", {text, strlen(text)}), NULL,
                             NULL, NULL));
}

static zab_tree_counts counts(void)
{
    zab_tree_counts now;
    solo_run(&solo, 0);
    zab_tree_count(solo.tree, &now);
    return now;
}

static void expect_tidy(void)
{
    ck_assert_uint_eq(counts().ephemerals, 0);
    ck_assert_uint_eq(counts().watches, 0);
}

/* For a test in which the sessions' events have no fixed order. */
static void expect_word(const char *word)
{
    ck_assert_msg(strstr(solo.trace, word) != NULL, "no %s in: %s", word, solo.trace);
    solo.trace[0] = '\0';
}

TEST(create_makes_parents_and_tells_if_the_znode_was_there)
{
    start(&a, ZAB_TASK_CREATE, "/x/y/z", {"v", 1});
    start(&b, ZAB_TASK_CREATE, "/x/y/z", {"w", 1});
    solo_expect(&solo, "a=ok b=ZAB_EEXISTS");
    solo_submit(&a, ZAB_GET_DATA, .path = "/x/y/z");
    start(&a, ZAB_TASK_CREATE, "/x/e", .flags = ZAB_EPHEMERAL);
    solo_expect(&solo, "a=ok(v) a=ok");
    start(&a, ZAB_TASK_CREATE, "/x/e/f/g");
    solo_expect(&solo, "a=ZAB_EEPHEMERAL");
}

TEST(a_full_tree_ends_each_task_that_would_grow_it)
{
    const zab_task_options tasks[] = {
        *OPTIONS(ZAB_TASK_CREATE, "/x/y"), *OPTIONS(ZAB_TASK_ADD, "/c/n", .amount = 1),
        *OPTIONS(ZAB_TASK_PUT, "/q", {"v", 1}), *OPTIONS(ZAB_TASK_TAKE, "/q")};
    end();
    solo = (tree_solo){.capacity_bytes = 1};
    assert_ok(solo_try_open(&solo));
    solo_connect(&solo, &a, "a");
    for (size_t i = 0; i < ZAB_COUNT_OF(tasks); i++) {
        assert_ok(zab_task_start(a.session, &tasks[i], on_done, &a, NULL));
        solo_expect(&solo, "a=ZAB_EFULL");
    }
    expect_tidy();
}

TEST(delete_takes_a_deep_and_wide_tree_while_another_creates)
{
    uint64_t before = counts().znodes;
    char path[2 * ZAB_DEPTH_MAX + 1] = "";
    for (size_t i = 0; i < ZAB_DEPTH_MAX; i++) {
        path[2 * i] = '/';
        path[2 * i + 1] = 'd';
    }
    start(&a, ZAB_TASK_CREATE, path);
    solo_expect(&solo, "a=ok");
    for (int i = 0; i < 300; i++) {
        (void)snprintf(path, sizeof path, "/d/w%d%s", i, i % 7 == 0 ? "/x/y" : "");
        assert_ok(zab_task_start(b.session, OPTIONS(ZAB_TASK_CREATE, path), NULL, NULL, NULL));
    }
    solo_run(&solo, 0);
    start(&a, ZAB_TASK_DELETE, "/d");
    for (int i = 0; i < 200; i++) {
        zab_op late = {ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/d/late"};
        assert_ok(zab_submit(b.session, &late, NULL, NULL));
        zab_broadcast_process(zab_tree_broadcast(solo.tree));
    }
    solo_expect(&solo, "a=ok");
    ck_assert_uint_eq(counts().znodes, before);
    start(&a, ZAB_TASK_DELETE, "/d");
    solo_expect(&solo, "a=ok");
}

TEST(a_counter_is_eight_big_endian_bytes)
{
    start(&a, ZAB_TASK_COUNT, "/c/n");
    solo_expect(&solo, "a=ok");
    start(&a, ZAB_TASK_ADD, "/c/n", .amount = -2);
    start(&b, ZAB_TASK_ADD, "/c/n", .amount = 0x616263646566676a);
    solo_expect(&solo, "a=ok(-2) b=ok(7017280452245743464)");
    solo_submit(&a, ZAB_GET_DATA, .path = "/c/n");
    solo_submit(&a, ZAB_SET_DATA, .path = "/c/n", .data = "bad", .size = 3);
    start(&a, ZAB_TASK_ADD, "/c/n", .amount = 1);
    solo_expect(&solo, "a=ok(abcdefgh) a=ok a=ZAB_ECORRUPT");
    expect_tidy();
}

TEST(takers_are_served_in_order_and_only_the_first_watches_the_items)
{
    start(&b, ZAB_TASK_TAKE, "/q");
    solo_expect(&solo, "");
    start(&a, ZAB_TASK_TAKE, "/q");
    solo_expect(&solo, "");
    start(&b, ZAB_TASK_TAKE, "/q", .timeout_ms = 100);
    solo_expect(&solo, "");
    /* The first watches its place and the items; each other, the one ahead. */
    ck_assert_uint_eq(counts().watches, 4);
    put("one");
    solo_expect(&solo, "b=ok(one)");
    put("two");
    solo_run(&solo, 99);
    solo_expect(&solo, "a=ok(two)");
    solo_run(&solo, 1);
    solo_expect(&solo, "b=ZAB_ETIMEDOUT");
    expect_tidy();
}

TEST(a_queue_keeps_its_order_when_someone_deletes_an_item)
{
    put("one");
    solo_run(&solo, 0);
    put("two");
    put("three");
    solo_run(&solo, 0);
    solo_submit(&a, ZAB_DELETE, .path = "/q/items/item-0000000001");
    start(&a, ZAB_TASK_TAKE, "/q");
    start(&a, ZAB_TASK_TAKE, "/q");
    solo_expect(&solo, "a=ok a=ok(one) a=ok(three)");
}

TEST(a_barrier_holds_until_it_is_deleted_or_the_wait_is_cancelled)
{
    zab_task *task;
    solo_submit(&a, ZAB_CREATE, .path = "/barrier");
    solo_expect(&solo, "a=ok(/barrier)");
    assert_ok(zab_task_start(a.session, OPTIONS(ZAB_TASK_PASS, "/barrier"), on_done, &a, &task));
    start(&b, ZAB_TASK_PASS, "/barrier");
    solo_expect(&solo, "");
    solo_submit(&a, ZAB_SET_DATA, .path = "/barrier");
    solo_expect(&solo, "a=ok");
    zab_task_cancel(task);
    solo_run(&solo, 1);
    solo_expect(&solo, "a=ZAB_ECANCELLED");
    solo_submit(&a, ZAB_DELETE, .path = "/barrier");
    solo_expect(&solo, "b=ok a=ok");
    expect_tidy();
}

/* With a time-out, it has to stop before it can find out. */
TEST_EACH(an_add_whose_reply_is_lost_applies_once, 0, 2)
{
    start(&a, ZAB_TASK_ADD, "/n", .amount = 1);
    solo_expect(&solo, "a=ok(1)");
    solo.stalled = true;
    start(&a, ZAB_TASK_ADD, "/n", .amount = 1, .timeout_ms = _i ? 10 : 0);
    solo_run(&solo, DOUBT_MS);
    ck_assert_ptr_nonnull(strstr(solo.trace, "a:in-doubt"));
    solo.stalled = false;
    solo_run(&solo, SOLO_TIMEOUT_MS);
    expect_word(_i ? "a=ZAB_EUNKNOWN" : "a=ok(2)");
    start(&a, ZAB_TASK_COUNT, "/n");
    solo_expect(&solo, "a=ok(2)");
    expect_tidy();
}

TEST_EACH(tasks_end_with_their_session_and_a_handle_outlives_it, 0, 16)
{
    zab_task *task;
    assert_ok(zab_task_start(a.session, OPTIONS(ZAB_TASK_TAKE, "/q"), on_done, &a, &task));
    for (int i = 0; i < _i; i++) {
        zab_broadcast_process(zab_tree_broadcast(solo.tree));
    }
    assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_END}, NULL, NULL));
    solo_run(&solo, 0);
    expect_word("a=ZAB_ECLOSED");
    zab_task_cancel(task);
    expect_tidy();
}

TEST(bad_options_are_refused)
{
    const zab_task_options *bad[] = {NULL,
                                     OPTIONS(.path = "/x"),
                                     OPTIONS(ZAB_TASK_DELETE, "/"),
                                     OPTIONS(ZAB_TASK_DELETE, "x"),
                                     OPTIONS(ZAB_TASK_TAKE, "/x/"),
                                     OPTIONS(ZAB_TASK_TAKE, "/x", {"v", 1}),
                                     OPTIONS(ZAB_TASK_PUT, "/x", {NULL, 1}),
                                     OPTIONS(ZAB_TASK_COUNT, "/x", .amount = 1),
                                     OPTIONS(ZAB_TASK_CREATE, "/x", .flags = ZAB_SEQUENTIAL)};
    for (size_t i = 0; i < ZAB_COUNT_OF(bad); i++) {
        assert_error(zab_task_start(a.session, bad[i], on_done, &a, NULL), ZAB_EINVAL);
    }
    char path[ZAB_TASK_PATH_MAX + 2] = "/";
    memset(path + 1, 'x', ZAB_TASK_PATH_MAX);
    assert_error(zab_task_start(a.session, OPTIONS(ZAB_TASK_TAKE, path), on_done, &a, NULL),
                 ZAB_ETOOBIG);
    path[ZAB_TASK_PATH_MAX] = '\0';
    start(&a, ZAB_TASK_PUT, path, {"v", 1});
    start(&a, ZAB_TASK_TAKE, path);
    solo_expect(&solo, "a=ok a=ok(v)");
}

/* A failure while a write is applied halts the replica; any other is only a delay. */
TEST(every_allocation_may_fail)
{
    static const char *const words[] = {"a=ok", "a=ok(5)", "a=ok", "a=ok(v)", "a=ok"};
    const zab_task_options *jobs[] = {
        OPTIONS(ZAB_TASK_CREATE, "/p/x/y"), OPTIONS(ZAB_TASK_ADD, "/p/n", .amount = 5),
        OPTIONS(ZAB_TASK_PUT, "/p/q", {"v", 1}), OPTIONS(ZAB_TASK_TAKE, "/p/q"),
        OPTIONS(ZAB_TASK_DELETE, "/p")};
    for (long failing = 1; solo.heap.made >= solo.heap.fail_at; failing++) {
        end();
        begin();
        solo.heap.fail_at = solo.heap.made + failing;
        for (size_t i = 0; i < ZAB_COUNT_OF(jobs); i++) {
            int error = zab_task_start(a.session, jobs[i], on_done, &a, NULL);
            if (error == ZAB_ENOMEM) {
                error = zab_task_start(a.session, jobs[i], on_done, &a, NULL);
            }
            solo_run(&solo, SOLO_TIMEOUT_MS / 2);
            zab_status status;
            zab_broadcast_status(zab_tree_broadcast(solo.tree), &status);
            if (status.error != ZAB_OK) {
                break;
            }
            assert_ok(error);
            solo_expect(&solo, words[i]);
        }
    }
}

TEST_FIXTURE(begin, end)
