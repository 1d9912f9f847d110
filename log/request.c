/* The queue and the checks of storage requests. Both storages use these, so they refuse the same
 * requests. */
#include "log/request.h"

#include <inttypes.h>

void zab_requests_push(zab_requests *queue, zab_storage_request *request)
{
    request->next = NULL;
    *(queue->last != NULL ? &queue->last->next : &queue->first) = request;
    queue->last = request;
}

void zab_requests_remove(zab_requests *queue, zab_storage_request *request)
{
    zab_storage_request *before = NULL;
    zab_storage_request **link = &queue->first;
    while (*link != request) {
        before = *link;
        link = &before->next;
    }
    *link = request->next;
    if (queue->last == request) {
        queue->last = before;
    }
}

zab_storage_request *zab_requests_shift(zab_requests *queue)
{
    zab_storage_request *request = queue->first;
    if (request != NULL) {
        zab_requests_remove(queue, request);
    }
    return request;
}

static int check_size(size_t size, size_t limit, const char *what, zab_reason *why)
{
    if (size > limit) {
        return ZAB_FAIL(why, ZAB_ETOOBIG, "a %s of %zu bytes is over the limit of %zu", what, size,
                        limit);
    }
    return ZAB_OK;
}

int zab_request_check(zab_storage_request *request, zab_storage_op last_op)
{
    if (request->op < ZAB_STORE_STATE || request->op > last_op) {
        return ZAB_FAIL(&request->why, ZAB_EUNSUPPORTED, "unknown storage operation %d",
                        (int)request->op);
    }
    if (request->op == ZAB_STORE_STATE) {
        return check_size(request->bytes.size, ZAB_STATE_MAX, "state", &request->why);
    }
    if (request->op == ZAB_STORE_SNAPSHOT_WRITE) {
        return check_size(request->bytes.size, ZAB_RECORD_MAX, "snapshot piece", &request->why);
    }
    return ZAB_OK;
}

int zab_request_check_append(zab_storage_request *request, zab_zxid last)
{
    int error = ZAB_OK;
    for (size_t i = 0; error == ZAB_OK && i < request->record_count; i++) {
        const zab_record *record = &request->records[i];
        if (record->previous != last || record->zxid <= last) {
            return ZAB_FAIL(&request->why, ZAB_EINVAL,
                            "record 0x%" PRIx64 " after 0x%" PRIx64
                            " does not continue a log that ends at 0x%" PRIx64,
                            record->zxid, record->previous, last);
        }
        error = check_size(record->bytes.size, ZAB_RECORD_MAX, "record", &request->why);
        last = record->zxid;
    }
    return error;
}

int zab_sink_give(zab_sink sink, const zab_record *record, zab_reason *why)
{
    int error = sink.take(sink.arg, record);
    if (zab_sink_result(error) != ZAB_OK) {
        zab_explain(why, "stored data was read but not accepted: %s", zab_error_text(error));
    }
    return error;
}
