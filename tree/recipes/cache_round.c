/* What a cache reads again, when its draft is a state that the subtree really had, and how that
 * differs from the latest view. cache.h says why the rounds are right. */
#include "tree/recipes/cache.h"

#include "tree/session/path.h"

typedef struct mark {
    zab_map_link by_path;
    zab_link in_round; /* due, or asked */
    zab_link later;
    bool pending; /* it is in the round */
    bool lists;   /* it is for the znode's children, and not in the map */
    char path[];
} mark;

static int compare_path(const void *path, const zab_map_link *link)
{
    return strcmp(path, ((const mark *)link)->path);
}

static mark *make_mark(const zab_cache *cache, const char *path)
{
    size_t size = strlen(path) + 1;
    mark *made = zab_zalloc(&cache->recipe.env, sizeof *made + size);
    if (made != NULL) {
        memcpy(made->path, path, size);
    }
    return made;
}

static mark *mark_of(zab_cache *cache, const char *path)
{
    mark *item = (mark *)zab_map_find(&cache->round.marks, compare_path, path);
    if (item == NULL && (item = make_mark(cache, path)) != NULL) {
        zab_map_insert(&cache->round.marks, compare_path, path, &item->by_path);
    }
    return item;
}

static void forget_if_idle(zab_cache *cache, mark *item)
{
    if (!item->pending && !zab_list_has(&cache->round.later, &item->later)) {
        zab_map_remove(&cache->round.marks, compare_path, item->path);
        zab_free(&cache->recipe.env, item);
    }
}

static int make_due(zab_round *round, mark *item)
{
    if (item == NULL) {
        return ZAB_ENOMEM;
    }
    if (!item->pending) {
        item->pending = true;
        zab_list_append(&round->due, &item->in_round);
    }
    return ZAB_OK;
}

static void free_listings(const zab_cache *cache, zab_list *list)
{
    for (mark *item; (item = ZAB_ITEM(zab_list_shift(list), mark, in_round)) != NULL;) {
        if (item->lists) {
            zab_free(&cache->recipe.env, item);
        }
    }
}

void zab_round_reset(zab_cache *cache)
{
    zab_round *round = &cache->round;
    free_listings(cache, &round->due);
    free_listings(cache, &round->asked);
    for (zab_map_link *link; (link = zab_map_shift(&round->marks)) != NULL;) {
        zab_free(&cache->recipe.env, link);
    }
    zab_buf_free(&round->changes);
    zab_buf_free(&round->path);
    *round = (zab_round){
        .resync = true, .changes.env = &cache->recipe.env, .path.env = &cache->recipe.env};
    zab_draft_clear(&cache->views);
}

bool zab_round_reaches(const zab_cache *cache, const char *path, size_t more)
{
    return cache->options.depth == 0 ||
           zab_view_depth(path) + more < zab_view_depth(cache->path) + cache->options.depth;
}

int zab_round_mark(zab_cache *cache, const char *path)
{
    cache->round.unpublished = true;
    return mark_of(cache, path) != NULL ? ZAB_OK : ZAB_ENOMEM;
}

int zab_round_take_change(zab_cache *cache, const char *path)
{
    zab_round *round = &cache->round;
    if (!zab_round_reaches(cache, path, 0)) {
        return ZAB_OK;
    }
    mark *item = mark_of(cache, path);
    round->unpublished = true;
    if (item == NULL || !round->is_cut) {
        return make_due(round, item);
    }
    if (item->pending) {
        round->past_cut = true;
    } else {
        zab_list_set(&round->later, &item->later, true);
    }
    return ZAB_OK;
}

bool zab_round_next_read(const zab_cache *cache, zab_op *op)
{
    const mark *item = ZAB_ITEM(cache->round.due.first, mark, in_round);
    if (item != NULL) {
        *op = (zab_op){item->lists ? ZAB_GET_CHILDREN : ZAB_GET_DATA, .path = item->path};
    }
    return item != NULL;
}

void zab_round_asked(zab_cache *cache)
{
    zab_list_append(&cache->round.asked, zab_list_shift(&cache->round.due));
}

static const char *join(zab_buf *out, zab_bytes parent, const char *name)
{
    zab_buf_rewind(out, 0);
    zab_put_raw(out, parent.data, parent.size);
    zab_put_raw(out, "/", parent.size == 0 || (parent.size > 1 && name[0] != '\0'));
    zab_put_raw(out, name, strlen(name) + 1);
    return out->failed ? NULL : (const char *)out->data;
}

static int take_children(zab_cache *cache, const char *path, const zab_result *list)
{
    zab_round *round = &cache->round;
    int error = ZAB_OK;
    round->past_cut |= list->error != ZAB_OK || list->stat.pzxid > round->cut.zxid;
    for (size_t i = 0; i < list->child_count && error == ZAB_OK; i++) {
        const char *child = join(&round->path, zab_text(path), list->children[i]);
        error = make_due(round, child != NULL ? mark_of(cache, child) : NULL);
    }
    return error;
}

int zab_round_store(zab_cache *cache, const char *path, const zab_result *read, bool *opens)
{
    zab_round *round = &cache->round;
    zab_views *views = &cache->views;
    const zab_view_node *old = zab_draft_find(views, path);
    *opens = false;
    if (read->error == ZAB_OK && old != NULL && old->stat.czxid == read->stat.czxid) {
        return zab_draft_put(views, path, read);
    }
    /* Each znode that goes has had an event of its own, unless an ACL is the cause. */
    round->resync |= old != NULL && read->error == ZAB_ENOAUTH;
    int error = zab_draft_remove(views, path);
    if (error != ZAB_OK || read->error != ZAB_OK) {
        return error;
    }
    if (strcmp(path, cache->path) != 0) {
        zab_bytes above = {path, (size_t)(strrchr(path, '/') - path)};
        const char *parent = join(&round->path, above, "");
        if (parent == NULL || zab_draft_find(views, parent) == NULL) {
            return parent == NULL ? ZAB_ENOMEM : ZAB_OK; /* it is read if its parent comes */
        }
    }
    *opens = zab_round_reaches(cache, path, 1);
    return zab_draft_put(views, path, read);
}

