/* One turn of a replica: inputs to the core, its actions to the vtables, commits to the machine. */
#include "zab/driver/driver.h"

#include <inttypes.h>

enum { TURN_EVENTS = 1024, TURN_EVENT_BYTES = 8 << 20 };

/* A turn has a few slices of work, each within this share of the time-out, so that heartbeats go
 * out in time however slow the host's callbacks are. */
enum { SLICES_PER_TIMEOUT = 100, SLICE_MAX_US = 10000 };

uint64_t zab_driver_slice_end_us(const zab_broadcast *broadcast)
{
    return zab_now_us(&broadcast->env) +
           zab_min(broadcast->core.pace.shortest_timeout_us / SLICES_PER_TIMEOUT, SLICE_MAX_US);
}

static bool is_awaited(const zab_broadcast *broadcast, const zab_job *job)
{
    return job != &broadcast->saver.job && job != &broadcast->saver.head_job;
}

/* Since when storage has owed an answer, or ZAB_NEVER. Reads may go on beside a hung write. */
static uint64_t waiting_since_us(const zab_broadcast *broadcast)
{
    if (broadcast->writer.job.busy) {
        return zab_min(broadcast->writer.submitted_us, broadcast->storage_progress_us);
    }
    return broadcast->awaited_jobs > 0 ? broadcast->storage_progress_us : ZAB_NEVER;
}

static void report_disk(zab_broadcast *broadcast)
{
    uint64_t now_us = broadcast->now_us;
    uint64_t waited_us = now_us - zab_min(waiting_since_us(broadcast), now_us);
    zab_disk_pace pace = zab_stopwatch_read(&broadcast->stopwatch, waited_us, now_us);
    const zab_disk_pace *known = &broadcast->core.pace.disk;
    if (pace.recent_ms != known->recent_ms || pace.steady_ms != known->steady_ms ||
        pace.overdue != known->overdue) {
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_DISK, .disk = pace});
    }
}

static uint64_t overdue_us(const zab_broadcast *broadcast)
{
    uint64_t since_us = waiting_since_us(broadcast);
    if (since_us == ZAB_NEVER || broadcast->core.pace.disk.overdue) {
        return ZAB_NEVER;
    }
    return since_us + zab_stopwatch_patience_us(&broadcast->stopwatch);
}

void zab_driver_submit(zab_broadcast *broadcast, zab_job *job)
{
    if (is_awaited(broadcast, job) && broadcast->awaited_jobs++ == 0) {
        broadcast->storage_progress_us = broadcast->now_us;
    }
    job->busy = true; /* for good, if the replica has halted */
    if (broadcast->error == ZAB_OK) {
        broadcast->storage.submit(broadcast->storage.self, &job->request);
    }
}

static void perform(zab_broadcast *broadcast, const zab_action *action)
{
    const zab_message *message = &action->message;
    switch (action->type) {
    case ZAB_DO_SEND:
        if (message->type == ZAB_MSG_FORWARD) {
            zab_channel_send_bulk(broadcast, action->peer, message);
        } else {
            zab_channel_send(broadcast, action->peer, message);
        }
        break;
    case ZAB_DO_RESET:
        broadcast->transport.reset(broadcast->transport.self, action->peer->id);
        break;
    case ZAB_DO_FEED:
        zab_feed_start(broadcast, action);
        break;
    case ZAB_DO_STOP_FEED:
        zab_feed_stop(broadcast, action->peer);
        break;
    case ZAB_DO_DELIVER:
        if (broadcast->machine.message != NULL) {
            broadcast->machine.message(broadcast->machine.arg, action->peer->id,
                                       message->payload.data, message->payload.size);
            broadcast->again = true;
        }
        break;
    case ZAB_DO_CONFIRM:
        if (message->barrier.purpose == ZAB_FOR_NOTES) {
            broadcast->notes.confirmed = broadcast->again = true;
        } else {
            zab_outbox_confirm(broadcast, message->barrier.number, message->barrier.zxid);
        }
        break;
    case ZAB_DO_REFUSE:
        zab_change_request_refuse(broadcast, &message->change);
        break;
    case ZAB_DO_YIELD:
        zab_log(&broadcast->env, ZAB_LOG_WARNING,
                "handing over to member %" PRIu32 ": a write takes %" PRIu32
                " ms on this disk, and %" PRIu32 " ms on a quorum of the others",
                action->peer->id, broadcast->core.pace.disk.steady_ms,
                action->peer->advert.quorum_ms);
        break;
    case ZAB_DO_RELINK: {
        int error = zab_members_relink(broadcast);
        if (error != ZAB_OK) {
            zab_driver_halt(broadcast, error, "the transport refused the members: %s",
                            zab_error_text(error));
        }
        break;
    }
    default:
        zab_writer_add(broadcast, action);
        break;
    }
}

