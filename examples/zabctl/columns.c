/* Lays out tables. A cell is measured as it will be printed, with its escapes. */
#include "columns.h"
#include "output.h"

enum { GAP = 2 };

void columns_take_row(columns *layout, const char *const *cells)
{
    for (size_t i = 0; cells[i] != NULL; i++) {
        const char *cell = *cells[i] != '\0' ? cells[i] : "-";
        size_t width = text_width(cell);
        if (width > layout->widths[i]) {
            layout->widths[i] = width;
        }
        if (!layout->prints) {
            continue;
        }
        put_text(cell);
        if (cells[i + 1] != NULL) {
            printf("%*s", (int)(layout->widths[i] - width + GAP), "");
        } else {
            putchar('\n');
        }
    }
}
