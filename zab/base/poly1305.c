/* Poly1305 twice: a block at a time in plain C, and four at a time with AVX2. For each block it
 * sets sum = (sum + block) * r modulo the prime 2^130 - 5.
 *
 * A number is five limbs of 26 bits. What passes 2^130 comes back at the bottom times 5. A limb is
 * just over 2^27 at most when it is multiplied, so a limb of a product stays below 2^58, and even
 * four of them add up within 64 bits. No branch or index depends on the key or the data. */
#include "zab/base/poly1305.h"

#include "zab/base/little_endian.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    BLOCK = ZAB_POLY1305_BLOCK,
    LIMBS = ZAB_POLY1305_LIMBS,
    LIMB_BITS = 26,
    LIMB_MASK = (1 << LIMB_BITS) - 1,
    END_BIT = 1 << 24, /* 2^128 in the top limb, which the RFC adds to every whole block */
    LANES = 4,
    STRIDE = LANES * BLOCK,
    VECTOR_BYTES_MIN = 2 * STRIDE /* below this, the powers of r cost more than they save */
};

static inline void add_block(uint32_t limbs[LIMBS], const uint8_t *block)
{
    limbs[0] += zab_load_le32(block) & LIMB_MASK;
    limbs[1] += zab_load_le32(block + 3) >> 2 & LIMB_MASK;
    limbs[2] += zab_load_le32(block + 6) >> 4 & LIMB_MASK;
    limbs[3] += zab_load_le32(block + 9) >> 6;
    limbs[4] += zab_load_le32(block + 12) >> 8;
}

/* Leaves each limb below 2^26, except that the second may be a little over. */
static inline void carry(uint32_t limbs[LIMBS], const uint64_t wide[LIMBS])
{
    uint64_t rest = 0;
#pragma GCC unroll 5
    for (int i = 0; i < LIMBS; i++) {
        rest += wide[i];
        limbs[i] = rest & LIMB_MASK;
        rest >>= LIMB_BITS;
    }
    rest = 5 * rest + limbs[0];
    limbs[0] = rest & LIMB_MASK;
    limbs[1] += (uint32_t)(rest >> LIMB_BITS);
}

static inline void multiply(uint32_t limbs[LIMBS], const uint32_t factor[LIMBS])
{
    uint64_t wide[LIMBS] = {0};
#pragma GCC unroll 5
    for (int i = 0; i < LIMBS; i++) {
#pragma GCC unroll 5
        for (int j = 0; j < LIMBS; j++) {
            uint32_t limb = i + j < LIMBS ? factor[j] : 5 * factor[j];
            wide[(i + j) % LIMBS] += (uint64_t)limbs[i] * limb;
        }
    }
    carry(limbs, wide);
}

static void add_blocks(zab_poly1305 *mac, const uint8_t *data, size_t size)
{
    for (size_t at = 0; at < size; at += BLOCK) {
        add_block(mac->sum, data + at);
        mac->sum[LIMBS - 1] += END_BIT;
        multiply(mac->sum, mac->r);
    }
}

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2"), always_inline)) static inline

/* One limb of four numbers. */
typedef uint64_t lanes __attribute__((vector_size(32)));

/* The unpacking leaves the blocks in the lanes in the order 0, 2, 1, 3. */
AVX2 void add_stride(lanes limbs[LIMBS], const uint8_t *data)
{
    __m256i first = _mm256_loadu_si256((const void *)data);
    __m256i second = _mm256_loadu_si256((const void *)(data + sizeof first));
    lanes low = (lanes)_mm256_unpacklo_epi64(first, second);
    lanes high = (lanes)_mm256_unpackhi_epi64(first, second);
    const uint64_t mask = LIMB_MASK;
    limbs[0] += low & mask;
    limbs[1] += low >> 26 & mask;
    limbs[2] += (low >> 52 | high << 12) & mask;
    limbs[3] += high >> 14 & mask;
    limbs[4] += high >> 40 | (uint64_t)END_BIT;
}

AVX2 void multiply_lanes(lanes wide[LIMBS], const lanes limbs[LIMBS], const lanes factor[LIMBS])
{
#pragma GCC unroll 5
    for (int k = 0; k < LIMBS; k++) {
        wide[k] = (lanes){0};
#pragma GCC unroll 5
        for (int i = 0; i < LIMBS; i++) {
            lanes limb = i <= k ? factor[k - i] : 5 * factor[LIMBS + k - i];
            wide[k] += (lanes)_mm256_mul_epu32((__m256i)limbs[i], (__m256i)limb);
        }
    }
}

/* Carries along two chains at once, which takes half as long as one. The second and the last limb
 * may be left a little over 2^26. */
