/* What the benchmark's programs share: clocks, a latency histogram and the lines that they
 * print. */
#ifndef TEST_BENCH_MEASURE_H
#define TEST_BENCH_MEASURE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum { VALUE_BYTES = 100, PROPOSALS_IN_FLIGHT = 768, STEP_BITS = 6, STEPS = 1 << STEP_BITS };

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* Writes the last `count` hexadecimal digits of a number, far faster than printf. */
static inline void put_digits(char *at, size_t count, uint32_t number)
{
    for (; count > 0; count--, number >>= 4) {
        at[count - 1] = "0123456789abcdef"[number & 15];
    }
}

/* 64 steps to each power of two, so a percentile is within 2%. */
typedef struct histogram {
    uint64_t count;
    uint64_t buckets[64 * STEPS];
} histogram;

static inline void histogram_add(histogram *h, uint64_t ns)
{
    unsigned shift = (unsigned)(63 - __builtin_clzll(ns | STEPS)) - STEP_BITS;
    h->buckets[(uint64_t)shift * STEPS + (ns >> shift)]++;
    h->count++;
}

static inline double histogram_us(const histogram *h, double fraction)
{
    uint64_t seen = 0;
    for (unsigned i = 0; i < 64 * STEPS; i++) {
        seen += h->buckets[i];
        if ((double)seen >= fraction * (double)h->count) {
            unsigned shift = i < STEPS ? 0 : i / STEPS - 1;
            return (double)((uint64_t)(i - shift * STEPS) << shift) / 1000;
        }
    }
    return 0;
}

static inline void histogram_print(const histogram *h, uint64_t elapsed_ns)
{
    printf("{\"count\": %llu, \"seconds\": %.9f, \"p50\": %.3f, \"p99\": %.3f, \"p999\": %.3f, "
           "\"max\": %.3f}\n",
           (unsigned long long)h->count, (double)elapsed_ns / 1e9, histogram_us(h, 0.5),
           histogram_us(h, 0.99), histogram_us(h, 0.999), histogram_us(h, 1));
    (void)fflush(stdout);
}

static inline void print_turns(double figure, uint64_t turn_us, uint64_t turn_cpu_us, bool elected)
{
    printf("{\"figure\": %f, \"turn\": %llu, \"turn_cpu\": %llu, \"elected\": %d}\n", figure,
           (unsigned long long)turn_us, (unsigned long long)turn_cpu_us, elected);
    (void)fflush(stdout);
}

#endif
