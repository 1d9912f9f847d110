/* Many watchers on one watch of the server's, and their events.
 *
 * ZooKeeper 3.8 keeps one mode of watch for a path, the last that was asked for. So a path is only
 * ever raised, from one-shot to persistent to recursive, and stays there until its last watcher
 * goes. The weaker kinds are served from the events of the stronger. */
#include "net/zookeeper/client/proxy.h"

enum { LASTING = ZAB_PERSISTENT | ZAB_RECURSIVE, BATCH_BYTES = 128 << 10 };

/* A path that has watches, or requests on their way to set one. */
struct zab_watched {
    zab_map_link link;
    uint32_t pins;  /* those requests */
    uint16_t armed; /* the kinds that the server has, or may have */
    bool missing;   /* the znode, when its ZAB_ON_DATA watches were set */
    size_t path_size;
    char path[];
};

static zab_bytes path_of(const zab_watched *watched)
{
    return (zab_bytes){watched->path, watched->path_size};
}

static int compare_paths(const void *key, const zab_map_link *link)
{
    return zab_compare_bytes(*(const zab_bytes *)key, path_of((const zab_watched *)link));
}

static zab_watched *find(const zab_proxy *proxy, zab_bytes path)
{
    return (zab_watched *)zab_map_find(&proxy->watched, compare_paths, &path);
}

static void free_if_idle(zab_proxy *proxy, zab_watched *watched)
{
    zab_bytes path = path_of(watched);
    if (watched->pins > 0 || zab_watch_next_on(&proxy->table, path, 0) != NULL) {
        return;
    }
    if (watched->armed != 0 && proxy->stage >= ZAB_STAGE_RESTORING && !proxy->end.announced) {
        zab_ask_unwatch(&proxy->route.stream.out, proxy->remote->chroot, path);
    }
    zab_map_remove(&proxy->watched, compare_paths, &path);
    zab_free(proxy->base.env, watched);
}

void zab_watches_on_free(zab_watch_table *table, zab_bytes path)
{
    zab_proxy *proxy = (void *)((char *)table - offsetof(zab_proxy, table));
    free_if_idle(proxy, find(proxy, path));
}

static unsigned kind_of(const zab_errand *errand)
{
    if (errand->asked->type == ZAB_ADD_WATCH) {
        return errand->asked->flags != 0 ? ZAB_RECURSIVE : ZAB_PERSISTENT;
    }
    return errand->asked->type == ZAB_GET_CHILDREN ? ZAB_ON_CHILDREN : ZAB_ON_DATA;
}

bool zab_watches_pin(zab_proxy *proxy, zab_errand *errand, unsigned *kind)
{
    zab_bytes path = zab_text(errand->path);
    zab_watched *watched = find(proxy, path);
    if (watched == NULL) {
        watched = zab_alloc(proxy->base.env, sizeof *watched + path.size + 1);
        if (watched == NULL) {
            return false;
        }
        *watched = (zab_watched){.path_size = path.size};
        memcpy(watched->path, path.data, path.size + 1);
        zab_map_insert(&proxy->watched, compare_paths, &path, &watched->link);
    }
    watched->pins++;
    errand->pin = watched;
    *kind = kind_of(errand);
    if ((*kind & LASTING) != 0) {
        *kind = (watched->armed & ZAB_RECURSIVE) != 0 ? ZAB_RECURSIVE : *kind;
    } else if (*kind != ZAB_ON_CHILDREN || (watched->armed & ZAB_RECURSIVE) == 0) {
        /* ZooKeeper keeps the watches on children apart, and a recursive one does nothing there. */
        *kind = (watched->armed & LASTING) != 0 ? 0 : *kind;
    }
    return true;
}

void zab_watches_settle(zab_proxy *proxy, zab_errand *errand, zab_result *result)
{
    zab_watched *watched = errand->pin;
    unsigned kind = kind_of(errand);
    bool missing = result->error == ZAB_ENONODE && result->type == ZAB_EXISTS;
    if (result->error != ZAB_OK && !missing) {
        return;
    }
    watched->armed |= (uint16_t)kind;
    watched->missing = kind == ZAB_ON_DATA ? missing : watched->missing;
    int error =
        zab_watch_add(&proxy->watchers, errand->watch, errand->watch_arg, path_of(watched), kind);
    if (error != ZAB_OK) {
        *result = (zab_result){.type = result->type, .error = error, .zxid = result->zxid};
    }
}

