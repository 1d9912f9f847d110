/* The limits that keep a replica's heartbeats going, on a sole member with a clock of the test's.
 */
#include "test/unit/test.h"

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

static zab_broadcast *open_leader(void)
{
    zab_env env = {.size = sizeof env, .now_us = read_clock};
    zab_machine machine = {sizeof machine, NULL, apply_slowly, no_save, .restore = no_restore};
    zab_storage storage;
    assert_ok(zab_memory_storage_open(NULL, &storage));
    zab_broadcast_options options = {sizeof options,         &env, 1,
                                     &(zab_member){.id = 1}, 1,    .storage = &storage,
                                     .machine = &machine};
    zab_broadcast *broadcast;
    assert_ok(zab_broadcast_open(&options, &broadcast, NULL));
    while (zab_broadcast_process(broadcast) <= clock_us) {
    }
    return broadcast;
}

START_TEST(a_slow_machine_does_not_make_a_turn_long)
{
    zab_broadcast *broadcast = open_leader();
    for (int i = 0; i < 5000; i++) {
        assert_ok(zab_broadcast_propose(broadcast, NULL, 0, 0, NULL, NULL));
    }
    for (int turn = 0; turn < 100; turn++) {
        int before = applied;
        zab_broadcast_process(broadcast);
        ck_assert_int_le(applied - before, 128);
    }
    ck_assert_int_eq(applied, 5000);
    assert_ok(zab_broadcast_close(broadcast));
}
END_TEST

START_TEST(unlogged_messages_are_limited_in_size_and_rate)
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
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_slow_machine_does_not_make_a_turn_long);
    tcase_add_test(tests, unlogged_messages_are_limited_in_size_and_rate);
}
