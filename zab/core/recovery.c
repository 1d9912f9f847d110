/* Recovery: when a member that is new, or that has lost data, may count in quorums.
 *
 *   recovering member                             the others
 *     | <------------- ADVERT (accepted epoch) ---- |  from every voter, if it lost its own epoch
 *     | -- FOLLOW --------------------------------> |  to an elected leader, never to a candidate
 *     | <--------------- SYNC (end), the history -- |
 *     | flushes up to `end`, and counts again       |
 *
 * The paper assumes that a disk keeps what it was given. A member whose disk did not may be the one
 * member that two quorums share. Say A and B committed a record that C missed, and B loses its log.
 * If B voted, B and C would elect a leader without the record, and it would be cut from A. So B
 * stores a mark that says it is recovering, and until it has repaired itself it promises no
 * candidate and its ACKs commit nothing.
 *
 * A member that can name the records that it has lost needs no such mark (mending.c). One whose
 * folder was put back to an older copy sees no loss at all. So each member remembers the most that
 * each peer has vouched for, and tells it. A member that has just started listens for that first.
 *
 * A new member looks the same as one that lost everything, so founding is the other way out. */
#include "zab/core/steps.h"

/* Stores that this member is recovering, for these reasons and any that it had. */
static void mark(zab_core *core, uint8_t reasons)
{
    if ((core->state.recovering | reasons) != core->state.recovering) {
        core->state.recovering |= reasons;
        zab_core_save_state(core);
    }
}

void zab_recovery_start(zab_core *core, bool has_state)
{
    uint8_t reasons = 0;
    if (!has_state) {
        core->state.accepted_epoch =
            (uint32_t)zab_max(core->state.accepted_epoch, zab_zxid_epoch(core->history.last));
        reasons |= ZAB_LOST_EPOCH;
    }
    /* A zxid names a record only within an ensemble, so a member that is in none mends nothing. */
    if (core->state.ensemble == 0 && zab_core_is_mending(core)) {
        zab_history_cut(&core->history, zab_core_intact_end(core));
        zab_configs_cut(&core->log.configs, core->history.last);
        core->mending.holes.size = 0;
        core->log.damaged = true;
    }
    mark(core, core->log.damaged ? reasons | ZAB_LOST_LOG : reasons);
    if (core->state.ensemble != 0) {
        core->recovery.listen_until_us = core->now_us + core->settings.timeout_us / 5;
    }
}

void zab_recovery_note_vouched(const zab_core *core, zab_peer *peer, zab_zxid vouched)
{
    if (peer->advert.bound && peer->advert.ensemble == core->state.ensemble) {
        peer->vouched = zab_max(peer->vouched, vouched);
    }
}

/* Records of an epoch are cut only once a later one is accepted, and that is never taken back. */
static bool has_forgotten(const zab_advert *advert, zab_zxid vouched)
{
    uint32_t epoch = zab_zxid_epoch(vouched);
    return advert->recovering == 0 && (advert->accepted_epoch < epoch ||
                                       (advert->accepted_epoch == epoch && advert->last < vouched));
}

void zab_recovery_take_advert(zab_core *core, zab_peer *peer)
{
    if (has_forgotten(&peer->advert, peer->vouched)) {
        peer->advert.recovering = ZAB_LOST_LOG | ZAB_LOST_EPOCH; /* as it will say itself */
    }
    zab_recovery_note_vouched(core, peer, peer->advert.vouched);
    if (has_forgotten(&core->self->advert, peer->advert.figures.your_vouched)) {
        zab_core_look(core);
        mark(core, ZAB_LOST_LOG | ZAB_LOST_EPOCH);
        zab_core_act(core, (zab_action){.type = ZAB_DO_FORGOT, .peer = peer});
    }
}

/* Whether a member has no history, or only a seed, and has not lost one. */
static bool is_blank(const zab_advert *advert)
{
    return advert->ensemble == 0 && (advert->recovering & ZAB_LOST_LOG) == 0;
}

/* If the other voters are blank too, nothing survives that this member may have forgotten. */
static bool may_found(const zab_core *core)
{
    uint32_t blank_voters = 1;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer == core->self || !peer->known) {
            continue;
        }
        if (!is_blank(&peer->advert)) {
            return false;
        }
        blank_voters += peer->voter;
    }
    uint32_t needed =
        core->settings.found_with_majority ? core->voter_count / 2 + 1 : core->voter_count;
    /* A member that is catching up may be at an old configuration, in which it was the only voter.
     */
    bool has_listed_config = zab_config_digest(&core->config) == core->settings.listed_digest;
    return core->self->voter && core->state.recovering == ZAB_LOST_EPOCH && !core->settings.joins &&
           has_listed_config && blank_voters >= needed;
}

/* Every founder notes the latest seed among them, so that no member with less is ever elected. */
static void note_latest_seed(zab_core *core)
{
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->known && peer->voter) {
            core->state.seed = zab_max(core->state.seed, peer->advert.last);
        }
    }
}

static bool heard_every_voter(const zab_core *core)
{
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (zab_peer_is_or_was_voter(core, peer) && !peer->heard_once) {
            return false;
        }
    }
    return true;
}

/* A promise that this member has forgotten is known to the candidate that got it, and perhaps to
 * nobody else. So it must hear every voter, and take the highest epoch. Returns whether it has. */
static bool regain_epoch(zab_core *core, bool founding)
{
    if (!zab_peer_is_or_was_voter(core, core->self)) {
        /* It has promised nothing, unless its leader is a deposed one that missed its promotion. */
        return core->recovery.leader_confirmed;
    }
    if (!founding && !heard_every_voter(core)) {
        return false;
    }
    if (core->recovery.highest_heard > core->state.accepted_epoch) {
        zab_core_look(core);
        core->state.accepted_epoch = core->recovery.highest_heard;
        zab_core_save_state(core);
    }
    return true;
}

void zab_recovery_decide(zab_core *core)
{
    uint64_t *listen_until_us = &core->recovery.listen_until_us;
    if (*listen_until_us != 0 && (core->now_us >= *listen_until_us || heard_every_voter(core))) {
        *listen_until_us = 0;
    }
    if (core->state.recovering == 0) {
        return;
    }
    bool founding = may_found(core);
    if ((core->state.recovering & ZAB_LOST_EPOCH) != 0 && !regain_epoch(core, founding)) {
        return;
    }
    if (founding) {
        note_latest_seed(core);
    }
    /* The leader's epoch is at least the accepted one. So its log, as it was at SYNC, has every
     * committed record that this member once vouched for. */
    bool is_repaired =
        core->phase == ZAB_PHASE_FOLLOWER && core->log.durable >= core->following.sync_end;
    if (founding || is_repaired) {
        core->state.recovering = 0;
        zab_core_save_state(core);
        core->recovery.unmarking_writes = core->log.writes_pending;
    }
}
