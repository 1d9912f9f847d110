/* What the files of the store share. */
#ifndef TREE_STORE_PARTS_H
#define TREE_STORE_PARTS_H

#include "tree/store/store.h"

/* znode.c: memory and links, with no rules. */

#define ZAB_QUOTA_PATH "/zookeeper/quota"
#define ZAB_CONFIG_PATH "/zookeeper/config"

enum { ZAB_BUILT_IN_COUNT = 4 };

/* The znodes that every tree has, parents first. They cannot be deleted. */
extern const char *const zab_built_in_paths[ZAB_BUILT_IN_COUNT];

/* What counts towards the footprint, beside paths, values and ACLs. These are the sizes of the
 * structs on a 64-bit machine, with an allocator's overhead. They are the same on every machine. */
enum {
    ZAB_ZNODE_BYTES = 144,
    ZAB_EPHEMERAL_BYTES = 48, /* this and the next are in addition */
    ZAB_LAPSING_BYTES = 128,
    ZAB_SESSION_BYTES = 192,
    ZAB_CACHE_LEASE_BYTES = 144
};

/* What ends a znode, other than a delete. */
typedef struct zab_lifetime {
    zab_znode_kind kind;
    zab_session_record *session; /* of an ephemeral */
    uint64_t ttl_ms;
    zab_zxid czxid; /* which orders an ephemeral among those of its session */
} zab_lifetime;

/* Makes a znode and links it under `parent`, which is NULL for the root. It takes over the share of
 * `acl` even if it fails, with NULL. */
zab_znode *zab_znode_add(zab_store *store, zab_znode *parent, zab_bytes name, zab_bytes value,
                         zab_shared_acl *acl, zab_lifetime lifetime);
void zab_znode_free(zab_store *store, zab_znode *node);
/* Likewise, for a znode that the store's timers no longer know. */
void zab_znode_free_memory(zab_store *store, zab_znode *node);
/* Gives a znode that is not ephemeral its zab_children, unless it has them. Returns false if memory
 * runs out. */
bool zab_znode_make_parent(zab_store *store, zab_znode *node);
/* Links a znode under its `parent`, which has its zab_children. False if memory runs out. */
bool zab_znode_link(zab_store *store, zab_znode *node);
/* Unlinks a znode that has no children. It keeps its `parent`. */
void zab_znode_unlink(zab_store *store, zab_znode *node);
/* Replaces the value. If the value exceeds the znode's room, `memory` is a block of its size, which
 * the znode takes over; otherwise it is NULL. Returns the old value's block, or NULL, for the
 * caller to free. */
void *zab_znode_set_value(zab_znode *node, zab_bytes value, void *memory);
/* Gives a linked znode the caller's share of `acl`, and returns its share of the old ACL. */
zab_shared_acl *zab_znode_swap_acl(zab_store *store, zab_znode *node, zab_shared_acl *acl);
/* Starts the lock delay of an ephemeral. False if memory runs out. */
bool zab_znode_linger(zab_store *store, zab_znode *node);

/* Works out anew when a container or TTL znode may be deleted, after its time or children changed.
 */
void zab_znode_reschedule(zab_store *store, const zab_znode *node);

zab_bytes zab_znode_value(const zab_znode *node);
uint64_t zab_znode_path_hash(const zab_znode *node);
zab_stat zab_znode_stat(const zab_znode *node);
/* Gives a znode that is being loaded the zxids, times and versions of `stat`, and the number of
 * children that were ever created under it. Returns false if memory runs out. */
bool zab_znode_set_stat(zab_store *store, zab_znode *node, const zab_stat *stat, uint64_t created);
zab_znode *zab_znode_child(const zab_znode *parent, zab_bytes name);
/* The next in a walk that takes parents first and siblings in order. */
zab_znode *zab_znode_next(const zab_znode *node);
/* Likewise, but it passes over all that is below `node`, and gives NULL rather than leave `top`. */
zab_znode *zab_znode_skip(const zab_znode *node, const zab_znode *top);
/* The empty path finds the root, as in ZooKeeper. */
zab_znode *zab_store_find(const zab_store *store, zab_bytes path);

