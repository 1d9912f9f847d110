/* A quick 64-bit hash that is the same on every architecture. It tells apart what differs by
 * accident; it does not withstand an adversary. */
#ifndef ZAB_BASE_HASH_H
#define ZAB_BASE_HASH_H

#include "zab/base/codec.h"

#include <endian.h>

/* The two halves of the 128-bit product, combined by exclusive or. */
static inline uint64_t zab_fold_portable(uint64_t a, uint64_t b)
{
    uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX);
    uint64_t left = (a >> 32) * (b & UINT32_MAX) + (low >> 32);
    uint64_t right = (a & UINT32_MAX) * (b >> 32) + (left & UINT32_MAX);
    return a * b ^ ((a >> 32) * (b >> 32) + (left >> 32) + (right >> 32));
}

static inline uint64_t zab_fold(uint64_t a, uint64_t b)
{
#ifdef __SIZEOF_INT128__
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    return zab_fold_portable(a, b);
#endif
}

/* Each `place` has a hash of its own, so the hashes of a record's pairs may simply be added. None
 * waits for another, which is what makes this quick. */
static inline uint64_t zab_hash_pair(uint64_t place, uint64_t a, uint64_t b)
{
    return zab_fold(a ^ (place + 1) * 0x9e3779b97f4a7c15, b ^ (place + 1) * 0xbf58476d1ce4e5b9);
}

static inline uint64_t zab_hash_block(uint64_t place, const uint8_t *block)
{
    uint64_t words[2];
    memcpy(words, block, sizeof words);
    return zab_hash_pair(place, le64toh(words[0]), le64toh(words[1]));
}

/* The last block overlaps the one before it, unless the size is a multiple of theirs. */
static inline uint64_t zab_hash_bytes(zab_bytes bytes)
{
    enum { BLOCK = 16 };
    const uint8_t *data = bytes.data;
    if (bytes.size < BLOCK) {
        /* The bytes are one number, with their size in front of them if that fits. */
        uint64_t high = bytes.size < 8 ? (uint64_t)bytes.size << 8 * bytes.size
                                       : zab_load_last((zab_bytes){data, bytes.size - 8});
        return zab_hash_pair(bytes.size, zab_load_last(bytes), high);
    }
    uint64_t hash = zab_hash_block(bytes.size, data + bytes.size - BLOCK);
    for (size_t place = 0; place < (bytes.size - 1) / BLOCK; place++) {
        hash += zab_hash_block(place, data + place * BLOCK);
    }
    return hash;
}

#endif
