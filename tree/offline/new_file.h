/* A file in a new data folder, which appears whole and durable or not at all. */
#ifndef TREE_OFFLINE_NEW_FILE_H
#define TREE_OFFLINE_NEW_FILE_H

#include "zab/base/codec.h"

#include <limits.h>

typedef struct zab_new_file {
    /* The caller sets these. */
    const char *draft_name;            /* which it has until it is finished */
    const char *subfolder;             /* in which it lies, or NULL */
    bool (*is_data)(const char *name); /* whether such an entry rules either folder out */
    zab_buf bytes;                     /* that are yet to be written */
    zab_reason *why;

    char path[PATH_MAX]; /* of the folder */
    int folder;
    int fd;
    bool has_data;
} zab_new_file;

/* Errors of the first three, which they explain: ZAB_EINVAL, ZAB_EIO, ZAB_ENOMEM. */

/* Creates `folder` if it is missing, and refuses one with data. Close the file even if this fails.
 */
int zab_new_file_open(zab_new_file *file, const char *folder);
/* Writes `bytes` out, and empties them. */
int zab_new_file_write(zab_new_file *file);
int zab_new_file_finish(zab_new_file *file, const char *name);
/* Removes the file unless it was finished, and frees `bytes`. */
void zab_new_file_close(zab_new_file *file);

#endif
