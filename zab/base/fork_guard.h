/* Tells a handle that it is a copy in a forked child.
 *
 * Such a copy has no threads, its locks may be held for good, and its descriptors are the parent's.
 * So every public function asks the guard of its handle before it touches anything else. A guard is
 * a page that the kernel clears in a child, so asking is one load, and needs no global state. */
#ifndef ZAB_BASE_FORK_GUARD_H
#define ZAB_BASE_FORK_GUARD_H

#include "zab/base/env.h"

#include <stdatomic.h>

typedef struct zab_fork_guard {
    bool is_original;
    char gap[127]; /* so that counting does not slow the threads that read the flag */
    atomic_size_t owners;
} zab_fork_guard;

/* A simulated instance belongs to no process, and gets NULL. Errors: ZAB_ENOMEM. */
int zab_fork_guard_open(const zab_env *env, zab_fork_guard **guard, zab_reason *why);

/* The rest take NULL too, and work on any thread. */

/* Adds an owner, which must close the guard as well. */
zab_fork_guard *zab_fork_guard_share(zab_fork_guard *guard);
void zab_fork_guard_close(zab_fork_guard *guard);

static inline bool zab_is_inherited(const zab_fork_guard *guard)
{
    return guard != NULL && !guard->is_original;
}

/* Explains and returns ZAB_EFORKED. */
static inline int zab_refuse_inherited(zab_reason *why)
{
    return ZAB_FAIL(why, ZAB_EFORKED, "%s", zab_error_text(ZAB_EFORKED));
}

#endif
