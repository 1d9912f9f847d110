/* The newest records, kept in memory so that the machine and followers that keep up read no disk.
 * The patches are a second such list, of the records that storage has lost and peers have lent. */
#ifndef ZAB_DRIVER_TAIL_H
#define ZAB_DRIVER_TAIL_H

#include "zab/base/list.h"
#include "zab/driver/context.h"

/* One of the core's writes. The writer queues it. That of a record is also in the tail, which owns
 * it. */
typedef struct zab_write {
    zab_link link;
    zab_storage_op op;
    zab_receipt receipt;
    zab_record record; /* its bytes are `data`; its zxid is the piece's, or else the receipt's */
    bool first;        /* piece of a snapshot */
    uint8_t data[];
} zab_write;

typedef struct zab_tail {
    zab_buf writes; /* pointers, in zxid order, from index `first` on */
    size_t first;
    uint64_t bytes;
} zab_tail;

/* Returns a write with a copy of `bytes` and zeros, or NULL if memory runs out. */
zab_write *zab_write_new(const zab_env *env, zab_bytes bytes);

/* Takes over `write`, unless memory runs out. */
bool zab_tail_add(zab_tail *tail, zab_write *write);
/* Returns the record that follows `zxid`, or NULL if that is not here. */
const zab_record *zab_tail_after(const zab_tail *tail, zab_zxid zxid);
void zab_tail_truncate(zab_tail *tail, zab_zxid last);
void zab_tail_free(zab_tail *tail);
void zab_tail_purge(zab_tail *tail, zab_zxid base);
/* Drops the oldest durable records while there are too many. Those after `needed_after` have yet to
 * be read by someone, and get more room. */
void zab_tail_trim(zab_tail *tail, const zab_limits *limits, zab_zxid durable,
                   zab_zxid needed_after);

#endif
