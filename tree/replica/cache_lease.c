/* The leases of consistent caches. Once a write has completed, no valid view lacks it.
 *
 *   cache                          its member                   the log        a writer's member
 *     | -- report (seen, time) ------> | -- HOLD (seen) --------> |                |
 *     | <- answer (that time) -------- | <----------------------- | -------------> |
 *     | -- report (time) ------------> | a barrier                |                |
 *     | <- answer (that time) -------- | if the lease is unbroken | <----- write - |
 *     | <- the write's event --------- | <-------- it is broken - | -------------> | waits
 *     | -- report (seen, time) ------> | -- HOLD (seen) --------> | -------------> | completes
 *
 * Leases are in the store, so every member knows which ones a write covers, after any election,
 * restart or snapshot. Such a write *breaks* a lease, unless it is broken already. A HOLD mends it,
 * or if the holder is still behind, breaks it anew at its own zxid.
 *
 * A member grants a lease only at a HOLD, or after a barrier if it is unbroken. Either was
 * submitted after the cache had asked, so whatever follows in the log was committed later than
 * that. The answer travels behind the watch's events, and the cache counts its lease from when it
 * asked. Hence a view that is valid by one answer has all writes before it, and lapses within a
 * lease of the commit of any entry after it.
 *
 * Now take a write that finds or leaves a lease broken at the entry B. No answer was given between
 * B and the write. So every view that lacks the write has lapsed one lease after B was committed,
 * and so one lease after any member applied B. The writer's member waits for that, or for a HOLD
 * that acknowledges the write, or for the lease to go (delay.c). It goes when the cache has given
 * up its views, when the leader has waited likewise, or with its session, which no view outlasts.
 *
 * Later writes find the same B, so a silent holder delays them once. Only a holder that has made
 * progress gets a HOLD, so one that can speak but not hear is as good as silent. An idle holder
 * writes nothing to the log, and no leader keeps anything that its successor would need. */
#include "tree/replica/replica.h"

static zab_holder *first_holder(const zab_handle *handle)
{
    return ZAB_ITEM(handle->holders.all.first, zab_holder, of_handle);
}

static zab_holder *next_holder(const zab_holder *holder)
{
    return ZAB_ITEM(holder->of_handle.next, zab_holder, of_handle);
}

static zab_holder *find_holder(const zab_handle *handle, uint64_t number)
{
    zab_holder *holder = first_holder(handle);
    while (holder != NULL && holder->terms.number != number) {
        holder = next_holder(holder);
    }
    return holder;
}

static const zab_cache_lease *lease_of(const zab_holder *holder)
{
    const zab_handle *handle = holder->handle;
    return zab_store_cache_lease(&handle->tree->store, handle->id, holder->terms.number);
}

static void make_holders_due(zab_handle *handle)
{
    handle->holders.is_due = true;
    zab_handle_schedule(handle);
}

static int check_holder(const zab_holder *given, zab_zxid since)
{
    const zab_handle *handle = given->handle;
    if (handle->life.read_only) {
        return ZAB_EREADONLY;
    }
    if (given->terms.length_ms < ZAB_CACHE_LEASE_MIN_MS ||
        find_holder(handle, given->terms.number) != NULL) {
        return ZAB_EINVAL;
    }
    if (given->terms.length_ms > handle->tree->settings.cache_lease_max_ms ||
        given->path.size > ZAB_CACHE_LEASE_PATH_MAX ||
        handle->holders.count == ZAB_CACHE_SESSION_LEASES_MAX) {
        return ZAB_ETOOBIG;
    }
    /* The past has no changes of ACLs, so a watch that may have missed one cannot resume. */
    return since != 0 && since < handle->tree->caching.acl_zxid ? ZAB_ECOMPACTED : ZAB_OK;
}

