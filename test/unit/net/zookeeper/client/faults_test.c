/* A remote session against servers that fail, stall and lie. */
#include "test/unit/net/zookeeper/client/mock.h"

#include <stdio.h>

enum { BEAT_US = MOCK_TIMEOUT_US / 8 };

static const zab_result fine;
static test_diary watcher = TEST_DIARY;

#define TRY(...) zab_submit(mock.session, OP(__VA_ARGS__), test_note_result, &mock.diary)
#define SUBMIT(...) assert_ok(TRY(__VA_ARGS__))
#define expect(text) assert_diary(&mock.diary, text, mock_turn())
#define expect_watcher(text) assert_diary(&watcher, text, mock_turn())

static void start(void)
{
    mock_start();
    mock_connect();
    expect("connected; ");
}

static zab_session_info info(void)
{
    zab_session_info now;
    zab_session_get_info(mock.session, &now);
    return now;
}

TEST(only_what_is_safe_is_repeated)
{
    start();
    size_t first_server = mock.server;
    mock.zxid = 7;
    SUBMIT(ZAB_EXISTS, .path = "/answered");
    SUBMIT(ZAB_EXISTS, .path = "/before");
    SUBMIT(ZAB_DELETE, .path = "/sent");
    SUBMIT(ZAB_EXISTS, .path = "/after");
    mock_serve(ZAB_WIRE_EXISTS, fine);
    mock_accept();
    SUBMIT(ZAB_DELETE, .path = "/unsent");
    expect("ZAB_OK; ZAB_EUNAVAILABLE; ZAB_EUNKNOWN; ");
    ck_assert_uint_ne(mock.server, first_server);
    const zab_client *asked = &mock.handshake.client;
    ck_assert(asked->id == 1 && asked->password[0] == 1 && asked->last_zxid == 7);

    mock_grant(1);
    zab_wire_header sync = mock_hear(ZAB_WIRE_SYNC);
    ck_assert_msg(mock_is_quiet(), "nothing may pass the write that is in doubt");
    mock_answer(sync, fine);
    mock_serve(ZAB_WIRE_EXISTS, (zab_result){.error = ZAB_ENONODE});
    ck_assert_str_eq(mock.request.op.path, "/app/after");
    mock_serve(ZAB_WIRE_DELETE, fine);
    ck_assert_str_eq(mock.request.op.path, "/app/unsent");
    expect("ZAB_ENONODE; ZAB_OK; ");
    mock_stop();
}

TEST(lasting_watches_wait_only_for_another_kind_on_their_path)
{
    start();
    SUBMIT(ZAB_ADD_WATCH, .path = "/a", WATCH(&watcher));
    SUBMIT(ZAB_ADD_WATCH, ZAB_RECURSIVE, "/b", WATCH(&watcher));
    SUBMIT(ZAB_ADD_WATCH, ZAB_RECURSIVE, "/b", WATCH(&mock.diary));
    SUBMIT(ZAB_EXISTS, .path = "/b", WATCH(&watcher));
    zab_wire_header sent[3];
    for (size_t i = 0; i < ZAB_COUNT_OF(sent); i++) {
        sent[i] = mock_hear(ZAB_WIRE_ADD_WATCH);
    }
    for (size_t i = 0; i < ZAB_COUNT_OF(sent); i++) {
        ck_assert(mock_is_quiet());
        mock_answer(sent[i], fine);
    }
    mock_serve(ZAB_WIRE_EXISTS, fine);
    ck_assert(mock.request.op.watch == NULL);
    expect("ZAB_OK; ZAB_OK; ZAB_OK; ZAB_OK; ");
    mock_stop();
}

