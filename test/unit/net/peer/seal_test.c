/* Sealed links: the frames, what the handshake settles, and the observers' secret. */
#include "net/peer/handshake.h"
#include "net/peer/seal.h"
#include "test/unit/net/peer/trio.h"
#include "zab/base/crc32c.h"

#include <fcntl.h>
#include <unistd.h>

#define VOTERS "the secret of the voters"
#define OBSERVERS "the secret of the observers"
#define NEXT "the observers' next secret"

static const zab_secrets both = {.secret = VOTERS, .observer_secret = OBSERVERS};
static const zab_secrets of_observer = {.observer_secret = OBSERVERS};

static void set_up(void)
{
    trio_start("127.0.0.1", 0);
    for (uint32_t id = 1; id < TRIO_IDS; id++) {
        trio.members[id].tcp.secrets = both;
    }
}

static void await_line(const char *part)
{
    repeat_until(strstr(trio.log, part) != NULL, trio_step());
}

static void put(int fd, const void *data, size_t size)
{
    ck_assert_int_eq(send(fd, data, size, MSG_NOSIGNAL), (ssize_t)size);
}

static bool always(void *arg, uint32_t peer)
{
    (void)arg, (void)peer;
    return true;
}

static zab_peer_verdict verdict_to_give = ZAB_VERDICT_WELCOME;

static void judge(void *arg, zab_handshake *handshake)
{
    (void)arg;
    handshake->verdict = verdict_to_give;
}

static zab_local_peer make_peer(uint32_t id, zab_secrets secrets)
{
    zab_local_peer self = {
        .env = &trio.env,
        .id = id,
        .run = 77,
        .address.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}},
        .versions = {ZAB_PEER_VERSION_MIN, ZAB_PEER_VERSION_MAX},
        .knows = always,
        .is_observer = always,
        .wants_link = always,
        .judge = judge};
    zab_keyring_init(&self.keyring, &secrets);
    return self;
}

/* Frames. */

/* A link to member 1, on which the test plays member 2 and has three messages ready as frames. */
enum { MESSAGE_SIZE = 12, FRAME_SIZE = MESSAGE_SIZE + ZAB_FRAME_OVERHEAD };
typedef struct played_link {
    int fd;
    uint8_t frames[3][FRAME_SIZE];
} played_link;

static played_link play_member_2(void)
{
    zab_local_peer self = make_peer(2, both);
    zab_handshake handshake = {.verdict = ZAB_VERDICT_LATER};
    played_link link = {.fd = -1};
    while (handshake.verdict != ZAB_VERDICT_WELCOME) {
        if (link.fd >= 0) {
            close(link.fd);
        }
        link.fd = test_connect("127.0.0.1", trio.members[1].tcp.port);
        ck_assert_int_eq(fcntl(link.fd, F_SETFL, O_NONBLOCK), 0);
        assert_ok(zab_handshake_start(&handshake, &self, 1, link.fd, NULL, NULL));
        repeat_until(zab_handshake_step(&handshake, link.fd, NULL) == ZAB_OK, trio_step());
    }
    repeat_until(trio_view_of(1, 2)->up, trio_step());
    zab_link_keys keys;
    zab_seal seal;
    zab_stream stream = {.out = zab_buf_over(link.frames, sizeof link.frames)};
    zab_handshake_make_keys(&handshake, &keys);
    zab_seal_start(&seal, &keys);
    for (uint32_t number = 0; number < 3; number++) {
        uint8_t message[MESSAGE_SIZE] = {0, 0, 0, 4};
        zab_store_u32(message + 4, zab_crc32c(0, message, 4));
        zab_store_u32(message + 8, number);
        zab_seal_put(&seal, &stream, message, sizeof message);
        zab_seal_flush(&seal, &stream);
    }
    ck_assert(!stream.out.failed && stream.out.size == sizeof link.frames);
    return link;
}

