/* Writes the tree as a snapshot of ZooKeeper's: sessions, a table of ACLs, and the znodes, each
 * after its parent. ZooKeeper starts from that one file. It works out its epoch from the zxid in
 * the name, and its digest and the usage of quotas from the tree. */
#include "tree/offline/import/parts.h"
#include "tree/offline/new_file.h"
#include "tree/offline/reading.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    WRITE_BYTES = 256 << 10,
    ZK_BUFFER_BYTES = 0xfffff, /* the default of jute.maxbuffer */
    ZK_HEAD_BYTES = 1024       /* more than a reply or a transaction adds to its largest field */
};

/* The number by which the znodes name an ACL. */
typedef struct acl_key {
    const zab_shared_acl *acl;
    uint64_t number;
} acl_key;

typedef struct exporter {
    zab_reading *reading;
    const zab_store *store;
    zab_zxid zxid;
    zab_new_file file;
    uint32_t checksum;
    zab_buf keys; /* as acl_key */
    int error;    /* the first in writing, after which all output is dropped */

    /* What the tree asks of ZooKeeper. */
    uint64_t longest_delay_ms; /* of the znodes that have outlived their sessions */
    uint64_t largest_bytes;    /* that it must take in one buffer */
    bool has_ttl;
    bool has_host_scheme;
} exporter;

static void write_out(exporter *self)
{
    zab_buf *out = &self->file.bytes;
    if (self->error == ZAB_OK) {
        self->checksum = zab_adler32_continue(self->checksum, zab_buf_bytes(out));
        zab_reading_advance(self->reading, out->size);
        self->error = zab_new_file_write(&self->file);
    }
    out->size = 0;
}

/* Where the next record goes. */
static zab_buf *output(exporter *self)
{
    if (self->file.bytes.size >= WRITE_BYTES) {
        write_out(self);
    }
    return &self->file.bytes;
}

/* Znodes that have outlived their sessions. */

static bool is_orphan(const zab_znode *node)
{
    return node->kind == ZAB_KIND_LINGERING ||
           (node->kind == ZAB_KIND_EPHEMERAL &&
            node->ephemeral->session->state != ZAB_SESSION_LIVE);
}

/* How long an orphan has to stay. One with no delay is about to be deleted, and is left out. The
 * others are given to a session that nobody holds, which ZooKeeper expires after the longest. */
static uint64_t delay_of(const zab_znode *orphan)
{
    if (orphan->kind == ZAB_KIND_LINGERING) {
        return orphan->lapsing->ttl_ms;
    }
    const zab_ephemeral *ephemeral = orphan->ephemeral;
    return ephemeral->session->state == ZAB_SESSION_EXPIRED ? ephemeral->delay_ms : 0;
}

/* Sessions. */

static bool add_path_size(void *total, const zab_znode *node)
{
    *(uint64_t *)total += sizeof(uint32_t) + zab_path_size(node);
    return true;
}

/* ZooKeeper logs the paths of all of a session's ephemerals in the transaction that closes it. */
static void put_sessions(exporter *self)
{
    const zab_store *store = self->store;
    uint64_t orphan_bytes = 0;
    for (const zab_znode *node = store->root; node != NULL; node = zab_znode_next(node)) {
        if (is_orphan(node) && delay_of(node) > 0) {
            self->longest_delay_ms = zab_max(self->longest_delay_ms, delay_of(node));
            add_path_size(&orphan_bytes, node);
        }
    }
    self->largest_bytes = orphan_bytes;
    zab_put_u32(output(self), (uint32_t)store->session_count + (orphan_bytes > 0));
    if (orphan_bytes > 0) {
        zab_put_u64(output(self), self->zxid);
        zab_put_u32(output(self), (uint32_t)self->longest_delay_ms);
    }
    for (const zab_session_record *at = NULL; (at = zab_store_next_session(store, at)) != NULL;) {
        uint64_t path_bytes = 0;
        zab_each_ephemeral(at, add_path_size, &path_bytes);
        self->largest_bytes = zab_max(self->largest_bytes, path_bytes);
        zab_put_u64(output(self), at->id.number);
        zab_put_u32(output(self), at->terms.timeout_ms);
    }
}

/* ACLs. */

