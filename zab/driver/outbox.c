/* What the host submits: proposals, notes and barriers. Any thread adds to `shared`; the driving
 * thread moves that to the outbox, sends it to the leader, and sends it again to the next. */
#include "zab/driver/driver.h"

enum { BATCH_BYTES = 64 << 10 };

typedef struct barrier {
    zab_link link;
    zab_waiter waiter;
    uint64_t number;
    uint64_t after_sequence; /* this member's last batch before it, which it must not overtake */
    zab_zxid zxid;           /* to apply first, once confirmed */
} barrier;

/* Ends a submission that began by taking the lock. */
static int unlock_and_wake(zab_broadcast *broadcast, int error)
{
    bool wake = error == ZAB_OK && !broadcast->shared.submitted && !broadcast->shared.processing;
    broadcast->shared.submitted |= error == ZAB_OK;
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (wake && broadcast->options.wake != NULL) {
        broadcast->options.wake(broadcast->options.arg);
    }
    return error;
}

static int check_payload(const void *data, size_t size, size_t size_max)
{
    if (data == NULL && size > 0) {
        return ZAB_EINVAL;
    }
    return size > size_max ? ZAB_ETOOBIG : ZAB_OK;
}

static void free_batch(zab_broadcast *broadcast, zab_open_batch *batch)
{
    zab_buf_free(&batch->bytes);
    zab_buf_free(&batch->waiters);
    zab_free(&broadcast->env, batch);
}

static bool add_to_batch(zab_open_batch *batch, zab_bytes payload, zab_waiter waiter)
{
    size_t head_bytes = batch->head.count == 0 ? ZAB_BATCH_HEAD_BYTES : 0;
    if (!zab_buf_reserve(&batch->bytes, head_bytes + sizeof(uint32_t) + payload.size) ||
        !zab_buf_reserve(&batch->waiters, sizeof waiter)) {
        batch->bytes.failed = batch->waiters.failed = false;
        return false;
    }
    batch->bytes.size += head_bytes; /* written when the batch is sealed */
    zab_put_bytes(&batch->bytes, payload.data, payload.size);
    zab_put_raw(&batch->waiters, &waiter, sizeof waiter);
    batch->head.count++;
    batch->payload_bytes += payload.size;
    return true;
}

static int add_proposal(zab_broadcast *broadcast, zab_bytes payload, uint32_t epoch,
                        zab_waiter waiter)
{
    if (broadcast->shared.closed) {
        return ZAB_ECLOSED;
    }
    if (broadcast->shared.open_count >= broadcast->limits.open_count ||
        broadcast->shared.open_bytes + payload.size > ZAB_OPEN_BYTES_MAX) {
        return ZAB_EBUSY;
    }
    zab_open_batch *batch = ZAB_ITEM(broadcast->shared.batches.last, zab_open_batch, link);
    bool fresh = batch == NULL || batch->head.epoch != epoch ||
                 batch->head.count >= broadcast->limits.batch_count ||
                 batch->bytes.size + payload.size > BATCH_BYTES;
    if (fresh) {
        batch = zab_alloc(&broadcast->env, sizeof *batch);
        if (batch == NULL) {
            return ZAB_ENOMEM;
        }
        *batch = (zab_open_batch){.head.epoch = epoch,
                                  .begun_us = zab_now_us(&broadcast->env),
                                  .bytes.env = &broadcast->env,
                                  .waiters.env = &broadcast->env};
    }
    if (!add_to_batch(batch, payload, waiter)) {
        if (fresh) {
            free_batch(broadcast, batch);
        }
        return ZAB_ENOMEM;
    }
    if (fresh) {
        zab_list_append(&broadcast->shared.batches, &batch->link);
    }
    broadcast->shared.open_count++;
    broadcast->shared.open_bytes += payload.size;
    return ZAB_OK;
}

