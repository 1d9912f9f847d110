/* Blocking reads from a host's own threads. Each work returns the time of one read. */
#include "test/bench/embedded/rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { PAGE = 100, THREADS_MAX = 8, THREADS_US = 500000 };

static uint32_t folders_for(uint32_t keys)
{
    return keys > HOT_KEYS ? 1000 : 10;
}

static const char *random_key(uint32_t keys)
{
    return rig_key(rig_draw(keys), folders_for(keys));
}

static void check_value(const void *data, size_t size)
{
    if (size != VALUE_BYTES || memcmp(data, rig_value, size) != 0) {
        errx(1, "a read gave a wrong value");
    }
}

static void read_value(zab_session *session, uint32_t flags, uint32_t keys)
{
    zab_result *result;
    zab_op op = {ZAB_GET_DATA, flags, .path = random_key(keys)};
    rig_check(zab_call(session, &op, &result), "a read");
    check_value(result->data, result->size);
    zab_result_free(result);
}

static void read_plainly(uint32_t keys)
{
    read_value(rig_session, 0, keys);
}

static void read_by_lease(uint32_t keys)
{
    read_value(rig_session, ZAB_LINEARIZABLE, keys);
}

static double plain_read(uint32_t keys)
{
    rig_fill(keys, folders_for(keys));
    return rig_repeat(read_plainly, keys);
}

static double leased_read(uint32_t keys)
{
    rig_fill(keys, folders_for(keys));
    while (!zab_broadcast_is_current(zab_node_broadcast(rig_node))) {
        read_by_lease(keys);
    }
    return rig_repeat(read_by_lease, keys);
}

static void read_page(uint32_t children)
{
    const char *from = strrchr(rig_key(rig_draw(children - PAGE), 1), '/') + 1;
    zab_op op = {ZAB_GET_RANGE, ZAB_WITH_VALUES, "/n/0000",
                 .range = &(zab_range){.from = from, .limit = PAGE}};
    zab_result *result;
    rig_check(zab_call(rig_session, &op, &result), "a page");
    if (result->child_count != PAGE || strcmp(result->children[0], from) != 0) {
        errx(1, "a page has the wrong children");
    }
    check_value(result->results[PAGE - 1].data, result->results[PAGE - 1].size);
    zab_result_free(result);
}

static double page(uint32_t children)
{
    rig_fill(children, 1);
    return rig_repeat(read_page, children);
}

static const zab_view *view;

static void look_up(uint32_t keys)
{
    const zab_view_node *node = zab_view_find(view, random_key(keys));
    if (node == NULL) {
        errx(1, "the view lacks a znode");
    }
    check_value(node->value.data, node->value.size);
}

static double view_look_up(uint32_t keys)
{
    rig_fill(keys, folders_for(keys));
    zab_cache *cache;
    zab_cache_options options = {.size = sizeof options, .path = "/n"};
    rig_check(zab_cache_start(rig_session, &options, &cache), "a cache");
    rig_check(zab_cache_wait(cache, 0), "the first view");
    view = zab_view_take(cache);
    return rig_repeat(look_up, keys);
}

static atomic_bool stopping;
static _Atomic uint64_t reads;

static void *keep_reading(void *session)
{
    uint64_t count = 0;
    for (; !stopping; count++) {
        read_value(session, 0, HOT_KEYS);
    }
    reads += count;
    return NULL;
}

/* Returns the time over the reads of all threads together. */
static double run_readers(uint32_t count, bool share)
{
    pthread_t threads[THREADS_MAX];
    zab_session *sessions[THREADS_MAX];
    for (uint32_t i = 0; i < count; i++) {
        sessions[i] = share ? rig_session : rig_new_session();
    }
    rig_fill(HOT_KEYS, folders_for(HOT_KEYS));
    rig_begin();
    for (uint32_t i = 0; i < count; i++) {
        if (pthread_create(&threads[i], NULL, keep_reading, sessions[i]) != 0) {
            errx(1, "cannot start a thread");
        }
    }
    usleep(THREADS_US);
    stopping = true;
    for (uint32_t i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    return rig_elapsed_us() / (double)reads;
}

static double own_sessions(uint32_t threads)
{
    return run_readers(threads, false);
}

static double shared_session(uint32_t threads)
{
    return run_readers(threads, true);
}

static void keep_writing(void *arg, const zab_result *result)
{
    rig_check(result->error, "a write");
    if (!stopping) {
        zab_op op = {ZAB_SET_DATA, .path = "/"};
        rig_check(zab_submit(rig_session, &op, keep_writing, arg), "a write");
    }
}

/* The session always has a write in flight. */
static double beside_writer(uint32_t threads)
{
    keep_writing(NULL, &(zab_result){.error = ZAB_OK});
    return run_readers(threads, true);
}

const work read_works[] = {{"plain-read", RIG_OBSERVER, plain_read},
                           {"leased-read", RIG_OBSERVER, leased_read},
                           {"page", RIG_ALONE, page},
                           {"view-look-up", RIG_ALONE, view_look_up},
                           {"own-sessions", RIG_OBSERVER, own_sessions},
                           {"shared-session", RIG_OBSERVER, shared_session},
                           {"beside-writer", RIG_OBSERVER, beside_writer},
                           {0}};
