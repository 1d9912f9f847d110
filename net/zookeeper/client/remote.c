/* What a host calls, from any thread, and the turn that steps the sessions. */
#include "net/zookeeper/client/session.h"

static void schedule(zab_remote_session *session)
{
    zab_list_set(&session->remote->runnable, &session->runnable, true);
}

static void schedule_and_wake(zab_remote_session *session)
{
    schedule(session);
    zab_loop_wake(session->remote->loop);
}

/* The loop is dispatching, so its work is about to run. */
static void on_route_ready(void *arg)
{
    zab_remote_lock(arg);
    schedule(arg);
    zab_remote_unlock(arg);
}

static bool is_driver(const zab_remote *remote)
{
    return pthread_equal(remote->driver, pthread_self()) != 0 &&
           (remote->processing || remote->env->drive == NULL);
}

static int accept_request(zab_remote_session *session, const zab_submission *submission,
                          zab_remote_request *request)
{
    const zab_remote *remote = session->remote;
    if (zab_life_is_closed_to(&session->life, submission, remote->closing)) {
        return ZAB_ECLOSED;
    }
    if (submission->blocking && is_driver(remote)) {
        return ZAB_EDEADLOCK;
    }
    if (request == NULL) {
        zab_life_take_end(&session->life, submission);
        return ZAB_OK;
    }
    if (session->life.state == ZAB_LIFE_IN_DOUBT && !request->local) {
        return ZAB_EUNAVAILABLE;
    }
    return zab_remote_requests_add(session, request, request->local ? submission->op->ttl_ms : 0);
}

static int submit(zab_session *base, const zab_submission *submission)
{
    zab_remote_session *session = (zab_remote_session *)base;
    zab_remote *remote = session->remote;
    zab_remote_request *request = NULL;
    int error = zab_op_is_end(submission->op->type)
                    ? ZAB_OK
                    : zab_remote_request_new(session, submission, &request);
    if (error != ZAB_OK) {
        return error;
    }
    pthread_mutex_lock(&remote->lock);
    error = accept_request(session, submission, request);
    if (error == ZAB_OK) {
        schedule_and_wake(session);
    } else {
        zab_free(remote->env, request);
    }
    pthread_mutex_unlock(&remote->lock);
    return error;
}

static void get_info(zab_session *base, zab_session_info *info)
{
    zab_remote_session *session = (zab_remote_session *)base;
    zab_remote_lock(&session->life);
    bool holds = session->life.state == ZAB_LIFE_CONNECTED && !session->life.read_only &&
                 !session->life.end.announced;
    *info = (zab_session_info){.id = session->life.shown_id,
                               .timeout_ms = session->lease.timeout_ms,
                               .held_until_us = holds ? session->lease.doubt_us : 0,
                               .now_us = zab_now_us(base->env),
                               .is_driver = is_driver(session->remote),
                               .watch_bytes = session->life.watchers.watch_bytes};
    memcpy(info->password, session->lease.client.password, sizeof info->password);
    zab_remote_unlock(&session->life);
}

/* A cache repeats its reports, except the last. So only that one is kept for a link to come. */
static void take_report(zab_session *base, const zab_cache_report *report)
{
    zab_remote_session *session = (zab_remote_session *)base;
    zab_buf *reports = &session->continuous.reports;
    zab_remote_lock(&session->life);
    if (report->ends || session->link.stage == ZAB_STAGE_SERVING) {
        size_t size = reports->size;
        zab_wire_put_cache_report(reports, report);
        if (reports->failed) {
            zab_buf_rewind(reports, size);
        }
        schedule_and_wake(session);
    }
    zab_remote_unlock(&session->life);
}

static int enrol(zab_remote *remote, zab_remote_session *session, zab_session **opened)
{
    pthread_mutex_lock(&remote->lock);
    bool closed = remote->closing || remote->draining;
    if (!closed) {
        session->by_due = (zab_numbered){.number = ZAB_NEVER, .tie = ++remote->serial};
        zab_list_append(&remote->all, &session->in_all);
        *opened = &session->life.base;
        schedule_and_wake(session);
    } else {
        zab_free(remote->env, session);
    }
    pthread_mutex_unlock(&remote->lock);
    return closed ? ZAB_ECLOSED : ZAB_OK;
}

