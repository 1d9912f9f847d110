/* The watch table. Watches are ordered by path and then by their watcher's age, so a walk can go on
 * from a key after a callback has changed the table, and events come in the same order on each run.
 */
#include "tree/session/watch.h"

#include "tree/session/path.h"

enum { WATCH_OVERHEAD_BYTES = 64, ASIDE = 0 };

_Static_assert(ZAB_EVERY_WATCH == 15 * ZAB_RECURSIVE, "the kinds are four bits in a row");

typedef struct watch_key {
    zab_bytes path;
    uint64_t serial;
} watch_key;

static watch_key key_of(const zab_watch *item)
{
    return (watch_key){zab_watch_path(item), item->watcher->serial};
}

static int compare_watches(const void *key, const zab_map_link *link)
{
    const watch_key *a = key;
    const zab_watch *b = (const zab_watch *)link;
    int order = zab_compare_bytes(a->path, zab_watch_path(b));
    return order != 0 ? order : zab_compare_numbers(a->serial, b->watcher->serial);
}

static unsigned set_of(unsigned kinds)
{
    return kinds / ZAB_RECURSIVE;
}

zab_watch *zab_watch_after(const zab_watch_table *table, unsigned kinds, zab_bytes path,
                           uint64_t serial)
{
    const watch_key key = {path, serial};
    zab_map_link *first = NULL;
    for (unsigned set = 1; set < ZAB_KIND_SETS; set++) {
        if (table->by_path[set].root == NULL || (set & set_of(kinds)) == 0) {
            continue;
        }
        zab_map_link *link = zab_map_after(&table->by_path[set], compare_watches, &key);
        if (link == NULL) {
            continue;
        }
        watch_key found = key_of((const zab_watch *)link);
        first = first == NULL || compare_watches(&found, first) < 0 ? link : first;
    }
    return (zab_watch *)first;
}

zab_watch *zab_watch_next_of(const zab_watch_table *table, unsigned kinds, zab_bytes path,
                             uint64_t serial)
{
    zab_watch *item = zab_watch_after(table, kinds, path, serial);
    return item != NULL && zab_compare_bytes(zab_watch_path(item), path) == 0 ? item : NULL;
}

zab_watch *zab_watch_next_on(const zab_watch_table *table, zab_bytes path, uint64_t serial)
{
    return zab_watch_next_of(table, ZAB_EVERY_WATCH, path, serial);
}

/* Gives a watch its kinds, and moves it to their map. One that has none is in no map. */
static void place(zab_watch *item, unsigned kinds, bool aside)
{
    zab_watch_table *table = item->watcher->session->table;
    watch_key key = key_of(item);
    if (kinds == item->kinds && aside == item->aside) {
        return;
    }
    if (item->kinds != 0) {
        zab_map_remove(&table->by_path[item->aside ? ASIDE : set_of(item->kinds)], compare_watches,
                       &key);
    }
    if (kinds != 0) {
        zab_map_insert(&table->by_path[aside ? ASIDE : set_of(kinds)], compare_watches, &key,
                       &item->link);
    }
    table->count += (uint64_t)(__builtin_popcount(kinds) - __builtin_popcount(item->kinds));
    table->recursive_count += (kinds & ZAB_RECURSIVE) != 0;
    table->recursive_count -= (item->kinds & ZAB_RECURSIVE) != 0;
    item->kinds = (uint16_t)kinds;
    item->aside = aside;
}

void zab_watch_set_aside(zab_watch *item)
{
    place(item, item->kinds, true);
}

zab_watch *zab_watch_take_back(zab_watch_table *table)
{
    zab_watch *item = (zab_watch *)zab_map_first(&table->by_path[ASIDE]);
    if (item != NULL) {
        place(item, item->kinds, false);
    }
    return item;
}

static zab_watcher *find_watcher(const zab_watchers *session, zab_watch_fn *fn, void *arg)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&session->all, (uintptr_t)fn, (uintptr_t)arg),
                        zab_watcher, key);
}

static zab_watcher *make_watcher(zab_watchers *session, zab_watch_fn *fn, void *arg)
{
    zab_watcher *who = find_watcher(session, fn, arg);
    if (who == NULL && (who = zab_alloc(session->table->env, sizeof *who)) != NULL) {
        *who = (zab_watcher){.key = {.number = (uintptr_t)fn, .tie = (uintptr_t)arg},
                             .session = session,
                             .fn = fn,
                             .arg = arg,
                             .serial = ++session->table->serial};
        who->timer = (zab_numbered){.number = ZAB_NEVER, .tie = who->serial};
        zab_numbered_insert(&session->all, &who->key);
        zab_list_append(&session->by_age, &who->by_age);
    }
    return who;
}

