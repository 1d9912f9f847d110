/* The one unlogged message of the tree. A replica sends it to the leader, to ask that sessions be
 * kept alive, and the leader sends it back without those that it refuses. */
#ifndef TREE_REPLICA_RENEWAL_H
#define TREE_REPLICA_RENEWAL_H

#include "zab/base/codec.h"

/* Followed by any number of zab_renewed. */
typedef struct zab_renewal {
    bool granted;     /* this is the answer */
    uint64_t token;   /* the asking replica's */
    uint64_t sent_us; /* by its clock */
    /* The leader fills in these, so that the replica can tell whether it keeps up. */
    zab_zxid applied;
    zab_zxid logged;
    uint32_t quorum_write_ms;
} zab_renewal;

typedef struct zab_renewed {
    uint64_t session;
    zab_zxid fence;
    uint32_t age_ms; /* how long before `sent_us` its holder was last known to be alive */
} zab_renewed;

void zab_put_renewal(zab_buf *out, const zab_renewal *renewal);
void zab_put_renewed(zab_buf *out, const zab_renewed *renewed);
/* False if the message ends first. */
bool zab_get_renewal(zab_reader *reader, zab_renewal *renewal);
bool zab_get_renewed(zab_reader *reader, zab_renewed *renewed);

#endif
