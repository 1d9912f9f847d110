/* The commands on a whole subtree: `tree` and `rm`. They use only requests that ZooKeeper has too.
 */
#include "client.h"
#include "output.h"

#include <string.h>

typedef struct walk {
    client link;
    int skipped; /* the exit code for unreadable znodes that the walk went past */
    char path[ZAB_PATH_MAX + 1];
} walk;

/* The znode could not be listed. Gives 0 if the walk can go on. */
static int pass_over(walk *state, int error, bool is_top)
{
    if (error == ZAB_ENOAUTH) {
        state->skipped = client_fail(error, state->path);
        return 0;
    }
    return error == ZAB_ENONODE && !is_top ? 0 : client_fail(error, state->path);
}

/* The session refuses paths beyond ZAB_DEPTH_MAX, which bounds the recursion. */
static int visit(walk *state, bool is_top)
{
    char *path = state->path;
    zab_result *list = NULL;
    zab_op op = {.type = ZAB_GET_CHILDREN, .path = path};
    int error = zab_call(state->link.session, &op, &list);
    if (error == ZAB_OK && list == NULL) {
        error = ZAB_ENOMEM;
    }
    if (error == ZAB_OK || error == ZAB_ENOAUTH) {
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
    return code;
}

static int open_for_subtree(client *link, const request *asked)
{
    if (strlen(asked->words[0]) > ZAB_PATH_MAX) {
        return complain(EXIT_USAGE, "a path has at most %d bytes", ZAB_PATH_MAX);
    }
    return client_open(link, asked);
}

int run_tree(const request *asked)
{
    static walk state;
    int code = open_for_subtree(&state.link, asked);
    if (code == 0) {
        snprintf(state.path, sizeof state.path, "%s", asked->words[0]);
        begin_list(NULL);
        code = visit(&state, true);
        end_list();
    }
    client_close(&state.link);
    return code != 0 ? code : state.skipped;
}

/* A task would take a missing znode for success, and wait for a lost server for ever. So the znode
 * is looked up first, and the task runs for one time-out at a time, for as long as a server
 * answers. */
static int delete_subtree(zab_session *session, const char *path, uint32_t timeout_ms)
{
    int error = zab_call(session, &(zab_op){.type = ZAB_EXISTS, .path = path}, NULL);
    if (error != ZAB_OK && error != ZAB_ENOAUTH) { /* its parent may allow the delete */
        return error;
    }
    zab_task_options task = {
        .size = sizeof task, .kind = ZAB_TASK_DELETE, .path = path, .timeout_ms = timeout_ms};
    while ((error = zab_task_run(session, &task, NULL)) == ZAB_ETIMEDOUT) {
        if ((error = zab_call(session, &(zab_op){.type = ZAB_SYNC}, NULL)) != ZAB_OK) {
            break;
        }
    }
    return error;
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
    client link = {0};
    int code = open_for_subtree(&link, asked);
    if (code == 0) {
        int error = delete_subtree(link.session, path, (uint32_t)asked->number[OPTION_TIMEOUT]);
        code = error == ZAB_OK ? 0 : client_fail(error, path);
    }
    client_close(&link);
    return code;
}
