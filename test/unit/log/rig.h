/* A storage under test, held against the kit's model. Unlike the kit's check, a test chooses each
 * request, and goes on after one has failed. */
#ifndef TEST_UNIT_LOG_RIG_H
#define TEST_UNIT_LOG_RIG_H

#include "log/file_storage.h"
#include "test/kit/storage_model.h"
#include "test/sim/disk_faults.h"
#include "test/unit/test.h"
#include "zab/base/codec.h"
#include "zab/base/prng.h"

#include <semaphore.h>

/* For inner loops: Check's assertions make a system call even when they hold. */
#define require(condition, ...) ((condition) ? (void)0 : (void)ck_abort_msg(__VA_ARGS__))

enum { RIG_BLOCK_BYTES = 128, RIG_SEGMENT_BYTES = 16 * RIG_BLOCK_BYTES, RIG_ID = 7 };

typedef enum rig_kind { RIG_MEMORY, RIG_SIMULATED, RIG_REAL, RIG_KINDS } rig_kind;

typedef struct log_rig {
    rig_kind kind;
    test_heap heap; /* the storage's */
    test_heap disk_heap;
    zab_env env;
    zab_prng prng;
    uint64_t states; /* how many were stored, which is also what the last one holds */
    zab_zxid epoch;  /* appended zxids are above this */
    zab_sim_disk *disk;
    char root[64]; /* of RIG_REAL; holds `folder` */
    char folder[96];
    sem_t woken;
    zab_file_storage_options options;
    zab_storage storage; /* `self` is NULL while closed */
    zab_reason why;      /* of the last failure or damage */

    /* From the last load. */
    zab_stored stored;
    zab_taken head;
    zab_taken log;

    zab_model done;      /* the effect of all requests that completed */
    zab_model attempted; /* and of one that failed */
} log_rig;

/* Neither opens nor loads. Freeing checks for leaks. */
log_rig *rig_new(rig_kind kind, uint64_t seed);
void rig_free(log_rig *rig);
int rig_open(log_rig *rig);
void rig_close(log_rig *rig);
/* Closes a storage on the simulated disk as a crash would, with no clean mark. */
void rig_kill(log_rig *rig);
/* Closes if need be, opens and loads. */
int rig_restart(log_rig *rig);
/* A new rig that is loaded. */
log_rig *rig_start(rig_kind kind, uint64_t seed);

/* The files of the simulated disk whose names start with `prefix`: how many, and their bytes. */
size_t rig_count_files(const log_rig *rig, const char *prefix);
uint64_t rig_file_bytes(const log_rig *rig, const char *prefix);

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
int rig_reserve(log_rig *rig, uint64_t bytes, zab_room *room);
/* Fails the test if it reads other than the model holds. */
int rig_read(log_rig *rig, zab_zxid after, size_t enough);
/* Any one of the above that the contract allows now. */
int rig_random_request(log_rig *rig);

/* Whether the last load found the log and snapshot that `model` holds, but for purged records. */
bool rig_loaded(const log_rig *rig, const zab_model *model);
/* Fails the test unless the last load found all that was done, and of a failed request all, none
 * or some first records. From then on the model holds what was found. */
void rig_check_load(log_rig *rig);

#endif
