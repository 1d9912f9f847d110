/* Scripts for snapshots on a tight disk, and for reading a long log. */
#include "test/sim/disk_faults.h"
#include "test/sim/talker.h"

enum { WRITES = 300, NO_SNAPSHOTS = 1 << 30 };

static bool first_is_saving(sim *s)
{
    return s->members[1].broadcast->saver.stage != ZAB_SAVER_IDLE;
}

/* Returns an ensemble whose member 1 is down, with a long log and no snapshot. */
static sim *begin_with_long_log(void)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = NO_SNAPSHOTS, .segment_bytes = 4096});
    scenario_write(sim_leader(s), WRITES);
    sim_run(s, SECONDS);
    sim_stop(&s->members[1]);
    return s;
}

static void restart_with_room(sim_member *m, uint64_t free_bytes)
{
    zab_sim_disk *disk = m->server.disk;
    (void)zab_sim_disk_seam(disk).ops->remove(disk, "zab-reserve");
    zab_sim_disk_set_capacity(disk, zab_sim_disk_used_bytes(disk) + free_bytes);
    sim_start(m);
    m->broadcast->limits.slack_min_bytes = 2048;
    m->broadcast->limits.append_bytes = 512;
}

/* One from the start of the replay would take the room, and let nothing be purged. */
TEST(a_snapshot_that_is_to_make_room_waits_for_the_replay)
{
    sim *s = begin_with_long_log();
    sim_member *m = &s->members[1];
    restart_with_room(m, 8192);
    zab_zxid last = m->broadcast->core.history.last;
    REQUIRE(s, sim_run_until(s, first_is_saving, 10 * SECONDS));
    REQUIRE(s, m->broadcast->saver.zxid >= last);
    scenario_write(m, WRITES);
    scenario_end(s);
}

/* The room would do for the machine as it is, but not if the log that it has yet to apply grows it.
 */
TEST(a_member_that_replays_on_a_tight_disk_logs_nothing_until_it_has_made_room)
{
    sim *s = begin_with_long_log();
    sim_member *m = &s->members[1];
    scenario_write(sim_leader(s), 20);
    restart_with_room(m, 20000); /* about half of the log */
    zab_zxid last = m->broadcast->core.history.last;
    REQUIRE(s, sim_run_until(s, first_is_saving, 10 * SECONDS));
    REQUIRE(s, m->broadcast->core.log.durable <= last + 1);
    scenario_write(m, 1);
    scenario_end(s);
}

static zab_storage plain_storage;
static zab_storage_request *measurement;

static void submit_all_but_measurement(void *self, zab_storage_request *request)
{
    if (request->op == ZAB_STORE_RESERVE) {
        measurement = request;
    } else {
        plain_storage.submit(self, request);
    }
}

/* The first records might take the last room for a snapshot. */
TEST(a_member_that_starts_logs_nothing_until_it_has_measured_its_disk)
{
    sim *s = begin_with_long_log();
    sim_member *m = &s->members[1];
    scenario_write(sim_leader(s), 20);
    sim_start(m);
    zab_zxid last = m->broadcast->core.history.last;
    plain_storage = m->broadcast->storage;
    m->broadcast->storage.submit = submit_all_but_measurement;
    sim_run(s, 500 * MS);
    REQUIRE(s, m->broadcast->core.history.last > last && m->broadcast->core.log.durable == last);
    m->broadcast->storage.submit = plain_storage.submit;
    plain_storage.submit(plain_storage.self, measurement);
    scenario_write(m, 1);
    REQUIRE(s, m->broadcast->context.metrics.snapshots_taken == 0);
    scenario_end(s);
}

static uint32_t saves;
static uint32_t reads;
static zab_sim_disk *disk_to_clean;

static void submit_and_count(void *self, zab_storage_request *request)
{
    reads += request->op == ZAB_STORE_READ && !request->scrub;
    saves += request->op == ZAB_STORE_SNAPSHOT_SAVE;
    if (request->op == ZAB_STORE_SNAPSHOT_SAVE && disk_to_clean != NULL) {
        ck_assert_int_eq(
            zab_sim_disk_seam(disk_to_clean).ops->remove(disk_to_clean, "zab-snapshot.tmp"), 0);
        disk_to_clean = NULL;
    }
    plain_storage.submit(self, request);
}

static void watch_storage(sim_member *m)
{
    saves = reads = 0;
    plain_storage = m->broadcast->storage;
    m->broadcast->storage.submit = submit_and_count;
}

