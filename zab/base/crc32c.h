/* CRC-32C (Castagnoli), the checksum of everything on disk. */
#ifndef ZAB_BASE_CRC32C_H
#define ZAB_BASE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Extends `crc`, which is 0 or an earlier result, by `size` bytes. For the same bytes, different
 * values of `crc` always give different results. Uses SSE4.2 where the processor has it. */
uint32_t zab_crc32c(uint32_t crc, const void *data, size_t size);

/* The same, from a table. */
uint32_t zab_crc32c_portable(uint32_t crc, const void *data, size_t size);

#endif
