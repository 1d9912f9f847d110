/* SHA-1 of one run of bytes, written as FIPS 180-4 gives it. */
#include "zab/base/sha1.h"

#include "zab/base/codec.h"
#include "zab/base/hasher.h"

enum { ROUNDS = 80, WORDS = 5 };

static uint32_t rotate_left(uint32_t value, unsigned bits)
{
    return value << bits | value >> (32 - bits);
}

/* The round's function of b, c and d, plus its constant. */
static uint32_t mix(size_t round, uint32_t b, uint32_t c, uint32_t d)
{
    switch (round / 20) {
    case 0:
        return ((b & c) | (~b & d)) + 0x5a827999;
    case 1:
        return (b ^ c ^ d) + 0x6ed9eba1;
    case 2:
        return ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
    default:
        return (b ^ c ^ d) + 0xca62c1d6;
    }
}

static void compress(uint32_t *state, const uint8_t *block)
{
    uint32_t w[ROUNDS];
    uint32_t v[WORDS]; /* the standard's a to e */
    memcpy(v, state, sizeof v);
    for (size_t i = 0; i < ROUNDS; i++) {
        w[i] = i < 16 ? zab_load_u32(block + 4 * i)
                      : rotate_left(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
        uint32_t next = rotate_left(v[0], 5) + mix(i, v[1], v[2], v[3]) + v[4] + w[i];
        v[1] = rotate_left(v[1], 30);
        memmove(v + 1, v, (WORDS - 1) * sizeof v[0]);
        v[0] = next;
    }
    for (size_t i = 0; i < WORDS; i++) {
        state[i] += v[i];
    }
}

void zab_sha1(zab_bytes input, uint8_t digest[ZAB_SHA1_SIZE])
{
    zab_hasher hash = {.compress = compress,
                       .digest_size = ZAB_SHA1_SIZE,
                       .state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    zab_hasher_add(&hash, input.data, input.size);
    zab_hasher_finish(&hash, digest);
}
