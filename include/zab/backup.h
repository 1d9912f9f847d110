/* Backups, and work on a data folder whose member is stopped. docs/operations.md has the
 * procedures.
 *
 * A backup is one point in the history, as a stream of bytes with checksums. To restore it is to
 * put it in a new folder as a *seed*. Voters that start on such folders, or on empty ones, found a
 * new ensemble, whatever their ids, from the latest seed that any of them has. Its zxids lie above
 * all of the old one's, if the wall clock is right and the last restore was over a minute ago. */
#ifndef ZAB_BACKUP_H
#define ZAB_BACKUP_H

#include <zab/broadcast.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The file that holds a seed in its new folder, until zab_open installs it. */
#define ZAB_SEED_NAME "zab-seed"

/* The next bytes of a backup, lent for the call; none after the last, or with an error. */
typedef void zab_backup_fn(void *arg, int error, zab_bytes bytes);

/* With `first`, takes a snapshot that holds every write completed anywhere before the call, while
 * the replica serves; then and at each further call, `take` gets the next bytes. One backup runs on
 * a replica at a time, and is dropped if it is not continued within 30 time-outs. Any thread.
 * Errors: ZAB_EBUSY, ZAB_EINVAL, ZAB_ENOMEM, ZAB_ECLOSED. In `take`: ZAB_EUNAVAILABLE if it was
 * dropped, or the replica had to catch up by a snapshot; ZAB_ECLOSED. */
ZAB_API int zab_broadcast_backup(zab_broadcast *broadcast, bool first, zab_backup_fn *take,
                                 void *arg);

typedef struct zab_offline_options {
    size_t size;
    const zab_env *env;
    /* An empty one of the kind that wrote the data. Default: the tree. */
    const zab_machine *machine;
    /* Optional. Told now and then how many bytes are done. */
    void (*progress)(void *arg, uint64_t bytes);
    /* Optional, for zab_inspect. Gets a line with no control characters for each entry of the log,
     * and with the tree for each session and znode of the snapshot. */
    void (*log_line)(void *arg, const char *line);
    void (*snapshot_line)(void *arg, const char *line);
    void *arg;
} zab_offline_options;

/* What a folder or backup holds. */
typedef struct zab_holdings {
    uint32_t id;       /* of the member; 0 for a backup */
    uint32_t promised; /* the highest epoch that it knew of */
    bool recovering;   /* it had lost data, and may not have got all of it back */
    zab_zxid snapshot;
    zab_zxid committed; /* what follows may or may not have been acknowledged */
    zab_zxid last;
    zab_membership membership;
} zab_holdings;

/* These three block, and only read their first path. `options` and `holdings` may be NULL, and
 * `new_folder` must be missing or hold no data. Any thread.
 * Errors: ZAB_ECORRUPT, ZAB_EUNSUPPORTED, ZAB_EINUSE, ZAB_EINVAL, ZAB_EIO, ZAB_ENOMEM. */

/* Checks a backup file, or all that a member would load from a data folder, and that the machine
 * takes it. Damage that a twin or the snapshot makes up for is only logged, as a warning. */
ZAB_API int zab_inspect(const char *path, const zab_offline_options *options,
                        zab_holdings *holdings, zab_reason *why);
/* Checks a backup file likewise, and makes it the seed of `new_folder`. */
ZAB_API int zab_restore(const char *backup, const char *new_folder,
                        const zab_offline_options *options, zab_holdings *holdings,
                        zab_reason *why);
/* When the quorum is lost for good: makes a seed of all that one survivor's `folder` has. Writes
 * that it had not received are lost, and its last ones are kept though they may have been reported
 * as unknown. */
ZAB_API int zab_salvage(const char *folder, const char *new_folder,
                        const zab_offline_options *options, zab_holdings *holdings,
                        zab_reason *why);

/* Installs a backup file in a storage of your own, which is empty and not yet loaded, and closes
 * the storage. zab_open does this with the seed of a folder. It blocks. Any thread. Errors as
 * above. */
ZAB_API int zab_storage_seed(const zab_storage *storage, const char *backup, const zab_env *env,
                             zab_reason *why);

#ifdef __cplusplus
}
#endif
#endif
