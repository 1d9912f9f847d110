/* What the benchmark's programs share: a clock, a latency histogram and the line that they print.
 */
#ifndef TEST_BENCH_MEASURE_H
#define TEST_BENCH_MEASURE_H

#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum { VALUE_BYTES = 100, PROPOSALS_IN_FLIGHT = 768, STEP_BITS = 6, STEPS = 1 << STEP_BITS };

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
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

#endif
