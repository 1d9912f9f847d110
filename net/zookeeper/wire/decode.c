/* Reads what ZooKeeper clients send. A request that cannot be served gets a refusal here, which
 * the listener sends as its reply. The one exception is an invalid create or delete, which is left
 * to zab_op_make_invalid: ZooKeeper orders it among the writes, and in a multi an earlier error
 * comes first. */
#include "net/zookeeper/wire/decode.h"

#include "tree/session/op.h"

enum { ACL_ENTRY_BYTES_MIN = 12, ANY_VERSION = -1, MODE_RECURSIVE = 1 };

zab_wire_scratch zab_wire_scratch_of(const zab_env *env)
{
    const zab_buf empty = {.env = env};
    return (zab_wire_scratch){empty, empty, empty, .echo = empty};
}

void zab_wire_scratch_free(zab_wire_scratch *scratch)
{
    zab_buf_free(&scratch->text);
    zab_buf_free(&scratch->acls);
    zab_buf_free(&scratch->ops);
    zab_buf_free(&scratch->echo);
}

/* Operations point into `text` and `acls`, so those get all the room that a frame can need. */
static bool prepare(zab_wire_scratch *scratch, size_t frame_size)
{
    zab_buf_rewind(&scratch->text, 0);
    zab_buf_rewind(&scratch->acls, 0);
    zab_buf_rewind(&scratch->ops, 0);
    zab_buf_rewind(&scratch->echo, 0);
    return zab_buf_reserve(&scratch->text, frame_size) &&
           zab_buf_reserve(&scratch->acls,
                           (frame_size / ACL_ENTRY_BYTES_MIN + 1) * sizeof(zab_acl));
}

bool zab_wire_get_handshake(zab_bytes frame, zab_wire_handshake *handshake)
{
    zab_reader in = zab_reader_of(frame);
    *handshake = (zab_wire_handshake){0};
    (void)zab_get_u32(&in); /* the protocol version, which ZooKeeper does not check either */
    handshake->client.last_zxid = zab_get_u64(&in);
    handshake->timeout_ms = (int32_t)zab_get_u32(&in);
    handshake->client.id = zab_get_u64(&in);
    zab_bytes password = zab_get_nullable(&in);
    if (password.size == ZAB_PASSWORD_SIZE) {
        memcpy(handshake->client.password, password.data, password.size);
    }
    handshake->has_read_only = in.left > 0;
    handshake->allows_read_only = in.left > 0 && zab_get_u8(&in) != 0;
    handshake->native = in.left >= sizeof(uint32_t) && zab_get_u32(&in) == ZAB_WIRE_NATIVE_MARK;
    if (handshake->native && in.left >= sizeof(uint32_t)) {
        handshake->level = (uint32_t)zab_min(zab_get_u32(&in), ZAB_WIRE_LEVEL);
    }
    return !in.failed;
}

static void refuse(zab_decoder *from, int error)
{
    from->refusal = from->refusal != ZAB_OK ? from->refusal : error;
}

static void get_path(zab_decoder *from, zab_op *op, zab_op_type type)
{
    op->type = type;
    op->path = zab_decode_string(from, zab_get_bytes(&from->in)); /* a null path fails the reader */
    if (from->has_nul && (type == ZAB_CREATE || type == ZAB_DELETE)) {
        zab_op_make_invalid(op);
    } else if (from->has_nul && type == ZAB_EXISTS) {
        refuse(from, ZAB_EINVAL);
    }
}

static void get_data(zab_decoder *from, zab_op *op)
{
    zab_bytes data = zab_get_nullable(&from->in);
    op->data = data.data;
    op->size = data.size;
}

static void get_version(zab_decoder *from, zab_op *op)
{
    int32_t version = (int32_t)zab_get_u32(&from->in);
    if (version != ANY_VERSION) {
        op->flags |= ZAB_IF_VERSION;
        op->version = version;
    }
}

