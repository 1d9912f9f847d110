/* A draft that is filled by reading again, in rounds, where the server has no continuous watches.
 *
 * An event names a path that is to be read, and comes before any result that shows its change. A
 * round's first result is its cut: what changed before is read in this round, and the rest in the
 * next. So when a round ends, the draft is the subtree as it is now if nothing awaits the next, and
 * as it was at the cut if no read saw past that. If neither holds, it is not published. */
#include "tree/recipes/cache.h"

#include "tree/session/path.h"

enum { IN_FLIGHT_MAX = 256, DUE_AT_ONCE_MAX = 1024 };

static int make_due(zab_round *round, zab_mark *item)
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

int zab_round_take_change(zab_cache *cache, const char *path)
{
    zab_round *round = &cache->round;
    if (!zab_cache_reaches(cache, path, 0)) {
        return ZAB_OK;
    }
    zab_mark *item = zab_mark_of(cache, path);
    round->unpublished = true;
    if (item == NULL || !round->is_cut) {
        return make_due(round, item);
    }
    round->past_cut |= round->found.size > 0; /* it may be among them, and so pending too */
    if (item->pending) {
        round->past_cut = true;
    } else {
        zab_list_set(&round->later, &item->later, true);
    }
    return ZAB_OK;
}

int zab_round_submit_reads(zab_cache *cache)
{
    zab_round *round = &cache->round;
    while (round->due.first != NULL && cache->recipe.open < IN_FLIGHT_MAX) {
        const zab_mark *item = ZAB_ITEM(round->due.first, zab_mark, in_round);
        if (cache->recipe.open * strlen(item->path) >= ZAB_CACHE_PATH_BYTES_MAX) {
            break;
        }
        zab_op read = {item->lists ? ZAB_GET_CHILDREN : ZAB_GET_DATA, .path = item->path};
        int error = zab_recipe_submit(&cache->recipe, read);
        if (error != ZAB_OK) {
            return error == ZAB_EBUSY ? ZAB_OK : error;
        }
        zab_list_append(&round->asked, zab_list_shift(&round->due));
    }
    return ZAB_OK;
}

/* A mark costs far more than a copy of its path, so a long list gets its marks a few at a time. */
static int make_found_due(zab_cache *cache)
{
    zab_round *round = &cache->round;
    int error = round->found.failed ? ZAB_ENOMEM : ZAB_OK;
    for (size_t i = 0;
         i < DUE_AT_ONCE_MAX && round->found_taken < round->found.size && error == ZAB_OK; i++) {
        const char *path = (const char *)round->found.data + round->found_taken;
        round->found_taken += strlen(path) + 1;
        error = make_due(round, zab_mark_of(cache, path));
    }
    if (round->found_taken == round->found.size) {
        zab_buf_free(&round->found);
        round->found_taken = 0;
    }
    return error;
}

static int take_children(zab_cache *cache, const char *path, const zab_result *list)
{
    zab_round *round = &cache->round;
    int error = ZAB_OK;
    round->past_cut |= list->error != ZAB_OK || list->stat.pzxid > round->cut.zxid;
    for (size_t i = 0; i < list->child_count && error == ZAB_OK; i++) {
        const char *child = zab_cache_join(&round->child, zab_text(path), list->children[i]);
        if (child != NULL && i >= DUE_AT_ONCE_MAX) {
            zab_put_raw(&round->found, child, round->child.size);
        } else {
            error = make_due(round, child != NULL ? zab_mark_of(cache, child) : NULL);
        }
    }
    return error;
}

static int take_value(zab_cache *cache, const char *path, const zab_result *read)
{
    zab_round *round = &cache->round;
    bool opens;
    round->past_cut |= read->error == ZAB_OK && read->stat.mzxid > round->cut.zxid;
    int error = zab_cache_store(cache, path, read, &opens);
    if (error != ZAB_OK || !opens) {
        return error;
    }
    if (read->stat.child_count == 0) {
        round->past_cut |= read->stat.pzxid > round->cut.zxid;
        return ZAB_OK;
    }
    zab_mark *listing = zab_mark_make(cache, path, "");
    if (listing != NULL) {
        listing->lists = true;
    }
    return make_due(round, listing);
}

/* Publishes the draft if it is a state that the subtree really had, and begins the next round. */
static int end_round(zab_cache *cache, zab_view_update *update)
{
    zab_round *round = &cache->round;
    int error = ZAB_OK;
    if (round->later.first == NULL) {
        error = zab_cache_publish(cache, cache->now, update);
    } else if (!round->past_cut) {
        error = zab_cache_publish(cache, round->cut, update);
    }
    round->is_cut = round->past_cut = false;
    for (zab_mark *item;
         (item = ZAB_ITEM(zab_list_shift(&round->later), zab_mark, later)) != NULL;) {
        (void)make_due(round, item);
    }
    return error;
}

int zab_round_take_result(zab_cache *cache, const zab_result *result, zab_view_update *update)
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
    zab_mark *item = ZAB_ITEM(zab_list_shift(&round->asked), zab_mark, in_round);
    item->pending = false;
    if (item->lists) {
        error = take_children(cache, item->path, result);
        zab_free(&cache->recipe.env, item);
    } else {
        error = take_value(cache, item->path, result);
        /* The mark is kept only if the next list of changes may need it. */
        if (round->resync || (zab_view_find(&cache->views.draft, item->path) == NULL &&
                              zab_view_find(cache->views.latest, item->path) == NULL)) {
            zab_mark_forget_if_idle(cache, item);
        }
    }
    if (error == ZAB_OK && round->due.first == NULL) {
        error = make_found_due(cache);
    }
    bool all_read = round->due.first == NULL && round->asked.first == NULL;
    return error == ZAB_OK && all_read ? end_round(cache, update) : error;
}
