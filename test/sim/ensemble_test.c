/* Elections, partitions, restarts and repair, as scripts. The monitor checks the invariants
 * throughout, so a lost or repeated write fails any of them. */
#include "test/sim/scenario.h"

TEST(three_members_found_an_ensemble_and_replicate)
{
    sim *s = scenario_begin((sim_config){0});
    EXPECT(s, "m3 leading epoch 1", "following m3 in epoch 1", "following m3 in epoch 1");
    for (uint32_t id = 1; id <= 3; id++) {
        scenario_write(&s->members[id], 5);
    }
    scenario_settle(s);
    REQUIRE(s, s->members[1].broadcast->context.applied == zab_zxid_of(1, 15));
    scenario_end(s);
}

TEST_EACH(every_size_commits_with_a_bare_quorum, 1, ZAB_VOTERS_MAX + 1)
{
    uint32_t voters = (uint32_t)_i;
    sim *s = scenario_begin((sim_config){.voters = voters, .observers = 2});
    for (uint32_t id = voters / 2 + 2; id <= voters; id++) {
        sim_kill(&s->members[id]);
    }
    scenario_write(&s->members[voters + 1], 3);
    REQUIRE(s, s->members[voters + 1].status.role == ZAB_OBSERVING);
    sim_kill(&s->members[1]);
    scenario_submit(&s->members[voters + 1], 1);
    sim_run(s, 10 * SECONDS);
    REQUIRE(s, s->acknowledged == 3 && sim_leader(s) == NULL); /* observers make no quorum */
    scenario_end(s);
}

TEST(founding_waits_for_every_voter_and_says_which)
{
    sim *s = sim_new((sim_config){0});
    sim_start(&s->members[1]);
    sim_start(&s->members[3]);
    sim_run(s, 10 * SECONDS);
    EXPECT(s, "logs: no data yet", "voters absent or recovering: 2\n");
    REQUIRE(s, sim_leader(s) == NULL);
    sim_start(&s->members[2]);
    scenario_settle(s);
    scenario_end(s);
}

/* Member 1 never hears member 2, so it keeps its mark. */
TEST(a_founder_does_not_wait_for_ever_for_a_marked_member)
{
    sim *s = sim_new((sim_config){.voters = 5});
    sim_cut(s, 1, 2, true);
    sim_start_all(s);
    scenario_write(&s->members[1], 1);
    sim_cut(s, 1, 2, false);
    scenario_settle(s);
    scenario_end(s);
}

TEST(a_majority_founds_when_told_to)
{
    sim *s = sim_new((sim_config){.found_with_majority = true});
    sim_start(&s->members[1]);
    sim_start(&s->members[2]);
    scenario_write(&s->members[1], 3);
    sim_start(&s->members[3]);
    scenario_settle(s);
    EXPECT(s, "m2 leading epoch 1", "m3 following m2 in epoch 1");
    scenario_end(s);
}

TEST_EACH(a_killed_leader_is_replaced_without_waiting_for_a_time_out, 0, 20)
{
    sim *s = scenario_begin((sim_config){.seed = (uint64_t)_i});
    scenario_submit(&s->members[1], 10);
    sim_run(s, 100 * (uint64_t)_i); /* so that the kill meets them at each stage */
    sim_kill(&s->members[3]);
    sim_run(s, 20 * MS);
    EXPECT(s, "m3 is killed", "leading epoch 2");
    REQUIRE(s, s->acknowledged == 10);
    scenario_end(s);
}

TEST(a_frozen_leader_is_replaced_after_the_time_out)
{
    sim *s = scenario_begin((sim_config){0});
    s->members[3].server.paused_until_us = s->world.now_us + 5 * SECONDS;
    sim_run(s, 1100 * MS);
    EXPECT(s, "m2 leading epoch 2");
    sim_run(s, 4 * SECONDS);
    scenario_settle(s);
    EXPECT(s, "m3 looking", "m3 following m2 in epoch 2");
    scenario_end(s);
}

TEST(a_leader_whose_disk_stalls_steps_down)
{
    sim *s = scenario_begin((sim_config){0});
    s->members[3].server.stalled_until_us = ZAB_NEVER;
    scenario_write(&s->members[1], 1);
    sim_run(s, 3 * SECONDS);
    EXPECT(s, "m3 looking", "m2 leading epoch 2");
    scenario_write(&s->members[1], 1);
    scenario_end(s);
}

/* It has nothing to write, but cannot read what the follower that it needs has missed. */
TEST(a_leader_whose_disk_stalls_on_a_read_steps_down)
{
    sim *s = scenario_begin((sim_config){0});
    sim_kill(&s->members[1]);
    scenario_write(&s->members[2], 3);
    sim_kill(&s->members[3]);
    sim_start(&s->members[3]);
    scenario_settle(s);
    sim_run(s, SECONDS);
    sim_member *leader = sim_leader(s);
    zab_tail_truncate(&leader->broadcast->tail, 0);
    leader->server.stalled_until_us = ZAB_NEVER;
    sim_start(&s->members[1]);
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, sim_leader(s) != leader && s->members[1].status.role == ZAB_FOLLOWING);
    scenario_end(s);
}

