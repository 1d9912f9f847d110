/* A replica of the znode tree, and the sessions that it serves in this process. */
#ifndef ZAB_TREE_H
#define ZAB_TREE_H

#include <zab/broadcast.h>
#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zab_tree zab_tree;

/* Opens a broadcast whose machine is the tree; `options->machine` must be NULL. Most hosts use
 * zab_open instead. Ownership, threads and errors as for zab_broadcast_open. */
ZAB_API int zab_tree_open(const zab_broadcast_options *options, zab_tree **tree, zab_reason *why);

/* Completes what is open, on the calling thread, and frees the tree with its broadcast and its
 * session handles; the sessions are left to expire. Calls that are waiting on other threads return;
 * no new one may start. NULL is ignored. Errors: ZAB_EDEADLOCK from a callback. */
ZAB_API int zab_tree_close(zab_tree *tree);

/* The tree's broadcast, lent for driving it and reading its status. Propose and send nothing on
 * it. Any thread; never fails. */
ZAB_API zab_broadcast *zab_tree_broadcast(zab_tree *tree);

typedef struct zab_tree_counts {
    uint64_t znodes;
    uint64_t sessions; /* in the whole ensemble */
    uint64_t watches;  /* on this replica */
} zab_tree_counts;

/* Copies the present counts. Any thread; never fails. */
ZAB_API void zab_tree_count(zab_tree *tree, zab_tree_counts *counts);

/* For a server that holds a session on behalf of a remote client, as the ZooKeeper listener does.
 * Such a session differs from a host's own:
 * - It lives only while requests come, and expires after 1.1 time-outs without one.
 * - It gets no ZAB_EVENT_RENEWED. A client trusts its session for 2/3 of the time-out after any
 *   reply, so send it nothing unless "held until" is at least that far ahead.
 * - The handle does not recover. After ZAB_EVENT_EXPIRED (also for a wrong id or password) or
 *   ZAB_EVENT_IN_DOUBT (also when the session moved away, or `last_zxid` lies in the future), drop
 *   the client and submit ZAB_DETACH. */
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
} zab_session_options;

/* Starts a session that keeps itself alive, and returns at once; requests wait for it to connect,
 * or fail with ZAB_EUNAVAILABLE if that takes 2/3 of the time-out.
 * `options` may be NULL. The tree owns the handle, and frees it after ZAB_END or ZAB_DETACH, or
 * when it closes. `*session` is set before any callback runs. Any thread. Errors: ZAB_EINVAL,
 * ZAB_ENOMEM, ZAB_EIO, ZAB_ECLOSED. */
ZAB_API int zab_session_open(zab_tree *tree, const zab_session_options *options,
                             zab_session **session);

#ifdef __cplusplus
}
#endif
#endif
