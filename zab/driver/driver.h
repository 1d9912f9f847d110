/* The driver carries out the core's actions on the host's vtables, and runs the host's machine.
 *
 * It is a stack of modules. Each has its own header and state, and calls only those listed before
 * it in `struct zab_broadcast`. It may read their state, but changes it only by their functions.
 * Five files see the whole and join the modules up:
 *
 *   open.c     checks the options, builds a replica and takes it apart
 *   load.c     reads what storage holds into the core
 *   api.c      the calls that any thread may make
 *   process.c  one turn: takes the inputs, and gives each module its go
 *   actions.c  steps the core, and hands each action to its module
 *
 * format, rules, member_list and archive keep no state of a replica, and serve offline tools too.
 */
#ifndef ZAB_DRIVER_DRIVER_H
#define ZAB_DRIVER_DRIVER_H

#include "zab/base/fork_guard.h"
#include "zab/driver/own_list.h"
#include "zab/driver/saver.h"
#include "zab/driver/status.h"

struct zab_broadcast {
    /* What the host gave, and the core. The context points to these. */
    zab_env env;
    zab_fork_guard *fork_guard;
    zab_broadcast_options options; /* its pointers to the host's structs are not kept */
    zab_transport transport;
    zab_storage storage;
    zab_machine machine;
    zab_member *listed; /* the host's, which core.settings.listed points into */
    zab_limits limits;
    zab_core core;

    zab_context context;
    zab_jobs jobs;                     /* requests to storage */
    zab_tail tail;                     /* the newest records, in memory */
    zab_tail patches;                  /* the records that fill holes in storage */
    zab_channels channels;             /* checksums and pacing on each link */
    zab_feeds feeds;                   /* history to followers */
    zab_applied_members members;       /* the configuration as applied */
    zab_notes notes;                   /* unlogged messages */
    zab_outbox outbox;                 /* proposals and barriers */
    zab_change_request change_request; /* for other members, or another leader */
    zab_own_list own_list;             /* the changes that the host's list calls for */
    zab_applier applier;               /* history to the machine */
    zab_backup backup;                 /* a snapshot to the host */
    zab_scrub scrub;                   /* looks for damage */
    zab_gauge gauge;                   /* the room on the disk */
    zab_writer writer;                 /* ordered writes and group commit */
    zab_saver saver;                   /* snapshots and purging */
    zab_reporter reporter;             /* the role, its reason and the metrics (status.h) */
    bool wound_down;                   /* it has halted, and has ended its links and requests */
};

/* load.c: starts the core from what storage holds. */
int zab_driver_load(zab_broadcast *broadcast, zab_reason *why);

/* actions.c */
/* These two are the context's `step` and `review_role`. */
void zab_driver_step(zab_broadcast *broadcast, const zab_input *input);
void zab_driver_review_role(zab_broadcast *broadcast);
/* Carries out the actions that the core has left. */
void zab_driver_act(zab_broadcast *broadcast);

/* process.c: completes all that the host is waiting for, and refuses more. */
void zab_driver_end_requests(zab_broadcast *broadcast);

#endif
