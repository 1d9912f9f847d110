/* A session's ephemerals have one order, whatever a replica's past. */
#include "test/unit/tree/store/fixture.h"

#include <stdio.h>
#include <string.h>

static store_desk desks[2]; /* the second loads a snapshot of the first */
static zab_buf deleted;

static void note_deletion(void *arg, zab_event_type type, const zab_znode *node,
                          const zab_stat *stat, zab_bytes value)
{
    (void)arg, (void)stat, (void)value;
    ck_assert_int_eq(type, ZAB_EVENT_DELETED);
    zab_put_path(&deleted, node);
    zab_put_u8(&deleted, ' ');
}

static void open_desks(void)
{
    desk_open(&desks[0]);
    desk_open(&desks[1]);
    deleted = (zab_buf){.env = &desks[0].plain_env};
}

static void close_desks(void)
{
    zab_buf_free(&deleted);
    desk_close(&desks[0]);
    desk_close(&desks[1]);
}

static void copy_store(void)
{
    for (bool first = true, last = false; !last; first = false) {
        assert_ok(desk_copy_piece(&desks[0], &desks[1], first, &last));
    }
}

static const char *end_session(store_desk *desk)
{
    deleted.size = 0;
    desk->store.observer.changed = note_deletion;
    assert_ok(desk_request(
        desk,
        (zab_request){.kind = ZAB_REQUEST_CLOSE, .session = desk->session, .fence = desk->fence}));
    zab_put_u8(&deleted, '\0');
    return (const char *)deleted.data;
}

static const char *list_ephemerals(store_desk *desk)
{
    deleted.size = 0;
    assert_ok(desk_do(desk, .type = ZAB_GET_EPHEMERALS));
    for (size_t i = 0; i < desk->result.child_count; i++) {
        zab_put_raw(&deleted, desk->result.children[i], strlen(desk->result.children[i]));
        zab_put_u8(&deleted, ' ');
    }
    zab_put_u8(&deleted, '\0');
    return (const char *)deleted.data;
}

START_TEST(they_go_oldest_first_and_those_of_a_multi_in_the_order_of_the_tree)
{
    zab_op together[] = {{ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e"},
                         {ZAB_CREATE, .path = "/d"},
                         {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/d/y"},
                         {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/c"},
                         {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/d/x"}};
    zab_op undone[] = {{ZAB_DELETE, .path = "/z"}, {ZAB_CHECK, .path = "/missing"}};
    assert_ok(desk_do(desks, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/z"));
    assert_ok(desk_do(desks, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/m"));
    assert_ok(desk_do(desks, ZAB_MULTI, .ops = together, .op_count = 5));
    assert_ok(desk_do(desks, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/a"));
    assert_error(desk_do(desks, ZAB_MULTI, .ops = undone, .op_count = 2), ZAB_ENONODE);
    copy_store();
    for (store_desk *desk = desks; desk < desks + 2; desk++) {
        const char *order = _i == 0 ? end_session(desk) : list_ephemerals(desk);
        ck_assert_str_eq(order, "/z /m /c /d/x /d/y /e /a ");
    }
}
END_TEST

START_TEST(many_in_no_order_of_names_go_oldest_first)
{
    enum { COUNT = 10007 };
    zab_buf made = {.env = &desks[0].plain_env};
    for (unsigned i = 0; i < COUNT; i++) {
        char path[16];
        (void)snprintf(path, sizeof path, "/%u", i * 7919 % COUNT);
        assert_ok(desk_do(desks, ZAB_CREATE, ZAB_EPHEMERAL, .path = path));
        zab_put_raw(&made, path, strlen(path));
        zab_put_u8(&made, ' ');
    }
    zab_put_u8(&made, '\0');
    copy_store();
    ck_assert(strcmp(end_session(&desks[1]), (const char *)made.data) == 0);
    zab_buf_free(&made);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, open_desks, close_desks);
    tcase_add_loop_test(tests, they_go_oldest_first_and_those_of_a_multi_in_the_order_of_the_tree,
                        0, 2);
    tcase_add_test(tests, many_in_no_order_of_names_go_oldest_first);
}
