/* Takes tickets off a connection's queue, and gives back all that requests.c counted for them. */
#include "net/zookeeper/server/listener.h"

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

void zab_tickets_forget(zab_connection *connection)
{
    while (connection->tickets.size > 0) {
        (void)zab_tickets_take(connection);
    }
    zab_buf_free(&connection->tickets);
}
