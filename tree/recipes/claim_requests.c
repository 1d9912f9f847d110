/* What a claim asks next, and the request for each step. The plan depends only on the claim's state
 * and not on how it got there, so it is right after any failure. */
#include "tree/recipes/claim.h"

#include <stdio.h>

enum { UUID_BYTES = 16, UUID_TEXT_SIZE = 37, PAGE_MAX = 8 };

static int make_uuid(const zab_env *env, char text[UUID_TEXT_SIZE])
{
    uint8_t uuid[UUID_BYTES];
    if (env->random(env->arg, uuid, sizeof uuid) != ZAB_OK) {
        return ZAB_EIO;
    }
    uuid[6] = (uuid[6] & 0x0f) | 0x40; /* version 4 of RFC 4122 */
    uuid[8] = (uuid[8] & 0x3f) | 0x80;
    (void)snprintf(text, UUID_TEXT_SIZE, "%08x-%02x%02x-%02x%02x-%02x%02x-%02x%02x%08x",
                   zab_load_u32(uuid), uuid[4], uuid[5], uuid[6], uuid[7], uuid[8], uuid[9],
                   uuid[10], uuid[11], zab_load_u32(uuid + 12));
    return ZAB_OK;
}

/* Each znode gets a new name, so that the path of an old grant stays missing for ever. */
static int choose_name(zab_claim *claim)
{
    char uuid[UUID_TEXT_SIZE] = "";
    bool is_named = zab_claim_is_named_member(claim);
    int error = is_named ? ZAB_OK : make_uuid(&claim->recipe.env, uuid);
    zab_place *place = claim->at;
    char *name = place->path + place->folder_size;
    size_t room = sizeof place->path - place->folder_size;
    if (place->marker != NULL) {
        const char *outer = claim->outer;
        const char *number =
            zab_claim_is_nested(claim) ? outer + strlen(outer) - ZAB_SEQUENCE_DIGITS : "";
        (void)snprintf(name, room, "/_c_%s-%s%s", uuid, place->marker, number);
    } else {
        (void)snprintf(name, room, "/%s", is_named ? claim->name : uuid);
    }
    place->stem_size = strlen(place->path);
    return error;
}

/* A nested claim takes the outer one's number, and only while that is in line. So whoever is behind
 * the one is behind the other. A permit leaves the waiting line in the same write. */
static int submit_create(zab_claim *claim)
{
    bool sequential = claim->at->marker != NULL && !zab_claim_is_nested(claim);
    zab_op ops[] = {{ZAB_CHECK, .path = claim->outer},
                    {ZAB_CREATE, ZAB_EPHEMERAL | (sequential ? ZAB_SEQUENTIAL : 0), claim->at->path,
                     claim->value, .size = claim->value_size}};
    int error = choose_name(claim);
    if (zab_claim_leaves_line(claim)) {
        ops[0] = (zab_op){ZAB_DELETE, .path = claim->waiting.path};
    }
    bool is_pair = zab_claim_is_nested(claim) || zab_claim_leaves_line(claim);
    zab_op op = is_pair ? (zab_op){ZAB_MULTI, .ops = ops, .op_count = 2} : ops[1];
    return error == ZAB_OK ? zab_recipe_submit(&claim->recipe, op) : error;
}

/* It takes the whole list to find a znode whose number, or whose very existence in a barrier, is
 * unknown. */
static bool can_list_part(const zab_claim *claim)
{
    const zab_place *place = claim->at;
    bool has_number = strlen(place->path) > place->stem_size;
    return !claim->lists_all && (place->presence != ZAB_ZNODE_UNSURE || has_number);
}

/* ZooKeeper has no lock delay, and refuses a linearizable read too. So a claim with a delay lists
 * in that way, to fail at once and not when its turn comes. */
