/* The client's side of ZooKeeper's protocol: operations to frames, frames to results. No I/O. */
#ifndef NET_ZOOKEEPER_WIRE_PROTOCOL_H
#define NET_ZOOKEEPER_WIRE_PROTOCOL_H

#include "net/zookeeper/wire/wire.h"

/* Those below zero are the protocol's. The rest are this client's choice. */
enum {
    ZAB_XID_AUTH = -4,
    ZAB_XID_SET_WATCHES = -8,
    ZAB_XID_HEARTBEAT = 1,
    ZAB_XID_UNWATCH = 2,
    ZAB_XID_RESUME = 3, /* a continuous watch, on a new link */
    ZAB_XID_FIRST = 16  /* of a host's requests */
};

enum { ZAB_WATCH_LISTS = ZAB_WIRE_WATCH_RECURSIVE + 1 };

/* What reading the result of an operation needs to know of it. */
typedef struct zab_op_summary {
    zab_op_type type;
    uint32_t flags;
    uint32_t path_size;
    uint32_t data_size;
} zab_op_summary;

/* Requests. Each appends one frame with its length. A path is the host's; `chroot` is put before
 * it. */

void zab_wire_put_connect(zab_buf *out, const zab_client *client, uint32_t timeout_ms,
                          bool read_only);
/* For a ping or a close, or a sync of the root. */
void zab_wire_put_plain_request(zab_buf *out, int32_t xid, zab_wire_opcode opcode);
/* A token of SASL. Like a credential, it has ZAB_XID_AUTH. */
void zab_wire_put_sasl(zab_buf *out, zab_bytes token);
void zab_wire_put_remove_watches(zab_buf *out, zab_bytes chroot, zab_bytes path);
void zab_wire_put_remove_continuous(zab_buf *out, uint64_t watch_number);
void zab_wire_put_cache_report(zab_buf *out, const zab_cache_report *report);

/* Whether ZooKeeper's protocol has no way to say it. */
bool zab_wire_is_native(const zab_op *op);
/* The most that zab_wire_put_request appends for an operation that counts as `bytes`, its chroots
 * included. */
size_t zab_wire_request_bound(const zab_op *op, size_t bytes);
/* `op` is one that a server can answer. Finish the frame with zab_wire_stamp. */
void zab_wire_put_request(zab_buf *out, zab_bytes chroot, const zab_op *op);
/* Sets what is only known when a frame is sent. `watch` is the kind of watch to set, or 0. */
void zab_wire_stamp(uint8_t *frame, size_t size, int32_t xid, zab_op_type type, unsigned watch);
/* Likewise for the frame of a continuous watch, which also keeps how far that has come. */
void zab_wire_stamp_continuous(uint8_t *frame, size_t size, int32_t xid, uint64_t watch_number,
                               zab_zxid since);
zab_zxid zab_wire_since(const uint8_t *frame, size_t size);
/* Reads back the frame of a ZAB_AUTH, and returns its scheme. */
zab_bytes zab_wire_get_credential(const uint8_t *frame, size_t size, zab_bytes *credential);

/* Paths for one setWatches, as zab_wire_put_path writes them. */
typedef struct zab_watch_batch {
    zab_buf lists[ZAB_WATCH_LISTS];
    uint32_t counts[ZAB_WATCH_LISTS];
} zab_watch_batch;

void zab_wire_put_path(zab_buf *out, zab_bytes chroot, zab_bytes path);
void zab_wire_put_set_watches(zab_buf *out, const zab_watch_batch *batch, zab_zxid seen);

/* Replies. A frame is given without its length. Reading one overwrites it, and what is read points
 * into it and into `scratch`. */

typedef struct zab_reply {
    int32_t xid;
    zab_zxid zxid; /* 0 if the server gave none */
    int32_t code;  /* ZooKeeper's */
    uint8_t *frame;
    zab_reader body;
} zab_reply;

/* Sets the session's id and password in `granted->client`, its time-out, and what the server
 * speaks. The id is 0 if the session has expired. False if the frame is malformed. */
bool zab_reply_session(zab_bytes frame, zab_wire_handshake *granted);
bool zab_reply_open(uint8_t *frame, size_t size, zab_reply *reply);
/* The path is NULL for an event that is of no concern under `chroot`. */
bool zab_reply_event(zab_reply *reply, zab_bytes chroot, zab_event *event);
/* An event of a continuous watch: first, with nothing overwritten, its number and `more`. */
uint64_t zab_reply_continuous_head(zab_reply *reply, bool *more);
/* Only a change gets a path. */
bool zab_reply_continuous_event(zab_reply *reply, zab_bytes chroot, zab_stat *stat,
                                zab_event *event);
/* The answer to ZAB_XID_RESUME. False if it is malformed. */
bool zab_reply_resumed(zab_reply *reply, uint64_t *watch_number, int *error);

typedef struct zab_reply_context {
    zab_bytes chroot;
    uint64_t session;
    const zab_op_summary *summary; /* the operation, then those in it */
    size_t part_count;
    bool native;
} zab_reply_context;

/* Errors: ZAB_ECORRUPT, ZAB_ENOMEM. */
int zab_reply_result(zab_reply *reply, const zab_reply_context *context, zab_buf *scratch,
                     zab_result *result);

#endif
