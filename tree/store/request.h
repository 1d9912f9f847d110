/* What the log holds: requests, with every input that evaluating them needs. */
#ifndef TREE_STORE_REQUEST_H
#define TREE_STORE_REQUEST_H

#include "tree/session/op.h"
#include "tree/store/identity.h"
#include "zab/base/level.h"

/* A request begins with the version of its format and of the rules by which it is evaluated. That
 * is the level at which its sender wrote it. In version 1 a write had the time of the replica that
 * took it, a move could shorten a session's time-out, a close deleted every ephemeral at once, and
 * the tree had no limit. */

/* The tree's `flags`, of which each entry has the leader's. These numbers are stored. */
enum { ZAB_LEADER_ENFORCES_QUOTAS = 1, ZAB_LEADER_CLOSES_ROOT = 2, ZAB_LEADER_HAS_MACHINE = 4 };

typedef enum zab_request_kind {
    ZAB_REQUEST_ATTACH = 1, /* starts a session, or moves one */
    ZAB_REQUEST_CLOSE,
    ZAB_REQUEST_WRITE,
    ZAB_REQUEST_REAP,  /* deletes a container, TTL or lingering znode, if it is still due */
    ZAB_REQUEST_CLEAR, /* deletes a further slice of the ephemerals of a session that has ended */
    ZAB_REQUEST_CACHE_LEASE = 8
} zab_request_kind;

/* These numbers are stored. */
typedef enum zab_lease_action {
    ZAB_LEASE_HOLD = 1, /* takes or keeps the lease, and acknowledges the changes up to `zxid` */
    ZAB_LEASE_RELEASE,
    ZAB_LEASE_DROP /* the leader has waited out the lease, which was broken at `zxid` */
} zab_lease_action;

/* A lease of a consistent cache, apart from its path. */
typedef struct zab_lease_terms {
    uint64_t number; /* names it among those of its session */
    uint32_t length_ms;
    uint32_t levels; /* that it covers, of which the znode at the path is the first */
} zab_lease_terms;

/* Who holds a session, and on what terms. */
typedef struct zab_terms {
    uint64_t owner;  /* the token of the replica that serves it */
    uint64_t ticket; /* which of that replica's handles */
    uint32_t timeout_ms;
    uint8_t password[ZAB_PASSWORD_SIZE];
    /* Of the client, and only to tell operators. Its size is 4 or 16, or 0 if there is none. */
    uint8_t address_size;
    uint8_t address[ZAB_IP_MAX];
} zab_terms;

static inline zab_bytes zab_terms_address(const zab_terms *terms)
{
    return (zab_bytes){terms->address, terms->address_size};
}

/* One operation of a write. */
typedef struct zab_change {
    zab_op_type type;
    uint32_t flags;
    zab_bytes path;
    zab_bytes data;
    zab_bytes acl; /* encoded */
    int32_t version;
    zab_zxid czxid;
    zab_zxid mzxid;
    uint64_t owner;
    uint64_t ttl_ms;
} zab_change;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields are grouped by their kind */
typedef struct zab_request {
    zab_request_kind kind;
    uint64_t session; /* 0 to start one */

    zab_terms terms; /* ATTACH */
    zab_zxid last_zxid;

    /* The zxid at which the sender attached. REAP: the znode's czxid. */
    zab_zxid fence;
    bool expired;         /* CLOSE: its holder did not ask for it */
    bool enforces_quotas; /* WRITE */
    bool multi;           /* WRITE */
    bool has_command;     /* WRITE */

    /* Of every kind. The last four are from its entry. */
    bool is_version_1;
    bool closes_root;
    uint8_t trust;   /* a zab_trust */
    uint8_t level;   /* it is also the one to write the request at; 0 stands for the first */
    uint16_t member; /* as much of its id as a token has (trust.h) */

    int64_t time_ms; /* WRITE and REAP: by the leader's clock. A write has it from its entry. */
    zab_bytes path;  /* REAP and CACHE_LEASE */

    zab_bytes identities;      /* WRITE and CACHE_LEASE */
    uint64_t limit_bytes;      /* beyond which it may not grow the footprint; from its entry */
    const zab_change *changes; /* these two and `multi` come from what zab_put_op wrote */
    size_t change_count;
    /* What a ZAB_COMMAND among them gives. The store takes it on trust (host_machine.c). */
    zab_command_reply command_outcome;

    struct {
        zab_lease_action action;
        zab_lease_terms terms; /* only a HOLD has more than the number, or has a path */
        zab_zxid zxid;
    } lease;
} zab_request;

/* For a WRITE, follow it with zab_put_op. */
void zab_put_request(zab_buf *out, const zab_request *request);
/* `op` is a write that zab_submit accepts. `schemes` may be NULL. */
void zab_put_op(zab_buf *out, const zab_op *op, const zab_schemes *schemes);

/* The request points into the entry's data and `scratch`. It holds only as much of the entry as the
 * leader believed (trust.h).
 * Errors: ZAB_EUNSUPPORTED, ZAB_ECORRUPT, ZAB_ENOMEM. */
int zab_parse_request(const zab_entry *entry, zab_buf *scratch, zab_request *request);

/* The path of a lone write, or else no bytes. It checks little, so it is fit only for a hint. */
zab_bytes zab_peek_path(zab_bytes request);
/* The identities that a write claims, whether or not the leader believed them, or else no bytes. It
 * checks little, so it is fit only for a request that this replica made. */
zab_bytes zab_peek_identities(zab_bytes request);

void zab_put_lease_terms(zab_buf *out, const zab_lease_terms *terms, zab_bytes path);
/* False if they are cut short or out of range. */
bool zab_get_lease_terms(zab_reader *reader, zab_lease_terms *terms, zab_bytes *path);

/* False unless it has 0, 4 or 16 bytes. */
bool zab_terms_set_address(zab_terms *terms, zab_bytes address);
void zab_put_terms(zab_buf *out, const zab_terms *terms);
/* False if they are cut short or out of range. In version 1 they have no address. */
bool zab_get_terms(zab_reader *reader, uint8_t version, zab_terms *terms);

#endif
