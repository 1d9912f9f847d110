/* The replicated sessions, and their moves from one replica to another. */
#include "tree/store/parts.h"

zab_session_record *zab_store_session(const zab_store *store, uint64_t id)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&store->sessions, id, 0), zab_session_record, id);
}

zab_session_record *zab_store_remains(const zab_store *store, uint64_t id)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&store->remains, id, 0), zab_session_record, id);
}

zab_cache_lease *zab_store_cache_lease(const zab_store *store, uint64_t session, uint64_t number)
{
    const zab_session_record *record = zab_store_session(store, session);
    return record != NULL ? zab_cache_leases_find(record, number) : NULL;
}

static zab_session_record *next_in(const zab_map *map, const zab_session_record *session)
{
    zab_map_link *link =
        session != NULL ? zab_numbered_after(map, &session->id) : zab_map_first(map);
    return ZAB_MAP_ITEM(link, zab_session_record, id);
}

zab_session_record *zab_store_next_session(const zab_store *store,
                                           const zab_session_record *session)
{
    return next_in(&store->sessions, session);
}

zab_session_record *zab_store_next_remains(const zab_store *store,
                                           const zab_session_record *remains)
{
    return next_in(&store->remains, remains);
}

zab_session_record *zab_store_add_session(zab_store *store, uint64_t id, zab_zxid fence,
                                          const zab_terms *terms)
{
    zab_session_record *session = zab_alloc(store->env, sizeof *session);
    if (session == NULL) {
        return NULL;
    }
    *session = (zab_session_record){.id.number = id, .fence = fence, .terms = *terms};
    zab_numbered_insert(&store->sessions, &session->id);
    store->session_count++;
    return session;
}

void zab_store_leave_remains(zab_store *store, zab_session_record *session, zab_session_state state)
{
    zab_cache_leases_remove_all(store, session);
    zab_numbered_remove(&store->sessions, &session->id);
    store->session_count--;
    session->state = state;
    zab_numbered_insert(&store->remains, &session->id);
    store->remains_count++;
}

void zab_store_remove_session(zab_store *store, zab_session_record *session)
{
    if (session->state == ZAB_SESSION_LIVE) {
        zab_store_leave_remains(store, session, ZAB_SESSION_CLOSED);
    }
    zab_numbered_remove(&store->remains, &session->id);
    store->remains_count--;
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
        if (zab_store_session(store, store->zxid) != NULL ||
            zab_store_remains(store, store->zxid) != NULL) {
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
        /* A move never shortens the time-out. The holder may still rely on the longer one, and may
         * never hear of a shorter one. */
        uint32_t promised_ms = request->is_version_1 ? 0 : session->terms.timeout_ms;
        store->digest -= zab_digest_of_session(session);
        session->fence = store->zxid;
        session->terms = request->terms;
        session->terms.timeout_ms = (uint32_t)zab_max(request->terms.timeout_ms, promised_ms);
    }
    store->digest += zab_digest_of_session(session);
    store->observer.attached(store->observer.arg, session);
    return ZAB_OK;
}
