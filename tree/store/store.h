/* The replicated state: znodes, ACLs and sessions. It is deterministic, and has no I/O, clock or
 * lock. */
#ifndef TREE_STORE_STORE_H
#define TREE_STORE_STORE_H

#include "tree/session/path.h"
#include "tree/store/acl.h"
#include "tree/store/index.h"
#include "tree/store/request.h"
#include "zab/base/list.h"

#include <zab/view.h>

/* A close deletes this many ephemerals at most, and stops early once their paths have this many
 * bytes. These numbers are rules of version 2. */
enum { ZAB_SLICE_EPHEMERALS = 4096, ZAB_SLICE_PATH_BYTES = 1 << 20 };

/* A session that has ended, but had too many ephemerals for one slice, leaves *remains*. They are
 * no session any more: nobody can attach them or write through them. The leader proposes to clear
 * one slice after another until they are gone. These numbers are stored. */
typedef enum zab_session_state {
    ZAB_SESSION_LIVE,
    ZAB_SESSION_CLOSED,
    ZAB_SESSION_EXPIRED /* so its ephemerals have their lock delays */
} zab_session_state;

typedef struct zab_session_record {
    zab_numbered id; /* the zxid that started it, or the id that it had in ZooKeeper */
    zab_terms terms;
    zab_zxid fence; /* the zxid that last attached it */
    zab_session_state state;
    zab_map ephemerals;
    zab_map cache_leases; /* by number */
    uint32_t cache_lease_count;
    /* Not replicated, and for the leader to use: */
    uint64_t expiry_us;
    zab_numbered timer;
    uint8_t fate; /* not replicated either, and for the member that serves it */
    /* Not replicated: until when the leases that its writes have broken may last. */
    uint64_t broken_leases_end_us;
} zab_session_record;

/* The lease of a consistent cache; see tree/replica/cache_lease.c. It ends with its session. */
typedef struct zab_cache_lease {
    zab_map_link by_path; /* first, so that a link is its lease */
    zab_numbered of_session;
    zab_session_record *session;
    zab_lease_terms terms;
    uint32_t slot;    /* its place in the table, which is the same on every replica */
    zab_zxid changed; /* the last write that it covers, or 0 */
    zab_zxid acked;   /* the holder has every write up to here */
    zab_zxid broken;  /* unless 0, the holder has not been granted anything since this entry */
    /* Not replicated, and only for a broken one: when it has run out by this replica's clock, and
     * the epoch in which this replica has proposed to drop it. */
    uint64_t end_us;
    uint32_t dropping_epoch;
    uint32_t path_size;
    char path[];
} zab_cache_lease;

enum { ZAB_WORD_SLOTS = 64 };

/* A set of cache leases, as one bit for each slot. Only the first `word_count` words count. */
typedef struct zab_lease_set {
    size_t word_count;
    uint64_t words[ZAB_CACHE_LEASES_MAX / ZAB_WORD_SLOTS];
} zab_lease_set;

typedef struct zab_cache_leases {
    zab_cache_lease **slots; /* NULL until there has been a lease */
    zab_map by_path;
    zab_lease_set
        touched; /* not replicated: those that the last request, or restore, left broken */
} zab_cache_leases;

/* The part of a znode that only a parent needs. */
typedef struct zab_children {
    zab_index by_name;
    zab_zxid pzxid;   /* 0 until a child has changed */
    uint64_t created; /* children ever */
    uint32_t count;
    uint32_t restricted; /* descendants that not everyone may read */
    uint64_t descendants;
    uint64_t descendant_bytes; /* of their values */
    uint64_t path_hash;        /* of the parent's own path, once it has had a child */
} zab_children;

/* A container, TTL or lingering znode has this larger part from the start, in place of a plain
 * zab_children. */
