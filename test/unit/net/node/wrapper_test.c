/* A wrapper on each kind of connection: peers, the listener, remote sessions and metrics. */
#include "net/io/stream.h"
#include "test/unit/net/node/support.h"
#include "test/unit/net/toy_wrapper.h"
#include "tree/session/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zab/metrics.h>

enum { VALUE_BYTES = 700000, HANDSHAKES_MAX = 1024 };

static toy server = {.name = "127.0.0.1"};
static toy client = {.name = "alice"};
static zab_wrapper server_wrapper;
static zab_wrapper client_wrapper;
static char value[VALUE_BYTES];

static bool refuse(void *arg, zab_bytes credential, char id[ZAB_ID_MAX])
{
    (void)arg, (void)credential;
    id[0] = '\0';
    return false;
}

static void set_up(void)
{
    static const zab_scheme scheme = {.name = "toy", .authenticate = refuse};
    static const zab_tree_options tree = {
        .size = sizeof tree, .schemes = &scheme, .scheme_count = 1, .super_identity = "toy:root"};
    static char members[128];
    test_nodes_prepare();
    server_wrapper = toy_wrapper(&server);
    client_wrapper = toy_wrapper(&client);
    (void)snprintf(members, sizeof members, "1=127.0.0.1:%u,2=127.0.0.1:%u,3=127.0.0.1:%u",
                   test_free_port(), test_free_port(), test_free_port());
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_nodes.options[i].members = members;
        test_nodes.options[i].secret = "sixteen bytes or more";
        test_nodes.options[i].tree = &tree;
        test_nodes.options[i].wrapper = &server_wrapper;
    }
    for (size_t i = 0; i < sizeof value; i++) {
        value[i] = (char)(i * 31 / 7);
    }
}

static void tear_down(void)
{
    test_nodes_clean_up();
    ck_assert_int_eq(server.open_connections + client.open_connections, 0);
}

TEST_FIXTURE(set_up, tear_down)

static uint16_t listen_on(size_t i)
{
    zab_listener_options options = {
        .size = sizeof options, .port = test_free_port(), .wrapper = &server_wrapper};
    assert_ok(zab_listen(test_nodes.nodes[i], &options, NULL));
    return options.port;
}

static uint16_t listen_alone(void)
{
    test_nodes.options[0].members = NULL;
    test_node_open(0);
    return listen_on(0);
}

static zab_node *open_client(uint16_t port, zab_session **session)
{
    char servers[32];
    (void)snprintf(servers, sizeof servers, "127.0.0.1:%u", port);
    zab_options options = {.size = sizeof options, .servers = servers, .wrapper = &client_wrapper};
    zab_node *node;
    assert_ok(zab_open(&options, &node, NULL));
    assert_ok(zab_session_open(node, NULL, session));
    return node;
}

TEST_EACH(a_large_value_crosses_sessions_and_peers_even_if_writes_await_reads, 0, 2)
{
    server.awaits_receipts = client.awaits_receipts = _i == 1;
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_open(i);
    }
    zab_session *writer;
    zab_session *reader;
    zab_node *nodes[] = {open_client(listen_on(0), &writer), open_client(listen_on(1), &reader)};
    zab_op create = {.type = ZAB_CREATE, .path = "/a", .data = value, .size = sizeof value};
    assert_ok(zab_call(writer, &create, NULL));
    assert_ok(zab_call(reader, &(zab_op){.type = ZAB_SYNC}, NULL));
    zab_result *got;
    assert_ok(zab_call(reader, &(zab_op){.type = ZAB_GET_DATA, .path = "/a"}, &got));
    ck_assert(got->size == sizeof value && memcmp(got->data, value, sizeof value) == 0);
    zab_result_free(got);
    ck_assert_int_ge(server.open_connections, 2 + 2 * 2); /* the clients, and two links at least */
    assert_ok(zab_close(nodes[0], 0));
    assert_ok(zab_close(nodes[1], 0));
}

static int call_as(const char *name, uint16_t port, zab_op op)
{
    client.name = name;
    zab_session *session;
    zab_node *node = open_client(port, &session);
    int error = zab_call(session, &op, NULL);
    assert_ok(zab_close(node, 0));
    return error;
}

TEST(a_client_has_the_identity_that_it_proved)
{
    uint16_t port = listen_alone();
    zab_acl own = {ZAB_MAY_READ, "toy", "alice"};
    zab_op get = {.type = ZAB_GET_DATA, .path = "/a"};
    assert_ok(call_as("bob", port,
                      (zab_op){.type = ZAB_CREATE, .path = "/a", .acl = &own, .acl_count = 1}));
    assert_ok(call_as("alice", port, get));
    assert_error(call_as("bob", port, get), ZAB_ENOAUTH);
    assert_ok(call_as("root", port, get));
}

