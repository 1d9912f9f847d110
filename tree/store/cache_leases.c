/* The leases of consistent caches, as replicated data: who holds one on which path, which writes
 * have broken it, and which of those its holder has acknowledged. tree/replica/cache_lease.c says
 * why these rules are enough. */
#include "tree/store/parts.h"

/* Leases are ordered by path, and those of one path from the shallowest to the deepest. */
typedef struct lease_key {
    zab_bytes path;
    uint32_t levels;
    uint32_t slot;
} lease_key;

static lease_key key_of_lease(const zab_cache_lease *lease)
{
    return (lease_key){{lease->path, lease->path_size}, lease->terms.levels, lease->slot};
}

static int compare_lease(const void *key, const zab_map_link *link)
{
    const lease_key *a = key;
    const lease_key b = key_of_lease((const zab_cache_lease *)link);
    int order = zab_compare_bytes(a->path, b.path);
    if (order != 0) {
        return order;
    }
    return zab_compare_numbers((uint64_t)a->levels << 32 | a->slot,
                               (uint64_t)b.levels << 32 | b.slot);
}

zab_cache_lease *zab_cache_leases_find(const zab_session_record *session, uint64_t number)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&session->cache_leases, number, 0), zab_cache_lease,
                        of_session);
}

zab_cache_lease *zab_store_next_cache_lease(const zab_store *store, const zab_cache_lease *lease)
{
    const zab_cache_leases *leases = &store->cache_leases;
    size_t end = leases->by_path.root != NULL ? ZAB_CACHE_LEASES_MAX : 0;
    for (size_t slot = lease != NULL ? lease->slot + 1 : 0; slot < end; slot++) {
        if (leases->slots[slot] != NULL) {
            return leases->slots[slot];
        }
    }
    return NULL;
}

zab_cache_lease *zab_store_next_touched(const zab_store *store, const zab_cache_lease *lease)
{
    const zab_lease_set *touched = &store->cache_leases.touched;
    size_t slot = lease != NULL ? lease->slot + 1 : 0;
    while (slot / ZAB_WORD_SLOTS < touched->word_count) {
        uint64_t rest = touched->words[slot / ZAB_WORD_SLOTS] >> slot % ZAB_WORD_SLOTS;
        if (rest != 0) {
            return store->cache_leases.slots[slot + (size_t)__builtin_ctzll(rest)];
        }
        slot += ZAB_WORD_SLOTS - slot % ZAB_WORD_SLOTS;
    }
    return NULL;
}

/* No request removes a lease after it has touched it. */
static void touch_lease(zab_store *store, const zab_cache_lease *lease)
{
    zab_lease_set *touched = &store->cache_leases.touched;
    while (touched->word_count <= lease->slot / ZAB_WORD_SLOTS) {
        touched->words[touched->word_count++] = 0;
    }
    touched->words[lease->slot / ZAB_WORD_SLOTS] |= UINT64_C(1) << lease->slot % ZAB_WORD_SLOTS;
}

void zab_store_touch_broken(zab_store *store)
{
    for (const zab_cache_lease *at = NULL; (at = zab_store_next_cache_lease(store, at)) != NULL;) {
        if (at->broken != 0) {
            touch_lease(store, at);
        }
    }
}

static void update_lease(zab_store *store, zab_cache_lease *lease, zab_zxid changed, zab_zxid acked,
                         zab_zxid broken)
{
    store->digest -= zab_digest_of_cache_lease(lease);
    lease->changed = changed;
    lease->acked = acked;
    lease->broken = broken;
    store->digest += zab_digest_of_cache_lease(lease);
    if (broken != 0) {
        touch_lease(store, lease);
    }
}

static bool is_slot_free(const zab_store *store, uint32_t slot)
{
    return store->cache_leases.slots == NULL || store->cache_leases.slots[slot] == NULL;
}

