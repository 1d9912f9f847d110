/* Decides when a handle attaches to a session, doubts it and ends; tree/session/life.c tells the
 * host. Whatever happens to a handle schedules it, and its step works out from its state what is
 * due. */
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
    if (handle->life.read_only && !handle->tree->halted) {
        return ZAB_NEVER;
    }
    bool is_renewed = !handle->client && !handle->closing;
    return zab_min(zab_lease_lapse_us(handle), is_renewed ? unrenewed_us(handle) : ZAB_NEVER);
}

/* An attach takes as long as the disks do, so a handle waits for as long as its replica serves. */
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
    handle->active_us = zab_now_us(&handle->tree->env);
    /* The attach counts as the first renewal. */
    handle->renewal_due_us = handle->vouched_us + zab_handle_renewal_interval_us(handle);
    zab_handle_schedule(handle);
}

void zab_handle_release(zab_handle *handle, int error)
{
    zab_life_release(&handle->life, error);
    zab_buf_free(&handle->queue.records);
}

static bool is_vouched_for(const zab_handle *handle, uint64_t now_us)
{
    return handle->fence != 0 && !handle->closing &&
           now_us < zab_min(lapse_us(handle), unrenewed_us(handle));
}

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
        zab_life_doubt(&handle->life, ZAB_EUNAVAILABLE, ZAB_EUNKNOWN);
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
    bool waiting = handle->life.state == ZAB_LIFE_WAITING;
    if (handle->life.state == ZAB_LIFE_CONNECTED || (handle->client && !waiting) ||
        handle->tree->halted) {
        return ZAB_NEVER;
    }
    if (may_read_alone(handle)) {
        /* No session of the store has epoch 0. */
        uint64_t own_id = (uint32_t)(handle->tree->token + 2 * handle->terms.ticket) | 1;
        handle->id = handle->id != 0 ? handle->id : own_id;
        zab_life_connect(&handle->life, handle->id);
    } else if (handle->client) {
        zab_life_doubt(&handle->life, ZAB_EUNAVAILABLE, ZAB_EUNAVAILABLE);
    }
    return now_us + ZAB_TREE_RETRY_US;
}

static void follow_end(zab_handle *handle)
{
    if (handle->life.end.type == ZAB_DETACH) {
        zab_handle_release(handle, ZAB_OK);
    } else if (handle->life.end.type == ZAB_END && handle->life.request_count == 0) {
        handle->closing = true;
        if (handle->fence == 0 && !handle->control_open) {
            zab_handle_release(handle, handle->loss);
        } else if (handle->life.state == ZAB_LIFE_IN_DOUBT) {
            zab_handle_release(handle, ZAB_EUNKNOWN);
        } else if (!handle->client) {
            zab_life_announce_end(&handle->life); /* before anyone else can have what it holds */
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
    bool asking = handle->client ? handle->life.state == ZAB_LIFE_WAITING
                                 : handle->life.state != ZAB_LIFE_RELEASED;
    return asking && !handle->life.read_only && handle->fence == 0 && !handle->loss_unheard;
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
    return handle->life.state != ZAB_LIFE_CONNECTED || handle->fence == 0 || zab_queue_send(handle);
}

/* Deadlines mostly move later. That is left until the timer fires, so a request costs nothing. */
static void set_timer(zab_handle *handle, uint64_t due_us)
{
    if (handle->life.state == ZAB_LIFE_WAITING) {
        due_us = zab_min(due_us, waiting_end_us(handle));
    } else if (handle->life.state == ZAB_LIFE_CONNECTED) {
        due_us = zab_min(due_us, lapse_us(handle));
    }
    if (due_us < handle->by_due.number) {
        zab_life_set_timer(&handle->tree->by_due, &handle->by_due, due_us);
    }
}

/* A released handle stays for what it has with the broadcast, its close and its last renewal. */
static bool is_spent(const zab_handle *handle)
{
    const zab_tree *tree = handle->tree;
    return handle->life.state == ZAB_LIFE_RELEASED && !tree->draining && !handle->control_open &&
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
    if (handle->life.state != ZAB_LIFE_RELEASED && handle->life.end.type != ZAB_DETACH) {
        due_us = handle->life.read_only ? follow_replica(handle, now_us) : due_us;
        follow_lease(handle, now_us);
        served = zab_queue_serve(handle, STEP_REQUESTS);
    }
    if (served >= STEP_REQUESTS) {
        zab_handle_schedule(handle);
    }
    if (handle->life.state != ZAB_LIFE_RELEASED) {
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
