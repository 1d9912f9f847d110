/* Consistent caches, as scripts on the kit that ships. Most use only the public API. Those that
 * move a lease between members play the cache's part by hand, as a remote session would. */
#include "test/unit/test.h"
#include "test/unit/tree/recipes/classic_session.h"
#include "tree/session/session.h"

#include <stdio.h>
#include <zab/sim.h>
#include <zab/task.h>
#include <zab/view.h>

enum { LEASE_MS = 2000, QUICK_MS = 200, TIMEOUT_MS = 60000, CACHES_MAX = 8 };

#define TEXT(text) .data = (text), .size = sizeof(text)
#define CALL(session, ...) zab_call(session, &(zab_op){__VA_ARGS__}, NULL)
#define ACL(entry) .acl = &(entry), .acl_count = 1

static const zab_acl open_acl = {ZAB_MAY_ALL, "world", "anyone"};
static const zab_acl unreadable = {ZAB_MAY_ALL & ~ZAB_MAY_READ, "world", "anyone"};

static test_heap heap;
static zab_env env;
static zab_sim *sim;
static zab_session *writer; /* on member 1 */
static zab_cache *caches[CACHES_MAX];
static size_t cache_count;
static char trace[512];

static zab_session *open_session(uint32_t id, zab_session_options options)
{
    zab_session *session;
    options.size = sizeof options;
    options.timeout_ms = options.timeout_ms != 0 ? options.timeout_ms : TIMEOUT_MS;
    assert_ok(zab_tree_open_session(zab_sim_get(sim, id)->tree, &options, &session));
    assert_ok(CALL(session, .type = ZAB_PING));
    return session;
}

static zab_session *session_on(uint32_t id)
{
    return open_session(id, (zab_session_options){0});
}

/* Member 3 leads, and member 4 is an observer. */
static void begin_with(zab_sim_options options)
{
    env = test_env(&heap);
    options.size = sizeof options;
    options.env = &env;
    options.observers = 1;
    assert_ok(zab_sim_open(&options, &sim, NULL));
    writer = session_on(1);
    assert_ok(CALL(writer, ZAB_CREATE, .path = "/c", TEXT("old")));
    assert_ok(CALL(writer, ZAB_CREATE, .path = "/c/a", TEXT("old")));
    assert_ok(CALL(writer, ZAB_CREATE, .path = "/cc"));
}

static void begin(void)
{
    begin_with((zab_sim_options){0});
}

static void end(void)
{
    while (cache_count > 0) {
        zab_cache_release(caches[--cache_count]);
    }
    assert_ok(zab_sim_close(sim));
    ck_assert_int_eq(heap.live, 0);
    trace[0] = '\0';
}

TEST_FIXTURE(NULL, end)

static void run(uint32_t ms)
{
    assert_ok(zab_sim_run(sim, ms, NULL, NULL));
}

static zab_cache *start(zab_session *session, const char *path, uint32_t depth, uint32_t lease_ms)
{
    zab_cache_options options = {
        .size = sizeof options, .path = path, .depth = depth, .lease_ms = lease_ms};
    assert_ok(zab_cache_start(session, &options, &caches[cache_count]));
    return caches[cache_count++];
}

static zab_cache *hold(zab_session *session, const char *path)
{
    zab_cache *cache = start(session, path, 0, LEASE_MS);
    assert_ok(zab_cache_wait(cache, 5000));
    return cache;
}

/* The value that the latest view shows, or else "invalid" or "missing". */
static const char *shown(zab_cache *cache, const char *path)
{
    static char text[16];
    const zab_view *view = zab_view_take(cache);
    const zab_view_node *node = zab_view_find(view, path);
    (void)snprintf(text, sizeof text, "%s",
                   node != NULL ? (const char *)node->value.data : "missing");
    bool is_valid = zab_view_is_valid(view);
    zab_view_give_back(view);
    return is_valid ? text : "invalid";
}

/* Returns how many milliseconds a request takes, which must succeed. */
static uint64_t timed(zab_session *session, zab_op op)
{
    uint64_t start_us = zab_sim_now_us(sim);
    assert_ok(zab_call(session, &op, NULL));
    return (zab_sim_now_us(sim) - start_us) / 1000;
}

static uint64_t timed_set(zab_session *session, const char *path)
{
    return timed(session, (zab_op){ZAB_SET_DATA, .path = path, TEXT("new")});
}

#define assert_quick(ms) ck_assert_uint_lt(ms, QUICK_MS)
#define assert_one_lease(ms) ck_assert_double_eq_tol((double)(ms), LEASE_MS, QUICK_MS)

