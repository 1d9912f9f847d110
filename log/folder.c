/* The names of our files, their common header, and calls of the disk. Each failure is turned into a
 * zab_error and a sentence that names the file here, so that the callers need not. */
#include "log/folder.h"

#include "zab/base/crc32c.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 2, HEADER_PREFIX_BYTES = 12, CHECKSUM_BYTES = 4 };
/* What a call may need besides its bytes: a name, and the file system's own records. */
enum { OVERHEAD_BLOCKS = 8 };

/* A name is a stem, then a dot and 16 hexadecimal digits for each number. */
static const struct {
    const char *stem;
    int number_count;
} patterns[ZAB_FILE_KINDS] = {
    [ZAB_FILE_STATE_A] = {"zab-state.a", 0},
    [ZAB_FILE_STATE_B] = {"zab-state.b", 0},
    [ZAB_FILE_SEGMENT] = {"zab-log", 1},
    [ZAB_FILE_SNAPSHOT] = {"zab-snapshot", 2},
    [ZAB_FILE_END] = {"zab-end", 0},
    [ZAB_FILE_RESERVE] = {"zab-reserve", 0},
    [ZAB_FILE_STATE_TEMPORARY] = {"zab-state.tmp", 0},
    [ZAB_FILE_SNAPSHOT_TEMPORARY] = {"zab-snapshot.tmp", 0},
};

static zab_name_text text_of(zab_name name)
{
    zab_name_text out;
    size_t size = strlen(patterns[name.kind].stem);
    memcpy(out.text, patterns[name.kind].stem, size + 1);
    for (int i = 0; i < patterns[name.kind].number_count; i++) {
        size += (size_t)snprintf(out.text + size, sizeof out.text - size, ".%016" PRIx64,
                                 i == 0 ? name.number : name.zxid);
    }
    return out;
}

/* Only a name that we would spell the same way is ours. */
static bool parse_name(const char *text, zab_name *name)
{
    for (zab_file_kind kind = 0; kind < ZAB_FILE_KINDS; kind++) {
        size_t stem_size = strlen(patterns[kind].stem);
        if (strncmp(text, patterns[kind].stem, stem_size) != 0) {
            continue;
        }
        uint64_t numbers[2] = {0};
        const char *rest = text + stem_size;
        for (int i = 0; i < patterns[kind].number_count && *rest == '.'; i++) {
            char *end;
            numbers[i] = strtoull(rest + 1, &end, 16);
            rest = end;
        }
        *name = (zab_name){kind, numbers[0], numbers[1]};
        if (strcmp(text_of(*name).text, text) == 0) {
            return true;
        }
    }
    return false;
}

static int error_of(int number)
{
    return number == ENOMEM ? ZAB_ENOMEM : ZAB_EIO;
}

int zab_folder_result(const zab_folder *folder, int number, const char *verb, zab_reason *why)
{
    if (number == 0) {
        return ZAB_OK;
    }
    if (number == EWOULDBLOCK) {
        return ZAB_FAIL(why, ZAB_EINUSE,
                        "the data folder %s is locked: another replica is using it, or a forked "
                        "child that has outlived one",
                        folder->disk.path);
    }
    zab_explain_errno(why, number, "cannot %s the data folder %s", verb, folder->disk.path);
    return error_of(number);
}

static int file_result(const zab_folder *folder, zab_name name, int number, const char *verb,
                       zab_reason *why)
{
    if (number == 0) {
        return ZAB_OK;
    }
    zab_explain_errno(why, number, "cannot %s %s/%s", verb, folder->disk.path, text_of(name).text);
    return error_of(number);
}

/* The tries of one call that takes room. */
typedef struct tries {
    const zab_folder *folder;
    uint64_t bytes;
    int fruitless; /* how many times in a row there was no room to give up */
} tries;

/* Gives up room after a try that failed for want of it: little at first, since others may take what
 * is left over. The other thread may just have made room, so one fruitless time is not the end. */
static bool should_try_again(tries *self, int number)
{
    const zab_folder *folder = self->folder;
    if ((number != ENOSPC && number != EDQUOT) || folder->make_room == NULL) {
        return false;
    }
    self->bytes += self->bytes / 4 + OVERHEAD_BLOCKS * folder->disk.block_bytes;
    bool made = folder->make_room(folder->make_room_arg, self->bytes);
    self->fruitless = made ? 0 : self->fruitless + 1;
    return self->fruitless < 2;
}

typedef struct name_visitor {
    zab_name_visit *visit;
    void *arg;
} name_visitor;

static void visit_if_ours(void *arg, const char *text)
{
    const name_visitor *list = arg;
    zab_name name;
    if (parse_name(text, &name)) {
        list->visit(list->arg, name);
    }
}

