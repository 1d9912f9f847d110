/* Containers, TTLs, quotas, the further reads, authentication and read-only sessions, as a host
 * meets them. */
#include "test/unit/tree/replica/solo.h"

#include <string.h>

#define VALUE(text) .data = (text), .size = sizeof(text) - 1
#define WATCH(user) .watch = solo_on_event, .watch_arg = (user)
#define QUOTA "/zookeeper/quota/q"

static tree_solo solo;
static solo_user a;
static solo_user b;
static int warnings;

static bool check_token(void *prefix, zab_bytes credential, char id[ZAB_ID_MAX])
{
    size_t size = strlen(prefix);
    if (credential.size < size || memcmp(credential.data, prefix, size) != 0) {
        return false;
    }
    memcpy(id, (const char *)credential.data + size, credential.size - size);
    return true;
}

static const zab_scheme token = {"token", check_token, (char[]){"signed "}};
static const zab_tree_options options = {
    sizeof options, "super:D/InIHSb7yEEbrWz8b9l71RjZJU=", &token, 1, .enforce_quotas = true,
};

static int64_t read_wall_clock(void *arg)
{
    return (int64_t)(((tree_solo *)arg)->now_us / 1000);
}

static void count_warning(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    warnings += level == ZAB_LOG_WARNING && strstr(line, "quota exceeded: /q ") != NULL;
}

static int try_open(const zab_tree_options *with)
{
    solo = (tree_solo){.tree_options = with, .wall_ms = read_wall_clock, .log = count_warning};
    return solo_try_open(&solo);
}

static void open_solo(void)
{
    assert_ok(try_open(&options));
    solo_connect(&solo, &a, "a");
}

static void close_solo(void)
{
    solo_close(&solo);
}

static void describe(void *arg, const zab_result *result)
{
    solo_on_done(arg, result);
    for (size_t i = 0; i < result->result_count; i++) {
        describe(arg, &result->results[i]);
    }
    for (size_t i = 0; i < result->child_count; i++) {
        solo_note(&solo, "%s", result->children[i]);
    }
    for (size_t i = 0; i < result->acl_count; i++) {
        solo_note(&solo, "%s:%s", result->acl[i].scheme, result->acl[i].id);
    }
    if (result->type == ZAB_COUNT_BELOW) {
        solo_note(&solo, "%d", (int)result->descendant_count);
    }
}

#define ask(user, ...)                                                                             \
    assert_ok(zab_submit((user)->session, &(zab_op){__VA_ARGS__}, describe, user))
#define quietly(...) assert_ok(zab_submit(a.session, &(zab_op){__VA_ARGS__}, NULL, NULL))

TEST(a_container_goes_within_a_minute_of_its_last_child)
{
    quietly(ZAB_CREATE, ZAB_CONTAINER, .path = "/box");
    quietly(ZAB_EXISTS, .path = "/box", WATCH(&a));
    solo_run(&solo, 200000);
    quietly(ZAB_CREATE, .path = "/box/child");
    solo_run(&solo, 200000);
    solo_expect(&solo, "");
    quietly(ZAB_DELETE, .path = "/box/child");
    solo_run(&solo, 2000);
    solo_expect(&solo, "");
    solo_run(&solo, 58000);
    solo_expect(&solo, "a:deleted(/box)");
}

TEST(a_ttl_runs_from_the_last_write_and_waits_for_children)
{
    quietly(ZAB_CREATE, .path = "/t", .ttl_ms = 5000);
    solo_run(&solo, 4000);
    quietly(ZAB_SET_DATA, .path = "/t");
    quietly(ZAB_EXISTS, .path = "/t", WATCH(&a));
    solo_run(&solo, 5000);
    quietly(ZAB_CREATE, .path = "/t/child");
    solo_run(&solo, 20000);
    solo_expect(&solo, "");
    quietly(ZAB_DELETE, .path = "/t/child");
    solo_run(&solo, 1001);
    solo_expect(&solo, "a:deleted(/t)");
}

TEST(a_write_that_is_logged_before_the_reaping_saves_the_znode)
{
    quietly(ZAB_CREATE, .path = "/t", .ttl_ms = 500);
    solo_run(&solo, 400);
    solo.stalled = true;
    quietly(ZAB_CREATE, .path = "/t/child");
    solo_run(&solo, 1200);
    solo.stalled = false;
    solo_run(&solo, 0);
    ask(&a, ZAB_COUNT_BELOW, .path = "/t");
    solo_expect(&solo, "a=ok 1");
}

TEST(thousands_that_are_due_together_all_go)
{
    for (int i = 0; i < 5000; i++) {
        quietly(ZAB_CREATE, ZAB_SEQUENTIAL, "/t", .ttl_ms = 100);
    }
    solo_run(&solo, 1200);
    ask(&a, ZAB_COUNT_BELOW, .path = "/");
    solo_expect(&solo, "a=ok 3");
}

