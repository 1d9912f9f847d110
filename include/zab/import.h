/* Moving in from Apache ZooKeeper: turns its snapshots and logs into a new data folder.
 * docs/moving-in.md has the procedure for an ensemble. */
#ifndef ZAB_IMPORT_H
#define ZAB_IMPORT_H

#include <zab/common.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zab_import_options {
    size_t size;
    /* The env's log gets a line for each damaged file that is skipped, and for each znode that
     * cannot be imported. */
    const zab_env *env;
    const char *zookeeper_data_dir; /* ZooKeeper's dataDir, or the version-2 in it */
    const char *zookeeper_log_dir;  /* its dataLogDir, likewise. Default: the same folder */
    const char *data_dir;           /* the new folder, which holds no member's data yet */
    /* Called now and then on the calling thread, with how many bytes of ZooKeeper's files have been
     * read and how many there are. `done` starts again if a snapshot proves damaged. */
    void (*progress)(void *arg, uint64_t done, uint64_t total);
    void *arg;
    zab_zxid after; /* as in zab_offline_options, if an earlier import has served already */
} zab_import_options;

typedef struct zab_import_report {
    zab_zxid zxid;          /* where the history stands; the new ensemble goes on above it */
    zab_zxid snapshot_zxid; /* in the name of the snapshot that was used; 0 with none */
    uint64_t transactions;  /* replayed on top of it */
    uint64_t znodes;
    uint64_t ephemerals;
    uint64_t sessions;
    bool verified; /* the files carried a digest of the tree, and the result matches it */
} zab_import_report;

/* Reads the files of a ZooKeeper that has stopped, and never alters them. A member that starts in
 * the new folder, with any id and member list, has the same znodes, Stats, ACLs and sessions.
 * Blocks; any thread. `report` may be NULL. After an error, the new folder has nothing that a
 * member could start from.
 *
 * Errors: ZAB_EINVAL (an option is missing, there are no such files, or the new folder has data),
 * ZAB_ECORRUPT (damage, a gap in the history, or a tree that does not match the files' digest),
 * ZAB_EUNSUPPORTED (a compressed snapshot, or a znode whose ACL, value or path libzab cannot hold),
 * ZAB_EIO, ZAB_ENOMEM. */
ZAB_API int zab_import(const zab_import_options *options, zab_import_report *report,
                       zab_reason *why);

/* These let structs grow; see <zab/common.h>. */
ZAB_API int zab_import_sized(size_t size, const zab_import_options *options,
                             zab_import_report *report, zab_reason *why);
#define zab_import zab_import_inline
static inline int zab_import(const zab_import_options *options, zab_import_report *report,
                             zab_reason *why)
{
    return zab_import_sized(sizeof(zab_import_report), options, report, why);
}

#ifdef __cplusplus
}
#endif
#endif
