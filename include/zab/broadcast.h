/* Atomic broadcast: every member applies the same proposals to its state machine, once each and in
 * one order. The znode tree is one such machine; a host can bring its own, in place of the tree or
 * beside it (docs/embedding.md).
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
    ZAB_PAYLOAD_MAX = 12 << 20, /* bytes in a proposal or a snapshot piece */
    ZAB_SEND_MAX = 64 << 10,    /* bytes in an unlogged message */
    /* The bytes of unlogged messages in a second. Each message counts as its size plus 32. */
    ZAB_SEND_RATE_MAX = 4 << 20,
    /* A proposal or barrier is "open" until it completes. This bounds the bytes of one member's
     * open proposals. With less than 2 GiB of memory the bound is lower, but one always fits. */
    ZAB_OPEN_BYTES_MAX = 24 << 20,
    /* This bounds the number of one member's open proposals, and likewise of its open barriers. */
    ZAB_OPEN_COUNT_MAX = 65536
};

typedef struct zab_broadcast zab_broadcast;

typedef enum zab_role {
    ZAB_LOOKING, /* electing a leader or catching up with one; proposals wait */
    /* A member is following, observing or leading only once it has applied all that earlier epochs
     * committed. */
    ZAB_FOLLOWING,
    ZAB_OBSERVING,
    ZAB_LEADING,
    /* It has stopped for good, after an error of the storage, of memory or of the machine. Close
     * the replica. */
    ZAB_HALTED,
    /* A change of members has taken it out of the ensemble. It serves no more unless it is added
     * again, and its host's sessions hold no claims. A member that is out of reach for
     * ten time-outs from the change never hears of it, and stays ZAB_LOOKING. */
    ZAB_REMOVED
} zab_role;

/* Returns a role's name: "looking", "following" and so on. The string is static. Any thread; never
 * fails. */
ZAB_API const char *zab_role_name(zab_role role);

typedef struct zab_status {
    uint32_t id;
    zab_role role;
    uint32_t leader; /* 0 unless it serves */
    uint32_t epoch;  /* the leader's; 0 with no leader */
    uint32_t voters;
    uint32_t observers;
    /* On the leader: the other members that follow it, and those of them that have caught up. */
    uint32_t followers;
    uint32_t synced_voters;
    uint32_t synced_observers;
    bool recovering; /* it has lost data, or has none yet */
    /* Whether it counts in quorums, as a voter does that is not recovering and has a working
     * disk. */
    bool votes;
    bool serves; /* it has a leader and has caught up with it */
    zab_zxid applied;
    zab_zxid committed;
    zab_zxid logged;
    /* Of the commits that this member has heard of, at least this many are not yet applied here. */
    uint64_t lag;
    int error;      /* why it halted */
    zab_reason why; /* why it is not healthy, or else why it does not vote; or empty */
    /* Only on the leader: the time that a write has lately taken on its disk and on the disks of a
     * quorum. */
    uint32_t quorum_write_ms;
    /* The latest zxid at which members compared their machines, and this machine's `digest` there;
     * or zeros. It is `agreed` once a quorum has been seen to have the same. */
    zab_zxid checkpoint;
    uint64_t digest;
    bool agreed;
    /* The machine's `footprint`, the most that this member can hold, and the most that every voter
     * can. The last is the limit at which writes that grow the tree are refused. */
    uint64_t footprint_bytes;
    uint64_t capacity_bytes;
    uint64_t limit_bytes;
    zab_zxid flushed; /* its log is durable up to here */
    /* It serves, is not recovering, and its disk does not hang. A disk hangs once a request has
     * been out for 2 time-outs and 8 times as long as is usual there. */
    bool healthy;
    /* The other voters would go on without it, and it has no part in a change of members that is
     * under way. That holds for one member at a time: stop it before you ask the next. */
    bool may_stop;
    /* How many more voters can fail before service ends; 0 if it has ended. */
    uint32_t spare_voters;
    /* The voters that do not count towards that, because they are out of this member's reach,
     * recovering, behind or have a hung disk. With no leader in sight, they are all missing. */
    uint32_t missing_count;
    uint32_t missing_voters[2 * ZAB_VOTERS_MAX];
    /* The level of libzab's formats at which the ensemble writes, as applied here, or 0; and the
     * highest that every member now speaks, to which zab_broadcast_raise_level can take it. */
    uint32_t level;
    uint32_t possible_level;
} zab_status;

typedef struct zab_membership {
    /* The zxid at which these became the members, or 0 before the ensemble is founded. */
    zab_zxid version;
    bool changing; /* a change to another membership is under way */
    size_t count;
    zab_member members[ZAB_MEMBERS_MAX];
} zab_membership;

