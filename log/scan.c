/* The one walk over the log, under loads, reads and truncations. They all see the same records, so
 * a read never gives one that the load held to be void or in doubt. */
#include "log/scan.h"

#include "log/request.h"

#include <inttypes.h>

/* Notes damage and returns ZAB_OK for it. Any other error stands. */
static int pass_damage(zab_scan *scan, int error, const zab_reason *reason, zab_reason *why)
{
    if (error != ZAB_ECORRUPT) {
        return ZAB_FAIL(why, error, "%s", reason->text);
    }
    zab_reason_keep_first(&scan->damage, reason);
    return ZAB_OK;
}

static int scan_records(zab_scan *scan, zab_cursor *cursor, zab_zxid after, zab_zxid last,
                        zab_reason *why)
{
    int error = after > cursor->last ? zab_cursor_seek(cursor, after, why) : ZAB_OK;
    while (error == ZAB_OK && cursor->last < last) {
        uint32_t from = cursor->next_block;
        zab_record record;
        zab_reason reason;
        error = zab_cursor_next(cursor, &record, &reason);
        if (error == ZAB_OK && record.zxid > after && record.zxid <= last) {
            scan->record_bytes =
                (cursor->next_block - from) * cursor->file.folder->disk.block_bytes;
            error = zab_sink_give(scan->sink, &record, why);
        } else if (error != ZAB_OK) {
            error = pass_damage(scan, error, &reason, why);
            if (error == ZAB_OK) {
                error = zab_cursor_skip(cursor, why);
            }
            if (zab_cursor_is_at_end(cursor)) {
                break;
            }
        }
    }
    return error;
}

static int scan_segment(zab_scan *scan, const zab_folder *folder, const zab_segment *segment,
                        zab_zxid after, zab_zxid last, zab_reason *why)
{
    zab_reason reason;
    if (segment->number == 0) {
        zab_explain(&reason, "no snapshot or segment in %s reaches them", folder->disk.path);
        return pass_damage(scan, ZAB_ECORRUPT, &reason, why);
    }
    zab_cursor cursor;
    int error = zab_cursor_open(&cursor, folder, segment, &reason);
    if (error == ZAB_OK && scan->scrub) {
        zab_file_uncache(&cursor.file);
    }
    error = error == ZAB_OK ? scan_records(scan, &cursor, after, last, why)
                            : pass_damage(scan, error, &reason, why);
    zab_cursor_close(&cursor);
    return error;
}

static int no_record(zab_zxid zxid, zab_reason *why)
{
    return ZAB_FAIL(why, ZAB_EINVAL, "the log holds no record 0x%" PRIx64, zxid);
}

int zab_scan_run(zab_scan *scan, zab_file_log *log, zab_zxid after, zab_reason *why)
{
    int error = ZAB_OK;
    while (error == ZAB_OK && after < log->last) {
        zab_segment segment;
        zab_zxid last;
        if (!zab_file_log_find(log, after, &segment, &last)) {
            return no_record(after, why);
        }
        error = scan_segment(scan, log->folder, &segment, after, last, why);
        after = last;
    }
    return zab_sink_result(error);
}

typedef struct reading {
    zab_sink sink;
    zab_zxid last; /* that was given, or else after which to read */
} reading;

static int take_until_hole(void *arg, const zab_record *record)
{
    reading *self = arg;
    if (record->previous > self->last) {
        return ZAB_EBUSY;
    }
    self->last = record->zxid;
    return self->sink.take(self->sink.arg, record);
}

int zab_scan_read(zab_file_log *log, zab_storage_request *request)
{
    reading self = {.sink = request->sink, .last = request->zxid};
    zab_scan scan = {.sink = {take_until_hole, &self}, .scrub = request->scrub};
    int error = zab_scan_run(&scan, log, request->zxid, &request->why);
    if (error == ZAB_OK && self.last == request->zxid && request->zxid < log->last) {
        return ZAB_FAIL(&request->why, ZAB_ECORRUPT, "the records after 0x%" PRIx64 " are lost: %s",
                        request->zxid, scan.damage.text);
    }
    return error;
}

static int take_previous(void *previous, const zab_record *record)
{
    *(zab_zxid *)previous = record->previous;
    return ZAB_EBUSY;
}

int zab_scan_check_zxid(zab_file_log *log, zab_zxid zxid, zab_reason *why)
{
    /* Any zxid in a hole may have been a record, and none between two that are intact. */
    zab_zxid hole_end = log->last;
    int error = zab_scan_run(&(zab_scan){.sink = {take_previous, &hole_end}}, log, zxid, why);
    return error == ZAB_OK && zxid > hole_end ? no_record(zxid, why) : error;
}
