/* A connection's continuous watches. The client gives each a number, higher than the last. */
#include "net/zookeeper/server/listener.h"

enum { BACKLOG_BYTES_MAX = 32 << 20 };

typedef struct stream {
    zab_numbered key;
    zab_connection *connection;
} stream;

static stream *find(const zab_connection *connection, uint64_t number)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&connection->streams, number, 0), stream, key);
}

void zab_streams_forget(zab_connection *connection, uint64_t number)
{
    stream *watch = find(connection, number);
    if (watch != NULL) {
        zab_numbered_remove(&connection->streams, &watch->key);
        zab_free(connection->listener->env, watch);
    }
}

void zab_streams_free(zab_connection *connection)
{
    for (zab_map_link *link; (link = zab_map_shift(&connection->streams)) != NULL;) {
        zab_free(connection->listener->env, ZAB_MAP_ITEM(link, stream, key));
    }
}

static void on_event(void *arg, const zab_event *event)
{
    const stream *watch = arg;
    zab_connection *connection = watch->connection;
    if (connection->phase < ZAB_CONNECTION_CLOSING) {
        zab_wire_put_stream_event(&connection->stream.out, watch->key.number, event);
        zab_connection_sent(connection);
    }
    /* Better to send what there is than to be dropped with it: the client goes on from there. */
    size_t backlog_max =
        zab_min(connection->listener->options.buffer_bytes_max / 4, BACKLOG_BYTES_MAX);
    if (!event->more && connection->phase == ZAB_CONNECTION_SERVING &&
        zab_stream_unsent(&connection->stream) > backlog_max) {
        connection->phase = ZAB_CONNECTION_CLOSING;
    }
    if (event->type == ZAB_EVENT_COMPACTED) {
        zab_streams_forget(connection, watch->key.number);
    }
}

int zab_streams_bind(zab_connection *connection, uint64_t number, zab_op *op)
{
    if (op->type == ZAB_REMOVE_WATCH) {
        *op = (zab_op){ZAB_REMOVE_WATCH, .watch = on_event, .watch_arg = find(connection, number)};
        /* Its completion frees the watch of that number, which must not be a later one. */
        return number <= connection->last_stream ? ZAB_OK : ZAB_EINVAL;
    }
    if (number <= connection->last_stream) {
        return ZAB_EINVAL;
    }
    stream *watch = zab_alloc(connection->listener->env, sizeof *watch);
    if (watch == NULL) {
        return ZAB_ENOMEM;
    }
    *watch = (stream){.key.number = number, .connection = connection};
    zab_numbered_insert(&connection->streams, &watch->key);
    op->watch = on_event;
    op->watch_arg = watch;
    return ZAB_OK;
}
