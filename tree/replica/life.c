/* Decides when a handle attaches to a session, doubts it and ends; tree/session/life.c tells the
 * host. Whatever happens to a handle schedules it, and its step works out from its state what is
 * due. */
#include "tree/replica/replica.h"

/* How long a session is held after its holder was vouched for, in thousandths of the time-out. The
 * leader waits for 1,125, which leaves a tenth or more for clocks that drift. A client pings after
 * a third of the time-out, and can be answered at once only if two thirds are left. */
enum { HELD_FOR = 900, CLIENT_HELD_FOR = 1010 };

enum { STEP_REQUESTS = 1024 };

/* When the session will have gone too long without a renewal that the leader granted. */
static uint64_t unrenewed_us(const zab_handle *handle)
{
    return handle->vouched_us + zab_handle_patience_us(handle);
}

/* Returns when a connected handle falls in doubt: when the replica's lease lapses, or the session
 * has gone unrenewed for too long. The second does not hold for a client, which is renewed only
 * when it speaks, nor for a session that is being closed, which is not renewed at all. */
static uint64_t lapse_us(const zab_handle *handle)
{
    if (handle->life.read_only && !handle->tree->halted) {
        return ZAB_NEVER;
    }
    bool is_renewed = !handle->client && !handle->closing;
    return zab_min(zab_lease_lapse_us(handle), is_renewed ? unrenewed_us(handle) : ZAB_NEVER);
}

/* Returns when a handle that still has no session falls in doubt. An attach takes as long as the
 * disks do, so the handle waits beyond its usual patience while the leader keeps answering. */
static uint64_t waiting_end_us(const zab_handle *handle)
{
    return zab_max(handle->waiting_since_us + zab_handle_patience_us(handle),
                   handle->life.read_only ? 0 : zab_lease_lapse_us(handle));
}

uint64_t zab_handle_held_until(const zab_handle *handle)
{
    if (handle->life.state != ZAB_LIFE_CONNECTED || handle->fence == 0 || handle->closing ||
        handle->tree->halted) {
        return 0;
    }
    uint64_t thousandths = handle->client ? CLIENT_HELD_FOR : HELD_FOR;
    return handle->vouched_us + thousandths * handle->terms.timeout_ms;
}

void zab_handle_attach(zab_handle *handle, const zab_session_record *session)
{
    handle->id = session->id.number;
    handle->fence = session->fence;
    handle->terms.timeout_ms = session->terms.timeout_ms;
    handle->loss = ZAB_OK;
    handle->delayed.is_unsure = true; /* it may have written through another member */
    handle->active_us = zab_now_us(&handle->tree->env);
    /* The attach counts as the first renewal. */
    handle->renewal_due_us = handle->vouched_us + zab_handle_renewal_interval_us(handle);
    zab_handle_schedule(handle);
}

void zab_handle_release(zab_handle *handle, int error)
{
    zab_expiry_note_release(handle);
    zab_delay_give_up(handle);
    zab_life_release(&handle->life, handle->delayed.gave_up ? ZAB_EUNKNOWN : error);
    zab_buf_free(&handle->queue.records);
}

static bool is_vouched_for(const zab_handle *handle, uint64_t now_us)
{
    return handle->fence != 0 && !handle->closing &&
           now_us < zab_min(lapse_us(handle), unrenewed_us(handle));
}

/* Tells the host that the session is connected or renewed, or else that it is in doubt. */
static void follow_lease(zab_handle *handle, uint64_t now_us)
{
    bool connected = handle->life.state == ZAB_LIFE_CONNECTED;
    bool waiting = handle->life.state == ZAB_LIFE_WAITING;
    bool wants_news = waiting || (!handle->client && handle->vouched_us > handle->announced_us);
    if (wants_news && is_vouched_for(handle, now_us)) {
        handle->announced_us = handle->vouched_us;
        zab_life_connect(&handle->life, handle->id);
    } else if ((connected && now_us >= lapse_us(handle)) ||
               (waiting && (handle->tree->halted || now_us >= waiting_end_us(handle)))) {
        zab_delay_give_up(handle);
        zab_life_doubt(&handle->life, ZAB_EUNAVAILABLE, ZAB_EUNKNOWN);
    }
}

/* Claims end on the doubt that a removal brings, so it is told even to a session that is in doubt
 * already. The session is left to expire, since its host may still rely on a "held until". */
