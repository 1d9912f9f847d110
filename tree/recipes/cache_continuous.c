/* A draft that is loaded at one zxid, and then follows each write with no read. The watch starts at
 * that zxid and misses nothing, and a view is published only after the last event of a write, so
 * each view is a state that the subtree really had. */
#include "tree/recipes/cache.h"

int zab_cache_take_subtree(zab_cache *cache, const zab_result *subtree, zab_view_update *update)
{
    int error = subtree->error;
    error = error == ZAB_ENONODE || error == ZAB_ENOAUTH ? ZAB_OK : error;
    for (size_t i = 0; i < subtree->result_count && error == ZAB_OK; i++) {
        const char *path = subtree->children[i];
        if (subtree->results[i].error == ZAB_OK && zab_cache_reaches(cache, path, 0)) {
            error = zab_draft_put(&cache->views, path, &subtree->results[i]);
        }
    }
    if (error != ZAB_OK) {
        return error;
    }
    cache->now.zxid = subtree->zxid;
    return zab_cache_publish(cache, cache->now, update);
}

static int store(zab_cache *cache, const zab_event *event)
{
    zab_result read = {.error = event->type == ZAB_EVENT_DELETED ? ZAB_ENONODE : ZAB_OK,
                       .data = event->data,
                       .size = event->size,
                       .stat = *event->stat};
    bool opens = false;
    cache->round.unpublished = true;
    if (zab_mark_of(cache, event->path) == NULL) {
        return ZAB_ENOMEM;
    }
    int error = zab_cache_store(cache, event->path, &read, &opens);
    /* A znode is new and yet has children only if an ACL has been hiding them. */
    return error == ZAB_OK && opens && read.stat.child_count > 0 ? ZAB_ECOMPACTED : error;
}

int zab_cache_take_write(zab_cache *cache, const zab_event *event, zab_view_update *update)
{
    int error = zab_cache_reaches(cache, event->path, 0) ? store(cache, event) : ZAB_OK;
    if (error != ZAB_OK || event->more || !cache->round.unpublished) {
        return error;
    }
    cache->now.zxid = event->zxid;
    return zab_cache_publish(cache, cache->now, update);
}
