/* A seed is a backup that lies in a member's new folder, waiting to be installed. */
#ifndef TREE_OFFLINE_SEED_H
#define TREE_OFFLINE_SEED_H

#include "zab/driver/archive.h"

#include <limits.h>
#include <zab/backup.h>

/* Raises `*epoch` to that of `after`, which a host gave. Errors: ZAB_EINVAL. */
int zab_go_on_after(uint32_t *epoch, zab_zxid after, zab_reason *why);
/* Warns if zxids from that epoch on do not fit a double. */
void zab_warn_unless_exact(const zab_env *env, uint64_t first_epoch);

/* Creates `folder` if it is missing, refuses one with data, and writes a seed, whose zxid is
 * not 0. `next` gives its pieces, as a machine's `save` does. The seed appears whole and durable,
 * or not at all. Errors: ZAB_EINVAL, ZAB_EIO, ZAB_ENOMEM, and those of `next`, which it must
 * explain. */
int zab_seed_write(const zab_env *env, const char *folder, const zab_seed *seed,
                   int (*next)(void *arg, zab_piece *piece), void *arg, zab_reason *why);

#endif
