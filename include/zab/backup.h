/* Backups, and work on a data folder whose member is stopped. docs/operations.md has the
 * procedures.
 *
 * A backup is one point in the history, as a stream of bytes with checksums. Restoring it puts it
 * in a new folder as a "seed", which is the state that a new ensemble starts from. Voters that
 * start on such folders, or on empty ones, found that ensemble from the latest seed that any of
 * them has. Their ids need not be the old ones.
 *
 * The new ensemble's zxids are sure to lie above all of the old one's if the option `after` names
 * one of its last. Otherwise only the wall clock keeps them apart, which is not enough soon after
 * another restore or an import, so the env's log gets a warning. */
#ifndef ZAB_BACKUP_H
#define ZAB_BACKUP_H

#include <zab/broadcast.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The file that holds a seed in its new folder, until zab_open installs it. */
#define ZAB_SEED_NAME "zab-seed"

/* Gets the next bytes of a backup, on the driving thread. They are lent for the call. No bytes
 * means that the backup is complete, or comes with an error. */
typedef void zab_backup_fn(void *arg, int error, zab_bytes bytes);

/* Reads a backup while the replica serves, a part for each call. A call with `first` takes a
 * snapshot that holds every write completed anywhere before the call. After that call and each
 * later one, `take` gets the next bytes. Only one backup runs on a replica at a time, and it is
 * dropped if it is not continued within 30 time-outs. A later call with no `take`, and the `arg` of
 * the call before, drops it in the replica's next turn. Calls may not overlap. Any thread.
 * Errors: ZAB_EBUSY, ZAB_EINVAL, ZAB_ENOMEM, ZAB_ECLOSED.
 * Errors in `take`: ZAB_EUNAVAILABLE if the backup was dropped, or the replica had to catch up by a
 * snapshot; ZAB_ECLOSED. */
ZAB_API int zab_broadcast_backup(zab_broadcast *broadcast, bool first, zab_backup_fn *take,
                                 void *arg);

typedef struct zab_offline_options {
    size_t size;
    const zab_env *env;
    /* An empty machine of the kind that wrote the data. Default: the tree. */
    const zab_machine *machine;
    /* Optional. Told now and then how many bytes are done. */
    void (*progress)(void *arg, uint64_t bytes);
    /* Optional, and only for zab_inspect. `log_line` gets a line for each entry and hole of the
     * log. If the machine is the tree, `snapshot_line` gets one for each session and znode of the
     * snapshot. The lines have no control characters. */
    void (*log_line)(void *arg, const char *line);
    void (*snapshot_line)(void *arg, const char *line);
    void *arg;
    /* If not 0, the history of a folder is taken only through this zxid, which may be any entry's.
     * The folder must still have a snapshot that is no later, or its log from the start. */
    zab_zxid until;
    /* `machine` ran beside the tree. If no machine is given for such data, its part is checked only
     * by the checksums: a backup can be restored or exported, but a folder cannot be salvaged. */
    bool with_tree;
    /* One of the last zxids that the old ensemble gave out, or 0. Those that follow a restore,
     * salvage or export lie above it by a margin of 128 epochs. For any old member's folder, take
     * the `promised` of zab_inspect, shifted left by 32 bits. A number below 2^32 is refused. */
    zab_zxid after;
    /* Read and judge the first path as the call would, but leave the second alone. */
    bool dry_run;
} zab_offline_options;

/* What a folder or backup holds. */
typedef struct zab_holdings {
    uint32_t id;       /* of the member; 0 for a backup */
    uint32_t promised; /* the highest epoch that it knew of */
    bool recovering;   /* it had lost data, and may not have got all of it back */
    zab_zxid snapshot;
    zab_zxid committed;        /* later records may or may not have been acknowledged */
    zab_zxid last;             /* whether or not that record is intact */
    zab_membership membership; /* as of `kept` */
    /* The end of what a salvage keeps. It is `last`, unless a hole, `until` or `refused` comes
     * first. Then `dropped` counts the intact entries that follow it. */
    zab_zxid kept;
    uint64_t dropped;
    zab_zxid refused; /* the entry that the machine failed at, or that cannot be parsed; or 0 */
    bool damaged;     /* the log has a hole, or has lost its end */
    bool end_lost;    /* it may have had records after `last` */
    uint32_t level;   /* as in zab_status, and as of `kept` */
} zab_holdings;

/* The next four calls block, and never change what is at their first path.
 * `options` and `holdings` may be NULL, and `new_folder` must be missing or hold no data. They keep
 * nothing after they return. With an error, `holdings` is still filled in if the folder could be
 * read to its end. Otherwise it is zeros, but for `promised` if that was found. Any thread.
 * Errors: ZAB_ECORRUPT, ZAB_EUNSUPPORTED, ZAB_EINUSE, ZAB_EINVAL, ZAB_EIO, ZAB_ENOMEM,
 * ZAB_EMACHINE. */

