/* The state that the files of the replica share. replica.h lists those files and their functions.
 *
 * One lock guards all of it, and every function here runs with it held. It is taken before the
 * broadcast's, and released around each callback of the host. Other threads, and callbacks, only
 * open handles, add to their queues, and read. A read that adds no watch holds the lock shared. All
 * else is the driving thread's, so what it lends to a callback or is in the middle of stays valid.
 */
#ifndef TREE_REPLICA_STATE_H
#define TREE_REPLICA_STATE_H

#include "tree/replica/history.h"
#include "tree/replica/lock.h"
#include "tree/session/life.h"
#include "tree/session/sasl.h"
#include "tree/store/host_machine.h"
#include "zab/base/flow.h"
#include "zab/base/log_limit.h"

enum { ZAB_TREE_RETRY_US = 10000 }; /* after the broadcast refuses something */

/* The threads that have open requests on a session. Those that find no entry free share the first,
 * which counts as every thread's. */
enum { ZAB_ANY_SUBMITTER = 0, ZAB_SUBMITTERS = 8 };

typedef struct zab_submitters {
    pthread_t threads[ZAB_SUBMITTERS];
    uint32_t open[ZAB_SUBMITTERS + 1]; /* the last is for requests that hold up no thread */
} zab_submitters;

/* Requests in the order submitted, back to back in one buffer. */
typedef struct zab_queue {
    zab_buf records;
    size_t head;      /* offset of the oldest */
    size_t unsent;    /* the writes before this offset are with the broadcast */
    size_t run_items; /* the weight of the requests that `unsent` has passed since the last write */

    uint32_t writes_open;      /* with the broadcast, which completes them in order */
    uint32_t writes_abandoned; /* the oldest of them, which have been failed already */

    uint32_t barriers_open;
    /* Barriers are numbered from 1. These are the last that a request needs, the last that was
     * sent, and the last that has passed. */
    uint64_t barrier_needed;
    uint64_t barrier_sent;
    uint64_t barrier_passed;

    zab_submitters submitters;
    bool completing; /* one of the handle's callbacks is a request's, and no event */
} zab_queue;

/* Where the result of a request goes. */
typedef struct zab_completion {
    zab_done_fn *done;
    void *arg;
    uint64_t due_us;   /* its deadline, or 0 */
    uint8_t submitter; /* its entry in the queue's `submitters` */
} zab_completion;

/* A session's results and events that wait behind a write, for the holders of cache leases. */
typedef struct zab_delayed {
    zab_list items;
    size_t bytes;
    bool gave_up;   /* on a wait, so the outcome of the request that waited is unknown */
    bool is_unsure; /* a write of the session may have been applied and not waited for */
} zab_delayed;

/* A consistent cache, as the member that serves its watch knows it. */
typedef struct zab_holder {
    zab_link of_handle;
    zab_link in_all;
    struct zab_handle *handle;
    struct zab_interval *watch;
    zab_watch_fn *fn;
    void *arg;
    zab_bytes path; /* the watch's, and a NUL follows it */
    zab_lease_terms terms;
    enum { ZAB_HOLDER_LOADING, ZAB_HOLDER_REPORTING, ZAB_HOLDER_ENDED } state;
    zab_zxid told;  /* the last change that the watch has sent */
    zab_zxid seen;  /* as reported */
    zab_zxid acked; /* as last proposed */
    /* Times of asking, or 0. The first is yet to be acted on. The others are answered by the hold,
     * or the barrier, that is open. */
    uint64_t asked_us;
    uint64_t holding_us;
    uint64_t renewing_us;
} zab_holder;

/* The consistent caches of one handle. */
typedef struct zab_holders {
    zab_list all;
    uint32_t count;
    uint32_t loading_count;
    uint32_t open; /* proposals and barriers; the next go once all have completed */
    bool is_due;   /* something may have to be sent */
    zab_buf ended; /* the numbers of leases that are to be released */
} zab_holders;

