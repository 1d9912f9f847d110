/* Random requests, stopped at every disk operation in turn. What completed must survive, nothing
 * may be invented, and the folder must never look damaged. */
#include "test/unit/log/rig.h"

enum { SEEDS = 8, REQUESTS = 30 };

typedef enum fault { CRASH, POWER_LOSS, IO_ERROR, FAULTS } fault;

static void arm(log_rig *rig, fault kind, uint64_t operations)
{
    (kind == IO_ERROR ? zab_sim_disk_fail_after : zab_sim_disk_die_after)(rig->disk, operations);
}

static void stop(log_rig *rig, fault kind)
{
    /* At times the stop is meant to be clean, and the fault strikes while it is recorded. */
    zab_sim_disk_die_after(rig->disk,
                           zab_prng_below(&rig->prng, 2) * zab_prng_below(&rig->prng, 5));
    rig_close(rig);
    (kind == POWER_LOSS ? zab_sim_disk_lose_power : zab_sim_disk_crash)(rig->disk);
}

/* Loads, checks and runs requests, until one fails. */
static int live(log_rig *rig, uint64_t requests)
{
    int error = rig_restart(rig);
    if (error == ZAB_OK) {
        rig_check_load(rig);
    }
    for (uint64_t i = 0; error == ZAB_OK && i < requests; i++) {
        error = rig_random_request(rig);
    }
    require(error == ZAB_OK || error == ZAB_EIO, "%s", rig->why.text);
    return error;
}

/* The last power loss shows whether all that the load before it reported was durable. */
static void recover(log_rig *rig)
{
    require(live(rig, zab_prng_below(&rig->prng, 3)) == ZAB_OK, "%s", rig->why.text);
    stop(rig, POWER_LOSS);
    require(live(rig, 0) == ZAB_OK, "%s", rig->why.text);
}

static void suffer(log_rig *rig, uint64_t operations_max)
{
    fault kind = (fault)zab_prng_below(&rig->prng, FAULTS);
    arm(rig, kind, zab_prng_below(&rig->prng, operations_max));
    live(rig, REQUESTS);
    stop(rig, kind);
}

TEST_EACH(a_fault_at_each_operation_loses_nothing, 0, SEEDS *FAULTS)
{
    fault kind = (fault)(_i % FAULTS);
    uint64_t operations = 0;
    for (bool struck = true; struck; operations++) {
        log_rig *rig = rig_new(RIG_SIMULATED, (uint64_t)_i);
        arm(rig, kind, operations);
        struck = live(rig, REQUESTS) != ZAB_OK;
        require(struck || zab_sim_disk_operations(rig->disk) <= operations, "a failure was hidden");
        stop(rig, kind);
        if (operations % 2 == 0) {
            suffer(rig, 60); /* most often while loading */
        }
        recover(rig);
        rig_free(rig);
    }
    ck_assert_uint_gt(operations, 100);
}

TEST(faults_in_a_row_lose_nothing)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        log_rig *rig = rig_new(RIG_SIMULATED, seed);
        for (int i = 0; i < 25; i++) {
            suffer(rig, 200);
        }
        recover(rig);
        rig_free(rig);
    }
}

TEST(a_full_disk_reopens_once_there_is_room)
{
    for (uint64_t capacity = 0; capacity < 12000; capacity += 37) {
        log_rig *rig = rig_new(RIG_SIMULATED, capacity);
        zab_sim_disk_set_capacity(rig->disk, capacity);
        for (int i = 0; live(rig, REQUESTS) == ZAB_OK; i++) {
            require(i < 100, "the disk never fills");
        }
        ck_assert_ptr_nonnull(strstr(rig->why.text, "No space left"));
        stop(rig, capacity % 2 == 0 ? CRASH : POWER_LOSS);
        zab_sim_disk_set_capacity(rig->disk, UINT64_MAX);
        recover(rig);
        rig_free(rig);
    }
}

/* Every write then draws on the reserve, and a power loss may bring back what was drawn. */
TEST(faults_on_a_full_disk_with_a_reserve_lose_nothing)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        log_rig *rig = rig_start(RIG_SIMULATED, seed);
        assert_ok(rig_reserve(rig, 1 << 20, &(zab_room){0}));
        assert_ok(rig_state(rig));
        zab_sim_disk_set_capacity(rig->disk, zab_sim_disk_used_bytes(rig->disk));
        for (int i = 0; i < 5; i++) {
            suffer(rig, 200);
        }
        recover(rig);
        rig_free(rig);
    }
}

TEST(a_tail_whose_flush_failed_is_written_again)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        log_rig *rig = rig_start(RIG_SIMULATED, seed);
        zab_sim_disk_fail_after(rig->disk, 1);
        assert_error(rig_append(rig, 5, 100, 0), ZAB_EIO);
        stop(rig, CRASH);
        assert_ok(live(rig, 0));
        stop(rig, POWER_LOSS);
        assert_ok(live(rig, 0));
        ck_assert_uint_eq(rig->log.count, 5);
        rig_free(rig);
    }
}

/* With both copies of the state gone there is no manifest to tell litter from data. */
TEST_EACH(repairing_a_damaged_folder_is_atomic, 0, 4)
{
    int error = ZAB_EIO;
    for (uint64_t operations = 0; error != ZAB_OK; operations++) {
        log_rig *rig = rig_start(RIG_SIMULATED, operations);
        assert_ok(rig_append(rig, 3, 100, 0));
        rig_close(rig);
        for (int i = 0; i < 2; i++) {
            zab_sim_disk_damage(rig->disk, ZAB_SIM_REMOVE, _i < 2 ? "zab-state" : "zab-log", NULL);
        }
        assert_ok(rig_restart(rig));
        ck_assert(zab_stored_has_damage(&rig->stored));
        zab_sim_disk_die_after(rig->disk, operations);
        error = rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL, 50);
        stop(rig, _i % 2 == 0 ? CRASH : POWER_LOSS);
        assert_ok(rig_restart(rig));
        bool is_damaged = zab_stored_has_damage(&rig->stored);
        ck_assert(is_damaged ? error != ZAB_OK : rig_loaded(rig, &rig->attempted));
        assert_ok(rig_clear(rig));
        recover(rig);
        rig_free(rig);
    }
}
