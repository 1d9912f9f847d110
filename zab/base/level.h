/* A level is one set of formats and rules for all that members share: records, requests, snapshots
 * and messages. A release speaks a range of levels, and an ensemble is at one of them
 * (zab/core/levels.c). */
#ifndef ZAB_BASE_LEVEL_H
#define ZAB_BASE_LEVEL_H

#include <zab/common.h>

/* Data of format version 1 names no level, and counts as being at this one. */
enum { ZAB_LEVEL_FIRST = 2 };

typedef struct zab_levels {
    uint8_t lowest;
    uint8_t highest;
} zab_levels;

/* The levels that this release speaks. A test stands in for another release by linking its own
 * definition ahead of the library's, and tells the members of one process apart by `env`. */
zab_levels zab_release_levels(const zab_env *env);

/* Level 0 is that of a member with no data, and suits every release. */
static inline bool zab_levels_include(zab_levels levels, uint64_t level)
{
    return level == 0 || (level >= levels.lowest && level <= levels.highest);
}

#endif