static void note(const char *word, const char *more)
{
    size_t used = strlen(trace);
    (void)snprintf(trace + used, sizeof trace - used, "%s:%s ", word, more);
}

static void note_result(void *name, const zab_result *result)
{
    bool has_value = result->data != NULL;
    note(name, has_value ? (const char *)result->data : zab_error_name(result->error));
}

static void note_event(void *name, const zab_event *event)
{
    note(name, event->path);
}

#define SUBMIT(session, name, ...)                                                                 \
    do {                                                                                           \
        static char word[] = name;                                                                 \
        assert_ok(zab_submit(session, &(zab_op){__VA_ARGS__}, note_result, word));                 \
    } while (0)

static zab_zxid committed(void)
{
    zab_status status;
    zab_broadcast_status(zab_sim_get(sim, zab_sim_leader(sim))->broadcast, &status);
    return status.committed;
}

TEST(every_view_has_a_write_that_has_completed)
{
    begin();
    for (uint32_t id = 1; id <= 4; id++) {
        hold(session_on(id), "/c");
    }
    const zab_view *kept = zab_view_take(caches[3]);
    ck_assert(zab_view_is_valid(kept));
    zab_op both[] = {{ZAB_DELETE, .path = "/c/a"}, {ZAB_CREATE, .path = "/c/b", TEXT("new")}};
    assert_quick(timed(writer, (zab_op){ZAB_MULTI, .ops = both, .op_count = 2}));
    for (size_t i = 0; i < cache_count; i++) {
        ck_assert_str_eq(shown(caches[i], "/c/a"), "missing");
        ck_assert_str_eq(shown(caches[i], "/c/b"), "new");
    }
    ck_assert(!zab_view_is_valid(kept));
    zab_view_give_back(kept);
}

static bool is_invalid(void *cache)
{
    return strcmp(shown(cache, "/c"), "invalid") == 0;
}

TEST(an_idle_holder_stays_valid_and_logs_nothing)
{
    begin();
    zab_cache *cache = hold(session_on(4), "/c");
    zab_zxid before = committed();
    assert_error(zab_sim_run(sim, 10 * LEASE_MS, is_invalid, cache), ZAB_ETIMEDOUT);
    ck_assert_uint_eq(committed(), before);
}

TEST(a_plain_cache_is_never_valid_and_delays_nobody)
{
    begin();
    zab_cache *cache = start(session_on(4), "/c", 0, 0);
    assert_ok(zab_cache_wait(cache, 0));
    ck_assert(is_invalid(cache));
    assert_ok(zab_sim_pause(sim, 4, 10000));
    assert_quick(timed_set(writer, "/c"));
}

TEST_EACH(a_holder_that_is_dead_paused_or_cut_off_delays_its_path_once, 0, 4)
{
    begin();
    zab_cache *cache = start(session_on(4), "/c", 2, LEASE_MS);
    assert_ok(zab_cache_wait(cache, 0));
    zab_cache *live = hold(session_on(2), "/cc");
    if (_i == 0) {
        assert_ok(zab_sim_crash(sim, 4, ZAB_SIM_POWER_LOSS));
    } else if (_i == 1) {
        assert_ok(zab_sim_pause(sim, 4, 3 * LEASE_MS));
    } else if (_i == 2) {
        assert_ok(zab_sim_partition(sim, (uint32_t[]){4}, 1));
    } else {
        assert_ok(zab_sim_cut(sim, 3, 4));
    }
    assert_quick(timed(writer, (zab_op){ZAB_CREATE, .path = "/c/a/too-deep"}));
    zab_session *other = session_on(2);
    SUBMIT(other, "other", ZAB_SET_DATA, .path = "/c");
    run(LEASE_MS / 2);
    assert_quick(timed_set(writer, "/cc"));
    ck_assert_str_eq(shown(live, "/cc"), "new");
    ck_assert_str_eq(trace, "");
    ck_assert_uint_le(timed_set(writer, "/c/a"), LEASE_MS / 2 + QUICK_MS);
    ck_assert(is_invalid(cache));
    assert_quick(timed_set(writer, "/c/a"));
    ck_assert_str_eq(trace, "other:ZAB_OK ");

    /* A member that starts again does not wait for it again. */
    assert_ok(zab_sim_crash(sim, 1, ZAB_SIM_CRASH));
    assert_ok(zab_sim_restart(sim, 1));
    assert_quick(timed_set(session_on(1), "/c/a"));
    zab_sim_heal(sim);
    assert_error(zab_cache_wait(cache, 20000), _i == 0 ? ZAB_ECLOSED : ZAB_OK);
    ck_assert_str_eq(shown(cache, "/c/a"), _i == 0 ? "invalid" : "new");
}

