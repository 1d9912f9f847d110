/* A session's ephemerals have one order, whatever a replica's past. */
#include "test/unit/tree/store/fixture.h"

#include <stdio.h>
#include <string.h>

static store_fixture fixtures[2]; /* the second loads a snapshot of the first */
static zab_buf deleted;

static void note_deletion(void *arg, zab_event_type type, const zab_znode *node,
                          const zab_stat *stat, zab_bytes value)
{
    (void)arg, (void)stat, (void)value;
    ck_assert_int_eq(type, ZAB_EVENT_DELETED);
    zab_put_path(&deleted, node);
    zab_put_u8(&deleted, ' ');
}

static void open_fixtures(void)
{
    fixture_open(&fixtures[0]);
    fixture_open(&fixtures[1]);
    deleted = (zab_buf){.env = &fixtures[0].plain_env};
}

static void close_fixtures(void)
{
    zab_buf_free(&deleted);
    fixture_close(&fixtures[0]);
    fixture_close(&fixtures[1]);
}

static void copy_store(void)
{
    for (bool first = true, last = false; !last; first = false) {
        assert_ok(fixture_copy_piece(&fixtures[0], &fixtures[1], first, &last));
    }
}

static const char *end_session(store_fixture *fixture)
{
    deleted.size = 0;
    fixture->store.observer.changed = note_deletion;
    assert_ok(fixture_request(fixture, (zab_request){.kind = ZAB_REQUEST_CLOSE,
                                                     .session = fixture->session,
                                                     .fence = fixture->fence}));
    while (fixture->store.remains_count > 0) {
        assert_ok(fixture_request(
            fixture, (zab_request){.kind = ZAB_REQUEST_CLEAR, .session = fixture->session}));
    }
    zab_put_u8(&deleted, '\0');
    return (const char *)deleted.data;
}

static const char *list_ephemerals(store_fixture *fixture)
{
    deleted.size = 0;
    assert_ok(fixture_do(fixture, .type = ZAB_GET_EPHEMERALS));
    for (size_t i = 0; i < fixture->result.child_count; i++) {
        zab_put_raw(&deleted, fixture->result.children[i], strlen(fixture->result.children[i]));
        zab_put_u8(&deleted, ' ');
    }
    zab_put_u8(&deleted, '\0');
    return (const char *)deleted.data;
}

TEST_EACH(they_go_oldest_first_and_those_of_a_multi_in_the_order_of_the_tree, 0, 2)
{
    zab_op together[] = {{ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e"},
                         {ZAB_CREATE, .path = "/d"},
                         {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/d/y"},
                         {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/c"},
                         {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/d/x"}};
    zab_op undone[] = {{ZAB_DELETE, .path = "/z"}, {ZAB_CHECK, .path = "/missing"}};
    assert_ok(fixture_do(fixtures, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/z"));
    assert_ok(fixture_do(fixtures, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/m"));
    assert_ok(fixture_do(fixtures, ZAB_MULTI, .ops = together, .op_count = 5));
    assert_ok(fixture_do(fixtures, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/a"));
    assert_error(fixture_do(fixtures, ZAB_MULTI, .ops = undone, .op_count = 2), ZAB_ENONODE);
    copy_store();
    for (store_fixture *fixture = fixtures; fixture < fixtures + 2; fixture++) {
        const char *order = _i == 0 ? end_session(fixture) : list_ephemerals(fixture);
        ck_assert_str_eq(order, "/z /m /c /d/x /d/y /e /a ");
    }
}

TEST(many_in_no_order_of_names_go_oldest_first)
{
    enum { COUNT = 10007 };
    zab_buf made = {.env = &fixtures[0].plain_env};
    for (unsigned i = 0; i < COUNT; i++) {
        char path[16];
        (void)snprintf(path, sizeof path, "/%u", i * 7919 % COUNT);
        assert_ok(fixture_do(fixtures, ZAB_CREATE, ZAB_EPHEMERAL, .path = path));
        zab_put_raw(&made, path, strlen(path));
        zab_put_u8(&made, ' ');
    }
    zab_put_u8(&made, '\0');
    copy_store();
    ck_assert(strcmp(end_session(&fixtures[1]), (const char *)made.data) == 0);
    zab_buf_free(&made);
}

/* The last has a lock delay. */
static void create_three_slices(void)
{
    for (unsigned i = 0; i <= 2 * ZAB_SLICE_EPHEMERALS; i++) {
        char path[16];
        (void)snprintf(path, sizeof path, "/%u", i);
        assert_ok(fixture_do(fixtures, ZAB_CREATE, ZAB_EPHEMERAL, .path = path,
                             .ttl_ms = i == 2 * ZAB_SLICE_EPHEMERALS ? 1000 : 0));
    }
    fixtures->events = 0;
}

TEST_EACH(many_go_in_slices_that_a_snapshot_may_fall_between, 0, 2)
{
    zab_request close = {.kind = ZAB_REQUEST_CLOSE,
                         .session = fixtures->session,
                         .fence = fixtures->fence,
                         .expired = _i == 1};
    zab_request clear = {.kind = ZAB_REQUEST_CLEAR, .session = fixtures->session};
    zab_request attach = {
        .kind = ZAB_REQUEST_ATTACH, .session = fixtures->session, .terms.timeout_ms = 1000};
    create_three_slices();
    assert_error(fixture_request(fixtures, clear), ZAB_EEXPIRED); /* a live session keeps all */
    assert_ok(fixture_request(fixtures, close));
    ck_assert_uint_eq(fixtures->events, ZAB_SLICE_EPHEMERALS);
    copy_store();
    for (store_fixture *fixture = fixtures; fixture < fixtures + 2; fixture++) {
        assert_error(fixture_request(fixture, attach), ZAB_EEXPIRED);
        assert_error(fixture_request(fixture, close), ZAB_EEXPIRED);
        assert_error(fixture_do(fixture, ZAB_CREATE, .path = "/late"), ZAB_EEXPIRED);
        assert_ok(fixture_request(fixture, clear));
        ck_assert_uint_eq(fixture->store.ephemeral_count, 1);
    }
    ck_assert_uint_eq(fixtures[0].store.digest, fixtures[1].store.digest);
    ck_assert_uint_eq(zab_store_footprint(&fixtures[0].store),
                      zab_store_footprint(&fixtures[1].store));
    zab_store *store = &fixtures[1].store;
    assert_ok(fixture_request(&fixtures[1], clear));
    ck_assert(store->remains_count == 0 && (store->lingering.root != NULL) == close.expired);
    uint64_t digest = store->digest;
    zab_store_sum_digest(store);
    ck_assert_uint_eq(store->digest, digest);
}

TEST(a_close_of_version_1_deletes_all_at_once)
{
    create_three_slices();
    fixtures->payload.size = 0;
    zab_put_request(&fixtures->payload, &(zab_request){.kind = ZAB_REQUEST_CLOSE,
                                                       .session = fixtures->session,
                                                       .fence = fixtures->fence});
    fixtures->payload.data[0] = 1;
    assert_ok(fixture_apply(fixtures, zab_buf_bytes(&fixtures->payload)));
    ck_assert(fixtures->store.ephemeral_count == 0 && fixtures->store.remains_count == 0);
}

TEST_FIXTURE(open_fixtures, close_fixtures)
