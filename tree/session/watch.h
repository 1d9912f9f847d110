/* Who watches what, and the watchers' timers. Sending the events is the session's. */
#ifndef TREE_SESSION_WATCH_H
#define TREE_SESSION_WATCH_H

#include "tree/session/session.h"
#include "zab/base/list.h"

enum { ZAB_ONE_SHOT = ZAB_ON_DATA | ZAB_ON_CHILDREN };

enum { ZAB_KIND_SETS = ZAB_EVERY_WATCH / ZAB_RECURSIVE + 1 };

/* The watches of any number of sessions. The owner sets `env`, and may set the next two. */
typedef struct zab_watch_table {
    const zab_env *env;
    /* Told of each watch that has left the table. */
    void (*on_free)(struct zab_watch_table *table, zab_bytes path);
    bool drops_later; /* zab_watch_drop only makes watches stale, and the owner frees them */
    /* There is a map for each set of kinds, so that an event meets only the watches that it
     * concerns. That of the empty set has those that are set aside. */
    zab_map by_path[ZAB_KIND_SETS];
    zab_map timers;
    uint64_t count; /* each kind apart */
    uint64_t recursive_count;
    uint64_t serial; /* numbers watchers and events */
} zab_watch_table;

/* One session's part of a table. The owner sets `table`. */
typedef struct zab_watchers {
    zab_watch_table *table;
    zab_map all;
    zab_list by_age;
    zab_list listeners; /* the watchers of the session's own events */
    uint32_t watch_count;
    size_t watch_bytes;
    uint16_t generation; /* watches of any other are stale */
    zab_link *sweeping;  /* no watcher before this has a stale watch; NULL if none has */
    bool dropping;       /* the stale watches are to be freed */
} zab_watchers;

/* A function with its argument, on one session. It exists while it has or awaits a watch. */
typedef struct zab_watcher {
    zab_numbered key;
    zab_watchers *session;
    zab_watch_fn *fn;
    void *arg;
    uint64_t serial; /* orders the watchers of a path by age, not by address */
    uint64_t last_event;
    zab_list watches; /* the stale ones first */
    zab_link by_age;
    zab_link listening;
    uint32_t reservations;
    zab_numbered timer; /* in the map unless ZAB_NEVER */
} zab_watcher;

/* All that one watcher has on one path. */
typedef struct zab_watch {
    zab_map_link link;
    zab_link of_watcher;
    zab_watcher *watcher;
    uint16_t path_size;
    uint16_t kinds;
    uint16_t generation;
    bool aside;
    char path[]; /* and a NUL */
} zab_watch;

static inline zab_bytes zab_watch_path(const zab_watch *item)
{
    return (zab_bytes){item->path, item->path_size};
}

/* Errors: ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_watch_add(zab_watchers *session, zab_watch_fn *fn, void *arg, zab_bytes path,
                  unsigned kind);
/* With a null path, it removes all of the watcher's; a check needs a path. Errors: ZAB_ENOWATCH. */
int zab_watch_remove(zab_watchers *session, zab_watch_fn *fn, void *arg, zab_bytes path,
                     unsigned kinds, bool only_checks);
/* Starts on the removal of all that a watcher has: frees up to `limit` of its watches, but never
 * the last. Returns how many. */
size_t zab_watch_thin_out(zab_watchers *session, zab_watch_fn *fn, void *arg, size_t limit);
/* Removes the session's watches on znodes, and with `all` those on the session too. */
void zab_watch_drop(zab_watchers *session, bool all);

/* What concerns every watch of a session is done in slices. One step makes them all stale, and
 * then the owner takes each in turn, to free or to refresh it. Meanwhile it gives them no event. */
void zab_watch_make_stale(zab_watchers *session);
/* NULL after the last. */
zab_watch *zab_watch_next_stale(zab_watchers *session);
void zab_watch_refresh(zab_watch *item);
/* Frees up to `limit` of the watches that were dropped, and returns how many. */
size_t zab_watch_free_dropped(zab_watchers *session, size_t limit);

static inline bool zab_watch_is_stale(const zab_watch *item)
{
    return item->generation != item->watcher->session->generation;
}

/* A watch on the session's events is reserved first, so that setting it cannot fail. Its timer
 * starts then. Errors: ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_watch_reserve_session(zab_watchers *session, zab_watch_fn *fn, void *arg,
                              uint64_t timer_ms);
void zab_watch_session(zab_watchers *session, zab_watch_fn *fn, void *arg);
/* Stops the earliest timer and returns its watcher, if it is due. */
zab_watcher *zab_watch_take_timer(zab_watch_table *table, uint64_t now_us);

/* The first watch of any of `kinds` after that of the watcher `serial` on `path`, on any path. */
zab_watch *zab_watch_after(const zab_watch_table *table, unsigned kinds, zab_bytes path,
                           uint64_t serial);
/* Likewise on that path alone: of any of `kinds`, or of any kind. */
zab_watch *zab_watch_next_of(const zab_watch_table *table, unsigned kinds, zab_bytes path,
                             uint64_t serial);
zab_watch *zab_watch_next_on(const zab_watch_table *table, zab_bytes path, uint64_t serial);
/* Applies an event for the watches of `kinds`, and returns whether the watcher is to hear of it.
 * It uses up the one-shot kinds, which may free the watch and its watcher. */
bool zab_watch_trigger(zab_watch *item, unsigned kinds, uint64_t event_serial);
/* No search finds a watch that is set aside. */
void zab_watch_set_aside(zab_watch *item);
/* Puts the first of them back and returns it, or NULL. */
zab_watch *zab_watch_take_back(zab_watch_table *table);

#endif