TEST(the_session_of_a_waiting_write_keeps_its_order)
{
    static char event[] = "event";
    begin();
    hold(session_on(4), "/c");
    assert_ok(zab_sim_pause(sim, 4, 3 * LEASE_MS));
    SUBMIT(writer, "first", ZAB_SET_DATA, .path = "/c");
    SUBMIT(writer, "read", ZAB_GET_DATA, .path = "/c/a", .watch = note_event, .watch_arg = event);
    SUBMIT(writer, "second", ZAB_SET_DATA, .path = "/c/a", TEXT("new"));
    SUBMIT(writer, "elsewhere", ZAB_SET_DATA, .path = "/cc");
    SUBMIT(writer, "last", ZAB_GET_DATA, .path = "/c/a");
    run(LEASE_MS - QUICK_MS);
    ck_assert_str_eq(trace, "");
    run(2 * QUICK_MS);
    ck_assert_str_eq(trace,
                     "first:ZAB_OK read:old event:/c/a second:ZAB_OK elsewhere:ZAB_OK last:new ");
}

TEST(holders_that_write_wait_neither_for_themselves_nor_for_each_other)
{
    begin();
    zab_session *sessions[] = {session_on(2), session_on(4)};
    for (size_t i = 0; i < 2; i++) {
        hold(sessions[i], "/c");
    }
    for (size_t i = 0; i < 40; i++) {
        assert_ok(zab_submit(sessions[i % 2], &(zab_op){ZAB_SET_DATA, .path = "/c"}, NULL, NULL));
        assert_ok(zab_submit(sessions[i % 2], &(zab_op){ZAB_GET_DATA, .path = "/c"}, NULL, NULL));
    }
    SUBMIT(sessions[0], "acl", ZAB_SET_ACL, .path = "/c/a", ACL(unreadable));
    ck_assert_uint_lt(timed(sessions[1], (zab_op){ZAB_SET_ACL, .path = "/c", ACL(open_acl)}),
                      LEASE_MS / 2);
    assert_quick(timed_set(sessions[0], "/c"));
    ck_assert_str_eq(trace, "acl:ZAB_OK ");
}

static void write_to_paused_holder(void *arg, const zab_result *result)
{
    (void)arg, (void)result;
    assert_ok(zab_submit(writer, &(zab_op){ZAB_SET_DATA, .path = "/cc"}, NULL, NULL));
}

/* The cache's first page comes to lie between a write that waits and one that changes the page. */
TEST(a_cache_that_loads_behind_a_waiting_write_does_not_go_back)
{
    begin();
    hold(session_on(4), "/cc");
    assert_ok(zab_sim_pause(sim, 4, 3 * LEASE_MS));
    zab_cache *cache = start(writer, "/c", 0, LEASE_MS);
    assert_ok(zab_submit(writer, &(zab_op){.type = ZAB_PING}, write_to_paused_holder, NULL));
    run(QUICK_MS);
    (void)timed_set(writer, "/c/a");
    assert_ok(zab_cache_wait(cache, 0));
    ck_assert_str_eq(shown(cache, "/c/a"), "new");
}

TEST(a_change_of_acl_is_a_write_like_any_other)
{
    begin();
    zab_cache *cache = hold(session_on(4), "/c");
    assert_quick(timed(writer, (zab_op){ZAB_SET_ACL, .path = "/c/a", ACL(unreadable)}));
    ck_assert_str_ne(shown(cache, "/c/a"), "old");
    assert_ok(zab_cache_wait(cache, QUICK_MS));
    ck_assert_str_eq(shown(cache, "/c/a"), "missing");
    assert_quick(timed_set(writer, "/c/a")); /* of which the holder hears nothing */
    ck_assert_str_eq(shown(cache, "/c/a"), "missing");

    assert_ok(zab_sim_pause(sim, 4, 2 * LEASE_MS));
    assert_one_lease(timed(writer, (zab_op){ZAB_SET_ACL, .path = "/c/a", ACL(open_acl)}));
    assert_ok(zab_cache_wait(cache, 0));
    ck_assert_str_eq(shown(cache, "/c/a"), "new");
}

/* The second has more ephemerals than one slice deletes, and only the last of them is cached. */
TEST_EACH(the_end_of_a_session_waits_for_the_caches_of_its_ephemerals, 0, 2)
{
    static zab_op creates[5000];
    begin();
    for (size_t i = 0; i < ZAB_COUNT_OF(creates); i++) {
        creates[i] = (zab_op){ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, .path = "/cc/"};
    }
    assert_ok(
        CALL(writer, ZAB_MULTI, .ops = creates, .op_count = _i == 0 ? 1 : ZAB_COUNT_OF(creates)));
    assert_ok(CALL(writer, ZAB_CREATE, ZAB_EPHEMERAL, "/c/e", TEXT("old")));
    zab_cache *cache = hold(session_on(4), "/c");
    assert_ok(zab_sim_pause(sim, 4, 3 * LEASE_MS));
    assert_quick(timed(session_on(2), (zab_op){.type = ZAB_END}));
    assert_one_lease(timed(writer, (zab_op){.type = ZAB_END}));
    ck_assert(is_invalid(cache));
}

