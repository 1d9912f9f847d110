/* Nodes with the tree: blocking calls, fail-over and closing, over real sockets and folders. */
#include "test/unit/net/node/support.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>

enum { CALLERS = 6, CREATES = 20 };

typedef struct caller {
    pthread_t thread;
    zab_session *session;
    _Atomic bool waiting;
    int error;
} caller;

static zab_session *open_session(size_t i)
{
    zab_session *session;
    assert_ok(zab_session_open(test_nodes.nodes[i], NULL, &session));
    return session;
}

static int create(zab_session *session, const char *path, uint32_t flags)
{
    return zab_call(session, &(zab_op){.type = ZAB_CREATE, .path = path, .flags = flags}, NULL);
}

static uint32_t count_items(zab_session *session)
{
    zab_result *result;
    assert_ok(zab_call(session, &(zab_op){.type = ZAB_SYNC, .path = "/"}, NULL));
    assert_ok(zab_call(session, &(zab_op){.type = ZAB_EXISTS, .path = "/items"}, &result));
    uint32_t count = result->stat.child_count;
    zab_result_free(result);
    return count;
}

static void *create_items(void *arg)
{
    caller *own = arg;
    for (int i = 0; i < CREATES && own->error == ZAB_OK; i++) {
        own->error = create(own->session, "/items/item-", ZAB_SEQUENTIAL);
    }
    return NULL;
}

static void open_all(void)
{
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_open(i);
    }
}

TEST(writes_from_many_threads_survive_the_leader_and_a_restart)
{
    open_all();
    zab_session *sessions[TEST_NODES] = {open_session(0), open_session(1), open_session(2)};
    assert_ok(create(sessions[0], "/items", 0));
    caller callers[CALLERS] = {0};
    for (size_t i = 0; i < CALLERS; i++) {
        callers[i].session = sessions[i % TEST_NODES];
        ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, create_items, &callers[i]), 0);
    }
    for (size_t i = 0; i < CALLERS; i++) {
        pthread_join(callers[i].thread, NULL);
        assert_ok(callers[i].error);
    }
    zab_status status;
    repeat_until((zab_broadcast_status(zab_node_broadcast(test_nodes.nodes[0]), &status),
                  status.leader != 0),
                 poll(NULL, 0, 1));
    test_node_close(status.leader - 1);
    assert_ok(create(sessions[status.leader % TEST_NODES], "/items/last", 0));

    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_close(i);
    }
    open_all();
    for (size_t i = 0; i < TEST_NODES; i++) {
        ck_assert_uint_eq(count_items(open_session(i)), CALLERS * CREATES + 1);
    }
}

static _Thread_local caller *this_caller;
static zab_env plain_env;

/* A caller that allocates is inside its call, so the node may be closed under it. */
static void *note_caller(void *arg, void *memory, size_t size)
{
    if (this_caller != NULL) {
        this_caller->waiting = true;
    }
    return plain_env.reallocate(arg, memory, size);
}

static void *wait_in_call(void *arg)
{
    this_caller = arg;
    this_caller->error = create(this_caller->session, "/never", 0);
    return NULL;
}

TEST(closing_releases_calls_that_wait_for_a_quorum)
{
    plain_env = *test_nodes.options[0].env;
    zab_env env = plain_env;
    env.reallocate = note_caller;
    test_nodes.options[0].env = &env;
    test_node_open(0);
    caller callers[CALLERS] = {0};
    for (size_t i = 0; i < CALLERS; i++) {
        callers[i].session = open_session(0);
        ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, wait_in_call, &callers[i]), 0);
        repeat_until(callers[i].waiting, poll(NULL, 0, 1));
    }
    poll(NULL, 0, 100);
    test_node_close(0);
    for (size_t i = 0; i < CALLERS; i++) {
        pthread_join(callers[i].thread, NULL);
        assert_error(callers[i].error, ZAB_ECLOSED);
    }
}

static zab_session *watched;
static _Atomic int connects;
static _Atomic int closes;

