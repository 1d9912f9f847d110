/* Keeps the result of a write from its caller until every consistent cache that covers it has the
 * write, or has run out of its lease (cache_lease.c).
 *
 * The write is applied at once, and only its session waits. All that the session would have been
 * told later is copied and waits behind it, so the host sees the usual order, as over a slow link.
 * Two things pass: the session's own events, and the events of its consistent caches. So a cache is
 * never held up by a write of its own session, and two that write do not wait for each other.
 *
 * A wait can be given up at any time, since ZAB_EUNKNOWN does not say that the write completed. A
 * caller then finds out by a further write, such as a retry or the check of a receipt, and takes
 * its verdict for the completion. So that write waits in place of the first, on any member.
 *
 * The session may end before that. A host's handle then goes on in a new one, whose first write
 * waits. A client must first hear that the old one has ended, and takes that for the completion of
 * its close too, so there it is this news that waits. */
#include "tree/replica/replica.h"

enum { SESSION_SHARES = 16, RUN_ITEMS_MAX = 1024 };

typedef struct delayed_item {
    zab_link link;
    size_t bytes;
    enum { DELAYED_WAIT, DELAYED_RESULT, DELAYED_EVENT } kind;
    union {
        struct {
            zab_zxid zxid;
            uint64_t end_us; /* when the last of the leases has run out */
            size_t word_count;
        } wait;
        struct {
            zab_completion to;
            zab_result *copy;
        } result;
        struct {
            zab_watch_fn *fn;
            void *arg;
            zab_event copy;
            zab_stat stat;
        } event;
    };
    /* The slots of the leases that a wait still needs, or an event's path and data. */
    uint64_t tail[];
} delayed_item;

static delayed_item *first_delayed(const zab_handle *handle)
{
    return ZAB_ITEM(handle->delayed.items.first, delayed_item, link);
}

bool zab_delay_is_full(const zab_handle *handle)
{
    return handle->delayed.bytes > handle->tree->watches.event_bytes_max / SESSION_SHARES;
}

/* Appends an item, for the caller to fill in. `copy_bytes` are those that it will point to. Returns
 * NULL if memory runs out, or if all sessions together keep too much. */
static delayed_item *add_delayed(zab_handle *handle, size_t tail_bytes, size_t copy_bytes)
{
    zab_tree *tree = handle->tree;
    size_t bytes = sizeof(delayed_item) + tail_bytes;
    bool has_room = tree->caching.delayed_bytes <= tree->watches.event_bytes_max;
    delayed_item *item = has_room ? zab_zalloc(&tree->env, bytes) : NULL;
    if (item == NULL) {
        return NULL;
    }
    item->bytes = bytes + copy_bytes;
    handle->delayed.bytes += item->bytes;
    tree->caching.delayed_bytes += item->bytes;
    zab_list_append(&handle->delayed.items, &item->link);
    zab_list_set(&tree->caching.delayed, &handle->in_delayed, true);
    return item;
}

static void run_completion(zab_handle *handle, zab_completion to, const zab_result *result)
{
    handle->queue.completing = true;
    zab_life_complete(&handle->life, to.done, to.arg, result);
    handle->queue.completing = false;
    handle->queue.submitters.open[to.submitter]--;
}

static void complete_now(zab_handle *handle, zab_completion to, const zab_result *result)
{
    zab_result unknown;
    if (handle->delayed.gave_up) {
        handle->delayed.gave_up = false;
        unknown = (zab_result){.type = result->type, .error = ZAB_EUNKNOWN, .zxid = result->zxid};
        result = &unknown;
    }
    run_completion(handle, to, result);
}

/* Removes the first item, and runs any callback that it has. */
static void deliver_first(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    delayed_item *item = first_delayed(handle);
    zab_list_shift(&handle->delayed.items);
    zab_list_set(&tree->caching.delayed, &handle->in_delayed, zab_handle_is_delayed(handle));
    handle->delayed.bytes -= item->bytes;
    tree->caching.delayed_bytes -= item->bytes;
    if (item->kind == DELAYED_RESULT) {
        complete_now(handle, item->result.to, item->result.copy);
        zab_result_free(item->result.copy);
    } else if (item->kind == DELAYED_EVENT) {
        handle->callbacks--;
        zab_life_tell(&handle->life, item->event.fn, item->event.arg, &item->event.copy);
    }
    zab_free(&tree->env, item);
}

