/* Writes ZooKeeper's snapshots and logs, for the import to read. */
#include "test/unit/tree/offline/import_files.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static void put_text(zab_buf *out, const char *text)
{
    zab_put_nullable(out, text, zab_text(text).size);
}

static void put_acl(zab_buf *out, const char *scheme)
{
    zab_put_u32(out, 1);
    zab_put_u32(out, ZAB_MAY_ALL);
    put_text(out, scheme != NULL ? scheme : "world");
    put_text(out, scheme != NULL ? "who:hash" : "anyone");
}

static void put_operation(zab_buf *out, const zk_txn *txn)
{
    bool creates = txn->type == ZK_CREATE || txn->type == ZK_CONTAINER || txn->type == ZK_TTL;
    if (txn->type == ZK_CLOSE && txn->path != NULL) {
        zab_put_u32(out, 1);
    }
    if (txn->path != NULL) {
        put_text(out, txn->path);
    }
    if (creates || txn->type == ZK_SET_DATA) {
        put_text(out, txn->value);
    }
    if (creates || txn->type == ZK_SET_ACL) {
        put_acl(out, txn->scheme);
    }
    if (txn->type == ZK_CREATE) {
        zab_put_u8(out, txn->ephemeral);
    }
    if (txn->type != ZK_DELETE && txn->type != ZK_CLOSE) {
        zab_put_u32(out, (uint32_t)txn->number);
    }
    if (txn->type == ZK_TTL) {
        zab_put_u64(out, 5000);
    }
}

void zk_put_payload(zab_buf *out, zab_zxid zxid, const zk_txn *txn)
{
    zab_put_u64(out, ZK_SESSION_ID);
    zab_put_u32(out, 1);
    zab_put_u64(out, zxid);
    zab_put_u64(out, zxid);
    zab_put_u32(out, (uint32_t)txn->type);
    if (txn->type != ZK_MULTI) {
        put_operation(out, txn);
        return;
    }
    uint32_t count = 0;
    while (txn->ops[count].type != 0) {
        count++;
    }
    zab_put_u32(out, count);
    for (uint32_t i = 0; i < count; i++) {
        zab_put_u32(out, (uint32_t)txn->ops[i].type);
        size_t start = zab_begin_sized(out);
        put_operation(out, &txn->ops[i]);
        zab_end_sized(out, start);
    }
}

void zk_put_record(zab_buf *log, zab_bytes payload)
{
    if (log->size == 0) {
        zab_put_raw(log, "ZKLG\0\0\0\2\0\0\0\0\0\0\0\0", 16);
    }
    zab_put_u64(log, zab_adler32(payload));
    zab_put_bytes(log, payload.data, payload.size);
    zab_put_u8(log, 'B');
}

void zk_put_snapshot(zab_buf *out, int32_t timeout_ms, const zk_node *nodes)
{
    zab_put_raw(out, "ZKSN\0\0\0\2", 8);
    zab_put_u64(out, UINT64_MAX);
    zab_put_u32(out, timeout_ms != 0);
    if (timeout_ms != 0) {
        zab_put_u64(out, ZK_SESSION_ID);
        zab_put_u32(out, (uint32_t)timeout_ms);
    }
    zab_put_u32(out, 2);
    zab_put_u64(out, 1);
    put_acl(out, "digest");
    zab_put_u64(out, 2);
    put_acl(out, "other");
    for (const zk_node *node = nodes; node->path != NULL; node++) {
        zab_zxid mzxid = zab_max(node->mzxid, node->czxid);
        put_text(out, node->path);
        put_text(out, node->value);
        zab_put_u64(out, node->acl_key != 0 ? node->acl_key : UINT64_MAX);
        for (int i = 0; i < 2; i++) {
            zab_put_u64(out, node->czxid);
            zab_put_u64(out, mzxid);
        }
        zab_put_u32(out, (uint32_t)node->version);
        zab_put_u32(out, (uint32_t)node->counter);
        zab_put_u32(out, 0);
        zab_put_u64(out, node->owner);
        zab_put_u64(out, zab_max(node->pzxid, node->czxid));
    }
    put_text(out, "/");
}

void zk_seal(zab_buf *snapshot)
{
    zab_put_u64(snapshot, zab_adler32(zab_buf_bytes(snapshot)));
    put_text(snapshot, "/");
}

void zk_save(const char *folder, const char *name, zab_buf *file)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *out = fopen(path, "wb");
    if (out == NULL || (file->size > 0 && fwrite(file->data, file->size, 1, out) != 1) ||
        fclose(out) != 0) {
        abort();
    }
    zab_buf_free(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void zk_remove_folder(const char *folder)
{
    if (nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0) {
        abort();
    }
}
