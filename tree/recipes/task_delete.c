/* A recursive delete, depth first on a stack of its own. It tries to delete before it lists, so a
 * leaf costs one request, and a child that someone creates meanwhile only costs another list. */
#include "tree/recipes/task.h"

enum { IN_FLIGHT_MAX = 64 };

typedef enum fate { UNTRIED, HAS_CHILDREN, GONE } fate;

typedef struct doomed {
    size_t name_offset;
    size_t parent_size; /* how much of the path is its parent's path */
    fate fate;
} doomed;

static doomed *stack(const zab_prune *prune)
{
    return (void *)prune->stack.data;
}

static size_t height(const zab_prune *prune)
{
    return prune->stack.size / sizeof(doomed);
}

static int push(zab_prune *prune, size_t parent_size, const char *name)
{
    doomed entry = {prune->names.size, parent_size, UNTRIED};
    size_t size = strlen(name) + 1;
    zab_buf_rewind(&prune->names, prune->names.size);
    zab_buf_rewind(&prune->stack, prune->stack.size);
    if (!zab_buf_reserve(&prune->names, size) || !zab_buf_reserve(&prune->stack, sizeof entry)) {
        return ZAB_ENOMEM;
    }
    zab_put_raw(&prune->names, name, size);
    zab_put_raw(&prune->stack, &entry, sizeof entry);
    return ZAB_OK;
}

static int submit_for(zab_prune *prune, zab_recipe *recipe, const doomed *entry, zab_op_type type)
{
    const char *name = (const char *)prune->names.data + entry->name_offset;
    zab_buf_rewind(&prune->path, entry->parent_size);
    zab_put_u8(&prune->path, '/');
    zab_put_raw(&prune->path, name, strlen(name) + 1);
    return prune->path.failed
               ? ZAB_ENOMEM
               : zab_recipe_submit(recipe, (zab_op){type, .path = (char *)prune->path.data});
}

int zab_prune_submit(zab_prune *prune, zab_recipe *recipe, const char *path)
{
    int error = height(prune) == 0 ? push(prune, 0, path + 1) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    prune->answered = height(prune);
    const doomed *top = &stack(prune)[height(prune) - 1];
    if (top->fate == HAS_CHILDREN) {
        return submit_for(prune, recipe, top, ZAB_GET_CHILDREN);
    }
    for (size_t i = height(prune); i > 0 && error == ZAB_OK && recipe->open < IN_FLIGHT_MAX; i--) {
        const doomed *entry = &stack(prune)[i - 1];
        if (entry->fate != UNTRIED || entry->parent_size != top->parent_size) {
            break;
        }
        error = submit_for(prune, recipe, entry, ZAB_DELETE);
    }
    return recipe->open > 0 ? ZAB_OK : error;
}

int zab_prune_take_result(zab_prune *prune, const zab_result *result)
{
    doomed *entry = &stack(prune)[--prune->answered];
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
            error = push(prune, prune->path.size - 1, result->children[i]);
        }
    }
    while (height(prune) > 0 && stack(prune)[height(prune) - 1].fate == GONE) {
        prune->names.size = stack(prune)[height(prune) - 1].name_offset;
        prune->stack.size -= sizeof(doomed);
    }
    return error;
}
