/* Each mistake is refused with its own reason, which also reaches the log. */
#include "test/unit/tree/session/diary.h"

#include <stdio.h>
#include <zab/zab.h>

static zab_node *node;
static zab_session *session;
static zab_reason logged; /* the last warning */
static int warnings;

static void keep_warning(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    if (level == ZAB_LOG_WARNING) {
        (void)snprintf(logged.text, sizeof logged.text, "%s", line);
        warnings++;
    }
}

static void start(void)
{
    zab_env env = {.size = sizeof env, .log = keep_warning};
    zab_storage storage;
    assert_ok(zab_memory_storage_open(NULL, &storage));
    zab_options options = {sizeof options, .env = &env, .storage = &storage, .host_loop = true};
    assert_ok(zab_open(&options, &node, NULL));
    assert_ok(zab_session_open(node, NULL, &session));
    warnings = 0;
}

static void stop(void)
{
    assert_ok(zab_close(node, 0));
}

TEST_FIXTURE(start, stop)

static void expect_reason(int error, const char *words)
{
    assert_error(error, ZAB_EINVAL);
    assert_says(zab_session_why(session), words);
    assert_says(logged.text, words);
}

TEST(an_operation_s_mistake_is_named)
{
    const zab_op timed[] = {{ZAB_CHECK, .path = "/", .timeout_ms = 1}};
    const zab_op late_branch[] = {{ZAB_DELETE, .path = "/a"}, {.type = ZAB_THEN}};
    const zab_op valued[] = {{ZAB_CHECK, .path = "/", TEXT("v")}};
    const zab_range page = {.limit = 1};
    const struct {
        zab_op op;
        const char *words;
    } cases[] = {
        {{.path = "/"}, "`type` is not"},
        {{ZAB_CHECK, .path = "/"}, "only in a ZAB_MULTI"},
        {{ZAB_MULTI_READ, .ops = late_branch, .op_count = 1}, "that it cannot have"},
        {{ZAB_MULTI, .ops = late_branch, .op_count = 2}, "only checks before"},
        {{ZAB_MULTI, .ops = timed, .op_count = 1}, "`timeout_ms`"},
        {{ZAB_MULTI, .ops = valued, .op_count = 1}, "ZAB_IF_VALUE"},
        {{ZAB_MULTI, .op_count = 1}, "`ops` is NULL"},
        {{ZAB_END, .timeout_ms = 1}, "`timeout_ms`"},
        {{ZAB_GET_DATA, ZAB_EPHEMERAL, .path = "/"}, "`flags`"},
        {{.type = ZAB_GET_DATA}, "needs a `path`"},
        {{ZAB_ADD_WATCH, .path = "/"}, "needs a `watch`"},
        {{ZAB_ADD_WATCH, ZAB_RECURSIVE, WATCH(NULL)}, "no `path` takes no `flags`"},
        {{ZAB_SET_DATA, .path = "/", .size = 1}, "`data` is NULL"},
        {{ZAB_SET_ACL, .path = "/", .acl_count = 1}, "`acl` is NULL"},
        {{ZAB_ADD, .path = "/", TEXT("1")}, "ZAB_COUNTER_SIZE"},
        {{ZAB_SET_DATA, .path = "/", .version = 1}, "ZAB_IF_VERSION"},
        {{ZAB_DELETE, .path = "/", .czxid = 1}, "ZAB_IF_CZXID"},
        {{ZAB_GET_DATA, .path = "/", .ttl_ms = 1}, "a deadline is"},
        {{ZAB_CREATE, ZAB_CONTAINER | ZAB_EPHEMERAL, .path = "/a"}, "a container"},
        {{ZAB_ADD_WATCH, .path = "/", WATCH(NULL), .since = 1}, "`since`"},
        {{ZAB_GET_CHILDREN, .path = "/", .range = &page}, "`range`"},
        {{ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", WATCH(NULL), .range = &page}, "`limit`"},
        {{ZAB_COMMAND, .path = "/"}, "a command takes no"},
        {{ZAB_GET_ACL, .path = "/", WATCH(NULL)}, "take a `watch`"},
    };
    for (size_t i = 0; i < ZAB_COUNT_OF(cases); i++) {
        expect_reason(zab_submit(session, &cases[i].op, NULL, NULL), cases[i].words);
    }
    expect_reason(zab_submit(session, NULL, NULL, NULL), "`op` is NULL");
    assert_says(zab_session_why(NULL), "NULL");
}

TEST(a_recipe_s_mistake_is_named)
{
    zab_claim *claim;
    zab_cache *cache;
    zab_claim_options permit = {.kind = ZAB_CLAIM_PERMIT, .path = "/a"};
    expect_reason(zab_claim_start(session, &permit, &claim), "set `size`");
    permit.size = sizeof permit;
    expect_reason(zab_claim_start(session, &permit, &claim), "`count`");
    zab_claim_options observer = {sizeof observer, ZAB_CLAIM_OBSERVER, "/a", .no_wait = true};
    expect_reason(zab_claim_start(session, &observer, &claim), "`no_wait`");
    zab_task_options task = {sizeof task, ZAB_TASK_PUT, "/a", .amount = 1};
    expect_reason(zab_task_start(session, &task, NULL, NULL, NULL), "`amount`");
    zab_cache_options subtree = {sizeof subtree, .path = "a"};
    expect_reason(zab_cache_start(session, &subtree, &cache), "a slash");
}

TEST(a_mistake_outside_a_session_is_logged)
{
    zab_session *other;
    zab_session_options options = {.timeout_ms = 1};
    assert_error(zab_session_open(node, &options, &other), ZAB_EINVAL);
    assert_says(logged.text, "sizeof(zab_session_options)");
    options.size = sizeof options;
    assert_error(zab_session_open(node, &options, &other), ZAB_EINVAL);
    assert_says(logged.text, "`timeout_ms`");
    assert_error(zab_broadcast_barrier(zab_node_broadcast(node), NULL, NULL), ZAB_EINVAL);
    assert_says(logged.text, "`done`");
}

TEST(data_with_no_size_is_warned_of_once)
{
    zab_claim *claim;
    zab_claim_options lock = {sizeof lock, ZAB_CLAIM_LOCK, .path = "/with/empty/parents"};
    assert_ok(zab_claim_start(session, &lock, &claim));
    repeat_until(zab_claim_held(claim, NULL), zab_process(node));
    assert_ok(zab_claim_release(claim, NULL));
    assert_ok(zab_submit(session, OP(ZAB_SET_DATA, .path = "/"), NULL, NULL));
    ck_assert_int_eq(warnings, 0);
    for (int i = 0; i < 2; i++) {
        assert_ok(zab_submit(session, OP(ZAB_SET_DATA, .path = "/", .data = "v"), NULL, NULL));
    }
    ck_assert_int_eq(warnings, 1);
    assert_says(logged.text, "was `size` left out");
}

TEST(a_client_s_mistakes_stay_out_of_the_log)
{
    zab_session_options options = {sizeof options, .client = &(zab_client){0}};
    assert_ok(zab_session_open(node, &options, &session));
    assert_error(zab_submit(session, OP(ZAB_GET_DATA), NULL, NULL), ZAB_EINVAL);
    ck_assert_int_eq(warnings, 0);
}
