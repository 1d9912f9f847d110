/* One session's requests, which take effect and complete in order.
 *
 * Writes and syncs go to the broadcast without waiting for the reads ahead of them; those run just
 * before the write is applied. A write does wait for a sync, a ZAB_AUTH or a continuous watch
 * ahead of it. A linearizable read is a sync that then reads. */
#include "tree/replica/replica.h"

enum { QUEUE_KEPT_BYTES = 32 << 10, ITEMS_PER_WORK = 4, ALIGNMENT = _Alignof(void *) };
enum { READS_PER_CLOCK_CHECK = 16, UNBROKEN_READS_MAX = 16 };

/* A request in the queue. Its body follows it, as put_body writes that. */
typedef struct record {
    zab_done_fn *done;
    void *arg;
    zab_watch_fn *watch;
    void *watch_arg;
    uint32_t body_size;
    uint32_t bytes; /* towards the session's limit */
    uint16_t flags;
    uint8_t type;
    bool has_path;
    bool local;   /* it is served even while the session is in doubt */
    bool refused; /* a write or sync of a read-only session */
} record;

/* The record is valid only until the lock is released, since a submission may move the buffer. */
static const record *record_at(const zab_queue *queue, size_t offset)
{
    return (const void *)(queue->records.data + offset);
}

