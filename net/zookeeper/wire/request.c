/* Writes the requests of a remote session. What ZooKeeper's protocol can say is always said in it,
 * so that it works on any server; only the rest goes in a native request. */
#include "net/zookeeper/wire/protocol.h"

#include "net/zookeeper/wire/fields.h"
#include "tree/session/session.h"

enum {
    NO_RESULT = -1,      /* the error of an entry in a multi that is yet to run */
    OP_FRAMING_MAX = 96, /* bytes, the default ACL among them */
    /* From the end of a native frame. */
    SINCE_OFFSET = 17,
    WATCH_NUMBER_OFFSET = 9
};

static size_t begin_request(zab_buf *out, int32_t xid, int32_t opcode)
{
    size_t start = zab_begin_sized(out);
    zab_put_u32(out, (uint32_t)xid);
    zab_put_u32(out, (uint32_t)opcode);
    return start;
}

static void put_joined(zab_buf *out, zab_bytes head, zab_bytes tail)
{
    zab_put_u32(out, (uint32_t)(head.size + tail.size));
    zab_put_raw(out, head.data, head.size);
    zab_put_raw(out, tail.data, tail.size);
}

/* A path with no leading slash names no znode. It goes as it is, or it could name one beside the
 * chroot. */
void zab_wire_put_path(zab_buf *out, zab_bytes chroot, zab_bytes path)
{
    bool absolute = path.size > 0 && *(const char *)path.data == '/';
    chroot.size = absolute ? chroot.size : 0;
    path.size = chroot.size > 0 && path.size == 1 ? 0 : path.size;
    put_joined(out, chroot, path);
}

/* To a read, the empty path is the root. */
static void put_path(zab_buf *out, zab_bytes chroot, const zab_op *op)
{
    zab_bytes path = zab_text(op->path);
    if ((op->flags & ZAB_SEQUENTIAL) != 0 && op->path != NULL && strcmp(op->path, "/") == 0) {
        put_joined(out, chroot, path);
    } else {
        zab_wire_put_path(out, chroot,
                          path.size > 0 || zab_op_is_write(op->type) ? path : zab_text("/"));
    }
}

static void put_acl_and_mode(zab_buf *out, const zab_op *op)
{
    static const zab_acl open = {ZAB_MAY_ALL, "world", "anyone"};
    bool sequential = (op->flags & ZAB_SEQUENTIAL) != 0;
    put_acl(out, op->acl != NULL ? op->acl : &open, op->acl != NULL ? op->acl_count : 1, true);
    if (op->ttl_ms != 0) {
        zab_put_u32(out, sequential ? ZAB_WIRE_MODE_SEQUENTIAL_TTL : ZAB_WIRE_MODE_TTL);
        zab_put_u64(out, op->ttl_ms);
    } else if ((op->flags & ZAB_CONTAINER) != 0) {
        zab_put_u32(out, ZAB_WIRE_MODE_CONTAINER);
    } else {
        zab_put_u32(out, (sequential ? ZAB_WIRE_MODE_SEQUENTIAL : 0) |
                             ((op->flags & ZAB_EPHEMERAL) != 0 ? ZAB_WIRE_MODE_EPHEMERAL : 0));
    }
}

static int32_t opcode_of(const zab_op *op)
{
    if (op->ttl_ms != 0) {
        return ZAB_WIRE_CREATE_TTL;
    }
    return (op->flags & ZAB_CONTAINER) != 0 ? ZAB_WIRE_CREATE_CONTAINER
                                            : zab_wire_opcode_of(op->type);
}

/* The body of an operation that begins with a path. zab_wire_stamp sets its watch later. */
static void put_body(zab_buf *out, zab_bytes chroot, const zab_op *op)
{
    unsigned fields = zab_wire_layout_of(zab_wire_opcode_of(op->type))->request;
    put_path(out, chroot, op);
    if ((fields & DATA) != 0) {
        zab_put_nullable(out, op->data, op->size);
    }
    if ((fields & MODE) != 0) {
        put_acl_and_mode(out, op);
    } else if ((fields & ACL) != 0) {
        put_acl(out, op->acl, op->acl_count, true);
    }
    if ((fields & VERSION) != 0) {
        zab_put_u32(out, (op->flags & ZAB_IF_VERSION) != 0 ? (uint32_t)op->version : UINT32_MAX);
    } else if ((fields & WATCH) != 0) {
        zab_put_u8(out, false);
    } else if (op->type == ZAB_ADD_WATCH) {
        zab_put_u32(out, 0);
    }
}

