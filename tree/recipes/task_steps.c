/* What each kind of task asks of the tree, one request at a time. Any step can be tried again: a
 * write is either harmless to repeat, or is repeated only once its receipt is known to be missing.
 */
#include "tree/recipes/task.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ITEM "item-"

/* A write that is too large for a server ends the connection each time. */
enum { LOSSES_MAX = 8 };

/* ZooKeeper's sequence numbers repeat or turn negative from 2^31 - 1 on, and a put cannot be made
 * conditional on its number. So puts stop early, by more than can be under way at once. */
enum { ZOOKEEPER_PUTS_MAX = INT32_MAX - (1 << 24) };

static zab_task_step first_step(const zab_task *task)
{
    static const zab_task_step steps[] = {
        [ZAB_TASK_CREATE] = ZAB_TASK_STEP_MAKE,    [ZAB_TASK_DELETE] = ZAB_TASK_STEP_PRUNE,
        [ZAB_TASK_ADD] = ZAB_TASK_STEP_READ,       [ZAB_TASK_COUNT] = ZAB_TASK_STEP_SYNC,
        [ZAB_TASK_PUT] = ZAB_TASK_STEP_CHECK_ROOM, [ZAB_TASK_TAKE] = ZAB_TASK_STEP_READ,
        [ZAB_TASK_PASS] = ZAB_TASK_STEP_SYNC};
    if (!task->goes_long_way && zab_task_is(task, ZAB_TASK_ADD)) {
        return ZAB_TASK_STEP_WRITE;
    }
    if (!task->goes_long_way && zab_task_is(task, ZAB_TASK_TAKE)) {
        return ZAB_TASK_STEP_COUNT_TAKERS;
    }
    return steps[task->options.kind];
}

static int go_to(zab_task *task, zab_task_step step)
{
    task->step = step;
    return ZAB_OK;
}

static int go_long_way(zab_task *task)
{
    task->goes_long_way = true;
    return go_to(task, first_step(task));
}

static bool adds_in_tree(const zab_task *task)
{
    return zab_task_is(task, ZAB_TASK_ADD) && !task->goes_long_way;
}

void zab_task_takers_path(const zab_task *task, char path[ZAB_CLAIM_PATH_MAX])
{
    int size = (int)(strrchr(task->path, '/') - task->path);
    (void)snprintf(path, ZAB_CLAIM_PATH_MAX, "%.*s/takers", size, task->path);
}

int zab_task_end(zab_task *task, int error)
{
    if (task->stage != ZAB_TASK_RUNNING) {
        return ZAB_OK;
    }
    zab_task_result *result = &task->outcome->result;
    task->stage = ZAB_TASK_ENDED;
    task->stalled = false;
    result->error = task->unsure ? ZAB_EUNKNOWN : error;
    result->count = result->error == ZAB_OK ? result->count : 0;
    if (result->error != ZAB_OK && !task->unsure) {
        result->item = (zab_bytes){0};
    }
    return ZAB_OK;
}

static int succeed(zab_task *task)
{
    task->unsure = false;
    return zab_task_end(task, ZAB_OK);
}

static int submit_make(zab_task *task)
{
    static const uint8_t zero[sizeof(uint64_t)];
    char cut = task->path[task->made_size];
    zab_op op = {ZAB_CREATE, .path = task->path, .data = ""};
    if (cut == '\0' && zab_task_is(task, ZAB_TASK_CREATE)) {
        op.flags = task->options.flags;
        op.data = task->options.data.data;
        op.size = task->options.data.size;
    } else if (cut == '\0') {
        op.data = zero;
        op.size = sizeof zero;
    }
    task->path[task->made_size] = '\0';
    int error = zab_task_write(task, op);
    task->path[task->made_size] = cut;
    return error;
}

/* Climbs until a parent exists, and then comes down again. */
static int take_made(zab_task *task, int error)
{
    bool whole = task->path[task->made_size] == '\0';
    if (error == ZAB_ENONODE) {
        size_t size = (size_t)((char *)memrchr(task->path, '/', task->made_size) - task->path);
        task->made_size = size > 0 ? size : task->made_size;
        return size > 0 ? ZAB_OK : error; /* a chroot is missing */
    }
    if (whole && zab_task_is(task, ZAB_TASK_CREATE)) {
        task->unsure |= error == ZAB_EUNKNOWN;
        if (error == ZAB_EUNKNOWN && ++task->losses == LOSSES_MAX) {
            return zab_task_end(task, error);
        }
        return error == ZAB_OK ? succeed(task) : error;
    }
    if (error != ZAB_OK && error != ZAB_EEXISTS) {
        return error;
    }
    if (whole) {
        return go_to(task, first_step(task));
    }
    task->made_size += 1 + strcspn(task->path + task->made_size + 1, "/");
    return ZAB_OK;
}

