/* How every blocking call waits, so that it also works where the caller drives the replica. */
#ifndef ZAB_BASE_AWAIT_H
#define ZAB_BASE_AWAIT_H

#include <semaphore.h>
#include <zab/common.h>

/* Returns once `done` has been posted. `env` is the caller's own copy, made before it submitted:
 * a session's may be freed during the wait. */
static inline void zab_await(const zab_env *env, sem_t *done)
{
    while ((env->drive != NULL ? sem_trywait(done) : sem_wait(done)) != 0) {
        if (env->drive != NULL) {
            env->drive(env->arg);
        }
    }
}

#endif
