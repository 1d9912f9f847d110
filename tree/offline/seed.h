/* A seed is a backup that lies in a member's new folder, waiting to be installed. */
#ifndef TREE_OFFLINE_SEED_H
#define TREE_OFFLINE_SEED_H

#include "zab/driver/archive.h"

#include <limits.h>
#include <zab/backup.h>

typedef struct zab_seed_writer {
    char path[PATH_MAX];
    int folder;
    int fd;
    uint32_t crc;
    zab_buf bytes;
} zab_seed_writer;

/* Creates `folder` if it is missing, refuses one with data, and begins a seed at `zxid`, which is
 * not 0. The piece with `last` makes the seed appear, whole and durable. Close the writer whatever
 * happens; that removes an unfinished seed. Errors: ZAB_EINVAL, ZAB_EIO, ZAB_ENOMEM. */
int zab_seed_begin(zab_seed_writer *writer, const zab_env *env, const char *folder, zab_zxid zxid,
                   zab_reason *why);
int zab_seed_write(zab_seed_writer *writer, const zab_piece *piece, zab_reason *why);
void zab_seed_close(zab_seed_writer *writer);

#endif
