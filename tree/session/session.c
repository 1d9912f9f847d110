/* The functions of <zab/session.h>. Every operation is checked here before any kind of session
 * sees it, so all kinds refuse the same mistakes. A blocking call is a submission that waits for
 * its own callback, which copies the result. */
#include "tree/session/session.h"

#include "zab/base/await.h"

#undef zab_call
#undef zab_session_get_info
#undef zab_submit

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

/* The functions that find a mistake return its reason, or NULL if there is none. `place` is ALONE,
 * IN_MULTI or IN_MULTI_READ. */

static const char *find_misplaced(const zab_op *op, unsigned place)
{
    unsigned form = (size_t)op->type < ZAB_COUNT_OF(rules) ? rules[op->type].form : 0;
    if (form == 0) {
        return "`type` is not a zab_op_type";
    }
    if ((form & place) == 0) {
        return place == ALONE ? "this `type` of operation is allowed only in a ZAB_MULTI"
                              : "a multi has an operation of a `type` that it cannot have";
    }
    uint32_t for_reads = zab_op_is_read(op->type) && place == ALONE ? ZAB_LINEARIZABLE : 0;
    if ((op->flags & ~(rules[op->type].flags | for_reads)) != 0) {
        return "`flags` has a flag that this operation does not take";
    }
    if (op->timeout_ms != 0 && (place != ALONE || !zab_op_takes_deadline(op->type))) {
        return "`timeout_ms` is only for a read, a write, ZAB_SYNC, ZAB_PING or ZAB_ADMIN that is "
               "not part of a multi";
    }
    return NULL;
}

static const char *find_missing(const zab_op *op)
{
    unsigned form = rules[op->type].form;
    if ((form & NEEDS_PATH) != 0 && op->path == NULL) {
        return "this operation needs a `path`";
    }
    if ((form & NEEDS_WATCH) != 0 && op->watch == NULL) {
        return "this operation needs a `watch`";
    }
    if (op->path == NULL && (op->flags & ~(uint32_t)ZAB_LINEARIZABLE) != 0) {
        return "a watch with no `path` takes no `flags`";
    }
    if (op->data == NULL && op->size > 0) {
        return "`size` is set, but `data` is NULL";
    }
    if (op->acl == NULL && op->acl_count > 0) {
        return "`acl_count` is set, but `acl` is NULL";
    }
    if (op->ops == NULL && op->op_count > 0) {
        return "`op_count` is set, but `ops` is NULL";
    }
    if (op->type == ZAB_ADD && op->size != ZAB_COUNTER_SIZE) {
        return "ZAB_ADD needs a `size` of ZAB_COUNTER_SIZE";
    }
    return NULL;
}

/* A field that is set and has no meaning, such as a version without ZAB_IF_VERSION, is the caller's
 * mistake, and must not be ignored in silence. */
static const char *find_unused_condition(const zab_op *op)
{
    if (op->version != 0 && (op->flags & ZAB_IF_VERSION) == 0) {
        return "`version` is set without ZAB_IF_VERSION in `flags`";
    }
    if (op->czxid != 0 && (op->flags & ZAB_IF_CZXID) == 0) {
        return "`czxid` is set without ZAB_IF_CZXID in `flags`";
    }
    if (op->mzxid != 0 && (op->flags & ZAB_IF_MZXID) == 0) {
        return "`mzxid` is set without ZAB_IF_MZXID in `flags`";
    }
    if (op->owner != 0 && (op->flags & ZAB_IF_OWNER) == 0 && !zab_op_asks_cache_lease(op)) {
        return "`owner` is set without ZAB_IF_OWNER in `flags`";
    }
    if (op->type == ZAB_CHECK && op->data != NULL && (op->flags & ZAB_IF_VALUE) == 0) {
        return "a check has `data` without ZAB_IF_VALUE in `flags`";
    }
    return NULL;
}

