/* What recipes cost, counted in writes and in the names that they are given, and that they are
 * still right at sizes at which they take their short ways. */
#include "test/unit/tree/recipes/classic_session.h"
#include "test/unit/tree/replica/solo.h"

#include "net/zookeeper/wire/protocol.h"
#include "zab/base/env.h"
#include "zab/base/prng.h"

#include <stdio.h>
#include <stdlib.h>
#include <zab/recipes.h>

enum { MANY = 400 };

static tree_solo solo;
static solo_user user;
static zab_session meter; /* passes requests on to `inner`, and counts */
static zab_session *inner;
static struct {
    size_t writes;
    size_t names;
    size_t most_names; /* in one result */
    size_t tasks_done;
} cost;
static size_t lost_write; /* the number of the write whose reply is lost, or 0 */

typedef struct metered {
    zab_done_fn *done;
    void *arg;
    bool is_lost;
} metered;

static void on_metered(void *arg, const zab_result *result)
{
    metered request = *(metered *)arg;
    free(arg);
    cost.names += result->child_count;
    cost.most_names = zab_max(cost.most_names, result->child_count);
    zab_result unknown = {.type = result->type, .error = ZAB_EUNKNOWN};
    if (request.done != NULL) {
        request.done(request.arg, request.is_lost ? &unknown : result);
    }
}

static int submit(zab_session *session, const zab_submission *submission)
{
    (void)session;
    metered *request = malloc(sizeof *request);
    ck_assert_ptr_nonnull(request);
    bool is_refused = inner != user.session && zab_wire_is_native(submission->op);
    bool writes = zab_op_is_write(submission->op->type) && !is_refused;
    cost.writes += writes;
    *request = (metered){submission->done, submission->arg, writes && cost.writes == lost_write};
    int error = zab_submit(inner, submission->op, on_metered, request);
    if (error != ZAB_OK) {
        free(request);
    }
    return error;
}

static void get_info(zab_session *session, zab_session_info *info)
{
    (void)session;
    zab_session_get_info(inner, info);
}

static void begin(void)
{
    static const zab_session_ops ops = {.submit = submit, .get_info = get_info};
    solo_open(&solo);
    solo_connect(&solo, &user, "a");
    inner = user.session;
    meter = (zab_session){.ops = &ops, .env = &solo.env};
    lost_write = 0;
    memset(&cost, 0, sizeof cost);
}

static void end(void)
{
    solo_close(&solo);
}

static void act_as_zookeeper(void)
{
    static classic_session classic;
    inner = classic_wrap(&classic, user.session);
}

static void start_counting(void)
{
    solo_run(&solo, 0);
    memset(&cost, 0, sizeof cost);
}

static zab_claim *claim(zab_claim_kind kind, uint32_t count)
{
    zab_claim_options options = {sizeof options, kind, "/x", .count = count};
    zab_claim *made;
    assert_ok(zab_claim_start(&meter, &options, &made));
    solo_run(&solo, 0);
    return made;
}

static void release(zab_claim *held)
{
    assert_ok(zab_claim_release(held, NULL));
    solo_run(&solo, 0);
}

static zab_tree_counts counts(void)
{
    zab_tree_counts now;
    zab_tree_count(solo.tree, &now);
    return now;
}

TEST_EACH(a_long_line_costs_each_claim_a_few_names, 0, 3)
{
    static const zab_claim_kind kinds[] = {ZAB_CLAIM_LOCK, ZAB_CLAIM_LEADER, ZAB_CLAIM_PERMIT};
    zab_claim *line[MANY];
    zab_claim *observer = _i == 1 ? claim(ZAB_CLAIM_OBSERVER, 0) : NULL;
    for (size_t i = 0; i < MANY; i++) {
        line[i] = claim(kinds[_i], kinds[_i] == ZAB_CLAIM_PERMIT);
    }
    for (size_t i = 0; i < MANY; i++) {
        zab_grant held;
        zab_grant seen;
        ck_assert(zab_claim_held(line[i], &held));
        ck_assert(i + 1 == MANY || !zab_claim_held(line[i + 1], NULL));
        ck_assert(observer == NULL ||
                  (zab_claim_held(observer, &seen) && seen.token == held.token));
        release(line[i]);
    }
    release(observer);
    ck_assert_uint_le(cost.most_names, 40);
    ck_assert_uint_le(cost.writes, (kinds[_i] == ZAB_CLAIM_PERMIT ? 3 : 2) * MANY + 10);
}

