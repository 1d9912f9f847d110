/* No watch, history or figure shows what a plain read would refuse now. */
#include "test/unit/tree/replica/solo.h"

#include <inttypes.h>
#include <string.h>

#define VALUE(text) .data = (text), .size = sizeof(text) - 1
#define OPS(...)                                                                                   \
    .ops = (zab_op[]){__VA_ARGS__}, .op_count = sizeof((zab_op[]){__VA_ARGS__}) / sizeof(zab_op)
#define CLOSED .acl = closed, .acl_count = 2
#define OPEN .acl = &open_acl, .acl_count = 1
#define USAGE "/zookeeper/quota/p/zookeeper_stats"
#define change(...) write_as_owner(&(zab_op){__VA_ARGS__})
#define ask(user, ...)                                                                             \
    assert_ok(zab_submit((user)->session, &(zab_op){__VA_ARGS__}, describe, user))

static const zab_acl closed[] = {{ZAB_MAY_ALL, "auth", ""}, {ZAB_MAY_WRITE, "world", "anyone"}};
static const zab_acl open_acl = {ZAB_MAY_ALL, "world", "anyone"};

static tree_solo solo;
static solo_user owner;
static solo_user guest;

static void expect_success(void *arg, const zab_result *result)
{
    (void)arg;
    assert_ok(result->error);
}

static void write_as_owner(const zab_op *op)
{
    assert_ok(zab_submit(owner.session, op, expect_success, NULL));
    solo_run(&solo, 0);
}

static void open_solo(void)
{
    solo_open(&solo);
    solo_connect(&solo, &owner, "owner");
    solo_connect(&solo, &guest, "guest");
    change(ZAB_AUTH, .path = "digest", VALUE("ann:secret"));
}

static void close_solo(void)
{
    solo_close(&solo);
}

/* Reads "+/x=1" for a creation, with "~" for a change and "-" for a deletion. */
static void on_change(void *arg, const zab_event *event)
{
    static const char signs[] = " +-~";
    (void)arg;
    if (event->stat != NULL) {
        solo_note(&solo, "%c%s=%.*s%s", signs[event->type], event->path, (int)event->size,
                  event->data != NULL ? (const char *)event->data : "", event->more ? "," : "");
    }
}

static void describe(void *arg, const zab_result *result)
{
    solo_on_done(arg, result);
    if (result->type == ZAB_COUNT_BELOW) {
        solo_note(&solo, "%" PRIu64, result->descendant_count);
    } else if (result->type == ZAB_EXISTS) {
        solo_note(&solo, "%" PRIu32, result->stat.data_size);
    }
    for (size_t i = 0; i < result->result_count; i++) {
        describe(arg, &result->results[i]);
    }
}

static void replay(solo_user *user, const char *path, uint32_t flags, const zab_range *range)
{
    zab_op add = {ZAB_ADD_WATCH, ZAB_CONTINUOUS | flags, path, .watch = on_change,
                  .since = 1,    .range = range};
    assert_ok(zab_submit(user->session, &add, expect_success, NULL));
    assert_ok(zab_submit(user->session, &(zab_op){ZAB_REMOVE_WATCH, .watch = on_change},
                         expect_success, NULL));
}

#define expect_past(user, path, flags, expected)                                                   \
    do {                                                                                           \
        replay(user, path, flags, NULL);                                                           \
        solo_expect(&solo, expected);                                                              \
    } while (0)

TEST(the_past_needs_the_acl_of_its_time_and_the_present_one)
{
    change(ZAB_CREATE, .path = "/db", VALUE("1"));
    change(ZAB_SET_ACL, .path = "/db", CLOSED);
    change(ZAB_SET_DATA, .path = "/db", VALUE("2"));
    expect_past(&guest, "/db", 0, "");
    expect_past(&guest, "/", ZAB_RECURSIVE, "");
    expect_past(&owner, "/db", 0, "+/db=1 ~/db=2");
    change(ZAB_SET_ACL, .path = "/db", OPEN);
    expect_past(&guest, "/db", 0, "+/db=1");
}

