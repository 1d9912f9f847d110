/* The functions of <zab/session.h>. Every operation is checked here before any kind of session
 * sees it, so all kinds refuse the same mistakes. A blocking call is a submission that waits for
 * its own callback, which copies the result. */
#include "tree/session/session.h"

#include "zab/base/await.h"

enum { NEEDS_PATH = 1, NEEDS_WATCH = 2, ALONE = 4, IN_MULTI = 8, IN_MULTI_READ = 16 };

static const struct {
    uint8_t form;
    uint16_t flags;
} rules[] = {
    [ZAB_CREATE] = {NEEDS_PATH | ALONE | IN_MULTI,
                    ZAB_EPHEMERAL | ZAB_SEQUENTIAL | ZAB_CONTAINER | ZAB_WITH_VALUES},
    [ZAB_DELETE] = {NEEDS_PATH | ALONE | IN_MULTI, ZAB_CONDITIONS},
    [ZAB_SET_DATA] = {NEEDS_PATH | ALONE | IN_MULTI, ZAB_CONDITIONS},
    [ZAB_SET_ACL] = {NEEDS_PATH | ALONE, ZAB_CONDITIONS},
    [ZAB_CHECK] = {NEEDS_PATH | IN_MULTI, ZAB_COMPARISONS},
    [ZAB_MULTI] = {ALONE, 0},
    [ZAB_EXISTS] = {NEEDS_PATH | ALONE | IN_MULTI | IN_MULTI_READ, 0},
    [ZAB_GET_DATA] = {NEEDS_PATH | ALONE | IN_MULTI | IN_MULTI_READ, 0},
    [ZAB_GET_CHILDREN] = {NEEDS_PATH | ALONE | IN_MULTI | IN_MULTI_READ, 0},
    [ZAB_GET_ACL] = {NEEDS_PATH | ALONE, 0},
    [ZAB_COUNT_BELOW] = {NEEDS_PATH | ALONE, 0},
    [ZAB_GET_EPHEMERALS] = {ALONE, 0},
    [ZAB_WHO_AM_I] = {ALONE, 0},
    [ZAB_GET_RANGE] = {NEEDS_PATH | ALONE, ZAB_RECURSIVE | ZAB_WITH_VALUES | ZAB_SEQUENTIAL},
    [ZAB_MULTI_READ] = {ALONE, 0},
    [ZAB_SYNC] = {ALONE, 0},
    [ZAB_ADD_WATCH] = {NEEDS_WATCH | ALONE, ZAB_RECURSIVE | ZAB_CONTINUOUS},
    [ZAB_REMOVE_WATCH] = {NEEDS_WATCH | ALONE, ZAB_EVERY_WATCH | ZAB_CONTINUOUS},
    [ZAB_CHECK_WATCH] = {NEEDS_PATH | NEEDS_WATCH | ALONE, ZAB_EVERY_WATCH | ZAB_CONTINUOUS},
    [ZAB_AUTH] = {NEEDS_PATH | ALONE, 0},
    [ZAB_PING] = {ALONE, 0},
    [ZAB_END] = {ALONE, 0},
    [ZAB_DETACH] = {ALONE, 0},
    [ZAB_ADMIN] = {NEEDS_PATH | ALONE, 0},
    [ZAB_THEN] = {IN_MULTI, 0},
    [ZAB_ELSE] = {IN_MULTI, 0},
    [ZAB_ADD] = {NEEDS_PATH | ALONE | IN_MULTI, ZAB_CONDITIONS},
    [ZAB_COMMAND] = {ALONE | IN_MULTI, 0},
};

static size_t text_size(const char *text)
{
    return text != NULL ? strnlen(text, ZAB_REQUEST_MAX + 1) : 0;
}

/* Whether each field that is set has a meaning for this operation. One that has none, such as a
 * version without ZAB_IF_VERSION, is the caller's mistake, and must not be ignored in silence. */
