/* Damage, older copies of folders, and states that differ. Three voters start unless a test says
 * otherwise, and member 3 leads epoch 1. Each write is one record, so the n-th has zxid 1.n. */
#include "test/sim/damage.h"
#include "test/sim/scenario.h"

#include <inttypes.h>

enum { FIRST_RECORD_IN_BLOCK = 28 };

#define M(id) (&s->members[id])
#define METRICS(id) (&s->members[id].broadcast->context.metrics)

static sim *begin_with_writes(sim_config config, uint32_t count)
{
    sim *s = scenario_begin(config);
    scenario_write(sim_leader(s), count);
    sim_run(s, SECONDS);
    return s;
}

static void stop_all(sim *s)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_stop(M(id));
    }
}

/* Flips a bit in the block that the record starts. */
static void rot_zxid(sim_member *m, zab_zxid zxid)
{
    zab_sim_disk *disk = m->server.disk;
    for (int i = 0; i < zab_sim_inode_count(disk); i++) {
        const zab_sim_inode *node = zab_sim_inode_at(disk, i);
        const zab_buf *bytes = &node->file.cached;
        for (size_t at = disk->block_bytes + FIRST_RECORD_IN_BLOCK;
             strstr(node->name, "zab-log") != NULL && at + sizeof(zab_zxid) <= bytes->size;
             at += disk->block_bytes) {
            if (zab_load_u64(bytes->data + at) == zxid) {
                ck_assert(zab_sim_disk_damage_at(disk, ZAB_SIM_FLIP_BIT, node->name, at));
                sim_mark_hurt(m);
                return;
            }
        }
    }
    ck_abort_msg("member %u has no block that starts with record %" PRIx64, m->id, zxid);
}

static void rot_record(sim_member *m, uint32_t counter)
{
    rot_zxid(m, zab_zxid_of(1, counter));
}

/* Flips a bit in each snapshot, or only in the newest. */
static void rot_snapshots(sim_member *m, bool all)
{
    zab_sim_disk *disk = m->server.disk;
    const char *newest = "";
    for (int i = 0; i < zab_sim_inode_count(disk); i++) {
        const char *name = zab_sim_inode_at(disk, i)->name;
        if (strstr(name, "zab-snapshot.0") != NULL) {
            newest = strcmp(name, newest) > 0 ? name : newest;
            ck_assert(!all || zab_sim_disk_damage_at(disk, ZAB_SIM_FLIP_BIT, name, 80));
        }
    }
    ck_assert(zab_sim_disk_damage_at(disk, ZAB_SIM_FLIP_BIT, newest, 90));
    sim_mark_hurt(m);
}

static void require_all_to_hold(sim *s, uint32_t writes)
{
    scenario_settle(s);
    for (uint32_t id = 1; id <= s->count; id++) {
        REQUIRE(s, M(id)->seen.entry >= zab_zxid_of(1, writes));
    }
    scenario_write(M(1), 1);
}

TEST(a_leader_with_a_bad_block_feeds_an_emptied_follower_and_stays)
{
    sim *s = begin_with_writes((sim_config){0}, 20);
    stop_all(s); /* so that the records are no longer in memory */
    sim_start_all(s);
    scenario_settle(s);
    rot_record(M(3), 7);
    M(3)->hurt = false;
    sim_wipe(M(1));
    sim_start(M(1));
    require_all_to_hold(s, 20);
    EXPECT(s, "a fresh snapshot will replace it", "m3 syncs m1 by SNAP");
    REQUIRE(s, sim_count_leaders(s) == 2 && METRICS(3)->damage_found == 1);
    scenario_end(s);
}

TEST_EACH(members_that_are_damaged_in_different_places_fetch_only_that, 2, 4)
{
    sim *s = begin_with_writes((sim_config){0}, 20);
    stop_all(s);
    for (uint32_t id = 1; id <= (uint32_t)_i; id++) {
        rot_record(M(id), 5 * id);
    }
    sim_start_all(s);
    require_all_to_hold(s, 20);
    for (uint32_t id = 1; id <= (uint32_t)_i; id++) {
        REQUIRE(s, METRICS(id)->records_mended == 1 && METRICS(id)->snapshots_received == 0);
    }
    stop_all(s);
    sim_start_all(s); /* the monitor requires that none finds damage now */
    require_all_to_hold(s, 20);
    scenario_end(s);
}

TEST(a_hole_that_spans_epochs_needs_no_snapshot)
{
    sim *s = begin_with_writes((sim_config){0}, 20);
    stop_all(s);
    sim_start_all(s);
    scenario_settle(s);
    scenario_write(M(1), 5);
    sim_run(s, SECONDS);
    stop_all(s);
    rot_record(M(1), 20);
    rot_zxid(M(1), zab_zxid_of(2, 0));
    sim_start_all(s);
    require_all_to_hold(s, 20);
    REQUIRE(s, METRICS(1)->records_mended == 2 && METRICS(1)->snapshots_received == 0);
    scenario_end(s);
}

