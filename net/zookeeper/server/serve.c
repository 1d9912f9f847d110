/* Serves one connection, from the handshake to the close: takes frames from its input, and writes
 * its output. A client trusts its session for 2/3 of the time-out after anything that it receives,
 * so output is held back unless the session is sure to live that long. */
#include "net/zookeeper/server/listener.h"

#include <stdio.h>
#include <unistd.h>

enum { HANDSHAKE_BYTES_MAX = 1024, HANDSHAKE_US = 10000000, LINGER_US = 1000000 };

void zab_connection_free(zab_connection *connection)
{
    zab_listener *listener = connection->listener;
    zab_connection_drop(connection, NULL);
    zab_connection_close_socket(connection);
    zab_list_set(&listener->active, &connection->in_active, false);
    zab_list_remove(&listener->all, &connection->in_all);
    zab_connection_continuous_free(connection);
    zab_buf_free(&connection->admin.argument);
    if (listener->backup_reader == connection) {
        listener->backup_reader = NULL;
    }
    zab_free(listener->env, connection);
}

static void answer_handshake(zab_connection *connection, bool expired)
{
    zab_session_info session = {0};
    if (!expired) {
        /* A session that has moved here may have a longer time-out than this server grants. */
        zab_session_get_info(connection->session, &session);
        connection->timeout_us = UINT64_C(1000) * session.timeout_ms;
        connection->heartbeat.heard_us = zab_listener_now_us(connection->listener);
    }
    zab_wire_put_handshake(&connection->stream.out, &session, &connection->handshake,
                           connection->read_only);
    connection->phase = expired ? ZAB_CONNECTION_CLOSING : ZAB_CONNECTION_SERVING;
    connection->sessionless = expired;
    connection->owes_reply = true;
    zab_connection_sent(connection);
}

static void on_session_event(void *arg, const zab_event *event)
{
    zab_connection *connection = arg;
    if (connection->phase == ZAB_CONNECTION_OPENING &&
        (event->type == ZAB_EVENT_CONNECTED || event->type == ZAB_EVENT_EXPIRED)) {
        answer_handshake(connection, event->type == ZAB_EVENT_EXPIRED);
    } else if (!connection->releasing && !connection->sessionless) {
        zab_connection_drop(connection, NULL);
    }
}

/* A client rides out an election for a third of its time-out, which leaves it another third in
 * which to move before it doubts its session. One that has no session here yet, or can be served
 * read-only, waits no longer than ZAB_OUTAGE_US. */
static uint64_t leader_patience_us(const zab_connection *connection)
{
    bool can_read_only =
        connection->handshake.allows_read_only && connection->listener->options.read_only_mode;
    bool loses_little = connection->phase == ZAB_CONNECTION_OPENING || can_read_only;
    return zab_min(connection->timeout_us / 3, loses_little ? ZAB_OUTAGE_US : ZAB_NEVER);
}

bool zab_connection_gives_up(zab_connection *connection)
{
    zab_listener *listener = connection->listener;
    if (connection->read_only) {
        return !listener->read_only; /* it can do better now, or nothing at all */
    }
    if (listener->halted) {
        return true;
    }
    return !listener->has_leader &&
           zab_listener_now_us(listener) >=
               listener->leaderless_since_us + leader_patience_us(connection);
}

static int take_handshake(zab_connection *connection, zab_bytes frame)
{
    zab_listener *listener = connection->listener;
    zab_wire_handshake *handshake = &connection->handshake;
    if (!zab_wire_get_handshake(frame, handshake)) {
        return ZAB_EINVAL;
    }
    uint64_t wanted_ms = handshake->timeout_ms > 0 ? (uint64_t)handshake->timeout_ms : 0;
    uint64_t timeout_ms = zab_min(zab_max(wanted_ms, listener->options.session_timeout_min_ms),
                                  listener->options.session_timeout_max_ms);
    handshake->client.address = connection->address;
    connection->phase = ZAB_CONNECTION_OPENING;
    connection->timeout_us = timeout_ms * 1000;
    connection->read_only = listener->read_only && handshake->allows_read_only;
    if (zab_connection_gives_up(connection)) {
        return ZAB_EUNAVAILABLE;
    }
    /* From here on it is the server that takes the time, and the handle gives up if it must. */
    zab_connection_set_deadline(connection, ZAB_NEVER);
    char identity[ZAB_SCHEME_NAME_MAX + ZAB_ID_MAX];
    zab_session_options options = {.size = sizeof options,
                                   .timeout_ms = (uint32_t)timeout_ms,
                                   .on_event = on_session_event,
                                   .arg = connection,
                                   .client = &handshake->client,
                                   .identity = zab_secure_identity(connection, identity),
                                   .read_only = connection->read_only};
    return zab_tree_open_session(listener->tree, &options, &connection->session);
}

