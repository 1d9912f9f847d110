/* The lock delay. Once its turn has come, and before it holds, a claim gives its znode a twin: one
 * with the same number that outlives an expiry. So a mere waiter leaves nothing behind, and the
 * grant's path and token are the same as with no delay. */
#include "tree/recipes/claim.h"

#include <stdio.h>
#include <string.h>

/* Either request holds only for a znode of the present session, so none touches one that lingers.
 */
int zab_delay_submit(zab_claim *claim)
{
    zab_session_info info;
    zab_session_get_info(claim->session, &info);
    if (info.id == 0) {
        return ZAB_EUNAVAILABLE;
    }
    const char *own = claim->own.path;
    size_t stem_size = strlen(own) - ZAB_SEQUENCE_DIGITS - strlen(claim->own.marker);
    char twin[ZAB_ZNODE_PATH_SIZE + sizeof ZAB_TWIN_MARKER];
    (void)snprintf(twin, sizeof twin, "%.*s" ZAB_TWIN_MARKER "%s", (int)stem_size, own,
                   own + stem_size);
    zab_op create[] = {{ZAB_CHECK, ZAB_IF_OWNER, own, .owner = info.id},
                       {ZAB_CREATE, ZAB_EPHEMERAL, twin, claim->value, claim->value_size,
                        .ttl_ms = claim->options.delay_ms}};
    zab_op delete[] = {{ZAB_CHECK, ZAB_IF_OWNER, twin, .owner = info.id},
                       {ZAB_DELETE, .path = twin}};
    zab_op op = {ZAB_MULTI, .ops = claim->step == ZAB_STEP_CREATE_TWIN ? create : delete,
                 .op_count = 2};
    return zab_submit(claim->session, &op, zab_claim_on_result, claim);
}

int zab_delay_take_result(zab_claim *claim, int error)
{
    bool creates = claim->step == ZAB_STEP_CREATE_TWIN;
    bool not_ours = error == ZAB_ENONODE || error == ZAB_EBADVERSION;
    if (error != ZAB_OK && error != ZAB_EEXISTS && !not_ours) {
        claim->has_twin |= error == ZAB_EUNKNOWN;
        return error;
    }
    if (creates && not_ours) {
        zab_claim_forget(claim, &claim->own);
    } else {
        claim->has_twin = creates;
    }
    claim->step = creates && !not_ours ? ZAB_STEP_WATCH_OWN : ZAB_STEP_PLAN;
    return ZAB_OK;
}
