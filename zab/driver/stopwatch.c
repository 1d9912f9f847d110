/* Times this member's disk, so that the core can compare it with those of the others. */
#include "zab/driver/stopwatch.h"

enum {
    OVERDUE_TIMEOUTS = 2,
    OVERDUE_FACTOR = 8,
    /* A disk is steadily slow after this many slow writes in a row, which took this many time-outs
     * together. */
    STEADY_WRITES = 3,
    STEADY_TIMEOUTS = 2
};

/* After a long write the disk still counts as slow, less and less, for twice as long again. */
static uint64_t fading_peak_us(const zab_stopwatch *watch, uint64_t now_us)
{
    return watch->peak_us - zab_min(watch->peak_us, (now_us - watch->peak_end_us) / 2);
}

void zab_stopwatch_note_write(zab_stopwatch *watch, uint64_t duration_us, uint64_t now_us)
{
    watch->usual_us = zab_min(watch->last_us, duration_us);
    watch->last_us = duration_us;
    watch->peak_us = zab_max(fading_peak_us(watch, now_us), duration_us);
    watch->peak_end_us = now_us;
    bool slow = duration_us > watch->timeout_us / ZAB_SLOW_WRITES_PER_TIMEOUT;
    watch->slow_writes = slow ? watch->slow_writes + 1 : 0;
    watch->slow_total_us = slow ? watch->slow_total_us + duration_us : 0;
}

uint64_t zab_stopwatch_patience_us(const zab_stopwatch *watch)
{
    return zab_max(OVERDUE_TIMEOUTS * watch->timeout_us, OVERDUE_FACTOR * watch->usual_us);
}

static uint32_t to_ms(uint64_t duration_us)
{
    return (uint32_t)zab_min(duration_us / 1000, UINT32_MAX - 1);
}

zab_disk_pace zab_stopwatch_read(const zab_stopwatch *watch, uint64_t waited_us, uint64_t now_us)
{
    uint64_t lately_us = zab_max(watch->usual_us, fading_peak_us(watch, now_us));
    bool steadily_slow = watch->slow_writes >= STEADY_WRITES &&
                         watch->slow_total_us >= STEADY_TIMEOUTS * watch->timeout_us;
    return (zab_disk_pace){.recent_ms = to_ms(zab_max(lately_us, waited_us)),
                           .steady_ms = steadily_slow ? to_ms(watch->usual_us) : 0,
                           .overdue = waited_us >= zab_stopwatch_patience_us(watch)};
}
