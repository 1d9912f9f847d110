/* Chooses among ZooKeeper's files, and builds the tree that they hold. */
#include "tree/offline/import/parts.h"

#define FIRST_ZXID_OF_ENSEMBLE UINT64_C(0x100000001)

static int list_files(zab_importer *importer)
{
    const char *data_dir = importer->options.zookeeper_data_dir;
    const char *log_dir = importer->options.zookeeper_log_dir;
    int error = zab_zk_list(importer, &importer->snapshots, data_dir, "snapshot.");
    if (error == ZAB_OK) {
        error = zab_zk_list(importer, &importer->logs, log_dir ? log_dir : data_dir, "log.");
    }
    /* To go on from a snapshot alone would silently drop every write since. */
    if (error == ZAB_OK && importer->logs.count == 0) {
        return ZAB_FAIL(&importer->why, ZAB_EINVAL, "%s has none of ZooKeeper's logs%s",
                        importer->logs.folder,
                        importer->snapshots.count > 0 ? ": name its dataLogDir" : "");
    }
    return error;
}

/* The last that starts at or before `zxid`, or else the first. */
static size_t first_log(const zab_zk_files *logs, zab_zxid zxid)
{
    size_t index = logs->count - 1;
    while (index > 0 && logs->of[index].zxid > zxid) {
        index--;
    }
    return index;
}

static int start_from(zab_importer *importer, zab_zk_file snapshot)
{
    const zab_zk_files *logs = &importer->logs;
    importer->bytes_before = importer->bytes_told = 0;
    importer->bytes_total = snapshot.size;
    for (size_t i = first_log(logs, snapshot.zxid); i < logs->count; i++) {
        importer->bytes_total += logs->of[i].size;
    }
    importer->digest = (zab_zk_digest){0};
    zab_store_free(&importer->store);
    int error = zab_store_init(&importer->store, &importer->env, (zab_store_observer){0});
    importer->store.zxid = importer->report.snapshot_zxid = snapshot.zxid;
    return error;
}

/* Loads the newest sound snapshot, or none. */
static int load_snapshot(zab_importer *importer)
{
    const zab_zk_files *snapshots = &importer->snapshots;
    for (size_t i = snapshots->count; i-- > 0;) {
        int error = start_from(importer, snapshots->of[i]);
        if (error == ZAB_OK) {
            error = zab_zk_read(importer, snapshots, i);
        }
        if (error == ZAB_OK) {
            error = zab_zk_load_snapshot(importer);
        }
        if (error != ZAB_ECORRUPT) {
            importer->bytes_before = snapshots->of[i].size;
            return error;
        }
        zab_log(&importer->env, ZAB_LOG_WARNING, "passed over: %s", importer->why.text);
        importer->damage = i == snapshots->count - 1 ? importer->why : importer->damage;
    }
    return start_from(importer, (zab_zk_file){0});
}

static int replay_logs(zab_importer *importer)
{
    const zab_zk_files *logs = &importer->logs;
    int error = ZAB_OK;
    for (size_t i = first_log(logs, importer->store.zxid); i < logs->count && error == ZAB_OK;
         i++) {
        error = zab_zk_read(importer, logs, i);
        if (error == ZAB_OK) {
            error = zab_zk_replay_log(importer, logs->of[i].zxid);
        }
        importer->bytes_before += logs->of[i].size;
        zab_zk_progress(importer, 0);
    }
    return error;
}

/* These are worked out when they are read. ZooKeeper's servers need not agree on them, while
 * imports at one zxid must; and its member list would send Curator to the old servers. */
static int clear_derived(zab_importer *importer)
{
    zab_store *store = &importer->store;
    zab_znode *config = zab_store_find(store, zab_text(ZAB_CONFIG_PATH));
    config->mzxid = config->czxid;
    config->mtime_ms = config->ctime_ms;
    config->version = 0;
    for (zab_znode *node = store->root; node != NULL; node = zab_znode_next(node)) {
        if (node == config || zab_quota_is_usage(store, node)) {
            zab_free(store->env, zab_znode_set_value(node, zab_text(""), NULL));
        }
    }
    return ZAB_OK;
}

