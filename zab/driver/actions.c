/* Steps the core, and hands each of its actions to the modules that it concerns.
 *
 * The actions last only until the next step, so nothing here steps again before it has been through
 * them. A host's callback that runs meanwhile can only submit work for later. */
#include "zab/driver/driver.h"

#include <inttypes.h>

/* The log in storage is about to lose the records after `last`. */
static void cut_history(zab_broadcast *broadcast, zab_zxid last)
{
    zab_tail_truncate(&broadcast->tail, last);
    zab_tail_truncate(&broadcast->patches, last);
    zab_feeds_end_loans(&broadcast->feeds);
}

/* The history in storage is being replaced as a whole, and any damage with it. */
static void forget_history(zab_broadcast *broadcast)
{
    cut_history(broadcast, 0);
    (void)zab_feeds_forget_transfers(&broadcast->feeds, UINT64_MAX);
    zab_backup_drop(&broadcast->backup);
    broadcast->context.worn = 0;
}

/* The snapshot stands in for the log before it. The saver then gets rid of that. */
static void use_lent_snapshot(zab_broadcast *broadcast, zab_zxid zxid)
{
    zab_feeds_end_loans(&broadcast->feeds);
    (void)zab_feeds_forget_transfers(&broadcast->feeds, UINT64_MAX);
    zab_backup_drop(&broadcast->backup);
    zab_applier_restart(&broadcast->applier, zxid);
    broadcast->context.worn = zab_max(broadcast->context.worn, zxid);
}

static void keep_patch(zab_broadcast *broadcast, const zab_message *copy)
{
    zab_write *patch = zab_write_new(&broadcast->env, copy->payload);
    if (patch != NULL) {
        patch->record.zxid = copy->propose.zxid;
        patch->record.previous = copy->propose.previous;
    }
    if (patch == NULL || !zab_tail_add(&broadcast->patches, patch)) {
        zab_free(&broadcast->env, patch);
        zab_context_out_of_memory(&broadcast->context);
    }
    broadcast->context.metrics.records_mended++;
}

/* A seed is the only snapshot that is ever cleared, since all others are committed. */
static void discard_seed(zab_broadcast *broadcast)
{
    zab_zxid seed = zab_saver_note_clear(&broadcast->saver);
    if (seed != 0) {
        zab_log(&broadcast->env, ZAB_LOG_ERROR,
                "discarding the seed at zxid 0x%" PRIx64 ": the ensemble was founded without it",
                seed);
        zab_applier_restart(&broadcast->applier, 0);
    }
}

/* What is in memory follows a write at once, though the write itself waits for its turn. */
static void perform_write(zab_broadcast *broadcast, const zab_action *action)
{
    if (action->op == ZAB_STORE_TRUNCATE) {
        cut_history(broadcast, action->receipt.zxid);
    } else if (action->op == ZAB_STORE_CLEAR) {
        forget_history(broadcast);
        discard_seed(broadcast);
    } else if (action->op == ZAB_STORE_SNAPSHOT_WRITE) {
        zab_saver_note_piece(&broadcast->saver, &action->message);
    } else if (action->op == ZAB_STORE_SNAPSHOT_SAVE) {
        use_lent_snapshot(broadcast, action->message.piece.zxid);
    } else if (action->op == ZAB_STORE_SNAPSHOT_INSTALL) {
        forget_history(broadcast);
        zab_applier_restart(&broadcast->applier, action->receipt.zxid);
    }
    zab_writer_add(&broadcast->writer, action);
}

static void report(zab_broadcast *broadcast, const zab_action *action)
{
    const zab_peer *peer = action->peer;
    if (action->type == ZAB_DO_YIELD) {
        zab_log(&broadcast->env, ZAB_LOG_WARNING,
                "handing over to member %" PRIu32 ": a write takes %" PRIu32
                " ms on this disk, and %" PRIu32 " ms on a quorum of the others",
                zab_member_number(peer->id), broadcast->core.pace.disk.steady_ms,
                peer->advert.quorum_ms);
    } else if (action->type == ZAB_DO_YIELD_FOR_LINKS) {
        zab_log(&broadcast->env, ZAB_LOG_WARNING,
                "handing over to member %" PRIu32
                ": its links to a quorum are far faster than this member's",
                zab_member_number(peer->id));
    } else if (action->type == ZAB_DO_GIVE_WAY) {
        zab_log(&broadcast->env, ZAB_LOG_INFO,
                "handing over to member %" PRIu32 ": its priority is %" PRIu32
                ", and this member's %" PRIu32,
                zab_member_number(peer->id), peer->advert.priority,
                broadcast->core.settings.priority);
    } else if (action->type == ZAB_DO_DIVERGED) {
        broadcast->context.metrics.divergences++;
        zab_log(&broadcast->env, ZAB_LOG_ERROR,
                "this member's digest at zxid 0x%" PRIx64 " differs from a quorum's; it stops "
                "serving until it has a snapshot of theirs",
                action->receipt.zxid);
    } else {
        zab_context_lock(&broadcast->context);
        zab_explain(&broadcast->reporter.damage,
                    "member %" PRIu32 " knows that this one acknowledged zxid 0x%" PRIx64
                    ", which it now lacks: its folder is an older copy, or has lost its end",
                    zab_member_number(peer->id), peer->advert.figures.your_vouched);
        zab_context_unlock(&broadcast->context);
        zab_log(&broadcast->env, ZAB_LOG_ERROR, "%s; it will repair itself from a leader",
                broadcast->reporter.damage.text);
    }
}

