/* Reads what ZooKeeper clients send. A request that cannot be served gets a refusal here, which
 * the listener sends as its reply. The one exception is an invalid create or delete, which is left
 * to zab_op_make_invalid: ZooKeeper orders it among the writes, and in a multi an earlier error
 * comes first. */
#include "net/zookeeper/wire/fields.h"
#include "net/zookeeper/wire/reconfig.h"
#include "tree/session/sasl.h"
#include "tree/session/session.h"

#include <inttypes.h>
#include <stdio.h>

enum { ACL_ENTRY_BYTES_MIN = 12, ANY_VERSION = -1, MODE_RECURSIVE = 1 };

typedef struct decoder {
    zab_reader in;
    zab_wire_scratch *scratch;
    int refusal;
    bool has_nul; /* in the last string */
    bool has_ttl;
} decoder;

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

static void refuse(decoder *from, int error)
{
    from->refusal = from->refusal != ZAB_OK ? from->refusal : error;
}

/* A null list, which has a negative count, is an empty one. */
static uint32_t get_count(zab_reader *in)
{
    uint32_t count = zab_get_u32(in);
    return count > INT32_MAX ? 0 : count;
}

/* A null string is an empty one. A NUL becomes another character that no path may have. */
static const char *get_string(decoder *from, zab_bytes bytes)
{
    from->has_nul = false;
    if (bytes.size == 0) {
        return "";
    }
    zab_buf *text = &from->scratch->text;
    char *string = (char *)text->data + text->size;
    zab_put_raw(text, bytes.data, bytes.size);
    zab_put_u8(text, '\0');
    for (size_t size = 0; (size += strlen(string + size)) < bytes.size; from->has_nul = true) {
        string[size] = '\1';
    }
    return string;
}

static void get_acl(decoder *from, zab_op *op)
{
    zab_buf *acls = &from->scratch->acls;
    op->acl = (const void *)(acls->data + acls->size);
    for (uint32_t count = get_count(&from->in); op->acl_count < count; op->acl_count++) {
        zab_acl entry = {.permissions = zab_get_u32(&from->in)};
        entry.scheme = get_string(from, zab_get_nullable(&from->in));
        entry.id = get_string(from, zab_get_nullable(&from->in));
        entry.id = from->has_nul ? "" : entry.id;
        if (from->in.failed) {
            return;
        }
        zab_put_raw(acls, &entry, sizeof entry);
    }
}

static void get_path(decoder *from, zab_op *op)
{
    op->path = get_string(from, zab_get_bytes(&from->in)); /* a null path fails the reader */
    if (from->has_nul && (op->type == ZAB_CREATE || op->type == ZAB_DELETE)) {
        zab_op_make_invalid(op);
    } else if (from->has_nul && op->type == ZAB_EXISTS) {
        refuse(from, ZAB_EINVAL);
    }
}

static void get_data(decoder *from, zab_op *op)
{
    zab_bytes data = zab_get_nullable(&from->in);
    op->data = data.data;
    op->size = data.size;
}

static void get_version(decoder *from, zab_op *op)
{
    int32_t version = (int32_t)zab_get_u32(&from->in);
    if (version != ANY_VERSION) {
        op->flags |= ZAB_IF_VERSION;
        op->version = version;
    }
}

/* Alone, the opcode says whether it makes a container; in a multi, the mode does. */
static void get_mode(decoder *from, int32_t opcode, bool in_multi, zab_op *op)
{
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

/* Reads the fields that the opcode's layout lists. Returns whether they ask for a watch. */
static bool get_fields(decoder *from, int32_t opcode, bool in_multi, zab_op *op)
{
    const zab_wire_layout *layout = zab_wire_layout_of(opcode);
    op->type = layout->type;
    if ((layout->request & PATH) != 0) {
        get_path(from, op);
    }
    if ((layout->request & DATA) != 0) {
        get_data(from, op);
    }
    if ((layout->request & ACL) != 0) {
        get_acl(from, op);
    }
    if ((layout->request & MODE) != 0) {
        get_mode(from, opcode, in_multi, op);
    }
    if ((layout->request & VERSION) != 0) {
        get_version(from, op);
    }
    return (layout->request & WATCH) != 0 && zab_get_u8(&from->in) != 0;
}

/* Returns the opcode that the operation's result will have. */
static int32_t get_part(decoder *from, zab_op_type whole, int32_t opcode, zab_op *op)
{
    zab_op_type type = zab_wire_layout_of(opcode)->type;
    bool reads = opcode == ZAB_WIRE_GET_DATA || opcode == ZAB_WIRE_GET_CHILDREN;
    bool writes =
        type == ZAB_CREATE || type == ZAB_DELETE || type == ZAB_SET_DATA || type == ZAB_CHECK;
    if (whole == ZAB_MULTI_READ ? reads : writes) {
        (void)get_fields(from, opcode, true, op); /* ZooKeeper ignores a watch here too */
    } else {
        from->in.failed = true;
    }
    bool gives_stat = opcode != ZAB_WIRE_CREATE || (op->flags & ZAB_CONTAINER) != 0;
    return op->type == ZAB_CREATE && gives_stat ? ZAB_WIRE_CREATE2 : opcode;
}

static void get_multi(decoder *from, zab_op_type type, zab_wire_request *request)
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
    request->op.type = ZAB_PING; /* an empty multi needs only a reply */
    if (scratch->echo.size > 0) {
        request->op = (zab_op){
            .type = type, .ops = (const void *)scratch->ops.data, .op_count = scratch->echo.size};
        request->header.echo = zab_buf_bytes(&scratch->echo);
    }
}