int zab_folder_list(const zab_folder *folder, zab_name_visit *visit, void *arg, zab_reason *why)
{
    int number =
        folder->disk.ops->list(folder->disk.self, ".", visit_if_ours, &(name_visitor){visit, arg});
    return zab_folder_result(folder, number, "list", why);
}

static void collect_name(void *names, zab_name name)
{
    zab_put_raw(names, &name, sizeof name);
}

int zab_folder_remove_if(const zab_folder *folder, zab_name_test *unwanted, const void *arg,
                         zab_reason *why)
{
    zab_buf names = {.env = &folder->env};
    int error = zab_folder_list(folder, collect_name, &names, why);
    if (names.failed) {
        error = zab_out_of_memory(why);
    }
    for (size_t i = 0; error == ZAB_OK && i < names.size / sizeof(zab_name); i++) {
        zab_name name = ((const zab_name *)names.data)[i];
        if (unwanted(arg, name)) {
            error = zab_folder_remove(folder, name, why);
        }
    }
    zab_buf_free(&names);
    return error;
}

int zab_folder_remove(const zab_folder *folder, zab_name name, zab_reason *why)
{
    int number = folder->disk.ops->remove(folder->disk.self, text_of(name).text);
    return file_result(folder, name, number == ENOENT ? 0 : number, "remove", why);
}

int zab_folder_rename(const zab_folder *folder, zab_name from, zab_name to, zab_reason *why)
{
    tries tried = {.folder = folder};
    int number;
    do {
        number = folder->disk.ops->rename(folder->disk.self, text_of(from).text, text_of(to).text);
    } while (should_try_again(&tried, number));
    int error = file_result(folder, from, number, "rename", why);
    return number == ENOENT ? ZAB_ECORRUPT : error;
}

int zab_folder_flush(const zab_folder *folder, zab_reason *why)
{
    return zab_folder_result(folder, folder->disk.ops->flush_folder(folder->disk.self), "flush",
                             why);
}

int zab_folder_free_bytes(const zab_folder *folder, uint64_t *bytes, zab_reason *why)
{
    int number = folder->disk.ops->free_bytes(folder->disk.self, bytes);
    return zab_folder_result(folder, number, "measure the room in", why);
}

int zab_folder_check_id(const zab_folder *folder, uint32_t id, zab_reason *why)
{
    if (id != folder->id) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "the data folder %s belongs to member %" PRIu32 ", not to member %" PRIu32,
                        folder->disk.path, zab_member_number(id), zab_member_number(folder->id));
    }
    return ZAB_OK;
}

int zab_folder_draw_salt(const zab_folder *folder, uint32_t *salt, zab_reason *why)
{
    if (folder->env.random(folder->env.arg, salt, sizeof *salt) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EIO, "the source of random numbers failed");
    }
    return ZAB_OK;
}

int zab_file_open(zab_file *file, const zab_folder *folder, zab_name name, zab_reason *why)
{
    *file = (zab_file){.name = name};
    int number =
        folder->disk.ops->open(folder->disk.self, text_of(name).text, &file->handle, &file->size);
    if (number == ENOENT) {
        return ZAB_FAIL(why, ZAB_ECORRUPT, "%s/%s is missing", folder->disk.path,
                        text_of(name).text);
    }
    file->folder = number == 0 ? folder : NULL;
    return file_result(folder, name, number, "open", why);
}

int zab_file_create(zab_file *file, const zab_folder *folder, zab_name name, zab_reason *why)
{
    *file = (zab_file){.name = name};
    tries tried = {.folder = folder};
    int number;
    do {
        number = folder->disk.ops->create(folder->disk.self, text_of(name).text, &file->handle);
    } while (should_try_again(&tried, number));
    file->folder = number == 0 ? folder : NULL;
    return file_result(folder, name, number, "create", why);
}

void zab_file_close(zab_file *file)
{
    if (file->folder != NULL) {
        file->folder->disk.ops->close(file->folder->disk.self, file->handle);
        file->folder = NULL;
    }
}

int zab_file_read(const zab_file *file, uint64_t offset, void *out, size_t size, zab_reason *why)
{
    const zab_disk *disk = &file->folder->disk;
    int number = disk->ops->read(disk->self, file->handle, offset, out, size);
    if (number == ENODATA) {
        return zab_file_damaged(file, offset, "the file ends too soon", why);
    }
    /* No peer has a copy of the state, so it is not given up for an error that may pass. */
    bool is_state = file->name.kind == ZAB_FILE_STATE_A || file->name.kind == ZAB_FILE_STATE_B;
    if (number == EIO && !is_state) {
        return zab_file_damaged(file, offset, "the disk cannot read it", why);
    }
    return file_result(file->folder, file->name, number, "read", why);
}

