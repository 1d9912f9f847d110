/* Damage to a sealed log gives all the data or `damaged`, and never a silent loss. */
#include "log/file_log.h"
#include "test/unit/log/rig.h"
#include "zab/base/crc32c.h"

#include <stdio.h>

enum { FILES_MAX = 64 };

typedef struct listing {
    size_t count;
    char names[FILES_MAX][64];
} listing;

static void note_name(void *arg, const char *name)
{
    listing *files = arg;
    require(files->count < FILES_MAX, "too many files");
    (void)snprintf(files->names[files->count++], sizeof files->names[0], "%s", name);
}

static listing list_files(log_rig *rig)
{
    listing files = {0};
    zab_disk disk = zab_sim_disk_seam(rig->disk);
    require(disk.ops->list(disk.self, ".", note_name, &files) == 0, "cannot list");
    return files;
}

static void seal_and_close(log_rig *rig)
{
    require(rig_append(rig, 0, 0, 0) == ZAB_OK, "%s", rig->why.text);
    rig_close(rig);
}

static log_rig *random_folder(uint64_t seed)
{
    log_rig *rig = rig_start(RIG_SIMULATED, seed);
    int error = rig_state(rig);
    for (int i = 0; error == ZAB_OK && i < 25; i++) {
        error = i == 15 ? rig_restart(rig) : rig_random_request(rig);
    }
    require(error == ZAB_OK && rig_state(rig) == ZAB_OK, "%s", rig->why.text);
    seal_and_close(rig);
    return rig;
}

/* Returns whether the load said `damaged`. */
static bool check_after_damage(log_rig *rig, const char *name, zab_sim_damage damage)
{
    require(rig_restart(rig) == ZAB_OK, "%s", rig->why.text);
    require(zab_model_holds_state(&rig->done, &rig->stored), "%s: the state changed", name);
    bool snapshot_removed = damage == ZAB_SIM_REMOVE && strstr(name, "snapshot") != NULL;
    if (rig->stored.damaged) {
        require(strstr(name, "state") == NULL, "%s has a twin", name);
        require(snapshot_removed || strstr(rig->why.text, name) != NULL, "%s: %s", name,
                rig->why.text);
        require(rig->log.count == 0 && rig->head.count == 0, "a damaged folder gave data");
        require(rig_state(rig) == ZAB_OK && rig_restart(rig) == ZAB_OK && rig->stored.damaged,
                "%s: the damage was forgotten", name);
        return true;
    }
    zab_model *model = &rig->done;
    if (snapshot_removed && rig->stored.snapshot < model->newest.zxid) {
        /* An older snapshot and a longer log are the same history. */
        model->newest = (zab_model_snapshot){0};
        if (rig->stored.snapshot != 0) {
            model->newest = model->older;
        }
    }
    model->purged = model->newest.zxid;
    require(rig_loaded(rig, model), "%s: a silent loss", name);
    require(rig_read(rig, model->newest.zxid, 0) == ZAB_OK, "%s", rig->why.text);
    require(rig_restart(rig) == ZAB_OK && rig_loaded(rig, model), "%s: a later loss", name);
    return false;
}

TEST_EACH(no_damage_is_silent, ZAB_SIM_FLIP_BIT, ZAB_SIM_REMOVE + 1)
{
    static const uint64_t steps[] = {[ZAB_SIM_FLIP_BIT] = 23,
                                     [ZAB_SIM_ZERO_BLOCK] = RIG_BLOCK_BYTES,
                                     [ZAB_SIM_SHORTEN] = RIG_BLOCK_BYTES / 2,
                                     [ZAB_SIM_REMOVE] = UINT32_MAX};
    size_t outcomes[2] = {0};
    for (uint64_t seed = 0; seed < 12; seed++) {
        log_rig *rig = random_folder(seed);
        listing files = list_files(rig);
        rig_free(rig);
        for (size_t i = 0; i < files.count; i++) {
            bool done = true;
            for (uint64_t offset = 0; done; offset += steps[_i]) {
                rig = random_folder(seed);
                done =
                    zab_sim_disk_damage_at(rig->disk, (zab_sim_damage)_i, files.names[i], offset);
                if (done) {
                    outcomes[check_after_damage(rig, files.names[i], (zab_sim_damage)_i)]++;
                }
                rig_free(rig);
            }
        }
    }
    ck_assert_uint_gt(outcomes[false], 10);
    ck_assert_uint_gt(outcomes[true], 10);
}

