/* Writes what ZooKeeper clients expect. */
#include "net/zookeeper/wire/fields.h"

enum { STATE_CONNECTED = 3, SYSTEM_ERROR = -1 };

static void put_i32(zab_buf *out, int32_t value)
{
    zab_put_u32(out, (uint32_t)value);
}

static size_t begin_reply(zab_buf *out, int32_t xid, zab_zxid zxid, int error)
{
    size_t start = zab_begin_sized(out);
    put_i32(out, xid);
    zab_put_u64(out, zxid);
    put_i32(out, error);
    return start;
}

static void put_stat(zab_buf *out, const zab_stat *stat)
{
    zab_put_u64(out, stat->czxid);
    zab_put_u64(out, stat->mzxid);
    zab_put_u64(out, (uint64_t)stat->ctime_ms);
    zab_put_u64(out, (uint64_t)stat->mtime_ms);
    put_i32(out, stat->version);
    put_i32(out, stat->cversion);
    put_i32(out, stat->aversion);
    zab_put_u64(out, stat->owner);
    zab_put_u32(out, stat->data_size);
    zab_put_u32(out, stat->child_count);
    zab_put_u64(out, stat->pzxid);
}

/* A reply has at most one field before its Stat. */
static void put_body(zab_buf *out, int32_t opcode, const zab_result *result)
{
    unsigned fields = zab_wire_layout_of(opcode)->reply;
    if ((fields & PATH) != 0) {
        put_text(out, result->path);
    } else if ((fields & DATA) != 0) {
        zab_put_nullable(out, result->data, result->size);
    } else if ((fields & NAMES) != 0) {
        zab_put_u32(out, (uint32_t)result->child_count);
        for (size_t i = 0; i < result->child_count; i++) {
            put_text(out, result->children[i]);
        }
    } else if ((fields & ACL) != 0) {
        put_acl(out, result->acl, result->acl_count, opcode != ZAB_WIRE_WHO_AM_I);
    } else if (opcode == ZAB_WIRE_COUNT_BELOW) {
        zab_put_u32(out, (uint32_t)zab_min(result->descendant_count, INT32_MAX));
    } else if (opcode == ZAB_WIRE_ADD_WATCH) {
        put_i32(out, ZAB_OK);
    }
    if ((fields & STAT) != 0) {
        put_stat(out, &result->stat);
    }
}

/* ZooKeeper has no code for "over a limit". That for a quota would suit a full tree, but kazoo does
 * not know it, and stops for good at a code that it does not know. */
static int wire_error(const zab_wire_header *header, int error)
{
    if (error == ZAB_EFULL && !header->knows_full) {
        return SYSTEM_ERROR;
    }
    return error == ZAB_ETOOBIG ? ZAB_EINVAL : error;
}

static void put_multi(zab_buf *out, const zab_wire_header *header, const zab_result *result)
{
    const uint8_t *opcodes = header->echo.data;
    for (size_t i = 0; i < result->result_count; i++) {
        const zab_result *part = &result->results[i];
        if (result->error == ZAB_OK && part->error == ZAB_OK) {
            put_multi_header(out, opcodes[i], false, ZAB_OK);
            put_body(out, opcodes[i], part);
        } else {
            put_multi_header(out, ZAB_WIRE_MULTI_ERROR, false, wire_error(header, part->error));
            put_i32(out, wire_error(header, part->error));
        }
    }
    put_multi_header(out, ZAB_WIRE_MULTI_END, true, ZAB_WIRE_MULTI_END);
}

