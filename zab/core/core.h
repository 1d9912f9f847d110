/* The ZAB protocol as a step function: an input and the time go in, actions come out. It does no
 * I/O and looks inside no record but a roster. The driver may read these structs, and changes them
 * only through zab_core_step. */
#ifndef ZAB_CORE_CORE_H
#define ZAB_CORE_CORE_H

#include "zab/base/prng.h"
#include "zab/core/history.h"
#include "zab/core/message.h"
#include "zab/core/roster.h"

/* Beside the roster's members there are those that only the host has named. */
enum { ZAB_PEERS_MAX = ZAB_MEMBERS_MAX + 16 };

enum {
    ZAB_TIMEOUT_MIN_MS = 50,
    ZAB_SLOW_WRITES_PER_TIMEOUT = 20 /* a write within this share of the time-out is never slow */
};

/* How this member's disk is doing. */
typedef struct zab_disk_pace {
    uint32_t recent_ms; /* what its writes have lately taken, the one that is open included */
    uint32_t steady_ms; /* what they usually take, if it has been slow for a while; else 0 */
    bool overdue;       /* a request has been out for far longer than is usual here */
} zab_disk_pace;

/* What a member stores besides its log. */
typedef struct zab_state {
    uint32_t promised;
    uint8_t lost;
    uint64_t ensemble; /* 0 until its id is committed */
    zab_zxid seed;     /* the latest that any founder had: no leader may have less */
} zab_state;

/* One run of a member, and the number of one of its batches. */
typedef struct zab_origin {
    uint32_t id;
    uint64_t incarnation;
    uint64_t sequence;
} zab_origin;

/* How much of a snapshot has come from a leader. It outlasts their link, and that leader's epoch.
 */
typedef struct zab_transfer {
    uint64_t number; /* by which that leader knows it; 0 for none */
    uint64_t pieces;
} zab_transfer;

/* A member as this one sees it. This member has an entry too, which is never linked. */
typedef struct zab_peer {
    uint32_t id;     /* 0 in a free place */
    uint8_t votes;   /* a bit for each side of the roster on which it counts now */
    bool voter;      /* on any */
    bool heard_once; /* since this member started */

    bool linked;
    bool known;   /* `advert` came on this link, from this ensemble */
    bool foreign; /* the last one came from another */
    bool stalled; /* its disk is overdue, and a much faster quorum can go on without it */
    uint64_t heard_us;
    zab_advert advert;
    uint64_t leased_until_us; /* kept by a leader, across links: no commit passes it until then */
    zab_origin logged;        /* likewise: its last batch in this epoch */

    /* Kept by a candidate or leader, from the peer's FOLLOW on. */
    struct zab_progress {
        bool attached;
        zab_zxid shared;
        zab_transfer transfer;
        zab_zxid durable;
        uint64_t stored_bytes;
        uint64_t round;
        struct zab_ask {
            uint64_t number; /* 0 if none is open */
            uint64_t round;
            zab_zxid zxid;
        } asks[ZAB_PURPOSES];
    } progress;
} zab_peer;

typedef enum zab_input_type {
    ZAB_IN_TICK,
    ZAB_IN_LINK_UP,   /* peer */
    ZAB_IN_LINK_DOWN, /* peer */
    ZAB_IN_PROGRESS,  /* peer: part of a message came */
    ZAB_IN_DROP,      /* peer: the driver wants this link ended */
    ZAB_IN_MESSAGE, /* peer, message; with FORWARD, count and origin. What is meant for a leader may
                       be this member's own. */
    ZAB_IN_STORED,  /* count writes are durable; the last one's receipt, with their bytes summed */
    ZAB_IN_DISK,    /* disk */
    ZAB_IN_END_LEASE, /* this member wants no read lease any more */
    ZAB_IN_APPLIED,   /* receipt.zxid: a roster or snapshot, so that earlier rosters are needless */
    ZAB_IN_PURGED     /* receipt.zxid: the records up to it can no longer be read */
} zab_input_type;

/* Goes out with a write and comes back when that is durable. */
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
} zab_input;

typedef enum zab_action_type {
    ZAB_DO_SEND,      /* peer, message */
    ZAB_DO_RESET,     /* peer: end the link */
    ZAB_DO_FEED,      /* peer: send the records after message.zxid, or with message.snapshot a
                         snapshot and the records after that */
    ZAB_DO_STOP_FEED, /* peer */
    ZAB_DO_DELIVER,   /* peer, message: a note for the machine */
    ZAB_DO_CONFIRM,   /* message: this member's barrier, or the round for its notes, passed */
    ZAB_DO_REFUSE,    /* message: the leader refused this member's change */
    ZAB_DO_YIELD,     /* peer: only to be told; this slow leader hands over to it */
    ZAB_DO_RELINK,    /* the peers or their addresses changed */

    /* Writes, each with a receipt. They must become durable in order. */
    ZAB_DO_SAVE_STATE,
    ZAB_DO_APPEND,   /* message as in PROPOSE */
    ZAB_DO_TRUNCATE, /* after receipt.zxid */
    ZAB_DO_CLEAR,
    ZAB_DO_WRITE_PIECE, /* message as in PIECE */
    ZAB_DO_INSTALL      /* the snapshot at receipt.zxid */
} zab_action_type;

