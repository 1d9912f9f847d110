/* Times the turns of a loop, on the env's clock and in the processor time of its thread. */
#ifndef NET_IO_TURN_TIMER_H
#define NET_IO_TURN_TIMER_H

#include <pthread.h>
#include <zab/metrics.h>

typedef struct zab_turn_timer {
    uint64_t start_us;
    uint64_t cpu_us;      /* the last reading of the thread's processor time */
    uint64_t cpu_read_us; /* when that was taken */
    pthread_mutex_t lock; /* guards `turns` */
    zab_turns turns;
} zab_turn_timer;

/* These two are for the thread that turns the loop. */
void zab_turn_timer_start(zab_turn_timer *timer, uint64_t now_us);
void zab_turn_timer_stop(zab_turn_timer *timer, uint64_t now_us);

/* These two are for any thread. */
void zab_turn_timer_read(zab_turn_timer *timer, zab_turns *turns);
void zab_turn_timer_reset_longest(zab_turn_timer *timer);

#endif
