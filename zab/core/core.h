/* ZAB as a step function: an input and the time go in, and actions come out. The core does no I/O,
 * and looks inside no record but a configuration. docs/zab.md teaches the protocol, and steps.h
 * says which file holds what.
 *
 * "The paper" in these files is Junqueira, Reed and Serafini, "Zab: High-performance broadcast for
 * primary-backup systems", DSN 2011. */
#ifndef ZAB_CORE_CORE_H
#define ZAB_CORE_CORE_H

#include "zab/core/state.h"

#include <zab/storage.h>

/* The comments name the fields of zab_input that each type uses. */
typedef enum zab_input_type {
    ZAB_IN_TICK,
    ZAB_IN_LINK_UP,   /* peer, and observer_only as in zab_transport */
    ZAB_IN_LINK_DOWN, /* peer */
    ZAB_IN_PROGRESS,  /* peer: part of a message came */
    ZAB_IN_DROP,      /* peer: the driver wants this link ended */
    /* peer and message; with FORWARD also count and origin, and with a first PIECE its ends and
     * level. A message that is meant for the leader may come from this member itself. */
    ZAB_IN_MESSAGE,
    ZAB_IN_STORED, /* count writes are durable; receipt is the last one's, with the bytes of all */
    ZAB_IN_DISK,   /* disk */
    ZAB_IN_CAPACITY,   /* figure: the largest machine that this member can hold, in bytes */
    ZAB_IN_DIGEST,     /* figure: the machine's digest at the next checkpoint */
    ZAB_IN_END_LEASE,  /* this member wants no read lease any more */
    ZAB_IN_APPLIED,    /* receipt.zxid: the machine has all up to there */
    ZAB_IN_CHECK_DISK, /* the state is to be stored again, to show that the disk answers */
    ZAB_IN_PURGED      /* receipt.zxid: the records up to it can no longer be read */
} zab_input_type;

/* Goes out with a write, and comes back when that is durable. */
typedef struct zab_receipt {
    zab_zxid zxid;       /* the log's end after the write */
    uint32_t generation; /* so that it cannot vouch for records that were cut since */
    uint64_t bytes;      /* its zab_window_cost, if it is a record or piece */
} zab_receipt;

typedef struct zab_input {
    zab_input_type type;
    zab_peer *peer;
    const zab_message *message;
    uint32_t count;
    zab_receipt receipt;
    zab_disk_pace disk;
    zab_origin origin;
    zab_bytes ends; /* of the epochs in a snapshot */
    uint8_t level;  /* of a snapshot */
    uint64_t figure;
    bool observer_only;
} zab_input;

typedef enum zab_action_type {
    ZAB_DO_SEND,  /* peer, message */
    ZAB_DO_RESET, /* peer: end the link */
    /* peer, and the SYNC that it was sent: from now on send it the history from where that says,
     * as the messages of zab_core_piece and zab_core_proposal. */
    ZAB_DO_FEED,
    ZAB_DO_STOP_FEED, /* peer */
    /* peer, and its FETCH with the hole cut down to records that this log has: send those as COPY,
     * or a snapshot as PIECE, for at most one window, and then FETCHED. */
    ZAB_DO_LEND,
    ZAB_DO_PATCH,     /* a COPY: keep it, to be read in place of the record that storage lost */
    ZAB_DO_DIVERGED,  /* receipt.zxid: only to be logged; its digest there is not a quorum's */
    ZAB_DO_FORGOT,    /* peer: only to be logged; it knows of more than this member holds */
    ZAB_DO_GIVE_NOTE, /* peer, a NOTE: give it to the state machine */
    ZAB_DO_CONFIRM,   /* a CONFIRMED: this member's round for a barrier, notes or a change passed */
    ZAB_DO_REFUSE,    /* a REFUSED: the leader refused this member's change */
    ZAB_DO_YIELD,     /* peer: only to be logged; this slow leader hands over to it */
    ZAB_DO_YIELD_FOR_LINKS, /* likewise, because its links are slow */
    ZAB_DO_GIVE_WAY,        /* peer: likewise, since it has a higher priority */
    ZAB_DO_RELINK,          /* the peers or their addresses changed */
    /* op and receipt: a write to storage. Writes must become durable in order.
     *
     *   ZAB_STORE_STATE             state
     *   ZAB_STORE_APPEND            a PROPOSE, and as peer the leader that made it
     *   ZAB_STORE_TRUNCATE          cut the records after receipt.zxid
     *   ZAB_STORE_CLEAR             drop the log and its snapshots
     *   ZAB_STORE_SNAPSHOT_WRITE    a PIECE
     *   ZAB_STORE_SNAPSHOT_SAVE     the head of its last PIECE: it covers the log's holes
     *   ZAB_STORE_SNAPSHOT_INSTALL  put the snapshot at receipt.zxid in the log's place */
    ZAB_DO_WRITE
} zab_action_type;

typedef struct zab_action {
    zab_action_type type;
    zab_storage_op op;
    zab_peer *peer;
    union {
        zab_message message;
        zab_state state;
    };
    zab_receipt receipt;
} zab_action;

/* Before this, fill in the settings, what storage holds, `self` with its id, the wanted lease, the
 * capacity and the random source. `has_state` is false if storage had none. Like a step, it leaves
 * actions. */
void zab_core_start(zab_core *core, bool has_state, uint64_t now_us);

/* The actions may point into the input, and last until the next step. */
void zab_core_step(zab_core *core, const zab_input *input, uint64_t now_us);

/* When the next ZAB_IN_TICK is due. */
uint64_t zab_core_deadline(const zab_core *core);

/* The core keeps no records, so the driver reads them for each follower, and sends them as these.
 */
zab_message zab_core_proposal(const zab_core *core, zab_propose head, zab_bytes record);
zab_message zab_core_piece(const zab_core *core, zab_piece_head head, zab_bytes piece);

/* What a record or piece takes of the bytes that a follower may have yet to store. */
static inline uint64_t zab_window_cost(zab_bytes payload)
{
    return payload.size + 128;
}

/* The largest machine that every voter can hold. */
uint64_t zab_core_limit_bytes(const zab_core *core);

/* The level at the end of the log, or 0 if there is nothing in it. */
uint8_t zab_core_level(const zab_core *core);
/* The highest level that the ensemble could have now. */
uint8_t zab_core_possible_level(const zab_core *core);

/* Whether this leader gives a peer the rights of a voter's host. */
bool zab_leader_trusts(const zab_core *core, const zab_peer *peer);
/* Whether this leader lets a peer have the read lease that it wants. */
bool zab_leader_allows_lease(const zab_core *core, const zab_peer *peer);

/* NULL if `id` is no peer. */
zab_peer *zab_core_peer(zab_core *core, uint32_t id);

#endif
