/* Disks, links and machines that are slow rather than dead, as scripts. Member 3 leads at first. */
#include "test/sim/scenario.h"

static void slow_all_disks(sim *s, uint64_t flush_us)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_set_flush_time(&s->members[id], flush_us);
    }
}

static uint64_t time_a_write(sim_member *m)
{
    uint64_t start_us = m->sim->world.now_us;
    scenario_write(m, 1);
    return m->sim->world.now_us - start_us;
}

/* Either all disks are slow, or only that of one survivor. */
TEST_EACH(slow_disks_elect_once_and_within_five_flushes, 0, 9)
{
    static const uint64_t flushes_us[] = {100 * MS, 750 * MS, 3900 * MS};
    uint64_t flush_us = flushes_us[_i / 3];
    sim *s = scenario_begin((sim_config){0});
    sim_run(s, SECONDS);
    if (_i % 3 == 0) {
        slow_all_disks(s, flush_us);
    } else {
        sim_set_flush_time(&s->members[_i % 3], flush_us);
    }
    sim_kill(&s->members[3]);
    REQUIRE(s, time_a_write(&s->members[1]) < 5 * flush_us + 50 * MS);
    scenario_write(&s->members[2], 5);
    REQUIRE(s, sim_count_leaders(s) == 2);
    scenario_end(s);
}

TEST_EACH(a_leader_stays_when_all_disks_slow_down_or_hang, 0, 10)
{
    sim *s = scenario_begin((sim_config){.seed = (uint64_t)_i, .segment_bytes = 1024});
    slow_all_disks(s, 3900 * MS);
    for (uint32_t i = 0; i < 20; i++) {
        scenario_write(&s->members[1 + i % 3], 1);
        sim_run(s, sim_below(s, 20 * SECONDS));
    }
    slow_all_disks(s, ZAB_NEVER);
    scenario_submit(&s->members[1], 1);
    sim_run(s, 60 * SECONDS);
    REQUIRE(s, sim_count_leaders(s) == 1 && sim_leader(s) != NULL);
    scenario_end(s);
}

/* After the kill no faster quorum exists, but member 2's last advert still tells of one. */
TEST_EACH(a_leader_stays_when_its_fast_quorum_loses_a_member, 0, 2)
{
    sim *s = scenario_begin((sim_config){.voters = 5});
    sim_run(s, SECONDS);
    for (uint32_t id = 3; id <= 4; id++) {
        sim_set_flush_time(&s->members[id], _i == 0 ? ZAB_NEVER : 5 * SECONDS);
    }
    scenario_submit(&s->members[5], 1);
    sim_run(s, 3 * SECONDS);
    sim_kill(&s->members[1]);
    sim_run(s, _i == 0 ? 60 * SECONDS : 100 * SECONDS);
    REQUIRE(s, sim_count_leaders(s) == 1 && sim_leader(s) != NULL);
    scenario_end(s);
}

TEST(a_leader_whose_disk_hangs_is_replaced_in_two_time_outs)
{
    sim *s = scenario_begin((sim_config){0});
    sim_set_flush_time(&s->members[3], ZAB_NEVER);
    scenario_write(&s->members[1], 1);
    sim_run(s, 2050 * MS);
    EXPECT(s, "m3 looking", "m2 leading epoch 2");
    scenario_end(s);
}

/* A promise takes two flushes, and the others wait for eight times as long as theirs took. */
TEST(a_candidate_whose_disk_hangs_is_passed_over_by_slow_voters)
{
    sim *s = scenario_begin((sim_config){.voters = 5});
    for (uint32_t id = 1; id <= 4; id++) {
        sim_set_flush_time(&s->members[id], id == 4 ? ZAB_NEVER : SECONDS);
    }
    sim_kill(&s->members[5]);
    REQUIRE(s, time_a_write(&s->members[1]) < (8 * 2 + 9) * SECONDS);
    EXPECT(s, "m3 leading epoch 3");
    scenario_end(s);
}

/* Keeps the member's outbox full, and returns the most that the leader had to flush. */
static uint64_t flood(sim_member *m, uint64_t duration_us)
{
    sim *s = m->sim;
    uint64_t most_bytes = 0;
    for (uint64_t end_us = s->world.now_us + duration_us;
         s->world.now_us < end_us && !sim_failed(s);) {
        scenario_submit(m, 4);
        sim_run(s, 20 * MS);
        most_bytes = zab_max(most_bytes, s->members[3].broadcast->core.log.backlog_bytes);
    }
    return most_bytes;
}

TEST(a_slow_leader_has_a_bounded_queue_and_hands_over)
{
    sim *s = scenario_begin((sim_config){.payload_max = 1 << 19, .segment_bytes = 16 << 20});
    sim_set_flush_time(&s->members[3], 250 * MS);
    REQUIRE(s, flood(&s->members[1], 4 * SECONDS) < (10 << 20) + ZAB_OPEN_BYTES_MAX);
    REQUIRE(s, sim_count_leaders(s) == 2 && sim_leader(s)->id != 3);
    EXPECT(s, "m3 logs: handing over to member");
    REQUIRE(s, time_a_write(&s->members[1]) < 100 * MS);
    scenario_end(s);
}

