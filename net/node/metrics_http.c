/* Just enough HTTP for scrapers and probes: one request on each connection. It runs on the node's
 * loop, so any answer shows that the loop turns. */
#include "net/io/socket.h"
#include "net/io/stream.h"
#include "net/node/metrics_page.h"

#include <strings.h>
#include <unistd.h>
#include <zab/metrics.h>

#define PLAIN "text/plain; charset=utf-8"
#define PROMETHEUS "text/plain; version=0.0.4; charset=utf-8"

enum { HEAD_BYTES_MAX = 8192, VISITS_MAX = 64, VISIT_US = 5000000 };

typedef struct server {
    zab_service service;
    zab_node *node;
    zab_loop *loop;
    int fd;
    zab_acceptor acceptor;
    zab_list visits; /* oldest first */
    size_t visit_count;
} server;

typedef struct visit {
    zab_link link;
    server *server;
    zab_stream stream;
    uint64_t deadline_us;
    bool answered;
} visit;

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

static void answer_probe(zab_node *node, bool readiness, reply *out)
{
    zab_status status;
    zab_broadcast_status(zab_node_broadcast(node), &status);
    if (readiness ? status.serves : status.role != ZAB_HALTED) {
        say(out, "200 OK", "ok");
    } else {
        zab_put_format(&out->body, "%s: ", zab_role_name(status.role));
        say(out, "503 Service Unavailable", status.why.text);
    }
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
    if (!out->head_only && strcmp(method, "GET") != 0) {
        say(out, "405 Method Not Allowed", "only GET and HEAD are served");
    } else if (strcmp(path, "/metrics") == 0) {
        out->status = "200 OK";
        out->type = PROMETHEUS;
        zab_put_metrics_page(&out->body, node);
    } else if (strcmp(path, "/healthz") == 0 || strcmp(path, "/readyz") == 0) {
        answer_probe(node, strcmp(path, "/readyz") == 0, out);
    } else {
        say(out, "404 Not Found", "the paths are /metrics, /healthz and /readyz");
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
static void take_request(visit *guest)
{
    zab_bytes input = zab_stream_input(&guest->stream);
    size_t size = zab_min(input.size, HEAD_BYTES_MAX);
    if (input.data == NULL) {
        return;
    }
    bool whole = memmem(input.data, size, "\n\r\n", 3) != NULL ||
                 memmem(input.data, size, "\n\n", 2) != NULL;
    if (!whole && size < HEAD_BYTES_MAX) {
        return;
    }
    reply made = {.type = PLAIN, .body.env = guest->stream.out.env};
    if (whole) {
        char head[HEAD_BYTES_MAX + 1];
        memcpy(head, input.data, size);
        head[size] = '\0';
        answer(guest->server->node, head, &made);
    } else {
        say(&made, "431 Request Header Fields Too Large", "the request is longer than 8 KiB");
    }
    put_reply(&guest->stream.out, &made);
    zab_buf_free(&made.body);
    guest->answered = true;
}

/* The client closes first: a close here with input unread would be a reset, which can destroy the
 * reply on its way. */
static int advance(visit *guest)
{
    zab_stream *stream = &guest->stream;
    if (zab_stream_unsent(stream) == 0) {
        int error = zab_stream_read(stream);
        if (error != ZAB_OK) {
            return error;
        }
        if (guest->answered) {
            zab_stream_consume(stream, zab_stream_input(stream).size);
            return ZAB_OK;
        }
        take_request(guest);
    }
    int error = zab_stream_flush(stream);
    if (error == ZAB_OK && guest->answered && !stream->blocked) {
        (void)shutdown(stream->handler.fd, SHUT_WR);
    }
    return error != ZAB_OK ? error : zab_stream_pause(stream, stream->blocked);
}

static void dismiss(server *self, visit *guest)
{
    zab_list_remove(&self->visits, &guest->link);
    self->visit_count--;
    zab_stream_close(&guest->stream);
    zab_free(zab_node_env(self->node), guest);
}

static void on_ready(void *arg, uint32_t events)
{
    (void)events;
    visit *guest = arg;
    if (advance(guest) != ZAB_OK) {
        dismiss(guest->server, guest);
    }
}

static visit *oldest(const server *self)
{
    return ZAB_ITEM(self->visits.first, visit, link);
}

/* The oldest makes room, so that silent clients cannot keep a probe out. */
static void admit(void *arg, int fd, const char *address)
{
    (void)address;
    server *self = arg;
    const zab_env *env = zab_node_env(self->node);
    if (self->visit_count == VISITS_MAX) {
        dismiss(self, oldest(self));
    }
    visit *guest = zab_zalloc(env, sizeof *guest);
    if (guest == NULL) {
        close(fd);
        return;
    }
    guest->server = self;
    guest->deadline_us = zab_now_us(env) + VISIT_US;
    zab_list_append(&self->visits, &guest->link);
    self->visit_count++;
    if (zab_stream_open(&guest->stream, self->loop, fd, on_ready, guest) != ZAB_OK) {
        dismiss(self, guest);
    }
}

static uint64_t dismiss_overdue(void *arg, uint64_t now_us)
{
    server *self = arg;
    visit *guest;
    while ((guest = oldest(self)) != NULL && guest->deadline_us <= now_us) {
        dismiss(self, guest);
    }
    return guest != NULL ? guest->deadline_us : ZAB_NEVER;
}

static void start(void *arg, zab_loop *loop)
{
    server *self = arg;
    self->loop = loop;
    zab_acceptor_start(&self->acceptor, loop, self->fd, admit, self);
}

static void close_server(void *arg)
{
    server *self = arg;
    zab_acceptor_close(&self->acceptor);
    (void)dismiss_overdue(self, ZAB_NEVER);
    zab_free(zab_node_env(self->node), self);
}

int zab_serve_metrics(zab_node *node, const zab_metrics_options *options, zab_reason *why)
{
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
    server *self = zab_zalloc(zab_node_env(node), sizeof *self);
    if (self == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory to serve metrics");
    }
    zab_reason cause;
    error =
        zab_socket_listen(own.host != NULL ? own.host : "127.0.0.1", own.port, &self->fd, &cause);
    if (error != ZAB_OK) {
        zab_free(zab_node_env(node), self);
        return ZAB_FAIL(why, error, "metrics: %s", cause.text);
    }
    self->node = node;
    self->service = (zab_service){
        .self = self, .start = start, .after_turn = dismiss_overdue, .close = close_server};
    zab_node_add_service(node, &self->service);
    return ZAB_OK;
}
