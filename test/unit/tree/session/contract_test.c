/* The promises of <zab/session.h>, for every kind of session. Each test runs on a member, and on a
 * remote node under a chroot: on the servers in ZAB_TEST_SERVERS, or else on that member. */
#include "test/unit/tree/session/diary.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zab/calls.h>

enum { LOCAL, REMOTE, KINDS };

/* Given servers of another process, there is only the remote kind. */
static int first_kind(void)
{
    return getenv("ZAB_TEST_SERVERS") != NULL ? REMOTE : LOCAL;
}

static test_heap heap;
static zab_env env;
static zab_node *member;
static zab_node *node;
static char servers[1024];
static zab_session *session;
static zab_result *last;
static test_diary diary = TEST_DIARY;
static test_diary other = TEST_DIARY;

static int call_on(zab_session *on, const zab_op *op)
{
    zab_result_free(last);
    return zab_call(on, op, &last);
}

#define CALL(...) call_on(session, OP(__VA_ARGS__))
#define SUBMIT(...) assert_ok(zab_submit(session, OP(__VA_ARGS__), test_note_result, &diary))
#define expect(who, text) assert_diary(who, text, test_nap())

static zab_session *open_session(zab_node *on, zab_session_options options)
{
    zab_session *opened;
    options.size = sizeof options;
    options.timeout_ms = options.timeout_ms != 0 ? options.timeout_ms : 30000;
    assert_ok(zab_session_open(on, &options, &opened));
    return opened;
}

static zab_node *open_remote(void)
{
    zab_node *opened;
    assert_ok(zab_open(&(zab_options){sizeof(zab_options), .env = &env, .servers = servers},
                       &opened, NULL));
    return opened;
}

static void start(int kind)
{
    const char *given = getenv("ZAB_TEST_SERVERS");
    env = test_env(&heap);
    if (given == NULL) {
        zab_storage storage;
        assert_ok(zab_memory_storage_open(&env, &storage));
        assert_ok(zab_open(&(zab_options){sizeof(zab_options), .env = &env, .storage = &storage},
                           &member, NULL));
    }
    node = member;
    if (kind == REMOTE) {
        zab_listener_options listener = {sizeof listener, .port = test_free_port()};
        if (given == NULL) {
            assert_ok(zab_listen(member, &listener, NULL));
            (void)snprintf(servers, sizeof servers, "localhost:%u/app", listener.port);
        } else {
            (void)snprintf(servers, sizeof servers, "%s/contract-%d-%llu", given, getpid(),
                           (unsigned long long)test_clock_us());
        }
        node = open_remote();
    }
    session = open_session(node, (zab_session_options){0});
    assert_error(CALL(ZAB_CREATE, .path = "/"), kind == REMOTE ? ZAB_OK : ZAB_EEXISTS);
}

static void stop(void)
{
    assert_ok(zab_close(node, 30000));
    assert_ok(zab_close(node != member ? member : NULL, 0));
    zab_result_free(last);
    ck_assert_int_eq(heap.live, 0);
}

static zab_session_info info_of(zab_session *of)
{
    zab_session_info info;
    zab_session_get_info(of, &info);
    return info;
}

