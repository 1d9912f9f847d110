/* Carries a connection's requests to its session, and the results and events back.
 *
 * A session completes requests in order, so each result belongs to the oldest ticket. A request
 * that is refused goes through the session as a ping, which keeps its reply in its place. */
#include "net/zookeeper/server/listener.h"

/* Every open request takes room in its connection's window, for itself and for the reply that it
 * may bring. That allows 4,096 requests, or 64 reads, whose replies may be 1 MiB each; a new
 * connection, or one that has had large replies, starts with as few as 4 reads. */
enum {
    WINDOW_BYTES = 4 << 20,
    REQUEST_WEIGHT_MIN = 1 << 10,
    READ_WEIGHT_MIN = 64 << 10,
    UNSENT_BYTES = 1 << 20,           /* above this, a connection's requests wait */
    LISTENER_REQUEST_BYTES = 64 << 20 /* above this, each connection gets one at a time */
};

/* Its `header.echo.size` bytes follow it in the queue. */
typedef struct ticket {
    zab_wire_header header;
    uint64_t received_us;
    uint32_t frame_bytes;
    uint32_t weight_bytes;
    bool administers; /* the result only says who asks */
    /* One watch of a setWatches, whose path is the echo. It gets no reply. */
    bool restores;
    bool probes; /* it only looks, and sets no watch */
    zab_wire_watch_kind kind;
    zab_zxid seen;
} ticket;

static bool has_large_reply(zab_op_type type)
{
    return type == ZAB_GET_DATA || type == ZAB_GET_CHILDREN || type == ZAB_GET_ACL ||
           type == ZAB_GET_EPHEMERALS || type == ZAB_GET_RANGE || type == ZAB_MULTI_READ;
}

/* The echo is lent until the queue changes. */
static ticket take_ticket(zab_connection *connection)
{
    ticket oldest;
    const uint8_t *at = connection->tickets.data + connection->tickets_taken;
    memcpy(&oldest, at, sizeof oldest);
    oldest.header.echo.data = at + sizeof oldest;
    connection->tickets_taken += sizeof oldest + oldest.header.echo.size;
    if (connection->tickets_taken == connection->tickets.size) {
        connection->tickets_taken = connection->tickets.size = 0;
    }
    connection->window_used_bytes -= oldest.weight_bytes;
    connection->request_bytes -= oldest.frame_bytes;
    connection->listener->request_bytes -= oldest.frame_bytes;
    connection->listener->traffic.outstanding--;
    connection->traffic.outstanding--;
    connection->listener->open_syncs -= oldest.header.opcode == ZAB_WIRE_SYNC;
    return oldest;
}

void zab_requests_forget(zab_connection *connection)
{
    while (connection->tickets.size > 0) {
        (void)take_ticket(connection);
    }
    zab_buf_free(&connection->tickets);
}

static void send_event(zab_connection *connection, zab_event_type type, zab_bytes path,
                       zab_zxid zxid)
{
    zab_wire_put_event(&connection->stream.out, type, path, zxid);
    zab_connection_sent(connection);
}

static void on_watch(void *arg, const zab_event *event)
{
    zab_connection *connection = arg;
    if (connection->phase >= ZAB_CONNECTION_CLOSING || event->path == NULL) {
        return;
    }
    if (event->type == ZAB_EVENT_GAP) {
        /* The protocol has no such event; a client that reconnects finds out what it missed. */
        zab_connection_drop(connection, NULL);
        return;
    }
    send_event(connection, event->type, (zab_bytes){event->path, strlen(event->path)}, event->zxid);
}

static void note_latency(zab_traffic *traffic, uint64_t latency_us)
{
    traffic->latency_min_us =
        traffic->answered++ > 0 ? zab_min(traffic->latency_min_us, latency_us) : latency_us;
    traffic->latency_max_us = zab_max(traffic->latency_max_us, latency_us);
    traffic->latency_total_us += latency_us;
}

static void note_reply(zab_connection *connection, const ticket *request, zab_zxid zxid)
{
    uint64_t now_us = zab_listener_now_us(connection->listener);
    int32_t xid = request->header.xid;
    connection->last_reply.opcode = request->header.opcode;
    connection->last_reply.xid = xid >= 0 ? xid : connection->last_reply.xid;
    connection->last_reply.zxid = zxid;
    connection->last_reply.at_us = now_us;
    connection->last_reply.latency_us = now_us - request->received_us;
    note_latency(&connection->traffic, now_us - request->received_us);
    note_latency(&connection->listener->traffic, now_us - request->received_us);
}

