/* Remote sessions under the faults of test_remote.py.
 * Usage: remote_client write|hold|cache SERVERS */
#include <zab/zab.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition)
#define CALL(session, result, ...) zab_call(session, &(zab_op){.type = __VA_ARGS__}, result)

/* So many that some are sure to be on the leader. */
enum { WRITERS = 40, IN_FLIGHT = 3, PATH_SIZE = 64 };

typedef struct writer {
    zab_session *session;
    uint64_t id;
    char path[PATH_SIZE];
    long acknowledged;
    long unknown;
    _Atomic int changes;
    _Atomic int gaps;
} writer;

static void require(bool holds, const char *what)
{
    if (!holds) {
        printf("failed: %s\n", what);
        abort();
    }
}

static uint64_t id_of(zab_session *session)
{
    zab_session_info info;
    zab_session_get_info(session, &info);
    return info.id;
}

static bool told_to_stop(int wait_ms)
{
    return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, wait_ms) != 0;
}

static void count_event(void *arg, const zab_event *event)
{
    writer *self = arg;
    self->changes += event->type == ZAB_EVENT_CHANGED;
    self->gaps += event->type == ZAB_EVENT_GAP;
}

/* The version counts the writes that were applied. */
static void check_write(void *arg, const zab_result *result)
{
    writer *self = arg;
    REQUIRE(result->error == ZAB_OK || result->error == ZAB_EUNKNOWN);
    self->unknown += result->error == ZAB_EUNKNOWN;
    self->acknowledged += result->error == ZAB_OK;
    REQUIRE(result->error != ZAB_OK ||
            (result->stat.version >= self->acknowledged &&
             result->stat.version <= self->acknowledged + self->unknown));
}

static void start_writer(zab_node *node, writer *self, int number)
{
    static const zab_acl own = {ZAB_MAY_ALL, "auth", ""};
    zab_session_options options = {sizeof options, .timeout_ms = 60000};
    REQUIRE(zab_session_open(node, &options, &self->session) == ZAB_OK);
    (void)snprintf(self->path, sizeof self->path, "/writer-%d", number);
    zab_session *session = self->session;
    REQUIRE(CALL(session, NULL, ZAB_AUTH, 0, "digest", "a:b", 3) == ZAB_OK);
    REQUIRE(CALL(session, NULL, ZAB_CREATE, ZAB_EPHEMERAL, self->path, .acl = &own,
                 .acl_count = 1) == ZAB_OK);
    REQUIRE(CALL(session, NULL, ZAB_GET_DATA, 0, "/once", .watch = count_event,
                 .watch_arg = self) == ZAB_OK);
    REQUIRE(CALL(session, NULL, ZAB_ADD_WATCH, 0, "/always", .watch = count_event,
                 .watch_arg = self) == ZAB_OK);
    self->id = id_of(session);
}

static void write_a_round(writer *writers)
{
    for (writer *self = writers; self < writers + WRITERS; self++) {
        for (int i = 0; i < IN_FLIGHT; i++) {
            zab_op op = {ZAB_SET_DATA, .path = self->path};
            REQUIRE(zab_submit(self->session, &op, check_write, self) == ZAB_OK);
        }
    }
    for (writer *self = writers; self < writers + WRITERS; self++) {
        REQUIRE(CALL(self->session, NULL, ZAB_PING) == ZAB_OK);
    }
}

static void write_until_told(zab_node *node)
{
    static writer writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        start_writer(node, &writers[i], i);
    }
    puts("writing");
    while (!told_to_stop(0)) {
        write_a_round(writers);
    }
    for (writer *self = writers; self < writers + WRITERS; self++) {
        REQUIRE(CALL(self->session, NULL, ZAB_SYNC) == ZAB_OK);
    }
    write_a_round(writers);
    for (int i = 0; i < 4; i++) {
        REQUIRE(CALL(writers->session, NULL, ZAB_SET_DATA, 0, i < 2 ? "/once" : "/always") ==
                ZAB_OK);
    }
    int gaps = 0;
    for (writer *self = writers; self < writers + WRITERS; self++) {
        REQUIRE(CALL(self->session, NULL, ZAB_SYNC) == ZAB_OK);
        REQUIRE(id_of(self->session) == self->id && self->changes == 3);
        gaps += self->gaps;
    }
    REQUIRE(gaps > 0);
}

static void print_event(void *arg, const zab_event *event)
{
    zab_session_info info;
    zab_session_get_info(*(zab_session **)arg, &info);
    if (event->type == ZAB_EVENT_EXPIRED || event->type == ZAB_EVENT_IN_DOUBT) {
        puts(event->type == ZAB_EVENT_EXPIRED ? "expired" : "in doubt");
    } else if (info.held_until_us != 0) {
        printf("session %llu held until %llu\n", (unsigned long long)info.id,
               (unsigned long long)info.held_until_us);
    }
}

static void hold_until_told(zab_node *node)
{
    static zab_session *session;
    zab_session_options options = {sizeof options, 3000, print_event, .arg = &session};
    REQUIRE(zab_session_open(node, &options, &session) == ZAB_OK);
    REQUIRE(CALL(session, NULL, ZAB_CREATE, ZAB_EPHEMERAL, "/held") == ZAB_OK);
    puts("holding");
    (void)told_to_stop(-1);
}

/* Prints each version that a valid view shows, with a time before it was taken. */
static void cache_until_told(zab_node *node)
{
    zab_session *session;
    zab_cache *cache;
    zab_cache_options options = {.size = sizeof options, .path = "/", .lease_ms = 2000};
    REQUIRE(zab_session_open(node, NULL, &session) == ZAB_OK);
    REQUIRE(zab_cache_start(session, &options, &cache) == ZAB_OK);
    puts(zab_error_name(zab_cache_wait(cache, 0)));
    while (!told_to_stop(1)) {
        zab_session_info info;
        zab_session_get_info(session, &info);
        const zab_view *view = zab_view_take(cache);
        if (zab_view_is_valid(view)) {
            printf("version %d at %llu\n", zab_view_find(view, "/")->stat.version,
                   (unsigned long long)info.now_us);
        }
        zab_view_give_back(view);
    }
    zab_cache_release(cache);
}

int main(int argc, char **argv)
{
    zab_node *node;
    REQUIRE(argc == 3 && setvbuf(stdout, NULL, _IOLBF, 0) == 0);
    REQUIRE(zab_open(&(zab_options){sizeof(zab_options), .servers = argv[2]}, &node, NULL) ==
            ZAB_OK);
    if (strcmp(argv[1], "cache") == 0) {
        cache_until_told(node);
    } else {
        (strcmp(argv[1], "write") == 0 ? write_until_told : hold_until_told)(node);
    }
    return zab_close(node, 30000) != ZAB_OK;
}
