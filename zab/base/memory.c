/* Finds the limits that Linux puts on the memory of this process. A limit that cannot be read is
 * taken to be absent. */
#include "zab/base/memory.h"

#include "zab/base/env.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* For code, stacks, and the buffers that one large request passes through. */
enum { FIXED_BYTES = 32 << 20 };
enum { LIST_BYTES_MAX = 8192 };

/* A file that cannot be read gives the empty text. */
static void read_text(const char *path, char *text, size_t capacity)
{
    text[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return;
    }
    ssize_t size = read(fd, text, capacity - 1);
    text[size > 0 ? size : 0] = '\0';
    close(fd);
}

/* Cuts `group` short as it climbs. A container may see only the lower end of its path, mounted as
 * the root, so a folder that is missing does not end the search. */
static uint64_t least_limit(const char *mount, const char *hierarchy, char *group, const char *name)
{
    uint64_t least = UINT64_MAX;
    for (char *end = group + strlen(group); end != NULL; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        char text[sizeof "18446744073709551615\n"];
        *end = '\0';
        (void)snprintf(path, sizeof path, "%s%s%s/%s", mount, hierarchy, group, name);
        read_text(path, text, sizeof text);
        uint64_t limit = strtoull(text, NULL, 10); /* 0 for "max" */
        least = limit != 0 ? zab_min(least, limit) : least;
    }
    return least;
}

/* Each line is "number:controllers:path". That of version 2 names no controller. */
uint64_t zab_memory_of_cgroups(const char *list, const char *mount)
{
    char text[LIST_BYTES_MAX];
    read_text(list, text, sizeof text);
    uint64_t least = UINT64_MAX;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;) {
        (void)strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line == NULL) {
            continue;
        }
        if (controllers[0] == '\0') {
            least = zab_min(least, least_limit(mount, "", line, "memory.max"));
        } else if (strstr(controllers, "memory") != NULL) {
            least = zab_min(least, least_limit(mount, "/memory", line, "memory.limit_in_bytes"));
        }
    }
    return least;
}

uint64_t zab_memory_of_rlimits(void)
{
    struct rlimit data = {RLIM_INFINITY, RLIM_INFINITY};
    struct rlimit addresses = data;
    (void)getrlimit(RLIMIT_DATA, &data);
    (void)getrlimit(RLIMIT_AS, &addresses);
    uint64_t least = zab_min(data.rlim_cur, addresses.rlim_cur);
    return zab_min(least, SIZE_MAX / 2); /* with 32 bits, the addresses may run out first */
}

uint64_t zab_memory_of_process(void *arg)
{
    (void)arg;
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t allowed = zab_memory_of_cgroups("/proc/self/cgroup", "/sys/fs/cgroup");
    return zab_min(zab_min(physical, allowed), zab_memory_of_rlimits());
}

uint64_t zab_memory_share(const zab_env *env, uint32_t shares, uint64_t least_bytes,
                          uint64_t most_bytes)
{
    uint64_t bytes = env->memory_bytes(env->arg);
    bytes -= zab_min(FIXED_BYTES, bytes / 4 * 3);
    return zab_max(zab_min(bytes / shares, most_bytes), least_bytes);
}
