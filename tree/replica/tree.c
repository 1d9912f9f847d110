/* The tree as a state machine of the broadcast. */
#include "tree/replica/replica.h"

#include "tree/session/config_text.h"
#include "tree/store/trust.h"
#include "zab/base/machine_kind.h"
#include "zab/base/memory.h"
#include "zab/base/vtables.h"

#include <inttypes.h>
#include <stdatomic.h>

/* The broadcast has a turn after this many handles and requests, or this much time. */
enum { TICK_WORK = 16384, TICK_US = 5000 };
/* The events of one write take at most one of so many shares of memory. */
enum { EVENT_SHARES = 15, EVENT_MIN_BYTES = 1 << 20 };
enum {
    QUOTA_WARNING_PERIOD_US = 1000000,
    QUOTA_PATH_SHOWN = 256,
    FULL_WARNING_PERIOD_US = 10000000
};

/* Only the tree proposes on its broadcast. Anything else could halt every replica, for good. */
static int check(void *arg, const void *data, size_t size)
{
    zab_tree *tree = arg;
    bool own = size > 0 && data == atomic_load_explicit(&tree->proposing, memory_order_relaxed);
    return own ? ZAB_OK
               : zab_refuse(&tree->env, "a tree takes writes from sessions, and no proposals");
}

static void begin_host_call(void *arg)
{
    zab_tree *tree = arg;
    tree->in_callback = true;
    zab_lock_release(&tree->lock);
}

static void end_host_call(void *arg)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    tree->in_callback = false;
}

static void on_changed(void *arg, zab_event_type type, const zab_znode *node, const zab_stat *stat,
                       zab_bytes value)
{
    zab_tree *tree = arg;
    zab_window_add(&tree->window, &tree->store, type, node, stat, value);
    zab_watch_fire(tree, type, node);
    zab_lines_note_change(tree, type, node);
    if (tree->audit.notes_deletions && type == ZAB_EVENT_DELETED) {
        zab_audit_note_deletion(tree, node);
    }
    if (node->kind == ZAB_KIND_TTL && tree->has_served) {
        node->lapsing->earliest_end_us = zab_now_us(&tree->env) + 1000 * node->lapsing->ttl_ms;
    }
}

static void on_attached(void *arg, zab_session_record *session)
{
    zab_handle *handle = zab_tree_holder_of(arg, session);
    zab_expiry_start(arg, session);
    if (handle != NULL) {
        zab_handle_attach(handle, session);
    }
}

static void on_detached(void *arg, const zab_session_record *session, int cause)
{
    zab_tree *tree = arg;
    zab_expiry_stop(tree, zab_store_session(&tree->store, session->id.number));
    if (tree->applies_expiry) {
        zab_expiry_report(tree, session);
    }
    if (cause == ZAB_EEXPIRED) {
        zab_cache_leases_note_end(tree, session);
    }
    tree->loser = zab_tree_holder_of(tree, session);
    if (tree->loser != NULL) {
        zab_handle_lose(tree->loser, cause);
    }
}

static void on_over_quota(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                          uint64_t limit)
{
    zab_tree *tree = arg;
    uint64_t now_us = zab_now_us(&tree->env);
    /* With no leader the replica is replaying its log, and those warnings are old. */
    if (tree->has_leader && now_us >= tree->quota_quiet_until_us) {
        tree->quota_quiet_until_us = now_us + QUOTA_WARNING_PERIOD_US;
        zab_log(&tree->env, ZAB_LOG_WARNING, "quota exceeded: %.*s %s=%" PRIu64 " limit=%" PRIu64,
                (int)zab_min(path.size, QUOTA_PATH_SHOWN), (const char *)path.data, measure, usage,
                limit);
    }
}

static void warn_of_refusal(zab_tree *tree, uint64_t limit_bytes)
{
    uint64_t now_us = zab_now_us(&tree->env);
    if (tree->has_leader && now_us >= tree->full_quiet_until_us) {
        tree->full_quiet_until_us = now_us + FULL_WARNING_PERIOD_US;
        zab_log(&tree->env, ZAB_LOG_WARNING,
                "the tree is full, so writes that grow it are refused: its footprint is %" PRIu64
                " bytes, and the limit is %" PRIu64
                "; delete znodes, or give the smallest voter more memory or disk",
                zab_host_machine_footprint(&tree->host), limit_bytes);
    }
}