/* A session as this replica serves it. */
typedef struct zab_handle {
    zab_life life; /* a released handle stays until nothing refers to it */
    zab_tree *tree;
    bool client; /* it stands for a client of the listener, and not for the host */
    char sasl_nonce[ZAB_SASL_NONCE_SIZE + 1]; /* of the challenge that is open, or empty */
    zab_buf identities;
    uint64_t auth_due_us; /* unless 0, when the ZAB_AUTH at the head of the queue may be served */
    zab_queue queue;
    uint32_t callbacks; /* due or running; no read may overtake those of events */

    zab_terms terms;
    uint64_t id;        /* of the session held or asked for */
    zab_zxid fence;     /* not 0 while the store has the session as this handle's */
    zab_zxid last_zxid; /* that the client has seen */
    bool control_open;  /* an attach or a close is with the broadcast */
    bool closing;       /* decided, for good: the session is to be closed */
    int loss;           /* why the session was last lost or refused */
    bool loss_unheard;
    uint64_t lost_id; /* of that session */

    uint64_t waiting_since_us;
    uint64_t active_us; /* a client's last request */
    bool touched;       /* a request has come since `active_us` was set */
    /* The leader keeps the session for a time-out from this. At first, when the attach was sent. */
    uint64_t vouched_us;
    zab_zxid forsaken_fence; /* of a session that it renews no more, since the replica trailed */
    uint64_t announced_us;   /* `vouched_us`, as the host was last told */
    uint64_t renewal_due_us;

    zab_map continuous; /* its continuous watches */
    uint32_t continuous_count;
    zab_holders holders;
    zab_delayed delayed;

    zab_numbered by_ticket;
    zab_numbered by_timeout;
    zab_numbered by_due; /* in the map unless ZAB_NEVER */
    zab_link runnable;
    zab_link blocked;
    zab_link in_due;
    zab_link in_lapsed;
    zab_link in_delayed;
} zab_handle;

/* This replica's exchange of renewals with the leader. */
typedef struct zab_lease {
    bool sent; /* a message has gone to the present leader */
    uint64_t sent_us;
    uint64_t begun_us; /* when the present leader came */
    uint64_t retry_us; /* when to renew all again; ZAB_NEVER once that leader has answered */
    bool answered;
    uint64_t answered_us;   /* when the last renewal that was answered was sent */
    zab_zxid leader_logged; /* this and the next as in that answer */
    uint32_t quorum_write_ms;
    zab_zxid goal; /* what the leader had applied at an answer; it moves on once it is reached */
    uint64_t goal_since_us;
    uint64_t trailed_us;        /* for how long it had missed the goal at the last answer */
    uint64_t trailed_before_us; /* the same, for the goal before */
    uint64_t quiet_until_us;
    zab_list due;    /* handles for the next renewal */
    zab_list lapsed; /* handles to run after the next answer */
} zab_lease;

/* The sessions' writes that are with the broadcast. */
typedef struct zab_throttle {
    zab_flow flow;
    uint32_t open;
    uint32_t probed; /* the oldest of them, which the flow is timing */
} zab_throttle;

/* The leader's search for container and TTL znodes that are due. */
typedef struct zab_reaper {
    uint64_t due_us;
    uint64_t containers_due_us;
    uint32_t open; /* proposals */
} zab_reaper;

/* What has happened since memory was last given back. */
typedef struct zab_trim {
    uint64_t peak_bytes;  /* of the footprint */
    uint64_t work_bytes;  /* applied or restored, since `due_us` was last put off */
    uint64_t due_us;      /* 0 unless there is something to give back */
    uint64_t rest_end_us; /* no trim comes before this */
} zab_trim;

