#include "zab/base/codec.h"

enum { CAPACITY_MIN = 64 };

bool zab_buf_reserve(zab_buf *buf, size_t extra)
{
    if (buf->failed || extra <= buf->capacity - buf->size) {
        return !buf->failed;
    }
    uint8_t *data = NULL;
    size_t capacity = zab_max(zab_max(buf->size + extra, 2 * buf->capacity), CAPACITY_MIN);
    if (buf->env != NULL && extra <= SIZE_MAX / 2 - buf->size) {
        data = zab_realloc(buf->env, buf->data, capacity);
    }
    if (data == NULL) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

void zab_buf_free(zab_buf *buf)
{
    if (buf->env != NULL) {
        zab_free(buf->env, buf->data);
    }
    *buf = (zab_buf){.env = buf->env};
}

void zab_buf_consume(zab_buf *buf, size_t count)
{
    buf->size -= count;
    if (count > 0 && buf->size > 0) {
        memmove(buf->data, buf->data + count, buf->size);
    }
}