static void perform(zab_broadcast *broadcast, const zab_action *action)
{
    const zab_message *message = &action->message;
    switch (action->type) {
    case ZAB_DO_SEND:
        if (message->type == ZAB_MSG_FORWARD) {
            zab_channel_send_bulk(&broadcast->channels, action->peer, message);
        } else {
            zab_channel_send(&broadcast->channels, action->peer, message);
        }
        break;
    case ZAB_DO_RESET:
        broadcast->transport.reset(broadcast->transport.self, action->peer->id);
        break;
    case ZAB_DO_FEED:
        zab_feed_start(&broadcast->feeds, action, broadcast->saver.saved[0]);
        break;
    case ZAB_DO_STOP_FEED:
        zab_feed_stop(&broadcast->feeds, action->peer);
        break;
    case ZAB_DO_LEND: {
        zab_zxid newest = broadcast->saver.saved[0];
        bool is_stored = newest <= broadcast->core.log.durable;
        zab_feed_lend(&broadcast->feeds, action, is_stored ? newest : 0);
        break;
    }
    case ZAB_DO_PATCH:
        keep_patch(broadcast, message);
        break;
    case ZAB_DO_GIVE_NOTE:
        if (broadcast->machine.message != NULL) {
            broadcast->machine.message(broadcast->machine.arg, action->peer->id,
                                       message->payload.data, message->payload.size);
            broadcast->context.again = true;
        }
        break;
    case ZAB_DO_CONFIRM:
        if (message->barrier.purpose == ZAB_FOR_NOTES) {
            zab_notes_confirm(&broadcast->notes);
        } else if (message->barrier.purpose == ZAB_FOR_CHANGE) {
            zab_change_request_confirm(&broadcast->change_request, message->barrier.number);
        } else {
            zab_outbox_confirm(&broadcast->outbox, message->barrier.number, message->barrier.zxid);
        }
        break;
    case ZAB_DO_REFUSE:
        zab_change_request_refuse(&broadcast->change_request, &message->change);
        break;
    case ZAB_DO_YIELD:
    case ZAB_DO_YIELD_FOR_LINKS:
    case ZAB_DO_GIVE_WAY:
    case ZAB_DO_DIVERGED:
    case ZAB_DO_FORGOT:
        report(broadcast, action);
        break;
    case ZAB_DO_RELINK: {
        int error = zab_channels_relink(&broadcast->channels);
        if (error != ZAB_OK) {
            zab_context_halt(&broadcast->context, error, "the transport refused the members: %s",
                             zab_error_text(error));
        }
        break;
    }
    case ZAB_DO_WRITE:
        perform_write(broadcast, action);
        break;
    }
}

void zab_driver_act(zab_broadcast *broadcast)
{
    const zab_core *core = &broadcast->core;
    if (core->error != ZAB_OK) {
        zab_context_halt(&broadcast->context, core->error, "%s", core->cause);
    }
    const zab_action *actions = (const void *)core->actions.data;
    for (size_t i = 0;
         i < core->actions.size / sizeof *actions && broadcast->context.error == ZAB_OK; i++) {
        perform(broadcast, &actions[i]);
    }
}

/* What was sent or begun in the old role must be done again in the new. */
void zab_driver_review_role(zab_broadcast *broadcast)
{
    bool was_removed = broadcast->reporter.removed;
    if (!zab_status_update(&broadcast->reporter)) {
        return;
    }
    broadcast->context.again = true;
    zab_outbox_rewind(&broadcast->outbox);
    zab_notes_drop(&broadcast->notes);
    if (!zab_context_has_leader(&broadcast->context)) {
        zab_change_request_rewind(&broadcast->change_request);
    }
    bool looks_the_same = was_removed && broadcast->reporter.removed;
    if (broadcast->options.on_status != NULL && !looks_the_same) {
        zab_status status;
        zab_status_read(&broadcast->reporter, &status);
        broadcast->options.on_status(broadcast->options.arg, &status);
    }
}

void zab_driver_step(zab_broadcast *broadcast, const zab_input *input)
{
    if (broadcast->context.error == ZAB_OK) {
        zab_core_step(&broadcast->core, input, broadcast->context.now_us);
        zab_status_share_lease(&broadcast->reporter);
        zab_driver_act(broadcast);
        zab_driver_review_role(broadcast);
    }
}
