/* One connection of a session. It is set up in stages: the handshake, the credentials, a heartbeat,
 * the watches. Only then does it carry requests, so none runs without the session's identities, and
 * no reply overtakes an event that was missed between two links. */
#include "net/zookeeper/client/session.h"

#include <errno.h>

enum {
    HANDSHAKE_BYTES_MAX = 1024,
    REPLY_BYTES_MAX = ZAB_RESULTS_MAX + (16 << 20), /* with a Stat for each part of a multi */
    BEATS_PER_TIMEOUT = 8,
    RETRIES_PER_TIMEOUT = 32, /* of a heartbeat that was throttled */
    SET_UP_MIN_US = 1000000,
    SET_UP_MAX_US = 3000000,
    SLOW_SET_UP_MAX_US = 60000000,
    /* The least that ZooKeeper grants by default, less a tenth for clocks that drift. */
    UNKNOWN_TIMEOUT_US = 3600000
};

static void cut(zab_remote_session *session, zab_log_level level, const char *cause)
{
    zab_route_drop(&session->link.route, level, cause);
    session->link.stage = ZAB_STAGE_DOWN;
    zab_remote_requests_recall(session);
}

/* Cuts the link for an error of its stream, or of a reply that came on it. */
static void cut_after(zab_remote_session *session, int error)
{
    const char *failure = zab_wrap_failure(session->link.route.stream.wrap);
    if (failure != NULL) {
        cut(session, ZAB_LOG_WARNING, failure);
    } else if (error == ZAB_ECORRUPT) {
        cut(session, ZAB_LOG_WARNING, "its reply does not follow ZooKeeper's protocol");
    } else if (error == ZAB_EAUTHFAILED) {
        cut(session, ZAB_LOG_INFO, NULL);
    } else if (error == ZAB_EIO) {
        zab_reason why;
        zab_explain_errno(&why, errno, "the connection failed");
        cut(session, ZAB_LOG_INFO, why.text);
    } else if (error == ZAB_ENOMEM) {
        cut(session, ZAB_LOG_INFO, zab_error_text(error));
    } else if (session->link.stage == ZAB_STAGE_GREETING) {
        cut(session, ZAB_LOG_INFO,
            "it has no quorum, has too many clients, lacks what this session saw, or wants TLS");
    } else {
        cut(session, ZAB_LOG_INFO, "it closed the connection");
    }
}

/* Such a server answers a ping ahead of open requests, and never shortens a session's time-out. */
static bool has_native_heartbeats(const zab_remote_session *session)
{
    return session->link.level >= ZAB_WIRE_LEVEL_HEARTBEATS;
}

/* A follower of ZooKeeper answers pings with no leader, but a sync only through one. */
static bool beats_by_ping(const zab_remote_session *session)
{
    return session->life.read_only || has_native_heartbeats(session);
}

static void send_heartbeat(zab_remote_session *session, uint64_t now_us)
{
    zab_buf *out = &session->link.route.stream.out;
    if (beats_by_ping(session)) {
        zab_wire_put_plain_request(out, ZAB_WIRE_XID_PING, ZAB_WIRE_PING);
    } else {
        zab_wire_put_plain_request(out, ZAB_XID_HEARTBEAT, ZAB_WIRE_SYNC);
    }
    size_t awaited =
        zab_remote_requests_awaited(session) + (session->link.stage == ZAB_STAGE_RESTORING);
    session->link.beat.open = true;
    session->link.beat.ahead = has_native_heartbeats(session) ? 0 : awaited;
    session->link.beat.sent_us = session->link.heard_us = now_us;
}

static void greet(zab_remote_session *session, uint64_t now_us)
{
    /* A read-only server resumes no session, and a read-only session has nothing to resume. */
    zab_client client = session->lease.client;
    client.id = session->life.read_only ? 0 : client.id;
    client.last_zxid = zab_max(client.last_zxid, session->continuous.seen);
    zab_wire_put_connect(&session->link.route.stream.out, &client, session->lease.timeout_ms,
                         session->life.read_only);
    session->link.stage = ZAB_STAGE_GREETING;
    session->credentials.stale = false;
    session->link.close_xid = 0;
    session->link.beat.open = true;
    session->link.greeted_us = session->link.heard_us = now_us;
    session->link.beat.earlier_us[0] = session->link.beat.earlier_us[1] = now_us;
}

