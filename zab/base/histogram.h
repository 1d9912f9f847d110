/* Counts durations in the histograms of <zab/metrics.h>. */
#ifndef ZAB_BASE_HISTOGRAM_H
#define ZAB_BASE_HISTOGRAM_H

#include <zab/metrics.h>

/* Counts `count` things that each took `duration_us`. */
static inline void zab_histogram_add(zab_histogram *histogram, uint64_t duration_us, uint64_t count)
{
    size_t index = 0;
    while (index < ZAB_BUCKETS - 1 && duration_us > (uint64_t)ZAB_BUCKET_FIRST_US << index) {
        index++;
    }
    histogram->buckets[index] += count;
    histogram->count += count;
    histogram->total_us += duration_us * count;
}

#endif