static bool uses_all_fields(const zab_op *op, unsigned place)
{
    bool continuous = op->type == ZAB_ADD_WATCH && (op->flags & ZAB_CONTINUOUS) != 0;
    bool takes_ttl = op->type == ZAB_CREATE || (op->type == ZAB_ADD_WATCH && op->path == NULL);
    bool takes_range =
        (continuous || op->type == ZAB_GET_RANGE) && (op->flags & ZAB_RECURSIVE) == 0;
    bool has_bounds = op->range != NULL && (op->range->until != NULL || op->range->prefix != NULL);
    if (zab_op_reads_line(op) &&
        (has_bounds || (op->flags & (ZAB_RECURSIVE | ZAB_WITH_VALUES)) != 0)) {
        return false;
    }
    if (op->type == ZAB_CREATE && (op->flags & ZAB_WITH_VALUES) != 0 && op->data != NULL) {
        return false;
    }
    if (op->type == ZAB_COMMAND && (op->path != NULL || op->acl != NULL || op->watch != NULL)) {
        return false;
    }
    return (op->version == 0 || (op->flags & ZAB_IF_VERSION) != 0) &&
           (op->czxid == 0 || (op->flags & ZAB_IF_CZXID) != 0) &&
           (op->mzxid == 0 || (op->flags & ZAB_IF_MZXID) != 0) &&
           (op->owner == 0 || (op->flags & ZAB_IF_OWNER) != 0) &&
           (op->data == NULL || op->type != ZAB_CHECK || (op->flags & ZAB_IF_VALUE) != 0) &&
           (op->since == 0 || continuous) && (op->ttl_ms == 0 || takes_ttl) &&
           (op->range == NULL || zab_op_limits_depth(op) ||
            (takes_range && (op->range->limit == 0 || !continuous))) &&
           (op->watch == NULL || !zab_op_is_read(op->type) ||
            (place == ALONE && op->type <= ZAB_GET_CHILDREN)) &&
           (op->path != NULL || (op->flags & ~(uint32_t)ZAB_LINEARIZABLE) == 0);
}

/* Adds the operation's size to `bytes`. `place` is ALONE, IN_MULTI or IN_MULTI_READ. */
static int check_op(const zab_op *op, unsigned place, size_t *bytes)
{
    unsigned form = (size_t)op->type < ZAB_COUNT_OF(rules) ? rules[op->type].form : 0;
    uint32_t for_reads = zab_op_is_read(op->type) && place == ALONE ? ZAB_LINEARIZABLE : 0;
    bool is_allowed =
        (form & place) != 0 && (op->flags & ~(rules[op->type].flags | for_reads)) == 0;
    bool lacks_field = ((form & NEEDS_PATH) != 0 && op->path == NULL) ||
                       ((form & NEEDS_WATCH) != 0 && op->watch == NULL);
    bool lacks_array = (op->data == NULL && op->size > 0) ||
                       (op->acl == NULL && op->acl_count > 0) ||
                       (op->ops == NULL && op->op_count > 0);
    bool lacks_amount = op->type == ZAB_ADD && op->size != ZAB_COUNTER_SIZE;
    if (!is_allowed || lacks_field || lacks_amount || lacks_array || !uses_all_fields(op, place) ||
        !zab_lifetime_is_valid(op->flags, op->ttl_ms)) {
        return ZAB_EINVAL;
    }
    if (op->range != NULL) {
        size_t range_size =
            text_size(op->range->from) + text_size(op->range->until) + text_size(op->range->prefix);
        *bytes += range_size <= (size_t)3 * ZAB_PATH_MAX ? range_size : ZAB_REQUEST_MAX;
    }
    size_t path_size = text_size(op->path);
    if (path_size > ZAB_PATH_MAX || op->size > ZAB_DATA_MAX || op->acl_count > ZAB_ACL_MAX ||
        op->op_count > ZAB_MULTI_MAX) {
        return ZAB_ETOOBIG;
    }
    *bytes += ZAB_OP_OVERHEAD + path_size + op->size;
    for (size_t i = 0; i < op->acl_count && *bytes <= ZAB_REQUEST_MAX; i++) {
        *bytes += ZAB_ACL_OVERHEAD + text_size(op->acl[i].scheme) + text_size(op->acl[i].id);
    }
    return *bytes <= ZAB_REQUEST_MAX ? ZAB_OK : ZAB_ETOOBIG;
}

int zab_session_submit(zab_session *session, zab_submission *submission)
{
    const zab_op *op = submission->op;
    if (session == NULL || op == NULL) {
        return ZAB_EINVAL;
    }
    int error = check_op(op, ALONE, &submission->bytes);
    unsigned place = op->type == ZAB_MULTI ? IN_MULTI : IN_MULTI_READ;
    int part = 0;
    size_t create_count = 0;
    for (size_t i = 0; error == ZAB_OK && i < zab_op_part_count(op); i++) {
        create_count += op->ops[i].type == ZAB_CREATE;
        error = zab_multi_takes(&part, op->ops[i].type)
                    ? check_op(&op->ops[i], place, &submission->bytes)
                    : ZAB_EINVAL;
    }
    if (error == ZAB_OK && create_count > ZAB_MULTI_CREATES_MAX) {
        return ZAB_ETOOBIG;
    }
    return error == ZAB_OK ? session->ops->submit(session, submission) : error;
}

