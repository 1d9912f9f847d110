/* Reads the log, across its segments and past its damage. */
#ifndef LOG_SCAN_H
#define LOG_SCAN_H

#include "log/file_log.h"

typedef struct zab_scan {
    zab_sink sink;
    bool scrub;
    /* For the sink to look at. */
    zab_reason damage;     /* the first that was passed since the sink last emptied this */
    uint64_t record_bytes; /* about the room that the record takes */
} zab_scan;

/* Gives the sink every intact record after `after`, until it has enough. Damage is no error: a hole
 * shows in the next record's `previous`. */
int zab_scan_run(zab_scan *scan, zab_file_log *log, zab_zxid after, zab_reason *why);

/* Carries out a READ. */
int zab_scan_read(zab_file_log *log, zab_storage_request *request);
/* Refuses a zxid that cannot be that of a record, intact or lost, or the log's start. */
int zab_scan_check_zxid(zab_file_log *log, zab_zxid zxid, zab_reason *why);

#endif
