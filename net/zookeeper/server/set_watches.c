/* setWatches, with which a client brings its watches to a new connection. Each is set by an
 * ordinary read of the session, so the ACLs apply. One whose znode has changed since the client's
 * last zxid fires at once instead. */
#include "net/zookeeper/server/listener.h"

static zab_ticket_fn finish_restore;

static int restore_watch(zab_connection *connection, const zab_wire_watch *watch, bool probes)
{
    static const zab_op_type types[] = {[ZAB_WIRE_WATCH_DATA] = ZAB_GET_DATA,
                                        [ZAB_WIRE_WATCH_EXIST] = ZAB_EXISTS,
                                        [ZAB_WIRE_WATCH_CHILD] = ZAB_EXISTS,
                                        [ZAB_WIRE_WATCH_PERSISTENT] = ZAB_ADD_WATCH,
                                        [ZAB_WIRE_WATCH_RECURSIVE] = ZAB_ADD_WATCH};
    zab_buf *path = &connection->listener->scratch.text;
    zab_buf_rewind(path, 0);
    zab_put_raw(path, watch->path.data, watch->path.size);
    zab_put_u8(path, '\0');
    if (path->failed) {
        return ZAB_ENOMEM;
    }
    zab_op op = {.type = ZAB_EXISTS, .path = (const char *)path->data};
    if (!probes) {
        op.type = types[watch->kind];
        op.flags = watch->kind == ZAB_WIRE_WATCH_RECURSIVE ? ZAB_RECURSIVE : 0;
        op.watch = zab_requests_on_watch;
        op.watch_arg = connection;
    }
    zab_ticket request = {.header.echo = {path->data, watch->path.size},
                          .frame_bytes = (uint32_t)watch->path.size,
                          .finish = finish_restore,
                          .probes = probes,
                          .kind = watch->kind,
                          .seen = watch->seen};
    bool has_nul = memchr(watch->path.data, 0, watch->path.size) != NULL;
    int error = has_nul ? ZAB_EINVAL : zab_requests_submit(connection, &request, &op);
    /* No znode can have such a path, so there is nothing to watch. */
    return error == ZAB_EINVAL || error == ZAB_ETOOBIG ? ZAB_OK : error;
}

/* The change that the client missed while it had no connection, or 0. If the ACL now forbids the
 * read, no watch can be set, so the client is made to look again. */
static zab_event_type missed_change(const zab_wire_watch *watch, const zab_result *result)
{
    if (watch->kind >= ZAB_WIRE_WATCH_PERSISTENT) {
        return 0;
    }
    if (watch->kind == ZAB_WIRE_WATCH_EXIST) {
        return result->error == ZAB_ENONODE ? 0 : ZAB_EVENT_CREATED;
    }
    if (result->error == ZAB_ENONODE) {
        return ZAB_EVENT_DELETED;
    }
    bool on_data = watch->kind == ZAB_WIRE_WATCH_DATA;
    if (result->error == ZAB_OK &&
        (on_data ? result->stat.mzxid : result->stat.pzxid) <= watch->seen) {
        return 0;
    }
    return on_data ? ZAB_EVENT_CHANGED : ZAB_EVENT_CHILDREN;
}

/* A one-shot watch is set only if a probe finds that it need not fire. The read that sets it is
 * checked as well, since a change may come between the two. */
static void finish_restore(zab_connection *connection, const zab_ticket *step,
                           const zab_result *result)
{
    zab_wire_watch watch = {step->kind, step->seen, step->header.echo};
    zab_event_type missed = missed_change(&watch, result);
    if (result->error == ZAB_ETOOBIG) {
        zab_connection_drop(connection, "it has too many watches");
    } else if (missed != 0) {
        zab_requests_send_event(connection, missed, watch.path, UINT64_MAX);
    } else if (step->probes && restore_watch(connection, &watch, false) != ZAB_OK) {
        zab_connection_drop(connection, NULL);
    }
}

static bool has_sound_watches(zab_bytes frame)
{
    zab_wire_cursor cursor = {0};
    zab_wire_watch watch;
    int error;
    while ((error = zab_wire_get_watch(frame, &cursor, &watch)) == ZAB_OK) {
    }
    return error == ZAB_ENOWATCH;
}

int zab_set_watches_take(zab_connection *connection, zab_bytes frame, zab_wire_header *header)
{
    if (connection->cursor.offset == 0 && !has_sound_watches(frame)) {
        header->refusal = ZAB_WIRE_EMARSHALLING;
        return ZAB_OK;
    }
    for (;;) {
        zab_wire_cursor next = connection->cursor;
        zab_wire_watch watch;
        if (zab_wire_get_watch(frame, &next, &watch) != ZAB_OK) {
            return connection->tickets.size > 0 ? ZAB_EBUSY : ZAB_OK;
        }
        bool probes = watch.kind < ZAB_WIRE_WATCH_PERSISTENT;
        int error = zab_requests_has_room(connection) ? restore_watch(connection, &watch, probes)
                                                      : ZAB_EBUSY;
        if (error != ZAB_OK) {
            return error;
        }
        connection->cursor = next;
    }
}
