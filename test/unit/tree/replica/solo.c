/* Drives a tree of one member on the test's own clock. */
#include "test/unit/tree/replica/solo.h"

#include "zab/driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { IDLE_TURNS_MAX = 100000, BROADCAST_TIMEOUT_MS = 600000 };

static uint64_t read_clock(void *arg)
{
    return ((tree_solo *)arg)->now_us;
}

static int load(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    const zab_storage *inner = &((tree_solo *)self)->storage;
    return inner->load(inner->self, head, log, stored, why);
}

static void submit(void *self, zab_storage_request *request)
{
    const zab_storage *inner = &((tree_solo *)self)->storage;
    inner->submit(inner->self, request);
}

static zab_storage_request *next(void *self)
{
    tree_solo *solo = self;
    return solo->stalled ? NULL : solo->storage.next(solo->storage.self);
}

static void close_storage(void *self)
{
    const zab_storage *inner = &((tree_solo *)self)->storage;
    inner->close(inner->self);
}

/* The solo is the env's `arg`. */
static void take_message(void *tree, uint32_t from, const void *data, size_t size)
{
    tree_solo *solo = zab_tree_broadcast(tree)->env.arg;
    if (solo->stalled) {
        ck_assert_uint_le(size, sizeof solo->held_message);
        solo->held_size = size;
        memcpy(solo->held_message, data, size);
    } else {
        solo->take_message(tree, from, data, size);
    }
}

int solo_try_open(tree_solo *solo)
{
    solo->env = test_env(&solo->heap);
    solo->env.now_us = read_clock;
    solo->env.wall_ms = solo->wall_ms;
    solo->env.log = solo->log;
    solo->now_us = 1000000;
    int error = zab_memory_storage_open(&solo->env, &solo->storage);
    if (error != ZAB_OK) {
        return error;
    }
    zab_storage storage = {sizeof storage, solo, load, submit, next, close_storage};
    zab_broadcast_options options = {.size = sizeof options,
                                     .env = &solo->env,
                                     .id = 1,
                                     .members = &(zab_member){.id = 1},
                                     .member_count = 1,
                                     .storage = &storage,
                                     .machine = solo->machine,
                                     .capacity_bytes = solo->capacity_bytes,
                                     .timeout_ms = BROADCAST_TIMEOUT_MS};
    error = zab_tree_open(&options, solo->tree_options, &solo->tree, NULL);
    if (error == ZAB_OK) {
        zab_machine *machine = &zab_tree_broadcast(solo->tree)->machine;
        solo->take_message = machine->message;
        machine->message = take_message;
    }
    return error;
}

void solo_open(tree_solo *solo)
{
    memset(solo, 0, sizeof *solo);
    assert_ok(solo_try_open(solo));
    solo_run(solo, 0);
}

void solo_close(tree_solo *solo)
{
    assert_ok(zab_tree_close(solo->tree));
    ck_assert_int_eq(solo->heap.live, 0);
}

void solo_run(tree_solo *solo, uint64_t ms)
{
    uint64_t end_us = solo->now_us + 1000 * ms;
    if (!solo->stalled && solo->held_size > 0) {
        solo->take_message(solo->tree, 1, solo->held_message, solo->held_size);
        solo->held_size = 0;
    }
    for (size_t turns = 0; turns < IDLE_TURNS_MAX; turns++) {
        uint64_t due_us = zab_broadcast_process(zab_tree_broadcast(solo->tree));
        if (due_us > solo->now_us) {
            if (solo->now_us == end_us) {
                return;
            }
            solo->now_us = zab_min(due_us, end_us);
            turns = 0;
        }
    }
    ck_abort_msg("the tree never comes to rest");
}

void solo_note(tree_solo *solo, const char *format, ...)
{
    char word[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(word, sizeof word, format, arguments);
    va_end(arguments);
    size_t size = strlen(solo->trace);
    (void)snprintf(solo->trace + size, sizeof solo->trace - size, "%s%s", size > 0 ? " " : "",
                   word);
}

void solo_on_event(void *arg, const zab_event *event)
{
    static const char *const names[] = {
        [ZAB_EVENT_CREATED] = "created",   [ZAB_EVENT_DELETED] = "deleted",
        [ZAB_EVENT_CHANGED] = "changed",   [ZAB_EVENT_CHILDREN] = "children",
        [ZAB_EVENT_GAP] = "gap",           [ZAB_EVENT_CONNECTED] = "connected",
        [ZAB_EVENT_IN_DOUBT] = "in-doubt", [ZAB_EVENT_EXPIRED] = "expired",
        [ZAB_EVENT_CLOSED] = "closed"};
    const solo_user *user = arg;
    if (event->path != NULL) {
        solo_note(user->solo, "%s:%s(%s)", user->name, names[event->type], event->path);
    } else if (event->type != ZAB_EVENT_RENEWED) {
        solo_note(user->solo, "%s:%s", user->name, names[event->type]);
    }
}

void solo_on_done(void *arg, const zab_result *result)
{
    const solo_user *user = arg;
    if (result->error != ZAB_OK) {
        solo_note(user->solo, "%s=%s", user->name, zab_error_name(result->error));
    } else if (result->path != NULL) {
        solo_note(user->solo, "%s=ok(%s)", user->name, result->path);
    } else if (result->data != NULL) {
        solo_note(user->solo, "%s=ok(%.*s)", user->name, (int)result->size,
                  (const char *)result->data);
    } else if (result->type == ZAB_GET_CHILDREN) {
        solo_note(user->solo, "%s=ok(%zu)", user->name, result->child_count);
    } else {
        solo_note(user->solo, "%s=ok", user->name);
    }
}

int solo_start(tree_solo *solo, solo_user *user, const char *name, const zab_client *client)
{
    *user = (solo_user){.solo = solo, .name = name};
    zab_session_options options = {sizeof options, SOLO_TIMEOUT_MS, solo_on_event, user,
                                   .client = client};
    return zab_tree_open_session(solo->tree, &options, &user->session);
}

void solo_connect(tree_solo *solo, solo_user *user, const char *name)
{
    char expected[64];
    (void)snprintf(expected, sizeof expected, "%s:connected", name);
    assert_ok(solo_start(solo, user, name, NULL));
    solo_expect(solo, expected);
}
