/* Takes the core's writes to storage in order, one request at a time. The records that arrive
 * during one flush share the next: that is the group commit. */
#include "zab/driver/driver.h"

#include <inttypes.h>

/* An idle log is sealed after this share of the time-out. A record that comes meanwhile waits for
 * the seal, so a slow disk must have been idle for the length of a few writes. */
enum { SEALS_PER_TIMEOUT = 20, SEAL_AFTER_WRITES = 2 };

static void enqueue(zab_broadcast *broadcast, zab_storage_op op, const zab_action *action,
                    zab_bytes bytes)
{
    zab_write *write = zab_alloc(&broadcast->env, sizeof *write + bytes.size);
    if (write == NULL) {
        zab_driver_out_of_memory(broadcast);
        return;
    }
    *write = (zab_write){
        .op = op, .receipt = action->receipt, .record.bytes = {write->data, bytes.size}};
    if (action->message.type == ZAB_MSG_PROPOSE) {
        write->record.zxid = action->message.propose.zxid;
        write->record.previous = action->message.propose.previous;
    } else if (action->message.type == ZAB_MSG_PIECE) {
        write->record.zxid = action->message.piece.zxid;
        write->first = action->message.piece.first;
    }
    if (bytes.size > 0) {
        memcpy(write->data, bytes.data, bytes.size);
    }
    bool is_from_leader = action->peer != broadcast->core.self;
    /* Followers are fed from this copy, so every member gets the time of one clock. */
    if (op == ZAB_STORE_APPEND && !is_from_leader && !zab_is_config(bytes)) {
        zab_stamp_batch(write->data, broadcast->env.wall_ms(broadcast->env.arg));
    }
    if (op == ZAB_STORE_APPEND && !zab_tail_add(&broadcast->tail, write)) {
        zab_free(&broadcast->env, write);
        zab_driver_out_of_memory(broadcast);
        return;
    }
    broadcast->writer.pieces += op == ZAB_STORE_SNAPSHOT_WRITE;
    zab_list_append(&broadcast->writer.queue, &write->link);
}

/* No other snapshot is ever cleared, since those are committed. */
static void discard_seed(zab_broadcast *broadcast)
{
    zab_saver *saver = &broadcast->saver;
    if (saver->saved[0] != 0) {
        zab_log(&broadcast->env, ZAB_LOG_ERROR,
                "discarding the seed at zxid 0x%" PRIx64 ": the ensemble was founded without it",
                saver->saved[0]);
        saver->saved[0] = saver->newest_bytes = 0;
        zab_replay_seek(&broadcast->applier, 0, false);
    }
}

void zab_writer_add(zab_broadcast *broadcast, const zab_action *action)
{
    zab_buf made = {.env = &broadcast->env};
    zab_storage_op op;
    switch (action->type) {
    case ZAB_DO_SAVE_STATE:
        op = ZAB_STORE_STATE;
        zab_put_state(&made, &action->state);
        break;
    case ZAB_DO_APPEND:
        op = ZAB_STORE_APPEND;
        break;
    case ZAB_DO_TRUNCATE:
        op = ZAB_STORE_TRUNCATE;
        zab_tail_truncate(&broadcast->tail, action->receipt.zxid);
        break;
    case ZAB_DO_CLEAR:
        op = ZAB_STORE_CLEAR;
        zab_tail_truncate(&broadcast->tail, 0);
        (void)zab_feed_forget_transfers(broadcast, UINT64_MAX);
        discard_seed(broadcast);
        break;
    case ZAB_DO_WRITE_PIECE:
        op = ZAB_STORE_SNAPSHOT_WRITE;
        zab_saver_note_piece(&broadcast->saver, &action->message);
        break;
    default:
        op = ZAB_STORE_SNAPSHOT_INSTALL;
        zab_backup_drop(broadcast);
        (void)zab_feed_forget_transfers(broadcast, UINT64_MAX);
        zab_tail_truncate(&broadcast->tail, 0);
        zab_replay_seek(&broadcast->applier, action->receipt.zxid, true);
        break;
    }
    if (made.failed) {
        zab_driver_out_of_memory(broadcast);
    } else {
        enqueue(broadcast, op, action,
                made.size > 0 ? zab_buf_bytes(&made) : action->message.payload);
    }
    zab_buf_free(&made);
}

static void release_first(zab_broadcast *broadcast)
{
    zab_write *write = ZAB_ITEM(zab_list_shift(&broadcast->writer.queue), zab_write, link);
    broadcast->writer.pieces -= write->op == ZAB_STORE_SNAPSHOT_WRITE;
    if (write->op != ZAB_STORE_APPEND) {
        zab_free(&broadcast->env, write);
    }
}