/* A multiRead has no exists, and gives children with no Stat. A getData makes up for both. */
static void put_multi(zab_buf *out, zab_bytes chroot, const zab_op *multi)
{
    for (size_t i = 0; i < multi->op_count; i++) {
        const zab_op *op = &multi->ops[i];
        if (op->type == ZAB_GET_CHILDREN) {
            put_multi_header(out, ZAB_WIRE_GET_CHILDREN, false, NO_RESULT);
            put_body(out, chroot, op);
        }
        put_multi_header(out, multi->type == ZAB_MULTI ? opcode_of(op) : ZAB_WIRE_GET_DATA, false,
                         NO_RESULT);
        put_body(out, chroot, op);
    }
    put_multi_header(out, ZAB_WIRE_MULTI_END, true, NO_RESULT);
}

static bool is_classic(const zab_op *op)
{
    const uint32_t extensions =
        (ZAB_COMPARISONS & ~ZAB_IF_VERSION) | ZAB_CONTINUOUS | ZAB_LINEARIZABLE | ZAB_WITH_VALUES;
    const uint32_t sequential_container = ZAB_SEQUENTIAL | ZAB_CONTAINER;
    return (op->flags & extensions) == 0 && op->type != ZAB_GET_RANGE && op->type < ZAB_ADMIN &&
           (op->flags & sequential_container) != sequential_container &&
           ((op->flags & ZAB_EPHEMERAL) == 0 || op->ttl_ms == 0);
}

bool zab_wire_is_native(const zab_op *op)
{
    bool classic = is_classic(op);
    for (size_t i = 0; i < zab_op_part_count(op); i++) {
        classic &= is_classic(&op->ops[i]) &&
                   (op->type == ZAB_MULTI_READ || !zab_op_is_read(op->ops[i].type));
    }
    return !classic;
}

static void put_optional(zab_buf *out, const char *text)
{
    zab_put_nullable(out, text, zab_text(text).size);
}

static void put_native_op(zab_buf *out, zab_bytes chroot, const zab_op *op)
{
    zab_put_u8(out, (uint8_t)op->type);
    zab_put_u32(out, op->flags);
    if (op->path != NULL || op->type == ZAB_GET_EPHEMERALS) {
        put_path(out, chroot, op);
    } else {
        put_optional(out, NULL);
    }
    zab_put_nullable(out, op->data, op->size);
    zab_put_u8(out, op->acl != NULL);
    if (op->acl != NULL) {
        put_acl(out, op->acl, op->acl_count, true);
    }
    zab_put_u32(out, (uint32_t)op->version);
    zab_put_u64(out, op->czxid);
    zab_put_u64(out, op->mzxid);
    zab_put_u64(out, op->owner);
    zab_put_u64(out, op->ttl_ms);
}

static void put_native_request(zab_buf *out, zab_bytes chroot, const zab_op *op,
                               uint64_t watch_number)
{
    size_t start = begin_request(out, ZAB_XID_UNWATCH, ZAB_WIRE_NATIVE);
    put_native_op(out, chroot, op);
    zab_put_u8(out, op->range != NULL);
    if (op->range != NULL) {
        put_optional(out, op->range->from);
        put_optional(out, op->range->until);
        put_optional(out, op->range->prefix);
        zab_put_u32(out, op->range->limit);
    }
    zab_put_u32(out, (uint32_t)zab_op_part_count(op));
    for (size_t i = 0; i < zab_op_part_count(op); i++) {
        put_native_op(out, chroot, &op->ops[i]);
    }
    zab_put_u64(out, op->since);
    zab_put_u64(out, watch_number);
    zab_put_u8(out, false);
    zab_end_sized(out, start);
}

void zab_wire_put_remove_continuous(zab_buf *out, uint64_t watch_number)
{
    put_native_request(out, zab_text(NULL), &(zab_op){.type = ZAB_REMOVE_WATCH}, watch_number);
}

void zab_wire_put_cache_report(zab_buf *out, const zab_cache_report *report)
{
    size_t start = begin_request(out, 0, ZAB_WIRE_CACHE_REPORT);
    zab_put_u64(out, report->number);
    zab_put_u64(out, report->seen);
    zab_put_u64(out, report->asked_us);
    zab_put_u8(out, report->ends);
    zab_end_sized(out, start);
}

void zab_wire_stamp_continuous(uint8_t *frame, size_t size, int32_t xid, uint64_t watch_number,
                               zab_zxid since)
{
    zab_store_u32(frame + ZAB_WIRE_LENGTH_BYTES, (uint32_t)xid);
    zab_store_u64(frame + size - SINCE_OFFSET, since);
    zab_store_u64(frame + size - WATCH_NUMBER_OFFSET, watch_number);
}

zab_zxid zab_wire_since(const uint8_t *frame, size_t size)
{
    return zab_load_u64(frame + size - SINCE_OFFSET);
}

