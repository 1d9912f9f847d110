#include "test/unit/test.h"

#include "zab/base/env.h"

#include <stdlib.h>

enum { TIMEOUT_S = 120 };

static void *heap_reallocate(void *arg, void *memory, size_t size)
{
    test_heap *heap = arg;
    if (size == 0) {
        heap->live--;
        free(memory);
        return NULL;
    }
    if (++heap->made == heap->fail_at) {
        return NULL;
    }
    heap->live += memory == NULL;
    return realloc(memory, size);
}

zab_env test_env(test_heap *heap)
{
    zab_env given = {.size = sizeof given, .arg = heap, .reallocate = heap_reallocate};
    zab_env env;
    assert_ok(zab_env_init(&env, &given, NULL));
    return env;
}

int main(int argc, char **argv)
{
    (void)argc;
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, TIMEOUT_S);
    add_tests(tests);
    Suite *suite = suite_create(argv[0]);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
