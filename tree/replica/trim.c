/* Decides when to give freed memory back to the system, which an allocator does not do by itself
 * while anything lies above it in the heap.
 *
 * That takes time, and memory that is given back costs more to use again. So it is done when a
 * burst of work is over, and in steps while the tree shrinks, so that no one step is long. */
#include "tree/replica/replica.h"

enum {
    STEP_BYTES = 32 << 20,
    BURST_BYTES = 4 << 20,
    /* Longer than connections keep their idle buffers. */
    PERIOD_US = 3000000,
    /* After a trim comes a rest of so many times its length. */
    REST_FACTOR = 20
};

void zab_trim_note_work(zab_tree *tree, size_t bytes)
{
    zab_trim *trim = &tree->trim;
    trim->work_bytes += bytes;
    trim->peak_bytes = zab_max(trim->peak_bytes, zab_store_footprint(&tree->store));
}

static void give_back(zab_tree *tree)
{
    uint64_t begun_us = zab_now_us(&tree->env);
    zab_buf_free(&tree->payload);
    zab_lock_release(&tree->lock);
    zab_give_back(&tree->env);
    zab_lock_take(&tree->lock);
    uint64_t now_us = zab_now_us(&tree->env);
    tree->trim = (zab_trim){.peak_bytes = zab_store_footprint(&tree->store),
                            .rest_end_us = now_us + REST_FACTOR * (now_us - begun_us)};
}

uint64_t zab_trim_run(zab_tree *tree, uint64_t now_us)
{
    zab_trim *trim = &tree->trim;
    uint64_t footprint_bytes = zab_store_footprint(&tree->store);
    uint64_t freed_bytes = zab_max(trim->peak_bytes, footprint_bytes) - footprint_bytes;
    if (trim->work_bytes >= BURST_BYTES || (freed_bytes >= BURST_BYTES && trim->due_us == 0)) {
        trim->due_us = now_us + PERIOD_US;
        trim->work_bytes = 0;
    }
    if (trim->due_us == 0) {
        return ZAB_NEVER;
    }
    uint64_t due_us = zab_max(freed_bytes >= STEP_BYTES ? 0 : trim->due_us, trim->rest_end_us);
    if (now_us < due_us) {
        return due_us;
    }
    give_back(tree);
    if (freed_bytes < STEP_BYTES) {
        return ZAB_NEVER;
    }
    trim->due_us = now_us + PERIOD_US; /* for what follows the last step */
    return trim->due_us;
}
