/* What the parts of the simulated ensemble share. */
#ifndef TEST_KIT_ENSEMBLE_H
#define TEST_KIT_ENSEMBLE_H

#include "test/kit/sim_net.h"
#include "test/kit/sim_storage.h"
#include "zab/base/env.h"
#include "zab/base/prng.h"

#include <zab/sim.h>

enum { ZAB_SIM_IDS = ZAB_VOTERS_MAX + 1, ZAB_SIM_US_PER_MS = 1000 };

/* A machine with its disk, on which one process after another runs. */
typedef struct zab_sim_host {
    zab_sim_member member; /* up while it has a `broadcast` */
    zab_sim *sim;
    zab_env env;
    zab_sim_storage *files;
    uint32_t leading_epoch; /* 0 unless it leads */
    bool in_turn;           /* its `process` is on the stack */
    bool in_transit;        /* its `start` or `stop` is */
    uint64_t turn_us;
    uint64_t disk_us;
    uint64_t start_us; /* while down; ZAB_NEVER unless the kit is to start it */
    uint64_t resume_us;
    bool paused_by_seed;
} zab_sim_host;

/* When each direction passes again: 0 if it does, ZAB_NEVER if the host cut it. */
typedef uint64_t zab_sim_cuts[ZAB_SIM_IDS][ZAB_SIM_IDS];

struct zab_sim {
    zab_env env;
    zab_sim_options options;
    zab_tree_options tree;
    zab_prng prng;
    uint64_t now_us;
    zab_sim_net *net;
    zab_sim_host hosts[ZAB_SIM_IDS]; /* by id */
    unsigned depth;                  /* calls on the stack that may call back */
    bool closing;
    int halt_error;  /* not yet reported */
    int start_error; /* of the last start that the kit made and that failed */
    zab_reason start_why;

    zab_sim_cuts cuts;
    uint64_t heal_us; /* the first end of a cut */
    uint32_t faults;
    uint64_t interval_us;
    uint64_t fault_us;
};

static inline uint64_t zab_sim_below(zab_sim *sim, uint64_t bound)
{
    return zab_prng_below(&sim->prng, bound);
}

/* NULL unless `id` is a member's. */
static inline zab_sim_host *zab_sim_host_of(zab_sim *sim, uint32_t id)
{
    return sim != NULL && id >= 1 && id <= sim->options.members ? &sim->hosts[id] : NULL;
}

/* ensemble.c */
/* A line of the trace, about member `id` or, with 0, the network. */
ZAB_PRINTF(3, 4) void zab_sim_note(const zab_sim *sim, uint32_t id, const char *format, ...);
/* Does the next thing that is due by `end_us`, or moves the clock there and returns false. */
bool zab_sim_step(zab_sim *sim, uint64_t end_us);

/* host.c */
int zab_sim_host_init(zab_sim_host *host, zab_sim *sim, uint32_t id);
uint64_t zab_sim_host_due_us(const zab_sim_host *host);
void zab_sim_host_run(zab_sim_host *host);

/* faults.c */
uint64_t zab_sim_faults_due_us(const zab_sim *sim);
void zab_sim_faults_run(zab_sim *sim);

#endif
