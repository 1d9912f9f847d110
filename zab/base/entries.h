/* Lists the names in a folder. It does not use readdir, which would allocate memory outside the
 * env. */
#ifndef ZAB_BASE_ENTRIES_H
#define ZAB_BASE_ENTRIES_H

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Gives each name in the open `folder` to `visit`, "." and ".." too. Returns 0 or an errno. */
static inline int zab_each_entry(int folder, void (*visit)(void *arg, const char *name), void *arg)
{
    /* C libraries differ in how they wrap getdents64(2), but its record is the kernel's. */
    enum { LENGTH_OFFSET = 16, NAME_OFFSET = 19 };
    _Alignas(uint64_t) char records[4096];
    long size;
    while ((size = syscall(SYS_getdents64, folder, records, sizeof records)) > 0) {
        uint16_t length = 0;
        for (const char *at = records; at < records + size; at += length) {
            memcpy(&length, at + LENGTH_OFFSET, sizeof length);
            visit(arg, at + NAME_OFFSET);
        }
    }
    return size < 0 ? errno : 0;
}

#endif
