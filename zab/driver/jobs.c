/* Hands requests to storage, and their completions back to the modules that made them. A request
 * that fails halts the replica, because what the disk then holds is unknown. */
#include "zab/driver/jobs.h"

void zab_jobs_submit(zab_jobs *jobs, zab_job *job)
{
    if (!job->background && jobs->awaited++ == 0) {
        jobs->progress_us = jobs->context->now_us;
    }
    job->busy = true; /* for good, if the replica has halted */
    if (jobs->context->error == ZAB_OK) {
        jobs->storage->submit(jobs->storage->self, &job->request);
    }
}

bool zab_jobs_complete(zab_jobs *jobs)
{
    bool any = false;
    zab_storage_request *request;
    while (jobs->context->error == ZAB_OK &&
           (request = jobs->storage->next(jobs->storage->self)) != NULL) {
        zab_job *job = (zab_job *)request;
        any = true;
        if (!job->background) {
            jobs->awaited--;
            jobs->progress_us = jobs->context->now_us;
        }
        if (request->error == ZAB_OK) {
            job->busy = false;
            job->done(job);
        } else {
            const char *why = request->why.text;
            zab_context_halt(jobs->context, request->error, "storage failed: %s",
                             why[0] != '\0' ? why : zab_error_text(request->error));
        }
    }
    return any;
}
