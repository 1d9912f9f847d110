/* The storage that keeps everything in memory. A request is complete when `submit` returns. */
#include "log/request.h"
#include "zab/base/codec.h"
#include "zab/base/list.h"
#include "zab/base/vtables.h"

#include <inttypes.h>

#undef zab_memory_storage_open

typedef struct kept_record {
    zab_zxid zxid;
    uint8_t *data;
    size_t size;
} kept_record;

typedef struct snapshot {
    zab_link link;
    zab_zxid zxid;
    zab_buf pieces; /* each with its length before it */
} snapshot;

typedef struct memory {
    zab_env env;
    zab_zxid start;     /* the first record's `previous` */
    zab_buf records;    /* an array of kept_record */
    zab_list snapshots; /* oldest first */
    snapshot *unfinished;
    zab_requests completed;
    int error;
    zab_reason why;
} memory;

static kept_record *record_at(const memory *self, size_t index)
{
    return (kept_record *)self->records.data + index;
}

static size_t record_count(const memory *self)
{
    return self->records.size / sizeof(kept_record);
}

static zab_zxid zxid_before(const memory *self, size_t index)
{
    return index > 0 ? record_at(self, index - 1)->zxid : self->start;
}

static size_t count_through(const memory *self, zab_zxid zxid)
{
    size_t low = 0;
    size_t high = record_count(self);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (record_at(self, middle)->zxid <= zxid) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void free_records(memory *self, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        zab_free(&self->env, record_at(self, i)->data);
    }
}

static void free_snapshot(memory *self, snapshot *old)
{
    if (old != NULL) {
        zab_buf_free(&old->pieces);
        zab_free(&self->env, old);
    }
}

static void clear(memory *self)
{
    free_records(self, 0, record_count(self));
    zab_buf_free(&self->records);
    while (self->snapshots.first != NULL) {
        free_snapshot(self, ZAB_ITEM(zab_list_shift(&self->snapshots), snapshot, link));
    }
    self->start = 0;
}

static int out_of_memory(zab_storage_request *request)
{
    return ZAB_FAIL(&request->why, ZAB_ENOMEM, "the memory storage is out of memory");
}

static int not_held(zab_storage_request *request, const char *what)
{
    return ZAB_FAIL(&request->why, ZAB_EINVAL, "the storage holds no %s at 0x%" PRIx64, what,
                    request->zxid);
}

static int append(memory *self, zab_storage_request *request)
{
    int error = zab_request_check_append(request, zxid_before(self, record_count(self)));
    if (error != ZAB_OK) {
        return error;
    }
    if (!zab_buf_reserve(&self->records, request->record_count * sizeof(kept_record))) {
        return out_of_memory(request);
    }
    request->stored_bytes = 0;
    for (size_t i = 0; i < request->record_count; i++) {
        zab_bytes bytes = request->records[i].bytes;
        kept_record added = {.zxid = request->records[i].zxid, .size = bytes.size};
        if (bytes.size > 0) {
            added.data = zab_alloc(&self->env, bytes.size);
            if (added.data == NULL) {
                return out_of_memory(request);
            }
            memcpy(added.data, bytes.data, bytes.size);
        }
        zab_put_raw(&self->records, &added, sizeof added);
        request->stored_bytes += sizeof added + bytes.size;
    }
    return ZAB_OK;
}

static int truncate_log(memory *self, zab_storage_request *request)
{
    size_t kept = count_through(self, request->zxid);
    if (zxid_before(self, kept) != request->zxid) {
        return not_held(request, "record");
    }
    free_records(self, kept, record_count(self));
    zab_buf_rewind(&self->records, kept * sizeof(kept_record));
    return ZAB_OK;
}

static int read_log(memory *self, zab_storage_request *request)
{
    int error = request->zxid < self->start ? not_held(request, "record") : ZAB_OK;
    for (size_t i = count_through(self, request->zxid); error == ZAB_OK && i < record_count(self);
         i++) {
        const kept_record *found = record_at(self, i);
        zab_record record = {found->zxid, zxid_before(self, i), {found->data, found->size}};
        error = zab_sink_give(request->sink, &record, &request->why);
    }
    return zab_sink_result(error);
}

static int write_snapshot(memory *self, zab_storage_request *request)
{
    if (request->first) {
        free_snapshot(self, self->unfinished);
        self->unfinished = zab_alloc(&self->env, sizeof(snapshot));
        if (self->unfinished == NULL) {
            return out_of_memory(request);
        }
        *self->unfinished = (snapshot){.zxid = request->zxid, .pieces.env = &self->env};
    }
    if (self->unfinished == NULL || self->unfinished->zxid != request->zxid) {
        return not_held(request, "unfinished snapshot");
    }
    zab_put_bytes(&self->unfinished->pieces, request->bytes.data, request->bytes.size);
    return self->unfinished->pieces.failed ? out_of_memory(request) : ZAB_OK;
}

