/* One session's requests, which take effect and complete in order.
 *
 * A write goes to the broadcast without waiting for the reads ahead of it. Those that are left when
 * it commits must run just before it is applied, without a break. So they are weighed, and a write
 * does wait behind a heavy run of them, as it does behind a ZAB_AUTH or a continuous watch.
 *
 * A sync or a linearizable read waits for any barrier that was sent after its submission. A later
 * write of the session is as good as one: it too was proposed after the submission, so all that had
 * been committed by then lies before it in the log. */
#include "tree/replica/replica.h"

enum { QUEUE_KEPT_BYTES = 32 << 10, ALIGNMENT = _Alignof(void *) };

/* Costs are in items. One is a name in a list, or as many bytes of a value as take that long. */
enum {
    ITEM_BYTES = 128,
    ITEMS_PER_WORK = 4,
    WORK_PER_CLOCK_CHECK = 16,
    RUN_ITEMS_MAX = 32768,
    /* The least that a request weighs. A folder or a value may grow while its read waits, and a
     * host's callback may be slow. */
    LEAST_ITEMS = RUN_ITEMS_MAX / 1024,
    VALUE_ITEMS = RUN_ITEMS_MAX / 256,
    LIST_ITEMS = RUN_ITEMS_MAX / 32,
    HOST_ITEMS = RUN_ITEMS_MAX / 16
};

/* A request in the queue. Its body follows it, as put_body writes that. */
typedef struct record {
    zab_done_fn *done;
    void *arg;
    zab_watch_fn *watch;
    void *watch_arg;
    uint64_t barrier; /* the number of the one that it waits for, or 0 */
    uint64_t due_us;  /* its deadline, or 0 */
    uint32_t body_size;
    uint32_t bytes; /* towards the session's limit */
    uint32_t items; /* its weight, as far as the request alone tells */
    uint16_t flags;
    uint8_t type;
    uint8_t submitter; /* its entry in the queue's `submitters` */
    bool has_path;
    bool local;   /* it is served even while the session is in doubt */
    bool refused; /* it has timed out unsent, or is a write or sync of a read-only session */
} record;

/* The record is valid only until the lock is released, since a submission may move the buffer. */
static record *record_at(const zab_queue *queue, size_t offset)
{
    return (void *)(queue->records.data + offset);
}

