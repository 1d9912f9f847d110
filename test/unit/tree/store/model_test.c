/* Random requests against a plain model, and under snapshots, failed allocations and damage. */
#include "test/unit/tree/store/fixture.h"
#include "tree/store/parts.h"
#include "zab/base/prng.h"

#include <stdio.h>

/* Znode i is a child of (i - 1) / FAN, and 0 is /m. */
enum { FAN = 3, ZNODES = 40, OPS_MAX = 5, NULL_VALUE = -1, LARGE = 100000 };

typedef struct model_znode {
    bool exists;
    int value_start; /* in `pool` */
    zab_stat stat;
} model_znode;

typedef struct model {
    model_znode of[ZNODES];
} model;

static char paths[ZNODES][16];
static uint8_t pool[ZAB_DATA_MAX];
static zab_prng prng;
static model truth;
static store_fixture fixture;
static store_fixture copy;

static size_t below(size_t bound)
{
    return zab_prng_below(&prng, bound);
}

static void start(uint64_t seed)
{
    prng.state = seed;
    (void)snprintf(paths[0], sizeof paths[0], "/m");
    for (size_t i = 1; i < ZNODES; i++) {
        char parent[12];
        (void)snprintf(parent, sizeof parent, "%.11s", paths[(i - 1) / FAN]);
        (void)snprintf(paths[i], sizeof paths[i], "%s/%zu", parent, (i - 1) % FAN);
    }
    for (size_t i = 0; i < 1000; i++) {
        pool[i] = (uint8_t)below(256);
    }
    fixture_open(&fixture);
    fixture_open(&copy);
    assert_ok(fixture_do(&fixture, ZAB_CREATE, .path = "/m"));
    truth = (model){.of[0] = {true, NULL_VALUE, fixture.result.stat}};
}

static void stop(void)
{
    fixture_close(&fixture);
    fixture_close(&copy);
}

static void model_link(model *state, size_t index, bool exists, zab_zxid zxid)
{
    zab_stat *parent = &state->of[(index - 1) / FAN].stat;
    state->of[index].exists = exists;
    parent->child_count = exists ? parent->child_count + 1 : parent->child_count - 1;
    parent->cversion++;
    parent->pzxid = zxid;
}

static int model_op(model *state, size_t index, const zab_op *op, zab_zxid zxid)
{
    model_znode *node = &state->of[index];
    const model_znode *parent = &state->of[(index - 1) / FAN];
    if (op->type == ZAB_CREATE) {
        if (!parent->exists || node->exists || parent->stat.owner != 0) {
            return !parent->exists ? ZAB_ENONODE : (node->exists ? ZAB_EEXISTS : ZAB_EEPHEMERAL);
        }
        model_link(state, index, true, zxid);
        node->stat = (zab_stat){.czxid = zxid, .pzxid = zxid, .ctime_ms = (int64_t)zxid};
        node->stat.owner = op->flags == ZAB_EPHEMERAL ? fixture.session : 0;
    } else if (!node->exists) {
        return ZAB_ENONODE;
    } else if (op->type == ZAB_SET_ACL) {
        node->stat.aversion++;
    } else if (op->flags == ZAB_IF_VERSION && op->version != node->stat.version) {
        return ZAB_EBADVERSION;
    } else if (op->type == ZAB_DELETE) {
        if (node->stat.child_count > 0) {
            return ZAB_ENOTEMPTY;
        }
        model_link(state, index, false, zxid);
    }
    if (op->type == ZAB_CREATE || op->type == ZAB_SET_DATA) {
        node->value_start = op->data != NULL ? (int)((const uint8_t *)op->data - pool) : NULL_VALUE;
        node->stat.version += op->type == ZAB_SET_DATA;
        node->stat.data_size = (uint32_t)op->size;
        node->stat.mzxid = zxid;
        node->stat.mtime_ms = (int64_t)zxid;
    }
    return ZAB_OK;
}

static zab_op random_op(size_t index, bool in_multi)
{
    static const zab_acl acl[] = {{ZAB_MAY_ALL, "world", "anyone"}, {1, "ip", "::1"}};
    static const size_t sizes[] = {0, 1, 8, 9, 100, 255, 256, LARGE, LARGE};
    const zab_op_type types[] = {ZAB_CREATE, ZAB_CREATE, ZAB_DELETE, ZAB_SET_DATA,
                                 in_multi ? ZAB_CHECK : ZAB_SET_ACL};
    zab_op op = {types[below(ZAB_COUNT_OF(types))], .path = paths[index], .acl = acl};
    op.acl_count = 1 + below(2);
    if (below(8) > 0) {
        op.data = pool + below(500);
        op.size = sizes[below(ZAB_COUNT_OF(sizes))];
    }
    if (below(5) == 0 && op.type != ZAB_SET_ACL) {
        op.flags = op.type == ZAB_CREATE ? ZAB_EPHEMERAL : ZAB_IF_VERSION;
        op.version = (int32_t)below(2);
    }
    return op;
}

