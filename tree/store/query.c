/* The way in for reads. It answers those that concern a session or several znodes, and passes a
 * single znode to read.c and a range to range.c. No read changes what is replicated. */
#include "tree/store/parts.h"

/* A list of ephemerals is made in one turn, so the paths that it looks at are bounded. Each counts
 * as its size and PATH_COST, whether or not it has the prefix. */
enum { PATH_COST = 128, LIST_COST_MAX = 32 << 20 };

typedef struct path_list {
    zab_bytes prefix;
    zab_buf *out;
    size_t count;
    size_t cost;
} path_list;

static bool list_path(void *arg, const zab_znode *node)
{
    path_list *list = arg;
    zab_buf *out = list->out;
    zab_bytes prefix = list->prefix;
    size_t start = out->size;
    zab_put_path(out, node);
    list->cost += PATH_COST + out->size - start;
    if (out->size - start >= prefix.size &&
        (prefix.size == 0 || memcmp(out->data + start, prefix.data, prefix.size) == 0)) {
        zab_put_u8(out, '\0');
        list->count++;
    } else {
        out->size = start;
    }
    return !out->failed && list->cost <= LIST_COST_MAX;
}

/* The paths come first, and then the pointers to them. */
static int list_ephemerals(const zab_store *store, const zab_query *query, zab_buf *scratch,
                           zab_result *result)
{
    const zab_session_record *session = zab_store_session(store, query->session);
    path_list list = {.prefix = query->path, .out = scratch};
    if (session != NULL) {
        zab_each_ephemeral(session, list_path, &list);
    }
    if (list.cost > LIST_COST_MAX) {
        return ZAB_ETOOBIG;
    }
    size_t count = list.count;
    size_t padding = -scratch->size % sizeof(char *);
    uint8_t *room = zab_buf_extend(scratch, padding + (count + 1) * sizeof(char *));
    if (room == NULL) {
        return ZAB_ENOMEM;
    }
    const char **paths = (void *)(room + padding);
    const char *path = (const char *)scratch->data;
    for (size_t i = 0; i < count; i++, path += strlen(path) + 1) {
        paths[i] = path;
    }
    result->children = paths;
    result->child_count = count;
    return ZAB_OK;
}

void zab_put_query(zab_buf *out, const zab_op *op)
{
    if (op->type == ZAB_MULTI_READ) {
        zab_put_u32(out, (uint32_t)op->op_count);
        for (size_t i = 0; i < op->op_count; i++) {
            zab_put_u8(out, (uint8_t)op->ops[i].type);
            zab_put_bytes(out, op->ops[i].path, strlen(op->ops[i].path));
        }
        return;
    }
    zab_range range = op->range != NULL ? *op->range : (zab_range){0};
    const char *texts[] = {op->path, range.from, range.until, range.prefix};
    for (size_t i = 0; i < ZAB_COUNT_OF(texts); i++) {
        zab_put_nullable(out, texts[i], zab_text(texts[i]).size);
    }
    zab_put_u32(out, range.limit);
}

/* Prefetches for the next reads of a multi-read. */
static void prefetch(const zab_store *store, zab_reader reader)
{
    zab_bytes paths[ZAB_PREFETCH_MAX];
    size_t count = 0;
    for (; count < ZAB_PREFETCH_MAX && reader.left > 0; count++) {
        (void)zab_get_u8(&reader);
        paths[count] = zab_get_bytes(&reader);
    }
    zab_store_prefetch(store, paths, count);
}

/* The results lie at the start of the scratch buffer. They hold only if that did not grow. */
static int try_reads(const zab_store *store, const zab_query *query, zab_buf *scratch,
                     zab_result *result)
{
    zab_reader reader = zab_reader_of(query->path);
    zab_query each = *query;
    each.flags |= ZAB_QUERY_BATCHED;
    size_t bytes = 0;
    result->result_count = zab_get_u32(&reader);
    zab_buf_rewind(scratch, 0);
    if (zab_buf_extend(scratch, (result->result_count + 1) * sizeof *result) == NULL) {
        return ZAB_ENOMEM;
    }
    for (size_t i = 0; i < result->result_count; i++) {
        if (i % ZAB_PREFETCH_MAX == 0) {
            prefetch(store, reader);
        }
        zab_result part = {.type = zab_get_u8(&reader), .zxid = store->zxid};
        each.path = zab_get_bytes(&reader);
        part.error = zab_read_znode(store, &each, zab_store_find(store, each.path), scratch, &part);
        bytes += part.size;
        for (size_t j = 0; j < part.child_count; j++) {
            bytes += sizeof(char *) + strlen(part.children[j]);
        }
        if (part.error == ZAB_ENOMEM || bytes > ZAB_RESULTS_MAX) {
            return part.error == ZAB_ENOMEM ? ZAB_ENOMEM : ZAB_ETOOBIG;
        }
        memcpy(scratch->data + i * sizeof part, &part, sizeof part);
    }
    result->results = (const void *)scratch->data;
    return ZAB_OK;
}

static int evaluate(const zab_store *store, const zab_query *query, zab_buf *scratch,
                    zab_result *result)
{
    size_t capacity = scratch->capacity;
    switch (result->type) {
    case ZAB_GET_EPHEMERALS:
        return list_ephemerals(store, query, scratch, result);
    case ZAB_WHO_AM_I:
        return zab_identities_show(query->identities, scratch, result);
    case ZAB_GET_RANGE:
        return zab_read_range(store, query, scratch, result);
    case ZAB_MULTI_READ: {
        int error = try_reads(store, query, scratch, result);
        return error == ZAB_OK && scratch->capacity != capacity
                   ? try_reads(store, query, scratch, result)
                   : error;
    }
    default:
        return zab_read_znode(store, query, zab_store_find(store, query->path), scratch, result);
    }
}

void zab_store_read(const zab_store *store, const zab_query *query, zab_buf *scratch,
                    zab_result *result)
{
    zab_buf_rewind(scratch, 0);
    zab_caller caller;
    zab_query own = *query;
    if (own.caller == NULL) {
        own.caller = zab_caller_init(&caller, query->identities);
    }
    int error = evaluate(store, &own, scratch, result);
    if (error != ZAB_OK) {
        *result = (zab_result){.type = result->type, .error = error};
    }
    result->zxid = store->zxid;
}
