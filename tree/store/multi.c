/* Runs the operations of a write, all or none. A lone one is a multi of one. */
#include "tree/store/parts.h"

/* Version 1 showed a quota's usage to anyone, and so counted it towards the limit on results. Its
 * requests must get the same verdict when they are replayed. */
static size_t withheld_size(const zab_transaction *txn, const zab_change *change,
                            const zab_result *result)
{
    if (!txn->request->is_version_1 || change->type != ZAB_GET_DATA ||
        result->error != ZAB_ENOAUTH) {
        return 0;
    }
    const zab_znode *node = zab_store_find(txn->store, change->path);
    char text[ZAB_USAGE_TEXT_MAX];
    bool is_withheld = zab_quota_is_usage(txn->store, node) &&
                       zab_caller_may(txn->caller, node->acl, ZAB_MAY_READ);
    return is_withheld ? zab_quota_usage(txn->store, node, text).size : 0;
}

/* Every member makes the copies, so the smallest must have the memory for them. */
static uint64_t results_bytes_max(const zab_request *request)
{
    return zab_min(zab_max(request->limit_bytes / 4, ZAB_REQUEST_MAX), ZAB_RESULTS_MAX);
}

/* Later operations may change what a read found, so its value or names go into `paths`. */
static int read_and_copy(zab_transaction *txn, const zab_change *change, zab_result *result)
{
    zab_store *store = txn->store;
    zab_query query = {.path = change->path,
                       .identities = txn->request->identities,
                       .flags = ZAB_QUERY_BATCHED,
                       .caller = txn->caller};
    zab_store_read(store, &query, &store->names, result);
    zab_put_raw(&store->paths, result->data, result->size);
    for (size_t i = 0; i < result->child_count; i++) {
        zab_put_raw(&store->paths, result->children[i], strlen(result->children[i]) + 1);
    }
    if (result->error == ZAB_ENOMEM || store->paths.failed) {
        return ZAB_ENOMEM;
    }
    txn->withheld_bytes += withheld_size(txn, change, result);
    return store->paths.size + txn->withheld_bytes <= results_bytes_max(txn->request) ? ZAB_OK
                                                                                      : ZAB_ETOOBIG;
}

/* Points the results at what `paths` holds for them, now that it has stopped moving. */
static bool point_at_copies(zab_store *store, zab_result *results, size_t count)
{
    size_t name_count = 0;
    for (size_t i = 0; i < count; i++) {
        name_count += results[i].child_count;
    }
    zab_buf_rewind(&store->names, 0);
    if (name_count > 0 && !zab_buf_reserve(&store->names, name_count * sizeof(char *))) {
        return false;
    }
    const char **name = (void *)store->names.data;
    const char *text = store->paths.size > 0 ? (const char *)store->paths.data : "";
    for (zab_result *result = results; result < results + count; result++) {
        if (result->type == ZAB_CREATE && result->error == ZAB_OK) {
            result->path = text;
            text += strlen(text) + 1;
        } else if (result->type == ZAB_GET_DATA && result->data != NULL) {
            result->data = text;
            text += result->size;
        } else if (result->child_count > 0) {
            result->children = name;
            for (size_t i = 0; i < result->child_count; i++, text += strlen(text) + 1) {
                *name++ = text;
            }
        }
    }
    return true;
}

static bool has_branches(const zab_request *request)
{
    size_t i = 0;
    while (i < request->change_count && request->changes[i].type == ZAB_CHECK) {
        i++;
    }
    return i < request->change_count && request->changes[i].type == ZAB_THEN;
}

static void prefetch(const zab_transaction *txn, size_t first)
{
    zab_bytes paths[ZAB_PREFETCH_MAX];
    size_t count = zab_min(txn->request->change_count - first, ZAB_PREFETCH_MAX);
    for (size_t i = 0; i < count; i++) {
        paths[i] = txn->request->changes[first + i].path;
    }
    zab_store_prefetch(txn->store, paths, count);
}

/* Returns the verdict, and sets `*at` to the operation that failed. Only the net growth counts
 * against the limit, and the operation that is blamed is the one that last went over it. */
static int run(zab_transaction *txn, zab_result *results, size_t *at)
{
    const zab_request *request = txn->request;
    bool choosing = has_branches(request);
    bool holds = true;
    bool runs = true;
    size_t fitting_count = 0;
    for (*at = 0; *at < request->change_count; ++*at) {
        if (request->multi && *at % ZAB_PREFETCH_MAX == 0) {
            prefetch(txn, *at);
        }
        const zab_change *change = &request->changes[*at];
        zab_result *result = &results[*at];
        zab_clear(result, sizeof *result);
        result->type = change->type;
        result->zxid = txn->store->zxid;
        if (change->type == ZAB_THEN || change->type == ZAB_ELSE) {
            choosing = false;
            runs = holds == (change->type == ZAB_THEN);
        }
        int error = ZAB_OK;
        if (!runs) {
            result->error = ZAB_ESKIPPED;
        } else if (zab_op_is_read(change->type)) {
            error = read_and_copy(txn, change, result);
        } else if (zab_op_is_write(change->type)) {
            error = zab_perform(txn, change, result);
        }
        bool is_unmet = error == ZAB_ENONODE || error == ZAB_EBADVERSION || error == ZAB_EEXISTS;
        if (choosing && is_unmet) {
            result->error = error;
            holds = false;
        } else if (error != ZAB_OK) {
            return error;
        }
        if (zab_transaction_fits(txn, zab_store_footprint(txn->store))) {
            fitting_count = *at + 1;
        }
    }
    if (fitting_count < request->change_count) {
        *at = fitting_count;
        return ZAB_EFULL;
    }
    return point_at_copies(txn->store, results, request->change_count) ? ZAB_OK : ZAB_ENOMEM;
}

int zab_store_write(zab_store *store, zab_session_record *session, const zab_request *request,
                    zab_result *result)
{
    zab_caller caller;
    zab_transaction txn = {.store = store,
                           .caller = zab_caller_init(&caller, request->identities),
                           .session = session,
                           .request = request,
                           .footprint_bytes = zab_store_footprint(store)};
    uint64_t digest = store->digest;
    size_t count = request->change_count;
    zab_result *results = result;
    if (count == 0) {
        return ZAB_OK;
    }
    if (request->multi) {
        if (!zab_buf_reserve(&store->results, count * sizeof *results)) {
            return ZAB_ENOMEM;
        }
        result->results = results = (void *)store->results.data;
        result->result_count = count;
    }
    store->paths.size = store->sums.size = 0;
    size_t failed;
    int error = run(&txn, results, &failed);
    if (error == ZAB_OK && store->rehearsal == NULL) {
        zab_commit(store);
        return ZAB_OK;
    }
    if (error == ZAB_OK) {
        *store->rehearsal = (zab_rehearsal){txn.command, zab_store_footprint(store)};
    }
    if (!zab_roll_back(store)) {
        return ZAB_ENOMEM;
    }
    store->digest = digest;
    for (size_t i = 0; request->multi && i < count; i++) {
        results[i] = (zab_result){.type = request->changes[i].type,
                                  .error = i > failed ? ZAB_ESKIPPED : ZAB_OK};
    }
    if (request->multi && failed < count) {
        results[failed].error = error;
        results[failed].data = request->command_outcome.answer.data;
        results[failed].size = request->command_outcome.answer.size;
    }
    return error;
}