/* Whoever is super user here would otherwise be refused with no cause. */
static void warn_of_distrust(zab_tree *tree, const zab_handle *sender, zab_trust trust)
{
    bool is_super = zab_identities_have(zab_buf_bytes(&sender->identities),
                                        (zab_identity){.scheme = ZAB_SCHEME_SUPER});
    if (!tree->has_warned_of_distrust && (is_super || trust == ZAB_TRUST_NONE)) {
        tree->has_warned_of_distrust = true;
        zab_log(&tree->env, ZAB_LOG_WARNING,
                "a write was refused: this member is an observer, and the leader does not take its "
                "word on %s; write through a voter (observer_trust, observerTrust)",
                is_super ? "who the super user is" : "who a client is");
    }
}

/* Empties the history window. From now on no continuous watch can start before `zxid`, and those
 * that have not reached it are marked to end. */
static void forget_history(zab_tree *tree, zab_zxid zxid)
{
    zab_window_trim(&tree->window, &tree->store, 0);
    tree->window.base = zxid;
    tree->window.overflowed = false;
    zab_continuous_fire_gaps(tree);
}

/* Sends the events of a change of the store, whose own outcome was `error`. `changes` is where the
 * window ended before it. Returns an error that must halt the replica, or ZAB_OK. */
static int tell_watchers(zab_tree *tree, zab_past_cursor changes, int error)
{
    error = tree->window.failed ? ZAB_ENOMEM : error;
    zab_watch_fire_overruns(tree);
    if (tree->window.overflowed) {
        forget_history(tree, tree->store.zxid);
        changes = zab_window_end(&tree->window);
    }
    if (error == ZAB_OK) {
        error = zab_continuous_fire(tree, changes);
    }
    tree->halted |= error != ZAB_OK;
    if (tree->loser != NULL) {
        /* A holder must hear of its loss before a watcher on this replica can take its place. */
        zab_handle_report_loss(tree->loser);
        tree->loser = NULL;
    }
    if (error == ZAB_OK) {
        zab_continuous_deliver(tree);
    }
    int undelivered = zab_watch_deliver(tree);
    return error == ZAB_OK ? undelivered : error;
}

/* A ZAB_END is a write too, since it deletes ephemerals. It waits for the caches that cover any of
 * them, whoever proposed the close or the slice. With no `session`, every ZAB_END waits. */
static void delay_ends(zab_tree *tree, uint64_t session)
{
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        bool is_ending = handle->closing && handle->life.state != ZAB_LIFE_RELEASED;
        if (is_ending && (session == 0 || handle->lost_id == session)) {
            zab_delay_begin(handle);
        }
    }
}

/* Does for consistent caches what must come between a request and its events. */
static void note_for_caches(zab_tree *tree, const zab_request *request, const zab_result *result)
{
    tree->caching.has_news |= request->kind != ZAB_REQUEST_WRITE;
    if (result->type == ZAB_SET_ACL && result->error == ZAB_OK) {
        zab_continuous_fire_acl(tree, request->changes[0].path);
    }
    if (tree->store.cache_leases.touched.word_count == 0) {
        return;
    }
    zab_cache_leases_time(tree, request);
    zab_handle *loser = tree->loser;
    if (loser != NULL && loser->closing && loser->life.state != ZAB_LIFE_RELEASED) {
        zab_delay_begin(loser);
    } else if (request->kind == ZAB_REQUEST_CLEAR) {
        delay_ends(tree, request->session);
    }
}

/* `proposer` is NULL unless this replica proposed the request. It is then the handle that sent it,
 * or the tree itself. */
