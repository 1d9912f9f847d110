/* The operations of the treap. Keys are in order from left to right, and no item outranks its
 * parent. Since ranks are as good as random, the expected depth is logarithmic. */
#include "zab/base/map.h"

#include "zab/base/prng.h"

static uint64_t rank(const zab_map_link *link)
{
    return zab_prng_next(&(zab_prng){(uintptr_t)link});
}

zab_map_link *zab_map_first(const zab_map *map)
{
    zab_map_link *link = map->root;
    while (link != NULL && link->side[0] != NULL) {
        link = link->side[0];
    }
    return link;
}

zab_map_link *zab_map_after(const zab_map *map, zab_compare_fn *compare, const void *key)
{
    zab_map_link *found = NULL;
    for (zab_map_link *link = map->root; link != NULL;) {
        bool above = compare(key, link) < 0;
        found = above ? link : found;
        link = link->side[!above];
    }
    return found;
}

void zab_map_insert(zab_map *map, zab_compare_fn *compare, const void *key, zab_map_link *link)
{
    uint64_t own_rank = rank(link);
    zab_map_link **place = &map->root;
    while (*place != NULL && rank(*place) > own_rank) {
        place = &(*place)->side[compare(key, *place) > 0];
    }
    /* What hung here is split by the key into the new item's two sides. */
    zab_map_link *rest = *place;
    zab_map_link **ends[2] = {&link->side[0], &link->side[1]};
    *place = link;
    while (rest != NULL) {
        bool above = compare(key, rest) < 0;
        *ends[above] = rest;
        ends[above] = &rest->side[!above];
        rest = rest->side[!above];
    }
    *ends[0] = *ends[1] = NULL;
}

void zab_map_remove(zab_map *map, zab_compare_fn *compare, const void *key)
{
    zab_map_link **place = &map->root;
    int order;
    while ((order = compare(key, *place)) != 0) {
        place = &(*place)->side[order > 0];
    }
    zab_map_link *sides[2] = {(*place)->side[0], (*place)->side[1]};
    while (sides[0] != NULL && sides[1] != NULL) {
        bool top = rank(sides[1]) > rank(sides[0]);
        *place = sides[top];
        place = &sides[top]->side[!top];
        sides[top] = *place;
    }
    *place = sides[sides[0] == NULL];
}

zab_map_link *zab_map_shift(zab_map *map)
{
    zab_map_link **place = &map->root;
    if (*place == NULL) {
        return NULL;
    }
    while ((*place)->side[0] != NULL) {
        place = &(*place)->side[0];
    }
    zab_map_link *link = *place;
    *place = link->side[1];
    return link;
}

/* The recursion is as deep as the logarithm of the count. */
void zab_map_each(const zab_map *map, void (*visit)(void *arg, zab_map_link *link), void *arg)
{
    for (zab_map_link *link = map->root; link != NULL; link = link->side[1]) {
        zab_map_each(&(zab_map){link->side[0]}, visit, arg);
        visit(arg, link);
    }
}

bool zab_map_each_from(const zab_map *map, zab_compare_fn *compare, const void *key,
                       bool (*visit)(void *arg, zab_map_link *link), void *arg)
{
    for (zab_map_link *link = map->root; link != NULL; link = link->side[1]) {
        if (key != NULL && compare(key, link) > 0) {
            continue;
        }
        if (!zab_map_each_from(&(zab_map){link->side[0]}, compare, key, visit, arg) ||
            !visit(arg, link)) {
            return false;
        }
        key = NULL; /* all that is left lies after it */
    }
    return true;
}

/* An insertion splits, and a removal joins, along the ways to the key's two neighbours. */
void zab_map_each_changed(const zab_map *map, zab_compare_fn *compare, const void *key,
                          void (*visit)(zab_map_link *link))
{
    zab_map_link *link = map->root;
    if (link == NULL) {
        return;
    }
    int order = compare(key, link);
    if (order <= 0) {
        zab_map_each_changed(&(zab_map){link->side[0]}, compare, key, visit);
    }
    if (order >= 0) {
        zab_map_each_changed(&(zab_map){link->side[1]}, compare, key, visit);
    }
    visit(link);
}

static int compare_numbered(const void *key, const zab_map_link *link)
{
    const zab_numbered *a = key;
    const zab_numbered *b = (const zab_numbered *)link;
    return a->number != b->number ? zab_compare_numbers(a->number, b->number)
                                  : zab_compare_numbers(a->tie, b->tie);
}

zab_map_link *zab_numbered_find(const zab_map *map, uint64_t number, uint64_t tie)
{
    return zab_map_find(map, compare_numbered, &(zab_numbered){.number = number, .tie = tie});
}

zab_map_link *zab_numbered_after(const zab_map *map, const zab_numbered *item)
{
    return zab_map_after(map, compare_numbered, item);
}

void zab_numbered_insert(zab_map *map, zab_numbered *item)
{
    zab_map_insert(map, compare_numbered, item, &item->link);
}

void zab_numbered_remove(zab_map *map, zab_numbered *item)
{
    zab_map_remove(map, compare_numbered, item);
}

void zab_timer_set(zab_map *timers, zab_numbered *timer, uint64_t due)
{
    if (timer->number != ZAB_NEVER) {
        zab_numbered_remove(timers, timer);
    }
    timer->number = due;
    if (due != ZAB_NEVER) {
        zab_numbered_insert(timers, timer);
    }
}

uint64_t zab_timer_next(const zab_map *timers)
{
    const zab_numbered *first = (const zab_numbered *)zab_map_first(timers);
    return first != NULL ? first->number : ZAB_NEVER;
}
