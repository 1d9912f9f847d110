/* Reads and writes the end file. It is written only after the flush that it tells of, so it may lag
 * but is never ahead. A write that is lost or torn therefore costs only its own proof. It cannot
 * cost the last one that was flushed: the file has two slots, a block apart, and after a flush the
 * writes go to the other. */
#include "log/end_file.h"

enum { MAGIC = 0x5a414245 /* ZABE */, SLOT_BYTES = 64, SLOTS = 2 };

static uint64_t offset_of(const zab_folder *folder, unsigned slot)
{
    return (uint64_t)slot * folder->disk.block_bytes;
}

static bool is_later(const zab_log_end *one, const zab_log_end *other)
{
    if (one->segment != other->segment) {
        return one->segment > other->segment;
    }
    return one->end_block != other->end_block ? one->end_block > other->end_block : one->clean;
}

/* Replaces `*latest` if the slot has a later end. */
static int read_slot(zab_log_end *latest, const zab_file *file, unsigned slot, zab_reason *why)
{
    zab_header header;
    int error = zab_header_read(&header, MAGIC, file, offset_of(file->folder, slot), why);
    if (error != ZAB_OK || zab_get_u32(&header.fields) != file->folder->id) {
        return error == ZAB_ECORRUPT ? ZAB_OK : error;
    }
    zab_log_end end = {.segment = zab_get_u64(&header.fields)};
    end.last = zab_get_u64(&header.fields);
    end.committed = zab_get_u64(&header.fields);
    end.block_count = zab_get_u32(&header.fields);
    end.end_block = zab_get_u32(&header.fields);
    end.clean = zab_get_u8(&header.fields) != 0;
    if (is_later(&end, latest)) {
        *latest = end;
    }
    return ZAB_OK;
}

int zab_end_file_read(zab_log_end *end, const zab_folder *folder, zab_reason *why)
{
    *end = (zab_log_end){0};
    zab_file file;
    zab_reason reason;
    int error = zab_file_open(&file, folder, (zab_name){.kind = ZAB_FILE_END}, &reason);
    for (unsigned slot = 0; error == ZAB_OK && slot < SLOTS; slot++) {
        error = read_slot(end, &file, slot, &reason);
    }
    zab_file_close(&file);
    if (error != ZAB_OK && error != ZAB_ECORRUPT) {
        return ZAB_FAIL(why, error, "%s", reason.text);
    }
    return ZAB_OK;
}

static int replace(zab_file *file, const zab_folder *folder, zab_reason *why)
{
    zab_name name = {.kind = ZAB_FILE_END};
    int error = zab_folder_remove(folder, name, why);
    if (error == ZAB_OK) {
        error = zab_file_create(file, folder, name, why);
    }
    return error != ZAB_OK ? error : zab_folder_flush(folder, why);
}

int zab_end_file_write(zab_end_file *self, const zab_log_end *end, const zab_folder *folder,
                       zab_reason *why)
{
    int error = self->file.folder == NULL ? replace(&self->file, folder, why) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    zab_header header;
    zab_buf fields = zab_header_begin(&header, MAGIC, SLOT_BYTES);
    zab_put_u32(&fields, folder->id);
    zab_put_u64(&fields, end->segment);
    zab_put_u64(&fields, end->last);
    zab_put_u64(&fields, end->committed);
    zab_put_u32(&fields, end->block_count);
    zab_put_u32(&fields, end->end_block);
    zab_put_u8(&fields, end->clean);
    return zab_header_write(&fields, &self->file, offset_of(folder, self->slot), why);
}

int zab_end_file_flush(zab_end_file *self, zab_reason *why)
{
    self->slot = (self->slot + 1) % SLOTS;
    return zab_file_flush(&self->file, why);
}
