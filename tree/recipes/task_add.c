/* Adds where the server has no ZAB_ADD. Such an add reads the counter and writes it on condition of
 * its version, so of those that race all but one fail. Two things keep that cheap. In a session one
 * add at a time works on a counter, and carries the amounts of the others. And one that has lost a
 * race waits for a random time, which grows with each loss. */
#include "tree/recipes/task.h"

enum { BACK_OFF_FIRST_MS = 4, BACK_OFF_GROWTH = 4, BACK_OFF_MAX_MS = 4096 };

static int compare_paths(const void *path, const zab_map_link *link)
{
    const zab_task *task = (const void *)((const char *)link - offsetof(zab_task, add.by_path));
    return strcmp(path, task->path);
}

bool zab_add_take_turn(zab_task *task)
{
    zab_map *carriers = &task->recipe.session->counters;
    if (task->add.carrier != NULL) {
        return task->add.carrier == task;
    }
    zab_task *carrier =
        ZAB_MAP_ITEM(zab_map_find(carriers, compare_paths, task->path), zab_task, add.by_path);
    if (carrier != NULL) {
        task->add.carrier = carrier;
        zab_list_append(&carrier->add.riders, &task->add.in_riders);
        return false;
    }
    task->add.carrier = task;
    zab_map_insert(carriers, compare_paths, task->path, &task->add.by_path);
    return true;
}

uint64_t zab_add_board(zab_task *carrier)
{
    uint64_t count = (uint64_t)carrier->outcome->result.count;
    for (zab_link *link = carrier->add.riders.first; link != NULL; link = link->next) {
        zab_task *rider = ZAB_ITEM(link, zab_task, add.in_riders);
        count += (uint64_t)rider->options.amount;
        rider->outcome->result.count = (int64_t)count;
        rider->add.is_aboard = true;
    }
    return count;
}

void zab_add_leave(zab_task *task)
{
    zab_task *carrier = task->add.carrier;
    if (carrier == task) {
        zab_map_remove(&task->recipe.session->counters, compare_paths, task->path);
    } else if (carrier != NULL) {
        zab_list_remove(&carrier->add.riders, &task->add.in_riders);
    }
    task->add.carrier = NULL;
    task->add.is_aboard = false;
}

void zab_add_back_off(zab_task *task)
{
    const zab_env *env = &task->recipe.env;
    uint64_t last_ms = task->add.back_off_ms;
    task->add.back_off_ms = last_ms != 0
                                ? (uint32_t)zab_min(last_ms * BACK_OFF_GROWTH, BACK_OFF_MAX_MS)
                                : BACK_OFF_FIRST_MS;
    uint32_t chance = 0;
    (void)env->random(env->arg, &chance, sizeof chance);
    task->stalled = zab_task_set_timer(task, 1 + chance % task->add.back_off_ms) == ZAB_OK;
}
