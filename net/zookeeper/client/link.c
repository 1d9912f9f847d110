/* One connection of a session: the handshake, credentials, a heartbeat, the watches, then requests.
 */
#include "net/zookeeper/client/proxy.h"

#include <errno.h>

enum {
    HANDSHAKE_BYTES_MAX = 1024,
    REPLY_BYTES_MAX = ZAB_RESULTS_MAX + (16 << 20), /* with a Stat for each part of a multi */
    BEATS_PER_TIMEOUT = 8,
    SET_UP_MIN_US = 1000000,
    SET_UP_MAX_US = 3000000,
    SLOW_SET_UP_MAX_US = 60000000,
    /* The least that ZooKeeper grants by default, less a tenth for clocks that drift. */
    UNKNOWN_TIMEOUT_US = 3600000
};

static void cut(zab_proxy *proxy, zab_log_level level, const char *cause)
{
    zab_route_drop(&proxy->route, level, cause);
    proxy->stage = ZAB_STAGE_DOWN;
    zab_errands_recall(proxy);
}

static void drop_broken(zab_proxy *proxy)
{
    cut(proxy, ZAB_LOG_WARNING, "its reply does not follow ZooKeeper's protocol");
}

static void drop_failed(zab_proxy *proxy, int error)
{
    zab_reason why;
    if (error == ZAB_EIO) {
        zab_explain_errno(&why, errno, "the connection failed");
    } else if (error == ZAB_ENOMEM) {
        zab_explain(&why, "%s", zab_error_text(error));
    } else if (proxy->stage == ZAB_STAGE_GREETING) {
        zab_explain(&why, "it has no quorum, has too many clients, or lacks what this session saw");
    } else {
        zab_explain(&why, "it closed the connection");
    }
    cut(proxy, ZAB_LOG_INFO, why.text);
}

/* Such a server answers a ping ahead of open requests, and never shortens a session's time-out. */
static bool has_native_heartbeats(const zab_proxy *proxy)
{
    return proxy->level >= ZAB_WIRE_LEVEL_HEARTBEATS;
}

/* A follower of ZooKeeper answers pings with no leader, but a sync only through one. */
static bool beats_by_ping(const zab_proxy *proxy)
{
    return proxy->read_only || has_native_heartbeats(proxy);
}

static void send_heartbeat(zab_proxy *proxy, uint64_t now_us)
{
    zab_buf *out = &proxy->route.stream.out;
    if (beats_by_ping(proxy)) {
        zab_ask_plainly(out, ZAB_WIRE_XID_PING, ZAB_WIRE_PING);
    } else {
        zab_ask_plainly(out, ZAB_XID_HEARTBEAT, ZAB_WIRE_SYNC);
    }
    size_t awaited = zab_errands_awaited(proxy) + (proxy->stage == ZAB_STAGE_RESTORING);
    proxy->beat.open = true;
    proxy->beat.ahead = has_native_heartbeats(proxy) ? 0 : awaited;
    proxy->beat.sent_us = proxy->heard_us = now_us;
}

static void greet(zab_proxy *proxy, uint64_t now_us)
{
    /* A read-only server resumes no session, and a read-only session has nothing to resume. */
    zab_client client = proxy->client;
    client.id = proxy->read_only ? 0 : client.id;
    client.last_zxid = zab_max(client.last_zxid, proxy->streams.seen);
    zab_ask_session(&proxy->route.stream.out, &client, proxy->timeout_ms, proxy->read_only);
    proxy->stage = ZAB_STAGE_GREETING;
    proxy->stale = false;
    proxy->end.xid = 0;
    proxy->beat.open = true;
    proxy->greeted_us = proxy->heard_us = now_us;
    proxy->beat.earlier_us[0] = proxy->beat.earlier_us[1] = now_us;
}

/* The server has a leader and is at work on the session. While the session is still held, its time
 * is better spent on another server, which may be faster. */
static void take_progress(zab_proxy *proxy)
{
    uint64_t now_us = zab_now_us(proxy->base.env);
    if (proxy->state == ZAB_PROXY_CONNECTED || now_us >= proxy->greeted_us + SLOW_SET_UP_MAX_US) {
        return;
    }
    proxy->heard_us = now_us;
    if (proxy->state == ZAB_PROXY_WAITING) {
        zab_proxy_start(proxy);
    }
}

