/* Tells operators how close the ensemble is to an outage. None of this bears on the protocol.
 *
 * The question is who could carry on if another voter failed now, which is stricter than who counts
 * in a quorum. A *dependable* voter is in reach, remembers all that it promised, has a disk that
 * answers, and keeps up with the leader. Every member hears every other's adverts, so each can
 * answer by itself. A voter that this member cannot hear is missing, even if the leader hears it:
 * the two could not elect a successor together. */
#include "zab/driver/health.h"

/* A voter keeps up if it has what was committed between one and two such periods ago. */
enum { PERIOD_TIMEOUTS = 2 };

static void move_requirement(zab_health *health, const zab_core *core)
{
    if (core->now_us >= health->due_us) {
        health->due_us = core->now_us + PERIOD_TIMEOUTS * core->settings.timeout_us;
        health->required = health->next_required;
        health->next_required = zab_max(core->log.commit, core->following.commit);
    }
    health->required = zab_max(health->required, core->ready);
}

/* A member that has lost its own place may still hear the leader. Returns NULL if it hears none. */
static const zab_peer *find_leader(const zab_core *core)
{
    const zab_peer *leader = NULL;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        bool leads = peer->known && peer->advert.phase == ZAB_PHASE_LEADER;
        if (leads &&
            (leader == NULL || peer->advert.accepted_epoch > leader->advert.accepted_epoch)) {
            leader = peer;
        }
    }
    return leader;
}

static bool is_dependable(const zab_health *health, const zab_peer *peer, const zab_peer *leader)
{
    const zab_advert *advert = &peer->advert;
    if (leader == NULL || !zab_peer_is_sound(peer) || advert->overdue) {
        return false;
    }
    bool follows = advert->phase == ZAB_PHASE_FOLLOWER &&
                   advert->accepted_epoch == leader->advert.accepted_epoch;
    /* A leader knows of progress before the next advert tells of it. */
    zab_zxid reached = zab_max(advert->last, peer->progress.attached ? peer->progress.durable : 0);
    return peer == leader || (follows && reached >= health->required);
}

/* A change waits for no observer that stays one. */
static bool has_part_in_change(const zab_core *core)
{
    if (!zab_config_is_changing(&core->config)) {
        return false;
    }
    const zab_config_member *own = zab_config_find(&core->config, core->self->id);
    return own == NULL || own->in[ZAB_OLD].role != ZAB_OBSERVER ||
           own->in[ZAB_NEW].role != ZAB_OBSERVER;
}

void zab_health_describe(zab_health *health, const zab_core *core, zab_status *status)
{
    move_requirement(health, core);
    const zab_peer *leader = find_leader(core);
    uint32_t dependable[ZAB_SETS] = {0};
    bool is_counted_on = false;
    status->missing_count = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->voter && is_dependable(health, peer, leader)) {
            dependable[ZAB_OLD] += peer->votes >> ZAB_OLD & 1;
            dependable[ZAB_NEW] += peer->votes >> ZAB_NEW & 1;
            is_counted_on |= peer == core->self;
        } else if (peer->voter) {
            status->missing_voters[status->missing_count++] = peer->id;
        }
    }
    int32_t spare = ZAB_VOTERS_MAX;
    for (int set = 0; set < ZAB_SETS; set++) {
        int32_t beyond_majority = (int32_t)dependable[set] - (core->voters_in[set] / 2 + 1);
        if (core->voters_in[set] != 0 && beyond_majority < spare) {
            spare = beyond_majority;
        }
    }
    bool others_have_quorum = spare >= (is_counted_on ? 1 : 0);
    bool is_needed = has_part_in_change(core) || (core->self->voter && !others_have_quorum);
    status->healthy = status->serves && !status->recovering && !core->pace.disk.overdue;
    status->spare_voters = spare > 0 && status->role != ZAB_HALTED ? (uint32_t)spare : 0;
    status->may_stop = status->role == ZAB_HALTED || !is_needed;
}
