/* The listener's limits and time-outs. The test turns the node's loop and moves its clock. */
#include "net/zookeeper/wire/wire.h"
#include "test/unit/net/support.h"

#include <zab/node.h>

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

enum { STEP_US = 10000, SECOND_US = 1000000, TIMEOUT_MS = 4000, VALUE_BYTES = 1000000 };

static test_heap heap;
static zab_env env;
static uint64_t clock_us;
static size_t largest_block;
static char warnings[4096];
static zab_node *node;
static uint16_t port;
static uint8_t reply[VALUE_BYTES + 1024];

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return clock_us;
}

static void *measure(void *arg, void *memory, size_t size)
{
    largest_block = zab_max(largest_block, size);
    return test_env(&heap).reallocate(arg, memory, size);
}

static void note(void *arg, zab_log_level level, const char *line)
{
    (void)arg, (void)level;
    snprintf(warnings + strlen(warnings), sizeof warnings - strlen(warnings), "%s\n", line);
}

static void turn(void)
{
    ck_assert_int_ge(zab_process(node), 0);
}

static void pass_time(uint64_t span_us)
{
    for (uint64_t end_us = clock_us + span_us; clock_us < end_us; clock_us += STEP_US) {
        turn();
    }
}

static zab_role role(void)
{
    zab_status status;
    zab_broadcast_status(zab_node_broadcast(node), &status);
    return status.role;
}

static void start(zab_listener_options listener)
{
    clock_us = SECOND_US;
    warnings[0] = '\0';
    env = test_env(&heap);
    env.now_us = read_clock;
    env.reallocate = measure;
    env.log = note;
    zab_storage storage;
    assert_ok(zab_memory_storage_open(&env, &storage));
    zab_options options = {
        .size = sizeof options, .env = &env, .storage = &storage, .host_loop = true};
    assert_ok(zab_open(&options, &node, NULL));
    listener.size = sizeof listener;
    listener.port = port = test_free_port();
    assert_ok(zab_listen(node, &listener, NULL));
    repeat_until(role() == ZAB_LEADING, pass_time(STEP_US));
}

static void stop(void)
{
    assert_ok(zab_close(node, 0));
    ck_assert_int_eq(heap.live, 0);
}

/* Turns the loop until all is sent or received. False if the server closed the connection. */
static bool transfer(int fd, uint8_t *bytes, size_t size, bool sending)
{
    for (uint64_t limit_us = test_clock_us() + TEST_PATIENCE_US; size > 0; turn()) {
        ssize_t moved = sending ? send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : recv(fd, bytes, size, MSG_DONTWAIT);
        if (moved == 0 || (moved < 0 && errno != EAGAIN)) {
            return false;
        }
        bytes += moved > 0 ? moved : 0;
        size -= moved > 0 ? (size_t)moved : 0;
        clock_us += moved < 0 ? 100 : 0;
        ck_assert_uint_lt(test_clock_us(), limit_us);
    }
    return true;
}

static bool send_frame(int fd, zab_buf *frame)
{
    zab_store_u32(frame->data, (uint32_t)frame->size - ZAB_WIRE_LENGTH_BYTES);
    return transfer(fd, frame->data, frame->size, true);
}

static bool receive(int fd)
{
    return transfer(fd, reply, ZAB_WIRE_LENGTH_BYTES, false) &&
           transfer(fd, reply, zab_load_u32(reply), false);
}

static bool send_handshake(int fd)
{
    uint8_t bytes[48] = {0};
    zab_store_u32(bytes + 16, TIMEOUT_MS);
    zab_store_u32(bytes + 28, ZAB_PASSWORD_SIZE);
    return send_frame(fd, &(zab_buf){.data = bytes, .size = sizeof bytes});
}

static bool greet(int fd)
{
    return send_handshake(fd) && receive(fd);
}

