/* Takes the core's writes to storage in order, one request at a time. The records that arrive
 * during one flush share the next: that is the group commit. */
#include "zab/driver/writer.h"

#include "zab/base/histogram.h"
#include "zab/driver/format.h"

/* An idle log is sealed after this share of the time-out. A record that comes meanwhile waits for
 * the seal, so a slow disk must have been idle for the length of a few writes. */
enum { SEALS_PER_TIMEOUT = 20, SEAL_AFTER_WRITES = 2 };
enum { CHECK_AFTER_TIMEOUTS = 3 };

static void stamp(const zab_context *context, uint8_t *batch)
{
    zab_core *core = context->core;
    /* The step that took the batch may also have ended its sender's membership. */
    const zab_peer *sender = zab_core_peer(core, zab_batch_member(batch));
    bool is_trusted = sender != NULL && zab_leader_trusts(core, sender);
    zab_trust trust = is_trusted ? ZAB_TRUST_FULL : context->options->observer_trust;
    zab_stamp_batch(batch, &(zab_stamp){.time_ms = context->env->wall_ms(context->env->arg),
                                        .limit_bytes = zab_core_limit_bytes(core),
                                        .trust = (uint8_t)trust,
                                        .flags = context->machine->flags});
}

static void add_write(zab_writer *writer, const zab_action *action, zab_bytes bytes)
{
    const zab_context *context = writer->context;
    zab_storage_op op = action->op;
    zab_write *write = zab_write_new(context->env, bytes);
    if (write == NULL) {
        zab_context_out_of_memory(writer->context);
        return;
    }
    write->op = op;
    write->receipt = action->receipt;
    write->record.zxid = action->receipt.zxid;
    if (op == ZAB_STORE_APPEND) {
        write->record.previous = action->message.propose.previous;
    } else if (op == ZAB_STORE_SNAPSHOT_WRITE || op == ZAB_STORE_SNAPSHOT_SAVE) {
        write->record.zxid = action->message.piece.zxid;
        write->first = action->message.piece.first;
    }
    /* Followers are fed from this copy, so every member gets the same stamp. */
    if (op == ZAB_STORE_APPEND && action->peer == context->core->self && !zab_is_config(bytes)) {
        stamp(context, write->data);
    }
    if (op == ZAB_STORE_APPEND && !zab_tail_add(writer->tail, write)) {
        zab_free(writer->context->env, write);
        zab_context_out_of_memory(writer->context);
        return;
    }
    writer->pieces += op == ZAB_STORE_SNAPSHOT_WRITE;
    zab_list_append(&writer->queue, &write->link);
}

void zab_writer_add(zab_writer *writer, const zab_action *action)
{
    if (action->op != ZAB_STORE_STATE) {
        add_write(writer, action, action->message.payload);
        return;
    }
    zab_buf state = {.env = writer->context->env};
    zab_put_state(&state, &action->state);
    if (zab_context_check_buf(writer->context, &state)) {
        add_write(writer, action, zab_buf_bytes(&state));
    }
    zab_buf_free(&state);
}

static void release_first(zab_writer *writer)
{
    zab_write *write = ZAB_ITEM(zab_list_shift(&writer->queue), zab_write, link);
    writer->pieces -= write->op == ZAB_STORE_SNAPSHOT_WRITE;
    if (write->op != ZAB_STORE_APPEND) {
        zab_free(writer->context->env, write);
    }
}

static void on_written(zab_job *job)
{
    zab_writer *writer = job->owner;
    zab_input stored = {.type = ZAB_IN_STORED, .count = writer->submitted};
    for (; writer->submitted > 0; writer->submitted--) {
        uint64_t bytes = stored.receipt.bytes;
        stored.receipt = ZAB_ITEM(writer->queue.first, zab_write, link)->receipt;
        stored.receipt.bytes += bytes;
        release_first(writer);
    }
    writer->idle_since_us = writer->context->now_us;
    uint64_t duration_us = zab_now_us(writer->context->env) - writer->submitted_us;
    if (job->request.op != ZAB_STORE_SNAPSHOT_WRITE) { /* which need not be flushed */
        zab_stopwatch_note_write(&writer->stopwatch, duration_us, writer->context->now_us);
    }
    zab_metrics *metrics = &writer->context->metrics;
    if (job->request.op == ZAB_STORE_APPEND) {
        metrics->log_bytes += job->request.stored_bytes;
        metrics->logged_bytes += job->request.stored_bytes;
        zab_histogram_add(&metrics->flushes, duration_us, 1);
    }
    metrics->snapshots_received +=
        job->request.op == ZAB_STORE_SNAPSHOT_INSTALL || job->request.op == ZAB_STORE_SNAPSHOT_SAVE;
    if (stored.count > 0) {
        zab_context_step(writer->context, &stored);
    }
}

static zab_zxid commit_to_note(const zab_writer *writer)
{
    return zab_min(writer->context->core->log.commit, writer->context->core->log.durable);
}

