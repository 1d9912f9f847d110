/* The order of one session's requests, its watches, and its life, on a tree of one member. */
#include "test/unit/tree/replica/solo.h"
#include "zab/driver/driver.h"

#include <string.h>

#define VALUE(text) .data = (text), .size = sizeof(text) - 1
#define WATCH(user) .watch = solo_on_event, .watch_arg = (user)

static tree_solo solo;
static solo_user a;
static solo_user b;

static void open_solo(void)
{
    solo_open(&solo);
    solo_connect(&solo, &a, "a");
}

static void close_solo(void)
{
    solo_close(&solo);
}

static zab_session_info info_of(const solo_user *user)
{
    zab_session_info info;
    zab_session_get_info(user->session, &info);
    return info;
}

static zab_tree_counts counts(void)
{
    zab_tree_counts now;
    zab_tree_count(solo.tree, &now);
    return now;
}

static zab_client client_for(const solo_user *user)
{
    zab_session_info info = info_of(user);
    zab_client client = {.id = info.id};
    memcpy(client.password, info.password, sizeof client.password);
    return client;
}

/* Connects `b` for a client, with an ephemeral that `a` watches. */
static void connect_client(void)
{
    assert_ok(solo_start(&solo, &b, "b", &(zab_client){0}));
    solo_submit(&b, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e");
    solo_expect(&solo, "b:connected b=ok(/e)");
    solo_submit(&a, ZAB_EXISTS, .path = "/e", WATCH(&a));
    solo_expect(&solo, "a=ok");
}

TEST(each_pipelined_read_sees_exactly_the_writes_before_it)
{
    solo_submit(&a, ZAB_GET_DATA, .path = "/x");
    solo_submit(&a, ZAB_CREATE, .path = "/x", VALUE("1"));
    solo_submit(&a, ZAB_GET_DATA, .path = "/x");
    solo_submit(&a, ZAB_SET_DATA, .path = "/x", VALUE("2"));
    solo_submit(&a, .type = ZAB_SYNC);
    solo_submit(&a, ZAB_GET_DATA, .path = "/x");
    solo_submit(&a, .type = ZAB_SYNC);
    solo_submit(&a, ZAB_DELETE, .path = "/x");
    solo_submit(&a, ZAB_GET_DATA, .path = "/x");
    solo_expect(&solo, "a=ZAB_ENONODE a=ok(/x) a=ok(1) a=ok a=ok a=ok(2) a=ok a=ok a=ZAB_ENONODE");
}

TEST(credentials_take_effect_in_order)
{
    const zab_acl own = {ZAB_MAY_ALL, "auth", NULL};
    solo_submit(&a, ZAB_CREATE, .path = "/x", .acl = &own, .acl_count = 1);
    solo_submit(&a, ZAB_AUTH, .path = "digest", VALUE("user:secret"));
    solo_submit(&a, ZAB_CREATE, .path = "/x", VALUE("1"), .acl = &own, .acl_count = 1);
    solo_submit(&a, ZAB_AUTH, .path = "world", VALUE("anyone"));
    solo_expect(&solo, "a=ZAB_EBADACL a=ok a=ok(/x) a=ZAB_EAUTHFAILED");
    solo_connect(&solo, &b, "b");
    solo_submit(&b, ZAB_GET_DATA, .path = "/x");
    solo_submit(&b, ZAB_AUTH, .path = "digest", VALUE("user:secret"));
    solo_submit(&b, ZAB_GET_DATA, .path = "/x");
    solo_expect(&solo, "b=ZAB_ENOAUTH b=ok b=ok(1)");
}

TEST(events_come_after_their_registration_and_before_their_change_shows)
{
    solo_submit(&a, ZAB_EXISTS, .path = "/x", WATCH(&a));
    solo_submit(&a, ZAB_GET_CHILDREN, .path = "/", WATCH(&a));
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_submit(&a, ZAB_SET_DATA, .path = "/x");
    solo_expect(&solo, "a=ZAB_ENONODE a=ok(1) a:created(/x) a:children(/) a=ok(/x) a=ok");
    solo_submit(&a, ZAB_GET_DATA, .path = "/x", WATCH(&a));
    solo_submit(&a, ZAB_GET_CHILDREN, .path = "/x", WATCH(&a));
    solo_submit(&a, ZAB_GET_DATA, .path = "/missing", WATCH(&a));
    solo_submit(&a, ZAB_DELETE, .path = "/x");
    solo_expect(&solo, "a=ok a=ok(0) a=ZAB_ENONODE a:deleted(/x) a=ok");
    ck_assert_uint_eq(counts().watches, 0);
}

TEST(lasting_watches_fire_once_for_each_change_until_removed)
{
    static solo_user other = {.solo = &solo, .name = "other"};
    solo_submit(&a, ZAB_ADD_WATCH, ZAB_RECURSIVE, .path = "/", WATCH(&a));
    solo_submit(&a, ZAB_ADD_WATCH, ZAB_RECURSIVE, .path = "/p", WATCH(&a));
    solo_submit(&a, ZAB_ADD_WATCH, .path = "/p", WATCH(&other));
    solo_submit(&a, ZAB_CREATE, .path = "/p");
    solo_expect(&solo, "a=ok a=ok a=ok a:created(/p) other:created(/p) a=ok(/p)");
    const zab_op ops[] = {{ZAB_CREATE, .path = "/p/c"},
                          {ZAB_SET_DATA, .path = "/p/c"},
                          {ZAB_DELETE, .path = "/p/c"},
                          {ZAB_CHECK, .path = "/missing"}};
    solo_submit(&a, ZAB_MULTI, .ops = ops, .op_count = 4);
    solo_submit(&a, ZAB_MULTI, .ops = ops, .op_count = 3);
    solo_expect(&solo, "a=ZAB_ENONODE a:created(/p/c) other:children(/p) a:changed(/p/c) "
                       "a:deleted(/p/c) other:children(/p) a=ok");
    solo_submit(&a, ZAB_REMOVE_WATCH, WATCH(&a));
    solo_submit(&a, ZAB_REMOVE_WATCH, .path = "/p", WATCH(&other));
    solo_submit(&a, ZAB_REMOVE_WATCH, .path = "/p", WATCH(&other));
    solo_submit(&a, ZAB_DELETE, .path = "/p");
    solo_expect(&solo, "a=ok a=ok a=ZAB_ENOWATCH a=ok");
    ck_assert_uint_eq(counts().watches, 0);
}

TEST(an_event_is_withheld_from_those_who_may_not_read)
{
    const zab_acl hidden = {ZAB_MAY_WRITE, "world", "anyone"};
    solo_submit(&a, ZAB_EXISTS, .path = "/x", WATCH(&a));
    solo_submit(&a, ZAB_CREATE, .path = "/x", .acl = &hidden, .acl_count = 1);
    solo_submit(&a, ZAB_EXISTS, .path = "/x", WATCH(&a));
    solo_expect(&solo, "a=ZAB_ENONODE a=ok(/x) a=ZAB_ENOAUTH");
    ck_assert_uint_eq(counts().watches, 0);
}

TEST(a_host_session_keeps_itself_alive)
{
    uint64_t id = info_of(&a).id;
    for (int i = 0; i < 100; i++) {
        solo_run(&solo, SOLO_TIMEOUT_MS / 7);
        zab_session_info info = info_of(&a);
        ck_assert_uint_eq(info.id, id);
        ck_assert_uint_gt(info.held_until_us, info.now_us + 770 * (uint64_t)SOLO_TIMEOUT_MS);
        ck_assert_uint_le(info.held_until_us, info.now_us + 900 * (uint64_t)SOLO_TIMEOUT_MS);
    }
    solo_expect(&solo, "");
}

TEST(doubt_fails_what_is_open_and_ends_once_the_writes_are_settled)
{
    solo.stalled = true;
    solo_submit(&a, ZAB_EXISTS, .path = "/x", WATCH(&a));
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_submit(&a, .type = ZAB_SYNC);
    solo_submit(&a, ZAB_DELETE, .path = "/x");
    solo_submit(&a, ZAB_AUTH, .path = "digest", VALUE("u:p"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/x");
    solo_run(&solo, SOLO_TIMEOUT_MS * 2 / 3 - 10);
    solo_expect(&solo, "a=ZAB_ENONODE");
    solo_run(&solo, 10);
    solo_expect(
        &solo,
        "a:in-doubt a=ZAB_EUNKNOWN a=ZAB_EUNAVAILABLE a=ZAB_EUNKNOWN a=ok a=ZAB_EUNAVAILABLE");
    ck_assert_uint_eq(info_of(&a).held_until_us, 0);
    assert_error(zab_submit(a.session, &(zab_op){.type = ZAB_PING}, NULL, NULL), ZAB_EUNAVAILABLE);
    solo.stalled = false;
    solo_expect(&solo, "a:created(/x) a:connected");
    solo_submit(&a, ZAB_DELETE, .path = "/x");
    solo_expect(&solo, "a=ZAB_ENONODE");
}

TEST(after_a_long_pause_a_host_session_expires_and_starts_again)
{
    static solo_user listener = {.solo = &solo, .name = "listener"};
    zab_session_info before = info_of(&a);
    solo_submit(&a, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e");
    solo_submit(&a, ZAB_ADD_WATCH, .path = "/e", WATCH(&a));
    solo_submit(&a, ZAB_ADD_WATCH, WATCH(&listener));
    solo_expect(&solo, "a=ok(/e) a=ok a=ok");
    solo.now_us += 2000 * (uint64_t)SOLO_TIMEOUT_MS;
    solo_expect(&solo, "a:in-doubt listener:in-doubt a:expired listener:expired a:connected "
                       "listener:connected");
    zab_session_info info = info_of(&a);
    ck_assert_uint_gt(info.id, before.id);
    ck_assert_mem_ne(info.password, before.password, sizeof info.password);
    solo_submit(&a, ZAB_CREATE, .path = "/e");
    solo_expect(&solo, "a=ok(/e)");
}

TEST(ending_deletes_ephemerals_after_the_requests_before_it)
{
    solo_connect(&solo, &b, "b");
    solo_submit(&a, ZAB_ADD_WATCH, .path = "/e", WATCH(&a));
    solo_submit(&b, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e");
    solo_submit(&b, .type = ZAB_END);
    assert_error(zab_submit(b.session, &(zab_op){.type = ZAB_END}, NULL, NULL), ZAB_ECLOSED);
    solo_expect(&solo, "a=ok a:created(/e) b=ok(/e) b:closed a:deleted(/e) b=ok");
    ck_assert_uint_eq(counts().sessions, 1);
}

TEST_EACH(a_session_given_up_while_it_opens_does_not_linger, 0, 2)
{
    solo.stalled = true;
    assert_ok(solo_start(&solo, &b, "b", NULL));
    solo_submit(&b, .type = ZAB_PING);
    solo_run(&solo, SOLO_TIMEOUT_MS * 2 / 3);
    solo_submit(&b, .type = _i == 0 ? ZAB_END : ZAB_DETACH);
    solo_expect(&solo, _i == 0 ? "a:in-doubt b:in-doubt b=ZAB_EUNAVAILABLE b:closed b=ZAB_EUNKNOWN"
                               : "a:in-doubt b:in-doubt b=ZAB_EUNAVAILABLE b:closed b=ok");
    solo.stalled = false;
    solo_expect(&solo, "a:connected");
    ck_assert_uint_eq(counts().sessions, _i == 0 ? 1 : 2);
    solo_run(&solo, SOLO_EXPIRY_MS);
    ck_assert_uint_eq(counts().sessions, 1);
}

TEST(a_client_session_lives_while_requests_come)
{
    connect_client();
    for (int i = 0; i < 5; i++) {
        solo_run(&solo, SOLO_TIMEOUT_MS);
        solo_submit(&b, .type = ZAB_PING);
        solo_expect(&solo, "b=ok");
    }
    uint64_t last_us = solo.now_us;
    solo_run(&solo, SOLO_EXPIRY_MS - 1);
    ck_assert_uint_eq(info_of(&b).held_until_us, last_us + 1010 * (uint64_t)SOLO_TIMEOUT_MS);
    solo_expect(&solo, "");
    solo_run(&solo, 1);
    solo_expect(&solo, "b:expired a:deleted(/e)");
    solo_run(&solo, SOLO_TIMEOUT_MS);
    solo_submit(&b, .type = ZAB_DETACH);
    solo_expect(&solo, "b:closed b=ok");
}

TEST(a_detached_session_expires_unless_it_is_taken_up)
{
    connect_client();
    zab_client client = client_for(&b);
    solo_submit(&b, .type = ZAB_DETACH);
    solo_run(&solo, SOLO_TIMEOUT_MS);
    assert_ok(solo_start(&solo, &b, "b", &client));
    solo_expect(&solo, "b:closed b=ok b:connected");
    ck_assert_uint_eq(info_of(&b).id, client.id);
    solo_submit(&b, .type = ZAB_DETACH);
    solo_run(&solo, SOLO_EXPIRY_MS - 1);
    solo_expect(&solo, "b:closed b=ok");
    solo_run(&solo, 1);
    solo_expect(&solo, "a:deleted(/e)");
}

TEST(a_lapsed_lease_does_not_prolong_a_detached_session)
{
    connect_client();
    solo_submit(&b, .type = ZAB_DETACH);
    solo.stalled = true;
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_run(&solo, SOLO_TIMEOUT_MS * 9 / 10);
    solo.stalled = false;
    solo_run(&solo, SOLO_EXPIRY_MS - SOLO_TIMEOUT_MS * 9 / 10 - 1);
    solo_expect(&solo, "b:closed b=ok a:in-doubt a=ZAB_EUNKNOWN a:connected");
    solo_run(&solo, 1);
    solo_expect(&solo, "a:deleted(/e)");
}

TEST(a_move_fences_the_earlier_handle)
{
    static solo_user moved;
    connect_client();
    zab_client client = client_for(&b);
    assert_ok(solo_start(&solo, &moved, "moved", &client));
    solo_submit(&b, ZAB_CREATE, .path = "/late");
    solo_submit(&moved, ZAB_EXISTS, .path = "/late");
    solo_submit(&moved, .type = ZAB_END);
    solo_expect(&solo, "b:in-doubt b=ZAB_EMOVED moved:connected moved=ZAB_ENONODE a:deleted(/e) "
                       "moved:closed moved=ok");
    solo_submit(&b, .type = ZAB_END);
    solo_expect(&solo, "b:closed b=ZAB_EMOVED");
}

TEST_EACH(a_bad_attempt_to_move_disturbs_nobody, 0, 3)
{
    static solo_user other;
    connect_client();
    zab_client client = client_for(&b);
    client.password[ZAB_PASSWORD_SIZE - 1] ^= _i == 0;
    client.id += _i == 1 ? 1000 : 0;
    client.last_zxid = _i == 2 ? client.id + 1000 : 0;
    assert_ok(solo_start(&solo, &other, "other", &client));
    solo_submit(&other, .type = ZAB_PING);
    solo_expect(&solo, _i < 2 ? "other:expired other=ZAB_EEXPIRED"
                              : "other:in-doubt other=ZAB_EUNAVAILABLE");
    solo_submit(&b, ZAB_SET_DATA, .path = "/e");
    solo_expect(&solo, "a:changed(/e) b=ok");
}

TEST(a_host_cannot_propose_on_the_trees_broadcast)
{
    zab_broadcast *broadcast = zab_tree_broadcast(solo.tree);
    assert_error(zab_broadcast_propose(broadcast, "\x63", 1, 0, NULL, NULL), ZAB_EINVAL);
    assert_error(zab_broadcast_propose(broadcast, NULL, 0, 0, NULL, NULL), ZAB_EINVAL);
    assert_ok(zab_broadcast_send(broadcast, 0, "no renewal, though it is as long as one", 40));
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_expect(&solo, "a=ok(/x)");
}

TEST(a_request_of_a_later_release_halts_the_replica)
{
    zab_status status;
    zab_tree_broadcast(solo.tree)->machine.check = NULL;
    assert_ok(zab_broadcast_propose(zab_tree_broadcast(solo.tree), "\x63", 1, 0, NULL, NULL));
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_expect(&solo, "a=ZAB_EUNKNOWN a:in-doubt");
    zab_broadcast_status(zab_tree_broadcast(solo.tree), &status);
    assert_error(status.error, ZAB_EUNSUPPORTED);
    assert_error(solo_start(&solo, &b, "b", NULL), ZAB_ECLOSED);
}

static void close_from_inside(void *arg, const zab_result *result)
{
    assert_error(zab_tree_close(solo.tree), ZAB_EDEADLOCK);
    solo_on_done(arg, result);
}

TEST(closing_the_tree_completes_everything)
{
    solo.stalled = true;
    assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_PING}, close_from_inside, &a));
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_submit(&a, .type = ZAB_SYNC);
    solo_expect(&solo, "a=ok");
    solo_submit(&a, ZAB_CREATE, .path = "/y");
    assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_END}, close_from_inside, &a));
    assert_ok(zab_tree_close(solo.tree));
    solo.tree = NULL;
    ck_assert_str_eq(solo.trace,
                     "a=ZAB_EUNKNOWN a=ZAB_ECLOSED a=ZAB_ECLOSED a:closed a=ZAB_ECLOSED");
}

