/* A storage under check, and a model of what it must hold. */
#ifndef TEST_KIT_STORAGE_TRIAL_H
#define TEST_KIT_STORAGE_TRIAL_H

#include "test/kit/duties.h"
#include "test/kit/trial.h"

enum { ZAB_MODEL_RECORDS_MAX = 256, ZAB_MODEL_PIECES_MAX = 4, ZAB_TRIAL_REQUESTS_MAX = 10 };

/* Stands for a record, a piece or the state. */
typedef struct zab_digest {
    zab_zxid zxid;
    zab_zxid previous;
    uint32_t size;
    uint32_t crc;
} zab_digest;

/* What a sink took. */
typedef struct zab_taken {
    size_t enough; /* 0 for never */
    int refusal;   /* what it answers instead of taking */
    size_t count;
    zab_digest items[ZAB_MODEL_RECORDS_MAX + 1];
} zab_taken;

typedef struct zab_model_snapshot {
    zab_zxid zxid; /* 0 for none */
    size_t count;
    zab_digest pieces[ZAB_MODEL_PIECES_MAX];
} zab_model_snapshot;

typedef struct zab_model {
    zab_digest state;
    zab_model_snapshot newest;
    zab_model_snapshot older; /* saved since the last load, and not purged */
    zab_zxid committed;
    zab_zxid base;   /* before the first record */
    zab_zxid purged; /* records up to it may be gone */
    size_t count;
    zab_digest records[ZAB_MODEL_RECORDS_MAX];
} zab_model;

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
    zab_record records[ZAB_MODEL_RECORDS_MAX];
    zab_stored stored;
    zab_taken head;
    zab_taken log;
} zab_storage_trial;

/* storage_calls.c: the calls to the storage */
const char *zab_trial_op_name(zab_storage_op op);
const char *zab_trial_op_duty(zab_storage_op op);
zab_sink zab_trial_sink(zab_taken *taken, size_t enough);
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

/* storage_model.c: the comparisons. `after` names what was done last. */
zab_digest zab_digest_of(const zab_record *record);
zab_zxid zab_model_zxid_before(const zab_model *model, size_t index);
size_t zab_model_count_through(const zab_model *model, zab_zxid zxid);
/* These read, and blame `duty` for all but altered bytes. With none, a snapshot's read may fail. */
void zab_model_check_log(zab_storage_trial *t, zab_zxid from, size_t enough, const char *duty,
                         const char *after);
void zab_model_check_snapshot(zab_storage_trial *t, const zab_model_snapshot *snapshot,
                              const char *duty, const char *after);
/* Returns the duty that the last load breaks if `model` is right, with `seen`, or NULL. */
const char *zab_model_judge_load(const zab_storage_trial *t, const zab_model *model,
                                 const char *duty, zab_reason *seen);

#endif
