/* `watch`. It prints from the session's thread, so a slow reader holds the server's events back
 * instead of filling memory. */
#include "client.h"
#include "output.h"

#include <inttypes.h>
#include <semaphore.h>

typedef struct watcher {
    client link;
    zab_op op;
    uint64_t left; /* changes to print */
    bool has_start;
    bool expired;
    bool ended;
    int code;
    sem_t end;
} watcher;

static void finish(watcher *state, int code)
{
    state->ended = true;
    state->code = code;
    sem_post(&state->end);
}

static int fail_compacted(const watcher *state, zab_zxid oldest)
{
    return complain(EXIT_COMPACTED, "%s: compacted: the oldest zxid available is 0x%" PRIx64 "%s",
                    state->op.path, oldest,
                    oldest <= state->op.since ? ", and the ensemble has not reached the one given"
                                              : "");
}

static void print_change(watcher *state, const zab_event *event, const char *kind)
{
    char hex[sizeof "0xffffffffffffffff"];
    snprintf(hex, sizeof hex, "0x%" PRIx64, event->zxid);
    const char *zxid = event->zxid != 0 ? hex : NULL; /* ZooKeeper before 3.9 sends none */
    if (output_json) {
        begin_record(NULL);
        field_text("zxid", zxid);
        field_text("kind", kind);
        field_text("path", event->path);
        if (event->stat != NULL && event->type != ZAB_EVENT_DELETED) {
            field_value(event->data, event->size);
        }
        end_record();
    } else {
        printf("%s %s ", zxid != NULL ? zxid : "-", kind);
        field_text(NULL, event->path);
    }
    int code = flush_output();
    if (code != 0 || --state->left == 0) {
        finish(state, code);
    }
}

static void on_change(void *arg, const zab_event *event)
{
    watcher *state = arg;
    if (state->ended) {
        return;
    }
    switch (event->type) {
    case ZAB_EVENT_CREATED:
        print_change(state, event, "created");
        break;
    case ZAB_EVENT_CHANGED:
        print_change(state, event, "changed");
        break;
    case ZAB_EVENT_DELETED:
        print_change(state, event, "deleted");
        break;
    case ZAB_EVENT_GAP:
        note("%s: gap: changes may have been missed", state->op.path);
        break;
    case ZAB_EVENT_COMPACTED:
        finish(state, fail_compacted(state, event->zxid));
        break;
    default:
        break;
    }
}

static zab_done_fn on_added;

static void add_watch(watcher *state)
{
    int error = zab_submit(state->link.session, &state->op, on_added, state);
    if (error != ZAB_OK) {
        finish(state, client_fail(error, state->op.path));
    }
}

static void on_added(void *arg, const zab_result *result)
{
    watcher *state = arg;
    const char *path = state->op.path;
    bool continuous = state->op.flags & ZAB_CONTINUOUS;
    if (state->ended) {
        return;
    }
    if (result->error == ZAB_OK) {
        note("watching %s%s", path, continuous ? "" : "; this server cannot replay missed changes");
    } else if (result->error == ZAB_ECOMPACTED) {
        finish(state, fail_compacted(state, result->zxid));
    } else if (result->error != ZAB_EUNSUPPORTED || !continuous) {
        finish(state, client_fail(result->error, path));
    } else if (state->has_start) {
        finish(state, fail(result->error, "--from", "not supported by this server; it needs zabd"));
    } else {
        state->op.flags &= ~(uint32_t)ZAB_CONTINUOUS;
        add_watch(state);
    }
}

static void on_session(void *arg, const zab_event *event)
{
    watcher *state = arg;
    if (state->ended) {
        return;
    }
    if (event->type == ZAB_EVENT_IN_DOUBT) {
        note("no server is in reach; still trying");
    } else if (event->type == ZAB_EVENT_EXPIRED) {
        state->expired = !(state->op.flags & ZAB_CONTINUOUS); /* that kind outlasts it */
    } else if (event->type == ZAB_EVENT_CONNECTED && state->expired) {
        state->expired = false;
        on_change(state, &(zab_event){.type = ZAB_EVENT_GAP});
        add_watch(state);
    }
}

static void on_ready(void *arg, const zab_result *result)
{
    watcher *state = arg;
    if (result->error == ZAB_OK) {
        add_watch(state);
    } else {
        finish(state, client_fail(result->error, state->op.path));
    }
}

int run_watch(const request *asked)
{
    watcher state = {
        .op = {.type = ZAB_ADD_WATCH,
               .flags = ZAB_CONTINUOUS | (given(asked, OPTION_RECURSIVE) ? ZAB_RECURSIVE : 0),
               .path = asked->words[0],
               .watch = on_change,
               .watch_arg = &state,
               .since = asked->number[OPTION_FROM]},
        .left = given(asked, OPTION_COUNT) ? asked->number[OPTION_COUNT] : UINT64_MAX,
        .has_start = given(asked, OPTION_FROM)};
    if (state.has_start && state.op.since == 0) {
        state.op.since = 1; /* 0 would mean now; epochs start at 1, so this is before them all */
    }
    sem_init(&state.end, 0, 0);
    int code = client_open(&state.link, asked);
    if (code == 0) {
        zab_op op = {.type = ZAB_ADD_WATCH, .watch = on_session, .watch_arg = &state};
        int error = zab_submit(state.link.session, &op, on_ready, &state);
        while (error == ZAB_OK && sem_wait(&state.end) != 0) {
        }
        code = error == ZAB_OK ? state.code : client_fail(error, state.op.path);
    }
    client_close(&state.link);
    sem_destroy(&state.end);
    return code;
}