/* Whether the write at `zxid` must still wait for a lease, which may be NULL. One that took its
 * slot after the write has acknowledged it from the start. */
static bool must_wait_for(const zab_cache_lease *lease, zab_zxid zxid, uint64_t now_us)
{
    return lease != NULL && lease->acked < zab_min(zxid, lease->changed) && now_us < lease->end_us;
}

/* Returns 0 if the wait is over, and else a time by which to look again. */
static uint64_t wait_due_us(const zab_tree *tree, delayed_item *item, uint64_t now_us)
{
    if (now_us >= item->wait.end_us) {
        return 0;
    }
    if (tree->restoring) { /* the store lacks leases */
        return item->wait.end_us;
    }
    zab_cache_lease *const *slots = tree->store.cache_leases.slots;
    for (size_t i = 0; slots != NULL && i < item->wait.word_count; i++) {
        for (uint64_t *word = &item->tail[i]; *word != 0; *word &= *word - 1) {
            const zab_cache_lease *lease =
                slots[i * ZAB_WORD_SLOTS + (size_t)__builtin_ctzll(*word)];
            if (must_wait_for(lease, item->wait.zxid, now_us)) {
                return zab_min(lease->end_us, item->wait.end_us);
            }
        }
    }
    return 0;
}

void zab_delay_give_up(zab_handle *handle)
{
    handle->delayed.is_unsure = true;
    for (delayed_item *item; (item = first_delayed(handle)) != NULL; deliver_first(handle)) {
        if (item->kind == DELAYED_WAIT) {
            handle->delayed.gave_up |=
                wait_due_us(handle->tree, item, zab_now_us(&handle->tree->env)) != 0;
        }
    }
}

/* The item keeps its place, and completes unheard. */
static void time_out_delayed(zab_handle *handle, delayed_item *item)
{
    zab_completion to = item->result.to;
    zab_result result = {.type = item->result.copy->type, .zxid = item->result.copy->zxid};
    result.error = zab_op_is_write(result.type) ? ZAB_EUNKNOWN : ZAB_ETIMEDOUT;
    item->result.to = (zab_completion){.submitter = ZAB_SUBMITTERS};
    handle->queue.submitters.open[ZAB_SUBMITTERS]++;
    run_completion(handle, to, &result);
}

void zab_delay_time_out(zab_handle *handle, uint64_t now_us)
{
    for (zab_link *link = handle->delayed.items.first; link != NULL; link = link->next) {
        delayed_item *item = ZAB_ITEM(link, delayed_item, link);
        uint64_t due_us = item->kind == DELAYED_RESULT ? item->result.to.due_us : 0;
        if (due_us != 0 && due_us <= now_us) {
            time_out_delayed(handle, item);
        } else {
            zab_life_note_deadline(&handle->life, due_us);
        }
    }
}

uint64_t zab_delay_run(zab_handle *handle, uint64_t now_us)
{
    for (size_t count = 0; zab_handle_is_delayed(handle); count++) {
        delayed_item *item = first_delayed(handle);
        uint64_t due_us = item->kind == DELAYED_WAIT ? wait_due_us(handle->tree, item, now_us) : 0;
        if (due_us != 0) {
            return due_us;
        }
        if (count == RUN_ITEMS_MAX || (count > 0 && zab_tree_tick_is_over(handle->tree))) {
            return now_us;
        }
        deliver_first(handle);
    }
    return ZAB_NEVER;
}

