/* The event loop, and the sockets and streams on it. */
#include "net/io/stream.h"
#include "test/unit/net/support.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

static test_heap heap;
static zab_env env;
static zab_loop *loop;
static uint64_t clock_us;
static int log_lines;

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return clock_us;
}

static void count_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg, (void)level, (void)line;
    log_lines++;
}

static void set_up(void)
{
    env = test_env(&heap);
    env.now_us = read_clock;
    env.log = count_line;
    assert_ok(zab_loop_open(&env, &loop, NULL));
}

static void tear_down(void)
{
    zab_loop_close(loop);
    ck_assert_int_eq(heap.live, 0);
}

static bool turn_is_due(void)
{
    return poll(&(struct pollfd){.fd = zab_loop_descriptor(loop), .events = POLLIN}, 1, 0) == 1;
}

static void *wake_loop(void *arg)
{
    zab_loop_wake(loop);
    return arg;
}

static void take_30_ms(void *arg, uint32_t events)
{
    (void)arg, (void)events;
    clock_us += 30000;
}

static uint64_t work_for_30_ms(void *arg)
{
    take_30_ms(arg, 0);
    return ZAB_NEVER;
}

static uint64_t hook_for_30_ms(void *arg, uint64_t now_us)
{
    (void)now_us;
    return work_for_30_ms(arg);
}

TEST(a_turn_is_timed_over_handlers_work_and_hooks)
{
    zab_handler handler = {.fd = eventfd(1, EFD_CLOEXEC), .ready = take_30_ms};
    zab_hook hook = {.run = hook_for_30_ms};
    assert_ok(zab_loop_watch(loop, &handler, EPOLLIN));
    zab_loop_set_work(loop, work_for_30_ms, NULL);
    zab_loop_add_hook(loop, &hook);
    clock_us += 1000000;
    zab_loop_turn(loop, 0);
    zab_loop_drop(loop, &handler);
    clock_us += 1000000;
    zab_loop_turn(loop, 0);
    zab_turns turns;
    zab_turn_timer_read(zab_loop_timer(loop), &turns);
    ck_assert_uint_eq(turns.durations.count, 2);
    ck_assert_uint_eq(turns.durations.total_us, 150000);
    ck_assert_uint_eq(turns.longest_us, 90000);
    ck_assert_uint_lt(turns.longest_cpu_us, 60000); /* only the clock moved */

    zab_turn_timer_reset_longest(zab_loop_timer(loop));
    zab_loop_turn(loop, 0);
    zab_turn_timer_read(zab_loop_timer(loop), &turns);
    ck_assert_uint_eq(turns.durations.count, 3);
    ck_assert_uint_eq(turns.longest_us, 60000);
}

TEST(a_wake_from_another_thread_ends_the_wait)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, wake_loop, NULL), 0);
    ck_assert_int_gt(zab_loop_turn(loop, -1), 0);
    pthread_join(thread, NULL);
    ck_assert(!turn_is_due());
    zab_loop_wake(loop);
    ck_assert(turn_is_due());
}

static uint64_t wake_from_hook(void *arg, uint64_t now_us)
{
    (void)now_us;
    zab_loop_wake(loop);
    zab_loop_remove_hook(loop, arg);
    return ZAB_NEVER;
}

TEST(a_wake_within_a_turn_skips_the_next_wait_without_the_descriptor)
{
    zab_hook hook = {.run = wake_from_hook, .arg = &hook};
    zab_loop_add_hook(loop, &hook);
    ck_assert_int_eq(zab_loop_turn(loop, 0), 0);
    ck_assert(!turn_is_due());
    ck_assert_int_gt(zab_loop_turn(loop, 0), 0);
}

static uint64_t work_until(void *arg)
{
    return *(uint64_t *)arg;
}

static uint64_t hook_until(void *arg, uint64_t now_us)
{
    (void)now_us;
    return work_until(arg);
}

TEST(the_wait_is_the_earliest_deadline_rounded_up)
{
    uint64_t work_us = 7000;
    uint64_t hook_us = 2001;
    zab_hook hook = {.run = hook_until, .arg = &hook_us};
    zab_loop_set_work(loop, work_until, &work_us);
    ck_assert_int_eq(zab_loop_turn(loop, 0), 7);
    zab_loop_add_hook(loop, &hook);
    ck_assert_int_eq(zab_loop_turn(loop, 0), 3);
    clock_us = 2001;
    ck_assert_int_eq(zab_loop_turn(loop, 0), 0);
}

static zab_handler *rivals[2];
static int rival_calls;

static void free_rivals(void *arg, uint32_t events)
{
    (void)arg, (void)events;
    rival_calls++;
    for (size_t i = 0; i < 2; i++) {
        zab_loop_drop(loop, rivals[i]);
        zab_free(&env, rivals[i]);
    }
}

