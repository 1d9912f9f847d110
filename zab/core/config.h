/* A configuration says who is in the ensemble. It is a record of its own, opens every epoch and
 * begins every snapshot. It takes effect when it is appended, and reverts if it is cut. */
#ifndef ZAB_CORE_CONFIG_H
#define ZAB_CORE_CONFIG_H

#include "zab/base/codec.h"
#include "zab/base/level.h"

/* These numbers are stored, as are those of the next two. */
enum {
    ZAB_FORMAT_VERSION = 2, /* of configurations, and of what stands for one in a seed */
    ZAB_BATCH_VERSION = 2,
    ZAB_STATE_VERSION = 2,
    ZAB_RECORD_BATCH = 1,
    ZAB_RECORD_CONFIG = 2,
    /* It stands for the configuration in a snapshot that belongs to no ensemble yet. */
    ZAB_RECORD_SEED = 3,

    ZAB_LEASE_MAX_MS = 60000
};

/* In place of a voter's id: the change was given up because nobody asked a new leader for it. */
#define ZAB_UNREADY_ASKER UINT32_MAX

typedef enum zab_member_role { ZAB_ABSENT, ZAB_OBSERVER, ZAB_VOTER } zab_member_role;

/* A change of members goes through these in turn (reconfiguration.c). */
typedef enum zab_stage {
    ZAB_STAGE_STABLE,    /* the old and the new set are the same */
    ZAB_STAGE_PREPARING, /* the old set votes, while joiners catch up */
    ZAB_STAGE_JOINT,     /* a quorum takes a majority of each set */
    ZAB_STAGE_SETTLING   /* the new set votes; those who leave keep their links, to hear of it */
} zab_stage;

/* The two sets of members: before a change, and after it. */
enum { ZAB_OLD, ZAB_NEW, ZAB_SETS };

/* A member's address and note are its line. This says how much of it a change of members has set,
 * while the hosts' lists may still have an older one (zab/driver/own_list.c). */
typedef enum zab_pin { ZAB_PIN_NONE, ZAB_PIN_NOTE, ZAB_PIN_LINE } zab_pin;

/* What a member is in one of the sets. */
typedef struct zab_member_terms {
    zab_member_role role;
    zab_pin pin;
    zab_bytes address;
    zab_bytes note;
} zab_member_terms;

typedef struct zab_config_member {
    uint32_t id;
    uint32_t lease_ms; /* the longest read lease that it may hold */
    zab_member_terms in[ZAB_SETS];
} zab_config_member;

/* Its texts point into what it was read or made from. */
typedef struct zab_config {
    uint64_t ensemble;
    zab_zxid since;   /* where it was first logged; a NEWLEADER only repeats it */
    zab_zxid version; /* as in zab_membership */
    uint64_t change;  /* the random number of the last change begun */
    uint32_t unready; /* if not 0, that change was given up because this voter was not ready */
    zab_stage stage;
    uint8_t level; /* at which the members write (levels.c) */
    size_t count;
    zab_config_member members[ZAB_MEMBERS_MAX];
} zab_config;

/* The set that hosts see as the membership. */
static inline int zab_config_current_set(const zab_config *config)
{
    return config->stage == ZAB_STAGE_SETTLING ? ZAB_NEW : ZAB_OLD;
}

/* Whether a change has begun whose new members the hosts do not see yet. */
static inline bool zab_config_is_changing(const zab_config *config)
{
    return config->stage == ZAB_STAGE_PREPARING || config->stage == ZAB_STAGE_JOINT;
}

static inline bool zab_is_config(zab_bytes record)
{
    return record.size > 1 && ((const uint8_t *)record.data)[1] == ZAB_RECORD_CONFIG;
}

/* Whether they have the same address and note. */
bool zab_terms_have_one_line(const zab_member_terms *one, const zab_member_terms *other);
/* Whether its host is 0.0.0.0 or [::], which says where a member listens but not where it is. */
bool zab_address_is_wildcard(zab_bytes address);

/* A stable configuration of `members`, which are valid. */
void zab_config_make(zab_config *config, const zab_member *members, size_t count);
/* NULL if `id` is in neither set. */
const zab_config_member *zab_config_find(const zab_config *config, uint32_t id);
/* A digest of the members' ids and roles, whatever their order. */
uint32_t zab_config_digest(const zab_config *config);

void zab_put_config(zab_buf *buf, const zab_config *config);
/* Fails the reader unless it is a valid configuration of this format version or an earlier. */
void zab_get_config(zab_reader *reader, zab_config *config);
/* Returns whether `bytes` are a valid configuration and no more. If they are empty, it gives one
 * with no members. */
bool zab_config_parse(zab_bytes bytes, zab_config *config);

/* The mark that follows the configuration in an epoch's first record, or 0 for any other record and
 * for one of version 1. */
uint64_t zab_record_mark(zab_bytes record);

/* The configurations of a log, oldest first, from the one that is applied. A failed allocation
 * shows as `configs->failed`. The first adds one unless it is there, and returns whether it did. */
bool zab_configs_add(zab_buf *configs, zab_zxid since, zab_bytes encoded);
void zab_configs_cut(zab_buf *configs, zab_zxid last);
/* Forgets those that were replaced at or before `zxid`, and returns whether there were any. */
bool zab_configs_trim(zab_buf *configs, zab_zxid zxid);
/* The one in force at `zxid`, or no bytes. */
zab_bytes zab_configs_at(const zab_buf *configs, zab_zxid zxid);

#endif
