/* A draft that follows each write by a continuous watch, and is loaded in pages behind that watch.
 *
 * An event comes before any result that shows its change, and carries the znode as it then is. So
 * whatever is in the draft is up to date, whether a page or an event brought it, and once every
 * folder has been read the draft is the whole subtree. From then on a view is published after the
 * last event of each write, so each view is a state that the subtree really had. */
#include "tree/recipes/cache.h"

#include "tree/session/path.h"

/* Together these bound the work of one turn. */
enum { PAGE_MAX = 512, IN_FLIGHT_MAX = 128, IN_FLIGHT_CHILDREN_MAX = 4096 };

/* Plans to read the children of `path`, from the name `from` on. */
static int plan_page(zab_cache *cache, const char *path, const char *from, uint32_t child_count)
{
    zab_mark *page = zab_mark_make(cache, path, from);
    if (page == NULL) {
        return ZAB_ENOMEM;
    }
    page->lists = true;
    page->expected = (uint32_t)zab_min(child_count, PAGE_MAX);
    zab_list_append(&cache->round.due, &page->in_round);
    return ZAB_OK;
}

int zab_load_submit_pages(zab_cache *cache)
{
    zab_round *round = &cache->round;
    while (round->due.first != NULL && cache->recipe.open < IN_FLIGHT_MAX &&
           round->expected < IN_FLIGHT_CHILDREN_MAX) {
        const zab_mark *page = ZAB_ITEM(round->due.first, zab_mark, in_round);
        if (cache->recipe.open * strlen(page->path) >= ZAB_CACHE_PATH_BYTES_MAX) {
            break;
        }
        zab_range range = {.from = page->from, .limit = PAGE_MAX};
        zab_op read = {ZAB_GET_RANGE, ZAB_WITH_VALUES, page->path, .range = &range};
        int error = zab_recipe_submit(&cache->recipe, read);
        if (error != ZAB_OK) {
            return error == ZAB_EBUSY ? ZAB_OK : error;
        }
        round->expected += page->expected;
        zab_list_append(&round->asked, zab_list_shift(&round->due));
    }
    return ZAB_OK;
}

static int take_znode(zab_cache *cache, const char *path, const zab_result *read)
{
    bool opens = false;
    int error = zab_cache_store(cache, path, read, &opens);
    if (error != ZAB_OK || !opens || read->stat.child_count == 0) {
        return error;
    }
    /* After the load, a znode is new and yet has children only if an ACL has been hiding them. */
    return cache->round.is_loading ? plan_page(cache, path, "", read->stat.child_count)
                                   : ZAB_ECOMPACTED;
}

static int take_page(zab_cache *cache, const char *folder, const zab_result *page)
{
    if (page->error != ZAB_OK) {
        return take_znode(cache, folder, page);
    }
    int error = page->path != NULL ? plan_page(cache, folder, page->path, PAGE_MAX) : ZAB_OK;
    for (size_t i = 0; i < page->result_count && error == ZAB_OK; i++) {
        const char *path = zab_cache_join(&cache->round.child, zab_text(folder), page->children[i]);
        error = path != NULL ? take_znode(cache, path, &page->results[i]) : ZAB_ENOMEM;
    }
    return error;
}

int zab_load_take_result(zab_cache *cache, const zab_result *result, zab_view_update *update)
{
    zab_round *round = &cache->round;
    int error = result->error;
    if (error != ZAB_OK && error != ZAB_ENONODE && error != ZAB_ENOAUTH) {
        return error;
    }
    if (result->type == ZAB_GET_DATA) {
        error = take_znode(cache, cache->path, result);
    } else {
        zab_mark *page = ZAB_ITEM(zab_list_shift(&round->asked), zab_mark, in_round);
        round->expected -= page->expected;
        error = take_page(cache, page->path, result);
        zab_free(&cache->recipe.env, page);
    }
    if (error != ZAB_OK || round->due.first != NULL || round->asked.first != NULL) {
        return error;
    }
    round->is_loading = false;
    cache->now.zxid = zab_max(cache->now.zxid, result->zxid);
    return zab_cache_publish(cache, cache->now, update);
}

static int store(zab_cache *cache, const zab_event *event)
{
    zab_result read = {.error = event->type == ZAB_EVENT_DELETED ? ZAB_ENONODE : ZAB_OK,
                       .data = event->data,
                       .size = event->size,
                       .stat = *event->stat};
    cache->round.unpublished = true;
    if (cache->round.is_loading) { /* the first view lists no changes, and so needs no marks */
        return take_znode(cache, event->path, &read);
    }
    return zab_mark_of(cache, event->path) != NULL ? take_znode(cache, event->path, &read)
                                                   : ZAB_ENOMEM;
}

int zab_cache_take_write(zab_cache *cache, const zab_event *event, zab_view_update *update)
{
    int error = zab_cache_reaches(cache, event->path, 0) ? store(cache, event) : ZAB_OK;
    if (error != ZAB_OK || event->more || !cache->round.unpublished || cache->round.is_loading) {
        return error;
    }
    cache->now.zxid = event->zxid;
    return zab_cache_publish(cache, cache->now, update);
}
