/* Links and adverts: what each member knows of the others.
 *
 * ZAB needs channels that deliver in order and lose nothing in the middle. So each pair of members
 * has one link, and any loss or silence ends it. Each end then forgets the other's advert and
 * progress, and they start over on the next link. */
#include "zab/core/steps.h"

void zab_describe_self(zab_core *core)
{
    /* It tells of its recovery only once that is durable. Otherwise a crash could take away a vote
     * that a change of members has counted on. */
    uint8_t recovering = core->recovery.unmarking_writes > 0 ? core->self->advert.recovering
                                                             : core->state.recovering;
    recovering |= zab_core_is_mending(core) ? ZAB_MENDING : 0;
    bool is_in_epoch = core->log.durable >= zab_core_epoch_start(core);
    core->self->advert = (zab_advert){
        .phase = core->phase,
        .leader = core->leader != NULL ? core->leader->id : 0,
        .accepted_epoch = core->state.accepted_epoch,
        .last = core->history.last,
        .viable = core->election.viable_since_us != ZAB_NEVER,
        .successor = core->phase != ZAB_PHASE_LEADER ? core->leading.successor : 0,
        .recovering = recovering,
        .ensemble = core->state.ensemble != 0 ? core->state.ensemble : core->log.ensemble,
        .bound = core->state.ensemble != 0,
        .listed_digest = core->settings.listed_digest,
        .runs_tree = core->settings.runs_tree,
        .list_rules = core->settings.list_rules,
        .lists_wildcard = core->settings.lists_wildcard,
        .lease_ms = core->lease.wanted_ms,
        .vouched = is_in_epoch ? core->log.durable : 0,
        .figures = {.next_checkpoint = core->agreement.next_checkpoint,
                    .checkpoint = core->agreement.checkpoint,
                    .digest = core->agreement.digest,
                    .capacity_bytes = core->capacity_bytes},
        .timeout_ms = (uint32_t)(core->settings.timeout_us / 1000),
        .disk_ms = core->pace.disk.recent_ms,
        .quorum_ms = core->pace.quorum_ms,
        .overdue = core->pace.disk.overdue,
        .slow = core->pace.slow,
        .priority = core->settings.priority,
        .fit = core->fitness.is_fit,
        .reach = core->fitness.reach,
        .levels = core->settings.levels,
        .level = zab_core_level(core),
    };
}

/* The log's end and its level are left out: they move only under a leader, and matter only to a
 * member that has none. The times of disks, the reach, the digest and the capacity can wait for the
 * next heartbeat. */
static bool advert_changed(const zab_advert *a, const zab_advert *b)
{
    return a->phase != b->phase || a->leader != b->leader ||
           a->accepted_epoch != b->accepted_epoch || a->ensemble != b->ensemble ||
           a->recovering != b->recovering || a->bound != b->bound || a->overdue != b->overdue ||
           a->slow != b->slow || a->viable != b->viable || a->successor != b->successor ||
           a->lease_ms != b->lease_ms || a->fit != b->fit ||
           (a->phase == ZAB_PHASE_LEADER &&
            a->figures.next_checkpoint != b->figures.next_checkpoint);
}

static void send_advert(zab_core *core, zab_peer *peer, bool with_figures)
{
    zab_message message = {.type = ZAB_MSG_ADVERT, .advert = core->self->advert};
    message.advert.has_figures = with_figures;
    message.advert.figures.your_vouched = peer->vouched;
    if (peer->observer_only) {
        zab_observer_hide_campaign(&message.advert);
    }
    zab_core_send(core, peer, message);
}

void zab_links_advertise(zab_core *core, const zab_advert *told)
{
    if (!advert_changed(told, &core->self->advert) && core->now_us < core->pace.heartbeat_due_us) {
        return;
    }
    core->pace.heartbeat_due_us = core->now_us + zab_core_heartbeat_us(core);
    const zab_figures *figures = &core->self->advert.figures;
    bool are_news = memcmp(figures, &core->told_figures, sizeof *figures) != 0;
    core->told_figures = *figures;
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->peers[i].linked) {
            send_advert(core, &core->peers[i], are_news);
        }
    }
}

void zab_link_forget(zab_core *core, zab_peer *peer)
{
    peer->linked = peer->known = peer->foreign = false;
    peer->lack = ZAB_LACKS_NOTHING_YET;
    zab_leader_detach(core, peer);
    if (core->leader == peer) {
        zab_core_look(core);
    }
}

void zab_link_begin(zab_core *core, zab_peer *peer)
{
    zab_link_forget(core, peer);
    peer->linked = true;
    peer->heard_us = core->now_us;
    send_advert(core, peer, true);
}

void zab_link_end(zab_core *core, zab_peer *peer)
{
    if (peer->linked) {
        zab_link_forget(core, peer);
        zab_core_act(core, (zab_action){.type = ZAB_DO_RESET, .peer = peer});
    }
}

void zab_links_end_silent(zab_core *core)
{
    for (size_t i = 0; i < core->peer_count; i++) {
        if (core->now_us >= core->peers[i].heard_us + core->settings.timeout_us) {
            zab_link_end(core, &core->peers[i]);
        }
    }
}

/* Founders must agree on who they are. From then on the ensemble's id says who belongs. The tree
 * and a machine that runs alone never belong together: each would get the other's proposals and
 * notes as its own, and a proposal that is logged stays there to halt every member. */
static bool is_foreign(const zab_core *core, const zab_advert *advert)
{
    if (advert->runs_tree != core->settings.runs_tree) {
        return true;
    }
    if (advert->ensemble == 0 && core->self->advert.ensemble == 0 &&
        advert->listed_digest != core->settings.listed_digest) {
        return true;
    }
    return advert->bound && core->state.ensemble != 0 && advert->ensemble != core->state.ensemble;
}

void zab_link_take_advert(zab_core *core, zab_peer *peer, const zab_advert *advert)
{
    zab_figures figures = advert->has_figures ? advert->figures : peer->advert.figures;
    peer->advert = *advert;
    peer->advert.figures = figures;
    if (peer->observer_only) {
        zab_observer_discount_advert(core, &peer->advert);
        advert = &peer->advert;
    }
    peer->foreign = is_foreign(core, advert);
    peer->known = !peer->foreign;
    if (peer->known && !peer->heard_once) {
        peer->heard_once = true;
        core->recovery.highest_heard =
            (uint32_t)zab_max(core->recovery.highest_heard, advert->accepted_epoch);
    }
    if (peer->known) {
        zab_recovery_take_advert(core, peer);
        zab_agreement_take_advert(core, peer);
        zab_capacity_remember(core);
    }
    bool follows_this_member =
        advert->leader == core->self->id && advert->accepted_epoch == core->state.accepted_epoch;
    if (!follows_this_member) {
        zab_leader_detach(core, peer);
    } else if (core->phase == ZAB_PHASE_LEADER) {
        if (advert->lease_ms == 0) {
            peer->leased_until_us = 0;
        }
        zab_leader_advance(core); /* if it has just recovered, what it holds counts from now on */
    }
    bool may_lack_config = advert->last < core->config.since || advert->recovering != 0;
    if (peer->known && advert->phase == ZAB_PHASE_LOOKING && may_lack_config &&
        core->config.since != 0 && zab_peer_speaks_level_of(peer, core->self)) {
        zab_bytes latest = zab_configs_at(&core->log.configs, UINT64_MAX);
        zab_core_send(core, peer, (zab_message){.type = ZAB_MSG_HINT, .payload = latest});
    }
}