static void follow_removal(zab_handle *handle)
{
    bool is_news = zab_handle_is_stranded(handle) && !handle->life.base.member_removed;
    handle->life.base.member_removed = zab_handle_is_stranded(handle);
    if (is_news) {
        zab_delay_give_up(handle);
        zab_life_doubt(&handle->life, ZAB_EUNAVAILABLE, ZAB_EUNKNOWN);
    }
}

/* Whether a read-only handle may start. The replica must have applied all that it knows to be
 * committed, and all that the client has seen. A client may not take up a session that has
 * ephemerals, since it would take that for proof that it still holds them. */
static bool may_read_alone(const zab_handle *handle)
{
    const zab_tree *tree = handle->tree;
    zab_status status;
    zab_broadcast_status(tree->broadcast, &status);
    const zab_session_record *session = zab_store_session(&tree->store, handle->id);
    bool admitted =
        handle->id <= UINT32_MAX || (session != NULL && session->ephemerals.root == NULL &&
                                     zab_same_password(&session->terms, &handle->terms));
    return admitted && !status.recovering && !tree->halted && !tree->restoring &&
           status.applied >= zab_max(status.committed, handle->last_zxid);
}

/* Connects a read-only handle once this replica can serve it. Returns when to look again. */
static uint64_t follow_replica(zab_handle *handle, uint64_t now_us)
{
    bool waiting = handle->life.state == ZAB_LIFE_WAITING;
    if (handle->life.state == ZAB_LIFE_CONNECTED || (handle->client && !waiting) ||
        handle->tree->halted) {
        return ZAB_NEVER;
    }
    if (may_read_alone(handle)) {
        /* The id is made up here. It fits in 32 bits, so it is no session's of the store: those are
         * zxids, whose epoch is never 0. */
        uint64_t own_id = (uint32_t)(handle->tree->token + 2 * handle->terms.ticket) | 1;
        handle->id = handle->id != 0 ? handle->id : own_id;
        zab_life_connect(&handle->life, handle->id);
    } else if (handle->client) {
        zab_life_doubt(&handle->life, ZAB_EUNAVAILABLE, ZAB_EUNAVAILABLE);
    }
    return now_us + ZAB_TREE_RETRY_US;
}

/* A ZAB_END completes once the last of its session's ephemerals is gone, unless the replica falls
 * in doubt first. */
static bool awaits_remains(const zab_handle *handle)
{
    return handle->closing && handle->life.state == ZAB_LIFE_CONNECTED &&
           zab_store_remains(&handle->tree->store, handle->lost_id) != NULL;
}

/* Carries out a ZAB_DETACH at once, and a ZAB_END once the requests before it have completed. */
static void follow_end(zab_handle *handle)
{
    if (handle->life.end.type == ZAB_DETACH) {
        zab_handle_release(handle, ZAB_OK);
    } else if (handle->life.end.type == ZAB_END && handle->life.request_count == 0 &&
               !zab_handle_is_delayed(handle)) {
        handle->closing = true;
        if (handle->fence == 0 && !handle->control_open) {
            if (!awaits_remains(handle)) {
                zab_handle_release(handle, handle->loss);
            }
        } else if (handle->life.state == ZAB_LIFE_IN_DOUBT) {
            zab_handle_release(handle, ZAB_EUNKNOWN);
        } else if (!handle->client) {
            /* The host must hear of the end before anyone else can have what the session holds. */
            zab_life_announce_end(&handle->life);
        }
    }
}

/* The broadcast has completed an attach or a close. An error does not prove that an attach failed,
 * since a snapshot may have covered it. In that case the restore has already given the handle its
 * fence. */
static void on_control_done(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    zab_handle *handle = arg;
    zab_lock_take(&handle->tree->lock);
    handle->control_open = false;
    if (error != ZAB_OK && handle->client && handle->fence == 0 && handle->loss == ZAB_OK) {
        /* A client's attach is not repeated. The client may have gone to another member since, and
         * a second attach would take its session away from there. */
        zab_handle_lose(handle, ZAB_EUNAVAILABLE);
    }
    zab_handle_schedule(handle);
    zab_lock_release(&handle->tree->lock);
}

static bool wants_session(const zab_handle *handle)
{
    bool asking = handle->client ? handle->life.state == ZAB_LIFE_WAITING
                                 : handle->life.state != ZAB_LIFE_RELEASED;
    return asking && !handle->life.read_only && handle->fence == 0 && !handle->loss_unheard &&
           !zab_handle_needs_sweep(handle) && !zab_handle_is_stranded(handle);
}

