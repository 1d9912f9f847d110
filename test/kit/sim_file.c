/* A file is two copies of its bytes, cached and durable, and a dirty flag for each sector. A power
 * loss decides each dirty sector apart, since a real disk keeps no order between flushes. */
#include "test/kit/sim_file.h"

void zab_sim_file_free(zab_sim_file *file)
{
    zab_buf_free(&file->cached);
    zab_buf_free(&file->durable);
    zab_buf_free(&file->dirty);
    zab_buf_free(&file->unreadable);
}

static void zero_from(zab_buf *buf, uint64_t offset)
{
    if (offset < buf->size) {
        memset(buf->data + offset, 0, buf->size - (size_t)offset);
    }
}

static bool cover(zab_sim_file *file, size_t sector_count)
{
    if (sector_count <= file->dirty.size) {
        return true;
    }
    size_t added = sector_count - file->dirty.size;
    zab_buf *bufs[] = {&file->cached, &file->durable, &file->dirty, &file->unreadable};
    size_t extras[] = {added * file->sector_bytes, added * file->sector_bytes, added, added};
    for (size_t i = 0; i < ZAB_COUNT_OF(bufs); i++) {
        if (!zab_buf_reserve(bufs[i], extras[i])) {
            zab_buf_rewind(bufs[i], bufs[i]->size);
            return false;
        }
    }
    for (size_t i = 0; i < ZAB_COUNT_OF(bufs); i++) {
        bufs[i]->size += extras[i];
        zero_from(bufs[i], bufs[i]->size - extras[i]);
    }
    return true;
}

static size_t sector_of(const zab_sim_file *file, uint64_t offset)
{
    return (size_t)(offset / file->sector_bytes);
}

static void mark_dirty(zab_sim_file *file, uint64_t from, uint64_t to)
{
    size_t first = sector_of(file, from);
    size_t count = sector_of(file, to - 1) + 1 - first;
    memset(file->dirty.data + first, 1, count);
    memset(file->unreadable.data + first, 0, count);
    file->first_dirty = zab_min(file->first_dirty, first);
}

bool zab_sim_file_read(const zab_sim_file *file, uint64_t offset, void *out, size_t size)
{
    size_t held =
        offset < file->cached.size ? (size_t)zab_min(size, file->cached.size - offset) : 0;
    if (held > 0) {
        size_t first = sector_of(file, offset);
        size_t count = sector_of(file, offset + held - 1) + 1 - first;
        if (memchr(file->unreadable.data + first, 1, count) != NULL) {
            return false;
        }
        memcpy(out, file->cached.data + offset, held);
    }
    memset((uint8_t *)out + held, 0, size - held);
    return true;
}

bool zab_sim_file_write(zab_sim_file *file, uint64_t offset, const void *data, size_t size)
{
    if (size == 0) {
        return true;
    }
    if (!cover(file, sector_of(file, offset + size - 1) + 1)) {
        return false;
    }
    memcpy(file->cached.data + offset, data, size);
    mark_dirty(file, offset, offset + size);
    file->size = zab_max(file->size, offset + size);
    return true;
}

void zab_sim_file_resize(zab_sim_file *file, uint64_t size)
{
    if (size < zab_min(file->size, file->cached.size)) {
        zero_from(&file->cached, size);
        mark_dirty(file, size, file->cached.size);
    }
    file->size = size;
}

static bool chance(zab_prng *prng, unsigned percent)
{
    return percent >= 100 || zab_prng_below(prng, 100) < percent;
}

/* New bytes, then old ones or noise. */
static void tear(uint8_t *durable, const uint8_t *cached, size_t size, zab_prng *prng)
{
    size_t written = (size_t)zab_prng_below(prng, size);
    memcpy(durable, cached, written);
    if (chance(prng, 50)) {
        for (size_t i = written; i < size; i++) {
            durable[i] = (uint8_t)zab_prng_next(prng);
        }
    }
}

void zab_sim_file_write_back(zab_sim_file *file, zab_prng *prng, unsigned percent)
{
    for (size_t sector = file->first_dirty; sector < file->dirty.size; sector++) {
        if (file->dirty.data[sector] == 0) {
            continue;
        }
        file->dirty.data[sector] = 0;
        size_t offset = sector * file->sector_bytes;
        if (chance(prng, percent)) {
            memcpy(file->durable.data + offset, file->cached.data + offset, file->sector_bytes);
        } else if (percent > 0 && chance(prng, 30)) {
            tear(file->durable.data + offset, file->cached.data + offset, file->sector_bytes, prng);
        }
    }
    file->first_dirty = file->dirty.size;
    if (file->durable_size != file->size && chance(prng, percent)) {
        file->durable_size = file->size;
    }
}

void zab_sim_file_drop_cache(zab_sim_file *file)
{
    file->size = file->durable_size;
    zero_from(&file->durable, file->size);
    if (file->cached.size > 0) {
        memcpy(file->cached.data, file->durable.data, file->cached.size);
    }
}
