/* ZooKeeper's ACLs, sessions and znodes, in the store's terms. */
#include "tree/offline/import/parts.h"

#include <stdio.h>

#define STAND_IN_PREFIX "?:"
#define X509 "x509" /* the one scheme of a host that ZooKeeper has too */

static int acquire(zab_importer *importer, zab_shared_acl **acl)
{
    return importer->scratch.failed
               ? ZAB_ENOMEM
               : zab_acl_acquire(&importer->store.acls, zab_buf_bytes(&importer->scratch),
                                 zab_text(""), acl);
}

/* A stand-in is an entry of a host's scheme with a name that no real one has. */
int zab_zk_stand_in(zab_importer *importer, const char *flaw, zab_shared_acl **acl)
{
    char id[sizeof(zab_reason) + sizeof STAND_IN_PREFIX];
    (void)snprintf(id, sizeof id, STAND_IN_PREFIX "%s", flaw);
    zab_buf_rewind(&importer->scratch, 0);
    zab_put_u32(&importer->scratch, 0);
    zab_put_identity(&importer->scratch, (zab_identity){ZAB_SCHEME_HOST, zab_text(id)});
    return acquire(importer, acl);
}

zab_bytes zab_zk_acl_flaw(const zab_shared_acl *acl)
{
    zab_reader reader = {.at = acl->bytes, .left = acl->size};
    zab_get_u32(&reader);
    zab_identity first = zab_get_identity(&reader);
    reader = zab_reader_of(first.id);
    zab_bytes prefix = zab_get_raw(&reader, strlen(STAND_IN_PREFIX));
    bool stands_in = first.scheme == ZAB_SCHEME_HOST &&
                     zab_compare_bytes(prefix, zab_text(STAND_IN_PREFIX)) == 0;
    return zab_get_raw(&reader, stands_in ? reader.left : 0);
}

static zab_scheme_number scheme_of(zab_bytes name)
{
    char text[ZAB_SCHEME_NAME_MAX] = "";
    if (name.size > 0 && name.size < sizeof text) {
        memcpy(text, name.data, name.size);
    }
    if (strcmp(text, X509) == 0) {
        return ZAB_SCHEME_HOST;
    }
    static const zab_schemes carried = {.has_sasl = true};
    zab_scheme_number scheme = zab_scheme_find(&carried, text, NULL);
    return scheme < ZAB_SCHEME_AUTH || scheme == ZAB_SCHEME_SASL ? scheme : ZAB_SCHEME_UNKNOWN;
}

int zab_zk_get_acl(zab_importer *importer, zab_reader *reader, zab_shared_acl **acl)
{
    zab_reason flaw = {""};
    zab_buf_rewind(&importer->scratch, 0);
    for (int32_t left = (int32_t)zab_get_u32(reader); left > 0 && !reader->failed; left--) {
        uint32_t permissions = zab_get_u32(reader);
        zab_bytes name = zab_get_nullable(reader);
        zab_identity who = {(uint8_t)scheme_of(name), zab_get_nullable(reader)};
        if (who.scheme == ZAB_SCHEME_UNKNOWN && name.size > 0 && flaw.text[0] == '\0') {
            zab_explain(&flaw, "has the scheme %.*s", zab_zk_quoted(name), (const char *)name.data);
        }
        zab_put_u32(&importer->scratch, permissions);
        zab_put_u8(&importer->scratch, who.scheme);
        size_t start = zab_begin_sized(&importer->scratch);
        if (who.scheme == ZAB_SCHEME_HOST) {
            zab_put_raw(&importer->scratch, X509 ":", strlen(X509 ":"));
        }
        zab_put_raw(&importer->scratch, who.id.data, who.id.size);
        zab_end_sized(&importer->scratch, start);
    }
    int error = reader->failed ? ZAB_ECORRUPT : acquire(importer, acl);
    if (error != ZAB_EBADACL && error != ZAB_ETOOBIG) {
        return error;
    }
    const char *other = error == ZAB_ETOOBIG ? "is too long" : "is empty or has a malformed id";
    return zab_zk_stand_in(importer, flaw.text[0] != '\0' ? flaw.text : other, acl);
}

/* ZooKeeper stores no password: it draws one from java.util.Random, seeded by the id. */
static void derive_password(uint64_t id, uint8_t password[ZAB_PASSWORD_SIZE])
{
    const uint64_t multiplier = 0x5deece66d;
    uint64_t state = id ^ 0xb3415c00 ^ multiplier;
    for (size_t i = 0; i < ZAB_PASSWORD_SIZE; i++) {
        state = i % 4 == 0 ? state * multiplier + 11 : state;
        password[i] = (uint8_t)(state >> (16 + 8 * (i % 4)));
    }
}

