/* Writes, with ZooKeeper's order of checks. Each operation changes the tree at once and leaves a
 * note; the notes are then either committed, which tells the observer, or rolled back. */
#include "tree/store/parts.h"

#include <inttypes.h>
#include <stdio.h>

#define SEQUENCE_MAX UINT64_C(9999999999)

typedef struct note {
    zab_event_type type;
    zab_znode *node;
    zab_zxid old_zxid; /* the mzxid of a changed znode, else the parent's pzxid */
    int64_t old_mtime_ms;
    int32_t old_version;
    /* No operation reads a value, so a new one waits here until the commit. */
    zab_bytes value;
    void *memory;
} note;

typedef struct transaction {
    zab_store *store;
    zab_session_record *session;
    zab_bytes identities;
    int64_t time_ms;
    bool enforces_quotas;
    size_t acl_bytes; /* so far; "auth" must not make a small multi enormous */
} transaction;

/* All that can fail for lack of memory comes before a change. */
static bool prepare(zab_store *store, zab_znode *node)
{
    return zab_buf_reserve(&store->undo, sizeof(note)) && zab_store_preserve(store, node);
}

static void add_note(zab_store *store, note added)
{
    zab_put_raw(&store->undo, &added, sizeof added);
}

static void commit(zab_store *store)
{
    const note *notes = (const void *)store->undo.data;
    for (size_t i = 0; i < store->undo.size / sizeof *notes; i++) {
        if (notes[i].type == ZAB_EVENT_CHANGED) {
            zab_znode_set_value(store, notes[i].node, notes[i].value, notes[i].memory);
        }
        zab_znode_reschedule(store, notes[i].node);
        if (notes[i].type != ZAB_EVENT_CHANGED) {
            zab_znode_reschedule(store, notes[i].node->parent);
        }
        store->observer.changed(store->observer.arg, notes[i].type, notes[i].node);
        if (notes[i].type == ZAB_EVENT_DELETED) {
            zab_znode_free(store, notes[i].node);
        }
    }
    store->undo.size = 0;
}

static void roll_back(zab_store *store)
{
    const note *notes = (const void *)store->undo.data;
    for (size_t i = store->undo.size / sizeof *notes; i-- > 0;) {
        zab_znode *node = notes[i].node;
        if (notes[i].type == ZAB_EVENT_CHANGED) {
            node->mzxid = notes[i].old_zxid;
            node->mtime_ms = notes[i].old_mtime_ms;
            node->version = notes[i].old_version;
            zab_free(store->env, notes[i].memory);
            continue;
        }
        node->parent->folder->pzxid = notes[i].old_zxid;
        if (notes[i].type == ZAB_EVENT_DELETED) {
            zab_znode_link(store, node->parent, node);
        } else {
            node->parent->folder->created--;
            zab_znode_unlink(store, node);
            zab_znode_free(store, node);
        }
    }
    store->undo.size = 0;
}

/* -1 is skipped, since it means "any version". */
static int32_t next_version(int32_t version)
{
    int32_t next = (int32_t)((uint32_t)version + 1);
    return next == -1 ? 0 : next;
}

static int check_conditions(const zab_change *change, const zab_znode *node)
{
    int32_t version = change->type == ZAB_SET_ACL ? node->aversion : node->version;
    bool bad_version = (change->flags & ZAB_IF_VERSION) != 0 && change->version != -1 &&
                       change->version != version;
    bool bad_czxid = (change->flags & ZAB_IF_CZXID) != 0 && change->czxid != node->czxid;
    return bad_version || bad_czxid ? ZAB_EBADVERSION : ZAB_OK;
}

static int find_allowed(const transaction *txn, zab_bytes path, uint32_t permission,
                        zab_znode **node)
{
    *node = zab_store_find(txn->store, path);
    if (*node == NULL) {
        return ZAB_ENONODE;
    }
    return zab_acl_allows((*node)->acl, txn->identities, permission) ? ZAB_OK : ZAB_ENOAUTH;
}

static int acquire_acl(transaction *txn, const zab_change *change, zab_shared_acl **acl)
{
    int error = zab_acl_acquire(&txn->store->acls, change->acl, txn->identities, acl);
    if (error != ZAB_OK) {
        return error;
    }
    txn->acl_bytes += (*acl)->size;
    return txn->acl_bytes <= ZAB_REQUEST_MAX ? ZAB_OK : ZAB_ETOOBIG;
}

