/* Keeps the last zxid of each epoch in a log, which is enough to compare two logs. */
#include "zab/core/history.h"

enum { END_BYTES = 8 };

bool zab_zxid_follows(zab_zxid zxid, zab_zxid previous)
{
    bool same_epoch = previous != 0 && zab_zxid_epoch(zxid) == zab_zxid_epoch(previous);
    return zxid > previous && (same_epoch || zab_zxid_counter(zxid) == 0);
}

/* The offset of the first end that is at or after `zxid`. */
static size_t find(const zab_history *history, zab_zxid zxid)
{
    size_t low = 0;
    size_t high = history->ends.size / END_BYTES;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (zab_load_u64(history->ends.data + middle * END_BYTES) < zxid) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low * END_BYTES;
}

void zab_history_end_at(zab_history *history, zab_zxid zxid)
{
    history->ends.size = find(history, zab_zxid_of(zab_zxid_epoch(zxid), 0));
    if (zxid != 0) {
        zab_put_u64(&history->ends, zxid);
    }
    history->last = zxid;
}

void zab_history_reset(zab_history *history, zab_zxid base)
{
    history->ends.size = 0;
    history->base = base;
    zab_history_end_at(history, base);
}

void zab_history_purge(zab_history *history, zab_zxid base)
{
    history->base = zab_max(history->base, base);
    zab_buf_consume(&history->ends, find(history, history->base));
}

zab_bytes zab_history_ends_from(const zab_history *history, zab_zxid zxid)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&history->ends));
    zab_get_raw(&reader, find(history, zxid));
    return zab_get_raw(&reader, reader.left);
}

zab_zxid zab_history_shared(const zab_history *history, zab_bytes ends)
{
    zab_zxid shared = 0;
    zab_reader reader = zab_reader_of(ends);
    while (reader.left >= END_BYTES) {
        zab_zxid theirs = zab_get_u64(&reader);
        size_t at = find(history, zab_zxid_of(zab_zxid_epoch(theirs), 0));
        zab_zxid ours = at < history->ends.size ? zab_load_u64(history->ends.data + at) : 0;
        if (zab_zxid_epoch(ours) == zab_zxid_epoch(theirs)) {
            shared = zab_max(shared, zab_min(ours, theirs));
        }
    }
    return shared;
}
