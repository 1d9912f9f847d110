/* A cache follows a subtree, and hands any thread an immutable view of it.
 *
 * Consistency. A view is the subtree as it was at one zxid, so it never shows half of a multi, and
 * later views never go back. It may skip states, and may trail the session's own writes. It stays
 * readable through elections, partitions, expiry and the session's close; its age tells how stale
 * it may be.
 *
 * With `lease_ms` the cache is consistent, as Chubby's is: once a write has completed for its
 * caller, whichever client that is, no valid view shows the state before it. In return, a write
 * under the path completes only when every such cache has it. One that is dead, paused or cut off
 * delays writes once, by one lease at most, and by then its view is no longer valid. The session
 * needs READ on the path, and must prove its ids first. docs/reads.md has the details.
 *
 * The cache loads the subtree in pages, and a continuous watch then gives a view for each write. On
 * ZooKeeper, and for a `depth` of 1 with no lease, it instead reads again whatever changed. On a
 * remote session, writers can then hold the view back for as long as, within every round trip, they
 * both change a znode again and touch another.
 *
 * ACLs. A znode that the session may not read is left out, with all below it. A change of ACL sends
 * no event, so it may not show until the next "resync", when the cache loads the whole subtree
 * again. A consistent cache does that at once.
 *
 * Limits. The subtree is in memory, with each znode's whole path; a resync builds a second copy. A
 * change costs at most the length of its path. A view that is kept pins only what has
 * changed since, and delays nobody. To know its age, a cache syncs at each ZAB_EVENT_RENEWED. */
#ifndef ZAB_VIEW_H
#define ZAB_VIEW_H

#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The bounds on consistent caches. A member grants no lease over its `cache_lease_max_ms`
 * (<zab/tree.h>), which is 10,000 by default. */
enum {
    ZAB_CACHE_LEASE_MIN_MS = 100,
    ZAB_CACHE_LEASE_MAX_MS = 60000,
    ZAB_CACHE_LEASE_PATH_MAX = 4096,   /* bytes in the path */
    ZAB_CACHE_LEASES_MAX = 4096,       /* in an ensemble */
    ZAB_CACHE_SESSION_LEASES_MAX = 256 /* of one session */
};

typedef struct zab_cache zab_cache;
typedef struct zab_view zab_view;

/* One znode of a view. It is lent for as long as the view. */
typedef struct zab_view_node {
    const char *path;
    const char *name; /* the end of `path` */
    zab_bytes value;
    /* The znode's Stat, except that `pzxid`, `cversion`, `aversion` and `child_count` are 0,
     * because no event reports their changes. For the same reason, `owner` stays set while an
     * ephemeral is in its lock delay. */
    zab_stat stat;
} zab_view_node;

typedef struct zab_view_change {
    zab_event_type type;       /* ZAB_EVENT_CREATED, ZAB_EVENT_CHANGED or ZAB_EVENT_DELETED */
    const zab_view_node *node; /* as it is now, or as it last was */
} zab_view_change;

typedef struct zab_view_update {
    const zab_view *view;
    /* If this is set, forget what earlier updates said and start from `view`; there are no
     * `changes`. It is set in the first update, and in any update after the cache may have missed
     * something. */
    bool resync;
    /* All that differs from the last update's view: deletions, children first, and then the rest,
     * parents first. A znode that was deleted and made again is in both. */
    const zab_view_change *changes;
    size_t change_count;
} zab_view_update;

typedef struct zab_cache_options {
    size_t size;
    const char *path; /* it need not exist */
    /* How many levels to follow: 1 for the znode alone, 2 for its children too, such as a group's
     * members. Default: all. */
    uint32_t depth;
    /* Runs on the driving thread, once the update's view is the one that zab_view_take gives. */
    void (*on_update)(void *arg, const zab_view_update *update);
    void *arg;
    /* Makes the cache consistent, by a lease of this length. It is the longest that this cache can
     * delay a write. Views stay valid through an election or a move that takes under half of it. */
    uint32_t lease_ms;
} zab_cache_options;

/* Starts a cache and returns at once. The caller must release the handle, even after its session
 * has closed. `*cache` is set before any callback runs, or to NULL. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EBUSY, ZAB_ECLOSED. */
ZAB_API int zab_cache_start(zab_session *session, const zab_cache_options *options,
                            zab_cache **cache);

/* Waits for the first view, which has every write completed before the start. A `timeout_ms` of 0
 * is no limit. With `lease_ms`, each call waits until the latest view is valid. Any thread but the
 * driving one.
 * Errors: ZAB_ETIMEDOUT, ZAB_ECLOSED, ZAB_EDEADLOCK. If the lease is refused: ZAB_EUNSUPPORTED on
 * ZooKeeper, ZAB_ENOAUTH, ZAB_EREADONLY, ZAB_EFULL, and ZAB_ETOOBIG over one of the bounds. */
ZAB_API int zab_cache_wait(zab_cache *cache, uint32_t timeout_ms);

/* Stops the cache and frees its handle. Every view must have been given back, and no other call may
 * be under way. It waits only for an `on_update` that runs on another thread; none starts
 * afterwards. NULL is ignored. Any thread; never fails. */
ZAB_API void zab_cache_release(zab_cache *cache);

/* The functions below take no lock, allocate nothing, work on any thread, and never fail. */

/* zab_view_take lends the latest view, until it is passed once to zab_view_give_back. Before the
 * cache has its first view, it lends an empty one with a zxid of 0. */
ZAB_API const zab_view *zab_view_take(zab_cache *cache);
ZAB_API void zab_view_give_back(const zab_view *view);

/* Returns whether the view has every write that completed, anywhere, before this call. That needs a
 * cache with `lease_ms`. A view stops being valid when a later one replaces it, so ask right after
 * taking it. While the latest is not valid either, wait for it or read with ZAB_LINEARIZABLE. */
ZAB_API bool zab_view_is_valid(const zab_view *view);

typedef struct zab_view_info {
    zab_zxid zxid;
    /* The view has every write that completed, anywhere, longer ago than this. On ZooKeeper that is
     * only as certain as ZAB_SYNC is. The age is ZAB_NEVER if it is unknown, as on a read-only
     * session. */
    uint64_t age_us;
    size_t node_count;
    /* The reason why the cache is not following the tree now, or is refused its lease, or else
     * ZAB_OK. The cache keeps trying, unless this is ZAB_ECLOSED. */
    int error;
} zab_view_info;

/* Copies a view's zxid, age and size, and the state of its cache. */
ZAB_API void zab_view_get_info(const zab_view *view, zab_view_info *info);

/* Returns the znode with this whole path, or NULL. It is lent for as long as the view. */
ZAB_API const zab_view_node *zab_view_find(const zab_view *view, const char *path);

/* Returns the child of `path` that follows `after` in byte order, or the first child if `after` is
 * NULL. Returns NULL if there is none. It is lent for as long as the view. */
ZAB_API const zab_view_node *zab_view_next_child(const zab_view *view, const char *path,
                                                 const zab_view_node *after);

/* These let structs grow; see <zab/common.h>. */
ZAB_API void zab_view_get_info_sized(size_t size, const zab_view *view, zab_view_info *info);
#define zab_view_get_info zab_view_get_info_inline
static inline void zab_view_get_info(const zab_view *view, zab_view_info *info)
{
    zab_view_get_info_sized(sizeof(zab_view_info), view, info);
}

#ifdef __cplusplus
}
#endif
#endif
