/* A tree of one member, in memory, that a test drives on a clock of its own. */
#ifndef TEST_UNIT_TREE_REPLICA_SOLO_H
#define TEST_UNIT_TREE_REPLICA_SOLO_H

#include "test/unit/test.h"

#include <zab/tree.h>

enum { SOLO_TIMEOUT_MS = 3000, SOLO_EXPIRY_MS = SOLO_TIMEOUT_MS * 9 / 8 };

typedef struct tree_solo {
    test_heap heap; /* first, as it is the env's `arg` */
    zab_env env;
    _Atomic uint64_t now_us;
    /* Optional, before solo_try_open. */
    const zab_tree_options *tree_options;
    const zab_machine *machine;
    uint64_t capacity_bytes;
    int64_t (*wall_ms)(void *solo);
    void (*log)(void *solo, zab_log_level level, const char *line);
    zab_tree *tree;
    /* While set it is as if cut from a quorum: nothing commits, and no renewal is answered. The
     * last one arrives afterwards. */
    bool stalled;
    void (*take_message)(void *tree, uint32_t from, const void *data, size_t size);
    uint8_t held_message[1024];
    size_t held_size;
    zab_storage storage;
    char trace[8192]; /* one word for each callback */
} tree_solo;

/* A session, and a watcher, that write to the trace under a name. */
typedef struct solo_user {
    tree_solo *solo;
    const char *name;
    zab_session *session;
} solo_user;

/* Returns the error of zab_tree_open. Set `heap.fail_at` first, if at all, and zero the rest. */
int solo_try_open(tree_solo *solo);
void solo_open(tree_solo *solo);
/* Also checks that nothing leaked. */
void solo_close(tree_solo *solo);
/* Runs the tree for `ms` of its time; with 0, until it has nothing to do. */
void solo_run(tree_solo *solo, uint64_t ms);

__attribute__((format(printf, 2, 3))) void solo_note(tree_solo *solo, const char *format, ...);
/* Runs the tree until it is idle, compares the trace, and clears it. */
#define solo_expect(solo, expected)                                                                \
    do {                                                                                           \
        solo_run(solo, 0);                                                                         \
        ck_assert_str_eq((solo)->trace, expected);                                                 \
        (solo)->trace[0] = '\0';                                                                   \
    } while (0)

/* These take a solo_user. Events read "a:created(/x)", but for RENEWED; results "a=ZAB_ENONODE", or
 * "a=ok" with any path, value or number of children in brackets. */
void solo_on_event(void *arg, const zab_event *event);
void solo_on_done(void *arg, const zab_result *result);

/* Opens a session, without running the tree. `client` may be NULL. */
int solo_start(tree_solo *solo, solo_user *user, const char *name, const zab_client *client);
/* Opens a host's session, and expects it to connect. */
void solo_connect(tree_solo *solo, solo_user *user, const char *name);

#define solo_submit(user, ...)                                                                     \
    assert_ok(zab_submit((user)->session, &(zab_op){__VA_ARGS__}, solo_on_done, user))

#endif
