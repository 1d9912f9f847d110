/* What the host has submitted and is waiting for: proposals and barriers. */
#ifndef ZAB_DRIVER_OUTBOX_H
#define ZAB_DRIVER_OUTBOX_H

#include "zab/base/list.h"
#include "zab/driver/format.h"
#include "zab/driver/notes.h"

typedef struct zab_waiter {
    zab_broadcast_done_fn *done;
    void *arg;
} zab_waiter;

/* A batch of this member's that has not been applied yet. */
typedef struct zab_open_batch {
    zab_link link;
    zab_batch head;
    zab_buf bytes;   /* the record */
    zab_buf waiters; /* one for each proposal */
    size_t payload_bytes;
    uint64_t begun_us;
    bool sent;
} zab_open_batch;

typedef struct zab_outbox {
    zab_context *context;
    zab_channels *channels;
    zab_notes *notes;
    zab_origin origin; /* this run, with the sequence of the last batch sealed */
    bool was_accepted; /* a batch of this run has been applied */
    zab_list batches;  /* sealed and not yet applied */
    zab_link *unsent;  /* the first that has not gone to this leader */
    zab_list barriers;
    zab_link *unconfirmed; /* the first that does not know its zxid */
    bool asking;           /* the leader has yet to answer a request for barriers */
    uint64_t answered;     /* the last barrier that the leader confirmed */
    uint64_t after_note;   /* as last collected */
    struct {
        zab_list batches; /* these two wait to be collected */
        zab_list barriers;
        size_t open_count; /* these three count all that is open, collected or not */
        size_t open_bytes;
        uint64_t open_share_bytes; /* how many the ensemble has room for */
        size_t barrier_count;
        uint64_t barrier_number;
        uint64_t after_note; /* the number of the first barrier after the last note to the leader */
    } shared;
} zab_outbox;

/* Once the context is closed: completes and frees all that is open. */
void zab_outbox_close(zab_outbox *outbox);

/* These three are for any thread, and do what their namesakes in <zab/broadcast.h> say. */
int zab_outbox_propose(zab_outbox *outbox, const void *data, size_t size, uint32_t epoch,
                       zab_broadcast_done_fn *done, void *arg);
int zab_outbox_barrier(zab_outbox *outbox, zab_broadcast_done_fn *done, void *arg);
int zab_outbox_send(zab_outbox *outbox, uint32_t to, const void *data, size_t size);

/* Collects what has been added, and sends what may go. */
void zab_outbox_pump(zab_outbox *outbox);
/* After a change of leader or link, what is open must be sent again. */
void zab_outbox_rewind(zab_outbox *outbox);

/* Tells the outbox that the batch at `zxid` has taken its turn. If it is this run's, returns it for
 * the caller to finish; else NULL. */
zab_open_batch *zab_outbox_accept(zab_outbox *outbox, const zab_batch *logged, zab_zxid zxid);
/* Ends the batches that a restored snapshot covers. `last` is this member's last batch in it. */
void zab_outbox_cover(zab_outbox *outbox, const zab_origin *last);
/* These two take NULL for a batch from elsewhere. */
zab_waiter zab_outbox_waiter(const zab_open_batch *batch, uint32_t index);
/* The proposals before index `first` were applied. Completes the rest with `error`, and frees the
 * batch. */
void zab_outbox_finish(zab_outbox *outbox, zab_open_batch *batch, uint32_t first, int error);

/* The leader says that the barriers up to `number` pass once `zxid` is applied. */
void zab_outbox_confirm(zab_outbox *outbox, uint64_t number, zab_zxid zxid);
/* Completes the barriers that have passed. None does while the machine is `restoring`. */
void zab_outbox_pass_barriers(zab_outbox *outbox, bool restoring);

#endif
