/* Passwords, and the hashes that stand for them. */
#ifndef ZAB_BASE_SECRET_H
#define ZAB_BASE_SECRET_H

#include "zab/base/sha256.h"

#include <string.h>
#include <zab/common.h>

/* Takes the same time wherever they differ. Their sizes are not kept secret, so compare hashes. */
static inline bool zab_same_secret(zab_bytes a, zab_bytes b)
{
    return a.size == b.size && zab_secrets_equal(a.data, b.data, a.size);
}

/* For "user:password" and the like. Returns what comes before the first colon, and sets `rest` to
 * what follows it. With no colon, the rest is empty. Neither has a null pointer. */
static inline zab_bytes zab_split_at_colon(zab_bytes whole, zab_bytes *rest)
{
    const char *text = whole.size > 0 ? whole.data : "";
    const char *colon = memchr(text, ':', whole.size);
    size_t size = colon != NULL ? (size_t)(colon - text) : whole.size;
    *rest = colon != NULL ? (zab_bytes){colon + 1, whole.size - size - 1} : (zab_bytes){"", 0};
    return (zab_bytes){text, size};
}

#endif
