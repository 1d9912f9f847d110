/* A cache's handle, and its dealings with the session. */
#include "tree/recipes/cache.h"

#include "tree/session/path.h"

#include <time.h>

enum { IN_FLIGHT_MAX = 256, IN_FLIGHT_PATH_BYTES = 1 << 20 };

static void on_event(void *arg, const zab_event *event);
static void on_result(void *arg, const zab_result *result);

static void free_cache(zab_cache *cache)
{
    zab_env env = cache->env;
    zab_round_reset(cache);
    zab_views_free(&cache->views);
    pthread_cond_destroy(&cache->changed);
    pthread_mutex_destroy(&cache->lock);
    zab_free(&env, cache);
}

static void unlock_or_free(zab_cache *cache)
{
    bool unused = cache->released && cache->detached && cache->open == 0 && !cache->calling &&
                  !cache->releasing;
    pthread_mutex_unlock(&cache->lock);
    if (unused) {
        free_cache(cache);
    }
}

static int submit(zab_cache *cache, const zab_op *op)
{
    int error = zab_submit(cache->session, op, on_result, cache);
    cache->open += error == ZAB_OK;
    return error;
}

/* After any error the cache starts afresh: at once if that is the cure, else when unstalled. */
static void stop_on(zab_cache *cache, int error)
{
    if (error == ZAB_OK || cache->detached) {
        return;
    }
    cache->following = false;
    if (!cache->rereads && (error == ZAB_EUNSUPPORTED || error == ZAB_ETOOBIG)) {
        cache->rereads = true;
    } else if (error != ZAB_ECOMPACTED) {
        cache->stalled = true;
        cache->views.error = error;
    }
}

static int submit_sync(zab_cache *cache)
{
    uint64_t now_us = zab_now_us(&cache->env);
    int error = submit(cache, &(zab_op){ZAB_SYNC, .path = cache->path});
    cache->sync_us = error == ZAB_OK ? now_us : ZAB_NEVER;
    return error;
}

static zab_op watch_op(zab_cache *cache, zab_op_type type, uint32_t flags)
{
    return (zab_op){type, flags, cache->path, .watch = on_event, .watch_arg = cache};
}

static int start_stream(zab_cache *cache)
{
    zab_op watch = watch_op(cache, ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE);
    watch.since = zab_max(cache->now.zxid, 1); /* 0 would be "now" */
    int error = submit(cache, &watch);
    cache->streaming = error == ZAB_OK;
    return error;
}

static int start_afresh(zab_cache *cache)
{
    zab_round_reset(cache);
    cache->following = true;
    int error = ZAB_OK;
    if (cache->streaming) {
        zab_op stop = watch_op(cache, ZAB_REMOVE_WATCH, 0);
        error = zab_submit(cache->session, &stop, NULL, NULL);
        cache->streaming = error != ZAB_OK;
    }
    if (!cache->rereads) {
        zab_op load = {ZAB_GET_RANGE, ZAB_RECURSIVE | ZAB_WITH_VALUES, .path = cache->path};
        error = error == ZAB_OK ? submit_sync(cache) : error;
        return error == ZAB_OK ? submit(cache, &load) : error;
    }
    zab_op watch = watch_op(cache, ZAB_ADD_WATCH, cache->options.depth != 1 ? ZAB_RECURSIVE : 0);
    error = error == ZAB_OK ? submit(cache, &watch) : error;
    error = error == ZAB_OK ? submit_sync(cache) : error;
    return error == ZAB_OK ? zab_round_take_change(cache, cache->path) : error;
}

static void advance(zab_cache *cache)
{
    zab_op op = {ZAB_REMOVE_WATCH, .watch = on_event, .watch_arg = cache};
    if (cache->released || cache->leaving) {
        /* If this is refused, the session's next event tries again. */
        cache->leaving = cache->leaving || submit(cache, &op) == ZAB_OK;
        return;
    }
    if (!cache->following && !cache->stalled && cache->open == 0) {
        stop_on(cache, start_afresh(cache));
    }
    /* Long paths must leave room in the session for the host's own requests. */
    while (cache->following && cache->open < IN_FLIGHT_MAX && zab_round_next_read(cache, &op) &&
           cache->open * strlen(op.path) < IN_FLIGHT_PATH_BYTES) {
        int error = submit(cache, &op);
        if (error != ZAB_OK) {
            stop_on(cache, error == ZAB_EBUSY ? ZAB_OK : error);
            break;
        }
        zab_round_asked(cache);
    }
}

