/* The audit trail as text, in the form that docs/audit.md gives. */
#ifndef TREE_REPLICA_AUDIT_TEXT_H
#define TREE_REPLICA_AUDIT_TEXT_H

#include "tree/store/identity.h"

#include <netinet/in.h>

enum { ZAB_AUDIT_IDS_BYTES = 4096 }; /* shared out among a session's ids */

/* Who and from where, for a record to point into. */
typedef struct zab_author {
    char user[ZAB_AUDIT_IDS_BYTES + 8 * ZAB_IDENTITIES_MAX];
    char address[INET6_ADDRSTRLEN];
} zab_author;

/* `identities` may be empty. */
void zab_author_describe(zab_author *author, zab_bytes identities, zab_digest_hash hash);
/* Appends an encoded ACL as "scheme:id:permissions,...", without any hash. */
void zab_put_audited_acl(zab_buf *out, zab_bytes acl);
/* Appends a client's bytes, escaped, and cut with a mark at `bytes_max`. */
void zab_put_audited_text(zab_buf *out, zab_bytes text, size_t bytes_max);
/* Logs a record as one line. */
void zab_audit_log(const zab_env *env, zab_log_level level, const zab_audit_record *record);

#endif
