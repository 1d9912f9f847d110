/* Times blocking reads of an embedded tree from a host's own thread, and prints a line for each
 * kind: plain, leased, a page of 1,000 children, and a page of a million. FOLDER PORT PORT. A read
 * is too quick to time alone, so each sample is the mean of a hundred. */
#include "test/bench/measure.h"

#include <err.h>
#include <string.h>
#include <zab/zab.h>

enum { KEYS = 1000, LARGE = 1000000, PAGE = 100, READS_PER_SAMPLE = 100, PATH_BYTES = 32 };

static zab_session *session;
static char paths[KEYS][PATH_BYTES];
static char value[VALUE_BYTES];

static uint32_t draw(uint32_t below)
{
    static uint64_t random = 1;
    random = random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((random >> 32) * below >> 32);
}

static void create(const char *path)
{
    zab_op op = {ZAB_CREATE, .path = path, .data = value, .size = VALUE_BYTES};
    int error = zab_call(session, &op, NULL);
    if (error != ZAB_OK && error != ZAB_EEXISTS) {
        errx(1, "cannot create %s: %s", path, zab_error_text(error));
    }
}

static const char *folder_of(uint32_t children)
{
    return children == LARGE ? "/large" : "/small";
}

static void fill(uint32_t children)
{
    static char names[KEYS][PATH_BYTES];
    static zab_op ops[KEYS];
    create(folder_of(children));
    for (uint32_t i = 0; i < children; i++) {
        (void)snprintf(names[i % KEYS], PATH_BYTES, "%s/%08x", folder_of(children), i);
        ops[i % KEYS] =
            (zab_op){ZAB_CREATE, .path = names[i % KEYS], .data = value, .size = VALUE_BYTES};
        if (i % KEYS == KEYS - 1 &&
            zab_call(session, &(zab_op){ZAB_MULTI, .ops = ops, .op_count = KEYS}, NULL) != ZAB_OK) {
            errx(1, "cannot fill a folder");
        }
    }
}

static void read_value(uint32_t flags)
{
    zab_result *result;
    if (zab_call(session, &(zab_op){ZAB_GET_DATA, flags, .path = paths[draw(KEYS)]}, &result) !=
            ZAB_OK ||
        result->size != sizeof value || memcmp(result->data, value, sizeof value) != 0) {
        errx(1, "a bad read");
    }
    zab_result_free(result);
}

static void read_page(uint32_t children)
{
    char from[PATH_BYTES];
    (void)snprintf(from, sizeof from, "%08x", draw(children - PAGE));
    zab_op op = {ZAB_GET_RANGE, ZAB_WITH_VALUES, folder_of(children),
                 .range = &(zab_range){from, .limit = PAGE}};
    zab_result *result;
    if (zab_call(session, &op, &result) != ZAB_OK || result->child_count != PAGE ||
        strcmp(result->children[0], from) != 0 || result->results[PAGE - 1].size != sizeof value) {
        errx(1, "a bad page");
    }
    zab_result_free(result);
}

static void measure(void (*read)(uint32_t), uint32_t argument, size_t samples)
{
    static histogram latency;
    memset(&latency, 0, sizeof latency);
    uint64_t start_ns = now_ns();
    for (size_t sample = 0; sample < samples; sample++) {
        uint64_t sample_ns = now_ns();
        for (size_t i = 0; i < READS_PER_SAMPLE; i++) {
            read(argument);
        }
        histogram_add(&latency, (now_ns() - sample_ns) / READS_PER_SAMPLE);
    }
    histogram_print(&latency, (now_ns() - start_ns) / READS_PER_SAMPLE);
}

/* The reader is an observer, so a read that fell back would cost a round trip. */
static zab_node *open_member(char **argv, uint32_t id)
{
    char members[128];
    char folder[4096];
    (void)snprintf(members, sizeof members, "1=127.0.0.1:%s,2=127.0.0.1:%s/observer", argv[2],
                   argv[3]);
    (void)snprintf(folder, sizeof folder, "%s/%u", argv[1], id);
    zab_options options = {sizeof options, id, members, folder,
                           .read_lease_ms = id == 2 ? 2000 : 0};
    zab_node *node;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    return node;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: local_read FOLDER PORT PORT");
    }
    memset(value, 'v', sizeof value);
    zab_node *leader = open_member(argv, 1);
    zab_node *node = open_member(argv, 2);
    if (zab_session_open(node, NULL, &session) != ZAB_OK) {
        errx(1, "cannot open a session");
    }
    create("/keys");
    for (unsigned key = 0; key < KEYS; key++) { /* the same tree as the load generator's */
        (void)snprintf(paths[key], PATH_BYTES, "/keys/%04x", key % 10);
        create(paths[key]);
        (void)snprintf(paths[key], PATH_BYTES, "/keys/%04x/%08x", key % 10, key);
        create(paths[key]);
    }
    measure(read_value, 0, 20000);
    while (!zab_broadcast_is_current(zab_node_broadcast(node))) {
        read_value(ZAB_LINEARIZABLE);
    }
    measure(read_value, ZAB_LINEARIZABLE, 20000);
    fill(KEYS);
    fill(LARGE);
    measure(read_page, KEYS, 500);
    measure(read_page, LARGE, 500);
    return zab_close(node, 0) != ZAB_OK || zab_close(leader, 0) != ZAB_OK;
}
