/* Hands requests to storage, and their completions back to the modules that made them. A request
 * that fails halts the replica, because what the disk then holds is unknown. The one exception is
 * damage in a storage that heals, met by a read or by the save of the member's own snapshot. */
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

static bool has_met_damage(const zab_jobs *jobs, const zab_job *job)
{
    zab_storage_op op = job->request.op;
    bool is_read = op == ZAB_STORE_READ || op == ZAB_STORE_SNAPSHOT_READ;
    bool can_be_repeated = op == ZAB_STORE_SNAPSHOT_SAVE && job->background;
    return jobs->heals && (is_read || can_be_repeated) && job->request.error == ZAB_ECORRUPT;
}

void zab_jobs_halt_on_damage(const zab_jobs *jobs, const char *why)
{
    zab_context_halt(jobs->context, ZAB_ECORRUPT,
                     "storage failed: %s; a restart mends it if another member has a copy", why);
}

static void halt_on_failure(const zab_jobs *jobs, const zab_storage_request *request)
{
    const char *why =
        request->why.text[0] != '\0' ? request->why.text : zab_error_text(request->error);
    bool ends_snapshot =
        request->op == ZAB_STORE_SNAPSHOT_SAVE || request->op == ZAB_STORE_SNAPSHOT_INSTALL;
    if (jobs->heals && ends_snapshot && request->error == ZAB_ECORRUPT) {
        zab_jobs_halt_on_damage(jobs, why);
    } else {
        zab_context_halt(jobs->context, request->error, "storage failed: %s", why);
    }
}

static void count_room(zab_jobs *jobs, const zab_storage_request *request)
{
    jobs->written_bytes += request->stored_bytes + request->bytes.size;
    jobs->releases += request->op == ZAB_STORE_PURGE || request->op == ZAB_STORE_CLEAR ||
                      request->op == ZAB_STORE_SNAPSHOT_INSTALL;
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
        if (request->error == ZAB_OK || has_met_damage(jobs, job)) {
            count_room(jobs, request);
            job->busy = false;
            job->done(job);
        } else {
            halt_on_failure(jobs, request);
        }
    }
    return any;
}
