/* Nodes with a host's own machine, on the library's thread and on the host's loop. */
#include "net/node/node.h"
#include "test/unit/net/node/support.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

typedef struct tally {
    _Atomic long applied;
    _Atomic long completed;
    _Atomic long ticks;
    _Atomic int last_error;
    _Atomic int close_result;
    _Atomic int process_result;
    zab_node **node;
    long saved;
} tally;

static tally tallies[TEST_NODES];
static zab_machine machines[TEST_NODES];

static int apply(void *arg, const zab_entry *entry)
{
    ((tally *)arg)->applied += (long)entry->size;
    return ZAB_OK;
}

static int save(void *arg, zab_piece *piece)
{
    tally *own = arg;
    own->saved = own->applied;
    piece->data = &own->saved;
    piece->size = sizeof own->saved;
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    tally *own = arg;
    memcpy(&own->saved, piece->data, sizeof own->saved);
    own->applied = own->saved;
    return ZAB_OK;
}

static uint64_t tick(void *arg, uint64_t now_us)
{
    (void)now_us;
    ((tally *)arg)->ticks++;
    return ZAB_NEVER;
}

/* Every completion also tries what a callback must not do. */
static void completed(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    tally *own = arg;
    own->close_result = zab_close(*own->node, 0);
    own->process_result = zab_process(*own->node);
    own->last_error = error;
    own->completed++;
}

static void set_up(void)
{
    test_nodes_prepare();
    for (size_t i = 0; i < TEST_NODES; i++) {
        tallies[i] = (tally){.node = &test_nodes.nodes[i]};
        machines[i] =
            (zab_machine){sizeof machines[i], &tallies[i], apply, save, restore, .tick = tick};
        test_nodes.options[i].machine = &machines[i];
    }
}

static void propose(size_t i)
{
    zab_broadcast *broadcast = zab_node_broadcast(test_nodes.nodes[i]);
    assert_ok(zab_broadcast_propose(broadcast, "x", 1, 0, completed, &tallies[i]));
}

/* One turn of a host's loop, which also gives the library's threads time. */
static void step(void)
{
    struct pollfd watched[TEST_NODES];
    nfds_t count = 0;
    int wait_ms = 5;
    for (size_t i = 0; i < TEST_NODES; i++) {
        if (test_nodes.nodes[i] != NULL && test_nodes.options[i].host_loop) {
            int asked_ms = zab_process(test_nodes.nodes[i]);
            ck_assert_int_ge(asked_ms, 0);
            wait_ms = asked_ms < wait_ms ? asked_ms : wait_ms;
            watched[count++] = (struct pollfd){zab_descriptor(test_nodes.nodes[i]), POLLIN, 0};
        }
    }
    poll(watched, count, wait_ms);
}

TEST_EACH(three_nodes_replicate_and_a_restarted_one_catches_up, 0, 2)
{
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_nodes.options[i].host_loop = _i;
        test_nodes.options[i].secret = "sixteen bytes ok";
        test_node_open(i);
        ck_assert_ptr_null(zab_node_tree(test_nodes.nodes[i]));
        propose(i);
    }
    for (size_t i = 0; i < TEST_NODES; i++) {
        repeat_until(tallies[i].applied == 3 && tallies[i].completed == 1, step());
        assert_ok(tallies[i].last_error);
        assert_error(tallies[i].close_result, ZAB_EDEADLOCK);
        assert_error(tallies[i].process_result, _i ? ZAB_EDEADLOCK : ZAB_EINVAL);
    }
    test_node_close(2);
    propose(0);
    repeat_until(tallies[1].applied == 4, step());
    tallies[2].applied = 0;
    test_node_open(2);
    repeat_until(tallies[2].applied == 4, step());
}

TEST_EACH(closing_completes_what_is_open_and_refuses_a_close_from_there, 0, 2)
{
    test_nodes.options[0].host_loop = _i;
    test_node_open(0);
    propose(0);
    test_node_close(0);
    ck_assert_int_eq(tallies[0].completed, 1);
    ck_assert(tallies[0].last_error == ZAB_ECLOSED || tallies[0].last_error == ZAB_EUNKNOWN);
    assert_error(tallies[0].close_result, ZAB_EDEADLOCK);
}

TEST(the_descriptor_tells_a_host_of_work_and_an_idle_node_is_quiet)
{
    test_nodes.options[0].members = NULL;
    test_nodes.options[0].host_loop = true;
    test_node_open(0);
    struct pollfd watched = {zab_descriptor(test_nodes.nodes[0]), POLLIN, 0};
    ck_assert_int_eq(poll(&watched, 1, 0), 1);
    repeat_until(zab_process(test_nodes.nodes[0]) > 0 && poll(&watched, 1, 20) == 0, step());
    propose(0);
    ck_assert_int_eq(poll(&watched, 1, 0), 1);
    repeat_until(tallies[0].completed == 1, step());
}

TEST(idle_threads_sleep)
{
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_open(i);
    }
    propose(0);
    repeat_until(tallies[0].completed == 1, step());
    long before = tallies[0].ticks + tallies[1].ticks + tallies[2].ticks;
    uint64_t start_us = test_clock_us();
    poll(NULL, 0, 500);
    long turns = tallies[0].ticks + tallies[1].ticks + tallies[2].ticks - before;
    ck_assert_int_lt(turns, (long)(test_clock_us() - start_us) / 1000);
}

static pthread_mutex_t opener_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool status_seen_well;

static void take_opener_lock(void *arg, const zab_status *status)
{
    bool node_was_set = test_nodes.nodes[0] != NULL;
    pthread_mutex_lock(&opener_lock);
    pthread_mutex_unlock(&opener_lock);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    status_seen_well = node_was_set && arg == &opener_lock && status->id == 1 &&
                       sigismember(&blocked, SIGTERM) == 1;
}

