/* The everyday requests, as functions that wait for their results. Each is a zab_call
 * (<zab/session.h>), on any kind of session. For an ACL, a watch, a multi or a callback, use a
 * zab_op.
 *
 * These rules hold for all of them:
 * - Any thread but the driving one. The deadline is the session's `call_timeout_ms`.
 * - `result` may be NULL. Otherwise it is set to a result to give to zab_result_free, or to NULL
 *   after an error, or after a create if no memory is left for it.
 * - Errors: those of zab_call. After ZAB_EUNKNOWN a write may have been applied, or may yet be; any
 *   other error means that it never is. zab_session_why explains a ZAB_EINVAL. */
#ifndef ZAB_CALLS_H
#define ZAB_CALLS_H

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
 * whoever creates or deletes the znode meanwhile. Errors: ZAB_ENONODE if the parent is missing. */
ZAB_API int zab_put(zab_session *session, const char *path, const void *data, size_t size);

/* Deletes the znode, if it has `version` or that is ZAB_ANY_VERSION.
 * Errors: ZAB_ENONODE, ZAB_EBADVERSION, ZAB_ENOTEMPTY. */
ZAB_API int zab_delete(zab_session *session, const char *path, int32_t version);

#ifdef __cplusplus
}
#endif
#endif