static void reply(zab_connection *connection, const ticket *request, const zab_result *result)
{
    zab_buf *out = &connection->stream.out;
    size_t start = out->size;
    zab_wire_put_reply(out, &request->header, result);
    if (has_large_reply(result->type)) {
        connection->read_estimate_bytes =
            zab_max(out->size - start, connection->read_estimate_bytes / 8 * 7);
    }
    if (request->header.last || result->error == ZAB_EAUTHFAILED) {
        connection->phase = ZAB_CONNECTION_CLOSING;
        connection->sessionless = result->type == ZAB_END;
    }
    connection->owes_reply = true;
    note_reply(connection, request, result->zxid);
    zab_connection_sent(connection);
}

/* The protocol says these only by closing the connection. */
static bool ends_connection(int error)
{
    return error == ZAB_EEXPIRED || error == ZAB_EMOVED ||
           (error <= ZAB_EUNKNOWN && error != ZAB_ETOOBIG && error != ZAB_ECOMPACTED);
}

static void finish_restore(zab_connection *connection, const ticket *step,
                           const zab_result *result);

static void on_done(void *arg, const zab_result *result)
{
    zab_connection *connection = arg;
    zab_connection_activate(connection);
    if (result->type == ZAB_END) {
        connection->session = NULL;
    }
    if (connection->phase >= ZAB_CONNECTION_CLOSING) {
        return;
    }
    if (ends_connection(result->error)) {
        zab_connection_drop(connection, NULL);
        return;
    }
    ticket oldest = take_ticket(connection);
    if (result->type == ZAB_REMOVE_WATCH || result->error != ZAB_OK) {
        zab_connection_continuous_forget(connection, oldest.header.watch_number);
    }
    if (oldest.restores) {
        finish_restore(connection, &oldest, result);
    } else if (oldest.administers) {
        zab_admin_run(connection, &oldest.header, result);
    } else {
        reply(connection, &oldest, result);
    }
}

static bool has_room(const zab_connection *connection)
{
    return zab_stream_unsent(&connection->stream) < UNSENT_BYTES &&
           (connection->window_used_bytes == 0 ||
            (connection->window_used_bytes < WINDOW_BYTES &&
             connection->listener->request_bytes < LISTENER_REQUEST_BYTES));
}

static int submit(zab_connection *connection, ticket *request, const zab_op *op)
{
    zab_buf *tickets = &connection->tickets;
    if (connection->tickets_taken > tickets->size / 2) {
        zab_buf_consume(tickets, connection->tickets_taken);
        connection->tickets_taken = 0;
    }
    if (!zab_buf_reserve(tickets, sizeof *request + request->header.echo.size)) {
        return ZAB_ENOMEM;
    }
    int error = zab_submit(connection->session, op, on_done, connection);
    if (error != ZAB_OK) {
        /* With nothing open, no completion would come to try it again. */
        return error == ZAB_EBUSY && tickets->size == 0 ? ZAB_EUNAVAILABLE : error;
    }
    size_t weight = zab_max(request->frame_bytes, REQUEST_WEIGHT_MIN);
    if (has_large_reply(op->type) && !request->restores) {
        weight = zab_max(weight, zab_max(connection->read_estimate_bytes,
                                         READ_WEIGHT_MIN * zab_max(op->op_count, 1)));
    }
    if (op->since != 0 || (op->type == ZAB_GET_RANGE && (op->flags & ZAB_RECURSIVE) != 0)) {
        weight = WINDOW_BYTES; /* it may bring the whole history, or tree */
    } else if (op->type == ZAB_MULTI && request->header.opcode == ZAB_WIRE_NATIVE) {
        size_t reads = 0;
        for (size_t i = 0; i < op->op_count; i++) {
            reads += has_large_reply(op->ops[i].type);
        }
        weight = zab_max(weight, zab_max(reads, 1) * READ_WEIGHT_MIN);
    }
    zab_listener *listener = connection->listener;
    request->weight_bytes = (uint32_t)zab_min(weight, WINDOW_BYTES);
    request->received_us = zab_listener_now_us(listener);
    zab_put_raw(tickets, request, sizeof *request);
    zab_put_raw(tickets, request->header.echo.data, request->header.echo.size);
    connection->window_used_bytes += request->weight_bytes;
    connection->request_bytes += request->frame_bytes;
    listener->request_bytes += request->frame_bytes;
    listener->traffic.outstanding++;
    connection->traffic.outstanding++;
    listener->open_syncs += request->header.opcode == ZAB_WIRE_SYNC;
    return ZAB_OK;
}

void zab_requests_answer(zab_connection *connection, const zab_wire_header *header,
                         const zab_result *result)
{
    reply(connection, &(ticket){*header, .received_us = zab_listener_now_us(connection->listener)},
          result);
}

void zab_requests_answer_by(zab_connection *connection, const zab_wire_header *header,
                            const zab_op *op)
{
    if (submit(connection, &(ticket){.header = *header}, op) != ZAB_OK) {
        zab_connection_drop(connection, NULL);
    }
}

