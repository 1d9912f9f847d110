/* The functions of <zab/calls.h>. All but zab_put are one operation. */
#include "tree/session/session.h"

#include "zab/base/await.h"

#include <zab/calls.h>

/* A malformed path is refused here, since a read of it would only find no znode. The store checks
 * that of a sequential create, whose last name may be empty until it has its number. */
static int call(zab_session *session, const zab_op *op, zab_result **result)
{
    if (result != NULL) {
        *result = NULL;
    }
    bool is_numbered = (op->flags & ZAB_SEQUENTIAL) != 0;
    int error = is_numbered ? ZAB_OK : zab_session_check_path(session, op->path);
    if (error != ZAB_OK) {
        return error;
    }
    error = zab_session_call(session, (zab_submission){.op = op}, result);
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

/* A put tries a set and a create in turn, which works on ZooKeeper too. A try that fails has
 * changed nothing, and there is a third only if another's write came between. Each is submitted by
 * the callback of the last, since the session may be freed as soon as that has returned. */
typedef struct put_state {
    zab_session *session;
    zab_op op;
    zab_submission submission; /* the first try sets the deadline of all */
    int error;
    sem_t done;
} put_state;

static void on_put_result(void *arg, const zab_result *result)
{
    put_state *put = arg;
    bool was_set = result->type == ZAB_SET_DATA;
    int error = result->error;
    if (error == (was_set ? ZAB_ENONODE : ZAB_EEXISTS)) {
        put->op.type = was_set ? ZAB_CREATE : ZAB_SET_DATA;
        put->submission.bytes = 0;
        put->submission.blocking = false;
        error = zab_session_submit(put->session, &put->submission);
        if (error == ZAB_OK) {
            return;
        }
    }
    put->error = error;
    sem_post(&put->done);
}

int zab_put(zab_session *session, const char *path, const void *data, size_t size)
{
    int error = session != NULL ? zab_session_check_path(session, path) : ZAB_EINVAL;
    if (error != ZAB_OK) {
        return error;
    }
    const zab_env env = *session->env;
    put_state put = {.session = session,
                     .op = {.type = ZAB_SET_DATA, .path = path, .data = data, .size = size}};
    put.submission =
        (zab_submission){.op = &put.op, .done = on_put_result, .arg = &put, .blocking = true};
    sem_init(&put.done, 0, 0);
    error = zab_session_submit(session, &put.submission);
    if (error == ZAB_OK) {
        zab_await(&env, &put.done);
        error = put.error;
    }
    sem_destroy(&put.done);
    return error;
}