/* Alone, the opcode says whether it makes a container; in a multi, the mode does. */
static void get_create(zab_decoder *from, int32_t opcode, bool in_multi, zab_op *op)
{
    get_path(from, op, ZAB_CREATE);
    get_data(from, op);
    zab_decode_acl(from, op);
    uint32_t mode = zab_get_u32(&from->in);
    uint64_t ttl_ms = opcode == ZAB_WIRE_CREATE_TTL ? zab_get_u64(&from->in) : 0;
    bool has_ttl = mode == ZAB_WIRE_MODE_TTL || mode == ZAB_WIRE_MODE_SEQUENTIAL_TTL;
    bool container =
        in_multi ? mode == ZAB_WIRE_MODE_CONTAINER : opcode == ZAB_WIRE_CREATE_CONTAINER;
    from->has_ttl |= has_ttl;
    bool has_bad_ttl = has_ttl ? ttl_ms == 0 || ttl_ms > ZAB_TTL_MAX_MS
                               : opcode == ZAB_WIRE_CREATE_TTL && !in_multi;
    if (mode > ZAB_WIRE_MODE_SEQUENTIAL_TTL || has_bad_ttl) {
        zab_op_make_invalid(op);
        return;
    }
    bool ephemeral = mode < ZAB_WIRE_MODE_CONTAINER && (mode & ZAB_WIRE_MODE_EPHEMERAL) != 0;
    op->ttl_ms = has_ttl ? ttl_ms : 0;
    op->flags = container ? ZAB_CONTAINER : 0;
    op->flags |= ephemeral && !container ? ZAB_EPHEMERAL : 0;
    op->flags |= (mode & ZAB_WIRE_MODE_SEQUENTIAL) != 0 ? ZAB_SEQUENTIAL : 0;
}

/* The operations that a multi may hold. False for any other. */
static bool get_write(zab_decoder *from, int32_t opcode, bool in_multi, zab_op *op)
{
    switch (opcode) {
    case ZAB_WIRE_CREATE:
    case ZAB_WIRE_CREATE2:
    case ZAB_WIRE_CREATE_CONTAINER:
    case ZAB_WIRE_CREATE_TTL:
        get_create(from, opcode, in_multi, op);
        return true;
    case ZAB_WIRE_DELETE:
    case ZAB_WIRE_CHECK:
        get_path(from, op, opcode == ZAB_WIRE_DELETE ? ZAB_DELETE : ZAB_CHECK);
        get_version(from, op);
        return true;
    case ZAB_WIRE_SET_DATA:
        get_path(from, op, ZAB_SET_DATA);
        get_data(from, op);
        get_version(from, op);
        return true;
    default:
        return false;
    }
}

/* Returns the opcode that the operation's result will have. */
static int32_t get_part(zab_decoder *from, zab_op_type whole, int32_t opcode, zab_op *op)
{
    if (whole == ZAB_MULTI_READ) {
        get_path(from, op, opcode == ZAB_WIRE_GET_DATA ? ZAB_GET_DATA : ZAB_GET_CHILDREN);
        (void)zab_get_u8(&from->in); /* ZooKeeper ignores the watch too */
        from->in.failed |= opcode != ZAB_WIRE_GET_DATA && opcode != ZAB_WIRE_GET_CHILDREN;
        return opcode;
    }
    from->in.failed |= !get_write(from, opcode, true, op);
    bool gives_stat = opcode != ZAB_WIRE_CREATE || (op->flags & ZAB_CONTAINER) != 0;
    return op->type == ZAB_CREATE && gives_stat ? ZAB_WIRE_CREATE2 : opcode;
}

