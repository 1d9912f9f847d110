/* The format of a snapshot: a header, then pieces, each under a checksum of its own. */
#ifndef LOG_SNAPSHOT_FILE_H
#define LOG_SNAPSHOT_FILE_H

#include "log/folder.h"

#include <zab/storage.h>

typedef struct zab_snapshot_header {
    zab_zxid zxid;
    uint32_t salt;
    uint64_t file_bytes;
} zab_snapshot_header;

/* Writes the temporary file. Zeros, or a closed file, mean that no snapshot is unfinished. */
typedef struct zab_snapshot_writer {
    zab_file file;
    zab_snapshot_header header;
    uint64_t flushed_bytes;
} zab_snapshot_writer;

static inline zab_name zab_snapshot_name(uint64_t first_segment, zab_zxid zxid)
{
    return (zab_name){ZAB_FILE_SNAPSHOT, first_segment, zxid};
}

/* Carries out a SNAPSHOT_WRITE, on a volume of the given size. */
int zab_snapshot_write(zab_snapshot_writer *writer, const zab_folder *folder, uint64_t volume_bytes,
                       zab_storage_request *request);
/* Flushes the file and renames it. The new name is not durable yet. */
int zab_snapshot_finish(zab_snapshot_writer *writer, uint64_t first_segment, zab_reason *why);

/* Carries out a SNAPSHOT_READ. */
int zab_snapshot_read(const zab_folder *folder, uint64_t first_segment,
                      zab_storage_request *request);
/* Checks every piece, and adds up their sizes. */
int zab_snapshot_verify(const zab_folder *folder, zab_name name, uint64_t *bytes, zab_reason *why);

#endif
