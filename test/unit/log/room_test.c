/* The room that the file storage takes, keeps in reserve and gives back. */
#include "log/file_log.h"
#include "test/unit/log/rig.h"

enum { BLOCK = RIG_BLOCK_BYTES, KIB = 1024, MIB = 1024 * KIB };

static uint64_t now_us;

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return now_us;
}

static log_rig *start(uint64_t capacity, size_t segment_bytes)
{
    log_rig *rig = rig_new(RIG_SIMULATED, 1);
    rig->env.now_us = read_clock;
    rig->options.segment_bytes = segment_bytes;
    zab_sim_disk_set_capacity(rig->disk, capacity);
    assert_ok(rig_restart(rig));
    return rig;
}

static void append(log_rig *rig, int flushes, size_t size)
{
    for (int i = 0; i < flushes; i++) {
        require(rig_append(rig, 2, size, 0) == ZAB_OK, "%s", rig->why.text);
    }
}

static void save_and_purge(log_rig *rig, zab_zxid zxid)
{
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, zxid));
    assert_ok(rig_purge(rig, zxid));
}

static zab_room reserve(log_rig *rig, uint64_t bytes)
{
    zab_room room;
    assert_ok(rig_reserve(rig, bytes, &room));
    return room;
}

/* Others take all that is free. */
static void fill(log_rig *rig)
{
    zab_sim_disk_set_capacity(rig->disk, zab_sim_disk_used_bytes(rig->disk));
}

/* Two hundred flushes, and a purge of all but the last two. */
static log_rig *purged_log(void)
{
    log_rig *rig = start(MIB, RIG_SEGMENT_BYTES);
    append(rig, 200, 20);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, rig->done.records[9].zxid));
    save_and_purge(rig, rig->done.records[395].zxid);
    return rig;
}

TEST(purging_gives_the_room_back)
{
    log_rig *rig = purged_log();
    ck_assert_uint_eq(rig_count_files(rig, "zab-snapshot"), 1);
    ck_assert_uint_eq(rig_count_files(rig, "zab-log"), 1 + ZAB_SPARE_SEGMENTS_MAX);
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    ck_assert_uint_eq(rig->stored.log_bytes, (uint64_t)2 * BLOCK);
    assert_ok(rig_clear(rig));
    ck_assert_uint_eq(rig_count_files(rig, ""), 2 + 1 + 1);
    rig_free(rig);
}

/* Their stale blocks, which are intact and in place, must not pass for the new log's. */
TEST_EACH(purged_segments_are_reused, 0, 16)
{
    log_rig *rig = purged_log();
    append(rig, 3 * RIG_SEGMENT_BYTES / BLOCK + _i, 20);
    ck_assert_uint_eq(rig_count_files(rig, "zab-log"), 1 + ZAB_SPARE_SEGMENTS_MAX);
    rig_kill(rig);
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}

TEST(spares_count_as_free_and_go_once_they_have_been_idle)
{
    log_rig *rig = purged_log();
    now_us += 9000000;
    zab_room with = reserve(rig, 0);
    ck_assert_uint_eq(rig_count_files(rig, "zab-log"), 1 + ZAB_SPARE_SEGMENTS_MAX);
    now_us += 1000000;
    zab_room without = reserve(rig, 0);
    ck_assert_uint_eq(rig_count_files(rig, "zab-log"), 1);
    ck_assert_uint_eq(with.free_bytes, without.free_bytes);
    ck_assert_uint_eq(with.used_bytes + with.free_bytes, MIB);
    /* The header and five flushes are written in the active segment. */
    ck_assert_uint_eq(with.used_bytes,
                      rig_file_bytes(rig, "") - RIG_SEGMENT_BYTES + (uint64_t)6 * BLOCK);
    rig_free(rig);
}

TEST(a_full_disk_takes_the_spares_before_the_reserve)
{
    log_rig *rig = purged_log();
    reserve(rig, (uint64_t)64 * KIB);
    fill(rig);
    save_and_purge(rig, zab_model_last(&rig->done));
    ck_assert_uint_eq(rig_count_files(rig, "zab-log"), 1);
    ck_assert_uint_eq(rig_file_bytes(rig, "zab-reserve"), (uint64_t)64 * KIB);
    rig_free(rig);
}

