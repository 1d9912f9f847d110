/* Reconfiguration: the leader changes the members while it serves. The paper has a fixed ensemble.
 *
 *   asker                leader                                 a quorum is a majority of
 *     | -- CHANGE ---------> | REFUSED at once, or else:
 *     |                      | PREPARING: the joiners catch up    the old set
 *     |                      | JOINT                              the old set, and of the new
 *     | <- applies the log - | SETTLING: the leavers hear of it   the new set
 *     |                      | STABLE                             the new set
 *
 * Each stage is a record, and a member goes by the latest in its log, committed or not. The quorums
 * of two stages in a row always overlap. A stage is proposed only once the one before is committed,
 * so a member that is further behind than that can win no election. All that is needed to go on is
 * in the record, so a new leader finishes what the last one began. But it goes on from PREPARING
 * only if it is asked again. The record may have lain in a log through a long outage, and its asker
 * may have given up. */
#include "zab/core/steps.h"

#include "zab/base/map.h"

enum { PATIENCE_TIMEOUTS = 10 };

void zab_leader_renew_patience(zab_core *core)
{
    core->leading.patience_due_us = core->now_us + PATIENCE_TIMEOUTS * core->settings.timeout_us;
}

bool zab_leader_has_committed_config(const zab_core *core)
{
    return core->log.commit >= zab_max(core->config.since, zab_core_epoch_start(core));
}

bool zab_leader_may_change(const zab_core *core)
{
    return !zab_config_is_changing(&core->config) &&
           core->log.commit >= zab_max(core->config.version, zab_core_epoch_start(core));
}

void zab_leader_propose_config(zab_core *core, const zab_config *config, zab_zxid zxid)
{
    zab_buf *record = &core->log.scratch;
    zab_buf_rewind(record, 0);
    zab_put_config(record, config);
    if (zxid == zab_core_epoch_start(core)) {
        zab_put_u64(record, zab_prng_next(&core->election.prng) | 1); /* the epoch's mark */
    }
    if (record->failed) {
        return;
    }
    zab_leader_propose(core, zxid, zab_buf_bytes(record));
    zab_peers_take_config(core, zab_buf_bytes(record));
    core->leading.catch_up_mark = zxid;
    core->leading.patience_due_us = ZAB_NEVER;
    if (core->config.stage != ZAB_STAGE_STABLE) {
        zab_leader_renew_patience(core);
    }
}

/* Hosts see the new members, under a new version, from the first record of SETTLING. */
static void propose_stage(zab_core *core, zab_config *next, zab_stage stage)
{
    if (!zab_leader_has_room(core, 1)) {
        return;
    }
    next->since = core->history.last + 1;
    if (stage == ZAB_STAGE_SETTLING && next->stage != ZAB_STAGE_SETTLING) {
        next->version = next->since;
    }
    next->stage = stage;
    zab_leader_propose_config(core, next, next->since);
}

/* Makes `set` both the old and the new. A leaver stays listed while it may hold a read lease. */
static void keep_set(zab_core *core, zab_config *config, int set)
{
    size_t kept = 0;
    for (size_t i = 0; i < config->count; i++) {
        zab_config_member member = config->members[i];
        bool stays = member.in[set].role != ZAB_ABSENT;
        zab_member_terms terms = member.in[stays ? set : !set];
        terms.role = member.in[set].role;
        member.in[ZAB_OLD] = member.in[ZAB_NEW] = terms;
        if (stays || zab_core_peer(core, member.id)->leased_until_us > core->now_us) {
            config->members[kept++] = member;
        }
    }
    config->count = kept;
}

/* Whether the new voters can take over. */

/* Before a change begins, joiners are taken to come, and all to catch up. In PREPARING they must
 * have done so. */
static bool is_ready(const zab_core *core, const zab_peer *peer, bool is_joiner)
{
    if (core->config.stage != ZAB_STAGE_PREPARING) {
        return is_joiner || zab_peer_is_attached(core, peer);
    }
    return zab_peer_is_attached(core, peer) && zab_peer_is_sound(peer) &&
           peer->progress.durable >= core->leading.catch_up_mark;
}

/* Returns a voter of the new set that is not ready, or 0 if the change may go on. A majority is
 * enough, unless the change adds a voter: one that was away would not know the newcomer, and would
 * refuse its calls. A voter that is out of reach is named before one that is only behind. */
static uint32_t find_unready(zab_core *core, const zab_config *config)
{
    uint32_t unready = 0;
    size_t voters = 0;
    size_t ready = 0;
    bool adds_voter = false;
    for (size_t i = 0; i < config->count; i++) {
        const zab_config_member *member = &config->members[i];
        const zab_peer *peer = zab_core_peer(core, member->id);
        if (member->in[ZAB_NEW].role != ZAB_VOTER) {
            continue;
        }
        bool is_joiner = member->in[ZAB_OLD].role != ZAB_VOTER;
        adds_voter |= is_joiner;
        voters++;
        if (is_ready(core, peer, is_joiner)) {
            ready++;
        } else if (unready == 0 || !zab_peer_is_attached(core, peer)) {
            unready = member->id;
        }
    }
    return adds_voter || 2 * ready <= voters ? unready : 0;
}