static int replace_session(void)
{
    for (size_t i = 1; i < ZNODES; i++) {
        if (truth.of[i].exists && truth.of[i].stat.owner == fixture.session) {
            model_link(&truth, i, false, fixture.store.zxid + 1);
        }
    }
    zab_request close = {ZAB_REQUEST_CLOSE, fixture.session, .fence = fixture.fence};
    int error = fixture_request(&fixture, close);
    return error == ZAB_OK ? fixture_start_session(&fixture) : error;
}

/* Applies one request to both, and compares the verdicts. False if the store ran out of memory. */
static bool random_request(void)
{
    if (below(50) == 0) {
        return replace_session() == ZAB_OK;
    }
    zab_op ops[OPS_MAX];
    size_t count = below(3) == 0 ? 2 + below(OPS_MAX - 1) : 1;
    model draft = truth;
    int expected = ZAB_OK;
    for (size_t i = 0; i < count; i++) {
        /* Most operations are drawn again until they would succeed, so that multis get far. */
        int error = ZAB_ENONODE;
        for (size_t tries = below(5) > 0 ? 10 : 1; tries > 0 && error != ZAB_OK; tries--) {
            size_t index = 1 + below(ZNODES - 1);
            ops[i] = random_op(index, count > 1);
            error = model_op(&draft, index, &ops[i], fixture.store.zxid + 1);
        }
        expected = expected != ZAB_OK ? expected : error;
    }
    int error =
        fixture_op(&fixture, count > 1 ? &(zab_op){ZAB_MULTI, .ops = ops, .op_count = count} : ops);
    if (error == ZAB_ENOMEM) {
        return false;
    }
    assert_error(error, expected);
    truth = expected == ZAB_OK ? draft : truth;
    return true;
}

static bool same_stat(zab_stat a, zab_stat b)
{
    return a.czxid == b.czxid && a.mzxid == b.mzxid && a.pzxid == b.pzxid &&
           a.ctime_ms == b.ctime_ms && a.mtime_ms == b.mtime_ms && a.version == b.version &&
           a.cversion == b.cversion && a.aversion == b.aversion && a.data_size == b.data_size &&
           a.child_count == b.child_count && a.owner == b.owner;
}

static bool matches(store_fixture *subject, size_t index, const model_znode *node)
{
    const zab_result *result = &subject->result;
    if (fixture_do(subject, ZAB_GET_DATA, .path = paths[index]) != ZAB_OK || !node->exists) {
        return result->error == ZAB_ENONODE && !node->exists;
    }
    bool same = same_stat(result->stat, node->stat) &&
                (result->data == NULL
                     ? node->value_start == NULL_VALUE
                     : node->value_start != NULL_VALUE &&
                           memcmp(result->data, pool + node->value_start, result->size) == 0);
    fixture_do(subject, ZAB_GET_CHILDREN, .path = paths[index]);
    for (size_t i = 1; i < result->child_count; i++) {
        same = same && strcmp(result->children[i - 1], result->children[i]) < 0;
    }
    return same && result->child_count == node->stat.child_count;
}

static void compare(store_fixture *subject, const model *state)
{
    size_t i = 0;
    while (i < ZNODES && matches(subject, i, &state->of[i])) {
        i++;
    }
    ck_assert_uint_eq(i, ZNODES);
}

static void check_totals(const zab_store *store)
{
    uint64_t digest = 0;
    uint64_t footprint = 0;
    for (const zab_session_record *at = NULL; (at = zab_store_next_session(store, at)) != NULL;) {
        digest += zab_digest_of_session(at);
        footprint += 192;
    }
    for (const zab_znode *node = store->root; node != NULL; node = zab_znode_next(node)) {
        static const uint64_t fixed[] = {144, 192, 272, 272, 272}; /* by kind */
        digest += zab_digest_of_znode(node);
        footprint += fixed[node->kind] + zab_path_size(node) + node->size + node->acl->size;
    }
    ck_assert_uint_eq(zab_store_digest(store), digest);
    ck_assert_uint_eq(zab_store_footprint(store), footprint);
}

