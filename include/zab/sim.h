/* A test kit for hosts: an ensemble in one process, on virtual time, and further down, checks for a
 * host's own transport, storage or wrapper.
 *
 * The members run the production tree, protocol and file log on a simulated network and disks, with
 * no thread, descriptor or real clock. The same seed and calls give the same run.
 *
 * - A simulation and all its handles belong to one thread.
 * - Time passes only in zab_sim_run and in blocking calls. zab_call and the like run the ensemble
 *   until their result has come, from the test's own code and from `start`. In a member's
 *   callbacks they give ZAB_EDEADLOCK, as in production.
 * - Ids count from 1: first the founding voters, then the observers, then the spares. A function
 *   that takes an id gives ZAB_EINVAL for others.
 * - This header is not part of <zab/zab.h>. */
#ifndef ZAB_SIM_H
#define ZAB_SIM_H

#include <zab/tree.h>
#include <zab/wrapper.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zab_sim zab_sim;

/* One process, from a start to the next crash. The kit drives and closes its replica. */
typedef struct zab_sim_member {
    uint32_t id;
    /* The virtual clock, which all members share, and seeded randomness. Its `log` is never NULL,
     * and writes to the trace. */
    const zab_env *env;
    zab_tree *tree; /* for zab_tree_open_session; NULL if a machine replaces it */
    zab_broadcast *broadcast;
    void *service; /* the host's to set; NULL at each start */
    bool crashed;  /* the callbacks that run now are the last, and nobody hears what they submit */
} zab_sim_member;

typedef struct zab_sim_options {
    size_t size;
    uint64_t seed;
    uint32_t members; /* the founding voters; default 3, at most ZAB_VOTERS_MAX */

    /* All of these are optional. */
    /* Fills in a new, empty machine, before each `start`. See `with_tree`. */
    int (*machine)(void *arg, zab_sim_member *member, zab_machine *machine);
    /* Starts the host's service, at first and at each restart. An error crashes the member. */
    int (*start)(void *arg, zab_sim_member *member);
    /* Frees the service, once for each start, even one that failed. The replica has closed by now,
     * so its last callbacks have run and its sessions are gone. Release claims here. */
    void (*stop)(void *arg, zab_sim_member *member);
    /* Gets a line for each fault, change of role and line logged. Must not call the library. */
    void (*trace)(void *arg, const char *line);
    void *arg;                /* for the four above */
    zab_status_fn *on_status; /* its argument is the member's `service` */

    const zab_env *env; /* only its allocator is used; if set, free results before the close */
    const zab_tree_options *tree; /* what it points to is read again at each restart */
    uint32_t timeout_ms;          /* as in zab_broadcast_options */
    uint64_t snapshot_bytes; /* likewise, but 16 KiB by default, so that tests meet snapshots */

    /* With `members`, these two make at most ZAB_MEMBERS_MAX. */
    uint32_t observers; /* founders that do not vote */
    /* Members that run outside the ensemble, until zab_broadcast_change adds them. */
    uint32_t spares;
    uint32_t read_lease_ms;   /* of every member, as in zab_broadcast_options */
    uint32_t flush_ms;        /* the time that each flush takes, on every disk */
    zab_trust observer_trust; /* as in zab_broadcast_options */
    bool with_tree;           /* `machine` runs beside the tree instead of replacing it */
    /* The `priority` of member 1, of member 2, and so on. */
    uint32_t priorities[ZAB_MEMBERS_MAX];
} zab_sim_options;

/* Starts every member; it does not wait for a leader. The caller closes the simulation. `options`
 * may be NULL. `*sim` is set before any callback runs.
 * Errors: ZAB_EINVAL, ZAB_ENOMEM, and those of `machine` and `start`. */
ZAB_API int zab_sim_open(const zab_sim_options *options, zab_sim **sim, zab_reason *why);

/* Crashes every member and frees the simulation. NULL is ignored.
 * Errors: ZAB_EDEADLOCK from a callback. */
ZAB_API int zab_sim_close(zab_sim *sim);

/* Runs for `limit_ms` of virtual time, or until `until` returns true. That may be NULL; it is asked
 * first and after every step of any member, so it can check an invariant too.
 * Errors: ZAB_ETIMEDOUT if `until` never held; ZAB_EDEADLOCK from a callback; and, once and at
 * once, the error with which a replica halted. */