/* The server has a leader and is at work on the session. While the session is still held, its time
 * is better spent on another server, which may be faster. */
static void take_progress(zab_remote_session *session)
{
    uint64_t now_us = zab_now_us(session->remote->env);
    if (session->life.state == ZAB_LIFE_CONNECTED ||
        now_us >= session->link.greeted_us + SLOW_SET_UP_MAX_US) {
        return;
    }
    session->link.heard_us = now_us;
    if (session->life.state == ZAB_LIFE_WAITING) {
        zab_remote_session_start(session);
    }
}

/* Sends the next credential: those that are kept, and then any at the head of the requests. A
 * server that requires authentication takes nothing before them, so the first heartbeat comes last.
 */
static void prove_next(zab_remote_session *session)
{
    zab_link *kept = session->credentials.unproved;
    session->link.heard_us = zab_now_us(session->remote->env);
    if (kept != NULL) {
        zab_remote_proof_send(session, ZAB_ITEM(kept, zab_remote_request, link));
    } else if (!zab_remote_requests_send_credential(session)) {
        session->link.stage = ZAB_STAGE_CONFIRMING;
        send_heartbeat(session, session->link.heard_us);
    }
}

static int take_greeting(zab_remote_session *session, zab_bytes frame)
{
    zab_wire_handshake granted = {.client = session->lease.client};
    uint64_t wanted = session->life.read_only ? 0 : session->lease.client.id;
    if (!zab_reply_session(frame, &granted)) {
        return ZAB_ECORRUPT;
    }
    if (granted.client.id == 0 && wanted != 0) {
        zab_remote_session_expire(session);
        return ZAB_OK;
    }
    if (granted.client.id == 0 || (wanted != 0 && granted.client.id != wanted)) {
        return ZAB_ECORRUPT;
    }
    session->lease.client = granted.client;
    session->lease.timeout_ms = (uint32_t)granted.timeout_ms;
    session->link.native = granted.native;
    session->link.level = granted.level;
    session->link.stage = ZAB_STAGE_PROVING;
    session->credentials.unproved = session->credentials.list.first;
    /* ZooKeeper times the session anew, by a time-out that may be shorter than the last. */
    zab_remote_session_limit(session, session->link.greeted_us +
                                          zab_remote_session_timeout_us(session) * 2 / 3);
    prove_next(session);
    return ZAB_OK;
}

/* A credential that a server once took is kept, or one odd server could cost the session an id. */
static void take_proof(zab_remote_session *session, const zab_reply *reply)
{
    zab_remote_request *credential =
        ZAB_ITEM(session->credentials.unproved, zab_remote_request, link);
    session->credentials.unproved = session->credentials.unproved->next;
    if (reply->code == ZAB_OK) {
        credential->accepted = true;
    } else if (credential->accepted) {
        cut(session, ZAB_LOG_WARNING, "it refuses a credential that was accepted before");
    } else {
        zab_list_remove(&session->credentials.list, &credential->link);
        session->credentials.count--;
        zab_free(session->remote->env, credential);
        cut(session, ZAB_LOG_WARNING, "it refused a credential given in doubt, which is dropped");
    }
}

static void restore_more(zab_remote_session *session)
{
    if (!zab_remote_watches_restore(session)) {
        session->link.stage = ZAB_STAGE_SERVING;
        session->link.route.served = true;
        session->link.slow_set_up_us = 0;
        zab_remote_continuous_resume(session);
        zab_remote_watches_fire_gaps(session);
    }
}

