/* What a host calls on a local session, from any thread. */
#include "tree/replica/replica.h"

/* The replica waits for a read on another thread, and may have to at each of its steps. So a read
 * that gives more names than this is left to the driving thread, within the time of its tick. */
enum { NAMES_AT_ONCE_MAX = 1024, READS_AT_ONCE_MAX = 256 };

static bool is_small(zab_handle *handle, const zab_op *op, zab_buf *scratch)
{
    if (op->type == ZAB_MULTI_READ) {
        bool small = op->op_count <= READS_AT_ONCE_MAX;
        for (size_t i = 0; small && i < op->op_count; i++) {
            small = is_small(handle, &op->ops[i], scratch);
        }
        return small;
    }
    if (op->type == ZAB_GET_EPHEMERALS || (op->flags & ZAB_RECURSIVE) != 0) {
        return false;
    }
    bool lists = op->type == ZAB_GET_CHILDREN || op->type == ZAB_GET_RANGE;
    uint32_t limit = op->range != NULL ? op->range->limit : 0;
    if (!lists || (limit > 0 && limit <= NAMES_AT_ONCE_MAX)) {
        return true;
    }
    zab_result found = {.type = ZAB_EXISTS};
    zab_handle_read(handle, zab_text(op->path), 0, NULL, NULL, scratch, &found);
    return found.stat.child_count <= NAMES_AT_ONCE_MAX;
}

/* A read overtakes no event of its session, and no request of its own thread. */
static bool may_read_now(const zab_handle *handle, const zab_op *op)
{
    bool has_events = handle->callbacks > (handle->queue.completing ? 1U : 0U);
    if (has_events || zab_queue_holds_up_caller(&handle->queue) || !zab_handle_can_read(handle)) {
        return false;
    }
    return (op->flags & ZAB_LINEARIZABLE) == 0 ||
           (!handle->life.read_only && zab_broadcast_is_current(handle->tree->broadcast));
}

/* Serves a blocking read on the caller's thread, and returns whether it could. It changes nothing,
 * unless the read has a watch. */
static bool read_at_once(zab_handle *handle, const zab_submission *submission)
{
    const zab_op *op = submission->op;
    zab_buf scratch = {.env = &handle->tree->env};
    zab_buf query = scratch;
    /* The read of a line may sort it, and only the driving thread may do that. */
    bool serves =
        !zab_op_reads_line(op) && may_read_now(handle, op) && is_small(handle, op, &scratch);
    if (serves && op->type >= ZAB_GET_RANGE) {
        zab_put_query(&query, op);
        serves = !query.failed;
    }
    if (serves) {
        zab_result result;
        zab_clear(&result, sizeof result);
        result.type = op->type;
        zab_handle_read(handle, query.size > 0 ? zab_buf_bytes(&query) : zab_text(op->path),
                        op->flags, op->watch, op->watch_arg, &scratch, &result);
        submission->done(submission->arg, &result);
    }
    zab_buf_free(&query);
    zab_buf_free(&scratch);
    return serves;
}

static bool is_blocking_read(const zab_submission *submission)
{
    return submission->blocking && zab_op_is_read(submission->op->type);
}

/* Tries a read beside those of other threads. That of a client must also renew its session. */
static bool read_shared(zab_handle *handle, const zab_submission *submission)
{
    zab_tree *tree = handle->tree;
    if (!is_blocking_read(submission) || submission->op->watch != NULL || handle->client ||
        zab_broadcast_is_driver(tree->broadcast)) {
        return false;
    }
    zab_lock_slot *slot = zab_lock_take_shared(&tree->lock);
    bool served = !zab_life_is_closed_to(&handle->life, submission, tree->closing) &&
                  read_at_once(handle, submission);
    slot->reads += served;
    zab_lock_release_shared(slot);
    return served;
}

static int accept_request(zab_handle *handle, const zab_submission *submission)
{
    zab_tree *tree = handle->tree;
    const zab_op *op = submission->op;
    if (zab_life_is_closed_to(&handle->life, submission, tree->closing)) {
        return ZAB_ECLOSED;
    }
    if (submission->blocking && zab_broadcast_is_driver(tree->broadcast)) {
        return ZAB_EDEADLOCK;
    }
    /* A watch needs a valid path. The exception is a client's ordinary watch, since ZooKeeper lets
     * a client watch a path that no znode can have. */
    if (op->type == ZAB_ADD_WATCH && op->path != NULL &&
        (!handle->client || (op->flags & ZAB_CONTINUOUS) != 0) &&
        zab_path_check(zab_text(op->path)) != ZAB_OK) {
        return zab_session_refuse(&handle->life.base, ZAB_BAD_PATH);
    }
    if (zab_op_is_end(op->type)) {
        zab_life_take_end(&handle->life, submission);
        zab_handle_schedule(handle);
        return ZAB_OK;
    }
    if (handle->life.state == ZAB_LIFE_IN_DOUBT && !zab_op_is_local(op)) {
        return ZAB_EUNAVAILABLE;
    }
    bool served = is_blocking_read(submission) && read_at_once(handle, submission);
    int error = served ? ZAB_OK : zab_queue_add(handle, submission);
    if (error == ZAB_OK && (!served || handle->client)) {
        handle->touched = true;
        zab_handle_schedule(handle);
    }
    return error;
}