/* Returns NULL if memory runs out. */
static zab_cache_lease *add_lease(zab_store *store, zab_session_record *session, uint32_t slot,
                                  const zab_lease_terms *terms, zab_bytes path)
{
    zab_cache_leases *leases = &store->cache_leases;
    if (leases->slots == NULL) {
        leases->slots = zab_zalloc(store->env, ZAB_CACHE_LEASES_MAX * sizeof(zab_cache_lease *));
    }
    zab_cache_lease *lease =
        leases->slots != NULL ? zab_alloc(store->env, sizeof *lease + path.size) : NULL;
    if (lease == NULL) {
        return NULL;
    }
    *lease = (zab_cache_lease){.of_session.number = terms->number,
                               .session = session,
                               .terms = *terms,
                               .slot = slot,
                               .path_size = (uint32_t)path.size};
    memcpy(lease->path, path.data, path.size);
    lease_key key = key_of_lease(lease);
    zab_map_insert(&leases->by_path, compare_lease, &key, &lease->by_path);
    zab_numbered_insert(&session->cache_leases, &lease->of_session);
    leases->slots[slot] = lease;
    session->cache_lease_count++;
    store->overhead_bytes += ZAB_CACHE_LEASE_BYTES + path.size;
    store->digest += zab_digest_of_cache_lease(lease);
    return lease;
}

static void remove_lease(zab_store *store, zab_cache_lease *lease)
{
    lease_key key = key_of_lease(lease);
    zab_map_remove(&store->cache_leases.by_path, compare_lease, &key);
    zab_numbered_remove(&lease->session->cache_leases, &lease->of_session);
    store->cache_leases.slots[lease->slot] = NULL;
    lease->session->cache_lease_count--;
    store->overhead_bytes -= ZAB_CACHE_LEASE_BYTES + (uint64_t)lease->path_size;
    store->digest -= zab_digest_of_cache_lease(lease);
    zab_free(store->env, lease);
}

void zab_cache_leases_remove_all(zab_store *store, zab_session_record *session)
{
    while (session->cache_leases.root != NULL) {
        remove_lease(store, ZAB_MAP_ITEM(session->cache_leases.root, zab_cache_lease, of_session));
    }
}

/* A lease delays writers, so it is only for one who may read the znode, or while that is missing
 * the nearest above it. An observer that is not trusted at all may delay nobody. */
static bool may_hold(const zab_store *store, const zab_request *request, zab_bytes path)
{
    const zab_znode *node = store->root;
    for (zab_bytes rest = {path.data, path.size > 1 ? path.size : 0}; rest.size > 0;) {
        const zab_znode *child = zab_znode_child(node, zab_path_shift(&rest));
        if (child == NULL) {
            break;
        }
        node = child;
    }
    return request->trust != ZAB_TRUST_NONE &&
           zab_acl_allows(node->acl, request->identities, ZAB_MAY_READ);
}

static int take_lease(zab_store *store, zab_session_record *session, const zab_request *request)
{
    if (!may_hold(store, request, request->path)) {
        return ZAB_ENOAUTH;
    }
    uint32_t slot = 0;
    while (slot < ZAB_CACHE_LEASES_MAX && !is_slot_free(store, slot)) {
        slot++;
    }
    if (slot == ZAB_CACHE_LEASES_MAX ||
        session->cache_lease_count == ZAB_CACHE_SESSION_LEASES_MAX) {
        return ZAB_ETOOBIG;
    }
    if (zab_store_footprint(store) + ZAB_CACHE_LEASE_BYTES + request->path.size >
        request->limit_bytes) {
        return ZAB_EFULL;
    }
    zab_cache_lease *lease = add_lease(store, session, slot, &request->lease.terms, request->path);
    if (lease == NULL) {
        return ZAB_ENOMEM;
    }
    update_lease(store, lease, 0, store->zxid, 0);
    return ZAB_OK;
}

/* The acknowledgement counts even if the lease may no longer be held, so that writers go on. A
 * holder that is still behind is granted the lease at this entry, and it is broken again at once.
 */
static int keep_lease(zab_store *store, zab_cache_lease *lease, const zab_request *request)
{
    zab_zxid acked = zab_max(lease->acked, zab_min(request->lease.zxid, store->zxid));
    if (!may_hold(store, request, key_of_lease(lease).path)) {
        update_lease(store, lease, lease->changed, acked, lease->broken);
        return ZAB_ENOAUTH;
    }
    update_lease(store, lease, lease->changed, acked, lease->changed > acked ? store->zxid : 0);
    return ZAB_OK;
}