void zab_delay_begin(zab_handle *handle)
{
    const zab_store *store = &handle->tree->store;
    const zab_lease_set *touched = &store->cache_leases.touched;
    if (touched->word_count == 0) {
        return;
    }
    uint64_t now_us = zab_now_us(&handle->tree->env);
    uint64_t end_us = 0;
    for (const zab_cache_lease *at = NULL; (at = zab_store_next_touched(store, at)) != NULL;) {
        end_us = zab_max(end_us, at->end_us);
    }
    if (now_us >= end_us) {
        return;
    }
    size_t set_bytes = touched->word_count * sizeof *touched->words;
    delayed_item *item = add_delayed(handle, set_bytes, 0);
    if (item == NULL) {
        zab_delay_give_up(handle);
        handle->delayed.gave_up = true;
        return;
    }
    item->kind = DELAYED_WAIT;
    item->wait.zxid = store->zxid;
    item->wait.end_us = end_us;
    item->wait.word_count = touched->word_count;
    memcpy(item->tail, touched->words, set_bytes);
    zab_handle_schedule(handle);
}

/* No member knows which leases an earlier write has broken, only until when they may last. */
static void touch_broken_until(zab_tree *tree, uint64_t end_us)
{
    if (zab_now_us(&tree->env) < end_us) {
        zab_store_touch_broken(&tree->store);
    }
}

void zab_delay_begin_write(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    if (handle->delayed.is_unsure) {
        handle->delayed.is_unsure = false;
        const zab_session_record *session = zab_store_session(&tree->store, handle->id);
        uint64_t own_end_us = session != NULL ? session->broken_leases_end_us : 0;
        uint64_t lost_end_us = handle->lost_id != 0 ? tree->caching.ended_sessions_end_us : 0;
        touch_broken_until(tree, zab_max(own_end_us, lost_end_us));
    }
    zab_delay_begin(handle);
}

void zab_delay_begin_refusal(zab_handle *handle)
{
    if (handle->life.state == ZAB_LIFE_WAITING) {
        touch_broken_until(handle->tree, handle->tree->caching.ended_sessions_end_us);
        zab_delay_begin(handle);
    }
}

/* Returns false if there is no room for it. */
static bool keep_result(zab_handle *handle, zab_completion to, const zab_result *result)
{
    size_t bytes;
    zab_result *copy = zab_result_copy(&handle->tree->env, result, &bytes);
    delayed_item *item = copy != NULL ? add_delayed(handle, 0, bytes) : NULL;
    if (item == NULL) {
        zab_result_free(copy);
        return false;
    }
    item->kind = DELAYED_RESULT;
    item->result.to = to;
    item->result.copy = copy;
    return true;
}

void zab_delay_complete(zab_handle *handle, zab_completion to, const zab_result *result)
{
    if (zab_handle_is_delayed(handle)) {
        if (keep_result(handle, to, result)) {
            return;
        }
        zab_delay_give_up(handle);
    }
    complete_now(handle, to, result);
}

/* Returns false if there is no room for it. */
static bool keep_event(zab_handle *handle, zab_watch_fn *fn, void *arg, const zab_event *event)
{
    size_t path_room = strlen(event->path) + 1;
    delayed_item *item = add_delayed(handle, path_room + event->size, 0);
    if (item == NULL) {
        return false;
    }
    item->kind = DELAYED_EVENT;
    item->event.fn = fn;
    item->event.arg = arg;
    item->event.copy = *event;
    item->event.copy.path = memcpy(item->tail, event->path, path_room);
    if (event->data != NULL) {
        item->event.copy.data = memcpy((char *)item->tail + path_room, event->data, event->size);
    }
    if (event->stat != NULL) {
        item->event.stat = *event->stat;
        item->event.copy.stat = &item->event.stat;
    }
    handle->callbacks++;
    return true;
}

void zab_delay_tell(zab_handle *handle, zab_watch_fn *fn, void *arg, const zab_event *event)
{
    if (zab_handle_is_delayed(handle)) {
        if (keep_event(handle, fn, arg, event)) {
            return;
        }
        handle->callbacks++; /* no read of another thread may overtake the event meanwhile */
        zab_delay_give_up(handle);
        handle->callbacks--;
    }
    zab_life_tell(&handle->life, fn, arg, event);
}