int zab_broadcast_propose(zab_broadcast *broadcast, const void *data, size_t size, uint32_t epoch,
                          zab_broadcast_done_fn *done, void *arg)
{
    int error = check_payload(data, size, ZAB_PAYLOAD_MAX);
    if (error == ZAB_OK && broadcast->machine.check != NULL) {
        error = broadcast->machine.check(broadcast->machine.arg, data, size);
    }
    if (error != ZAB_OK) {
        return error;
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    error = add_proposal(broadcast, (zab_bytes){data, size}, epoch, (zab_waiter){done, arg});
    return unlock_and_wake(broadcast, error);
}

static int add_barrier(zab_broadcast *broadcast, zab_waiter waiter)
{
    if (broadcast->shared.closed) {
        return ZAB_ECLOSED;
    }
    if (broadcast->shared.barrier_count >= broadcast->limits.open_count) {
        return ZAB_EBUSY;
    }
    barrier *added = zab_alloc(&broadcast->env, sizeof *added);
    if (added == NULL) {
        return ZAB_ENOMEM;
    }
    *added = (barrier){.waiter = waiter, .number = ++broadcast->shared.barrier_number};
    zab_list_append(&broadcast->shared.barriers, &added->link);
    broadcast->shared.barrier_count++;
    return ZAB_OK;
}

int zab_broadcast_barrier(zab_broadcast *broadcast, zab_broadcast_done_fn *done, void *arg)
{
    if (done == NULL) {
        return ZAB_EINVAL;
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    return unlock_and_wake(broadcast, add_barrier(broadcast, (zab_waiter){done, arg}));
}

int zab_broadcast_send(zab_broadcast *broadcast, uint32_t to, const void *data, size_t size)
{
    int error = check_payload(data, size, ZAB_SEND_MAX);
    if (error != ZAB_OK) {
        return error;
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    return unlock_and_wake(broadcast, zab_notes_add(broadcast, to, (zab_bytes){data, size}));
}

/* Takes everything at one instant, so that a barrier never overtakes what came before it. */
static zab_buf collect(zab_broadcast *broadcast)
{
    zab_outbox *outbox = &broadcast->outbox;
    pthread_mutex_lock(&broadcast->shared.lock);
    zab_list batches = broadcast->shared.batches;
    zab_list barriers = broadcast->shared.barriers;
    zab_buf notes = broadcast->shared.notes;
    broadcast->shared.batches = broadcast->shared.barriers = (zab_list){0};
    broadcast->shared.notes = (zab_buf){.env = &broadcast->env};
    broadcast->shared.submitted = false;
    outbox->after_note = broadcast->shared.after_note;
    pthread_mutex_unlock(&broadcast->shared.lock);

    zab_link *link;
    while ((link = zab_list_shift(&batches)) != NULL) {
        zab_open_batch *batch = ZAB_ITEM(link, zab_open_batch, link);
        zab_buf head = zab_buf_over(batch->bytes.data, ZAB_BATCH_HEAD_BYTES);
        broadcast->metrics.proposals += batch->head.count;
        outbox->origin.sequence++;
        batch->head.origin = outbox->origin;
        zab_put_batch_head(&head, &batch->head);
        zab_list_append(&outbox->batches, link);
        outbox->unsent = outbox->unsent != NULL ? outbox->unsent : link;
    }
    while ((link = zab_list_shift(&barriers)) != NULL) {
        ZAB_ITEM(link, barrier, link)->after_sequence = outbox->origin.sequence;
        zab_list_append(&outbox->barriers, link);
        outbox->unconfirmed = outbox->unconfirmed != NULL ? outbox->unconfirmed : link;
    }
    return notes;
}

static void confirm_through(zab_broadcast *broadcast, uint64_t number, zab_zxid zxid)
{
    zab_outbox *outbox = &broadcast->outbox;
    barrier *next;
    while ((next = ZAB_ITEM(outbox->unconfirmed, barrier, link)) != NULL &&
           next->number <= number) {
        next->zxid = zxid;
        outbox->unconfirmed = next->link.next;
    }
    broadcast->again = true;
}

/* A lease says nothing of proposals and notes that are still on their way to the leader. The clock
 * is read anew, as the barriers may be younger than this turn. */
static bool lease_serves(zab_broadcast *broadcast)
{
    const zab_outbox *outbox = &broadcast->outbox;
    return broadcast->core.lease.until_us != 0 && outbox->batches.first == NULL &&
           outbox->after_note <= outbox->answered &&
           zab_now_us(&broadcast->env) < broadcast->core.lease.until_us;
}

static void forward_batches(zab_broadcast *broadcast)
{
    zab_outbox *outbox = &broadcast->outbox;
    while (outbox->unsent != NULL && zab_driver_has_leader(broadcast) &&
           zab_channel_has_room(broadcast, broadcast->core.leader)) {
        zab_open_batch *batch = ZAB_ITEM(outbox->unsent, zab_open_batch, link);
        zab_message forward = {.type = ZAB_MSG_FORWARD, .payload = zab_buf_bytes(&batch->bytes)};
        outbox->unsent = outbox->unsent->next;
        batch->sent = true;
        zab_driver_tell_leader(broadcast, (zab_input){.message = &forward,
                                                      .count = batch->head.count,
                                                      .origin = batch->head.origin});
    }
}

/* The sequence of the last batch that has gone to the leader whole. */
static uint64_t last_forwarded(zab_broadcast *broadcast)
{
    const zab_outbox *outbox = &broadcast->outbox;
    const zab_open_batch *unsent = ZAB_ITEM(outbox->unsent, zab_open_batch, link);
    uint64_t begun = unsent != NULL ? unsent->head.origin.sequence - 1 : outbox->origin.sequence;
    return zab_channel_is_sending(broadcast, broadcast->core.leader) ? begun - 1 : begun;
}

/* One request stands for all the barriers that may go; later ones share the next. */
static void ask_for_barriers(zab_broadcast *broadcast)
{
    zab_outbox *outbox = &broadcast->outbox;
    uint64_t forwarded = last_forwarded(broadcast);
    zab_message ask = {.type = ZAB_MSG_BARRIER, .barrier = {.purpose = ZAB_FOR_BARRIER}};
    for (const barrier *next = ZAB_ITEM(outbox->unconfirmed, barrier, link);
         next != NULL && next->after_sequence <= forwarded;
         next = ZAB_ITEM(next->link.next, barrier, link)) {
        ask.barrier.number = next->number;
    }
    if (ask.barrier.number != 0) {
        outbox->asking = true;
        zab_driver_tell_leader(broadcast, (zab_input){.message = &ask});
    }
}

void zab_outbox_pump(zab_broadcast *broadcast)
{
    zab_outbox *outbox = &broadcast->outbox;
    zab_buf notes = collect(broadcast);
    zab_notes_pump(broadcast, zab_buf_bytes(&notes));
    zab_buf_free(&notes);
    forward_batches(broadcast);
    if (outbox->unconfirmed != NULL && lease_serves(broadcast)) {
        const zab_core *core = &broadcast->core;
        confirm_through(broadcast, UINT64_MAX, zab_max(core->history.last, core->lease.floor));
    }
    if (outbox->unconfirmed != NULL && !outbox->asking && zab_driver_has_leader(broadcast)) {
        ask_for_barriers(broadcast);
    }
}

void zab_outbox_rewind(zab_broadcast *broadcast)
{
    zab_outbox *outbox = &broadcast->outbox;
    outbox->unsent = outbox->batches.first;
    outbox->asking = false;
    for (size_t i = 0; i < broadcast->core.peer_count; i++) {
        zab_channel_abandon(broadcast, &broadcast->core.peers[i], true);
    }
}

zab_open_batch *zab_outbox_take(zab_broadcast *broadcast, const zab_origin *origin)
{
    zab_outbox *outbox = &broadcast->outbox;
    zab_open_batch *batch = ZAB_ITEM(outbox->batches.first, zab_open_batch, link);
    if (batch == NULL || origin->id != outbox->origin.id ||
        origin->incarnation != outbox->origin.incarnation ||
        origin->sequence < batch->head.origin.sequence) {
        return NULL;
    }
    if (outbox->unsent == &batch->link) {
        outbox->unsent = batch->link.next;
    }
    zab_list_remove(&outbox->batches, &batch->link);
    /* Before the callbacks, so that they find room to propose again. */
    pthread_mutex_lock(&broadcast->shared.lock);
    broadcast->shared.open_count -= batch->head.count;
    broadcast->shared.open_bytes -= batch->payload_bytes;
    pthread_mutex_unlock(&broadcast->shared.lock);
    return batch;
}

zab_waiter zab_outbox_waiter(const zab_open_batch *batch, uint32_t index)
{
    zab_waiter waiter = {NULL, NULL};
    if (batch != NULL && index < batch->head.count) {
        memcpy(&waiter, batch->waiters.data + index * sizeof waiter, sizeof waiter);
    }
    return waiter;
}

void zab_outbox_finish(zab_broadcast *broadcast, zab_open_batch *batch, uint32_t first, int error)
{
    if (batch == NULL) {
        return;
    }
    zab_histogram_add(&broadcast->metrics.commits, zab_now_us(&broadcast->env) - batch->begun_us,
                      first);
    for (uint32_t i = first; i < batch->head.count; i++) {
        zab_waiter waiter = zab_outbox_waiter(batch, i);
        if (waiter.done != NULL) {
            waiter.done(waiter.arg, error, 0);
        }
    }
    free_batch(broadcast, batch);
}

void zab_outbox_confirm(zab_broadcast *broadcast, uint64_t number, zab_zxid zxid)
{
    confirm_through(broadcast, number, zxid);
    broadcast->outbox.answered = number;
    broadcast->outbox.asking = false;
}

static void finish_first_barrier(zab_broadcast *broadcast, int error, zab_zxid zxid)
{
    barrier *first = ZAB_ITEM(zab_list_shift(&broadcast->outbox.barriers), barrier, link);
    zab_waiter waiter = first->waiter;
    zab_free(&broadcast->env, first);
    pthread_mutex_lock(&broadcast->shared.lock);
    broadcast->shared.barrier_count--;
    pthread_mutex_unlock(&broadcast->shared.lock);
    waiter.done(waiter.arg, error, zxid);
}

static bool first_barrier_has_passed(zab_broadcast *broadcast)
{
    const zab_outbox *outbox = &broadcast->outbox;
    return outbox->barriers.first != outbox->unconfirmed && !broadcast->applier.in_snapshot &&
           ZAB_ITEM(outbox->barriers.first, barrier, link)->zxid <= broadcast->applied;
}

void zab_outbox_pass_barriers(zab_broadcast *broadcast)
{
    uint64_t end_us = zab_driver_slice_end_us(broadcast);
    while (first_barrier_has_passed(broadcast)) {
        finish_first_barrier(broadcast, ZAB_OK, broadcast->applied);
        if (zab_now_us(&broadcast->env) >= end_us) {
            broadcast->again = true;
            return;
        }
    }
}

void zab_outbox_close(zab_broadcast *broadcast)
{
    zab_outbox *outbox = &broadcast->outbox;
    pthread_mutex_lock(&broadcast->shared.lock);
    broadcast->shared.closed = true;
    pthread_mutex_unlock(&broadcast->shared.lock);
    zab_buf notes = collect(broadcast);
    zab_buf_free(&notes);
    zab_apply_end_batch(broadcast, ZAB_EUNKNOWN);
    zab_open_batch *batch;
    while ((batch = zab_outbox_take(broadcast, &outbox->origin)) != NULL) {
        zab_outbox_finish(broadcast, batch, 0, batch->sent ? ZAB_EUNKNOWN : ZAB_ECLOSED);
    }
    outbox->unconfirmed = NULL;
    while (outbox->barriers.first != NULL) {
        finish_first_barrier(broadcast, ZAB_ECLOSED, 0);
    }
    zab_change_request_close(broadcast);
    zab_backup_close(broadcast);
}
