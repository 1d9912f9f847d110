/* The configuration that the machine has reached, which is the membership that the host sees. */
#ifndef ZAB_DRIVER_MEMBERS_H
#define ZAB_DRIVER_MEMBERS_H

#include "zab/driver/context.h"

typedef struct zab_applied_members {
    zab_context *context;
    struct {
        zab_buf config; /* encoded; empty before the founding */
    } shared;
} zab_applied_members;

/* With the lock, or on the driving thread. Before the founding, it gives the host's list. */
void zab_applied_members_get(const zab_applied_members *members, zab_config *config);
/* From any thread. */
void zab_applied_members_describe(zab_applied_members *members, zab_membership *membership);
/* Takes over the configuration in force at `zxid`, that of a record just applied or a snapshot just
 * restored, and gives it in `config`. Returns false if there was no memory for it. */
bool zab_applied_members_advance(zab_applied_members *members, zab_zxid zxid, bool restored,
                                 zab_config *config);

#endif