static bool has_moved(const zab_config_member *member)
{
    return member->in[ZAB_OLD].role != ZAB_ABSENT &&
           zab_compare_bytes(member->in[ZAB_OLD].address, member->in[ZAB_NEW].address) != 0;
}

/* A link that stands says nothing of a new address, so a majority must stay where it is. Returns a
 * voter that moves if too many do, or else 0. */
static uint32_t find_rash_move(const zab_config *config)
{
    uint32_t mover = 0;
    size_t voters = 0;
    size_t staying = 0;
    for (size_t i = 0; i < config->count; i++) {
        const zab_config_member *member = &config->members[i];
        if (member->in[ZAB_NEW].role != ZAB_VOTER) {
            continue;
        }
        voters++;
        if (has_moved(member)) {
            mover = member->id;
        } else {
            staying++;
        }
    }
    return 2 * staying <= voters && voters > 1 ? mover : 0;
}

/* Beginning a change. */

static bool changes_voters(const zab_config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        const zab_member_terms *in = config->members[i].in;
        if ((in[ZAB_OLD].role == ZAB_VOTER) != (in[ZAB_NEW].role == ZAB_VOTER)) {
            return true;
        }
    }
    return false;
}

static zab_pin find_pin(const zab_member_terms *before, const zab_member_terms *after)
{
    if (before->pin == ZAB_PIN_LINE || zab_compare_bytes(before->address, after->address) != 0) {
        return ZAB_PIN_LINE;
    }
    return zab_terms_have_one_line(before, after) ? before->pin : ZAB_PIN_NOTE;
}

/* Makes `wanted` the new set. False if the two sets together have too many members. */
static bool set_new_members(zab_config *config, const zab_config *wanted)
{
    for (size_t i = 0; i < config->count; i++) {
        config->members[i].in[ZAB_NEW].role = ZAB_ABSENT;
    }
    for (size_t i = 0; i < wanted->count; i++) {
        const zab_config_member *old = zab_config_find(config, wanted->members[i].id);
        size_t at = old != NULL ? (size_t)(old - config->members) : config->count;
        if (at == ZAB_MEMBERS_MAX) {
            return false;
        }
        if (old == NULL) {
            config->members[config->count++] = (zab_config_member){.id = wanted->members[i].id};
        }
        const zab_member_terms *before = &config->members[at].in[ZAB_OLD];
        zab_member_terms *terms = &config->members[at].in[ZAB_NEW];
        *terms = wanted->members[i].in[ZAB_NEW];
        if (before->address.size > 0 && zab_address_is_wildcard(terms->address)) {
            terms->address = before->address;
        }
        terms->pin = old != NULL ? find_pin(before, terms) : ZAB_PIN_LINE;
    }
    return true;
}

/* With ZAB_ENOQUORUM, sets `request->member` to the voter that is in the way. */
static int begin_change(zab_core *core, const zab_config *wanted, zab_change_head *request)
{
    zab_config next = core->config;
    if (!zab_leader_may_change(core)) {
        return ZAB_ECHANGING;
    }
    if (wanted->version != next.version) {
        return ZAB_EBADVERSION;
    }
    keep_set(core, &next, zab_config_current_set(&next));
    if (!set_new_members(&next, wanted)) {
        return ZAB_ETOOBIG;
    }
    request->member = find_unready(core, &next);
    if (request->member == 0) {
        request->member = find_rash_move(&next);
    }
    if (request->member != 0) {
        return ZAB_ENOQUORUM;
    }
    next.change = request->number;
    next.unready = 0;
    core->leading.is_change_wanted = true;
    next.stage = ZAB_STAGE_STABLE;
    propose_stage(core, &next, changes_voters(&next) ? ZAB_STAGE_PREPARING : ZAB_STAGE_SETTLING);
    return ZAB_OK;
}

void zab_leader_refuse(zab_core *core, zab_peer *peer, zab_change_head request, int error)
{
    request.error = (uint64_t)-error;
    request.since = core->config.since;
    zab_message refusal = {.type = ZAB_MSG_REFUSED, .change = request};
    if (peer == core->self) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_REFUSE, .message = refusal});
    } else {
        zab_core_send(core, peer, refusal);
    }
}

/* Lines bear on no quorum, so they need no stage of their own, and any number of members may have
 * moved: they are in reach where they say. Hosts get a new version only if a line differs. */
