/* Many watchers on one watch of the server's, and their events.
 *
 * ZooKeeper 3.8 keeps one mode of watch for a path, the last that was asked for. So a path is only
 * ever raised, from one-shot to persistent to recursive, and stays there until its last watcher
 * goes. The weaker kinds are served from the events of the stronger. */
#include "net/zookeeper/client/session.h"

enum { LASTING = ZAB_PERSISTENT | ZAB_RECURSIVE, BATCH_BYTES = 128 << 10 };

/* A path that has watches, or requests on their way to set one. */
struct zab_watched {
    zab_map_link link;
    uint32_t pins;         /* those requests */
    uint32_t lasting_pins; /* those of ZAB_ADD_WATCH, which are all for the kind `asked` */
    uint16_t asked;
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

static zab_watched *find(const zab_remote_session *session, zab_bytes path)
{
    return (zab_watched *)zab_map_find(&session->watches.watched, compare_paths, &path);
}

static void free_if_idle(zab_remote_session *session, zab_watched *watched)
{
    zab_bytes path = path_of(watched);
    if (watched->pins > 0 || zab_watch_next_on(&session->watches.table, path, 0) != NULL) {
        return;
    }
    if (watched->armed != 0 && session->link.stage >= ZAB_STAGE_RESTORING &&
        !session->life.end.announced) {
        zab_wire_put_remove_watches(&session->link.route.stream.out, session->remote->chroot, path);
    }
    zab_map_remove(&session->watches.watched, compare_paths, &path);
    zab_free(session->remote->env, watched);
}

void zab_remote_watches_on_free(zab_watch_table *table, zab_bytes path)
{
    zab_remote_session *session =
        (void *)((char *)table - offsetof(zab_remote_session, watches.table));
    free_if_idle(session, find(session, path));
}

static unsigned kind_of(const zab_remote_request *request)
{
    if (request->summary->type == ZAB_ADD_WATCH) {
        return request->summary->flags != 0 ? ZAB_RECURSIVE : ZAB_PERSISTENT;
    }
    return request->summary->type == ZAB_GET_CHILDREN ? ZAB_ON_CHILDREN : ZAB_ON_DATA;
}

/* Which watch a request asks for depends on what became of a lasting one on its path, unless it
 * asks for the same again. */
bool zab_remote_watches_must_wait(const zab_remote_session *session,
                                  const zab_remote_request *request)
{
    const zab_watched *watched = find(session, zab_text(request->path));
    return watched != NULL && watched->lasting_pins > 0 && watched->asked != kind_of(request);
}

bool zab_remote_watches_pin(zab_remote_session *session, zab_remote_request *request,
                            unsigned *kind)
{
    zab_bytes path = zab_text(request->path);
    zab_watched *watched = find(session, path);
    if (watched == NULL) {
        watched = zab_alloc(session->remote->env, sizeof *watched + path.size + 1);
        if (watched == NULL) {
            return false;
        }
        *watched = (zab_watched){.path_size = path.size};
        memcpy(watched->path, path.data, path.size + 1);
        zab_map_insert(&session->watches.watched, compare_paths, &path, &watched->link);
    }
    watched->pins++;
    request->pin = watched;
    *kind = kind_of(request);
    if ((*kind & LASTING) != 0) {
        watched->lasting_pins++;
        watched->asked = (uint16_t)*kind;
        *kind = (watched->armed & ZAB_RECURSIVE) != 0 ? ZAB_RECURSIVE : *kind;
    } else if (*kind != ZAB_ON_CHILDREN || (watched->armed & ZAB_RECURSIVE) == 0) {
        /* ZooKeeper keeps the watches on children apart, and a recursive one does nothing there. */
        *kind = (watched->armed & LASTING) != 0 ? 0 : *kind;
    }
    return true;
}

void zab_remote_watches_settle(zab_remote_session *session, zab_remote_request *request,
                               zab_result *result)
{
    zab_watched *watched = request->pin;
    unsigned kind = kind_of(request);
    bool missing = result->error == ZAB_ENONODE && result->type == ZAB_EXISTS;
    if (result->error != ZAB_OK && !missing) {
        return;
    }
    watched->armed |= (uint16_t)kind;
    watched->missing = kind == ZAB_ON_DATA ? missing : watched->missing;
    if (request->timed_out) {
        return;
    }
    int error = zab_watch_add(&session->life.watchers, request->watch, request->watch_arg,
                              path_of(watched), kind);
    if (error != ZAB_OK) {
        *result = (zab_result){.type = result->type, .error = error, .zxid = result->zxid};
    }
}

void zab_remote_watches_unpin(zab_remote_session *session, zab_remote_request *request)
{
    if (request->pin != NULL) {
        request->pin->pins--;
        request->pin->lasting_pins -= request->summary->type == ZAB_ADD_WATCH;
        free_if_idle(session, request->pin);
        request->pin = NULL;
    }
}

/* The server reads the lists in their order, so a lasting watch is set last. Returns the bytes. */
static size_t add_to_batch(zab_remote_session *session, zab_watched *watched,
                           zab_watch_batch *batch)
{
    zab_bytes path = path_of(watched);
    unsigned kinds = 0;
    uint64_t serial = 0;
    for (const zab_watch *item;
         (item = zab_watch_next_on(&session->watches.table, path, serial)) != NULL;) {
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
            zab_wire_put_path(&batch->lists[i], session->remote->chroot, path);
            batch->counts[i]++;
            bytes += sizeof(uint32_t) + session->remote->chroot.size + path.size;
        }
    }
    return bytes;
}

