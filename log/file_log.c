/* Appends to the log, reads it, truncates it and forgets its start; recovery.c loads it.
 *
 * An append writes fresh blocks and then flushes, so a torn write cannot harm a record that was
 * acknowledged. A new segment is made durable before the manifest names it, so a crash leaves
 * either the old log or the new one. */
#include "log/file_log.h"

#include "log/request.h"

#include <inttypes.h>

enum { EXTENT_BYTES_KEPT = 8 << 20 };

void zab_file_log_init(zab_file_log *log, const zab_folder *folder, zab_manifest *manifest,
                       size_t segment_bytes)
{
    *log = (zab_file_log){
        .folder = folder,
        .manifest = manifest,
        .segment_bytes = segment_bytes,
        .extent = {.blocks.env = &folder->env, .block_bytes = folder->disk.block_bytes},
        .segments.env = &folder->env,
        .segments_lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

void zab_file_log_free(zab_file_log *log)
{
    zab_file_close(&log->file);
    zab_buf_free(&log->extent.blocks);
    zab_buf_free(&log->segments);
    pthread_mutex_destroy(&log->segments_lock);
}

static zab_segment *segment_at(const zab_file_log *log, size_t index)
{
    return (zab_segment *)log->segments.data + index;
}

static size_t segment_count(const zab_file_log *log)
{
    return log->segments.size / sizeof(zab_segment);
}

/* How many segments start at or before `zxid`. The last of them holds the record after it. */
static size_t count_started(const zab_file_log *log, zab_zxid zxid)
{
    size_t count = segment_count(log);
    while (count > 0 && segment_at(log, count - 1)->previous > zxid) {
        count--;
    }
    return count;
}

static int add_segment(zab_file_log *log, const zab_segment *added, zab_reason *why)
{
    pthread_mutex_lock(&log->segments_lock);
    if (segment_count(log) > 0) {
        *segment_at(log, segment_count(log) - 1) = log->active;
    }
    size_t kept = added->previous > 0 ? count_started(log, added->previous - 1) : 0;
    zab_buf_rewind(&log->segments, kept * sizeof *added);
    zab_put_raw(&log->segments, added, sizeof *added);
    bool failed = log->segments.failed;
    pthread_mutex_unlock(&log->segments_lock);
    return failed ? zab_out_of_memory(why) : ZAB_OK;
}

/* The oldest spare goes first, so that after a restart the others are still a whole log. */
static int open_new_file(zab_file_log *log, zab_name name, zab_file *file, zab_reason *why)
{
    pthread_mutex_lock(&log->segments_lock);
    uint64_t spare = log->spare < log->spare_end ? log->spare++ : 0;
    pthread_mutex_unlock(&log->segments_lock);
    int error = spare != 0 ? zab_folder_rename(log->folder, zab_segment_name(spare), name, why)
                           : ZAB_ECORRUPT;
    if (error == ZAB_ECORRUPT) { /* there is none, or a purge has just removed it */
        return zab_file_create(file, log->folder, name, why);
    }
    return error != ZAB_OK ? error : zab_file_open(file, log->folder, name, why);
}

/* Makes the file, its size and its name durable. Until the manifest names it, it is litter. */
static int create_segment(zab_file_log *log, zab_segment *segment, zab_file *file, zab_reason *why)
{
    size_t block_bytes = log->extent.block_bytes;
    uint32_t filled = 1 + zab_extent_block_count(&log->extent);
    *segment = (zab_segment){
        .number = log->manifest->last_segment + 1,
        .previous = log->extent.previous,
        .committed = log->committed,
        .block_count = (uint32_t)zab_max(log->segment_bytes / block_bytes, filled + 1),
        .durable_blocks = filled,
        .first_block = 1,
        .end_block = 1,
    };
    zab_name name = zab_segment_name(segment->number);
    int error = zab_folder_draw_salt(log->folder, &segment->salt, why);
    if (error == ZAB_OK) {
        error = open_new_file(log, name, file, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    uint64_t size = (uint64_t)segment->block_count * block_bytes;
    error = file->size < size ? zab_file_allocate(file, size, why) : ZAB_OK;
    if (error == ZAB_OK) {
        error = zab_segment_write_header(segment, file, why);
    }
    if (error == ZAB_OK) {
        error = zab_extent_write(&log->extent, segment, log->committed, file, why);
    }
    if (error == ZAB_OK) {
        error = zab_file_flush(file, why);
    }
    if (error == ZAB_OK) {
        error = zab_folder_flush(log->folder, why);
    }
    if (error != ZAB_OK) {
        zab_folder_remove(log->folder, name, NULL); /* it may have taken the disk's last room */
    }
    segment->end_block = filled;
    return error;
}

int zab_file_log_start_segment(zab_file_log *log, zab_reason *why)
{
    if (log->extent.blocks.failed) {
        return zab_out_of_memory(why);
    }
    zab_segment segment;
    zab_file file = {0};
    int error = create_segment(log, &segment, &file, why);
    if (error == ZAB_OK) {
        log->manifest->last_segment = segment.number;
        error = zab_manifest_write(log->manifest, log->folder, why);
    }
    /* Only now that the old segment is not the newest may it give back its spare room. */
    if (error == ZAB_OK && log->file.folder != NULL) {
        error = zab_file_truncate(&log->file,
                                  (uint64_t)log->active.end_block * log->extent.block_bytes, why);
    }
    if (error == ZAB_OK) {
        error = add_segment(log, &segment, why);
    }
    zab_file_close(&log->file);
    log->file = file;
    log->active = segment;
    log->last = log->extent.last;
    return error;
}

int zab_file_log_reset(zab_file_log *log, zab_zxid previous, zab_reason *why)
{
    zab_file_close(&log->file);
    zab_buf_rewind(&log->segments, 0);
    log->committed = log->spare_end = 0;
    log->manifest->first_segment = log->manifest->last_segment + 1;
    zab_extent_begin(&log->extent, previous);
    return zab_file_log_start_segment(log, why);
}

static int flush_extent(zab_file_log *log, zab_reason *why)
{
    uint32_t count = zab_extent_block_count(&log->extent);
    if (count > log->active.block_count - log->active.end_block) {
        return zab_file_log_start_segment(log, why);
    }
    int error = zab_extent_write(&log->extent, &log->active, log->committed, &log->file, why);
    log->active.end_block += count;
    log->last = log->extent.last;
    return error != ZAB_OK ? error : zab_file_flush(&log->file, why);
}

int zab_file_log_append(zab_file_log *log, zab_storage_request *request)
{
    int error = zab_request_check_append(request, log->last);
    if (error != ZAB_OK) {
        return error;
    }
    zab_extent *extent = &log->extent;
    zab_extent_begin(extent, log->last);
    zab_extent_add_block(extent, 0);
    for (size_t i = 0; i < request->record_count; i++) {
        zab_extent_add(extent, &request->records[i]);
    }
    log->committed = zab_max(log->committed, request->zxid);
    request->stored_bytes = extent->blocks.size;
    error =
        extent->blocks.failed ? zab_out_of_memory(&request->why) : flush_extent(log, &request->why);
    if (extent->blocks.capacity > EXTENT_BYTES_KEPT) {
        zab_buf_free(&extent->blocks);
    }
    return error;
}

/* Finds the segment that holds the record after `zxid`, and its last live record. */
static bool find_segment(zab_file_log *log, zab_zxid zxid, zab_segment *segment, zab_zxid *last)
{
    pthread_mutex_lock(&log->segments_lock);
    size_t count = count_started(log, zxid);
    if (count > 0) {
        bool active = count == segment_count(log);
        *segment = active ? log->active : *segment_at(log, count - 1);
        *last = active ? log->last : segment_at(log, count)->previous;
    }
    pthread_mutex_unlock(&log->segments_lock);
    return count > 0;
}

static int no_record(zab_zxid zxid, zab_reason *why)
{
    return ZAB_FAIL(why, ZAB_EINVAL, "the log holds no record 0x%" PRIx64, zxid);
}

int zab_file_log_read(zab_file_log *log, zab_zxid after, zab_sink sink, zab_reason *why)
{
    int error = ZAB_OK;
    while (error == ZAB_OK && after < log->last) {
        zab_segment segment;
        zab_zxid last;
        if (!find_segment(log, after, &segment, &last)) {
            return no_record(after, why);
        }
        zab_cursor cursor;
        error = zab_cursor_open(&cursor, log->folder, &segment, why);
        if (error == ZAB_OK && after > segment.previous) {
            error = zab_cursor_seek(&cursor, after, why);
        }
        while (error == ZAB_OK && cursor.last < last) {
            zab_record record;
            error = zab_cursor_next(&cursor, &record, why);
            if (error == ZAB_OK && record.zxid > after) {
                error = zab_sink_give(sink, &record, why);
            }
        }
        zab_cursor_close(&cursor);
        after = last;
    }
    return zab_sink_result(error);
}

static int take_previous(void *previous, const zab_record *record)
{
    *(zab_zxid *)previous = record->previous;
    return ZAB_EBUSY;
}

int zab_file_log_truncate(zab_file_log *log, zab_zxid zxid, zab_reason *why)
{
    if (zxid == log->last) {
        return ZAB_OK;
    }
    /* A segment that followed no record would make the log look damaged. */
    zab_zxid kept = log->last;
    int error = zab_file_log_read(log, zxid, (zab_sink){take_previous, &kept}, why);
    if (error != ZAB_OK || kept != zxid) {
        return error != ZAB_OK ? error : no_record(zxid, why);
    }
    zab_extent_begin(&log->extent, zxid);
    return zab_file_log_start_segment(log, why);
}

zab_zxid zab_file_log_start(zab_file_log *log)
{
    pthread_mutex_lock(&log->segments_lock);
    zab_zxid start = segment_at(log, 0)->previous;
    pthread_mutex_unlock(&log->segments_lock);
    return start;
}

uint64_t zab_file_log_forget(zab_file_log *log, zab_zxid zxid)
{
    pthread_mutex_lock(&log->segments_lock);
    size_t count = count_started(log, zxid);
    if (count > 0) {
        uint64_t oldest = log->spare < log->spare_end ? log->spare : segment_at(log, 0)->number;
        log->spare_end = segment_at(log, count - 1)->number;
        log->spare = log->spare_end - zab_min(log->spare_end - oldest, ZAB_SPARE_SEGMENTS_MAX);
        zab_buf_consume(&log->segments, (count - 1) * sizeof(zab_segment));
    }
    uint64_t first_kept = count > 0 ? log->spare : 0;
    pthread_mutex_unlock(&log->segments_lock);
    return first_kept;
}
