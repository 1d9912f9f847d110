/* The simulated disk's folder, its crashes and its power losses. A name, like a file's bytes, has a
 * cached and a durable form, and only a flush or a lucky power loss makes the one the other. */
#include "test/kit/sim_disk.h"

#include <errno.h>

enum { SECTORS_PER_BLOCK = 4 };

int zab_sim_disk_find(const zab_sim_disk *disk, const char *name)
{
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        const zab_sim_inode *node = zab_sim_inode_at(disk, file);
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

/* Returns false, with no effect, if memory runs out. */
static bool append(zab_buf *array, const void *item, size_t size)
{
    zab_buf_rewind(array, array->size);
    uint8_t *end = zab_buf_extend(array, size);
    if (end != NULL) {
        memcpy(end, item, size);
    }
    return end != NULL;
}

static int set_name(zab_sim_disk *disk, int file, const char *name)
{
    zab_sim_naming change = {.file = file};
    if (strlen(name) >= ZAB_SIM_NAME_BYTES) {
        return ENAMETOOLONG;
    }
    memcpy(change.name, name, strlen(name) + 1);
    if (!append(&disk->namings, &change, sizeof change)) {
        return ENOMEM;
    }
    int replaced = zab_sim_disk_find(disk, name);
    if (replaced >= 0) {
        zab_sim_inode_at(disk, replaced)->name[0] = '\0';
    }
    memcpy(zab_sim_inode_at(disk, file)->name, change.name, ZAB_SIM_NAME_BYTES);
    return 0;
}

void zab_sim_disk_settle_names(zab_sim_disk *disk)
{
    zab_buf_rewind(&disk->namings, 0);
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        zab_sim_inode *node = zab_sim_inode_at(disk, file);
        memcpy(node->durable_name, node->name, ZAB_SIM_NAME_BYTES);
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
    for (int file = 0; strcmp(subfolder, ".") == 0 && file < zab_sim_inode_count(disk); file++) {
        if (zab_sim_inode_at(disk, file)->name[0] != '\0') {
            visit(arg, zab_sim_inode_at(disk, file)->name);
        }
    }
    return 0;
}

static int sim_rename(void *self, const char *from, const char *to)
{
    if (fails(self)) {
        return EIO;
    }
    int file = zab_sim_disk_find(self, from);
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
    zab_sim_disk_settle_names(disk);
    return 0;
}

static int sim_free_bytes(void *self, uint64_t *bytes)
{
    const zab_sim_disk *disk = self;
    uint64_t capacity = zab_min(disk->capacity_bytes, ZAB_UNLIMITED_BYTES);
    *bytes = capacity - zab_min(capacity, zab_sim_disk_used_bytes(disk));
    return fails(self) ? EIO : 0;
}

static int sim_create(void *self, const char *name, int *file)
{
    zab_sim_disk *disk = self;
    if (fails(disk)) {
        return EIO;
    }
    if (zab_sim_disk_find(disk, name) >= 0) {
        return EEXIST;
    }
    *file = 0;
    while (*file < zab_sim_inode_count(disk) && zab_sim_inode_at(disk, *file)->used) {
        ++*file;
    }
    if (*file == zab_sim_inode_count(disk) &&
        !append(&disk->inodes, &(zab_sim_inode){0}, sizeof(zab_sim_inode))) {
        return ENOMEM;
    }
    int number = set_name(disk, *file, name);
    if (number == 0) {
        zab_sim_inode *node = zab_sim_inode_at(disk, *file);
        node->used = true;
        node->open_count = 1;
        node->file = (zab_sim_file){.sector_bytes = disk->block_bytes / SECTORS_PER_BLOCK};
        node->file.cached.env = node->file.durable.env = node->file.dirty.env =
            node->file.unreadable.env = &disk->env;
    }
    return number;
}

static int sim_open(void *self, const char *name, int *file, uint64_t *size)
{
    if (fails(self)) {
        return EIO;
    }
    *file = zab_sim_disk_find(self, name);
    if (*file < 0) {
        return ENOENT;
    }
    zab_sim_inode_at(self, *file)->open_count++;
    *size = zab_sim_inode_at(self, *file)->file.size;
    return 0;
}

static void sim_close(void *self, int file)
{
    zab_sim_inode_at(self, file)->open_count--;
}

static int sim_read(void *self, int file, uint64_t offset, void *out, size_t size)
{
    if (fails(self)) {
        return ENXIO; /* the whole device fails, whereas EIO would mean a bad sector */
    }
    const zab_sim_file *source = &zab_sim_inode_at(self, file)->file;
    if (offset > source->size || size > source->size - offset) {
        return ENODATA;
    }
    return zab_sim_file_read(source, offset, out, size) ? 0 : EIO;
}

static int sim_write(void *self, int file, uint64_t offset, const void *data, size_t size)
{
    zab_sim_disk *disk = self;
    zab_sim_file *target = &zab_sim_inode_at(disk, file)->file;
    int number = fails(disk) ? EIO : 0;
    if (disk->operations > disk->die_at) {
        return EIO;
    }
    if (!has_room(disk, target, offset + size)) {
        return ENOSPC;
    }
    size_t written = number == 0 ? size : (size_t)zab_prng_below(&disk->prng, size);
    return zab_sim_file_write(target, offset, data, written) ? number : ENOMEM;
}

static int sim_flush(void *self, int file)
{
    zab_sim_disk *disk = self;
    disk->flushes++;
    bool failed = fails(disk);
    if (!zab_sim_disk_is_dead(disk)) {
        zab_sim_file_write_back(&zab_sim_inode_at(disk, file)->file, &disk->prng,
                                failed ? draw_percent(disk) : 100);
    }
    return failed ? EIO : 0;
}

static int sim_resize(void *self, int file, uint64_t size)
{
    if (fails(self)) {
        return EIO;
    }
    if (!has_room(self, &zab_sim_inode_at(self, file)->file, size)) {
        return ENOSPC;
    }
    zab_sim_file_resize(&zab_sim_inode_at(self, file)->file, size);
    return 0;
}

/* Damage strikes the cache and the medium alike, so there is nothing to learn from the one alone.
 */
static void sim_uncache(void *self, int file)
{
    (void)self;
    (void)file;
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
        .free_bytes = sim_free_bytes,
        .create = sim_create,
        .open = sim_open,
        .close = sim_close,
        .read = sim_read,
        .write = sim_write,
        .flush = sim_flush,
        .allocate = sim_resize,
        .truncate = sim_resize,
        .uncache = sim_uncache,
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
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        zab_sim_file_free(&zab_sim_inode_at(disk, file)->file);
    }
    zab_buf_free(&disk->inodes);
    zab_buf_free(&disk->namings);
    zab_env env = disk->env;
    zab_free(&env, disk);
}