/* How far the leader takes a member's word (docs/security.md). Under ZAB_TRUST_CLIENTS and
 * ZAB_TRUST_NONE a member may not change the members or the leader, nor name a super user. */
typedef enum zab_trust {
    ZAB_TRUST_FULL = 1, /* as it takes a voter's */
    ZAB_TRUST_CLIENTS,  /* on which ids its clients have proved, and which sessions they resume */
    ZAB_TRUST_NONE      /* on nothing: its writes are anonymous, and no session can move to it */
} zab_trust;

/* What a machine beside the tree says to a ZAB_COMMAND (<zab/session.h>). It starts as zeros. */
typedef struct zab_command_reply {
    /* ZAB_EREFUSED or ZAB_EFULL fails the command and the multi that it is in; any other error
     * counts as the first. Then the machine must not have changed. It must be deterministic. */
    int error;
    /* The `data` of the command's result, with or without an error. It is copied after `apply` has
     * returned, so it cannot be on that function's stack. */
    zab_bytes answer;
} zab_command_reply;

/* A committed proposal, or a command to a machine beside the tree. */
typedef struct zab_entry {
    zab_zxid zxid;
    const void *data; /* not aligned */
    size_t size;
    void *arg; /* as given to zab_broadcast_propose if this handle proposed it, else NULL */
    /* The Unix time, by the leader's clock, at which the leader ordered the entry. It is 0 for an
     * entry that release 0.1 logged. */
    int64_t time_ms;
    /* The most that every voter could hold when the leader ordered the entry, or UINT64_MAX. A
     * machine should refuse an entry that would grow its `footprint` beyond this. Every member gets
     * the same figure, and so reaches the same verdict. Beside the tree, it is what the tree
     * leaves. */
    uint64_t limit_bytes;
    /* The member that proposed it, and how far the leader trusted that member. Below ZAB_TRUST_FULL
     * the entry may have bypassed `check`, so `apply` should ignore it rather than fail on it. */
    uint32_t member;
    zab_trust trust;
    uint8_t leader_flags; /* the `flags` of the leader's machine */
    /* For `apply` to fill in, if the machine is beside the tree. Otherwise NULL. */
    zab_command_reply *reply;
    uint8_t level; /* the ensemble's at this entry, as in zab_status */
} zab_entry;

/* One piece of a snapshot. `restore` gets the same pieces that `save` gave, with the same
 * boundaries. */
typedef struct zab_piece {
    const void *data; /* not aligned */
    size_t size;      /* at most ZAB_PAYLOAD_MAX */
    bool first;
    bool last;
} zab_piece;

/* A replicated state machine. It starts empty, and the library brings it up to date. Its functions
 * run on the driving thread; a non-zero result halts the replica.
 *
 * Beside the tree, its entries are the ZAB_COMMANDs that succeed as far as the tree is concerned.
 * Each has a zxid of its own, full trust and no `arg`. `check` runs in zab_submit. `message` and
 * `flags` must be unset, and `prefetch` is not used. The machine is left empty until the ensemble's
 * first command, and `members` is first called just before that. Its `footprint` decides the
 * tree's verdicts too, so that and `digest` must be the same functions on all members. */
typedef struct zab_machine {
    size_t size;
    void *arg;
    /* Applies a committed entry. It must be deterministic: what it does may depend only on its
     * state and the entry, but not on `arg`. No heartbeat goes out during a call, so each must take
     * well under the time-out. */
    int (*apply)(void *arg, const zab_entry *entry);
    /* Sets `data` and `size` to the next piece, which is copied on return. All pieces together hold
     * the state as it was at the call with `first`, though `apply` goes on between calls. `last`
     * starts as true: clear it to be called again. */
    int (*save)(void *arg, zab_piece *piece);
    /* Replaces the state with a snapshot, one piece at a time. A piece with `first` starts over,
     * even if the last snapshot was not finished. It never runs between the pieces of a `save`. */
    int (*restore)(void *arg, const zab_piece *piece);
    /* Optional. Receives what zab_broadcast_send sent. */
    void (*message)(void *arg, uint32_t from, const void *data, size_t size);
    /* Optional. Runs once in every `process`, even when halted. Returns the time at which it next
     * needs to run. */
    uint64_t (*tick)(void *arg, uint64_t now_us);
    /* Optional. Told of each new membership at its place in the history, and after a `restore`. */
    int (*members)(void *arg, const zab_membership *membership);
    /* Optional. zab_broadcast_propose calls this on the proposer's thread, and refuses the proposal
     * if it returns an error. Refuse whatever `apply` would fail on: once such a proposal is
     * logged, it halts every member, at every start. */
    int (*check)(void *arg, const void *data, size_t size);
    /* Optional. Returns a hash of the state, and must be quick. Members compare it about once in
     * each time-out, at one zxid. One that differs from a quorum stops serving until it has
     * restored a snapshot of theirs. */
    uint64_t (*digest)(void *arg);
    /* Optional. Returns about how many bytes the state takes, in memory or as a snapshot, whichever
     * is more. It must be quick, and equal states must give equal results. With it, room for a
     * snapshot is kept on the disk, and given back when the state shrinks. */
    uint64_t (*footprint)(void *arg);
    /* Optional. Shows the payloads of a few entries that `apply` is likely to get next, so that the
     * machine can fetch what they need into the processor's cache. It must change no state. The
     * payloads are lent for the call. */
    void (*prefetch)(void *arg, const zab_bytes *payloads, size_t count);
    /* Optional settings, whose meaning is the machine's. The leader logs its own with each entry,
     * so `apply` may depend on them even if the members differ. The highest bit marks the tree's
     * data, so leave it clear: zab_open refuses it. */
    uint8_t flags;
} zab_machine;

