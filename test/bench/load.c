/* The load generator, for zabd and ZooKeeper alike. It checks every reply, and prints one line of
 * JSON. Key n is the znode ROOT/FFFF/NNNNNNNN, in folder n modulo `folders`.
 *
 *   create      the root, the folders and `count` keys
 *   get, set    random keys of `count`, for `seconds`
 *   mixed       nine reads to one write
 *   watch       sets a watch on each of `count` keys
 *   herd        `links` sessions watch a key, which is written `depth` times at once
 *   restore     setWatches of the children of folder 0, `depth` at once, for `seconds`
 *   list        the children of folder 0
 *   failover    signals `pid` between writes */
#include "test/bench/link.h"
#include "test/bench/measure.h"
#include "zab/base/prng.h"

#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { LINKS, DEPTH, COUNT, FOLDERS, BYTES, SECONDS, PID, SIGNAL, SETTINGS };
enum { EVENTS_MAX = 256 };

typedef struct pending {
    uint64_t sent_ns;
    int32_t op;
} pending;

typedef struct load {
    zab_env env;
    uint64_t settings[SETTINGS];
    link_state *links;
    pending *pendings; /* `depth` for each link, by xid */
    zab_bytes value;
    char path[64];
    size_t root_size;
    zab_prng prng;
    histogram latency;

    /* The work in hand. */
    int32_t op;
    uint32_t flag;
    bool mixed;
    uint64_t end_ns; /* 0 to go through the keys once, in order */
    uint64_t issued;
} load;

static zab_bytes key_path(load *l, uint32_t key)
{
    put_digits(l->path + l->root_size + 1, 4, key % (uint32_t)l->settings[FOLDERS]);
    put_digits(l->path + l->root_size + 6, 8, key);
    return (zab_bytes){l->path, l->root_size + 14};
}

static zab_bytes folder_path(load *l, uint32_t folder)
{
    return (zab_bytes){key_path(l, folder).data, l->root_size + 5};
}

static pending *pending_of(const load *l, const link_state *link, uint32_t xid)
{
    uint32_t depth = (uint32_t)l->settings[DEPTH];
    return &l->pendings[(size_t)(link - l->links) * depth + xid % depth];
}

static void top_up(load *l, link_state *link, uint64_t at_ns)
{
    while (link->sent - link->answered < l->settings[DEPTH] &&
           (l->end_ns != 0 ? at_ns < l->end_ns : l->issued < l->settings[COUNT])) {
        uint64_t random = zab_prng_next(&l->prng);
        uint64_t key = l->end_ns != 0 ? (random >> 32) * l->settings[COUNT] >> 32 : l->issued;
        int32_t op = l->mixed && (uint32_t)random % 10 == 0 ? OP_SET_DATA : l->op;
        link_request(link, op, key_path(l, (uint32_t)key), l->value, l->flag);
        *pending_of(l, link, link->sent) = (pending){at_ns, op};
        l->issued++;
    }
}

static void check_reply(const load *l, int32_t op, reply *r)
{
    bool good = r->error == 0;
    if (op == OP_GET_DATA || op == OP_CREATE) {
        zab_bytes bytes = zab_get_bytes(&r->body);
        zab_bytes wanted = op == OP_CREATE ? (zab_bytes){l->path, l->root_size} : l->value;
        good = good && bytes.size == (op == OP_CREATE ? l->root_size + 14 : wanted.size) &&
               memcmp(bytes.data, wanted.data, wanted.size) == 0;
    }
    if (op != OP_CREATE) {
        const uint8_t *stat = zab_get_raw(&r->body, STAT_BYTES).data;
        good = good && stat != NULL && zab_load_u32(stat + STAT_SIZE_OFFSET) == l->value.size;
    }
    if (!good || !zab_reader_done(&r->body)) {
        errx(1, "a bad reply to operation %d, with error %d", op, r->error);
    }
}

static void serve(load *l, link_state *link, bool readable)
{
    if (readable && !link_read(link)) {
        errx(1, "the server closed a connection");
    }
    uint64_t at_ns = now_ns();
    reply r;
    while (readable && link_take(link, &r)) {
        const pending *asked = pending_of(l, link, (uint32_t)r.xid);
        check_reply(l, asked->op, &r);
        histogram_add(&l->latency, at_ns - asked->sent_ns);
    }
    top_up(l, link, at_ns);
    if (!link_write(link)) {
        errx(1, "the server closed a connection");
    }
}

