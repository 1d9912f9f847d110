/* Many threads use every part of the API at once, while another member comes and goes. It is here
 * for ThreadSanitizer; by itself it checks that no increment is lost or made twice. */
#include "test/unit/net/node/support.h"

#include <pthread.h>
#include <zab/claim.h>

enum { THREADS = 6, ROUNDS = 15 };

static _Atomic int increments;
static _Atomic int events;
static _Atomic int failures;

static void count_event(void *arg, const zab_event *event)
{
    (void)arg;
    events += event->type == ZAB_EVENT_CHANGED;
}

static void increment(zab_session *session)
{
    int error = ZAB_EBADVERSION;
    while (error == ZAB_EBADVERSION) {
        zab_result *read = NULL;
        error = zab_call(session, &(zab_op){ZAB_GET_DATA, 0, "/n", .watch = count_event}, &read);
        if (error == ZAB_OK) {
            zab_op set = {ZAB_SET_DATA, ZAB_IF_VERSION, "/n", .version = read->stat.version};
            error = zab_call(session, &set, NULL);
        }
        zab_result_free(read);
    }
    increments += error == ZAB_OK;
    failures += error != ZAB_OK;
}

static void *use(void *node)
{
    zab_session_options options = {sizeof options, .timeout_ms = 60000};
    for (int round = 0; round < ROUNDS; round++) {
        zab_session *session;
        zab_claim *claim;
        zab_claim_options vote = {sizeof vote, ZAB_CLAIM_LEADER, .path = "/leader"};
        if (zab_session_open(node, &options, &session) != ZAB_OK ||
            zab_claim_start(session, &vote, &claim) != ZAB_OK) {
            failures++;
            return NULL;
        }
        failures += zab_submit(session, &(zab_op){ZAB_CREATE, .path = "/n"}, NULL, NULL) != ZAB_OK;
        failures += zab_submit(session, &(zab_op){.type = ZAB_SYNC}, NULL, NULL) != ZAB_OK;
        increment(session);
        zab_claim_held(claim, NULL);
        zab_broadcast_status(zab_node_broadcast(node), &(zab_status){0});
        zab_tree_count(zab_node_tree(node), &(zab_tree_counts){0});
        zab_session_get_info(session, &(zab_session_info){0});
        if (round % 2 == 0) {
            failures += zab_claim_release_wait(claim, 0) != ZAB_OK;
            claim = NULL;
        }
        failures += zab_call(session, &(zab_op){.type = ZAB_END}, NULL) != ZAB_OK;
        zab_claim_release(claim, NULL);
    }
    return NULL;
}

static bool has_founded(void)
{
    zab_status status = {0};
    for (size_t i = 0; i < TEST_NODES && !status.recovering; i++) {
        zab_broadcast_status(zab_node_broadcast(test_nodes.nodes[i]), &status);
        status.recovering |= status.leader == 0;
    }
    return !status.recovering;
}

TEST(threads_share_a_node)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_open(i);
    }
    repeat_until(has_founded(), sched_yield());
    for (size_t i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, use, test_nodes.nodes[i % 2]), 0);
    }
    for (int i = 1; i <= 3; i++) {
        repeat_until(increments + failures >= i * THREADS * ROUNDS / 4, sched_yield());
        test_node_close(2);
        test_node_open(2);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    zab_session *session;
    zab_result *read;
    assert_ok(zab_session_open(test_nodes.nodes[2], NULL, &session));
    assert_ok(zab_call(session, &(zab_op){ZAB_GET_DATA, .path = "/n"}, &read));
    ck_assert_int_eq(failures, 0);
    ck_assert_int_eq(read->stat.version, (long)THREADS * ROUNDS);
    ck_assert_int_gt(events, 0);
    zab_result_free(read);
}

TEST_FIXTURE(test_nodes_prepare, test_nodes_clean_up)