TEST(bad_requests_are_refused)
{
    const zab_op read = {ZAB_GET_ACL, .path = "/"};
    const zab_op bad[] = {{0},
                          {.type = 99},
                          {.type = ZAB_CREATE},
                          {ZAB_CREATE, ZAB_RECURSIVE, .path = "/x"},
                          {ZAB_CREATE, .path = "/x", .size = 1},
                          {ZAB_CREATE, .path = "/x", .acl_count = 1},
                          {ZAB_CHECK, .path = "/"},
                          {ZAB_ADD_WATCH, .path = "/"},
                          {ZAB_MULTI, .op_count = 1},
                          {ZAB_MULTI, .ops = &read, .op_count = 1}};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        assert_error(zab_submit(a.session, &bad[i], solo_on_done, &a), ZAB_EINVAL);
    }
    static const char large[ZAB_DATA_MAX + 1];
    zab_op set = {ZAB_SET_DATA, .path = "/", .data = large, .size = sizeof large};
    assert_error(zab_submit(a.session, &set, solo_on_done, &a), ZAB_ETOOBIG);
    set.size--;
    zab_op multi = {ZAB_MULTI, .ops = (zab_op[]){set, set, set}, .op_count = 3};
    assert_error(zab_submit(a.session, &multi, solo_on_done, &a), ZAB_ETOOBIG);
    assert_error(zab_call(a.session, &read, NULL), ZAB_EDEADLOCK);
    assert_error(solo_start(&solo, &b, "b", &(zab_client){.address = "host"}), ZAB_EINVAL);
    zab_session_options hasty = {.size = sizeof hasty, .timeout_ms = 99};
    assert_error(zab_tree_open_session(solo.tree, &hasty, &b.session), ZAB_EINVAL);
    solo_expect(&solo, "");
}

