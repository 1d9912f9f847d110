/* Watches, and the events that they send. Events are noted while the store changes, and delivered
 * once it is whole again. */
#include "tree/replica/replica.h"

enum {
    ONE_SHOT = ZAB_ON_DATA | ZAB_ON_CHILDREN,
    WATCH_OVERHEAD_BYTES = 64,
    SCRATCH_KEPT_BYTES = 1 << 20
};

/* A function with its argument, on one handle. It exists while it has or awaits a watch. */
typedef struct watcher {
    zab_numbered key;
    zab_handle *handle;
    zab_watch_fn *fn;
    void *arg;
    uint64_t serial; /* orders the watchers of a path by age, not by address */
    uint64_t last_event;
    zab_list watches;
    zab_link listening;
    uint32_t reservations;
    zab_numbered timer; /* in the map unless its number is 0 */
} watcher;

/* All that one watcher has on one path. */
typedef struct watch {
    zab_map_link link;
    zab_link of_watcher;
    watcher *watcher;
    uint16_t path_size;
    uint16_t kinds;
    bool overrun;
    char path[];
} watch;

typedef struct watch_key {
    zab_bytes path;
    uint64_t serial;
} watch_key;

typedef struct notice {
    zab_handle *handle;
    zab_watch_fn *fn;
    void *arg;
    zab_event_type type;
    size_t path_offset;
} notice;

static watch_key key_of(const watch *item)
{
    return (watch_key){{item->path, item->path_size}, item->watcher->serial};
}

static int compare_watches(const void *key, const zab_map_link *link)
{
    const watch_key *a = key;
    const watch *b = (const watch *)link;
    int order = zab_compare_bytes(a->path, (zab_bytes){b->path, b->path_size});
    return order != 0 ? order : zab_compare_numbers(a->serial, b->watcher->serial);
}

static watch *watch_after(const zab_watches *watches, watch_key key)
{
    return (watch *)zab_map_after(&watches->by_path, compare_watches, &key);
}

static zab_map *map_of(zab_watches *watches, const watch *item)
{
    return item->overrun ? &watches->overrun : &watches->by_path;
}

static void set_overrun(zab_watches *watches, watch *item, bool overrun)
{
    watch_key key = key_of(item);
    zab_map_remove(map_of(watches, item), compare_watches, &key);
    item->overrun = overrun;
    zab_map_insert(map_of(watches, item), compare_watches, &key, &item->link);
}

static watcher *find_watcher(const zab_handle *handle, zab_watch_fn *fn, void *arg)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&handle->watchers, (uintptr_t)fn, (uintptr_t)arg),
                        watcher, key);
}

static watcher *make_watcher(zab_handle *handle, zab_watch_fn *fn, void *arg)
{
    watcher *who = find_watcher(handle, fn, arg);
    if (who == NULL && (who = zab_alloc(&handle->tree->env, sizeof *who)) != NULL) {
        *who = (watcher){.key = {.number = (uintptr_t)fn, .tie = (uintptr_t)arg},
                         .handle = handle,
                         .fn = fn,
                         .arg = arg,
                         .serial = ++handle->tree->watches.serial};
        zab_numbered_insert(&handle->watchers, &who->key);
    }
    return who;
}

static void set_timer(watcher *who, uint64_t due_us)
{
    zab_map *timers = &who->handle->tree->watches.timers;
    if (who->timer.number != 0) {
        zab_numbered_remove(timers, &who->timer);
    }
    who->timer = (zab_numbered){.number = due_us, .tie = who->serial};
    if (due_us != 0) {
        zab_numbered_insert(timers, &who->timer);
    }
}

static void free_if_idle(watcher *who)
{
    zab_handle *handle = who->handle;
    if (who->watches.first == NULL && who->reservations == 0 &&
        !zab_list_has(&handle->listeners, &who->listening)) {
        zab_numbered_remove(&handle->watchers, &who->key);
        zab_free(&handle->tree->env, who);
    }
}

static watch_key key_for(const watcher *who, zab_bytes path)
{
    return (watch_key){path.size > 0 ? path : zab_text("/"), who->serial};
}

static watch *find_watch(const watcher *who, zab_bytes path)
{
    watch_key key = key_for(who, path);
    return (watch *)zab_map_find(&who->handle->tree->watches.by_path, compare_watches, &key);
}

