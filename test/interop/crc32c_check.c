/* Compares CRC-32C by the processor's instruction with the table's, at every alignment and at sizes
 * on both sides of several blocks. It needs only libc, so that it can be cross-compiled. */
#include "zab/base/crc32c.h"

#include <err.h>

enum { BYTES_MAX = 20000, ALIGNMENTS = 8 };

int main(void)
{
    static uint8_t bytes[BYTES_MAX + ALIGNMENTS];
    if (!zab_crc32c_has_instruction()) {
        errx(1, "the instruction is not used");
    }
    if (zab_crc32c(0, "123456789", 9) != 0xe3069283) {
        errx(1, "the standard's check value is missed");
    }
    uint32_t random = 1;
    for (size_t i = 0; i < sizeof bytes; i++) {
        random = random * 1664525 + 1013904223;
        bytes[i] = (uint8_t)(random >> 24);
    }
    for (size_t offset = 0; offset < ALIGNMENTS; offset++) {
        uint32_t start = random * (uint32_t)offset;
        uint32_t expected = start;
        for (size_t size = 0; size < BYTES_MAX; size++) {
            bool is_tried = size < 100 || size % ALIGNMENTS == offset;
            if (is_tried && zab_crc32c(start, bytes + offset, size) != expected) {
                errx(1, "%zu bytes at offset %zu differ", size, offset);
            }
            expected = zab_crc32c_portable(expected, bytes + offset + size, 1);
        }
    }
    return 0;
}
