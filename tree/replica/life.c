/* A handle's life: attaching to a session, doubting it, losing it, and the end. Whatever happens to
 * a handle schedules it, and its step works out from its state what is due. */
#include "tree/replica/replica.h"

/* How long a session is held after its holder was vouched for, in thousandths of the time-out. The
 * leader waits for 1,125, which leaves a tenth or more for clocks that drift. A client pings after
 * a third of the time-out, and can be answered at once only if two thirds are left. */
enum { HELD_FOR = 900, CLIENT_HELD_FOR = 1010 };

enum { STEP_REQUESTS = 1024 };

static uint64_t unrenewed_us(const zab_handle *handle)
{
    return handle->vouched_us + zab_handle_patience_us(handle);
}

/* When a connected handle falls in doubt. A client is renewed only when it speaks, so its silence
 * is no reason for doubt; nor is a session renewed while it is being closed. */
static uint64_t lapse_us(const zab_handle *handle)
{
    if (handle->read_only && !handle->tree->halted) {
        return ZAB_NEVER;
    }
    bool is_renewed = !handle->client && !handle->closing;
    return zab_min(zab_lease_lapse_us(handle), is_renewed ? unrenewed_us(handle) : ZAB_NEVER);
}

/* An attach takes as long as the disks do, so a handle waits for as long as its replica serves. */
static uint64_t waiting_end_us(const zab_handle *handle)
{
    return zab_max(handle->waiting_since_us + zab_handle_patience_us(handle),
                   handle->read_only ? 0 : zab_lease_lapse_us(handle));
}

