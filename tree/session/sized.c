/* Requests of a program that was built against an earlier release, whose structs are smaller.
 *
 * Structs grow only at their ends, and zero is the default. So an operation is widened with zeros,
 * and a lone result needs nothing. An array of either has the wrong stride, and is laid out anew.
 */
#include "tree/session/session.h"

#include <string.h>

#undef zab_call
#undef zab_submit

typedef struct struct_sizes {
    size_t op;
    size_t range;
    size_t result;
} struct_sizes;

static bool are_own(struct_sizes sizes)
{
    return sizes.op == sizeof(zab_op) && sizes.range == sizeof(zab_range) &&
           sizes.result == sizeof(zab_result);
}

/* An operation in the library's own structs. */
typedef struct wide_op {
    zab_op op;
    zab_range range;
    zab_op *parts; /* or NULL */
    zab_env env;   /* a copy, since the operation may end the session */
} wide_op;

/* Leaves nothing to free if it fails. What is malformed stays so, for the usual checks to find. */
static int widen(zab_session *session, struct_sizes sizes, const zab_op *given, wide_op *wide)
{
    if (session == NULL || given == NULL) {
        return zab_session_refuse(session, "`op` is NULL");
    }
    if (sizes.op > sizeof(zab_op) || sizes.range > sizeof(zab_range) ||
        sizes.result > sizeof(zab_result)) {
        return zab_session_refuse(session,
                                  "the program was built for a later libzab than " ZAB_VERSION);
    }
    *wide = (wide_op){.env = *session->env};
    zab_op *op = &wide->op;
    memcpy(op, given, sizes.op);
    if (op->range != NULL) {
        op->range = memcpy(&wide->range, op->range, sizes.range);
    }
    size_t count = zab_op_part_count(op);
    if (op->ops == NULL || count == 0 || count > ZAB_MULTI_MAX) {
        return ZAB_OK;
    }
    wide->parts = zab_zalloc(&wide->env, count * sizeof *wide->parts);
    if (wide->parts == NULL) {
        return ZAB_ENOMEM;
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(&wide->parts[i], (const char *)op->ops + i * sizes.op, sizes.op);
    }
    op->ops = wide->parts;
    return ZAB_OK;
}

/* Writes the inner results at the stride `size`. `to` may be where they are now. */
static void narrow_results(char *to, size_t size, const zab_result *result)
{
    for (size_t i = 0; i < result->result_count; i++) {
        memmove(to + i * size, &result->results[i], size);
    }
}

int zab_call_sized(size_t op_size, size_t range_size, size_t result_size, zab_session *session,
                   const zab_op *op, zab_result **result)
{
    struct_sizes sizes = {op_size, range_size, result_size};
    if (are_own(sizes)) {
        return zab_call(session, op, result);
    }
    if (result != NULL) {
        *result = NULL;
    }
    wide_op wide;
    int error = widen(session, sizes, op, &wide);
    if (error != ZAB_OK) {
        return error;
    }
    error = zab_call(session, &wide.op, result);
    zab_free(&wide.env, wide.parts);
    if (result != NULL && *result != NULL && (*result)->result_count > 0) {
        char *block = (char *)*result; /* which holds all that the result points to */
        narrow_results(block + ((const char *)(*result)->results - block), result_size, *result);
    }
    return error;
}

/* Stands between a request and the host's callback. The room for the results of a multi is taken
 * beforehand, since a write that has been applied must not then fail for lack of memory. */
typedef struct adapter {
    zab_env env;
    zab_done_fn *done;
    void *arg;
    size_t result_size;
    size_t room_count;
    _Alignas(zab_result) char room[];
} adapter;

static void on_result(void *arg, const zab_result *result)
{
    adapter *self = arg;
    zab_env env = self->env;
    zab_result narrow = *result;
    char *room = self->room;
    if (result->result_count > self->room_count) { /* a page of a range */
        room = zab_alloc(&env, result->result_count * self->result_size);
    }
    if (room == NULL) {
        narrow = (zab_result){.type = result->type, .error = ZAB_ENOMEM, .zxid = result->zxid};
    } else if (result->result_count > 0) {
        narrow_results(room, self->result_size, result);
        narrow.results = (const void *)room;
    }
    self->done(self->arg, &narrow);
    if (room != self->room) {
        zab_free(&env, room);
    }
    zab_free(&env, self);
}

static int submit_adapted(zab_session *session, const wide_op *wide, size_t result_size,
                          zab_done_fn *done, void *arg)
{
    size_t count = wide->parts != NULL ? wide->op.op_count : 0;
    bool has_inner_results = count > 0 || wide->op.type == ZAB_GET_RANGE;
    if (done == NULL || !has_inner_results) {
        return zab_submit(session, &wide->op, done, arg);
    }
    adapter *made = zab_alloc(&wide->env, sizeof *made + count * result_size);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    *made = (adapter){.env = wide->env,
                      .done = done,
                      .arg = arg,
                      .result_size = result_size,
                      .room_count = count};
    int error = zab_submit(session, &wide->op, on_result, made);
    if (error != ZAB_OK) {
        zab_free(&wide->env, made);
    }
    return error;
}

int zab_submit_sized(size_t op_size, size_t range_size, size_t result_size, zab_session *session,
                     const zab_op *op, zab_done_fn *done, void *arg)
{
    struct_sizes sizes = {op_size, range_size, result_size};
    if (are_own(sizes)) {
        return zab_submit(session, op, done, arg);
    }
    wide_op wide;
    int error = widen(session, sizes, op, &wide);
    if (error != ZAB_OK) {
        return error;
    }
    error = submit_adapted(session, &wide, result_size, done, arg);
    zab_free(&wide.env, wide.parts);
    return error;
}