size_t zab_wire_request_bound(const zab_op *op, size_t bytes)
{
    return (bytes + (op->op_count + 1) * OP_FRAMING_MAX) * (op->type == ZAB_MULTI_READ ? 2 : 1);
}

void zab_wire_put_request(zab_buf *out, zab_bytes chroot, const zab_op *op)
{
    if (zab_wire_is_native(op)) {
        put_native_request(out, chroot, op, 0);
        return;
    }
    size_t start = begin_request(out, ZAB_XID_AUTH, opcode_of(op));
    if (op->type == ZAB_MULTI || op->type == ZAB_MULTI_READ) {
        put_multi(out, chroot, op);
    } else if (op->type == ZAB_AUTH) {
        zab_put_u32(out, 0);
        put_text(out, op->path);
        zab_put_bytes(out, op->data, op->size);
    } else if (op->type == ZAB_SYNC) {
        put_text(out, "/");
    } else if (op->type != ZAB_WHO_AM_I) {
        put_body(out, chroot, op);
    }
    zab_end_sized(out, start);
}

void zab_wire_stamp(uint8_t *frame, size_t size, int32_t xid, zab_op_type type, unsigned watch)
{
    zab_store_u32(frame + ZAB_WIRE_LENGTH_BYTES, (uint32_t)xid);
    if (type == ZAB_ADD_WATCH) {
        frame[size - 1] = watch == ZAB_RECURSIVE;
    } else if (type >= ZAB_EXISTS && type <= ZAB_GET_CHILDREN) {
        frame[size - 1] = watch != 0;
    }
}

void zab_wire_put_connect(zab_buf *out, const zab_client *client, uint32_t timeout_ms,
                          bool read_only)
{
    size_t start = zab_begin_sized(out);
    zab_put_u32(out, 0); /* the protocol version */
    zab_put_u64(out, client->last_zxid);
    zab_put_u32(out, timeout_ms);
    zab_put_u64(out, client->id);
    zab_put_bytes(out, client->password, sizeof client->password);
    zab_put_u8(out, read_only);
    zab_put_u32(out, ZAB_WIRE_NATIVE_MARK); /* ZooKeeper reads no further */
    zab_put_u32(out, ZAB_WIRE_LEVEL);
    zab_end_sized(out, start);
}

zab_bytes zab_wire_get_credential(const uint8_t *frame, size_t size, zab_bytes *credential)
{
    zab_reader in = zab_reader_of((zab_bytes){frame, size});
    (void)zab_get_raw(&in, 4 * sizeof(uint32_t)); /* the length, xid, opcode and an unused type */
    zab_bytes scheme = zab_get_bytes(&in);
    *credential = zab_get_bytes(&in);
    return scheme;
}

void zab_wire_put_sasl(zab_buf *out, zab_bytes token)
{
    size_t start = begin_request(out, ZAB_XID_AUTH, ZAB_WIRE_SASL);
    zab_put_bytes(out, token.data, token.size);
    zab_end_sized(out, start);
}

void zab_wire_put_plain_request(zab_buf *out, int32_t xid, zab_wire_opcode opcode)
{
    size_t start = begin_request(out, xid, opcode);
    if (opcode == ZAB_WIRE_SYNC) {
        put_text(out, "/");
    }
    zab_end_sized(out, start);
}

void zab_wire_put_remove_watches(zab_buf *out, zab_bytes chroot, zab_bytes path)
{
    enum { ANY_KIND = 3 };
    size_t start = begin_request(out, ZAB_XID_UNWATCH, ZAB_WIRE_REMOVE_WATCHES);
    zab_wire_put_path(out, chroot, path);
    zab_put_u32(out, ANY_KIND);
    zab_end_sized(out, start);
}

/* Servers before 3.6 know only the form with no lasting watches. */
void zab_wire_put_set_watches(zab_buf *out, const zab_watch_batch *batch, zab_zxid seen)
{
    bool lasting =
        batch->counts[ZAB_WIRE_WATCH_PERSISTENT] + batch->counts[ZAB_WIRE_WATCH_RECURSIVE] > 0;
    size_t start = begin_request(out, ZAB_XID_SET_WATCHES,
                                 lasting ? ZAB_WIRE_SET_WATCHES2 : ZAB_WIRE_SET_WATCHES);
    zab_put_u64(out, seen);
    for (size_t i = 0; i < (lasting ? ZAB_WATCH_LISTS : ZAB_WIRE_WATCH_PERSISTENT); i++) {
        zab_put_u32(out, batch->counts[i]);
        zab_put_raw(out, batch->lists[i].data, batch->lists[i].size);
        out->failed |= batch->lists[i].failed;
    }
    zab_end_sized(out, start);
}
