/* The file storage among other files, processes and mistakes, and what it stands on. */
#include "log/file_log.h"
#include "test/unit/log/rig.h"
#include "zab/base/crc32c.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct path {
    char text[256];
} path;

static path path_in(const char *folder, const char *name)
{
    path joined;
    ck_assert_int_lt(snprintf(joined.text, sizeof joined.text, "%s/%s", folder, name),
                     sizeof joined.text);
    return joined;
}

static void touch(const char *folder, const char *name)
{
    path file = path_in(folder, name);
    ck_assert_int_eq(close(open(file.text, O_CREAT | O_WRONLY, 0600)), 0);
}

/* 0 if there is no such file. */
static unsigned mode_of(const char *folder, const char *name)
{
    path file = path_in(folder, name);
    struct stat status;
    return stat(file.text, &status) == 0 ? status.st_mode & 0777 : 0;
}

TEST_EACH(a_folder_is_locked_and_bound_to_its_member, RIG_SIMULATED, RIG_KINDS)
{
    log_rig *rig = rig_new((rig_kind)_i, 1);
    assert_ok(rig_open(rig));
    zab_storage holder = rig->storage;
    assert_error(rig_open(rig), ZAB_EINUSE);
    assert_error(rig_open(rig), ZAB_EINUSE);
    ck_assert_ptr_eq(rig->storage.self, holder.self);
    rig->options.id = 8;
    assert_error(rig_restart(rig), ZAB_EINVAL);
    ck_assert_ptr_nonnull(strstr(rig->why.text, "belongs to member 7, not to member 8"));
    rig->options.id = RIG_ID;
    assert_ok(rig_restart(rig));
    rig_free(rig);
}

TEST(files_and_new_folders_are_private)
{
    mode_t mask = umask(0);
    log_rig *rig = rig_start(RIG_REAL, 1);
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL, 5));
    umask(mask);
    ck_assert_uint_eq(mode_of(rig->folder, "."), 0700);
    ck_assert_uint_eq(mode_of(rig->folder, ".."), 0700);
    path pattern = path_in(rig->folder, "*");
    glob_t files;
    ck_assert_int_eq(glob(pattern.text, 0, NULL, &files), 0);
    ck_assert_uint_eq(files.gl_pathc, 5);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        ck_assert_uint_eq(mode_of("", files.gl_pathv[i]), 0600);
    }
    globfree(&files);
    rig_free(rig);
}

TEST(only_our_own_litter_is_removed)
{
    static const char *const foreign[] = {"myid",
                                          "notes.tmp",
                                          "zab-log.1",
                                          "zab-log.0000000000000001.bak",
                                          "zab-state.a~",
                                          "zab-snapshot.0000000000000001",
                                          "zab-log.00000000000000FF"};
    log_rig *rig = rig_new(RIG_REAL, 1);
    rig->options.folder = rig->root;
    for (size_t i = 0; i < ZAB_COUNT_OF(foreign); i++) {
        touch(rig->root, foreign[i]);
    }
    touch(rig->root, "zab-state.tmp");
    touch(rig->root, "zab-snapshot.tmp");
    assert_ok(rig_restart(rig));
    rig_check_load(rig);
    assert_ok(rig_clear(rig));
    for (size_t i = 0; i < ZAB_COUNT_OF(foreign); i++) {
        ck_assert_uint_ne(mode_of(rig->root, foreign[i]), 0);
    }
    ck_assert_uint_eq(mode_of(rig->root, "zab-state.tmp"), 0);
    ck_assert_uint_eq(mode_of(rig->root, "zab-snapshot.tmp"), 0);
    rig_free(rig);
}

