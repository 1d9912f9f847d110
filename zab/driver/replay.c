/* Reads the history in order, from memory where it can and from storage where it must. Each
 * record must name the one before it, so a gap halts the replica and is never passed on. Damage
 * in storage blocks only this reader, and is noted for the saver. */
#include "zab/driver/replay.h"

#include <inttypes.h>

/* Runs on the storage's thread; nothing else touches `fetched` while the job is out. */
static int take(void *arg, const zab_record *record)
{
    zab_replay *replay = arg;
    zab_buf *fetched = &replay->fetched;
    zab_put_u64(fetched, record->zxid);
    zab_put_u64(fetched, record->previous);
    zab_put_bytes(fetched, record->bytes.data, record->bytes.size);
    if (fetched->failed) {
        return ZAB_ENOMEM;
    }
    const zab_limits *limits = replay->context->limits;
    replay->fetched_cost += zab_scrub_cost(limits, record->bytes.size);
    bool has_room = replay->scrubs ? replay->fetched_cost < limits->scrub_bytes
                                   : fetched->size < replay->fetch_bytes;
    return has_room && record->zxid < replay->fetch_limit ? ZAB_OK : ZAB_EBUSY;
}

void zab_replay_free(zab_replay *replay)
{
    zab_buf_free(&replay->fetched);
    zab_buf_free(&replay->lent);
    replay->taken = 0;
}

static void note_damage(zab_replay *replay)
{
    zab_context *context = replay->context;
    zab_zxid worn = replay->in_snapshot ? replay->position : replay->position + 1;
    if (worn > context->worn) {
        context->worn = worn;
        context->metrics.damage_found++;
        zab_log(context->env, ZAB_LOG_ERROR, "%s; a fresh snapshot will replace it",
                replay->job.request.why.text);
    }
    if (replay->in_snapshot) {
        context->worn_snapshot = zab_max(context->worn_snapshot, replay->position);
    }
    replay->is_blocked = true;
    context->again = true;
}

static void on_fetched(zab_job *job)
{
    zab_replay *replay = job->owner;
    if (replay->stale) {
        replay->stale = false;
        zab_replay_free(replay);
    } else if (job->request.error != ZAB_OK) {
        note_damage(replay);
    } else if (replay->fetched.size == 0) {
        zab_context_halt(replay->context, ZAB_ECORRUPT,
                         "storage returned nothing for zxid 0x%" PRIx64, replay->position);
    }
}

/* Reads take turns with flushes, so only a reader that takes more than they add catches up. */
static void size_next_read(zab_replay *replay)
{
    enum { USUAL_BYTES = 1 << 20 };
    const zab_context *context = replay->context;
    uint64_t logged_bytes = context->metrics.logged_bytes;
    uint64_t added_bytes = replay->fetch_bytes != 0 ? logged_bytes - replay->logged_bytes : 0;
    replay->logged_bytes = logged_bytes;
    replay->fetch_bytes =
        zab_min(zab_max(2 * added_bytes, USUAL_BYTES), 2 * (uint64_t)context->limits->append_bytes);
}

/* What lies past `limit` may yet be cut from the log, so it must not be read ahead. */
static void fetch(zab_replay *replay, zab_zxid limit)
{
    replay->fetched.size = replay->taken = 0;
    replay->fetched_cost = 0;
    replay->fetch_limit = limit;
    size_next_read(replay);
    zab_storage_request read = {.op =
                                    replay->in_snapshot ? ZAB_STORE_SNAPSHOT_READ : ZAB_STORE_READ,
                                .zxid = replay->position,
                                .cursor = replay->cursor,
                                .sink = {take, replay},
                                .scrub = replay->scrubs};
    replay->job = (zab_job){
        .request = read, .background = replay->scrubs, .done = on_fetched, .owner = replay};
    zab_jobs_submit(replay->jobs, &replay->job);
}

/* Returns the offset of what follows the record. */
static size_t peek(const zab_replay *replay, zab_record *record)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&replay->fetched));
    zab_get_raw(&reader, replay->taken);
    record->zxid = zab_get_u64(&reader);
    record->previous = zab_get_u64(&reader);
    record->bytes = zab_get_bytes(&reader);
    return replay->fetched.size - reader.left;
}

void zab_replay_seek(zab_replay *replay, zab_zxid position, bool in_snapshot)
{
    replay->position = position;
    replay->in_snapshot = in_snapshot;
    replay->pieces = replay->cursor = 0;
    replay->is_blocked = replay->is_placed_by_peer = false;
    replay->stale = replay->job.busy;
    if (!replay->job.busy) {
        zab_replay_free(replay);
    }
}

bool zab_replay_piece(zab_replay *replay, zab_piece *piece)
{
    if (replay->job.busy || replay->is_blocked) {
        return false;
    }
    if (replay->taken == replay->fetched.size) {
        fetch(replay, replay->position);
        return false;
    }
    zab_record record;
    replay->taken = peek(replay, &record);
    *piece = (zab_piece){record.bytes.data, record.bytes.size, replay->pieces++ == 0,
                         replay->job.request.last};
    replay->cursor = piece->last ? 0 : replay->job.request.cursor;
    replay->in_snapshot = !piece->last;
    return true;
}

void zab_replay_read_ahead(zab_replay *replay)
{
    if (!replay->in_snapshot) {
        return;
    }
    zab_buf spare = replay->lent;
    spare.env = replay->fetched.env;
    replay->lent = replay->fetched;
    replay->fetched = spare;
    fetch(replay, replay->position);
}

static const zab_record *find_in_memory(const zab_replay *replay)
{
    if (replay->scrubs) {
        return NULL;
    }
    const zab_record *recent = zab_tail_after(replay->tail, replay->position);
    return recent != NULL ? recent : zab_tail_after(replay->patches, replay->position);
}

bool zab_replay_record(zab_replay *replay, zab_zxid limit, zab_record *record)
{
    if (replay->job.busy || replay->is_blocked) {
        return false;
    }
    size_t taken = 0;
    if (replay->taken < replay->fetched.size) {
        taken = peek(replay, record);
    } else {
        zab_replay_free(replay);
        if (replay->position >= limit) {
            return false;
        }
        const zab_record *recent = find_in_memory(replay);
        if (recent == NULL) {
            fetch(replay, limit);
            return false;
        }
        *record = *recent;
    }
    if (record->previous != replay->position && replay->is_placed_by_peer) {
        replay->is_blocked = true;
        return false;
    }
    if (record->previous != replay->position) {
        zab_context_halt(replay->context, ZAB_ECORRUPT, "the log has a gap after zxid 0x%" PRIx64,
                         replay->position);
        return false;
    }
    replay->taken = taken;
    replay->position = record->zxid;
    return true;
}
