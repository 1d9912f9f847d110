/* Reads what ZooKeeper servers send, and trusts none of it. */
#include "net/zookeeper/wire/protocol.h"

#include "net/zookeeper/wire/fields.h"
#include "tree/session/session.h"

#include <stdlib.h>

enum {
    SUFFIX_DIGITS = 10,
    LIST_GROWTH_MAX = 3,        /* bytes of a list in memory, for each on the wire */
    RESULT_COUNT_MAX = 1 << 20, /* more cannot fit ZAB_RESULTS_MAX */
    ELOCAL_SESSION = -120
};

typedef struct parser {
    zab_reply *reply;
    zab_reader *in;
    const zab_reply_context *context;
    zab_buf *scratch; /* with all the room that the frame can need, so that it never moves */
} parser;

static zab_zxid get_zxid(zab_reader *in)
{
    zab_zxid zxid = zab_get_u64(in);
    return zxid <= INT64_MAX ? zxid : 0;
}

bool zab_reply_session(zab_bytes frame, zab_wire_handshake *granted)
{
    zab_client *client = &granted->client;
    zab_reader in = zab_reader_of(frame);
    (void)zab_get_u32(&in); /* the protocol version */
    granted->timeout_ms = (int32_t)zab_get_u32(&in);
    client->id = zab_get_u64(&in);
    zab_bytes password = zab_get_bytes(&in);
    if (in.failed || password.size != sizeof client->password) {
        return false;
    }
    memcpy(client->password, password.data, password.size);
    (void)zab_get_u8(&in); /* read-only */
    granted->native = zab_get_u32(&in) == ZAB_WIRE_NATIVE_MARK;
    granted->level = granted->native ? zab_get_u32(&in) : 0;
    client->id = granted->timeout_ms != 0 ? client->id : 0;
    return client->id == 0 || (granted->timeout_ms >= ZAB_SESSION_TIMEOUT_MIN_MS &&
                               granted->timeout_ms <= ZAB_SESSION_TIMEOUT_MAX_MS);
}

bool zab_reply_open(uint8_t *frame, size_t size, zab_reply *reply)
{
    reply->frame = frame;
    reply->body = zab_reader_of((zab_bytes){frame, size});
    reply->xid = (int32_t)zab_get_u32(&reply->body);
    reply->zxid = get_zxid(&reply->body);
    reply->code = (int32_t)zab_get_u32(&reply->body);
    return !reply->body.failed;
}

/* Moves the text back over its length, to make room for a NUL. A null string is an empty one. */
static const char *get_text(zab_reply *reply)
{
    zab_bytes bytes = zab_get_nullable(&reply->body);
    if (bytes.size == 0) {
        return "";
    }
    reply->body.failed |= memchr(bytes.data, 0, bytes.size) != NULL;
    char *text = (char *)reply->frame + ((const uint8_t *)bytes.data - reply->frame) - 1;
    memmove(text, bytes.data, bytes.size);
    text[bytes.size] = '\0';
    return text;
}

/* NULL for a path outside the chroot. */
static const char *get_path(zab_reply *reply, zab_bytes chroot)
{
    const char *path = get_text(reply);
    if (path[0] != '/' || strncmp(path, chroot.data, chroot.size) != 0) {
        return NULL;
    }
    path += chroot.size;
    if (path[0] == '\0') {
        return "/";
    }
    return path[0] == '/' ? path : NULL;
}

bool zab_reply_event(zab_reply *reply, zab_bytes chroot, zab_event *event)
{
    uint32_t type = zab_get_u32(&reply->body);
    (void)zab_get_u32(&reply->body); /* the state, which is always "connected" */
    const char *path = get_path(reply, chroot);
    bool known = type >= ZAB_EVENT_CREATED && type <= ZAB_EVENT_CHILDREN;
    *event = known ? (zab_event){(zab_event_type)type, path, .zxid = reply->zxid} : (zab_event){0};
    return !reply->body.failed;
}