TEST(the_reserve_follows_the_wish_loosely_and_as_far_as_there_is_room)
{
    static const uint64_t steps[][2] = {{800, 800}, {850, 800}, {750, 800},
                                        {960, 960}, {400, 400}, {0, 0}};
    log_rig *rig = start(MIB, RIG_SEGMENT_BYTES);
    zab_room room = reserve(rig, 0);
    for (size_t i = 0; i < ZAB_COUNT_OF(steps); i++) {
        ck_assert_uint_eq(reserve(rig, steps[i][0] * KIB).free_bytes, room.free_bytes);
        ck_assert_uint_eq(rig_file_bytes(rig, "zab-reserve"), steps[i][1] * KIB);
    }
    ck_assert_uint_eq(reserve(rig, UINT64_MAX).free_bytes, room.free_bytes);
    ck_assert_uint_eq(zab_sim_disk_used_bytes(rig->disk), MIB);
    append(rig, 100, 200);
    rig_free(rig);
}

TEST_EACH(a_start_needs_no_free_room_again_and_again, 0, 2)
{
    log_rig *rig = start(UINT64_MAX, (size_t)16 * MIB);
    reserve(rig, (uint64_t)256 * KIB);
    for (int i = 0; i < 50; i++) {
        fill(rig);
        append(rig, 1, 100);
        (_i == 0 ? rig_close : rig_kill)(rig);
        fill(rig);
        assert_ok(rig_restart(rig));
        rig_check_load(rig);
    }
    fill(rig);
    save_and_purge(rig, zab_model_last(&rig->done));
    rig_free(rig);
}

TEST(a_segment_starts_small_and_doubles_with_one_extra_flush)
{
    log_rig *rig = start(UINT64_MAX, (size_t)16 * MIB);
    ck_assert_uint_le(rig_file_bytes(rig, ""), (uint64_t)66 * KIB);
    uint64_t flushes = rig->disk->flushes;
    uint64_t operations = zab_sim_disk_operations(rig->disk);
    append(rig, 500, 1000);
    ck_assert_uint_eq(rig->disk->flushes - flushes, 500 + 5); /* from 64 KiB to 2 MiB */
    ck_assert_uint_le(zab_sim_disk_operations(rig->disk) - operations, 2 * 500 + 25 + 5);
    ck_assert_uint_eq(rig_count_files(rig, "zab-log"), 1);
    rig_free(rig);
}

TEST(a_small_volume_can_be_filled_and_nearly_emptied)
{
    log_rig *rig = start(MIB, (size_t)16 * MIB);
    append(rig, 370, 1000);
    ck_assert_uint_lt(reserve(rig, 0).free_bytes, MIB / 16);
    save_and_purge(rig, zab_model_last(&rig->done));
    ck_assert_uint_gt(reserve(rig, 0).free_bytes, MIB - MIB / 14);
    rig_free(rig);
}

/* Others might take it before the next start, which would then have no room for a snapshot. */
TEST_EACH(a_power_loss_frees_little_of_the_room_that_a_snapshot_has_taken, 0, 8)
{
    static const uint8_t piece[KIB];
    log_rig *rig = start((uint64_t)128 * KIB, RIG_SEGMENT_BYTES);
    rig->disk->prng = (zab_prng){(uint64_t)_i};
    append(rig, 1, 20);
    for (int i = 0; i < 32; i++) {
        zab_storage_request write = {.op = ZAB_STORE_SNAPSHOT_WRITE,
                                     .first = i == 0,
                                     .zxid = zab_model_last(&rig->done),
                                     .bytes = {piece, sizeof piece}};
        assert_ok(rig_run(rig, &write));
    }
    rig_kill(rig);
    zab_sim_disk_lose_power(rig->disk);
    ck_assert_uint_ge(rig_file_bytes(rig, "zab-snapshot.tmp"), (uint64_t)28 * KIB);
    rig_free(rig);
}

TEST(a_real_reserve_is_measured_as_free)
{
    log_rig *rig = rig_start(RIG_REAL, 1);
    zab_room room = reserve(rig, MIB);
    ck_assert_uint_eq(room.used_bytes, 2 * 384 + 64 + 4096);
    ck_assert_uint_gt(room.free_bytes, MIB);
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}
