/* A stopped member's folder, or a backup, as it is read into a machine. */
#ifndef TREE_OFFLINE_READING_H
#define TREE_OFFLINE_READING_H

#include "tree/offline/seed.h"
#include "zab/driver/format.h"

typedef struct zab_reading {
    zab_offline_options options;
    zab_env env;
    zab_machine machine;
    bool is_tree; /* the machine is a bare tree, since the host gave none */
    zab_holdings holdings;
    zab_reason why; /* explains any error */
    uint64_t bytes; /* for the reports of progress */
    zab_buf line;   /* the line or piece at hand */
    zab_seed_writer seed;

    /* The rest is for a folder. */
    zab_storage storage;
    zab_storage_request request;
    int sink_error;     /* with which one of the sinks stopped the storage */
    zab_zxid log_start; /* the zxid before its first record */
    zab_origins origins;
    zab_buf config; /* in force, encoded */
} zab_reading;

/* reading.c. These two leave the machine with all that they find, committed or not. The backup is
 * also copied to `new_folder` as a seed, unless that is NULL. */
int zab_read_folder(zab_reading *reading, const char *folder);
int zab_read_backup(zab_reading *reading, const char *path, const char *new_folder);
/* Counts bytes that were read or written, and reports progress now and then. */
void zab_reading_advance(zab_reading *reading, size_t bytes);

/* log_lines.c. Each gives `options.log_line` a line. The first also applies the entry if `applies`,
 * so that the line can say what came of it. */
int zab_list_entry(zab_reading *reading, const zab_entry *entry, bool applies);
int zab_list_config(zab_reading *reading, zab_zxid zxid, const zab_config *config);

#endif
