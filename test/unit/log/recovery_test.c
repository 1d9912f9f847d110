/* Named cases of damage: the log's end, doubt, the state, and damage to a running storage. */
#include "test/unit/log/rig.h"
#include "zab/base/crc32c.h"

#include <inttypes.h>

enum { STATE_FILE_BYTES = 384, DAMAGE_KINDS = ZAB_SIM_UNREADABLE + 1 };

static zab_reason segment(uint64_t number)
{
    zab_reason name;
    zab_explain(&name, "zab-log.%016" PRIx64, number);
    return name;
}

/* `count` flushes of one block and two records each, from block 1 of the first segment on. */
static log_rig *plain_log(int count)
{
    log_rig *rig = rig_start(RIG_SIMULATED, 1);
    for (int i = 0; i < count; i++) {
        assert_ok(rig_append(rig, 2, 20, 0));
    }
    return rig;
}

static void harm(log_rig *rig, zab_sim_damage damage, uint64_t number, uint64_t block)
{
    zab_reason name = segment(number);
    ck_assert(zab_sim_disk_damage_at(rig->disk, damage, name.text, block * RIG_BLOCK_BYTES));
}

static void assert_why(const log_rig *rig, const char *text)
{
    ck_assert_msg(strstr(rig->why.text, text) != NULL, "%s", rig->why.text);
}

static zab_zxid zxid_of(const log_rig *rig, size_t index)
{
    return rig->done.records[index].zxid;
}

static void copy_bytes(log_rig *rig, const char *name, uint64_t offset, uint8_t *bytes, size_t size,
                       bool store)
{
    zab_disk disk = zab_sim_disk_seam(rig->disk);
    int file;
    uint64_t file_size;
    ck_assert_int_eq(disk.ops->open(disk.self, name, &file, &file_size), 0);
    ck_assert_int_eq(store ? disk.ops->write(disk.self, file, offset, bytes, size)
                           : disk.ops->read(disk.self, file, offset, bytes, size),
                     0);
    disk.ops->close(disk.self, file);
}

typedef enum ending { KILLED, SEALED, STOPPED, ENDINGS } ending;

static void end_with(log_rig *rig, ending how)
{
    if (how == SEALED) {
        assert_ok(rig_append(rig, 0, 0, 0));
    }
    (how == STOPPED ? rig_close : rig_kill)(rig);
}

TEST_EACH(only_a_seal_or_a_clean_stop_tells_damage_from_a_torn_write, 0, ENDINGS)
{
    log_rig *rig = plain_log(3);
    end_with(rig, (ending)_i);
    harm(rig, ZAB_SIM_ZERO_BLOCK, 1, 3);
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->log.count, 4);
    ck_assert(!rig->stored.end_lost);
    ck_assert_uint_eq(rig->stored.last, zxid_of(rig, _i == KILLED ? 3 : 5));
    ck_assert_uint_eq(rig->stored.worn, _i == KILLED ? 0 : zxid_of(rig, 5));
    assert_why(rig, _i == KILLED ? "" : "0001 is damaged at offset 384");
    rig_free(rig);
}

TEST_EACH(a_tail_of_zeros_is_noticed, 0, ENDINGS)
{
    log_rig *rig = rig_new(RIG_SIMULATED, 1);
    rig->options.segment_bytes = 1 << 20;
    assert_ok(rig_restart(rig));
    for (int i = 0; i < 100; i++) {
        assert_ok(rig_append(rig, 1, 20, 0));
    }
    end_with(rig, (ending)_i);
    for (uint64_t block = 70; block <= 100U + (_i == SEALED); block++) {
        harm(rig, ZAB_SIM_ZERO_BLOCK, 1, block);
    }
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->log.count, 69);
    ck_assert_int_eq(rig->stored.end_lost, _i != STOPPED);
    ck_assert_uint_eq(rig->stored.last, zxid_of(rig, _i == KILLED ? 95 : 99));
    ck_assert_uint_eq(rig->stored.worn, rig->stored.last);
    assert_why(rig, "0001 is damaged at offset 8960");
    ck_assert_uint_gt(rig_file_bytes(rig, segment(1).text), (uint64_t)100 * RIG_BLOCK_BYTES);
    rig_free(rig);
}

