/* Immutable views: how they are read, changed by copying, and handed over without a lock. The
 * writer changes only branches that nothing else refers to, so a reader never sees a change.
 *
 * A branch tells its children apart by one byte of their keys, and all keys below it agree on the
 * bytes before that one. So a search reads a few small branches, and only one znode. */
#include "tree/recipes/view.h"

#include "tree/session/path.h"

#undef zab_view_get_info

enum { DEPTH_BYTES = 2, ROOM_STEP = 4, FREES_PER_SLICE = 8192 };

/* The start of a branch or a leaf. In a branch, its children's bytes follow in rising order, and
 * then the pointers to them. */
struct zab_vertex {
    union {
        size_t references;
        zab_vertex *next_dead;
    };
    uint32_t position; /* of the byte in the key */
    uint16_t count;    /* of children; 0 in a leaf */
    uint16_t room;
};

typedef struct leaf {
    zab_vertex vertex;
    zab_view_node node;
    uint16_t depth;
    uint32_t path_size;
    char text[]; /* the path, then the value */
} leaf;

/* The bytes of a key are its depth, its path and `end`. That is NUL for a znode. With a slash, the
 * key stands for every znode at that depth below the path. */
typedef struct key {
    size_t depth;
    const char *path;
    size_t path_size;
    char end;
} key;

static key key_of(const char *path)
{
    zab_bytes text = {path, strlen(path)};
    return (key){zab_path_depth(text), path, text.size, '\0'};
}

static key key_of_leaf(const leaf *item)
{
    return (key){item->depth, item->text, item->path_size, '\0'};
}

static key one_level_down(key above)
{
    return (key){above.depth + 1, above.path, above.depth > 0 ? above.path_size : 0, '/'};
}

static size_t size_of(key of)
{
    return DEPTH_BYTES + of.path_size + 1;
}

static uint8_t byte_at(key of, size_t position)
{
    if (position < DEPTH_BYTES) {
        return (uint8_t)(position == 0 ? of.depth >> 8 : of.depth);
    }
    return (uint8_t)(position - DEPTH_BYTES < of.path_size ? of.path[position - DEPTH_BYTES]
                                                           : of.end);
}

/* Returns the first position at which the keys differ, or the size of `sought`. */
static size_t first_difference(key sought, key other)
{
    size_t position = 0;
    while (position < size_of(sought) && byte_at(sought, position) == byte_at(other, position)) {
        position++;
    }
    return position;
}

static bool matches(key sought, const leaf *item)
{
    return item->depth == sought.depth && item->path_size >= sought.path_size &&
           item->text[sought.path_size] == sought.end &&
           memcmp(item->text, sought.path, sought.path_size) == 0;
}

static uint8_t *bytes_of(zab_vertex *branch)
{
    return (uint8_t *)(branch + 1);
}

