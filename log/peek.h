/* Reads a stopped member's folder, which stays as it is. */
#ifndef LOG_PEEK_H
#define LOG_PEEK_H

#include <zab/storage.h>

/* Opens a folder as a storage that changes no file, and has completed each request when `submit`
 * returns. Unless `until` is 0, its load takes no snapshot after that zxid. Sets the member's id.
 * Errors: those of zab_file_storage_open, and ZAB_ECORRUPT. */
int zab_storage_peek(const zab_env *env, const char *folder, zab_zxid until, zab_storage *storage,
                     uint32_t *id, zab_reason *why);

#endif
