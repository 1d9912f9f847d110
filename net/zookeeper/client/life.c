/* Decides when a remote session is connected, in doubt, expired or ended; tree/session/life.c tells
 * the host. Links come and go beneath it: the session is held until the last time that a server
 * vouched for, whether or not it has a link. */
#include "net/zookeeper/client/session.h"

void zab_remote_session_start(zab_remote_session *session)
{
    session->life.state = ZAB_LIFE_WAITING;
    session->lease.doubt_us =
        zab_now_us(session->remote->env) + zab_remote_session_timeout_us(session) * 2 / 3;
}

void zab_remote_session_confirm(zab_remote_session *session, uint64_t held_until_us)
{
    bool was_connected = session->life.state == ZAB_LIFE_CONNECTED;
    if (held_until_us <= zab_now_us(session->remote->env) ||
        (was_connected && held_until_us <= session->lease.doubt_us)) {
        return;
    }
    session->lease.doubt_us = held_until_us;
    zab_life_connect(&session->life, session->lease.client.id);
}

void zab_remote_session_limit(zab_remote_session *session, uint64_t held_until_us)
{
    if (session->life.state == ZAB_LIFE_CONNECTED && !session->life.read_only &&
        held_until_us < session->lease.doubt_us) {
        session->lease.doubt_us = held_until_us;
        zab_life_announce(&session->life, ZAB_EVENT_RENEWED);
    }
}

/* The requests that were sent on the link are the caller's to fail. */
static void cut_link(zab_remote_session *session, const char *cause)
{
    if (session->link.stage != ZAB_STAGE_DOWN) {
        zab_route_drop(&session->link.route, ZAB_LOG_INFO, cause);
        session->link.stage = ZAB_STAGE_DOWN;
    }
}

void zab_remote_session_expire(zab_remote_session *session)
{
    cut_link(session, NULL);
    session->lease.client = (zab_client){.last_zxid = session->lease.client.last_zxid};
    session->lease.is_gone = session->life.end.announced;
    if (session->life.shown_id != 0 && !session->life.end.announced) {
        session->life.shown_id = 0;
        zab_watch_drop(&session->life.watchers, false);
        zab_remote_session_start(session);
        zab_life_interrupt(&session->life, ZAB_EVENT_EXPIRED, ZAB_EEXPIRED, ZAB_EUNKNOWN);
    }
}

/* A link that is still being set up carries no request, and may yet bring the session back. */
void zab_remote_session_follow_lease(zab_remote_session *session)
{
    if (zab_now_us(session->remote->env) < session->lease.doubt_us) {
        return;
    }
    if (session->link.stage == ZAB_STAGE_SERVING) {
        cut_link(session, "it did not confirm the session in time");
    }
    session->lease.doubt_us = ZAB_NEVER;
    zab_life_doubt(&session->life, ZAB_EUNAVAILABLE, ZAB_EUNKNOWN);
}

void zab_remote_session_release(zab_remote_session *session, int error)
{
    cut_link(session, NULL);
    zab_route_close(&session->link.route);
    zab_life_release(&session->life, error);
    for (zab_link *link; (link = zab_list_shift(&session->credentials.list)) != NULL;) {
        zab_free(session->remote->env, ZAB_ITEM(link, zab_remote_request, link));
    }
    zab_buf_free(&session->watches.restored);
    zab_buf_free(&session->continuous.reports);
}

void zab_remote_session_follow_end(zab_remote_session *session)
{
    if (session->life.end.type != ZAB_END || session->life.request_count > 0) {
        return;
    }
    bool holds_nothing = session->life.read_only || session->life.shown_id == 0;
    if (session->lease.is_gone || (holds_nothing && session->link.stage != ZAB_STAGE_SERVING)) {
        zab_remote_session_release(session, ZAB_OK);
    } else if (session->life.state == ZAB_LIFE_IN_DOUBT) {
        zab_remote_session_release(session, ZAB_EUNKNOWN);
    } else {
        zab_life_announce_end(&session->life); /* before anyone else can have what it holds */
    }
}
