/* A host whose callbacks go wrong, whose stacks are small, and whose backends wake the node. */
#include "test/interop/guest/guest.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

static const zab_op ping = {.type = ZAB_PING};

static void on_fault(int number)
{
    _exit(number != SIGSEGV);
}

/* Only the handler can end the process with success. */
static void run_with_handler(zab_done_fn *callback, void *arg)
{
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    zab_session *session = open_session(open_node((zab_options){.folder = "data"}));
    CHECK(zab_submit(session, &ping, callback, arg) == ZAB_OK);
    CHECK(write_znode(session, 1) == ZAB_OK);
    CHECK(false);
}

static void write_to(void *page, const zab_result *result)
{
    *(volatile int *)page = result->error;
}

void scene_fault(char **arguments)
{
    (void)arguments;
    run_with_handler(write_to, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void recurse(void *arg, const zab_result *result)
{
    volatile char frame[512];
    frame[0] = 1;
    if (frame[0] != 0) {
        recurse(arg, result);
    }
    frame[1] = 0;
}

void scene_overflow(char **arguments)
{
    (void)arguments;
    run_with_handler(recurse, NULL);
}

static void jump(void *target, const zab_result *result)
{
    (void)result;
    longjmp(*(jmp_buf *)target, 1);
}

/* The rule forbids this. The node must then refuse to go on from the middle of a turn. */
void scene_longjmp(char **arguments)
{
    (void)arguments;
    static jmp_buf target;
    zab_node *node = open_node((zab_options){.folder = "data", .host_loop = true});
    CHECK(zab_submit(open_session(node), &ping, jump, &target) == ZAB_OK);
    if (setjmp(target) == 0) {
        for (;;) {
            poll(&(struct pollfd){zab_descriptor(node), POLLIN, 0}, 1, zab_process(node));
        }
    }
    CHECK(zab_process(node) == ZAB_EDEADLOCK && zab_close(node, 0) == ZAB_EDEADLOCK);
}

typedef struct job {
    void (*run)(void);
    const char *top;
} job;

static void *run_job(void *arg)
{
    job *self = arg;
    self->top = __builtin_frame_address(0);
    self->run();
    return NULL;
}

/* Runs on a fresh stack, and prints how much of that was touched. */
static void measure(const char *name, void (*run)(void))
{
    enum { BYTES = 2 << 20, PAINT = 0xa5 };
    char *stack = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(stack, PAINT, BYTES);
    pthread_attr_t attributes;
    pthread_t thread;
    job self = {.run = run};
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstack(&attributes, stack, BYTES) == 0);
    CHECK(pthread_create(&thread, &attributes, run_job, &self) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    const char *deepest = stack;
    while (*deepest == (char)PAINT) {
        deepest++;
    }
    printf("%s %td\n", name, self.top - deepest);
}

static ports at;
static zab_node *member, *client;
static atomic_bool stops_driving;

static void open_both(void)
{
    member = open_node((zab_options){
        .id = 1, .members = at.members, .folder = "data", .host_loop = true, .snapshot_bytes = 1});
    client = open_node((zab_options){.servers = at.servers, .host_loop = true});
    CHECK(zab_listen(member, &at.listener, NULL) == ZAB_OK);
}

static void drive_both(void)
{
    while (!stops_driving) {
        CHECK(zab_process(member) >= 0 && zab_process(client) >= 0);
        pause_ms(1);
    }
}

static void call_on(zab_node *node)
{
    static zab_status status;
    static zab_membership membership;
    static zab_metrics metrics;
    zab_session *session = open_session(node);
    zab_claim *claim;
    zab_cache *cache;
    zab_claim_options lock = {.size = sizeof lock, .kind = ZAB_CLAIM_LOCK, .path = "/a/b"};
    zab_cache_options all = {.size = sizeof all, .path = "/"};
    zab_task_options add = {.size = sizeof add, .kind = ZAB_TASK_ADD, .path = "/c", .amount = 1};
    CHECK(write_znode(session, 100000) == ZAB_OK);
    CHECK(zab_call(session, &(zab_op){ZAB_GET_CHILDREN, .path = "/"}, NULL) == ZAB_OK);
    CHECK(zab_claim_start(session, &lock, &claim) == ZAB_OK);
    CHECK(zab_claim_wait(claim, 0, NULL) == ZAB_OK && zab_claim_release_wait(claim, 0) == ZAB_OK);
    CHECK(zab_cache_start(session, &all, &cache) == ZAB_OK && zab_cache_wait(cache, 0) == ZAB_OK);
    CHECK(zab_task_run(session, &add, NULL) == ZAB_OK);
    zab_cache_release(cache);
    zab_node_metrics(node, &metrics);
    zab_broadcast_status(zab_node_broadcast(member), &status);
    zab_broadcast_members(zab_node_broadcast(member), &membership);
    (void)zab_broadcast_change(zab_node_broadcast(member), membership.members, 1, 0, NULL, NULL,
                               NULL);
}

static void call_both(void)
{
    call_on(member);
    call_on(client);
    stops_driving = true;
}

static void *measure_calls(void *arg)
{
    measure("calls", call_both);
    return arg;
}

static void close_both(void)
{
    CHECK(zab_close(client, 0) == ZAB_OK && zab_close(member, PATIENCE_MS) == ZAB_OK);
}

static void work_offline(void)
{
    static zab_holdings holdings;
    CHECK(zab_inspect("data", NULL, &holdings, NULL) == ZAB_OK);
    CHECK(zab_salvage("data", "salvaged", NULL, &holdings, NULL) == ZAB_OK);
    CHECK(zab_close(open_node((zab_options){.folder = "salvaged"}), 0) == ZAB_OK);
}

/* This covers elections, links and catching up. */
static void simulate(void)
{
    zab_sim *sim;
    CHECK(zab_sim_open(NULL, &sim, NULL) == ZAB_OK);
    CHECK(zab_sim_inject(sim, ZAB_SIM_ALL_FAULTS, 2000) == ZAB_OK);
    CHECK(zab_sim_run(sim, 30000, NULL, NULL) == ZAB_OK && zab_sim_close(sim) == ZAB_OK);
}

void scene_stack(char **arguments)
{
    at = read_ports(arguments);
    pthread_t caller;
    measure("open", open_both);
    CHECK(pthread_create(&caller, NULL, measure_calls, NULL) == 0);
    measure("process", drive_both);
    CHECK(pthread_join(caller, NULL) == 0);
    measure("close", close_both);
    measure("offline", work_offline);
    measure("kit", simulate);
}

/* A transport with no peers, which wakes the node whenever it can. */
static zab_waker link_waker;
static int open_backends;

static int wake_on_peers(void *node, const zab_member *peers, size_t count)
{
    (void)peers, (void)count;
    link_waker.wake(link_waker.arg);
    zab_broadcast_wake(zab_node_broadcast(*(zab_node **)node)); /* as a host without a waker does */
    return ZAB_OK;
}

static void send_nowhere(void *self, uint32_t peer, const zab_bytes *parts, size_t count)
{
    (void)self, (void)peer, (void)parts, (void)count;
}

static void reset_nothing(void *self, uint32_t peer)
{
    (void)self, (void)peer;
}

static bool give_nothing(void *self, zab_link_event *event)
{
    (void)self, (void)event;
    return false;
}

static void wake_on_close(void *self)
{
    (void)self;
    link_waker.wake(link_waker.arg);
    open_backends--;
}

static int open_links(void *node, uint32_t id, zab_waker waker, zab_transport *transport,
                      zab_reason *why)
{
    link_waker = waker;
    waker.wake(waker.arg);
    *transport = (zab_transport){.size = sizeof *transport,
                                 .self = node,
                                 .set_peers = wake_on_peers,
                                 .send = send_nowhere,
                                 .reset = reset_nothing,
                                 .next = give_nothing,
                                 .close = wake_on_close};
    if (id != 1) {
        (void)snprintf(why->text, sizeof why->text, "no such wire");
        return ZAB_EIO;
    }
    open_backends++;
    return ZAB_OK;
}

static int open_files(void *arg, zab_waker waker, zab_storage *storage, zab_reason *why)
{
    (void)arg;
    zab_file_storage_options files = {
        .size = sizeof files, .folder = "data", .id = 1, .wake = waker.wake, .wake_arg = waker.arg};
    return zab_file_storage_open(&files, storage, why);
}

static zab_options with_factories(zab_node **node)
{
    /* With this time-out, a write that had to wait for a timer would outlast the test. */
    return (zab_options){.size = sizeof(zab_options),
                         .arg = node,
                         .timeout_ms = 600000,
                         .open_transport = open_links,
                         .open_storage = open_files};
}

void scene_waker(char **arguments)
{
    (void)arguments;
    zab_node *node;
    memset(&node, 0xff, sizeof(zab_node *));
    zab_options options = with_factories(&node);
    CHECK(zab_open(&options, &node, NULL) == ZAB_OK);
    zab_session *session = open_session(node);
    for (int i = 0; i < 50; i++) {
        CHECK(write_znode(session, 1) == ZAB_OK);
    }
    CHECK(zab_close(node, 0) == ZAB_OK && open_backends == 0);
}

void scene_failed_factory(char **arguments)
{
    (void)arguments;
    zab_node *node;
    zab_reason why;
    zab_options options = with_factories(&node);
    options.id = 2;
    CHECK(zab_open(&options, &node, &why) == ZAB_EIO && open_backends == 0);
    CHECK(strcmp(why.text, "`open_transport` failed: no such wire") == 0);

    zab_storage memory;
    CHECK(zab_memory_storage_open(NULL, &memory) == ZAB_OK);
    options.storage = &memory;
    CHECK(zab_open(&options, &node, &why) == ZAB_EINVAL && strstr(why.text, "not both") != NULL);

    options = with_factories(&node);
    zab_node *first = open_node((zab_options){.folder = "data"}); /* the failure unlocked it */
    CHECK(zab_open(&options, &node, &why) == ZAB_EINUSE && open_backends == 0);
    CHECK(zab_close(first, 0) == ZAB_OK);
}