TEST(a_request_that_ends_links_is_given_up)
{
    start();
    SUBMIT(ZAB_GET_DATA, .path = "/poison");
    for (int i = 0; i < 3; i++) {
        expect("");
        mock_hear(ZAB_WIRE_GET_DATA);
        mock_connect();
    }
    expect("ZAB_EUNAVAILABLE; ");

    static char large[ZAB_WIRE_FRAME_MAX];
    SUBMIT(ZAB_DELETE, .path = "/before");
    SUBMIT(ZAB_SET_DATA, .path = "/a", .data = large, .size = sizeof large);
    SUBMIT(ZAB_DELETE, .path = "/after");
    zab_wire_header before = mock_hear(ZAB_WIRE_DELETE);
    ck_assert(mock_is_quiet());
    mock_answer(before, fine);
    mock_hear(ZAB_WIRE_SET_DATA);
    mock_connect();
    mock_serve(ZAB_WIRE_DELETE, fine);
    expect("ZAB_OK; ZAB_EUNKNOWN; ZAB_OK; ");
    assert_says(mock.log, "jute.maxbuffer");
    mock_stop();
}

static const zab_result throttled = {.error = ZAB_WIRE_ETHROTTLED};

TEST(a_throttled_heartbeat_keeps_the_link_and_renews_nothing)
{
    start();
    uint64_t held_until_us = info().held_until_us;
    mock_pass_time(BEAT_US);
    SUBMIT(ZAB_DELETE, .path = "/open");
    zab_wire_header beat = mock_hear(ZAB_WIRE_SYNC);
    zab_wire_header write = mock_hear(ZAB_WIRE_DELETE);
    mock_answer(beat, throttled);
    mock_answer(write, fine);
    expect("ZAB_OK; ");
    for (int i = 0; i < 3; i++) {
        ck_assert(mock_is_quiet());
        mock_pass_time(BEAT_US / 4);
        mock_serve(ZAB_WIRE_SYNC, throttled);
    }
    ck_assert_uint_eq(info().held_until_us, held_until_us);
    mock_pass_time(BEAT_US / 4);
    mock_serve(ZAB_WIRE_SYNC, fine);
    ck_assert(!mock_is_dropped() && info().held_until_us > held_until_us);
    mock_stop();
}

TEST(a_throttled_set_up_goes_on_and_is_given_up_in_the_end)
{
    start();
    SUBMIT(ZAB_EXISTS, .path = "/a", WATCH(&watcher));
    mock_serve(ZAB_WIRE_EXISTS, fine);
    mock_accept();
    mock_grant(1);
    mock_serve(ZAB_WIRE_SYNC, throttled);
    for (int i = 0; i < 2; i++) {
        mock_pass_time(BEAT_US / 4);
        mock_serve(ZAB_WIRE_SYNC, fine);
        mock_serve(ZAB_WIRE_SET_WATCHES, i == 0 ? throttled : fine);
    }
    mock_notify(ZAB_EVENT_CHANGED, "/app/a");
    expect_watcher("changed /a; ");

    mock_accept();
    mock_grant(1);
    for (int i = 0; i <= 10; i++) { /* 3 s */
        mock_serve(ZAB_WIRE_SYNC, throttled);
        mock_pass_time(i < 10 ? BEAT_US : 0);
    }
    assert_says(mock.log, "overloaded");
    mock_stop();
}

TEST(held_until_counts_from_the_sending)
{
    start();
    uint64_t sent_us[6] = {mock.now_us, mock.now_us};
    for (int i = 0; i < 4; i++) {
        uint64_t before_us = info().held_until_us;
        SUBMIT(ZAB_EXISTS, .path = "/a");
        mock_pass_time(BEAT_US - 1);
        mock_serve(ZAB_WIRE_EXISTS, fine);
        ck_assert_msg(info().held_until_us == before_us, "a read proves nothing");
        mock_pass_time(1);
        sent_us[i + 2] = mock.now_us;
        zab_wire_header sync = mock_hear(ZAB_WIRE_SYNC);
        mock_pass_time(1000);
        mock_answer(sync, fine);
        /* The first has only the handshake before it. */
        ck_assert_uint_eq(info().held_until_us, i == 0 ? sent_us[2] + MOCK_TIMEOUT_US * 2 / 3
                                                       : sent_us[i] + MOCK_TIMEOUT_US * 9 / 10);
    }
    mock_stop();
}

