/* Reads the history in order, from the tail where it can and from storage where it must. */
#include "zab/driver.h"

#include <inttypes.h>

enum { READ_BYTES = 1 << 20 };

/* Runs on the storage's thread; nothing else touches `fetched` while the job is out. */
static int take(void *arg, const zab_record *record)
{
    zab_buf *fetched = arg;
    zab_put_u64(fetched, record->zxid);
    zab_put_u64(fetched, record->previous);
    zab_put_bytes(fetched, record->bytes.data, record->bytes.size);
    if (fetched->failed) {
        return ZAB_ENOMEM;
    }
    return fetched->size < READ_BYTES ? ZAB_OK : ZAB_EBUSY;
}

static void drop_fetched(zab_cursor *cursor)
{
    zab_buf_free(&cursor->fetched);
    cursor->taken = 0;
}

static void on_fetched(zab_broadcast *broadcast, zab_job *job)
{
    zab_cursor *cursor = (zab_cursor *)job;
    if (cursor->stale) {
        cursor->stale = false;
        drop_fetched(cursor);
    } else if (cursor->fetched.size == 0) {
        zab_driver_halt(broadcast, ZAB_ECORRUPT, "storage returned nothing for zxid 0x%" PRIx64,
                        cursor->position);
    }
}

static void fetch(zab_broadcast *broadcast, zab_cursor *cursor)
{
    uint64_t next_piece = cursor->pieces > 0 ? cursor->job.request.cursor : 0;
    cursor->fetched.env = &broadcast->env;
    cursor->fetched.size = cursor->taken = 0;
    cursor->job.done = on_fetched;
    cursor->job.request = (zab_storage_request){
        .op = cursor->in_snapshot ? ZAB_STORE_SNAPSHOT_READ : ZAB_STORE_READ,
        .zxid = cursor->position,
        .cursor = next_piece,
        .sink = {take, &cursor->fetched},
    };
    zab_driver_submit(broadcast, &cursor->job);
}

/* Returns the offset of what follows the record. */
static size_t peek(const zab_cursor *cursor, zab_record *record)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&cursor->fetched));
    zab_get_raw(&reader, cursor->taken);
    record->zxid = zab_get_u64(&reader);
    record->previous = zab_get_u64(&reader);
    record->bytes = zab_get_bytes(&reader);
    return cursor->fetched.size - reader.left;
}

void zab_cursor_seek(zab_cursor *cursor, zab_zxid position, bool in_snapshot)
{
    cursor->position = position;
    cursor->in_snapshot = in_snapshot;
    cursor->pieces = 0;
    cursor->stale = cursor->job.busy;
    if (!cursor->job.busy) {
        drop_fetched(cursor);
    }
}

bool zab_cursor_piece(zab_broadcast *broadcast, zab_cursor *cursor, zab_piece *piece)
{
    if (cursor->job.busy) {
        return false;
    }
    if (cursor->taken == cursor->fetched.size) {
        fetch(broadcast, cursor);
        return false;
    }
    zab_record record;
    cursor->taken = peek(cursor, &record);
    *piece = (zab_piece){record.bytes.data, record.bytes.size, cursor->pieces++ == 0,
                         cursor->job.request.last};
    cursor->in_snapshot = !piece->last;
    return true;
}

bool zab_cursor_record(zab_broadcast *broadcast, zab_cursor *cursor, zab_zxid limit,
                       zab_record *record)
{
    if (cursor->job.busy) {
        return false;
    }
    size_t taken = 0;
    if (cursor->taken < cursor->fetched.size) {
        taken = peek(cursor, record);
    } else {
        drop_fetched(cursor);
        if (cursor->position >= limit) {
            return false;
        }
        const zab_record *recent = zab_tail_after(&broadcast->tail, cursor->position);
        if (recent == NULL) {
            fetch(broadcast, cursor);
            return false;
        }
        *record = *recent;
    }
    if (record->previous != cursor->position) {
        zab_driver_halt(broadcast, ZAB_ECORRUPT, "the log has a gap after zxid 0x%" PRIx64,
                        cursor->position);
        return false;
    }
    if (record->zxid > limit) {
        return false;
    }
    cursor->taken = taken;
    cursor->position = record->zxid;
    return true;
}
