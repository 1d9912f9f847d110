/* Mending: a member fills the holes that damage has left in its log, from any peer that has a copy.
 *
 *   borrower                                       lender, in any phase
 *     | -- FETCH (its last hole) ------------------> |
 *     | <--------------------- COPY, COPY, ... ----- |  what it has of the hole's last epoch
 *     | <--------------------- FETCHED ------------- |
 *     | -- FETCH (a snapshot), if no peer has any -> |
 *     | <--------------------- PIECE, PIECE, ... --- |  one that covers the hole
 *     | <--------------------- FETCHED ------------- |
 *
 * The paper has no such step. The idea is from Alagappan and others, "Protocol-Aware Recovery for
 * Consensus-Based Storage", FAST 2018. It needs no leader, so it works when every member is
 * damaged.
 *
 * An honest copy is right whoever lends it. The borrower knows the record at which a
 * hole ends, and all earlier records of that epoch came from the same leader, so they belong to its
 * log. An epoch's first record names the one before it, which is where the rest of the hole ends. A
 * mended log is thus the very log that was damaged, and the member votes as if nothing had
 * happened. Until then it counts in no quorum.
 *
 * If no peer has the records, because all have purged them or they were never committed, a snapshot
 * takes their place. The member follows no leader meanwhile: that would cut its log at the first
 * hole, and what lies after may be the last sound copy. It keeps asking for as long as it takes,
 * unless the voters' logs prove that what it lacks was never committed.
 *
 * Nothing proves that a copy is genuine, so none is taken from a peer that may only observe. */
#include "zab/core/steps.h"

enum { COPIED_WINDOWS_MAX = 2, SNAPSHOT_PATIENCE_TIMEOUTS = 10 };

/* The lender's side. */

/* The first run of intact records that this log has in the hole's last epoch. */
static zab_span find_copies(const zab_core *core, zab_span wanted)
{
    const zab_history *history = &core->history;
    zab_zxid epoch_start = zab_zxid_of(zab_zxid_epoch(wanted.through), 0);
    zab_span run = {wanted.after, zab_history_floor(history, wanted.through)};
    if (wanted.after < epoch_start) {
        run.after = zab_history_floor(history, epoch_start - 1);
    }
    run.after = zab_max(run.after, history->base);
    run.through = zab_min(run.through, core->log.durable);
    const zab_span *holes = (const void *)core->mending.holes.data;
    for (size_t i = 0; i < core->mending.holes.size / sizeof *holes; i++) {
        if (holes[i].after > run.after) {
            run.through = zab_min(run.through, holes[i].after);
        } else {
            run.after = zab_max(run.after, holes[i].through);
        }
    }
    return run;
}

static void take_fetch(zab_core *core, zab_peer *peer, zab_message request)
{
    zab_leader_detach(core, peer); /* a borrower follows nobody, as its next advert will say */
    bool is_related = peer->advert.ensemble == core->log.ensemble && core->log.ensemble != 0;
    uint64_t mark = zab_history_mark(&core->history, request.fetch.hole.through);
    bool has_snapshot = !core->mending.has_diverged && zab_peer_speaks_level_of(peer, core->self);
    bool is_fit = request.fetch.snapshot ? has_snapshot : zab_marks_agree(mark, request.fetch.mark);
    if (!is_related || !is_fit) {
        request.type = ZAB_MSG_FETCHED;
        zab_core_send(core, peer, request);
        return;
    }
    if (!request.fetch.snapshot) {
        request.fetch.hole = find_copies(core, request.fetch.hole);
    }
    zab_core_act(core, (zab_action){.type = ZAB_DO_LEND, .peer = peer, .message = request});
}

/* The borrower's side. */

static void note_gain(zab_core *core)
{
    core->mending.has_gained = true;
    core->mending.due_us = core->now_us + core->mending.patience_us;
}

static void add_hole(zab_core *core, zab_zxid after, zab_zxid through)
{
    if (after < through) {
        zab_put_raw(&core->mending.holes, &(zab_span){after, through}, sizeof(zab_span));
    }
}

static void finish(zab_core *core, zab_zxid commit)
{
    zab_core_commit(core, zab_max(core->mending.commit, commit));
    zab_snapshot_forget(core);
}

/* Copies stay in memory. After many of them a snapshot is the better way, if one can be had. */
static void count_copy(zab_core *core, zab_bytes record)
{
    zab_mending *mending = &core->mending;
    mending->copied_bytes += zab_window_cost(record);
    if (mending->copied_bytes > COPIED_WINDOWS_MAX * core->settings.backlog_max_bytes) {
        mending->copied_bytes = 0;
        mending->copying_due_us =
            core->now_us + SNAPSHOT_PATIENCE_TIMEOUTS * core->settings.timeout_us;
    }
}

