/* The store as a whole: its start and end, and the way in for requests. */
#include "tree/store/parts.h"
#include "tree/store/trust.h"

static int add_built_in(zab_store *store, const char *path, bool read_only)
{
    uint8_t memory[32];
    zab_buf encoded = zab_buf_over(memory, sizeof memory);
    zab_put_acl(&encoded, &(zab_acl){read_only ? ZAB_MAY_READ : ZAB_MAY_ALL, "world", "anyone"}, 1,
                NULL);
    zab_bytes parent_path;
    zab_bytes name;
    zab_path_split(zab_text(path), &parent_path, &name);
    zab_znode *parent = zab_store_find(store, parent_path);
    zab_shared_acl *acl;
    if (zab_acl_acquire(&store->acls, zab_buf_bytes(&encoded), zab_text(""), &acl) != ZAB_OK) {
        return ZAB_ENOMEM;
    }
    zab_znode *node = zab_znode_add(store, parent, name, zab_text(""), acl, (zab_lifetime){0});
    if (node == NULL) {
        return ZAB_ENOMEM;
    }
    node->aversion = read_only ? -1 : 0;
    return ZAB_OK;
}

static zab_store empty_store(const zab_env *env, zab_store_observer observer, size_t piece_bytes)
{
    return (zab_store){.env = env,
                       .piece_bytes = piece_bytes,
                       .observer = observer,
                       .acls = {.given.env = env, .resolved.env = env},
                       .undo.env = env,
                       .results.env = env,
                       .paths.env = env,
                       .old_values.env = env,
                       .names.env = env,
                       .sums.env = env};
}

void zab_store_sum_digest(zab_store *store)
{
    store->digest = 0;
    for (const zab_session_record *at = NULL; (at = zab_store_next_session(store, at)) != NULL;) {
        store->digest += zab_digest_of_session(at);
    }
    for (const zab_cache_lease *at = NULL; (at = zab_store_next_cache_lease(store, at)) != NULL;) {
        store->digest += zab_digest_of_cache_lease(at);
    }
    for (const zab_znode *node = store->root; node != NULL; node = zab_znode_next(node)) {
        store->digest += zab_digest_of_znode(node);
    }
}

int zab_store_init(zab_store *store, const zab_env *env, zab_store_observer observer)
{
    *store = empty_store(env, observer, ZAB_TREE_PIECE_BYTES);
    int error = ZAB_OK;
    for (size_t i = 0; i < ZAB_BUILT_IN_COUNT && error == ZAB_OK; i++) {
        const char *path = zab_built_in_paths[i];
        error = add_built_in(store, path, strcmp(path, ZAB_CONFIG_PATH) == 0);
    }
    store->quotas = zab_store_find(store, zab_text(ZAB_QUOTA_PATH));
    zab_store_sum_digest(store);
    return error;
}

bool zab_store_free_discarded(zab_store *store, size_t bytes)
{
    for (size_t freed = 0; store->discarded != NULL && freed < bytes;) {
        zab_znode *node = store->discarded;
        if (zab_znode_children(node)->by_name.root != NULL) {
            store->discarded = zab_index_take_last(&node->children->by_name, store->env);
        } else {
            store->discarded = node->parent;
            freed += (size_t)ZAB_ZNODE_BYTES + node->name_size + node->size;
            zab_znode_free_memory(store, node);
        }
    }
    return store->discarded != NULL;
}

void zab_store_discard(zab_store *store)
{
    zab_store_stop_saving(store);
    /* The freeing climbs by parents, so from this root it goes on with any earlier tree. */
    if (store->root != NULL) {
        store->root->parent = store->discarded;
        store->discarded = store->root;
    }
    while (store->remains.root != NULL) {
        zab_store_remove_session(store, zab_store_next_remains(store, NULL));
    }
    while (store->sessions.root != NULL) {
        zab_store_remove_session(store, ZAB_MAP_ITEM(store->sessions.root, zab_session_record, id));
    }
    zab_free(store->env, store->shortcuts);
    zab_free(store->env, (void *)store->cache_leases.slots);
    zab_buf_free(&store->undo);
    zab_buf_free(&store->results);
    zab_buf_free(&store->paths);
    zab_buf_free(&store->old_values);
    zab_buf_free(&store->names);
    zab_buf_free(&store->sums);
    zab_store empty = empty_store(store->env, store->observer, store->piece_bytes);
    empty.now_ms = store->now_ms;
    empty.discarded = store->discarded;
    empty.acls = store->acls; /* the discarded znodes still have their shares */
    *store = empty;
}

void zab_store_free(zab_store *store)
{
    zab_store_discard(store);
    (void)zab_store_free_discarded(store, SIZE_MAX);
    zab_buf_free(&store->acls.given);
    zab_buf_free(&store->acls.resolved);
}

void zab_store_drop_scratch(zab_store *store)
{
    zab_buf_free_if_large(&store->undo);
    zab_buf_free_if_large(&store->results);
    zab_buf_free_if_large(&store->paths);
    zab_buf_free_if_large(&store->old_values);
    zab_buf_free_if_large(&store->names);
}

static int evaluate(zab_store *store, const zab_request *request, zab_result *result)
{
    if (request->closes_root && zab_store_close_root(store) != ZAB_OK) {
        return ZAB_ENOMEM;
    }
    if (zab_trust_is_limited(request->trust)) {
        const zab_session_record *held = zab_store_session(store, request->session);
        int error = zab_trust_check_session(request, held != NULL ? &held->terms : NULL);
        if (error != ZAB_OK) {
            return error;
        }
    }
    if (request->kind == ZAB_REQUEST_ATTACH) {
        return zab_store_attach(store, request);
    }
    if (request->kind == ZAB_REQUEST_CLEAR) {
        return zab_store_clear(store, request);
    }
    if (request->kind == ZAB_REQUEST_REAP) {
        return zab_store_reap(store, request);
    }
    zab_session_record *session = zab_store_session(store, request->session);
    if (session == NULL) {
        return ZAB_EEXPIRED;
    }
    if (session->fence != request->fence && request->lease.action != ZAB_LEASE_DROP) {
        return ZAB_EMOVED;
    }
    if (request->kind == ZAB_REQUEST_CACHE_LEASE) {
        return zab_cache_leases_apply(store, session, request);
    }
    return request->kind == ZAB_REQUEST_CLOSE ? zab_store_close_session(store, session, request)
                                              : zab_store_write(store, session, request, result);
}

int zab_store_apply(zab_store *store, zab_zxid zxid, const zab_request *request, zab_result *result)
{
    if (zxid <= store->zxid) {
        return ZAB_ECORRUPT;
    }
    store->zxid = zxid;
    store->level = request->level;
    store->cache_leases.touched.word_count = 0;
    zab_clear(result, sizeof *result);
    result->zxid = zxid;
    if (request->kind == ZAB_REQUEST_WRITE) {
        result->type = request->multi ? ZAB_MULTI : request->changes[0].type;
    }
    result->error = evaluate(store, request, result);
    /* The other replicas had the memory, so this is no verdict. */
    return result->error == ZAB_ENOMEM ? ZAB_ENOMEM : ZAB_OK;
}

int zab_store_rehearse(zab_store *store, zab_zxid zxid, const zab_request *request,
                       zab_rehearsal *rehearsal)
{
    zab_zxid last = store->zxid;
    zab_result result;
    store->rehearsal = rehearsal;
    int error = zab_store_apply(store, zxid, request, &result);
    store->rehearsal = NULL;
    store->zxid = last;
    return error;
}
