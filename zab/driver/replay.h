/* A reader of the history. The applier, each feed, the backup and the scrub have one. */
#ifndef ZAB_DRIVER_REPLAY_H
#define ZAB_DRIVER_REPLAY_H

#include "zab/driver/jobs.h"
#include "zab/driver/tail.h"

/* It begins at the start of the history, and may be copied until it is first used. */
typedef struct zab_replay {
    /* Where it stands, which its owner may read: inside the snapshot at `position`, or after the
     * record at `position`. */
    zab_zxid position;
    bool in_snapshot;
    uint64_t pieces;        /* taken so far */
    uint64_t cursor;        /* the storage's, for the next piece */
    bool is_placed_by_peer; /* so a gap may be the peer's mistake, and only blocks it */
    bool is_blocked;        /* by damage, until it is moved; the job's request says where */

    zab_context *context;
    zab_jobs *jobs;
    const zab_tail *tail;
    const zab_tail *patches;
    bool scrubs; /* it reads storage alone, past any cache, and a little at a time */
    zab_job job;
    bool stale; /* it was moved while the job was out */
    zab_zxid fetch_limit;
    uint64_t fetch_bytes;  /* at which a read has enough; 0 before the first */
    uint64_t logged_bytes; /* the metric, when the last read began */
    zab_buf fetched;
    zab_buf lent; /* the last piece, while the next is read ahead */
    uint64_t fetched_cost;
    size_t taken; /* bytes of `fetched` */
} zab_replay;

/* What a record or piece counts as in a scrub. Storage may give even a small one a block. */
static inline uint64_t zab_scrub_cost(const zab_limits *limits, size_t size)
{
    return size + limits->scrub_bytes / 32;
}

void zab_replay_free(zab_replay *replay);
void zab_replay_seek(zab_replay *replay, zab_zxid position, bool in_snapshot);
/* These two lend what comes next until the next call, or return false if it is not ready. `limit`
 * is a record that will stay in the log; nothing after it is read. */
bool zab_replay_piece(zab_replay *replay, zab_piece *piece);
bool zab_replay_record(zab_replay *replay, zab_zxid limit, zab_record *record);
/* Call after taking a piece, to have storage read the next while that one is in use. */
void zab_replay_read_ahead(zab_replay *replay);

#endif
