/* The format of one log file: a header block, then blocks of records.
 *
 * Every block starts with a header of ours and can be checked alone. So a record's bytes can never
 * pass for framing, a scan can step over damage, and a reader can search by halves. */
#ifndef LOG_SEGMENT_H
#define LOG_SEGMENT_H

#include "log/folder.h"

#include <zab/storage.h>

typedef struct zab_segment {
    /* As in its header. */
    uint64_t number;
    zab_zxid previous; /* of its first record; those after it in earlier segments are void */
    zab_zxid committed;
    uint32_t salt;
    uint32_t block_count;    /* as allocated, the header's block included */
    uint32_t durable_blocks; /* flushed before the manifest named it */
    /* The blocks in use. Where damage moves `first_block` on, `previous` moves with it. */
    uint32_t first_block;
    uint32_t end_block;
} zab_segment;

static inline zab_name zab_segment_name(uint64_t number)
{
    return (zab_name){.kind = ZAB_FILE_SEGMENT, .number = number};
}

int zab_segment_write_header(const zab_segment *segment, const zab_file *file, zab_reason *why);
/* Takes every block that the file has to be in use, and gives the id of the member that wrote it.
 */
int zab_segment_read_header(zab_segment *segment, const zab_folder *folder, uint64_t number,
                            uint32_t *id, zab_reason *why);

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
    zab_buf joined;      /* a record that spans blocks */
    zab_reader rest;     /* of the block before `next_block` */
    uint32_t next_block; /* after a failure, the block that could not be used */
    zab_zxid last;
} zab_cursor;

/* Starts at the first record. Close the cursor even if this fails. */
int zab_cursor_open(zab_cursor *cursor, const zab_folder *folder, const zab_segment *segment,
                    zab_reason *why);
void zab_cursor_close(zab_cursor *cursor);
/* Checks any one block. Afterwards, move the cursor before asking for a record. */
int zab_cursor_block(zab_cursor *cursor, uint32_t index, zab_block *block, zab_reason *why);
/* Moves to a block, given its `previous`. */
void zab_cursor_move(zab_cursor *cursor, uint32_t index, zab_zxid previous);
/* Moves to the block in which the record after `zxid` begins. */
int zab_cursor_seek(zab_cursor *cursor, zab_zxid zxid, zab_reason *why);
/* Lends a record until the next call. Callers know where records end: past that is ZAB_ECORRUPT. */
int zab_cursor_next(zab_cursor *cursor, zab_record *record, zab_reason *why);

#endif
