/* Unlogged messages between the machines of the leader and its followers. They wait for no record.
 *
 * A note from the leader goes out only after a quorum round that began later. So whoever gets it
 * knows that no successor had been elected when it was written. */
#include "zab/driver/driver.h"

enum { NOTE_OVERHEAD_BYTES = 32, SECOND_US = 1000000 };

int zab_notes_add(zab_broadcast *broadcast, uint32_t to, zab_bytes payload)
{
    zab_buf *notes = &broadcast->shared.notes;
    const zab_summary *summary = &broadcast->shared.summary;
    if (broadcast->shared.closed) {
        return ZAB_ECLOSED;
    }
    if (summary->leader == 0) {
        return ZAB_EUNAVAILABLE;
    }
    if (to != 0 && (summary->role != ZAB_LEADING || !zab_members_have(broadcast, to))) {
        return ZAB_EINVAL;
    }
    /* Nothing acknowledges a note, so only a rate keeps notes from swamping a link. */
    uint64_t now_us = zab_now_us(&broadcast->env);
    if (now_us >= broadcast->shared.note_period_us + SECOND_US && notes->size == 0) {
        broadcast->shared.note_period_us = now_us;
        broadcast->shared.note_bytes = 0;
    }
    if (broadcast->shared.note_bytes >= ZAB_SEND_RATE_MAX) {
        return ZAB_EBUSY;
    }
    broadcast->shared.note_bytes += NOTE_OVERHEAD_BYTES + payload.size;
    size_t size = notes->size;
    zab_put_u32(notes, to);
    zab_put_bytes(notes, payload.data, payload.size);
    if (notes->failed) {
        zab_buf_rewind(notes, size);
        return ZAB_ENOMEM;
    }
    if (to == 0) {
        broadcast->shared.after_note = broadcast->shared.barrier_number + 1;
    }
    return ZAB_OK;
}

static void send_note(zab_broadcast *broadcast, uint32_t to, zab_bytes payload)
{
    const zab_peer *peer = zab_core_peer(&broadcast->core, to);
    zab_message note = {
        .type = ZAB_MSG_NOTE, .epoch = broadcast->core.state.accepted_epoch, .payload = payload};
    if (to == 0 || peer == broadcast->core.self) {
        zab_driver_tell_leader(broadcast, (zab_input){.message = &note});
    } else if (peer != NULL && peer->progress.attached) {
        zab_channel_send(broadcast, peer, &note);
    }
}

static void send_confirmed(zab_broadcast *broadcast)
{
    zab_notes *notes = &broadcast->notes;
    zab_buf confirmed = notes->in_round;
    notes->in_round = (zab_buf){.env = &broadcast->env};
    notes->confirmed = false;
    zab_reader reader = zab_reader_of(zab_buf_bytes(&confirmed));
    while (reader.left > 0 && zab_driver_has_leader(broadcast)) {
        uint32_t to = zab_get_u32(&reader);
        send_note(broadcast, to, zab_get_bytes(&reader));
    }
    zab_buf_free(&confirmed);
}

static void open_round(zab_broadcast *broadcast)
{
    zab_notes *notes = &broadcast->notes;
    zab_buf spare = notes->in_round;
    notes->in_round = notes->waiting;
    notes->waiting = spare;
    zab_message ask = {.type = ZAB_MSG_BARRIER, .barrier = {.number = 1, .purpose = ZAB_FOR_NOTES}};
    zab_driver_tell_leader(broadcast, (zab_input){.message = &ask});
}

void zab_notes_pump(zab_broadcast *broadcast, zab_bytes added)
{
    zab_notes *notes = &broadcast->notes;
    zab_reader reader = zab_reader_of(added);
    while (reader.left > 0 && zab_driver_has_leader(broadcast)) {
        uint32_t to = zab_get_u32(&reader);
        zab_bytes payload = zab_get_bytes(&reader);
        if (to == 0) {
            send_note(broadcast, to, payload);
        } else if (broadcast->summary.role == ZAB_LEADING) {
            zab_put_u32(&notes->waiting, to);
            zab_put_bytes(&notes->waiting, payload.data, payload.size);
        }
    }
    if (notes->waiting.failed) {
        zab_driver_out_of_memory(broadcast);
        return;
    }
    if (notes->confirmed) {
        send_confirmed(broadcast);
    }
    if (notes->in_round.size == 0 && notes->waiting.size > 0) {
        open_round(broadcast);
    }
}

void zab_notes_drop(zab_notes *notes)
{
    zab_buf_free(&notes->waiting);
    zab_buf_free(&notes->in_round);
    notes->confirmed = false;
}
