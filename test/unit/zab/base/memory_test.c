/* The limits on the process's memory, read from cgroups that the test lays out. */
#include "test/unit/test.h"
#include "zab/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    ck_assert_int_ge(fputs(text, file), 0);
    ck_assert_int_eq(fclose(file), 0);
}

static uint64_t limit_of(const char *list)
{
    put("list", list);
    return zab_memory_of_cgroups("list", ".");
}

TEST(the_least_limit_of_a_cgroup_and_its_ancestors_counts)
{
    static const char *const folders[] = {"a", "a/b", "a/b/c", "memory", "memory/old"};
    static const char *const files[][2] = {
        {"memory.max", "9000\n"},
        {"a/memory.max", "5000\n"},
        {"a/b/memory.max", "max\n"},
        {"a/b/c/memory.max", "7000\n"},
        {"memory/memory.limit_in_bytes", "9223372036854771712\n"},
        {"memory/old/memory.limit_in_bytes", "3000\n"},
        {"list", ""}};
    char top[] = "/tmp/zab-cgroups-XXXXXX";
    ck_assert(mkdtemp(top) != NULL && chdir(top) == 0);
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        ck_assert_int_eq(mkdir(folders[i], 0700), 0);
    }
    ck_assert_uint_eq(zab_memory_of_cgroups("list", "."), UINT64_MAX);
    ck_assert_uint_eq(limit_of("0::/a/b\n"), UINT64_MAX);
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        put(files[i][0], files[i][1]);
    }
    ck_assert_uint_eq(limit_of("0::/a/b/c\n"), 5000);
    ck_assert_uint_eq(limit_of("0::/\n"), 9000);
    ck_assert_uint_eq(limit_of("0::/as/the/host:sees/it\n"), 9000);
    ck_assert_uint_eq(limit_of("5:cpu:/a\n4:memory:/old\n0::/\n"), 3000);
    ck_assert_uint_eq(limit_of("5:cpu:/old\nnonsense\n\n"), UINT64_MAX);
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        ck_assert_int_eq(remove(files[i][0]), 0);
    }
    for (size_t i = sizeof folders / sizeof *folders; i-- > 0;) {
        ck_assert_int_eq(remove(folders[i]), 0);
    }
    ck_assert(chdir("/") == 0 && remove(top) == 0);
}
