/* Gives the machine the snapshot, and then each record once it is committed and durable here.
 *
 * A turn's time may run out in the middle of a batch. The rest is then kept for the next turn, and
 * `applied` stays at the record before. */
#include "zab/driver/applier.h"

#include "zab/driver/rules.h"

#include <inttypes.h>

void zab_applier_restart(zab_applier *applier, zab_zxid snapshot)
{
    zab_replay_seek(&applier->replay, snapshot, snapshot != 0);
}

void zab_applier_end_batch(zab_applier *applier, int error)
{
    zab_applying ended = applier->applying;
    applier->applying = (zab_applying){0};
    applier->context->metrics.applied += ended.done;
    zab_buf_free(&ended.rest);
    zab_outbox_finish(applier->outbox, ended.own, ended.done, error);
}

/* Shows the machine each group of a batch's entries before the first of them is applied. */
static void prefetch(const zab_machine *machine, const zab_applying *applying)
{
    enum { GROUP = 16 };
    if (machine->prefetch == NULL || applying->done % GROUP != 0) {
        return;
    }
    zab_bytes payloads[GROUP];
    zab_reader reader = applying->batch.payloads;
    size_t count = zab_min(applying->batch.count - applying->done, GROUP);
    for (size_t i = 0; i < count; i++) {
        payloads[i] = zab_get_bytes(&reader);
    }
    machine->prefetch(machine->arg, payloads, count);
}

static void apply_entry(zab_applier *applier)
{
    zab_context *context = applier->context;
    zab_applying *applying = &applier->applying;
    zab_batch *batch = &applying->batch;
    prefetch(context->machine, applying);
    zab_waiter waiter = zab_outbox_waiter(applying->own, applying->done);
    zab_entry entry = zab_batch_take_entry(batch, applying->zxid, applying->done, context->level);
    entry.arg = waiter.arg;
    int error = context->machine->apply(context->machine->arg, &entry);
    if (error != ZAB_OK) {
        zab_context_halt(context, error, "the state machine failed at zxid 0x%" PRIx64 ": %s",
                         entry.zxid, zab_error_text(error));
        return;
    }
    if (waiter.done != NULL) {
        waiter.done(waiter.arg, ZAB_OK, entry.zxid);
    }
    if (++applying->done == batch->count) {
        zab_applier_end_batch(applier, ZAB_OK);
        context->applied = entry.zxid;
        context->review_role(context->broadcast);
    }
}

/* The record is only lent, and may be gone by the next turn. */
static void keep_rest_of_batch(zab_applier *applier)
{
    zab_applying *applying = &applier->applying;
    zab_reader *payloads = &applying->batch.payloads;
    if (applying->zxid == 0 || applying->rest.size > 0) {
        return;
    }
    zab_put_raw(&applying->rest, payloads->at, payloads->left);
    *payloads = zab_reader_of(zab_buf_bytes(&applying->rest));
    zab_context_check_buf(applier->context, &applying->rest);
}

static void take_batch(zab_applier *applier, const zab_batch *batch, zab_zxid zxid)
{
    zab_verdict verdict = zab_judge_batch(&applier->origins, batch, zxid,
                                          zab_buf_bytes(&applier->members->shared.config));
    if (verdict == ZAB_BATCH_OUT_OF_TURN) {
        applier->context->applied = zxid;
        return;
    }
    applier->applying =
        (zab_applying){.zxid = zxid, .batch = *batch, .rest.env = applier->context->env};
    applier->applying.own = zab_outbox_accept(applier->outbox, batch, zxid);
    /* A batch that is not what was proposed stays open, and ends as the halt winds down. */
    if (verdict == ZAB_BATCH_STALE && applier->context->error != ZAB_ECORRUPT) {
        zab_applier_end_batch(applier, ZAB_ESTALEEPOCH);
        applier->context->applied = zxid;
    }
}

/* Acts on the configuration in force at `zxid`, which has just been applied or restored. */
static void take_config(zab_applier *applier, zab_zxid zxid, bool restored)
{
    zab_config config;
    if (zab_applied_members_advance(applier->members, zxid, restored, &config)) {
        zab_change_request_note_config(applier->change_request, &config, restored);
        zab_context_step(applier->context,
                         &(zab_input){.type = ZAB_IN_APPLIED, .receipt.zxid = zxid});
    }
}

