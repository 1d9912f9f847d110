/* Grows and shrinks the reserve. Its size is its whole state, and no size is wrong, so nothing here
 * is flushed and no failure is an error. */
#include "log/reserve.h"

/* The file stays as it is while it is within one part in this many of the size wanted. */
enum { TOLERANCE_PARTS = 8 };

static const zab_name name = {.kind = ZAB_FILE_RESERVE};

void zab_reserve_init(zab_reserve *reserve, const zab_folder *folder)
{
    *reserve = (zab_reserve){.folder = *folder, .lock = PTHREAD_MUTEX_INITIALIZER};
    reserve->folder.make_room = NULL;
}

void zab_reserve_free(zab_reserve *reserve)
{
    pthread_mutex_destroy(&reserve->lock);
}

/* An empty file would still hold an inode. */
static int shrink(const zab_file *file, uint64_t bytes)
{
    return bytes > 0 ? zab_file_truncate(file, bytes, NULL)
                     : zab_folder_remove(file->folder, name, NULL);
}

/* A quota may allow less than the volume has free. */
static void grow(const zab_file *file, uint64_t bytes)
{
    uint64_t free_bytes = 0;
    if (zab_folder_free_bytes(file->folder, &free_bytes, NULL) != ZAB_OK) {
        return;
    }
    uint64_t growth = zab_min(bytes - file->size, free_bytes);
    while (growth >= file->folder->disk.block_bytes &&
           zab_file_allocate(file, file->size + growth, NULL) != ZAB_OK) {
        growth /= 2;
    }
}

void zab_reserve_keep(zab_reserve *reserve, uint64_t bytes)
{
    pthread_mutex_lock(&reserve->lock);
    zab_file file;
    int error = zab_file_open(&file, &reserve->folder, name, NULL);
    if (error == ZAB_ECORRUPT && bytes > 0) {
        error = zab_file_create(&file, &reserve->folder, name, NULL);
    }
    uint64_t tolerance = bytes / TOLERANCE_PARTS;
    if (error == ZAB_OK && file.size < bytes - tolerance) {
        grow(&file, bytes);
    } else if (error == ZAB_OK && file.size > bytes && file.size - bytes > tolerance) {
        (void)shrink(&file, bytes);
    }
    zab_file_close(&file);
    pthread_mutex_unlock(&reserve->lock);
}

bool zab_reserve_release(zab_reserve *reserve, uint64_t bytes)
{
    pthread_mutex_lock(&reserve->lock);
    zab_file file;
    int error = zab_file_open(&file, &reserve->folder, name, NULL);
    if (error == ZAB_OK) {
        error = shrink(&file, file.size - zab_min(bytes, file.size));
    }
    zab_file_close(&file);
    pthread_mutex_unlock(&reserve->lock);
    return error == ZAB_OK;
}
