/* The replicated sessions, by id and by the replica that serves them. */
#include "tree/store/parts.h"

zab_session_record *zab_store_session(const zab_store *store, uint64_t id)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&store->sessions, id, 0), zab_session_record, id);
}

zab_session_record *zab_store_next_session(const zab_store *store,
                                           const zab_session_record *session)
{
    zab_map_link *link = session != NULL ? zab_numbered_after(&store->sessions, &session->id)
                                         : zab_map_first(&store->sessions);
    return ZAB_MAP_ITEM(link, zab_session_record, id);
}

zab_owner *zab_store_owner(const zab_store *store, uint64_t token)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&store->owners, token, 0), zab_owner, token);
}

static void leave_owner(zab_store *store, zab_session_record *session)
{
    zab_owner *owner = session->owner;
    zab_list_remove(&owner->sessions, &session->of_owner);
    if (owner->sessions.first == NULL) {
        zab_numbered_remove(&store->owners, &owner->token);
        zab_free(store->env, owner);
    }
}

static bool set_terms(zab_store *store, zab_session_record *session, zab_zxid fence,
                      const zab_terms *terms)
{
    zab_owner *owner = zab_store_owner(store, terms->owner);
    if (owner == NULL) {
        owner = zab_alloc(store->env, sizeof *owner);
        if (owner == NULL) {
            return false;
        }
        *owner = (zab_owner){.token.number = terms->owner, .timeout_floor_ms = UINT32_MAX};
        zab_numbered_insert(&store->owners, &owner->token);
    }
    owner->timeout_floor_ms = (uint32_t)zab_min(owner->timeout_floor_ms, terms->timeout_ms);
    if (session->owner != owner) {
        if (session->owner != NULL) {
            leave_owner(store, session);
        }
        session->owner = owner;
        zab_list_append(&owner->sessions, &session->of_owner);
    }
    session->terms = *terms;
    session->fence = fence;
    session->expiring_epoch = 0;
    return true;
}

zab_session_record *zab_store_add_session(zab_store *store, uint64_t id, zab_zxid fence,
                                          const zab_terms *terms)
{
    zab_session_record *session = zab_zalloc(store->env, sizeof *session);
    if (session == NULL || !set_terms(store, session, fence, terms)) {
        zab_free(store->env, session);
        return NULL;
    }
    session->id.number = id;
    zab_numbered_insert(&store->sessions, &session->id);
    store->session_count++;
    return session;
}

void zab_store_remove_session(zab_store *store, zab_session_record *session)
{
    leave_owner(store, session);
    zab_numbered_remove(&store->sessions, &session->id);
    store->session_count--;
    zab_free(store->env, session);
}

bool zab_same_password(const zab_terms *a, const zab_terms *b)
{
    return ((zab_load_u64(a->password) ^ zab_load_u64(b->password)) |
            (zab_load_u64(a->password + 8) ^ zab_load_u64(b->password + 8))) == 0;
}

int zab_store_attach(zab_store *store, const zab_request *request)
{
    if (request->last_zxid >= store->zxid) {
        return ZAB_EUNAVAILABLE; /* the client has seen another history */
    }
    zab_session_record *session = zab_store_session(store, request->session);
    if (request->session == 0) {
        if (zab_store_session(store, store->zxid) != NULL) {
            return ZAB_EUNAVAILABLE; /* an imported session has this id; the next zxid will do */
        }
        session = zab_store_add_session(store, store->zxid, store->zxid, &request->terms);
        if (session == NULL) {
            return ZAB_ENOMEM;
        }
    } else if (session == NULL || !zab_same_password(&session->terms, &request->terms)) {
        return ZAB_EEXPIRED;
    } else {
        store->observer.detached(store->observer.arg, session, ZAB_EMOVED);
        if (!set_terms(store, session, store->zxid, &request->terms)) {
            return ZAB_ENOMEM;
        }
    }
    store->observer.attached(store->observer.arg, session);
    return ZAB_OK;
}
