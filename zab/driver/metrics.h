/* Metrics cost the hot paths no lock: the driving thread counts in the context, and the status
 * shares a copy at the end of each turn. */
#ifndef ZAB_DRIVER_METRICS_H
#define ZAB_DRIVER_METRICS_H

#include <zab/metrics.h>

/* Counts `count` events that each took `duration_us`. */
void zab_histogram_add(zab_histogram *histogram, uint64_t duration_us, uint32_t count);

#endif
