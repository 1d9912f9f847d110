/* The messages between members. The file of each phase draws its exchange, and docs/formats.md has
 * the bytes. */
#ifndef ZAB_CORE_MESSAGE_H
#define ZAB_CORE_MESSAGE_H

#include "zab/base/level.h"
#include "zab/core/history.h"

/* Where a member stands in the protocol. phase.c has the legal transitions. */
typedef enum zab_phase {
    ZAB_PHASE_LOOKING,   /* has no leader or candidate */
    ZAB_PHASE_CANDIDATE, /* collects promises for a new epoch: the paper's prospective leader */
    ZAB_PHASE_LEADER,    /* holds a quorum's promises, so no other member leads in this epoch */
    ZAB_PHASE_PROMISING, /* has chosen a candidate or leader, and is storing that promise */
    ZAB_PHASE_PROMISED,  /* has sent FOLLOW, and waits for SYNC */
    ZAB_PHASE_RECEIVING, /* takes the pieces of a snapshot */
    ZAB_PHASE_FOLLOWER,  /* its log is a prefix of the leader's */
    ZAB_PHASES
} zab_phase;

/* Why a member is recovering. With any bit it counts in no quorum (recovery.c). */
enum {
    ZAB_LOST_LOG = 1,   /* it cannot tell where its log ended */
    ZAB_LOST_EPOCH = 2, /* it started with no accepted epoch: it is new, or it lost everything */
    ZAB_MENDING = 4     /* only in an advert: its log has holes, but ends where it says */
};

/* The part of an advert that seldom changes, and is left out of most to spare a thin link. */
typedef struct zab_figures {
    zab_zxid your_vouched;    /* the most that the receiver has ever vouched for (recovery.c) */
    zab_zxid next_checkpoint; /* of which only a leader's counts (agreement.c) */
    zab_zxid checkpoint;
    uint64_t digest;         /* of its machine there */
    uint64_t capacity_bytes; /* the largest machine that it can hold (capacity.c) */
} zab_figures;

/* What a member tells every peer about itself, on each change and as its heartbeat. */
typedef struct zab_advert {
    zab_phase phase;
    uint32_t leader; /* or candidate, which may be itself; 0 for none */
    uint32_t accepted_epoch;
    uint32_t successor; /* to which it has just handed over, or 0 */
    zab_zxid last;      /* the end of its log */
    bool viable;        /* it could win an election now */
    uint8_t recovering;
    zab_levels levels; /* that its release speaks (levels.c) */
    uint8_t level;     /* at the end of its log, or 0 */

    uint64_t ensemble;      /* the id of its ensemble; 0 before the founding */
    bool bound;             /* that id is committed */
    uint32_t listed_digest; /* of the members that its host listed */
    bool runs_tree;         /* as in its settings */
    uint32_t lease_ms;      /* the read lease that it wants */

    zab_zxid vouched; /* how far it has flushed its log within the accepted epoch, or 0 */
    bool has_figures; /* else they are as in the last advert on this link */
    zab_figures figures;

    /* For pace.c. */
    uint32_t timeout_ms;
    uint32_t disk_ms;   /* what a write to its disk has lately taken */
    uint32_t quorum_ms; /* the same for the fastest quorum that it could lead, or UINT32_MAX */
    bool overdue;       /* its disk has not answered for far longer than is usual there */
    bool slow;          /* a quorum of others has lately been much faster */

    /* For zab/driver/own_list.c; both are as in its settings. */
    bool list_rules;
    bool lists_wildcard;

    /* For priority.c. With priority 0 the other two are not worked out. */
    uint32_t priority;
    bool fit;      /* it keeps up with its leader, and could take over */
    uint8_t reach; /* how many members it hears, itself included */
} zab_advert;

/* How much of a snapshot has come from a leader. It outlasts their link and that leader's epoch. */
typedef struct zab_transfer {
    uint64_t number; /* by which that leader knows it; 0 for none */
    uint64_t pieces;
} zab_transfer;

/* Why a member asks for a quorum round (barrier.c). */
typedef enum zab_purpose {
    ZAB_FOR_BARRIER, /* a host's, as for a linearizable read */
    ZAB_FOR_LEASE,   /* a read lease; the request's number is the asker's time */
    ZAB_FOR_REPAIR,  /* so that a recovering member knows that its leader is not a deposed one */
    ZAB_FOR_NOTES,   /* so that the leader knows it of itself; this one waits for no record */
    ZAB_FOR_CHANGE,  /* so that no change is asked of a leader without a quorum; likewise */
    ZAB_PURPOSES
} zab_purpose;

