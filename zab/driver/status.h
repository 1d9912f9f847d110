/* The status: what any thread may learn of this member. */
#ifndef ZAB_DRIVER_STATUS_H
#define ZAB_DRIVER_STATUS_H

#include "zab/driver/applier.h"
#include "zab/driver/gauge.h"
#include "zab/driver/health.h"

/* Enough to put the reason for looking into words later, on any thread. */
typedef struct zab_wait {
    const char *words; /* a constant text, or NULL if this member waits for nothing */
    zab_span hole;     /* that it is mending */
    uint32_t missing[ZAB_SETS * ZAB_VOTERS_MAX]; /* voters' ids, then zeros */
} zab_wait;

/* The state of this module. The name zab_status belongs to what it gives the host. */
typedef struct zab_reporter {
    zab_context *context;
    const zab_applier *applier;
    const zab_outbox *outbox;
    const zab_gauge *gauge;
    zab_reason damage;     /* what was found to be lost, if anything; set with the lock */
    bool announced;        /* the host has been told of a role */
    bool removed;          /* so the host is shown ZAB_REMOVED, whatever the context's role */
    uint32_t served_epoch; /* the last */
    zab_wait wait;         /* as at the end of the last turn */
    uint64_t wait_log_due_us;
    zab_health health;
    bool disk_hangs; /* as it was last logged */
    struct {
        zab_status status; /* without its reason, which the reader makes from `wait` */
        zab_wait wait;
        zab_metrics metrics;
        _Atomic uint64_t current_until_us; /* these two need no lock */
        _Atomic bool ending_lease;
    } shared;
} zab_reporter;

/* If the role has changed, shares the new status and returns true. */
bool zab_status_update(zab_reporter *reporter);
/* Tells readers whether the lease covers them. Call it before sending what depends on that. */
void zab_status_share_lease(zab_reporter *reporter);
/* Shares the status at the end of a turn. Returns when it next has something to log. */
uint64_t zab_status_publish(zab_reporter *reporter);
/* From any thread. */
void zab_status_read(zab_reporter *reporter, zab_status *status);

#endif
