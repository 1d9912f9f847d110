/* Changes of members, hand-overs and read leases, one script each. */
#include "test/sim/scenario.h"

static void await(sim *s)
{
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
}

static void change(sim *s, uint32_t on, uint32_t members, uint32_t voters)
{
    assert_ok(sim_change(&s->members[on], members, voters));
    await(s);
}

TEST_EACH(three_grow_to_five_and_all_are_replaced_with_no_write_failing, 0, 2)
{
    sim *s = scenario_begin((sim_config){.spares = 3, .snapshot_bytes = _i ? 512 : 0});
    scenario_write(&s->members[1], 60);
    scenario_submit(&s->members[2], 5);
    change(s, 1, SET(1, 2, 3, 4, 5), SET(1, 2, 3, 4, 5));
    EXPECT(s, _i ? "m3 syncs m4 by SNAP" : "m3 syncs m4 by DIFF", "observing m3", "m4 following",
           "m1 its change ends with ZAB_OK");
    sim_kill(&s->members[6]);
    scenario_settle(s);
    sim_start(&s->members[6]);
    scenario_submit(&s->members[4], 5);
    change(s, 3, SET(4, 5, 6), SET(4, 5, 6));
    sim_run(s, 50 * MS);
    EXPECT(s, "m3 its change ends with ZAB_OK", "leading epoch 2");
    for (uint32_t id = 1; id <= 3; id++) {
        sim_kill(&s->members[id]);
    }
    scenario_write(&s->members[6], 1);
    REQUIRE(s, s->acknowledged == 71);
    scenario_end(s);
}

TEST(a_dead_voter_is_replaced)
{
    sim *s = scenario_begin((sim_config){.spares = 1});
    sim_kill(&s->members[1]);
    scenario_settle(s);
    change(s, 2, SET(1, 2, 3, 4), SET(1, 2, 3, 4));
    EXPECT(s, "ZAB_ENOQUORUM: member 1 is not in reach");
    change(s, 2, SET(2, 3, 4), SET(2, 3, 4));
    EXPECT(s, "its change ends with ZAB_OK");
    sim_kill(&s->members[3]);
    scenario_write(&s->members[4], 1);
    scenario_end(s);
}

TEST(a_change_that_would_lose_the_quorum_is_refused)
{
    sim *s = scenario_begin((sim_config){0});
    sim_kill(&s->members[1]);
    scenario_settle(s);
    change(s, 2, SET(1, 3), SET(1, 3));
    EXPECT(s, "ZAB_ENOQUORUM: member 1 is not in reach");
    scenario_write(&s->members[2], 1);
    scenario_end(s);
}

TEST(a_joiner_that_never_comes_costs_nothing_and_blocks_other_changes_for_a_while)
{
    sim *s = scenario_begin((sim_config){.spares = 1});
    sim_kill(&s->members[4]);
    assert_ok(sim_change(&s->members[1], SET(1, 2, 3, 4), SET(1, 2, 3, 4)));
    scenario_write(&s->members[1], 3);
    assert_ok(sim_change(&s->members[2], SET(2, 3), SET(2, 3)));
    await(s);
    EXPECT(s, "m2 its change ends with ZAB_ECHANGING", "ZAB_ENOQUORUM: member 4 did not come");
    REQUIRE(s, s->voters_now == SET(1, 2, 3) && s->members_now == SET(1, 2, 3));
    change(s, 1, SET(1, 2, 3, 4), SET(1, 2, 3)); /* an observer need not be there */
    EXPECT(s, "its change ends with ZAB_OK");
    scenario_end(s);
}

static bool is_joint(sim *s)
{
    return s->members[1].broadcast->core.config.stage == ZAB_STAGE_JOINT;
}

TEST(a_new_leader_finishes_a_change)
{
    sim *s = scenario_begin((sim_config){.spares = 2});
    assert_ok(sim_change(&s->members[1], SET(1, 4, 5), SET(1, 4, 5)));
    REQUIRE(s, sim_run_until(s, is_joint, 10 * SECONDS));
    sim_kill(&s->members[3]);
    await(s);
    EXPECT(s, "m3 is killed", "m1 its change ends with ZAB_OK");
    scenario_end(s);
}

