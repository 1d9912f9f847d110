/* One file of the simulated disk: its bytes in the page cache, and on the medium. */
#ifndef TEST_KIT_SIM_FILE_H
#define TEST_KIT_SIM_FILE_H

#include "zab/base/codec.h"
#include "zab/base/prng.h"

/* The buffers cover the sectors ever written; the rest of the file is zeros and costs nothing.
 * A new file is zeros but for `sector_bytes` and the buffers' `env`. */
typedef struct zab_sim_file {
    size_t sector_bytes;
    uint64_t size;
    uint64_t durable_size;
    zab_buf cached;
    zab_buf durable;
    zab_buf dirty;      /* a flag for each sector */
    size_t first_dirty; /* no sector before it is */
    zab_buf unreadable; /* a flag for each sector, which writing to it clears */
} zab_sim_file;

void zab_sim_file_free(zab_sim_file *file);

/* False if a sector is unreadable. */
bool zab_sim_file_read(const zab_sim_file *file, uint64_t offset, void *out, size_t size);
/* False, with no effect, if memory runs out. */
bool zab_sim_file_write(zab_sim_file *file, uint64_t offset, const void *data, size_t size);
void zab_sim_file_resize(zab_sim_file *file, uint64_t size);

/* Marks all as clean. The size, and each dirty sector, reaches the medium with the given chance; a
 * sector that does not may be torn. */
void zab_sim_file_write_back(zab_sim_file *file, zab_prng *prng, unsigned percent);
/* Forgets all that is not on the medium. Follows a write-back. */
void zab_sim_file_drop_cache(zab_sim_file *file);

#endif