int zab_file_write(const zab_file *file, uint64_t offset, zab_bytes bytes, zab_reason *why)
{
    const zab_disk *disk = &file->folder->disk;
    tries tried = {.folder = file->folder, .bytes = bytes.size};
    int number;
    do {
        number = disk->ops->write(disk->self, file->handle, offset, bytes.data, bytes.size);
    } while (should_try_again(&tried, number));
    return file_result(file->folder, file->name, number, "write", why);
}

int zab_file_flush(const zab_file *file, zab_reason *why)
{
    const zab_disk *disk = &file->folder->disk;
    return file_result(file->folder, file->name, disk->ops->flush(disk->self, file->handle),
                       "flush", why);
}

int zab_file_allocate(const zab_file *file, uint64_t size, zab_reason *why)
{
    const zab_disk *disk = &file->folder->disk;
    tries tried = {.folder = file->folder};
    int number;
    do {
        number = disk->ops->allocate(disk->self, file->handle, size);
    } while (should_try_again(&tried, number));
    return file_result(file->folder, file->name, number, "make room for", why);
}

int zab_file_truncate(const zab_file *file, uint64_t size, zab_reason *why)
{
    const zab_disk *disk = &file->folder->disk;
    int number = disk->ops->truncate(disk->self, file->handle, size);
    return file_result(file->folder, file->name, number, "shorten", why);
}

void zab_file_uncache(const zab_file *file)
{
    file->folder->disk.ops->uncache(file->folder->disk.self, file->handle);
}

void zab_file_explain_damage(const zab_file *file, uint64_t offset, const char *what,
                             zab_reason *why)
{
    if (why != NULL) { /* a scan for intact blocks asks for no reason, and must stay cheap */
        zab_explain(why, "%s/%s is damaged at offset %" PRIu64 ": %s", file->folder->disk.path,
                    text_of(file->name).text, offset, what);
    }
}

zab_buf zab_header_begin(zab_header *header, uint32_t magic, size_t size)
{
    zab_buf fields = zab_buf_over(memset(header->memory, 0, size), size);
    zab_put_u32(&fields, magic);
    zab_put_u32(&fields, FORMAT_VERSION);
    zab_put_u32(&fields, (uint32_t)size);
    return fields;
}

int zab_header_write(zab_buf *fields, const zab_file *file, uint64_t offset, zab_reason *why)
{
    size_t covered = fields->capacity - CHECKSUM_BYTES;
    zab_store_u32(fields->data + covered, zab_crc32c(0, fields->data, covered));
    return zab_file_write(file, offset, (zab_bytes){fields->data, fields->capacity}, why);
}

int zab_file_publish(zab_file *file, zab_buf *fields, zab_name name, zab_reason *why)
{
    const zab_folder *folder = file->folder;
    int error = zab_header_write(fields, file, 0, why);
    if (error == ZAB_OK) {
        error = zab_file_flush(file, why);
    }
    zab_file_close(file);
    return error != ZAB_OK ? error : zab_folder_rename(folder, file->name, name, why);
}

int zab_header_read(zab_header *header, uint32_t magic, const zab_file *file, uint64_t offset,
                    zab_reason *why)
{
    const uint8_t *bytes = header->memory;
    int error = zab_file_read(file, offset, header->memory, HEADER_PREFIX_BYTES, why);
    if (error != ZAB_OK) {
        return error;
    }
    uint32_t version = zab_load_u32(bytes + 4);
    size_t size = zab_load_u32(bytes + 8);
    size_t covered = size - CHECKSUM_BYTES;
    bool is_framed = zab_load_u32(bytes) == magic && size <= sizeof header->memory &&
                     size >= HEADER_PREFIX_BYTES + CHECKSUM_BYTES;
    error = is_framed ? zab_file_read(file, offset, header->memory, size, why) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    if (!is_framed || zab_load_u32(bytes + covered) != zab_crc32c(0, bytes, covered)) {
        return zab_file_damaged(file, offset, "the header fails its checksum", why);
    }
    if (version == 0 || version > FORMAT_VERSION) {
        return ZAB_FAIL(why, ZAB_EUNSUPPORTED,
                        "%s/%s has format version %" PRIu32 ", and libzab %s reads only 1 to %d",
                        file->folder->disk.path, text_of(file->name).text, version, ZAB_VERSION,
                        FORMAT_VERSION);
    }
    header->fields =
        zab_reader_of((zab_bytes){bytes + HEADER_PREFIX_BYTES, covered - HEADER_PREFIX_BYTES});
    return ZAB_OK;
}