static int take_value(zab_cache *cache, const char *path, const zab_result *read)
{
    zab_round *round = &cache->round;
    bool opens;
    round->past_cut |= read->error == ZAB_OK && read->stat.mzxid > round->cut.zxid;
    int error = zab_round_store(cache, path, read, &opens);
    if (error != ZAB_OK || !opens) {
        return error;
    }
    if (read->stat.child_count == 0) {
        round->past_cut |= read->stat.pzxid > round->cut.zxid;
        return ZAB_OK;
    }
    mark *listing = make_mark(cache, path);
    if (listing != NULL) {
        listing->lists = true;
    }
    return make_due(round, listing);
}

int zab_round_take_result(zab_cache *cache, const zab_result *result)
{
    zab_round *round = &cache->round;
    int error = result->error;
    if (error != ZAB_OK && error != ZAB_ENONODE && error != ZAB_ENOAUTH) {
        return error;
    }
    cache->now.zxid = zab_max(cache->now.zxid, result->zxid);
    if (!round->is_cut) {
        round->is_cut = true;
        round->cut = cache->now;
    }
    mark *item = ZAB_ITEM(zab_list_shift(&round->asked), mark, in_round);
    item->pending = false;
    if (item->lists) {
        error = take_children(cache, item->path, result);
        zab_free(&cache->recipe.env, item);
        return error;
    }
    error = take_value(cache, item->path, result);
    if (round->resync || (zab_draft_find(&cache->views, item->path) == NULL &&
                          zab_view_find(cache->views.latest, item->path) == NULL)) {
        forget_if_idle(cache, item);
    }
    return error;
}

static mark *mark_after(const zab_round *round, const char *path)
{
    return (mark *)zab_map_after(&round->marks, compare_path, path);
}

static void note(zab_round *round, zab_event_type type, const zab_view_node *node)
{
    zab_put_raw(&round->changes, &(zab_view_change){type, node}, sizeof(zab_view_change));
}

/* In the order of paths, a parent comes before its children. */
static size_t note_deletions(zab_cache *cache)
{
    zab_round *round = &cache->round;
    size_t kept = 0;
    for (mark *item = mark_after(round, ""); item != NULL; item = mark_after(round, item->path)) {
        const zab_view_node *old = zab_view_find(cache->views.latest, item->path);
        const zab_view_node *now = zab_draft_find(&cache->views, item->path);
        if (old != NULL && (now == NULL || now->stat.czxid != old->stat.czxid)) {
            note(round, ZAB_EVENT_DELETED, old);
        }
        kept += now != NULL;
        kept -= old != NULL;
    }
    zab_view_change *changes = (void *)round->changes.data;
    size_t count = round->changes.size / sizeof *changes;
    for (size_t i = 0; i < count / 2; i++) {
        zab_view_change swapped = changes[i];
        changes[i] = changes[count - 1 - i];
        changes[count - 1 - i] = swapped;
    }
    return kept;
}

static void note_changes(zab_cache *cache)
{
    zab_round *round = &cache->round;
    const zab_view *latest = cache->views.latest;
    zab_buf_rewind(&round->changes, 0);
    /* A znode that became unreadable goes with its parent, and has no mark. */
    round->resync |= latest->count + note_deletions(cache) != cache->views.draft_count;
    for (mark *item = mark_after(round, ""), *next; item != NULL; item = next) {
        const zab_view_node *old = zab_view_find(latest, item->path);
        const zab_view_node *now = zab_draft_find(&cache->views, item->path);
        if (now != NULL && (old == NULL || now->stat.czxid != old->stat.czxid)) {
            note(round, ZAB_EVENT_CREATED, now);
        } else if (now != NULL && now->stat.mzxid != old->stat.mzxid) {
            note(round, ZAB_EVENT_CHANGED, now);
        }
        next = mark_after(round, item->path);
        forget_if_idle(cache, item);
    }
}

int zab_round_publish(zab_cache *cache, zab_moment moment, zab_view_update *update)
{
    zab_round *round = &cache->round;
    note_changes(cache);
    int error = round->changes.failed
                    ? ZAB_ENOMEM
                    : zab_views_publish(&cache->views, moment.zxid, moment.synced_us);
    if (error == ZAB_OK && round->resync) {
        *update = (zab_view_update){cache->views.latest, .resync = true};
    } else if (error == ZAB_OK && round->changes.size > 0) {
        *update = (zab_view_update){cache->views.latest, false, (void *)round->changes.data,
                                    round->changes.size / sizeof(zab_view_change)};
    }
    round->resync = false;
    round->unpublished = round->later.first != NULL;
    return error;
}

int zab_round_end(zab_cache *cache, zab_view_update *update)
{
    zab_round *round = &cache->round;
    if (!round->is_cut || round->due.first != NULL || round->asked.first != NULL) {
        return ZAB_OK;
    }
    int error = ZAB_OK;
    if (round->later.first == NULL || !round->past_cut) {
        error =
            zab_round_publish(cache, round->later.first == NULL ? cache->now : round->cut, update);
    }
    round->is_cut = round->past_cut = false;
    for (mark *item; (item = ZAB_ITEM(zab_list_shift(&round->later), mark, later)) != NULL;) {
        (void)make_due(round, item);
    }
    return error;
}