static void get_add_watch(decoder *from, zab_wire_request *request)
{
    uint32_t mode = zab_get_u32(&from->in);
    from->in.failed |= mode > MODE_RECURSIVE;
    request->op.flags = mode == MODE_RECURSIVE ? ZAB_RECURSIVE : 0;
    request->watched = true;
}

static void get_watch_kind(decoder *from, zab_wire_request *request)
{
    static const uint32_t kinds[] = {ZAB_ON_CHILDREN, ZAB_ON_DATA, 0, ZAB_PERSISTENT,
                                     ZAB_RECURSIVE};
    uint32_t index = zab_get_u32(&from->in) - 1;
    from->in.failed |= index >= ZAB_COUNT_OF(kinds);
    request->op.flags = from->in.failed ? 0 : kinds[index];
    request->watched = true;
}

static void get_prefix(decoder *from, zab_op *op)
{
    const char *prefix = get_string(from, zab_get_nullable(&from->in));
    op->path = prefix[strspn(prefix, " \t\r\n")] != '\0' ? prefix : NULL;
}

static void get_auth(decoder *from, zab_op *op)
{
    (void)zab_get_u32(&from->in);
    op->path = get_string(from, zab_get_nullable(&from->in));
    get_data(from, op);
    if (op->data == NULL && strcmp(op->path, "digest") == 0) {
        refuse(from, ZAB_EAUTHFAILED);
    } else if (strcmp(op->path, ZAB_SASL_TOKEN_SCHEME) == 0) {
        op->path = ZAB_SASL_SCHEME; /* which is refused: tokens have their own opcode */
    }
}

static const char *get_optional(decoder *from)
{
    zab_bytes bytes = zab_get_nullable(&from->in);
    return bytes.data != NULL ? get_string(from, bytes) : NULL;
}

static void get_op(decoder *from, zab_op *op)
{
    zab_reader *in = &from->in;
    *op = (zab_op){.type = (zab_op_type)zab_get_u8(in)};
    op->flags = zab_get_u32(in);
    op->path = get_optional(from);
    get_data(from, op);
    if (zab_get_u8(in) != 0) {
        get_acl(from, op);
    }
    op->version = (int32_t)zab_get_u32(in);
    op->czxid = zab_get_u64(in);
    op->mzxid = zab_get_u64(in);
    op->owner = zab_get_u64(in);
    op->ttl_ms = zab_get_u64(in);
    from->has_ttl |= op->type == ZAB_CREATE && op->ttl_ms != 0 && (op->flags & ZAB_EPHEMERAL) == 0;
}

static bool may_be_native(const zab_wire_request *request)
{
    const zab_op *op = &request->op;
    if (request->header.watch_number != 0) {
        return !request->watched &&
               (op->type == ZAB_REMOVE_WATCH ||
                (op->type == ZAB_ADD_WATCH && (op->flags & ZAB_CONTINUOUS) != 0));
    }
    return zab_op_is_write(op->type) || zab_op_is_read(op->type) ||
           (op->type == ZAB_ADMIN && op->path != NULL);
}

/* Reads a request that goes beyond the classic tree. The session checks what it asks. */
static void get_native(decoder *from, zab_wire_request *request)
{
    zab_wire_scratch *scratch = from->scratch;
    zab_op *op = &request->op;
    get_op(from, op);
    if (zab_get_u8(&from->in) != 0) {
        scratch->range.from = get_optional(from);
        scratch->range.until = get_optional(from);
        scratch->range.prefix = get_optional(from);
        scratch->range.limit = zab_get_u32(&from->in);
        op->range = &scratch->range;
    }
    op->op_count = zab_get_u32(&from->in);
    from->in.failed |= op->op_count > ZAB_MULTI_MAX;
    for (size_t i = 0; i < op->op_count && !from->in.failed; i++) {
        zab_op part;
        get_op(from, &part);
        zab_put_raw(&scratch->ops, &part, sizeof part);
    }
    op->ops = (const void *)scratch->ops.data;
    op->since = zab_get_u64(&from->in);
    request->header.watch_number = zab_get_u64(&from->in);
    request->watched = zab_get_u8(&from->in) != 0;
    from->in.failed |= !may_be_native(request);
    if (op->type == ZAB_ADMIN) {
        request->header.echo = (zab_bytes){op->data, op->size};
    }
}