void zab_driver_act(zab_broadcast *broadcast)
{
    const zab_core *core = &broadcast->core;
    if (core->error != ZAB_OK) {
        zab_driver_halt(broadcast, core->error, "%s", core->cause);
    }
    const zab_action *actions = (const void *)core->actions.data;
    for (size_t i = 0; i < core->actions.size / sizeof *actions && broadcast->error == ZAB_OK;
         i++) {
        perform(broadcast, &actions[i]);
    }
}

void zab_driver_step(zab_broadcast *broadcast, const zab_input *input)
{
    if (broadcast->error == ZAB_OK) {
        zab_core_step(&broadcast->core, input, broadcast->now_us);
        zab_status_share_lease(broadcast);
        zab_driver_act(broadcast);
        zab_status_update(broadcast);
    }
}

void zab_driver_tell_leader(zab_broadcast *broadcast, zab_input input)
{
    input.type = ZAB_IN_MESSAGE;
    input.peer = broadcast->core.self;
    zab_driver_step(broadcast, &input);
}

static bool take_completions(zab_broadcast *broadcast)
{
    bool any = false;
    zab_storage_request *request;
    while (broadcast->error == ZAB_OK &&
           (request = broadcast->storage.next(broadcast->storage.self)) != NULL) {
        zab_job *job = (zab_job *)request;
        any = true;
        if (is_awaited(broadcast, job)) {
            broadcast->awaited_jobs--;
            broadcast->storage_progress_us = broadcast->now_us;
        }
        if (request->error == ZAB_OK) {
            job->busy = false;
            job->done(broadcast, job);
        } else {
            const char *why = request->why.text;
            zab_driver_halt(broadcast, request->error, "storage failed: %s",
                            why[0] != '\0' ? why : zab_error_text(request->error));
        }
    }
    return any;
}

/* Checks what the core does not look into, so that nothing unreadable enters the log. */
static bool payload_is_sound(zab_input *input)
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
        return batch.origin.id == input->peer->id;
    case ZAB_MSG_PROPOSE:
        return zab_parse_record(message->propose.zxid, message->propose.previous, message->payload,
                                &batch, &config) == ZAB_OK;
    case ZAB_MSG_PIECE:
        return message->piece.first
                   ? zab_parse_snapshot_head(message->payload, &config, &origins) == ZAB_OK &&
                         config.since <= message->piece.zxid
                   : message->payload.size <= ZAB_PAYLOAD_MAX;
    default:
        return message->payload.size <= ZAB_PAYLOAD_MAX;
    }
}

static zab_input_type judge_arrival(zab_broadcast *broadcast, zab_arrival arrival, zab_input *input)
{
    if (arrival == ZAB_ARRIVAL_UPKEEP) {
        return ZAB_IN_PROGRESS;
    }
    if (arrival == ZAB_ARRIVAL_MESSAGE && payload_is_sound(input)) {
        return ZAB_IN_MESSAGE;
    }
    zab_log(&broadcast->env, ZAB_LOG_WARNING, "ending the link to member %" PRIu32 ": %s",
            input->peer->id,
            arrival == ZAB_ARRIVAL_DAMAGED
                ? "a message was damaged on its way, and fails its checksum"
                : "it sent a message that is malformed, or of a later release");
    return ZAB_IN_DROP;
}

