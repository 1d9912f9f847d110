#include "zab/base/offline.h"

void zab_put_quoted(zab_buf *line, zab_bytes bytes)
{
    zab_put_u8(line, '"');
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = ((const uint8_t *)bytes.data)[i];
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\') {
            zab_put_format(line, "\\x%02x", byte);
        } else {
            zab_put_u8(line, byte);
        }
    }
    zab_put_u8(line, '"');
}
