/* An election is a line, laid out as Curator's LeaderLatch has it, whose first member leads. */
#include "tree/recipes/line.h"

int zab_election_join(zab_session *session, const char *path, const char *name,
                      zab_grant_fn *on_change, void *arg, zab_election **election)
{
    if (election == NULL) {
        return ZAB_EINVAL;
    }
    zab_place *place = NULL;
    int error =
        zab_place_new(&(zab_place_options){session, path, "latch-", name, on_change, arg}, &place);
    *election = (zab_election *)place;
    error = error == ZAB_OK ? zab_place_join(place) : error;
    if (error != ZAB_OK) {
        *election = NULL;
    }
    return error;
}

bool zab_election_held(zab_election *election, zab_grant *grant)
{
    return zab_place_held((zab_place *)election, grant);
}

void zab_election_leave(zab_election *election, void (*left)(void *arg))
{
    zab_place_leave((zab_place *)election, left);
}
