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

typedef struct lister {
    bool (*take)(void *arg, const zab_listed *item);
    void *arg;
} lister;

static bool list_watch(void *arg, zab_map_link *link)
{
    lister *list = arg;
    const zab_watch *item = (const zab_watch *)link;
    const zab_handle *handle = handle_of(item->watcher);
    zab_listed listed = {handle->id, handle->terms.timeout_ms, zab_watch_path(item), item->kinds};
    return list->take(list->arg, &listed);
}

void zab_watch_list(const zab_tree *tree, bool (*take)(void *arg, const zab_listed *item),
                    void *arg)
{
    zab_map_each_from(&tree->watches.table.by_path, NULL, NULL, list_watch, &(lister){take, arg});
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

/* Triggers the watches on one path. A persistent watch may fire for each change in a write, so once
 * the events pass a limit it is set aside, and later gets one ZAB_EVENT_GAP instead. */
static void trigger_path(const firing *event, zab_bytes path, unsigned kinds)
{
    zab_watches *watches = event->watches;
    uint64_t serial = 0;
    for (zab_watch *item; (item = zab_watch_next_on(&watches->table, path, serial)) != NULL;) {
        serial = item->watcher->serial;
        if ((item->kinds & kinds & ~(unsigned)ZAB_ONE_SHOT) != 0 &&
            watches->notices.size + watches->paths.size > watches->event_bytes_max) {
            zab_watch_set_aside(item, true);
        } else {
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
    for (zab_watch *item; (item = (zab_watch *)zab_map_first(&watches->table.aside)) != NULL;) {
        zab_watch_set_aside(item, false);
        fire_gap(watches, item);
    }
}

void zab_watch_fire_gaps(zab_tree *tree)
{
    zab_watches *watches = &tree->watches;
    for (zab_watch *item = (zab_watch *)zab_map_first(&watches->table.by_path); item != NULL;) {
        zab_watch *next =
            zab_watch_after(&watches->table, zab_watch_path(item), item->watcher->serial);
        fire_gap(watches, item);
        item = next;
    }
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
        zab_life_tell(&notices[i].handle->life, notices[i].fn, notices[i].arg, &event);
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
    }
    return zab_timer_next(&table->timers);
}
