/* All that one member knows of the protocol, grouped by who changes it. The driver may read it, and
 * once the core has started changes it only through zab_core_step. */
#ifndef ZAB_CORE_STATE_H
#define ZAB_CORE_STATE_H

#include "zab/base/prng.h"
#include "zab/core/config.h"
#include "zab/core/history.h"
#include "zab/core/message.h"

/* Beside the configuration's members there are those that only the host or a hint has named. */
enum { ZAB_PEERS_MAX = ZAB_MEMBERS_MAX + 16 };

enum {
    ZAB_TIMEOUT_MIN_MS = 50,
    ZAB_SLOW_WRITES_PER_TIMEOUT = 20 /* a write within this share of the time-out is never slow */
};

/* Fixed for the life of the core. */
typedef struct zab_core_settings {
    zab_config listed;          /* the host's list of members: the configuration of an empty log */
    uint32_t listed_digest;     /* the core sets this one and the next */
    bool lists_wildcard;        /* as its own address */
    bool list_rules;            /* the membership is to follow the list */
    uint64_t timeout_us;        /* after which a silent link ends */
    uint32_t seed_epoch;        /* the least in which to found an ensemble from a seed */
    uint32_t counter_max;       /* of a zxid */
    uint64_t backlog_max_bytes; /* of unflushed writes, beyond which a leader waits for its disk */
    uint32_t priority;          /* as a leader (priority.c) */
    bool joins;                 /* it waits to be added, and never founds */
    bool runs_tree;             /* else it runs a host's machine alone */
    bool found_with_majority;
    bool trusts_observers; /* as it does voters, while it leads (observers.c) */
    uint32_t observer_lease_max_ms;
    bool has_digest;    /* its machine gives one */
    bool storage_heals; /* so a snapshot can be saved in the place of the newest */
    zab_levels levels;  /* that this release speaks */
} zab_core_settings;

typedef struct zab_capacity {
    uint32_t id; /* 0 in a free place */
    uint64_t bytes;
} zab_capacity;

/* What a member stores besides its log. */
typedef struct zab_state {
    /* The latest epoch that it has promised. It takes nothing from the leader of an earlier one. */
    uint32_t accepted_epoch;
    uint8_t recovering; /* ZAB_LOST_LOG, ZAB_LOST_EPOCH, or 0 if its memory is whole */
    uint64_t ensemble;  /* 0 until the ensemble's id is committed */
    zab_zxid seed;      /* the latest that any founder had: no leader may have less */
    zab_capacity smaller_voters[ZAB_VOTERS_MAX]; /* that can hold less than it (capacity.c) */
} zab_state;

/* How far the log has got, and what storage has yet to do. */
typedef struct zab_core_log {
    uint64_t ensemble; /* to which the records belong */
    zab_zxid commit;   /* all up to here is known to be committed */
    zab_zxid durable;  /* all up to here is flushed */
    bool damaged;      /* it has lost records that it cannot name, so only a leader can repair it */
    zab_buf configs;   /* the configurations in it, from the one that is applied */
    uint8_t seed_level; /* of the seed that it starts from, or 0 */
    zab_buf scratch;    /* the one that this step appends, or that a snapshot on its way holds */

    uint32_t generation;     /* rises whenever records are cut */
    uint32_t writes_pending; /* of records and of the state alike */
    uint64_t backlog_bytes;  /* of those */
} zab_core_log;

/* One run of the member that made some proposals, and the number of one of its batches. */
typedef struct zab_origin {
    uint32_t id;
    uint64_t incarnation;
    uint64_t sequence;
} zab_origin;

/* A request that waits for a quorum round. */
typedef struct zab_round_wait {
    uint64_t number; /* the asker's; 0 if none is open */
    uint64_t round;  /* that a quorum must echo */
    zab_zxid zxid;   /* that must be committed */
} zab_round_wait;

/* What a candidate or leader knows of a follower, from its FOLLOW until either leaves the other. */
typedef struct zab_progress {
    bool attached;   /* its FOLLOW has come */
    zab_zxid shared; /* the last record that both logs held then */
    bool is_vague;   /* or a later one, in an epoch that this member has forgotten */
    zab_transfer transfer;
    zab_zxid durable; /* these three are from its last ACK */
    uint64_t round;
    uint64_t stored_bytes;
    zab_round_wait waits[ZAB_PURPOSES];
} zab_progress;

/* What a peer has been found not to have of the hole that this member is mending. */
typedef enum zab_lack { ZAB_LACKS_NOTHING_YET, ZAB_LACKS_RECORDS, ZAB_LACKS_SNAPSHOT } zab_lack;

/* What this member remembers of a peer that has a higher priority. It outlasts their link. */
typedef struct zab_repute {
    bool is_fit;
    uint64_t fit_since_us;
    uint32_t led_epoch; /* in which it leads this member; 0 once the end of that has been counted */
    uint8_t setbacks;
    bool has_open_offer; /* this member has made way for it, and it has not led since */
} zab_repute;

