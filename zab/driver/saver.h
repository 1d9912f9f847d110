/* The saver, which takes snapshots and knows those that storage has. The size of the newest, and of
 * the log since it began, are the metrics `snapshot_bytes` and `log_bytes`. */
#ifndef ZAB_DRIVER_SAVER_H
#define ZAB_DRIVER_SAVER_H

#include "zab/driver/applier.h"
#include "zab/driver/backup.h"
#include "zab/driver/feed.h"
#include "zab/driver/gauge.h"
#include "zab/driver/scrub.h"
#include "zab/driver/writer.h"

enum { ZAB_SNAPSHOTS_PINNED = 4 };

typedef struct zab_saver {
    zab_context *context;
    zab_jobs *jobs;
    const zab_applier *applier;
    const zab_writer *writer;
    zab_gauge *gauge;
    zab_feeds *feeds; /* these three read what it would purge */
    zab_backup *backup;
    const zab_scrub *scrub;

    /* The snapshot that is being taken. The stage is what comes once no job is out. */
    enum {
        ZAB_SAVER_IDLE,
        ZAB_SAVER_PIECES,
        ZAB_SAVER_COMMIT,
        ZAB_SAVER_FORGET, /* the core and the readers give up what is to be purged */
        ZAB_SAVER_PURGE
    } stage;
    bool compacts; /* all that is older goes, whoever reads it */
    zab_zxid zxid; /* from FORGET on, that of the purge */
    uint64_t bytes;
    bool abandoned;   /* a snapshot from the leader took its place in storage */
    zab_job head_job; /* for the driver's own piece, which comes first */
    zab_buf head;
    zab_job job;
    zab_buf piece;

    zab_zxid saved[ZAB_SNAPSHOTS_PINNED]; /* newest first */
    zab_zxid purged;         /* the last purge of this run, before which storage has nothing */
    bool wants_another;      /* the last was lost, or has no older one to fall back on */
    zab_zxid awaited;        /* what could be applied when a snapshot fell due, or 0 */
    uint64_t received_bytes; /* of the one that is coming from the leader */
} zab_saver;

/* Takes note of what storage held at the start. */
void zab_saver_resume(zab_saver *saver, const zab_stored *stored);
void zab_saver_pump(zab_saver *saver);
/* These two are for zab_writer_pump. */
uint64_t zab_saver_spare_bytes(const zab_saver *saver);
bool zab_saver_is_making_room(const zab_saver *saver);
/* A snapshot is coming from another member, and takes the place of all others once it is whole. */
void zab_saver_note_piece(zab_saver *saver, const zab_message *message);
/* Storage is being cleared. Returns the snapshot that goes with it, or 0. */
zab_zxid zab_saver_note_clear(zab_saver *saver);

#endif