uint64_t zab_handle_held_until(const zab_handle *handle)
{
    if (handle->state != ZAB_HANDLE_CONNECTED || handle->fence == 0 || handle->closing ||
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
    handle->active_us = zab_now_us(&handle->tree->env);
    /* The attach counts as the first renewal. */
    handle->renewal_due_us = handle->vouched_us + zab_handle_renewal_interval_us(handle);
    zab_handle_schedule(handle);
}

void zab_handle_lose(zab_handle *handle, int cause)
{
    handle->id = handle->fence = 0;
    handle->loss = cause;
    handle->loss_unheard = true;
    zab_watch_drop(&handle->watchers, false);
    zab_handle_schedule(handle);
}

/* The event comes first, as it is urgent. What its callbacks submit is not failed. */
static void interrupt(zab_handle *handle, zab_event_type event, int error, int write_error)
{
    size_t count = handle->queue.count;
    zab_watch_announce(handle, event);
    zab_queue_fail(handle, count, error, write_error);
}

static void doubt(zab_handle *handle, int error, int write_error)
{
    handle->state = ZAB_HANDLE_IN_DOUBT;
    interrupt(handle, ZAB_EVENT_IN_DOUBT, error, write_error);
}

static void start_again(zab_handle *handle)
{
    const zab_env *env = &handle->tree->env;
    uint8_t password[ZAB_PASSWORD_SIZE];
    if (env->random(env->arg, password, sizeof password) == ZAB_OK) { /* else the old one serves */
        memcpy(handle->terms.password, password, sizeof password);
    }
    handle->state = ZAB_HANDLE_WAITING;
    handle->waiting_since_us = zab_now_us(env);
}

/* Writes that are still with the broadcast carry the old fence, so they are sure to fail. */
void zab_handle_report_loss(zab_handle *handle)
{
    int cause = handle->loss;
    if (!handle->loss_unheard) {
        return;
    }
    handle->loss_unheard = false;
    if (handle->state == ZAB_HANDLE_RELEASED) {
        return;
    }
    if (handle->closing && handle->end.type == ZAB_END && handle->queue.count == 0) {
        handle->loss = cause == ZAB_EEXPIRED ? ZAB_OK : cause; /* as the host asked */
    } else if (!handle->client) {
        handle->shown_id = 0;
        start_again(handle);
        interrupt(handle, ZAB_EVENT_EXPIRED, cause, cause);
    } else if (cause == ZAB_EEXPIRED) {
        handle->state = ZAB_HANDLE_IN_DOUBT;
        interrupt(handle, ZAB_EVENT_EXPIRED, cause, cause);
    } else if (handle->state != ZAB_HANDLE_IN_DOUBT) {
        doubt(handle, cause, cause);
    }
}

static void announce_end(zab_handle *handle)
{
    zab_watch_announce(handle, ZAB_EVENT_CLOSED);
    zab_watch_drop(&handle->watchers, true);
    zab_stream_drop(handle);
}

void zab_handle_release(zab_handle *handle, int error)
{
    zab_queue_fail(handle, handle->queue.count, ZAB_ECLOSED, ZAB_EUNKNOWN);
    handle->state = ZAB_HANDLE_IN_DOUBT; /* it holds nothing, but may still be ended */
    announce_end(handle);
    handle->state = ZAB_HANDLE_RELEASED;
    if (handle->end.done != NULL) {
        zab_result result = {.type = handle->end.type,
                             .error = handle->end.type == ZAB_END ? error : ZAB_OK,
                             .zxid = handle->tree->store.zxid};
        zab_callback_begin(handle);
        handle->end.done(handle->end.arg, &result);
        zab_callback_end(handle);
    }
    zab_buf_free(&handle->queue.records);
}

static bool is_vouched_for(const zab_handle *handle, uint64_t now_us)
{
    return handle->fence != 0 && !handle->closing &&
           now_us < zab_min(lapse_us(handle), unrenewed_us(handle));
}

static void follow_lease(zab_handle *handle, uint64_t now_us)
{
    bool connected = handle->state == ZAB_HANDLE_CONNECTED;
    bool waiting = handle->state == ZAB_HANDLE_WAITING;
    bool wants_news = waiting || (!handle->client && handle->vouched_us > handle->announced_us);
    if (wants_news && is_vouched_for(handle, now_us)) {
        handle->state = ZAB_HANDLE_CONNECTED;
        handle->shown_id = handle->id;
        handle->announced_us = handle->vouched_us;
        zab_watch_announce(handle, connected ? ZAB_EVENT_RENEWED : ZAB_EVENT_CONNECTED);
    } else if ((connected && now_us >= lapse_us(handle)) ||
               (waiting && (handle->tree->halted || now_us >= waiting_end_us(handle)))) {
        doubt(handle, ZAB_EUNAVAILABLE, ZAB_EUNKNOWN);
    }
}

/* Whether a read-only handle may start: the replica has its data, and no less than the client has
 * seen. A client would take a session for proof that it still holds its ephemerals. */
static bool may_read_alone(const zab_handle *handle)
{
    const zab_tree *tree = handle->tree;
    zab_status status;
    zab_broadcast_status(tree->broadcast, &status);
    const zab_session_record *session = zab_store_session(&tree->store, handle->id);
    bool admitted =
        handle->id <= UINT32_MAX || (session != NULL && session->ephemerals.first == NULL &&
                                     zab_same_password(&session->terms, &handle->terms));
    return admitted && !status.recovering && !tree->halted && !tree->restoring &&
           status.applied >= zab_max(status.committed, handle->last_zxid);
}

/* Returns when to look again. */
static uint64_t follow_replica(zab_handle *handle, uint64_t now_us)
{
    bool waiting = handle->state == ZAB_HANDLE_WAITING;
    if (handle->state == ZAB_HANDLE_CONNECTED || (handle->client && !waiting) ||
        handle->tree->halted) {
        return ZAB_NEVER;
    }
    if (may_read_alone(handle)) {
        /* No session of the store has epoch 0. */
        uint64_t own_id = (uint32_t)(handle->tree->token + 2 * handle->terms.ticket) | 1;
        handle->shown_id = handle->id = handle->id != 0 ? handle->id : own_id;
        handle->state = ZAB_HANDLE_CONNECTED;
        zab_watch_announce(handle, ZAB_EVENT_CONNECTED);
    } else if (handle->client) {
        doubt(handle, ZAB_EUNAVAILABLE, ZAB_EUNAVAILABLE);
    }
    return now_us + ZAB_TREE_RETRY_US;
}

static void follow_end(zab_handle *handle)
{
    if (handle->end.type == ZAB_DETACH) {
        zab_handle_release(handle, ZAB_OK);
    } else if (handle->end.type == ZAB_END && handle->queue.count == 0) {
        handle->closing = true;
        if (handle->fence == 0 && !handle->control_open) {
            zab_handle_release(handle, handle->loss);
        } else if (handle->state == ZAB_HANDLE_IN_DOUBT) {
            zab_handle_release(handle, ZAB_EUNKNOWN);
        } else if (!handle->client) {
            announce_end(handle); /* before anyone else can have what it holds */
        }
    }
}

/* After a snapshot has covered an attach, the restore has found out whether it holds. */
static void on_control_done(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    zab_handle *handle = arg;
    pthread_mutex_lock(&handle->tree->lock);
    handle->control_open = false;
    if (error != ZAB_OK && handle->client && handle->fence == 0 && handle->loss == ZAB_OK) {
        /* To ask again could take the session from where its client has gone since. */
        zab_handle_lose(handle, ZAB_EUNAVAILABLE);
    }
    zab_handle_schedule(handle);
    pthread_mutex_unlock(&handle->tree->lock);
}

static bool wants_session(const zab_handle *handle)
{
    bool asking =
        handle->client ? handle->state == ZAB_HANDLE_WAITING : handle->state != ZAB_HANDLE_RELEASED;
    return asking && !handle->read_only && handle->fence == 0 && !handle->loss_unheard;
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
        if (!handle->closing) { /* the leader starts the session's timer later than this */
            handle->vouched_us = zab_now_us(&handle->tree->env);
        }
        handle->control_open = zab_tree_propose(handle->tree, &request, (zab_bytes){0}, 0,
                                                on_control_done, handle) == ZAB_OK;
        return handle->control_open;
    }
    return handle->state != ZAB_HANDLE_CONNECTED || handle->fence == 0 || zab_queue_send(handle);
}