static int make_watch(watcher *who, zab_bytes path, watch **made)
{
    zab_tree *tree = who->handle->tree;
    watch_key key = key_for(who, path);
    size_t bytes = WATCH_OVERHEAD_BYTES + key.path.size;
    if (who->handle->watch_count >= ZAB_WATCHES_MAX ||
        who->handle->watch_bytes + bytes > ZAB_WATCH_BYTES_MAX) {
        return ZAB_ETOOBIG;
    }
    watch *item = zab_alloc(&tree->env, sizeof *item + key.path.size);
    if (item == NULL) {
        return ZAB_ENOMEM;
    }
    *item = (watch){.watcher = who, .path_size = (uint16_t)key.path.size};
    memcpy(item->path, key.path.data, key.path.size);
    zab_map_insert(&tree->watches.by_path, compare_watches, &key, &item->link);
    zab_list_append(&who->watches, &item->of_watcher);
    who->handle->watch_count++;
    who->handle->watch_bytes += bytes;
    *made = item;
    return ZAB_OK;
}

static void set_kinds(watch *item, unsigned kinds)
{
    zab_watches *watches = &item->watcher->handle->tree->watches;
    watches->count += (uint64_t)(__builtin_popcount(kinds) - __builtin_popcount(item->kinds));
    watches->recursive_count += (kinds & ZAB_RECURSIVE) != 0;
    watches->recursive_count -= (item->kinds & ZAB_RECURSIVE) != 0;
    item->kinds = (uint16_t)kinds;
}

/* Leaves the watcher to the caller. */
static void free_watch(watcher *who, watch *item)
{
    zab_tree *tree = who->handle->tree;
    watch_key key = key_of(item);
    zab_map_remove(map_of(&tree->watches, item), compare_watches, &key);
    zab_list_remove(&who->watches, &item->of_watcher);
    who->handle->watch_count--;
    who->handle->watch_bytes -= WATCH_OVERHEAD_BYTES + key.path.size;
    set_kinds(item, 0);
    zab_free(&tree->env, item);
}

/* May free the watch and its watcher. */
static void remove_kinds(watch *item, unsigned kinds)
{
    watcher *who = item->watcher;
    set_kinds(item, item->kinds & ~kinds);
    if (item->kinds == 0) {
        free_watch(who, item);
        free_if_idle(who);
    }
}

int zab_watch_add(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes path, unsigned kind)
{
    watcher *who = make_watcher(handle, fn, arg);
    if (who == NULL) {
        return ZAB_ENOMEM;
    }
    watch *item = find_watch(who, path);
    int error = item == NULL ? make_watch(who, path, &item) : ZAB_OK;
    if (error != ZAB_OK) {
        free_if_idle(who);
        return error;
    }
    set_kinds(item, item->kinds | kind);
    return ZAB_OK;
}

static void clear_watcher(watcher *who, bool all)
{
    zab_handle *handle = who->handle;
    while (who->watches.first != NULL) {
        free_watch(who, ZAB_ITEM(who->watches.first, watch, of_watcher));
    }
    if (all && zab_list_has(&handle->listeners, &who->listening)) {
        zab_list_remove(&handle->listeners, &who->listening);
        handle->watch_count--;
    }
    if (all && who->reservations == 0) { /* else the timer may be that of a later request */
        set_timer(who, 0);
    }
    free_if_idle(who);
}

static watch *find_of_kinds(const watcher *who, zab_bytes path, unsigned kinds)
{
    watch *item = who != NULL ? find_watch(who, path) : NULL;
    return item != NULL && (item->kinds & kinds) != 0 ? item : NULL;
}

int zab_watch_check(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes path, unsigned kinds)
{
    return find_of_kinds(find_watcher(handle, fn, arg), path, kinds) != NULL ? ZAB_OK
                                                                             : ZAB_ENOWATCH;
}

int zab_watch_remove(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes path,
                     unsigned kinds)
{
    watcher *who = find_watcher(handle, fn, arg);
    if (who != NULL && path.data == NULL) {
        bool any = who->watches.first != NULL || zab_list_has(&handle->listeners, &who->listening);
        clear_watcher(who, true);
        return any ? ZAB_OK : ZAB_ENOWATCH;
    }
    watch *item = find_of_kinds(who, path, kinds);
    if (item == NULL) {
        return ZAB_ENOWATCH;
    }
    remove_kinds(item, kinds);
    return ZAB_OK;
}

typedef struct lister {
    bool (*take)(void *arg, const zab_listed *item); /* NULL once it has had enough */
    void *arg;
} lister;

