/* A small seeded generator (SplitMix64) for jitter and simulation; never for secrets. */
#ifndef ZAB_BASE_PRNG_H
#define ZAB_BASE_PRNG_H

#include <stdint.h>

typedef struct zab_prng {
    uint64_t state;
} zab_prng;

static inline uint64_t zab_prng_next(zab_prng *prng)
{
    uint64_t value = prng->state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* From 0 to `bound` - 1; 0 if `bound` is 0. */
static inline uint64_t zab_prng_below(zab_prng *prng, uint64_t bound)
{
    return bound > 0 ? zab_prng_next(prng) % bound : 0;
}

#endif
