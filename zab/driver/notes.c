/* Unlogged messages between the machines of the leader and its followers. They wait for no record.
 *
 * A note from the leader goes out only after a quorum round that began later. So whoever gets it
 * knows that no successor had been elected when it was written. */
#include "zab/driver/notes.h"

enum { NOTE_OVERHEAD_BYTES = 32, SECOND_US = 1000000 };

static bool is_member(const zab_notes *notes, uint32_t id)
{
    zab_config config;
    zab_applied_members_get(notes->members, &config);
    return zab_config_find(&config, id) != NULL;
}

int zab_notes_add(zab_notes *notes, uint32_t to, zab_bytes payload)
{
    zab_buf *added = &notes->shared.added;
    if (notes->context->shared.closed) {
        return ZAB_ECLOSED;
    }
    if (notes->context->leader == 0) {
        return ZAB_EUNAVAILABLE;
    }
    if (to != 0 && (notes->context->role != ZAB_LEADING || !is_member(notes, to))) {
        return zab_refuse(notes->context->env, "only the leader sends by id, and only to a member");
    }
    /* Nothing acknowledges a note, so only a rate keeps notes from swamping a link. */
    uint64_t now_us = zab_now_us(notes->context->env);
    if (now_us >= notes->shared.period_us + SECOND_US && added->size == 0) {
        notes->shared.period_us = now_us;
        notes->shared.period_bytes = 0;
    }
    if (notes->shared.period_bytes >= ZAB_SEND_RATE_MAX) {
        return ZAB_EBUSY;
    }
    notes->shared.period_bytes += NOTE_OVERHEAD_BYTES + payload.size;
    size_t size = added->size;
    zab_put_u32(added, to);
    zab_put_bytes(added, payload.data, payload.size);
    if (added->failed) {
        zab_buf_rewind(added, size);
        return ZAB_ENOMEM;
    }
    return ZAB_OK;
}

zab_buf zab_notes_collect(zab_notes *notes)
{
    zab_buf added = notes->shared.added;
    notes->shared.added = (zab_buf){.env = notes->context->env};
    return added;
}

void zab_notes_confirm(zab_notes *notes)
{
    notes->round = ZAB_ROUND_PASSED;
    notes->context->again = true;
}

static void send_note(zab_notes *notes, uint32_t to, zab_bytes payload)
{
    zab_core *core = notes->context->core;
    const zab_peer *peer = zab_core_peer(core, to);
    zab_message note = {
        .type = ZAB_MSG_NOTE, .epoch = core->state.accepted_epoch, .payload = payload};
    if (to == 0 || peer == core->self) {
        zab_context_tell_leader(notes->context, (zab_input){.message = &note});
    } else if (peer != NULL && peer->progress.attached) {
        zab_channel_send(notes->channels, peer, &note);
    }
}

static void send_confirmed(zab_notes *notes)
{
    zab_buf confirmed = notes->in_round;
    notes->in_round = (zab_buf){.env = notes->context->env};
    notes->round = ZAB_ROUND_NONE;
    zab_reader reader = zab_reader_of(zab_buf_bytes(&confirmed));
    while (reader.left > 0 && zab_context_has_leader(notes->context)) {
        uint32_t to = zab_get_u32(&reader);
        send_note(notes, to, zab_get_bytes(&reader));
    }
    zab_buf_free(&confirmed);
}

static void open_round(zab_notes *notes)
{
    zab_buf spare = notes->in_round;
    notes->in_round = notes->waiting;
    notes->waiting = spare;
    notes->round = ZAB_ROUND_OPEN;
    zab_message ask = {.type = ZAB_MSG_BARRIER, .barrier = {.number = 1, .purpose = ZAB_FOR_NOTES}};
    zab_context_tell_leader(notes->context, (zab_input){.message = &ask});
}

void zab_notes_pump(zab_notes *notes, zab_bytes added)
{
    zab_reader reader = zab_reader_of(added);
    while (reader.left > 0 && zab_context_has_leader(notes->context)) {
        uint32_t to = zab_get_u32(&reader);
        zab_bytes payload = zab_get_bytes(&reader);
        if (to == 0) {
            send_note(notes, to, payload);
        } else if (notes->context->role == ZAB_LEADING) {
            zab_put_u32(&notes->waiting, to);
            zab_put_bytes(&notes->waiting, payload.data, payload.size);
        }
    }
    if (!zab_context_check_buf(notes->context, &notes->waiting)) {
        return;
    }
    if (notes->round == ZAB_ROUND_PASSED) {
        send_confirmed(notes);
    }
    if (notes->round == ZAB_ROUND_NONE && notes->waiting.size > 0) {
        open_round(notes);
    }
}

void zab_notes_drop(zab_notes *notes)
{
    zab_buf_free(&notes->waiting);
    zab_buf_free(&notes->in_round);
    notes->round = ZAB_ROUND_NONE;
}
