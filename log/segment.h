/* The format of one log file: a header block, then blocks of records.
 *
 * Every block starts with a header of ours and can be checked alone. So a record's bytes can never
 * pass for framing, a scan can step over damage, and a reader can search by halves. */
#ifndef LOG_SEGMENT_H
#define LOG_SEGMENT_H

#include "log/folder.h"

#include <zab/storage.h>

typedef struct zab_segment {
    uint64_t number;
    /* Its description, which is all that a reader needs. That stands in its header, and again in
     * the next one's or in the manifest, so that one bad header loses nothing. */
    zab_zxid previous; /* of its first record; those after it in earlier segments are void */
    zab_zxid committed;
    uint32_t salt;
    uint32_t block_count; /* as allocated, the header's block included */
    uint32_t
        durable_blocks; /* flushed before the manifest named it; 0 if the description is lost */

    uint32_t end_block; /* of those that may be in use; 0 if the file is missing */
} zab_segment;

static inline bool zab_segment_is_described(const zab_segment *segment)
{
    return segment->durable_blocks != 0;
}

static inline zab_name zab_segment_name(uint64_t number)
{
    return (zab_name){.kind = ZAB_FILE_SEGMENT, .number = number};
}

void zab_segment_put_description(zab_buf *fields, const zab_segment *segment);
void zab_segment_get_description(zab_reader *fields, zab_segment *segment);

typedef struct zab_segment_header {
    uint32_t id; /* of the member that wrote it */
    zab_segment own;
    zab_segment before; /* the segment whose number is one lower */
} zab_segment_header;

int zab_segment_write_header(const zab_segment *segment, const zab_segment *before,
                             const zab_file *file, zab_reason *why);
/* Takes every block that the file has to be in use. After ZAB_ECORRUPT, the numbers and that
 * `end_block` are set, and all else is zeros. */
int zab_segment_read_header(zab_segment_header *header, const zab_folder *folder, uint64_t number,
                            zab_reason *why);
/* Lowers `*number` to that of the nearest segment file below it, or to 0. */
int zab_segment_find_below(const zab_folder *folder, uint64_t *number, zab_reason *why);
/* Whose the folder is, by the newest intact header. Leaves `*id` as it is if there is none. */
int zab_segment_find_owner(const zab_folder *folder, uint32_t *id, zab_reason *why);

/* The consecutive blocks that one flush writes. They are built in memory before their place in the
 * file is known. Check `blocks.failed` before writing them. */
typedef struct zab_extent {
    zab_buf blocks;
    size_t block_bytes;
    size_t room_bytes; /* in the last block */
    zab_zxid previous; /* of the first record */
    zab_zxid last;
} zab_extent;

void zab_extent_begin(zab_extent *extent, zab_zxid previous);
void zab_extent_add(zab_extent *extent, const zab_record *record);
/* Adds a block that may stay empty. `carried_bytes` are left of a record that began before it.
 * Returns false if memory runs out. */
bool zab_extent_add_block(zab_extent *extent, size_t carried_bytes);
/* Writes the blocks at the segment's `end_block`, and notes in each that all before is durable. */
int zab_extent_write(zab_extent *extent, const zab_segment *segment, zab_zxid committed,
                     const zab_file *file, zab_reason *why);

static inline uint32_t zab_extent_block_count(const zab_extent *extent)
{
    return (uint32_t)(extent->blocks.size / extent->block_bytes);
}

typedef struct zab_block {
    uint32_t durable_blocks; /* before the flush that wrote it */
    zab_zxid committed;
    zab_zxid previous; /* the last record that began before it */
    zab_bytes payload;
    size_t carried_bytes; /* how much of the payload belongs to that record */
} zab_block;

/* Reads one segment. */
typedef struct zab_cursor {
    zab_file file;
    zab_segment segment;
    zab_buf window; /* blocks read ahead */
    uint32_t window_block;
    uint32_t careful_end; /* reading ahead failed, so blocks before this one are read singly */
    bool unreadable;      /* the disk could not give the block that was asked for last */
    zab_buf joined;       /* a record that spans blocks */
    zab_reader rest;      /* of the block before `next_block` */
    uint32_t next_block;  /* after a failure, the block that could not be used */
    zab_zxid last;
} zab_cursor;

/* Starts at the first record. Close the cursor even if this fails. */
int zab_cursor_open(zab_cursor *cursor, const zab_folder *folder, const zab_segment *segment,
                    zab_reason *why);
void zab_cursor_close(zab_cursor *cursor);
/* Checks any one block. Afterwards, move the cursor before asking for a record. */
int zab_cursor_block(zab_cursor *cursor, uint32_t index, zab_block *block, zab_reason *why);
/* Finds the first intact block from `*index` up to `end`, or sets `*index` to `end`. */
int zab_cursor_find(zab_cursor *cursor, uint32_t *index, uint32_t end, zab_block *block,
                    zab_reason *why);
/* Moves to a block, given its `previous`. */
void zab_cursor_move(zab_cursor *cursor, uint32_t index, zab_zxid previous);
/* Moves to the last intact block that starts before the record after `zxid` does. */
int zab_cursor_seek(zab_cursor *cursor, zab_zxid zxid, zab_reason *why);
/* After ZAB_ECORRUPT from zab_cursor_next, moves to the next intact block or to the end. */
int zab_cursor_skip(zab_cursor *cursor, zab_reason *why);

static inline bool zab_cursor_is_at_end(const zab_cursor *cursor)
{
    return cursor->rest.left == 0 && cursor->next_block >= cursor->segment.end_block;
}

/* Lends a record until the next call. Callers know where records end: past that is ZAB_ECORRUPT. */
int zab_cursor_next(zab_cursor *cursor, zab_record *record, zab_reason *why);

#endif
