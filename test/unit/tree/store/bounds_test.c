/* Shortcuts never change a result, and reads that would walk too far are refused. */
#include "test/unit/tree/store/fixture.h"

#include "tree/store/parts.h"

#include <stdio.h>

#define expect(error, ...) assert_error(fixture_do(&fixture, __VA_ARGS__), error)

static store_fixture fixture;

static void open_fixture(void)
{
    fixture_open(&fixture);
}

static void close_fixture(void)
{
    fixture_close(&fixture);
}

static bool has_shortcut(const char *path)
{
    return zab_shortcut_find(&fixture.store, zab_text(path)) != NULL;
}

TEST(only_a_write_makes_a_shortcut_and_it_goes_with_its_znode)
{
    expect(ZAB_OK, ZAB_CREATE, .path = "/a");
    expect(ZAB_OK, ZAB_CREATE, .path = "/a/b");
    expect(ZAB_OK, ZAB_SET_DATA, .path = "/a");
    expect(ZAB_OK, ZAB_GET_DATA, .path = "/a/b");
    ck_assert(has_shortcut("/a") && !has_shortcut("/a/b"));
    expect(ZAB_OK, ZAB_SET_DATA, .path = "/a/b");
    ck_assert(has_shortcut("/a/b"));
    expect(ZAB_OK, ZAB_DELETE, .path = "/a/b");
    ck_assert(!has_shortcut("/a/b"));
    expect(ZAB_ENONODE, ZAB_GET_DATA, .path = "/a/b");
}

TEST_EACH(a_failed_multi_leaves_no_shortcut_whatever_the_length_of_the_path, 250, 262)
{
    char path[300] = "/";
    memset(path + 1, 'n', (size_t)_i);
    zab_op ops[] = {
        {ZAB_CREATE, .path = path}, {ZAB_SET_DATA, .path = path}, {ZAB_CHECK, .path = "/missing"}};
    expect(ZAB_ENONODE, ZAB_MULTI, .ops = ops, .op_count = ZAB_COUNT_OF(ops));
    ck_assert(!has_shortcut(path));
    expect(ZAB_ENONODE, ZAB_GET_DATA, .path = path);
}

TEST(a_restore_leaves_no_shortcut_into_the_old_tree)
{
    static store_fixture other;
    fixture_open(&other);
    expect(ZAB_OK, ZAB_CREATE, .path = "/a");
    expect(ZAB_OK, ZAB_SET_DATA, .path = "/a");
    for (bool first = true, last = false; !last; first = false) {
        assert_ok(fixture_copy_piece(&other, &fixture, first, &last));
    }
    ck_assert(zab_store_find(&fixture.store, zab_text("/a")) == NULL);
    fixture_close(&other);
}

TEST(a_list_of_ephemerals_looks_at_a_bounded_number_of_bytes)
{
    enum { NAME_SIZE = 32768, FITTING = 1000, TOO_MANY = 1030 };
    static char path[NAME_SIZE + 16] = "/";
    memset(path + 1, 'n', NAME_SIZE);
    expect(ZAB_OK, ZAB_CREATE, .path = path);
    for (unsigned i = 1; i <= TOO_MANY; i++) {
        (void)sprintf(path + 1 + NAME_SIZE, "/%u", i);
        expect(ZAB_OK, ZAB_CREATE, ZAB_EPHEMERAL, .path = path);
        if (i == FITTING) {
            expect(ZAB_OK, .type = ZAB_GET_EPHEMERALS);
            ck_assert_uint_eq(fixture.result.child_count, FITTING);
        }
    }
    expect(ZAB_ETOOBIG, ZAB_GET_EPHEMERALS, .path = "/other");
}

/* Neighbours have different ACLs, and the caller has many ids, so each check counts for much. */
TEST(a_count_passes_over_leaves_and_gives_up_among_too_many_folders)
{
    enum { COUNT = 25000 };
    char text[32];
    for (unsigned i = 0; i < ZAB_IDENTITIES_MAX; i++) {
        (void)sprintf(text, "user%u:hash", i);
        assert_ok(zab_identities_add(&fixture.identities,
                                     (zab_identity){ZAB_SCHEME_DIGEST, zab_text(text)}));
    }
    const zab_acl acls[] = {{ZAB_MAY_ALL, "digest", "user0:hash"},
                            {ZAB_MAY_ALL, "digest", "user1:hash"}};
    expect(ZAB_OK, ZAB_CREATE, .path = "/top");
    for (unsigned i = 0; i < COUNT; i++) {
        (void)sprintf(text, "/top/%05u", i);
        expect(ZAB_OK, ZAB_CREATE, .path = text, .acl = &acls[i % 2], .acl_count = 1);
    }
    for (unsigned i = 0; i < COUNT; i++) {
        if (i == 0 || i == COUNT / 2) {
            expect(ZAB_OK, ZAB_COUNT_BELOW, .path = "/top");
            ck_assert_uint_eq(fixture.result.descendant_count, COUNT + i);
        }
        (void)sprintf(text, "/top/%05u/leaf", i);
        expect(ZAB_OK, ZAB_CREATE, .path = text);
    }
    expect(ZAB_ETOOBIG, ZAB_COUNT_BELOW, .path = "/top");
}

TEST_FIXTURE(open_fixture, close_fixture)
