/* The commands that walk a subtree. They use only requests that ZooKeeper has too. */
#include "client.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

/* Deletions in one multi, which stays well within a server's usual 1 MiB. */
enum { BATCH_COUNT = 1000, BATCH_BYTES = 256 << 10 };

typedef struct walk {
    client link;
    bool deleting;
    int skipped; /* the exit code for unreadable znodes that a listing went past */
    uint64_t deleted;
    char path[ZAB_PATH_MAX + 1];
    zab_op batch[BATCH_COUNT];
    size_t batch_count;
    char batch_paths[BATCH_BYTES];
    size_t batch_bytes;
} walk;

static int delete_batch(walk *state)
{
    zab_op all = {.type = ZAB_MULTI, .ops = state->batch, .op_count = state->batch_count};
    if (all.op_count > 0 && zab_call(state->link.session, &all, NULL) != ZAB_OK) {
        /* One by one, to pass over those that are gone and to name the one that stays. */
        for (const zab_op *op = all.ops; op < all.ops + all.op_count; op++) {
            int error = zab_call(state->link.session, op, NULL);
            if (error != ZAB_OK && error != ZAB_ENONODE) {
                return client_fail(error, op->path);
            }
        }
    }
    state->deleted += state->batch_count;
    state->batch_count = state->batch_bytes = 0;
    show_progress(state->deleted, 0, "znodes deleted");
    return 0;
}

static int delete_later(walk *state)
{
    size_t size = strlen(state->path) + 1;
    bool full = state->batch_count == BATCH_COUNT || state->batch_bytes + size > BATCH_BYTES;
    int code = full ? delete_batch(state) : 0;
    if (code == 0) {
        char *copy = memcpy(state->batch_paths + state->batch_bytes, state->path, size);
        state->batch[state->batch_count++] = (zab_op){.type = ZAB_DELETE, .path = copy};
        state->batch_bytes += size;
    }
    return code;
}

/* Its parent may still allow that, if it has no children. */
static int delete_unreadable(walk *state)
{
    zab_op op = {.type = ZAB_DELETE, .path = state->path};
    int error = zab_call(state->link.session, &op, NULL);
    if (error == ZAB_ENOTEMPTY) {
        return fail(ZAB_ENOAUTH, op.path, "the ACL forbids listing its children");
    }
    return error == ZAB_OK || error == ZAB_ENONODE ? 0 : client_fail(error, op.path);
}

/* The znode could not be listed. Gives 0 if the walk can go on. */
static int pass_over(walk *state, int error, bool is_top)
{
    if (error != ZAB_ENOAUTH) {
        return error == ZAB_ENONODE && !is_top ? 0 : client_fail(error, state->path);
    }
    if (state->deleting) {
        return delete_unreadable(state);
    }
    state->skipped = client_fail(error, state->path);
    return 0;
}

/* The session refuses paths beyond ZAB_DEPTH_MAX, which bounds the recursion. */
static int visit(walk *state, bool is_top)
{
    char *path = state->path;
    zab_result *list = NULL;
    zab_op op = {.type = ZAB_GET_CHILDREN, .path = path};
    int error = zab_call(state->link.session, &op, &list);
    error = error == ZAB_OK && list == NULL ? ZAB_ENOMEM : error;
    if (!state->deleting && (error == ZAB_OK || error == ZAB_ENOAUTH)) {
        field_text(NULL, path);
    }
    if (error != ZAB_OK) {
        zab_result_free(list);
        return pass_over(state, error, is_top);
    }
    int code = 0;
    size_t length = strlen(path);
    for (size_t i = 0; code == 0 && i < list->child_count; i++) {
        size_t room = sizeof state->path - length;
        int added = snprintf(path + length, room, length > 1 ? "/%s" : "%s", list->children[i]);
        code = (size_t)added < room ? visit(state, false) : client_fail(ZAB_ETOOBIG, path);
        path[length] = '\0';
    }
    zab_result_free(list);
    return code == 0 && state->deleting ? delete_later(state) : code;
}

static int walk_subtree(const request *asked, bool deleting)
{
    static walk state;
    state.deleting = deleting;
    if (snprintf(state.path, sizeof state.path, "%s", asked->words[0]) > ZAB_PATH_MAX) {
        return complain(EXIT_USAGE, "a path has at most %d bytes", ZAB_PATH_MAX);
    }
    int code = client_open(&state.link, asked);
    if (code == 0 && deleting) {
        code = visit(&state, true);
        code = code == 0 ? delete_batch(&state) : code;
    } else if (code == 0) {
        begin_list(NULL);
        code = visit(&state, true);
        end_list();
    }
    client_close(&state.link);
    return code != 0 ? code : state.skipped;
}

int run_tree(const request *asked)
{
    return walk_subtree(asked, false);
}

int run_rm(const request *asked)
{
    const char *path = asked->words[0];
    if (!given(asked, OPTION_RECURSIVE)) {
        return call_once(asked, (zab_op){.type = ZAB_DELETE, .path = path}, NULL);
    }
    if (given(asked, OPTION_IF_VERSION)) {
        return complain(EXIT_USAGE, "--recursive takes many steps, so it has no --if-version");
    }
    if (strcmp(path, "/") == 0) {
        return complain(EXIT_USAGE, "refusing to delete everything; name the znodes below /");
    }
    return walk_subtree(asked, true);
}
