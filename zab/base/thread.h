/* Threads that leave signals to the host's own. Faults are the exception: one belongs to the thread
 * that caused it, and if it is blocked there, the kernel ends the process and runs no handler. */
#ifndef ZAB_BASE_THREAD_H
#define ZAB_BASE_THREAD_H

#include "zab/base/env.h"
#include "zab/base/memory.h"

#include <pthread.h>
#include <signal.h>

/* The host's callbacks, allocator and logger run on these stacks, and musl's default is 128 KiB. */
enum { ZAB_STACK_BYTES = 8 << 20, ZAB_WORKER_STACK_MIN_BYTES = 512 << 10 };

/* As pthread_create, with its result. */
static inline int zab_thread_start_sized(pthread_t *thread, size_t stack_bytes,
                                         void *(*run)(void *arg), void *arg)
{
    pthread_attr_t attributes;
    int number = pthread_attr_init(&attributes);
    if (number != 0) {
        return number;
    }
    pthread_attr_setstacksize(&attributes, stack_bytes);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < ZAB_COUNT_OF(faults); i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    number = pthread_create(thread, &attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return number;
}

/* Likewise for a worker, which runs no callback. An rlimit counts the whole of each stack, so under
 * a low one they are smaller. */
static inline int zab_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
    enum { SHARES = 256 };
    uint64_t bytes = zab_min(zab_memory_of_rlimits() / SHARES, ZAB_STACK_BYTES);
    return zab_thread_start_sized(thread, (size_t)zab_max(bytes, ZAB_WORKER_STACK_MIN_BYTES), run,
                                  arg);
}

#endif
