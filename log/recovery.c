/* Finds the log in a folder, and tells a torn write from damage. */
#include "log/file_log.h"

#include <inttypes.h>

/* The limit of the newest segment, which no later one sets. */
#define NO_LIMIT UINT64_MAX

typedef struct recovery {
    zab_file_log *log;
    zab_zxid snapshot;
    uint64_t log_bytes;
    zab_reason cause; /* why the log goes no further back */
} recovery;

static int read_header(const zab_folder *folder, uint64_t number, zab_segment *segment,
                       zab_reason *why)
{
    uint32_t id = 0;
    int error = zab_segment_read_header(segment, folder, number, &id, why);
    if (error == ZAB_OK && id != folder->id) {
        zab_file file = {.folder = folder, .name = zab_segment_name(number)};
        return zab_file_damaged(&file, 0, "it is another member's", why);
    }
    return error;
}

/* Collects the segments with live records, newest first. It stops at a gap, since the missing
 * segment may have voided records in those before it. */
static int find_segments(recovery *self, zab_buf *found, zab_reason *why)
{
    const zab_manifest *manifest = self->log->manifest;
    zab_zxid limit = NO_LIMIT;
    for (uint64_t number = manifest->last_segment; number >= manifest->first_segment; number--) {
        zab_segment segment;
        int error = read_header(self->log->folder, number, &segment, &self->cause);
        if (error == ZAB_ECORRUPT && found->size > 0) {
            break;
        }
        if (error != ZAB_OK) {
            return ZAB_FAIL(why, error, "%s", self->cause.text);
        }
        if (found->size == 0 || segment.previous < limit) {
            limit = segment.previous;
            zab_put_raw(found, &segment, sizeof segment);
        }
        if (found->failed) {
            return zab_out_of_memory(why);
        }
    }
    return ZAB_OK;
}

/* Finds the first intact block at or after `*index`, or sets that to the segment's end. */
static int find_block(zab_cursor *cursor, uint32_t *index, zab_block *block, zab_reason *why)
{
    for (; *index < cursor->segment.end_block; ++*index) {
        int error = zab_cursor_block(cursor, *index, block, NULL);
        if (error == ZAB_OK) {
            return ZAB_OK;
        }
        if (error != ZAB_ECORRUPT) {
            return ZAB_FAIL(why, error, "cannot scan segment %" PRIx64 " in %s: %s",
                            cursor->segment.number, cursor->file.folder->disk.path,
                            zab_error_text(error));
        }
    }
    return ZAB_OK;
}

/* Takes the highest durable offset and commit point in any intact block, even past damage. */
static int survey(zab_cursor *cursor, zab_reason *why)
{
    zab_segment *segment = &cursor->segment;
    if (segment->end_block < segment->block_count) {
        return zab_file_damaged(&cursor->file, cursor->file.size, "the file ends too soon", why);
    }
    for (uint32_t index = segment->first_block;; index++) {
        zab_block block = {0};
        int error = find_block(cursor, &index, &block, why);
        if (error != ZAB_OK || index >= segment->end_block) {
            return error;
        }
        segment->durable_blocks = (uint32_t)zab_max(segment->durable_blocks, block.durable_blocks);
        segment->committed = zab_max(segment->committed, block.committed);
    }
}

