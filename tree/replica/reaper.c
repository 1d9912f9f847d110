/* The leader proposes to delete the container, TTL and lingering znodes that are due. Every replica
 * checks that again on apply, so a znode that has been used meanwhile stays.
 *
 * It also proposes to clear the remains of sessions, one slice of each at a time. They are
 * replicated, so a new leader goes on where the last one stopped.
 *
 * Emptied containers are left for a while, since a client that has just found its parent there is
 * about to create a child.
 *
 * A TTL runs by the wall clock, which may jump, and may differ from that of the last leader. So a
 * leader that saw the write also waits for the TTL to pass on its steady clock. */
#include "tree/replica/replica.h"

enum { INTERVAL_US = 1000000, PROPOSALS_MAX = 1024, SLICES_MAX = 8 };

static void on_reaped(void *arg, int error, zab_zxid zxid)
{
    (void)error, (void)zxid;
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    tree->reaper.open--;
    zab_lock_release(&tree->lock);
}

/* Proposes to delete the znodes in `map` that are due from `first_ms` to `last_ms`. Returns false
 * if it had to stop early, for lack of memory or of room for proposals. */
static bool propose_due(zab_tree *tree, const zab_map *map, uint64_t first_ms, int64_t last_ms)
{
    zab_request reap = {.kind = ZAB_REQUEST_REAP, .time_ms = last_ms};
    const zab_numbered *at = &(zab_numbered){.number = first_ms};
    uint64_t now_us = zab_now_us(&tree->env);
    for (;;) {
        const zab_lapsing *next = ZAB_MAP_ITEM(zab_numbered_after(map, at), zab_lapsing, due);
        if (next == NULL || last_ms < 0 || next->due.number > (uint64_t)last_ms) {
            return true;
        }
        at = &next->due;
        if (now_us < next->earliest_end_us) {
            continue; /* its TTL has yet to pass on the steady clock */
        }
        zab_buf_rewind(&tree->output, 0);
        zab_put_path(&tree->output, next->node);
        reap.path = zab_buf_bytes(&tree->output);
        reap.fence = next->node->czxid;
        if (tree->reaper.open == PROPOSALS_MAX || tree->output.failed ||
            zab_tree_propose(tree, &reap, (zab_bytes){0}, tree->leading_epoch, on_reaped, tree) !=
                ZAB_OK) {
            return false;
        }
        tree->reaper.open++;
    }
}

static void clear_remains(zab_tree *tree)
{
    for (const zab_session_record *at = NULL;
         tree->reaper.open < SLICES_MAX &&
         (at = zab_store_next_remains(&tree->store, at)) != NULL;) {
        zab_request clear = {.kind = ZAB_REQUEST_CLEAR, .session = at->id.number};
        if (zab_tree_propose(tree, &clear, (zab_bytes){0}, tree->leading_epoch, on_reaped, tree) !=
            ZAB_OK) {
            return;
        }
        tree->reaper.open++;
    }
}

uint64_t zab_reaper_run(zab_tree *tree, uint64_t now_us)
{
    zab_reaper *reaper = &tree->reaper;
    uint64_t interval_us = tree->settings.container_interval_us;
    const zab_store *store = &tree->store;
    /* The wait for containers starts only once this replica leads and something may be deleted. */
    if (tree->leading_epoch == 0 || store->lapsing.root == NULL) {
        reaper->containers_due_us = now_us + interval_us;
    }
    if (tree->leading_epoch == 0 || reaper->open > 0) {
        return ZAB_NEVER;
    }
    clear_remains(tree);
    /* Lock delays run by the steady clock, and end on time. */
    uint64_t release_ms = zab_timer_next(&store->lingering);
    uint64_t release_us = release_ms != ZAB_NEVER ? 1000 * release_ms : ZAB_NEVER;
    if (now_us >= release_us) {
        (void)propose_due(tree, &store->lingering, 0, (int64_t)(now_us / 1000));
        release_us = now_us + ZAB_TREE_RETRY_US;
    }
    /* TTLs run by the wall clock, and are looked at once in each interval. Emptied containers are
     * due at time 0, so a search that starts at 1 leaves them out. */
    if (store->lapsing.root != NULL && now_us >= reaper->due_us) {
        bool containers = now_us >= reaper->containers_due_us;
        bool finished = propose_due(tree, &store->lapsing, containers ? 0 : 1,
                                    tree->env.wall_ms(tree->env.arg));
        if (finished && containers) {
            reaper->containers_due_us = now_us + interval_us;
        }
        reaper->due_us = finished ? zab_min(now_us + INTERVAL_US, reaper->containers_due_us)
                                  : now_us + ZAB_TREE_RETRY_US;
    }
    if (store->remains.root != NULL) { /* in case there was no room for a proposal */
        release_us = zab_min(release_us, now_us + ZAB_TREE_RETRY_US);
    }
    return zab_min(release_us, store->lapsing.root != NULL ? reaper->due_us : ZAB_NEVER);
}
