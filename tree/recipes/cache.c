/* A cache's handle, and its dealings with the session. Whatever goes wrong, the cure is the same:
 * wait until no request is open, and load the subtree afresh. Readers keep the last view. */
#include "tree/recipes/cache.h"

#include "tree/session/path.h"

static void free_parts(void *arg)
{
    zab_cache *cache = arg;
    zab_cache_reset(cache);
    zab_views_free(&cache->views);
}

static void stop_following(zab_cache *cache)
{
    zab_cache_end_lease(cache);
    if (cache->state == ZAB_CACHE_FOLLOWING) {
        cache->state = ZAB_CACHE_STARTING;
    }
}

/* After any error the cache starts afresh. It does so at once if that cures the error, and
 * otherwise at the session's next event. */
static void stop_on(zab_cache *cache, int error)
{
    if (error == ZAB_OK || cache->recipe.attachment >= ZAB_RECIPE_DRAINING) {
        return;
    }
    stop_following(cache);
    bool is_refused = error == ZAB_EUNSUPPORTED || error == ZAB_ETOOBIG;
    if (cache->options.lease_ms != 0 && (is_refused || error == ZAB_EREADONLY)) {
        cache->state = ZAB_CACHE_STALLED;
        cache->views.error = cache->refusal = error;
        pthread_cond_broadcast(&cache->recipe.changed);
    } else if (!cache->rereads && is_refused) {
        cache->rereads = true;
    } else if (error != ZAB_ECOMPACTED) {
        cache->state = ZAB_CACHE_STALLED;
        cache->views.error = error;
    }
}

static int submit_sync(zab_cache *cache)
{
    uint64_t now_us = zab_now_us(&cache->recipe.env);
    int error = zab_recipe_submit(&cache->recipe, (zab_op){ZAB_SYNC, .path = cache->path});
    cache->sync_us = error == ZAB_OK ? now_us : ZAB_NEVER;
    return error;
}

static int watch_continuously(zab_cache *cache)
{
    zab_op watch = {ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, .path = cache->path};
    zab_range levels = {.limit = cache->options.depth};
    watch.range = levels.limit != 0 ? &levels : NULL;
    int error = cache->options.lease_ms != 0 ? zab_cache_begin_lease(cache, &watch) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    error = zab_recipe_watch(&cache->recipe, watch);
    cache->has_continuous_watch = error == ZAB_OK;
    return error;
}

static int start_afresh(zab_cache *cache)
{
    zab_recipe *recipe = &cache->recipe;
    zab_cache_reset(cache);
    cache->state = ZAB_CACHE_FOLLOWING;
    int error = ZAB_OK;
    if (cache->has_continuous_watch) {
        zab_op stop = {ZAB_REMOVE_WATCH, .path = cache->path, .watch = recipe->ops->on_event,
                       .watch_arg = cache};
        error = zab_submit(recipe->session, &stop, NULL, NULL);
        cache->has_continuous_watch = error != ZAB_OK;
    }
    cache->is_watching = false;
    if (error == ZAB_OK && !cache->rereads) {
        error = watch_continuously(cache);
    } else if (error == ZAB_OK) {
        uint32_t flags = cache->options.depth != 1 ? ZAB_RECURSIVE : 0;
        error = zab_recipe_watch(recipe, (zab_op){ZAB_ADD_WATCH, flags, .path = cache->path});
    }
    if (error != ZAB_OK || (error = submit_sync(cache)) != ZAB_OK) {
        return error;
    }
    cache->round.is_loading = !cache->rereads;
    zab_op load = {ZAB_GET_DATA, .path = cache->path};
    return cache->rereads ? zab_round_take_change(cache, cache->path)
                          : zab_recipe_submit(recipe, load);
}

static void advance(zab_cache *cache)
{
    if (!zab_recipe_is_attached(&cache->recipe)) {
        return;
    }
    if (cache->recipe.released) {
        /* If this is refused, the session's next event tries again. */
        if (zab_recipe_watch(&cache->recipe, (zab_op){.type = ZAB_REMOVE_WATCH}) == ZAB_OK) {
            cache->recipe.attachment = ZAB_RECIPE_LEAVING;
        }
        return;
    }
    if (cache->state == ZAB_CACHE_STARTING && cache->recipe.open == 0) {
        stop_on(cache, start_afresh(cache));
    }
    if (cache->state == ZAB_CACHE_FOLLOWING) {
        stop_on(cache,
                cache->rereads ? zab_round_submit_reads(cache) : zab_load_submit_pages(cache));
    }
    zab_cache_follow_lease(cache);
}