typedef struct zab_lapsing {
    zab_children children;
    zab_znode *node;
    uint64_t ttl_ms;
    /* The Unix time from which it may be deleted: 0 for an emptied container, or ZAB_NEVER. In the
     * store's map unless ZAB_NEVER. For a lingering one, a time of this replica's own clock. */
    zab_numbered due;
    /* Not replicated: when its TTL ends by this replica's own clock, if it saw the last write. */
    uint64_t earliest_end_us;
} zab_lapsing;

/* The part that only an ephemeral needs. */
typedef struct zab_ephemeral {
    zab_map_link of_session; /* first, so that a link is its ephemeral */
    zab_zxid czxid;          /* the key there, at hand */
    zab_session_record *session;
    zab_znode *node;
    uint32_t delay_ms;
} zab_ephemeral;

/* These numbers are stored. */
typedef enum zab_znode_kind {
    ZAB_KIND_PERSISTENT,
    ZAB_KIND_EPHEMERAL,
    ZAB_KIND_CONTAINER,
    ZAB_KIND_TTL,
    ZAB_KIND_LINGERING /* an ephemeral in its lock delay */
} zab_znode_kind;

#define ZAB_MARK_MASK 15U

struct zab_znode {
    zab_znode *parent;
    zab_shared_acl *acl;
    union {
        zab_children *children; /* NULL until it has had a child */
        zab_ephemeral *ephemeral;
        zab_lapsing *lapsing;
    };
    zab_zxid czxid;
    zab_zxid mzxid;
    int64_t ctime_ms;
    int64_t mtime_ms;
    int32_t version;
    int32_t aversion;
    uint32_t size;
    uint16_t name_size;
    uint8_t room;
    uint8_t kind : 3;
    bool null : 1;    /* the value is NULL, not just empty */
    uint8_t mark : 4; /* equal to the saver's unless a snapshot still needs this znode */
    /* The name and a NUL, then `room` bytes: the value if it fits, else a pointer to it. */
    char name[];
};

static inline zab_bytes zab_znode_name(const zab_znode *node)
{
    return (zab_bytes){node->name, node->name_size};
}

static inline bool zab_znode_has_name(const zab_znode *node, zab_bytes name)
{
    zab_bytes own = zab_znode_name(node);
    if (own.size != name.size || zab_load_last(own) != zab_load_last(name)) {
        return false;
    }
    return name.size <= sizeof(uint64_t) || zab_compare_bytes(own, name) == 0;
}

/* Begins to fetch a znode, with as much as a usual name and value take. */
static inline void zab_znode_prefetch(const zab_znode *node)
{
    __builtin_prefetch(node);
    __builtin_prefetch((const char *)node + 64);
    __builtin_prefetch((const char *)node + 128);
    __builtin_prefetch((const char *)node + 184);
}

/* Told of each request's effects, once they are final. Its functions must not change the store. */
typedef struct zab_store_observer {
    void *arg;
    /* CREATED, DELETED or CHANGED. The znode's ancestors are still readable; its Stat and value may
     * be those of a later operation, so the ones that this left come with it. */
    void (*changed)(void *arg, zab_event_type type, const zab_znode *node, const zab_stat *stat,
                    zab_bytes value);
    void (*attached)(void *arg, zab_session_record *session);
    /* The holder is about to lose the session, with ZAB_EMOVED or ZAB_EEXPIRED. */
    void (*detached)(void *arg, const zab_session_record *session, int cause);
    /* A write is about to take `path` over a quota, of "count" or "bytes". */
    void (*over_quota)(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                       uint64_t limit);
} zab_store_observer;

typedef struct zab_shortcut zab_shortcut;

/* What a write would come to. */
typedef struct zab_rehearsal {
    const zab_change *command; /* NULL unless the write would succeed, and run this command */
    uint64_t footprint_bytes;  /* of the store afterwards */
} zab_rehearsal;

