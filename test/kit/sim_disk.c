#include "test/kit/sim_disk.h"

#include "test/kit/sim_file.h"

#include <errno.h>
#include <inttypes.h>

enum { NAME_BYTES = 64, SECTORS_PER_BLOCK = 4 };

/* Its index is the file's handle. A name is empty where the file has none. */
typedef struct inode {
    bool used;
    unsigned open_count;
    char name[NAME_BYTES];
    char durable_name[NAME_BYTES];
    zab_sim_file file;
} inode;

/* A creation, a rename or, with an empty name, a removal. */
typedef struct naming {
    int file;
    char name[NAME_BYTES];
} naming;

struct zab_sim_disk {
    zab_env env;
    zab_prng prng;
    size_t block_bytes;
    zab_buf inodes;  /* an array of inode */
    zab_buf namings; /* an array of naming: those since the last folder flush */
    uint64_t capacity_bytes;
    uint64_t operations;
    uint64_t flushes;
    uint64_t die_at; /* values of `operations` */
    uint64_t fail_at;
    bool locked;
};

static inode *inode_at(const zab_sim_disk *disk, int file)
{
    return (inode *)disk->inodes.data + file;
}

static int inode_count(const zab_sim_disk *disk)
{
    return (int)(disk->inodes.size / sizeof(inode));
}

static int find(const zab_sim_disk *disk, const char *name)
{
    for (int file = 0; file < inode_count(disk); file++) {
        const inode *node = inode_at(disk, file);
        if (node->name[0] != '\0' && strcmp(node->name, name) == 0) {
            return file;
        }
    }
    return -1;
}

/* Counts an operation, and tells whether it fails. */
static bool fails(zab_sim_disk *disk)
{
    disk->operations++;
    return disk->operations >= disk->die_at || disk->operations == disk->fail_at;
}

static bool append(zab_buf *array, const void *item, size_t size)
{
    uint8_t *added = zab_buf_extend(array, size);
    if (added == NULL) {
        zab_buf_rewind(array, array->size);
        return false;
    }
    memcpy(added, item, size);
    return true;
}

static int set_name(zab_sim_disk *disk, int file, const char *name)
{
    naming change = {.file = file};
    if (strlen(name) >= NAME_BYTES) {
        return ENAMETOOLONG;
    }
    memcpy(change.name, name, strlen(name) + 1);
    if (!append(&disk->namings, &change, sizeof change)) {
        return ENOMEM;
    }
    int replaced = find(disk, name);
    if (replaced >= 0) {
        inode_at(disk, replaced)->name[0] = '\0';
    }
    memcpy(inode_at(disk, file)->name, change.name, NAME_BYTES);
    return 0;
}

/* Makes the names as they are now durable, and frees the files that nothing leads to. */
static void settle_names(zab_sim_disk *disk)
{
    zab_buf_rewind(&disk->namings, 0);
    for (int file = 0; file < inode_count(disk); file++) {
        inode *node = inode_at(disk, file);
        memcpy(node->durable_name, node->name, NAME_BYTES);
        if (node->used && node->name[0] == '\0' && node->open_count == 0) {
            zab_sim_file_free(&node->file);
            node->used = false;
        }
    }
}

static unsigned draw_percent(zab_sim_disk *disk)
{
    static const unsigned percents[] = {0, 50, 50, 90, 100};
    return percents[zab_prng_below(&disk->prng, ZAB_COUNT_OF(percents))];
}

static bool has_room(const zab_sim_disk *disk, const zab_sim_file *file, uint64_t size)
{
    return size <= file->size || disk->capacity_bytes == UINT64_MAX ||
           zab_sim_disk_used_bytes(disk) + (size - file->size) <= disk->capacity_bytes;
}

static int sim_lock(void *self)
{
    zab_sim_disk *disk = self;
    if (fails(disk)) {
        return EIO;
    }
    if (disk->locked) {
        return EWOULDBLOCK;
    }
    disk->locked = true;
    return 0;
}

static void sim_unlock(void *self)
{
    ((zab_sim_disk *)self)->locked = false;
}

static void sim_release(void *self)
{
    (void)self;
}

static int sim_list(void *self, const char *subfolder, zab_disk_visit *visit, void *arg)
{
    zab_sim_disk *disk = self;
    if (fails(disk)) {
        return EIO;
    }
    for (int file = 0; strcmp(subfolder, ".") == 0 && file < inode_count(disk); file++) {
        if (inode_at(disk, file)->name[0] != '\0') {
            visit(arg, inode_at(disk, file)->name);
        }
    }
    return 0;
}

static int sim_rename(void *self, const char *from, const char *to)
{
    if (fails(self)) {
        return EIO;
    }
    int file = find(self, from);
    return file < 0 ? ENOENT : set_name(self, file, to);
}

static int sim_remove(void *self, const char *name)
{
    return sim_rename(self, name, "");
}