int zab_cache_leases_apply(zab_store *store, zab_session_record *session,
                           const zab_request *request)
{
    zab_cache_lease *lease = zab_cache_leases_find(session, request->lease.terms.number);
    if (request->lease.action == ZAB_LEASE_HOLD) {
        return lease != NULL ? keep_lease(store, lease, request)
                             : take_lease(store, session, request);
    }
    if (lease == NULL) {
        return ZAB_ENOWATCH;
    }
    bool was_granted_since = lease->broken != request->lease.zxid;
    if (request->lease.action == ZAB_LEASE_DROP && was_granted_since) {
        return ZAB_EBADVERSION;
    }
    remove_lease(store, lease);
    return ZAB_OK;
}

typedef struct breaking {
    zab_store *store;
    zab_bytes path;
} breaking;

/* It stops at a lease that this request has broken, since it then broke the deeper ones too. */
static bool break_lease(void *arg, zab_map_link *link)
{
    const breaking *at = arg;
    zab_cache_lease *lease = (zab_cache_lease *)link;
    zab_zxid zxid = at->store->zxid;
    if (lease->changed == zxid || zab_compare_bytes(at->path, key_of_lease(lease).path) != 0) {
        return false;
    }
    update_lease(at->store, lease, zxid, lease->acked, lease->broken != 0 ? lease->broken : zxid);
    return true;
}

void zab_cache_leases_break(zab_store *store, const zab_znode *node)
{
    uint32_t level = 1;
    size_t size = zab_path_size(node);
    for (; size > ZAB_CACHE_LEASE_PATH_MAX; node = node->parent, level++) {
        size -= node->name_size + 1U;
    }
    uint8_t text[ZAB_CACHE_LEASE_PATH_MAX];
    zab_buf path = zab_buf_over(text, sizeof text);
    zab_put_path(&path, node);
    for (; node != NULL; node = node->parent, level++) {
        lease_key first = {{text, zab_max(size, 1)}, level, 0};
        (void)zab_map_each_from(&store->cache_leases.by_path, compare_lease, &first, break_lease,
                                &(breaking){store, first.path});
        size -= (size_t)zab_min(size, node->name_size + 1U);
    }
}

static void save_lease(void *out, zab_map_link *link)
{
    const zab_cache_lease *lease = ZAB_MAP_ITEM(link, zab_cache_lease, of_session);
    zab_put_lease_terms(out, &lease->terms, key_of_lease(lease).path);
    zab_put_u32(out, lease->slot);
    zab_put_u64(out, lease->changed);
    zab_put_u64(out, lease->acked);
    zab_put_u64(out, lease->broken);
}

void zab_cache_leases_save(zab_buf *out, const zab_session_record *session)
{
    zab_put_u32(out, session->cache_lease_count);
    zab_map_each(&session->cache_leases, save_lease, out);
}

static int load_lease(zab_store *store, zab_session_record *session, zab_reader *reader)
{
    zab_lease_terms terms;
    zab_bytes path;
    bool has_terms = zab_get_lease_terms(reader, &terms, &path);
    uint32_t slot = zab_get_u32(reader);
    zab_zxid changed = zab_get_u64(reader);
    zab_zxid acked = zab_get_u64(reader);
    zab_zxid broken = zab_get_u64(reader);
    if (!has_terms || reader->failed || slot >= ZAB_CACHE_LEASES_MAX ||
        !is_slot_free(store, slot) || zab_cache_leases_find(session, terms.number) != NULL ||
        zab_max(zab_max(changed, acked), broken) > store->zxid) {
        return ZAB_ECORRUPT;
    }
    zab_cache_lease *lease = add_lease(store, session, slot, &terms, path);
    if (lease == NULL) {
        return ZAB_ENOMEM;
    }
    update_lease(store, lease, changed, acked, broken);
    return ZAB_OK;
}

int zab_cache_leases_load(zab_store *store, zab_session_record *session, zab_reader *reader)
{
    uint32_t count = zab_get_u32(reader);
    uint32_t count_max = session->state == ZAB_SESSION_LIVE ? ZAB_CACHE_SESSION_LEASES_MAX : 0;
    int error = reader->failed || count > count_max ? ZAB_ECORRUPT : ZAB_OK;
    for (uint32_t i = 0; i < count && error == ZAB_OK; i++) {
        error = load_lease(store, session, reader);
    }
    return error;
}
