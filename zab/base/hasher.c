/* The padding of FIPS 180-4, section 5.1.1, which RFC 1321 has too but for the order of bytes. */
#include "zab/base/hasher.h"

#include <endian.h>
#include <string.h>

void zab_hasher_add(zab_hasher *hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        hash->block[hash->size++ % ZAB_HASHER_BLOCK] = ((const uint8_t *)data)[i];
        if (hash->size % ZAB_HASHER_BLOCK == 0) {
            hash->compress(hash->state, hash->block);
        }
    }
}

void zab_hasher_finish(zab_hasher *hash, uint8_t *digest)
{
    uint64_t bits = hash->is_little_endian ? htole64(hash->size * 8) : htobe64(hash->size * 8);
    zab_hasher_add(hash, "\x80", 1);
    while (hash->size % ZAB_HASHER_BLOCK != ZAB_HASHER_BLOCK - sizeof bits) {
        zab_hasher_add(hash, "", 1);
    }
    zab_hasher_add(hash, &bits, sizeof bits);
    for (size_t i = 0; i < hash->digest_size / sizeof(uint32_t); i++) {
        uint32_t word = hash->is_little_endian ? htole32(hash->state[i]) : htobe32(hash->state[i]);
        memcpy(digest + sizeof word * i, &word, sizeof word);
    }
}
