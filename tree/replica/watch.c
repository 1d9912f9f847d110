/* The events that watches send. They are noted while the store changes, and delivered once it is
 * whole again. */
#include "tree/replica/replica.h"

typedef struct notice {
    zab_handle *handle;
    zab_watch_fn *fn;
    void *arg;
    zab_event_type type;
    size_t path_offset;
} notice;

static zab_handle *handle_of(const zab_watcher *who)
{
    return (void *)((char *)who->session - offsetof(zab_handle, life.watchers));
}

void zab_watch_list(const zab_tree *tree, zab_bytes from,
                    bool (*take)(void *arg, const zab_listed *item), void *arg)
{
    const zab_watch_table *table = &tree->watches.table;
    const zab_watch *item = zab_watch_after(table, ZAB_EVERY_WATCH, from, 0);
    while (item != NULL) {
        const zab_handle *handle = handle_of(item->watcher);
        zab_bytes path = zab_watch_path(item);
        if (!take(arg, &(zab_listed){.session = handle->id,
                                     .timeout_ms = handle->terms.timeout_ms,
                                     .path = path,
                                     .kinds = item->kinds,
                                     .address = ""})) {
            return;
        }
        item = zab_watch_after(table, ZAB_EVERY_WATCH, path, item->watcher->serial);
    }
}

/* An event on its way to the watchers. */
typedef struct firing {
    zab_watches *watches;
    zab_event_type type;
    const zab_znode *node;    /* NULL for a gap, of which anyone may hear */
    const zab_znode *watched; /* where the watch is: `node` or an ancestor */
    size_t path_offset;
    uint64_t serial;
} firing;

/* The caller then adds the event's path to `paths`. */
static firing begin_firing(zab_watches *watches, zab_event_type type, const zab_znode *node)
{
    return (firing){.watches = watches,
                    .type = type,
                    .node = node,
                    .watched = node,
                    .path_offset = watches->paths.size,
                    .serial = ++watches->table.serial};
}

/* An event names its znode, so the watcher must be able to list its way down to that. */
static bool may_hear(const firing *event, const zab_handle *handle)
{
    for (const zab_znode *at = event->node; at != NULL; at = at->parent) {
        if (!zab_acl_allows(at->acl, zab_buf_bytes(&handle->identities), ZAB_MAY_READ)) {
            return false;
        }
        if (at == event->watched) {
            break;
        }
    }
    return true;
}

/* Uses up the one-shot kinds among `kinds`, which may free the watch. */
static void trigger(const firing *event, zab_watch *item, unsigned kinds)
{
    const zab_watcher *who = item->watcher;
    zab_handle *handle = handle_of(who);
    notice due = {handle, who->fn, who->arg, event->type, event->path_offset};
    if (zab_watch_trigger(item, kinds, event->serial) && may_hear(event, handle)) {
        zab_put_raw(&event->watches->notices, &due, sizeof due);
        handle->callbacks += !event->watches->notices.failed;
    }
}

static bool has_too_many_events(const zab_watches *watches)
{
    return watches->fired_count >= ZAB_EVENTS_MAX ||
           watches->notices.size + watches->paths.size > watches->event_bytes_max;
}

/* Triggers the watches on one path. A persistent watch may fire for each change in a write, so once
 * the events pass a limit it is set aside, and later gets one ZAB_EVENT_GAP instead. */
static void trigger_path(const firing *event, zab_bytes path, unsigned kinds)
{
    zab_watches *watches = event->watches;
    uint64_t serial = 0;
    for (zab_watch *item;
         (item = zab_watch_next_of(&watches->table, kinds, path, serial)) != NULL;) {
        serial = item->watcher->serial;
        bool lasts = (item->kinds & kinds & ~(unsigned)ZAB_ONE_SHOT) != 0;
        /* A stale watch has been dropped, or is due a gap, which will stand for this change too. */
        if (zab_watch_is_stale(item) || (lasts && has_too_many_events(watches))) {
            zab_watch_set_aside(item);
        } else {
            watches->fired_count++;
            trigger(event, item, kinds);
        }
    }
}

