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

TEST_FIXTURE(open_fixtures, close_fixtures)
