/* What the file storage does on disk, as plain blocking calls. */
#ifndef LOG_FILE_STORE_H
#define LOG_FILE_STORE_H

#include "log/file_log.h"
#include "log/reserve.h"
#include "log/snapshot_file.h"

typedef struct zab_file_store {
    zab_folder folder;
    zab_manifest manifest;
    zab_file_log log;
    zab_snapshot_writer writer;
    zab_reserve reserve;
    zab_log_end end;           /* as it was recorded before the folder was opened */
    zab_zxid damaged_snapshot; /* the newest that the load passed over, or 0 */
    zab_zxid until;            /* if not 0, the load passes over the snapshots after it */
    bool manifest_lost;
    bool locked;
    bool loaded;
} zab_file_store;

/* Locks the folder, binds it to the member, and removes what a crash left. The store must not move.
 * Close it even if this fails; that releases the disk. */
int zab_file_store_open(zab_file_store *store, const zab_folder *folder, size_t segment_bytes,
                        zab_reason *why);
/* Records that the log ends where it does. Only closing may follow, and nothing may have failed. */
void zab_file_store_finish(zab_file_store *store);
void zab_file_store_close(zab_file_store *store);

/* As in zab_storage, but `why` is not NULL. */
int zab_file_store_load(zab_file_store *store, zab_sink head, zab_sink log, zab_stored *stored,
                        zab_reason *why);
/* One request of each lane may run at a time. After a failure, only closing may follow, unless it
 * was a read that met damage. */
int zab_file_store_execute(zab_file_store *store, zab_storage_request *request);

#endif
