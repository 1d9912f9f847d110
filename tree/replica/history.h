/* The latest changes of the tree, oldest first, within a limit of bytes. */
#ifndef TREE_REPLICA_HISTORY_H
#define TREE_REPLICA_HISTORY_H

#include "tree/replica/topics.h"
#include "tree/store/store.h"

/* A share of the ACL that a restricted znode had at the time of a change at or below it. */
typedef struct zab_past_acl {
    zab_shared_acl *acl;
    size_t path_size; /* of that znode */
} zab_past_acl;

/* Followed by its ACLs, deepest first, then the path, a NUL and the value. */
typedef struct zab_past {
    zab_zxid zxid;
    zab_stat stat;
    uint32_t size;
    uint16_t path_size;
    uint16_t acl_count;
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
    bool keeps_topics; /* the owner sets it once a search by topic has been wanted */
} zab_history_window;

typedef struct zab_past_cursor {
    zab_link *chunk;
    size_t offset;
} zab_past_cursor;

static inline const zab_past_acl *zab_past_acls(const zab_past *past)
{
    return (const void *)(past + 1);
}

static inline zab_bytes zab_past_path(const zab_past *past)
{
    return (zab_bytes){zab_past_acls(past) + past->acl_count, past->path_size};
}

static inline const void *zab_past_value(const zab_past *past)
{
    return past->null ? NULL : (const char *)zab_past_path(past).data + past->path_size + 1;
}

/* Whether, at the time of the change, the caller could read the znode and each one above it, up to
 * the one whose path has `top_size` bytes. */
bool zab_past_was_readable(const zab_past *past, size_t top_size, zab_bytes identities);

void zab_window_add(zab_history_window *window, zab_store *store, zab_event_type type,
                    const zab_znode *node, const zab_stat *stat, zab_bytes value);
/* Drops the oldest until it is within `bytes_max`. With 0 it frees all. */
void zab_window_trim(zab_history_window *window, zab_store *store, size_t bytes_max);

/* Cursors last until a trim. The first is at or a little before the first change after `zxid`. */
zab_past_cursor zab_window_seek(const zab_history_window *window, zab_zxid zxid);
zab_past_cursor zab_window_end(const zab_history_window *window);
/* NULL at the end. */
const zab_past *zab_window_next(const zab_history_window *window, zab_past_cursor *cursor);
/* Likewise, but it passes over stretches in which no change has `topic` (topics.h). */
const zab_past *zab_window_next_on(const zab_history_window *window, uint64_t topic,
                                   zab_past_cursor *cursor);
/* Notes the topics of a bounded number of changes. Returns whether none is left to note. */
bool zab_window_note_topics(zab_history_window *window);

#endif
