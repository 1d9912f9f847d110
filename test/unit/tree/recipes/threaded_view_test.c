/* Views on real threads and clocks: on an embedded node, or on the servers in ZAB_TEST_SERVERS. */
#include "test/unit/tree/recipes/threaded_rig.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 200, PATH_SIZE = 96 };

static zab_cache *cache;

static void follow(zab_cache_options options)
{
    options.size = sizeof options;
    options.path = rig_path;
    assert_ok(zab_cache_start(rig_sessions[1], &options, &cache));
    assert_ok(zab_cache_wait(cache, PATIENCE_MS));
}

static void create(const char *path, const int *value)
{
    zab_task_options options = {sizeof options, ZAB_TASK_CREATE, path,
                                .data = {value, sizeof *value}};
    assert_ok(zab_task_run(rig_sessions[0], &options, NULL));
}

static const char *child(char path[PATH_SIZE], int round)
{
    (void)snprintf(path, PATH_SIZE, "%s/%d", rig_path, round);
    return path;
}

/* Each multi numbers the root, and replaces its only child with one of that number. */
static void write_rounds(void)
{
    for (int round = 1; round <= ROUNDS; round++) {
        char old[PATH_SIZE];
        char fresh[PATH_SIZE];
        zab_op ops[] = {{ZAB_DELETE, .path = child(old, round - 1)},
                        {ZAB_SET_DATA, .path = rig_path, .data = &round, .size = sizeof round},
                        {ZAB_CREATE, .path = child(fresh, round)}};
        assert_ok(zab_call(rig_sessions[0], &(zab_op){ZAB_MULTI, .ops = ops, .op_count = 3}, NULL));
    }
}

/* Gives -1 for a view that shows half of a multi. */
static int round_of(const zab_view *view)
{
    int round;
    char path[PATH_SIZE];
    memcpy(&round, zab_view_find(view, rig_path)->value.data, sizeof round);
    const zab_view_node *only = zab_view_next_child(view, rig_path, NULL);
    bool whole = only != NULL && strcmp(only->path, child(path, round)) == 0 &&
                 zab_view_next_child(view, rig_path, only) == NULL;
    return whole ? round : -1;
}

static void *write_or_read(void *session)
{
    if (session == &rig_sessions[0]) {
        write_rounds();
        return NULL;
    }
    for (int last = 0; last < ROUNDS;) {
        const zab_view *view = zab_view_take(cache);
        int round = round_of(view);
        sched_yield();
        if (round < last || round != round_of(view)) {
            ck_abort_msg("round %d follows round %d, or does not stay", round, last);
        }
        zab_view_give_back(view);
        last = round;
    }
    return NULL;
}

static void check_update(void *arg, const zab_view_update *update)
{
    (void)arg;
    ck_assert_int_ge(round_of(update->view), 0);
    ck_assert_uint_eq(update->change_count, update->resync ? 0 : 3);
}

TEST(readers_never_see_half_of_a_multi)
{
    char path[PATH_SIZE];
    create(rig_path, &(int){0});
    create(child(path, 0), &(int){0});
    follow((zab_cache_options){.on_update = check_update});
    rig_run_threads(write_or_read);
    zab_cache_release(cache);
}

static zab_view_info await_nodes(size_t count)
{
    for (;; sched_yield()) {
        zab_view_info info;
        const zab_view *view = zab_view_take(cache);
        zab_view_get_info(view, &info);
        zab_view_give_back(view);
        if (info.node_count == count) {
            return info;
        }
    }
}

TEST(a_view_follows_a_group_despite_another_watch_on_its_path)
{
    follow((zab_cache_options){.depth = 2});
    ck_assert_uint_ne(await_nodes(0).age_us, ZAB_NEVER);
    zab_claim_options member = {sizeof member, ZAB_CLAIM_MEMBER, rig_path, .name = "one"};
    zab_claim *claim;
    assert_ok(zab_claim_start(rig_sessions[2], &member, &claim));
    ck_assert_uint_ne(await_nodes(2).zxid, 0);
    zab_task_options pass = {sizeof pass, ZAB_TASK_PASS, rig_path, .timeout_ms = BRIEF_MS};
    assert_error(zab_task_run(rig_sessions[1], &pass, NULL), ZAB_ETIMEDOUT);
    char path[PATH_SIZE];
    create(child(path, 0), &(int){0});
    await_nodes(3);
    assert_ok(zab_claim_release_wait(claim, PATIENCE_MS));
    await_nodes(2);
    zab_cache_release(cache);
}

static _Atomic int32_t seen_version;
static _Atomic int open_writes;

/* Each write changes one znode again and touches another, until the view has advanced enough. */
static void write_on(void *session, const zab_result *result)
{
    char fresh[PATH_SIZE];
    zab_op ops[] = {{ZAB_SET_DATA, .path = rig_path},
                    {ZAB_CREATE, ZAB_SEQUENTIAL, .path = child(fresh, 0)}};
    assert_ok(result->error);
    if (seen_version < ROUNDS) {
        assert_ok(zab_submit(session, &(zab_op){ZAB_MULTI, .ops = ops, .op_count = 2}, write_on,
                             session));
    } else {
        open_writes--;
    }
}

static void expect_next_version(void *arg, const zab_view_update *update)
{
    (void)arg;
    int32_t version = zab_view_find(update->view, rig_path)->stat.version;
    ck_assert_int_eq(version, update->resync ? 0 : seen_version + 1);
    seen_version = version;
}

TEST(a_view_keeps_advancing_under_steady_writes)
{
    enum { WINDOW = 16 };
    create(rig_path, &(int){0});
    if (zab_call(rig_sessions[1], &(zab_op){ZAB_GET_RANGE, .path = "/"}, NULL) ==
        ZAB_EUNSUPPORTED) {
        return; /* ZooKeeper has no continuous watch, so the cache does not promise this */
    }
    follow((zab_cache_options){.on_update = expect_next_version});
    open_writes = WINDOW;
    for (int i = 0; i < WINDOW; i++) {
        write_on(rig_sessions[0], &(zab_result){0});
    }
    while (open_writes > 0) {
        sched_yield();
    }
    zab_cache_release(cache);
}

static void expect_wanted(void *wanted, const zab_view_update *update)
{
    (void)update;
    sched_yield();
    ck_assert(*(bool *)wanted);
}

TEST(no_callback_runs_after_a_release)
{
    create(rig_path, &(int){0});
    for (int i = 0; i < ROUNDS / 10; i++) {
        bool wanted = true;
        follow((zab_cache_options){.depth = 1, .on_update = expect_wanted, .arg = &wanted});
        zab_op set = {ZAB_SET_DATA, .path = rig_path};
        assert_ok(zab_call(rig_sessions[1], &set, NULL));
        zab_cache_release(cache);
        wanted = false;
        assert_ok(zab_call(rig_sessions[1], &set, NULL));
    }
}

TEST_FIXTURE(rig_open_node, rig_close_node)