/* zabd answers only while the session has 2/3 of its time-out left. It sends this client no ping
 * reply unasked, and one heartbeat is open at a time, so the answer left after that was sent.
 *
 * A follower of ZooKeeper tells the leader of a request up to a quarter of the time-out later, so
 * an answered sync proves only that the leader has heard of the heartbeat before last, or of the
 * handshake. A tenth of the time-out is left for clocks that drift. */
static void take_heartbeat(zab_remote_session *session)
{
    uint64_t timeout_us = zab_remote_session_timeout_us(session);
    uint64_t *earlier_us = session->link.beat.earlier_us;
    uint64_t held_until_us = session->link.beat.sent_us + timeout_us * 2 / 3;
    if (!has_native_heartbeats(session)) {
        held_until_us = zab_min(held_until_us, earlier_us[0] + timeout_us * 9 / 10);
    }
    earlier_us[0] = earlier_us[1];
    earlier_us[1] = session->link.beat.sent_us;
    session->link.beat.open = false;
    session->link.beat.due_us = zab_now_us(session->remote->env) + timeout_us / BEATS_PER_TIMEOUT;
    zab_remote_session_confirm(session, held_until_us);
    if (session->link.stage == ZAB_STAGE_CONFIRMING) {
        session->link.stage = ZAB_STAGE_RESTORING;
        zab_buf_rewind(&session->watches.restored, 0);
        restore_more(session);
    }
}

/* An overloaded ZooKeeper refuses requests that have queued for too long. That proves nothing and
 * breaks nothing, so the link stays and asks again soon. Watches that were refused go again after
 * the next heartbeat. A server that lets no link be set up is left as a silent one is. */
static void take_throttling(zab_remote_session *session, bool was_heartbeat)
{
    uint64_t now_us = zab_now_us(session->remote->env);
    if (was_heartbeat) {
        session->link.beat.open = false;
    } else {
        session->link.stage = ZAB_STAGE_CONFIRMING;
    }
    session->link.beat.due_us =
        now_us + zab_remote_session_timeout_us(session) / RETRIES_PER_TIMEOUT;
    if (session->link.stage != ZAB_STAGE_SERVING &&
        now_us >= session->link.greeted_us + SET_UP_MAX_US) {
        cut(session, ZAB_LOG_INFO, "it is overloaded, and throttles the session's set-up");
    }
}

/* A session that is held tries the other servers. One that waits fails its requests now, since only
 * a credential can help. */
static void take_auth_refusal(zab_remote_session *session)
{
    cut(session, ZAB_LOG_WARNING, "it requires authentication, by a scheme that was not proved");
    if (session->life.state == ZAB_LIFE_WAITING) {
        zab_remote_requests_fail(&session->life, zab_remote_requests_before_credential(session),
                                 ZAB_EAUTHFAILED, ZAB_EAUTHFAILED);
    }
}

/* The answers to what the link asks by itself. False if this is none. */
static bool take_own_reply(zab_remote_session *session, zab_reply *reply)
{
    int32_t beat_xid = beats_by_ping(session) ? ZAB_WIRE_XID_PING : ZAB_XID_HEARTBEAT;
    bool beats = reply->xid == beat_xid && session->link.beat.open &&
                 session->link.beat.ahead == 0 && session->link.stage != ZAB_STAGE_PROVING;
    bool restores = reply->xid == ZAB_XID_SET_WATCHES && session->link.stage == ZAB_STAGE_RESTORING;
    bool ends = reply->xid == session->link.close_xid && session->link.close_xid != 0;
    if (reply->xid == ZAB_XID_AUTH && session->credentials.unproved != NULL) {
        take_proof(session, reply);
    } else if (beats && reply->code == ZAB_WIRE_EAUTH_REQUIRED) {
        take_auth_refusal(session);
    } else if ((beats || restores) && reply->code == ZAB_WIRE_ETHROTTLED) {
        take_throttling(session, beats);
    } else if ((beats || restores || ends) && reply->code != ZAB_OK) {
        zab_reason why;
        zab_explain(&why, "it answered the session's upkeep with error %d", reply->code);
        cut(session, ZAB_LOG_WARNING, why.text);
    } else if (beats) {
        take_heartbeat(session);
    } else if (restores) {
        restore_more(session);
    } else if (ends) {
        session->lease.is_gone = true;
        cut(session, ZAB_LOG_INFO, NULL);
    } else {
        return reply->xid == ZAB_XID_UNWATCH;
    }
    return true;
}