TEST(open_returns_with_the_thread_driving_even_if_a_callback_waits)
{
    zab_options *options = &test_nodes.options[0];
    zab_storage storage;
    assert_ok(zab_memory_storage_open(options->env, &storage));
    *options = (zab_options){.size = sizeof *options,
                             .env = options->env,
                             .machine = options->machine,
                             .storage = &storage,
                             .on_status = take_opener_lock,
                             .arg = &opener_lock};
    pthread_mutex_lock(&opener_lock);
    test_node_open(0);
    ck_assert(!zab_broadcast_is_driver(zab_node_broadcast(test_nodes.nodes[0])));
    pthread_mutex_unlock(&opener_lock);
    repeat_until(status_seen_well, step());
}

static void assert_refused(zab_options options, int error, const char *reason)
{
    zab_node *node;
    zab_reason why;
    assert_error(zab_open(&options, &node, &why), error);
    ck_assert_ptr_null(node);
    assert_says(why.text, reason);
}

TEST(the_folder_is_locked_before_the_port_is_opened)
{
    test_node_open(0);
    zab_options twin = test_nodes.options[0];
    assert_refused(twin, ZAB_EINUSE, twin.folder);
    twin.folder = test_nodes.options[1].folder;
    assert_refused(twin, ZAB_EINUSE, "cannot listen on 127.0.0.1 port");
    test_node_close(0);
    test_nodes.options[0] = twin;
    test_node_open(0);
}

static const zab_machine with_reserved_flag = {.size = sizeof(zab_machine), .flags = 0x80};

/* Each is refused before any name is looked up or any socket made. */
static const struct {
    zab_options options;
    const char *reason;
} mistakes[] = {
    {{.id = 3, .members = "1=localhost:1,2=localhost:2"}, "id, 3, is not in the member list"},
    {{.id = 1, .members = "1=localhost"}, "has no port"},
    {{.id = 1, .members = "localhost:1"}, "id=host:port"},
    {{.id = 1, .members = "1=localhost:1,2=b.invalid:2"}, "b.invalid is not a loopback"},
    {{.id = 1, .members = "1=[::1]:1,2=[::1]:2", .bind_host = "::"}, ":: is not a loopback"},
    {{.secret = "fifteen bytes.."}, "at least 16 bytes"},
    {{.secret = "sixteen bytes ok", .other_secret = ""}, "at least 16 bytes"},
    {{.other_secret = "sixteen bytes ok"}, "without `secret`"},
    {{.observer_secret = "fifteen bytes.."}, "at least 16 bytes"},
    {{.other_observer_secret = "sixteen bytes ok"}, "without `observer_secret`"},
    {{.secret = "sixteen bytes ok", .observer_secret = "sixteen bytes ok"}, "must differ"},
    {{.id = 1, .members = "1=localhost:1", .observer_secret = "sixteen bytes ok"},
     "is listed as a voter"},
    {{.timeout_ms = 1}, "time-out"},
    {{.machine = &with_reserved_flag}, "`flags` is reserved"},
};

TEST_EACH(a_mistake_is_named_and_the_storage_is_closed, 0, ZAB_COUNT_OF(mistakes))
{
    zab_storage storage;
    zab_options options = mistakes[_i].options;
    options.size = sizeof options;
    options.env = test_nodes.options[0].env;
    options.storage = &storage;
    assert_ok(zab_memory_storage_open(options.env, &storage));
    assert_refused(options, ZAB_EINVAL, mistakes[_i].reason);
}

TEST(a_size_and_a_folder_are_required)
{
    assert_refused((zab_options){0}, ZAB_EINVAL, "sizeof(zab_options)");
    assert_refused((zab_options){.size = sizeof(zab_options)}, ZAB_EINVAL, "`folder`");
    assert_ok(zab_close(NULL, 0));
}

TEST(every_failed_allocation_in_open_is_reported_and_leaks_nothing)
{
    test_nodes.options[0].host_loop = true;
    int first_free_fd = dup(0);
    close(first_free_fd);
    int error = ZAB_ENOMEM;
    for (long fail = 1; error != ZAB_OK; fail++) {
        assert_error(error, ZAB_ENOMEM);
        ck_assert_int_eq(test_nodes.heap.live, 0);
        ck_assert_int_eq(dup(0), first_free_fd);
        close(first_free_fd);
        test_nodes.heap.fail_at = test_nodes.heap.made + fail;
        error = zab_open(&test_nodes.options[0], &test_nodes.nodes[0], NULL);
    }
}

static _Atomic int service_stage;

static void service_start(void *self, zab_loop *loop)
{
    (void)self;
    service_stage += loop != NULL && service_stage == 0;
}

static uint64_t service_turn(void *self, uint64_t now_us)
{
    (void)self, (void)now_us;
    service_stage += service_stage == 1;
    return ZAB_NEVER;
}

static void service_close(void *self)
{
    service_stage += 10 * (int)((tally *)self)->completed;
}

TEST_EACH(a_service_starts_first_and_closes_after_the_last_completion, 0, 2)
{
    test_nodes.options[0].host_loop = _i;
    test_node_open(0);
    zab_service service = {&tallies[0], service_start, service_turn, .close = service_close};
    zab_node_add_service(test_nodes.nodes[0], &service);
    propose(0);
    repeat_until(_i || service_stage == 2, step());
    test_node_close(0);
    ck_assert_int_eq(service_stage, _i ? 11 : 12);
}

TEST_FIXTURE(set_up, test_nodes_clean_up)
