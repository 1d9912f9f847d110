/* Consistent caches on remote sessions, against members in this process. A lease here is far longer
 * than any bound, so a write that completes within one did not wait for a lease to run out. */
#include "test/unit/net/node/support.h"
#include "test/unit/tree/session/diary.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <zab/view.h>

enum { HOLDERS = 2, LEASE_MS = 60000, BOUND_MS = 25000 };

#define CALL(session, ...) zab_call(session, &(zab_op){__VA_ARGS__}, NULL)

static zab_tree_options tree = {.size = sizeof tree, .cache_lease_max_ms = LEASE_MS};
static zab_listener_options listeners[TEST_NODES];
static zab_node *client;
static zab_session *sessions[HOLDERS];
static zab_cache *caches[HOLDERS];
static zab_session *local; /* on the last member, which the holders do not use */
static uint64_t start_us;

static uint64_t now_us(void)
{
    zab_session_info info;
    zab_session_get_info(local, &info);
    return info.now_us;
}

static void serve(size_t i)
{
    test_nodes.options[i].tree = &tree;
    test_node_open(i);
    assert_ok(zab_listen(test_nodes.nodes[i], &listeners[i], NULL));
}

static void start(void)
{
    test_nodes_prepare();
    for (size_t i = 0; i < TEST_NODES; i++) {
        listeners[i] = (zab_listener_options){
            .size = sizeof *listeners, .port = test_free_port(), .refuse_ttl = true};
        serve(i);
    }
    char servers[64];
    (void)snprintf(servers, sizeof servers, "127.0.0.1:%u,127.0.0.1:%u/app", listeners[0].port,
                   listeners[1].port);
    zab_options options = {
        .size = sizeof options, .env = test_nodes.options[0].env, .servers = servers};
    assert_ok(zab_open(&options, &client, NULL));
    zab_session_options patient = {.size = sizeof patient, .timeout_ms = 40000};
    assert_ok(zab_session_open(test_nodes.nodes[TEST_NODES - 1], &patient, &local));
    assert_ok(CALL(local, ZAB_CREATE, .path = "/app"));
    assert_ok(CALL(local, ZAB_CREATE, .path = "/app/n"));
    for (size_t i = 0; i < HOLDERS; i++) {
        zab_cache_options consistent = {
            .size = sizeof consistent, .path = "/", .lease_ms = LEASE_MS};
        assert_ok(zab_session_open(client, &patient, &sessions[i]));
        assert_ok(zab_cache_start(sessions[i], &consistent, &caches[i]));
        assert_ok(zab_cache_wait(caches[i], BOUND_MS));
    }
    start_us = now_us();
}

static void stop(void)
{
    for (size_t i = 0; i < HOLDERS; i++) {
        zab_cache_release(caches[i]);
    }
    assert_ok(CALL(local, ZAB_SET_DATA, .path = "/app"));
    ck_assert_uint_lt(now_us() - start_us, UINT64_C(1000) * BOUND_MS);
    assert_ok(zab_close(client, 0));
    test_nodes_clean_up();
}

TEST_FIXTURE(start, stop)

/* The version of "/n" in a valid view, or -1 if that lacks it. */
static int32_t valid_version(zab_cache *cache)
{
    for (;;) {
        const zab_view *view = zab_view_take(cache);
        const zab_view_node *node = zab_view_find(view, "/n");
        int32_t version = node != NULL ? node->stat.version : -1;
        bool is_valid = zab_view_is_valid(view);
        zab_view_give_back(view);
        if (is_valid) {
            return version;
        }
        assert_ok(zab_cache_wait(cache, BOUND_MS));
    }
}

static atomic_bool stopping;
static _Atomic int32_t completed; /* the version */

static void *keep_checking(void *arg)
{
    while (!stopping) {
        zab_result *result;
        int error = zab_call(local, &(zab_op){ZAB_SET_DATA, .path = "/app/n"}, &result);
        ck_assert_msg(error == ZAB_OK || error == ZAB_EUNKNOWN, "%s", zab_error_name(error));
        for (size_t i = 0; i < HOLDERS && error == ZAB_OK; i++) {
            ck_assert_int_ge(valid_version(caches[i]), result->stat.version);
            completed = result->stat.version;
        }
        zab_result_free(result);
    }
    return arg;
}

static void await_writes(void)
{
    for (int32_t goal = completed + 20; completed < goal;) {
        test_nap();
    }
}

TEST(no_valid_view_lacks_a_completed_write_as_the_holders_servers_come_and_go)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_checking, NULL), 0);
    for (size_t i = 0; i < 2; i++) {
        await_writes();
        test_node_close(i);
        await_writes();
        serve(i);
    }
    await_writes();
    stopping = true;
    pthread_join(thread, NULL);
}

/* The reads fill the listener's window behind each write, so the reports must overtake its input.
 */
TEST(holders_that_write_and_read_do_not_wait_for_each_other)
{
    static char value[16 << 10];
    zab_op set = {ZAB_SET_DATA, .path = "/n", .data = value, .size = sizeof value};
    for (size_t i = 0; i < 60; i++) {
        assert_ok(zab_submit(sessions[i % HOLDERS], &set, NULL, NULL));
        for (size_t reads = i < HOLDERS ? 80 : 1; reads > 0; reads--) {
            assert_ok(zab_submit(sessions[i % HOLDERS], &(zab_op){ZAB_GET_DATA, .path = "/"}, NULL,
                                 NULL));
        }
    }
    for (size_t i = 0; i < HOLDERS; i++) {
        assert_ok(CALL(sessions[i], ZAB_EXISTS, .path = "/"));
    }
    ck_assert_int_eq(valid_version(caches[0]), 60);
    zab_acl unreadable = {ZAB_MAY_ADMIN, "world", "anyone"};
    assert_ok(CALL(sessions[0], ZAB_SET_ACL, .path = "/n", .acl = &unreadable, .acl_count = 1));
    for (size_t i = 0; i < HOLDERS; i++) {
        ck_assert_int_eq(valid_version(caches[i]), -1);
    }
}
