/* Applies ZooKeeper's transactions to a tree from a fuzzy snapshot, in which any znode may be
 * ahead.
 *
 * Whatever is ahead will be met again in the log. So a change to a znode that is missing is passed
 * over, and a create or delete clears away all that stands at its path. */
#include "tree/offline/import/parts.h"

/* The types in ZooKeeper's log. Most have the number of the request that makes them, but they
 * belong to a format on disk, and not to the wire. */
enum {
    CLOSE_SESSION = -11,
    CREATE_SESSION = -10,
    FAILURE = -1,
    CREATE = 1,
    DELETE = 2,
    SET_DATA = 5,
    SET_ACL = 7,
    CHECK = 13,
    MULTI = 14,
    CREATE_WITH_STAT = 15,
    RECONFIG = 16,
    CREATE_CONTAINER = 19,
    DELETE_CONTAINER = 20,
    CREATE_TTL = 21
};

enum { DIGEST_BYTES = 12 };

typedef struct transaction {
    zab_importer *importer;
    zab_store *store;
    uint64_t session;
    zab_zxid zxid;
    int64_t time_ms;
    bool failed; /* in ZooKeeper, so it changed nothing */
} transaction;

/* Removes whatever is at the path. `*parent` is the znode above it, ready to take a child, or NULL
 * if that is missing or cannot have children. */
static int clear(const transaction *txn, zab_bytes path, zab_znode **parent, bool *existed)
{
    zab_bytes above;
    zab_bytes name;
    if (!zab_path_split(path, &above, &name)) {
        return ZAB_ECORRUPT;
    }
    *parent = zab_store_find(txn->store, above);
    if (*parent == NULL || (*parent)->kind == ZAB_KIND_EPHEMERAL) {
        *parent = NULL;
        return ZAB_OK;
    }
    zab_znode *node = zab_znode_child(*parent, name);
    *existed = node != NULL;
    if (node != NULL) {
        if (zab_zk_is_built_in(txn->store, node)) {
            return ZAB_ECORRUPT;
        }
        zab_zk_remove(txn->store, node);
    }
    return zab_znode_make_parent(txn->store, *parent) ? ZAB_OK : ZAB_ENOMEM;
}

static int delete_path(const transaction *txn, zab_bytes path)
{
    zab_znode *parent = NULL;
    int error = clear(txn, path, &parent, &(bool){false});
    if (error == ZAB_OK && parent != NULL) {
        parent->children->pzxid = zab_max(parent->children->pzxid, txn->zxid);
    }
    return error;
}

/* `counter` is the parent's count of children ever, or -1 from a release that did not log it. */
static void count_child(const transaction *txn, zab_children *children, int32_t counter,
                        bool existed)
{
    int64_t created = counter != -1 ? counter : (int64_t)children->created + !existed;
    if (created > (int64_t)children->created) {
        children->created = (uint64_t)created;
        children->pzxid = zab_max(children->pzxid, txn->zxid);
    }
}

static int create(const transaction *txn, int32_t type, zab_reader *reader)
{
    zab_bytes path = zab_get_bytes(reader);
    zab_bytes value = zab_get_nullable(reader);
    zab_shared_acl *acl = NULL;
    int error = zab_zk_get_acl(txn->importer, reader, &acl);
    uint64_t owner = type == CREATE_CONTAINER ? ZAB_ZK_CONTAINER : 0;
    if ((type == CREATE || type == CREATE_WITH_STAT) && zab_get_u8(reader) != 0) {
        owner = txn->session;
    }
    int32_t counter = reader->left > 0 ? (int32_t)zab_get_u32(reader) : -1;
    if (type == CREATE_TTL) {
        owner = ZAB_ZK_TTL | zab_get_u64(reader);
    }
    zab_znode *parent = NULL;
    zab_znode *node = NULL;
    bool existed = false;
    if (error == ZAB_OK) {
        error = reader->failed ? ZAB_ECORRUPT : clear(txn, path, &parent, &existed);
    }
    if (error == ZAB_OK && parent != NULL) {
        count_child(txn, parent->children, counter, existed);
        error = zab_zk_add(txn->importer, parent, path, acl, owner, value, &node);
    }
    if (node != NULL) {
        node->czxid = node->mzxid = txn->zxid;
        node->ctime_ms = node->mtime_ms = txn->time_ms;
    }
    zab_acl_release(&txn->store->acls, acl);
    return error;
}

static int set_data(const transaction *txn, zab_reader *reader)
{
    zab_znode *node = zab_store_find(txn->store, zab_get_bytes(reader));
    zab_bytes value = zab_get_nullable(reader);
    int32_t version = (int32_t)zab_get_u32(reader);
    if (node == NULL) {
        return ZAB_OK;
    }
    node->version = version;
    node->mzxid = txn->zxid;
    node->mtime_ms = txn->time_ms;
    return zab_zk_set_value(txn->store, node, value);
}

