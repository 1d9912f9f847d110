/* ChaCha20 twice: a block at a time in plain C, and eight at a time with AVX2. It only adds,
 * rotates and takes exclusive ors, so no branch or index depends on the key. */
#include "zab/base/chacha20.h"

#include "zab/base/little_endian.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    WORDS = ZAB_CHACHA20_WORDS,
    KEY_AT = 4,
    COUNTER_AT = 12,
    NONCE_AT = 13,
    DOUBLE_ROUNDS = 10,
    QUARTERS = 8,
    BATCH_BLOCKS = ZAB_CHACHA20_BATCH / ZAB_CHACHA20_BLOCK
};

/* The words that each quarter of a double round mixes: the four columns, then the four diagonals.
 * The loops over this are unrolled, so that the words stay in registers. */
static const uint8_t quarters[QUARTERS][4] = {{0, 4, 8, 12},  {1, 5, 9, 13},  {2, 6, 10, 14},
                                              {3, 7, 11, 15}, {0, 5, 10, 15}, {1, 6, 11, 12},
                                              {2, 7, 8, 13},  {3, 4, 9, 14}};

static inline void mix(uint32_t *sum, uint32_t addend, uint32_t *rotated, unsigned bits)
{
    *sum += addend;
    uint32_t value = *rotated ^ *sum;
    *rotated = value << bits | value >> (32 - bits);
}

static void make_block(const uint32_t state[WORDS], uint8_t *block)
{
    uint32_t x[WORDS];
    memcpy(x, state, sizeof x);
    for (int round = 0; round < DOUBLE_ROUNDS; round++) {
#pragma GCC unroll 8
        for (int i = 0; i < QUARTERS; i++) {
            const uint8_t *at = quarters[i];
            mix(&x[at[0]], x[at[1]], &x[at[3]], 16);
            mix(&x[at[2]], x[at[3]], &x[at[1]], 12);
            mix(&x[at[0]], x[at[1]], &x[at[3]], 8);
            mix(&x[at[2]], x[at[3]], &x[at[1]], 7);
        }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < WORDS; i++) {
        zab_store_le32(block + 4 * i, x[i] + state[i]);
    }
}

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2")))

/* A rotation by whole bytes is one shuffle, and any other takes three instructions. */
AVX2 static inline __m256i rotate_lanes(__m256i value, int bits)
{
    const __m128i by_16 = _mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13);
    const __m128i by_8 = _mm_setr_epi8(3, 0, 1, 2, 7, 4, 5, 6, 11, 8, 9, 10, 15, 12, 13, 14);
    if (bits % 8 == 0) {
        return _mm256_shuffle_epi8(value, _mm256_broadcastsi128_si256(bits == 16 ? by_16 : by_8));
    }
    return _mm256_slli_epi32(value, bits) | _mm256_srli_epi32(value, 32 - bits);
}

AVX2 static inline void mix_lanes(__m256i *sum, __m256i addend, __m256i *rotated, int bits)
{
    *sum = _mm256_add_epi32(*sum, addend);
    *rotated = rotate_lanes(*rotated ^ *sum, bits);
}

/* Turns four words of eight blocks into 16 bytes of each block. */
AVX2 static inline void store_four_words(const __m256i *x, uint8_t *out)
{
    __m256i low[] = {_mm256_unpacklo_epi32(x[0], x[1]), _mm256_unpacklo_epi32(x[2], x[3])};
    __m256i high[] = {_mm256_unpackhi_epi32(x[0], x[1]), _mm256_unpackhi_epi32(x[2], x[3])};
    __m256i pairs[] = {_mm256_unpacklo_epi64(low[0], low[1]), _mm256_unpackhi_epi64(low[0], low[1]),
                       _mm256_unpacklo_epi64(high[0], high[1]),
                       _mm256_unpackhi_epi64(high[0], high[1])};
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        _mm_storeu_si128((void *)(out + i * ZAB_CHACHA20_BLOCK), _mm256_castsi256_si128(pairs[i]));
        _mm_storeu_si128((void *)(out + (i + 4) * ZAB_CHACHA20_BLOCK),
                         _mm256_extracti128_si256(pairs[i], 1));
    }
}

/* Each vector holds one word of the state, with a lane for each block. */
AVX2 static inline __m256i spread_word(const uint32_t state[WORDS], size_t i)
{
    __m256i word = _mm256_set1_epi32((int)state[i]);
    return i == COUNTER_AT ? _mm256_add_epi32(word, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
                           : word;
}

AVX2 static void make_batch_avx2(const uint32_t state[WORDS], uint8_t *batch)
{
    __m256i x[WORDS];
#pragma GCC unroll 16
    for (size_t i = 0; i < WORDS; i++) {
        x[i] = spread_word(state, i);
    }
    for (int round = 0; round < DOUBLE_ROUNDS; round++) {
#pragma GCC unroll 8
        for (int i = 0; i < QUARTERS; i++) {
            const uint8_t *at = quarters[i];
            mix_lanes(&x[at[0]], x[at[1]], &x[at[3]], 16);
            mix_lanes(&x[at[2]], x[at[3]], &x[at[1]], 12);
            mix_lanes(&x[at[0]], x[at[1]], &x[at[3]], 8);
            mix_lanes(&x[at[2]], x[at[3]], &x[at[1]], 7);
        }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < WORDS; i++) {
        x[i] = _mm256_add_epi32(x[i], spread_word(state, i));
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < WORDS; i += 4) {
        store_four_words(x + i, batch + 4 * i);
    }
}
#endif

void zab_chacha20_start(zab_chacha20 *cipher, const uint8_t key[ZAB_CHACHA20_KEY_SIZE],
                        const uint8_t nonce[ZAB_CHACHA20_NONCE_SIZE], bool avx2)
{
    /* The constants spell "expand 32-byte k". */
    *cipher =
        (zab_chacha20){.state = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574}, .avx2 = avx2};
    for (size_t i = 0; i < ZAB_CHACHA20_KEY_SIZE / 4; i++) {
        cipher->state[KEY_AT + i] = zab_load_le32(key + 4 * i);
    }
    for (size_t i = 0; i < ZAB_CHACHA20_NONCE_SIZE / 4; i++) {
        cipher->state[NONCE_AT + i] = zab_load_le32(nonce + 4 * i);
    }
}

void zab_chacha20_next(zab_chacha20 *cipher, uint8_t batch[ZAB_CHACHA20_BATCH], size_t wanted)
{
#ifdef __x86_64__
    if (cipher->avx2 && wanted > ZAB_CHACHA20_BLOCK) {
        make_batch_avx2(cipher->state, batch);
        cipher->state[COUNTER_AT] += BATCH_BLOCKS;
        return;
    }
#endif
    for (size_t at = 0; at < ZAB_CHACHA20_BATCH; at += ZAB_CHACHA20_BLOCK) {
        if (at < wanted) {
            make_block(cipher->state, batch + at);
        }
        cipher->state[COUNTER_AT]++;
    }
}
