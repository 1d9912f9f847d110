/* Small text files, and Java's properties syntax. */
#ifndef ZABD_PROPERTIES_H
#define ZABD_PROPERTIES_H

#include <zab/common.h>

enum { TEXT_BYTES_MAX = 1 << 20, PROPERTIES_MAX = 1024 };

typedef struct property {
    const char *key;
    char *value;
    unsigned line;
} property;

typedef struct properties {
    char *text; /* holds the keys and values */
    size_t count;
    property list[PROPERTIES_MAX]; /* in the file's order, repeated keys included */
} properties;

/* Sets `why` to "path:line: cause", leaving out a line of 0. */
__attribute__((format(printf, 4, 5))) void explain_at(zab_reason *why, const char *path,
                                                      unsigned line, const char *format, ...);
/* Explains and yields false. A macro, so that analysers see the value. */
#define FAIL_AT(...) (explain_at(__VA_ARGS__), false)

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* The file without its byte-order mark, for the caller to free, or NULL. */
char *text_read(const char *path, zab_reason *why);

/* The caller frees `file->text`, after a failure too. */
bool properties_read(const char *path, properties *file, zab_reason *why);

#endif
