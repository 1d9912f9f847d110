/* The file storage with no threads, for a caller that decides when each request runs. */
#ifndef LOG_FILE_STORAGE_H
#define LOG_FILE_STORAGE_H

#include "log/disk.h"

#include <zab/storage.h>

typedef enum zab_lane {
    ZAB_LANE_LOG,      /* STATE, APPEND, TRUNCATE, READ, and the barriers INSTALL and CLEAR */
    ZAB_LANE_SNAPSHOT, /* WRITE, SAVE, READ, PURGE, RESERVE */
    ZAB_LANES
} zab_lane;

/* As zab_file_storage_open, but on `disk`, which it releases on closing or failing. The option
 * `folder` is not used. */
int zab_file_storage_open_on(const zab_file_storage_options *options, zab_disk disk,
                             zab_storage *storage, zab_reason *why);

/* Whether a lane has a request that may run now. */
bool zab_file_storage_runnable(const zab_storage *storage, zab_lane lane);
/* Runs that request to completion and calls `wake`, if set. False if there was none. */
bool zab_file_storage_run(const zab_storage *storage, zab_lane lane);

#endif
