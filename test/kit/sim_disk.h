/* A disk in memory with a page cache and faults. The same seed and calls give the same results.
 * It outlives the storages opened on it, and belongs to one thread. */
#ifndef TEST_KIT_SIM_DISK_H
#define TEST_KIT_SIM_DISK_H

#include "log/disk.h"
#include "test/kit/sim_file.h"

enum { ZAB_SIM_NAME_BYTES = 64 };

/* Its index is the file's handle. A name is empty where the file has none. */
typedef struct zab_sim_inode {
    bool used;
    unsigned open_count;
    char name[ZAB_SIM_NAME_BYTES];
    char durable_name[ZAB_SIM_NAME_BYTES];
    zab_sim_file file;
} zab_sim_inode;

/* A creation, a rename or, with an empty name, a removal. */
typedef struct zab_sim_naming {
    int file;
    char name[ZAB_SIM_NAME_BYTES];
} zab_sim_naming;

/* Its fields are open for the faults that only our own tests inject, in test/sim/disk_faults.c. */
typedef struct zab_sim_disk {
    zab_env env;
    zab_prng prng;
    size_t block_bytes;
    zab_buf inodes;  /* an array of zab_sim_inode */
    zab_buf namings; /* an array of zab_sim_naming: those since the last folder flush */
    uint64_t capacity_bytes;
    uint64_t operations;
    uint64_t flushes; /* that were asked for, of a file or the folder */
    uint64_t die_at;  /* values of `operations` */
    uint64_t fail_at;
    bool locked;
} zab_sim_disk;

static inline zab_sim_inode *zab_sim_inode_at(const zab_sim_disk *disk, int file)
{
    return (zab_sim_inode *)disk->inodes.data + file;
}

static inline int zab_sim_inode_count(const zab_sim_disk *disk)
{
    return (int)(disk->inodes.size / sizeof(zab_sim_inode));
}

/* The file that has this name now, or -1. */
int zab_sim_disk_find(const zab_sim_disk *disk, const char *name);
/* Makes the names as they are now durable, and frees the files that nothing leads to. */
void zab_sim_disk_settle_names(zab_sim_disk *disk);

/* `env` is copied. `block_bytes` is a power of two from ZAB_BLOCK_BYTES_MIN to ZAB_BLOCK_BYTES_MAX;
 * a block has four sectors. NULL if memory runs out. */
zab_sim_disk *zab_sim_disk_new(const zab_env *env, uint64_t seed, size_t block_bytes);
void zab_sim_disk_free(zab_sim_disk *disk);
zab_disk zab_sim_disk_seam(zab_sim_disk *disk);

/* After `count` more operations the process is dead: a write that it dies in is cut short, and all
 * else fails with no effect until one of the two calls below. */
void zab_sim_disk_die_after(zab_sim_disk *disk, uint64_t count);
/* The same at once, between two operations. */
void zab_sim_disk_die(zab_sim_disk *disk);
/* Whether that death has come. */
bool zab_sim_disk_is_dead(const zab_sim_disk *disk);

/* Both call off a death or failure that is still to come. Close the storage first, which is a
 * clean stop unless the process is dead. A crash keeps the page cache. A power loss keeps, loses or
 * tears each sector, and keeps or loses each change of size or name, that was not flushed. */
void zab_sim_disk_crash(zab_sim_disk *disk);
void zab_sim_disk_lose_power(zab_sim_disk *disk);

/* The sum of the files' sizes. */
uint64_t zab_sim_disk_used_bytes(const zab_sim_disk *disk);

#endif