static int aim_at_item(zab_task *task, const char *name)
{
    zab_buf_rewind(&task->item, 0);
    zab_put_raw(&task->item, task->path, strlen(task->path));
    zab_put_u8(&task->item, '/');
    zab_put_raw(&task->item, name, strlen(name) + 1);
    return task->item.failed ? ZAB_ENOMEM : go_to(task, ZAB_TASK_STEP_READ_ITEM);
}

static uint64_t number_after(const char *item)
{
    const char *name = strrchr(item, '/') + 1;
    return strncmp(name, ITEM, strlen(ITEM)) == 0 ? strtoull(name + strlen(ITEM), NULL, 10) + 1 : 0;
}

static int submit_write(zab_task *task, const zab_grant *turn)
{
    char item[sizeof task->receipt];
    uint8_t number[sizeof(uint64_t)];
    zab_op ops[4] = {{ZAB_CREATE, ZAB_EPHEMERAL, .path = task->receipt},
                     {ZAB_SET_DATA, .path = task->path, .data = number, .size = sizeof number}};
    size_t count = 2;
    if (adds_in_tree(task)) {
        zab_store_u64(number, (uint64_t)task->options.amount);
        ops[0] = (zab_op){ZAB_ADD, .path = task->path, .data = number, .size = sizeof number};
        ops[1] = (zab_op){ZAB_CREATE, ZAB_EPHEMERAL | ZAB_WITH_VALUES, .path = task->receipt};
    } else if (zab_task_is(task, ZAB_TASK_ADD)) {
        zab_store_u64(number, zab_add_board(task));
        ops[1].flags = ZAB_IF_VERSION;
        ops[1].version = task->version;
    } else if (zab_task_is(task, ZAB_TASK_PUT)) {
        (void)snprintf(item, sizeof item, "%s/" ITEM, task->path);
        ops[1] = (zab_op){ZAB_CREATE, ZAB_SEQUENTIAL, item, .data = task->options.data.data,
                          .size = task->options.data.size};
    } else {
        const char *taken = (const char *)task->item.data;
        zab_store_u64(number, number_after(taken));
        /* In a queue that was deleted and made again, the name would be another item's. Either
         * of these fails then, and the first also takes the taker out of the line. */
        ops[count++] = task->goes_long_way
                           ? (zab_op){ZAB_DELETE, .path = turn->path}
                           : (zab_op){ZAB_CHECK, ZAB_IF_CZXID, taken, .czxid = task->czxid};
        ops[count++] = (zab_op){ZAB_DELETE, ZAB_IF_VERSION, taken, .version = task->version};
    }
    task->session_id = zab_recipe_session_info(&task->recipe).id;
    if (task->session_id == 0) {
        return ZAB_EUNAVAILABLE;
    }
    return zab_task_write(task, (zab_op){ZAB_MULTI, .ops = ops, .op_count = count});
}

/* After a ZAB_ADD, one of the multi's results has the sum: the add's, or a read of its receipt. */
static int succeed_with(zab_task *task, const zab_result *multi, size_t sum_index)
{
    if (adds_in_tree(task)) {
        const zab_result *sum = &multi->results[sum_index];
        if (sum->size != ZAB_COUNTER_SIZE) {
            task->unsure = true;
            return zab_task_end(task, ZAB_EUNKNOWN);
        }
        task->outcome->result.count = (int64_t)zab_load_u64(sum->data);
    }
    return succeed(task);
}

static int take_written(zab_task *task, const zab_result *result)
{
    int error = result->error;
    task->has_receipt = error == ZAB_OK || error == ZAB_EUNKNOWN;
    if (error == ZAB_OK) {
        return succeed_with(task, result, 0);
    }
    if (error == ZAB_EUNKNOWN) {
        task->unsure = true;
        return go_to(task, ZAB_TASK_STEP_CHECK_RECEIPT);
    }
    if (error == ZAB_ENONODE && !zab_task_is(task, ZAB_TASK_TAKE)) {
        return go_to(task, ZAB_TASK_STEP_MAKE);
    }
    bool lost_race = error == ZAB_ENONODE || error == ZAB_EBADVERSION;
    /* The long way also wraps a sum that overflows, and names a value that is no counter. */
    bool is_refused = error == ZAB_EUNSUPPORTED || error == ZAB_EINVAL || error == ZAB_ETOOBIG;
    if (!task->goes_long_way && !zab_task_is(task, ZAB_TASK_PUT) && (lost_race || is_refused)) {
        return go_long_way(task);
    }
    if (lost_race && zab_task_is(task, ZAB_TASK_ADD)) {
        zab_add_back_off(task);
    }
    task->step = first_step(task);
    return lost_race ? ZAB_OK : error;
}

