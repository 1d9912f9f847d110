/* One use of a feature beside a crowd of others of its kind. Each work returns the time of one. */
#include "test/bench/embedded/rig.h"

enum { CROWD_MAX = 65536, SESSIONS = 30, ROUNDS = 200 };

/* Each address is the argument of another watcher. */
static char watchers[CROWD_MAX + 1];

static const char *numbered(const char *prefix, uint32_t number)
{
    static char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s%u", prefix, number);
    return path;
}

static void rest(void)
{
    while (zab_process(rig_node) == 0) {
    }
}

/* For steps that may be too slow for rig_repeat's batches. */
static double time_rounds(void (*step)(uint32_t size), uint32_t size)
{
    rig_begin();
    for (int round = 0; round < ROUNDS; round++) {
        step(size);
        rig_settle();
        rest();
    }
    return rig_elapsed_us() / ROUNDS;
}

static void run_task(zab_task_kind kind, const char *path)
{
    zab_task_options options = {.size = sizeof options, .kind = kind, .path = path};
    rig_check(zab_task_run(rig_session, &options, NULL), "a task");
}

static void put_and_take(uint32_t size)
{
    (void)size;
    run_task(ZAB_TASK_PUT, "/queue");
    run_task(ZAB_TASK_TAKE, "/queue");
}

static double queue_items(uint32_t items)
{
    for (uint32_t i = 0; i < items; i++) {
        run_task(ZAB_TASK_PUT, "/queue");
    }
    return time_rounds(put_and_take, items);
}

static zab_claim_options claim_options = {.size = sizeof claim_options, .path = "/claims"};

static zab_claim *start_claim(zab_session *session)
{
    zab_claim *claim;
    rig_check(zab_claim_start(session, &claim_options, &claim), "a claim");
    return claim;
}

static void hold_and_release(uint32_t size)
{
    (void)size;
    zab_claim *claim = start_claim(rig_session);
    rig_check(zab_claim_wait(claim, 0, NULL), "a grant");
    rig_check(zab_claim_release_wait(claim, 0), "a release");
}

static void fill_line(zab_claim_kind kind, uint32_t claims)
{
    zab_session *sessions[SESSIONS];
    claim_options.kind = kind;
    for (uint32_t i = 0; i < SESSIONS; i++) {
        sessions[i] = rig_new_session();
    }
    for (uint32_t i = 0; i < claims; i++) {
        start_claim(sessions[i % SESSIONS]);
        rest();
    }
}

static double readers(uint32_t holders)
{
    fill_line(ZAB_CLAIM_READ, holders);
    return time_rounds(hold_and_release, holders);
}

static double permits(uint32_t holders)
{
    claim_options.count = holders + 1;
    fill_line(ZAB_CLAIM_PERMIT, holders);
    return time_rounds(hold_and_release, holders);
}

static double group(uint32_t members)
{
    fill_line(ZAB_CLAIM_MEMBER, members);
    return time_rounds(hold_and_release, members);
}

static double observe(uint32_t candidates)
{
    fill_line(ZAB_CLAIM_LEADER, candidates);
    claim_options.kind = ZAB_CLAIM_OBSERVER;
    return time_rounds(hold_and_release, candidates);
}

static double other_locks(uint32_t locks)
{
    claim_options.kind = ZAB_CLAIM_LOCK;
    for (uint32_t i = 0; i < locks; i++) {
        claim_options.path = numbered("/locks/", i);
        rig_check(zab_claim_wait(start_claim(rig_session), 0, NULL), "a grant");
    }
    claim_options.path = "/claims";
    return time_rounds(hold_and_release, locks);
}

static void on_left(void *left, int error)
{
    rig_check(error, "leaving");
    ++*(uint32_t *)left;
}

/* Returns the time for each party to enter and leave. */
static double barrier(uint32_t parties)
{
    static zab_claim *claims[CROWD_MAX];
    static uint32_t left;
    claim_options.kind = ZAB_CLAIM_BARRIER;
    claim_options.count = parties;
    claim_options.arg = &left;
    rig_begin();
    for (uint32_t i = 0; i < parties; i++) {
        claims[i] = start_claim(rig_session);
        rest();
    }
    for (uint32_t i = 0; i < parties; i++) {
        rig_check(zab_claim_wait(claims[i], 0, NULL), "entering");
    }
    for (uint32_t i = 0; i < parties; i++) {
        rig_check(zab_claim_release(claims[i], on_left), "leaving");
        rest();
    }
    while (left < parties) {
        rig_pause();
    }
    return rig_elapsed_us() / parties;
}

static void open_and_end(uint32_t size)
{
    (void)size;
    rig_submit(rig_new_session(), (zab_op){.type = ZAB_END});
}

static double sessions(uint32_t others)
{
    for (uint32_t i = 0; i < others; i++) {
        rig_new_session();
    }
    return time_rounds(open_and_end, others);
}

static void write_key(uint32_t keys)
{
    rig_submit(rig_session, (zab_op){ZAB_SET_DATA, .path = rig_key(rig_draw(keys), 1),
                                     .data = rig_value, .size = 1 + rig_draw(VALUE_BYTES)});
}

