/* ZooKeeper's rules for paths. */
#ifndef TREE_SESSION_PATH_H
#define TREE_SESSION_PATH_H

#include <zab/common.h>

#include <string.h>

static inline zab_bytes zab_text(const char *text)
{
    return (zab_bytes){text, text != NULL ? strlen(text) : 0};
}

bool zab_name_is_valid(zab_bytes name);
/* ZAB_OK, ZAB_EINVAL, or ZAB_ETOOBIG for a path that is too long or too deep. */
int zab_path_check(zab_bytes path);
/* The number of names in it. */
size_t zab_path_depth(zab_bytes path);
/* Cuts at the last slash, so a child of the root has an empty parent. False if there is none. */
bool zab_path_split(zab_bytes path, zab_bytes *parent, zab_bytes *name);

/* Takes the next name off `rest`, which starts with a slash. */
static inline zab_bytes zab_path_shift(zab_bytes *rest)
{
    const char *start = (const char *)rest->data + 1;
    const char *slash = memchr(start, '/', rest->size - 1);
    size_t size = slash != NULL ? (size_t)(slash - start) : rest->size - 1;
    *rest = (zab_bytes){start + size, rest->size - 1 - size};
    return (zab_bytes){start, size};
}

#endif