TEST(deleting_a_closed_znode_or_making_it_again_does_not_open_its_past)
{
    change(ZAB_CREATE, .path = "/db", VALUE("1"));
    change(ZAB_SET_ACL, .path = "/db", CLOSED);
    change(ZAB_MULTI, OPS({ZAB_DELETE, .path = "/db"}, {ZAB_CREATE, .path = "/db", VALUE("2")}));
    expect_past(&guest, "/db", 0, "+/db=2");
    change(ZAB_DELETE, .path = "/db");
    expect_past(&guest, "/db", 0, "+/db=2 -/db=");
    change(ZAB_CREATE, .path = "/db", VALUE("2"), CLOSED);
    expect_past(&guest, "/db", 0, "");
    change(ZAB_DELETE, .path = "/db");
    expect_past(&guest, "/db", 0, "");
    expect_past(&owner, "/db", 0, "+/db=1 -/db=, +/db=2 -/db= +/db=2 -/db=");
}

TEST(past_names_below_a_closed_parent_stay_hidden)
{
    change(ZAB_MULTI, OPS({ZAB_CREATE, .path = "/o"}, {ZAB_CREATE, .path = "/p"},
                          {ZAB_CREATE, .path = "/p/a"}, {ZAB_CREATE, .path = "/p/a/b"}));
    change(ZAB_DELETE, .path = "/p/a/b");
    change(ZAB_SET_ACL, .path = "/p", CLOSED);
    replay(&guest, "/p", 0, &(zab_range){0});
    expect_past(&guest, "/", ZAB_RECURSIVE, "+/o=");
    /* ACLs are not inherited, so whoever knows this name may read it. */
    expect_past(&guest, "/p/a", ZAB_RECURSIVE, "+/p/a=, +/p/a/b= -/p/a/b=");
    change(ZAB_MULTI, OPS({ZAB_DELETE, .path = "/p/a"}, {ZAB_DELETE, .path = "/p"}));
    expect_past(&guest, "/", ZAB_RECURSIVE, "+/o=");

    change(ZAB_CREATE, .path = "/o/q", CLOSED);
    change(ZAB_CREATE, .path = "/o/q/then");
    change(ZAB_SET_ACL, .path = "/o/q", OPEN);
    change(ZAB_CREATE, .path = "/o/q/now");
    expect_past(&guest, "/o", ZAB_RECURSIVE, "+/o= +/o/q/now=");
}