/* Keeps `depth` requests in flight on every link until the work is done. */
static uint64_t pump(load *l, int32_t op, uint32_t flag, bool timed)
{
    int poller = epoll_create1(0);
    uint64_t start_ns = now_ns();
    l->op = op;
    l->flag = flag;
    l->end_ns = timed ? start_ns + l->settings[SECONDS] * 1000000000 : 0;
    for (link_state *link = l->links; link < l->links + l->settings[LINKS]; link++) {
        struct epoll_event event = {EPOLLIN, {.ptr = link}};
        epoll_ctl(poller, EPOLL_CTL_ADD, link->socket, &event);
        serve(l, link, false);
    }
    while (l->latency.count < l->issued) {
        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(poller, events, EVENTS_MAX, 120000);
        if (count == 0) {
            errx(1, "no reply for two minutes");
        }
        for (int i = 0; i < count; i++) {
            serve(l, events[i].data.ptr, true);
        }
    }
    close(poller);
    return now_ns() - start_ns;
}

static reply expect(link_state *link)
{
    reply r;
    if (!link_wait(link, &r) || r.error != 0) {
        errx(1, "a request failed");
    }
    return r;
}

static void make_folders(load *l)
{
    link_request(l->links, OP_CREATE, (zab_bytes){l->path, l->root_size}, l->value, 0);
    expect(l->links);
    for (uint32_t folder = 0; folder < l->settings[FOLDERS]; folder++) {
        link_request(l->links, OP_CREATE, folder_path(l, folder), l->value, 0);
        expect(l->links);
    }
}

static uint64_t time_one(load *l, int32_t op, zab_bytes path, reply *r)
{
    uint64_t start_ns = now_ns();
    link_request(l->links, op, path, l->value, 0);
    *r = expect(l->links);
    return now_ns() - start_ns;
}

/* The first link writes, and the others watch. */
static uint64_t herd(load *l)
{
    link_state *end = l->links + l->settings[LINKS];
    for (link_state *link = l->links + 1; link < end; link++) {
        link_request(link, OP_ADD_WATCH, key_path(l, 0), l->value, 0);
        expect(link);
    }
    uint64_t start_ns = now_ns();
    for (uint64_t i = 0; i < l->settings[DEPTH]; i++) {
        link_request(l->links, OP_SET_DATA, key_path(l, 0), l->value, 0);
    }
    for (link_state *link = l->links; link < end; link++) {
        for (uint64_t i = 0; i < l->settings[DEPTH]; i++) {
            if ((expect(link).xid == XID_EVENT) != (link != l->links)) {
                errx(1, "a watcher got no event");
            }
        }
        histogram_add(&l->latency, now_ns() - start_ns);
    }
    return now_ns() - start_ns;
}

static uint64_t restore(load *l)
{
    reply r;
    time_one(l, OP_SET_DATA, key_path(l, 0), &r); /* so that the link has seen every child */
    uint64_t start_ns = now_ns();
    while (now_ns() - start_ns < l->settings[SECONDS] * 1000000000) {
        for (uint64_t i = 0; i < l->settings[DEPTH]; i++) {
            link_request(l->links, OP_SET_WATCHES, folder_path(l, 0), l->value, 0);
        }
        for (uint64_t i = 0; i < l->settings[DEPTH]; i++, l->latency.count++) {
            if (expect(l->links).xid == XID_EVENT) {
                errx(1, "a restored watch fired");
            }
        }
    }
    return now_ns() - start_ns;
}

/* From the signal until a write that was sent after it is acknowledged, reconnecting if need be. */
static uint64_t failover(load *l)
{
    reply r;
    for (int i = 0; i < 200; i++) {
        time_one(l, OP_SET_DATA, key_path(l, 0), &r);
    }
    uint64_t start_ns = now_ns();
    if (l->settings[PID] <= 1 || kill((pid_t)l->settings[PID], (int)l->settings[SIGNAL]) != 0) {
        errx(1, "cannot signal the leader");
    }
    usleep(500); /* or the write might slip through before the signal has taken effect */
    link_request(l->links, OP_SET_DATA, key_path(l, 0), l->value, 0);
    while (!link_wait(l->links, &r) || r.error != 0) {
        link_close(l->links);
        while (!link_connect(l->links, &l->env)) {
            if (now_ns() - start_ns > UINT64_C(60000000000)) {
                errx(1, "no server for a minute");
            }
            usleep(2000);
        }
        link_request(l->links, OP_SET_DATA, key_path(l, 0), l->value, 0);
    }
    histogram_add(&l->latency, now_ns() - start_ns);
    return now_ns() - start_ns;
}

