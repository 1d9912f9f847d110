/* A remote session, with a part of its state for each file of this folder.
 *
 * One lock covers a remote and its sessions. The driving thread holds it except in callbacks. Other
 * threads only open sessions, add requests and reserve watchers, so a callback never finds a watch,
 * an earlier request or the link changed under it. */
#ifndef NET_ZOOKEEPER_CLIENT_SESSION_H
#define NET_ZOOKEEPER_CLIENT_SESSION_H

#include "net/zookeeper/client/remote.h"
#include "net/zookeeper/client/route.h"
#include "net/zookeeper/wire/protocol.h"
#include "tree/session/life.h"
#include "tree/session/path.h"
#include "tree/session/sasl.h"

struct zab_remote {
    const zab_env *env;
    zab_loop *loop;
    zab_servers servers;
    zab_bytes chroot;
    pthread_mutex_t lock;
    pthread_t driver;
    bool processing;
    bool draining; /* ended sessions stay until the close */
    bool closing;
    zab_list all;
    zab_list runnable;
    zab_map by_due;
    uint64_t serial;
    zab_buf scratch; /* for the result that is being given */
};

/* A link goes through these in order, and from any of them back to ZAB_STAGE_DOWN. */
typedef enum zab_link_stage {
    ZAB_STAGE_DOWN,
    ZAB_STAGE_GREETING,   /* awaits the answer to the handshake */
    ZAB_STAGE_PROVING,    /* sends the credentials, one at a time */
    ZAB_STAGE_CONFIRMING, /* awaits the first heartbeat's answer */
    ZAB_STAGE_RESTORING,  /* sends the watches again, a batch at a time */
    ZAB_STAGE_SERVING
} zab_link_stage;

typedef struct zab_watched zab_watched;
typedef struct zab_remote_continuous zab_remote_continuous;

/* A host's request. Its path and its frame follow `summary` in the same block. */
typedef struct zab_remote_request {
    zab_link link;
    zab_done_fn *done;
    void *arg;
    zab_watch_fn *watch;
    void *watch_arg;
    const char *path; /* only if it has a watcher */
    uint8_t *frame;   /* NULL if no server is asked */
    zab_watched *pin; /* while it is sent and may set a watch */
    /* The number of its continuous watch, while it is sent. */
    uint64_t watch_number;
    uint64_t due_us; /* its deadline, or 0 */
    uint32_t frame_size;
    uint32_t bytes; /* towards the session's limit */
    uint32_t part_count;
    int32_t xid;
    int refusal;    /* its result if it has no frame */
    uint8_t losses; /* of links on which it was sent */
    bool sent;
    bool timed_out;     /* the host has had its result */
    bool native;        /* only libzab's servers take it */
    bool needs_level_2; /* of the native protocol */
    bool local;         /* see zab_op_is_local */
    bool accepted;      /* a credential, by some server */
    zab_op_summary summary[];
} zab_remote_request;

/* life.c: what the servers have granted. */
typedef struct zab_remote_lease {
    zab_client client; /* the session, as the next handshake names it */
    uint32_t timeout_ms;
    uint64_t doubt_us; /* when it falls in doubt; if connected, also "held until" */
    bool is_gone;      /* a server has confirmed the end that the host asked for */
} zab_remote_lease;

/* link.c: the connection to one server. */
typedef struct zab_remote_link {
    zab_route route;
    zab_link_stage stage;
    bool native;       /* the server is libzab's */
    uint32_t level;    /* of the native protocol, on the last server that answered a handshake */
    int32_t close_xid; /* of the session's close, if that was sent on this link */
    char sasl_expected[ZAB_SASL_PROOF_SIZE + 1]; /* from the server; empty before its challenge */
    uint64_t slow_set_up_us; /* the longest wait that has proved too short since a link served */
    uint64_t greeted_us;     /* when the handshake was made */
    uint64_t heard_us;       /* when the link last brought a byte, or was last asked for one */
    struct {
        bool open;
        size_t ahead; /* replies that must come before its own */
        uint64_t sent_us;
        uint64_t due_us;
        uint64_t earlier_us[2]; /* when the last two that were answered were sent, oldest first */
    } beat;
} zab_remote_link;

