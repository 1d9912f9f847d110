/* Atomic broadcast: every member applies the same proposals to its state machine, once each and in
 * one order. The znode tree is one such machine; a host can bring its own.
 *
 * zab_open in <zab/node.h> assembles a broadcast with TCP, files and a thread. Open one here only
 * to drive it yourself: it then starts no thread and touches nothing but its vtables and env. */
#ifndef ZAB_BROADCAST_H
#define ZAB_BROADCAST_H

#include <zab/common.h>
#include <zab/storage.h>
#include <zab/transport.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ZAB_PAYLOAD_MAX = 12 << 20,    /* bytes in a proposal or a snapshot piece */
    ZAB_SEND_MAX = 64 << 10,       /* bytes in an unlogged message */
    ZAB_SEND_RATE_MAX = 4 << 20,   /* such bytes in a second, counting 32 more for each message */
    ZAB_OPEN_BYTES_MAX = 24 << 20, /* one member's proposals that have not completed */
    ZAB_OPEN_COUNT_MAX = 65536     /* the same by count; also its open barriers */
};

typedef struct zab_broadcast zab_broadcast;

typedef enum zab_role {
    ZAB_LOOKING,   /* electing a leader or catching up with one; proposals wait */
    ZAB_FOLLOWING, /* this and the next two: all that earlier epochs committed is applied */
    ZAB_OBSERVING,
    ZAB_LEADING,
    ZAB_HALTED /* for good, after a storage, memory or machine error; close the replica */
} zab_role;

/* "looking", "following" and so on. A static string; any thread; never fails. */
ZAB_API const char *zab_role_name(zab_role role);

typedef struct zab_status {
    uint32_t id;
    zab_role role;
    uint32_t leader; /* 0 while looking or halted */
    uint32_t epoch;  /* the leader's; 0 with no leader */
    uint32_t voters;
    uint32_t observers;
    /* On the leader: the other members that follow it, and those of them that have caught up. */
    uint32_t followers;
    uint32_t synced_voters;
    uint32_t synced_observers;
    bool recovering; /* lost data or has none yet */
    bool votes;      /* it counts in quorums: a voter that is not recovering, with a working disk */
    bool serves;     /* it has a leader and has caught up with it */
    zab_zxid applied;
    zab_zxid committed;
    zab_zxid logged;
    uint64_t lag;   /* at least this many commits that it has heard of are not applied here */
    int error;      /* why it halted */
    zab_reason why; /* why it does not serve, or else why it does not vote; or empty */
    /* On the leader: what a write has lately taken on its disk and on those of a quorum. */
    uint32_t quorum_write_ms;
} zab_status;

typedef struct zab_membership {
    zab_zxid version; /* at which these became the members; 0 before the founding */
    bool changing;    /* others are to follow them */
    size_t count;
    zab_member members[ZAB_MEMBERS_MAX];
} zab_membership;

/* A committed proposal. */
typedef struct zab_entry {
    zab_zxid zxid;
    const void *data; /* not aligned */
    size_t size;
    void *arg; /* as given to zab_broadcast_propose if this handle proposed it, else NULL */
    /* Unix time by the leader's clock, when it ordered the entry. 0 in a log of release 0.1. */
    int64_t time_ms;
} zab_entry;

/* Part of a snapshot. Pieces come back to `restore` as `save` cut them. */
typedef struct zab_piece {
    const void *data; /* not aligned */
    size_t size;      /* at most ZAB_PAYLOAD_MAX */
    bool first;
    bool last;
} zab_piece;

/* A replicated state machine. It starts empty, and the library brings it up to date. Its functions
 * run on the driving thread; a non-zero result halts the replica. */
typedef struct zab_machine {
    size_t size;
    void *arg;
    /* Must be deterministic: what it does may depend only on its state and the entry, but not on
     * `arg`. No heartbeat goes out during a call, so each must take well under the time-out. */
    int (*apply)(void *arg, const zab_entry *entry);
    /* Sets `data` and `size` to the next piece, which is copied on return. All pieces together hold
     * the state as it was at the call with `first`, though `apply` goes on between calls. `last`
     * starts as true: clear it to be called again. */
    int (*save)(void *arg, zab_piece *piece);
    /* Replaces the state, starting over at each `first`. Never runs between pieces of a `save`. */
    int (*restore)(void *arg, const zab_piece *piece);
    /* Optional. Receives what zab_broadcast_send sent. */
    void (*message)(void *arg, uint32_t from, const void *data, size_t size);
    /* Optional. Runs once in every `process`, even when halted. Returns when it next needs to. */
    uint64_t (*tick)(void *arg, uint64_t now_us);
    /* Optional. Told of each new membership at its place in the history, and after a `restore`. */
    int (*members)(void *arg, const zab_membership *membership);
    /* Optional, and called by zab_broadcast_propose on its thread. An error refuses the proposal.
     * Refuse whatever `apply` would fail on: once logged, that halts every member, at every start.
     */
    int (*check)(void *arg, const void *data, size_t size);
} zab_machine;

