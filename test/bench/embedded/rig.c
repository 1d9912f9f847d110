/* Runs members in this process, through the public API alone. */
#include "test/bench/embedded/rig.h"

#include <stdatomic.h>
#include <unistd.h>
#include <zab/metrics.h>

enum { NODES_MAX = 3, IN_FLIGHT_MAX = 1024, TIMEOUT_MS = 40000, REPEAT_US = 500000, BATCH = 100 };

zab_node *rig_node;
zab_session *rig_session;
char rig_value[VALUE_BYTES];

static struct {
    rig_shape shape;
    zab_node *nodes[NODES_MAX];
    uint32_t node_count;
    const char *client_port;
    _Atomic uint32_t in_flight;
    /* As of rig_begin. */
    uint64_t start_ns;
    uint64_t elections[NODES_MAX];
    uint64_t proposals;
} rig;

void rig_check(int error, const char *what)
{
    if (error != ZAB_OK) {
        errx(1, "%s: %s", what, zab_error_text(error));
    }
}

static zab_node *open_node(zab_options options)
{
    zab_node *node;
    zab_reason why;
    options.size = sizeof options;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    return node;
}

void rig_pause(void)
{
    if (rig.shape == RIG_ALONE) {
        zab_process(rig_node);
    } else {
        usleep(100);
    }
}

static void drive(void *arg)
{
    (void)arg;
    rig_pause();
}

/* It takes no snapshots, whose cost would follow the size of the tree and not the work. */
static zab_node *open_alone(void)
{
    zab_storage storage;
    rig_check(zab_memory_storage_open(NULL, &storage), "a storage");
    zab_env env = {.size = sizeof env, .drive = drive};
    return open_node((zab_options){
        .env = &env, .host_loop = true, .storage = &storage, .snapshot_bytes = UINT64_C(1) << 32});
}

static void open_members(const char *parent, char **ports)
{
    char members[128];
    if (rig.shape == RIG_TRIO) {
        (void)snprintf(members, sizeof members, "1=127.0.0.1:%s,2=127.0.0.1:%s,3=127.0.0.1:%s",
                       ports[0], ports[1], ports[2]);
    } else {
        (void)snprintf(members, sizeof members, "1=127.0.0.1:%s,2=127.0.0.1:%s/observer", ports[0],
                       ports[1]);
    }
    for (uint32_t id = 1; id <= (rig.shape == RIG_TRIO ? 3 : 2); id++) {
        char folder[4096];
        (void)snprintf(folder, sizeof folder, "%s/%u", parent, id);
        bool observes = rig.shape == RIG_OBSERVER && id == 2;
        rig.nodes[rig.node_count++] = open_node((zab_options){.id = id,
                                                              .members = members,
                                                              .folder = folder,
                                                              .read_lease_ms = observes ? 2000 : 0,
                                                              .observer_lease_max_ms = 2000});
    }
}

static zab_status wait_until_it_serves(zab_node *node)
{
    zab_status status = {0};
    while (!status.serves) {
        rig_pause();
        zab_broadcast_status(zab_node_broadcast(node), &status);
    }
    return status;
}

static zab_session *connect_session(zab_node *node)
{
    zab_session *session;
    zab_session_options options = {.size = sizeof options, .timeout_ms = TIMEOUT_MS};
    rig_check(zab_session_open(node, &options, &session), "a session");
    rig_call(session, (zab_op){ZAB_SYNC, .path = "/"});
    return session;
}

void rig_open(rig_shape shape, const char *folder, char **ports)
{
    memset(rig_value, 'v', sizeof rig_value);
    rig.shape = shape;
    rig.client_port = ports[RIG_PORTS - 1];
    if (shape == RIG_ALONE) {
        rig.nodes[rig.node_count++] = open_alone();
    } else {
        open_members(folder, ports);
    }
    rig_node = rig.nodes[rig.node_count - 1];
    for (uint32_t i = 0; i < rig.node_count; i++) {
        if (wait_until_it_serves(rig.nodes[i]).role == ZAB_LEADING && shape == RIG_TRIO) {
            rig_node = rig.nodes[i];
        }
    }
    rig_session = rig_new_session();
}

zab_session *rig_new_session(void)
{
    return connect_session(rig_node);
}

zab_session *rig_remote_session(void)
{
    static zab_node *client;
    if (client != NULL) {
        return connect_session(client);
    }
    zab_listener_options options = {.size = sizeof options,
                                    .port = (uint16_t)strtoul(rig.client_port, NULL, 10)};
    rig_check(zab_listen(rig_node, &options, NULL), "a listener");
    char server[32];
    (void)snprintf(server, sizeof server, "127.0.0.1:%u", options.port);
    client = open_node((zab_options){.servers = server});
    return connect_session(client);
}

