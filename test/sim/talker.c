/* A session that writes all it hears into the trace, where a script can expect it. */
#include "test/sim/talker.h"

#include "test/sim/clients.h"

void say_event(void *arg, const zab_event *event)
{
    static const char *const names[] = {
        [ZAB_EVENT_CREATED] = "created",   [ZAB_EVENT_DELETED] = "deleted",
        [ZAB_EVENT_CHANGED] = "changed",   [ZAB_EVENT_CHILDREN] = "children",
        [ZAB_EVENT_GAP] = "gap",           [ZAB_EVENT_CONNECTED] = "connected",
        [ZAB_EVENT_IN_DOUBT] = "in doubt", [ZAB_EVENT_EXPIRED] = "expired",
        [ZAB_EVENT_CLOSED] = "closed"};
    const talker *t = arg;
    if (event->type != ZAB_EVENT_RENEWED) {
        sim_note(t->member->sim, t->member->id, "%s hears %s %s", t->name, names[event->type],
                 event->path != NULL ? event->path : "");
    }
}

static void say_result(void *arg, const zab_result *result)
{
    const talker *t = arg;
    sim_note(t->member->sim, t->member->id, "%s gets %s %.*s", t->name,
             zab_error_name(result->error), (int)result->size,
             result->data != NULL ? (const char *)result->data : "");
}

void open_talker(talker *t, sim_member *m, const char *name, const zab_client *client)
{
    *t = (talker){m, name, NULL};
    zab_session_options options = {sizeof options, sim_session_timeout_ms(m), say_event, t,
                                   .client = client};
    assert_ok(zab_tree_open_session(m->tree, &options, &t->session));
    sim_run(m->sim, 50 * MS);
}

void ask(talker *t, zab_op op)
{
    op.size = op.data != NULL ? strlen(op.data) : 0;
    op.watch_arg = t;
    assert_ok(zab_submit(t->session, &op, say_result, t));
}

void call(talker *t, zab_op op)
{
    ask(t, op);
    sim_run(t->member->sim, 50 * MS);
}

bool exists(const sim_member *m, const char *path)
{
    zab_stat stat;
    zab_bytes value;
    return peek_znode(m, path, &stat, &value);
}
