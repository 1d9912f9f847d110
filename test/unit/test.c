/* The `main` of every test program, and an allocator that counts. */
#include "test/unit/test.h"

#include "zab/base/env.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { TIMEOUT_S = 120 };

/* A stronger order would tie all threads together, and hide their races from ThreadSanitizer. */
static long add_relaxed(_Atomic long *counter, long change)
{
    return atomic_fetch_add_explicit(counter, change, memory_order_relaxed) + change;
}

static void *heap_reallocate(void *arg, void *memory, size_t size)
{
    test_heap *heap = arg;
    if (size == 0) {
        add_relaxed(&heap->live, -1);
        free(memory);
        return NULL;
    }
    if (add_relaxed(&heap->made, 1) == heap->fail_at) {
        return NULL;
    }
    add_relaxed(&heap->live, memory == NULL);
    return realloc(memory, size);
}

zab_env test_env(test_heap *heap)
{
    zab_env given = {.size = sizeof given, .arg = heap, .reallocate = heap_reallocate};
    zab_env env;
    assert_ok(zab_env_init(&env, &given, NULL));
    return env;
}

static TCase *all_tests(void)
{
    static TCase *tests;
    if (tests == NULL) {
        tests = tcase_create("all");
        tcase_set_timeout(tests, TIMEOUT_S);
    }
    return tests;
}

void test_register(const TTest *test, int first, int end)
{
    tcase_add_loop_test(all_tests(), test, first, end);
}

void test_register_fixture(SFun set_up, SFun tear_down)
{
    tcase_add_checked_fixture(all_tests(), set_up, tear_down);
}

int main(int argc, char **argv)
{
    (void)argc;
    Suite *suite = suite_create(argv[0]);
    suite_add_tcase(suite, all_tests());
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