static int submit(zab_session *session, const zab_submission *submission)
{
    zab_handle *handle = (zab_handle *)session;
    zab_tree *tree = handle->tree;
    if (read_shared(handle, submission)) {
        return ZAB_OK;
    }
    int error = zab_handle_check_commands(handle, submission->op);
    if (error == ZAB_EINVAL) {
        return zab_session_refuse(session, "the machine's `check` refused the command");
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_lock_take(&tree->lock);
    error = accept_request(handle, submission);
    tree->requests += error == ZAB_OK;
    zab_lock_release(&tree->lock);
    return error;
}

static void get_info(zab_session *session, zab_session_info *info)
{
    zab_handle *handle = (zab_handle *)session;
    zab_tree *tree = handle->tree;
    zab_lock_take_to_look(&tree->lock);
    *info = (zab_session_info){.id = handle->life.shown_id,
                               .timeout_ms = handle->terms.timeout_ms,
                               .held_until_us = zab_handle_held_until(handle),
                               .now_us = zab_now_us(&tree->env),
                               .is_driver = zab_broadcast_is_driver(tree->broadcast),
                               .watch_bytes = handle->life.watchers.watch_bytes};
    memcpy(info->password, handle->terms.password, sizeof info->password);
    zab_lock_release(&tree->lock);
}

static void take_report(zab_session *session, const zab_cache_report *report)
{
    zab_handle *handle = (zab_handle *)session;
    zab_lock_take(&handle->tree->lock);
    zab_holders_take_report(handle, report);
    zab_lock_release(&handle->tree->lock);
}

/* The handle's steps free them, in slices. */
static void drop_continuous_watches(zab_life *life)
{
    if (zab_handle_has_dropped_continuous((zab_handle *)life)) {
        zab_handle_schedule((zab_handle *)life);
    }
}

static bool has_id_of(zab_session *session, const char *schemes)
{
    zab_handle *handle = (zab_handle *)session;
    zab_lock_take(&handle->tree->lock);
    bool has = zab_handle_has_id_of(handle, schemes);
    zab_lock_release(&handle->tree->lock);
    return has;
}

static void audit(zab_session *session, const zab_audit_record *record)
{
    zab_handle *handle = (zab_handle *)session;
    zab_lock_take(&handle->tree->lock);
    zab_audit_event(handle, record);
    zab_handle_schedule(handle); /* a tick sets the timer for any line that was left out */
    zab_lock_release(&handle->tree->lock);
}

static int set_up(zab_handle *handle, zab_tree *tree, const zab_session_options *options)
{
    static const zab_life_ops ops = {{submit, get_info, take_report},
                                     zab_callback_begin,
                                     zab_callback_end,
                                     zab_queue_fail,
                                     drop_continuous_watches};
    static const zab_server_ops server_ops = {has_id_of, audit};
    const zab_env *env = &tree->env;
    zab_client client = options->client != NULL ? *options->client : (zab_client){0};
    *handle =
        (zab_handle){.life = zab_life_start(&ops, options, &tree->watches.table, &tree->store.zxid),
                     .tree = tree,
                     .client = options->client != NULL,
                     .identities.env = env,
                     .queue.records.env = env,
                     .holders.ended.env = env,
                     .terms = {.owner = tree->token, .timeout_ms = options->timeout_ms},
                     .id = client.id,
                     .last_zxid = client.last_zxid,
                     .waiting_since_us = zab_now_us(env)};
    handle->life.base.server_ops = &server_ops;
    handle->life.base.fork_guard = tree->fork_guard;
    if (client.id != 0) {
        memcpy(handle->terms.password, client.password, sizeof client.password);
    } else if (env->random(env->arg, handle->terms.password, ZAB_PASSWORD_SIZE) != ZAB_OK) {
        return ZAB_EIO;
    }
    int error = zab_identities_start(&handle->identities, client.address);
    if (error == ZAB_EINVAL) {
        return zab_refuse(env, "the client's `address` is not a numeric one");
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_reader identities = zab_reader_of(zab_buf_bytes(&handle->identities));
    (void)zab_terms_set_address(&handle->terms, zab_get_bytes(&identities));
    if (options->identity == NULL) {
        return ZAB_OK;
    }
    error = zab_handle_add_host_id(handle, zab_text(options->identity));
    return error == ZAB_EINVAL
               ? zab_refuse(env, "`identity` is not \"scheme:id\" of a host's scheme")
               : error;
}

static int enrol(zab_tree *tree, zab_handle *handle, zab_session **session)
{
    zab_lock_take(&tree->lock);
    bool closed = tree->halted || tree->closing || tree->draining;
    if (!closed) {
        uint64_t ticket = handle->terms.ticket = ++tree->tickets;
        handle->by_ticket = (zab_numbered){.number = ticket};
        handle->by_timeout = (zab_numbered){.number = handle->terms.timeout_ms, .tie = ticket};
        handle->by_due = (zab_numbered){.number = ZAB_NEVER, .tie = ticket};
        zab_numbered_insert(&tree->by_ticket, &handle->by_ticket);
        zab_numbered_insert(&tree->by_timeout, &handle->by_timeout);
        *session = &handle->life.base;
        zab_handle_schedule(handle);
    }
    zab_lock_release(&tree->lock);
    return closed ? ZAB_ECLOSED : ZAB_OK;
}

int zab_tree_open_session(zab_tree *tree, const zab_session_options *options, zab_session **session)
{
    zab_session_options copy;
    const zab_env no_log = {0};
    const zab_env *env = tree != NULL ? &tree->env : &no_log;
    if (zab_life_read_options(env, &copy, options, session) != ZAB_OK || tree == NULL) {
        return ZAB_EINVAL;
    }
    if (zab_is_inherited(tree->fork_guard)) {
        return ZAB_EFORKED;
    }
    zab_handle *handle = zab_alloc(&tree->env, sizeof *handle);
    if (handle == NULL) {
        return ZAB_ENOMEM;
    }
    int error = set_up(handle, tree, &copy);
    if (error == ZAB_OK) {
        error = enrol(tree, handle, session);
    }
    if (error != ZAB_OK) {
        zab_buf_free(&handle->identities);
        zab_free(&tree->env, handle);
    }
    return error;
}
