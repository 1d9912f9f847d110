/* What a claim learns from each result and event, and which step follows.
 *
 * A claim holds only once it has read its own znode, seen that this session owns it, and left a
 * watch on it. After any doubt of the session it must do so again. */
#include "tree/recipes/claim.h"

void zab_claim_fail(zab_claim *claim, int error)
{
    zab_claim_step step = claim->step;
    bool refused_probe =
        step == ZAB_STEP_LIST_ALL && error == ZAB_EUNSUPPORTED && claim->options.delay_ms > 0;
    if (!zab_claim_is_out(claim)) {
        claim->error = error;
    } else if (step == ZAB_STEP_DELETE_TWIN) {
        claim->release_error = error;
        claim->twin = ZAB_ZNODE_ABSENT;
    } else if (step != ZAB_STEP_CREATE && step != ZAB_STEP_CREATE_ANCESTOR &&
               step != ZAB_STEP_CREATE_TWIN && !refused_probe) {
        claim->release_error = error;
        claim->at->presence = ZAB_ZNODE_ABSENT;
        claim->barrier = ZAB_BARRIER_OUTSIDE;
    }
}

static void doubt(zab_place *place)
{
    place->presence = place->presence == ZAB_ZNODE_PRESENT ? ZAB_ZNODE_UNSURE : place->presence;
}

/* The kinds that outlast their sessions wait for the member to be added again. So does a claim that
 * starts later, or a host that tries again after each loss would spin. */
static void end_if_member_removed(zab_claim *claim)
{
    bool outlasts = zab_claim_stands_again(claim) || zab_claim_is(claim, ZAB_CLAIM_OBSERVER);
    if (claim->recipe.session->member_removed && !outlasts && !zab_claim_is_out(claim)) {
        claim->error = ZAB_ELOST;
    }
}

void zab_claim_take_event(zab_claim *claim, const zab_event *event)
{
    zab_event_type type = event->type;
    if (type == ZAB_EVENT_IN_DOUBT || type == ZAB_EVENT_EXPIRED) {
        zab_claim_doubt(claim);
        doubt(&claim->own);
        doubt(&claim->waiting);
    }
    if (type == ZAB_EVENT_IN_DOUBT && zab_claim_only_tries(claim)) {
        claim->error = ZAB_EUNAVAILABLE;
    }
    if (type == ZAB_EVENT_IN_DOUBT) {
        end_if_member_removed(claim);
    }
    if (zab_claim_has_turn(claim) &&
        (type == ZAB_EVENT_EXPIRED ||
         (type == ZAB_EVENT_DELETED && strcmp(event->path, claim->own.path) == 0))) {
        zab_claim_forget(claim, &claim->own);
    }
    claim->outdated |= type != ZAB_EVENT_RENEWED && type != ZAB_EVENT_TIMER;
    if (claim->deadline_us != ZAB_NEVER && zab_now_us(&claim->recipe.env) >= claim->deadline_us) {
        int *error = claim->recipe.released ? &claim->release_error : &claim->error;
        if (*error == ZAB_OK) {
            *error = ZAB_ETIMEDOUT;
        }
        claim->deadline_us = ZAB_NEVER;
        claim->outdated = true;
    }
}

/* Missing ancestors are tried from the nearest upwards, because one that is further up may forbid a
 * create. Once one exists, take_ancestor comes down again. */
static int climb(zab_claim *claim, size_t size)
{
    const char *path = claim->at->path;
    claim->ancestor_size = (size_t)((const char *)memrchr(path, '/', size) - path);
    claim->step = claim->ancestor_size > 0 ? ZAB_STEP_CREATE_ANCESTOR : claim->step;
    return claim->ancestor_size > 0 ? ZAB_OK : ZAB_ENONODE; /* the session's root is missing */
}

static int take_ancestor(zab_claim *claim, int error)
{
    size_t size = claim->ancestor_size;
    if (error != ZAB_OK && error != ZAB_EEXISTS) {
        return error == ZAB_ENONODE ? climb(claim, size) : error;
    }
    claim->ancestor_size += 1 + strcspn(claim->at->path + size + 1, "/");
    claim->step = size == claim->at->folder_size ? ZAB_STEP_CREATE : ZAB_STEP_CREATE_ANCESTOR;
    return ZAB_OK;
}

