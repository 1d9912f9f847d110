/* SHA-256 and its HMAC, written as FIPS 180-4 and RFC 2104 give them. */
#include "zab/base/sha256.h"

#include "zab/base/codec.h"

enum { ROUNDS = 64, INNER_PAD = 0x36, OUTER_PAD = 0x5c };

/* The first 32 fractional bits of the cube roots of the first 64 primes. */
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t value, unsigned bits)
{
    return value >> bits | value << (32 - bits);
}

static void compress(uint32_t *state, const uint8_t *block)
{
    uint32_t w[ROUNDS];
    for (size_t i = 0; i < 16; i++) {
        w[i] = zab_load_u32(block + 4 * i);
    }
    for (size_t i = 16; i < ROUNDS; i++) {
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
               w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    }
    uint32_t v[8]; /* the standard's a to h */
    memcpy(v, state, sizeof v);
    for (size_t i = 0; i < ROUNDS; i++) {
        uint32_t choice = (v[4] & v[5]) ^ (~v[4] & v[6]);
        uint32_t majority = (v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]);
        uint32_t t1 = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) + choice +
                      round_constants[i] + w[i];
        uint32_t t2 = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) + majority;
        memmove(v + 1, v, 7 * sizeof v[0]);
        v[4] += t1;
        v[0] = t1 + t2;
    }
    for (size_t i = 0; i < 8; i++) {
        state[i] += v[i];
    }
}

zab_hasher zab_sha256_start(void)
{
    /* The same bits of the square roots of the first 8 primes. */
    return (zab_hasher){.compress = compress,
                        .digest_size = ZAB_SHA256_SIZE,
                        .state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f,
                                  0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
}

void zab_hmac_key_init(zab_hmac_key *key, const void *secret, size_t size)
{
    *key = (zab_hmac_key){{0}};
    if (size > sizeof key->block) {
        zab_hasher hash = zab_sha256_start();
        zab_hasher_add(&hash, secret, size);
        zab_hasher_finish(&hash, key->block);
    } else if (size > 0) {
        memcpy(key->block, secret, size);
    }
}

static void hash_keyed(const zab_hmac_key *key, uint8_t pad, const void *data, size_t size,
                       uint8_t digest[ZAB_SHA256_SIZE])
{
    zab_hasher hash = zab_sha256_start();
    for (size_t i = 0; i < sizeof key->block; i++) {
        uint8_t padded = key->block[i] ^ pad;
        zab_hasher_add(&hash, &padded, 1);
    }
    zab_hasher_add(&hash, data, size);
    zab_hasher_finish(&hash, digest);
    explicit_bzero(&hash, sizeof hash);
}

void zab_hmac(const zab_hmac_key *key, const void *data, size_t size, uint8_t mac[ZAB_SHA256_SIZE])
{
    uint8_t inner[ZAB_SHA256_SIZE];
    hash_keyed(key, INNER_PAD, data, size, inner);
    hash_keyed(key, OUTER_PAD, inner, sizeof inner, mac);
}

bool zab_secrets_equal(const uint8_t *a, const uint8_t *b, size_t size)
{
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < size; i++) {
        difference |= a[i] ^ b[i];
    }
    return difference == 0;
}
