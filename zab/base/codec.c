/* The parts of the codec that are not inline: they manage a buffer's memory. A failed allocation
 * marks the buffer as failed, and does not lose what it holds. */
#include "zab/base/codec.h"

#include <stdio.h>

enum { CAPACITY_MIN = 64 };

bool zab_buf_reserve(zab_buf *buf, size_t extra)
{
    if (buf->failed || extra <= buf->capacity - buf->size) {
        return !buf->failed;
    }
    uint8_t *data = NULL;
    size_t capacity = (size_t)zab_max(zab_max(buf->size + extra, 2 * buf->capacity), CAPACITY_MIN);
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

void zab_buf_fit(zab_buf *buf)
{
    uint8_t *data = zab_realloc(buf->env, buf->data, buf->size);
    if (data == NULL) {
        buf->failed = true;
        return;
    }
    buf->data = data;
    buf->capacity = buf->size;
}

void zab_buf_consume(zab_buf *buf, size_t count)
{
    buf->size -= count;
    if (count > 0 && buf->size > 0) {
        memmove(buf->data, buf->data + count, buf->size);
    }
}

void zab_put_vformat(zab_buf *buf, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = (char *)zab_buf_extend(buf, size + 1);
    if (text != NULL) {
        (void)vsnprintf(text, size + 1, format, arguments);
        buf->size--;
    }
}

void zab_put_format(zab_buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    zab_put_vformat(buf, format, arguments);
    va_end(arguments);
}