static void try_to_block(void *arg, const zab_event *event)
{
    (void)arg;
    bool refused = zab_close(test_nodes.nodes[0], 0) == ZAB_EDEADLOCK;
    if (event->type == ZAB_EVENT_CONNECTED) {
        connects += refused && create(watched, "/a", 0) == ZAB_EDEADLOCK;
    }
    closes += refused && event->type == ZAB_EVENT_CLOSED;
}

static void step(void)
{
    zab_node *node = test_nodes.nodes[0];
    bool idle = !test_nodes.options[0].host_loop || zab_process(node) > 0;
    poll(NULL, 0, idle);
}

TEST_EACH(callbacks_can_neither_block_nor_close, 0, 2)
{
    test_nodes.options[0].members = NULL;
    test_nodes.options[0].host_loop = _i;
    test_node_open(0);
    zab_session_options options = {.size = sizeof options, .on_event = try_to_block};
    assert_ok(zab_session_open(test_nodes.nodes[0], &options, &watched));
    repeat_until(connects == 1, step());
    assert_error(create(watched, "/a", 0), _i ? ZAB_EDEADLOCK : ZAB_OK);
    test_node_close(0);
    ck_assert_int_eq(closes, 1);
}

static zab_status status_of(size_t i)
{
    zab_status status;
    zab_broadcast_status(zab_node_broadcast(test_nodes.nodes[i]), &status);
    return status;
}

static int close_with_grace(size_t i, uint32_t grace_ms)
{
    zab_node *node = test_nodes.nodes[i];
    test_nodes.nodes[i] = NULL;
    return zab_close(node, grace_ms);
}

/* The session would last for a day, so only the close can have ended it. */
TEST_EACH(a_graceful_close_finishes_writes_and_frees_what_the_host_held, 0, 2)
{
    open_all();
    repeat_until(status_of(0).serves && status_of(1).serves && status_of(2).serves,
                 poll(NULL, 0, 1));
    size_t leaving = (status_of(0).leader - 1 + (size_t)_i) % TEST_NODES;
    zab_session_options lasting = {sizeof lasting, .timeout_ms = 86400000};
    zab_session *holder;
    assert_ok(zab_session_open(test_nodes.nodes[leaving], &lasting, &holder));
    assert_ok(create(holder, "/held", ZAB_EPHEMERAL));
    assert_ok(zab_submit(holder, &(zab_op){ZAB_CREATE, .path = "/last"}, NULL, NULL));
    assert_ok(close_with_grace(leaving, 60000));

    zab_session *successor = open_session((leaving + 1) % TEST_NODES);
    assert_ok(create(successor, "/held", ZAB_EPHEMERAL));
    assert_error(create(successor, "/last", 0), ZAB_EEXISTS);
}

TEST(without_a_quorum_the_status_says_why_and_a_close_keeps_its_deadline)
{
    open_all();
    zab_session *session = open_session(0);
    assert_ok(create(session, "/held", ZAB_EPHEMERAL));
    repeat_until(status_of(0).votes && status_of(0).serves && status_of(0).lag == 0,
                 poll(NULL, 0, 1));
    test_node_close(1);
    test_node_close(2);
    repeat_until(strstr(status_of(0).why.text, "absent or recovering: 2, 3") != NULL,
                 poll(NULL, 0, 1));
    ck_assert(!status_of(0).serves && status_of(0).votes);
    assert_error(close_with_grace(0, 50), ZAB_ETIMEDOUT);
}

TEST(a_copied_result_holds_every_part_of_a_multi_read)
{
    open_all();
    const zab_op reads[] = {{ZAB_GET_DATA, .path = "/zookeeper/config"},
                            {ZAB_GET_CHILDREN, .path = "/zookeeper"}};
    zab_result *result;
    assert_ok(
        zab_call(open_session(0), &(zab_op){ZAB_MULTI_READ, .ops = reads, .op_count = 2}, &result));
    test_node_close(0);
    ck_assert_mem_eq(result->results[0].data, "server.1=", strlen("server.1="));
    ck_assert_str_eq(result->results[1].children[1], "quota");
    zab_result_free(result);
}

TEST_FIXTURE(test_nodes_prepare, test_nodes_clean_up)
