/* Encodes requests for the log, and decodes them. The decoder checks every size and flag, so the
 * rest of the store may trust a request that it has accepted. */
#include "tree/store/request.h"

#include "tree/session/path.h"
#include "tree/store/acl.h"
#include "tree/store/trust.h"

#include <zab/view.h>

enum { HAS_TTL = 128 }; /* beside the flags of a write */

_Static_assert(ZAB_CREATE == 1 && ZAB_GET_CHILDREN == 9 && ZAB_THEN == 25 && ZAB_ELSE == 26 &&
                   ZAB_ADD == 27 && ZAB_COMMAND == 28,
               "logs hold these numbers: add new operations after them");

static bool has_data(zab_op_type type, uint32_t flags)
{
    return type == ZAB_CREATE || type == ZAB_SET_DATA || type == ZAB_ADD || type == ZAB_COMMAND ||
           (flags & ZAB_IF_VALUE) != 0;
}

static bool has_acl(zab_op_type type)
{
    return type == ZAB_CREATE || type == ZAB_SET_ACL;
}

static bool may_stand_alone(zab_op_type type)
{
    return zab_op_is_write(type) && type != ZAB_CHECK && type != ZAB_MULTI;
}

void zab_put_terms(zab_buf *out, const zab_terms *terms)
{
    zab_put_u64(out, terms->owner);
    zab_put_u64(out, terms->ticket);
    zab_put_u32(out, terms->timeout_ms);
    zab_put_raw(out, terms->password, sizeof terms->password);
    zab_put_bytes(out, terms->address, terms->address_size);
}

bool zab_terms_set_address(zab_terms *terms, zab_bytes address)
{
    if (address.size != sizeof(struct in_addr) && address.size != ZAB_IP_MAX) {
        return address.size == 0;
    }
    terms->address_size = (uint8_t)address.size;
    memcpy(terms->address, address.data, address.size);
    return true;
}

bool zab_get_terms(zab_reader *reader, uint8_t version, zab_terms *terms)
{
    *terms = (zab_terms){0};
    terms->owner = zab_get_u64(reader);
    terms->ticket = zab_get_u64(reader);
    terms->timeout_ms = zab_get_u32(reader);
    for (size_t i = 0; i < sizeof terms->password; i++) {
        terms->password[i] = zab_get_u8(reader);
    }
    zab_bytes address = version > 1 ? zab_get_bytes(reader) : (zab_bytes){0};
    return !reader->failed && zab_terms_set_address(terms, address) &&
           terms->timeout_ms >= ZAB_SESSION_TIMEOUT_MIN_MS &&
           terms->timeout_ms <= ZAB_SESSION_TIMEOUT_MAX_MS;
}

void zab_put_lease_terms(zab_buf *out, const zab_lease_terms *terms, zab_bytes path)
{
    zab_put_u64(out, terms->number);
    zab_put_u32(out, terms->length_ms);
    zab_put_u32(out, terms->levels);
    zab_put_bytes(out, path.data, path.size);
}

bool zab_get_lease_terms(zab_reader *reader, zab_lease_terms *terms, zab_bytes *path)
{
    terms->number = zab_get_u64(reader);
    terms->length_ms = zab_get_u32(reader);
    terms->levels = zab_get_u32(reader);
    *path = zab_get_bytes(reader);
    return !reader->failed && terms->length_ms >= ZAB_CACHE_LEASE_MIN_MS &&
           terms->length_ms <= ZAB_CACHE_LEASE_MAX_MS && terms->levels > 0 &&
           path->size <= ZAB_CACHE_LEASE_PATH_MAX && zab_path_check(*path) == ZAB_OK;
}

static void put_lease(zab_buf *out, const zab_request *request)
{
    zab_put_u8(out, (uint8_t)request->lease.action);
    zab_put_u64(out, request->lease.zxid);
    if (request->lease.action != ZAB_LEASE_HOLD) {
        zab_put_u64(out, request->lease.terms.number);
        return;
    }
    zab_put_lease_terms(out, &request->lease.terms, request->path);
    zab_put_bytes(out, request->identities.data, request->identities.size);
}

