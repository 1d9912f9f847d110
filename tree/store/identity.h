/* Who a caller is, in the form that goes into the log: an address of 0, 4 or 16 bytes, then any
 * digest ids, each with its length. */
#ifndef TREE_STORE_IDENTITY_H
#define TREE_STORE_IDENTITY_H

#include "zab/base/codec.h"

enum { ZAB_IP_MAX = 16, ZAB_USER_MAX = 1024 };

/* Reads a numeric address. Returns 4 or 16, or 0 if it is malformed. */
size_t zab_ip_parse(zab_bytes text, uint8_t ip[ZAB_IP_MAX]);

/* Fills an empty buffer. `address` may be NULL. Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_identities_start(zab_buf *identities, const char *address);
/* Adds a digest id unless it is there. Errors: ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_identities_add(zab_buf *identities, zab_bytes id);
bool zab_identities_have(zab_bytes identities, zab_bytes id);
bool zab_identities_are_sound(zab_bytes identities);

/* Appends the digest id that "user:password" proves. Errors: ZAB_EAUTHFAILED, ZAB_ETOOBIG. */
int zab_put_digest_id(zab_buf *out, zab_bytes credential);

#endif
