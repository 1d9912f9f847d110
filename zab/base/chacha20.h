/* The key stream of ChaCha20 (RFC 8439, section 2.3). Use it through zab/base/aead.h. */
#ifndef ZAB_BASE_CHACHA20_H
#define ZAB_BASE_CHACHA20_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ZAB_CHACHA20_KEY_SIZE = 32,
    ZAB_CHACHA20_NONCE_SIZE = 12,
    ZAB_CHACHA20_WORDS = 16,
    ZAB_CHACHA20_BLOCK = 64,
    ZAB_CHACHA20_BATCH = 8 * ZAB_CHACHA20_BLOCK
};

typedef struct zab_chacha20 {
    uint32_t state[ZAB_CHACHA20_WORDS];
    bool avx2;
} zab_chacha20;

/* Starts at block 0. Set `avx2` only if the processor has it. */
void zab_chacha20_start(zab_chacha20 *cipher, const uint8_t key[ZAB_CHACHA20_KEY_SIZE],
                        const uint8_t nonce[ZAB_CHACHA20_NONCE_SIZE], bool avx2);
/* Moves on by one batch of the stream, and gives at least its first `wanted` bytes, or all of it.
 */
void zab_chacha20_next(zab_chacha20 *cipher, uint8_t batch[ZAB_CHACHA20_BATCH], size_t wanted);

#endif
