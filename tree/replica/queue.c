/* Keeps a session's requests from their submission to their completion or deadline. */
#include "tree/replica/queue.h"

enum { QUEUE_KEPT_BYTES = 32 << 10 };

static uint32_t items_of(const zab_op *op)
{
    switch (op->type) {
    case ZAB_GET_DATA:
        return ZAB_VALUE_ITEMS;
    case ZAB_GET_CHILDREN:
    case ZAB_GET_ACL:
        return ZAB_LIST_ITEMS;
    case ZAB_GET_RANGE:
        /* The read of a line may give all the children, whatever its limit. */
        if (op->range == NULL || op->range->limit == 0 || zab_op_reads_line(op)) {
            return ZAB_RUN_ITEMS_MAX;
        }
        return (uint32_t)zab_min((uint64_t)ZAB_LIST_ITEMS + op->range->limit, ZAB_RUN_ITEMS_MAX);
    case ZAB_COUNT_BELOW:
    case ZAB_GET_EPHEMERALS:
    case ZAB_MULTI_READ:
        return ZAB_RUN_ITEMS_MAX;
    default:
        return ZAB_LEAST_ITEMS;
    }
}

static void put_body(zab_buf *out, const zab_op *op, const zab_schemes *schemes)
{
    zab_bytes path = zab_text(op->path);
    if (zab_op_is_write(op->type)) {
        zab_put_op(out, op, schemes);
    } else if (op->type == ZAB_MULTI_READ || op->type == ZAB_GET_RANGE) {
        zab_put_query(out, op);
    } else if (op->type == ZAB_ADD_WATCH && (op->flags & ZAB_CONTINUOUS) != 0) {
        zab_put_continuous(out, op);
    } else if (op->type == ZAB_AUTH) {
        zab_put_raw(out, path.data, path.size);
        zab_put_u8(out, '\0');
        zab_put_raw(out, op->data, op->size);
    } else {
        zab_put_raw(out, path.data, path.size);
    }
}

/* Returns the calling thread's entry, or ZAB_ANY_SUBMITTER if it has no open request. */
static uint8_t find_caller(const zab_submitters *submitters)
{
    pthread_t self = pthread_self();
    for (size_t i = ZAB_ANY_SUBMITTER + 1; i < ZAB_SUBMITTERS; i++) {
        if (submitters->open[i] > 0 && pthread_equal(submitters->threads[i], self) != 0) {
            return (uint8_t)i;
        }
    }
    return ZAB_ANY_SUBMITTER;
}

bool zab_queue_holds_up_caller(const zab_queue *queue)
{
    return queue->submitters.open[find_caller(&queue->submitters)] > 0;
}

/* Returns the entry in which a request counts. A credential is for the whole session, so every
 * thread waits for it. A thread that is blocked cannot read, and so can do without an entry. */
static uint8_t choose_submitter(zab_submitters *submitters, const zab_submission *submission)
{
    if (submission->op->type == ZAB_AUTH) {
        return ZAB_ANY_SUBMITTER;
    }
    uint8_t own = find_caller(submitters);
    for (size_t i = ZAB_ANY_SUBMITTER + 1; own == ZAB_ANY_SUBMITTER && i < ZAB_SUBMITTERS; i++) {
        if (submitters->open[i] == 0) {
            submitters->threads[i] = pthread_self();
            own = (uint8_t)i;
        }
    }
    return own == ZAB_ANY_SUBMITTER && submission->blocking ? ZAB_SUBMITTERS : own;
}