TEST(two_damaged_members_mend_each_other_while_the_third_is_away)
{
    sim *s = begin_with_writes((sim_config){0}, 20);
    stop_all(s);
    rot_record(M(1), 20);
    rot_record(M(2), 1);
    sim_start(M(1));
    sim_start(M(2));
    scenario_write(M(1), 1);
    REQUIRE(s, M(1)->seen.entry == zab_zxid_of(2, 1));
    scenario_end(s);
}

/* Neither can apply the fifth record, so neither could lend a snapshot that covers it. */
TEST(a_member_lends_what_lies_after_its_own_hole)
{
    sim *s = begin_with_writes((sim_config){0}, 20);
    stop_all(s);
    rot_record(M(1), 5);
    rot_record(M(2), 5);
    rot_record(M(2), 10);
    sim_start(M(1));
    sim_start(M(2));
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, METRICS(2)->records_mended == 1);
    scenario_end(s);
}

TEST(members_wait_and_name_a_record_whose_only_copy_is_away)
{
    sim *s = begin_with_writes((sim_config){0}, 20);
    stop_all(s);
    rot_record(M(1), 9);
    rot_record(M(2), 9);
    sim_start(M(1));
    sim_start(M(2));
    sim_run(s, 20 * SECONDS);
    EXPECT(s, "sound copy of the records after zxid 0x100000008 through 0x100000009");
    REQUIRE(s, sim_leader(s) == NULL);
    sim_start(M(3));
    require_all_to_hold(s, 20);
    scenario_end(s);
}

/* Member 1 has the only sound snapshot, and the others have the only copies of the last records. */
TEST(a_lent_snapshot_keeps_the_records_after_it)
{
    sim *s = begin_with_writes((sim_config){.snapshot_bytes = 2500, .segment_bytes = 1024}, 70);
    sim_stop(M(1));
    scenario_write(M(3), 2);
    sim_run(s, SECONDS);
    stop_all(s);
    rot_snapshots(M(2), true);
    rot_snapshots(M(3), true);
    sim_start_all(s);
    require_all_to_hold(s, 72);
    REQUIRE(s, METRICS(2)->snapshots_received == 1 && METRICS(3)->snapshots_received == 1);
    scenario_end(s);
}

/* The leader logs a sixth record while it is cut off, and loses it. With two voters there is no
 * quorum without the damaged member, so only the other's log can show that it was not committed. */
TEST_EACH(a_lost_record_that_was_never_committed_is_given_up, 2, 4)
{
    uint32_t voters = (uint32_t)_i;
    sim *s = begin_with_writes((sim_config){.voters = voters}, 5);
    sim_member *leader = M(voters);
    sim_cut(s, leader->id, 0, true);
    scenario_submit(leader, 1);
    sim_run(s, 3 * SECONDS);
    sim_stop(leader);
    rot_record(leader, 6);
    sim_cut(s, leader->id, 0, false);
    sim_start(leader);
    require_all_to_hold(s, 5);
    scenario_end(s);
}

/* The two that have it cannot know that it was never committed, nor that it was. */
TEST(a_lost_record_that_a_quorum_had_is_never_given_up)
{
    sim *s = begin_with_writes((sim_config){0}, 5);
    sim_stop(M(1));
    M(3)->server.flush_us = 300 * MS;
    scenario_submit(M(3), 1);
    sim_run(s, 200 * MS);
    sim_cut(s, 3, 0, true);
    sim_run(s, 3 * SECONDS);
    stop_all(s);
    rot_record(M(2), 6);
    rot_record(M(3), 6);
    sim_cut(s, 3, 0, false);
    sim_start_all(s);
    sim_run(s, 20 * SECONDS);
    REQUIRE(s, sim_leader(s) == NULL);
    scenario_end(s);
}

TEST(a_sole_voter_falls_back_on_its_older_snapshot)
{
    sim *s = begin_with_writes((sim_config){.voters = 1, .snapshot_bytes = 2500}, 70);
    stop_all(s);
    rot_snapshots(M(1), false);
    sim_start_all(s);
    require_all_to_hold(s, 70);
    EXPECT(s, "nothing is lost");
    scenario_end(s);
}

TEST(the_scrub_finds_rot_that_nobody_reads)
{
    sim *s = begin_with_writes((sim_config){.voters = 1}, 20);
    sim_run(s, 40 * SECONDS);
    REQUIRE(s, METRICS(1)->scrubs == 1 && METRICS(1)->damage_found == 0);
    rot_record(M(1), 7);
    sim_run(s, 40 * SECONDS);
    REQUIRE(s, METRICS(1)->damage_found == 1 && METRICS(1)->snapshots_taken == 1);
    rot_snapshots(M(1), false);
    sim_run(s, 40 * SECONDS);
    REQUIRE(s, METRICS(1)->damage_found == 2 && METRICS(1)->snapshots_taken == 2);
    sim_kill(M(1));
    sim_start(M(1));
    require_all_to_hold(s, 20);
    scenario_end(s);
}

