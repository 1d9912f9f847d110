/* How much memory the process may use, and how that is shared out. */
#ifndef ZAB_BASE_MEMORY_H
#define ZAB_BASE_MEMORY_H

#include <zab/common.h>

/* The default of the env's `memory_bytes`. */
uint64_t zab_memory_of_process(void *arg);
/* The lesser of RLIMIT_DATA and RLIMIT_AS, which count what is mapped, used or not. */
uint64_t zab_memory_of_rlimits(void);
/* The least limit of the cgroups that the file `list` names and of their ancestors, or UINT64_MAX.
 * `mount` is where they are mounted. */
uint64_t zab_memory_of_cgroups(const char *list, const char *mount);

/* One of so many equal `shares` of the env's memory, after what a member needs whatever it holds,
 * and kept from `least_bytes` to `most_bytes`. docs/sizing.md lists who takes which. */
uint64_t zab_memory_share(const zab_env *env, uint32_t shares, uint64_t least_bytes,
                          uint64_t most_bytes);

#endif
