/* The storage vtable, and the two storages that come with the library: files and memory.
 *
 * A storage holds a small state, a log of records, and snapshots. It interprets none of their
 * bytes. Its duties:
 * - A request completes only once its effect would survive a power loss.
 * - Requests take effect and complete in the order submitted. There is one exception: snapshot
 *   reads, writes, saves and purges may lag behind or run ahead of the other requests, so that they
 *   do not delay the log. Nothing passes an INSTALL or a CLEAR, and they pass nothing.
 * - It never returns bytes other than those it was given, and never hides a loss.
 * - After one request fails, all later ones fail without effect. The replica halts. Healing: a read
 *   or save that meets damage fails with ZAB_ECORRUPT, and later requests go on.
 * - Only `load` and `close` block. When a completion is waiting, the storage has `process` called,
 *   if need be through its waker.
 *
 * A storage that does no more than this loses all its history to any damage, and its member needs a
 * leader to repair from. One that sets `heals` at `load` keeps what is intact. It also has the
 * duties that are marked "healing", and only it gets the requests that are so marked.
 *
 * The library calls these functions from one thread at a time. */
#ifndef ZAB_STORAGE_H
#define ZAB_STORAGE_H

#include <zab/common.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ZAB_RECORD_MAX = (12 << 20) + 16384, /* bytes in one record or snapshot piece */
    ZAB_STATE_MAX = 256                  /* bytes in the state */
};

/* One record of the log. Zxids rise along the log, with gaps, so each record gives the zxid of the
 * one before it as `previous`. In the first record of the whole history, that is 0. */
typedef struct zab_record {
    zab_zxid zxid;
    zab_zxid previous;
    zab_bytes bytes;
} zab_record;

/* A storage delivers what it reads to a sink, and may do so from any one thread. `take` copies what
 * it needs, and returns ZAB_OK for more, ZAB_EBUSY for "taken, and that is enough", or an error to
 * fail with. */
typedef struct zab_sink {
    int (*take)(void *arg, const zab_record *record);
    void *arg;
} zab_sink;

typedef enum zab_storage_op {
    /* Replaces the state with `bytes`, atomically. */
    ZAB_STORE_STATE = 1,
    /* Appends `records` and notes `zxid` as committed. That zxid is at most the end of the log
     * before this request. An append with no records seals an idle log: it marks the last records
     * as completely written, so that later damage to them is not taken for a torn write. Sets
     * `stored_bytes`. */
    ZAB_STORE_APPEND,
    /* Removes the records after `zxid`, which is a record or the first record's `previous`.
     * Healing: it may also be a record that is lost, the newest snapshot's zxid, or the end. The
     * commit point falls to `zxid`, if it was higher. */
    ZAB_STORE_TRUNCATE,
    /* Gives `sink` the records after `zxid`, in order, until it has enough or the log ends.
     * Healing: `zxid` may be a record that is lost. It stops before damage, and fails only if it
     * cannot give the first record. */
    ZAB_STORE_READ,
    /* Adds `bytes`, which may be empty, as the next piece of the snapshot at `zxid`. With `first`
     * it drops any unfinished snapshot and begins a new one. The piece need not be durable until
     * the SAVE or INSTALL. */
    ZAB_STORE_SNAPSHOT_WRITE,
    /* Makes the snapshot just written the newest, atomically. The snapshot's zxid is one that the
     * log holds. Healing: or one that it has lost, or that of the newest, which this replaces. If
     * the pieces are gone, it may change nothing and fail as a read that meets damage does. */
    ZAB_STORE_SNAPSHOT_SAVE,
    /* Replaces the log and all snapshots with the snapshot just written, atomically. The next
     * record's `previous` is its zxid. */
    ZAB_STORE_SNAPSHOT_INSTALL,
    /* Gives `sink` one piece of the snapshot at `zxid`, as a record with only `bytes` set. `cursor`
     * is 0 for the first piece; the storage sets it for the next, and sets `last`. A cursor may be
     * used again, for as long as the snapshot is kept. Healing: a read of one that has been
     * replaced or dropped fails as one that meets damage does. */
    ZAB_STORE_SNAPSHOT_READ,
    /* May drop the snapshots before `zxid` and the records up to it. That zxid is at most the
     * newest snapshot's zxid. */
    ZAB_STORE_PURGE,
    /* Removes the log and all snapshots, atomically, and keeps the state. */
    ZAB_STORE_CLEAR
} zab_storage_op;

/* Healing. Sets `room` aside, as far as the medium has it, for when others fill the medium; any
 * request may then draw on it. Measures the room. Like a purge, it may lag or run ahead. It stands
 * outside the enum, so that the switch of a storage that does not heal is complete without it. */
#define ZAB_STORE_RESERVE ((zab_storage_op)(ZAB_STORE_CLEAR + 1))

/* Bytes of the medium. */
typedef struct zab_room {
    uint64_t reserve_bytes; /* set by the library: how many to set aside */
    uint64_t used_bytes;    /* by the state, the log and the snapshots */
    uint64_t free_bytes;    /* that they could still take, the reserve included */
} zab_room;

/* The library owns a request, and keeps it and all that it points to valid until it completes or
 * `close` returns. */