/* requests.c: the host's open requests, oldest first. */
typedef struct zab_remote_requests {
    zab_list list;
    zab_remote_request *unsent; /* the first that the link has not got to */
    size_t sent_count;
    size_t sent_bytes;
    bool fenced; /* nothing more is sent until all that was has been answered */
    int32_t xid; /* the last that was used */
} zab_remote_requests;

/* The ZAB_AUTH requests that have completed. requests.c keeps them, and link.c sends them again. */
typedef struct zab_remote_credentials {
    zab_list list;
    size_t count;
    bool stale;         /* the link was set up without one of them */
    zab_link *unproved; /* the first that the link has not answered */
} zab_remote_credentials;

/* watches.c */
typedef struct zab_remote_watches {
    zab_watch_table table;
    zab_map watched;  /* by path */
    zab_buf restored; /* the last path whose watches were sent on this link */
} zab_remote_watches;

/* continuous.c */
typedef struct zab_remote_continuous_watches {
    zab_map by_number;
    zab_map by_watcher;
    uint64_t number; /* the last that was given */
    zab_zxid seen;   /* the latest of their events */
    zab_buf reports; /* frames of consistent caches, which go ahead of the requests that wait */
} zab_remote_continuous_watches;

typedef struct zab_remote_session {
    zab_life life;
    zab_remote_lease lease;
    zab_remote_link link;
    zab_remote_requests requests;
    zab_remote_credentials credentials;
    zab_remote_watches watches;
    zab_remote_continuous_watches continuous;

    /* Its place in the remote, which only remote.c changes. */
    zab_remote *remote;
    zab_link in_all;
    zab_link runnable;
    zab_numbered by_due; /* in the map unless its number is ZAB_NEVER */

    zab_lookup lookups[]; /* the route's */
} zab_remote_session;

static inline void zab_remote_unlock(zab_life *life)
{
    pthread_mutex_unlock(&((zab_remote_session *)life)->remote->lock);
}

static inline void zab_remote_lock(zab_life *life)
{
    pthread_mutex_lock(&((zab_remote_session *)life)->remote->lock);
}

static inline uint64_t zab_remote_session_timeout_us(const zab_remote_session *session)
{
    return UINT64_C(1000) * session->lease.timeout_ms;
}

/* Each file calls only those that are listed below it, and remote.c calls them all. */

/* link.c */

void zab_link_receive(zab_remote_session *session);
/* Dials, writes and times the link. Returns its next deadline. */
uint64_t zab_link_send(zab_remote_session *session, uint64_t now_us);

/* life.c */

/* Gives the session 2/3 of its time-out in which to connect. */
void zab_remote_session_start(zab_remote_session *session);
/* A server has shown that the session lives until `held_until_us`. */
void zab_remote_session_confirm(zab_remote_session *session, uint64_t held_until_us);
/* The session may now expire as early as `held_until_us`, whatever was shown before. */
void zab_remote_session_limit(zab_remote_session *session, uint64_t held_until_us);
void zab_remote_session_expire(zab_remote_session *session);
/* Each does nothing unless it is due. */
void zab_remote_session_follow_lease(zab_remote_session *session);
void zab_remote_session_follow_end(zab_remote_session *session);
/* Runs its last callbacks, and frees all but the session itself. */
void zab_remote_session_release(zab_remote_session *session, int error);

/* requests.c */

/* Needs no lock. Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_remote_request_new(zab_remote_session *session, const zab_submission *submission,
                           zab_remote_request **request);
/* Takes the request over unless it fails. Errors: ZAB_EBUSY, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_remote_requests_add(zab_remote_session *session, zab_remote_request *request,
                            uint64_t timer_ms);
/* How many replies would come before that of a request sent now. */
size_t zab_remote_requests_awaited(const zab_remote_session *session);
int32_t zab_remote_requests_next_xid(zab_remote_session *session);
/* Returns whether zab_remote_requests_serve now has work. */
bool zab_remote_requests_send(zab_remote_session *session);
/* For a link that is being set up: sends the oldest request if it is a ZAB_AUTH, or returns false.
 */