static bool get_lease(zab_reader *reader, zab_request *request)
{
    request->fence = zab_get_u64(reader);
    request->lease.action = zab_get_u8(reader);
    request->lease.zxid = zab_get_u64(reader);
    if (request->lease.action != ZAB_LEASE_HOLD) {
        request->lease.terms.number = zab_get_u64(reader);
        return request->lease.action == ZAB_LEASE_RELEASE ||
               request->lease.action == ZAB_LEASE_DROP;
    }
    bool has_terms = zab_get_lease_terms(reader, &request->lease.terms, &request->path);
    request->identities = zab_get_bytes(reader);
    return has_terms && zab_identities_count(request->identities) <= ZAB_IDENTITIES_MAX;
}

void zab_put_request(zab_buf *out, const zab_request *request)
{
    zab_put_u8(out, (uint8_t)zab_max(request->level, ZAB_LEVEL_FIRST));
    zab_put_u8(out, (uint8_t)request->kind);
    if (request->kind == ZAB_REQUEST_REAP) {
        zab_put_u64(out, (uint64_t)request->time_ms);
        zab_put_u64(out, request->fence);
        zab_put_bytes(out, request->path.data, request->path.size);
        return;
    }
    zab_put_u64(out, request->session);
    if (request->kind == ZAB_REQUEST_CLEAR) {
        return;
    }
    if (request->kind == ZAB_REQUEST_ATTACH) {
        zab_put_terms(out, &request->terms);
        zab_put_u64(out, request->last_zxid);
        return;
    }
    zab_put_u64(out, request->fence);
    if (request->kind == ZAB_REQUEST_CACHE_LEASE) {
        put_lease(out, request);
        return;
    }
    if (request->kind == ZAB_REQUEST_WRITE) {
        zab_put_bytes(out, request->identities.data, request->identities.size);
    }
    zab_put_u8(out,
               request->kind == ZAB_REQUEST_WRITE ? request->enforces_quotas : request->expired);
}

static void put_sized_acl(zab_buf *out, const zab_op *op, const zab_schemes *schemes)
{
    static const zab_acl open = {ZAB_MAY_ALL, "world", "anyone"};
    bool by_default = op->acl == NULL && op->type == ZAB_CREATE;
    size_t start = zab_begin_sized(out);
    zab_put_acl(out, by_default ? &open : op->acl, by_default ? 1 : op->acl_count, schemes);
    zab_end_sized(out, start);
}

static void put_change(zab_buf *out, const zab_op *op, const zab_schemes *schemes)
{
    zab_put_u8(out, (uint8_t)op->type);
    zab_put_u8(out, (uint8_t)(op->flags >> 8));
    zab_put_u8(out, (uint8_t)(op->flags | (op->ttl_ms != 0 ? HAS_TTL : 0)));
    zab_put_bytes(out, op->path, zab_text(op->path).size);
    if (has_data(op->type, op->flags)) {
        zab_put_nullable(out, op->data, op->size);
    }
    if (has_acl(op->type)) {
        put_sized_acl(out, op, schemes);
    }
    if ((op->flags & ZAB_IF_VERSION) != 0) {
        zab_put_u32(out, (uint32_t)op->version);
    }
    if ((op->flags & ZAB_IF_CZXID) != 0) {
        zab_put_u64(out, op->czxid);
    }
    if ((op->flags & ZAB_IF_MZXID) != 0) {
        zab_put_u64(out, op->mzxid);
    }
    if ((op->flags & ZAB_IF_OWNER) != 0) {
        zab_put_u64(out, op->owner);
    }
    if (op->ttl_ms != 0) {
        zab_put_u64(out, op->ttl_ms);
    }
}

void zab_put_op(zab_buf *out, const zab_op *op, const zab_schemes *schemes)
{
    if (op->type != ZAB_MULTI) {
        put_change(out, op, schemes);
        return;
    }
    zab_put_u8(out, ZAB_MULTI);
    zab_put_u32(out, (uint32_t)op->op_count);
    for (size_t i = 0; i < op->op_count; i++) {
        put_change(out, &op->ops[i], schemes);
    }
}

