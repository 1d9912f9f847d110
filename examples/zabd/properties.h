/* Small text files, and Java's properties syntax. */
#ifndef ZABD_PROPERTIES_H
#define ZABD_PROPERTIES_H

#include "report.h"

enum { TEXT_BYTES_MAX = 1 << 20, PROPERTIES_MAX = 1024 };

typedef struct property {
    const char *key;
    char *value;
    unsigned line;
    bool used; /* for the reader to set */
} property;

typedef struct properties {
    char *text; /* holds the keys and values */
    size_t count;
    property list[PROPERTIES_MAX]; /* in the file's order, repeated keys included */
} properties;

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* The file without its byte-order mark, for the caller to free, or NULL and the cause. */
char *text_read(const char *path, const char **cause);

/* Reports and skips faulty lines. False if the file cannot be read to its end. The caller frees
 * `file->text`, after a failure too. */
bool properties_read(const char *path, properties *file, report *faults);

#endif