/* Checks that a backup file, or all that a member would load from a data folder, is intact and that
 * the machine accepts it. Damage that loses nothing, because a second copy or the snapshot has the
 * same data, is only logged as a warning. So is damage after `until`. A hole or a lost end is
 * ZAB_ECORRUPT: `why` names the first damage, and any other is logged. */
ZAB_API int zab_inspect(const char *path, const zab_offline_options *options,
                        zab_holdings *holdings, zab_reason *why);
/* Checks a backup file as zab_inspect does, and makes it the seed of `new_folder`. */
ZAB_API int zab_restore(const char *backup, const char *new_folder,
                        const zab_offline_options *options, zab_holdings *holdings,
                        zab_reason *why);
/* For when the quorum is lost for good: makes all that one surviving member has in `folder` the
 * seed of `new_folder`. Writes that this member had not received are lost. Its last writes are
 * kept, even if their outcome was reported as unknown.
 * It fails where zab_inspect does, so it drops nothing unasked. To save what a damaged folder has
 * left, call it again with `until` set to the `kept` of `holdings`. */
ZAB_API int zab_salvage(const char *folder, const char *new_folder,
                        const zab_offline_options *options, zab_holdings *holdings,
                        zab_reason *why);

/* The way back to Apache ZooKeeper: writes the tree of a folder or a backup as a snapshot in the
 * `version-2` of `zookeeper_data_dir`, which may name that folder itself. Neither may hold data of
 * ZooKeeper's or libzab's. It takes what zab_inspect does, and fails where that does. The env's
 * log is warned of each setting that ZooKeeper needs for this tree. docs/moving-in.md has the
 * procedure, and what does not carry over. */
ZAB_API int zab_export(const char *path, const char *zookeeper_data_dir,
                       const zab_offline_options *options, zab_holdings *holdings, zab_reason *why);

/* Installs a backup file in a storage of your own, which must be empty and not yet loaded. It takes
 * over the storage, and closes it. zab_open does this with the seed of a folder. It blocks. Any
 * thread.
 * Errors: those of zab_restore. */
ZAB_API int zab_storage_seed(const zab_storage *storage, const char *backup, const zab_env *env,
                             zab_reason *why);

/* These let structs grow; see <zab/common.h>. */
ZAB_API int zab_inspect_sized(size_t size, size_t membership_size, const char *path,
                              const zab_offline_options *options, zab_holdings *holdings,
                              zab_reason *why);
ZAB_API int zab_restore_sized(size_t size, size_t membership_size, const char *backup,
                              const char *new_folder, const zab_offline_options *options,
                              zab_holdings *holdings, zab_reason *why);
ZAB_API int zab_salvage_sized(size_t size, size_t membership_size, const char *folder,
                              const char *new_folder, const zab_offline_options *options,
                              zab_holdings *holdings, zab_reason *why);
ZAB_API int zab_export_sized(size_t size, size_t membership_size, const char *path,
                             const char *zookeeper_data_dir, const zab_offline_options *options,
                             zab_holdings *holdings, zab_reason *why);
#define zab_inspect zab_inspect_inline
static inline int zab_inspect(const char *path, const zab_offline_options *options,
                              zab_holdings *holdings, zab_reason *why)
{
    return zab_inspect_sized(sizeof(zab_holdings), sizeof(zab_membership), path, options, holdings,
                             why);
}
#define zab_restore zab_restore_inline
static inline int zab_restore(const char *backup, const char *new_folder,
                              const zab_offline_options *options, zab_holdings *holdings,
                              zab_reason *why)
{
    return zab_restore_sized(sizeof(zab_holdings), sizeof(zab_membership), backup, new_folder,
                             options, holdings, why);
}
#define zab_salvage zab_salvage_inline
static inline int zab_salvage(const char *folder, const char *new_folder,
                              const zab_offline_options *options, zab_holdings *holdings,
                              zab_reason *why)
{
    return zab_salvage_sized(sizeof(zab_holdings), sizeof(zab_membership), folder, new_folder,
                             options, holdings, why);
}
#define zab_export zab_export_inline
static inline int zab_export(const char *path, const char *zookeeper_data_dir,
                             const zab_offline_options *options, zab_holdings *holdings,
                             zab_reason *why)
{
    return zab_export_sized(sizeof(zab_holdings), sizeof(zab_membership), path, zookeeper_data_dir,
                            options, holdings, why);
}

#ifdef __cplusplus
}
#endif
#endif
