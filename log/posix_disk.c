/* The disk seam on a real folder. */
#include "log/disk.h"
#include "zab/base/entries.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

_Static_assert(sizeof(off_t) == 8, "compile with -D_FILE_OFFSET_BITS=64");

enum { FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC };
enum {
    SPARES = 8, /* more than the files that are ever open at once */
    /* Spares are taken only from the lowest part in this many of the descriptors that the process
     * may have. So all the members in it together leave the rest, without knowing of each other. */
    SPARE_RANGE_PARTS = 8,
    SPARE_RANGE_MIN = 64,
    DESCRIPTOR_POLL_NS = 10000000
};

typedef struct posix_disk {
    zab_env env;
    int folder;
    /* Copies of `folder`, which make way for files when the process has no descriptor left. */
    pthread_mutex_t spares_lock;
    int spares[SPARES];
    size_t spare_count;
    size_t spares_taken; /* at the opening */
    atomic_bool waits_for_descriptors;
    char path[];
} posix_disk;

static int folder_of(void *self)
{
    return ((posix_disk *)self)->folder;
}

static int errno_of(int64_t result)
{
    return result < 0 ? errno : 0;
}

static bool close_spare(posix_disk *disk)
{
    pthread_mutex_lock(&disk->spares_lock);
    bool any = disk->spare_count > 0;
    if (any) {
        close(disk->spares[--disk->spare_count]);
    }
    pthread_mutex_unlock(&disk->spares_lock);
    return any;
}

static int open_with_spares(posix_disk *disk, const char *name, int flags, int *file)
{
    int number;
    do {
        *file = openat(disk->folder, name, flags, 0600);
        number = errno_of(*file);
    } while (number == EMFILE && close_spare(disk));
    return number;
}

/* A want of descriptors passes, so it makes the disk slow rather than broken. */
static int open_file(posix_disk *disk, const char *name, int flags, int *file)
{
    for (bool is_first = true;; is_first = false) {
        int number = open_with_spares(disk, name, flags, file);
        bool lacks_descriptor = number == EMFILE || number == ENFILE;
        if (!lacks_descriptor || !disk->waits_for_descriptors) {
            return number;
        }
        if (is_first) {
            zab_reason why;
            zab_explain_errno(&why, number, "the data folder %s waits for a descriptor",
                              disk->path);
            zab_log(&disk->env, ZAB_LOG_WARNING, "%s", why.text);
        }
        nanosleep(&(struct timespec){.tv_nsec = DESCRIPTOR_POLL_NS}, NULL);
    }
}

void zab_posix_disk_wait_for_descriptors(const zab_disk *disk, bool waits)
{
    ((posix_disk *)disk->self)->waits_for_descriptors = waits;
}

/* If a spare is missing, the file becomes one in a single step, so that no other thread can take
 * its number. */
static void posix_close_file(void *self, int file)
{
    posix_disk *disk = self;
    pthread_mutex_lock(&disk->spares_lock);
    bool kept =
        disk->spare_count < disk->spares_taken && dup3(disk->folder, file, O_CLOEXEC) == file;
    if (kept) {
        disk->spares[disk->spare_count++] = file;
    }
    pthread_mutex_unlock(&disk->spares_lock);
    if (!kept) {
        close(file);
    }
}

static int posix_lock(void *self)
{
    return errno_of(flock(folder_of(self), LOCK_EX | LOCK_NB));
}

/* Closing would not do: a forked child may still share the descriptor. */
static void posix_unlock(void *self)
{
    flock(folder_of(self), LOCK_UN);
}

static void posix_release(void *self)
{
    posix_disk *disk = self;
    zab_env env = disk->env;
    while (close_spare(disk)) {
    }
    pthread_mutex_destroy(&disk->spares_lock);
    if (disk->folder >= 0) {
        close(disk->folder);
    }
    zab_free(&env, disk);
}

static int posix_list(void *self, const char *subfolder, zab_disk_visit *visit, void *arg)
{
    int listed;
    int number = open_file(self, subfolder, FOLDER_FLAGS, &listed);
    if (number != 0) {
        return number == ENOENT || number == ENOTDIR ? 0 : number;
    }
    number = zab_each_entry(listed, visit, arg);
    posix_close_file(self, listed);
    return number;
}

static int posix_rename(void *self, const char *from, const char *to)
{
    return errno_of(renameat(folder_of(self), from, folder_of(self), to));
}

static int posix_remove(void *self, const char *name)
{
    return errno_of(unlinkat(folder_of(self), name, 0));
}

static int posix_flush_folder(void *self)
{
    return errno_of(fsync(folder_of(self)));
}

static int posix_free_bytes(void *self, uint64_t *bytes)
{
    struct statvfs volume = {0};
    int number = errno_of(fstatvfs(folder_of(self), &volume));
    /* A volume with no limit, such as a ramfs, says that it has no blocks at all. */
    *bytes =
        volume.f_blocks > 0 ? (uint64_t)volume.f_bavail * volume.f_frsize : ZAB_UNLIMITED_BYTES;
    return number;
}

static int posix_create(void *self, const char *name, int *file)
{
    return open_file(self, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, file);
}