TEST_EACH(a_file_that_is_cut_between_two_flushes_is_noticed, 0, 2)
{
    log_rig *rig = rig_new(RIG_SIMULATED, 1);
    rig->options.segment_bytes = 1 << 20;
    assert_ok(rig_restart(rig));
    assert_ok(rig_append(rig, _i == 0 ? 1 : 700, 88, 0)); /* a block each; the file grows */
    assert_ok(rig_append(rig, 1, 88, 0));
    rig_kill(rig);
    harm(rig, ZAB_SIM_SHORTEN, 1, rig->done.count);
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->log.count, rig->done.count - 1);
    ck_assert(rig->stored.end_lost);
    assert_why(rig, "ends too soon");
    rig_free(rig);
}

TEST_EACH(neither_an_unreadable_block_nor_a_blank_file_is_a_torn_write, 0, 2)
{
    log_rig *rig = plain_log(3);
    rig_kill(rig);
    for (uint64_t block = _i == 0 ? 3 : 0; block <= 3; block++) {
        harm(rig, _i == 0 ? ZAB_SIM_UNREADABLE : ZAB_SIM_ZERO_BLOCK, 1, block);
    }
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->log.count, _i == 0 ? 4 : 0);
    ck_assert(rig->stored.end_lost);
    assert_why(rig, _i == 0 ? "offset 384: the disk cannot read it" : "offset 0");
    rig_free(rig);
}

TEST_EACH(a_lost_end_stays_lost_until_the_log_is_cut_or_replaced, 0, 4)
{
    log_rig *rig = plain_log(20);
    rig_kill(rig);
    harm(rig, ZAB_SIM_REMOVE, 2, 0);
    assert_ok(rig_restart(rig));
    rig->attempted.count = zab_model_count_through(&rig->done, rig->stored.last);
    assert_ok(rig_append(rig, 1, 20, 0));
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, zab_model_last(&rig->done)));
    assert_ok(rig_purge(rig, rig->done.newest.zxid));
    assert_ok(rig_append(rig, 1, 20, 0));
    assert_ok(rig_restart(rig));
    ck_assert(rig->stored.end_lost);
    ck_assert_uint_eq(rig->stored.worn, 0);
    assert_why(rig, "an earlier start");
    if (_i < 2) {
        assert_ok(rig_truncate(rig, _i == 0 ? rig->stored.last : rig->stored.snapshot));
    } else {
        assert_ok(_i == 2 ? rig_clear(rig) : rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL, 999));
    }
    rig_kill(rig);
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}

/* Segment 1 has six records, of which it notes two as committed, and segment 2 voids the last two.
 */
TEST_EACH(records_before_a_gap_count_only_where_they_are_certain, 0, 3)
{
    enum { ONE_MISSING, GAP_INTO_NEW_EPOCH, GAP_IN_ONE_EPOCH };
    static const size_t certain[] = {4, 2, 4};
    log_rig *rig = plain_log(2);
    assert_ok(rig_append(rig, 2, 20, zxid_of(rig, 1)));
    assert_ok(rig_truncate(rig, zxid_of(rig, 3)));
    rig->epoch = _i == GAP_IN_ONE_EPOCH ? 0 : (zab_zxid)1 << 32;
    for (int i = 0; i < 2; i++) {
        if (_i != GAP_IN_ONE_EPOCH) {
            assert_ok(rig_append(rig, 1, 20, 0));
        }
        assert_ok(rig_restart(rig));
    }
    rig->epoch = (zab_zxid)2 << 32;
    assert_ok(rig_append(rig, 1, 20, 0));
    rig_close(rig);
    harm(rig, ZAB_SIM_REMOVE, 2, 0);
    if (_i != ONE_MISSING) {
        harm(rig, ZAB_SIM_REMOVE, 3, 0);
    }
    for (int start = 0; start < 2; start++) {
        assert_ok(rig_restart(rig));
        ck_assert_uint_eq(rig->log.count, certain[_i] + (_i == ONE_MISSING ? 2 : 1));
        ck_assert_uint_eq(rig->log.items[certain[_i] - 1].zxid, zxid_of(rig, certain[_i] - 1));
        ck_assert_uint_gt(rig->log.items[certain[_i]].zxid, (zab_zxid)1 << 32);
        assert_error(rig_read(rig, zxid_of(rig, certain[_i] - 1), 0),
                     _i == GAP_IN_ONE_EPOCH ? ZAB_OK : ZAB_ECORRUPT);
    }
    rig_free(rig);
}

