/* A folder and its children, whose ACLs keep changing, and sessions with different credentials.
 * Whatever a session is shown, by a read, a watch or the history, it must be allowed to read at
 * that moment. All may write and administer, so that only reading is ever refused. */
#include "test/sim/clients.h"

#define FOLDER "/s"

static const char *const paths[] = {FOLDER, FOLDER "/a", FOLDER "/b"};

static const struct user {
    const char *credential;
    const char *id;
} users[] = {{"ann:pw", "ann:RYbu6l5aZwqon8VWmkcGvezdzfc="},
             {"bob:pw", "bob:ikIaKsbtGweaHnb/jKn7OHqbunM="}};

static void on_proved(void *arg, const zab_result *result)
{
    actor *h = arg;
    h->user = result->error == ZAB_OK ? h->user : NULL;
}

void secrets_log_in(actor *h)
{
    sim *s = h->member->sim;
    if (!s->config.secrets || sim_one_in(s, 3)) {
        return;
    }
    const struct user *who = &users[sim_below(s, ZAB_COUNT_OF(users))];
    zab_op prove = {.type = ZAB_AUTH,
                    .path = "digest",
                    .data = who->credential,
                    .size = strlen(who->credential)};
    if (zab_submit(h->session, &prove, on_proved, h) == ZAB_OK) {
        h->user = who->id;
    }
}

static bool is_secret(const char *path)
{
    return path != NULL && strncmp(path, FOLDER, strlen(FOLDER)) == 0;
}

bool secrets_check_event(const actor *h, const zab_event *event)
{
    sim_member *m = h->member;
    if (!is_secret(event->path) || event->type > ZAB_EVENT_CHILDREN) {
        return false;
    }
    zab_stat now;
    zab_bytes value;
    bool is_continuous = event->stat != NULL;
    bool still_exists = peek_znode(m, event->path, &now, &value) &&
                        (!is_continuous || event->stat->czxid == now.czxid);
    SIM_CHECK(m, !still_exists || peek_may_read(m, event->path, h->user),
              "a watch shows %s, which its session may not read", event->path);
    SIM_CHECK(m, !is_continuous || peek_may_read(m, FOLDER, h->user),
              "a watch shows the name %s, which its session may not list", event->path);
    return true;
}

static void on_event(void *arg, const zab_event *event)
{
    secrets_check_event(arg, event);
}

/* The parts of the result are those of `paths`. */
static void on_read(void *arg, const zab_result *result)
{
    const actor *h = arg;
    for (size_t i = 0; result->error == ZAB_OK && i < ZAB_COUNT_OF(paths); i++) {
        int error = result->results[i].error;
        SIM_CHECK(h->member,
                  error == ZAB_ENONODE ||
                      (error == ZAB_OK) == peek_may_read(h->member, paths[i], h->user),
                  "a read of %s gives %s, against its ACL", paths[i], zab_error_name(error));
    }
}

void secrets_act(actor *h)
{
    static const zab_op reads[] = {{.type = ZAB_GET_CHILDREN, .path = FOLDER},
                                   {.type = ZAB_GET_DATA, .path = FOLDER "/a"},
                                   {.type = ZAB_EXISTS, .path = FOLDER "/b"}};
    sim *s = h->member->sim;
    const char *path = paths[sim_below(s, ZAB_COUNT_OF(paths))];
    zab_acl acl[] = {{ZAB_MAY_ALL & ~(sim_one_in(s, 2) ? ZAB_MAY_READ : 0), "world", "anyone"},
                     {ZAB_MAY_READ, "digest", users[sim_below(s, ZAB_COUNT_OF(users))].id}};
    zab_stat folder = {0};
    zab_bytes value;
    bool has_folder = !h->member->broadcast->applier.replay.in_snapshot &&
                      peek_znode(h->member, FOLDER, &folder, &value);
    zab_op ops[] = {
        {.type = ZAB_CREATE, .path = has_folder ? path : FOLDER, .acl = acl, .acl_count = 2},
        {.type = ZAB_SET_ACL, .path = path, .acl = acl, .acl_count = 2},
        {.type = ZAB_SET_DATA, .path = path, .data = "secret", .size = sizeof "secret"},
        {.type = ZAB_DELETE, .path = FOLDER "/b"},
        {.type = ZAB_MULTI_READ, .ops = reads, .op_count = ZAB_COUNT_OF(reads)},
        {.type = ZAB_ADD_WATCH,
         .flags = ZAB_CONTINUOUS | ZAB_RECURSIVE,
         .path = FOLDER,
         .watch = on_event,
         .watch_arg = h,
         .since = sim_one_in(s, 2) ? folder.czxid : folder.pzxid},
    };
    const zab_op *op = &ops[has_folder ? sim_below(s, ZAB_COUNT_OF(ops)) : 0];
    (void)zab_submit(h->session, op, op->type == ZAB_MULTI_READ ? on_read : NULL, h);
}

uint64_t secrets_count_znodes(const sim_member *m)
{
    return peek_count_existing(m, paths, ZAB_COUNT_OF(paths));
}
