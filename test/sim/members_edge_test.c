/* Foundings, changes of members and read leases, where a crash or an old list meets them. */
#include "test/sim/scenario.h"

#include "zab/driver/format.h"

#define CORE(id) (&s->members[id].broadcast->core)

static bool has_leader(sim *s)
{
    return sim_leader(s) != NULL;
}

static void change(sim *s, uint32_t on, uint32_t members)
{
    assert_ok(sim_change(&s->members[on], members, members));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
}

/* Starts a member with the list that its host had at the founding. */
static void start_with_list(sim *s, uint32_t id, uint32_t list)
{
    sim before = *s;
    s->members_now = s->voters_now = list;
    memset(s->electorates, 0, sizeof s->electorates);
    sim_start(&s->members[id]);
    s->members_now = before.members_now;
    s->voters_now = before.voters_now;
    memcpy(s->electorates, before.electorates, sizeof s->electorates);
}

static bool second_has_sync(sim *s)
{
    return CORE(2)->phase == ZAB_PHASE_FOLLOWER;
}

TEST(first_leader_dies_between_sync_and_first_record)
{
    for (uint64_t seed = 1; seed < 50; seed++) {
        sim *s = sim_new((sim_config){.seed = seed});
        sim_start_all(s);
        REQUIRE(s, sim_run_until(s, second_has_sync, 10 * SECONDS));
        if (CORE(2)->history.last == 0 && CORE(1)->history.last == 0) {
            sim_cut(s, 3, 0, true);
            sim_lose_power(&s->members[3]);
            bool led = sim_run_until(s, has_leader, 5 * SECONDS);
            sim_kill(&s->members[2]);
            REQUIRE(s, sim_start(&s->members[2]) && led);
        }
        scenario_end(s);
    }
}

static bool first_is_joint(sim *s)
{
    return CORE(1)->config.stage >= ZAB_STAGE_JOINT;
}

TEST(joiner_crashes_before_its_mark_is_off_its_disk)
{
    for (uint64_t seed = 1; seed < 20; seed++) {
        sim *s = scenario_begin(
            (sim_config){.seed = seed, .voters = 1, .spares = 1, .disk_max_us = 5 * MS});
        scenario_write(&s->members[1], 3);
        assert_ok(sim_change(&s->members[1], SET(1, 2), SET(1, 2)));
        REQUIRE(s, sim_run_until(s, first_is_joint, 10 * SECONDS));
        sim_kill(&s->members[2]);
        sim_start(&s->members[2]);
        sim_run(s, 120 * SECONDS);
        REQUIRE(s, has_leader(s));
        scenario_end(s);
    }
}

TEST_EACH(a_change_that_cannot_succeed_ends_under_load, 0, 2)
{
    sim *s = scenario_begin((sim_config){.voters = 5, .spares = 1});
    sim_kill(&s->members[1]);
    sim_wipe(&s->members[2]);
    sim_start(&s->members[2]);
    sim_run(s, 2 * SECONDS);
    assert_ok(sim_change(&s->members[3], SET(2, 3, 4, 5, 6), SET(2, 3, 4, 5, 6)));
    for (int i = 0; i < 12000 && s->change_requests > 0; i++) {
        scenario_submit(&s->members[5], (uint32_t)_i);
        sim_run(s, 3 * MS + sim_below(s, 4 * MS));
    }
    REQUIRE(s, s->change_requests == 0);
    scenario_end(s);
}

static void store(zab_storage *files, zab_storage_request request)
{
    files->submit(files->self, &request);
    while (files->next(files->self) == NULL) {
        for (int lane = 0; lane < ZAB_LANES; lane++) {
            if (zab_file_storage_runnable(files, (zab_lane)lane)) {
                zab_file_storage_run(files, (zab_lane)lane);
            }
        }
    }
    assert_ok(request.error);
}

static int ignore(void *arg, const zab_record *record)
{
    (void)arg;
    (void)record;
    return ZAB_OK;
}

