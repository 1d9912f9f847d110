/* Appends to the log, truncates it and forgets its start; scan.c reads it, and recovery.c loads it.
 *
 * An append writes fresh blocks and then flushes, so a torn write cannot harm a record that was
 * acknowledged. A new segment is made durable before the manifest names it, so a crash leaves
 * either the old log or the new one. */
#include "log/file_log.h"

#include "log/request.h"

enum {
    EXTENT_BYTES_KEPT = 8 << 20,
    UNRECORDED_APPENDS_MAX = 48,
    /* A purge frees whole segments, so none takes more than one part in this many of the volume.
     * Nor does an allocation ahead take more of the free room. */
    VOLUME_PARTS = 16,
    SEGMENT_BLOCKS_MIN = 16, /* however small the volume is */
    FIRST_STEP_BYTES = 64 << 10
};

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
    zab_file_close(&log->end_file.file);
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
    uint64_t now_us = zab_now_us(&log->folder->env);
    pthread_mutex_lock(&log->segments_lock);
    uint64_t spare = log->spare < log->spare_end ? log->spare++ : 0;
    log->spare_since_us = now_us;
    pthread_mutex_unlock(&log->segments_lock);
    int error = spare != 0 ? zab_folder_rename(log->folder, zab_segment_name(spare), name, why)
                           : ZAB_ECORRUPT;
    if (error == ZAB_ECORRUPT) { /* there is none, or a purge has just removed it */
        return zab_file_create(file, log->folder, name, why);
    }
    return error != ZAB_OK ? error : zab_file_open(file, log->folder, name, why);
}

/* The size in blocks at which a segment ends, unless one append alone is larger. */
static uint32_t full_blocks(const zab_file_log *log)
{
    size_t block_bytes = log->extent.block_bytes;
    uint64_t share = zab_max(log->volume_bytes / VOLUME_PARTS / block_bytes, SEGMENT_BLOCKS_MIN);
    return (uint32_t)zab_min(log->segment_bytes / block_bytes, share);
}

/* Lengthens a segment's file to `needed` blocks, and by up to `ahead_bytes` more. Its next flush
 * makes the size durable, and those that follow need change less metadata. */
static int allocate(zab_file_log *log, zab_segment *segment, const zab_file *file, uint32_t needed,
                    uint64_t ahead_bytes, zab_reason *why)
{
    size_t block_bytes = log->extent.block_bytes;
    uint64_t free_bytes = 0;
    int error = zab_folder_free_bytes(log->folder, &free_bytes, why);
    if (error != ZAB_OK) {
        return error;
    }
    uint64_t ahead = zab_min(ahead_bytes, free_bytes / VOLUME_PARTS) / block_bytes;
    uint32_t count = (uint32_t)zab_max(needed, zab_min(needed + ahead, full_blocks(log)));
    if (count <= segment->block_count) {
        return ZAB_OK;
    }
    segment->block_count = count;
    return zab_file_allocate(file, (uint64_t)count * block_bytes, why);
}