static size_t padded(size_t size)
{
    return (size + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
}

static zab_vertex **children_of(zab_vertex *branch)
{
    return (void *)(bytes_of(branch) + padded(branch->room));
}

static bool branches_before(const zab_vertex *at, size_t position)
{
    return at->count > 0 && at->position < position;
}

/* Returns how many of the branch's children come before the key. */
static size_t rank_in(zab_vertex *branch, key sought)
{
    uint8_t byte = byte_at(sought, branch->position);
    const uint8_t *bytes = bytes_of(branch);
    size_t rank = 0;
    while (rank < branch->count && bytes[rank] < byte) {
        rank++;
    }
    return rank;
}

static leaf *lowest(zab_vertex *at)
{
    while (at->count > 0) {
        at = children_of(at)[0];
    }
    return (leaf *)at;
}

/* Returns the lowest of the leaves that match. If none does, it is one whose key agrees with
 * `sought` for as long as any does. */
static leaf *nearest(zab_vertex *at, key sought)
{
    while (branches_before(at, size_of(sought))) {
        const uint8_t *found = memchr(bytes_of(at), byte_at(sought, at->position), at->count);
        at = children_of(at)[found != NULL ? found - bytes_of(at) : 0];
    }
    return lowest(at);
}

static const zab_view_node *find(zab_vertex *root, key sought)
{
    const leaf *item = root != NULL ? nearest(root, sought) : NULL;
    return item != NULL && matches(sought, item) ? &item->node : NULL;
}

/* Returns the first leaf after the key, which need not be in the tree, or NULL. */
static const leaf *successor(zab_vertex *at, key last)
{
    key near = key_of_leaf(nearest(at, last));
    size_t fork = first_difference(last, near);
    zab_vertex *later = NULL;
    while (branches_before(at, fork)) {
        size_t rank = rank_in(at, last);
        later = rank + 1 < at->count ? children_of(at)[rank + 1] : later;
        at = children_of(at)[rank];
    }
    if (branches_before(at, fork + 1)) {
        size_t rank = rank_in(at, last);
        later = rank < at->count ? children_of(at)[rank] : later;
    } else if (byte_at(last, fork) < byte_at(near, fork)) {
        later = at;
    }
    return later != NULL ? lowest(later) : NULL;
}

const zab_view_node *zab_view_find(const zab_view *view, const char *path)
{
    return find(view->root, key_of(path));
}

const zab_view_node *zab_view_next_child(const zab_view *view, const char *path,
                                         const zab_view_node *after)
{
    if (path[0] != '/') {
        return NULL;
    }
    key children = one_level_down(key_of(path));
    if (after == NULL || view->root == NULL) {
        return find(view->root, children);
    }
    const leaf *next = successor(view->root, key_of(after->path));
    return next != NULL && matches(children, next) ? &next->node : NULL;
}

void zab_view_give_back(const zab_view *view)
{
    atomic_fetch_sub(&view->self->readers, 1);
}

/* The clock is read last, so the view was valid when its time was read. */
bool zab_view_is_valid(const zab_view *view)
{
    if (zab_is_inherited(view->views->fork_guard)) {
        return false; /* the parent acknowledges writes that this copy never gets */
    }
    uint64_t until_us = view->valid_until_us;
    return until_us != 0 && zab_now_us(view->views->env) < until_us;
}

void zab_view_get_info(const zab_view *view, zab_view_info *info)
{
    if (zab_is_inherited(view->views->fork_guard)) {
        *info = (zab_view_info){.zxid = view->zxid,
                                .age_us = ZAB_NEVER,
                                .node_count = view->count,
                                .error = ZAB_EFORKED};
        return;
    }
    uint64_t current_us = view->current_us;
    uint64_t age_us =
        current_us != ZAB_NEVER ? zab_now_us(view->views->env) - current_us : ZAB_NEVER;
    *info = (zab_view_info){view->zxid, age_us, view->count, view->views->error};
}

void zab_view_get_info_sized(size_t size, const zab_view *view, zab_view_info *info)
{
    if (size == sizeof *info) {
        zab_view_get_info(view, info);
        return;
    }
    zab_view_info own;
    zab_view_get_info(view, &own);
    zab_output_copy(info, size, &own, sizeof own);
}

/* A branch only joins the dead, since it may be the last to hold a whole tree. */
static void drop(zab_views *views, zab_vertex *vertex)
{
    if (vertex == NULL || --vertex->references > 0) {
        return;
    }
    if (vertex->count == 0) {
        zab_free(views->env, vertex);
        return;
    }
    vertex->next_dead = views->dead;
    views->dead = vertex;
}

static void free_dead(zab_views *views, size_t limit)
{
    for (size_t work = 0; views->dead != NULL && work < limit;) {
        zab_vertex *branch = views->dead;
        views->dead = branch->next_dead;
        for (size_t i = 0; i < branch->count; i++, work++) {
            drop(views, children_of(branch)[i]);
        }
        zab_free(views->env, branch);
    }
}

static zab_vertex *share(zab_vertex *vertex)
{
    if (vertex != NULL) {
        vertex->references++;
    }
    return vertex;
}

static zab_vertex *make_branch(const zab_views *views, size_t position, size_t room)
{
    room = (room + ROOM_STEP - 1) / ROOM_STEP * ROOM_STEP;
    zab_vertex *made = zab_alloc(views->env, sizeof *made + padded(room) + room * sizeof(void *));
    if (made != NULL) {
        *made =
            (zab_vertex){.references = 1, .position = (uint32_t)position, .room = (uint16_t)room};
    }
    return made;
}

/* Makes the branch in `slot` the draft's alone, with room for `more` children. */
static bool unshare_branch(const zab_views *views, zab_vertex **slot, size_t more)
{
    zab_vertex *old = *slot;
    if (old->references == 1 && old->count + more <= old->room) {
        return true;
    }
    zab_vertex *copy = make_branch(views, old->position, old->count + more);
    if (copy == NULL) {
        return false;
    }
    copy->count = old->count;
    memcpy(bytes_of(copy), bytes_of(old), old->count);
    memcpy((void *)children_of(copy), (void *)children_of(old), old->count * sizeof(void *));
    *slot = copy;
    if (--old->references == 0) {
        zab_free(views->env, old);
        return true;
    }
    for (size_t i = 0; i < copy->count; i++) {
        share(children_of(copy)[i]);
    }
    return true;
}

/* Copies what is shared on the way to the key, for as long as the branches are before `fork`, so
 * that it can be changed in place. Returns the slot at which that ends, or NULL if memory ran out.
 * Sets `*above` to the slot before it, if there is one. */
static zab_vertex **unshare(zab_views *views, key sought, size_t fork, zab_vertex ***above)
{
    zab_vertex **slot = &views->draft.root;
    while (branches_before(*slot, fork)) {
        if (!unshare_branch(views, slot, 0)) {
            return NULL;
        }
        *above = slot;
        slot = &children_of(*slot)[rank_in(*slot, sought)];
    }
    return slot;
}

static void add_child(zab_vertex *branch, key place, zab_vertex *child)
{
    size_t rank = rank_in(branch, place);
    size_t later = branch->count++ - rank;
    zab_vertex **slot = &children_of(branch)[rank];
    memmove(bytes_of(branch) + rank + 1, bytes_of(branch) + rank, later);
    memmove((void *)(slot + 1), (void *)slot, later * sizeof(void *));
    bytes_of(branch)[rank] = byte_at(place, branch->position);
    *slot = child;
}

static void remove_child(zab_vertex *branch, key place)
{
    size_t rank = rank_in(branch, place);
    size_t later = --branch->count - rank;
    zab_vertex **slot = &children_of(branch)[rank];
    memmove(bytes_of(branch) + rank, bytes_of(branch) + rank + 1, later);
    memmove((void *)slot, (void *)(slot + 1), later * sizeof(void *));
}

/* Puts the leaf in a draft that is not empty, in place of any with its key. */
static bool insert(zab_views *views, leaf *item)
{
    key place = key_of_leaf(item);
    key near = key_of_leaf(nearest(views->draft.root, place));
    size_t fork = first_difference(place, near);
    zab_vertex **above;
    zab_vertex **slot = unshare(views, place, fork, &above);
    if (slot == NULL) {
        return false;
    }
    if (fork == size_of(place)) {
        drop(views, *slot);
        *slot = &item->vertex;
        return true;
    }
    if (!branches_before(*slot, fork + 1)) {
        zab_vertex *branch = make_branch(views, fork, 2);
        if (branch == NULL) {
            return false;
        }
        add_child(branch, near, *slot);
        *slot = branch;
    } else if (!unshare_branch(views, slot, 1)) {
        return false;
    }
    add_child(*slot, place, &item->vertex);
    views->draft.count++;
    return true;
}

static leaf *make_leaf(const zab_views *views, key place, const zab_result *read)
{
    size_t path_room = place.path_size + 1;
    leaf *item = zab_alloc(views->env, sizeof *item + path_room + read->size);
    if (item == NULL) {
        return NULL;
    }
    *item = (leaf){.vertex.references = 1,
                   .node = {.value.size = read->size, .stat = read->stat},
                   .depth = (uint16_t)place.depth,
                   .path_size = (uint32_t)place.path_size};
    zab_view_node *node = &item->node;
    node->path = memcpy(item->text, place.path, path_room);
    node->name = strrchr(node->path, '/') + 1;
    if (read->data != NULL) {
        node->value.data = memcpy(item->text + path_room, read->data, read->size);
    }
    node->stat.pzxid = node->stat.child_count = 0;
    node->stat.cversion = node->stat.aversion = 0;
    return item;
}

int zab_draft_put(zab_views *views, const char *path, const zab_result *read)
{
    leaf *item = make_leaf(views, key_of(path), read);
    if (item == NULL) {
        return ZAB_ENOMEM;
    }
    if (views->draft.root == NULL) {
        views->draft.root = &item->vertex;
        views->draft.count = 1;
    } else if (!insert(views, item)) {
        zab_free(views->env, item);
        return ZAB_ENOMEM;
    }
    return ZAB_OK;
}

/* The draft must have the key. A branch that is left with one child gives way to it. */
static int remove_one(zab_views *views, key place)
{
    zab_vertex **above = NULL;
    zab_vertex **slot = unshare(views, place, size_of(place), &above);
    if (slot == NULL) {
        return ZAB_ENOMEM;
    }
    zab_vertex *gone = *slot;
    *slot = NULL;
    if (above != NULL) {
        zab_vertex *branch = *above;
        remove_child(branch, place);
        if (branch->count == 1) {
            *above = children_of(branch)[0];
            zab_free(views->env, branch);
        }
    }
    drop(views, gone);
    views->draft.count--;
    return ZAB_OK;
}

int zab_draft_remove(zab_views *views, const char *path)
{
    for (key level = key_of(path); find(views->draft.root, level) != NULL;
         level = one_level_down(level)) {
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
    zab_view *old = views->latest;
    view->valid_until_us = old != NULL ? old->valid_until_us : 0;
    views->latest = view;
    if (old != NULL) {
        old->valid_until_us = 0;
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
    free_dead(views, FREES_PER_SLICE);
}

void zab_views_clear(zab_views *views)
{
    zab_view *latest = views->latest;
    drop(views, latest->root);
    latest->root = NULL;
    zab_draft_clear(views);
}

int zab_views_init(zab_views *views, const zab_env *env)
{
    views->env = env;
    return zab_views_publish(views, 0, ZAB_NEVER);
}

static void free_list(zab_views *views, zab_view *view)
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
    free_dead(views, SIZE_MAX);
}