static void seed_member(sim_member *m, zab_zxid zxid, uint64_t hash)
{
    zab_storage files;
    zab_reason why;
    uint8_t piece[8];
    zab_store_u64(piece, hash);
    zab_file_storage_options options = {.size = sizeof options, .env = &m->server.env, .id = m->id};
    assert_ok(zab_file_storage_open_on(&options, zab_sim_disk_seam(m->server.disk), &files, &why));
    assert_ok(files.load(files.self, (zab_sink){ignore, NULL}, (zab_sink){ignore, NULL},
                         &(zab_stored){0}, &why));
    store(&files, (zab_storage_request){ZAB_STORE_SNAPSHOT_WRITE, true, zxid,
                                        .bytes = {(const uint8_t[]){1, ZAB_RECORD_SEED}, 2}});
    store(&files, (zab_storage_request){ZAB_STORE_SNAPSHOT_WRITE, false, zxid,
                                        .bytes = {piece, sizeof piece}});
    store(&files, (zab_storage_request){ZAB_STORE_SNAPSHOT_INSTALL, .zxid = zxid});
    files.close(files.self);
}

/* With 1 the seed is from elsewhere, and lies above the ensemble's zxids. */
TEST_EACH(a_seeded_member_beside_old_ones_catches_up, 0, 2)
{
    sim *s = scenario_begin((sim_config){0});
    sim_member *m = &s->members[1];
    scenario_write(m, 5);
    scenario_settle(s);
    uint64_t hash = s->config.workload->digest(m);
    sim_wipe(m);
    seed_member(m, s->committed + (_i == 1 ? 100000 : 0), hash);
    sim_start(m);
    m->seen.durable = 0; /* the monitor knows no seeds */
    scenario_write(&s->members[2], 5);
    scenario_settle(s);
    scenario_end(s);
}

/* To the simulator, a start that is refused is a failure. */
static void end_refused(sim *s, const char *reason)
{
    zab_reason why;
    ck_assert(!sim_free(s, &why));
    ck_assert_msg(strstr(why.text, reason) != NULL, "%s", why.text);
}

TEST(a_seed_on_an_observer_is_refused)
{
    sim *s = sim_new((sim_config){.observers = 1});
    sim_wipe(&s->members[4]);
    seed_member(&s->members[4], zab_zxid_of(7, 9), 42);
    sim_start(&s->members[4]);
    end_refused(s, "this member has a seed");
}

TEST(a_list_that_could_found_a_second_ensemble_is_refused)
{
    sim *s = scenario_begin((sim_config){.voters = 1, .spares = 2});
    change(s, 1, SET(1, 2, 3));
    EXPECT(s, "m1 logs: the ensemble has outgrown");
    scenario_write(&s->members[1], 3);
    sim_kill(&s->members[1]);
    start_with_list(s, 1, SET(1));
    end_refused(s, "outgrown this member's list");
}

TEST(a_member_that_missed_a_shrinking_starts_with_the_new_list)
{
    sim *s = scenario_begin((sim_config){0});
    sim_kill(&s->members[1]);
    assert_ok(sim_change(&s->members[3], SET(1, 2, 3), SET(3)));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
    REQUIRE(s, sim_start(&s->members[1]));
    scenario_settle(s);
    scenario_end(s);
}

static bool first_is_settling(sim *s)
{
    return CORE(1)->config.stage == ZAB_STAGE_SETTLING &&
           CORE(1)->log.durable >= CORE(1)->config.since;
}

TEST(a_list_is_not_outgrown_before_the_change_is_committed)
{
    sim *s = scenario_begin((sim_config){.voters = 1, .spares = 1, .disk_max_us = 5 * MS});
    assert_ok(sim_change(&s->members[1], SET(1, 2), SET(1, 2)));
    REQUIRE(s, sim_run_until(s, first_is_settling, 10 * SECONDS));
    sim_kill(&s->members[1]);
    start_with_list(s, 1, SET(1));
    scenario_settle(s);
    scenario_end(s);
}

TEST(a_hand_over_waits_for_a_member_that_is_just_coming_back)
{
    sim *s = scenario_begin((sim_config){0});
    sim_kill(&s->members[2]);
    sim_run(s, SECONDS);
    assert_ok(sim_hand_over(&s->members[1], 2));
    sim_run(s, 100 * MS);
    sim_start(&s->members[2]);
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
    EXPECT(s, "m1 its hand-over ends with ZAB_OK");
    scenario_end(s);
}