static int submit_list(zab_claim *claim, const char *folder)
{
    bool probes = claim->options.delay_ms > 0 && !zab_claim_is_leaving(claim);
    zab_op list = {ZAB_GET_CHILDREN, probes ? ZAB_LINEARIZABLE : 0, .path = folder};
    const zab_place *place = claim->at;
    zab_range page = {.limit = PAGE_MAX};
    claim->step = can_list_part(claim) ? claim->step : ZAB_STEP_LIST_ALL;
    if (claim->step == ZAB_STEP_LIST) {
        list.type = ZAB_GET_RANGE;
        list.range = &page;
    }
    if (claim->step == ZAB_STEP_LIST && !zab_claim_is(claim, ZAB_CLAIM_BARRIER)) {
        list.flags |= ZAB_SEQUENTIAL;
        page.from =
            place->presence != ZAB_ZNODE_ABSENT ? place->path + place->folder_size + 1 : NULL;
    }
    return zab_recipe_submit(&claim->recipe, list);
}

/* A read can show what became of a write before consistent caches have it. The session's next write
 * waits for them in its place (tree/replica/delay.c), and so the host hears nothing too early. */
static int submit_settle(zab_claim *claim)
{
    zab_op check = {ZAB_CHECK, .path = "/"};
    return zab_recipe_submit(&claim->recipe, (zab_op){ZAB_MULTI, .ops = &check, .op_count = 1});
}

static int submit_step(zab_claim *claim)
{
    zab_recipe *recipe = &claim->recipe;
    const zab_place *place = claim->at;
    char folder[ZAB_ZNODE_PATH_SIZE] = "/";
    bool ancestor = claim->step == ZAB_STEP_CREATE_ANCESTOR;
    memcpy(folder, place->path, ancestor ? claim->ancestor_size : place->folder_size);
    switch (claim->step) {
    case ZAB_STEP_LISTEN:
        return zab_recipe_watch(recipe, (zab_op){.type = ZAB_ADD_WATCH});
    case ZAB_STEP_SYNC:
        return zab_recipe_submit(recipe, (zab_op){.type = ZAB_SYNC});
    case ZAB_STEP_SETTLE:
        return submit_settle(claim);
    case ZAB_STEP_CREATE:
        return submit_create(claim);
    case ZAB_STEP_CREATE_ANCESTOR:
        return zab_recipe_submit(recipe, (zab_op){ZAB_CREATE, ZAB_CONTAINER, folder, .data = ""});
    case ZAB_STEP_COUNT_WAITERS:
        return zab_recipe_submit(recipe, (zab_op){ZAB_EXISTS, .path = folder});
    case ZAB_STEP_LIST:
    case ZAB_STEP_LIST_ALL:
        return submit_list(claim, folder);
    case ZAB_STEP_WATCH_LIST:
        return zab_recipe_watch(recipe, (zab_op){ZAB_GET_CHILDREN, .path = folder});
    case ZAB_STEP_WATCH_FOLDER:
        return zab_recipe_watch(recipe, (zab_op){ZAB_EXISTS, .path = folder});
    case ZAB_STEP_WATCH_OTHER: /* unlike ZAB_EXISTS, this leaves no watch on a znode that is gone */
        return zab_recipe_watch(recipe, (zab_op){ZAB_GET_DATA, .path = claim->other});
    case ZAB_STEP_WATCH_OWN:
        return zab_recipe_watch(recipe, (zab_op){ZAB_GET_DATA, .path = place->path});
    case ZAB_STEP_DELETE:
        return zab_recipe_submit(recipe, (zab_op){ZAB_DELETE, .path = place->path});
    case ZAB_STEP_CREATE_TWIN:
    case ZAB_STEP_DELETE_TWIN:
        return zab_delay_submit(claim);
    case ZAB_STEP_STOP_LISTENING:
        return zab_recipe_watch(recipe, (zab_op){.type = ZAB_REMOVE_WATCH});
    default:
        return zab_barrier_submit(claim, folder);
    }
}

/* Returns the step that finds out whether the znode exists. That takes a list, since the number in
 * its name may be unknown. But a member knows its whole name, and its group may be large. */
