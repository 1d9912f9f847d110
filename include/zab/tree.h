/* A replica of the znode tree, and the sessions that it serves in this process. */
#ifndef ZAB_TREE_H
#define ZAB_TREE_H

#include <zab/broadcast.h>
#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zab_tree zab_tree;

enum {
    ZAB_SCHEMES_MAX = 8,
    ZAB_SCHEME_NAME_MAX = 32, /* bytes, with the final NUL */
    ZAB_ID_MAX = 1024,        /* bytes in an id, with the final NUL */
    ZAB_DIGEST_ID_MAX = 1152  /* likewise in a digest id, which adds a hash */
};

/* Writes the id that the credential "user:password" proves in the scheme "digest", for an ACL or
 * `super_digest`. `algorithm` is as `digest_algorithm` below. The caller owns `id`. Any thread.
 * Errors: ZAB_EINVAL, ZAB_EUNSUPPORTED (the algorithm), ZAB_ETOOBIG (a user over 1,024 bytes). */
ZAB_API int zab_digest_id(const char *credential, const char *algorithm, char id[ZAB_DIGEST_ID_MAX],
                          zab_reason *why);

/* A host's own way to authenticate. An ACL entry of this scheme admits the sessions that have
 * proved exactly its id. Every replica enforces such entries, but only a replica that has the
 * scheme accepts its credentials, or a new ACL that uses it. */
typedef struct zab_scheme {
    const char *name; /* with no colon, and not that of a built-in scheme */
    /* Checks the credential of a ZAB_AUTH and writes the id that it proves, or returns false. Runs
     * on the driving thread, so it must not wait. */
    bool (*authenticate)(void *arg, zab_bytes credential, char id[ZAB_ID_MAX]);
    void *arg;
} zab_scheme;

/* One entry of the audit trail, which docs/audit.md describes. It never holds a value, a password
 * or a hash of one. No string is NULL. Later releases may add fields at the end. */
typedef struct zab_audit_record {
    /* "create", "delete", "setData", "setAcl", "add", "command", "multi", "write", "closeSession",
     * "expireSession", "resumeSession", "auth", "reconfig", "handOver", "level" or "backup". */
    const char *operation;
    int error;
    /* The session's ids, such as "digest:ann,sasl:bob,super", escaped as in the log. It and the
     * address are empty for what the ensemble does by itself. */
    const char *user;
    const char *address;
    uint64_t session;
    zab_zxid zxid; /* of a write; else 0 */
    /* These two are the client's bytes, and may be empty. The argument is an ACL, the id that a
     * credential claims, or that of a ZAB_ADMIN. */
    zab_bytes path;
    zab_bytes argument;
    const char *reason; /* in words, if the error and the operation do not tell it all */
} zab_audit_record;

/* Members may have different options and still keep the same tree, because each write carries the
 * settings of the replica that it was submitted to. An observer's word counts only as far as the
 * leader's `observer_trust` has it. By default its super user passes ACLs in reads alone, and its
 * writes go by the leader's `enforce_quotas`. */
typedef struct zab_tree_options {
    size_t size;
    const char *super_digest; /* a digest id, "user:hash", whose sessions pass every ACL */
    const zab_scheme *schemes;
    size_t scheme_count;
    bool enforce_quotas; /* refuse writes over a hard quota, instead of only logging them */
    uint32_t container_interval_ms; /* between searches for emptied containers; default 60,000 */
    /* Of past changes, kept for continuous watches. Default 16 MiB, or about a 32nd of the env's
     * `memory_bytes` if that is less. */
    size_t history_bytes;
    /* An id of a host's scheme, as "scheme:id", whose sessions pass every ACL. */
    const char *super_identity;

    const char *digest_algorithm; /* of digest ids: "SHA-1", the default, or "SHA-256" */
    /* Turns on the scheme "sasl", whose ids are the users that it knows. It writes the user's
     * password, or returns false. Clients prove theirs by DIGEST-MD5. Runs on the driving thread,
     * so it must not wait. */
    bool (*sasl_password)(void *arg, const char *user, char password[ZAB_ID_MAX]);
    const char *sasl_super_users; /* those of them that pass every ACL, such as "root,ops" */

    /* Gets all records of the audit trail, with or without `audit`, and with none left out. It runs
     * on the driving thread, before the request completes. `record` is lent for the call. */
    void (*on_audit)(void *arg, const zab_audit_record *record);
    void *arg; /* for sasl_password and on_audit */
    /* Failed authentications and the super user's commands always go to the env's log, at a limited
     * rate. With `audit`, so does every write that is submitted to this replica, with no limit. */
    bool audit;

    bool refuse_digest; /* take no credential and no new ACL of the scheme "digest" */
    /* Found the tree with "/", "/zookeeper" and "/zookeeper/quota" closed to all but the super
     * user. Set it on every voter. It changes nothing once "/" has had a child or a new ACL. */
    bool closed_root;
    /* The longest lease that this member gives a consistent cache (<zab/view.h>), and so the
     * longest that one can delay a write. Default 10,000; at most 60,000. A value under 100 turns
     * leases off. */
    uint32_t cache_lease_max_ms;
} zab_tree_options;