bool zab_remote_watches_restore(zab_remote_session *session)
{
    zab_watch_batch batch = {0};
    for (size_t i = 0; i < ZAB_WATCH_LISTS; i++) {
        batch.lists[i].env = session->remote->env;
    }
    zab_bytes last = zab_buf_bytes(&session->watches.restored);
    size_t bytes = 0;
    zab_watched *watched;
    while (bytes < BATCH_BYTES && (watched = (zab_watched *)zab_map_after(
                                       &session->watches.watched, compare_paths, &last)) != NULL) {
        bytes += add_to_batch(session, watched, &batch);
        last = path_of(watched);
    }
    if (bytes == 0) {
        return false;
    }
    zab_buf *out = &session->link.route.stream.out;
    zab_buf_rewind(&session->watches.restored, 0);
    zab_put_raw(&session->watches.restored, last.data, last.size);
    out->failed |= session->watches.restored.failed;
    zab_wire_put_set_watches(out, &batch, session->lease.client.last_zxid);
    for (size_t i = 0; i < ZAB_WATCH_LISTS; i++) {
        zab_buf_free(&batch.lists[i]);
    }
    return true;
}

/* `serial` is the event's, by which a watcher hears of it once. */
static void trigger_path(zab_remote_session *session, const zab_event *event, uint64_t serial,
                         zab_bytes path, unsigned kinds)
{
    uint64_t after = 0;
    for (zab_watch *item;
         (item = zab_watch_next_on(&session->watches.table, path, after)) != NULL;) {
        zab_watch_fn *fn = item->watcher->fn;
        void *arg = item->watcher->arg;
        after = item->watcher->serial;
        if (zab_watch_trigger(item, kinds, serial)) {
            zab_life_tell(&session->life, fn, arg, event);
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
static void fire_for_parent(zab_remote_session *session, const zab_event *event)
{
    zab_bytes path = parent_of(zab_text(event->path));
    zab_watched *parent = find(session, path);
    if (parent != NULL && (parent->armed & ZAB_RECURSIVE) != 0) {
        parent->pins++; /* for the event's path */
        trigger_path(session, &(zab_event){ZAB_EVENT_CHILDREN, parent->path, .zxid = event->zxid},
                     ++session->watches.table.serial, path, ZAB_ON_CHILDREN | ZAB_PERSISTENT);
        parent->pins--;
        free_if_idle(session, parent);
    }
}

void zab_remote_watches_fire(zab_remote_session *session, const zab_event *event)
{
    static const unsigned kinds_of[] = {[ZAB_EVENT_CREATED] = ZAB_ON_DATA | LASTING,
                                        [ZAB_EVENT_DELETED] = ZAB_EVERY_WATCH,
                                        [ZAB_EVENT_CHANGED] = ZAB_ON_DATA | LASTING,
                                        [ZAB_EVENT_CHILDREN] = ZAB_ON_CHILDREN | ZAB_PERSISTENT};
    zab_bytes path = zab_text(event->path);
    /* An event with no valid path names no znode that a watcher could go on to read. */
    if (event->path == NULL || zab_path_check(path) != ZAB_OK) {
        return;
    }
    unsigned kinds = kinds_of[event->type];
    uint64_t serial = ++session->watches.table.serial;
    zab_watched *watched = find(session, path);
    if (watched != NULL) {
        watched->armed &= (uint16_t) ~(kinds & ZAB_ONE_SHOT);
        bool derived = event->type == ZAB_EVENT_CHILDREN && (watched->armed & ZAB_RECURSIVE) != 0;
        trigger_path(session, event, serial, path, derived ? ZAB_ON_CHILDREN : kinds);
    }
    if (event->type == ZAB_EVENT_CHILDREN || path.size == 1) {
        return;
    }
    while (path.size > 1 && session->watches.table.recursive_count > 0) {
        path = parent_of(path);
        trigger_path(session, event, serial, path, ZAB_RECURSIVE);
    }
    if (event->type != ZAB_EVENT_CHANGED) {
        fire_for_parent(session, event);
    }
}

/* No watch is freed here, so the paths stay. */
void zab_remote_watches_fire_gaps(zab_remote_session *session)
{
    zab_bytes path = {NULL, 0};
    const zab_watched *watched;
    while ((watched = (zab_watched *)zab_map_after(&session->watches.watched, compare_paths,
                                                   &path)) != NULL) {
        path = path_of(watched);
        trigger_path(
            session,
            &(zab_event){ZAB_EVENT_GAP, watched->path, .zxid = session->lease.client.last_zxid},
            ++session->watches.table.serial, path, LASTING);
    }
}

void zab_remote_watches_run_timers(zab_remote_session *session, uint64_t now_us)
{
    zab_event event = {.type = ZAB_EVENT_TIMER, .zxid = session->lease.client.last_zxid};
    for (const zab_watcher *who;
         (who = zab_watch_take_timer(&session->watches.table, now_us)) != NULL;) {
        zab_life_tell(&session->life, who->fn, who->arg, &event);
    }
}