static void tell_host(zab_cache *cache, const zab_view_update *update)
{
    cache->views.error = cache->stalled ? cache->views.error : ZAB_OK;
    cache->loaded = true;
    if (cache->options.on_update != NULL) {
        cache->calling = true;
        cache->caller = pthread_self();
        pthread_mutex_unlock(&cache->lock);
        cache->options.on_update(cache->options.arg, update);
        pthread_mutex_lock(&cache->lock);
        cache->calling = false;
    }
    pthread_cond_broadcast(&cache->changed);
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
    zab_view *latest = cache->views.latest;
    if (error != ZAB_OK) {
        /* The first view is promised to follow a sync. */
        stop_on(cache, cache->loaded || error == ZAB_EREADONLY ? ZAB_OK : error);
        return;
    }
    cache->now.synced_us = cache->sync_us;
    if (!cache->round.unpublished && !cache->round.resync) {
        latest->current_us = cache->sync_us;
    }
}

static void take_result(zab_cache *cache, const zab_result *result)
{
    zab_view_update update = {0};
    if (result->type == ZAB_SYNC) {
        take_sync(cache, result->error);
    } else if (result->type == ZAB_ADD_WATCH) {
        stop_on(cache, result->error);
    } else if (result->type == ZAB_GET_RANGE) {
        int error = zab_cache_take_subtree(cache, result, &update);
        stop_on(cache, error == ZAB_OK ? start_stream(cache) : error);
    } else {
        int error = zab_round_take_result(cache, result);
        stop_on(cache, error == ZAB_OK ? zab_round_end(cache, &update) : error);
    }
    end_step(cache, &update);
}

static void on_result(void *arg, const zab_result *result)
{
    zab_cache *cache = arg;
    pthread_mutex_lock(&cache->lock);
    cache->open--;
    cache->detached |= result->type == ZAB_REMOVE_WATCH;
    if (cache->following && !cache->released && !cache->leaving) {
        take_result(cache, result);
    }
    cache->sync_us = result->type == ZAB_SYNC ? ZAB_NEVER : cache->sync_us;
    advance(cache);
    unlock_or_free(cache);
}

static void take_change(zab_cache *cache, const zab_event *event)
{
    zab_view_update update = {0};
    if (cache->rereads) {
        stop_on(cache, zab_round_take_change(cache, event->path));
    } else if (cache->streaming) {
        stop_on(cache, zab_cache_take_streamed(cache, event, &update));
    }
    end_step(cache, &update);
}

static void take_event(zab_cache *cache, const zab_event *event)
{
    zab_event_type type = event->type;
    if (type == ZAB_EVENT_GAP || type == ZAB_EVENT_COMPACTED ||
        (type == ZAB_EVENT_EXPIRED && cache->rereads)) {
        cache->following = false;
    } else if (type <= ZAB_EVENT_CHANGED && cache->following) {
        take_change(cache, event);
    } else if (type == ZAB_EVENT_IN_DOUBT) {
        cache->views.error = ZAB_EUNAVAILABLE;
    } else if (event->path == NULL && type != ZAB_EVENT_EXPIRED) {
        cache->stalled = false;
        zab_views_reclaim(&cache->views);
        if (cache->following) {
            cache->views.error = cache->round.resync ? cache->views.error : ZAB_OK;
            /* A sync speaks for the view only if it follows the watch. */
            bool syncs = cache->sync_us == ZAB_NEVER && (cache->rereads || cache->streaming);
            (void)(syncs ? submit_sync(cache) : ZAB_OK);
        }
    }
}

