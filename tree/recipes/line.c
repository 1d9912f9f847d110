/* Who holds, among sequential znodes in one folder, and whom each of the others watches.
 *
 * Each client library has its own names, and to pass one of them would make two holders. So every
 * child whose name ends in a sequence number is in line, and holds alone unless its name is known
 * for a reader's. */
#include "tree/recipes/claim.h"

static const char *const markers[] = {
    [ZAB_CLAIM_LEADER] = "latch-",  [ZAB_CLAIM_LOCK] = "lock-",    [ZAB_CLAIM_READ] = "__READ__",
    [ZAB_CLAIM_WRITE] = "__WRIT__", [ZAB_CLAIM_PERMIT] = "lease-",
};

/* Curator's and ours, kazoo's, and that of the recipe in ZooKeeper's manual. */
static const char *const reader_markers[] = {"__READ__", "__rlock__", "-read-"};

/* ZooKeeper's counter stops at this number. It gives it to every later child, or a negative one to
 * those that come while another create is under way. */
static const char LAST_NUMBER[] = "2147483647";

typedef struct contender {
    const char *name;
    const char *digits; /* NULL if the name is no contender's */
    bool is_reader;
    bool is_twin;
    bool is_negative;
} contender;

const char *zab_line_marker(zab_claim_kind kind)
{
    return (size_t)kind < ZAB_COUNT_OF(markers) ? markers[kind] : NULL;
}

static bool ends_with(const char *name, size_t size, const char *end)
{
    return size >= strlen(end) && memcmp(name + size - strlen(end), end, strlen(end)) == 0;
}

/* `size` is that of the name without its number. */
static bool is_readers_name(const char *name, size_t size)
{
    for (size_t i = 0; i < ZAB_COUNT_OF(reader_markers); i++) {
        if (ends_with(name, size, reader_markers[i])) {
            return true;
        }
    }
    return size == strlen("read-") && ends_with(name, size, "read-");
}

static bool is_twins_name(const char *name, size_t size)
{
    for (zab_claim_kind kind = ZAB_CLAIM_LEADER; kind < ZAB_COUNT_OF(markers); kind++) {
        if (ends_with(name, size, markers[kind])) {
            return ends_with(name, size - strlen(markers[kind]), ZAB_TWIN_MARKER);
        }
    }
    return false;
}

static contender parse(const char *name)
{
    size_t size = strlen(name) - zab_min(strlen(name), ZAB_SEQUENCE_DIGITS);
    const char *digits = name + size;
    if (strspn(digits, "0123456789") != ZAB_SEQUENCE_DIGITS) {
        return (contender){0};
    }
    /* Markers end in a dash or an underscore, so a dash after one of those is a sign. */
    bool has_sign = ends_with(name, size, "--") || ends_with(name, size, "_-");
    return (contender){.name = name,
                       .digits = digits,
                       .is_reader = is_readers_name(name, size),
                       .is_twin = is_twins_name(name, size),
                       .is_negative = has_sign && digits[0] != '0'};
}

bool zab_line_is_twin(const char *path)
{
    return parse(path).is_twin;
}

static bool is_original(const zab_result *list, size_t i, contender twin)
{
    contender other = i < list->child_count ? parse(list->children[i]) : (contender){0};
    return other.digits != NULL && !other.is_twin && other.is_reader == twin.is_reader &&
           strcmp(other.digits, twin.digits) == 0;
}

/* A twin counts only once it is alone. Its uuid makes it the neighbour of its original. */
static contender contender_at(const zab_result *list, size_t i)
{
    contender found = parse(list->children[i]);
    bool doubles =
        found.is_twin && (is_original(list, i - 1, found) || is_original(list, i + 1, found));
    return doubles ? (contender){0} : found;
}

static bool excludes(contender own, contender next)
{
    bool shares = own.is_reader && next.is_reader;
    return next.digits != NULL && !shares;
}

/* Whether the numbers fail to say which of `own` and some rival came first. Of two such, the later
 * always finds the earlier in its list, so it is safe to go on while none is there. */
static bool has_no_order(const zab_result *list, contender own)
{
    if (strcmp(own.digits, LAST_NUMBER) != 0) {
        return false;
    }
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = contender_at(list, i);
        bool is_rival = excludes(own, next) && strcmp(next.name, own.name) != 0;
        if (is_rival && (next.is_negative || strcmp(next.digits, LAST_NUMBER) == 0)) {
            return true;
        }
    }
    return false;
}

static int watch(zab_claim *claim, const char *name)
{
    claim->step = ZAB_STEP_WATCH_OTHER;
    return zab_claim_child_path(claim, name, claim->other);
}

/* The first list sets no watch, so that none is left behind by a claim that need not wait. */
static void watch_list(zab_claim *claim)
{
    claim->step = claim->step != ZAB_STEP_WATCH_LIST ? ZAB_STEP_WATCH_LIST : ZAB_STEP_REST;
}

/* A part of the line was listed, and did not settle the matter. */
static int list_all(zab_claim *claim)
{
    claim->step = ZAB_STEP_LIST_ALL;
    return ZAB_OK;
}

