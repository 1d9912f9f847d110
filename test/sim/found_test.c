/* Scripts for faults that random seeds reach too rarely, or that they once found. */
#include "test/sim/talker.h"
#include "tree/replica/replica.h"

enum { SEED_HASH = 42 };

static bool second_has_left_the_joint_stage(sim *s)
{
    const zab_core *core = &s->members[2].broadcast->core;
    return core->config.stage == ZAB_STAGE_SETTLING && core->log.commit >= core->config.since;
}

/* The leaver may be the only one that knows of a promise which the wiped member has forgotten. */
TEST(a_wiped_member_must_hear_a_voter_that_is_leaving)
{
    sim *s = scenario_begin((sim_config){.voters = 4});
    sim_member *wiped = &s->members[2];
    sim_kill(&s->members[1]);
    assert_ok(sim_change(&s->members[4], SET(2, 3, 4), SET(2, 3, 4)));
    REQUIRE(s, sim_run_until(s, second_has_left_the_joint_stage, SECONDS));
    sim_wipe(wiped);
    sim_start(wiped);
    sim_run(s, 500 * MS);
    REQUIRE(s, second_has_left_the_joint_stage(s));
    REQUIRE(s, wiped->hurt);
    sim_start(&s->members[1]);
    sim_run(s, 2 * SECONDS);
    REQUIRE(s, !wiped->hurt);
    scenario_end(s);
}

static void store(zab_storage *files, zab_storage_request request)
{
    files->submit(files->self, &request);
    while (files->next(files->self) == NULL) {
        zab_file_storage_run(files, ZAB_LANE_LOG);
        zab_file_storage_run(files, ZAB_LANE_SNAPSHOT);
    }
    assert_ok(request.error);
}

static int skip_record(void *arg, const zab_record *record)
{
    (void)arg, (void)record;
    return ZAB_OK;
}

static void give_seed(sim_member *m)
{
    zab_storage files;
    zab_reason why;
    zab_zxid zxid = zab_zxid_of(7, 9);
    zab_sink skip = {skip_record, NULL};
    uint8_t state[sizeof(uint64_t)];
    zab_store_u64(state, SEED_HASH);
    zab_file_storage_options options = {.size = sizeof options, .env = &m->server.env, .id = m->id};
    assert_ok(zab_file_storage_open_on(&options, zab_sim_disk_seam(m->server.disk), &files, &why));
    assert_ok(files.load(files.self, skip, skip, &(zab_stored){0}, &why));
    store(&files, (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_WRITE,
                                        .first = true,
                                        .zxid = zxid,
                                        .bytes = {(const uint8_t[]){1, ZAB_RECORD_SEED}, 2}});
    store(&files, (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_WRITE,
                                        .zxid = zxid,
                                        .bytes = {state, sizeof state}});
    store(&files, (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_INSTALL, .zxid = zxid});
    files.close(files.self);
}

static bool others_know_of_the_seed(sim *s)
{
    return s->members[2].broadcast->core.state.recovering == 0 &&
           s->members[3].broadcast->core.state.recovering == 0;
}

TEST(founders_wait_for_the_member_that_has_the_seed)
{
    sim *s = sim_new((sim_config){0});
    give_seed(&s->members[1]);
    for (uint32_t id = 1; id <= s->count; id++) {
        s->members[id].unmonitored = true; /* the monitor knows no seeds */
    }
    sim_start_all(s);
    REQUIRE(s, sim_run_until(s, others_know_of_the_seed, SECONDS));
    sim_kill(&s->members[1]);
    sim_run(s, 10 * SECONDS);
    REQUIRE(s, sim_leader(s) == NULL);
    REQUIRE(s, s->members[3].broadcast->core.phase == ZAB_PHASE_LOOKING);
    sim_start(&s->members[1]);
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, sim_leader(s) == &s->members[1]);
    for (uint32_t id = 1; id <= s->count; id++) {
        REQUIRE(s, s->config.workload->digest(&s->members[id]) == SEED_HASH);
    }
    scenario_end(s);
}