TEST(conflicting_requests_are_refused)
{
    const zab_op watched = {ZAB_GET_DATA, .path = "/", WATCH(&a)};
    const zab_op refused[] = {
        {ZAB_CREATE, ZAB_EPHEMERAL | ZAB_CONTAINER, .path = "/x"},
        {ZAB_CREATE, ZAB_EPHEMERAL, "/x", .ttl_ms = ZAB_DELAY_MAX_MS + 1},
        {ZAB_CREATE, .path = "/x", .ttl_ms = ZAB_TTL_MAX_MS + 1},
        {ZAB_SET_DATA, .path = "/x", .ttl_ms = 1},
        {ZAB_ADD_WATCH, .path = "/x", .ttl_ms = 1, WATCH(&a)},
        {ZAB_MULTI_READ, .ops = &watched, .op_count = 1},
        {ZAB_MULTI_READ, .ops = &(zab_op){ZAB_DELETE, .path = "/x"}, .op_count = 1},
    };
    for (size_t i = 0; i < sizeof refused / sizeof refused[0]; i++) {
        assert_error(zab_submit(a.session, &refused[i], NULL, NULL), ZAB_EINVAL);
    }
}

TEST(a_hard_quota_refuses_and_a_soft_one_warns)
{
    quietly(ZAB_CREATE, .path = "/q", VALUE("12"));
    quietly(ZAB_CREATE, .path = QUOTA);
    quietly(ZAB_CREATE, .path = QUOTA "/zookeeper_limits",
            VALUE("count=1,bytes=-1=;byteHardLimit=5"));
    quietly(ZAB_CREATE, .path = QUOTA "/zookeeper_stats");
    solo_submit(&a, ZAB_CREATE, .path = "/q/a", VALUE("345"));
    solo_expect(&solo, "a=ok(/q/a)");
    ck_assert_int_eq(warnings, 1);
    solo_submit(&a, ZAB_CREATE, .path = "/q/a/b", VALUE("6"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/q", VALUE("123"));
    solo_submit(&a, ZAB_CREATE, .path = "/queue", VALUE("outside"));
    solo_submit(&a, ZAB_GET_DATA, .path = QUOTA "/zookeeper_stats");
    solo_expect(&solo, "a=ZAB_EQUOTA a=ZAB_EQUOTA a=ok(/queue) a=ok(count=2,bytes=5)");

    const zab_op shrink_and_delete[] = {{ZAB_SET_DATA, .path = "/q/a", VALUE("3")},
                                        {ZAB_DELETE, .path = "/q/a"}};
    quietly(ZAB_MULTI, .ops = shrink_and_delete, .op_count = 2);
    solo_submit(&a, ZAB_GET_DATA, .path = QUOTA "/zookeeper_stats");
    solo_expect(&solo, "a=ok(count=1,bytes=2)");
}

TEST(the_parts_of_a_multi_read_fail_by_themselves)
{
    const zab_op reads[] = {{ZAB_GET_CHILDREN, .path = "/zookeeper"},
                            {ZAB_GET_DATA, .path = "/missing"},
                            {ZAB_GET_DATA, .path = "/zookeeper/config"},
                            {ZAB_GET_CHILDREN, .path = "/"}};
    ask(&a, ZAB_MULTI_READ, .ops = reads, .op_count = 4);
    solo_expect(&solo, "a=ok a=ok(2) config quota a=ZAB_ENONODE a=ok() a=ok(1) zookeeper");
}

TEST(the_results_of_a_multi_read_are_limited)
{
    static const char large[ZAB_DATA_MAX];
    zab_op reads[ZAB_RESULTS_MAX / ZAB_DATA_MAX + 1];
    for (size_t i = 0; i < sizeof reads / sizeof reads[0]; i++) {
        reads[i] = (zab_op){ZAB_GET_DATA, .path = "/large"};
    }
    quietly(ZAB_CREATE, 0, "/large", large, .size = sizeof large);
    solo_submit(&a, ZAB_MULTI_READ, .ops = reads, .op_count = sizeof reads / sizeof reads[0]);
    solo_submit(&a, ZAB_MULTI_READ, .ops = reads, .op_count = sizeof reads / sizeof reads[0] - 1);
    solo_expect(&solo, "a=ZAB_ETOOBIG a=ok");
}

TEST(a_session_lists_its_own_ephemerals_by_prefix)
{
    solo_connect(&solo, &b, "b");
    quietly(ZAB_CREATE, ZAB_EPHEMERAL, .path = "/two");
    quietly(ZAB_CREATE, ZAB_EPHEMERAL, .path = "/one");
    quietly(ZAB_CREATE, ZAB_EPHEMERAL, .path = "/twelve");
    ask(&a, ZAB_GET_EPHEMERALS, .path = "/tw");
    ask(&a, .type = ZAB_GET_EPHEMERALS);
    solo_expect(&solo, "a=ok /two /twelve a=ok /two /one /twelve");
    ask(&b, .type = ZAB_GET_EPHEMERALS);
    solo_expect(&solo, "b=ok");
}

TEST(watches_are_checked_and_removed_by_kind)
{
    quietly(ZAB_GET_DATA, .path = "/", WATCH(&a));
    quietly(ZAB_GET_CHILDREN, .path = "/", WATCH(&a));
    solo_submit(&a, ZAB_CHECK_WATCH, ZAB_PERSISTENT, "/", WATCH(&a));
    solo_submit(&a, ZAB_REMOVE_WATCH, ZAB_ON_DATA, "/", WATCH(&a));
    solo_submit(&a, ZAB_CHECK_WATCH, ZAB_ON_DATA, "/", WATCH(&a));
    solo_submit(&a, ZAB_CHECK_WATCH, .path = "/", WATCH(&a));
    quietly(ZAB_SET_DATA, .path = "/");
    quietly(ZAB_CREATE, .path = "/child");
    solo_expect(&solo, "a=ZAB_ENOWATCH a=ok a=ZAB_ENOWATCH a=ok a:children(/)");
}

TEST(a_host_scheme_proves_ids_that_acls_can_name)
{
    solo_connect(&solo, &b, "b");
    solo_submit(&a, ZAB_AUTH, .path = "token", VALUE("forged ops:1"));
    solo_submit(&a, ZAB_AUTH, .path = "token", VALUE("signed "));
    solo_submit(&a, ZAB_AUTH, .path = "token", VALUE("signed ops:1"));
    solo_submit(&a, ZAB_CREATE, .path = "/x", .acl = &(zab_acl){ZAB_MAY_ALL, "auth", ""},
                .acl_count = 1);
    solo_submit(&a, ZAB_CREATE, .path = "/y", .acl = &(zab_acl){ZAB_MAY_ALL, "other", "ops:1"},
                .acl_count = 1);
    ask(&a, ZAB_GET_ACL, .path = "/x");
    solo_expect(&solo,
                "a=ZAB_EAUTHFAILED a=ZAB_EAUTHFAILED a=ok a=ok(/x) a=ZAB_EBADACL a=ok token:ops:1");

    solo_submit(&b, ZAB_AUTH, .path = "token", VALUE("signed guest"));
    solo_submit(&b, ZAB_SET_DATA, .path = "/x");
    solo_expect(&solo, "b=ok b=ZAB_ENOAUTH");
    quietly(ZAB_SET_ACL, .path = "/x", .acl = &(zab_acl){ZAB_MAY_WRITE, "token", "guest"},
            .acl_count = 1);
    solo_run(&solo, 0);
    solo_submit(&b, ZAB_SET_DATA, .path = "/x");
    solo_expect(&solo, "b=ok");
}

TEST(only_the_super_users_password_passes_every_acl)
{
    quietly(ZAB_CREATE, .path = "/x", .acl = &(zab_acl){ZAB_MAY_READ, "ip", "10.0.0.1"},
            .acl_count = 1);
    solo_submit(&a, ZAB_AUTH, .path = "super");
    quietly(ZAB_AUTH, .path = "digest", VALUE("super:guess"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/x");
    quietly(ZAB_AUTH, .path = "digest", VALUE("super:test"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/x");
    ask(&a, .type = ZAB_WHO_AM_I);
    solo_expect(&solo,
                "a=ZAB_EAUTHFAILED a=ZAB_ENOAUTH a=ok a=ok digest:super digest:super super:");
}

TEST(bad_tree_options_are_refused)
{
    const zab_tree_options *bad[] = {
        &(zab_tree_options){sizeof options, .super_digest = "super:test"},
        &(zab_tree_options){sizeof options, .scheme_count = 1},
        &(zab_tree_options){sizeof options,
                            .schemes = &(zab_scheme){"digest", .authenticate = check_token}, 1},
        &(zab_tree_options){sizeof options,
                            .schemes = &(zab_scheme){"a:b", .authenticate = check_token}, 1},
        &(zab_tree_options){sizeof options, .schemes = &(zab_scheme){.name = "token"}, 1},
    };
    close_solo();
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        assert_error(try_open(bad[i]), ZAB_EINVAL);
        ck_assert_int_eq(solo.heap.live, 0);
    }
}

static void open_reader(const zab_client *client)
{
    b = (solo_user){&solo, .name = "b"};
    zab_session_options reader = {sizeof reader, SOLO_TIMEOUT_MS,  solo_on_event, &b,
                                  client,        .read_only = true};
    assert_ok(zab_tree_open_session(solo.tree, &reader, &b.session));
}

TEST(a_read_only_session_needs_no_commit_and_makes_none)
{
    quietly(ZAB_CREATE, .path = "/x", VALUE("1"));
    solo_run(&solo, 0);
    solo.stalled = true;
    quietly(ZAB_SET_DATA, .path = "/x", VALUE("2"));
    open_reader(NULL);
    solo_submit(&b, ZAB_DELETE, .path = "/x");
    solo_submit(&b, .type = ZAB_SYNC);
    solo_submit(&b, ZAB_GET_DATA, .path = "/x", WATCH(&b));
    solo_expect(&solo, "b:connected b=ZAB_EREADONLY b=ZAB_EREADONLY b=ok(1)");
    solo_run(&solo, SOLO_TIMEOUT_MS);
    solo_expect(&solo, "a:in-doubt");
    solo.stalled = false;
    solo_run(&solo, 0);
    ck_assert_ptr_nonnull(strstr(solo.trace, "b:changed(/x)"));
    zab_session_info info;
    zab_session_get_info(b.session, &info);
    ck_assert_uint_eq(info.held_until_us, 0);
}

TEST_EACH(a_client_reads_alone_only_with_its_password_no_ephemeral_and_no_later_zxid, 0, 4)
{
    zab_session_info info;
    zab_session_get_info(a.session, &info);
    zab_client client = {.id = info.id, .last_zxid = _i == 1 ? UINT64_MAX : 0};
    memcpy(client.password, info.password, sizeof client.password);
    client.password[0] ^= _i == 2;
    quietly(ZAB_CREATE, _i == 3 ? ZAB_EPHEMERAL : 0, .path = "/x");
    solo_run(&solo, 0);
    open_reader(&client);
    solo_expect(&solo, _i == 0 ? "b:connected" : "b:in-doubt");
}

static bool note_item(void *arg, const zab_listed *item)
{
    zab_session_info info;
    memcpy(&info, arg, sizeof info);
    solo_note(&solo, "%s%.*s", item->session == info.id ? "a" : "b", (int)item->path.size,
              item->path.size > 0 ? (const char *)item->path.data : "");
    return item->path.size != strlen("/stop");
}

TEST(a_tree_counts_and_lists_what_it_has)
{
    solo_connect(&solo, &b, "b");
    quietly(ZAB_CREATE, ZAB_EPHEMERAL, "/e", VALUE("123"));
    quietly(ZAB_GET_DATA, .path = "/e", WATCH(&a));
    quietly(ZAB_GET_CHILDREN, .path = "/e", WATCH(&a));
    quietly(ZAB_EXISTS, .path = "/stop", WATCH(&a));
    quietly(ZAB_EXISTS, .path = "/unlisted", WATCH(&a));
    solo_run(&solo, 0);
    zab_session_info info;
    zab_session_get_info(a.session, &info);
    for (zab_list_subject subject = 0; subject <= ZAB_LIST_WATCHES; subject++) {
        assert_ok(zab_tree_list(solo.tree, subject, note_item, &info));
    }
    solo_expect(&solo, "a b a/e a/e a/stop");
    zab_tree_counts counts;
    zab_tree_count(solo.tree, &counts);
    ck_assert(counts.znodes == 5 && counts.ephemerals == 1 && counts.watches == 4);
    ck_assert_uint_eq(counts.bytes, 44 + strlen("/e123"));
}

TEST(a_drain_ends_only_the_sessions_of_the_host)
{
    assert_ok(solo_start(&solo, &b, "b", &(zab_client){0}));
    solo_submit(&a, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e");
    solo.stalled = true;
    ck_assert(!zab_tree_drain(solo.tree));
    solo_run(&solo, 100);
    ck_assert(!zab_tree_drain(solo.tree));
    solo.stalled = false;
    solo_run(&solo, 0);
    ck_assert(zab_tree_drain(solo.tree));
    ck_assert(strstr(solo.trace, "a=ok(/e)") != NULL && strstr(solo.trace, "a:closed") != NULL);
    solo.trace[0] = '\0';
    solo_submit(&b, ZAB_EXISTS, .path = "/e");
    solo_expect(&solo, "b=ZAB_ENONODE");
    assert_error(zab_submit(a.session, &(zab_op){.type = ZAB_PING}, NULL, NULL), ZAB_ECLOSED);
    assert_error(solo_start(&solo, &a, "a", NULL), ZAB_ECLOSED);
}

TEST_FIXTURE(open_solo, close_solo)
