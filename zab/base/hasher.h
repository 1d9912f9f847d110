/* What MD5, SHA-1 and SHA-256 share: they cut their input into blocks, pad the last and add the
 * length. They differ in how a block changes the state. For short inputs: small rather than fast.
 */
#ifndef ZAB_BASE_HASHER_H
#define ZAB_BASE_HASHER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ZAB_HASHER_BLOCK = 64 };

typedef struct zab_hasher {
    void (*compress)(uint32_t *state, const uint8_t *block);
    bool is_little_endian;
    size_t digest_size;
    uint32_t state[8];
    uint64_t size;
    uint8_t block[ZAB_HASHER_BLOCK];
} zab_hasher;

void zab_hasher_add(zab_hasher *hash, const void *data, size_t size);
/* Writes `digest_size` bytes. */
void zab_hasher_finish(zab_hasher *hash, uint8_t *digest);

#endif
