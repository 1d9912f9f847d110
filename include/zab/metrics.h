/* What a replica has done and how long it took. Its role and lag are in zab_status, and its
 * sessions, watches and znodes in zab_tree_counts. docs/metrics.md says what to alert on. */
#ifndef ZAB_METRICS_H
#define ZAB_METRICS_H

#include <zab/node.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ZAB_BUCKETS = 20, ZAB_BUCKET_FIRST_US = 32 };

/* A histogram of durations, measured on the env's clock. Each is counted in one bucket: the first
 * for which it is at most `ZAB_BUCKET_FIRST_US << index`, or else the last. */
typedef struct zab_histogram {
    uint64_t count;
    uint64_t total_us;
    uint64_t buckets[ZAB_BUCKETS];
} zab_histogram;

/* A turn is all that a node's loop does between two waits: the work of the replica, the listeners
 * and the callbacks. Nothing else is served meanwhile, so a turn near the time-out causes an
 * election. */
typedef struct zab_turns {
    zab_histogram durations;
    /* These two count from the opening, or from zab_node_reset_longest_turn. The second is the most
     * processor time that a turn took, to within a millisecond. If it is far below the first, the
     * thread was blocked or kept off the processor. */
    uint64_t longest_us;
    uint64_t longest_cpu_us;
} zab_turns;

typedef struct zab_metrics {
    /* Totals since the replica was opened. */
    uint64_t proposals;    /* made on this member */
    uint64_t applied;      /* of all members' proposals, those replayed at the start included */
    uint64_t logged_bytes; /* as the storage counts them, padding included */
    uint64_t snapshots_taken;
    uint64_t snapshots_received;
    uint64_t elections;      /* epochs in which this member has served */
    uint64_t leader_losses;  /* times that it stopped serving, however briefly */
    uint64_t scrubbed_bytes; /* read back from storage in search of damage */
    uint64_t scrubs;         /* passes over all that is stored */
    uint64_t damage_found;   /* at the start, by the scrub, or by another read */
    uint64_t records_mended; /* fetched from other members, to fill holes in the log */
    uint64_t divergences;    /* times that its digest differed from a quorum's */
    /* The time from a proposal on this member until it is applied here. Proposals that share a log
     * record are all timed from the first of them. */
    zab_histogram commits;
    /* The time from handing an append to the storage until taking its completion. */
    zab_histogram flushes;

    /* Present values. */
    uint64_t open_proposals;
    uint64_t log_bytes;      /* logged since the last snapshot began */
    uint64_t snapshot_bytes; /* of the newest */

    zab_turns turns; /* set only by zab_node_metrics, since a broadcast has no loop */
} zab_metrics;

/* Copies the metrics as of the last `process` or role change. Any thread; never fails. */
ZAB_API void zab_broadcast_metrics(zab_broadcast *broadcast, zab_metrics *metrics);

/* Copies the metrics of the node's broadcast, and the turns of its loop. With `servers`, all but
 * the turns are zero. Any thread; never fails. */
ZAB_API void zab_node_metrics(zab_node *node, zab_metrics *metrics);

/* Starts the search for the longest turn afresh, as the four-letter word "srst" does. Any thread;
 * never fails. */
ZAB_API void zab_node_reset_longest_turn(zab_node *node);

typedef struct zab_metrics_options {
    size_t size;
    const char *host;           /* default "127.0.0.1" */
    uint16_t port;              /* required */
    const zab_wrapper *wrapper; /* for HTTPS; default none */
} zab_metrics_options;

/* Serves /metrics in Prometheus's text format, /healthz, /readyz and /stopz over HTTP, to anyone
 * who can connect. The node owns the server, which runs until the node closes. The call blocks
 * while it looks up the host. Any thread.
 * Errors: ZAB_EINVAL (also with no replica), ZAB_EINUSE, ZAB_EIO, ZAB_ENOMEM. */
ZAB_API int zab_serve_metrics(zab_node *node, const zab_metrics_options *options, zab_reason *why);

/* These let structs grow; see <zab/common.h>. */
ZAB_API void zab_broadcast_metrics_sized(size_t size, zab_broadcast *broadcast,
                                         zab_metrics *metrics);
ZAB_API void zab_node_metrics_sized(size_t size, zab_node *node, zab_metrics *metrics);
#define zab_broadcast_metrics zab_broadcast_metrics_inline
static inline void zab_broadcast_metrics(zab_broadcast *broadcast, zab_metrics *metrics)
{
    zab_broadcast_metrics_sized(sizeof(zab_metrics), broadcast, metrics);
}
#define zab_node_metrics zab_node_metrics_inline
static inline void zab_node_metrics(zab_node *node, zab_metrics *metrics)
{
    zab_node_metrics_sized(sizeof(zab_metrics), node, metrics);
}

#ifdef __cplusplus
}
#endif
#endif
