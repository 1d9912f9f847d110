/* Writes a seed into a new folder, from which zab_open installs it. */
#include "tree/offline/seed.h"

#include "tree/offline/new_file.h"
#include "zab/driver/rules.h"

#include <inttypes.h>

int zab_go_on_after(uint32_t *epoch, zab_zxid after, zab_reason *why)
{
    if (after != 0 && zab_zxid_epoch(after) == 0) { /* an epoch, or a zxid's counter */
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "`after` (zabctl --after) takes a whole zxid, and %" PRIu64 " is too small",
                        after);
    }
    *epoch = (uint32_t)zab_max(*epoch, zab_zxid_epoch(after));
    if (*epoch > ZAB_SEED_EPOCH_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "no zxids are left after epoch 0x%" PRIx32, *epoch);
    }
    return ZAB_OK;
}

void zab_warn_unless_exact(const zab_env *env, uint64_t first_epoch)
{
    if (first_epoch >= ZAB_EXACT_EPOCHS) {
        zab_log(env, ZAB_LOG_WARNING,
                "to keep rising, the zxids will be above 2^53, and so will not fit a double");
    }
}

static bool is_data(const char *name)
{
    return strncmp(name, "zab-", strlen("zab-")) == 0 || strcmp(name, "version-2") == 0;
}

int zab_seed_write(const zab_env *env, const char *folder, const zab_seed *seed,
                   int (*next)(void *arg, zab_piece *piece), void *arg, zab_reason *why)
{
    zab_new_file file = {
        .draft_name = ZAB_SEED_NAME ".tmp", .is_data = is_data, .bytes.env = env, .why = why};
    uint32_t crc;
    zab_put_archive_head(&file.bytes, &crc, seed);
    int error = zab_new_file_open(&file, folder);
    for (zab_piece piece = {.first = true}; error == ZAB_OK && !piece.last; piece.first = false) {
        error = next(arg, &piece);
        if (error == ZAB_OK) {
            zab_put_archive_piece(&file.bytes, &crc, &piece);
            error = zab_new_file_write(&file);
        }
    }
    if (error == ZAB_OK) {
        error = zab_new_file_finish(&file, ZAB_SEED_NAME);
    }
    zab_new_file_close(&file);
    if (error == ZAB_OK) {
        uint64_t last_epoch = zab_max(zab_zxid_epoch(seed->zxid), seed->after_epoch);
        zab_warn_unless_exact(env, last_epoch + ZAB_SEED_EPOCH_STEP);
    }
    return error;
}
