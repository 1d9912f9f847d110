/* Opens the sessions of the threaded tests, so that each runs both embedded and on real servers. */
#include "test/unit/tree/recipes/threaded_rig.h"

#include <ftw.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

char rig_path[64];
zab_node *rig_node;
zab_session *rig_sessions[THREADS];

static test_heap heap;
static char folder[32];

void rig_open_node(void)
{
    static zab_env env;
    env = test_env(&heap);
    uint64_t root;
    assert_ok(env.random(env.arg, &root, sizeof root));
    (void)snprintf(rig_path, sizeof rig_path, "/recipes-%" PRIx64 "/it", root);
    (void)snprintf(folder, sizeof folder, "/tmp/zab-recipes-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    const char *servers = getenv("ZAB_TEST_SERVERS");
    zab_options options = {sizeof options, .folder = servers == NULL ? folder : NULL, .env = &env,
                           .servers = servers};
    zab_session_options lease = {sizeof lease, .timeout_ms = 30000};
    assert_ok(zab_open(&options, &rig_node, NULL));
    for (size_t i = 0; i < THREADS; i++) {
        assert_ok(zab_session_open(rig_node, &lease, &rig_sessions[i]));
        assert_ok(zab_call(rig_sessions[i], &(zab_op){ZAB_EXISTS, .path = "/"}, NULL));
    }
}

static int remove_entry(const char *name, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(name);
}

void rig_close_node(void)
{
    assert_ok(zab_close(rig_node, PATIENCE_MS));
    ck_assert_int_eq(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    ck_assert_int_eq(heap.live, 0);
}

size_t rig_count_ephemerals(size_t session)
{
    zab_result *result;
    assert_ok(zab_call(rig_sessions[session], &(zab_op){.type = ZAB_GET_EPHEMERALS}, &result));
    size_t count = result->child_count;
    zab_result_free(result);
    return count;
}

void rig_await_ephemerals(size_t session, size_t count)
{
    while (rig_count_ephemerals(session) != count) {
        sched_yield();
    }
}

void rig_run_threads(void *(*run)(void *session))
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run, &rig_sessions[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    }
}