TEST_EACH(a_change_may_move_only_a_minority, 0, 2)
{
    sim *s = scenario_begin((sim_config){0});
    static zab_membership wanted;
    zab_broadcast *broadcast = s->members[1].broadcast;
    zab_broadcast_members(broadcast, &wanted);
    zab_zxid version = wanted.version;
    for (int i = 0; i <= _i; i++) {
        memcpy(wanted.members[i].address, "elsewhere", sizeof "elsewhere");
    }
    assert_ok(zab_broadcast_change(broadcast, wanted.members, wanted.count, 0, NULL, NULL, NULL));
    sim_run(s, SECONDS);
    REQUIRE(s, (CORE(1)->config.version == version) == (_i == 1));
    REQUIRE(s, zab_config_find(&CORE(1)->config, 3)->in[ZAB_NEW].pin == ZAB_PIN_NONE);
    scenario_end(s);
}

TEST(a_founder_that_lost_its_log_finds_a_later_member_that_leads)
{
    sim *s = scenario_begin((sim_config){.spares = 2});
    change(s, 1, SET(1, 2, 3, 4, 5));
    assert_ok(sim_hand_over(&s->members[1], 5));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
    scenario_settle(s);
    sim_wipe(&s->members[1]);
    start_with_list(s, 1, SET(1, 2, 3));
    scenario_settle(s);
    scenario_end(s);
}

static bool first_is_at_the_founding(sim *s)
{
    return CORE(1)->log.configs.size > 0 && CORE(1)->voter_count == 1;
}

TEST(a_member_that_catches_up_through_its_time_alone_founds_nothing)
{
    sim *s = scenario_begin((sim_config){.voters = 1, .spares = 2});
    scenario_write(&s->members[1], 200);
    change(s, 1, SET(1, 2, 3));
    sim_wipe(&s->members[1]);
    sim_start(&s->members[1]);
    REQUIRE(s, sim_run_until(s, first_is_at_the_founding, 10 * SECONDS));
    sim_cut(s, 1, 0, true);
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, CORE(1)->voter_count == 1 && CORE(1)->state.recovering != 0);
    sim_cut(s, 1, 0, false);
    scenario_settle(s);
    scenario_end(s);
}

/* The leader wakes to a proposal of the leaver's, and in the same step stops waiting for it. */
TEST(a_leaver_may_be_dropped_in_the_step_that_logs_its_proposal)
{
    sim *s = scenario_begin((sim_config){.voters = 1, .observers = 1});
    sim_set_flush_time(&s->members[2], ZAB_NEVER);
    assert_ok(sim_change(&s->members[1], SET(1), SET(1)));
    sim_run(s, 10 * MS);
    for (int i = 0; i < 100 && zab_core_peer(CORE(1), 2) != NULL; i++) {
        s->members[1].server.paused_until_us = s->world.now_us + 150 * MS;
        scenario_submit(&s->members[2], 1);
        sim_run(s, 150 * MS + 1);
    }
    REQUIRE(s, zab_core_peer(CORE(1), 2) == NULL);
    scenario_write(&s->members[1], 1);
    scenario_end(s);
}

static bool second_is_joint(sim *s)
{
    return CORE(2)->config.stage == ZAB_STAGE_JOINT;
}

TEST(a_leaver_that_comes_back_helps_to_end_a_joint_stage)
{
    sim *s = scenario_begin((sim_config){.spares = 1});
    sim_kill(&s->members[1]);
    scenario_settle(s);
    assert_ok(sim_change(&s->members[2], SET(2, 3, 4), SET(2, 3, 4)));
    REQUIRE(s, sim_run_until(s, second_is_joint, 10 * SECONDS));
    sim_cut(s, 2, 3, true);
    scenario_submit(&s->members[3], 1);
    sim_run(s, 20 * MS);
    sim_kill(&s->members[3]);
    start_with_list(s, 1, SET(1, 2, 3));
    REQUIRE(s, sim_run_until(s, has_leader, 120 * SECONDS));
    scenario_end(s);
}

/* The leader's thread stops between reading the clock and taking its link events. */
static uint64_t clock_read_before_pause;

