/* A proxy is the handle of a remote session.
 *
 * One lock covers a remote and its proxies. The driving thread holds it except in callbacks. Other
 * threads only open proxies, add requests and reserve watchers, so a callback never finds a watch,
 * an earlier request or the link changed under it. */
#ifndef NET_ZOOKEEPER_CLIENT_PROXY_H
#define NET_ZOOKEEPER_CLIENT_PROXY_H

#include "net/zookeeper/client/remote.h"
#include "net/zookeeper/client/route.h"
#include "net/zookeeper/wire/protocol.h"
#include "tree/session/path.h"
#include "tree/session/watch.h"

struct zab_remote {
    const zab_env *env;
    zab_loop *loop;
    zab_servers servers;
    zab_bytes chroot;
    pthread_mutex_t lock;
    pthread_t driver;
    bool processing;
    bool draining; /* ended proxies stay until the close */
    bool closing;
    zab_list all;
    zab_list runnable;
    zab_map by_due;
    uint64_t serial;
    zab_buf scratch; /* for the result that is being given */
};

typedef enum zab_proxy_state {
    ZAB_PROXY_WAITING, /* for a new session */
    ZAB_PROXY_CONNECTED,
    ZAB_PROXY_IN_DOUBT,
    ZAB_PROXY_RELEASED
} zab_proxy_state;

typedef enum zab_link_stage {
    ZAB_STAGE_DOWN,
    ZAB_STAGE_GREETING,   /* awaits the answer to the handshake */
    ZAB_STAGE_CONFIRMING, /* has sent the credentials, and awaits the first heartbeat's answer */
    ZAB_STAGE_RESTORING,  /* the watches */
    ZAB_STAGE_SERVING
} zab_link_stage;

typedef struct zab_watched zab_watched;
typedef struct zab_followed zab_followed;

/* A host's request. Its path and its frame follow `asked` in the same block. */
typedef struct zab_errand {
    zab_link link;
    zab_done_fn *done;
    void *arg;
    zab_watch_fn *watch;
    void *watch_arg;
    const char *path; /* only if it has a watcher */
    uint8_t *frame;   /* NULL if no server is asked */
    zab_watched *pin; /* while it is sent and may set a watch */
    uint32_t frame_size;
    uint32_t bytes; /* towards the session's limit */
    uint32_t part_count;
    int32_t xid;
    int refusal;    /* its result if it has no frame */
    uint8_t losses; /* of links on which it was sent */
    bool sent;
    bool native;   /* only libzab's servers take it */
    bool local;    /* see zab_op_is_local */
    bool accepted; /* a credential, by some server */
    zab_asked asked[];
} zab_errand;

typedef struct zab_proxy {
    zab_session base;
    zab_remote *remote;
    zab_link in_all;
    zab_link runnable;
    zab_numbered by_due; /* in the map unless its number is ZAB_NEVER */
    zab_watch_fn *on_event;
    void *arg;
    bool read_only;
    zab_proxy_state state;
    zab_client client; /* the session, as the next handshake names it */
    uint64_t shown_id;
    uint32_t timeout_ms;
    uint64_t doubt_us; /* when it falls in doubt; if connected, also "held until" */
    struct {
        zab_op_type type;
        zab_done_fn *done;
        void *arg;
        bool announced; /* ZAB_EVENT_CLOSED */
        bool confirmed; /* the session is known to be gone */
        int32_t xid;    /* of the close, if that was sent on this link */
    } end;

    zab_route route;
    zab_link_stage stage;
    bool native;    /* the link's server is libzab's */
    uint32_t level; /* of the native protocol, on the last server that answered a handshake */
    uint64_t slow_set_up_us; /* the longest wait that has proved too short since a link served */
    uint64_t greeted_us;     /* when the link's handshake was made */
    uint64_t heard_us;       /* when the link last brought a byte, or was last asked for one */
    struct {
        bool open;
        size_t ahead; /* replies that must come before its own */
        uint64_t sent_us;
        uint64_t due_us;
        uint64_t earlier_us[2]; /* when the last two that were answered were sent, oldest first */
    } beat;

    zab_list errands;
    zab_errand *unsent; /* the first of them that the link has not got to */
    size_t count;
    size_t bytes;
    size_t sent_count;
    size_t sent_bytes;
    bool fenced; /* nothing more is sent until all that was has been answered */
    int32_t xid;
    zab_list credentials; /* errands that have completed */
    size_t credential_count;
    bool stale;         /* this link was set up without one of them */
    zab_link *unproved; /* the first of them that this link has not answered */

    zab_watch_table table;
    zab_watchers watchers;
    zab_map watched;  /* by path */
    zab_buf restored; /* the last path whose watches were sent on this link */

    struct {
        zab_map by_number;
        zab_map by_watcher;
        zab_followed *adding; /* its errand is the last that was sent */
        uint64_t number;
        zab_zxid seen; /* the latest of their events */
    } streams;
} zab_proxy;

