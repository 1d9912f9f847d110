/* What every part of libzab shares: errors, zxids, members and the host's environment.
 *
 * Rules that hold for the whole API:
 * - A function that can fail returns ZAB_OK or a negative zab_error. If it returns an error, it
 *   never calls back. An accepted request completes exactly once, at shutdown too.
 * - Input is copied before a call returns. Output is lent for the length of a callback.
 * - Option structs and vtables begin with `size`: set it to their sizeof. In every other field,
 *   zero means the default.
 * - Structs grow at their ends within a soname. If a function fills one in, or takes one that has
 *   no `size`, its name is a macro for an inline function that passes your sizeof to NAME_sized.
 *   Through dlsym or another language, call NAME_sized: the plain symbol takes the library's sizes.
 * - Each ZAB_EINVAL has a reason. It is in `why` if the function has that, and else goes to the
 *   env's log. A session keeps its last one too: see zab_session_why.
 * - The "driving thread" is the one that runs a replica: the library's own, or the one that calls
 *   `process`. Every callback runs there, with no lock held, and may read and submit.
 * - The "host" is the program that uses the library. "Any thread" means that a function may be
 *   called from any thread, the driving one included.
 * - What is "lent" stays the library's: do not free it, and copy what you need for longer.
 * - A handle belongs to the process that opened it, so open after daemonizing. In a forked child,
 *   every call on an inherited handle touches nothing, and fails with ZAB_EFORKED; one that "never
 *   fails" does nothing, or gives zeros and that error. The child may open handles of its own. A
 *   child that is forked inside a callback must not return from it.
 * - A callback, like every function of a vtable or an env, must return. No exception, longjmp or
 *   pthread_exit may leave it, and no thread may be cancelled inside a call. Otherwise the replica
 *   stays in the middle of a turn for good, and cannot even be closed.
 * - A call needs 64 KiB of stack. One that opens, drives or closes a replica, or works on a backup
 *   or a folder, needs 256 KiB, and so does the test kit. What callbacks use comes on top. */
#ifndef ZAB_COMMON_H
#define ZAB_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ZAB_API __attribute__((visibility("default")))

#define ZAB_VERSION "0.2.0"

/* Returns the ZAB_VERSION of the library that runs, which may be later than that of the headers.
 * The string is static. Any thread; never fails. */
ZAB_API const char *zab_version(void);

/* Codes above -200 have ZooKeeper's numbers and meanings. Every error but ZAB_EUNKNOWN means that
 * the request changed nothing and never will. */
typedef enum zab_error {
    ZAB_OK = 0,
    ZAB_ESKIPPED = -2,       /* an earlier part of the multi failed, or the other branch ran */
    ZAB_EUNSUPPORTED = -6,   /* no such operation here, or a format from a later release */
    ZAB_ETIMEDOUT = -7,      /* the time allowed has passed */
    ZAB_EINVAL = -8,         /* bad argument or option */
    ZAB_ENOQUORUM = -13,     /* too few members are in reach for the change */
    ZAB_ECHANGING = -14,     /* another change of members, leader or level is under way */
    ZAB_ENONODE = -101,      /* the znode, or its parent, does not exist */
    ZAB_ENOAUTH = -102,      /* the ACL forbids it */
    ZAB_EBADVERSION = -103,  /* a condition, such as the version, failed */
    ZAB_EEPHEMERAL = -108,   /* an ephemeral znode cannot have children */
    ZAB_EEXISTS = -110,      /* the znode exists already */
    ZAB_ENOTEMPTY = -111,    /* the znode has children */
    ZAB_EEXPIRED = -112,     /* the session has ended */
    ZAB_EBADACL = -114,      /* empty or malformed ACL */
    ZAB_EAUTHFAILED = -115,  /* unknown authentication scheme, or a refused credential */
    ZAB_EMOVED = -118,       /* the session now belongs to another connection */
    ZAB_EREADONLY = -119,    /* the session is read-only */
    ZAB_ENOWATCH = -121,     /* no such watch */
    ZAB_EQUOTA = -125,       /* over a hard quota */
    ZAB_EUNKNOWN = -200,     /* the write may or may not have been applied, or may yet be */
    ZAB_EUNAVAILABLE = -201, /* no quorum is in reach */
    ZAB_EBUSY = -202,        /* a queue is full: retry after a completion */
    ZAB_ETOOBIG = -203,      /* over a stated limit */
    ZAB_ENOMEM = -204,       /* an allocation failed */
    ZAB_EIO = -205,          /* a file or socket operation failed */
    ZAB_ECORRUPT = -206,     /* stored data is damaged */
    ZAB_EINUSE = -207,       /* another process has the folder or the port */
    ZAB_ECLOSED = -208,      /* the replica or handle is closed or halted */
    ZAB_EDEADLOCK = -209,    /* the call would wait for the thread that made it */
    ZAB_ESTALEEPOCH = -210,  /* the epoch to which the proposal was bound is over */
    ZAB_ECOMPACTED = -215,   /* the changes asked for are no longer kept */
    ZAB_EFULL = -216,        /* the write would grow the tree beyond what every voter can hold */
    ZAB_EREFUSED = -217,     /* the host's machine refused the command */
    ZAB_EMACHINE = -218,     /* the data was written with another `machine` or `with_tree` */
    ZAB_ELOST = -211,        /* the claim has lost or given up its place */
    ZAB_ECANCELLED = -212,   /* the task was cancelled */
    ZAB_ETAKEN = -213,       /* the claim would have had to wait for another */
    ZAB_EFORKED = -219,      /* the handle was inherited through a fork */
    ZAB_EDUTY = -220         /* a backend under check broke a duty (<zab/sim.h>) */
} zab_error;