/* A member as this one sees it. This member has an entry too, which is never linked. */
typedef struct zab_peer {
    uint32_t id;     /* 0 in a free place */
    uint8_t votes;   /* a bit for each set, old and new, in which it counts now */
    bool voter;      /* in either */
    bool heard_once; /* since this member started */
    bool was_pinned; /* likewise, so the host's list may be older than its logged address */

    bool linked;
    bool observer_only; /* on this link it has proved no more than that (observers.c) */
    bool known;         /* `advert` came on this link, from this ensemble */
    bool foreign;       /* the last advert came from another ensemble */
    bool stalled;       /* its disk is overdue, and a much faster quorum can go on without it */
    uint64_t heard_us;
    zab_advert advert;
    zab_zxid vouched; /* the most that it has told of, on any link */
    zab_lack lack;
    bool is_witness; /* it is in the quorum whose digest differs from this member's */
    zab_repute repute;
    uint64_t ponged_us; /* the time of the last ping that it answered soon (congestion.c) */

    /* Kept by a leader. The last two outlast a link. */
    zab_progress progress;
    uint64_t leased_until_us; /* until then nothing commits that it lacks */
    zab_origin logged;        /* its last batch in this epoch */
} zab_peer;

/* Until a member has once been up to date, its own log may not say whom to link to. */
typedef struct zab_introduction {
    bool done;
    zab_buf hint; /* a later configuration that a peer has told of */
} zab_introduction;

typedef struct zab_election {
    uint64_t viable_since_us; /* ZAB_NEVER while it could not win */
    uint64_t campaign_due_us; /* ZAB_NEVER unless only time holds it back */
    uint64_t rest_until_us;   /* after a failed campaign */
    zab_prng prng;
} zab_election;

typedef struct zab_leading {
    uint64_t round;             /* the latest quorum round */
    uint64_t patience_due_us;   /* when a change's stage, or a hand-over, ends at the latest */
    zab_zxid catch_up_mark;     /* what a joiner must hold: the log's end, a heartbeat ago */
    bool is_change_wanted;      /* the one that is preparing has been asked for in this epoch */
    uint32_t successor;         /* of a hand-over; it stays through the election that follows */
    zab_zxid successor_durable; /* as last seen, to tell that the hand-over goes on */
} zab_leading;

typedef struct zab_following {
    uint64_t ensemble;     /* the leader's */
    zab_zxid commit;       /* the leader's, which may be beyond this log */
    zab_zxid sync_end;     /* the end of the leader's log at SYNC */
    uint64_t round;        /* the latest that the leader has told of */
    uint64_t stored_bytes; /* since FOLLOW */
    zab_zxid snapshot;     /* of which some pieces have come, or 0 */
    zab_transfer transfer;
    zab_buf ends;  /* of the epochs in that snapshot */
    uint8_t level; /* of that snapshot */
} zab_following;

typedef struct zab_recovery {
    uint32_t highest_heard;    /* among the first accepted epochs that it heard from each peer */
    bool leader_confirmed;     /* by a quorum round, since this member came to that leader */
    uint32_t unmarking_writes; /* to go until the disk, too, says that it has recovered */
    uint64_t listen_until_us;  /* after a start, for a voter that knows better; 0 once it is over */
} zab_recovery;

typedef struct zab_mending {
    zab_buf holes;       /* in the log, as zab_span, in order */
    zab_zxid commit;     /* as storage noted it, which counts once there is no hole */
    bool has_diverged;   /* it needs a snapshot that reaches its commit point, from a witness */
    zab_peer *lender;    /* of the FETCH that is open, or NULL */
    uint64_t number;     /* of the last FETCH */
    bool wants_snapshot; /* that one asks for */
    bool has_gained;     /* something came since that */
    uint64_t due_us;     /* when to stop waiting for the lender, or to ask all again; else never */
    uint64_t patience_us;
    uint64_t copied_bytes;   /* since it last waited for a snapshot instead */
    uint64_t copying_due_us; /* when that wait ends */
    size_t first_lender;     /* the place among the peers from which it starts asking */
} zab_mending;

typedef struct zab_agreement {
    zab_zxid next_checkpoint; /* as the leader has named it */
    uint64_t due_us;          /* when a leader may name another */
    zab_zxid checkpoint;      /* the last at which this member took its digest */
    uint64_t digest;
    bool is_agreed;    /* a quorum has been seen to have that digest there */
    uint64_t compared; /* the digest for which a quorum is being sought */
} zab_agreement;

typedef struct zab_read_lease {
    uint32_t wanted_ms; /* 0 for none */
    uint64_t due_us;    /* when to ask again */
    uint64_t until_us;
    zab_zxid floor; /* to apply before it may be used */
} zab_read_lease;

/* How this member's disk is doing. */
typedef struct zab_disk_pace {
    uint32_t recent_ms; /* what its writes have lately taken, the one that is open included */
    uint32_t steady_ms; /* what they usually take, if it has been slow for a while; else 0 */
    bool overdue;       /* a request has been out for far longer than is usual here */
} zab_disk_pace;