/* Each write succeeds only if it comes in its turn. */
static void count_success(void *arg, const zab_result *result)
{
    *(int32_t *)arg += result->error == ZAB_OK;
}

TEST_EACH(writes_wait_in_order_while_the_broadcast_is_full, 0, 2)
{
    enum { SESSIONS = 6 };
    static const char large[ZAB_PENDING_BYTES_MAX / 8];
    static const char *const paths[SESSIONS] = {"/0", "/1", "/2", "/3", "/4", "/5"};
    int32_t sent[SESSIONS] = {0};
    int32_t done[SESSIONS] = {0};
    for (size_t i = 0; i < SESSIONS; i++) {
        zab_session *session;
        assert_ok(zab_tree_open_session(solo.tree, NULL, &session));
        assert_ok(zab_submit(session, &(zab_op){ZAB_CREATE, .path = paths[i]}, NULL, NULL));
        zab_op set = {ZAB_SET_DATA, ZAB_IF_VERSION, paths[i], large, .size = sizeof large};
        set.size = _i == 0 ? set.size : 1;
        int error;
        while ((error = zab_submit(session, &set, count_success, &done[i])) == ZAB_OK) {
            set.version = ++sent[i];
        }
        assert_error(error, ZAB_EBUSY);
        ck_assert_int_eq(sent[i], _i == 0 ? 7 : ZAB_PENDING_COUNT_MAX - 1);
    }
    solo_run(&solo, 0);
    ck_assert_mem_eq(done, sent, sizeof sent);
}