ZAB_API int zab_sim_run(zab_sim *sim, uint32_t limit_ms, bool (*until)(void *arg), void *arg);

/* The members' clock, as in "held until". It starts at one second. Never fails. */
ZAB_API uint64_t zab_sim_now_us(const zab_sim *sim);

/* The member that leads the ensemble in the highest epoch, as far as it knows itself, or 0. This is
 * not the winner of a host's election. Never fails. */
ZAB_API uint32_t zab_sim_leader(const zab_sim *sim);

/* A member, lent until it crashes. NULL while it is down, or if there is none with that id. */
ZAB_API zab_sim_member *zab_sim_get(zab_sim *sim, uint32_t id);

/* Silences the network both ways between these members and all others. Cuts add up, and outlast
 * restarts. Errors: ZAB_EINVAL. */
ZAB_API int zab_sim_partition(zab_sim *sim, const uint32_t *ids, size_t count);

/* Silences one direction between two members. Errors: ZAB_EINVAL. */
ZAB_API int zab_sim_cut(zab_sim *sim, uint32_t from, uint32_t to);

/* Ends all partitions and cuts. Never fails. */
ZAB_API void zab_sim_heal(zab_sim *sim);

/* Stops a member for `duration_ms` from now, as SIGSTOP would: its clock goes on, and it gets no
 * callback. Zero resumes it. Errors: ZAB_EINVAL, ZAB_ECLOSED if it is down. */
ZAB_API int zab_sim_pause(zab_sim *sim, uint32_t id, uint32_t duration_ms);

typedef enum zab_sim_fault {
    ZAB_SIM_CRASH = 1,      /* the process dies: its links close, and what it wrote stays */
    ZAB_SIM_POWER_LOSS = 2, /* its peers hear nothing, and unflushed writes are lost or torn */
    ZAB_SIM_PAUSE = 4,
    ZAB_SIM_PARTITION = 8,   /* one-way cuts too */
    ZAB_SIM_ALL_FAULTS = 15, /* the four above, without slowness */
    ZAB_SIM_SLOW_DISK = 16,  /* each flush of a member takes 0.1 to 5 s longer */
    ZAB_SIM_SLOW_LINKS = 32, /* a member's links are thin, often silent or often reset */
    ZAB_SIM_SLOWNESS = 48    /* both */
} zab_sim_fault;

/* Kills a member with ZAB_SIM_CRASH or ZAB_SIM_POWER_LOSS. From that instant nothing of it reaches
 * the network or its disk, so its sessions are left to expire. Then, only so that the host can free
 * its memory, open requests complete with errors, sessions report ZAB_EVENT_CLOSED, and `stop`
 * runs. Errors: ZAB_EINVAL, ZAB_ECLOSED if it is down, ZAB_EDEADLOCK from its own callbacks. */
ZAB_API int zab_sim_crash(zab_sim *sim, uint32_t id, zab_sim_fault how);

/* Starts a member that is down, on what its disk holds. Errors: ZAB_EINVAL, ZAB_EINUSE if it is up,
 * ZAB_ENOMEM, and those of `machine` and `start`. */
ZAB_API int zab_sim_restart(zab_sim *sim, uint32_t id);

/* From now on the seed picks one of `faults`, a set of zab_sim_fault, about every `interval_ms`
 * (default 5,000). Each ends by itself within four intervals, and they may overlap, so the quorum
 * is lost at times. A `start` that fails is tried again. With no `faults`, those under way end as
 * soon as time passes. Errors: ZAB_EINVAL. */
ZAB_API int zab_sim_inject(zab_sim *sim, uint32_t faults, uint32_t interval_ms);

/* The checks of a host's own backends.
 *
 * A check calls the factory and the backend from one thread of its own, and stops at the first
 * broken duty. It closes all that it opened, unless a call has not returned within the patience:
 * then it leaves that thread, and what it holds, behind and makes no further call. */

typedef struct zab_verdict {
    const char *duty; /* static, in the words of the backend's header; NULL unless ZAB_EDUTY */
    zab_reason seen;  /* what the check saw instead, or the cause of another error */
} zab_verdict;