static void assert_ends_after(const played_link *link, uint32_t messages)
{
    repeat_until(!trio_view_of(1, 2)->up, trio_step());
    ck_assert_uint_eq(trio_view_of(1, 2)->received, messages);
    assert_says(trio.log, "member 2: a frame was damaged or forged");
    trio.log[0] = '\0';
    close(link->fd);
}

TEST(frames_arrive_however_they_are_cut_and_unopened_bytes_are_no_progress)
{
    trio_open(1);
    played_link link = play_member_2();
    for (size_t i = 0; i < sizeof link.frames; i++) {
        put(link.fd, (uint8_t *)link.frames + i, 1);
        trio_step();
    }
    repeat_until(trio_view_of(1, 2)->received == 3, trio_step());
    ck_assert(trio_view_of(1, 2)->up && trio.members[1].progress[2] == 0);
    close(link.fd);
}

TEST(any_flipped_bit_of_a_frame_ends_the_link_after_the_frames_before_it)
{
    trio_open(1);
    for (size_t bit = 0; bit < 8 * sizeof(uint8_t[FRAME_SIZE]); bit++) {
        played_link link = play_member_2();
        link.frames[1][bit / 8] ^= (uint8_t)(1 << bit % 8);
        put(link.fd, link.frames, sizeof link.frames);
        assert_ends_after(&link, 1);
    }
}

/* Replayed, reordered, left out and begun late: the order of the frames, and how many count. */
static const uint32_t orders[][4] = {{0, 0, 1, 1}, {0, 1, 0, 2}, {0, 2, 1, 1}, {1, 2, 0, 0}};

TEST_EACH(a_frame_out_of_turn_ends_the_link, 0, ZAB_COUNT_OF(orders))
{
    trio_open(1);
    played_link link = play_member_2();
    for (size_t i = 0; i < 3; i++) {
        put(link.fd, link.frames[orders[_i][i]], FRAME_SIZE);
    }
    assert_ends_after(&link, orders[_i][3]);
}

TEST(a_frame_of_an_earlier_link_ends_the_link)
{
    trio_open(1);
    played_link earlier = play_member_2();
    close(earlier.fd);
    repeat_until(!trio_view_of(1, 2)->up, trio_step());
    played_link link = play_member_2();
    put(link.fd, earlier.frames, FRAME_SIZE);
    assert_ends_after(&link, 0);
}

TEST(one_flush_is_one_frame_and_it_cannot_be_reflected)
{
    trio_open(1);
    played_link link = play_member_2();
    for (int i = 0; i < 100; i++) {
        trio_send(1, 2, 4);
    }
    uint8_t echo[ZAB_FRAME_TEXT_MAX];
    ssize_t size;
    repeat_until((size = recv(link.fd, echo, sizeof echo, 0)) > 0, trio_step());
    ck_assert_int_eq(size, 100 * MESSAGE_SIZE + ZAB_FRAME_OVERHEAD);
    put(link.fd, echo, (size_t)size);
    assert_ends_after(&link, 0);
}

TEST_EACH(a_frame_of_an_impossible_size_is_not_waited_for, 0, 2)
{
    trio_open(1);
    played_link link = play_member_2();
    uint32_t size = _i == 0 ? 0 : ZAB_FRAME_TEXT_MAX + 1;
    zab_store_u32(link.frames[0], size << 16 | (size ^ UINT16_MAX));
    put(link.fd, link.frames, ZAB_FRAME_HEADER_SIZE);
    assert_ends_after(&link, 0);
}

TEST(a_long_message_shows_progress_while_it_comes)
{
    trio_open(1);
    trio_open(2);
    trio_await_link(1, 2);
    trio_send(1, 2, ZAB_MESSAGE_MAX);
    repeat_until(trio.members[2].last_size[1] == ZAB_MESSAGE_MAX, trio_step());
    ck_assert_uint_gt(trio.members[2].progress[1], 1);
}

/* The handshake. */

