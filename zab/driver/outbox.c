/* What the host submits: proposals, notes and barriers. Any thread adds to `shared`. The driving
 * thread collects that, sends it to the leader, and sends it again to each later leader until it is
 * applied. Batches are numbered, so one that is logged twice is applied once (rules.c). */
#include "zab/driver/outbox.h"

#include "zab/base/histogram.h"

#include <inttypes.h>

enum { BATCH_BYTES = 64 << 10 };

typedef struct barrier {
    zab_link link;
    zab_waiter waiter;
    uint64_t number;
    uint64_t after_sequence; /* this member's last batch before it, which it must not overtake */
    zab_zxid zxid;           /* to apply first, once confirmed */
} barrier;

static void free_batch(zab_outbox *outbox, zab_open_batch *batch)
{
    zab_buf_free(&batch->bytes);
    zab_buf_free(&batch->waiters);
    zab_free(outbox->context->env, batch);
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

static int add_proposal(zab_outbox *outbox, zab_bytes payload, uint32_t epoch, zab_waiter waiter)
{
    const zab_context *context = outbox->context;
    if (context->shared.closed) {
        return ZAB_ECLOSED;
    }
    bool is_too_much = outbox->shared.open_bytes > 0 &&
                       outbox->shared.open_bytes + payload.size >
                           zab_min(context->limits->open_bytes, outbox->shared.open_share_bytes);
    if (outbox->shared.open_count >= context->limits->open_count || is_too_much) {
        return ZAB_EBUSY;
    }
    zab_open_batch *batch = ZAB_ITEM(outbox->shared.batches.last, zab_open_batch, link);
    bool fresh = batch == NULL || batch->head.epoch != epoch ||
                 batch->head.count >= context->limits->batch_count ||
                 batch->bytes.size + payload.size > BATCH_BYTES;
    if (fresh) {
        batch = zab_alloc(context->env, sizeof *batch);
        if (batch == NULL) {
            return ZAB_ENOMEM;
        }
        *batch = (zab_open_batch){.head.epoch = epoch,
                                  .begun_us = zab_now_us(context->env),
                                  .bytes.env = context->env,
                                  .waiters.env = context->env};
    }
    if (!add_to_batch(batch, payload, waiter)) {
        if (fresh) {
            free_batch(outbox, batch);
        }
        return ZAB_ENOMEM;
    }
    if (fresh) {
        zab_list_append(&outbox->shared.batches, &batch->link);
    }
    outbox->shared.open_count++;
    outbox->shared.open_bytes += payload.size;
    return ZAB_OK;
}

static int add_barrier(zab_outbox *outbox, zab_waiter waiter)
{
    if (outbox->context->shared.closed) {
        return ZAB_ECLOSED;
    }
    if (outbox->shared.barrier_count >= outbox->context->limits->open_count) {
        return ZAB_EBUSY;
    }
    barrier *added = zab_alloc(outbox->context->env, sizeof *added);
    if (added == NULL) {
        return ZAB_ENOMEM;
    }
    *added = (barrier){.waiter = waiter, .number = ++outbox->shared.barrier_number};
    zab_list_append(&outbox->shared.barriers, &added->link);
    outbox->shared.barrier_count++;
    return ZAB_OK;
}

static int check_payload(const zab_env *env, const void *data, size_t size, size_t size_max)
{
    if (data == NULL && size > 0) {
        return zab_refuse(env, "`size` is set, but `data` is NULL");
    }
    return size > size_max ? ZAB_ETOOBIG : ZAB_OK;
}

int zab_outbox_propose(zab_outbox *outbox, const void *data, size_t size, uint32_t epoch,
                       zab_broadcast_done_fn *done, void *arg)
{
    zab_context *context = outbox->context;
    int error = check_payload(context->env, data, size, ZAB_PAYLOAD_MAX);
    if (error == ZAB_OK && context->machine->check != NULL) {
        error = context->machine->check(context->machine->arg, data, size);
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_context_lock(context);
    error = add_proposal(outbox, (zab_bytes){data, size}, epoch, (zab_waiter){done, arg});
    return zab_context_unlock_and_wake(context, &context->shared.submitted, error);
}

int zab_outbox_barrier(zab_outbox *outbox, zab_broadcast_done_fn *done, void *arg)
{
    zab_context_lock(outbox->context);
    int error = add_barrier(outbox, (zab_waiter){done, arg});
    return zab_context_unlock_and_wake(outbox->context, &outbox->context->shared.submitted, error);
}

int zab_outbox_send(zab_outbox *outbox, uint32_t to, const void *data, size_t size)
{
    int error = check_payload(outbox->context->env, data, size, ZAB_SEND_MAX);
    if (error != ZAB_OK) {
        return error;
    }
    zab_context_lock(outbox->context);
    error = zab_notes_add(outbox->notes, to, (zab_bytes){data, size});
    if (error == ZAB_OK && to == 0) {
        outbox->shared.after_note = outbox->shared.barrier_number + 1;
    }
    return zab_context_unlock_and_wake(outbox->context, &outbox->context->shared.submitted, error);
}

/* No purge frees a record that is not committed. So all members' open proposals together must fit
 * in a small part of the smallest disk. */
static uint64_t open_share_bytes(const zab_core *core)
{
    return zab_core_limit_bytes(core) / 2 / core->config.count;
}

/* Takes everything at one instant, so that a barrier never overtakes what came before it. Seals
 * the batches, and returns the notes. */
static zab_buf collect(zab_outbox *outbox)
{
    zab_context_lock(outbox->context);
    zab_list batches = outbox->shared.batches;
    zab_list barriers = outbox->shared.barriers;
    zab_buf notes = zab_notes_collect(outbox->notes);
    outbox->shared.batches = outbox->shared.barriers = (zab_list){0};
    outbox->context->shared.submitted = false;
    outbox->shared.open_share_bytes = open_share_bytes(outbox->context->core);
    outbox->after_note = outbox->shared.after_note;
    zab_context_unlock(outbox->context);

    zab_link *link;
    while ((link = zab_list_shift(&batches)) != NULL) {
        zab_open_batch *batch = ZAB_ITEM(link, zab_open_batch, link);
        zab_buf head = zab_buf_over(batch->bytes.data, ZAB_BATCH_HEAD_BYTES);
        outbox->context->metrics.proposals += batch->head.count;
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

static void confirm_through(zab_outbox *outbox, uint64_t number, zab_zxid zxid)
{
    barrier *next;
    while ((next = ZAB_ITEM(outbox->unconfirmed, barrier, link)) != NULL &&
           next->number <= number) {
        next->zxid = zxid;
        outbox->unconfirmed = next->link.next;
    }
    outbox->context->again = true;
}

/* A lease says nothing of proposals and notes that are still on their way to the leader. The clock
 * is read anew, as the barriers may be younger than this turn. */
static bool lease_serves(zab_outbox *outbox)
{
    return outbox->context->core->lease.until_us != 0 && outbox->batches.first == NULL &&
           outbox->after_note <= outbox->answered &&
           zab_now_us(outbox->context->env) < outbox->context->core->lease.until_us;
}

static void forward_batches(zab_outbox *outbox)
{
    while (outbox->unsent != NULL && zab_context_has_leader(outbox->context) &&
           zab_channel_has_room(outbox->channels, outbox->context->core->leader)) {
        zab_open_batch *batch = ZAB_ITEM(outbox->unsent, zab_open_batch, link);
        zab_message forward = {.type = ZAB_MSG_FORWARD, .payload = zab_buf_bytes(&batch->bytes)};
        outbox->unsent = outbox->unsent->next;
        batch->sent = true;
        zab_context_tell_leader(outbox->context, (zab_input){.message = &forward,
                                                             .count = batch->head.count,
                                                             .origin = batch->head.origin});
    }
}

/* The sequence of the last batch that has gone to the leader whole. */
static uint64_t last_forwarded(zab_outbox *outbox)
{
    const zab_open_batch *unsent = ZAB_ITEM(outbox->unsent, zab_open_batch, link);
    uint64_t begun = unsent != NULL ? unsent->head.origin.sequence - 1 : outbox->origin.sequence;
    return zab_channel_is_sending(outbox->channels, outbox->context->core->leader) ? begun - 1
                                                                                   : begun;
}

/* One request stands for all the barriers that may go; later ones share the next. */
static void ask_for_barriers(zab_outbox *outbox)
{
    uint64_t forwarded = last_forwarded(outbox);
    zab_message ask = {.type = ZAB_MSG_BARRIER, .barrier = {.purpose = ZAB_FOR_BARRIER}};
    for (const barrier *next = ZAB_ITEM(outbox->unconfirmed, barrier, link);
         next != NULL && next->after_sequence <= forwarded;
         next = ZAB_ITEM(next->link.next, barrier, link)) {
        ask.barrier.number = next->number;
    }
    if (ask.barrier.number != 0) {
        outbox->asking = true;
        zab_context_tell_leader(outbox->context, (zab_input){.message = &ask});
    }
}

void zab_outbox_pump(zab_outbox *outbox)
{
    zab_buf notes = collect(outbox);
    zab_notes_pump(outbox->notes, zab_buf_bytes(&notes));
    zab_buf_free(&notes);
    forward_batches(outbox);
    if (outbox->unconfirmed != NULL && lease_serves(outbox)) {
        const zab_core *core = outbox->context->core;
        confirm_through(outbox, UINT64_MAX, zab_max(core->history.last, core->lease.floor));
    }
    if (outbox->unconfirmed != NULL && !outbox->asking && zab_context_has_leader(outbox->context)) {
        ask_for_barriers(outbox);
    }
}

void zab_outbox_rewind(zab_outbox *outbox)
{
    outbox->unsent = outbox->batches.first;
    outbox->asking = false;
    for (size_t i = 0; i < outbox->context->core->peer_count; i++) {
        zab_channel_abandon(outbox->channels, &outbox->context->core->peers[i], true);
    }
}

/* Removes the oldest open batch if it is at or before `origin`; else returns NULL. */
static zab_open_batch *take(zab_outbox *outbox, const zab_origin *origin)
{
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
    zab_context_lock(outbox->context);
    outbox->shared.open_count -= batch->head.count;
    outbox->shared.open_bytes -= batch->payload_bytes;
    zab_context_unlock(outbox->context);
    return batch;
}

/* Once another run has proposed under this member's id, no batch of this run is accepted again. */
static void check_not_superseded(zab_outbox *outbox, const zab_origin *accepted)
{
    if (accepted->id != outbox->origin.id) {
        return;
    }
    if (accepted->incarnation == outbox->origin.incarnation) {
        outbox->was_accepted = true;
    } else if (outbox->was_accepted) {
        zab_context_halt(outbox->context, ZAB_EINUSE,
                         "another process has run as member %" PRIu32
                         " beside this one; stop it, then start this one again",
                         zab_member_number(accepted->id));
    }
}

static bool is_same_batch(const zab_open_batch *own, const zab_batch *logged)
{
    return own->bytes.size - ZAB_BATCH_HEAD_BYTES == logged->payloads.left &&
           memcmp(own->bytes.data + ZAB_BATCH_HEAD_BYTES, logged->payloads.at,
                  logged->payloads.left) == 0;
}

zab_open_batch *zab_outbox_accept(zab_outbox *outbox, const zab_batch *logged, zab_zxid zxid)
{
    zab_open_batch *own = take(outbox, &logged->origin);
    check_not_superseded(outbox, &logged->origin);
    /* Its waiters would be told of entries that are not theirs. */
    if (own != NULL && !is_same_batch(own, logged)) {
        zab_context_halt(outbox->context, ZAB_ECORRUPT,
                         "the record at zxid 0x%" PRIx64 " is not what this member proposed", zxid);
    }
    return own;
}

/* The snapshot tells that these proposals were settled, but not how. */
void zab_outbox_cover(zab_outbox *outbox, const zab_origin *last)
{
    check_not_superseded(outbox, last);
    zab_open_batch *batch;
    while ((batch = take(outbox, last)) != NULL) {
        zab_outbox_finish(outbox, batch, 0, ZAB_EUNKNOWN);
    }
}

zab_waiter zab_outbox_waiter(const zab_open_batch *batch, uint32_t index)
{
    zab_waiter waiter = {NULL, NULL};
    if (batch != NULL && index < batch->head.count) {
        memcpy(&waiter, batch->waiters.data + index * sizeof waiter, sizeof waiter);
    }
    return waiter;
}

void zab_outbox_finish(zab_outbox *outbox, zab_open_batch *batch, uint32_t first, int error)
{
    if (batch == NULL) {
        return;
    }
    zab_histogram_add(&outbox->context->metrics.commits,
                      zab_now_us(outbox->context->env) - batch->begun_us, first);
    for (uint32_t i = first; i < batch->head.count; i++) {
        zab_waiter waiter = zab_outbox_waiter(batch, i);
        if (waiter.done != NULL) {
            waiter.done(waiter.arg, error, 0);
        }
    }
    free_batch(outbox, batch);
}

void zab_outbox_confirm(zab_outbox *outbox, uint64_t number, zab_zxid zxid)
{
    confirm_through(outbox, number, zxid);
    outbox->answered = number;
    outbox->asking = false;
}

static void finish_first_barrier(zab_outbox *outbox, int error, zab_zxid zxid)
{
    barrier *first = ZAB_ITEM(zab_list_shift(&outbox->barriers), barrier, link);
    zab_waiter waiter = first->waiter;
    zab_free(outbox->context->env, first);
    zab_context_lock(outbox->context);
    outbox->shared.barrier_count--;
    zab_context_unlock(outbox->context);
    waiter.done(waiter.arg, error, zxid);
}

static bool first_barrier_has_passed(zab_outbox *outbox)
{
    return outbox->barriers.first != outbox->unconfirmed &&
           ZAB_ITEM(outbox->barriers.first, barrier, link)->zxid <= outbox->context->applied;
}

void zab_outbox_pass_barriers(zab_outbox *outbox, bool restoring)
{
    uint64_t end_us = zab_context_slice_end_us(outbox->context);
    while (!restoring && first_barrier_has_passed(outbox)) {
        finish_first_barrier(outbox, ZAB_OK, outbox->context->applied);
        if (zab_now_us(outbox->context->env) >= end_us) {
            outbox->context->again = true;
            return;
        }
    }
}

void zab_outbox_close(zab_outbox *outbox)
{
    zab_buf notes = collect(outbox);
    zab_buf_free(&notes);
    zab_open_batch *batch;
    while ((batch = take(outbox, &outbox->origin)) != NULL) {
        zab_outbox_finish(outbox, batch, 0, batch->sent ? ZAB_EUNKNOWN : ZAB_ECLOSED);
    }
    outbox->unconfirmed = NULL;
    while (outbox->barriers.first != NULL) {
        finish_first_barrier(outbox, ZAB_ECLOSED, 0);
    }
}
