/* The lock delay. Once its turn has come, and before it holds, a claim gives its znode a twin: one
 * with the same number that outlives an expiry. So a mere waiter leaves nothing behind, and the
 * grant's path and token are the same as with no delay. */
#include "tree/recipes/claim.h"

#include <stdio.h>

/* Both requests check that the present session owns the znode, so neither touches a twin that an
 * expired session has left behind. */
int zab_delay_submit(zab_claim *claim)
{
    zab_session_info info = zab_recipe_session_info(&claim->recipe);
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
    const zab_op *ops = claim->step == ZAB_STEP_CREATE_TWIN ? create : delete;
    return zab_recipe_submit(&claim->recipe, (zab_op){ZAB_MULTI, .ops = ops, .op_count = 2});
}

int zab_delay_take_result(zab_claim *claim, int error)
{
    bool creates = claim->step == ZAB_STEP_CREATE_TWIN;
    bool not_ours = error == ZAB_ENONODE || error == ZAB_EBADVERSION;
    if (error != ZAB_OK && error != ZAB_EEXISTS && !not_ours) {
        claim->twin = error == ZAB_EUNKNOWN ? ZAB_ZNODE_UNSURE : claim->twin;
        return error;
    }
    if (creates && not_ours) {
        zab_claim_forget(claim, &claim->own);
    } else {
        claim->twin = creates ? ZAB_ZNODE_PRESENT : ZAB_ZNODE_ABSENT;
    }
    claim->step = creates && !not_ours ? ZAB_STEP_WATCH_OWN : ZAB_STEP_PLAN;
    return ZAB_OK;
}