static size_t span(size_t body_size)
{
    return sizeof(record) + (body_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static zab_bytes body_of(const record *request)
{
    return (zab_bytes){request + 1, request->body_size};
}

/* Returns the count that the request is part of while the broadcast has it, or NULL if it is of a
 * kind that never goes to the broadcast. */
static zab_flight *flight_of(zab_queue *queue, const record *request)
{
    if (request->refused) {
        return NULL;
    }
    if (zab_op_is_write(request->type)) {
        return &queue->writes;
    }
    return request->type == ZAB_SYNC || (request->flags & ZAB_LINEARIZABLE) != 0 ? &queue->syncs
                                                                                 : NULL;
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
                      .bytes = (uint32_t)submission->bytes,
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
    request.body_size = (uint32_t)(records->size - start - sizeof request);
    memcpy(records->data + start, &request, sizeof request);
    records->size = start + span(request.body_size);
    handle->life.request_count++;
    handle->life.request_bytes += request.bytes;
    return ZAB_OK;
}

/* Removes the oldest request, and runs its callback. */
static void complete(zab_handle *handle, const zab_result *result)
{
    zab_queue *queue = &handle->queue;
    record request = *record_at(queue, queue->head);
    queue->head += span(request.body_size);
    queue->unsent = zab_max(queue->unsent, queue->head);
    handle->life.request_bytes -= request.bytes;
    if (--handle->life.request_count == 0) {
        queue->head = queue->unsent = queue->records.size = 0;
        if (queue->records.capacity > QUEUE_KEPT_BYTES) {
            zab_buf_free(&queue->records);
        }
    }
    zab_life_complete(&handle->life, request.done, request.arg, result);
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
    if (watch != NULL &&
        (result->error == ZAB_OK || (result->error == ZAB_ENONODE && type == ZAB_EXISTS))) {
        unsigned kind = type == ZAB_GET_CHILDREN ? ZAB_ON_CHILDREN : ZAB_ON_DATA;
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

/* Carries out a request that neither reads nor writes the tree. A ping, and a sync that the
 * broadcast has completed, have nothing left to do. */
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
    case ZAB_AUTH:
        return zab_handle_authenticate(handle, body);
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
    zab_result result = {.type = request->type};
    size_t work = 1;
    if (zab_op_is_read(request->type) && !request->refused) {
        zab_handle_read(handle, body_of(request), request->flags, request->watch,
                        request->watch_arg, &tree->output, &result);
        work += (result.child_count + result.result_count) / ITEMS_PER_WORK;
    } else {
        size_t items = 0;
        result.error = change_handle(handle, request, &items);
        result.zxid = result.error == ZAB_ECOMPACTED ? tree->window.base : tree->store.zxid;
        work += items / ITEMS_PER_WORK;
    }
    complete(handle, &result);
    return work;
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
    for (size_t left = handle->life.request_count; left > 0 && work < limit; left--) {
        const record *request = record_at(queue, queue->head);
        if (flight_of(queue, request) != NULL || !(request->local || zab_handle_can_read(handle))) {
            break;
        }
        if (served++ % ZAB_PREFETCH_MAX == 0 && zab_store_is_large(&handle->tree->store)) {
            prefetch_reads(handle);
        }
        work += serve_oldest(handle);
        /* A host's callback may be slow, so the clock is read after each. The listener's callback
         * only copies the result, so there it is read less often. */
        bool checks_time = !handle->client || left % READS_PER_CLOCK_CHECK == 0;
        if (checks_time && zab_tree_tick_is_over(handle->tree)) {
            return limit;
        }
    }
    return work;
}

void zab_queue_fail(zab_life *life, size_t count, int error, int write_error)
{
    zab_handle *handle = (zab_handle *)life;
    zab_queue *queue = &handle->queue;
    for (size_t i = 0; i < count; i++) {
        const record *request = record_at(queue, queue->head);
        zab_flight *flight = queue->head < queue->unsent ? flight_of(queue, request) : NULL;
        if (flight != NULL) {
            flight->abandoned++;
        }
        if (request->local) {
            serve_oldest(handle);
        } else {
            complete_with(handle, flight == &queue->writes ? write_error : error);
        }
    }
}

/* Completes the requests ahead of the oldest write or sync. It serves them if `error` is ZAB_OK,
 * and otherwise fails them with it. */
static void clear_the_way(zab_handle *handle, int error)
{
    zab_queue *queue = &handle->queue;
    while (flight_of(queue, record_at(queue, queue->head)) == NULL) {
        if (error == ZAB_OK) {
            serve_oldest(handle);
        } else {
            zab_queue_fail(&handle->life, 1, error, error);
        }
    }
}

/* Notes that the broadcast has completed the oldest request of `flight`. Returns whether that
 * request is still in the queue. It is not if it was failed earlier, by a doubt or a loss. */
static bool land(zab_handle *handle, zab_flight *flight)
{
    zab_handle_schedule(handle);
    flight->open--;
    if (flight == &handle->queue.writes) {
        zab_throttle_note_done(handle->tree);
    }
    if (flight->abandoned == 0) {
        return true;
    }
    flight->abandoned--;
    return false;
}

void zab_queue_before_write(zab_handle *handle)
{
    if (handle->queue.writes.abandoned == 0) {
        clear_the_way(handle, ZAB_OK);
    }
}

void zab_queue_after_write(zab_handle *handle, const zab_result *result)
{
    if (land(handle, &handle->queue.writes)) {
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
    pthread_mutex_lock(&handle->tree->lock);
    if (land(handle, &handle->queue.writes)) {
        /* A snapshot may have brought this write into the store. The reads that were submitted
         * before it must not see it, so they fail. */
        clear_the_way(handle, ZAB_EUNAVAILABLE);
        complete_with(handle, error);
    }
    pthread_mutex_unlock(&handle->tree->lock);
}

static void on_sync_done(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    zab_handle *handle = arg;
    pthread_mutex_lock(&handle->tree->lock);
    if (error == ZAB_OK) {
        zab_handle_report_loss(handle);
    }
    if (land(handle, &handle->queue.syncs)) {
        clear_the_way(handle, error);
        if (error == ZAB_OK) {
            serve_oldest(handle);
        } else {
            complete_with(handle, error);
        }
    }
    pthread_mutex_unlock(&handle->tree->lock);
}

static int send_write(zab_handle *handle, const record *request)
{
    zab_request write = {.kind = ZAB_REQUEST_WRITE,
                         .session = handle->id,
                         .fence = handle->fence,
                         .identities = zab_buf_bytes(&handle->identities),
                         .enforces_quotas = handle->tree->settings.enforce_quotas};
    if (!zab_flow_has_room(&handle->tree->throttle.flow)) {
        return ZAB_EBUSY;
    }
    int error = zab_tree_propose(handle->tree, &write, body_of(request), 0, on_write_done, handle);
    if (error == ZAB_OK) {
        zab_throttle_note_sent(handle->tree, handle->tree->payload.size);
    }
    return error;
}

/* Whether the first unsent request, and so all behind it, must wait for earlier ones to complete.
 */
static bool must_wait(const zab_handle *handle, const record *request, const zab_flight *flight)
{
    const zab_queue *queue = &handle->queue;
    /* Later writes must carry the identity that a ZAB_AUTH proves, and a continuous watch must be
     * in place before they are applied. */
    bool holds_back = request->type == ZAB_AUTH ||
                      (request->type == ZAB_ADD_WATCH && (request->flags & ZAB_CONTINUOUS) != 0);
    bool follows_sync = flight == &queue->writes && queue->syncs.open > queue->syncs.abandoned;
    /* The reads just ahead of a write or sync run without a break when it completes. A host's
     * callbacks may be slow, so a long run of its reads is served first. */
    bool follows_many_reads = flight != NULL && !handle->client &&
                              queue->reads_passed > UNBROKEN_READS_MAX &&
                              queue->head < queue->unsent;
    return holds_back || follows_sync || follows_many_reads;
}

bool zab_queue_send(zab_handle *handle)
{
    zab_queue *queue = &handle->queue;
    zab_tree *tree = handle->tree;
    while (queue->unsent < queue->records.size) {
        const record *request = record_at(queue, queue->unsent);
        zab_flight *flight = flight_of(queue, request);
        if (must_wait(handle, request, flight)) {
            break;
        }
        if (flight != NULL) {
            /* Handles that wait for room take turns, or small writes could keep a large one out for
             * ever. */
            if (tree->blocked.first != NULL && tree->blocked.first != &handle->blocked) {
                return false;
            }
            int error = flight == &queue->writes
                            ? send_write(handle, request)
                            : zab_broadcast_barrier(tree->broadcast, on_sync_done, handle);
            if (error != ZAB_OK) {
                return false;
            }
            flight->open++;
        }
        queue->reads_passed = flight != NULL ? 0 : queue->reads_passed + 1;
        queue->unsent += span(request->body_size);
    }
    return true;
}
