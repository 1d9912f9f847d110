/* A session that refuses what ZooKeeper lacks, so that the recipes' fallbacks run without one. */
#include "test/unit/tree/recipes/classic_session.h"

#include "net/zookeeper/wire/protocol.h"

#include <stdlib.h>

typedef struct refusal {
    zab_op_type type;
    zab_done_fn *done;
    void *arg;
} refusal;

static void refuse(void *arg, const zab_result *ping)
{
    refusal request = *(refusal *)arg;
    free(arg);
    int error = ping->error != ZAB_OK ? ping->error : ZAB_EUNSUPPORTED;
    if (request.done != NULL) {
        request.done(request.arg, &(zab_result){.type = request.type, .error = error});
    }
}

static int submit(zab_session *session, const zab_submission *submission)
{
    classic_session *self = (classic_session *)session;
    const zab_op *op = submission->op;
    if (!zab_wire_is_native(op) || self->lenient) {
        self->reads += zab_op_is_read(op->type);
        return self->inner->ops->submit(self->inner, submission);
    }
    /* A ping keeps the refusal's place in the order. */
    refusal *request = malloc(sizeof *request);
    if (request == NULL) {
        return ZAB_ENOMEM;
    }
    *request = (refusal){op->type, submission->done, submission->arg};
    int error = zab_submit(self->inner, &(zab_op){.type = ZAB_PING}, refuse, request);
    if (error != ZAB_OK) {
        free(request);
    }
    return error;
}

static void get_info(zab_session *session, zab_session_info *info)
{
    zab_session_get_info(((classic_session *)session)->inner, info);
}

zab_session *classic_wrap(classic_session *self, zab_session *inner)
{
    static const zab_session_ops ops = {.submit = submit, .get_info = get_info};
    *self = (classic_session){{.ops = &ops, .env = inner->env}, .inner = inner};
    return &self->session;
}