typedef struct zab_transport_check {
    size_t size;
    zab_transport_factory *open; /* for a member that may have been open before */
    /* Optional: a turn of the event loop that would call `process`, waiting about a millisecond at
     * most. Without it, a backend that has something to give must use the waker. */
    void (*drive)(void *arg);
    void *arg;
    const char *addresses[3]; /* of the members 1 to 3; default empty */
    const zab_env *env;
    /* For each thing awaited, on the env's clock and on the real one. Default 10,000. */
    uint32_t patience_ms;
} zab_transport_check;

/* Runs three transports through the duties of <zab/transport.h>. It cannot tell whether they would
 * turn an impostor away. Blocks; any thread. `verdict` may be NULL.
 * Errors: ZAB_EDUTY, ZAB_EINVAL, ZAB_ENOMEM, ZAB_ETIMEDOUT if a function that may block does not
 * return, and those of `open` and `set_peers`. */
ZAB_API int zab_check_transport(const zab_transport_check *check, zab_verdict *verdict);

typedef struct zab_storage_check {
    size_t size;
    zab_storage_factory *open; /* an empty storage; the one before it is no longer needed */
    /* Optional: a storage on what the last one left. Without it, no durability is checked. */
    zab_storage_factory *reopen;
    /* Optional, with `reopen`. Instead of `close`: frees the storage, which may be at work, and
     * forgets what a power loss could take. */
    void (*lose_power)(void *arg, const zab_storage *storage);
    /* Optional, with `reopen`. Changes or removes some stored bytes while the storage is closed. */
    void (*damage)(void *arg);
    void (*drive)(void *arg); /* this and the rest as in zab_transport_check */
    void *arg;
    const zab_env *env;
    uint32_t patience_ms;
} zab_storage_check;

/* Runs storages, one at a time, through the duties of <zab/storage.h>. It sends only requests that
 * the library could. Blocks; any thread. `verdict` may be NULL.
 * Errors: ZAB_EDUTY, ZAB_EINVAL, ZAB_ENOMEM, ZAB_ETIMEDOUT if a function that may block does not
 * return, and those of `open`. */
ZAB_API int zab_check_storage(const zab_storage_check *check, zab_verdict *verdict);

typedef struct zab_wrapper_check {
    size_t size;
    const zab_wrapper *dialling;
    const zab_wrapper *answering; /* may be the same one */
    const char *host;             /* that the answering side is */
    const char *wrong_host;       /* optional: one that it must not pass for */
    const char *dialling_id;      /* optional: the identity that it must find; "" for nobody */
    const zab_env *env;
    uint32_t patience_ms; /* for each call; default 10,000 */
} zab_wrapper_check;

/* Runs connections between two wrappers, in memory, through the duties of <zab/wrapper.h>. It
 * cannot tell how strong their cryptography is. Blocks; any thread. `verdict` may be NULL.
 * Errors: ZAB_EDUTY, ZAB_EINVAL, ZAB_ENOMEM, and those of `open` and of a handshake with `host`. */
ZAB_API int zab_check_wrapper(const zab_wrapper_check *check, zab_verdict *verdict);

/* These let structs grow; see <zab/common.h>. */
ZAB_API int zab_check_transport_sized(size_t size, const zab_transport_check *check,
                                      zab_verdict *verdict);
ZAB_API int zab_check_storage_sized(size_t size, const zab_storage_check *check,
                                    zab_verdict *verdict);
ZAB_API int zab_check_wrapper_sized(size_t size, const zab_wrapper_check *check,
                                    zab_verdict *verdict);
#define zab_check_transport zab_check_transport_inline
static inline int zab_check_transport(const zab_transport_check *check, zab_verdict *verdict)
{
    return zab_check_transport_sized(sizeof(zab_verdict), check, verdict);
}
#define zab_check_storage zab_check_storage_inline
static inline int zab_check_storage(const zab_storage_check *check, zab_verdict *verdict)
{
    return zab_check_storage_sized(sizeof(zab_verdict), check, verdict);
}
#define zab_check_wrapper zab_check_wrapper_inline
static inline int zab_check_wrapper(const zab_wrapper_check *check, zab_verdict *verdict)
{
    return zab_check_wrapper_sized(sizeof(zab_verdict), check, verdict);
}

#ifdef __cplusplus
}
#endif
#endif
