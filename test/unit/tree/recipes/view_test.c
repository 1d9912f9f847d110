/* Caches and views on a clock that the test drives, by a continuous watch and by reading again. */
#include "test/unit/tree/recipes/classic_session.h"
#include "test/unit/tree/replica/solo.h"

#include "zab/base/env.h"
#include "zab/base/prng.h"

#include <stdio.h>
#include <string.h>
#include <zab/view.h>

static tree_solo solo;
static solo_user a;
static zab_cache *cache;
static classic_session relay;
static bool continuous;

/* Takes the way from a loop test's index, and gives what is left of that. */
static int choose_way(int index)
{
    continuous = index % 2 == 0;
    return index / 2;
}

static int start(zab_session *session, const zab_cache_options *options)
{
    session = classic_wrap(&relay, session);
    relay.lenient = continuous;
    return zab_cache_start(session, options, &cache);
}

static void begin(void)
{
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
    cache = NULL;
}

static void end(void)
{
    zab_cache_release(cache);
    solo_close(&solo);
}

static void note_update(void *arg, const zab_view_update *update)
{
    (void)arg;
    zab_view_info info;
    zab_view_get_info(update->view, &info);
    solo_note(&solo, "%s%zu", update->resync ? "resync:" : "update:", info.node_count);
    for (size_t i = 0; i < update->change_count; i++) {
        solo_note(&solo, "%c%s", " +-~"[update->changes[i].type], update -> changes[i].node->path);
    }
}

static int follow(const char *path, uint32_t depth)
{
    zab_cache_options options = {sizeof options, path, depth, .on_update = note_update};
    return start(a.session, &options);
}

static void write_all(const zab_op *ops, size_t count)
{
    (void)zab_submit(a.session, &(zab_op){ZAB_MULTI, .ops = ops, .op_count = count}, NULL, NULL);
}

#define WRITE(...) write_all((zab_op[]){__VA_ARGS__}, ZAB_COUNT_OF(((zab_op[]){__VA_ARGS__})))
#define MAKE(name) ((zab_op){ZAB_CREATE, .path = (name)})
#define DROP(name) ((zab_op){ZAB_DELETE, .path = (name)})
#define SET(name) ((zab_op){ZAB_SET_DATA, .path = (name), .data = "v", .size = 1})

static zab_view_info latest_info(void)
{
    zab_view_info info;
    const zab_view *view = zab_view_take(cache);
    zab_view_get_info(view, &info);
    zab_view_give_back(view);
    return info;
}

TEST_EACH(a_multi_is_one_update_and_an_old_view_stays_as_it_was, 0, 2)
{
    choose_way(_i);
    assert_ok(follow("/t", 0));
    ck_assert_uint_eq(latest_info().zxid, 0);
    solo_expect(&solo, "resync:0");
    WRITE(MAKE("/t"), MAKE("/t/b"), MAKE("/t/a"), MAKE("/t/a/x"), MAKE("/t/a-"), MAKE("/tt"));
    solo_expect(&solo, "update:5 +/t +/t/a +/t/a- +/t/a/x +/t/b");
    const zab_view *old = zab_view_take(cache);
    WRITE(DROP("/t/a/x"), DROP("/t/a"), MAKE("/t/a"), SET("/t/b"));
    solo_expect(&solo, "update:4 -/t/a/x -/t/a +/t/a ~/t/b");
    for (const zab_view_node *at = NULL; (at = zab_view_next_child(old, "/t", at)) != NULL;) {
        solo_note(&solo, "%s", at->name);
    }
    solo_expect(&solo, "a a- b");
    ck_assert_ptr_nonnull(zab_view_find(old, "/t/a/x"));
    ck_assert_ptr_null(zab_view_find(old, "/t/b")->value.data);
    zab_view_give_back(old);
}