static bool count_step(void *steps)
{
    ++*(uint32_t *)steps;
    return false;
}

/* A session that is ending refuses timers, and its cache must not ask anew at each answer. */
TEST(a_holder_whose_end_is_held_up_renews_no_faster)
{
    begin();
    hold(session_on(4), "/c");
    hold(writer, "/cc");
    assert_ok(zab_sim_pause(sim, 4, 3 * LEASE_MS));
    SUBMIT(writer, "set", ZAB_SET_DATA, .path = "/c");
    SUBMIT(writer, "end", .type = ZAB_END);
    uint32_t steps = 0;
    assert_error(zab_sim_run(sim, LEASE_MS - QUICK_MS, count_step, &steps), ZAB_ETIMEDOUT);
    ck_assert_str_eq(trace, "");
    ck_assert_uint_lt(steps, 1000);
}

TEST_EACH(a_holder_that_leaves_delays_nobody, 0, 2)
{
    begin();
    zab_session *session = session_on(4);
    zab_cache *cache = hold(session, "/c");
    if (_i == 0) {
        zab_cache_release(caches[--cache_count]);
        run(QUICK_MS);
    } else {
        assert_ok(CALL(session, .type = ZAB_END));
        ck_assert(is_invalid(cache));
    }
    assert_ok(zab_sim_crash(sim, 4, ZAB_SIM_CRASH));
    assert_quick(timed_set(writer, "/c"));
}

TEST(no_view_outlasts_its_session)
{
    begin();
    zab_cache *cache =
        start(open_session(4, (zab_session_options){.timeout_ms = 1000}), "/c", 0, 10000);
    assert_ok(zab_cache_wait(cache, 0));
    assert_ok(zab_sim_pause(sim, 4, 2000));
    ck_assert_uint_lt(timed_set(writer, "/c"), 1500);
    ck_assert(is_invalid(cache));
    assert_ok(zab_cache_wait(cache, 0));
    assert_ok(zab_sim_pause(sim, 4, 500)); /* the next session must have a lease of its own */
    assert_ok(CALL(writer, ZAB_DELETE, .path = "/c/a"));
    ck_assert_str_eq(shown(cache, "/c/a"), "missing");
}

TEST(a_holder_on_a_deposed_leader_lapses_before_the_next_leaders_write_completes)
{
    begin();
    uint32_t leader = zab_sim_leader(sim);
    ck_assert_uint_ne(leader, 1);
    zab_cache *cut_off = start(session_on(leader), "/c", 0, 8000);
    zab_cache *other = start(writer, "/c", 0, 8000);
    assert_ok(zab_cache_wait(cut_off, 0));
    assert_ok(zab_cache_wait(other, 0));
    assert_ok(zab_sim_partition(sim, &leader, 1));
    SUBMIT(writer, "write", ZAB_SET_DATA, .path = "/c", TEXT("new"));
    assert_error(zab_sim_run(sim, 5000, is_invalid, other), ZAB_ETIMEDOUT);
    ck_assert_str_eq(shown(cut_off, "/c"), "old");
    ck_assert_str_eq(trace, "");
    assert_ok(CALL(writer, .type = ZAB_PING));
    ck_assert(is_invalid(cut_off));
    ck_assert_str_eq(shown(other, "/c"), "new");
}

/* In the second, the lease is broken already when the snapshot is taken. */
TEST_EACH(a_member_that_starts_from_a_snapshot_knows_the_leases, 0, 2)
{
    static char large[32 << 10];
    begin();
    zab_cache *cache = start(session_on(4), "/c", 0, 10000);
    assert_ok(zab_cache_wait(cache, 0));
    assert_ok(zab_sim_pause(sim, 4, 30000));
    if (_i == 1) {
        SUBMIT(session_on(3), "first", ZAB_SET_DATA, .path = "/c");
    }
    for (int i = 0; i < 8; i++) {
        assert_ok(CALL(writer, ZAB_SET_DATA, .path = "/cc", .data = large, .size = sizeof large));
    }
    assert_ok(zab_sim_crash(sim, 1, ZAB_SIM_CRASH));
    assert_ok(zab_sim_restart(sim, 1));
    writer = session_on(1);
    ck_assert_str_eq(shown(cache, "/c/a"), "old");
    (void)timed_set(writer, "/c/a");
    ck_assert(is_invalid(cache));
}

