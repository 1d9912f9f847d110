/* One turn of a replica: inputs to the core, its actions to the vtables, commits to the machine.
 * Every loop in a turn has a bound, so that the next turn comes in time for the heartbeats. */
#include "zab/driver/driver.h"

#include <inttypes.h>

enum { TURN_EVENTS = 1024, TURN_EVENT_BYTES = 8 << 20 };

/* Checks what the core does not look into, so that nothing unreadable enters the log. */
static bool payload_is_sound(zab_levels levels, zab_input *input)
{
    const zab_message *message = input->message;
    zab_batch batch;
    zab_config config;
    zab_origins origins;
    switch (message->type) {
    case ZAB_MSG_FORWARD:
        if (zab_parse_batch(message->payload, &batch) != ZAB_OK) {
            return false;
        }
        input->count = batch.count;
        input->origin = batch.origin;
        return batch.origin.id == input->peer->id && zab_batch_has_stamp(message->payload.data);
    case ZAB_MSG_PROPOSE:
    case ZAB_MSG_COPY:
        return zab_parse_record(message->propose.zxid, message->propose.previous, message->payload,
                                &batch, &config) == ZAB_OK &&
               config.level <= levels.highest;
    case ZAB_MSG_PIECE:
        if (!message->piece.first) {
            return message->payload.size <= ZAB_PAYLOAD_MAX;
        }
        if (zab_parse_snapshot_head(message->payload, &config, &origins, &input->ends) != ZAB_OK) {
            return false;
        }
        input->level = config.level;
        return config.level <= levels.highest && config.since <= message->piece.zxid &&
               zab_ends_stop_at(input->ends, message->piece.zxid);
    default:
        return message->payload.size <= ZAB_PAYLOAD_MAX;
    }
}

static zab_input_type judge_arrival(zab_broadcast *broadcast, zab_arrival arrival, zab_input *input)
{
    if (arrival == ZAB_ARRIVAL_UPKEEP) {
        return ZAB_IN_PROGRESS;
    }
    if (arrival == ZAB_ARRIVAL_MESSAGE &&
        payload_is_sound(broadcast->core.settings.levels, input)) {
        return ZAB_IN_MESSAGE;
    }
    zab_log(&broadcast->env, ZAB_LOG_WARNING, "ending the link to member %" PRIu32 ": %s",
            zab_member_number(input->peer->id),
            arrival == ZAB_ARRIVAL_DAMAGED
                ? "a message was damaged on its way, and fails its checksum"
                : "it sent a message that is malformed, or of a later release");
    return ZAB_IN_DROP;
}

static void warn_of_refused_lease(zab_broadcast *broadcast, const zab_peer *peer)
{
    if (peer->progress.attached && !zab_leader_allows_lease(&broadcast->core, peer)) {
        zab_log(&broadcast->env, ZAB_LOG_WARNING,
                "observer %" PRIu32 " gets no read lease: it wants %" PRIu32
                " ms, and this member allows %" PRIu32 " (observer_lease_max_ms, observerMaxLease)",
                zab_member_number(peer->id), peer->advert.lease_ms,
                broadcast->core.settings.observer_lease_max_ms);
    }
}

static const char *why_foreign(const zab_core_settings *own, const zab_advert *advert)
{
    if (advert->runs_tree != own->runs_tree) {
        return advert->runs_tree ? "it runs the tree, and this one a machine alone (with_tree)"
                                 : "it runs a machine alone, and this one the tree (with_tree)";
    }
    bool same_config = advert->bound || advert->listed_digest == own->listed_digest;
    return same_config ? "its data belongs to another ensemble"
                       : "its list of members differs from this one's";
}

static bool levels_clash(const zab_core *core, const zab_peer *peer)
{
    return peer->known && !(zab_peer_speaks_level_of(peer, core->self) &&
                            zab_peer_speaks_level_of(core->self, peer));
}

static void report_clash(zab_broadcast *broadcast, const zab_peer *peer)
{
    const zab_peer *self = broadcast->core.self;
    bool is_own_fault = !zab_peer_speaks_level_of(self, peer);
    const zab_peer *refused = is_own_fault ? self : peer;
    const zab_peer *other = is_own_fault ? peer : self;
    zab_log(&broadcast->env, ZAB_LOG_ERROR,
            "member %" PRIu32 " is refused: its release speaks levels %d to %d, and member %" PRIu32
            " is at level %d",
            zab_member_number(refused->id), refused->advert.levels.lowest,
            refused->advert.levels.highest, zab_member_number(other->id), other->advert.level);
}