TEST(stalled_handshakes_make_room_for_new_ones)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    uint16_t port = listen_alone();
    int stalled[HANDSHAKES_MAX];
    for (int i = 0; i < HANDSHAKES_MAX; i++) {
        stalled[i] = test_connect("127.0.0.1", port);
        ck_assert_int_eq(write(stalled[i], "\x16", 1), 1);
        repeat_until(i > 0 || server.open_connections == 1, usleep(100));
    }
    repeat_until(server.open_connections == HANDSHAKES_MAX, usleep(100));
    assert_ok(call_as("alice", port, (zab_op){.type = ZAB_SYNC}));
    ck_assert(test_is_closed(stalled[0]));
    ck_assert(!test_is_closed(stalled[1]));
    for (int i = 0; i < HANDSHAKES_MAX; i++) {
        close(stalled[i]);
    }
}

typedef struct fetch {
    zab_stream stream;
    int error;
} fetch;

static void on_fetch_ready(void *arg, uint32_t events)
{
    fetch *self = arg;
    self->error =
        events != EPOLLOUT ? zab_stream_read(&self->stream) : zab_stream_flush(&self->stream);
}

TEST_EACH(metrics_are_served_inside_the_wrapper, 0, 2)
{
    server.awaits_receipts = client.awaits_receipts = _i == 1;
    (void)listen_alone();
    zab_metrics_options options = {
        .size = sizeof options, .port = test_free_port(), .wrapper = &server_wrapper};
    assert_ok(zab_serve_metrics(test_nodes.nodes[0], &options, NULL));
    zab_loop *loop;
    assert_ok(zab_loop_open(test_nodes.options[0].env, &loop, NULL));
    fetch page = {0};
    int fd = test_connect("127.0.0.1", options.port);
    assert_ok(zab_stream_open(&page.stream, loop, fd, on_fetch_ready, &page));
    assert_ok(zab_stream_wrap(&page.stream, &client_wrapper, "127.0.0.1"));
    zab_put_format(&page.stream.out, "GET /metrics HTTP/1.1\r\n\r\n");
    assert_ok(zab_stream_flush(&page.stream));
    repeat_until(page.error != ZAB_OK, zab_loop_turn(loop, 10));
    assert_error(page.error, ZAB_ECLOSED);
    zab_put_u8(&page.stream.in, 0);
    const char *text = zab_stream_input(&page.stream).data;
    ck_assert_ptr_nonnull(text);
    const char *length = strstr(text, "Content-Length: ") + strlen("Content-Length: ");
    ck_assert_uint_eq(strlen(strstr(text, "\r\n\r\n") + 4), strtoul(length, NULL, 10));
    ck_assert_uint_gt(strlen(text), 5000); /* more than one record */
    zab_stream_close(&page.stream);
    zab_loop_close(loop);
}

/* The first read of a connection takes two records, and only part of the first is asked for. */
TEST(data_left_by_a_short_exchange_reaches_the_stream)
{
    const zab_env *env = test_nodes.options[0].env;
    int fds[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    zab_wrap *caller = zab_wrap_open(env, &client_wrapper, fds[0], "127.0.0.1");
    zab_wrap *answerer = zab_wrap_open(env, &server_wrapper, fds[1], NULL);
    assert_ok(zab_wrap_put(caller, zab_text("")));
    assert_ok(zab_wrap_put(answerer, zab_text("proof, then data")));
    char proof[7];
    size_t got;
    assert_ok(zab_wrap_get(answerer, proof, sizeof proof, &got));
    assert_ok(zab_wrap_get(caller, proof, sizeof proof, &got));
    ck_assert_uint_eq(got, sizeof proof);

    zab_loop *loop;
    assert_ok(zab_loop_open(env, &loop, NULL));
    fetch rest = {0};
    assert_ok(zab_stream_open_wrapped(&rest.stream, loop, fds[0], caller, on_fetch_ready, &rest));
    repeat_until(zab_stream_input(&rest.stream).size == strlen("then data"),
                 zab_loop_turn(loop, 10));
    ck_assert_uint_eq(rest.stream.handler.events, EPOLLIN); /* so the loop does not spin */

    /* A write to a side that has gone fails, and raises no SIGPIPE. */
    zab_wrap_close(&answerer);
    close(fds[1]);
    zab_put_u8(&rest.stream.out, 1);
    assert_error(zab_stream_flush(&rest.stream), ZAB_EIO);
    zab_stream_close(&rest.stream);
    zab_loop_close(loop);
}

TEST(options_that_make_no_sense_are_refused)
{
    (void)listen_alone();
    zab_reason why;
    zab_listener_options options = {.size = sizeof options, .unify_port = true};
    assert_error(zab_listen(test_nodes.nodes[0], &options, &why), ZAB_EINVAL);
    assert_says(why.text, "need a `wrapper`");
    options.wrapper = &server_wrapper;
    server_wrapper.scheme = "a:b";
    assert_error(zab_listen(test_nodes.nodes[0], &options, &why), ZAB_EINVAL);
    assert_says(why.text, "no colon");
    server_wrapper.close = NULL;
    assert_error(zab_open(&test_nodes.options[1], &test_nodes.nodes[1], &why), ZAB_EINVAL);
    assert_says(why.text, "a wrapper needs");
    zab_session *session;
    zab_session_options nameless = {.size = sizeof nameless, .identity = "alice"};
    assert_error(zab_session_open(test_nodes.nodes[0], &nameless, &session), ZAB_EINVAL);
}