/* Return an error's name, such as "ZAB_ENONODE", and a sentence that describes it. The strings are
 * static. Any thread; they never fail. */
ZAB_API const char *zab_error_name(int error);
ZAB_API const char *zab_error_text(int error);

/* The cause of a failure, in one line for people to read. The caller owns it, and every `why`
 * argument may be NULL. */
typedef struct zab_reason {
    char text[512];
} zab_reason;

typedef struct zab_bytes {
    const void *data;
    size_t size;
} zab_bytes;

/* A zxid is a place in the history. Its high 32 bits are the epoch, which rises with each new
 * leader, and its low 32 bits count within that epoch. */
typedef uint64_t zab_zxid;

/* A deadline that never comes. */
#define ZAB_NEVER UINT64_MAX

enum {
    ZAB_VOTERS_MAX = 9,
    ZAB_MEMBERS_MAX = 32, /* voters and observers together */
    ZAB_ADDRESS_MAX = 272 /* bytes, with the final NUL */
};

/* An id of 0 means "none". So the member that lists, logs and server lines call 0 has this id. */
#define ZAB_MEMBER_ZERO UINT32_C(0xffffff00)

/* Returns the number by which text names the member `id`. Any thread; never fails. */
static inline uint32_t zab_member_number(uint32_t id)
{
    return id == ZAB_MEMBER_ZERO ? 0 : id;
}

/* A member is one replica of an ensemble, which is the group that keeps one history. */
typedef struct zab_member {
    uint32_t id;   /* not zero */
    bool observer; /* replicates without voting */
    /* Where the member is reached, in the transport's form; TCP takes "host:port" or "[IPv6]:port".
     * A member whose own host is 0.0.0.0 or [::] leaves it to the others to say where it is. */
    char address[ZAB_ADDRESS_MAX];
    char note[ZAB_ADDRESS_MAX]; /* any text of the host's, such as where clients connect */
    uint32_t reserved[8]; /* zeros; members come in arrays, so later fields will take this room */
} zab_member;

/* How a transport or storage has `process` called: `waker.wake(waker.arg)`. That works on any
 * thread, from the moment at which the backend is given it until its `close` returns. */
typedef struct zab_waker {
    void (*wake)(void *arg);
    void *arg;
} zab_waker;

typedef enum zab_log_level { ZAB_LOG_INFO, ZAB_LOG_WARNING, ZAB_LOG_ERROR } zab_log_level;

/* The environment, or "env", is all that an instance takes from its surroundings: memory, a log,
 * clocks and randomness. Each function may be called from any thread that uses the instance, and
 * from its workers, and must not call the library. */
typedef struct zab_env {
    size_t size;
    void *arg;
    /* Works as realloc does, except that a size of zero frees. Default: libc's. */
    void *(*reallocate)(void *arg, void *memory, size_t size);
    /* Logs one line, which has no control characters and no newline. Default: nothing is logged. */
    void (*log)(void *arg, zab_log_level level, const char *line);
    /* Reads a clock that never steps back, and that keeps running while the machine is suspended.
     * Default: CLOCK_BOOTTIME. */
    uint64_t (*now_us)(void *arg);
    /* Reads Unix time, which is used for Stats, for TTLs, and to choose the first epoch after a
     * restore from a seed (<zab/backup.h>). Default: CLOCK_REALTIME. */
    int64_t (*wall_ms)(void *arg);
    /* Fills `out` with random bytes that are fit for passwords. `size` is at most 256. Returns
     * ZAB_OK or an error. Default: getrandom. */
    int (*random)(void *arg, void *out, size_t size);
    /* Only for a host with a single thread, such as <zab/sim.h>. A blocking call then runs this
     * function again and again until its result has come, instead of sleeping. It is the one
     * function of the env that calls the library, since its job is to drive the replica. With it,
     * even the driving thread may make blocking calls, except from a callback. */
    void (*drive)(void *arg);
    /* Returns how many bytes of memory the process may use. It is read when a replica opens.
     * The defaults of its capacity and of its buffers' bounds follow it, so a host that needs much
     * memory for itself should give what is left. Default: the least of the machine's memory, the
     * limit of the cgroup, and the rlimits. */
    uint64_t (*memory_bytes)(void *arg);
} zab_env;

#ifdef __cplusplus
}
#endif
#endif
