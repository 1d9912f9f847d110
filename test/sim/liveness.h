/* The stage of a seed in which things are slow for good, and the ensemble must stay live. */
#ifndef TEST_SIM_LIVENESS_H
#define TEST_SIM_LIVENESS_H

#include "test/sim/sim.h"

enum { LIVENESS_STEP_US = 100000 }; /* between two looks at the ensemble */

/* What the ensemble owes its callers at this moment. */
typedef struct liveness {
    uint32_t healthy;    /* the members that are no worse off than a quorum, as bits by id */
    uint64_t steady_us;  /* since when one leader has committed for all of them, or ZAB_NEVER */
    bool is_new;         /* that began during this stage */
    bool links_are_thin; /* all of them, so that the load may be more than they carry */
    uint64_t write_us;   /* the longest that a write may take under that leader */
} liveness;

/* liveness.c. Both need a settled ensemble, and leave their faults for the caller to heal. */
void liveness_demand_service(sim *);
void liveness_demand_catch_up(sim *);

/* How long members may wait for a hung disk. They judge it by its own past and by that of the
 * others, in which a write that spanned a pause or a stall counts too. */
uint64_t liveness_patience_us(const sim *);

/* witnesses.c: the tree's part of the first. */
void witnesses_open(sim *);
/* Once in each step. Returns whether it has seen enough of the present leader. */
bool witnesses_check(sim *, const liveness *);
void witnesses_close(sim *);

/* preference.c. The second must follow the first. */
void preference_demand_best_leader(sim *);
void preference_demand_no_flapping(sim *);

#endif
