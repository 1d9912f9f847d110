/* Finds where the log ends, which takes telling a torn write from damage, and then its holes.
 *
 * Blocks of the newest segment are proven if its description, a later block or the end file notes
 * them as durable. A bad block among them is damage, and the first bad one after them is the end.
 * What is learned here of the end goes into a new segment and the manifest in one step, so later
 * loads know it too. */
#include "log/recovery.h"

#include "log/chain.h"
#include "log/scan.h"

#include <inttypes.h>

/* Leaves the cursor's `last` at the last record that began in the blocks before `proven_blocks`.
 * `*is_known` says whether the last of those blocks is intact. If not, the damage may reach
 * further, and a bad block after it need not be a torn write. */
static int pass_proven(zab_cursor *cursor, uint32_t proven_blocks, bool *is_known, zab_reason *why)
{
    if (proven_blocks == 1) {
        zab_segment_header header;
        int error =
            zab_segment_read_header(&header, cursor->file.folder, cursor->segment.number, why);
        *is_known = error == ZAB_OK;
        return error == ZAB_ECORRUPT ? ZAB_OK : error;
    }
    uint32_t end_block = cursor->segment.end_block;
    cursor->segment.end_block = (uint32_t)zab_min(end_block, proven_blocks);
    int error = zab_cursor_seek(cursor, UINT64_MAX, why);
    while (error == ZAB_OK) {
        zab_record record;
        error = zab_cursor_next(cursor, &record, why);
    }
    *is_known = cursor->next_block >= proven_blocks;
    cursor->segment.end_block = end_block;
    return error == ZAB_ECORRUPT ? ZAB_OK : error;
}

/* Copies the whole records that follow the proven blocks into the log's extent. They may be only in
 * the page cache, and after a failed flush no second one would write them. They may as well be
 * acknowledged, so they are not written over. Sets `*loss` if damage hides the end. */
static int copy_tail(zab_file_log *log, zab_cursor *cursor, uint32_t proven_blocks,
                     zab_reason *loss, zab_reason *why)
{
    bool is_known = false;
    zab_reason reason = {""};
    int error = pass_proven(cursor, proven_blocks, &is_known, &reason);
    zab_block block = {.previous = cursor->last};
    if (error == ZAB_OK) {
        error = zab_cursor_block(cursor, proven_blocks, &block, is_known ? &reason : NULL);
    }
    is_known = is_known || error == ZAB_OK;
    zab_zxid previous = error == ZAB_OK ? zab_max(block.previous, cursor->last) : cursor->last;
    zab_cursor_move(cursor, proven_blocks, previous);
    zab_extent_begin(&log->extent, previous);
    while (error == ZAB_OK) {
        zab_record record;
        error = zab_cursor_next(cursor, &record, &reason);
        if (error == ZAB_OK) {
            zab_extent_add(&log->extent, &record);
        }
    }
    if (error != ZAB_ECORRUPT) {
        return ZAB_FAIL(why, error, "%s", reason.text);
    }
    if (!is_known || cursor->unreadable) {
        *loss = reason;
    }
    return ZAB_OK;
}

/* Leaves in the log's extent what the next segment must start with, and in `*proven_blocks` how
 * much of the newest one that leaves in use. Sets `*loss` if that may not be all of the log. */
static int read_newest(zab_recovery *self, uint32_t *proven_blocks, zab_reason *loss,
                       zab_reason *why)
{
    zab_file_log *log = self->log;
    const zab_segment *newest = &log->manifest->newest;
    zab_extent_begin(&log->extent, log->active.previous);
    zab_cursor cursor;
    int error = zab_cursor_open(&cursor, log->folder, newest, why);
    if (error == ZAB_ECORRUPT) {
        *loss = *why;
    } else if (error == ZAB_OK) {
        error = zab_chain_survey(&cursor, why);
    }
    *proven_blocks = (uint32_t)zab_max(cursor.segment.durable_blocks, self->end.end_block);
    if (error == ZAB_OK) {
        error = copy_tail(log, &cursor, *proven_blocks, loss, why);
    }
    if (error == ZAB_OK &&
        newest->end_block < zab_max(newest->block_count, self->end.block_count)) {
        zab_file_explain_damage(&cursor.file, cursor.file.size, "the file ends too soon", loss);
    }
    log->committed = zab_max(log->committed, cursor.segment.committed);
    zab_cursor_close(&cursor);
    return error == ZAB_ECORRUPT ? ZAB_OK : error;
}

