/* Sessions, watches and the election recipe on an ensemble, as scripts. Each member also runs the
 * random workload's own sessions, whose checks hold throughout. */
#include "test/sim/clients.h"
#include "test/sim/talker.h"

enum { TIMEOUT_MS = 6000 }; /* the simulator's default */

static sim *begin(uint64_t snapshot_bytes)
{
    return scenario_begin((sim_config){.workload = &sim_clients, .snapshot_bytes = snapshot_bytes});
}

TEST(sessions_watches_and_open_writes_survive_the_leader)
{
    sim *s = begin(0);
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, "/x", .data = "old"});
    call(&a, (zab_op){ZAB_GET_DATA, 0, "/x", .watch = say_event});
    ask(&a, (zab_op){ZAB_SET_DATA, 0, "/x", .data = "new"});
    ask(&a, (zab_op){ZAB_GET_DATA, .path = "/x"});
    sim_kill(&s->members[3]);
    sim_run(s, 20 * SECONDS);
    EXPECT(s, "m3 is killed");
    scenario_reject(s, "a hears in doubt");
    EXPECT(s, "leading epoch 2", "a hears changed /x", "a gets ZAB_OK \n", "a gets ZAB_OK new");
    REQUIRE(s, exists(&s->members[2], "/x"));
    scenario_end(s);
}

TEST(an_event_comes_before_the_read_that_shows_its_change)
{
    sim *s = begin(0);
    talker writer;
    talker watcher;
    open_talker(&writer, &s->members[1], "writer", NULL);
    open_talker(&watcher, &s->members[2], "watcher", NULL);
    call(&writer, (zab_op){ZAB_CREATE, 0, "/x", .data = "old"});
    call(&watcher, (zab_op){ZAB_ADD_WATCH, 0, "/x", .watch = say_event});
    ask(&writer, (zab_op){ZAB_SET_DATA, 0, "/x", .data = "new"});
    for (int i = 0; i < 100; i++) {
        ask(&watcher, (zab_op){ZAB_GET_DATA, .path = "/x"});
        sim_run(s, 50);
    }
    const char *trace = sim_trace(s);
    REQUIRE(s, strstr(trace, "watcher hears changed") < strstr(trace, "watcher gets ZAB_OK new"));
    EXPECT(s, "watcher gets ZAB_OK old", "watcher hears changed /x");
    scenario_reject(s, "watcher gets ZAB_OK old");
    scenario_end(s);
}

/* Also ZooKeeper's 1208: an ephemeral whose creation is ordered after the expiry is refused. */
TEST_EACH(a_partitioned_session_doubts_before_it_expires, 0, 2)
{
    sim *s = begin(0);
    uint32_t id = _i == 0 ? 1 : 3; /* a follower, or the leader */
    talker a;
    talker b;
    open_talker(&a, &s->members[id], "a", NULL);
    open_talker(&b, &s->members[2], "b", NULL);
    call(&a, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x"});
    call(&b, (zab_op){ZAB_EXISTS, 0, "/x", .watch = say_event});
    sim_cut(s, id, 0, true);
    ask(&a, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/late"});
    sim_run(s, 10 * SECONDS);
    EXPECT(s, "is cut from all", "a hears in doubt", "a gets ZAB_EUNKNOWN", "b hears deleted /x");
    assert_error(zab_submit(a.session, &(zab_op){.type = ZAB_SYNC}, NULL, NULL), ZAB_EUNAVAILABLE);
    sim_cut(s, id, 0, false);
    sim_run(s, 3 * SECONDS);
    EXPECT(s, "a hears expired", "a hears connected");
    REQUIRE(s, !exists(&s->members[2], "/late"));
    scenario_end(s);
}

TEST(a_session_outlasts_an_outage_longer_than_its_time_out)
{
    sim *s = begin(0);
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x"});
    sim_kill(&s->members[2]);
    sim_kill(&s->members[3]);
    sim_run(s, 60 * SECONDS);
    sim_start(&s->members[2]);
    sim_run(s, 20 * SECONDS);
    EXPECT(s, "a hears in doubt", "a hears connected");
    REQUIRE(s, exists(&s->members[2], "/x"));
    scenario_end(s);
}

TEST(a_move_fences_the_earlier_member_and_needs_the_password)
{
    sim *s = begin(0);
    talker first;
    talker thief;
    talker second;
    zab_client client = {0};
    zab_session_info info;
    open_talker(&first, &s->members[1], "first", &client);
    call(&first, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, "/x", .data = "kept"});
    zab_session_get_info(first.session, &info);
    client.id = info.id;
    open_talker(&thief, &s->members[2], "thief", &client);
    call(&first, (zab_op){ZAB_GET_DATA, .path = "/x"});
    EXPECT(s, "thief hears expired", "first gets ZAB_OK kept");

    sim_cut(s, 1, 0, true);
    ask(&first, (zab_op){ZAB_SET_DATA, 0, "/x", .data = "stale"});
    memcpy(client.password, info.password, sizeof client.password);
    open_talker(&second, &s->members[2], "second", &client);
    sim_cut(s, 1, 0, false);
    sim_run(s, SECONDS);
    call(&second, (zab_op){ZAB_GET_DATA, .path = "/x"});
    EXPECT(s, "second hears connected", "first gets ZAB_EMOVED", "second gets ZAB_OK kept");
    sim_run(s, TIMEOUT_MS * MS);
    REQUIRE(s, exists(&s->members[3], "/x"));
    sim_run(s, SECONDS);
    REQUIRE(s, !exists(&s->members[3], "/x"));
    scenario_end(s);
}

/* Either its member goes, or the others do for less time than makes the member's lease lapse. */
TEST_EACH(a_client_has_a_whole_time_out_to_come_back_after_a_failure, 0, 16)
{
    sim *s = begin(0);
    talker a;
    open_talker(&a, &s->members[1], "a", &(zab_client){0});
    sim_run(s, 100 * MS * (uint64_t)(_i / 2));
    call(&a, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x"});
    if (_i % 2 == 0) {
        sim_kill(&s->members[1]);
    } else {
        sim_kill(&s->members[2]);
        sim_kill(&s->members[3]);
        sim_run(s, 3 * SECONDS);
        sim_start_all(s);
    }
    sim_run(s, (TIMEOUT_MS - 10) * MS);
    REQUIRE(s, exists(&s->members[2], "/x"));
    sim_run(s, SECONDS);
    REQUIRE(s, !exists(&s->members[2], "/x"));
    scenario_end(s);
}

TEST_EACH(slips_that_would_pass_in_silence_are_refused, 0, 3)
{
    static const zab_op slips[] = {
        {ZAB_SET_DATA, .path = "/x", .version = 7},
        {ZAB_DELETE, ZAB_IF_VERSION, "/x", .czxid = 7},
        {ZAB_ADD_WATCH, ZAB_RECURSIVE, "/x/", .watch = say_event},
    };
    sim *s = begin(0);
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    assert_error(zab_submit(a.session, &slips[_i], NULL, NULL), ZAB_EINVAL);
    scenario_end(s);
}

TEST(a_snap_tells_watchers_of_the_gap)
{
    sim *s = begin(1000);
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){ZAB_ADD_WATCH, ZAB_RECURSIVE, "/", .watch = say_event});
    sim_cut(s, 1, 0, true);
    sim_run(s, 1100 * MS);
    scenario_write(&s->members[2], 100);
    sim_cut(s, 1, 0, false);
    scenario_settle(s);
    call(&a, (zab_op){ZAB_CREATE, .path = "/y"});
    EXPECT(s, "syncs m1 by SNAP", "a hears gap /", "a hears created /y");
    scenario_end(s);
}