AVX2 void carry_lanes(lanes limbs[LIMBS], const lanes wide[LIMBS])
{
    static const int order[] = {3, 0, 4, 1, 2, 0, 3};
#pragma GCC unroll 5
    for (int i = 0; i < LIMBS; i++) {
        limbs[i] = wide[i];
    }
#pragma GCC unroll 7
    for (size_t step = 0; step < sizeof order / sizeof order[0]; step++) {
        int i = order[step];
        lanes rest = limbs[i] >> LIMB_BITS;
        limbs[i] &= (uint64_t)LIMB_MASK;
        limbs[(i + 1) % LIMBS] += i + 1 < LIMBS ? rest : 5 * rest;
    }
}

/* Each lane sums every fourth block, with r^4 for r. The blocks of the last stride are multiplied
 * by r^4, r^3, r^2 and r instead, after which the lanes add up to the plain sum. */
__attribute__((target("avx2"))) static void add_strides_avx2(zab_poly1305 *mac, const uint8_t *data,
                                                             size_t size)
{
    uint32_t powers[LANES][LIMBS];
    memcpy(powers[0], mac->r, sizeof mac->r);
    for (size_t i = 1; i < LANES; i++) {
        memcpy(powers[i], powers[i - 1], sizeof mac->r);
        multiply(powers[i], mac->r);
    }
    lanes sum[LIMBS];
    lanes factor[LIMBS];
    lanes wide[LIMBS];
#pragma GCC unroll 5
    for (int i = 0; i < LIMBS; i++) {
        sum[i] = (lanes){mac->sum[i]};
        factor[i] = (lanes){powers[3][i], powers[3][i], powers[3][i], powers[3][i]};
    }
    add_stride(sum, data);
    for (size_t at = STRIDE; at < size; at += STRIDE) {
        multiply_lanes(wide, sum, factor);
        carry_lanes(sum, wide);
        add_stride(sum, data + at);
    }
#pragma GCC unroll 5
    for (int i = 0; i < LIMBS; i++) {
        factor[i] = (lanes){powers[3][i], powers[1][i], powers[2][i], powers[0][i]};
    }
    multiply_lanes(wide, sum, factor);
    uint64_t total[LIMBS];
#pragma GCC unroll 5
    for (int i = 0; i < LIMBS; i++) {
        total[i] = wide[i][0] + wide[i][1] + wide[i][2] + wide[i][3];
    }
    carry(mac->sum, total);
}
#endif

void zab_poly1305_start(zab_poly1305 *mac, const uint8_t key[ZAB_POLY1305_KEY_SIZE], bool avx2)
{
    /* The RFC's clamp, 0x0ffffffc0ffffffc0ffffffc0fffffff, as limbs. */
    static const uint32_t clamp[LIMBS] = {0x3ffffff, 0x3ffff03, 0x3ffc0ff, 0x3f03fff, 0x00fffff};
    *mac = (zab_poly1305){.avx2 = avx2};
    add_block(mac->r, key);
    for (size_t i = 0; i < LIMBS; i++) {
        mac->r[i] &= clamp[i];
    }
    memcpy(mac->s, key + BLOCK, BLOCK);
}

void zab_poly1305_add_padded(zab_poly1305 *mac, const uint8_t *data, size_t size)
{
#ifdef __x86_64__
    if (mac->avx2 && size >= VECTOR_BYTES_MIN) {
        add_strides_avx2(mac, data, size - size % STRIDE);
        data += size - size % STRIDE;
        size %= STRIDE;
    }
#endif
    size_t whole = size - size % BLOCK;
    add_blocks(mac, data, whole);
    if (whole < size) {
        uint8_t last[BLOCK] = {0};
        memcpy(last, data + whole, size - whole);
        add_blocks(mac, last, BLOCK);
    }
}

void zab_poly1305_finish(const zab_poly1305 *mac, uint8_t tag[ZAB_POLY1305_BLOCK])
{
    /* The sum is below twice the prime. It has reached the prime if adding 5 carries into 2^130,
     * and modulo 2^128, to subtract the prime is to add 5. */
    uint32_t has_reached_prime = 5;
    for (size_t i = 0; i < LIMBS; i++) {
        has_reached_prime = (has_reached_prime + mac->sum[i]) >> LIMB_BITS;
    }
    uint64_t rest = mac->sum[0] + 5 * has_reached_prime;
    for (size_t word = 0; word < BLOCK / 4; word++) {
        size_t shift = (word + 1) * LIMB_BITS - 32 * word;
        rest += ((uint64_t)mac->sum[word + 1] << shift) + zab_load_le32(mac->s + 4 * word);
        zab_store_le32(tag + 4 * word, (uint32_t)rest);
        rest >>= 32;
    }
}