TEST(an_observer_is_promoted_and_the_leader_demoted)
{
    sim *s = scenario_begin((sim_config){.observers = 1});
    change(s, 4, SET(1, 2, 3, 4), SET(1, 2, 4));
    scenario_settle(s);
    REQUIRE(s, s->members[3].status.role == ZAB_OBSERVING && s->members[4].status.votes);
    scenario_end(s);
}

TEST(a_member_that_was_removed_says_so_and_disturbs_nobody)
{
    sim *s = scenario_begin((sim_config){0});
    change(s, 1, SET(2, 3), SET(2, 3));
    sim_run(s, 15 * SECONDS);
    EXPECT(s, "m1 its change ends with ZAB_OK", "m1 removed");
    sim_kill(&s->members[1]);
    sim_start(&s->members[1]);
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, sim_leader(s)->status.epoch == 1 && s->members[1].status.role == ZAB_REMOVED);
    scenario_end(s);
}

TEST(a_member_that_replays_an_old_removal_is_not_removed)
{
    sim *s = scenario_begin((sim_config){.tight = true});
    change(s, 2, SET(2, 3), SET(2, 3));
    scenario_write(&s->members[2], 100);
    sim_wipe(&s->members[1]);
    EXPECT(s, "m1 its folder is emptied");
    sim_start(&s->members[1]);
    change(s, 2, SET(1, 2, 3), SET(1, 2, 3));
    scenario_settle(s);
    scenario_reject(s, "m1 removed");
    REQUIRE(s, s->members[1].status.role == ZAB_FOLLOWING);
    scenario_end(s);
}

/* Member 4 became a voter and stored a write, then lost its disk. The old leader still takes it for
 * an observer, which needs to hear nobody. */
TEST(a_deposed_leader_does_not_clear_the_mark_of_a_wiped_voter)
{
    sim *s = scenario_begin((sim_config){.observers = 1});
    s->members[3].server.paused_until_us = ZAB_NEVER;
    sim_cut(s, 3, 0, true);
    sim_run(s, 2 * SECONDS);
    change(s, 1, SET(1, 2, 4), SET(1, 2, 4));
    scenario_write(&s->members[4], 1);
    sim_wipe(&s->members[4]);
    sim_cut(s, 4, 0, true);
    sim_cut(s, 4, 3, false);
    s->members[3].broadcast->core.settings.timeout_us =
        1000 * SECONDS; /* as if its clock had stood still */
    s->members[3].server.paused_until_us = 0;
    s->members_now |= SET(3);
    sim_start(&s->members[4]);
    sim_run(s, 3 * SECONDS);
    EXPECT(s, "m4 its folder is emptied", "m3 syncs m4");
    REQUIRE(s, s->members[4].broadcast->core.state.recovering != 0);
    scenario_end(s);
}

TEST_EACH(leadership_goes_to_the_member_named, 0, 3)
{
    sim *s = scenario_begin((sim_config){.voters = 5, .observers = 1});
    for (uint32_t id = 1; id <= 5; id++) {
        uint64_t start_us = s->world.now_us;
        scenario_submit(&s->members[6], 4);
        assert_ok(sim_hand_over(&s->members[1 + (id + (uint32_t)_i) % 6], id));
        await(s);
        EXPECT(s, "its hand-over ends with ZAB_OK");
        REQUIRE(s, s->world.now_us - start_us < 50 * MS);
        scenario_settle(s);
    }
    REQUIRE(s, s->acknowledged == 20);
    assert_ok(sim_hand_over(&s->members[1], 6));
    await(s);
    sim_kill(&s->members[2]);
    scenario_settle(s);
    assert_ok(sim_hand_over(&s->members[1], 2));
    await(s);
    EXPECT(s, "ZAB_EINVAL: member 6 is not a voter", "ZAB_ENOQUORUM: member 2 is not in reach");
    scenario_end(s);
}