/* A host's options, copied. */
typedef struct zab_settings {
    zab_schemes schemes;
    char super_identity[ZAB_SCHEME_NAME_MAX + ZAB_ID_MAX]; /* or empty */
    char *super_digest;
    bool enforce_quotas;
    bool closed_root;
    uint64_t container_interval_us;
    size_t history_bytes;
    uint32_t cache_lease_max_ms;
    zab_digest_hash digest_hash;
    bool (*sasl_password)(void *arg, const char *user, char password[ZAB_ID_MAX]);
    char *sasl_super_users;
    bool logs_writes;
    bool audits_writes; /* in the log, or for the host */
    void (*on_audit)(void *arg, const zab_audit_record *record);
    void *arg;
} zab_settings;

/* Records that are logged even without `logs_writes`. Each kind has a limit of its own, so that a
 * flood of one hides no other. */
typedef enum zab_audit_kind {
    ZAB_AUDIT_FAILED_AUTH,
    ZAB_AUDIT_FAILED_COMMAND,
    ZAB_AUDIT_COMMAND,
    ZAB_AUDIT_KINDS
} zab_audit_kind;

typedef struct zab_audit {
    zab_log_limit limits[ZAB_AUDIT_KINDS];
    bool notes_deletions; /* of the request being applied, which does not name them itself */
    zab_buf scratch;      /* for the driving thread; empty between requests */
} zab_audit;

typedef struct zab_guesses zab_guesses;

typedef struct zab_watches {
    /* A watch lies aside until the write that brought it too many events ends. */
    zab_watch_table table;
    zab_buf notices;        /* events that are due */
    zab_buf paths;          /* theirs */
    size_t event_bytes_max; /* in those two */
    size_t fired_count;     /* by the write being applied */
} zab_watches;

/* What a continuous watch covers. */
typedef enum zab_scope {
    ZAB_SCOPE_ZNODE,
    ZAB_SCOPE_SUBTREE,
    ZAB_SCOPE_CHILDREN,
    ZAB_SCOPES
} zab_scope;

typedef struct zab_continuous_watches {
    zab_map by_scope[ZAB_SCOPES]; /* sets of intervals */
    zab_list all;
    zab_list ending; /* out of `by_scope`, and due their last event */
    uint64_t count;
    zab_buf due; /* the events of the write being applied */
    uint64_t progress_due_us;
    zab_link *unmarked; /* the next in `all` to be told of progress, during a round of that */
} zab_continuous_watches;

/* lines.c: the long lines of locks, in the order of their numbers. */
typedef struct zab_lines {
    zab_map by_path;
    zab_buf path; /* of the znode that has just changed */
} zab_lines;

/* What the replica keeps for consistent caches, beside the store's leases. */
typedef struct zab_caching {
    zab_list holders;
    zab_list delayed; /* handles */
    size_t delayed_bytes;
    bool has_news;        /* a lease has been acknowledged or removed since the last tick */
    zab_zxid acl_zxid;    /* the last change of any ACL */
    uint64_t drop_due_us; /* no lease runs out before this */
    /* Until when the leases that ended sessions have broken may last. */
    uint64_t ended_sessions_end_us;
} zab_caching;

struct zab_tree {
    zab_env env;
    zab_fork_guard *fork_guard;
    zab_lock lock;
    zab_broadcast *broadcast;
    zab_status_fn *on_status; /* the host's */
    void (*wake)(void *arg);
    void *arg;

    zab_settings settings;
    zab_audit audit;
    zab_guesses *guesses; /* NULL until a client has given a credential */

