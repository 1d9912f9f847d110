/* What the protocol knows of a log: not the records, only where each epoch ends.
 *
 * An epoch has one leader, unless members forget their promises, as when a folder is put back to an
 * older copy. So each leader also draws a random mark for its epoch, and two logs share an epoch
 * only if their marks agree. */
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

/* The records after `after`, up to and with `through`. */
typedef struct zab_span {
    zab_zxid after;
    zab_zxid through;
} zab_span;

enum {
    ZAB_END_BYTES = 16,           /* an epoch's last zxid, then its mark or 0 if that is unknown */
    ZAB_EPOCHS_BEFORE_BASE = 1024 /* whose ends are kept though their records are purged */
};

typedef struct zab_history {
    zab_zxid base; /* the log holds the records after this */
    zab_zxid last;
    zab_buf ends; /* in order, encoded as in FOLLOW */
} zab_history;

/* Whether `zxid` may come right after `previous`: an epoch always opens with counter 0. */
bool zab_zxid_follows(zab_zxid zxid, zab_zxid previous);

/* Whether no end lies after `zxid`. */
bool zab_ends_stop_at(zab_bytes ends, zab_zxid zxid);

/* An allocation failure in these shows as `ends.failed`. */
void zab_history_reset(zab_history *history, zab_zxid base);
/* The history has the record `zxid`, anywhere. `mark` is that of its epoch, or 0. */
void zab_history_add(zab_history *history, zab_zxid zxid, uint64_t mark);
void zab_history_add_ends(zab_history *history, zab_bytes ends);
void zab_history_cut(zab_history *history, zab_zxid last);
void zab_history_purge(zab_history *history, zab_zxid base);

/* The latest record that is known to be at or before `zxid`, or 0. Within an epoch that the history
 * goes beyond it in, that is `zxid` itself. */
zab_zxid zab_history_floor(const zab_history *history, zab_zxid zxid);
/* The mark of the epoch of `zxid`, or 0. */
uint64_t zab_history_mark(const zab_history *history, zab_zxid zxid);
/* Whether two marks may be those of one epoch. */
static inline bool zab_marks_agree(uint64_t a, uint64_t b)
{
    return a == b || a == 0 || b == 0;
}
/* The ends that are at or after `zxid`. Lent until the history changes. */
zab_bytes zab_history_ends_from(const zab_history *history, zab_zxid zxid);
/* Writes the ends of the history as it was at `zxid`. */
void zab_history_put_ends(const zab_history *history, zab_zxid zxid, zab_buf *out);

/* The last zxid shared with a log that has these ends, or 0. Two logs' parts of one epoch came from
 * one leader, so the shorter is a prefix of the longer, and they agree on all before it. */
zab_zxid zab_history_shared(const zab_history *history, zab_bytes ends);
/* Whether this history goes back as far as those ends do, so that no shared record is overlooked.
 */
bool zab_history_reaches(const zab_history *history, zab_bytes ends);

#endif