/* Takes the first frame of the input. Returns false if there is none, or it cannot be taken. */
static bool take_frame(zab_connection *connection)
{
    zab_bytes input = zab_stream_input(&connection->stream);
    if (input.size < ZAB_WIRE_LENGTH_BYTES) {
        return false;
    }
    bool greeting = connection->phase == ZAB_CONNECTION_GREETING;
    if (greeting && zab_words_begin(connection, input.data)) {
        connection->phase = ZAB_CONNECTION_REPORTING;
        connection->sessionless = true;
        zab_connection_set_deadline(connection, ZAB_NEVER);
        zab_connection_activate(connection);
        return false;
    }
    zab_reader in = zab_reader_of(input);
    uint32_t size = zab_get_u32(&in);
    if (size > (greeting ? HANDSHAKE_BYTES_MAX : connection->listener->options.request_bytes_max)) {
        zab_connection_drop(connection,
                            greeting ? "it does not speak ZooKeeper's protocol"
                                     : "it sent a request over the size limit (jute.maxbuffer)");
        return false;
    }
    if (!greeting && connection->access.is_pending && !zab_access_admits(connection, input)) {
        return false;
    }
    zab_bytes frame = zab_get_raw(&in, size);
    if (in.failed) {
        return false;
    }
    int error = ZAB_EBUSY; /* requests wait for the session */
    if (greeting) {
        error = take_handshake(connection, frame);
    } else if (connection->phase == ZAB_CONNECTION_SERVING) {
        error = zab_heartbeat_take(connection, frame);
    }
    if (connection->phase == ZAB_CONNECTION_DROPPED) {
        return false;
    }
    connection->stalled = error == ZAB_EBUSY;
    if (error == ZAB_OK) {
        connection->listener->traffic.received++;
        connection->traffic.received++;
        zab_stream_consume(&connection->stream, ZAB_WIRE_LENGTH_BYTES + size);
    } else if (!connection->stalled) {
        const char *cause = error == ZAB_ENOMEM ? zab_error_text(error) : NULL;
        zab_connection_drop(connection,
                            error == ZAB_EINVAL ? "it sent a frame that is cut short" : cause);
    }
    return error == ZAB_OK;
}

/* Has the connection served again in time, if it has a deadline or its client waits. */
static void set_timer(zab_connection *connection)
{
    zab_listener *listener = connection->listener;
    uint64_t due_us = zab_heartbeat_due_us(connection);
    listener->timed_due_us = zab_min(listener->timed_due_us, due_us);
    zab_list_set(&listener->timed, &connection->in_timed,
                 zab_min(due_us, connection->deadline_us) != ZAB_NEVER ||
                     connection->access.is_pending);
}

static void take_input(zab_connection *connection)
{
    zab_stream *stream = &connection->stream;
    connection->stalled = false;
    bool took_any = false;
    while (connection->phase <= ZAB_CONNECTION_SERVING && take_frame(connection)) {
        took_any = true;
    }
    if (took_any) {
        zab_heartbeat_on_taken(connection);
    }
    if (connection->stalled) {
        zab_heartbeat_search(connection);
    } else {
        connection->heartbeat.reads_ahead = false;
    }
    if (connection->phase == ZAB_CONNECTION_DROPPED) {
        return;
    }
    if (connection->phase > ZAB_CONNECTION_SERVING) {
        zab_stream_consume(stream, zab_stream_input(stream).size);
    }
    set_timer(connection);
    bool is_full = connection->stalled &&
                   zab_stream_input(stream).size >= zab_heartbeat_backlog_max(connection);
    if (zab_stream_pause(stream, is_full || connection->input_has_ended) != ZAB_OK) {
        zab_connection_drop(connection, "its socket cannot be watched");
    }
    zab_connection_account(connection);
}

