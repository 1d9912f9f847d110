/* Writes ZooKeeper's snapshots and logs. */
#ifndef TEST_UNIT_TREE_OFFLINE_IMPORT_FILES_H
#define TEST_UNIT_TREE_OFFLINE_IMPORT_FILES_H

#include "tree/offline/import/parts.h"

enum {
    ZK_CLOSE = -11,
    ZK_SESSION = -10,
    ZK_FAILURE = -1,
    ZK_CREATE = 1,
    ZK_DELETE = 2,
    ZK_SET_DATA = 5,
    ZK_SET_ACL = 7,
    ZK_MULTI = 14,
    ZK_CONTAINER = 19,
    ZK_TTL = 21
};

#define ZK_SESSION_ID UINT64_C(0x0100000abcde0001)

/* Its session is ZK_SESSION_ID, and its time its zxid. */
typedef struct zk_txn {
    int32_t type;
    const char *path;
    const char *value;
    int32_t number; /* the parent's counter, a version or a time-out */
    bool ephemeral;
    const char *scheme;       /* of an ACL with the id "who:hash"; NULL for the open one */
    const struct zk_txn *ops; /* up to one of type 0 */
} zk_txn;

/* Its times are its zxids. */
typedef struct zk_node {
    const char *path; /* NULL ends a list */
    const char *value;
    zab_zxid czxid, mzxid, pzxid;
    int32_t version, counter;
    uint64_t owner;
    uint64_t
        acl_key; /* 0 for the open one; the table has 1, of digest, and 2, of an unknown scheme */
} zk_node;

void zk_put_payload(zab_buf *out, zab_zxid zxid, const zk_txn *txn);
/* Starts the log if it is empty. */
void zk_put_record(zab_buf *log, zab_bytes payload);
/* With the session if `timeout_ms` is not 0, and with no seal. */
void zk_put_snapshot(zab_buf *out, int32_t timeout_ms, const zk_node *nodes);
void zk_seal(zab_buf *snapshot);

/* These abort if they fail. Saving frees the buffer. */
void zk_save(const char *folder, const char *name, zab_buf *file);
void zk_remove_folder(const char *folder);

#endif