zab_zxid rig_call(zab_session *session, zab_op op)
{
    zab_result *result;
    rig_check(zab_call(session, &op, &result), "a call");
    zab_zxid zxid = result->zxid;
    zab_result_free(result);
    return zxid;
}

static void on_done(void *arg, const zab_result *result)
{
    (void)arg;
    rig_check(result->error, "a request");
    rig.in_flight--;
}

void rig_submit(zab_session *session, zab_op op)
{
    while (rig.in_flight >= IN_FLIGHT_MAX) {
        rig_pause();
    }
    rig.in_flight++;
    rig_check(zab_submit(session, &op, on_done, NULL), "a submission");
}

void rig_settle(void)
{
    while (rig.in_flight > 0) {
        rig_pause();
    }
}

zab_tree_counts rig_counts(void)
{
    zab_tree_counts counts;
    zab_tree_count(zab_node_tree(rig_node), &counts);
    return counts;
}

static zab_op creation(const char *path)
{
    return (zab_op){ZAB_CREATE, .path = path, .data = rig_value, .size = sizeof rig_value};
}

void rig_create(const char *path)
{
    rig_call(rig_session, creation(path));
}

const char *rig_key(uint32_t key, uint32_t folders)
{
    static _Thread_local char path[] = "/n/FFFF/NNNNNNNN";
    put_digits(path + strlen("/n/"), 4, key % folders);
    put_digits(path + strlen("/n/FFFF/"), 8, key);
    return path;
}

void rig_fill(uint32_t count, uint32_t folders)
{
    if (folders == 0) {
        errx(1, "the keys need a folder");
    }
    rig_create("/n");
    for (uint32_t folder = 0; folder < folders; folder++) {
        char path[PATH_BYTES];
        (void)snprintf(path, sizeof path, "/n/%04x", folder);
        rig_submit(rig_session, creation(path));
    }
    for (uint32_t key = 0; key < count; key++) {
        rig_submit(rig_session, creation(rig_key(key, folders)));
    }
    rig_settle();
}

uint32_t rig_draw(uint32_t below)
{
    static _Thread_local uint64_t random;
    if (random == 0) {
        random = now_ns();
    }
    random = random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((random >> 32) * below >> 32);
}

void rig_never_fires(void *arg, const zab_event *event)
{
    (void)arg;
    if (event->type != ZAB_EVENT_PROGRESS) {
        errx(1, "a watch got event %d", event->type);
    }
}

static zab_metrics metrics_of(zab_node *node)
{
    zab_metrics metrics;
    zab_node_metrics(node, &metrics);
    return metrics;
}

static uint64_t read_clock_ns(void)
{
    return rig.shape == RIG_ALONE ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : now_ns();
}

/* Lets the members end what they do after the last reply: apply, clean up, or elect. */
static void linger(void)
{
    for (uint64_t start_ns = now_ns(); now_ns() - start_ns < 100000000;) {
        usleep(100);
        rig_pause();
    }
    for (uint32_t i = 0; i < rig.node_count; i++) {
        wait_until_it_serves(rig.nodes[i]);
        connect_session(rig.nodes[i]);
    }
}

void rig_begin(void)
{
    rig_settle();
    linger();
    rig_pause();
    for (uint32_t i = 0; i < rig.node_count; i++) {
        zab_node_reset_longest_turn(rig.nodes[i]);
        rig.elections[i] = metrics_of(rig.nodes[i]).elections;
    }
    rig.proposals = metrics_of(rig_node).proposals;
    rig.start_ns = read_clock_ns();
}

double rig_elapsed_us(void)
{
    return (double)(read_clock_ns() - rig.start_ns) / 1000;
}

uint64_t rig_logged_writes(void)
{
    rig_pause();
    return metrics_of(rig_node).proposals - rig.proposals;
}

double rig_repeat(void (*step)(uint32_t size), uint32_t size)
{
    double steps = 0;
    rig_begin();
    while (rig_elapsed_us() < REPEAT_US) {
        for (int i = 0; i < BATCH; i++) {
            step(size);
        }
        rig_settle();
        steps += BATCH;
    }
    return rig_elapsed_us() / steps;
}

void rig_report(double figure)
{
    linger();
    uint64_t turn_us = 0;
    uint64_t turn_cpu_us = 0;
    bool elected = false;
    for (uint32_t i = 0; i < rig.node_count; i++) {
        zab_metrics metrics = metrics_of(rig.nodes[i]);
        const zab_turns *turns = &metrics.turns;
        turn_us = turns->longest_us > turn_us ? turns->longest_us : turn_us;
        turn_cpu_us = turns->longest_cpu_us > turn_cpu_us ? turns->longest_cpu_us : turn_cpu_us;
        elected |= metrics.elections != rig.elections[i];
    }
    print_turns(figure, turn_us, turn_cpu_us, elected);
}
