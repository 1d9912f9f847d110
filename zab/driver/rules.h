/* What a stored history means. A running member and the offline tools both go by these rules. */
#ifndef ZAB_DRIVER_RULES_H
#define ZAB_DRIVER_RULES_H

#include "zab/driver/format.h"

typedef enum zab_verdict {
    ZAB_BATCH_APPLIES,
    ZAB_BATCH_OUT_OF_TURN, /* it is not its origin's next, and is as if it had never been logged */
    ZAB_BATCH_STALE /* it takes its turn, but was bound to another epoch and is not applied */
} zab_verdict;

/* Returns the last batch of member `id` that took its turn, or NULL. */
zab_origin *zab_origins_find(zab_origins *origins, uint32_t id);
/* Judges the batch logged at `zxid`, and notes it in `origins` if it takes its turn. `config` is
 * the configuration in force. */
zab_verdict zab_judge_batch(zab_origins *origins, const zab_batch *batch, zab_zxid zxid,
                            zab_bytes config);

/* These two return ZAB_EMACHINE rather than let a host's machine take the tree's data for its own,
 * and the first also the other way round. Data of version 1 does not say whose it is. */
int zab_check_batch_kind(const zab_machine *machine, const zab_batch *batch);
int zab_check_piece_kind(const zab_machine *machine, const zab_piece *piece);

/* Takes the next entry, number `index`, from the batch logged at `zxid` while `level` was in force.
 */
static inline zab_entry zab_batch_take_entry(zab_batch *batch, zab_zxid zxid, uint32_t index,
                                             uint8_t level)
{
    zab_bytes payload = zab_get_bytes(&batch->payloads);
    return (zab_entry){.zxid = zxid - batch->count + 1 + index,
                       .data = payload.data,
                       .size = payload.size,
                       .time_ms = batch->stamp.time_ms,
                       .limit_bytes = batch->stamp.limit_bytes,
                       .member = batch->origin.id,
                       .trust = (zab_trust)batch->stamp.trust,
                       .leader_flags = batch->stamp.flags,
                       .level = level};
}

/* A member that belongs to an ensemble and is not recovering has logged at least the record that
 * opened an epoch. */
static inline bool zab_log_was_emptied(const zab_state *state, zab_zxid last)
{
    return state->ensemble != 0 && state->recovering == 0 && last == 0;
}

/* Returns ZAB_OK if this release speaks `level`. Otherwise it says that `subject` is at that level,
 * and returns ZAB_EUNSUPPORTED. */
int zab_check_level(const zab_env *env, uint8_t level, const char *subject, zab_reason *why);

enum {
    /* A new ensemble begins at least this far above the last known epoch of the old one. */
    ZAB_SEED_EPOCH_STEP = 128,
    /* The zxids of earlier epochs are below 2^53, so a double holds them exactly. */
    ZAB_EXACT_EPOCHS = 1 << 21,
    /* ZooKeeper's clients take a zxid as signed. This leaves room for elections below that. */
    ZAB_SEED_EPOCH_MAX = INT32_MAX - (1 << 16)
};

/* The least epoch in which to found an ensemble at the Unix time `wall_ms`, on a seed of `epoch`.
 */
uint32_t zab_choose_seed_epoch(uint32_t epoch, int64_t wall_ms);

/* How far the records of a load reach, and where they leave gaps. It starts as zeros, but for the
 * env of `gaps`, which its owner frees. */
typedef struct zab_survey {
    zab_zxid last;
    zab_buf gaps; /* before each run of records, as zab_span */
} zab_survey;

void zab_survey_add(zab_survey *survey, const zab_record *record);
/* Takes in what the load reported, so that `last` is the log's end. Appends the holes to `holes`,
 * in order and as zab_span, and returns the zxid after which the log starts. A failed allocation
 * shows as `holes->failed`. */
zab_zxid zab_survey_finish(zab_survey *survey, const zab_stored *stored, zab_buf *holes);

#endif