TEST(the_totals_follow_every_lifetime_and_move)
{
    start(0);
    const zab_op ops[] = {{ZAB_CREATE, ZAB_CONTAINER, .path = "/c"},
                          {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/c/plain"},
                          {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/delayed", .ttl_ms = 500},
                          {ZAB_CREATE, .path = "/t", .ttl_ms = 5},
                          {ZAB_CREATE, .path = "/t/child"}};
    assert_ok(fixture_do(&fixture, ZAB_MULTI, .ops = ops, .op_count = ZAB_COUNT_OF(ops)));
    zab_zxid czxid = fixture.store.zxid;
    const zab_request requests[] = {
        {ZAB_REQUEST_ATTACH, fixture.session, .terms = {.owner = 9, .timeout_ms = 2000}},
        {ZAB_REQUEST_CLOSE, fixture.session, .fence = czxid + 1, .expired = true},
        {ZAB_REQUEST_REAP, .fence = czxid, .path = zab_text("/c")},
        {ZAB_REQUEST_REAP, .fence = czxid, .path = zab_text("/delayed")}};
    for (size_t i = 0; i < ZAB_COUNT_OF(requests); i++) {
        assert_ok(fixture_request(&fixture, requests[i]));
        check_totals(&fixture.store);
        assert_ok(fixture_copy_piece(&fixture, &copy, true, &(bool){false}));
        check_totals(&copy.store);
        ck_assert_uint_eq(zab_store_digest(&copy.store), zab_store_digest(&fixture.store));
    }
    stop();
}

/* Members of any architecture and of any later release compare it. */
TEST(the_digest_has_a_fixed_value)
{
    start(0);
    assert_ok(fixture_do(&fixture, ZAB_CREATE, ZAB_EPHEMERAL, "/m/e", pool, .size = 100));
    ck_assert_uint_eq(zab_store_digest(&fixture.store), UINT64_C(9176856423134384459));
    stop();
}

TEST(a_value_that_rots_spoils_the_digest_when_it_is_replaced)
{
    start(0);
    assert_ok(fixture_do(&fixture, ZAB_SET_DATA, 0, "/m", "abc", .size = 3));
    assert_ok(fixture_copy_piece(&fixture, &copy, true, &(bool){false}));
    (void)zab_znode_set_value(zab_store_find(&copy.store, zab_text("/m")), zab_text("abb"), NULL);
    assert_ok(fixture_do(&fixture, ZAB_DELETE, .path = "/m"));
    assert_ok(fixture_apply(&copy, zab_buf_bytes(&fixture.payload)));
    ck_assert_uint_ne(zab_store_digest(&copy.store), zab_store_digest(&fixture.store));
    stop();
}

TEST_EACH(the_store_agrees_with_the_model, 0, 4)
{
    start((uint64_t)_i);
    for (size_t i = 0; i < 2000; i++) {
        ck_assert(random_request());
        compare(&fixture, &truth);
        check_totals(&fixture.store);
    }
    stop();
}

TEST_EACH(a_snapshot_shows_the_moment_it_began, 0, 4)
{
    size_t pieces = 0;
    start((uint64_t)_i);
    for (size_t round = 0; round < 40; round++) {
        model then = truth;
        uint64_t digest = zab_store_digest(&fixture.store);
        bool abandoned = below(5) == 0;
        bool last = false;
        for (size_t i = 0; !last && !(abandoned && i == 1); i++, pieces++) {
            assert_ok(fixture_copy_piece(&fixture, &copy, i == 0, &last));
            for (size_t count = 1 + below(30); count > 0; count--) {
                ck_assert(random_request());
            }
        }
        if (last) {
            compare(&copy, &then);
            check_totals(&copy.store);
            ck_assert_uint_eq(zab_store_digest(&copy.store), digest);
        }
        compare(&fixture, &truth);
    }
    ck_assert_uint_gt(pieces, 60);
    stop();
}

TEST(the_digest_sees_each_kind_of_change)
{
    const zab_acl acl = {ZAB_MAY_ALL, "ip", "::1"};
    const zab_op variants[] = {{ZAB_CREATE, .path = "/x"},
                               {ZAB_CREATE, .path = "/y"},
                               {ZAB_CREATE, .path = "/m/x"},
                               {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/x"},
                               {ZAB_CREATE, .path = "/x", .data = ""},
                               {ZAB_CREATE, .path = "/x", .data = "a", .size = 1},
                               {ZAB_CREATE, .path = "/x", .data = "b", .size = 1},
                               {ZAB_CREATE, .path = "/x", .acl = &acl, .acl_count = 1},
                               {ZAB_SET_DATA, .path = "/m"}};
    uint64_t digests[ZAB_COUNT_OF(variants)];
    for (size_t i = 0; i < ZAB_COUNT_OF(variants); i++) {
        start(0);
        assert_ok(fixture_op(&fixture, &variants[i]));
        digests[i] = zab_store_digest(&fixture.store);
        for (size_t j = 0; j < i; j++) {
            ck_assert_uint_ne(digests[i], digests[j]);
        }
        assert_ok(fixture_start_session(&fixture));
        ck_assert_uint_ne(zab_store_digest(&fixture.store), digests[i]);
        stop();
    }
}

TEST(a_wide_folder_of_ephemerals_is_saved_while_its_session_ends)
{
    enum { CHILDREN = 100000 };
    start(0);
    int error = ZAB_OK;
    for (size_t i = 0; i < CHILDREN && error == ZAB_OK; i++) {
        error = fixture_do(&fixture, ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, "/m/", pool,
                           .size = i % 20000 == 0 ? ZAB_DATA_MAX : 10);
    }
    assert_ok(error);
    uint64_t digest = zab_store_digest(&fixture.store);
    bool last;
    assert_ok(fixture_copy_piece(&fixture, &copy, true, &last));
    zab_request clear = {.kind = ZAB_REQUEST_CLEAR, .session = fixture.session};
    assert_ok(replace_session());
    while (fixture.store.remains_count > 0) {
        assert_ok(fixture_request(&fixture, clear));
    }
    ck_assert_uint_eq(fixture.store.znode_count, 5);
    while (!last) {
        assert_ok(fixture_copy_piece(&fixture, &copy, false, &last));
    }
    ck_assert_uint_eq(copy.store.znode_count, 5 + CHILDREN);
    ck_assert_uint_eq(zab_store_digest(&copy.store), digest);
    stop();
}

/* Requests, with snapshots among them. False if memory ran out. */
static bool run_workload(void)
{
    bool last = true;
    for (size_t i = 0; i < 120; i++) {
        int error = i % 20 == 19 ? fixture_copy_piece(&fixture, &copy, last, &last) : ZAB_OK;
        if (error != ZAB_OK) {
            assert_error(error, ZAB_ENOMEM);
        }
        if (error != ZAB_OK || !random_request()) {
            return false;
        }
    }
    return true;
}

TEST_EACH(every_failed_allocation_is_reported_and_leaks_nothing, 0, 2)
{
    test_heap *heap = _i == 0 ? &fixture.heap : &copy.heap;
    long failures = 0;
    for (bool failed = true; failed; failures++) {
        start(1);
        heap->fail_at = heap->made + 1 + failures;
        failed = !run_workload();
        ck_assert(failed == (heap->made >= heap->fail_at));
        stop();
    }
    ck_assert_int_gt(failures, 50);
}

/* Cuts the bytes short, or changes one. */
static zab_bytes damage(zab_buf *damaged, zab_bytes whole)
{
    damaged->size = 0;
    zab_put_raw(damaged, whole.data, whole.size);
    if (damaged->data == NULL || below(4) == 0) {
        damaged->size = below(whole.size);
    } else {
        damaged->data[below(whole.size)] ^= (uint8_t)(1 << below(8));
    }
    return zab_buf_bytes(damaged);
}

TEST(damaged_snapshots_and_requests_are_refused_or_harmless)
{
    start(0);
    const zab_op ops[] = {{ZAB_CREATE, 0, "/m/0", "value", .size = 5},
                          {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/m/0/1"},
                          {ZAB_SET_DATA, ZAB_IF_VERSION, .path = "/m"}};
    zab_piece before = {.first = true};
    assert_ok(fixture_start_session(&fixture));
    assert_ok(fixture_do(&fixture, ZAB_MULTI, .ops = ops, .op_count = 3));
    assert_ok(zab_store_save(&fixture.store, &before));
    zab_buf damaged = {.env = &fixture.plain_env};
    size_t refused = 0;
    for (size_t i = 0; i < 20000; i++) {
        zab_bytes bytes = damage(&damaged, (zab_bytes){before.data, before.size});
        int error =
            zab_store_restore(&copy.store, &(zab_piece){bytes.data, bytes.size, true, true});
        refused += error != ZAB_OK;
        ck_assert(error == ZAB_OK ? bytes.size == before.size
                                  : error == ZAB_ECORRUPT || error == ZAB_EUNSUPPORTED ||
                                        error == ZAB_EMACHINE);
        if (error == ZAB_OK) { /* then it can be used, saved and restored */
            bytes = damage(&damaged, zab_buf_bytes(&fixture.payload));
            error = fixture_apply(&copy, bytes);
            ck_assert(bytes.size == fixture.payload.size || error == ZAB_ECORRUPT);
            store_fixture third;
            fixture_open(&third);
            assert_ok(fixture_copy_piece(&copy, &third, true, &(bool){false}));
            ck_assert_uint_eq(zab_store_digest(&third.store), zab_store_digest(&copy.store));
            fixture_close(&third);
        }
    }
    ck_assert_uint_gt(refused, 10000);
    zab_buf_free(&damaged);
    stop();
}