/* A code that does not say that nothing was changed leaves a write's outcome unknown. */
static int error_of(int32_t code, zab_op_type type)
{
    switch (code) {
    case ZAB_OK:
    case ZAB_EUNSUPPORTED:
    case ZAB_EINVAL:
    case ZAB_ENONODE:
    case ZAB_ENOAUTH:
    case ZAB_EBADVERSION:
    case ZAB_EEPHEMERAL:
    case ZAB_EEXISTS:
    case ZAB_ENOTEMPTY:
    case ZAB_EBADACL:
    case ZAB_EAUTHFAILED:
    case ZAB_EREADONLY:
    case ZAB_EQUOTA:
    case ZAB_EFULL:
        return code;
    case ZAB_WIRE_EMARSHALLING:
        return ZAB_EINVAL;
    case ELOCAL_SESSION:
        return ZAB_EUNSUPPORTED;
    case ZAB_WIRE_EAUTH_REQUIRED:
        return ZAB_EAUTHFAILED;
    case ZAB_WIRE_ETHROTTLED:
        return ZAB_EBUSY;
    default:
        return zab_op_is_write(type) ? ZAB_EUNKNOWN : ZAB_EUNAVAILABLE;
    }
}

static void get_stat(zab_reader *in, zab_stat *stat)
{
    stat->czxid = zab_get_u64(in);
    stat->mzxid = zab_get_u64(in);
    stat->ctime_ms = (int64_t)zab_get_u64(in);
    stat->mtime_ms = (int64_t)zab_get_u64(in);
    stat->version = (int32_t)zab_get_u32(in);
    stat->cversion = (int32_t)zab_get_u32(in);
    stat->aversion = (int32_t)zab_get_u32(in);
    stat->owner = zab_get_u64(in);
    stat->data_size = zab_get_u32(in);
    stat->child_count = zab_get_u32(in);
    stat->pzxid = zab_get_u64(in);
}

uint64_t zab_reply_continuous_head(zab_reply *reply, bool *more)
{
    uint64_t watch_number = zab_get_u64(&reply->body);
    *more = zab_get_u8(&reply->body) != 0;
    return watch_number;
}

bool zab_reply_continuous_event(zab_reply *reply, zab_bytes chroot, zab_stat *stat,
                                zab_event *event)
{
    *event = (zab_event){.type = (zab_event_type)zab_get_u8(&reply->body), .zxid = reply->zxid};
    if (event->type < ZAB_EVENT_CREATED || event->type > ZAB_EVENT_CHANGED) {
        if (reply->body.left == ZAB_CACHE_ANSWER_BYTES) {
            event->data = reply->body.at;
            event->size = ZAB_CACHE_ANSWER_BYTES;
        }
        return event->type == ZAB_EVENT_PROGRESS || event->type == ZAB_EVENT_COMPACTED;
    }
    event->path = get_path(reply, chroot);
    zab_bytes data = zab_get_nullable(&reply->body);
    get_stat(&reply->body, stat);
    event->data = data.data;
    event->size = data.size;
    event->stat = stat;
    return !reply->body.failed && event->path != NULL &&
           zab_path_check(zab_text(event->path)) == ZAB_OK;
}

bool zab_reply_resumed(zab_reply *reply, uint64_t *watch_number, int *error)
{
    *error = (int32_t)zab_get_u32(&reply->body);
    *watch_number = zab_get_u64(&reply->body);
    return !reply->body.failed;
}

