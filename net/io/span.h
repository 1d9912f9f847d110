/* A span is a stretch of a string that is being parsed. It need not end in a NUL. */
#ifndef NET_IO_SPAN_H
#define NET_IO_SPAN_H

#include <zab/common.h>

#include <string.h>

typedef struct zab_span {
    const char *at;
    const char *end;
} zab_span;

static inline size_t zab_span_size(zab_span text)
{
    return (size_t)(text.end - text.at);
}

static inline bool zab_is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline zab_span zab_span_trim(const char *at, const char *end)
{
    while (at < end && zab_is_space(*at)) {
        at++;
    }
    while (at < end && zab_is_space(end[-1])) {
        end--;
    }
    return (zab_span){at, end};
}

/* Reads a decimal number from 1 to `max`. Returns 0 for any other text. */
static inline uint32_t zab_span_number(zab_span text, uint32_t max)
{
    uint64_t value = 0;
    for (const char *c = text.at; c < text.end && value <= max; c++) {
        if (*c < '0' || *c > '9') {
            return 0;
        }
        value = value * 10 + (uint64_t)(*c - '0');
    }
    return value <= max ? (uint32_t)value : 0;
}

/* Reads a member's number, and returns its id. Returns 0 for any other text. */
static inline uint32_t zab_span_member(zab_span text)
{
    bool is_zero = zab_span_size(text) == 1 && text.at[0] == '0';
    return is_zero ? ZAB_MEMBER_ZERO : zab_span_number(text, UINT32_MAX);
}

static inline bool zab_span_copy(char out[ZAB_ADDRESS_MAX], zab_span text)
{
    if (zab_span_size(text) >= ZAB_ADDRESS_MAX) {
        return false;
    }
    memcpy(out, text.at, zab_span_size(text));
    out[zab_span_size(text)] = '\0';
    return true;
}

#endif