TEST(a_waiting_write_is_unknown_once_its_session_is_in_doubt)
{
    begin();
    assert_ok(zab_cache_wait(start(session_on(4), "/c", 0, 10000), 0));
    assert_ok(zab_sim_pause(sim, 4, 30000));
    SUBMIT(open_session(1, (zab_session_options){.timeout_ms = 1500}), "write", ZAB_SET_DATA,
           .path = "/c");
    run(QUICK_MS);
    assert_ok(zab_sim_partition(sim, (uint32_t[]){1}, 1));
    run(1500);
    ck_assert_str_eq(trace, "write:ZAB_EUNKNOWN ");
}

TEST(a_waiting_write_keeps_its_deadline)
{
    begin();
    hold(session_on(4), "/c");
    assert_ok(zab_sim_pause(sim, 4, 3 * LEASE_MS));
    SUBMIT(writer, "write", ZAB_SET_DATA, .path = "/c", .timeout_ms = QUICK_MS);
    SUBMIT(writer, "read", ZAB_EXISTS, .path = "/c", .timeout_ms = QUICK_MS + QUICK_MS);
    SUBMIT(writer, "next", ZAB_SET_DATA, .path = "/cc");
    run(3 * QUICK_MS);
    ck_assert_str_eq(trace, "write:ZAB_EUNKNOWN read:ZAB_ETIMEDOUT ");
    run(LEASE_MS);
    ck_assert_str_eq(trace, "write:ZAB_EUNKNOWN read:ZAB_ETIMEDOUT next:ZAB_OK ");
}

TEST(a_lease_is_refused_with_the_cause)
{
    begin_with((zab_sim_options){.observer_trust = ZAB_TRUST_NONE});
    assert_ok(CALL(writer, ZAB_SET_ACL, .path = "/cc", ACL(unreadable)));
    zab_session *reader = open_session(2, (zab_session_options){.read_only = true});
    assert_error(zab_cache_wait(start(reader, "/c", 0, LEASE_MS), 0), ZAB_EREADONLY);
    assert_error(zab_cache_wait(start(session_on(4), "/c", 0, LEASE_MS), 0), ZAB_ENOAUTH);
    zab_session *session = session_on(2);
    assert_error(zab_cache_wait(start(session, "/c", 0, 10001), 0), ZAB_ETOOBIG);
    assert_error(zab_cache_wait(start(session, "/cc/missing", 0, LEASE_MS), 0), ZAB_ENOAUTH);
    zab_cache *cache = start(session, "/cc", 0, LEASE_MS);
    assert_error(zab_cache_wait(cache, 0), ZAB_ENOAUTH);
    assert_ok(zab_sim_pause(sim, 2, 1000));
    assert_ok(zab_sim_pause(sim, 4, 1000));
    assert_quick(timed_set(writer, "/c"));
    assert_quick(timed(writer, (zab_op){ZAB_SET_ACL, .path = "/cc", ACL(open_acl)}));
    run(5000);
    assert_ok(zab_cache_wait(cache, 0));

    zab_cache *unmade;
    zab_cache_options options = {
        .size = sizeof options, .path = "/c", .lease_ms = ZAB_CACHE_LEASE_MIN_MS - 1};
    assert_error(zab_cache_start(session, &options, &unmade), ZAB_EINVAL);
}

TEST(zookeeper_refuses_a_lease_and_the_cache_shows_nothing)
{
    static classic_session zookeeper;
    begin();
    zab_cache *cache = start(classic_wrap(&zookeeper, writer), "/c", 0, LEASE_MS);
    assert_error(zab_cache_wait(cache, 0), ZAB_EUNSUPPORTED);
    run(TIMEOUT_MS);
    const zab_view *view = zab_view_take(cache);
    zab_view_info info;
    zab_view_get_info(view, &info);
    ck_assert(!zab_view_is_valid(view) && info.node_count == 0);
    assert_error(info.error, ZAB_EUNSUPPORTED);
    zab_view_give_back(view);
}

static size_t answers;

static void count_answer(void *arg, const zab_event *event)
{
    (void)arg;
    answers += event->type == ZAB_EVENT_PROGRESS && event->size > 0;
}

static zab_op leased_watch(uint64_t number, zab_zxid since, void *arg)
{
    return (zab_op){ZAB_ADD_WATCH,
                    ZAB_CONTINUOUS | ZAB_RECURSIVE,
                    "/c",
                    .ttl_ms = LEASE_MS,
                    .watch = count_answer,
                    .watch_arg = arg,
                    .owner = number,
                    .since = since};
}

