/* What every kind of session begins with. The functions of <zab/session.h> check their arguments,
 * do the waiting and copying, and leave the rest to this table. */
#ifndef TREE_SESSION_SESSION_H
#define TREE_SESSION_SESSION_H

#include "tree/session/op.h"
#include "zab/base/map.h"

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
} zab_submission;

/* As zab_submit. It checks the operation, and fills in `bytes`. */
int zab_session_submit(zab_session *session, zab_submission *submission);

typedef struct zab_session_ops {
    int (*submit)(zab_session *session, const zab_submission *submission);
    void (*get_info)(zab_session *session, zab_session_info *info);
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
    /* For the driving thread, in namesakes.c and task_add.c of tree/recipes. */
    zab_map named_members;
    zab_map counters;
};

#endif