static void take_frame(zab_broadcast *broadcast, zab_peer *peer, zab_bytes frame)
{
    zab_message message;
    zab_buf assembled = {0};
    zab_input input = {.peer = peer, .message = &message};
    zab_arrival arrival = zab_channel_receive(broadcast, peer, frame, &message, &assembled);
    input.type = judge_arrival(broadcast, arrival, &input);
    bool was_foreign = peer->foreign;
    zab_driver_step(broadcast, &input);
    zab_buf_free(&assembled);
    if (peer->foreign && !was_foreign) {
        bool same_config = peer->advert.bound ||
                           peer->advert.listed_digest == broadcast->core.settings.listed_digest;
        zab_log(&broadcast->env, ZAB_LOG_ERROR, "ignoring member %" PRIu32 ": %s", peer->id,
                same_config ? "its data belongs to another ensemble"
                            : "its list of members differs from this one's");
    }
}

static void take_link_event(zab_broadcast *broadcast, zab_peer *peer, const zab_link_event *event)
{
    switch (event->type) {
    case ZAB_LINK_UP:
        zab_channel_open(broadcast, peer);
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_LINK_UP, .peer = peer});
        break;
    case ZAB_LINK_MESSAGE:
        if (peer->linked && broadcast->error == ZAB_OK) {
            take_frame(broadcast, peer, event->message);
        }
        break;
    case ZAB_LINK_PROGRESS:
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_PROGRESS, .peer = peer});
        break;
    default:
        zab_channel_close(&broadcast->channels[peer - broadcast->core.peers]);
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_LINK_DOWN, .peer = peer});
        break;
    }
}

/* Returns whether it stopped with events possibly left. */
static bool take_link_events(zab_broadcast *broadcast)
{
    size_t bytes = 0;
    uint64_t end_us = zab_driver_slice_end_us(broadcast);
    for (size_t i = 0; i < TURN_EVENTS && bytes < TURN_EVENT_BYTES && broadcast->now_us < end_us;
         i++) {
        zab_link_event event = {0};
        if (broadcast->transport.next == NULL ||
            !broadcast->transport.next(broadcast->transport.self, &event)) {
            return false;
        }
        broadcast->now_us = zab_now_us(&broadcast->env); /* leases run from no earlier than this */
        zab_peer *peer = zab_core_peer(&broadcast->core, event.peer);
        if (peer == NULL || peer == broadcast->core.self) {
            continue;
        }
        bytes += event.type == ZAB_LINK_MESSAGE ? event.message.size : 0;
        take_link_event(broadcast, peer, &event);
    }
    return true;
}

static void start_writes(zab_broadcast *broadcast)
{
    zab_outbox_pump(broadcast);
    zab_writer_pump(broadcast);
}

/* Once in a turn, since each send costs a system call here and a wake-up at the peer. */
static void send_output(zab_broadcast *broadcast)
{
    zab_feed_pump(broadcast);
    for (size_t i = 0; i < broadcast->core.peer_count; i++) {
        zab_channel_probe(broadcast, &broadcast->core.peers[i]);
    }
    if (broadcast->unflushed && broadcast->transport.flush != NULL) {
        broadcast->transport.flush(broadcast->transport.self);
    }
    broadcast->unflushed = false;
}

static uint64_t tick_machine(zab_broadcast *broadcast)
{
    const zab_machine *machine = &broadcast->machine;
    return machine->tick != NULL ? machine->tick(machine->arg, zab_now_us(&broadcast->env))
                                 : ZAB_NEVER;
}