/* The caller and the answerer, and a change that is made to one of the four messages on its way. */
typedef struct meeting {
    zab_local_peer selves[2];
    zab_handshake handshakes[2];
    zab_reason whys[2];
    size_t altered_step, altered_at;
    uint8_t flip;
} meeting;

static meeting make_meeting(zab_secrets of_caller, zab_secrets of_answerer)
{
    return (meeting){.selves = {make_peer(2, of_caller), make_peer(1, of_answerer)}};
}

/* Returns whether both ends finish. */
static bool meet(meeting *m)
{
    int fds[2][2];
    int errors[2] = {ZAB_EBUSY, ZAB_EBUSY};
    for (uint32_t side = 0; side < 2; side++) {
        ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds[side]), 0);
        assert_ok(zab_handshake_start(&m->handshakes[side], &m->selves[side], 1 - side,
                                      fds[side][0], NULL, NULL));
    }
    for (size_t step = 0; step < 4; step++) {
        size_t to = 1 - step % 2;
        uint8_t message[ZAB_PROOF_SIZE];
        ssize_t size = read(fds[1 - to][1], message, sizeof message);
        if (size <= 0 || errors[to] != ZAB_EBUSY) {
            break;
        }
        message[m->altered_at] ^= step == m->altered_step ? m->flip : 0;
        zab_store_u32(message + size - 4, zab_crc32c(0, message, (size_t)size - 4));
        put(fds[to][1], message, (size_t)size);
        errors[to] = zab_handshake_step(&m->handshakes[to], fds[to][0], &m->whys[to]);
    }
    for (size_t i = 0; i < 4; i++) {
        close(fds[i / 2][i % 2]);
    }
    return errors[0] == ZAB_OK && errors[1] == ZAB_OK;
}

static bool keys_agree(const meeting *m)
{
    zab_link_keys keys[2];
    zab_handshake_make_keys(&m->handshakes[0], &keys[0]);
    zab_handshake_make_keys(&m->handshakes[1], &keys[1]);
    return zab_hmac_equal(keys[0].sending.bytes, keys[1].receiving.bytes) ||
           zab_hmac_equal(keys[1].sending.bytes, keys[0].receiving.bytes);
}

static const struct {
    zab_versions of[2];
    uint32_t settled;
} ranges[] = {{{{2, 2}, {2, 2}}, 2},
              {{{2, 2}, {2, 3}}, 2},
              {{{2, 5}, {3, 4}}, 4},
              {{{2, 3}, {3, 9}}, 3},
              {{{2, 2}, {3, 4}}, 0}};

TEST_EACH(the_ends_settle_on_the_highest_version_in_common, 0, 2 * ZAB_COUNT_OF(ranges))
{
    meeting m = make_meeting(both, both);
    size_t first = (size_t)_i % 2;
    m.selves[first].versions = ranges[_i / 2].of[0];
    m.selves[1 - first].versions = ranges[_i / 2].of[1];
    uint32_t settled = ranges[_i / 2].settled;
    if (settled != 0) {
        ck_assert(meet(&m) && keys_agree(&m));
        ck_assert(m.handshakes[0].version == settled && m.handshakes[1].version == settled);
        return;
    }
    ck_assert(!meet(&m));
    assert_says(m.whys[first].text, "it speaks version 3 to 4 of the peer protocol, not 2");
    assert_says(m.whys[1 - first].text, "it speaks version 2 of the peer protocol, not 3 to 4");
}

/* That takes in lowering the highest version, and spoiling the proof of the voters' secret. Nothing
 * follows the last message to vouch for its unused places, so only the keys cover those. */
TEST_EACH(no_byte_of_a_handshake_can_be_changed_even_with_its_checksum, 0, 4)
{
    for (size_t at = 0; at < (_i < 2 ? ZAB_HELLO_SIZE : ZAB_PROOF_SIZE) - 4U; at++) {
        meeting m = make_meeting(both, both);
        m.selves[0].versions.highest = m.selves[1].versions.highest = 3;
        m.altered_step = (size_t)_i;
        m.altered_at = at;
        m.flip = 1;
        bool is_unused = _i == 3 && at >= ZAB_VERDICT_SIZE + ZAB_SHA256_SIZE;
        ck_assert(is_unused ? meet(&m) && !keys_agree(&m) : !meet(&m));
    }
}

