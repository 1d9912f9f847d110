/* Quorum rounds, by which a leader learns that it still leads. They are not in the paper, which has
 * no reads.
 *
 *   asker                      leader                       followers
 *     | -- BARRIER (number) ---> |                             |
 *     |                          | -- COMMIT (new round) ----> |
 *     |                          | <------- ACK (that round) - |  from a quorum
 *     | <- CONFIRMED (zxid) ---- |
 *
 * A follower that has promised a later epoch echoes no round of this one. So once a quorum has
 * echoed a round that began after the request, no successor had been elected when the request was
 * made, and every write completed by then is in this leader's log. The asker applies up to `zxid`,
 * and its reads are then linearizable. Nothing is written to a disk. */
#include "zab/core/steps.h"

bool zab_leader_open_round(zab_core *core, zab_peer *peer, const zab_barrier *request)
{
    if (request->purpose == ZAB_FOR_LEASE && !zab_read_lease_consider(core, peer)) {
        return false;
    }
    bool needs_records = request->purpose != ZAB_FOR_NOTES && request->purpose != ZAB_FOR_CHANGE;
    zab_zxid to_commit = needs_records ? core->history.last : 0;
    peer->progress.waits[request->purpose] = (zab_round_wait){
        .number = request->number, .round = ++core->leading.round, .zxid = to_commit};
    zab_congestion_note_round(core);
    return true;
}

static uint64_t round_of(const zab_core *core, const zab_peer *peer)
{
    (void)core;
    return peer->progress.round;
}

static void confirm(zab_core *core, zab_peer *asker, zab_barrier answer)
{
    zab_message confirmed = {.type = ZAB_MSG_CONFIRMED, .barrier = answer};
    if (asker == core->self) {
        zab_barrier_take_confirmation(core, &confirmed);
    } else {
        zab_core_send(core, asker, confirmed);
    }
}

void zab_leader_confirm_rounds(zab_core *core)
{
    uint64_t echoed = zab_quorum_measure(core, round_of);
    zab_congestion_note_echo(core, echoed);
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        for (zab_purpose purpose = 0; purpose < ZAB_PURPOSES; purpose++) {
            zab_round_wait *wait = &peer->progress.waits[purpose];
            if (wait->number != 0 && wait->round <= echoed && wait->zxid <= core->log.commit) {
                zab_barrier answer = {
                    .number = wait->number, .purpose = purpose, .zxid = wait->zxid};
                confirm(core, peer, answer);
                wait->number = 0;
            }
        }
    }
}

void zab_barrier_take_confirmation(zab_core *core, const zab_message *confirmed)
{
    uint64_t purpose = confirmed->barrier.purpose;
    if (purpose == ZAB_FOR_BARRIER || purpose == ZAB_FOR_NOTES || purpose == ZAB_FOR_CHANGE) {
        zab_core_act(core, (zab_action){.type = ZAB_DO_CONFIRM, .message = *confirmed});
    } else if (purpose == ZAB_FOR_LEASE) {
        zab_read_lease_take(core, &confirmed->barrier);
    } else {
        core->recovery.leader_confirmed = true;
    }
}
