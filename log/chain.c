/* Goes down the segments from the newest. Each voids the records after its `previous` in all
 * earlier ones, so each counts only through the lowest `previous` of those after it.
 *
 * A segment whose description is lost leaves a gap, since it may have been a truncation. A record
 * from before a gap counts only if it is certain to be in the log still:
 * - if it was noted as committed before the gap, since that is never truncated;
 * - or if it, or one after it, is of the same epoch as the gap's end and not after that. Two logs'
 *   parts of one epoch are prefixes of each other, and logs that share a record share all before.
 */
#include "log/chain.h"

#define NO_LIMIT UINT64_MAX

typedef struct chain {
    zab_file_log *log;
    zab_zxid limit;    /* no record after it counts in the segments that are still to come */
    uint64_t gap;      /* the highest segment of the gap that lies just above them, or 0 */
    zab_segment below; /* the description of the next one, as its successor has it */
} chain;

int zab_chain_survey(zab_cursor *cursor, zab_reason *why)
{
    zab_segment *segment = &cursor->segment;
    for (uint32_t index = 1;; index++) {
        zab_block block = {0};
        int error = zab_cursor_find(cursor, &index, segment->end_block, &block, why);
        if (error != ZAB_OK || index >= segment->end_block) {
            return error;
        }
        segment->durable_blocks = (uint32_t)zab_max(segment->durable_blocks, block.durable_blocks);
        segment->committed = zab_max(segment->committed, block.committed);
    }
}

/* The successor's copy counts first, so that a file from another folder is not believed. */
static int describe(chain *self, uint64_t number, zab_segment *segment, zab_reason *why)
{
    const zab_folder *folder = self->log->folder;
    zab_segment copy = self->below;
    bool has_copy = zab_segment_is_described(&copy);
    zab_segment_header header;
    zab_reason reason;
    int error = zab_segment_read_header(&header, folder, number, &reason);
    if (error != ZAB_OK && error != ZAB_ECORRUPT) {
        return ZAB_FAIL(why, error, "%s", reason.text);
    }
    bool is_ours = header.id == folder->id && (!has_copy || header.own.salt == copy.salt);
    if (error == ZAB_OK && is_ours) {
        *segment = header.own;
        self->below = header.before;
        return ZAB_OK;
    }
    if (error != ZAB_OK && has_copy && header.own.end_block > 0) {
        zab_log(&folder->env, ZAB_LOG_WARNING, "%s; using its copy", reason.text);
    }
    *segment = copy;
    segment->number = number;
    segment->end_block = header.own.end_block;
    self->below = (zab_segment){0};
    return ZAB_OK;
}

static void add(chain *self, zab_segment segment)
{
    if (segment.previous < self->limit) {
        self->limit = segment.previous;
        zab_put_raw(&self->log->segments, &segment, sizeof segment);
    }
}

static bool leads_to(zab_zxid zxid, zab_zxid limit)
{
    return zxid <= limit && zxid >> 32 == limit >> 32;
}

/* Whether the cursor's segment holds a record that leads to `limit`, or starts after one. */
static int find_lead(zab_cursor *cursor, zab_zxid limit, bool *found, zab_reason *why)
{
    int error = ZAB_OK;
    while (error == ZAB_OK && !leads_to(cursor->last, limit) && !zab_cursor_is_at_end(cursor)) {
        zab_record record;
        error = zab_cursor_next(cursor, &record, why);
        if (error == ZAB_ECORRUPT && !leads_to(cursor->last, limit)) {
            error = zab_cursor_skip(cursor, why);
        }
    }
    *found = leads_to(cursor->last, limit);
    return error;
}

/* Ends the gap above `segment` with an entry that stands for all that is in doubt. */
static int close_gap(chain *self, const zab_segment *segment, zab_reason *why)
{
    zab_file_log *log = self->log;
    bool is_certain = leads_to(segment->previous, self->limit);
    zab_cursor cursor;
    int error = zab_cursor_open(&cursor, log->folder, segment, why);
    if (error == ZAB_OK) {
        error = zab_chain_survey(&cursor, why);
    }
    if (error == ZAB_OK) {
        error = find_lead(&cursor, self->limit, &is_certain, why);
    }
    zab_cursor_close(&cursor);
    zab_zxid committed = zab_min(cursor.segment.committed, self->limit);
    log->committed = zab_max(log->committed, committed);
    add(self, (zab_segment){.number = self->gap, .previous = is_certain ? self->limit : committed});
    self->gap = 0;
    return error == ZAB_ECORRUPT ? ZAB_OK : error;
}

/* Takes in one segment, and sets `*number` to that of the next to look at. */
static int take(chain *self, const zab_segment *segment, uint64_t *number, zab_reason *why)
{
    if (!zab_segment_is_described(segment)) {
        self->gap = zab_max(self->gap, *number);
        return zab_segment_find_below(self->log->folder, number, why);
    }
    --*number;
    if (segment->previous > self->limit) {
        return ZAB_OK;
    }
    int error = self->gap != 0 ? close_gap(self, segment, why) : ZAB_OK;
    add(self, *segment);
    return error;
}

static void reverse(zab_segment *segments, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        zab_segment swapped = segments[i];
        segments[i] = segments[count - 1 - i];
        segments[count - 1 - i] = swapped;
    }
}

int zab_chain_find(zab_file_log *log, zab_zxid snapshot, const zab_log_end *end, zab_reason *why)
{
    zab_manifest *manifest = log->manifest;
    chain self = {.log = log, .limit = NO_LIMIT, .below = manifest->newest};
    for (uint64_t number = manifest->last_segment; number >= manifest->first_segment;) {
        zab_segment segment = {0};
        int error = describe(&self, number, &segment, why);
        if (error != ZAB_OK) {
            return error;
        }
        bool is_described = zab_segment_is_described(&segment);
        if (number == manifest->last_segment) {
            manifest->newest = segment;
        }
        if (number == end->segment && !is_described) {
            add(&self, (zab_segment){.number = number, .previous = end->last});
        }
        /* Files that the snapshot covers may be missing with no damage: a purge removes them in any
         * order, and a power loss may bring some back. */
        bool lacks_records = segment.end_block == 0 && segment.previous < self.limit;
        if ((!is_described || lacks_records) && self.limit <= snapshot) {
            break;
        }
        error = take(&self, &segment, &number, why);
        if (error != ZAB_OK) {
            return error;
        }
    }
    add(&self, (zab_segment){.previous = snapshot});
    reverse((zab_segment *)log->segments.data, log->segments.size / sizeof(zab_segment));
    return log->segments.failed ? zab_out_of_memory(why) : ZAB_OK;
}