TEST(a_leader_stays_when_the_others_are_faster_only_for_a_moment)
{
    sim *s = scenario_begin((sim_config){0});
    sim_set_flush_time(&s->members[3], 100 * MS);
    for (int round = 0; round < 2; round++) {
        sim_set_flush_time(&s->members[1], 100 * MS);
        sim_set_flush_time(&s->members[2], 100 * MS);
        flood(&s->members[1], 4 * SECONDS);
        sim_set_flush_time(&s->members[1], 0);
        sim_set_flush_time(&s->members[2], 0);
        flood(&s->members[1], 700 * MS);
    }
    REQUIRE(s, sim_count_leaders(s) == 1);
    scenario_end(s);
}

/* One slow write is enough to tell. */
TEST_EACH(a_slow_member_loses_a_tie, 0, 4)
{
    sim *s = scenario_begin((sim_config){.voters = 5});
    sim_set_flush_time(&s->members[4], _i % 2 == 0 ? 500 * MS : 1900 * MS);
    scenario_write(&s->members[4], _i < 2 ? 6 : 1);
    sim_run(s, _i < 2 ? 0 : 10 * SECONDS);
    sim_kill(&s->members[5]);
    REQUIRE(s, time_a_write(&s->members[1]) < 50 * MS);
    EXPECT(s, "m3 leading epoch 2");
    scenario_end(s);
}

/* The link is silent, or is reset, several times in what a whole transfer takes. With the third
 * member down, each break also ends the leader's epoch. */
TEST_EACH(a_snapshot_goes_on_where_it_stopped, 0, 4)
{
    static const zab_sim_shape shapes[] = {
        {.bytes_per_s = 20000, .silent_us = 1200 * MS, .silent_every_us = 3 * SECONDS},
        {.bytes_per_s = 20000, .reset_every_us = 2 * SECONDS}};
    static char value[2000];
    sim *s = scenario_begin((sim_config){.workload = &sim_clients, .snapshot_bytes = 1000});
    sim_kill(&s->members[1]);
    zab_session *session;
    assert_ok(zab_tree_open_session(s->members[3].tree, NULL, &session));
    for (int i = 0; i < 300; i++) {
        zab_op op = {ZAB_CREATE, ZAB_SEQUENTIAL, "/n", value, .size = sizeof value};
        assert_ok(zab_submit(session, &op, NULL, NULL));
        sim_run(s, 20 * MS);
    }
    uint64_t transfer_us = 300 * sizeof value * SECONDS / shapes[0].bytes_per_s;
    if (_i >= 2) {
        sim_kill(&s->members[2]);
    }
    sim_shape_link(s, 1, 3, shapes[_i % 2]);
    sim_start(&s->members[1]);
    REQUIRE(s, sim_run_until(s, sim_converged, 3 * transfer_us));
    EXPECT(s, "m3 syncs m1 by SNAP", "m3 syncs m1 by SNAP", "m3 syncs m1 by SNAP");
    scenario_end(s);
}

TEST(a_link_that_keeps_breaking_does_not_fill_the_log_with_repeats)
{
    sim *s = scenario_begin((sim_config){.voters = 5});
    sim_member *leader = sim_leader(s);
    for (uint32_t id = 2; id <= 5; id++) {
        sim_set_flush_time(&s->members[id], ZAB_NEVER);
    }
    scenario_submit(&s->members[1], 3);
    sim_shape_link(s, 1, leader->id, (zab_sim_shape){.reset_every_us = 200 * MS});
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, leader->broadcast->core.history.last == zab_zxid_of(1, 3));
    scenario_end(s);
}

static void note_passing(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    assert_ok(error);
    *(bool *)arg = true;
}

/* The proposal goes in many fragments, which the barrier's request could pass. */
TEST(a_barrier_does_not_overtake_a_proposal_on_a_thin_link)
{
    sim *s = scenario_begin((sim_config){.payload_max = 1 << 20, .segment_bytes = 4 << 20});
    sim_shape_link(s, 1, 3, (zab_sim_shape){.bytes_per_s = 1 << 20});
    scenario_submit(&s->members[1], 3);
    bool passed = false;
    assert_ok(zab_broadcast_barrier(s->members[1].broadcast, note_passing, &passed));
    while (!passed) {
        sim_run(s, MS);
        REQUIRE(s, s->world.now_us < 20 * SECONDS);
    }
    REQUIRE(s, s->acknowledged == 3 && sim_count_leaders(s) == 1);
    scenario_end(s);
}

