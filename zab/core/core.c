/* One step of a member: take an input, and then draw every conclusion that follows from it. */
#include "zab/core/steps.h"

static void take_stored(zab_core *core, const zab_input *input)
{
    core->log.writes_pending -= input->count;
    core->log.backlog_bytes -= input->receipt.bytes;
    core->following.stored_bytes += input->receipt.bytes;
    core->recovery.unmarking_writes -=
        (uint32_t)zab_min(core->recovery.unmarking_writes, input->count);
    if (input->receipt.generation == core->log.generation) {
        core->log.durable = input->receipt.zxid;
    }
    if (core->phase == ZAB_PHASE_LEADER) {
        zab_leader_advance(core);
    } else if (core->phase == ZAB_PHASE_RECEIVING || core->phase == ZAB_PHASE_FOLLOWER) {
        zab_follower_acknowledge(core);
    }
}

static void take_input(zab_core *core, const zab_input *input)
{
    switch (input->type) {
    case ZAB_IN_TICK:
        zab_links_end_silent(core);
        if (core->phase == ZAB_PHASE_LEADER) {
            zab_leader_advance(core); /* a read lease may have run out */
        }
        break;
    case ZAB_IN_LINK_UP:
        input->peer->observer_only = input->observer_only;
        zab_link_begin(core, input->peer);
        break;
    case ZAB_IN_LINK_DOWN:
        zab_link_forget(core, input->peer);
        break;
    case ZAB_IN_PROGRESS:
        input->peer->heard_us = core->now_us;
        break;
    case ZAB_IN_DROP:
        zab_link_end(core, input->peer);
        break;
    case ZAB_IN_MESSAGE:
        zab_core_receive(core, input);
        break;
    case ZAB_IN_STORED:
        take_stored(core, input);
        break;
    case ZAB_IN_DISK:
        core->pace.disk = input->disk;
        break;
    case ZAB_IN_CHECK_DISK:
        zab_core_save_state(core);
        break;
    case ZAB_IN_CAPACITY:
        core->capacity_bytes = input->figure;
        break;
    case ZAB_IN_DIGEST:
        zab_agreement_take_digest(core, input->figure);
        break;
    case ZAB_IN_END_LEASE:
        core->lease.until_us = core->self->leased_until_us = core->lease.wanted_ms = 0;
        break;
    case ZAB_IN_APPLIED:
        core->fitness.applied = input->receipt.zxid;
        if (zab_configs_trim(&core->log.configs, input->receipt.zxid)) {
            zab_peers_update(core);
        }
        break;
    case ZAB_IN_PURGED:
        zab_history_purge(&core->history, input->receipt.zxid);
        break;
    }
}

static void renew_read_lease(zab_core *core)
{
    if (zab_read_lease_should_ask(core)) {
        zab_message request = {.type = ZAB_MSG_BARRIER,
                               .barrier = {.number = core->now_us, .purpose = ZAB_FOR_LEASE}};
        zab_core_receive(core, &(zab_input){.peer = core->self, .message = &request});
    }
}

/* Each decision looks at the state as it is now, and not at what the input was. They run in the
 * order in which they depend on each other. A member judges itself by its own advert, as it does
 * its peers, so that is brought up to date before each group. */
static void settle(zab_core *core, const zab_before_step *before)
{
    /* First, who counts in a quorum. A leader's own business may change that, or end its role. */
    zab_describe_self(core);
    zab_pace_judge(core);
    zab_priority_judge(core);
    zab_recovery_decide(core);
    zab_reconfiguration_decide(core);
    zab_hand_over_decide(core);
    zab_peers_end_introduction(core);

    /* Then, by those quorums, who leads. A read lease is asked of whoever that is, and a member
     * that is left with no leader goes on mending. */
    zab_describe_self(core);
    zab_election_decide(core);
    zab_discovery_decide(core);
    renew_read_lease(core);
    zab_mending_decide(core);
    zab_agreement_decide(core);

    /* Last, tell the peers, so that they hear only of the outcome. */
    zab_describe_self(core);
    zab_links_advertise(core, &before->advert);

    if (core->actions.failed || core->history.ends.failed || core->log.configs.failed ||
        core->log.scratch.failed || core->introduction.hint.failed || core->following.ends.failed ||
        core->mending.holes.failed) {
        zab_core_fail(core, ZAB_ENOMEM, "out of memory");
    }
    const char *broken = zab_invariants_find_broken(core, before);
    if (broken != NULL) {
        zab_core_fail(core, ZAB_ECORRUPT, broken);
    }
}

void zab_core_step(zab_core *core, const zab_input *input, uint64_t now_us)
{
    zab_before_step before = {.advert = core->self->advert,
                              .accepted_epoch = core->state.accepted_epoch,
                              .commit = core->log.commit};
    core->now_us = now_us;
    core->actions.size = 0;
    take_input(core, input);
    settle(core, &before);
}

void zab_core_start(zab_core *core, bool has_state, uint64_t now_us)
{
    core->now_us = now_us;
    core->election.viable_since_us = core->election.campaign_due_us = ZAB_NEVER;
    core->leading.patience_due_us = core->mending.due_us = ZAB_NEVER;
    core->mending.patience_us = core->settings.timeout_us;
    core->self->known = core->self->heard_once = true;
    core->settings.listed_digest = zab_config_digest(&core->settings.listed);
    const zab_config_member *own = zab_config_find(&core->settings.listed, core->self->id);
    core->settings.lists_wildcard = zab_address_is_wildcard(own->in[ZAB_OLD].address);
    zab_recovery_start(core, has_state);
    zab_peers_update(core);
    core->log.durable = core->history.last;
    core->mending.commit = core->log.commit;
    core->log.commit = zab_min(core->log.commit, zab_core_intact_end(core));
    zab_core_commit(core, core->log.commit); /* a crash may have come before it was bound */
    settle(core, &(zab_before_step){0});
}

uint64_t zab_core_deadline(const zab_core *core)
{
    uint64_t deadline = zab_min(core->election.campaign_due_us, core->lease.due_us);
    deadline = zab_min(deadline, core->mending.due_us);
    deadline = zab_min(deadline, zab_agreement_deadline(core));
    if (core->recovery.listen_until_us != 0) {
        deadline = zab_min(deadline, core->recovery.listen_until_us);
    }
    if (core->leading.patience_due_us > core->now_us) {
        deadline = zab_min(deadline, core->leading.patience_due_us);
    }
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->leased_until_us != 0 && core->phase == ZAB_PHASE_LEADER) {
            deadline = zab_min(deadline, peer->leased_until_us);
        }
        if (peer->linked) {
            deadline = zab_min(deadline, core->pace.heartbeat_due_us);
            deadline = zab_min(deadline, peer->heard_us + core->settings.timeout_us);
        }
    }
    return deadline;
}