/* The check is a write, so that it fails if the session has ended. */
static int submit_receipt_check(zab_task *task)
{
    zab_op ops[] = {{ZAB_CHECK, .path = task->receipt}, {ZAB_GET_DATA, .path = task->receipt}};
    zab_op check = {ZAB_MULTI, .ops = ops, .op_count = adds_in_tree(task) ? 2 : 1};
    return zab_recipe_submit(&task->recipe, check);
}

static int take_receipt(zab_task *task, const zab_result *result)
{
    int error = result->error;
    if (error != ZAB_ENONODE) {
        return error == ZAB_OK ? succeed_with(task, result, 1) : error;
    }
    task->has_receipt = false;
    if (zab_recipe_session_info(&task->recipe).id != task->session_id) {
        return zab_task_end(task, ZAB_EUNKNOWN); /* any receipt went with its session */
    }
    task->unsure = false;
    return ++task->losses < LOSSES_MAX ? go_to(task, first_step(task))
                                       : zab_task_end(task, ZAB_EUNAVAILABLE);
}

/* Only the first taker in line lists the items, and waits for one. */
static int look_for_items(zab_task *task)
{
    return task->goes_long_way ? go_to(task, ZAB_TASK_STEP_LIST_ITEMS) : go_long_way(task);
}

static int submit_count_takers(zab_task *task)
{
    char path[ZAB_CLAIM_PATH_MAX];
    zab_task_takers_path(task, path);
    return zab_recipe_submit(&task->recipe, (zab_op){ZAB_EXISTS, .path = path});
}

static int take_takers(zab_task *task, const zab_result *line)
{
    bool is_empty =
        line->error == ZAB_ENONODE || (line->error == ZAB_OK && line->stat.child_count == 0);
    return is_empty ? go_to(task, ZAB_TASK_STEP_READ) : go_long_way(task);
}

/* A counter's value is its count, and that of a queue's folder the number of its oldest item. */
static int take_read(zab_task *task, const zab_result *result)
{
    bool missing = result->error == ZAB_ENONODE;
    if (result->error != ZAB_OK && !missing) {
        return result->error;
    }
    if (zab_task_is(task, ZAB_TASK_PASS)) {
        return missing ? succeed(task) : go_to(task, ZAB_TASK_STEP_REST);
    }
    if (missing && zab_task_is(task, ZAB_TASK_TAKE) && !task->goes_long_way) {
        return go_long_way(task);
    }
    if (missing) {
        return zab_task_is(task, ZAB_TASK_COUNT) ? succeed(task) : go_to(task, ZAB_TASK_STEP_MAKE);
    }
    uint64_t number = result->size == sizeof number ? zab_load_u64(result->data) : 0;
    if (zab_task_is(task, ZAB_TASK_TAKE)) {
        char name[32];
        (void)snprintf(name, sizeof name, ITEM "%010" PRIu64, number);
        return result->stat.child_count > 0 ? aim_at_item(task, name) : look_for_items(task);
    }
    if (result->size != 0 && result->size != sizeof number) {
        return ZAB_ECORRUPT;
    }
    task->version = result->stat.version;
    task->outcome->result.count = (int64_t)(number + (uint64_t)task->options.amount);
    return zab_task_is(task, ZAB_TASK_COUNT) ? succeed(task) : go_to(task, ZAB_TASK_STEP_WRITE);
}

static int take_room(zab_task *task, const zab_result *folder)
{
    if (folder->error == ZAB_ENONODE) {
        return go_to(task, ZAB_TASK_STEP_MAKE);
    }
    if (folder->error == ZAB_ENOAUTH) { /* a producer need not be allowed to read */
        return go_to(task, ZAB_TASK_STEP_WRITE);
    }
    if (folder->error != ZAB_OK) {
        return folder->error;
    }
    /* The cversion counts creations and deletions, and the children are their difference. */
    uint32_t next_number = ((uint32_t)folder->stat.cversion + folder->stat.child_count) / 2;
    bool has_room = next_number < ZOOKEEPER_PUTS_MAX;
    return go_to(task, has_room ? ZAB_TASK_STEP_WRITE : ZAB_TASK_STEP_CHECK_SERVER);
}

