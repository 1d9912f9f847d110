/* The timer that ZAB_ADD_WATCH sets when it has no path. */
#include "test/unit/tree/replica/solo.h"

static tree_solo solo;
static solo_user a;
static solo_user other; /* a second watcher on a's session */
static int repeats;

static void on_timer(void *arg, const zab_event *event);

static void ask(solo_user *user, zab_op_type type, uint64_t ms)
{
    zab_op op = {type, .ttl_ms = ms, .watch = on_timer, .watch_arg = user};
    assert_ok(zab_submit(a.session, &op, NULL, NULL));
}

static void on_timer(void *arg, const zab_event *event)
{
    if (event->type == ZAB_EVENT_TIMER) {
        solo_note(&solo, "%s:timer", ((solo_user *)arg)->name);
        if (repeats-- > 0) {
            ask(arg, ZAB_ADD_WATCH, 10);
        }
    }
}

static void open_solo(void)
{
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    other.name = "other";
    repeats = 0;
}

static void close_solo(void)
{
    solo_close(&solo);
}

static void expect_after(uint64_t ms, const char *trace)
{
    solo_run(&solo, ms - 1);
    solo_expect(&solo, "");
    solo_run(&solo, 1);
    solo_expect(&solo, trace);
}

TEST(it_fires_once_on_time_for_the_watcher_that_asked)
{
    ask(&a, ZAB_ADD_WATCH, 30);
    ask(&other, ZAB_ADD_WATCH, 20);
    expect_after(20, "other:timer");
    expect_after(10, "a:timer");
    expect_after(SOLO_TIMEOUT_MS, "");
}

TEST_EACH(a_new_one_replaces_it_but_plain_listening_does_not, 0, 2)
{
    ask(&a, ZAB_ADD_WATCH, _i == 0 ? 10 : 50);
    solo_run(&solo, 5);
    ask(&a, ZAB_ADD_WATCH, 20);
    ask(&a, ZAB_ADD_WATCH, 0);
    expect_after(20, "a:timer");
    expect_after(100, "");
}

TEST(its_callback_may_set_the_next)
{
    repeats = 1;
    ask(&a, ZAB_ADD_WATCH, 10);
    expect_after(10, "a:timer");
    expect_after(10, "a:timer");
    expect_after(100, "");
}

TEST(removal_cancels_it_but_not_a_later_one)
{
    ask(&a, ZAB_ADD_WATCH, 10);
    ask(&a, ZAB_REMOVE_WATCH, 0);
    expect_after(20, "");
    ask(&a, ZAB_ADD_WATCH, 10);
    ask(&a, ZAB_REMOVE_WATCH, 0);
    ask(&a, ZAB_ADD_WATCH, 30);
    expect_after(30, "a:timer");
}

TEST(it_does_not_wait_behind_a_write_and_outlasts_doubt_and_expiry)
{
    solo.stalled = true;
    assert_ok(zab_submit(a.session, &(zab_op){ZAB_CREATE, .path = "/x"}, NULL, NULL));
    ask(&a, ZAB_ADD_WATCH, 10);
    ask(&other, ZAB_ADD_WATCH, 3 * (uint64_t)SOLO_TIMEOUT_MS);
    expect_after(10, "a:timer");
    solo.stalled = false;
    solo_run(&solo, 0);
    solo.now_us += 2000 * (uint64_t)SOLO_TIMEOUT_MS;
    solo_expect(&solo, "a:in-doubt a:expired a:connected");
    expect_after(SOLO_TIMEOUT_MS - 10, "other:timer");
}

TEST_EACH(it_ends_with_the_session, 0, 2)
{
    ask(&a, ZAB_ADD_WATCH, 10);
    solo_submit(&a, .type = _i == 0 ? ZAB_END : ZAB_DETACH);
    solo_expect(&solo, "a:closed a=ok");
    expect_after(100, "");
}

TEST_FIXTURE(open_solo, close_solo)