/* Member 1 lags, and member 2 is about to lose the writes that it alone shares with member 3. With
 * `new_epoch`, those are in an epoch that neither 1 nor the older copy knows of. */
static sim *put_back_behind_the_leader(sim_config config, bool new_epoch)
{
    sim *s = begin_with_writes(config, 3);
    sim_kill(M(2));
    zab_sim_disk *older = damage_copy_disk(M(2));
    if (!new_epoch) {
        sim_start(M(2));
        scenario_settle(s);
    }
    sim_kill(M(1));
    sim_run(s, 2 * SECONDS);
    sim_start(M(2));
    scenario_write(M(3), 5);
    sim_run(s, SECONDS);
    sim_kill(M(2));
    damage_replace_disk(M(2), older);
    sim_mark_hurt(M(2));
    M(2)->has_older_folder = true;
    return s;
}

TEST_EACH(an_older_copy_that_a_peer_knows_of_counts_as_recovering, 0, 2)
{
    sim *s = put_back_behind_the_leader((sim_config){0}, _i == 1);
    sim_start(M(1));
    sim_start(M(2));
    sim_run(s, SECONDS);
    EXPECT(s, "m2 logs: member 3 knows that this one acknowledged");
    M(2)->has_older_folder = false;
    scenario_settle(s);
    scenario_write(M(2), 1);
    scenario_end(s);
}

static bool member_3_has_halted(sim *s)
{
    zab_status status;
    zab_broadcast_status(M(3)->broadcast, &status);
    return status.role == ZAB_HALTED;
}

/* The other two break the protocol's assumptions, so the monitor must not watch them. They go on
 * for a few writes, or until they have purged all that they shared with member 3. */
TEST_EACH(a_history_that_nobody_could_know_of_is_kept, 0, 4)
{
    sim *s = put_back_behind_the_leader((sim_config){.snapshot_bytes = 2500, .segment_bytes = 1024},
                                        _i % 2 == 1);
    zab_zxid acknowledged = M(3)->broadcast->core.log.commit;
    sim_kill(M(3));
    for (uint32_t id = 1; id <= 3; id++) {
        M(id)->unmonitored = M(id)->expects_conflict = true;
    }
    sim_start(M(1));
    sim_start(M(2));
    for (int i = _i < 2 ? 10 : 100; i > 0; i--) {
        assert_ok(zab_broadcast_propose(M(1)->broadcast, "more", 4, 0, NULL, NULL));
        sim_run(s, 200 * MS);
    }
    REQUIRE(s, (M(1)->broadcast->core.history.base > zab_zxid_of(2, 5)) == (_i >= 2));
    for (int start = 0; start < 2; start++) {
        sim_start(M(3));
        REQUIRE(s, M(3)->broadcast->core.history.last == acknowledged);
        REQUIRE(s, sim_run_until(s, member_3_has_halted, 10 * SECONDS));
        EXPECT(s, "m3 halted: the histories conflict");
        sim_kill(M(3));
    }
    scenario_end(s);
}

/* Member 3 has a hole as well, and the others can lend it only a snapshot of their own history. */
TEST_EACH(a_lent_snapshot_never_replaces_a_history_in_conflict, 0, 2)
{
    sim *s = put_back_behind_the_leader((sim_config){.snapshot_bytes = 2500, .segment_bytes = 1024},
                                        _i == 1);
    zab_zxid acknowledged = M(3)->broadcast->core.log.commit;
    sim_stop(M(3));
    rot_record(M(3), 2);
    for (uint32_t id = 1; id <= 3; id++) {
        M(id)->unmonitored = M(id)->expects_conflict = true;
    }
    sim_start(M(1));
    sim_start(M(2));
    for (int i = 0; i < 100; i++) {
        assert_ok(zab_broadcast_propose(M(1)->broadcast, "more", 4, 0, NULL, NULL));
        sim_run(s, 200 * MS);
    }
    for (int start = 0; start < 2; start++) {
        sim_start(M(3));
        REQUIRE(s, M(3)->broadcast->core.history.last == acknowledged);
        REQUIRE(s, sim_run_until(s, member_3_has_halted, 10 * SECONDS));
        EXPECT(s, "m3 halted: the histories conflict");
        sim_kill(M(3));
    }
    scenario_end(s);
}

