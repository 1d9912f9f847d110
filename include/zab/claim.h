/* A claim asks for leadership, a lock, a permit, a place in a group or passage through a barrier.
 * It waits its turn, and is then "held". Claims lay out their znodes as Apache Curator does, so
 * that C and Java holders exclude each other. docs/recipes.md has the layouts and an example.
 *
 * A paused process gets no callback, so it can lose a claim without knowing. Before each act as a
 * holder, ask zab_claim_held. Or "fence" the act: make it depend on the grant's `path` or `token`,
 * so that it is refused once the claim has passed on.
 *
 * While its session is in doubt, a claim is not held. If the session survives, the claim resumes
 * with the same token. If its znode is deleted, as on expiry, the claim ends with ZAB_ELOST. The
 * exceptions are a claim that was still waiting, a leader and a member, which start again.
 *
 * When the session's own member is removed from the ensemble, its claims stop being held at once.
 * A leader, member or observer waits for it to be added again. The others end with ZAB_ELOST.
 * A claim that starts after the removal waits too, as it does with no quorum. */
#ifndef ZAB_CLAIM_H
#define ZAB_CLAIM_H

#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ZAB_CLAIM_PATH_MAX = 1024, ZAB_CLAIM_NAME_MAX = 255 }; /* bytes, without the final NUL */

typedef struct zab_claim zab_claim;

typedef enum zab_claim_kind {
    /* Each comment says by whom, or when, a claim of that kind is held. */
    ZAB_CLAIM_LEADER = 1, /* by one at a time; this is not the ensemble's own leader */
    ZAB_CLAIM_LOCK,       /* by one at a time */
    ZAB_CLAIM_READ,       /* by any number, while no ZAB_CLAIM_WRITE is */
    ZAB_CLAIM_WRITE,      /* by one at a time, while no ZAB_CLAIM_READ is */
    ZAB_CLAIM_PERMIT,     /* by up to `count` at a time: a semaphore */
    ZAB_CLAIM_MEMBER,     /* while it is registered in the group, by one of each `name` */
    /* Held once `count` have entered. Its release completes once all have left, and deletes
     * `path`. */
    ZAB_CLAIM_BARRIER,
    /* An observer follows an election without being a candidate. While it knows who leads, it has
     * the leader's grant, with no "held until". */
    ZAB_CLAIM_OBSERVER
} zab_claim_kind;

/* The state of a claim. Unless the claim is held, every field but `error` is zero or empty. */
typedef struct zab_grant {
    bool held;
    /* ZAB_OK until the claim has ended for good. Then it is ZAB_ETIMEDOUT, ZAB_ELOST, ZAB_ECLOSED
     * if its session closed, ZAB_ETAKEN or ZAB_EUNAVAILABLE with `no_wait`, or the error with which
     * the tree refused it, such as ZAB_ENOAUTH. */
    int error;
    /* A fencing token, which is higher than that of every earlier holder that this claim excludes.
     * Whoever you act on can refuse a token lower than the highest it has seen. */
    zab_zxid token;
    /* A time on the env's clock. The claim passes to nobody else before it, unless someone deletes
     * the holder's znode. */
    uint64_t held_until_us;
    /* The path of the holder's znode. No other znode ever has this path, so a multi that starts
     * with a ZAB_CHECK of it fails once the claim has passed on. The exception is a member with a
     * `name`, whose path recurs: add ZAB_IF_CZXID with `token` to the check. */
    char path[ZAB_CLAIM_PATH_MAX + ZAB_CLAIM_NAME_MAX + 2];
    char name[ZAB_CLAIM_NAME_MAX + 1]; /* the holder's; cut short if an observer finds it longer */
} zab_grant;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): new fields go at the end */
typedef struct zab_claim_options {
    size_t size;
    zab_claim_kind kind;
    const char *path; /* if missing, it and its parents are created as containers */
    /* A name for others to read. It becomes the value of the znode. For a member it is instead the
     * name in the group, which is random by default. */
    const char *name;
    zab_bytes data; /* only for a member: the value of its znode */
    uint32_t count; /* only for a permit or barrier, and the same for all on one path */
    /* The claim ends with ZAB_ETIMEDOUT unless it is first held within this time. A barrier's
     * release waits as long for the others. Default: no limit. */
    uint32_t timeout_ms;
    /* Set this to re-enter a lock. A lock belongs to whoever has its handle, on any thread, so
     * re-entry names the claim that already holds it. That claim must have the same session, path
     * and kind, except that a ZAB_CLAIM_READ may be within a ZAB_CLAIM_WRITE. The new claim shares
     * its place in line and its token. Once both are held, release them in either order. */
    zab_claim *within;
    /* Runs on the driving thread when `held`, `token` or `error` changes. After a release or a
     * resignation it hears of the loss before a successor can win. */
    void (*on_change)(void *arg, const zab_grant *grant);
    void *arg;
    /* A lock delay, of up to ZAB_DELAY_MAX_MS. If the session expires while the claim is held,
     * nobody else gets it for this long. A member, barrier or observer takes no delay. With
     * `within`, the delay is at least that claim's. ZooKeeper has no lock delays, so there the
     * claim ends with ZAB_EUNSUPPORTED. */
    uint64_t delay_ms;
    /* The ACL of every znode that it creates, missing parents too; it is copied. Default: open to
     * all. Everyone who uses the same path needs to read, create and delete. */
    const zab_acl *acl;
    size_t acl_count;
    /* Only try. Until it is first held, the claim ends with ZAB_ETAKEN where it would wait for
     * another that holds or is ahead in line, and with ZAB_EUNAVAILABLE if its session is in doubt.
     * Not for a barrier or an observer. */
    bool no_wait;
} zab_claim_options;

