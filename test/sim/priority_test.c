/* Who leads when members have priorities, one script each. The time-out is one second. */
#include "test/sim/scenario.h"

#define LEADER (sim_leader(s) != NULL ? sim_leader(s)->id : 0)

/* Member 1 is preferred. The others have priority 0, or with `others` that one. */
static sim *begin(uint32_t others)
{
    sim *s = scenario_begin((sim_config){.priorities = {[1] = 5, [2] = others, [3] = others}});
    sim_run(s, SECONDS);
    REQUIRE(s, LEADER == 1 && s->established == 1);
    return s;
}

static void write_for(sim_member *m, uint64_t duration_us)
{
    sim *s = m->sim;
    for (uint64_t end_us = s->world.now_us + duration_us; s->world.now_us < end_us;) {
        scenario_write(m, 1);
        sim_run(s, 200 * MS);
    }
}

static bool first_leads(sim *s)
{
    return LEADER == 1;
}

static uint64_t time_return(sim *s)
{
    uint64_t start_us = s->world.now_us;
    REQUIRE(s, sim_run_until(s, first_leads, 400 * SECONDS));
    return s->world.now_us - start_us;
}

static uint64_t time_restart(sim *s)
{
    scenario_settle(s);
    sim_kill(&s->members[1]);
    scenario_write(&s->members[2], 1);
    sim_start(&s->members[1]);
    return time_return(s);
}

TEST_EACH(each_setback_lengthens_the_trial_until_it_is_pardoned, 0, 2)
{
    static const uint64_t trials_s[] = {5, 20, 80, 320, 320};
    sim *s = begin((uint32_t)_i);
    for (size_t i = 0; i < ZAB_COUNT_OF(trials_s); i++) {
        REQUIRE(s, time_restart(s) / SECONDS == trials_s[i]);
    }
    sim_run(s, 601 * SECONDS);
    REQUIRE(s, time_restart(s) / SECONDS == 5);
    EXPECT(s, "logs: handing over to member 1: its priority is 5");
    scenario_end(s);
}

TEST(a_leader_stays_among_equals)
{
    sim *s = scenario_begin((sim_config){.priorities = {0, 7, 7, 7}});
    sim_kill(&s->members[3]);
    scenario_settle(s);
    sim_start(&s->members[3]);
    write_for(&s->members[1], 30 * SECONDS);
    REQUIRE(s, LEADER == 2 && s->established == 2);
    scenario_end(s);
}

TEST(an_observer_does_not_lead_until_it_votes)
{
    sim *s = scenario_begin((sim_config){.observers = 1, .priorities = {[4] = 9}});
    write_for(&s->members[1], 10 * SECONDS);
    REQUIRE(s, s->established == 1);
    assert_ok(sim_change(&s->members[1], SET(1, 2, 3, 4), SET(1, 2, 3, 4)));
    sim_run(s, SECONDS);
    EXPECT(s, "its change ends with ZAB_OK");
    REQUIRE(s, LEADER == 4);
    scenario_end(s);
}

TEST(the_best_of_those_that_come_back_together_takes_over_in_one_election)
{
    sim *s = scenario_begin((sim_config){.voters = 5, .priorities = {0, 3, 2, 1, 1, 1}});
    sim_kill(&s->members[2]);
    sim_kill(&s->members[1]);
    scenario_settle(s);
    sim_start(&s->members[2]);
    sim_run(s, 500 * MS);
    sim_start(&s->members[1]);
    write_for(&s->members[3], 20 * SECONDS);
    REQUIRE(s, LEADER == 1 && s->established == 3);
    scenario_end(s);
}

/* It crashes, or its links fall silent, after every 12 s. */
TEST_EACH(a_member_that_keeps_failing_gets_one_more_chance, 0, 4)
{
    sim *s = begin((uint32_t)_i % 2);
    for (int i = 0; i < 20; i++) {
        if (_i < 2) {
            sim_kill(&s->members[1]);
        }
        sim_cut(s, 1, 0, true);
        write_for(&s->members[2], 2 * SECONDS);
        sim_cut(s, 1, 0, false);
        sim_start(&s->members[1]);
        write_for(&s->members[2], 12 * SECONDS);
    }
    REQUIRE(s, s->members[1].terms == 2 && s->established == 4);
    scenario_end(s);
}

TEST_EACH(a_member_whose_links_keep_being_reset_does_not_lead, 0, 8)
{
    sim *s = scenario_begin((sim_config){.seed = (uint64_t)_i, .priorities = {[1] = 1}});
    uint64_t period_us = _i % 2 == 0 ? 700 * MS : 8 * SECONDS;
    for (int i = 0; i < 20; i++) {
        zab_sim_net_break(s->world.net, 1, 2);
        zab_sim_net_break(s->world.net, 1, 3);
        write_for(&s->members[2], period_us);
    }
    REQUIRE(s, LEADER != 1 && s->members[1].terms <= 2);
    scenario_end(s);
}