typedef struct zab_store {
    const zab_env *env;
    zab_store_observer observer;
    size_t piece_bytes; /* at which a snapshot's piece is full */
    zab_zxid zxid;      /* of the last request */
    uint8_t level;      /* in force at that request: requests and snapshots are written at it */
    zab_znode *root;
    zab_znode *discarded;    /* where the freeing of trees that were replaced goes on */
    zab_znode *quotas;       /* /zookeeper/quota */
    zab_shortcut *shortcuts; /* not replicated, and NULL until a value is set */
    uint64_t znode_count;
    uint64_t ephemeral_count;
    uint64_t path_bytes;
    uint64_t overhead_bytes; /* what znodes add to the footprint beside their paths and values */
    uint64_t digest;         /* of all that is replicated; see digest.c */
    bool has_machine;        /* a host's machine has had a command, and is part of the state */
    zab_map lapsing;
    zab_map lingering;
    uint64_t now_ms; /* not replicated: set before a close or restore, for when lock delays end */
    uint64_t lapsing_serial; /* not replicated: orders those that are due together */
    zab_acls acls;
    zab_map sessions;
    uint64_t session_count;
    zab_map remains; /* of sessions, which the two above leave out */
    uint64_t remains_count;
    zab_cache_leases cache_leases;

    /* Scratch for one request. */
    zab_buf undo;
    zab_buf results;
    zab_buf paths; /* and what a multi has read */
    zab_buf old_values;
    zab_buf names;
    zab_buf sums;             /* the values that adds have left */
    zab_rehearsal *rehearsal; /* NULL unless the request is only being tried */

    struct {
        uint8_t mark;
        uint8_t oldest_mark; /* that any znode may still have */
        uint64_t unsaved;    /* znodes that the snapshot still needs */
        zab_znode *next;     /* where the walk goes on; it has saved all before */
        zab_list pieces;
        zab_buf lent;
    } saver;
    struct {
        uint8_t version;
        uint64_t sessions; /* still to come */
        uint64_t znodes;
        zab_znode *previous;
    } loader;
} zab_store;

/* Makes a tree of the built-in znodes. Free it whether or not this fails, with ZAB_ENOMEM. */
int zab_store_init(zab_store *store, const zab_env *env, zab_store_observer observer);
/* Leaves the store with no znode at all, fit to be restored into. */
void zab_store_free(zab_store *store);

/* A restore leaves the tree that it replaces to be freed in slices. This frees one, of about
 * `bytes`, and returns whether more is left. */
bool zab_store_free_discarded(zab_store *store, size_t bytes);

/* Frees the scratch that a large request has left, and with it that request's result. */
void zab_store_drop_scratch(zab_store *store);

/* Evaluates a request. Its verdict goes in `result`, which is lent until the next. After an error
 * of its own (ZAB_ENOMEM, ZAB_ECORRUPT) the store is fit only to be freed. */
int zab_store_apply(zab_store *store, zab_zxid zxid, const zab_request *request,
                    zab_result *result);

/* Tries a write as zab_store_apply would, and undoes it. `rehearsal` starts as zeros. */
int zab_store_rehearse(zab_store *store, zab_zxid zxid, const zab_request *request,
                       zab_rehearsal *rehearsal);

/* A zab_range, in which no bytes do not restrict. */
typedef struct zab_bounds {
    zab_bytes from;
    zab_bytes until;
    zab_bytes prefix;
    uint32_t limit;
} zab_bounds;

typedef struct zab_query {
    zab_bytes path; /* for ZAB_MULTI_READ and ZAB_GET_RANGE, what zab_put_query wrote */
    uint64_t session;
    zab_bytes identities;
    uint32_t flags;
    zab_bytes config; /* if not empty, what /zookeeper/config reads as */
    zab_zxid config_version;
    zab_caller *caller; /* optional: the identities, kept decoded over many queries */
} zab_query;

/* zab_put_query writes the ops of a multi-read, or else the path and range of any other request.
 * zab_get_path_and_bounds reads that path and range back. */
void zab_put_query(zab_buf *out, const zab_op *op);
zab_bytes zab_get_path_and_bounds(zab_reader *reader, zab_bounds *bounds);
bool zab_bounds_hold(const zab_bounds *bounds, zab_bytes name);

/* Evaluates the read that `result->type` names. The result is lent from the store and `scratch`.
 * No read writes to the store, so several threads may read at once. */
