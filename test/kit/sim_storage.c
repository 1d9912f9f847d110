#include "test/kit/sim_storage.h"

#include "log/file_storage.h"
#include "test/kit/sim_disk.h"
#include "zab/base/prng.h"

enum { BLOCK_BYTES = 512, LAST_OPERATIONS_MAX = 4 };

struct zab_sim_storage {
    zab_env env;
    zab_prng prng;
    zab_sim_disk *disk;
    zab_storage storage;
};

zab_sim_storage *zab_sim_storage_new(const zab_env *env, uint64_t seed)
{
    zab_sim_storage *files = zab_alloc(env, sizeof *files);
    if (files == NULL) {
        return NULL;
    }
    *files = (zab_sim_storage){.env = *env, .prng = {seed}};
    files->disk = zab_sim_disk_new(env, zab_prng_next(&files->prng), BLOCK_BYTES);
    if (files->disk == NULL) {
        zab_free(env, files);
        return NULL;
    }
    return files;
}

void zab_sim_storage_free(zab_sim_storage *files)
{
    if (files != NULL) {
        zab_env env = files->env;
        zab_sim_disk_free(files->disk);
        zab_free(&env, files);
    }
}

int zab_sim_storage_open(zab_sim_storage *files, const zab_file_storage_options *options,
                         zab_storage *storage, zab_reason *why)
{
    int error = zab_file_storage_open_on(options, zab_sim_disk_seam(files->disk), storage, why);
    if (error == ZAB_OK) {
        files->storage = *storage;
    }
    return error;
}

bool zab_sim_storage_has_work(const zab_sim_storage *files)
{
    return zab_file_storage_runnable(&files->storage, ZAB_LANE_LOG) ||
           zab_file_storage_runnable(&files->storage, ZAB_LANE_SNAPSHOT);
}

void zab_sim_storage_step(zab_sim_storage *files)
{
    uint64_t first = zab_prng_below(&files->prng, ZAB_LANES);
    for (uint64_t i = 0; i < ZAB_LANES; i++) {
        if (zab_file_storage_run(&files->storage, (zab_lane)((first + i) % ZAB_LANES))) {
            return;
        }
    }
}

void zab_sim_storage_die(zab_sim_storage *files)
{
    zab_sim_disk_die_after(files->disk, zab_prng_below(&files->prng, LAST_OPERATIONS_MAX));
    zab_sim_storage_step(files);
    zab_sim_disk_die_after(files->disk, 0);
}

void zab_sim_storage_reboot(zab_sim_storage *files, bool lost_power)
{
    (lost_power ? zab_sim_disk_lose_power : zab_sim_disk_crash)(files->disk);
}
