/* Sessions: how a host reads, writes and watches the znode tree.
 *
 * A session's requests take effect and complete in the order submitted, with many in flight; only
 * one that misses its deadline completes sooner. Reads are local and may trail the leader; with
 * ZAB_LINEARIZABLE, or after ZAB_SYNC, they do not. A watch event comes before any result that
 * shows its change. Callbacks run on the driving thread.
 *
 * <zab/calls.h> has the everyday requests as plain functions.
 *
 * Threads may share a session. The requests of each keep their order, and all writes keep theirs.
 * But a read by zab_call need not wait for the open requests of other threads, except a ZAB_AUTH.
 * It shows every write of the session that has completed, and no change whose event is still due.
 *
 * A session ends when it is told to, or expires when the ensemble has not heard from it for its
 * time-out. "Held until" is a time before which it is certain not to expire. A session is "in
 * doubt" while it cannot confirm that it is still alive.
 *
 * A session on `servers` (<zab/node.h>) differs as follows; docs/remote.md has the details.
 * - A lost connection fails the writes that were sent with ZAB_EUNKNOWN, and the reads before them
 *   with ZAB_EUNAVAILABLE. The watches of ZAB_ADD_WATCH, unless continuous, get ZAB_EVENT_GAP.
 * - ZAB_COMMAND completes with ZAB_EUNSUPPORTED.
 * - The server chooses the time-out, and limits a request: by default to 1 MiB.
 * - On ZooKeeper, what it lacks completes with ZAB_EUNSUPPORTED: continuous watches, ranges, lock
 *   delays, sequential containers, ZAB_LINEARIZABLE, ZAB_ADD, ZAB_ADMIN, conditions other than
 *   the version, and reads or branches in a multi.
 * - On ZooKeeper, ZAB_SYNC asks no quorum, and an event's zxid and the times of a create in a multi
 *   may be 0. */
#ifndef ZAB_SESSION_H
#define ZAB_SESSION_H

#include <zab/common.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ZAB_DATA_MAX = 10 << 20,       /* bytes in a znode's value; ZooKeeper's clients expect 1 MiB */
    ZAB_PATH_MAX = 65535,          /* bytes in a path */
    ZAB_DEPTH_MAX = 1024,          /* names in a path */
    ZAB_ACL_MAX = 1024,            /* entries in an ACL */
    ZAB_MULTI_MAX = 65536,         /* operations in a multi */
    ZAB_MULTI_CREATES_MAX = 32768, /* creates among them */
    ZAB_REQUEST_MAX = 11 << 20,    /* bytes in a request, a whole multi included */
    /* The bytes of values and names that a multi or range gives. A ZAB_MULTI gives no more than a
     * quarter of the tree's limit, unless that is below ZAB_REQUEST_MAX. */
    ZAB_RESULTS_MAX = 64 << 20,
    ZAB_PAGE_BYTES = 1 << 20, /* a page of ZAB_GET_RANGE ends at this size */
    ZAB_IDENTITIES_MAX = 64,  /* credentials on one session */
    /* These four bound one session: its requests that have not completed, and its watches, each by
     * number and by bytes. */
    ZAB_PENDING_COUNT_MAX = 16384,
    ZAB_PENDING_BYTES_MAX = 16 << 20,
    ZAB_WATCHES_MAX = 2 << 20,
    ZAB_WATCH_BYTES_MAX = 192 << 20, /* a watch counts as its path and 64 bytes */
    /* These two bound the events that one write causes, for all sessions together. Each event
     * counts as 40 bytes, and each path counts once. Past a bound, a watch set by ZAB_ADD_WATCH
     * gets one ZAB_EVENT_GAP in place of the remaining events. A continuous watch ends instead,
     * with ZAB_EVENT_COMPACTED. The bytes are fewer with less than a GiB of memory. */
    ZAB_EVENTS_MAX = 1 << 18,
    ZAB_EVENT_BYTES_MAX = 64 << 20,
    ZAB_CONTINUOUS_MAX = 65536, /* continuous watches of one session */
    ZAB_DELAY_MAX_MS = 3600000, /* the longest lock delay; see `ttl_ms` in zab_op */
    ZAB_COUNTER_SIZE = 8,
    ZAB_PASSWORD_SIZE = 16
};

#define ZAB_TTL_MAX_MS ((UINT64_C(1) << 40) - 1)

typedef struct zab_session zab_session;

