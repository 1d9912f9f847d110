/* Carries a connection's requests to its session, and the results and events back. A session
 * completes requests in order, so each result belongs to the oldest ticket. */
#include "net/zookeeper/server/listener.h"

#include "tree/session/session.h"

/* Every open request takes room in its connection's window, for itself and for the reply that it
 * may bring. That allows 4,096 requests, or 64 reads, whose replies may be 1 MiB each; a new
 * connection, or one that has had large replies, starts with as few as 4 reads. */
enum {
    WINDOW_BYTES = 4 << 20,
    REQUEST_WEIGHT_MIN = 1 << 10,
    READ_WEIGHT_MIN = 64 << 10,
    UNSENT_BYTES = 1 << 20, /* above this, a connection's requests wait */
    /* Once open requests take this share of the buffers, each connection gets one at a time. */
    REQUEST_SHARES = 6
};

static bool has_large_reply(zab_op_type type)
{
    return type == ZAB_GET_DATA || type == ZAB_GET_CHILDREN || type == ZAB_GET_ACL ||
           type == ZAB_GET_EPHEMERALS || type == ZAB_GET_RANGE || type == ZAB_MULTI_READ;
}

void zab_requests_send_event(zab_connection *connection, zab_event_type type, zab_bytes path,
                             zab_zxid zxid)
{
    zab_wire_put_event(&connection->stream.out, type, path, zxid);
    zab_connection_sent(connection);
}

void zab_requests_on_watch(void *arg, const zab_event *event)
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
    zab_requests_send_event(connection, event->type, (zab_bytes){event->path, strlen(event->path)},
                            event->zxid);
}

static void note_latency(zab_traffic *traffic, uint64_t latency_us)
{
    traffic->latency_min_us =
        traffic->answered++ > 0 ? zab_min(traffic->latency_min_us, latency_us) : latency_us;
    traffic->latency_max_us = zab_max(traffic->latency_max_us, latency_us);
    traffic->latency_total_us += latency_us;
}

static void note_reply(zab_connection *connection, const zab_ticket *request, zab_zxid zxid)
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

void zab_requests_reply(zab_connection *connection, const zab_ticket *request,
                        const zab_result *result)
{
    zab_buf *out = &connection->stream.out;
    size_t start = out->size;
    zab_wire_put_reply(out, &request->header, result);
    if (has_large_reply(result->type)) {
        connection->read_estimate_bytes =
            zab_max(out->size - start, connection->read_estimate_bytes / 8 * 7);
    }
    bool fails_auth =
        result->error == ZAB_EAUTHFAILED || request->header.refusal == ZAB_EAUTHFAILED;
    if (request->header.last || fails_auth) {
        connection->phase = ZAB_CONNECTION_CLOSING;
        connection->sessionless = result->type == ZAB_END;
    }
    connection->owes_reply = true;
    note_reply(connection, request, result->zxid);
    zab_connection_sent(connection);
}

/* The protocol says these only by closing the connection. */
bool zab_requests_ends_connection(int error)
{
    bool is_verdict = error == ZAB_ETOOBIG || error == ZAB_ECOMPACTED || error == ZAB_EFULL;
    return error == ZAB_EEXPIRED || error == ZAB_EMOVED || (error <= ZAB_EUNKNOWN && !is_verdict);
}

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
    if (zab_requests_ends_connection(result->error)) {
        zab_connection_drop(connection, NULL);
        return;
    }
    zab_ticket oldest = zab_tickets_take(connection);
    if (result->type == ZAB_REMOVE_WATCH || result->error != ZAB_OK) {
        zab_connection_continuous_forget(connection, oldest.header.watch_number);
    }
    if (oldest.finish != NULL) {
        oldest.finish(connection, &oldest, result);
    } else {
        zab_requests_reply(connection, &oldest, result);
    }
}

bool zab_requests_has_room(const zab_connection *connection)
{
    const zab_listener *listener = connection->listener;
    return zab_stream_unsent(&connection->stream) < UNSENT_BYTES &&
           (connection->window_used_bytes == 0 ||
            (connection->window_used_bytes < WINDOW_BYTES &&
             listener->request_bytes < listener->options.buffer_bytes_max / REQUEST_SHARES));
}

int zab_requests_submit(zab_connection *connection, zab_ticket *request, const zab_op *op)
{
    zab_buf *tickets = &connection->tickets;
    if (connection->tickets_taken > tickets->size / 2) {
        zab_buf_consume(tickets, connection->tickets_taken);
        connection->tickets_taken = 0;
    }
    if (!zab_buf_reserve(tickets, sizeof *request + request->header.echo.size)) {
        return ZAB_ENOMEM;
    }
    zab_submission submission = {.op = op,
                                 .done = on_done,
                                 .arg = connection,
                                 .watches_children = request->kind == ZAB_WIRE_WATCH_CHILD};
    int error = zab_session_submit(connection->session, &submission);
    if (error != ZAB_OK) {
        /* With nothing open, no completion would come to try it again. */
        return error == ZAB_EBUSY && tickets->size == 0 ? ZAB_EUNAVAILABLE : error;
    }
    size_t weight = zab_max(request->frame_bytes, REQUEST_WEIGHT_MIN);
    if (has_large_reply(op->type) && request->finish == NULL) {
        weight = (size_t)zab_max(weight, zab_max(connection->read_estimate_bytes,
                                                 READ_WEIGHT_MIN * zab_max(op->op_count, 1)));
    }
    if (op->since != 0 || (op->type == ZAB_GET_RANGE && (op->flags & ZAB_RECURSIVE) != 0)) {
        weight = WINDOW_BYTES; /* it may bring the whole history, or tree */
    } else if (op->type == ZAB_MULTI && request->header.opcode == ZAB_WIRE_NATIVE) {
        size_t reads = 0;
        for (size_t i = 0; i < op->op_count; i++) {
            reads += has_large_reply(op->ops[i].type);
        }
        weight = (size_t)zab_max(weight, zab_max(reads, 1) * READ_WEIGHT_MIN);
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
