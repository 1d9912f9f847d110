/* Reads what save.c wrote, and trusts none of it. */
#include "tree/store/parts.h"

#include "zab/base/machine_kind.h"

static int load_head(zab_store *store, zab_reader *reader)
{
    zab_store_discard(store);
    uint8_t version = zab_get_u8(reader);
    bool is_of_tree = version == 1 || zab_get_u64(reader) == ZAB_MARK_OF_TREE;
    if (!is_of_tree) {
        return ZAB_EMACHINE;
    }
    if (version == 0 || version > zab_release_levels(store->env).highest) {
        return version == 0 ? ZAB_ECORRUPT : ZAB_EUNSUPPORTED;
    }
    store->has_machine = version > 1 && zab_get_u8(reader) != 0;
    store->level = store->loader.version = version;
    store->zxid = zab_get_u64(reader);
    store->loader.sessions = zab_get_u64(reader);
    store->loader.znodes = zab_get_u64(reader);
    return reader->failed ? ZAB_ECORRUPT : ZAB_OK;
}

static zab_session_record *find_owner(const zab_store *store, uint64_t id)
{
    zab_session_record *session = zab_store_session(store, id);
    return session != NULL ? session : zab_store_remains(store, id);
}

static int load_session(zab_store *store, zab_reader *reader)
{
    uint64_t id = zab_get_u64(reader);
    zab_zxid fence = zab_get_u64(reader);
    zab_terms terms;
    bool has_terms = zab_get_terms(reader, store->loader.version, &terms);
    zab_session_state state = store->loader.version > 1 ? zab_get_u8(reader) : ZAB_SESSION_LIVE;
    if (!has_terms || reader->failed || state > ZAB_SESSION_EXPIRED || id == 0 || fence == 0 ||
        fence > store->zxid || find_owner(store, id) != NULL) {
        return ZAB_ECORRUPT;
    }
    zab_session_record *session = zab_store_add_session(store, id, fence, &terms);
    if (session == NULL) {
        return ZAB_ENOMEM;
    }
    if (state != ZAB_SESSION_LIVE) {
        zab_store_leave_remains(store, session, state);
    }
    store->digest += zab_digest_of_session(session);
    return store->loader.version > 1 ? zab_cache_leases_load(store, session, reader) : ZAB_OK;
}

typedef struct znode_record {
    zab_bytes parent;
    zab_bytes name;
    zab_bytes value;
    zab_bytes acl;
    zab_stat stat;
    uint64_t created;
} znode_record;

static bool get_znode(const zab_store *store, zab_reader *reader, znode_record *record,
                      zab_lifetime *lifetime)
{
    zab_stat *stat = &record->stat;
    record->parent = zab_get_nullable(reader);
    record->name = zab_get_bytes(reader);
    record->value = zab_get_nullable(reader);
    record->acl = zab_get_nullable(reader);
    zab_znode_kind kind = zab_get_u8(reader);
    stat->owner = kind != ZAB_KIND_PERSISTENT ? zab_get_u64(reader) : 0;
    uint64_t ttl_ms = kind != ZAB_KIND_PERSISTENT ? zab_get_u64(reader) : 0;
    stat->czxid = zab_get_u64(reader);
    stat->mzxid = zab_get_u64(reader);
    stat->pzxid = zab_get_u64(reader);
    stat->ctime_ms = (int64_t)zab_get_u64(reader);
    stat->mtime_ms = (int64_t)zab_get_u64(reader);
    stat->version = (int32_t)zab_get_u32(reader);
    stat->aversion = (int32_t)zab_get_u32(reader);
    record->created = zab_get_u64(reader);
    *lifetime = (zab_lifetime){.kind = kind,
                               .session = stat->owner != 0 ? find_owner(store, stat->owner) : NULL,
                               .ttl_ms = ttl_ms,
                               .czxid = stat->czxid};
    return !reader->failed && record->value.size <= ZAB_DATA_MAX && kind <= ZAB_KIND_LINGERING &&
           ttl_ms <= (kind == ZAB_KIND_TTL ? ZAB_TTL_MAX_MS : ZAB_DELAY_MAX_MS) &&
           (stat->owner != 0) == (kind == ZAB_KIND_EPHEMERAL) &&
           stat->czxid <= zab_min(stat->mzxid, stat->pzxid) &&
           zab_max(stat->mzxid, stat->pzxid) <= store->zxid;
}

static bool can_have_child(const zab_znode *parent, zab_bytes name)
{
    if (parent == NULL || !zab_znode_may_have_children(parent) || !zab_name_is_valid(name)) {
        return false;
    }
    size_t depth = 1;
    size_t path_size = 1 + name.size;
    for (const zab_znode *at = parent; at->parent != NULL; at = at->parent) {
        depth++;
        path_size += 1U + at->name_size;
    }
    return depth <= ZAB_DEPTH_MAX && path_size <= ZAB_PATH_MAX &&
           zab_znode_child(parent, name) == NULL;
}

