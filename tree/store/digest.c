/* The running digest is the sum of a hash of each session and each znode, so the order in which
 * they came does not matter. Whatever changes one takes its hash out of the sum first, and puts the
 * new hash in afterwards.
 *
 * No znode stores its hash. The one that is taken out is computed from what memory holds then, so
 * a znode that has rotted leaves a wrong sum behind when it is next written or deleted. */
#include "tree/store/parts.h"

#include "zab/base/hash.h"

/* The places of zab_hash_pair. Paths have the place 0. */
enum { ZXIDS = 1, TIMES, VERSIONS, CONTENT, LIFETIME, CHILDREN, HOLDER, TERMS, PASSWORD, WHOLE };

static uint64_t hash_lifetime(const zab_znode *node)
{
    if (node->kind == ZAB_KIND_EPHEMERAL) {
        return zab_hash_pair(LIFETIME, node->ephemeral->session->id.number,
                             node->ephemeral->delay_ms);
    }
    return node->kind != ZAB_KIND_PERSISTENT ? zab_hash_pair(LIFETIME, 0, node->lapsing->ttl_ms)
                                             : 0;
}

/* The number of children is left out, since each of them is in the sum. */
uint64_t zab_digest_of_children(const zab_znode *node)
{
    const zab_children *children = zab_znode_children(node);
    if (children->created == 0 && children->pzxid <= node->czxid) {
        return 0;
    }
    uint64_t pzxid = zab_max(children->pzxid, node->czxid);
    return zab_hash_pair(WHOLE, children->path_hash,
                         zab_hash_pair(CHILDREN, pzxid, children->created));
}

uint64_t zab_digest_of_fields(const zab_znode *node, uint64_t path_hash)
{
    uint64_t versions = (uint64_t)(uint32_t)node->version << 32 | (uint32_t)node->aversion;
    uint64_t fields =
        zab_hash_pair(ZXIDS, node->czxid, node->mzxid) +
        zab_hash_pair(TIMES, (uint64_t)node->ctime_ms, (uint64_t)node->mtime_ms) +
        zab_hash_pair(VERSIONS, versions, (uint64_t)node->kind << 1 | (uint64_t)node->null) +
        zab_hash_pair(CONTENT, zab_hash_bytes(zab_znode_value(node)), node->acl->hash) +
        hash_lifetime(node);
    return zab_hash_pair(WHOLE, path_hash, fields);
}

uint64_t zab_digest_of_znode(const zab_znode *node)
{
    return zab_digest_of_fields(node, zab_znode_path_hash(node)) + zab_digest_of_children(node);
}

uint64_t zab_digest_of_session(const zab_session_record *session)
{
    const zab_terms *terms = &session->terms;
    uint64_t fields =
        zab_hash_pair(HOLDER, terms->owner, terms->ticket) +
        zab_hash_pair(TERMS, session->fence, (uint64_t)session->state << 32 | terms->timeout_ms) +
        zab_hash_block(PASSWORD, terms->password);
    return zab_hash_pair(WHOLE, session->id.number, fields);
}

uint64_t zab_digest_of_cache_lease(const zab_cache_lease *lease)
{
    const zab_lease_terms *terms = &lease->terms;
    uint64_t fields =
        zab_hash_pair(HOLDER, terms->number, lease->slot) +
        zab_hash_pair(TERMS, terms->length_ms, terms->levels) +
        zab_hash_pair(ZXIDS, lease->changed, lease->acked) +
        zab_hash_pair(CONTENT, zab_hash_bytes((zab_bytes){lease->path, lease->path_size}),
                      lease->broken);
    return zab_hash_pair(WHOLE, lease->session->id.number, fields);
}