static int restore_watch(zab_connection *connection, const zab_wire_watch *watch, bool probes)
{
    static const zab_op_type types[] = {[ZAB_WIRE_WATCH_DATA] = ZAB_GET_DATA,
                                        [ZAB_WIRE_WATCH_EXIST] = ZAB_EXISTS,
                                        [ZAB_WIRE_WATCH_CHILD] = ZAB_GET_CHILDREN,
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
        op.watch = on_watch;
        op.watch_arg = connection;
    }
    ticket request = {.header.echo = {path->data, watch->path.size},
                      .frame_bytes = (uint32_t)watch->path.size,
                      .restores = true,
                      .probes = probes,
                      .kind = watch->kind,
                      .seen = watch->seen};
    bool has_nul = memchr(watch->path.data, 0, watch->path.size) != NULL;
    int error = has_nul ? ZAB_EINVAL : submit(connection, &request, &op);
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
static void finish_restore(zab_connection *connection, const ticket *step, const zab_result *result)
{
    zab_wire_watch watch = {step->kind, step->seen, step->header.echo};
    zab_event_type missed = missed_change(&watch, result);
    if (result->error == ZAB_ETOOBIG) {
        zab_connection_drop(connection, "it has too many watches");
    } else if (missed != 0) {
        send_event(connection, missed, watch.path, UINT64_MAX);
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

/* Returns ZAB_EBUSY until every watch is set; the cursor keeps its place in the frame. */
static int restore_watches(zab_connection *connection, zab_bytes frame, zab_wire_header *header)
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
        int error = has_room(connection) ? restore_watch(connection, &watch, probes) : ZAB_EBUSY;
        if (error != ZAB_OK) {
            return error;
        }
        connection->cursor = next;
    }
}

static int submit_continuous(zab_connection *connection, ticket *request, zab_op *op)
{
    uint64_t number = request->header.watch_number;
    int error = zab_connection_continuous_bind(connection, number, op);
    if (error != ZAB_OK) {
        return error;
    }
    error = submit(connection, request, op);
    if (op->type == ZAB_ADD_WATCH && error == ZAB_OK) {
        connection->last_watch_number = number;
    } else if (op->type == ZAB_ADD_WATCH) {
        zab_connection_continuous_forget(connection, number);
    }
    return error;
}

static int submit_decoded(zab_connection *connection, ticket *request, zab_wire_request *decoded)
{
    if (decoded->has_ttl && connection->listener->options.refuse_ttl) {
        return ZAB_EUNSUPPORTED;
    }
    if (decoded->header.watch_number != 0 && decoded->header.refusal == ZAB_OK) {
        return submit_continuous(connection, request, &decoded->op);
    }
    if (decoded->op.type != ZAB_ADMIN) {
        return submit(connection, request, &decoded->op);
    }
    request->administers = true;
    int error = submit(connection, request, &(zab_op){.type = ZAB_WHO_AM_I});
    connection->admin.open = error == ZAB_OK;
    connection->admin.command = zab_admin_command_of(decoded->op.path);
    return error;
}

/* A command may take long. Only a native client lets other requests overtake it. */
static bool waits_for_admin(const zab_connection *connection, const zab_wire_request *decoded)
{
    return connection->admin.open && (!connection->native || decoded->op.type == ZAB_ADMIN);
}

int zab_requests_take(zab_connection *connection, zab_bytes frame)
{
    if (!has_room(connection)) {
        return ZAB_EBUSY;
    }
    zab_wire_request decoded;
    int error = zab_wire_get_request(frame, &connection->listener->scratch, &decoded);
    if (error == ZAB_OK && waits_for_admin(connection, &decoded)) {
        return ZAB_EBUSY;
    }
    if (error == ZAB_OK && (decoded.header.opcode == ZAB_WIRE_SET_WATCHES ||
                            decoded.header.opcode == ZAB_WIRE_SET_WATCHES2)) {
        error = restore_watches(connection, frame, &decoded.header);
    }
    if (error != ZAB_OK) {
        return error;
    }
    if (decoded.watched) {
        decoded.op.watch = on_watch;
        decoded.op.watch_arg = connection;
    }
    ticket request = {.header = decoded.header, .frame_bytes = (uint32_t)frame.size};
    error = submit_decoded(connection, &request, &decoded);
    if (error != ZAB_OK && !ends_connection(error)) {
        request.header.refusal = error;
        request.administers = false;
        error = submit(connection, &request, &(zab_op){.type = ZAB_PING});
    }
    if (error == ZAB_OK) {
        connection->cursor = (zab_wire_cursor){0};
        connection->heartbeat.past_credentials |= decoded.header.opcode != ZAB_WIRE_AUTH;
        connection->releasing = decoded.op.type == ZAB_END;
        connection->phase = request.header.last ? ZAB_CONNECTION_FINISHING : connection->phase;
    }
    return error;
}
