/* Writes a seed into a new folder, from which zab_open installs it. */
#include "tree/offline/seed.h"

#include "zab/base/entries.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define UNFINISHED_NAME ZAB_SEED_NAME ".tmp"

typedef struct seed_writer {
    char path[PATH_MAX];
    int folder;
    int fd;
    uint32_t crc;
    zab_buf bytes;
    zab_reason *why;
} seed_writer;

static int cannot(const seed_writer *writer, const char *what)
{
    zab_explain_errno(writer->why, errno, "cannot %s %s", what, writer->path);
    return ZAB_EIO;
}

/* The parents too, each flushed so that the seed cannot be lost with its folder. */
static bool make_folders(char *path)
{
    for (char *end = path + 1;; end++) {
        end += strcspn(end, "/");
        char cut = *end;
        *end = '\0';
        bool made = mkdir(path, 0700) == 0;
        int folder = made ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        int parent = folder >= 0 ? openat(folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        bool good = made ? fsync(parent) == 0 : errno == EEXIST;
        if (folder >= 0) {
            close(folder);
        }
        if (parent >= 0) {
            close(parent);
        }
        *end = cut;
        if (!good || cut == '\0') {
            return good;
        }
    }
}

static void notice_data(void *found, const char *name)
{
    *(bool *)found |=
        (strncmp(name, "zab-", strlen("zab-")) == 0 && strcmp(name, UNFINISHED_NAME) != 0) ||
        strcmp(name, "version-2") == 0;
}

static int create_file(seed_writer *writer, const char *folder)
{
    if (folder[0] == '\0' || strlen(folder) >= sizeof writer->path) {
        return ZAB_FAIL(writer->why, ZAB_EINVAL, "the new folder's path is empty or too long");
    }
    (void)snprintf(writer->path, sizeof writer->path, "%s", folder);
    if (!make_folders(writer->path) ||
        (writer->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        return cannot(writer, "create the folder");
    }
    bool has_data = false;
    errno = zab_each_entry(writer->folder, notice_data, &has_data);
    if (errno != 0) {
        return cannot(writer, "list");
    }
    if (has_data) {
        return ZAB_FAIL(writer->why, ZAB_EINVAL, "%s holds data already; choose a new folder",
                        folder);
    }
    writer->fd = openat(writer->folder, UNFINISHED_NAME,
                        O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return writer->fd >= 0 ? ZAB_OK : cannot(writer, "create a file in");
}

static int write_piece(seed_writer *writer, const zab_piece *piece)
{
    zab_put_archive_piece(&writer->bytes, &writer->crc, piece);
    if (writer->bytes.failed) {
        return ZAB_FAIL(writer->why, ZAB_ENOMEM, "out of memory");
    }
    for (size_t done = 0; done < writer->bytes.size;) {
        ssize_t put = write(writer->fd, writer->bytes.data + done, writer->bytes.size - done);
        if (put < 0) {
            return cannot(writer, "write the seed in");
        }
        done += (size_t)put;
    }
    writer->bytes.size = 0;
    if (piece->last &&
        (fsync(writer->fd) != 0 ||
         renameat(writer->folder, UNFINISHED_NAME, writer->folder, ZAB_SEED_NAME) != 0 ||
         fsync(writer->folder) != 0)) {
        return cannot(writer, "finish the seed in");
    }
    return ZAB_OK;
}

int zab_seed_write(const zab_env *env, const char *folder, zab_zxid zxid,
                   int (*next)(void *arg, zab_piece *piece), void *arg, zab_reason *why)
{
    seed_writer writer = {.folder = -1, .fd = -1, .bytes.env = env, .why = why};
    zab_put_archive_head(&writer.bytes, &writer.crc, zxid);
    int error = create_file(&writer, folder);
    for (zab_piece piece = {.first = true}; error == ZAB_OK && !piece.last; piece.first = false) {
        error = next(arg, &piece);
        if (error == ZAB_OK) {
            error = write_piece(&writer, &piece);
        }
    }
    if (writer.fd >= 0) {
        (void)unlinkat(writer.folder, UNFINISHED_NAME, 0);
        close(writer.fd);
    }
    if (writer.folder >= 0) {
        close(writer.folder);
    }
    zab_buf_free(&writer.bytes);
    return error;
}