/* The snapshot already holds the second write, which the read between the two must not show. */
TEST(a_read_between_two_writes_that_a_snapshot_covers_fails)
{
    sim *s = scenario_begin(
        (sim_config){.workload = &sim_clients, .snapshot_bytes = 256, .segment_bytes = 1024});
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){.type = ZAB_CREATE, .path = "/x"});
    zab_sim_net_block(s->world.net, 3, 1, true);
    ask(&a, (zab_op){.type = ZAB_SET_DATA, .path = "/x", .data = "first"});
    ask(&a, (zab_op){.type = ZAB_GET_DATA, .path = "/x"});
    call(&a, (zab_op){.type = ZAB_SET_DATA, .path = "/x", .data = "second"});
    zab_sim_net_break(s->world.net, 3, 1);
    scenario_write(&s->members[3], 150);
    sim_cut(s, 1, 3, false);
    scenario_settle(s);
    EXPECT(s, "m3 syncs m1 by SNAP", "a gets ZAB_EUNKNOWN", "a gets ZAB_EUNAVAILABLE",
           "a gets ZAB_EUNKNOWN");
    call(&a, (zab_op){.type = ZAB_GET_DATA, .path = "/x"});
    EXPECT(s, "a gets ZAB_OK second");
    scenario_end(s);
}

/* A renewal takes four messages. Each answer is still good when it comes, but not until the next.
 */
TEST(a_session_whose_answers_come_too_late_to_trust_ends)
{
    enum { TIMEOUT_MS = 4000, DELAY_MS = 575 };
    sim *s = scenario_begin((sim_config){
        .workload = &sim_clients, .timeout_ms = 10000, .session_timeout_ms = TIMEOUT_MS});
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){.type = ZAB_CREATE, .flags = ZAB_EPHEMERAL, .path = "/x"});
    zab_sim_net_set_delays(s->world.net, (zab_sim_delays){.message_min_us = MS * DELAY_MS});
    sim_run(s, MS * TIMEOUT_MS);
    EXPECT(s, "a hears in doubt");
    sim_run(s, 2 * MS * TIMEOUT_MS);
    REQUIRE(s, !exists(&s->members[3], "/x"));
    scenario_end(s);
}

/* The member reaches each goal, but always late, so its holders are in doubt most of the time. */
TEST(a_member_that_always_trails_lets_its_sessions_go)
{
    enum { TIMEOUT_MS = 1600 };
    sim *s = scenario_begin((sim_config){
        .workload = &sim_clients, .session_timeout_ms = TIMEOUT_MS, .segment_bytes = 16 << 20});
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){.type = ZAB_CREATE, .flags = ZAB_EPHEMERAL, .path = "/x"});
    sim_set_flush_time(&s->members[1], 1150 * MS);
    for (int i = 0; i < 120; i++) {
        scenario_submit(&s->members[3], 1);
        sim_run(s, 100 * MS);
    }
    EXPECT(s, "a hears in doubt");
    REQUIRE(s, !exists(&s->members[3], "/x"));
    scenario_end(s);
}

/* The followers commit the epoch, and so renew, a flush before the new leader takes office. */
TEST(a_renewal_that_comes_before_the_leader_is_ready_goes_again_soon)
{
    sim *s = scenario_begin(
        (sim_config){.workload = &sim_clients, .voters = 5, .session_timeout_ms = 8000});
    talker a;
    zab_session_info info;
    open_talker(&a, &s->members[1], "a", NULL);
    sim_run(s, SECONDS);
    sim_set_flush_time(&s->members[4], 40 * MS);
    sim_kill(&s->members[5]);
    uint64_t killed_us = s->world.now_us;
    sim_run(s, 400 * MS);
    EXPECT(s, "m1 following m4", "m4 leading");
    zab_session_get_info(a.session, &info);
    REQUIRE(s, info.held_until_us + (s->world.now_us - killed_us) > info.now_us + 7200 * MS);
    scenario_end(s);
}

