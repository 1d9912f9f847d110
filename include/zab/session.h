/* Sessions: how a host reads, writes and watches the znode tree.
 *
 * A session's requests take effect and complete in the order submitted, with many in flight. Reads
 * are local and may trail the leader; with ZAB_LINEARIZABLE, or after ZAB_SYNC, they do not. A
 * watch event comes before any result that shows its change. Callbacks run on the driving thread.
 *
 * A session on `servers` (<zab/node.h>) differs as follows; docs/remote.md has the details.
 * - A lost connection fails the writes that were sent with ZAB_EUNKNOWN, and the reads before them
 *   with ZAB_EUNAVAILABLE. The watches of ZAB_ADD_WATCH, unless continuous, get ZAB_EVENT_GAP.
 * - The server chooses the time-out, and limits a request: by default to 1 MiB.
 * - On ZooKeeper, what it lacks completes with ZAB_EUNSUPPORTED: continuous watches, ranges, lock
 *   delays, sequential containers, ZAB_LINEARIZABLE, ZAB_ADMIN, conditions other than the version,
 *   and reads or branches in a multi.
 * - On ZooKeeper, ZAB_SYNC asks no quorum, and an event's zxid and the times of a create in a multi
 *   may be 0. */
#ifndef ZAB_SESSION_H
#define ZAB_SESSION_H

#include <zab/common.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ZAB_DATA_MAX = 10 << 20,    /* bytes in a znode's value; ZooKeeper's clients expect 1 MiB */
    ZAB_PATH_MAX = 65535,       /* bytes in a path */
    ZAB_DEPTH_MAX = 1024,       /* names in a path */
    ZAB_ACL_MAX = 1024,         /* entries in an ACL */
    ZAB_MULTI_MAX = 65536,      /* operations in a multi */
    ZAB_REQUEST_MAX = 11 << 20, /* bytes in a request, a whole multi included */
    ZAB_RESULTS_MAX = 64 << 20, /* bytes of values and names that a multi or range gives */
    ZAB_PAGE_BYTES = 1 << 20,   /* at which a page of ZAB_GET_RANGE ends */
    ZAB_IDENTITIES_MAX = 64,    /* credentials on one session */
    /* One session's requests that have not completed, by count and bytes, and its watches. */
    ZAB_PENDING_COUNT_MAX = 16384,
    ZAB_PENDING_BYTES_MAX = 16 << 20,
    ZAB_WATCHES_MAX = 2 << 20,
    ZAB_WATCH_BYTES_MAX = 192 << 20, /* each counts as its path and 64 bytes */
    /* The events of one write, for all sessions; each counts as 40 bytes, and each path once.
     * Beyond it, the watches of ZAB_ADD_WATCH get one ZAB_EVENT_GAP for the rest, or if they are
     * continuous, end with ZAB_EVENT_COMPACTED. */
    ZAB_EVENT_BYTES_MAX = 64 << 20,
    ZAB_CONTINUOUS_MAX = 65536, /* such watches of one session */
    ZAB_DELAY_MAX_MS = 3600000, /* for which an ephemeral outlives its session */
    ZAB_PASSWORD_SIZE = 16
};

#define ZAB_TTL_MAX_MS ((UINT64_C(1) << 40) - 1)

typedef struct zab_session zab_session;

typedef struct zab_stat {
    zab_zxid czxid;   /* created the znode */
    zab_zxid mzxid;   /* last set its value */
    zab_zxid pzxid;   /* last created or deleted a child */
    int64_t ctime_ms; /* Unix time */
    int64_t mtime_ms;
    int32_t version; /* changes of the value, the children and the ACL */
    int32_t cversion;
    int32_t aversion;
    uint32_t data_size;
    uint32_t child_count;
    uint64_t owner; /* the session of an ephemeral znode, else 0 */
} zab_stat;

enum {
    ZAB_MAY_READ = 1,
    ZAB_MAY_WRITE = 2,
    ZAB_MAY_CREATE = 4,
    ZAB_MAY_DELETE = 8,
    ZAB_MAY_ADMIN = 16,
    ZAB_MAY_ALL = 31
};

/* Schemes and their ids: "world" ("anyone"), "digest" ("user:base64 of SHA-1 of user:password"),
 * "ip" ("address" or "address/bits"), a host's own (<zab/tree.h>), and "auth", which stands for all
 * the ids that the session has proved with ZAB_AUTH. */
