/* A task's fence. Each write of a fenced task goes as a multi that starts with the check of the
 * grant. Its result loses that check again, so the task's steps see the write that they asked for,
 * or else ZAB_ELOST. */
#include "tree/recipes/task.h"

#include "tree/session/path.h"

int zab_task_set_fence(zab_task *task, const zab_grant *grant)
{
    if (grant == NULL) {
        return ZAB_OK;
    }
    if (zab_task_is(task, ZAB_TASK_COUNT) || zab_task_is(task, ZAB_TASK_PASS)) {
        return zab_session_refuse(task->recipe.session, "a count or a pass takes no `fence`");
    }
    if (!grant->held) {
        return ZAB_ELOST;
    }
    zab_bytes path = {grant->path, strnlen(grant->path, sizeof grant->path)};
    if (path.size == sizeof grant->path || zab_path_check(path) != ZAB_OK) {
        return zab_session_refuse(task->recipe.session, "`fence` is not the grant of a claim");
    }
    /* Only a member's znode goes by the holder's name, and so only its path recurs. */
    bool recurs = strncmp(strrchr(grant->path, '/') + 1, grant->name, sizeof grant->name) == 0;
    task->fence.czxid = recurs ? grant->token : 0;
    task->fence.path = zab_strdup(&task->recipe.env, grant->path);
    return task->fence.path != NULL ? ZAB_OK : ZAB_ENOMEM;
}

/* A multi that was not evaluated has no results. */
static zab_result without_check(const zab_result *fenced)
{
    zab_result result = *fenced;
    if (result.result_count == 0) {
        return result;
    }
    int verdict = result.results[0].error;
    if (verdict == ZAB_ENONODE || verdict == ZAB_EBADVERSION) {
        result.error = ZAB_ELOST;
    }
    result.results++;
    result.result_count--;
    return result;
}

static void on_fenced_result(void *arg, const zab_result *fenced)
{
    zab_task *task = arg;
    zab_result result = without_check(fenced);
    task->recipe.ops->on_result(task, &result);
}

int zab_task_write(zab_task *task, zab_op op)
{
    const zab_fence *fence = &task->fence;
    if (fence->path == NULL) {
        return zab_recipe_submit(&task->recipe, op);
    }
    size_t count = op.type == ZAB_MULTI ? op.op_count : 1;
    zab_op *ops = zab_alloc(&task->recipe.env, (1 + count) * sizeof *ops);
    if (ops == NULL) {
        return ZAB_ENOMEM;
    }
    ops[0] = (zab_op){.type = ZAB_CHECK,
                      .flags = fence->czxid != 0 ? ZAB_IF_CZXID : 0,
                      .path = fence->path,
                      .czxid = fence->czxid};
    memcpy(ops + 1, op.type == ZAB_MULTI ? op.ops : &op, count * sizeof *ops);
    zab_op multi = {.type = ZAB_MULTI, .ops = ops, .op_count = 1 + count};
    int error = zab_recipe_submit_to(&task->recipe, multi, on_fenced_result);
    zab_free(&task->recipe.env, ops);
    return error;
}
