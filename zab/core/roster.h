/* Who is in the ensemble, as the log says it. A roster is a record of its own, opens every epoch
 * and begins every snapshot. It takes effect when it is appended, and reverts if it is cut. */
#ifndef ZAB_CORE_ROSTER_H
#define ZAB_CORE_ROSTER_H

#include "zab/base/codec.h"

/* These numbers are stored, as are those of the next two. */
enum {
    ZAB_FORMAT_VERSION = 1, /* of all but a batch */
    ZAB_BATCH_VERSION = 2,
    ZAB_RECORD_BATCH = 1,
    ZAB_RECORD_ROSTER = 2,
    ZAB_RECORD_SEED = 3, /* in place of the roster, in a snapshot that belongs to no ensemble yet */

    ZAB_LEASE_MAX_MS = 60000
};

typedef enum zab_standing { ZAB_ABSENT, ZAB_OBSERVER, ZAB_VOTER } zab_standing;

/* A change goes through these in turn, each once the one before is committed. */
typedef enum zab_stage {
    ZAB_STAGE_STABLE,    /* both sides are the same */
    ZAB_STAGE_PREPARING, /* the side before votes, while joiners catch up */
    ZAB_STAGE_JOINT,     /* a quorum takes a majority of each side */
    ZAB_STAGE_SETTLING   /* the side after votes; those who leave keep their links, to hear of it */
} zab_stage;

enum { ZAB_BEFORE, ZAB_AFTER, ZAB_SIDES };

typedef struct zab_seat {
    uint32_t id;
    uint32_t lease_ms; /* the longest read lease that it may hold */
    struct zab_side {
        zab_standing standing;
        bool founder; /* so the host's list, and not `address`, says where it is */
        zab_bytes address;
        zab_bytes note;
    } sides[ZAB_SIDES];
} zab_seat;

/* Its texts point into what it was read or made from. */
typedef struct zab_roster {
    uint64_t ensemble;
    zab_zxid since;   /* first logged; an epoch's first record only repeats it */
    zab_zxid version; /* as in zab_membership */
    uint64_t change;  /* the random number of the last change begun */
    uint32_t unready; /* if not 0, that change was given up for want of this member */
    zab_stage stage;
    size_t count;
    zab_seat seats[ZAB_MEMBERS_MAX];
} zab_roster;

/* The side that hosts see as the membership. */
static inline int zab_roster_side(const zab_roster *roster)
{
    return roster->stage == ZAB_STAGE_SETTLING ? ZAB_AFTER : ZAB_BEFORE;
}

static inline bool zab_is_roster(zab_bytes record)
{
    return record.size > 1 && ((const uint8_t *)record.data)[1] == ZAB_RECORD_ROSTER;
}

/* A stable roster of `members`, which are valid. */
void zab_roster_make(zab_roster *roster, const zab_member *members, size_t count);
/* NULL if `id` has no seat. */
const zab_seat *zab_roster_seat(const zab_roster *roster, uint32_t id);
/* A digest of the members' ids and roles, whatever their order. */
uint32_t zab_roster_digest(const zab_roster *roster);

void zab_put_roster(zab_buf *buf, const zab_roster *roster);
/* Fails the reader unless it is a valid roster of this format version. */
void zab_get_roster(zab_reader *reader, zab_roster *roster);

/* The rosters of a log, oldest first, from the one that is applied. A failed allocation shows as
 * `rosters->failed`. The first adds one that is newer than all, and returns whether it did. */
bool zab_rosters_add(zab_buf *rosters, zab_zxid since, zab_bytes encoded);
void zab_rosters_cut(zab_buf *rosters, zab_zxid last);
/* Forgets those that were replaced at or before `zxid`, and returns whether there were any. */
bool zab_rosters_trim(zab_buf *rosters, zab_zxid zxid);
/* The one in force at `zxid`, or no bytes. */
zab_bytes zab_rosters_at(const zab_buf *rosters, zab_zxid zxid);

#endif