static uint64_t pausing_clock(void *arg)
{
    uint64_t now_us = clock_read_before_pause != 0 ? clock_read_before_pause : sim_clock_us(arg);
    clock_read_before_pause = 0;
    return now_us;
}

TEST(a_pause_inside_the_leaders_turn_does_not_shorten_a_lease)
{
    sim *s = sim_new((sim_config){.observers = 1});
    for (uint32_t id = 1; id <= s->count; id++) {
        s->config.lease_ms = id == 4 ? 400 : 0;
        s->members[id].wants_lease = true;
        sim_start(&s->members[id]);
    }
    sim_run(s, 4 * SECONDS);
    sim_member *leader = sim_leader(s);
    sim_run(s, CORE(4)->lease.due_us - sim_clock_us(&s->members[4]) + 5 * MS);
    uint64_t read_us = sim_clock_us(leader);
    leader->server.paused_until_us = s->world.now_us + 100 * MS;
    sim_run(s, 99 * MS);
    leader->broadcast->env.now_us = pausing_clock;
    clock_read_before_pause = read_us;
    sim_run(s, 10 * MS);
    sim_cut(s, 4, 0, true);
    scenario_write(&s->members[1], 1);
    scenario_end(s);
}

/* The holder is an observer, or the leader. */
TEST_EACH(a_lease_that_is_given_up_delays_no_write, 0, 2)
{
    sim *s = sim_new((sim_config){.observers = 1});
    sim_member *holder = &s->members[4 - _i];
    for (uint32_t id = 1; id <= s->count; id++) {
        s->config.lease_ms = id == holder->id ? 10000 : 0;
        s->members[id].wants_lease = true;
        sim_start(&s->members[id]);
    }
    sim_run(s, 11 * SECONDS);
    REQUIRE(s, zab_broadcast_is_current(holder->broadcast));
    zab_broadcast_end_lease(holder->broadcast);
    sim_run(s, 50 * MS);
    REQUIRE(s, !zab_broadcast_is_current(holder->broadcast));
    sim_kill(holder);
    uint64_t killed_us = s->world.now_us;
    scenario_write(&s->members[1], 1);
    REQUIRE(s, s->world.now_us < killed_us + SECONDS);
    scenario_end(s);
}

static void note_expiry(void *expired, const zab_event *event)
{
    *(bool *)expired |= event->type == ZAB_EVENT_EXPIRED;
}

TEST_EACH(a_dead_holder_costs_the_others_no_session, 0, 2)
{
    sim *s = sim_new((sim_config){.workload = &sim_clients, .observers = 1});
    for (uint32_t id = 1; id <= s->count; id++) {
        s->config.lease_ms = id == 4 ? (_i == 0 ? 2000 : 10000) : 0;
        s->members[id].wants_lease = true;
        sim_start(&s->members[id]);
    }
    sim_run(s, 11 * SECONDS);
    REQUIRE(s, zab_broadcast_is_current(s->members[4].broadcast));
    static bool expired;
    zab_session *session;
    zab_session_options options = {sizeof options, 6000, note_expiry, .arg = &expired};
    assert_ok(zab_tree_open_session(s->members[1].tree, &options, &session));
    sim_run(s, 50 * MS);
    sim_kill(&s->members[4]);
    scenario_submit(&s->members[2], 1);
    sim_run(s, 15 * SECONDS);
    REQUIRE(s, !expired);
    scenario_end(s);
}

TEST(a_leaver_is_listed_no_longer_than_its_read_lease_lasts)
{
    sim *s = sim_new((sim_config){.voters = 4, .timeout_ms = 100, .lease_ms = 4000});
    s->members[1].wants_lease = true;
    sim_start_all(s);
    scenario_settle(s);
    sim_run(s, 3 * SECONDS);
    const zab_config *config = &s->members[4].broadcast->core.config;
    assert_ok(sim_change(&s->members[4], SET(2, 3, 4), SET(2, 3, 4)));
    sim_run(s, 1500 * MS);
    REQUIRE(s, config->stage == ZAB_STAGE_STABLE && zab_config_find(config, 1) != NULL);
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, config->count == 3);
    scenario_end(s);
}