/* As by a cleaner of temporary files. */
TEST(a_snapshot_that_is_removed_before_it_is_saved_is_taken_again)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = 4096, .segment_bytes = 1024});
    sim_member *m = &s->members[1];
    watch_storage(m);
    disk_to_clean = m->server.disk;
    while (saves == 0) {
        scenario_write(m, 1);
    }
    sim_run(s, SECONDS);
    EXPECT(s, "the snapshot will be taken again");
    REQUIRE(s, saves == 2 && m->broadcast->context.metrics.snapshots_taken == 1);
    sim_kill(m);
    sim_start(m);
    scenario_settle(s);
    scenario_reject(s, "damaged");
    scenario_end(s);
}

/* A reader that took no more at a time than a flush adds would never catch up under load. */
TEST(a_feed_reads_more_of_the_log_at_a_time_than_a_flush_may_add)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = NO_SNAPSHOTS});
    sim_member *leader = sim_leader(s);
    zab_limits *limits = &leader->broadcast->limits;
    sim_stop(&s->members[1]);
    scenario_write(leader, WRITES);
    size_t payload_bytes = 0;
    for (uint32_t i = 0; i < WRITES; i++) {
        payload_bytes += zab_tail_after(&leader->broadcast->tail, zab_zxid_of(1, i))->bytes.size;
    }
    limits->append_bytes = (uint32_t)payload_bytes;
    limits->tail_min_bytes = limits->tail_max_bytes = 0;
    scenario_write(leader, 1);
    watch_storage(leader);
    sim_start(&s->members[1]);
    scenario_settle(s);
    REQUIRE(s, reads == 1);
    scenario_end(s);
}

/* A long read takes memory, and holds up the next flush. */
TEST(a_feed_reads_little_at_a_time_while_little_is_written)
{
    static const char value[100000];
    sim *s = scenario_begin((sim_config){.workload = &sim_clients, .snapshot_bytes = NO_SNAPSHOTS});
    sim_member *leader = sim_leader(s);
    leader->broadcast->limits.tail_min_bytes = leader->broadcast->limits.tail_max_bytes = 0;
    sim_stop(&s->members[1]);
    talker a;
    open_talker(&a, leader, "a", NULL);
    for (int i = 0; i < 40; i++) {
        call(&a, (zab_op){.type = ZAB_SET_DATA, .path = "/", .data = value, .size = sizeof value});
    }
    watch_storage(leader);
    sim_start(&s->members[1]);
    scenario_settle(s);
    REQUIRE(s, reads == 4);
    scenario_end(s);
}

static bool someone_serves(sim *s)
{
    return sim_leader(s) != NULL;
}

/* Its three observers would otherwise take three quarters of its disk's time. */
TEST(a_leader_restores_its_own_snapshot_before_it_sends_any)
{
    enum { PIECES = 600, MEAN_READ_US = 10000 };
    sim *s = scenario_begin((sim_config){.voters = 1,
                                         .observers = 3,
                                         .snapshot_bytes = 256,
                                         .segment_bytes = 1024,
                                         .disk_max_us = (uint64_t)2 * MEAN_READ_US});
    for (uint32_t id = 2; id <= 4; id++) {
        sim_wipe(&s->members[id]);
    }
    scenario_write(&s->members[1], 60);
    s->ballast_pieces = PIECES;
    scenario_write(&s->members[1], 10);
    sim_run(s, 20 * SECONDS);
    sim_stop(&s->members[1]);
    sim_start_all(s);
    REQUIRE(s, sim_run_until(s, someone_serves, (uint64_t)2 * PIECES * MEAN_READ_US));
    EXPECT(s, "m1 syncs m4 by SNAP");
    scenario_settle(s);
    scenario_end(s);
}

/* A snapshot would still fit, but not with the log that grows beside it. */
TEST(a_follower_that_lags_pins_nothing_once_there_is_no_slack)
{
    sim *s = scenario_begin((sim_config){.snapshot_bytes = 2048, .segment_bytes = 1024});
    sim_member *leader = sim_leader(s);
    const zab_saver *saver = &leader->broadcast->saver;
    leader->broadcast->limits.window_bytes = 256;
    sim_set_flush_time(&s->members[1], ZAB_NEVER);
    while (saver->saved[1] == 0) {
        scenario_write(leader, 1);
    }
    sim_run(s, 100 * MS);
    zab_zxid newest = saver->saved[0];
    REQUIRE(s, zab_feeds_floor(saver->feeds) < newest && saver->purged < newest);
    zab_sim_disk *disk = leader->server.disk;
    (void)zab_sim_disk_seam(disk).ops->remove(disk, "zab-reserve");
    zab_sim_disk_set_capacity(disk, zab_sim_disk_used_bytes(disk) + 20000);
    sim_run(s, 2 * SECONDS);
    REQUIRE(s, saver->purged >= newest);
    scenario_end(s);
}