static sim *begin_with_holder(uint32_t holder)
{
    sim *s = sim_new((sim_config){.observers = 1});
    for (uint32_t id = 1; id <= s->count; id++) {
        s->config.lease_ms = id == holder ? 2000 : 0;
        s->members[id].wants_lease = true;
        sim_start(&s->members[id]);
    }
    s->config.lease_ms = 2000;
    sim_run(s, 4 * SECONDS);
    REQUIRE(s, zab_broadcast_is_current(s->members[holder].broadcast));
    return s;
}

static void note_passing(void *passed, int error, zab_zxid zxid)
{
    *(bool *)passed = error == ZAB_OK && zxid != 0;
}

TEST_EACH(a_holder_passes_a_barrier_with_no_message, 2, 5)
{
    sim *s = begin_with_holder((uint32_t)_i);
    bool passed = false;
    sim_cut(s, (uint32_t)_i, 0, true);
    assert_ok(zab_broadcast_barrier(s->members[_i].broadcast, note_passing, &passed));
    sim_run(s, MS);
    REQUIRE(s, passed);
    sim_run(s, 2 * SECONDS);
    REQUIRE(s, !zab_broadcast_is_current(s->members[_i].broadcast));
    scenario_end(s);
}

static uint64_t time_write(sim_member *m)
{
    uint64_t start_us = m->sim->world.now_us;
    scenario_write(m, 1);
    return m->sim->world.now_us - start_us;
}

TEST_EACH(a_dead_holder_delays_writes_once_and_by_one_lease_at_most, 0, 2)
{
    sim *s = begin_with_holder(4);
    s->members[4].server.paused_until_us = ZAB_NEVER;
    if (_i == 1) {
        sim_kill(&s->members[3]); /* so that the next leader must wait instead */
    }
    uint64_t delay_us = time_write(&s->members[1]);
    REQUIRE(s, delay_us > 1400 * MS && delay_us < 2050 * MS);
    REQUIRE(s, time_write(&s->members[1]) < 20 * MS);
    assert_ok(sim_hand_over(&s->members[1], 1));
    await(s);
    REQUIRE(s, time_write(&s->members[1]) < 20 * MS);
    scenario_end(s);
}

TEST(a_holder_whose_disk_stalls_is_not_renewed)
{
    sim *s = begin_with_holder(1);
    s->members[1].server.stalled_until_us = ZAB_NEVER;
    REQUIRE(s, time_write(&s->members[2]) < 2600 * MS);
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, time_write(&s->members[2]) < 20 * MS);
    scenario_end(s);
}

static bool third_is_settling(sim *s)
{
    return s->members[3].broadcast->core.config.stage == ZAB_STAGE_SETTLING;
}

TEST(a_change_that_is_cut_from_the_log_is_undone)
{
    sim *s = scenario_begin((sim_config){.observers = 1});
    assert_ok(sim_change(&s->members[3], SET(1, 2, 3), SET(1, 2, 3)));
    REQUIRE(s, sim_run_until(s, third_is_settling, 100 * MS));
    sim_cut(s, 3, 0, true);
    sim_kill(&s->members[1]); /* so that the record, which is on its way, reaches no voter */
    sim_kill(&s->members[2]);
    sim_start_all(s);
    sim_run(s, 3 * SECONDS);
    sim_kill(&s->members[3]); /* or it would ask again */
    sim_cut(s, 3, 0, false);
    sim_start(&s->members[3]);
    scenario_settle(s);
    EXPECT(s, "syncs m3 by TRUNC");
    REQUIRE(s, s->members[3].broadcast->core.config.stage == ZAB_STAGE_STABLE);
    scenario_end(s);
}

/* Member 3 is still storing its promise to member 2, and speaks for it, when that hands over. */
TEST(a_second_hand_over_overrules_the_first)
{
    sim *s = scenario_begin((sim_config){0});
    sim_run(s, SECONDS);
    sim_set_flush_time(&s->members[3], 40 * MS);
    for (uint32_t successor = 2; successor >= 1; successor--) {
        assert_ok(sim_hand_over(&s->members[1], successor));
        await(s);
        REQUIRE(s, sim_leader(s) == &s->members[successor]);
    }
    scenario_end(s);
}
