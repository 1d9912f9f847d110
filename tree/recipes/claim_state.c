/* How a claim falls back from its turn. A doubt suspends the turn, since the znode may still be
 * there. The loss of the znode ends it, and a lock that was lost is never taken again in silence.
 */
#include "tree/recipes/claim.h"

static const struct {
    zab_standing after_doubt;
    zab_standing after_loss;
} transitions[] = {
    [ZAB_STANDING_WAITING] = {ZAB_STANDING_WAITING, ZAB_STANDING_WAITING},
    [ZAB_STANDING_HOLDING] = {ZAB_STANDING_DOUBTING, ZAB_STANDING_LAPSED},
    [ZAB_STANDING_DOUBTING] = {ZAB_STANDING_DOUBTING, ZAB_STANDING_LAPSED},
    [ZAB_STANDING_LAPSED] = {ZAB_STANDING_LAPSED, ZAB_STANDING_LAPSED},
    [ZAB_STANDING_OBSERVING] = {ZAB_STANDING_WAITING, ZAB_STANDING_WAITING},
};

void zab_claim_doubt(zab_claim *claim)
{
    claim->standing = transitions[claim->standing].after_doubt;
}

void zab_claim_forget(zab_claim *claim, zab_place *place)
{
    place->presence = ZAB_ZNODE_ABSENT;
    if (place != &claim->own) {
        return;
    }
    claim->needs_line = true; /* a permit tries to skip the line only once */
    claim->standing = transitions[claim->standing].after_loss;
    bool is_lost = claim->standing == ZAB_STANDING_LAPSED && !zab_claim_stands_again(claim);
    if (is_lost && !zab_claim_is_out(claim)) {
        claim->error = ZAB_ELOST;
    }
}

int zab_claim_child_path(const zab_claim *claim, const char *name, char path[ZAB_ZNODE_PATH_SIZE])
{
    size_t folder_size = claim->at->folder_size;
    if (folder_size + 1 + strlen(name) >= ZAB_ZNODE_PATH_SIZE) {
        return ZAB_ETOOBIG;
    }
    memmove(path, claim->at->path, folder_size);
    path[folder_size] = '/';
    memcpy(path + folder_size + 1, name, strlen(name) + 1);
    return ZAB_OK;
}
