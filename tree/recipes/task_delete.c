/* A recursive delete, depth first on a stack of its own. It tries to delete before it lists, so a
 * leaf costs one request, and a child that someone creates meanwhile only costs another list. */
#include "tree/recipes/task.h"

enum { IN_FLIGHT_MAX = 64 };

typedef enum fate { UNTRIED, HAS_CHILDREN, GONE } fate;

typedef struct doomed {
    size_t name_offset;
    size_t parent_size; /* how much of the cursor is its parent's path */
    fate fate;
} doomed;

static doomed *stack(const zab_task *task)
{
    return (void *)task->doomed.data;
}

static size_t height(const zab_task *task)
{
    return task->doomed.size / sizeof(doomed);
}

static int push(zab_task *task, size_t parent_size, const char *name)
{
    doomed entry = {task->names.size, parent_size, UNTRIED};
    size_t size = strlen(name) + 1;
    zab_buf_rewind(&task->names, task->names.size);
    zab_buf_rewind(&task->doomed, task->doomed.size);
    if (!zab_buf_reserve(&task->names, size) || !zab_buf_reserve(&task->doomed, sizeof entry)) {
        return ZAB_ENOMEM;
    }
    zab_put_raw(&task->names, name, size);
    zab_put_raw(&task->doomed, &entry, sizeof entry);
    return ZAB_OK;
}

static int submit_for(zab_task *task, const doomed *entry, zab_op_type type)
{
    const char *name = (const char *)task->names.data + entry->name_offset;
    zab_buf_rewind(&task->cursor, entry->parent_size);
    zab_put_u8(&task->cursor, '/');
    zab_put_raw(&task->cursor, name, strlen(name) + 1);
    return task->cursor.failed
               ? ZAB_ENOMEM
               : zab_task_submit(task, &(zab_op){type, .path = (char *)task->cursor.data});
}

int zab_prune_submit(zab_task *task)
{
    int error = height(task) == 0 ? push(task, 0, task->path + 1) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    task->answered = height(task);
    const doomed *top = &stack(task)[height(task) - 1];
    if (top->fate == HAS_CHILDREN) {
        return submit_for(task, top, ZAB_GET_CHILDREN);
    }
    for (size_t i = height(task); i > 0 && error == ZAB_OK && task->open < IN_FLIGHT_MAX; i--) {
        const doomed *entry = &stack(task)[i - 1];
        if (entry->fate != UNTRIED || entry->parent_size != top->parent_size) {
            break;
        }
        error = submit_for(task, entry, ZAB_DELETE);
    }
    return task->open > 0 ? ZAB_OK : error;
}

int zab_prune_take_result(zab_task *task, const zab_result *result)
{
    doomed *entry = &stack(task)[--task->answered];
    int error = result->error;
    if (error == ZAB_ENONODE || (error == ZAB_OK && result->type == ZAB_DELETE)) {
        entry->fate = GONE;
        error = ZAB_OK;
    } else if (error == ZAB_ENOTEMPTY) {
        entry->fate = HAS_CHILDREN;
        error = ZAB_OK;
    } else if (error == ZAB_OK) {
        entry->fate = UNTRIED;
        for (size_t i = 0; i < result->child_count && error == ZAB_OK; i++) {
            error = push(task, task->cursor.size - 1, result->children[i]);
        }
    }
    while (height(task) > 0 && stack(task)[height(task) - 1].fate == GONE) {
        task->names.size = stack(task)[height(task) - 1].name_offset;
        task->doomed.size -= sizeof(doomed);
    }
    if (height(task) == 0) {
        zab_task_end(task, ZAB_OK);
    }
    return error;
}
