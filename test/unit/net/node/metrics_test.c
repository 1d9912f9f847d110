/* The HTTP side of the metrics, on a node whose loop and clock the test runs. */
#include "test/unit/net/node/support.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <zab/metrics.h>

static struct {
    zab_env env;
    _Atomic uint64_t frozen_us; /* or 0 for the real clock */
    uint16_t port;
    char text[16384];
    size_t size;
} t;

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return t.frozen_us != 0 ? t.frozen_us : test_clock_us();
}

static int refuse(void *arg, const zab_entry *entry)
{
    (void)arg, (void)entry;
    return ZAB_ENOMEM;
}

static int save(void *arg, zab_piece *piece)
{
    (void)arg, (void)piece;
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    (void)arg, (void)piece;
    return ZAB_OK;
}

static void turn(void)
{
    zab_process(test_nodes.nodes[0]);
}

static void prepare(void)
{
    test_nodes_prepare();
    t.env = *test_nodes.options[0].env;
    t.env.now_us = read_clock;
    test_nodes.options[0].env = &t.env;
    test_nodes.options[0].host_loop = true;
}

static void serve(void)
{
    test_node_open(0);
    t.port = test_free_port();
    zab_metrics_options options = {sizeof options, .port = t.port};
    assert_ok(zab_serve_metrics(test_nodes.nodes[0], &options, NULL));
}

static int send_text(const char *text)
{
    int fd = test_connect("127.0.0.1", t.port);
    ck_assert_int_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
    return fd;
}

static bool reaches_end(int fd)
{
    ssize_t got = recv(fd, t.text + t.size, sizeof t.text - 1 - t.size, MSG_DONTWAIT);
    t.size += got > 0 ? (size_t)got : 0;
    return got == 0 || (got < 0 && errno != EAGAIN);
}

static const char *reply_on(int fd)
{
    t.size = 0;
    repeat_until(reaches_end(fd), turn());
    close(fd);
    t.text[t.size] = '\0';
    return t.text;
}

static const char *get(const char *path)
{
    char request[64];
    (void)snprintf(request, sizeof request, "GET %s HTTP/1.1\r\nHost: a\r\n\r\n", path);
    return reply_on(send_text(request));
}

static const char *const exchanges[][2] = {
    {"GET /healthz HTTP/1.0\n\n", "200 OK"},
    {"\r\nGET /healthz?verbose HTTP/1.1\r\n\r\n", "200 OK"},
    {"GET http://a:1/healthz HTTP/1.1\r\n\r\n", "200 OK"},
    {"GET /readyz HTTP/1.1\r\n\r\n", "503 Service Unavailable"},
    {"GET / HTTP/1.1\r\n\r\n", "404 Not Found"},
    {"GET /metricsx HTTP/1.1\r\n\r\n", "404 Not Found"},
    {"GET http://a HTTP/1.1\r\n\r\n", "404 Not Found"},
    {"POST /metrics HTTP/1.1\r\nContent-Length: 1\r\n\r\nx", "405 Method Not Allowed"},
    {"GET /metrics\r\n\r\n", "400 Bad Request"},
    {"GET /a b HTTP/1.1\r\n\r\n", "400 Bad Request"},
    {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "400 Bad Request"},
    {"\n\n", "400 Bad Request"},
};

TEST_EACH(each_request_gets_its_status_and_length, 0, ZAB_COUNT_OF(exchanges))
{
    serve();
    const char *reply = reply_on(send_text(exchanges[_i][0]));
    char line[64];
    (void)snprintf(line, sizeof line, "HTTP/1.1 %s\r\n", exchanges[_i][1]);
    ck_assert_ptr_eq(strstr(reply, line), reply);
    (void)snprintf(line, sizeof line, "Length: %zu\r\n", strlen(strstr(reply, "\r\n\r\n") + 4));
    assert_says(reply, line);
}

TEST(head_gives_what_get_does_but_the_body)
{
    serve();
    char head[512];
    (void)snprintf(head, sizeof head, "%s", reply_on(send_text("HEAD /healthz HTTP/1.1\r\n\r\n")));
    ck_assert_mem_eq(get("/healthz"), head, strlen(head));
    ck_assert_str_eq(t.text + strlen(head), "ok\n");
}