static void fire(zab_watches *watches, zab_event_type type, const zab_znode *node, unsigned kinds)
{
    firing event = begin_firing(watches, type, node);
    size_t noted = watches->notices.size;
    zab_put_path(&watches->paths, node);
    zab_put_u8(&watches->paths, '\0');
    if (watches->paths.failed || watches->paths.data == NULL) {
        return;
    }
    zab_bytes path = {watches->paths.data + event.path_offset,
                      watches->paths.size - event.path_offset - 1};
    trigger_path(&event, path, kinds);
    bool recursive = (kinds & ZAB_RECURSIVE) != 0 && watches->table.recursive_count > 0;
    for (; recursive && node->parent != NULL; node = node->parent) {
        path.size = zab_max(path.size - node->name_size - 1, 1);
        event.watched = node->parent;
        trigger_path(&event, path, ZAB_RECURSIVE);
    }
    if (watches->notices.size == noted) {
        watches->paths.size = event.path_offset;
    }
}

void zab_watch_fire(zab_tree *tree, zab_event_type type, const zab_znode *node)
{
    if (tree->watches.table.count == 0) {
        return;
    }
    fire(&tree->watches, type, node,
         type == ZAB_EVENT_DELETED ? ZAB_EVERY_WATCH : ZAB_EVERY_WATCH & ~ZAB_ON_CHILDREN);
    if (type != ZAB_EVENT_CHANGED) {
        fire(&tree->watches, ZAB_EVENT_CHILDREN, node->parent, ZAB_ON_CHILDREN | ZAB_PERSISTENT);
    }
}

static void fire_gap(zab_watches *watches, zab_watch *item)
{
    firing event = begin_firing(watches, ZAB_EVENT_GAP, NULL);
    zab_put_raw(&watches->paths, item->path, item->path_size);
    zab_put_u8(&watches->paths, '\0');
    if (!watches->paths.failed) {
        trigger(&event, item, ZAB_EVERY_WATCH);
    }
}

void zab_watch_fire_overruns(zab_tree *tree)
{
    zab_watches *watches = &tree->watches;
    watches->fired_count = 0;
    for (zab_watch *item; (item = zab_watch_take_back(&watches->table)) != NULL;) {
        if (!zab_watch_is_stale(item)) {
            fire_gap(watches, item);
        }
    }
}

void zab_watch_fire_gaps(zab_tree *tree)
{
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        zab_watch_make_stale(&handle->life.watchers);
        zab_handle_schedule(handle);
    }
}

/* The watch stays during the callback, since no other thread reads for a handle that needs a sweep.
 */
static void send_gap(zab_handle *handle, zab_watch *item)
{
    zab_tree *tree = handle->tree;
    zab_delay_tell(handle, item->watcher->fn, item->watcher->arg,
                   &(zab_event){ZAB_EVENT_GAP, item->path, .zxid = tree->store.zxid});
    zab_watch_refresh(item);
    (void)zab_watch_trigger(item, ZAB_EVERY_WATCH, ++tree->watches.table.serial);
}

size_t zab_watch_sweep(zab_handle *handle, size_t limit)
{
    zab_watchers *session = &handle->life.watchers;
    size_t count = zab_watch_free_dropped(session, limit);
    for (zab_watch *item; count < limit && (item = zab_watch_next_stale(session)) != NULL;
         count++) {
        send_gap(handle, item);
        if (limit != SIZE_MAX && zab_tree_tick_is_over(handle->tree)) {
            return limit;
        }
    }
    return count;
}

static void empty_scratch(zab_buf *scratch)
{
    zab_buf_rewind(scratch, 0);
    zab_buf_free_if_large(scratch);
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
        zab_delay_tell(notices[i].handle, notices[i].fn, notices[i].arg, &event);
    }
    empty_scratch(&watches->notices);
    empty_scratch(&watches->paths);
    return error;
}

uint64_t zab_watch_run_timers(zab_tree *tree, uint64_t now_us)
{
    zab_watch_table *table = &tree->watches.table;
    for (zab_watcher *who; (who = zab_watch_take_timer(table, now_us)) != NULL;) {
        zab_life *life = &handle_of(who)->life;
        if (!life->end.announced) {
            zab_life_tell(life, who->fn, who->arg,
                          &(zab_event){ZAB_EVENT_TIMER, .zxid = tree->store.zxid});
        }
        if (zab_tree_tick_is_over(tree)) {
            break;
        }
    }
    return zab_timer_next(&table->timers);
}
