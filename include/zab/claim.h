/* Claims: leadership, locks, permits, membership and barriers, in Curator's layouts, so that C and
 * Java holders exclude each other. docs/recipes.md has the layouts and an example.
 *
 * A paused process gets no callback. So before each act as a holder, ask zab_claim_held, or fence
 * the act with the grant's `path` or `token`.
 *
 * While its session is in doubt a claim is not held, and it resumes with the same token if the
 * session survives. If its znode goes, as on expiry, one that was still waiting starts again, and
 * so do a leader and a member; any other ends with ZAB_ELOST. */
#ifndef ZAB_CLAIM_H
#define ZAB_CLAIM_H

#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ZAB_CLAIM_PATH_MAX = 1024, ZAB_CLAIM_NAME_MAX = 255 }; /* bytes, without the final NUL */

typedef struct zab_claim zab_claim;

typedef enum zab_claim_kind {
    /*                       Held */
    ZAB_CLAIM_LEADER = 1, /* by one at a time; this is not the ensemble's own leader */
    ZAB_CLAIM_LOCK,       /* by one at a time */
    ZAB_CLAIM_READ,       /* by any number, while no ZAB_CLAIM_WRITE is */
    ZAB_CLAIM_WRITE,      /* by one at a time, while no ZAB_CLAIM_READ is */
    ZAB_CLAIM_PERMIT,     /* by up to `count` at a time: a semaphore */
    ZAB_CLAIM_MEMBER,     /* while it is registered in the group, by one of each `name` */
    /* Once `count` have entered. Its release completes once all have left, and deletes `path`. */
    ZAB_CLAIM_BARRIER,
    /* Does not stand. While it knows who leads, it has the leader's grant, with no "held until". */
    ZAB_CLAIM_OBSERVER
} zab_claim_kind;

/* Unless it is held, all but `error` is zero or empty. */
typedef struct zab_grant {
    bool held;
    /* Not ZAB_OK once the claim has ended for good: ZAB_ETIMEDOUT, ZAB_ELOST, ZAB_ECLOSED with its
     * session, or what the tree refused it with, such as ZAB_ENOAUTH. */
    int error;
    /* Higher than that of every earlier holder that it excludes. Whoever you act on can refuse a
     * token lower than the highest it has seen. */
    zab_zxid token;
    /* On the env's clock. It passes to nobody before this, unless someone deletes the znode. */
    uint64_t held_until_us;
    /* The holder's znode. No other ever has this path, so a multi that starts with ZAB_CHECK of it
     * fails once the claim has passed on. Only a member with a `name` has a path that recurs: add
     * ZAB_IF_CZXID with `token`. */
    char path[ZAB_CLAIM_PATH_MAX + ZAB_CLAIM_NAME_MAX + 2];
    char name[ZAB_CLAIM_NAME_MAX + 1]; /* the holder's; cut short if an observer finds it longer */
} zab_grant;

typedef struct zab_claim_options {
    size_t size;
    zab_claim_kind kind;
    const char *path; /* if missing, it and its parents are created as containers */
    /* For others to read: the value of the znode, or a member's name in the group (default: a
     * random one). */
    const char *name;
    zab_bytes data; /* only for a member: the value of its znode */
    uint32_t count; /* only for a permit or barrier, and the same for all on one path */
    /* The claim ends with ZAB_ETIMEDOUT unless it is first held within this time. A barrier's
     * release waits as long for the others. Default: no limit. */
    uint32_t timeout_ms;
    /* Re-enters a lock: whoever has a handle owns it, on any thread. This is a held claim of the
     * same session, path and kind, or a ZAB_CLAIM_WRITE for a ZAB_CLAIM_READ. The new claim shares
     * its place in line and its token. Once both are held, release them in either order. */
    zab_claim *within;
    /* Runs on the driving thread when `held`, `token` or `error` changes. After a release or a
     * resignation it hears of the loss before a successor can win. */
    void (*on_change)(void *arg, const zab_grant *grant);
    void *arg;
    /* A lock delay, up to ZAB_DELAY_MAX_MS: if the session expires while it holds, what it held
     * stays unavailable for so long. Not for a member, barrier or observer. With `within`, it is at
     * least that claim's. On ZooKeeper the claim ends with ZAB_EUNSUPPORTED. */
    uint64_t delay_ms;
} zab_claim_options;

/* Starts a claim and returns at once. Waiters are served in order. The caller must release the
 * handle, even after the claim has ended or its session has closed. `*claim` is set before any
 * callback runs, or to NULL. Any thread. Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EBUSY,
 * ZAB_ECLOSED, and ZAB_ELOST if `within` has no place to share. */
ZAB_API int zab_claim_start(zab_session *session, const zab_claim_options *options,
                            zab_claim **claim);

/* Copies the grant as of now, and returns its `held`: false once "held until" has passed, even if
 * no callback has said so yet. `grant` may be NULL. Any thread; never fails. */
ZAB_API bool zab_claim_held(zab_claim *claim, zab_grant *grant);

/* Waits until the claim is held or has ended, and copies the grant, which may be NULL. After
 * `timeout_ms`, unless that is 0, it returns ZAB_ETIMEDOUT and the claim keeps its place. Any
 * thread but the driving one. Errors: the grant's, ZAB_ETIMEDOUT, ZAB_EDEADLOCK. */
ZAB_API int zab_claim_wait(zab_claim *claim, uint32_t timeout_ms, zab_grant *grant);

/* Gives up the claim's place but keeps the handle. A leader or member stands again, at the back.
 * Any other kind ends with ZAB_ELOST, which cancels a wait on another thread. Any thread; never
 * fails. */
ZAB_API void zab_claim_resign(zab_claim *claim);

/* Gives up or cancels the claim, and returns at once; the handle may not be used again. `done`,
 * which may be NULL, is the last callback and gets the options' `arg`. Its error is ZAB_OK once the
 * znode is gone, ZAB_ECLOSED if the session closed first, ZAB_ETIMEDOUT if a barrier's others
 * stayed, or what the tree refused with. NULL is ignored. Any thread.
 * Errors: ZAB_ECLOSED if the session had closed; the handle is freed all the same. */
ZAB_API int zab_claim_release(zab_claim *claim, void (*done)(void *arg, int error));

/* Releases the claim, waits, and returns what `done` would get. After `timeout_ms`, unless that is
 * 0, it returns ZAB_ETIMEDOUT and the release goes on. No callback runs after it has returned. Any
 * thread but the driving one, which gets ZAB_EDEADLOCK and keeps the claim. */
ZAB_API int zab_claim_release_wait(zab_claim *claim, uint32_t timeout_ms);

#ifdef __cplusplus
}
#endif
#endif