static void count_event(void *arg, const zab_event *event)
{
    *(int *)arg += event->type == ZAB_EVENT_CREATED;
}

TEST(one_change_wakes_ten_thousand_sessions)
{
    enum { SESSIONS = 10000 };
    static int events;
    for (size_t i = 0; i < SESSIONS; i++) {
        zab_session *session;
        zab_op watch = {ZAB_EXISTS, .path = "/x", .watch = count_event, .watch_arg = &events};
        assert_ok(zab_tree_open_session(solo.tree, NULL, &session));
        assert_ok(zab_submit(session, &watch, NULL, NULL));
    }
    solo_run(&solo, SOLO_TIMEOUT_MS);
    ck_assert_uint_eq(counts().watches, SESSIONS);
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_expect(&solo, "a=ok(/x)");
    ck_assert_int_eq(events, SESSIONS);
}

typedef struct tally {
    size_t changes;
    size_t gaps;
} tally;

static void tally_event(void *arg, const zab_event *event)
{
    tally *heard = arg;
    heard->changes += event->type == ZAB_EVENT_CHANGED;
    heard->gaps += event->type == ZAB_EVENT_GAP && strcmp(event->path, "/") == 0;
}

TEST(too_many_events_of_one_write_end_in_a_gap)
{
    enum { WATCHERS = 100, CHANGES = ZAB_EVENTS_MAX / WATCHERS * 3 / 2 };
    static tally heard[WATCHERS];
    static zab_op ops[CHANGES];
    for (size_t i = 0; i < WATCHERS; i++) {
        zab_op op = {ZAB_ADD_WATCH, .path = "/", .watch = tally_event, .watch_arg = &heard[i]};
        assert_ok(zab_submit(a.session, &op, NULL, NULL));
    }
    for (size_t i = 0; i < CHANGES; i++) {
        ops[i] = (zab_op){ZAB_SET_DATA, .path = "/"};
    }
    solo_submit(&a, ZAB_MULTI, .ops = ops, .op_count = CHANGES);
    solo_expect(&solo, "a=ok");
    for (size_t i = 0; i < WATCHERS; i++) {
        ck_assert(heard[i].changes > CHANGES / 2 && heard[i].changes < CHANGES);
        heard[i].changes = 0;
    }
    solo_submit(&a, ZAB_SET_DATA, .path = "/");
    solo_expect(&solo, "a=ok");
    for (size_t i = 0; i < WATCHERS; i++) {
        ck_assert(heard[i].changes == 1 && heard[i].gaps == 1);
    }
}

TEST_FIXTURE(open_solo, close_solo)