/* Told of every change of role, leader or epoch. A follower whose link to the leader breaks,
 * however briefly, passes through ZAB_LOOKING. */
typedef void zab_status_fn(void *arg, const zab_status *status);

typedef struct zab_broadcast_options {
    size_t size;
    const zab_env *env;
    uint32_t id;
    /* The same on every founder. From then on the stored membership rules: this list only says
     * where the founders are now, and whom to call at the start. Keep it up to date: without
     * `join`, one that names half of the voters or fewer is refused, since it could found again
     * after a lost disk. */
    const zab_member *members;
    size_t member_count;
    const zab_transport *transport; /* may be NULL with a single member */
    const zab_storage *storage;
    const zab_machine *machine;
    zab_status_fn *on_status;
    /* Called from any thread when `process` should run before its deadline. Must not call the
     * library. */
    void (*wake)(void *arg);
    void *arg; /* for on_status and wake */
    /* Silence after which a peer counts as gone. Default 1,000; from 50 to 600,000. */
    uint32_t timeout_ms;
    /* A snapshot is taken when the log has outgrown this and the last snapshot. Default 64 MiB. */
    uint64_t snapshot_bytes;
    /* Founds a new ensemble with a majority of the voters instead of all. For the first start only:
     * left on, it lets a majority that lost its disks found a second ensemble. */
    bool found_with_majority;
    bool join; /* never founds: waits to be added to the ensemble of the other `members` */
    /* Makes this member's barriers and linearizable reads local, by a lease of this length. In
     * return every write waits for this member, or if it dies, once for the lease. 20 to 60,000. */
    uint32_t read_lease_ms;
} zab_broadcast_options;

/* The end of a proposal or barrier. `zxid` is 0 with an error. */
typedef void zab_broadcast_done_fn(void *arg, int error, zab_zxid zxid);

/* Loads the storage, which blocks, and returns a replica for the caller to drive and close. It
 * takes over the transport and the storage, and closes them even if it fails. The calling thread is
 * the driving thread until another calls `process`. No callback runs before the first `process`.
 * Errors: ZAB_EINVAL, ZAB_ENOMEM, ZAB_EUNSUPPORTED, ZAB_ECORRUPT, and those of the vtables. */
ZAB_API int zab_broadcast_open(const zab_broadcast_options *options, zab_broadcast **broadcast,
                               zab_reason *why);

/* Completes what is open, with ZAB_EUNKNOWN or ZAB_ECLOSED and on the calling thread, then frees
 * the replica. No other thread may be using it. NULL is ignored.
 * Errors: ZAB_EDEADLOCK from a callback. */
ZAB_API int zab_broadcast_close(zab_broadcast *broadcast);

/* Does a bounded amount of work and runs the callbacks. Returns the time, on the env's clock, by
 * which to call it again; that is in the past if work is left. One thread at a time; from a
 * callback it does nothing. */
ZAB_API uint64_t zab_broadcast_process(zab_broadcast *broadcast);

/* Proposes a copy of `data`, on any member. One member's proposals apply in the order made, and
 * wait through elections for as long as it takes. `done` may be NULL; it runs right after the local
 * `apply`. With a non-zero `epoch`, the proposal applies in that epoch or not at all. Any thread.
 * Errors: ZAB_EBUSY, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EINVAL (also on a tree's broadcast), ZAB_ECLOSED,
 * and those of the machine's `check`. In `done`: ZAB_ESTALEEPOCH, ZAB_ECLOSED, and ZAB_EUNKNOWN
 * after a close, a halt or a snapshot from the leader that covers it. */
