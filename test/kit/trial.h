/* What the conformance checks share: the verdict, the waiting, and a thread whose calls to the
 * backend are watched. The first failure sticks, and makes every later step do nothing. */
#ifndef TEST_KIT_TRIAL_H
#define TEST_KIT_TRIAL_H

#include "zab/base/env.h"
#include "zab/base/prng.h"

#include <pthread.h>
#include <stdatomic.h>
#include <zab/sim.h>

/* Begins a block from the env's allocator. */
typedef struct zab_trial {
    zab_env env;
    zab_env real; /* for its clock */
    void (*body)(struct zab_trial *trial);
    void (*drive)(void *arg);
    void *arg;
    uint64_t patience_us;
    const char *no_blocking; /* the duty that a call breaks by not returning */
    zab_prng prng;
    uint8_t *scratch;
    atomic_bool failed;

    pthread_mutex_t lock; /* over all below */
    int error;
    zab_verdict verdict;
    const char *call; /* that is under way, or NULL */
    bool may_block;
    uint64_t call_us;
    bool finished;
    bool abandoned;
} zab_trial;

/* `bytes` is the size of the struct that begins with the trial; the rest of it starts as zeros. The
 * caller then sets `drive`, `arg` and `no_blocking`. Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_trial_new(const zab_env *given, size_t bytes, size_t scratch_bytes, zab_trial **trial,
                  zab_reason *why);
/* Runs `body`, frees the trial unless a call is stuck, and returns its error. */
int zab_trial_run(zab_trial *trial, void (*body)(zab_trial *trial), uint32_t patience_ms,
                  zab_verdict *verdict);

/* `duty` is NULL unless `error` is ZAB_EDUTY. */
ZAB_PRINTF(4, 5)
void zab_trial_fail(zab_trial *trial, int error, const char *duty, const char *format, ...);
#define ZAB_BROKE(trial, duty, ...) zab_trial_fail(trial, ZAB_EDUTY, duty, __VA_ARGS__)

/* Around every call to the host. If the first returns false, the call must not be made. */
bool zab_trial_enter(zab_trial *trial, const char *call, bool may_block);
void zab_trial_leave(zab_trial *trial);

typedef struct zab_deadline {
    uint64_t env_us;
    uint64_t real_us;
} zab_deadline;

zab_deadline zab_trial_deadline(const zab_trial *trial);
/* Whether it has neither failed nor passed the deadline. */
bool zab_trial_goes_on(const zab_trial *trial, zab_deadline deadline);
/* Gives the backend a moment. */
void zab_trial_idle(zab_trial *trial);

/* A waker that sets `flag`. */
zab_waker zab_trial_waker(atomic_bool *flag);
/* Whether the library would look at a backend now. Clears `flag`. */
bool zab_trial_is_due(const zab_trial *trial, atomic_bool *flag);

#endif