static bool get_change(zab_reader *reader, zab_change *change)
{
    zab_clear(change, sizeof *change);
    change->type = zab_get_u8(reader);
    change->flags = (uint32_t)zab_get_u8(reader) << 8;
    change->flags |= zab_get_u8(reader);
    change->path = zab_get_bytes(reader);
    if (has_data(change->type, change->flags)) {
        change->data = zab_get_nullable(reader);
    }
    if (has_acl(change->type)) {
        change->acl = zab_get_bytes(reader);
    }
    change->version = (change->flags & ZAB_IF_VERSION) != 0 ? (int32_t)zab_get_u32(reader) : 0;
    change->czxid = (change->flags & ZAB_IF_CZXID) != 0 ? zab_get_u64(reader) : 0;
    change->mzxid = (change->flags & ZAB_IF_MZXID) != 0 ? zab_get_u64(reader) : 0;
    change->owner = (change->flags & ZAB_IF_OWNER) != 0 ? zab_get_u64(reader) : 0;
    change->ttl_ms = (change->flags & HAS_TTL) != 0 ? zab_get_u64(reader) : 0;
    uint32_t flags = change->type == ZAB_CHECK ? ZAB_COMPARISONS : ZAB_CONDITIONS;
    if (change->type == ZAB_CREATE) {
        flags = ZAB_EPHEMERAL | ZAB_SEQUENTIAL | ZAB_CONTAINER | ZAB_WITH_VALUES | HAS_TTL;
    }
    if (change->type == ZAB_COMMAND && (change->flags != 0 || change->path.size > 0)) {
        return false;
    }
    bool lacks_amount = change->type == ZAB_ADD && change->data.size != ZAB_COUNTER_SIZE;
    return !reader->failed && !lacks_amount &&
           zab_lifetime_is_valid(change->flags, change->ttl_ms) && (change->flags & ~flags) == 0 &&
           change->path.size <= ZAB_PATH_MAX && change->data.size <= ZAB_DATA_MAX;
}

static int get_write(zab_reader *reader, zab_buf *scratch, zab_request *request)
{
    request->fence = zab_get_u64(reader);
    if (request->is_version_1) {
        request->time_ms = (int64_t)zab_get_u64(reader);
    }
    request->identities = zab_get_bytes(reader);
    request->enforces_quotas = zab_get_u8(reader) != 0;
    request->multi = reader->left > 0 && *reader->at == ZAB_MULTI;
    request->change_count = 1;
    if (request->multi) {
        zab_get_u8(reader);
        request->change_count = zab_get_u32(reader);
    }
    if (request->change_count > ZAB_MULTI_MAX ||
        zab_identities_count(request->identities) > ZAB_IDENTITIES_MAX) {
        return ZAB_ECORRUPT;
    }
    zab_buf_rewind(scratch, 0);
    int part = 0;
    for (size_t i = 0; i < request->change_count; i++) {
        zab_change *change = (void *)zab_buf_extend(scratch, sizeof *change);
        if (change == NULL) {
            return ZAB_ENOMEM;
        }
        if (!get_change(reader, change) || !(request->multi ? zab_multi_takes(&part, change->type)
                                                            : may_stand_alone(change->type))) {
            return ZAB_ECORRUPT;
        }
        request->has_command |= change->type == ZAB_COMMAND;
    }
    request->changes = (const void *)scratch->data;
    return ZAB_OK;
}

/* Returns whether the request is a write. If so, its identities come next. */
static bool skip_to_identities(zab_reader *reader)
{
    uint8_t version = zab_get_u8(reader);
    uint8_t kind = zab_get_u8(reader);
    if (version < ZAB_LEVEL_FIRST || kind != ZAB_REQUEST_WRITE) {
        return false;
    }
    (void)zab_get_raw(reader, 2 * sizeof(uint64_t)); /* the session and its fence */
    return true;
}

