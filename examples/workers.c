/* A master that divides work among workers as they join and leave. SIGTERM makes a worker leave,
 * and makes the master shut all down together. The master holds the tree; workers are its clients.
 * Callbacks only wake the main thread, which then reads what is so and acts on that. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zab/zab.h>

enum { GRACE_MS = 2000, SHUTDOWN_SECONDS = 30 };

static sigset_t signals;

static void check(int error)
{
    if (error != ZAB_OK) {
        errx(1, "%s", zab_error_text(error));
    }
}

static void on_event(void *arg, const zab_event *event)
{
    (void)arg;
    if (event->path != NULL || event->type == ZAB_EVENT_CONNECTED) {
        kill(getpid(), SIGUSR1);
    }
}

static void on_membership(void *arg, const zab_grant *grant)
{
    (void)arg;
    (void)grant;
    kill(getpid(), SIGUSR1);
}

/* Writes each worker's share into its znode. If one has just left, the watch brings a new round. */
static void divide(zab_session *session, const zab_result *crew)
{
    for (size_t i = 0; i < crew->child_count; i++) {
        char path[sizeof "/workers/" + ZAB_CLAIM_NAME_MAX];
        char share[64];
        snprintf(path, sizeof path, "/workers/%s", crew->children[i]);
        snprintf(share, sizeof share, "share %zu of %zu", i + 1, crew->child_count);
        zab_set(session, path, share, strlen(share), ZAB_ANY_VERSION);
    }
}

static void run_master(zab_node *node, zab_session *session, const char *port)
{
    check(zab_put(session, "/workers", NULL, 0));
    zab_listener_options listener = {.size = sizeof listener,
                                     .port = (uint16_t)strtoul(port, NULL, 10)};
    zab_reason why;
    if (zab_listen(node, &listener, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    for (bool stopping = false;;) {
        zab_result *crew;
        zab_op list = {.type = ZAB_GET_CHILDREN, .path = "/workers", .watch = on_event};
        check(zab_call(session, &list, &crew));
        size_t count = crew->child_count;
        printf("workers: %zu\n", count);
        divide(session, crew);
        zab_result_free(crew);
        if (stopping && count == 0) {
            return;
        }
        if (sigwaitinfo(&signals, NULL) == SIGTERM && !stopping) {
            /* Ephemeral, so that the order ends with the master that gave it. */
            check(zab_create(session, "/stop", NULL, 0, ZAB_EPHEMERAL, NULL));
            alarm(SHUTDOWN_SECONDS); /* ends the process if a worker never leaves */
            stopping = true;
        }
    }
}

/* A read that fails while the master is away is made again when the session connects. */
static void run_worker(zab_session *session, const char *name)
{
    zab_claim_options group = {.size = sizeof group,
                               .kind = ZAB_CLAIM_MEMBER,
                               .path = "/workers",
                               .name = name,
                               .on_change = on_membership};
    zab_claim *membership;
    check(zab_claim_start(session, &group, &membership));
    zab_op ordered_to_stop = {.type = ZAB_EXISTS, .path = "/stop", .watch = on_event};
    while (sigwaitinfo(&signals, NULL) != SIGTERM &&
           zab_call(session, &ordered_to_stop, NULL) != ZAB_OK) {
        zab_grant grant;
        zab_result *share = NULL;
        zab_op get = {.type = ZAB_GET_DATA, .path = grant.path, .watch = on_event};
        if (zab_claim_held(membership, &grant) && zab_call(session, &get, &share) == ZAB_OK &&
            share->size > 0) {
            printf("%.*s\n", (int)share->size, (const char *)share->data);
        }
        zab_result_free(share);
        check(grant.error);
    }
    puts("leaving"); /* finish the work in hand here: the master waits */
    zab_claim_release_wait(membership, GRACE_MS);
}

int main(int argc, char **argv)
{
    bool is_master = argc == 4 && strcmp(argv[1], "master") == 0;
    if (!is_master && (argc != 4 || strcmp(argv[1], "worker") != 0)) {
        errx(2, "usage: workers master PORT FOLDER, or workers worker HOST:PORT NAME");
    }
    setlinebuf(stdout);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    zab_options options = {.size = sizeof options,
                           .folder = is_master ? argv[3] : NULL,
                           .servers = is_master ? NULL : argv[2]};
    zab_session_options events = {.size = sizeof events, .on_event = on_event};
    zab_node *node;
    zab_session *session;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    check(zab_session_open(node, &events, &session));
    if (is_master) {
        run_master(node, session, argv[2]);
    } else {
        run_worker(session, argv[3]);
    }
    zab_close(node, GRACE_MS);
}