    zab_store store;
    struct {
        zab_zxid zxid;
        uint64_t digest;
    } replaced; /* the store as it was before the last restore */
    zab_host_machine host;
    zab_buf config; /* the members, as /zookeeper/config shows them */
    zab_zxid config_version;
    uint64_t requests; /* this and the next as in zab_tree_counts */
    uint32_t request_bytes[3];
    uint64_t expiry_count;
    uint32_t member_ids[ZAB_MEMBERS_MAX]; /* then zeros */
    uint64_t quota_quiet_until_us;
    uint64_t full_quiet_until_us;
    uint64_t token; /* names this run of this replica as an owner of sessions */
    bool restoring;
    bool halted;
    bool removed;  /* from the ensemble */
    bool draining; /* the host's handles have been ended for it, and stay until the close */
    bool closing;
    bool in_callback;
    bool has_leader;
    bool has_warned_of_distrust;
    uint32_t leader;
    bool has_served;        /* it has had a leader, so it no longer replays its stored log */
    uint32_t leading_epoch; /* 0 unless it leads */
    zab_map expiries;       /* while it leads: the sessions' timers */
    zab_lease lease;
    zab_throttle throttle;
    zab_reaper reaper;
    zab_trim trim;
    zab_watches watches;
    zab_history_window window;
    zab_lines lines;
    zab_continuous_watches continuous;
    zab_caching caching;

    uint64_t tickets;
    zab_map by_ticket;
    zab_map by_timeout;
    zab_map by_due;
    zab_list runnable;
    zab_list blocked; /* waiting, in turn, for the broadcast to have room */
    bool tick_coming;
    uint64_t tick_end_us;
    bool applies_expiry;
    zab_handle *loser; /* lost its session in the request being applied */

    /* Scratch for the driving thread. */
    zab_buf changes;
    zab_buf payload;
    const void *_Atomic proposing; /* `payload`, while it is being proposed; read on any thread */
    zab_buf output;
};

/* These two go around a callback of the host, which runs without the lock. */
static inline void zab_tree_begin_callback(zab_tree *tree)
{
    tree->in_callback = true;
    zab_lock_release(&tree->lock);
}

static inline void zab_tree_end_callback(zab_tree *tree)
{
    zab_lock_take(&tree->lock);
    tree->in_callback = false;
}

/* Likewise, for a callback of a session. */
static inline void zab_callback_begin(zab_life *life)
{
    zab_handle *handle = (zab_handle *)life;
    handle->callbacks++;
    zab_tree_begin_callback(handle->tree);
}

static inline void zab_callback_end(zab_life *life)
{
    zab_handle *handle = (zab_handle *)life;
    zab_tree_end_callback(handle->tree);
    handle->callbacks--;
}

/* Whether the running tick has used up its time, and should leave the rest to the next. */
static inline bool zab_tree_tick_is_over(const zab_tree *tree)
{
    return zab_now_us(&tree->env) >= tree->tick_end_us;
}

/* Two thirds of the time-out: how long a holder goes without word before it doubts its session. */
static inline uint64_t zab_handle_patience_us(const zab_handle *handle)
{
    return UINT64_C(2000) * handle->terms.timeout_ms / 3;
}

static inline uint64_t zab_handle_renewal_interval_us(const zab_handle *handle)
{
    return UINT64_C(1000) * handle->terms.timeout_ms / 8;
}

/* The continuous watches of a session that has ended are silent, until its steps have freed them.
 */
static inline bool zab_handle_has_dropped_continuous(const zab_handle *handle)
{
    return handle->life.end.announced && handle->continuous_count > 0;
}

static inline bool zab_handle_needs_sweep(const zab_handle *handle)
{
    return handle->life.watchers.sweeping != NULL || zab_handle_has_dropped_continuous(handle);
}

/* A client can take its session to another member, but a host cannot. */
static inline bool zab_handle_is_stranded(const zab_handle *handle)
{
    return handle->tree->removed && !handle->client && !handle->life.read_only;
}

static inline bool zab_handle_is_delayed(const zab_handle *handle)
{
    return handle->delayed.items.first != NULL;
}

static inline bool zab_handle_can_read(const zab_handle *handle)
{
    return handle->life.state == ZAB_LIFE_CONNECTED && !zab_handle_needs_sweep(handle) &&
           (handle->fence != 0 || handle->life.read_only) && !handle->closing &&
           !handle->tree->restoring && !handle->tree->halted;
}

#endif
