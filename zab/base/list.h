/* A doubly linked list whose links live inside the items. Zeros are an empty list. */
#ifndef ZAB_BASE_LIST_H
#define ZAB_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct zab_link {
    struct zab_link *previous;
    struct zab_link *next;
} zab_link;

typedef struct zab_list {
    zab_link *first;
    zab_link *last;
} zab_list;

static inline void *zab_link_item(zab_link *link, size_t offset)
{
    return link != NULL ? (char *)link - offset : NULL;
}

/* The item that holds `link` as `field`, or NULL for NULL. */
#define ZAB_ITEM(link, type, field) ((type *)zab_link_item(link, offsetof(type, field)))

/* `link` is in this list or in none; a link in none is zeros. */
static inline bool zab_list_has(const zab_list *list, const zab_link *link)
{
    return link->previous != NULL || list->first == link;
}

static inline void zab_list_append(zab_list *list, zab_link *link)
{
    *link = (zab_link){.previous = list->last};
    *(list->last != NULL ? &list->last->next : &list->first) = link;
    list->last = link;
}

static inline void zab_list_remove(zab_list *list, zab_link *link)
{
    *(link == list->first ? &list->first : &link->previous->next) = link->next;
    *(link->next == NULL ? &list->last : &link->next->previous) = link->previous;
    *link = (zab_link){0};
}

/* Appends or removes the link, unless it already is as asked. */
static inline void zab_list_set(zab_list *list, zab_link *link, bool member)
{
    if (member && !zab_list_has(list, link)) {
        zab_list_append(list, link);
    } else if (!member && zab_list_has(list, link)) {
        zab_list_remove(list, link);
    }
}

/* Removes and returns the first link, or NULL. */
static inline zab_link *zab_list_shift(zab_list *list)
{
    zab_link *link = list->first;
    if (link != NULL) {
        zab_list_remove(list, link);
    }
    return link;
}

#endif
