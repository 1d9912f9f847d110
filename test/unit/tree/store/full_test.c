/* Which writes a store refuses at its limit. */
#include "test/unit/tree/store/fixture.h"

static store_fixture fixture;
static char value[ZAB_DATA_MAX];
static const zab_acl wide[] = {{ZAB_MAY_ALL, "world", "anyone"}, {ZAB_MAY_READ, "ip", "::1"}};

#define expect(error, ...) assert_error(fixture_do(&fixture, __VA_ARGS__), error)

/* The tree is over its limit, as it is when a smaller voter has joined. */
static void set_up(void)
{
    strcpy(value, "a value that stays");
    fixture_open(&fixture);
    expect(ZAB_OK, ZAB_CREATE, 0, "/a", value, .size = 100);
    expect(ZAB_OK, ZAB_CREATE, 0, "/b", value, .size = 1000, .acl = wide, .acl_count = 2);
    fixture.limit_bytes = 1;
}

static void tear_down(void)
{
    fixture_close(&fixture);
}

TEST_FIXTURE(set_up, tear_down)

TEST(growth_is_refused_and_leaves_no_trace)
{
    uint64_t digest = zab_store_digest(&fixture.store);
    uint64_t footprint = zab_store_footprint(&fixture.store);
    size_t events = fixture.events;
    expect(ZAB_EFULL, ZAB_CREATE, .path = "/c");
    expect(ZAB_EFULL, ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, .path = "/a/");
    expect(ZAB_EFULL, ZAB_SET_DATA, 0, "/a", value + 1, .size = 101);
    expect(ZAB_EFULL, ZAB_SET_DATA, 0, "/b", value + 1, .size = 1001);
    expect(ZAB_EFULL, ZAB_SET_ACL, .path = "/a", .acl = wide, .acl_count = 2);
    expect(ZAB_EEXISTS, ZAB_CREATE, .path = "/a");
    ck_assert_uint_eq(zab_store_digest(&fixture.store), digest);
    ck_assert_uint_eq(zab_store_footprint(&fixture.store), footprint);
    ck_assert_uint_eq(fixture.events, events);
    for (size_t i = 0; i < 2; i++) {
        expect(ZAB_OK, ZAB_GET_DATA, .path = i == 0 ? "/a" : "/b");
        ck_assert_str_eq(fixture.result.data, value);
        ck_assert_int_eq(fixture.result.stat.version, 0);
    }
}

TEST(all_else_goes_on)
{
    expect(ZAB_OK, ZAB_SET_DATA, 0, "/a", value, .size = 100);
    expect(ZAB_OK, ZAB_SET_DATA, 0, "/b", value, .size = 999);
    expect(ZAB_OK, ZAB_SET_ACL, .path = "/b", .acl = wide, .acl_count = 1);
    assert_ok(fixture_start_session(&fixture));
    expect(ZAB_OK, ZAB_DELETE, .path = "/a");
}

TEST(a_multi_is_judged_by_its_net_effect)
{
    zab_op ops[] = {{ZAB_CHECK, .path = "/a"},
                    {ZAB_CREATE, 0, "/c", value, .size = 101},
                    {ZAB_DELETE, .path = "/a"}};
    expect(ZAB_EFULL, ZAB_MULTI, .ops = ops, .op_count = 3);
    assert_ok(fixture.result.results[0].error);
    assert_error(fixture.result.results[1].error, ZAB_EFULL);
    assert_error(fixture.result.results[2].error, ZAB_ESKIPPED);
    ops[1].size = 100;
    expect(ZAB_OK, ZAB_MULTI, .ops = ops, .op_count = 3);
}

TEST(the_limit_can_be_reached_and_the_refusal_lifts)
{
    fixture.limit_bytes = zab_store_footprint(&fixture.store) + 1;
    expect(ZAB_EFULL, ZAB_SET_DATA, 0, "/a", value, .size = 102);
    expect(ZAB_OK, ZAB_SET_DATA, 0, "/a", value, .size = 101);
    expect(ZAB_EFULL, ZAB_CREATE, .path = "/c");
    expect(ZAB_OK, ZAB_DELETE, .path = "/b");
    expect(ZAB_OK, ZAB_CREATE, .path = "/c");
}

TEST(a_write_of_version_1_is_never_refused)
{
    zab_buf *out = &fixture.payload;
    out->size = 0;
    zab_put_u8(out, 1);
    zab_put_u8(out, ZAB_REQUEST_WRITE);
    zab_put_u64(out, fixture.session);
    zab_put_u64(out, fixture.fence);
    zab_put_u64(out, 0); /* the time */
    zab_put_bytes(out, fixture.identities.data, fixture.identities.size);
    zab_put_u8(out, true);
    zab_put_op(out, &(zab_op){ZAB_CREATE, .path = "/c"}, NULL);
    assert_ok(fixture_apply(&fixture, zab_buf_bytes(out)));
}

TEST(the_reads_of_a_multi_copy_no_more_than_the_smallest_voter_can)
{
    const zab_op reads[] = {{ZAB_GET_DATA, .path = "/a"}, {ZAB_GET_DATA, .path = "/a"}};
    fixture.limit_bytes = UINT64_C(8) * ZAB_DATA_MAX;
    expect(ZAB_OK, ZAB_SET_DATA, 0, "/a", value, .size = sizeof value);
    expect(ZAB_OK, ZAB_MULTI, .ops = reads, .op_count = 2);
    fixture.limit_bytes--;
    expect(ZAB_ETOOBIG, ZAB_MULTI, .ops = reads, .op_count = 2);
    fixture.limit_bytes = 1;
    expect(ZAB_OK, ZAB_MULTI, .ops = reads, .op_count = 1);
}