static void take_greeting(zab_proxy *proxy, zab_bytes frame)
{
    zab_wire_handshake granted = {.client = proxy->client};
    uint64_t wanted = proxy->read_only ? 0 : proxy->client.id;
    if (!zab_reply_session(frame, &granted)) {
        drop_broken(proxy);
        return;
    }
    if (granted.client.id == 0 && wanted != 0) {
        zab_proxy_expire(proxy);
        return;
    }
    if (granted.client.id == 0 || (wanted != 0 && granted.client.id != wanted)) {
        drop_broken(proxy);
        return;
    }
    proxy->client = granted.client;
    proxy->timeout_ms = (uint32_t)granted.timeout_ms;
    proxy->native = granted.native;
    proxy->level = granted.level;
    proxy->stage = ZAB_STAGE_CONFIRMING;
    proxy->unproved = proxy->credentials.first;
    for (zab_link *link = proxy->unproved; link != NULL; link = link->next) {
        const zab_errand *credential = ZAB_ITEM(link, zab_errand, link);
        zab_put_raw(&proxy->route.stream.out, credential->frame, credential->frame_size);
    }
    /* The first heartbeat ends the set-up, so it must not overtake the credentials. */
    proxy->heard_us = zab_now_us(proxy->base.env);
    if (proxy->unproved == NULL || !has_native_heartbeats(proxy)) {
        send_heartbeat(proxy, proxy->heard_us);
    }
    /* ZooKeeper times the session anew, by a time-out that may be shorter than the last. */
    zab_proxy_limit(proxy, proxy->greeted_us + zab_proxy_timeout_us(proxy) * 2 / 3);
}

/* A credential that a server once took is kept, or one odd server could cost the session an id. */
static void take_proof(zab_proxy *proxy, const zab_reply *reply)
{
    zab_errand *credential = ZAB_ITEM(proxy->unproved, zab_errand, link);
    proxy->unproved = proxy->unproved->next;
    if (reply->code == ZAB_OK) {
        credential->accepted = true;
        if (proxy->unproved == NULL && has_native_heartbeats(proxy)) {
            send_heartbeat(proxy, zab_now_us(proxy->base.env));
        }
    } else if (credential->accepted) {
        cut(proxy, ZAB_LOG_WARNING, "it refuses a credential that was accepted before");
    } else {
        zab_list_remove(&proxy->credentials, &credential->link);
        proxy->credential_count--;
        zab_free(proxy->base.env, credential);
        cut(proxy, ZAB_LOG_WARNING, "it refused a credential given in doubt, which is dropped");
    }
}

static void restore_more(zab_proxy *proxy)
{
    if (!zab_watches_restore(proxy)) {
        proxy->stage = ZAB_STAGE_SERVING;
        proxy->route.served = true;
        proxy->slow_set_up_us = 0;
        zab_followed_resume(proxy);
        zab_watches_fire_gaps(proxy);
    }
}

/* zabd answers only while the session has 2/3 of its time-out left. It sends this client no ping
 * reply unasked, and one heartbeat is open at a time, so the answer left after that was sent.
 *
 * A follower of ZooKeeper tells the leader of a request up to a quarter of the time-out later, so
 * an answered sync proves only that the leader has heard of the heartbeat before last, or of the
 * handshake. A tenth of the time-out is left for clocks that drift. */
static void take_heartbeat(zab_proxy *proxy)
{
    uint64_t timeout_us = zab_proxy_timeout_us(proxy);
    uint64_t *earlier_us = proxy->beat.earlier_us;
    uint64_t held_until_us = proxy->beat.sent_us + timeout_us * 2 / 3;
    if (!has_native_heartbeats(proxy)) {
        held_until_us = zab_min(held_until_us, earlier_us[0] + timeout_us * 9 / 10);
    }
    earlier_us[0] = earlier_us[1];
    earlier_us[1] = proxy->beat.sent_us;
    proxy->beat.open = false;
    proxy->beat.due_us = zab_now_us(proxy->base.env) + timeout_us / BEATS_PER_TIMEOUT;
    zab_proxy_confirm(proxy, held_until_us);
    if (proxy->stage == ZAB_STAGE_CONFIRMING) {
        proxy->stage = ZAB_STAGE_RESTORING;
        zab_buf_rewind(&proxy->restored, 0);
        restore_more(proxy);
    }
}

