/* The requests that are out with storage. */
#ifndef ZAB_DRIVER_JOBS_H
#define ZAB_DRIVER_JOBS_H

#include "zab/driver/context.h"

/* A storage request, and what to do when it succeeds, or has only met damage. */
typedef struct zab_job {
    zab_storage_request request;
    bool busy;
    bool background; /* nobody waits for it, so it says nothing of whether the disk has stalled */
    void (*done)(struct zab_job *job);
    void *owner;
} zab_job;

typedef struct zab_jobs {
    zab_context *context;
    const zab_storage *storage;
    bool heals;             /* as in zab_stored */
    uint64_t written_bytes; /* of records and pieces, in all */
    uint64_t releases;      /* requests that may have given room back */
    uint32_t awaited;       /* jobs that are out, and not in the background */
    uint64_t progress_us;   /* when one of those last ended, or the first went out */
} zab_jobs;

void zab_jobs_submit(zab_jobs *jobs, zab_job *job);
/* Ends the jobs that storage has completed. Returns whether there were any. */
bool zab_jobs_complete(zab_jobs *jobs);
/* Halts the replica for damage that it cannot get past while it runs. */
void zab_jobs_halt_on_damage(const zab_jobs *jobs, const char *why);

#endif