TEST_EACH(new_names_below_a_closed_parent_reach_no_watch_above, 0, 5)
{
    static const zab_range all = {0};
    const zab_op watches[] = {
        {ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/", .watch = on_change},
        {ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/p", .watch = on_change},
        {ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/p", .watch = on_change, .range = &all},
        {ZAB_ADD_WATCH, ZAB_RECURSIVE, "/", .watch = solo_on_event, .watch_arg = &guest},
        {ZAB_ADD_WATCH, ZAB_RECURSIVE, "/p", .watch = solo_on_event, .watch_arg = &guest}};
    assert_ok(zab_submit(guest.session, &watches[_i], expect_success, NULL));
    change(ZAB_CREATE, .path = "/p", CLOSED);
    change(ZAB_MULTI, OPS({ZAB_CREATE, .path = "/p/a"}, {ZAB_CREATE, .path = "/p/a/b"}));
    change(ZAB_MULTI, OPS({ZAB_DELETE, .path = "/p/a/b"}, {ZAB_DELETE, .path = "/p/a"},
                          {ZAB_DELETE, .path = "/p"}, {ZAB_CREATE, .path = "/p", CLOSED}));
    solo_expect(&solo, "");
    change(ZAB_SET_ACL, .path = "/p", OPEN);
    change(ZAB_CREATE, .path = "/p/c");
    solo_expect(&solo, watches[_i].watch == on_change ? "+/p/c=" : "guest:created(/p/c)");
}

static void make_subtree_with_quota(void)
{
    change(ZAB_MULTI,
           OPS({ZAB_CREATE, .path = "/p"}, {ZAB_CREATE, .path = "/p/a"},
               {ZAB_CREATE, .path = "/p/a/s"}, {ZAB_CREATE, .path = "/p/a/s/x", VALUE("123")},
               {ZAB_CREATE, .path = "/p/b"}, {ZAB_CREATE, .path = "/p/b/s"},
               {ZAB_CREATE, .path = "/p/b/s/x"}, {ZAB_CREATE, .path = "/zookeeper/quota/p"},
               {ZAB_CREATE, .path = USAGE}));
}

TEST(a_count_leaves_out_what_cannot_be_listed)
{
    make_subtree_with_quota();
    change(ZAB_SET_ACL, .path = "/p/a/s", CLOSED);
    change(ZAB_SET_ACL, .path = "/p/b/s", CLOSED);
    ask(&guest, ZAB_COUNT_BELOW, .path = "/p");
    solo_expect(&solo, "guest=ok 4");
    ask(&owner, ZAB_COUNT_BELOW, .path = "/p");
    solo_expect(&solo, "owner=ok 6");
    change(ZAB_SET_ACL, .path = "/p/a/s", OPEN);
    ask(&guest, ZAB_COUNT_BELOW, .path = "/p");
    solo_expect(&solo, "guest=ok 5");
}

TEST_EACH(a_quotas_usage_is_for_those_who_may_read_all_that_it_counts, 0, 2)
{
    const char *path = _i == 0 ? "/p" : "/p/a/s/x";
    make_subtree_with_quota();
    change(ZAB_SET_ACL, .path = path, CLOSED);
    ask(&guest, ZAB_GET_DATA, .path = USAGE);
    ask(&guest, ZAB_EXISTS, .path = USAGE);
    solo_expect(&solo, "guest=ZAB_ENOAUTH guest=ok 0");
    ask(&guest, ZAB_MULTI_READ, OPS({ZAB_GET_DATA, .path = USAGE}));
    ask(&guest, ZAB_MULTI, OPS({ZAB_GET_DATA, .path = USAGE}));
    ask(&guest, ZAB_GET_RANGE, ZAB_WITH_VALUES, .path = "/zookeeper/quota/p");
    solo_expect(&solo, "guest=ok guest=ZAB_ENOAUTH guest=ok guest=ZAB_ENOAUTH "
                       "guest=ok guest=ZAB_ENOAUTH");
    ask(&guest, ZAB_MULTI, OPS({ZAB_CHECK, ZAB_IF_VALUE, USAGE, VALUE("count=7,bytes=3")}));
    solo_expect(&solo, "guest=ZAB_EBADVERSION guest=ZAB_EBADVERSION");
    ask(&owner, ZAB_GET_DATA, .path = USAGE);
    solo_expect(&solo, "owner=ok(count=7,bytes=3)");
    change(ZAB_SET_ACL, .path = path, OPEN);
    ask(&guest, ZAB_MULTI_READ, OPS({ZAB_GET_DATA, .path = USAGE}));
    solo_expect(&solo, "guest=ok guest=ok(count=7,bytes=3)");
}

TEST(the_end_of_a_page_does_not_tell_the_size_of_a_closed_value)
{
    static const char large[ZAB_PAGE_BYTES / 2];
    change(ZAB_CREATE, .path = "/p");
    change(ZAB_CREATE, 0, "/p/a", large, sizeof large, CLOSED);
    change(ZAB_CREATE, 0, "/p/b", large, .size = sizeof large);
    ask(&guest, ZAB_GET_RANGE, ZAB_WITH_VALUES, .path = "/p");
    solo_expect(&solo, "guest=ok guest=ZAB_ENOAUTH guest=ok()");
    ask(&owner, ZAB_GET_RANGE, ZAB_WITH_VALUES, .path = "/p");
    solo_expect(&solo, "owner=ok(b) owner=ok()");
}

TEST_FIXTURE(open_solo, close_solo)
