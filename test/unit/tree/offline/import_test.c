/* The import, on files made here. test/interop/test_import.py has those of a real ZooKeeper. */
#include "test/unit/tree/offline/import_files.h"
#include "test/unit/tree/store/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EPOCH(number) ((uint64_t)(number) << 32)
#define LOG(zxid, ...) add_record(zxid, &(zk_txn){__VA_ARGS__}, NULL)
#define SNAPSHOT(name, timeout_ms, ...)                                                            \
    save_snapshot(name, timeout_ms, (const zk_node[]){__VA_ARGS__, {0}})

static char folder[] = "/tmp/zab-import-XXXXXX";
static char new_folder[sizeof folder + 4];
static test_heap heap;
static zab_env plain_env;
static zab_importer importer;
static zab_buf file;

static void set_up(void)
{
    strcpy(folder, "/tmp/zab-import-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    (void)snprintf(new_folder, sizeof new_folder, "%s/new", folder);
    assert_ok(zab_env_init(&plain_env, NULL, NULL));
    file = (zab_buf){.env = &plain_env};
}

static void tear_down(void)
{
    zab_store_free(&importer.store);
    ck_assert_int_eq(heap.live, 0);
    zk_remove_folder(folder);
}

/* Returns the record's offset. */
static size_t add_record(zab_zxid zxid, const zk_txn *txn, const uint64_t *digest)
{
    size_t offset = zab_max(file.size, 16);
    zab_buf payload = {.env = &plain_env};
    zk_put_payload(&payload, zxid, txn);
    if (digest != NULL) {
        zab_put_u32(&payload, 2);
        zab_put_u64(&payload, *digest);
    }
    zk_put_record(&file, zab_buf_bytes(&payload));
    zab_buf_free(&payload);
    return offset;
}

static void save(const char *name)
{
    zk_save(folder, name, &file);
}

static void save_text(const char *name, const char *text)
{
    zab_put_raw(&file, text, strlen(text));
    save(name);
}

static void save_snapshot(const char *name, int32_t timeout_ms, const zk_node *nodes)
{
    zk_put_snapshot(&file, timeout_ms, nodes);
    zk_seal(&file);
    save(name);
}

/* Transactions that change nothing. Returns the last one's offset. */
static size_t log_failures(zab_zxid first, zab_zxid last)
{
    size_t offset = 0;
    for (zab_zxid zxid = first; zxid <= last; zxid++) {
        offset = LOG(zxid, ZK_FAILURE, .number = ZAB_ENONODE);
    }
    return offset;
}

static int build(void)
{
    zab_store_free(&importer.store);
    importer = (zab_importer){.options.zookeeper_data_dir = folder, .env = test_env(&heap)};
    return zab_importer_build(&importer);
}

static void expect_zxid(zab_zxid zxid)
{
    ck_assert_msg(build() == ZAB_OK, "%s", importer.why.text);
    ck_assert_uint_eq(importer.report.zxid, zxid);
}

static void expect_refusal(int error, const char *words)
{
    assert_error(build(), error);
    ck_assert_msg(strstr(importer.why.text, words) != NULL, "%s", importer.why.text);
}

static const zab_znode *find(const char *path)
{
    return zab_store_find(&importer.store, zab_text(path));
}

/* /a is made, filled, emptied and made again, and its session comes and goes. */
static void save_history(void)
{
    static const zk_txn failed[] = {{ZK_CREATE, "/never", .number = 9}, {.type = ZK_FAILURE}, {0}};
    static const zk_txn both[] = {{ZK_DELETE, .path = "/a/x"}, {ZK_DELETE, .path = "/a"}, {0}};
    LOG(1, ZK_SESSION, .number = 4000);
    LOG(2, ZK_CREATE, "/a", "first", .number = 1);
    LOG(3, ZK_CREATE, "/a/x", "", .number = 1);
    LOG(4, ZK_MULTI, .ops = both);
    LOG(5, ZK_CREATE, "/a", .number = 2, .ephemeral = true);
    LOG(6, ZK_CLOSE, .path = "/a");
    LOG(7, ZK_CONTAINER, "/a", NULL, 3, .scheme = "digest");
    LOG(8, ZK_TTL, "/a/y", "old", .number = 1);
    LOG(9, ZK_SET_DATA, "/a/y", "new", .number = 1);
    LOG(10, ZK_MULTI, .ops = failed);
    save("log.1");
}

TEST(every_fuzzy_snapshot_gives_the_same_tree)
{
    save_history();
    expect_zxid(10);
    ck_assert_ptr_null(find("/never"));
    ck_assert_ptr_null(zab_znode_value(find("/a")).data);
    ck_assert_int_eq(find("/a")->kind, ZAB_KIND_CONTAINER);
    ck_assert_uint_eq(find("/a/y")->lapsing->ttl_ms, 5000);
    ck_assert_int_eq(zab_znode_stat(find("/")).cversion, 4);
    ck_assert_uint_eq(importer.report.sessions, 0);
    uint64_t expected = zab_store_digest(&importer.store);

    const zk_node roots[] = {{"", "", .pzxid = 2, .counter = 1},
                             {"", "", .pzxid = 4, .counter = 1},
                             {"", "", .pzxid = 7, .counter = 3}};
    const zk_node below[][2] = {
        {{"/a", "first", .czxid = 2}},
        {{"/a", "first", 2, .pzxid = 3, .counter = 1}, {"/a/x", "", .czxid = 3}},
        {{0}},
        {{"/a", .czxid = 5, .owner = ZK_SESSION_ID}},
        {{"/a", NULL, 7, .pzxid = 8, .counter = 1, .owner = ZAB_ZK_CONTAINER, .acl_key = 77},
         {"/a/y", "new", 8, 9, .version = 1, .owner = ZAB_ZK_TTL + 5000}}};
    for (size_t i = 0; i < 2 * ZAB_COUNT_OF(roots) * ZAB_COUNT_OF(below); i++) {
        const zk_node *rest = below[i / 2 / ZAB_COUNT_OF(roots)];
        SNAPSHOT("snapshot.2", i % 2 == 0 ? 4000 : 0, roots[i / 2 % ZAB_COUNT_OF(roots)], rest[0],
                 rest[1]);
        expect_zxid(10);
        ck_assert_uint_eq(importer.report.transactions, 8);
        ck_assert_uint_eq(zab_store_digest(&importer.store), expected);
    }
}

TEST(a_log_cut_anywhere_keeps_its_whole_records)
{
    size_t record_size = log_failures(1, 2) - 16;
    zab_buf_free(&file);
    log_failures(1, 1);
    save("log.1");
    for (size_t size = 0; size <= 16 + 2 * record_size; size++) {
        for (size_t zeros = 0; zeros <= 100; zeros += 100) {
            log_failures(2, 3);
            file.size = size > 0 && size < 8 && zeros > 0 ? 0 : size; /* a header is one sector */
            zab_put_raw(&file, (uint8_t[100]){0}, zeros);
            save("log.2");
            expect_zxid(1 + (size < 16 ? 0 : (size - 16) / record_size));
        }
    }
}

TEST(damage_in_the_middle_of_a_log_is_named)
{
    for (size_t at = 0;; at++) {
        size_t offset = log_failures(1, 2);
        size_t end = log_failures(3, 3);
        if (offset + at == end) {
            zab_buf_free(&file);
            break;
        }
        file.data[offset + at] ^= 0x20;
        save("log.1");
        expect_refusal(ZAB_ECORRUPT, "/log.1 has a ");
        expect_refusal(ZAB_ECORRUPT, "at offset 65");
    }
}

TEST(gaps_are_refused_but_a_new_epoch_is_none)
{
    log_failures(EPOCH(1) + 1, EPOCH(1) + 2);
    log_failures(EPOCH(3) + 1, EPOCH(3) + 2);
    save("log.100000001");
    save_text("log.300000009.bak", "not ZooKeeper's");
    expect_zxid(EPOCH(3) + 2);
    save_text("currentEpoch", "4");
    expect_zxid(EPOCH(4));
    save("log.300000004");
    expect_refusal(ZAB_ECORRUPT, "log.300000004 has a gap at offset 0");
    log_failures(EPOCH(3) + 4, EPOCH(3) + 4);
    save("log.300000004");
    expect_refusal(ZAB_ECORRUPT, "offset 16: zxid 0x300000004 comes after 0x300000002");
}

TEST(a_damaged_snapshot_is_passed_over_only_if_the_logs_cover_it)
{
    SNAPSHOT("snapshot.2", 0, {"/a", "", .czxid = 2});
    save_text("snapshot.5", "ZKSN and no more");
    log_failures(6, 7);
    save("log.6");
    expect_refusal(ZAB_ECORRUPT, "snapshot.5 is cut short or has a bad checksum, and");
    log_failures(2, 5);
    save("log.2");
    expect_zxid(7);
    ck_assert_uint_eq(importer.report.snapshot_zxid, 2);
    save("snapshot.200000000"); /* from a leader, in place of the writes that it missed */
    log_failures(EPOCH(2) + 1, EPOCH(2) + 1);
    save("log.200000001");
    expect_refusal(ZAB_ECORRUPT, "the logs do not cover");
}

TEST(a_snapshot_needs_its_logs)
{
    expect_refusal(ZAB_EINVAL, "has none of ZooKeeper's logs");
    SNAPSHOT("snapshot.2", 0, {"/a", "", .czxid = 4});
    expect_refusal(ZAB_EINVAL, "dataLogDir");
    log_failures(1, 3);
    save("log.1");
    expect_refusal(ZAB_ECORRUPT, "has changes up to zxid 0x4");
}

TEST(the_digest_is_checked)
{
    /* From Python's zlib.crc32 over the root and /zookeeper. */
    uint64_t digest = 1371985504;
    add_record(1, &(zk_txn){ZK_SESSION, .number = 4000}, &digest);
    add_record(2, &(zk_txn){.type = ZK_CLOSE}, &digest);
    save("log.1");
    expect_zxid(2);
    ck_assert(importer.report.verified);
    add_record(3, &(zk_txn){ZK_CREATE, "/a", .number = 1}, &digest);
    save("log.3");
    expect_refusal(ZAB_ECORRUPT, "does not match ZooKeeper's digest at zxid 0x3");
    log_failures(3, 3);
    save("log.3");
    expect_zxid(3);
    ck_assert(importer.report.verified);
    LOG(4, ZK_CREATE, "/a", .number = 1);
    save("log.4");
    expect_zxid(4);
    ck_assert(!importer.report.verified);
}

static void expect_uncarried(zk_txn create, const char *words)
{
    add_record(1, &create, NULL);
    save("log.1");
    save("log.2");
    expect_refusal(ZAB_EUNSUPPORTED, words);
    LOG(2, ZK_DELETE, .path = create.path);
    save("log.2");
    expect_zxid(2);
}

TEST(what_cannot_be_carried_is_named_unless_it_is_gone)
{
    char *text = calloc(ZAB_DATA_MAX + 2, 1);
    memset(text, 'x', ZAB_DATA_MAX + 1);
    expect_uncarried((zk_txn){ZK_CREATE, "/big", text, .number = 1},
                     "/big: its value has 10485761");
    text[0] = '/';
    text[ZAB_PATH_MAX + 1] = '\0';
    expect_uncarried((zk_txn){ZK_CREATE, text, .number = 1}, "its path is over 65535 bytes");
    free(text);
    expect_uncarried((zk_txn){ZK_CREATE, "/s", .scheme = "other"},
                     "/s: its ACL has the scheme other");
    expect_uncarried((zk_txn){ZK_CREATE, "/i", .scheme = "ip"}, "/i: its ACL is empty or has a");
    expect_uncarried((zk_txn){ZK_CREATE, .path = "/\n"}, "its path is not valid");
    SNAPSHOT("snapshot.2", 0, {"/a", .acl_key = 9}, {"/b", .acl_key = 2});
    expect_refusal(ZAB_EUNSUPPORTED, "/a: its ACL is in neither snapshot nor logs (and 1 more)");
    save("snapshot.3.snappy");
    expect_refusal(ZAB_EUNSUPPORTED, "snapshot.3.snappy: it is compressed");
}

static int import(zab_reason *why)
{
    zab_env env = test_env(&heap);
    return zab_import(
        &(zab_import_options){sizeof(zab_import_options), &env, folder, .data_dir = new_folder},
        NULL, why);
}

TEST(a_failure_leaves_nothing_behind)
{
    zab_reason why;
    assert_error(zab_import(NULL, NULL, &why), ZAB_EINVAL);
    assert_error(import(&why), ZAB_EINVAL);
    ck_assert_int_ne(access(new_folder, F_OK), 0);
    save_history();
    SNAPSHOT("snapshot.2", 4000, {"/a", "first", .czxid = 2});
    char seed[PATH_MAX];
    (void)snprintf(seed, sizeof seed, "%s/zab-seed", new_folder);
    int error;
    do {
        heap.made = 0;
        heap.fail_at++;
        error = import(&why);
        ck_assert_msg(error == ZAB_OK || error == ZAB_ENOMEM, "%s", why.text);
        ck_assert_int_eq(access(seed, F_OK) == 0, error == ZAB_OK);
        ck_assert_int_eq(heap.live, 0);
    } while (error != ZAB_OK);
    ck_assert_int_gt(heap.fail_at, heap.made);
    heap.fail_at = 0;
    assert_error(import(&why), ZAB_EINVAL);
}

TEST(a_new_session_takes_no_imported_id)
{
    store_fixture fixture;
    fixture_open(&fixture);
    uint64_t taken = fixture.store.zxid + 1;
    assert_ok(zab_zk_put_session(&fixture.store, taken, 4000));
    assert_error(fixture_start_session(&fixture), ZAB_EUNAVAILABLE);
    assert_ok(fixture_start_session(&fixture));
    ck_assert_uint_eq(fixture.session, taken + 1);
    fixture_close(&fixture);
}

TEST_FIXTURE(set_up, tear_down)
