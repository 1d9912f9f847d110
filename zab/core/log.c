/* The ways in which a log changes other than by an append: it is cut, cleared, or replaced by a
 * snapshot that comes from another member, piece by piece. A leader sends one to a follower that is
 * too far behind (synchronisation.c), and any member lends one to a peer that has a hole
 * (mending.c). */
#include "zab/core/steps.h"

/* Committed records are never given up. If another member's history lacks them, somebody has lost
 * data without knowing it, and this folder may hold the only copy. */
void zab_log_fail_in_conflict(zab_core *core)
{
    zab_core_fail(core, ZAB_ECORRUPT,
                  "the histories conflict: another member lacks records that this one "
                  "committed, as happens if members were started on older copies of "
                  "their folders; this folder keeps them");
}

bool zab_log_keeps_commits(zab_core *core, zab_zxid new_end)
{
    if (new_end < core->log.commit) {
        zab_log_fail_in_conflict(core);
    }
    return core->error == ZAB_OK;
}

void zab_snapshot_forget(zab_core *core)
{
    core->following.snapshot = 0;
    core->following.transfer = (zab_transfer){0};
}

static void copy_into(zab_buf *buf, zab_bytes bytes)
{
    zab_buf_rewind(buf, 0);
    zab_put_raw(buf, bytes.data, bytes.size);
}

bool zab_snapshot_take_piece(zab_core *core, const zab_input *input)
{
    const zab_message *message = input->message;
    const zab_piece_head *piece = &message->piece;
    zab_transfer *transfer = &core->following.transfer;
    bool is_next = piece->zxid == core->following.snapshot && piece->transfer == transfer->number &&
                   piece->index == transfer->pieces;
    if (piece->zxid == 0 || zab_zxid_epoch(piece->zxid) > message->epoch ||
        !(piece->first || is_next)) {
        return false;
    }
    if (!zab_log_keeps_commits(core, piece->zxid)) {
        return true;
    }
    core->following.snapshot = piece->zxid;
    *transfer = (zab_transfer){.number = piece->transfer, .pieces = piece->index + 1};
    if (piece->first) { /* it starts with the snapshot's configuration */
        copy_into(&core->log.scratch, message->payload);
        copy_into(&core->following.ends, input->ends);
        core->following.level = input->level;
    }
    zab_core_store(core, ZAB_STORE_SNAPSHOT_WRITE, message);
    return true;
}

/* Nothing in the log counts as durable until the write that follows this is. */
static void begin_generation(zab_core *core)
{
    core->log.generation++;
    core->log.durable = 0;
    core->mending.has_diverged = false;
    core->mending.holes.size = 0;
}

void zab_log_truncate(zab_core *core, zab_zxid last)
{
    zab_history_cut(&core->history, last);
    zab_configs_cut(&core->log.configs, last);
    zab_peers_update(core);
    core->log.generation++;
    core->log.durable = zab_min(core->log.durable, last);
    core->log.damaged = false;
    zab_core_write(core, (zab_action){.op = ZAB_STORE_TRUNCATE});
}

void zab_log_replace(zab_core *core, zab_storage_op op, zab_zxid base)
{
    zab_history_reset(&core->history, base);
    core->log.configs.size = core->log.seed_level = 0;
    core->log.damaged = false;
    begin_generation(core);
    zab_core_write(core, (zab_action){.op = op});
}

static void adopt_head(zab_core *core)
{
    zab_history_add_ends(&core->history, zab_buf_bytes(&core->following.ends));
    if (zab_is_config(zab_buf_bytes(&core->log.scratch))) {
        zab_peers_take_config(core, zab_buf_bytes(&core->log.scratch));
    } else {
        core->log.seed_level = core->following.level;
    }
    zab_peers_update(core);
    zab_snapshot_forget(core);
}

void zab_snapshot_install(zab_core *core)
{
    zab_log_replace(core, ZAB_STORE_SNAPSHOT_INSTALL, core->following.snapshot);
    adopt_head(core);
}

void zab_snapshot_save(zab_core *core)
{
    zab_message head = {.type = ZAB_MSG_PIECE, .piece.zxid = core->following.snapshot};
    begin_generation(core);
    zab_core_write(core, (zab_action){.op = ZAB_STORE_SNAPSHOT_SAVE, .message = head});
    /* A hole may have hidden epochs that the snapshot does not list either. Ends with one missing
     * between them would make a follower from that epoch seem to be in conflict. */
    zab_buf *ends = &core->history.ends;
    zab_buf_consume(ends, ends->size - zab_history_ends_from(&core->history, head.piece.zxid).size);
    adopt_head(core);
    zab_history_purge(&core->history, head.piece.zxid);
}
