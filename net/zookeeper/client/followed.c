/* Continuous watches. Each knows how far it has come, and asks every new link to go on from there.
 * The events of one write are held back until the last, so that a lost link cannot part them. */
#include "net/zookeeper/client/proxy.h"

enum { HELD_BYTES_MAX = 256 << 20 };

/* Its request's frame and its path follow. */
struct zab_followed {
    zab_numbered by_number;
    zab_numbered by_watcher; /* in the map once a server has taken it */
    zab_watch_fn *fn;
    void *arg;
    zab_zxid told;
    zab_buf held; /* frames, each with its length */
    const char *path;
    size_t frame_size;
    uint8_t frame[];
};

static zab_followed *find_by_number(const zab_proxy *proxy, uint64_t number)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&proxy->streams.by_number, number, 0), zab_followed,
                        by_number);
}

static zab_followed *find_by_watcher(const zab_proxy *proxy, zab_watch_fn *fn, void *arg)
{
    return ZAB_MAP_ITEM(
        zab_numbered_find(&proxy->streams.by_watcher, (uintptr_t)fn, (uintptr_t)arg), zab_followed,
        by_watcher);
}

static void free_stream(zab_proxy *proxy, zab_followed *watch)
{
    zab_numbered_remove(&proxy->streams.by_number, &watch->by_number);
    if (find_by_watcher(proxy, watch->fn, watch->arg) == watch) {
        zab_numbered_remove(&proxy->streams.by_watcher, &watch->by_watcher);
    }
    proxy->streams.adding = proxy->streams.adding != watch ? proxy->streams.adding : NULL;
    zab_buf_free(&watch->held);
    zab_free(proxy->base.env, watch);
}

static void remove_stream(zab_proxy *proxy, zab_followed *watch)
{
    if (proxy->stage == ZAB_STAGE_SERVING) {
        zab_ask_end_stream(&proxy->route.stream.out, watch->by_number.number);
    }
    free_stream(proxy, watch);
}

/* It takes the place of its watcher's last. */
static void admit(zab_proxy *proxy, zab_followed *watch)
{
    zab_followed *last = find_by_watcher(proxy, watch->fn, watch->arg);
    if (last != watch) {
        if (last != NULL) {
            remove_stream(proxy, last);
        }
        zab_numbered_insert(&proxy->streams.by_watcher, &watch->by_watcher);
    }
}

static void number_anew(zab_proxy *proxy, zab_followed *watch, uint8_t *frame, int32_t xid)
{
    watch->by_number.number = ++proxy->streams.number;
    zab_numbered_insert(&proxy->streams.by_number, &watch->by_number);
    zab_ask_stamp_stream(frame, watch->frame_size, xid, watch->by_number.number, watch->told);
}

bool zab_followed_begin(zab_proxy *proxy, zab_errand *errand)
{
    size_t path_room = strlen(errand->path) + 1;
    zab_followed *watch =
        zab_alloc(proxy->base.env, sizeof *watch + errand->frame_size + path_room);
    if (watch == NULL) {
        return false;
    }
    *watch = (zab_followed){
        .by_watcher = {.number = (uintptr_t)errand->watch, .tie = (uintptr_t)errand->watch_arg},
        .fn = errand->watch,
        .arg = errand->watch_arg,
        .told = zab_ask_since(errand->frame, errand->frame_size),
        .held.env = proxy->base.env,
        .frame_size = errand->frame_size};
    memcpy(watch->frame, errand->frame, errand->frame_size);
    watch->path = memcpy(watch->frame + errand->frame_size, errand->path, path_room);
    number_anew(proxy, watch, errand->frame, 0);
    proxy->streams.adding = watch;
    return true;
}

void zab_followed_settle(zab_proxy *proxy, const zab_result *result)
{
    zab_followed *watch = proxy->streams.adding;
    if (watch != NULL && result->error == ZAB_OK) {
        watch->told = zab_max(watch->told, result->zxid);
        admit(proxy, watch);
        proxy->streams.adding = NULL;
    }
}

void zab_followed_recall(zab_proxy *proxy, zab_errand *errand)
{
    zab_followed *watch = proxy->streams.adding;
    if (watch != NULL) {
        zab_ask_stamp_stream(errand->frame, errand->frame_size, 0, 0, watch->told);
        free_stream(proxy, watch);
    }
}

int zab_followed_remove(zab_proxy *proxy, const zab_errand *errand)
{
    zab_followed *watch = find_by_watcher(proxy, errand->watch, errand->watch_arg);
    if (watch == NULL || (errand->path != NULL && strcmp(errand->path, watch->path) != 0)) {
        return ZAB_ENOWATCH;
    }
    if (errand->asked->type == ZAB_REMOVE_WATCH) {
        remove_stream(proxy, watch);
    }
    return ZAB_OK;
}

