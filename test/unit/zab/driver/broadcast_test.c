/* The limits that keep a replica's heartbeats going, on a sole member with a clock of the test's.
 */
#include "test/unit/test.h"

#include <string.h>
#include <zab/broadcast.h>

static uint64_t clock_us = 1000000;
static int applied;

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return clock_us;
}

static int apply_slowly(void *arg, const zab_entry *entry)
{
    (void)arg;
    (void)entry;
    clock_us += 1000;
    applied++;
    return ZAB_OK;
}

static int no_save(void *arg, zab_piece *piece)
{
    (void)arg;
    (void)piece;
    return ZAB_EUNSUPPORTED;
}

static int no_restore(void *arg, const zab_piece *piece)
{
    return no_save(arg, &(zab_piece){.size = piece->size});
}

static zab_env env;
static zab_machine machine;
static zab_storage storage;
static zab_member members[ZAB_MEMBERS_MAX + 1];
static zab_broadcast_options options;

static void prepare(void)
{
    env = (zab_env){.size = sizeof env, .now_us = read_clock};
    machine = (zab_machine){sizeof machine, NULL, apply_slowly, no_save, .restore = no_restore};
    assert_ok(zab_memory_storage_open(NULL, &storage));
    for (uint32_t i = 0; i <= ZAB_MEMBERS_MAX; i++) {
        members[i].id = i + 1;
    }
    options = (zab_broadcast_options){sizeof options,     &env, 1, members, 1, .storage = &storage,
                                      .machine = &machine};
}

static void settle(zab_broadcast *broadcast)
{
    while (zab_broadcast_process(broadcast) <= clock_us) {
    }
}

static zab_broadcast *open_leader(void)
{
    zab_broadcast *broadcast;
    assert_ok(zab_broadcast_open(&options, &broadcast, NULL));
    settle(broadcast);
    return broadcast;
}

static int refuse_peers(void *self, const zab_member *peers, size_t count)
{
    (void)self, (void)peers, (void)count;
    return ZAB_EIO;
}

static void send_nothing(void *self, uint32_t peer, const zab_bytes *parts, size_t count)
{
    (void)self, (void)peer, (void)parts, (void)count;
}

static void reset_nothing(void *self, uint32_t peer)
{
    (void)self, (void)peer;
}

static bool no_event(void *self, zab_link_event *event)
{
    (void)self, (void)event;
    return false;
}

static int no_randomness(void *arg, void *out, size_t size)
{
    (void)arg, (void)out, (void)size;
    return ZAB_EIO;
}

/* Spoils the options in one way, and returns words of the reason. */
static const char *make_mistake(int which)
{
    static const zab_transport transport = {
        sizeof transport, NULL, refuse_peers, send_nothing, NULL, reset_nothing, .next = no_event};
    options.transport = which >= 1 && which <= 5 ? &transport : NULL;
    options.member_count = which <= 5 ? 3 : 1;
    switch (which) {
    case 0:
        return "a transport needs";
    case 1:
        return "the transport refused the members";
    case 2:
        options.member_count = ZAB_MEMBERS_MAX + 1;
        return "from 1 to 32 members";
    case 3:
        options.member_count = ZAB_VOTERS_MAX + 1;
        return "from 1 to 9 voters, not 10";
    case 4:
        members[2].id = 2;
        return "member 2 is listed twice";
    case 5:
        members[2].id = 0;
        return "has id 0";
    case 6:
        options.id = 2;
        return "id 2 is not among the members";
    case 7:
        storage.submit = NULL;
        return "a storage needs";
    case 8:
        machine.save = NULL;
        return "a machine needs";
    case 9:
        machine.size = 0;
        return "sizeof(zab_machine)";
    case 10:
        options.timeout_ms = 49;
        return "from 50 to 600000 ms, not 49";
    default:
        env.random = no_randomness;
        return "the random source failed";
    }
}

TEST_EACH(a_mistake_in_the_options_is_named, 0, 12)
{
    const char *words = make_mistake(_i);
    zab_broadcast *broadcast;
    zab_reason why;
    assert_error(zab_broadcast_open(&options, &broadcast, &why),
                 _i == 1 || _i == 11 ? ZAB_EIO : ZAB_EINVAL);
    ck_assert_msg(strstr(why.text, words) != NULL, "%s", why.text);
    ck_assert_ptr_null(broadcast);
}

static int errors[2]; /* completions with no error, and with one */