static bool take_copy(zab_core *core, const zab_message *copy)
{
    const zab_propose *head = &copy->propose;
    zab_span hole = zab_core_last_hole(core);
    bool is_in_hole = head->previous >= hole.after && head->zxid <= hole.through &&
                      zab_zxid_epoch(head->zxid) == zab_zxid_epoch(hole.through);
    if (!zab_core_is_mending(core) || core->mending.has_diverged || !is_in_hole) {
        return true; /* it answers an earlier FETCH */
    }
    core->mending.holes.size -= sizeof hole;
    add_hole(core, hole.after, head->previous);
    add_hole(core, head->zxid, hole.through);
    zab_history_add(&core->history, head->previous, 0);
    zab_history_add(&core->history, head->zxid, zab_record_mark(copy->payload));
    if (zab_is_config(copy->payload)) {
        zab_peers_take_config(core, copy->payload);
    }
    zab_core_act(core, (zab_action){.type = ZAB_DO_PATCH, .message = *copy});
    note_gain(core);
    count_copy(core, copy->payload);
    if (!zab_core_is_mending(core)) {
        finish(core, 0);
    }
    return true;
}

/* A snapshot is committed. If this log has its record, the rest of the log stays. If not, the log
 * holds nothing committed that the snapshot lacks, and nothing that ever will be. */
static void use_snapshot(zab_core *core, zab_zxid zxid, uint32_t lenders_epoch)
{
    bool is_seed = !zab_is_config(zab_buf_bytes(&core->log.scratch));
    /* A leader of an earlier epoch than the lender's may lack what the snapshot holds. */
    if (lenders_epoch > core->state.accepted_epoch) {
        core->state.accepted_epoch = lenders_epoch;
        zab_core_save_state(core);
    }
    if (core->settings.storage_heals && zab_history_floor(&core->history, zxid) == zxid) {
        zab_snapshot_save(core);
    } else {
        zab_snapshot_install(core);
    }
    finish(core, is_seed ? 0 : zxid);
    /* Rot in the lender's memory spoils its snapshots and not its digest, so should this member
     * differ again, it asks another first. */
    core->mending.first_lender = (size_t)(core->mending.lender - core->peers) + 1;
}

/* Whether a snapshot with these ends is of a history that lacks a record committed here. */
static bool is_in_conflict(const zab_core *core, zab_zxid snapshot, zab_bytes ends)
{
    zab_zxid commit = zab_max(core->mending.commit, core->log.commit);
    zab_zxid covered = zab_history_floor(&core->history, zab_min(commit, snapshot));
    bool reaches_back =
        ends.size > 0 && zab_zxid_epoch(zab_load_u64(ends.data)) <= zab_zxid_epoch(covered);
    return reaches_back && zab_history_shared(&core->history, ends) < covered;
}

static bool take_piece(zab_core *core, const zab_input *input)
{
    const zab_message *message = input->message;
    bool covers_hole = message->piece.zxid >= zab_core_last_hole(core).through;
    if (!zab_core_is_mending(core) || input->peer != core->mending.lender || !covers_hole) {
        return true; /* it answers an earlier FETCH */
    }
    if (message->piece.first && is_in_conflict(core, message->piece.zxid, input->ends)) {
        zab_log_fail_in_conflict(core);
        return true;
    }
    if (!zab_snapshot_take_piece(core, input)) {
        return true;
    }
    note_gain(core);
    if (message->piece.last && core->error == ZAB_OK && !core->log.scratch.failed) {
        use_snapshot(core, message->piece.zxid, message->epoch);
    }
    return true;
}

/* A lender that gave something is asked again, and so are all others, since the hole is new. */
static void end_fetch(zab_core *core)
{
    zab_mending *mending = &core->mending;
    if (!mending->has_gained) {
        mending->lender->lack = mending->wants_snapshot ? ZAB_LACKS_SNAPSHOT : ZAB_LACKS_RECORDS;
    }
    for (size_t i = 0; i < core->peer_count && mending->has_gained && !mending->wants_snapshot;
         i++) {
        core->peers[i].lack = ZAB_LACKS_NOTHING_YET;
    }
    mending->lender = NULL;
    mending->due_us = ZAB_NEVER;
}