static int take_create(zab_claim *claim, const zab_result *result)
{
    zab_place *place = claim->at;
    int error = result->error;
    bool leaves_line = zab_claim_leaves_line(claim);
    if (leaves_line && result->result_count > 0 && result->results[0].error == ZAB_ENONODE) {
        zab_claim_forget(claim, &claim->waiting);
        claim->step = ZAB_STEP_PLAN;
        return ZAB_OK;
    }
    if (error == ZAB_ENONODE) {
        return zab_claim_is_nested(claim) ? ZAB_ELOST : climb(claim, place->stem_size);
    }
    if (error == ZAB_EEXISTS) { /* a member's name is taken, perhaps by its own last run */
        memcpy(claim->other, place->path, sizeof claim->other);
        claim->step = ZAB_STEP_WATCH_OTHER;
        return ZAB_OK;
    }
    if (error != ZAB_OK && error != ZAB_EUNKNOWN) {
        return error;
    }
    place->presence = error == ZAB_OK ? ZAB_ZNODE_PRESENT : ZAB_ZNODE_UNSURE;
    if (leaves_line) {
        claim->waiting.presence = error == ZAB_OK ? ZAB_ZNODE_ABSENT : ZAB_ZNODE_UNSURE;
    }
    claim->barrier =
        zab_claim_is(claim, ZAB_CLAIM_BARRIER) ? ZAB_BARRIER_INSIDE : ZAB_BARRIER_OUTSIDE;
    if (error != ZAB_OK) {
        return error;
    }
    claim->step = ZAB_STEP_PLAN;
    const zab_result *created = result->type == ZAB_MULTI ? &result->results[1] : result;
    return zab_claim_child_path(claim, strrchr(created->path, '/') + 1, place->path);
}

static int take_waiters(zab_claim *claim, const zab_result *line)
{
    bool is_empty =
        line->error == ZAB_ENONODE || (line->error == ZAB_OK && line->stat.child_count == 0);
    claim->needs_line = !is_empty;
    claim->step = is_empty ? ZAB_STEP_LIST : ZAB_STEP_PLAN;
    claim->at = &claim->own;
    return ZAB_OK;
}

/* Returns the child whose name begins as this claim chose it, or NULL. */
static const char *find_own(const zab_place *place, const zab_result *list)
{
    size_t start = place->folder_size + 1;
    for (size_t i = 0; i < list->child_count; i++) {
        if (strncmp(list->children[i], place->path + start, place->stem_size - start) == 0) {
            return list->children[i];
        }
    }
    return NULL;
}

static int take_list(zab_claim *claim, const zab_result *list)
{
    zab_place *place = claim->at;
    if (zab_claim_is(claim, ZAB_CLAIM_BARRIER) && list->path != NULL) {
        return zab_barrier_take_list(claim, list); /* a page need not show its own znode */
    }
    bool looks_first = zab_claim_is(claim, ZAB_CLAIM_PERMIT) || zab_claim_only_tries(claim);
    bool only_looks = zab_claim_is(claim, ZAB_CLAIM_OBSERVER) ||
                      (looks_first && place->presence == ZAB_ZNODE_ABSENT);
    const char *own = place->presence != ZAB_ZNODE_ABSENT ? find_own(place, list) : NULL;
    if (own != NULL) {
        place->presence = ZAB_ZNODE_PRESENT;
        int error = zab_claim_child_path(claim, own, place->path);
        if (error != ZAB_OK) {
            return error;
        }
    } else if (place->presence != ZAB_ZNODE_ABSENT) {
        zab_claim_forget(claim, place);
    }
    if (zab_claim_is(claim, ZAB_CLAIM_BARRIER)) {
        return zab_barrier_take_list(claim, list);
    }
    if (zab_claim_is_leaving(claim) || (own == NULL && !only_looks)) {
        claim->step = ZAB_STEP_PLAN;
        return ZAB_OK;
    }
    if (zab_claim_has_turn(claim)) { /* so this is a permit's place in the waiting line */
        claim->step = ZAB_STEP_DELETE;
        return ZAB_OK;
    }
    return zab_line_take_list(claim, list);
}

