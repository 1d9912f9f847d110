/* The three ways in which the store changes: a request, a snapshot and a new list of members.
 *
 * While the store changes, its observer only notes what has happened. Sessions are told afterwards,
 * in a fixed order: a holder hears of its loss, then watchers get their events, and last the writer
 * gets its result. */
#include "tree/replica/replica.h"

#include "tree/session/config_text.h"
#include "tree/store/trust.h"
#include "zab/base/machine_kind.h"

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

zab_store_observer zab_tree_observer(zab_tree *tree)
{
    return (zab_store_observer){tree, on_changed, on_attached, on_detached, zab_warn_of_quota};
}

/* Empties the history window. From now on no continuous watch can start before `zxid`. */
static void forget_history(zab_tree *tree, zab_zxid zxid)
{
    zab_window_trim(&tree->window, &tree->store, 0);
    tree->window.base = zxid;
    tree->window.overflowed = false;
}

/* Sends the events of a change of the store, whose own outcome was `error`. `changes` is where the
 * window ended before it. Returns an error that must halt the replica, or ZAB_OK. */
static int tell_watchers(zab_tree *tree, zab_past_cursor changes, int error)
{
    error = tree->window.failed ? ZAB_ENOMEM : error;
    zab_watch_fire_overruns(tree);
    if (tree->window.overflowed) {
        forget_history(tree, tree->store.zxid);
        zab_continuous_fire_gaps(tree, tree->store.zxid);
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

static bool is_ending(const zab_handle *handle)
{
    return handle->closing && handle->life.state != ZAB_LIFE_RELEASED;
}

/* A ZAB_END is a write too, since it deletes ephemerals. It waits for the caches that cover any of
 * them, whoever proposed the close or the slice. With no `session`, every ZAB_END waits. */
static void delay_ends(zab_tree *tree, uint64_t session)
{
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        if (is_ending(handle) && (session == 0 || handle->lost_id == session)) {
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
    if (loser != NULL && is_ending(loser)) {
        zab_delay_begin(loser);
    } else if (request->kind == ZAB_REQUEST_CLEAR) {
        delay_ends(tree, request->session);
    }
}

/* Acts on the store's verdict, if that is a refusal. `sender` is NULL unless a handle of this
 * replica sent the request. */
static void note_refusal(zab_tree *tree, zab_handle *sender, const zab_request *request,
                         int verdict)
{
    if (sender != NULL && request->kind == ZAB_REQUEST_ATTACH && verdict != ZAB_OK) {
        zab_handle_lose(sender, verdict);
        zab_audit_failed_attach(sender, request, verdict);
        if (verdict == ZAB_EEXPIRED) {
            zab_delay_begin_refusal(sender);
        }
    }
    if (verdict == ZAB_EFULL) {
        zab_warn_of_full_tree(tree, request->limit_bytes);
    }
    bool own_write = sender != NULL && request->kind == ZAB_REQUEST_WRITE;
    bool lacks_rights = verdict == ZAB_ENOAUTH && !request->has_command;
    if (own_write && zab_trust_is_limited(request->trust) && lacks_rights) {
        zab_warn_of_distrust(tree, sender, request->trust);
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
    if (error == ZAB_OK) {
        note_refusal(tree, sender, request, result.error);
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

static void note_request_size(zab_tree *tree, uint32_t bytes)
{
    enum { LAST, LEAST, GREATEST };
    uint32_t *sizes = tree->request_bytes;
    sizes[LAST] = bytes;
    if (sizes[LEAST] == 0 || bytes < sizes[LEAST]) {
        sizes[LEAST] = bytes;
    }
    if (bytes > sizes[GREATEST]) {
        sizes[GREATEST] = bytes;
    }
}

int zab_tree_apply(void *arg, const zab_entry *entry)
{
    zab_tree *tree = arg;
    zab_request request;
    int error = zab_parse_request(entry, &tree->changes, &request);
    if (error == ZAB_OK) {
        zab_lock_take(&tree->lock);
        tree->tick_coming = true;
        note_request_size(tree, (uint32_t)entry->size);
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

/* A snapshot at the zxid where the tree stood skips no change. But if it differs, this replica had
 * diverged, and even a watch that is up to date may have been told wrongly. */
static void end_watches_after_restore(zab_tree *tree)
{
    if (tree->store.zxid != tree->replaced.zxid) {
        zab_continuous_fire_gaps(tree, tree->store.zxid);
    } else if (zab_store_digest(&tree->store) != tree->replaced.digest) {
        zab_continuous_fire_gaps(tree, tree->store.zxid + 1);
    }
}

int zab_tree_restore(void *arg, const zab_piece *piece)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    if (!tree->restoring) {
        tree->replaced.zxid = tree->store.zxid;
        tree->replaced.digest = zab_store_digest(&tree->store);
    }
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
        end_watches_after_restore(tree);
        zab_cache_leases_time(tree, NULL);
        delay_ends(tree, 0);
        zab_continuous_deliver(tree);
    }
    zab_lock_release(&tree->lock);
    return error;
}

int zab_tree_take_members(void *arg, const zab_membership *membership)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    /* In an ensemble that was seeded from a backup, the zxids between the backup and the first
     * membership may stand for writes that were lost. No continuous watch may resume among them. */
    if (tree->config_version == 0 && tree->store.zxid != 0 &&
        membership->version > tree->store.zxid) {
        forget_history(tree, membership->version);
        zab_continuous_fire_gaps(tree, membership->version);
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
