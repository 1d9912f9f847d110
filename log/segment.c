/* Encodes the blocks of a segment, and reads records back from them with a cursor. A block's
 * checksum includes the segment's salt and the block's index, so a stale block in a reused file, or
 * one in the wrong place, is never taken for data. */
#include "log/segment.h"

#include "zab/base/crc32c.h"

#include <inttypes.h>

enum {
    MAGIC = 0x5a41424c, /* ZABL */
    RECORD_HEADER_BYTES = 12,
    READ_AHEAD_BLOCKS = 32
};

/* Offsets in a block. The checksum comes first and covers all the rest. */
enum {
    AT_DURABLE = 4,
    AT_COMMITTED = 8,
    AT_PREVIOUS = 16,
    AT_USED = 24,
    AT_CARRIED = 26,
    AT_PAYLOAD = 28
};

static void store_u16(uint8_t *at, size_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static size_t load_u16(const uint8_t *at)
{
    return (size_t)at[0] << 8 | at[1];
}

/* Starts from the file's salt and the block's index, so that the block is valid nowhere else. */
static uint32_t checksum(const uint8_t *block, size_t block_bytes, uint32_t salt, uint32_t index)
{
    return zab_crc32c(salt ^ index, block + AT_DURABLE, block_bytes - AT_DURABLE);
}

void zab_segment_put_description(zab_buf *fields, const zab_segment *segment)
{
    zab_put_u64(fields, segment->previous);
    zab_put_u64(fields, segment->committed);
    zab_put_u32(fields, segment->salt);
    zab_put_u32(fields, segment->block_count);
    zab_put_u32(fields, segment->durable_blocks);
}

void zab_segment_get_description(zab_reader *fields, zab_segment *segment)
{
    segment->previous = zab_get_u64(fields);
    segment->committed = zab_get_u64(fields);
    segment->salt = zab_get_u32(fields);
    segment->block_count = zab_get_u32(fields);
    segment->durable_blocks = zab_get_u32(fields);
}

int zab_segment_write_header(const zab_segment *segment, const zab_segment *before,
                             const zab_file *file, zab_reason *why)
{
    zab_header header;
    zab_buf fields = zab_header_begin(&header, MAGIC, file->folder->disk.block_bytes);
    zab_put_u32(&fields, file->folder->id);
    zab_put_u64(&fields, segment->number);
    zab_segment_put_description(&fields, segment);
    zab_segment_put_description(&fields, before);
    return zab_header_write(&fields, file, 0, why);
}

static uint32_t count_blocks(const zab_file *file)
{
    return (uint32_t)zab_min(file->size / file->folder->disk.block_bytes, INT32_MAX);
}

static int parse_header(zab_segment_header *header, const zab_file *file, zab_reason *why)
{
    zab_header frame;
    int error = zab_header_read(&frame, MAGIC, file, 0, why);
    if (error != ZAB_OK) {
        return error;
    }
    uint32_t id = zab_get_u32(&frame.fields);
    if (zab_get_u64(&frame.fields) != file->name.number) {
        return zab_file_damaged(file, 0, "the header is that of another file", why);
    }
    header->id = id;
    zab_segment_get_description(&frame.fields, &header->own);
    zab_segment_get_description(&frame.fields, &header->before);
    return ZAB_OK;
}

int zab_segment_read_header(zab_segment_header *header, const zab_folder *folder, uint64_t number,
                            zab_reason *why)
{
    *header = (zab_segment_header){.own.number = number, .before.number = number - 1};
    zab_file file;
    int error = zab_file_open(&file, folder, zab_segment_name(number), why);
    if (error == ZAB_OK) {
        header->own.end_block = count_blocks(&file);
        error = parse_header(header, &file, why);
    }
    zab_file_close(&file);
    return error;
}

typedef struct search {
    uint64_t above;
    uint64_t found;
} search;

static void consider(void *arg, zab_name name)
{
    search *self = arg;
    if (name.kind == ZAB_FILE_SEGMENT && name.number < self->above) {
        self->found = zab_max(self->found, name.number);
    }
}

int zab_segment_find_below(const zab_folder *folder, uint64_t *number, zab_reason *why)
{
    search nearest = {.above = *number};
    int error = zab_folder_list(folder, consider, &nearest, why);
    *number = nearest.found;
    return error;
}

int zab_segment_find_owner(const zab_folder *folder, uint32_t *id, zab_reason *why)
{
    for (uint64_t number = UINT64_MAX;;) {
        int error = zab_segment_find_below(folder, &number, why);
        if (error != ZAB_OK || number == 0) {
            return error;
        }
        zab_segment_header header;
        error = zab_segment_read_header(&header, folder, number, why);
        if (error != ZAB_ECORRUPT) {
            *id = header.id;
            return error;
        }
    }
}

void zab_extent_begin(zab_extent *extent, zab_zxid previous)
{
    zab_buf_rewind(&extent->blocks, 0);
    extent->room_bytes = 0;
    extent->previous = extent->last = previous;
}

bool zab_extent_add_block(zab_extent *extent, size_t carried_bytes)
{
    uint8_t *block = zab_buf_extend(&extent->blocks, extent->block_bytes);
    if (block == NULL) {
        return false;
    }
    extent->room_bytes = extent->block_bytes - AT_PAYLOAD;
    memset(block, 0, AT_PAYLOAD);
    zab_store_u64(block + AT_PREVIOUS, extent->last);
    store_u16(block + AT_CARRIED, zab_min(carried_bytes, extent->room_bytes));
    return true;
}

/* Adds part of a record, of which `following_bytes` are still to come after it. */
static void add_part(zab_extent *extent, const uint8_t *data, size_t size, size_t following_bytes)
{
    while (size > 0 &&
           (extent->room_bytes > 0 || zab_extent_add_block(extent, size + following_bytes))) {
        uint8_t *end = extent->blocks.data + extent->blocks.size;
        size_t count = zab_min(size, extent->room_bytes);
        memcpy(end - extent->room_bytes, data, count);
        extent->room_bytes -= count;
        store_u16(end - extent->block_bytes + AT_USED,
                  extent->block_bytes - AT_PAYLOAD - extent->room_bytes);
        data += count;
        size -= count;
    }
}

void zab_extent_add(zab_extent *extent, const zab_record *record)
{
    if (extent->room_bytes == 0) {
        zab_extent_add_block(extent, 0);
    }
    extent->last = record->zxid;
    uint8_t header[RECORD_HEADER_BYTES];
    zab_store_u64(header, record->zxid);
    zab_store_u32(header + 8, (uint32_t)record->bytes.size);
    add_part(extent, header, sizeof header, record->bytes.size);
    add_part(extent, record->bytes.data, record->bytes.size, 0);
}

int zab_extent_write(zab_extent *extent, const zab_segment *segment, zab_zxid committed,
                     const zab_file *file, zab_reason *why)
{
    if (extent->room_bytes > 0) {
        memset(extent->blocks.data + extent->blocks.size - extent->room_bytes, 0,
               extent->room_bytes);
    }
    for (uint32_t i = 0; i < zab_extent_block_count(extent); i++) {
        uint8_t *block = extent->blocks.data + i * extent->block_bytes;
        zab_store_u32(block + AT_DURABLE, segment->end_block);
        zab_store_u64(block + AT_COMMITTED, committed);
        zab_store_u32(block,
                      checksum(block, extent->block_bytes, segment->salt, segment->end_block + i));
    }
    return zab_file_write(file, (uint64_t)segment->end_block * extent->block_bytes,
                          zab_buf_bytes(&extent->blocks), why);
}

int zab_cursor_open(zab_cursor *cursor, const zab_folder *folder, const zab_segment *segment,
                    zab_reason *why)
{
    *cursor =
        (zab_cursor){.segment = *segment, .window.env = &folder->env, .joined.env = &folder->env};
    zab_cursor_move(cursor, 1, segment->previous);
    int error = zab_file_open(&cursor->file, folder, zab_segment_name(segment->number), why);
    if (error != ZAB_OK) {
        return error;
    }
    cursor->segment.end_block = (uint32_t)zab_min(segment->end_block, count_blocks(&cursor->file));
    return zab_segment_is_described(segment)
               ? ZAB_OK
               : zab_file_damaged(&cursor->file, 0, "the header is lost, and so is its copy", why);
}

void zab_cursor_close(zab_cursor *cursor)
{
    zab_file_close(&cursor->file);
    zab_buf_free(&cursor->window);
    zab_buf_free(&cursor->joined);
}

static int damaged(const zab_cursor *cursor, uint32_t index, const char *what, zab_reason *why)
{
    return zab_file_damaged(&cursor->file, (uint64_t)index * cursor->file.folder->disk.block_bytes,
                            what, why);
}

static int fill_window(zab_cursor *cursor, uint32_t index, uint32_t count, zab_reason *why)
{
    size_t block_bytes = cursor->file.folder->disk.block_bytes;
    zab_buf_rewind(&cursor->window, 0);
    cursor->window_block = index;
    if (!zab_buf_reserve(&cursor->window, count * block_bytes)) {
        return zab_out_of_memory(why);
    }
    int error = zab_file_read(&cursor->file, (uint64_t)index * block_bytes, cursor->window.data,
                              count * block_bytes, why);
    cursor->window.size = error == ZAB_OK ? count * block_bytes : 0;
    return error;
}

/* Reads ahead only when the blocks are asked for in order, so that a search stays cheap. A block
 * that cannot be read must not take its neighbours with it. */
static int fetch(zab_cursor *cursor, uint32_t index, const uint8_t **block, zab_reason *why)
{
    size_t block_bytes = cursor->file.folder->disk.block_bytes;
    size_t window_end = cursor->window_block + cursor->window.size / block_bytes;
    if (index < cursor->window_block || index >= window_end) {
        bool reads_ahead = index == window_end && index >= cursor->careful_end;
        uint32_t left = cursor->segment.end_block - index;
        uint32_t count = reads_ahead ? (uint32_t)zab_min(READ_AHEAD_BLOCKS, left) : 1;
        int error = fill_window(cursor, index, count, why);
        if (error == ZAB_ECORRUPT && count > 1) {
            cursor->careful_end = index + count;
            error = fill_window(cursor, index, 1, why);
        }
        cursor->unreadable = error == ZAB_ECORRUPT;
        if (error != ZAB_OK) {
            return error;
        }
    }
    *block = cursor->window.data + (index - cursor->window_block) * block_bytes;
    return ZAB_OK;
}

int zab_cursor_block(zab_cursor *cursor, uint32_t index, zab_block *block, zab_reason *why)
{
    cursor->unreadable = false;
    if (index >= cursor->segment.end_block) {
        return damaged(cursor, index, "the file ends too soon", why);
    }
    const uint8_t *bytes = NULL;
    int error = fetch(cursor, index, &bytes, why);
    if (error != ZAB_OK) {
        return error;
    }
    size_t block_bytes = cursor->file.folder->disk.block_bytes;
    *block = (zab_block){
        .durable_blocks = zab_load_u32(bytes + AT_DURABLE),
        .committed = zab_load_u64(bytes + AT_COMMITTED),
        .previous = zab_load_u64(bytes + AT_PREVIOUS),
        .payload = {bytes + AT_PAYLOAD, load_u16(bytes + AT_USED)},
        .carried_bytes = load_u16(bytes + AT_CARRIED),
    };
    /* The header's block is always durable, so zeros are never valid, whatever the salt. */
    if (block->durable_blocks == 0 || block->durable_blocks > index ||
        block->payload.size > block_bytes - AT_PAYLOAD ||
        block->carried_bytes > block->payload.size ||
        zab_load_u32(bytes) != checksum(bytes, block_bytes, cursor->segment.salt, index)) {
        return damaged(cursor, index, "the block fails its checksum", why);
    }
    return ZAB_OK;
}

int zab_cursor_find(zab_cursor *cursor, uint32_t *index, uint32_t end, zab_block *block,
                    zab_reason *why)
{
    for (; *index < end; ++*index) {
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
    *index = end;
    return ZAB_OK;
}

void zab_cursor_move(zab_cursor *cursor, uint32_t index, zab_zxid previous)
{
    cursor->rest = (zab_reader){0};
    cursor->next_block = index;
    cursor->last = previous;
}

int zab_cursor_seek(zab_cursor *cursor, zab_zxid zxid, zab_reason *why)
{
    zab_cursor_move(cursor, 1, cursor->segment.previous);
    uint32_t end = cursor->segment.end_block;
    while (cursor->next_block + 1 < end) {
        uint32_t middle = cursor->next_block + (end - cursor->next_block) / 2;
        uint32_t intact = middle;
        zab_block block = {0};
        int error = zab_cursor_find(cursor, &intact, end, &block, why);
        if (error != ZAB_OK) {
            return error;
        }
        if (intact < end && block.previous <= zxid) {
            zab_cursor_move(cursor, intact, block.previous);
        } else {
            end = middle;
        }
    }
    return ZAB_OK;
}

int zab_cursor_skip(zab_cursor *cursor, zab_reason *why)
{
    uint32_t end = cursor->segment.end_block;
    uint32_t index = cursor->next_block + 1;
    zab_block block = {0};
    int error = zab_cursor_find(cursor, &index, end, &block, why);
    zab_cursor_move(cursor, index, zab_max(cursor->last, index < end ? block.previous : 0));
    return error;
}

/* Between records, this skips what is left of one that began before the cursor's first block. */
static int enter_block(zab_cursor *cursor, bool between_records, zab_reason *why)
{
    zab_block block;
    int error = zab_cursor_block(cursor, cursor->next_block, &block, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (between_records && block.previous != cursor->last) {
        return damaged(cursor, cursor->next_block, "the block does not follow the one before", why);
    }
    cursor->next_block++;
    cursor->rest = zab_reader_of(block.payload);
    zab_get_raw(&cursor->rest, between_records ? block.carried_bytes : 0);
    return ZAB_OK;
}

static int take(zab_cursor *cursor, size_t size, zab_bytes *bytes, zab_reason *why)
{
    if (size <= cursor->rest.left) {
        *bytes = zab_get_raw(&cursor->rest, size);
        return ZAB_OK;
    }
    zab_buf *joined = &cursor->joined;
    zab_buf_rewind(joined, 0);
    int error = zab_buf_reserve(joined, size) ? ZAB_OK : zab_out_of_memory(why);
    while (error == ZAB_OK && joined->size < size) {
        zab_bytes part =
            zab_get_raw(&cursor->rest, zab_min(size - joined->size, cursor->rest.left));
        zab_put_raw(joined, part.data, part.size);
        if (joined->size < size) {
            error = enter_block(cursor, false, why);
        }
    }
    *bytes = zab_buf_bytes(joined);
    return error;
}

int zab_cursor_next(zab_cursor *cursor, zab_record *record, zab_reason *why)
{
    int error = ZAB_OK;
    while (error == ZAB_OK && cursor->rest.left == 0) {
        error = enter_block(cursor, true, why);
    }
    zab_bytes header;
    if (error == ZAB_OK) {
        error = take(cursor, RECORD_HEADER_BYTES, &header, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_reader fields = zab_reader_of(header);
    *record = (zab_record){.zxid = zab_get_u64(&fields), .previous = cursor->last};
    size_t size = zab_get_u32(&fields);
    if (record->zxid <= cursor->last || size > ZAB_RECORD_MAX) {
        return damaged(cursor, --cursor->next_block, "a record is malformed", why);
    }
    cursor->last = record->zxid;
    return take(cursor, size, &record->bytes, why);
}
