/* CRC-32C (Castagnoli), the checksum of everything on disk. */
#ifndef ZAB_BASE_CRC32C_H
#define ZAB_BASE_CRC32C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Extends `crc`, which is 0 or an earlier result, by `size` bytes. For the same bytes, different
 * values of `crc` always give different results. */
uint32_t zab_crc32c(uint32_t crc, const void *data, size_t size);

/* Whether zab_crc32c uses an instruction of this processor, as on most x86-64 and aarch64. */
bool zab_crc32c_has_instruction(void);

/* The same as zab_crc32c, but always from a table. */
uint32_t zab_crc32c_portable(uint32_t crc, const void *data, size_t size);

#endif