static void read_input(zab_connection *connection)
{
    connection->readable = false;
    int error = zab_secure_read(connection);
    /* socat and nc shut their side after a four-letter word, and go on reading. */
    bool owes_answer = connection->phase == ZAB_CONNECTION_REPORTING ||
                       (connection->sessionless && connection->phase == ZAB_CONNECTION_CLOSING);
    connection->input_has_ended = error == ZAB_ECLOSED && owes_answer;
    if (error != ZAB_OK && !connection->input_has_ended) {
        zab_connection_drop(connection, NULL);
        return;
    }
    zab_heartbeat_on_input(connection);
    take_input(connection);
}

static void on_ready(void *arg, uint32_t events)
{
    zab_connection *connection = arg;
    /* One that waits to be served keeps its place. Its output thus goes before the end of its input
     * is read, which drops it. */
    bool is_active = zab_list_has(&connection->listener->active, &connection->in_active);
    if ((events & EPOLLOUT) != 0) {
        zab_connection_activate(connection);
    }
    if (events == EPOLLOUT || connection->phase == ZAB_CONNECTION_DROPPED) {
        return;
    }
    if ((events & (EPOLLERR | EPOLLHUP)) != 0) {
        zab_connection_drop(connection, NULL);
    } else if (is_active || zab_listener_slice_is_over(connection->listener)) {
        connection->readable = true;
        zab_connection_activate(connection);
    } else {
        read_input(connection);
    }
}

void zab_connection_open(zab_listener *listener, int fd, const char *address, zab_wrapping wrapping)
{
    zab_connection *connection = zab_zalloc(listener->env, sizeof *connection);
    if (connection == NULL) {
        zab_listener_complain(listener, address, zab_error_text(ZAB_ENOMEM));
        close(fd);
        return;
    }
    connection->listener = listener;
    connection->wrapping = wrapping;
    connection->serial = ++listener->serial;
    connection->timeout_us = HANDSHAKE_US;
    connection->tickets.env = connection->admin.argument.env = listener->env;
    connection->access.is_pending = listener->required_schemes[0] != '\0';
    connection->read_estimate_bytes = listener->options.request_bytes_max;
    connection->port = zab_socket_peer_port(fd);
    connection->established_ms = listener->env->wall_ms(listener->env->arg);
    connection->last_reply.xid = -1;
    snprintf(connection->address, sizeof connection->address, "%s", address);
    listener->socket_count++;
    zab_list_append(&listener->all, &connection->in_all);
    zab_list_append(zab_listener_bucket(listener, connection->address), &connection->in_address);
    zab_connection_set_deadline(connection, zab_listener_now_us(listener) + HANDSHAKE_US);
    if (zab_stream_open(&connection->stream, listener->acceptor.loop, fd, on_ready, connection) !=
        ZAB_OK) {
        zab_connection_drop(connection, "its socket cannot be watched");
    }
}

static bool may_write(const zab_connection *connection, const zab_session_info *session)
{
    bool promises_nothing = connection->sessionless || connection->read_only ||
                            connection->phase == ZAB_CONNECTION_OPENING;
    if (promises_nothing) {
        return true;
    }
    /* With no leader a member serves nothing, but it keeps its clients through the election. One
     * that has been removed awaits none, and answers what it can before it lets them go. */
    bool awaits_leader = !connection->listener->has_leader && !connection->listener->removed;
    if (awaits_leader && !zab_heartbeat_is_all_output(connection)) {
        return false;
    }
    return session->now_us + connection->timeout_us * 2 / 3 <= session->held_until_us;
}

static int hold_output(zab_connection *connection)
{
    /* Stop asking whether the socket is writable, or the loop would spin. */
    connection->stream.blocked = false;
    return zab_stream_pause(&connection->stream, connection->stream.paused);
}

