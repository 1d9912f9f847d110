/* The part of the tree workload that runs tasks and caches, on a share of the seeds. */
#ifndef TEST_SIM_TASKS_H
#define TEST_SIM_TASKS_H

#include "test/sim/sim.h"

typedef struct tasks tasks;

/* NULL if the seed has none; the others then do nothing. */
tasks *tasks_create(sim *);
void tasks_destroy(tasks *);
/* Returns whether it took the member's turn to act. */
bool tasks_act(tasks *, sim_member *, zab_session *);
void tasks_applied(tasks *, sim_member *, zab_zxid zxid);
/* After the member's tree has closed. */
void tasks_close(tasks *, sim_member *);
/* Cancels takers that have nothing to take. NULL if all is settled; else what is left. */
const char *tasks_drain(tasks *);
/* Those that may stay: the folders and the items, but no receipt and no taker. */
uint64_t tasks_count_znodes(const tasks *);

#endif
