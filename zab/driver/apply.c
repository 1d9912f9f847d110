/* Gives the machine the snapshot, and then each record once it is committed and durable here.
 *
 * A turn's time may run out in the middle of a batch. The rest is then kept for the next turn, and
 * `applied` stays at the record before. */
#include "zab/driver/driver.h"

#include <inttypes.h>

static bool is_same_batch(const zab_open_batch *own, const zab_batch *logged)
{
    return own->bytes.size - ZAB_BATCH_HEAD_BYTES == logged->payloads.left &&
           memcmp(own->bytes.data + ZAB_BATCH_HEAD_BYTES, logged->payloads.at,
                  logged->payloads.left) == 0;
}

void zab_apply_end_batch(zab_broadcast *broadcast, int error)
{
    zab_applying ended = broadcast->applying;
    broadcast->applying = (zab_applying){.rest.env = &broadcast->env};
    broadcast->metrics.applied += ended.done;
    zab_buf_free(&ended.rest);
    zab_outbox_finish(broadcast, ended.own, ended.done, error);
}

/* Once another run has proposed under this member's id, no batch of this run is accepted again. */
static void check_not_superseded(zab_broadcast *broadcast, const zab_origin *accepted)
{
    zab_outbox *outbox = &broadcast->outbox;
    if (accepted->id != outbox->origin.id) {
        return;
    }
    if (accepted->incarnation == outbox->origin.incarnation) {
        outbox->was_accepted = true;
    } else if (outbox->was_accepted) {
        zab_driver_halt(broadcast, ZAB_EINUSE,
                        "another process has run as member %" PRIu32
                        " beside this one; stop it, then start this one again",
                        accepted->id);
    }
}

static void begin_batch(zab_broadcast *broadcast, zab_zxid zxid, const zab_batch *batch)
{
    zab_applying *applying = &broadcast->applying;
    applying->zxid = zxid;
    applying->batch = *batch;
    applying->own = zab_outbox_take(broadcast, &batch->origin);
    check_not_superseded(broadcast, &batch->origin);
    /* Its waiters would be told of entries that are not theirs. */
    if (applying->own != NULL && !is_same_batch(applying->own, batch)) {
        zab_driver_halt(broadcast, ZAB_ECORRUPT,
                        "the record at zxid 0x%" PRIx64 " is not what this member proposed", zxid);
    } else if (batch->epoch != 0 && batch->epoch != zab_zxid_epoch(zxid)) {
        zab_apply_end_batch(broadcast, ZAB_ESTALEEPOCH);
        broadcast->applied = zxid;
    }
}

static void apply_entry(zab_broadcast *broadcast)
{
    zab_applying *applying = &broadcast->applying;
    zab_batch *batch = &applying->batch;
    zab_waiter waiter = zab_outbox_waiter(applying->own, applying->done);
    zab_bytes payload = zab_get_bytes(&batch->payloads);
    zab_entry entry = {.zxid = applying->zxid - batch->count + 1 + applying->done,
                       .data = payload.data,
                       .size = payload.size,
                       .arg = waiter.arg,
                       .time_ms = batch->time_ms};
    int error = broadcast->machine.apply(broadcast->machine.arg, &entry);
    if (error != ZAB_OK) {
        zab_driver_halt(broadcast, error, "the state machine failed at zxid 0x%" PRIx64 ": %s",
                        entry.zxid, zab_error_text(error));
        return;
    }
    if (waiter.done != NULL) {
        waiter.done(waiter.arg, ZAB_OK, entry.zxid);
    }
    if (++applying->done == batch->count) {
        zab_apply_end_batch(broadcast, ZAB_OK);
        broadcast->applied = entry.zxid;
        zab_status_update(broadcast);
    }
}

/* The record is only lent, and may be gone by the next turn. */
static void keep_rest_of_batch(zab_broadcast *broadcast)
{
    zab_applying *applying = &broadcast->applying;
    zab_reader *payloads = &applying->batch.payloads;
    if (applying->zxid == 0 || applying->rest.size > 0) {
        return;
    }
    zab_put_raw(&applying->rest, payloads->at, payloads->left);
    *payloads = zab_reader_of(zab_buf_bytes(&applying->rest));
    if (applying->rest.failed) {
        zab_driver_out_of_memory(broadcast);
    }
}

