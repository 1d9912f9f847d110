/* Maps and unmaps the page of a guard. It cannot come from the env's allocator, since the kernel
 * clears whole pages. */
#include "zab/base/fork_guard.h"

#include <errno.h>
#include <sys/mman.h>

int zab_fork_guard_open(const zab_env *env, zab_fork_guard **guard, zab_reason *why)
{
    *guard = NULL;
    if (zab_env_is_simulated(env)) {
        return ZAB_OK;
    }
    zab_fork_guard *page =
        mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        zab_explain_errno(why, errno, "cannot map a page of memory");
        return ZAB_ENOMEM;
    }
    /* Before Linux 4.14, and under some emulators, this does nothing. A fork then goes unnoticed,
     * but all else works. */
    (void)madvise(page, sizeof *page, MADV_WIPEONFORK);
    page->is_original = true;
    page->owners = 1;
    *guard = page;
    return ZAB_OK;
}

zab_fork_guard *zab_fork_guard_share(zab_fork_guard *guard)
{
    if (guard != NULL) {
        guard->owners++;
    }
    return guard;
}

void zab_fork_guard_close(zab_fork_guard *guard)
{
    if (guard != NULL && --guard->owners == 0) {
        munmap(guard, sizeof *guard);
    }
}
