/* What the fuzzers share: libFuzzer's entry points, a clock, and a tree to feed. */
#include "test/fuzz/fuzz.h"

#include "zab/base/prng.h"

#include <stdio.h>
#include <stdlib.h>

enum { TURNS_MAX = 100000 };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

uint64_t fuzz_now_us;
zab_env fuzz_env;
static zab_prng prng;
static const char *corpus;

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return fuzz_now_us;
}

static int64_t read_wall_clock(void *arg)
{
    return (int64_t)(read_clock(arg) / 1000);
}

static int draw(void *arg, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)out)[i] = (uint8_t)zab_prng_next(arg);
    }
    return ZAB_OK;
}

static void check_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    (void)level;
    fuzz_require(strpbrk(line, "\n\r\033") == NULL, "a log line holds a control character");
}

/* Seeds are made with other random numbers than a run draws, as an earlier process's would be. */
static void reset(uint64_t seed)
{
    fuzz_now_us = 1000000;
    prng.state = seed;
}

void fuzz_require(bool holds, const char *what)
{
    if (!holds) {
        (void)fprintf(stderr, "%s\n", what);
        abort();
    }
}

void fuzz_seed(zab_buf *seed)
{
    static int count;
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/seed-%d", corpus, count++);
    FILE *file = fopen(path, "w");
    fuzz_require(file != NULL && fwrite(seed->data, seed->size, 1, file) == 1 && fclose(file) == 0,
                 "cannot write a seed");
    zab_buf_free(seed);
}

void fuzz_settle(zab_broadcast *broadcast)
{
    for (int turn = 0; zab_broadcast_process(broadcast) <= fuzz_now_us; turn++) {
        fuzz_require(turn < TURNS_MAX, "the replica spins");
    }
}

zab_tree *fuzz_open_tree(uint32_t id, size_t count, const zab_transport *transport,
                         const zab_storage *storage)
{
    static const zab_member members[] = {{.id = 1}, {.id = 2}, {.id = 3}};
    zab_broadcast_options options = {sizeof options, &fuzz_env, id,      members,
                                     count,          transport, storage, .snapshot_bytes = 2000};
    zab_tree *tree;
    return zab_tree_open(&options, NULL, &tree, NULL) == ZAB_OK ? tree : NULL;
}

static void ignore_event(void *arg, const zab_event *event)
{
    (void)arg;
    (void)event;
}

void fuzz_use_tree(zab_tree *tree)
{
    static const zab_acl acl[] = {{ZAB_MAY_ALL, "auth", ""}, {ZAB_MAY_READ, "ip", "10.0.0.0/8"}};
    static const zab_op pair[] = {{ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/a/s"},
                                  {ZAB_CHECK, ZAB_IF_VERSION, .path = "/a/b"}};
    static const zab_op ops[] = {
        {ZAB_ADD_WATCH, ZAB_RECURSIVE, "/", .watch = ignore_event},
        {ZAB_AUTH, 0, "digest", "a:b", .size = 3},
        {ZAB_CREATE, 0, "/a", "value", .size = 5},
        {ZAB_CREATE, ZAB_EPHEMERAL, "/a/b", .acl = acl, .acl_count = 2},
        {ZAB_MULTI, .ops = pair, .op_count = 2},
        {ZAB_SET_DATA, 0, "/a", "a longer value", .size = 14},
        {ZAB_SET_ACL, 0, "/a", .acl = acl, .acl_count = 1},
        {.type = ZAB_SYNC},
        {ZAB_GET_CHILDREN, .path = "/a"},
        {ZAB_DELETE, .path = "/a/s0000000001"},
    };
    zab_session *session;
    if (zab_tree_open_session(tree, NULL, &session) == ZAB_OK) {
        for (size_t i = 0; i < ZAB_COUNT_OF(ops); i++) {
            (void)zab_submit(session, &ops[i], NULL, NULL);
        }
    }
}

/* With FUZZ_CORPUS set, that folder gets the seeds first. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    zab_env given = {sizeof given,    &prng, NULL, check_line, read_clock,
                     read_wall_clock, draw,  NULL, NULL};
    zab_env_init(&fuzz_env, &given, NULL);
    corpus = getenv("FUZZ_CORPUS");
    if (corpus != NULL) {
        reset(2);
        fuzz_make_seeds();
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    reset(1);
    fuzz_one(&(zab_reader){data, size, false});
    return 0;
}
