/* Writes and reads snapshot files. A snapshot is written under a temporary name, and renamed only
 * once it is whole and durable. A piece's checksum includes the file's salt and the piece's offset,
 * so a piece from elsewhere is never accepted. */
#include "log/snapshot_file.h"

#include "log/request.h"
#include "zab/base/crc32c.h"

#include <inttypes.h>

enum {
    MAGIC = 0x5a414250, /* ZABP */
    HEADER_BYTES = 64,
    PIECE_HEADER_BYTES = 8,
    CURSOR_OFFSET_BITS = 44,
    /* The log's flushes may have to wait behind this much. */
    UNFLUSHED_BYTES_MAX = 1 << 20,
    VOLUME_PARTS = 32
};

static uint32_t checksum(uint32_t salt, uint64_t offset, zab_bytes piece)
{
    uint8_t place[12];
    zab_store_u64(place, offset);
    zab_store_u32(place + 8, (uint32_t)piece.size);
    return zab_crc32c(zab_crc32c(salt, place, sizeof place), piece.data, piece.size);
}

static int begin(zab_snapshot_writer *writer, const zab_folder *folder, zab_zxid zxid,
                 zab_reason *why)
{
    zab_name temporary = {.kind = ZAB_FILE_SNAPSHOT_TEMPORARY};
    zab_file_close(&writer->file);
    *writer = (zab_snapshot_writer){.header = {.zxid = zxid, .file_bytes = HEADER_BYTES}};
    int error = zab_folder_draw_salt(folder, &writer->header.salt, why);
    if (error == ZAB_OK) {
        error = zab_folder_remove(folder, temporary, why);
    }
    return error != ZAB_OK ? error : zab_file_create(&writer->file, folder, temporary, why);
}

/* A power loss frees the room of all that is not flushed, or of the whole file if its name is not.
 * Others may then take that room, so it must be less than the reserve has to spare. */
static int flush_if_due(zab_snapshot_writer *writer, uint64_t volume_bytes, zab_reason *why)
{
    uint64_t unflushed_bytes = writer->header.file_bytes - writer->flushed_bytes;
    if (unflushed_bytes < zab_min(UNFLUSHED_BYTES_MAX, volume_bytes / VOLUME_PARTS)) {
        return ZAB_OK;
    }
    bool is_first = writer->flushed_bytes == 0;
    writer->flushed_bytes = writer->header.file_bytes;
    int error = zab_file_flush(&writer->file, why);
    return error == ZAB_OK && is_first ? zab_folder_flush(writer->file.folder, why) : error;
}

int zab_snapshot_write(zab_snapshot_writer *writer, const zab_folder *folder, uint64_t volume_bytes,
                       zab_storage_request *request)
{
    zab_reason *why = &request->why;
    int error = request->first ? begin(writer, folder, request->zxid, why) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    if (writer->file.folder == NULL || writer->header.zxid != request->zxid) {
        return ZAB_FAIL(why, ZAB_EINVAL, "no snapshot at 0x%" PRIx64 " was begun", request->zxid);
    }
    uint64_t offset = writer->header.file_bytes;
    uint8_t header[PIECE_HEADER_BYTES];
    zab_store_u32(header, checksum(writer->header.salt, offset, request->bytes));
    zab_store_u32(header + 4, (uint32_t)request->bytes.size);
    writer->header.file_bytes += sizeof header + request->bytes.size;
    error = zab_file_write(&writer->file, offset, (zab_bytes){header, sizeof header}, why);
    if (error == ZAB_OK) {
        error = zab_file_write(&writer->file, offset + sizeof header, request->bytes, why);
    }
    return error != ZAB_OK ? error : flush_if_due(writer, volume_bytes, why);
}

int zab_snapshot_finish(zab_snapshot_writer *writer, uint64_t first_segment, zab_reason *why)
{
    if (writer->file.folder == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "no snapshot was begun");
    }
    zab_header header;
    zab_buf fields = zab_header_begin(&header, MAGIC, HEADER_BYTES);
    zab_put_u64(&fields, writer->header.zxid);
    zab_put_u32(&fields, writer->header.salt);
    zab_put_u64(&fields, writer->header.file_bytes);
    zab_name name = zab_snapshot_name(first_segment, writer->header.zxid);
    return zab_file_publish(&writer->file, &fields, name, why);
}