/* Told of every change of role, leader or epoch. A follower whose link to the leader breaks,
 * however briefly, passes through ZAB_LOOKING. */
typedef void zab_status_fn(void *arg, const zab_status *status);

typedef struct zab_broadcast_options {
    size_t size;
    const zab_env *env;
    uint32_t id;
    /* The founders are the members that first form the ensemble, and each must be given the same
     * ids and roles. After the founding, the membership is the one in the storage. This list then
     * says where the members that it names are, and the storage fills in the rest. To move a
     * member, restart it with its new address and note, and the membership takes them over. What
     * zab_broadcast_change has set stays until the lists have it too.
     *
     * Keep it up to date. Unless `join` or `members_rule` is set, a list that names half of the
     * voters or fewer is refused, since a member that lost its disk could found a second ensemble
     * from it. */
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
    /* A peer that is silent for this long counts as gone. Default 1,000; from 50 to 600,000. */
    uint32_t timeout_ms;
    /* A snapshot is taken when the log has grown larger than both this size and the last snapshot.
     * Default 64 MiB. */
    uint64_t snapshot_bytes;
    /* By default, founding a new ensemble takes all of its voters. With this, a majority is enough.
     * Set it for the first start only: if it is left on, a majority that lost its disks can found a
     * second ensemble. */
    bool found_with_majority;
    /* The member never founds an ensemble. It waits to be added to the one that the other `members`
     * form. With no other in the list, it opens only on an ensemble's data. */
    bool join;
    /* The length of a read lease, from 20 to 60,000. With a lease, this member completes barriers
     * and linearizable reads without asking the leader. In return, every write waits for this
     * member. If it dies, writes wait once, until its lease has run out. An observer gets one
     * only if the leader's options allow it. */
    uint32_t read_lease_ms;
    /* The largest `footprint` that this member can hold. The default follows the env's
     * `memory_bytes`. Either is lowered to a quarter of the room that the storage has. */
    uint64_t capacity_bytes;
    /* These two apply while this member leads, so set them alike on all voters. The first defaults
     * to ZAB_TRUST_CLIENTS. The second is the longest read lease that an observer may have, unless
     * it is fully trusted; by default it gets none. */
    zab_trust observer_trust;
    uint32_t observer_lease_max_ms;
    /* `members` also says who the members are, and zab_broadcast_change is refused. Once all the
     * voters of a list run with it and with this option, the membership changes to that list. As
     * any change does, this takes a quorum of the present voters, and one of them must stay. */
    bool members_rule;
    /* A serving member that has written nothing for 3 time-outs stores its state again. Without
     * this, `healthy` and `may_stop` miss a disk that hangs while there is nothing to write. */
    bool check_disk;
    /* The voter with the highest priority takes over the lead, once it has been caught up and
     * healthy for five time-outs, or for longer if it keeps failing. A leader with priority 0, the
     * default, gives way to a higher one without that wait. Among equals a leader stays. Any voter
     * leads if it must (docs/embedding.md). */
    uint32_t priority;
    /* A member keeps a reserve on its disk, in case others fill it: room for a snapshot, and for
     * the writes that it logs before it notices. The second part starts at about 300 KiB, and
     * reaches 8 MiB once the member has written 1 MiB. This option makes it at least this large
     * from the start. It is never more than a quarter of the free room. */
    uint64_t reserve_bytes;
} zab_broadcast_options;