static void get_multi(zab_decoder *from, zab_op_type type, zab_wire_request *request)
{
    zab_wire_scratch *scratch = from->scratch;
    for (;;) {
        int32_t opcode = (int32_t)zab_get_u32(&from->in);
        bool done = zab_get_u8(&from->in) != 0;
        (void)zab_get_u32(&from->in);
        if (done || from->in.failed) {
            break;
        }
        if (scratch->echo.size == ZAB_MULTI_MAX) {
            refuse(from, ZAB_ETOOBIG);
            break;
        }
        zab_op op = {0};
        opcode = get_part(from, type, opcode, &op);
        zab_put_raw(&scratch->ops, &op, sizeof op);
        zab_put_u8(&scratch->echo, (uint8_t)opcode);
    }
    if (scratch->echo.size > 0) {
        request->op = (zab_op){
            .type = type, .ops = (const void *)scratch->ops.data, .op_count = scratch->echo.size};
        request->header.echo = zab_buf_bytes(&scratch->echo);
    }
}

static void get_read(zab_decoder *from, zab_wire_request *request, zab_op_type type)
{
    get_path(from, &request->op, type);
    request->watched = zab_get_u8(&from->in) != 0;
}

static void get_add_watch(zab_decoder *from, zab_wire_request *request)
{
    get_path(from, &request->op, ZAB_ADD_WATCH);
    uint32_t mode = zab_get_u32(&from->in);
    from->in.failed |= mode > MODE_RECURSIVE;
    request->op.flags = mode == MODE_RECURSIVE ? ZAB_RECURSIVE : 0;
    request->watched = true;
}

static void get_watch_kind(zab_decoder *from, zab_wire_request *request, zab_op_type type)
{
    static const uint32_t kinds[] = {ZAB_ON_CHILDREN, ZAB_ON_DATA, 0, ZAB_PERSISTENT,
                                     ZAB_RECURSIVE};
    get_path(from, &request->op, type);
    uint32_t index = zab_get_u32(&from->in) - 1;
    from->in.failed |= index >= ZAB_COUNT_OF(kinds);
    request->op.flags = from->in.failed ? 0 : kinds[index];
    request->watched = true;
}

static void get_prefix(zab_decoder *from, zab_op *op)
{
    const char *prefix = zab_decode_string(from, zab_get_nullable(&from->in));
    op->type = ZAB_GET_EPHEMERALS;
    op->path = prefix[strspn(prefix, " \t\r\n")] != '\0' ? prefix : NULL;
}

static void get_auth(zab_decoder *from, zab_op *op)
{
    (void)zab_get_u32(&from->in);
    op->type = ZAB_AUTH;
    op->path = zab_decode_string(from, zab_get_nullable(&from->in));
    get_data(from, op);
    if (op->data == NULL && strcmp(op->path, "digest") == 0) {
        refuse(from, ZAB_EAUTHFAILED);
    }
}