void zab_followed_drop(zab_proxy *proxy)
{
    while (proxy->streams.by_number.root != NULL) {
        free_stream(proxy, ZAB_MAP_ITEM(proxy->streams.by_number.root, zab_followed, by_number));
    }
}

static void tell(zab_proxy *proxy, zab_followed *watch, zab_event event)
{
    event.path = event.path != NULL ? event.path : watch->path;
    zab_proxy_unlock(proxy);
    watch->fn(watch->arg, &event);
    zab_proxy_lock(proxy);
}

static void end_compacted(zab_proxy *proxy, zab_followed *watch, zab_zxid oldest)
{
    tell(proxy, watch, (zab_event){ZAB_EVENT_COMPACTED, .zxid = oldest});
    free_stream(proxy, watch);
}

void zab_followed_resume(zab_proxy *proxy)
{
    uint64_t last_old = proxy->streams.number;
    for (zab_followed *watch; (watch = ZAB_MAP_ITEM(zab_map_first(&proxy->streams.by_number),
                                                    zab_followed, by_number)) != NULL &&
                              watch->by_number.number <= last_old;) {
        if (!proxy->native) {
            end_compacted(proxy, watch, proxy->client.last_zxid);
            continue;
        }
        zab_buf_free(&watch->held);
        zab_numbered_remove(&proxy->streams.by_number, &watch->by_number);
        number_anew(proxy, watch, watch->frame, ZAB_XID_RESUME);
        zab_put_raw(&proxy->route.stream.out, watch->frame, watch->frame_size);
    }
}

/* Only the last event of a write may be other than a change. */
static bool deliver(zab_proxy *proxy, zab_followed *watch, zab_reply *reply, bool more)
{
    zab_stat stat;
    zab_event event;
    if (!zab_reply_stream_event(reply, proxy->remote->chroot, &stat, &event) ||
        (event.path == NULL && more) ||
        (event.type == ZAB_EVENT_COMPACTED && watch == proxy->streams.adding)) {
        return false;
    }
    if (event.type == ZAB_EVENT_COMPACTED) {
        end_compacted(proxy, watch, event.zxid);
        return true;
    }
    event.more = more;
    admit(proxy, watch);
    watch->told = more ? watch->told : event.zxid;
    proxy->streams.seen = zab_max(proxy->streams.seen, event.zxid);
    tell(proxy, watch, event);
    return true;
}

static bool deliver_held(zab_proxy *proxy, zab_followed *watch)
{
    bool sound = true;
    for (size_t at = 0, size; sound && at < watch->held.size; at += ZAB_WIRE_LENGTH_BYTES + size) {
        zab_reply reply;
        bool more;
        size = zab_load_u32(watch->held.data + at);
        (void)zab_reply_open(watch->held.data + at + ZAB_WIRE_LENGTH_BYTES, size, &reply);
        (void)zab_reply_stream(&reply, &more);
        sound = deliver(proxy, watch, &reply, true);
    }
    zab_buf_free(&watch->held);
    return sound;
}

static int take_resumed(zab_proxy *proxy, zab_reply *reply)
{
    uint64_t number;
    int error;
    if (!zab_reply_resumed(reply, &number, &error)) {
        return ZAB_ECORRUPT;
    }
    zab_followed *watch = find_by_number(proxy, number);
    if (watch != NULL && watch != proxy->streams.adding && error != ZAB_OK) {
        end_compacted(proxy, watch, reply->zxid);
    }
    return ZAB_OK;
}

int zab_followed_take(zab_proxy *proxy, zab_reply *reply)
{
    if (proxy->stage != ZAB_STAGE_SERVING) {
        return ZAB_ECORRUPT;
    }
    if (reply->xid == ZAB_XID_RESUME) {
        return take_resumed(proxy, reply);
    }
    size_t size = (size_t)(reply->body.at - reply->frame) + reply->body.left;
    bool more;
    zab_followed *watch = find_by_number(proxy, zab_reply_stream(reply, &more));
    if (watch == NULL) { /* it was removed, and the server did not know yet */
        return ZAB_OK;
    }
    if (more) {
        zab_put_bytes(&watch->held, reply->frame, size);
        return watch->held.failed || watch->held.size > HELD_BYTES_MAX ? ZAB_ENOMEM : ZAB_OK;
    }
    return deliver_held(proxy, watch) && deliver(proxy, watch, reply, false) ? ZAB_OK
                                                                             : ZAB_ECORRUPT;
}
