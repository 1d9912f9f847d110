/* Carries out the requests of a session that need nothing from the broadcast: reads, watches and
 * credentials. */
#include "tree/replica/queue.h"

enum { WORK_PER_CLOCK_CHECK = 16 };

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

static int remove_watches(zab_handle *handle, const zab_queued *request)
{
    zab_bytes path = request->has_path ? zab_queued_body(request) : (zab_bytes){NULL, 0};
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
static int change_handle(zab_handle *handle, const zab_queued *request, size_t *work)
{
    zab_bytes body = zab_queued_body(request);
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

size_t zab_queue_serve_oldest(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    const zab_queued *request = zab_queue_at(&handle->queue, handle->queue.head);
    zab_result result;
    zab_clear(&result, sizeof result);
    result.type = request->type;
    size_t items = 0;
    if (zab_op_is_read(request->type) && !request->refused) {
        zab_handle_read(handle, zab_queued_body(request), request->flags, request->watch,
                        request->watch_arg, &tree->output, &result);
        items = result.child_count + result.size / ZAB_ITEM_BYTES;
        for (size_t i = 0; i < result.result_count; i++) {
            items += 1 + result.results[i].child_count + result.results[i].size / ZAB_ITEM_BYTES;
        }
        /* These may look at far more than they give. */
        bool searches = request->type == ZAB_COUNT_BELOW || request->type == ZAB_GET_EPHEMERALS;
        items += searches ? WORK_PER_CLOCK_CHECK * ZAB_ITEMS_PER_WORK : 0;
    } else if (request->type == ZAB_AUTH) {
        zab_bytes answer = {NULL, 0};
        result.error = zab_handle_authenticate(handle, zab_queued_body(request), &answer);
        result.zxid = tree->store.zxid;
        result.data = answer.data;
        result.size = answer.size;
    } else {
        result.error = change_handle(handle, request, &items);
        result.zxid = result.error == ZAB_ECOMPACTED ? tree->window.base : tree->store.zxid;
    }
    zab_queue_complete(handle, &result);
    return 1 + items / ZAB_ITEMS_PER_WORK;
}

bool zab_queue_can_serve(const zab_handle *handle, const zab_queued *request)
{
    return !zab_queued_is_proposal(request) && request->barrier <= handle->queue.barrier_passed &&
           (request->local || zab_handle_can_read(handle)) && !zab_handle_is_delayed(handle);
}

/* Prefetches for the reads of one znode each that are next in the queue. */
static void prefetch_reads(const zab_handle *handle)
{
    const zab_queue *queue = &handle->queue;
    zab_bytes paths[ZAB_PREFETCH_MAX];
    size_t count = 0;
    for (size_t at = queue->head; at < queue->records.size && count < ZAB_PREFETCH_MAX;) {
        const zab_queued *request = zab_queue_at(queue, at);
        if (request->type < ZAB_EXISTS || request->type > ZAB_COUNT_BELOW) {
            break;
        }
        paths[count++] = zab_queued_body(request);
        at += zab_queued_span(request->body_size);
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
        const zab_queued *request = zab_queue_at(queue, queue->head);
        if (!zab_queue_can_serve(handle, request)) {
            break;
        }
        if (request->type == ZAB_AUTH &&
            zab_handle_auth_must_wait(handle, zab_queued_body(request))) {
            break;
        }
        if (served++ % ZAB_PREFETCH_MAX == 0 && zab_store_is_large(&handle->tree->store)) {
            prefetch_reads(handle);
        }
        if (zab_queued_removes_watcher(request)) {
            work += zab_watch_thin_out(&handle->life.watchers, request->watch, request->watch_arg,
                                       limit - work);
        }
        work += work < limit ? zab_queue_serve_oldest(handle) : 0;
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
        const zab_queued *request = zab_queue_at(queue, queue->head);
        bool was_proposed = zab_queued_is_proposal(request) && queue->head < queue->unsent;
        queue->writes_abandoned += was_proposed;
        if (request->local) {
            zab_queue_serve_oldest(handle);
        } else {
            zab_queue_complete_with(handle, was_proposed ? write_error : error);
        }
    }
}
