/* ZooKeeper's snapshot and log, mostly with checksums that hold. A tree that the import accepts
 * must be one that a member can restore. */
#include "test/fuzz/fuzz.h"
#include "test/unit/tree/offline/import_files.h"

#include <stdlib.h>

enum { SEALED = 1, HAS_SNAPSHOT = 2 };

static void check_round_trip(zab_store *store)
{
    zab_store copy;
    zab_store_init(&copy, &fuzz_env, (zab_store_observer){0});
    for (zab_piece piece = {.first = true}; !piece.last; piece.first = false) {
        fuzz_require(zab_store_save(store, &piece) == ZAB_OK &&
                         zab_store_restore(&copy, &piece) == ZAB_OK,
                     "an imported tree cannot be restored");
    }
    fuzz_require(zab_store_digest(store) == zab_store_digest(&copy), "a seed changes the tree");
    zab_store_free(&copy);
}

/* Flags, the snapshot, the log's raw end, then the payloads of its records. */
static void write_files(const char *folder, zab_reader *input)
{
    uint8_t flags = zab_get_u8(input);
    zab_bytes snapshot = zab_get_bytes(input);
    zab_bytes end = zab_get_bytes(input);
    zab_buf file = {.env = &fuzz_env};
    if ((flags & HAS_SNAPSHOT) != 0) {
        zab_put_raw(&file, snapshot.data, snapshot.size);
        if ((flags & SEALED) != 0) {
            zk_seal(&file);
        }
        zk_save(folder, "snapshot.2", &file);
    }
    while (input->left > 0) {
        zk_put_record(&file, zab_get_bytes(input));
    }
    zab_put_raw(&file, end.data, end.size);
    zk_save(folder, "log.1", &file);
}

void fuzz_one(zab_reader *input)
{
    char folder[] = "/tmp/zab-import-fuzz-XXXXXX";
    fuzz_require(mkdtemp(folder) != NULL, "no folder can be made");
    write_files(folder, input);
    zab_importer importer = {.options.zookeeper_data_dir = folder, .env = fuzz_env};
    int error = zab_importer_build(&importer);
    zk_remove_folder(folder);
    if (error == ZAB_OK) {
        check_round_trip(&importer.store);
    }
    fuzz_require(error == ZAB_OK || importer.why.text[0] != '\0', "a refusal has no reason");
    zab_store_free(&importer.store);
}

static void make_seed(uint8_t flags)
{
    static const zk_node nodes[] = {{"", .pzxid = 2, .counter = 1},
                                    {"/a", "one", 2, .pzxid = 4, .counter = 2, .acl_key = 1},
                                    {"/a/e", .czxid = 3, .owner = ZK_SESSION_ID},
                                    {"/a/t", .czxid = 4, .owner = ZAB_ZK_TTL + 5, .acl_key = 3},
                                    {0}};
    static const zk_txn ops[] = {
        {ZK_CONTAINER, "/c", "", .number = 2}, {ZK_SET_DATA, "/a", "two", .number = 1}, {0}};
    static const zk_txn txns[] = {{ZK_SESSION, .number = 4000},
                                  {ZK_CREATE, "/a", "one", 1, .scheme = "digest"},
                                  {ZK_CREATE, "/a/e", .number = 1, .ephemeral = true},
                                  {ZK_TTL, "/a/t", .number = 2, .scheme = "x509"},
                                  {ZK_SET_ACL, "/a/t", .number = 1},
                                  {ZK_MULTI, .ops = ops},
                                  {ZK_FAILURE, .number = ZAB_ENONODE},
                                  {ZK_DELETE, .path = "/c"},
                                  {ZK_CLOSE, .path = "/a/e"}};
    zab_buf seed = {.env = &fuzz_env};
    zab_put_u8(&seed, flags);
    size_t start = zab_begin_sized(&seed);
    zk_put_snapshot(&seed, 4000, nodes);
    zab_end_sized(&seed, start);
    zab_put_bytes(&seed, (uint8_t[16]){0}, 16);
    for (size_t i = 0; i < ZAB_COUNT_OF(txns); i++) {
        start = zab_begin_sized(&seed);
        zk_put_payload(&seed, i + 1, &txns[i]);
        zab_end_sized(&seed, start);
    }
    fuzz_seed(&seed);
}

void fuzz_make_seeds(void)
{
    make_seed(0);
    make_seed(HAS_SNAPSHOT | SEALED);
}
