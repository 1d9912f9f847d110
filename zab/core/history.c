/* Keeps the last zxid of each epoch in a log, which is enough to compare two logs. */
#include "zab/core/history.h"

bool zab_zxid_follows(zab_zxid zxid, zab_zxid previous)
{
    bool same_epoch = previous != 0 && zab_zxid_epoch(zxid) == zab_zxid_epoch(previous);
    return zxid > previous && (same_epoch || zab_zxid_counter(zxid) == 0);
}

bool zab_ends_stop_at(zab_bytes ends, zab_zxid zxid)
{
    for (size_t at = 0; at < ends.size; at += ZAB_END_BYTES) {
        if (zab_load_u64((const uint8_t *)ends.data + at) > zxid) {
            return false;
        }
    }
    return true;
}

/* The offset of the first end that is at or after `zxid`. */
static size_t find(const zab_history *history, zab_zxid zxid)
{
    size_t low = 0;
    size_t high = history->ends.size / ZAB_END_BYTES;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (zab_load_u64(history->ends.data + middle * ZAB_END_BYTES) < zxid) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low * ZAB_END_BYTES;
}

static zab_zxid end_at(const zab_history *history, size_t at)
{
    return at < history->ends.size ? zab_load_u64(history->ends.data + at) : 0;
}

/* Sets `*at` to the offset at which the epoch of `zxid` is or belongs, and returns whether it is.
 */
static bool find_epoch(const zab_history *history, zab_zxid zxid, size_t *at)
{
    *at = find(history, zab_zxid_of(zab_zxid_epoch(zxid), 0));
    return *at < history->ends.size && zab_zxid_epoch(end_at(history, *at)) == zab_zxid_epoch(zxid);
}

void zab_history_add(zab_history *history, zab_zxid zxid, uint64_t mark)
{
    zab_buf *ends = &history->ends;
    size_t at;
    history->last = zab_max(history->last, zxid);
    if (!find_epoch(history, zxid, &at)) {
        if (zxid == 0 || zab_buf_extend(ends, ZAB_END_BYTES) == NULL) {
            return;
        }
        memmove(ends->data + at + ZAB_END_BYTES, ends->data + at, ends->size - at - ZAB_END_BYTES);
        memset(ends->data + at, 0, ZAB_END_BYTES);
    }
    zab_store_u64(ends->data + at, zab_max(end_at(history, at), zxid));
    if (mark != 0) {
        zab_store_u64(ends->data + at + sizeof zxid, mark);
    }
}

void zab_history_add_ends(zab_history *history, zab_bytes ends)
{
    for (zab_reader reader = zab_reader_of(ends); reader.left >= ZAB_END_BYTES;) {
        zab_zxid end = zab_get_u64(&reader);
        zab_history_add(history, end, zab_get_u64(&reader));
    }
}

void zab_history_cut(zab_history *history, zab_zxid last)
{
    size_t at;
    if (find_epoch(history, last, &at)) {
        zab_store_u64(history->ends.data + at, last);
        at += ZAB_END_BYTES;
    }
    history->ends.size = at;
    history->last = last;
}

void zab_history_reset(zab_history *history, zab_zxid base)
{
    history->ends.size = 0;
    history->last = 0;
    history->base = base;
    zab_history_add(history, base, 0);
}

void zab_history_purge(zab_history *history, zab_zxid base)
{
    history->base = zab_max(history->base, base);
    size_t purged = find(history, history->base);
    zab_buf_consume(&history->ends,
                    purged - zab_min(purged, (size_t)ZAB_EPOCHS_BEFORE_BASE * ZAB_END_BYTES));
}

zab_zxid zab_history_floor(const zab_history *history, zab_zxid zxid)
{
    size_t at;
    if (find_epoch(history, zxid, &at)) {
        return zab_min(end_at(history, at), zxid);
    }
    return at > 0 ? end_at(history, at - ZAB_END_BYTES) : 0;
}

uint64_t zab_history_mark(const zab_history *history, zab_zxid zxid)
{
    size_t at;
    return find_epoch(history, zxid, &at) ? zab_load_u64(history->ends.data + at + sizeof zxid) : 0;
}

zab_bytes zab_history_ends_from(const zab_history *history, zab_zxid zxid)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&history->ends));
    zab_get_raw(&reader, find(history, zxid));
    return zab_get_raw(&reader, reader.left);
}

void zab_history_put_ends(const zab_history *history, zab_zxid zxid, zab_buf *out)
{
    size_t at;
    if (find_epoch(history, zxid, &at)) {
        zab_put_raw(out, history->ends.data, at);
        zab_put_u64(out, zxid);
        zab_put_raw(out, history->ends.data + at + sizeof zxid, sizeof(uint64_t));
    }
}

zab_zxid zab_history_shared(const zab_history *history, zab_bytes ends)
{
    zab_zxid shared = 0;
    for (zab_reader reader = zab_reader_of(ends); reader.left >= ZAB_END_BYTES;) {
        zab_zxid theirs = zab_get_u64(&reader);
        uint64_t their_mark = zab_get_u64(&reader);
        size_t at;
        if (find_epoch(history, theirs, &at) &&
            zab_marks_agree(zab_history_mark(history, theirs), their_mark)) {
            shared = zab_max(shared, zab_min(end_at(history, at), theirs));
        }
    }
    return shared;
}

bool zab_history_reaches(const zab_history *history, zab_bytes ends)
{
    zab_reader reader = zab_reader_of(ends);
    return zab_zxid_epoch(end_at(history, 0)) <= zab_zxid_epoch(zab_get_u64(&reader));
}
