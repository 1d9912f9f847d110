/* Which batches are applied, where a stored log has holes, and how a history goes on from a seed.
 *
 * A member sends its open batches again to each new leader, so the log may hold one twice, or hold
 * a later one without an earlier. Only the next of each origin counts. The verdict depends on
 * nothing but the history, so every member reaches the same. */
#include "zab/driver/rules.h"

#include "zab/base/machine_kind.h"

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

int zab_check_level(const zab_env *env, uint8_t level, const char *subject, zab_reason *why)
{
    zab_levels levels = zab_release_levels(env);
    if (zab_levels_include(levels, level)) {
        return ZAB_OK;
    }
    bool is_later = level > levels.highest;
    return ZAB_FAIL(why, ZAB_EUNSUPPORTED,
                    "%s is at level %d, and this release speaks none %s %d; use %s release",
                    subject, level, is_later ? "above" : "below",
                    is_later ? levels.highest : levels.lowest, is_later ? "a later" : "an earlier");
}

/* An ensemble founded on a seed must begin above every epoch of the one that the seed came from.
 * That one may have gone on for any number of epochs, and may itself have begun from a seed. But in
 * the long run it has hardly had an election every quarter of an hour, so the epoch is taken from
 * the wall clock. At that rate zxids fit a double until 2083. Where the clock cannot be right, or
 * would leave too few such epochs, a leap must do.
 *
 * Release 0.1 counted an epoch for every two seconds. A history that it took beyond a double cannot
 * come back, and keeps to that clock. */
uint32_t zab_choose_seed_epoch(uint32_t epoch, int64_t wall_ms)
{
    enum { MS_PER_EPOCH = 15 * 60 * 1000, MS_PER_INEXACT_EPOCH = 2000, LEAP = 4096 };
    const int64_t start_of_2024_ms = 1704067200000;
    const int64_t start_of_2076_ms = 3345062400000;
    uint64_t least = (uint64_t)epoch + LEAP;
    if (wall_ms > start_of_2024_ms && wall_ms < start_of_2076_ms) {
        uint64_t ms_per_epoch = epoch < ZAB_EXACT_EPOCHS ? MS_PER_EPOCH : MS_PER_INEXACT_EPOCH;
        uint64_t by_clock = (uint64_t)(wall_ms - start_of_2024_ms) / ms_per_epoch;
        least = zab_max(by_clock, (uint64_t)epoch + ZAB_SEED_EPOCH_STEP);
    }
    return (uint32_t)zab_min(least, ZAB_SEED_EPOCH_MAX);
}

/* The log reaches `zxid`, though no records that lead there have come. */
static void skip_to(zab_survey *survey, zab_zxid zxid)
{
    if (zxid > survey->last) {
        zab_put_raw(&survey->gaps, &(zab_span){survey->last, zxid}, sizeof(zab_span));
        survey->last = zxid;
    }
}

void zab_survey_add(zab_survey *survey, const zab_record *record)
{
    skip_to(survey, record->previous);
    survey->last = record->zxid;
}

/* A gap that the snapshot covers is only where the log starts. What is left of the others are the
 * holes. */
zab_zxid zab_survey_finish(zab_survey *survey, const zab_stored *stored, zab_buf *holes)
{
    skip_to(survey, stored->snapshot);
    skip_to(survey, zab_max(stored->last, stored->committed));
    zab_zxid base = 0;
    const zab_span *gaps = (const void *)survey->gaps.data;
    for (size_t i = 0; i < survey->gaps.size / sizeof *gaps; i++) {
        if (gaps[i].after < stored->snapshot) {
            base = zab_min(gaps[i].through, stored->snapshot);
        }
        if (gaps[i].through > stored->snapshot) {
            zab_span hole = {zab_max(gaps[i].after, stored->snapshot), gaps[i].through};
            zab_put_raw(holes, &hole, sizeof hole);
        }
    }
    holes->failed |= survey->gaps.failed;
    return base;
}

int zab_check_batch_kind(const zab_machine *machine, const zab_batch *batch)
{
    bool differs = ((machine->flags ^ batch->stamp.flags) & ZAB_FLAG_OF_TREE) != 0;
    return batch->has_stamp && differs ? ZAB_EMACHINE : ZAB_OK;
}

int zab_check_piece_kind(const zab_machine *machine, const zab_piece *piece)
{
    zab_reader reader = zab_reader_of((zab_bytes){piece->data, piece->size});
    (void)zab_get_u8(&reader); /* the version */
    bool is_of_tree = piece->first && zab_get_u64(&reader) == ZAB_MARK_OF_TREE;
    return is_of_tree && (machine->flags & ZAB_FLAG_OF_TREE) == 0 ? ZAB_EMACHINE : ZAB_OK;
}