static const char *const first_segment = "zab-log.0000000000000001";

/* `count` flushes of one block each, from block 1 of the first segment on. */
static log_rig *plain_log(int count)
{
    log_rig *rig = rig_start(RIG_SIMULATED, 1);
    for (int i = 0; i < count; i++) {
        assert_ok(rig_append(rig, 2, 20, 0));
    }
    return rig;
}

static void zero_block(log_rig *rig, uint64_t block)
{
    ck_assert(zab_sim_disk_damage_at(rig->disk, ZAB_SIM_ZERO_BLOCK, first_segment,
                                     block * RIG_BLOCK_BYTES));
}

TEST_EACH(only_a_seal_tells_damage_from_a_torn_write, 0, 2)
{
    log_rig *rig = plain_log(3);
    if (_i == 1) {
        seal_and_close(rig);
    }
    zero_block(rig, 3);
    assert_ok(rig_restart(rig));
    ck_assert_int_eq(rig->stored.damaged, _i);
    ck_assert_uint_eq(rig->log.count, _i == 1 ? 0 : 4);
    ck_assert(_i == 0 || strstr(rig->why.text, "0001 is damaged at offset 384") != NULL);
    rig_free(rig);
}

TEST_EACH(damage_that_the_snapshot_covers_only_shortens_the_log, 0, 3)
{
    static const size_t flushes[] = {10, 20, 20};
    static const size_t covered[] = {3, 3,
                                     17}; /* in the newest segment, an older one, or after it */
    log_rig *rig = plain_log((int)flushes[_i]);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, rig->done.records[0].zxid));
    char older[64];
    (void)snprintf(older, sizeof older, "zab-snapshot.%016x.%016x", 1U,
                   (unsigned)rig->done.newest.zxid);
    assert_ok(
        rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, rig->done.records[2 * covered[_i] - 1].zxid));
    seal_and_close(rig);
    zero_block(rig, 3);
    ck_assert(zab_sim_disk_damage_at(rig->disk, ZAB_SIM_ZERO_BLOCK, older, 0));
    ck_assert(!check_after_damage(rig, first_segment, ZAB_SIM_ZERO_BLOCK));
    ck_assert_uint_lt(rig->log.count, rig->done.count);
    rig_free(rig);
}

TEST_EACH(a_read_that_finds_damage_fails, 0, 2)
{
    log_rig *rig = plain_log(10);
    zero_block(rig, 5);
    assert_error(rig_read(rig, _i == 0 ? 0 : rig->done.records[8].zxid, 0), ZAB_ECORRUPT);
    ck_assert_ptr_nonnull(strstr(rig->why.text, first_segment));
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

TEST_EACH(a_block_is_valid_only_in_its_place, 0, 2)
{
    /* Seals differ in nothing but their place; so do the same flushes in two folders. */
    log_rig *rig = plain_log(3);
    log_rig *twin = plain_log(3);
    for (int i = 0; i < 3; i++) {
        assert_ok(rig_append(rig, 0, 0, 0));
    }
    uint8_t block[RIG_BLOCK_BYTES];
    copy_bytes(_i == 0 ? rig : twin, first_segment, (_i == 0 ? 4 : 2) * sizeof block, block,
               sizeof block, false);
    copy_bytes(rig, first_segment, (_i == 0 ? 5 : 2) * sizeof block, block, sizeof block, true);
    assert_ok(rig_restart(rig));
    ck_assert(rig->stored.damaged);
    rig_free(rig);
    rig_free(twin);
}

TEST_EACH(a_later_format_is_not_damage, 0, 3)
{
    static const struct {
        const char *name;
        size_t size;
    } headers[] = {{"zab-state.b", 320},
                   {"zab-log.0000000000000002", RIG_BLOCK_BYTES},
                   {"zab-snapshot.0000000000000002.0000000000000009", 64}};
    log_rig *rig = plain_log(0);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL, 9));
    uint8_t header[320];
    size_t size = headers[_i].size;
    copy_bytes(rig, headers[_i].name, 0, header, size, false);
    zab_store_u32(header + 4, 2);
    zab_store_u32(header + size - 4, zab_crc32c(0, header, size - 4));
    copy_bytes(rig, headers[_i].name, 0, header, size, true);
    assert_error(rig_restart(rig), ZAB_EUNSUPPORTED);
    ck_assert_ptr_nonnull(strstr(rig->why.text, "format version 2"));
    rig_free(rig);
}

