/* How long this member's disk takes to write. */
#ifndef ZAB_DRIVER_STOPWATCH_H
#define ZAB_DRIVER_STOPWATCH_H

#include "zab/core/core.h"

typedef struct zab_stopwatch {
    uint64_t timeout_us; /* the member's; the owner sets it, and zeroes the rest */
    uint64_t last_us;
    uint64_t usual_us; /* the shorter of the last two writes, so that one hiccup does not count */
    uint64_t peak_us;
    uint64_t peak_end_us;
    uint64_t slow_writes; /* in a row, up to the last */
    uint64_t slow_total_us;
} zab_stopwatch;

/* Notes a write that has just become durable. */
void zab_stopwatch_note_write(zab_stopwatch *watch, uint64_t duration_us, uint64_t now_us);
/* How long a request may be out before it is overdue. */
uint64_t zab_stopwatch_patience_us(const zab_stopwatch *watch);
/* `waited_us` is how long the oldest open request has been out, or 0. */
zab_disk_pace zab_stopwatch_read(const zab_stopwatch *watch, uint64_t waited_us, uint64_t now_us);

#endif
