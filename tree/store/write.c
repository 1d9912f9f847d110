/* Writes, with ZooKeeper's order of checks. Each operation changes the tree at once and leaves a
 * note; the notes are then either committed, which tells the observer, or rolled back. */
#include "tree/store/parts.h"

#define SEQUENCE_MAX UINT64_C(9999999999)

enum { SEQUENCE_DIGITS = 10 };

typedef struct note {
    zab_event_type type;
    zab_znode *node;
    zab_zxid old_zxid; /* the mzxid of a changed znode, else the parent's pzxid */
    int64_t old_mtime_ms;
    int32_t old_version;
    const zab_stat *stat; /* as a create or change left it */
    zab_bytes value;
    /* What a change replaced: in its own block, or else in the store's `old_values`. */
    void *old_memory;
    uint32_t old_size;
    bool old_null;
} note;

/* All that can fail for lack of memory comes before a change. */
static bool prepare(zab_store *store, zab_znode *node)
{
    return zab_buf_reserve(&store->undo, sizeof(note)) && zab_store_preserve(store, node);
}

/* `prepare` has made the room. */
static inline void add_note(zab_store *store, note added)
{
    *(note *)(void *)(store->undo.data + store->undo.size) = added;
    store->undo.size += sizeof added;
}

static inline void break_cache_leases(zab_store *store, const zab_znode *node)
{
    if (store->cache_leases.by_path.root != NULL) {
        zab_cache_leases_break(store, node);
    }
}

void zab_commit(zab_store *store)
{
    const zab_store_observer *observer = &store->observer;
    const note *notes = (const void *)store->undo.data;
    for (size_t i = 0; i < store->undo.size / sizeof *notes; i++) {
        zab_znode *node = notes[i].node;
        zab_free(store->env, notes[i].old_memory);
        break_cache_leases(store, node);
        zab_znode_reschedule(store, node);
        if (notes[i].type != ZAB_EVENT_CHANGED) {
            zab_znode_reschedule(store, node->parent);
        }
        if (notes[i].type == ZAB_EVENT_DELETED) {
            zab_stat last = zab_znode_stat(node);
            observer->changed(observer->arg, notes[i].type, node, &last, notes[i].value);
            zab_znode_free(store, node);
        } else {
            observer->changed(observer->arg, notes[i].type, node, notes[i].stat, notes[i].value);
        }
    }
    store->undo.size = store->old_values.size = 0;
}

/* Frees what the first `count` notes hold, when they can be neither committed nor rolled back. */
static void abandon(zab_store *store, size_t count)
{
    const note *notes = (const void *)store->undo.data;
    for (size_t i = 0; i < count; i++) {
        zab_free(store->env, notes[i].old_memory);
        if (notes[i].type == ZAB_EVENT_DELETED) {
            zab_znode_free(store, notes[i].node);
        }
    }
    store->undo.size = 0;
}

bool zab_roll_back(zab_store *store)
{
    const note *notes = (const void *)store->undo.data;
    for (size_t i = store->undo.size / sizeof *notes; i-- > 0;) {
        zab_znode *node = notes[i].node;
        if (notes[i].type == ZAB_EVENT_CHANGED) {
            node->mzxid = notes[i].old_zxid;
            node->mtime_ms = notes[i].old_mtime_ms;
            node->version = notes[i].old_version;
            zab_bytes old = {notes[i].old_memory, notes[i].old_size};
            if (old.data == NULL && !notes[i].old_null) {
                store->old_values.size -= old.size;
                old.data = old.size > 0
                               ? (const void *)(store->old_values.data + store->old_values.size)
                               : "";
            }
            zab_free(store->env, zab_znode_set_value(node, old, notes[i].old_memory));
            continue;
        }
        node->parent->children->pzxid = notes[i].old_zxid;
        if (notes[i].type == ZAB_EVENT_CREATED) {
            node->parent->children->created--;
            zab_znode_unlink(store, node);
            zab_znode_free(store, node);
        } else if (!zab_znode_link(store, node)) {
            abandon(store, i + 1);
            return false;
        }
    }
    store->undo.size = 0;
    return true;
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
    bool bad_mzxid = (change->flags & ZAB_IF_MZXID) != 0 && change->mzxid != node->mzxid;
    bool bad_owner =
        (change->flags & ZAB_IF_OWNER) != 0 && change->owner != zab_znode_stat(node).owner;
    bool bad_value = (change->flags & ZAB_IF_VALUE) != 0 &&
                     zab_compare_bytes(change->data, zab_znode_value(node)) != 0;
    return bad_version || bad_czxid || bad_mzxid || bad_owner || bad_value ? ZAB_EBADVERSION
                                                                           : ZAB_OK;
}