TEST(a_partitioned_leader_yields_and_its_writes_apply_after_the_heal)
{
    sim *s = scenario_begin((sim_config){0});
    sim_cut(s, 3, 0, true);
    scenario_submit(&s->members[3], 4);
    scenario_write(&s->members[1], 2);
    sim_run(s, SECONDS);
    REQUIRE(s, s->acknowledged == 2 && s->members[3].status.role == ZAB_LOOKING);
    sim_cut(s, 3, 0, false);
    sim_run(s, SECONDS);
    EXPECT(s, "m2 leading epoch 2", "m2 syncs m3 by TRUNC", "m3 following m2 in epoch 2");
    REQUIRE(s, s->acknowledged == 6);
    scenario_end(s);
}

TEST_EACH(a_member_that_was_cut_off_unseats_nobody, 0, 2)
{
    sim *s = scenario_begin((sim_config){0});
    sim_cut(s, 1, _i == 0 ? 0 : 3, true); /* from all, or from the leader alone */
    sim_run(s, 20 * SECONDS);
    sim_cut(s, 1, 0, false);
    scenario_settle(s);
    scenario_reject(s, "epoch 2");
    scenario_end(s);
}

TEST(the_only_member_that_reaches_a_quorum_leads)
{
    sim *s = scenario_begin((sim_config){.voters = 5});
    for (uint32_t a = 2; a <= 5; a++) {
        for (uint32_t b = 2; b < a; b++) {
            sim_cut(s, a, b, true);
        }
    }
    sim_run(s, 3 * SECONDS);
    EXPECT(s, "m1 leading epoch 2");
    scenario_write(&s->members[4], 1);
    scenario_end(s);
}

TEST_EACH(all_members_restart_after_a_power_loss, 0, 2)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = _i == 0 ? 0 : 2000});
    scenario_write(&s->members[1], 50);
    for (uint32_t id = 1; id <= 3; id++) {
        sim_lose_power(&s->members[id]);
    }
    sim_start_all(s);
    scenario_settle(s);
    for (uint32_t id = 1; id <= 3; id++) {
        REQUIRE(s, s->members[id].seen.entry == zab_zxid_of(1, 50));
    }
    scenario_end(s);
}

TEST(a_short_absence_is_made_up_by_diff_and_a_long_one_by_snap)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = 4000});
    sim_kill(&s->members[1]);
    scenario_write(&s->members[2], 5);
    sim_start(&s->members[1]);
    scenario_settle(s);
    EXPECT(s, "m1 is killed", "m3 syncs m1 by DIFF", "m1 following");
    sim_kill(&s->members[1]);
    scenario_write(&s->members[2], 100);
    sim_start(&s->members[1]);
    scenario_settle(s);
    EXPECT(s, "m1 is killed", "m3 syncs m1 by SNAP", "m1 following");
    scenario_end(s);
}

TEST(a_follower_that_cannot_catch_up_pins_the_log_within_a_bound)
{
    sim *s = scenario_begin(
        (sim_config){.snapshot_bytes = 4 << 20, .payload_max = 1 << 20, .segment_bytes = 1 << 20});
    s->members[1].server.stalled_until_us = ZAB_NEVER;
    scenario_write(&s->members[3], 90);
    REQUIRE(s, s->members[3].broadcast->core.history.base > zab_zxid_of(1, 50));
    s->members[1].server.stalled_until_us = 0;
    scenario_settle(s);
    EXPECT(s, "m3 syncs m1 by SNAP");
    scenario_end(s);
}

/* Members 2 and 3 hold writes that 1 missed. All stop, 2's disk is harmed, and 3 comes back last.
 */
TEST_EACH(a_damaged_member_loses_nothing_and_repairs_itself, 0, ZAB_SIM_REMOVE + 2)
{
    sim *s = scenario_begin((sim_config){0});
    sim_member *b = &s->members[2];
    sim_kill(&s->members[1]);
    scenario_write(b, 40);
    sim_run(s, SECONDS);
    sim_kill(&s->members[3]);
    sim_kill(b);
    if (_i > ZAB_SIM_REMOVE) {
        sim_wipe(b);
    } else {
        const uint64_t among_the_writes = 20 * b->server.disk->block_bytes;
        REQUIRE(s, zab_sim_disk_damage_at(b->server.disk, (zab_sim_damage)_i,
                                          "zab-log.0000000000000001", among_the_writes));
        sim_mark_hurt(b);
    }
    sim_start(&s->members[1]);
    sim_start(b);
    sim_run(s, 20 * SECONDS);
    EXPECT(s, _i > ZAB_SIM_REMOVE ? "m2 logs: no data yet" : "m2 logs: waiting for a");
    REQUIRE(s, sim_leader(s) == NULL);
    sim_start(&s->members[3]);
    scenario_settle(s);
    EXPECT(s, "m2 counts in quorums");
    sim_kill(&s->members[3]);
    REQUIRE(s, b->seen.entry == zab_zxid_of(1, 40));
    scenario_write(b, 1);
    scenario_end(s);
}

