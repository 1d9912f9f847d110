/* Works out the largest machine that every voter can hold. The leader puts that limit into each
 * batch, so every member refuses the same writes, and none runs out in applying them.
 *
 * Each advert says what its sender can hold. A voter that is away must be able to come back, even
 * if all the others have restarted meanwhile. So a member stores the capacities of those voters
 * that are clearly smaller than itself. */
#include "zab/core/steps.h"

static bool is_clearly_less(uint64_t a, uint64_t b)
{
    return a < b - b / 8;
}

static uint64_t stored_capacity(const zab_core *core, uint32_t id)
{
    for (size_t i = 0; i < ZAB_VOTERS_MAX; i++) {
        if (core->state.smaller_voters[i].id == id) {
            return core->state.smaller_voters[i].bytes;
        }
    }
    return UINT64_MAX;
}

static uint64_t capacity_of(const zab_core *core, const zab_peer *peer)
{
    return peer->heard_once && !peer->foreign ? peer->advert.figures.capacity_bytes
                                              : stored_capacity(core, peer->id);
}

uint64_t zab_core_limit_bytes(const zab_core *core)
{
    uint64_t limit = UINT64_MAX;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->voter) {
            limit = zab_min(limit, capacity_of(core, peer));
        }
    }
    return limit;
}

/* Capacities follow the free room on disks, so small changes are not worth a write. */
void zab_capacity_remember(zab_core *core)
{
    zab_capacity smaller[ZAB_VOTERS_MAX] = {0};
    size_t count = 0;
    bool has_changed = false;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (!peer->voter || count == ZAB_VOTERS_MAX) {
            continue;
        }
        uint64_t now = zab_min(capacity_of(core, peer), core->capacity_bytes);
        uint64_t stored = zab_min(stored_capacity(core, peer->id), core->capacity_bytes);
        has_changed |= is_clearly_less(now, stored) || is_clearly_less(stored, now);
        if (is_clearly_less(now, core->capacity_bytes)) {
            smaller[count++] = (zab_capacity){.id = peer->id, .bytes = now};
        }
    }
    if (has_changed) {
        memcpy(core->state.smaller_voters, smaller, sizeof smaller);
        zab_core_save_state(core);
    }
}