static void list_watch(void *arg, zab_map_link *link)
{
    lister *list = arg;
    const watch *item = (const watch *)link;
    const zab_handle *handle = item->watcher->handle;
    zab_listed listed = {handle->id, handle->terms.timeout_ms, key_of(item).path, item->kinds};
    if (list->take != NULL && !list->take(list->arg, &listed)) {
        list->take = NULL;
    }
}

void zab_watch_list(const zab_tree *tree, bool (*take)(void *arg, const zab_listed *item),
                    void *arg)
{
    zab_map_each(&tree->watches.by_path, list_watch, &(lister){take, arg});
}

int zab_watch_reserve_session(zab_handle *handle, zab_watch_fn *fn, void *arg, uint64_t timer_ms)
{
    if (handle->watch_count >= ZAB_WATCHES_MAX) {
        return ZAB_ETOOBIG;
    }
    watcher *who = make_watcher(handle, fn, arg);
    if (who == NULL) {
        return ZAB_ENOMEM;
    }
    if (timer_ms != 0) {
        set_timer(who, zab_now_us(&handle->tree->env) + 1000 * timer_ms);
    }
    who->reservations++;
    handle->watch_count++;
    return ZAB_OK;
}

void zab_watch_session(zab_handle *handle, zab_watch_fn *fn, void *arg)
{
    watcher *who = find_watcher(handle, fn, arg);
    who->reservations--;
    handle->watch_count -= zab_list_has(&handle->listeners, &who->listening);
    zab_list_set(&handle->listeners, &who->listening, true);
}

void zab_watch_drop(zab_handle *handle, bool all)
{
    for (zab_map_link *link = zab_map_first(&handle->watchers); link != NULL;) {
        watcher *who = ZAB_MAP_ITEM(link, watcher, key);
        link = zab_numbered_after(&handle->watchers, &who->key);
        clear_watcher(who, all);
    }
}

/* An event on its way to the watchers. */
typedef struct firing {
    zab_watches *watches;
    zab_event_type type;
    const zab_shared_acl *acl; /* NULL if anyone may hear */
    size_t path_offset;
    uint64_t serial;
} firing;

/* Uses up the one-shot kinds among `kinds`, which may free the watch. */
static void trigger(const firing *event, watch *item, unsigned kinds)
{
    watcher *who = item->watcher;
    zab_handle *handle = who->handle;
    if ((item->kinds & kinds) == 0) {
        return;
    }
    if (who->last_event != event->serial &&
        (event->acl == NULL ||
         zab_acl_allows(event->acl, zab_buf_bytes(&handle->identities), ZAB_MAY_READ))) {
        notice due = {handle, who->fn, who->arg, event->type, event->path_offset};
        zab_put_raw(&event->watches->notices, &due, sizeof due);
        handle->callbacks += !event->watches->notices.failed;
    }
    who->last_event = event->serial;
    remove_kinds(item, kinds & ONE_SHOT);
}

/* A watch that stays may fire for each change in a write, so past a limit it is set aside. */
static void trigger_path(const firing *event, zab_bytes path, unsigned kinds)
{
    zab_watches *watches = event->watches;
    watch_key key = {path, 0};
    watch *item;
    while ((item = watch_after(watches, key)) != NULL &&
           zab_compare_bytes(key_of(item).path, path) == 0) {
        key.serial = item->watcher->serial;
        if ((item->kinds & kinds & ~(unsigned)ONE_SHOT) != 0 &&
            watches->notices.size + watches->paths.size > ZAB_EVENT_BYTES_MAX) {
            set_overrun(watches, item, true);
        } else {
            trigger(event, item, kinds);
        }
    }
}

static void fire(zab_watches *watches, zab_event_type type, const zab_znode *node, unsigned kinds)
{
    firing event = {watches, type, node->acl, watches->paths.size, ++watches->serial};
    size_t noted = watches->notices.size;
    zab_put_path(&watches->paths, node);
    zab_put_u8(&watches->paths, '\0');
    if (watches->paths.failed || watches->paths.data == NULL) {
        return;
    }
    zab_bytes path = {watches->paths.data + event.path_offset,
                      watches->paths.size - event.path_offset - 1};
    trigger_path(&event, path, kinds);
    bool recursive = (kinds & ZAB_RECURSIVE) != 0 && watches->recursive_count > 0;
    for (; recursive && node->parent != NULL; node = node->parent) {
        path.size = zab_max(path.size - node->name_size - 1, 1);
        trigger_path(&event, path, ZAB_RECURSIVE);
    }
    if (watches->notices.size == noted) {
        watches->paths.size = event.path_offset;
    }
}

