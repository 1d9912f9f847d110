/* How much of a request is believed, if it comes from an observer that the leader does not fully
 * trust. The leader's verdict is in the log with each entry, so every replica believes the same. */
#ifndef TREE_STORE_TRUST_H
#define TREE_STORE_TRUST_H

#include "tree/store/request.h"

static inline bool zab_trust_is_limited(zab_trust trust)
{
    return trust > ZAB_TRUST_FULL;
}

/* A replica's token starts with the low bits of its member's id, and is otherwise random. So the
 * store can tell which member serves a session. */
enum { ZAB_TOKEN_RANDOM_BITS = 48 };

static inline uint64_t zab_token_make(uint32_t member, uint64_t random)
{
    return (uint64_t)member << ZAB_TOKEN_RANDOM_BITS | random >> (64 - ZAB_TOKEN_RANDOM_BITS);
}

static inline bool zab_token_is_of(uint64_t token, uint32_t member)
{
    return token >> ZAB_TOKEN_RANDOM_BITS == (uint16_t)member;
}

/* Takes out of a request what its member may not say. One that is malformed, or that only a leader
 * may make, is replaced by one that does nothing. `scratch` is the one that it was parsed with.
 * Errors: ZAB_ENOMEM. */
int zab_trust_limit(const zab_entry *entry, bool is_well_formed, zab_buf *scratch,
                    zab_request *request);

/* Returns the verdict on a request for a session that is not its member's to use, or ZAB_OK. `held`
 * is NULL if there is no such session. */
int zab_trust_check_session(const zab_request *request, const zab_terms *held);

#endif