static void report(zab_session *session, uint64_t number, zab_zxid seen)
{
    zab_cache_report ask = {.number = number, .seen = seen, .asked_us = zab_sim_now_us(sim)};
    session->ops->report(session, &ask);
}

/* Takes the lease with the number 1 for a client of member 4. */
static zab_session *hold_by_hand(void)
{
    zab_session *session = open_session(4, (zab_session_options){.client = &(zab_client){0}});
    (void)timed(session, leased_watch(1, 0, NULL));
    report(session, 1, 0);
    run(QUICK_MS);
    return session;
}

static zab_session *move_to(uint32_t id, zab_session *session)
{
    zab_session_info info;
    zab_session_get_info(session, &info);
    zab_client client = {.id = info.id};
    memcpy(client.password, info.password, sizeof client.password);
    return open_session(id, (zab_session_options){.client = &client});
}

TEST(a_holder_that_asks_and_never_acknowledges_delays_writes_once)
{
    begin();
    zab_session *deaf = hold_by_hand();
    SUBMIT(writer, "write", ZAB_SET_DATA, .path = "/c");
    for (int i = 0; i < 6; i++) {
        run(LEASE_MS / 4);
        report(deaf, 1, 0);
    }
    run(QUICK_MS);
    ck_assert_str_eq(trace, "write:ZAB_OK ");
    assert_quick(timed_set(writer, "/c"));
}

TEST(a_holder_that_is_behind_releases_writes_one_by_one)
{
    begin();
    zab_session *slow = hold_by_hand();
    SUBMIT(writer, "first", ZAB_SET_DATA, .path = "/c");
    run(QUICK_MS);
    zab_zxid first = committed();
    SUBMIT(writer, "second", ZAB_SET_DATA, .path = "/c");
    run(QUICK_MS);
    report(slow, 1, first);
    run(QUICK_MS);
    ck_assert_str_eq(trace, "first:ZAB_OK ");
    report(slow, 1, committed());
    run(QUICK_MS);
    ck_assert_str_eq(trace, "first:ZAB_OK second:ZAB_OK ");
}

TEST(a_member_that_lags_renews_no_lease_that_is_broken)
{
    begin();
    zab_session *holder = hold_by_hand();
    assert_ok(zab_sim_cut(sim, zab_sim_leader(sim), 4));
    SUBMIT(writer, "write", ZAB_SET_DATA, .path = "/c");
    run(QUICK_MS);
    answers = 0;
    report(holder, 1, 0);
    run(QUICK_MS);
    zab_sim_heal(sim);
    run(LEASE_MS);
    ck_assert_uint_eq(answers, 0);
}

static bool has_committed_after(void *zxid)
{
    return committed() > *(zab_zxid *)zxid;
}

/* The holder's HOLD is still being flushed when the leader proposes to drop its lease. */
TEST(a_lease_that_is_granted_at_the_last_moment_is_not_dropped)
{
    enum { FLUSH_MS = 40 };
    begin_with((zab_sim_options){.flush_ms = FLUSH_MS});
    zab_session *late = hold_by_hand();
    zab_zxid before = committed();
    SUBMIT(writer, "write", ZAB_SET_DATA, .path = "/c");
    assert_ok(zab_sim_run(sim, LEASE_MS, has_committed_after, &before));
    run(LEASE_MS - FLUSH_MS / 2);
    report(late, 1, committed());
    run(10 * FLUSH_MS);
    ck_assert_uint_eq(committed(), before + 3); /* the write, the HOLD and the DROP */
    assert_one_lease(timed_set(writer, "/c"));
}

/* In the first, the session moves. In the second, it falls in doubt and comes back. */
TEST_EACH(a_write_that_settles_an_unknown_one_waits_in_its_place, 0, 2)
{
    begin();
    zab_cache *cache = start(session_on(4), "/c", 0, 10000);
    assert_ok(zab_cache_wait(cache, 0));
    assert_ok(zab_sim_pause(sim, 4, 30000));
    zab_client client = {0};
    zab_session *session = open_session(
        1, (zab_session_options){.timeout_ms = 6000, .client = _i == 0 ? &client : NULL});
    SUBMIT(session, "create", ZAB_CREATE, .path = "/c/b");
    run(QUICK_MS);
    if (_i == 0) {
        session = move_to(2, session);
    } else {
        assert_ok(zab_sim_pause(sim, 1, 4200));
        run(5500);
    }
    ck_assert_str_eq(trace, "create:ZAB_EUNKNOWN ");
    assert_quick(
        timed_set(move_to(3, open_session(2, (zab_session_options){.client = &client})), "/cc"));
    assert_error(CALL(session, ZAB_CREATE, .path = "/c/b"), ZAB_EEXISTS);
    ck_assert(is_invalid(cache));
}

