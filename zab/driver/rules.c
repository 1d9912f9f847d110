/* Which batches are applied, and where a stored log has holes.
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
