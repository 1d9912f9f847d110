/* The one writer and reader under every format. Integers are big-endian.
 *
 * Both fail softly: after a failed allocation or a read past the end, `failed` stays set, writes do
 * nothing and reads give zeros. Check it once, at the end. */
#ifndef ZAB_BASE_CODEC_H
#define ZAB_BASE_CODEC_H

#include "zab/base/env.h"

#include <string.h>

static inline void zab_store_u32(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)(value >> 24);
    at[1] = (uint8_t)(value >> 16);
    at[2] = (uint8_t)(value >> 8);
    at[3] = (uint8_t)value;
}

static inline void zab_store_u64(uint8_t *at, uint64_t value)
{
    zab_store_u32(at, (uint32_t)(value >> 32));
    zab_store_u32(at + 4, (uint32_t)value);
}

static inline uint32_t zab_load_u32(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static inline uint64_t zab_load_u64(const uint8_t *at)
{
    return (uint64_t)zab_load_u32(at) << 32 | zab_load_u32(at + 4);
}

/* The last eight bytes as a number, or all of them if there are fewer. The loads overlap, so that
 * no size needs a loop. */
static inline uint64_t zab_load_last(zab_bytes bytes)
{
    const uint8_t *at = bytes.data;
    size_t size = bytes.size;
    if (size >= 8) {
        return zab_load_u64(at + size - 8);
    }
    if (size >= 4) {
        return (uint64_t)zab_load_u32(at) << 8 * (size - 4) | zab_load_u32(at + size - 4);
    }
    if (size == 0) {
        return 0;
    }
    return (uint64_t)at[0] << 8 * (size - 1) | (uint64_t)at[size / 2] << 8 * ((size - 1) / 2) |
           at[size - 1];
}

/* Zeroes a struct on a hot path. For one of more than 80 bytes, gcc would use a string instruction
 * of x86, which takes longer to start than these few stores take in all. */
static inline void zab_clear(void *memory, size_t size)
{
    enum { STEP = 64 };
#pragma GCC unroll 8
    for (size_t at = 0; at < size; at += STEP) {
        memset((uint8_t *)memory + at, 0, zab_min(size - at, STEP));
    }
}

/* A growing buffer: `zab_buf buf = {.env = env}`. */
typedef struct zab_buf {
    const zab_env *env; /* NULL if the memory is the caller's and cannot grow */
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
} zab_buf;

static inline zab_buf zab_buf_over(void *memory, size_t capacity)
{
    return (zab_buf){.data = memory, .capacity = capacity};
}

/* Makes room for `extra` more bytes without using it. */
bool zab_buf_reserve(zab_buf *buf, size_t extra);
/* Leaves the buffer empty and usable. */
void zab_buf_free(zab_buf *buf);
/* For scratch whose contents are spent, so that one large use does not hold memory for good. */
static inline void zab_buf_free_if_large(zab_buf *buf)
{
    enum { KEPT_BYTES = 1 << 20 };
    if (buf->capacity > KEPT_BYTES) {
        zab_buf_free(buf);
    }
}
/* Gives back the capacity that a growing buffer, which is not empty, does not use. */
void zab_buf_fit(zab_buf *buf);
/* Removes the first `count` bytes, moving the rest. */
void zab_buf_consume(zab_buf *buf, size_t count);

/* Goes back to an earlier size and forgets a failure since. */
static inline void zab_buf_rewind(zab_buf *buf, size_t size)
{
    buf->size = size;
    buf->failed = false;
}

static inline zab_bytes zab_buf_bytes(const zab_buf *buf)
{
    return (zab_bytes){buf->data, buf->size};
}

/* Adds `count` bytes, above zero, for the caller to fill. NULL on failure. */
static inline uint8_t *zab_buf_extend(zab_buf *buf, size_t count)
{
    if ((buf->failed || count > buf->capacity - buf->size) && !zab_buf_reserve(buf, count)) {
        return NULL;
    }
    buf->size += count;
    return buf->data + buf->size - count;
}

static inline void zab_put_raw(zab_buf *buf, const void *data, size_t size)
{
    uint8_t *at = size > 0 ? zab_buf_extend(buf, size) : NULL;
    if (at != NULL) {
        memcpy(at, data, size);
    }
}

static inline void zab_put_u8(zab_buf *buf, uint8_t value)
{
    zab_put_raw(buf, &value, 1);
}

static inline void zab_put_u32(zab_buf *buf, uint32_t value)
{
    uint8_t *at = zab_buf_extend(buf, 4);
    if (at != NULL) {
        zab_store_u32(at, value);
    }
}

static inline void zab_put_u64(zab_buf *buf, uint64_t value)
{
    uint8_t *at = zab_buf_extend(buf, 8);
    if (at != NULL) {
        zab_store_u64(at, value);
    }
}

/* A 32-bit length, then the bytes. */
static inline void zab_put_bytes(zab_buf *buf, const void *data, size_t size)
{
    zab_put_u32(buf, (uint32_t)size);
    zab_put_raw(buf, data, size);
}

/* As zab_put_bytes, but NULL is written as the length -1. */
static inline void zab_put_nullable(zab_buf *buf, const void *data, size_t size)
{
    if (data == NULL) {
        zab_put_u32(buf, UINT32_MAX);
    } else {
        zab_put_bytes(buf, data, size);
    }
}

/* Text as by printf, with no final NUL. */
ZAB_PRINTF(2, 3) void zab_put_format(zab_buf *buf, const char *format, ...);
ZAB_PRINTF(2, 0) void zab_put_vformat(zab_buf *buf, const char *format, va_list arguments);

/* What is put between these two gets its length in front, as by zab_put_bytes. */
static inline size_t zab_begin_sized(zab_buf *buf)
{
    zab_put_u32(buf, 0);
    return buf->size;
}

static inline void zab_end_sized(zab_buf *buf, size_t start)
{
    if (!buf->failed) {
        zab_store_u32(buf->data + start - sizeof(uint32_t), (uint32_t)(buf->size - start));
    }
}

typedef struct zab_reader {
    const uint8_t *at;
    size_t left;
    bool failed;
} zab_reader;

static inline zab_reader zab_reader_of(zab_bytes bytes)
{
    return (zab_reader){.at = bytes.data, .left = bytes.size};
}

/* Whether all was read, and no more. */
static inline bool zab_reader_done(const zab_reader *reader)
{
    return !reader->failed && reader->left == 0;
}

/* Lends the next `size` bytes; on failure, none. */
static inline zab_bytes zab_get_raw(zab_reader *reader, size_t size)
{
    if (size > reader->left) {
        *reader = (zab_reader){.failed = true};
        return (zab_bytes){NULL, 0};
    }
    zab_bytes bytes = {reader->at, size};
    if (size > 0) {
        reader->at += size;
        reader->left -= size;
    }
    return bytes;
}

static inline uint8_t zab_get_u8(zab_reader *reader)
{
    const uint8_t *at = zab_get_raw(reader, 1).data;
    return at != NULL ? *at : 0;
}

static inline uint32_t zab_get_u32(zab_reader *reader)
{
    const uint8_t *at = zab_get_raw(reader, 4).data;
    return at != NULL ? zab_load_u32(at) : 0;
}

static inline uint64_t zab_get_u64(zab_reader *reader)
{
    const uint8_t *at = zab_get_raw(reader, 8).data;
    return at != NULL ? zab_load_u64(at) : 0;
}

static inline zab_bytes zab_get_bytes(zab_reader *reader)
{
    return zab_get_raw(reader, zab_get_u32(reader));
}

static inline zab_bytes zab_get_nullable(zab_reader *reader)
{
    uint32_t size = zab_get_u32(reader);
    return size == UINT32_MAX ? (zab_bytes){NULL, 0} : zab_get_raw(reader, size);
}

#endif