/* ZooKeeper's 4306: the close names the session, not its ephemerals, so their number is no limit.
 */
TEST(a_session_ends_with_more_ephemerals_than_a_record_could_name)
{
    static char path[60000] = "/";
    memset(path + 1, 'e', sizeof path - 2);
    sim *s = scenario_begin((sim_config){.workload = &sim_clients, .segment_bytes = 1 << 20});
    talker a;
    zab_tree_counts before;
    zab_tree_counts after;
    open_talker(&a, &s->members[1], "a", NULL);
    zab_tree_count(s->members[2].tree, &before);
    for (size_t named = 0; named <= ZAB_RECORD_MAX; named += sizeof path) {
        call(&a, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, .path = path});
    }
    scenario_reject(s, "a gets ZAB_E");
    call(&a, (zab_op){.type = ZAB_END});
    sim_kill(&s->members[2]);
    sim_start(&s->members[2]);
    sim_run(s, 20 * SECONDS);
    zab_tree_count(s->members[2].tree, &after);
    REQUIRE(s, after.ephemerals == before.ephemerals);
    scenario_end(s);
}

static void note_ephemerals(void *arg, const zab_result *result)
{
    talker *t = arg;
    REQUIRE(t->member->sim, result->error == ZAB_OK && !exists(t->member, "/many/0000029999"));
    t->session = NULL;
}

TEST_EACH(an_end_in_slices_completes_after_the_last_whoever_leads, 0, 2)
{
    static zab_op creates[30000];
    for (size_t i = 0; i < ZAB_COUNT_OF(creates); i++) {
        creates[i] = (zab_op){ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, .path = "/many/"};
    }
    sim *s = scenario_begin((sim_config){.workload = &sim_clients, .segment_bytes = 1 << 20});
    talker a;
    open_talker(&a, &s->members[1], "a", NULL);
    call(&a, (zab_op){ZAB_CREATE, .path = "/many"});
    call(&a, (zab_op){ZAB_MULTI, .ops = creates, .op_count = ZAB_COUNT_OF(creates)});
    sim_run(s, 2 * SECONDS);
    assert_ok(zab_submit(a.session, &(zab_op){.type = ZAB_END}, note_ephemerals, &a));
    for (int i = 0; i < 100000 && exists(&s->members[3], "/many/0000000000"); i++) {
        sim_run(s, 20);
    }
    REQUIRE(s, !exists(&s->members[3], "/many/0000000000") &&
                   exists(&s->members[3], "/many/0000029999"));
    if (_i == 1) {
        sim_kill(&s->members[3]);
        sim_start(&s->members[3]);
    }
    sim_run(s, 20 * SECONDS);
    REQUIRE(s, a.session == NULL && !exists(&s->members[3], "/many/0000029999"));
    scenario_end(s);
}

TEST(a_frozen_holders_grant_runs_out_before_a_successor_wins)
{
    sim *s = begin(0);
    sim_run(s, SECONDS);
    sim_member *frozen = claims_leader(s);
    REQUIRE(s, frozen != NULL);
    EXPECT(s, "wins the election");
    frozen->server.paused_until_us = s->world.now_us + 15 * SECONDS;
    sim_run(s, 10 * SECONDS);
    EXPECT(s, "wins the election");
    sim_member *successor = claims_leader(s);
    REQUIRE(s, successor != NULL && successor != frozen);
    sim_run(s, 10 * SECONDS);
    EXPECT(s, "loses the election's grant", "has expired", "is connected");
    REQUIRE(s, claims_leader(s) == successor && sim_clients.unsettled(s) == NULL);
    scenario_end(s);
}
