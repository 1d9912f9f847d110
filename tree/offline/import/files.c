/* Finds and reads ZooKeeper's files. Nothing is opened for writing. */
#include "tree/offline/import/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROGRESS_BYTES = 1 << 20 };

static int fail_at(zab_importer *importer, const char *path)
{
    int number = errno;
    zab_explain_errno(&importer->why, number, "cannot read %s", path);
    return number == ENOENT || number == ENOTDIR ? ZAB_EINVAL : ZAB_EIO;
}

static void name_file(zab_importer *importer, const zab_zk_files *files, const zab_zk_file *file)
{
    (void)snprintf(importer->path, sizeof importer->path, "%s/%s%" PRIx64 "%s", files->folder,
                   files->prefix, file->zxid, file->suffix);
}

/* Takes only the names that ZooKeeper gives, so a stray copy such as log.1.bak is passed over. */
static bool parse_name(const char *name, const char *prefix, zab_zk_file *file)
{
    static const char *const suffixes[] = {"", ".gz", ".snappy"};
    if (strncmp(name, prefix, strlen(prefix)) != 0) {
        return false;
    }
    file->zxid = strtoull(name + strlen(prefix), NULL, 16);
    for (size_t i = 0; i < (strcmp(prefix, "log.") == 0 ? 1 : ZAB_COUNT_OF(suffixes)); i++) {
        char proper[NAME_MAX + 1];
        file->suffix = suffixes[i];
        (void)snprintf(proper, sizeof proper, "%s%" PRIx64 "%s", prefix, file->zxid, file->suffix);
        if (strcmp(name, proper) == 0) {
            return true;
        }
    }
    return false;
}

/* Of two with one zxid, the one that is not compressed counts as newer. */
static int compare_files(const void *one, const void *other)
{
    const zab_zk_file *a = one;
    const zab_zk_file *b = other;
    return a->zxid != b->zxid ? zab_compare_numbers(a->zxid, b->zxid)
                              : strcmp(b->suffix, a->suffix);
}

static int collect(zab_importer *importer, zab_zk_files *files, DIR *folder)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (entry == NULL) {
            return errno == 0 ? ZAB_OK : fail_at(importer, files->folder);
        }
        zab_zk_file file;
        struct stat status;
        if (parse_name(entry->d_name, files->prefix, &file)) {
            name_file(importer, files, &file);
            if (stat(importer->path, &status) != 0) {
                return fail_at(importer, importer->path);
            }
            file.size = (uint64_t)status.st_size;
            zab_put_raw(&files->array, &file, sizeof file);
        }
    }
}

int zab_zk_list(zab_importer *importer, zab_zk_files *files, const char *folder, const char *prefix)
{
    *files = (zab_zk_files){.prefix = prefix, .array.env = &importer->env};
    if (snprintf(files->folder, sizeof files->folder, "%s/version-2", folder) >= PATH_MAX) {
        return ZAB_FAIL(&importer->why, ZAB_EINVAL, "the name of ZooKeeper's folder is too long");
    }
    DIR *opened = opendir(files->folder);
    if (opened == NULL && errno == ENOENT) {
        files->folder[strlen(folder)] = '\0';
        opened = opendir(files->folder);
    }
    if (opened == NULL) {
        return fail_at(importer, files->folder);
    }
    int error = collect(importer, files, opened);
    closedir(opened);
    files->of = (const void *)files->array.data;
    files->count = files->array.size / sizeof *files->of;
    if (files->count > 0) {
        qsort(files->array.data, files->count, sizeof *files->of, compare_files);
    }
    return error == ZAB_OK && files->array.failed ? ZAB_ENOMEM : error;
}

static int read_whole(zab_importer *importer, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        return fail_at(importer, importer->path);
    }
    if (!S_ISREG(status.st_mode)) {
        return ZAB_FAIL(&importer->why, ZAB_EINVAL, "%s is not a file", importer->path);
    }
    zab_buf *file = &importer->file;
    size_t size = (size_t)status.st_size;
    if ((uint64_t)status.st_size > SIZE_MAX / 2 || !zab_buf_reserve(file, size + 1)) {
        return ZAB_ENOMEM;
    }
    while (file->size < size) {
        ssize_t count = read(descriptor, file->data + file->size, size - file->size);
        if (count == 0) {
            break;
        }
        if (count < 0 && errno != EINTR) {
            return fail_at(importer, importer->path);
        }
        file->size += count > 0 ? (size_t)count : 0;
    }
    return ZAB_OK;
}

static int read_path(zab_importer *importer)
{
    zab_buf_free(&importer->file);
    int descriptor = open(importer->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return fail_at(importer, importer->path);
    }
    int error = read_whole(importer, descriptor);
    close(descriptor);
    return error;
}

int zab_zk_read(zab_importer *importer, const zab_zk_files *files, size_t index)
{
    name_file(importer, files, &files->of[index]);
    if (files->of[index].suffix[0] != '\0') {
        return ZAB_FAIL(&importer->why, ZAB_EUNSUPPORTED, "cannot carry %s: it is compressed",
                        importer->path);
    }
    return read_path(importer);
}

int zab_zk_read_epoch(zab_importer *importer, uint32_t *epoch)
{
    *epoch = 0;
    (void)snprintf(importer->path, sizeof importer->path, "%s/currentEpoch",
                   importer->snapshots.folder);
    if (access(importer->path, F_OK) != 0 && errno == ENOENT) { /* it ran standalone */
        return ZAB_OK;
    }
    int error = read_path(importer);
    if (error != ZAB_OK) {
        return error;
    }
    char *text = (char *)importer->file.data;
    char *end;
    text[importer->file.size] = '\0';
    unsigned long long number = strtoull(text, &end, 10);
    if (end == text || end[strspn(end, "\r\n")] != '\0' || number > INT32_MAX) {
        return ZAB_FAIL(&importer->why, ZAB_ECORRUPT, "%s holds no epoch", importer->path);
    }
    *epoch = (uint32_t)number;
    return ZAB_OK;
}

void zab_zk_progress(zab_importer *importer, size_t offset)
{
    uint64_t done = zab_min(importer->bytes_before + offset, importer->bytes_total);
    bool due = done == importer->bytes_total || done >= importer->bytes_told + PROGRESS_BYTES;
    if (importer->options.progress != NULL && due && done > importer->bytes_told) {
        importer->bytes_told = done;
        importer->options.progress(importer->options.arg, done, importer->bytes_total);
    }
}

uint32_t zab_adler32_continue(uint32_t sum, zab_bytes bytes)
{
    enum { MODULUS = 65521, RUN_MAX = 5552 }; /* the longest run that cannot overflow */
    uint32_t low = sum & 0xffff;
    uint32_t high = sum >> 16;
    for (zab_reader reader = zab_reader_of(bytes); reader.left > 0;) {
        zab_bytes run = zab_get_raw(&reader, zab_min(reader.left, RUN_MAX));
        for (size_t i = 0; i < run.size; i++) {
            low += ((const uint8_t *)run.data)[i];
            high += low;
        }
        low %= MODULUS;
        high %= MODULUS;
    }
    return high << 16 | low;
}
