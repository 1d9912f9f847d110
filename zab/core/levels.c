/* Levels, which let members of two releases run side by side. They are not in the paper.
 *
 *   asker                      leader                              every member
 *     |                           | <----- ADVERT (the levels it speaks) - |
 *     | -- CHANGE (a level) ----> | REFUSED unless all of them speak it    |
 *     |                           | -- PROPOSE (configuration) ----------> |
 *
 * The configuration holds the ensemble's level, and nobody writes anything of a higher one. The
 * level rises only on request, so until then any member may go back to its earlier release.
 *
 * Only an advert on a link that stands counts, since a member that is away may have gone back. One
 * may still do so just after it was heard, and a joiner may be of any release. So no member follows
 * or promises a peer whose log is at a level that it does not speak (zab_may_follow). It then waits
 * as one that is down would, and has stored nothing that it cannot read. */
#include "zab/core/steps.h"

uint8_t zab_core_level(const zab_core *core)
{
    return core->log.configs.size > 0 ? core->config.level : core->log.seed_level;
}

/* A member that is not heard may be of the oldest release that can take part. */
static uint8_t highest_level_of(const zab_core *core, const zab_peer *peer)
{
    return peer->known ? peer->advert.levels.highest : core->settings.levels.lowest;
}

/* The member that speaks the fewest levels. Observers count, and those that have left do not. */
static const zab_peer *find_oldest(const zab_core *core)
{
    const zab_peer *oldest = core->self;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (highest_level_of(core, peer) >= highest_level_of(core, oldest)) {
            continue;
        }
        const zab_config_member *member = zab_config_find(&core->config, peer->id);
        if (member != NULL && member->in[ZAB_NEW].role != ZAB_ABSENT) {
            oldest = peer;
        }
    }
    return oldest;
}

uint8_t zab_core_possible_level(const zab_core *core)
{
    return (uint8_t)zab_max(zab_core_level(core), highest_level_of(core, find_oldest(core)));
}

/* A seed keeps its level, so that a restore leaves the way back to an earlier release open. */
uint8_t zab_founding_level(const zab_core *core)
{
    return core->log.seed_level != 0 ? core->log.seed_level : zab_core_possible_level(core);
}

/* The asker is done once it has applied that level, so a request that comes again needs no answer.
 */
void zab_leader_take_raise(zab_core *core, zab_peer *peer, zab_change_head request)
{
    zab_config next = core->config;
    if (request.level <= next.level) {
        return;
    }
    const zab_peer *oldest = find_oldest(core);
    if (!zab_leader_may_change(core)) {
        zab_leader_refuse(core, peer, request, ZAB_ECHANGING);
    } else if (highest_level_of(core, oldest) < request.level) {
        request.member = oldest->id;
        zab_leader_refuse(core, peer, request, oldest->known ? ZAB_EUNSUPPORTED : ZAB_ENOQUORUM);
    } else if (zab_leader_has_room(core, 1)) {
        next.level = (uint8_t)request.level;
        next.since = core->history.last + 1;
        zab_leader_propose_config(core, &next, next.since);
    }
}
