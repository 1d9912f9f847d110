/* The commands on a whole subtree: `tree` and `rm`. They use only requests that ZooKeeper has too.
 */
#include "client.h"
#include "output.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

/* How far a walk reads ahead of what it has visited, in znodes and in bytes of their paths. */
enum { AHEAD_MAX = 4096, AHEAD_BYTES = 4 << 20 };

typedef struct walk {
    zab_session *session;
    visit_fn *visit;
    void *arg;
    struct entry *first;
    size_t open; /* listings */
    sem_t listed;
    int skipped; /* the exit code for unreadable znodes that the walk went past */
} walk;

/* A znode that is yet to be visited. They are linked in that order. */
typedef struct entry {
    struct entry *next;
    walk *state;
    bool listed;
    int error; /* of its listing */
    zab_stat stat;
    char path[];
} entry;

/* Links an entry for the path `parent`/`name` in at `slot`. With no name, it is for `parent`. */
static int insert(walk *state, entry **slot, const char *parent, const char *name)
{
    entry *made = malloc(sizeof *made + strlen(parent) + 1 + strlen(name) + 1);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    *made = (entry){.next = *slot, .state = state};
    bool needs_slash = *name != '\0' && strcmp(parent, "/") != 0;
    stpcpy(stpcpy(stpcpy(made->path, parent), needs_slash ? "/" : ""), name);
    *slot = made;
    return ZAB_OK;
}

static void on_list(void *arg, const zab_result *list)
{
    entry *parent = arg;
    walk *state = parent->state;
    parent->error = list->error;
    parent->stat = list->stat;
    for (size_t i = list->child_count; i > 0 && parent->error == ZAB_OK; i--) {
        parent->error = insert(state, &parent->next, parent->path, list->children[i - 1]);
    }
    if (--state->open == 0) {
        sem_post(&state->listed);
    }
}

/* Runs on the session's thread, so that the requests go out together. */
static void submit_lists(void *arg, const zab_result *ping)
{
    (void)ping;
    walk *state = arg;
    size_t bytes = 0;
    entry *item = state->first;
    for (size_t seen = 0; item != NULL && seen < AHEAD_MAX && bytes < AHEAD_BYTES; seen++) {
        if (!item->listed) {
            zab_op op = {.type = ZAB_GET_CHILDREN, .path = item->path};
            item->listed = true;
            item->error = zab_submit(state->session, &op, on_list, item);
            state->open += item->error == ZAB_OK;
        }
        bytes += strlen(item->path);
        item = item->next;
    }
    if (state->open == 0) {
        sem_post(&state->listed);
    }
}

/* Lists the znodes that come next, all at once. The session's thread has the walk meanwhile. */
static void list_ahead(walk *state)
{
    int error = zab_submit(state->session, &(zab_op){.type = ZAB_PING}, submit_lists, state);
    if (error != ZAB_OK) {
        state->first->error = error;
        return;
    }
    while (sem_wait(&state->listed) != 0) {
    }
}

/* Gives 0 if the walk can go on. */
static int visit_entry(walk *state, const entry *item, bool is_top)
{
    if (item->error == ZAB_ENOAUTH) {
        state->skipped = client_fail(item->error, item->path);
    }
    if (item->error == ZAB_OK || item->error == ZAB_ENOAUTH) {
        return state->visit(state->arg, item->path, &item->stat);
    }
    bool has_just_gone = item->error == ZAB_ENONODE && !is_top;
    return has_just_gone ? 0 : client_fail(item->error, item->path);
}

int walk_subtree(client *link, const char *path, visit_fn *visit, void *arg)
{
    /* It is static because the session's thread may still be in sem_post when this returns. */
    static walk only;
    walk *state = &only;
    *state = (walk){.session = link->session, .visit = visit, .arg = arg};
    sem_init(&state->listed, 0, 0);
    int error = insert(state, &state->first, path, "");
    int code = error == ZAB_OK ? 0 : client_fail(error, path);
    for (bool is_top = true; state->first != NULL; is_top = false) {
        entry *item = state->first;
        if (code == 0 && !item->listed) {
            list_ahead(state);
        }
        if (code == 0) {
            code = visit_entry(state, item, is_top);
        }
        state->first = item->next;
        free(item);
    }
    return code != 0 ? code : state->skipped;
}

static int open_for_subtree(client *link, const request *asked)
{
    if (strlen(asked->words[0]) > ZAB_PATH_MAX) {
        return complain(EXIT_USAGE, "a path has at most %d bytes", ZAB_PATH_MAX);
    }
    return client_open(link, asked);
}

static int print_path(void *arg, const char *path, const zab_stat *stat)
{
    (void)arg;
    (void)stat;
    field_text(NULL, path);
    return 0;
}

int run_tree(const request *asked)
{
    client link = {0};
    int code = open_for_subtree(&link, asked);
    if (code == 0) {
        begin_list(NULL);
        code = walk_subtree(&link, asked->words[0], print_path, NULL);
        end_list();
    }
    client_close(&link);
    return code;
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