static void take_record(zab_applier *applier, const zab_record *record)
{
    zab_batch batch;
    zab_config config;
    int error = zab_parse_record(record->zxid, record->previous, record->bytes, &batch, &config);
    if (error != ZAB_OK) {
        zab_context_halt(applier->context, error, "cannot read the record at zxid 0x%" PRIx64,
                         record->zxid);
        return;
    }
    if (batch.count > 0 && zab_check_batch_kind(applier->context->machine, &batch) != ZAB_OK) {
        zab_context_halt(applier->context, ZAB_EMACHINE,
                         "cannot apply the record at zxid 0x%" PRIx64 ": %s", record->zxid,
                         zab_error_text(ZAB_EMACHINE));
        return;
    }
    if (batch.count > 0) {
        take_batch(applier, &batch, record->zxid);
        return;
    }
    applier->context->applied = record->zxid;
    if (config.since == record->zxid) { /* else it opens an epoch with the one in force */
        take_config(applier, record->zxid, false);
    }
}

static void restore_piece(zab_applier *applier, zab_piece piece)
{
    zab_context *context = applier->context;
    const zab_replay *replay = &applier->replay;
    int error;
    if (piece.first) { /* the driver's own */
        zab_config config;
        error = piece.last ? ZAB_ECORRUPT
                           : zab_parse_snapshot_head((zab_bytes){piece.data, piece.size}, &config,
                                                     &applier->origins, &(zab_bytes){0});
    } else {
        piece.first = replay->pieces == 2;
        error = zab_check_piece_kind(context->machine, &piece);
        if (error == ZAB_OK) {
            error = context->machine->restore(context->machine->arg, &piece);
        }
    }
    if (error != ZAB_OK) {
        zab_context_halt(context, error, "cannot restore the snapshot at zxid 0x%" PRIx64 ": %s",
                         replay->position, zab_error_text(error));
    } else if (piece.last) {
        context->applied = replay->position;
        const zab_origin *own = zab_origins_find(&applier->origins, context->options->id);
        if (own != NULL) {
            zab_outbox_cover(applier->outbox, own);
        }
        take_config(applier, replay->position, true);
    }
}

static void pass_checkpoint(zab_applier *applier)
{
    zab_context *context = applier->context;
    const zab_agreement *agreement = &context->core->agreement;
    if (context->applied == agreement->next_checkpoint && context->applied != 0 &&
        context->applied != agreement->checkpoint && !zab_applier_is_restoring(applier)) {
        uint64_t digest = context->machine->digest(context->machine->arg);
        zab_context_step(context, &(zab_input){.type = ZAB_IN_DIGEST, .figure = digest});
    }
}

/* Restores the next piece or takes the next record. False if none is ready. */
static bool take_next(zab_applier *applier, bool saving)
{
    zab_context *context = applier->context;
    zab_replay *replay = &applier->replay;
    /* The machine has yet to get what is damaged, so no snapshot of it can help. */
    if (replay->is_blocked) {
        zab_jobs_halt_on_damage(replay->jobs, replay->job.request.why.text);
        return false;
    }
    pass_checkpoint(applier);
    zab_zxid limit = zab_context_last_applicable(context);
    zab_piece piece;
    zab_record record;
    if (replay->in_snapshot) {
        if (replay->position > limit || saving || !zab_replay_piece(replay, &piece)) {
            return false;
        }
        zab_replay_read_ahead(replay);
        restore_piece(applier, piece);
    } else if (zab_replay_record(replay, limit, &record)) {
        take_record(applier, &record);
    } else {
        return false;
    }
    context->review_role(context->broadcast);
    return true;
}

void zab_applier_pump(zab_applier *applier, bool saving)
{
    zab_context *context = applier->context;
    const zab_applying *applying = &applier->applying;
    uint64_t end_us = zab_context_slice_end_us(context);
    /* A snapshot can begin only between records, so a turn that finishes one stops there. */
    bool finishing = applying->zxid != 0;
    for (uint32_t steps = 1; context->error == ZAB_OK; steps++) {
        if (applying->zxid != 0) {
            apply_entry(applier);
        } else if (!take_next(applier, saving)) {
            return;
        }
        if (steps >= context->limits->turn_entries || (finishing && applying->zxid == 0) ||
            zab_now_us(context->env) >= end_us) {
            keep_rest_of_batch(applier);
            context->again = true;
            return;
        }
    }
}
