/* Works that could hold a member's loop for long. Each returns the time that it took in all. */
#include "test/bench/embedded/rig.h"

enum { LISTS = 200, FOLDERS = 1000, ACL_ENTRIES = 951 };

static double list_often(uint32_t children, uint32_t flags)
{
    rig_fill(children, 1);
    zab_op write = {ZAB_SET_DATA, .path = "/n"};
    rig_begin();
    rig_submit(rig_session, write); /* so that the lists gather behind it */
    for (int i = 0; i < LISTS; i++) {
        rig_submit(rig_session, (zab_op){ZAB_GET_CHILDREN, flags, .path = "/n/0000"});
    }
    rig_submit(rig_session, write);
    rig_settle();
    return rig_elapsed_us();
}

static double linearizable_lists(uint32_t children)
{
    return list_often(children, ZAB_LINEARIZABLE);
}

static double lists_before_write(uint32_t children)
{
    return list_often(children, 0);
}

static double end_session(zab_session *session)
{
    rig_begin();
    rig_call(session, (zab_op){.type = ZAB_END});
    while (rig_counts().watches > 0 || rig_counts().ephemerals > 0) {
        rig_pause();
    }
    return rig_elapsed_us();
}

/* A multiplication by an odd number scatters the keys, and repeats none. */
static const char *scattered_key(uint32_t key)
{
    return rig_key(key * 2654435761U, 1);
}

static double end_watches(uint32_t count)
{
    zab_session *session = rig_new_session();
    for (uint32_t key = 0; key < count; key++) {
        rig_submit(session,
                   (zab_op){ZAB_ADD_WATCH, .path = scattered_key(key), .watch = rig_never_fires});
    }
    return end_session(session);
}

static double end_ephemerals(uint32_t count)
{
    rig_fill(0, 1);
    zab_session *session = rig_new_session();
    for (uint32_t key = 0; key < count; key++) {
        rig_submit(session, (zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = scattered_key(key)});
    }
    return end_session(session);
}

static void prove(zab_session *session, int user)
{
    char credential[32];
    int size = snprintf(credential, sizeof credential, "user%d:password", user);
    rig_call(session,
             (zab_op){ZAB_AUTH, .path = "digest", .data = credential, .size = (size_t)size});
}

static double time_call(zab_op op)
{
    rig_begin();
    rig_call(rig_session, op);
    return rig_elapsed_us();
}

/* Only the ACL's last entry admits the session, and only by its last identity. */
static double guarded_checks(uint32_t count)
{
    static char ids[ACL_ENTRIES][PATH_BYTES];
    static zab_acl acl[ACL_ENTRIES];
    static zab_op checks[ZAB_MULTI_MAX];
    for (int i = 0; i < ACL_ENTRIES - 1; i++) {
        (void)snprintf(ids[i], PATH_BYTES, "user%d:%027d=", i % ZAB_IDENTITIES_MAX, i);
        acl[i] = (zab_acl){ZAB_MAY_ALL, "digest", ids[i]};
    }
    acl[ACL_ENTRIES - 1] = (zab_acl){ZAB_MAY_ALL, "auth", ""};
    zab_session *owner = rig_new_session();
    prove(owner, ZAB_IDENTITIES_MAX - 1);
    rig_call(owner, (zab_op){ZAB_CREATE, .path = "/a", .acl = acl, .acl_count = ACL_ENTRIES});
    for (int user = 0; user < ZAB_IDENTITIES_MAX; user++) {
        prove(rig_session, user);
    }
    for (uint32_t i = 0; i < count; i++) {
        checks[i] = (zab_op){ZAB_CHECK, .path = "/a"};
    }
    return time_call((zab_op){ZAB_MULTI, .ops = checks, .op_count = count});
}

/* The size is a divisor of the limit, so that the work follows the limit if that changes. */
static double largest_multi(uint32_t divisor)
{
    static char paths[ZAB_MULTI_CREATES_MAX][PATH_BYTES];
    static zab_op creates[ZAB_MULTI_CREATES_MAX];
    rig_fill(0, 1);
    for (uint32_t i = 0; i < ZAB_MULTI_CREATES_MAX; i++) {
        (void)snprintf(paths[i], PATH_BYTES, "%s", scattered_key(i));
        creates[i] = (zab_op){ZAB_CREATE, .path = paths[i], .data = rig_value, .size = VALUE_BYTES};
    }
    return time_call(
        (zab_op){ZAB_MULTI, .ops = creates, .op_count = ZAB_MULTI_CREATES_MAX / divisor});
}

static double largest_value(uint32_t divisor)
{
    static char value[ZAB_DATA_MAX];
    return time_call(
        (zab_op){ZAB_CREATE, .path = "/a", .data = value, .size = sizeof value / divisor});
}

static double start_cache(uint32_t count, uint32_t depth, size_t expected)
{
    rig_fill(count, FOLDERS);
    rig_begin();
    zab_cache *cache;
    zab_cache_options options = {.size = sizeof options, .path = "/n", .depth = depth};
    rig_check(zab_cache_start(rig_session, &options, &cache), "a cache");
    rig_check(zab_cache_wait(cache, 0), "the first view");
    zab_view_info info;
    zab_view_get_info(zab_view_take(cache), &info);
    if (info.node_count != expected) {
        errx(1, "the view has %zu znodes", info.node_count);
    }
    return rig_elapsed_us();
}

static double whole_cache(uint32_t count)
{
    return start_cache(count, 0, 1 + FOLDERS + count);
}

static double shallow_cache(uint32_t count)
{
    return start_cache(count, 2, 1 + FOLDERS);
}

const work turn_works[] = {{"linearizable-lists", RIG_TRIO, linearizable_lists},
                           {"lists-before-write", RIG_TRIO, lists_before_write},
                           {"end-watches", RIG_TRIO, end_watches},
                           {"end-ephemerals", RIG_TRIO, end_ephemerals},
                           {"guarded-checks", RIG_TRIO, guarded_checks},
                           {"largest-multi", RIG_TRIO, largest_multi},
                           {"largest-value", RIG_TRIO, largest_value},
                           {"whole-cache", RIG_TRIO, whole_cache},
                           {"shallow-cache", RIG_TRIO, shallow_cache},
                           {0}};