TEST_EACH(znodes_are_written_and_read, first_kind(), KINDS)
{
    start(_i);
    assert_ok(CALL(ZAB_CREATE, .path = "/a", TEXT("one")));
    ck_assert_str_eq(last->path, "/a");
    zab_stat made = last->stat;
    ck_assert(made.czxid == last->zxid && made.data_size == 3 && made.ctime_ms > 0);
    assert_error(CALL(ZAB_CREATE, .path = "/a"), ZAB_EEXISTS);
    assert_error(CALL(ZAB_SET_DATA, ZAB_IF_VERSION, "/a", .version = 1), ZAB_EBADVERSION);
    assert_ok(CALL(ZAB_SET_DATA, ZAB_IF_VERSION, "/a", TEXT("four")));
    ck_assert(last->stat.version == 1 && last->stat.mzxid == last->zxid);
    assert_ok(CALL(ZAB_GET_DATA, .path = "/a"));
    ck_assert(last->size == 4 && memcmp(last->data, "four", 4) == 0);
    ck_assert_uint_eq(last->stat.czxid, made.czxid);

    assert_ok(CALL(ZAB_CREATE, .path = "/a/null"));
    assert_ok(CALL(ZAB_CREATE, ZAB_CONTAINER, "/a/\xc3\xa9", TEXT("")));
    assert_ok(CALL(ZAB_CREATE, ZAB_SEQUENTIAL, "/a/Z", .ttl_ms = 600000));
    ck_assert_str_eq(last->path, "/a/Z0000000002");
    assert_ok(CALL(ZAB_GET_DATA, .path = "/a/null"));
    ck_assert_ptr_null(last->data);
    assert_ok(CALL(ZAB_GET_DATA, .path = "/a/\xc3\xa9"));
    ck_assert(last->data != NULL && last->size == 0);
    assert_ok(CALL(ZAB_GET_CHILDREN, .path = "/a"));
    ck_assert(last->child_count == 3 && last->stat.child_count == 3);
    ck_assert_str_eq(last->children[0], "Z0000000002");
    ck_assert_str_eq(last->children[1], "null");
    ck_assert_str_eq(last->children[2], "\xc3\xa9");
    assert_ok(CALL(ZAB_COUNT_BELOW, .path = "/a"));
    ck_assert_uint_eq(last->descendant_count, 3);
    assert_error(CALL(ZAB_DELETE, .path = "/a"), ZAB_ENOTEMPTY);
    assert_ok(CALL(ZAB_DELETE, .path = "/a/null"));
    assert_error(CALL(ZAB_EXISTS, .path = "/a/null"), ZAB_ENONODE);
    assert_ok(CALL(ZAB_SYNC));
    assert_ok(CALL(ZAB_PING));
    stop();
}

TEST_EACH(odd_paths_stay_under_the_root, first_kind(), KINDS)
{
    start(_i);
    assert_ok(CALL(ZAB_CREATE, ZAB_SEQUENTIAL, "/"));
    ck_assert(strlen(last->path) == 11 && strncmp(last->path, "/000", 4) == 0);
    assert_error(CALL(ZAB_CREATE, .path = "beside"), ZAB_EINVAL);
    assert_error(CALL(ZAB_SET_DATA, .path = ""), ZAB_EINVAL);
    assert_error(CALL(ZAB_GET_DATA, .path = "/.."), ZAB_ENONODE);
    assert_error(CALL(ZAB_ADD_WATCH, .path = "/a/", WATCH(&diary)), ZAB_EINVAL);
    assert_ok(CALL(ZAB_GET_CHILDREN, .path = "", WATCH(&diary)));
    ck_assert_int_eq(last->children[0][0], '0');
    assert_ok(CALL(ZAB_CREATE, .path = "/a"));
    expect(&diary, "children /; ");
    stop();
}

