/* What a remote session can ask of libzab's servers alone, against members in this process. */
#include "test/unit/net/node/support.h"
#include "test/unit/tree/session/diary.h"

#include "net/zookeeper/wire/protocol.h"
#include "net/zookeeper/wire/reconfig.h"
#include "tree/session/config_text.h"
#include "tree/session/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CALL(on, ...) call(on, OP(__VA_ARGS__))
#define OPS(...)                                                                                   \
    .ops = (zab_op[]){__VA_ARGS__}, .op_count = sizeof((zab_op[]){__VA_ARGS__}) / sizeof(zab_op)
#define WATCHER(diary) .watch = note_change, .watch_arg = (diary)
#define expect(who, text) assert_diary(who, text, test_nap())

static zab_tree_options tree = {sizeof tree, .super_digest = "super:D/InIHSb7yEEbrWz8b9l71RjZJU="};
static zab_listener_options listeners[TEST_NODES];
static size_t buffer_bytes;
static zab_node *client;
static zab_session *remote;
static zab_session *local; /* on the last member, with no chroot */
static zab_result *last;
static test_diary diary = TEST_DIARY;
static test_diary other = TEST_DIARY;

static int call(zab_session *on, const zab_op *op)
{
    zab_result_free(last);
    return zab_call(on, op, &last);
}

static void serve(size_t i)
{
    test_nodes.options[i].tree = &tree;
    test_node_open(i);
    assert_ok(zab_listen(test_nodes.nodes[i], &listeners[i], NULL));
}

/* The remote session knows the first `count` members. */
static void start(size_t count)
{
    char servers[128];
    size_t used = 0;
    test_nodes_prepare();
    for (size_t i = 0; i < TEST_NODES; i++) {
        listeners[i] =
            (zab_listener_options){sizeof *listeners, .port = test_free_port(),
                                   .allow_reconfig = i == 0, .buffer_bytes_max = buffer_bytes};
        serve(i);
    }
    for (size_t i = 0; i < count; i++) {
        used += (size_t)snprintf(servers + used, sizeof servers - used, "127.0.0.1:%u%s",
                                 listeners[i].port, i + 1 < count ? "," : "/app");
    }
    zab_session_options patient = {sizeof patient, .timeout_ms = 30000};
    assert_ok(zab_open(
        &(zab_options){sizeof(zab_options), .env = test_nodes.options[0].env, .servers = servers},
        &client, NULL));
    assert_ok(zab_session_open(client, &patient, &remote));
    assert_ok(zab_session_open(test_nodes.nodes[TEST_NODES - 1], &patient, &local));
    assert_ok(CALL(local, ZAB_CREATE, .path = "/app"));
    assert_ok(CALL(remote, ZAB_SYNC));
}

static void stop(void)
{
    zab_result_free(last);
    assert_ok(zab_close(client, 0));
    test_nodes_clean_up();
}

/* Reads "changed /x=1@2," with the version, and a comma if more of the write follows. */
static void note_change(void *arg, const zab_event *event)
{
    char text[128] = "";
    if (event->stat != NULL) {
        (void)snprintf(text, sizeof text, "%s=%.*s@%d%s", event->path, (int)event->size,
                       event->data != NULL ? (const char *)event->data : "", event->stat->version,
                       event->more ? "," : "");
    }
    if (event->type != ZAB_EVENT_PROGRESS) {
        test_note_event(arg, &(zab_event){event->type, .path = text});
    }
}

