/* Makes the records of the audit trail, and gives them to the log and to the host.
 *
 * A write is recorded when it is applied, and only by the replica that proposed it. So it appears
 * once in the ensemble, with its verdict, and never again when a log is replayed. */
#include "tree/replica/replica.h"

#include "tree/replica/audit_text.h"

static void publish(zab_tree *tree, const zab_audit_record *record, bool logs, zab_log_level level)
{
    const zab_settings *settings = &tree->settings;
    if (logs) {
        zab_audit_log(&tree->env, level, record);
    }
    if (settings->on_audit != NULL) {
        bool was_in_callback = tree->in_callback;
        tree->in_callback = true;
        zab_lock_release(&tree->lock);
        settings->on_audit(settings->arg, record);
        zab_lock_take(&tree->lock);
        tree->in_callback = was_in_callback;
    }
}

static void publish_write(zab_tree *tree, const zab_audit_record *record)
{
    publish(tree, record, tree->settings.logs_writes, ZAB_LOG_INFO);
}

/* NULL for a part of a multi that changes nothing. */
static const char *name_of(zab_op_type type)
{
    static const char *const names[] = {
        [ZAB_CREATE] = "create",  [ZAB_DELETE] = "delete", [ZAB_SET_DATA] = "setData",
        [ZAB_SET_ACL] = "setAcl", [ZAB_ADD] = "add",       [ZAB_COMMAND] = "command"};
    return (size_t)type < ZAB_COUNT_OF(names) ? names[type] : NULL;
}

static void record_change(zab_tree *tree, zab_audit_record record, const zab_change *change,
                          const zab_result *result)
{
    bool is_applied = record.error == ZAB_OK;
    record.operation = name_of(change->type);
    if (record.operation == NULL || (is_applied && result->error == ZAB_ESKIPPED)) {
        return;
    }
    /* Only the result has the name of a sequential znode. */
    record.path = is_applied && change->type == ZAB_CREATE ? zab_text(result->path) : change->path;
    if (is_applied && change->type == ZAB_SET_ACL) {
        zab_buf *text = &tree->audit.scratch;
        zab_buf_rewind(text, 0);
        zab_put_audited_acl(text, change->acl);
        record.argument = zab_buf_bytes(text);
    }
    publish_write(tree, &record);
}

/* Each part of a multi has the verdict of the whole, since all are applied or none. */
static void record_write(zab_tree *tree, zab_audit_record record, const zab_request *request,
                         const zab_result *result)
{
    if (request->multi) {
        record.operation = "multi";
        publish_write(tree, &record);
        record.reason = "part of a multi";
    }
    for (size_t i = 0; i < request->change_count; i++) {
        record_change(tree, record, &request->changes[i],
                      result->result_count > 0 ? &result->results[i] : result);
    }
}

/* The host cannot be called while the store changes, so the path is kept until afterwards. */
void zab_audit_note_deletion(zab_tree *tree, const zab_znode *node)
{
    zab_buf *paths = &tree->audit.scratch;
    size_t start = zab_begin_sized(paths);
    zab_put_path(paths, node);
    zab_end_sized(paths, start);
}

static void record_deletions(zab_tree *tree, zab_audit_record record, const char *reason)
{
    const zab_buf *paths = &tree->audit.scratch;
    record.operation = name_of(ZAB_DELETE);
    if (paths->failed) {
        record.reason = "there was no memory to list the znodes";
        publish_write(tree, &record);
        return;
    }
    record.reason = reason;
    for (zab_reader reader = zab_reader_of(zab_buf_bytes(paths)); reader.left > 0;) {
        record.path = zab_get_bytes(&reader);
        publish_write(tree, &record);
    }
}

static zab_audit_record start_record(const zab_tree *tree, zab_author *author, zab_bytes identities)
{
    zab_author_describe(author, identities, tree->settings.digest_hash);
    return (zab_audit_record){.user = author->user, .address = author->address, .reason = ""};
}

