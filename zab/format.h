/* What the driver puts in storage: the state, the records and the first piece of a snapshot. */
#ifndef ZAB_FORMAT_H
#define ZAB_FORMAT_H

#include "zab/core/core.h"

enum { ZAB_FORMAT_VERSION = 1, ZAB_BATCH_HEAD_BYTES = 29 };

/* One run of a member, and how many of its batches have been applied. */
typedef struct zab_origin {
    uint32_t id;
    uint64_t incarnation;
    uint64_t sequence;
} zab_origin;

typedef struct zab_origins {
    zab_origin of[ZAB_MEMBERS_MAX];
    size_t count;
} zab_origins;

/* A record of proposals from one origin. They take consecutive zxids, the last the record's. */
typedef struct zab_batch {
    zab_origin origin;
    uint32_t epoch; /* to which it is bound, or 0 */
    uint32_t count;
    zab_reader payloads; /* `count` times zab_get_bytes */
} zab_batch;

/* Who is in the ensemble. It is the record that opens an epoch, and begins every snapshot. */
typedef struct zab_membership {
    uint64_t ensemble;
    uint32_t roster; /* as zab_roster_of */
} zab_membership;

/* A digest of ids and roles, whatever their order. */
uint32_t zab_roster_of(const zab_member *members, size_t count);

/* The parsers return ZAB_OK, ZAB_ECORRUPT or, for a later version, ZAB_EUNSUPPORTED. */

void zab_put_state(zab_buf *buf, const zab_state *state);
int zab_parse_state(zab_bytes bytes, zab_state *state);

/* Writes the ZAB_BATCH_HEAD_BYTES that precede the payloads. */
void zab_put_batch_head(zab_buf *buf, const zab_batch *batch);
int zab_parse_batch(zab_bytes bytes, zab_batch *batch);

void zab_put_membership(zab_buf *buf, uint64_t ensemble, const zab_member *members, size_t count);

/* A snapshot's first piece is a membership and then the origins. */
void zab_put_origins(zab_buf *buf, const zab_origins *origins);
int zab_parse_snapshot_head(zab_bytes bytes, zab_membership *membership, zab_origins *origins);

/* Parses either kind of record and checks it against its zxids. An epoch's first leaves
 * `batch->count` at 0; a batch leaves `membership` as zeros. */
int zab_parse_record(zab_zxid zxid, zab_zxid previous, zab_bytes bytes, zab_batch *batch,
                     zab_membership *membership);

#endif
