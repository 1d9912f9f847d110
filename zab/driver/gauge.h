/* The gauge, which knows how much room the machine takes and how much is left for it. */
#ifndef ZAB_DRIVER_GAUGE_H
#define ZAB_DRIVER_GAUGE_H

#include "zab/driver/jobs.h"

typedef struct zab_gauge {
    zab_context *context;
    zab_jobs *jobs;
    uint64_t memory_capacity_bytes; /* the largest machine that memory can hold */

    /* The last measurement that began, and what the jobs had counted then. */
    zab_job job;
    struct {
        uint64_t at_us; /* 0 before the first */
        uint64_t written_bytes;
        uint64_t releases;
    } asked;

    /* The last that ended, likewise. */
    zab_room room; /* all of it is free if storage cannot tell */
    uint64_t written_bytes;
    uint64_t releases;
    bool is_unknown; /* storage can tell, but has yet to */

    uint64_t footprint_bytes; /* the machine's, or else the size of its newest snapshot */
    uint64_t peak_bytes;      /* of that, since all older snapshots were last purged */
    uint32_t steady_count;    /* measurements since it last fell */
} zab_gauge;

/* Sets the core's capacity, before that starts. */
void zab_gauge_start(zab_gauge *gauge);
/* Returns when it next has work. */
uint64_t zab_gauge_pump(zab_gauge *gauge);

/* Whether storage has been measured since the start, and since it last gave room back. */
bool zab_gauge_is_fresh(const zab_gauge *gauge);
bool zab_gauge_snapshot_fits(const zab_gauge *gauge);
/* What the log may still take and leave room for a snapshot, of which `saved_bytes` are written. */
uint64_t zab_gauge_spare_bytes(const zab_gauge *gauge, uint64_t saved_bytes);
/* Whether the log has taken its share of the room, so that a snapshot must free it. */
bool zab_gauge_log_is_full(const zab_gauge *gauge);
/* Whether the disk has no room to keep an older snapshot. */
bool zab_gauge_is_tight(const zab_gauge *gauge);
/* Whether the machine has come to rest at far less than storage holds for it. */
bool zab_gauge_has_shrunk(const zab_gauge *gauge);
void zab_gauge_note_compaction(zab_gauge *gauge);

#endif
