/* Tells the host of each change in a session's life. The state changes before the event is sent,
 * so a callback that looks at the session, or submits to it, finds what the event says. */
#include "tree/session/life.h"

int zab_life_read_options(const zab_env *env, zab_session_options *copy,
                          const zab_session_options *given, zab_session **session)
{
    if (session == NULL) {
        return zab_refuse(env, "`session` is NULL");
    }
    *session = NULL;
    zab_reason why;
    if (zab_options_copy(copy, sizeof *copy, given, "zab_session_options", &why) != ZAB_OK) {
        return zab_refuse(env, why.text);
    }
    if (copy->timeout_ms == 0) {
        copy->timeout_ms = ZAB_SESSION_TIMEOUT_DEFAULT_MS;
    }
    bool is_valid = copy->timeout_ms >= ZAB_SESSION_TIMEOUT_MIN_MS &&
                    copy->timeout_ms <= ZAB_SESSION_TIMEOUT_MAX_MS;
    return is_valid ? ZAB_OK
                    : zab_refuse(env, "a session's `timeout_ms` is from 100 to 86,400,000");
}

zab_life zab_life_start(const zab_life_ops *ops, const zab_session_options *options,
                        zab_watch_table *table, const zab_zxid *zxid)
{
    return (zab_life){.base = {.ops = &ops->session,
                               .env = table->env,
                               .call_timeout_ms = options->call_timeout_ms,
                               .is_quiet = options->client != NULL},
                      .ops = ops,
                      .deadline_us = ZAB_NEVER,
                      .zxid = zxid,
                      .read_only = options->read_only,
                      .on_event = options->on_event,
                      .arg = options->arg,
                      .watchers.table = table};
}

bool zab_life_is_closed_to(const zab_life *life, const zab_submission *submission, bool closing)
{
    bool only_ends = zab_op_is_end(submission->op->type) && !submission->blocking;
    return life->end.type != 0 || life->state == ZAB_LIFE_RELEASED || (closing && !only_ends);
}

bool zab_life_is_full(const zab_life *life, size_t bytes)
{
    return life->request_count >= ZAB_PENDING_COUNT_MAX ||
           life->request_bytes + bytes > ZAB_PENDING_BYTES_MAX;
}

void zab_life_take_end(zab_life *life, const zab_submission *submission)
{
    life->end.type = submission->op->type;
    life->end.done = submission->done;
    life->end.arg = submission->arg;
}

void zab_life_note_deadline(zab_life *life, uint64_t due_us)
{
    if (due_us != 0) {
        life->deadline_us = zab_min(life->deadline_us, due_us);
    }
}

void zab_life_tell(zab_life *life, zab_watch_fn *fn, void *arg, const zab_event *event)
{
    life->ops->begin_callback(life);
    fn(arg, event);
    life->ops->end_callback(life);
}

void zab_life_complete(zab_life *life, zab_done_fn *done, void *arg, const zab_result *result)
{
    if (result->error == ZAB_EINVAL) {
        zab_session_explain_result(&life->base, result);
    }
    if (done != NULL) {
        life->ops->begin_callback(life);
        done(arg, result);
        life->ops->end_callback(life);
    }
}

void zab_life_announce(zab_life *life, zab_event_type type)
{
    if (life->end.announced) {
        return;
    }
    life->end.announced = type == ZAB_EVENT_CLOSED;
    zab_event event = {.type = type, .zxid = *life->zxid};
    if (life->on_event != NULL) {
        zab_life_tell(life, life->on_event, life->arg, &event);
    }
    for (zab_link *link = life->watchers.listeners.first; link != NULL; link = link->next) {
        const zab_watcher *who = ZAB_ITEM(link, zab_watcher, listening);
        if (life->on_event == NULL || who->fn != life->on_event || who->arg != life->arg) {
            zab_life_tell(life, who->fn, who->arg, &event);
        }
    }
}

void zab_life_connect(zab_life *life, uint64_t id)
{
    bool was_connected = life->state == ZAB_LIFE_CONNECTED;
    life->state = ZAB_LIFE_CONNECTED;
    life->shown_id = id;
    /* A read-only session holds nothing, so it has no renewal to hear of. */
    if (!was_connected || !life->read_only) {
        zab_life_announce(life, was_connected ? ZAB_EVENT_RENEWED : ZAB_EVENT_CONNECTED);
    }
}

/* The event comes first, as it is urgent. What its callbacks submit is not failed. */
void zab_life_interrupt(zab_life *life, zab_event_type type, int error, int write_error)
{
    size_t count = life->request_count;
    zab_life_announce(life, type);
    life->ops->fail_requests(life, count, error, write_error);
}

void zab_life_doubt(zab_life *life, int error, int write_error)
{
    life->state = ZAB_LIFE_IN_DOUBT;
    zab_life_interrupt(life, ZAB_EVENT_IN_DOUBT, error, write_error);
}

void zab_life_announce_end(zab_life *life)
{
    zab_life_announce(life, ZAB_EVENT_CLOSED);
    zab_watch_drop(&life->watchers, true);
    life->ops->drop_continuous_watches(life);
}

void zab_life_release(zab_life *life, int error)
{
    life->ops->fail_requests(life, life->request_count, ZAB_ECLOSED, ZAB_EUNKNOWN);
    life->state = ZAB_LIFE_IN_DOUBT; /* it holds nothing, but a callback may still end it */
    zab_life_announce_end(life);
    life->state = ZAB_LIFE_RELEASED;
    zab_result result = {.type = life->end.type,
                         .error = life->end.type == ZAB_END ? error : ZAB_OK,
                         .zxid = *life->zxid};
    zab_life_complete(life, life->end.done, life->end.arg, &result);
}