int zab_holder_add(const zab_holder *given, zab_zxid since, zab_holder **holder)
{
    zab_handle *handle = given->handle;
    int error = check_holder(given, since);
    if (error != ZAB_OK) {
        return error;
    }
    zab_holder *added = zab_alloc(&handle->tree->env, sizeof *added);
    if (added == NULL) {
        return ZAB_ENOMEM;
    }
    *added = *given;
    zab_list_append(&handle->holders.all, &added->of_handle);
    zab_list_append(&handle->tree->caching.holders, &added->in_all);
    handle->holders.count++;
    handle->holders.loading_count++;
    make_holders_due(handle); /* it may have moved here with its lease */
    *holder = added;
    return ZAB_OK;
}

void zab_holder_free(zab_holder *holder)
{
    zab_handle *handle = holder->handle;
    zab_list_remove(&handle->holders.all, &holder->of_handle);
    zab_list_remove(&handle->tree->caching.holders, &holder->in_all);
    handle->holders.count--;
    handle->holders.loading_count -= holder->state == ZAB_HOLDER_LOADING;
    zab_free(&handle->tree->env, holder);
}

/* A lease that is not released is broken by the next write, and then dropped. */
static void note_ended(zab_handle *handle, uint64_t number)
{
    zab_buf *ended = &handle->holders.ended;
    size_t size = ended->size;
    if (size < ZAB_CACHE_SESSION_LEASES_MAX * sizeof number) {
        zab_put_u64(ended, number);
    }
    if (ended->failed) {
        zab_buf_rewind(ended, size);
    }
}

void zab_holders_take_report(zab_handle *handle, const zab_cache_report *report)
{
    zab_holder *holder = find_holder(handle, report->number);
    if (report->ends) {
        note_ended(handle, report->number);
    }
    if (holder != NULL && holder->state != ZAB_HOLDER_ENDED) {
        handle->holders.loading_count -= holder->state == ZAB_HOLDER_LOADING;
        holder->state = report->ends ? ZAB_HOLDER_ENDED : ZAB_HOLDER_REPORTING;
        holder->seen = report->seen;
        holder->asked_us = report->asked_us;
    }
    make_holders_due(handle);
}

static bool can_serve_holders(const zab_handle *handle)
{
    return handle->fence != 0 && !handle->closing && !handle->tree->restoring &&
           !handle->tree->halted;
}

static void answer_holder(const zab_holder *holder, uint64_t asked_us, int error)
{
    zab_handle *handle = holder->handle;
    if (asked_us == 0 || holder->state == ZAB_HOLDER_ENDED || handle->life.end.announced) {
        return;
    }
    uint8_t answer[ZAB_CACHE_ANSWER_BYTES];
    zab_store_u64(answer, asked_us);
    zab_store_u32(answer + sizeof asked_us, (uint32_t)error);
    zab_life_tell(&handle->life, holder->fn, holder->arg,
                  &(zab_event){.type = ZAB_EVENT_PROGRESS,
                               .path = holder->path.data,
                               .zxid = handle->tree->store.zxid,
                               .data = answer,
                               .size = sizeof answer});
}

void zab_holders_take_verdict(zab_handle *handle, const zab_request *request, int verdict)
{
    const zab_holder *holder = find_holder(handle, request->lease.terms.number);
    bool is_of_lost_session = verdict == ZAB_EEXPIRED || verdict == ZAB_EMOVED;
    if (holder != NULL && request->lease.action == ZAB_LEASE_HOLD && !is_of_lost_session) {
        answer_holder(holder, holder->holding_us, verdict);
    }
}

/* What a failed proposal was for is worked out again from the store, or asked for again. */
static void on_lease_proposed(void *arg, int error, zab_zxid zxid)
{
    (void)error, (void)zxid;
    zab_handle *handle = arg;
    zab_lock_take(&handle->tree->lock);
    handle->holders.open--;
    make_holders_due(handle);
    zab_lock_release(&handle->tree->lock);
}