TEST(a_silent_server_is_left_and_then_comes_doubt)
{
    start();
    uint64_t held_until_us = info().held_until_us;
    ck_assert_uint_eq(held_until_us, mock.now_us + MOCK_TIMEOUT_US * 2 / 3);
    SUBMIT(ZAB_DELETE, .path = "/sent");
    mock_pass_time(BEAT_US);
    mock_pass_time(MOCK_TIMEOUT_US / 3 - 1);
    expect("");
    mock_pass_time(1);
    expect("ZAB_EUNKNOWN; ");
    SUBMIT(ZAB_DELETE, .path = "/unsent");
    mock_pass_time(held_until_us - mock.now_us - 1);
    expect("");
    mock_pass_time(1);
    expect("in-doubt; ZAB_EUNAVAILABLE; ");
    ck_assert_uint_eq(info().held_until_us, 0);
    assert_error(TRY(ZAB_EXISTS, .path = "/a"), ZAB_EUNAVAILABLE);
    SUBMIT(ZAB_ADD_WATCH, WATCH(&watcher), .ttl_ms = 1);
    SUBMIT(ZAB_AUTH, .path = "digest", TEXT("a:b"));
    SUBMIT(ZAB_AUTH, .path = "unknown");
    mock_pass_time(1000);
    expect("ZAB_OK; ZAB_OK; ZAB_OK; ");
    expect_watcher("timer; ");

    mock_accept();
    mock_grant(1);
    mock_serve(ZAB_WIRE_AUTH, fine);
    mock_serve(ZAB_WIRE_AUTH, (zab_result){.error = ZAB_EAUTHFAILED});
    assert_says(mock.log, "refused a credential");
    mock_accept();
    mock_grant(1);
    mock_serve(ZAB_WIRE_AUTH, fine);
    mock_serve(ZAB_WIRE_SYNC, fine);
    expect("connected; ");
    expect_watcher("connected; ");
    mock_stop();
}

TEST(a_server_must_show_that_it_knows_the_sasl_password)
{
    start();
    SUBMIT(ZAB_AUTH, .path = "sasl", TEXT("bob:hidden"));
    mock_serve(ZAB_WIRE_SASL, (zab_result){TEXT("realm=\"zk-sasl-md5\",nonce=\"abc\"")});
    zab_wire_header response = mock_hear(ZAB_WIRE_SASL);
    ck_assert_ptr_null(memmem(mock.request.op.data, mock.request.op.size, "hidden", 6));
    mock_answer(response, (zab_result){TEXT("rspauth=759fc7812cb3c3e63c8b82502b0d2393")});
    expect("ZAB_EAUTHFAILED; ");
    assert_says(mock.log, "cannot show that it knows the password");
    mock_stop();
}

TEST(a_credential_that_comes_late_goes_first_on_the_next_link)
{
    mock_start();
    mock_accept();
    mock_grant(1);
    zab_wire_header sync = mock_hear(ZAB_WIRE_SYNC);
    SUBMIT(ZAB_EXISTS, .path = "/before");
    SUBMIT(ZAB_AUTH, .path = "digest", TEXT("a:b"));
    SUBMIT(ZAB_EXISTS, .path = "/after");
    mock_answer(sync, (zab_result){.error = ZAB_WIRE_EAUTH_REQUIRED});
    expect("ZAB_EAUTHFAILED; ");
    mock_accept();
    mock_grant(1);
    mock_serve(ZAB_WIRE_AUTH, fine);
    mock_serve(ZAB_WIRE_SYNC, fine);
    mock_serve(ZAB_WIRE_EXISTS, (zab_result){.error = ZAB_ENONODE});
    expect("ZAB_OK; connected; ZAB_ENONODE; ");
    mock_stop();
}