/* The observers' secret. */

TEST(the_observers_secret_does_not_open_a_link_between_voters)
{
    meeting m = make_meeting(both, both);
    ck_assert(meet(&m) && keys_agree(&m));
    zab_local_peer observer = make_peer(1, of_observer);
    m.handshakes[1].self = &observer;
    m.handshakes[1].shared.key = 0;
    ck_assert(!keys_agree(&m));
}

TEST_EACH(an_observer_cannot_call_a_voter_a_duplicate, 0, 2)
{
    meeting m = make_meeting(both, _i == 0 ? both : of_observer);
    verdict_to_give = ZAB_VERDICT_DUPLICATE;
    ck_assert(meet(&m));
    verdict_to_give = ZAB_VERDICT_WELCOME;
    ck_assert_int_eq(m.handshakes[0].verdict, _i == 0 ? ZAB_VERDICT_DUPLICATE : ZAB_VERDICT_LATER);
}

TEST(the_observers_secret_can_be_rotated)
{
    zab_secrets rotating = both;
    rotating.other_observer_secret = NEXT;
    zab_secrets next = {.observer_secret = NEXT};
    meeting meetings[] = {make_meeting(rotating, of_observer), make_meeting(next, rotating),
                          make_meeting(rotating, next), make_meeting(next, both)};
    for (size_t i = 0; i < 3; i++) {
        ck_assert(meet(&meetings[i]) && keys_agree(&meetings[i]));
    }
    ck_assert(!meet(&meetings[3]));
}

/* Member 2 is the voter, so the other is once the caller of the link and once its answerer. */
TEST_EACH(the_observers_secret_is_refused_under_a_voters_id, 0, 2)
{
    uint32_t id = _i == 0 ? 1 : 3;
    trio.members[id].tcp.secrets = of_observer;
    trio_open(2);
    trio_open(id);
    await_line("a voter's, but proves only the observers' secret");
    await_line("as a voter, and this process lacks the voters' secret");
    trio_steps(50);
    ck_assert_uint_eq(trio_view_of(2, id)->ups, 0);
}

static void promote(uint32_t id)
{
    const zab_transport *transport = &trio.members[2].transport;
    trio.members[id].address.observer = false;
    assert_ok(transport->set_peers(transport->self, &trio.members[id].address, 1));
}

TEST_EACH(a_promotion_ends_a_link_unless_it_has_the_voters_secret, 0, 4)
{
    uint32_t id = _i % 2 == 0 ? 1 : 3;
    bool has_both = _i >= 2;
    trio.members[id].tcp.secrets = has_both ? both : of_observer;
    trio.members[id].address.observer = true;
    trio_open(2);
    trio_open(id);
    trio_await_link(2, id);
    const zab_transport *voter = &trio.members[2].transport;
    ck_assert(voter->observer_only(voter->self, id) == !has_both);
    trio.members[2].deaf = true;
    trio_send(id, 2, 4);
    trio_steps(10);
    promote(id);
    trio.members[2].deaf = false;
    trio_steps(100);
    const zab_link_view *view = trio_view_of(2, id);
    ck_assert(view->ups == 1 && view->up == has_both && view->received == has_both);
}

TEST(a_promotion_drops_a_link_that_is_not_announced_yet)
{
    trio.members[1].tcp.secrets = of_observer;
    trio.members[1].address.observer = true;
    trio.members[2].deaf = true;
    trio_open(1);
    trio_open(2);
    repeat_until(trio_view_of(1, 2)->up, trio_step());
    trio_steps(10);
    promote(1);
    trio.members[2].deaf = false;
    trio_steps(50);
    ck_assert_uint_eq(trio_view_of(2, 1)->ups, 0);
}

TEST_FIXTURE(set_up, trio_stop)