/* Room for the entries of a list, each of which takes `wire_min` bytes or more of the frame. */
static void *get_list(const parser *from, size_t wire_min, size_t entry_size, size_t *count)
{
    uint32_t given = zab_get_u32(from->in);
    *count = given == UINT32_MAX ? 0 : given;
    zab_buf *scratch = from->scratch;
    if (from->in->failed || *count > from->in->left / wire_min ||
        *count * entry_size > scratch->capacity - scratch->size) {
        from->in->failed = true;
        *count = 0;
    }
    return *count > 0 ? zab_buf_extend(scratch, *count * entry_size) : NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void get_children(const parser *from, zab_result *result)
{
    const char **names = get_list(from, sizeof(uint32_t), sizeof *names, &result->child_count);
    for (size_t i = 0; i < result->child_count; i++) {
        names[i] = get_text(from->reply);
    }
    if (names != NULL) {
        qsort(names, result->child_count, sizeof *names, compare_names);
    }
    result->children = names;
}

static void get_ephemerals(const parser *from, zab_result *result)
{
    size_t count;
    const char **paths = get_list(from, sizeof(uint32_t), sizeof *paths, &count);
    for (size_t i = 0; i < count; i++) {
        const char *path = get_path(from->reply, from->context->chroot);
        if (path != NULL) {
            paths[result->child_count++] = path;
        }
    }
    result->children = paths;
}

static void get_acl(const parser *from, zab_result *result)
{
    zab_acl *acl = get_list(from, 2 * sizeof(uint32_t), sizeof *acl, &result->acl_count);
    for (size_t i = 0; i < result->acl_count; i++) {
        acl[i].permissions = result->type == ZAB_GET_ACL ? zab_get_u32(from->in) : 0;
        acl[i].scheme = get_text(from->reply);
        acl[i].id = get_text(from->reply);
    }
    result->acl = acl;
}

static void get_created(const parser *from, const zab_op_summary *summary, zab_result *result)
{
    size_t size = summary->path_size + ((summary->flags & ZAB_SEQUENTIAL) != 0 ? SUFFIX_DIGITS : 0);
    result->path = get_path(from->reply, from->context->chroot);
    from->in->failed |= result->path == NULL || strlen(result->path) < size;
}

static void get_data(const parser *from, zab_result *result)
{
    zab_bytes data = zab_get_nullable(from->in);
    result->data = data.data;
    result->size = data.size;
}

/* A reply has at most one field before its Stat. */
static void get_body(const parser *from, const zab_op_summary *summary, zab_result *result)
{
    unsigned fields = zab_wire_layout_of(zab_wire_opcode_of(summary->type))->reply;
    if ((fields & PATH) != 0) {
        get_created(from, summary, result);
    } else if ((fields & DATA) != 0) {
        get_data(from, result);
    } else if (summary->type == ZAB_GET_EPHEMERALS) {
        get_ephemerals(from, result);
    } else if ((fields & NAMES) != 0) {
        get_children(from, result);
    } else if ((fields & ACL) != 0) {
        get_acl(from, result);
    } else if (summary->type == ZAB_COUNT_BELOW) {
        result->descendant_count = zab_get_u32(from->in);
    }
    if ((fields & STAT) != 0) {
        get_stat(from->in, &result->stat);
    }
}

/* Returns the entry's opcode. That of an error is followed by its code, which is read too. */
static int32_t get_part_header(const parser *from, zab_result *part)
{
    int32_t opcode = (int32_t)zab_get_u32(from->in);
    from->in->failed |= zab_get_u8(from->in) != 0;
    (void)zab_get_u32(from->in);
    if (opcode == ZAB_WIRE_MULTI_ERROR) {
        int32_t code = (int32_t)zab_get_u32(from->in);
        part->error = code == ZAB_ESKIPPED ? code : error_of(code, part->type);
    }
    return opcode;
}

static void get_read_part(const parser *from, zab_result *part)
{
    if (part->type == ZAB_GET_CHILDREN && get_part_header(from, part) != ZAB_WIRE_MULTI_ERROR) {
        get_children(from, part);
    }
    if (get_part_header(from, part) != ZAB_WIRE_MULTI_ERROR) {
        get_body(from, &(zab_op_summary){.type = ZAB_GET_DATA}, part);
    }
    if (part->error != ZAB_OK) {
        *part = (zab_result){.type = part->type, .error = part->error, .zxid = part->zxid};
    } else if (part->type != ZAB_GET_DATA) {
        part->data = NULL;
        part->size = 0;
    }
}

/* Returns whether the entry is that of a multi that failed. */
static bool get_write_part(const parser *from, const zab_op_summary *summary, zab_result *part)
{
    int32_t opcode = get_part_header(from, part);
    if (opcode == ZAB_WIRE_MULTI_ERROR) {
        part->zxid = 0;
        return true;
    }
    if (opcode == ZAB_WIRE_CREATE && summary->type == ZAB_CREATE) {
        /* Before 3.8.2 ZooKeeper leaves the Stat out. All of it but the times is known. */
        get_created(from, summary, part);
        part->stat =
            (zab_stat){part->zxid, part->zxid, part->zxid, .data_size = summary->data_size,
                       .owner = (summary->flags & ZAB_EPHEMERAL) != 0 ? from->context->session : 0};
    } else {
        get_body(from, summary, part);
    }
    return false;
}

static void get_multi(const parser *from, zab_result *parts, zab_result *result)
{
    size_t count = result->result_count;
    size_t undone = 0;
    for (size_t i = 0; parts != NULL && i < count && !from->in->failed; i++) {
        const zab_op_summary *summary = &from->context->summary[i + 1];
        parts[i] = (zab_result){.type = summary->type, .zxid = result->zxid};
        if (result->type == ZAB_MULTI_READ) {
            get_read_part(from, &parts[i]);
        } else if (get_write_part(from, summary, &parts[i])) {
            undone++;
            result->error = result->error != ZAB_OK ? result->error : parts[i].error;
        }
    }
    from->in->failed |= undone != (result->error != ZAB_OK ? count : 0);
}

static void get_range(const parser *from, zab_result *result)
{
    bool recursive = (from->context->summary->flags & ZAB_RECURSIVE) != 0;
    const char *next = get_text(from->reply);
    result->path = next[0] != '\0' ? next : NULL;
    const char **names = get_list(from, sizeof(uint32_t), sizeof *names, &result->child_count);
    for (size_t i = 0; i < result->child_count; i++) {
        names[i] = recursive ? get_path(from->reply, from->context->chroot) : get_text(from->reply);
        from->in->failed |= names[i] == NULL;
    }
    result->children = names;
    get_stat(from->in, &result->stat);
}

static int get_native_error(const parser *from)
{
    int32_t error = (int32_t)zab_get_u32(from->in);
    from->in->failed |= error > 0;
    return error;
}

/* `result` has its error and its count of results. */
static void get_native(const parser *from, zab_result *parts, zab_result *result)
{
    const zab_op_summary *summary = from->context->summary;
    size_t count = result->result_count;
    bool range = summary->type == ZAB_GET_RANGE;
    if (summary->type == ZAB_ADMIN && from->in->left > 0) {
        get_data(from, result);
    } else if (result->error == ZAB_OK && range) {
        get_range(from, result);
    } else if (result->error == ZAB_OK) {
        get_body(from, summary, result);
    }
    size_t expected =
        (summary->flags & ZAB_WITH_VALUES) != 0 ? result->child_count : from->context->part_count;
    from->in->failed |= count != expected && (count != 0 || result->error == ZAB_OK);
    for (size_t i = 0; parts != NULL && i < count && !from->in->failed; i++) {
        const zab_op_summary *part =
            range ? &(zab_op_summary){.type = ZAB_GET_DATA} : &summary[i + 1];
        parts[i] = (zab_result){.type = part->type, .error = get_native_error(from)};
        if (result->error == ZAB_OK && parts[i].error == ZAB_OK) {
            parts[i].zxid = result->zxid;
            get_body(from, part, &parts[i]);
        }
    }
}

int zab_reply_result(zab_reply *reply, const zab_reply_context *context, zab_buf *scratch,
                     zab_result *result)
{
    zab_op_type type = context->summary->type;
    *result = (zab_result){.type = type, .error = error_of(reply->code, type), .zxid = reply->zxid};
    bool multi = type == ZAB_MULTI || type == ZAB_MULTI_READ;
    if (result->error != ZAB_OK) {
        return ZAB_OK;
    }
    parser from = {reply, &reply->body, context, scratch};
    size_t count = context->part_count;
    if (context->native) {
        result->error = get_native_error(&from);
        (void)zab_get_u64(from.in); /* the number of a continuous watch */
        count = zab_get_u32(from.in);
        if (count > zab_min(from.in->left / sizeof(uint32_t), RESULT_COUNT_MAX)) {
            return ZAB_ECORRUPT;
        }
    }
    bool has_lists = zab_op_is_read(type) ? type != ZAB_EXISTS && type != ZAB_GET_DATA
                                          : context->native && multi;
    size_t room = count * sizeof(zab_result) + (has_lists ? LIST_GROWTH_MAX * reply->body.left : 0);
    zab_buf_rewind(scratch, 0);
    if (room > 0 && !zab_buf_reserve(scratch, room)) {
        return ZAB_ENOMEM;
    }
    zab_result *parts = count > 0 ? (void *)zab_buf_extend(scratch, count * sizeof *parts) : NULL;
    result->results = parts;
    result->result_count = count;
    if (context->native) {
        get_native(&from, parts, result);
    } else if (multi) {
        get_multi(&from, parts, result);
    } else {
        get_body(&from, context->summary, result);
    }
    return reply->body.failed ? ZAB_ECORRUPT : ZAB_OK;
}
