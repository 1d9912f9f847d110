/* A storage under check, and a model of what it must hold. */
#ifndef TEST_KIT_STORAGE_TRIAL_H
#define TEST_KIT_STORAGE_TRIAL_H

#include "test/kit/duties.h"
#include "test/kit/storage_model.h"
#include "test/kit/trial.h"

enum { ZAB_TRIAL_RECORDS_MAX = 256, ZAB_TRIAL_REQUESTS_MAX = 10 };

typedef struct zab_storage_trial {
    zab_trial trial;
    zab_storage_check check;
    bool open;
    zab_storage storage;
    atomic_bool due;
    zab_model model;  /* with every request that was submitted */
    zab_model before; /* without the last */

    /* All that the storage is lent is here, so that it stays valid whatever that does. */
    zab_storage_request requests[ZAB_TRIAL_REQUESTS_MAX];
    zab_record records[ZAB_TRIAL_RECORDS_MAX];
    zab_stored stored;
    zab_taken head;
    zab_taken log;
} zab_storage_trial;

/* storage_calls.c: the calls to the storage */
const char *zab_trial_op_name(zab_storage_op op);
const char *zab_trial_op_duty(zab_storage_op op);
/* Opens and loads, and returns an error of `reopen` or `load`, with `why`. */
int zab_trial_open(zab_storage_trial *t, bool empty, zab_reason *why);
void zab_trial_close(zab_storage_trial *t, bool lose_power);
void zab_trial_submit(zab_storage_trial *t, zab_storage_request *request);
/* The index of the next of `requests` to complete. `open` has a bit for each that may. */
size_t zab_trial_await(zab_storage_trial *t, unsigned open);
/* Submits a copy of `request`, and returns it once it is complete. */
const zab_storage_request *zab_trial_attempt(zab_storage_trial *t, zab_storage_request request);
/* The same, for one that must succeed or else breaks `duty`. */
const zab_storage_request *zab_trial_demand(zab_storage_trial *t, zab_storage_request request,
                                            const char *duty);
/* These read, and blame `duty` for all but altered bytes. With none, a snapshot's read may fail.
 * `after` names what was done last. */
void zab_trial_check_log(zab_storage_trial *t, zab_zxid from, size_t enough, const char *duty,
                         const char *after);
void zab_trial_check_snapshot(zab_storage_trial *t, const zab_model_snapshot *snapshot,
                              const char *duty, const char *after);

/* storage_healing.c */
/* Checks a healing storage whose last load, which gave `why`, came after damage. Then takes it
 * through the requests by which the library heals it. */
void zab_trial_check_healing(zab_storage_trial *t, const zab_reason *why);

#endif
