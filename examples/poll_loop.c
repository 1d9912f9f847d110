/* A member inside the host's own poll loop, beside a descriptor of the host's: standard input. Each
 * line becomes the message of the day, which every member prints. All callbacks run inside
 * zab_process, on this thread, so nothing needs a lock and nothing may block. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zab/zab.h>

typedef struct host {
    zab_session *session;
    char line[256];
    size_t length;
    bool stopped;
} host;

static void complain(int error)
{
    if (error != ZAB_OK) {
        warnx("%s", zab_error_text(error));
    }
}

static void on_result(void *arg, const zab_result *result)
{
    (void)arg;
    complain(result->error);
    if (result->type == ZAB_GET_DATA && result->size > 0) {
        printf("message: %.*s\n", (int)result->size, (const char *)result->data);
    }
}

/* A watch fires once, and is lost with an expired session. So read, and watch again, after each
 * change and each time that the session connects. */
static void on_event(void *arg, const zab_event *event)
{
    host *self = (host *)arg;
    if (event->path != NULL || event->type == ZAB_EVENT_CONNECTED) {
        zab_op get = {.type = ZAB_GET_DATA, .path = "/", .watch = on_event, .watch_arg = self};
        complain(zab_submit(self->session, &get, on_result, NULL));
    }
}

static void on_status(void *arg, const zab_status *status)
{
    (void)arg;
    if (status->role == ZAB_HALTED) {
        errx(1, "%s", status->why.text);
    }
}

static void on_stopped(void *arg, int error)
{
    host *self = (host *)arg;
    complain(error);
    self->stopped = true;
}

/* Reads once, so as not to block; a long line is cut short. Returns false at the end. */
static bool take_input(host *self)
{
    char bytes[4096];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    for (ssize_t i = 0; i < size; i++) {
        if (bytes[i] == '\n') {
            zab_op set = zab_op_set("/", self->line, self->length, ZAB_ANY_VERSION);
            complain(zab_submit(self->session, &set, on_result, NULL));
            self->length = 0;
        } else if (self->length < sizeof self->line) {
            self->line[self->length++] = bytes[i];
        }
    }
    return size > 0;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: poll_loop ID 1=host:port,2=host:port,3=host:port FOLDER");
    }
    setlinebuf(stdout);
    host self = {0};
    zab_options options = {.size = sizeof options,
                           .id = (uint32_t)strtoul(argv[1], NULL, 10),
                           .members = argv[2],
                           .folder = argv[3],
                           .secret = getenv("ZAB_SECRET"),
                           .on_status = on_status,
                           .host_loop = true};
    zab_session_options events = {.size = sizeof events, .on_event = on_event, .arg = &self};
    zab_node *node;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    int error = zab_session_open(node, &events, &self.session);
    if (error != ZAB_OK) {
        errx(1, "%s", zab_error_text(error));
    }

    struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0}, {zab_descriptor(node), POLLIN, 0}};
    for (int wait_ms = 0; !self.stopped; wait_ms = zab_process(node)) {
        watched[0].revents = 0;
        if (poll(watched, 2, wait_ms) < 0 && errno != EINTR) {
            err(1, "poll");
        }
        if (watched[0].revents != 0 && !take_input(&self)) {
            watched[0].fd = -1;
            complain(zab_shutdown(node, 5000, on_stopped, &self)); /* the loop goes on meanwhile */
        }
    }
    zab_close(node, 0);
}
