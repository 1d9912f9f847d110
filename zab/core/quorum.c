/* What makes a quorum. All of ZAB's safety rests on one fact: any two quorums share a member, and
 * that member remembers what it did in the first.
 *
 * A quorum is a majority of the voters. While the voters change there are two sets of them, old and
 * new, and in the joint stage a quorum is a majority of each (reconfiguration.c).
 *
 * Unlike the paper, we do not assume that a disk keeps what it was given. A member that is
 * recovering may have forgotten, so it is left out. It still counts in the size of the set, so the
 * majority is no smaller for it. The same goes for a member whose disk has stalled. */
#include "zab/core/steps.h"

static uint64_t measure_set(const zab_core *core, int set, zab_measure_fn *measure)
{
    uint64_t descending[ZAB_VOTERS_MAX] = {0};
    size_t count = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if ((peer->votes >> set & 1) == 0 || !zab_peer_is_sound(peer)) {
            continue;
        }
        uint64_t value = measure(core, peer);
        size_t at = count++;
        for (; at > 0 && descending[at - 1] < value; at--) {
            descending[at] = descending[at - 1];
        }
        descending[at] = value;
    }
    return descending[core->voters_in[set] / 2]; /* the last of the smallest majority */
}

uint64_t zab_quorum_measure(const zab_core *core, zab_measure_fn *measure)
{
    uint64_t reached = UINT64_MAX;
    for (int set = 0; set < ZAB_SETS; set++) {
        if (core->voters_in[set] != 0) {
            reached = zab_min(reached, measure_set(core, set, measure));
        }
    }
    return reached;
}

bool zab_quorum_holds(const zab_core *core, zab_measure_fn *test)
{
    return zab_quorum_measure(core, test) != 0;
}

static uint64_t is_attached(const zab_core *core, const zab_peer *peer)
{
    return zab_peer_is_attached(core, peer);
}

bool zab_quorum_is_attached(const zab_core *core)
{
    return zab_quorum_holds(core, is_attached);
}

/* The old set votes up to and in the joint stage, and the new set in and after it. */
static uint8_t votes_of(const zab_config *config, const zab_config_member *member)
{
    bool in_old = member->in[ZAB_OLD].role == ZAB_VOTER && config->stage <= ZAB_STAGE_JOINT;
    bool in_new = member->in[ZAB_NEW].role == ZAB_VOTER && config->stage >= ZAB_STAGE_JOINT;
    return (uint8_t)(in_old << ZAB_OLD | in_new << ZAB_NEW);
}

void zab_quorum_count_voters(zab_core *core)
{
    core->voter_count = core->voters_in[ZAB_OLD] = core->voters_in[ZAB_NEW] = 0;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        const zab_config_member *member = zab_config_find(&core->config, peer->id);
        peer->votes = member != NULL ? votes_of(&core->config, member) : 0;
        peer->voter = peer->votes != 0;
        core->voter_count += peer->voter;
        core->voters_in[ZAB_OLD] += peer->votes >> ZAB_OLD & 1;
        core->voters_in[ZAB_NEW] += peer->votes >> ZAB_NEW & 1;
    }
}

bool zab_peer_is_or_was_voter(const zab_core *core, const zab_peer *peer)
{
    if (peer->voter || core->config.stage != ZAB_STAGE_SETTLING) {
        return peer->voter;
    }
    const zab_config_member *member = zab_config_find(&core->config, peer->id);
    return member != NULL && member->in[ZAB_OLD].role == ZAB_VOTER;
}
