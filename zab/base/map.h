/* An ordered map whose links live inside the items, so that no operation allocates or stalls. Zeros
 * are an empty map. It is a treap: an item's rank is a hash of its address, which takes no room and
 * which no choice of keys can skew. Only the shape depends on addresses, never the order. */
#ifndef ZAB_BASE_MAP_H
#define ZAB_BASE_MAP_H

#include "zab/base/codec.h"

typedef struct zab_map_link {
    struct zab_map_link *side[2]; /* lower keys, higher keys */
} zab_map_link;

typedef struct zab_map {
    zab_map_link *root;
} zab_map;

/* Negative, zero or positive as `key` is before, at or after the item's. */
typedef int zab_compare_fn(const void *key, const zab_map_link *link);

static inline int zab_compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Most keys are short, and for those a call of memcmp would cost more than the comparison. */
static inline int zab_compare_bytes(zab_bytes a, zab_bytes b)
{
    const uint8_t *x = a.data;
    const uint8_t *y = b.data;
    size_t left = zab_min(a.size, b.size);
    if (left > 64) {
        int order = memcmp(x, y, left);
        return order != 0 ? order : zab_compare_numbers(a.size, b.size);
    }
    for (; left >= 8; left -= 8, x += 8, y += 8) {
        if (memcmp(x, y, 8) != 0) {
            return zab_compare_numbers(zab_load_u64(x), zab_load_u64(y));
        }
    }
    for (; left > 0; left--, x++, y++) {
        if (*x != *y) {
            return *x - *y;
        }
    }
    return zab_compare_numbers(a.size, b.size);
}

static inline zab_map_link *zab_map_find(const zab_map *map, zab_compare_fn *compare,
                                         const void *key)
{
    zab_map_link *link = map->root;
    int order;
    while (link != NULL && (order = compare(key, link)) != 0) {
        link = link->side[order > 0];
    }
    return link;
}

/* The lowest item, and the lowest above `key`. NULL if there is none. */
zab_map_link *zab_map_first(const zab_map *map);
zab_map_link *zab_map_after(const zab_map *map, zab_compare_fn *compare, const void *key);
/* No item may have `key` yet. */
void zab_map_insert(zab_map *map, zab_compare_fn *compare, const void *key, zab_map_link *link);
/* An item must have `key`. */
void zab_map_remove(zab_map *map, zab_compare_fn *compare, const void *key);
/* Removes and returns the lowest item, or NULL. */
zab_map_link *zab_map_shift(zab_map *map);
/* Visits every item in order. The map must not change meanwhile. */
void zab_map_each(const zab_map *map, void (*visit)(void *arg, zab_map_link *link), void *arg);
/* Likewise from `key` on, for as long as `visit` returns true; returns whether it always did. */
bool zab_map_each_from(const zab_map *map, zab_compare_fn *compare, const void *key,
                       bool (*visit)(void *arg, zab_map_link *link), void *arg);

/* For items that keep a summary of all below them. After `key` has been inserted or removed, this
 * visits each item whose sides may have changed, after those below it. */
void zab_map_each_changed(const zab_map *map, zab_compare_fn *compare, const void *key,
                          void (*visit)(zab_map_link *link));

/* A link with its key, for maps ordered by a number. `tie` orders items with equal numbers. */
typedef struct zab_numbered {
    zab_map_link link;
    uint64_t number;
    uint64_t tie;
} zab_numbered;

/* These give the item's link, for ZAB_MAP_ITEM, or NULL. */
zab_map_link *zab_numbered_find(const zab_map *map, uint64_t number, uint64_t tie);
zab_map_link *zab_numbered_after(const zab_map *map, const zab_numbered *item);
void zab_numbered_insert(zab_map *map, zab_numbered *item);
void zab_numbered_remove(zab_map *map, zab_numbered *item);
/* Sets a timer, which is in `timers` unless it is due ZAB_NEVER. */
void zab_timer_set(zab_map *timers, zab_numbered *timer, uint64_t due);
/* When the earliest of `timers` is due, or ZAB_NEVER if there is none. */
uint64_t zab_timer_next(const zab_map *timers);

static inline void *zab_map_item(zab_map_link *link, size_t offset)
{
    return link != NULL ? (char *)link - offset : NULL;
}

/* The item that holds `link`, or a zab_numbered with it, as `field`. NULL for NULL. */
#define ZAB_MAP_ITEM(link, type, field) ((type *)zab_map_item(link, offsetof(type, field)))

#endif
