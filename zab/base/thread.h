/* Threads that leave every signal to the host's own. */
#ifndef ZAB_BASE_THREAD_H
#define ZAB_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* As pthread_create, with its result. */
static inline int zab_thread_start(pthread_t *thread, const pthread_attr_t *attributes,
                                   void *(*run)(void *arg), void *arg)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(thread, attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number;
}

#endif
