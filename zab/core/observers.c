/* What an observer may not do. The paper has no observers, and trusts every member.
 *
 * Two things limit an observer, and they meet different threats:
 * - Its role. The leader alone decides whether a member that does not vote may manage the ensemble
 *   or hold a read lease, so no option and no call on an observer gives it more.
 * - Its link. A role cannot tell who lies about leading, since a member that is behind must follow
 *   a leader that it last knew as an observer. But a peer that has proved only that it may observe
 *   can never vote, so nothing that it says of elections, members or lost data need be believed. */
#include "zab/core/steps.h"

bool zab_leader_trusts(const zab_core *core, const zab_peer *peer)
{
    return peer == core->self || peer->voter || core->settings.trusts_observers;
}

bool zab_leader_allows_lease(const zab_core *core, const zab_peer *peer)
{
    return zab_leader_trusts(core, peer) ||
           peer->advert.lease_ms <= core->settings.observer_lease_max_ms;
}

/* Its capacity, digest and log's end need no care: they count only from a voter or a candidate. */
void zab_observer_discount_advert(const zab_core *core, zab_advert *advert)
{
    if (advert->phase == ZAB_PHASE_CANDIDATE || advert->phase == ZAB_PHASE_LEADER) {
        advert->phase = ZAB_PHASE_LOOKING;
    }
    advert->accepted_epoch = (uint32_t)zab_min(advert->accepted_epoch, core->state.accepted_epoch);
    advert->viable = false;
    advert->successor = 0;
    advert->level = 0;
    advert->quorum_ms = UINT32_MAX;
    advert->figures.your_vouched = 0;
}

/* Since its epoch is not believed, no leader would start a later one for its sake. So it must
 * promise no candidate, which may fail, but only a leader, whose epoch every successor exceeds. */
void zab_observer_hide_campaign(zab_advert *advert)
{
    if (advert->phase == ZAB_PHASE_CANDIDATE) {
        advert->phase = ZAB_PHASE_LOOKING;
    }
}

/* An honest observer sends hints too, so these are dropped without ending the link. */
bool zab_observer_may_send(zab_message_type type)
{
    return type != ZAB_MSG_HINT && type != ZAB_MSG_COPY && type != ZAB_MSG_PIECE &&
           type != ZAB_MSG_COMPARE;
}