static void add_key(void *arg, zab_map_link *link)
{
    zab_buf *keys = arg;
    acl_key key = {.acl = (const zab_shared_acl *)link, .number = keys->size / sizeof key + 1};
    zab_put_raw(keys, &key, sizeof key);
}

static int compare_keys(const void *one, const void *other)
{
    return zab_compare_numbers((uintptr_t)((const acl_key *)one)->acl,
                               (uintptr_t)((const acl_key *)other)->acl);
}

static void put_acl(exporter *self, acl_key key)
{
    zab_buf *out = output(self);
    zab_put_u64(out, key.number);
    zab_put_u32(out, key.acl->count);
    for (zab_reader reader = {.at = key.acl->bytes, .left = key.acl->size}; reader.left > 0;) {
        zab_put_u32(out, zab_get_u32(&reader)); /* the permissions */
        zab_identity who = zab_get_identity(&reader);
        zab_bytes id;
        zab_bytes scheme = zab_identity_split(who, &id);
        zab_put_bytes(out, scheme.data, scheme.size);
        zab_put_bytes(out, id.data, id.size);
        self->has_host_scheme |=
            who.scheme == ZAB_SCHEME_HOST && zab_compare_bytes(scheme, zab_text("x509")) != 0;
    }
}

/* Leaves the keys in the order in which number_of searches them. */
static void put_acls(exporter *self)
{
    size_t count = self->keys.size / sizeof(acl_key);
    zab_put_u32(output(self), (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        put_acl(self, ((const acl_key *)self->keys.data)[i]);
    }
    qsort(self->keys.data, count, sizeof(acl_key), compare_keys);
}

static uint64_t number_of(const exporter *self, const zab_shared_acl *acl)
{
    const acl_key *key = bsearch(&(acl_key){.acl = acl}, self->keys.data,
                                 self->keys.size / sizeof *key, sizeof *key, compare_keys);
    return key->number;
}

/* Znodes. */

static void put_znode(exporter *self, const zab_znode *node)
{
    zab_buf *out = output(self);
    size_t start = zab_begin_sized(out);
    if (node->parent != NULL) { /* the root's path is empty, since "/" ends the znodes */
        zab_put_path(out, node);
    }
    zab_end_sized(out, start);
    zab_bytes value = zab_znode_value(node);
    zab_put_nullable(out, value.data, value.size);
    zab_put_u64(out, number_of(self, node->acl));
    zab_stat stat = zab_znode_stat(node);
    zab_put_u64(out, stat.czxid);
    zab_put_u64(out, stat.mzxid);
    zab_put_u64(out, (uint64_t)stat.ctime_ms);
    zab_put_u64(out, (uint64_t)stat.mtime_ms);
    zab_put_u32(out, (uint32_t)stat.version);
    zab_put_u32(out, (uint32_t)zab_znode_children(node)->created);
    zab_put_u32(out, (uint32_t)stat.aversion);
    zab_put_u64(out, is_orphan(node) ? self->zxid : zab_zk_owner(node));
    zab_put_u64(out, stat.pzxid);
    self->largest_bytes = zab_max(self->largest_bytes, value.size);
    self->has_ttl |= node->kind == ZAB_KIND_TTL;
}

static int put_snapshot(exporter *self)
{
    zab_buf *out = &self->file.bytes;
    zab_put_u32(out, ZAB_ZK_SNAPSHOT_MAGIC);
    zab_put_u32(out, ZAB_ZK_FORMAT);
    zab_put_u64(out, UINT64_MAX); /* the database's id, which is always -1 */
    put_sessions(self);
    put_acls(self);
    for (const zab_znode *node = self->store->root; node != NULL; node = zab_znode_next(node)) {
        if (!is_orphan(node) || delay_of(node) > 0) {
            put_znode(self, node);
        }
    }
    zab_put_bytes(out, "/", 1);
    write_out(self);
    zab_put_u64(out, self->checksum);
    zab_put_bytes(out, "/", 1);
    write_out(self);
    return self->error;
}

static void advise(const exporter *self)
{
    const zab_env *env = &self->reading->env;
    if (self->reading->holdings.recovering) {
        zab_log(env, ZAB_LOG_WARNING,
                "this member had lost data, and may not have got all of it back");
    }
    if (self->store->has_machine) {
        zab_log(env, ZAB_LOG_WARNING, "the data of the host's machine is left out");
    }
    if (self->has_ttl) {
        zab_log(env, ZAB_LOG_WARNING,
                "there are TTL znodes: ZooKeeper needs -Dzookeeper.extendedTypesEnabled=true, and "
                "deletes them without it");
    }
    if (self->largest_bytes + ZK_HEAD_BYTES > ZK_BUFFER_BYTES) {
        zab_log(
            env, ZAB_LOG_WARNING,
            "a value, or the paths of one session's ephemerals, may pass ZooKeeper's limit: its "
            "servers and clients need -Djute.maxbuffer=%" PRIu64 " or more",
            self->largest_bytes + ZK_HEAD_BYTES);
    }
    if (self->has_host_scheme) {
        zab_log(env, ZAB_LOG_WARNING,
                "some ACLs have a scheme of the host's own: those entries admit nobody unless "
                "ZooKeeper has an authProvider for it");
    }
}

/* ZooKeeper refuses a client that has seen a later zxid than its own, so the export takes a later
 * epoch. It keeps the counter, so exports of two members rank as their logs do, unless `after` or a
 * far later promise sets the epoch. ZooKeeper takes equal zxids to mean equal trees, so all its
 * servers must get copies of one export. */
static int choose_zxid(zab_reading *reading, zab_zxid *zxid)
{
    zab_zxid kept = reading->holdings.kept;
    uint32_t epoch = zab_zxid_epoch(kept);
    if (reading->holdings.promised - epoch >= ZAB_SEED_EPOCH_STEP) {
        epoch = reading->holdings.promised;
    }
    int error = zab_go_on_after(&epoch, reading->options.after, &reading->why);
    *zxid = zab_zxid_of(epoch + ZAB_SEED_EPOCH_STEP, zab_zxid_counter(kept));
    return error;
}

/* ZooKeeper would mix its own files with the snapshot, and a member does not start beside it. */
static bool is_data(const char *name)
{
    static const char *const starts[] = {"snapshot.", "log.", "currentEpoch", "acceptedEpoch",
                                         "zab-"};
    for (size_t i = 0; i < ZAB_COUNT_OF(starts); i++) {
        if (strncmp(name, starts[i], strlen(starts[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* As for an import, ZooKeeper's folder may be named with or without this last part. */
static const char *subfolder_of(const char *folder)
{
    static const char wanted[] = "version-2";
    const char *name = folder;
    for (const char *at = folder; *at != '\0'; at++) {
        if (at[0] == '/' && at[1] != '/' && at[1] != '\0') {
            name = at + 1;
        }
    }
    zab_bytes last = {(const uint8_t *)name, strcspn(name, "/")};
    return zab_compare_bytes(last, zab_text(wanted)) == 0 ? NULL : wanted;
}

static int write_file(exporter *self, const char *zookeeper_data_dir)
{
    int error = zab_new_file_open(&self->file, zookeeper_data_dir);
    if (error == ZAB_OK && (error = put_snapshot(self)) == ZAB_OK) {
        char name[sizeof "snapshot.ffffffffffffffff"];
        (void)snprintf(name, sizeof name, "snapshot.%" PRIx64, self->zxid);
        error = zab_new_file_finish(&self->file, name);
    }
    zab_new_file_close(&self->file);
    return error;
}

int zab_write_export(zab_reading *reading, const char *zookeeper_data_dir)
{
    exporter self = {.reading = reading,
                     .store = &reading->tree.store,
                     .file = {.draft_name = "export.tmp",
                              .subfolder = subfolder_of(zookeeper_data_dir),
                              .is_data = is_data,
                              .bytes.env = &reading->env,
                              .why = &reading->why},
                     .checksum = ZAB_ADLER32_START,
                     .keys.env = &reading->env};
    int error = choose_zxid(reading, &self.zxid);
    if (error != ZAB_OK) {
        return error;
    }
    zab_map_each(&self.store->acls.lists, add_key, &self.keys);
    error = self.keys.failed ? ZAB_FAIL(&reading->why, ZAB_ENOMEM, "out of memory")
                             : write_file(&self, zookeeper_data_dir);
    zab_buf_free(&self.keys);
    if (error == ZAB_OK) {
        zab_warn_unless_exact(&reading->env, zab_zxid_epoch(self.zxid));
        advise(&self);
    }
    return error;
}