TEST(an_expired_session_is_replaced)
{
    start();
    SUBMIT(ZAB_AUTH, .path = "digest", TEXT("a:b"));
    SUBMIT(ZAB_ADD_WATCH, .path = "/a", WATCH(&watcher));
    mock_serve(ZAB_WIRE_AUTH, fine);
    mock_serve(ZAB_WIRE_ADD_WATCH, fine);
    mock_accept();
    SUBMIT(ZAB_DELETE, .path = "/a");
    mock_grant(0);
    expect("ZAB_OK; ZAB_OK; expired; ZAB_EEXPIRED; ");
    ck_assert(info().id == 0 && info().held_until_us == 0 && info().watch_bytes == 0);
    mock_accept();
    ck_assert_uint_eq(mock.handshake.client.id, 0);
    mock_grant(2);
    mock_serve(ZAB_WIRE_AUTH, fine);
    mock_serve(ZAB_WIRE_SYNC, fine);
    expect("connected; ");
    ck_assert(info().id == 2 && mock_is_quiet());
    mock_stop();
}

/* Adds up the watches of a batch by their list, and checks from when they are asked for. */
static zab_wire_header hear_batch(int32_t opcode, zab_zxid seen, size_t counts[ZAB_WATCH_LISTS])
{
    zab_wire_header header = mock_hear(opcode);
    ck_assert_uint_lt(mock.frame.size, 130 << 10);
    zab_wire_cursor cursor = {0};
    for (zab_wire_watch watch;
         zab_wire_get_watch(zab_buf_bytes(&mock.frame), &cursor, &watch) == ZAB_OK;) {
        ck_assert(watch.seen == seen && memcmp(watch.path.data, "/app/", 5) == 0);
        counts[watch.kind]++;
    }
    return header;
}

TEST(watches_are_restored_in_batches)
{
    enum { MANY = 200 };
    start();
    mock.zxid = 5;
    for (int i = 0; i < MANY; i++) {
        char path[1024];
        (void)snprintf(path, sizeof path, "/%01000d", i);
        assert_ok(
            zab_submit(mock.session, OP(ZAB_EXISTS, .path = path, WATCH(&watcher)), NULL, NULL));
        mock_serve(ZAB_WIRE_EXISTS, (zab_result){.error = i < 10 ? ZAB_ENONODE : ZAB_OK});
    }
    SUBMIT(ZAB_GET_CHILDREN, .path = "/c", WATCH(&watcher));
    SUBMIT(ZAB_ADD_WATCH, .path = "/p", WATCH(&watcher));
    SUBMIT(ZAB_ADD_WATCH, ZAB_RECURSIVE, "/r", WATCH(&watcher));
    mock_serve(ZAB_WIRE_GET_CHILDREN2, fine);
    mock_serve(ZAB_WIRE_ADD_WATCH, fine);
    mock_serve(ZAB_WIRE_ADD_WATCH, fine);
    expect("ZAB_OK; ZAB_OK; ZAB_OK; ");

    /* A link that ends halfway must not move the point from which changes are asked for. */
    mock.zxid = 9;
    mock_connect();
    size_t counts[ZAB_WATCH_LISTS] = {0};
    mock_answer(hear_batch(ZAB_WIRE_SET_WATCHES, 5, counts), fine);
    mock_connect();
    SUBMIT(ZAB_EXISTS, .path = "/a");
    memset(counts, 0, sizeof counts);
    mock_answer(hear_batch(ZAB_WIRE_SET_WATCHES, 5, counts), fine);
    zab_wire_header last = hear_batch(ZAB_WIRE_SET_WATCHES2, 5, counts);
    ck_assert_mem_eq(counts, ((size_t[]){MANY - 10, 10, 1, 1, 1}), sizeof counts);
    mock_notify(ZAB_EVENT_CHILDREN, "/app/c");
    ck_assert(mock_is_quiet());
    mock_answer(last, fine);
    expect_watcher("children /c; gap /p; gap /r; ");
    mock_serve(ZAB_WIRE_EXISTS, fine);

    mock_notify(ZAB_EVENT_CHANGED, "/application/r");
    mock_notify(ZAB_EVENT_CHANGED, "/app/r//");
    mock_notify(ZAB_EVENT_CHANGED, "/app/r/x");
    expect_watcher("changed /r/x; ");
    SUBMIT(ZAB_REMOVE_WATCH, .path = "/r", WATCH(&watcher));
    mock_serve(ZAB_WIRE_REMOVE_WATCHES, fine);
    ck_assert_str_eq(mock.request.op.path, "/app/r");
    mock_stop();
}