/* Deadlines mostly move later. That is left until the timer fires, so a request costs nothing. */
static void set_timer(zab_handle *handle, uint64_t due_us)
{
    zab_map *timers = &handle->tree->by_due;
    if (handle->state == ZAB_HANDLE_WAITING) {
        due_us = zab_min(due_us, waiting_end_us(handle));
    } else if (handle->state == ZAB_HANDLE_CONNECTED) {
        due_us = zab_min(due_us, lapse_us(handle));
    }
    if (due_us < handle->by_due.number) {
        if (handle->by_due.number != ZAB_NEVER) {
            zab_numbered_remove(timers, &handle->by_due);
        }
        handle->by_due.number = due_us;
        zab_numbered_insert(timers, &handle->by_due);
    }
}

/* A released handle stays for what it has with the broadcast, its close and its last renewal. */
static bool is_spent(const zab_handle *handle)
{
    const zab_tree *tree = handle->tree;
    return handle->state == ZAB_HANDLE_RELEASED && !tree->draining && !handle->control_open &&
           !(handle->closing && handle->fence != 0) &&
           !zab_list_has(&tree->lease.due, &handle->in_due) &&
           handle->queue.writes.open + handle->queue.syncs.open == 0;
}

size_t zab_handle_step(zab_handle *handle, uint64_t now_us)
{
    size_t served = 0;
    if (handle->touched) {
        handle->touched = false;
        handle->active_us = zab_max(handle->active_us, now_us);
    }
    zab_handle_report_loss(handle);
    uint64_t due_us = zab_lease_follow(handle, now_us);
    if (handle->state != ZAB_HANDLE_RELEASED && handle->end.type != ZAB_DETACH) {
        due_us = handle->read_only ? follow_replica(handle, now_us) : due_us;
        follow_lease(handle, now_us);
        served = zab_queue_serve(handle, STEP_REQUESTS);
    }
    if (served >= STEP_REQUESTS) {
        zab_handle_schedule(handle);
    }
    if (handle->state != ZAB_HANDLE_RELEASED) {
        follow_end(handle);
    }
    zab_list_set(&handle->tree->blocked, &handle->blocked, !zab_handle_send(handle));
    if (is_spent(handle)) {
        zab_handle_free(handle);
    } else {
        set_timer(handle, due_us);
    }
    return served;
}
