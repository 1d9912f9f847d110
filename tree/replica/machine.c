/* The tree as a state machine of the broadcast. The calls that change the store are in apply.c. */
#include "tree/replica/replica.h"

#include "zab/base/machine_kind.h"

#include <stdatomic.h>

/* The broadcast has a turn after this many handles and requests, or this much time. */
enum { TICK_WORK = 16384, TICK_US = 5000 };

/* Only the tree proposes on its broadcast. Anything else could halt every replica, for good. */
static int check(void *arg, const void *data, size_t size)
{
    zab_tree *tree = arg;
    bool own = size > 0 && data == atomic_load_explicit(&tree->proposing, memory_order_relaxed);
    return own ? ZAB_OK
               : zab_refuse(&tree->env, "a tree takes writes from sessions, and no proposals");
}

/* Only the driving thread changes the store, so these two need no lock. */
static void prefetch(void *arg, const zab_bytes *payloads, size_t count)
{
    const zab_store *store = &((const zab_tree *)arg)->store;
    if (!zab_store_is_large(store)) {
        return;
    }
    zab_bytes paths[ZAB_PREFETCH_MAX];
    count = zab_min(count, ZAB_PREFETCH_MAX);
    for (size_t i = 0; i < count; i++) {
        paths[i] = zab_peek_path(payloads[i]);
    }
    zab_store_prefetch(store, paths, count);
}

static uint64_t footprint(void *arg)
{
    return zab_host_machine_footprint(&((const zab_tree *)arg)->host);
}

static uint64_t digest(void *arg)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    uint64_t sum = zab_host_machine_digest(&tree->host);
    zab_lock_release(&tree->lock);
    return sum;
}

static int save(void *arg, zab_piece *piece)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    int error = zab_host_machine_save(&tree->host, piece);
    zab_lock_release(&tree->lock);
    return error;
}

static void message(void *arg, uint32_t from, const void *data, size_t size)
{
    zab_tree *tree = arg;
    zab_renewal renewal;
    zab_reader reader = zab_reader_of((zab_bytes){data, size});
    if (!zab_get_renewal(&reader, &renewal)) {
        return;
    }
    zab_lock_take(&tree->lock);
    if (!renewal.granted) {
        zab_expiry_take_renewal(tree, from, renewal, reader);
    } else if (from == tree->leader) {
        zab_lease_take_grant(tree, &renewal, reader);
    }
    zab_lock_release(&tree->lock);
}

static void run_handles(zab_tree *tree, uint64_t now_us)
{
    zab_handle *handle;
    while (zab_timer_next(&tree->by_due) <= now_us) {
        handle = ZAB_MAP_ITEM(zab_map_first(&tree->by_due), zab_handle, by_due);
        zab_timer_set(&tree->by_due, &handle->by_due, ZAB_NEVER);
        zab_handle_schedule(handle);
    }
    while ((handle = ZAB_ITEM(tree->blocked.first, zab_handle, blocked)) != NULL &&
           zab_handle_send(handle)) {
        zab_list_shift(&tree->blocked);
    }
    /* Run only the handles that are runnable now. One that is scheduled again meanwhile waits for
     * the next tick. */
    bool more = tree->runnable.first != NULL;
    const zab_link *last = tree->runnable.last;
    for (size_t work = 0; more && work < TICK_WORK; work++) {
        zab_link *link = zab_list_shift(&tree->runnable);
        more = link != last;
        work += zab_handle_step(ZAB_ITEM(link, zab_handle, runnable), now_us);
        more = more && !zab_tree_tick_is_over(tree);
    }
}

/* Expiries come first, so that sessions cannot take all the room that the broadcast has. */
static uint64_t tick(void *arg, uint64_t now_us)
{
    zab_tree *tree = arg;
    zab_lock_take(&tree->lock);
    tree->tick_coming = true;
    tree->tick_end_us = now_us + TICK_US;
    uint64_t due_us = zab_expiry_run(tree, now_us);
    due_us = zab_min(due_us, zab_reaper_run(tree, now_us));
    due_us = zab_min(due_us, zab_host_machine_tick(&tree->host, now_us));
    due_us = zab_min(due_us, zab_cache_leases_run(tree, now_us));
    run_handles(tree, now_us);
    due_us = zab_min(due_us, zab_lease_renew(tree, zab_now_us(&tree->env)));
    due_us = zab_min(due_us, zab_continuous_mark_progress(tree, now_us));
    due_us = zab_min(due_us, zab_watch_run_timers(tree, now_us));
    due_us = zab_window_note_topics(&tree->window) ? due_us : 0;
    due_us = zab_min(due_us, zab_audit_run(tree, now_us));
    zab_buf_free_if_large(&tree->output);
    if (zab_store_free_discarded(&tree->store, ZAB_DISCARD_SLICE_BYTES)) {
        due_us = now_us;
    }
    due_us = zab_min(due_us, zab_trim_run(tree, now_us));
    due_us = zab_min(due_us, zab_timer_next(&tree->by_due));
    if (tree->blocked.first != NULL) {
        due_us = zab_min(due_us, now_us + ZAB_TREE_RETRY_US);
    }
    tree->tick_coming = tree->runnable.first != NULL;
    due_us = tree->tick_coming ? 0 : due_us;
    zab_lock_release(&tree->lock);
    return due_us;
}

zab_machine zab_tree_machine(zab_tree *tree, bool has_host_machine)
{
    zab_machine machine = {.size = sizeof machine,
                           .arg = tree,
                           .apply = zab_tree_apply,
                           .save = save,
                           .restore = zab_tree_restore,
                           .message = message,
                           .tick = tick,
                           .members = zab_tree_take_members,
                           .check = check,
                           .digest = digest,
                           .footprint = footprint,
                           .prefetch = prefetch,
                           .flags = ZAB_FLAG_OF_TREE};
    machine.flags |= has_host_machine ? ZAB_LEADER_HAS_MACHINE : 0;
    machine.flags |= tree->settings.enforce_quotas ? ZAB_LEADER_ENFORCES_QUOTAS : 0;
    machine.flags |= tree->settings.closed_root ? ZAB_LEADER_CLOSES_ROOT : 0;
    return machine;
}