static void write_output(zab_connection *connection, const zab_session_info *session,
                         uint64_t now_us)
{
    zab_stream *stream = &connection->stream;
    size_t before = zab_stream_unsent(stream);
    if (before == 0 && !stream->out.failed) {
        return;
    }
    bool held = !may_write(connection, session);
    zab_list_set(&connection->listener->held, &connection->in_held, held);
    bool was_blocked = stream->blocked;
    int error = held ? hold_output(connection) : zab_stream_flush(stream);
    size_t after = zab_stream_unsent(stream);
    if (was_blocked && after < before) {
        connection->heartbeat.heard_us = now_us; /* it has read, or there would be no room */
    }
    if (error != ZAB_OK) {
        zab_connection_drop(connection, error == ZAB_ENOMEM ? zab_error_text(error) : NULL);
    } else if (after > 0) {
        if (after < before || connection->deadline_us == ZAB_NEVER) {
            zab_connection_set_deadline(connection, now_us + connection->timeout_us);
        }
    } else if (connection->phase == ZAB_CONNECTION_CLOSING) {
        /* Closing while input is on its way would reset the connection and lose the output. */
        zab_stream_end_output(stream);
        connection->phase = ZAB_CONNECTION_LINGERING;
        zab_connection_set_deadline(connection, now_us + LINGER_US);
    } else {
        /* No session times a read-only client. */
        uint64_t silent_us =
            connection->owes_reply ? now_us + connection->timeout_us : connection->deadline_us;
        zab_connection_set_deadline(connection, connection->read_only ? silent_us : ZAB_NEVER);
        if (connection->owes_reply) {
            connection->heartbeat.quiet_since_us = now_us;
        }
        connection->owes_reply = false;
    }
}

static void on_detached(void *arg, const zab_result *result)
{
    (void)result;
    zab_connection *connection = arg;
    connection->session = NULL;
    zab_connection_activate(connection);
}

/* A command needs the connection until it has ended, and the handle for its audit record. A session
 * that was opened by a client who never got in is ended, so that such sessions cannot pile up. */
static void release(zab_connection *connection)
{
    zab_connection_close_socket(connection);
    if (connection->admin.state == ZAB_ADMIN_RUNNING) {
        return;
    }
    zab_admin_release(connection);
    if (connection->session == NULL) {
        zab_connection_free(connection);
    } else if (!connection->releasing) {
        bool is_unclaimed = connection->access.is_pending && connection->handshake.client.id == 0;
        connection->releasing = true;
        (void)zab_submit(connection->session,
                         &(zab_op){.type = is_unclaimed ? ZAB_END : ZAB_DETACH}, on_detached,
                         connection);
    }
}

/* The answer is gathered in parts, and written when it is whole. */
static void report(zab_connection *connection)
{
    if (zab_words_answer(connection)) {
        connection->phase = ZAB_CONNECTION_CLOSING;
        zab_connection_sent(connection);
    } else {
        zab_connection_activate(connection);
        zab_connection_account(connection);
    }
}

void zab_connection_serve(zab_connection *connection, uint64_t now_us)
{
    if (connection->phase == ZAB_CONNECTION_REPORTING) {
        report(connection);
        return;
    }
    if (connection->phase == ZAB_CONNECTION_DROPPED) {
        release(connection);
        return;
    }
    zab_session_info session = {0};
    if (connection->session != NULL) {
        zab_session_get_info(connection->session, &session);
    }
    connection->watch_bytes = session.watch_bytes;
    write_output(connection, &session, now_us);
    zab_heartbeat_serve(connection, now_us);
    if (connection->readable && connection->phase != ZAB_CONNECTION_DROPPED) {
        read_input(connection);
    }
    if (connection->access.is_pending) {
        zab_access_serve(connection, now_us);
    }
    if (now_us < connection->deadline_us) {
        take_input(connection);
        return;
    }
    const char *cause = NULL;
    if (connection->phase == ZAB_CONNECTION_GREETING) {
        cause = "it sent no handshake in 10 s";
    } else if (zab_stream_unsent(&connection->stream) > 0) {
        cause = "no reply went out for a whole session time-out";
    }
    zab_connection_drop(connection, cause);
}