TEST_EACH(an_end_survives_a_lost_reply, 0, 2)
{
    start();
    SUBMIT(ZAB_END);
    mock_hear(ZAB_WIRE_CLOSE_SESSION);
    expect("closed; ");
    ck_assert_uint_eq(info().held_until_us, 0);
    assert_error(TRY(ZAB_PING), ZAB_ECLOSED);
    mock_connect();
    mock_hear(ZAB_WIRE_CLOSE_SESSION);
    mock_accept();
    if (_i == 0) {
        mock_grant(0);
        expect("ZAB_OK; ");
    } else {
        mock_pass_time(MOCK_TIMEOUT_US);
        expect("ZAB_EUNKNOWN; ");
    }
    mock_stop();
}

TEST(a_close_completes_what_is_open)
{
    start();
    SUBMIT(ZAB_EXISTS, .path = "/a", WATCH(&watcher));
    SUBMIT(ZAB_DELETE, .path = "/sent");
    mock_turn();
    SUBMIT(ZAB_DELETE, .path = "/unsent");
    mock_stop();
    test_diary_check(&mock.diary, "ZAB_ECLOSED; ZAB_EUNKNOWN; ZAB_ECLOSED; closed; ", __LINE__);
}

TEST(the_queue_and_the_window_are_bounded)
{
    start();
    for (int i = 0; i < ZAB_PENDING_COUNT_MAX; i++) {
        assert_ok(zab_submit(mock.session, OP(ZAB_EXISTS, .path = "/a"), NULL, NULL));
    }
    assert_error(TRY(ZAB_PING), ZAB_EBUSY);
    for (int i = 0; i < 256; i++) {
        mock_hear(ZAB_WIRE_EXISTS);
    }
    ck_assert(mock_is_quiet());
    mock_stop();
}

TEST_EACH(a_broken_reply_ends_only_the_link, 0, 6)
{
    start();
    SUBMIT(ZAB_CREATE, ZAB_SEQUENTIAL, "/a");
    zab_wire_header create = mock_hear(ZAB_WIRE_CREATE2);
    static const char *const paths[] = {"/app/a1", "/elsewhere/a0000000001"};
    if (_i < 2) {
        mock_answer(create, (zab_result){.path = paths[_i]});
    } else if (_i == 2) {
        mock_answer((zab_wire_header){create.xid + 1, .opcode = ZAB_WIRE_DELETE}, fine);
    } else if (_i == 3) {
        mock_answer((zab_wire_header){create.xid, .opcode = ZAB_WIRE_DELETE}, fine);
    } else {
        mock_send(_i == 4 ? "\x7f\xff\xff\xff" : "\0\0\0\0", 4);
    }
    expect("ZAB_EUNKNOWN; ");
    repeat_until(mock_is_dropped(), test_nap());
    assert_says(mock.log, "its reply");

    mock_accept();
    mock_grant(2); /* not the session that was asked for */
    repeat_until(mock_is_dropped(), test_nap());
    mock_connect();
    SUBMIT(ZAB_DELETE, .path = "/a");
    mock_serve(ZAB_WIRE_DELETE, (zab_result){.error = ZAB_ECLOSED}); /* no code of ZooKeeper's */
    expect("ZAB_EUNKNOWN; ");
    ck_assert_uint_eq(info().id, 1);
    mock_stop();
}

/* Or the request would wait for ever on a session that seems well. */
TEST(a_heartbeat_may_not_pass_a_request)
{
    start();
    SUBMIT(ZAB_DELETE, .path = "/a");
    mock_hear(ZAB_WIRE_DELETE);
    mock_pass_time(BEAT_US);
    mock_serve(ZAB_WIRE_SYNC, fine);
    expect("ZAB_EUNKNOWN; ");
    ck_assert_int_eq(mock.diary.renewals, 0);
    mock_stop();
}

