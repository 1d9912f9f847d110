/* Poly1305 (RFC 8439, section 2.5) over whole blocks. Use it through zab/base/aead.h. */
#ifndef ZAB_BASE_POLY1305_H
#define ZAB_BASE_POLY1305_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ZAB_POLY1305_KEY_SIZE = 32, ZAB_POLY1305_BLOCK = 16, ZAB_POLY1305_LIMBS = 5 };

typedef struct zab_poly1305 {
    uint32_t sum[ZAB_POLY1305_LIMBS]; /* the RFC's accumulator */
    uint32_t r[ZAB_POLY1305_LIMBS];
    uint8_t s[ZAB_POLY1305_BLOCK];
    bool avx2;
} zab_poly1305;

/* A key serves for one message only. Set `avx2` only if the processor has it. */
void zab_poly1305_start(zab_poly1305 *mac, const uint8_t key[ZAB_POLY1305_KEY_SIZE], bool avx2);
/* Adds the bytes, and then zeros up to a whole block. */
void zab_poly1305_add_padded(zab_poly1305 *mac, const uint8_t *data, size_t size);
void zab_poly1305_finish(const zab_poly1305 *mac, uint8_t tag[ZAB_POLY1305_BLOCK]);

#endif