static void take_frame(zab_broadcast *broadcast, zab_peer *peer, zab_bytes frame)
{
    zab_message message;
    zab_buf assembled = {0};
    zab_input input = {.peer = peer, .message = &message};
    zab_arrival arrival =
        zab_channel_receive(&broadcast->channels, peer, frame, &message, &assembled);
    input.type = judge_arrival(broadcast, arrival, &input);
    bool was_foreign = peer->foreign;
    bool had_clash = levels_clash(&broadcast->core, peer);
    zab_driver_step(broadcast, &input);
    zab_buf_free(&assembled);
    if (input.type == ZAB_IN_MESSAGE && message.type == ZAB_MSG_FOLLOW) {
        warn_of_refused_lease(broadcast, peer);
    }
    if (!had_clash && levels_clash(&broadcast->core, peer)) {
        report_clash(broadcast, peer);
    }
    if (peer->foreign && !was_foreign) {
        zab_log(&broadcast->env, ZAB_LOG_ERROR, "ignoring member %" PRIu32 ": %s",
                zab_member_number(peer->id), why_foreign(&broadcast->core.settings, &peer->advert));
    }
}

static bool is_observer_only(const zab_transport *transport, const zab_peer *peer)
{
    return transport->observer_only != NULL && transport->observer_only(transport->self, peer->id);
}

static void take_link_event(zab_broadcast *broadcast, zab_peer *peer, const zab_link_event *event)
{
    switch (event->type) {
    case ZAB_LINK_UP:
        zab_feed_stop(&broadcast->feeds, peer);
        zab_channel_open(&broadcast->channels, peer);
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_LINK_UP,
                                                .peer = peer,
                                                .observer_only =
                                                    is_observer_only(&broadcast->transport, peer)});
        break;
    case ZAB_LINK_MESSAGE:
        if (peer->linked && broadcast->context.error == ZAB_OK) {
            take_frame(broadcast, peer, event->message);
        }
        break;
    case ZAB_LINK_PROGRESS:
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_PROGRESS, .peer = peer});
        break;
    default:
        zab_channel_close(&broadcast->channels, peer);
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_LINK_DOWN, .peer = peer});
        break;
    }
}

/* Returns whether it stopped with events possibly left. */
static bool take_link_events(zab_broadcast *broadcast)
{
    size_t bytes = 0;
    uint64_t end_us = zab_context_slice_end_us(&broadcast->context);
    for (size_t i = 0;
         i < TURN_EVENTS && bytes < TURN_EVENT_BYTES && broadcast->context.now_us < end_us; i++) {
        zab_link_event event = {0};
        if (broadcast->transport.next == NULL ||
            !broadcast->transport.next(broadcast->transport.self, &event)) {
            return false;
        }
        /* The time is read anew, because a lease runs from no earlier than its message. */
        broadcast->context.now_us = zab_now_us(&broadcast->env);
        zab_peer *peer = zab_core_peer(&broadcast->core, event.peer);
        if (peer == NULL || peer == broadcast->core.self) {
            continue;
        }
        bytes += event.type == ZAB_LINK_MESSAGE ? event.message.size : 0;
        take_link_event(broadcast, peer, &event);
    }
    return true;
}

/* Only a member with a priority needs the core to know how far its machine is. */
static void report_applied(zab_broadcast *broadcast)
{
    zab_zxid applied = broadcast->context.applied;
    if (broadcast->core.settings.priority != 0 && applied != broadcast->core.fitness.applied) {
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_APPLIED, .receipt.zxid = applied});
    }
}

static void start_writes(zab_broadcast *broadcast)
{
    zab_outbox_pump(&broadcast->outbox);
    zab_writer_pump(&broadcast->writer, zab_saver_spare_bytes(&broadcast->saver),
                    zab_saver_is_making_room(&broadcast->saver));
}

static uint64_t tick_machine(zab_broadcast *broadcast)
{
    const zab_machine *machine = &broadcast->machine;
    return machine->tick != NULL ? machine->tick(machine->arg, zab_now_us(&broadcast->env))
                                 : ZAB_NEVER;
}

/* Returns when it next has work. */
static uint64_t tend_storage(zab_broadcast *broadcast)
{
    const zab_zxid *saved = broadcast->saver.saved;
    uint64_t deadline = zab_gauge_pump(&broadcast->gauge);
    deadline = zab_min(deadline, zab_writer_check_disk(&broadcast->writer));
    zab_saver_pump(&broadcast->saver);
    zab_tail_purge(&broadcast->patches, broadcast->core.history.base);
    return zab_min(deadline, zab_scrub_pump(&broadcast->scrub, saved[0], saved[1]));
}