/* An idle lease is renewed. The request of one that has been broken meanwhile waits for a HOLD. */
static void on_lease_barrier(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    zab_handle *handle = arg;
    zab_lock_take(&handle->tree->lock);
    for (zab_holder *holder = first_holder(handle); holder != NULL; holder = next_holder(holder)) {
        uint64_t asked_us = holder->renewing_us;
        const zab_cache_lease *lease =
            error == ZAB_OK && can_serve_holders(handle) ? lease_of(holder) : NULL;
        holder->renewing_us = 0;
        if (lease != NULL && lease->broken == 0) {
            answer_holder(holder, asked_us, ZAB_OK);
        } else {
            holder->asked_us = zab_max(holder->asked_us, asked_us);
        }
    }
    handle->holders.open--;
    make_holders_due(handle);
    zab_lock_release(&handle->tree->lock);
}

/* These return false if the broadcast has no room. */

static bool propose_for_holder(zab_handle *handle, zab_request *request)
{
    request->kind = ZAB_REQUEST_CACHE_LEASE;
    request->session = handle->id;
    request->fence = handle->fence;
    bool is_sent = zab_tree_propose(handle->tree, request, (zab_bytes){0}, 0, on_lease_proposed,
                                    handle) == ZAB_OK;
    handle->holders.open += is_sent;
    return is_sent;
}

/* None of the handle's proposals is open, so a lease that is not in the store will never be. */
static bool send_releases(zab_handle *handle)
{
    zab_buf *ended = &handle->holders.ended;
    for (; ended->size > 0; ended->size -= sizeof(uint64_t)) {
        uint64_t number = zab_load_u64(ended->data + ended->size - sizeof number);
        zab_request release = {.lease = {.action = ZAB_LEASE_RELEASE, .terms.number = number}};
        bool exists = zab_store_cache_lease(&handle->tree->store, handle->id, number) != NULL;
        if (exists && !propose_for_holder(handle, &release)) {
            return false;
        }
    }
    return true;
}

/* A cache that has every event of its watch has all that it may see. So the member acknowledges for
 * it the writes that ACLs hide from it, and it learns nothing of them. */
static bool send_hold(zab_holder *holder)
{
    zab_handle *handle = holder->handle;
    bool is_current = holder->seen >= holder->told;
    if (!is_current && holder->seen <= holder->acked) {
        return true;
    }
    zab_request hold = {.path = holder->path,
                        .identities = zab_buf_bytes(&handle->identities),
                        .lease = {.action = ZAB_LEASE_HOLD,
                                  .terms = holder->terms,
                                  .zxid = is_current ? handle->tree->store.zxid : holder->seen}};
    if (!propose_for_holder(handle, &hold)) {
        return false;
    }
    holder->acked = hold.lease.zxid;
    holder->holding_us = holder->asked_us;
    holder->asked_us = 0;
    return true;
}

/* One barrier serves all the holders of a handle, and `*has_barrier` says that it has been sent. */
static bool send_renewal(zab_holder *holder, bool *has_barrier)
{
    zab_handle *handle = holder->handle;
    if (!*has_barrier) {
        if (zab_broadcast_barrier(handle->tree->broadcast, on_lease_barrier, handle) != ZAB_OK) {
            return false;
        }
        *has_barrier = true;
        handle->holders.open++;
    }
    holder->renewing_us = holder->asked_us;
    holder->asked_us = 0;
    return true;
}

static bool send_for_holder(zab_holder *holder, bool *has_barrier)
{
    if (holder->state == ZAB_HOLDER_ENDED) {
        return true;
    }
    const zab_cache_lease *lease = lease_of(holder);
    if (lease != NULL && lease->broken == 0) {
        return holder->asked_us == 0 || send_renewal(holder, has_barrier);
    }
    bool is_awaited = lease != NULL && lease->acked < lease->changed;
    return (!is_awaited && holder->asked_us == 0) || send_hold(holder);
}

uint64_t zab_holders_run(zab_handle *handle, uint64_t now_us)
{
    zab_holders *holders = &handle->holders;
    if (!holders->is_due || holders->open > 0 || !can_serve_holders(handle)) {
        return ZAB_NEVER;
    }
    bool has_room = send_releases(handle);
    bool has_barrier = false;
    for (zab_holder *holder = first_holder(handle); holder != NULL && has_room;
         holder = next_holder(holder)) {
        has_room = send_for_holder(holder, &has_barrier);
    }
    holders->is_due = !has_room;
    return has_room ? ZAB_NEVER : now_us + ZAB_TREE_RETRY_US;
}

