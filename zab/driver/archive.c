/* Writes and reads backups. Each checksum continues the one before and the last piece is marked, so
 * a file whose pieces are cut short, dropped or out of order does not pass for a backup. */
#include "zab/driver/archive.h"

#include "zab/base/crc32c.h"
#include "zab/driver/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    MAGIC = 0x5a414241 /* ZABA */,
    VERSION = 2,
    HEAD_BYTES = 20,
    TERMS_BYTES = 9,
    PIECE_HEAD_BYTES = 5,
    CRC_BYTES = 4
};

static void put_checksum(zab_buf *out, size_t start, uint32_t *crc)
{
    *crc = out->failed ? 0 : zab_crc32c(*crc, out->data + start, out->size - start);
    zab_put_u32(out, *crc);
}

void zab_put_archive_head(zab_buf *out, uint32_t *crc, const zab_seed *seed)
{
    size_t start = out->size;
    *crc = 0;
    zab_put_u32(out, MAGIC);
    zab_put_u32(out, VERSION);
    zab_put_u64(out, seed->zxid);
    put_checksum(out, start, crc);
    start = out->size;
    zab_put_u8(out, seed->level);
    zab_put_u32(out, seed->after_epoch);
    put_checksum(out, start, crc);
}

void zab_put_archive_piece(zab_buf *out, uint32_t *crc, const zab_piece *piece)
{
    size_t start = out->size;
    zab_put_u8(out, piece->last);
    zab_put_bytes(out, piece->data, piece->size);
    put_checksum(out, start, crc);
}

static int damaged(const zab_archive_reader *reader, const char *what, zab_reason *why)
{
    return ZAB_FAIL(why, ZAB_ECORRUPT, "%s is damaged at offset %" PRIu64 ": %s", reader->path,
                    reader->offset, what);
}

static int read_more(zab_archive_reader *reader, size_t size, zab_reason *why)
{
    uint8_t *at = zab_buf_extend(&reader->bytes, size);
    if (at == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    for (ssize_t got; size > 0; at += got, size -= (size_t)got) {
        got = read(reader->fd, at, size);
        if (got < 0) {
            zab_explain_errno(why, errno, "cannot read %s", reader->path);
            return ZAB_EIO;
        }
        if (got == 0) {
            return damaged(reader, "it ends too soon", why);
        }
    }
    return ZAB_OK;
}

static int check(zab_archive_reader *reader, zab_reason *why)
{
    size_t size = reader->bytes.size - CRC_BYTES;
    reader->crc = zab_crc32c(reader->crc, reader->bytes.data, size);
    if (reader->crc != zab_load_u32(reader->bytes.data + size)) {
        return damaged(reader, "a checksum fails", why);
    }
    reader->offset += reader->bytes.size;
    return ZAB_OK;
}

static int read_terms(zab_archive_reader *reader, zab_reason *why)
{
    zab_buf_rewind(&reader->bytes, 0);
    int error = read_more(reader, TERMS_BYTES, why);
    if (error != ZAB_OK || (error = check(reader, why)) != ZAB_OK) {
        return error;
    }
    zab_reader terms = zab_reader_of(zab_buf_bytes(&reader->bytes));
    reader->seed.level = zab_get_u8(&terms);
    reader->seed.after_epoch = zab_get_u32(&terms);
    if (reader->seed.level < ZAB_LEVEL_FIRST || reader->seed.after_epoch > ZAB_SEED_EPOCH_MAX) {
        return damaged(reader, "its head is malformed", why);
    }
    return zab_check_level(reader->bytes.env, reader->seed.level, reader->path, why);
}

int zab_archive_open(zab_archive_reader *reader, const zab_env *env, const char *path,
                     zab_reason *why)
{
    *reader = (zab_archive_reader){path, open(path, O_RDONLY | O_CLOEXEC), .bytes.env = env};
    if (reader->fd < 0) {
        zab_explain_errno(why, errno, "cannot open %s", path);
        return ZAB_EIO;
    }
    int error = read_more(reader, HEAD_BYTES, why);
    zab_reader head = zab_reader_of(zab_buf_bytes(&reader->bytes));
    if (error == ZAB_ECORRUPT || (error == ZAB_OK && zab_get_u32(&head) != MAGIC)) {
        return ZAB_FAIL(why, ZAB_ECORRUPT, "%s is not a backup of libzab", path);
    }
    if (error == ZAB_OK) {
        error = check(reader, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    uint32_t version = zab_get_u32(&head);
    if (version == 0 || version > VERSION) {
        return ZAB_FAIL(why, ZAB_EUNSUPPORTED, "%s was written by a later release of libzab", path);
    }
    reader->seed = (zab_seed){.zxid = zab_get_u64(&head), .level = ZAB_LEVEL_FIRST};
    if (reader->seed.zxid == 0) {
        return damaged(reader, "it has no zxid", why);
    }
    return version > 1 ? read_terms(reader, why) : ZAB_OK;
}

int zab_archive_read(zab_archive_reader *reader, zab_piece *piece, zab_reason *why)
{
    bool first = !reader->has_given_piece;
    reader->has_given_piece = true;
    zab_buf_rewind(&reader->bytes, 0);
    int error = read_more(reader, PIECE_HEAD_BYTES, why);
    if (error != ZAB_OK) {
        return error;
    }
    bool last = reader->bytes.data[0] != 0;
    size_t size = zab_load_u32(reader->bytes.data + 1);
    if (size > ZAB_PAYLOAD_MAX) {
        return damaged(reader, "a piece is malformed", why);
    }
    error = read_more(reader, size + CRC_BYTES, why);
    if (error == ZAB_OK) {
        error = check(reader, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    /* Nothing may follow, or a backup that was appended to an older one would restore the older. */
    if (last && read(reader->fd, &(char){0}, 1) > 0) {
        return damaged(reader, "more follows its last piece", why);
    }
    *piece = (zab_piece){reader->bytes.data + PIECE_HEAD_BYTES, size, first, last};
    return ZAB_OK;
}

void zab_archive_close(zab_archive_reader *reader)
{
    if (reader->fd >= 0) {
        close(reader->fd);
    }
    zab_buf_free(&reader->bytes);
}