/* Runs on the driving thread when a proposal or barrier completes. After an error, `zxid` is 0. */
typedef void zab_broadcast_done_fn(void *arg, int error, zab_zxid zxid);

/* Loads the storage, which blocks, and returns a replica for the caller to drive and close. It
 * takes over the transport and the storage, and closes them even if it fails. The calling thread is
 * the driving thread until another calls `process`. No callback runs before the first `process`.
 * Errors: ZAB_EINVAL, ZAB_ENOMEM, ZAB_EUNSUPPORTED, ZAB_ECORRUPT, ZAB_EMACHINE, and those of the
 * vtables. */
ZAB_API int zab_broadcast_open(const zab_broadcast_options *options, zab_broadcast **broadcast,
                               zab_reason *why);

/* Completes the open requests with ZAB_EUNKNOWN or ZAB_ECLOSED, running their callbacks on the
 * calling thread, and then frees the replica. Any thread, but no other may be using the replica.
 * NULL is ignored.
 * Errors: ZAB_EDEADLOCK if it is called from a callback. */
ZAB_API int zab_broadcast_close(zab_broadcast *broadcast);

/* Does a bounded amount of work and runs the callbacks. Returns the time, on the env's clock, by
 * which to call it again; that is in the past if work is left. Any thread, but only one at a time.
 * Called from a callback, it does nothing. It never fails; a failure of the replica shows as
 * ZAB_HALTED in its status. */
ZAB_API uint64_t zab_broadcast_process(zab_broadcast *broadcast);

/* Proposes a copy of `data`. Any member may propose. One member's proposals are applied in the
 * order in which they were made, and wait through elections for as long as it takes. `done`, which
 * may be NULL, runs right after the local `apply`. If `epoch` is not 0, the proposal is applied in
 * that epoch or not at all. Any thread.
 * Errors: ZAB_EBUSY, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EINVAL (also on a tree's broadcast), ZAB_ECLOSED,
 * and those of the machine's `check`.
 * Errors in `done`: ZAB_ESTALEEPOCH, ZAB_ECLOSED, and ZAB_EUNKNOWN if the replica closed or halted,
 * or received a snapshot from the leader that covers the proposal. */
ZAB_API int zab_broadcast_propose(zab_broadcast *broadcast, const void *data, size_t size,
                                  uint32_t epoch, zab_broadcast_done_fn *done, void *arg);

/* Runs `done` once this member has applied all that was committed anywhere, or proposed here,
 * before the call. So a read made in `done` is linearizable. Unless the member has a read lease,
 * this takes a round trip between the leader and a quorum, which concurrent barriers share. A
 * barrier waits through elections and writes nothing. Barriers complete in order. Any thread.
 * Errors: ZAB_EBUSY, ZAB_ENOMEM, ZAB_EINVAL, ZAB_ECLOSED.
 * Errors in `done`: ZAB_ECLOSED. */
ZAB_API int zab_broadcast_barrier(zab_broadcast *broadcast, zab_broadcast_done_fn *done, void *arg);

/* Returns true if a read lease guarantees that this member has applied all that was committed
 * anywhere before the call. A read then needs no barrier. Returns false for NULL. It takes no lock.
 * Any thread; never fails. */
ZAB_API bool zab_broadcast_is_current(zab_broadcast *broadcast);

/* Gives up the read lease for good, in the next `process`. Call it before a close: once a later
 * barrier has completed, no write will wait for this member. Any thread; never fails. */
ZAB_API void zab_broadcast_end_lease(zab_broadcast *broadcast);

/* Runs on the driving thread when a change of members, leader or level completes. After an error,
 * `why` gives the cause, and is lent for the call. */
typedef void zab_change_done_fn(void *arg, int error, const char *why);

/* Changes the membership to a copy of `members`, while the ensemble serves. The change happens only
 * if the membership's version is still `version`; 0 stands for the version that is now applied
 * here.
 *
 * New members must be running, and vote only once they have caught up. A change that adds a voter
 * needs every voter that stays to be in reach. Any other change needs a quorum of them. `done`,
 * which may be NULL, runs when it is applied here. Any thread.
 *
 * The change waits through elections, but only for five time-outs with no leader. It then fails
 * with ZAB_ENOQUORUM and never applies, or with ZAB_EUNKNOWN if a leader had been asked by then.
 * Either way it is not asked for again.
 * Errors: ZAB_EINVAL, ZAB_ECHANGING, ZAB_EUNAVAILABLE before the ensemble is founded, ZAB_ENOMEM,
 * ZAB_EIO, ZAB_ECLOSED.
 * Errors in `done`: ZAB_ENOQUORUM, ZAB_ECHANGING, ZAB_EBADVERSION, ZAB_ETOOBIG if old and new
 * members together exceed ZAB_MEMBERS_MAX, ZAB_ENOAUTH on an observer that the leader does not
 * fully trust, ZAB_ECLOSED, ZAB_EUNKNOWN. */
