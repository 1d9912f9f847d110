/* What the tree has beyond ZooKeeper: continuous watches, ranges, transactions and lock delays. */
#include "test/unit/tree/replica/solo.h"

#include "tree/replica/replica.h"
#include "zab/base/env.h"
#include "zab/driver/driver.h"

#include <string.h>

#define VALUE(text) .data = (text), .size = sizeof(text) - 1
#define WATCHER(user) .watch = on_change, .watch_arg = (user)
#define OPS(...)                                                                                   \
    .ops = (zab_op[]){__VA_ARGS__}, .op_count = sizeof((zab_op[]){__VA_ARGS__}) / sizeof(zab_op)
#define ask(user, ...)                                                                             \
    assert_ok(zab_submit((user)->session, &(zab_op){__VA_ARGS__}, describe, user))
#define quietly(...) assert_ok(zab_submit(a.session, &(zab_op){__VA_ARGS__}, NULL, NULL))

enum { HISTORY_BYTES = 64 << 10 };

static tree_solo solo;
static solo_user a;
static solo_user b;
static zab_zxid last_zxid;

static void open_solo(void)
{
    static const zab_tree_options options = {sizeof options, .history_bytes = HISTORY_BYTES};
    solo = (tree_solo){.tree_options = &options};
    assert_ok(solo_try_open(&solo));
    solo_connect(&solo, &a, "a");
    solo_connect(&solo, &b, "b");
}

static void close_solo(void)
{
    solo_close(&solo);
}

static void note_zxid(void *arg, const zab_result *result)
{
    (void)arg;
    last_zxid = result->zxid;
}

static zab_zxid present_zxid(void)
{
    assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_PING}, note_zxid, NULL));
    solo_run(&solo, 0);
    return last_zxid;
}

/* Reads "changed/x=1@2," with the version, and a comma if more of the write follows. */
static void on_change(void *arg, const zab_event *event)
{
    static const char *const names[] = {"", "created", "deleted", "changed"};
    (void)arg;
    last_zxid = event->zxid;
    if (event->stat == NULL) {
        solo_note(&solo, event->type == ZAB_EVENT_PROGRESS ? "progress" : "compacted");
        return;
    }
    solo_note(&solo, "%s%s=%.*s@%d%s", names[event->type], event->path, (int)event->size,
              event->data != NULL ? (const char *)event->data : "", event->stat->version,
              event->more ? "," : "");
}

static void describe(void *arg, const zab_result *result)
{
    last_zxid = result->zxid;
    solo_on_done(arg, result);
    for (size_t i = 0; i < result->child_count; i++) {
        solo_note(&solo, "%s", result->children[i]);
    }
    for (size_t i = 0; i < result->result_count; i++) {
        describe(arg, &result->results[i]);
    }
}

TEST(a_continuous_watch_gives_the_past_then_the_present_with_each_multi_together)
{
    quietly(ZAB_CREATE, .path = "/x", VALUE("old"));
    zab_zxid since = present_zxid();
    quietly(ZAB_MULTI,
            OPS({ZAB_SET_DATA, .path = "/x", VALUE("1")}, {ZAB_CREATE, .path = "/x/y", VALUE("2")},
                {ZAB_SET_DATA, .path = "/x", VALUE("3")}, {ZAB_CREATE, .path = "/xy"}));
    solo_run(&solo, 0);
    solo_submit(&b, ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/x", WATCHER(&b),
                .since = since);
    solo_submit(
        &b, ZAB_MULTI,
        OPS({ZAB_DELETE, .path = "/x/y"}, {ZAB_DELETE, .path = "/x"}, {ZAB_DELETE, .path = "/xy"}));
    solo_expect(
        &solo,
        "changed/x=1@1, created/x/y=2@0, changed/x=3@2 b=ok deleted/x/y=@0, deleted/x=@2 b=ok");
}

