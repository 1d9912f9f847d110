/* A connection's continuous watches. The client gives each a number, higher than the last. */
#include "net/zookeeper/server/listener.h"

enum { BACKLOG_BYTES_MAX = 32 << 20 };

typedef struct continuous_watch {
    zab_numbered key;
    zab_connection *connection;
} continuous_watch;

static continuous_watch *find(const zab_connection *connection, uint64_t number)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&connection->continuous, number, 0), continuous_watch,
                        key);
}

void zab_connection_continuous_forget(zab_connection *connection, uint64_t number)
{
    continuous_watch *watch = find(connection, number);
    if (watch != NULL) {
        zab_numbered_remove(&connection->continuous, &watch->key);
        zab_free(connection->listener->env, watch);
    }
}

void zab_connection_continuous_free(zab_connection *connection)
{
    for (zab_map_link *link; (link = zab_map_shift(&connection->continuous)) != NULL;) {
        zab_free(connection->listener->env, ZAB_MAP_ITEM(link, continuous_watch, key));
    }
}

static void on_event(void *arg, const zab_event *event)
{
    const continuous_watch *watch = arg;
    zab_connection *connection = watch->connection;
    if (connection->phase < ZAB_CONNECTION_CLOSING) {
        zab_wire_put_continuous_event(&connection->stream.out, watch->key.number, event);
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
        zab_connection_continuous_forget(connection, watch->key.number);
    }
}

int zab_connection_continuous_bind(zab_connection *connection, uint64_t number, zab_op *op)
{
    if (op->type == ZAB_REMOVE_WATCH) {
        *op = (zab_op){ZAB_REMOVE_WATCH, .watch = on_event, .watch_arg = find(connection, number)};
        /* Its completion frees the watch of that number, which must not be a later one. */
        return number <= connection->last_watch_number ? ZAB_OK : ZAB_EINVAL;
    }
    if (number <= connection->last_watch_number) {
        return ZAB_EINVAL;
    }
    continuous_watch *watch = zab_alloc(connection->listener->env, sizeof *watch);
    if (watch == NULL) {
        return ZAB_ENOMEM;
    }
    *watch = (continuous_watch){.key.number = number, .connection = connection};
    zab_numbered_insert(&connection->continuous, &watch->key);
    op->watch = on_event;
    op->watch_arg = watch;
    return ZAB_OK;
}