zab_bytes zab_peek_identities(zab_bytes request)
{
    zab_reader reader = zab_reader_of(request);
    return skip_to_identities(&reader) ? zab_get_bytes(&reader) : (zab_bytes){NULL, 0};
}

zab_bytes zab_peek_path(zab_bytes request)
{
    zab_reader reader = zab_reader_of(request);
    if (!skip_to_identities(&reader)) {
        return (zab_bytes){NULL, 0};
    }
    (void)zab_get_bytes(&reader); /* the identities */
    (void)zab_get_u8(&reader);    /* whether it enforces quotas */
    if (zab_get_u8(&reader) == ZAB_MULTI) {
        return (zab_bytes){NULL, 0};
    }
    (void)zab_get_raw(&reader, sizeof(uint16_t)); /* the flags */
    return zab_get_bytes(&reader);
}

static int parse(const zab_entry *entry, zab_buf *scratch, zab_request *request)
{
    zab_reader reader = zab_reader_of((zab_bytes){entry->data, entry->size});
    uint8_t version = zab_get_u8(&reader);
    /* It goes by the ensemble's level and not the release's, so that all members refuse alike. */
    if (version == 0 || version > zab_max(entry->level, ZAB_LEVEL_FIRST)) {
        return version == 0 ? ZAB_ECORRUPT : ZAB_EUNSUPPORTED;
    }
    zab_clear(request, sizeof *request);
    request->kind = zab_get_u8(&reader);
    request->is_version_1 = version == 1;
    request->time_ms = entry->time_ms;
    request->limit_bytes = version == 1 ? UINT64_MAX : entry->limit_bytes;
    request->session = request->kind != ZAB_REQUEST_REAP ? zab_get_u64(&reader) : 0;
    int error = ZAB_OK;
    switch (request->kind) {
    case ZAB_REQUEST_ATTACH:
        error = zab_get_terms(&reader, version, &request->terms) ? ZAB_OK : ZAB_ECORRUPT;
        request->last_zxid = zab_get_u64(&reader);
        break;
    case ZAB_REQUEST_CLOSE:
        request->fence = zab_get_u64(&reader);
        request->expired = zab_get_u8(&reader) != 0;
        break;
    case ZAB_REQUEST_WRITE:
        error = get_write(&reader, scratch, request);
        break;
    case ZAB_REQUEST_CLEAR:
        error = request->is_version_1 ? ZAB_ECORRUPT : ZAB_OK;
        break;
    case ZAB_REQUEST_CACHE_LEASE:
        zab_buf_rewind(scratch, 0); /* for zab_trust_limit */
        error = !request->is_version_1 && get_lease(&reader, request) ? ZAB_OK : ZAB_ECORRUPT;
        break;
    case ZAB_REQUEST_REAP:
        request->time_ms = (int64_t)zab_get_u64(&reader);
        request->fence = zab_get_u64(&reader);
        request->path = zab_get_bytes(&reader);
        break;
    default:
        return ZAB_ECORRUPT;
    }
    return error == ZAB_OK && !zab_reader_done(&reader) ? ZAB_ECORRUPT : error;
}

/* A command from an observer may have bypassed the machine's `check`. And one member that has a
 * machine must not halt an ensemble that has none. */
static int admit_command(const zab_entry *entry)
{
    if (zab_trust_is_limited(entry->trust)) {
        return ZAB_ENOAUTH;
    }
    return (entry->leader_flags & ZAB_LEADER_HAS_MACHINE) != 0 ? ZAB_OK : ZAB_EUNSUPPORTED;
}

int zab_parse_request(const zab_entry *entry, zab_buf *scratch, zab_request *request)
{
    int error = parse(entry, scratch, request);
    if (zab_trust_is_limited(entry->trust) && error != ZAB_ENOMEM) {
        error = zab_trust_limit(entry, error == ZAB_OK, scratch, request);
    }
    request->command_outcome.error = admit_command(entry);
    request->level = entry->level;
    request->member = (uint16_t)entry->member;
    request->trust = (uint8_t)entry->trust;
    request->closes_root = (entry->leader_flags & ZAB_LEADER_CLOSES_ROOT) != 0;
    return error;
}