static void verify(zab_claim *claim, zab_standing standing, uint64_t session_id)
{
    claim->session_id = session_id;
    claim->standing = standing;
    claim->deadline_us = ZAB_NEVER;
}

static int take_own(zab_claim *claim, const zab_stat *stat)
{
    zab_session_info info = zab_recipe_session_info(&claim->recipe);
    if (info.id == 0) {
        return ZAB_EUNAVAILABLE;
    }
    claim->step = ZAB_STEP_PLAN;
    if (stat->owner != info.id) { /* a namesake's, or one that goes with a session that was lost */
        zab_claim_forget(claim, &claim->own);
        return ZAB_OK;
    }
    claim->own.presence = ZAB_ZNODE_PRESENT;
    if (zab_claim_is_leaving(claim)) {
        return ZAB_OK;
    }
    if (!zab_claim_is_nested(claim) && !zab_claim_is(claim, ZAB_CLAIM_BARRIER)) {
        claim->token = stat->czxid;
    }
    verify(claim, ZAB_STANDING_HOLDING, info.id);
    claim->step = claim->waiting.presence != ZAB_ZNODE_ABSENT
                      ? zab_claim_give_up(claim, &claim->waiting)
                      : ZAB_STEP_REST;
    return ZAB_OK;
}

static void take_leader(zab_claim *claim, const zab_result *leader)
{
    size_t size = zab_min(leader->size, ZAB_CLAIM_NAME_MAX);
    memcpy(claim->name, size > 0 ? leader->data : "", size);
    claim->name[size] = '\0';
    memcpy(claim->own.path, claim->other, sizeof claim->other);
    claim->token = leader->stat.czxid;
    verify(claim, ZAB_STANDING_OBSERVING, zab_recipe_session_info(&claim->recipe).id);
}

int zab_claim_take_result(zab_claim *claim, const zab_result *result)
{
    zab_claim_step step = claim->step;
    bool found = result->error == ZAB_OK;
    bool observes = zab_claim_is(claim, ZAB_CLAIM_OBSERVER);
    if (step == ZAB_STEP_SYNC) {
        claim->step = found ? ZAB_STEP_LIST : step;
        return result->error;
    }
    if (step == ZAB_STEP_CREATE) {
        return take_create(claim, result);
    }
    if (step == ZAB_STEP_CREATE_ANCESTOR) {
        return take_ancestor(claim, result->error);
    }
    if (step == ZAB_STEP_CREATE_TWIN || step == ZAB_STEP_DELETE_TWIN) {
        return zab_delay_take_result(claim, result->error);
    }
    if (step >= ZAB_STEP_WATCH_READY) {
        return zab_barrier_take_result(claim, result);
    }
    if (step == ZAB_STEP_COUNT_WAITERS) {
        return take_waiters(claim, result);
    }
    if (step == ZAB_STEP_LIST && result->error == ZAB_EUNSUPPORTED) {
        claim->lists_all = true;
        return ZAB_OK;
    }
    if (!found && result->error != ZAB_ENONODE) {
        doubt(claim->at);
        /* If an ACL forbids watching the one ahead, a waiter looks again at each event. */
        return step == ZAB_STEP_WATCH_OTHER && !observes ? ZAB_EUNAVAILABLE : result->error;
    }
    if (step == ZAB_STEP_WATCH_OTHER && !found && zab_claim_has_namesake(claim)) {
        return ZAB_EUNAVAILABLE; /* there is nothing to watch until that one has settled */
    }
    if (step >= ZAB_STEP_LIST && step <= ZAB_STEP_WATCH_LIST) {
        return take_list(claim, result);
    }
    if (step == ZAB_STEP_WATCH_OWN && found) {
        return take_own(claim, &result->stat);
    }
    if (step == ZAB_STEP_WATCH_OWN || step == ZAB_STEP_DELETE) {
        zab_claim_forget(claim, claim->at);
    } else if (step == ZAB_STEP_WATCH_OTHER && found && observes &&
               !zab_line_is_twin(claim->other)) {
        take_leader(claim, result);
    }
    bool waits = step == (found ? ZAB_STEP_WATCH_OTHER : ZAB_STEP_WATCH_FOLDER);
    claim->step = waits ? ZAB_STEP_REST : ZAB_STEP_PLAN;
    return ZAB_OK;
}