TEST(a_truncation_lands_in_a_hole)
{
    log_rig *rig = plain_log(5);
    assert_ok(rig_append(rig, 0, 0, zxid_of(rig, 9)));
    harm(rig, ZAB_SIM_FLIP_BIT, 1, 3);
    assert_ok(rig_truncate(rig, zxid_of(rig, 4)));
    assert_ok(rig_append(rig, 1, 20, 0));
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->log.count, 5);
    ck_assert_uint_eq(rig->stored.worn, zxid_of(rig, 4));
    ck_assert_uint_eq(rig->stored.committed, zxid_of(rig, 4));
    assert_ok(rig_truncate(rig, zxid_of(rig, 3)));
    rig->done.committed = rig->attempted.committed = zxid_of(rig, 3);
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}

TEST_EACH(a_damaged_snapshot_proves_the_log_until_that_is_cut, 0, 2)
{
    log_rig *rig = plain_log(3);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, zxid_of(rig, 5)));
    rig_kill(rig);
    harm(rig, ZAB_SIM_ZERO_BLOCK, 1, 3);
    if (_i == 1) {
        ck_assert(zab_sim_disk_damage(rig->disk, ZAB_SIM_SHORTEN, "zab-snapshot", NULL));
    }
    assert_ok(rig_restart(rig));
    ck_assert(rig->stored.end_lost);
    ck_assert_uint_eq(rig->stored.last, zxid_of(rig, 5));
    ck_assert_uint_eq(rig->log.count, _i == 1 ? 4 : 0);
    assert_why(rig, _i == 1 ? "zab-snapshot." : "which it once held");
    if (_i == 1) {
        rig->attempted.newest = (zab_model_snapshot){0};
    }
    rig->attempted.purged = rig->attempted.newest.zxid;
    assert_ok(rig_truncate(rig, zxid_of(rig, _i == 1 ? 3 : 5)));
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}

TEST_EACH(a_running_storage_reads_around_damage_and_goes_on, 0, 2)
{
    log_rig *rig = plain_log(10);
    harm(rig, _i == 0 ? ZAB_SIM_ZERO_BLOCK : ZAB_SIM_UNREADABLE, 1, 5);
    zab_storage_request read = {.op = ZAB_STORE_READ, .sink = zab_taken_sink(&rig->log, 0)};
    assert_ok(rig_run(rig, &read));
    ck_assert_uint_eq(rig->log.count, 8);
    for (size_t i = 7; i < 9; i++) {
        assert_error(rig_read(rig, zxid_of(rig, i), 0), ZAB_ECORRUPT);
        assert_why(rig, "0001 is damaged at offset 640");
    }
    assert_ok(rig_append(rig, 1, 20, 0));
    assert_ok(rig_read(rig, zxid_of(rig, 9), 0));
    rig_free(rig);
}

