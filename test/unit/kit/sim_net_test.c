/* The faults of the simulated network. */
#include "test/unit/net/peer/trio.h"
#include "zab/base/prng.h"

static void start_pair(uint64_t seed)
{
    trio_start(NULL, seed);
    trio_open(1);
    trio_open(2);
    trio_await_link(1, 2);
}

TEST(a_blocked_direction_stalls_and_then_delivers)
{
    start_pair(1);
    trio_send(1, 2, 4);
    zab_sim_net_block(trio.sim, 1, 2, true);
    trio_send(1, 2, 4);
    trio_send(2, 1, 4);
    trio_steps(100);
    ck_assert_uint_eq(trio_view_of(1, 2)->received, 1);
    ck_assert_uint_eq(trio_view_of(2, 1)->received, 0);
    ck_assert_uint_eq(zab_sim_net_due_us(trio.sim, 2), ZAB_NEVER);
    zab_sim_net_block(trio.sim, 1, 2, false);
    trio_step();
    ck_assert_uint_eq(trio_view_of(2, 1)->received, 2);
    trio_stop();
}

TEST(a_close_does_not_pass_a_block)
{
    start_pair(1);
    zab_sim_net_block(trio.sim, 1, 2, true);
    trio_reset(1, 2);
    trio_steps(100);
    ck_assert(!trio_view_of(1, 2)->up && trio_view_of(2, 1)->up);
    zab_sim_net_block(trio.sim, 1, 2, false);
    trio_await_link(1, 2);
    ck_assert_int_eq(trio_view_of(2, 1)->downs, 1);
    trio_stop();
}

TEST(nobody_hears_of_a_power_loss_until_the_member_returns)
{
    start_pair(1);
    zab_transport second;
    assert_error(zab_sim_net_join(trio.sim, 1, &second), ZAB_EINUSE);
    assert_error(zab_sim_net_join(trio.sim, ZAB_MEMBERS_MAX + 1, &second), ZAB_EINVAL);
    zab_sim_net_vanish(trio.sim, 1);
    trio_close(1);
    trio_steps(100);
    ck_assert(trio_view_of(2, 1)->up);
    trio_open(1);
    trio_await_link(1, 2);
    ck_assert_int_eq(trio_view_of(2, 1)->downs, 1);
    trio_stop();
}

TEST(a_break_loses_messages_from_any_point)
{
    unsigned seen = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        start_pair(seed);
        for (int i = 0; i < 3; i++) {
            trio_send(1, 2, 4);
        }
        zab_sim_net_break(trio.sim, 1, 2);
        trio_step();
        ck_assert(!trio_view_of(1, 2)->up && !trio_view_of(2, 1)->up);
        seen |= 1U << trio_view_of(2, 1)->received;
        trio_stop();
    }
    ck_assert_uint_eq(seen, 0xf);
}

static void count_send(void *arg, uint32_t from, uint32_t to, zab_bytes message)
{
    ck_assert(from == 1 && to == 2 && message.size == 9);
    ((int *)arg)[0]++;
}

static void count_event(void *arg, uint32_t id, const zab_link_event *event)
{
    ck_assert_uint_eq(id + event->peer, 1 + 2);
    ((int *)arg)[event->type]++;
}

TEST(taps_see_the_traffic_and_delays_are_kept)
{
    int counts[ZAB_LINK_DOWN + 1] = {0};
    trio_start(NULL, 1);
    zab_sim_net_close(trio.sim);
    zab_sim_net_options options = {.env = &trio.env,
                                   .seed = 1,
                                   .delays = {7000, 7000, 20000, 20000},
                                   .on_send = count_send,
                                   .on_event = count_event,
                                   .arg = counts};
    assert_ok(zab_sim_net_open(&options, &trio.sim));
    trio_open(1);
    trio_open(2);
    trio_await_link(1, 2);
    ck_assert_uint_eq(trio.skipped_us, 27000);
    trio_send(1, 2, 9);
    ck_assert_uint_eq(zab_sim_net_due_us(trio.sim, 2), 34000);
    trio_steps(7);
    ck_assert(counts[0] == 1 && counts[ZAB_LINK_UP] == 2 && counts[ZAB_LINK_MESSAGE] == 1);
    trio_stop();
}

static void act_at_random(zab_prng *prng)
{
    uint32_t a = 1 + (uint32_t)zab_prng_below(prng, 3);
    uint32_t b = (a + (uint32_t)zab_prng_below(prng, 2)) % 3 + 1;
    uint64_t act = zab_prng_below(prng, 100);
    if (act < 8) {
        zab_sim_net_block(trio.sim, a, b, act == 0);
    } else if (act == 8) {
        zab_sim_net_break(trio.sim, a, b);
    } else if (act == 9) {
        trio_reset(a, b);
    } else if (act < 12) {
        zab_sim_net_vanish(trio.sim, act == 10 ? a : 0);
        trio_close(a);
        trio_open(a);
    } else if (act < 20) {
        trio.members[a].deaf = act == 12;
    } else if (act < 60) {
        trio_send(a, b, 4);
    } else {
        trio_step();
    }
}

static uint64_t run_faults(uint64_t seed)
{
    start_pair(seed);
    trio_open(3);
    zab_prng prng = {seed};
    for (int i = 0; i < 3000; i++) {
        act_at_random(&prng);
    }
    for (uint32_t i = 0; i < 9; i++) {
        zab_sim_net_block(trio.sim, 1 + i / 3, 1 + i % 3, false);
        trio.members[1 + i % 3].deaf = false;
    }
    trio_steps(50);
    for (uint32_t id = 1; id <= 3; id++) {
        trio_send(id, id % 3 + 1, 5);
        trio_step();
        ck_assert_uint_eq(trio.members[id % 3 + 1].last_size[id], 5);
    }
    trio_stop();
    return trio.digest;
}

TEST(any_faults_keep_the_duties_heal_and_replay)
{
    for (uint64_t seed = 1; seed <= 30; seed++) {
        uint64_t digest = run_faults(seed);
        ck_assert_uint_eq(run_faults(seed), digest);
        ck_assert_uint_ne(run_faults(seed + 1000), digest);
    }
}