typedef struct zab_acl {
    uint32_t permissions;
    const char *scheme;
    const char *id;
} zab_acl;

typedef enum zab_event_type {
    /* Of a znode, with ZooKeeper's numbers. */
    ZAB_EVENT_CREATED = 1,
    ZAB_EVENT_DELETED = 2,
    ZAB_EVENT_CHANGED = 3,
    ZAB_EVENT_CHILDREN = 4,
    /* The replica jumped ahead by a snapshot, so changes went unseen: read again. Sent for every
     * watch on a znode but a continuous one, with its path; it uses up a one-shot watch.
     * ZAB_EVENT_BYTES_MAX names its other cause. */
    ZAB_EVENT_GAP = 16,

    /* Of the session. */
    ZAB_EVENT_CONNECTED, /* it is live, and every earlier write has been applied or never will */
    ZAB_EVENT_RENEWED, /* "held until" moved, on ZooKeeper perhaps back; several times a time-out */
    /* No quorum has confirmed it for 2/3 of its time-out: stop acting on what it holds. Open
     * requests fail, and new ones are refused, until CONNECTED. Watches stay. */
    ZAB_EVENT_IN_DOUBT,
    /* Its ephemerals are gone, and its watches on znodes unless they are continuous. The handle
     * starts a new session, with the same credentials, and reports CONNECTED again. */
    ZAB_EVENT_EXPIRED,
    ZAB_EVENT_CLOSED, /* the last event: the session was ended, or the node closed */
    ZAB_EVENT_TIMER,  /* only for the watcher that asked; see ZAB_ADD_WATCH */

    /* Of a continuous watch, with its path. */
    ZAB_EVENT_PROGRESS, /* it has had every change up to the zxid; each second, if that has moved */
    /* Its last: changes after those that it got can no longer be given. The zxid is the oldest that
     * a new watch can start after. */
    ZAB_EVENT_COMPACTED
} zab_event_type;

typedef struct zab_event {
    zab_event_type type;
    const char *path; /* NULL for an event of the session */
    zab_zxid zxid;    /* of the change */
    /* Only a continuous watch gets these: the znode as the change left it, or as it was last, and
     * whether more events of this zxid follow at once. A deletion has no value. */
    const zab_stat *stat;
    const void *data;
    size_t size;
    bool more;
} zab_event;

/* A watcher is such a function with its argument. It gets each event once, however many of its
 * watches match. */
typedef void zab_watch_fn(void *arg, const zab_event *event);

