/* What is particular to TCP: the handshake, strangers, knocks and names. */
#include "net/gate.h"
#include "test/unit/net_trio.h"
#include "zab/base/codec.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OLD "the secret of last year"
#define NEW "the secret of this year"

static void set_up(void)
{
    trio_start("127.0.0.1", 0);
}

static void open_pair(void)
{
    trio_open(1);
    trio_open(2);
}

static void await_line(const char *part)
{
    repeat_until(strstr(trio.log, part) != NULL, trio_step());
}

static void assert_link_undisturbed(void)
{
    trio_send(1, 2, 7);
    repeat_until(trio_view_of(2, 1)->last_size == 7, trio_step());
    ck_assert_int_eq(trio_view_of(1, 2)->downs + trio_view_of(2, 1)->downs, 0);
}

START_TEST(a_long_message_shows_progress_while_it_comes)
{
    open_pair();
    trio_await_link(1, 2);
    trio_send(1, 2, ZAB_MESSAGE_MAX);
    repeat_until(trio_view_of(2, 1)->last_size == ZAB_MESSAGE_MAX, trio_step());
    unsigned progress = trio_view_of(2, 1)->progress;
    ck_assert_uint_gt(progress, 1);
    trio_steps(10);
    ck_assert_uint_eq(trio_view_of(2, 1)->progress, progress);
}
END_TEST

static const char *const stages[][2] = {
    {NULL, NULL}, {OLD, NULL}, {OLD, NEW}, {NEW, OLD}, {NEW, NULL}};
enum { STAGES = ZAB_COUNT_OF(stages) };

START_TEST(members_link_if_and_only_if_they_share_a_secret)
{
    int stage[] = {_i / STAGES, _i % STAGES};
    for (size_t i = 0; i < 2; i++) {
        trio.members[1 + i].tcp.secret = stages[stage[i]][0];
        trio.members[1 + i].tcp.other_secret = stages[stage[i]][1];
    }
    open_pair();
    bool one_has_none = (stage[0] == 0) != (stage[1] == 0);
    if (!one_has_none && abs(stage[0] - stage[1]) < 3) {
        trio_await_link(1, 2);
        ck_assert_str_eq(trio.log, "");
        return;
    }
    await_line("from 127.0.0.1: it claims id 1 but has a different secret");
    await_line("no link to member 1");
    await_line("no link to member 2");
    trio_steps(50);
    ck_assert_int_eq(trio.log_lines, 4);
    ck_assert_int_eq(trio_view_of(1, 2)->ups + trio_view_of(2, 1)->ups, 0);
}
END_TEST

static int call(uint32_t id)
{
    return test_connect("127.0.0.1", trio.members[id].tcp.port);
}

static void put(int fd, const void *data, size_t size)
{
    ck_assert_int_eq(send(fd, data, size, MSG_NOSIGNAL), (ssize_t)size);
}

static void await_close(int fd)
{
    repeat_until(test_is_closed(fd), trio_step());
    close(fd);
}

static const struct {
    char hello[ZAB_HELLO_SIZE];
    const char *reason;
} strangers[] = {
    {"GET / HTTP/1.1", "does not speak libzab's peer protocol"},
    {"ZABP\0\0\0\2\0\0\0\2\0\0\0\1", "speaks version 2"},
    {"ZABP\0\0\0\1\0\0\0\7\0\0\0\1", "claims id 7, which is not a peer"},
    {"ZABP\0\0\0\1\0\0\0\1\0\0\0\1", "claims id 1, which is not a peer"},
    {"ZABP\0\0\0\1\0\0\0\2\0\0\0\3", "takes this for member 3"},
    {"ZABP\0\0\0\1\0\0\0\2\0\0\0\1", "different secret"},
};

START_TEST(a_stranger_is_refused_with_the_reason_and_disturbs_no_link)
{
    open_pair();
    trio_await_link(1, 2);
    int fd = call(1);
    put(fd, strangers[_i].hello, 5);
    trio_steps(3);
    put(fd, strangers[_i].hello + 5, ZAB_HELLO_SIZE - 5);
    put(fd, (char[ZAB_PROOF_SIZE]){0}, ZAB_PROOF_SIZE);
    await_close(fd);
    assert_says(trio.log, strangers[_i].reason);
    assert_link_undisturbed();
}
END_TEST