static void take_lines(zab_core *core, const zab_config *wanted)
{
    zab_config next = core->config;
    if (zab_config_is_changing(&next) || !zab_leader_has_committed_config(core) ||
        wanted->version != next.version) {
        return;
    }
    for (size_t i = 0; i < next.count; i++) {
        const zab_config_member *given = zab_config_find(wanted, next.members[i].id);
        zab_member_terms *terms = &next.members[i].in[ZAB_NEW];
        if (given == NULL) {
            continue;
        }
        if (!zab_terms_have_one_line(terms, &given->in[ZAB_NEW])) {
            next.version = core->history.last + 1;
        }
        terms->address = given->in[ZAB_NEW].address;
        terms->note = given->in[ZAB_NEW].note;
        terms->pin = (zab_pin)zab_min(terms->pin, given->in[ZAB_NEW].pin);
        if (next.stage == ZAB_STAGE_STABLE) {
            next.members[i].in[ZAB_OLD] = *terms;
        }
    }
    propose_stage(core, &next, next.stage);
}

bool zab_leader_take_change(zab_core *core, zab_peer *peer, const zab_message *request)
{
    zab_change_head change = request->change;
    zab_config wanted;
    if (!zab_config_parse(request->payload, &wanted) || wanted.stage != ZAB_STAGE_STABLE) {
        return false;
    }
    if (change.only_lines) {
        take_lines(core, &wanted);
        return true;
    }
    if (change.number == core->config.change) {
        core->leading.is_change_wanted = true; /* it was sent again, and has begun */
        return true;
    }
    int error = begin_change(core, &wanted, &change);
    if (error != ZAB_OK) {
        zab_leader_refuse(core, peer, change, error);
    }
    return true;
}

/* Going on with one. */

/* A member that has caught up and is still recovering waits for something else, perhaps for ever.
 */
static bool is_catching_up(const zab_core *core, const zab_peer *peer)
{
    if (!zab_peer_is_attached(core, peer) || peer->stalled) {
        return false;
    }
    zab_zxid goal = peer->advert.recovering == 0 ? core->leading.catch_up_mark : core->config.since;
    return peer->progress.durable < goal;
}

/* A joiner that voted before it had caught up would hold up every commit until it had. */
static void await_joiners(zab_core *core)
{
    bool is_wanted = core->leading.is_change_wanted;
    uint32_t unready = is_wanted ? find_unready(core, &core->config) : ZAB_UNREADY_ASKER;
    if (is_wanted && is_catching_up(core, zab_core_peer(core, unready))) {
        zab_leader_renew_patience(core);
    }
    zab_config next = core->config;
    next.unready = unready;
    if (unready == 0) {
        propose_stage(core, &next, ZAB_STAGE_JOINT);
    } else if (core->now_us >= core->leading.patience_due_us) {
        keep_set(core, &next, ZAB_OLD);
        propose_stage(core, &next, ZAB_STAGE_STABLE);
    } else if (core->now_us >= core->pace.heartbeat_due_us) {
        core->leading.catch_up_mark = core->history.last;
    }
}

/* The configuration covers every read lease that a member may hold. Its figure grows before a
 * grant, and shrinks once the member has started again wanting less, or is gone and waited out. */
static void fit_leases(zab_core *core)
{
    for (size_t i = 0; i < core->config.count; i++) {
        const zab_config_member *member = &core->config.members[i];
        const zab_peer *peer = zab_core_peer(core, member->id);
        bool may_ask = zab_peer_is_attached(core, peer) && member->in[ZAB_NEW].role != ZAB_ABSENT &&
                       zab_leader_allows_lease(core, peer);
        uint32_t lease_ms =
            may_ask ? (uint32_t)zab_min(peer->advert.lease_ms, ZAB_LEASE_MAX_MS) : 0;
        bool can_shrink = lease_ms < member->lease_ms && peer->leased_until_us <= core->now_us;
        if (lease_ms > member->lease_ms || can_shrink) {
            zab_config next = core->config;
            next.members[i].lease_ms = lease_ms;
            propose_stage(core, &next, next.stage);
            return;
        }
    }
}

/* Whether a leaver that was kept for its read lease has none any more. */
static bool lists_needless_leaver(zab_core *core)
{
    bool found = false;
    for (size_t i = 0; i < core->config.count; i++) {
        const zab_config_member *member = &core->config.members[i];
        found |= member->in[ZAB_NEW].role == ZAB_ABSENT &&
                 zab_core_peer(core, member->id)->leased_until_us <= core->now_us;
    }
    return found;
}

void zab_reconfiguration_decide(zab_core *core)
{
    if (core->phase != ZAB_PHASE_LEADER || core->leading.successor != 0 ||
        !zab_leader_has_committed_config(core)) {
        return;
    }
    zab_stage stage = core->config.stage;
    bool has_settled = stage == ZAB_STAGE_SETTLING && core->now_us >= core->leading.patience_due_us;
    if (stage == ZAB_STAGE_PREPARING) {
        await_joiners(core);
    } else if (stage == ZAB_STAGE_JOINT) {
        zab_config next = core->config;
        propose_stage(core, &next, ZAB_STAGE_SETTLING);
    } else if (has_settled || (stage == ZAB_STAGE_STABLE && lists_needless_leaver(core))) {
        zab_config next = core->config;
        keep_set(core, &next, ZAB_NEW);
        propose_stage(core, &next, ZAB_STAGE_STABLE);
    } else {
        fit_leases(core);
    }
}
