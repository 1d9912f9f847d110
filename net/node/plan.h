/* Checks the options of a node before anything is opened. */
#ifndef NET_NODE_PLAN_H
#define NET_NODE_PLAN_H

#include "net/peer/members.h"

#include <zab/node.h>

/* The options, checked, and the parts that the broadcast has not yet taken over. */
typedef struct zab_plan {
    zab_options options;
    zab_members members;
    bool needs_tcp;
    zab_endpoint own;
    zab_transport transport;
    zab_storage storage;
    zab_wrapper wrapper; /* its `open` is NULL if there is none */
} zab_plan;

static inline bool zab_has_own_transport(const zab_options *options)
{
    return options->transport != NULL || options->open_transport != NULL;
}

/* `plan` starts as zeros. Its transport and storage are the caller's to close even after an error.
 * Errors: ZAB_EINVAL. */
int zab_plan_make(zab_plan *plan, const zab_options *given, zab_reason *why);

#endif