TEST(a_damaged_snapshot_is_replaced_and_never_mixed_with_its_successor)
{
    log_rig *rig = plain_log(1);
    zab_zxid zxid = zxid_of(rig, 1);
    zab_storage_request read = {
        .op = ZAB_STORE_SNAPSHOT_READ, .zxid = zxid, .sink = zab_taken_sink(&rig->head, 0)};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < 2; i++) {
            assert_ok(rig_run(rig, &(zab_storage_request){ZAB_STORE_SNAPSHOT_WRITE, i == 0, zxid,
                                                          .bytes = {"piece", 5}}));
        }
        assert_ok(rig_run(rig, &(zab_storage_request){ZAB_STORE_SNAPSHOT_SAVE, .zxid = zxid}));
        assert_error(rig_run(rig, &read), pass == 0 ? ZAB_OK : ZAB_ECORRUPT);
    }
    assert_why(rig, "was replaced");
    read.cursor = 0;
    ck_assert(zab_sim_disk_damage(rig->disk, ZAB_SIM_UNREADABLE, "zab-snapshot", NULL));
    assert_error(rig_run(rig, &read), ZAB_ECORRUPT);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, zxid));
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}

TEST(a_read_finds_its_place_without_a_scan)
{
    log_rig *rig = rig_new(RIG_SIMULATED, 1);
    rig->options.segment_bytes = 1 << 20;
    assert_ok(rig_restart(rig));
    assert_ok(rig_append(rig, 1000, 700, 0));
    uint64_t before = zab_sim_disk_operations(rig->disk);
    assert_ok(rig_append(rig, 10, 700, 0));
    ck_assert_uint_eq(zab_sim_disk_operations(rig->disk) - before, 2); /* a write and a flush */
    assert_ok(rig_read(rig, rig->done.records[900].zxid, 1));
    ck_assert_uint_lt(zab_sim_disk_operations(rig->disk) - before, 20);
    rig_free(rig);
}

TEST_EACH(a_block_is_valid_only_in_its_place, 0, 2)
{
    /* Seals differ in nothing but their place; so do the same flushes in two folders. */
    log_rig *rig = plain_log(3);
    log_rig *twin = plain_log(3);
    for (int i = 0; i < 3; i++) {
        assert_ok(rig_append(rig, 0, 0, 0));
    }
    uint8_t block[RIG_BLOCK_BYTES];
    copy_bytes(_i == 0 ? rig : twin, segment(1).text, (_i == 0 ? 4 : 2) * sizeof block, block,
               sizeof block, false);
    copy_bytes(rig, segment(1).text, (_i == 0 ? 6 : 2) * sizeof block, block, sizeof block, true);
    rig_kill(rig);
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->log.count, _i == 0 ? 6 : 4);
    ck_assert_int_eq(rig->stored.end_lost, _i == 0);
    rig_free(rig);
    rig_free(twin);
}

/* The power loss may tear the seal's entry in the end file, but not the one with the new size. */
TEST_EACH(a_segment_that_grew_is_missed_if_it_is_cut_short_after_a_power_loss, 0, 40)
{
    enum { FIRST_BLOCKS = (64 << 10) / RIG_BLOCK_BYTES };
    log_rig *rig = rig_new(RIG_SIMULATED, (uint64_t)_i);
    rig->options.segment_bytes = 1 << 20;
    assert_ok(rig_restart(rig));
    for (int i = 0; i < 25 + _i; i++) {
        assert_ok(rig_append(rig, 10, 300, 0));
    }
    end_with(rig, SEALED);
    zab_sim_disk_lose_power(rig->disk);
    harm(rig, ZAB_SIM_SHORTEN, 1, FIRST_BLOCKS + 10);
    assert_ok(rig_restart(rig));
    ck_assert(rig->stored.end_lost);
    rig_free(rig);
}

TEST_EACH(a_later_format_is_not_damage, 0, 4)
{
    static const struct {
        const char *name;
        size_t size;
    } headers[] = {{"zab-state.b", STATE_FILE_BYTES},
                   {"zab-log.0000000000000002", RIG_BLOCK_BYTES},
                   {"zab-snapshot.0000000000000002.0000000000000009", 64},
                   {"zab-end", 64}};
    log_rig *rig = plain_log(0);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL, 9));
    rig_close(rig);
    uint8_t header[STATE_FILE_BYTES];
    size_t size = headers[_i].size;
    copy_bytes(rig, headers[_i].name, 0, header, size, false);
    zab_store_u32(header + 4, 3);
    zab_store_u32(header + size - 4, zab_crc32c(0, header, size - 4));
    copy_bytes(rig, headers[_i].name, 0, header, size, true);
    assert_error(rig_restart(rig), ZAB_EUNSUPPORTED);
    ck_assert_ptr_nonnull(strstr(rig->why.text, "format version 3"));
    rig_free(rig);
}

