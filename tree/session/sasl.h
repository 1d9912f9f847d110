/* SASL's DIGEST-MD5 (RFC 2831) as ZooKeeper uses it, for both sides and with no I/O.
 *
 * The client sends an empty token and gets a challenge. It responds with a hash of its password and
 * of both sides' nonces. The server confirms with another, which shows that it knows the password
 * too. Nothing is wrapped afterwards. */
#ifndef TREE_SESSION_SASL_H
#define TREE_SESSION_SASL_H

#include "zab/base/codec.h"

#include <zab/tree.h>

#define ZAB_SASL_SCHEME "sasl"
/* ZooKeeper's clients and servers all use this, whatever the host's name. */
#define ZAB_SASL_REALM_NAME "zk-sasl-md5"
/* With this scheme, a ZAB_AUTH carries one token of a client's exchange, and its result's data is
 * the server's token. It fails with ZAB_EUNSUPPORTED if the tree has no SASL. A host's scheme
 * cannot have the name, because of the colon. */
#define ZAB_SASL_TOKEN_SCHEME "sasl:token"

enum {
    ZAB_SASL_TOKEN_MAX = 4096,
    ZAB_SASL_NONCE_SIZE = 40,
    ZAB_SASL_PROOF_SIZE = 32 /* an MD5 hash in hexadecimal */
};

typedef enum zab_sasl_field {
    ZAB_SASL_USER,
    ZAB_SASL_REALM,
    ZAB_SASL_NONCE,
    ZAB_SASL_CNONCE,
    ZAB_SASL_NC,
    ZAB_SASL_QOP,
    ZAB_SASL_URI,
    ZAB_SASL_AUTHZID,
    ZAB_SASL_RESPONSE,
    ZAB_SASL_RSPAUTH,
    ZAB_SASL_FIELDS
} zab_sasl_field;

/* A token that has been read. */
typedef struct zab_sasl_token {
    const char *fields[ZAB_SASL_FIELDS]; /* in `text`, or NULL for one that is absent */
    char text[ZAB_SASL_TOKEN_MAX + 1];
} zab_sasl_token;

/* False if it is malformed or too long, or repeats a field. Unknown fields are skipped. */
bool zab_sasl_parse(zab_bytes bytes, zab_sasl_token *token);
/* Errors: ZAB_EIO. */
int zab_sasl_make_nonce(const zab_env *env, char nonce[ZAB_SASL_NONCE_SIZE + 1]);

/* The server's side. */

void zab_sasl_put_challenge(zab_buf *out, const char *nonce);
/* Whether the token has all that a response needs, and answers the challenge with this nonce. */
bool zab_sasl_is_response(const zab_sasl_token *token, const char *nonce);
/* If such a response proves the password, appends the confirmation and returns true. */
bool zab_sasl_verify(const zab_sasl_token *response, const char *password, zab_buf *out);

/* The client's side. */

/* Appends the response, and sets `expected` to what the confirmation must show. `credential` is
 * "user:password". False if the challenge is not one of DIGEST-MD5, or the user's name is too long.
 */
bool zab_sasl_respond(zab_bytes challenge, zab_bytes credential, const char *cnonce, zab_buf *out,
                      char expected[ZAB_SASL_PROOF_SIZE + 1]);
bool zab_sasl_is_confirmation(zab_bytes bytes, const char *expected);

#endif