void zab_watch_fire(zab_tree *tree, zab_event_type type, const zab_znode *node)
{
    if (tree->watches.count == 0) {
        return;
    }
    fire(&tree->watches, type, node,
         type == ZAB_EVENT_DELETED ? ZAB_EVERY_WATCH : ZAB_EVERY_WATCH & ~ZAB_ON_CHILDREN);
    if (type != ZAB_EVENT_CHANGED) {
        fire(&tree->watches, ZAB_EVENT_CHILDREN, node->parent, ZAB_ON_CHILDREN | ZAB_PERSISTENT);
    }
}

static void fire_gap(zab_watches *watches, watch *item)
{
    firing event = {watches, ZAB_EVENT_GAP, NULL, watches->paths.size, ++watches->serial};
    zab_put_raw(&watches->paths, item->path, item->path_size);
    zab_put_u8(&watches->paths, '\0');
    if (!watches->paths.failed) {
        trigger(&event, item, ZAB_EVERY_WATCH);
    }
}

void zab_watch_fire_overruns(zab_tree *tree)
{
    zab_watches *watches = &tree->watches;
    for (watch *item; (item = (watch *)zab_map_first(&watches->overrun)) != NULL;) {
        set_overrun(watches, item, false);
        fire_gap(watches, item);
    }
}

void zab_watch_fire_gaps(zab_tree *tree)
{
    zab_watches *watches = &tree->watches;
    for (watch *item = (watch *)zab_map_first(&watches->by_path); item != NULL;) {
        watch *next = watch_after(watches, key_of(item));
        fire_gap(watches, item);
        item = next;
    }
}

static void empty_scratch(zab_buf *scratch)
{
    zab_buf_rewind(scratch, 0);
    if (scratch->capacity > SCRATCH_KEPT_BYTES) {
        zab_buf_free(scratch);
    }
}

int zab_watch_deliver(zab_tree *tree)
{
    zab_watches *watches = &tree->watches;
    int error = watches->notices.failed || watches->paths.failed ? ZAB_ENOMEM : ZAB_OK;
    tree->halted |= error != ZAB_OK; /* no read may show a change whose event is lost */
    const notice *notices = (const void *)watches->notices.data;
    for (size_t i = 0; i < watches->notices.size / sizeof *notices; i++) {
        const char *path = (const char *)watches->paths.data + notices[i].path_offset;
        zab_event event = {notices[i].type, path, .zxid = tree->store.zxid};
        notices[i].handle->callbacks--;
        zab_callback_begin(notices[i].handle);
        notices[i].fn(notices[i].arg, &event);
        zab_callback_end(notices[i].handle);
    }
    empty_scratch(&watches->notices);
    empty_scratch(&watches->paths);
    return error;
}

static void announce_to(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_event_type type)
{
    zab_event event = {.type = type, .zxid = handle->tree->store.zxid};
    zab_callback_begin(handle);
    fn(arg, &event);
    zab_callback_end(handle);
}

uint64_t zab_watch_run_timers(zab_tree *tree, uint64_t now_us)
{
    watcher *who;
    while ((who = ZAB_MAP_ITEM(zab_map_first(&tree->watches.timers), watcher, timer)) != NULL &&
           who->timer.number <= now_us) {
        set_timer(who, 0);
        if (!who->handle->end.announced) {
            announce_to(who->handle, who->fn, who->arg, ZAB_EVENT_TIMER);
        }
    }
    return who != NULL ? who->timer.number : ZAB_NEVER;
}

void zab_watch_announce(zab_handle *handle, zab_event_type type)
{
    if (handle->end.announced) {
        return;
    }
    handle->end.announced = type == ZAB_EVENT_CLOSED;
    if (handle->on_event != NULL) {
        announce_to(handle, handle->on_event, handle->arg, type);
    }
    for (zab_link *link = handle->listeners.first; link != NULL; link = link->next) {
        const watcher *who = ZAB_ITEM(link, watcher, listening);
        if (handle->on_event == NULL || who->fn != handle->on_event || who->arg != handle->arg) {
            announce_to(handle, who->fn, who->arg, type);
        }
    }
}
