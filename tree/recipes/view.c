/* Immutable views: how they are read, changed by copying, and handed over without a lock. The
 * writer changes only branches that nothing else refers to, so a reader never sees a change. */
#include "tree/recipes/view.h"

#include <string.h>

typedef struct leaf {
    zab_view_node node;
    size_t references;
    size_t depth;
    char text[]; /* the path, then the value */
} leaf;

struct zab_branch {
    zab_branch *child[2]; /* lower keys, higher keys */
    leaf *leaf;
    uint64_t rank;
    size_t references;
    zab_branch *next_dead;
};

typedef struct key {
    size_t depth;
    const char *path;
    bool below; /* stands for every path at that depth below this one */
} key;

size_t zab_view_depth(const char *path)
{
    size_t depth = 0;
    for (; *path != '\0'; path++) {
        depth += path[0] == '/' && path[1] != '\0';
    }
    return depth;
}

static key key_of(const char *path)
{
    return (key){zab_view_depth(path), path, false};
}

static int compare(key sought, const leaf *item)
{
    if (sought.depth != item->depth) {
        return sought.depth < item->depth ? -1 : 1;
    }
    if (!sought.below) {
        return strcmp(sought.path, item->text);
    }
    size_t size = strcmp(sought.path, "/") != 0 ? strlen(sought.path) : 0;
    int order = strncmp(sought.path, item->text, size);
    return order != 0 ? order : '/' - (unsigned char)item->text[size];
}

/* The lowest that matches. */
static const zab_view_node *find(const zab_branch *at, key sought)
{
    const zab_view_node *found = NULL;
    while (at != NULL && (found == NULL || sought.below)) {
        int order = compare(sought, at->leaf);
        found = order == 0 ? &at->leaf->node : found;
        at = at->child[order > 0];
    }
    return found;
}

const zab_view_node *zab_view_find(const zab_view *view, const char *path)
{
    return find(view->root, key_of(path));
}

const zab_view_node *zab_view_next_child(const zab_view *view, const char *path,
                                         const zab_view_node *after)
{
    key children = {zab_view_depth(path) + 1, path, true};
    if (after == NULL) {
        return find(view->root, children);
    }
    key last = key_of(after->path);
    const leaf *next = NULL;
    for (const zab_branch *at = view->root; at != NULL;) {
        bool later = compare(last, at->leaf) < 0;
        next = later ? at->leaf : next;
        at = at->child[!later];
    }
    return next != NULL && compare(children, next) == 0 ? &next->node : NULL;
}

void zab_view_give_back(const zab_view *view)
{
    atomic_fetch_sub(&view->self->readers, 1);
}

void zab_view_get_info(const zab_view *view, zab_view_info *info)
{
    uint64_t current_us = view->current_us;
    uint64_t age_us =
        current_us != ZAB_NEVER ? zab_now_us(view->views->env) - current_us : ZAB_NEVER;
    *info = (zab_view_info){view->zxid, age_us, view->count, view->views->error};
}

static void drop_leaf(const zab_views *views, leaf *item)
{
    if (--item->references == 0) {
        zab_free(views->env, item);
    }
}

static zab_branch *drop_onto(zab_branch *dead, zab_branch *branch)
{
    if (branch == NULL || --branch->references > 0) {
        return dead;
    }
    branch->next_dead = dead;
    return branch;
}

static void drop(const zab_views *views, zab_branch *root)
{
    for (zab_branch *dead = drop_onto(NULL, root); dead != NULL;) {
        zab_branch *rest = drop_onto(drop_onto(dead->next_dead, dead->child[0]), dead->child[1]);
        drop_leaf(views, dead->leaf);
        zab_free(views->env, dead);
        dead = rest;
    }
}

static zab_branch *share(zab_branch *branch)
{
    if (branch != NULL) {
        branch->references++;
    }
    return branch;
}

/* Copies what is shared on the way from `slot` to the key, so that it can be changed in place.
 * Returns where the key is or would be, or NULL if memory ran out. */
static zab_branch **unshare(const zab_views *views, zab_branch **slot, key sought)
{
    while (*slot != NULL) {
        zab_branch *old = *slot;
        if (old->references > 1) {
            zab_branch *copy = zab_alloc(views->env, sizeof *copy);
            if (copy == NULL) {
                return NULL;
            }
            *copy = (zab_branch){
                {share(old->child[0]), share(old->child[1])}, old->leaf, old->rank, 1, NULL};
            old->leaf->references++;
            old->references--;
            *slot = copy;
        }
        int order = compare(sought, (*slot)->leaf);
        if (order == 0) {
            break;
        }
        slot = &(*slot)->child[order > 0];
    }
    return slot;
}

static void insert(zab_branch **slot, key place, zab_branch *fresh)
{
    while (*slot != NULL && (*slot)->rank > fresh->rank) {
        slot = &(*slot)->child[compare(place, (*slot)->leaf) > 0];
    }
    zab_branch **ends[2] = {&fresh->child[0], &fresh->child[1]};
    for (zab_branch *at = *slot; at != NULL;) {
        bool higher = compare(place, at->leaf) < 0;
        *ends[higher] = at;
        ends[higher] = &at->child[!higher];
        at = at->child[!higher];
    }
    *ends[0] = *ends[1] = NULL;
    *slot = fresh;
}

