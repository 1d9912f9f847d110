/* One session's requests, which take effect and complete in order. Each file calls only those below
 * it, and replica.h has what the rest of the replica calls.
 *
 *   queue_send.c    gives writes and barriers to the broadcast, and takes their outcomes
 *   queue_serve.c   carries out the requests that need nothing from the broadcast
 *   queue.c         keeps the requests, and completes them or times them out */
#ifndef TREE_REPLICA_QUEUE_H
#define TREE_REPLICA_QUEUE_H

#include "tree/replica/replica.h"

enum { ZAB_QUEUE_ALIGNMENT = _Alignof(void *) };

/* Costs are in items. One is a name in a list, or as many bytes of a value as take that long. */
enum {
    ZAB_ITEM_BYTES = 128,
    ZAB_ITEMS_PER_WORK = 4,
    ZAB_RUN_ITEMS_MAX = 32768,
    /* The least that a request weighs. A folder or a value may grow while its read waits, and a
     * host's callback may be slow. */
    ZAB_LEAST_ITEMS = ZAB_RUN_ITEMS_MAX / 1024,
    ZAB_VALUE_ITEMS = ZAB_RUN_ITEMS_MAX / 256,
    ZAB_LIST_ITEMS = ZAB_RUN_ITEMS_MAX / 32,
    ZAB_HOST_ITEMS = ZAB_RUN_ITEMS_MAX / 16
};

/* A request in the queue. Its body follows it, as zab_queue_add writes that. */
typedef struct zab_queued {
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
} zab_queued;

/* The record is valid only until the lock is released, since a submission may move the buffer. */
static inline zab_queued *zab_queue_at(const zab_queue *queue, size_t offset)
{
    return (void *)(queue->records.data + offset);
}

static inline size_t zab_queued_span(size_t body_size)
{
    return sizeof(zab_queued) +
           (body_size + ZAB_QUEUE_ALIGNMENT - 1) / ZAB_QUEUE_ALIGNMENT * ZAB_QUEUE_ALIGNMENT;
}

static inline zab_bytes zab_queued_body(const zab_queued *request)
{
    return (zab_bytes){request + 1, request->body_size};
}

static inline bool zab_queued_is_proposal(const zab_queued *request)
{
    return zab_op_is_write(request->type) && !request->refused;
}

static inline bool zab_queued_removes_watcher(const zab_queued *request)
{
    return request->type == ZAB_REMOVE_WATCH && !request->has_path;
}

/* These remove the oldest request, and run its callback. */
void zab_queue_complete(zab_handle *handle, const zab_result *result);
void zab_queue_complete_with(zab_handle *handle, int error);

/* Whether the request could be served, if it were the oldest. */
bool zab_queue_can_serve(const zab_handle *handle, const zab_queued *request);
/* Evaluates and completes the oldest request, which must need nothing more from the broadcast.
 * Returns the work done. */
size_t zab_queue_serve_oldest(zab_handle *handle);

#endif
