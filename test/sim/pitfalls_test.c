/* Ways in which ZAB has gone wrong before. The numbers are ZooKeeper's bug reports. Where the fault
 * needs a crash or a broken link at just the wrong step, the script tries every step. */
#include "test/sim/scenario.h"

typedef enum lag { BEHIND, DIVERGED, FAR_BEHIND } lag;

/* Member 3 is down and needs a DIFF, a TRUNC or a SNAP; member 2 leads. */
static sim *leave_3_behind(lag how, uint64_t seed)
{
    sim *s =
        scenario_begin((sim_config){.seed = seed, .snapshot_bytes = how == FAR_BEHIND ? 1000 : 0});
    scenario_write(&s->members[1], 3);
    scenario_settle(s);
    sim_cut(s, 3, 0, true);
    scenario_submit(&s->members[3], how == DIVERGED ? 2 : 0);
    sim_run(s, 100 * MS);
    sim_kill(&s->members[3]);
    scenario_write(&s->members[1], how == FAR_BEHIND ? 40 : 6);
    sim_cut(s, 3, 0, false);
    return s;
}

static bool member_3_follows(sim *s)
{
    return s->members[3].status.role == ZAB_FOLLOWING;
}

static bool member_3_follows_or_died(sim *s)
{
    return member_3_follows(s) || s->members[3].broadcast == NULL;
}

/* All lose power, and the leader stays down. What was acknowledged must still be there. */
static void go_on_without_2(sim *s)
{
    zab_zxid last = sim_last_entry(s);
    for (uint32_t id = 1; id <= 3; id++) {
        sim_lose_power(&s->members[id]);
    }
    sim_start(&s->members[1]);
    sim_start(&s->members[3]);
    scenario_write(&s->members[3], 1);
    REQUIRE(s, s->members[3].seen.entry > last);
    scenario_end(s);
}

/* 3911, 4646, 4643, 4785: history before the epoch. 3642: a snapshot on disk before it is adopted.
 * 335, 2307: a promise on disk before it is made. */
TEST_EACH(a_follower_loses_power_at_each_disk_operation_of_its_sync, 0, 3)
{
    bool died = true;
    uint64_t step = 0;
    for (; died; step++) {
        sim *s = leave_3_behind((lag)_i, step);
        sim_start(&s->members[3]);
        zab_sim_disk_die_after(s->members[3].server.disk, step);
        REQUIRE(s, sim_run_until(s, member_3_follows_or_died, 10 * SECONDS));
        died = !member_3_follows(s);
        if (!died) {
            const char *near_sync = _i == BEHIND ? "DIFF" : "TRUNC";
            EXPECT(s, "m3 is killed", _i == BEHIND || _i == DIVERGED ? near_sync : "SNAP");
        }
        go_on_without_2(s);
    }
    ck_assert_uint_gt(step, 4);
}

static bool member_3_has_chosen(sim *s)
{
    return s->members[3].broadcast->core.leader != NULL;
}

/* 2355, 5094: the position moves only with stored data, so a broken sync leaves no hole. */
TEST_EACH(the_link_breaks_at_each_step_of_a_sync, 0, 3)
{
    bool followed = false;
    for (uint64_t step = 0; !followed; step++) {
        sim *s = leave_3_behind((lag)_i, 0);
        sim_start(&s->members[3]);
        REQUIRE(s, sim_run_until(s, member_3_has_chosen, 10 * SECONDS));
        followed = sim_run_until(s, member_3_follows, step * 100);
        zab_sim_net_break(s->world.net, 2, 3);
        scenario_settle(s);
        go_on_without_2(s);
    }
}