/* Takes a lease on "/c" that outlasts a writer's doubt or expiry, and pauses its holder. */
static zab_cache *hold_long_and_pause(void)
{
    zab_cache *cache = start(session_on(4), "/c", 0, 10000);
    assert_ok(zab_cache_wait(cache, 0));
    assert_ok(zab_sim_pause(sim, 4, 30000));
    return cache;
}

static void note_release(void *arg, int error)
{
    (void)arg;
    note("release", zab_error_name(error));
}

static bool has_trace(void *arg)
{
    (void)arg;
    return trace[0] != '\0';
}

/* Its session falls in doubt while the create waits, or in the second while the delete does. */
TEST_EACH(a_claim_whose_write_was_unknown_still_waits_for_holders, 0, 2)
{
    begin();
    zab_session *session = open_session(1, (zab_session_options){.timeout_ms = 6000});
    zab_claim_options join = {
        .size = sizeof join, .kind = ZAB_CLAIM_MEMBER, .path = "/c", .name = "m"};
    zab_claim *claim;
    zab_cache *cache = _i == 0 ? hold_long_and_pause() : NULL;
    assert_ok(zab_claim_start(session, &join, &claim));
    if (_i == 1) {
        assert_ok(zab_claim_wait(claim, 0, NULL));
        cache = hold_long_and_pause();
        assert_ok(zab_claim_release(claim, note_release));
    }
    run(QUICK_MS);
    assert_ok(zab_sim_pause(sim, 1, 4200));
    if (_i == 0) {
        assert_ok(zab_claim_wait(claim, 0, NULL));
        ck_assert_str_eq(shown(cache, "/c/m"), "invalid");
        assert_ok(zab_claim_release_wait(claim, 0));
    } else {
        assert_ok(zab_sim_run(sim, 20000, has_trace, NULL));
        ck_assert_str_eq(trace, "release:ZAB_OK ");
        ck_assert(is_invalid(cache));
    }
}

static void note_task(void *arg, const zab_task_result *result)
{
    (void)arg;
    note("task", zab_error_name(result->error));
}

/* The task's session expires while its delete waits, and the next one finds the znode gone. */
TEST(a_retry_in_the_next_session_waits_in_place_of_the_unknown_write)
{
    begin();
    zab_cache *cache = hold_long_and_pause();
    zab_task_options prune = {.size = sizeof prune, .kind = ZAB_TASK_DELETE, .path = "/c/a"};
    zab_session *session = open_session(1, (zab_session_options){.timeout_ms = 1500});
    assert_ok(zab_task_start(session, &prune, note_task, NULL, NULL));
    run(QUICK_MS);
    assert_ok(zab_sim_pause(sim, 1, 3000));
    assert_ok(zab_sim_run(sim, 20000, has_trace, NULL));
    ck_assert_str_eq(trace, "task:ZAB_OK ");
    ck_assert(is_invalid(cache));
}

static void note_expiry(void *arg, const zab_event *event)
{
    (void)arg;
    if (event->type == ZAB_EVENT_EXPIRED) {
        note("session", "expired");
    }
}

/* A client takes that news for the completion of its close, or retries in a new session. In the
 * first its close is waiting when its member dies, and in the second a delete is. */
TEST_EACH(a_client_hears_that_its_session_has_ended_only_after_the_holders, 0, 2)
{
    begin();
    zab_client client = {0};
    zab_session *session =
        open_session(1, (zab_session_options){.timeout_ms = 1500, .client = &client});
    zab_session_info info;
    zab_session_get_info(session, &info);
    client.id = info.id;
    memcpy(client.password, info.password, sizeof client.password);
    assert_ok(CALL(session, ZAB_CREATE, _i == 0 ? ZAB_EPHEMERAL : 0, .path = "/c/e"));
    zab_cache *cache = hold_long_and_pause();
    zab_op ops[] = {{.type = ZAB_END}, {ZAB_DELETE, .path = "/c/e"}};
    assert_ok(zab_submit(session, &ops[_i], NULL, NULL));
    run(QUICK_MS);
    assert_ok(zab_sim_crash(sim, 1, ZAB_SIM_CRASH));
    run(3000);
    assert_quick(timed_set(session_on(2), "/cc"));
    zab_session_options again = {
        .size = sizeof again, .timeout_ms = 1500, .client = &client, .on_event = note_expiry};
    assert_ok(zab_tree_open_session(zab_sim_get(sim, 2)->tree, &again, &session));
    assert_ok(zab_sim_run(sim, 10000, has_trace, NULL));
    ck_assert(is_invalid(cache));
}

