/* A complete, durable leader election. Members on different machines need a shared ZAB_SECRET. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <zab/zab.h>

static void tell(void *id, const zab_grant *grant)
{
    printf("%s %s token=%" PRIu64 "\n", (char *)id, grant->held ? "won" : "lost", grant->token);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: election ID 1=host:port,2=host:port,3=host:port FOLDER\n", stderr);
        return 2;
    }
    setlinebuf(stdout);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    zab_options options = {.size = sizeof options, .members = argv[2], .folder = argv[3]};
    options.id = (uint32_t)strtoul(argv[1], NULL, 10);
    options.secret = getenv("ZAB_SECRET");
    zab_session_options lease = {.size = sizeof lease, .timeout_ms = 3000};
    zab_node *node;
    zab_session *session;
    zab_election *election;
    zab_reason why = {"the election failed"};
    int error = zab_open(&options, &node, &why);
    error = error ? error : zab_session_open(zab_node_tree(node), &lease, &session);
    error = error ? error : zab_election_join(session, "/leader", NULL, tell, argv[1], &election);
    zab_grant grant = {.error = error};
    while (!grant.error && sigtimedwait(&stop, NULL, &(struct timespec){0, 200000000}) < 0) {
        uint64_t now_us = zab_session_env(session)->now_us(NULL);
        if (zab_election_held(election, &grant)) { /* ask before every act as leader */
            printf("%s works token=%" PRIu64 " at=%" PRIu64 " until=%" PRIu64 "\n", argv[1],
                   grant.token, now_us, grant.held_until_us);
        }
    }
    if (grant.error) {
        fprintf(stderr, "election: %s (%s)\n", why.text, zab_error_name(grant.error));
    }
    zab_close(node);
    return grant.error ? 1 : 0;
}
