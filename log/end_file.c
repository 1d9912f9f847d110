/* Reads and writes the end file. It is written only after the flush that it tells of, so it may lag
 * but is never ahead. A write that is lost or torn therefore costs only the proof. */
#include "log/end_file.h"

enum { MAGIC = 0x5a414245 /* ZABE */, FILE_BYTES = 64 };

int zab_end_file_read(zab_log_end *end, const zab_folder *folder, zab_reason *why)
{
    *end = (zab_log_end){0};
    zab_file file;
    zab_header header;
    zab_reason reason;
    int error = zab_file_open(&file, folder, (zab_name){.kind = ZAB_FILE_END}, &reason);
    if (error == ZAB_OK) {
        error = zab_header_read(&header, MAGIC, &file, &reason);
    }
    zab_file_close(&file);
    if (error != ZAB_OK) {
        return error == ZAB_ECORRUPT ? ZAB_OK : ZAB_FAIL(why, error, "%s", reason.text);
    }
    if (zab_get_u32(&header.fields) == folder->id) {
        end->segment = zab_get_u64(&header.fields);
        end->last = zab_get_u64(&header.fields);
        end->committed = zab_get_u64(&header.fields);
        end->block_count = zab_get_u32(&header.fields);
        end->end_block = zab_get_u32(&header.fields);
        end->clean = zab_get_u8(&header.fields) != 0;
    }
    return ZAB_OK;
}

static int replace(zab_file *file, const zab_folder *folder, zab_reason *why)
{
    zab_name name = {.kind = ZAB_FILE_END};
    int error = zab_folder_remove(folder, name, why);
    return error != ZAB_OK ? error : zab_file_create(file, folder, name, why);
}

int zab_end_file_write(const zab_log_end *end, zab_file *file, const zab_folder *folder,
                       zab_reason *why)
{
    bool is_new = file->folder == NULL;
    int error = is_new ? replace(file, folder, why) : ZAB_OK;
    if (error == ZAB_OK && is_new) {
        error = zab_folder_flush(folder, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_header header;
    zab_buf fields = zab_header_begin(&header, MAGIC, FILE_BYTES);
    zab_put_u32(&fields, folder->id);
    zab_put_u64(&fields, end->segment);
    zab_put_u64(&fields, end->last);
    zab_put_u64(&fields, end->committed);
    zab_put_u32(&fields, end->block_count);
    zab_put_u32(&fields, end->end_block);
    zab_put_u8(&fields, end->clean);
    error = zab_header_write(&fields, file, why);
    return error == ZAB_OK && end->clean ? zab_file_flush(file, why) : error;
}
