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

/* How many operations were asked for. Those that cannot fail do not count. */
uint64_t zab_sim_disk_operations(const zab_sim_disk *disk);
/* How many of them were flushes, of a file or the folder. */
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

/* After `count` more operations one fails with EIO. A write is cut short. A flush leaves sectors
 * readable that no later flush will write, and that the next power loss takes away. */
void zab_sim_disk_fail_after(zab_sim_disk *disk, uint64_t count);

/* Growth fails with ENOSPC if it takes the sum of the files' sizes over `bytes`. UINT64_MAX, as at
 * the start, for no limit. */
void zab_sim_disk_set_capacity(zab_sim_disk *disk, uint64_t bytes);
uint64_t zab_sim_disk_used_bytes(const zab_sim_disk *disk);

typedef enum zab_sim_damage {
    ZAB_SIM_FLIP_BIT,   /* one of the byte at the offset */
    ZAB_SIM_ZERO_BLOCK, /* the one that holds the offset */
    ZAB_SIM_SHORTEN,    /* to the offset */
    ZAB_SIM_REMOVE
} zab_sim_damage;

/* Damage is durable at once. These return false if there is no such place in written data. The
 * second draws a file whose name starts with `prefix`, and an offset, and names them in `where`. */
bool zab_sim_disk_damage_at(zab_sim_disk *disk, zab_sim_damage damage, const char *name,
                            uint64_t offset);
bool zab_sim_disk_damage(zab_sim_disk *disk, zab_sim_damage damage, const char *prefix,
                         zab_reason *where);
/* Removes every file. */
void zab_sim_disk_wipe(zab_sim_disk *disk);

#endif