int zab_submit(zab_session *session, const zab_op *op, zab_done_fn *done, void *arg)
{
    return zab_session_submit(session, &(zab_submission){.op = op, .done = done, .arg = arg});
}

void zab_session_get_info(zab_session *session, zab_session_info *info)
{
    session->ops->get_info(session, info);
}

const zab_env *zab_session_env(zab_session *session)
{
    return session->env;
}

/* A result and all that it points to, in one block that can outlive its session. */
typedef struct result_copy {
    zab_result result;
    zab_env env;
} result_copy;

/* Hands out the parts of a block. With no memory it only measures. */
typedef struct packer {
    char *memory;
    size_t size;
} packer;

static void *pack(packer *block, const void *data, size_t size)
{
    void *at = block->memory != NULL && data != NULL ? block->memory + block->size : NULL;
    block->size += size;
    return at != NULL ? memcpy(at, data, size) : NULL;
}

static const char *pack_text(packer *block, const char *text)
{
    return text != NULL ? pack(block, text, strlen(text) + 1) : NULL;
}

/* Points `to` at copies of all that `from` points to. The arrays come first, to be aligned. */
static void pack_result(packer *block, const zab_result *from, zab_result *to)
{
    block->size += -block->size % _Alignof(zab_result);
    zab_result *results = pack(block, from->results, from->result_count * sizeof *results);
    zab_acl *acl = pack(block, from->acl, from->acl_count * sizeof *acl);
    const char **children = pack(block, from->children, from->child_count * sizeof *children);
    to->results = results;
    to->acl = acl;
    to->children = children;
    to->data = pack(block, from->data, from->size);
    to->path = pack_text(block, from->path);
    for (size_t i = 0; i < from->result_count; i++) {
        pack_result(block, &from->results[i], results != NULL ? &results[i] : to);
    }
    for (size_t i = 0; i < from->acl_count; i++) {
        const char *scheme = pack_text(block, from->acl[i].scheme);
        const char *id = pack_text(block, from->acl[i].id);
        if (acl != NULL) {
            acl[i] = (zab_acl){from->acl[i].permissions, scheme, id};
        }
    }
    for (size_t i = 0; i < from->child_count; i++) {
        const char *name = pack_text(block, from->children[i]);
        if (children != NULL) {
            children[i] = name;
        }
    }
}

static zab_result *copy_result(const zab_env *env, const zab_result *result)
{
    packer measure = {NULL, sizeof(result_copy)};
    zab_result unused;
    pack_result(&measure, result, &unused);
    result_copy *copy = zab_alloc(env, measure.size);
    if (copy == NULL) {
        return NULL;
    }
    copy->env = *env;
    copy->result = *result;
    pack_result(&(packer){(char *)copy, sizeof *copy}, result, &copy->result);
    return &copy->result;
}

void zab_result_free(zab_result *result)
{
    if (result != NULL) {
        zab_env env = ((result_copy *)result)->env;
        zab_free(&env, result);
    }
}

typedef struct waiter {
    sem_t done;
    const zab_env *env;
    zab_result **copy;
    int error;
} waiter;

static void end_wait(void *arg, const zab_result *result)
{
    waiter *wait = arg;
    wait->error = result->error;
    if (wait->copy != NULL) {
        *wait->copy = copy_result(wait->env, result);
        if (*wait->copy == NULL && result->error == ZAB_OK && zab_op_is_read(result->type)) {
            wait->error = ZAB_ENOMEM;
        }
    }
    sem_post(&wait->done);
}

int zab_call(zab_session *session, const zab_op *op, zab_result **result)
{
    const zab_env env = session != NULL ? *session->env : (zab_env){0};
    waiter wait = {.env = &env, .copy = result};
    sem_init(&wait.done, 0, 0);
    if (result != NULL) {
        *result = NULL;
    }
    int error = zab_session_submit(
        session, &(zab_submission){.op = op, .done = end_wait, .arg = &wait, .blocking = true});
    if (error == ZAB_OK) {
        zab_await(&env, &wait.done);
    }
    sem_destroy(&wait.done);
    return error != ZAB_OK ? error : wait.error;
}
