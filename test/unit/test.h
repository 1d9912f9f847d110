/* Every *_test.c file is a program: it defines `add_tests`, and test.c supplies `main`. */
#ifndef TEST_UNIT_TEST_H
#define TEST_UNIT_TEST_H

#include <check.h>
#include <zab/common.h>

void add_tests(TCase *tests);

/* Compares error codes and prints them by name. */
#define assert_error(call, expected)                                                               \
    ck_assert_str_eq(zab_error_name(call), zab_error_name(expected))
#define assert_ok(call) assert_error(call, ZAB_OK)

/* An allocator that counts, and can fail one allocation. Safe on any thread. */
typedef struct test_heap {
    _Atomic long live;    /* blocks not yet freed */
    _Atomic long made;    /* allocations asked for */
    _Atomic long fail_at; /* the value of `made` at which one fails; 0 for none */
} test_heap;

/* An environment on `heap`, with every other default filled in. */
zab_env test_env(test_heap *heap);

#endif
