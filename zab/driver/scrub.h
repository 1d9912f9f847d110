/* The scrub, which reads all that is stored, slowly, to find damage before anybody needs it. */
#ifndef ZAB_DRIVER_SCRUB_H
#define ZAB_DRIVER_SCRUB_H

#include "zab/driver/replay.h"

typedef struct zab_scrub {
    zab_context *context;
    zab_replay replay;
    enum { ZAB_SCRUB_RESTING, ZAB_SCRUB_SNAPSHOTS, ZAB_SCRUB_LOG } stage;
    uint32_t generation; /* of the log that this pass reads */
    zab_zxid end;        /* of this pass */
    uint64_t began_us;
    uint64_t due_us; /* of the next read; 0 until the first rest has begun */
} zab_scrub;

/* `newest` and `older` are the snapshots in storage, or 0. Returns when it next has work. */
uint64_t zab_scrub_pump(zab_scrub *scrub, zab_zxid newest, zab_zxid older);

#endif
