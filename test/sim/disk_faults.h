/* The faults of a simulated disk that <zab/sim.h> does not offer, and so are not in the library:
 * I/O errors, a full disk and damage. */
#ifndef TEST_SIM_DISK_FAULTS_H
#define TEST_SIM_DISK_FAULTS_H

#include "test/kit/sim_disk.h"

/* How many operations were asked for. Those that cannot fail do not count. */
uint64_t zab_sim_disk_operations(const zab_sim_disk *disk);

/* After `count` more operations one fails, a read with ENXIO and any other with EIO. A write is cut
 * short. A flush leaves sectors readable that no later flush will write, and that the next power
 * loss takes away. */
void zab_sim_disk_fail_after(zab_sim_disk *disk, uint64_t count);

/* Growth fails with ENOSPC if it takes the sum of the files' sizes over `bytes`. UINT64_MAX, as at
 * the start, for no limit. */
void zab_sim_disk_set_capacity(zab_sim_disk *disk, uint64_t bytes);

typedef enum zab_sim_damage {
    ZAB_SIM_FLIP_BIT,   /* one of the byte at the offset */
    ZAB_SIM_ZERO_BLOCK, /* the one that holds the offset */
    ZAB_SIM_SHORTEN,    /* to the offset */
    ZAB_SIM_REMOVE,
    ZAB_SIM_UNREADABLE /* the sector that holds the offset gives EIO, until it is written */
} zab_sim_damage;

/* Damage is durable at once. These return false if there is no such place in written data. The
 * second draws a file whose name starts with `prefix`, and an offset, and names them in `where`. */
bool zab_sim_disk_damage_at(zab_sim_disk *disk, zab_sim_damage damage, const char *name,
                            uint64_t offset);
bool zab_sim_disk_damage(zab_sim_disk *disk, zab_sim_damage damage, const char *prefix,
                         zab_reason *where);
/* Makes every unreadable sector readable again. */
void zab_sim_disk_remap(zab_sim_disk *disk);
/* Removes every file. */
void zab_sim_disk_wipe(zab_sim_disk *disk);

#endif