static void tell_host(zab_cache *cache, const zab_view_update *update)
{
    cache->views.error = cache->state == ZAB_CACHE_STALLED ? cache->views.error : cache->refusal;
    cache->loaded = true;
    if (cache->options.on_update != NULL) {
        zab_recipe_begin_call(&cache->recipe);
        cache->options.on_update(cache->options.arg, update);
        zab_recipe_end_call(&cache->recipe);
    }
    pthread_cond_broadcast(&cache->recipe.changed);
}

static void end_step(zab_cache *cache, const zab_view_update *update)
{
    if (update->view != NULL) {
        tell_host(cache, update);
    }
    if (!cache->round.is_cut) {
        zab_views_reclaim(&cache->views);
    }
}

static void take_sync(zab_cache *cache, int error)
{
    if (error != ZAB_OK) {
        /* The first view is promised to follow a sync. */
        stop_on(cache, cache->loaded || error == ZAB_EREADONLY ? ZAB_OK : error);
        return;
    }
    cache->now.synced_us = cache->sync_us;
    if (!cache->round.unpublished && !cache->round.resync) {
        cache->views.latest->current_us = cache->sync_us;
    }
}

static void take_result(zab_cache *cache, const zab_result *result)
{
    zab_view_update update = {0};
    if (result->type == ZAB_SYNC) {
        take_sync(cache, result->error);
    } else if (result->type == ZAB_ADD_WATCH) {
        cache->is_watching = true;
        stop_on(cache, result->error);
    } else if (!cache->rereads) {
        stop_on(cache, zab_load_take_result(cache, result, &update));
    } else {
        stop_on(cache, zab_round_take_result(cache, result, &update));
    }
    end_step(cache, &update);
}

/* Ends a callback of the session, and unlocks the cache. A large view is freed in slices, and a
 * ping brings the callback for the next. */
static void end_callback(zab_cache *cache)
{
    advance(cache);
    if (cache->recipe.released) {
        zab_views_clear(&cache->views);
        zab_views_reclaim(&cache->views);
    }
    if (cache->views.dead != NULL && cache->recipe.open == 0 && !cache->is_closed) {
        (void)zab_recipe_submit(&cache->recipe, (zab_op){.type = ZAB_PING});
    }
    if (cache->recipe.attachment == ZAB_RECIPE_DRAINING && cache->recipe.open == 0) {
        cache->recipe.attachment = ZAB_RECIPE_DETACHED;
    }
    zab_recipe_unlock(&cache->recipe);
}

static void on_result(void *arg, const zab_result *result)
{
    zab_cache *cache = arg;
    pthread_mutex_lock(&cache->recipe.lock);
    cache->recipe.open--;
    if (result->type == ZAB_REMOVE_WATCH) {
        cache->recipe.attachment = ZAB_RECIPE_DRAINING;
    } else if (result->type == ZAB_PING) {
        zab_views_reclaim(&cache->views);
    } else if (cache->state == ZAB_CACHE_FOLLOWING && !cache->recipe.released &&
               zab_recipe_is_attached(&cache->recipe)) {
        take_result(cache, result);
    }
    cache->sync_us = result->type == ZAB_SYNC ? ZAB_NEVER : cache->sync_us;
    end_callback(cache);
}

static void take_change(zab_cache *cache, const zab_event *event)
{
    zab_view_update update = {0};
    if (cache->rereads) {
        stop_on(cache, zab_round_take_change(cache, event->path));
    } else if (cache->is_watching) {
        cache->lease.seen = event->more ? cache->lease.seen : event->zxid;
        stop_on(cache, zab_cache_take_write(cache, event, &update));
    }
    end_step(cache, &update);
}

static void take_event(zab_cache *cache, const zab_event *event)
{
    zab_event_type type = event->type;
    if (type == ZAB_EVENT_GAP || type == ZAB_EVENT_COMPACTED ||
        (type == ZAB_EVENT_EXPIRED && cache->rereads)) {
        stop_following(cache);
    } else if (type <= ZAB_EVENT_CHANGED && cache->state == ZAB_CACHE_FOLLOWING) {
        take_change(cache, event);
    } else if (type == ZAB_EVENT_IN_DOUBT) {
        cache->views.error = ZAB_EUNAVAILABLE;
    } else if (type == ZAB_EVENT_PROGRESS) {
        zab_cache_take_answer(cache, event);
    } else if (type == ZAB_EVENT_EXPIRED) {
        cache->lease.until_us = 0; /* the lease has gone with the session */
    } else if (event->path == NULL && type != ZAB_EVENT_TIMER) {
        cache->state = cache->state == ZAB_CACHE_STALLED ? ZAB_CACHE_STARTING : cache->state;
        zab_views_reclaim(&cache->views);
        if (cache->state == ZAB_CACHE_FOLLOWING) {
            cache->views.error = cache->round.resync ? cache->views.error : cache->refusal;
            if (cache->sync_us == ZAB_NEVER) {
                (void)submit_sync(cache);
            }
        }
    }
}