int zab_remote_open_session(zab_remote *remote, const zab_session_options *options,
                            zab_session **opened)
{
    static const zab_life_ops ops = {{submit, get_info, take_report},
                                     zab_remote_unlock,
                                     zab_remote_lock,
                                     zab_remote_requests_fail,
                                     zab_remote_continuous_drop};
    const zab_env *env = remote->env;
    zab_session_options given;
    if (zab_life_read_options(env, &given, options, opened) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    if (given.client != NULL || given.identity != NULL) {
        return zab_refuse(env, "a session on `servers` takes no `client` or `identity`");
    }
    uint64_t seed;
    if (env->random(env->arg, &seed, sizeof seed) != ZAB_OK) {
        return ZAB_EIO;
    }
    zab_remote_session *session =
        zab_alloc(env, sizeof *session + remote->servers.count * sizeof(zab_lookup));
    if (session == NULL) {
        return ZAB_ENOMEM;
    }
    *session =
        (zab_remote_session){.remote = remote,
                             .lease.timeout_ms = given.timeout_ms,
                             .watches.table = {.env = env, .on_free = zab_remote_watches_on_free},
                             .watches.restored.env = env,
                             .continuous.reports.env = env};
    session->life =
        zab_life_start(&ops, &given, &session->watches.table, &session->lease.client.last_zxid);
    session->life.base.fork_guard = zab_loop_fork_guard(remote->loop);
    zab_route_init(&session->link.route, remote->loop, &remote->servers, session->lookups, seed,
                   on_route_ready, session);
    zab_remote_session_start(session);
    return enrol(remote, session, opened);
}

static void free_session(zab_remote_session *session)
{
    zab_remote *remote = session->remote;
    zab_timer_set(&remote->by_due, &session->by_due, ZAB_NEVER);
    zab_list_set(&remote->runnable, &session->runnable, false);
    zab_list_remove(&remote->all, &session->in_all);
    zab_free(remote->env, session);
}

static zab_remote_session *first_due(const zab_remote *remote)
{
    return ZAB_MAP_ITEM(zab_map_first(&remote->by_due), zab_remote_session, by_due);
}

/* Does what is due, and returns when more will be. */
static uint64_t step(zab_remote_session *session)
{
    if (session->life.state != ZAB_LIFE_RELEASED && session->life.end.type == ZAB_DETACH) {
        zab_remote_session_release(session, ZAB_OK);
    }
    if (session->life.state == ZAB_LIFE_RELEASED) {
        return ZAB_NEVER;
    }
    zab_link_receive(session);
    zab_remote_session_follow_lease(session);
    zab_remote_requests_time_out(session, zab_now_us(session->remote->env));
    zab_remote_requests_serve(session);
    zab_remote_watches_run_timers(session, zab_now_us(session->remote->env));
    zab_remote_session_follow_end(session);
    if (session->life.state == ZAB_LIFE_RELEASED) {
        return ZAB_NEVER;
    }
    uint64_t due_us = zab_link_send(session, zab_now_us(session->remote->env));
    due_us = zab_min(due_us, session->life.deadline_us);
    return zab_min(zab_min(due_us, session->lease.doubt_us),
                   zab_timer_next(&session->watches.table.timers));
}

/* Each session gets one step at most. Whatever schedules one meanwhile also wakes the loop. */
static uint64_t process(void *arg)
{
    enum { SCRATCH_KEPT_BYTES = 1 << 20 };
    zab_remote *remote = arg;
    pthread_mutex_lock(&remote->lock);
    remote->driver = pthread_self();
    remote->processing = true;
    uint64_t now_us = zab_now_us(remote->env);
    zab_remote_session *session;
    while ((session = first_due(remote)) != NULL && session->by_due.number <= now_us) {
        zab_timer_set(&remote->by_due, &session->by_due, ZAB_NEVER);
        schedule(session);
    }
    const zab_link *last = remote->runnable.last;
    for (bool more = last != NULL; more;) {
        zab_link *link = zab_list_shift(&remote->runnable);
        more = link != last;
        session = ZAB_ITEM(link, zab_remote_session, runnable);
        zab_timer_set(&remote->by_due, &session->by_due, step(session));
        if (session->life.state == ZAB_LIFE_RELEASED && !remote->draining) {
            free_session(session);
        }
    }
    if (remote->scratch.capacity > SCRATCH_KEPT_BYTES) {
        zab_buf_free(&remote->scratch);
    }
    session = first_due(remote);
    uint64_t due_us = session != NULL ? session->by_due.number : ZAB_NEVER;
    remote->processing = false;
    pthread_mutex_unlock(&remote->lock);
    return due_us;
}

int zab_remote_open(zab_loop *loop, const char *servers, const zab_wrapper *wrapper,
                    zab_remote **remote, zab_reason *why)
{
    const zab_env *env = zab_loop_env(loop);
    zab_remote *fresh = zab_zalloc(env, sizeof *fresh);
    if (fresh == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the node");
    }
    int error = zab_servers_parse(servers, &fresh->servers, why);
    if (error != ZAB_OK) {
        zab_free(env, fresh);
        return error;
    }
    fresh->env = fresh->scratch.env = env;
    fresh->servers.wrapper = wrapper;
    fresh->loop = loop;
    fresh->chroot = zab_text(fresh->servers.chroot);
    fresh->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    fresh->driver = pthread_self();
    zab_loop_set_work(loop, process, fresh);
    *remote = fresh;
    return ZAB_OK;
}

bool zab_remote_is_driver(zab_remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    bool drives = is_driver(remote);
    pthread_mutex_unlock(&remote->lock);
    return drives;
}

bool zab_remote_drain(zab_remote *remote)
{
    bool drained = true;
    pthread_mutex_lock(&remote->lock);
    remote->draining = true;
    for (zab_link *link = remote->all.first; link != NULL; link = link->next) {
        zab_remote_session *session = ZAB_ITEM(link, zab_remote_session, in_all);
        if (session->life.end.type == 0) {
            session->life.end.type = ZAB_END;
            schedule_and_wake(session);
        }
        drained &= session->life.state == ZAB_LIFE_RELEASED;
    }
    pthread_mutex_unlock(&remote->lock);
    return drained;
}

/* The last callbacks run first, while everything that they may touch is still there. */
void zab_remote_close(zab_remote *remote)
{
    if (remote == NULL) {
        return;
    }
    pthread_mutex_lock(&remote->lock);
    remote->closing = remote->processing = true;
    remote->driver = pthread_self();
    for (zab_link *link = remote->all.first; link != NULL; link = link->next) {
        zab_remote_session *session = ZAB_ITEM(link, zab_remote_session, in_all);
        if (session->life.state != ZAB_LIFE_RELEASED) {
            zab_remote_session_release(session,
                                       session->life.end.announced ? ZAB_EUNKNOWN : ZAB_ECLOSED);
        }
    }
    while (remote->all.first != NULL) {
        free_session(ZAB_ITEM(remote->all.first, zab_remote_session, in_all));
    }
    pthread_mutex_unlock(&remote->lock);
    pthread_mutex_destroy(&remote->lock);
    zab_buf_free(&remote->scratch);
    zab_free(remote->env, remote);
}
