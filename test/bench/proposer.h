/* What the two embedded benchmarks share: a leader keeps 768 proposals in flight, for a second to
 * warm up and then for the time asked, and prints one line. */
#ifndef TEST_BENCH_PROPOSER_H
#define TEST_BENCH_PROPOSER_H

#include "test/bench/measure.h"

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>

typedef struct proposer {
    uint64_t start_ns; /* of the measurement; 0 until it leads */
    uint64_t duration_ns;
    bool reported;
    uint64_t made;
    uint64_t applied;
    histogram latency;
} proposer;

static inline void proposer_begin(proposer *p)
{
    p->start_ns = now_ns() + 1000000000;
}

/* Each proposal holds its number, so the machine can check that all come, once and in order. */
static inline void proposer_apply(proposer *p, const void *data, size_t size)
{
    uint64_t number;
    __builtin_memcpy(&number, data, sizeof number);
    if (size != VALUE_BYTES || number != ++p->applied) {
        errx(1, "a proposal is applied out of turn");
    }
}

/* Notes a completion, renews `*sent_ns`, and returns whether to propose again. */
static inline bool proposer_done(proposer *p, uint64_t *sent_ns)
{
    uint64_t at_ns = now_ns();
    if (at_ns >= p->start_ns + p->duration_ns && !p->reported) {
        histogram_print(&p->latency, at_ns - p->start_ns);
        p->reported = true;
    } else if (at_ns >= p->start_ns) {
        histogram_add(&p->latency, at_ns - *sent_ns);
    }
    *sent_ns = at_ns;
    return !p->reported;
}

#endif
