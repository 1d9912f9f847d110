/* Just enough HTTP for scrapers and probes: one request on each connection. It runs on the node's
 * loop, so any answer shows that the loop turns. */
#include "net/io/socket.h"
#include "net/io/stream.h"
#include "net/node/node.h"

#include <inttypes.h>
#include <strings.h>
#include <unistd.h>
#include <zab/metrics.h>

#define UNAVAILABLE "503 Service Unavailable"
#define PLAIN "text/plain; charset=utf-8"
#define PROMETHEUS "text/plain; version=0.0.4; charset=utf-8"

enum {
    HEAD_BYTES_MAX = 8192,
    CONNECTIONS_MAX = 64,
    CONNECTION_LIMIT_US = 5000000,
    COMPLAINT_PERIOD_US = 10000000
};

typedef struct server {
    zab_service service;
    zab_node *node;
    zab_wrapper wrapper;
    zab_port port;
    zab_acceptor acceptor;
    zab_list connections; /* oldest first */
    size_t connection_count;
    uint64_t quiet_until_us;
} server;

typedef struct connection {
    zab_link link;
    server *server;
    zab_stream stream;
    uint64_t deadline_us;
    bool answered;
} connection;

typedef struct reply {
    const char *status;
    const char *type;
    zab_buf body;
    bool head_only;
} reply;

static void say(reply *out, const char *status, const char *text)
{
    out->status = status;
    zab_put_format(&out->body, "%s\n", text);
}

static void say_if_well(reply *out, bool is_well, const zab_status *status)
{
    if (is_well) {
        say(out, "200 OK", "ok");
    } else {
        zab_put_format(&out->body, "%s: ", zab_role_name(status->role));
        say(out, UNAVAILABLE, status->why.text);
    }
}

static void say_if_stoppable(reply *out, const zab_status *status)
{
    if (status->may_stop) {
        say(out, "200 OK", "ok");
        return;
    }
    if (status->spare_voters > 0) {
        say(out, UNAVAILABLE, "a change of members is under way");
        return;
    }
    zab_put_format(&out->body, "the ensemble can spare no voter");
    for (uint32_t i = 0; i < status->missing_count; i++) {
        zab_put_format(&out->body, "%s%" PRIu32, i == 0 ? "; missing: " : ", ",
                       zab_member_number(status->missing_voters[i]));
    }
    say(out, UNAVAILABLE, "");
}

/* Drops the query, and the scheme and host that a request through a proxy may have. */
static const char *path_of(char *target)
{
    target[strcspn(target, "?")] = '\0';
    if (strncasecmp(target, "http://", strlen("http://")) == 0) {
        target += strlen("http://");
        target += strcspn(target, "/");
    }
    return target;
}

/* Only the request line matters. */
static void answer(zab_node *node, char *head, reply *out)
{
    char *version = head + strspn(head, "\r\n");
    version[strcspn(version, "\r\n")] = '\0';
    const char *method = strsep(&version, " ");
    char *target = strsep(&version, " ");
    out->head_only = strcmp(method, "HEAD") == 0;
    if (version == NULL || (strcmp(version, "HTTP/1.1") != 0 && strcmp(version, "HTTP/1.0") != 0)) {
        say(out, "400 Bad Request", "not a request of HTTP/1.1 or 1.0");
        return;
    }
    const char *path = path_of(target);
    zab_status status;
    zab_broadcast_status(zab_node_broadcast(node), &status);
    if (!out->head_only && strcmp(method, "GET") != 0) {
        say(out, "405 Method Not Allowed", "only GET and HEAD are served");
    } else if (strcmp(path, "/metrics") == 0) {
        out->status = "200 OK";
        out->type = PROMETHEUS;
        zab_put_metrics_page(&out->body, node);
    } else if (strcmp(path, "/healthz") == 0) {
        say_if_well(out, status.role != ZAB_HALTED, &status);
    } else if (strcmp(path, "/readyz") == 0) {
        say_if_well(out, status.healthy, &status);
    } else if (strcmp(path, "/stopz") == 0) {
        say_if_stoppable(out, &status);
    } else {
        say(out, "404 Not Found", "the paths are /metrics, /healthz, /readyz and /stopz");
    }
}

static void put_reply(zab_buf *out, const reply *made)
{
    zab_put_format(out,
                   "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                   "Allow: GET, HEAD\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
                   made->status, made->type, made->body.size);
    zab_put_raw(out, made->body.data, made->head_only ? 0 : made->body.size);
    out->failed |= made->body.failed;
}

/* Answers once the head is whole, or too long. */
static void take_request(connection *client)
{
    zab_bytes input = zab_stream_input(&client->stream);
    size_t size = zab_min(input.size, HEAD_BYTES_MAX);
    if (input.data == NULL) {
        return;
    }
    bool whole = memmem(input.data, size, "\n\r\n", 3) != NULL ||
                 memmem(input.data, size, "\n\n", 2) != NULL;
    if (!whole && size < HEAD_BYTES_MAX) {
        return;
    }
    reply made = {.type = PLAIN, .body.env = client->stream.out.env};
    if (whole) {
        char head[HEAD_BYTES_MAX + 1];
        memcpy(head, input.data, size);
        head[size] = '\0';
        answer(client->server->node, head, &made);
    } else {
        say(&made, "431 Request Header Fields Too Large", "the request is longer than 8 KiB");
    }
    put_reply(&client->stream.out, &made);
    zab_buf_free(&made.body);
    client->answered = true;
}

