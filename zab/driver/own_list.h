/* Brings the configuration into line with the list of members that this member's host gave. */
#ifndef ZAB_DRIVER_OWN_LIST_H
#define ZAB_DRIVER_OWN_LIST_H

#include "zab/driver/change_request.h"

typedef struct zab_own_list {
    zab_context *context;
    zab_change_request *change_request;
    /* The two are compared for each new configuration or leader, and then in each heartbeat. */
    zab_zxid compared; /* the `since` of the last one */
    uint32_t epoch;
    uint64_t due_us;
    bool differs;
    uint64_t warn_us;       /* when to log the addresses that still differ */
    uint64_t rest_until_us; /* before this it asks for no other change of members */
    zab_reason told;        /* the last obstacle that was logged */
} zab_own_list;

/* Returns when it next has work. */
uint64_t zab_own_list_pump(zab_own_list *list);

#endif
