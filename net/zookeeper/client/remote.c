/* What a host calls, from any thread, and the turn that steps the proxies. */
#include "net/zookeeper/client/proxy.h"

static void schedule(zab_proxy *proxy)
{
    zab_list_set(&proxy->remote->runnable, &proxy->runnable, true);
}

static void schedule_and_wake(zab_proxy *proxy)
{
    schedule(proxy);
    zab_loop_wake(proxy->remote->loop);
}

/* The loop is dispatching, so its work is about to run. */
static void on_route_ready(void *arg)
{
    zab_proxy_lock(arg);
    schedule(arg);
    zab_proxy_unlock(arg);
}

static bool is_driver(const zab_remote *remote)
{
    return pthread_equal(remote->driver, pthread_self()) != 0 &&
           (remote->processing || remote->env->drive == NULL);
}

static int accept_request(zab_proxy *proxy, const zab_submission *submission, zab_errand *errand)
{
    const zab_remote *remote = proxy->remote;
    if (proxy->end.type != 0 || proxy->state == ZAB_PROXY_RELEASED ||
        (remote->closing && (errand != NULL || submission->blocking))) {
        return ZAB_ECLOSED;
    }
    if (submission->blocking && is_driver(remote)) {
        return ZAB_EDEADLOCK;
    }
    if (errand == NULL) {
        proxy->end.type = submission->op->type;
        proxy->end.done = submission->done;
        proxy->end.arg = submission->arg;
        return ZAB_OK;
    }
    if (proxy->state == ZAB_PROXY_IN_DOUBT && !errand->local) {
        return ZAB_EUNAVAILABLE;
    }
    return zab_errands_add(proxy, errand, errand->local ? submission->op->ttl_ms : 0);
}

static int submit(zab_session *session, const zab_submission *submission)
{
    zab_proxy *proxy = (zab_proxy *)session;
    zab_remote *remote = proxy->remote;
    zab_op_type type = submission->op->type;
    zab_errand *errand = NULL;
    int error =
        type == ZAB_END || type == ZAB_DETACH ? ZAB_OK : zab_errand_new(proxy, submission, &errand);
    if (error != ZAB_OK) {
        return error;
    }
    pthread_mutex_lock(&remote->lock);
    error = accept_request(proxy, submission, errand);
    if (error == ZAB_OK) {
        schedule_and_wake(proxy);
    } else {
        zab_free(remote->env, errand);
    }
    pthread_mutex_unlock(&remote->lock);
    return error;
}

static void get_info(zab_session *session, zab_session_info *info)
{
    zab_proxy *proxy = (zab_proxy *)session;
    zab_proxy_lock(proxy);
    bool holds = proxy->state == ZAB_PROXY_CONNECTED && !proxy->read_only && !proxy->end.announced;
    *info = (zab_session_info){.id = proxy->shown_id,
                               .timeout_ms = proxy->timeout_ms,
                               .held_until_us = holds ? proxy->doubt_us : 0,
                               .now_us = zab_now_us(session->env),
                               .is_driver = is_driver(proxy->remote),
                               .watch_bytes = proxy->watchers.watch_bytes};
    memcpy(info->password, proxy->client.password, sizeof info->password);
    zab_proxy_unlock(proxy);
}

static int enrol(zab_remote *remote, zab_proxy *proxy, zab_session **session)
{
    pthread_mutex_lock(&remote->lock);
    bool closed = remote->closing || remote->draining;
    if (!closed) {
        proxy->by_due = (zab_numbered){.number = ZAB_NEVER, .tie = ++remote->serial};
        zab_list_append(&remote->all, &proxy->in_all);
        *session = &proxy->base;
        schedule_and_wake(proxy);
    } else {
        zab_free(remote->env, proxy);
    }
    pthread_mutex_unlock(&remote->lock);
    return closed ? ZAB_ECLOSED : ZAB_OK;
}

