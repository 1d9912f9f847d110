/* A watcher, or a callback, that writes down what it is told for another thread to check. */
#ifndef TEST_UNIT_TREE_SESSION_DIARY_H
#define TEST_UNIT_TREE_SESSION_DIARY_H

#include "test/unit/net/support.h"

#include <zab/node.h>

#include <pthread.h>

typedef struct test_diary {
    pthread_mutex_t lock;
    char text[4096];
    _Atomic long renewals; /* which are only counted */
} test_diary;

#define TEST_DIARY                                                                                 \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

/* Adds "changed /a; " or "in-doubt; ". */
void test_note_event(void *diary, const zab_event *event);
/* Adds "ZAB_OK; ", or with a value "ZAB_OK value; ". */
void test_note_result(void *diary, const zab_result *result);
size_t test_diary_size(test_diary *diary);
/* Checks what was written, and wipes it. */
void test_diary_check(test_diary *diary, const char *expected, int line);

void test_nap(void);

/* Repeats `step` until as much was written as is expected. */
#define assert_diary(diary, expected, step)                                                        \
    do {                                                                                           \
        uint64_t end_us = test_clock_us() + TEST_PATIENCE_US;                                      \
        while (test_diary_size(diary) + 1 < sizeof(expected) && test_clock_us() < end_us) {        \
            step;                                                                                  \
        }                                                                                          \
        test_diary_check(diary, expected, __LINE__);                                               \
    } while (false)

#define OP(...) (&(zab_op){.type = __VA_ARGS__})
#define TEXT(text) .data = (text), .size = sizeof(text) - 1
#define WATCH(diary) .watch = test_note_event, .watch_arg = (diary)

#endif