static void on_event(void *arg, const zab_event *event)
{
    zab_cache *cache = arg;
    pthread_mutex_lock(&cache->recipe.lock);
    if (event->type == ZAB_EVENT_CLOSED) {
        cache->views.error = ZAB_ECLOSED;
        cache->is_closed = true;
        cache->recipe.attachment = ZAB_RECIPE_DRAINING;
        zab_cache_end_lease(cache);
        pthread_cond_broadcast(&cache->recipe.changed);
    } else if (!cache->recipe.released) {
        take_event(cache, event);
    }
    end_callback(cache);
}

static const zab_recipe_ops cache_ops = {on_result, on_event, free_parts};

int zab_cache_start(zab_session *session, const zab_cache_options *options, zab_cache **cache)
{
    if (cache == NULL) {
        return zab_session_refuse(session, "`cache` is NULL");
    }
    *cache = NULL;
    zab_cache_options copy;
    int error = zab_recipe_copy_options(session, &copy, sizeof copy, options);
    if (error != ZAB_OK || (error = zab_session_check_path(session, copy.path)) != ZAB_OK) {
        return error;
    }
    if (copy.lease_ms != 0 &&
        (copy.lease_ms < ZAB_CACHE_LEASE_MIN_MS || copy.lease_ms > ZAB_CACHE_LEASE_MAX_MS)) {
        return zab_session_refuse(session, "`lease_ms` is not 0, nor from 100 to 60,000");
    }
    size_t path_size = strlen(copy.path) + 1;
    zab_cache *made = zab_recipe_make(session, &cache_ops, sizeof *made + path_size);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    made->options = copy;
    made->options.path = memcpy(made->path, copy.path, path_size);
    made->sync_us = made->now.synced_us = ZAB_NEVER;
    /* One read of one znode is always one state, and spares the events of all that is below it. */
    made->rereads = copy.depth == 1 && copy.lease_ms == 0;
    error = zab_views_init(&made->views, &made->recipe.env);
    made->views.fork_guard = made->recipe.fork_guard;
    if (error == ZAB_OK) {
        *cache = made;
        error = zab_recipe_watch(&made->recipe, (zab_op){.type = ZAB_ADD_WATCH});
    }
    if (error != ZAB_OK) {
        *cache = NULL;
        zab_recipe_free(&made->recipe);
    }
    return error;
}

static bool is_ready(const zab_cache *cache)
{
    return cache->options.lease_ms != 0 ? zab_view_is_valid(cache->views.latest) : cache->loaded;
}

int zab_cache_wait(zab_cache *cache, uint32_t timeout_ms)
{
    if (zab_recipe_is_inherited(&cache->recipe)) {
        return ZAB_EFORKED;
    }
    zab_recipe *recipe = &cache->recipe;
    uint64_t end_us = zab_recipe_wait_end_us(recipe, timeout_ms);
    pthread_mutex_lock(&recipe->lock);
    int error = zab_recipe_would_deadlock(recipe) ? ZAB_EDEADLOCK : ZAB_OK;
    for (bool in_time = true; error == ZAB_OK && !is_ready(cache);) {
        if (recipe->attachment >= ZAB_RECIPE_DRAINING) {
            error = ZAB_ECLOSED;
        } else if (cache->refusal != ZAB_OK) {
            error = cache->refusal;
        } else if (in_time) {
            in_time = zab_recipe_wait(recipe, end_us);
        } else {
            error = ZAB_ETIMEDOUT;
        }
    }
    zab_recipe_unlock(recipe);
    return error;
}

void zab_cache_release(zab_cache *cache)
{
    if (cache == NULL || zab_recipe_is_inherited(&cache->recipe)) {
        return;
    }
    pthread_mutex_lock(&cache->recipe.lock);
    cache->recipe.released = true;
    zab_cache_end_lease(cache);
    zab_recipe_await_call(&cache->recipe);
    advance(cache);
    zab_recipe_unlock(&cache->recipe);
}

/* The writer reuses a view only if it finds no reader on it after it has published another. So one
 * that is still the latest once it has been counted is safe. */
const zab_view *zab_view_take(zab_cache *cache)
{
    for (;;) {
        zab_view *view = cache->views.latest;
        atomic_fetch_add(&view->readers, 1);
        if (view == cache->views.latest) {
            return view;
        }
        atomic_fetch_sub(&view->readers, 1);
    }
}
