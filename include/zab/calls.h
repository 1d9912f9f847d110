/* The everyday requests, as functions that wait for their results. Each is a zab_call
 * (<zab/session.h>), on any kind of session. For an ACL, a watch, a multi or a callback, use a
 * zab_op, which the functions at the end of this file make.
 *
 * These rules hold for all that wait:
 * - Any thread but the driving one. The deadline is the session's `call_timeout_ms`.
 * - `result` may be NULL. Otherwise it is set to a result to give to zab_result_free, or to NULL
 *   after an error, or after a create if no memory is left for it.
 * - Errors: those of zab_call. After ZAB_EUNKNOWN a write may have been applied, or may yet be; any
 *   other error means that it never is. zab_session_why explains a ZAB_EINVAL. */
#ifndef ZAB_CALLS_H
#define ZAB_CALLS_H

#include <string.h>
#include <zab/session.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ZAB_ANY_VERSION = -1 };

/* Gives the znode's value, which has no final NUL, as the result's `data` and `size`, and its
 * `stat`. Errors: ZAB_ENONODE. */
ZAB_API int zab_get(zab_session *session, const char *path, zab_result **result);

/* Gives the names of the znode's children, in byte order, as the result's `children` and
 * `child_count`, and its `stat`. Errors: ZAB_ENONODE. */
ZAB_API int zab_get_children(zab_session *session, const char *path, zab_result **result);

/* Creates a znode that is open to all, and gives its `path` and `stat`. `flags` is 0, or has
 * ZAB_SEQUENTIAL and either ZAB_EPHEMERAL or ZAB_CONTAINER.
 * Errors: ZAB_EEXISTS, and ZAB_ENONODE if the parent is missing. */
ZAB_API int zab_create(zab_session *session, const char *path, const void *data, size_t size,
                       uint32_t flags, zab_result **result);

/* Sets the znode's value, if it has `version` or that is ZAB_ANY_VERSION.
 * Errors: ZAB_ENONODE, ZAB_EBADVERSION. */
ZAB_API int zab_set(zab_session *session, const char *path, const void *data, size_t size,
                    int32_t version);

/* Sets the znode's value, or creates it with no flags if it is missing. It takes effect once,
 * whoever creates or deletes the znode meanwhile. That is one write, or two for a new znode on
 * ZooKeeper or with a value over 1 KiB. Errors: ZAB_ENONODE if the parent is missing. */
ZAB_API int zab_put(zab_session *session, const char *path, const void *data, size_t size);

/* Deletes the znode, if it has `version` or that is ZAB_ANY_VERSION.
 * Errors: ZAB_ENONODE, ZAB_EBADVERSION, ZAB_ENOTEMPTY. */
ZAB_API int zab_delete(zab_session *session, const char *path, int32_t version);

/* These give the same requests as operations: for zab_submit in a callback or a host's loop, which
 * must not wait, or for a multi. Further fields may be set afterwards. An operation only points to
 * its path and data. Any thread; they never fail. */

static inline zab_op zab_op_get(const char *path)
{
    zab_op op;
    memset(&op, 0, sizeof op); /* no initializer suits both C and C++ */
    op.type = ZAB_GET_DATA;
    op.path = path;
    return op;
}

static inline zab_op zab_op_get_children(const char *path)
{
    zab_op op = zab_op_get(path);
    op.type = ZAB_GET_CHILDREN;
    return op;
}

static inline zab_op zab_op_create(const char *path, const void *data, size_t size, uint32_t flags)
{
    zab_op op = zab_op_get(path);
    op.type = ZAB_CREATE;
    op.flags = flags;
    op.data = data;
    op.size = size;
    return op;
}

static inline zab_op zab_op_set(const char *path, const void *data, size_t size, int32_t version)
{
    zab_op op = zab_op_create(path, data, size, ZAB_IF_VERSION);
    op.type = ZAB_SET_DATA;
    op.version = version;
    return op;
}

static inline zab_op zab_op_delete(const char *path, int32_t version)
{
    zab_op op = zab_op_set(path, NULL, 0, version);
    op.type = ZAB_DELETE;
    return op;
}

#ifdef __cplusplus
}
#endif
#endif
