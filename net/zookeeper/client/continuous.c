/* Continuous watches. Each knows how far it has come, and asks every new link to go on from there.
 * The events of one write are held back until the last, so that a lost link cannot part them. */
#include "net/zookeeper/client/session.h"

enum { HELD_BYTES_MAX = 256 << 20 };

/* Its request's frame and its path follow. */
struct zab_remote_continuous {
    zab_numbered by_number;
    zab_numbered by_watcher; /* in the map once a server has taken it */
    zab_watch_fn *fn;
    void *arg;
    zab_zxid told;
    bool is_adding; /* its request has not been answered */
    zab_buf held;   /* frames, each with its length */
    const char *path;
    size_t frame_size;
    uint8_t frame[];
};

static zab_remote_continuous *find_by_number(const zab_remote_session *session, uint64_t number)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&session->continuous.by_number, number, 0),
                        zab_remote_continuous, by_number);
}

static zab_remote_continuous *find_by_watcher(const zab_remote_session *session, zab_watch_fn *fn,
                                              void *arg)
{
    return ZAB_MAP_ITEM(
        zab_numbered_find(&session->continuous.by_watcher, (uintptr_t)fn, (uintptr_t)arg),
        zab_remote_continuous, by_watcher);
}

static void free_watch(zab_remote_session *session, zab_remote_continuous *watch)
{
    zab_numbered_remove(&session->continuous.by_number, &watch->by_number);
    if (find_by_watcher(session, watch->fn, watch->arg) == watch) {
        zab_numbered_remove(&session->continuous.by_watcher, &watch->by_watcher);
    }
    zab_buf_free(&watch->held);
    zab_free(session->remote->env, watch);
}

static void remove_watch(zab_remote_session *session, zab_remote_continuous *watch)
{
    if (session->link.stage == ZAB_STAGE_SERVING) {
        zab_wire_put_remove_continuous(&session->link.route.stream.out, watch->by_number.number);
    }
    free_watch(session, watch);
}

static void tell(zab_remote_session *session, zab_remote_continuous *watch, zab_event event)
{
    event.path = event.path != NULL ? event.path : watch->path;
    zab_life_tell(&session->life, watch->fn, watch->arg, &event);
}

/* Compares their frames without the stamps, which are set anew whenever a frame is sent. */
static bool cover_the_same(zab_remote_continuous *a, zab_remote_continuous *b)
{
    zab_wire_stamp_continuous(a->frame, a->frame_size, 0, 0, 0);
    zab_wire_stamp_continuous(b->frame, b->frame_size, 0, 0, 0);
    return a->frame_size == b->frame_size && memcmp(a->frame, b->frame, a->frame_size) == 0;
}

/* A watcher has one continuous watch, so a watch that a server has taken replaces any earlier. */
static void admit(zab_remote_session *session, zab_remote_continuous *watch)
{
    zab_remote_continuous *last = find_by_watcher(session, watch->fn, watch->arg);
    if (last == watch) {
        return;
    }
    if (last != NULL) {
        if (!cover_the_same(last, watch)) {
            tell(session, last, (zab_event){.type = ZAB_EVENT_REPLACED, .zxid = last->told});
        }
        remove_watch(session, last);
    }
    zab_numbered_insert(&session->continuous.by_watcher, &watch->by_watcher);
}

static void number_anew(zab_remote_session *session, zab_remote_continuous *watch, uint8_t *frame,
                        int32_t xid)
{
    watch->by_number.number = ++session->continuous.number;
    zab_numbered_insert(&session->continuous.by_number, &watch->by_number);
    zab_wire_stamp_continuous(frame, watch->frame_size, xid, watch->by_number.number, watch->told);
}

bool zab_remote_continuous_begin(zab_remote_session *session, zab_remote_request *request)
{
    size_t path_room = strlen(request->path) + 1;
    zab_remote_continuous *watch =
        zab_alloc(session->remote->env, sizeof *watch + request->frame_size + path_room);
    if (watch == NULL) {
        return false;
    }
    *watch = (zab_remote_continuous){
        .by_watcher = {.number = (uintptr_t)request->watch, .tie = (uintptr_t)request->watch_arg},
        .fn = request->watch,
        .arg = request->watch_arg,
        .told = zab_wire_since(request->frame, request->frame_size),
        .is_adding = true,
        .held.env = session->remote->env,
        .frame_size = request->frame_size};
    memcpy(watch->frame, request->frame, request->frame_size);
    watch->path = memcpy(watch->frame + request->frame_size, request->path, path_room);
    number_anew(session, watch, request->frame, 0);
    request->watch_number = watch->by_number.number;
    return true;
}

void zab_remote_continuous_settle(zab_remote_session *session, zab_remote_request *request,
                                  const zab_result *result)
{
    zab_remote_continuous *watch = find_by_number(session, request->watch_number);
    if (watch != NULL && result->error == ZAB_OK) {
        watch->told = zab_max(watch->told, result->zxid);
        admit(session, watch);
        watch->is_adding = false;
        request->watch_number = 0;
    }
}