static inline void zab_proxy_unlock(zab_proxy *proxy)
{
    pthread_mutex_unlock(&proxy->remote->lock);
}

static inline void zab_proxy_lock(zab_proxy *proxy)
{
    pthread_mutex_lock(&proxy->remote->lock);
}

static inline uint64_t zab_proxy_timeout_us(const zab_proxy *proxy)
{
    return UINT64_C(1000) * proxy->timeout_ms;
}

/* life.c */

/* Does what is due, and returns when more will be. */
uint64_t zab_proxy_step(zab_proxy *proxy);
/* Gives the proxy 2/3 of its time-out in which to connect. */
void zab_proxy_start(zab_proxy *proxy);
/* A server has shown that the session lives until `held_until_us`. */
void zab_proxy_confirm(zab_proxy *proxy, uint64_t held_until_us);
/* The session may now expire as early as `held_until_us`, whatever was shown before. */
void zab_proxy_limit(zab_proxy *proxy, uint64_t held_until_us);
void zab_proxy_expire(zab_proxy *proxy);
/* Runs its last callbacks, and frees all but the proxy itself. */
void zab_proxy_release(zab_proxy *proxy, int error);

/* link.c */

void zab_link_receive(zab_proxy *proxy);
/* Dials, writes and times the link. Returns its next deadline. */
uint64_t zab_link_send(zab_proxy *proxy, uint64_t now_us);

/* errands.c */

/* Needs no lock. Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_errand_new(const zab_proxy *proxy, const zab_submission *submission, zab_errand **errand);
/* Takes the errand over unless it fails. Errors: ZAB_EBUSY, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_errands_add(zab_proxy *proxy, zab_errand *errand, uint64_t timer_ms);
/* How many replies would come before that of a request sent now. */
size_t zab_errands_awaited(const zab_proxy *proxy);
int32_t zab_errands_next_xid(zab_proxy *proxy);
/* Returns whether zab_errands_serve now has work. */
bool zab_errands_send(zab_proxy *proxy);
/* Completes those at the head that need no server, up to `limit`. */
void zab_errands_serve(zab_proxy *proxy, size_t limit);
/* Completes the oldest errand with the reply. Errors: ZAB_ECORRUPT if it is not that errand's,
 * ZAB_EAUTHFAILED if the server will now close the link. */
int zab_errands_answer(zab_proxy *proxy, zab_reply *reply);
/* The link is gone: fails what cannot be repeated, and has the rest sent again. */
void zab_errands_recall(zab_proxy *proxy);
/* Fails the oldest `count`; a write that was sent fails with ZAB_EUNKNOWN. The link is gone. */
void zab_errands_fail(zab_proxy *proxy, size_t count, int error);

/* watches.c */

/* Before an errand with a watcher is sent. Sets the kind of watch to ask for, or 0. */
bool zab_watches_pin(zab_proxy *proxy, zab_errand *errand, unsigned *kind);
/* Sets the watch that the result calls for, if any, or turns the result into an error. */
void zab_watches_settle(zab_proxy *proxy, zab_errand *errand, zab_result *result);
void zab_watches_unpin(zab_proxy *proxy, zab_errand *errand);
void zab_watches_on_free(zab_watch_table *table, zab_bytes path);
/* Sends the next batch of watches on a new link. False if none is left. */
bool zab_watches_restore(zab_proxy *proxy);
/* These run callbacks. */
void zab_watches_fire(zab_proxy *proxy, const zab_event *event);
void zab_watches_fire_gaps(zab_proxy *proxy);
void zab_watches_announce(zab_proxy *proxy, zab_event_type type);
void zab_watches_run_timers(zab_proxy *proxy, uint64_t now_us);

/* followed.c: continuous watches */

/* Before and after the errand of a continuous watch is on the link. False if memory ran out. */
bool zab_followed_begin(zab_proxy *proxy, zab_errand *errand);
void zab_followed_settle(zab_proxy *proxy, const zab_result *result);
/* It has left the link. If it is sent again, it goes on after the events that it got. */
void zab_followed_recall(zab_proxy *proxy, zab_errand *errand);
/* As zab_watch_remove and zab_watch_check. */
int zab_followed_remove(zab_proxy *proxy, const zab_errand *errand);
void zab_followed_drop(zab_proxy *proxy);
/* These run callbacks. Errors: ZAB_ECORRUPT, ZAB_ENOMEM. */
void zab_followed_resume(zab_proxy *proxy);
int zab_followed_take(zab_proxy *proxy, zab_reply *reply);

#endif