TEST(nobody_founds_beside_a_damaged_observer_until_it_is_emptied)
{
    sim *s = sim_new((sim_config){.observers = 1});
    sim_member *observer = &s->members[4];
    sim_start(observer);
    sim_run(s, SECONDS);
    sim_kill(observer);
    REQUIRE(s, sim_damage(observer, ZAB_SIM_ZERO_BLOCK, "zab-log"));
    sim_start(observer);
    sim_start(&s->members[1]);
    sim_start(&s->members[2]);
    sim_run(s, SECONDS);
    sim_start(&s->members[3]);
    sim_run(s, 10 * SECONDS);
    REQUIRE(s, sim_leader(s) == NULL);
    sim_wipe(observer);
    sim_start(observer);
    scenario_settle(s);
    scenario_end(s);
}

/* A leader logs a batch that is sent again only if it has forgotten the first. Version 1 always
 * did. */
TEST(a_batch_that_is_logged_twice_applies_once)
{
    sim *s = scenario_begin((sim_config){0});
    zab_core *leader = &s->members[3].broadcast->core;
    for (uint32_t id = 2; id <= 3; id++) {
        sim_set_flush_time(&s->members[id], 800 * MS);
    }
    scenario_submit(&s->members[1], 1);
    sim_run(s, 50 * MS);
    zab_core_peer(leader, 1)->logged = (zab_origin){0};
    sim_shape_link(s, 1, 3, (zab_sim_shape){.reset_every_us = 100 * MS});
    sim_run(s, 500 * MS);
    sim_shape_link(s, 1, 3, (zab_sim_shape){0});
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, leader->history.last == zab_zxid_of(1, 2) && s->acknowledged == 1);
    scenario_end(s);
}

static bool third_stands(sim *s)
{
    return s->members[3].broadcast->core.phase == ZAB_PHASE_CANDIDATE;
}

/* Its adverts take longer than a promise does, so the others answer each of its candidacies when it
 * is already at the next. */
TEST(a_candidate_on_a_thin_link_that_has_had_to_start_again_is_elected)
{
    sim *s = scenario_begin((sim_config){0});
    zab_core *core = &s->members[3].broadcast->core;
    sim_shape_link(s, 3, 0, (zab_sim_shape){.bytes_per_s = 4000});
    core->settings.counter_max = 2; /* which ends its epoch */
    scenario_submit(&s->members[3], 3);
    REQUIRE(s, sim_run_until(s, third_stands, 5 * SECONDS));
    core->settings.counter_max = UINT32_MAX;
    zab_core_peer(core, 1)->advert.accepted_epoch = core->state.accepted_epoch + 1;
    zab_driver_step(s->members[3].broadcast, &(zab_input){.type = ZAB_IN_TICK});
    zab_broadcast_wake(s->members[3].broadcast);
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, sim_leader(s) != NULL && sim_leader(s)->status.epoch < 8);
    scenario_end(s);
}

static bool first_has_reached_a_goal_late(sim *s)
{
    return s->members[1].tree->lease.trailed_before_us > 2 * SECONDS;
}

/* As a member on a thin link does, again and again, when the leader purges what it still needs. */
TEST(a_member_that_trails_and_then_loses_its_leader_lets_its_sessions_go)
{
    sim *s = scenario_begin((sim_config){.workload = &sim_clients, .session_timeout_ms = 4000});
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){.type = ZAB_CREATE, .flags = ZAB_EPHEMERAL, .path = "/x"});
    sim_run(s, SECONDS);
    sim_set_apply_time(&s->members[1], 100 * MS);
    scenario_submit(&s->members[3], 35);
    REQUIRE(s, sim_run_until(s, first_has_reached_a_goal_late, 10 * SECONDS));
    sim_set_apply_time(&s->members[1], 0);
    sim_cut(s, 1, 0, true);
    sim_run(s, 2800 * MS);
    sim_cut(s, 1, 0, false);
    sim_run(s, 4 * SECONDS);
    EXPECT(s, "a hears in doubt");
    REQUIRE(s, !exists(&s->members[3], "/x"));
    scenario_end(s);
}
