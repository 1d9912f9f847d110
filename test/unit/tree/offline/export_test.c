/* The export of what only libzab has, read back by the import. test/interop/test_seeds.py gives an
 * export to a real ZooKeeper. */
#include "test/unit/tree/offline/import_files.h"
#include "test/unit/tree/store/fixture.h"
#include "tree/offline/seed.h"

#include <stdio.h>
#include <stdlib.h>

static char folder[32];
static char seeded[64];
static char exported[64];
static store_fixture fixture;
static test_heap heap;
static zab_importer importer;
static zab_reason why;

static void set_up(void)
{
    strcpy(folder, "/tmp/zab-export-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    (void)snprintf(seeded, sizeof seeded, "%s/seeded", folder);
    (void)snprintf(exported, sizeof exported, "%s/version-2", folder);
    fixture_open(&fixture);
}

static void tear_down(void)
{
    zab_store_free(&importer.store);
    ck_assert_int_eq(heap.live, 0);
    fixture_close(&fixture);
    zk_remove_folder(folder);
}

TEST_FIXTURE(set_up, tear_down)

static int save_store(void *store, zab_piece *piece)
{
    return zab_store_save(store, piece);
}

static void write_seed(void)
{
    zab_seed seed = {.zxid = fixture.store.zxid, .level = ZAB_LEVEL_FIRST};
    assert_ok(zab_seed_write(&fixture.plain_env, seeded, &seed, save_store, &fixture.store, &why));
}

/* The import takes no snapshot that has no log beside it. */
static void read_back(void)
{
    zk_save(exported, "log.1", &(zab_buf){.env = &fixture.plain_env});
    importer = (zab_importer){.options.zookeeper_data_dir = folder, .env = test_env(&heap)};
    assert_ok(zab_importer_build(&importer));
}

static void end_session(bool expired)
{
    assert_ok(fixture_request(&fixture, (zab_request){.kind = ZAB_REQUEST_CLOSE,
                                                      .session = fixture.session,
                                                      .fence = fixture.fence,
                                                      .expired = expired}));
}

static uint32_t timeout_ms_of_owner(const char *path)
{
    const zab_znode *node = zab_store_find(&importer.store, zab_text(path));
    ck_assert(node != NULL && node->kind == ZAB_KIND_EPHEMERAL);
    return node->ephemeral->session->terms.timeout_ms;
}

/* The session has too many ephemerals for one slice. With 1 it expires, and with 0 it is closed. */
TEST_EACH(what_outlives_its_session_stays_only_for_its_lock_delay, 0, 2)
{
    assert_ok(fixture_do(&fixture, ZAB_CREATE, ZAB_EPHEMERAL, "/first", .ttl_ms = 7000));
    for (int i = 0; i < ZAB_SLICE_EPHEMERALS + 5; i++) {
        assert_ok(fixture_do(&fixture, ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, .path = "/e"));
    }
    assert_ok(fixture_do(&fixture, ZAB_CREATE, ZAB_EPHEMERAL, "/last", .ttl_ms = 9000));
    end_session(_i == 1);
    ck_assert_uint_eq(fixture.store.remains_count, 1);
    assert_ok(fixture_start_session(&fixture));
    assert_ok(fixture_do(&fixture, ZAB_CREATE, ZAB_EPHEMERAL, "/live", .ttl_ms = 20000));
    write_seed();
    assert_ok(zab_export(seeded, folder, NULL, NULL, &why));
    read_back();
    ck_assert_uint_eq(importer.report.sessions, _i == 1 ? 2 : 1);
    ck_assert_uint_eq(importer.report.ephemerals, _i == 1 ? 3 : 1);
    ck_assert_uint_eq(timeout_ms_of_owner("/live"), 1000);
    if (_i == 1) {
        ck_assert_uint_eq(timeout_ms_of_owner("/first"), 9000);
        ck_assert_uint_eq(timeout_ms_of_owner("/last"), 9000);
    }
}

TEST(each_failed_allocation_is_an_error_and_leaves_no_file)
{
    assert_ok(fixture_do(&fixture, ZAB_CREATE, .path = "/a"));
    write_seed();
    zab_env env = test_env(&heap);
    zab_offline_options options = {.size = sizeof options, .env = &env};
    int error = ZAB_ENOMEM;
    for (long nth = 1; error == ZAB_ENOMEM; nth++) {
        heap.fail_at = heap.made + nth;
        error = zab_export(seeded, folder, &options, NULL, &why);
        ck_assert_int_eq(heap.live, 0);
    }
    assert_ok(error);
    heap.fail_at = 0;
    read_back();
    ck_assert_uint_eq(importer.report.znodes, fixture.store.znode_count);
    ck_assert_uint_eq(importer.report.zxid, zab_zxid_of(128, (uint32_t)fixture.store.zxid));
}

static void assert_promises(uint32_t epoch)
{
    zab_holdings holdings;
    assert_ok(zab_inspect(seeded, NULL, &holdings, &why));
    ck_assert_uint_eq(holdings.promised, epoch);
    ck_assert_uint_eq(holdings.kept, fixture.store.zxid);
}

TEST(a_seed_tells_its_epoch_wherever_a_crash_stops_its_installation)
{
    zab_seed seed = {.zxid = fixture.store.zxid = zab_zxid_of(1, 1),
                     .level = ZAB_LEVEL_FIRST,
                     .after_epoch = 70000};
    assert_ok(zab_seed_write(&fixture.plain_env, seeded, &seed, save_store, &fixture.store, &why));
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/zab-state.tmp", seeded);
    ck_assert_int_eq(fclose(fopen(path, "w")), 0);
    assert_promises(seed.after_epoch);

    zab_file_storage_options files = {.size = sizeof files, .folder = seeded, .id = 1};
    zab_storage storage;
    (void)snprintf(path, sizeof path, "%s/" ZAB_SEED_NAME, seeded);
    assert_ok(zab_file_storage_open(&files, &storage, &why));
    assert_ok(zab_storage_seed(&storage, path, NULL, &why));
    assert_promises(seed.after_epoch);
    ck_assert_int_eq(remove(path), 0);
    assert_promises(seed.after_epoch);
}