TEST_EACH(a_bad_copy_of_the_state_is_repaired, ZAB_SIM_FLIP_BIT, ZAB_SIM_REMOVE + 1)
{
    log_rig *rig = plain_log(1);
    for (int i = 0; i < 4; i++) {
        if (i % 3 == 0) {
            assert_ok(rig_state(rig));
        }
        ck_assert(zab_sim_disk_damage_at(rig->disk, (zab_sim_damage)_i,
                                         i % 2 == 0 ? "zab-state.a" : "zab-state.b", 9));
        assert_ok(rig_restart(rig));
        rig_check_load(rig);
    }
    rig_free(rig);
}

TEST(an_outdated_state_is_not_believed)
{
    log_rig *rig = plain_log(1);
    assert_ok(rig_state(rig));
    uint8_t old[320];
    copy_bytes(rig, "zab-state.a", 0, old, sizeof old, false);
    assert_ok(rig_append(rig, 30, 100, 0));
    assert_ok(rig_append(rig, 30, 100, 0));
    copy_bytes(rig, "zab-state.a", 0, old, sizeof old, true);
    copy_bytes(rig, "zab-state.b", 0, old, sizeof old, true);
    assert_ok(rig_restart(rig));
    ck_assert(rig->stored.damaged);
    ck_assert_uint_eq(rig->stored.state_size, 0);
    ck_assert_uint_eq(list_files(rig).count, 2 + 3);
    rig_free(rig);
}

TEST_EACH(losing_every_file_of_a_kind_is_noticed, 0, 2)
{
    log_rig *rig = plain_log(20);
    rig_close(rig);
    while (
        zab_sim_disk_damage(rig->disk, ZAB_SIM_REMOVE, _i == 0 ? "zab-log" : "zab-state", NULL)) {
    }
    rig->options.id++;
    assert_error(rig_restart(rig), ZAB_EINVAL);
    rig->options.id--;
    assert_ok(rig_restart(rig));
    ck_assert(rig->stored.damaged);
    assert_error(rig_append(rig, 0, 0, 0), ZAB_EINVAL);
    rig_close(rig);
    zab_sim_disk_wipe(rig->disk);
    assert_ok(rig_restart(rig));
    ck_assert(!rig->stored.damaged);
    ck_assert_uint_eq(rig->log.count, 0);
    rig_free(rig);
}

TEST(purging_gives_the_room_back)
{
    log_rig *rig = plain_log(200);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, rig->done.records[9].zxid));
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, rig->done.records[395].zxid));
    assert_ok(rig_purge(rig, rig->done.newest.zxid));
    ck_assert_uint_eq(list_files(rig).count, 2 + 1 + 1 + ZAB_SPARE_SEGMENTS_MAX);
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    ck_assert_uint_eq(rig->stored.log_bytes, (uint64_t)2 * RIG_BLOCK_BYTES);
    assert_ok(rig_clear(rig));
    ck_assert_uint_eq(list_files(rig).count, 2 + 1);
    rig_free(rig);
}

/* Their stale blocks, which are intact and in place, must not pass for the new log's. */
TEST_EACH(purged_segments_are_reused, 0, 16)
{
    log_rig *rig = plain_log(200);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, rig->done.records[395].zxid));
    assert_ok(rig_purge(rig, rig->done.newest.zxid));
    size_t files = list_files(rig).count;
    for (int i = 0; i < 3 * RIG_SEGMENT_BYTES / RIG_BLOCK_BYTES + _i; i++) {
        assert_ok(rig_append(rig, 1, 20, 0));
    }
    ck_assert_uint_eq(list_files(rig).count, files);
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    rig_free(rig);
}
