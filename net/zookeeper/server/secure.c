/* Puts the host's wrapper around a client's connection, and bounds what its handshake may cost.
 *
 * The wrapper is opened only when the first byte comes, so an idle socket costs no more than a
 * plain one. Handshakes are bounded in time by the greeting's deadline, and here in number and in
 * their share of a turn, so a crowd of new clients delays neither the old ones nor the peers. */
#include "net/zookeeper/server/listener.h"

#include <errno.h>
#include <stdio.h>

enum { HANDSHAKES_MAX = 1024, HANDSHAKE_US_PER_TURN = 10000 };

/* A plain client begins with a short length or a four-letter word. TLS begins with the byte 22. */
static bool begins_plain(uint8_t first)
{
    return first == 0 || (first >= 'a' && first <= 'z');
}

/* The oldest makes room, so that clients that stall cannot keep others out. */
static int start_handshake(zab_connection *connection)
{
    zab_listener *listener = connection->listener;
    if (listener->handshake_count == HANDSHAKES_MAX) {
        zab_connection_drop(ZAB_ITEM(listener->handshakes.first, zab_connection, in_handshakes),
                            "too many connections have not finished their secure handshake");
    }
    int error = zab_stream_wrap(&connection->stream, &listener->wrapper, NULL);
    if (error != ZAB_OK) {
        return error;
    }
    /* kazoo waits on its socket after each frame, and would miss a second one in a TLS record. */
    zab_wrap_keep_frames_apart(connection->stream.wrap);
    zab_connection_set_in_handshake(connection, true);
    return ZAB_OK;
}

static int take_first_byte(zab_connection *connection)
{
    uint8_t first;
    ssize_t got = recv(connection->stream.handler.fd, &first, sizeof first, MSG_PEEK);
    if (got <= 0) {
        return got < 0 && errno == EAGAIN ? ZAB_EBUSY : ZAB_ECLOSED;
    }
    bool is_plain = connection->wrapping == ZAB_WRAPPING_OPTIONAL && begins_plain(first);
    connection->wrapping = ZAB_WRAPPING_SETTLED;
    return is_plain ? ZAB_OK : start_handshake(connection);
}

int zab_secure_read(zab_connection *connection)
{
    zab_listener *listener = connection->listener;
    zab_stream *stream = &connection->stream;
    if (connection->wrapping != ZAB_WRAPPING_SETTLED) {
        int error = take_first_byte(connection);
        if (error != ZAB_OK) {
            return error == ZAB_EBUSY ? ZAB_OK : error;
        }
    }
    if (!zab_wrap_is_in_handshake(stream->wrap)) {
        return zab_stream_read(stream);
    }
    if (listener->handshake_spent_us >= HANDSHAKE_US_PER_TURN) {
        return ZAB_OK; /* the socket is still readable in the next turn */
    }
    uint64_t began_us = zab_now_us(listener->env);
    int error = zab_stream_read(stream);
    listener->handshake_spent_us += zab_now_us(listener->env) - began_us;
    zab_connection_set_in_handshake(connection, zab_wrap_is_in_handshake(stream->wrap));
    return error;
}

const char *zab_secure_identity(const zab_connection *connection,
                                char text[ZAB_SCHEME_NAME_MAX + ZAB_ID_MAX])
{
    const char *scheme = connection->listener->wrapper.scheme;
    char id[ZAB_ID_MAX];
    if (scheme == NULL || !zab_wrap_identity(connection->stream.wrap, id)) {
        return NULL;
    }
    (void)snprintf(text, ZAB_SCHEME_NAME_MAX + ZAB_ID_MAX, "%s:%s", scheme, id);
    return text;
}