TEST_EACH(a_bad_copy_of_the_state_is_repaired_by_a_start_or_a_scrub, 0, 2 * DAMAGE_KINDS)
{
    log_rig *rig = plain_log(1);
    assert_ok(rig_state(rig));
    for (int i = 0; i < 4; i++) {
        ck_assert(zab_sim_disk_damage_at(rig->disk, (zab_sim_damage)(_i / 2),
                                         i % 2 == 0 ? "zab-state.a" : "zab-state.b", 9));
        zab_storage_request scrub = {
            .op = ZAB_STORE_READ, .sink = zab_taken_sink(&rig->log, 0), .scrub = true};
        assert_ok(_i % 2 == 0 ? rig_restart(rig) : rig_run(rig, &scrub));
    }
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}

TEST(a_state_of_which_no_copy_can_be_read_is_an_error)
{
    log_rig *rig = plain_log(1);
    ck_assert(zab_sim_disk_damage_at(rig->disk, ZAB_SIM_UNREADABLE, "zab-state.a", 0));
    ck_assert(zab_sim_disk_damage_at(rig->disk, ZAB_SIM_REMOVE, "zab-state.b", 0));
    assert_error(rig_restart(rig), ZAB_EIO);
    rig_free(rig);
}

/* Only the end file shows that it is out of date by one segment. */
TEST_EACH(an_outdated_state_is_not_believed, 1, 3)
{
    log_rig *rig = plain_log(1);
    assert_ok(rig_state(rig));
    uint8_t old[STATE_FILE_BYTES];
    copy_bytes(rig, "zab-state.a", 0, old, sizeof old, false);
    for (int i = 0; i < _i; i++) {
        assert_ok(rig_append(rig, 30, 100, 0));
    }
    rig_close(rig);
    ck_assert(_i == 1 || zab_sim_disk_damage_at(rig->disk, ZAB_SIM_REMOVE, "zab-end", 0));
    copy_bytes(rig, "zab-state.a", 0, old, sizeof old, true);
    copy_bytes(rig, "zab-state.b", 0, old, sizeof old, true);
    assert_ok(rig_restart(rig));
    ck_assert(rig->stored.end_lost);
    ck_assert_uint_eq(rig->stored.state_size, 0);
    ck_assert(rig_loaded(rig, &rig->done));
    assert_why(rig, "out of date");
    rig_free(rig);
}

TEST_EACH(losing_every_file_of_a_kind_is_noticed, 0, 2)
{
    log_rig *rig = plain_log(20);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL, 100));
    assert_ok(rig_append(rig, 3, 20, 0));
    rig_close(rig);
    const char *kind = _i == 0 ? "zab-log" : "zab-state";
    while (zab_sim_disk_damage(rig->disk, ZAB_SIM_REMOVE, kind, NULL)) {
    }
    rig->options.id++;
    assert_error(rig_restart(rig), ZAB_EINVAL);
    rig->options.id--;
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->stored.snapshot, 100);
    ck_assert_uint_eq(rig->stored.last, zxid_of(rig, 2));
    ck_assert_uint_eq(rig->stored.worn, _i == 0 ? zxid_of(rig, 2) : 0);
    ck_assert_int_eq(rig->stored.end_lost, _i == 1);
    assert_why(rig, kind);
    rig_close(rig);
    zab_sim_disk_wipe(rig->disk);
    assert_ok(rig_restart(rig));
    ck_assert(!zab_stored_has_damage(&rig->stored));
    ck_assert_uint_eq(rig->log.count, 0);
    rig_free(rig);
}