static leaf *make_leaf(const zab_views *views, key place, const zab_result *read)
{
    size_t path_size = strlen(place.path) + 1;
    leaf *item = zab_alloc(views->env, sizeof *item + path_size + read->size);
    if (item == NULL) {
        return NULL;
    }
    *item = (leaf){{.value.size = read->size, .stat = read->stat}, 1, place.depth};
    zab_view_node *node = &item->node;
    node->path = memcpy(item->text, place.path, path_size);
    node->name = strrchr(node->path, '/') + 1;
    if (read->data != NULL) {
        node->value.data = memcpy(item->text + path_size, read->data, read->size);
    }
    node->stat.pzxid = node->stat.child_count = 0;
    node->stat.cversion = node->stat.aversion = 0;
    return item;
}

int zab_draft_put(zab_views *views, const char *path, const zab_result *read)
{
    key place = key_of(path);
    zab_branch **slot = unshare(views, &views->draft.root, place);
    leaf *item = slot != NULL ? make_leaf(views, place, read) : NULL;
    if (item == NULL) {
        return ZAB_ENOMEM;
    }
    if (*slot != NULL) {
        drop_leaf(views, (*slot)->leaf);
        (*slot)->leaf = item;
        return ZAB_OK;
    }
    zab_branch *fresh = zab_alloc(views->env, sizeof *fresh);
    if (fresh == NULL) {
        drop_leaf(views, item);
        return ZAB_ENOMEM;
    }
    *fresh = (zab_branch){.leaf = item, .rank = zab_prng_next(&views->prng), .references = 1};
    insert(&views->draft.root, place, fresh);
    views->draft.count++;
    return ZAB_OK;
}

static int remove_one(zab_views *views, key place)
{
    zab_branch **slot = unshare(views, &views->draft.root, place);
    zab_branch *gone = slot != NULL ? *slot : NULL;
    if (gone == NULL || unshare(views, &gone->child[0], place) == NULL ||
        unshare(views, &gone->child[1], place) == NULL) {
        return ZAB_ENOMEM;
    }
    zab_branch **halves = gone->child;
    while (halves[0] != NULL && halves[1] != NULL) {
        bool higher = halves[1]->rank > halves[0]->rank;
        *slot = halves[higher];
        slot = &halves[higher]->child[!higher];
        halves[higher] = *slot;
    }
    *slot = halves[halves[0] == NULL];
    halves[0] = halves[1] = NULL;
    drop(views, gone);
    views->draft.count--;
    return ZAB_OK;
}

int zab_draft_remove(zab_views *views, const char *path)
{
    key level = key_of(path);
    for (; find(views->draft.root, level) != NULL; level.depth++, level.below = true) {
        for (const zab_view_node *node; (node = find(views->draft.root, level)) != NULL;) {
            if (remove_one(views, key_of(node->path)) != ZAB_OK) {
                return ZAB_ENOMEM;
            }
        }
    }
    return ZAB_OK;
}

void zab_draft_clear(zab_views *views)
{
    drop(views, views->draft.root);
    views->draft = (zab_view){0};
}

int zab_views_publish(zab_views *views, zab_zxid zxid, uint64_t current_us)
{
    zab_view *view = views->spare;
    if (view != NULL) {
        views->spare = view->next;
    } else if ((view = zab_zalloc(views->env, sizeof *view)) != NULL) {
        view->self = view;
        view->views = views;
    } else {
        return ZAB_ENOMEM;
    }
    view->root = share(views->draft.root);
    view->count = views->draft.count;
    view->zxid = zxid;
    view->current_us = current_us;
    zab_view *old = atomic_exchange(&views->latest, view);
    if (old != NULL) {
        old->next = views->retired;
        views->retired = old;
    }
    return ZAB_OK;
}

void zab_views_reclaim(zab_views *views)
{
    for (zab_view **slot = &views->retired; *slot != NULL;) {
        zab_view *view = *slot;
        if (view->readers > 0) {
            slot = &view->next;
            continue;
        }
        drop(views, view->root);
        view->root = NULL;
        *slot = view->next;
        view->next = views->spare;
        views->spare = view;
    }
}

int zab_views_init(zab_views *views, const zab_env *env)
{
    views->env = env;
    int error = env->random(env->arg, &views->prng, sizeof views->prng);
    return error == ZAB_OK ? zab_views_publish(views, 0, ZAB_NEVER) : error;
}

static void free_list(const zab_views *views, zab_view *view)
{
    while (view != NULL) {
        zab_view *next = view->next;
        drop(views, view->root);
        zab_free(views->env, view);
        view = next;
    }
}

void zab_views_free(zab_views *views)
{
    zab_view *latest = views->latest;
    if (latest != NULL) {
        latest->next = views->retired;
    }
    free_list(views, latest);
    free_list(views, views->spare);
    zab_draft_clear(views);
}