TEST_EACH(a_member_whose_state_differs_repairs_itself, 1, 5)
{
    sim *s = begin_with_writes((sim_config){.observers = 1}, 5);
    sim_member *m = M(_i);
    m->is_spoilt = true;
    s->config.workload->spoil(m);
    scenario_write(M(1), 1);
    scenario_settle(s);
    EXPECT(s, "differs from a quorum's");
    scenario_write(m, 1);
    sim_run(s, 3 * SECONDS);
    for (uint32_t id = 1; id <= 4; id++) {
        zab_status status;
        zab_broadcast_status(M(id)->broadcast, &status);
        REQUIRE(s, status.agreed && status.checkpoint == s->committed);
        REQUIRE(s, status.digest == s->config.workload->digest(m));
        REQUIRE(s, METRICS(id)->divergences == (id == m->id));
    }
    sim_kill(m);
    sim_start(m);
    require_all_to_hold(s, 5);
    scenario_end(s);
}

static bool member_1_has_taken_a_piece(sim *s)
{
    return M(1)->broadcast->core.following.snapshot != 0;
}

/* A witness whose memory has rotted still has the right digest, but its snapshots are wrong. */
TEST(a_member_that_differs_again_asks_another_witness)
{
    sim *s = begin_with_writes((sim_config){0}, 5);
    uint32_t lenders[2];
    for (int i = 0; i < 2; i++) {
        METRICS(1)->divergences = 0;
        M(1)->is_spoilt = true;
        s->config.workload->spoil(M(1));
        scenario_write(M(3), 1);
        REQUIRE(s, sim_run_until(s, member_1_has_taken_a_piece, 10 * SECONDS));
        lenders[i] = M(1)->broadcast->core.mending.lender->id;
        scenario_settle(s);
    }
    REQUIRE(s, lenders[0] != lenders[1]);
    scenario_end(s);
}

static zab_storage plain_storage;
static zab_zxid newest_snapshot;

static void submit_without_replacing(void *self, zab_storage_request *request)
{
    if (request->op == ZAB_STORE_SNAPSHOT_SAVE) {
        ck_assert_uint_gt(request->zxid, newest_snapshot);
        newest_snapshot = request->zxid;
    }
    plain_storage.submit(self, request);
}

/* Member 1 has a snapshot of its spoilt state at the very zxid of the one that it is lent. */
TEST(a_storage_that_does_not_heal_never_has_a_snapshot_saved_twice)
{
    sim *s = begin_with_writes((sim_config){0}, 5);
    zab_broadcast *broadcast = M(1)->broadcast;
    broadcast->jobs.heals = broadcast->core.settings.storage_heals = false;
    plain_storage = broadcast->storage;
    newest_snapshot = 0;
    broadcast->storage.submit = submit_without_replacing;
    broadcast->feeds.wanted_snapshot = zab_zxid_of(1, 6);
    M(1)->is_spoilt = true;
    s->config.workload->spoil(M(1));
    scenario_write(M(3), 1);
    scenario_settle(s);
    REQUIRE(s, newest_snapshot == zab_zxid_of(1, 6) && METRICS(1)->snapshots_received == 1);
    scenario_end(s);
}

static uint64_t limit_on(sim_member *m)
{
    zab_status status;
    zab_broadcast_status(m->broadcast, &status);
    return status.limit_bytes;
}

TEST(a_small_voter_sets_the_limit_while_it_is_away_and_until_it_has_grown)
{
    sim *s = sim_new((sim_config){0});
    M(1)->server.memory_bytes = 200 << 20;
    sim_start_all(s);
    scenario_settle(s);
    sim_run(s, SECONDS);
    uint64_t small = M(1)->broadcast->core.capacity_bytes;
    REQUIRE(s, small < 200 << 20 && limit_on(M(3)) == small);
    stop_all(s);
    sim_start(M(2));
    sim_start(M(3));
    scenario_settle(s);
    REQUIRE(s, limit_on(M(2)) == small && limit_on(M(3)) == small);
    M(1)->server.memory_bytes = M(2)->server.memory_bytes;
    sim_start(M(1));
    scenario_settle(s);
    REQUIRE(s, limit_on(M(3)) > 10 * small);
    scenario_end(s);
}

/* Member 4 observes. Given the voters' secret, it is the way out. */
TEST(nothing_is_borrowed_from_a_peer_that_may_only_observe)
{
    sim *s = begin_with_writes((sim_config){.observers = 1, .observers_only = true}, 6);
    stop_all(s);
    for (uint32_t id = 1; id <= 3; id++) {
        rot_record(M(id), 3);
    }
    sim_start_all(s);
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, sim_leader(s) == NULL && METRICS(1)->records_mended == 0);
    REQUIRE(s, M(1)->broadcast->core.mending.lender != zab_core_peer(&M(1)->broadcast->core, 4));
    sim_stop(M(4));
    M(4)->observer_only = false;
    sim_start(M(4));
    scenario_settle(s);
    scenario_write(M(1), 1);
    scenario_end(s);
}
