/* Puts what is read into words for an operator: a line for each session and znode of a snapshot,
 * and for each entry, configuration and hole of a log. A line of the log says so if its entry is
 * not applied, or is not known to be committed. */
#include "tree/offline/reading.h"

#include "tree/store/parts.h"

#include <inttypes.h>

/* Appends printable ASCII, in quotes and with escapes. */
static void put_quoted(zab_buf *line, zab_bytes bytes)
{
    zab_put_u8(line, '"');
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = ((const uint8_t *)bytes.data)[i];
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\') {
            zab_put_format(line, "\\x%02x", byte);
        } else {
            zab_put_u8(line, byte);
        }
    }
    zab_put_u8(line, '"');
}

static int give_line(zab_reading *reading, void (*take)(void *arg, const char *line))
{
    zab_put_u8(&reading->line, '\0');
    if (reading->line.failed) {
        return ZAB_ENOMEM;
    }
    take(reading->options.arg, (const char *)reading->line.data);
    zab_buf_rewind(&reading->line, 0);
    return ZAB_OK;
}

static int list_znode(zab_reading *reading, const zab_znode *node)
{
    static const char *const kinds[] = {"persistent", "ephemeral", "container", "ttl", "lingering"};
    zab_stat stat = zab_znode_stat(node);
    zab_buf_rewind(&reading->scratch, 0);
    zab_put_path(&reading->scratch, node);
    zab_put_format(&reading->line, "znode ");
    put_quoted(&reading->line, zab_buf_bytes(&reading->scratch));
    zab_put_format(&reading->line,
                   " %s czxid=0x%" PRIx64 " mzxid=0x%" PRIx64 " version=%" PRId32
                   " owner=0x%" PRIx64 " ",
                   kinds[node->kind], stat.czxid, stat.mzxid, stat.version, stat.owner);
    put_quoted(&reading->line, zab_znode_value(node));
    return reading->scratch.failed ? ZAB_ENOMEM
                                   : give_line(reading, reading->options.snapshot_line);
}

int zab_list_snapshot(zab_reading *reading)
{
    const zab_store *store = &reading->tree.store;
    int error = ZAB_OK;
    for (const zab_session_record *session = NULL;
         error == ZAB_OK && (session = zab_store_next_session(store, session)) != NULL;) {
        zab_put_format(&reading->line, "session 0x%" PRIx64 " timeout=%" PRIu32, session->id.number,
                       session->terms.timeout_ms);
        error = give_line(reading, reading->options.snapshot_line);
    }
    for (zab_znode *at = store->root; error == ZAB_OK && at != NULL; at = zab_znode_next(at)) {
        error = list_znode(reading, at);
    }
    return error;
}

static void describe_change(zab_buf *line, const zab_change *change)
{
    static const char *const names[] = {
        [ZAB_CREATE] = "create",  [ZAB_DELETE] = "delete",   [ZAB_SET_DATA] = "set",
        [ZAB_SET_ACL] = "setacl", [ZAB_CHECK] = "check",     [ZAB_EXISTS] = "exists",
        [ZAB_GET_DATA] = "get",   [ZAB_GET_CHILDREN] = "ls", [ZAB_THEN] = "then",
        [ZAB_ELSE] = "else",      [ZAB_ADD] = "add",         [ZAB_COMMAND] = "command"};
    zab_put_format(line, " %s", names[change->type]);
    if (change->type != ZAB_THEN && change->type != ZAB_ELSE && change->type != ZAB_COMMAND) {
        zab_put_u8(line, ' ');
        put_quoted(line, change->path);
    }
    if (change->data.data != NULL) {
        zab_put_u8(line, ' ');
        put_quoted(line, change->data);
    }
    zab_put_format(line, "%s%s%s", (change->flags & ZAB_EPHEMERAL) != 0 ? " ephemeral" : "",
                   (change->flags & ZAB_SEQUENTIAL) != 0 ? " sequential" : "",
                   (change->flags & ZAB_CONTAINER) != 0 ? " container" : "");
    if ((change->flags & ZAB_IF_VERSION) != 0) {
        zab_put_format(line, " if-version=%" PRId32, change->version);
    }
}

