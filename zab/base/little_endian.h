/* ChaCha20 and Poly1305 take their words with the low byte first, unlike our own formats. */
#ifndef ZAB_BASE_LITTLE_ENDIAN_H
#define ZAB_BASE_LITTLE_ENDIAN_H

#include <stdint.h>

static inline uint32_t zab_load_le32(const uint8_t *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline void zab_store_le32(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value >> 8);
    at[2] = (uint8_t)(value >> 16);
    at[3] = (uint8_t)(value >> 24);
}

static inline void zab_store_le64(uint8_t *at, uint64_t value)
{
    zab_store_le32(at, (uint32_t)value);
    zab_store_le32(at + 4, (uint32_t)(value >> 32));
}

#endif