static void on_written(zab_broadcast *broadcast, zab_job *job)
{
    zab_writer *writer = &broadcast->writer;
    zab_input stored = {.type = ZAB_IN_STORED, .count = writer->submitted};
    for (; writer->submitted > 0; writer->submitted--) {
        uint64_t bytes = stored.receipt.bytes;
        stored.receipt = ZAB_ITEM(writer->queue.first, zab_write, link)->receipt;
        stored.receipt.bytes += bytes;
        release_first(broadcast);
    }
    writer->idle_since_us = broadcast->now_us;
    uint64_t duration_us = zab_now_us(&broadcast->env) - writer->submitted_us;
    if (job->request.op != ZAB_STORE_SNAPSHOT_WRITE) { /* which need not be flushed */
        zab_stopwatch_note_write(&broadcast->stopwatch, duration_us, broadcast->now_us);
    }
    zab_metrics *metrics = &broadcast->metrics;
    if (job->request.op == ZAB_STORE_APPEND) {
        broadcast->saver.log_bytes += job->request.stored_bytes;
        metrics->logged_bytes += job->request.stored_bytes;
        zab_histogram_add(&metrics->flushes, duration_us, 1);
    }
    metrics->snapshots_received += job->request.op == ZAB_STORE_SNAPSHOT_INSTALL;
    if (stored.count > 0) {
        zab_driver_step(broadcast, &stored);
    }
}

static zab_zxid commit_to_note(const zab_broadcast *broadcast)
{
    return zab_min(broadcast->core.log.commit, broadcast->core.log.durable);
}

/* With an empty queue this is the seal. */
static void prepare_append(zab_broadcast *broadcast)
{
    zab_writer *writer = &broadcast->writer;
    size_t bytes = 0;
    writer->records.size = 0;
    for (zab_link *link = writer->queue.first; link != NULL; link = link->next) {
        const zab_write *write = ZAB_ITEM(link, zab_write, link);
        if (write->op != ZAB_STORE_APPEND || bytes >= broadcast->limits.append_bytes) {
            break;
        }
        zab_put_raw(&writer->records, &write->record, sizeof write->record);
        bytes += write->record.bytes.size;
        writer->submitted++;
    }
    writer->unsealed = writer->submitted > 0;
    writer->noted_commit = commit_to_note(broadcast);
    writer->job.request = (zab_storage_request){.op = ZAB_STORE_APPEND,
                                                .zxid = writer->noted_commit,
                                                .records = (const void *)writer->records.data,
                                                .record_count = writer->submitted};
}

uint64_t zab_writer_deadline(const zab_broadcast *broadcast)
{
    const zab_writer *writer = &broadcast->writer;
    bool wants_seal = writer->unsealed || commit_to_note(broadcast) > writer->noted_commit;
    if (writer->job.busy || !wants_seal) {
        return ZAB_NEVER;
    }
    return writer->idle_since_us + zab_max(broadcast->core.settings.timeout_us / SEALS_PER_TIMEOUT,
                                           SEAL_AFTER_WRITES * broadcast->stopwatch.usual_us);
}

void zab_writer_pump(zab_broadcast *broadcast)
{
    zab_writer *writer = &broadcast->writer;
    const zab_write *write = ZAB_ITEM(writer->queue.first, zab_write, link);
    if (writer->job.busy || (write == NULL && broadcast->now_us < zab_writer_deadline(broadcast))) {
        return;
    }
    if (write == NULL || write->op == ZAB_STORE_APPEND) {
        prepare_append(broadcast);
    } else {
        bool is_piece = write->op == ZAB_STORE_SNAPSHOT_WRITE;
        writer->submitted = 1;
        writer->job.request =
            (zab_storage_request){.op = write->op,
                                  .zxid = is_piece ? write->record.zxid : write->receipt.zxid,
                                  .bytes = write->record.bytes,
                                  .first = write->first};
    }
    if (writer->records.failed) {
        zab_driver_out_of_memory(broadcast);
    }
    writer->job.done = on_written;
    writer->submitted_us = zab_now_us(&broadcast->env);
    zab_driver_submit(broadcast, &writer->job);
}

void zab_writer_free(zab_broadcast *broadcast)
{
    while (broadcast->writer.queue.first != NULL) {
        release_first(broadcast);
    }
    zab_buf_free(&broadcast->writer.records);
    zab_tail_truncate(&broadcast->tail, 0);
    zab_buf_free(&broadcast->tail.writes);
}
