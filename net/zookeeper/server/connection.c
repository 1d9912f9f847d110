/* What any part of the listener may do to a connection: have it served, count its memory, or drop
 * it with its open requests. Dropping ends its traffic but frees nothing that a callback may still
 * name, so it is safe anywhere. Over the memory limit, the connections that hold the most are
 * dropped. */
#include "net/zookeeper/server/listener.h"

#include "zab/base/crc32c.h"

enum { COMPLAINT_PERIOD_US = 1000000, UNSENT_BYTES_MAX = 128 << 20 };

uint64_t zab_listener_now_us(zab_listener *listener)
{
    if (listener->turn_us == 0) {
        listener->turn_us = zab_now_us(listener->env);
    }
    return listener->turn_us;
}

bool zab_listener_slice_is_over(zab_listener *listener)
{
    if (listener->turn_us == 0) {
        (void)zab_listener_now_us(listener);
        return false;
    }
    return zab_now_us(listener->env) >= listener->turn_us + ZAB_LISTENER_SLICE_US;
}

void zab_listener_complain(zab_listener *listener, const char *address, const char *cause)
{
    if (zab_listener_now_us(listener) >= listener->quiet_until_us) {
        listener->quiet_until_us = listener->turn_us + COMPLAINT_PERIOD_US;
        zab_log(listener->env, ZAB_LOG_WARNING, "closed a connection from %s: %s", address, cause);
    }
}

zab_list *zab_listener_bucket(zab_listener *listener, const char *address)
{
    return &listener->by_address[zab_crc32c(0, address, strlen(address)) % ZAB_ADDRESS_BUCKETS];
}

void zab_connection_set_deadline(zab_connection *connection, uint64_t deadline_us)
{
    connection->deadline_us = deadline_us;
    zab_list_set(&connection->listener->timed, &connection->in_timed, deadline_us != ZAB_NEVER);
}

void zab_connection_set_in_handshake(zab_connection *connection, bool is_in)
{
    zab_listener *listener = connection->listener;
    listener->handshake_count -= zab_list_has(&listener->handshakes, &connection->in_handshakes);
    listener->handshake_count += is_in;
    zab_list_set(&listener->handshakes, &connection->in_handshakes, is_in);
}

void zab_connection_activate(zab_connection *connection)
{
    zab_list_set(&connection->listener->active, &connection->in_active, true);
}

static void count_buffers(zab_connection *connection)
{
    size_t bytes = connection->stream.in.capacity + connection->stream.out.capacity +
                   connection->tickets.capacity + connection->request_bytes +
                   connection->watch_bytes;
    connection->listener->buffer_bytes += bytes - connection->buffer_bytes;
    connection->buffer_bytes = bytes;
}

zab_ticket zab_tickets_take(zab_connection *connection)
{
    zab_ticket oldest;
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

void zab_connection_close_socket(zab_connection *connection)
{
    zab_list *bucket = zab_listener_bucket(connection->listener, connection->address);
    if (zab_list_has(bucket, &connection->in_address)) {
        zab_stream_close(&connection->stream);
        connection->listener->socket_count--;
        zab_list_remove(bucket, &connection->in_address);
    }
}

void zab_connection_drop(zab_connection *connection, const char *cause)
{
    if (connection->phase == ZAB_CONNECTION_DROPPED) {
        return;
    }
    zab_listener *listener = connection->listener;
    cause = cause != NULL ? cause : zab_wrap_failure(connection->stream.wrap);
    if (cause != NULL) {
        zab_listener_complain(listener, connection->address, cause);
    }
    connection->phase = ZAB_CONNECTION_DROPPED;
    zab_stream_discard(&connection->stream);
    zab_buf_free(&connection->report.path);
    /* A close takes long, and one event may drop every connection. */
    if (!zab_listener_slice_is_over(listener)) {
        zab_connection_close_socket(connection);
    }
    while (connection->tickets.size > 0) {
        (void)zab_tickets_take(connection);
    }
    zab_buf_free(&connection->tickets);
    connection->watch_bytes = 0; /* they go with the handle, in the next turn */
    count_buffers(connection);
    zab_connection_set_in_handshake(connection, false);
    zab_list_set(&listener->held, &connection->in_held, false);
    zab_connection_set_deadline(connection, ZAB_NEVER);
    zab_connection_activate(connection);
}

/* Frees every buffer that holds nothing, and returns the connection that still has most. */
static zab_connection *trim_buffers(zab_listener *listener)
{
    zab_connection *largest = NULL;
    for (zab_link *link = listener->all.first; link != NULL; link = link->next) {
        zab_connection *connection = ZAB_ITEM(link, zab_connection, in_all);
        zab_free_if_spent(&connection->stream.in, &connection->stream.consumed);
        zab_free_if_spent(&connection->stream.out, &connection->stream.sent);
        zab_free_if_spent(&connection->tickets, &connection->tickets_taken);
        count_buffers(connection);
        if (largest == NULL || connection->buffer_bytes > largest->buffer_bytes) {
            largest = connection;
        }
    }
    return largest;
}

/* Going well below the limit keeps these passes over all connections rare. */
static void shed(zab_listener *listener)
{
    size_t target_bytes = listener->options.buffer_bytes_max / 4 * 3;
    while (listener->buffer_bytes > target_bytes) {
        const zab_connection *largest = trim_buffers(listener);
        size_t offending_bytes = largest != NULL ? largest->buffer_bytes / 2 : 0;
        for (zab_link *link = listener->all.first;
             link != NULL && listener->buffer_bytes > target_bytes; link = link->next) {
            zab_connection *connection = ZAB_ITEM(link, zab_connection, in_all);
            if (connection->buffer_bytes > offending_bytes) {
                zab_connection_drop(connection, "the buffers are full, and it holds the most");
            }
        }
    }
}

void zab_connection_account(zab_connection *connection)
{
    count_buffers(connection);
    zab_listener *listener = connection->listener;
    if (listener->buffer_bytes > listener->options.buffer_bytes_max &&
        connection->phase != ZAB_CONNECTION_DROPPED) {
        shed(listener);
    }
}

void zab_connection_sent(zab_connection *connection)
{
    connection->listener->traffic.sent++;
    connection->traffic.sent++;
    zab_connection_activate(connection);
    if (zab_stream_unsent(&connection->stream) > UNSENT_BYTES_MAX) {
        zab_connection_drop(connection, "it has too many unread replies");
    }
    zab_connection_account(connection);
}