START_TEST(swapped_addresses_are_named)
{
    memcpy(trio.members[3].address.address, trio.members[1].address.address, ZAB_ADDRESS_MAX);
    open_pair();
    await_line("it is member 1; the member lists differ");
}
END_TEST

START_TEST(silent_callers_are_bounded_and_keep_no_peer_out)
{
    enum { CALLERS = 2 * ZAB_CALLERS_MAX };
    int fds[CALLERS];
    trio_open(1);
    for (size_t i = 0; i < CALLERS; i++) {
        fds[i] = call(1);
        trio_step();
    }
    for (size_t i = 0; i < CALLERS - ZAB_ADDRESS_CALLERS_MAX; i++) {
        await_close(fds[i]);
    }
    trio_open(2);
    trio_await_link(1, 2);
    ck_assert(!test_is_closed(fds[CALLERS - 1]));
    trio.skipped_us += ZAB_HANDSHAKE_LIMIT_US;
    for (size_t i = CALLERS - ZAB_ADDRESS_CALLERS_MAX; i < CALLERS; i++) {
        await_close(fds[i]);
    }
    assert_link_undisturbed();
}
END_TEST

/* Shakes hands as member `as`, and returns the socket. */
static int call_as(uint32_t as, uint32_t id, zab_handshake *handshake)
{
    static zab_identity self;
    self = (zab_identity){.loop = trio.loop, .id = as};
    zab_identity_set_secrets(&self, NULL, NULL);
    int fd = call(id);
    ck_assert_int_eq(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    assert_ok(zab_handshake_start(handshake, &self, id, fd, NULL));
    repeat_until(zab_handshake_step(handshake, fd, NULL) == ZAB_OK, trio_step());
    return fd;
}

START_TEST(a_new_connection_replaces_a_half_open_link)
{
    trio_open(1);
    zab_handshake handshake;
    int stale = call_as(2, 1, &handshake);
    repeat_until(trio_view_of(1, 2)->up, trio_step());
    trio_open(2);
    await_close(stale);
    trio_await_link(1, 2);
    ck_assert_int_eq(trio_view_of(1, 2)->ups, 2);
}
END_TEST

START_TEST(a_frame_over_the_limit_ends_the_link_after_those_before_it)
{
    trio_open(1);
    zab_handshake handshake;
    int fd = call_as(2, 1, &handshake);
    uint8_t frames[12] = {0, 0, 0, 4};
    zab_store_u32(frames + 8, ZAB_MESSAGE_MAX + 1);
    put(fd, frames, sizeof frames);
    await_close(fd);
    ck_assert(trio_view_of(1, 2)->received == 1 && !trio_view_of(1, 2)->up);
    assert_says(trio.log, "over the size limit");
}
END_TEST

START_TEST(a_proof_cannot_be_reflected)
{
    int fds[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    zab_identity self = {.loop = trio.loop, .id = 2};
    zab_identity_set_secrets(&self, OLD, NULL);
    zab_handshake handshake;
    assert_ok(zab_handshake_start(&handshake, &self, 1, fds[0], NULL));
    uint8_t echo[ZAB_PROOF_SIZE];
    ck_assert_int_eq(read(fds[1], echo, sizeof echo), ZAB_HELLO_SIZE);
    zab_store_u32(echo + 8, 1);
    zab_store_u32(echo + 12, 2);
    put(fds[1], echo, ZAB_HELLO_SIZE);
    assert_error(zab_handshake_step(&handshake, fds[0], NULL), ZAB_EBUSY);
    ck_assert_int_eq(read(fds[1], echo, sizeof echo), ZAB_PROOF_SIZE);
    put(fds[1], echo, ZAB_PROOF_SIZE);
    assert_error(zab_handshake_step(&handshake, fds[0], NULL), ZAB_EAUTHFAILED);
}
END_TEST

static uint64_t held_clock(void *arg)
{
    (void)arg;
    return trio.skipped_us;
}

START_TEST(a_knock_cuts_the_back_off_short_and_leaves_a_link_alone)
{
    trio.env.now_us = held_clock;
    trio_open(2);
    repeat_until(strstr(trio.log, "no link to member 1") != NULL,
                 (trio.skipped_us += 1000000, trio_steps(5)));
    /* Member 2 now waits at least 500 ms, and only 100 pass. */
    trio_open(1);
    trio.skipped_us += 100000;
    trio_await_link(1, 2);
    zab_handshake handshake;
    await_close(call_as(1, 2, &handshake));
    trio_steps(10);
    assert_link_undisturbed();
}
END_TEST

static sem_t slow_name_ends;
static _Atomic int late_name_asked;

/* "slow" hangs. "late" is unknown at first, and then has a dead address before the right one. */
static int resolve(const char *host, uint16_t port, int flags, struct addrinfo **addresses)
{
    if ((flags & AI_NUMERICHOST) != 0) {
        return zab_socket_resolve(host, port, flags, addresses);
    }
    if (strcmp(host, "slow") == 0) {
        sem_wait(&slow_name_ends);
        return EAI_AGAIN;
    }
    if (++late_name_asked < 3) {
        return EAI_NONAME;
    }
    int status = zab_socket_resolve("127.0.0.2", port, AI_NUMERICHOST, addresses);
    return status != 0
               ? status
               : zab_socket_resolve("127.0.0.1", port, AI_NUMERICHOST, &(*addresses)->ai_next);
}

START_TEST(names_are_asked_anew_and_a_slow_one_stalls_nothing)
{
    sem_init(&slow_name_ends, 0, 0);
    trio_open(1);
    (void)snprintf(trio.members[1].address.address, ZAB_ADDRESS_MAX, "late:%u",
                   trio.members[1].tcp.port);
    (void)snprintf(trio.members[3].address.address, ZAB_ADDRESS_MAX, "slow:%u",
                   trio.members[3].tcp.port);
    trio.members[2].tcp.resolve = resolve;
    trio_open(2);
    trio_await_link(1, 2);
    ck_assert_int_ge(late_name_asked, 3);
    trio_close(2);
    sem_post(&slow_name_ends);
    trio_steps(20);
}
END_TEST

START_TEST(a_port_that_never_answers_is_given_up_and_called_again)
{
    int fd;
    assert_ok(zab_socket_listen("127.0.0.1", trio.members[1].tcp.port, &fd, NULL));
    trio_open(2);
    for (int i = 0; i < 2; i++) {
        int call_fd;
        repeat_until((call_fd = accept(fd, NULL, NULL)) >= 0, trio_step());
        trio_steps(3);
        trio.skipped_us += ZAB_HANDSHAKE_LIMIT_US;
        await_close(call_fd);
    }
    close(fd);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, trio_stop);
    tcase_add_test(tests, a_long_message_shows_progress_while_it_comes);
    tcase_add_loop_test(tests, members_link_if_and_only_if_they_share_a_secret, 0, STAGES * STAGES);
    tcase_add_loop_test(tests, a_stranger_is_refused_with_the_reason_and_disturbs_no_link, 0,
                        ZAB_COUNT_OF(strangers));
    tcase_add_test(tests, swapped_addresses_are_named);
    tcase_add_test(tests, silent_callers_are_bounded_and_keep_no_peer_out);
    tcase_add_test(tests, a_new_connection_replaces_a_half_open_link);
    tcase_add_test(tests, a_frame_over_the_limit_ends_the_link_after_those_before_it);
    tcase_add_test(tests, a_proof_cannot_be_reflected);
    tcase_add_test(tests, a_knock_cuts_the_back_off_short_and_leaves_a_link_alone);
    tcase_add_test(tests, names_are_asked_anew_and_a_slow_one_stalls_nothing);
    tcase_add_test(tests, a_port_that_never_answers_is_given_up_and_called_again);
}
