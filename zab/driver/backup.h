/* The backup that the host is reading, if any. */
#ifndef ZAB_DRIVER_BACKUP_H
#define ZAB_DRIVER_BACKUP_H

#include "zab/driver/outbox.h"
#include "zab/driver/replay.h"

#include <zab/backup.h>

typedef struct zab_backup {
    zab_context *context;
    zab_outbox *outbox;
    enum {
        ZAB_BACKUP_IDLE,
        ZAB_BACKUP_CATCHING_UP, /* it waits for its barrier */
        ZAB_BACKUP_SAVING,      /* it waits for a snapshot that reaches `zxid` */
        ZAB_BACKUP_READING,     /* each call of the host's gets a piece */
        ZAB_BACKUP_READ         /* the next call gets the end */
    } stage;
    zab_zxid zxid;
    zab_replay replay;
    zab_buf bytes;
    uint32_t crc;
    uint64_t drop_due_us; /* when a host that has stopped calling loses its backup */
    struct {
        bool busy; /* from the first call to the end of the backup */
        _Atomic bool is_cancelled;
        zab_backup_fn *_Atomic take; /* of the open call, or NULL; the next two are its too */
        void *arg;
        bool first;
    } shared;
} zab_backup;

/* From any thread, as zab_broadcast_backup. */
int zab_backup_ask(zab_backup *backup, bool first, zab_backup_fn *take, void *arg);
/* `snapshot` is the newest. Storage may not have it yet while the machine is `restoring`. */
void zab_backup_pump(zab_backup *backup, zab_zxid snapshot, bool restoring);
uint64_t zab_backup_deadline(const zab_backup *backup);
/* The zxid that a snapshot must reach for the backup to go on, or 0. */
zab_zxid zab_backup_awaited(const zab_backup *backup);
/* The snapshot that it reads, which must not be purged, or UINT64_MAX. */
zab_zxid zab_backup_floor(const zab_backup *backup);
/* Gives up a backup that has begun to read, because its snapshot is being replaced. */
void zab_backup_drop(zab_backup *backup);
/* Once the context is closed: completes the open call. */
void zab_backup_close(zab_backup *backup);

#endif
