/* The format of backups and seeds: the pieces of a machine's snapshot, with its zxid.
 *
 *   head   "ZABA" (4), version (4), zxid (8), checksum (4)
 *   terms  level (1), the epoch to go on after (4), checksum (4); version 1 has none
 *   piece  whether it is the last (1), size (4), the bytes, checksum (4)
 *
 * Each CRC-32C continues from the one before. */
#ifndef ZAB_DRIVER_ARCHIVE_H
#define ZAB_DRIVER_ARCHIVE_H

#include "zab/driver/format.h"

/* Both carry the checksum on in `*crc`. */
void zab_put_archive_head(zab_buf *out, uint32_t *crc, const zab_seed *seed);
void zab_put_archive_piece(zab_buf *out, uint32_t *crc, const zab_piece *piece);

typedef struct zab_archive_reader {
    const char *path;
    int fd;
    zab_seed seed;
    bool has_given_piece;
    uint64_t offset;
    uint32_t crc;
    zab_buf bytes;
} zab_archive_reader;

/* Close the reader even if this fails. Errors of both: ZAB_ECORRUPT, ZAB_EUNSUPPORTED, ZAB_EIO,
 * ZAB_ENOMEM. */
int zab_archive_open(zab_archive_reader *reader, const zab_env *env, const char *path,
                     zab_reason *why);
/* The piece is lent until the next. Not after the last. */
int zab_archive_read(zab_archive_reader *reader, zab_piece *piece, zab_reason *why);
void zab_archive_close(zab_archive_reader *reader);

#endif
