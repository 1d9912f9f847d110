/* What is particular to TCP: the handshake, strangers, knocks and names. */
#include "net/peer/answerer.h"
#include "test/unit/net/peer/trio.h"
#include "zab/base/codec.h"
#include "zab/base/crc32c.h"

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
    repeat_until(trio.members[2].last_size[1] == 7, trio_step());
    ck_assert_int_eq(trio_view_of(1, 2)->downs + trio_view_of(2, 1)->downs, 0);
}

TEST(a_long_message_shows_progress_while_it_comes)
{
    open_pair();
    trio_await_link(1, 2);
    trio_send(1, 2, ZAB_MESSAGE_MAX);
    repeat_until(trio.members[2].last_size[1] == ZAB_MESSAGE_MAX, trio_step());
    unsigned progress = trio.members[2].progress[1];
    ck_assert_uint_gt(progress, 1);
    trio_steps(10);
    ck_assert_uint_eq(trio.members[2].progress[1], progress);
}

static const char *const stages[][2] = {
    {NULL, NULL}, {OLD, NULL}, {OLD, NEW}, {NEW, OLD}, {NEW, NULL}};
enum { STAGES = ZAB_COUNT_OF(stages) };

TEST_EACH(members_link_if_and_only_if_they_share_a_secret, 0, STAGES *STAGES)
{
    int stage[] = {_i / STAGES, _i % STAGES};
    for (size_t i = 0; i < 2; i++) {
        trio.members[1 + i].tcp.secrets.secret = stages[stage[i]][0];
        trio.members[1 + i].tcp.secrets.other_secret = stages[stage[i]][1];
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

static void put_checksum_last(void *message, size_t size)
{
    zab_store_u32((uint8_t *)message + size - 4, zab_crc32c(0, message, size - 4));
}

static const struct {
    char hello[ZAB_HELLO_SIZE];
    const char *reason;
} strangers[] = {
    {"GET / HTTP/1.1", "does not speak libzab's peer protocol"},
    {"ZABP\0\0\0\1\0\0\0\2\0\0\0\1", "speaks version 1 of the peer protocol, not 2"},
    {"ZABP\0\0\0\3\0\0\0\2\0\0\0\1\0\0\0\4", "speaks version 3 to 4"},
    {"ZABP\0\0\0\2\0\0\0\7\0\0\0\1\0\0\0\2", "claims id 7, which is not a peer"},
    {"ZABP\0\0\0\2\0\0\0\1\0\0\0\1\0\0\0\2", "claims id 1, which is not a peer"},
    {"ZABP\0\0\0\2\0\0\0\2\0\0\0\3\0\0\0\2", "takes this for member 3"},
    {"ZABP\0\0\0\2\0\0\0\2\0\0\0\1\0\0\0\2", "different secret"},
};

TEST_EACH(a_stranger_is_refused_with_the_reason_and_disturbs_no_link, 0, ZAB_COUNT_OF(strangers))
{
    open_pair();
    trio_await_link(1, 2);
    int fd = call(1);
    uint8_t bytes[ZAB_HELLO_SIZE + ZAB_PROOF_SIZE] = {0};
    memcpy(bytes, strangers[_i].hello, ZAB_HELLO_SIZE);
    put_checksum_last(bytes, ZAB_HELLO_SIZE);
    put_checksum_last(bytes + ZAB_HELLO_SIZE, ZAB_PROOF_SIZE);
    put(fd, bytes, 5);
    trio_steps(3);
    put(fd, bytes + 5, sizeof bytes - 5);
    await_close(fd);
    assert_says(trio.log, strangers[_i].reason);
    assert_link_undisturbed();
}

TEST(swapped_addresses_are_named)
{
    memcpy(trio.members[3].address.address, trio.members[1].address.address, ZAB_ADDRESS_MAX);
    open_pair();
    await_line("it is member 1; the member lists differ");
}

TEST(silent_callers_are_bounded_and_keep_no_peer_out)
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

static bool is_lower(void *arg, uint32_t peer)
{
    return peer < ((const zab_local_peer *)arg)->id;
}

/* A process that says that it listens where member `id` does, but answers no call. */
static void pose_as(zab_local_peer *self, uint32_t id, uint64_t run)
{
    *self = (zab_local_peer){.loop = trio.loop,
                             .env = zab_loop_env(trio.loop),
                             .id = id,
                             .run = run,
                             .address.v4 = {.sin_family = AF_INET,
                                            .sin_port = htons(trio.members[id].tcp.port),
                                            .sin_addr = {htonl(INADDR_LOOPBACK)}},
                             .versions = {ZAB_PEER_VERSION_MIN, ZAB_PEER_VERSION_MAX},
                             .wants_link = is_lower,
                             .arg = self};
    zab_keyring_init(&self->keyring, &(zab_secrets){0});
}

/* Shakes hands with member `id`, and returns the socket. */
static int call_as(const zab_local_peer *self, uint32_t id, zab_peer_verdict *verdict)
{
    zab_handshake handshake;
    int fd = call(id);
    ck_assert_int_eq(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    assert_ok(zab_handshake_start(&handshake, self, id, fd, NULL, NULL));
    repeat_until(zab_handshake_step(&handshake, fd, NULL) == ZAB_OK, trio_step());
    *verdict = handshake.verdict;
    return fd;
}

static zab_peer_verdict verdict_on(const zab_local_peer *self, uint32_t id)
{
    zab_peer_verdict verdict;
    close(call_as(self, id, &verdict));
    return verdict;
}

/* Links member 1 to a run of member 2 that the test plays, and returns the socket. */
static int link_as_member_2(void)
{
    zab_local_peer self;
    pose_as(&self, 2, 77);
    zab_peer_verdict verdict;
    int fd;
    repeat_until((fd = call_as(&self, 1, &verdict), verdict == ZAB_VERDICT_WELCOME), close(fd));
    trio_steps(3);
    ck_assert(trio_view_of(1, 2)->up);
    return fd;
}

TEST(a_restart_replaces_a_half_open_link)
{
    trio_open(1);
    int stale = link_as_member_2();
    trio_open(2);
    await_close(stale);
    trio_await_link(1, 2);
    ck_assert_int_eq(trio_view_of(1, 2)->ups, 2);
    ck_assert_ptr_null(strstr(trio.log, "still running"));
}

TEST(a_run_replaces_its_own_half_open_link)
{
    trio_open(1);
    int stale = link_as_member_2();
    int fresh = link_as_member_2();
    await_close(stale);
    ck_assert_int_eq(trio_view_of(1, 2)->ups, 2);
    close(fresh);
}

TEST_EACH(a_duplicate_that_gives_the_address_of_the_first_disturbs_no_link, 0, 2)
{
    uint32_t id = 1 + (uint32_t)_i;
    open_pair();
    trio_await_link(1, 2);
    zab_local_peer copy;
    pose_as(&copy, id, 77);
    ck_assert_int_eq(verdict_on(&copy, 3 - id), ZAB_VERDICT_LATER);
    trio_steps(20);
    trio.skipped_us += ZAB_HANDSHAKE_LIMIT_US;
    ck_assert_int_eq(verdict_on(&copy, 3 - id), ZAB_VERDICT_DUPLICATE);
    assert_link_undisturbed();
}

TEST(a_duplicate_does_not_slip_in_when_the_link_is_reset)
{
    open_pair();
    zab_local_peer copy;
    pose_as(&copy, 2, 77);
    for (int i = 0; i < 5; i++) {
        trio_await_link(1, 2);
        trio_reset(1, 2);
        ck_assert_int_ne(verdict_on(&copy, 1), ZAB_VERDICT_WELCOME);
        trio_steps(3);
    }
    trio_await_link(1, 2);
    trio_send(1, 2, 7);
    repeat_until(trio.members[2].last_size[1] == 7, trio_step());
}

TEST(a_newcomer_that_one_peer_refuses_links_to_none)
{
    trio_open(1);
    int first = link_as_member_2();
    /* Member 2's name now leads to a second process, and member 3 has never met the first. */
    trio.members[2].tcp.port = test_free_port();
    (void)snprintf(trio.members[2].address.address, ZAB_ADDRESS_MAX, "127.0.0.1:%u",
                   trio.members[2].tcp.port);
    trio_open(2);
    await_line("another member 2 is still running");
    trio_open(3);
    trio_await_link(1, 3);
    trio_steps(100);
    ck_assert_int_eq(trio_view_of(3, 2)->ups + trio_view_of(2, 1)->ups, 0);
    close(first);
    trio_await_link(2, 1);
    trio_await_link(2, 3);
}

TEST(a_paused_process_keeps_its_id_until_its_port_closes)
{
    int paused = test_listen(trio.members[2].tcp.port);
    trio_open(1);
    zab_local_peer copy;
    pose_as(&copy, 2, 77);
    for (int i = 0; i < 10; i++) {
        ck_assert_int_eq(verdict_on(&copy, 1), ZAB_VERDICT_LATER);
        trio_steps(5);
        trio.skipped_us += ZAB_HANDSHAKE_LIMIT_US / 2;
    }
    close(paused);
    close(link_as_member_2());
}

TEST(a_member_that_has_moved_is_called_where_it_says_unless_its_old_port_is_open)
{
    int paused = test_listen(trio.members[1].tcp.port);
    trio.members[1].tcp.port = test_free_port();
    trio_open(1);
    trio_open(2);
    for (int i = 0; i < 20; i++) {
        trio_steps(5);
        trio.skipped_us += ZAB_HANDSHAKE_LIMIT_US / 4;
    }
    ck_assert_int_eq(trio_view_of(2, 1)->ups, 0);
    close(paused);
    trio_await_link(1, 2);
}

static void make_header(uint8_t *header, uint32_t size)
{
    zab_store_u32(header, size);
    put_checksum_last(header, 8);
}

TEST(a_frame_over_the_limit_ends_the_link_after_those_before_it)
{
    trio_open(1);
    int fd = link_as_member_2();
    uint8_t frames[20] = {0};
    make_header(frames, 4);
    make_header(frames + 12, ZAB_MESSAGE_MAX + 1);
    put(fd, frames, sizeof frames);
    await_close(fd);
    ck_assert(trio_view_of(1, 2)->received == 1 && !trio_view_of(1, 2)->up);
    assert_says(trio.log, "over the size limit");
}

TEST(any_flipped_bit_of_a_length_ends_the_link_at_once)
{
    trio_open(1);
    for (int bit = 0; bit < 64; bit++) {
        int fd = link_as_member_2();
        uint8_t frame[12] = {0};
        make_header(frame, 4);
        frame[bit / 8] ^= (uint8_t)(1 << bit % 8);
        put(fd, frame, sizeof frame);
        await_close(fd);
        ck_assert(trio_view_of(1, 2)->received == 0 && !trio_view_of(1, 2)->up);
    }
    assert_says(trio.log, "was damaged");
}

static bool knows_all(void *arg, uint32_t peer)
{
    (void)arg, (void)peer;
    return true;
}

static void welcome(void *arg, zab_handshake *handshake)
{
    (void)arg;
    handshake->verdict = ZAB_VERDICT_WELCOME;
}

/* Carries a handshake's four messages, and flips bit number `bit` of them all. Returns the first
 * error, or else the caller's result. */
static int shake_hands_with_flip(size_t bit)
{
    zab_local_peer selves[2];
    zab_handshake handshakes[2];
    int fds[2][2];
    for (uint32_t side = 0; side < 2; side++) {
        pose_as(&selves[side], 2 - side, 77);
        selves[side].knows = knows_all;
        selves[side].judge = welcome;
        ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds[side]), 0);
        assert_ok(zab_handshake_start(&handshakes[side], &selves[side], 1 - side, fds[side][0],
                                      NULL, NULL));
    }
    int error = ZAB_EBUSY;
    for (size_t step = 0; step < 4 && (error == ZAB_EBUSY || error == ZAB_OK); step++) {
        size_t to = 1 - step % 2;
        uint8_t message[ZAB_PROOF_SIZE];
        size_t size = step < 2 ? ZAB_HELLO_SIZE : ZAB_PROOF_SIZE;
        ck_assert_int_eq(read(fds[1 - to][1], message, sizeof message), (ssize_t)size);
        if (bit < 8 * size) {
            message[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
        bit -= 8 * size;
        put(fds[to][1], message, size);
        error = zab_handshake_step(&handshakes[to], fds[to][0], NULL);
    }
    for (size_t i = 0; i < 4; i++) {
        close(fds[i / 2][i % 2]);
    }
    return error;
}

TEST(any_flipped_bit_of_a_handshake_ends_it_at_once)
{
    enum { HELLO_BITS = 8 * ZAB_HELLO_SIZE, BITS = 2 * HELLO_BITS + 16 * ZAB_PROOF_SIZE };
    for (size_t bit = 0; bit < BITS; bit++) {
        /* These are judged before the checksum: the magic, and the bit that makes version 2 a 0. */
        size_t in_hello = bit % HELLO_BITS;
        bool hits_magic_or_version = bit / HELLO_BITS < 2 && (in_hello < 32 || in_hello == 57);
        assert_error(shake_hands_with_flip(bit), hits_magic_or_version ? ZAB_EAUTHFAILED : ZAB_EIO);
    }
    assert_ok(shake_hands_with_flip(BITS));
}

TEST(a_proof_cannot_be_reflected)
{
    int fds[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    zab_local_peer self;
    pose_as(&self, 2, 77);
    zab_keyring_init(&self.keyring, &(zab_secrets){.secret = OLD});
    zab_handshake handshake;
    assert_ok(zab_handshake_start(&handshake, &self, 1, fds[0], NULL, NULL));
    uint8_t echo[ZAB_PROOF_SIZE];
    ck_assert_int_eq(read(fds[1], echo, sizeof echo), ZAB_HELLO_SIZE);
    zab_store_u32(echo + 8, 1);
    zab_store_u32(echo + 12, 2);
    put_checksum_last(echo, ZAB_HELLO_SIZE);
    put(fds[1], echo, ZAB_HELLO_SIZE);
    assert_error(zab_handshake_step(&handshake, fds[0], NULL), ZAB_EBUSY);
    ck_assert_int_eq(read(fds[1], echo, sizeof echo), ZAB_PROOF_SIZE);
    put(fds[1], echo, ZAB_PROOF_SIZE);
    assert_error(zab_handshake_step(&handshake, fds[0], NULL), ZAB_EAUTHFAILED);
}

static uint64_t held_clock(void *arg)
{
    (void)arg;
    return trio.skipped_us;
}

TEST(a_knock_cuts_the_back_off_short_and_leaves_a_link_alone)
{
    trio.env.now_us = held_clock;
    trio_open(2);
    repeat_until(strstr(trio.log, "no link to member 1") != NULL,
                 (trio.skipped_us += 1000000, trio_steps(5)));
    /* Member 2 now waits at least 500 ms, and only 100 pass. */
    trio_open(1);
    trio.skipped_us += 100000;
    trio_await_link(1, 2);
    zab_local_peer knocker;
    pose_as(&knocker, 1, 77);
    zab_peer_verdict verdict;
    await_close(call_as(&knocker, 2, &verdict));
    trio_steps(10);
    assert_link_undisturbed();
}

/* Returns how long the link between members 1 and 2 takes to come back, on the held clock. */
static uint64_t time_next_link(void)
{
    uint64_t start_us = trio.skipped_us;
    uint32_t ups = trio_view_of(2, 1)->ups;
    repeat_until(trio_view_of(2, 1)->ups > ups, (trio.skipped_us += 2000, trio_step()));
    return trio.skipped_us - start_us;
}

TEST(a_link_that_is_reset_again_and_again_comes_back_promptly)
{
    trio.env.now_us = held_clock;
    open_pair();
    (void)time_next_link();
    for (int i = 0; i < 10; i++) {
        trio.skipped_us += 500000;
        trio_reset(2, 1);
        ck_assert_uint_lt(time_next_link(), 50000);
    }
}

TEST(a_lost_syn_is_not_waited_for_early_in_an_outage)
{
    trio.env.now_us = held_clock;
    open_pair();
    (void)time_next_link();
    trio_close(1);
    /* A listener whose queue is full drops every SYN. */
    int full = test_listen(trio.members[1].tcp.port);
    ck_assert_int_eq(listen(full, 0), 0);
    int filler = call(1);
    for (int i = 0; i < 50; i++) {
        trio.skipped_us += 10000;
        trio_step();
    }
    close(accept(full, NULL, NULL));
    uint64_t start_us = trio.skipped_us;
    int fd;
    repeat_until((fd = accept(full, NULL, NULL)) >= 0, (trio.skipped_us += 10000, trio_step()));
    ck_assert_uint_lt(trio.skipped_us - start_us, 500000);
    close(fd);
    close(filler);
    close(full);
}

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

TEST(names_are_asked_anew_and_a_slow_one_stalls_nothing)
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

TEST(a_port_that_never_answers_is_given_up_and_called_again)
{
    int fd = test_listen(trio.members[1].tcp.port);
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

TEST_FIXTURE(set_up, trio_stop)
