/* A disk in memory with a page cache and faults. The same seed and calls give the same results.
 * It outlives the storages opened on it, and belongs to one thread. */
#ifndef TEST_KIT_SIM_DISK_H
#define TEST_KIT_SIM_DISK_H

#include "log/disk.h"

typedef struct zab_sim_disk zab_sim_disk;

/* `env` is copied. `block_bytes` is a power of two from ZAB_BLOCK_BYTES_MIN to ZAB_BLOCK_BYTES_MAX;
 * a block has four sectors. NULL if memory runs out. */
zab_sim_disk *zab_sim_disk_new(const zab_env *env, uint64_t seed, size_t block_bytes);
void zab_sim_disk_free(zab_sim_disk *disk);
zab_disk zab_sim_disk_seam(zab_sim_disk *disk);

/* How many flushes were asked for, of a file or the folder. */
uint64_t zab_sim_disk_flushes(const zab_sim_disk *disk);

/* After `count` more operations the process is dead: a write that it dies in is cut short, and all
 * else fails with EIO and no effect until one of the two calls below. */
void zab_sim_disk_die_after(zab_sim_disk *disk, uint64_t count);
/* Whether an operation has met that death. */
bool zab_sim_disk_is_dead(const zab_sim_disk *disk);

/* Both call off a death or failure that is still to come. Close the storage first; that writes
 * nothing. A crash keeps the page cache. A power loss keeps, loses or tears each sector, and keeps
 * or loses each change of size or name, that was not flushed. */
void zab_sim_disk_crash(zab_sim_disk *disk);
void zab_sim_disk_lose_power(zab_sim_disk *disk);

/* The sum of the files' sizes. */
uint64_t zab_sim_disk_used_bytes(const zab_sim_disk *disk);

#endif