void zab_watches_unpin(zab_proxy *proxy, zab_errand *errand)
{
    if (errand->pin != NULL) {
        errand->pin->pins--;
        free_if_idle(proxy, errand->pin);
        errand->pin = NULL;
    }
}

/* The server reads the lists in their order, so a lasting watch is set last. Returns the bytes. */
static size_t add_to_batch(zab_proxy *proxy, zab_watched *watched, zab_watch_batch *batch)
{
    zab_bytes path = path_of(watched);
    unsigned kinds = 0;
    uint64_t serial = 0;
    for (const zab_watch *item; (item = zab_watch_next_on(&proxy->table, path, serial)) != NULL;) {
        serial = item->watcher->serial;
        kinds |= item->kinds;
    }
    kinds &= (kinds & ZAB_RECURSIVE) != 0 ? ~(unsigned)ZAB_PERSISTENT : kinds;
    watched->armed = (uint16_t)kinds;
    const unsigned listed[] = {[ZAB_WIRE_WATCH_DATA] = watched->missing ? 0 : ZAB_ON_DATA,
                               [ZAB_WIRE_WATCH_EXIST] = watched->missing ? ZAB_ON_DATA : 0,
                               [ZAB_WIRE_WATCH_CHILD] = ZAB_ON_CHILDREN,
                               [ZAB_WIRE_WATCH_PERSISTENT] = ZAB_PERSISTENT,
                               [ZAB_WIRE_WATCH_RECURSIVE] = ZAB_RECURSIVE};
    size_t bytes = 0;
    for (size_t i = 0; i < ZAB_WATCH_LISTS; i++) {
        if ((kinds & listed[i]) != 0) {
            zab_ask_path(&batch->lists[i], proxy->remote->chroot, path);
            batch->counts[i]++;
            bytes += sizeof(uint32_t) + proxy->remote->chroot.size + path.size;
        }
    }
    return bytes;
}

bool zab_watches_restore(zab_proxy *proxy)
{
    zab_watch_batch batch = {0};
    for (size_t i = 0; i < ZAB_WATCH_LISTS; i++) {
        batch.lists[i].env = proxy->base.env;
    }
    zab_bytes last = zab_buf_bytes(&proxy->restored);
    size_t bytes = 0;
    zab_watched *watched;
    while (bytes < BATCH_BYTES && (watched = (zab_watched *)zab_map_after(
                                       &proxy->watched, compare_paths, &last)) != NULL) {
        bytes += add_to_batch(proxy, watched, &batch);
        last = path_of(watched);
    }
    if (bytes == 0) {
        return false;
    }
    zab_buf *out = &proxy->route.stream.out;
    zab_buf_rewind(&proxy->restored, 0);
    zab_put_raw(&proxy->restored, last.data, last.size);
    out->failed |= proxy->restored.failed;
    zab_ask_watches(out, &batch, proxy->client.last_zxid);
    for (size_t i = 0; i < ZAB_WATCH_LISTS; i++) {
        zab_buf_free(&batch.lists[i]);
    }
    return true;
}

static void tell(zab_proxy *proxy, zab_watch_fn *fn, void *arg, const zab_event *event)
{
    zab_proxy_unlock(proxy);
    fn(arg, event);
    zab_proxy_lock(proxy);
}

/* `serial` is the event's, by which a watcher hears of it once. */
static void trigger_path(zab_proxy *proxy, const zab_event *event, uint64_t serial, zab_bytes path,
                         unsigned kinds)
{
    uint64_t after = 0;
    for (zab_watch *item; (item = zab_watch_next_on(&proxy->table, path, after)) != NULL;) {
        zab_watch_fn *fn = item->watcher->fn;
        void *arg = item->watcher->arg;
        after = item->watcher->serial;
        if (zab_watch_trigger(item, kinds, serial)) {
            tell(proxy, fn, arg, event);
        }
    }
}