static void on_event(void *arg, const zab_event *event)
{
    zab_cache *cache = arg;
    pthread_mutex_lock(&cache->lock);
    if (event->type == ZAB_EVENT_CLOSED) {
        cache->views.error = ZAB_ECLOSED;
        cache->leaving = cache->detached = true;
        pthread_cond_broadcast(&cache->changed);
    } else if (!cache->released) {
        take_event(cache, event);
    }
    advance(cache);
    unlock_or_free(cache);
}

static zab_cache *make_cache(zab_session *session, const zab_cache_options *options)
{
    const zab_env *env = zab_session_env(session);
    size_t path_size = strlen(options->path) + 1;
    zab_cache *cache = zab_zalloc(env, sizeof *cache + path_size);
    if (cache == NULL) {
        return NULL;
    }
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&cache->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&cache->lock, NULL);
    cache->env = *env;
    cache->views.env = cache->round.changes.env = cache->round.path.env = &cache->env;
    cache->session = session;
    cache->options = *options;
    cache->options.path = memcpy(cache->path, options->path, path_size);
    cache->sync_us = cache->now.synced_us = ZAB_NEVER;
    /* One read of one znode is always one state, and spares loading all that is below it. */
    cache->rereads = options->depth == 1;
    cache->open = 1;
    return cache;
}

int zab_cache_start(zab_session *session, const zab_cache_options *options, zab_cache **cache)
{
    if (cache == NULL) {
        return ZAB_EINVAL;
    }
    *cache = NULL;
    zab_cache_options copy;
    int error = session != NULL ? zab_options_copy(&copy, sizeof copy, options, "options", NULL)
                                : ZAB_EINVAL;
    if (error == ZAB_OK) {
        error = copy.path != NULL ? zab_path_check(zab_text(copy.path)) : ZAB_EINVAL;
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_cache *made = make_cache(session, &copy);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    error = zab_views_init(&made->views, &made->env);
    if (error == ZAB_OK) {
        *cache = made;
        zab_op listen = {ZAB_ADD_WATCH, .watch = on_event, .watch_arg = made};
        error = zab_submit(session, &listen, on_result, made);
    }
    if (error != ZAB_OK) {
        *cache = NULL;
        free_cache(made);
    }
    return error;
}

int zab_cache_wait(zab_cache *cache, uint32_t timeout_ms)
{
    uint64_t timeout_us = UINT64_C(1000) * timeout_ms;
    uint64_t end_us = timeout_ms != 0 ? zab_now_us(&cache->env) + timeout_us : ZAB_NEVER;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    uint64_t end_ns = (uint64_t)end.tv_nsec + 1000 * timeout_us;
    end =
        (struct timespec){end.tv_sec + (time_t)(end_ns / 1000000000), (long)(end_ns % 1000000000)};

    pthread_mutex_lock(&cache->lock);
    zab_session_info info = {0};
    if (!cache->detached) {
        zab_session_get_info(cache->session, &info);
    }
    for (bool in_time = !info.is_driver; in_time && !cache->loaded && !cache->detached;) {
        if (cache->env.drive != NULL) {
            pthread_mutex_unlock(&cache->lock);
            cache->env.drive(cache->env.arg);
            pthread_mutex_lock(&cache->lock);
            in_time = zab_now_us(&cache->env) < end_us;
        } else if (timeout_ms == 0) {
            pthread_cond_wait(&cache->changed, &cache->lock);
        } else {
            in_time = pthread_cond_timedwait(&cache->changed, &cache->lock, &end) == 0;
        }
    }
    int error = cache->loaded ? ZAB_OK : (cache->detached ? ZAB_ECLOSED : ZAB_ETIMEDOUT);
    pthread_mutex_unlock(&cache->lock);
    return info.is_driver ? ZAB_EDEADLOCK : error;
}

void zab_cache_release(zab_cache *cache)
{
    if (cache == NULL) {
        return;
    }
    pthread_mutex_lock(&cache->lock);
    cache->released = cache->releasing = true;
    while (cache->calling && !pthread_equal(cache->caller, pthread_self())) {
        pthread_cond_wait(&cache->changed, &cache->lock);
    }
    cache->releasing = false;
    advance(cache);
    unlock_or_free(cache);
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
