/* What one turn may do, and that cost follows the job. These tests count work, and time nothing. */
#include "test/unit/tree/replica/solo.h"

#include "tree/replica/intervals.h"
#include "tree/replica/replica.h"
#include "zab/base/prng.h"

#include <stdio.h>

static tree_solo solo;
static solo_user a;
static solo_user client;
static size_t names;
static size_t results;
static size_t events;
static zab_zxid last_zxid;

static void open_solo(void)
{
    names = results = events = 0;
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    assert_ok(solo_start(&solo, &client, "client", &(zab_client){0}));
    solo_expect(&solo, "client:connected");
}

static void close_solo(void)
{
    solo_close(&solo);
}

static void count_result(void *arg, const zab_result *result)
{
    (void)arg;
    names += result->child_count;
    results++;
    last_zxid = result->zxid;
}

static void count_event(void *arg, const zab_event *event)
{
    (void)arg;
    events += event->type != ZAB_EVENT_REPLACED;
}

static void submit(const solo_user *user, zab_op op)
{
    if (zab_submit(user->session, &op, count_result, NULL) == ZAB_EBUSY) {
        solo_run(&solo, 0);
        assert_ok(zab_submit(user->session, &op, count_result, NULL));
    }
}

static const char *path_of(size_t number)
{
    static char path[32];
    (void)snprintf(path, sizeof path, "/f/%zu", number);
    return path;
}

static void make_folder(size_t count)
{
    submit(&a, (zab_op){ZAB_CREATE, .path = "/f"});
    for (size_t i = 0; i < count; i++) {
        submit(&a, (zab_op){ZAB_CREATE, .path = path_of(i)});
    }
    solo_run(&solo, 0);
}

static void take_turn(void)
{
    (void)zab_broadcast_process(zab_tree_broadcast(solo.tree));
}

static uint64_t watch_count(void)
{
    zab_tree_counts counts;
    zab_tree_count(solo.tree, &counts);
    return counts.watches;
}

TEST_EACH(long_lists_take_turns_between_writes, 0, 2)
{
    enum { CHILDREN = 20000, LISTS = 40 };
    make_folder(CHILDREN);
    results = 0;
    submit(&client, (zab_op){ZAB_CREATE, .path = "/f/before"});
    for (size_t i = 0; i < LISTS; i++) {
        submit(&client, (zab_op){ZAB_GET_CHILDREN, _i == 0 ? 0 : ZAB_LINEARIZABLE, .path = "/f"});
    }
    submit(&client, (zab_op){ZAB_CREATE, .path = "/f/after"});
    size_t total = 0;
    for (size_t turns = 0; results < LISTS + 2; turns++, total += names) {
        ck_assert_uint_lt(turns, 1000);
        names = 0;
        take_turn();
        ck_assert_uint_le(names, (size_t)2 * (CHILDREN + 1));
    }
    ck_assert_uint_eq(total, (size_t)LISTS * (CHILDREN + 1));
}