bool zab_mending_receive(zab_core *core, const zab_input *input)
{
    const zab_message *message = input->message;
    switch (message->type) {
    case ZAB_MSG_FETCH:
        take_fetch(core, input->peer, *message);
        return true;
    case ZAB_MSG_COPY:
        return take_copy(core, message);
    case ZAB_MSG_PIECE:
        return take_piece(core, input);
    default:
        if (input->peer == core->mending.lender && message->fetch.number == core->mending.number) {
            end_fetch(core);
        }
        return true;
    }
}

/* The first peer in reach that is not known to lack more than `lack`, or NULL. */
static zab_peer *find_lender(zab_core *core, zab_lack lack)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        zab_peer *peer = &core->peers[(core->mending.first_lender + i) % core->peer_count];
        bool is_trusted = !peer->observer_only && (peer->is_witness || !core->mending.has_diverged);
        if (peer != core->self && peer->known && is_trusted && peer->lack <= lack) {
            return peer;
        }
    }
    return NULL;
}

static void send_fetch(zab_core *core, zab_peer *lender, bool snapshot)
{
    zab_mending *mending = &core->mending;
    mending->wants_snapshot = snapshot;
    mending->lender = lender;
    mending->has_gained = false;
    mending->due_us = core->now_us + mending->patience_us;
    zab_fetch fetch = {.number = ++mending->number,
                       .hole = zab_core_last_hole(core),
                       .mark = zab_history_mark(&core->history, zab_core_last_hole(core).through),
                       .snapshot = snapshot,
                       .transfer = core->following.transfer};
    zab_core_send(core, lender, (zab_message){.type = ZAB_MSG_FETCH, .fetch = fetch});
}

/* Whether no record after `last` can be committed, because too few voters have got that far. It
 * takes every voter to be looking: then no leader is left that could still count this member's old
 * ACK. A voter that cannot tell where its log ended may have had anything. */
static bool is_beyond_every_commit(const zab_core *core, zab_zxid last)
{
    if (core->config.stage != ZAB_STAGE_STABLE || core->config.since > last ||
        core->mending.commit > last) {
        return false;
    }
    uint32_t may_have = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->voter && (!peer->known || peer->advert.phase != ZAB_PHASE_LOOKING)) {
            return false;
        }
        may_have += peer->voter &&
                    (peer->advert.last > last || (peer->advert.recovering & ~ZAB_MENDING) != 0);
    }
    return may_have <= core->voter_count / 2;
}

/* It takes a later epoch first, since records of its accepted one are never cut. */
static void give_up_if_uncommitted(zab_core *core)
{
    zab_zxid last = zab_core_last_hole(core).after;
    bool has_one_hole = core->mending.holes.size == sizeof(zab_span);
    if (has_one_hole && !core->log.damaged && is_beyond_every_commit(core, last)) {
        core->state.accepted_epoch++;
        zab_core_save_state(core);
        core->mending.holes.size = 0;
        zab_log_truncate(core, last);
        finish(core, 0);
    }
}

/* Records cost less than a snapshot, so every peer is asked for them first. */
static void ask_next_lender(zab_core *core)
{
    zab_mending *mending = &core->mending;
    bool takes_copies = !mending->has_diverged && core->now_us >= mending->copying_due_us;
    zab_peer *lender = takes_copies ? find_lender(core, ZAB_LACKS_NOTHING_YET) : NULL;
    bool snapshot = lender == NULL;
    if (snapshot) {
        lender = find_lender(core, ZAB_LACKS_RECORDS);
    }
    if (lender != NULL) {
        send_fetch(core, lender, snapshot);
    } else if (mending->due_us == ZAB_NEVER) {
        mending->due_us = core->now_us + zab_core_heartbeat_us(core);
        give_up_if_uncommitted(core);
    }
}

void zab_mending_decide(zab_core *core)
{
    zab_mending *mending = &core->mending;
    if (!zab_core_is_mending(core)) {
        mending->lender = NULL;
        mending->due_us = ZAB_NEVER;
        mending->patience_us = core->settings.timeout_us;
        return;
    }
    if (mending->lender != NULL && core->now_us >= mending->due_us) {
        mending->patience_us *= 2; /* so that slow disks are waited for in the end */
        end_fetch(core);
    } else if (mending->lender != NULL && !mending->lender->known) {
        end_fetch(core);
    } else if (core->now_us >= mending->due_us) {
        for (size_t i = 0; i < core->peer_count; i++) {
            core->peers[i].lack = ZAB_LACKS_NOTHING_YET;
        }
        mending->due_us = ZAB_NEVER;
    }
    /* It asks for no more pieces than it has stored. */
    bool is_busy = mending->lender != NULL || core->log.writes_pending > 0;
    if (!is_busy && core->recovery.listen_until_us == 0) {
        ask_next_lender(core);
    }
}
