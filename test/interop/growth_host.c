/* A host that uses every call whose structs can grow. test_growth.py builds it against headers
 * whose structs differ from the library's, with AddressSanitizer, which sees any copy past their
 * ends. */
#undef NDEBUG
#include <assert.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zab/sim.h>
#include <zab/zab.h>

static sem_t called;

static void check_values(const zab_result *result)
{
    assert(result->error == ZAB_OK && result->result_count == 2);
    assert(result->results[0].size == 1 && memcmp(result->results[0].data, "1", 1) == 0);
    assert(result->results[1].size == 2 && memcmp(result->results[1].data, "22", 2) == 0);
}

static void on_values(void *arg, const zab_result *result)
{
    (void)arg;
    check_values(result);
    sem_post(&called);
}

static void use_requests(zab_session *session)
{
    zab_op creates[] = {{ZAB_CREATE, .path = "/a"},
                        {ZAB_CREATE, .path = "/a/x", .data = "1", .size = 1},
                        {ZAB_CREATE, .path = "/a/y", .data = "22", .size = 2}};
    zab_result *result;
    assert(zab_call(session, &(zab_op){ZAB_MULTI, .ops = creates, .op_count = 3}, &result) == 0);
    assert(strcmp(result->results[2].path, "/a/y") == 0);
    zab_result_free(result);
    zab_op gets[] = {{ZAB_GET_DATA, .path = "/a/x"}, {ZAB_GET_DATA, .path = "/a/y"}};
    zab_op reads[] = {{ZAB_MULTI, .ops = gets, .op_count = 2},
                      {ZAB_MULTI_READ, .ops = gets, .op_count = 2},
                      {ZAB_GET_RANGE, ZAB_WITH_VALUES, "/a", .range = &(zab_range){.from = "x"}}};
    for (size_t i = 0; i < 3; i++) {
        assert(zab_call(session, &reads[i], &result) == ZAB_OK);
        check_values(result);
        zab_result_free(result);
        assert(zab_submit(session, &reads[i], on_values, NULL) == ZAB_OK);
        sem_wait(&called);
    }
    zab_op malformed = {ZAB_MULTI, .op_count = 2};
    assert(zab_submit(session, &malformed, on_values, NULL) == ZAB_EINVAL);
    assert(zab_call(session, &(zab_op){ZAB_DELETE, .path = "/a/x"}, NULL) == ZAB_OK);
}

static void use_recipes(zab_session *session)
{
    zab_claim *claim;
    zab_grant grant;
    assert(zab_try_lock(session, "/lock", &claim) == ZAB_OK);
    assert(zab_claim_wait(claim, 0, &grant) == ZAB_OK && strncmp(grant.path, "/lock/", 6) == 0);
    assert(zab_claim_held(claim, &grant) && grant.token != 0);
    assert(zab_claim_release_wait(claim, 0) == ZAB_OK);
    zab_cache *cache;
    zab_view_info info;
    zab_cache_options subtree = {sizeof subtree, .path = "/a"};
    assert(zab_cache_start(session, &subtree, &cache) == ZAB_OK && zab_cache_wait(cache, 0) == 0);
    const zab_view *view = zab_view_take(cache);
    zab_view_get_info(view, &info);
    assert(info.node_count == 2);
    zab_view_give_back(view);
    zab_cache_release(cache);
    zab_session_info terms;
    zab_session_get_info(session, &terms);
    assert(terms.id != 0);
}

static void use_reports(zab_node *node)
{
    zab_status status;
    void (*get_status)(zab_broadcast *, zab_status *) = zab_broadcast_status;
    get_status(zab_node_broadcast(node), &status);
    assert(status.role == ZAB_LEADING);
    zab_membership membership;
    zab_broadcast_members(zab_node_broadcast(node), &membership);
    assert(membership.count == 1 && membership.members[0].id == 1);
    zab_metrics metrics;
    zab_broadcast_metrics(zab_node_broadcast(node), &metrics);
    assert(metrics.proposals > 0);
    zab_node_metrics(node, &metrics);
    assert(metrics.proposals > 0);
    zab_tree_counts counts;
    zab_tree_count(zab_node_tree(node), &counts);
    assert(counts.znodes > 2);
}

static void use_offline_calls(void)
{
    zab_holdings holdings;
    assert(zab_inspect("data", NULL, &holdings, NULL) == ZAB_OK);
    assert(holdings.membership.count == 1 && holdings.kept == holdings.last && holdings.kept != 0);
    assert(zab_salvage("data", "salvaged", NULL, &holdings, NULL) == ZAB_OK);
    assert(zab_restore("salvaged/" ZAB_SEED_NAME, "restored", NULL, &holdings, NULL) == ZAB_OK);
    zab_verdict verdict;
    zab_storage_check check = {.size = sizeof check};
    assert(zab_check_storage(&check, &verdict) == ZAB_EINVAL && verdict.duty == NULL);
    zab_storage storage;
    assert(zab_memory_storage_open(NULL, &storage) == ZAB_OK && storage.size == sizeof storage);
    storage.close(storage.self);
}

int main(int argc, char **argv)
{
    assert(argc == 3 && strcmp(zab_version(), ZAB_VERSION) == 0);
    sem_init(&called, 0, 0);
    zab_options options = {sizeof options, .folder = "data"};
    zab_listener_options listener = {sizeof listener, .port = (uint16_t)strtoul(argv[2], NULL, 10)};
    zab_node *member;
    assert(zab_open(&options, &member, NULL) == ZAB_OK && zab_listen(member, &listener, NULL) == 0);
    char servers[32];
    (void)snprintf(servers, sizeof servers, "127.0.0.1:%u", listener.port);
    zab_node *client;
    assert(zab_open(&(zab_options){sizeof options, .servers = servers}, &client, NULL) == ZAB_OK);
    zab_session *session;
    assert(zab_session_open(strcmp(argv[1], "local") == 0 ? member : client, NULL, &session) == 0);
    use_requests(session);
    use_recipes(session);
    use_reports(member);
    assert(zab_close(client, 30000) == ZAB_OK && zab_close(member, 30000) == ZAB_OK);
    use_offline_calls();
    puts("passed");
}