/* 790, 335: a leader that dies before a quorum has its epoch leaves nothing that misleads. */
TEST_EACH(a_new_leader_dies_at_each_disk_operation, 0, 20)
{
    sim *s = scenario_begin((sim_config){.seed = (uint64_t)_i});
    scenario_write(&s->members[1], 3);
    scenario_settle(s);
    sim_run(s, SECONDS);
    sim_kill(&s->members[3]);
    zab_sim_disk_die_after(s->members[2].server.disk, (uint64_t)_i);
    scenario_submit(&s->members[1], 3);
    sim_run(s, 10 * MS);
    sim_lose_power(&s->members[2]);
    sim_start(&s->members[3]);
    scenario_write(&s->members[1], 1);
    REQUIRE(s, s->acknowledged == 7);
    sim_start(&s->members[2]);
    scenario_settle(s);
    scenario_end(s);
}

/* 2845, 1154, 1549: a record that was never committed is not replayed, saved or kept. */
TEST(an_orphan_stays_dead_through_restarts)
{
    sim *s = leave_3_behind(DIVERGED, 0);
    sim_member *m = &s->members[3];
    s->config.snapshot_bytes = 1;
    sim_cut(s, 3, 0, true);
    sim_start(m);
    sim_run(s, SECONDS);
    REQUIRE(s, m->broadcast->core.history.last == zab_zxid_of(1, 5));
    REQUIRE(s, m->broadcast->saver.saved[0] == zab_zxid_of(1, 3));
    sim_cut(s, 3, 0, false);
    scenario_settle(s);
    EXPECT(s, "m2 syncs m3 by TRUNC");
    go_on_without_2(s);
}

static bool member_3_has_promised(sim *s)
{
    return s->members[3].broadcast->core.phase == ZAB_PHASE_PROMISED;
}

/* The log is read for the machine while a TRUNC waits behind another write. What the read finds
 * past the commit point must not be applied once the commit point has moved on. */
TEST(a_read_that_overtakes_a_trunc_brings_back_no_orphan)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = 1});
    sim_member *m = &s->members[3];
    scenario_write(m, 1);
    sim_run(s, 300 * MS);
    zab_sim_net_block(s->world.net, 1, 3, true);
    zab_sim_net_block(s->world.net, 2, 3, true);
    scenario_submit(m, 1); /* reaches the others, and commits in the next epoch */
    sim_run(s, 10 * MS);
    sim_cut(s, 3, 0, true);
    scenario_submit(m, 1); /* the orphan */
    sim_run(s, 10 * MS);
    sim_kill(m);
    sim_run(s, 2 * SECONDS);
    sim_cut(s, 3, 0, false);
    sim_start(m);
    REQUIRE(s, sim_run_until(s, member_3_has_promised, SECONDS));
    sim_kill(m);
    sim_run(s, 100 * MS);
    sim_start(m);
    m->server.lane_us[ZAB_LANE_LOG] = s->world.now_us + 30 * MS; /* the seal is slow */
    scenario_settle(s);
    EXPECT(s, "m2 syncs m3 by TRUNC", "m3 following");
    scenario_end(s);
}

/* 4712: appends that are still queued must land before the follower reports its position. */
TEST(a_follower_drains_its_storage_before_it_promises)
{
    sim *s = scenario_begin((sim_config){0});
    s->members[1].server.stalled_until_us = s->world.now_us + 500 * MS;
    scenario_write(&s->members[2], 3);
    sim_kill(&s->members[3]);
    sim_run(s, 400 * MS);
    REQUIRE(s, sim_leader(s) == NULL);
    scenario_write(&s->members[1], 1);
    scenario_end(s);
}

/* 4394, 4685, 3023: proposals and commits that cross the sync are neither missed nor out of turn.
 */
TEST_EACH(a_follower_joins_under_load, 0, 3)
{
    sim *s = leave_3_behind((lag)_i, 0);
    zab_zxid missed = sim_last_entry(s);
    sim_start(&s->members[3]);
    while (!sim_run_until(s, member_3_follows, 150)) {
        REQUIRE(s, s->world.now_us < 20 * SECONDS);
        scenario_submit(&s->members[1 + s->turns % 2], 1);
    }
    REQUIRE(s, s->members[3].broadcast->context.applied >= missed);
    scenario_settle(s);
    scenario_end(s);
}