/* Starts a claim and returns at once. Waiters are served in order. The caller must release the
 * handle, even after the claim has ended or its session has closed. `*claim` is set before any
 * callback runs, or to NULL. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EBUSY, ZAB_ECLOSED, and ZAB_ELOST if `within`
 * has no place to share. */
ZAB_API int zab_claim_start(zab_session *session, const zab_claim_options *options,
                            zab_claim **claim);

/* Takes the ZAB_CLAIM_LOCK at `path` if it is free, and waits only for the ensemble. `*claim` is
 * set to the held claim, which the caller must release, or after an error to NULL. Any thread but
 * the driving one. A try of a held lock writes nothing. Of those that race for a free one, one
 * wins, and the others stand in line for the time of a write.
 * Errors: ZAB_ETAKEN, ZAB_EUNAVAILABLE, ZAB_ETIMEDOUT after the session's `call_timeout_ms`, and
 * those of zab_claim_start and zab_claim_wait. */
ZAB_API int zab_try_lock(zab_session *session, const char *path, zab_claim **claim);

/* Copies the grant as of now, and returns its `held`. That is false once "held until" has passed,
 * even if no callback has said so yet. `grant` may be NULL. Any thread; never fails. */
ZAB_API bool zab_claim_held(zab_claim *claim, zab_grant *grant);

/* Waits until the claim is held or has ended, and copies its grant to `grant`, which may be NULL.
 * If `timeout_ms` passes first, it returns ZAB_ETIMEDOUT and the claim keeps its place; 0 means no
 * limit. Any thread but the driving one.
 * Errors: the grant's `error`, ZAB_ETIMEDOUT, ZAB_EDEADLOCK. */
ZAB_API int zab_claim_wait(zab_claim *claim, uint32_t timeout_ms, zab_grant *grant);

/* Gives up the claim's place but keeps the handle. A leader or member starts again, at the back of
 * the line. Any other kind ends with ZAB_ELOST, which cancels a wait on another thread. Any thread;
 * never fails. */
ZAB_API void zab_claim_resign(zab_claim *claim);

/* Gives up or cancels the claim, and returns at once; the handle may not be used again. `done`,
 * which may be NULL, is the last callback and gets the options' `arg`. It gets ZAB_OK once the
 * znode is gone, ZAB_ECLOSED if the session closed first, ZAB_ETIMEDOUT if the others did not leave
 * a barrier in time, or the error with which the tree refused the release. NULL is ignored. Any
 * thread.
 * Errors: ZAB_ECLOSED if the session had closed; the handle is freed all the same. */
ZAB_API int zab_claim_release(zab_claim *claim, void (*done)(void *arg, int error));

/* Releases the claim as zab_claim_release does, and waits for the result. If `timeout_ms` passes
 * first, it returns ZAB_ETIMEDOUT and the release goes on; 0 means no limit. No callback runs after
 * it has returned, and the handle may not be used again. Any thread but the driving one.
 * Errors: those that `done` would get, ZAB_ETIMEDOUT, and ZAB_EDEADLOCK on the driving thread,
 * which leaves the claim and its handle as they were. */
ZAB_API int zab_claim_release_wait(zab_claim *claim, uint32_t timeout_ms);

/* These let structs grow; see <zab/common.h>. */
ZAB_API bool zab_claim_held_sized(size_t size, zab_claim *claim, zab_grant *grant);
ZAB_API int zab_claim_wait_sized(size_t size, zab_claim *claim, uint32_t timeout_ms,
                                 zab_grant *grant);
#define zab_claim_held zab_claim_held_inline
static inline bool zab_claim_held(zab_claim *claim, zab_grant *grant)
{
    return zab_claim_held_sized(sizeof(zab_grant), claim, grant);
}
#define zab_claim_wait zab_claim_wait_inline
static inline int zab_claim_wait(zab_claim *claim, uint32_t timeout_ms, zab_grant *grant)
{
    return zab_claim_wait_sized(sizeof(zab_grant), claim, timeout_ms, grant);
}

#ifdef __cplusplus
}
#endif
#endif
