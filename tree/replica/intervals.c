/* An interval tree. The map is ordered by where the intervals start, and each knows the furthest
 * end below it. So a search passes over all that start too late or end too early, and its cost
 * follows what it finds. */
#include "tree/replica/intervals.h"

static int compare_starts(const void *key, const zab_map_link *link)
{
    const zab_interval *a = key;
    const zab_interval *b = (const zab_interval *)link;
    int order = zab_compare_bytes(a->path, b->path);
    order = order != 0 ? order : zab_compare_bytes(a->from, b->from);
    return order != 0 ? order : zab_compare_numbers(a->serial, b->serial);
}

static bool ends_after(const zab_interval *interval, zab_bytes path, zab_bytes name)
{
    int order = zab_compare_bytes(interval->path, path);
    if (order != 0) {
        return order > 0;
    }
    return interval->until.data == NULL || zab_compare_bytes(interval->until, name) > 0;
}

static bool ends_later(const zab_interval *a, const zab_interval *b)
{
    if (b->until.data == NULL) {
        return zab_compare_bytes(a->path, b->path) > 0;
    }
    return ends_after(a, b->path, b->until);
}

static void find_furthest(zab_map_link *link)
{
    zab_interval *interval = (zab_interval *)link;
    interval->furthest = interval;
    for (size_t i = 0; i < ZAB_COUNT_OF(link->side); i++) {
        const zab_interval *below = (const zab_interval *)link->side[i];
        if (below != NULL && ends_later(below->furthest, interval->furthest)) {
            interval->furthest = below->furthest;
        }
    }
}

void zab_intervals_add(zab_map *set, zab_interval *interval)
{
    zab_map_insert(set, compare_starts, interval, &interval->link);
    zab_map_each_changed(set, compare_starts, interval, find_furthest);
}

void zab_intervals_remove(zab_map *set, const zab_interval *interval)
{
    zab_map_remove(set, compare_starts, interval);
    zab_map_each_changed(set, compare_starts, interval, find_furthest);
}

void zab_intervals_find(const zab_map *set, zab_bytes path, zab_bytes name,
                        void (*visit)(void *arg, zab_interval *interval), void *arg)
{
    const zab_interval point = {.path = path, .from = name, .serial = UINT64_MAX};
    for (zab_map_link *link = set->root; link != NULL;) {
        zab_interval *interval = (zab_interval *)link;
        if (!ends_after(interval->furthest, path, name)) {
            return;
        }
        if (compare_starts(&point, link) < 0) {
            link = link->side[0];
            continue;
        }
        zab_intervals_find(&(zab_map){link->side[0]}, path, name, visit, arg);
        if (ends_after(interval, path, name)) {
            visit(arg, interval);
        }
        link = link->side[1];
    }
}
