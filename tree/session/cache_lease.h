/* What passes between a consistent cache and the member that serves its session.
 * tree/replica/cache_lease.c has the protocol.
 *
 * The cache sets a continuous, recursive watch with the length of its lease in `ttl_ms`, and in
 * `owner` a number that names the lease. From then on it sends reports, and gets answers as events
 * of that watch. Neither waits for the session's requests, since those may be waiting for them. */
#ifndef TREE_SESSION_CACHE_LEASE_H
#define TREE_SESSION_CACHE_LEASE_H

#include "zab/base/codec.h"

#include <zab/view.h>

typedef struct zab_cache_report {
    uint64_t number;
    zab_zxid seen;     /* no valid view lacks a change that the watch has given up to here */
    uint64_t asked_us; /* by the cache's clock; it asks to be valid for a lease from then */
    bool ends;         /* no view will be valid under this number again */
} zab_cache_report;

/* An answer is a ZAB_EVENT_PROGRESS whose data is the `asked_us` of a report, and an error. */
enum { ZAB_CACHE_ANSWER_BYTES = sizeof(uint64_t) + sizeof(uint32_t) };

static inline bool zab_op_asks_cache_lease(const zab_op *op)
{
    return op->type == ZAB_ADD_WATCH && op->flags == (ZAB_CONTINUOUS | ZAB_RECURSIVE) &&
           op->owner != 0 && op->ttl_ms != 0;
}

#endif
