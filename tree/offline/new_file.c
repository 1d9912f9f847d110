/* Writes a file under a draft's name, flushes it, and only then gives it its own. */
#include "tree/offline/new_file.h"

#include "zab/base/entries.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static int cannot(const zab_new_file *file, const char *what)
{
    zab_explain_errno(file->why, errno, "cannot %s %s", what, file->path);
    return ZAB_EIO;
}

/* The parents too, each flushed so that the file cannot be lost with its folder. */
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

static void notice_data(void *arg, const char *name)
{
    zab_new_file *file = arg;
    file->has_data |= strcmp(name, file->draft_name) != 0 && file->is_data(name);
}

/* Makes `folder` the one that is open, unless it has data. */
static int enter(zab_new_file *file, const char *folder)
{
    if (folder[0] == '\0' || strlen(folder) >= sizeof file->path) {
        return ZAB_FAIL(file->why, ZAB_EINVAL, "the new folder's path is empty or too long");
    }
    if (file->folder >= 0) {
        close(file->folder);
        file->folder = -1;
    }
    (void)snprintf(file->path, sizeof file->path, "%s", folder);
    if (!make_folders(file->path) ||
        (file->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        return cannot(file, "create the folder");
    }
    errno = zab_each_entry(file->folder, notice_data, file);
    if (errno != 0) {
        return cannot(file, "list");
    }
    if (file->has_data) {
        return ZAB_FAIL(file->why, ZAB_EINVAL, "%s holds data already; choose a new folder",
                        folder);
    }
    return ZAB_OK;
}

int zab_new_file_open(zab_new_file *file, const char *folder)
{
    file->folder = file->fd = -1;
    int error = enter(file, folder);
    if (error == ZAB_OK && file->subfolder != NULL) {
        char inner[PATH_MAX + 1];
        (void)snprintf(inner, sizeof inner, "%s/%s", folder, file->subfolder);
        error = enter(file, inner);
    }
    if (error != ZAB_OK) {
        return error;
    }
    file->fd = openat(file->folder, file->draft_name,
                      O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return file->fd >= 0 ? ZAB_OK : cannot(file, "create a file in");
}

int zab_new_file_write(zab_new_file *file)
{
    if (file->bytes.failed) {
        return ZAB_FAIL(file->why, ZAB_ENOMEM, "out of memory");
    }
    for (size_t done = 0; done < file->bytes.size;) {
        ssize_t put = write(file->fd, file->bytes.data + done, file->bytes.size - done);
        if (put < 0) {
            return cannot(file, "write a file in");
        }
        done += (size_t)put;
    }
    file->bytes.size = 0;
    return ZAB_OK;
}

int zab_new_file_finish(zab_new_file *file, const char *name)
{
    if (fsync(file->fd) != 0 || renameat(file->folder, file->draft_name, file->folder, name) != 0 ||
        fsync(file->folder) != 0) {
        return cannot(file, "finish a file in");
    }
    return ZAB_OK;
}

void zab_new_file_close(zab_new_file *file)
{
    if (file->fd >= 0) {
        (void)unlinkat(file->folder, file->draft_name, 0);
        close(file->fd);
    }
    if (file->folder >= 0) {
        close(file->folder);
    }
    zab_buf_free(&file->bytes);
}