/* Takes the records at the front of the queue. With none, the empty append is the seal. */
static void prepare_append(zab_writer *writer, uint64_t spare_bytes)
{
    size_t bytes = 0;
    writer->records.size = 0;
    for (zab_link *link = writer->queue.first; link != NULL; link = link->next) {
        const zab_write *write = ZAB_ITEM(link, zab_write, link);
        bool has_room = bytes == 0 || bytes + write->record.bytes.size <= spare_bytes / 2;
        if (write->op != ZAB_STORE_APPEND || !has_room ||
            bytes >= writer->context->limits->append_bytes) {
            break;
        }
        zab_put_raw(&writer->records, &write->record, sizeof write->record);
        bytes += write->record.bytes.size;
        writer->submitted++;
    }
    writer->unsealed = writer->submitted > 0;
    writer->noted_commit = commit_to_note(writer);
    writer->job.request = (zab_storage_request){.op = ZAB_STORE_APPEND,
                                                .zxid = writer->noted_commit,
                                                .records = (const void *)writer->records.data,
                                                .record_count = writer->submitted};
}

static uint64_t seal_due_us(const zab_writer *writer)
{
    bool wants_seal = writer->unsealed || commit_to_note(writer) > writer->noted_commit;
    if (writer->job.busy || writer->queue.first != NULL || !wants_seal) {
        return ZAB_NEVER;
    }
    return writer->idle_since_us +
           zab_max(writer->context->core->settings.timeout_us / SEALS_PER_TIMEOUT,
                   SEAL_AFTER_WRITES * writer->stopwatch.usual_us);
}

void zab_writer_pump(zab_writer *writer, uint64_t spare_bytes, bool room_is_coming)
{
    const zab_write *write = ZAB_ITEM(writer->queue.first, zab_write, link);
    if (writer->job.busy || (write == NULL && writer->context->now_us < seal_due_us(writer))) {
        return;
    }
    bool is_record = write != NULL && write->op == ZAB_STORE_APPEND;
    bool takes_room = is_record || (write != NULL && write->op == ZAB_STORE_SNAPSHOT_WRITE);
    bool lacks_room = takes_room && room_is_coming && write->record.bytes.size >= spare_bytes / 2;
    if (lacks_room && !writer->lacks_room) {
        writer->submitted_us = writer->context->now_us; /* it waits for the disk all the same */
        writer->context->again = true;                  /* so that the saver sees it */
    }
    writer->lacks_room = lacks_room;
    if (lacks_room) {
        return;
    }
    if (write == NULL || is_record) {
        prepare_append(writer, spare_bytes);
    } else {
        writer->submitted = 1;
        writer->job.request = (zab_storage_request){.op = write->op,
                                                    .zxid = write->record.zxid,
                                                    .bytes = write->record.bytes,
                                                    .first = write->first};
    }
    zab_context_check_buf(writer->context, &writer->records);
    writer->submitted_us = zab_now_us(writer->context->env);
    writer->job.done = on_written;
    writer->job.owner = writer;
    zab_jobs_submit(writer->jobs, &writer->job);
}

/* It is the state that is written, since a seal would make an idle log grow. */
uint64_t zab_writer_check_disk(zab_writer *writer)
{
    zab_context *context = writer->context;
    bool is_idle = !writer->job.busy && writer->queue.first == NULL;
    if (!context->options->check_disk || !is_idle || !zab_context_has_leader(context)) {
        return ZAB_NEVER;
    }
    uint64_t due_us =
        writer->idle_since_us + CHECK_AFTER_TIMEOUTS * context->core->settings.timeout_us;
    if (context->now_us < due_us) {
        return due_us;
    }
    zab_context_step(context, &(zab_input){.type = ZAB_IN_CHECK_DISK});
    return ZAB_NEVER;
}

/* Since when storage has owed an answer, or ZAB_NEVER. Reads may go on beside a hung write. */
static uint64_t waiting_since_us(const zab_writer *writer)
{
    uint64_t since_us = writer->jobs->awaited > 0 ? writer->jobs->progress_us : ZAB_NEVER;
    return writer->job.busy || writer->lacks_room ? zab_min(writer->submitted_us, since_us)
                                                  : since_us;
}

void zab_writer_report_pace(zab_writer *writer)
{
    uint64_t now_us = writer->context->now_us;
    uint64_t waited_us = now_us - zab_min(waiting_since_us(writer), now_us);
    zab_disk_pace pace = zab_stopwatch_read(&writer->stopwatch, waited_us, now_us);
    const zab_disk_pace *known = &writer->context->core->pace.disk;
    if (pace.recent_ms != known->recent_ms || pace.steady_ms != known->steady_ms ||
        pace.overdue != known->overdue) {
        zab_context_step(writer->context, &(zab_input){.type = ZAB_IN_DISK, .disk = pace});
    }
}

uint64_t zab_writer_deadline(const zab_writer *writer)
{
    uint64_t since_us = waiting_since_us(writer);
    if (since_us == ZAB_NEVER || writer->context->core->pace.disk.overdue) {
        return seal_due_us(writer);
    }
    return zab_min(seal_due_us(writer), since_us + zab_stopwatch_patience_us(&writer->stopwatch));
}

void zab_writer_resume(zab_writer *writer)
{
    const zab_core *core = writer->context->core;
    writer->noted_commit = core->log.commit;
    writer->unsealed = core->history.last > core->log.commit;
}

void zab_writer_free(zab_writer *writer)
{
    while (writer->queue.first != NULL) {
        release_first(writer);
    }
    zab_buf_free(&writer->records);
}