static const char *find_unused_field(const zab_op *op, unsigned place)
{
    bool continuous = op->type == ZAB_ADD_WATCH && (op->flags & ZAB_CONTINUOUS) != 0;
    bool leased = zab_op_asks_cache_lease(op);
    bool takes_ttl =
        leased || op->type == ZAB_CREATE || (op->type == ZAB_ADD_WATCH && op->path == NULL);
    bool takes_range =
        (continuous || op->type == ZAB_GET_RANGE) && (op->flags & ZAB_RECURSIVE) == 0;
    bool has_bounds = op->range != NULL && (op->range->until != NULL || op->range->prefix != NULL);
    bool can_watch = place == ALONE && op->type <= ZAB_GET_CHILDREN;
    if (zab_op_reads_line(op) &&
        (has_bounds || (op->flags & (ZAB_RECURSIVE | ZAB_WITH_VALUES)) != 0)) {
        return "a range with ZAB_SEQUENTIAL takes no `until`, `prefix`, ZAB_RECURSIVE or "
               "ZAB_WITH_VALUES";
    }
    if (op->type == ZAB_CREATE && (op->flags & ZAB_WITH_VALUES) != 0 && op->data != NULL) {
        return "a create with ZAB_WITH_VALUES takes no `data`";
    }
    if (op->type == ZAB_COMMAND && (op->path != NULL || op->acl != NULL || op->watch != NULL)) {
        return "a command takes no `path`, `acl` or `watch`";
    }
    if (op->since != 0 && !continuous) {
        return "`since` is only for ZAB_ADD_WATCH with ZAB_CONTINUOUS";
    }
    if (op->ttl_ms != 0 && !takes_ttl) {
        return "`ttl_ms` is only for a create or a timer; a deadline is `timeout_ms`";
    }
    if (!zab_lifetime_is_valid(op->flags, op->ttl_ms)) {
        return "a container is not ephemeral and has no `ttl_ms`, which is at most ZAB_TTL_MAX_MS, "
               "or ZAB_DELAY_MAX_MS for an ephemeral";
    }
    if (op->range != NULL && !zab_op_limits_depth(op) && !takes_range) {
        return "`range` is only for ZAB_GET_RANGE or a continuous watch, without ZAB_RECURSIVE";
    }
    if (op->range != NULL && takes_range && continuous && op->range->limit != 0) {
        return "a watch takes a `limit` only with ZAB_RECURSIVE";
    }
    if (op->watch != NULL && zab_op_is_read(op->type) && !can_watch) {
        return "of the reads, only ZAB_EXISTS, ZAB_GET_DATA and ZAB_GET_CHILDREN take a `watch`, "
               "and not in a multi";
    }
    return NULL;
}

static const char *find_mistake(const zab_op *op, unsigned place)
{
    const char *mistake = find_misplaced(op, place);
    if (mistake != NULL || (mistake = find_missing(op)) != NULL ||
        (mistake = find_unused_condition(op)) != NULL) {
        return mistake;
    }
    return find_unused_field(op, place);
}

