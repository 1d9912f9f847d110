/* What the files of the import share, with each other and with the export. */
#ifndef TREE_OFFLINE_IMPORT_PARTS_H
#define TREE_OFFLINE_IMPORT_PARTS_H

#include "tree/store/parts.h"

#include <zab/import.h>

#include <inttypes.h>
#include <limits.h>

enum { ZAB_ZK_SNAPSHOT_MAGIC = 0x5a4b534e /* ZKSN */, ZAB_ZK_FORMAT = 2 };

/* ZooKeeper's sum over its tree as of a zxid, which is 0 if there is none. */
typedef struct zab_zk_digest {
    zab_zxid zxid;
    uint64_t sum;
} zab_zk_digest;

typedef struct zab_zk_file {
    zab_zxid zxid; /* in its name */
    const char *suffix;
    uint64_t size;
} zab_zk_file;

/* The files of one kind, by rising zxid. */
typedef struct zab_zk_files {
    char folder[PATH_MAX];
    const char *prefix;
    zab_buf array;
    const zab_zk_file *of;
    size_t count;
} zab_zk_files;

typedef struct zab_importer {
    zab_import_options options;
    zab_env env;
    zab_reason why;
    zab_import_report report;
    zab_zk_files snapshots;
    zab_zk_files logs;

    /* The file in hand. */
    char path[PATH_MAX + NAME_MAX + 1];
    zab_buf file;
    uint64_t bytes_before; /* for progress */
    uint64_t bytes_told;
    uint64_t bytes_total;

    zab_store store; /* its zxid is that of the last transaction replayed */
    zab_zk_digest digest;
    zab_reason damage; /* what is wrong with the newest snapshot; empty if nothing is */
    bool met_newest;   /* the replay has stood at the zxid of the newest snapshot */
    zab_buf scratch;
} zab_importer;

/* Unless a function lists its errors, it explains all but ZAB_ENOMEM in `why`. */

/* build.c: fills the store and the report of an importer that has only its options and env. Free
 * the store whether or not this fails. */
int zab_importer_build(zab_importer *importer);

/* files.c */

int zab_zk_list(zab_importer *importer, zab_zk_files *files, const char *folder,
                const char *prefix);
/* Takes the whole file in hand. */
int zab_zk_read(zab_importer *importer, const zab_zk_files *files, size_t index);
/* The epoch of the last leader that this server caught up with, or 0. */
int zab_zk_read_epoch(zab_importer *importer, uint32_t *epoch);
/* Tells the host, now and then, that the file in hand has been used up to `offset`. */
void zab_zk_progress(zab_importer *importer, size_t offset);
/* Adler-32, continued from the result `sum`. */
enum { ZAB_ADLER32_START = 1 };
uint32_t zab_adler32_continue(uint32_t sum, zab_bytes bytes);

static inline uint32_t zab_adler32(zab_bytes bytes)
{
    return zab_adler32_continue(ZAB_ADLER32_START, bytes);
}

/* snapshot.c: loads the file in hand into a new store. */
int zab_zk_load_snapshot(zab_importer *importer);

/* log.c: replays what the file in hand has above the store's zxid. `first` is in its name. */
int zab_zk_replay_log(zab_importer *importer, zab_zxid first);

/* audit.c: names all that cannot be carried, then checks the digest. */
int zab_zk_audit(zab_importer *importer);

/* transaction.c: applies a record's payload. Errors: ZAB_ECORRUPT, ZAB_EUNSUPPORTED, ZAB_ENOMEM. */
int zab_zk_apply(zab_importer *importer, zab_bytes payload);

/* znodes.c: ZooKeeper's notions in the store's terms. What cannot be carried is let in, since a
 * later transaction may take it away again; the audit finds what is left. */

#define ZAB_ZK_CONTAINER UINT64_C(0x8000000000000000)
#define ZAB_ZK_TTL UINT64_C(0xff00000000000000)

enum { ZAB_ZK_DIGEST_VERSION = 2, ZAB_ZK_QUOTE_MAX = 200 };

/* For "%.*s". */
static inline int zab_zk_quoted(zab_bytes text)
{
    return (int)zab_min(text.size, ZAB_ZK_QUOTE_MAX);
}

/* Reads a list, and takes a share of it or of a stand-in. Errors: ZAB_ECORRUPT, ZAB_ENOMEM. */
int zab_zk_get_acl(zab_importer *importer, zab_reader *reader, zab_shared_acl **acl);
/* An ACL that only says why the real one cannot be carried. Errors: ZAB_ENOMEM. */
int zab_zk_stand_in(zab_importer *importer, const char *flaw, zab_shared_acl **acl);
/* What a stand-in says; empty for any other ACL. */
zab_bytes zab_zk_acl_flaw(const zab_shared_acl *acl);

/* Starts a session or sets its time-out. Errors: ZAB_ECORRUPT, ZAB_ENOMEM. */
int zab_zk_put_session(zab_store *store, uint64_t id, int32_t timeout_ms);

/* `owner` is ZooKeeper's stored ephemeralOwner. The parent is not ephemeral and has no such child.
 * Errors: ZAB_ECORRUPT, ZAB_EUNSUPPORTED, ZAB_ENOMEM. */
int zab_zk_add(zab_importer *importer, zab_znode *parent, zab_bytes path, zab_shared_acl *acl,
               uint64_t owner, zab_bytes value, zab_znode **node);
uint64_t zab_zk_owner(const zab_znode *node);
int zab_zk_set_value(zab_store *store, zab_znode *node, zab_bytes value);
void zab_zk_set_acl(zab_store *store, zab_znode *node, zab_shared_acl *acl);
/* With all that lies below it. */
void zab_zk_remove(zab_store *store, zab_znode *node);
bool zab_zk_is_built_in(const zab_store *store, const zab_znode *node);

#endif