/* Opens a broadcast whose machine is the tree, and returns the tree for the caller to drive and
 * close. Most hosts use zab_open instead. A `broadcast->machine` runs beside the tree, as with
 * `with_tree` in <zab/node.h>. `options` may be NULL.
 *
 * As zab_broadcast_open does, it blocks while it loads the storage, takes over the transport and
 * the storage even if it fails, and makes the calling thread the driving thread.
 * Errors: those of zab_broadcast_open. */
ZAB_API int zab_tree_open(const zab_broadcast_options *broadcast, const zab_tree_options *options,
                          zab_tree **tree, zab_reason *why);

/* Prepares for a close: submits ZAB_END on the host's sessions, and refuses new sessions. Their
 * handles stay valid until the close. Returns whether all have ended; until then, drive the tree
 * and call it again. The sessions of remote clients are not ended, so that they can move to another
 * member. Any thread; never fails. */
ZAB_API bool zab_tree_drain(zab_tree *tree);

/* Completes the open requests, running their callbacks on the calling thread, and frees the tree
 * with its broadcast and its session handles. The sessions themselves are left to expire. Calls
 * that are waiting on other threads return, and no new call may start. NULL is ignored.
 * Errors: ZAB_EDEADLOCK if it is called from a callback. */
ZAB_API int zab_tree_close(zab_tree *tree);

/* Returns the tree's broadcast, which the tree owns. Use it to drive the tree and to read its
 * status. It refuses proposals, and you must send no message on it. Any thread; never fails. */
ZAB_API zab_broadcast *zab_tree_broadcast(zab_tree *tree);

/* Whether sessions here can have ids of this scheme: "ip", "digest" and "sasl" as the options have
 * it, and the host's own. Any thread; never fails. */
ZAB_API bool zab_tree_has_scheme(zab_tree *tree, const char *name);

typedef struct zab_tree_counts {
    uint64_t znodes;
    uint64_t ephemerals;
    uint64_t bytes;    /* of all paths and values */
    uint64_t sessions; /* in the whole ensemble */
    uint64_t watches;  /* on this replica */
    uint64_t requests; /* accepted from this replica's sessions since it opened */
    /* Sizes of the requests applied since it opened: the last, the least and the most. */
    uint32_t request_bytes[3];
    uint64_t expiries; /* of sessions in the whole ensemble, since this replica first served */
} zab_tree_counts;

/* Copies the present counts. Any thread; never fails. */
ZAB_API void zab_tree_count(zab_tree *tree, zab_tree_counts *counts);

typedef enum zab_list_subject {
    ZAB_LIST_SESSIONS,   /* of the whole ensemble, by id */
    ZAB_LIST_EPHEMERALS, /* by session */
    ZAB_LIST_WATCHES,    /* on this replica, by path */
    ZAB_LIST_HOLDINGS    /* each session, with no path, and then its ephemerals */
} zab_list_subject;

