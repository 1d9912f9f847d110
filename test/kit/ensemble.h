/* The simulation of <zab/sim.h>: a world of scheduler.h whose servers run a host's service.
 * ensemble.c calls faults.c, and both call process.c. */
#ifndef TEST_KIT_ENSEMBLE_H
#define TEST_KIT_ENSEMBLE_H

#include "test/kit/scheduler.h"

#include <zab/sim.h>

/* A server, and the process that runs on it now. */
typedef struct zab_sim_process {
    zab_sim_server server;
    zab_sim_member member;
    zab_sim *sim;
    uint32_t leading_epoch; /* 0 unless it leads */
    bool in_transit;        /* its `start` or `stop` is on the stack */
    bool paused_by_seed;
    uint64_t slow_until_us; /* 0 unless the seed has slowed its disk or its links */
} zab_sim_process;

struct zab_sim {
    zab_env env;
    zab_sim_options options;
    zab_tree_options tree;
    zab_sim_world world;
    zab_sim_process processes[ZAB_SIM_IDS]; /* by id */
    unsigned depth;                         /* calls on the stack that may call back */
    bool founded;                           /* some member has led */
    bool closing;
    int halt_error;  /* not yet reported */
    int start_error; /* of the last start that the kit made and that failed */
    zab_reason start_why;

    /* When each direction passes again: 0 if it does, ZAB_NEVER if the host cut it. */
    uint64_t cuts[ZAB_SIM_IDS][ZAB_SIM_IDS];
    uint64_t heal_us; /* the first end of a cut */
    uint32_t faults;
    uint64_t interval_us;
    uint64_t fault_us;
};

/* NULL unless `id` is a member's. */
static inline zab_sim_process *zab_sim_process_of(zab_sim *sim, uint32_t id)
{
    return sim != NULL && id >= 1 && id <= sim->world.count ? &sim->processes[id] : NULL;
}

/* process.c */
/* A line of the trace, about member `id` or, with 0, the network. */
ZAB_PRINTF(3, 4) void zab_sim_note(const zab_sim *sim, uint32_t id, const char *format, ...);
/* Puts the reason in the trace, which is a simulation's log. `sim` may be NULL. */
static inline int zab_sim_refuse(const zab_sim *sim, const char *reason)
{
    if (sim != NULL) {
        zab_sim_note(sim, 0, "bad argument: %s", reason);
    }
    return ZAB_EINVAL;
}
/* The world's hooks. */
void zab_sim_process_start(zab_sim_server *server);
void zab_sim_process_close(zab_sim_server *server);

/* faults.c: when an injected fault or a pause next begins or ends, and that step. */
uint64_t zab_sim_faults_due_us(const zab_sim *sim);
void zab_sim_faults_run(zab_sim *sim);

#endif
