/* A consistent cache's end of its lease. tree/replica/cache_lease.c has the member's, and the
 * reason why a valid view has every write that has completed. That rests on three duties of the
 * cache:
 *
 * - It reports a write only when its latest view has it, and no earlier view is valid.
 * - It trusts an answer for less than a lease from when it asked, and never beyond "held until".
 * - It makes its view invalid before it gives up the lease, or misses an event. */
#include "tree/recipes/cache.h"

enum {
    TRUSTED_THOUSANDTHS = 900, /* the rest is the margin for clocks that drift */
    ASKS_PER_LEASE = 4,
    REFUSED_PAUSE_MS = 1000 /* each refusal takes an entry in the log */
};

int zab_cache_begin_lease(zab_cache *cache, zab_op *watch)
{
    const zab_env *env = &cache->recipe.env;
    uint64_t number;
    if (env->random(env->arg, &number, sizeof number) != ZAB_OK) {
        return ZAB_EIO;
    }
    cache->lease = (zab_view_lease){.number = number | 1};
    watch->owner = cache->lease.number;
    watch->ttl_ms = cache->options.lease_ms;
    return ZAB_OK;
}

void zab_cache_take_answer(zab_cache *cache, const zab_event *event)
{
    zab_view_lease *lease = &cache->lease;
    if (lease->number == 0 || !cache->is_watching || event->size != ZAB_CACHE_ANSWER_BYTES) {
        return;
    }
    zab_reader answer = zab_reader_of((zab_bytes){event->data, event->size});
    uint64_t asked_us = zab_get_u64(&answer);
    cache->refusal = (int32_t)zab_get_u32(&answer);
    cache->views.error = cache->refusal;
    if (cache->refusal == ZAB_OK) {
        lease->until_us = asked_us + (uint64_t)cache->options.lease_ms * TRUSTED_THOUSANDTHS;
        cache->views.latest->current_us = cache->now.synced_us = asked_us;
    }
}

static void send_report(zab_cache *cache, zab_cache_report report)
{
    zab_session *session = cache->recipe.session;
    report.number = cache->lease.number;
    session->ops->report(session, &report);
}

static void plan_next_ask(zab_cache *cache, uint64_t now_us)
{
    uint32_t pause_ms = cache->options.lease_ms / ASKS_PER_LEASE;
    if (cache->refusal != ZAB_OK) {
        pause_ms = (uint32_t)zab_max(pause_ms, REFUSED_PAUSE_MS);
    }
    cache->lease.ask_due_us = now_us + UINT64_C(1000) * pause_ms;
    cache->lease.has_timer = false;
}

/* If the session refuses the timer, this is tried again at its next event. */
static void time_next_ask(zab_cache *cache, uint64_t now_us)
{
    zab_view_lease *lease = &cache->lease;
    if (!lease->has_timer) {
        uint32_t left_ms = (uint32_t)((lease->ask_due_us - now_us + 999) / 1000);
        lease->has_timer = zab_recipe_set_timer(&cache->recipe, left_ms) == ZAB_OK;
    }
}

void zab_cache_follow_lease(zab_cache *cache)
{
    zab_view_lease *lease = &cache->lease;
    if (lease->number == 0 || !cache->is_watching || cache->round.is_loading) {
        return;
    }
    zab_session_info session = zab_recipe_session_info(&cache->recipe);
    cache->views.latest->valid_until_us = zab_min(lease->until_us, session.held_until_us);
    pthread_cond_broadcast(&cache->recipe.changed);
    bool is_ask_due = session.now_us >= lease->ask_due_us;
    if (is_ask_due) {
        plan_next_ask(cache, session.now_us);
    }
    time_next_ask(cache, session.now_us);
    if (is_ask_due || lease->seen > lease->reported) {
        lease->reported = lease->seen;
        send_report(cache, (zab_cache_report){.seen = lease->seen, .asked_us = session.now_us});
    }
}

void zab_cache_end_lease(zab_cache *cache)
{
    if (cache->lease.number == 0) {
        return;
    }
    cache->views.latest->valid_until_us = 0;
    bool has_asked = cache->lease.ask_due_us != 0;
    if (has_asked && zab_recipe_is_attached(&cache->recipe)) {
        send_report(cache, (zab_cache_report){.ends = true});
    }
    cache->lease = (zab_view_lease){0};
}
