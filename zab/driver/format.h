/* What the driver puts in storage: the state, the records and the first piece of a snapshot. */
#ifndef ZAB_DRIVER_FORMAT_H
#define ZAB_DRIVER_FORMAT_H

#include "zab/core/core.h"

#include <zab/broadcast.h>

enum { ZAB_BATCH_HEAD_BYTES = 48, ZAB_ORIGINS_MAX = 255 };

/* For each member, its last batch that was applied. */
typedef struct zab_origins {
    zab_origin of[ZAB_ORIGINS_MAX];
    size_t count;
} zab_origins;

/* What the leader adds to a batch as it logs it, for each zab_entry. Version 1 has no stamp, and
 * reads as having no time, no limit and full trust. */
typedef struct zab_stamp {
    int64_t time_ms;
    uint64_t limit_bytes;
    uint8_t trust; /* a zab_trust */
    uint8_t flags;
} zab_stamp;

/* A record of proposals from one origin. They take consecutive zxids, the last the record's. */
typedef struct zab_batch {
    zab_origin origin;
    uint32_t epoch; /* to which it is bound, or 0 */
    uint32_t count;
    bool has_stamp;
    zab_stamp stamp;
    zab_reader payloads; /* `count` times zab_get_bytes */
} zab_batch;

/* The parsers return ZAB_OK, ZAB_ECORRUPT or, for a later version, ZAB_EUNSUPPORTED. */

void zab_put_state(zab_buf *buf, const zab_state *state);
int zab_parse_state(zab_bytes bytes, zab_state *state);

/* Writes the ZAB_BATCH_HEAD_BYTES that precede the payloads. */
void zab_put_batch_head(zab_buf *buf, const zab_batch *batch);
/* These three take a valid encoded batch. Only one that has a stamp may be stamped. */
uint32_t zab_batch_member(const uint8_t *encoded);
bool zab_batch_has_stamp(const uint8_t *encoded);
void zab_stamp_batch(uint8_t *encoded, const zab_stamp *stamp);
int zab_parse_batch(zab_bytes bytes, zab_batch *batch);

/* What a backup or a seed says of the state that it holds. */
typedef struct zab_seed {
    zab_zxid zxid;
    uint8_t level;
    uint32_t after_epoch; /* the old ensemble is known to have reached this one, or 0 */
} zab_seed;

enum { ZAB_SEED_HEAD_BYTES = 7 };

/* The first piece of a seed that is installed, which leaves out the zxid. The parser returns
 * whether `bytes` are such a piece. */
void zab_put_seed_head(zab_buf *buf, const zab_seed *seed);
bool zab_parse_seed_head(zab_bytes bytes, zab_seed *seed);

/* A snapshot's first piece is a configuration, the origins, and the ends of the epochs up to its
 * zxid. One of version 1 has no ends. A seed's gives only a level, and leaves both counts at 0. */
void zab_put_snapshot_head(zab_buf *buf, zab_bytes config, const zab_origins *origins,
                           const zab_history *history, zab_zxid zxid);
int zab_parse_snapshot_head(zab_bytes bytes, zab_config *config, zab_origins *origins,
                            zab_bytes *ends);

/* Parses either kind of record and checks it against its zxids. A configuration leaves
 * `batch->count` at 0; a batch leaves `config->count` and `config->level` at 0. */
int zab_parse_record(zab_zxid zxid, zab_zxid previous, zab_bytes bytes, zab_batch *batch,
                     zab_config *config);

#endif
