/* Every *_test.c file is a program. Its tests register themselves, and test.c supplies `main`. */
#ifndef TEST_UNIT_TEST_H
#define TEST_UNIT_TEST_H

#include <check.h>
#include <zab/common.h>

void test_register(const TTest *test, int first, int end);
void test_register_fixture(SFun set_up, SFun tear_down);

/* Begins a test that runs once for each `_i` from `first` up to, but without, `end`. */
#define TEST_EACH(name, first, end)                                                                \
    static void name(int);                                                                         \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static const TTest test = {#name, name, __FILE__, __LINE__};                               \
        test_register(&test, first, end);                                                          \
    }                                                                                              \
    static void name(__attribute__((unused)) int _i)

#define TEST(name) TEST_EACH(name, 0, 1)

/* These run around each test of the file, in its process. Either may be NULL. */
#define TEST_FIXTURE(set_up, tear_down)                                                            \
    __attribute__((constructor)) static void register_fixture(void)                                \
    {                                                                                              \
        test_register_fixture(set_up, tear_down);                                                  \
    }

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
