/* Sessions on slow disks and bad links, and under clocks that differ. Member 3 leads at first. */
#include "test/sim/clients.h"
#include "test/sim/talker.h"

enum { TIMEOUT_MS = 4000 };

static const uint64_t TIMEOUT_US = TIMEOUT_MS * MS;

static sim *begin(uint32_t timeout_ms)
{
    sim *s = scenario_begin((sim_config){.workload = &sim_clients,
                                         .session_timeout_ms = timeout_ms,
                                         .snapshot_bytes = 1 << 30,
                                         .segment_bytes = 16 << 20});
    sim_run(s, SECONDS);
    return s;
}

static bool is_held(const talker *t)
{
    zab_session_info info;
    zab_session_get_info(t->session, &info);
    /* With less, the listener would not answer. */
    return info.held_until_us >= info.now_us + UINT64_C(2000) * info.timeout_ms / 3;
}

TEST_EACH(a_winner_whose_disk_hangs_is_succeeded_within_two_time_outs, 0, 5)
{
    sim *s = begin(TIMEOUT_MS);
    sim_member *winner = claims_leader(s);
    if (winner == sim_leader(s)) {
        assert_ok(sim_hand_over(winner, winner->id % 3 + 1));
    }
    sim_run(s, SECONDS + 100 * MS * (uint64_t)_i);
    sim_set_flush_time(winner, ZAB_NEVER);
    scenario_submit(sim_leader(s), 1);
    sim_run(s, 2 * TIMEOUT_US);
    REQUIRE(s, claims_leader(s) != NULL && claims_leader(s) != winner);
    EXPECT(s, "behind the leader, and is letting go of its sessions");
    scenario_end(s);
}