bool zab_handle_send(zab_handle *handle)
{
    if (handle->tree->halted || handle->control_open) {
        return true;
    }
    if (handle->closing ? handle->fence != 0 : wants_session(handle)) {
        zab_request request = {.kind = handle->closing ? ZAB_REQUEST_CLOSE : ZAB_REQUEST_ATTACH,
                               .session = handle->id,
                               .terms = handle->terms,
                               .last_zxid = handle->last_zxid,
                               .fence = handle->fence};
        if (!handle->closing) {
            /* An attach vouches for the holder, as the leader starts the timer later than now. */
            handle->vouched_us = zab_now_us(&handle->tree->env);
        }
        handle->control_open = zab_tree_propose(handle->tree, &request, (zab_bytes){0}, 0,
                                                on_control_done, handle) == ZAB_OK;
        return handle->control_open;
    }
    bool may_send = handle->life.state == ZAB_LIFE_CONNECTED && handle->fence != 0 &&
                    !zab_handle_needs_sweep(handle);
    return !may_send || zab_queue_send(handle);
}

/* Makes the timer fire no later than the next deadline. It is only ever moved earlier. Most
 * requests move a deadline later, and it is cheaper to let the timer fire early and set it then. */
static void set_timer(zab_handle *handle, uint64_t due_us)
{
    if (handle->life.state == ZAB_LIFE_WAITING) {
        due_us = zab_min(due_us, waiting_end_us(handle));
    } else if (handle->life.state == ZAB_LIFE_CONNECTED) {
        due_us = zab_min(due_us, lapse_us(handle));
    }
    if (handle->auth_due_us != 0) {
        due_us = zab_min(due_us, handle->auth_due_us);
    }
    if (due_us < handle->by_due.number) {
        zab_timer_set(&handle->tree->by_due, &handle->by_due, due_us);
    }
}

/* Whether the handle may be freed. A released one stays until the broadcast has completed its
 * requests, its watches have been freed, its session has been closed if that was decided, and its
 * last renewal has been sent. */
static bool is_spent(const zab_handle *handle)
{
    const zab_tree *tree = handle->tree;
    return handle->life.state == ZAB_LIFE_RELEASED && !tree->draining && !handle->control_open &&
           !zab_handle_needs_sweep(handle) && !(handle->closing && handle->fence != 0) &&
           !zab_list_has(&tree->lease.due, &handle->in_due) &&
           handle->queue.writes_open + handle->queue.barriers_open + handle->holders.open == 0;
}

size_t zab_handle_step(zab_handle *handle, uint64_t now_us)
{
    if (handle->touched) {
        handle->touched = false;
        handle->active_us = zab_max(handle->active_us, now_us);
    }
    zab_handle_report_loss(handle);
    size_t served = zab_watch_sweep(handle, STEP_REQUESTS);
    served += zab_continuous_free_dropped(handle, STEP_REQUESTS);
    uint64_t due_us = zab_lease_follow(handle, now_us);
    if (handle->life.state != ZAB_LIFE_RELEASED && handle->life.end.type != ZAB_DETACH) {
        due_us = handle->life.read_only ? follow_replica(handle, now_us) : due_us;
        follow_removal(handle);
        follow_lease(handle, now_us);
        due_us = zab_min(due_us, zab_delay_run(handle, now_us));
        zab_handle_report_loss(handle); /* a refusal may have been waiting for that */
        served += zab_queue_serve(handle, STEP_REQUESTS);
        zab_queue_time_out(handle, now_us);
        due_us = zab_min(due_us, handle->life.deadline_us);
    }
    if (handle->life.state != ZAB_LIFE_RELEASED) {
        follow_end(handle);
    }
    due_us = zab_min(due_us, zab_holders_run(handle, now_us));
    if (awaits_remains(handle)) {
        due_us = zab_min(due_us, now_us + ZAB_TREE_RETRY_US);
    }
    if (served >= STEP_REQUESTS || zab_handle_needs_sweep(handle)) {
        zab_handle_schedule(handle);
    }
    zab_list_set(&handle->tree->blocked, &handle->blocked, !zab_handle_send(handle));
    if (is_spent(handle)) {
        zab_handle_free(handle);
    } else {
        set_timer(handle, due_us);
    }
    return served;
}