static void count_done(void *broadcast, int error, zab_zxid zxid)
{
    ck_assert((zxid == 0) == (error != ZAB_OK));
    errors[error != ZAB_OK]++;
    assert_error(zab_broadcast_close(broadcast), ZAB_EDEADLOCK);
    ck_assert_uint_eq(zab_broadcast_process(broadcast), 0);
}

TEST(full_queues_give_back_pressure_until_they_drain)
{
    static const char large[ZAB_PAYLOAD_MAX + 1];
    zab_broadcast *broadcast = open_leader();
    assert_error(zab_broadcast_propose(broadcast, large, sizeof large, 0, NULL, NULL), ZAB_ETOOBIG);
    assert_error(zab_broadcast_propose(broadcast, NULL, 1, 0, NULL, NULL), ZAB_EINVAL);
    assert_error(zab_broadcast_barrier(broadcast, NULL, NULL), ZAB_EINVAL);
    assert_error(zab_broadcast_send(broadcast, 2, large, 1), ZAB_EINVAL);
    for (int i = 0; i < ZAB_OPEN_BYTES_MAX / ZAB_PAYLOAD_MAX; i++) {
        assert_ok(zab_broadcast_propose(broadcast, large, ZAB_PAYLOAD_MAX, 0, NULL, NULL));
    }
    assert_error(zab_broadcast_propose(broadcast, large, 1, 0, NULL, NULL), ZAB_EBUSY);
    int accepted = 0;
    while (zab_broadcast_barrier(broadcast, count_done, broadcast) == ZAB_OK) {
        accepted++;
    }
    ck_assert_int_eq(accepted, ZAB_OPEN_COUNT_MAX);
    settle(broadcast);
    ck_assert_int_eq(errors[0], ZAB_OPEN_COUNT_MAX);
    assert_ok(zab_broadcast_propose(broadcast, large, 1, 0, count_done, broadcast));
    assert_ok(zab_broadcast_barrier(broadcast, count_done, broadcast));
    assert_ok(zab_broadcast_close(broadcast));
    ck_assert_int_eq(errors[1], 2);
}

static int save_too_much(void *arg, zab_piece *piece)
{
    (void)arg;
    piece->size = ZAB_PAYLOAD_MAX + 1;
    return ZAB_OK;
}

TEST_EACH(a_machine_that_cannot_save_halts_the_replica, 0, 2)
{
    options.snapshot_bytes = 1;
    machine.save = _i == 0 ? no_save : save_too_much;
    zab_broadcast *broadcast = open_leader();
    zab_status status;
    zab_broadcast_status(broadcast, &status);
    ck_assert_str_eq(zab_role_name(status.role), "halted");
    assert_error(status.error, _i == 0 ? ZAB_EUNSUPPORTED : ZAB_ETOOBIG);
    ck_assert_ptr_nonnull(strstr(status.why.text, "failed to save a snapshot"));
    assert_error(zab_broadcast_propose(broadcast, NULL, 0, 0, NULL, NULL), ZAB_ECLOSED);
    assert_error(zab_broadcast_barrier(broadcast, count_done, NULL), ZAB_ECLOSED);
    assert_error(zab_broadcast_send(broadcast, 0, NULL, 0), ZAB_ECLOSED);
    assert_ok(zab_broadcast_close(broadcast));
}

TEST(a_slow_machine_does_not_make_a_turn_long)
{
    zab_broadcast *broadcast = open_leader();
    for (int i = 0; i < 5000; i++) {
        assert_ok(zab_broadcast_propose(broadcast, NULL, 0, 0, NULL, NULL));
    }
    for (int turn = 0; turn < 2000; turn++) {
        int before = applied;
        zab_broadcast_process(broadcast);
        ck_assert_int_le(applied - before, 5);
    }
    ck_assert_int_eq(applied, 5000);
    assert_ok(zab_broadcast_close(broadcast));
}

TEST(unlogged_messages_are_limited_in_size_and_rate)
{
    static const char note[ZAB_SEND_MAX + 1];
    zab_broadcast *broadcast = open_leader();
    assert_error(zab_broadcast_send(broadcast, 0, note, sizeof note), ZAB_ETOOBIG);
    for (int i = 0; i < ZAB_SEND_RATE_MAX / ZAB_SEND_MAX; i++) {
        assert_ok(zab_broadcast_send(broadcast, 0, note, ZAB_SEND_MAX));
        zab_broadcast_process(broadcast);
    }
    assert_error(zab_broadcast_send(broadcast, 0, note, 1), ZAB_EBUSY);
    clock_us += 1000000;
    assert_ok(zab_broadcast_send(broadcast, 0, note, 1));
    assert_ok(zab_broadcast_close(broadcast));
}

TEST_FIXTURE(prepare, NULL)