/* Never NULL: a znode without that part reads as one that has never had a child. */
static inline const zab_children *zab_znode_children(const zab_znode *node)
{
    static const zab_children none;
    return node->kind != ZAB_KIND_EPHEMERAL && node->children != NULL ? node->children : &none;
}

static inline bool zab_znode_may_have_children(const zab_znode *node)
{
    return node->kind != ZAB_KIND_EPHEMERAL && node->kind != ZAB_KIND_LINGERING;
}

static inline bool zab_znode_has_restricted_below(const zab_znode *node)
{
    return zab_znode_children(node)->restricted > 0;
}

/* digest.c: the terms of the store's `digest`. The functions of znode.c, and those that add and
 * remove a session, leave it to their callers to keep the sum. */

uint64_t zab_digest_of_znode(const zab_znode *node);
/* The part of that which changes when a child comes or goes. */
uint64_t zab_digest_of_children(const zab_znode *node);
/* The rest of it, for a caller that has the znode's zab_znode_path_hash. */
uint64_t zab_digest_of_fields(const zab_znode *node, uint64_t path_hash);
uint64_t zab_digest_of_session(const zab_session_record *session);
uint64_t zab_digest_of_cache_lease(const zab_cache_lease *lease);

/* shortcuts.c */

/* NULL if the path has no shortcut, which says nothing about its znode. */
zab_znode *zab_shortcut_find(const zab_store *store, zab_bytes path);
/* `path` is the znode's. This may displace another shortcut, and a long path gets none. Returns
 * false if memory runs out. */
bool zab_shortcut_add(zab_store *store, zab_bytes path, zab_znode *node);
/* Call before a znode leaves the tree. */
void zab_shortcut_remove(zab_store *store, const zab_znode *node);

/* store.c */

/* Empties the store, and leaves its znodes to zab_store_free_discarded. */
void zab_store_discard(zab_store *store);

/* access.c */

/* These two take a `top` that the caller may read. They may have to walk below it, and give up
 * where that would take long. */

/* Whether the caller may read every znode below `top`. False if it gives up. */
bool zab_znode_may_read_below(const zab_znode *top, zab_caller *caller);
/* Counts the znodes below `top` that the caller can list. ZAB_ETOOBIG if it gives up. */
int zab_znode_count_below(const zab_znode *top, zab_caller *caller, uint64_t *count);

/* read.c */

/* Among a query's flags: it is one of many in a request, so it must not walk a subtree. */
enum { ZAB_QUERY_BATCHED = 1 << 30 };

/* Evaluates a read of `node`, which may be NULL, adding to `scratch`. The query has its `caller`.
 */
int zab_read_znode(const zab_store *store, const zab_query *query, const zab_znode *node,
                   zab_buf *scratch, zab_result *result);

/* range.c */

int zab_read_range(const zab_store *store, const zab_query *query, zab_buf *scratch,
                   zab_result *result);

/* quota.c */

enum { ZAB_USAGE_TEXT_MAX = 64 };

/* The verdict on a write that adds to the znodes and bytes at `path`: ZAB_OK or ZAB_EQUOTA. */
int zab_quota_check(const zab_store *store, zab_bytes path, int64_t znodes, int64_t bytes,
                    bool enforce);
/* Whether this is a znode that reads as a quota's usage, and that text. */
bool zab_quota_is_usage(const zab_store *store, const zab_znode *node);
zab_bytes zab_quota_usage(const zab_store *store, const zab_znode *node,
                          char text[ZAB_USAGE_TEXT_MAX]);
/* Anyone can make such a znode, so its text is only for those who may read all that it counts. */
bool zab_quota_may_read_usage(const zab_store *store, const zab_query *query,
                              const zab_znode *node);