static int sim_flush_folder(void *self)
{
    zab_sim_disk *disk = self;
    disk->flushes++;
    if (fails(disk)) {
        return EIO;
    }
    settle_names(disk);
    return 0;
}

static int sim_create(void *self, const char *name, int *file)
{
    zab_sim_disk *disk = self;
    if (fails(disk)) {
        return EIO;
    }
    if (find(disk, name) >= 0) {
        return EEXIST;
    }
    *file = 0;
    while (*file < inode_count(disk) && inode_at(disk, *file)->used) {
        ++*file;
    }
    if (*file == inode_count(disk) && !append(&disk->inodes, &(inode){0}, sizeof(inode))) {
        return ENOMEM;
    }
    int number = set_name(disk, *file, name);
    if (number == 0) {
        inode *node = inode_at(disk, *file);
        node->used = true;
        node->open_count = 1;
        node->file = zab_sim_file_new(&disk->env, disk->block_bytes / SECTORS_PER_BLOCK);
    }
    return number;
}

static int sim_open(void *self, const char *name, int *file, uint64_t *size)
{
    if (fails(self)) {
        return EIO;
    }
    *file = find(self, name);
    if (*file < 0) {
        return ENOENT;
    }
    inode_at(self, *file)->open_count++;
    *size = inode_at(self, *file)->file.size;
    return 0;
}

static void sim_close(void *self, int file)
{
    inode_at(self, file)->open_count--;
}

static int sim_read(void *self, int file, uint64_t offset, void *out, size_t size)
{
    if (fails(self)) {
        return EIO;
    }
    const zab_sim_file *source = &inode_at(self, file)->file;
    if (offset > source->size || size > source->size - offset) {
        return ENODATA;
    }
    zab_sim_file_read(source, offset, out, size);
    return 0;
}

static int sim_write(void *self, int file, uint64_t offset, const void *data, size_t size)
{
    zab_sim_disk *disk = self;
    zab_sim_file *target = &inode_at(disk, file)->file;
    int number = fails(disk) ? EIO : 0;
    if (disk->operations > disk->die_at) {
        return EIO;
    }
    if (!has_room(disk, target, offset + size)) {
        return ENOSPC;
    }
    size_t written = number == 0 ? size : zab_prng_below(&disk->prng, size);
    return zab_sim_file_write(target, offset, data, written) ? number : ENOMEM;
}

static int sim_flush(void *self, int file)
{
    zab_sim_disk *disk = self;
    disk->flushes++;
    bool failed = fails(disk);
    if (!zab_sim_disk_is_dead(disk)) {
        zab_sim_file_write_back(&inode_at(disk, file)->file, &disk->prng,
                                failed ? draw_percent(disk) : 100);
    }
    return failed ? EIO : 0;
}

static int sim_resize(void *self, int file, uint64_t size)
{
    if (fails(self)) {
        return EIO;
    }
    if (!has_room(self, &inode_at(self, file)->file, size)) {
        return ENOSPC;
    }
    zab_sim_file_resize(&inode_at(self, file)->file, size);
    return 0;
}

zab_disk zab_sim_disk_seam(zab_sim_disk *disk)
{
    static const zab_disk_ops ops = {
        .lock = sim_lock,
        .unlock = sim_unlock,
        .release = sim_release,
        .list = sim_list,
        .rename = sim_rename,
        .remove = sim_remove,
        .flush_folder = sim_flush_folder,
        .create = sim_create,
        .open = sim_open,
        .close = sim_close,
        .read = sim_read,
        .write = sim_write,
        .flush = sim_flush,
        .allocate = sim_resize,
        .truncate = sim_resize,
    };
    return (zab_disk){&ops, disk, "sim", disk->block_bytes};
}

zab_sim_disk *zab_sim_disk_new(const zab_env *env, uint64_t seed, size_t block_bytes)
{
    zab_sim_disk *disk = zab_alloc(env, sizeof *disk);
    if (disk != NULL) {
        *disk = (zab_sim_disk){.env = *env,
                               .prng = {seed},
                               .block_bytes = block_bytes,
                               .inodes.env = &disk->env,
                               .namings.env = &disk->env,
                               .capacity_bytes = UINT64_MAX,
                               .die_at = UINT64_MAX};
    }
    return disk;
}

void zab_sim_disk_free(zab_sim_disk *disk)
{
    if (disk == NULL) {
        return;
    }
    for (int file = 0; file < inode_count(disk); file++) {
        zab_sim_file_free(&inode_at(disk, file)->file);
    }
    zab_buf_free(&disk->inodes);
    zab_buf_free(&disk->namings);
    zab_env env = disk->env;
    zab_free(&env, disk);
}

uint64_t zab_sim_disk_operations(const zab_sim_disk *disk)
{
    return disk->operations;
}

uint64_t zab_sim_disk_flushes(const zab_sim_disk *disk)
{
    return disk->flushes;
}

void zab_sim_disk_die_after(zab_sim_disk *disk, uint64_t count)
{
    if (!zab_sim_disk_is_dead(disk)) {
        disk->die_at = disk->operations + count + 1;
    }
}

