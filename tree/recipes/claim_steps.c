/* The requests by which a claim creates, finds, watches and deletes its znodes. */
#include "tree/recipes/claim.h"

#include "zab/base/codec.h"

enum { UUID_BYTES = 16 };

static bool is_kind(const zab_claim *claim, zab_claim_kind kind)
{
    return claim->options.kind == kind;
}

static bool is_nested(const zab_claim *claim)
{
    return claim->outer[0] != '\0';
}

static bool is_leaving(const zab_claim *claim)
{
    return zab_claim_is_out(claim) || claim->resigning;
}

static void put_text(zab_buf *out, const char *text)
{
    zab_put_raw(out, text, strlen(text));
}

static int put_uuid(zab_buf *out, const zab_env *env)
{
    uint8_t uuid[UUID_BYTES];
    if (env->random(env->arg, uuid, sizeof uuid) != ZAB_OK) {
        return ZAB_EIO;
    }
    uuid[6] = (uuid[6] & 0x0f) | 0x40; /* version 4 of RFC 4122 */
    uuid[8] = (uuid[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < UUID_BYTES; i++) {
        put_text(out, i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "");
        zab_put_u8(out, (uint8_t) "0123456789abcdef"[uuid[i] >> 4]);
        zab_put_u8(out, (uint8_t) "0123456789abcdef"[uuid[i] & 15]);
    }
    return ZAB_OK;
}

/* Each znode gets a new name, so that the path of an old grant stays missing for ever. */
static int choose_name(zab_claim *claim)
{
    zab_place *place = claim->at;
    zab_buf path = zab_buf_over(place->path, sizeof place->path);
    int error = ZAB_OK;
    path.size = place->folder_size;
    put_text(&path, place->marker != NULL ? "/_c_" : "/");
    if (is_kind(claim, ZAB_CLAIM_MEMBER) && claim->name[0] != '\0') {
        put_text(&path, claim->name);
    } else {
        error = put_uuid(&path, &claim->env);
    }
    if (place->marker != NULL) {
        put_text(&path, "-");
        put_text(&path, place->marker);
    }
    if (is_nested(claim)) {
        put_text(&path, claim->outer + strlen(claim->outer) - ZAB_SEQUENCE_DIGITS);
    }
    place->stem_size = path.size;
    zab_put_u8(&path, 0);
    return error;
}

static int submit(zab_claim *claim, zab_op op)
{
    return zab_submit(claim->session, &op, zab_claim_on_result, claim);
}

static int submit_watch(zab_claim *claim, zab_op_type type, const char *path)
{
    return submit(claim,
                  (zab_op){type, .path = path, .watch = zab_claim_on_event, .watch_arg = claim});
}

/* A nested claim takes the outer one's number, and only while that is in line. So whoever is behind
 * the one is behind the other. */
static int submit_create(zab_claim *claim)
{
    bool sequential = claim->at->marker != NULL && !is_nested(claim);
    zab_op ops[] = {{ZAB_CHECK, .path = claim->outer},
                    {ZAB_CREATE, ZAB_EPHEMERAL | (sequential ? ZAB_SEQUENTIAL : 0), claim->at->path,
                     claim->value, .size = claim->value_size}};
    int error = choose_name(claim);
    if (error != ZAB_OK) {
        return error;
    }
    return submit(claim,
                  is_nested(claim) ? (zab_op){ZAB_MULTI, .ops = ops, .op_count = 2} : ops[1]);
}

/* ZooKeeper refuses the flag, so a claim with a delay ends there at once, and not at its turn. */
static int submit_list(zab_claim *claim, const char *folder)
{
    bool probes = claim->options.delay_ms > 0 && !is_leaving(claim);
    return submit(claim, (zab_op){ZAB_GET_CHILDREN, probes ? ZAB_LINEARIZABLE : 0, .path = folder});
}

static int submit_step(zab_claim *claim)
{
    const zab_place *place = claim->at;
    char folder[ZAB_ZNODE_PATH_SIZE] = "/";
    bool ancestor = claim->step == ZAB_STEP_CREATE_ANCESTOR;
    memcpy(folder, place->path, ancestor ? claim->ancestor_size : place->folder_size);
    switch (claim->step) {
    case ZAB_STEP_LISTEN:
        return submit_watch(claim, ZAB_ADD_WATCH, NULL);
    case ZAB_STEP_CREATE:
        return submit_create(claim);
    case ZAB_STEP_CREATE_ANCESTOR:
        return submit(claim, (zab_op){ZAB_CREATE, ZAB_CONTAINER, folder, .data = ""});
    case ZAB_STEP_LIST:
        return submit_list(claim, folder);
    case ZAB_STEP_WATCH_LIST:
        return submit_watch(claim, ZAB_GET_CHILDREN, folder);
    case ZAB_STEP_WATCH_FOLDER:
        return submit_watch(claim, ZAB_EXISTS, folder);
    case ZAB_STEP_WATCH_OTHER: /* unlike ZAB_EXISTS, this leaves no watch on a znode that is gone */
        return submit_watch(claim, ZAB_GET_DATA, claim->other);
    case ZAB_STEP_WATCH_OWN:
        return submit_watch(claim, ZAB_GET_DATA, place->path);
    case ZAB_STEP_DELETE:
        return submit(claim, (zab_op){ZAB_DELETE, .path = place->path});
    case ZAB_STEP_CREATE_TWIN:
    case ZAB_STEP_DELETE_TWIN:
        return zab_delay_submit(claim);
    case ZAB_STEP_STOP_LISTENING:
        return submit_watch(claim, ZAB_REMOVE_WATCH, NULL);
    default:
        return zab_barrier_submit(claim, folder);
    }
}

int zab_claim_submit(zab_claim *claim)
{
    int error = submit_step(claim);
    claim->busy = error == ZAB_OK;
    return error;
}

/* A group may be large, and a member knows its whole name. */
static zab_claim_step look(const zab_claim *claim)
{
    return is_kind(claim, ZAB_CLAIM_MEMBER) ? ZAB_STEP_WATCH_OWN : ZAB_STEP_LIST;
}

static zab_claim_step give_up(zab_claim *claim, zab_place *place)
{
    claim->at = place;
    return place->presence == ZAB_PRESENT ? ZAB_STEP_DELETE : look(claim);
}

static zab_claim_step plan(zab_claim *claim)
{
    bool has_own = claim->own.presence != ZAB_ABSENT;
    claim->at = &claim->own;
    if (zab_claim_is_gone(claim)) {
        return claim->released ? ZAB_STEP_STOP_LISTENING : ZAB_STEP_REST;
    }
    if (claim->has_twin && (is_leaving(claim) || !has_own)) {
        return ZAB_STEP_DELETE_TWIN;
    }
    claim->resigning &= has_own;
    if (is_leaving(claim)) {
        return claim->entered ? ZAB_STEP_LIST
                              : give_up(claim, has_own ? &claim->own : &claim->gate);
    }
    if (claim->earned) {
        return ZAB_STEP_WATCH_OWN;
    }
    if (is_kind(claim, ZAB_CLAIM_OBSERVER) || is_kind(claim, ZAB_CLAIM_BARRIER)) {
        return ZAB_STEP_LIST;
    }
    claim->at = is_kind(claim, ZAB_CLAIM_PERMIT) && !has_own ? &claim->gate : &claim->own;
    return claim->at->presence == ZAB_ABSENT ? ZAB_STEP_CREATE : look(claim);
}

/* If a request is refused, the session's next event brings another try. */
void zab_claim_advance(zab_claim *claim)
{
    if (claim->busy) {
        return;
    }
    if (claim->outdated || claim->step == ZAB_STEP_PLAN) {
        claim->step = plan(claim);
    }
    claim->outdated = false;
    if (claim->step == ZAB_STEP_CREATE && zab_claim_has_namesake(claim)) {
        (void)zab_claim_child_path(claim, claim->name, claim->other);
        claim->step = ZAB_STEP_WATCH_OTHER;
    }
    zab_claim_reserve_name(claim,
                           claim->step == ZAB_STEP_CREATE || claim->own.presence != ZAB_ABSENT);
    if (claim->step != ZAB_STEP_REST) {
        (void)zab_claim_submit(claim);
    }
}

void zab_claim_fail(zab_claim *claim, int error)
{
    zab_claim_step step = claim->step;
    bool refused_probe =
        step == ZAB_STEP_LIST && error == ZAB_EUNSUPPORTED && claim->options.delay_ms > 0;
    if (!zab_claim_is_out(claim)) {
        claim->error = error;
    } else if (step == ZAB_STEP_DELETE_TWIN) {
        claim->release_error = error;
        claim->has_twin = false;
    } else if (step != ZAB_STEP_CREATE && step != ZAB_STEP_CREATE_ANCESTOR &&
               step != ZAB_STEP_CREATE_TWIN && !refused_probe) {
        claim->release_error = error;
        claim->at->presence = ZAB_ABSENT;
        claim->entered = false;
    }
}

void zab_claim_forget(zab_claim *claim, zab_place *place)
{
    place->presence = ZAB_ABSENT;
    if (place == &claim->own) {
        claim->earned = claim->verified = false;
        if (claim->was_held && !zab_claim_stands_again(claim) && !zab_claim_is_out(claim)) {
            claim->error = ZAB_ELOST;
        }
    }
}

static void doubt(zab_place *place)
{
    place->presence = place->presence == ZAB_PRESENT ? ZAB_UNSURE : place->presence;
}

void zab_claim_take_event(zab_claim *claim, const zab_event *event)
{
    zab_event_type type = event->type;
    if (type == ZAB_EVENT_IN_DOUBT || type == ZAB_EVENT_EXPIRED) {
        claim->verified = false;
        doubt(&claim->own);
        doubt(&claim->gate);
    }
    if (claim->earned &&
        (type == ZAB_EVENT_EXPIRED ||
         (type == ZAB_EVENT_DELETED && strcmp(event->path, claim->own.path) == 0))) {
        zab_claim_forget(claim, &claim->own);
    }
    claim->outdated |= type != ZAB_EVENT_RENEWED && type != ZAB_EVENT_TIMER;
    if (claim->deadline_us != ZAB_NEVER && zab_now_us(&claim->env) >= claim->deadline_us) {
        int *error = claim->released ? &claim->release_error : &claim->error;
        *error = *error == ZAB_OK ? ZAB_ETIMEDOUT : *error;
        claim->deadline_us = ZAB_NEVER;
        claim->outdated = true;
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

/* Works upwards to an ancestor that exists, since one further up may forbid a create, then down. */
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
    if (error == ZAB_ENONODE) {
        return is_nested(claim) ? ZAB_ELOST : climb(claim, place->stem_size);
    }
    if (error == ZAB_EEXISTS) { /* a member's name is taken, perhaps by its own last run */
        memcpy(claim->other, place->path, sizeof claim->other);
        claim->step = ZAB_STEP_WATCH_OTHER;
        return ZAB_OK;
    }
    if (error != ZAB_OK && error != ZAB_EUNKNOWN) {
        return error;
    }
    place->presence = error == ZAB_OK ? ZAB_PRESENT : ZAB_UNSURE;
    claim->entered = is_kind(claim, ZAB_CLAIM_BARRIER);
    if (error != ZAB_OK) {
        return error;
    }
    claim->step = ZAB_STEP_PLAN;
    return result->type == ZAB_CREATE
               ? zab_claim_child_path(claim, strrchr(result->path, '/') + 1, place->path)
               : ZAB_OK;
}

static int take_list(zab_claim *claim, const zab_result *list)
{
    zab_place *place = claim->at;
    const char *own = NULL;
    for (size_t i = 0; i < list->child_count && own == NULL && place->presence != ZAB_ABSENT; i++) {
        size_t start = place->folder_size + 1;
        const char *name = list->children[i];
        own = strncmp(name, place->path + start, place->stem_size - start) == 0 ? name : NULL;
    }
    if (own != NULL) {
        place->presence = ZAB_PRESENT;
        int error = zab_claim_child_path(claim, own, place->path);
        if (error != ZAB_OK) {
            return error;
        }
    } else if (place->presence != ZAB_ABSENT) {
        zab_claim_forget(claim, place);
    }
    if (is_kind(claim, ZAB_CLAIM_BARRIER)) {
        return zab_barrier_take_list(claim, list);
    }
    if (is_leaving(claim) || (own == NULL && !is_kind(claim, ZAB_CLAIM_OBSERVER))) {
        claim->step = ZAB_STEP_PLAN;
        return ZAB_OK;
    }
    if (claim->earned) { /* a permit has found the gate that it no longer needs */
        claim->step = ZAB_STEP_DELETE;
        return ZAB_OK;
    }
    return zab_line_take_list(claim, list);
}

static void verify(zab_claim *claim, uint64_t session_id)
{
    claim->session_id = session_id;
    claim->verified = true;
    claim->deadline_us = ZAB_NEVER;
}

static int take_own(zab_claim *claim, const zab_stat *stat)
{
    zab_session_info info;
    zab_session_get_info(claim->session, &info);
    if (info.id == 0) {
        return ZAB_EUNAVAILABLE;
    }
    claim->step = ZAB_STEP_PLAN;
    if (stat->owner != info.id) { /* a namesake's, or one that goes with a session that was lost */
        zab_claim_forget(claim, &claim->own);
        return ZAB_OK;
    }
    claim->own.presence = ZAB_PRESENT;
    if (is_leaving(claim)) {
        return ZAB_OK;
    }
    if (!is_nested(claim) && !is_kind(claim, ZAB_CLAIM_BARRIER)) {
        claim->token = stat->czxid;
    }
    claim->earned = claim->was_held = true;
    verify(claim, info.id);
    claim->step = claim->gate.presence != ZAB_ABSENT ? give_up(claim, &claim->gate) : ZAB_STEP_REST;
    return ZAB_OK;
}

static void take_leader(zab_claim *claim, const zab_result *leader)
{
    zab_session_info info;
    zab_session_get_info(claim->session, &info);
    size_t size = zab_min(leader->size, ZAB_CLAIM_NAME_MAX);
    memcpy(claim->name, size > 0 ? leader->data : "", size);
    claim->name[size] = '\0';
    memcpy(claim->own.path, claim->other, sizeof claim->other);
    claim->token = leader->stat.czxid;
    verify(claim, info.id);
}

int zab_claim_take_result(zab_claim *claim, const zab_result *result)
{
    zab_claim_step step = claim->step;
    bool found = result->error == ZAB_OK;
    bool observes = is_kind(claim, ZAB_CLAIM_OBSERVER);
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
    if (!found && result->error != ZAB_ENONODE) {
        doubt(claim->at);
        /* A waiter that may not watch the one ahead polls. */
        return step == ZAB_STEP_WATCH_OTHER && !observes ? ZAB_EUNAVAILABLE : result->error;
    }
    if (step == ZAB_STEP_WATCH_OTHER && !found && zab_claim_has_namesake(claim)) {
        return ZAB_EUNAVAILABLE; /* there is nothing to watch until that one has settled */
    }
    if (step == ZAB_STEP_LIST || step == ZAB_STEP_WATCH_LIST) {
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
