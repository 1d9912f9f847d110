/* What all of the driver's modules share: the host's vtables, the core, the time, the means to
 * halt, and the lock at which other threads meet the driving thread.
 *
 * A module keeps what other threads touch in a field named `shared`, under this one lock. */
#ifndef ZAB_DRIVER_CONTEXT_H
#define ZAB_DRIVER_CONTEXT_H

#include "zab/base/log_limit.h"
#include "zab/core/core.h"

#include <pthread.h>
#include <zab/metrics.h>

/* Sizes that trade memory or latency for speed. The simulator shrinks them, to reach what happens
 * at each. */
typedef struct zab_limits {
    uint32_t batch_count;    /* proposals in a record */
    uint32_t turn_entries;   /* applied in one turn */
    uint32_t open_count;     /* proposals, and barriers */
    uint32_t open_bytes;     /* of proposals, unless there is only one */
    uint32_t append_bytes;   /* in one flush */
    uint32_t window_bytes;   /* that a follower may have received and not yet stored */
    uint32_t tail_min_bytes; /* kept though nobody needs them, for a follower that reconnects */
    uint32_t tail_max_bytes;
    uint32_t link_window_min_bytes; /* of bulk data on its way, however thin the link */
    uint32_t scrub_bytes;           /* read in one go, of which there are eight in a time-out */
    uint32_t scrub_rest_timeouts;   /* between two passes, at least */
    uint32_t cushion_bytes;         /* of the reserve, for the log until a full disk is noticed */
    uint32_t slack_min_bytes;       /* of the disk, kept free beside the room for a snapshot */
    uint32_t shrink_min_bytes;      /* less than this is not worth a snapshot to give back */
} zab_limits;

typedef struct zab_context {
    const zab_env *env;
    const zab_broadcast_options *options;
    const zab_transport *transport;
    const zab_machine *machine;
    const zab_limits *limits;
    zab_core *core; /* modules read it, and change it only by zab_context_step */

    /* The only two ways up from a module, both into actions.c. Any module, the caller too, may be
     * called before they return. `review_role` acts on a change of role, if there has been one. */
    zab_broadcast *broadcast;
    void (*step)(zab_broadcast *broadcast, const zab_input *input);
    void (*review_role)(zab_broadcast *broadcast);

    uint64_t now_us;
    bool again; /* work is left for the next turn */
    int error;  /* why the replica has halted, or ZAB_OK */
    zab_reason why;
    zab_log_limit command_lines; /* on changes of members, hand-overs and backups */
    /* The totals, which each module adds to. They cost the hot paths no lock: the driving thread
     * counts here, and the status shares a copy at the end of each turn. */
    zab_metrics metrics;
    zab_zxid applied; /* the last record that the machine has whole; the applier sets it */
    uint8_t level;    /* in force there, or 0 before the founding; it is set with the lock */

    /* Damage in storage that the saver has yet to get rid of; both are 0 if there is none. */
    zab_zxid worn;          /* a snapshot here or later covers it all */
    zab_zxid worn_snapshot; /* this one cannot be read */

    /* As the host was last told. The status sets them with the lock, so any thread may read them
     * with it. The leader and the epoch are 0 while this member is looking or halted. A member that
     * has been removed goes on as an observer here, so that its host can still end its sessions. */
    zab_role role;
    uint32_t leader;
    uint32_t epoch;

    struct {
        pthread_mutex_t lock;
        _Atomic pthread_t driver; /* read without the lock */
        bool processing;          /* a turn is running, or the replica is closing */
        bool woken;               /* since the turn began */
        bool submitted;           /* since the outbox last collected */
        bool closed;              /* nothing more is accepted */
    } shared;
} zab_context;

static inline void zab_context_lock(zab_context *context)
{
    pthread_mutex_lock(&context->shared.lock);
}

static inline void zab_context_unlock(zab_context *context)
{
    pthread_mutex_unlock(&context->shared.lock);
}

static inline bool zab_context_has_leader(const zab_context *context)
{
    return context->leader != 0 && context->error == ZAB_OK;
}

/* The last record that the machine can be given without waiting for a peer or the disk. */
static inline zab_zxid zab_context_last_applicable(const zab_context *context)
{
    return zab_min(context->core->log.commit, context->core->log.durable);
}

/* Steps the core and carries out its actions, unless the replica has halted. */
static inline void zab_context_step(zab_context *context, const zab_input *input)
{
    context->step(context->broadcast, input);
}

/* Steps the core with a message of this member's own, which is meant for the leader. */
void zab_context_tell_leader(zab_context *context, zab_input input);

/* When a loop that starts now, and may run the host's code, must stop for this turn. A turn has a
 * few such slices, so heartbeats go out in time however slow the host's callbacks are. */
static inline uint64_t zab_context_slice_end_us(const zab_context *context)
{
    enum { SLICES_PER_TIMEOUT = 100, SLICE_MAX_US = 5000 };
    return zab_now_us(context->env) +
           zab_min(context->core->pace.shortest_timeout_us / SLICES_PER_TIMEOUT, SLICE_MAX_US);
}

/* Halting only notes the first cause. The turn then winds down. */
ZAB_PRINTF(3, 4) void zab_context_halt(zab_context *context, int error, const char *format, ...);
void zab_context_out_of_memory(zab_context *context);

/* Halts if `buf` has run out of memory. Returns whether it holds all that was put in. */
static inline bool zab_context_check_buf(zab_context *context, const zab_buf *buf)
{
    if (buf->failed) {
        zab_context_out_of_memory(context);
    }
    return !buf->failed;
}

/* Makes the caller the driving thread. Returns false if it is called from a callback. */
bool zab_context_enter(zab_context *context);
/* Ends a turn. Returns whether another has been asked for meanwhile. */
bool zab_context_leave(zab_context *context);
/* Ends a call, from any thread, that began by taking the lock, and returns its `error`. A call that
 * succeeded asks for a turn by the flag `wanted`, which is `shared.woken` or `shared.submitted`. */
int zab_context_unlock_and_wake(zab_context *context, bool *wanted, int error);

/* Logs the outcome of a change of members, a hand-over or a backup, at a limited rate. */
void zab_context_log_command(zab_context *context, const char *command, int error);

#endif