static int find_allowed(const zab_transaction *txn, zab_bytes path, uint32_t permission,
                        zab_znode **node)
{
    *node = zab_store_find(txn->store, path);
    if (*node == NULL) {
        return ZAB_ENONODE;
    }
    return zab_caller_may(txn->caller, (*node)->acl, permission) ? ZAB_OK : ZAB_ENOAUTH;
}

static int acquire_acl(zab_transaction *txn, const zab_change *change, zab_shared_acl **acl)
{
    int error = zab_acl_acquire(&txn->store->acls, change->acl, txn->request->identities, acl);
    if (error != ZAB_OK) {
        return error;
    }
    txn->acl_bytes += (*acl)->size;
    return txn->acl_bytes <= ZAB_REQUEST_MAX ? ZAB_OK : ZAB_ETOOBIG;
}

/* Adds the new znode's path to the store's `paths`, and checks that it may be taken. */
static int choose_name(const zab_transaction *txn, const zab_change *change,
                       const zab_znode *parent, zab_bytes *name)
{
    zab_store *store = txn->store;
    char suffix[SEQUENCE_DIGITS + 1] = "";
    if ((change->flags & ZAB_SEQUENTIAL) != 0) {
        uint64_t sequence = zab_znode_children(parent)->created;
        if (sequence > SEQUENCE_MAX) {
            return ZAB_ETOOBIG;
        }
        for (size_t i = SEQUENCE_DIGITS; i-- > 0; sequence /= 10) {
            suffix[i] = (char)('0' + sequence % 10);
        }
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
    if (!zab_znode_may_have_children(parent)) {
        return ZAB_EEPHEMERAL;
    }
    return zab_quota_check(store, path, 1, (int64_t)change->data.size,
                           txn->request->enforces_quotas);
}

static zab_znode_kind kind_of(const zab_change *change)
{
    if ((change->flags & ZAB_EPHEMERAL) != 0) {
        return ZAB_KIND_EPHEMERAL;
    }
    if ((change->flags & ZAB_CONTAINER) != 0) {
        return ZAB_KIND_CONTAINER;
    }
    return change->ttl_ms != 0 ? ZAB_KIND_TTL : ZAB_KIND_PERSISTENT;
}

static int create(zab_transaction *txn, const zab_change *change, zab_stat *stat)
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
    if (error == ZAB_OK) {
        error = find_allowed(txn, parent_path, ZAB_MAY_CREATE, &parent);
    }
    if (error == ZAB_OK) {
        error = choose_name(txn, change, parent, &name);
    }
    if (error == ZAB_OK && !prepare(store, parent)) {
        error = ZAB_ENOMEM;
    }
    if (error != ZAB_OK) {
        zab_acl_release(&store->acls, acl);
        return error;
    }
    zab_lifetime lifetime = {kind_of(change), txn->session, change->ttl_ms, store->zxid};
    zab_znode *node = zab_znode_add(store, parent, name, change->data, acl, lifetime);
    if (node == NULL) {
        return ZAB_ENOMEM;
    }
    add_note(store,
             (note){ZAB_EVENT_CREATED, node, parent->children->pzxid, .stat = stat, change->data});
    store->digest -= zab_digest_of_children(parent);
    node->czxid = node->mzxid = parent->children->pzxid = store->zxid;
    node->ctime_ms = node->mtime_ms = txn->request->time_ms;
    parent->children->created++;
    store->digest += zab_digest_of_children(parent) + zab_digest_of_znode(node);
    *stat = zab_znode_stat(node);
    return ZAB_OK;
}

