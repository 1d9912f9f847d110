/* Lists the names in a folder. It does not use readdir, which would allocate memory outside the
 * env. */
#ifndef ZAB_BASE_ENTRIES_H
#define ZAB_BASE_ENTRIES_H

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef void zab_entry_fn(void *arg, const char *name);

/* Gives the next few names in the open `folder` to `visit`, "." and ".." too. Returns a positive
 * number if there were any, 0 at the end, and -1 with errno set. */
static inline long zab_some_entries(int folder, zab_entry_fn *visit, void *arg)
{
    /* C libraries differ in how they wrap getdents64(2), but its record is the kernel's. */
    enum { LENGTH_OFFSET = 16, NAME_OFFSET = 19 };
    _Alignas(uint64_t) char records[4096];
    long size = syscall(SYS_getdents64, folder, records, sizeof records);
    uint16_t length = 0;
    for (long at = 0; at < size; at += length) {
        memcpy(&length, records + at + LENGTH_OFFSET, sizeof length);
        visit(arg, records + at + NAME_OFFSET);
    }
    return size;
}

/* Likewise all that are left. Returns 0 or an errno. */
static inline int zab_each_entry(int folder, zab_entry_fn *visit, void *arg)
{
    long size;
    while ((size = zab_some_entries(folder, visit, arg)) > 0) {
    }
    return size < 0 ? errno : 0;
}

#endif
