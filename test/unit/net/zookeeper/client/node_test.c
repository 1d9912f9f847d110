/* Remote nodes with their own thread, against members in this process. */
#include "test/unit/net/node/support.h"
#include "test/unit/tree/session/diary.h"

#include <stdio.h>

enum { THREADS = 4 };

static char servers[128];
static zab_listener_options listeners[TEST_NODES];
static _Atomic bool stopping;
static _Atomic long acknowledged;
static _Atomic long unknown;

#define CALL(session, ...) zab_call(session, OP(__VA_ARGS__), NULL)

static void serve(size_t i)
{
    test_node_open(i);
    listeners[i].size = sizeof *listeners;
    listeners[i].port = test_free_port();
    assert_ok(zab_listen(test_nodes.nodes[i], &listeners[i], NULL));
    size_t used = strlen(servers);
    (void)snprintf(servers + used, sizeof servers - used, "%s127.0.0.1:%u", used > 0 ? "," : "",
                   listeners[i].port);
}

static void refuse(zab_options options, const char *reason)
{
    zab_node *node;
    zab_reason why;
    options.size = sizeof options;
    assert_error(zab_open(&options, &node, &why), ZAB_EINVAL);
    assert_says(why.text, reason);
}

TEST(bad_options_are_refused_with_the_reason)
{
    refuse((zab_options){.servers = "localhost:1", .folder = "data"}, "`folder` is for a member");
    refuse((zab_options){.servers = "localhost:1", .timeout_ms = 5}, "`timeout_ms`");
    refuse((zab_options){.servers = ""}, "none is named");
    refuse((zab_options){.servers = "localhost:1/app/"}, "not a valid path");
    refuse((zab_options){.servers = "localhost:1/app,localhost:2/app"}, "chroot once");
    char text[2048] = "localhost:1/";
    memset(text + strlen(text), 'x', 1024);
    refuse((zab_options){.servers = text}, "chroot is over");
    refuse((zab_options){.servers = text + strlen("localhost:1/")}, "address is over");
    for (size_t i = 0, used = 0; i < 65; i++) {
        used += (size_t)snprintf(text + used, sizeof text - used, "[::1]:1,");
    }
    refuse((zab_options){.servers = text}, "more than 64");

    zab_node *node;
    zab_session *session;
    zab_options options = {sizeof options, .servers = "localhost:1/", .host_loop = true};
    assert_ok(zab_open(&options, &node, NULL));
    ck_assert(zab_node_tree(node) == NULL && zab_node_broadcast(node) == NULL);
    assert_error(zab_listen(node, NULL, NULL), ZAB_EINVAL);
    zab_session_options serving = {sizeof serving, .client = &(zab_client){0}};
    assert_error(zab_session_open(node, &serving, &session), ZAB_EINVAL);
    assert_ok(zab_close(node, 1000));
}

static void *keep_writing(void *session)
{
    while (!stopping) {
        int error = CALL(session, ZAB_SET_DATA, .path = "/e");
        ck_assert_msg(error == ZAB_OK || error == ZAB_EUNKNOWN, "%s", zab_error_name(error));
        ++*(error == ZAB_OK ? &acknowledged : &unknown);
    }
    return NULL;
}

TEST(threads_write_while_each_server_restarts)
{
    static test_diary diary = TEST_DIARY;
    test_nodes_prepare();
    for (size_t i = 0; i < TEST_NODES; i++) {
        serve(i);
    }
    zab_node *node;
    zab_session *session;
    zab_options options = {sizeof options, .env = test_nodes.options->env, .servers = servers};
    assert_ok(zab_open(&options, &node, NULL));
    zab_session_options terms = {sizeof terms, 40000, test_note_event, .arg = &diary};
    assert_ok(zab_session_open(node, &terms, &session));
    assert_ok(CALL(session, ZAB_CREATE, ZAB_EPHEMERAL, "/e"));
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, keep_writing, session), 0);
    }
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_close(i);
        long goal = acknowledged + 20;
        repeat_until(acknowledged >= goal, test_nap());
        test_node_open(i);
        assert_ok(zab_listen(test_nodes.nodes[i], &listeners[i], NULL));
    }
    stopping = true;
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    zab_result *result;
    assert_ok(zab_call(session, OP(ZAB_EXISTS, .path = "/e"), &result));
    ck_assert(result->stat.version >= acknowledged &&
              result->stat.version <= acknowledged + unknown);
    zab_result_free(result);
    assert_ok(zab_close(node, 30000));
    assert_diary(&diary, "connected; closed; ", test_nap());
    test_nodes_clean_up();
}

