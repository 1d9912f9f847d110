/* A store by itself, as the machine for work on a stopped member, and what it holds in words. */
#include "tree/offline/bare_tree.h"
#include "tree/store/parts.h"

#include <inttypes.h>

void zab_put_quoted(zab_buf *line, zab_bytes bytes)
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

typedef struct bare_tree {
    zab_store store;
    zab_buf changes;
    zab_request request; /* the last */
    zab_result result;
} bare_tree;

static void ignore_change(void *arg, zab_event_type type, const zab_znode *node,
                          const zab_stat *stat, zab_bytes value)
{
    (void)arg, (void)type, (void)node, (void)stat, (void)value;
}

static void ignore_attach(void *arg, zab_session_record *session)
{
    (void)arg, (void)session;
}

static void ignore_detach(void *arg, const zab_session_record *session, int cause)
{
    (void)arg, (void)session, (void)cause;
}

static void ignore_quota(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                         uint64_t limit)
{
    (void)arg, (void)path, (void)measure, (void)usage, (void)limit;
}

static int parse(bare_tree *tree, const zab_entry *entry)
{
    return zab_parse_request(entry, &tree->changes, &tree->request);
}

static int apply(void *arg, const zab_entry *entry)
{
    bare_tree *tree = arg;
    int error = parse(tree, entry);
    return error != ZAB_OK
               ? error
               : zab_store_apply(&tree->store, entry->zxid, &tree->request, &tree->result);
}

static int save(void *arg, zab_piece *piece)
{
    return zab_store_save(&((bare_tree *)arg)->store, piece);
}

static int restore(void *arg, const zab_piece *piece)
{
    return zab_store_restore(&((bare_tree *)arg)->store, piece);
}

int zab_bare_tree_open(const zab_env *env, zab_machine *machine)
{
    bare_tree *tree = zab_alloc(env, sizeof *tree);
    *machine = (zab_machine){sizeof *machine, tree, apply, save, .restore = restore};
    if (tree == NULL) {
        return ZAB_ENOMEM;
    }
    tree->changes = (zab_buf){.env = env};
    return zab_store_init(
        &tree->store, env,
        (zab_store_observer){NULL, ignore_change, ignore_attach, ignore_detach, ignore_quota});
}

void zab_bare_tree_close(const zab_machine *machine)
{
    bare_tree *tree = machine->arg;
    if (tree != NULL) {
        zab_store_free(&tree->store);
        zab_buf_free(&tree->changes);
        zab_free(tree->store.env, tree);
    }
}

static void describe_change(zab_buf *line, const zab_change *change)
{
    static const char *const names[] = {
        [ZAB_CREATE] = "create",  [ZAB_DELETE] = "delete",   [ZAB_SET_DATA] = "set",
        [ZAB_SET_ACL] = "setacl", [ZAB_CHECK] = "check",     [ZAB_EXISTS] = "exists",
        [ZAB_GET_DATA] = "get",   [ZAB_GET_CHILDREN] = "ls", [ZAB_THEN] = "then",
        [ZAB_ELSE] = "else"};
    zab_put_format(line, " %s", names[change->type]);
    if (change->type < ZAB_THEN) {
        zab_put_u8(line, ' ');
        zab_put_quoted(line, change->path);
    }
    if (change->data.data != NULL) {
        zab_put_u8(line, ' ');
        zab_put_quoted(line, change->data);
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
        zab_put_quoted(line, request->path);
        return;
    }
    if (request->session == 0) {
        zab_put_format(line, "new session, timeout=%" PRIu32, request->terms.timeout_ms);
        return;
    }
    zab_put_format(line, "session 0x%" PRIx64, request->session);
    if (request->kind == ZAB_REQUEST_ATTACH) {
        zab_put_format(line, " moves");
    } else if (request->kind != ZAB_REQUEST_WRITE) {
        zab_put_format(line, request->expired ? " expires" : " ends");
    }
    for (size_t i = 0; i < request->change_count; i++) {
        zab_put_raw(line, ";", i > 0);
        describe_change(line, &request->changes[i]);
    }
}

int zab_bare_tree_describe(const zab_machine *machine, const zab_entry *entry, bool applies,
                           zab_buf *line)
{
    bare_tree *tree = machine->arg;
    int error = applies ? apply(tree, entry) : parse(tree, entry);
    if (error == ZAB_OK) {
        describe_request(line, &tree->request);
    }
    if (error == ZAB_OK && applies && tree->result.error != ZAB_OK) {
        zab_put_format(line, " (%s)", zab_error_name(tree->result.error));
    }
    return error;
}

typedef struct line_sink {
    const zab_store *store;
    zab_buf path;
    zab_buf line;
    void (*take)(void *arg, const char *line);
    void *arg;
} line_sink;

static void give(line_sink *out)
{
    zab_put_u8(&out->line, '\0');
    if (!out->line.failed && !out->path.failed) {
        out->take(out->arg, (const char *)out->line.data);
    }
    out->line.size = out->path.size = 0;
}

static void list_znode(line_sink *out, const zab_znode *node)
{
    static const char *const kinds[] = {"persistent", "ephemeral", "container", "ttl", "lingering"};
    zab_stat stat = zab_znode_stat(node);
    zab_put_path(&out->path, node);
    zab_put_format(&out->line, "znode ");
    zab_put_quoted(&out->line, zab_buf_bytes(&out->path));
    zab_put_format(&out->line,
                   " %s czxid=0x%" PRIx64 " mzxid=0x%" PRIx64 " version=%" PRId32
                   " owner=0x%" PRIx64 " ",
                   kinds[node->kind], stat.czxid, stat.mzxid, stat.version, stat.owner);
    zab_put_quoted(&out->line, zab_znode_value(node));
    give(out);
}

int zab_bare_tree_list(const zab_machine *machine, void (*take)(void *arg, const char *line),
                       void *arg)
{
    const zab_store *store = &((const bare_tree *)machine->arg)->store;
    line_sink out = {store, {.env = store->env}, {.env = store->env}, take, arg};
    for (const zab_session_record *session = NULL;
         (session = zab_store_next_session(store, session)) != NULL;) {
        zab_put_format(&out.line, "session 0x%" PRIx64 " timeout=%" PRIu32, session->id.number,
                       session->terms.timeout_ms);
        give(&out);
    }
    for (const zab_znode *node = store->root; node != NULL; node = zab_znode_next(node)) {
        list_znode(&out, node);
    }
    int error = out.line.failed || out.path.failed ? ZAB_ENOMEM : ZAB_OK;
    zab_buf_free(&out.line);
    zab_buf_free(&out.path);
    return error;
}