static uint64_t run_turn(zab_broadcast *broadcast)
{
    zab_driver_review_role(broadcast);
    if (broadcast->core.lease.wanted_ms != 0 && broadcast->reporter.shared.ending_lease) {
        broadcast->reporter.shared.current_until_us = 0;
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_END_LEASE});
    }
    /* Input comes before the timers, so that a pause here is not blamed on a peer or the disk. */
    bool more = take_link_events(broadcast);
    zab_jobs_complete(&broadcast->jobs);
    zab_writer_report_pace(&broadcast->writer);
    if (broadcast->context.now_us >= zab_core_deadline(&broadcast->core)) {
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_TICK});
    }
    start_writes(broadcast); /* so that the disk works while the machine does */

    broadcast->context.again = more; /* all else that came up so far is seen to below */
    zab_applier_pump(&broadcast->applier, broadcast->saver.stage == ZAB_SAVER_PIECES);
    report_applied(broadcast);
    if (broadcast->context.error != ZAB_OK) {
        return 0;
    }
    zab_status_share_lease(&broadcast->reporter);
    zab_outbox_pass_barriers(&broadcast->outbox, zab_applier_is_restoring(&broadcast->applier));
    uint64_t deadline = zab_own_list_pump(&broadcast->own_list);
    zab_change_request_pump(&broadcast->change_request);
    zab_backup_pump(&broadcast->backup, broadcast->saver.saved[0],
                    zab_applier_is_restoring(&broadcast->applier));
    deadline = zab_min(deadline, tend_storage(broadcast));
    deadline = zab_min(deadline, tick_machine(broadcast));
    start_writes(broadcast);
    /* Once in a turn, since each send costs a system call here and a wake-up at the peer. */
    zab_feeds_pump(&broadcast->feeds, zab_applier_is_restoring(&broadcast->applier));
    zab_channels_flush(&broadcast->channels);

    /* A storage may complete a request as it is submitted, and wake nobody. */
    broadcast->context.again |= zab_jobs_complete(&broadcast->jobs);
    zab_tail_trim(&broadcast->tail, &broadcast->limits, broadcast->core.log.durable,
                  zab_min(broadcast->applier.replay.position, zab_feeds_floor(&broadcast->feeds)));
    deadline = zab_min(deadline, zab_core_deadline(&broadcast->core));
    deadline = zab_min(deadline, zab_writer_deadline(&broadcast->writer));
    deadline = zab_min(deadline, zab_backup_deadline(&broadcast->backup));
    deadline = zab_min(deadline, zab_change_request_deadline(&broadcast->change_request));
    deadline = zab_min(deadline, zab_log_limit_report(&broadcast->context.command_lines,
                                                      &broadcast->env, broadcast->context.now_us));
    deadline = zab_min(deadline, zab_status_publish(&broadcast->reporter));
    return broadcast->context.again ? 0 : deadline;
}

void zab_driver_end_requests(zab_broadcast *broadcast)
{
    zab_context_lock(&broadcast->context);
    broadcast->context.shared.closed = true;
    zab_context_unlock(&broadcast->context);
    zab_applier_end_batch(&broadcast->applier, ZAB_EUNKNOWN);
    zab_outbox_close(&broadcast->outbox);
    zab_change_request_close(&broadcast->change_request);
    zab_backup_close(&broadcast->backup);
    (void)zab_log_limit_report(&broadcast->context.command_lines, &broadcast->env, ZAB_NEVER);
}

/* The links close, so that the others elect a leader at once. */
static uint64_t run_halted_turn(zab_broadcast *broadcast)
{
    if (!broadcast->wound_down) {
        broadcast->wound_down = true;
        zab_status_share_lease(&broadcast->reporter);
        if (broadcast->transport.set_peers != NULL) {
            (void)broadcast->transport.set_peers(broadcast->transport.self, NULL, 0);
        }
        zab_driver_review_role(broadcast);
        zab_driver_end_requests(broadcast);
    }
    bool more = take_link_events(broadcast);
    uint64_t deadline = tick_machine(broadcast);
    return more ? 0 : deadline;
}

uint64_t zab_broadcast_process(zab_broadcast *broadcast)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_NEVER;
    }
    if (!zab_context_enter(&broadcast->context)) {
        return 0;
    }
    broadcast->context.now_us = zab_now_us(&broadcast->env);
    uint64_t deadline = broadcast->context.error == ZAB_OK ? run_turn(broadcast) : 0;
    if (broadcast->context.error != ZAB_OK) {
        deadline = run_halted_turn(broadcast);
    }
    return zab_context_leave(&broadcast->context) ? 0 : deadline;
}