/* Only ZooKeeper refuses a linearizable read. Our own numbers never repeat. */
static int take_server(zab_task *task, int error)
{
    if (error == ZAB_EUNSUPPORTED) {
        return zab_task_end(task, ZAB_ETOOBIG);
    }
    return error == ZAB_OK || error == ZAB_ENONODE ? go_to(task, ZAB_TASK_STEP_WRITE) : error;
}

static int take_items(zab_task *task, const zab_result *list)
{
    if (list->error != ZAB_OK) {
        return list->error == ZAB_ENONODE ? go_to(task, ZAB_TASK_STEP_READ) : list->error;
    }
    return list->child_count > 0 ? aim_at_item(task, list->children[0])
                                 : go_to(task, ZAB_TASK_STEP_REST);
}

static int take_item(zab_task *task, const zab_result *item)
{
    if (item->error != ZAB_OK) {
        return item->error == ZAB_ENONODE ? look_for_items(task) : item->error;
    }
    zab_task_outcome *outcome =
        zab_realloc(&task->recipe.env, task->outcome, sizeof *outcome + item->size);
    if (outcome == NULL) {
        return ZAB_ENOMEM;
    }
    task->outcome = outcome;
    outcome->result.item.data =
        item->data != NULL ? memcpy(outcome->item, item->data, item->size) : NULL;
    outcome->result.item.size = item->size;
    task->version = item->stat.version;
    task->czxid = item->stat.czxid;
    return go_to(task, ZAB_TASK_STEP_WRITE);
}

int zab_task_submit_step(zab_task *task, const zab_grant *turn)
{
    zab_recipe *recipe = &task->recipe;
    switch (task->step) {
    case ZAB_TASK_STEP_MAKE:
        return submit_make(task);
    case ZAB_TASK_STEP_SYNC:
        return zab_recipe_submit(recipe, (zab_op){ZAB_SYNC, .path = task->path});
    case ZAB_TASK_STEP_READ:
        if (zab_task_is(task, ZAB_TASK_PASS)) {
            return zab_recipe_watch(recipe, (zab_op){ZAB_EXISTS, .path = task->path});
        }
        return zab_recipe_submit(recipe, (zab_op){ZAB_GET_DATA, .path = task->path});
    case ZAB_TASK_STEP_CHECK_ROOM:
        return zab_recipe_submit(recipe, (zab_op){ZAB_EXISTS, .path = task->path});
    case ZAB_TASK_STEP_CHECK_SERVER:
        return zab_recipe_submit(recipe,
                                 (zab_op){ZAB_EXISTS, ZAB_LINEARIZABLE, .path = task->path});
    case ZAB_TASK_STEP_LIST_ITEMS:
        return zab_recipe_watch(recipe, (zab_op){ZAB_GET_CHILDREN, .path = task->path});
    case ZAB_TASK_STEP_READ_ITEM:
        return zab_recipe_submit(recipe, (zab_op){ZAB_GET_DATA, .path = (char *)task->item.data});
    case ZAB_TASK_STEP_WRITE:
        return submit_write(task, turn);
    case ZAB_TASK_STEP_CHECK_RECEIPT:
        return submit_receipt_check(task);
    case ZAB_TASK_STEP_COUNT_TAKERS:
        return submit_count_takers(task);
    case ZAB_TASK_STEP_PRUNE:
        return zab_prune_submit(task);
    default:
        return ZAB_OK;
    }
}

int zab_task_take_result(zab_task *task, const zab_result *result)
{
    int error = result->error;
    switch (task->step) {
    case ZAB_TASK_STEP_MAKE:
        return take_made(task, error);
    case ZAB_TASK_STEP_SYNC:
        return error == ZAB_OK || error == ZAB_EREADONLY ? go_to(task, ZAB_TASK_STEP_READ) : error;
    case ZAB_TASK_STEP_READ:
        return take_read(task, result);
    case ZAB_TASK_STEP_CHECK_ROOM:
        return take_room(task, result);
    case ZAB_TASK_STEP_CHECK_SERVER:
        return take_server(task, error);
    case ZAB_TASK_STEP_LIST_ITEMS:
        return take_items(task, result);
    case ZAB_TASK_STEP_READ_ITEM:
        return take_item(task, result);
    case ZAB_TASK_STEP_WRITE:
        return take_written(task, result);
    case ZAB_TASK_STEP_CHECK_RECEIPT:
        return take_receipt(task, result);
    case ZAB_TASK_STEP_COUNT_TAKERS:
        return take_takers(task, result);
    case ZAB_TASK_STEP_PRUNE:
        error = zab_prune_take_result(&task->prune, result);
        return task->prune.stack.size == 0 ? zab_task_end(task, ZAB_OK) : error;
    default:
        return go_to(task, first_step(task));
    }
}