static size_t span(size_t body_size)
{
    return sizeof(record) + (body_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static zab_bytes body_of(const record *request)
{
    return (zab_bytes){request + 1, request->body_size};
}

static bool is_proposal(const record *request)
{
    return zab_op_is_write(request->type) && !request->refused;
}

static bool removes_watcher(const record *request)
{
    return request->type == ZAB_REMOVE_WATCH && !request->has_path;
}

static uint32_t items_of(const zab_op *op)
{
    switch (op->type) {
    case ZAB_GET_DATA:
        return VALUE_ITEMS;
    case ZAB_GET_CHILDREN:
    case ZAB_GET_ACL:
        return LIST_ITEMS;
    case ZAB_GET_RANGE:
        /* The read of a line may give all the children, whatever its limit. */
        if (op->range == NULL || op->range->limit == 0 || zab_op_reads_line(op)) {
            return RUN_ITEMS_MAX;
        }
        return (uint32_t)zab_min((uint64_t)LIST_ITEMS + op->range->limit, RUN_ITEMS_MAX);
    case ZAB_COUNT_BELOW:
    case ZAB_GET_EPHEMERALS:
    case ZAB_MULTI_READ:
        return RUN_ITEMS_MAX;
    default:
        return LEAST_ITEMS;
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
    record request = {submission->done,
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
    (void)zab_buf_reserve(records, span(submission->bytes) + ALIGNMENT);
    zab_buf_extend(records, sizeof request);
    put_body(records, op, &handle->tree->settings.schemes);
    int error = zab_buf_reserve(records, ALIGNMENT) ? ZAB_OK : ZAB_ENOMEM;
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
    records->size = start + span(request.body_size);
    handle->life.request_count++;
    handle->life.request_bytes += request.bytes;
    zab_life_note_deadline(&handle->life, request.due_us);
    return ZAB_OK;
}

/* Removes the oldest request, and runs its callback. */
static void complete(zab_handle *handle, const zab_result *result)
{
    zab_queue *queue = &handle->queue;
    record request = *record_at(queue, queue->head);
    queue->head += span(request.body_size);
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

static void complete_with(zab_handle *handle, int error)
{
    zab_op_type type = record_at(&handle->queue, handle->queue.head)->type;
    complete(handle, &(zab_result){.type = type, .error = error, .zxid = handle->tree->store.zxid});
}

void zab_handle_read(zab_handle *handle, zab_bytes path, uint32_t flags, zab_watch_fn *watch,
                     void *watch_arg, zab_buf *scratch, zab_result *result)
{
    zab_op_type type = result->type;
    if (type == ZAB_GET_RANGE && (flags & ZAB_SEQUENTIAL) != 0) {
        zab_lines_read(handle, path, scratch, result);
        return;
    }
    zab_query query = {path,
                       handle->id,
                       zab_buf_bytes(&handle->identities),
                       flags,
                       zab_buf_bytes(&handle->tree->config),
                       handle->tree->config_version,
                       NULL};
    zab_store_read(&handle->tree->store, &query, scratch, result);
    bool on_children = type == ZAB_GET_CHILDREN || (flags & ZAB_ON_CHILDREN) != 0;
    bool awaits_creation = result->error == ZAB_ENONODE && type == ZAB_EXISTS && !on_children;
    if (watch != NULL && (result->error == ZAB_OK || awaits_creation)) {
        unsigned kind = on_children ? ZAB_ON_CHILDREN : ZAB_ON_DATA;
        int error = zab_watch_add(&handle->life.watchers, watch, watch_arg, path, kind);
        if (error != ZAB_OK) {
            *result = (zab_result){.type = type, .error = error, .zxid = result->zxid};
        }
    }
}

static int remove_watches(zab_handle *handle, const record *request)
{
    zab_bytes path = request->has_path ? body_of(request) : (zab_bytes){NULL, 0};
    unsigned kinds = request->flags != 0 ? request->flags : ZAB_EVERY_WATCH | ZAB_CONTINUOUS;
    bool checks = request->type == ZAB_CHECK_WATCH;
    int error = zab_watch_remove(&handle->life.watchers, request->watch, request->watch_arg, path,
                                 kinds, checks);
    bool continuous =
        (kinds & ZAB_CONTINUOUS) != 0 &&
        zab_continuous_remove(handle, request->watch, request->watch_arg, path, checks) == ZAB_OK;
    return continuous ? ZAB_OK : error;
}

/* Carries out a request that neither reads nor writes the tree. A ping, and a sync whose turn
 * has come, have nothing left to do. */
static int change_handle(zab_handle *handle, const record *request, size_t *work)
{
    zab_bytes body = body_of(request);
    switch (request->type) {
    case ZAB_ADD_WATCH:
        if (!request->has_path) {
            zab_watch_session(&handle->life.watchers, request->watch, request->watch_arg);
            return ZAB_OK;
        }
        if ((request->flags & ZAB_CONTINUOUS) != 0) {
            return zab_continuous_add(handle, request->watch, request->watch_arg, body, work);
        }
        return zab_watch_add(&handle->life.watchers, request->watch, request->watch_arg, body,
                             request->flags != 0 ? ZAB_RECURSIVE : ZAB_PERSISTENT);
    case ZAB_REMOVE_WATCH:
    case ZAB_CHECK_WATCH:
        return remove_watches(handle, request);
    case ZAB_ADMIN:
        return ZAB_EUNSUPPORTED;
    default:
        return request->refused ? ZAB_EREADONLY : ZAB_OK;
    }
}

/* Evaluates and completes the oldest request, which must need nothing more from the broadcast.
 * Returns the work done. */
static size_t serve_oldest(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    const record *request = record_at(&handle->queue, handle->queue.head);
    zab_result result;
    zab_clear(&result, sizeof result);
    result.type = request->type;
    size_t items = 0;
    if (zab_op_is_read(request->type) && !request->refused) {
        zab_handle_read(handle, body_of(request), request->flags, request->watch,
                        request->watch_arg, &tree->output, &result);
        items = result.child_count + result.size / ITEM_BYTES;
        for (size_t i = 0; i < result.result_count; i++) {
            items += 1 + result.results[i].child_count + result.results[i].size / ITEM_BYTES;
        }
        /* These may look at far more than they give. */
        bool searches = request->type == ZAB_COUNT_BELOW || request->type == ZAB_GET_EPHEMERALS;
        items += searches ? WORK_PER_CLOCK_CHECK * ITEMS_PER_WORK : 0;
    } else if (request->type == ZAB_AUTH) {
        zab_bytes answer = {NULL, 0};
        result.error = zab_handle_authenticate(handle, body_of(request), &answer);
        result.zxid = tree->store.zxid;
        result.data = answer.data;
        result.size = answer.size;
    } else {
        result.error = change_handle(handle, request, &items);
        result.zxid = result.error == ZAB_ECOMPACTED ? tree->window.base : tree->store.zxid;
    }
    complete(handle, &result);
    return 1 + items / ITEMS_PER_WORK;
}

static bool can_serve(const zab_handle *handle, const record *request)
{
    return !is_proposal(request) && request->barrier <= handle->queue.barrier_passed &&
           (request->local || zab_handle_can_read(handle)) && !zab_handle_is_delayed(handle);
}

/* Prefetches for the reads of one znode each that are next in the queue. */
static void prefetch_reads(const zab_handle *handle)
{
    const zab_queue *queue = &handle->queue;
    zab_bytes paths[ZAB_PREFETCH_MAX];
    size_t count = 0;
    for (size_t at = queue->head; at < queue->records.size && count < ZAB_PREFETCH_MAX;) {
        const record *request = record_at(queue, at);
        if (request->type < ZAB_EXISTS || request->type > ZAB_COUNT_BELOW) {
            break;
        }
        paths[count++] = body_of(request);
        at += span(request->body_size);
    }
    zab_store_prefetch(&handle->tree->store, paths, count);
}

size_t zab_queue_serve(zab_handle *handle, size_t limit)
{
    zab_queue *queue = &handle->queue;
    size_t work = 0;
    size_t served = 0;
    size_t timed_work = 0;
    for (size_t left = handle->life.request_count; left > 0 && work < limit; left--) {
        const record *request = record_at(queue, queue->head);
        if (!can_serve(handle, request)) {
            break;
        }
        if (request->type == ZAB_AUTH && zab_handle_auth_must_wait(handle, body_of(request))) {
            break;
        }
        if (served++ % ZAB_PREFETCH_MAX == 0 && zab_store_is_large(&handle->tree->store)) {
            prefetch_reads(handle);
        }
        if (removes_watcher(request)) {
            work += zab_watch_thin_out(&handle->life.watchers, request->watch, request->watch_arg,
                                       limit - work);
        }
        work += work < limit ? serve_oldest(handle) : 0;
        /* A host's callback may be slow, so the clock is read after each. The listener's callback
         * only copies the result, so there it is read less often. */
        if (handle->client && work < timed_work + WORK_PER_CLOCK_CHECK) {
            continue;
        }
        if (zab_tree_tick_is_over(handle->tree)) {
            return limit;
        }
        timed_work = work;
    }
    return work;
}

void zab_queue_fail(zab_life *life, size_t count, int error, int write_error)
{
    zab_handle *handle = (zab_handle *)life;
    zab_queue *queue = &handle->queue;
    for (size_t i = 0; i < count; i++) {
        const record *request = record_at(queue, queue->head);
        bool was_proposed = is_proposal(request) && queue->head < queue->unsent;
        queue->writes_abandoned += was_proposed;
        if (request->local) {
            serve_oldest(handle);
        } else {
            complete_with(handle, was_proposed ? write_error : error);
        }
    }
}

/* Runs the callback of a request whose deadline has passed. The record keeps its place, and
 * completes unheard. Unless it is a write that has been proposed, it will do nothing. */
static void time_out(zab_handle *handle, size_t offset)
{
    zab_queue *queue = &handle->queue;
    record *request = record_at(queue, offset);
    bool was_proposed = is_proposal(request) && offset < queue->unsent;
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
        const record *request = record_at(queue, offset);
        at += span(request->body_size);
        if (request->due_us != 0 && request->due_us <= now_us) {
            time_out(handle, offset);
        } else {
            zab_life_note_deadline(&handle->life, request->due_us);
        }
    }
}

static bool oldest_is_proposal(const zab_queue *queue)
{
    return is_proposal(record_at(queue, queue->head));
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
        serve_oldest(handle);
    }
}

void zab_queue_after_write(zab_handle *handle, const zab_result *result)
{
    if (land(handle)) {
        zab_delay_begin_write(handle);
        complete(handle, result);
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
        zab_audit_failed_write(handle, body_of(record_at(&handle->queue, handle->queue.head)),
                               error);
        complete_with(handle, error);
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

static bool send_write(zab_handle *handle, const record *request)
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
        zab_tree_propose(tree, &write, body_of(request), 0, on_write_done, handle) != ZAB_OK) {
        return false;
    }
    zab_throttle_note_sent(tree, tree->payload.size);
    handle->queue.writes_open++;
    return true;
}

/* Estimates what a request will cost. The first few values of a run are not looked up, since that
 * would double the cost of most reads, and so few cannot take long. */
static size_t weigh(zab_handle *handle, const record *request)
{
    enum { UNSEEN_ITEMS = 8 * VALUE_ITEMS };
    size_t items = zab_max(request->items, handle->client ? 0 : HOST_ITEMS);
    if (removes_watcher(request)) {
        return items + (size_t)ITEMS_PER_WORK * handle->life.watchers.watch_count;
    }
    bool is_list = request->type == ZAB_GET_CHILDREN;
    bool is_late_value = request->type == ZAB_GET_DATA && handle->queue.run_items >= UNSEEN_ITEMS;
    if (!is_list && !is_late_value) {
        return items;
    }
    if (handle->tree->restoring) {
        return items + RUN_ITEMS_MAX;
    }
    zab_result found = {.type = ZAB_EXISTS};
    zab_handle_read(handle, body_of(request), 0, NULL, NULL, &handle->tree->output, &found);
    return items + (is_list ? found.stat.child_count : found.stat.data_size / ITEM_BYTES);
}

/* Whether no write behind this request may go before it has completed. Later writes must carry the
 * identity that a ZAB_AUTH proves, and a continuous watch must be in place before they are applied.
 *
 * A read that a write has passed may be evaluated and then delayed (delay.c). That must not befall
 * a consistent cache that is loading, since its events are never delayed. Nor must it befall a read
 * with a watch and a deadline, which would then time out with its watch set. */
static bool holds_back(const zab_handle *handle, const record *request)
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
    while (queue->unsent < queue->records.size && queue->run_items <= RUN_ITEMS_MAX) {
        const record *request = record_at(queue, queue->unsent);
        bool awaits_tick = queue->unsent == queue->head && can_serve(handle, request);
        if (awaits_tick || holds_back(handle, request) || zab_delay_is_full(handle)) {
            break;
        }
        if (!is_proposal(request)) {
            queue->run_items += weigh(handle, request);
        } else if ((has_room = send_write(handle, request))) {
            queue->run_items = 0;
        } else {
            break;
        }
        queue->unsent += span(request->body_size);
    }
    return send_barrier(handle) && has_room;
}