/* 2418, 2574, 4925: wherever a follower stands against the purged log it gets all that it lacks,
 * and can then lead and pass it on. */
TEST_EACH(a_follower_returns_at_each_distance_and_then_feeds_another, 0, 40)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = 1500, .segment_bytes = 1024});
    sim_kill(&s->members[1]);
    scenario_write(&s->members[3], (uint32_t)_i);
    sim_start(&s->members[1]);
    scenario_settle(s);
    sim_kill(&s->members[2]);
    scenario_write(&s->members[3], 5);
    sim_kill(&s->members[3]);
    sim_start(&s->members[2]);
    scenario_settle(s);
    EXPECT(s, "m1 leading epoch 2");
    REQUIRE(s, s->members[2].seen.entry == zab_zxid_of(1, (uint32_t)_i + 5));
    scenario_end(s);
}

/* 4882, 2247: a failed append stops the member, leader or follower, before it applies the record.
 */
TEST_EACH(a_failed_append_halts_the_member, 0, 2)
{
    sim *s = scenario_begin((sim_config){0});
    sim_member *m = &s->members[_i == 0 ? 1 : 3];
    sim_run(s, SECONDS);
    m->may_halt = true;
    zab_sim_disk_fail_after(m->server.disk, 1);
    scenario_write(&s->members[2], 2);
    EXPECT(s, "halted: storage failed", "Input/output error");
    REQUIRE(s, m->seen.entry == 0 && sim_leader(s) != m);
    sim_kill(m);
    sim_start(m);
    scenario_settle(s);
    scenario_end(s);
}

static bool member_3_receives(sim *s)
{
    return s->members[3].broadcast->core.phase == ZAB_PHASE_RECEIVING;
}

/* 2201 */
TEST(a_follower_that_freezes_in_a_snap_delays_no_write)
{
    sim *s = leave_3_behind(FAR_BEHIND, 0);
    sim_start(&s->members[3]);
    REQUIRE(s, sim_run_until(s, member_3_receives, SECONDS));
    s->members[3].server.paused_until_us = s->world.now_us + 3 * SECONDS;
    uint64_t start_us = s->world.now_us;
    scenario_write(&s->members[1], 20);
    REQUIRE(s, s->world.now_us - start_us < 100 * MS);
    scenario_settle(s);
    scenario_end(s);
}

static void note_zxid(void *arg, int error, zab_zxid zxid)
{
    *(zab_zxid *)arg = error == ZAB_OK ? zxid : 0;
}

/* 1675 */
TEST(a_deposed_leader_passes_no_barrier)
{
    sim *s = scenario_begin((sim_config){0});
    sim_member *old = &s->members[3];
    zab_sim_net_block(s->world.net, 1, 3, true); /* it hears of no broken link */
    zab_sim_net_block(s->world.net, 2, 3, true);
    zab_sim_net_break(s->world.net, 1, 3);
    zab_sim_net_break(s->world.net, 2, 3);
    scenario_write(&s->members[1], 1);
    REQUIRE(s, old->status.role == ZAB_LEADING);
    zab_zxid passed = 0;
    assert_ok(zab_broadcast_barrier(old->broadcast, note_zxid, &passed));
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, passed == 0);
    sim_cut(s, 3, 0, false);
    sim_run(s, SECONDS);
    REQUIRE(s, passed == zab_zxid_of(2, 1));
    scenario_end(s);
}

/* 1277 */
TEST_EACH(a_new_epoch_starts_before_the_counter_runs_out, 0, 2)
{
    sim *s = scenario_begin((sim_config){.voters = _i == 0 ? 1 : 3, .counter_max = 10});
    scenario_write(&s->members[1], 25);
    REQUIRE(s, sim_last_entry(s) == zab_zxid_of(3, 5));
    scenario_end(s);
}