TEST(readers_and_writers_of_a_long_line_hold_in_turn_whoever_gives_up)
{
    zab_prng prng = {1};
    zab_claim *line[MANY];
    bool writes[MANY];
    for (size_t i = 0; i < MANY; i++) {
        writes[i] = zab_prng_below(&prng, 40) == 0;
        line[i] = claim(writes[i] ? ZAB_CLAIM_WRITE : ZAB_CLAIM_READ, 0);
    }
    for (size_t left = MANY; left > 0; left--) {
        bool is_behind_writer = false;
        for (size_t i = 0; i < left; i++) {
            if (zab_claim_held(line[i], NULL) != (writes[i] ? i == 0 : !is_behind_writer)) {
                ck_abort_msg("claim %zu of %zu is out of turn", i, left);
            }
            is_behind_writer |= writes[i];
        }
        size_t gone = zab_prng_below(&prng, 1 + zab_prng_below(&prng, left));
        release(line[gone]);
        memmove((void *)&line[gone], (void *)&line[gone + 1], (left - gone - 1) * sizeof(void *));
        memmove(&writes[gone], &writes[gone + 1], left - gone - 1);
    }
    ck_assert_uint_le(cost.most_names, 40);
}

static void count_left(void *arg, int error)
{
    (void)arg;
    assert_ok(error);
    cost.tasks_done++;
}

TEST(a_large_barrier_opens_for_the_last_and_is_left_together)
{
    zab_claim *inside[MANY];
    for (size_t i = 0; i < MANY; i++) {
        ck_assert(i == 0 || !zab_claim_held(inside[0], NULL));
        inside[i] = claim(ZAB_CLAIM_BARRIER, MANY);
    }
    for (size_t i = 0; i < MANY; i++) {
        ck_assert(zab_claim_held(inside[i], NULL) && cost.tasks_done == 0);
        assert_ok(zab_claim_release(inside[i], count_left));
        solo_run(&solo, 0);
    }
    ck_assert_uint_eq(cost.tasks_done, MANY);
    ck_assert_uint_le(cost.most_names, 40);
    ck_assert_uint_eq(counts().ephemerals, 0);
}

TEST_EACH(a_free_permit_costs_two_writes, 0, 2)
{
    if (_i == 1) {
        act_as_zookeeper();
    }
    zab_claim *first = claim(ZAB_CLAIM_PERMIT, 2);
    start_counting();
    zab_claim *second = claim(ZAB_CLAIM_PERMIT, 2);
    ck_assert(zab_claim_held(second, NULL));
    release(second);
    ck_assert_uint_eq(cost.writes, 2);
    release(first);
}

TEST(of_those_that_skip_the_line_at_once_only_the_holders_stay_among_the_leases)
{
    zab_claim_options options = {sizeof options, ZAB_CLAIM_PERMIT, "/x", .count = 2};
    zab_claim *all[5];
    for (size_t i = 0; i < ZAB_COUNT_OF(all); i++) {
        assert_ok(zab_claim_start(&meter, &options, &all[i]));
    }
    solo_run(&solo, 0);
    solo_submit(&user, ZAB_GET_CHILDREN, .path = "/x/leases");
    solo_submit(&user, ZAB_GET_CHILDREN, .path = "/x/locks");
    solo_expect(&solo, "a=ok(2) a=ok(3)");
    for (size_t i = 0; i < ZAB_COUNT_OF(all); i++) {
        ck_assert(zab_claim_held(all[i], NULL));
        release(all[i]);
    }
}

static bool seen_counts[2 * MANY];

static void on_task_done(void *arg, const zab_task_result *result)
{
    (void)arg;
    assert_ok(result->error);
    ck_assert(result->count == 0 || !seen_counts[result->count]);
    seen_counts[result->count] = true;
    cost.tasks_done++;
}

#define START(...)                                                                                 \
    assert_ok(zab_task_start(&meter, &(zab_task_options){sizeof(zab_task_options), __VA_ARGS__},   \
                             on_task_done, NULL, NULL))

TEST(a_take_costs_two_writes_or_three_if_it_has_waited)
{
    START(ZAB_TASK_TAKE, .path = "/q");
    solo_run(&solo, 0);
    START(ZAB_TASK_PUT, .path = "/q");
    START(ZAB_TASK_PUT, .path = "/q");
    start_counting();
    START(ZAB_TASK_TAKE, .path = "/q");
    solo_run(&solo, 0);
    ck_assert(cost.tasks_done == 1 && cost.writes == 2);
    START(ZAB_TASK_TAKE, .path = "/q");
    solo_run(&solo, 0);
    START(ZAB_TASK_PUT, .path = "/q");
    solo_run(&solo, 0);
    ck_assert(cost.tasks_done == 3 && cost.writes == 2 + 3 + 2);
}

/* On both kinds of server, with and without a lost reply. */
TEST_EACH(many_adds_each_get_a_count_of_their_own_for_two_writes_or_less, 0, 4)
{
    memset(seen_counts, 0, sizeof seen_counts);
    START(ZAB_TASK_ADD, "/n", .amount = 1);
    start_counting();
    if (_i % 2 == 1) {
        act_as_zookeeper();
    }
    for (size_t i = 0; i < MANY; i++) {
        START(ZAB_TASK_ADD, "/n", .amount = 1);
    }
    lost_write = _i >= 2;
    solo_run(&solo, SOLO_TIMEOUT_MS / 2);
    ck_assert_uint_eq(cost.tasks_done, MANY);
    ck_assert(seen_counts[MANY + 1] && !seen_counts[MANY + 2]);
    ck_assert_uint_le(cost.writes, _i % 2 == 1 ? 10 : 2 * MANY + 1);
    ck_assert_uint_eq(counts().ephemerals, 0);
}