/* ephemerals.c */

void zab_ephemeral_link(zab_ephemeral *ephemeral);
void zab_ephemeral_unlink(zab_ephemeral *ephemeral);
/* Makes the linking of up to ZAB_PREFETCH_MAX ephemerals quicker. It ignores other lifetimes. */
void zab_ephemerals_prefetch(const zab_lifetime *lifetimes, size_t count);
/* NULL if it has none. */
zab_znode *zab_first_ephemeral(const zab_session_record *session);

/* cache_leases.c. These keep the digest and the footprint themselves. */

/* NULL if the session has no such lease. */
zab_cache_lease *zab_cache_leases_find(const zab_session_record *session, uint64_t number);
/* Returns the verdict, or ZAB_ENOMEM. */
int zab_cache_leases_apply(zab_store *store, zab_session_record *session,
                           const zab_request *request);
/* Breaks the leases that cover a znode which the present request has changed. */
void zab_cache_leases_break(zab_store *store, const zab_znode *node);
void zab_cache_leases_remove_all(zab_store *store, zab_session_record *session);
/* These write and read a session's leases in a snapshot. Errors: ZAB_ECORRUPT, ZAB_ENOMEM. */
void zab_cache_leases_save(zab_buf *out, const zab_session_record *session);
int zab_cache_leases_load(zab_store *store, zab_session_record *session, zab_reader *reader);

/* sessions.c */

/* NULL if memory runs out. */
zab_session_record *zab_store_add_session(zab_store *store, uint64_t id, zab_zxid fence,
                                          const zab_terms *terms);
/* Turns a live session into remains. */
void zab_store_leave_remains(zab_store *store, zab_session_record *session,
                             zab_session_state state);
/* Frees a session or remains that has no ephemerals left, or whose ephemerals are already freed. */
void zab_store_remove_session(zab_store *store, zab_session_record *session);
/* Returns the verdict, or ZAB_ENOMEM. */
/* Closes the built-in znodes, unless the root has been used. Errors: ZAB_ENOMEM. */
int zab_store_close_root(zab_store *store);
int zab_store_attach(zab_store *store, const zab_request *request);

/* write.c: single operations, and their undoing. Those that return int give the verdict, or
 * ZAB_ENOMEM. */

typedef struct zab_transaction {
    zab_store *store;
    zab_session_record *session;
    const zab_request *request;
    zab_caller *caller;
    size_t acl_bytes;          /* so far; "auth" must not make a small multi enormous */
    size_t withheld_bytes;     /* of quotas' usage that version 1 would have shown */
    uint64_t footprint_bytes;  /* before it */
    const zab_change *command; /* once it has come to one */
} zab_transaction;

/* Whether the transaction may leave the store with this footprint. */
static inline bool zab_transaction_fits(const zab_transaction *txn, uint64_t footprint_bytes)
{
    return footprint_bytes <= zab_max(txn->footprint_bytes, txn->request->limit_bytes);
}

/* `result` must stay until the commit. A create adds its path to the store's `paths`. */
int zab_perform(zab_transaction *txn, const zab_change *change, zab_result *result);
void zab_commit(zab_store *store);
/* Leaves the digest for the caller to put back. False if memory runs out. */
bool zab_roll_back(zab_store *store);
int zab_store_close_session(zab_store *store, zab_session_record *session,
                            const zab_request *request);
int zab_store_clear(zab_store *store, const zab_request *request);
int zab_store_reap(zab_store *store, const zab_request *request);

/* multi.c */

int zab_store_write(zab_store *store, zab_session_record *session, const zab_request *request,
                    zab_result *result);

/* save.c and restore.c */

enum { ZAB_TREE_PIECE_BYTES = 256 << 10 };

/* Call before a znode, or its list of children, changes. False if memory runs out. */
bool zab_store_preserve(zab_store *store, zab_znode *node);
void zab_store_stop_saving(zab_store *store);

#endif