static int take_answer(zab_remote_session *session, zab_reply *reply)
{
    const zab_remote_request *credential =
        reply->xid == ZAB_XID_AUTH ? zab_remote_requests_open_credential(session) : NULL;
    if (credential != NULL && zab_remote_proof_continues(session, credential, reply)) {
        session->link.heard_us = zab_now_us(session->remote->env);
        return ZAB_OK;
    }
    int error =
        take_own_reply(session, reply) ? ZAB_OK : zab_remote_requests_answer(session, reply);
    if (error == ZAB_OK && credential != NULL && session->link.stage == ZAB_STAGE_PROVING) {
        prove_next(session);
    }
    return error;
}

static int take_reply(zab_remote_session *session, zab_reply *reply)
{
    if (reply->code == ZAB_EEXPIRED || reply->code == ZAB_EMOVED) { /* the next handshake tells */
        cut(session, ZAB_LOG_INFO, "it no longer has the session");
        return ZAB_OK;
    }
    if (reply->xid == ZAB_WIRE_XID_CONTINUOUS || reply->xid == ZAB_XID_RESUME) {
        zab_remote_requests_serve(session); /* an earlier removal must not hit a new watch */
        return zab_remote_continuous_take(session, reply);
    }
    if (reply->xid == ZAB_WIRE_XID_EVENT) {
        zab_event event;
        if (!zab_reply_event(reply, session->remote->chroot, &event)) {
            return ZAB_ECORRUPT;
        }
        zab_remote_watches_fire(session, &event);
        return ZAB_OK;
    }
    /* Until the watches are back, the events up to the reply's zxid have not all come. */
    if (session->link.stage == ZAB_STAGE_SERVING) {
        session->lease.client.last_zxid = zab_max(session->lease.client.last_zxid, reply->zxid);
    }
    int error = take_answer(session, reply);
    session->link.beat.ahead -= session->link.beat.ahead > 0 && reply->xid != ZAB_XID_UNWATCH;
    return error;
}

/* False if no whole frame has come. */
static bool take_frame(zab_remote_session *session)
{
    zab_stream *stream = &session->link.route.stream;
    zab_reader in = zab_reader_of(zab_stream_input(stream));
    bool greeting = session->link.stage == ZAB_STAGE_GREETING;
    uint32_t size = zab_get_u32(&in);
    if (size > (greeting ? HANDSHAKE_BYTES_MAX : REPLY_BYTES_MAX)) {
        cut(session, ZAB_LOG_WARNING,
            greeting ? "it does not speak ZooKeeper's protocol" : "its reply is over 80 MiB");
        return false;
    }
    if (in.failed || in.left < size) {
        return false;
    }
    uint8_t *frame = stream->in.data + stream->consumed + ZAB_WIRE_LENGTH_BYTES;
    zab_stream_consume(stream, ZAB_WIRE_LENGTH_BYTES + size);
    zab_reply reply;
    int error = ZAB_OK;
    if (greeting && size == 0) {
        take_progress(session);
    } else if (greeting) {
        error = take_greeting(session, (zab_bytes){frame, size});
    } else {
        error = zab_reply_open(frame, size, &reply) ? take_reply(session, &reply) : ZAB_ECORRUPT;
    }
    if (error != ZAB_OK) {
        cut_after(session, error);
    }
    return true;
}