TEST(adders_of_many_sessions_back_off_on_zookeeper)
{
    static classic_session sessions[MANY / 2];
    memset(seen_counts, 0, sizeof seen_counts);
    START(ZAB_TASK_ADD, "/n", .amount = 1);
    start_counting();
    zab_task_options add = {sizeof add, ZAB_TASK_ADD, "/n", .amount = 1, .timeout_ms = 60000};
    for (size_t i = 0; i < ZAB_COUNT_OF(sessions); i++) {
        zab_session *session = classic_wrap(&sessions[i], &meter);
        assert_ok(zab_task_start(session, &add, on_task_done, NULL, NULL));
    }
    solo_run(&solo, 20000);
    ck_assert_uint_eq(cost.tasks_done, ZAB_COUNT_OF(sessions));
    ck_assert_uint_le(cost.writes, 8 * ZAB_COUNT_OF(sessions));
}

TEST(a_counter_wraps)
{
    zab_task_options add = {sizeof add, ZAB_TASK_ADD, "/n", .amount = INT64_MAX};
    for (int i = 0; i < 2; i++) {
        assert_ok(zab_task_start(&meter, &add, NULL, NULL, NULL));
        solo_run(&solo, 0);
    }
    memset(seen_counts, 0, sizeof seen_counts);
    START(ZAB_TASK_ADD, "/n", .amount = 5);
    solo_run(&solo, 0);
    ck_assert(seen_counts[3]);
}

/* Makes `count` znodes from /t down, of which each folder has `width`. */
static void plant(size_t count, size_t width)
{
    char **paths = calloc(count, sizeof *paths);
    ck_assert(paths != NULL && (paths[0] = strdup("/t")) != NULL);
    for (size_t i = 0; i < count; i++) {
        ck_assert(i == 0 ||
                  asprintf(&paths[i], "%s/%zu", paths[(i - 1) / width], (i - 1) % width) > 0);
        assert_ok(zab_submit(user.session, &(zab_op){ZAB_CREATE, .path = paths[i]}, NULL, NULL));
    }
    for (size_t i = 0; i < count; i++) {
        free(paths[i]);
    }
    free((void *)paths);
    start_counting();
}

TEST_EACH(a_subtree_of_any_shape_is_deleted_many_to_a_write, 0, 4)
{
    static const size_t widths[] = {1, 2, 5, 9000};
    uint64_t before = counts().znodes;
    size_t count = _i == 0 ? 500 : 9000;
    plant(count, widths[_i]);
    START(ZAB_TASK_DELETE, .path = "/t");
    solo_run(&solo, 0);
    ck_assert(cost.tasks_done == 1 && counts().znodes == before);
    ck_assert_uint_le(cost.writes, count / 20);
}

TEST_EACH(a_cache_loads_in_pages_and_only_what_it_keeps, 0, 2)
{
    plant(3000, _i == 0 ? 3000 : 5);
    zab_cache_options options = {sizeof options, "/t", .depth = 2};
    zab_cache *cache;
    assert_ok(zab_cache_start(&meter, &options, &cache));
    solo_run(&solo, 0);
    zab_view_info info;
    const zab_view *view = zab_view_take(cache);
    zab_view_get_info(view, &info);
    size_t children = 0;
    const char *last = "";
    for (const zab_view_node *at = NULL; (at = zab_view_next_child(view, "/t", at)) != NULL;) {
        children += strcmp(last, at->name) < 0 && zab_view_find(view, at->path) == at;
        last = at->name;
    }
    zab_view_give_back(view);
    ck_assert_uint_eq(children, _i == 0 ? 2999 : 5);
    ck_assert(info.node_count == children + 1 && cost.names == children);
    ck_assert_uint_le(cost.most_names, 512);
    zab_cache_release(cache);
}

TEST(a_continuous_watch_of_two_levels_hears_of_nothing_deeper)
{
    plant(4, 1);
    solo_submit(&user, ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/t", .watch = solo_on_event,
                .watch_arg = &user, .range = &(zab_range){.limit = 2});
    solo_submit(&user, ZAB_SET_DATA, .path = "/t/0/0");
    solo_submit(&user, ZAB_SET_DATA, .path = "/t/0");
    solo_submit(&user, ZAB_SET_DATA, .path = "/t");
    solo_expect(&solo, "a=ok a=ok a:changed(/t/0) a=ok a:changed(/t) a=ok");
}

TEST(a_create_takes_a_sum_only_after_an_add)
{
    solo_submit(&user, ZAB_CREATE, ZAB_WITH_VALUES, .path = "/x");
    solo_expect(&solo, "a=ZAB_EINVAL");
}

TEST_FIXTURE(begin, end)
