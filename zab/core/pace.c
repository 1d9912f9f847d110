/* Judges members by their disks, against each other and never against the clock alone.
 *
 * A member gives up its role only when a faster quorum can go on without it. If all disks are slow
 * there is no such quorum, so nobody is passed over: the ensemble is slow, and still elects and
 * commits. Each advert says how long the member's own disk takes, and how long the fastest quorum
 * around it would. None of this bears on safety. */
#include "zab/core/steps.h"

enum {
    /* One request may take several flushes, so equal disks can differ by less than this. */
    STALLED_FACTOR = 8,
    SLOW_FACTOR = 4,
    TIMEOUTS_BETWEEN_YIELDS = 30,
    CONGESTED_TIMEOUTS = 10 /* enough for most hand-overs, and the election */
};

static uint64_t speed_of(const zab_core *core, const zab_peer *peer)
{
    (void)core;
    return UINT32_MAX - peer->advert.disk_ms;
}

/* How long a write would take with this member as the leader, or UINT32_MAX if it has no quorum. */
static uint32_t measure_own_quorum_ms(const zab_core *core)
{
    if (!zab_peer_counts(core->self)) {
        return UINT32_MAX;
    }
    return (uint32_t)zab_max(core->pace.disk.recent_ms,
                             UINT32_MAX - zab_quorum_measure(core, speed_of));
}

/* Each end of a link times the other by its own setting, so the shortest sets the heartbeat. */
static void follow_shortest_timeout(zab_core *core)
{
    core->pace.shortest_timeout_us = core->settings.timeout_us;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->known || peer->foreign) {
            uint64_t timeout_us = 1000 * zab_max(peer->advert.timeout_ms, ZAB_TIMEOUT_MIN_MS);
            core->pace.shortest_timeout_us = zab_min(core->pace.shortest_timeout_us, timeout_us);
        }
    }
    core->pace.heartbeat_due_us =
        zab_min(core->pace.heartbeat_due_us, core->now_us + zab_core_heartbeat_us(core));
}

static uint64_t fastest_other_quorum_ms(const zab_core *core)
{
    uint64_t fastest_ms = UINT32_MAX;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->known && peer != core->self) {
            fastest_ms = zab_min(fastest_ms, peer->advert.quorum_ms);
        }
    }
    return fastest_ms;
}

/* A peer may tell of a quorum that has just lost a member. Within a time-out it knows better, so
 * only a claim that stands for so long counts. */
static uint64_t fastest_proven_quorum_ms(zab_core *core, uint64_t other_ms)
{
    if (core->pace.quorum_ms <= STALLED_FACTOR * other_ms) {
        core->pace.outpaced_since_us = core->now_us;
    }
    return core->now_us >= core->pace.outpaced_since_us + core->settings.timeout_us
               ? other_ms
               : core->pace.quorum_ms;
}

void zab_pace_judge(zab_core *core)
{
    zab_peer *end = core->peers + core->peer_count;
    for (zab_peer *peer = core->peers; peer < end; peer++) {
        peer->stalled = false;
    }
    core->pace.quorum_ms = measure_own_quorum_ms(core);
    uint64_t other_ms = fastest_other_quorum_ms(core);
    uint64_t fastest_ms = fastest_proven_quorum_ms(core, other_ms);
    for (zab_peer *peer = core->peers; peer < end; peer++) {
        peer->stalled = peer->advert.overdue && peer->advert.disk_ms > STALLED_FACTOR * fastest_ms;
    }
    uint64_t harmless_ms = core->settings.timeout_us / 1000 / ZAB_SLOW_WRITES_PER_TIMEOUT;
    core->pace.slow = core->pace.disk.recent_ms > zab_max(harmless_ms, SLOW_FACTOR * other_ms);
    core->pace.slow |= core->now_us < core->pace.congested_until_us;
    if (!core->pace.slow) {
        core->pace.slow_since_us = core->now_us;
    }
    follow_shortest_timeout(core);
}

static bool is_better_successor(const zab_peer *a, const zab_peer *b)
{
    if (a->advert.priority != b->advert.priority) {
        return a->advert.priority > b->advert.priority;
    }
    return a->advert.quorum_ms <= b->advert.quorum_ms;
}

/* A hand-over costs an election and may fail, so it takes a disk that has been slow for a while,
 * and one member does not try it often. Equal disks differ for a moment by chance, so it must also
 * have been slower than the others for a time-out. */
zab_peer *zab_pace_choose_successor(zab_core *core)
{
    bool is_proven = core->now_us >= core->pace.slow_since_us + core->settings.timeout_us;
    if (core->pace.disk.steady_ms == 0 || !is_proven || core->now_us < core->pace.yield_due_us) {
        return NULL;
    }
    zab_peer *successor = NULL;
    uint64_t fast_ms = core->pace.disk.steady_ms / SLOW_FACTOR;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        /* A preferred member that keeps up must not be passed over for one flush. */
        bool up_to_date = peer->progress.durable >= core->log.commit || peer->advert.fit;
        bool qualifies = peer->progress.attached && up_to_date && zab_peer_counts(peer) &&
                         peer->advert.quorum_ms <= fast_ms;
        if (qualifies && (successor == NULL || is_better_successor(peer, successor))) {
            successor = peer;
        }
    }
    if (successor != NULL) {
        core->pace.yield_due_us =
            core->now_us + TIMEOUTS_BETWEEN_YIELDS * core->settings.timeout_us;
    }
    return successor;
}

/* As a slow member it loses ties, and if it has a priority, this counts as a setback. */
void zab_pace_note_congestion(zab_core *core)
{
    core->pace.congested_until_us = core->now_us + CONGESTED_TIMEOUTS * core->settings.timeout_us;
    core->pace.yield_due_us = core->now_us + TIMEOUTS_BETWEEN_YIELDS * core->settings.timeout_us;
}
