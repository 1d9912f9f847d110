/* A storage under test, and a model of what it must hold. */
#ifndef TEST_UNIT_LOG_RIG_H
#define TEST_UNIT_LOG_RIG_H

#include "log/file_storage.h"
#include "test/kit/sim_disk.h"
#include "test/unit/test.h"
#include "zab/base/codec.h"
#include "zab/base/prng.h"

#include <semaphore.h>

/* For inner loops: Check's assertions make a system call even when they hold. */
#define require(condition, ...) ((condition) ? (void)0 : (void)ck_abort_msg(__VA_ARGS__))

enum {
    RIG_BLOCK_BYTES = 128,
    RIG_SEGMENT_BYTES = 16 * RIG_BLOCK_BYTES,
    RIG_ID = 7,
    RIG_RECORDS_MAX = 1024
};

typedef enum rig_kind { RIG_MEMORY, RIG_SIMULATED, RIG_REAL, RIG_KINDS } rig_kind;

/* Stands for a record or a piece. */
typedef struct rig_digest {
    zab_zxid zxid;
    zab_zxid previous;
    uint32_t size;
    uint32_t crc;
} rig_digest;

/* What a sink took. */
typedef struct rig_taken {
    size_t enough; /* 0 for never */
    size_t count;
    rig_digest items[RIG_RECORDS_MAX];
} rig_taken;

typedef struct rig_model {
    uint64_t state; /* 0 for none */
    zab_zxid snapshot;
    rig_digest head; /* its first piece */
    uint64_t snapshot_bytes;
    zab_zxid committed;
    zab_zxid base;   /* before the first record */
    zab_zxid purged; /* records up to it may be gone */
    size_t count;
    rig_digest records[RIG_RECORDS_MAX];
} rig_model;

typedef struct log_rig {
    rig_kind kind;
    test_heap heap; /* the storage's */
    test_heap disk_heap;
    zab_env env;
    zab_prng prng;
    zab_sim_disk *disk;
    char root[64]; /* of RIG_REAL; holds `folder` */
    char folder[96];
    sem_t woken;
    zab_file_storage_options options;
    zab_storage storage; /* `self` is NULL while closed */
    zab_reason why;      /* of the last failure or damage */

    /* From the last load. */
    zab_stored stored;
    rig_taken head;
    rig_taken log;

    rig_model done;      /* the effect of all requests that completed */
    rig_model attempted; /* and of one that failed */
} log_rig;

/* Neither opens nor loads. Freeing checks for leaks. */
log_rig *rig_new(rig_kind kind, uint64_t seed);
void rig_free(log_rig *rig);
int rig_open(log_rig *rig);
void rig_close(log_rig *rig);
/* Closes if need be, opens and loads. */
int rig_restart(log_rig *rig);
/* A new rig that is loaded. */
log_rig *rig_start(rig_kind kind, uint64_t seed);

zab_sink rig_sink(rig_taken *taken);
/* Waits for the next completion. */
zab_storage_request *rig_wait(log_rig *rig);
int rig_run(log_rig *rig, zab_storage_request *request);

/* Each runs requests with seeded bytes, and keeps the model. */
int rig_state(log_rig *rig);
int rig_append(log_rig *rig, size_t count, size_t size, zab_zxid committed);
int rig_truncate(log_rig *rig, zab_zxid zxid);
int rig_snapshot(log_rig *rig, zab_storage_op save_or_install, zab_zxid zxid);
int rig_purge(log_rig *rig, zab_zxid zxid);
int rig_clear(log_rig *rig);
/* Fails the test if it reads other than the model holds. */
int rig_read(log_rig *rig, zab_zxid after, size_t enough);
/* Any one of the above that the contract allows now. */
int rig_random_request(log_rig *rig);

zab_zxid rig_last(const rig_model *model);
/* Whether the last load found the log and snapshot that `model` holds, but for purged records. */
bool rig_loaded(const log_rig *rig, const rig_model *model);
/* Fails the test unless the last load found all that was done, and of a failed request all, none
 * or some first records. From then on the model holds what was found. */
void rig_check_load(log_rig *rig);

#endif