typedef enum zab_op_type {
    /*                   Takes                          Gives */
    ZAB_CREATE = 1, /* path, data, acl, flags, ttl_ms path, stat */
    ZAB_DELETE,     /* path, conditions */
    ZAB_SET_DATA,   /* path, data, conditions         stat */
    ZAB_SET_ACL,    /* path, acl, conditions          stat; `version` is compared to aversion */
    ZAB_CHECK,      /* path, conditions; only in a multi */
    /* ops: CREATE, DELETE, SET_DATA and CHECK, all or none, and among them EXISTS, GET_DATA and
     * GET_CHILDREN, which fail by themselves. Gives results. If the ops are CHECKs, ZAB_THEN and
     * more, the checks only choose: unless all hold, the ops after ZAB_ELSE, if any, run instead.
     */
    ZAB_MULTI,
    ZAB_EXISTS,       /* path, watch                    stat; watches a missing znode too */
    ZAB_GET_DATA,     /* path, watch                    data, stat */
    ZAB_GET_CHILDREN, /* path, watch                    children in byte order, stat */
    ZAB_GET_ACL,      /* path                           acl, stat */
    ZAB_COUNT_BELOW,  /* path                           descendant_count */
    /* path: any prefix, or NULL. Gives as `children` the paths of the session's ephemerals that
     * start with it, in no order. */
    ZAB_GET_EPHEMERALS,
    ZAB_WHO_AM_I, /* gives as `acl` the session's address and ids; of a digest id, only the user */
    /* path, range, flags: gives a page of `children`, the stat, and as `path` the next page's
     * `from`, or NULL. With ZAB_RECURSIVE and no range, `children` are the paths of the whole
     * subtree, parents first, less what lies below an unreadable znode. With ZAB_WITH_VALUES,
     * `results` has a ZAB_GET_DATA for each. */
    ZAB_GET_RANGE,
    /* ops: EXISTS, GET_DATA and GET_CHILDREN, with no watch. Gives results, all of one instant;
     * each fails by itself. */
    ZAB_MULTI_READ,
    ZAB_SYNC, /* waits until this replica has every write completed anywhere before it */
    /* path, watch: a watch that stays, on the znode and its list of children, or with ZAB_RECURSIVE
     * on every znode from there down. With no path it watches the session's own events; with
     * `ttl_ms` too, that watcher gets one ZAB_EVENT_TIMER so long after the submission, instead of
     * any that it had asked for.
     *
     * With ZAB_CONTINUOUS it misses nothing: it gets every creation, change and deletion after
     * `since` (0 for now) of the znode, with ZAB_RECURSIVE of the subtree, or of the children in
     * `range`. Past events come before the result. If they are no longer kept, that is
     * ZAB_ECOMPACTED, and its zxid the oldest `since` that works. A `since` that the ensemble has
     * not reached ends it with ZAB_EVENT_COMPACTED within seconds. It skips znodes that the session
     * may not read or list its way to, then or now, and outlasts an expiry. A watcher has one such
     * watch: this replaces any other, on any path. */
    ZAB_ADD_WATCH,
    /* path, watch, flags: removes that watcher's watches on the path, of the kinds in `flags` or of
     * any. With no path it removes all that the watcher has. */
    ZAB_REMOVE_WATCH,
    ZAB_CHECK_WATCH, /* path, watch, flags: ZAB_ENOWATCH unless there is such a watch to remove */
    ZAB_AUTH,        /* scheme in `path` ("digest"), credential in `data` ("user:password") */
    ZAB_PING,        /* does nothing; keeps a client's session alive (<zab/tree.h>) */
    /* Ends the session after the requests before it, deleting its ephemerals. Its completion is the
     * last callback, whatever the error, and frees the handle. Never refused the first time. */
    ZAB_END,
    /* As ZAB_END, but at once, failing open requests, and the session lives on until it expires. */
    ZAB_DETACH,
    /* Only on `servers` that are libzab's, and for their super user; a member's host has the calls
     * of <zab/broadcast.h> and <zab/backup.h>. `path` is the command and `data` its argument:
     * - "change": lines "+server.N=..." as in zoo.cfg, "-N" for a present member, "-*" for all,
     *   and "version=hex" as a condition. Gives the new members. The server must allow reconfig.
     * - "hand-over": the id of the member that is to lead, in decimal.
     * - "backup", then "more" until that gives no bytes. Gives the next bytes of a backup.
     * With an error, `data` is the reason in words. */
    ZAB_ADMIN,
    ZAB_THEN, /* in a multi; the result of the one whose branch ran is ZAB_OK */
    ZAB_ELSE
} zab_op_type;

enum {
    ZAB_EPHEMERAL = 1,  /* the znode is deleted when the session ends */
    ZAB_SEQUENTIAL = 2, /* the name gets a rising ten-digit suffix */
    ZAB_IF_VERSION = 4, /* condition: the znode has `version`; -1 matches any */
    ZAB_IF_CZXID = 8,   /* condition: the znode has `czxid`, such as a fencing token */
    /* The znode is deleted some time after it has lost its last child: within a minute by default.
     */
    ZAB_CONTAINER = 16,

    /* Kinds of watch. */
    ZAB_RECURSIVE = 32,
    ZAB_PERSISTENT = 64,   /* set by ZAB_ADD_WATCH without ZAB_RECURSIVE */
    ZAB_ON_DATA = 128,     /* set by ZAB_EXISTS or ZAB_GET_DATA */
    ZAB_ON_CHILDREN = 256, /* set by ZAB_GET_CHILDREN */
    ZAB_CONTINUOUS = 512,

    /* Further conditions, of ZAB_CHECK alone. With none at all, it checks that the znode exists. */
    ZAB_IF_MZXID = 1 << 10,
    ZAB_IF_OWNER = 1 << 11,
    ZAB_IF_VALUE = 1 << 12, /* it has the bytes of `data`; NULL counts as empty */
    ZAB_UNLESS = 1 << 13, /* the check holds if it would have failed for its conditions or a missing
                             znode, and else gives ZAB_EEXISTS */