/* A znode's metadata, which ZooKeeper calls its Stat. */
typedef struct zab_stat {
    zab_zxid czxid;   /* the write that created the znode */
    zab_zxid mzxid;   /* the write that last set its value */
    zab_zxid pzxid;   /* the write that last created or deleted a child */
    int64_t ctime_ms; /* Unix time */
    int64_t mtime_ms;
    /* These three count the changes of the value, of the list of children, and of the ACL. */
    int32_t version;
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

/* One entry of an access control list. It gives `permissions` to the sessions that match `id`,
 * whose form depends on the scheme:
 * - "world" has the one id "anyone".
 * - "digest" has ids of the form "user:base64 of SHA-1 of user:password"; see
 *   zab_digest_id in <zab/tree.h>.
 * - "sasl" has the names of users as ids, where the server has such users.
 * - "ip" has ids of the form "address" or "address/bits".
 * - "auth" stands for all the ids that the session has proved with ZAB_AUTH.
 * - A host may add schemes of its own (<zab/tree.h>). */
typedef struct zab_acl {
    uint32_t permissions;
    const char *scheme;
    const char *id;
} zab_acl;

typedef enum zab_event_type {
    /* Events of a znode, with ZooKeeper's numbers. */
    ZAB_EVENT_CREATED = 1,
    ZAB_EVENT_DELETED = 2,
    ZAB_EVENT_CHANGED = 3,
    ZAB_EVENT_CHILDREN = 4,
    /* Changes went unseen, so read again. This happens when the replica jumps ahead by a snapshot,
     * or when a write exceeds ZAB_EVENTS_MAX or ZAB_EVENT_BYTES_MAX. After a jump, every watch on a
     * znode gets this event with the watch's path, unless the watch is continuous. It uses up a
     * one-shot watch. */
    ZAB_EVENT_GAP = 16,

    /* Events of the session. */
    /* The session is live, and every earlier write has either been applied or never will be. */
    ZAB_EVENT_CONNECTED,
    /* "Held until" has moved, as it does several times in each time-out. On ZooKeeper it may have
     * moved back. */
    ZAB_EVENT_RENEWED,
    /* No quorum has confirmed the session for 2/3 of its time-out: stop acting on what it holds.
     * Open requests fail, and new ones are refused, until CONNECTED. Watches stay. */
    ZAB_EVENT_IN_DOUBT,
    /* The session has expired. Its ephemerals are gone (see ZAB_END), and so are its watches on
     * znodes, except the continuous ones. The handle starts a new session, with the same
     * credentials, and reports CONNECTED again. */
    ZAB_EVENT_EXPIRED,
    ZAB_EVENT_CLOSED, /* the last event: the session was ended, or the node closed */
    ZAB_EVENT_TIMER,  /* only for the watcher that asked; see ZAB_ADD_WATCH */

    /* Events of a continuous watch, which carry the watch's path. */
    /* The watch has been given every change up to the event's zxid. This comes once a second, if
     * that zxid has moved. */
    ZAB_EVENT_PROGRESS,
    /* The watch has ended, because the changes after those that it got can no longer be given. The
     * event's zxid is the oldest after which a new watch can start. */
    ZAB_EVENT_COMPACTED,
    /* The watch has ended, because its watcher has added a continuous watch on something else. It
     * has been given every change up to the event's zxid. */
    ZAB_EVENT_REPLACED
} zab_event_type;

typedef struct zab_event {
    zab_event_type type;
    const char *path; /* NULL for an event of the session */
    zab_zxid zxid;    /* of the change */
    /* The remaining fields are set only for a continuous watch. `stat`, `data` and `size` show the
     * znode as the change left it. For a deletion, `stat` is the znode's last and there is no
     * value. `more` says that further events of the same zxid follow at once. */
    const zab_stat *stat;
    const void *data;
    size_t size;
    bool more;
} zab_event;

/* A watcher is such a function with its argument. It gets each event once, however many of its
 * watches match. */
typedef void zab_watch_fn(void *arg, const zab_event *event);

typedef enum zab_op_type {
    /* Each comment names the fields of zab_op that the operation takes, and the fields of
     * zab_result that it gives. "Conditions" are the ZAB_IF_ flags, with the fields that they
     * compare. */
    ZAB_CREATE = 1, /* takes path, data, acl, flags and ttl_ms; gives path and stat */
    ZAB_DELETE,     /* takes path and conditions */
    ZAB_SET_DATA,   /* takes path, data and conditions; gives stat */
    /* Takes path, acl and conditions, and gives stat. `version` is compared to the znode's
     * aversion. */
    ZAB_SET_ACL,
    ZAB_CHECK, /* takes path and conditions; allowed only in a multi */
    /* Takes ops, and gives results. The ops are CREATE, DELETE, SET_DATA, ADD, COMMAND and CHECK,
     * which succeed all together or not at all. Among them may be the reads EXISTS, GET_DATA and
     * GET_CHILDREN, whose failure does not fail the multi.
     *
     * A multi can branch. If it starts with CHECKs and then ZAB_THEN, those checks only choose the
     * branch. If all hold, the ops after ZAB_THEN run. Otherwise those after ZAB_ELSE do, if there
     * are any. */
    ZAB_MULTI,
    ZAB_EXISTS,       /* takes path and watch; gives stat; can watch a missing znode too */
    ZAB_GET_DATA,     /* takes path and watch; gives data and stat */
    ZAB_GET_CHILDREN, /* takes path and watch; gives children, in byte order, and stat */
    ZAB_GET_ACL,      /* takes path; gives acl and stat */
    /* Takes path; gives descendant_count. It gives ZAB_ETOOBIG if it would have to look at about
     * a million znodes to learn which the session may see (docs/reads.md). */
    ZAB_COUNT_BELOW,
    /* Takes as path any prefix, or NULL. Gives as `children` the paths of the session's ephemerals
     * that start with that prefix, in no order. It gives ZAB_ETOOBIG if the paths of all the
     * session's ephemerals, with 128 bytes more for each, exceed 32 MiB. */
    ZAB_GET_EPHEMERALS,
    /* Gives as `acl` the session's address and the ids that it has proved. Of a digest id, it gives
     * only the user. */
    ZAB_WHO_AM_I,
    /* Takes path, range and flags. Gives a page of `children` and the stat. The result's `path` is
     * the `from` of the next page, or NULL after the last.
     *
     * With ZAB_RECURSIVE and no range, `children` are the paths of the whole subtree, parents
     * first, without what lies below a znode that the session may not read. With ZAB_WITH_VALUES,
     * `results` has the result of a ZAB_GET_DATA for each of `children`.
     *
     * With ZAB_SEQUENTIAL, it reads a lock's line: the children whose names end in ten digits. It
     * gives those with the number of the name `from`, and the `limit` with the next lower numbers.
     * If `from` has "__READ__" before its number, it skips lower ones that have too. With no `from`
     * it gives those with the lowest number. It may give all the children instead, as it does if
     * they are few. The result's `path` is NULL unless the line goes on past what it gives. */
    ZAB_GET_RANGE,
    /* Takes ops, which are EXISTS, GET_DATA and GET_CHILDREN with no watch. Gives results, which
     * all show the same instant. The failure of one read does not fail the others. */
    ZAB_MULTI_READ,
    ZAB_SYNC, /* waits until this replica has every write completed anywhere before it */
    /* Takes path and watch, and sets a watch that stays after it fires. It covers the znode and its
     * list of children, or with ZAB_RECURSIVE every znode from there down.
     *
     * With no path, it watches the session's own events. If `ttl_ms` is set as well, that watcher
     * gets one ZAB_EVENT_TIMER that long after the submission. This replaces any timer that it had
     * asked for.
     *
     * With ZAB_CONTINUOUS, the watch misses nothing. It gets every creation, change and deletion
     * after the zxid `since`, where 0 means now. It covers the znode, or with ZAB_RECURSIVE the
     * subtree, or with `range` the children in that range.
     * - Past events come before the request's result. If they are no longer kept, the result is
     *   ZAB_ECOMPACTED, and its zxid is the oldest `since` that works.
     * - If the ensemble has not reached `since`, the watch ends with ZAB_EVENT_COMPACTED within
     *   seconds.
     * - It skips a znode that the session may not read, or may not reach by listing the znodes
     *   above it, whether at the time of the change or now.
     * - It outlasts an expiry of the session.
     * - A watcher has only one continuous watch, so give each watch its own `watch_arg`. This one
     *   replaces any other, which gets ZAB_EVENT_REPLACED unless it covered the same znodes. */
    ZAB_ADD_WATCH,
    /* Takes path, watch and flags. Removes that watcher's watches on the path: those of the kinds
     * in `flags`, or of every kind if it names none. With no path, it removes all the watches that
     * the watcher has. */
    ZAB_REMOVE_WATCH,
    /* Takes what ZAB_REMOVE_WATCH does, but removes nothing. Fails with ZAB_ENOWATCH unless there
     * is such a watch. */
    ZAB_CHECK_WATCH,
    /* Proves an id. Takes the scheme in `path`, such as "digest", and the credential in `data`,
     * such as "user:password". "sasl" takes the same form, and on `servers` proves it by
     * DIGEST-MD5. Where servers require authentication, make it the session's first request. */
    ZAB_AUTH,
    ZAB_PING, /* does nothing; keeps a client's session alive (<zab/tree.h>) */
    /* Ends the session after the requests before it, deleting its ephemerals. Its completion is the
     * last callback, whatever the error, and frees the handle. Never refused the first time.
     *
     * The ephemerals of a session that ends or expires go in one write, unless there are over 4,096
     * or their paths have over a MiB. Then they go in several, oldest first, and other sessions can
     * see the states between. This completes after the last, unless the session falls in doubt. */
    ZAB_END,
    /* Frees the handle as ZAB_END does, but at once: open requests fail. The session itself lives
     * on until it expires. */
    ZAB_DETACH,
    /* Administers an ensemble from outside. It works only on `servers` that run libzab, and only
     * for their super user. The host of a member uses the calls of <zab/broadcast.h> and
     * <zab/backup.h> instead. `path` is the command and `data` its argument:
     * - "change" takes lines. "+server.N=...", as in zoo.cfg, adds a member. "-N" removes a present
     *   member, and "-*" removes all. "version=hex" is a condition on the membership's version.
     *   Gives the new members. The server must allow reconfig.
     * - "hand-over" takes the id of the member that is to lead, in decimal.
     * - "level" takes a level to raise the ensemble's to, in decimal, or nothing. Gives `level` and
     *   `possible_level` of zab_status, with a space between.
     * - "backup" starts a backup, and "more" continues it. Each gives the next bytes, until "more"
     *   gives none.
     * - "sessions" takes a session's id in hexadecimal, and gives a page of the sessions from that
     *   one on, or nothing after the last. Each has a line with that id, its time-out, its member
     *   or "-", and its client's address, and then a line with the path of each ephemeral.
     *   A line "+" stands for more ephemerals than fit.
     *
     * After an error, `data` is the reason in words. */
    ZAB_ADMIN,
    /* These two start the branches of a multi. The one whose branch ran has the result ZAB_OK. */
    ZAB_THEN,
    ZAB_ELSE,
    /* Adds to a counter in one step, alone or in a multi. A counter is a signed number in
     * ZAB_COUNTER_SIZE bytes, big-endian, and an empty value counts as 0. Takes path, conditions,
     * and as `data` the amount in that same form. Gives stat, and as `data` the new value.
     *
     * It needs the rights to read and to write, and is otherwise like a ZAB_SET_DATA. It fails with
     * ZAB_EINVAL if the value is no counter, and with ZAB_ETOOBIG if the sum would overflow.
     *
     * A later ZAB_CREATE in the multi, with ZAB_WITH_VALUES and no `data`, gets the sum as its
     * value. That keeps the sum for a caller whose reply is lost. */
    ZAB_ADD,
    /* Takes data, and gives it to the host's machine beside the tree (`with_tree` in <zab/node.h>).
     * Gives as `data` the machine's answer, also if that refuses with ZAB_EREFUSED or ZAB_EFULL.
     *
     * A multi may have one command, or one in each branch. The machine gets it only if all the
     * other operations succeed, wherever it stands among them. So beside a ZAB_CHECK of a grant's
     * path (<zab/claim.h>), it applies only while that claim is still held.
     *
     * The machine's `check` may refuse it. It gives ZAB_EUNSUPPORTED on a client's session, or if
     * this member or the leader has no machine. On an observer that the leader does not fully
     * trust, it fails with ZAB_ENOAUTH. */
    ZAB_COMMAND
} zab_op_type;

enum {
    ZAB_EPHEMERAL = 1,  /* the znode is deleted when the session ends */
    ZAB_SEQUENTIAL = 2, /* the name gets a rising ten-digit suffix */
    ZAB_IF_VERSION = 4, /* condition: the znode has `version`; -1 matches any */
    ZAB_IF_CZXID = 8,   /* condition: the znode has `czxid`, such as a fencing token */
    /* The znode is deleted after it has lost its last child: within a minute by default. */
    ZAB_CONTAINER = 16,

    /* Kinds of watch. */
    ZAB_RECURSIVE = 32,
    ZAB_PERSISTENT = 64,   /* set by ZAB_ADD_WATCH without ZAB_RECURSIVE */
    ZAB_ON_DATA = 128,     /* set by ZAB_EXISTS or ZAB_GET_DATA */
    ZAB_ON_CHILDREN = 256, /* set by ZAB_GET_CHILDREN */
    ZAB_CONTINUOUS = 512,

    /* Only ZAB_CHECK takes these further conditions. A check with no condition at all checks that
     * the znode exists. */
    ZAB_IF_MZXID = 1 << 10,
    ZAB_IF_OWNER = 1 << 11,
    ZAB_IF_VALUE = 1 << 12, /* it has the bytes of `data`; NULL counts as empty */
    /* Inverts a check: it holds if the znode is missing or a condition fails. Otherwise it fails,
     * with ZAB_EEXISTS if it has no conditions and ZAB_EBADVERSION if it has. */
    ZAB_UNLESS = 1 << 13,

    /* Makes a read show every write that completed anywhere before it. It works on any read that is
     * not part of a multi. Unless the replica has a read lease, it takes a round trip between the
     * leader and a quorum, which other reads share. */
    ZAB_LINEARIZABLE = 1 << 14,
    ZAB_WITH_VALUES = 1 << 15 /* see ZAB_GET_RANGE and ZAB_ADD */
};

/* Selects some of a znode's children, by their names in byte order. A field that is NULL or 0 does
 * not restrict the selection. */
typedef struct zab_range {
    const char *from;  /* this name and later ones */
    const char *until; /* names before this one */
    const char *prefix;
    /* The most children in a page. A page also ends at ZAB_PAGE_BYTES.
     *
     * For a continuous, recursive watch it is instead how many levels to cover, of which the znode
     * itself is the first. Such a watch takes no other field, and no other watch takes this one. */
    uint32_t limit;
} zab_range;

/* A request. Leave as zero the fields that its type does not take. */
typedef struct zab_op {
    zab_op_type type;
    uint32_t flags;
    const char *path;
    const void *data;   /* NULL is stored, and given back, as distinct from empty */
    size_t size;        /* of `data`; if `data` is set and this is 0, a session warns once */
    const zab_acl *acl; /* for CREATE, NULL gives everyone every permission */
    size_t acl_count;
    int32_t version;
    zab_zxid czxid;
    /* A time to live. The znode is deleted once it has no children and its value is older than
     * this, by the leader's wall clock. Such a znode cannot be a container too.
     *
     * For an ephemeral this is a lock delay instead. If its session expires, rather than ends by
     * request, the znode stays for this long, with no owner. */
    uint64_t ttl_ms;
    const struct zab_op *ops;
    size_t op_count;
    zab_watch_fn *watch; /* on a read, sets a watch that fires once */
    void *watch_arg;
    zab_zxid mzxid;
    uint64_t owner;
    zab_zxid since;
    const zab_range *range;
    /* A deadline, from the submission, for a read, a write, ZAB_SYNC, ZAB_PING or ZAB_ADMIN that is
     * not part of a multi. When it passes, the request completes, even ahead of earlier ones:
     * - with ZAB_EUNKNOWN if it is a write that has been sent. It keeps its place in the session's
     *   order, so a later request that succeeds comes after it, if it is applied at all.
     * - with ZAB_ETIMEDOUT otherwise. It has changed nothing, set no watch, and never will.
     * The driving thread keeps the time, so a slow callback delays this too. Default: none. */
    uint64_t timeout_ms;
} zab_op;

typedef struct zab_result {
    zab_op_type type;
    int error;     /* for a multi, that of the operation that failed */
    zab_zxid zxid; /* for a write, its own zxid; otherwise the last applied here */
    const char *path;
    const void *data;
    size_t size;
    zab_stat stat;
    const char *const *children;
    size_t child_count;
    uint64_t descendant_count;
    const zab_acl *acl;
    size_t acl_count;
    /* If a multi was evaluated, there is one result for each of its operations. Otherwise there are
     * none. The operations of a branch that did not run have ZAB_ESKIPPED.
     *
     * If one of the writes failed, the operations before it have ZAB_OK and those after it
     * ZAB_ESKIPPED, and each result has only `type` and `error` set. The exception is the answer
     * to a command that the machine refused. */
    const struct zab_result *results;
    size_t result_count;
} zab_result;

/* Runs on the driving thread when a request completes. `result` is lent for the call. */
typedef void zab_done_fn(void *arg, const zab_result *result);

/* Queues a copy of `op`. `done` may be NULL, and never runs inside this call. Writes wait through
 * an election. If the session falls in doubt, a write that was sent fails with ZAB_EUNKNOWN and
 * other requests with ZAB_EUNAVAILABLE. While it is in doubt, it still accepts ZAB_AUTH, and
 * requests with no path that add or remove watches. Any thread.
 * Errors: ZAB_EINVAL, ZAB_ETOOBIG, ZAB_EBUSY, ZAB_ENOMEM, ZAB_EUNAVAILABLE, ZAB_ECLOSED, and the
 * refusals of a ZAB_COMMAND. */
ZAB_API int zab_submit(zab_session *session, const zab_op *op, zab_done_fn *done, void *arg);

/* Submits `op`, waits, and returns its error. The session's `call_timeout_ms` is the deadline of an
 * op that could have one and has none. If `result` is not NULL, it is set to a copy for the
 * caller to free, or to NULL if the request was refused or memory for the copy ran out (the return
 * value still tells what became of a write). A small read of a local session runs on the calling
 * thread, beside those of others, unless that thread has open requests on the session. Any thread
 * but the driving one. Errors: those of zab_submit and of the operation, and ZAB_EDEADLOCK. */
ZAB_API int zab_call(zab_session *session, const zab_op *op, zab_result **result);

/* Frees a result of zab_call, even after its session is gone. NULL is ignored. Any thread; never
 * fails. */
ZAB_API void zab_result_free(zab_result *result);

/* Returns the reason for the last ZAB_EINVAL of the session, on any thread, or "" if it has had
 * none. That covers its requests, claims, tasks and caches, and is set before the error is returned
 * or called back. The string is static. `session` may be NULL. Any thread; never fails. */
ZAB_API const char *zab_session_why(zab_session *session);

typedef struct zab_session_info {
    uint64_t id; /* 0 until connected */
    uint8_t password[ZAB_PASSWORD_SIZE];
    uint32_t timeout_ms;
    /* The session cannot expire before `held_until_us`, which is 0 unless it is connected. */
    uint64_t held_until_us;
    uint64_t now_us;    /* the same clock, read by this call */
    bool is_driver;     /* the caller is the driving thread, and so must not wait */
    size_t watch_bytes; /* what its watches count towards ZAB_WATCH_BYTES_MAX */
} zab_session_info;

/* Copies the session's present state. Any thread; never fails. */
ZAB_API void zab_session_get_info(zab_session *session, zab_session_info *info);

/* Returns the session's env, with every default filled in. It is lent for as long as the session's
 * handle lives. Any thread; never fails. */
ZAB_API const zab_env *zab_session_env(zab_session *session);

/* These let structs grow; see <zab/common.h>. */
ZAB_API int zab_submit_sized(size_t op_size, size_t range_size, size_t result_size,
                             zab_session *session, const zab_op *op, zab_done_fn *done, void *arg);
ZAB_API int zab_call_sized(size_t op_size, size_t range_size, size_t result_size,
                           zab_session *session, const zab_op *op, zab_result **result);
ZAB_API void zab_session_get_info_sized(size_t size, zab_session *session, zab_session_info *info);
#define zab_submit zab_submit_inline
static inline int zab_submit(zab_session *session, const zab_op *op, zab_done_fn *done, void *arg)
{
    return zab_submit_sized(sizeof(zab_op), sizeof(zab_range), sizeof(zab_result), session, op,
                            done, arg);
}
#define zab_call zab_call_inline
static inline int zab_call(zab_session *session, const zab_op *op, zab_result **result)
{
    return zab_call_sized(sizeof(zab_op), sizeof(zab_range), sizeof(zab_result), session, op,
                          result);
}
#define zab_session_get_info zab_session_get_info_inline
static inline void zab_session_get_info(zab_session *session, zab_session_info *info)
{
    zab_session_get_info_sized(sizeof(zab_session_info), session, info);
}

#ifdef __cplusplus
}
#endif
#endif