/* The logs must reach as far as every change that the snapshot already shows. */
static int check_end(zab_importer *importer)
{
    zab_zxid latest = importer->digest.zxid;
    for (const zab_znode *node = importer->store.root; node != NULL; node = zab_znode_next(node)) {
        latest = zab_max(latest, zab_max(node->mzxid, zab_znode_stat(node).pzxid));
    }
    if (latest > importer->store.zxid) {
        return ZAB_FAIL(&importer->why, ZAB_ECORRUPT,
                        "snapshot.%" PRIx64 " has changes up to zxid 0x%" PRIx64
                        ", but the logs in %s end at 0x%" PRIx64,
                        importer->report.snapshot_zxid, latest, importer->logs.folder,
                        importer->store.zxid);
    }
    return importer->store.zxid != 0 ? ZAB_OK
                                     : ZAB_FAIL(&importer->why, ZAB_EINVAL,
                                                "%s holds no transaction", importer->logs.folder);
}

/* Zxids jump between epochs, so a server that was sent the damaged snapshot by its leader may have
 * a hole in its logs that no zxid shows. */
static int check_fallback(zab_importer *importer)
{
    if (importer->damage.text[0] == '\0') {
        return ZAB_OK;
    }
    zab_zxid start = importer->report.snapshot_zxid;
    zab_zxid newest = importer->snapshots.of[importer->snapshots.count - 1].zxid;
    bool reach_back =
        importer->logs.of[0].zxid <= (start != 0 ? start + 1 : FIRST_ZXID_OF_ENSEMBLE);
    if ((reach_back && (importer->met_newest || start == newest)) ||
        (importer->report.verified && importer->store.zxid >= newest)) {
        return ZAB_OK;
    }
    return ZAB_FAIL(&importer->why, ZAB_ECORRUPT, "the logs do not cover all that it held");
}

/* A client may have seen the start of an epoch in which nothing was written, and is turned away by
 * a server that stands below that. It is also how ZooKeeper ranks its servers in an election. */
static int finish(zab_importer *importer)
{
    zab_store *store = &importer->store;
    uint32_t epoch;
    int error = zab_zk_read_epoch(importer, &epoch);
    store->zxid = zab_max(store->zxid, (uint64_t)epoch << 32);
    for (zab_session_record *at = NULL; (at = zab_store_next_session(store, at)) != NULL;) {
        at->fence = store->zxid;
    }
    zab_store_sum_digest(store);
    importer->report.zxid = store->zxid;
    importer->report.znodes = store->znode_count;
    importer->report.ephemerals = store->ephemeral_count;
    importer->report.sessions = store->session_count;
    return error;
}

int zab_importer_build(zab_importer *importer)
{
    static int (*const stages[])(zab_importer *) = {list_files,    load_snapshot, replay_logs,
                                                    clear_derived, check_end,     zab_zk_audit,
                                                    check_fallback};
    importer->file.env = importer->scratch.env = importer->store.env = &importer->env;
    int error = ZAB_OK;
    for (size_t i = 0; i < ZAB_COUNT_OF(stages) && error == ZAB_OK; i++) {
        error = stages[i](importer);
    }
    if (error == ZAB_OK) {
        error = finish(importer);
    } else if (error == ZAB_ECORRUPT && importer->damage.text[0] != '\0') {
        zab_explain(&importer->why, "%s, and %s", importer->damage.text, importer->why.text);
    }
    zab_buf_free(&importer->snapshots.array);
    zab_buf_free(&importer->logs.array);
    zab_buf_free(&importer->file);
    zab_buf_free(&importer->scratch);
    return error;
}
