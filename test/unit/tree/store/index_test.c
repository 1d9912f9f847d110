/* The index of children against a plain array, and how the store's memory follows its znodes. */
#include "test/unit/tree/store/fixture.h"

#include "tree/store/parts.h"
#include "zab/base/prng.h"

#include <stdio.h>
#include <stdlib.h>

enum { NAMES = 6000, NAME_MAX_SIZE = 64, STYLES = 4 };

static store_fixture fixture;
static zab_znode *nodes[NAMES]; /* in the order of their names */
static bool present[NAMES];

static int by_name(const void *a, const void *b)
{
    return strcmp((*(zab_znode *const *)a)->name, (*(zab_znode *const *)b)->name);
}

/* The styles: sequential; prefixes of each other; a very long shared prefix; several families. */
static void make_nodes(int style)
{
    static const char *const families[] = {"a", "lock-000000", "lock-\xc3\xa9", "lock-000000x"};
    for (unsigned i = 0; i < NAMES; i++) {
        const char *prefixes[] = {"", "", "a prefix that is longer than a page keeps",
                                  families[i % 4]};
        nodes[i] = calloc(1, sizeof(zab_znode) + NAME_MAX_SIZE);
        nodes[i]->name_size = (uint16_t)snprintf(nodes[i]->name, NAME_MAX_SIZE, "%s%0*u",
                                                 prefixes[style], style == 0 ? 10 : 1, i);
        present[i] = false;
    }
    qsort(nodes, NAMES, sizeof(void *), by_name);
}

static size_t next_present(size_t i)
{
    while (i < NAMES && !present[i]) {
        i++;
    }
    return i;
}

static bool expect_next(void *arg, const zab_znode *node)
{
    size_t *i = arg;
    *i = next_present(*i);
    return *i < NAMES && nodes[(*i)++] == node;
}

static bool agrees(const zab_index *index, size_t from)
{
    for (size_t i = NAMES, after = NAMES; i-- > 0; after = present[i] ? i : after) {
        zab_bytes name = zab_znode_name(nodes[i]);
        if (zab_index_find(index, name) != (present[i] ? nodes[i] : NULL) ||
            zab_index_after(index, name) != (after < NAMES ? nodes[after] : NULL)) {
            return false;
        }
    }
    return zab_index_each(index, zab_znode_name(nodes[from]), expect_next, &from) &&
           next_present(from) == NAMES;
}

TEST_EACH(it_agrees_with_an_array_as_it_grows_and_shrinks, 0, STYLES)
{
    static const size_t strides[] = {1, NAMES - 1, 2411}; /* rising, falling and scattered */
    test_heap heap = {0};
    zab_env env = test_env(&heap);
    zab_index index = {0};
    zab_prng prng = {1};
    make_nodes(_i);
    for (size_t pass = 0; pass < 18; pass++) {
        bool adds = pass % 2 == 0;
        size_t stride = strides[adds ? pass / 6 : pass / 2 % 3];
        for (size_t step = 0, i = 0; step < NAMES; step++, i = (i + stride) % NAMES) {
            bool is_skipped = pass < 16 && zab_prng_below(&prng, 16) == 0;
            if (present[i] == adds || is_skipped) {
                continue;
            }
            if (adds) {
                present[i] = zab_index_insert(&index, &env, nodes[i]);
            } else {
                zab_index_remove(&index, &env, nodes[i]);
                present[i] = false;
            }
            if (step % 997 == 0) {
                ck_assert(agrees(&index, zab_prng_below(&prng, NAMES)));
            }
        }
        ck_assert(agrees(&index, 0));
        ck_assert_int_le(heap.live, adds ? NAMES / 12 : NAMES / 100);
    }
    ck_assert_int_eq(heap.live, 0);
    for (size_t i = 0; i < NAMES; i++) {
        free(nodes[i]);
    }
}

static void create_many(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        char path[16];
        (void)snprintf(path, sizeof path, "/%u", i);
        assert_ok(fixture_do(&fixture, ZAB_CREATE, .path = path));
    }
}

TEST(a_restore_frees_the_old_tree_in_slices)
{
    static store_fixture small;
    bool last;
    fixture_open(&fixture);
    fixture_open(&small);
    create_many(60000);
    const zab_bytes odd[] = {
        {NULL, 0}, zab_text("/"), zab_text("x"), zab_text("//1/"), zab_text("/17/2")};
    zab_store_prefetch(&fixture.store, odd, ZAB_COUNT_OF(odd));
    assert_ok(fixture_copy_piece(&small, &fixture, true, &last));
    ck_assert_int_gt(fixture.heap.live, 40000);
    assert_ok(fixture_copy_piece(&small, &fixture, true, &last));
    ck_assert(last && zab_store_digest(&fixture.store) == zab_store_digest(&small.store));
    assert_error(fixture_do(&fixture, ZAB_EXISTS, .path = "/1"), ZAB_ENONODE);
    ck_assert(zab_store_free_discarded(&fixture.store, ZAB_DISCARD_SLICE_BYTES));
    ck_assert(!zab_store_free_discarded(&fixture.store, SIZE_MAX));
    ck_assert_int_lt(fixture.heap.live, 50);
    fixture_close(&small);
    fixture_close(&fixture);
}

TEST_EACH(a_snapshot_is_whole_after_any_number_that_were_given_up, 13, 19)
{
    static store_fixture copy;
    fixture_open(&fixture);
    fixture_open(&copy);
    create_many(100);
    fixture.store.piece_bytes = 512;
    for (int i = 0; i < _i; i++) {
        assert_ok(zab_store_save(&fixture.store, &(zab_piece){.first = true}));
    }
    for (bool first = true, last = false; !last; first = false) {
        assert_ok(fixture_copy_piece(&fixture, &copy, first, &last));
    }
    ck_assert_uint_eq(zab_store_digest(&copy.store), zab_store_digest(&fixture.store));
    fixture_close(&copy);
    fixture_close(&fixture);
}
