/* The messages between members. docs/design.md describes the exchange. */
#ifndef ZAB_CORE_MESSAGE_H
#define ZAB_CORE_MESSAGE_H

#include "zab/base/codec.h"

typedef enum zab_phase {
    ZAB_PHASE_LOOKING,
    ZAB_PHASE_CANDIDATE, /* discovery: collecting promises */
    ZAB_PHASE_LEADER,    /* holds a quorum's promises, so no other leads in this epoch */
    ZAB_PHASE_PROMISING, /* chose a candidate or leader; waits for storage to drain */
    ZAB_PHASE_PROMISED,  /* sent FOLLOW; waits for SYNC */
    ZAB_PHASE_RECEIVING, /* takes a snapshot's pieces */
    ZAB_PHASE_FOLLOWER   /* the log is a prefix of the leader's */
} zab_phase;

/* The recovering mark: a member with either bit counts in no quorum. */
enum {
    ZAB_LOST_LOG = 1,
    ZAB_LOST_PROMISE = 2 /* it started with no state: it is new, or it lost everything */
};

/* What a member tells every peer about itself, on each change and as its heartbeat. */
typedef struct zab_advert {
    zab_phase phase;
    uint32_t leader; /* or candidate; itself included */
    uint32_t promised;
    uint32_t roster;    /* a digest of the ids and roles that it was given */
    uint32_t lease_ms;  /* that it wants */
    uint32_t successor; /* for whom it has just made way, or 0 */
    zab_zxid last;
    uint64_t ensemble;
    uint8_t lost;
    bool bound;  /* the ensemble's id is committed */
    bool viable; /* it could win an election now */

    uint32_t timeout_ms;
    uint32_t disk_ms;   /* what a write to its disk has lately taken */
    uint32_t quorum_ms; /* the same for the fastest quorum that it could lead, or UINT32_MAX */
    bool overdue;       /* its disk has not answered for far longer than is usual there */
    bool slow;          /* a quorum of others has lately been much faster */
} zab_advert;

/* Why a member asks for a quorum round. */
typedef enum zab_purpose {
    ZAB_FOR_BARRIER,
    ZAB_FOR_LEASE,  /* the number is the asker's time */
    ZAB_FOR_REPAIR, /* to know that this leader is not a deposed one */
    ZAB_FOR_NOTES,  /* the same, for the leader's own notes; it waits for no record */
    ZAB_PURPOSES
} zab_purpose;

typedef enum zab_message_type {
    ZAB_MSG_ADVERT = 1,
    ZAB_MSG_FOLLOW,    /* the promise: ensemble; number, bytes = a transfer to go on with, and
 how many of its pieces have come; payload = epoch ends */
    ZAB_MSG_SYNC,      /* ensemble, zxid = last shared, end, commit, snapshot */
    ZAB_MSG_PIECE,     /* zxid, number = the transfer, bytes = its index, first, last, payload */
    ZAB_MSG_PROPOSE,   /* zxid, previous, payload = record */
    ZAB_MSG_ACK,       /* zxid = durable, number = round, bytes = stored since FOLLOW */
    ZAB_MSG_COMMIT,    /* commit, number = round */
    ZAB_MSG_FORWARD,   /* payload = batch */
    ZAB_MSG_BARRIER,   /* number, bytes = purpose */
    ZAB_MSG_CONFIRMED, /* number, bytes = purpose, zxid to apply first */
    ZAB_MSG_NOTE,      /* payload, for the machine */
    ZAB_MSG_CHANGE,    /* number; payload = the wanted members as a roster, with the version seen */
    ZAB_MSG_HAND_OVER, /* number, bytes = to whom */
    ZAB_MSG_REFUSED,   /* number of either, end = the error negated, bytes = whom it concerns */
    ZAB_MSG_HINT,      /* payload = the roster, for a peer whose log lacks it */

    /* These are the driver's, and never reach the core. */
    ZAB_MSG_PROBE,
    ZAB_MSG_RECEIPT, /* all that went before the probe has come */
    ZAB_MSG_FRAGMENT /* first, last; payload = part of another message */
} zab_message_type;

typedef struct zab_message {
    zab_message_type type;
    uint32_t epoch;
    zab_zxid zxid;
    zab_zxid previous;
    zab_zxid end;
    zab_zxid commit;
    uint64_t ensemble;
    uint64_t number;
    uint64_t bytes;
    bool snapshot;
    bool first;
    bool last;
    zab_advert advert;
    zab_bytes payload;
} zab_message;

enum { ZAB_MESSAGE_HEAD_MAX = 80 };

/* Writes all but the payload, which follows it to the end of the message. */
void zab_message_put_head(zab_buf *buf, const zab_message *message);

/* The payload points into `bytes`. False if they are malformed. */
bool zab_message_parse(zab_bytes bytes, zab_message *message);

#endif