void zab_audit_request(zab_tree *tree, const zab_entry *entry, const zab_request *request,
                       const zab_result *result, const zab_handle *sender)
{
    bool is_own_close = request->kind == ZAB_REQUEST_CLOSE && sender != NULL;
    /* An observer knows who its client is, though the request has only what the leader believed. */
    zab_bytes identities = is_own_close
                               ? zab_buf_bytes(&sender->identities)
                               : zab_peek_identities((zab_bytes){entry->data, entry->size});
    zab_author author;
    zab_audit_record record = start_record(tree, &author, identities);
    record.error = result->error;
    record.session = request->session;
    record.zxid = result->zxid;
    if (request->kind == ZAB_REQUEST_CLOSE && (is_own_close || result->error == ZAB_OK)) {
        record.operation = request->expired ? "expireSession" : "closeSession";
        publish_write(tree, &record);
    }
    if (request->kind == ZAB_REQUEST_WRITE) {
        record_write(tree, record, request, result);
    } else if (request->kind == ZAB_REQUEST_REAP) {
        record_deletions(tree, record, "it is an emptied container, or its time is over");
    } else {
        record_deletions(tree, record, "its session has ended");
    }
    zab_buf_rewind(&tree->audit.scratch, 0);
    zab_buf_free_if_large(&tree->audit.scratch);
}

void zab_audit_failed_write(zab_handle *handle, zab_bytes op, int error)
{
    zab_tree *tree = handle->tree;
    if (!tree->settings.audits_writes) {
        return;
    }
    zab_author author;
    zab_bytes identities = zab_buf_bytes(&handle->identities);
    zab_audit_record record = start_record(tree, &author, identities);
    record.error = error;
    record.session = handle->life.shown_id;
    zab_buf encoded = {.env = &tree->env};
    zab_buf changes = {.env = &tree->env};
    zab_request request = {.kind = ZAB_REQUEST_WRITE, .identities = identities};
    zab_put_request(&encoded, &request);
    zab_put_raw(&encoded, op.data, op.size);
    zab_entry entry = {.data = encoded.data, .size = encoded.size};
    if (zab_parse_request(&entry, &changes, &request) == ZAB_OK) {
        record_write(tree, record, &request, &(zab_result){.error = error});
    } else {
        record.operation = "write";
        publish_write(tree, &record);
    }
    zab_buf_free(&encoded);
    zab_buf_free(&changes);
}

static bool is_command(const zab_audit_record *record)
{
    return strcmp(record->operation, "auth") != 0 &&
           strcmp(record->operation, "resumeSession") != 0;
}

static bool may_log(zab_tree *tree, const zab_audit_record *record)
{
    zab_log_limit *limits = tree->audit.limits;
    if (record->error != ZAB_OK && is_command(record)) {
        return zab_log_limit_take(&limits[ZAB_AUDIT_FAILED_COMMAND], &tree->env, "failed commands");
    }
    if (record->error != ZAB_OK) {
        return zab_log_limit_take(&limits[ZAB_AUDIT_FAILED_AUTH], &tree->env,
                                  "failed authentications");
    }
    return tree->settings.logs_writes ||
           (is_command(record) && zab_log_limit_take(&limits[ZAB_AUDIT_COMMAND], &tree->env,
                                                     "the super user's commands"));
}

void zab_audit_event(zab_handle *handle, const zab_audit_record *event)
{
    zab_tree *tree = handle->tree;
    zab_author author;
    zab_audit_record record = start_record(tree, &author, zab_buf_bytes(&handle->identities));
    record.operation = event->operation;
    record.error = event->error;
    record.session = event->session != 0 ? event->session : handle->life.shown_id;
    record.argument = event->argument;
    record.reason = event->reason != NULL ? event->reason : "";
    publish(tree, &record, may_log(tree, &record),
            record.error == ZAB_OK ? ZAB_LOG_INFO : ZAB_LOG_WARNING);
}

/* The client is told that its session has expired. If that still exists, the password was wrong. */
void zab_audit_failed_attach(zab_handle *handle, const zab_request *request, int error)
{
    if (error == ZAB_EEXPIRED &&
        zab_store_session(&handle->tree->store, request->session) != NULL) {
        zab_audit_event(handle, &(zab_audit_record){.operation = "resumeSession",
                                                    .error = ZAB_EAUTHFAILED,
                                                    .session = request->session,
                                                    .reason = "wrong password for the session"});
    }
}

uint64_t zab_audit_run(zab_tree *tree, uint64_t now_us)
{
    uint64_t due_us = ZAB_NEVER;
    for (size_t kind = 0; kind < ZAB_AUDIT_KINDS; kind++) {
        due_us =
            zab_min(due_us, zab_log_limit_report(&tree->audit.limits[kind], &tree->env, now_us));
    }
    return due_us;
}
