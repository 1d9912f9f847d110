/* What the protocol knows of a log: not the records, only where each epoch ends. */
#ifndef ZAB_CORE_HISTORY_H
#define ZAB_CORE_HISTORY_H

#include "zab/base/codec.h"

/* A zxid is a leader's epoch and then a counter within it. So zxids order all records, and within
 * an ensemble one zxid never names two. */
static inline zab_zxid zab_zxid_of(uint32_t epoch, uint32_t counter)
{
    return (zab_zxid)epoch << 32 | counter;
}

static inline uint32_t zab_zxid_epoch(zab_zxid zxid)
{
    return (uint32_t)(zxid >> 32);
}

static inline uint32_t zab_zxid_counter(zab_zxid zxid)
{
    return (uint32_t)zxid;
}

typedef struct zab_history {
    zab_zxid base; /* the log holds the records after this */
    zab_zxid last;
    zab_buf ends; /* each epoch's last zxid, from the base's on, encoded as in FOLLOW */
} zab_history;

/* Whether `zxid` may come right after `previous`: an epoch always opens with counter 0. */
bool zab_zxid_follows(zab_zxid zxid, zab_zxid previous);

/* An allocation failure in these shows as `ends.failed`. */
void zab_history_reset(zab_history *history, zab_zxid base);
void zab_history_end_at(zab_history *history, zab_zxid zxid); /* an append or a truncation */
void zab_history_purge(zab_history *history, zab_zxid base);

/* The ends that are at or after `zxid`. Lent until the history changes. */
zab_bytes zab_history_ends_from(const zab_history *history, zab_zxid zxid);

/* The last zxid shared with a log that has these ends, or 0. Two logs' parts of one epoch came from
 * one leader, so the shorter is a prefix of the longer, and they agree on all before it. */
zab_zxid zab_history_shared(const zab_history *history, zab_bytes ends);

#endif