/* Drops all of the log before the cursor's damage, if the snapshot covers all that is lost. */
static int skip_damage(recovery *self, zab_cursor *cursor, zab_reason *why)
{
    uint32_t index = cursor->next_block + 1;
    zab_block block = {0};
    int error = find_block(cursor, &index, &block, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (index >= cursor->segment.end_block || block.previous > self->snapshot) {
        return ZAB_ECORRUPT;
    }
    cursor->segment.first_block = index;
    cursor->segment.previous = block.previous;
    zab_cursor_move(cursor, index, block.previous);
    zab_extent_begin(&self->log->extent, block.previous);
    return ZAB_OK;
}

static void drop_earlier_log(recovery *self, const zab_reason *damage)
{
    zab_log(&self->log->folder->env, ZAB_LOG_WARNING, "%s; the snapshot covers what is lost",
            damage->text);
    zab_buf_rewind(&self->log->segments, 0);
}

/* Checks a segment's records through `limit`. Those in the blocks from `proven_blocks` on go into
 * the log's extent, and a bad block among these is the log's end. */
static int check_records(recovery *self, zab_cursor *cursor, zab_zxid limit, uint32_t proven_blocks,
                         zab_reason *why)
{
    zab_extent *tail = &self->log->extent;
    zab_extent_begin(tail, cursor->last);
    int error = ZAB_OK;
    for (zab_zxid checked = cursor->last; error == ZAB_OK && checked < limit;
         checked = cursor->last) {
        uint32_t from = cursor->next_block;
        zab_record record;
        error = zab_cursor_next(cursor, &record, why);
        if (error == ZAB_ECORRUPT) {
            if (cursor->next_block >= proven_blocks) {
                return ZAB_OK;
            }
            error = skip_damage(self, cursor, why);
            if (error == ZAB_OK) {
                drop_earlier_log(self, why);
            }
        } else if (error == ZAB_OK) {
            if (cursor->next_block > proven_blocks) {
                zab_extent_add(tail, &record);
            } else {
                zab_extent_begin(tail, record.zxid);
            }
            if (record.zxid > self->snapshot) {
                self->log_bytes += (cursor->next_block - from) * tail->block_bytes;
            }
        }
    }
    if (error == ZAB_OK && cursor->last != limit) {
        return zab_file_damaged(&cursor->file, (cursor->next_block - 1) * tail->block_bytes,
                                "the next segment does not follow it", why);
    }
    return error;
}

/* Adds what is sound of a segment to the log. A later segment proves all of it, through `limit`. */
static int check_segment(recovery *self, const zab_segment *segment, zab_zxid limit,
                         zab_reason *why)
{
    zab_file_log *log = self->log;
    bool newest = limit == NO_LIMIT;
    zab_cursor cursor;
    int error = zab_cursor_open(&cursor, log->folder, segment, why);
    if (error == ZAB_OK && newest) {
        error = survey(&cursor, why);
    }
    uint32_t proven_blocks = newest ? cursor.segment.durable_blocks : UINT32_MAX;
    if (error == ZAB_OK) {
        error = check_records(self, &cursor, limit, proven_blocks, why);
    }
    if (error == ZAB_OK) {
        log->active = cursor.segment;
        log->active.end_block = newest ? proven_blocks : cursor.next_block;
        zab_put_raw(&log->segments, &log->active, sizeof log->active);
        error = log->segments.failed ? zab_out_of_memory(why) : ZAB_OK;
    } else if (error == ZAB_ECORRUPT && limit <= self->snapshot) {
        drop_earlier_log(self, why);
        error = ZAB_OK;
    }
    zab_cursor_close(&cursor);
    return error;
}

static int check_log(recovery *self, const zab_segment *newest_first, size_t count, zab_reason *why)
{
    zab_zxid start = count > 0 ? newest_first[count - 1].previous : 0;
    if (start > self->snapshot) {
        return ZAB_FAIL(why, ZAB_ECORRUPT,
                        "no snapshot or segment holds the history from 0x%" PRIx64 " to 0x%" PRIx64
                        ": %s",
                        self->snapshot, start, self->cause.text);
    }
    for (size_t i = count; i-- > 0;) {
        int error = check_segment(self, &newest_first[i],
                                  i > 0 ? newest_first[i - 1].previous : NO_LIMIT, why);
        if (error != ZAB_OK) {
            return error;
        }
    }
    const zab_file_log *log = self->log;
    if (log->extent.last < self->snapshot) {
        zab_file file = {.folder = log->folder, .name = zab_segment_name(log->active.number)};
        return zab_file_damaged(&file, log->active.end_block * log->extent.block_bytes,
                                "the log ends before the snapshot", why);
    }
    return ZAB_OK;
}

int zab_file_log_recover(zab_file_log *log, zab_stored *stored, zab_reason *why)
{
    recovery self = {.log = log, .snapshot = stored->snapshot};
    zab_explain(&self.cause, "a snapshot is missing from %s", log->folder->disk.path);
    zab_buf found = {.env = &log->folder->env};
    int error = find_segments(&self, &found, why);
    size_t count = found.size / sizeof(zab_segment);
    if (error == ZAB_OK) {
        error = check_log(&self, (const zab_segment *)found.data, count, why);
    }
    zab_buf_free(&found);
    if (error == ZAB_OK && count > 0) {
        error = zab_file_open(&log->file, log->folder, zab_segment_name(log->active.number), why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    stored->committed = log->committed = log->active.committed;
    stored->log_bytes = self.log_bytes;
    /* The unproven tail may be only in the page cache, and after a failed flush no second one would
     * write it. It may as well be acknowledged, so it is copied rather than written over. */
    return zab_file_log_start_segment(log, why);
}
