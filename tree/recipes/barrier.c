/* The double barrier. Each who enters adds a znode, and whoever counts enough of them adds "ready".
 * In leaving, the lowest name stays to the last and the others watch it, so each wakes only once.
 *
 * The czxid of "ready" is the token, and tells one round on a path from the next. */
#include "tree/recipes/claim.h"

static const char READY[] = "ready";

bool zab_barrier_awaits_others(const zab_claim *claim)
{
    return claim->barrier != ZAB_BARRIER_OUTSIDE && zab_claim_was_held(claim) &&
           claim->error == ZAB_OK && claim->release_error == ZAB_OK;
}

int zab_barrier_submit(zab_claim *claim, const char *folder)
{
    char ready[ZAB_ZNODE_PATH_SIZE];
    (void)zab_claim_child_path(claim, READY, ready);
    zab_op create[] = {{ZAB_CHECK, .path = claim->own.path},
                       {ZAB_CREATE, .path = ready, .data = ""}};
    /* Deleting the folder too is the one way to make this conditional on nobody being inside. */
    zab_op delete[] = {{ZAB_DELETE, .path = ready}, {ZAB_DELETE, .path = folder}};
    if (claim->step == ZAB_STEP_WATCH_READY) {
        return zab_recipe_watch(&claim->recipe, (zab_op){ZAB_EXISTS, .path = ready});
    }
    const zab_op *ops = claim->step == ZAB_STEP_CREATE_READY ? create : delete;
    return zab_recipe_submit(&claim->recipe, (zab_op){ZAB_MULTI, .ops = ops, .op_count = 2});
}

typedef struct entrants {
    bool ready;
    size_t count;
    const char *lowest;
    const char *highest;
} entrants;

/* A page shows the lowest, and another to stand for the highest. It may not show "ready", which is
 * then taken to be there, since the next step reads it anyway. */
static entrants count_entrants(const zab_result *list)
{
    entrants inside = {.lowest = "", .highest = ""};
    for (size_t i = 0; i < list->child_count; i++) {
        const char *name = list->children[i];
        if (strcmp(name, READY) == 0) {
            inside.ready = true;
            continue;
        }
        inside.lowest = inside.count == 0 || strcmp(name, inside.lowest) < 0 ? name : inside.lowest;
        inside.highest = strcmp(name, inside.highest) > 0 ? name : inside.highest;
        inside.count++;
    }
    if (list->path != NULL) {
        inside.count = list->stat.child_count - inside.ready;
        inside.ready = true;
    }
    return inside;
}

int zab_barrier_take_list(zab_claim *claim, const zab_result *list)
{
    entrants inside = count_entrants(list);
    bool present = claim->own.presence == ZAB_ZNODE_PRESENT;
    bool waits = zab_barrier_awaits_others(claim) && inside.ready;
    bool lowest =
        present && strcmp(inside.lowest, claim->own.path + claim->own.folder_size + 1) == 0;
    if (inside.ready && inside.count == 0) { /* a round is over, or all in it have died */
        claim->step = ZAB_STEP_DELETE_BARRIER;
    } else if (!zab_claim_is_out(claim) && !present) {
        claim->step = ZAB_STEP_CREATE;
    } else if (!zab_claim_is_out(claim)) {
        bool enough = inside.count >= claim->options.count;
        claim->barrier = enough ? ZAB_BARRIER_INSIDE_WITH_ENOUGH : ZAB_BARRIER_INSIDE;
        claim->step = ZAB_STEP_WATCH_READY;
    } else if (present && !(waits && lowest && inside.count > 1)) {
        claim->step = ZAB_STEP_DELETE;
    } else if (waits) {
        claim->step = ZAB_STEP_WATCH_READY;
        return zab_claim_child_path(claim, lowest ? inside.highest : inside.lowest, claim->other);
    } else {
        claim->barrier = ZAB_BARRIER_OUTSIDE;
        claim->step = ZAB_STEP_PLAN;
    }
    return ZAB_OK;
}

static zab_claim_step take_ready(zab_claim *claim, const zab_result *ready)
{
    bool found = ready->error == ZAB_OK;
    if (zab_claim_is_out(claim)) {
        /* If "ready" is gone or new, this claim's round is over, and the list showed a later one.
         */
        bool over = zab_claim_was_held(claim) && (!found || ready->stat.czxid != claim->token);
        claim->barrier = over ? ZAB_BARRIER_OUTSIDE : claim->barrier;
        return over ? ZAB_STEP_PLAN : ZAB_STEP_WATCH_OTHER;
    }
    if (found) {
        claim->token = ready->stat.czxid;
        return ZAB_STEP_WATCH_OWN;
    }
    return claim->barrier == ZAB_BARRIER_INSIDE_WITH_ENOUGH ? ZAB_STEP_CREATE_READY : ZAB_STEP_REST;
}

int zab_barrier_take_result(zab_claim *claim, const zab_result *result)
{
    int error = result->error;
    if (error != ZAB_OK && error != ZAB_ENONODE && error != ZAB_EEXISTS && error != ZAB_ENOTEMPTY) {
        return error;
    }
    claim->step = claim->step == ZAB_STEP_WATCH_READY ? take_ready(claim, result) : ZAB_STEP_PLAN;
    return ZAB_OK;
}