TEST(a_read_only_session_needs_no_quorum)
{
    test_nodes_prepare();
    listeners->read_only_mode = true;
    for (size_t i = 0; i < TEST_NODES; i++) {
        serve(i);
    }
    zab_node *node;
    zab_session *session;
    assert_ok(zab_open(&(zab_options){sizeof(zab_options), .servers = servers}, &node, NULL));
    zab_session_options terms = {sizeof terms, 40000, .read_only = true};
    assert_ok(zab_session_open(node, &terms, &session));
    assert_ok(CALL(session, ZAB_EXISTS, .path = "/"));
    assert_ok(CALL(session, ZAB_END));
    test_node_close(1);
    test_node_close(2);
    assert_ok(zab_session_open(node, &terms, &session));
    assert_ok(CALL(session, ZAB_EXISTS, .path = "/"));
    assert_ok(zab_close(node, 30000));
    test_nodes_clean_up();
}

static void count_result(void *open, const zab_result *result)
{
    bool lost = result->error == ZAB_EUNKNOWN || result->error == ZAB_EUNAVAILABLE;
    ck_assert_msg(result->error == ZAB_OK || result->error == ZAB_ENOMEM || lost ||
                      (result->type == ZAB_AUTH && result->error == ZAB_EAUTHFAILED),
                  "%s", zab_error_name(result->error));
    --*(_Atomic int *)open;
}

static void ignore_event(void *arg, const zab_event *event)
{
    (void)arg, (void)event;
}

/* The refused credential brings a second link, and so the restoring of watches. */
static void live_a_short_life(const zab_env *env)
{
    static const zab_op write = {ZAB_SET_DATA, .path = "/"};
    static const zab_op read = {ZAB_GET_CHILDREN, .path = "/"};
    static const zab_op ops[] = {{ZAB_ADD_WATCH, .watch = ignore_event, .ttl_ms = 1},
                                 {ZAB_AUTH, .path = "digest", TEXT("a:b")},
                                 {ZAB_GET_CHILDREN, .path = "/zookeeper", .watch = ignore_event},
                                 {ZAB_ADD_WATCH, ZAB_RECURSIVE, "/", .watch = ignore_event},
                                 {ZAB_AUTH, .path = "unknown"},
                                 {ZAB_MULTI, .ops = &write, .op_count = 1},
                                 {ZAB_MULTI_READ, .ops = &read, .op_count = 1}};
    zab_node *node;
    zab_session *session;
    _Atomic int open = 0;
    int error =
        zab_open(&(zab_options){sizeof(zab_options), .env = env, .servers = servers}, &node, NULL);
    zab_session_options terms = {sizeof terms, .timeout_ms = 40000};
    error = error != ZAB_OK ? error : zab_session_open(node, &terms, &session);
    for (size_t i = 0; error == ZAB_OK && i < ZAB_COUNT_OF(ops); i++) {
        error = zab_submit(session, &ops[i], count_result, &open);
        open += error == ZAB_OK;
    }
    ck_assert(error == ZAB_OK || error == ZAB_ENOMEM);
    assert_ok(zab_close(node, 30000));
    ck_assert_int_eq(open, 0);
}

TEST(any_allocation_may_fail)
{
    test_nodes_prepare();
    test_nodes.options->members = NULL;
    serve(0);
    test_heap heap = {0};
    zab_env env = test_env(&heap);
    do {
        heap.made = 0;
        heap.fail_at++;
        live_a_short_life(&env);
        ck_assert_int_eq(heap.live, 0);
    } while (heap.made >= heap.fail_at);
    ck_assert_int_gt(heap.fail_at, 20);
    test_nodes_clean_up();
}