static void start_cache(const char *path)
{
    zab_cache *cache;
    zab_cache_options options = {.size = sizeof options, .path = path};
    rig_check(zab_cache_start(rig_session, &options, &cache), "a cache");
    rig_check(zab_cache_wait(cache, 0), "a view");
}

static double cached_znodes(uint32_t keys)
{
    rig_fill(keys, 1);
    start_cache("/n");
    return time_rounds(write_key, keys);
}

static double caches(uint32_t count)
{
    rig_fill(count, 1);
    for (uint32_t i = 0; i < count; i++) {
        start_cache(rig_key(i, 1));
    }
    return time_rounds(write_key, count);
}

static double quotas(uint32_t count)
{
    static const char limits[] = "count=-1,bytes=-1=;byteHardLimit=1000;countHardLimit=10";
    rig_fill(count, 1);
    rig_create("/zookeeper/quota/n");
    rig_create("/zookeeper/quota/n/0000");
    for (uint32_t i = 0; i < count; i++) {
        char path[2 * PATH_BYTES];
        int size = snprintf(path, sizeof path, "/zookeeper/quota%s", rig_key(i, 1));
        rig_submit(rig_session, (zab_op){ZAB_CREATE, .path = path});
        (void)snprintf(path + size, sizeof path - (size_t)size, "/zookeeper_limits");
        rig_submit(rig_session,
                   (zab_op){ZAB_CREATE, .path = path, .data = limits, .size = sizeof limits - 1});
    }
    return time_rounds(write_key, count);
}

static void count_below(uint32_t size)
{
    (void)size;
    rig_submit(rig_session, (zab_op){ZAB_COUNT_BELOW, .path = "/n"});
}

static double descendants(uint32_t keys)
{
    rig_fill(keys, 1);
    return time_rounds(count_below, keys);
}

static void set_own_acl(uint32_t keys)
{
    static uint32_t serial;
    zab_acl acl[] = {{ZAB_MAY_ALL, "world", "anyone"},
                     {ZAB_MAY_READ, "digest", numbered("user:", serial)}};
    rig_submit(rig_session, (zab_op){ZAB_SET_ACL, .path = rig_key(serial++ % keys, 1), .acl = acl,
                                     .acl_count = 2});
}

static double distinct_acls(uint32_t keys)
{
    rig_fill(keys, 1);
    for (uint32_t i = 0; i < keys; i++) {
        set_own_acl(keys);
    }
    return time_rounds(set_own_acl, keys);
}

static void add_watch(uint32_t watcher)
{
    rig_submit(rig_session, (zab_op){ZAB_ADD_WATCH, .path = "/quiet", .watch = rig_never_fires,
                                     .watch_arg = &watchers[watcher]});
}

static void add_and_remove_watch(uint32_t watcher)
{
    add_watch(watcher);
    rig_submit(rig_session, (zab_op){ZAB_REMOVE_WATCH, .watch = rig_never_fires,
                                     .watch_arg = &watchers[watcher]});
}

static double other_watchers(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        add_watch(i);
    }
    return time_rounds(add_and_remove_watch, count);
}

static void create_with_ttl(uint32_t size)
{
    (void)size;
    rig_submit(rig_session, (zab_op){ZAB_CREATE, ZAB_SEQUENTIAL, "/ttl-",
                                     .ttl_ms = ZAB_DELAY_MAX_MS + rig_draw(ZAB_DELAY_MAX_MS)});
}

static double ttls(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        create_with_ttl(count);
    }
    return time_rounds(create_with_ttl, count);
}

/* Returns the time for each operation. */
static double multi(uint32_t count)
{
    static zab_op ops[CROWD_MAX];
    static char paths[CROWD_MAX][PATH_BYTES];
    rig_fill(count, 1);
    for (uint32_t i = 0; i < count; i++) {
        (void)snprintf(paths[i], PATH_BYTES, "%s", rig_key(i, 1));
        ops[i] = (zab_op){i % 2 == 0 ? ZAB_SET_DATA : ZAB_GET_DATA, .path = paths[i]};
    }
    rig_begin();
    uint32_t done = 0;
    for (; done < 4 * CROWD_MAX; done += count) {
        rig_call(rig_session, (zab_op){ZAB_MULTI, .ops = ops, .op_count = count});
    }
    return rig_elapsed_us() / done;
}

const work crowd_works[] = {{"queue-items", RIG_ALONE, queue_items},
                            {"readers", RIG_ALONE, readers},
                            {"permits", RIG_ALONE, permits},
                            {"group", RIG_ALONE, group},
                            {"observe", RIG_ALONE, observe},
                            {"other-locks", RIG_ALONE, other_locks},
                            {"barrier", RIG_ALONE, barrier},
                            {"sessions", RIG_ALONE, sessions},
                            {"cached-znodes", RIG_ALONE, cached_znodes},
                            {"caches", RIG_ALONE, caches},
                            {"quotas", RIG_ALONE, quotas},
                            {"descendants", RIG_ALONE, descendants},
                            {"distinct-acls", RIG_ALONE, distinct_acls},
                            {"other-watchers", RIG_ALONE, other_watchers},
                            {"ttls", RIG_ALONE, ttls},
                            {"multi", RIG_ALONE, multi},
                            {0}};