    /* On any read that is not part of a multi: it shows every write completed anywhere before it.
     * That takes a quorum round, shared with other reads, unless the replica has a read lease. */
    ZAB_LINEARIZABLE = 1 << 14,
    ZAB_WITH_VALUES = 1 << 15
};

/* Some of a znode's children, by name in byte order. NULL and 0 do not restrict. */
typedef struct zab_range {
    const char *from;  /* this name and later ones */
    const char *until; /* names before this one */
    const char *prefix;
    uint32_t limit; /* of a page, which ends at ZAB_PAGE_BYTES too; not for a watch */
} zab_range;

/* A request. Leave what it does not take as zero. */
typedef struct zab_op {
    zab_op_type type;
    uint32_t flags;
    const char *path;
    const void *data; /* NULL is stored, and given back, as distinct from empty */
    size_t size;
    const zab_acl *acl; /* for CREATE, NULL gives everyone every permission */
    size_t acl_count;
    int32_t version;
    zab_zxid czxid;
    /* The znode is deleted once it has no children and its value is older than this, by the
     * leader's wall clock. It cannot be a container too. For an ephemeral this is a lock delay: if
     * its session expires, rather than ends, it stays so long, with no owner. */
    uint64_t ttl_ms;
    const struct zab_op *ops;
    size_t op_count;
    zab_watch_fn *watch; /* on a read, sets a watch that fires once */
    void *watch_arg;
    zab_zxid mzxid;
    uint64_t owner;
    zab_zxid since;
    const zab_range *range;
} zab_op;

typedef struct zab_result {
    zab_op_type type;
    int error;     /* for a multi, that of the operation that failed */
    zab_zxid zxid; /* the last applied here; for a write, its own */
    const char *path;
    const void *data;
    size_t size;
    zab_stat stat;
    const char *const *children;
    size_t child_count;
    uint64_t descendant_count;
    const zab_acl *acl;
    size_t acl_count;
    /* One for each operation of a multi that was evaluated, else none. If a write failed, those
     * before it have ZAB_OK, those after it ZAB_ESKIPPED, and none has another field but `type`.
     * Those of a branch that did not run have ZAB_ESKIPPED too. */
    const struct zab_result *results;
    size_t result_count;
} zab_result;

typedef void zab_done_fn(void *arg, const zab_result *result);

/* Queues a copy of `op`. `done` may be NULL, and never runs inside this call. Writes wait through
 * an election. If the session falls in doubt, a write that was sent fails with ZAB_EUNKNOWN and
 * other requests with ZAB_EUNAVAILABLE. Requests with no path that add or remove watches, and
 * ZAB_AUTH, work in doubt too. Any thread. Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_EBUSY, ZAB_ENOMEM,
 * ZAB_EUNAVAILABLE, ZAB_ECLOSED. */
ZAB_API int zab_submit(zab_session *session, const zab_op *op, zab_done_fn *done, void *arg);

/* Submits `op`, waits, and returns its error. If `result` is not NULL, it is set to a copy for the
 * caller to free, or to NULL if the request was refused or memory for the copy ran out (the return
 * value still tells what became of a write). Any thread but the driving one.
 * Errors: those of zab_submit and of the operation, and ZAB_EDEADLOCK. */
ZAB_API int zab_call(zab_session *session, const zab_op *op, zab_result **result);

/* Frees a result of zab_call, even after its session. NULL is ignored. Any thread; never fails. */
ZAB_API void zab_result_free(zab_result *result);

typedef struct zab_session_info {
    uint64_t id; /* 0 until connected */
    uint8_t password[ZAB_PASSWORD_SIZE];
    uint32_t timeout_ms;
    /* The session cannot expire before `held_until_us`, which is 0 unless it is connected. */
    uint64_t held_until_us;
    uint64_t now_us;    /* the same clock, read by this call */
    bool is_driver;     /* the caller is the driving thread, and so must not wait */
    size_t watch_bytes; /* towards ZAB_WATCH_BYTES_MAX */
} zab_session_info;

/* Copies the session's present state. Any thread; never fails. */
ZAB_API void zab_session_get_info(zab_session *session, zab_session_info *info);

/* The session's environment, with every default filled in, lent for as long as the session. Any
 * thread; never fails. */
ZAB_API const zab_env *zab_session_env(zab_session *session);

#ifdef __cplusplus
}
#endif
#endif
