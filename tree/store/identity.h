/* Who a caller is, in the form that goes into the log: an address of 0, 4 or 16 bytes, then the ids
 * that it has proved, each with its scheme's number and its length. */
#ifndef TREE_STORE_IDENTITY_H
#define TREE_STORE_IDENTITY_H

#include "tree/store/digest_id.h"

#include <netinet/in.h>

enum { ZAB_IP_MAX = 16 };

/* These numbers are stored. */
typedef enum zab_scheme_number {
    ZAB_SCHEME_UNKNOWN,
    ZAB_SCHEME_WORLD,
    ZAB_SCHEME_DIGEST,
    ZAB_SCHEME_IP,
    ZAB_SCHEME_AUTH,
    ZAB_SCHEME_SUPER,
    ZAB_SCHEME_HOST, /* its ids are "name of the scheme:id" */
    ZAB_SCHEME_SASL
} zab_scheme_number;

/* The schemes that a replica takes: a host's, copied, and the built-in ones that are optional. */
typedef struct zab_schemes {
    bool lacks_digest;
    bool has_sasl;
    size_t count;
    zab_scheme of[ZAB_SCHEMES_MAX];
    char names[ZAB_SCHEMES_MAX][ZAB_SCHEME_NAME_MAX];
} zab_schemes;

/* Any of these may be NULL. `*host` is set for ZAB_SCHEME_HOST. */
zab_scheme_number zab_scheme_find(const zab_schemes *schemes, const char *name,
                                  const zab_scheme **host);

typedef struct zab_identity {
    uint8_t scheme;
    zab_bytes id;
} zab_identity;

void zab_put_identity(zab_buf *out, zab_identity identity);
zab_identity zab_get_identity(zab_reader *reader);
/* Returns the name of its scheme, and sets `id` to the id within that. */
zab_bytes zab_identity_split(zab_identity identity, zab_bytes *id);
/* Writes the id at `text`, in `id.size` + 2 bytes, and returns the entry that hosts see. */
zab_acl zab_identity_show(zab_identity identity, char *text);

/* Whether the text has the form "scheme:id", and neither part is too long. */
bool zab_is_host_id(zab_bytes text);

/* Reads a numeric address. Returns 4 or 16, or 0 if it is malformed. */
size_t zab_ip_parse(zab_bytes text, uint8_t ip[ZAB_IP_MAX]);
/* The reverse. No bytes give an empty text. */
void zab_ip_show(zab_bytes ip, char text[INET6_ADDRSTRLEN]);

/* Fills an empty buffer. `address` may be NULL. Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_identities_start(zab_buf *identities, const char *address);
/* Adds an identity unless it is there. Errors: ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_identities_add(zab_buf *identities, zab_identity identity);
bool zab_identities_have(zab_bytes identities, zab_identity identity);
/* The number of ids, or SIZE_MAX if the bytes are malformed. */
size_t zab_identities_count(zab_bytes identities);
/* Answers ZAB_WHO_AM_I, from `scratch`. Errors: ZAB_ENOMEM. */
int zab_identities_show(zab_bytes identities, zab_buf *scratch, zab_result *result);

#endif