TEST(linearizable_reads_and_writes_are_pipelined)
{
    enum { PAIRS = 100 };
    for (size_t i = 0; i < PAIRS; i++) {
        submit(&client, (zab_op){ZAB_GET_CHILDREN, ZAB_LINEARIZABLE, .path = "/zookeeper/quota"});
        submit(&client, (zab_op){ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/zookeeper/quota/n"});
    }
    for (size_t turns = 0; turns < 5; turns++) {
        take_turn();
    }
    ck_assert_uint_eq(results, (size_t)2 * PAIRS);
    ck_assert_uint_eq(names, PAIRS * (PAIRS - 1) / 2);
}

enum { WATCHES = 20000, WATCHES_PER_TURN = 4096 };

static void set_watches(bool one_watcher)
{
    static char watchers[WATCHES];
    for (size_t i = 0; i < WATCHES; i++) {
        submit(&client, (zab_op){ZAB_EXISTS, .path = path_of(i), .watch = count_event,
                                 .watch_arg = one_watcher ? NULL : &watchers[i]});
    }
    solo_run(&solo, 0);
    ck_assert_uint_eq(watch_count(), WATCHES);
}

static void expect_watches_to_go_in_slices(void)
{
    for (size_t turns = 0, left = watch_count(); left > 0; turns++, left = watch_count()) {
        ck_assert_uint_lt(turns, 1000);
        take_turn();
        ck_assert_uint_le(left - watch_count(), WATCHES_PER_TURN);
    }
}

TEST_EACH(the_watches_of_a_session_that_ends_go_in_slices_and_in_silence, 0, 2)
{
    make_folder(0);
    set_watches(_i == 0);
    submit(&client, (zab_op){.type = ZAB_DETACH});
    submit(&a, (zab_op){ZAB_CREATE, .path = path_of(WATCHES - 1)});
    expect_watches_to_go_in_slices();
    ck_assert_uint_eq(events, 0);
}

TEST(continuous_watches_end_in_slices_too)
{
    static char watchers[WATCHES];
    make_folder(0);
    for (size_t i = 0; i < WATCHES; i++) {
        submit(&client, (zab_op){ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/f", .watch = count_event,
                                 .watch_arg = &watchers[i]});
    }
    solo_run(&solo, 0);
    ck_assert_uint_eq(watch_count(), WATCHES);
    submit(&client, (zab_op){.type = ZAB_DETACH});
    submit(&a, (zab_op){ZAB_SET_DATA, .path = "/f"});
    expect_watches_to_go_in_slices();
    ck_assert_uint_eq(events, 0);
}

TEST(a_watcher_is_removed_in_slices)
{
    set_watches(true);
    solo_submit(&client, ZAB_REMOVE_WATCH, .watch = count_event);
    solo_submit(&client, ZAB_SET_DATA, .path = "/");
    expect_watches_to_go_in_slices();
    solo_expect(&solo, "client=ok client=ok");
}

static void expect_all_gaps(void *arg, const zab_result *result)
{
    count_result(arg, result);
    ck_assert_uint_eq(events, WATCHES);
}

TEST_EACH(gaps_come_in_slices_and_before_any_result, 0, 2)
{
    set_watches(true);
    zab_watch_fire_gaps(solo.tree);
    zab_op op = {_i == 0 ? ZAB_EXISTS : ZAB_SET_DATA, .path = "/"};
    assert_ok(zab_submit(client.session, &op, expect_all_gaps, NULL));
    results = 0;
    expect_watches_to_go_in_slices();
    solo_run(&solo, 0);
    ck_assert_uint_eq(results, 1);
}

static size_t changes_looked_at(uint64_t topic)
{
    const zab_history_window *window = &solo.tree->window;
    size_t count = 0;
    for (zab_past_cursor at = zab_window_seek(window, 0);
         zab_window_next_on(window, topic, &at) != NULL;) {
        count++;
    }
    return count;
}

TEST(a_resuming_watch_skips_what_cannot_concern_it_and_misses_nothing)
{
    enum { CHILDREN = 30000 };
    submit(&a, (zab_op){ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/other", .watch = count_event});
    solo_run(&solo, 0);
    zab_zxid start = last_zxid;
    make_folder(CHILDREN);
    ck_assert_uint_eq(changes_looked_at(zab_topic_of_subtree(zab_text("/f/quiet"))), 0);
    ck_assert_uint_eq(
        changes_looked_at(zab_topic_of_children(zab_text("/f"), zab_text("q"), zab_text("r"))), 0);
    ck_assert_uint_lt(changes_looked_at(zab_topic_of_subtree(zab_text("/f/77"))), CHILDREN / 10);

    const struct {
        const char *path;
        uint32_t flags;
        const zab_range *range;
        size_t events;
    } cases[] = {{"/", ZAB_RECURSIVE, NULL, CHILDREN + 1},
                 {"/f", ZAB_RECURSIVE, NULL, CHILDREN + 1},
                 {"/f", 0, NULL, 1},
                 {"/f/12345", 0, NULL, 1},
                 {"/", 0, &(zab_range){0}, 1},
                 {"/f", 0, &(zab_range){.prefix = "1234"}, 11},
                 {"/f", 0, &(zab_range){.prefix = "1234", .until = "12342"}, 3},
                 {"/f", 0, &(zab_range){.prefix = "1234", .from = "12348", .until = "2"}, 2},
                 {"/f", 0, &(zab_range){.prefix = "1234", .until = "1234"}, 0},
                 {"/f", 0, &(zab_range){.from = "19999", .until = "2000"}, 4},
                 {"/f", 0, &(zab_range){.from = "9999"}, 1}};
    for (size_t i = 0; i < ZAB_COUNT_OF(cases); i++) {
        events = 0;
        submit(&a, (zab_op){ZAB_ADD_WATCH, ZAB_CONTINUOUS | cases[i].flags, cases[i].path,
                            .watch = count_event, .since = start, .range = cases[i].range});
        solo_run(&solo, 0);
        ck_assert_uint_eq(events, cases[i].events);
    }
}

static void count_interval(void *count, zab_interval *interval)
{
    (void)interval;
    ++*(size_t *)count;
}

static zab_bytes any_letter(zab_prng *prng, uint64_t count)
{
    return (zab_bytes){&"abcdefghijklmnopqrstuvwxyz"[zab_prng_below(prng, count)], 1};
}

TEST(a_search_of_intervals_agrees_with_a_scan)
{
    enum { COUNT = 200, STEPS = 5000 };
    static zab_interval intervals[COUNT];
    zab_map set = {0};
    zab_prng prng = {1};
    for (uint64_t step = 1; step <= STEPS; step++) {
        zab_interval *one = &intervals[zab_prng_below(&prng, COUNT)];
        if (one->serial != 0) {
            zab_intervals_remove(&set, one);
        }
        *one = (zab_interval){.path = any_letter(&prng, 3), .serial = step};
        one->from = any_letter(&prng, 26);
        one->until = step % 16 == 0 ? (zab_bytes){0} : any_letter(&prng, 26);
        zab_intervals_add(&set, one);

        zab_bytes path = any_letter(&prng, 3);
        zab_bytes name = any_letter(&prng, 26);
        size_t expected = 0;
        for (const zab_interval *at = intervals; at < intervals + COUNT; at++) {
            expected += zab_compare_bytes(at->path, path) == 0 &&
                        zab_bounds_hold(&(zab_bounds){.from = at->from, .until = at->until}, name);
        }
        size_t found = 0;
        zab_intervals_find(&set, path, name, count_interval, &found);
        ck_assert_uint_eq(found, expected);
    }
}

TEST(an_event_meets_only_watches_of_its_kinds)
{
    make_folder(0);
    submit(&a, (zab_op){ZAB_GET_CHILDREN, .path = "/f", .watch = count_event});
    solo_run(&solo, 0);
    const zab_watch_table *table = &solo.tree->watches.table;
    ck_assert_ptr_null(zab_watch_after(table, ZAB_RECURSIVE | ZAB_ON_DATA, zab_text(""), 0));
    ck_assert_ptr_nonnull(zab_watch_next_of(table, ZAB_ON_CHILDREN, zab_text("/f"), 0));
}

TEST_FIXTURE(open_solo, close_solo)
