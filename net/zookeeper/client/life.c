/* A proxy's life, as its host sees it: connected, in doubt, expired, ended. Links come and go
 * beneath it. */
#include "net/zookeeper/client/proxy.h"

void zab_proxy_start(zab_proxy *proxy)
{
    proxy->state = ZAB_PROXY_WAITING;
    proxy->doubt_us = zab_now_us(proxy->base.env) + zab_proxy_timeout_us(proxy) * 2 / 3;
}

void zab_proxy_confirm(zab_proxy *proxy, uint64_t held_until_us)
{
    bool was_connected = proxy->state == ZAB_PROXY_CONNECTED;
    if (held_until_us <= zab_now_us(proxy->base.env) ||
        (was_connected && held_until_us <= proxy->doubt_us)) {
        return;
    }
    proxy->state = ZAB_PROXY_CONNECTED;
    proxy->shown_id = proxy->client.id;
    proxy->doubt_us = held_until_us;
    if (!was_connected || !proxy->read_only) {
        zab_watches_announce(proxy, was_connected ? ZAB_EVENT_RENEWED : ZAB_EVENT_CONNECTED);
    }
}

void zab_proxy_limit(zab_proxy *proxy, uint64_t held_until_us)
{
    if (proxy->state == ZAB_PROXY_CONNECTED && !proxy->read_only &&
        held_until_us < proxy->doubt_us) {
        proxy->doubt_us = held_until_us;
        zab_watches_announce(proxy, ZAB_EVENT_RENEWED);
    }
}

/* Without failing the requests that were sent on it. */
static void cut_link(zab_proxy *proxy, const char *cause)
{
    if (proxy->stage != ZAB_STAGE_DOWN) {
        zab_route_drop(&proxy->route, ZAB_LOG_INFO, cause);
        proxy->stage = ZAB_STAGE_DOWN;
    }
}

/* The event comes first, as it is urgent. What its callbacks submit is not failed. */
static void interrupt(zab_proxy *proxy, zab_event_type event, int error)
{
    size_t count = proxy->count;
    zab_watches_announce(proxy, event);
    zab_errands_fail(proxy, count, error);
}

void zab_proxy_expire(zab_proxy *proxy)
{
    cut_link(proxy, NULL);
    proxy->client = (zab_client){.last_zxid = proxy->client.last_zxid};
    proxy->end.confirmed = proxy->end.announced;
    if (proxy->shown_id != 0 && !proxy->end.announced) {
        proxy->shown_id = 0;
        zab_watch_drop(&proxy->watchers, false);
        zab_proxy_start(proxy);
        interrupt(proxy, ZAB_EVENT_EXPIRED, ZAB_EEXPIRED);
    }
}

/* A link that is still being set up carries no request, and may yet bring the session back. */
static void doubt(zab_proxy *proxy)
{
    if (proxy->stage == ZAB_STAGE_SERVING) {
        cut_link(proxy, "it did not confirm the session in time");
    }
    proxy->state = ZAB_PROXY_IN_DOUBT;
    proxy->doubt_us = ZAB_NEVER;
    interrupt(proxy, ZAB_EVENT_IN_DOUBT, ZAB_EUNAVAILABLE);
}

static void announce_end(zab_proxy *proxy)
{
    zab_watches_announce(proxy, ZAB_EVENT_CLOSED);
    zab_watch_drop(&proxy->watchers, true);
    zab_followed_drop(proxy);
}

void zab_proxy_release(zab_proxy *proxy, int error)
{
    cut_link(proxy, NULL);
    zab_route_close(&proxy->route);
    zab_errands_fail(proxy, proxy->count, ZAB_ECLOSED);
    proxy->state = ZAB_PROXY_IN_DOUBT; /* it holds nothing, but may still be ended */
    announce_end(proxy);
    proxy->state = ZAB_PROXY_RELEASED;
    for (zab_link *link; (link = zab_list_shift(&proxy->credentials)) != NULL;) {
        zab_free(proxy->base.env, ZAB_ITEM(link, zab_errand, link));
    }
    zab_buf_free(&proxy->restored);
    if (proxy->end.done != NULL) {
        zab_result result = {.type = proxy->end.type,
                             .error = proxy->end.type == ZAB_END ? error : ZAB_OK,
                             .zxid = proxy->client.last_zxid};
        zab_proxy_unlock(proxy);
        proxy->end.done(proxy->end.arg, &result);
        zab_proxy_lock(proxy);
    }
}

static void follow_end(zab_proxy *proxy)
{
    if (proxy->end.type != ZAB_END || proxy->count > 0) {
        return;
    }
    bool holds_nothing = proxy->read_only || proxy->shown_id == 0;
    if (proxy->end.confirmed || (holds_nothing && proxy->stage != ZAB_STAGE_SERVING)) {
        zab_proxy_release(proxy, ZAB_OK);
    } else if (proxy->state == ZAB_PROXY_IN_DOUBT) {
        zab_proxy_release(proxy, ZAB_EUNKNOWN);
    } else {
        announce_end(proxy); /* before anyone else can have what it holds */
    }
}

uint64_t zab_proxy_step(zab_proxy *proxy)
{
    if (proxy->state != ZAB_PROXY_RELEASED && proxy->end.type == ZAB_DETACH) {
        zab_proxy_release(proxy, ZAB_OK);
    }
    if (proxy->state == ZAB_PROXY_RELEASED) {
        return ZAB_NEVER;
    }
    zab_link_receive(proxy);
    if (zab_now_us(proxy->base.env) >= proxy->doubt_us) {
        doubt(proxy);
    }
    zab_errands_serve(proxy, proxy->count);
    zab_watches_run_timers(proxy, zab_now_us(proxy->base.env));
    follow_end(proxy);
    if (proxy->state == ZAB_PROXY_RELEASED) {
        return ZAB_NEVER;
    }
    uint64_t due_us = zab_link_send(proxy, zab_now_us(proxy->base.env));
    return zab_min(zab_min(due_us, proxy->doubt_us), zab_watch_next_timer(&proxy->table));
}
