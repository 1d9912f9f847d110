/* The log as a chain of segments. Blocks are written once: records are removed by starting a new
 * segment that follows an earlier record. */
#ifndef LOG_FILE_LOG_H
#define LOG_FILE_LOG_H

#include "log/end_file.h"
#include "log/manifest.h"
#include "log/segment.h"

#include <pthread.h>
#include <stdatomic.h>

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
    zab_end_file end_file;
    uint32_t unrecorded_appends; /* since that was written */
    /* These two pass between the lanes. */
    _Atomic uint64_t volume_bytes; /* used and free, as last measured */
    _Atomic uint64_t unused_bytes; /* allocated in the active segment, and not yet written */
    /* An array of the segments that hold live records, then the active one as it was at its start.
     * `previous` rises along it. Where records are lost with their files, an entry with no blocks
     * stands in, which has the number 0 if no file is known to have held them. Locked, because
     * purges run beside all else. */
    zab_buf segments;
    /* Purged segments, from `spare` up to `spare_end`, whose files the next ones reuse: a flush
     * over blocks that were written before changes no metadata, and takes a third less time. */
    uint64_t spare;
    uint64_t spare_end;
    uint64_t spare_since_us;       /* when they began to wait, or one was last taken */
    pthread_mutex_t segments_lock; /* over those four */
} zab_file_log;

void zab_file_log_init(zab_file_log *log, const zab_folder *folder, zab_manifest *manifest,
                       size_t segment_bytes);
void zab_file_log_free(zab_file_log *log);

/* Starts a segment that holds `extent` and voids all records after the extent's `previous`. */
int zab_file_log_start_segment(zab_file_log *log, zab_reason *why);
/* Starts an empty log after `previous`, which disowns all earlier segments and their snapshots. */
int zab_file_log_reset(zab_file_log *log, zab_zxid previous, zab_reason *why);

int zab_file_log_append(zab_file_log *log, zab_storage_request *request);
/* `zxid` is a record, intact or lost. */
int zab_file_log_truncate(zab_file_log *log, zab_zxid zxid, zab_reason *why);
/* Writes the end file. Nothing may follow a `clean` end. */
int zab_file_log_record_end(zab_file_log *log, bool clean, zab_reason *why);

/* Finds the segment that holds the record after `zxid`, and its last live record. */
bool zab_file_log_find(zab_file_log *log, zab_zxid zxid, zab_segment *segment, zab_zxid *last);
/* The first record's `previous`. */
zab_zxid zab_file_log_start(zab_file_log *log);

/* Only the calls below may overlap others. */

/* Forgets the segments that hold nothing after `zxid`, and returns the number below which files may
 * be removed; the newest few are kept as spares. */
uint64_t zab_file_log_forget(zab_file_log *log, zab_zxid zxid);
bool zab_file_log_is_spare(zab_file_log *log, uint64_t number);
/* Removes the spares, if none was taken for `idle_us`. Returns whether there were any. */
bool zab_file_log_drop_spares(zab_file_log *log, uint64_t idle_us);

#endif