typedef enum zab_message_type {
    ZAB_MSG_ADVERT = 1,
    ZAB_MSG_FOLLOW, /* payload: each epoch's end, from the sender's commit point on */
    ZAB_MSG_SYNC,
    ZAB_MSG_PIECE,   /* payload: part of a snapshot */
    ZAB_MSG_PROPOSE, /* payload: the record */
    ZAB_MSG_ACK,
    ZAB_MSG_COMMIT,
    ZAB_MSG_FORWARD, /* payload: a batch of proposals, for the leader to order */
    ZAB_MSG_BARRIER,
    ZAB_MSG_CONFIRMED,
    ZAB_MSG_NOTE, /* payload: for the state machine, and never logged */
    /* payload: the wanted members, as a configuration with the version seen; none with a level */
    ZAB_MSG_CHANGE,
    ZAB_MSG_HAND_OVER,
    ZAB_MSG_REFUSED,
    ZAB_MSG_HINT, /* payload: the latest configuration, for a peer whose log lacks it */
    ZAB_MSG_FETCH,
    ZAB_MSG_COPY, /* payload: a record that was fetched; its head is that of a PROPOSE */
    ZAB_MSG_FETCHED,

    /* These pace a link (zab/driver/channel.c), and never reach the core. */
    ZAB_MSG_PROBE,
    ZAB_MSG_RECEIPT,  /* all that went before the probe has come */
    ZAB_MSG_FRAGMENT, /* payload: part of another message */

    ZAB_MSG_COMPARE /* links (congestion.c); payload: ballast */
} zab_message_type;

typedef enum zab_compare_step {
    ZAB_COMPARE_ASK,
    ZAB_COMPARE_PING,
    ZAB_COMPARE_PONG,
    ZAB_COMPARE_OFFER
} zab_compare_step;

typedef struct zab_follow {
    uint64_t ensemble;     /* to which the sender's log belongs */
    zab_transfer transfer; /* to go on with, if a snapshot is needed */
} zab_follow;

typedef struct zab_sync {
    uint64_t ensemble;
    zab_zxid shared; /* the last record that both logs hold, or 0 */
    zab_zxid end;    /* of the leader's log */
    zab_zxid commit;
    bool snapshot; /* one comes first, since the leader's log starts after `shared` */
    bool is_vague; /* the leader has forgotten the epochs in which more may be shared */
} zab_sync;

/* A request for what fills a hole in the sender's log. FETCHED repeats its number. */
typedef struct zab_fetch {
    uint64_t number;
    zab_span hole;
    uint64_t mark;         /* of the epoch in which the hole ends, or 0 if that is lost too */
    bool snapshot;         /* it wants one at `hole.through` or later, instead of the records */
    zab_transfer transfer; /* to go on with */
} zab_fetch;

typedef struct zab_piece_head {
    zab_zxid zxid;     /* of the snapshot */
    uint64_t transfer; /* its number */
    uint64_t index;
    bool first;
    bool last;
} zab_piece_head;

typedef struct zab_propose {
    zab_zxid zxid;
    zab_zxid previous; /* so that a gap is always seen */
} zab_propose;

typedef struct zab_ack {
    zab_zxid durable;      /* the sender has flushed the leader's log up to here */
    uint64_t round;        /* the latest that it has heard of */
    uint64_t stored_bytes; /* since FOLLOW, which is how the leader paces what it sends */
} zab_ack;

typedef struct zab_commit_head {
    zab_zxid zxid; /* all up to here is committed */
    uint64_t round;
} zab_commit_head;

/* Both the request and its answer. */
typedef struct zab_barrier {
    uint64_t number;  /* the asker's own, and never 0 */
    uint64_t purpose; /* a zab_purpose */
    zab_zxid zxid;    /* in the answer: what the asker must apply first */
} zab_barrier;

/* A CHANGE or HAND_OVER, and its refusal. */
typedef struct zab_change_head {
    uint64_t number; /* random, so that a request that is sent again is known */
    uint64_t member; /* the successor; in a refusal, the member that it concerns */
    uint64_t error;  /* in a refusal: the zab_error, negated */
    uint64_t level;  /* in a CHANGE that asks for this level instead of other members; else 0 */
    zab_zxid since;  /* in a refusal: that of the leader's configuration */
    bool only_lines; /* a CHANGE of addresses and notes alone, which gets no answer */
} zab_change_head;

typedef struct zab_message {
    zab_message_type type;
    uint32_t epoch; /* the sender's accepted epoch */
    union {
        zab_advert advert;
        zab_follow follow;
        zab_sync sync;
        zab_fetch fetch; /* FETCH and FETCHED */
        zab_piece_head piece;
        zab_propose propose; /* PROPOSE and COPY */
        zab_ack ack;
        zab_commit_head commit;
        zab_barrier barrier;    /* BARRIER and CONFIRMED */
        zab_change_head change; /* CHANGE, HAND_OVER and REFUSED */
        struct {
            bool first;
            bool last;
        } fragment;
        struct {
            uint64_t step;    /* a zab_compare_step */
            uint64_t time_us; /* of the ping, by its sender's clock */
        } compare;
    };
    zab_bytes payload;
} zab_message;

enum { ZAB_MESSAGE_HEAD_MAX = 120 };

/* Writes all but the payload, which follows it to the end of the message. */
void zab_message_put_head(zab_buf *buf, const zab_message *message);

/* The payload points into `bytes`. False if they are malformed. Unknown flags are ignored, and so
 * are further fields in a type that has no payload. So a later release can add to its advert, which
 * it must send before it knows the peer's release. */
bool zab_message_parse(zab_bytes bytes, zab_message *message);

#endif
