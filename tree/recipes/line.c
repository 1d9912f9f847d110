/* Who holds, among sequential znodes in one folder, and whom each of the others watches. */
#include "tree/recipes/claim.h"

#include <string.h>

static const char *const markers[] = {
    [ZAB_CLAIM_LEADER] = "latch-",  [ZAB_CLAIM_LOCK] = "lock-",    [ZAB_CLAIM_READ] = "__READ__",
    [ZAB_CLAIM_WRITE] = "__WRIT__", [ZAB_CLAIM_PERMIT] = "lease-",
};

typedef struct contender {
    const char *name;
    const char *digits; /* NULL if the name is no contender's */
    zab_claim_kind kind;
    bool is_twin;
} contender;

const char *zab_line_marker(zab_claim_kind kind)
{
    return (size_t)kind < ZAB_COUNT_OF(markers) ? markers[kind] : NULL;
}

static contender parse(const char *name)
{
    size_t size = strlen(name);
    for (zab_claim_kind kind = ZAB_CLAIM_LEADER; kind < ZAB_COUNT_OF(markers); kind++) {
        size_t marker_size = strlen(markers[kind]);
        if (size < marker_size + ZAB_SEQUENCE_DIGITS) {
            continue;
        }
        const char *digits = name + size - ZAB_SEQUENCE_DIGITS;
        if (memcmp(digits - marker_size, markers[kind], marker_size) == 0 &&
            strspn(digits, "0123456789") == ZAB_SEQUENCE_DIGITS) {
            size_t stem_size = (size_t)(digits - name) - marker_size;
            size_t twin_size = strlen(ZAB_TWIN_MARKER);
            bool is_twin = stem_size >= twin_size &&
                           memcmp(name + stem_size - twin_size, ZAB_TWIN_MARKER, twin_size) == 0;
            return (contender){name, digits, kind, is_twin};
        }
    }
    return (contender){0};
}

bool zab_line_is_twin(const char *path)
{
    return parse(path).is_twin;
}

static bool is_original(const zab_result *list, size_t i, contender twin)
{
    contender other = i < list->child_count ? parse(list->children[i]) : (contender){0};
    return other.digits != NULL && !other.is_twin && other.kind == twin.kind &&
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

static int watch(zab_claim *claim, const char *name)
{
    claim->step = ZAB_STEP_WATCH_OTHER;
    return zab_claim_child_path(claim, name, claim->other);
}

/* The first list sets no watch, so that none is left behind by a claim that need not wait. */
static void watch_list(zab_claim *claim)
{
    claim->step = claim->step == ZAB_STEP_LIST ? ZAB_STEP_WATCH_LIST : ZAB_STEP_REST;
}

static int observe(zab_claim *claim, const zab_result *list)
{
    contender first = {0};
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = contender_at(list, i);
        if (next.digits != NULL &&
            (first.digits == NULL || strcmp(next.digits, first.digits) < 0)) {
            first = next;
        }
    }
    if (first.digits != NULL) {
        claim->verified &= !first.is_twin;
        return watch(claim, first.name);
    }
    claim->verified = false;
    if (list->error == ZAB_OK) {
        watch_list(claim);
    } else {
        claim->step = ZAB_STEP_WATCH_FOLDER;
    }
    return ZAB_OK;
}

int zab_line_take_list(zab_claim *claim, const zab_result *list)
{
    if (claim->options.kind == ZAB_CLAIM_OBSERVER) {
        return observe(claim, list);
    }
    contender own = parse(claim->at->path);
    if (own.digits == NULL) {
        return ZAB_ETOOBIG; /* the folder's counter has passed 2^31 */
    }
    contender nearest = {.digits = ""};
    size_t ahead = 0;
    for (size_t i = 0; i < list->child_count; i++) {
        contender next = contender_at(list, i);
        bool shares = own.kind == ZAB_CLAIM_READ && next.kind == ZAB_CLAIM_READ;
        if (next.digits != NULL && !shares && strcmp(next.digits, own.digits) < 0) {
            ahead++;
            nearest = strcmp(next.digits, nearest.digits) > 0 ? next : nearest;
        }
    }
    if (own.kind == ZAB_CLAIM_PERMIT && ahead >= claim->options.count) {
        watch_list(claim); /* the gate lets one at a time come this far */
    } else if (own.kind != ZAB_CLAIM_PERMIT && nearest.name != NULL) {
        return watch(claim, nearest.name);
    } else if (claim->at == &claim->gate) {
        claim->step = ZAB_STEP_CREATE;
        claim->at = &claim->own;
    } else {
        claim->step = claim->options.delay_ms > 0 ? ZAB_STEP_CREATE_TWIN : ZAB_STEP_WATCH_OWN;
    }
    return ZAB_OK;
}