/* Snapshots must still be taken, though nearly every turn ends inside a batch. */
TEST_EACH(a_slow_machine_causes_no_election, 0, 2)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = 1000});
    for (uint32_t id = 1; id <= 3; id++) {
        sim_set_apply_time(&s->members[id], 10 * MS);
    }
    scenario_submit(&s->members[_i == 0 ? 1 : 3], 1000);
    sim_run(s, 10 * SECONDS);
    REQUIRE(s, s->members[3].broadcast->saver.saved[0] != 0);
    sim_run(s, 60 * SECONDS);
    REQUIRE(s, s->acknowledged == 1000 && sim_count_leaders(s) == 1);
    EXPECT(s, "its machine takes");
    scenario_reject(s, "looking");
    scenario_end(s);
}

TEST_EACH(members_may_differ_in_their_time_outs, 0, 6)
{
    sim *s = sim_new((sim_config){.timeout_ms = 10000});
    s->members[1 + _i % 3].timeout_ms = _i < 3 ? 1000 : 50;
    sim_start_all(s);
    scenario_settle(s);
    EXPECT(s, "following", "following");
    sim_run(s, 60 * SECONDS);
    scenario_reject(s, "looking");
    scenario_end(s);
}

/* The monitor fails the run if two members ever store different bytes for one zxid. */
TEST_EACH(a_flipped_bit_ends_the_link_and_the_write_goes_again, 0, 10)
{
    sim *s = scenario_begin((sim_config){.seed = (uint64_t)_i, .payload_max = 1000});
    sim_flip_bit(s, _i % 2 == 0 ? 1 : 3, _i % 2 == 0 ? 3 : 1, 200);
    scenario_write(&s->members[1], 10);
    scenario_settle(s);
    EXPECT(s, "a message was damaged on its way", "m1 following");
    scenario_end(s);
}

/* As if a copy of member 1 had run meanwhile: its batch is in the log, under another run. */
TEST(a_member_halts_if_another_process_has_proposed_under_its_id)
{
    sim *s = scenario_begin((sim_config){0});
    sim_member *m = &s->members[1];
    scenario_write(m, 1);
    zab_origin *origin = &m->broadcast->outbox.origin;
    zab_origin own = *origin;
    *origin = (zab_origin){.id = 1, .incarnation = ~own.incarnation};
    scenario_submit(m, 1);
    zab_broadcast_process(m->broadcast);
    *origin = own;
    sim_run(s, SECONDS);
    ck_assert_ptr_nonnull(strstr(s->failure.text, "another process has run as member 1"));
    sim_free(s, NULL);
}

TEST(a_slow_leader_hands_over_once_in_thirty_time_outs)
{
    sim *s = scenario_begin((sim_config){0});
    sim_set_flush_time(&s->members[3], 250 * MS);
    flood(&s->members[1], 4 * SECONDS);
    REQUIRE(s, sim_count_leaders(s) == 2);
    sim_run(s, 2 * SECONDS);
    assert_ok(sim_hand_over(&s->members[1], 3));
    flood(&s->members[1], 20 * SECONDS);
    REQUIRE(s, sim_leader(s) == &s->members[3]);
    flood(&s->members[1], 10 * SECONDS);
    REQUIRE(s, sim_count_leaders(s) == 4 && sim_leader(s) != &s->members[3]);
    scenario_end(s);
}

static void keep_rounds_going(sim *s, uint64_t duration_us)
{
    for (uint64_t end_us = s->world.now_us + duration_us; s->world.now_us < end_us;) {
        for (uint32_t id = 1; id <= s->count; id++) {
            scenario_submit(&s->members[id], 2);
        }
        sim_run(s, 250 * MS);
    }
}

/* With 1 it is the preferred member, and comes back ever more rarely. */
TEST_EACH(a_leader_on_a_thin_link_makes_way, 0, 2)
{
    sim *s =
        scenario_begin((sim_config){.workload = &sim_clients, .priorities = {[3] = (uint32_t)_i}});
    sim_shape_link(s, 3, 0, (zab_sim_shape){.bytes_per_s = 2000});
    keep_rounds_going(s, 12 * SECONDS);
    EXPECT(s, "its links to a quorum are far faster");
    keep_rounds_going(s, 60 * SECONDS);
    REQUIRE(s, sim_leader(s) != NULL && sim_leader(s)->id != 3 && s->established == 2);
    scenario_end(s);
}

/* An idle link answers a bare ping soon, however thin it is. The pings must become rare. */
TEST(a_leader_stays_if_all_links_are_thin)
{
    sim *s = scenario_begin((sim_config){.workload = &sim_clients});
    for (uint32_t id = 1; id <= 3; id++) {
        sim_shape_link(s, id, 0, (zab_sim_shape){.bytes_per_s = 8000});
    }
    scenario_submit(&s->members[3], 1000);
    keep_rounds_going(s, 15 * SECONDS);
    REQUIRE(s, s->members[3].broadcast->core.congestion.rest_timeouts >= 8 && s->established == 1);
    scenario_end(s);
}
