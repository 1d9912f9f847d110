/* What the files of the replica offer each other. Each calls only those that are listed above it,
 * and handle.c and tree.c may call them all.
 *
 * Every function runs with the tree's lock held, unless it says otherwise. state.h has the rules of
 * that lock. */
#ifndef TREE_REPLICA_REPLICA_H
#define TREE_REPLICA_REPLICA_H

#include "tree/replica/state.h"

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
void zab_continuous_fire_gaps(zab_tree *tree, zab_zxid zxid); /* for those short of `zxid` */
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

/* warnings.c */

/* `arg` is the tree, as for any function of the store's observer. */
void zab_warn_of_quota(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                       uint64_t limit);
void zab_warn_of_full_tree(zab_tree *tree, uint64_t limit_bytes);
/* For a write that lacked rights, and that the leader took with limited trust. */
void zab_warn_of_distrust(zab_tree *tree, const zab_handle *sender, zab_trust trust);
void zab_warn_if_root_stays_open(zab_tree *tree);

/* apply.c */

zab_store_observer zab_tree_observer(zab_tree *tree);
/* These are functions of the machine: `arg` is the tree, and they take its lock themselves. */
int zab_tree_apply(void *arg, const zab_entry *entry);
int zab_tree_restore(void *arg, const zab_piece *piece);
int zab_tree_take_members(void *arg, const zab_membership *membership);

/* machine.c. It is called before the broadcast opens, without the lock. */

zab_machine zab_tree_machine(zab_tree *tree, bool has_host_machine);

#endif
