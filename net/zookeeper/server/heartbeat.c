/* Keeps a client and its session alive while its requests wait, as behind a slow flush.
 *
 * Replies keep their order, so a ping may wait behind a write. A client leaves a server that is
 * silent for 2/3 of its time-out. No client pings while it sends, and ZooKeeper's C library does
 * not ping while it waits. So a client that waits gets ping replies that it did not ask for, and
 * the listener renews its session for it.
 *
 * This is safe because such a reply is written like any other, only while the session is sure to
 * outlive the client's trust. It frees the session of a silent client in time because the renewals
 * stop VOUCH_PARTS after the client's last sign of life. */
#include "net/zookeeper/server/listener.h"

#include "tree/session/session.h"

/* In parts of the session's time-out. */
enum {
    PARTS = 32,
    /* A wait is slow from here on. kazoo gives a ping a third of the time-out, less 0.4 s. */
    SLOW_PARTS = 4,
    /* Between the replies to a client that sends nothing. kazoo pings only after a third of the
     * time-out in which nothing came, and must get the chance. */
    REMINDER_PARTS = 13,
    /* The session expires 1.125 time-outs after its last renewal, and so within two of the sign. */
    VOUCH_PARTS = 24
};

enum {
    /* Pausing costs two system calls, so this much input may wait before reading stops. */
    BACKLOG_BYTES = 64 << 10,
    READ_AHEAD_BYTES = 8 << 20,
    TICK_MIN_US = 5000,
    PROGRESS_PERIOD_MAX_US = 500000
};

static uint64_t parts_us(const zab_connection *connection, uint64_t parts)
{
    return connection->timeout_us * parts / PARTS;
}

static bool has_open_requests(const zab_connection *connection)
{
    return connection->tickets.size > 0 || connection->admin.state != ZAB_ADMIN_IDLE;
}

static bool is_waiting(const zab_connection *connection)
{
    if (connection->phase == ZAB_CONNECTION_OPENING) {
        return connection->handshake.level >= ZAB_WIRE_LEVEL_HEARTBEATS;
    }
    return connection->phase <= ZAB_CONNECTION_CLOSING && !connection->releasing &&
           connection->session != NULL && (has_open_requests(connection) || connection->owes_reply);
}

static bool is_silent(const zab_connection *connection, uint64_t now_us)
{
    return now_us > connection->heartbeat.heard_us + parts_us(connection, VOUCH_PARTS);
}

void zab_heartbeat_on_input(zab_connection *connection)
{
    zab_heartbeat *heartbeat = &connection->heartbeat;
    heartbeat->heard_us = zab_listener_now_us(connection->listener);
    if (!heartbeat->unanswered) {
        heartbeat->unanswered = true;
        heartbeat->quiet_since_us = heartbeat->heard_us;
    }
}

/* A request shows life when it is taken, unless it was read ahead and has shown it then. */
void zab_heartbeat_on_taken(zab_connection *connection)
{
    zab_heartbeat *heartbeat = &connection->heartbeat;
    heartbeat->taken_us = zab_listener_now_us(connection->listener);
    if (!heartbeat->reads_ahead) {
        heartbeat->heard_us = heartbeat->taken_us;
    }
}

size_t zab_heartbeat_backlog_max(const zab_connection *connection)
{
    const zab_listener *listener = connection->listener;
    bool has_memory = listener->buffer_bytes < listener->options.buffer_bytes_max / 4;
    bool reads_ahead = connection->heartbeat.reads_ahead || connection->heartbeat.has_cache;
    return reads_ahead && has_memory ? READ_AHEAD_BYTES : BACKLOG_BYTES;
}

/* The zxid is one that the client has seen, since it may not have all the events of a later one. */
static void put_ping_reply(zab_connection *connection)
{
    zab_wire_header header = {.xid = ZAB_WIRE_XID_PING, .opcode = ZAB_WIRE_PING};
    zab_result result = {.type = ZAB_PING, .zxid = connection->last_reply.zxid};
    zab_wire_put_reply(&connection->stream.out, &header, &result);
    connection->owes_reply = true;
    connection->heartbeat.unanswered = false;
    zab_connection_sent(connection);
}

bool zab_heartbeat_is_all_output(const zab_connection *connection)
{
    const zab_stream *stream = &connection->stream;
    zab_reader out = zab_reader_of(zab_buf_bytes(&stream->out));
    (void)zab_get_raw(&out, stream->sent);
    while (out.left > 0) {
        zab_reader frame = zab_reader_of(zab_get_bytes(&out));
        if ((int32_t)zab_get_u32(&frame) != ZAB_WIRE_XID_PING) {
            return false;
        }
    }
    return true;
}

static bool is_ping(zab_bytes frame)
{
    zab_reader in = zab_reader_of(frame);
    (void)zab_get_u32(&in); /* the xid */
    return zab_get_u32(&in) == ZAB_WIRE_PING;
}

/* The report of a consistent cache overtakes requests too, since they may be waiting for it. */
static void pass_report(zab_connection *connection, const zab_cache_report *report)
{
    connection->heartbeat.has_cache = true;
    if (connection->session != NULL) {
        connection->session->ops->report(connection->session, report);
    }
}

