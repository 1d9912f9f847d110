/* Which voters the ensemble can count on, as this member sees it. */
#ifndef ZAB_DRIVER_HEALTH_H
#define ZAB_DRIVER_HEALTH_H

#include "zab/core/core.h"

#include <zab/broadcast.h>

/* Zeros are a fit start. */
typedef struct zab_health {
    zab_zxid required;      /* a voter whose log ends before this is behind */
    zab_zxid next_required; /* the commit point when `required` last moved */
    uint64_t due_us;        /* when it next moves */
} zab_health;

/* Sets `healthy`, `spare_voters`, `missing_voters` and `may_stop`. They depend on the status's
 * `serves` and `recovering`, so set those first. */
void zab_health_describe(zab_health *health, const zab_core *core, zab_status *status);

#endif
