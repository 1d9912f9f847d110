/* Histograms of durations. Each bucket reaches twice as far as the one before, and the last has no
 * bound. */
#include "zab/driver/metrics.h"

void zab_histogram_add(zab_histogram *histogram, uint64_t duration_us, uint32_t count)
{
    size_t index = 0;
    while (index < ZAB_BUCKETS - 1 && duration_us > (uint64_t)ZAB_BUCKET_FIRST_US << index) {
        index++;
    }
    histogram->buckets[index] += count;
    histogram->count += count;
    histogram->total_us += duration_us * count;
}