typedef struct zab_listed {
    uint64_t session;
    uint32_t timeout_ms; /* the session's */
    zab_bytes path;      /* of the ephemeral or watch */
    uint32_t kinds;      /* of the watch */
    /* These two are not set for a watch. The member serves the session, and is 0 if none does. The
     * address is the client's, numeric, and empty for a host's own session. It is lent until `take`
     * returns. */
    uint32_t member;
    const char *address;
} zab_listed;

/* For diagnosis, gives each item to `take`, on the calling thread, until that returns false. It
 * ignores ACLs. The replica waits meanwhile, so `take` must not call the library. A watch's path is
 * lent until zab_tree_list returns, and an ephemeral's only until `take` does. Any thread.
 * Errors: ZAB_ENOMEM. */
ZAB_API int zab_tree_list(zab_tree *tree, zab_list_subject subject,
                          bool (*take)(void *arg, const zab_listed *item), void *arg);

/* As zab_tree_list, but it starts at `from->path` among watches, and else at `from->session`. So a
 * long list can be taken in parts, between which the replica goes on. `from` is read only before
 * the first call of `take`. */
ZAB_API int zab_tree_list_from(zab_tree *tree, zab_list_subject subject, const zab_listed *from,
                               bool (*take)(void *arg, const zab_listed *item), void *arg);

/* For a server that holds a session on behalf of a remote client, as the ZooKeeper listener does.
 * Such a session differs from a host's own:
 * - It lives only while requests come, and expires after 1.125 time-outs without one.
 * - When it moves here from another connection, it keeps its time-out if that is longer than the
 *   one asked for.
 * - After several wrong passwords from its address, each ZAB_AUTH waits, for up to a second.
 * - It gets no ZAB_EVENT_RENEWED. A client trusts its session for 2/3 of the time-out after any
 *   reply, so send it nothing unless "held until" is at least that far ahead.
 * - The handle does not recover. After ZAB_EVENT_EXPIRED or ZAB_EVENT_IN_DOUBT, drop the client and
 *   submit ZAB_DETACH. The first also reports a wrong id or password. The second also reports that
 *   the session has moved away, or that `last_zxid` lies in the future. */
typedef struct zab_client {
    uint64_t id; /* of the session to move here, or 0 for a new one */
    uint8_t password[ZAB_PASSWORD_SIZE];
    zab_zxid last_zxid;  /* the newest that the client has seen */
    const char *address; /* numeric, for "ip" ACLs; may be NULL */
} zab_client;

typedef struct zab_session_options {
    size_t size;
    uint32_t timeout_ms;    /* default 10,000; from 100 to 86,400,000 */
    zab_watch_fn *on_event; /* gets the events of the session */
    void *arg;
    const zab_client *client;
    /* A read-only session reads and watches what this replica has, however stale, with or without a
     * quorum. It connects once the replica has loaded its data, and can hold no ephemeral. Its
     * writes and ZAB_SYNC complete with ZAB_EREADONLY. A client may bring the id of an existing
     * session only if that session has no ephemerals. */
    bool read_only;
    /* An id of a host's scheme, as "scheme:id", that the host has verified by its own means, such
     * as a certificate. The session has it from the start. Not with `servers`. */
    const char *identity;
    /* The deadline of zab_call, of the calls of <zab/calls.h> and of zab_try_lock, as `timeout_ms`
     * in zab_op describes it. Default: none. */
    uint32_t call_timeout_ms;
} zab_session_options;

/* Starts a session as zab_session_open in <zab/node.h> does, on a tree that you drive yourself. The
 * tree owns the handle, and frees it after ZAB_END or ZAB_DETACH, or when it closes. Any thread.
 * Errors: those of zab_session_open. */
ZAB_API int zab_tree_open_session(zab_tree *tree, const zab_session_options *options,
                                  zab_session **session);

/* These let structs grow; see <zab/common.h>. */
ZAB_API void zab_tree_count_sized(size_t size, zab_tree *tree, zab_tree_counts *counts);
#define zab_tree_count zab_tree_count_inline
static inline void zab_tree_count(zab_tree *tree, zab_tree_counts *counts)
{
    zab_tree_count_sized(sizeof(zab_tree_counts), tree, counts);
}

#ifdef __cplusplus
}
#endif
#endif