typedef struct zab_pace {
    zab_disk_pace disk;
    uint32_t quorum_ms;           /* as in the advert */
    bool slow;                    /* likewise */
    uint64_t outpaced_since_us;   /* when a peer's quorum was last not far faster than its own */
    uint64_t slow_since_us;       /* the last time at which `slow` did not hold */
    uint64_t congested_until_us;  /* it counts as slow, having just made way for its links */
    uint64_t yield_due_us;        /* before this it does not hand over again for being slow */
    uint64_t shortest_timeout_us; /* of this member and those that it hears */
    uint64_t heartbeat_due_us;
} zab_pace;

typedef struct zab_congestion {
    /* Kept by a leader, which times one round after another. */
    uint32_t epoch;
    uint32_t slow_rounds; /* since the last quick one */
    uint64_t slow_since_us;
    uint64_t slow_until_us; /* when the last of them ended */
    uint64_t round;         /* that is being timed, or 0 */
    uint64_t round_since_us;

    uint64_t rest_timeouts; /* after the last question that it sent or got */
    uint64_t ask_due_us;
    uint64_t pinged_us; /* kept by a follower: when it sent the pings that are open, or 0 */
} zab_congestion;

/* Whether this member could take over from its leader. Only one with a priority works that out. */
typedef struct zab_fitness {
    zab_zxid applied; /* by the machine */
    zab_zxid goal;    /* that the machine must reach by `goal_due_us` */
    uint64_t goal_due_us;
    bool keeps_up;
    bool is_fit;   /* as in the advert */
    uint8_t reach; /* likewise */
} zab_fitness;

typedef struct zab_core {
    zab_core_settings settings;

    /* What is stored, as it will be once storage has done all that it was asked. */
    zab_state state;
    zab_history history;
    zab_core_log log;

    /* The members, by the latest configuration in the log (peers.c). */
    zab_config config;
    uint8_t voters_in[ZAB_SETS]; /* 0 for a set that does not count now */
    uint32_t voter_count;
    zab_peer peers[ZAB_PEERS_MAX];
    size_t peer_count; /* of the places ever used */
    zab_peer *self;
    zab_introduction introduction;

    /* This member's role, in the epoch `state.accepted_epoch` (phase.c). */
    zab_phase phase;
    zab_peer *leader; /* or candidate; NULL while looking */
    zab_zxid ready;   /* it may serve in that role once it has applied this */

    zab_election election;
    zab_leading leading;
    zab_following following;
    zab_recovery recovery;
    zab_mending mending;
    zab_agreement agreement;
    uint64_t capacity_bytes;
    zab_figures told_figures; /* in the last advert to all */
    zab_read_lease lease;
    zab_pace pace;
    zab_congestion congestion;
    zab_fitness fitness;

    /* The time of the last step, and what came of it. */
    uint64_t now_us;
    zab_buf actions; /* each a zab_action */
    int error;       /* once set, the replica must halt without acting on the step */
    const char *cause;
} zab_core;

/* Whether a member is in reach, remembers all that it has promised, and has a working disk. */
static inline bool zab_peer_is_sound(const zab_peer *peer)
{
    return peer->known && peer->advert.recovering == 0 && !peer->stalled;
}

/* Whether the first one's release can read all that the second has in its log. */
static inline bool zab_peer_speaks_level_of(const zab_peer *peer, const zab_peer *other)
{
    return zab_levels_include(peer->advert.levels, other->advert.level);
}

/* Only sound voters count towards a quorum. */
static inline bool zab_peer_counts(const zab_peer *peer)
{
    return peer->voter && zab_peer_is_sound(peer);
}

/* Whether a member is this leader or candidate itself, or has promised it and stands by that. */
static inline bool zab_peer_is_attached(const zab_core *core, const zab_peer *peer)
{
    return peer != NULL && (peer == core->self || peer->progress.attached);
}

/* Whether this member lacks something that it can name, and so can fetch from any peer. */
static inline bool zab_core_is_mending(const zab_core *core)
{
    return core->mending.holes.size > 0 || core->mending.has_diverged;
}

/* The last of the holes, which is filled first. A member that has diverged trusts none of its
 * state, so all that it has committed is the hole. A storage that does not heal can take a snapshot
 * only in the place of the whole log, so there the hole is all of that. */
static inline zab_span zab_core_last_hole(const zab_core *core)
{
    const zab_buf *holes = &core->mending.holes;
    if (holes->size == 0) {
        return (zab_span){.through =
                              core->settings.storage_heals ? core->log.commit : core->history.last};
    }
    return ((const zab_span *)(holes->data + holes->size))[-1];
}

/* The log has no hole up to here. */
static inline zab_zxid zab_core_intact_end(const zab_core *core)
{
    const zab_buf *holes = &core->mending.holes;
    return holes->size > 0 ? ((const zab_span *)holes->data)->after : core->history.last;
}

/* The zxid of NEWLEADER, the first record of the accepted epoch. */
static inline zab_zxid zab_core_epoch_start(const zab_core *core)
{
    return zab_zxid_of(core->state.accepted_epoch, 0);
}

static inline uint64_t zab_core_heartbeat_us(const zab_core *core)
{
    return core->pace.shortest_timeout_us / 5;
}

#endif
