/* MD5, written as RFC 1321 gives it. Its words and its length have the low byte first. */
#include "zab/base/md5.h"

#include <endian.h>
#include <string.h>

enum { STEPS = 64, WORDS = 4 };

/* The whole part of 2^32 * |sin(step + 1)|. */
static const uint32_t sines[STEPS] = {
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391};

/* The step's function of b, c and d, plus the word of the block that it takes. */
static uint32_t mix(size_t step, uint32_t b, uint32_t c, uint32_t d, const uint32_t words[16])
{
    switch (step / 16) {
    case 0:
        return ((b & c) | (~b & d)) + le32toh(words[step]);
    case 1:
        return ((d & b) | (~d & c)) + le32toh(words[(5 * step + 1) % 16]);
    case 2:
        return (b ^ c ^ d) + le32toh(words[(3 * step + 5) % 16]);
    default:
        return (c ^ (b | ~d)) + le32toh(words[7 * step % 16]);
    }
}

static void compress(uint32_t *state, const uint8_t *block)
{
    static const uint8_t shifts[4][4] = {
        {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    uint32_t words[16];
    uint32_t v[WORDS]; /* the standard's a to d */
    memcpy(words, block, sizeof words);
    memcpy(v, state, sizeof v);
    for (size_t step = 0; step < STEPS; step++) {
        uint32_t sum = v[0] + mix(step, v[1], v[2], v[3], words) + sines[step];
        unsigned shift = shifts[step / 16][step % 4];
        v[0] = v[3];
        v[3] = v[2];
        v[2] = v[1];
        v[1] += sum << shift | sum >> (32 - shift);
    }
    for (size_t i = 0; i < WORDS; i++) {
        state[i] += v[i];
    }
}

zab_hasher zab_md5_start(void)
{
    return (zab_hasher){.compress = compress,
                        .is_little_endian = true,
                        .digest_size = ZAB_MD5_SIZE,
                        .state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}};
}