ZAB_API int zab_broadcast_change(zab_broadcast *broadcast, const zab_member *members, size_t count,
                                 zab_zxid version, zab_change_done_fn *done, void *arg,
                                 zab_reason *why);

/* Asks the leader to bring the voter `id` up to date, and then to step down so that this voter is
 * elected. No proposal fails meanwhile. With no quorum it ends as a change does. A voter with a
 * higher `priority` takes the lead back. `done` may be NULL. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ECHANGING, ZAB_EIO, ZAB_ECLOSED.
 * Errors in `done`: ZAB_EINVAL if there is no such voter, ZAB_ENOQUORUM if it is not in reach or
 * another won the election, ZAB_ENOAUTH as for a change, ZAB_ECHANGING, ZAB_ECLOSED and
 * ZAB_EUNKNOWN. */
ZAB_API int zab_broadcast_hand_over(zab_broadcast *broadcast, uint32_t id, zab_change_done_fn *done,
                                    void *arg);

/* Ends an upgrade: raises the level at which the ensemble writes, for good. Until then any member
 * can go back to its earlier release, and afterwards a release that lacks the level is refused.
 * Every member, observers too, must be in reach and speak `level`. It succeeds at once if that is
 * the level already. `done` may be NULL. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ECHANGING, ZAB_EIO, ZAB_ECLOSED.
 * Errors in `done`: ZAB_ENOQUORUM if a member is not in reach, ZAB_EUNSUPPORTED if one does not
 * speak it, ZAB_EINVAL if the level is higher already, ZAB_ENOAUTH as for a change, ZAB_ECHANGING,
 * ZAB_ECLOSED, ZAB_EUNKNOWN. */
ZAB_API int zab_broadcast_raise_level(zab_broadcast *broadcast, uint32_t level,
                                      zab_change_done_fn *done, void *arg);

/* Copies the membership as applied here. Any thread; never fails. */
ZAB_API void zab_broadcast_members(zab_broadcast *broadcast, zab_membership *membership);

/* Sends a copy of `data` to the `message` function of a machine, without logging it. If `to` is 0,
 * it goes to the leader, which may be the sender itself. Only the leader may send to a member by
 * its id.
 *
 * A message waits for no write, and is lost only if either end changes its role or their link
 * breaks. One to the leader arrives before any later barrier completes. One from the leader arrives
 * only if a quorum confirms, after the call, that the sender still leads. Any thread.
 * Errors: ZAB_EUNAVAILABLE with no leader, ZAB_EBUSY, ZAB_ETOOBIG, ZAB_ENOMEM, ZAB_EINVAL,
 * ZAB_ECLOSED. */
ZAB_API int zab_broadcast_send(zab_broadcast *broadcast, uint32_t to, const void *data,
                               size_t size);

/* Copies the status as of the last `process` or change of role. If `broadcast` is NULL, as that of
 * a node on `servers` is, the status is all zeros. Any thread; never fails. */
ZAB_API void zab_broadcast_status(zab_broadcast *broadcast, zab_status *status);

/* Asks the host to call `process` soon, through the `wake` option. NULL is ignored. Any thread;
 * never fails. */
ZAB_API void zab_broadcast_wake(zab_broadcast *broadcast);

/* Returns whether the caller is the driving thread, which must make no blocking call. Any thread;
 * never fails. */
ZAB_API bool zab_broadcast_is_driver(zab_broadcast *broadcast);

/* These let structs grow; see <zab/common.h>. */
ZAB_API void zab_broadcast_members_sized(size_t size, zab_broadcast *broadcast,
                                         zab_membership *membership);
ZAB_API void zab_broadcast_status_sized(size_t size, zab_broadcast *broadcast, zab_status *status);
#define zab_broadcast_members zab_broadcast_members_inline
static inline void zab_broadcast_members(zab_broadcast *broadcast, zab_membership *membership)
{
    zab_broadcast_members_sized(sizeof(zab_membership), broadcast, membership);
}
#define zab_broadcast_status zab_broadcast_status_inline
static inline void zab_broadcast_status(zab_broadcast *broadcast, zab_status *status)
{
    zab_broadcast_status_sized(sizeof(zab_status), broadcast, status);
}

#ifdef __cplusplus
}
#endif
#endif