TEST_EACH(a_member_with_a_slow_disk_does_not_lead_until_that_is_mended, 0, 2)
{
    sim *s = begin((uint32_t)_i);
    sim_set_flush_time(&s->members[1], 100 * MS);
    write_for(&s->members[2], 60 * SECONDS);
    sim_run(s, 60 * SECONDS);
    REQUIRE(s, LEADER != 1 && s->established == 2);
    sim_set_flush_time(&s->members[1], 0);
    write_for(&s->members[2], 10 * SECONDS);
    REQUIRE(s, LEADER == 1);
    scenario_end(s);
}

TEST(a_slow_leader_yields_to_the_best_of_the_fast)
{
    sim *s = scenario_begin((sim_config){.priorities = {0, 2, 1, 0}});
    sim_set_flush_time(&s->members[1], 300 * MS);
    write_for(&s->members[2], 20 * SECONDS);
    REQUIRE(s, LEADER == 2 && s->established == 2);
    scenario_end(s);
}

/* Its log is whole all the while. As the leader it could not serve until it had applied that. */
TEST(a_member_takes_over_only_once_its_machine_has_caught_up)
{
    sim *s = begin(0);
    scenario_write(&s->members[2], 300);
    sim_kill(&s->members[1]);
    scenario_write(&s->members[2], 1);
    sim_set_apply_time(&s->members[1], 40 * MS);
    sim_start(&s->members[1]);
    sim_run(s, 11 * SECONDS);
    REQUIRE(s, !s->members[1].status.serves && LEADER == 3);
    REQUIRE(s, time_return(s) < 8 * SECONDS);
    scenario_end(s);
}

TEST(a_member_that_would_leave_another_without_a_leader_does_not_take_over)
{
    sim *s = begin(0);
    sim_kill(&s->members[1]);
    scenario_settle(s);
    sim_cut(s, 1, 2, true);
    sim_start(&s->members[1]);
    write_for(&s->members[2], 20 * SECONDS);
    REQUIRE(s, LEADER == 3);
    sim_cut(s, 1, 2, false);
    REQUIRE(s, time_return(s) < 3 * SECONDS);
    scenario_end(s);
}

TEST(a_hand_over_to_a_lower_priority_lasts_for_one_trial)
{
    sim *s = begin(0);
    for (int i = 0; i < 3; i++) {
        assert_ok(sim_hand_over(&s->members[3], 2));
        REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, SECONDS));
        EXPECT(s, "its hand-over ends with ZAB_OK");
        REQUIRE(s, time_return(s) / SECONDS == 5);
        scenario_settle(s);
    }
    scenario_end(s);
}

/* The arbiter has a write that the other server lacks, so only it can win. */
TEST(an_arbiter_gives_way_at_once_however_often_the_servers_fail)
{
    sim *s = scenario_begin((sim_config){.priorities = {0, 1, 1, 0}});
    for (uint32_t round = 1; round <= 8; round++) {
        sim_member *leader = sim_leader(s);
        sim_member *other = &s->members[3 - leader->id];
        sim_cut(s, leader->id, other->id, true);
        scenario_write(leader, 1);
        sim_kill(leader);
        sim_cut(s, leader->id, other->id, false);
        sim_run(s, 2 * SECONDS);
        REQUIRE(s, s->members[3].terms == round && sim_leader(s) == other);
        sim_start(leader);
        scenario_settle(s);
    }
    scenario_end(s);
}

/* The best one's flushes end later than the others', so it mostly lacks the latest commit. */
TEST(a_slow_leader_yields_to_the_best_though_that_is_a_flush_behind)
{
    sim *s = scenario_begin((sim_config){.voters = 5, .priorities = {0, 3, 2}});
    sim_set_flush_time(&s->members[1], 600 * MS);
    sim_set_flush_time(&s->members[2], 20 * MS);
    for (int i = 0; i < 2000; i++) {
        scenario_submit(&s->members[3], 1);
        sim_run(s, 5 * MS);
    }
    REQUIRE(s, LEADER == 2 && s->established == 2);
    scenario_end(s);
}

/* Member 5 wins by its longer log, and member 3 is fit before member 2 is. */
TEST(a_leader_with_priority_0_waits_a_moment_for_the_best)
{
    sim *s = scenario_begin((sim_config){.voters = 5, .priorities = {0, 3, 2, 1}});
    for (uint32_t id = 2; id <= 3; id++) {
        sim_cut(s, 1, id, true);
    }
    scenario_write(&s->members[1], 1);
    sim_set_flush_time(&s->members[2], 30 * MS);
    sim_kill(&s->members[1]);
    sim_run(s, 20 * SECONDS);
    REQUIRE(s, LEADER == 2 && s->established == 3);
    scenario_end(s);
}