TEST(ranges_come_in_pages_and_under_the_chroot)
{
    start(1);
    assert_ok(CALL(remote, ZAB_MULTI,
                   OPS({ZAB_CREATE, .path = "/a", TEXT("1")}, {ZAB_CREATE, .path = "/a/x"},
                       {ZAB_CREATE, .path = "/a-b", TEXT("")},
                       {ZAB_CREATE, .path = "/b",
                        .acl = &(zab_acl){ZAB_MAY_WRITE, "world", "anyone"}, .acl_count = 1})));
    assert_ok(
        CALL(remote, ZAB_GET_RANGE, .path = "/", .range = &(zab_range){.from = "a-", .limit = 1}));
    ck_assert(last->child_count == 1 && last->result_count == 0 && last->stat.child_count == 3);
    ck_assert_str_eq(last->children[0], "a-b");
    ck_assert_str_eq(last->path, "b");
    assert_ok(CALL(remote, ZAB_GET_RANGE, ZAB_WITH_VALUES, "/",
                   .range = &(zab_range){.prefix = "a", .until = "a-"}));
    ck_assert(last->result_count == 1 && last->results[0].size == 1 && last->path == NULL);

    static const char *const paths[] = {"/", "/a", "/a/x", "/a-b", "/b"};
    assert_ok(CALL(remote, ZAB_GET_RANGE, ZAB_RECURSIVE | ZAB_WITH_VALUES | ZAB_LINEARIZABLE, "/"));
    ck_assert_uint_eq(last->child_count, ZAB_COUNT_OF(paths));
    for (size_t i = 0; i < ZAB_COUNT_OF(paths); i++) {
        ck_assert_str_eq(last->children[i], paths[i]);
    }
    ck_assert(last->results[2].data == NULL && last->results[3].data != NULL);
    assert_error(last->results[4].error, ZAB_ENOAUTH);
    assert_error(CALL(remote, ZAB_GET_RANGE, ZAB_WITH_VALUES, "/none"), ZAB_ENONODE);
    stop();
}