static int posix_open(void *self, const char *name, int *file, uint64_t *size)
{
    int number = open_file(self, name, O_RDWR | O_CLOEXEC, file);
    if (number != 0) {
        return number;
    }
    off_t end = lseek(*file, 0, SEEK_END);
    number = errno_of(end);
    if (number != 0) {
        posix_close_file(self, *file);
    }
    *size = (uint64_t)end;
    return number;
}

static int posix_read(void *self, int file, uint64_t offset, void *out, size_t size)
{
    (void)self;
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file, (char *)out + done, size - done, (off_t)(offset + done));
        if (count > 0) {
            done += (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            return count == 0 ? ENODATA : errno;
        }
    }
    return 0;
}

static int posix_write(void *self, int file, uint64_t offset, const void *data, size_t size)
{
    (void)self;
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(file, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0) {
            done += (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            return count == 0 ? EIO : errno;
        }
    }
    return 0;
}

static int posix_flush(void *self, int file)
{
    (void)self;
    return errno_of(fdatasync(file));
}

static int append_zeros(void *self, int file, uint64_t size)
{
    static const char zeros[ZAB_BLOCK_BYTES_MAX] = {0};
    off_t end = lseek(file, 0, SEEK_END);
    int number = errno_of(end);
    for (uint64_t at = (uint64_t)end; number == 0 && at < size; at += sizeof zeros) {
        number = posix_write(self, file, at, zeros, (size_t)zab_min(size - at, sizeof zeros));
    }
    return number;
}

/* On a file system that cannot allocate, glibc writes the zeros itself, but musl does not. */
static int posix_allocate(void *self, int file, uint64_t size)
{
    int number;
    do {
        number = posix_fallocate(file, 0, (off_t)size);
    } while (number == EINTR);
    return number == EOPNOTSUPP || number == ENOSYS ? append_zeros(self, file, size) : number;
}

static int posix_truncate(void *self, int file, uint64_t size)
{
    (void)self;
    return errno_of(ftruncate(file, (off_t)size));
}

static void posix_uncache(void *self, int file)
{
    (void)self;
    (void)posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
}

/* Flushes the folder that holds the folder `path`. */
static int flush_parent(const char *path)
{
    int child = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (child < 0) {
        return errno;
    }
    int parent = openat(child, "..", FOLDER_FLAGS);
    int number = parent < 0 ? errno : errno_of(fsync(parent));
    close(child);
    if (parent >= 0) {
        close(parent);
    }
    return number;
}

static int make_folder(const char *path)
{
    if (mkdir(path, 0700) == 0) {
        return flush_parent(path);
    }
    if (errno != EEXIST) {
        return errno;
    }
    /* A process may have died between making the folder and flushing its parent. But the parent
     * may as well be one that cannot be read or flushed, and then it was not us who made it. */
    int number = flush_parent(path);
    return number == EACCES || number == EINVAL || number == EROFS ? 0 : number;
}

static int make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int number = make_folder(path);
        *slash = '/';
        if (number != 0) {
            return number;
        }
    }
    return make_folder(path);
}

/* A new descriptor gets the lowest free number, which thus tells how many are in use. */
static void take_spares(posix_disk *disk)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t range = zab_max(limit.rlim_cur / SPARE_RANGE_PARTS, SPARE_RANGE_MIN);
    while (disk->spare_count < SPARES) {
        int spare = fcntl(disk->folder, F_DUPFD_CLOEXEC, 0);
        if (spare < 0) {
            return;
        }
        if ((uint64_t)spare >= range) {
            close(spare);
            return;
        }
        disk->spares[disk->spare_count++] = spare;
        disk->spares_taken++;
    }
}

int zab_posix_disk_open(const zab_env *env, const char *path, zab_disk *disk, zab_reason *why)
{
    static const zab_disk_ops ops = {
        .lock = posix_lock,
        .unlock = posix_unlock,
        .release = posix_release,
        .list = posix_list,
        .rename = posix_rename,
        .remove = posix_remove,
        .flush_folder = posix_flush_folder,
        .free_bytes = posix_free_bytes,
        .create = posix_create,
        .open = posix_open,
        .close = posix_close_file,
        .read = posix_read,
        .write = posix_write,
        .flush = posix_flush,
        .allocate = posix_allocate,
        .truncate = posix_truncate,
        .uncache = posix_uncache,
    };
    size_t path_size = strlen(path) + 1;
    posix_disk *self = zab_zalloc(env, sizeof *self + path_size);
    if (self == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory to open the data folder %s", path);
    }
    *self = (posix_disk){.env = *env, .folder = -1, .spares_lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(self->path, path, path_size);
    int number = make_folders(self->path);
    if (number == 0) {
        self->folder = open(self->path, FOLDER_FLAGS);
        number = errno_of(self->folder);
    }
    if (number != 0) {
        zab_explain_errno(why, number, "cannot open the data folder %s", path);
        posix_release(self);
        return ZAB_EIO;
    }
    take_spares(self);
    *disk = (zab_disk){&ops, self, self->path, ZAB_BLOCK_BYTES_MAX};
    return ZAB_OK;
}