TEST_EACH(depth_bounds_what_is_kept, 0, 2 * 3)
{
    int depth = choose_way(_i);
    static const char *const expected[] = {"resync:3 update:4 ~/t +/t/b", "resync:1 update:1 ~/t",
                                           "resync:2 update:3 ~/t +/t/b"};
    WRITE(MAKE("/t"), MAKE("/t/a"), MAKE("/t/a/x"));
    assert_ok(follow("/t", (uint32_t)depth));
    solo_run(&solo, 0);
    WRITE(SET("/t"), MAKE("/t/b"));
    solo_expect(&solo, expected[depth]);
}

TEST_EACH(what_may_not_be_read_is_left_out_with_all_below_it, 0, 2)
{
    choose_way(_i);
    zab_acl blind = {ZAB_MAY_ALL & ~ZAB_MAY_READ, "world", "anyone"};
    WRITE(MAKE("/t"), {ZAB_CREATE, .path = "/t/s", .acl = &blind, .acl_count = 1}, MAKE("/t/s/x"));
    assert_ok(follow("/t", 0));
    solo_expect(&solo, "resync:1");
    WRITE(SET("/t/s/x"), MAKE("/t/a"));
    solo_expect(&solo, "update:2 +/t/a");
}

static void set_acl(const char *path, uint32_t permissions)
{
    zab_acl acl = {permissions, "world", "anyone"};
    zab_op op = {ZAB_SET_ACL, .path = path, .acl = &acl, .acl_count = 1};
    assert_ok(zab_submit(a.session, &op, NULL, NULL));
}

TEST_EACH(a_znode_that_is_no_longer_hidden_comes_with_all_below_it, 0, 2)
{
    choose_way(_i);
    WRITE(MAKE("/t"), MAKE("/t/s"), MAKE("/t/s/x"));
    set_acl("/t", ZAB_MAY_ALL & ~ZAB_MAY_READ);
    assert_ok(follow("/t", 0));
    solo_run(&solo, 0);
    WRITE(SET("/t/s"));
    solo_expect(&solo, "resync:0");
    set_acl("/t", ZAB_MAY_ALL);
    WRITE(SET("/t"));
    solo_expect(&solo, continuous ? "resync:3" : "update:3 +/t +/t/s +/t/s/x");
    WRITE(SET("/t/s"));
    solo_expect(&solo, "update:3 ~/t/s");
}

TEST_EACH(a_znode_that_went_unseen_goes_with_its_parent, 0, 2)
{
    choose_way(_i);
    WRITE(MAKE("/t"), MAKE("/t/s"), MAKE("/t/s/x"));
    assert_ok(follow("/t", 0));
    solo_expect(&solo, "resync:3");
    set_acl("/t/s/x", ZAB_MAY_ALL & ~ZAB_MAY_READ);
    WRITE(DROP("/t/s/x"), DROP("/t/s"));
    solo_expect(&solo, "resync:1");
}

TEST(a_continuous_watch_gives_each_write_with_no_read_even_across_an_expiry)
{
    continuous = true;
    WRITE(MAKE("/t"), MAKE("/t/a"));
    assert_ok(follow("/t", 0));
    solo_expect(&solo, "resync:2");
    relay.reads = 0;
    WRITE(SET("/t"));
    WRITE(SET("/t"), SET("/t/a"));
    WRITE(DROP("/t/a"));
    solo_expect(&solo, "update:2 ~/t update:2 ~/t ~/t/a update:1 -/t/a");
    solo.now_us += UINT64_C(2000) * SOLO_TIMEOUT_MS;
    solo_expect(&solo, "a:in-doubt a:expired a:connected");
    WRITE(MAKE("/t/b"));
    solo_expect(&solo, "update:2 +/t/b");
    assert_ok(latest_info().error);
    ck_assert_uint_eq(relay.reads, 0);
}

