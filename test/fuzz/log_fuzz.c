/* A data folder: the input is its files, as names and contents. A sole member opens it, and if it
 * can, works in it and opens it again. */
#include "log/file_storage.h"
#include "test/fuzz/fuzz.h"
#include "test/kit/sim_disk.h"
#include "zab/base/crc32c.h"

enum { BLOCK_BYTES = 128, SEGMENT_BYTES = 1024, NAME_BYTES = 48 };

/* In place of the library's, so that a changed byte reaches the parsers behind the checksums. */
uint32_t zab_crc32c(uint32_t crc, const void *data, size_t size)
{
    (void)crc;
    (void)data;
    (void)size;
    return 0;
}

static bool work_in(zab_sim_disk *disk)
{
    zab_file_storage_options options = {sizeof options, &fuzz_env, .id = 1,
                                        .segment_bytes = SEGMENT_BYTES};
    zab_storage storage;
    if (zab_file_storage_open_on(&options, zab_sim_disk_seam(disk), &storage, NULL) != ZAB_OK) {
        return false;
    }
    zab_tree *tree = fuzz_open_tree(1, 1, NULL, &storage);
    if (tree == NULL) {
        return false;
    }
    fuzz_use_tree(tree);
    do {
        fuzz_settle(zab_tree_broadcast(tree));
    } while (zab_file_storage_run(&storage, ZAB_LANE_LOG) ||
             zab_file_storage_run(&storage, ZAB_LANE_SNAPSHOT));
    zab_tree_close(tree);
    return true;
}

void fuzz_one(zab_reader *input)
{
    zab_sim_disk *disk = zab_sim_disk_new(&fuzz_env, 1, BLOCK_BYTES);
    zab_disk seam = zab_sim_disk_seam(disk);
    while (input->left > 0) {
        char name[NAME_BYTES] = "";
        zab_bytes given = zab_get_raw(input, zab_get_u8(input) % NAME_BYTES);
        zab_bytes content = zab_get_bytes(input);
        zab_put_raw(&(zab_buf){.data = (uint8_t *)name, .capacity = sizeof name}, given.data,
                    given.size);
        int file;
        if (name[0] != '\0' && seam.ops->create(seam.self, name, &file) == 0) {
            if (content.size > 0) {
                seam.ops->write(seam.self, file, 0, content.data, content.size);
            }
            seam.ops->close(seam.self, file);
        }
    }
    if (work_in(disk)) {
        work_in(disk);
    }
    zab_sim_disk_free(disk);
}

static zab_buf seed;

static void put_file(void *arg, const char *name)
{
    zab_disk seam = zab_sim_disk_seam(arg);
    int file;
    uint64_t size;
    seam.ops->open(seam.self, name, &file, &size);
    zab_put_u8(&seed, (uint8_t)strlen(name));
    zab_put_raw(&seed, name, strlen(name));
    zab_put_u32(&seed, (uint32_t)size);
    seam.ops->read(seam.self, file, 0, zab_buf_extend(&seed, size), size);
    seam.ops->close(seam.self, file);
}

void fuzz_make_seeds(void)
{
    zab_sim_disk *disk = zab_sim_disk_new(&fuzz_env, 1, BLOCK_BYTES);
    zab_disk seam = zab_sim_disk_seam(disk);
    seed.env = &fuzz_env;
    for (int run = 0; run < 3; run++) {
        fuzz_require(work_in(disk), "a sound folder is refused");
        seam.ops->list(seam.self, ".", put_file, disk);
        fuzz_seed(&seed);
    }
    zab_sim_disk_free(disk);
}