/* The client closes first: a close here with input unread would be a reset, which can destroy the
 * reply on its way. */
static int advance(connection *client, uint32_t events)
{
    zab_stream *stream = &client->stream;
    if (zab_stream_unsent(stream) == 0 || (events & EPOLLIN) != 0) {
        int error = zab_stream_read(stream);
        if (error != ZAB_OK) {
            return error;
        }
        if (client->answered) {
            zab_stream_consume(stream, zab_stream_input(stream).size);
        } else {
            take_request(client);
        }
    }
    int error = zab_stream_flush(stream);
    if (error == ZAB_OK && client->answered && !stream->blocked) {
        zab_stream_end_output(stream);
    }
    return error != ZAB_OK ? error : zab_stream_pause(stream, stream->blocked);
}

static void dismiss(server *self, connection *client)
{
    zab_list_remove(&self->connections, &client->link);
    self->connection_count--;
    zab_stream_close(&client->stream);
    zab_free(&self->node->env, client);
}

static void on_ready(void *arg, uint32_t events)
{
    connection *client = arg;
    if (advance(client, events) == ZAB_OK) {
        return;
    }
    server *self = client->server;
    const zab_env *env = &self->node->env;
    const char *failure = zab_wrap_failure(client->stream.wrap);
    if (failure != NULL && zab_now_us(env) >= self->quiet_until_us) {
        self->quiet_until_us = zab_now_us(env) + COMPLAINT_PERIOD_US;
        zab_log(env, ZAB_LOG_WARNING, "closed a connection for metrics: %s", failure);
    }
    dismiss(self, client);
}

static connection *oldest(const server *self)
{
    return ZAB_ITEM(self->connections.first, connection, link);
}

/* The oldest makes room, so that silent clients cannot keep a probe out. */
static void admit(void *arg, int fd, const char *address)
{
    (void)address;
    server *self = arg;
    const zab_env *env = &self->node->env;
    if (self->connection_count == CONNECTIONS_MAX) {
        dismiss(self, oldest(self));
    }
    connection *client = zab_zalloc(env, sizeof *client);
    if (client == NULL) {
        close(fd);
        return;
    }
    client->server = self;
    client->deadline_us = zab_now_us(env) + CONNECTION_LIMIT_US;
    zab_list_append(&self->connections, &client->link);
    self->connection_count++;
    int error = zab_stream_open(&client->stream, self->acceptor.loop, fd, on_ready, client);
    if (error == ZAB_OK && self->wrapper.open != NULL) {
        error = zab_stream_wrap(&client->stream, &self->wrapper, NULL);
    }
    if (error != ZAB_OK) {
        dismiss(self, client);
    }
}

static uint64_t dismiss_overdue(void *arg, uint64_t now_us)
{
    server *self = arg;
    connection *client;
    while ((client = oldest(self)) != NULL && client->deadline_us <= now_us) {
        dismiss(self, client);
    }
    return client != NULL ? client->deadline_us : ZAB_NEVER;
}

static void start(void *arg, zab_loop *loop)
{
    server *self = arg;
    zab_acceptor_start(&self->acceptor, loop, &self->port, admit, self);
}

static void close_server(void *arg)
{
    server *self = arg;
    zab_acceptor_close(&self->acceptor);
    (void)dismiss_overdue(self, ZAB_NEVER);
    zab_free(&self->node->env, self);
}

int zab_serve_metrics(zab_node *node, const zab_metrics_options *options, zab_reason *why)
{
    if (zab_node_is_inherited(node)) {
        return zab_refuse_inherited(why);
    }
    zab_metrics_options own;
    int error = zab_options_copy(&own, sizeof own, options, "zab_metrics_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    if (node == NULL || zab_node_broadcast(node) == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "metrics need a node with a replica");
    }
    if (own.port == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "metrics need a port");
    }
    zab_wrapper wrapper;
    error = zab_wrapper_copy(&wrapper, own.wrapper, why);
    if (error != ZAB_OK) {
        return error;
    }
    server *self = zab_zalloc(&node->env, sizeof *self);
    if (self == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory to serve metrics");
    }
    zab_reason cause;
    error = zab_port_open(own.host != NULL ? own.host : "127.0.0.1", own.port, &self->port, &cause);
    if (error != ZAB_OK) {
        zab_free(&node->env, self);
        return ZAB_FAIL(why, error, "metrics: %s", cause.text);
    }
    self->node = node;
    self->wrapper = wrapper;
    self->service = (zab_service){
        .self = self, .start = start, .after_turn = dismiss_overdue, .close = close_server};
    zab_node_add_service(node, &self->service);
    return ZAB_OK;
}