static void free_if_idle(zab_watcher *who)
{
    zab_watchers *session = who->session;
    if (who->watches.first == NULL && who->reservations == 0 &&
        !zab_list_has(&session->listeners, &who->listening)) {
        if (session->sweeping == &who->by_age) {
            session->sweeping = who->by_age.next;
        }
        zab_list_remove(&session->by_age, &who->by_age);
        zab_numbered_remove(&session->all, &who->key);
        zab_free(session->table->env, who);
    }
}

static watch_key key_for(const zab_watcher *who, zab_bytes path)
{
    return (watch_key){path.size > 0 ? path : zab_text("/"), who->serial};
}

static zab_watch *find_watch(const zab_watcher *who, zab_bytes path)
{
    watch_key key = key_for(who, path);
    zab_map_link *link = NULL;
    for (unsigned set = 1; set < ZAB_KIND_SETS && link == NULL && who->watches.first != NULL;
         set++) {
        link = zab_map_find(&who->session->table->by_path[set], compare_watches, &key);
    }
    return (zab_watch *)link;
}

static int make_watch(zab_watcher *who, zab_bytes path, unsigned kind)
{
    zab_watch_table *table = who->session->table;
    watch_key key = key_for(who, path);
    size_t bytes = WATCH_OVERHEAD_BYTES + key.path.size;
    if (who->session->watch_count >= ZAB_WATCHES_MAX ||
        who->session->watch_bytes + bytes > ZAB_WATCH_BYTES_MAX) {
        return ZAB_ETOOBIG;
    }
    zab_watch *item = zab_alloc(table->env, sizeof *item + key.path.size + 1);
    if (item == NULL) {
        return ZAB_ENOMEM;
    }
    *item = (zab_watch){.watcher = who,
                        .path_size = (uint16_t)key.path.size,
                        .generation = who->session->generation};
    memcpy(item->path, key.path.data, key.path.size);
    item->path[key.path.size] = '\0';
    zab_list_append(&who->watches, &item->of_watcher);
    who->session->watch_count++;
    who->session->watch_bytes += bytes;
    place(item, kind, false);
    return ZAB_OK;
}

/* The watcher stays, even if this was its last watch. */
static void free_watch(zab_watcher *who, zab_watch *item)
{
    zab_watch_table *table = who->session->table;
    watch_key key = key_of(item);
    zab_list_remove(&who->watches, &item->of_watcher);
    who->session->watch_count--;
    who->session->watch_bytes -= WATCH_OVERHEAD_BYTES + key.path.size;
    place(item, 0, false);
    if (table->on_free != NULL) {
        table->on_free(table, key.path);
    }
    zab_free(table->env, item);
}

/* May free the watch and its watcher. */
static void remove_kinds(zab_watch *item, unsigned kinds)
{
    zab_watcher *who = item->watcher;
    place(item, item->kinds & ~kinds, false);
    if (item->kinds == 0) {
        free_watch(who, item);
        free_if_idle(who);
    }
}

int zab_watch_add(zab_watchers *session, zab_watch_fn *fn, void *arg, zab_bytes path, unsigned kind)
{
    (void)zab_watch_free_dropped(session, SIZE_MAX);
    zab_watcher *who = make_watcher(session, fn, arg);
    if (who == NULL) {
        return ZAB_ENOMEM;
    }
    zab_watch *item = find_watch(who, path);
    if (item != NULL) {
        place(item, item->kinds | kind, false);
        return ZAB_OK;
    }
    int error = make_watch(who, path, kind);
    free_if_idle(who);
    return error;
}

static zab_watch *oldest_watch(const zab_watcher *who)
{
    return ZAB_ITEM(who->watches.first, zab_watch, of_watcher);
}

/* May free the watcher. */
static void stop_listening(zab_watcher *who)
{
    zab_watchers *session = who->session;
    if (zab_list_has(&session->listeners, &who->listening)) {
        zab_list_remove(&session->listeners, &who->listening);
        session->watch_count--;
    }
    if (who->reservations == 0) { /* else the timer may be that of a later request */
        zab_timer_set(&session->table->timers, &who->timer, ZAB_NEVER);
    }
    free_if_idle(who);
}