/* The first record is the root, whose parent is NULL. Returns whether the record fits there. */
static bool find_parent(const zab_store *store, const znode_record *record, zab_znode **parent)
{
    const zab_znode *previous = store->loader.previous;
    if (previous == NULL) {
        return record->parent.data == NULL && record->name.size == 0;
    }
    *parent =
        record->parent.data != NULL ? zab_store_find(store, record->parent) : previous->parent;
    return can_have_child(*parent, record->name);
}

static int load_acl(zab_store *store, zab_bytes encoded, zab_shared_acl **acl)
{
    if (encoded.data == NULL && store->loader.previous != NULL) {
        *acl = store->loader.previous->acl;
        (*acl)->users++;
        return ZAB_OK;
    }
    int error = zab_acl_acquire(&store->acls, encoded, zab_text(""), acl);
    return error == ZAB_OK || error == ZAB_ENOMEM ? error : ZAB_ECORRUPT;
}

static int load_znode(zab_store *store, const znode_record *record, zab_lifetime lifetime)
{
    const zab_stat *stat = &record->stat;
    zab_znode *parent = NULL;
    if (!find_parent(store, record, &parent)) {
        return ZAB_ECORRUPT;
    }
    bool had_children = record->created != 0 || stat->pzxid != stat->czxid;
    if (stat->owner != 0 && (lifetime.session == NULL || had_children)) {
        return ZAB_ECORRUPT;
    }
    zab_shared_acl *acl = NULL;
    int error = load_acl(store, record->acl, &acl);
    if (error != ZAB_OK) {
        return error;
    }
    zab_znode *node = zab_znode_add(store, parent, record->name, record->value, acl, lifetime);
    if (node == NULL || !zab_znode_set_stat(store, node, stat, record->created)) {
        return ZAB_ENOMEM;
    }
    store->digest += zab_digest_of_znode(node);
    store->loader.previous = node;
    zab_znode_reschedule(store, node);
    if (parent != NULL) {
        zab_znode_reschedule(store, parent);
    }
    return ZAB_OK;
}

/* Reads a group of records before it loads them. A snapshot gives ephemerals in another order than
 * their sessions keep, so each would otherwise wait for memory by itself. */
static int load_znodes(zab_store *store, zab_reader *reader)
{
    znode_record records[ZAB_PREFETCH_MAX];
    zab_lifetime lifetimes[ZAB_PREFETCH_MAX];
    size_t count = 0;
    for (; count < ZAB_PREFETCH_MAX && store->loader.znodes > 0 && reader->left > 0; count++) {
        store->loader.znodes--;
        if (!get_znode(store, reader, &records[count], &lifetimes[count])) {
            return ZAB_ECORRUPT;
        }
    }
    zab_ephemerals_prefetch(lifetimes, count);
    int error = ZAB_OK;
    for (size_t i = 0; i < count && error == ZAB_OK; i++) {
        error = load_znode(store, &records[i], lifetimes[i]);
    }
    return error;
}

static int check_whole(zab_store *store)
{
    store->loader.previous = NULL;
    for (size_t i = 0; i < ZAB_BUILT_IN_COUNT; i++) {
        const zab_znode *node = zab_store_find(store, zab_text(zab_built_in_paths[i]));
        if (node == NULL || node->kind != ZAB_KIND_PERSISTENT) {
            return ZAB_ECORRUPT;
        }
    }
    store->quotas = zab_store_find(store, zab_text(ZAB_QUOTA_PATH));
    return store->loader.znodes == 0 ? ZAB_OK : ZAB_ECORRUPT;
}

int zab_store_restore(zab_store *store, const zab_piece *piece)
{
    zab_reader reader = zab_reader_of((zab_bytes){piece->data, piece->size});
    int error = piece->first ? load_head(store, &reader) : ZAB_OK;
    /* The old tree shrinks faster than the new one grows, so the two take no more than the larger.
     */
    (void)zab_store_free_discarded(store, zab_max(ZAB_DISCARD_SLICE_BYTES, 4 * piece->size));
    while (error == ZAB_OK && reader.left > 0) {
        if (store->loader.sessions > 0) {
            store->loader.sessions--;
            error = load_session(store, &reader);
        } else if (store->loader.znodes > 0) {
            error = load_znodes(store, &reader);
        } else {
            error = ZAB_ECORRUPT;
        }
    }
    bool ends_tree = piece->last || zab_store_awaits_machine(store);
    return error == ZAB_OK && ends_tree ? check_whole(store) : error;
}
