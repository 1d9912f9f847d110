/* What every kind of session begins with. The functions of <zab/session.h> check their arguments,
 * do the waiting and copying, and leave the rest to this table. */
#ifndef TREE_SESSION_SESSION_H
#define TREE_SESSION_SESSION_H

#include "tree/session/cache_lease.h"
#include "tree/session/op.h"
#include "zab/base/fork_guard.h"
#include "zab/base/map.h"

#include <stdatomic.h>
#include <zab/tree.h>

typedef struct zab_submission {
    const zab_op *op; /* well formed and within the limits */
    size_t bytes;     /* what it counts towards the limits */
    zab_done_fn *done;
    void *arg;
    /* The caller will wait, so the driving thread is refused with ZAB_EDEADLOCK. `done` is the
     * library's own, and may run at once and under a lock. */
    bool blocking;
    /* Only for a ZAB_EXISTS on a local session. Its watch is that of a ZAB_GET_CHILDREN, which is
     * thus set without the cost of the list. */
    bool watches_children;
    bool may_lack_size; /* the host filled in the operation, and may have forgotten `size` */
    bool checks_miss;   /* in a call, ZAB_ENONODE gives way to the error of a malformed path */
    uint64_t due_us;    /* its deadline, or 0 */
} zab_submission;

/* As zab_submit. It checks the operation, and fills in `bytes`, and `due_us` unless that is set. */
int zab_session_submit(zab_session *session, zab_submission *submission);
/* As zab_call. It fills in the submission's callback. */
int zab_session_call(zab_session *session, zab_submission submission, zab_result **result);

/* Returns a copy for zab_result_free, or NULL if memory runs out. Sets `*bytes` to its size. */
zab_result *zab_result_copy(const zab_env *env, const zab_result *result, size_t *bytes);

typedef struct zab_session_ops {
    int (*submit)(zab_session *session, const zab_submission *submission);
    void (*get_info)(zab_session *session, zab_session_info *info);
    /* Any thread. A report may be lost, which costs time but never consistency. */
    void (*report)(zab_session *session, const zab_cache_report *report);
} zab_session_ops;

/* What the listener asks of a member's session beyond the public API, on the driving thread. */
typedef struct zab_server_ops {
    /* Whether it has an id of one of the schemes in the list. */
    bool (*has_id_of)(zab_session *session, const char *schemes);
    /* Adds a record to the audit trail, and fills in who and from where. */
    void (*audit)(zab_session *session, const zab_audit_record *record);
} zab_server_ops;

struct zab_session {
    const zab_session_ops *ops;
    const zab_server_ops *server_ops; /* NULL in a remote session */
    const zab_env *env;
    zab_fork_guard *fork_guard; /* its tree's or node's */
    bool member_removed;        /* from the ensemble, so claims end; for the driving thread */
    /* For the driving thread, in namesakes.c and task_add.c of tree/recipes. */
    zab_map named_members;
    zab_map counters;

    uint32_t call_timeout_ms;
    bool is_quiet; /* its mistakes are a remote client's, which could flood the log */
    const char *_Atomic why;
    atomic_bool has_warned_of_size;
};

/* why.c: the reasons for ZAB_EINVAL. Any thread, with or without the session's lock. */

#define ZAB_BAD_PATH                                                                               \
    "a path starts with a slash, and has no name that is empty, \".\" or \"..\", or has a "        \
    "control character or bad UTF-8"

/* Keeps and logs `reason`, which is static. `session` may be NULL. */
void zab_session_explain(zab_session *session, const char *reason);
/* Explains a result that has ZAB_EINVAL. */
void zab_session_explain_result(zab_session *session, const zab_result *result);
/* Warns, once in a session, of data that has a size of 0. */
void zab_session_note_data(zab_session *session, zab_bytes data);
/* As zab_path_check, with a reason. `path` may be NULL. */
int zab_session_check_path(zab_session *session, const char *path);

static inline int zab_session_refuse(zab_session *session, const char *reason)
{
    zab_session_explain(session, reason);
    return ZAB_EINVAL;
}

#endif
