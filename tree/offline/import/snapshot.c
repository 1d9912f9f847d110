/* Loads one of ZooKeeper's snapshots: sessions, a table of ACLs, znodes, and perhaps a digest. */
#include "tree/offline/import/parts.h"

enum {
    SEAL_BYTES = 13, /* a checksum of all before it, then the string "/" */
    DIGEST_BYTES = 20
};

#define OPEN_ACL_KEY UINT64_MAX

typedef struct table_entry {
    zab_numbered key;
    zab_shared_acl *acl;
} table_entry;

typedef struct zk_loader {
    zab_importer *importer;
    zab_reader reader;
    zab_map table;
    zab_shared_acl *unlisted; /* for a znode that got its ACL after the table was written */
} zk_loader;

/* The last seal covers the others. */
static bool is_sealed(zab_bytes file)
{
    zab_reader reader = zab_reader_of(file);
    zab_bytes sealed = zab_get_raw(&reader, file.size - zab_min(file.size, SEAL_BYTES));
    return zab_get_u64(&reader) == zab_adler32(sealed) &&
           zab_compare_bytes(zab_get_bytes(&reader), zab_text("/")) == 0;
}

static int load_sessions(zk_loader *load)
{
    int error = ZAB_OK;
    for (uint32_t left = zab_get_u32(&load->reader); left > 0 && error == ZAB_OK; left--) {
        uint64_t id = zab_get_u64(&load->reader);
        error = zab_zk_put_session(&load->importer->store, id, (int32_t)zab_get_u32(&load->reader));
    }
    return error;
}

static int load_acl(zk_loader *load, uint64_t key, zab_reader *reader)
{
    if (zab_numbered_find(&load->table, key, 0) != NULL) {
        return ZAB_ECORRUPT;
    }
    table_entry *entry = zab_zalloc(&load->importer->env, sizeof *entry);
    if (entry == NULL) {
        return ZAB_ENOMEM;
    }
    entry->key.number = key;
    zab_numbered_insert(&load->table, &entry->key);
    return zab_zk_get_acl(load->importer, reader, &entry->acl);
}

static int load_table(zk_loader *load)
{
    static const char open[] = "\0\0\0\1\0\0\0\37\0\0\0\5world\0\0\0\6anyone";
    zab_reader implied = zab_reader_of((zab_bytes){open, sizeof open - 1});
    int error = zab_zk_stand_in(load->importer, "is in neither snapshot nor logs", &load->unlisted);
    if (error == ZAB_OK) {
        error = load_acl(load, OPEN_ACL_KEY, &implied);
    }
    for (uint32_t left = zab_get_u32(&load->reader); left > 0 && error == ZAB_OK; left--) {
        error = load_acl(load, zab_get_u64(&load->reader), &load->reader);
    }
    return error;
}

static void free_table(zk_loader *load)
{
    zab_store *store = &load->importer->store;
    while (load->table.root != NULL) {
        table_entry *entry = ZAB_MAP_ITEM(zab_map_shift(&load->table), table_entry, key);
        zab_acl_release(&store->acls, entry->acl);
        zab_free(store->env, entry);
    }
    zab_acl_release(&store->acls, load->unlisted);
}

/* The built-in znodes are there already. */
static int place_znode(zab_importer *importer, zab_bytes path, zab_shared_acl *acl, uint64_t owner,
                       zab_bytes value, zab_znode **node)
{
    zab_store *store = &importer->store;
    *node = zab_store_find(store, path);
    if (*node != NULL) {
        zab_zk_set_acl(store, *node, acl);
        return zab_zk_is_built_in(store, *node) && owner == 0
                   ? zab_zk_set_value(store, *node, value)
                   : ZAB_ECORRUPT;
    }
    zab_bytes above;
    zab_znode *parent =
        zab_path_split(path, &above, &(zab_bytes){0}) ? zab_store_find(store, above) : NULL;
    if (parent == NULL || parent->kind == ZAB_KIND_EPHEMERAL) {
        return ZAB_ECORRUPT;
    }
    return zab_zk_add(importer, parent, path, acl, owner, value, node);
}

static int load_znode(zk_loader *load, zab_bytes path)
{
    zab_reader *reader = &load->reader;
    zab_bytes value = zab_get_nullable(reader);
    const table_entry *entry =
        ZAB_MAP_ITEM(zab_numbered_find(&load->table, zab_get_u64(reader), 0), table_entry, key);
    zab_stat stat = {.czxid = zab_get_u64(reader)};
    stat.mzxid = zab_get_u64(reader);
    stat.ctime_ms = (int64_t)zab_get_u64(reader);
    stat.mtime_ms = (int64_t)zab_get_u64(reader);
    stat.version = (int32_t)zab_get_u32(reader);
    uint32_t created = zab_get_u32(reader);
    stat.aversion = (int32_t)zab_get_u32(reader);
    stat.owner = zab_get_u64(reader);
    stat.pzxid = zab_get_u64(reader);
    zab_znode *node = NULL;
    zab_shared_acl *acl = entry != NULL ? entry->acl : load->unlisted;
    int error = reader->failed ? ZAB_ECORRUPT
                               : place_znode(load->importer, path, acl, stat.owner, value, &node);
    if (error != ZAB_OK) {
        return error;
    }
    return zab_znode_set_stat(&load->importer->store, node, &stat, created) ? ZAB_OK : ZAB_ENOMEM;
}

static int load_znodes(zk_loader *load)
{
    for (;;) {
        zab_bytes path = zab_get_bytes(&load->reader);
        if (zab_compare_bytes(path, zab_text("/")) == 0) {
            return ZAB_OK;
        }
        int error = load_znode(load, path);
        if (error != ZAB_OK) {
            return error;
        }
        zab_zk_progress(load->importer, load->importer->file.size - load->reader.left);
    }
}

static int load_digest(zk_loader *load)
{
    zab_reader *reader = &load->reader;
    zab_get_raw(reader, SEAL_BYTES);
    if (reader->left >= DIGEST_BYTES + SEAL_BYTES) {
        zab_zxid zxid = zab_get_u64(reader);
        bool known = zab_get_u32(reader) == ZAB_ZK_DIGEST_VERSION;
        load->importer->digest = (zab_zk_digest){known ? zxid : 0, zab_get_u64(reader)};
    }
    return reader->failed ? ZAB_ECORRUPT : ZAB_OK;
}

static int (*const sections[])(zk_loader *) = {load_sessions, load_table, load_znodes, load_digest};

int zab_zk_load_snapshot(zab_importer *importer)
{
    zab_bytes file = zab_buf_bytes(&importer->file);
    zk_loader load = {.importer = importer, .reader = zab_reader_of(file)};
    if (zab_get_u32(&load.reader) != ZAB_ZK_SNAPSHOT_MAGIC || !is_sealed(file)) {
        return ZAB_FAIL(&importer->why, ZAB_ECORRUPT, "%s is cut short or has a bad checksum",
                        importer->path);
    }
    if (zab_get_u32(&load.reader) != ZAB_ZK_FORMAT) {
        return ZAB_FAIL(&importer->why, ZAB_EUNSUPPORTED, "%s is not of format %d", importer->path,
                        ZAB_ZK_FORMAT);
    }
    zab_get_u64(&load.reader);
    int error = ZAB_OK;
    for (size_t i = 0; i < ZAB_COUNT_OF(sections) && error == ZAB_OK; i++) {
        error = sections[i](&load);
    }
    free_table(&load);
    if (error == ZAB_ECORRUPT) {
        zab_explain(&importer->why, "%s is malformed before offset %zu", importer->path,
                    file.size - load.reader.left);
    }
    return error;
}