static int finish_snapshot(memory *self, zab_storage_request *request)
{
    snapshot *finished = self->unfinished;
    if (finished == NULL) {
        return not_held(request, "unfinished snapshot");
    }
    if (request->op == ZAB_STORE_SNAPSHOT_INSTALL) {
        clear(self);
        self->start = finished->zxid;
    }
    zab_list_append(&self->snapshots, &finished->link);
    self->unfinished = NULL;
    return ZAB_OK;
}

static int read_snapshot(memory *self, zab_storage_request *request)
{
    snapshot *found = ZAB_ITEM(self->snapshots.last, snapshot, link);
    while (found != NULL && found->zxid != request->zxid) {
        found = ZAB_ITEM(found->link.previous, snapshot, link);
    }
    if (found == NULL) {
        return not_held(request, "snapshot");
    }
    zab_reader reader = zab_reader_of(zab_buf_bytes(&found->pieces));
    zab_get_raw(&reader, (size_t)request->cursor);
    zab_record piece = {.bytes = zab_get_bytes(&reader)};
    if (reader.failed) {
        return not_held(request, "such snapshot piece");
    }
    request->cursor = found->pieces.size - reader.left;
    request->last = reader.left == 0;
    return zab_sink_result(zab_sink_give(request->sink, &piece, &request->why));
}

static void purge(memory *self, zab_zxid zxid)
{
    size_t dropped = count_through(self, zxid);
    self->start = zxid_before(self, dropped);
    free_records(self, 0, dropped);
    zab_buf_consume(&self->records, dropped * sizeof(kept_record));
    while (self->snapshots.first != NULL &&
           ZAB_ITEM(self->snapshots.first, snapshot, link)->zxid < zxid) {
        free_snapshot(self, ZAB_ITEM(zab_list_shift(&self->snapshots), snapshot, link));
    }
}

static int execute(memory *self, zab_storage_request *request)
{
    switch (request->op) {
    case ZAB_STORE_APPEND:
        return append(self, request);
    case ZAB_STORE_TRUNCATE:
        return truncate_log(self, request);
    case ZAB_STORE_READ:
        return read_log(self, request);
    case ZAB_STORE_SNAPSHOT_WRITE:
        return write_snapshot(self, request);
    case ZAB_STORE_SNAPSHOT_SAVE:
    case ZAB_STORE_SNAPSHOT_INSTALL:
        return finish_snapshot(self, request);
    case ZAB_STORE_SNAPSHOT_READ:
        return read_snapshot(self, request);
    case ZAB_STORE_PURGE:
        purge(self, request->zxid);
        break;
    case ZAB_STORE_CLEAR:
        clear(self);
        break;
    case ZAB_STORE_STATE: /* only `load` would read it, and that came first */
        break;
    }
    return ZAB_OK;
}

static int memory_load(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    (void)self, (void)head, (void)log, (void)stored, (void)why;
    return ZAB_OK;
}

static void memory_submit(void *arg, zab_storage_request *request)
{
    memory *self = arg;
    if (self->error != ZAB_OK) {
        request->why = self->why;
    } else {
        int error = zab_request_check(request, ZAB_STORE_CLEAR);
        self->error = error != ZAB_OK ? error : execute(self, request);
        if (self->error != ZAB_OK) {
            self->why = request->why;
        }
    }
    request->error = self->error;
    zab_requests_push(&self->completed, request);
}

static zab_storage_request *memory_next(void *arg)
{
    memory *self = arg;
    return zab_requests_shift(&self->completed);
}

static void memory_close(void *arg)
{
    memory *self = arg;
    zab_env env = self->env;
    clear(self);
    free_snapshot(self, self->unfinished);
    zab_free(&env, self);
}

int zab_memory_storage_open(const zab_env *env, zab_storage *storage)
{
    zab_env full;
    if (zab_env_init(&full, env, NULL) != ZAB_OK) {
        return ZAB_EINVAL; /* an env that cannot be read has no log */
    }
    if (storage == NULL) {
        return zab_refuse(&full, "`storage` is NULL");
    }
    memory *self = zab_alloc(&full, sizeof *self);
    if (self == NULL) {
        return ZAB_ENOMEM;
    }
    *self = (memory){.env = full, .records.env = &self->env};
    *storage =
        (zab_storage){sizeof *storage, self, memory_load, memory_submit, memory_next, memory_close};
    return ZAB_OK;
}

int zab_memory_storage_open_sized(size_t size, const zab_env *env, zab_storage *storage)
{
    zab_storage own = {0};
    int error = zab_memory_storage_open(env, storage != NULL ? &own : NULL);
    if (error == ZAB_OK) {
        zab_storage_copy_out(storage, size, own);
    }
    return error;
}
