/* Our files in a data folder: their names, their common header, and I/O that explains its errors.
 *
 * Here and above, ZAB_ECORRUPT means that a file is missing, short, unreadable or not as it was
 * written. */
#ifndef LOG_FOLDER_H
#define LOG_FOLDER_H

#include "log/disk.h"
#include "zab/base/codec.h"

typedef struct zab_folder {
    zab_env env;
    zab_disk disk;
    uint32_t id; /* the member that it is bound to */
    /* Optional. Called from any thread when the volume is full, to give up about `bytes` of room.
     * Returns false if there was none left. */
    bool (*make_room)(void *arg, uint64_t bytes);
    void *make_room_arg;
} zab_folder;

typedef enum zab_file_kind {
    ZAB_FILE_STATE_A,
    ZAB_FILE_STATE_B,
    ZAB_FILE_SEGMENT,
    ZAB_FILE_SNAPSHOT,
    ZAB_FILE_END,
    ZAB_FILE_RESERVE,
    ZAB_FILE_STATE_TEMPORARY,
    ZAB_FILE_SNAPSHOT_TEMPORARY,
    ZAB_FILE_KINDS
} zab_file_kind;

typedef struct zab_name {
    zab_file_kind kind;
    uint64_t number; /* of a segment; for a snapshot, of the first segment of its log */
    zab_zxid zxid;   /* of a snapshot */
} zab_name;

typedef struct zab_name_text {
    char text[48];
} zab_name_text;

typedef void zab_name_visit(void *arg, zab_name name);
typedef bool zab_name_test(const void *arg, zab_name name);

/* Both pass over files that are not ours. */
int zab_folder_list(const zab_folder *folder, zab_name_visit *visit, void *arg, zab_reason *why);
int zab_folder_remove_if(const zab_folder *folder, zab_name_test *unwanted, const void *arg,
                         zab_reason *why);
/* A file that is missing is no error. */
int zab_folder_remove(const zab_folder *folder, zab_name name, zab_reason *why);
int zab_folder_rename(const zab_folder *folder, zab_name from, zab_name to, zab_reason *why);
int zab_folder_flush(const zab_folder *folder, zab_reason *why);
int zab_folder_free_bytes(const zab_folder *folder, uint64_t *bytes, zab_reason *why);
/* Explains, and returns ZAB_EINUSE, ZAB_ENOMEM or ZAB_EIO, unless the errno value `number` is 0. */
int zab_folder_result(const zab_folder *folder, int number, const char *verb, zab_reason *why);
/* Refuses a folder that belongs to the member `id`, unless we are that member. */
int zab_folder_check_id(const zab_folder *folder, uint32_t id, zab_reason *why);
/* A random value that ties checksums to one file. */
int zab_folder_draw_salt(const zab_folder *folder, uint32_t *salt, zab_reason *why);

/* Zeros are a closed file. */
typedef struct zab_file {
    const zab_folder *folder; /* NULL if closed */
    int handle;
    uint64_t size; /* when it was opened */
    zab_name name;
} zab_file;

/* Both leave the file closed if they fail. */
int zab_file_open(zab_file *file, const zab_folder *folder, zab_name name, zab_reason *why);
int zab_file_create(zab_file *file, const zab_folder *folder, zab_name name, zab_reason *why);
void zab_file_close(zab_file *file);
int zab_file_read(const zab_file *file, uint64_t offset, void *out, size_t size, zab_reason *why);
int zab_file_write(const zab_file *file, uint64_t offset, zab_bytes bytes, zab_reason *why);
int zab_file_flush(const zab_file *file, zab_reason *why);
int zab_file_allocate(const zab_file *file, uint64_t size, zab_reason *why);
int zab_file_truncate(const zab_file *file, uint64_t size, zab_reason *why);
/* Makes the next reads come from the medium. */
void zab_file_uncache(const zab_file *file);
void zab_file_explain_damage(const zab_file *file, uint64_t offset, const char *what,
                             zab_reason *why);

static inline int zab_file_damaged(const zab_file *file, uint64_t offset, const char *what,
                                   zab_reason *why)
{
    zab_file_explain_damage(file, offset, what, why);
    return ZAB_ECORRUPT;
}

/* Keeps the first of several reasons. */
static inline void zab_reason_keep_first(zab_reason *first, const zab_reason *next)
{
    if (first->text[0] == '\0') {
        *first = *next;
    }
}

static inline int zab_out_of_memory(zab_reason *why)
{
    return ZAB_FAIL(why, ZAB_ENOMEM, "the file storage is out of memory");
}

/* Every file starts with a header: magic, version, size, fields, zeros, checksum. */
typedef struct zab_header {
    uint8_t memory[ZAB_BLOCK_BYTES_MAX];
    zab_reader fields; /* once it has been read */
} zab_header;

/* Starts a header of `size` bytes. Put the fields in the buffer, then write it. */
zab_buf zab_header_begin(zab_header *header, uint32_t magic, size_t size);
int zab_header_write(zab_buf *fields, const zab_file *file, uint64_t offset, zab_reason *why);
/* Writes the header of a temporary file, makes the file durable, and only then renames it to
 * `name`. It closes the file, even if it fails. The new name is durable once the folder is flushed.
 */
int zab_file_publish(zab_file *file, zab_buf *fields, zab_name name, zab_reason *why);
/* Returns ZAB_EUNSUPPORTED if the header is intact and of a later version. Version 2 only adds
 * fields at the end, which read as zeros in a header of version 1. */
int zab_header_read(zab_header *header, uint32_t magic, const zab_file *file, uint64_t offset,
                    zab_reason *why);

#endif
