/* A real folder that is only read. What recovery changes, it changes in memory. */
#include "log/disk.h"
#include "zab/base/codec.h"
#include "zab/base/entries.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file's handle is its index in the overlay's array of files. */
typedef struct overlay_file {
    char name[NAME_MAX + 1]; /* empty once it is removed */
    bool real;               /* the file of that name; else `bytes`, and then zeros */
    int fd;
    uint32_t users;
    uint64_t size;
    zab_buf bytes;
} overlay_file;

typedef struct overlay {
    zab_env env;
    int folder;
    zab_buf files;
    char path[];
} overlay;

static overlay_file *file_at(void *self, int file)
{
    return (overlay_file *)((overlay *)self)->files.data + file;
}

static int count_of(void *self)
{
    return (int)(((overlay *)self)->files.size / sizeof(overlay_file));
}

static int find(void *self, const char *name)
{
    int file = count_of(self) - 1;
    while (file >= 0 && strcmp(file_at(self, file)->name, name) != 0) {
        file--;
    }
    return file;
}

static void add(overlay *disk, const char *name, bool real)
{
    overlay_file added = {.real = real, .bytes.env = &disk->env};
    (void)snprintf(added.name, sizeof added.name, "%s", name);
    zab_put_raw(&disk->files, &added, sizeof added);
}

static void add_real(void *disk, const char *name)
{
    add(disk, name, true);
}

/* Locking and flushing have nothing to do. The lock is taken when the disk is opened, so that the
 * list of files is that of a stopped member, and nothing is ever written to the real folder. */
static int keep(void *self)
{
    (void)self;
    return 0;
}

static void unlock(void *self)
{
    (void)self;
}

static void release(void *self)
{
    overlay *disk = self;
    zab_env env = disk->env;
    for (int file = 0; file < count_of(self); file++) {
        zab_buf_free(&file_at(self, file)->bytes);
    }
    if (disk->folder >= 0) {
        close(disk->folder);
    }
    zab_buf_free(&disk->files);
    zab_free(&env, disk);
}

static int list(void *self, const char *subfolder, zab_disk_visit *visit, void *arg)
{
    for (int file = 0; strcmp(subfolder, ".") == 0 && file < count_of(self); file++) {
        visit(arg, file_at(self, file)->name);
    }
    return 0;
}

static int remove_file(void *self, const char *name)
{
    int file = find(self, name);
    if (file >= 0) {
        file_at(self, file)->name[0] = '\0';
    }
    return file >= 0 ? 0 : ENOENT;
}

static int rename_file(void *self, const char *from, const char *to)
{
    int file = find(self, from);
    if (file < 0 || file_at(self, file)->real) {
        return file < 0 ? ENOENT : EROFS;
    }
    (void)remove_file(self, to);
    (void)snprintf(file_at(self, file)->name, NAME_MAX + 1, "%s", to);
    return 0;
}

static int create_file(void *self, const char *name, int *file)
{
    if (find(self, name) >= 0) {
        return EEXIST;
    }
    *file = count_of(self);
    add(self, name, false);
    return ((overlay *)self)->files.failed ? ENOMEM : 0;
}

static int open_file(void *self, const char *name, int *file, uint64_t *size)
{
    *file = find(self, name);
    if (*file < 0) {
        return ENOENT;
    }
    overlay_file *at = file_at(self, *file);
    struct stat status;
    if (at->real && at->users == 0) {
        int folder = ((overlay *)self)->folder;
        if (fstatat(folder, name, &status, 0) != 0 ||
            (at->fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0) {
            return errno;
        }
        at->size = at->size != 0 ? at->size : (uint64_t)status.st_size;
    }
    at->users += at->real;
    *size = at->size;
    return 0;
}

static void close_file(void *self, int file)
{
    overlay_file *at = file_at(self, file);
    if (at->real && --at->users == 0) {
        close(at->fd);
    }
}

static int read_file(void *self, int file, uint64_t offset, void *out, size_t size)
{
    const overlay_file *at = file_at(self, file);
    if (offset > at->size || size > at->size - offset) {
        return ENODATA;
    }
    if (at->real) { /* a regular file gives all that it has */
        ssize_t got = pread(at->fd, out, size, (off_t)offset);
        if (got < 0) {
            return errno;
        }
        return (size_t)got < size ? ENODATA : 0;
    }
    memset(out, 0, size);
    if (offset < at->bytes.size) {
        memcpy(out, at->bytes.data + offset, zab_min(size, at->bytes.size - (size_t)offset));
    }
    return 0;
}

static int write_file(void *self, int file, uint64_t offset, const void *data, size_t size)
{
    overlay_file *at = file_at(self, file);
    size_t growth = (size_t)(zab_max(offset + size, at->bytes.size) - at->bytes.size);
    if (at->real || (growth > 0 && zab_buf_extend(&at->bytes, growth) == NULL)) {
        return at->real ? EROFS : ENOMEM;
    }
    if (growth > 0) {
        memset(at->bytes.data + at->bytes.size - growth, 0, growth);
    }
    if (size > 0) {
        memcpy(at->bytes.data + offset, data, size);
    }
    at->size = zab_max(at->size, at->bytes.size);
    return 0;
}

static int flush_file(void *self, int file)
{
    (void)file;
    return keep(self);
}

static int resize(void *self, int file, uint64_t size)
{
    overlay_file *at = file_at(self, file);
    at->size = size;
    at->bytes.size = (size_t)zab_min(at->bytes.size, size);
    return 0;
}

static int free_bytes(void *self, uint64_t *bytes)
{
    *bytes = ZAB_UNLIMITED_BYTES;
    return keep(self);
}

static void uncache(void *self, int file)
{
    (void)self;
    (void)file;
}

int zab_overlay_disk_open(const zab_env *env, const char *path, zab_disk *disk)
{
    static const zab_disk_ops ops = {
        .lock = keep,
        .unlock = unlock,
        .release = release,
        .list = list,
        .rename = rename_file,
        .remove = remove_file,
        .flush_folder = keep,
        .free_bytes = free_bytes,
        .create = create_file,
        .open = open_file,
        .close = close_file,
        .read = read_file,
        .write = write_file,
        .flush = flush_file,
        .allocate = resize,
        .truncate = resize,
        .uncache = uncache,
    };
    size_t path_size = strlen(path) + 1;
    overlay *self = zab_alloc(env, sizeof *self + path_size);
    if (self == NULL) {
        return ENOMEM;
    }
    *self = (overlay){.env = *env,
                      .folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                      .files.env = &self->env};
    int number = self->folder < 0 || flock(self->folder, LOCK_SH | LOCK_NB) != 0
                     ? errno
                     : zab_each_entry(self->folder, add_real, self);
    if (number != 0 || self->files.failed) {
        release(self);
        return number != 0 ? number : ENOMEM;
    }
    *disk = (zab_disk){&ops, self, memcpy(self->path, path, path_size), ZAB_BLOCK_BYTES_MAX};
    return 0;
}