static int dial(void)
{
    /* The kernel's delays run on the real clock, which this test's outruns. */
    int fd = test_connect("127.0.0.1", port);
    ck_assert_int_eq(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    return fd;
}

static int open_client(void)
{
    int fd = dial();
    ck_assert(greet(fd));
    return fd;
}

/* On the root: sets `size` bytes, reads with a watch, or adds a persistent watch. */
static bool ask(int fd, zab_wire_opcode opcode, size_t size)
{
    zab_buf frame = zab_buf_over(reply, sizeof reply);
    zab_put_u64(&frame, 1);
    zab_put_u32(&frame, (uint32_t)opcode);
    zab_put_bytes(&frame, "/", 1);
    if (opcode == ZAB_WIRE_SET_DATA) {
        zab_put_u32(&frame, (uint32_t)size);
        frame.size += size;
    }
    zab_put_u32(&frame, opcode == ZAB_WIRE_ADD_WATCH ? 0 : UINT32_MAX);
    return send_frame(fd, &frame);
}

static bool call(int fd, zab_wire_opcode opcode, size_t size)
{
    return ask(fd, opcode, size) && receive(fd);
}

static void assert_served(int fd, zab_wire_opcode opcode, size_t size)
{
    ck_assert(call(fd, opcode, size));
    ck_assert_int_eq((int32_t)zab_load_u32(reply), opcode == ZAB_WIRE_PING ? -2 : 1);
    ck_assert_uint_eq(zab_load_u32(reply + 12), ZAB_OK);
}

/* Asks for a gigabyte, and reads none of it. */
static int open_hog(void)
{
    int fd = open_client();
    for (int i = 0; i < 1000 && ask(fd, ZAB_WIRE_GET_DATA, 0); i++) {
    }
    return fd;
}

static zab_tree_counts counts(void)
{
    zab_tree_counts found;
    zab_tree_count(zab_node_tree(node), &found);
    return found;
}

TEST(bad_options_are_explained)
{
    start((zab_listener_options){0});
    zab_reason why;
    zab_listener_options options = {.size = sizeof options, .port = port};
    assert_error(zab_listen(node, &options, &why), ZAB_EINUSE);
    options.required_schemes = "digest, sasl";
    assert_error(zab_listen(node, &options, &why), ZAB_EINVAL);
    assert_says(why.text, "\"sasl\" is required");
    options.required_schemes = ",";
    assert_error(zab_listen(node, &options, &why), ZAB_EINVAL);
    options.session_timeout_max_ms = 1000;
    assert_error(zab_listen(node, &options, &why), ZAB_EINVAL);
    assert_says(why.text, "4000 to 1000 ms");
    options.buffer_bytes_max = 1;
    assert_error(zab_listen(node, &options, &why), ZAB_EINVAL);
    assert_says(why.text, "buffer_bytes_max");
    assert_error(zab_listen(NULL, &options, NULL), ZAB_EINVAL);
    stop();
}

TEST(a_handshake_has_ten_seconds)
{
    start((zab_listener_options){0});
    int late = dial();
    int silent = dial();
    pass_time(9ULL * SECOND_US);
    ck_assert(greet(late));
    ck_assert(!test_is_closed(silent));
    pass_time(2ULL * SECOND_US);
    repeat_until(test_is_closed(silent), turn());
    assert_says(warnings, "no handshake");
    assert_served(late, ZAB_WIRE_EXISTS, 0);
    stop();
}

TEST(the_answer_to_a_handshake_may_take_longer)
{
    start((zab_listener_options){0});
    int fd = dial();
    pass_time(9ULL * SECOND_US);
    ck_assert(send_handshake(fd));
    ck_assert_int_lt(recv(fd, reply, 1, MSG_DONTWAIT | MSG_PEEK), 0);
    clock_us += 1200000;
    ck_assert(receive(fd));
    assert_served(fd, ZAB_WIRE_EXISTS, 0);
    stop();
}

TEST_EACH(connections_are_limited, 0, 2)
{
    start(_i == 0 ? (zab_listener_options){.connections_max = 2}
                  : (zab_listener_options){.address_connections_max = 2});
    int first = open_client();
    int second = open_client();
    ck_assert(!greet(dial()));
    assert_says(warnings, _i == 0 ? "too many connections" : "too many from that address");
    close(first);
    assert_served(second, ZAB_WIRE_EXISTS, 0);
    repeat_until(greet(dial()), turn());
    stop();
}

TEST(a_declared_length_allocates_nothing)
{
    start((zab_listener_options){0});
    int fd = open_client();
    uint8_t start_of_frame[16] = {0};
    zab_store_u32(start_of_frame, ZAB_WIRE_FRAME_MAX);
    largest_block = 0;
    ck_assert(transfer(fd, start_of_frame, sizeof start_of_frame, true));
    pass_time(SECOND_US);
    ck_assert(!test_is_closed(fd));
    ck_assert_uint_lt(largest_block, 100000);
    stop();
}

TEST(a_client_that_never_reads_is_slowed_then_dropped)
{
    start((zab_listener_options){0});
    int good = open_client();
    assert_served(good, ZAB_WIRE_SET_DATA, VALUE_BYTES);
    largest_block = 0;
    int hog = open_hog();
    uint64_t since_us = clock_us;
    repeat_until(strstr(warnings, "no reply went out") != NULL,
                 (assert_served(good, ZAB_WIRE_PING, 0), pass_time(SECOND_US / 10)));
    ck_assert_uint_ge(clock_us - since_us, TIMEOUT_MS * 900ULL);
    ck_assert_uint_le(largest_block, 16 << 20);
    repeat_until(test_is_closed(hog), turn());
    stop();
}

TEST(the_memory_limit_drops_the_worst_and_serves_the_rest)
{
    start((zab_listener_options){.buffer_bytes_max = 8 << 20});
    int good = open_client();
    assert_served(good, ZAB_WIRE_SET_DATA, VALUE_BYTES);
    for (int i = 0; i < 10; i++) {
        (void)open_hog();
        assert_served(good, ZAB_WIRE_PING, 0);
    }
    assert_says(warnings, "the buffers are full");
    assert_served(good, ZAB_WIRE_GET_DATA, 0);
    stop();
}

TEST(events_neither_keep_a_silent_client_alive_nor_reach_it_late)
{
    start((zab_listener_options){0});
    int writer = open_client();
    int silent = open_client();
    assert_served(silent, ZAB_WIRE_ADD_WATCH, 0);
    uint64_t last_event_us = 0;
    while (counts().sessions == 2) {
        ck_assert_uint_lt(clock_us, 20ULL * SECOND_US);
        assert_served(writer, ZAB_WIRE_SET_DATA, 1);
        last_event_us =
            recv(silent, reply, sizeof reply, MSG_DONTWAIT) > 0 ? clock_us : last_event_us;
        pass_time(STEP_US);
    }
    ck_assert_uint_gt(last_event_us, 0);
    ck_assert_uint_ge(clock_us - last_event_us, TIMEOUT_MS * 1000ULL * 2 / 3);
    repeat_until(test_is_closed(silent), turn());
    stop();
}

TEST(a_reply_after_a_long_silence_is_delivered)
{
    start((zab_listener_options){0});
    int fd = open_client();
    pass_time(TIMEOUT_MS * 900ULL);
    assert_served(fd, ZAB_WIRE_EXISTS, 0);
    stop();
}

TEST(a_closed_connection_leaves_its_session_but_no_watch)
{
    start((zab_listener_options){0});
    int fd = open_client();
    assert_served(fd, ZAB_WIRE_GET_DATA, 0);
    ck_assert_uint_eq(counts().watches, 1);
    close(fd);
    repeat_until(counts().watches == 0, turn());
    ck_assert_uint_eq(counts().sessions, 1);
    stop();
}

TEST(each_failed_allocation_drops_the_client_or_halts)
{
    for (long n = 1;; n++) {
        heap.fail_at = 0;
        start((zab_listener_options){0});
        heap.fail_at = heap.made + n;
        int fd = dial();
        bool served = greet(fd) && call(fd, ZAB_WIRE_SET_DATA, 100) &&
                      call(fd, ZAB_WIRE_GET_DATA, 0) && call(fd, ZAB_WIRE_CLOSE_SESSION, 0);
        bool failed = heap.made >= heap.fail_at;
        heap.fail_at = 0;
        ck_assert(served || failed);
        int next = dial();
        ck_assert(greet(next) || role() == ZAB_HALTED);
        stop();
        close(fd);
        close(next);
        if (!failed) {
            break;
        }
    }
}
