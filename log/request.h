/* What both storages do with requests: queue them, check them and feed their sinks. */
#ifndef LOG_REQUEST_H
#define LOG_REQUEST_H

#include "zab/base/env.h"

#include <zab/storage.h>

/* First in, first out. Zeros are an empty queue. */
typedef struct zab_requests {
    zab_storage_request *first;
    zab_storage_request *last;
} zab_requests;

void zab_requests_push(zab_requests *queue, zab_storage_request *request);
/* `request` is in the queue. */
void zab_requests_remove(zab_requests *queue, zab_storage_request *request);
/* NULL if the queue is empty. */
zab_storage_request *zab_requests_shift(zab_requests *queue);

/* Nothing passes a barrier, and it passes nothing. */
static inline bool zab_op_is_barrier(zab_storage_op op)
{
    return op == ZAB_STORE_SNAPSHOT_INSTALL || op == ZAB_STORE_CLEAR;
}

/* A snapshot must not be saved ahead of its records, nor may a purge overtake a read. */
static inline bool zab_op_passes_nothing(zab_storage_op op)
{
    return zab_op_is_barrier(op) || op == ZAB_STORE_SNAPSHOT_SAVE || op == ZAB_STORE_PURGE;
}

/* Refuses an operation beyond the last that the storage knows, and bytes over their limit. */
int zab_request_check(zab_storage_request *request, zab_storage_op last_op);
/* Refuses an append that does not continue a log that ends at `last`. */
int zab_request_check_append(zab_storage_request *request, zab_zxid last);

/* Returns what the sink does, and explains an error other than ZAB_EBUSY. */
int zab_sink_give(zab_sink sink, const zab_record *record, zab_reason *why);

/* To a sink, ZAB_EBUSY means "enough", which is success. */
static inline int zab_sink_result(int error)
{
    return error == ZAB_EBUSY ? ZAB_OK : error;
}

#endif