static void extend_to(uint64_t *end_us, uint64_t least_us)
{
    *end_us = zab_max(*end_us, least_us);
}

void zab_cache_leases_note_end(zab_tree *tree, const zab_session_record *session)
{
    extend_to(&tree->caching.ended_sessions_end_us, session->broken_leases_end_us);
}

/* A snapshot does not say when a lease was broken, so it counts from now. Nor does it say by whom,
 * so it counts for every session, live or ended. */
void zab_cache_leases_time(zab_tree *tree, const zab_request *request)
{
    const zab_store *store = &tree->store;
    uint64_t now_us = zab_now_us(&tree->env);
    uint64_t end_us = 0;
    for (zab_cache_lease *lease = NULL; (lease = zab_store_next_touched(store, lease)) != NULL;) {
        if (request == NULL || lease->broken == store->zxid) {
            lease->end_us = now_us + UINT64_C(1000) * lease->terms.length_ms;
            lease->dropping_epoch = 0;
            tree->caching.drop_due_us = zab_min(tree->caching.drop_due_us, lease->end_us);
        }
        end_us = zab_max(end_us, lease->end_us);
        zab_handle *handle = zab_tree_holder_of(tree, lease->session);
        if (handle != NULL) {
            make_holders_due(handle);
        }
    }
    if (request == NULL) {
        for (zab_session_record *at = NULL; (at = zab_store_next_session(store, at)) != NULL;) {
            at->broken_leases_end_us = end_us;
        }
        tree->caching.ended_sessions_end_us = end_us;
    } else if (request->kind == ZAB_REQUEST_WRITE) {
        extend_to(&zab_store_session(store, request->session)->broken_leases_end_us, end_us);
    } else if (request->kind == ZAB_REQUEST_CLOSE || request->kind == ZAB_REQUEST_CLEAR) {
        extend_to(&tree->caching.ended_sessions_end_us, end_us);
    }
}

/* The leader drops a lease that has run out, so that no member waits for it again after a restart.
 * Returns when to look at it again. */
static uint64_t drop_if_run_out(zab_tree *tree, zab_cache_lease *lease, uint64_t now_us)
{
    if (lease->broken == 0 || lease->dropping_epoch == tree->leading_epoch) {
        return ZAB_NEVER;
    }
    if (now_us < lease->end_us) {
        return lease->end_us;
    }
    zab_request drop = {
        .kind = ZAB_REQUEST_CACHE_LEASE,
        .session = lease->session->id.number,
        .lease = {.action = ZAB_LEASE_DROP, .terms = lease->terms, .zxid = lease->broken}};
    if (zab_tree_propose(tree, &drop, (zab_bytes){0}, tree->leading_epoch, NULL, tree) != ZAB_OK) {
        return now_us;
    }
    lease->dropping_epoch = tree->leading_epoch;
    return ZAB_NEVER;
}

uint64_t zab_cache_leases_run(zab_tree *tree, uint64_t now_us)
{
    zab_caching *caching = &tree->caching;
    for (zab_link *link = caching->delayed.first; caching->has_news && link != NULL;
         link = link->next) {
        zab_handle_schedule(ZAB_ITEM(link, zab_handle, in_delayed));
    }
    caching->has_news = false;
    if (tree->leading_epoch == 0 || tree->restoring) {
        return ZAB_NEVER;
    }
    if (now_us >= caching->drop_due_us) {
        uint64_t due_us = ZAB_NEVER;
        for (zab_cache_lease *at = NULL;
             (at = zab_store_next_cache_lease(&tree->store, at)) != NULL;) {
            due_us = zab_min(due_us, drop_if_run_out(tree, at, now_us));
        }
        caching->drop_due_us = zab_max(due_us, now_us + ZAB_TREE_RETRY_US);
    }
    return caching->drop_due_us;
}