static int observe(zab_claim *claim, const zab_result *list)
{
    contender first = {0};
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = contender_at(list, i);
        if (next.digits != NULL && !next.is_negative &&
            (first.digits == NULL || strcmp(next.digits, first.digits) < 0)) {
            first = next;
        }
    }
    if (first.digits != NULL && !has_no_order(list, first)) {
        if (first.is_twin) { /* the leader is gone, and its delay is running */
            zab_claim_doubt(claim);
        }
        return watch(claim, first.name);
    }
    if (list->path != NULL) {
        return list_all(claim);
    }
    zab_claim_doubt(claim);
    if (list->error == ZAB_OK) {
        watch_list(claim);
    } else {
        claim->step = ZAB_STEP_WATCH_FOLDER;
    }
    return ZAB_OK;
}

/* A create whose answer was lost may have made the twin. To ask again would cost a write after
 * every doubt, and on a slow member the next doubt may always come first. */
static bool needs_twin(const zab_claim *claim, const zab_result *list, contender own)
{
    if (claim->twin == ZAB_ZNODE_ABSENT) {
        return claim->options.delay_ms > 0;
    }
    size_t uuid_size = (size_t)(own.digits - own.name) - strlen(claim->own.marker);
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = parse(list->children[i]);
        if (next.is_twin && strncmp(next.name, own.name, uuid_size) == 0) {
            return false;
        }
    }
    return true;
}

static void take_turn(zab_claim *claim, const zab_result *list, contender own)
{
    claim->step = needs_twin(claim, list, own) ? ZAB_STEP_CREATE_TWIN : ZAB_STEP_WATCH_OWN;
}

/* No permit seems free. A claim that has skipped the waiting line must not wait among the leases:
 * Curator counts those behind its own too, so each could wait for the other. */
static int await_permit(zab_claim *claim, const zab_result *list, bool has_lease)
{
    if (!claim->needs_line) {
        claim->needs_line = !has_lease; /* or else it is set once the lease is gone */
        claim->step = has_lease ? ZAB_STEP_DELETE : ZAB_STEP_PLAN;
        return ZAB_OK;
    }
    if (list->path != NULL) {
        return list_all(claim);
    }
    watch_list(claim); /* the waiting line lets one at a time come this far */
    return ZAB_OK;
}

/* A permit is free while fewer than `count` leases are ahead, and all are ahead of one that is yet
 * to be created. */
static int take_leases(zab_claim *claim, const zab_result *list, contender own)
{
    bool has_lease = own.digits != NULL;
    size_t ahead = 0;
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = contender_at(list, i);
        ahead += next.digits != NULL && (!has_lease || strcmp(next.digits, own.digits) < 0);
    }
    if (list->path != NULL) {
        ahead = list->stat.child_count - has_lease; /* at most */
    }
    if (ahead >= claim->options.count) {
        return await_permit(claim, list, has_lease);
    }
    if (has_lease) {
        take_turn(claim, list, own);
    } else {
        claim->step = ZAB_STEP_CREATE;
    }
    return ZAB_OK;
}

/* Whoever is in line is ahead of a claim that has yet to join it. */
static int look_before_joining(zab_claim *claim, const zab_result *list)
{
    contender own = {.is_reader = zab_claim_is(claim, ZAB_CLAIM_READ)};
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = contender_at(list, i);
        if (excludes(own, next)) {
            return watch(claim, next.name);
        }
    }
    claim->step = ZAB_STEP_CREATE;
    return ZAB_OK;
}

int zab_line_take_list(zab_claim *claim, const zab_result *list)
{
    if (claim->options.kind == ZAB_CLAIM_OBSERVER) {
        return observe(claim, list);
    }
    bool only_looks = claim->at->presence == ZAB_ZNODE_ABSENT;
    if (only_looks && !zab_claim_is(claim, ZAB_CLAIM_PERMIT)) {
        return look_before_joining(claim, list);
    }
    if (only_looks && has_no_order(list, (contender){.name = "", .digits = LAST_NUMBER})) {
        claim->step = ZAB_STEP_CREATE; /* its own number will show whether they have run out */
        return ZAB_OK;
    }
    if (only_looks) {
        return take_leases(claim, list, (contender){0});
    }
    contender own = parse(claim->at->path + claim->at->folder_size + 1);
    bool is_nested = zab_claim_is_nested(claim); /* it shares its number on purpose */
    if (own.digits == NULL || own.is_negative || (!is_nested && has_no_order(list, own))) {
        return ZAB_ETOOBIG;
    }
    if (claim->options.kind == ZAB_CLAIM_PERMIT && claim->at == &claim->own) {
        return take_leases(claim, list, own);
    }
    contender nearest = {.digits = ""};
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = contender_at(list, i);
        if (excludes(own, next) && strcmp(next.digits, own.digits) < 0) {
            nearest = strcmp(next.digits, nearest.digits) > 0 ? next : nearest;
        }
    }
    if (nearest.name != NULL) {
        return watch(claim, nearest.name);
    }
    if (list->path != NULL) {
        return list_all(claim);
    }
    if (claim->at == &claim->waiting) {
        claim->step = ZAB_STEP_LIST;
        claim->at = &claim->own;
    } else {
        take_turn(claim, list, own);
    }
    return ZAB_OK;
}