static uint64_t run(load *l, const char *work)
{
    reply r;
    l->mixed = strcmp(work, "mixed") == 0;
    if (strcmp(work, "get") == 0 || strcmp(work, "set") == 0 || l->mixed) {
        return pump(l, work[0] == 's' ? OP_SET_DATA : OP_GET_DATA, 0, true);
    }
    if (strcmp(work, "create") == 0) {
        make_folders(l);
        return pump(l, OP_CREATE, 0, false);
    }
    if (strcmp(work, "restore") == 0) {
        return restore(l);
    }
    if (strcmp(work, "list") == 0) {
        uint64_t elapsed_ns = time_one(l, OP_GET_CHILDREN, folder_path(l, 0), &r);
        l->latency.count = zab_get_u32(&r.body);
        if (l->latency.count != l->settings[COUNT]) {
            errx(1, "the list has a wrong length");
        }
        return elapsed_ns;
    }
    if (strcmp(work, "watch") == 0) {
        return pump(l, OP_EXISTS, 1, false);
    }
    if (strcmp(work, "herd") != 0 && strcmp(work, "failover") != 0) {
        errx(2, "no such work: %s", work);
    }
    return work[0] == 'h' ? herd(l) : failover(l);
}

static void parse_settings(load *l, int argc, char **argv)
{
    static const struct option options[] = {
        {"links", 1, NULL, LINKS}, {"depth", 1, NULL, DEPTH},     {"count", 1, NULL, COUNT},
        {"bytes", 1, NULL, BYTES}, {"folders", 1, NULL, FOLDERS}, {"seconds", 1, NULL, SECONDS},
        {"pid", 1, NULL, PID},     {"signal", 1, NULL, SIGNAL},   {0}};
    int option;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1 && option < SETTINGS) {
        l->settings[option] = strtoull(optarg, NULL, 10);
    }
    if (option != -1 || argc - optind < 3 || strlen(argv[optind + 1]) > 32 ||
        l->settings[LINKS] == 0 || l->settings[DEPTH] == 0 || l->settings[FOLDERS] == 0) {
        errx(2, "usage: load [--SETTING NUMBER]... WORK ROOT PORT...");
    }
    l->root_size = strlen(argv[optind + 1]);
    (void)snprintf(l->path, sizeof l->path, "%s/FFFF/NNNNNNNN", argv[optind + 1]);
}

int main(int argc, char **argv)
{
    static load l = {.settings = {12, 64, 1000, 10, VALUE_BYTES, 5}};
    parse_settings(&l, argc, argv);
    zab_env_init(&l.env, NULL, NULL);
    l.links = calloc(l.settings[LINKS], sizeof *l.links);
    l.pendings = calloc(l.settings[LINKS] * l.settings[DEPTH], sizeof *l.pendings);
    void *value = malloc(l.settings[BYTES] + 1);
    if (l.links == NULL || l.pendings == NULL || value == NULL) {
        errx(1, "out of memory");
    }
    l.value = (zab_bytes){memset(value, FILL, l.settings[BYTES]), l.settings[BYTES]};
    char **ports = argv + optind + 2;
    for (size_t i = 0; i < l.settings[LINKS]; i++) {
        l.links[i].port = (uint16_t)strtoul(ports[i % (size_t)(argv + argc - ports)], NULL, 10);
        if (!link_connect(&l.links[i], &l.env)) {
            errx(1, "port %u gives no session", l.links[i].port);
        }
    }
    histogram_print(&l.latency, run(&l, argv[optind]));
    getchar(); /* the sessions stay until standard input ends, so that memory can be read */
    for (size_t i = 0; i < l.settings[LINKS]; i++) {
        link_request(&l.links[i], OP_CLOSE, l.value, l.value, 0);
        link_write(&l.links[i]);
    }
    for (size_t i = 0; i < l.settings[LINKS]; i++) {
        link_wait(&l.links[i], &(reply){0});
    }
    return 0;
}