TEST_EACH(zookeepers_data_is_not_taken_for_an_empty_folder, 0, 2)
{
    const char *name = _i == 0 ? "snapshot.0" : "log.100000001";
    log_rig *rig = rig_new(RIG_REAL, 1);
    rig->options.folder = rig->root;
    path theirs = path_in(rig->root, "version-2");
    ck_assert_int_eq(mkdir(theirs.text, 0700), 0);
    touch(theirs.text, name);
    assert_error(rig_restart(rig), ZAB_EINVAL);
    ck_assert_ptr_nonnull(strstr(rig->why.text, "ZooKeeper's data"));
    ck_assert_uint_eq(mode_of(rig->root, "zab-state.a"), 0);

    path file = path_in(theirs.text, name);
    ck_assert_int_eq(unlink(file.text), 0);
    assert_ok(rig_restart(rig));
    touch(theirs.text, name);
    assert_ok(rig_restart(rig));
    rig_free(rig);
}

TEST(bad_options_are_named)
{
    log_rig *rig = rig_new(RIG_REAL, 1);
    touch(rig->root, "parent");
    const size_t size = sizeof(zab_file_storage_options);
    const struct {
        zab_file_storage_options options;
        int error;
        const char *text;
    } cases[] = {
        {{.folder = rig->root, .id = 1}, ZAB_EINVAL, "`size`"},
        {{size, .folder = rig->root}, ZAB_EINVAL, "`id`"},
        {{size, .id = 1}, ZAB_EINVAL, "`folder`"},
        {{size, .folder = "", .id = 1}, ZAB_EINVAL, "`folder`"},
        {{size, .folder = rig->root, .id = 1, .segment_bytes = SIZE_MAX}, ZAB_EINVAL, "limit"},
        {{size, .folder = rig->folder, .id = 1}, ZAB_EIO, "Not a directory"},
    };
    for (size_t i = 0; i < ZAB_COUNT_OF(cases); i++) {
        rig->options = cases[i].options;
        assert_error(rig_open(rig), cases[i].error);
        ck_assert_ptr_nonnull(strstr(rig->why.text, cases[i].text));
    }
    rig_free(rig);
}

TEST(lanes_pass_each_other_only_where_that_is_safe)
{
    static const struct {
        zab_storage_op first, second;
        bool log_may_run, snapshot_may_run;
    } cases[] = {
        {ZAB_STORE_APPEND, ZAB_STORE_SNAPSHOT_WRITE, true, true},
        {ZAB_STORE_SNAPSHOT_SAVE, ZAB_STORE_APPEND, true, true},
        {ZAB_STORE_APPEND, ZAB_STORE_SNAPSHOT_SAVE, true, false},
        {ZAB_STORE_READ, ZAB_STORE_PURGE, true, false},
        {ZAB_STORE_SNAPSHOT_WRITE, ZAB_STORE_SNAPSHOT_INSTALL, false, true},
        {ZAB_STORE_CLEAR, ZAB_STORE_SNAPSHOT_WRITE, true, false},
    };
    for (size_t i = 0; i < ZAB_COUNT_OF(cases); i++) {
        log_rig *rig = rig_start(RIG_SIMULATED, 1);
        zab_storage_request requests[] = {{.op = cases[i].first}, {.op = cases[i].second}};
        rig->storage.submit(rig->storage.self, &requests[0]);
        rig->storage.submit(rig->storage.self, &requests[1]);
        ck_assert(zab_file_storage_runnable(&rig->storage, ZAB_LANE_LOG) == cases[i].log_may_run);
        ck_assert(zab_file_storage_runnable(&rig->storage, ZAB_LANE_SNAPSHOT) ==
                  cases[i].snapshot_may_run);
        rig_free(rig);
    }
}