void zab_link_receive(zab_remote_session *session)
{
    if (!session->link.route.readable) {
        return;
    }
    session->link.route.readable = false;
    int error = zab_stream_read(&session->link.route.stream);
    if (error != ZAB_OK) {
        cut_after(session, error);
        return;
    }
    while (session->link.stage != ZAB_STAGE_DOWN && session->life.end.type != ZAB_DETACH &&
           take_frame(session)) {
    }
    /* A server that trickles bytes must not keep the others from being tried. */
    if (session->link.stage >= ZAB_STAGE_RESTORING && session->life.state == ZAB_LIFE_CONNECTED) {
        session->link.heard_us = zab_now_us(session->remote->env);
    }
}

/* A silent server is left in time to find another before the session falls in doubt. Once there is
 * nothing to save, each set-up gets twice as long as the last, since all servers may be slow. */
static uint64_t patience_us(const zab_remote_session *session)
{
    uint64_t third_us = zab_remote_session_timeout_us(session) / 3;
    if (session->link.stage >= ZAB_STAGE_RESTORING) {
        return third_us;
    }
    uint64_t usual_us = zab_min(zab_max(third_us, SET_UP_MIN_US), SET_UP_MAX_US);
    if (session->life.state == ZAB_LIFE_CONNECTED) {
        return usual_us;
    }
    return zab_min(zab_max(usual_us, 2 * session->link.slow_set_up_us), SLOW_SET_UP_MAX_US);
}

static void leave_silent_server(zab_remote_session *session)
{
    if (session->link.stage < ZAB_STAGE_RESTORING) {
        session->link.slow_set_up_us = patience_us(session);
    }
    cut(session, ZAB_LOG_INFO, "it did not answer in time");
}

/* ZooKeeper may shorten the time-out as soon as it has the handshake, and the answer that says so
 * may never come. */
static void allow_for_lost_answer(zab_remote_session *session)
{
    bool has_left = session->link.stage == ZAB_STAGE_GREETING &&
                    zab_stream_unsent(&session->link.route.stream) == 0;
    if (has_left && !has_native_heartbeats(session)) {
        zab_remote_session_limit(session, session->link.greeted_us + UNKNOWN_TIMEOUT_US);
    }
}

/* A server that knows no consistent caches would close the link. */
static void send_reports(zab_remote_session *session)
{
    zab_buf *reports = &session->continuous.reports;
    if (session->link.level >= ZAB_WIRE_LEVEL_CACHE_LEASES) {
        zab_put_raw(&session->link.route.stream.out, reports->data, reports->size);
    }
    reports->size = 0;
}

uint64_t zab_link_send(zab_remote_session *session, uint64_t now_us)
{
    zab_route *route = &session->link.route;
    if (session->credentials.stale && session->link.stage != ZAB_STAGE_DOWN) {
        cut(session, ZAB_LOG_INFO, NULL);
    }
    if (session->link.stage == ZAB_STAGE_DOWN) {
        uint64_t due_us = zab_route_dial(
            route, now_us, zab_remote_session_timeout_us(session) / BEATS_PER_TIMEOUT);
        if (route->state != ZAB_ROUTE_OPEN) {
            return due_us;
        }
        greet(session, now_us);
    }
    if (session->link.beat.open && now_us >= session->link.heard_us + patience_us(session)) {
        leave_silent_server(session);
        return now_us;
    }
    if (!session->link.beat.open && now_us >= session->link.beat.due_us) {
        send_heartbeat(session, now_us);
    }
    bool more = false;
    if (session->link.stage == ZAB_STAGE_SERVING && session->life.state == ZAB_LIFE_CONNECTED) {
        send_reports(session);
        more = zab_remote_requests_send(session);
        if (session->life.end.announced && session->link.close_xid == 0) {
            session->link.close_xid = zab_remote_requests_next_xid(session);
            zab_wire_put_plain_request(&route->stream.out, session->link.close_xid,
                                       ZAB_WIRE_CLOSE_SESSION);
        }
    }
    int error = zab_stream_flush(&route->stream);
    if (error != ZAB_OK) {
        cut_after(session, error);
        return now_us;
    }
    allow_for_lost_answer(session);
    if (more) {
        return now_us;
    }
    return session->link.beat.open ? session->link.heard_us + patience_us(session)
                                   : session->link.beat.due_us;
}
