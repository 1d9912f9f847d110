/* A stopped member's folder, or a backup, as it is read into a machine. */
#ifndef TREE_OFFLINE_READING_H
#define TREE_OFFLINE_READING_H

#include "tree/offline/seed.h"
#include "tree/store/host_machine.h"
#include "zab/driver/rules.h"

typedef struct zab_bare_tree {
    zab_store store;
    zab_host_machine host;
    zab_buf changes;
    zab_request request; /* the last that was parsed */
    zab_result result;   /* of the last that was applied */
} zab_bare_tree;

typedef struct zab_reading {
    zab_offline_options options;
    zab_env env;
    zab_machine machine;
    bool is_tree; /* the machine is `tree`, with any of the host's beside it */
    zab_bare_tree tree;
    zab_holdings holdings;
    zab_reason why;  /* explains any error */
    uint64_t bytes;  /* for the reports of progress */
    zab_buf line;    /* the line that is being put together */
    zab_buf scratch; /* the piece or path at hand */
    zab_archive_reader backup;

    /* The rest is for a folder. */
    zab_storage storage;
    zab_storage_request request;
    int sink_error;    /* with which one of the sinks stopped the storage */
    zab_reason damage; /* the first that the load met */
    zab_survey survey;
    zab_zxid base;     /* the log starts after it */
    zab_buf holes;     /* as zab_span */
    zab_zxid limit;    /* the machine gets no entry after it */
    int refusal;       /* the error at `holdings.refused` */
    bool is_complete;  /* it was read to its end, so `holdings` is right even with an error */
    uint8_t level_met; /* the last, whether or not this release speaks it */
    zab_origins origins;
    zab_buf config; /* in force, encoded */
} zab_reading;

/* Whether the tree has a host's machine beside it that was not given. The verdicts of all writes
 * then rest on a guess, since that machine may have refused a command or filled the tree. */
static inline bool zab_reading_lacks_machine(const zab_reading *reading)
{
    return reading->is_tree && zab_host_machine_is_missing(&reading->tree.host);
}

/* reading.c. These two leave the machine with all that they find, committed or not, up to
 * `holdings.kept`. The backup is also copied to `new_folder` as a seed, unless that is NULL. */
int zab_read_folder(zab_reading *reading, const char *folder);
int zab_read_backup(zab_reading *reading, const char *path, const char *new_folder);
/* Counts bytes that were read or written, and reports progress now and then. */
void zab_reading_advance(zab_reading *reading, size_t bytes);

/* bare_tree.c. Makes `machine` an empty tree, with the host's machine `beside` it unless that is
 * NULL. Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_bare_tree_open(zab_bare_tree *tree, const zab_env *env, const zab_machine *beside,
                       zab_machine *machine, zab_reason *why);

/* export.c. Writes the bare tree as a snapshot of ZooKeeper's, once all is read. */
int zab_write_export(zab_reading *reading, const char *zookeeper_data_dir);

/* lines.c. The first gives `options.snapshot_line` the bare tree. The others each give
 * `options.log_line` a line. An entry that is `applied` must be the last that was. */
int zab_list_snapshot(zab_reading *reading);
int zab_list_entry(zab_reading *reading, const zab_entry *entry, bool applied);
int zab_list_config(zab_reading *reading, zab_zxid zxid, const zab_config *config);
int zab_list_unreadable(zab_reading *reading, zab_zxid zxid, int error);
/* A hole whose `through` is 0 is the lost end. */
int zab_list_hole(zab_reading *reading, zab_span hole);

#endif
