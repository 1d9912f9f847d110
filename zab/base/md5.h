/* MD5 (RFC 1321), only because SASL's DIGEST-MD5 is made with it. Small rather than fast. */
#ifndef ZAB_BASE_MD5_H
#define ZAB_BASE_MD5_H

#include <stddef.h>
#include <stdint.h>

enum { ZAB_MD5_SIZE = 16, ZAB_MD5_BLOCK = 64 };

typedef struct zab_md5 {
    uint32_t state[4];
    uint64_t size;
    uint8_t block[ZAB_MD5_BLOCK];
} zab_md5;

zab_md5 zab_md5_start(void);
void zab_md5_add(zab_md5 *hash, const void *data, size_t size);
void zab_md5_finish(zab_md5 *hash, uint8_t digest[ZAB_MD5_SIZE]);

#endif