TEST(a_request_may_come_in_bytes_and_end_in_a_half_close)
{
    serve();
    int fd = send_text("");
    for (const char *at = "GET /metrics HTTP/1.1\r\n\r\n"; *at != '\0'; at++) {
        turn();
        ck_assert_int_eq(write(fd, at, 1), 1);
    }
    ck_assert_int_eq(shutdown(fd, SHUT_WR), 0);
    const char *reply = reply_on(fd);
    assert_says(reply, "\nzab_role{role=\"looking\"} 1\nzab_role{role=\"following\"} 0\n");
    assert_says(reply, "# TYPE zab_voters gauge\nzab_voters 3\n");
}

TEST(a_head_may_have_8_kib)
{
    serve();
    char request[8194];
    for (int extra = 0; extra <= 1; extra++) {
        int size = snprintf(request, sizeof request, "GET /healthz HTTP/1.1\r\nA: %*s\r\n\r\n",
                            8162 + extra, "");
        ck_assert_int_eq(size, 8192 + extra);
        const char *reply = reply_on(send_text(request));
        assert_says(reply, extra == 0 ? " 200 " : " 431 ");
    }
}

TEST(silent_clients_make_room_and_time_out)
{
    t.frozen_us = test_clock_us();
    serve();
    int silent[64];
    for (size_t i = 0; i < ZAB_COUNT_OF(silent); i++) {
        silent[i] = send_text("GET /");
    }
    ck_assert_ptr_nonnull(strstr(get("/healthz"), " 200 "));
    ck_assert_str_eq(reply_on(silent[0]), "");
    t.frozen_us += 4999999;
    turn();
    ck_assert(!test_is_closed(silent[1]));
    t.frozen_us++;
    turn();
    for (size_t i = 1; i < ZAB_COUNT_OF(silent); i++) {
        ck_assert_str_eq(reply_on(silent[i]), "");
    }
}

TEST(a_halted_replica_is_neither_live_nor_ready)
{
    test_nodes.options[0].members = NULL;
    test_nodes.options[0].machine =
        &(zab_machine){sizeof(zab_machine), NULL, refuse, save, .restore = restore};
    serve();
    repeat_until(strstr(get("/readyz"), " 200 ") != NULL, turn());
    assert_ok(zab_broadcast_propose(zab_node_broadcast(test_nodes.nodes[0]), "", 0, 0, NULL, NULL));
    repeat_until(strstr(get("/healthz"), " 503 ") != NULL, turn());
    assert_says(t.text, "\r\n\r\nhalted: the state machine failed");
    get("/readyz");
    assert_says(t.text, "\r\n\r\nhalted: the state machine failed");
    get("/metrics");
    assert_says(t.text, "\nzab_role{role=\"halted\"} 1\n");
    assert_says(t.text, "\nzab_proposals_total 1\n");
    ck_assert_ptr_null(strstr(t.text, "zab_znodes"));
}

TEST(a_failed_allocation_costs_only_its_connection)
{
    test_nodes.options[0].members = NULL;
    serve();
    repeat_until(strstr(get("/readyz"), " 200 ") != NULL, turn());
    repeat_until(strstr(get("/metrics"), "zab_flush_seconds_count 2\n") != NULL, turn());
    int failures = 0;
    for (; failures < 100; failures++) {
        test_nodes.heap.fail_at = test_nodes.heap.made + failures + 1;
        if (get("/metrics")[0] != '\0') {
            break;
        }
    }
    test_nodes.heap.fail_at = 0;
    ck_assert_int_gt(failures, 3);
    assert_says(t.text, "\nzab_tree_bytes ");
}

TEST(bad_options_are_named_and_a_close_frees_open_connections)
{
    serve();
    zab_reason why;
    zab_metrics_options options = {sizeof options, .port = t.port};
    assert_error(zab_serve_metrics(test_nodes.nodes[0], &options, &why), ZAB_EINUSE);
    assert_says(why.text, "metrics: cannot listen on 127.0.0.1 port");
    assert_error(zab_serve_metrics(NULL, &options, &why), ZAB_EINVAL);
    assert_error(zab_serve_metrics(test_nodes.nodes[0], NULL, &why), ZAB_EINVAL);
    assert_says(why.text, "need a port");
    int fd = send_text("");
    get("/healthz");
    test_node_close(0);
    repeat_until(test_is_closed(fd), (void)0);
    close(fd);
}

TEST_FIXTURE(prepare, test_nodes_clean_up)
