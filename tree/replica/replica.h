/* What the files of the replica share.
 *
 * One lock guards all of it, and every function here runs with it held. It is taken before the
 * broadcast's, and released around each callback of the host. Other threads, and callbacks, only
 * open handles, add to their queues, and read. A read that adds no watch holds the lock shared. All
 * else is the driving thread's, so what it lends to a callback or is in the middle of stays valid.
 */
#ifndef TREE_REPLICA_REPLICA_H
#define TREE_REPLICA_REPLICA_H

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
    uint64_t trailed_us; /* for how long it had missed the goal at the last answer */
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

static inline void zab_callback_begin(zab_life *life)
{
    zab_handle *handle = (zab_handle *)life;
    handle->callbacks++;
    handle->tree->in_callback = true;
    zab_lock_release(&handle->tree->lock);
}

static inline void zab_callback_end(zab_life *life)
{
    zab_handle *handle = (zab_handle *)life;
    zab_lock_take(&handle->tree->lock);
    handle->tree->in_callback = false;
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

/* Each file calls only those that are listed above it, and handle.c and tree.c call them all. */

/* renewal.c: the one unlogged message of the tree. A replica sends it to the leader, to ask that
 * sessions be kept alive, and the leader sends it back without those that it refuses. */

/* Followed by any number of zab_renewed. */
typedef struct zab_renewal {
    bool granted;     /* this is the answer */
    uint64_t token;   /* the asking replica's */
    uint64_t sent_us; /* by its clock */
    /* The leader fills in these, so that the replica can tell whether it keeps up. */
    zab_zxid applied;
    zab_zxid logged;
    uint32_t quorum_write_ms;
} zab_renewal;

typedef struct zab_renewed {
    uint64_t session;
    zab_zxid fence;
    uint32_t age_ms; /* how long before `sent_us` its holder was last known to be alive */
} zab_renewed;

void zab_put_renewal(zab_buf *out, const zab_renewal *renewal);
void zab_put_renewed(zab_buf *out, const zab_renewed *renewed);
/* False if the message ends first. */
bool zab_get_renewal(zab_reader *reader, zab_renewal *renewal);
bool zab_get_renewed(zab_reader *reader, zab_renewed *renewed);

/* replay_filter.c: which past changes a new continuous watch may be shown, beyond the ACLs of their
 * own time. */

/* A change's `position` is its place among those that the replay goes through. */
typedef struct zab_replay_filter {
    const zab_store *store;
    zab_bytes identities;
    size_t top_size; /* of the watch's path */
    zab_map deletions;
} zab_replay_filter;

/* Call first for every change in the watch's scope, in order. False if memory runs out. */
bool zab_replay_filter_note(zab_replay_filter *filter, const zab_past *past, size_t position);
bool zab_replay_filter_passes(const zab_replay_filter *filter, const zab_past *past,
                              size_t position);
void zab_replay_filter_free(zab_replay_filter *filter);

/* handles.c */

/* Returns the handle after `handle`, or the first if that is NULL. Returns NULL after the last. */
zab_handle *zab_tree_next_handle(const zab_tree *tree, const zab_handle *handle);
/* NULL if no handle here serves the session. */
zab_handle *zab_tree_holder_of(const zab_tree *tree, const zab_session_record *session);
/* The id of the member that serves the session, or 0 if no present member does. */
uint32_t zab_tree_member_of(const zab_tree *tree, const zab_session_record *session);
/* Makes the next tick run zab_handle_step for this handle. */
void zab_handle_schedule(zab_handle *handle);
void zab_handle_free(zab_handle *handle);

/* commands.c. It runs the machine's `check`, and so is called without the lock. */

int zab_handle_check_commands(const zab_handle *handle, const zab_op *op);

/* propose.c */

/* Proposes `request`, followed by the encoded `op`. */
int zab_tree_propose(zab_tree *tree, const zab_request *request, zab_bytes op, uint32_t epoch,
                     zab_broadcast_done_fn *done, void *arg);

/* delay.c: keeps a write's result, and all that follows it, from the host. All but the first may
 * run callbacks. */

/* Whether so much is kept that the handle should send no more writes. */
bool zab_delay_is_full(const zab_handle *handle);
/* Makes what follows wait for the leases that the last request, or restore, has touched. */
void zab_delay_begin(zab_handle *handle);
/* Likewise, for a write of the handle that is about to complete. */
void zab_delay_begin_write(zab_handle *handle);
/* Likewise, for a client that is about to hear that the session it asked for has ended. */
void zab_delay_begin_refusal(zab_handle *handle);
/* These run the callback, or keep a copy until its turn. */
void zab_delay_complete(zab_handle *handle, zab_completion to, const zab_result *result);
void zab_delay_tell(zab_handle *handle, zab_watch_fn *fn, void *arg, const zab_event *event);
/* Runs the callbacks whose wait is over. Returns when it next needs to run. */
uint64_t zab_delay_run(zab_handle *handle, uint64_t now_us);
/* Runs the callbacks of the results whose deadlines have passed, and notes the other deadlines. */
void zab_delay_time_out(zab_handle *handle, uint64_t now_us);
/* Runs all that are kept. A write that is still waiting completes with ZAB_EUNKNOWN. */
void zab_delay_give_up(zab_handle *handle);

/* cache_lease.c */

/* Adds a holder with the handle, watch, watcher, path and terms of `given`. `since` is its watch's.
 * Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_EREADONLY, ZAB_ECOMPACTED, ZAB_ENOMEM. */
int zab_holder_add(const zab_holder *given, zab_zxid since, zab_holder **holder);
void zab_holder_free(zab_holder *holder);
void zab_holders_take_report(zab_handle *handle, const zab_cache_report *report);
/* Sends what is due. Returns when it next needs to run. */
uint64_t zab_holders_run(zab_handle *handle, uint64_t now_us);
/* Call after the handle's own ZAB_REQUEST_CACHE_LEASE has been applied. It may run a callback. */
void zab_holders_take_verdict(zab_handle *handle, const zab_request *request, int verdict);
/* Call as a session ends. */
void zab_cache_leases_note_end(zab_tree *tree, const zab_session_record *session);
/* Call after a request that has touched leases, or with NULL after a restore. */
void zab_cache_leases_time(zab_tree *tree, const zab_request *request);
/* Returns when it next needs to run. */
uint64_t zab_cache_leases_run(zab_tree *tree, uint64_t now_us);

/* settings.c. The caller frees its two strings, whether or not the copy fails. */

int zab_settings_copy(zab_settings *settings, const zab_tree_options *given, const zab_env *env,
                      zab_reason *why);

/* audit.c: the audit trail. All but the first and the last may run a callback of the host. */

void zab_audit_note_deletion(zab_tree *tree, const zab_znode *node);
/* Call after applying a request that this replica proposed, if it audits writes. */
void zab_audit_request(zab_tree *tree, const zab_entry *entry, const zab_request *request,
                       const zab_result *result, const zab_handle *sender);
/* For a write that the broadcast has failed. `op` is what zab_put_op wrote, or empty. */
void zab_audit_failed_write(zab_handle *handle, zab_bytes op, int error);
/* For an attach that the store has refused. */
void zab_audit_failed_attach(zab_handle *handle, const zab_request *request, int error);
/* For an authentication or a command. It fills in who and from where. */
void zab_audit_event(zab_handle *handle, const zab_audit_record *record);
/* Logs the counts that are due, and returns when it next needs to run. */
uint64_t zab_audit_run(zab_tree *tree, uint64_t now_us);

/* guesses.c: slows the guessing of passwords. It leaves a host's own sessions alone. */

/* Whether the ZAB_AUTH at the head of the queue must wait until the handle's `auth_due_us`. */
bool zab_guesses_delay(zab_handle *handle);
/* Call before the next two. Errors: ZAB_ENOMEM. */
int zab_guesses_reserve(zab_handle *handle);
void zab_guesses_note_failure(zab_handle *handle);
void zab_guesses_note_digest(zab_handle *handle, zab_bytes id);

/* auth.c. `request` is the scheme, a NUL and the credential. */

bool zab_handle_auth_must_wait(zab_handle *handle, zab_bytes request);
/* It may run a callback of the host. It sets `answer` to any token for the client, which is lent
 * from the tree's `output`. */
int zab_handle_authenticate(zab_handle *handle, zab_bytes request, zab_bytes *answer);
/* Whether it has an id of one of the schemes in the list. */
bool zab_handle_has_id_of(const zab_handle *handle, const char *schemes);
/* Adds "scheme:id", of a host's scheme. Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_handle_add_host_id(zab_handle *handle, zab_bytes id);

/* reaper.c. Returns when it next needs to run. */

uint64_t zab_reaper_run(zab_tree *tree, uint64_t now_us);

/* trim.c */

/* Call after a request or a piece of so many bytes has changed the store. */
void zab_trim_note_work(zab_tree *tree, size_t bytes);
/* Returns when it next needs to run. It may release the lock meanwhile. */
uint64_t zab_trim_run(zab_tree *tree, uint64_t now_us);

/* watch.c */

void zab_watch_list(const zab_tree *tree, zab_bytes from,
                    bool (*take)(void *arg, const zab_listed *item), void *arg);
/* Runs the callbacks of the timers that are due, and returns when the next is. */
uint64_t zab_watch_run_timers(zab_tree *tree, uint64_t now_us);
/* These two only note the events. Call the second after each write, before the lock is released. */
void zab_watch_fire(zab_tree *tree, zab_event_type type, const zab_znode *node);
void zab_watch_fire_overruns(zab_tree *tree);
/* After a jump, makes every watch stale. A handle reads nothing until it has been swept. */
void zab_watch_fire_gaps(zab_tree *tree);
/* Takes up to `limit` of the handle's stale watches, and returns how many. It frees those that
 * were dropped, and runs the callback of a gap for the others. With a limit below SIZE_MAX it also
 * stops when the tick is over. */
size_t zab_watch_sweep(zab_handle *handle, size_t limit);
/* Runs the callbacks of the events noted. ZAB_ENOMEM if some could not be. */
int zab_watch_deliver(zab_tree *tree);

/* continuous.c */

/* Writes the `request` that zab_continuous_add takes. */
void zab_put_continuous(zab_buf *out, const zab_op *op);
/* Runs the callbacks of past changes, and adds to `*work` how many it looked at.
 * Errors: ZAB_ECOMPACTED, ZAB_ETOOBIG, ZAB_ENOMEM. */
int zab_continuous_add(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes request,
                       size_t *work);
/* With a null path, wherever it is. Errors: ZAB_ENOWATCH. */
int zab_continuous_remove(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes path,
                          bool only_checks);
/* Frees up to `limit` watches of a handle that has announced its end, and returns how many. */
size_t zab_continuous_free_dropped(zab_handle *handle, size_t limit);
/* As for other watches: the first two only note, and the third runs the callbacks. `cursor` is
 * where the window ended before the write. Errors: ZAB_ENOMEM. */
int zab_continuous_fire(zab_tree *tree, zab_past_cursor cursor);
void zab_continuous_fire_gaps(zab_tree *tree);
/* Ends the watches of the consistent caches that cover a znode whose ACL has changed. */
void zab_continuous_fire_acl(zab_tree *tree, zab_bytes path);
void zab_continuous_deliver(zab_tree *tree);
/* Returns when it next needs to run. */
uint64_t zab_continuous_mark_progress(zab_tree *tree, uint64_t now_us);

/* lease.c */

/* When the replica will have gone too long without an answer, or have trailed the leader for too
 * long, to serve this handle. */
uint64_t zab_lease_lapse_us(const zab_handle *handle);
/* Whether the replica has trailed the leader for so long that it lets the session go. */
bool zab_lease_has_trailed(const zab_handle *handle);
/* Puts the handle in the next renewal if one is due. Returns when to call again. */
uint64_t zab_lease_follow(zab_handle *handle, uint64_t now_us);
/* Returns when it next needs to run. */
uint64_t zab_lease_renew(zab_tree *tree, uint64_t now_us);
/* After a change of role, in which messages may have been lost. */
void zab_lease_restart(zab_tree *tree);
void zab_lease_take_grant(zab_tree *tree, const zab_renewal *grant, zab_reader sessions);

/* throttle.c */

zab_throttle zab_throttle_start(void);
void zab_throttle_note_sent(zab_tree *tree, size_t bytes);
/* For each write, when it is applied or has failed. */
void zab_throttle_note_done(zab_tree *tree);

/* expiry.c. Only zab_expiry_restart_all does anything on a replica that does not lead. */

void zab_expiry_start(zab_tree *tree, zab_session_record *session);
void zab_expiry_stop(zab_tree *tree, zab_session_record *session);
/* After a change of role. */
void zab_expiry_restart_all(zab_tree *tree);
void zab_expiry_take_renewal(zab_tree *tree, uint32_t from, zab_renewal renewal,
                             zab_reader sessions);
/* Returns when it next needs to run. */
uint64_t zab_expiry_run(zab_tree *tree, uint64_t now_us);

/* expiry_log.c */

/* What became of a session's holder, as the member that served it saw. */
typedef enum zab_fate {
    ZAB_FATE_UNKNOWN,
    ZAB_FATE_SILENT,
    ZAB_FATE_DISCONNECTED,
    ZAB_FATE_DETACHED,
    ZAB_FATE_CUT_OFF,
    ZAB_FATE_BEHIND
} zab_fate;

/* Call before a handle is released, since its session may outlast it. */
void zab_expiry_note_release(zab_handle *handle);
/* Call as an expiry is applied, while the session still has its handle and its ephemerals. */
void zab_expiry_report(zab_tree *tree, const zab_session_record *session);

/* loss.c */

/* Notes the loss; the host hears of it from zab_handle_report_loss. */
void zab_handle_lose(zab_handle *handle, int cause);
void zab_handle_report_loss(zab_handle *handle);

/* The order of requests; queue.h names the files. */

int zab_queue_add(zab_handle *handle, const zab_submission *submission);
/* Whether a read by the calling thread must wait for a request that is open. */
bool zab_queue_holds_up_caller(const zab_queue *queue);
/* Gives the broadcast the writes that may go, and a barrier if one is needed. Returns false if it
 * has no room. */
bool zab_queue_send(zab_handle *handle);
/* Completes requests that need nothing from the broadcast, and returns the work done, which is one
 * for most. It stops at `limit`. */
size_t zab_queue_serve(zab_handle *handle, size_t limit);
/* Completes the oldest `count` requests with `error`; writes that were sent, with `write_error`. */
void zab_queue_fail(zab_life *life, size_t count, int error, int write_error);
/* Runs the callbacks of the requests whose deadlines have passed. */
void zab_queue_time_out(zab_handle *handle, uint64_t now_us);
/* Call around applying a write of the handle. */
void zab_queue_before_write(zab_handle *handle);
void zab_queue_after_write(zab_handle *handle, const zab_result *result);
/* Evaluates a read and sets its watch, if `watch` is not NULL. */
void zab_handle_read(zab_handle *handle, zab_bytes path, uint32_t flags, zab_watch_fn *watch,
                     void *watch_arg, zab_buf *scratch, zab_result *result);

/* life.c: attaching, doubt and the end. */

/* Does all that is due, which may free the handle. Returns the number of requests completed. */
size_t zab_handle_step(zab_handle *handle, uint64_t now_us);
/* Gives the broadcast what is ready for it. False if it has no room. */
bool zab_handle_send(zab_handle *handle);
void zab_handle_attach(zab_handle *handle, const zab_session_record *session);
/* Runs the last callbacks. `error` is the result of a ZAB_END. */
void zab_handle_release(zab_handle *handle, int error);
uint64_t zab_handle_held_until(const zab_handle *handle);

/* lines.c */

/* It may sort the line, so it is for the driving thread alone. */
void zab_lines_read(zab_handle *handle, zab_bytes request, zab_buf *scratch, zab_result *result);
void zab_lines_note_change(zab_tree *tree, zab_event_type type, const zab_znode *node);
/* Call before the store changes without telling its observer. */
void zab_lines_clear(zab_tree *tree);

#endif