TEST(a_write_during_the_load_needs_no_history)
{
    static const zab_tree_options brief = {sizeof brief, .history_bytes = 1024};
    static const char big[4096];
    end();
    solo = (tree_solo){.tree_options = &brief};
    assert_ok(solo_try_open(&solo));
    solo_connect(&solo, &a, "a");
    continuous = true;
    WRITE(MAKE("/t"));
    assert_ok(follow("/t", 0));
    while (relay.reads == 0) {
        zab_broadcast_process(zab_tree_broadcast(solo.tree));
    }
    WRITE({ZAB_CREATE, .path = "/t/a", .data = big, .size = sizeof big});
    solo_expect(&solo, "resync:1 update:2 +/t/a");
    WRITE(SET("/t"));
    solo_expect(&solo, "update:2 ~/t");
}

TEST(a_subtree_too_big_for_one_read_is_read_in_parts)
{
    static char big[ZAB_RESULTS_MAX / 7];
    continuous = true;
    WRITE(MAKE("/t"));
    for (int i = 0; i < 7; i++) {
        WRITE({ZAB_CREATE, ZAB_SEQUENTIAL, "/t/", big, .size = sizeof big});
        solo_run(&solo, 0);
    }
    assert_ok(follow("/t", 0));
    solo_expect(&solo, "resync:8");
    WRITE(SET("/t"));
    solo_expect(&solo, "update:8 ~/t");
    ck_assert_uint_eq(relay.reads, 8);
}

TEST_EACH(a_view_ages_while_nothing_commits_and_outlives_its_session, 0, 2)
{
    choose_way(_i);
    assert_ok(follow("/", 2));
    solo_run(&solo, UINT64_C(10) * SOLO_TIMEOUT_MS);
    solo_expect(&solo, "resync:2");
    ck_assert_uint_le(latest_info().age_us, 1000 * SOLO_TIMEOUT_MS / 4);
    solo.stalled = true;
    WRITE(MAKE("/t"));
    solo_run(&solo, SOLO_TIMEOUT_MS * 3 / 4);
    ck_assert_uint_ge(latest_info().age_us, 1000 * SOLO_TIMEOUT_MS * 3 / 4);
    assert_error(latest_info().error, ZAB_EUNAVAILABLE);
    solo.stalled = false;
    solo_run(&solo, SOLO_TIMEOUT_MS);
    ck_assert_uint_le(latest_info().age_us, 1000 * SOLO_TIMEOUT_MS / 4);
    assert_ok(latest_info().error);
    assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_END}, NULL, NULL));
    solo_run(&solo, 0);
    assert_error(latest_info().error, ZAB_ECLOSED);
    ck_assert_uint_eq(latest_info().node_count, 3);
}

