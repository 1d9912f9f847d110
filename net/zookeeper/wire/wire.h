/* ZooKeeper's client protocol as bytes: frames to operations, and results to frames. No I/O.
 * docs/remote.md specifies what libzab adds to it, here called native. */
#ifndef NET_ZOOKEEPER_WIRE_WIRE_H
#define NET_ZOOKEEPER_WIRE_WIRE_H

#include "tree/session/cache_lease.h"
#include "zab/base/codec.h"

#include <zab/tree.h>

enum {
    ZAB_WIRE_LENGTH_BYTES = 4,
    ZAB_WIRE_FRAME_MAX = 0xfffff, /* ZooKeeper's default; the length is not counted */
    ZAB_WIRE_EMARSHALLING = -5,
    ZAB_WIRE_ERECONFIG_DISABLED = -123,
    ZAB_WIRE_EAUTH_REQUIRED = -124,
    ZAB_WIRE_ETHROTTLED = -127
};

/* The xids of an event, a ping, and an event of a continuous watch. */
enum { ZAB_WIRE_XID_EVENT = -1, ZAB_WIRE_XID_PING = -2, ZAB_WIRE_XID_CONTINUOUS = -9 };
/* These stand for an opcode in a multi. */
enum { ZAB_WIRE_MULTI_ERROR = -1, ZAB_WIRE_MULTI_END = -1 };

enum { ZAB_WIRE_NATIVE_MARK = 0x7a616231 }; /* "zab1", after a handshake */

/* What a native handshake may give after the mark. Both sides keep to the lower of their levels. */
enum {
    /* From this level on, pings overtake requests, and a slow handshake shows progress. */
    ZAB_WIRE_LEVEL_HEARTBEATS = 2,
    ZAB_WIRE_LEVEL_ADD = 2, /* from this level on, there is ZAB_ADD */
    ZAB_WIRE_LEVEL_CACHE_LEASES = 2,
    ZAB_WIRE_LEVEL = ZAB_WIRE_LEVEL_HEARTBEATS
};

/* Of a create. The first two may be combined. */
enum {
    ZAB_WIRE_MODE_EPHEMERAL = 1,
    ZAB_WIRE_MODE_SEQUENTIAL = 2,
    ZAB_WIRE_MODE_CONTAINER = 4,
    ZAB_WIRE_MODE_TTL = 5,
    ZAB_WIRE_MODE_SEQUENTIAL_TTL = 6
};

typedef enum zab_wire_opcode {
    ZAB_WIRE_CLOSE_SESSION = -11,
    ZAB_WIRE_CREATE = 1,
    ZAB_WIRE_DELETE = 2,
    ZAB_WIRE_EXISTS = 3,
    ZAB_WIRE_GET_DATA = 4,
    ZAB_WIRE_SET_DATA = 5,
    ZAB_WIRE_GET_ACL = 6,
    ZAB_WIRE_SET_ACL = 7,
    ZAB_WIRE_GET_CHILDREN = 8,
    ZAB_WIRE_SYNC = 9,
    ZAB_WIRE_PING = 11,
    ZAB_WIRE_GET_CHILDREN2 = 12,
    ZAB_WIRE_CHECK = 13,
    ZAB_WIRE_MULTI = 14,
    ZAB_WIRE_CREATE2 = 15,
    ZAB_WIRE_RECONFIG = 16,
    ZAB_WIRE_CHECK_WATCHES = 17,
    ZAB_WIRE_REMOVE_WATCHES = 18,
    ZAB_WIRE_CREATE_CONTAINER = 19,
    ZAB_WIRE_CREATE_TTL = 21,
    ZAB_WIRE_MULTI_READ = 22,
    ZAB_WIRE_AUTH = 100,
    ZAB_WIRE_SET_WATCHES = 101,
    ZAB_WIRE_SASL = 102,
    ZAB_WIRE_GET_EPHEMERALS = 103,
    ZAB_WIRE_COUNT_BELOW = 104,
    ZAB_WIRE_SET_WATCHES2 = 105,
    ZAB_WIRE_ADD_WATCH = 106,
    ZAB_WIRE_WHO_AM_I = 107,
    ZAB_WIRE_NATIVE = 0x7a00,
    ZAB_WIRE_CACHE_REPORT = 0x7a03 /* it has no reply */
} zab_wire_opcode;

static inline bool zab_wire_is_credential(int32_t opcode)
{
    return opcode == ZAB_WIRE_AUTH || opcode == ZAB_WIRE_SASL;
}

