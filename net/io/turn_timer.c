/* Times the turns of a loop. Reading a thread's processor time takes a system call, which would be
 * a large part of a short turn. So a turn starts from a reading that may be a little old, and only
 * a long turn takes another at its end. The result errs upwards, by at most CPU_PRECISION_US. */
#include "net/io/turn_timer.h"

#include "zab/base/env.h"
#include "zab/base/histogram.h"

#include <time.h>

enum { CPU_PRECISION_US = 500 };

static uint64_t thread_cpu_us(void)
{
    struct timespec used = {0};
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

void zab_turn_timer_start(zab_turn_timer *timer, uint64_t now_us)
{
    timer->start_us = now_us;
    if (now_us - timer->cpu_read_us > CPU_PRECISION_US) {
        timer->cpu_us = thread_cpu_us();
        timer->cpu_read_us = now_us;
    }
}

void zab_turn_timer_stop(zab_turn_timer *timer, uint64_t now_us)
{
    uint64_t duration_us = now_us - timer->start_us;
    uint64_t cpu_us = duration_us;
    if (duration_us > CPU_PRECISION_US) {
        cpu_us = zab_min(duration_us, thread_cpu_us() - timer->cpu_us);
    }
    zab_turns *turns = &timer->turns;
    pthread_mutex_lock(&timer->lock);
    zab_histogram_add(&turns->durations, duration_us, 1);
    turns->longest_us = zab_max(turns->longest_us, duration_us);
    turns->longest_cpu_us = zab_max(turns->longest_cpu_us, cpu_us);
    pthread_mutex_unlock(&timer->lock);
}

void zab_turn_timer_read(zab_turn_timer *timer, zab_turns *turns)
{
    pthread_mutex_lock(&timer->lock);
    *turns = timer->turns;
    pthread_mutex_unlock(&timer->lock);
}

void zab_turn_timer_reset_longest(zab_turn_timer *timer)
{
    pthread_mutex_lock(&timer->lock);
    timer->turns.longest_us = timer->turns.longest_cpu_us = 0;
    pthread_mutex_unlock(&timer->lock);
}