static void start_on(uint32_t level, uint32_t timeout_ms)
{
    mock_start();
    mock.level = level;
    mock.timeout_ms = timeout_ms;
    mock_connect();
    expect("connected; ");
}

TEST(on_zabd_a_heartbeat_passes_a_slow_write)
{
    start_on(ZAB_WIRE_LEVEL, MOCK_TIMEOUT_MS);
    SUBMIT(ZAB_DELETE, .path = "/a");
    zab_wire_header write = mock_hear(ZAB_WIRE_DELETE);
    for (int i = 0; i < 20; i++) {
        mock_pass_time(BEAT_US);
        uint64_t sent_us = mock.now_us;
        zab_wire_header ping = mock_hear(ZAB_WIRE_PING);
        mock_pass_time(BEAT_US);
        mock_answer(ping, fine);
        ck_assert_uint_eq(info().held_until_us, sent_us + MOCK_TIMEOUT_US * 2 / 3);
    }
    mock_answer(write, fine);
    expect("ZAB_OK; ");

    uint64_t held_until_us = info().held_until_us;
    mock_answer((zab_wire_header){ZAB_WIRE_XID_PING, .opcode = ZAB_WIRE_PING}, fine);
    ck_assert_msg(info().held_until_us == held_until_us, "an unasked answer proves nothing");
    assert_says(mock.log, "its reply");
    mock_stop();
}

TEST(on_zabd_the_first_heartbeat_follows_the_credentials)
{
    start_on(ZAB_WIRE_LEVEL, MOCK_TIMEOUT_MS);
    SUBMIT(ZAB_AUTH, .path = "digest", TEXT("a:b"));
    mock_serve(ZAB_WIRE_AUTH, fine);
    mock_accept();
    mock_grant(1);
    SUBMIT(ZAB_DELETE, .path = "/a");
    zab_wire_header credential = mock_hear(ZAB_WIRE_AUTH);
    ck_assert(mock_is_quiet());
    mock_answer(credential, fine);
    mock_serve(ZAB_WIRE_PING, fine);
    mock_serve(ZAB_WIRE_DELETE, fine);
    expect("ZAB_OK; ZAB_OK; ");
    mock_stop();
}

TEST(each_set_up_gets_longer_until_one_succeeds)
{
    mock_start();
    for (uint64_t patience_us = 1000000; patience_us <= 4000000; patience_us *= 2) {
        mock_accept();
        mock_pass_time(patience_us - 100000);
        ck_assert(!mock_is_dropped());
        mock_pass_time(100000);
        repeat_until(mock_is_dropped(), test_nap());
    }
    mock_accept();
    mock_pass_time(7000000);
    mock_grant(1);
    mock_serve(ZAB_WIRE_SYNC, fine);
    mock_pass_time(BEAT_US);
    mock_serve(ZAB_WIRE_SYNC, fine);
    mock_pass_time(BEAT_US);
    mock_serve(ZAB_WIRE_SYNC, fine);
    mock_pass_time(BEAT_US);
    mock_serve(ZAB_WIRE_SYNC, fine);
    expect("in-doubt; connected; ");
    mock_stop();
}

/* For a minute, and not while another server could still save the session. */
TEST(a_server_that_shows_progress_is_waited_for)
{
    enum { PERIOD_US = 400000 };
    mock_start();
    mock.level = ZAB_WIRE_LEVEL;
    mock_accept();
    for (int i = 0; i < 20; i++) {
        mock_pass_time(PERIOD_US);
        mock_send("\0\0\0\0", 4);
    }
    mock_grant(1);
    mock_serve(ZAB_WIRE_PING, fine);
    expect("connected; ");

    for (int round = 0; round < 2; round++) {
        mock_accept();
        uint64_t since_us = mock.now_us;
        for (; !mock_is_dropped(); mock_pass_time(PERIOD_US)) {
            mock_send("\0\0\0\0", 4);
        }
        ck_assert_uint_eq((mock.now_us - since_us) / 10000000, round == 0 ? 0 : 6);
    }
    mock_stop();
}

