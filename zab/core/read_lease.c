/* Read leases. While a member holds one, nothing commits that is not in its log, so it can tell by
 * itself that it is up to date.
 *
 * A lease runs from when its holder asked, and is granted only after a quorum round that began
 * later. So it began before any successor of that leader was elected, and a successor that waits
 * for as long as the roster allows has outlasted it. A member gives its lease up whenever it leaves
 * a leader. */
#include "zab/core/steps.h"

enum {
    TRUSTED_THOUSANDTHS = 900, /* the rest is the margin for clocks that drift */
    ASKS_PER_LEASE = 4
};

void zab_read_lease_decide(zab_core *core)
{
    bool led = core->phase == ZAB_PHASE_FOLLOWER || core->phase == ZAB_PHASE_LEADER;
    if (core->lease_ms == 0 || !led) {
        core->lease_due_us = ZAB_NEVER;
    } else if (core->lease_due_us == ZAB_NEVER || core->now_us >= core->lease_due_us) {
        core->lease_due_us = core->now_us + UINT64_C(1000) * core->lease_ms / ASKS_PER_LEASE;
        zab_message ask = {.type = ZAB_MSG_BARRIER, .number = core->now_us, .bytes = ZAB_FOR_LEASE};
        zab_core_tell_leader(core, &(zab_input){.peer = core->self, .message = &ask});
    }
}

void zab_read_lease_take(zab_core *core, const zab_message *grant)
{
    core->lease_until_us =
        zab_min(grant->number, core->now_us) + (uint64_t)core->lease_ms * TRUSTED_THOUSANDTHS;
    core->lease_floor = grant->zxid;
}

/* A member that still lacks what was logged when it last asked would hold up every write. */
bool zab_read_lease_consider(zab_core *core, zab_peer *peer)
{
    const zab_seat *seat = zab_roster_seat(&core->roster, peer->id);
    struct zab_ask *ask = &peer->progress.asks[ZAB_FOR_LEASE];
    if (ask->number != 0) {
        return false;
    }
    bool keeps_up = peer->progress.durable >= zab_max(ask->zxid, zab_core_epoch_start(core));
    bool first = ask->zxid == 0;
    ask->zxid = core->history.last;
    if (!keeps_up || (first && peer->progress.durable < core->commit) || seat == NULL ||
        seat->sides[ZAB_AFTER].standing == ZAB_ABSENT || seat->lease_ms < peer->advert.lease_ms ||
        core->commit < core->roster.since) {
        return false;
    }
    peer->leased_until_us = core->now_us + UINT64_C(1000) * peer->advert.lease_ms;
    return true;
}

void zab_read_lease_inherit(zab_core *core)
{
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        const zab_seat *seat = zab_roster_seat(&core->roster, peer->id);
        bool may_hold =
            seat != NULL && seat->lease_ms != 0 && peer != core->self && !peer->progress.attached;
        peer->leased_until_us = may_hold ? core->now_us + UINT64_C(1000) * seat->lease_ms : 0;
    }
}

zab_zxid zab_read_lease_commit_limit(zab_core *core)
{
    zab_zxid limit = UINT64_MAX;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        peer->leased_until_us = peer->leased_until_us > core->now_us ? peer->leased_until_us : 0;
        limit = peer->leased_until_us != 0 ? zab_min(limit, peer->progress.durable) : limit;
    }
    return limit;
}
