/* Reads the requests that go beyond the classic tree. The session checks what they ask. */
#include "net/zookeeper/wire/decode.h"

#include "net/zookeeper/wire/reconfig.h"
#include "tree/session/path.h"
#include "tree/session/session.h"

#include <inttypes.h>
#include <stdio.h>

static const char *get_optional(zab_decoder *from)
{
    zab_bytes bytes = zab_get_nullable(&from->in);
    return bytes.data != NULL ? zab_decode_string(from, bytes) : NULL;
}

static void get_op(zab_decoder *from, zab_op *op)
{
    zab_reader *in = &from->in;
    *op = (zab_op){.type = (zab_op_type)zab_get_u8(in)};
    op->flags = zab_get_u32(in);
    op->path = get_optional(from);
    zab_bytes data = zab_get_nullable(in);
    op->data = data.data;
    op->size = data.size;
    if (zab_get_u8(in) != 0) {
        zab_decode_acl(from, op);
    }
    op->version = (int32_t)zab_get_u32(in);
    op->czxid = zab_get_u64(in);
    op->mzxid = zab_get_u64(in);
    op->owner = zab_get_u64(in);
    op->ttl_ms = zab_get_u64(in);
    from->has_ttl |= op->ttl_ms != 0 && (op->flags & ZAB_EPHEMERAL) == 0;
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

void zab_decode_native(zab_decoder *from, zab_wire_request *request)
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

void zab_decode_reconfig(zab_decoder *from, zab_wire_request *request)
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