TEST(snapshots_and_purges_run_beside_appends)
{
    enum { ROUNDS = 30 };
    log_rig *rig = rig_start(RIG_REAL, 1);
    zab_storage_request requests[3];
    static const uint8_t payload[40000];
    for (zab_zxid zxid = 1; zxid <= ROUNDS; zxid++) {
        zab_record record = {zxid, zxid - 1, {payload, sizeof payload}};
        zab_storage_request append = {
            .op = ZAB_STORE_APPEND, .records = &record, .record_count = 1};
        requests[0] =
            (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_WRITE, .zxid = zxid - 1, .first = true};
        requests[1] = (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_SAVE, .zxid = zxid - 1};
        requests[2] = (zab_storage_request){.op = ZAB_STORE_PURGE, .zxid = zxid - 1};
        size_t count = zxid > 1 ? ZAB_COUNT_OF(requests) : 0;
        for (size_t i = 0; i < count; i++) {
            rig->storage.submit(rig->storage.self, &requests[i]);
        }
        rig->storage.submit(rig->storage.self, &append);
        for (size_t i = 0; i <= count; i++) {
            assert_ok(rig_wait(rig)->error);
        }
    }
    assert_ok(rig_restart(rig));
    ck_assert_uint_eq(rig->stored.snapshot, ROUNDS - 1);
    ck_assert_uint_lt(rig->log.count, 4 + ZAB_SPARE_SEGMENTS_MAX); /* one record in each */
    ck_assert_uint_eq(rig->log.items[rig->log.count - 1].zxid, ROUNDS);
    rig_free(rig);
}

typedef enum fate { NAME_LOST, DATA_LOST, TORN, KEPT, FATES } fate;

/* What becomes of one new sector in a new file, with or without flushes. */
static fate fate_of_a_write(uint64_t seed, bool flushed, void (*stop)(zab_sim_disk *))
{
    log_rig *rig = rig_new(RIG_SIMULATED, seed);
    zab_disk disk = zab_sim_disk_seam(rig->disk);
    uint8_t written[RIG_BLOCK_BYTES / 4];
    uint8_t found[sizeof written] = {0};
    memset(written, 0x55, sizeof written);
    int file;
    uint64_t size;
    ck_assert_int_eq(disk.ops->create(disk.self, "f", &file), 0);
    ck_assert_int_eq(disk.ops->write(disk.self, file, 0, written, sizeof written), 0);
    zab_sim_disk_die_after(rig->disk, flushed ? 2 : 0);
    ck_assert_int_eq(disk.ops->flush(disk.self, file), flushed ? 0 : EIO);
    ck_assert_int_eq(disk.ops->flush_folder(disk.self), flushed ? 0 : EIO);
    ck_assert_int_eq(disk.ops->remove(disk.self, "f"), EIO);
    ck_assert(zab_sim_disk_is_dead(rig->disk));
    disk.ops->close(disk.self, file);
    stop(rig->disk);
    fate result = NAME_LOST;
    if (disk.ops->open(disk.self, "f", &file, &size) == 0) {
        ck_assert_int_eq(disk.ops->read(disk.self, file, 0, found, size), 0);
        result = memcmp(found, written, sizeof found) == 0 ? KEPT
                 : found[0] == 0                           ? DATA_LOST
                                                           : TORN;
    }
    rig_free(rig);
    return result;
}

TEST(the_simulated_disk_loses_only_what_is_not_flushed)
{
    size_t counts[FATES] = {0};
    for (uint64_t seed = 0; seed < 300; seed++) {
        ck_assert_int_eq(fate_of_a_write(seed, true, zab_sim_disk_lose_power), KEPT);
        ck_assert_int_eq(fate_of_a_write(seed, false, zab_sim_disk_crash), KEPT);
        fate drawn = fate_of_a_write(seed, false, zab_sim_disk_lose_power);
        ck_assert_int_eq(fate_of_a_write(seed, false, zab_sim_disk_lose_power), drawn);
        counts[drawn]++;
    }
    for (size_t i = 0; i < FATES; i++) {
        ck_assert_uint_gt(counts[i], 0);
    }
}

TEST(both_checksums_are_crc32c)
{
    ck_assert_uint_eq(zab_crc32c(0, "123456789", 9), 0xe3069283);
    ck_assert_uint_eq(zab_crc32c_portable(0, "123456789", 9), 0xe3069283);
    uint8_t bytes[4096];
    zab_prng prng = {1};
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)zab_prng_next(&prng);
    }
    uint32_t whole = zab_crc32c_portable(0, bytes, sizeof bytes);
    for (size_t cut = 0; cut < 70; cut++) {
        ck_assert_uint_eq(zab_crc32c(zab_crc32c(0, bytes, cut), bytes + cut, sizeof bytes - cut),
                          whole);
    }
}
