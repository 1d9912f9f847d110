/* Access control lists. Encoded, one is a run of entries: permissions, a scheme's number and an id.
 * The store keeps each distinct list once. */
#ifndef TREE_STORE_ACL_H
#define TREE_STORE_ACL_H

#include "tree/store/identity.h"
#include "zab/base/map.h"

enum { ZAB_ACL_BYTES_MAX = 1 << 20 }; /* encoded, with "auth" expanded */

typedef struct zab_shared_acl {
    zab_map_link link;
    uint64_t users;
    uint64_t past_users;    /* those of them that are changes in the history */
    uint64_t hash;          /* of the bytes */
    uint32_t anyone;        /* what everybody may do */
    uint32_t any_sasl_user; /* what one or another of them may do */
    uint32_t count;
    uint32_t size;
    /* The entries again, in the form in which they are checked. They lie behind the bytes. */
    uint32_t grant_count;
    uint32_t network_count;
    struct zab_grant_to_id *grants;
    struct zab_grant_to_network *networks;
    uint8_t bytes[];
} zab_shared_acl;

typedef struct zab_acls {
    zab_map lists;
    /* The last list that had to be resolved, as it was given and with its caller's identities, and
     * the outcome. Their env is that of the lists. */
    zab_buf given;
    zab_buf resolved;
} zab_acls;

/* Identities, which are decoded and hashed when a check first needs that, for all that follow. */
typedef struct zab_caller {
    zab_bytes identities;
    bool is_decoded;
    bool is_super;
    zab_bytes address;
    size_t count;
    zab_identity ids[ZAB_IDENTITIES_MAX];
    uint64_t hashes[ZAB_IDENTITIES_MAX];
} zab_caller;

/* A caller is too large to clear or copy for every request. */
static inline zab_caller *zab_caller_init(zab_caller *caller, zab_bytes identities)
{
    caller->identities = identities;
    caller->is_decoded = false;
    return caller;
}

/* `schemes` may be NULL. */
void zab_put_acl(zab_buf *out, const zab_acl *acl, size_t count, const zab_schemes *schemes);

/* Checks an encoded list, expands "auth" to the caller's ids, drops duplicates, and takes a
 * share of the outcome. Errors: ZAB_EBADACL, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_acl_acquire(zab_acls *acls, zab_bytes encoded, zab_bytes identities, zab_shared_acl **acl);
void zab_acl_release(zab_acls *acls, zab_shared_acl *acl);

/* Whether there may be callers who cannot read. */
static inline bool zab_acl_is_restricted(const zab_shared_acl *acl)
{
    return (acl->anyone & ZAB_MAY_READ) == 0;
}

bool zab_caller_is_super(zab_caller *caller);
/* Whether the caller has any of `permissions`. It takes one search for each of the caller's ids. */
bool zab_caller_may(zab_caller *caller, const zab_shared_acl *acl, uint32_t permissions);
/* Likewise, for a single check. */
bool zab_acl_allows(const zab_shared_acl *acl, zab_bytes identities, uint32_t permissions);

/* Lays the list out in `scratch`, with or without the hashes of digest ids. NULL if
 * memory runs out. */
const zab_acl *zab_acl_show(const zab_shared_acl *acl, bool hashes, zab_buf *scratch);

#endif
