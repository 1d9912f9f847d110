/* Leader election among the hosts that join one path. It is separate from the ensemble's own
 * choice of a leader. */
#ifndef ZAB_ELECTION_H
#define ZAB_ELECTION_H

#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zab_election zab_election;

/* A paused process gets no callback. So before each act as leader, check that the grant is still
 * held, or let whoever you act on refuse a token lower than the highest it has seen. */
typedef struct zab_grant {
    bool held;
    /* Higher for each new leader. It is the czxid of this host's znode, so a write is fenced by a
     * multi that starts with ZAB_CHECK of `path` with ZAB_IF_CZXID. */
    zab_zxid token;
    const char *path;
    /* On the env's clock. No other host leads before this, unless someone deletes the znode. */
    uint64_t held_until_us;
    int error; /* not ZAB_OK if the host is out of the election for good, as when an ACL forbids it
                */
} zab_grant;

/* Runs on the driving thread when leadership is won or lost, or the election fails. */
typedef void zab_grant_fn(void *arg, const zab_grant *grant);

/* Stands for election under `path`, which is created with its parents if missing, and stands again
 * whenever the session expires. `name` is stored in the host's znode for others to read, and may be
 * NULL. The handle is freed by zab_election_leave, or by the session's ZAB_EVENT_CLOSED.
 * `*election` is set before any callback runs. Any thread. Errors: ZAB_EINVAL, ZAB_ETOOBIG,
 * ZAB_ENOMEM, ZAB_EBUSY, ZAB_EIO, ZAB_ECLOSED. */
ZAB_API int zab_election_join(zab_session *session, const char *path, const char *name,
                              zab_grant_fn *on_change, void *arg, zab_election **election);

/* Copies the grant as of now, with `path` NULL, and returns its `held`: false once "held until" has
 * passed, even if no callback has said so yet. `grant` may be NULL. Any thread; never fails. */
ZAB_API bool zab_election_held(zab_election *election, zab_grant *grant);

/* Gives up leadership and leaves, and returns at once; the handle may not be used again. A leader's
 * `on_change` hears of the loss before a successor can win. `left`, which may be NULL, is the last
 * callback: it runs once the znode is gone or the session has ended. Any thread; never fails. */
ZAB_API void zab_election_leave(zab_election *election, void (*left)(void *arg));

#ifdef __cplusplus
}
#endif
#endif
