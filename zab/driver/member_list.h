/* Lists of members as the host gives and gets them, and their relation to configurations. */
#ifndef ZAB_DRIVER_MEMBER_LIST_H
#define ZAB_DRIVER_MEMBER_LIST_H

#include "zab/driver/format.h"

/* Checks a list by itself. Errors: ZAB_EINVAL. */
int zab_member_list_check(const zab_member *members, size_t count, zab_reason *why);
/* Fails if the list that the host opened with would let a minority of the voters found anew. */
int zab_member_list_check_founders(const zab_core *core, zab_reason *why);

/* These two give members as the host sees them. */
void zab_member_describe(const zab_config_member *member, int set, zab_member *out);
void zab_member_list_describe(const zab_config *config, zab_membership *membership);

#endif