typedef struct zab_action {
    zab_action_type type;
    zab_peer *peer;
    zab_message message;
    zab_state state;
    zab_receipt receipt;
} zab_action;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped for reading; there is one. */
typedef struct zab_core {
    /* Set before zab_core_start. */
    zab_peer peers[ZAB_PEERS_MAX]; /* at first only this member, as `self` */
    size_t peer_count;             /* places ever used */
    zab_peer *self;
    zab_roster listed; /* the host's list, which is the roster of an empty log */
    zab_buf rosters;   /* of the log */
    uint64_t timeout_us;
    uint32_t lease_ms;
    uint32_t seed_epoch; /* the least in which to found from a seed */
    uint32_t counter_max;
    uint64_t backlog_max_bytes; /* of writes, beyond which a leader commits no further ahead */
    bool joins;
    bool found_with_majority;
    bool log_damaged; /* storage holds a log that must be replaced before use */
    zab_prng prng;
    zab_state state; /* as it will be once storage drains */
    zab_history history;
    uint64_t ensemble; /* that the log belongs to */
    zab_zxid commit;

    zab_roster roster; /* the latest */
    uint32_t listed_digest;
    uint8_t side_voters[ZAB_SIDES]; /* 0 for a side that does not count now */
    uint32_t voters;
    bool introduced; /* it has been up to date, so it needs the host's list no more */
    zab_buf hint;    /* till then, a later roster that a peer has, for the links alone */
    zab_buf made;    /* the roster that this step appends, or that a snapshot on its way holds */

    uint64_t now_us;
    zab_peer *leader; /* or candidate; NULL while looking. Its epoch is state.promised. */
    zab_phase phase;
    uint32_t highest_heard; /* of each voter's first promise heard */
    zab_zxid ready;         /* the role is established once this is applied */

    zab_zxid durable;
    uint32_t generation;
    uint32_t writes_pending;
    uint64_t backlog_bytes;    /* of those */
    uint32_t unmarking_writes; /* to go until the recovering mark is off the disk too */

    zab_disk_pace disk;
    uint32_t quorum_ms;         /* as in the advert */
    bool slow;                  /* likewise */
    uint64_t outpaced_since_us; /* when a peer's quorum was last not far faster than its own */
    uint64_t yield_due_us;      /* before this it does not hand over again for being slow */

    uint64_t shortest_timeout_us; /* of this member and those that it hears */
    uint64_t heartbeat_due_us;
    uint64_t viable_since_us; /* ZAB_NEVER while it could not win */
    uint64_t campaign_due_us; /* ZAB_NEVER unless only time holds it back */
    uint64_t rest_until_us;   /* after a failed campaign */

    uint64_t round; /* the leader's latest quorum round; a follower's latest seen */

    /* As a leader. */
    uint64_t patience_due_us;   /* when the roster's stage, or a hand-over, ends at the latest */
    zab_zxid catch_up_mark;     /* the log's end within the last heartbeat */
    zab_zxid successor_durable; /* as last seen, to tell that a hand-over goes on */
    uint32_t successor;         /* of a hand-over; it stays through the election that follows */

    /* As the holder of a read lease. */
    uint64_t lease_due_us; /* when to ask again */
    uint64_t lease_until_us;
    zab_zxid lease_floor; /* to apply first */

    /* As a follower. */
    bool vouched; /* a quorum has confirmed the leader since this member came to it */
    uint64_t leader_ensemble;
    zab_zxid leader_commit;
    zab_zxid repair_end; /* the leader's log end at SYNC */
    zab_zxid receiving;  /* the snapshot of which some pieces have come, or 0 */
    zab_transfer transfer;
    uint64_t stored_bytes;

    zab_buf actions; /* of the last step, as zab_action */
    int error;       /* once set, the replica must halt without acting on the step */
    const char *cause;
} zab_core;

/* Whether the peer has an intact memory and a working disk. */
static inline bool zab_peer_is_sound(const zab_peer *peer)
{
    return peer->known && peer->advert.lost == 0 && !peer->stalled;
}

static inline bool zab_peer_counts(const zab_peer *peer)
{
    return peer->voter && zab_peer_is_sound(peer);
}

/* What a record or piece takes of the leader's window. */
static inline uint64_t zab_window_cost(zab_bytes payload)
{
    return payload.size + 128;
}

static inline uint64_t zab_core_heartbeat_us(const zab_core *core)
{
    return core->shortest_timeout_us / 5;
}

/* `has_state` is false if storage had none. Like a step, it leaves actions. */
void zab_core_start(zab_core *core, bool has_state, uint64_t now_us);

/* The actions may point into the input, and last until the next step. */
void zab_core_step(zab_core *core, const zab_input *input, uint64_t now_us);

/* When the next ZAB_IN_TICK is due. */
uint64_t zab_core_deadline(const zab_core *core);

/* NULL if `id` is no peer. */
zab_peer *zab_core_peer(zab_core *core, uint32_t id);
/* Has no seats if there is no hint. */
void zab_core_hint(const zab_core *core, zab_roster *hint);
/* Where the seat's member is, on a side on which it is present. */
zab_bytes zab_core_address(const zab_core *core, const zab_seat *seat, int side);

#endif
