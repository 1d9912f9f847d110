/* Gives a session's writes and barriers to the broadcast, and takes their outcomes.
 *
 * A write goes to the broadcast without waiting for the reads ahead of it. Those that are left when
 * it commits must run just before it is applied, without a break. So they are weighed, and a write
 * does wait behind a heavy run of them, as it does behind a ZAB_AUTH or a continuous watch.
 *
 * A sync or a linearizable read waits for any barrier that was sent after its submission. A later
 * write of the session is as good as one: it too was proposed after the submission, so all that had
 * been committed by then lies before it in the log. */
#include "tree/replica/queue.h"

static bool oldest_is_proposal(const zab_queue *queue)
{
    return zab_queued_is_proposal(zab_queue_at(queue, queue->head));
}

/* Notes that the broadcast has completed the oldest open write. Returns whether that request is
 * still in the queue. It is not if it was failed earlier, by a doubt or a loss. */
static bool land(zab_handle *handle)
{
    zab_queue *queue = &handle->queue;
    zab_handle_schedule(handle);
    zab_throttle_note_done(handle->tree);
    queue->writes_open--;
    if (queue->writes_abandoned == 0) {
        return true;
    }
    queue->writes_abandoned--;
    return false;
}

void zab_queue_before_write(zab_handle *handle)
{
    if (handle->queue.writes_abandoned > 0) {
        return;
    }
    /* No result may come before the events of a jump. */
    zab_watch_sweep(handle, SIZE_MAX);
    while (!oldest_is_proposal(&handle->queue)) {
        zab_queue_serve_oldest(handle);
    }
}

void zab_queue_after_write(zab_handle *handle, const zab_result *result)
{
    if (land(handle)) {
        zab_delay_begin_write(handle);
        zab_queue_complete(handle, result);
    }
}

/* Handles the writes that fail. One that succeeds was completed when it was applied. */
static void on_write_done(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    zab_handle *handle = arg;
    if (error == ZAB_OK) {
        return;
    }
    zab_lock_take(&handle->tree->lock);
    handle->delayed.is_unsure = true;
    if (land(handle)) {
        /* A snapshot may have brought this write into the store. The reads that were submitted
         * before it must not see it, so they fail. */
        while (!oldest_is_proposal(&handle->queue)) {
            zab_queue_fail(&handle->life, 1, ZAB_EUNAVAILABLE, ZAB_EUNAVAILABLE);
        }
        zab_audit_failed_write(
            handle, zab_queued_body(zab_queue_at(&handle->queue, handle->queue.head)), error);
        zab_queue_complete_with(handle, error);
    } else {
        zab_audit_failed_write(handle, (zab_bytes){NULL, 0}, error);
    }
    zab_lock_release(&handle->tree->lock);
}

/* The requests that waited are served by the tick, within its time. A barrier fails only when the
 * replica halts or closes, which fails those requests too. */
static void on_barrier_done(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    zab_handle *handle = arg;
    zab_lock_take(&handle->tree->lock);
    handle->queue.barriers_open--;
    handle->queue.barrier_passed += error == ZAB_OK;
    zab_handle_schedule(handle);
    zab_lock_release(&handle->tree->lock);
}

static bool send_barrier(zab_handle *handle)
{
    zab_queue *queue = &handle->queue;
    if (queue->barrier_sent == queue->barrier_needed) {
        return true;
    }
    if (zab_broadcast_barrier(handle->tree->broadcast, on_barrier_done, handle) != ZAB_OK) {
        return false;
    }
    queue->barrier_sent++;
    queue->barriers_open++;
    return true;
}

static bool send_write(zab_handle *handle, const zab_queued *request)
{
    zab_tree *tree = handle->tree;
    zab_request write;
    zab_clear(&write, sizeof write);
    write.kind = ZAB_REQUEST_WRITE;
    write.session = handle->id;
    write.fence = handle->fence;
    write.identities = zab_buf_bytes(&handle->identities);
    write.enforces_quotas = tree->settings.enforce_quotas;
    /* Handles that wait for room take turns, or small writes could keep a large one out for ever.
     */
    bool has_turn = tree->blocked.first == NULL || tree->blocked.first == &handle->blocked;
    if (!has_turn || !zab_flow_has_room(&tree->throttle.flow) ||
        zab_tree_propose(tree, &write, zab_queued_body(request), 0, on_write_done, handle) !=
            ZAB_OK) {
        return false;
    }
    zab_throttle_note_sent(tree, tree->payload.size);
    handle->queue.writes_open++;
    return true;
}

/* Estimates what a request will cost. The first few values of a run are not looked up, since that
 * would double the cost of most reads, and so few cannot take long. */
static size_t weigh(zab_handle *handle, const zab_queued *request)
{
    enum { UNSEEN_ITEMS = 8 * ZAB_VALUE_ITEMS };
    size_t items = zab_max(request->items, handle->client ? 0 : ZAB_HOST_ITEMS);
    if (zab_queued_removes_watcher(request)) {
        return items + (size_t)ZAB_ITEMS_PER_WORK * handle->life.watchers.watch_count;
    }
    bool is_list = request->type == ZAB_GET_CHILDREN;
    bool is_late_value = request->type == ZAB_GET_DATA && handle->queue.run_items >= UNSEEN_ITEMS;
    if (!is_list && !is_late_value) {
        return items;
    }
    if (handle->tree->restoring) {
        return items + ZAB_RUN_ITEMS_MAX;
    }
    zab_result found = {.type = ZAB_EXISTS};
    zab_handle_read(handle, zab_queued_body(request), 0, NULL, NULL, &handle->tree->output, &found);
    return items + (is_list ? found.stat.child_count : found.stat.data_size / ZAB_ITEM_BYTES);
}

/* Whether no write behind this request may go before it has completed. Later writes must carry the
 * identity that a ZAB_AUTH proves, and a continuous watch must be in place before they are applied.
 *
 * A read that a write has passed may be evaluated and then delayed (delay.c). That must not befall
 * a consistent cache that is loading, since its events are never delayed. Nor must it befall a read
 * with a watch and a deadline, which would then time out with its watch set. */
static bool holds_back(const zab_handle *handle, const zab_queued *request)
{
    bool has_timed_watch = request->watch != NULL && request->due_us != 0;
    if ((handle->holders.loading_count > 0 || has_timed_watch) && zab_op_is_read(request->type)) {
        return true;
    }
    return request->type == ZAB_AUTH ||
           (request->type == ZAB_ADD_WATCH && (request->flags & ZAB_CONTINUOUS) != 0);
}

bool zab_queue_send(zab_handle *handle)
{
    zab_queue *queue = &handle->queue;
    bool has_room = true;
    while (queue->unsent < queue->records.size && queue->run_items <= ZAB_RUN_ITEMS_MAX) {
        const zab_queued *request = zab_queue_at(queue, queue->unsent);
        bool awaits_tick = queue->unsent == queue->head && zab_queue_can_serve(handle, request);
        if (awaits_tick || holds_back(handle, request) || zab_delay_is_full(handle)) {
            break;
        }
        if (!zab_queued_is_proposal(request)) {
            queue->run_items += weigh(handle, request);
        } else if ((has_room = send_write(handle, request))) {
            queue->run_items = 0;
        } else {
            break;
        }
        queue->unsent += zab_queued_span(request->body_size);
    }
    return send_barrier(handle) && has_room;
}