void zab_remote_continuous_recall(zab_remote_session *session, zab_remote_request *request)
{
    zab_remote_continuous *watch = find_by_number(session, request->watch_number);
    if (watch != NULL) {
        zab_wire_stamp_continuous(request->frame, request->frame_size, 0, 0, watch->told);
        free_watch(session, watch);
    }
}

int zab_remote_continuous_remove(zab_remote_session *session, const zab_remote_request *request)
{
    zab_remote_continuous *watch = find_by_watcher(session, request->watch, request->watch_arg);
    if (watch == NULL || (request->path != NULL && strcmp(request->path, watch->path) != 0)) {
        return ZAB_ENOWATCH;
    }
    if (request->summary->type == ZAB_REMOVE_WATCH) {
        remove_watch(session, watch);
    }
    return ZAB_OK;
}

void zab_remote_continuous_drop(zab_life *life)
{
    zab_remote_session *session = (zab_remote_session *)life;
    while (session->continuous.by_number.root != NULL) {
        free_watch(session, ZAB_MAP_ITEM(session->continuous.by_number.root, zab_remote_continuous,
                                         by_number));
    }
}

static void end_compacted(zab_remote_session *session, zab_remote_continuous *watch,
                          zab_zxid oldest)
{
    tell(session, watch, (zab_event){ZAB_EVENT_COMPACTED, .zxid = oldest});
    free_watch(session, watch);
}

void zab_remote_continuous_resume(zab_remote_session *session)
{
    uint64_t last_old = session->continuous.number;
    for (zab_remote_continuous *watch;
         (watch = ZAB_MAP_ITEM(zab_map_first(&session->continuous.by_number), zab_remote_continuous,
                               by_number)) != NULL &&
         watch->by_number.number <= last_old;) {
        if (!session->link.native) {
            end_compacted(session, watch, session->lease.client.last_zxid);
            continue;
        }
        zab_buf_free(&watch->held);
        zab_numbered_remove(&session->continuous.by_number, &watch->by_number);
        number_anew(session, watch, watch->frame, ZAB_XID_RESUME);
        zab_put_raw(&session->link.route.stream.out, watch->frame, watch->frame_size);
    }
}

/* Only the last event of a write may be other than a change. */
static bool deliver(zab_remote_session *session, zab_remote_continuous *watch, zab_reply *reply,
                    bool more)
{
    zab_stat stat;
    zab_event event;
    if (!zab_reply_continuous_event(reply, session->remote->chroot, &stat, &event) ||
        (event.path == NULL && more) || (event.type == ZAB_EVENT_COMPACTED && watch->is_adding)) {
        return false;
    }
    if (event.type == ZAB_EVENT_COMPACTED) {
        end_compacted(session, watch, event.zxid);
        return true;
    }
    event.more = more;
    admit(session, watch);
    watch->told = more ? watch->told : event.zxid;
    session->continuous.seen = zab_max(session->continuous.seen, event.zxid);
    tell(session, watch, event);
    return true;
}

static bool deliver_held(zab_remote_session *session, zab_remote_continuous *watch)
{
    bool sound = true;
    for (size_t at = 0, size; sound && at < watch->held.size; at += ZAB_WIRE_LENGTH_BYTES + size) {
        zab_reply reply;
        bool more;
        size = zab_load_u32(watch->held.data + at);
        (void)zab_reply_open(watch->held.data + at + ZAB_WIRE_LENGTH_BYTES, size, &reply);
        (void)zab_reply_continuous_head(&reply, &more);
        sound = deliver(session, watch, &reply, true);
    }
    zab_buf_free(&watch->held);
    return sound;
}

static int take_resumed(zab_remote_session *session, zab_reply *reply)
{
    uint64_t number;
    int error;
    if (!zab_reply_resumed(reply, &number, &error)) {
        return ZAB_ECORRUPT;
    }
    zab_remote_continuous *watch = find_by_number(session, number);
    if (watch != NULL && !watch->is_adding && error != ZAB_OK) {
        end_compacted(session, watch, reply->zxid);
    }
    return ZAB_OK;
}

int zab_remote_continuous_take(zab_remote_session *session, zab_reply *reply)
{
    if (session->link.stage != ZAB_STAGE_SERVING) {
        return ZAB_ECORRUPT;
    }
    if (reply->xid == ZAB_XID_RESUME) {
        return take_resumed(session, reply);
    }
    size_t size = (size_t)(reply->body.at - reply->frame) + reply->body.left;
    bool more;
    zab_remote_continuous *watch = find_by_number(session, zab_reply_continuous_head(reply, &more));
    if (watch == NULL) { /* it was removed, and the server did not know yet */
        return ZAB_OK;
    }
    if (more) {
        zab_put_bytes(&watch->held, reply->frame, size);
        return watch->held.failed || watch->held.size > HELD_BYTES_MAX ? ZAB_ENOMEM : ZAB_OK;
    }
    return deliver_held(session, watch) && deliver(session, watch, reply, false) ? ZAB_OK
                                                                                 : ZAB_ECORRUPT;
}
