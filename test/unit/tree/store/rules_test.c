/* ZooKeeper's rules for paths, Stats, ACLs and multis, one case at a time. */
#include "test/unit/tree/store/fixture.h"

#include "tree/store/parts.h"

#include "tree/store/identity.h"
#include "tree/store/parts.h"
#include "zab/base/sha1.h"
#include <stdio.h>

#include <stdio.h>

#define expect(error, ...) assert_error(fixture_do(&fixture, __VA_ARGS__), error)
#define ACL(...)                                                                                   \
    .acl = (zab_acl[]){__VA_ARGS__}, .acl_count = sizeof((zab_acl[]){__VA_ARGS__}) / sizeof(zab_acl)

static store_fixture fixture;

static void open_fixture(void)
{
    fixture_open(&fixture);
}

static void close_fixture(void)
{
    fixture_close(&fixture);
}

static zab_stat stat_of(const char *path)
{
    expect(ZAB_OK, ZAB_EXISTS, .path = path);
    return fixture.result.stat;
}

static void become(const char *address, const char *credential)
{
    fixture.identities.size = fixture.output.size = 0;
    assert_ok(zab_identities_start(&fixture.identities, address));
    if (credential != NULL) {
        assert_ok(zab_put_digest_id(&fixture.output, ZAB_DIGEST_SHA1, zab_text(credential)));
        assert_ok(
            zab_identities_add(&fixture.identities,
                               (zab_identity){ZAB_SCHEME_DIGEST, zab_buf_bytes(&fixture.output)}));
    }
}

TEST(the_built_in_znodes_are_there_and_stay)
{
    ck_assert_int_eq(stat_of("/").cversion, -1);
    ck_assert_int_eq(stat_of("").child_count, 1);
    ck_assert_int_eq(stat_of("/zookeeper").cversion, -2);
    ck_assert_int_eq(stat_of("/zookeeper/config").aversion, -1);
    expect(ZAB_ENOAUTH, ZAB_SET_DATA, .path = "/zookeeper/config");
    for (size_t i = 0; i < ZAB_BUILT_IN_COUNT; i++) {
        expect(ZAB_EINVAL, ZAB_DELETE, .path = zab_built_in_paths[i]);
        expect(ZAB_EEXISTS, ZAB_CREATE, .path = zab_built_in_paths[i]);
    }
}