static int apply_request(zab_tree *tree, const zab_entry *entry, const zab_request *request)
{
    void *proposer = entry->arg;
    zab_handle *sender = proposer != tree ? proposer : NULL;
    bool is_for_cache = request->kind == ZAB_REQUEST_CACHE_LEASE;
    bool audits = tree->settings.audits_writes && proposer != NULL && !is_for_cache;
    bool own_write = sender != NULL && request->kind == ZAB_REQUEST_WRITE;
    if (own_write) {
        zab_handle_report_loss(sender); /* in case a restore has just found one */
        zab_queue_before_write(sender);
    }
    if (request->expired || request->kind == ZAB_REQUEST_CLEAR) {
        tree->store.now_ms = zab_now_us(&tree->env) / 1000;
    }
    tree->applies_expiry = request->expired;
    tree->audit.notes_deletions = audits && request->kind != ZAB_REQUEST_WRITE;
    zab_result result;
    zab_past_cursor changes = zab_window_end(&tree->window);
    int error = zab_host_machine_apply(&tree->host, entry, request, &result);
    if (error == ZAB_OK && sender != NULL && request->kind == ZAB_REQUEST_ATTACH &&
        result.error != ZAB_OK) {
        zab_handle_lose(sender, result.error);
        zab_audit_failed_attach(sender, request, result.error);
        if (result.error == ZAB_EEXPIRED) {
            zab_delay_begin_refusal(sender);
        }
    }
    if (error == ZAB_OK && result.error == ZAB_EFULL) {
        warn_of_refusal(tree, request->limit_bytes);
    }
    bool lacks_rights = error == ZAB_OK && result.error == ZAB_ENOAUTH && !request->has_command;
    if (own_write && zab_trust_is_limited(request->trust) && lacks_rights) {
        warn_of_distrust(tree, sender, request->trust);
    }
    if (error == ZAB_OK) {
        note_for_caches(tree, request, &result);
    }
    error = tell_watchers(tree, changes, error);
    if (error == ZAB_OK && sender != NULL && is_for_cache) {
        zab_holders_take_verdict(sender, request, result.error);
    }
    if (error == ZAB_OK && audits) {
        zab_audit_request(tree, entry, request, &result, sender);
    }
    if (error == ZAB_OK && own_write) {
        zab_queue_after_write(sender, &result);
    }
    return error;
}

static int apply(void *arg, const zab_entry *entry)
{
    zab_tree *tree = arg;
    zab_request request;
    int error = zab_parse_request(entry, &tree->changes, &request);
    if (error == ZAB_OK) {
        zab_lock_take(&tree->lock);
        tree->tick_coming = true;
        uint32_t *sizes = tree->request_bytes; /* the last, the least and the greatest */
        sizes[0] = (uint32_t)entry->size;
        sizes[1] = sizes[1] != 0 && sizes[1] < sizes[0] ? sizes[1] : sizes[0];
        sizes[2] = sizes[2] > sizes[0] ? sizes[2] : sizes[0];
        error = apply_request(tree, entry, &request);
        zab_store_drop_scratch(&tree->store);
        zab_buf_free_if_large(&tree->changes);
        zab_trim_note_work(tree, entry->size);
        zab_lock_release(&tree->lock);
    } else if (error != ZAB_ENOMEM && (entry->leader_flags & ZAB_FLAG_OF_TREE) == 0) {
        error = ZAB_EMACHINE; /* release 0.1 did not mark whose entries it logged */
    }
    return error;
}

/* Only the driving thread changes the store, so these two need no lock. */
static void prefetch(void *arg, const zab_bytes *payloads, size_t count)
{
    const zab_store *store = &((const zab_tree *)arg)->store;
    if (!zab_store_is_large(store)) {
        return;
    }
    zab_bytes paths[ZAB_PREFETCH_MAX];
    count = zab_min(count, ZAB_PREFETCH_MAX);
    for (size_t i = 0; i < count; i++) {
        paths[i] = zab_peek_path(payloads[i]);
    }
    zab_store_prefetch(store, paths, count);
}

static uint64_t footprint(void *arg)
{
    return zab_host_machine_footprint(&((const zab_tree *)arg)->host);
}

static uint64_t digest(void *arg)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    uint64_t sum = zab_host_machine_digest(&tree->host);
    zab_lock_release(&tree->lock);
    return sum;
}

static int save(void *arg, zab_piece *piece)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    int error = zab_host_machine_save(&tree->host, piece);
    zab_lock_release(&tree->lock);
    return error;
}

/* Brings the handles into line with a restored store. The requests that the snapshot covers were
 * never applied here, and any of them may have ended, moved or attached a session. */
static void match_handles(zab_tree *tree)
{
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        const zab_session_record *session = zab_store_session(&tree->store, handle->id);
        if (handle->fence != 0 && (session == NULL || session->fence != handle->fence)) {
            zab_handle_lose(handle, session == NULL ? ZAB_EEXPIRED : ZAB_EMOVED);
        }
        zab_handle_schedule(handle);
    }
    for (const zab_session_record *session = NULL;
         (session = zab_store_next_session(&tree->store, session)) != NULL;) {
        zab_handle *handle = zab_tree_holder_of(tree, session);
        if (handle != NULL && handle->fence == 0) {
            zab_handle_attach(handle, session);
        }
    }
}