TEST_EACH(a_change_shares_all_but_a_path_with_the_view_before, 0, 2)
{
    choose_way(_i);
    enum { WIDTH = 4000 };
    WRITE(MAKE("/t"));
    for (int i = 0; i < WIDTH; i++) {
        WRITE({ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/t/"});
    }
    assert_ok(follow("/t", 0));
    solo_expect(&solo, "resync:4001");
    long made = solo.heap.made;
    const zab_view *old = zab_view_take(cache);
    ck_assert_ptr_nonnull(zab_view_next_child(old, "/t", zab_view_find(old, "/t/0000002000")));
    ck_assert_int_eq(solo.heap.made, made);
    WRITE(DROP("/t/0000002000"));
    solo_expect(&solo, "update:4000 -/t/0000002000");
    ck_assert_int_lt(solo.heap.made - made, 100);
    zab_view_give_back(old);
}

/* Each turn writes before, in and after the pages that have been read. */
TEST_EACH(writes_during_a_load_are_in_the_first_view, 0, 2)
{
    enum { WIDTH = 3000 };
    choose_way(_i);
    WRITE(MAKE("/t"));
    for (int i = 0; i < WIDTH; i++) {
        WRITE({ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/t/"});
    }
    solo_run(&solo, 0);
    zab_cache_options options = {sizeof options, .path = "/t"};
    assert_ok(start(a.session, &options));
    size_t steps = 0;
    for (; latest_info().zxid == 0; steps++) {
        char low[32];
        char high[32];
        (void)snprintf(low, sizeof low, "/t/%010zu", steps);
        (void)snprintf(high, sizeof high, "/t/%010zu", WIDTH - 1 - steps);
        WRITE(DROP(low), DROP(high), {ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/t/-"},
              {ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/t/0000001500/"});
        zab_broadcast_process(zab_tree_broadcast(solo.tree));
        ck_assert(latest_info().zxid == 0 || latest_info().node_count == WIDTH + 1);
    }
    solo_run(&solo, 0);
    ck_assert(steps > 1 && latest_info().node_count == WIDTH + 1);
    const zab_view *view = zab_view_take(cache);
    ck_assert_ptr_null(zab_view_find(view, "/t/0000000000"));
    ck_assert_ptr_nonnull(zab_view_find(view, "/t/0000001500/0000000000"));
    zab_view_give_back(view);
}

/* The model is a full ternary tree in an array. Each entry is a znode's value, or 0 for none. */
enum { PLACES = 40, STEPS = 400, KEPT = 4 };
typedef struct model {
    int values[PLACES];
} model;
static char paths[PLACES][16];
static model history[STEPS + 1];
static model mirror;
static size_t matched;

static model model_of(const zab_view *view)
{
    model seen = {0};
    size_t count = 0;
    for (size_t i = 0; i < PLACES; i++) {
        const zab_view_node *node = zab_view_find(view, paths[i]);
        if (node != NULL) {
            memcpy(&seen.values[i], node->value.data, sizeof(int));
            count++;
        }
        const zab_view_node *child = NULL;
        for (size_t k = 3 * i + 1; k <= 3 * i + 3 && k < PLACES; k++) {
            if (zab_view_find(view, paths[k]) != NULL) {
                child = zab_view_next_child(view, paths[i], child);
                ck_assert(child == zab_view_find(view, paths[k]));
            }
        }
        ck_assert(zab_view_next_child(view, paths[i], child) == NULL);
    }
    zab_view_info info;
    zab_view_get_info(view, &info);
    ck_assert_uint_eq(info.node_count, count);
    return seen;
}

static void check_update(void *arg, const zab_view_update *update)
{
    (void)arg;
    model seen = model_of(update->view);
    mirror = update->resync ? seen : mirror;
    for (const zab_view_change *change = update->changes;
         change != NULL && change < update->changes + update->change_count; change++) {
        size_t i = 0;
        while (strcmp(paths[i], change->node->path) != 0) {
            i++;
        }
        ck_assert((mirror.values[i] == 0) == (change->type == ZAB_EVENT_CREATED));
        ck_assert(i == 0 || mirror.values[(i - 1) / 3] != 0);
        mirror.values[i] = change->type == ZAB_EVENT_DELETED ? 0 : seen.values[i];
    }
    ck_assert_mem_eq(&mirror, &seen, sizeof seen);
    while (memcmp(&history[matched], &seen, sizeof seen) != 0) {
        ck_assert_msg(++matched <= STEPS, "the tree never was, or no longer was, as in the view");
    }
}

static void write_step(zab_prng *prng, int step)
{
    zab_op ops[6];
    size_t count = 0;
    int *values = (history[step] = history[step - 1], history[step].values);
    for (uint64_t tries = 1 + zab_prng_below(prng, ZAB_COUNT_OF(ops)); tries > 0; tries--) {
        size_t i = zab_prng_below(prng, 1 + zab_prng_below(prng, PLACES));
        bool leaf =
            3 * i + 1 >= PLACES || !(values[3 * i + 1] | values[3 * i + 2] | values[3 * i + 3]);
        if (values[i] != 0 && leaf && zab_prng_below(prng, 4) != 0) {
            ops[count++] = DROP(paths[i]);
            values[i] = 0;
        } else if (i == 0 || values[(i - 1) / 3] != 0) {
            ops[count++] = (zab_op){values[i] != 0 ? ZAB_SET_DATA : ZAB_CREATE, .path = paths[i],
                                    .data = &step, .size = sizeof step};
            values[i] = step;
        }
    }
    write_all(ops, count);
}

TEST_EACH(every_view_is_a_state_that_the_tree_had, 0, 2 * 12)
{
    int seed = choose_way(_i);
    zab_prng prng = {(uint64_t)seed};
    zab_cache_options options = {sizeof options, "/m", .on_update = check_update};
    const zab_view *kept[KEPT] = {0};
    model kept_as[KEPT];
    memcpy(paths[0], "/m", sizeof "/m");
    for (size_t i = 1; i < PLACES; i++) {
        char parent[12];
        memcpy(parent, paths[(i - 1) / 3], sizeof parent);
        (void)snprintf(paths[i], sizeof paths[i], "%s/%zu", parent, (i - 1) % 3);
    }
    memset(history, 0, sizeof history);
    matched = 0;
    static solo_user reader;
    solo_connect(&solo, &reader, "r");
    for (int step = 1; step <= STEPS; step++) {
        write_step(&prng, step);
        for (uint64_t turns = zab_prng_below(&prng, 3); turns > 0; turns--) {
            zab_broadcast_process(zab_tree_broadcast(solo.tree));
        }
        if (step == 1 + 10 * seed) {
            assert_ok(start(reader.session, &options));
        }
        size_t slot = zab_prng_below(&prng, UINT64_C(4) * KEPT);
        if (slot < KEPT && kept[slot] != NULL) {
            model now = model_of(kept[slot]);
            ck_assert_mem_eq(&now, &kept_as[slot], sizeof now);
            zab_view_give_back(kept[slot]);
        }
        if (slot < KEPT && cache != NULL) {
            kept_as[slot] = model_of(kept[slot] = zab_view_take(cache));
        }
    }
    solo_run(&solo, 0);
    ck_assert_mem_eq(&mirror, &history[STEPS], sizeof mirror);
    for (size_t slot = 0; slot < KEPT; slot++) {
        zab_view_give_back(kept[slot]);
    }
}

static void release_at_once(void *arg, const zab_view_update *update)
{
    note_update(arg, update);
    assert_error(zab_cache_wait(cache, 0), ZAB_EDEADLOCK);
    zab_cache_release(cache);
    cache = NULL;
}

TEST_EACH(a_callback_may_release_and_bad_options_are_refused, 0, 2)
{
    choose_way(_i);
    assert_error(follow(NULL, 0), ZAB_EINVAL);
    assert_error(follow("/t/", 0), ZAB_EINVAL);
    zab_cache_options options = {sizeof options, "/t", .on_update = release_at_once};
    assert_ok(start(a.session, &options));
    solo_run(&solo, 0);
    WRITE(MAKE("/t"));
    solo_expect(&solo, "resync:0");
}

static void keep_count(void *arg, const zab_result *result)
{
    *(size_t *)arg = result->error == ZAB_OK ? result->descendant_count + 1 : 0;
}

/* A failure while a write is applied halts the replica; after any other the view catches up. */
TEST_EACH(every_allocation_may_fail, 0, 2)
{
    choose_way(_i);
    for (long failing = 1;; failing++) {
        end();
        begin();
        WRITE(MAKE("/t"), MAKE("/t/a"), MAKE("/t/a/x"), MAKE("/t/b"));
        solo_run(&solo, 0);
        solo.heap.fail_at = solo.heap.made + failing;
        if (follow("/t", 0) != ZAB_OK) {
            continue;
        }
        solo_run(&solo, 0);
        WRITE(DROP("/t/a/x"), DROP("/t/a"), SET("/t/b"), MAKE("/t/c"));
        solo_run(&solo, 0);
        bool failed = solo.heap.made >= solo.heap.fail_at;
        solo.heap.fail_at = 0;
        solo_run(&solo, SOLO_TIMEOUT_MS);
        size_t count = 0;
        (void)zab_submit(a.session, &(zab_op){ZAB_COUNT_BELOW, .path = "/t"}, keep_count, &count);
        solo_run(&solo, 0);
        ck_assert(count == 0 || latest_info().node_count == count);
        if (!failed) {
            ck_assert_uint_eq(count, 3);
            break;
        }
    }
}

TEST_FIXTURE(begin, end)
