/* The end of the log, recorded outside it. A log whose last blocks read as zeros looks just like a
 * shorter one, and only this file can tell them apart. */
#ifndef LOG_END_FILE_H
#define LOG_END_FILE_H

#include "log/folder.h"

/* What was durable in one segment when the file was written. */
typedef struct zab_log_end {
    uint64_t segment; /* 0 if nothing is recorded */
    zab_zxid last;
    zab_zxid committed;
    uint32_t block_count;
    uint32_t end_block;
    bool clean; /* the storage then closed, so the segment has nothing more */
} zab_log_end;

typedef struct zab_end_file {
    zab_file file;
    unsigned slot; /* that the next write takes */
} zab_end_file;

/* Gives the latest end that is intact, or zeros. */
int zab_end_file_read(zab_log_end *end, const zab_folder *folder, zab_reason *why);
/* Writes in place. If the file is closed, this replaces it with a new one, which it leaves open. */
int zab_end_file_write(zab_end_file *self, const zab_log_end *end, const zab_folder *folder,
                       zab_reason *why);
/* Makes the last end durable, and keeps later writes off it. */
int zab_end_file_flush(zab_end_file *self, zab_reason *why);

#endif
