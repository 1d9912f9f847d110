/* Decodes a frame, and hands it to the part of the listener that serves it. A request that is
 * refused goes through the session as a ping, which keeps its reply in its place. */
#include "net/zookeeper/server/listener.h"

static int submit_continuous(zab_connection *connection, zab_ticket *request, zab_op *op)
{
    uint64_t number = request->header.watch_number;
    int error = zab_connection_continuous_bind(connection, number, op);
    if (error != ZAB_OK) {
        return error;
    }
    error = zab_requests_submit(connection, request, op);
    if (op->type == ZAB_ADD_WATCH && error == ZAB_OK) {
        connection->last_watch_number = number;
    } else if (op->type == ZAB_ADD_WATCH) {
        zab_connection_continuous_forget(connection, number);
    }
    return error;
}

static int submit_decoded(zab_connection *connection, zab_ticket *request,
                          zab_wire_request *decoded)
{
    if (decoded->has_ttl && connection->listener->options.refuse_ttl) {
        return ZAB_EUNSUPPORTED;
    }
    if (decoded->header.watch_number != 0 && decoded->header.refusal == ZAB_OK) {
        return submit_continuous(connection, request, &decoded->op);
    }
    if (decoded->header.opcode == ZAB_WIRE_SASL) {
        request->finish = zab_access_finish_sasl;
    }
    if (decoded->op.type != ZAB_ADMIN) {
        return zab_requests_submit(connection, request, &decoded->op);
    }
    request->finish = zab_admin_run;
    int error = zab_requests_submit(connection, request, &(zab_op){.type = ZAB_WHO_AM_I});
    connection->admin.state = error == ZAB_OK ? ZAB_ADMIN_QUEUED : ZAB_ADMIN_IDLE;
    connection->admin.command = zab_admin_command_of(decoded->op.path);
    return error;
}

/* A command may take long. Only a native client lets other requests overtake it, and the
 * session must outlast it. */
static bool waits_for_admin(const zab_connection *connection, const zab_wire_request *decoded)
{
    return connection->admin.state != ZAB_ADMIN_IDLE &&
           (!connection->handshake.native || decoded->op.type == ZAB_ADMIN ||
            decoded->op.type == ZAB_END);
}

int zab_dispatch_take(zab_connection *connection, zab_bytes frame)
{
    if (!zab_requests_has_room(connection)) {
        return ZAB_EBUSY;
    }
    zab_wire_request decoded;
    int error = zab_wire_get_request(frame, &connection->listener->scratch, &decoded);
    if (error == ZAB_OK && waits_for_admin(connection, &decoded)) {
        return ZAB_EBUSY;
    }
    if (error == ZAB_OK && (decoded.header.opcode == ZAB_WIRE_SET_WATCHES ||
                            decoded.header.opcode == ZAB_WIRE_SET_WATCHES2)) {
        error = zab_set_watches_take(connection, frame, &decoded.header);
    }
    if (error != ZAB_OK) {
        return error;
    }
    if (decoded.watched) {
        decoded.op.watch = zab_requests_on_watch;
        decoded.op.watch_arg = connection;
    }
    decoded.header.knows_full = connection->handshake.level >= ZAB_WIRE_LEVEL_HEARTBEATS;
    zab_ticket request = {.header = decoded.header, .frame_bytes = (uint32_t)frame.size};
    error = submit_decoded(connection, &request, &decoded);
    if (error != ZAB_OK && !zab_requests_ends_connection(error)) {
        request.header.refusal = error;
        request.finish = NULL;
        error = zab_requests_submit(connection, &request, &(zab_op){.type = ZAB_PING});
    }
    if (error == ZAB_OK) {
        connection->cursor = (zab_wire_cursor){0};
        connection->heartbeat.past_credentials |= !zab_wire_is_credential(decoded.header.opcode);
        connection->releasing = decoded.op.type == ZAB_END;
        connection->phase = request.header.last ? ZAB_CONNECTION_FINISHING : connection->phase;
    }
    return error;
}
