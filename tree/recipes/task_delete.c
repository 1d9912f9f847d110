/* A recursive delete, on a stack on which each znode lies below its children. It works in rounds on
 * the top of the stack: it lists whatever is there unlisted, and once all are listed it deletes
 * them from the top down, many to a multi. So a round costs one flush, whatever the tree's shape.
 *
 * A multi fails if someone else has changed any of its znodes. They are then deleted one by one,
 * and one that has got new children is listed again. */
#include "tree/recipes/task.h"

/* The bytes are those of paths. A multi stays well below what any server takes. */
enum { ROUND_MAX = 4096, ROUND_BYTES = 1 << 20, MULTI_MAX = 64, MULTI_BYTES = 16 << 10 };

typedef enum fate { UNLISTED, LISTED, GOES_ALONE, UNREADABLE, GONE } fate;

typedef struct doomed {
    size_t name_offset;
    size_t path_size;
    size_t parent;        /* its place on the stack; the root, at 0, is its own parent */
    size_t children_left; /* on the stack, and not gone */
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

static int push(zab_prune *prune, size_t parent, const char *name)
{
    doomed entry = {prune->names.size, 1 + strlen(name), .parent = parent};
    zab_buf_rewind(&prune->names, prune->names.size);
    zab_buf_rewind(&prune->stack, prune->stack.size);
    if (!zab_buf_reserve(&prune->names, entry.path_size) ||
        !zab_buf_reserve(&prune->stack, sizeof entry)) {
        return ZAB_ENOMEM;
    }
    zab_put_u8(&prune->names, '/');
    zab_put_raw(&prune->names, name, strlen(name));
    if (height(prune) > 0) {
        entry.path_size += stack(prune)[parent].path_size;
        stack(prune)[parent].children_left++;
    }
    zab_put_raw(&prune->stack, &entry, sizeof entry);
    return ZAB_OK;
}

/* Appends the path of the znode at `place` to `paths`, which has room for it. */
static const char *put_path(zab_prune *prune, size_t place)
{
    size_t end = stack(prune)[place].path_size;
    char *path = (char *)zab_buf_extend(&prune->paths, end + 1);
    path[end] = '\0';
    for (; end > 0; place = stack(prune)[place].parent) {
        const doomed *entry = &stack(prune)[place];
        size_t start = place > 0 ? stack(prune)[entry->parent].path_size : 0;
        memcpy(path + start, prune->names.data + entry->name_offset, end - start);
        end = start;
    }
    return path;
}

/* Moves `*cursor` down past the znodes of the round's next request, and returns their number. They
 * start at the new `*cursor`. Requests and results both go by this, and so they pair up. */
static size_t next_request(const zab_prune *prune, size_t *cursor)
{
    const doomed *entries = stack(prune);
    while (*cursor > prune->floor && (prune->lists ? entries[*cursor - 1].fate != UNLISTED
                                                   : entries[*cursor - 1].fate == GONE)) {
        --*cursor;
    }
    size_t count = 0;
    size_t bytes = 0;
    while (*cursor > prune->floor && count < MULTI_MAX && bytes < MULTI_BYTES) {
        bool joins = entries[*cursor - 1].fate == LISTED;
        if (count > 0 && !(joins && entries[*cursor].fate == LISTED)) {
            break;
        }
        bytes += entries[--*cursor].path_size;
        count++;
    }
    return count;
}

static int submit_request(zab_task *task, size_t first, size_t count)
{
    zab_prune *prune = &task->prune;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += stack(prune)[first + i].path_size + 1;
    }
    zab_buf_rewind(&prune->paths, 0);
    if (!zab_buf_reserve(&prune->paths, bytes)) {
        return ZAB_ENOMEM;
    }
    zab_op ops[MULTI_MAX];
    for (size_t i = 0; i < count; i++) {
        ops[i] = (zab_op){prune->lists ? ZAB_GET_CHILDREN : ZAB_DELETE,
                          .path = put_path(prune, first + count - 1 - i)};
    }
    zab_op multi = {ZAB_MULTI, .ops = ops, .op_count = count};
    zab_op request = count == 1 ? ops[0] : multi;
    return prune->lists ? zab_recipe_submit(&task->recipe, request) : zab_task_write(task, request);
}

static void begin_round(zab_prune *prune)
{
    prune->floor = prune->answered = height(prune);
    prune->lists = false;
    size_t bytes = 0;
    while (prune->floor > 0 && height(prune) - prune->floor < ROUND_MAX && bytes < ROUND_BYTES) {
        const doomed *entry = &stack(prune)[--prune->floor];
        bytes += entry->path_size;
        prune->lists |= entry->fate == UNLISTED;
    }
}

int zab_prune_submit(zab_task *task)
{
    zab_prune *prune = &task->prune;
    int error = height(prune) == 0 ? push(prune, 0, task->path + 1) : ZAB_OK;
    begin_round(prune);
    size_t cursor = height(prune);
    for (size_t count; error == ZAB_OK && (count = next_request(prune, &cursor)) > 0;) {
        error = submit_request(task, cursor, count);
    }
    return task->recipe.open > 0 ? ZAB_OK : error;
}

static void mark_gone(zab_prune *prune, size_t place)
{
    doomed *entry = &stack(prune)[place];
    entry->fate = GONE;
    stack(prune)[entry->parent].children_left -= place > 0;
}

/* A znode that may not be read can still be deleted, if it has no children. */
static int take_list(zab_prune *prune, size_t place, const zab_result *list)
{
    if (list->error == ZAB_ENONODE) {
        mark_gone(prune, place);
        return ZAB_OK;
    }
    if (list->error != ZAB_OK && list->error != ZAB_ENOAUTH) {
        return list->error;
    }
    stack(prune)[place].fate = list->error == ZAB_OK ? LISTED : UNREADABLE;
    int error = ZAB_OK;
    for (size_t i = 0; i < list->child_count && error == ZAB_OK; i++) {
        error = push(prune, place, list->children[i]);
    }
    return error;
}

static int take_delete(zab_prune *prune, size_t place, int error)
{
    doomed *entry = &stack(prune)[place];
    if (error == ZAB_OK || error == ZAB_ENONODE) {
        mark_gone(prune, place);
        return ZAB_OK;
    }
    if (error != ZAB_ENOTEMPTY) {
        return error;
    }
    if (entry->fate == UNREADABLE) {
        return ZAB_ENOAUTH;
    }
    entry->fate = entry->children_left == 0 ? UNLISTED : entry->fate;
    return ZAB_OK;
}

/* Whatever made a multi fail shows again when its znodes go alone. */
static void take_multi(zab_prune *prune, size_t first, size_t count, int error)
{
    for (size_t place = first; place < first + count; place++) {
        if (error == ZAB_OK) {
            mark_gone(prune, place);
        } else {
            stack(prune)[place].fate = GOES_ALONE;
        }
    }
}

int zab_prune_take_result(zab_prune *prune, const zab_result *result)
{
    size_t count = next_request(prune, &prune->answered);
    int error = ZAB_OK;
    if (prune->lists) {
        error = take_list(prune, prune->answered, result);
    } else if (count == 1) {
        error = take_delete(prune, prune->answered, result->error);
    } else {
        take_multi(prune, prune->answered, count, result->error);
    }
    while (height(prune) > 0 && stack(prune)[height(prune) - 1].fate == GONE) {
        prune->names.size = stack(prune)[height(prune) - 1].name_offset;
        prune->stack.size -= sizeof(doomed);
    }
    prune->answered = zab_min(prune->answered, height(prune));
    return error;
}