static zab_bytes parent_of(zab_bytes path)
{
    zab_bytes parent;
    zab_bytes name;
    return zab_path_split(path, &parent, &name) && parent.size > 0 ? parent : zab_text("/");
}

/* What a recursive watch does not send: that the children of its own znode changed. */
static void fire_for_parent(zab_proxy *proxy, const zab_event *event)
{
    zab_bytes path = parent_of(zab_text(event->path));
    zab_watched *parent = find(proxy, path);
    if (parent != NULL && (parent->armed & ZAB_RECURSIVE) != 0) {
        parent->pins++; /* for the event's path */
        trigger_path(proxy, &(zab_event){ZAB_EVENT_CHILDREN, parent->path, .zxid = event->zxid},
                     ++proxy->table.serial, path, ZAB_ON_CHILDREN | ZAB_PERSISTENT);
        parent->pins--;
        free_if_idle(proxy, parent);
    }
}

void zab_watches_fire(zab_proxy *proxy, const zab_event *event)
{
    static const unsigned kinds_of[] = {[ZAB_EVENT_CREATED] = ZAB_ON_DATA | LASTING,
                                        [ZAB_EVENT_DELETED] = ZAB_EVERY_WATCH,
                                        [ZAB_EVENT_CHANGED] = ZAB_ON_DATA | LASTING,
                                        [ZAB_EVENT_CHILDREN] = ZAB_ON_CHILDREN | ZAB_PERSISTENT};
    zab_bytes path = zab_text(event->path);
    if (zab_path_check(path) != ZAB_OK) { /* no znode that a watcher could go on to read */
        return;
    }
    unsigned kinds = kinds_of[event->type];
    uint64_t serial = ++proxy->table.serial;
    zab_watched *watched = find(proxy, path);
    if (watched != NULL) {
        watched->armed &= (uint16_t) ~(kinds & ZAB_ONE_SHOT);
        bool derived = event->type == ZAB_EVENT_CHILDREN && (watched->armed & ZAB_RECURSIVE) != 0;
        trigger_path(proxy, event, serial, path, derived ? ZAB_ON_CHILDREN : kinds);
    }
    if (event->type == ZAB_EVENT_CHILDREN || path.size == 1) {
        return;
    }
    while (path.size > 1 && proxy->table.recursive_count > 0) {
        path = parent_of(path);
        trigger_path(proxy, event, serial, path, ZAB_RECURSIVE);
    }
    if (event->type != ZAB_EVENT_CHANGED) {
        fire_for_parent(proxy, event);
    }
}

/* No watch is freed here, so the paths stay. */
void zab_watches_fire_gaps(zab_proxy *proxy)
{
    zab_bytes path = {NULL, 0};
    const zab_watched *watched;
    while ((watched = (zab_watched *)zab_map_after(&proxy->watched, compare_paths, &path)) !=
           NULL) {
        path = path_of(watched);
        trigger_path(proxy,
                     &(zab_event){ZAB_EVENT_GAP, watched->path, .zxid = proxy->client.last_zxid},
                     ++proxy->table.serial, path, LASTING);
    }
}

void zab_watches_announce(zab_proxy *proxy, zab_event_type type)
{
    if (proxy->end.announced) {
        return;
    }
    proxy->end.announced = type == ZAB_EVENT_CLOSED;
    zab_event event = {.type = type, .zxid = proxy->client.last_zxid};
    if (proxy->on_event != NULL) {
        tell(proxy, proxy->on_event, proxy->arg, &event);
    }
    for (zab_link *link = proxy->watchers.listeners.first; link != NULL; link = link->next) {
        const zab_watcher *who = ZAB_ITEM(link, zab_watcher, listening);
        if (proxy->on_event == NULL || who->fn != proxy->on_event || who->arg != proxy->arg) {
            tell(proxy, who->fn, who->arg, &event);
        }
    }
}

void zab_watches_run_timers(zab_proxy *proxy, uint64_t now_us)
{
    zab_event event = {.type = ZAB_EVENT_TIMER, .zxid = proxy->client.last_zxid};
    for (const zab_watcher *who; (who = zab_watch_take_timer(&proxy->table, now_us)) != NULL;) {
        tell(proxy, who->fn, who->arg, &event);
    }
}