typedef struct reader {
    zab_file file;
    zab_snapshot_header header;
    zab_buf piece;
} reader;

/* Close the reader even if this fails. */
static int reader_open(reader *self, const zab_folder *folder, zab_name name, bool scrub,
                       zab_reason *why)
{
    *self = (reader){.piece.env = &folder->env};
    zab_header header;
    int error = zab_file_open(&self->file, folder, name, why);
    if (error == ZAB_OK && scrub) {
        zab_file_uncache(&self->file);
    }
    if (error == ZAB_OK) {
        error = zab_header_read(&header, MAGIC, &self->file, 0, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    self->header.zxid = zab_get_u64(&header.fields);
    self->header.salt = zab_get_u32(&header.fields);
    self->header.file_bytes = zab_get_u64(&header.fields);
    if (self->header.zxid != name.zxid || self->header.file_bytes <= HEADER_BYTES) {
        return zab_file_damaged(&self->file, 0, "the header is that of another file", why);
    }
    return ZAB_OK;
}

static void reader_close(reader *self)
{
    zab_file_close(&self->file);
    zab_buf_free(&self->piece);
}

/* Reads the piece at `*offset`, and moves that past it. */
static int read_piece(reader *self, uint64_t *offset, zab_reason *why)
{
    uint8_t header[PIECE_HEADER_BYTES];
    int error = zab_file_read(&self->file, *offset, header, sizeof header, why);
    if (error != ZAB_OK) {
        return error;
    }
    size_t size = zab_load_u32(header + 4);
    if (size > ZAB_RECORD_MAX) {
        return zab_file_damaged(&self->file, *offset, "a piece is malformed", why);
    }
    zab_buf_rewind(&self->piece, 0);
    if (size > 0) {
        uint8_t *data = zab_buf_extend(&self->piece, size);
        error = data == NULL ? zab_out_of_memory(why)
                             : zab_file_read(&self->file, *offset + sizeof header, data, size, why);
    }
    if (error == ZAB_OK &&
        zab_load_u32(header) != checksum(self->header.salt, *offset, zab_buf_bytes(&self->piece))) {
        return zab_file_damaged(&self->file, *offset, "the piece fails its checksum", why);
    }
    *offset += sizeof header + size;
    return error;
}

/* A cursor is an offset and some bits of the salt. Another snapshot at the same zxid may replace
 * this one, and a reader must not get pieces of both. */
static uint64_t cursor_at(const reader *self, uint64_t offset)
{
    return (uint64_t)self->header.salt << CURSOR_OFFSET_BITS | offset;
}

int zab_snapshot_read(const zab_folder *folder, uint64_t first_segment,
                      zab_storage_request *request)
{
    reader self;
    zab_name name = zab_snapshot_name(first_segment, request->zxid);
    int error = reader_open(&self, folder, name, request->scrub, &request->why);
    uint64_t offset = request->cursor > 0 ? request->cursor ^ cursor_at(&self, 0) : HEADER_BYTES;
    if (error == ZAB_OK && offset >> CURSOR_OFFSET_BITS != 0) {
        error = ZAB_FAIL(&request->why, ZAB_ECORRUPT,
                         "the snapshot at 0x%" PRIx64 " was replaced while it was being read",
                         request->zxid);
    }
    if (error == ZAB_OK) {
        error = read_piece(&self, &offset, &request->why);
    }
    if (error == ZAB_OK) {
        request->cursor = cursor_at(&self, offset);
        request->last = offset >= self.header.file_bytes;
        zab_record piece = {.bytes = zab_buf_bytes(&self.piece)};
        error = zab_sink_result(zab_sink_give(request->sink, &piece, &request->why));
    }
    reader_close(&self);
    return error;
}

int zab_snapshot_verify(const zab_folder *folder, zab_name name, uint64_t *bytes, zab_reason *why)
{
    reader self;
    int error = reader_open(&self, folder, name, false, why);
    *bytes = 0;
    for (uint64_t offset = HEADER_BYTES; error == ZAB_OK && offset < self.header.file_bytes;) {
        error = read_piece(&self, &offset, why);
        *bytes += self.piece.size;
    }
    reader_close(&self);
    return error;
}
