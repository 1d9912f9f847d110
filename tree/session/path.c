/* ZooKeeper's rules for the names of znodes, and the splitting of paths. Java forbids ranges of
 * UTF-16 units, so the same ranges are refused here in UTF-8. */
#include "tree/session/path.h"

#include <zab/session.h>

static bool is_continuation(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The size of the UTF-8 character at `at`, or 0 if it is malformed or not allowed in a name. */
static size_t character_size(const uint8_t *at, size_t left)
{
    if (at[0] < 0x80) {
        return at[0] >= 0x20 && at[0] != 0x7f && at[0] != '/';
    }
    if (left >= 2 && (at[0] & 0xe0) == 0xc0 && is_continuation(at[1])) {
        unsigned code = (at[0] & 0x1fU) << 6 | (at[1] & 0x3fU);
        return code >= 0xa0 ? 2 : 0;
    }
    if (left >= 3 && (at[0] & 0xf0) == 0xe0 && is_continuation(at[1]) && is_continuation(at[2])) {
        unsigned code = (at[0] & 0x0fU) << 12 | (at[1] & 0x3fU) << 6 | (at[2] & 0x3fU);
        return (code >= 0x800 && code < 0xd800) || (code >= 0xf900 && code < 0xfff0) ? 3 : 0;
    }
    return 0;
}

bool zab_name_is_valid(zab_bytes name)
{
    const uint8_t *at = name.data;
    if (name.size == 0 || (name.size <= 2 && at[0] == '.' && at[name.size - 1] == '.')) {
        return false;
    }
    for (size_t i = 0; i < name.size;) {
        if (at[i] > '/' && at[i] < 0x7f) { /* as nearly all are */
            i++;
            continue;
        }
        size_t size = character_size(at + i, name.size - i);
        if (size == 0) {
            return false;
        }
        i += size;
    }
    return true;
}

int zab_path_check(zab_bytes path)
{
    if (path.size == 0 || *(const char *)path.data != '/') {
        return ZAB_EINVAL;
    }
    size_t depth = 0;
    for (zab_bytes rest = path; rest.size > 0 && path.size > 1; depth++) {
        if (!zab_name_is_valid(zab_path_shift(&rest))) {
            return ZAB_EINVAL;
        }
    }
    return path.size <= ZAB_PATH_MAX && depth <= ZAB_DEPTH_MAX ? ZAB_OK : ZAB_ETOOBIG;
}

size_t zab_path_depth(zab_bytes path)
{
    size_t depth = 0;
    for (size_t i = 0; i + 1 < path.size; i++) {
        depth += ((const char *)path.data)[i] == '/';
    }
    return depth;
}

bool zab_path_split(zab_bytes path, zab_bytes *parent, zab_bytes *name)
{
    const char *slash = path.size > 0 ? memrchr(path.data, '/', path.size) : NULL;
    if (slash == NULL) {
        return false;
    }
    *parent = (zab_bytes){path.data, (size_t)(slash - (const char *)path.data)};
    *name = (zab_bytes){slash + 1, path.size - parent->size - 1};
    return true;
}