/* No replica renews the owner 0 and no handle has the ticket 0, so the leader expires the session
 * unless its client comes. */
int zab_zk_put_session(zab_store *store, uint64_t id, int32_t timeout_ms)
{
    if (id == 0) {
        return ZAB_ECORRUPT;
    }
    zab_terms terms = {
        .timeout_ms = timeout_ms < ZAB_SESSION_TIMEOUT_MIN_MS
                          ? ZAB_SESSION_TIMEOUT_MIN_MS
                          : (uint32_t)zab_min((uint64_t)timeout_ms, ZAB_SESSION_TIMEOUT_MAX_MS)};
    derive_password(id, terms.password);
    zab_session_record *session = zab_store_session(store, id);
    if (session != NULL) {
        session->terms = terms;
        return ZAB_OK;
    }
    return zab_store_add_session(store, id, 0, &terms) != NULL ? ZAB_OK : ZAB_ENOMEM;
}

/* A fuzzy snapshot may lack an ephemeral's session. If the logs neither start nor close it, it is
 * dead, and its shortest of time-outs ends it. */
static int find_lifetime(zab_store *store, uint64_t owner, zab_lifetime *lifetime)
{
    *lifetime = (zab_lifetime){0};
    if (owner == ZAB_ZK_CONTAINER) {
        lifetime->kind = ZAB_KIND_CONTAINER;
    } else if (owner > ZAB_ZK_TTL && owner - ZAB_ZK_TTL <= ZAB_TTL_MAX_MS) {
        *lifetime = (zab_lifetime){.kind = ZAB_KIND_TTL, .ttl_ms = owner - ZAB_ZK_TTL};
    } else if (owner != 0) {
        int error =
            zab_store_session(store, owner) == NULL ? zab_zk_put_session(store, owner, 0) : ZAB_OK;
        *lifetime =
            (zab_lifetime){.kind = ZAB_KIND_EPHEMERAL, .session = zab_store_session(store, owner)};
        return error;
    }
    return ZAB_OK;
}

uint64_t zab_zk_owner(const zab_znode *node)
{
    switch (node->kind) {
    case ZAB_KIND_CONTAINER:
        return ZAB_ZK_CONTAINER;
    case ZAB_KIND_TTL:
        return ZAB_ZK_TTL + node->lapsing->ttl_ms;
    default:
        return zab_znode_stat(node).owner;
    }
}

int zab_zk_add(zab_importer *importer, zab_znode *parent, zab_bytes path, zab_shared_acl *acl,
               uint64_t owner, zab_bytes value, zab_znode **node)
{
    zab_store *store = &importer->store;
    zab_bytes name = {0};
    zab_path_split(path, &(zab_bytes){0}, &name);
    if (name.size > UINT16_MAX) { /* the store cannot hold it even for a while */
        return ZAB_FAIL(&importer->why, ZAB_EUNSUPPORTED,
                        "cannot carry %.*s: its path is over %d bytes", zab_zk_quoted(path),
                        (const char *)path.data, ZAB_PATH_MAX);
    }
    zab_lifetime lifetime;
    int error = name.size > 0 ? find_lifetime(store, owner, &lifetime) : ZAB_ECORRUPT;
    if (error != ZAB_OK) {
        return error;
    }
    acl->users++;
    *node = zab_znode_add(store, parent, name, value, acl, lifetime);
    return *node != NULL ? ZAB_OK : ZAB_ENOMEM;
}

int zab_zk_set_value(zab_store *store, zab_znode *node, zab_bytes value)
{
    bool fits = value.size <= node->room;
    void *memory = fits ? NULL : zab_alloc(store->env, value.size);
    if (!fits && memory == NULL) {
        return ZAB_ENOMEM;
    }
    zab_free(store->env, zab_znode_set_value(node, value, memory));
    return ZAB_OK;
}

void zab_zk_set_acl(zab_store *store, zab_znode *node, zab_shared_acl *acl)
{
    acl->users++;
    zab_acl_release(&store->acls, zab_znode_swap_acl(store, node, acl));
}

void zab_zk_remove(zab_store *store, zab_znode *node)
{
    for (const zab_znode *above = node->parent; node != above;) {
        zab_znode *next = zab_index_first(&zab_znode_children(node)->by_name);
        if (next == NULL) {
            next = node->parent;
            zab_znode_unlink(store, node);
            zab_znode_free(store, node);
        }
        node = next;
    }
}

bool zab_zk_is_built_in(const zab_store *store, const zab_znode *node)
{
    const zab_znode *zookeeper = store->quotas->parent;
    return node == store->root || node == zookeeper || node == store->quotas ||
           (node->parent == zookeeper && node == zab_store_find(store, zab_text(ZAB_CONFIG_PATH)));
}