TEST(a_transaction_gives_the_results_of_its_branch)
{
    start(1);
    assert_ok(CALL(remote, ZAB_CREATE, .path = "/k", TEXT("old")));
    zab_op swap = {ZAB_MULTI, OPS({ZAB_CHECK, ZAB_IF_VALUE | ZAB_IF_MZXID, "/k", TEXT("old"),
                                   .mzxid = last->zxid},
                                  {.type = ZAB_THEN}, {ZAB_SET_DATA, .path = "/k", TEXT("new")},
                                  {ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/k/n"}, {.type = ZAB_ELSE},
                                  {ZAB_GET_DATA, .path = "/k"}, {ZAB_GET_CHILDREN, .path = "/k"},
                                  {ZAB_EXISTS, .path = "/none"})};
    assert_ok(call(remote, &swap));
    ck_assert(last->results[1].error == ZAB_OK && last->results[2].stat.version == 1);
    ck_assert_str_eq(last->results[3].path, "/k/n0000000000");
    assert_error(last->results[5].error, ZAB_ESKIPPED);
    assert_ok(call(remote, &swap));
    ck_assert(last->results[4].error == ZAB_OK && memcmp(last->results[5].data, "new", 3) == 0);
    ck_assert_str_eq(last->results[6].children[0], "n0000000000");
    assert_error(last->results[7].error, ZAB_ENONODE);
    assert_error(
        CALL(remote, ZAB_MULTI, OPS({ZAB_EXISTS, .path = "/k"}, {ZAB_CREATE, .path = "/k"})),
        ZAB_EEXISTS);
    assert_error(last->results[1].error, ZAB_EEXISTS);
    stop();
}

TEST(any_read_can_be_linearizable)
{
    start(1);
    for (int32_t version = 1; version <= 200; version++) {
        assert_ok(CALL(local, ZAB_SET_DATA, .path = "/app"));
        assert_ok(CALL(remote, ZAB_GET_DATA, ZAB_LINEARIZABLE, .path = "/"));
        ck_assert_int_eq(last->stat.version, version);
    }
    assert_error(CALL(remote, ZAB_EXISTS, ZAB_LINEARIZABLE, "/e", WATCH(&diary)), ZAB_ENONODE);
    assert_ok(CALL(remote, ZAB_CREATE, ZAB_EPHEMERAL, "/e", .ttl_ms = 1000));
    expect(&diary, "created /e; ");
    assert_ok(CALL(remote, ZAB_GET_EPHEMERALS, .flags = ZAB_LINEARIZABLE));
    ck_assert_str_eq(last->children[0], "/e");
    assert_ok(CALL(remote, ZAB_GET_ACL, ZAB_LINEARIZABLE, .path = "/e"));
    ck_assert_str_eq(last->acl[0].id, "anyone");
    assert_ok(CALL(remote, ZAB_MULTI_READ, ZAB_LINEARIZABLE, OPS({ZAB_GET_CHILDREN, .path = "/"})));
    ck_assert_str_eq(last->results[0].children[0], "e");
    stop();
}

TEST(continuous_watches_replay_replace_and_end)
{
    tree.history_bytes = 64 << 10;
    start(1);
    zab_zxid since = last->zxid;
    assert_ok(CALL(remote, ZAB_MULTI,
                   OPS({ZAB_CREATE, .path = "/a", TEXT("1")}, {ZAB_CREATE, .path = "/b"})));
    assert_ok(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/", WATCHER(&diary),
                   .since = since));
    test_diary_check(&diary, "created /a=1@0,; created /b=@0; ", __LINE__);
    assert_ok(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", WATCHER(&other),
                   .range = &(zab_range){.from = "b"}));
    assert_ok(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/a", WATCHER(&diary)));
    test_diary_check(&diary, "replaced; ", __LINE__);
    assert_error(CALL(remote, ZAB_CHECK_WATCH, .path = "/", WATCHER(&diary)), ZAB_ENOWATCH);
    assert_ok(CALL(remote, ZAB_MULTI,
                   OPS({ZAB_SET_DATA, .path = "/a", TEXT("2")}, {ZAB_DELETE, .path = "/b"})));
    test_diary_check(&diary, "changed /a=2@1; ", __LINE__);
    test_diary_check(&other, "deleted /b=@0; ", __LINE__);
    assert_ok(CALL(remote, ZAB_REMOVE_WATCH, .path = "/a", WATCHER(&diary)));
    assert_ok(CALL(remote, ZAB_DELETE, .path = "/a"));
    test_diary_check(&diary, "", __LINE__);

    /* The history moves on while the session's only server is away. */
    static const char large[32 << 10];
    test_node_close(0);
    for (int i = 0; i < 8; i++) {
        assert_ok(CALL(local, ZAB_SET_DATA, .path = "/app", .data = large, .size = sizeof large));
    }
    serve(0);
    expect(&other, "compacted; ");
    assert_error(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/a", WATCHER(&diary), .since = since),
                 ZAB_ECOMPACTED);
    since = last->zxid;
    assert_error(
        CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/a", WATCHER(&diary), .since = since - 1),
        ZAB_ECOMPACTED);
    assert_ok(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/a", WATCHER(&diary), .since = since));
    stop();
}

TEST_EACH(a_continuous_watch_hears_that_another_replaces_it, 0, 2)
{
    start(1);
    zab_session *on = _i == 0 ? local : remote;
    zab_zxid since = last->zxid;
    assert_ok(CALL(on, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/a", WATCH(&diary)));
    assert_ok(CALL(on, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/a", WATCH(&diary), .since = since));
    test_diary_check(&diary, "", __LINE__);
    assert_ok(CALL(on, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/b", WATCH(&diary)));
    test_diary_check(&diary, "replaced /a; ", __LINE__);
    for (const char *const *from = (const char *const[]){"m", "n", NULL}; *from != NULL; from++) {
        zab_range shard = {.from = *from};
        assert_ok(CALL(on, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/b", WATCH(&diary), .range = &shard));
        test_diary_check(&diary, "replaced /b; ", __LINE__);
    }
    assert_ok(CALL(on, ZAB_CREATE, .path = "/a"));
    assert_ok(CALL(on, ZAB_CREATE, .path = "/b"));
    assert_ok(CALL(on, ZAB_CREATE, .path = "/b/z"));
    test_diary_check(&diary, "created /b/z; ", __LINE__);
    stop();
}

TEST(a_removal_frees_no_later_watch_of_its_number)
{
    start(1);
    int fd = test_connect("127.0.0.1", listeners[0].port);
    uint8_t memory[1024];
    zab_buf out = zab_buf_over(memory, sizeof memory);
    zab_wire_put_connect(&out, &(zab_client){0}, 10000, false);
    zab_wire_put_remove_continuous(&out, 1);
    size_t at = out.size;
    zab_wire_put_request(&out, zab_text(NULL), OP(ZAB_ADD_WATCH, ZAB_CONTINUOUS, .path = "/app"));
    zab_wire_stamp_continuous(memory + at, out.size - at, ZAB_XID_FIRST, 1, 0);
    zab_wire_put_request(&out, zab_text(NULL), OP(ZAB_SET_DATA, .path = "/app"));
    ck_assert_int_eq(write(fd, memory, out.size), (ssize_t)out.size);
    repeat_until(CALL(remote, ZAB_EXISTS, .path = "/") == ZAB_OK && last->stat.version == 1,
                 test_nap());
    close(fd);
    stop();
}

TEST(a_watch_from_the_future_ends)
{
    start(1);
    assert_ok(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", WATCHER(&diary),
                   .since = last->zxid + 1000));
    expect(&diary, "compacted; ");
    stop();
}

static _Atomic int completions;

static void count_success(void *arg, const zab_result *result)
{
    (void)arg;
    assert_ok(result->error);
    completions++;
}

TEST(transactions_with_large_reads_wait_their_turn)
{
    static const char value[1000000];
    zab_op get = {ZAB_GET_DATA, .path = "/"};
    start(1);
    assert_ok(CALL(remote, ZAB_SET_DATA, .path = "/", .data = value, .size = sizeof value));
    for (int i = 0; i < 64; i++) {
        assert_ok(zab_submit(remote, OP(ZAB_MULTI, OPS(get, get, get, get)), count_success, NULL));
    }
    repeat_until(completions == 64, test_nap());
    stop();
}

static void count_in_order(void *arg, const zab_event *event)
{
    (void)arg;
    ck_assert(event->type == ZAB_EVENT_PROGRESS || event->stat->version == ++completions);
}

TEST(a_replay_larger_than_the_listeners_buffers_comes_in_parts)
{
    static const char value[500000];
    buffer_bytes = 8 << 20;
    start(1);
    assert_ok(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", .watch = count_in_order));
    test_node_close(0);
    for (int i = 0; i < 24; i++) {
        assert_ok(CALL(local, ZAB_SET_DATA, .path = "/app", .data = value, .size = sizeof value));
    }
    serve(0);
    repeat_until(completions == 24, test_nap());
    stop();
}

enum { PARTS = 40 };

static _Atomic int32_t changes_seen;
static _Atomic bool stopping;

static void count_change(void *arg, const zab_event *event)
{
    (void)arg;
    if (event->type != ZAB_EVENT_PROGRESS) {
        ck_assert_int_eq(event->type, ZAB_EVENT_CHANGED);
        ck_assert_int_eq(event->stat->version, ++changes_seen);
        ck_assert_int_eq(event->more, changes_seen % PARTS != 0);
    }
}

static void *keep_writing(void *unused)
{
    static const char value[4096];
    zab_op parts[PARTS];
    for (size_t i = 0; i < PARTS; i++) {
        parts[i] = (zab_op){ZAB_SET_DATA, .path = "/app", .data = value, .size = sizeof value};
    }
    for (int32_t written = 0; !stopping; test_nap()) {
        if (written - changes_seen < 50 * PARTS) { /* within the history */
            assert_ok(zab_call(local, OP(ZAB_MULTI, .ops = parts, .op_count = PARTS), NULL));
            written += PARTS;
        }
    }
    return unused;
}

TEST(a_watch_misses_and_repeats_nothing_as_its_servers_come_and_go)
{
    start(2);
    assert_ok(CALL(remote, ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", .watch = count_change));
    pthread_t writer;
    ck_assert_int_eq(pthread_create(&writer, NULL, keep_writing, NULL), 0);
    for (size_t round = 0; round < 6; round++) {
        int32_t goal = changes_seen + 5 * PARTS;
        test_node_close(round % 2);
        repeat_until(changes_seen >= goal, test_nap());
        serve(round % 2);
    }
    stopping = true;
    pthread_join(writer, NULL);
    assert_ok(CALL(remote, ZAB_EXISTS, ZAB_LINEARIZABLE, .path = "/"));
    ck_assert_int_eq(changes_seen, last->stat.version);
    stop();
}

static const char *said(void)
{
    static char text[1024];
    (void)snprintf(text, sizeof text, "%.*s", (int)last->size,
                   last->size > 0 ? (const char *)last->data : "");
    return text;
}

TEST(only_the_super_user_administers)
{
    start(1);
    assert_error(CALL(remote, ZAB_ADMIN, .path = "backup"), ZAB_ENOAUTH);
    assert_says(said(), "super user");
    assert_ok(CALL(remote, ZAB_AUTH, .path = "digest", TEXT("super:guess")));
    assert_error(CALL(remote, ZAB_ADMIN, .path = "hand-over", TEXT("1")), ZAB_ENOAUTH);
    assert_error(CALL(remote, ZAB_ADMIN, .path = "change", TEXT("-3")), ZAB_ENOAUTH);
    assert_ok(CALL(remote, ZAB_AUTH, .path = "digest", TEXT("super:test")));
    assert_error(CALL(remote, ZAB_ADMIN, .path = "dance"), ZAB_EUNSUPPORTED);
    assert_error(CALL(remote, ZAB_ADMIN, .path = "more"), ZAB_EUNAVAILABLE);
    assert_error(CALL(remote, ZAB_ADMIN, .path = "hand-over", TEXT("9")), ZAB_EINVAL);
    assert_says(said(), "member 9 is not a voter");

    size_t bytes = 0;
    for (const char *command = "backup"; bytes == 0 || last->size > 0; command = "more") {
        assert_ok(CALL(remote, ZAB_ADMIN, .path = command));
        bytes += last->size;
    }
    ck_assert_uint_gt(bytes, 100);
    for (char id = '3'; id >= '1'; id--) {
        zab_status status;
        assert_ok(CALL(remote, ZAB_ADMIN, .path = "hand-over", .data = &id, .size = 1));
        zab_broadcast_status(zab_node_broadcast(test_nodes.nodes[0]), &status);
        ck_assert_int_eq(status.leader, id - '0');
    }
    assert_ok(CALL(remote, ZAB_ADMIN, .path = "change", TEXT("-1")));
    ck_assert(strstr(said(), "server.1=") == NULL && strstr(said(), "server.2=") != NULL);
    assert_ok(CALL(local, ZAB_SET_DATA, .path = "/app"));
    stop();
}

static const struct {
    const char *lines;
    int error;
    const char *text; /* the members afterwards, or part of the reason */
} changes[] = {
    {"+server.1=b:1:2:Observer;3\r\n\n version = a\r\n", ZAB_OK,
     "server.1=b:1:2:observer;0.0.0.0:3\nserver.5=a:1:0:participant\nversion=a"},
    {"-*\n+server.9=[::1]:4:participant;[::]:5", ZAB_OK,
     "server.9=[::1]:4:0:participant;[::]:5\nversion=a"},
    {"+server.0=b:1:0:participant", ZAB_OK,
     "server.0=b:1:0:participant\nserver.5=a:1:0:participant\nversion=a"},
    {"-7", ZAB_EINVAL, "no member's id"},
    {"~7\n+server.5=c:1:observer", ZAB_OK, "server.5=c:1:0:observer\nversion=a"},
    {"", ZAB_EINVAL, "nobody"},
    {"version=b\n-5", ZAB_EBADVERSION, "version a"},
    {"-five", ZAB_EINVAL, "no member's id"},
    {"-4294967301", ZAB_EINVAL, "no member's id"},
    {"server.1=b:1:2", ZAB_EINVAL, "neither + nor -"},
    {"+some thing", ZAB_EINVAL, "of the form"},
    {"+server.1=b", ZAB_EINVAL, "of the form"},
    {"+server.1=b:1:2x", ZAB_EINVAL, "of the form"},
    {"+server.1=b:1:2:leader", ZAB_EINVAL, "of the form"},
    {"+server.1=b:1:2;x", ZAB_EINVAL, "of the form"},
};

TEST_EACH(a_change_is_read_as_zookeeper_writes_it, 0, ZAB_COUNT_OF(changes))
{
    static zab_membership membership = {10, .count = 1, .members = {{5, .address = "a:1"}}};
    zab_reason text = {""};
    assert_error(zab_reconfig_apply(zab_text(changes[_i].lines), &membership, &text),
                 changes[_i].error);
    if (changes[_i].error == ZAB_OK) {
        zab_buf out = zab_buf_over(text.text, sizeof text.text - 1);
        zab_put_config_text(&out, &membership);
        ck_assert_str_eq(text.text, changes[_i].text);
    }
    assert_says(text.text, changes[_i].text);
}