TEST_EACH(a_dead_client_is_gone_within_two_time_outs_whatever_its_member_does, 0, 5)
{
    static const zab_sim_shape shapes[] = {
        {.silent_us = 1500 * MS, .silent_every_us = 8 * SECONDS},
        {.silent_us = 3 * SECONDS, .silent_every_us = 4 * SECONDS},
        {.reset_every_us = 3 * SECONDS},
        {.bytes_per_s = 500}};
    sim *s = begin(TIMEOUT_MS);
    talker a;
    open_talker(&a, &s->members[1], "a", &(zab_client){0});
    call(&a, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x"});
    sim_run(s, SECONDS);
    ask(&a, (zab_op){.type = ZAB_PING});
    if ((size_t)_i < ZAB_COUNT_OF(shapes)) {
        sim_shape_link(s, 1, 3, shapes[_i]);
    } else {
        sim_set_flush_time(&s->members[1], ZAB_NEVER);
    }
    scenario_submit(&s->members[2], 1);
    sim_run(s, 2 * TIMEOUT_US);
    REQUIRE(s, !exists(&s->members[3], "/x"));
    scenario_end(s);
}

/* The reader asks every 100 ms, and must find its session held each time. */
static void read_throughout(talker *client, uint64_t duration_us, void (*load)(sim *))
{
    sim *s = client->member->sim;
    EXPECT(s, "reader hears connected");
    for (uint64_t end_us = s->world.now_us + duration_us; s->world.now_us < end_us;) {
        load(s);
        call(client, (zab_op){ZAB_EXISTS, .path = "/"});
        REQUIRE(s, is_held(client));
        scenario_reject(s, "in doubt");
        EXPECT(s, "reader gets ZAB_OK");
        sim_run(s, 50 * MS);
    }
}

static void write_a_little(sim *s)
{
    scenario_submit(&s->members[2], 1);
    scenario_submit(&s->members[3], 1);
}

/* All disks take 1 s or 3.9 s, or only the reader's takes 1 s. */
TEST_EACH(a_reader_waits_for_no_flush, 0, 3)
{
    sim *s = begin(TIMEOUT_MS);
    talker client;
    open_talker(&client, &s->members[1], "reader", &(zab_client){0});
    for (uint32_t id = 1; id <= (_i < 2 ? 3 : 1); id++) {
        sim_set_flush_time(&s->members[id], _i == 1 ? 3900 * MS : SECONDS);
    }
    read_throughout(&client, 30 * SECONDS, write_a_little);
    scenario_end(s);
}

static talker writer;

static void write_much(sim *s)
{
    static char value[1 << 20];
    (void)s;
    zab_op op = {ZAB_SET_DATA, .path = "/", .data = value, .size = sizeof value};
    (void)zab_submit(writer.session, &op, NULL, NULL);
}

/* All links take 1 MB/s, and the writer, here or at the leader, would send ten times that. */
TEST_EACH(a_reader_waits_for_little_of_the_data_on_a_link, 0, 2)
{
    sim *s = begin(TIMEOUT_MS);
    talker client;
    open_talker(&writer, &s->members[_i == 0 ? 1 : 3], "writer", NULL);
    open_talker(&client, &s->members[1], "reader", &(zab_client){0});
    sim_shape_link(s, 3, 0, (zab_sim_shape){.bytes_per_s = 1000000});
    zab_zxid before = s->committed;
    read_throughout(&client, 10 * SECONDS, write_much);
    REQUIRE(s, s->committed >= before + 4);
    scenario_end(s);
}

/* Returns how long the ephemeral of a silent client lasts while the leader's host writes more than
 * the links carry. */
static uint64_t outlast_flood(sim *s, size_t value_bytes, uint64_t limit_us)
{
    static char value[1 << 20];
    static talker dead; /* its session outlives this call */
    open_talker(&writer, &s->members[3], "writer", NULL);
    open_talker(&dead, &s->members[1], "dead", &(zab_client){0});
    call(&dead, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x"});
    sim_run(s, 2 * SECONDS);
    REQUIRE(s, exists(&s->members[3], "/x"));
    call(&dead, (zab_op){.type = ZAB_PING});
    sim_shape_link(s, 3, 0, (zab_sim_shape){.bytes_per_s = 1000000});
    uint64_t start_us = s->world.now_us;
    while (exists(&s->members[3], "/x") && s->world.now_us < start_us + limit_us &&
           !sim_failed(s)) {
        zab_op op = {ZAB_SET_DATA, .path = "/", .data = value, .size = value_bytes};
        (void)zab_submit(writer.session, &op, NULL, NULL);
        sim_run(s, 50 * MS);
    }
    return s->world.now_us - start_us;
}

TEST(an_expiry_waits_for_little_of_the_data_on_a_link)
{
    sim *s = begin(TIMEOUT_MS);
    REQUIRE(s, outlast_flood(s, 1 << 20, 60 * SECONDS) <= 2 * TIMEOUT_US);
    scenario_end(s);
}

/* A hand-over that ended early would elect the same member, and start every timer afresh. */
TEST(a_slow_leader_hands_over_though_its_links_are_full)
{
    sim *s = begin(30000);
    sim_set_flush_time(&s->members[3], 250 * MS);
    uint64_t lasted_us = outlast_flood(s, 100000, 200 * SECONDS);
    REQUIRE(s, lasted_us <= 60 * SECONDS && sim_count_leaders(s) <= 2);
    scenario_end(s);
}

static void take_ten_ms(void *arg, const zab_result *result)
{
    (void)result;
    sim_member *m = arg;
    zab_sim_schedule_lanes(&m->server);
    sim_run(m->sim, 10 * MS);
}

/* With and without a write behind the reads. */
TEST_EACH(slow_callbacks_of_reads_cause_no_election, 0, 2)
{
    sim *s = begin(30000);
    sim_member *leader = &s->members[3];
    talker a;
    open_talker(&a, leader, "a", NULL);
    for (int i = 0; i < 300; i++) {
        assert_ok(zab_submit(a.session, &(zab_op){ZAB_EXISTS, .path = "/"}, take_ten_ms, leader));
    }
    if (_i == 1) {
        ask(&a, (zab_op){ZAB_SET_DATA, .path = "/", .data = "x"});
    }
    sim_run(s, 10 * SECONDS);
    REQUIRE(s, sim_count_leaders(s) == 1);
    scenario_end(s);
}

TEST(a_silence_that_is_short_for_a_session_leaves_it_connected)
{
    sim *s = begin(30000);
    talker a;
    open_talker(&a, &s->members[1], "a", &(zab_client){0});
    for (int cut = 1; cut >= 0; cut--) {
        sim_cut(s, 1, 0, cut);
        sim_cut(s, 2, 0, cut);
        sim_run(s, 4 * SECONDS);
    }
    call(&a, (zab_op){.type = ZAB_PING});
    REQUIRE(s, is_held(&a));
    scenario_reject(s, "in doubt");
    scenario_end(s);
}

/* The client never hears the answer to its move, and goes on trusting what it was told before. */
TEST(a_move_to_a_shorter_time_out_breaks_no_promise)
{
    sim *s = begin(40000);
    talker first;
    talker second;
    zab_client client = {0};
    zab_session_info info;
    open_talker(&first, &s->members[1], "first", &client);
    call(&first, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x"});
    zab_session_get_info(first.session, &info);
    client.id = info.id;
    memcpy(client.password, info.password, sizeof client.password);
    s->members[2].session_timeout_ms = 6000;
    open_talker(&second, &s->members[2], "second", &client);
    sim_kill(&s->members[2]);
    sim_run(s, info.held_until_us - info.now_us);
    REQUIRE(s, exists(&s->members[3], "/x"));
    scenario_end(s);
}

/* The follower's clock is 90 s behind. Or it is ahead, and the follower then becomes the leader. */
TEST_EACH(a_ttl_runs_by_one_clock, 0, 2)
{
    sim *s = begin(TIMEOUT_MS);
    sim_member *leader = &s->members[3];
    talker a;
    zab_stat stat;
    zab_bytes value;
    sim_set_wall_offset(&s->members[1], _i == 0 ? -90000 : 90000);
    open_talker(&a, &s->members[1], "a", NULL);
    int64_t now_ms = leader->server.env.wall_ms(leader);
    call(&a, (zab_op){ZAB_CREATE, .path = "/x", .ttl_ms = 60000});
    REQUIRE(s, peek_znode(leader, "/x", &stat, &value));
    REQUIRE(s, stat.ctime_ms >= now_ms && stat.ctime_ms <= now_ms + 50);
    if (_i == 1) {
        assert_ok(sim_hand_over(leader, 1));
    }
    sim_run(s, 59 * SECONDS);
    REQUIRE(s, exists(leader, "/x"));
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, !exists(leader, "/x"));
    scenario_end(s);
}

/* Member 1's clock is ahead. It never restarts, but it applies the write while it catches up. */
TEST(a_ttl_holds_under_a_leader_that_caught_up_on_the_write)
{
    sim *s = begin(TIMEOUT_MS);
    sim_member *leader = &s->members[3];
    talker a;
    sim_set_wall_offset(&s->members[1], 90000);
    open_talker(&a, leader, "a", NULL);
    sim_cut(s, 1, 0, true);
    call(&a, (zab_op){ZAB_CREATE, .path = "/x", .ttl_ms = 60000});
    sim_run(s, 1500 * MS);
    sim_cut(s, 1, 0, false);
    scenario_settle(s);
    assert_ok(sim_hand_over(leader, 1));
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, exists(leader, "/x"));
    scenario_end(s);
}

/* A renewal waits behind a window of records on each of its hops. */
TEST(full_links_put_no_session_in_doubt_though_the_peers_time_out_is_long)
{
    sim *s = scenario_begin(
        (sim_config){.workload = &sim_clients, .timeout_ms = 20000, .session_timeout_ms = 1500});
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    for (uint32_t id = 1; id <= 3; id++) {
        sim_shape_link(s, id, 0, (zab_sim_shape){.bytes_per_s = 400000});
    }
    static const char value[4096];
    zab_op write = {.type = ZAB_SET_DATA, .path = "/", .data = value, .size = sizeof value};
    for (int i = 0; i < 1000; i++) {
        assert_ok(zab_submit(a.session, &write, NULL, NULL));
    }
    sim_run(s, 8 * SECONDS);
    scenario_reject(s, "in doubt");
    scenario_end(s);
}
