/* The configuration that the machine has reached, which is the membership that the host sees. */
#ifndef ZAB_DRIVER_MEMBERS_H
#define ZAB_DRIVER_MEMBERS_H

#include "zab/driver/context.h"

/* It starts as zeros, with the context, and the env in `shared.config`. */
typedef struct zab_applied_members {
    zab_context *context;
    struct {
        zab_buf config; /* encoded; empty before the founding */
    } shared;
} zab_applied_members;

void zab_applied_members_free(zab_applied_members *members);
/* These two need the lock, or the driving thread. Before the founding, the first gives no bytes and
 * the second gives the host's list. */
zab_bytes zab_applied_members_encoded(const zab_applied_members *members);
void zab_applied_members_get(const zab_applied_members *members, zab_config *config);
/* From any thread. */
void zab_applied_members_describe(zab_applied_members *members, zab_membership *membership);
/* Takes over the configuration in force at `zxid`, that of a record just applied or a snapshot just
 * restored, and gives it in `config`. Returns false if there was no memory for it. */
bool zab_applied_members_advance(zab_applied_members *members, zab_zxid zxid, bool restored,
                                 zab_config *config);

#endif