TEST(an_emptied_member_votes_only_after_hearing_every_voter)
{
    sim *s = scenario_begin((sim_config){.voters = 5});
    sim_kill(&s->members[2]);
    sim_wipe(&s->members[1]);
    sim_start(&s->members[1]);
    scenario_write(&s->members[1], 1);
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, s->members[1].hurt);
    sim_start(&s->members[2]);
    scenario_settle(s);
    scenario_end(s);
}

/* Members 4 and 5 still believe in epoch 1 when the others have moved on. Member 1 is then emptied,
 * and must not help those two to a quorum. */
TEST(an_emptied_member_does_not_revive_a_deposed_leader)
{
    sim *s = scenario_begin((sim_config){.voters = 5, .timeout_ms = 10000});
    for (uint32_t near = 1; near <= 3; near++) {
        for (uint32_t far = 4; far <= 5; far++) {
            sim_cut(s, near, far, true);
            zab_sim_net_block(s->world.net, far, near, false);
            zab_sim_net_break(s->world.net, near, far);
        }
    }
    scenario_write(&s->members[1], 1);
    sim_wipe(&s->members[1]);
    for (uint32_t id = 2; id <= 5; id++) {
        sim_cut(s, 1, id, id <= 3);
    }
    sim_start(&s->members[1]);
    sim_run(s, 100 * MS);
    EXPECT(s, "leading epoch 2", "m1 following m5 in epoch 1");
    scenario_submit(&s->members[5], 1);
    sim_run(s, SECONDS);
    REQUIRE(s, s->acknowledged == 1);
    sim_cut(s, 1, 0, false);
    sim_run(s, SECONDS);
    scenario_end(s);
}

TEST(a_sole_voter_refuses_a_damaged_folder)
{
    sim *s = scenario_begin((sim_config){.voters = 1});
    sim_member *m = &s->members[1];
    scenario_write(m, 40);
    sim_run(s, SECONDS);
    REQUIRE(s, sim_damage(m, ZAB_SIM_ZERO_BLOCK, "zab-log"));
    sim_kill(m);
    REQUIRE(s, !sim_start(m));
    EXPECT(s, "m1 cannot start", "log", "no other voter has a copy");
    scenario_end(s);
}

TEST(a_folder_from_another_ensemble_neither_merges_nor_is_overwritten)
{
    sim *s = scenario_begin((sim_config){0});
    sim *other = scenario_begin((sim_config){.seed = 2});
    scenario_write(&other->members[1], 9);
    scenario_write(&s->members[1], 3);
    sim_run(other, SECONDS);
    sim_member *stray = &s->members[1];
    sim_kill(stray);
    sim_kill(&other->members[1]);
    zab_sim_disk *own_disk = stray->server.disk;
    stray->server.disk = other->members[1].server.disk;
    stray->unmonitored = true;
    sim_start(stray);
    sim_run(s, 5 * SECONDS);
    EXPECT(s, "logs: ignoring member 1: its data belongs to another ensemble");
    scenario_write(&s->members[2], 1);
    sim_kill(&s->members[3]);
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, sim_leader(s) == NULL && stray->broadcast->core.history.last == zab_zxid_of(1, 9));
    sim_kill(stray);
    stray->server.disk = own_disk;
    scenario_end(s);
    scenario_end(other);
}

TEST(founders_must_agree_on_the_list_and_then_the_stored_one_rules)
{
    sim *s = sim_new((sim_config){0});
    uint32_t voters = s->voters_now;
    s->voters_now = 1U << 1; /* the others are observers */
    sim_start(&s->members[2]);
    s->voters_now = voters;
    sim_start_all(s);
    sim_run(s, 5 * SECONDS);
    EXPECT(s, "logs: ignoring member 2: its list of members differs");
    REQUIRE(s, s->committed == 0);
    sim_kill(&s->members[2]);
    sim_start(&s->members[2]);
    scenario_settle(s);

    sim_kill(&s->members[1]);
    s->voters_now = 1U << 1 | 1U << 2;
    sim_cut(s, 3, 0, true);
    sim_kill(&s->members[2]);
    sim_start(&s->members[1]);
    EXPECT(s, "m1 logs: the stored members differ from those listed, and rule");
    sim_cut(s, 3, 0, false);
    scenario_write(&s->members[1], 1); /* with member 3, which its list denies a vote */
    scenario_end(s);
}

TEST(an_idle_ensemble_only_exchanges_heartbeats)
{
    sim *s = scenario_begin((sim_config){0});
    scenario_write(&s->members[1], 1);
    sim_run(s, 5 * SECONDS);
    uint64_t turns = s->turns;
    uint64_t flushes = s->members[1].server.disk->flushes;
    sim_run(s, 10 * SECONDS);
    /* In each second, each of three members sends five and gets ten. Each also measures its disk
     * once, which takes two turns and writes nothing. */
    REQUIRE(s, s->turns - turns <= 10 * 3 * 15 + 9 + 3 * 2);
    REQUIRE(s, s->members[1].server.disk->flushes == flushes);
    scenario_end(s);
}
