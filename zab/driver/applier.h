/* The applier, which gives the committed history to the host's machine. */
#ifndef ZAB_DRIVER_APPLIER_H
#define ZAB_DRIVER_APPLIER_H

#include "zab/driver/change_request.h"
#include "zab/driver/outbox.h"
#include "zab/driver/replay.h"

/* The batch whose entries the machine is being given. */
typedef struct zab_applying {
    zab_zxid zxid; /* of its record; 0 between records */
    zab_batch batch;
    uint32_t done;       /* entries */
    zab_open_batch *own; /* if this member proposed it */
    zab_buf rest;        /* its payloads, once it has outlasted a turn */
} zab_applying;

typedef struct zab_applier {
    zab_context *context;
    zab_outbox *outbox;
    zab_applied_members *members;
    zab_change_request *change_request;
    zab_replay replay;
    zab_applying applying;
    zab_origins origins;
} zab_applier;

/* Starts over with the snapshot at `zxid`, or with the first record if that is 0. */
void zab_applier_restart(zab_applier *applier, zab_zxid snapshot);
/* Applies for a slice of the turn. No snapshot is restored while the machine is `saving` one. */
void zab_applier_pump(zab_applier *applier, bool saving);
/* Ends the open batch, if any. Its proposals that were not applied complete with `error`. */
void zab_applier_end_batch(zab_applier *applier, int error);

/* Whether the machine has yet to get all of a snapshot. */
static inline bool zab_applier_is_restoring(const zab_applier *applier)
{
    return applier->replay.in_snapshot;
}

#endif
