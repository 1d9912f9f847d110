/* Which batches are applied, and when a stored log is whole.
 *
 * A member sends its open batches again to each new leader, so the log may hold one twice, or hold
 * a later one without an earlier. Only the next of each origin counts. The verdict depends on
 * nothing but the history, so every member reaches the same. */
#include "zab/driver/rules.h"

zab_origin *zab_origins_find(zab_origins *origins, uint32_t id)
{
    for (size_t i = 0; i < origins->count; i++) {
        if (origins->of[i].id == id) {
            return &origins->of[i];
        }
    }
    return NULL;
}

static void forget_oldest_former_member(zab_origins *origins, zab_bytes encoded)
{
    zab_config config;
    zab_reader reader = zab_reader_of(encoded);
    zab_get_config(&reader, &config);
    size_t at = 0;
    while (!reader.failed && at + 1 < origins->count &&
           zab_config_find(&config, origins->of[at].id) != NULL) {
        at++;
    }
    memmove(&origins->of[at], &origins->of[at + 1],
            (--origins->count - at) * sizeof origins->of[0]);
}

zab_verdict zab_judge_batch(zab_origins *origins, const zab_batch *batch, zab_zxid zxid,
                            zab_bytes config)
{
    const zab_origin *origin = &batch->origin;
    zab_origin *known = zab_origins_find(origins, origin->id);
    bool same_run = known != NULL && known->incarnation == origin->incarnation;
    if (origin->sequence != (same_run ? known->sequence + 1 : 1)) {
        return ZAB_BATCH_OUT_OF_TURN;
    }
    if (known == NULL) {
        if (origins->count == ZAB_ORIGINS_MAX) {
            forget_oldest_former_member(origins, config);
        }
        known = &origins->of[origins->count++];
    }
    *known = *origin;
    bool stale = batch->epoch != 0 && batch->epoch != zab_zxid_epoch(zxid);
    return stale ? ZAB_BATCH_STALE : ZAB_BATCH_APPLIES;
}

/* Storage vouches for each part; this checks that the parts fit together. */
bool zab_stored_has_gap(const zab_stored *stored, const zab_state *state, zab_zxid base,
                        zab_zxid last)
{
    return zab_log_was_emptied(state, last) || base > stored->snapshot ||
           last < zab_max(stored->snapshot, stored->committed);
}