static void take_record(zab_broadcast *broadcast, const zab_record *record)
{
    zab_batch batch;
    zab_config config;
    int error = zab_parse_record(record->zxid, record->previous, record->bytes, &batch, &config);
    if (error != ZAB_OK) {
        zab_driver_halt(broadcast, error, "cannot read the record at zxid 0x%" PRIx64,
                        record->zxid);
        return;
    }
    if (batch.count > 0 && zab_origins_accept(&broadcast->origins, &batch.origin,
                                              zab_buf_bytes(&broadcast->shared.config))) {
        begin_batch(broadcast, record->zxid, &batch);
        return;
    }
    broadcast->applied = record->zxid;
    if (config.count > 0 && config.since == record->zxid) {
        zab_members_apply(broadcast, record->zxid, false);
    }
}

/* The snapshot tells that these proposals were settled, but not how. */
static void fail_covered_proposals(zab_broadcast *broadcast)
{
    const zab_origin *own = zab_origins_find(&broadcast->origins, broadcast->options.id);
    if (own == NULL) {
        return;
    }
    check_not_superseded(broadcast, own);
    zab_open_batch *batch;
    while ((batch = zab_outbox_take(broadcast, own)) != NULL) {
        zab_outbox_finish(broadcast, batch, 0, ZAB_EUNKNOWN);
    }
}

static void restore_piece(zab_broadcast *broadcast, zab_piece piece)
{
    const zab_replay *replay = &broadcast->applier;
    int error;
    if (piece.first) { /* the driver's own */
        zab_config config;
        error = piece.last ? ZAB_ECORRUPT
                           : zab_parse_snapshot_head((zab_bytes){piece.data, piece.size}, &config,
                                                     &broadcast->origins);
    } else {
        piece.first = replay->pieces == 2;
        error = broadcast->machine.restore(broadcast->machine.arg, &piece);
    }
    if (error != ZAB_OK) {
        zab_driver_halt(broadcast, error, "cannot restore the snapshot at zxid 0x%" PRIx64 ": %s",
                        replay->position, zab_error_text(error));
    } else if (piece.last) {
        broadcast->applied = replay->position;
        fail_covered_proposals(broadcast);
        zab_members_apply(broadcast, replay->position, true);
    }
}

/* Restores the next piece or takes the next record. False if none is ready. */
static bool take_next(zab_broadcast *broadcast)
{
    zab_replay *replay = &broadcast->applier;
    zab_zxid limit = zab_min(broadcast->core.log.commit, broadcast->core.log.durable);
    zab_piece piece;
    zab_record record;
    if (replay->in_snapshot) {
        if (replay->position > limit || broadcast->saver.stage == ZAB_SAVER_PIECES ||
            !zab_replay_piece(broadcast, replay, &piece)) {
            return false;
        }
        restore_piece(broadcast, piece);
    } else if (zab_replay_record(broadcast, replay, limit, &record)) {
        take_record(broadcast, &record);
    } else {
        return false;
    }
    zab_status_update(broadcast);
    return true;
}

void zab_apply_pump(zab_broadcast *broadcast)
{
    const zab_applying *applying = &broadcast->applying;
    uint64_t end_us = zab_driver_slice_end_us(broadcast);
    /* A snapshot can begin only between records, so a turn that finishes one stops there. */
    bool finishing = applying->zxid != 0;
    for (uint32_t steps = 1; broadcast->error == ZAB_OK; steps++) {
        if (applying->zxid != 0) {
            apply_entry(broadcast);
        } else if (!take_next(broadcast)) {
            return;
        }
        if (steps >= broadcast->limits.turn_entries || (finishing && applying->zxid == 0) ||
            zab_now_us(&broadcast->env) >= end_us) {
            keep_rest_of_batch(broadcast);
            broadcast->again = true;
            return;
        }
    }
}
