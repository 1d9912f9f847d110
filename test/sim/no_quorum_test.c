/* Changes of members and hand-overs that meet an outage. Member 3 leads at first. */
#include "test/sim/scenario.h"

static void cut_all(sim *s, bool cut)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_cut(s, id, 0, cut);
    }
}

static void await_within_five_time_outs(sim *s)
{
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 5 * SECONDS + MS));
}

static void heal_and_see_no_change(sim *s)
{
    cut_all(s, false);
    sim_run(s, 30 * SECONDS);
    scenario_settle(s);
    REQUIRE(s, s->changes == 0 && sim_leader(s)->broadcast->core.config.stage == ZAB_STAGE_STABLE);
}

/* It asks a follower or the leader, before or after they notice, to drop a voter or an observer. */
TEST_EACH(a_change_with_no_quorum_fails_and_never_applies, 0, 8)
{
    sim *s = scenario_begin((sim_config){.observers = 1});
    cut_all(s, true);
    sim_run(s, (_i & 1) != 0 ? 2 * SECONDS : 0);
    uint32_t members = (_i & 2) != 0 ? SET(1, 2, 3) : SET(2, 3, 4);
    assert_ok(sim_change(&s->members[(_i & 4) != 0 ? 2 : 3], members, members & ~SET(4)));
    await_within_five_time_outs(s);
    EXPECT(s, "its change ends with ZAB_ENOQUORUM: no leader with a quorum");
    heal_and_see_no_change(s);
    scenario_end(s);
}

/* The successor is another member, or the leader itself. */
TEST_EACH(a_hand_over_with_no_quorum_fails_and_never_applies, 0, 2)
{
    sim *s = scenario_begin((sim_config){0});
    cut_all(s, true);
    assert_ok(sim_hand_over(&s->members[3], _i == 0 ? 1 : 3));
    await_within_five_time_outs(s);
    EXPECT(s, "its hand-over ends with ZAB_ENOQUORUM");
    heal_and_see_no_change(s);
    REQUIRE(s, s->members[1].terms == 0);
    scenario_end(s);
}

static bool is_preparing(sim *s)
{
    return s->members[3].broadcast->core.config.stage == ZAB_STAGE_PREPARING;
}

TEST(a_change_that_loses_its_quorum_once_logged_is_undone)
{
    sim *s = scenario_begin((sim_config){0});
    assert_ok(sim_change(&s->members[3], SET(2, 3), SET(2, 3)));
    REQUIRE(s, sim_run_until(s, is_preparing, SECONDS));
    cut_all(s, true);
    sim_run(s, SECONDS);
    await_within_five_time_outs(s);
    EXPECT(s, "its change ends with ZAB_EUNKNOWN");
    sim_cut(s, 2, 3, false);
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, sim_leader(s) == &s->members[3] && is_preparing(s));
    heal_and_see_no_change(s);
    scenario_end(s);
}

TEST_EACH(a_change_outlasts_a_short_outage, 0, 2)
{
    sim *s = scenario_begin((sim_config){0});
    assert_ok(sim_change(&s->members[2], SET(2, 3), SET(2, 3)));
    REQUIRE(s, _i == 0 || sim_run_until(s, is_preparing, SECONDS));
    cut_all(s, true);
    sim_run(s, 2 * SECONDS);
    cut_all(s, false);
    await_within_five_time_outs(s);
    EXPECT(s, "its change ends with ZAB_OK");
    scenario_end(s);
}

TEST(a_change_does_not_outlast_a_long_pause_of_its_asker)
{
    sim *s = scenario_begin((sim_config){0});
    s->members[2].server.paused_until_us = s->world.now_us + 60 * SECONDS;
    assert_ok(sim_change(&s->members[2], SET(2, 3), SET(2, 3)));
    sim_run(s, 61 * SECONDS);
    EXPECT(s, "its change ends with ZAB_ENOQUORUM");
    heal_and_see_no_change(s);
    scenario_end(s);
}

TEST(a_change_and_a_hand_over_wait_for_slow_disks)
{
    sim *s = scenario_begin((sim_config){0});
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_set_flush_time(&s->members[id], 4 * SECONDS);
    }
    assert_ok(sim_hand_over(&s->members[2], 2));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
    assert_ok(sim_change(&s->members[2], SET(2, 3), SET(2, 3)));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
    EXPECT(s, "its hand-over ends with ZAB_OK", "its change ends with ZAB_OK");
    scenario_end(s);
}

static bool first_has_sent(sim *s)
{
    return s->members[1].broadcast->change_request.state == ZAB_CHANGE_SENT;
}

static bool leader_has_committed_a_change(sim *s)
{
    return s->changes == 1;
}

/* Member 1 is slow to learn of its change, and asks again when the next has begun. */
TEST(a_change_that_is_refused_when_it_is_repeated_has_not_failed)
{
    sim *s = scenario_begin((sim_config){.observers = 2});
    sim_set_flush_time(&s->members[1], 500 * MS);
    assert_ok(sim_change(&s->members[1], SET(1, 2, 3, 4), SET(1, 2, 3)));
    REQUIRE(s, sim_run_until(s, first_has_sent, SECONDS));
    REQUIRE(s, sim_run_until(s, leader_has_committed_a_change, SECONDS));
    sim_run(s, 20 * MS);
    assert_ok(sim_change(&s->members[3], SET(1, 2, 3), SET(1, 2, 3)));
    sim_run(s, 20 * MS);
    zab_change_request_rewind(&s->members[1].broadcast->change_request);
    sim_run(s, 3 * SECONDS);
    EXPECT(s, "m3 its change ends with ZAB_OK", "m1 its change ends with ZAB_OK");
    scenario_end(s);
}
