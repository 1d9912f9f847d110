/* The one way into the log. The payload is marked while it is proposed, which is how machine.c
 * tells it from anything that a host might propose on the same broadcast. */
#include "tree/replica/replica.h"

#include <stdatomic.h>

int zab_tree_propose(zab_tree *tree, const zab_request *request, zab_bytes op, uint32_t epoch,
                     zab_broadcast_done_fn *done, void *arg)
{
    zab_buf *payload = &tree->payload;
    zab_buf_rewind(payload, 0);
    zab_request at_level = *request;
    at_level.level = tree->store.level;
    zab_put_request(payload, &at_level);
    zab_put_raw(payload, op.data, op.size);
    if (payload->failed) {
        return ZAB_ENOMEM;
    }
    atomic_store_explicit(&tree->proposing, payload->data, memory_order_relaxed);
    int error =
        zab_broadcast_propose(tree->broadcast, payload->data, payload->size, epoch, done, arg);
    atomic_store_explicit(&tree->proposing, NULL, memory_order_relaxed);
    return error;
}
