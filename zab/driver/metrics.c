/* The driving thread counts in its own copy, with no lock, and shares it along with the status. */
#include "zab/driver/driver.h"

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

void zab_metrics_share(zab_broadcast *broadcast)
{
    zab_metrics *shared = &broadcast->shared.metrics;
    *shared = broadcast->metrics;
    shared->open_proposals = broadcast->shared.open_count;
    shared->log_bytes = broadcast->saver.log_bytes;
    shared->snapshot_bytes = broadcast->saver.newest_bytes;
}

void zab_broadcast_metrics(zab_broadcast *broadcast, zab_metrics *metrics)
{
    pthread_mutex_lock(&broadcast->shared.lock);
    *metrics = broadcast->shared.metrics;
    pthread_mutex_unlock(&broadcast->shared.lock);
}
