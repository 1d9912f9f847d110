/* The hash under the tree's digest. */
#include "test/unit/test.h"
#include "zab/base/hash.h"
#include "zab/base/prng.h"

TEST(the_portable_product_is_the_native_one)
{
    zab_prng prng = {1};
    for (size_t i = 0; i < 1000; i++) {
        uint64_t a = i == 0 ? UINT64_MAX : zab_prng_next(&prng);
        uint64_t b = i == 0 ? UINT64_MAX : zab_prng_next(&prng);
        ck_assert_uint_eq(zab_fold_portable(a, b), zab_fold(a, b));
    }
}

TEST(every_bit_its_place_and_the_size_count)
{
    enum { SIZE_MOST = 50 };
    static uint64_t seen[SIZE_MOST * (1 + 8 * SIZE_MOST)];
    size_t count = 0;
    size_t repeats = 0;
    for (size_t size = 0; size < SIZE_MOST; size++) {
        for (size_t bit = 0; bit <= 8 * size; bit++) { /* the last lies outside */
            uint8_t data[SIZE_MOST] = {0};
            data[bit / 8] = (uint8_t)(1U << bit % 8);
            seen[count] = zab_hash_bytes((zab_bytes){data, size});
            for (size_t i = 0; i < count; i++) {
                repeats += seen[i] == seen[count];
            }
            count++;
        }
    }
    ck_assert_uint_eq(repeats, 0);
}
