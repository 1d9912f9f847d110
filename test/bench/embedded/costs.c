/* Requests whose cost must not follow the size of what lies beside them, and requests that must
 * gain from being pipelined. Unless it says otherwise, a work returns the time of one request. */
#include "test/bench/embedded/rig.h"

enum { WATCHERS_MAX = 65536, HISTORY_BYTES = 16 << 20, PIPELINED = 2000 };

/* Each address is the argument of another watcher. */
static char watchers[WATCHERS_MAX];

static void write_key(uint32_t size)
{
    (void)size;
    rig_submit(rig_session, (zab_op){ZAB_SET_DATA, .path = rig_key(0, 1), .data = rig_value,
                                     .size = VALUE_BYTES});
}

/* Neither a child's value nor its parent's concerns a watch on the list of children. */
static void write_key_or_parent(uint32_t size)
{
    static bool at_parent;
    at_parent = !at_parent;
    if (at_parent) {
        rig_submit(rig_session, (zab_op){ZAB_SET_DATA, .path = "/n/0000"});
    } else {
        write_key(size);
    }
}

/* A recursive watch elsewhere makes each write look at the watches on its ancestors. */
static double beside_child_watches(uint32_t count)
{
    rig_fill(1, 1);
    rig_submit(rig_session,
               (zab_op){ZAB_ADD_WATCH, ZAB_RECURSIVE, "/quiet", .watch = rig_never_fires});
    for (uint32_t i = 0; i < count; i++) {
        rig_submit(rig_session, (zab_op){ZAB_GET_CHILDREN, .path = "/n/0000",
                                         .watch = rig_never_fires, .watch_arg = &watchers[i]});
    }
    return rig_repeat(write_key_or_parent, 0);
}

static double beside_ranges(uint32_t count)
{
    rig_fill(1, 1);
    for (uint32_t i = 0; i < count; i++) {
        char from[PATH_BYTES];
        char until[PATH_BYTES];
        (void)snprintf(from, sizeof from, "%08x", i + 1);
        (void)snprintf(until, sizeof until, "%08x", i + 2);
        rig_submit(rig_session, (zab_op){ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/n/0000",
                                         .range = &(zab_range){.from = from, .until = until},
                                         .watch = rig_never_fires, .watch_arg = &watchers[i]});
    }
    return rig_repeat(write_key, 0);
}

static zab_zxid quiet_since;

static void resume(uint32_t size)
{
    (void)size;
    rig_submit(rig_session, (zab_op){ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/quiet",
                                     .since = quiet_since, .watch = rig_never_fires});
}

static double resume_quiet(uint32_t changes)
{
    rig_fill(HOT_KEYS, 1);
    quiet_since = rig_call(rig_session, (zab_op){ZAB_CREATE, .path = "/quiet"});
    for (uint32_t i = 0; i < changes; i++) {
        rig_submit(rig_session, (zab_op){ZAB_SET_DATA, .path = rig_key(i % HOT_KEYS, 1)});
    }
    return rig_repeat(resume, 0);
}

static const char CREDENTIAL[] = "owner:password";
static zab_acl acl[ZAB_ACL_MAX];

static void create_child(uint32_t entries)
{
    rig_submit(rig_session,
               (zab_op){ZAB_CREATE, ZAB_SEQUENTIAL, "/a/", .acl = acl, .acl_count = entries});
}

/* Returns the parent's zxid. Only the ACL's last entry admits the session. */
static zab_zxid create_parent(uint32_t entries)
{
    static char ids[ZAB_ACL_MAX][PATH_BYTES];
    for (uint32_t i = 0; i < entries - 1; i++) {
        (void)snprintf(ids[i], PATH_BYTES, "user%u:%027u=", i, i);
        acl[i] = (zab_acl){ZAB_MAY_ALL, "digest", ids[i]};
    }
    rig_call(rig_session,
             (zab_op){ZAB_AUTH, .path = "digest", .data = CREDENTIAL, .size = strlen(CREDENTIAL)});
    acl[entries - 1] = (zab_acl){ZAB_MAY_ALL, "auth", ""};
    return rig_call(rig_session,
                    (zab_op){ZAB_CREATE, .path = "/a", .acl = acl, .acl_count = entries});
}

static double create_under_acl(uint32_t entries)
{
    create_parent(entries);
    return rig_repeat(create_child, entries);
}

/* Returns the bytes of history for each change, from how many changes fit before one is dropped. */
static double history_under_acl(uint32_t entries)
{
    zab_op probe = {ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/quiet", .since = create_parent(entries),
                    .watch = rig_never_fires};
    rig_begin();
    double changes = 0;
    for (; zab_call(rig_session, &probe, NULL) != ZAB_ECOMPACTED; changes += HOT_KEYS) {
        rig_call(rig_session, (zab_op){ZAB_REMOVE_WATCH, .watch = rig_never_fires});
        for (int i = 0; i < HOT_KEYS; i++) {
            create_child(entries);
        }
    }
    return HISTORY_BYTES / changes;
}

static zab_op watch_at(uint32_t step)
{
    return (zab_op){ZAB_ADD_WATCH, .path = rig_key(step, 1), .watch = rig_never_fires};
}

static zab_op read_or_write_at(uint32_t step)
{
    if (step % 2 == 0) {
        return (zab_op){ZAB_GET_DATA, ZAB_LINEARIZABLE, .path = "/"};
    }
    return (zab_op){ZAB_SET_DATA, .path = "/"};
}

static double in_batches(zab_session *session, zab_op (*op_at)(uint32_t step), uint32_t depth)
{
    rig_begin();
    for (uint32_t step = 0; step < PIPELINED; step++) {
        if (step % depth == depth - 1) {
            rig_call(session, op_at(step));
        } else {
            rig_submit(session, op_at(step));
        }
    }
    rig_settle();
    return rig_elapsed_us() / PIPELINED;
}

static double remote_watches(uint32_t depth)
{
    return in_batches(rig_remote_session(), watch_at, depth);
}

static double local_mix(uint32_t depth)
{
    return in_batches(rig_session, read_or_write_at, depth);
}

static double remote_mix(uint32_t depth)
{
    return in_batches(rig_remote_session(), read_or_write_at, depth);
}

const work cost_works[] = {{"beside-child-watches", RIG_ALONE, beside_child_watches},
                           {"beside-ranges", RIG_ALONE, beside_ranges},
                           {"resume-quiet", RIG_ALONE, resume_quiet},
                           {"create-under-acl", RIG_ALONE, create_under_acl},
                           {"history-under-acl", RIG_ALONE, history_under_acl},
                           {"remote-watches", RIG_TRIO, remote_watches},
                           {"local-mix", RIG_TRIO, local_mix},
                           {"remote-mix", RIG_TRIO, remote_mix},
                           {0}};