void zab_sim_disk_die_after(zab_sim_disk *disk, uint64_t count)
{
    if (!zab_sim_disk_is_dead(disk)) {
        disk->die_at = disk->operations + count + 1;
    }
}

void zab_sim_disk_die(zab_sim_disk *disk)
{
    disk->die_at = zab_min(disk->die_at, disk->operations);
}

bool zab_sim_disk_is_dead(const zab_sim_disk *disk)
{
    return disk->operations >= disk->die_at;
}

void zab_sim_disk_crash(zab_sim_disk *disk)
{
    disk->die_at = UINT64_MAX;
    disk->fail_at = 0;
}

static void set_durable_name(zab_sim_disk *disk, const zab_sim_naming *change)
{
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        if (strcmp(zab_sim_inode_at(disk, file)->durable_name, change->name) == 0) {
            zab_sim_inode_at(disk, file)->durable_name[0] = '\0';
        }
    }
    memcpy(zab_sim_inode_at(disk, change->file)->durable_name, change->name, ZAB_SIM_NAME_BYTES);
}

void zab_sim_disk_lose_power(zab_sim_disk *disk)
{
    zab_sim_disk_crash(disk);
    unsigned percent = draw_percent(disk);
    const zab_sim_naming *namings = (const zab_sim_naming *)disk->namings.data;
    for (size_t i = 0; i < disk->namings.size / sizeof(zab_sim_naming); i++) {
        if (zab_prng_below(&disk->prng, 100) < percent) {
            set_durable_name(disk, &namings[i]);
        }
    }
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        zab_sim_inode *node = zab_sim_inode_at(disk, file);
        if (node->used) {
            memcpy(node->name, node->durable_name, ZAB_SIM_NAME_BYTES);
            zab_sim_file_write_back(&node->file, &disk->prng, draw_percent(disk));
            zab_sim_file_drop_cache(&node->file);
        }
    }
    zab_sim_disk_settle_names(disk);
}

uint64_t zab_sim_disk_used_bytes(const zab_sim_disk *disk)
{
    uint64_t bytes = 0;
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        const zab_sim_inode *node = zab_sim_inode_at(disk, file);
        bytes += node->name[0] != '\0' ? node->file.size : 0;
    }
    return bytes;
}
