/* The inside of a simulated disk, for sim_disk.c and for the faults that only our own tests inject,
 * in test/sim/disk_faults.c. */
#ifndef TEST_KIT_SIM_DISK_STATE_H
#define TEST_KIT_SIM_DISK_STATE_H

#include "test/kit/sim_disk.h"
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

struct zab_sim_disk {
    zab_env env;
    zab_prng prng;
    size_t block_bytes;
    zab_buf inodes;  /* an array of zab_sim_inode */
    zab_buf namings; /* an array of zab_sim_naming: those since the last folder flush */
    uint64_t capacity_bytes;
    uint64_t operations;
    uint64_t flushes;
    uint64_t die_at; /* values of `operations` */
    uint64_t fail_at;
    bool locked;
};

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

#endif