/* Adds the new znode's path to the store's `paths`, and checks that it may be taken. */
static int choose_name(const transaction *txn, const zab_change *change, const zab_znode *parent,
                       zab_bytes *name)
{
    zab_store *store = txn->store;
    char suffix[sizeof "18446744073709551615"] = "";
    if ((change->flags & ZAB_SEQUENTIAL) != 0) {
        uint64_t sequence = zab_znode_children_created(parent);
        if (sequence > SEQUENCE_MAX) {
            return ZAB_ETOOBIG;
        }
        (void)snprintf(suffix, sizeof suffix, "%010" PRIu64, sequence);
    }
    size_t start = store->paths.size;
    zab_put_raw(&store->paths, change->path.data, change->path.size);
    zab_put_raw(&store->paths, suffix, strlen(suffix) + 1);
    if (store->paths.failed) {
        return ZAB_ENOMEM;
    }
    zab_bytes path = {store->paths.data + start, store->paths.size - start - 1};
    int error = zab_path_check(path);
    if (error != ZAB_OK) {
        return error;
    }
    zab_path_split(path, &(zab_bytes){0}, name);
    if (path.size == 1 || zab_znode_child(parent, *name) != NULL) {
        return ZAB_EEXISTS;
    }
    if (parent->kind == ZAB_KIND_EPHEMERAL) {
        return ZAB_EEPHEMERAL;
    }
    return zab_quota_check(store, path, 1, (int64_t)change->data.size, txn->enforces_quotas);
}

static zab_lifetime lifetime_of(const transaction *txn, const zab_change *change)
{
    zab_znode_kind kind = (change->flags & ZAB_EPHEMERAL) != 0   ? ZAB_KIND_EPHEMERAL
                          : (change->flags & ZAB_CONTAINER) != 0 ? ZAB_KIND_CONTAINER
                          : change->ttl_ms != 0                  ? ZAB_KIND_TTL
                                                                 : ZAB_KIND_PERSISTENT;
    return (zab_lifetime){kind, txn->session, change->ttl_ms};
}

static int create(transaction *txn, const zab_change *change, zab_stat *stat)
{
    zab_store *store = txn->store;
    zab_bytes parent_path;
    zab_bytes name;
    if (!zab_path_split(change->path, &parent_path, &name)) {
        return ZAB_EINVAL;
    }
    zab_shared_acl *acl = NULL;
    zab_znode *parent = NULL;
    int error = acquire_acl(txn, change, &acl);
    error = error == ZAB_OK ? find_allowed(txn, parent_path, ZAB_MAY_CREATE, &parent) : error;
    error = error == ZAB_OK ? choose_name(txn, change, parent, &name) : error;
    if (error == ZAB_OK && !(prepare(store, parent) && zab_znode_make_folder(store, parent))) {
        error = ZAB_ENOMEM;
    }
    if (error != ZAB_OK) {
        zab_acl_release(&store->acls, acl);
        return error;
    }
    zab_znode *node = zab_znode_new(store, name, change->data, acl, lifetime_of(txn, change));
    if (node == NULL) {
        return ZAB_ENOMEM;
    }
    add_note(store, (note){ZAB_EVENT_CREATED, node, .old_zxid = parent->folder->pzxid});
    node->czxid = node->mzxid = parent->folder->pzxid = store->zxid;
    node->ctime_ms = node->mtime_ms = txn->time_ms;
    parent->folder->created++;
    zab_znode_link(store, parent, node);
    *stat = zab_znode_stat(node);
    return ZAB_OK;
}

static int remove_znode(zab_store *store, zab_znode *node)
{
    if (!prepare(store, node)) {
        return ZAB_ENOMEM;
    }
    add_note(store, (note){ZAB_EVENT_DELETED, node, .old_zxid = node->parent->folder->pzxid});
    node->parent->folder->pzxid = store->zxid;
    zab_znode_unlink(store, node);
    return ZAB_OK;
}

static bool is_built_in(zab_bytes path)
{
    for (size_t i = 0; i < ZAB_BUILT_IN_COUNT; i++) {
        if (zab_compare_bytes(path, zab_text(zab_built_in_paths[i])) == 0) {
            return true;
        }
    }
    return false;
}

static int delete_path(transaction *txn, const zab_change *change)
{
    zab_bytes parent_path;
    zab_bytes name;
    if (!zab_path_split(change->path, &parent_path, &name) || is_built_in(change->path)) {
        return ZAB_EINVAL;
    }
    zab_znode *parent;
    int error = find_allowed(txn, parent_path, ZAB_MAY_DELETE, &parent);
    if (error != ZAB_OK) {
        return error;
    }
    zab_znode *node = zab_znode_child(parent, name);
    if (node == NULL || parent_path.size == 1) { /* "//a" is not "/a" */
        return ZAB_ENONODE;
    }
    error = check_conditions(change, node);
    if (error != ZAB_OK) {
        return error;
    }
    return zab_znode_stat(node).child_count > 0 ? ZAB_ENOTEMPTY : remove_znode(txn->store, node);
}