/* The answers to what the link asks by itself. False if this is none. */
static bool take_own_reply(zab_proxy *proxy, zab_reply *reply)
{
    int32_t beat_xid = beats_by_ping(proxy) ? ZAB_WIRE_XID_PING : ZAB_XID_HEARTBEAT;
    bool beats = reply->xid == beat_xid && proxy->beat.open && proxy->beat.ahead == 0 &&
                 proxy->unproved == NULL;
    bool restores = reply->xid == ZAB_XID_SET_WATCHES && proxy->stage == ZAB_STAGE_RESTORING;
    bool ends = reply->xid == proxy->end.xid && proxy->end.xid != 0;
    if (reply->xid == ZAB_XID_AUTH && proxy->unproved != NULL) {
        take_proof(proxy, reply);
    } else if ((beats || restores || ends) && reply->code != ZAB_OK) {
        zab_reason why;
        zab_explain(&why, "it answered the session's upkeep with error %d", reply->code);
        cut(proxy, ZAB_LOG_WARNING, why.text);
    } else if (beats) {
        take_heartbeat(proxy);
    } else if (restores) {
        restore_more(proxy);
    } else if (ends) {
        proxy->end.confirmed = true;
        cut(proxy, ZAB_LOG_INFO, NULL);
    } else {
        return reply->xid == ZAB_XID_UNWATCH;
    }
    return true;
}

static void take_reply(zab_proxy *proxy, zab_reply *reply)
{
    zab_event event;
    if (reply->code == ZAB_EEXPIRED || reply->code == ZAB_EMOVED) { /* the next handshake tells */
        cut(proxy, ZAB_LOG_INFO, "it no longer has the session");
        return;
    }
    if (reply->xid == ZAB_WIRE_XID_STREAM || reply->xid == ZAB_XID_RESUME) {
        zab_errands_serve(proxy, proxy->count); /* an earlier removal must not hit a new watch */
        int error = zab_followed_take(proxy, reply);
        if (error == ZAB_ENOMEM) {
            drop_failed(proxy, error);
        } else if (error != ZAB_OK) {
            drop_broken(proxy);
        }
        return;
    }
    /* Until the watches are back, the events up to the reply's zxid have not all come. */
    if (proxy->stage == ZAB_STAGE_SERVING && reply->xid != ZAB_WIRE_XID_EVENT) {
        proxy->client.last_zxid = zab_max(proxy->client.last_zxid, reply->zxid);
    }
    if (reply->xid != ZAB_WIRE_XID_EVENT) {
        int error = take_own_reply(proxy, reply) ? ZAB_OK : zab_errands_answer(proxy, reply);
        proxy->beat.ahead -= proxy->beat.ahead > 0 && reply->xid != ZAB_XID_UNWATCH;
        if (error == ZAB_EAUTHFAILED) {
            cut(proxy, ZAB_LOG_INFO, NULL);
        } else if (error != ZAB_OK) {
            drop_broken(proxy);
        }
    } else if (!zab_reply_event(reply, proxy->remote->chroot, &event)) {
        drop_broken(proxy);
    } else if (event.path != NULL) {
        zab_watches_fire(proxy, &event);
    }
}

/* False if no whole frame has come. */
static bool take_frame(zab_proxy *proxy)
{
    zab_stream *stream = &proxy->route.stream;
    zab_reader in = zab_reader_of(zab_stream_input(stream));
    bool greeting = proxy->stage == ZAB_STAGE_GREETING;
    uint32_t size = zab_get_u32(&in);
    if (size > (greeting ? HANDSHAKE_BYTES_MAX : REPLY_BYTES_MAX)) {
        cut(proxy, ZAB_LOG_WARNING,
            greeting ? "it does not speak ZooKeeper's protocol" : "its reply is over 80 MiB");
        return false;
    }
    if (in.failed || in.left < size) {
        return false;
    }
    uint8_t *frame = stream->in.data + stream->consumed + ZAB_WIRE_LENGTH_BYTES;
    zab_stream_consume(stream, ZAB_WIRE_LENGTH_BYTES + size);
    zab_reply reply;
    if (greeting && size == 0) {
        take_progress(proxy);
    } else if (greeting) {
        take_greeting(proxy, (zab_bytes){frame, size});
    } else if (zab_reply_open(frame, size, &reply)) {
        take_reply(proxy, &reply);
    } else {
        drop_broken(proxy);
    }
    return true;
}

