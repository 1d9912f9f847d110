/* What a storage must hold after a series of requests. The check of <zab/sim.h> and the tests of
 * log/ both hold real storages against this one model. */
#ifndef TEST_KIT_STORAGE_MODEL_H
#define TEST_KIT_STORAGE_MODEL_H

#include "zab/base/prng.h"

#include <zab/storage.h>

enum { ZAB_MODEL_RECORDS_MAX = 1024, ZAB_MODEL_PIECES_MAX = 4 };

/* Stands for a record, a piece or the state. */
typedef struct zab_digest {
    zab_zxid zxid;
    zab_zxid previous;
    uint32_t size;
    uint32_t crc;
} zab_digest;

/* What a sink took. */
typedef struct zab_taken {
    size_t enough; /* 0 for never */
    int refusal;   /* what it answers instead of taking */
    size_t count;
    zab_digest items[ZAB_MODEL_RECORDS_MAX + 1];
} zab_taken;

typedef struct zab_model_snapshot {
    zab_zxid zxid; /* 0 for none */
    size_t count;
    zab_digest pieces[ZAB_MODEL_PIECES_MAX];
} zab_model_snapshot;

typedef struct zab_model {
    zab_digest state;
    zab_model_snapshot written; /* the pieces so far of the next one */
    zab_model_snapshot newest;
    zab_model_snapshot older; /* saved since the last load, and not purged */
    zab_zxid committed;
    zab_zxid base;   /* before the first record */
    zab_zxid purged; /* records up to it may be gone */
    size_t count;
    zab_digest records[ZAB_MODEL_RECORDS_MAX];
} zab_model;

zab_digest zab_digest_of(const zab_record *record);
bool zab_digest_same_bytes(zab_digest a, zab_digest b);
/* Empties `taken`, and returns a sink that fills it. */
zab_sink zab_taken_sink(zab_taken *taken, size_t enough);

/* Gives the model the effect of a request, whose records or piece must fit in it. */
void zab_model_apply(zab_model *model, const zab_storage_request *request);

/* The zxid at which the log ends. */
zab_zxid zab_model_last(const zab_model *model);
size_t zab_model_count_through(const zab_model *model, zab_zxid zxid);
/* A zxid that the log holds or starts after, from `lowest` on. */
zab_zxid zab_model_draw_zxid(const zab_model *model, zab_prng *prng, zab_zxid lowest);

/* Each of these returns NULL if the storage gave what the model holds. Otherwise it fills in
 * `seen`, which may be NULL, and returns the broken duty: `duty`, unless a narrower one fits. */
/* A READ of the records after `from`. */
const char *zab_model_judge_read(const zab_model *model, zab_zxid from, const zab_taken *taken,
                                 const char *duty, zab_reason *seen);
/* The snapshot and the log of a load, which may lack purged records. */
const char *zab_model_judge_history(const zab_model *model, const zab_stored *stored,
                                    const zab_taken *head, const zab_taken *log, const char *duty,
                                    zab_reason *seen);

bool zab_model_holds_state(const zab_model *model, const zab_stored *stored);

static inline bool zab_stored_has_damage(const zab_stored *stored)
{
    return stored->damaged || stored->end_lost || stored->worn != 0;
}

#endif