TEST_EACH(held_until_allows_for_a_time_out_that_shrinks, 0, 2)
{
    bool on_zabd = _i == 1;
    start_on(on_zabd ? ZAB_WIRE_LEVEL : 0, 30000);
    uint64_t held_until_us = info().held_until_us;
    mock_accept();
    if (on_zabd) {
        ck_assert_uint_eq(info().held_until_us, held_until_us);
        mock_stop();
        return;
    }
    ck_assert_msg(info().held_until_us <= mock.now_us + 3600000, "the answer may be lost");
    mock_grant(1);
    mock_serve(ZAB_WIRE_SYNC, fine);
    ck_assert_uint_ge(info().held_until_us, held_until_us);

    mock.timeout_ms = 3000;
    mock_accept();
    mock_grant(1);
    ck_assert_uint_le(info().held_until_us, mock.now_us + 2000000);
    expect("");
    mock_pass_time(2000000);
    expect("in-doubt; ");
    mock_stop();
}

TEST(a_read_only_session_asks_for_no_leader)
{
    start();
    assert_ok(zab_submit(mock.session, OP(ZAB_DETACH), NULL, NULL));
    zab_session_options options = {sizeof options, MOCK_TIMEOUT_MS, test_note_event, &mock.diary,
                                   .read_only = true};
    assert_ok(zab_session_open(mock.node, &options, &mock.session));
    for (uint64_t id = 2; id <= 3; id++) {
        mock_accept();
        ck_assert(mock.handshake.allows_read_only && mock.handshake.client.id == 0);
        mock_grant(id);
        mock_serve(ZAB_WIRE_PING, fine);
    }
    expect("closed; connected; ");
    mock_stop();
}

TEST(calls_back_off)
{
    mock_start();
    SUBMIT(ZAB_DELETE, .path = "/a");
    int calls[MOCK_SERVERS] = {0};
    for (uint64_t doubt_us = mock.now_us + MOCK_TIMEOUT_US * 2 / 3; mock.now_us < doubt_us;) {
        expect("");
        mock_accept();
        calls[mock.server]++;
    }
    expect("in-doubt; ZAB_EUNAVAILABLE; ");
    /* Pauses of at most 10, 20, 40, 80, 160 and then 300 ms, and at least half of that. */
    ck_assert(calls[0] >= 9 && calls[0] <= 17 && calls[1] >= calls[0] - 1 &&
              calls[1] <= calls[0] + 1);
    mock_stop();
}

TEST(a_deadline_tells_what_was_sent_from_what_was_not)
{
    start();
    SUBMIT(ZAB_EXISTS, .path = "/patient");
    SUBMIT(ZAB_DELETE, .path = "/sent", .timeout_ms = 20);
    SUBMIT(ZAB_GET_DATA, .path = "/read", WATCH(&watcher), .timeout_ms = 10);
    zab_wire_header patient = mock_hear(ZAB_WIRE_EXISTS);
    zab_wire_header sent = mock_hear(ZAB_WIRE_DELETE);
    zab_wire_header read = mock_hear(ZAB_WIRE_GET_DATA);
    ck_assert_int_le(zab_process(mock.node), 10);
    mock_pass_time(10000);
    expect("ZAB_ETIMEDOUT; ");
    mock_pass_time(10000);
    expect("ZAB_EUNKNOWN; ");
    mock_answer(patient, fine);
    mock_answer(sent, fine);
    mock_answer(read, fine);
    mock_notify(ZAB_EVENT_CHANGED, "/app/read");
    expect("ZAB_OK; ");
    expect_watcher("");

    mock_accept();
    SUBMIT(ZAB_DELETE, .path = "/unsent", .timeout_ms = 10);
    SUBMIT(ZAB_DELETE, .path = "/next");
    mock_pass_time(10000);
    expect("ZAB_ETIMEDOUT; ");
    mock_grant(1);
    mock_serve(ZAB_WIRE_SYNC, fine);
    mock_serve(ZAB_WIRE_DELETE, fine);
    ck_assert_str_eq(mock.request.op.path, "/app/next");
    expect("ZAB_OK; ");
    mock_stop();
}