bool zab_remote_requests_send_credential(zab_remote_session *session);
/* The credential whose answer the link awaits, or NULL. */
const zab_remote_request *zab_remote_requests_open_credential(const zab_remote_session *session);
/* How many requests are ahead of the first ZAB_AUTH; all if there is none. */
size_t zab_remote_requests_before_credential(const zab_remote_session *session);
/* Completes those at the head that need no server. Any that their callbacks add must wait. */
void zab_remote_requests_serve(zab_remote_session *session);
/* Completes the oldest request with the reply. Errors: ZAB_ECORRUPT if it is not that request's,
 * ZAB_EAUTHFAILED if the server will now close the link. */
int zab_remote_requests_answer(zab_remote_session *session, zab_reply *reply);
/* Runs the callbacks of the requests whose deadlines have passed. */
void zab_remote_requests_time_out(zab_remote_session *session, uint64_t now_us);
/* The link is gone: fails what cannot be repeated, and has the rest sent again. */
void zab_remote_requests_recall(zab_remote_session *session);
/* Fails the oldest `count`; a write that was sent fails with `write_error`. The link is gone. */
void zab_remote_requests_fail(zab_life *life, size_t count, int error, int write_error);

/* proof.c. `request` is a ZAB_AUTH. */

void zab_remote_proof_send(zab_remote_session *session, const zab_remote_request *request);
/* Returns true if the reply was only a step, which has been answered. Otherwise the reply's code is
 * the verdict. */
bool zab_remote_proof_continues(zab_remote_session *session, const zab_remote_request *request,
                                zab_reply *reply);

/* watches.c */

/* Whether the watch that the request asks for depends on the result of one that was sent. */
bool zab_remote_watches_must_wait(const zab_remote_session *session,
                                  const zab_remote_request *request);
/* Before a request with a watcher is sent. Sets the kind of watch to ask for, or 0. */
bool zab_remote_watches_pin(zab_remote_session *session, zab_remote_request *request,
                            unsigned *kind);
/* Sets the watch that the result calls for, if any, or turns the result into an error. */
void zab_remote_watches_settle(zab_remote_session *session, zab_remote_request *request,
                               zab_result *result);
void zab_remote_watches_unpin(zab_remote_session *session, zab_remote_request *request);
void zab_remote_watches_on_free(zab_watch_table *table, zab_bytes path);
/* Sends the next batch of watches on a new link. False if none is left. */
bool zab_remote_watches_restore(zab_remote_session *session);
/* These run callbacks. */
void zab_remote_watches_fire(zab_remote_session *session, const zab_event *event);
void zab_remote_watches_fire_gaps(zab_remote_session *session);
void zab_remote_watches_run_timers(zab_remote_session *session, uint64_t now_us);

/* continuous.c: continuous watches */

/* Before and after the request of a continuous watch is on the link. False if memory ran out. */
bool zab_remote_continuous_begin(zab_remote_session *session, zab_remote_request *request);
void zab_remote_continuous_settle(zab_remote_session *session, zab_remote_request *request,
                                  const zab_result *result);
/* It has left the link. If it is sent again, it goes on after the events that it got. */
void zab_remote_continuous_recall(zab_remote_session *session, zab_remote_request *request);
/* As zab_watch_remove. */
int zab_remote_continuous_remove(zab_remote_session *session, const zab_remote_request *request);
void zab_remote_continuous_drop(zab_life *life);
/* These run callbacks. Errors: ZAB_ECORRUPT, ZAB_ENOMEM. */
void zab_remote_continuous_resume(zab_remote_session *session);
int zab_remote_continuous_take(zab_remote_session *session, zab_reply *reply);

#endif
