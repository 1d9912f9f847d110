/* Damage changes both the cached and the durable form of a file or a name, so no crash undoes it.
 */
#include "test/sim/disk_faults.h"

#include <inttypes.h>

uint64_t zab_sim_disk_operations(const zab_sim_disk *disk)
{
    return disk->operations;
}

void zab_sim_disk_fail_after(zab_sim_disk *disk, uint64_t count)
{
    disk->fail_at = disk->operations + count + 1;
}

void zab_sim_disk_set_capacity(zab_sim_disk *disk, uint64_t bytes)
{
    disk->capacity_bytes = bytes;
}

static uint64_t written_bytes(const zab_sim_inode *node)
{
    return zab_min(node->file.size, node->file.cached.size);
}

/* Takes a file's names away, and lets no unflushed naming bring one back. */
static void erase(zab_sim_disk *disk, int file)
{
    zab_sim_inode_at(disk, file)->name[0] = zab_sim_inode_at(disk, file)->durable_name[0] = '\0';
    zab_sim_naming *namings = (zab_sim_naming *)disk->namings.data;
    for (size_t i = 0; i < disk->namings.size / sizeof(zab_sim_naming); i++) {
        if (namings[i].file == file) {
            namings[i].name[0] = '\0';
        }
    }
}

bool zab_sim_disk_damage_at(zab_sim_disk *disk, zab_sim_damage damage, const char *name,
                            uint64_t offset)
{
    int found = zab_sim_disk_find(disk, name);
    if (found < 0 || offset >= written_bytes(zab_sim_inode_at(disk, found))) {
        return false;
    }
    zab_sim_file *file = &zab_sim_inode_at(disk, found)->file;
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
    } else if (damage == ZAB_SIM_UNREADABLE) {
        file->unreadable.data[offset / file->sector_bytes] = 1;
    } else {
        erase(disk, found);
    }
    return true;
}

bool zab_sim_disk_damage(zab_sim_disk *disk, zab_sim_damage damage, const char *prefix,
                         zab_reason *where)
{
    const zab_sim_inode *chosen = NULL;
    uint64_t candidates = 0;
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        const zab_sim_inode *node = zab_sim_inode_at(disk, file);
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

void zab_sim_disk_remap(zab_sim_disk *disk)
{
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        zab_buf *flags = &zab_sim_inode_at(disk, file)->file.unreadable;
        for (size_t i = 0; i < flags->size; i++) {
            flags->data[i] = 0;
        }
    }
}

void zab_sim_disk_wipe(zab_sim_disk *disk)
{
    for (int file = 0; file < zab_sim_inode_count(disk); file++) {
        erase(disk, file);
    }
    zab_sim_disk_settle_names(disk);
}