/* False for an unknown opcode. */
static bool get_body(zab_decoder *from, zab_wire_request *request)
{
    zab_op *op = &request->op;
    switch (request->header.opcode) {
    case ZAB_WIRE_EXISTS:
        get_read(from, request, ZAB_EXISTS);
        return true;
    case ZAB_WIRE_GET_DATA:
        get_read(from, request, ZAB_GET_DATA);
        return true;
    case ZAB_WIRE_GET_CHILDREN:
    case ZAB_WIRE_GET_CHILDREN2:
        get_read(from, request, ZAB_GET_CHILDREN);
        return true;
    case ZAB_WIRE_GET_ACL:
        get_path(from, op, ZAB_GET_ACL);
        return true;
    case ZAB_WIRE_SET_ACL:
        get_path(from, op, ZAB_SET_ACL);
        zab_decode_acl(from, op);
        get_version(from, op);
        return true;
    case ZAB_WIRE_SYNC:
        op->type = ZAB_SYNC;
        request->header.echo = zab_get_bytes(&from->in);
        return true;
    case ZAB_WIRE_COUNT_BELOW:
        get_path(from, op, ZAB_COUNT_BELOW);
        return true;
    case ZAB_WIRE_GET_EPHEMERALS:
        get_prefix(from, op);
        return true;
    case ZAB_WIRE_WHO_AM_I:
        op->type = ZAB_WHO_AM_I;
        return true;
    case ZAB_WIRE_MULTI:
        get_multi(from, ZAB_MULTI, request);
        return true;
    case ZAB_WIRE_MULTI_READ:
        get_multi(from, ZAB_MULTI_READ, request);
        return true;
    case ZAB_WIRE_RECONFIG:
        zab_decode_reconfig(from, request);
        return true;
    case ZAB_WIRE_NATIVE:
        zab_decode_native(from, request);
        return true;
    case ZAB_WIRE_ADD_WATCH:
        get_add_watch(from, request);
        return true;
    case ZAB_WIRE_CHECK_WATCHES:
        get_watch_kind(from, request, ZAB_CHECK_WATCH);
        return true;
    case ZAB_WIRE_REMOVE_WATCHES:
        get_watch_kind(from, request, ZAB_REMOVE_WATCH);
        return true;
    case ZAB_WIRE_AUTH:
        get_auth(from, op);
        return true;
    case ZAB_WIRE_CLOSE_SESSION:
        op->type = ZAB_END;
        request->header.last = true;
        return true;
    case ZAB_WIRE_PING:
        request->header.xid = ZAB_WIRE_XID_PING;
        return true;
    case ZAB_WIRE_SET_WATCHES:
    case ZAB_WIRE_SET_WATCHES2:
        return true;
    case ZAB_WIRE_CHECK:
        return false;
    default:
        return get_write(from, request->header.opcode, false, op);
    }
}

int zab_wire_get_request(zab_bytes frame, zab_wire_scratch *scratch, zab_wire_request *request)
{
    zab_decoder from = {.in = zab_reader_of(frame), .scratch = scratch};
    *request = (zab_wire_request){.op.type = ZAB_PING};
    zab_wire_header *header = &request->header;
    header->xid = (int32_t)zab_get_u32(&from.in);
    header->opcode = (int32_t)zab_get_u32(&from.in);
    if (from.in.failed) {
        return ZAB_EINVAL;
    }
    if (!prepare(scratch, frame.size)) {
        return ZAB_ENOMEM;
    }
    if (!get_body(&from, request)) {
        refuse(&from, ZAB_EUNSUPPORTED);
        header->last = true;
    }
    if (from.in.failed && header->opcode == ZAB_WIRE_AUTH) {
        return ZAB_EINVAL;
    }
    request->has_ttl = from.has_ttl;
    header->refusal = from.in.failed ? ZAB_WIRE_EMARSHALLING : from.refusal;
    if (header->refusal != ZAB_OK) {
        request->op = (zab_op){.type = ZAB_PING};
        request->watched = false;
    }
    return scratch->ops.failed || scratch->echo.failed ? ZAB_ENOMEM : ZAB_OK;
}

int zab_wire_get_watch(zab_bytes frame, zab_wire_cursor *cursor, zab_wire_watch *watch)
{
    zab_reader in = zab_reader_of(frame);
    (void)zab_get_u32(&in);
    bool has_persistent = zab_get_u32(&in) == ZAB_WIRE_SET_WATCHES2;
    watch->seen = zab_get_u64(&in);
    size_t lists_size = in.left;
    (void)zab_get_raw(&in, cursor->offset);

    uint32_t last_kind = has_persistent ? ZAB_WIRE_WATCH_RECURSIVE : ZAB_WIRE_WATCH_CHILD;
    for (; cursor->left == 0; cursor->lists_begun++) {
        if (cursor->lists_begun > last_kind) {
            return in.failed ? ZAB_WIRE_EMARSHALLING : ZAB_ENOWATCH;
        }
        cursor->left = zab_decode_count(&in);
    }
    watch->kind = (zab_wire_watch_kind)(cursor->lists_begun - 1);
    watch->path = zab_get_bytes(&in);
    cursor->left--;
    cursor->offset = lists_size - in.left;
    return in.failed ? ZAB_WIRE_EMARSHALLING : ZAB_OK;
}