/* Makes the file, its size and its name durable. Until the manifest names it, it is litter. */
static int create_segment(zab_file_log *log, zab_segment *segment, zab_file *file,
                          uint64_t ahead_bytes, zab_reason *why)
{
    uint32_t filled = 1 + zab_extent_block_count(&log->extent);
    *segment = (zab_segment){
        .number = log->manifest->last_segment + 1,
        .previous = log->extent.previous,
        .committed = log->committed,
        .durable_blocks = filled,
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
    segment->block_count = (uint32_t)(file->size / log->extent.block_bytes);
    error = allocate(log, segment, file, filled, ahead_bytes, why);
    if (error == ZAB_OK) {
        error = zab_segment_write_header(segment, &log->manifest->newest, file, why);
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

static void note_unused_bytes(zab_file_log *log)
{
    uint64_t blocks = log->active.block_count - log->active.end_block;
    atomic_store_explicit(&log->unused_bytes, blocks * log->extent.block_bytes,
                          memory_order_relaxed);
}

int zab_file_log_record_end(zab_file_log *log, bool clean, zab_reason *why)
{
    zab_log_end end = {
        .segment = log->active.number,
        .last = log->last,
        .committed = log->committed,
        .block_count = log->active.block_count,
        .end_block = log->active.end_block,
        .clean = clean,
    };
    log->unrecorded_appends = 0;
    int error = zab_end_file_write(&log->end_file, &end, log->folder, why);
    return error == ZAB_OK && clean ? zab_end_file_flush(&log->end_file, why) : error;
}

static int start_segment(zab_file_log *log, uint64_t ahead_bytes, zab_reason *why)
{
    if (log->extent.blocks.failed) {
        return zab_out_of_memory(why);
    }
    zab_segment segment;
    zab_file file = {0};
    int error = create_segment(log, &segment, &file, ahead_bytes, why);
    if (error == ZAB_OK) {
        log->manifest->last_segment = segment.number;
        log->manifest->newest = segment;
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
    note_unused_bytes(log);
    return error != ZAB_OK ? error : zab_file_log_record_end(log, false, why);
}

/* It is small until appends show that more is needed, so that a start takes next to no room. */
int zab_file_log_start_segment(zab_file_log *log, zab_reason *why)
{
    return start_segment(log, FIRST_STEP_BYTES, why);
}

int zab_file_log_reset(zab_file_log *log, zab_zxid previous, zab_reason *why)
{
    zab_file_close(&log->file);
    zab_buf_rewind(&log->segments, 0);
    log->committed = log->spare_end = 0;
    log->manifest->first_segment = log->manifest->last_segment + 1;
    log->manifest->end_lost = false;
    zab_extent_begin(&log->extent, previous);
    return zab_file_log_start_segment(log, why);
}

static int write_extent(zab_file_log *log, zab_reason *why)
{
    int error = zab_extent_write(&log->extent, &log->active, log->committed, &log->file, why);
    log->active.end_block += zab_extent_block_count(&log->extent);
    log->last = log->extent.last;
    note_unused_bytes(log);
    return error != ZAB_OK ? error : zab_file_flush(&log->file, why);
}

static int flush_extent(zab_file_log *log, zab_reason *why)
{
    uint32_t needed = log->active.end_block + zab_extent_block_count(&log->extent);
    if (needed > full_blocks(log)) {
        return start_segment(log, log->segment_bytes, why);
    }
    bool grows = needed > log->active.block_count;
    uint64_t doubling_bytes = (uint64_t)needed * log->extent.block_bytes;
    int error =
        grows ? allocate(log, &log->active, &log->file, needed, doubling_bytes, why) : ZAB_OK;
    if (error == ZAB_OK) {
        error = write_extent(log, why);
    }
    bool seals = log->extent.last == log->extent.previous;
    bool is_due = grows || seals || ++log->unrecorded_appends >= UNRECORDED_APPENDS_MAX;
    if (error == ZAB_OK && is_due) {
        error = zab_file_log_record_end(log, false, why);
    }
    /* A new size is recorded durably, so that a file that was cut short is always noticed. */
    return error == ZAB_OK && grows ? zab_end_file_flush(&log->end_file, why) : error;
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

int zab_file_log_truncate(zab_file_log *log, zab_zxid zxid, zab_reason *why)
{
    if (zxid == log->last && !log->manifest->end_lost) {
        return ZAB_OK;
    }
    log->manifest->end_lost = false;
    log->committed = zab_min(log->committed, zxid);
    zab_extent_begin(&log->extent, zxid);
    return zab_file_log_start_segment(log, why);
}

bool zab_file_log_find(zab_file_log *log, zab_zxid zxid, zab_segment *segment, zab_zxid *last)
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

zab_zxid zab_file_log_start(zab_file_log *log)
{
    pthread_mutex_lock(&log->segments_lock);
    zab_zxid start = segment_at(log, 0)->previous;
    pthread_mutex_unlock(&log->segments_lock);
    return start;
}

uint64_t zab_file_log_forget(zab_file_log *log, zab_zxid zxid)
{
    uint64_t now_us = zab_now_us(&log->folder->env);
    pthread_mutex_lock(&log->segments_lock);
    if (log->spare >= log->spare_end) {
        log->spare_since_us = now_us;
    }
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

bool zab_file_log_is_spare(zab_file_log *log, uint64_t number)
{
    pthread_mutex_lock(&log->segments_lock);
    bool is_spare = number >= log->spare && number < log->spare_end;
    pthread_mutex_unlock(&log->segments_lock);
    return is_spare;
}

/* A file that cannot be removed here is left to the next purge, which reports the error. */
bool zab_file_log_drop_spares(zab_file_log *log, uint64_t idle_us)
{
    uint64_t now_us = zab_now_us(&log->folder->env);
    pthread_mutex_lock(&log->segments_lock);
    uint64_t first = log->spare;
    if (idle_us == 0 || now_us >= log->spare_since_us + idle_us) {
        log->spare = zab_max(log->spare, log->spare_end);
    }
    uint64_t end = log->spare;
    pthread_mutex_unlock(&log->segments_lock);
    for (uint64_t number = first; number < end; number++) {
        (void)zab_folder_remove(log->folder, zab_segment_name(number), NULL);
    }
    return first < end;
}