TEST(a_continuous_watch_keeps_to_its_znode_or_range_and_to_what_it_may_read)
{
    static const zab_acl closed = {ZAB_MAY_WRITE, "world", "anyone"};
    solo_submit(&a, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", WATCHER(&a),
                .range = &(zab_range){"b", .until = "d"});
    solo_submit(&b, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/d", WATCHER(&b));
    solo_expect(&solo, "a=ok b=ok");
    static const char *const paths[] = {"/a", "/b", "/b/c", "/cc", "/d", "/d/e"};
    for (size_t i = 0; i < sizeof paths / sizeof paths[0]; i++) {
        quietly(ZAB_CREATE, .path = paths[i]);
    }
    quietly(ZAB_CREATE, .path = "/c", VALUE("secret"), .acl = &closed, .acl_count = 1);
    solo_expect(&solo, "created/b=@0 created/cc=@0 created/d=@0");
    solo_submit(&b, ZAB_CHECK_WATCH, ZAB_CONTINUOUS, "/d", WATCHER(&b));
    solo_submit(&b, ZAB_REMOVE_WATCH, .path = "/e", WATCHER(&b));
    solo_submit(&b, ZAB_REMOVE_WATCH, WATCHER(&b));
    solo_submit(&b, ZAB_SET_DATA, .path = "/d");
    solo_expect(&solo, "b=ok b=ZAB_ENOWATCH b=ok b=ok");
}

TEST(progress_keeps_an_idle_watcher_inside_a_window_that_is_bounded)
{
    static const char large[HISTORY_BYTES / 8];
    quietly(ZAB_CREATE, .path = "/busy");
    zab_zxid start = present_zxid();
    solo_submit(&b, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/idle", WATCHER(&b));
    solo_expect(&solo, "b=ok");
    long blocks = 0;
    for (int i = 0; i < 200; i++) {
        blocks = i == 100 ? solo.heap.live : blocks;
        quietly(ZAB_SET_DATA, 0, "/busy", large, .size = sizeof large);
        solo_run(&solo, 0);
    }
    ck_assert_int_le(solo.heap.live - blocks, 100); /* the log's records, and nothing more */
    zab_zxid end = present_zxid();
    solo_run(&solo, 2500);
    solo_expect(&solo, "progress");
    ck_assert_uint_eq(last_zxid, end);

    ask(&a, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/idle", WATCHER(&a), .since = start);
    solo_expect(&solo, "a=ZAB_ECOMPACTED");
    ck_assert(last_zxid >= end - 8 && last_zxid < end);
    ask(&a, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/idle", WATCHER(&a), .since = last_zxid);
    solo_expect(&solo, "a=ok");
}

/* The first watch has yet to be told of the present zxid, and the second has been. */
TEST_EACH(a_snapshot_at_the_present_zxid_ends_watches_only_if_the_tree_had_diverged, 0, 2)
{
    zab_zxid start = present_zxid();
    quietly(ZAB_CREATE, .path = "/other");
    solo_submit(&a, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/x", WATCHER(&a), .since = start);
    solo_expect(&solo, "a=ok progress");
    quietly(ZAB_SET_DATA, .path = "/other");
    (void)present_zxid();
    solo_submit(&b, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/x", WATCHER(&b));
    solo_expect(&solo, "b=ok");

    zab_broadcast *broadcast = zab_tree_broadcast(solo.tree);
    const zab_machine *machine = &broadcast->machine;
    static uint8_t copies[4][4096];
    zab_piece pieces[ZAB_COUNT_OF(copies)];
    size_t count = 0;
    for (bool last = false; !last; last = pieces[count++].last) {
        ck_assert_uint_lt(count, ZAB_COUNT_OF(copies));
        pieces[count] = (zab_piece){.first = count == 0, .last = true};
        assert_ok(machine->save(machine->arg, &pieces[count]));
        ck_assert_uint_le(pieces[count].size, sizeof copies[0]);
        pieces[count].data = memcpy(copies[count], pieces[count].data, pieces[count].size);
    }
    solo.tree->store.digest += (uint64_t)_i;
    zab_status status = {.role = ZAB_LOOKING}; /* as a member is while it restores */
    broadcast->options.on_status(broadcast->options.arg, &status);
    for (size_t i = 0; i < count; i++) {
        assert_ok(machine->restore(machine->arg, &pieces[i]));
    }
    zab_broadcast_status(broadcast, &status);
    broadcast->options.on_status(broadcast->options.arg, &status);
    solo_expect(&solo, _i ? "compacted compacted" : "");
    quietly(ZAB_CREATE, .path = "/x");
    solo_expect(&solo, _i ? "" : "created/x=@0 created/x=@0");
}

static void count_changes(void *count, const zab_event *event)
{
    *(int *)count = event->type == ZAB_EVENT_COMPACTED ? -1 : *(int *)count + (event->stat != NULL);
}

TEST(a_write_with_too_many_events_ends_the_watches_whole)
{
    enum { WATCHES = 100, CHANGES = ZAB_EVENTS_MAX / WATCHES * 2 };
    static zab_op sets[CHANGES];
    static int counts[WATCHES];
    quietly(ZAB_CREATE, .path = "/x");
    for (size_t i = 0; i < CHANGES; i++) {
        sets[i] = (zab_op){ZAB_SET_DATA, .path = "/x"};
    }
    for (size_t i = 0; i < WATCHES; i++) {
        quietly(ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/x", .watch = count_changes,
                .watch_arg = &counts[i]);
    }
    quietly(ZAB_MULTI, .ops = sets, .op_count = CHANGES / 2);
    solo_run(&solo, 0);
    ck_assert(counts[0] == CHANGES / 2 && counts[WATCHES - 1] == CHANGES / 2);
    quietly(ZAB_MULTI, .ops = sets, .op_count = CHANGES);
    solo_run(&solo, 0);
    ck_assert(counts[0] == -1 && counts[WATCHES - 1] == -1);
}

static void make_folder(void)
{
    static const char *const paths[] = {"/f",   "/f/b2", "/f/a",       "/f/b1",
                                        "/f/c", "/f/b3", "/f/b1/deep", "/g"};
    for (size_t i = 0; i < sizeof paths / sizeof paths[0]; i++) {
        quietly(ZAB_CREATE, 0, paths[i], paths[i] + strlen(paths[i]) - 1, .size = 1);
    }
}

TEST(a_range_comes_in_pages)
{
    make_folder();
    ask(&a, ZAB_GET_RANGE, .path = "/f", .range = &(zab_range){.prefix = "b", .limit = 2});
    ask(&a, ZAB_GET_RANGE, .path = "/f", .range = &(zab_range){"b3", .prefix = "b", .limit = 2});
    solo_expect(&solo, "a=ok(b3) b1 b2 a=ok b3");
    ask(&a, ZAB_GET_RANGE, ZAB_WITH_VALUES | ZAB_LINEARIZABLE, "/f",
        .range = &(zab_range){"a0", .until = "b3"});
    solo_expect(&solo, "a=ok b1 b2 a=ok(1) a=ok(2)");
    ask(&a, ZAB_GET_RANGE, .path = "/f", .range = &(zab_range){.from = "d"});
    ask(&a, ZAB_GET_RANGE, .path = "/g");
    ask(&a, ZAB_GET_RANGE, .path = "/missing");
    solo_expect(&solo, "a=ok a=ok a=ZAB_ENONODE");
}

TEST(a_page_ends_at_its_bytes_but_never_empty)
{
    static const char large[ZAB_PAGE_BYTES];
    quietly(ZAB_CREATE, 0, "/a", large, .size = sizeof large);
    quietly(ZAB_CREATE, .path = "/b");
    solo_submit(&a, ZAB_GET_RANGE, ZAB_WITH_VALUES, .path = "/");
    solo_expect(&solo, "a=ok(b)");
}

TEST(a_subtree_is_read_at_one_zxid_less_what_is_hidden)
{
    make_folder();
    quietly(ZAB_SET_ACL, .path = "/f/b1", .acl = &(zab_acl){ZAB_MAY_ADMIN, "world", "anyone"},
            .acl_count = 1);
    ask(&a, ZAB_GET_RANGE, ZAB_RECURSIVE | ZAB_WITH_VALUES, .path = "/f");
    solo_expect(&solo, "a=ok /f /f/a /f/b1 /f/b2 /f/b3 /f/c a=ok(f) a=ok(a) a=ZAB_ENOAUTH a=ok(2) "
                       "a=ok(3) a=ok(c)");
}

TEST(a_transaction_runs_one_branch_and_its_reads_see_its_writes)
{
    quietly(ZAB_CREATE, .path = "/x", VALUE("1"));
    for (int round = 0; round < 2; round++) {
        ask(&a, ZAB_MULTI,
            OPS({ZAB_CHECK, ZAB_IF_VALUE, "/x", VALUE("1")}, {ZAB_CHECK, ZAB_UNLESS, .path = "/y"},
                {.type = ZAB_THEN}, {ZAB_GET_DATA, .path = "/x"},
                {ZAB_SET_DATA, .path = "/x", VALUE("2")}, {ZAB_CREATE, .path = "/y"},
                {ZAB_GET_CHILDREN, .path = "/"}, {.type = ZAB_ELSE}, {ZAB_GET_DATA, .path = "/z"},
                {ZAB_GET_DATA, .path = "/x"}));
    }
    solo_expect(&solo,
                "a=ok a=ok a=ok a=ok a=ok(1) a=ok a=ok(/y) a=ok(3) x y zookeeper "
                "a=ZAB_ESKIPPED a=ZAB_ESKIPPED a=ZAB_ESKIPPED "
                "a=ok a=ZAB_EBADVERSION a=ZAB_EEXISTS a=ZAB_ESKIPPED a=ZAB_ESKIPPED a=ZAB_ESKIPPED "
                "a=ZAB_ESKIPPED a=ZAB_ESKIPPED a=ok a=ZAB_ENONODE a=ok(2)");
}

TEST_EACH(each_comparison_holds_only_for_its_value, 0, 5)
{
    quietly(ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x");
    zab_zxid czxid = present_zxid();
    quietly(ZAB_SET_DATA, .path = "/x", VALUE("v"));
    zab_session_info info;
    zab_session_get_info(a.session, &info);
    for (uint32_t off = 0; off < 2; off++) {
        zab_op checks[] = {{ZAB_CHECK, ZAB_IF_VERSION, "/x", .version = (int32_t)(1 + off)},
                           {ZAB_CHECK, ZAB_IF_CZXID, "/x", .czxid = czxid + off},
                           {ZAB_CHECK, ZAB_IF_MZXID, "/x", .mzxid = czxid + 1 - off},
                           {ZAB_CHECK, ZAB_IF_OWNER, "/x", .owner = info.id + off},
                           {ZAB_CHECK, ZAB_IF_VALUE, "/x", "vv", .size = 1 + off}};
        solo_submit(&a, ZAB_MULTI, .ops = &checks[_i], .op_count = 1);
        checks[_i].flags |= ZAB_UNLESS;
        solo_submit(&a, ZAB_MULTI, .ops = &checks[_i], .op_count = 1);
    }
    solo_expect(&solo, "a=ok a=ZAB_EBADVERSION a=ZAB_EBADVERSION a=ok");
}

TEST(a_failure_in_a_branch_or_a_forbidden_check_undoes_everything)
{
    quietly(ZAB_CREATE, .path = "/x", VALUE("kept"));
    quietly(ZAB_CREATE, .path = "/secret", .acl = &(zab_acl){ZAB_MAY_WRITE, "world", "anyone"},
            .acl_count = 1);
    solo_submit(&a, ZAB_MULTI,
                OPS({.type = ZAB_THEN}, {ZAB_SET_DATA, .path = "/x", VALUE("longer than its room")},
                    {ZAB_SET_DATA, .path = "/x"}, {ZAB_DELETE, .path = "/missing"}));
    solo_submit(&a, ZAB_MULTI,
                OPS({ZAB_CHECK, ZAB_IF_VALUE | ZAB_UNLESS, "/secret", VALUE("guess")},
                    {.type = ZAB_THEN}, {.type = ZAB_ELSE}, {ZAB_DELETE, .path = "/x"}));
    solo_submit(&a, ZAB_GET_DATA, .path = "/x");
    solo_expect(&solo, "a=ZAB_ENONODE a=ZAB_ENOAUTH a=ok(kept)");
}

TEST(malformed_requests_are_refused)
{
    const zab_op refused[] = {
        {ZAB_MULTI, OPS({.type = ZAB_ELSE})},
        {ZAB_MULTI, OPS({.type = ZAB_THEN}, {.type = ZAB_THEN})},
        {ZAB_MULTI, OPS({ZAB_DELETE, .path = "/x"}, {.type = ZAB_THEN})},
        {ZAB_MULTI, OPS({ZAB_CHECK, .path = "/x", VALUE("no flag")})},
        {ZAB_MULTI, OPS({ZAB_GET_DATA, ZAB_LINEARIZABLE, .path = "/x"})},
        {ZAB_SET_DATA, ZAB_LINEARIZABLE, .path = "/x"},
        {ZAB_ADD_WATCH, .path = "/x", WATCHER(&a), .since = 1},
        {ZAB_ADD_WATCH, ZAB_CONTINUOUS, "x", WATCHER(&a)},
        {ZAB_GET_RANGE, ZAB_RECURSIVE, "/", .range = &(zab_range){.limit = 1}},
        {ZAB_GET_RANGE, .path = "/", WATCHER(&a)},
    };
    for (size_t i = 0; i < sizeof refused / sizeof refused[0]; i++) {
        assert_error(zab_submit(a.session, &refused[i], NULL, NULL), ZAB_EINVAL);
    }
}

TEST_EACH(a_lock_delay_holds_after_an_expiry_but_not_after_an_end, 0, 2)
{
    solo_submit(&b, ZAB_CREATE, ZAB_EPHEMERAL, "/lock", .ttl_ms = 5000);
    solo_expect(&solo, "b=ok(/lock)");
    quietly(ZAB_EXISTS, .path = "/lock", .watch = solo_on_event, .watch_arg = &a);
    assert_ok(zab_submit(b.session, &(zab_op){.type = _i ? ZAB_DETACH : ZAB_END}, NULL, NULL));
    if (_i) {
        solo_run(&solo, SOLO_EXPIRY_MS + 4990);
        solo_submit(&a, ZAB_CREATE, .path = "/lock/child");
        solo_submit(&a, ZAB_MULTI, OPS({ZAB_CHECK, ZAB_IF_OWNER, .path = "/lock"}));
        solo_expect(&solo, "b:closed a=ZAB_EEPHEMERAL a=ok");
        solo_run(&solo, 20);
    }
    solo_expect(&solo, _i ? "a:deleted(/lock)" : "b:closed a:deleted(/lock)");
}

static void count_deletes(void *count, const zab_event *event)
{
    ck_assert_int_ne(event->type, ZAB_EVENT_COMPACTED);
    *(int *)count += event->type == ZAB_EVENT_DELETED;
}

/* Together they exceed ZAB_EVENT_BYTES_MAX, but no one slice of the session's end does. */
TEST(a_watch_hears_all_of_a_huge_sessions_end)
{
    static int deletes;
    static char path[ZAB_PATH_MAX];
    memset(path, 'x', 60000);
    path[0] = '/';
    quietly(ZAB_CREATE, .path = path);
    memcpy(path + 60000, "/e", sizeof "/e");
    for (int i = 0; i < 1200; i++) {
        quietly(ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, .path = path);
        solo_run(&solo, 0);
    }
    assert_ok(zab_submit(b.session,
                         &(zab_op){ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/",
                                   .watch = count_deletes, .watch_arg = &deletes},
                         NULL, NULL));
    solo_expect(&solo, "");
    quietly(.type = ZAB_END);
    solo_run(&solo, 100);
    ck_assert_int_eq(deletes, 1200);
}

TEST(an_empty_multi_succeeds)
{
    solo_submit(&a, .type = ZAB_MULTI);
    solo_expect(&solo, "a=ok");
}

TEST(watches_beside_a_write_do_not_count_towards_its_limit)
{
    static zab_op sets[1000];
    static char watchers[2000];
    quietly(ZAB_CREATE, .path = "/x");
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        sets[i] = (zab_op){ZAB_SET_DATA, .path = "/x"};
    }
    for (size_t i = 0; i < sizeof watchers; i++) {
        quietly(ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", WATCHER(&watchers[i]));
    }
    quietly(ZAB_MULTI, .ops = sets, .op_count = sizeof sets / sizeof *sets);
    solo_expect(&solo, "");
}

TEST(an_acl_that_many_changes_share_takes_room_in_the_history_once)
{
    static zab_acl acl[100];
    for (uint32_t i = 0; i < ZAB_COUNT_OF(acl); i++) {
        acl[i] = (zab_acl){i + 1, "digest", "someone:with-the-length-of-a-hash="};
    }
    zab_zxid since = present_zxid();
    for (size_t i = 0; i < 200; i++) {
        quietly(ZAB_CREATE, ZAB_SEQUENTIAL, "/n", .acl = acl, .acl_count = ZAB_COUNT_OF(acl));
    }
    solo_run(&solo, 0);
    solo_submit(&b, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/quiet", .since = since, WATCHER(&b));
    solo_expect(&solo, "b=ok progress");
}

TEST_FIXTURE(open_solo, close_solo)