static int remove_znode(zab_store *store, zab_znode *node)
{
    if (!prepare(store, node)) {
        return ZAB_ENOMEM;
    }
    add_note(store, (note){ZAB_EVENT_DELETED, node, .old_zxid = node->parent->children->pzxid});
    store->digest -= zab_digest_of_children(node->parent) + zab_digest_of_znode(node);
    node->parent->children->pzxid = store->zxid;
    store->digest += zab_digest_of_children(node->parent);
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

static int delete_path(zab_transaction *txn, const zab_change *change)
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

static int find_target(const zab_transaction *txn, const zab_change *change, uint32_t permission,
                       zab_znode **node)
{
    int error = find_allowed(txn, change->path, permission, node);
    /* A bad path is the first error, but one that leads to a znode is bad only if it is empty. */
    if (*node == NULL || change->path.size == 0) {
        int malformed = zab_path_check(change->path);
        return malformed != ZAB_OK ? malformed : error;
    }
    if (error == ZAB_OK && change->type == ZAB_SET_DATA) {
        error =
            zab_quota_check(txn->store, change->path, 0, (int64_t)change->data.size - (*node)->size,
                            txn->request->enforces_quotas);
    }
    return error == ZAB_OK ? check_conditions(change, *node) : error;
}

static int set_data(zab_transaction *txn, const zab_change *change, zab_stat *stat)
{
    zab_store *store = txn->store;
    zab_znode *node;
    int error = find_target(txn, change, ZAB_MAY_WRITE, &node);
    if (error != ZAB_OK) {
        return error;
    }
    if (!zab_shortcut_add(store, change->path, node)) {
        return ZAB_ENOMEM;
    }
    bool fits = change->data.size <= node->room;
    void *memory = fits ? NULL : zab_alloc(store->env, change->data.size);
    zab_bytes old = zab_znode_value(node);
    bool may_roll_back = txn->request->multi || change->data.size > old.size;
    if (may_roll_back && old.size <= node->room) {
        zab_put_raw(&store->old_values, old.data, old.size);
    }
    if ((!fits && memory == NULL) || store->old_values.failed || !prepare(store, node)) {
        zab_free(store->env, memory);
        return ZAB_ENOMEM;
    }
    uint64_t path_hash = zab_znode_path_hash(node);
    store->digest -= zab_digest_of_fields(node, path_hash);
    void *old_memory = zab_znode_set_value(node, change->data, memory);
    add_note(store, (note){ZAB_EVENT_CHANGED, node, node->mzxid, node->mtime_ms, node->version,
                           stat, change->data, old_memory, (uint32_t)old.size, old.data == NULL});
    node->mzxid = store->zxid;
    node->mtime_ms = txn->request->time_ms;
    node->version = next_version(node->version);
    store->digest += zab_digest_of_fields(node, path_hash);
    *stat = zab_znode_stat(node);
    return ZAB_OK;
}

/* An add is a read, and then a ZAB_SET_DATA of the sum. */
static int add(zab_transaction *txn, const zab_change *change, zab_result *result)
{
    zab_buf *sums = &txn->store->sums;
    zab_znode *node;
    int error = find_target(txn, change, ZAB_MAY_READ, &node);
    if (error != ZAB_OK) {
        return error;
    }
    zab_bytes value = zab_znode_value(node);
    if (value.size != 0 && value.size != ZAB_COUNTER_SIZE) {
        return ZAB_EINVAL;
    }
    int64_t count = value.size != 0 ? (int64_t)zab_load_u64(value.data) : 0;
    if (__builtin_add_overflow(count, (int64_t)zab_load_u64(change->data.data), &count)) {
        return ZAB_ETOOBIG;
    }
    /* Notes and results point at the sums, so the first add makes room for all that may follow. */
    if (sums->size == 0 && !zab_buf_reserve(sums, txn->request->change_count * ZAB_COUNTER_SIZE)) {
        return ZAB_ENOMEM;
    }
    zab_change set = {.type = ZAB_SET_DATA,
                      .path = change->path,
                      .data = {sums->data + sums->size, ZAB_COUNTER_SIZE}};
    zab_put_u64(sums, (uint64_t)count);
    error = set_data(txn, &set, &result->stat);
    if (error == ZAB_OK) {
        result->data = set.data.data;
        result->size = set.data.size;
    }
    return error;
}

static int create_with_sum(zab_transaction *txn, const zab_change *change, zab_stat *stat)
{
    const zab_buf *sums = &txn->store->sums;
    if (sums->size == 0) {
        return ZAB_EINVAL;
    }
    zab_change plain = *change;
    plain.data = (zab_bytes){sums->data + sums->size - ZAB_COUNTER_SIZE, ZAB_COUNTER_SIZE};
    return create(txn, &plain, stat);
}

static int check(const zab_transaction *txn, const zab_change *change)
{
    int error = find_target(txn, change, ZAB_MAY_READ, &(zab_znode *){NULL});
    if ((change->flags & ZAB_UNLESS) == 0) {
        return error;
    }
    if (error == ZAB_OK) {
        return change->flags == ZAB_UNLESS ? ZAB_EEXISTS : ZAB_EBADVERSION;
    }
    return error == ZAB_ENONODE || error == ZAB_EBADVERSION ? ZAB_OK : error;
}

/* It is never in a multi and fires no watch, so it needs no note. */
static int set_acl(zab_transaction *txn, const zab_change *change, zab_stat *stat)
{
    zab_shared_acl *spare = NULL;
    zab_znode *node = NULL;
    int error = zab_path_check(change->path);
    if (error == ZAB_OK) {
        error = acquire_acl(txn, change, &spare);
    }
    if (error == ZAB_OK) {
        error = find_target(txn, change, ZAB_MAY_ADMIN, &node);
    }
    if (error == ZAB_OK &&
        !zab_transaction_fits(txn, txn->footprint_bytes + spare->size - node->acl->size)) {
        error = ZAB_EFULL;
    }
    if (error == ZAB_OK && !zab_store_preserve(txn->store, node)) {
        error = ZAB_ENOMEM;
    }
    if (error == ZAB_OK) {
        txn->store->digest -= zab_digest_of_znode(node);
        spare = zab_znode_swap_acl(txn->store, node, spare);
        node->aversion = next_version(node->aversion);
        txn->store->digest += zab_digest_of_znode(node);
        break_cache_leases(txn->store, node); /* it may change what a holder sees */
        *stat = zab_znode_stat(node);
    }
    zab_acl_release(&txn->store->acls, spare);
    return error;
}

static int take_command(zab_transaction *txn, const zab_change *change, zab_result *result)
{
    const zab_command_reply *outcome = &txn->request->command_outcome;
    txn->command = change;
    result->data = outcome->answer.data;
    result->size = outcome->answer.size;
    return outcome->error;
}

int zab_perform(zab_transaction *txn, const zab_change *change, zab_result *result)
{
    zab_stat *stat = &result->stat;
    switch (change->type) {
    case ZAB_ADD:
        return add(txn, change, result);
    case ZAB_CREATE:
        if ((change->flags & ZAB_WITH_VALUES) != 0) {
            return create_with_sum(txn, change, &result->stat);
        }
        return create(txn, change, stat);
    case ZAB_COMMAND:
        return take_command(txn, change, result);
    case ZAB_DELETE:
        return delete_path(txn, change);
    case ZAB_SET_DATA:
        return set_data(txn, change, stat);
    case ZAB_SET_ACL:
        return set_acl(txn, change, stat);
    default:
        return check(txn, change);
    }
}

static int linger(zab_store *store, zab_znode *node)
{
    store->digest -= zab_digest_of_znode(node);
    if (!zab_store_preserve(store, node) || !zab_znode_linger(store, node)) {
        return ZAB_ENOMEM;
    }
    store->digest += zab_digest_of_znode(node);
    return ZAB_OK;
}

/* Deletes the oldest ephemerals of a session that has ended, and its remains after the last. A
 * close of version 1 deletes them all. */
static int clear_slice(zab_store *store, zab_session_record *remains, const zab_request *request)
{
    uint64_t path_bytes = 0;
    zab_znode *node;
    for (size_t count = 0; (node = zab_first_ephemeral(remains)) != NULL; count++) {
        bool is_slice_full = count >= ZAB_SLICE_EPHEMERALS || path_bytes >= ZAB_SLICE_PATH_BYTES;
        if (is_slice_full && !request->is_version_1) {
            return ZAB_OK;
        }
        path_bytes += zab_path_size(node);
        bool lingers = remains->state == ZAB_SESSION_EXPIRED && node->ephemeral->delay_ms > 0;
        int error = lingers ? linger(store, node) : remove_znode(store, node);
        if (error != ZAB_OK) {
            return error;
        }
        zab_commit(store);
    }
    store->digest -= zab_digest_of_session(remains);
    zab_store_remove_session(store, remains);
    return ZAB_OK;
}

int zab_store_close_session(zab_store *store, zab_session_record *session,
                            const zab_request *request)
{
    store->observer.detached(store->observer.arg, session, ZAB_EEXPIRED);
    store->digest -= zab_digest_of_session(session);
    zab_store_leave_remains(store, session,
                            request->expired ? ZAB_SESSION_EXPIRED : ZAB_SESSION_CLOSED);
    store->digest += zab_digest_of_session(session);
    return clear_slice(store, session, request);
}

int zab_store_clear(zab_store *store, const zab_request *request)
{
    zab_session_record *remains = zab_store_remains(store, request->session);
    return remains != NULL ? clear_slice(store, remains, request) : ZAB_EEXPIRED;
}

/* Every replica checks that the znode is still due at the leader's time. The exception is a lock
 * delay, whose end is not replicated: there the leader's word is enough. */
static bool is_due(const zab_znode *node, const zab_request *request)
{
    bool is_early = request->time_ms < 0 || node->lapsing->due.number > (uint64_t)request->time_ms;
    return node->czxid == request->fence && (node->kind == ZAB_KIND_LINGERING || !is_early);
}

int zab_store_reap(zab_store *store, const zab_request *request)
{
    zab_znode *node = zab_store_find(store, request->path);
    if (node == NULL || node->kind < ZAB_KIND_CONTAINER || !is_due(node, request)) {
        return ZAB_ENONODE;
    }
    int error = remove_znode(store, node);
    zab_commit(store);
    return error;
}