TEST(a_handler_dropped_during_dispatch_is_not_called)
{
    for (size_t i = 0; i < 2; i++) {
        rivals[i] = zab_alloc(&env, sizeof *rivals[i]);
        *rivals[i] = (zab_handler){.fd = eventfd(1, 0), .ready = free_rivals};
        assert_ok(zab_loop_watch(loop, rivals[i], EPOLLIN));
    }
    zab_loop_turn(loop, 0);
    ck_assert_int_eq(rival_calls, 1);
}

static void pump(void *arg, uint32_t events)
{
    assert_ok((events & EPOLLOUT) != 0 ? zab_stream_flush(arg) : zab_stream_read(arg));
}

static void open_streams(zab_stream streams[2])
{
    int fds[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    for (size_t i = 0; i < 2; i++) {
        assert_ok(zab_stream_open(&streams[i], loop, fds[i], pump, &streams[i]));
    }
}

TEST(a_stream_carries_more_than_the_socket_holds_and_then_shrinks)
{
    enum { NUMBERS = 1 << 20 };
    zab_stream streams[2];
    open_streams(streams);
    for (uint32_t i = 0; i < NUMBERS; i++) {
        zab_put_u32(&streams[0].out, i);
    }
    assert_ok(zab_stream_pause(&streams[1], true));
    assert_ok(zab_stream_flush(&streams[0]));
    ck_assert_uint_gt(zab_stream_unsent(&streams[0]), 0);
    ck_assert(!turn_is_due());
    assert_ok(zab_stream_pause(&streams[1], false));
    repeat_until(zab_stream_input(&streams[1]).size == NUMBERS * sizeof(uint32_t),
                 zab_loop_turn(loop, 10));
    zab_reader input = zab_reader_of(zab_stream_input(&streams[1]));
    uint32_t in_order = 0;
    while (input.left > 0 && zab_get_u32(&input) == in_order) {
        in_order++;
    }
    ck_assert_uint_eq(in_order, NUMBERS);
    zab_stream_consume(&streams[1], NUMBERS * sizeof(uint32_t));
    for (int i = 0; i < 3; i++) {
        clock_us += 1000000;
        zab_loop_turn(loop, 0);
    }
    ck_assert_uint_eq(streams[0].out.capacity + streams[1].in.capacity, 0);
    zab_stream_close(&streams[0]);
    zab_stream_close(&streams[1]);
}

TEST(writing_to_a_closed_peer_is_an_error_and_no_signal)
{
    zab_stream streams[2];
    open_streams(streams);
    zab_stream_close(&streams[1]);
    assert_error(zab_stream_read(&streams[0]), ZAB_ECLOSED);
    zab_put_u8(&streams[0].out, 1);
    assert_error(zab_stream_flush(&streams[0]), ZAB_EIO);
    zab_stream_close(&streams[0]);
}

static void note_address(void *arg, int fd, const char *address)
{
    (void)snprintf(arg, INET6_ADDRSTRLEN, "%s", address);
    close(fd);
}

TEST(a_busy_port_is_named_and_mapped_addresses_are_plain)
{
    const char *host = test_has_ipv6() ? "::ffff:127.0.0.1" : "127.0.0.1";
    uint16_t port = test_free_port();
    zab_port sockets;
    zab_port second;
    zab_reason why;
    assert_ok(zab_port_open(host, port, &sockets, NULL));
    assert_error(zab_port_open("127.0.0.1", port, &second, &why), ZAB_EINUSE);
    assert_says(why.text, "127.0.0.1 port");
    char address[INET6_ADDRSTRLEN] = "";
    zab_acceptor acceptor;
    zab_acceptor_start(&acceptor, loop, &sockets, note_address, address);
    close(test_connect("127.0.0.1", port));
    repeat_until(address[0] != '\0', zab_loop_turn(loop, 10));
    ck_assert_str_eq(address, "127.0.0.1");
    zab_acceptor_close(&acceptor);
}

TEST(an_acceptor_without_descriptors_rests_and_recovers)
{
    uint16_t port = test_free_port();
    zab_port sockets;
    assert_ok(zab_port_open("127.0.0.1", port, &sockets, NULL));
    char address[INET6_ADDRSTRLEN] = "";
    zab_acceptor acceptor;
    zab_acceptor_start(&acceptor, loop, &sockets, note_address, address);
    int client = test_connect("127.0.0.1", port);
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)client + 1, before.rlim_max});
    int wait_ms = zab_loop_turn(loop, 1000);
    bool rested = !turn_is_due();
    for (int i = 0; i < 5; i++) {
        clock_us += 1000000;
        zab_loop_turn(loop, 0);
    }
    setrlimit(RLIMIT_NOFILE, &before);
    ck_assert(rested && wait_ms > 0 && address[0] == '\0');
    ck_assert_int_eq(log_lines, 1);
    clock_us += 1000000;
    repeat_until(address[0] != '\0', zab_loop_turn(loop, 10));
    close(client);
    zab_acceptor_close(&acceptor);
}

TEST_FIXTURE(set_up, tear_down)
