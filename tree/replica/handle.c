/* What a host calls on a local session, from any thread. */
#include "tree/replica/replica.h"

/* Serves a blocking read on the caller's thread, and returns whether it could. It can if no earlier
 * request or event of the session is open, since then the read overtakes nothing. */
static bool read_at_once(zab_handle *handle, const zab_submission *submission)
{
    const zab_op *op = submission->op;
    bool is_plain_read = zab_op_is_read(op->type) && op->type < ZAB_GET_RANGE;
    bool would_overtake = handle->life.request_count > 0 || handle->callbacks > 0;
    if (!submission->blocking || !is_plain_read || would_overtake || !zab_handle_can_read(handle)) {
        return false;
    }
    if ((op->flags & ZAB_LINEARIZABLE) != 0 &&
        (handle->life.read_only || !zab_broadcast_is_current(handle->tree->broadcast))) {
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
        return ZAB_EINVAL;
    }
    if (zab_op_is_end(op->type)) {
        zab_life_take_end(&handle->life, submission);
        zab_handle_schedule(handle);
        return ZAB_OK;
    }
    if (handle->life.state == ZAB_LIFE_IN_DOUBT && !zab_op_is_local(op)) {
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
    *info = (zab_session_info){.id = handle->life.shown_id,
                               .timeout_ms = handle->terms.timeout_ms,
                               .held_until_us = zab_handle_held_until(handle),
                               .now_us = zab_now_us(&tree->env),
                               .is_driver = zab_broadcast_is_driver(tree->broadcast),
                               .watch_bytes = handle->life.watchers.watch_bytes};
    memcpy(info->password, handle->terms.password, sizeof info->password);
    pthread_mutex_unlock(&tree->lock);
}

static int set_up(zab_handle *handle, zab_tree *tree, const zab_session_options *options)
{
    static const zab_life_ops ops = {{submit, get_info},
                                     zab_callback_begin,
                                     zab_callback_end,
                                     zab_queue_fail,
                                     zab_continuous_drop};
    const zab_env *env = &tree->env;
    zab_client client = options->client != NULL ? *options->client : (zab_client){0};
    *handle =
        (zab_handle){.life = zab_life_start(&ops, options, &tree->watches.table, &tree->store.zxid),
                     .tree = tree,
                     .client = options->client != NULL,
                     .identities.env = env,
                     .queue.records.env = env,
                     .terms = {.owner = tree->token, .timeout_ms = options->timeout_ms},
                     .id = client.id,
                     .last_zxid = client.last_zxid,
                     .waiting_since_us = zab_now_us(env)};
    if (client.id != 0) {
        memcpy(handle->terms.password, client.password, sizeof client.password);
    } else if (env->random(env->arg, handle->terms.password, ZAB_PASSWORD_SIZE) != ZAB_OK) {
        return ZAB_EIO;
    }
    int error = zab_identities_start(&handle->identities, client.address);
    if (error != ZAB_OK || options->identity == NULL) {
        return error;
    }
    return zab_handle_add_host_id(handle, zab_text(options->identity));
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
        *session = &handle->life.base;
        zab_handle_schedule(handle);
    }
    pthread_mutex_unlock(&tree->lock);
    return closed ? ZAB_ECLOSED : ZAB_OK;
}

int zab_tree_open_session(zab_tree *tree, const zab_session_options *options, zab_session **session)
{
    zab_session_options copy;
    if (zab_life_read_options(&copy, options, session) != ZAB_OK || tree == NULL) {
        return ZAB_EINVAL;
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