int zab_queue_add(zab_handle *handle, const zab_submission *submission)
{
    zab_queue *queue = &handle->queue;
    zab_buf *records = &queue->records;
    const zab_op *op = submission->op;
    if (zab_life_is_full(&handle->life, submission->bytes)) {
        return ZAB_EBUSY;
    }
    if (queue->head > records->size / 2) {
        zab_buf_consume(records, queue->head);
        queue->unsent -= queue->head;
        queue->head = 0;
    }
    size_t start = records->size;
    zab_queued request = {submission->done,
                          submission->arg,
                          op->watch,
                          op->watch_arg,
                          .due_us = submission->due_us,
                          .bytes = (uint32_t)submission->bytes,
                          .items = items_of(op),
                          .flags = (uint16_t)op->flags,
                          .type = (uint8_t)op->type,
                          .has_path = op->path != NULL,
                          .local = zab_op_is_local(op),
                          .refused = handle->life.read_only && zab_op_needs_quorum(op)};
    /* Reserve room for the record and its padding in one step. Otherwise the padding after a large
     * request would double the buffer. */
    (void)zab_buf_reserve(records, zab_queued_span(submission->bytes) + ZAB_QUEUE_ALIGNMENT);
    zab_buf_extend(records, sizeof request);
    put_body(records, op, &handle->tree->settings.schemes);
    int error = zab_buf_reserve(records, ZAB_QUEUE_ALIGNMENT) ? ZAB_OK : ZAB_ENOMEM;
    if (error == ZAB_OK && request.local && op->type == ZAB_ADD_WATCH) {
        error =
            zab_watch_reserve_session(&handle->life.watchers, op->watch, op->watch_arg, op->ttl_ms);
    }
    if (error != ZAB_OK) {
        zab_buf_rewind(records, start);
        return error;
    }
    if (zab_op_needs_quorum(op) && !zab_op_is_write(op->type) && !request.refused) {
        request.barrier = queue->barrier_needed = queue->barrier_sent + 1;
    }
    request.flags |= submission->watches_children ? ZAB_ON_CHILDREN : 0;
    request.submitter = choose_submitter(&queue->submitters, submission);
    queue->submitters.open[request.submitter]++;
    request.body_size = (uint32_t)(records->size - start - sizeof request);
    memcpy(records->data + start, &request, sizeof request);
    records->size = start + zab_queued_span(request.body_size);
    handle->life.request_count++;
    handle->life.request_bytes += request.bytes;
    zab_life_note_deadline(&handle->life, request.due_us);
    return ZAB_OK;
}

void zab_queue_complete(zab_handle *handle, const zab_result *result)
{
    zab_queue *queue = &handle->queue;
    zab_queued request = *zab_queue_at(queue, queue->head);
    queue->head += zab_queued_span(request.body_size);
    if (queue->head >= queue->unsent) {
        queue->unsent = queue->head;
        queue->run_items = 0;
    }
    handle->life.request_bytes -= request.bytes;
    if (--handle->life.request_count == 0) {
        queue->head = queue->unsent = queue->records.size = 0;
        if (queue->records.capacity > QUEUE_KEPT_BYTES) {
            zab_buf_free(&queue->records);
        }
    }
    zab_completion to = {.done = request.done,
                         .arg = request.arg,
                         .due_us = request.due_us,
                         .submitter = request.submitter};
    zab_delay_complete(handle, to, result);
}

void zab_queue_complete_with(zab_handle *handle, int error)
{
    zab_op_type type = zab_queue_at(&handle->queue, handle->queue.head)->type;
    zab_queue_complete(
        handle, &(zab_result){.type = type, .error = error, .zxid = handle->tree->store.zxid});
}

/* Runs the callback of a request whose deadline has passed. The record keeps its place, and
 * completes unheard. Unless it is a write that has been proposed, it will do nothing. */
static void time_out(zab_handle *handle, size_t offset)
{
    zab_queue *queue = &handle->queue;
    zab_queued *request = zab_queue_at(queue, offset);
    bool was_proposed = zab_queued_is_proposal(request) && offset < queue->unsent;
    zab_done_fn *done = request->done;
    zab_result result = {.type = request->type,
                         .error = was_proposed ? ZAB_EUNKNOWN : ZAB_ETIMEDOUT,
                         .zxid = handle->tree->store.zxid};
    request->done = NULL;
    request->due_us = request->barrier = 0;
    request->refused = !was_proposed;
    /* Any thread may now read to learn the outcome, so none may overtake a write that can apply. */
    queue->submitters.open[request->submitter]--;
    request->submitter = was_proposed ? ZAB_ANY_SUBMITTER : ZAB_SUBMITTERS;
    queue->submitters.open[request->submitter]++;
    queue->completing = true;
    zab_life_complete(&handle->life, done, request->arg, &result);
    queue->completing = false;
}

void zab_queue_time_out(zab_handle *handle, uint64_t now_us)
{
    zab_queue *queue = &handle->queue;
    if (now_us < handle->life.deadline_us) {
        return;
    }
    handle->life.deadline_us = ZAB_NEVER;
    zab_delay_time_out(handle, now_us);
    /* A submission during a callback may move the records, so places count from the head. */
    for (size_t at = 0, end = queue->records.size - queue->head; at < end;) {
        size_t offset = queue->head + at;
        const zab_queued *request = zab_queue_at(queue, offset);
        at += zab_queued_span(request->body_size);
        if (request->due_us != 0 && request->due_us <= now_us) {
            time_out(handle, offset);
        } else {
            zab_life_note_deadline(&handle->life, request->due_us);
        }
    }
}
