/* Reads and writes the two copies of the manifest. Each copy is replaced by a rename, so it is
 * always whole. The intact copy with the higher sequence number counts, so damage to one loses
 * nothing. */
#include "log/manifest.h"

enum { MAGIC = 0x5a414253 /* ZABS */, FILE_BYTES = 128 + ZAB_STATE_MAX };

static int parse_copy(zab_manifest *copy, const zab_file *file, uint32_t *id, zab_reason *why)
{
    zab_header header;
    int error = zab_header_read(&header, MAGIC, file, 0, why);
    if (error != ZAB_OK) {
        return error;
    }
    *id = zab_get_u32(&header.fields);
    copy->sequence = zab_get_u64(&header.fields);
    copy->first_segment = zab_get_u64(&header.fields);
    copy->last_segment = zab_get_u64(&header.fields);
    zab_bytes state = zab_get_bytes(&header.fields);
    if (header.fields.failed || state.size > ZAB_STATE_MAX) {
        return zab_file_damaged(file, 0, "the header is malformed", why);
    }
    memcpy(copy->state, state.data, state.size);
    copy->state_size = state.size;
    zab_segment_get_description(&header.fields, &copy->newest);
    copy->end_lost = zab_get_u8(&header.fields) != 0;
    return ZAB_OK;
}

static int read_copy(zab_manifest *copy, const zab_folder *folder, zab_file_kind kind, uint32_t *id,
                     zab_reason *why)
{
    zab_file file;
    int error = zab_file_open(&file, folder, (zab_name){.kind = kind}, why);
    if (error == ZAB_OK) {
        zab_file_uncache(&file);
        error = parse_copy(copy, &file, id, why);
    }
    zab_file_close(&file);
    return error;
}

static bool is_bad_copy(int error)
{
    return error == ZAB_ECORRUPT || error == ZAB_EIO;
}

int zab_manifest_owner(const zab_folder *folder, uint32_t *id, zab_reason *why)
{
    zab_manifest unused;
    int error = read_copy(&unused, folder, ZAB_FILE_STATE_A, id, why);
    return !is_bad_copy(error) ? error : read_copy(&unused, folder, ZAB_FILE_STATE_B, id, why);
}

int zab_manifest_read(zab_manifest *manifest, const zab_folder *folder, zab_reason *why)
{
    *manifest = (zab_manifest){0};
    zab_reason reason = {""};
    zab_reason unreadable = {""};
    for (zab_file_kind kind = ZAB_FILE_STATE_A; kind <= ZAB_FILE_STATE_B; kind++) {
        zab_manifest copy = {0};
        uint32_t id = 0;
        int error = read_copy(&copy, folder, kind, &id, &reason);
        if (error == ZAB_OK) {
            error = zab_folder_check_id(folder, id, &reason);
        }
        if (error != ZAB_OK && !is_bad_copy(error)) {
            return ZAB_FAIL(why, error, "%s", reason.text);
        }
        if (error == ZAB_OK && copy.sequence > manifest->sequence) {
            *manifest = copy;
        } else if (error == ZAB_EIO) {
            unreadable = reason;
        }
    }
    /* The error may pass, and the state must not be given up for lost until it is known to be. */
    if (manifest->sequence == 0 && unreadable.text[0] != '\0') {
        return ZAB_FAIL(why, ZAB_EIO, "%s", unreadable.text);
    }
    if (manifest->sequence > 0 && reason.text[0] != '\0') {
        zab_log(&folder->env, ZAB_LOG_WARNING, "%s; repairing it from its twin", reason.text);
    }
    return ZAB_OK;
}

/* A copy is never written in place, so a power loss cannot tear it. */
static int write_copy(zab_buf *fields, const zab_folder *folder, zab_file_kind kind,
                      zab_reason *why)
{
    zab_file file;
    int error = zab_file_create(&file, folder, (zab_name){.kind = ZAB_FILE_STATE_TEMPORARY}, why);
    return error != ZAB_OK ? error : zab_file_publish(&file, fields, (zab_name){.kind = kind}, why);
}

int zab_manifest_write(zab_manifest *manifest, const zab_folder *folder, zab_reason *why)
{
    zab_header header;
    zab_buf fields = zab_header_begin(&header, MAGIC, FILE_BYTES);
    zab_put_u32(&fields, folder->id);
    zab_put_u64(&fields, ++manifest->sequence);
    zab_put_u64(&fields, manifest->first_segment);
    zab_put_u64(&fields, manifest->last_segment);
    zab_put_bytes(&fields, manifest->state, manifest->state_size);
    zab_segment_put_description(&fields, &manifest->newest);
    zab_put_u8(&fields, manifest->end_lost);
    int error = write_copy(&fields, folder, ZAB_FILE_STATE_A, why);
    if (error == ZAB_OK) {
        error = write_copy(&fields, folder, ZAB_FILE_STATE_B, why);
    }
    return error != ZAB_OK ? error : zab_folder_flush(folder, why);
}

int zab_manifest_scrub(zab_manifest *manifest, const zab_folder *folder, zab_reason *why)
{
    for (zab_file_kind kind = ZAB_FILE_STATE_A; kind <= ZAB_FILE_STATE_B; kind++) {
        zab_manifest copy = {0};
        uint32_t id = 0;
        zab_reason reason;
        int error = read_copy(&copy, folder, kind, &id, &reason);
        if (error != ZAB_OK && !is_bad_copy(error)) {
            return ZAB_FAIL(why, error, "%s", reason.text);
        }
        if (error == ZAB_OK && id == folder->id && copy.sequence == manifest->sequence) {
            continue;
        }
        if (error == ZAB_OK) {
            zab_explain(&reason, "a copy of the state in %s was replaced", folder->disk.path);
        }
        zab_log(&folder->env, ZAB_LOG_WARNING, "%s; writing it again", reason.text);
        return zab_manifest_write(manifest, folder, why);
    }
    return ZAB_OK;
}