/* Adds the operation's size to the submission's `bytes`. */
static int check_op(zab_session *session, zab_submission *submission, const zab_op *op,
                    unsigned place)
{
    const char *mistake = find_mistake(op, place);
    if (mistake != NULL) {
        return zab_session_refuse(session, mistake);
    }
    if (submission->may_lack_size && zab_op_is_write(op->type)) {
        zab_session_note_data(session, (zab_bytes){op->data, op->size});
    }
    size_t *bytes = &submission->bytes;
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

static int check_parts(zab_session *session, zab_submission *submission)
{
    const zab_op *op = submission->op;
    unsigned place = op->type == ZAB_MULTI ? IN_MULTI : IN_MULTI_READ;
    int part = 0;
    size_t create_count = 0;
    for (size_t i = 0; i < zab_op_part_count(op); i++) {
        int error = check_op(session, submission, &op->ops[i], place);
        if (error != ZAB_OK) {
            return error;
        }
        if (!zab_multi_takes(&part, op->ops[i].type)) {
            return zab_session_refuse(session, "a multi that branches has only checks before its "
                                               "one ZAB_THEN, and at most one ZAB_ELSE after it");
        }
        create_count += op->ops[i].type == ZAB_CREATE;
    }
    return create_count <= ZAB_MULTI_CREATES_MAX ? ZAB_OK : ZAB_ETOOBIG;
}

/* Returns 0 if the request has none. */
static uint64_t deadline_us(const zab_session *session, const zab_submission *submission)
{
    uint64_t timeout_ms = submission->op->timeout_ms;
    if (timeout_ms == 0 && submission->blocking && zab_op_takes_deadline(submission->op->type)) {
        timeout_ms = session->call_timeout_ms;
    }
    if (timeout_ms == 0 || timeout_ms > ZAB_TTL_MAX_MS) {
        return 0;
    }
    return zab_now_us(session->env) + 1000 * timeout_ms;
}

int zab_session_submit(zab_session *session, zab_submission *submission)
{
    if (session != NULL && zab_is_inherited(session->fork_guard)) {
        return ZAB_EFORKED;
    }
    if (session == NULL || submission->op == NULL) {
        return zab_session_refuse(session, "`op` is NULL");
    }
    int error = check_op(session, submission, submission->op, ALONE);
    if (error != ZAB_OK || (error = check_parts(session, submission)) != ZAB_OK) {
        return error;
    }
    if (submission->due_us == 0) {
        submission->due_us = deadline_us(session, submission);
    }
    return session->ops->submit(session, submission);
}

int zab_submit(zab_session *session, const zab_op *op, zab_done_fn *done, void *arg)
{
    zab_submission submission = {.op = op, .done = done, .arg = arg, .may_lack_size = true};
    return zab_session_submit(session, &submission);
}

void zab_session_get_info(zab_session *session, zab_session_info *info)
{
    if (zab_is_inherited(session->fork_guard)) {
        *info = (zab_session_info){.now_us = zab_now_us(session->env)};
        return;
    }
    session->ops->get_info(session, info);
}

void zab_session_get_info_sized(size_t size, zab_session *session, zab_session_info *info)
{
    if (size == sizeof *info) {
        zab_session_get_info(session, info);
        return;
    }
    zab_session_info own;
    zab_session_get_info(session, &own);
    zab_output_copy(info, size, &own, sizeof own);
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

zab_result *zab_result_copy(const zab_env *env, const zab_result *result, size_t *bytes)
{
    packer measure = {NULL, sizeof(result_copy)};
    zab_result unused;
    pack_result(&measure, result, &unused);
    *bytes = measure.size;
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
    zab_session *session;
    const char *unchecked_path; /* or NULL */
    int error;
} waiter;

static void end_wait(void *arg, const zab_result *result)
{
    waiter *wait = arg;
    wait->error = result->error;
    if (result->error == ZAB_ENONODE && wait->unchecked_path != NULL) {
        int error = zab_session_check_path(wait->session, wait->unchecked_path);
        wait->error = error != ZAB_OK ? error : ZAB_ENONODE;
    }
    if (wait->copy != NULL) {
        *wait->copy = zab_result_copy(wait->env, result, &(size_t){0});
        if (*wait->copy == NULL && result->error == ZAB_OK && zab_op_is_read(result->type)) {
            wait->error = ZAB_ENOMEM;
        }
    }
    sem_post(&wait->done);
}

int zab_session_call(zab_session *session, zab_submission submission, zab_result **result)
{
    const zab_env env = session != NULL ? *session->env : (zab_env){0};
    waiter wait = {.env = &env,
                   .copy = result,
                   .session = session,
                   .unchecked_path = submission.checks_miss ? submission.op->path : NULL};
    sem_init(&wait.done, 0, 0);
    if (result != NULL) {
        *result = NULL;
    }
    submission.done = end_wait;
    submission.arg = &wait;
    submission.blocking = true;
    int error = zab_session_submit(session, &submission);
    if (error == ZAB_OK) {
        zab_await(&env, &wait.done);
    }
    sem_destroy(&wait.done);
    return error != ZAB_OK ? error : wait.error;
}

int zab_call(zab_session *session, const zab_op *op, zab_result **result)
{
    return zab_session_call(session, (zab_submission){.op = op, .may_lack_size = true}, result);
}