bool zab_sim_disk_is_dead(const zab_sim_disk *disk)
{
    return disk->operations >= disk->die_at;
}

void zab_sim_disk_fail_after(zab_sim_disk *disk, uint64_t count)
{
    disk->fail_at = disk->operations + count + 1;
}

void zab_sim_disk_crash(zab_sim_disk *disk)
{
    disk->die_at = UINT64_MAX;
    disk->fail_at = 0;
}

static void set_durable_name(zab_sim_disk *disk, const naming *change)
{
    for (int file = 0; file < inode_count(disk); file++) {
        if (strcmp(inode_at(disk, file)->durable_name, change->name) == 0) {
            inode_at(disk, file)->durable_name[0] = '\0';
        }
    }
    memcpy(inode_at(disk, change->file)->durable_name, change->name, NAME_BYTES);
}

void zab_sim_disk_lose_power(zab_sim_disk *disk)
{
    zab_sim_disk_crash(disk);
    unsigned percent = draw_percent(disk);
    const naming *namings = (const naming *)disk->namings.data;
    for (size_t i = 0; i < disk->namings.size / sizeof(naming); i++) {
        if (zab_prng_below(&disk->prng, 100) < percent) {
            set_durable_name(disk, &namings[i]);
        }
    }
    for (int file = 0; file < inode_count(disk); file++) {
        inode *node = inode_at(disk, file);
        if (node->used) {
            memcpy(node->name, node->durable_name, NAME_BYTES);
            zab_sim_file_write_back(&node->file, &disk->prng, draw_percent(disk));
            zab_sim_file_drop_cache(&node->file);
        }
    }
    settle_names(disk);
}

void zab_sim_disk_set_capacity(zab_sim_disk *disk, uint64_t bytes)
{
    disk->capacity_bytes = bytes;
}

uint64_t zab_sim_disk_used_bytes(const zab_sim_disk *disk)
{
    uint64_t bytes = 0;
    for (int file = 0; file < inode_count(disk); file++) {
        const inode *node = inode_at(disk, file);
        bytes += node->name[0] != '\0' ? node->file.size : 0;
    }
    return bytes;
}

static uint64_t written_bytes(const inode *node)
{
    return zab_min(node->file.size, node->file.cached.size);
}

/* Takes a file's names away, and lets no unflushed naming bring one back. */
static void erase(zab_sim_disk *disk, int file)
{
    inode_at(disk, file)->name[0] = inode_at(disk, file)->durable_name[0] = '\0';
    naming *namings = (naming *)disk->namings.data;
    for (size_t i = 0; i < disk->namings.size / sizeof(naming); i++) {
        if (namings[i].file == file) {
            namings[i].name[0] = '\0';
        }
    }
}

bool zab_sim_disk_damage_at(zab_sim_disk *disk, zab_sim_damage damage, const char *name,
                            uint64_t offset)
{
    int found = find(disk, name);
    if (found < 0 || offset >= written_bytes(inode_at(disk, found))) {
        return false;
    }
    zab_sim_file *file = &inode_at(disk, found)->file;
    if (damage == ZAB_SIM_FLIP_BIT) {
        uint8_t bit = (uint8_t)(1U << zab_prng_below(&disk->prng, 8));
        file->cached.data[offset] ^= bit;
        file->durable.data[offset] ^= bit;
    } else if (damage == ZAB_SIM_ZERO_BLOCK) {
        uint64_t start = offset - offset % disk->block_bytes;
        size_t size = zab_min(disk->block_bytes, file->cached.size - start);
        memset(file->cached.data + start, 0, size);
        memset(file->durable.data + start, 0, size);
    } else if (damage == ZAB_SIM_SHORTEN) {
        zab_sim_file_resize(file, offset);
        file->durable_size = zab_min(file->durable_size, offset);
    } else {
        erase(disk, found);
    }
    return true;
}

bool zab_sim_disk_damage(zab_sim_disk *disk, zab_sim_damage damage, const char *prefix,
                         zab_reason *where)
{
    const inode *chosen = NULL;
    uint64_t candidates = 0;
    for (int file = 0; file < inode_count(disk); file++) {
        const inode *node = inode_at(disk, file);
        if (node->name[0] != '\0' && strncmp(node->name, prefix, strlen(prefix)) == 0 &&
            written_bytes(node) > 0 && zab_prng_below(&disk->prng, ++candidates) == 0) {
            chosen = node;
        }
    }
    if (chosen == NULL) {
        return false;
    }
    uint64_t offset = zab_prng_below(&disk->prng, written_bytes(chosen));
    zab_explain(where, "%s at offset %" PRIu64, chosen->name, offset);
    return zab_sim_disk_damage_at(disk, damage, chosen->name, offset);
}

void zab_sim_disk_wipe(zab_sim_disk *disk)
{
    for (int file = 0; file < inode_count(disk); file++) {
        erase(disk, file);
    }
    settle_names(disk);
}
