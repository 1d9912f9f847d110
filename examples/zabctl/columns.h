/* Text in columns, each as wide as its widest cell. */
#ifndef ZABCTL_COLUMNS_H
#define ZABCTL_COLUMNS_H

#include <stdbool.h>
#include <stddef.h>

enum { COLUMNS_MAX = 12 };

/* Start with zeros. Give it every row to measure, then set `prints`, and give them all again. */
typedef struct columns {
    bool prints;
    size_t widths[COLUMNS_MAX];
} columns;

/* `cells` ends with NULL. An empty one is shown as "-". */
void columns_take_row(columns *layout, const char *const *cells);

#endif
