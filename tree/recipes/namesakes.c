/* Keeps apart the members of one name in one session.
 *
 * Every other claim finds its own znode by a uuid. A named member has only the znode's owner to go
 * by, so after a lost reply it would take a namesake's znode for its own, and delete it. Hence one
 * claim at a time in a session may create a name, and it keeps that right while it may have one. */
#include "tree/recipes/claim.h"

static int compare_names(const void *key, const zab_map_link *link)
{
    const zab_claim *claim = key;
    const zab_claim *other = (const void *)((const char *)link - offsetof(zab_claim, by_name));
    int order = zab_compare_bytes((zab_bytes){claim->own.path, claim->own.folder_size},
                                  (zab_bytes){other->own.path, other->own.folder_size});
    return order != 0 ? order : strcmp(claim->name, other->name);
}

static const zab_map_link *find_reservation(const zab_claim *claim)
{
    const zab_map *names = &claim->recipe.session->named_members;
    return zab_claim_is_named_member(claim) ? zab_map_find(names, compare_names, claim) : NULL;
}

bool zab_claim_has_namesake(const zab_claim *claim)
{
    const zab_map_link *reservation = find_reservation(claim);
    return reservation != NULL && reservation != &claim->by_name;
}

void zab_claim_reserve_name(zab_claim *claim, bool wanted)
{
    zab_map *names = &claim->recipe.session->named_members;
    const zab_map_link *reservation = find_reservation(claim);
    if (wanted && reservation == NULL && zab_claim_is_named_member(claim)) {
        zab_map_insert(names, compare_names, claim, &claim->by_name);
    } else if (!wanted && reservation == &claim->by_name) {
        zab_map_remove(names, compare_names, claim);
    }
}