ZAB_API int zab_broadcast_propose(zab_broadcast *broadcast, const void *data, size_t size,
                                  uint32_t epoch, zab_broadcast_done_fn *done, void *arg);

/* Runs `done` once this member has applied all that was committed anywhere, or proposed here,
 * before the call, so a read in `done` is linearizable. That takes a read lease, or a quorum round,
 * which concurrent barriers share. It waits through elections and writes nothing. Barriers complete
 * in order. Any thread. Errors: ZAB_EBUSY, ZAB_ENOMEM, ZAB_EINVAL, ZAB_ECLOSED (also in `done`). */
ZAB_API int zab_broadcast_barrier(zab_broadcast *broadcast, zab_broadcast_done_fn *done, void *arg);

/* Whether a read lease vouches that this member has applied all that was committed anywhere before
 * the call, so that a read needs no barrier. False for NULL. Takes no lock. Any thread; never
 * fails. */
ZAB_API bool zab_broadcast_is_current(zab_broadcast *broadcast);

/* Before a close: gives up the read lease for good, in the next `process`. Once a later barrier has
 * passed, no write will wait for this member. Any thread; never fails. */
ZAB_API void zab_broadcast_end_lease(zab_broadcast *broadcast);

/* The end of a change of members or leader. `why` names the cause of an error. */
typedef void zab_change_done_fn(void *arg, int error, const char *why);

/* Makes `members` the membership while the ensemble serves, if its version is still `version` (0
 * for the one now applied here). Joiners must be running, and vote only once they have caught up.
 * To admit a voter, every voter that stays must be in reach; otherwise a quorum of them. It waits
 * through elections, and `done`, which may be NULL, runs when the change is applied here. Any
 * thread. Errors: ZAB_EINVAL, ZAB_ECHANGING, ZAB_EUNAVAILABLE before the founding, ZAB_ENOMEM,
 * ZAB_EIO, ZAB_ECLOSED. In `done`: ZAB_ENOQUORUM, ZAB_ECHANGING, ZAB_EBADVERSION, ZAB_ETOOBIG if
 * old and new members together exceed ZAB_MEMBERS_MAX, ZAB_ECLOSED, ZAB_EUNKNOWN. */
ZAB_API int zab_broadcast_change(zab_broadcast *broadcast, const zab_member *members, size_t count,
                                 zab_zxid version, zab_change_done_fn *done, void *arg,
                                 zab_reason *why);

/* Has the leader bring the voter `id` up to date and make way for it. No proposal fails meanwhile.
 * `done` may be NULL. Any thread. Errors: ZAB_EINVAL, ZAB_ECHANGING, ZAB_EIO, ZAB_ECLOSED. In
 * `done`: ZAB_EINVAL for no such voter, ZAB_ENOQUORUM if it is not in reach or another won,
 * ZAB_ECHANGING, ZAB_ECLOSED, ZAB_EUNKNOWN. */
ZAB_API int zab_broadcast_hand_over(zab_broadcast *broadcast, uint32_t id, zab_change_done_fn *done,
                                    void *arg);

/* Copies the membership as applied here. Any thread; never fails. */
ZAB_API void zab_broadcast_members(zab_broadcast *broadcast, zab_membership *membership);

/* Sends a copy of `data`, unlogged, to the leader's machine (`to` is 0, on the leader too) or from
 * the leader to a member's. It waits for no write, and is lost only if either end changes role or
 * their link breaks. It reaches the leader before any later barrier passes. It reaches a member
 * only if a quorum confirms, after the call, that the sender still leads. Any thread.
 * Errors: ZAB_EUNAVAILABLE with no leader, ZAB_EBUSY, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EINVAL,
 * ZAB_ECLOSED. */
ZAB_API int zab_broadcast_send(zab_broadcast *broadcast, uint32_t to, const void *data,
                               size_t size);

/* Copies the status as of the last `process` or role change; for NULL, which a node on `servers`
 * has, zeros. Any thread; never fails. */
ZAB_API void zab_broadcast_status(zab_broadcast *broadcast, zab_status *status);

/* Has `process` called soon, through the `wake` option. Any thread; never fails. */
ZAB_API void zab_broadcast_wake(zab_broadcast *broadcast);

/* Whether the caller is the driving thread, and so must not wait. Any thread; never fails. */
ZAB_API bool zab_broadcast_is_driver(zab_broadcast *broadcast);

#ifdef __cplusplus
}
#endif
#endif
