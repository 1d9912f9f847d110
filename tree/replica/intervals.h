/* A set of intervals of names, each under a path, that finds those which hold a given name. */
#ifndef TREE_REPLICA_INTERVALS_H
#define TREE_REPLICA_INTERVALS_H

#include "zab/base/map.h"

/* The owner sets the last four fields. */
typedef struct zab_interval {
    zab_map_link link;
    const struct zab_interval *furthest; /* the one that ends last, of this and all below it */
    zab_bytes path;
    zab_bytes from;
    zab_bytes until; /* not included; with NULL there is no end */
    uint64_t serial; /* tells apart those that start alike */
} zab_interval;

void zab_intervals_add(zab_map *set, zab_interval *interval);
void zab_intervals_remove(zab_map *set, const zab_interval *interval);
/* Visits in order the intervals under `path` that hold `name`. The set must not change meanwhile.
 */
void zab_intervals_find(const zab_map *set, zab_bytes path, zab_bytes name,
                        void (*visit)(void *arg, zab_interval *interval), void *arg);

#endif