static int restore(void *arg, const zab_piece *piece)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    tree->restoring = true;
    tree->store.now_ms = zab_now_us(&tree->env) / 1000;
    zab_window_trim(&tree->window, &tree->store, 0);
    zab_lines_clear(tree);
    int error = zab_host_machine_restore(&tree->host, piece);
    zab_trim_note_work(tree, piece->size);
    if (error == ZAB_OK && piece->last) {
        tree->restoring = false;
        match_handles(tree);
        zab_watch_fire_gaps(tree);
        forget_history(tree, tree->store.zxid);
        zab_cache_leases_time(tree, NULL);
        delay_ends(tree, 0);
        zab_continuous_deliver(tree);
    }
    zab_lock_release(&tree->lock);
    return error;
}

static int members(void *arg, const zab_membership *membership)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    /* In an ensemble that was seeded from a backup, the zxids between the backup and the first
     * membership may stand for writes that were lost. No continuous watch may resume among them. */
    if (tree->config_version == 0 && tree->store.zxid != 0 &&
        membership->version > tree->store.zxid) {
        forget_history(tree, membership->version);
        zab_continuous_deliver(tree);
    }
    for (size_t i = 0; i < ZAB_MEMBERS_MAX; i++) {
        tree->member_ids[i] = i < membership->count ? membership->members[i].id : 0;
    }
    tree->config.size = 0;
    tree->config_version = membership->version;
    zab_put_config_text(&tree->config, membership);
    int error = tree->config.failed ? ZAB_ENOMEM : ZAB_OK;
    if (error == ZAB_OK && tree->config.size > 0 && membership->version > tree->store.zxid) {
        zab_past_cursor changes = zab_window_end(&tree->window);
        zab_store_note_config(&tree->store, &(zab_query){.config = zab_buf_bytes(&tree->config),
                                                         membership->version});
        error = tell_watchers(tree, changes, ZAB_OK);
    }
    if (error == ZAB_OK) {
        error = zab_host_machine_members(&tree->host, membership);
    }
    zab_lock_release(&tree->lock);
    return error;
}

static void message(void *arg, uint32_t from, const void *data, size_t size)
{
    zab_tree *tree = arg;
    zab_renewal renewal;
    zab_reader reader = zab_reader_of((zab_bytes){data, size});
    if (!zab_get_renewal(&reader, &renewal)) {
        return;
    }
    zab_lock_take(&tree->lock);
    if (!renewal.granted) {
        zab_expiry_take_renewal(tree, from, renewal, reader);
    } else if (from == tree->leader) {
        zab_lease_take_grant(tree, &renewal, reader);
    }
    zab_lock_release(&tree->lock);
}

static void run_handles(zab_tree *tree, uint64_t now_us)
{
    zab_handle *handle;
    while (zab_timer_next(&tree->by_due) <= now_us) {
        handle = ZAB_MAP_ITEM(zab_map_first(&tree->by_due), zab_handle, by_due);
        zab_timer_set(&tree->by_due, &handle->by_due, ZAB_NEVER);
        zab_handle_schedule(handle);
    }
    while ((handle = ZAB_ITEM(tree->blocked.first, zab_handle, blocked)) != NULL &&
           zab_handle_send(handle)) {
        zab_list_shift(&tree->blocked);
    }
    /* Run only the handles that are runnable now. One that is scheduled again meanwhile waits for
     * the next tick. */
    bool more = tree->runnable.first != NULL;
    const zab_link *last = tree->runnable.last;
    for (size_t work = 0; more && work < TICK_WORK; work++) {
        zab_link *link = zab_list_shift(&tree->runnable);
        more = link != last;
        work += zab_handle_step(ZAB_ITEM(link, zab_handle, runnable), now_us);
        more = more && !zab_tree_tick_is_over(tree);
    }
}