void zab_store_read(const zab_store *store, const zab_query *query, zab_buf *scratch,
                    zab_result *result);

enum { ZAB_PREFETCH_MAX = 16 };

/* Whether the tree is too large to stay in the processor's cache, so that prefetching pays. */
static inline bool zab_store_is_large(const zab_store *store)
{
    return store->znode_count > 16384;
}

/* Makes the searches for up to ZAB_PREFETCH_MAX paths, which are about to come, quicker. The paths
 * may be any bytes. */
void zab_store_prefetch(const zab_store *store, const zab_bytes *paths, size_t count);

/* Whether the caller may read each znode that exists on the way to `path`, from the one whose own
 * path is the first `top_size` bytes. */
bool zab_store_may_read_down(const zab_store *store, zab_bytes path, size_t top_size,
                             zab_bytes identities);

/* Visits a session's ephemerals, in an order that is the same on every replica, for as long as
 * `visit` returns true. Returns whether it always did. */
bool zab_each_ephemeral(const zab_session_record *session,
                        bool (*visit)(void *arg, const zab_znode *node), void *arg);

/* A new membership took effect: tells the observer that /zookeeper/config changed. */
void zab_store_note_config(zab_store *store, const zab_query *config);

/* Whether anyone may create znodes in the root, though it is too late to close it. */
bool zab_store_root_stays_open(const zab_store *store);

/* The bytes of all paths and values. */
uint64_t zab_store_bytes(const zab_store *store);
/* About what the store takes in memory, and no less than its snapshot. It decides which writes are
 * refused, so its formula is part of the rules of a version (docs/formats.md). */
uint64_t zab_store_footprint(const zab_store *store);

enum { ZAB_DISCARD_SLICE_BYTES = 2 << 20 };

/* As in zab_machine. Errors: ZAB_ENOMEM, and from a restore ZAB_ECORRUPT and ZAB_EUNSUPPORTED. */
int zab_store_save(zab_store *store, zab_piece *piece);
int zab_store_restore(zab_store *store, const zab_piece *piece);

/* Whether a restore has had all of the tree, and the remaining pieces are a host's machine's. */
static inline bool zab_store_awaits_machine(const zab_store *store)
{
    return store->has_machine && store->loader.znodes == 0;
}

/* Sets the digest by a walk, for a store that was not built by requests or a restore. */
void zab_store_sum_digest(zab_store *store);
/* A hash of all that is replicated. */
static inline uint64_t zab_store_digest(const zab_store *store)
{
    return store->digest;
}

zab_session_record *zab_store_session(const zab_store *store, uint64_t id);
/* Returns the session after `session`, or the first if that is NULL. Returns NULL after the
 * last. */
zab_session_record *zab_store_next_session(const zab_store *store,
                                           const zab_session_record *session);

/* Likewise for the remains of sessions. */
zab_session_record *zab_store_remains(const zab_store *store, uint64_t id);
zab_session_record *zab_store_next_remains(const zab_store *store,
                                           const zab_session_record *remains);

/* NULL if there is no such lease, or no such session. */
zab_cache_lease *zab_store_cache_lease(const zab_store *store, uint64_t session, uint64_t number);
/* Returns the lease after `lease` in the order of slots, or the first if that is NULL. Returns NULL
 * after the last. The second gives only those that are in `touched`. */
zab_cache_lease *zab_store_next_cache_lease(const zab_store *store, const zab_cache_lease *lease);
zab_cache_lease *zab_store_next_touched(const zab_store *store, const zab_cache_lease *lease);

/* Adds every broken lease to `touched`. */
void zab_store_touch_broken(zab_store *store);

/* Compares two passwords, in a time that does not depend on where they differ. */
bool zab_same_password(const zab_terms *a, const zab_terms *b);

size_t zab_path_size(const zab_znode *node);
/* Appends the znode's path, with no NUL. */
void zab_put_path(zab_buf *out, const zab_znode *node);

#endif