TEST_EACH(a_multi_is_all_or_nothing, first_kind(), KINDS)
{
    start(_i);
    zab_op writes[] = {{ZAB_CREATE, .path = "/a"},
                       {ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, "/a/e", TEXT("xy")},
                       {ZAB_CHECK, ZAB_IF_VERSION, "/a", .version = 7},
                       {ZAB_SET_DATA, .path = "/a", TEXT("v")},
                       {ZAB_CREATE, ZAB_CONTAINER, .path = "/c"},
                       {ZAB_DELETE, .path = "/c"}};
    assert_error(CALL(ZAB_MULTI, .ops = writes, .op_count = 6), ZAB_EBADVERSION);
    ck_assert_uint_eq(last->result_count, 6);
    assert_ok(last->results[1].error);
    assert_error(last->results[2].error, ZAB_EBADVERSION);
    assert_error(last->results[3].error, ZAB_ESKIPPED);
    writes[2].version = 0;
    assert_ok(CALL(ZAB_MULTI, .ops = writes, .op_count = 6));
    ck_assert_str_eq(last->results[1].path, "/a/e0000000000");
    ck_assert_int_eq(last->results[3].stat.version, 1);
    zab_stat made = last->results[1].stat;
    ck_assert(made.owner == info_of(session).id && made.data_size == 2);
    assert_ok(CALL(ZAB_MULTI));
    static zab_op creates[ZAB_MULTI_CREATES_MAX + 1];
    for (size_t i = 0; i < ZAB_COUNT_OF(creates); i++) {
        creates[i] = (zab_op){ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/n"};
    }
    zab_op too_many = {ZAB_MULTI, .ops = creates, .op_count = ZAB_COUNT_OF(creates)};
    assert_error(zab_submit(session, &too_many, NULL, NULL), ZAB_ETOOBIG);

    zab_op reads[] = {{ZAB_GET_CHILDREN, .path = "/c"},
                      {ZAB_GET_CHILDREN, .path = "/a"},
                      {ZAB_EXISTS, .path = "/a/e0000000000"},
                      {ZAB_GET_DATA, .path = "/a"}};
    assert_ok(CALL(ZAB_MULTI_READ, .ops = reads, .op_count = 4));
    const zab_result *parts = last->results;
    assert_error(parts[0].error, ZAB_ENONODE);
    ck_assert(parts[1].child_count == 1 && parts[1].stat.version == 1 && parts[1].data == NULL);
    ck_assert(parts[2].stat.czxid == made.czxid && parts[2].data == NULL);
    ck_assert(parts[3].type == ZAB_GET_DATA && parts[3].size == 1);
    stop();
}

TEST_EACH(what_zookeeper_lacks_harms_nothing, first_kind(), KINDS)
{
    start(_i);
    assert_ok(CALL(ZAB_CREATE, .path = "/a"));
    zab_op check = {ZAB_CHECK, ZAB_IF_CZXID, "/a", .czxid = last->stat.czxid};
    int expected = getenv("ZAB_TEST_ZOOKEEPER") != NULL ? ZAB_EUNSUPPORTED : ZAB_OK;
    assert_error(CALL(ZAB_GET_RANGE, .path = "/"), expected);
    assert_error(CALL(ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/b", WATCH(&diary)), expected);
    assert_error(CALL(ZAB_EXISTS, ZAB_LINEARIZABLE, .path = "/a"), expected);
    assert_error(CALL(ZAB_MULTI, .ops = &check, .op_count = 1), expected);
    assert_error(CALL(ZAB_DELETE, ZAB_IF_CZXID, "/a", .czxid = check.czxid), expected);
    assert_error(CALL(ZAB_CREATE, ZAB_CONTAINER | ZAB_SEQUENTIAL, "/c"), expected);
    assert_error(CALL(ZAB_EXISTS, .path = "/a"), expected != ZAB_OK ? ZAB_OK : ZAB_ENONODE);
    stop();
}

TEST_EACH(credentials_take_their_turn, first_kind(), KINDS)
{
    start(_i);
    zab_acl acl = {ZAB_MAY_ALL, "digest", "super:D/InIHSb7yEEbrWz8b9l71RjZJU="};
    assert_ok(CALL(ZAB_CREATE, .path = "/a", TEXT("v"), .acl = &acl, .acl_count = 1));
    SUBMIT(ZAB_GET_DATA, .path = "/a");
    SUBMIT(ZAB_AUTH, .path = "digest", TEXT("super:test"));
    SUBMIT(ZAB_AUTH, .path = "no-such-scheme");
    SUBMIT(ZAB_SET_DATA, .path = "/a", TEXT("w"));
    SUBMIT(ZAB_GET_DATA, .path = "/a");
    expect(&diary, "ZAB_ENOAUTH; ZAB_OK; ZAB_EAUTHFAILED; ZAB_OK; ZAB_OK w; ");
    assert_ok(CALL(ZAB_WHO_AM_I));
    ck_assert_str_eq(last->acl[strcmp(last->acl[0].scheme, "ip") == 0].id, "super");
    acl = (zab_acl){ZAB_MAY_READ | ZAB_MAY_ADMIN, "auth", NULL};
    assert_error(CALL(ZAB_SET_ACL, .path = "/a"), ZAB_EBADACL);
    assert_ok(CALL(ZAB_SET_ACL, ZAB_IF_VERSION, "/a", .acl = &acl, .acl_count = 1));
    assert_ok(CALL(ZAB_GET_ACL, .path = "/a"));
    ck_assert(last->acl_count == 1 && last->acl->permissions == acl.permissions);
    ck_assert(strcmp(last->acl->scheme, "digest") == 0 && last->stat.aversion == 1);
    stop();
}

static void check_turn(void *arg, const zab_result *result)
{
    int32_t *done = arg;
    ck_assert(result->error == ZAB_OK && result->stat.version == ++*done / 2);
}

TEST_EACH(requests_keep_their_order, first_kind(), KINDS)
{
    enum { ROUNDS = 400 };
    start(_i);
    int32_t done = 0;
    assert_ok(CALL(ZAB_CREATE, .path = "/a"));
    for (int i = 0; i < ROUNDS; i++) {
        assert_ok(zab_submit(session, OP(ZAB_GET_DATA, .path = "/a"), check_turn, &done));
        assert_ok(zab_submit(session, OP(ZAB_SET_DATA, .path = "/a"), check_turn, &done));
    }
    assert_ok(CALL(ZAB_PING));
    ck_assert_int_eq(done, 2L * ROUNDS);
    stop();
}

TEST_EACH(watchers_of_one_path_are_told_and_removed_apart, first_kind(), KINDS)
{
    start(_i);
    assert_error(CALL(ZAB_GET_DATA, .path = "/a", WATCH(&diary)), ZAB_ENONODE);
    assert_error(CALL(ZAB_CHECK_WATCH, .path = "/a", WATCH(&diary)), ZAB_ENOWATCH);
    assert_error(CALL(ZAB_EXISTS, .path = "/a", WATCH(&diary)), ZAB_ENONODE);
    assert_error(CALL(ZAB_EXISTS, .path = "/a", WATCH(&other)), ZAB_ENONODE);
    SUBMIT(ZAB_CREATE, .path = "/a");
    SUBMIT(ZAB_SET_DATA, .path = "/a");
    expect(&diary, "created /a; ZAB_OK; ZAB_OK; ");
    expect(&other, "created /a; ");

    assert_ok(CALL(ZAB_GET_DATA, .path = "/a", WATCH(&diary)));
    assert_ok(CALL(ZAB_GET_CHILDREN, .path = "/a", WATCH(&diary)));
    assert_ok(CALL(ZAB_GET_DATA, .path = "/a", WATCH(&other)));
    assert_ok(CALL(ZAB_REMOVE_WATCH, ZAB_ON_DATA, "/a", WATCH(&diary)));
    assert_error(CALL(ZAB_CHECK_WATCH, ZAB_ON_DATA, "/a", WATCH(&diary)), ZAB_ENOWATCH);
    assert_ok(CALL(ZAB_CHECK_WATCH, ZAB_ON_CHILDREN, "/a", WATCH(&diary)));
    assert_ok(CALL(ZAB_SET_DATA, .path = "/a"));
    expect(&other, "changed /a; ");

    /* The removal of the last watch on a path must not take the next one with it. */
    SUBMIT(ZAB_REMOVE_WATCH, WATCH(&diary));
    SUBMIT(ZAB_EXISTS, .path = "/a", WATCH(&other));
    SUBMIT(ZAB_GET_CHILDREN, .path = "/a", WATCH(&other));
    assert_ok(CALL(ZAB_SYNC));
    assert_ok(CALL(ZAB_DELETE, .path = "/a"));
    expect(&diary, "ZAB_OK; ZAB_OK; ZAB_OK; ");
    expect(&other, "deleted /a; ");
    ck_assert_uint_eq(info_of(session).watch_bytes, 0);
    stop();
}

/* Every order of the four kinds on one path, each with its own watcher, less each one or none. */
TEST_EACH(kinds_of_watch_do_not_disturb_each_other, first_kind(), KINDS)
{
    static test_diary heard[4] = {TEST_DIARY, TEST_DIARY, TEST_DIARY, TEST_DIARY};
    static const char *const expected[] = {"changed /a; ", "children /a; ",
                                           "children /a; changed /a; children /a; deleted /a; ",
                                           "created /a/b; changed /a; deleted /a/b; deleted /a; "};
    const zab_op watches[] = {{ZAB_GET_DATA, 0, "/a", WATCH(&heard[0])},
                              {ZAB_GET_CHILDREN, 0, "/a", WATCH(&heard[1])},
                              {ZAB_ADD_WATCH, 0, "/a", WATCH(&heard[2])},
                              {ZAB_ADD_WATCH, ZAB_RECURSIVE, "/a", WATCH(&heard[3])}};
    const zab_op changes[] = {{ZAB_CREATE, .path = "/a/b"},
                              {ZAB_SET_DATA, .path = "/a"},
                              {ZAB_DELETE, .path = "/a/b"},
                              {ZAB_DELETE, .path = "/a"}};
    start(_i);
    for (unsigned round = 0; round < 5 * 256; round++) {
        unsigned order[] = {round & 3, round >> 2 & 3, round >> 4 & 3, round >> 6 & 3};
        unsigned removed = round >> 8;
        if ((1U << order[0] | 1U << order[1] | 1U << order[2] | 1U << order[3]) != 15) {
            continue;
        }
        assert_ok(zab_submit(session, OP(ZAB_CREATE, .path = "/a"), NULL, NULL));
        for (size_t i = 0; i < 4; i++) {
            assert_ok(zab_submit(session, &watches[order[i]], NULL, NULL));
        }
        if (removed < 4) {
            assert_ok(CALL(ZAB_REMOVE_WATCH, WATCH(&heard[removed])));
        }
        assert_ok(CALL(ZAB_MULTI, .ops = changes, .op_count = 4));
        for (unsigned i = 0; i < 4; i++) {
            test_diary_check(&heard[i], i != removed ? expected[i] : "", __LINE__);
            assert_error(CALL(ZAB_REMOVE_WATCH, WATCH(&heard[i])),
                         i >= 2 && i != removed ? ZAB_OK : ZAB_ENOWATCH);
        }
    }
    stop();
}

TEST_EACH(a_watcher_hears_of_a_change_once, first_kind(), KINDS)
{
    start(_i);
    assert_ok(CALL(ZAB_CREATE, .path = "/a"));
    assert_ok(CALL(ZAB_ADD_WATCH, .path = "/a", WATCH(&diary)));
    assert_ok(CALL(ZAB_ADD_WATCH, ZAB_RECURSIVE, "/", WATCH(&diary)));
    assert_ok(CALL(ZAB_GET_DATA, .path = "/a", WATCH(&diary)));
    assert_ok(CALL(ZAB_SET_DATA, .path = "/a"));
    assert_ok(CALL(ZAB_REMOVE_WATCH, ZAB_RECURSIVE, "/", WATCH(&diary)));
    assert_ok(CALL(ZAB_CREATE, .path = "/a/b"));
    assert_ok(CALL(ZAB_SET_DATA, .path = "/a"));
    expect(&diary, "changed /a; children /a; changed /a; ");
    stop();
}

static void try_to_wait(void *arg, const zab_result *result)
{
    (void)result;
    ck_assert(info_of(session).is_driver);
    assert_error(zab_close(node, 0), ZAB_EDEADLOCK);
    test_note_result(arg, &(zab_result){.error = zab_call(session, OP(ZAB_PING), NULL)});
}

TEST_EACH(a_session_tells_of_its_life, first_kind(), KINDS)
{
    start(_i);
    assert_ok(zab_submit(session, OP(ZAB_PING), try_to_wait, &diary));
    expect(&diary, "ZAB_EDEADLOCK; ");
    zab_session *brief = open_session(
        node,
        (zab_session_options){.timeout_ms = 4000, .on_event = test_note_event, .arg = &diary});
    expect(&diary, "connected; ");
    zab_session_info first = info_of(brief);
    ck_assert(first.id != 0 && first.timeout_ms == 4000 && !first.is_driver);
    ck_assert(first.held_until_us > first.now_us && first.held_until_us < first.now_us + 4000000);
    assert_ok(call_on(brief, OP(ZAB_ADD_WATCH, WATCH(&other), .ttl_ms = 600000)));
    assert_ok(call_on(brief, OP(ZAB_ADD_WATCH, WATCH(&other), .ttl_ms = 20)));
    expect(&other, "timer; ");
    repeat_until(other.renewals > 0, test_nap());
    ck_assert_uint_gt(info_of(brief).held_until_us, first.held_until_us);

    assert_ok(call_on(brief, OP(ZAB_CREATE, ZAB_EPHEMERAL, "/e")));
    assert_ok(call_on(brief, OP(ZAB_CREATE, ZAB_EPHEMERAL, "/f")));
    assert_ok(call_on(brief, OP(ZAB_GET_EPHEMERALS)));
    ck_assert_uint_eq(last->child_count, 2);
    assert_ok(call_on(brief, OP(ZAB_GET_EPHEMERALS, .path = "/f")));
    ck_assert(last->child_count == 1 && strcmp(last->children[0], "/f") == 0);
    assert_ok(call_on(brief, OP(ZAB_GET_EPHEMERALS, .path = "f")));
    ck_assert_uint_eq(last->child_count, 0);
    assert_ok(zab_submit(brief, OP(ZAB_SET_DATA, .path = "/e"), test_note_result, &diary));
    assert_ok(zab_submit(brief, OP(ZAB_END), test_note_result, &diary));
    expect(&diary, "ZAB_OK; closed; ZAB_OK; ");
    expect(&other, "closed; ");
    assert_ok(CALL(ZAB_SYNC));
    assert_error(CALL(ZAB_EXISTS, .path = "/e"), ZAB_ENONODE);
    stop();
}

TEST_EACH(a_detached_session_lives_on_and_a_grace_ends_the_rest, first_kind(), KINDS)
{
    start(_i);
    zab_session *leaver = open_session(node, (zab_session_options){0});
    assert_ok(call_on(leaver, OP(ZAB_CREATE, ZAB_EPHEMERAL, "/e")));
    assert_ok(call_on(leaver, OP(ZAB_DETACH)));
    assert_ok(CALL(ZAB_SYNC));
    assert_ok(CALL(ZAB_EXISTS, .path = "/e"));
    if (_i == REMOTE) {
        zab_node *second = open_remote();
        leaver = open_session(second, (zab_session_options){0});
        assert_ok(
            zab_submit(leaver, OP(ZAB_CREATE, ZAB_EPHEMERAL, "/f"), test_note_result, &diary));
        assert_ok(zab_close(second, 30000));
        expect(&diary, "ZAB_OK; ");
        assert_ok(CALL(ZAB_SYNC));
        assert_error(CALL(ZAB_EXISTS, .path = "/f"), ZAB_ENONODE);
    }
    stop();
}

TEST_EACH(a_read_only_session_reads_and_holds_nothing, first_kind(), KINDS)
{
    start(_i);
    assert_ok(CALL(ZAB_CREATE, .path = "/a"));
    zab_session *reader = open_session(node, (zab_session_options){.read_only = true});
    assert_error(call_on(reader, OP(ZAB_DELETE, .path = "/a")), ZAB_EREADONLY);
    assert_error(call_on(reader, OP(ZAB_SYNC)), ZAB_EREADONLY);
    assert_ok(call_on(reader, OP(ZAB_GET_DATA, .path = "/a", WATCH(&diary))));
    ck_assert_uint_eq(info_of(reader).held_until_us, 0);
    assert_ok(CALL(ZAB_DELETE, .path = "/a"));
    expect(&diary, "deleted /a; ");
    stop();
}

/* Runs while the session has no connection, since the server ends it after a refused credential. */
static void change_unseen(void *writer, const zab_result *result)
{
    static const zab_op changes[] = {{ZAB_SET_DATA, .path = "/a"}, {ZAB_CREATE, .path = "/a/b"}};
    assert_error(result->error, ZAB_EAUTHFAILED);
    assert_ok(zab_call(writer, OP(ZAB_MULTI, .ops = changes, .op_count = 2), NULL));
}

TEST(a_new_connection_tells_what_was_missed)
{
    start(REMOTE);
    zab_node *second = open_remote();
    assert_ok(CALL(ZAB_CREATE, .path = "/a"));
    assert_ok(CALL(ZAB_GET_DATA, .path = "/a", WATCH(&diary)));
    assert_error(CALL(ZAB_EXISTS, .path = "/a/b", WATCH(&diary)), ZAB_ENONODE);
    assert_ok(CALL(ZAB_GET_CHILDREN, .path = "/a", WATCH(&diary)));
    assert_ok(CALL(ZAB_ADD_WATCH, .path = "/", WATCH(&other)));
    assert_ok(zab_submit(session, OP(ZAB_AUTH, .path = "unknown"), change_unseen,
                         open_session(second, (zab_session_options){0})));
    SUBMIT(ZAB_CREATE, .path = "/c");
    expect(&diary, "changed /a; created /a/b; children /a; ZAB_OK; ");
    expect(&other, "gap /; children /; ");
    assert_ok(zab_close(second, 30000));
    stop();
}

#define AMOUNT(bytes) .data = (bytes), .size = ZAB_COUNTER_SIZE

TEST_EACH(an_add_is_atomic_and_gives_the_sum, first_kind(), KINDS)
{
    static const char two[] = "\0\0\0\0\0\0\0\2";
    static const char minus_three[] = "\xff\xff\xff\xff\xff\xff\xff\xfd";
    static const char most[] = "\x7f\xff\xff\xff\xff\xff\xff\xff";
    start(_i);
    assert_ok(CALL(ZAB_CREATE, .path = "/n"));
    assert_error(CALL(ZAB_ADD, .path = "/n", TEXT("1")), ZAB_EINVAL);
    if (CALL(ZAB_EXISTS, ZAB_LINEARIZABLE, .path = "/n") == ZAB_EUNSUPPORTED) {
        assert_error(CALL(ZAB_ADD, .path = "/n", AMOUNT(two)), ZAB_EUNSUPPORTED);
        stop();
        return;
    }
    assert_ok(CALL(ZAB_EXISTS, .path = "/n", WATCH(&diary)));
    assert_ok(CALL(ZAB_ADD, .path = "/n", AMOUNT(two)));
    ck_assert(last->size == 8 && memcmp(last->data, two, 8) == 0 && last->stat.version == 1);
    expect(&diary, "changed /n; ");
    assert_error(CALL(ZAB_ADD, ZAB_IF_VERSION, .path = "/n", AMOUNT(two)), ZAB_EBADVERSION);
    assert_error(CALL(ZAB_ADD, .path = "/missing", AMOUNT(two)), ZAB_ENONODE);

    zab_op ops[] = {{ZAB_ADD, .path = "/n", AMOUNT(minus_three)},
                    {ZAB_CREATE, .path = "/text", TEXT("text")},
                    {ZAB_ADD, .path = "/n", AMOUNT(two)},
                    {ZAB_GET_DATA, .path = "/text"},
                    {ZAB_ADD, .path = "/n", AMOUNT(most)}};
    assert_error(CALL(ZAB_MULTI, .ops = ops, .op_count = 5), ZAB_ETOOBIG);
    assert_ok(CALL(ZAB_MULTI, .ops = ops, .op_count = 4));
    ck_assert_mem_eq(last->results[0].data, "\xff\xff\xff\xff\xff\xff\xff\xff", 8);
    ck_assert_mem_eq(last->results[2].data, "\0\0\0\0\0\0\0\1", 8);
    ck_assert_mem_eq(last->results[3].data, "text", 4);
    assert_error(CALL(ZAB_ADD, .path = "/text", AMOUNT(two)), ZAB_EINVAL);

    for (uint32_t right = ZAB_MAY_READ; right <= ZAB_MAY_WRITE; right++) {
        zab_acl acl = {right | ZAB_MAY_ADMIN, "world", "anyone"};
        assert_ok(CALL(ZAB_SET_ACL, .path = "/n", .acl = &acl, .acl_count = 1));
        assert_error(CALL(ZAB_ADD, .path = "/n", AMOUNT(two)), ZAB_ENOAUTH);
    }
    stop();
}

TEST(a_request_over_the_servers_limit_fails_alone)
{
    static char large[2 << 20];
    static zab_op reads[40];
    start(REMOTE);
    memset(large, '/', ZAB_PATH_MAX / 2);
    for (size_t i = 0; i < ZAB_COUNT_OF(reads); i++) {
        reads[i] = (zab_op){ZAB_GET_DATA, .path = large};
    }
    SUBMIT(ZAB_SET_DATA, .path = "/", TEXT("v"));
    SUBMIT(ZAB_SET_DATA, .path = "/", .data = large, .size = sizeof large);
    SUBMIT(ZAB_MULTI_READ, .ops = reads, .op_count = ZAB_COUNT_OF(reads));
    SUBMIT(ZAB_GET_DATA, .path = "/");
    expect(&diary, "ZAB_OK; ZAB_EUNKNOWN; ZAB_ETOOBIG; ZAB_OK v; ");
    stop();
}

static void expect_value(const char *path, const char *value, int32_t version)
{
    zab_result *got;
    assert_ok(zab_get(session, path, &got));
    ck_assert(got->size == strlen(value) && memcmp(got->data, value, got->size) == 0);
    ck_assert_int_eq(got->stat.version, version);
    zab_result_free(got);
}

TEST_EACH(the_everyday_calls_work, first_kind(), KINDS)
{
    start(_i);
    zab_result *result;
    assert_error(zab_set(session, "/a", "1", 1, ZAB_ANY_VERSION), ZAB_ENONODE);
    assert_error(zab_get(session, "/a", &result), ZAB_ENONODE);
    ck_assert_ptr_null(result);
    assert_error(zab_put(session, "/a/b", "1", 1), ZAB_ENONODE);
    assert_ok(zab_put(session, "/a", "one", 3));
    expect_value("/a", "one", 0);
    assert_ok(zab_put(session, "/a", "two", 3));
    assert_error(zab_set(session, "/a", "stale", 5, 0), ZAB_EBADVERSION);
    assert_ok(zab_set(session, "/a", "three", 5, 1));
    assert_ok(zab_set(session, "/a", "four", 4, ZAB_ANY_VERSION));
    expect_value("/a", "four", 3);

    assert_ok(zab_create(session, "/a/", "x", 1, ZAB_SEQUENTIAL | ZAB_EPHEMERAL, &result));
    ck_assert_str_eq(result->path, "/a/0000000000");
    ck_assert_uint_eq(result->stat.owner, info_of(session).id);
    zab_result_free(result);
    assert_error(zab_create(session, "/a", NULL, 0, 0, NULL), ZAB_EEXISTS);
    assert_ok(zab_get_children(session, "/a", &result));
    ck_assert_uint_eq(result->child_count, 1);
    ck_assert_str_eq(result->children[0], "0000000000");
    zab_result_free(result);

    assert_error(zab_delete(session, "/a", 3), ZAB_ENOTEMPTY);
    assert_ok(zab_delete(session, "/a/0000000000", ZAB_ANY_VERSION));
    assert_error(zab_delete(session, "/a", 0), ZAB_EBADVERSION);
    assert_ok(zab_delete(session, "/a", 3));
    assert_error(zab_get(session, "a", NULL), ZAB_EINVAL);
    assert_says(zab_session_why(session), "starts with a slash");
    const char *malformed[] = {NULL, "", "//", "/a/", "/.", "/../a", "/\1", "/\xff"};
    for (size_t i = 0; i < ZAB_COUNT_OF(malformed); i++) {
        assert_error(zab_get(session, malformed[i], &result), ZAB_EINVAL);
        ck_assert_ptr_null(result);
        assert_error(zab_get_children(session, malformed[i], NULL), ZAB_EINVAL);
    }
    assert_error(zab_put(session, NULL, "", 0), ZAB_EINVAL);
    assert_error(zab_put(NULL, "/a", "", 0), ZAB_EINVAL);
    assert_error(zab_get(NULL, "/a", NULL), ZAB_EINVAL);
    stop();
}

TEST_EACH(a_put_needs_only_the_right_to_write, first_kind(), KINDS)
{
    start(_i);
    zab_acl acl = {ZAB_MAY_WRITE, "world", "anyone"};
    assert_ok(CALL(ZAB_CREATE, .path = "/unread", .acl = &acl, .acl_count = 1));
    assert_ok(zab_put(session, "/unread", "v", 1));
    assert_error(zab_put(session, "/unread/a", "v", 1), ZAB_ENOAUTH);
    assert_ok(zab_delete(session, "/unread", 1));
    stop();
}

static void *put_and_delete(void *arg)
{
    static const char value[4096];
    for (int i = 0; i < 25; i++) {
        assert_ok(zab_put(session, "/contested", value, i % 2 == 0 ? sizeof value : 1));
        int error = zab_delete(session, "/contested", ZAB_ANY_VERSION);
        ck_assert(error == ZAB_OK || error == ZAB_ENONODE);
    }
    return arg;
}

TEST_EACH(a_put_succeeds_whoever_creates_and_deletes_meanwhile, first_kind(), KINDS)
{
    start(_i);
    pthread_t threads[4];
    for (size_t i = 0; i < ZAB_COUNT_OF(threads); i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, put_and_delete, NULL), 0);
    }
    for (size_t i = 0; i < ZAB_COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    stop();
}

TEST_EACH(a_request_that_fails_as_invalid_has_a_reason, first_kind(), KINDS)
{
    start(_i);
    ck_assert_str_eq(zab_session_why(session), "");
    assert_error(CALL(ZAB_CREATE, .path = "a"), ZAB_EINVAL);
    assert_says(zab_session_why(session), "a create has a bad path");
    zab_op parts[] = {{ZAB_CHECK, .path = "/"}, {ZAB_DELETE, .path = "a"}};
    assert_error(CALL(ZAB_MULTI, .ops = parts, .op_count = 2), ZAB_EINVAL);
    assert_says(zab_session_why(session), "a delete has a bad path");
    assert_error(CALL(ZAB_ADD_WATCH, .path = "a", WATCH(&diary)), ZAB_EINVAL);
    ck_assert_ptr_eq(strstr(zab_session_why(session), "a path starts"), zab_session_why(session));
    stop();
}