int zab_remote_open_session(zab_remote *remote, const zab_session_options *options,
                            zab_session **session)
{
    static const zab_session_ops ops = {submit, get_info};
    const zab_env *env = remote->env;
    zab_session_options given;
    if (session == NULL) {
        return ZAB_EINVAL;
    }
    *session = NULL;
    if (zab_options_copy(&given, sizeof given, options, "zab_session_options", NULL) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    uint32_t timeout_ms = given.timeout_ms != 0 ? given.timeout_ms : ZAB_SESSION_TIMEOUT_DEFAULT_MS;
    if (given.client != NULL || timeout_ms < ZAB_SESSION_TIMEOUT_MIN_MS ||
        timeout_ms > ZAB_SESSION_TIMEOUT_MAX_MS) {
        return ZAB_EINVAL;
    }
    uint64_t seed;
    if (env->random(env->arg, &seed, sizeof seed) != ZAB_OK) {
        return ZAB_EIO;
    }
    zab_proxy *proxy = zab_alloc(env, sizeof *proxy);
    if (proxy == NULL) {
        return ZAB_ENOMEM;
    }
    *proxy = (zab_proxy){.base = {&ops, env},
                         .remote = remote,
                         .on_event = given.on_event,
                         .arg = given.arg,
                         .read_only = given.read_only,
                         .timeout_ms = timeout_ms,
                         .table = {.env = env, .on_free = zab_watches_on_free},
                         .watchers.table = &proxy->table,
                         .restored.env = env};
    zab_route_init(&proxy->route, remote->loop, &remote->servers, seed, on_route_ready, proxy);
    zab_proxy_start(proxy);
    return enrol(remote, proxy, session);
}

static void set_due(zab_proxy *proxy, uint64_t due_us)
{
    zab_map *by_due = &proxy->remote->by_due;
    if (proxy->by_due.number != ZAB_NEVER) {
        zab_numbered_remove(by_due, &proxy->by_due);
    }
    proxy->by_due.number = due_us;
    if (due_us != ZAB_NEVER) {
        zab_numbered_insert(by_due, &proxy->by_due);
    }
}

static void free_proxy(zab_proxy *proxy)
{
    zab_remote *remote = proxy->remote;
    set_due(proxy, ZAB_NEVER);
    zab_list_set(&remote->runnable, &proxy->runnable, false);
    zab_list_remove(&remote->all, &proxy->in_all);
    zab_free(remote->env, proxy);
}

static zab_proxy *first_due(const zab_remote *remote)
{
    return ZAB_MAP_ITEM(zab_map_first(&remote->by_due), zab_proxy, by_due);
}

/* Each proxy gets one step at most: whatever schedules one during the turn also wakes the loop. */
static uint64_t process(void *arg)
{
    enum { SCRATCH_KEPT_BYTES = 1 << 20 };
    zab_remote *remote = arg;
    pthread_mutex_lock(&remote->lock);
    remote->driver = pthread_self();
    remote->processing = true;
    uint64_t now_us = zab_now_us(remote->env);
    zab_proxy *proxy;
    while ((proxy = first_due(remote)) != NULL && proxy->by_due.number <= now_us) {
        set_due(proxy, ZAB_NEVER);
        schedule(proxy);
    }
    const zab_link *last = remote->runnable.last;
    for (bool more = last != NULL; more;) {
        zab_link *link = zab_list_shift(&remote->runnable);
        more = link != last;
        proxy = ZAB_ITEM(link, zab_proxy, runnable);
        set_due(proxy, zab_proxy_step(proxy));
        if (proxy->state == ZAB_PROXY_RELEASED && !remote->draining) {
            free_proxy(proxy);
        }
    }
    if (remote->scratch.capacity > SCRATCH_KEPT_BYTES) {
        zab_buf_free(&remote->scratch);
    }
    proxy = first_due(remote);
    uint64_t due_us = proxy != NULL ? proxy->by_due.number : ZAB_NEVER;
    remote->processing = false;
    pthread_mutex_unlock(&remote->lock);
    return due_us;
}

int zab_remote_open(zab_loop *loop, const char *servers, zab_remote **remote, zab_reason *why)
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
        zab_proxy *proxy = ZAB_ITEM(link, zab_proxy, in_all);
        if (proxy->end.type == 0) {
            proxy->end.type = ZAB_END;
            schedule_and_wake(proxy);
        }
        drained &= proxy->state == ZAB_PROXY_RELEASED;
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
        zab_proxy *proxy = ZAB_ITEM(link, zab_proxy, in_all);
        if (proxy->state != ZAB_PROXY_RELEASED) {
            zab_proxy_release(proxy, proxy->end.announced ? ZAB_EUNKNOWN : ZAB_ECLOSED);
        }
    }
    while (remote->all.first != NULL) {
        free_proxy(ZAB_ITEM(remote->all.first, zab_proxy, in_all));
    }
    pthread_mutex_unlock(&remote->lock);
    pthread_mutex_destroy(&remote->lock);
    zab_buf_free(&remote->scratch);
    zab_free(remote->env, remote);
}
