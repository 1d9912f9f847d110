/* Threads that leave every signal to the host's own. */
#ifndef ZAB_BASE_THREAD_H
#define ZAB_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* The host's callbacks, allocator and logger run on these stacks, and musl's default is 128 KiB. */
enum { ZAB_STACK_BYTES = 8 << 20 };

/* As pthread_create, with its result. */
static inline int zab_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
    pthread_attr_t attributes;
    int number = pthread_attr_init(&attributes);
    if (number != 0) {
        return number;
    }
    pthread_attr_setstacksize(&attributes, ZAB_STACK_BYTES);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    number = pthread_create(thread, &attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return number;
}

#endif
