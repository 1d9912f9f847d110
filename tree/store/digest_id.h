/* The ids of the scheme "digest": a user's name, a colon, and in base64 a hash of the whole
 * credential. */
#ifndef TREE_STORE_DIGEST_ID_H
#define TREE_STORE_DIGEST_ID_H

#include "zab/base/codec.h"

#include <zab/tree.h>

enum { ZAB_USER_MAX = 1024 };

typedef enum zab_digest_hash {
    ZAB_DIGEST_SHA1,
    ZAB_DIGEST_SHA256,
    ZAB_DIGEST_HASHES
} zab_digest_hash;

/* Takes Java's name for an algorithm, or NULL for the default. Errors: ZAB_EUNSUPPORTED. */
int zab_digest_hash_find(const char *name, zab_digest_hash *hash, zab_reason *why);
const char *zab_digest_hash_name(zab_digest_hash hash);
/* The algorithm whose hashes have the size of this id's, or else ZAB_DIGEST_HASHES. */
zab_digest_hash zab_digest_hash_of(zab_bytes id);

/* Appends the id that "user:password" proves. Errors: ZAB_EAUTHFAILED, ZAB_ETOOBIG. */
int zab_put_digest_id(zab_buf *out, zab_digest_hash hash, zab_bytes credential);

#endif