/* Expiries come first, so that sessions cannot take all the room that the broadcast has. */
static uint64_t tick(void *arg, uint64_t now_us)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    tree->tick_coming = true;
    tree->tick_end_us = now_us + TICK_US;
    uint64_t due_us = zab_expiry_run(tree, now_us);
    due_us = zab_min(due_us, zab_reaper_run(tree, now_us));
    due_us = zab_min(due_us, zab_host_machine_tick(&tree->host, now_us));
    due_us = zab_min(due_us, zab_cache_leases_run(tree, now_us));
    run_handles(tree, now_us);
    due_us = zab_min(due_us, zab_lease_renew(tree, zab_now_us(&tree->env)));
    due_us = zab_min(due_us, zab_continuous_mark_progress(tree, now_us));
    due_us = zab_min(due_us, zab_watch_run_timers(tree, now_us));
    due_us = zab_window_note_topics(&tree->window) ? due_us : 0;
    due_us = zab_min(due_us, zab_audit_run(tree, now_us));
    zab_buf_free_if_large(&tree->output);
    if (zab_store_free_discarded(&tree->store, ZAB_DISCARD_SLICE_BYTES)) {
        due_us = now_us;
    }
    due_us = zab_min(due_us, zab_trim_run(tree, now_us));
    due_us = zab_min(due_us, zab_timer_next(&tree->by_due));
    if (tree->blocked.first != NULL) {
        due_us = zab_min(due_us, now_us + ZAB_TREE_RETRY_US);
    }
    tree->tick_coming = tree->runnable.first != NULL;
    due_us = tree->tick_coming ? 0 : due_us;
    zab_lock_release(&tree->lock);
    return due_us;
}

static void on_status(void *arg, const zab_status *status)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    tree->has_leader = status->leader != 0;
    tree->leader = status->leader;
    bool starts_to_serve = tree->has_leader && !tree->has_served;
    if (starts_to_serve && tree->settings.closed_root && zab_store_root_stays_open(&tree->store)) {
        zab_log(&tree->env, ZAB_LOG_WARNING,
                "anyone may create znodes in /: only a new tree can be founded with a closed root, "
                "so set the ACLs of /, /zookeeper and /zookeeper/quota");
    }
    tree->has_served |= tree->has_leader;
    tree->leading_epoch = status->role == ZAB_LEADING ? status->epoch : 0;
    tree->halted |= status->role == ZAB_HALTED;
    tree->removed = status->role == ZAB_REMOVED;
    zab_expiry_restart_all(tree);
    zab_lease_restart(tree);
    tree->caching.drop_due_us = 0;
    if (tree->on_status != NULL) {
        tree->in_callback = true;
        zab_lock_release(&tree->lock);
        tree->on_status(tree->arg, status);
        zab_lock_take(&tree->lock);
        tree->in_callback = false;
    }
    zab_lock_release(&tree->lock);
}

static void wake(void *arg)
{
    const zab_tree *tree = arg;
    if (tree->wake != NULL) {
        tree->wake(tree->arg);
    }
}

static void destroy(zab_tree *tree)
{
    zab_env env = tree->env;
    for (zab_handle *handle; (handle = zab_tree_next_handle(tree, NULL)) != NULL;) {
        (void)zab_watch_free_dropped(&handle->life.watchers, SIZE_MAX);
        (void)zab_continuous_free_dropped(handle, SIZE_MAX);
        zab_handle_free(handle);
    }
    zab_window_trim(&tree->window, &tree->store, 0);
    zab_lines_clear(tree);
    zab_host_machine_free(&tree->host);
    zab_store_free(&tree->store);
    (void)zab_audit_run(tree, ZAB_NEVER);
    zab_buf_free(&tree->audit.scratch);
    zab_free(&env, tree->guesses);
    zab_free(&env, tree->settings.sasl_super_users);
    zab_free(&env, tree->settings.super_digest);
    zab_buf_free(&tree->watches.notices);
    zab_buf_free(&tree->watches.paths);
    zab_buf_free(&tree->continuous.due);
    zab_buf_free(&tree->config);
    zab_buf_free(&tree->changes);
    zab_buf_free(&tree->payload);
    zab_buf_free(&tree->output);
    zab_lock_destroy(&tree->lock);
    zab_fork_guard_close(tree->fork_guard);
    zab_free(&env, tree);
}

