/* zab_shutdown, on nodes that the test drives. A call that blocked would hang the test. */
#include "test/unit/net/node/support.h"
#include "test/unit/tree/session/diary.h"

#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zab/zab.h>

enum { OPEN = 1, PATIENCE_MS = TEST_PATIENCE_US / 1000 };

static _Atomic bool disk_hangs;
static _Atomic int hung_flushes;
static _Atomic int outcome;
static test_diary diary = TEST_DIARY;

/* Stands in for libc's. */
int fdatasync(int file)
{
    hung_flushes += disk_hangs;
    while (disk_hangs) {
        test_nap();
    }
    return (int)syscall(SYS_fdatasync, file);
}

static void on_done(void *arg, int error)
{
    (void)arg;
    ck_assert_int_eq(outcome, OPEN);
    outcome = error;
}

/* It sleeps for as long as the node allows, so a missing wake shows. */
static void drive_until_done(zab_node *node)
{
    struct pollfd input = {.fd = zab_descriptor(node), .events = POLLIN};
    for (int wait_ms = 0; outcome == OPEN; wait_ms = zab_process(node)) {
        ck_assert_int_ge(wait_ms, 0);
        poll(&input, 1, wait_ms);
    }
}

static void turn(zab_node *node)
{
    ck_assert_int_ge(zab_process(node), 0);
    test_nap();
}

static void prepare(void)
{
    test_nodes_prepare();
    test_nodes.options[0].members = NULL;
    outcome = OPEN;
    hung_flushes = 0;
}

TEST_FIXTURE(prepare, test_nodes_clean_up)

static zab_node *open_member(bool host_loop)
{
    test_nodes.options[0].host_loop = host_loop;
    test_node_open(0);
    return test_nodes.nodes[0];
}

static zab_session *submit_two_creates(zab_node *node)
{
    zab_session *session;
    assert_ok(zab_session_open(node, NULL, &session));
    assert_ok(zab_submit(session, OP(ZAB_CREATE, .path = "/kept"), test_note_result, &diary));
    assert_ok(zab_submit(session, OP(ZAB_CREATE, ZAB_EPHEMERAL, .path = "/held"), test_note_result,
                         &diary));
    return session;
}

static void expect_that_the_session_ended(zab_node *member)
{
    zab_session *session;
    test_diary_check(&diary, "ZAB_OK; ZAB_OK; ", __LINE__);
    assert_ok(zab_session_open(member, NULL, &session));
    assert_ok(zab_get(session, "/kept", NULL));
    assert_error(zab_get(session, "/held", NULL), ZAB_ENONODE);
}

TEST_EACH(a_member_finishes_its_requests_and_ends_its_sessions, 0, 2)
{
    bool host_loop = _i == 1;
    zab_node *node = open_member(host_loop);
    submit_two_creates(node);
    assert_ok(zab_shutdown(node, PATIENCE_MS, on_done, NULL));
    assert_error(zab_shutdown(node, PATIENCE_MS, on_done, NULL), ZAB_ECLOSED);
    if (host_loop) {
        drive_until_done(node);
    }
    repeat_until(outcome != OPEN, test_nap());
    assert_ok(outcome);
    test_node_close(0);
    expect_that_the_session_ended(open_member(false));
}

TEST(a_remote_node_does_likewise)
{
    zab_node *member = open_member(false);
    zab_listener_options listener = {sizeof listener, .port = test_free_port()};
    assert_ok(zab_listen(member, &listener, NULL));
    char servers[32];
    (void)snprintf(servers, sizeof servers, "127.0.0.1:%u", listener.port);
    zab_options options = {sizeof options, .servers = servers, .host_loop = true};
    zab_node *node;
    assert_ok(zab_open(&options, &node, NULL));
    submit_two_creates(node);
    assert_ok(zab_shutdown(node, PATIENCE_MS, on_done, NULL));
    drive_until_done(node);
    assert_ok(outcome);
    assert_ok(zab_close(node, 0));
    expect_that_the_session_ended(member);
}

TEST(the_loop_goes_on_while_the_disk_hangs)
{
    zab_node *node = open_member(true);
    zab_session *session = submit_two_creates(node);
    assert_diary(&diary, "ZAB_OK; ZAB_OK; ", turn(node));
    disk_hangs = true;
    assert_ok(zab_submit(session, OP(ZAB_DELETE, .path = "/kept"), test_note_result, &diary));
    repeat_until(hung_flushes > 0, turn(node));
    assert_ok(zab_shutdown(node, 20, on_done, NULL));
    for (uint64_t end_us = test_clock_us() + 100000; test_clock_us() < end_us;) {
        turn(node);
    }
    turn(node);
    ck_assert_int_eq(outcome, OPEN);
    disk_hangs = false;
    drive_until_done(node);
    assert_error(outcome, ZAB_ETIMEDOUT);
    disk_hangs = true; /* the close has nothing left to flush */
    test_node_close(0);
    disk_hangs = false;
    test_diary_check(&diary, "ZAB_EUNKNOWN; ", __LINE__);
}

TEST(a_close_that_comes_first_completes_it)
{
    assert_ok(zab_shutdown(open_member(true), PATIENCE_MS, on_done, NULL));
    test_node_close(0);
    assert_error(outcome, ZAB_ECLOSED);
}
