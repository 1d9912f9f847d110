/* What a host calls on a local session, from any thread. */
#include "tree/replica/replica.h"

/* With nothing ahead of it, a read for a waiting caller needs no trip to the driving thread. */
static bool read_at_once(zab_handle *handle, const zab_submission *submission)
{
    const zab_op *op = submission->op;
    if (!submission->blocking || !zab_op_is_read(op->type) || op->type >= ZAB_GET_RANGE ||
        !zab_handle_can_read(handle) || handle->queue.count > 0 || handle->callbacks > 0 ||
        ((op->flags & ZAB_LINEARIZABLE) != 0 &&
         (handle->read_only || !zab_broadcast_is_current(handle->tree->broadcast)))) {
        return false;
    }
    zab_buf scratch = {.env = &handle->tree->env};
    zab_result result = {.type = op->type};
    zab_handle_read(handle, zab_text(op->path), op->flags, op->watch, op->watch_arg, &scratch,
                    &result);
    submission->done(submission->arg, &result);
    zab_buf_free(&scratch);
    if (handle->client) {
        handle->touched = true;
        zab_handle_schedule(handle);
    }
    return true;
}

static int accept_request(zab_handle *handle, const zab_submission *submission)
{
    zab_tree *tree = handle->tree;
    const zab_op *op = submission->op;
    bool ends = op->type == ZAB_END || op->type == ZAB_DETACH;
    if (handle->end.type != 0 || handle->state == ZAB_HANDLE_RELEASED ||
        (tree->closing && (!ends || submission->blocking))) {
        return ZAB_ECLOSED;
    }
    if (submission->blocking && zab_broadcast_is_driver(tree->broadcast)) {
        return ZAB_EDEADLOCK;
    }
    /* ZooKeeper lets a client watch a path that no znode can have; for a host it is a slip. */
    if (op->type == ZAB_ADD_WATCH && op->path != NULL &&
        (!handle->client || (op->flags & ZAB_CONTINUOUS) != 0) &&
        zab_path_check(zab_text(op->path)) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    if (ends) {
        handle->end.type = op->type;
        handle->end.done = submission->done;
        handle->end.arg = submission->arg;
        zab_handle_schedule(handle);
        return ZAB_OK;
    }
    if (handle->state == ZAB_HANDLE_IN_DOUBT && !zab_op_is_local(op)) {
        return ZAB_EUNAVAILABLE;
    }
    if (read_at_once(handle, submission)) {
        return ZAB_OK;
    }
    int error = zab_queue_add(handle, submission);
    if (error == ZAB_OK) {
        handle->touched = true;
        zab_handle_schedule(handle);
    }
    return error;
}

static int submit(zab_session *session, const zab_submission *submission)
{
    zab_handle *handle = (zab_handle *)session;
    zab_tree *tree = handle->tree;
    pthread_mutex_lock(&tree->lock);
    int error = accept_request(handle, submission);
    tree->requests += error == ZAB_OK;
    pthread_mutex_unlock(&tree->lock);
    return error;
}

static void get_info(zab_session *session, zab_session_info *info)
{
    zab_handle *handle = (zab_handle *)session;
    zab_tree *tree = handle->tree;
    pthread_mutex_lock(&tree->lock);
    *info = (zab_session_info){.id = handle->shown_id,
                               .timeout_ms = handle->terms.timeout_ms,
                               .held_until_us = zab_handle_held_until(handle),
                               .now_us = zab_now_us(&tree->env),
                               .is_driver = zab_broadcast_is_driver(tree->broadcast),
                               .watch_bytes = handle->watchers.watch_bytes};
    memcpy(info->password, handle->terms.password, sizeof info->password);
    pthread_mutex_unlock(&tree->lock);
}

static int set_up(zab_handle *handle, zab_tree *tree, const zab_session_options *options)
{
    static const zab_session_ops ops = {submit, get_info};
    const zab_env *env = &tree->env;
    zab_client client = options->client != NULL ? *options->client : (zab_client){0};
    uint32_t timeout_ms =
        options->timeout_ms != 0 ? options->timeout_ms : ZAB_SESSION_TIMEOUT_DEFAULT_MS;
    *handle = (zab_handle){.base = {&ops, env},
                           .tree = tree,
                           .client = options->client != NULL,
                           .read_only = options->read_only,
                           .on_event = options->on_event,
                           .arg = options->arg,
                           .watchers.table = &tree->watches.table,
                           .identities.env = env,
                           .queue.records.env = env,
                           .terms = {.owner = tree->token, .timeout_ms = timeout_ms},
                           .id = client.id,
                           .last_zxid = client.last_zxid,
                           .waiting_since_us = zab_now_us(env)};
    if (timeout_ms < ZAB_SESSION_TIMEOUT_MIN_MS || timeout_ms > ZAB_SESSION_TIMEOUT_MAX_MS) {
        return ZAB_EINVAL;
    }
    if (client.id != 0) {
        memcpy(handle->terms.password, client.password, sizeof client.password);
    } else if (env->random(env->arg, handle->terms.password, ZAB_PASSWORD_SIZE) != ZAB_OK) {
        return ZAB_EIO;
    }
    return zab_identities_start(&handle->identities, client.address);
}

static int enrol(zab_tree *tree, zab_handle *handle, zab_session **session)
{
    pthread_mutex_lock(&tree->lock);
    bool closed = tree->halted || tree->closing || tree->draining;
    if (!closed) {
        uint64_t ticket = handle->terms.ticket = ++tree->tickets;
        handle->by_ticket = (zab_numbered){.number = ticket};
        handle->by_timeout = (zab_numbered){.number = handle->terms.timeout_ms, .tie = ticket};
        handle->by_due = (zab_numbered){.number = ZAB_NEVER, .tie = ticket};
        zab_numbered_insert(&tree->by_ticket, &handle->by_ticket);
        zab_numbered_insert(&tree->by_timeout, &handle->by_timeout);
        *session = &handle->base;
        zab_handle_schedule(handle);
    }
    pthread_mutex_unlock(&tree->lock);
    return closed ? ZAB_ECLOSED : ZAB_OK;
}

int zab_tree_open_session(zab_tree *tree, const zab_session_options *options, zab_session **session)
{
    zab_session_options copy;
    if (session == NULL) {
        return ZAB_EINVAL;
    }
    *session = NULL;
    if (tree == NULL ||
        zab_options_copy(&copy, sizeof copy, options, "zab_session_options", NULL) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    zab_handle *handle = zab_alloc(&tree->env, sizeof *handle);
    if (handle == NULL) {
        return ZAB_ENOMEM;
    }
    int error = set_up(handle, tree, &copy);
    error = error == ZAB_OK ? enrol(tree, handle, session) : error;
    if (error != ZAB_OK) {
        zab_buf_free(&handle->identities);
        zab_free(&tree->env, handle);
    }
    return error;
}

/* The handle has been released. */
void zab_handle_free(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    zab_numbered_remove(&tree->by_ticket, &handle->by_ticket);
    zab_numbered_remove(&tree->by_timeout, &handle->by_timeout);
    if (handle->by_due.number != ZAB_NEVER) {
        zab_numbered_remove(&tree->by_due, &handle->by_due);
    }
    zab_list_set(&tree->runnable, &handle->runnable, false);
    zab_list_set(&tree->blocked, &handle->blocked, false);
    zab_list_set(&tree->lease.due, &handle->in_due, false);
    zab_list_set(&tree->lease.lapsed, &handle->in_lapsed, false);
    zab_buf_free(&handle->identities);
    zab_free(&tree->env, handle);
}