/* Ends the newest segment and starts the next. Sets `*loss` if the end is lost. */
static int continue_log(zab_recovery *self, zab_reason *loss, zab_reason *why)
{
    zab_file_log *log = self->log;
    const zab_stored *stored = self->stored;
    log->active = ((const zab_segment *)(log->segments.data + log->segments.size))[-1];
    zab_extent_begin(&log->extent, 0);
    uint32_t proven_blocks = 0;
    bool is_new = log->manifest->last_segment == 0;
    int error = is_new ? ZAB_OK : read_newest(self, &proven_blocks, loss, why);
    if (error != ZAB_OK) {
        return error;
    }
    bool is_whole = !is_new && loss->text[0] == '\0';
    if (self->end.clean) {
        *loss = (zab_reason){""};
    }
    /* A snapshot is saved only after its records, so even a damaged one proves them. */
    zab_zxid proven = zab_max(self->end.last, zab_max(stored->snapshot, stored->worn));
    if (log->extent.last < proven) {
        is_whole = false;
        zab_extent_begin(&log->extent, proven);
        if (loss->text[0] == '\0' && !(self->end.clean && proven == self->end.last)) {
            zab_explain(loss, "the log in %s ends before 0x%" PRIx64 ", which it once held",
                        log->folder->disk.path, proven);
        }
    }
    /* A segment whose end is damaged keeps all its bytes, for a person to look at. */
    if (is_whole) {
        log->active.end_block = proven_blocks;
        error = zab_file_open(&log->file, log->folder, zab_segment_name(log->active.number), why);
    }
    log->committed = zab_min(zab_max(log->committed, self->end.committed), log->extent.last);
    log->manifest->end_lost = log->manifest->end_lost || loss->text[0] != '\0';
    return error != ZAB_OK ? error : zab_file_log_start_segment(log, why);
}

void zab_recovery_note_damage(zab_recovery *recovery, const zab_reason *damage)
{
    if (recovery->damage.text[0] == '\0') {
        recovery->damage = *damage;
    } else {
        zab_log(&recovery->log->folder->env, ZAB_LOG_WARNING, "%s", damage->text);
    }
}

/* A walk over the intact records. */
typedef struct walk {
    zab_recovery *recovery;
    zab_scan scan;
    zab_sink sink;
    zab_zxid start; /* of the run of records that reaches the snapshot */
    zab_zxid last;
} walk;

static void warn_of_damage(walk *self, const char *outcome)
{
    if (self->scan.damage.text[0] != '\0') {
        zab_log(&self->recovery->log->folder->env, ZAB_LOG_WARNING, "%s; %s",
                self->scan.damage.text, outcome);
        self->scan.damage.text[0] = '\0';
    }
}

/* Accounts for all between the last record and `previous`, while looking for the start. */
static void pass_covered(walk *self, zab_zxid previous)
{
    zab_zxid snapshot = self->recovery->stored->snapshot;
    if (previous > self->last) {
        self->start = zab_min(previous, snapshot);
    }
    if (previous > self->last && previous <= snapshot) {
        warn_of_damage(self, "the snapshot covers what is lost");
    }
    self->scan.damage.text[0] = '\0';
}

static int find_start(void *arg, const zab_record *record)
{
    walk *self = arg;
    pass_covered(self, record->previous);
    self->last = record->zxid;
    return self->last < self->recovery->stored->snapshot ? ZAB_OK : ZAB_EBUSY;
}

/* The same, while giving the records. */
static void pass_hole(walk *self, zab_zxid previous)
{
    zab_stored *stored = self->recovery->stored;
    if (previous <= self->last) {
        warn_of_damage(self, "no record is lost");
        return;
    }
    zab_reason hole;
    zab_explain(&hole, "the records after 0x%" PRIx64 " through 0x%" PRIx64 " are lost: %s",
                self->last, previous, self->scan.damage.text);
    zab_recovery_note_damage(self->recovery, &hole);
    self->scan.damage.text[0] = '\0';
    stored->worn = zab_max(stored->worn, previous);
}

static int give(void *arg, const zab_record *record)
{
    walk *self = arg;
    pass_hole(self, record->previous);
    self->last = record->zxid;
    if (record->zxid > self->recovery->stored->snapshot) {
        self->recovery->stored->log_bytes += self->scan.record_bytes;
    }
    return self->sink.take(self->sink.arg, record);
}

/* Records that a hole parts from the snapshot are of no use, so a first walk finds where to start.
 */
static int give_records(zab_recovery *recovery, zab_sink sink, zab_reason *why)
{
    zab_file_log *log = recovery->log;
    zab_zxid snapshot = recovery->stored->snapshot;
    walk self = {.recovery = recovery, .sink = sink, .start = zab_file_log_start(log)};
    self.last = self.start;
    self.scan = (zab_scan){.sink = {find_start, &self}};
    int error = self.start < snapshot ? zab_scan_run(&self.scan, log, self.start, why) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    if (self.last < snapshot) {
        pass_covered(&self, log->last);
    }
    self.last = self.start;
    self.scan = (zab_scan){.sink = {give, &self}};
    error = zab_scan_run(&self.scan, log, self.start, why);
    pass_hole(&self, log->last);
    return error;
}

int zab_recovery_run(zab_recovery *recovery, zab_sink sink, zab_reason *why)
{
    zab_file_log *log = recovery->log;
    zab_stored *stored = recovery->stored;
    if (recovery->end.segment != log->manifest->last_segment) {
        recovery->end = (zab_log_end){0};
    }
    zab_reason loss = {""};
    int error = zab_chain_find(log, stored->snapshot, &recovery->end, why);
    if (error == ZAB_OK) {
        error = continue_log(recovery, &loss, why);
    }
    if (error == ZAB_OK) {
        error = give_records(recovery, sink, why);
    }
    stored->last = log->last;
    stored->committed = log->committed;
    stored->end_lost = log->manifest->end_lost;
    if (stored->end_lost) {
        zab_reason end;
        zab_explain(&end, "records after 0x%" PRIx64 " may be lost: %s", log->last,
                    loss.text[0] != '\0' ? loss.text
                                         : "an earlier start found the log's end damaged");
        zab_recovery_note_damage(recovery, &end);
    }
    return error;
}
