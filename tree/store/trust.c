/* Gives an observer the rights of its clients, and no more.
 *
 * The super user is not among them. An observer could show the leader the super user's id, but that
 * is in its copy of the log. It could show the password, but to have that is to be the super user,
 * which is what the voters have not trusted it with. */
#include "tree/store/trust.h"

/* Version 1's rules let a request choose its time and pass the limit on the tree. */
static bool is_for_clients(const zab_request *request)
{
    bool ends_own_session = request->kind == ZAB_REQUEST_CLOSE && !request->expired;
    bool is_for_own_cache =
        request->kind == ZAB_REQUEST_CACHE_LEASE && request->lease.action != ZAB_LEASE_DROP;
    return !request->is_version_1 && (request->kind == ZAB_REQUEST_ATTACH || is_for_own_cache ||
                                      request->kind == ZAB_REQUEST_WRITE || ends_own_session);
}

/* Appends the identities to `scratch` without the super user's. That may move the changes. */
static int drop_super_user(zab_buf *scratch, zab_request *request)
{
    size_t start = scratch->size;
    zab_reader reader = zab_reader_of(request->identities);
    zab_bytes address = zab_get_bytes(&reader);
    zab_put_bytes(scratch, address.data, address.size);
    while (reader.left > 0) {
        zab_identity own = zab_get_identity(&reader);
        if (own.scheme != ZAB_SCHEME_SUPER) {
            zab_put_identity(scratch, own);
        }
    }
    if (scratch->failed) {
        return ZAB_ENOMEM;
    }
    request->changes = (const void *)scratch->data;
    request->identities = (zab_bytes){scratch->data + start, scratch->size - start};
    return ZAB_OK;
}

int zab_trust_limit(const zab_entry *entry, bool is_well_formed, zab_buf *scratch,
                    zab_request *request)
{
    static const uint8_t no_address[sizeof(uint32_t)];
    if (!is_well_formed || !is_for_clients(request)) {
        /* The root is never due, so this deletes nothing. */
        *request = (zab_request){.kind = ZAB_REQUEST_REAP, .path = {"/", 1}};
        return ZAB_OK;
    }
    if (request->kind != ZAB_REQUEST_WRITE && request->lease.action != ZAB_LEASE_HOLD) {
        return ZAB_OK;
    }
    request->enforces_quotas = (entry->leader_flags & ZAB_LEADER_ENFORCES_QUOTAS) != 0;
    if (entry->trust == ZAB_TRUST_CLIENTS) {
        return drop_super_user(scratch, request);
    }
    request->identities = (zab_bytes){no_address, sizeof no_address};
    return ZAB_OK;
}

/* Every session's password is in an observer's copy, so a move proves nothing by itself. A client
 * whose move is refused tries another server. */
int zab_trust_check_session(const zab_request *request, const zab_terms *held)
{
    bool is_elsewhere = held != NULL && !zab_token_is_of(held->owner, request->member);
    if (request->kind != ZAB_REQUEST_ATTACH) {
        return is_elsewhere ? ZAB_EMOVED : ZAB_OK;
    }
    bool may_move = request->trust == ZAB_TRUST_CLIENTS;
    bool is_for_itself = zab_token_is_of(request->terms.owner, request->member);
    return is_for_itself && (may_move || !is_elsewhere) ? ZAB_OK : ZAB_EUNAVAILABLE;
}
