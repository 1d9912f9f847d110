/* What our transports do beyond the duties of <zab/transport.h>; kit_transport_test.c has those. */
#include "test/unit/net/peer/trio.h"

static const char *const hosts[] = {NULL, "127.0.0.1", "localhost", "::1"};
enum { SEALED = 2 }; /* the kind that has a secret */

static void start_linked(int kind)
{
    trio_start(hosts[kind], 1);
    for (uint32_t id = 1; id <= 3; id++) {
        trio.members[id].tcp.secrets.secret = kind == SEALED ? "sixteen bytes ok" : NULL;
        trio_open(id);
    }
    for (uint32_t id = 1; id <= 3; id++) {
        trio_await_link(id, id % 3 + 1);
    }
}

static void await_second_link(uint32_t a, uint32_t b)
{
    repeat_until(trio_view_of(a, b)->ups == 2 && trio_view_of(b, a)->ups == 2, trio_step());
}

TEST_EACH(a_message_over_the_limit_ends_the_link, 0, (int)ZAB_COUNT_OF(hosts) - !test_has_ipv6())
{
    start_linked(_i);
    trio_send(1, 2, ZAB_MESSAGE_MAX + 1);
    await_second_link(1, 2);
    ck_assert_int_eq(trio_view_of(1, 3)->downs, 0);
}

TEST_EACH(a_peer_that_never_reads_loses_its_link_and_stalls_nobody, 0,
          (int)ZAB_COUNT_OF(hosts) - !test_has_ipv6())
{
    start_linked(_i);
    trio.members[2].deaf = true;
    for (int i = 0; i < 200 && trio_view_of(1, 2)->downs == 0; i++) {
        trio_send(1, 2, 1 << 20);
        trio_send(1, 3, 4);
        trio_step();
    }
    ck_assert_int_eq(trio_view_of(1, 2)->downs, 1);
    repeat_until(trio_view_of(3, 1)->received == trio_view_of(1, 3)->sent, trio_step());
}

TEST_EACH(what_was_sent_before_a_close_comes_before_the_down, 0,
          (int)ZAB_COUNT_OF(hosts) - !test_has_ipv6())
{
    start_linked(_i);
    for (uint32_t id = 1; id <= 3; id += 2) {
        for (int i = 0; i < 100; i++) {
            trio_send(id, 2, 100);
        }
        trio_close(id);
        trio_send(2, id, 4);
        repeat_until(!trio_view_of(2, id)->up, trio_step());
        ck_assert_uint_eq(trio_view_of(2, id)->received, 100);
        trio_open(id);
        trio_await_link(id, 2);
    }
}

TEST_EACH(peers_are_served_in_turn, 0, (int)ZAB_COUNT_OF(hosts) - !test_has_ipv6())
{
    start_linked(_i);
    trio.members[2].deaf = true;
    for (int i = 0; i < 10; i++) {
        trio_send(1, 2, 4);
        trio_send(3, 2, 4);
    }
    trio_steps(20);
    for (int i = 0; i < 10; i++) {
        uint32_t first = trio_take(2);
        ck_assert_uint_eq(first + trio_take(2), 1 + 3);
    }
}

TEST_EACH(a_failed_allocation_costs_at_most_a_link, 0, (int)ZAB_COUNT_OF(hosts) - !test_has_ipv6())
{
    start_linked(_i);
    for (long fail = 1; fail <= 12; fail++) {
        trio.heap.fail_at = trio.heap.made + fail;
        trio_reset(1, 2);
        uint32_t ups = trio_view_of(2, 1)->ups;
        repeat_until(trio_view_of(2, 1)->ups > ups && trio_view_of(2, 1)->received > 0,
                     (trio_send(1, 2, 100), trio_step()));
        trio.skipped_us += 1000000;
    }
}

TEST_FIXTURE(NULL, trio_stop)