static int find_target(const transaction *txn, const zab_change *change, uint32_t permission,
                       zab_znode **node)
{
    int error = find_allowed(txn, change->path, permission, node);
    /* A bad path is the first error, but one that leads to a znode is bad only if it is empty. */
    if (*node == NULL || change->path.size == 0) {
        int malformed = zab_path_check(change->path);
        return malformed != ZAB_OK ? malformed : error;
    }
    if (error == ZAB_OK && change->type == ZAB_SET_DATA) {
        error = zab_quota_check(txn->store, change->path, 0,
                                (int64_t)change->data.size - (*node)->size, txn->enforces_quotas);
    }
    return error == ZAB_OK ? check_conditions(change, *node) : error;
}

static int set_data(transaction *txn, const zab_change *change, zab_stat *stat)
{
    zab_store *store = txn->store;
    zab_znode *node;
    int error = find_target(txn, change, ZAB_MAY_WRITE, &node);
    if (error != ZAB_OK) {
        return error;
    }
    bool fits = change->data.size <= node->room;
    void *memory = fits ? NULL : zab_alloc(store->env, change->data.size);
    if ((!fits && memory == NULL) || !prepare(store, node)) {
        zab_free(store->env, memory);
        return ZAB_ENOMEM;
    }
    add_note(store, (note){ZAB_EVENT_CHANGED, node, node->mzxid, node->mtime_ms, node->version,
                           change->data, memory});
    node->mzxid = store->zxid;
    node->mtime_ms = txn->time_ms;
    node->version = next_version(node->version);
    *stat = zab_znode_stat(node);
    stat->data_size = (uint32_t)change->data.size;
    return ZAB_OK;
}

/* It is never in a multi and fires no watch, so it needs no note. */
static int set_acl(transaction *txn, const zab_change *change, zab_stat *stat)
{
    zab_shared_acl *spare = NULL;
    zab_znode *node = NULL;
    int error = zab_path_check(change->path);
    error = error == ZAB_OK ? acquire_acl(txn, change, &spare) : error;
    error = error == ZAB_OK ? find_target(txn, change, ZAB_MAY_ADMIN, &node) : error;
    if (error == ZAB_OK && !zab_store_preserve(txn->store, node)) {
        error = ZAB_ENOMEM;
    }
    if (error == ZAB_OK) {
        zab_shared_acl *old = node->acl;
        node->acl = spare;
        spare = old;
        node->aversion = next_version(node->aversion);
        *stat = zab_znode_stat(node);
    }
    zab_acl_release(&txn->store->acls, spare);
    return error;
}

static int perform(transaction *txn, const zab_change *change, zab_stat *stat)
{
    switch (change->type) {
    case ZAB_CREATE:
        return create(txn, change, stat);
    case ZAB_DELETE:
        return delete_path(txn, change);
    case ZAB_SET_DATA:
        return set_data(txn, change, stat);
    case ZAB_SET_ACL:
        return set_acl(txn, change, stat);
    default:
        return find_target(txn, change, ZAB_MAY_READ, &(zab_znode *){NULL});
    }
}

int zab_store_write(zab_store *store, zab_session_record *session, const zab_request *request,
                    zab_result *result)
{
    transaction txn = {
        store, session, request->identities, request->time_ms, request->enforces_quotas, 0};
    size_t count = request->change_count;
    zab_result *results = result;
    if (request->multi) {
        if (!zab_buf_reserve(&store->results, count * sizeof *results)) {
            return ZAB_ENOMEM;
        }
        result->results = results = (void *)store->results.data;
        result->result_count = count;
    }
    store->paths.size = 0;
    for (size_t i = 0; i < count; i++) {
        results[i] = (zab_result){.type = request->changes[i].type, .zxid = store->zxid};
        int error = perform(&txn, &request->changes[i], &results[i].stat);
        if (error == ZAB_OK) {
            continue;
        }
        roll_back(store);
        for (size_t j = 0; request->multi && j < count; j++) {
            results[j] = (zab_result){.type = request->changes[j].type,
                                      .error = j < i ? ZAB_OK : (j == i ? error : ZAB_ESKIPPED)};
        }
        return error;
    }
    commit(store);
    const char *path = (const char *)store->paths.data;
    for (size_t i = 0; i < count; i++) {
        if (results[i].type == ZAB_CREATE) {
            results[i].path = path;
            path += strlen(path) + 1;
        }
    }
    return ZAB_OK;
}

int zab_store_delete_ephemerals(zab_store *store, zab_session_record *session)
{
    int error = ZAB_OK;
    while (error == ZAB_OK && session->ephemerals.first != NULL) {
        error = remove_znode(store,
                             ZAB_ITEM(session->ephemerals.first, zab_ephemeral, of_session)->node);
        commit(store);
    }
    return error;
}

int zab_store_reap(zab_store *store, const zab_request *request)
{
    zab_znode *node = zab_store_find(store, request->path);
    if (node == NULL || node->kind < ZAB_KIND_CONTAINER || request->time_ms < 0 ||
        node->lapsing->due.number > (uint64_t)request->time_ms) {
        return ZAB_ENONODE;
    }
    int error = remove_znode(store, node);
    commit(store);
    return error;
}
