/* Gives the machine the snapshot, and then each record once it is committed and durable here. */
#include "zab/driver.h"

#include <inttypes.h>

/* A turn ends when it has applied for this part of the time-out, so that heartbeats go out. */
enum { TURNS_PER_TIMEOUT = 100 };

static void apply_batch(zab_broadcast *broadcast, const zab_record *record, zab_batch *batch)
{
    zab_open_batch *own = zab_outbox_take(broadcast, &batch->origin);
    /* Its waiters would be told of entries that are not theirs. */
    if (own != NULL && (own->bytes.size != record->bytes.size ||
                        memcmp(own->bytes.data, record->bytes.data, own->bytes.size) != 0)) {
        zab_driver_halt(broadcast, ZAB_ECORRUPT,
                        "the record at zxid 0x%" PRIx64 " is not what this member proposed",
                        record->zxid);
        zab_outbox_finish(broadcast, own, 0, ZAB_EUNKNOWN);
        return;
    }
    if (batch->epoch != 0 && batch->epoch != zab_zxid_epoch(record->zxid)) {
        zab_outbox_finish(broadcast, own, 0, ZAB_ESTALEEPOCH);
        return;
    }
    uint32_t done = 0;
    for (; done < batch->count; done++) {
        zab_waiter waiter = zab_outbox_waiter(own, done);
        zab_bytes payload = zab_get_bytes(&batch->payloads);
        zab_entry entry = {record->previous + 1 + done, payload.data, payload.size, waiter.arg};
        int error = broadcast->machine.apply(broadcast->machine.arg, &entry);
        if (error != ZAB_OK) {
            zab_driver_halt(broadcast, error, "the state machine failed at zxid 0x%" PRIx64 ": %s",
                            entry.zxid, zab_error_text(error));
            break;
        }
        if (waiter.done != NULL) {
            waiter.done(waiter.arg, ZAB_OK, entry.zxid);
        }
    }
    broadcast->metrics.applied += done;
    zab_outbox_finish(broadcast, own, done, ZAB_EUNKNOWN);
}

/* Returns the number of entries in the record. */
static uint32_t apply_record(zab_broadcast *broadcast, const zab_record *record)
{
    zab_batch batch;
    zab_roster roster;
    int error = zab_parse_record(record->zxid, record->previous, record->bytes, &batch, &roster);
    if (error != ZAB_OK) {
        zab_driver_halt(broadcast, error, "cannot read the record at zxid 0x%" PRIx64,
                        record->zxid);
        return 0;
    }
    if (batch.count > 0 && zab_origins_accept(&broadcast->origins, &batch.origin,
                                              zab_buf_bytes(&broadcast->shared.roster))) {
        apply_batch(broadcast, record, &batch);
    }
    if (broadcast->error == ZAB_OK) {
        broadcast->applied = record->zxid;
    }
    if (roster.count > 0 && roster.since == record->zxid) {
        zab_members_apply(broadcast, record->zxid, false);
    }
    return batch.count;
}

/* The snapshot tells that these proposals were settled, but not how. */
static void fail_covered_proposals(zab_broadcast *broadcast)
{
    const zab_origin *own = zab_origins_find(&broadcast->origins, broadcast->options.id);
    zab_open_batch *batch;
    while (own != NULL && (batch = zab_outbox_take(broadcast, own)) != NULL) {
        zab_outbox_finish(broadcast, batch, 0, ZAB_EUNKNOWN);
    }
}

static void restore_piece(zab_broadcast *broadcast, zab_piece piece)
{
    const zab_replay *replay = &broadcast->applier;
    int error;
    if (piece.first) { /* the driver's own */
        zab_roster roster;
        error = piece.last ? ZAB_ECORRUPT
                           : zab_parse_snapshot_head((zab_bytes){piece.data, piece.size}, &roster,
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

void zab_apply_pump(zab_broadcast *broadcast)
{
    zab_replay *replay = &broadcast->applier;
    zab_zxid limit = zab_min(broadcast->core.commit, broadcast->core.durable);
    size_t entries = 0;
    uint64_t end_us = broadcast->now_us + broadcast->core.timeout_us / TURNS_PER_TIMEOUT;
    while (broadcast->error == ZAB_OK) {
        zab_piece piece;
        zab_record record;
        if (entries >= broadcast->limits.turn_entries ||
            (entries > 0 && zab_now_us(&broadcast->env) >= end_us)) {
            broadcast->again = true;
            return;
        }
        if (replay->in_snapshot) {
            if (replay->position > limit || broadcast->saver.stage == ZAB_SAVER_PIECES ||
                !zab_replay_piece(broadcast, replay, &piece)) {
                return;
            }
            restore_piece(broadcast, piece);
        } else if (zab_replay_record(broadcast, replay, limit, &record)) {
            entries += apply_record(broadcast, &record);
        } else {
            return;
        }
        zab_status_update(broadcast);
    }
}