static int create(const zab_broadcast_options *options, const zab_tree_options *settings,
                  zab_tree **created, zab_reason *why)
{
    zab_env env;
    uint64_t token;
    int error = zab_env_init(&env, options->env, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (env.random(env.arg, &token, sizeof token) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EIO, "the source of randomness failed");
    }
    zab_tree *tree = zab_alloc(&env, sizeof *tree);
    if (tree == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    const zab_buf scratch = {.env = &tree->env};
    *tree = (zab_tree){.env = env,
                       .on_status = options->on_status,
                       .wake = options->wake,
                       .arg = options->arg,
                       .token = zab_token_make(options->id, token),
                       .throttle = zab_throttle_start(),
                       .watches = {.table = {.env = &tree->env, .drops_later = true},
                                   .notices = scratch,
                                   .paths = scratch},
                       .continuous.due = scratch,
                       .audit.scratch = scratch,
                       .config = scratch,
                       .changes = scratch,
                       .payload = scratch,
                       .output = scratch};
    zab_lock_init(&tree->lock);
    zab_store_observer observer = {tree, on_changed, on_attached, on_detached, on_over_quota};
    error = zab_store_init(&tree->store, &tree->env, observer) != ZAB_OK
                ? ZAB_FAIL(why, ZAB_ENOMEM, "out of memory")
                : zab_settings_copy(&tree->settings, settings, &tree->env, why);
    if (error == ZAB_OK) {
        zab_host_calls calls = {tree, begin_host_call, end_host_call};
        error = zab_host_machine_init(&tree->host, &tree->store, options->machine, calls, why);
    }
    if (error == ZAB_OK) {
        error = zab_fork_guard_open(&env, &tree->fork_guard, why);
    }
    if (error != ZAB_OK) {
        destroy(tree);
        return error;
    }
    tree->window.bytes_max = tree->settings.history_bytes;
    tree->watches.event_bytes_max =
        (size_t)zab_memory_share(&env, EVENT_SHARES, EVENT_MIN_BYTES, ZAB_EVENT_BYTES_MAX);
    *created = tree;
    return ZAB_OK;
}

int zab_tree_open(const zab_broadcast_options *broadcast, const zab_tree_options *options,
                  zab_tree **tree, zab_reason *why)
{
    zab_broadcast_options own;
    zab_tree *opened = NULL;
    *tree = NULL;
    int error = zab_options_copy(&own, sizeof own, broadcast, "zab_broadcast_options", why);
    if (error == ZAB_OK) {
        error = create(&own, options, &opened, why);
    }
    own.size = sizeof own;
    if (error != ZAB_OK) {
        zab_close_vtables(own.transport, own.storage);
        return error;
    }
    zab_machine machine = {.size = sizeof machine,
                           .arg = opened,
                           .apply = apply,
                           .save = save,
                           .restore = restore,
                           .message = message,
                           .tick = tick,
                           .members = members,
                           .check = check,
                           .digest = digest,
                           .footprint = footprint,
                           .prefetch = prefetch,
                           .flags = ZAB_FLAG_OF_TREE};
    machine.flags |= own.machine != NULL ? ZAB_LEADER_HAS_MACHINE : 0;
    machine.flags |= opened->settings.enforce_quotas ? ZAB_LEADER_ENFORCES_QUOTAS : 0;
    machine.flags |= opened->settings.closed_root ? ZAB_LEADER_CLOSES_ROOT : 0;
    own.machine = &machine;
    own.on_status = on_status;
    own.wake = wake;
    own.arg = opened;
    error = zab_broadcast_open(&own, &opened->broadcast, why);
    if (error != ZAB_OK) {
        destroy(opened);
        return error;
    }
    *tree = opened;
    return ZAB_OK;
}

bool zab_tree_drain(zab_tree *tree)
{
    if (zab_is_inherited(tree->fork_guard)) {
        return true;
    }
    bool drained = true;
    zab_lock_take(&tree->lock);
    tree->draining = true;
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        if (!handle->client && handle->life.end.type == 0) {
            handle->life.end.type = ZAB_END;
            zab_handle_schedule(handle);
        }
        drained &= handle->client || handle->life.end.type != ZAB_END || tree->halted ||
                   (handle->life.state == ZAB_LIFE_RELEASED && handle->fence == 0 &&
                    !handle->control_open);
    }
    zab_lock_release(&tree->lock);
    return drained;
}

/* The last callbacks run first, while everything that they may touch is still there. */
int zab_tree_close(zab_tree *tree)
{
    if (tree == NULL) {
        return ZAB_OK;
    }
    if (zab_is_inherited(tree->fork_guard)) {
        return ZAB_EFORKED;
    }
    zab_lock_take(&tree->lock);
    if (tree->in_callback) {
        zab_lock_release(&tree->lock);
        return ZAB_EDEADLOCK;
    }
    tree->closing = true;
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        if (handle->life.state != ZAB_LIFE_RELEASED) {
            zab_handle_release(handle, handle->closing ? ZAB_EUNKNOWN : ZAB_ECLOSED);
        }
    }
    zab_lock_release(&tree->lock);
    (void)zab_broadcast_close(tree->broadcast);
    destroy(tree);
    return ZAB_OK;
}

zab_broadcast *zab_tree_broadcast(zab_tree *tree)
{
    return tree->broadcast;
}
