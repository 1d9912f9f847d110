/* A cache's draft, whichever way it is filled: what goes into it, the marks on the paths at which
 * it may differ from the latest view, and the list of changes that is published with it. */
#include "tree/recipes/cache.h"

#include "tree/session/path.h"

static int compare_path(const void *path, const zab_map_link *link)
{
    return strcmp(path, ((const zab_mark *)link)->path);
}

zab_mark *zab_mark_make(const zab_cache *cache, const char *path, const char *from)
{
    size_t size = strlen(path) + 1;
    zab_mark *made = zab_zalloc(&cache->recipe.env, sizeof *made + size + strlen(from) + 1);
    if (made != NULL) {
        memcpy(made->path, path, size);
        made->from = memcpy(made->path + size, from, strlen(from) + 1);
    }
    return made;
}

zab_mark *zab_mark_of(zab_cache *cache, const char *path)
{
    zab_mark *item = (zab_mark *)zab_map_find(&cache->round.marks, compare_path, path);
    if (item == NULL && (item = zab_mark_make(cache, path, "")) != NULL) {
        zab_map_insert(&cache->round.marks, compare_path, path, &item->by_path);
    }
    return item;
}

void zab_mark_forget_if_idle(zab_cache *cache, zab_mark *item)
{
    if (!item->pending && !zab_list_has(&cache->round.later, &item->later)) {
        zab_map_remove(&cache->round.marks, compare_path, item->path);
        zab_free(&cache->recipe.env, item);
    }
}

static void free_listings(const zab_cache *cache, zab_list *list)
{
    for (zab_mark *item; (item = ZAB_ITEM(zab_list_shift(list), zab_mark, in_round)) != NULL;) {
        if (item->lists) {
            zab_free(&cache->recipe.env, item);
        }
    }
}

void zab_cache_reset(zab_cache *cache)
{
    zab_round *round = &cache->round;
    free_listings(cache, &round->due);
    free_listings(cache, &round->asked);
    for (zab_map_link *link; (link = zab_map_shift(&round->marks)) != NULL;) {
        zab_free(&cache->recipe.env, link);
    }
    zab_buf_free(&round->changes);
    zab_buf_free(&round->parent);
    zab_buf_free(&round->child);
    zab_buf_free(&round->found);
    const zab_env *env = &cache->recipe.env;
    *round = (zab_round){
        .resync = true, .changes.env = env, .parent.env = env, .child.env = env, .found.env = env};
    zab_draft_clear(&cache->views);
}

bool zab_cache_reaches(const zab_cache *cache, const char *path, size_t more)
{
    return cache->options.depth == 0 ||
           zab_path_depth(zab_text(path)) + more <
               zab_path_depth(zab_text(cache->path)) + cache->options.depth;
}

const char *zab_cache_join(zab_buf *out, zab_bytes parent, const char *name)
{
    zab_buf_rewind(out, 0);
    zab_put_raw(out, parent.data, parent.size);
    zab_put_raw(out, "/", parent.size == 0 || (parent.size > 1 && name[0] != '\0'));
    zab_put_raw(out, name, strlen(name) + 1);
    return out->failed ? NULL : (const char *)out->data;
}

int zab_cache_store(zab_cache *cache, const char *path, const zab_result *read, bool *opens)
{
    zab_round *round = &cache->round;
    zab_views *views = &cache->views;
    const zab_view_node *old = zab_view_find(&views->draft, path);
    *opens = false;
    if (read->error == ZAB_OK && old != NULL && old->stat.czxid == read->stat.czxid) {
        return zab_draft_put(views, path, read);
    }
    /* Each znode that goes has had an event of its own, unless an ACL is the cause. */
    round->resync |= old != NULL && read->error == ZAB_ENOAUTH;
    int error = old != NULL ? zab_draft_remove(views, path) : ZAB_OK;
    if (error != ZAB_OK || read->error != ZAB_OK) {
        return error;
    }
    if (strcmp(path, cache->path) != 0) {
        zab_bytes above = {path, (size_t)(strrchr(path, '/') - path)};
        const char *parent = zab_cache_join(&round->parent, above, "");
        if (parent == NULL || zab_view_find(&views->draft, parent) == NULL) {
            return parent == NULL ? ZAB_ENOMEM : ZAB_OK; /* it is read if its parent comes */
        }
    }
    *opens = zab_cache_reaches(cache, path, 1);
    return zab_draft_put(views, path, read);
}

static zab_mark *mark_after(const zab_round *round, const char *path)
{
    return (zab_mark *)zab_map_after(&round->marks, compare_path, path);
}

static void note(zab_round *round, zab_event_type type, const zab_view_node *node)
{
    zab_put_raw(&round->changes, &(zab_view_change){type, node}, sizeof(zab_view_change));
}

/* Notes the deletions with children first, which is the reverse of the order of paths. Returns by
 * how much the marked paths change the count of znodes; a fall wraps around. */
static size_t note_deletions(zab_cache *cache)
{
    zab_round *round = &cache->round;
    size_t kept = 0;
    for (zab_mark *item = mark_after(round, ""); item != NULL;
         item = mark_after(round, item->path)) {
        const zab_view_node *old = zab_view_find(cache->views.latest, item->path);
        const zab_view_node *now = zab_view_find(&cache->views.draft, item->path);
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
    round->resync |= latest->count + note_deletions(cache) != cache->views.draft.count;
    for (zab_mark *item = mark_after(round, ""), *next; item != NULL; item = next) {
        const zab_view_node *old = zab_view_find(latest, item->path);
        const zab_view_node *now = zab_view_find(&cache->views.draft, item->path);
        if (now != NULL && (old == NULL || now->stat.czxid != old->stat.czxid)) {
            note(round, ZAB_EVENT_CREATED, now);
        } else if (now != NULL && now->stat.mzxid != old->stat.mzxid) {
            note(round, ZAB_EVENT_CHANGED, now);
        }
        next = mark_after(round, item->path);
        zab_mark_forget_if_idle(cache, item);
    }
}

int zab_cache_publish(zab_cache *cache, zab_moment moment, zab_view_update *update)
{
    zab_round *round = &cache->round;
    note_changes(cache);
    int error = round->changes.failed
                    ? ZAB_ENOMEM
                    : zab_views_publish(&cache->views, moment.zxid, moment.synced_us);
    size_t count = round->changes.size / sizeof(zab_view_change);
    if (error == ZAB_OK && round->resync) {
        *update = (zab_view_update){cache->views.latest, .resync = true};
    } else if (error == ZAB_OK && count > 0) {
        *update = (zab_view_update){cache->views.latest, false, (void *)round->changes.data, count};
    }
    round->resync = false;
    round->unpublished = round->later.first != NULL;
    return error;
}