TEST(a_waiting_write_is_unknown_once_its_member_is_removed)
{
    begin();
    hold_long_and_pause();
    SUBMIT(writer, "write", ZAB_SET_DATA, .path = "/c");
    run(QUICK_MS);
    zab_member staying[] = {{.id = 2}, {.id = 3}};
    assert_ok(
        zab_broadcast_change(zab_sim_get(sim, 3)->broadcast, staying, 2, 0, NULL, NULL, NULL));
    run(LEASE_MS);
    ck_assert_str_eq(trace, "write:ZAB_EUNKNOWN ");
}

TEST_EACH(an_add_and_a_task_wait_like_any_write, 0, 2)
{
    static const uint8_t one[8] = {[7] = 1};
    begin();
    assert_ok(CALL(writer, ZAB_CREATE, .path = "/c/n"));
    zab_cache *cache = hold(session_on(4), "/c");
    assert_ok(zab_sim_pause(sim, 4, 3 * LEASE_MS));
    zab_task_options add = {.size = sizeof add, .kind = ZAB_TASK_ADD, .path = "/c/n", .amount = 1};
    assert_ok(_i == 0 ? CALL(writer, ZAB_ADD, .path = "/c/n", .data = one, .size = sizeof one)
                      : zab_task_run(writer, &add, NULL));
    ck_assert(is_invalid(cache));
}

static bool lacks_short_lived(void *cache)
{
    return strcmp(shown(cache, "/c/short"), "missing") == 0;
}

/* They have no caller, but a holder that is alive keeps up with them and keeps its lease. */
TEST_EACH(a_view_follows_expiry_and_reaping, 0, 2)
{
    begin();
    zab_session *owner = open_session(2, (zab_session_options){.timeout_ms = 1500});
    zab_cache *cache = hold(session_on(4), "/c");
    assert_ok(CALL(owner, ZAB_CREATE, _i == 0 ? ZAB_EPHEMERAL : 0, "/c/short", TEXT("old"),
                   .ttl_ms = _i == 0 ? 0 : 1500));
    assert_ok(zab_sim_crash(sim, 2, ZAB_SIM_CRASH));
    assert_ok(zab_sim_run(sim, 120000, lacks_short_lived, cache));
    assert_error(zab_sim_run(sim, 2 * LEASE_MS, is_invalid, cache), ZAB_ETIMEDOUT);
}

TEST(a_lease_moves_with_its_session)
{
    begin();
    zab_session *session = hold_by_hand();
    zab_zxid since = committed();
    assert_ok(zab_sim_partition(sim, (uint32_t[]){4}, 1));
    session = move_to(2, session);
    SUBMIT(writer, "write", ZAB_SET_DATA, .path = "/c");
    run(QUICK_MS);
    (void)timed(session, leased_watch(1, since, NULL));
    run(QUICK_MS);
    ck_assert_str_eq(trace, "");
    report(session, 1, committed());
    run(QUICK_MS);
    ck_assert_str_eq(trace, "write:ZAB_OK ");
}

/* It would get no event for a change of ACL, nor for the deletion of what it may not read now. */
TEST_EACH(a_watch_with_a_lease_does_not_resume_past_what_it_cannot_be_told, 0, 2)
{
    begin();
    zab_zxid since = committed();
    zab_op swap[] = {{ZAB_DELETE, .path = "/c/a"}, {ZAB_CREATE, .path = "/c/a", ACL(unreadable)}};
    zab_op changes[] = {{ZAB_SET_ACL, .path = "/c/a", ACL(unreadable)},
                        {ZAB_MULTI, .ops = swap, .op_count = 2}};
    (void)timed(writer, changes[_i]);
    zab_op resume = leased_watch(1, since, NULL);
    assert_error(zab_call(writer, &resume, NULL), ZAB_ECOMPACTED);
}

TEST(a_session_has_a_bounded_number_of_leases)
{
    static char watchers[ZAB_CACHE_SESSION_LEASES_MAX];
    begin();
    zab_session *session = open_session(4, (zab_session_options){.client = &(zab_client){0}});
    for (size_t i = 0; i < sizeof watchers; i++) {
        (void)timed(session, leased_watch(i + 1, 0, &watchers[i]));
        report(session, i + 1, 0);
    }
    assert_error(zab_cache_wait(start(session, "/cc", 0, LEASE_MS), 0), ZAB_ETOOBIG);
    run(QUICK_MS);
    /* Its next member has none of the watches, and so it is the store that refuses. */
    assert_error(zab_cache_wait(start(move_to(2, session), "/cc", 0, LEASE_MS), 0), ZAB_ETOOBIG);
    assert_one_lease(timed_set(writer, "/c"));
}