/* Neither passwords nor identities are shown. */
static void describe_request(zab_buf *line, const zab_request *request)
{
    if (request->kind == ZAB_REQUEST_REAP) {
        zab_put_format(line, "reap ");
        put_quoted(line, request->path);
        return;
    }
    if (request->session == 0) {
        zab_put_format(line, "new session, timeout=%" PRIu32, request->terms.timeout_ms);
        return;
    }
    zab_put_format(line, "session 0x%" PRIx64, request->session);
    if (request->kind == ZAB_REQUEST_ATTACH) {
        zab_put_format(line, " moves");
    } else if (request->kind == ZAB_REQUEST_CLEAR) {
        zab_put_format(line, " loses more ephemerals");
    } else if (request->lease.action == ZAB_LEASE_HOLD) {
        zab_put_format(line, " holds a cache lease on ");
        put_quoted(line, request->path);
    } else if (request->kind == ZAB_REQUEST_CACHE_LEASE) {
        zab_put_format(line, " %s a cache lease",
                       request->lease.action == ZAB_LEASE_DROP ? "loses" : "releases");
    } else if (request->kind != ZAB_REQUEST_WRITE) {
        zab_put_format(line, request->expired ? " expires" : " ends");
    }
    for (size_t i = 0; i < request->change_count; i++) {
        zab_put_raw(line, ";", i > 0);
        describe_change(line, &request->changes[i]);
    }
}

static int end_log_line(zab_reading *reading, zab_zxid zxid, const char *remark)
{
    zab_put_format(&reading->line, "%s%s", remark,
                   zxid > reading->holdings.committed ? " (not known to be committed)" : "");
    return give_line(reading, reading->options.log_line);
}

int zab_list_unreadable(zab_reading *reading, zab_zxid zxid, int error)
{
    zab_put_format(&reading->line, "0x%" PRIx64 " cannot be read: %s", zxid, zab_error_text(error));
    return end_log_line(reading, zxid, "");
}

int zab_list_hole(zab_reading *reading, zab_span hole)
{
    if (hole.through == 0) {
        zab_put_format(&reading->line, "lost: any records after 0x%" PRIx64, hole.after);
    } else {
        zab_put_format(&reading->line, "lost: the records after 0x%" PRIx64 " through 0x%" PRIx64,
                       hole.after, hole.through);
    }
    return give_line(reading, reading->options.log_line);
}

int zab_list_entry(zab_reading *reading, const zab_entry *entry, bool applied)
{
    zab_bare_tree *tree = &reading->tree;
    if (reading->is_tree && !applied) {
        int error = zab_parse_request(entry, &tree->changes, &tree->request);
        if (error != ZAB_OK) {
            return error == ZAB_ENOMEM ? error : zab_list_unreadable(reading, entry->zxid, error);
        }
    }
    zab_put_format(&reading->line, "0x%" PRIx64 " ", entry->zxid);
    if (reading->is_tree) {
        describe_request(&reading->line, &tree->request);
        bool writes = tree->request.kind == ZAB_REQUEST_WRITE;
        if (applied && zab_reading_lacks_machine(reading)) {
            zab_put_format(&reading->line, "%s", writes ? " (verdict not known)" : "");
        } else if (applied && tree->result.error != ZAB_OK) {
            zab_put_format(&reading->line, " (%s)", zab_error_name(tree->result.error));
        }
    } else {
        put_quoted(&reading->line, (zab_bytes){entry->data, entry->size});
    }
    bool skipped = !applied && entry->zxid > reading->holdings.snapshot;
    return end_log_line(reading, entry->zxid, skipped ? " (not applied)" : "");
}

int zab_list_config(zab_reading *reading, zab_zxid zxid, const zab_config *config)
{
    static const char *const stages[] = {"", " (preparing a change)", " (joint)", " (changed)"};
    zab_put_format(&reading->line, "0x%" PRIx64 " members", zxid);
    for (size_t i = 0; i < config->count; i++) {
        const zab_config_member *member = &config->members[i];
        zab_member_role role = member->in[zab_config_current_set(config)].role;
        if (role != ZAB_ABSENT) {
            zab_put_format(&reading->line, " %" PRIu32 "%s", zab_member_number(member->id),
                           role == ZAB_OBSERVER ? "/observer" : "");
        }
    }
    if (config->level > ZAB_LEVEL_FIRST) {
        zab_put_format(&reading->line, ", at level %d", config->level);
    }
    return end_log_line(reading, zxid, stages[config->stage]);
}