size_t zab_watch_thin_out(zab_watchers *session, zab_watch_fn *fn, void *arg, size_t limit)
{
    zab_watcher *who = find_watcher(session, fn, arg);
    size_t count = 0;
    for (; who != NULL && count < limit && who->watches.first != who->watches.last; count++) {
        free_watch(who, oldest_watch(who));
    }
    return count;
}

int zab_watch_remove(zab_watchers *session, zab_watch_fn *fn, void *arg, zab_bytes path,
                     unsigned kinds, bool only_checks)
{
    zab_watcher *who = find_watcher(session, fn, arg);
    if (who != NULL && path.data == NULL) {
        bool any = who->watches.first != NULL || zab_list_has(&session->listeners, &who->listening);
        if (!only_checks) {
            while (who->watches.first != NULL) {
                free_watch(who, oldest_watch(who));
            }
            stop_listening(who);
        }
        return any ? ZAB_OK : ZAB_ENOWATCH;
    }
    zab_watch *item = who != NULL ? find_watch(who, path) : NULL;
    if (item == NULL || (item->kinds & kinds) == 0) {
        return ZAB_ENOWATCH;
    }
    if (!only_checks) {
        remove_kinds(item, kinds);
    }
    return ZAB_OK;
}

int zab_watch_reserve_session(zab_watchers *session, zab_watch_fn *fn, void *arg, uint64_t timer_ms)
{
    zab_watch_table *table = session->table;
    if (session->watch_count >= ZAB_WATCHES_MAX) {
        return ZAB_ETOOBIG;
    }
    zab_watcher *who = make_watcher(session, fn, arg);
    if (who == NULL) {
        return ZAB_ENOMEM;
    }
    if (timer_ms != 0) {
        zab_timer_set(&table->timers, &who->timer, zab_now_us(table->env) + 1000 * timer_ms);
    }
    who->reservations++;
    session->watch_count++;
    return ZAB_OK;
}

void zab_watch_session(zab_watchers *session, zab_watch_fn *fn, void *arg)
{
    zab_watcher *who = find_watcher(session, fn, arg);
    who->reservations--;
    session->watch_count -= zab_list_has(&session->listeners, &who->listening);
    zab_list_set(&session->listeners, &who->listening, true);
}

void zab_watch_make_stale(zab_watchers *session)
{
    session->generation++;
    session->sweeping = session->watch_bytes > 0 ? session->by_age.first : NULL;
}

zab_watch *zab_watch_next_stale(zab_watchers *session)
{
    for (; session->sweeping != NULL; session->sweeping = session->sweeping->next) {
        zab_watch *item = oldest_watch(ZAB_ITEM(session->sweeping, zab_watcher, by_age));
        if (item != NULL && zab_watch_is_stale(item)) {
            return item;
        }
    }
    session->dropping = false;
    return NULL;
}

void zab_watch_refresh(zab_watch *item)
{
    zab_watcher *who = item->watcher;
    item->generation = who->session->generation;
    zab_list_remove(&who->watches, &item->of_watcher);
    zab_list_append(&who->watches, &item->of_watcher);
}

size_t zab_watch_free_dropped(zab_watchers *session, size_t limit)
{
    size_t count = 0;
    zab_watch *item;
    for (; session->dropping && count < limit && (item = zab_watch_next_stale(session)) != NULL;
         count++) {
        remove_kinds(item, ZAB_EVERY_WATCH);
    }
    return count;
}

void zab_watch_drop(zab_watchers *session, bool all)
{
    for (zab_link *link = session->listeners.first, *next; all && link != NULL; link = next) {
        next = link->next;
        stop_listening(ZAB_ITEM(link, zab_watcher, listening));
    }
    zab_watch_make_stale(session);
    session->dropping = session->sweeping != NULL;
    if (!session->table->drops_later) {
        (void)zab_watch_free_dropped(session, SIZE_MAX);
    }
}

bool zab_watch_trigger(zab_watch *item, unsigned kinds, uint64_t event_serial)
{
    if ((item->kinds & kinds) == 0) {
        return false;
    }
    bool news = item->watcher->last_event != event_serial;
    item->watcher->last_event = event_serial;
    remove_kinds(item, kinds & ZAB_ONE_SHOT);
    return news;
}

zab_watcher *zab_watch_take_timer(zab_watch_table *table, uint64_t now_us)
{
    zab_watcher *who = ZAB_MAP_ITEM(zab_map_first(&table->timers), zab_watcher, timer);
    if (who == NULL || who->timer.number > now_us) {
        return NULL;
    }
    zab_timer_set(&table->timers, &who->timer, ZAB_NEVER);
    return who;
}