static int set_acl(const transaction *txn, zab_reader *reader)
{
    zab_znode *node = zab_store_find(txn->store, zab_get_bytes(reader));
    zab_shared_acl *acl = NULL;
    int error = zab_zk_get_acl(txn->importer, reader, &acl);
    int32_t aversion = (int32_t)zab_get_u32(reader);
    if (error == ZAB_OK && node != NULL) {
        node->aversion = aversion;
        zab_zk_set_acl(txn->store, node, acl);
    }
    zab_acl_release(&txn->store->acls, acl);
    return error;
}

static bool only_digest_is_left(const zab_reader *reader)
{
    return reader->left == DIGEST_BYTES && zab_load_u32(reader->at) == ZAB_ZK_DIGEST_VERSION;
}

/* The list of ephemerals may be absent. It cannot look like a digest: two paths take more room. */
static int close_session(const transaction *txn, zab_reader *reader)
{
    int error = ZAB_OK;
    bool listed = reader->left > 0 && !only_digest_is_left(reader);
    for (int32_t left = listed ? (int32_t)zab_get_u32(reader) : 0; left > 0 && error == ZAB_OK;
         left--) {
        error = delete_path(txn, zab_get_bytes(reader));
    }
    zab_session_record *session = zab_store_session(txn->store, txn->session);
    if (session == NULL) {
        return error;
    }
    for (zab_znode *node; (node = zab_first_ephemeral(session)) != NULL;) {
        node->parent->children->pzxid = zab_max(node->parent->children->pzxid, txn->zxid);
        zab_zk_remove(txn->store, node);
    }
    zab_store_remove_session(txn->store, session);
    return error;
}

static int apply_operation(const transaction *txn, int32_t type, zab_reader *reader)
{
    switch (type) {
    case CREATE:
    case CREATE_WITH_STAT:
    case CREATE_CONTAINER:
    case CREATE_TTL:
        return create(txn, type, reader);
    case DELETE:
    case DELETE_CONTAINER:
        return delete_path(txn, zab_get_bytes(reader));
    case SET_DATA:
    case RECONFIG:
        return set_data(txn, reader);
    case SET_ACL:
        return set_acl(txn, reader);
    case CREATE_SESSION:
        return zab_zk_put_session(txn->store, txn->session, (int32_t)zab_get_u32(reader));
    case CLOSE_SESSION:
        return close_session(txn, reader);
    case CHECK:
        zab_get_bytes(reader);
        zab_get_u32(reader);
        return ZAB_OK;
    case FAILURE:
        zab_get_u32(reader);
        return ZAB_OK;
    default:
        return ZAB_FAIL(&txn->importer->why, ZAB_EUNSUPPORTED,
                        "transaction 0x%" PRIx64 " is of the unknown type %" PRId32, txn->zxid,
                        type);
    }
}

/* In a multi that failed, the operations before the failure look like successes. */
static int apply_multi(transaction *txn, zab_reader *reader)
{
    uint32_t count = zab_get_u32(reader);
    zab_reader again = *reader;
    for (uint32_t i = 0; i < count && !reader->failed; i++) {
        txn->failed |= (int32_t)zab_get_u32(reader) == FAILURE;
        zab_get_nullable(reader);
    }
    int error = reader->failed ? ZAB_ECORRUPT : ZAB_OK;
    for (uint32_t i = 0; i < count && !txn->failed && error == ZAB_OK; i++) {
        int32_t type = (int32_t)zab_get_u32(&again);
        zab_reader body = zab_reader_of(zab_get_nullable(&again));
        error = apply_operation(txn, type, &body);
        if (error == ZAB_OK && body.failed) {
            return ZAB_ECORRUPT;
        }
    }
    return error;
}

int zab_zk_apply(zab_importer *importer, zab_bytes payload)
{
    zab_reader reader = zab_reader_of(payload);
    transaction txn = {importer, &importer->store, .session = zab_get_u64(&reader)};
    zab_get_u32(&reader);
    txn.zxid = zab_get_u64(&reader);
    txn.time_ms = (int64_t)zab_get_u64(&reader);
    int32_t type = (int32_t)zab_get_u32(&reader);
    txn.failed = type == FAILURE;
    int error = type == MULTI ? apply_multi(&txn, &reader) : apply_operation(&txn, type, &reader);
    if (only_digest_is_left(&reader) && txn.zxid >= importer->digest.zxid) {
        zab_get_u32(&reader);
        importer->digest = (zab_zk_digest){txn.zxid, zab_get_u64(&reader)};
    } else if (txn.failed && importer->digest.zxid != 0 && txn.zxid == importer->digest.zxid + 1) {
        importer->digest.zxid = txn.zxid; /* a failure may carry none */
    }
    importer->store.zxid = txn.zxid;
    importer->report.transactions++;
    return error == ZAB_OK && reader.failed ? ZAB_ECORRUPT : error;
}