/* The opcode whose reply has all of such a result, or 0. */
static inline int32_t zab_wire_opcode_of(zab_op_type type)
{
    static const int32_t opcodes[] = {[ZAB_CREATE] = ZAB_WIRE_CREATE2,
                                      [ZAB_DELETE] = ZAB_WIRE_DELETE,
                                      [ZAB_SET_DATA] = ZAB_WIRE_SET_DATA,
                                      [ZAB_SET_ACL] = ZAB_WIRE_SET_ACL,
                                      [ZAB_CHECK] = ZAB_WIRE_CHECK,
                                      [ZAB_MULTI] = ZAB_WIRE_MULTI,
                                      [ZAB_EXISTS] = ZAB_WIRE_EXISTS,
                                      [ZAB_GET_DATA] = ZAB_WIRE_GET_DATA,
                                      [ZAB_GET_CHILDREN] = ZAB_WIRE_GET_CHILDREN2,
                                      [ZAB_GET_ACL] = ZAB_WIRE_GET_ACL,
                                      [ZAB_COUNT_BELOW] = ZAB_WIRE_COUNT_BELOW,
                                      [ZAB_GET_EPHEMERALS] = ZAB_WIRE_GET_EPHEMERALS,
                                      [ZAB_WHO_AM_I] = ZAB_WIRE_WHO_AM_I,
                                      [ZAB_MULTI_READ] = ZAB_WIRE_MULTI_READ,
                                      [ZAB_SYNC] = ZAB_WIRE_SYNC,
                                      [ZAB_ADD_WATCH] = ZAB_WIRE_ADD_WATCH,
                                      [ZAB_AUTH] = ZAB_WIRE_AUTH,
                                      [ZAB_ADD] = ZAB_WIRE_GET_DATA};
    return (size_t)type < ZAB_COUNT_OF(opcodes) ? opcodes[type] : 0;
}

typedef struct zab_wire_handshake {
    zab_client client; /* with no address */
    int32_t timeout_ms;
    bool has_read_only; /* older clients neither send nor expect that flag */
    bool allows_read_only;
    bool native;
    uint32_t level; /* 0 if it gave none; at most ZAB_WIRE_LEVEL */
} zab_wire_handshake;

/* What decoded requests point into, apart from their frames; each decoding reuses it. */
typedef struct zab_wire_scratch {
    zab_buf text;
    zab_buf acls;
    zab_buf ops;
    zab_buf echo;
    zab_range range;
} zab_wire_scratch;

/* What the reply to a request depends on, apart from its result. */
typedef struct zab_wire_header {
    int32_t xid;
    int32_t opcode;
    int32_t refusal; /* if not zero, the reply's error */
    bool last;       /* the connection closes after the reply */
    /* The path of a sync, a byte for each opcode in a multi, or an admin's argument. */
    zab_bytes echo;
    /* The client's number for the continuous watch that it adds or removes. */
    uint64_t watch_number;
    bool knows_full; /* the client is libzab's own, and has the code ZAB_EFULL */
} zab_wire_header;

typedef struct zab_wire_request {
    zab_wire_header header;
    zab_op op;    /* with no watcher; ZAB_PING if there is only a reply to send in its turn */
    bool has_ttl; /* it creates a TTL znode */
    bool watched; /* `op` needs the client's watcher */
} zab_wire_request;

/* The lists of setWatches, in their order. */
typedef enum zab_wire_watch_kind {
    ZAB_WIRE_WATCH_DATA,
    ZAB_WIRE_WATCH_EXIST,
    ZAB_WIRE_WATCH_CHILD,
    ZAB_WIRE_WATCH_PERSISTENT,
    ZAB_WIRE_WATCH_RECURSIVE
} zab_wire_watch_kind;

typedef struct zab_wire_watch {
    zab_wire_watch_kind kind;
    zab_zxid seen; /* the client knows of every change up to here */
    zab_bytes path;
} zab_wire_watch;

/* A place in a setWatches frame that holds if the frame moves. Zeros are its start. */
typedef struct zab_wire_cursor {
    size_t offset;
    uint32_t lists_begun;
    uint32_t left; /* paths in the present list */
} zab_wire_cursor;

/* Decoding. A frame is given without its length. */

zab_wire_scratch zab_wire_scratch_of(const zab_env *env);
void zab_wire_scratch_free(zab_wire_scratch *scratch);

bool zab_wire_get_handshake(zab_bytes frame, zab_wire_handshake *handshake);

/* A body that is malformed or cannot be served gives a refusal, not an error. Of setWatches, only
 * the header is read. Errors: ZAB_EINVAL for a header or a credential that is cut short,
 * ZAB_ENOMEM. */
int zab_wire_get_request(zab_bytes frame, zab_wire_scratch *scratch, zab_wire_request *request);

/* False if the frame is something else, or is cut short. */
bool zab_wire_get_cache_report(zab_bytes frame, zab_cache_report *report);

/* Reads the next watch of a setWatches frame.
 * Errors: ZAB_ENOWATCH after the last, ZAB_WIRE_EMARSHALLING. */
int zab_wire_get_watch(zab_bytes frame, zab_wire_cursor *cursor, zab_wire_watch *watch);

/* Encoding. Each appends one frame with its length. */

/* A `session` of zeros tells the client that its session has expired. */
void zab_wire_put_handshake(zab_buf *out, const zab_session_info *session,
                            const zab_wire_handshake *asked, bool read_only);
/* An empty frame, which may come before the answer to a handshake. */
void zab_wire_put_progress(zab_buf *out);
void zab_wire_put_reply(zab_buf *out, const zab_wire_header *header, const zab_result *result);
void zab_wire_put_event(zab_buf *out, zab_event_type type, zab_bytes path, zab_zxid zxid);
void zab_wire_put_continuous_event(zab_buf *out, uint64_t watch_number, const zab_event *event);

#endif