TEST(paths_follow_zookeepers_rules)
{
    static const char *const good[] = {"/a",        "/a/...",        "/.a",
                                       "/\xc2\xa0", "/\xed\x9f\xbf", "/\xef\xa4\x80"};
    static const char *const bad[] = {"",
                                      "a",
                                      "/a/",
                                      "//a",
                                      "/.",
                                      "/a/..",
                                      "/\x1f",
                                      "/\x7f",
                                      "/\xc2\x9f",
                                      "/\xc0\xaf",
                                      "/\xe2\x82",
                                      "/\xed\xa0\x80",
                                      "/\xef\xa3\xbf",
                                      "/\xef\xbf\xb0",
                                      "/\xf0\x9f\x98\x80"};
    for (size_t i = 0; i < ZAB_COUNT_OF(good); i++) {
        expect(ZAB_OK, ZAB_CREATE, .path = good[i]);
    }
    for (size_t i = 0; i < ZAB_COUNT_OF(bad); i++) {
        expect(ZAB_EINVAL, ZAB_CREATE, .path = bad[i]);
        expect(ZAB_EINVAL, ZAB_SET_DATA, .path = bad[i]);
        expect(i == 0 ? ZAB_OK : ZAB_ENONODE, ZAB_GET_DATA, .path = bad[i]);
        expect(i < 2 ? ZAB_EINVAL : ZAB_ENONODE, ZAB_DELETE, .path = bad[i]);
    }
    expect(ZAB_ENONODE, ZAB_CREATE, .path = "/missing/");
    expect(ZAB_OK, ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/a/");
    ck_assert_str_eq(fixture.result.path, "/a/0000000001");
}

TEST(depth_is_limited)
{
    static char path[2 * ZAB_DEPTH_MAX + 3];
    for (size_t depth = 1; depth <= ZAB_DEPTH_MAX + 1; depth++) {
        memcpy(path + 2 * depth - 2, "/d", sizeof "/d");
        expect(depth <= ZAB_DEPTH_MAX ? ZAB_OK : ZAB_ETOOBIG, ZAB_CREATE, .path = path);
    }
}

TEST(a_stat_counts_as_zookeepers_does)
{
    expect(ZAB_OK, ZAB_CREATE, .path = "/p");
    zab_stat parent = fixture.result.stat;
    expect(ZAB_OK, ZAB_CREATE, ZAB_EPHEMERAL, "/p/c", "abc", .size = 3);
    zab_stat child = fixture.result.stat;
    ck_assert(child.data_size == 3 && child.owner == fixture.session && child.pzxid == child.czxid);
    expect(ZAB_EEPHEMERAL, ZAB_CREATE, .path = "/p/c/x");
    expect(ZAB_OK, ZAB_SET_DATA, ZAB_IF_VERSION, .path = "/p/c", .version = 0);
    zab_stat set = fixture.result.stat;
    ck_assert(set.version == 1 && set.data_size == 0 && set.mtime_ms > child.ctime_ms);
    ck_assert(stat_of("/p").cversion == 1 && stat_of("/p").pzxid == child.czxid);
    expect(ZAB_EBADVERSION, ZAB_DELETE, ZAB_IF_VERSION, .path = "/p", .version = 1);
    expect(ZAB_ENOTEMPTY, ZAB_DELETE, .path = "/p");
    expect(ZAB_OK, ZAB_DELETE, ZAB_IF_VERSION, .path = "/p/c", .version = -1);
    ck_assert(stat_of("/p").cversion == 2 && stat_of("/p").pzxid == fixture.store.zxid);
    expect(ZAB_OK, ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/p/s");
    ck_assert_str_eq(fixture.result.path, "/p/s0000000001");
    ck_assert(stat_of("/p").cversion == 3 && stat_of("/p").mtime_ms == parent.mtime_ms);
}

TEST(counters_end_safely)
{
    zab_znode *root = fixture.store.root;
    root->version = -2;
    expect(ZAB_OK, ZAB_SET_DATA, .path = "/");
    ck_assert_int_eq(fixture.result.stat.version, 0);
    root->version = INT32_MAX;
    expect(ZAB_OK, ZAB_SET_DATA, .path = "/");
    ck_assert_int_eq(fixture.result.stat.version, INT32_MIN);
    root->children->created = 9999999999;
    expect(ZAB_OK, ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/s");
    ck_assert_str_eq(fixture.result.path, "/s9999999999");
    expect(ZAB_ETOOBIG, ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/s");
    expect(ZAB_OK, ZAB_CREATE, .path = "/plain");
}

TEST(malformed_acls_are_refused_before_the_parent_is_sought)
{
    static const zab_acl bad[] = {{1, "world", "all"},     {1, "sasl", "user"},   {1, NULL, NULL},
                                  {1, "digest", "user"},   {1, "digest", "u:"},   {1, "auth", ""},
                                  {1, "digest", "a:b:c"},  {1, "ip", "1.2.3"},    {1, "ip", "::/"},
                                  {1, "ip", "1.2.3.4/33"}, {1, "ip", "1.2.3.4/x"}};
    for (size_t i = 0; i < ZAB_COUNT_OF(bad); i++) {
        expect(ZAB_EBADACL, ZAB_CREATE, .path = "/no/x", .acl = &bad[i], .acl_count = 1);
    }
    expect(ZAB_EBADACL, ZAB_CREATE, .path = "/no/x", .acl = bad);
    expect(ZAB_EBADACL, ZAB_SET_ACL, .path = "/no");
}

TEST(digest_ids_are_expanded_deduplicated_and_masked)
{
    static const char id[] = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";
    become(NULL, "super:test");
    expect(ZAB_OK, ZAB_CREATE, .path = "/x",
           ACL({ZAB_MAY_ALL, "auth", NULL}, {ZAB_MAY_READ, "world", "anyone"},
               {ZAB_MAY_ALL, "digest", id}));
    expect(ZAB_OK, ZAB_GET_ACL, .path = "/x");
    ck_assert_uint_eq(fixture.result.acl_count, 2);
    ck_assert_str_eq(fixture.result.acl[0].scheme, "digest");
    ck_assert_str_eq(fixture.result.acl[0].id, id);
    expect(ZAB_OK, ZAB_CREATE, .path = "/x/c");
    become(NULL, "super:wrong");
    expect(ZAB_OK, ZAB_GET_ACL, .path = "/x");
    ck_assert_str_eq(fixture.result.acl[0].id, "super:x");
    ck_assert_str_eq(fixture.result.acl[1].id, "anyone");
    expect(ZAB_ENOAUTH, ZAB_CREATE, .path = "/x/c");
    expect(ZAB_ENOAUTH, ZAB_DELETE, .path = "/x/missing");
    expect(ZAB_ENOAUTH, ZAB_SET_DATA, ZAB_IF_VERSION, .path = "/x", .version = 9);
    expect(ZAB_ENOAUTH, ZAB_SET_ACL, .path = "/x", ACL({ZAB_MAY_ALL, "world", "anyone"}));
    expect(ZAB_OK, ZAB_SET_DATA, .path = "/x/c");
    expect(ZAB_EBADVERSION, ZAB_SET_ACL, ZAB_IF_VERSION, "/x/c", ACL({0, "ip", "::1"}),
           .version = 1);
    expect(ZAB_OK, ZAB_SET_ACL, ZAB_IF_VERSION, "/x/c", ACL({0, "ip", "::1"}), .version = 0);
    ck_assert_int_eq(fixture.result.stat.aversion, 1);
    expect(ZAB_ENOAUTH, ZAB_GET_ACL, .path = "/x/c");
}

TEST(ip_entries_match_by_prefix)
{
    static const struct {
        const char *address;
        int error;
    } cases[] = {{"10.1.127.9", ZAB_OK},      {"10.1.128.9", ZAB_ENOAUTH}, {"fe80::1%lo", ZAB_OK},
                 {"::ffff:10.1.0.1", ZAB_OK}, {"fe80::2", ZAB_ENOAUTH},    {NULL, ZAB_ENOAUTH}};
    expect(ZAB_OK, ZAB_CREATE, .path = "/x",
           ACL({ZAB_MAY_READ, "ip", "10.1.2.3/17"}, {ZAB_MAY_READ, "ip", "fe80::1"}));
    for (size_t i = 0; i < ZAB_COUNT_OF(cases); i++) {
        become(cases[i].address, NULL);
        expect(cases[i].error, ZAB_GET_DATA, .path = "/x");
    }
}

TEST(credentials_and_their_expansion_are_limited)
{
    enum { CREATES = 200 };
    static char id[ZAB_USER_MAX + 2];
    memset(id, 'u', ZAB_USER_MAX + 1);
    assert_error(zab_put_digest_id(&fixture.output, ZAB_DIGEST_SHA1, zab_text(id)), ZAB_ETOOBIG);
    for (int i = 0; i <= ZAB_IDENTITIES_MAX; i++) {
        (void)snprintf(id + ZAB_USER_MAX - 16, 16, ":%d", i);
        assert_error(zab_identities_add(&fixture.identities,
                                        (zab_identity){ZAB_SCHEME_DIGEST, zab_text(id)}),
                     i < ZAB_IDENTITIES_MAX ? ZAB_OK : ZAB_ETOOBIG);
    }
    zab_op ops[CREATES];
    const zab_acl own = {ZAB_MAY_ALL, "auth", ""};
    for (size_t i = 0; i < CREATES; i++) {
        ops[i] = (zab_op){ZAB_CREATE, ZAB_SEQUENTIAL, "/s", .acl = &own, .acl_count = 1};
    }
    expect(ZAB_ETOOBIG, ZAB_MULTI, .ops = ops, .op_count = CREATES);
    expect(ZAB_OK, ZAB_MULTI, .ops = ops, .op_count = 10);
}

TEST(a_multi_reports_each_operation)
{
    const zab_op ops[] = {{ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/s"},
                          {ZAB_CREATE, .path = "/t"},
                          {ZAB_SET_DATA, 0, "/t", "ab", .size = 2},
                          {ZAB_CHECK, .path = "/missing"},
                          {ZAB_DELETE, .path = "/t"}};
    expect(ZAB_ENONODE, ZAB_MULTI, .ops = ops, .op_count = 5);
    const zab_result *results = fixture.result.results;
    ck_assert(results[0].error == ZAB_OK && results[0].path == NULL && fixture.events == 0);
    ck_assert(results[3].error == ZAB_ENONODE && results[4].error == ZAB_ESKIPPED);
    expect(ZAB_OK, ZAB_MULTI, .ops = ops, .op_count = 3);
    results = fixture.result.results;
    ck_assert_str_eq(results[0].path, "/s0000000000");
    ck_assert_str_eq(results[1].path, "/t");
    ck_assert(results[1].stat.data_size == 0 && results[2].stat.data_size == 2);
    expect(ZAB_OK, ZAB_MULTI, .op_count = 0);
}

TEST_EACH(a_withheld_usage_still_counts_towards_the_results_of_version_1, 0, 2)
{
    enum { PART_BYTES = 1 << 19, PARTS = ZAB_RESULTS_MAX / PART_BYTES };
    static const char part[PART_BYTES];
    static const char usage[] = "/zookeeper/quota/p/zookeeper_stats";
    expect(ZAB_OK, ZAB_CREATE, .path = "/p", ACL({ZAB_MAY_WRITE, "world", "anyone"}));
    expect(ZAB_OK, ZAB_CREATE, .path = "/zookeeper/quota/p");
    expect(ZAB_OK, ZAB_CREATE, .path = usage);
    expect(ZAB_OK, ZAB_CREATE, .path = "/part", .data = part, .size = sizeof part);
    zab_change reads[PARTS + 1];
    for (size_t i = 0; i <= PARTS; i++) {
        reads[i] = (zab_change){ZAB_GET_DATA, .path = zab_text(i < PARTS ? "/part" : usage)};
    }
    zab_request multi = {.kind = ZAB_REQUEST_WRITE,
                         .session = fixture.session,
                         .fence = fixture.fence,
                         .identities = zab_buf_bytes(&fixture.identities),
                         .multi = true,
                         .changes = reads,
                         .change_count = PARTS + 1,
                         .limit_bytes = UINT64_MAX,
                         .is_version_1 = _i == 1};
    assert_ok(zab_store_apply(&fixture.store, fixture.store.zxid + 1, &multi, &fixture.result));
    assert_error(fixture.result.error, multi.is_version_1 ? ZAB_ETOOBIG : ZAB_OK);
}

TEST(a_fence_keeps_out_the_earlier_holder)
{
    zab_request stale_close = {ZAB_REQUEST_CLOSE, fixture.session, .fence = fixture.fence};
    expect(ZAB_OK, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e");
    assert_ok(fixture_request(&fixture, (zab_request){ZAB_REQUEST_ATTACH, fixture.session,
                                                      .terms = {.owner = 9, .timeout_ms = 100}}));
    const zab_terms *terms = &zab_store_session(&fixture.store, fixture.session)->terms;
    ck_assert_uint_eq(terms->owner, 9);
    ck_assert_uint_eq(terms->timeout_ms, 1000); /* a move never shortens it */
    assert_error(fixture_request(&fixture, stale_close), ZAB_EMOVED);
    stale_close.fence = fixture.fence;
    assert_ok(fixture_request(&fixture, stale_close));
    ck_assert_uint_eq(stat_of("/").pzxid, fixture.store.zxid);
    expect(ZAB_EEXPIRED, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e");
    expect(ZAB_ENONODE, ZAB_EXISTS, .path = "/e");
}

TEST(sha1_gives_the_standards_examples)
{
    uint8_t digest[ZAB_SHA1_SIZE];
    zab_sha1(zab_text("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"), digest);
    ck_assert_uint_eq(zab_load_u64(digest), 0x84983e441c3bd26e);
    static char million[1000000];
    memset(million, 'a', sizeof million);
    zab_sha1((zab_bytes){million, sizeof million}, digest);
    ck_assert_uint_eq(zab_load_u64(digest), 0x34aa973cd4c4daa4);
}

TEST(a_long_acl_gives_each_id_and_network_all_of_its_entries_and_no_more)
{
    enum { USERS = 450 };
    static char ids[USERS][16];
    static zab_acl acl[2 * USERS + 3] = {{ZAB_MAY_CREATE, "ip", "10.1.2.0/23"},
                                         {ZAB_MAY_DELETE, "ip", "10.1.2.0/24"},
                                         {ZAB_MAY_ADMIN, "ip", "a01:300::/24"}};
    for (size_t i = 0; i < USERS; i++) {
        (void)snprintf(ids[i], sizeof ids[i], "u%zu:x", i);
        acl[3 + i] = (zab_acl){ZAB_MAY_READ, "digest", ids[i]};
        acl[3 + USERS + i] = (zab_acl){i % 2 == 0 ? ZAB_MAY_WRITE : 0, "digest", ids[i]};
    }
    assert_ok(fixture_do(&fixture, ZAB_CREATE, .path = "/long", .acl = acl,
                         .acl_count = ZAB_COUNT_OF(acl)));
    const zab_shared_acl *shared = zab_store_find(&fixture.store, zab_text("/long"))->acl;
    ck_assert(shared->grant_count == USERS && shared->network_count == 3);
    for (size_t i = 0; i <= USERS; i++) {
        fixture.identities.size = 0;
        assert_ok(zab_identities_start(&fixture.identities, "10.1.3.7"));
        zab_identity who = {ZAB_SCHEME_DIGEST, zab_text(i < USERS ? ids[i] : "stranger:x")};
        assert_ok(zab_identities_add(&fixture.identities, who));
        uint32_t rights = 0;
        for (uint32_t right = 1; right <= ZAB_MAY_ADMIN; right *= 2) {
            rights |= zab_acl_allows(shared, zab_buf_bytes(&fixture.identities), right) ? right : 0;
        }
        uint32_t own = i % 2 == 0 ? ZAB_MAY_READ | ZAB_MAY_WRITE : ZAB_MAY_READ;
        ck_assert_uint_eq(rights, ZAB_MAY_CREATE | (i < USERS ? own : 0));
    }
}

TEST_FIXTURE(open_fixture, close_fixture)