void zab_link_receive(zab_proxy *proxy)
{
    if (!proxy->route.readable) {
        return;
    }
    proxy->route.readable = false;
    int error = zab_stream_read(&proxy->route.stream);
    if (error != ZAB_OK) {
        drop_failed(proxy, error);
        return;
    }
    while (proxy->stage != ZAB_STAGE_DOWN && proxy->end.type != ZAB_DETACH && take_frame(proxy)) {
    }
    /* A server that trickles bytes must not keep the others from being tried. */
    if (proxy->stage >= ZAB_STAGE_RESTORING && proxy->state == ZAB_PROXY_CONNECTED) {
        proxy->heard_us = zab_now_us(proxy->base.env);
    }
}

/* A silent server is left in time to find another before the session falls in doubt. Once there is
 * nothing to save, each set-up gets twice as long as the last, since all servers may be slow. */
static uint64_t patience_us(const zab_proxy *proxy)
{
    uint64_t third_us = zab_proxy_timeout_us(proxy) / 3;
    if (proxy->stage >= ZAB_STAGE_RESTORING) {
        return third_us;
    }
    uint64_t usual_us = zab_min(zab_max(third_us, SET_UP_MIN_US), SET_UP_MAX_US);
    if (proxy->state == ZAB_PROXY_CONNECTED) {
        return usual_us;
    }
    return zab_min(zab_max(usual_us, 2 * proxy->slow_set_up_us), SLOW_SET_UP_MAX_US);
}

static void leave_silent_server(zab_proxy *proxy)
{
    if (proxy->stage < ZAB_STAGE_RESTORING) {
        proxy->slow_set_up_us = patience_us(proxy);
    }
    cut(proxy, ZAB_LOG_INFO, "it did not answer in time");
}

/* ZooKeeper may shorten the time-out as soon as it has the handshake, and the answer that says so
 * may never come. */
static void allow_for_lost_answer(zab_proxy *proxy)
{
    bool has_left =
        proxy->stage == ZAB_STAGE_GREETING && zab_stream_unsent(&proxy->route.stream) == 0;
    if (has_left && !has_native_heartbeats(proxy)) {
        zab_proxy_limit(proxy, proxy->greeted_us + UNKNOWN_TIMEOUT_US);
    }
}

uint64_t zab_link_send(zab_proxy *proxy, uint64_t now_us)
{
    zab_route *route = &proxy->route;
    if (proxy->stale && proxy->stage != ZAB_STAGE_DOWN) {
        cut(proxy, ZAB_LOG_INFO, NULL);
    }
    if (proxy->stage == ZAB_STAGE_DOWN) {
        uint64_t due_us =
            zab_route_dial(route, now_us, zab_proxy_timeout_us(proxy) / BEATS_PER_TIMEOUT);
        if (!route->open) {
            return due_us;
        }
        greet(proxy, now_us);
    }
    if (proxy->beat.open && now_us >= proxy->heard_us + patience_us(proxy)) {
        leave_silent_server(proxy);
        return now_us;
    }
    if (!proxy->beat.open && now_us >= proxy->beat.due_us) {
        send_heartbeat(proxy, now_us);
    }
    bool more = false;
    if (proxy->stage == ZAB_STAGE_SERVING && proxy->state == ZAB_PROXY_CONNECTED) {
        more = zab_errands_send(proxy);
        if (proxy->end.announced && proxy->end.xid == 0) {
            proxy->end.xid = zab_errands_next_xid(proxy);
            zab_ask_plainly(&route->stream.out, proxy->end.xid, ZAB_WIRE_CLOSE_SESSION);
        }
    }
    int error = zab_stream_flush(&route->stream);
    if (error != ZAB_OK) {
        drop_failed(proxy, error);
        return now_us;
    }
    allow_for_lost_answer(proxy);
    return more               ? now_us
           : proxy->beat.open ? proxy->heard_us + patience_us(proxy)
                              : proxy->beat.due_us;
}
