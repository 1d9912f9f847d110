/* The log as a chain of segments. Blocks are written once: records are removed by starting a new
 * segment that follows an earlier record. */
#ifndef LOG_FILE_LOG_H
#define LOG_FILE_LOG_H

#include "log/manifest.h"
#include "log/segment.h"

#include <pthread.h>

enum { ZAB_SPARE_SEGMENTS_MAX = 6 };

typedef struct zab_file_log {
    const zab_folder *folder;
    zab_manifest *manifest;
    size_t segment_bytes;
    zab_segment active; /* the one that takes appends */
    zab_file file;      /* of that one */
    zab_zxid last;
    zab_zxid committed;
    zab_extent extent;
    /* An array of the segments that hold live records, then the active one as it was at its start.
     * `previous` rises along it. Locked, because purges run beside all else. */
    zab_buf segments;
    /* Purged segments, from `spare` up to `spare_end`, whose files the next ones reuse: a flush
     * over blocks that were written before changes no metadata, and takes a third less time. */
    uint64_t spare;
    uint64_t spare_end;
    pthread_mutex_t segments_lock; /* over those three */
} zab_file_log;

void zab_file_log_init(zab_file_log *log, const zab_folder *folder, zab_manifest *manifest,
                       size_t segment_bytes);
void zab_file_log_free(zab_file_log *log);

/* Checks every record, makes the log durable, and sets `committed` and `log_bytes` in `stored`,
 * given its `snapshot`. With ZAB_ECORRUPT it has changed no file, and only a reset may follow. */
int zab_file_log_recover(zab_file_log *log, zab_stored *stored, zab_reason *why);

/* Starts a segment that holds `extent` and voids all records after the extent's `previous`. */
int zab_file_log_start_segment(zab_file_log *log, zab_reason *why);
/* Starts an empty log after `previous`, which disowns all earlier segments and their snapshots. */
int zab_file_log_reset(zab_file_log *log, zab_zxid previous, zab_reason *why);

int zab_file_log_append(zab_file_log *log, zab_storage_request *request);
int zab_file_log_truncate(zab_file_log *log, zab_zxid zxid, zab_reason *why);
int zab_file_log_read(zab_file_log *log, zab_zxid after, zab_sink sink, zab_reason *why);
/* The first record's `previous`. */
zab_zxid zab_file_log_start(zab_file_log *log);

/* Forgets the segments that hold nothing after `zxid`, and returns the number below which files may
 * be removed; the newest few are kept for reuse. The only call that may overlap others. */
uint64_t zab_file_log_forget(zab_file_log *log, zab_zxid zxid);

#endif
