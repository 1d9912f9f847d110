/* Lists of names with commas between them, as options have them: "sasl, digest". */
#ifndef ZAB_BASE_NAMES_H
#define ZAB_BASE_NAMES_H

#include "zab/base/map.h"

/* Takes the next name off the list, without the blanks around it. False if none is left. `*list`
 * may be NULL. */
static inline bool zab_names_next(const char **list, zab_bytes *name)
{
    if (*list == NULL) {
        return false;
    }
    const char *start = *list + strspn(*list, ", \t");
    size_t size = strcspn(start, ",");
    *list = start + size;
    while (size > 0 && (start[size - 1] == ' ' || start[size - 1] == '\t')) {
        size--;
    }
    *name = (zab_bytes){start, size};
    return size > 0;
}

static inline bool zab_names_have(const char *list, zab_bytes wanted)
{
    for (zab_bytes name; zab_names_next(&list, &name);) {
        if (zab_compare_bytes(name, wanted) == 0) {
            return true;
        }
    }
    return false;
}

#endif
