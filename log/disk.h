/* The seam under the file storage: the files of one folder.
 *
 * A function that returns int returns 0 or an errno value. Two threads may call at once, on
 * different files. A file's bytes and size are durable after `flush`; its name, or the lack of it,
 * after `flush_folder`. */
#ifndef LOG_DISK_H
#define LOG_DISK_H

#include "zab/base/env.h"

enum { ZAB_BLOCK_BYTES_MIN = 128, ZAB_BLOCK_BYTES_MAX = 4096 };

/* The free room of a volume that has no limit. Sums of it do not overflow. */
#define ZAB_UNLIMITED_BYTES ((uint64_t)1 << 56)

typedef void zab_disk_visit(void *arg, const char *name);

typedef struct zab_disk_ops {
    /* EWOULDBLOCK if another has the lock. */
    int (*lock)(void *self);
    void (*unlock)(void *self);
    /* Ends the use of the disk. */
    void (*release)(void *self);
    /* `subfolder` is "." for the folder itself. One that does not exist is empty. */
    int (*list)(void *self, const char *subfolder, zab_disk_visit *visit, void *arg);
    int (*rename)(void *self, const char *from, const char *to);
    int (*remove)(void *self, const char *name);
    int (*flush_folder)(void *self);
    /* How many more bytes the volume would give to this process. */
    int (*free_bytes)(void *self, uint64_t *bytes);

    /* A new file, for writing. EEXIST if the name is taken. */
    int (*create)(void *self, const char *name, int *file);
    /* A file that exists, for reading, writing and truncating. */
    int (*open)(void *self, const char *name, int *file, uint64_t *size);
    void (*close)(void *self, int file);
    /* All the bytes, or ENODATA if the file ends first. EIO if the medium cannot give them. */
    int (*read)(void *self, int file, uint64_t offset, void *out, size_t size);
    int (*write)(void *self, int file, uint64_t offset, const void *data, size_t size);
    int (*flush)(void *self, int file);
    /* Lengthens the file to `size` with zeros, and reserves room for them. */
    int (*allocate)(void *self, int file, uint64_t size);
    /* Shortens the file to `size`. */
    int (*truncate)(void *self, int file, uint64_t size);
    /* Asks that the next reads come from the medium, and not from the page cache. */
    void (*uncache)(void *self, int file);
} zab_disk_ops;

typedef struct zab_disk {
    const zab_disk_ops *ops;
    void *self;
    const char *path;   /* for messages; valid until `release` */
    size_t block_bytes; /* a torn write harms no block but those that it touches */
} zab_disk;

/* The real folder at `path`, which is created, with its parents, if missing. `env` is copied.
 * Errors: ZAB_EIO, ZAB_ENOMEM. */
int zab_posix_disk_open(const zab_env *env, const char *path, zab_disk *disk, zab_reason *why);

/* While `waits` is set, a call on that disk that finds no descriptor left waits for one instead of
 * failing. Any thread. */
void zab_posix_disk_wait_for_descriptors(const zab_disk *disk, bool waits);

/* The real folder, locked already, with all changes kept in memory. For one thread. Returns 0 or an
 * errno value. */
int zab_overlay_disk_open(const zab_env *env, const char *path, zab_disk *disk);

#endif