static zab_claim_step look_for_znode(const zab_claim *claim)
{
    return zab_claim_is(claim, ZAB_CLAIM_MEMBER) ? ZAB_STEP_WATCH_OWN : ZAB_STEP_LIST;
}

zab_claim_step zab_claim_give_up(zab_claim *claim, zab_place *place)
{
    claim->at = place;
    return place->presence == ZAB_ZNODE_PRESENT ? ZAB_STEP_DELETE : look_for_znode(claim);
}

/* A claim that only tries stays out of a line that it would have to leave again. Otherwise those
 * that keep trying would fail on each other's znodes, while nobody holds. It syncs first, since a
 * replica that trails may still show a holder that has left. */
static bool looks_before_joining(const zab_claim *claim)
{
    return zab_claim_only_tries(claim) && claim->own.marker != NULL &&
           !zab_claim_is(claim, ZAB_CLAIM_PERMIT) && !zab_claim_is_nested(claim);
}

static zab_claim_step plan(zab_claim *claim)
{
    bool has_own = claim->own.presence != ZAB_ZNODE_ABSENT;
    claim->at = &claim->own;
    if (zab_claim_is_gone(claim)) {
        return claim->recipe.released ? ZAB_STEP_STOP_LISTENING : ZAB_STEP_REST;
    }
    if (claim->twin != ZAB_ZNODE_ABSENT && (zab_claim_is_leaving(claim) || !has_own)) {
        return ZAB_STEP_DELETE_TWIN;
    }
    claim->resigning &= has_own;
    if (zab_claim_is_leaving(claim) && claim->barrier != ZAB_BARRIER_OUTSIDE) {
        return ZAB_STEP_LIST;
    }
    if (zab_claim_is_leaving(claim)) {
        return zab_claim_give_up(claim, has_own ? &claim->own : &claim->waiting);
    }
    if (zab_claim_has_turn(claim)) {
        return ZAB_STEP_WATCH_OWN;
    }
    if (zab_claim_is(claim, ZAB_CLAIM_OBSERVER) || zab_claim_is(claim, ZAB_CLAIM_BARRIER)) {
        return ZAB_STEP_LIST;
    }
    claim->at = zab_claim_is(claim, ZAB_CLAIM_PERMIT) && !has_own ? &claim->waiting : &claim->own;
    if (claim->at == &claim->waiting && !claim->needs_line) {
        return ZAB_STEP_COUNT_WAITERS;
    }
    if (claim->at->presence != ZAB_ZNODE_ABSENT) {
        return look_for_znode(claim);
    }
    return looks_before_joining(claim) ? ZAB_STEP_SYNC : ZAB_STEP_CREATE;
}

/* If a request is refused, the session's next event brings another try. */
void zab_claim_advance(zab_claim *claim)
{
    if (claim->recipe.open > 0) {
        return;
    }
    if (claim->outdated || claim->step == ZAB_STEP_PLAN) {
        claim->step = plan(claim);
    }
    claim->outdated = false;
    if (claim->is_unsettled) {
        claim->step = ZAB_STEP_SETTLE;
    }
    if (claim->step == ZAB_STEP_CREATE && zab_claim_has_namesake(claim)) {
        (void)zab_claim_child_path(claim, claim->name, claim->other);
        claim->step = ZAB_STEP_WATCH_OTHER;
    }
    bool would_wait = claim->step == ZAB_STEP_WATCH_OTHER || claim->step == ZAB_STEP_WATCH_LIST;
    if (would_wait && zab_claim_only_tries(claim)) {
        claim->error = ZAB_ETAKEN;
        claim->step = plan(claim);
    }
    zab_claim_reserve_name(claim, claim->step == ZAB_STEP_CREATE ||
                                      claim->own.presence != ZAB_ZNODE_ABSENT);
    int error = claim->step != ZAB_STEP_REST ? submit_step(claim) : ZAB_OK;
    if (error == ZAB_EUNAVAILABLE && zab_claim_only_tries(claim)) {
        claim->error = error;
        claim->outdated = true;
    }
}