typedef struct zab_storage_request {
    zab_storage_op op;
    bool first;
    zab_zxid zxid;
    zab_bytes bytes;
    const zab_record *records;
    size_t record_count;
    zab_sink sink;
    uint64_t cursor;

    /* Set by the storage. */
    int error;
    zab_reason why; /* with an error */
    bool last;
    /* Healing. The library sets this on a read that looks for damage, which should then come from
     * the medium and not from a cache. */
    bool scrub;
    uint64_t stored_bytes;            /* room that the append took, padding included */
    struct zab_storage_request *next; /* free for the storage's queues */

    zab_room room; /* healing: of a RESERVE */
} zab_storage_request;

/* What `load` found. It starts as zeros. */
typedef struct zab_stored {
    uint8_t state[ZAB_STATE_MAX];
    size_t state_size;       /* 0 if none was ever stored, or it is lost */
    zab_zxid snapshot;       /* the newest snapshot, or 0 */
    uint64_t snapshot_bytes; /* its size */
    uint64_t log_bytes;      /* about the room that the records after it take */
    zab_zxid committed;      /* the highest commit point that an append noted */
    /* Part of the log or snapshot that had been durable is lost, and `why` says where. The library
     * then ignores both, and sends CLEAR or INSTALL before any other request for the log. Until
     * then the storage should leave them as they are, for a person to rescue. */
    bool damaged;

    /* Healing. `snapshot` is then the newest one that is intact, and `load` gives every intact
     * record after it. A lost record is a hole between the snapshot or a record and the next one's
     * `previous`, or before `last`, and the log takes requests as ever. `committed` is at most
     * `last`. With `end_lost` or `worn`, `why` names the first damage. */
    bool heals;
    zab_zxid last; /* the end of the log, whether or not that record is intact */
    /* Durable records after `last` may be lost without a trace. Every `load` says so, until a
     * TRUNCATE, INSTALL or CLEAR. */
    bool end_lost;
    /* If not 0, damage remains until a snapshot at this zxid or later is saved and purged to. */
    zab_zxid worn;
} zab_stored;

typedef struct zab_storage {
    size_t size;
    void *self;
    /* Reads what is stored. It is called once, before any request. Gives `head` the first piece of
     * the newest snapshot, if there is one. Then gives `log` every record, in order; they start at
     * or before the snapshot and reach it, or there are none. These two sinks never return
     * ZAB_EBUSY. All that `load` reports is durable. */
    int (*load)(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why);
    /* Starts a request. It cannot be refused; a failure is reported on completion. */
    void (*submit)(void *self, zab_storage_request *request);
    /* Takes the next completed request, or returns NULL if none is waiting. */
    zab_storage_request *(*next)(void *self);
    /* Optional. Stops all work, finished or not, and frees the storage. */
    void (*close)(void *self);
} zab_storage;

/* Fills in a storage, which keeps `waker`. Returns ZAB_OK, or an error with its cause in `why`, and
 * then leaves nothing open. zab_open and zab_check_storage both take one. */
typedef int zab_storage_factory(void *arg, zab_waker waker, zab_storage *storage, zab_reason *why);

typedef struct zab_file_storage_options {
    size_t size;
    const zab_env *env;
    const char *folder;   /* created, with its parents, if missing */
    uint32_t id;          /* the member to which the folder is bound */
    size_t segment_bytes; /* size of one log file; default 16 MiB */
    /* Called from a worker thread when a completion is waiting. */
    void (*wake)(void *arg);
    void *wake_arg;
} zab_file_storage_options;

/* Locks a data folder and fills in `storage`, which does its disk work on up to two threads of
 * its own, and keeps none while it is idle. The caller owns it until it gives it to a replica or
 * calls its `close`. Any thread.
 * Errors: ZAB_EINUSE, ZAB_EINVAL (also for another member's folder, or ZooKeeper's), ZAB_EIO,
 * ZAB_ENOMEM, ZAB_EUNSUPPORTED (a later release's folder). */
ZAB_API int zab_file_storage_open(const zab_file_storage_options *options, zab_storage *storage,
                                  zab_reason *why);

/* Fills in a storage that forgets everything when it is closed, for tests and throw-away use. It
 * starts no thread. `env` may be NULL. The caller owns the storage until it gives it to a replica
 * or calls its `close`. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ENOMEM. */
ZAB_API int zab_memory_storage_open(const zab_env *env, zab_storage *storage);

/* These let structs grow; see <zab/common.h>. */
ZAB_API int zab_file_storage_open_sized(size_t size, const zab_file_storage_options *options,
                                        zab_storage *storage, zab_reason *why);
ZAB_API int zab_memory_storage_open_sized(size_t size, const zab_env *env, zab_storage *storage);
#define zab_file_storage_open zab_file_storage_open_inline
static inline int zab_file_storage_open(const zab_file_storage_options *options,
                                        zab_storage *storage, zab_reason *why)
{
    return zab_file_storage_open_sized(sizeof(zab_storage), options, storage, why);
}
#define zab_memory_storage_open zab_memory_storage_open_inline
static inline int zab_memory_storage_open(const zab_env *env, zab_storage *storage)
{
    return zab_memory_storage_open_sized(sizeof(zab_storage), env, storage);
}

#ifdef __cplusplus
}
#endif
#endif
