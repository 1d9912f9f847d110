/* Read leases, which are not in the paper. While a member holds one, nothing commits that is not in
 * its log, so it can tell by itself that it is up to date.
 *
 *   holder                                leader
 *     | -- BARRIER (for a lease, time) ----> | a quorum round (barrier.c)
 *     | <-- CONFIRMED (that time, zxid) ---- | commits nothing that the holder lacks
 *
 * A lease runs from when its holder asked, and is granted only after a quorum round that began
 * later. So it began before any successor of that leader was elected, and a successor that waits
 * for as long as the configuration allows has outlasted it. A member gives its lease up whenever it
 * leaves a leader. */
#include "zab/core/steps.h"

enum {
    TRUSTED_THOUSANDTHS = 900, /* the rest is the margin for clocks that drift */
    ASKS_PER_LEASE = 4
};

bool zab_read_lease_should_ask(zab_core *core)
{
    zab_read_lease *lease = &core->lease;
    bool has_leader = core->phase == ZAB_PHASE_FOLLOWER || core->phase == ZAB_PHASE_LEADER;
    if (lease->wanted_ms == 0 || !has_leader) {
        lease->due_us = ZAB_NEVER;
        return false;
    }
    if (lease->due_us != ZAB_NEVER && core->now_us < lease->due_us) {
        return false;
    }
    lease->due_us = core->now_us + UINT64_C(1000) * lease->wanted_ms / ASKS_PER_LEASE;
    return true;
}

void zab_read_lease_take(zab_core *core, const zab_barrier *grant)
{
    uint64_t asked_us = zab_min(grant->number, core->now_us);
    core->lease.until_us = asked_us + (uint64_t)core->lease.wanted_ms * TRUSTED_THOUSANDTHS;
    core->lease.floor = grant->zxid;
}

/* Whether any successor will find this lease in the log, and so wait for it. */
static bool is_covered(const zab_core *core, const zab_peer *peer)
{
    const zab_config_member *member = zab_config_find(&core->config, peer->id);
    return member != NULL && member->in[ZAB_NEW].role != ZAB_ABSENT &&
           member->lease_ms >= peer->advert.lease_ms && core->log.commit >= core->config.since;
}

/* A holder that lags would hold up every write. So it must have all that was logged at its previous
 * request, or at its first request all that is committed. */
bool zab_read_lease_consider(zab_core *core, zab_peer *peer)
{
    zab_round_wait *last_request = &peer->progress.waits[ZAB_FOR_LEASE];
    if (last_request->number != 0) {
        return false;
    }
    zab_zxid needed = last_request->zxid != 0 ? last_request->zxid : core->log.commit;
    bool keeps_up = peer->progress.durable >= zab_max(needed, zab_core_epoch_start(core));
    last_request->zxid = core->history.last;
    if (!keeps_up || !is_covered(core, peer) || !zab_leader_allows_lease(core, peer)) {
        return false;
    }
    peer->leased_until_us = core->now_us + UINT64_C(1000) * peer->advert.lease_ms;
    return true;
}

/* A new leader waits out the longest lease of each member that has not come to it. */
void zab_read_lease_inherit(zab_core *core)
{
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        const zab_config_member *member = zab_config_find(&core->config, peer->id);
        bool may_hold =
            member != NULL && member->lease_ms != 0 && !zab_peer_is_attached(core, peer);
        peer->leased_until_us = may_hold ? core->now_us + UINT64_C(1000) * member->lease_ms : 0;
    }
}

zab_zxid zab_read_lease_commit_limit(zab_core *core)
{
    zab_zxid limit = UINT64_MAX;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->leased_until_us > core->now_us) {
            limit = zab_min(limit, peer->progress.durable);
        } else {
            peer->leased_until_us = 0;
        }
    }
    return limit;
}
