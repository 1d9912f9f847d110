/* Preloaded into a process to give it a slow, hung or full disk, or a wrong wall clock.
 *
 * ZAB_FAULTS names a file that holds a `controls`. Both this process and the test map it, so a
 * change takes effect at once, even on a flush that is already waiting. Machine in faults.py is
 * the other end. */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef struct controls {
    _Atomic int64_t flush_ms;       /* is added to every flush */
    _Atomic int64_t clock_offset_s; /* is added to the wall clock */
    _Atomic int64_t full;           /* unless 0, no file can be written or extended */
    _Atomic int64_t cached; /* unless 0, flushes do not reach the real disk, which others share */
    _Atomic int64_t slowed; /* counts the flushes that have had to wait */
} controls;

static controls *faults;
static int (*real_fsync)(int);
static int (*real_fdatasync)(int);
static int (*real_clock_gettime)(clockid_t, struct timespec *);
static int (*real_posix_fallocate)(int, off_t, off_t);
static ssize_t (*real_pwrite)(int, const void *, size_t, off_t);

__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("ZAB_FAULTS");
    int file = path == NULL ? -1 : open(path, O_RDWR | O_CLOEXEC);
    faults = mmap(NULL, sizeof *faults, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (faults == MAP_FAILED) {
        err(2, "cannot map the file that ZAB_FAULTS names");
    }
    close(file);
    *(void **)&real_fsync = dlsym(RTLD_NEXT, "fsync");
    *(void **)&real_fdatasync = dlsym(RTLD_NEXT, "fdatasync");
    *(void **)&real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    *(void **)&real_posix_fallocate = dlsym(RTLD_NEXT, "posix_fallocate");
    *(void **)&real_pwrite = dlsym(RTLD_NEXT, "pwrite");
}

static int64_t now_ms(void)
{
    struct timespec now;
    real_clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void wait_for_the_disk(void)
{
    if (faults->flush_ms == 0) {
        return;
    }
    faults->slowed++;
    int64_t began_ms = now_ms();
    while (now_ms() - began_ms < faults->flush_ms) {
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
}

int fsync(int file)
{
    wait_for_the_disk();
    return faults->cached ? 0 : real_fsync(file);
}

int fdatasync(int file)
{
    wait_for_the_disk();
    return faults->cached ? 0 : real_fdatasync(file);
}

int posix_fallocate(int file, off_t offset, off_t size)
{
    return faults->full ? ENOSPC : real_posix_fallocate(file, offset, size);
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset)
{
    if (faults->full) {
        errno = ENOSPC;
        return -1;
    }
    return real_pwrite(file, data, size, offset);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = real_clock_gettime(clock, now);
    if (result == 0 && clock == CLOCK_REALTIME) {
        now->tv_sec += faults->clock_offset_s;
    }
    return result;
}