static void put_native(zab_buf *out, const zab_wire_header *header, const zab_result *result)
{
    int error = header->refusal != ZAB_OK ? header->refusal : result->error;
    put_i32(out, error);
    zab_put_u64(out, header->watch_number);
    zab_put_u32(out, (uint32_t)result->result_count);
    if (result->type == ZAB_ADMIN) {
        zab_put_nullable(out, result->data, result->size);
    } else if (result->type == ZAB_GET_RANGE && error == ZAB_OK) {
        zab_put_nullable(out, result->path, zab_text(result->path).size);
        put_body(out, ZAB_WIRE_GET_CHILDREN2, result);
    } else if (error == ZAB_OK && header->watch_number == 0) {
        put_body(out, zab_wire_opcode_of(result->type), result);
    }
    for (size_t i = 0; i < result->result_count; i++) {
        const zab_result *part = &result->results[i];
        put_i32(out, part->error);
        if (error == ZAB_OK && part->error == ZAB_OK) {
            put_body(out, zab_wire_opcode_of(part->type), part);
        }
    }
}

void zab_wire_put_reply(zab_buf *out, const zab_wire_header *header, const zab_result *result)
{
    if (header->opcode == ZAB_WIRE_NATIVE && header->refusal != ZAB_WIRE_EMARSHALLING) {
        size_t start = begin_reply(out, header->xid, result->zxid, ZAB_OK);
        put_native(out, header, result);
        zab_end_sized(out, start);
        return;
    }
    /* A multi that was evaluated reports its failure in its entries. */
    int outcome = result->result_count > 0 ? ZAB_OK : result->error;
    int error = header->refusal != ZAB_OK ? header->refusal : outcome;
    bool unknown_opcode = header->last && error == ZAB_EUNSUPPORTED;
    zab_zxid zxid = zab_wire_is_credential(header->opcode) ? 0 : result->zxid;
    size_t start = begin_reply(out, header->xid, unknown_opcode ? UINT64_MAX : zxid,
                               wire_error(header, error));
    if (error == ZAB_OK &&
        (header->opcode == ZAB_WIRE_MULTI || header->opcode == ZAB_WIRE_MULTI_READ)) {
        put_multi(out, header, result);
    } else if (error == ZAB_OK && header->opcode == ZAB_WIRE_SYNC) {
        zab_put_bytes(out, header->echo.data, header->echo.size);
    } else if (header->opcode == ZAB_WIRE_SASL) {
        zab_put_nullable(out, result->data, result->size);
    } else if (error == ZAB_OK) {
        put_body(out, header->opcode, result);
    }
    zab_end_sized(out, start);
}

void zab_wire_put_event(zab_buf *out, zab_event_type type, zab_bytes path, zab_zxid zxid)
{
    size_t start = begin_reply(out, ZAB_WIRE_XID_EVENT, zxid, ZAB_OK);
    zab_put_u32(out, type);
    put_i32(out, STATE_CONNECTED);
    zab_put_bytes(out, path.data, path.size);
    zab_end_sized(out, start);
}

void zab_wire_put_continuous_event(zab_buf *out, uint64_t watch_number, const zab_event *event)
{
    size_t start = begin_reply(out, ZAB_WIRE_XID_CONTINUOUS, event->zxid, ZAB_OK);
    zab_put_u64(out, watch_number);
    zab_put_u8(out, event->more);
    zab_put_u8(out, (uint8_t)event->type);
    if (event->stat != NULL) {
        put_text(out, event->path);
        zab_put_nullable(out, event->data, event->size);
        put_stat(out, event->stat);
    } else {
        zab_put_raw(out, event->data, event->size); /* any answer to a consistent cache */
    }
    zab_end_sized(out, start);
}

void zab_wire_put_handshake(zab_buf *out, const zab_session_info *session,
                            const zab_wire_handshake *asked, bool read_only)
{
    size_t start = zab_begin_sized(out);
    zab_put_u32(out, 0); /* the protocol version */
    zab_put_u32(out, session->timeout_ms);
    zab_put_u64(out, session->id);
    zab_put_bytes(out, session->password, sizeof session->password);
    if (asked->has_read_only) {
        zab_put_u8(out, read_only);
    }
    if (asked->native) {
        zab_put_u32(out, ZAB_WIRE_NATIVE_MARK);
    }
    if (asked->level != 0) {
        zab_put_u32(out, asked->level);
    }
    zab_end_sized(out, start);
}

void zab_wire_put_progress(zab_buf *out)
{
    zab_put_u32(out, 0);
}
