/* The latest changes of the tree, oldest first, within a limit of bytes. */
#ifndef TREE_REPLICA_HISTORY_H
#define TREE_REPLICA_HISTORY_H

#include "tree/store/store.h"

/* Followed by the path, a NUL and the value. */
typedef struct zab_past {
    zab_zxid zxid;
    zab_shared_acl *acl; /* a share of the znode's then; NULL if anyone could read it */
    zab_stat stat;
    uint32_t size;
    uint16_t path_size;
    uint8_t type;
    bool null;
} zab_past;

typedef struct zab_history_window {
    zab_list chunks;
    zab_link *spare;
    size_t bytes;
    size_t bytes_max;
    zab_zxid base;   /* it holds every change after this */
    bool overflowed; /* one write brought ZAB_EVENT_BYTES_MAX too much, and the rest is not here */
    bool failed;     /* memory ran out */
} zab_history_window;

typedef struct zab_past_cursor {
    zab_link *chunk;
    size_t offset;
} zab_past_cursor;

static inline zab_bytes zab_past_path(const zab_past *past)
{
    return (zab_bytes){past + 1, past->path_size};
}

static inline const void *zab_past_value(const zab_past *past)
{
    return past->null ? NULL : (const char *)(past + 1) + past->path_size + 1;
}

void zab_window_add(zab_history_window *window, zab_store *store, zab_event_type type,
                    const zab_znode *node, const zab_stat *stat, zab_bytes value);
/* Drops the oldest until it is within `bytes_max`. With 0 it frees all. */
void zab_window_trim(zab_history_window *window, zab_store *store, size_t bytes_max);

/* Cursors last until a trim. The first is at or a little before the first change after `zxid`. */
zab_past_cursor zab_window_seek(const zab_history_window *window, zab_zxid zxid);
zab_past_cursor zab_window_end(const zab_history_window *window);
/* NULL at the end. */
const zab_past *zab_window_next(const zab_history_window *window, zab_past_cursor *cursor);

#endif