/* Each item of a list with commas becomes a line that starts with `sign`. */
static void put_lines(zab_buf *out, uint8_t sign, zab_bytes list)
{
    const uint8_t *text = list.data;
    for (size_t i = 0; i < list.size; i++) {
        if (text[i] != ',' && (i == 0 || text[i - 1] == ',')) {
            zab_put_u8(out, '\n');
            zab_put_u8(out, sign);
        }
        zab_put_raw(out, &text[i], text[i] != ',');
    }
}

/* Reads a reconfig as the ZAB_ADMIN that does the same. */
static void get_reconfig(decoder *from, zab_wire_request *request)
{
    zab_buf *lines = &from->scratch->echo;
    zab_bytes joining = zab_get_nullable(&from->in);
    zab_bytes leaving = zab_get_nullable(&from->in);
    zab_bytes all = zab_get_nullable(&from->in);
    uint64_t version = zab_get_u64(&from->in);
    if (version != UINT64_MAX) {
        char line[sizeof "version=ffffffffffffffff"];
        zab_put_raw(lines, line, (size_t)snprintf(line, sizeof line, "version=%" PRIx64, version));
    }
    put_lines(lines, all.size > 0 ? '-' : ZAB_RECONFIG_IF_PRESENT,
              all.size > 0 ? zab_text("*") : leaving);
    put_lines(lines, '+', all.size > 0 ? all : joining);
    request->op = (zab_op){ZAB_ADMIN, .path = "change"};
    request->header.echo = zab_buf_bytes(lines);
}

/* Reads the fields of the layout, and then what is peculiar to the opcode. False if that is
 * unknown, or may come only in a multi. */
static bool get_body(decoder *from, zab_wire_request *request)
{
    zab_op *op = &request->op;
    int32_t opcode = request->header.opcode;
    if (opcode == ZAB_WIRE_CHECK) {
        return false;
    }
    request->watched = get_fields(from, opcode, false, op);
    switch (opcode) {
    case ZAB_WIRE_SYNC:
        request->header.echo = zab_get_bytes(&from->in);
        return true;
    case ZAB_WIRE_GET_EPHEMERALS:
        get_prefix(from, op);
        return true;
    case ZAB_WIRE_MULTI:
    case ZAB_WIRE_MULTI_READ:
        get_multi(from, op->type, request);
        return true;
    case ZAB_WIRE_RECONFIG:
        get_reconfig(from, request);
        return true;
    case ZAB_WIRE_NATIVE:
        get_native(from, request);
        return true;
    case ZAB_WIRE_ADD_WATCH:
        get_add_watch(from, request);
        return true;
    case ZAB_WIRE_CHECK_WATCHES:
    case ZAB_WIRE_REMOVE_WATCHES:
        get_watch_kind(from, request);
        return true;
    case ZAB_WIRE_AUTH:
        get_auth(from, op);
        return true;
    case ZAB_WIRE_SASL:
        *op = (zab_op){ZAB_AUTH, .path = ZAB_SASL_TOKEN_SCHEME};
        get_data(from, op);
        return true;
    case ZAB_WIRE_CLOSE_SESSION:
        op->type = ZAB_END;
        request->header.last = true;
        return true;
    case ZAB_WIRE_PING:
        request->header.xid = ZAB_WIRE_XID_PING;
        return true;
    default:
        return op->type != 0;
    }
}

int zab_wire_get_request(zab_bytes frame, zab_wire_scratch *scratch, zab_wire_request *request)
{
    decoder from = {.in = zab_reader_of(frame), .scratch = scratch};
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
    if (from.in.failed && zab_wire_is_credential(header->opcode)) {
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

bool zab_wire_get_cache_report(zab_bytes frame, zab_cache_report *report)
{
    zab_reader in = zab_reader_of(frame);
    (void)zab_get_u32(&in); /* the xid */
    if (zab_get_u32(&in) != ZAB_WIRE_CACHE_REPORT) {
        return false;
    }
    report->number = zab_get_u64(&in);
    report->seen = zab_get_u64(&in);
    report->asked_us = zab_get_u64(&in);
    report->ends = zab_get_u8(&in) != 0;
    return !in.failed;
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
        cursor->left = get_count(&in);
    }
    watch->kind = (zab_wire_watch_kind)(cursor->lists_begun - 1);
    watch->path = zab_get_bytes(&in);
    cursor->left--;
    cursor->offset = lists_size - in.left;
    return in.failed ? ZAB_WIRE_EMARSHALLING : ZAB_OK;
}