int zab_heartbeat_take(zab_connection *connection, zab_bytes frame)
{
    zab_heartbeat *heartbeat = &connection->heartbeat;
    /* A request renews the session, so the backlog of a client that has fallen silent must wait. */
    if (heartbeat->reads_ahead &&
        is_silent(connection, zab_listener_now_us(connection->listener))) {
        return ZAB_EBUSY;
    }
    if (connection->handshake.level < ZAB_WIRE_LEVEL_HEARTBEATS) {
        return zab_dispatch_take(connection, frame);
    }
    bool was_searched = heartbeat->searched_bytes > 0;
    zab_cache_report report;
    bool reports = zab_wire_get_cache_report(frame, &report);
    bool overtakes = reports || (is_ping(frame) && (was_searched || connection->tickets.size > 0));
    int error = overtakes ? ZAB_OK : zab_dispatch_take(connection, frame);
    if (error == ZAB_OK && was_searched) {
        heartbeat->searched_bytes -= ZAB_WIRE_LENGTH_BYTES + frame.size;
    } else if (reports) {
        pass_report(connection, &report);
    } else if (overtakes) {
        put_ping_reply(connection);
    }
    return error;
}

void zab_heartbeat_search(zab_connection *connection)
{
    if (connection->handshake.level < ZAB_WIRE_LEVEL_HEARTBEATS || connection->access.is_pending) {
        return;
    }
    while (connection->phase == ZAB_CONNECTION_SERVING) {
        zab_reader in = zab_reader_of(zab_stream_input(&connection->stream));
        (void)zab_get_raw(&in, connection->heartbeat.searched_bytes);
        zab_bytes frame = zab_get_bytes(&in);
        if (in.failed) {
            return;
        }
        connection->heartbeat.searched_bytes += ZAB_WIRE_LENGTH_BYTES + frame.size;
        zab_cache_report report;
        if (is_ping(frame)) {
            put_ping_reply(connection);
        } else if (zab_wire_get_cache_report(frame, &report)) {
            pass_report(connection, &report);
        }
    }
}

/* Tells one of libzab's clients that its session is on the way, so that it does not start again. */
static void report_progress(zab_connection *connection, uint64_t now_us)
{
    uint64_t period_us = zab_min(parts_us(connection, SLOW_PARTS), PROGRESS_PERIOD_MAX_US);
    if (connection->listener->has_leader &&
        now_us >= connection->heartbeat.quiet_since_us + period_us) {
        connection->heartbeat.quiet_since_us = now_us;
        zab_wire_put_progress(&connection->stream.out);
        zab_connection_sent(connection);
    }
}

/* Signs of life queue up behind the requests for which there is no room, so a slow wait makes the
 * listener read on. When even that must stop, the silence is not the client's. */
static void listen_past_backlog(zab_connection *connection, uint64_t now_us)
{
    zab_heartbeat *heartbeat = &connection->heartbeat;
    bool waits_for_server =
        has_open_requests(connection) && zab_stream_unsent(&connection->stream) == 0;
    if (!connection->stalled || !waits_for_server || connection->access.is_pending) {
        return;
    }
    if (heartbeat->reads_ahead && connection->stream.paused) {
        zab_heartbeat_on_input(connection);
    }
    heartbeat->reads_ahead |= now_us >= heartbeat->taken_us + parts_us(connection, SLOW_PARTS);
}

static void renew(zab_connection *connection, uint64_t now_us)
{
    zab_heartbeat *heartbeat = &connection->heartbeat;
    uint64_t due_us = zab_max(heartbeat->renewed_us, heartbeat->taken_us) + parts_us(connection, 1);
    if (now_us >= due_us && !is_silent(connection, now_us)) {
        heartbeat->renewed_us = now_us;
        (void)zab_submit(connection->session, &(zab_op){.type = ZAB_PING}, NULL, NULL);
    }
}

/* libzab's own clients count on each ping reply being the answer to their last ping. */
static void reassure(zab_connection *connection, uint64_t now_us)
{
    const zab_heartbeat *heartbeat = &connection->heartbeat;
    bool takes_unasked = !connection->handshake.native && heartbeat->past_credentials;
    uint64_t patience_us =
        parts_us(connection, heartbeat->unanswered ? SLOW_PARTS : REMINDER_PARTS);
    if (takes_unasked && !connection->owes_reply &&
        now_us >= heartbeat->quiet_since_us + patience_us) {
        put_ping_reply(connection);
    }
}

void zab_heartbeat_serve(zab_connection *connection, uint64_t now_us)
{
    if (!is_waiting(connection)) {
        connection->heartbeat.unanswered = false;
        return;
    }
    if (connection->phase == ZAB_CONNECTION_OPENING) {
        report_progress(connection, now_us);
        return;
    }
    listen_past_backlog(connection, now_us);
    renew(connection, now_us);
    reassure(connection, now_us);
}

uint64_t zab_heartbeat_due_us(zab_connection *connection)
{
    if (!is_waiting(connection)) {
        return ZAB_NEVER;
    }
    return zab_listener_now_us(connection->listener) +
           zab_max(parts_us(connection, 1), TICK_MIN_US);
}
