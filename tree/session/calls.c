/* The functions of <zab/calls.h>. All but zab_put are one operation. */
#include "tree/session/session.h"

#include "zab/base/await.h"

#include <zab/calls.h>

/* A malformed path is refused, since otherwise it might only find no znode. A read that finds one
 * needs no check, which would take an eighth of its time. The store checks the path of a sequential
 * create, whose last name may be empty until it has its number. */
static int call(zab_session *session, const zab_op *op, zab_result **result)
{
    if (result != NULL) {
        *result = NULL;
    }
    bool is_numbered = (op->flags & ZAB_SEQUENTIAL) != 0;
    bool checks_miss = zab_op_is_read(op->type) && op->path != NULL && op->path[0] == '/';
    int error = is_numbered || checks_miss ? ZAB_OK : zab_session_check_path(session, op->path);
    if (error != ZAB_OK) {
        return error;
    }
    error =
        zab_session_call(session, (zab_submission){.op = op, .checks_miss = checks_miss}, result);
    if (error != ZAB_OK && result != NULL) {
        zab_result_free(*result);
        *result = NULL;
    }
    return error;
}

int zab_get(zab_session *session, const char *path, zab_result **result)
{
    zab_op op = zab_op_get(path);
    return call(session, &op, result);
}

int zab_get_children(zab_session *session, const char *path, zab_result **result)
{
    zab_op op = zab_op_get_children(path);
    return call(session, &op, result);
}

int zab_create(zab_session *session, const char *path, const void *data, size_t size,
               uint32_t flags, zab_result **result)
{
    zab_op op = zab_op_create(path, data, size, flags);
    return call(session, &op, result);
}

int zab_set(zab_session *session, const char *path, const void *data, size_t size, int32_t version)
{
    zab_op op = zab_op_set(path, data, size, version);
    return call(session, &op, NULL);
}

int zab_delete(zab_session *session, const char *path, int32_t version)
{
    zab_op op = zab_op_delete(path, version);
    return call(session, &op, NULL);
}

/* A put is one multi that branches, if the value is small enough to be sent twice. Otherwise, or if
 * the server has no branches or the session may not read the znode, it tries a set and a create in
 * turn. A try that fails has changed nothing, and there is a third only if another's write came
 * between. Each is submitted by the callback of the last, since the session may be freed as soon as
 * that has returned. */
enum { BRANCHED_BYTES_MAX = 1024 };

typedef struct put_state {
    zab_session *session;
    const zab_op *set;
    const zab_op *create;
    zab_submission first; /* its deadline is that of all the tries */
    int error;
    sem_t done;
} put_state;

/* Returns NULL if the result is final. */
static const zab_op *next_try(const put_state *put, const zab_result *result)
{
    int error = result->error;
    switch (result->type) {
    case ZAB_MULTI:
        return error == ZAB_EUNSUPPORTED || error == ZAB_ENOAUTH ? put->set : NULL;
    case ZAB_SET_DATA:
        return error == ZAB_ENONODE ? put->create : NULL;
    default:
        return error == ZAB_EEXISTS ? put->set : NULL;
    }
}

static void on_put_result(void *arg, const zab_result *result)
{
    put_state *put = arg;
    zab_submission next = {.op = next_try(put, result),
                           .done = on_put_result,
                           .arg = put,
                           .due_us = put->first.due_us};
    put->error = next.op != NULL ? zab_session_submit(put->session, &next) : result->error;
    if (next.op == NULL || put->error != ZAB_OK) {
        sem_post(&put->done);
    }
}

int zab_put(zab_session *session, const char *path, const void *data, size_t size)
{
    int error = session != NULL ? zab_session_check_path(session, path) : ZAB_EINVAL;
    if (error != ZAB_OK) {
        return error;
    }
    const zab_env env = *session->env;
    zab_op set = zab_op_set(path, data, size, ZAB_ANY_VERSION);
    zab_op create = zab_op_create(path, data, size, 0);
    zab_op parts[] = {
        {.type = ZAB_CHECK, .path = path}, {.type = ZAB_THEN}, set, {.type = ZAB_ELSE}, create};
    zab_op either = {.type = ZAB_MULTI, .ops = parts, .op_count = ZAB_COUNT_OF(parts)};
    put_state put = {.session = session, .set = &set, .create = &create};
    put.first = (zab_submission){.op = size <= BRANCHED_BYTES_MAX ? &either : &set,
                                 .done = on_put_result,
                                 .arg = &put,
                                 .blocking = true};
    sem_init(&put.done, 0, 0);
    error = zab_session_submit(session, &put.first);
    if (error == ZAB_OK) {
        zab_await(&env, &put.done);
        error = put.error;
    }
    sem_destroy(&put.done);
    return error;
}