static uint64_t run_turn(zab_broadcast *broadcast)
{
    zab_status_update(broadcast);
    if (broadcast->core.lease.wanted_ms != 0 && broadcast->shared.ending_lease) {
        broadcast->shared.current_until_us = 0;
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_END_LEASE});
    }
    /* Input comes before the timers, so that a pause here is not blamed on a peer or the disk. */
    bool more = take_link_events(broadcast);
    take_completions(broadcast);
    report_disk(broadcast);
    if (broadcast->now_us >= zab_core_deadline(&broadcast->core)) {
        zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_TICK});
    }
    start_writes(broadcast); /* so that the disk works while the machine does */

    broadcast->again = more; /* all else that came up so far is seen to below */
    zab_apply_pump(broadcast);
    if (broadcast->error != ZAB_OK) {
        return 0;
    }
    zab_status_share_lease(broadcast);
    zab_outbox_pass_barriers(broadcast);
    zab_change_request_pump(broadcast);
    zab_backup_pump(broadcast);
    zab_saver_pump(broadcast);
    uint64_t deadline = tick_machine(broadcast);
    start_writes(broadcast);
    send_output(broadcast);

    /* A storage may complete a request as it is submitted, and wake nobody. */
    broadcast->again |= take_completions(broadcast);
    zab_tail_trim(&broadcast->tail, &broadcast->limits, broadcast->core.log.durable,
                  zab_min(broadcast->applier.position, zab_feed_floor(broadcast)));
    deadline = zab_min(deadline, zab_core_deadline(&broadcast->core));
    deadline = zab_min(deadline, overdue_us(broadcast));
    deadline = zab_min(deadline, zab_writer_deadline(broadcast));
    if (broadcast->backup.stage >= ZAB_BACKUP_READING && broadcast->shared.backup_take == NULL) {
        deadline = zab_min(deadline, broadcast->backup.drop_due_us);
    }
    if (broadcast->change_request.retry_us != 0 && zab_driver_has_leader(broadcast)) {
        deadline = zab_min(deadline, broadcast->change_request.retry_us);
    }
    deadline = zab_min(deadline, zab_status_publish(broadcast));
    return broadcast->again ? 0 : deadline;
}

/* The links close, so that the others elect a leader at once. */
static uint64_t run_halted_turn(zab_broadcast *broadcast)
{
    if (!broadcast->wound_down) {
        broadcast->wound_down = true;
        zab_status_share_lease(broadcast);
        if (broadcast->transport.set_peers != NULL) {
            (void)broadcast->transport.set_peers(broadcast->transport.self, NULL, 0);
        }
        zab_status_update(broadcast);
        zab_outbox_close(broadcast);
    }
    bool more = take_link_events(broadcast);
    uint64_t deadline = tick_machine(broadcast);
    return more ? 0 : deadline;
}

uint64_t zab_broadcast_process(zab_broadcast *broadcast)
{
    if (!zab_driver_enter(broadcast)) {
        return 0;
    }
    broadcast->now_us = zab_now_us(&broadcast->env);
    uint64_t deadline = broadcast->error == ZAB_OK ? run_turn(broadcast) : 0;
    if (broadcast->error != ZAB_OK) {
        deadline = run_halted_turn(broadcast);
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    broadcast->shared.processing = false;
    bool wanted = broadcast->shared.woken || broadcast->shared.submitted;
    pthread_mutex_unlock(&broadcast->shared.lock);
    return wanted ? 0 : deadline;
}

bool zab_driver_enter(zab_broadcast *broadcast)
{
    pthread_mutex_lock(&broadcast->shared.lock);
    bool entered = !broadcast->shared.processing;
    if (entered) {
        broadcast->shared.processing = true;
        broadcast->shared.woken = false;
        broadcast->shared.driver = pthread_self();
    }
    pthread_mutex_unlock(&broadcast->shared.lock);
    return entered;
}

void zab_broadcast_wake(zab_broadcast *broadcast)
{
    pthread_mutex_lock(&broadcast->shared.lock);
    bool wake = !broadcast->shared.woken && !broadcast->shared.processing;
    broadcast->shared.woken = true;
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (wake && broadcast->options.wake != NULL) {
        broadcast->options.wake(broadcast->options.arg);
    }
}

bool zab_broadcast_is_driver(zab_broadcast *broadcast)
{
    bool drives = pthread_equal(broadcast->shared.driver, pthread_self()) != 0;
    if (drives && broadcast->env.drive != NULL) {
        pthread_mutex_lock(&broadcast->shared.lock);
        drives = broadcast->shared.processing;
        pthread_mutex_unlock(&broadcast->shared.lock);
    }
    return drives;
}
